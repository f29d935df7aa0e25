"""`fs` on Windows: POSIX's calls, made on handles. A descriptor is the C library's number for a handle.

A junction counts as a link. Of a mode, only the owner's right to write is kept, as the read-only flag.
"""

import _winapi
import ctypes
import errno
import msvcrt
import ntpath
import os
import stat as modes
import struct
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple, Self

from obsigen.core.system.windows import api, handles, names, paths, security
from obsigen.core.system.windows.names import AnyPath

assert sys.platform == "win32"

O_DIRECTORY, O_NOFOLLOW, O_PATH, O_NONBLOCK, O_NOCTTY = 1 << 24, 1 << 25, 1 << 26, 0, 0
LOCK_SH, LOCK_EX, LOCK_NB, LOCK_UN = 1, 2, 4, 8

abspath, realpath, relpath, normpath = paths.abspath, paths.realpath, paths.relpath, paths.normpath
join, expanduser, getcwd = paths.join, paths.expanduser, paths.getcwd
isabs, splitdrive = names.isabs, names.splitdrive
make_private = security.make_private

_USER = 1
"""Every file counts as the user's own. What they may do with it is Windows' to say."""
_IDENTITY = struct.Struct("<4xq16xI5I")
_OVERLAPPED = struct.Struct("<16xQ8x")
_END_OF_FILE, _LOCKED = 38, 33
_LOCKED_BYTE = 1 << 60
"""Windows' locks keep out readers too, so ours lie far beyond any content."""

api.allow_long_paths()


class _Variables:
    def get(self, name: bytes) -> bytes | None:
        value = os.environ.get(name.decode())
        return None if value is None else os.fsencode(value)


raw_variables = _Variables()


def open(path: AnyPath, flags: int, mode: int = 0o777, *, dir_fd: int | None = None) -> int:
    writes = flags & (os.O_WRONLY | os.O_RDWR)
    access = (0 if flags & os.O_WRONLY else handles.READ) | (handles.WRITE if writes else 0)
    access = handles.TRAVERSE if flags & O_PATH else access
    options = handles.DIRECTORY if flags & O_DIRECTORY else handles.NO_DIRECTORY if writes else 0
    disposition = handles.OPEN
    if flags & os.O_CREAT:
        disposition = handles.CREATE if flags & os.O_EXCL else handles.OPEN_OR_CREATE
    no_follow = handles.NO_FOLLOW if flags & (O_NOFOLLOW | os.O_EXCL) else 0
    handle = handles.open_handle(path, dir_fd, access, options | no_follow, disposition)
    try:
        if flags & O_NOFOLLOW:
            handle = _judged(handle, os.fspath(path), dir_fd, access, options)
        descriptor = msvcrt.open_osfhandle(handle, flags & os.O_APPEND | os.O_NOINHERIT)
    except BaseException:
        _winapi.CloseHandle(handle)
        raise
    if flags & os.O_TRUNC:
        os.ftruncate(descriptor, 0)
    return descriptor


def _judged(handle: int, name: str, dir_fd: int | None, access: int, options: int) -> int:
    """The handle, if it is of the very file that was named: no link, and not reached by a short name."""
    flags = handles.times_and_flags(handle)[3]
    if handles.is_link(handle, flags):
        raise OSError(errno.ELOOP, "it is a link", name)
    if dir_fd is not None and handles.is_short_name(handle, ntpath.basename(name)):
        raise OSError(errno.ELOOP, "that is not its own name", name)
    if not flags & handles.REPARSE_FLAG:
        return handle
    # The driver behind a placeholder or a deduplicated file gives the content only to an ordinary open.
    ordinary = handles.open_at(handle, "", access, options)
    if not os.path.samestat(_status(ordinary), _status(handle)):
        _winapi.CloseHandle(ordinary)
        raise OSError(errno.ELOOP, "it is a link", name)
    _winapi.CloseHandle(handle)
    return ordinary


def pread(descriptor: int, count: int, offset: int) -> bytes:
    """Unlike POSIX's, this and `pwrite` move the file's position."""
    data, done, place = api.buffer(count), api.buffer(8), api.buffer(_OVERLAPPED.pack(offset))
    is_read = api.attempt("kernel32.ReadFile", handles.of(descriptor), data, count, done, place)
    if not is_read and (code := ctypes.get_last_error()) != _END_OF_FILE:
        raise api.error_for(code)
    return ctypes.string_at(data, api.number_in(done))


def pwrite(descriptor: int, data: bytes, offset: int) -> int:
    done, place = api.buffer(8), api.buffer(_OVERLAPPED.pack(offset))
    api.call("kernel32.WriteFile", handles.of(descriptor), data, len(data), done, place)
    return api.number_in(done)


