"""`waiting` on Windows, which has no signals, and whose `select` takes nothing but sockets."""

import _winapi
import ctypes
import msvcrt
import os
import select
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from obsigen.core.system.windows import api

assert sys.platform == "win32"

POLLIN, POLLOUT = 1, 4
_LONGEST_REST_S = 0.02
_READ_WRITE_OR_CLOSE = 0x23
_RETRY_WRITE_S = 0.05
_WINDOW_CLOSED = 2
_CLEARING_UP_S = 4

_stops: list[Callable[[], object]] = []
_stop_requested = threading.Event()


class _Poll:
    """As `select.poll`, for pipes that are read. Windows gives no word of those, so it looks."""

    def __init__(self) -> None:
        self._pipes: set[int] = set()

    def register(self, pipe: int, events: int) -> None:
        self._pipes.add(pipe)

    def unregister(self, pipe: int) -> None:
        self._pipes.remove(pipe)

    def poll(self, milliseconds: float) -> list[tuple[int, int]]:
        began = time.monotonic()
        while not (ready := [(pipe, POLLIN) for pipe in self._pipes if _is_readable(pipe)]):
            if (waited := time.monotonic() - began) * 1000 >= milliseconds:
                break
            time.sleep(min(waited / 10, _LONGEST_REST_S))
        return ready


poll = _Poll


def _is_readable(pipe: int) -> bool:
    with suppress(OSError):  # it has ended, or is a file
        return bool(_winapi.PeekNamedPipe(msvcrt.get_osfhandle(pipe))[0])
    return True


def start_sending(pipe: int, data: bytes) -> memoryview:
    """A thread writes it all, so nothing is left for the caller, who may close the pipe."""

    def send(own: int) -> None:
        with suppress(OSError), open(own, "wb") as file:
            file.write(data)

    threading.Thread(target=send, args=(os.dup(pipe),), name="input", daemon=True).start()
    return memoryview(b"")


class SocketWait:
    """One thread waits for a socket that does not block, and any other can wake it.

    Python's `socketpair` would do, but on Windows it listens on a port for a moment.
    """

    def __init__(self, connection: socket.socket) -> None:
        self._socket = connection
        self._event = api.call("kernel32.CreateEventW", None, True, False, None)
        if api.attempt("ws2_32.WSAEventSelect", connection.fileno(), self._event, _READ_WRITE_OR_CLOSE):
            raise api.error_for(ctypes.get_last_error())

    def wait(self, seconds: float, *, for_room_too: bool) -> bool:
        """True if there is something to read."""
        watched = [self._socket]
        if not any(select.select(watched, watched if for_room_too else [], [], 0)):
            # Room is announced only after a write has failed for want of it.
            seconds = min(seconds, _RETRY_WRITE_S) if for_room_too else seconds
            _winapi.WaitForSingleObject(self._event, max(0, int(seconds * 1000) + 1))
        api.attempt("ws2_32.WSAEnumNetworkEvents", self._socket.fileno(), self._event, api.buffer(44))
        return bool(select.select(watched, [], [], 0)[0])

    def wake(self) -> None:
        api.call("kernel32.SetEvent", self._event)

    def close(self) -> None:
        _winapi.CloseHandle(self._event)


def request_stop() -> None:
    """As if the user had asked for it."""
    _stop_requested.set()
    for stop in _stops:
        stop()


def exit_on_stop() -> None:
    """Ctrl-C raises KeyboardInterrupt as it is, and a closed window ends the process."""


@ctypes.WINFUNCTYPE(ctypes.c_int, ctypes.c_uint)  # type: ignore[untyped-decorator]
def _on_console_event(event: int) -> bool:
    request_stop()
    if event >= _WINDOW_CLOSED:
        time.sleep(_CLEARING_UP_S)  # Windows ends the process when this returns
    return True


@contextmanager
def on_stop(stop: Callable[[], object]) -> Iterator[None]:
    """Ctrl-C, a closed terminal and the like call `stop`. Python's own handler would not end a wait."""
    _stops.append(stop)
    if _stop_requested.is_set():
        stop()
    api.call("kernel32.SetConsoleCtrlHandler", ctypes.cast(_on_console_event, ctypes.c_void_p).value, True)
    try:
        yield
    finally:
        _stops.remove(stop)
