"""Linux's side of the contract in `base.py`."""

import ctypes
import errno
import fcntl
import os
import re
import select
import signal
import struct
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from obsigen.core.system import libc
from obsigen.core.system.base import NameEvent
from obsigen.core.system.posix.host import *  # noqa: F403

assert sys.platform == "linux"

NAME = "linux"
POLICY_FILE = "/etc/obsigen/policy.toml"
IGNORES_CASE = False
FENCE = "bubblewrap"
HAS_MOUNTS = True
HAS_PRIVATE_LOOPBACK = True
HAS_ONLINE_ONLY_FILES = False
HAS_FENCED_HELPERS = True
HAS_TRUST_STORE = False
DIALOGS: tuple[str, ...] = ("GTK", "Tk", "notifications")
PASSAGE = os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW
LONGEST_DIRECTORY_BYTES = 3500  # of 4,096

_FICLONE = 0x40049409
_OPENAT2, _AT_FDCWD, _RENAME_NOREPLACE, _RESOLVE_NO_SYMLINKS = 437, -100, 1, 4
_WITHOUT_LINKS = struct.pack("=3Q", os.O_PATH | os.O_DIRECTORY | os.O_CLOEXEC, 0, _RESOLVE_NO_SYMLINKS)
_STATX = {"x86_64": 332, "aarch64": 291}
_NO_FOLLOW, _INODE, _BIRTH = 0x100, 0x100, 0x800
_STATX_ANSWER = struct.Struct("=I28xQ40xqI")
_LISTENING = "0A"

# From inotify(7). The package `inotify_simple` is not used: to find libc it may run `gcc` or `ld` from PATH,
# which can lead through a share.
_ATTRIB, _OPEN, _MOVED_FROM, _MOVED_TO, _CREATE, _DELETE = 0x4, 0x20, 0x40, 0x80, 0x100, 0x200
_OVERFLOW, _WATCH_ENDED, _IS_DIRECTORY = 0x4000, 0x8000, 0x40000000
_NAMES = _MOVED_FROM | _MOVED_TO | _CREATE | _DELETE
_HEADER = struct.Struct("iIII")
_READ_BYTES = 1 << 16
_MAX_READS = 64
_WATCHES_A_CLAIM = 128
_FILE_LOCK = struct.Struct("hhqqi4x")

# Only this kernel changes these. A network or FUSE file system can change with no event.
_LOCAL_FILE_SYSTEMS = {
    0xEF53: "ext4",
    0x9123683E: "btrfs",
    0x58465342: "xfs",
    0x01021994: "tmpfs",
    0x794C7630: "overlay",
    0xF2F52010: "f2fs",
    0x2FC12FC1: "zfs",
    0xCA451A4E: "bcachefs",
    0xF15F: "ecryptfs",
}

list_attributes, get_attribute = os.listxattr, os.getxattr
set_attribute, remove_attribute = os.setxattr, os.removexattr


def kernel_version() -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))


def open_without_links(directory: str) -> int | None:
    try:
        path = os.fsencode(directory)
        return libc.call("syscall", _OPENAT2, _AT_FDCWD, path, _WITHOUT_LINKS, len(_WITHOUT_LINKS))
    except FileNotFoundError:
        raise
    except OSError:
        return None


def open_nameless(dir_fd: int, mode: int) -> int | None:
    with suppress(OSError):
        return os.open(".", os.O_TMPFILE | os.O_RDWR, mode, dir_fd=dir_fd)
    return None


def copy_attributes(source: int, target: int) -> None:
    with suppress(OSError):
        for name in set(os.listxattr(source)) - {"security.capability"}:
            with suppress(OSError):
                os.setxattr(target, name, os.getxattr(source, name))


def clone(source: int, dir_fd: int, name: str) -> tuple[int, bool]:
    copy = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=dir_fd)
    with suppress(OSError):
        fcntl.ioctl(copy, _FICLONE, source)
        return copy, True
    return copy, False


def rename_exclusive(old_fd: int, old: str, new_fd: int, new: str) -> None:
    try:
        libc.call("renameat2", old_fd, os.fsencode(old), new_fd, os.fsencode(new), _RENAME_NOREPLACE)
    except AttributeError:  # musl
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS)) from None


def allocate(descriptor: int, size: int) -> None:
    os.posix_fallocate(descriptor, 0, size)


def may_be_open_for_writing(descriptor: int) -> bool:
    """The kernel grants a read lease only if nobody has the file open, or mapped, for writing."""
    with suppress(OSError):
        # Breaking a lease sends SIGIO, which would end this process; SIGURG is ignored.
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
        return False
    return True


def give_back_memory() -> None:
    with suppress(AttributeError):  # musl
        libc.call("malloc_trim", 0)


def parent_of(pid: int) -> int:
    with open(f"/proc/{pid}/stat", "rb") as status:
        return int(status.read().rpartition(b")")[2].split()[1])


def is_listened_on(port: int) -> bool:
    return port in listening_ports("self").values()


def listening_ports(process: int | str) -> dict[int, int]:
    """The TCP ports that have a server in that process's network, by the inodes of their sockets."""
    ports = dict[int, int]()
    for table in ("tcp", "tcp6"):
        with suppress(OSError):  # it has just ended, or there is no IPv6
            rows = map(str.split, Path(f"/proc/{process}/net/{table}").read_text().splitlines())
            ports |= {int(row[9]): int(row[1][-4:], 16) for row in rows if row[3] == _LISTENING}
    return ports


