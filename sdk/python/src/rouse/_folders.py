"""Turns a local folder into a tar archive, and back."""

import errno
import os
import posixpath
import secrets
import shutil
import stat
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath
from typing import IO

from ._errors import RouseError
from ._excludes import Excludes


def pack(folder: Path, excludes: Excludes, archive: IO[bytes]) -> None:
    """Writes the files, folders and links in folder to archive, and rewinds it."""

    def wanted(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
        return None if entry.isdev() or excludes.match(posixpath.normpath(entry.name), entry.isdir()) else entry

    if not stat.S_ISDIR(folder.stat().st_mode):
        raise NotADirectoryError(errno.ENOTDIR, os.strerror(errno.ENOTDIR), str(folder))
    # GNU's format takes names that are not UTF-8.
    with tarfile.open(fileobj=archive, mode="w", format=tarfile.GNU_FORMAT) as tar:
        tar.add(folder.resolve(), ".", filter=wanted)
    archive.seek(0)


class Destination:
    """A local folder that takes a guest's files. Whatever their names and links, nothing is written outside it."""

    def __init__(self, root: Path) -> None:
        self._root = root

    def unpack(self, archive: IO[bytes], excludes: Excludes) -> list[tuple[str, int]]:
        """Returns the name and mode of each hard link whose bytes the archive has under a name that is left out."""
        lacking = []
        archive.seek(0)
        try:
            with tarfile.open(fileobj=archive, mode="r:") as tar:
                for entry in tar:
                    name = posixpath.normpath(entry.name)
                    if excludes.match(name, entry.isdir()):
                        continue
                    if entry.islnk() and excludes.match(posixpath.normpath(entry.linkname), False):
                        lacking.append((name, entry.mode))
                    else:
                        self._add(tar, entry, name)
        except tarfile.TarError as cause:
            raise RouseError(f"the sandbox sent a damaged archive: {cause}") from cause
        return lacking

    def _add(self, tar: tarfile.TarFile, entry: tarfile.TarInfo, name: str) -> None:
        if entry.isdir():
            if name != ".":
                _make_folder(self._path(name), entry.mode & 0o777 | 0o700)
        elif entry.isreg():
            with self.create(name, entry.mode) as file:
                content = tar.extractfile(entry)
                assert content
                shutil.copyfileobj(content, file)
        elif entry.issym():
            with self._replacing(name) as partial:
                partial.symlink_to(entry.linkname)
        elif entry.islnk():
            first = self._path(posixpath.normpath(entry.linkname))
            if first.is_symlink():
                raise RouseError(f"the sandbox sent {name!r} as a hard link to what is not a file")
            with self._replacing(name) as partial:
                partial.hardlink_to(first)

    @contextmanager
    def create(self, name: str, mode: int) -> Iterator[IO[bytes]]:
        with (
            self._replacing(name) as partial,
            open(partial, "xb", opener=lambda path, flags: os.open(path, flags, mode & 0o777)) as file,
        ):
            yield file

    @contextmanager
    def _replacing(self, name: str) -> Iterator[Path]:
        """Gives the path at which to make an entry, which replaces what has the name only once it is complete."""
        path = self._path(name)
        partial = path.with_name(".rouse-" + secrets.token_hex(12))
        try:
            yield partial
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)

    def _path(self, name: str) -> Path:
        """Returns where a name belongs, and makes sure that only real folders lead there."""
        parts = name.split("/")
        # On Windows a part can also have a drive or a backslash.
        if any(part in ("", ".", "..") or PurePath(part).name != part for part in parts):
            raise RouseError(f"the sandbox sent {name!r}, which is not inside the folder")
        path = self._root
        for part in parts[:-1]:
            path /= part
            _make_folder(path, 0o777)
        return path / parts[-1]


def _make_folder(path: Path, mode: int) -> None:
    if path.is_symlink():
        raise RouseError(f"{path} is a link, and a download does not write through links")
    path.mkdir(mode, exist_ok=True)
