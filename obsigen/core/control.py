"""Control without a listener: commands change files, then ring each running Runtime's doorbell.

A doorbell is a named pipe in the private state directory. It carries no content, and means only
"read your files again". Unlike a signal sent to a stored process id, it cannot reach a stranger.
"""

import errno
import os
from contextlib import suppress
from pathlib import Path

from obsigen.core.places import state_dir
from obsigen.core.storage import open_private


def is_paused() -> bool:
    try:
        os.lstat(f"{state_dir()}/paused")
    except OSError as error:
        return error.errno != errno.ENOENT
    return True


def set_paused(paused: bool) -> None:
    flag = state_dir() / "paused"
    if paused:
        os.close(open_private(flag))  # empty, so that a full disk cannot stop a pause
    else:
        flag.unlink(missing_ok=True)
    signal_runtimes()


def signal_runtimes() -> int:
    """Ring every running Runtime, and say how many there are."""
    try:
        names = os.listdir(_doorbells())
    except FileNotFoundError:
        return 0
    return sum(_ring(_doorbells() / name) for name in names if not name.startswith("."))


def _doorbells() -> Path:
    return state_dir() / "running"


def _ring(doorbell: Path) -> bool:
    try:
        descriptor = os.open(doorbell, os.O_WRONLY | os.O_NONBLOCK)
    except OSError as error:
        if error.errno == errno.ENXIO:  # its Runtime was killed
            doorbell.unlink(missing_ok=True)
        return False
    with suppress(BlockingIOError, BrokenPipeError):
        os.write(descriptor, b"!")
    os.close(descriptor)
    return True


class Doorbell:
    """The running Runtime's end."""

    def __init__(self) -> None:
        _doorbells().mkdir(mode=0o700, exist_ok=True)
        self._path = _doorbells() / f"{os.getpid()}-{os.urandom(4).hex()}"
        draft = self._path.with_name(f".{self._path.name}")
        os.mkfifo(draft, 0o600)
        self._descriptor = os.open(draft, os.O_RDWR | os.O_NONBLOCK)
        draft.rename(self._path)  # only now, or a ring would take it for a dead Runtime's

    def ring(self) -> None:
        with suppress(BlockingIOError):
            os.write(self._descriptor, b"!")

    def wait(self, timeout: float) -> None:
        import selectors  # not at the top: `pause` imports this module and must start at once

        with selectors.SelectSelector() as selector:
            selector.register(self._descriptor, selectors.EVENT_READ)
            if selector.select(timeout):
                os.read(self._descriptor, 65536)

    def close(self) -> None:
        self._path.unlink(missing_ok=True)
        os.close(self._descriptor)
