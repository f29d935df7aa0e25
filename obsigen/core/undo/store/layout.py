"""The store's directory: where its files are, its lock, how full it is, and the room held back for undo."""

import errno
import os
import struct
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from obsigen.core.state.control import UNDO_STORE
from obsigen.core.system import fs
from obsigen.core.system.host import host
from obsigen.core.system.storage import fixed_path, locked, open_private, state_dir

_USAGE = struct.Struct("<Bqq")
_USAGE_VERSION = 1
BLOCK_BYTES = 4096
_RESERVE_BYTES = 4 * 1024 * 1024


def store_dir() -> Path:
    return in_store("")


def in_store(name: str) -> Path:
    return fixed_path(state_dir(), f"{UNDO_STORE}/{name}")


def manifests_dir() -> Path:
    return in_store("turns")


def copies_dir() -> Path:
    return in_store("copies")


def drafts_dir() -> Path:
    return in_store("drafts")


def snapshots_dir() -> Path:
    return in_store("snapshots")


def files_in(directory: Path) -> list[Path]:
    try:
        return sorted(directory.iterdir())
    except FileNotFoundError:
        return []


def make_private(directory: Path) -> None:
    """Make a directory, and its parents, that only the user may enter."""
    if not directory.parent.exists():
        make_private(directory.parent)
    directory.mkdir(mode=0o700, exist_ok=True)


def using_store(operation: int = fs.LOCK_SH) -> AbstractContextManager[int]:
    """Hold this from making a copy until a manifest names it. A sweep holds it exclusively."""
    return locked(in_store("store.lock"), operation)


@dataclass(slots=True)
class Usage:
    """How full the store is. Every process shares this count through one small file."""

    used: int
    wanted: int = 0
    """The largest copy that the cap has refused since room was last made."""


def on_disk(size: int) -> int:
    """A size rounded up to whole blocks."""
    return -(-size // BLOCK_BYTES) * BLOCK_BYTES


def read_usage() -> Usage:
    with suppress(FileNotFoundError):
        return _parse_usage(in_store("usage").read_bytes())
    return Usage(count_usage())


@contextmanager
def editing_usage() -> Iterator[Usage]:
    with locked(in_store("usage")) as descriptor:
        usage = _parse_usage(fs.pread(descriptor, _USAGE.size, 0))
        yield usage
        fs.pwrite(descriptor, _USAGE.pack(_USAGE_VERSION, max(usage.used, 0), usage.wanted), 0)


def add_usage(size: int) -> None:
    # The next sweep corrects a count that a full disk has kept from being written.
    with suppress(OSError), editing_usage() as usage:
        usage.used += size


def count_usage() -> int:
    total = 0
    for directory, _, names in os.walk(store_dir()):
        if directory != str(store_dir()):
            for name in names:
                with suppress(FileNotFoundError):
                    total += on_disk(fs.lstat(f"{directory}/{name}").st_size)
    return total


def _parse_usage(data: bytes) -> Usage:
    # Only a cache of what is on disk: anything unexpected is counted again.
    if len(data) == _USAGE.size and data[0] == _USAGE_VERSION:
        return Usage(*_USAGE.unpack(data)[1:])
    return Usage(count_usage())


def require_room(size: int) -> None:
    """Fail if writing `size` bytes would take the disk's last few MiB, which manifests and the log need."""
    if (free := fs.free_bytes(store_dir())) is not None and free < size + _RESERVE_BYTES:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def keep_reserve() -> None:
    """Hold back some room on the store's disk, so that a turn which fills the disk can still be undone."""
    if not fs.access(in_store("reserve"), os.F_OK):
        with suppress(OSError):
            require_room(_RESERVE_BYTES)
            with open(open_private(in_store("reserve")), "wb") as file:
                host.allocate(file.fileno(), _RESERVE_BYTES)


@contextmanager
def spending_reserve() -> Iterator[None]:
    """Give up the reserve for the length of the block."""
    with ExitStack() as afterwards:
        with suppress(OSError):
            in_store("reserve").unlink()
            afterwards.callback(keep_reserve)
        yield
