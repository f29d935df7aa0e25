"""Starts a process with exactly the descriptors meant for it, and gives it a terminal."""

import ctypes
import fcntl
import os
import select
import signal
import sys
import termios
import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress

from obsigen.core.system import libc

_ABOVE_TARGETS = 10
_OPAQUE_BYTES = 512
_SET_SIGNAL_DEFAULTS, _SET_SIGNAL_MASK = 0x4, 0x8
# POSIX_SPAWN_SETSID, and on macOS CLOEXEC_DEFAULT too: only named descriptors pass.
_OWN_SESSION = 0x400 | 0x4000 if sys.platform == "darwin" else 0x80
_RESET_SIGNALS = ("SIGPIPE", "SIGXFSZ", "SIGINT", "SIGQUIT", "SIGHUP", "SIGTERM")
_LOCAL_MODES = 3


def spawn(argv: Sequence[str], environment: Mapping[str, str], descriptors: Mapping[int, int]) -> int:
    """`descriptors` maps a number in the child to one of ours. The child leads a new session.

    This calls the C library: Python's `posix_spawn` cannot start a session if it was built for an old glibc.
    """
    actions, attributes, signals = (ctypes.create_string_buffer(_OPAQUE_BYTES) for _ in range(3))
    with ExitStack() as stack:
        _call("posix_spawnattr_init", attributes)
        stack.callback(_call, "posix_spawnattr_destroy", attributes)
        _call("posix_spawnattr_setflags", attributes, _OWN_SESSION | _SET_SIGNAL_DEFAULTS | _SET_SIGNAL_MASK)
        _call("sigemptyset", signals)
        _call("posix_spawnattr_setsigmask", attributes, signals)
        for name in _RESET_SIGNALS:
            _call("sigaddset", signals, signal.Signals[name])
        _call("posix_spawnattr_setsigdefault", attributes, signals)

        _call("posix_spawn_file_actions_init", actions)
        stack.callback(_call, "posix_spawn_file_actions_destroy", actions)
        for stray in _inheritable():
            _call("posix_spawn_file_actions_addclose", actions, stray)
        for number, ours in descriptors.items():
            copy = fcntl.fcntl(ours, fcntl.F_DUPFD_CLOEXEC, _ABOVE_TARGETS)
            stack.callback(os.close, copy)
            _call("posix_spawn_file_actions_adddup2", actions, copy, number)

        pid, variables = (ctypes.c_int * 1)(), (f"{name}={value}" for name, value in environment.items())
        words = _strings(argv)
        _call("posix_spawn", pid, words[0], actions, attributes, words, _strings(variables))
        return int(pid[0])


def _call(name: str, *arguments: libc.Argument) -> None:
    if error := libc.call(name, *arguments):
        raise OSError(error, os.strerror(error))


def _strings(texts: Iterable[str]) -> ctypes.Array[ctypes.c_char_p]:
    encoded = list(map(os.fsencode, texts))
    return (ctypes.c_char_p * (len(encoded) + 1))(*encoded, None)


def _inheritable() -> list[int]:
    """Descriptors that a child would inherit. Python opens none, but our own parent may have left some."""
    found = []
    for fd in map(int, os.listdir("/dev/fd")):
        with suppress(OSError):
            if fd > 2 and os.get_inheritable(fd):
                found.append(fd)
    return found


class Terminal:
    """A pseudo-terminal: a command gets one side, and we read and type on the other."""

    def __init__(self, rows: int, columns: int, streams: Sequence[int] = (0, 1, 2)) -> None:
        self.streams = streams
        """Which of the command's standard streams are connected to it."""
        self.ours, self.theirs = os.openpty()
        self._closed = False
        self._lock = threading.Lock()
        os.set_blocking(self.ours, False)
        termios.tcsetwinsize(self.ours, (rows, columns))

    def stop_echo(self) -> None:
        modes = termios.tcgetattr(self.theirs)
        modes[_LOCAL_MODES] &= ~termios.ECHO
        termios.tcsetattr(self.theirs, termios.TCSANOW, modes)

    def type(self, keys: bytes, seconds: float) -> int:
        """Gives how many bytes the command had room for in that time."""
        deadline, unsent = time.monotonic() + seconds, memoryview(keys)
        room = select.poll()
        room.register(self.ours, select.POLLOUT)
        while unsent and time.monotonic() < deadline:
            with self._lock:
                if self._closed:
                    break
                try:
                    unsent = unsent[os.write(self.ours, unsent) :]
                except BlockingIOError:
                    room.poll(50)
        return len(keys) - len(unsent)

    def close(self) -> None:
        with self._lock:
            if not self._closed:
                self._closed = True
                os.close(self.ours)
                os.close(self.theirs)
