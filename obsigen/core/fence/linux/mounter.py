"""Mounts in a fence that stands already. A program of its own, since entering takes a single thread.

Its input is a list of what to show read-only and where, as paths in the fence, each with an identity or None.
With nothing to show, the hold at that path is taken off.
"""

import ctypes
import errno
import fcntl
import marshal
import os
import stat
import sys

assert sys.platform == "linux"

MOVED = 3
"""The exit status when a path was not as planned."""

_OPEN_TREE, _MOVE_MOUNT, _MOUNT_SETATTR = 428, 429, 442  # on every architecture
_GET_OWNER, _RECURSIVE_BIND, _AT_FDCWD = 0xB701, 0x5000, -100
_CLONE, _EMPTY_PATH, _RECURSIVE, _BOTH_EMPTY = 1, 0x1000, 0x8000, 0x44
_READ_ONLY = (1).to_bytes(8, sys.byteorder) + bytes(24)
_WRITABLE = bytes(8) + (1).to_bytes(8, sys.byteorder) + bytes(16)
_DETACH, _NO_FOLLOW, _AT_NO_FOLLOW = 2, 8, 0x100
_libc = ctypes.CDLL(None, use_errno=True)


def main(first_process: str) -> None:
    wanted = marshal.loads(sys.stdin.buffer.read())
    mounts = os.open(f"/proc/{first_process}/ns/mnt", os.O_RDONLY)
    _check(_libc.setns(fcntl.ioctl(mounts, _GET_OWNER), 0))
    _check(_libc.setns(mounts, 0))
    for source, target, identity in wanted:
        if not source:
            _lift(target, identity)
        elif identity:
            _mount_on_file(source, target, identity)
        else:
            _mount_by_path(source, target)


def _mount_by_path(source: bytes, target: bytes) -> None:
    """The quick way, for a fence at its barrier. The Runtime then checks where each one landed."""
    _check(_libc.mount(source, target, None, ctypes.c_ulong(_RECURSIVE_BIND), None))
    if source == target:  # any other source is read-only already, or gets covered
        _call(_MOUNT_SETATTR, _AT_FDCWD, target, _RECURSIVE, _READ_ONLY, len(_READ_ONLY))


def _mount_on_file(source: bytes, target: bytes, identity: tuple[int, int]) -> None:
    """For a running fence: by descriptor, on the very file that was judged, if it is still there."""
    try:
        place = os.open(target, os.O_PATH | os.O_NOFOLLOW)
    except OSError:
        return
    if ((status := os.fstat(place)).st_dev, status.st_ino) == identity:
        shown = place if source == target else os.open(source, os.O_PATH)
        tree = _call(_OPEN_TREE, shown, b"", _CLONE | _EMPTY_PATH | _RECURSIVE)
        _call(_MOUNT_SETATTR, tree, b"", _EMPTY_PATH | _RECURSIVE, _READ_ONLY, len(_READ_ONLY))
        _call(_MOVE_MOUNT, tree, b"", place, b"", _BOTH_EMPTY)
    os.closerange(place, place + 3)


def _lift(target: bytes, identity: tuple[int, int]) -> None:
    """A folder that is in use or has guards inside can't be unmounted alone, so it is made writable."""
    if ((status := os.lstat(target)).st_dev, status.st_ino) != identity:
        sys.exit(MOVED)
    if _libc.umount2(target, _NO_FOLLOW | (0 if stat.S_ISDIR(status.st_mode) else _DETACH)):
        _call(_MOUNT_SETATTR, _AT_FDCWD, target, _AT_NO_FOLLOW, _WRITABLE, len(_WRITABLE))


def _call(*words: int | bytes) -> int:
    return _check(_libc.syscall(*(ctypes.c_long(word) if isinstance(word, int) else word for word in words)))


def _check(result: int) -> int:
    if result < 0:
        print(os.strerror(number := ctypes.get_errno()), file=sys.stderr)
        sys.exit(MOVED if number in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.EINVAL) else 1)
    return result


if __name__ == "__main__":
    main(sys.argv[1])
