"""What a file has beside its content, under the names of extended attributes, so that saves and undo keep it.

That is its own access rules, its hidden and system flags, and its streams. One stream marks a download,
which makes Office open it in Protected View.
"""

import _winapi
import errno
import struct
import sys
from collections.abc import Iterator
from contextlib import suppress

from obsigen.core.system.windows import api, handles, security

assert sys.platform == "win32"

_RULES, _FLAGS = "rules", "flags"
_HIDDEN_OR_SYSTEM = 0x6
_STREAMS, _STREAM = 7, struct.Struct("<IIq8x")
_LARGEST_STREAM = 1 << 20
_REPLACE = 5


def list_attributes(descriptor: int) -> list[str]:
    handle = handles.of(descriptor)
    return [*_streams(handle), *(name for name in (_RULES, _FLAGS) if any(get_attribute(descriptor, name)))]


def get_attribute(descriptor: int, name: str) -> bytes:
    handle = handles.of(descriptor)
    if name == _FLAGS:
        return bytes([handles.times_and_flags(handle)[3] & _HIDDEN_OR_SYSTEM])
    if name == _RULES:
        return security.rights_of(handle).own.encode()
    with api.closing_handle(handles.open_at(handle, name, handles.READ, 0)) as stream:
        data, done = api.buffer(_LARGEST_STREAM), api.buffer(8)
        api.call("kernel32.ReadFile", stream, data, len(data), done, None)
    return data.raw[: api.number_in(done)]


def set_attribute(descriptor: int, name: str, value: bytes) -> None:
    handle = handles.of(descriptor)
    if name == _FLAGS:
        handles.set_flags(handle, _HIDDEN_OR_SYSTEM, value[0])
    elif name == _RULES:
        security.set_own_rules(handle, value.decode())
    else:
        with api.closing_handle(handles.open_at(handle, name, handles.WRITE, 0, _REPLACE)) as stream:
            _winapi.WriteFile(stream, value)


def remove_attribute(descriptor: int, name: str) -> None:
    if name in (_FLAGS, _RULES):
        set_attribute(descriptor, name, b"\0" if name == _FLAGS else b"D:")
    else:
        with api.closing_handle(handles.open_at(handles.of(descriptor), name, handles.DELETE, 0)) as stream:
            handles.delete(stream)


def copy_attributes(source: int, target: int) -> None:
    rights = security.rights_of(handles.of(source))
    for name in list_attributes(source):
        try:
            set_attribute(target, name, get_attribute(source, name))
        except OSError:
            if name == _RULES and rights.narrows:
                cause = "its own permissions can't be kept, and without them more people could open it"
                raise PermissionError(errno.EACCES, cause) from None


def _streams(handle: int) -> Iterator[str]:
    """Each name starts with a colon."""
    listing, start, step = b"", 0, 1
    with suppress(OSError):  # it has none, or its drive knows of none
        listing = handles.query(handle, _STREAMS, 1 << 16)
    while listing and step:
        step, length, size = _STREAM.unpack_from(listing, start)
        name = api.from_wide(listing[(at := start + _STREAM.size) : at + length]).removesuffix(":$DATA")
        if len(name) > 1 and size <= _LARGEST_STREAM:
            yield name
        start += step
