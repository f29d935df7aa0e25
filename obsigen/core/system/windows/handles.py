"""Files by handle. A name is opened inside an open directory and taken as it stands, as `openat` would."""

import ctypes
import errno
import msvcrt
import ntpath
import os
import struct
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, suppress

from obsigen.core.system.windows import api, names
from obsigen.core.system.windows.names import AnyPath

assert sys.platform == "win32"

READ, WRITE, DELETE = 0x80000000, 0x40000000, 0x10000
READ_DATA, WRITE_DATA, TRAVERSE, WRITE_ATTRIBUTES = 0x1, 0x2, 0x20, 0x100
OPEN, CREATE, OPEN_OR_CREATE = 1, 2, 3
DIRECTORY, NO_DIRECTORY, NO_FOLLOW = 0x1, 0x40, 0x200000
READ_ONLY_FLAG, DIRECTORY_FLAG, REPARSE_FLAG = 0x1, 0x10, 0x400

_ALWAYS = 0x100080  # SYNCHRONIZE and READ_ATTRIBUTES
_SHARE_ALL, _SYNCHRONOUS, _ANY_CASE, _NORMAL = 0x7, 0x20, 0x40, 0x80
_UNICODE_STRING, _OBJECT_ATTRIBUTES = struct.Struct("<HH4xQ"), struct.Struct("<I4xQQI4x16x")
_BASIC, _RENAME, _LINK, _DISPOSITION, _DISPOSITION_EX, _RENAME_EX = 4, 10, 11, 13, 64, 65
_SHORT_NAME = 21
_BASIC_FACTS = struct.Struct("<8xqqqI4x")
_NEW_NAME = struct.Struct("<I4xQI")
_DIRECTORY_ENTRY = struct.Struct("<I52xIII28xQ")
_NO_MORE_FILES = (2, 18)
_LONGEST_PATH = 32767
_NOT_MOVABLE = "it may not go there, or a program has something in it open, so close that first"
_PATIENCE_S = 0.4
"""A virus scanner or an indexer holds each new file for a moment."""
EPOCH = 116444736000000000
"""1970, in Windows' ticks of 100 ns since 1601."""


def of(descriptor: int) -> int:
    return msvcrt.get_osfhandle(descriptor)


def open_handle(
    path: AnyPath, dir_fd: int | None, access: int = 0, options: int = NO_FOLLOW, disposition: int = OPEN
) -> int:
    try:
        return open_at(*_place(path, dir_fd), access, options, disposition)
    except OSError as error:
        error.filename = os.fspath(path)
        raise


def opened(
    path: AnyPath, dir_fd: int | None, access: int = 0, options: int = NO_FOLLOW
) -> AbstractContextManager[int]:
    return api.closing_handle(open_handle(path, dir_fd, access, options))


def reopened(handle: int, access: int) -> AbstractContextManager[int]:
    """The same file, with other rights."""
    return api.closing_handle(open_at(handle, "", access, NO_FOLLOW))


def open_at(root: int, name: str, access: int, options: int, disposition: int = OPEN) -> int:
    if len(encoded := api.wide(name)) > 2 * _LONGEST_PATH or "\0" in name:
        raise OSError(errno.ENAMETOOLONG, os.strerror(errno.ENAMETOOLONG))
    letters = api.buffer(encoded)
    text = api.buffer(_UNICODE_STRING.pack(len(encoded), len(encoded), ctypes.addressof(letters)))
    what = api.buffer(
        _OBJECT_ATTRIBUTES.pack(_OBJECT_ATTRIBUTES.size, root, ctypes.addressof(text), _ANY_CASE)
    )
    handle, outcome = api.buffer(8), api.buffer(16)
    how = (_NORMAL, _SHARE_ALL, disposition, options | _SYNCHRONOUS)
    _patiently(
        lambda: api.call_kernel("NtCreateFile", handle, access | _ALWAYS, what, outcome, None, *how, None, 0)
    )
    return api.number_in(handle)


def final_path(handle: int) -> str:
    """Where the file really is: with no link, no short name and no mapped drive."""
    size = api.call("kernel32.GetFinalPathNameByHandleW", handle, None, 0, 0) + 1
    path = ctypes.create_unicode_buffer(size)
    if api.call("kernel32.GetFinalPathNameByHandleW", handle, path, size, 0) >= size:
        return final_path(handle)  # renamed just now
    return names.usual_form(path.value)


def is_short_name(handle: int, name: str) -> bool:
    """Whether `name` is the file's 8.3 name, and the file has a longer one."""
    try:
        api.call_kernel(
            "NtQueryInformationFile", handle, api.buffer(16), found := api.buffer(64), 64, _SHORT_NAME
        )
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ENOTSUP):
            return False
        raise
    short, name = ntpath.normcase(api.from_wide(found.raw[4 : 4 + found.raw[0]])), ntpath.normcase(name)
    return name == short and name != ntpath.normcase(ntpath.basename(final_path(handle)))


def query(handle: int, kind: int, size: int) -> bytes:
    """`kind` is a FILE_INFO_BY_HANDLE_CLASS."""
    api.call("kernel32.GetFileInformationByHandleEx", handle, kind, answer := api.buffer(size), size)
    return answer.raw


def times_and_flags(handle: int) -> tuple[int, int, int, int]:
    """When it was last read, written and changed in any way; and its attributes."""
    return _BASIC_FACTS.unpack(query(handle, 0, _BASIC_FACTS.size))


