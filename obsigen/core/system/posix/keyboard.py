"""`keyboard` on Linux and macOS: /dev/tty."""

import os
import select
import termios
from contextlib import suppress

_LOCAL_MODES = 3


class Keyboard:
    """Each method raises OSError if there is no terminal, or no longer."""

    def __init__(self) -> None:
        self._tty = os.open("/dev/tty", os.O_RDWR | os.O_NOCTTY | os.O_NONBLOCK)

    def size(self) -> os.terminal_size:
        return os.get_terminal_size(self._tty)

    def is_ours(self) -> bool:
        """Not while we run in the background, or under a full-screen program that reads the keys."""
        try:
            by_lines = termios.tcgetattr(self._tty)[_LOCAL_MODES] & termios.ICANON
            return bool(by_lines) and os.tcgetpgrp(self._tty) == os.getpgrp()
        except (OSError, termios.error):
            return False

    def discard_input(self) -> None:
        try:
            termios.tcflush(self._tty, termios.TCIFLUSH)
        except termios.error as error:
            raise OSError(*error.args) from None

    def has_input(self, seconds: float) -> bool:
        return bool(select.select([self._tty], [], [], seconds)[0])

    def read_line(self) -> str | None:
        """After `has_input`. None if the line is not complete yet."""
        with suppress(BlockingIOError):
            return os.read(self._tty, 4096).decode(errors="replace")
        return None

    def write(self, data: bytes, seconds: float) -> int:
        """Gives how many bytes there was room for in that time."""
        if select.select([], [self._tty], [], seconds)[1]:
            with suppress(BlockingIOError):
                return os.write(self._tty, data)
        return 0

    def close(self) -> None:
        os.close(self._tty)


def prepare_output() -> None:
    """A terminal here takes colours, and the locale names the encoding."""
