"""A sandbox's files."""

import base64
import io
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from typing import BinaryIO, TypeVar

from ._http import HTTP, Call, connected
from ._streams import Stream, messages
from .models import FileChange, FileEntry, Unpacked, WrittenFile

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


def with_body(call: Call, content: bytes | bytearray | BinaryIO, wake: Callable[[], object]) -> Call:
    """Makes call an upload of content. Before a file is streamed, wake is called."""
    if isinstance(content, str | io.TextIOBase):
        raise TypeError('give bytes, or open the file in binary mode, with "rb"')
    call.harmless = True
    if isinstance(content, bytes | bytearray):
        call.upload = lambda: bytes(content)
        return call
    call.once = not content.seekable()
    start = 0 if call.once else content.tell()

    def parts() -> Iterable[bytes]:
        if not call.once:
            content.seek(start)
        return iter(lambda: content.read(256 << 10), b"")

    call.upload = parts
    wake()  # This call waits out a wake and renews a token, which a long upload would hear of late.
    return call


class Files:
    """A relative path starts at /. Every change is on disk when its call returns.

    As in the os module, a byte of a name that is not UTF-8 is a lone surrogate, so any name can be passed back.
    """

    def __init__(self, http: HTTP, path: str, user: str | None = None) -> None:
        self._http = http
        self._path = path + "/fs"
        self._user = user

    def as_user(self, user: str) -> "Files":
        """Returns the files with the permissions of a user or UID, with an optional :GROUP. It owns the new files."""
        return Files(self._http, self._path.removesuffix("/fs"), user)

    def _query(self, **fields: object) -> dict[str, object]:
        return {"user": self._user, **fields}

    def read(self, path: str) -> bytes:
        return self._http.read(Call("GET", self._path, query=self._query(path=path))).content

    def read_text(self, path: str) -> str:
        return self.read(path).decode()

    def download(self, path: str) -> Stream[bytes]:
        """Yields a file of any size in parts."""
        return self._download("", path)

    def _download(self, route: str, path: str) -> Stream[bytes]:
        response = self._http.send(Call("GET", self._path + route, query=self._query(path=path)))

        def parts() -> Generator[bytes, None, None]:
            with closing(response), connected():
                yield from response.iter_bytes()

        return Stream(parts(), response)

    def write(self, path: str, content: str | bytes | bytearray | BinaryIO, *, mode: int | None = None) -> WrittenFile:
        """Replaces a file in one step, and makes its folders. An open file is streamed from its position."""
        source = content.encode() if isinstance(content, str) else content
        call = Call("PUT", self._path, query=self._query(path=path, mode=mode if mode is None else f"{mode:04o}"))
        return _exact_path(self._http.ask(WrittenFile, with_body(call, source, lambda: self.stat("/"))))

    def pack(self, folder: str) -> Stream[bytes]:
        """Yields a folder as a tar archive, in parts."""
        return self._download("/archive", folder)

    def unpack(self, folder: str, archive: bytes | bytearray | BinaryIO) -> Unpacked:
        """Writes the entries of a tar archive into a folder. It replaces files and merges folders."""
        call = Call("PUT", self._path + "/archive", query=self._query(path=folder))
        return self._http.ask(Unpacked, with_body(call, archive, lambda: self.stat("/")))

    def stat(self, path: str) -> FileEntry:
        return _exact_entry(self._http.ask(FileEntry, Call("GET", self._path + "/stat", query=self._query(path=path))))

    def list(self, path: str) -> Iterator[FileEntry]:
        """Yields a folder's entries by name. It does not follow links."""
        return map(_exact_entry, self._http.pages(FileEntry, self._path + "/dir", self._query(path=path), "entries"))

    def make_dir(self, path: str) -> None:
        self._http.read(Call("POST", self._path + "/dir", query=self._query(path=path), harmless=True))

    def move(self, source: str, target: str, *, overwrite: bool = False) -> FileEntry:
        request = {**_path_fields("from", source), **_path_fields("to", target), "overwrite": overwrite}
        return _exact_entry(self._http.ask(FileEntry, Call("POST", self._path + "/move", request, self._query())))

    def remove(self, path: str, *, recursive: bool = False) -> None:
        self._http.read(Call("DELETE", self._path, query=self._query(path=path, recursive=recursive)))

    def watch(self, path: str, *, recursive: bool = False) -> Stream[FileChange]:
        """Returns once it is watching. The changes end when the folder is removed."""
        query = self._query(path=path, recursive=recursive)
        response = self._http.send(Call("GET", self._path + "/watch", query=query))
        changes = (FileChange.model_validate_json(data) for name, data in messages(response) if name == "change")
        return Stream((_exact_path(change) for change in changes), response)
