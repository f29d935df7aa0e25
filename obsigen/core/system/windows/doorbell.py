"""`doorbell` on Windows: two named events, and an empty file with their name. A named pipe would listen."""

import _winapi
import errno
import sys
import time
from contextlib import suppress
from pathlib import Path

from obsigen.core.system.windows import api, security

assert sys.platform == "win32"

_SET_AND_WAIT = 0x100002
_LONGEST_WAIT_S = 86400


class Bell:
    """The listening end."""

    def __init__(self, path: Path) -> None:
        with security.for_the_user() as who:
            self._rung, self._pause = (
                api.call("kernel32.CreateEventW", who, True, False, _event(path, kind))
                for kind in ("ring", "pause")
            )
        path.touch()

    def ring(self) -> None:
        api.call("kernel32.SetEvent", self._rung)

    def wait(self, seconds: float) -> bool:
        return _is_set(self._rung, min(seconds, _LONGEST_WAIT_S))

    def answer(self) -> bool:
        """After a ring: lets the callers know that it was heard. True if one of them asked for a pause."""
        api.call("kernel32.ResetEvent", self._rung)
        return _is_set(self._pause) and bool(api.call("kernel32.ResetEvent", self._pause))

    def close(self) -> None:
        _winapi.CloseHandle(self._rung)
        _winapi.CloseHandle(self._pause)


def ring(path: Path, *, pause: bool) -> int | None:
    """Gives what `is_heard` takes, or None if nobody listens."""
    try:
        if pause:
            _winapi.CloseHandle(_set(_event(path, "pause")))
        return _set(_event(path, "ring"))
    except OSError as error:
        if error.errno == errno.ENOENT:  # its Runtime was killed
            with suppress(OSError):
                path.unlink()
        return None


def is_heard(event: int, deadline: float) -> bool:
    with api.closing_handle(event):
        while (unheard := _is_set(event)) and time.monotonic() < deadline:
            time.sleep(0.001)
    return not unheard


def _event(path: Path, kind: str) -> str:
    """Global, so that it is also heard from another of the user's sessions."""
    return f"Global\\obsigen-{path.name}-{kind}"


def _set(name: str) -> int:
    event = api.call("kernel32.OpenEventW", _SET_AND_WAIT, False, name)
    api.call("kernel32.SetEvent", event)
    return event


def _is_set(event: int, seconds: float = 0) -> bool:
    return _winapi.WaitForSingleObject(event, int(seconds * 1000)) == _winapi.WAIT_OBJECT_0
