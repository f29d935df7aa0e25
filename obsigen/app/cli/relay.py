"""Stands between the user's terminal and a fenced command's own, so that it never holds the real one."""

import codecs
import os
import re
import select
import signal
import stat
import termios
import threading
import tty
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, Self

from obsigen.core.system.posix.spawning import Terminal
from obsigen.core.system.spawning import END_OF_INPUT

_Modes = list[Any]

_SEQUENCE = re.compile(
    r"\x1b(?:\[[0-?]*[ -/]*[@-~]"
    r"|[\]P_^Xk][^\x07\x1b]*(?:\x07|\x1b\\)"  # a string: OSC, DCS, APC, PM, SOS or screen's title
    r"|(?![\[\]P_^Xk])[ -/]*[0-~])?"
)
_UNFINISHED = re.compile(r"\x1b(?:\[[0-?]*[ -/]*|[\]P_^Xk][^\x07\x1b]*\x1b?|[ -/]*)\Z")
_HARMLESS = re.compile(
    r"\x1b(?:\[[0-?]*[ -/]*[@-hj-su-~]"  # all but i, which prints, and t, which can type the window's title
    r"|\[(?:14|16|18|2[23](?:;\d)*)t"  # its size, and saving its title
    r"|\](?:(?:[012]|8|133);[^\x07\x1b]*|(?:4;\d+|1[012]);\?)(?:\x07|\x1b\\)"  # title, link, prompt, colours
    r"|(?![\[\]P_^Xk])[ -/]*[0-~])"
)
_OTHER_CONTROLS = re.compile(r"[\x05\x80-\x9f]")  # the answerback, and one-character forms of the above
_MAX_HELD = 1 << 16

_CHUNK_BYTES = 1 << 16
_CTRL_Z = re.compile(rb"\x1a|\x1b\[122;5u|\x1b\[27;5;122~")  # plain, and in kitty's and xterm's spellings
_SUSPENDED_SECONDS = 0.5
_LOOK_SECONDS = 0.05  # nothing signals `fg` of a running job, or a change of a terminal's modes
# Plain text, a cursor, and no reports of the mouse, focus, pasting or keys: a killed program leaves them on.
_RESET = b"\x1b[0m\x1b[?25h\x1b[?1000;1002;1003;1004;1006;2004;1047l\x1b[<9u\x1b[>4m"


class EscapeFilter:
    """Passes on the escape sequences that draw, and drops the rest.

    Those can read or set the clipboard, pass through tmux, transfer files and drive other windows.
    """

    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._held = ""

    def passed(self, data: bytes) -> bytes:
        text, self._held = self._held + _OTHER_CONTROLS.sub("", self._decoder.decode(data)), ""
        if (unfinished := _UNFINISHED.search(text)) and len(unfinished[0]) < _MAX_HELD:
            text, self._held = text[: unfinished.start()], unfinished[0]
        return _SEQUENCE.sub(lambda found: found[0] if _HARMLESS.fullmatch(found[0]) else "", text).encode()


def terminal_like_ours() -> Terminal | None:
    """A pseudo-terminal in place of each standard stream that is a terminal. Pipes and files stay."""
    if not (streams := [number for number in (0, 1, 2) if os.isatty(number)]):
        return None
    terminal = Terminal(*termios.tcgetwinsize(streams[0]), streams)
    # In the background or in a pipeline, the modes may be those of a shell's prompt or of a pager.
    if _is_plain(modes := termios.tcgetattr(streams[0])):
        termios.tcsetattr(terminal.theirs, termios.TCSANOW, modes)
    return terminal


