"""A sandbox's files."""

import base64
import os
import tempfile
from collections.abc import AsyncIterator, Iterable
from dataclasses import replace
from pathlib import Path
from typing import IO, BinaryIO, TypeVar

from .. import _folders
from .._excludes import Excludes
from ..models import FileChange, FileEntry, Unpacked, WrittenFile
from ._http import HTTP, Call, Model, with_body
from ._runtime import run_blocking
from ._streams import AsyncStream, body, messages

Named = TypeVar("Named", FileChange, WrittenFile)


def _exact(name: str, encoded: str | None) -> str:
    return base64.b64decode(encoded).decode(errors="surrogateescape") if encoded else name


def _exact_entry(entry: FileEntry) -> FileEntry:
    entry.name = _exact(entry.name, entry.name_base64)
    entry.link = entry.link and _exact(entry.link, entry.link_base64)
    return entry


def _exact_path(named: Named) -> Named:
    named.path = _exact(named.path, named.path_base64)
    return named


def _path_fields(field: str, path: str) -> dict[str, str]:
    raw = path.encode(errors="surrogateescape")
    text = raw.decode(errors="replace")
    return {field: text} if text == path else {field: text, f"{field}_base64": base64.b64encode(raw).decode()}


async def _save(parts: AsyncStream[bytes], file: IO[bytes]) -> None:
    async with parts:
        async for part in parts:
            await run_blocking(file.write, part)


async def put(
    http: HTTP, files: "AsyncFiles", model: type[Model], call: Call, content: bytes | bytearray | BinaryIO
) -> Model:
    """Sends content to a guest as the body of call."""
    call = with_body(replace(call, harmless=True), content)
    if not isinstance(content, bytes | bytearray):
        await files.stat("/")  # This call waits out a wake and renews a token, which a long upload would hear of late.
    return await http.ask(model, call)


class AsyncFiles:
    """A relative path starts at /. Every change is on disk when its call returns.

    As in the os module, a byte of a name that is not UTF-8 is a lone surrogate, so any name can be passed back.
    """

    def __init__(self, http: HTTP, path: str, user: str | None = None) -> None:
        self._http = http
        self._path = path + "/fs"
        self._user = user

    def as_user(self, user: str) -> "AsyncFiles":
        """Returns the files with the permissions of a user or UID, with an optional :GROUP. It owns the new files."""
        return AsyncFiles(self._http, self._path.removesuffix("/fs"), user)

    def _query(self, **fields: object) -> dict[str, object]:
        return {"user": self._user, **fields}

    async def read(self, path: str) -> bytes:
        return (await self._http.read(Call("GET", self._path, query=self._query(path=path)))).content

    async def read_text(self, path: str) -> str:
        return (await self.read(path)).decode()

    async def download(self, path: str) -> AsyncStream[bytes]:
        """Yields a file of any size in parts."""
        return await self._download("", path)

    async def _download(self, route: str, path: str) -> AsyncStream[bytes]:
        response = await self._http.send(Call("GET", self._path + route, query=self._query(path=path)))
        return AsyncStream(body(response), response)

    async def write(
        self, path: str, content: str | bytes | bytearray | BinaryIO, *, mode: int | None = None
    ) -> WrittenFile:
        """Replaces a file in one step, and makes its folders. An open file is streamed from its position."""
        source = content.encode() if isinstance(content, str) else content
        call = Call("PUT", self._path, query=self._query(path=path, mode=mode if mode is None else f"{mode:04o}"))
        return _exact_path(await put(self._http, self, WrittenFile, call, source))

    async def pack(self, folder: str) -> AsyncStream[bytes]:
        """Yields a folder as a tar archive, in parts."""
        return await self._download("/archive", folder)

    async def unpack(self, folder: str, archive: bytes | bytearray | BinaryIO) -> Unpacked:
        """Writes the entries of a tar archive into a folder. It replaces files and merges folders."""
        call = Call("PUT", self._path + "/archive", query=self._query(path=folder))
        return await put(self._http, self, Unpacked, call, archive)

    async def upload_folder(
        self, local: str | os.PathLike[str], folder: str, *, exclude: str | Iterable[str] = ()
    ) -> Unpacked:
        """Copies what is in a local folder into a folder of the sandbox. It replaces files and merges folders.

        `exclude` has patterns as a .gitignore does, with *, ? and **.
        """
        with tempfile.TemporaryFile() as archive:
            await run_blocking(_folders.pack, Path(local), Excludes(exclude), archive)
            return await self.unpack(folder, archive)

    async def download_folder(
        self, folder: str, local: str | os.PathLike[str], *, exclude: str | Iterable[str] = ()
    ) -> None:
        """The reverse of `upload_folder`. Whatever names and links the guest sends, it writes only inside local."""
        excludes, destination = Excludes(exclude), _folders.Destination(Path(local))
        async with await self.pack(folder) as parts:
            os.makedirs(local, exist_ok=True)
            with tempfile.TemporaryFile(dir=local) as archive:
                await _save(parts, archive)
                lacking = await run_blocking(destination.unpack, archive, excludes)
        for name, mode in lacking:
            with destination.create(name, mode) as file:
                await _save(await self.download(f"{folder}/{name}"), file)

    async def stat(self, path: str) -> FileEntry:
        return _exact_entry(
            await self._http.ask(FileEntry, Call("GET", self._path + "/stat", query=self._query(path=path)))
        )

    async def list(self, path: str) -> AsyncIterator[FileEntry]:
        """Yields a folder's entries by name. It does not follow links."""
        async for entry in self._http.pages(FileEntry, self._path + "/dir", self._query(path=path), "entries"):
            yield _exact_entry(entry)

    async def make_dir(self, path: str) -> None:
        await self._http.read(Call("POST", self._path + "/dir", query=self._query(path=path), harmless=True))

    async def move(self, source: str, target: str, *, overwrite: bool = False) -> FileEntry:
        request = {**_path_fields("from", source), **_path_fields("to", target), "overwrite": overwrite}
        return _exact_entry(await self._http.ask(FileEntry, Call("POST", self._path + "/move", request, self._query())))

    async def remove(self, path: str, *, recursive: bool = False) -> None:
        await self._http.read(Call("DELETE", self._path, query=self._query(path=path, recursive=recursive)))

    async def watch(self, path: str, *, recursive: bool = False) -> AsyncStream[FileChange]:
        """Returns once it is watching. The changes end when the folder is removed."""
        query = self._query(path=path, recursive=recursive)
        response = await self._http.send(Call("GET", self._path + "/watch", query=query))
        changes = (FileChange.model_validate_json(data) async for name, data in messages(response) if name == "change")
        return AsyncStream((_exact_path(change) async for change in changes), response)
