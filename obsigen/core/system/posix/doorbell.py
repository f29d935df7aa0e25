"""`doorbell` on Linux and macOS: a named pipe. Unlike a signal to a stored id, it reaches no stranger."""

import errno
import fcntl
import os
import termios
import time
from contextlib import suppress
from pathlib import Path

_RING, _PAUSE = b"!", b"p"


class Bell:
    """The listening end."""

    def __init__(self, path: Path) -> None:
        draft = path.with_name(f".{path.name}")
        os.mkfifo(draft, 0o600)
        self._descriptor = os.open(draft, os.O_RDWR | os.O_NONBLOCK)
        draft.rename(path)  # only once it is open, or a ring would delete it as a dead Runtime's

    def ring(self) -> None:
        with suppress(BlockingIOError):
            os.write(self._descriptor, _RING)

    def wait(self, seconds: float) -> bool:
        import select  # not at the top: `pause` imports this module and must start at once

        return bool(select.select([self._descriptor], [], [], seconds)[0])

    def answer(self) -> bool:
        """After a ring: lets the callers know that it was heard. True if one of them asked for a pause."""
        return _PAUSE in os.read(self._descriptor, 65536)

    def close(self) -> None:
        os.close(self._descriptor)


def ring(path: Path, *, pause: bool) -> int | None:
    """Gives what `is_heard` takes, or None if nobody listens."""
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_NONBLOCK)
    except OSError as error:
        if error.errno == errno.ENXIO:  # its Runtime was killed
            with suppress(OSError):
                path.unlink()
        return None
    with suppress(BlockingIOError, BrokenPipeError):
        os.write(descriptor, _PAUSE if pause else _RING)
    return descriptor


def is_heard(pipe: int, deadline: float) -> bool:
    while (unread := any(fcntl.ioctl(pipe, termios.FIONREAD, bytes(4)))) and time.monotonic() < deadline:
        time.sleep(0.001)
    os.close(pipe)
    return not unread
