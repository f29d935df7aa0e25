"""What `apply` must know about git: a repository's own files change together or not at all."""

import hashlib
import struct
from collections.abc import Iterable

from obsigen.core.folders.paths import SharedPath

_ENTRY = struct.Struct(">24xI12x20sH")  # times and inode, mode, owner and size, object, flags
_EXTENDED = 0x4000


def repository_of(path: SharedPath) -> str | None:
    """The `.git` directory that a path is, or lies in."""
    if ".git" not in path.parts:
        return None
    return SharedPath(path.share, path.parts[: path.parts.index(".git") + 1]).seen


def is_index(path: SharedPath) -> bool:
    return path.name == "index" and ".git" in path.parts


def staged(chunks: Iterable[bytes]) -> object:
    """What an index stages, without the file times that every `git status` writes anew.

    An index in a form that is not known here stands for itself.
    """
    data = b"".join(chunks)
    checksum = hashlib.sha1(data[:-20], usedforsecurity=False).digest()
    if data[:8] not in (b"DIRC\0\0\0\2", b"DIRC\0\0\0\3") or data[-20:] != checksum:
        return data
    entries, at = [], 12
    try:
        for _ in range(int.from_bytes(data[8:12])):
            mode, object_id, flags = _ENTRY.unpack_from(data, at)
            end = data.index(0, at + _ENTRY.size + (2 if flags & _EXTENDED else 0))
            entries.append((mode, object_id, flags, data[at + _ENTRY.size : end]))
            at += (end - at + 8) & ~7
    except (struct.error, ValueError):
        return data
    return entries
