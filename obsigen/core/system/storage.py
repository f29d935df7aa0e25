"""The Runtime's own files: where they are, writing and locking them, and when they change or expire.

`pause` loads this module, so it imports little.
"""

import os
import struct
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path

from obsigen.core.base.errors import Problem
from obsigen.core.system import fs

_XDG_VARIABLES = {"config": b"XDG_CONFIG_HOME", "state": b"XDG_STATE_HOME", "cache": b"XDG_CACHE_HOME"}

# File systems take the time from a clock that moves in steps, so a second change within one step
# leaves the timestamp as it was. Some count in hundredths of a second, some in two seconds.
_FINE_STEP_NS = 30_000_000
_COARSE_STEP_NS = 2_100_000_000

_CLOCK_FILE = struct.Struct("<Bdd")  # version, the time last believed, when a leap from it was first seen

DAY_SECONDS = 86400
# How long things are kept, unless the policy says otherwise; and the most that it may say.
USUAL_DAYS, MOST_DAYS = 7, 3650


def open_private(path: Path, flags: int = os.O_RDWR) -> int:
    """Open a file that only this user can read, making it and its directory if need be."""
    try:
        return fs.open(path, flags | os.O_CREAT, 0o600)
    except FileNotFoundError:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        return fs.open(path, flags | os.O_CREAT, 0o600)


@contextmanager
def closing_fd(descriptor: int) -> Iterator[int]:
    """`contextlib.closing` for a bare descriptor."""
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def read_stored(path: Path) -> bytes | None:
    try:
        with open(path, "rb", buffering=0, opener=fs.open) as file:  # so that it can be replaced meanwhile
            return file.read()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise Problem(f"Can't read {path}: {error.strerror}. Check its owner and permissions.") from error


def write_private(path: Path, data: bytes, *, durable: bool = True) -> None:
    """Replace a file whole or not at all. A durable write also survives a power cut."""
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    try:
        with open(open_private(draft, os.O_WRONLY | os.O_EXCL), "wb") as file:
            file.write(data)
            if durable:
                file.flush()
                fs.sync(file.fileno())
        fs.rename(draft, path)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise


@contextmanager
def locked(path: Path, operation: int = fs.LOCK_EX) -> Iterator[int]:
    """Wait for the lock file at `path`, and hold it against other threads and processes."""
    descriptor = open_private(path, os.O_RDWR | fs.O_NOFOLLOW)
    try:
        fs.flock(descriptor, operation)
        yield descriptor
    finally:
        # Closing is not enough: a child between fork and exec shares the lock.
        fs.flock(descriptor, fs.LOCK_UN)
        os.close(descriptor)


def try_lock(path: Path) -> int | None:
    """Take the lock file at `path` and give its descriptor, or None if someone holds it."""
    descriptor = open_private(path)
    try:
        fs.flock(descriptor, fs.LOCK_EX | fs.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    return descriptor


def is_locked(path: Path) -> bool:
    """Whether the file or directory is locked exclusively, which shows that its owner is alive."""
    try:
        with suppress(FileNotFoundError), closing_fd(fs.open(path, os.O_RDONLY)) as descriptor:
            fs.flock(descriptor, fs.LOCK_SH | fs.LOCK_NB)
    except BlockingIOError:
        return True
    return False


def config_dir() -> Path:
    return _private_dir("config", _environment("config"))


def state_dir() -> Path:
    return _private_dir("state", _environment("state"))


def cache_dir() -> Path:
    return _private_dir("cache", _environment("cache"))


def own_dirs() -> tuple[Path, ...]:
    """Every directory of ours, as a real path. None of them may be shared or seen."""
    home = os.environ.get("OBSIGEN_HOME")
    return (_real(home),) if home else (config_dir(), state_dir(), cache_dir())


@lru_cache(maxsize=64)
def fixed_path(directory: Path, name: str) -> Path:
    """`directory / name`, remembered: joining paths would cost a log entry as much as writing it."""
    return directory / name


def stamp_of(status: os.stat_result) -> object:
    """Equal stamps mean that the file has not changed. A change too recent to trust gets a unique stamp."""
    changed = status.st_ctime_ns
    step = _FINE_STEP_NS if changed % 10_000_000 else _COARSE_STEP_NS
    if abs(time.time_ns() - changed) < step:
        return object()
    return status.st_dev, status.st_ino, changed, status.st_mtime_ns


def stamp_at(path: str) -> object:
    try:
        return stamp_of(fs.stat(path))
    except OSError:
        return None


def unchanged(stamps: dict[str, object]) -> bool:
    return all(stamp_at(path) == stamp for path, stamp in stamps.items())


def expiry_now() -> float:
    """The time by which stored things expire. A clock that is wrongly set ahead must not erase them.

    So a leap forward of over two days is believed only once it has held for a day.
    """
    path, now = state_dir() / "clock", time.time()
    try:
        _, believed, leap = _CLOCK_FILE.unpack(path.read_bytes())
    except (OSError, struct.error):
        believed = leap = 0.0
    if believed and now > believed + 2 * DAY_SECONDS and not 0 < leap <= now - DAY_SECONDS:
        noted = believed, min(leap or now, now)
    elif leap or abs(now - believed) > 3600:
        noted = now, 0.0
    else:
        return now
    if noted != (believed, leap):
        with suppress(OSError):
            write_private(path, _CLOCK_FILE.pack(1, *noted), durable=False)
    return float(noted[0])


def _environment(kind: str) -> tuple[bytes | None, ...]:
    variable = fs.raw_variables.get
    return variable(b"OBSIGEN_HOME"), variable(b"HOME"), variable(_XDG_VARIABLES[kind])


def _real(path: str) -> Path:
    return Path(fs.realpath(fs.expanduser(path)))


@lru_cache(maxsize=16)
def _private_dir(kind: str, environment: tuple[bytes | None, ...]) -> Path:
    home = environment[0]
    directory = _real(os.fsdecode(home)) / kind if home else _real(fs.usual_directory(kind))
    try:
        directory.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        directory.mkdir(mode=0o700, exist_ok=True)
        fs.make_private(directory, for_parsers_too=kind == "cache")  # the zipapp's code is there
    except OSError as error:
        raise Problem(
            f"Can't use {directory} for the Runtime's own files: {error.strerror}. "
            "Set OBSIGEN_HOME to a folder that you can write to."
        ) from error
    return directory