def flock(descriptor: int, operation: int) -> None:
    handle, place = handles.of(descriptor), api.buffer(_OVERLAPPED.pack(_LOCKED_BYTE))
    api.attempt("kernel32.UnlockFileEx", handle, 0, 1, 0, place)  # a second lock would wait for the first
    how = (2 if operation & LOCK_EX else 0) | (1 if operation & LOCK_NB else 0)
    if operation != LOCK_UN and not api.attempt("kernel32.LockFileEx", handle, how, 0, 1, 0, place):
        code = ctypes.get_last_error()
        raise (
            BlockingIOError(errno.EAGAIN, os.strerror(errno.EAGAIN))
            if code == _LOCKED
            else api.error_for(code)
        )


def sync(descriptor: int) -> None:
    if not api.attempt("kernel32.FlushFileBuffers", handles.of(descriptor)):  # it is open only for reading
        with handles.reopened(handles.of(descriptor), handles.WRITE) as handle:
            api.call("kernel32.FlushFileBuffers", handle)


def stat(path: AnyPath, *, dir_fd: int | None = None, follow_symlinks: bool = True) -> os.stat_result:
    with handles.opened(path, dir_fd, options=0 if follow_symlinks else handles.NO_FOLLOW) as handle:
        return _status(handle)


def lstat(path: AnyPath, *, dir_fd: int | None = None) -> os.stat_result:
    return stat(path, dir_fd=dir_fd, follow_symlinks=False)


def fstat(descriptor: int) -> os.stat_result:
    return _status(handles.of(descriptor))


def _status(handle: int) -> os.stat_result:
    """Python's own gives the time of birth for `st_ctime`, which would hide a change."""
    api.call("kernel32.GetFileInformationByHandle", handle, answer := api.buffer(_IDENTITY.size))
    born, volume, size_high, size_low, links, number_high, number_low = _IDENTITY.unpack_from(answer)
    read, written, changed, flags = handles.times_and_flags(handle)
    if handles.is_link(handle, flags):
        mode = modes.S_IFLNK | 0o777
    elif flags & handles.DIRECTORY_FLAG:
        mode = modes.S_IFDIR | 0o777
    else:
        mode = modes.S_IFREG | (0o444 if flags & handles.READ_ONLY_FLAG else 0o666)
    ticks = {"st_atime": read, "st_mtime": written, "st_ctime": changed or written, "st_birthtime": born}
    seconds = {name: (time - handles.EPOCH) / 10**7 for name, time in ticks.items()}
    exact = {f"{name}_ns": (time - handles.EPOCH) * 100 for name, time in ticks.items()}
    facts = (mode, number_high << 32 | number_low, volume, links, _USER, _USER, size_high << 32 | size_low)
    more = {**seconds, **exact, "st_file_attributes": flags}
    known = {name: value for name, value in more.items() if hasattr(os.stat_result, name)}
    return os.stat_result((*facts, *map(int, list(seconds.values())[:3])), known)


def stored_bytes(status: os.stat_result) -> int:
    return status.st_size


def islink(path: AnyPath) -> bool:
    with suppress(OSError):
        return modes.S_ISLNK(lstat(path).st_mode)
    return False


def access(path: AnyPath, mode: int, *, dir_fd: int | None = None, follow_symlinks: bool = True) -> bool:
    wanted = (handles.READ_DATA if mode & os.R_OK else 0) | (handles.WRITE_DATA if mode & os.W_OK else 0)
    try:
        with handles.opened(path, dir_fd, wanted, 0 if follow_symlinks else handles.NO_FOLLOW):
            return True
    except OSError as error:
        return error.errno == errno.ETXTBSY  # rights are checked first


class Entry(NamedTuple):
    """As `os.DirEntry`. It never follows a link."""

    name: str
    path: str
    dir_fd: int | None
    flags: int
    tag: int
    number: int

    def inode(self) -> int:
        return self.number

    def is_symlink(self) -> bool:
        return names.is_link(self.flags, self.tag)

    def is_dir(self, *, follow_symlinks: bool = False) -> bool:
        return bool(self.flags & handles.DIRECTORY_FLAG) and not self.is_symlink()

    def is_file(self, *, follow_symlinks: bool = False) -> bool:
        return not (self.flags & handles.DIRECTORY_FLAG or self.is_symlink())

    def stat(self, *, follow_symlinks: bool = False) -> os.stat_result:
        return lstat(self.path, dir_fd=self.dir_fd)


class _Listing(list[Entry]):
    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """It is read whole, so nothing is open."""


def scandir(directory: AnyPath | int) -> _Listing:
    if isinstance(directory, int):
        return _Listing(_entries(handles.of(directory), "", directory))
    with handles.opened(directory, None, handles.READ_DATA, handles.DIRECTORY) as handle:
        return _Listing(_entries(handle, f"{names.usual_form(os.fspath(directory))}/", None))


def _entries(handle: int, prefix: str, dir_fd: int | None) -> Iterator[Entry]:
    return (Entry(name, prefix + name, dir_fd, *facts) for name, *facts in handles.entries(handle))


def listdir(directory: AnyPath | int) -> list[str]:
    return [entry.name for entry in scandir(directory)]


