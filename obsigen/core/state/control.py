"""Control without a listener: commands change files, then ring each running Runtime's doorbell.

A doorbell lies in the private state directory. A ring means "read your files again", or, when no file can be
written, "pause".
"""

import errno
import os
import time
from contextlib import suppress
from pathlib import Path

from obsigen.core.system import doorbell, fs
from obsigen.core.system.storage import open_private, state_dir

UNDO_STORE = "undo"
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


def undo_lock() -> Path:
    """Held for the whole of an undo or a redo."""
    return state_dir() / UNDO_STORE / "undo.lock"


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
    return len(_ring_each(directory, prefix, False, 0))


def ring_runtimes(*, pause: bool = False, seconds: float = _ANSWER_SECONDS) -> dict[str, bool]:
    """For each running Runtime's doorbell, whether the ring was heard in time."""
    return _ring_each(_doorbells(), "", pause, seconds)


class Doorbell:
    """The listening end. By default it lies among those of the running Runtimes."""

    def __init__(self, directory: Path | None = None, prefix: str = "") -> None:
        directory = directory or _doorbells()
        directory.mkdir(mode=0o700, exist_ok=True)
        self._path = directory / f"{prefix}{os.getpid()}-{os.urandom(4).hex()}"
        self._bell = doorbell.Bell(self._path)
        _keep_spare_flag()

    def ring(self) -> None:
        self._bell.ring()

    def wait(self, timeout: float) -> None:
        global _paused_in_memory  # noqa: PLW0603 (it is the whole process that is paused)
        seconds = min(timeout, 1) if _paused_in_memory else timeout
        rung = self._bell.wait(max(0, seconds))
        if _paused_in_memory and save_pause():  # before the answer, which `resume` waits for
            _paused_in_memory = False
        if rung and self._bell.answer():
            _paused_in_memory = True

    def close(self) -> None:
        self._path.unlink(missing_ok=True)
        self._bell.close()


def _doorbells() -> Path:
    return state_dir() / "running"


def _ring_each(directory: Path, prefix: str, pause: bool, seconds: float) -> dict[str, bool]:
    try:
        names = [name for name in os.listdir(directory) if name.startswith(prefix) and name[0] != "."]
    except FileNotFoundError:
        return {}
    rung = {name: doorbell.ring(directory / name, pause=pause) for name in names}
    deadline = time.monotonic() + seconds
    return {name: doorbell.is_heard(bell, deadline) for name, bell in rung.items() if bell is not None}


def _keep_spare_flag() -> None:
    with suppress(OSError):
        os.close(open_private(state_dir() / "paused.spare"))