class Relay:
    """Use it as a context manager, on the main thread. At its end, all that was printed has been shown.

    It takes the keyboard while it is in the foreground. In a pipeline, which may end in a pager or ask for a
    password, it passes on only whole lines until the command itself wants single keys.
    """

    def __init__(self, terminal: Terminal) -> None:
        self._real, self._has_keys = terminal.streams[-1], 0 in terminal.streams
        self._inner = os.dup(terminal.ours)
        self._shares_keyboard = any(map(_is_pipe, (1, 2)))
        self.had_keyboard = False
        self.on_ctrl_c: Callable[[], None] = lambda: None
        self._saved: _Modes | None = None
        """The real terminal's modes, while we have the keyboard."""
        self._echoed = b""
        """Of lines that the real terminal has shown already, what the inner one will show again."""
        self._lock = threading.RLock()
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        stack = self._stack
        stack.callback(os.close, self._inner)
        stack.callback(self.release_keyboard)
        for number in (signal.SIGWINCH, signal.SIGCONT):
            stack.callback(signal.signal, number, signal.signal(number, lambda *_: self._resize()))
        ended, end = os.pipe()
        stack.callback(os.close, ended)
        pump = threading.Thread(target=self._pump, args=(ended,), name="terminal", daemon=True)
        pump.start()
        stack.callback(pump.join)
        stack.callback(os.close, end)
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def tell(self, text: str) -> None:
        """A line of our own, among the command's output."""
        with suppress(OSError):
            self._show(f"\r\n{text}\a\r\n".encode())

    def reset_screen(self) -> None:
        with suppress(OSError):
            self._show(_RESET + b"\r\n")

    @contextmanager
    def paused(self) -> Iterator[None]:
        with self._lock:
            self.release_keyboard()
            yield

    def release_keyboard(self) -> None:
        """What is typed and unread goes too: it was meant for the fence, and the shell would run it."""
        with self._lock, suppress(termios.error):
            saved, self._saved = self._saved, None
            if saved and _is_in_foreground():
                termios.tcsetattr(0, termios.TCSAFLUSH, saved)

    def _pump(self, ended: int) -> None:
        inner, escapes, keys, is_over = self._inner, EscapeFilter(), b"", False
        with suppress(OSError, termios.error):  # either terminal is gone
            while True:
                readers = [inner, ended, 0] if not keys and self._may_read() else [inner, ended]
                seconds = _LOOK_SECONDS if self._has_keys else None
                ready, room, _ = select.select(readers, [inner] if keys else [], [], seconds)
                is_over = is_over or ended in ready
                # Before the output shows, since the user may answer it at once.
                may_read = not is_over and self._may_read()
                try:
                    if inner in ready or is_over:
                        self._show(escapes.passed(self._without_echo(os.read(inner, _CHUNK_BYTES))))
                    if room:
                        keys = keys[os.write(inner, keys) :]
                except BlockingIOError:
                    if is_over:
                        return
                if 0 in ready and may_read:
                    keys = self._read_keys()

    def _may_read(self) -> bool:
        """Takes the keyboard when it is time to."""
        with self._lock:
            # Until the command has its terminal, a Ctrl-C there would reach nobody.
            if not (self._has_keys and _is_in_foreground() and (self._saved or _foreground_of(self._inner))):
                return False
            modes = termios.tcgetattr(0)
            if self._shares_keyboard and not self._saved:
                if not _is_plain(modes):
                    return False
                if _is_plain(termios.tcgetattr(self._inner)):
                    return True
            if not self._saved or modes[tty.LFLAG] & termios.ICANON:  # a shell resets them if we are stopped
                self._saved, self.had_keyboard = self._saved or modes, True
                tty.setraw(0, termios.TCSANOW)
                if self._shares_keyboard:  # the rest of the pipeline prints plain lines
                    raw = termios.tcgetattr(0)
                    raw[tty.OFLAG] = modes[tty.OFLAG]
                    termios.tcsetattr(0, termios.TCSANOW, raw)
                self._resize()
            return True

    def _read_keys(self) -> bytes:
        with self._lock:
            if not (self._may_read() and select.select([0], [], [], 0)[0]):
                return b""
            keys = os.read(0, _CHUNK_BYTES)
        if not keys and not os.isatty(0):  # it has hung up
            self._has_keys = False
        if not self._saved:
            self._echoed += keys.replace(b"\n", b"\r\n")
            return keys if keys.endswith(b"\n") else keys + END_OF_INPUT
        if b"\x03" in keys:
            self.on_ctrl_c()
        if _CTRL_Z.search(keys):
            timer = threading.Timer(_SUSPENDED_SECONDS, self._wake, [_foreground_of(self._inner)])
            timer.daemon = True
            timer.start()
        return keys

    def _wake(self, group: int) -> None:
        """A program that suspends itself may have no shell in the fence to take over and say `fg`."""
        with suppress(OSError):
            if group > 1 and self._saved and _foreground_of(self._inner) == group:
                os.killpg(group, signal.SIGCONT)

    def _without_echo(self, data: bytes) -> bytes:
        same = len(os.path.commonprefix([data, self._echoed]))  # noqa: RUF071 (bytes, not paths)
        self._echoed = self._echoed[same:] if same == len(data) else b""
        return data[same:]

    def _show(self, data: bytes) -> None:
        adds_returns = termios.OPOST | termios.ONLCR
        with suppress(termios.error):
            if termios.tcgetattr(self._real)[tty.OFLAG] & adds_returns == adds_returns:
                data = data.replace(b"\r\n", b"\n")
        while data:
            select.select([], [self._real], [])
            with suppress(BlockingIOError):
                data = data[os.write(self._real, data) :]

    def _resize(self) -> None:
        with suppress(OSError, termios.error):
            termios.tcsetwinsize(self._inner, termios.tcgetwinsize(self._real))


def _is_plain(modes: _Modes) -> bool:
    """Whether it reads by lines and shows them, as it does when no program has set it up."""
    plain = termios.ICANON | termios.ECHO
    return bool(modes[tty.LFLAG] & plain == plain)


def _is_pipe(number: int) -> bool:
    try:
        return stat.S_IFMT(os.fstat(number).st_mode) in (stat.S_IFIFO, stat.S_IFSOCK)
    except OSError:
        return False


def _is_in_foreground() -> bool:
    """A terminal that is not our session's has no background for us to be in."""
    return _foreground_of(0) in (0, os.getpgrp())


def _foreground_of(terminal: int) -> int:
    try:
        return os.tcgetpgrp(terminal)
    except OSError:
        return 0