def mkdir(path: AnyPath, mode: int = 0o777, *, dir_fd: int | None = None) -> None:
    options = handles.DIRECTORY | handles.NO_FOLLOW
    _winapi.CloseHandle(handles.open_handle(path, dir_fd, 0, options, handles.CREATE))


def mknod(path: AnyPath, mode: int, *, dir_fd: int | None = None) -> None:
    raise OSError(errno.ENOTSUP, "Windows has no such kind of file")


def unlink(path: AnyPath, *, dir_fd: int | None = None) -> None:
    with handles.opened(path, dir_fd, handles.DELETE) as handle:
        if modes.S_ISDIR(_status(handle).st_mode):  # a junction is a directory too, but goes as a link
            raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR))
        handles.delete(handle)


def rmdir(path: AnyPath, *, dir_fd: int | None = None) -> None:
    with handles.opened(path, dir_fd, handles.DELETE) as handle:
        if not modes.S_ISDIR(_status(handle).st_mode):
            raise NotADirectoryError(errno.ENOTDIR, os.strerror(errno.ENOTDIR))
        handles.delete(handle)


def rename(
    old: AnyPath, new: AnyPath, *, src_dir_fd: int | None = None, dst_dir_fd: int | None = None
) -> None:
    with handles.opened(old, src_dir_fd, handles.DELETE) as handle:
        handles.replace(handle, new, dst_dir_fd)


def link(
    old: str, new: str, *, src_dir_fd: int | None = None, dst_dir_fd: int, follow_symlinks: bool
) -> None:
    with handles.opened(old, src_dir_fd, options=0 if follow_symlinks else handles.NO_FOLLOW) as handle:
        handles.add_name(handle, new, dst_dir_fd)


def readlink(path: AnyPath, *, dir_fd: int | None = None) -> str:
    if not modes.S_ISLNK(lstat(path, dir_fd=dir_fd).st_mode):
        raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))
    try:
        return names.usual_form(os.readlink(_whole(path, dir_fd)))
    except ValueError:
        raise OSError(errno.ELOOP, "it is a kind of link that can't be read") from None


def symlink(target: str, path: AnyPath, *, dir_fd: int | None = None) -> None:
    """A junction where one will do, since a symbolic link takes a privilege that staff lack."""
    whole, text = _whole(path, dir_fd), ntpath.normpath(target)
    is_directory = os.path.isdir(ntpath.join(ntpath.dirname(whole), text))
    if is_directory and target[1:3] == ":/":
        _winapi.CreateJunction(text, whole)
    else:
        os.symlink(text, whole, is_directory)


def _whole(path: AnyPath, dir_fd: int | None) -> str:
    return os.fspath(path) if dir_fd is None else f"{handles.final_path(handles.of(dir_fd))}/{path}"


def chmod(path: AnyPath, mode: int, *, dir_fd: int | None = None, follow_symlinks: bool = True) -> None:
    with handles.opened(path, dir_fd) as handle:
        _set_mode(handle, mode)


def fchmod(descriptor: int, mode: int) -> None:
    _set_mode(handles.of(descriptor), mode)


def _set_mode(handle: int, mode: int) -> None:
    if modes.S_ISREG(_status(handle).st_mode):  # on a directory, the flag is Explorer's
        handles.set_flags(handle, handles.READ_ONLY_FLAG, 0 if mode & 0o200 else handles.READ_ONLY_FLAG)


def geteuid() -> int:
    return _USER


def chown(path: AnyPath, uid: int, gid: int, *, dir_fd: int, follow_symlinks: bool) -> None:
    """There is only `_USER`."""


def fchown(descriptor: int, uid: int, gid: int) -> None:
    """There is only `_USER`."""


def utime(
    file: AnyPath | int,
    *,
    ns: tuple[int, int] | None = None,
    dir_fd: int | None = None,
    follow_symlinks: bool = True,
) -> None:
    read, written = (each // 100 + handles.EPOCH for each in ns or (time.time_ns(),) * 2)
    if isinstance(file, int):
        handles.set_times(handles.of(file), read, written)
        return
    options = 0 if follow_symlinks else handles.NO_FOLLOW
    with handles.opened(file, dir_fd, handles.WRITE_ATTRIBUTES, options) as handle:
        handles.set_times(handle, read, written)


def free_bytes(place: AnyPath | int) -> int | None:
    path = handles.final_path(handles.of(place)) if isinstance(place, int) else place
    api.call("kernel32.GetDiskFreeSpaceExW", f"{ntpath.normpath(path)}\\", free := api.buffer(8), None, None)
    return api.number_in(free)


def drive_of(directory: str) -> str:
    return f"id {stat(directory).st_dev:x}"  # the volume's serial number


def usual_directory(kind: str) -> str:
    """Side by side, and not in the roaming profile, which is copied to a server."""
    return f"{api.known_folder('local')}/obsigen/{kind.title()}"
