"""Permits, and the opening of the paths that have one. Only `core/road` makes a permit.

Only ordinary files are opened. No link is followed, and nothing waits on a pipe or a device.
"""

import errno
import hashlib
import os
import stat
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from obsigen.core.access.causes import KeptFromAgent
from obsigen.core.access.credentials import key_file_kind
from obsigen.core.access.exemptions import is_open_place
from obsigen.core.access.paths import SharedPath, not_found, open_directory
from obsigen.core.access.rules import is_carried_secret
from obsigen.core.base.encodings import settings_text
from obsigen.core.base.errors import Code, Refusal
from obsigen.core.base.limits import HASHED_BYTES, MIB
from obsigen.core.base.secret_settings import may_hold_lone_secret
from obsigen.core.base.secret_values import lone_secret
from obsigen.core.system import fs
from obsigen.core.system.storage import closing_fd, fixed_path, locked, state_dir

READ_FLAGS = os.O_RDONLY | fs.O_NOFOLLOW | fs.O_NONBLOCK | fs.O_NOCTTY
BLOCK_BYTES = MIB
_LOCKS = 16
_OTHER_KINDS = {
    stat.S_IFDIR: "a folder. Use list_directory, or name a file in it",
    stat.S_IFIFO: "a named pipe, not a file. Use another path",
    stat.S_IFSOCK: "a socket, not a file. Use another path",
    stat.S_IFLNK: "a link that appeared just now. Send the call again",
}


class Readable(SharedPath):
    """The rules let the turn see this path."""

    __slots__ = ()

    def inside(self, *names: str) -> Self:
        """A permit covers the whole tree. A walk must take its names from `visible_entries`."""
        return type(self)(self.share, (*self.parts, *names))

    def open_directory(self) -> AbstractContextManager[int]:
        return open_directory(self.absolute)

    def open_parent(self) -> AbstractContextManager[int]:
        """The directory that holds this path. A share's own folder has none that we may open."""
        if not self.parts:
            raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR))
        return open_directory(self.parent.absolute)


class Writable(Readable):
    """The gate allowed a change here, the user agreed if need be, and the log records it."""

    __slots__ = ()

    def holder(self) -> Self:
        """The directory above, which a write may have to make."""
        return type(self)(self.share, self.parts[:-1])


@dataclass
class OpenFile:
    """A regular file that is not a key file. It is read as far as the size it had when opened."""

    path: Readable
    fd: int
    status: os.stat_result
    head: bytes
    """The first block, which for most files is all of it."""

    @property
    def size(self) -> int:
        return self.status.st_size

    def read(self, start: int, count: int) -> bytes:
        return b"".join(self.chunks(start, start + count))

    def chunks(self, start: int = 0, end: int | None = None) -> Iterator[bytes]:
        end = self.size if end is None else min(end, self.size)
        while start < end:
            chunk = self.head[start:end] or fs.pread(self.fd, min(BLOCK_BYTES, end - start), start)
            if not chunk:
                return
            yield chunk
            start += len(chunk)

    @cached_property
    def sha256(self) -> str:
        digest = hashlib.sha256()
        for chunk in self.chunks():
            digest.update(chunk)
        return digest.hexdigest()

    @property
    def fingerprint(self) -> str:
        """Changes whenever the content does."""
        return self.sha256 if self.size <= HASHED_BYTES else version_of(self.status)


def version_of(status: os.stat_result) -> str:
    return f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}"


@contextmanager
def open_file(path: Readable) -> Iterator[OpenFile]:
    """Raises Refusal for what is not a file or is a key file, and OSError for the rest."""
    with ExitStack() as opened:
        try:
            file = opened.enter_context(open_file_at(opened.enter_context(path.open_parent()), path))
        except FileNotFoundError:
            raise not_found(path) from None
        yield file


@contextmanager
def open_file_at(dir_fd: int, path: Readable, head_bytes: int = BLOCK_BYTES) -> Iterator[OpenFile]:
    # Looked at first, since merely opening a device or a pipe can have an effect.
    _require_regular(path, fs.stat(path.name, dir_fd=dir_fd, follow_symlinks=False))
    with closing_fd(fs.open(path.name, READ_FLAGS, dir_fd=dir_fd)) as fd:
        status = fs.fstat(fd)
        _require_regular(path, status)
        head = fs.pread(fd, min(status.st_size, head_bytes), 0)
        if kind := _secret_in(path, status, head):
            raise KeptFromAgent(f"{path.shown} is kept from the agent: it holds {kind}.")
        yield OpenFile(path, fd, status, head)


def status_of(path: SharedPath) -> os.stat_result | None:
    """As `lstat` gives it, or None if the path does not exist."""
    try:
        with open_directory(path.parent.absolute) as dir_fd:
            return (
                fs.stat(path.name, dir_fd=dir_fd, follow_symlinks=False) if path.parts else fs.fstat(dir_fd)
            )
    except FileNotFoundError:
        return None


def existing(path: SharedPath) -> os.stat_result:
    if (status := status_of(path)) is None:
        raise not_found(path)
    return status


@contextmanager
def write_lock(*paths: Writable) -> Iterator[None]:
    """One change to a share at a time, across Runtimes too. Never hold this through a dialog.

    The lock is the share's, since a file may have several names and its folder may be moved.
    """
    numbers = {hashlib.sha256(os.fsencode(path.share.root)).digest()[0] % _LOCKS for path in paths}
    with ExitStack() as held:
        for number in sorted(numbers):
            held.enter_context(locked(fixed_path(state_dir(), f"write-locks/{number}")))
        yield


def _secret_in(path: SharedPath, status: os.stat_result, head: bytes) -> str | None:
    if is_carried_secret(path, status.st_ino):
        return "secrets"
    kind = key_file_kind(head)
    if not kind and may_hold_lone_secret(path.absolute) and lone_secret(path.absolute, settings_text(head)):
        kind = "a password or token"
    return None if kind and is_open_place(path.share, "/".join(path.parts)) else kind


def _require_regular(path: SharedPath, status: os.stat_result) -> None:
    if not stat.S_ISREG(status.st_mode):
        kind = _OTHER_KINDS.get(stat.S_IFMT(status.st_mode), "a device, not a file. Use another path")
        raise Refusal(Code.NOT_A_FILE, f"{path.shown} is {kind}.")
