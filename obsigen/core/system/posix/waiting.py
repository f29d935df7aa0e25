"""`waiting` on Linux and macOS."""

import os
import select
import selectors
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

_NUDGE = signal.SIGUSR2

poll, POLLIN, POLLOUT = select.poll, select.POLLIN, select.POLLOUT


def start_sending(pipe: int, data: bytes) -> memoryview:
    """Gives what is left for the caller to write, whenever `poll` finds room."""
    os.set_blocking(pipe, False)
    return memoryview(data)


class SocketWait:
    """One thread waits for a socket that does not block, and any other can wake it."""

    def __init__(self, connection: socket.socket) -> None:
        self._socket = connection
        self._bell, self._ringer = os.pipe()
        os.set_blocking(self._ringer, False)
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._bell, selectors.EVENT_READ)
        self._selector.register(connection, selectors.EVENT_READ)

    def wait(self, seconds: float, *, for_room_too: bool) -> bool:
        """True if there is something to read."""
        self._selector.modify(
            self._socket, selectors.EVENT_READ | (selectors.EVENT_WRITE if for_room_too else 0)
        )
        ready = {key.fd: events for key, events in self._selector.select(seconds)}
        if ready.pop(self._bell, None):
            os.read(self._bell, 65536)
        return any(events & selectors.EVENT_READ for events in ready.values())

    def wake(self) -> None:
        with suppress(BlockingIOError):
            os.write(self._ringer, b"!")

    def close(self) -> None:
        self._selector.close()
        os.close(self._bell)
        os.close(self._ringer)


def request_stop() -> None:
    """As if the user had asked for it."""
    os.kill(os.getpid(), signal.SIGTERM)


def exit_on_stop() -> None:
    """From now on, a wish to stop raises SystemExit on the main thread."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: sys.exit(0))


@contextmanager
def on_stop(stop: Callable[[], object]) -> Iterator[None]:
    """Ctrl-C, a closed terminal and the like call `stop`. Enter it on the main thread."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN or number is not signal.SIGHUP:  # nohup
            signal.signal(number, lambda *_: stop())
    with _waking_main_thread():
        yield


@contextmanager
def _waking_main_thread() -> Iterator[None]:
    """Makes sure that a signal's handler runs, whichever thread got the signal.

    Python runs handlers on the main thread alone. A thread that is starting a process can take the signal,
    and the main thread would then sleep on through Ctrl-C.
    """
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    main = threading.get_ident()

    def nudge() -> None:
        with open(reader, "rb", buffering=0) as caught:
            while numbers := caught.read(64):
                if set(numbers) != {_NUDGE}:
                    signal.pthread_kill(main, _NUDGE)

    with ExitStack() as stack:
        stack.callback(signal.signal, _NUDGE, signal.signal(_NUDGE, lambda *_: None))
        (thread := threading.Thread(target=nudge, name="signals", daemon=True)).start()
        stack.callback(thread.join)
        stack.callback(os.close, writer)
        stack.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(writer, warn_on_full_buffer=False))
        yield
