"""macOS's side of the contract in `base.py`. Untried."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from ctypes import create_string_buffer

from obsigen.core.system import libc
from obsigen.core.system.posix.host import *  # noqa: F403

assert sys.platform == "darwin"

NAME = "darwin"
POLICY_FILE = "/Library/Application Support/Obsigen/policy.toml"
IGNORES_CASE = True
FENCE = "Seatbelt"
HAS_MOUNTS = False
HAS_PRIVATE_LOOPBACK = False
HAS_ONLINE_ONLY_FILES = True
HAS_FENCED_HELPERS = False
HAS_TRUST_STORE = True
DIALOGS: tuple[str, ...] = ("alert",)
PASSAGE = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
LONGEST_DIRECTORY_BYTES = 760  # of 1,024

_COPY_ACL_AND_ATTRIBUTES, _RENAME_EXCL, _SF_DATALESS = 1 | 4, 4, 0x40000000
_PROC_PIDT_SHORTBSDINFO = 13


def _fetched(into: Callable[[libc.Argument, int], int]) -> bytes:
    buffer = create_string_buffer(size := into(None, 0))
    return buffer.raw[: into(buffer, size)] if size else b""


def list_attributes(descriptor: int) -> list[str]:
    names = _fetched(lambda buffer, size: libc.call("flistxattr", descriptor, buffer, size, 0))
    return [os.fsdecode(name) for name in names.split(b"\0") if name]


def get_attribute(descriptor: int, name: str) -> bytes:
    return _fetched(
        lambda into, size: libc.call("fgetxattr", descriptor, os.fsencode(name), into, size, 0, 0)
    )


def set_attribute(descriptor: int, name: str, value: bytes) -> None:
    libc.call("fsetxattr", descriptor, os.fsencode(name), value, len(value), 0, 0)


def remove_attribute(descriptor: int, name: str) -> None:
    libc.call("fremovexattr", descriptor, os.fsencode(name), 0)


def open_without_links(directory: str) -> int | None:
    return None


def open_nameless(dir_fd: int, mode: int) -> int | None:
    return None


def copy_attributes(source: int, target: int) -> None:
    with suppress(OSError):
        libc.call("fcopyfile", source, target, None, _COPY_ACL_AND_ATTRIBUTES)


def clone(source: int, dir_fd: int, name: str) -> tuple[int, bool]:
    with suppress(OSError):
        libc.call("fclonefileat", source, dir_fd, os.fsencode(name), 0)
        return os.open(name, os.O_RDONLY | os.O_NOFOLLOW, dir_fd=dir_fd), True
    return os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=dir_fd), False


def rename_exclusive(old_fd: int, old: str, new_fd: int, new: str) -> None:
    libc.call("renameatx_np", old_fd, os.fsencode(old), new_fd, os.fsencode(new), _RENAME_EXCL)


def allocate(descriptor: int, size: int) -> None:
    os.pwrite(descriptor, bytes(size), 0)


def may_be_open_for_writing(descriptor: int) -> bool:
    return True


def give_back_memory() -> None:
    """Its allocator does that by itself."""


def parent_of(pid: int) -> int:
    info = create_string_buffer(64)  # struct proc_bsdshortinfo; left as zeros if the process is gone
    libc.call("proc_pidinfo", pid, _PROC_PIDT_SHORTBSDINFO, 0, info, len(info))
    return int.from_bytes(info.raw[4:8], sys.byteorder)


def is_online_only(status: os.stat_result) -> bool:
    return bool(status.st_flags & _SF_DATALESS)


def inode_and_birth(path: str) -> tuple[int, int]:
    status = os.lstat(path)
    return status.st_ino, int(status.st_birthtime * 1e9)


def listening_ports(process: int | str) -> dict[int, int]:
    return {}


def is_listened_on(port: int) -> bool:
    return False


def directory_events() -> None:
    return None


def open_events() -> None:
    return None