def is_link(handle: int, flags: int) -> bool:
    return bool(flags & REPARSE_FLAG) and names.is_link(*struct.unpack("<II", query(handle, 9, 8)))


def set_times(handle: int, read: int, written: int) -> None:
    _set_basic(handle, _BASIC_FACTS.pack(read, written, 0, 0))


def set_flags(handle: int, mask: int, wanted: int) -> None:
    if (flags := times_and_flags(handle)[3]) & mask != wanted:
        _set_basic(handle, _BASIC_FACTS.pack(0, 0, 0, flags & ~mask & ~_NORMAL | wanted or _NORMAL))


def entries(handle: int) -> Iterator[tuple[str, int, int, int]]:
    """A directory's names, each with its attributes, its reparse tag and its file's number."""
    first, following, listing = 11, 10, api.buffer(1 << 16)
    kind = first
    while api.attempt("kernel32.GetFileInformationByHandleEx", handle, kind, listing, len(listing)):
        data, kind, start, step = listing.raw, following, 0, 1
        while step:
            step, flags, length, tag, number = _DIRECTORY_ENTRY.unpack_from(data, start)
            name = api.from_wide(data[(at := start + _DIRECTORY_ENTRY.size) : at + length])
            if name not in (".", ".."):
                yield name, flags, tag, number
            start += step
    if (code := ctypes.get_last_error()) not in _NO_MORE_FILES:
        raise api.error_for(code)


def delete(handle: int) -> None:
    """The name goes at once where the drive can do that, and otherwise when the file's last handle closes."""
    at_once_even_if_read_only = 0x13
    try:
        _set(handle, _DISPOSITION_EX, struct.pack("<I", at_once_even_if_read_only))
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise
        set_flags(handle, READ_ONLY_FLAG, 0)
        _set(handle, _DISPOSITION, b"\1")


def add_name(handle: int, path: AnyPath, dir_fd: int | None) -> None:
    _set(handle, _LINK, _new_name(0, path, dir_fd))


def rename(handle: int, path: AnyPath, dir_fd: int | None) -> None:
    """Raises FileExistsError rather than replace anything."""

    def attempt() -> None:
        try:
            _set(handle, _RENAME, _new_name(0, path, dir_fd))
        except PermissionError:
            if times_and_flags(handle)[3] & DIRECTORY_FLAG:  # Windows gives one answer for both causes
                raise PermissionError(errno.ETXTBSY, _NOT_MOVABLE) from None
            raise

    _patiently(attempt)


def replace(handle: int, path: AnyPath, dir_fd: int | None) -> None:
    even_if_open_or_read_only = 0x43
    try:
        _patiently(lambda: _set(handle, _RENAME_EX, _new_name(even_if_open_or_read_only, path, dir_fd)))
        return
    except OSError as error:
        if error.errno not in (errno.ENOTSUP, errno.EACCES):
            raise
    with suppress(PermissionError):
        _set(handle, _RENAME, _new_name(1, path, dir_fd))
        return
    # FAT and network drives replace no file that is open, even by us, so the old one steps aside.
    aside = ntpath.join(ntpath.dirname(path), f".obsigen-saving-{os.urandom(8).hex()}").replace("\\", "/")
    with opened(path, dir_fd, DELETE, NO_FOLLOW | NO_DIRECTORY) as old:
        rename(old, aside, dir_fd)
        try:
            rename(handle, path, dir_fd)
        except OSError:
            rename(old, path, dir_fd)
            raise
        with suppress(OSError):  # the new file is in place
            delete(old)


def _place(path: AnyPath, dir_fd: int | None) -> tuple[int, str]:
    """The directory to start from, and the way from there."""
    text = os.fspath(path)
    if dir_fd is None:
        return 0, names.kernel_form(text if names.isabs(f"{text}/") else ntpath.abspath(text))
    if text == "..":  # the kernel knows no such name
        return 0, _kernel_path(of(dir_fd)).rstrip("\\").rpartition("\\")[0]
    if ":" in text or "\\" in text:
        raise OSError(errno.EINVAL, "Windows allows no such name")
    return of(dir_fd), "" if text == "." else text.replace("/", "\\")


def _kernel_path(handle: int) -> str:
    found, its_name = api.buffer(16 + 2 * _LONGEST_PATH + 2), 1
    api.call_kernel("NtQueryObject", handle, its_name, found, len(found), None)
    length, _, address = _UNICODE_STRING.unpack_from(found)
    return api.from_wide(ctypes.string_at(address, length))


def _new_name(flags: int, path: AnyPath, dir_fd: int | None) -> bytes:
    root, name = _place(path, dir_fd)
    return _NEW_NAME.pack(flags, root, len(encoded := api.wide(name))) + encoded + bytes(4)


def _set_basic(handle: int, facts: bytes) -> None:
    # Through the handle that wrote, if there is one: its closing would otherwise set the time anew.
    try:
        _set(handle, _BASIC, facts)
    except PermissionError:
        with reopened(handle, WRITE_ATTRIBUTES) as other:
            _set(other, _BASIC, facts)


def _set(handle: int, kind: int, data: bytes) -> None:
    """`kind` is a FILE_INFORMATION_CLASS."""
    api.call_kernel("NtSetInformationFile", handle, api.buffer(16), api.buffer(data), len(data), kind)


def _patiently(action: Callable[[], None]) -> None:
    deadline = time.monotonic() + _PATIENCE_S
    while True:
        try:
            return action()
        except PermissionError as error:
            if error.errno != errno.ETXTBSY or time.monotonic() > deadline:
                raise
        time.sleep(0.01)
