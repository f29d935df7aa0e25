"""Control without a listener: commands change files, then ring each running Runtime's doorbell.

A doorbell is a named pipe in the private state directory. A ring means "read your files again", or,
when no file can be written, "pause". Unlike a signal sent to a stored process id, it cannot reach a stranger.
"""

import errno
import fcntl
import os
import termios
import time
from contextlib import suppress
from pathlib import Path

from obsigen.core.system import fs
from obsigen.core.system.storage import open_private, state_dir

_RING, _PAUSE = b"!", b"p"
_ANSWER_SECONDS = 3

_paused_in_memory = False
"""True in a Runtime that was paused while the flag file could not be written, until that is saved."""


def is_paused() -> bool:
    if _paused_in_memory:
        return True
    try:
        fs.lstat(f"{state_dir()}/paused")
    except OSError as error:
        return error.errno != errno.ENOENT
    return True


def save_pause() -> bool:
    """Writes the flag file, on a full disk too, and says whether it is there."""
    flag = state_dir() / "paused"
    with suppress(OSError):
        try:
            os.close(open_private(flag))  # empty, so it needs no block
        except OSError:
            fs.rename(state_dir() / "paused.spare", flag)  # and this needs no inode
    return os.path.lexists(flag)


def lift_pause() -> None:
    (state_dir() / "paused").unlink(missing_ok=True)
    _keep_spare_flag()
    signal_runtimes()


def signal_runtimes() -> int:
    """Ring every running Runtime, and say how many there are."""
    return ring_all(_doorbells())


def ring_all(directory: Path, prefix: str = "") -> int:
    """Ring the doorbells in `directory` whose names start with `prefix`, and count those with a listener."""
    return len(_ring_each(directory, prefix, _RING, 0))


def ring_runtimes(*, pause: bool = False, seconds: float = _ANSWER_SECONDS) -> dict[str, bool]:
    """For each running Runtime's doorbell, whether the ring was heard in time."""
    return _ring_each(_doorbells(), "", _PAUSE if pause else _RING, seconds)


class Doorbell:
    """The listening end. By default it lies among those of the running Runtimes."""

    def __init__(self, directory: Path | None = None, prefix: str = "") -> None:
        directory = directory or _doorbells()
        directory.mkdir(mode=0o700, exist_ok=True)
        self._path = directory / f"{prefix}{os.getpid()}-{os.urandom(4).hex()}"
        draft = self._path.with_name(f".{self._path.name}")
        os.mkfifo(draft, 0o600)
        self._descriptor = fs.open(draft, os.O_RDWR | fs.O_NONBLOCK)
        draft.rename(self._path)  # only once it is open, or a ring would delete it as a dead Runtime's
        _keep_spare_flag()

    def ring(self) -> None:
        with suppress(BlockingIOError):
            os.write(self._descriptor, _RING)

    def wait(self, timeout: float) -> None:
        import select  # not at the top: `pause` imports this module and must start at once

        global _paused_in_memory  # noqa: PLW0603 (it is the whole process that is paused)
        seconds = min(timeout, 1) if _paused_in_memory else timeout
        rung = select.select([self._descriptor], [], [], max(0, seconds))[0]
        if _paused_in_memory and save_pause():  # before the read, which `resume` waits for
            _paused_in_memory = False
        if rung and _PAUSE in os.read(self._descriptor, 65536):
            _paused_in_memory = True

    def close(self) -> None:
        self._path.unlink(missing_ok=True)
        os.close(self._descriptor)


def _doorbells() -> Path:
    return state_dir() / "running"


def _ring_each(directory: Path, prefix: str, ring: bytes, seconds: float) -> dict[str, bool]:
    try:
        names = [name for name in os.listdir(directory) if name.startswith(prefix) and name[0] != "."]
    except FileNotFoundError:
        return {}
    pipes = {name: _ring(directory / name, ring) for name in names}
    deadline = time.monotonic() + seconds
    return {name: _is_heard(pipe, deadline) for name, pipe in pipes.items() if pipe is not None}


def _keep_spare_flag() -> None:
    with suppress(OSError):
        os.close(open_private(state_dir() / "paused.spare"))


def _ring(doorbell: Path, ring: bytes) -> int | None:
    try:
        descriptor = fs.open(doorbell, os.O_WRONLY | fs.O_NONBLOCK)
    except OSError as error:
        if error.errno == errno.ENXIO:  # its Runtime was killed
            with suppress(OSError):
                doorbell.unlink()
        return None
    with suppress(BlockingIOError, BrokenPipeError):
        os.write(descriptor, ring)
    return descriptor


def _is_heard(pipe: int, deadline: float) -> bool:
    while (unread := any(fcntl.ioctl(pipe, termios.FIONREAD, bytes(4)))) and time.monotonic() < deadline:
        time.sleep(0.001)
    os.close(pipe)
    return not unread