def inode_and_birth(path: str) -> tuple[int, int]:
    answer, number = ctypes.create_string_buffer(256), _STATX.get(os.uname().machine, -1)
    libc.call("syscall", number, _AT_FDCWD, os.fsencode(path), _NO_FOLLOW, _INODE | _BIRTH, answer)
    known, inode, seconds, fraction = _STATX_ANSWER.unpack_from(answer)
    return inode, seconds * 10**9 + fraction if known & _BIRTH else 0


def is_online_only(status: os.stat_result) -> bool:
    return False


def directory_events() -> "_DirectoryEvents | None":
    with suppress(OSError):
        return _DirectoryEvents()
    return None


def open_events() -> "_OpenEvents | None":
    with suppress(OSError):
        return _OpenEvents()
    return None


class _DirectoryEvents:
    def __init__(self) -> None:
        self._allowance = _Allowance()
        self.exhausted = False
        self._fd = libc.call("inotify_init1", os.O_NONBLOCK | os.O_CLOEXEC)
        self._mounts = os.open("/proc/self/mounts", os.O_RDONLY)
        self._mount_changes = select.poll()
        self._mount_changes.register(self._mounts, select.POLLPRI)
        self._watches: set[int] = set()

    def watch(self, directory_fd: int) -> int | None:
        try:
            status = ctypes.create_string_buffer(256)
            libc.call("fstatfs", directory_fd, status)
            if struct.unpack_from("I", status)[0] not in _LOCAL_FILE_SYSTEMS:
                return None
            if not self._allowance.covers(len(self._watches) + 1):
                return None
            path = b"/proc/self/fd/%d" % directory_fd
            watch = libc.call("inotify_add_watch", self._fd, path, _NAMES | _ATTRIB)
        except OSError as error:
            self.exhausted |= error.errno == errno.ENOSPC
            return None
        self._watches.add(watch)
        return watch

    def drop(self, watch: int) -> None:
        self._watches.discard(watch)
        with suppress(OSError):  # the kernel dropped it with the directory
            libc.call("inotify_rm_watch", self._fd, watch)

    def events(self) -> Iterator[NameEvent | None]:
        if self._mount_changes.poll(0):
            yield None
        for watch, mask, name in _read_inotify(self._fd):
            if mask & _OVERFLOW:
                yield None
            elif mask & _WATCH_ENDED:
                yield NameEvent(watch, "", is_directory=True, mode_only=False)
            elif name and mask & (_NAMES | _IS_DIRECTORY):
                yield NameEvent(watch, name, bool(mask & _IS_DIRECTORY), mode_only=not mask & _NAMES)

    def close(self) -> None:
        os.close(self._fd)
        os.close(self._mounts)
        self._allowance.close()


class _OpenEvents:
    def __init__(self) -> None:
        self._fd = libc.call("inotify_init1", os.O_NONBLOCK | os.O_CLOEXEC)

    def watch(self, directory: str) -> int:
        return libc.call("inotify_add_watch", self._fd, os.fsencode(directory), _OPEN)

    def events(self) -> Iterator[tuple[int, str]]:
        return ((watch, name) for watch, _, name in _read_inotify(self._fd) if name)

    def close(self) -> None:
        os.close(self._fd)


class _Allowance:
    """All of a user's Runtimes together take at most a third of the user's inotify watches.

    The rest is for editors and sync clients. A Runtime claims a batch by locking one byte of the kernel's
    file of that limit, so a claim needs no disk and ends with its process.
    """

    def __init__(self) -> None:
        self._file = open("/proc/sys/fs/inotify/max_user_watches", "rb")  # noqa: SIM115
        first = os.getuid() << 24
        self._untried = iter(range(first, first + int(self._file.read()) // 3 // _WATCHES_A_CLAIM))
        self._room = 0

    def covers(self, watches: int) -> bool:
        while watches > self._room and (byte := next(self._untried, None)) is not None:
            self._lock(fcntl.F_OFD_SETLK, fcntl.F_RDLCK, byte)
            if self._lock(fcntl.F_OFD_GETLK, fcntl.F_WRLCK, byte) == fcntl.F_UNLCK:  # nobody else has it
                self._room += _WATCHES_A_CLAIM
            else:
                self._lock(fcntl.F_OFD_SETLK, fcntl.F_UNLCK, byte)
        return watches <= self._room

    def close(self) -> None:
        self._file.close()

    def _lock(self, command: int, kind: int, byte: int) -> int:
        answer = fcntl.fcntl(self._file, command, _FILE_LOCK.pack(kind, os.SEEK_SET, byte, 1, 0))
        return int(_FILE_LOCK.unpack(answer)[0])


def _read_inotify(descriptor: int) -> Iterator[tuple[int, int, str]]:
    """Each waiting event's watch, mask and name. A flood that does not end is reported as an overflow."""
    for _ in range(_MAX_READS):
        try:
            data, offset = os.read(descriptor, _READ_BYTES), 0
        except BlockingIOError:
            return
        while offset < len(data):
            watch, mask, _cookie, length = _HEADER.unpack_from(data, offset)
            offset += _HEADER.size + length
            yield watch, mask, os.fsdecode(data[offset - length : offset].rstrip(b"\0"))
        if len(data) < _READ_BYTES // 2:
            return
    yield -1, _OVERFLOW, ""
