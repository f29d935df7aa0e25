"""`keyboard` on Windows: the console."""

import _winapi
import errno
import msvcrt
import os
import sys
import time

from obsigen.core.system.windows import api

assert sys.platform == "win32"

_BY_LINES, _ESCAPES = 0x2, 0x4


class Keyboard:
    """Each method raises OSError if there is no console, or no longer."""

    def __init__(self) -> None:
        if not api.attempt("kernel32.GetConsoleWindow"):  # an editor's child has a console that nobody sees
            raise OSError(errno.ENXIO, os.strerror(errno.ENXIO))
        self._input, self._output = os.open("CONIN$", os.O_RDWR), os.open("CONOUT$", os.O_RDWR)
        self._line = ""

    def size(self) -> os.terminal_size:
        api.call(
            "kernel32.GetConsoleScreenBufferInfo", msvcrt.get_osfhandle(self._output), facts := api.buffer(22)
        )
        left, top, right, bottom = memoryview(facts.raw).cast("h")[5:9]
        return os.terminal_size((right - left + 1, bottom - top + 1))

    def is_ours(self) -> bool:
        """Not under a full-screen program that reads the keys."""
        return bool(_mode_of(msvcrt.get_osfhandle(self._input)) & _BY_LINES)

    def discard_input(self) -> None:
        self._line = ""
        api.call("kernel32.FlushConsoleInputBuffer", msvcrt.get_osfhandle(self._input))

    def has_input(self, seconds: float) -> bool:
        if _winapi.WaitForSingleObject(msvcrt.get_osfhandle(self._input), int(seconds * 1000)):
            return False
        if not (has_key := msvcrt.kbhit()):
            time.sleep(seconds)  # the mouse or the focus has moved, and that stays in the queue
        return bool(has_key)

    def read_line(self) -> str | None:
        """After `has_input`. None if the line is not complete yet.

        It goes key by key, since a console's own reading of a line can't be called off.
        """
        key = msvcrt.getwch()
        if key == "\r":
            self.write(b"\n", 0)
            return self._line
        if key in "\0\xe0":  # an arrow or the like, whose second half would pass for a letter
            msvcrt.getwch()
        elif key == "\b" and self._line:
            self._line = self._line[:-1]
            self.write(b"\b \b", 0)
        elif key.isprintable():
            self._line += key
            self.write(key.encode(), 0)
        return None

    def write(self, data: bytes, seconds: float) -> int:
        text = api.wide(data.decode().replace("\n", "\r\n"))
        handle = msvcrt.get_osfhandle(self._output)
        api.call("kernel32.WriteConsoleW", handle, text, len(text) // 2, api.buffer(8), None)
        return len(data)

    def close(self) -> None:
        os.close(self._input)
        os.close(self._output)


def prepare_output() -> None:
    """Colours on a console, and UTF-8 in a pipe or a file, where Python would take the old code page."""
    for number, stream in ((_winapi.STD_OUTPUT_HANDLE, sys.stdout), (_winapi.STD_ERROR_HANDLE, sys.stderr)):
        if mode := _mode_of(handle := _winapi.GetStdHandle(number)):
            api.attempt("kernel32.SetConsoleMode", handle, mode | _ESCAPES)
        elif reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(encoding="utf-8", errors="backslashreplace", newline="\n")


def _mode_of(handle: int) -> int:
    api.attempt("kernel32.GetConsoleMode", handle, mode := api.buffer(8))
    return api.number_in(mode)
