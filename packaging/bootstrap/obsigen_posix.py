"""The unpacked copy on Linux and macOS. It appears by a rename, and each Runtime holds a lock on it."""

import fcntl
import os
import sys

assert sys.platform != "win32"

_MIN_GLIBC = (2, 28)


def usual_cache() -> str:
    chosen = os.environ.get("XDG_CACHE_HOME", "").strip()
    usual = "~/Library/Caches" if sys.platform == "darwin" else "~/.cache"
    return os.path.join(chosen if os.path.isabs(chosen) else os.path.expanduser(usual), "obsigen")


def hold(archive: str, python: str, unpacked: str) -> int:
    """Unpacks if need be. No other build removes the copy while the descriptor is open."""
    if not os.path.isdir(unpacked):
        _unpack(archive, python, unpacked)
    descriptor = os.open(unpacked, os.O_RDONLY)
    fcntl.flock(descriptor, fcntl.LOCK_SH)
    return descriptor


def is_private(held: int, unpacked: str) -> bool:
    found = os.fstat(held)
    return found.st_uid == os.geteuid() and not found.st_mode & 0o077


def search_path(unpacked: str) -> list[str]:
    native = [place for place in sys.path if place.endswith("lib-dynload")]
    return [unpacked, os.path.dirname(os.__file__), *native]


def _unpack(archive: str, python: str, target: str) -> None:
    import tempfile

    from obsigen_unpack import builds_for, fill

    _check_c_library()
    builds = os.path.dirname(target)
    for directory in (os.path.dirname(os.path.dirname(builds)), os.path.dirname(builds), builds):
        os.makedirs(directory, 0o700, exist_ok=True)
    lock = os.open(builds, os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if os.path.isdir(target):
            return
        for build in builds_for(python, builds):
            _remove_unless_held(build)
        draft = tempfile.mkdtemp(prefix=".", suffix="-" + python, dir=builds)
        fill(draft, archive, python)
        os.rename(draft, target)
    finally:
        os.close(lock)


def _remove_unless_held(build: str) -> None:
    import shutil

    descriptor = os.open(build, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        shutil.rmtree(build, ignore_errors=True)
    except BlockingIOError:
        pass
    finally:
        os.close(descriptor)


def _check_c_library() -> None:
    if sys.platform != "linux":
        return
    try:
        named = os.confstr("CS_GNU_LIBC_VERSION") or ""
        version = tuple(int(part) for part in named.split()[1].split(".")[:2])
    except (IndexError, OSError, ValueError):
        version = ()
    if version < _MIN_GLIBC:
        sys.exit("This file needs glibc 2.28 or newer, which this Linux lacks. Install the wheel with pip.")
