"""One open websocket, served by one thread that never blocks on the network.

The framing is the `websockets` library's. Its threaded client is not used, because a send into a dead
connection holds the lock that its heartbeat needs, so the death would go unnoticed for many minutes.
"""

import socket
import ssl
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from websockets.client import ClientProtocol
from websockets.frames import DATA_OPCODES, CloseCode, Frame

from obsigen.core.road.request import MAX_MESSAGE_BYTES, MAX_UNSENT_BYTES
from obsigen.core.system.waiting import SocketWait
from obsigen.wire.link.dialer import cause_of, quoted
from obsigen.wire.link.timing import Heartbeat, Liveness, Moment
from obsigen.wire.protocol.messages import edges_of, error_message, too_large

# Extra room for replies that can't be had by asking again, such as those that tell what was changed.
RESERVE_BYTES = 16 * 1024**2

# Long messages go in fragments, so that a pong need not wait behind one on a slow network.
FRAGMENT_BYTES = 256 * 1024
_MAX_UNSENT_FRAMES = 10_000
# A message up to this size is read in order to answer it with `too_large`. A longer one closes the link.
MAX_READ_BYTES = 4 * MAX_MESSAGE_BYTES
_WOULD_BLOCK = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)


class Outbox:
    """Messages that wait for the network. Adding one never blocks, and what waits is bounded."""

    def __init__(self, wake: Callable[[], None] = lambda: None) -> None:
        self._wake = wake
        self.overflowed = False
        self._lock = threading.Lock()
        self._messages: deque[bytes] = deque()
        self._size = 0
        self._closed = False

    def put(self, text: str) -> None:
        message = text.encode(errors="replace")
        with self._lock:
            if self._closed:
                return
            if self._size + len(message) > MAX_UNSENT_BYTES + RESERVE_BYTES:
                self.overflowed = True
            else:
                self._messages.append(message)
                self._size += len(message)
        self.ring()

    def has_room(self, size: int) -> bool:
        return self._size + size <= MAX_UNSENT_BYTES

    @property
    def has_messages(self) -> bool:
        return bool(self._messages)

    def take(self) -> bytes | None:
        with self._lock:
            if not self._messages:
                return None
            self._size -= len(self._messages[0])
            return self._messages.popleft()

    def ring(self) -> None:
        with self._lock:
            if not self._closed:
                self._wake()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._messages.clear()


@dataclass(frozen=True, slots=True)
class Disconnect:
    cause: str
    code: int | None = None  # from a close frame of either side; None if the network failed


SILENCE = Disconnect("the tenant went silent")


class Connection:
    def __init__(self, connection: socket.socket, protocol: ClientProtocol, first: list[Frame]) -> None:
        connection.setblocking(False)
        self._waiting = SocketWait(connection)
        self.outbox = Outbox(self._waiting.wake)
        self.heard_from = False
        self._socket = connection
        self._protocol = protocol
        self._frames = first
        self._incoming = bytearray()
        self._outgoing = b""
        self._fragmented = 0
        self._unsent: deque[memoryview] = deque()
        self._congested = False
        self._leaving = False
        self._heartbeat = Heartbeat(_now())

    def serve(self, receive: Callable[[str], None], *, patient: bool = False) -> Disconnect:
        """Carry messages both ways until the connection ends."""
        self._heartbeat.patient = patient
        try:
            return self._serve(receive)
        except OSError as error:
            return Disconnect(cause_of(error))
        finally:
            self.close()

    def leave(self) -> None:
        """From any thread: say goodbye and end `serve`."""
        self._leaving = True
        self.outbox.ring()

    def close(self) -> None:
        self.outbox.close()
        self._waiting.close()
        self._socket.close()

    def _serve(self, receive: Callable[[str], None]) -> Disconnect:
        if unsent_limit := getattr(socket, "TCP_NOTSENT_LOWAT", None):
            with suppress(OSError):  # queue here, not in the kernel, where progress is unseen
                self._socket.setsockopt(socket.IPPROTO_TCP, unsent_limit, FRAGMENT_BYTES)
        while True:
            self._deliver(receive)
            if ending := self._ending():
                with suppress(OSError):
                    self._write()
                return ending
            self._queue_fragment()
            self._write()
            more = bool(self._unsent or self._outgoing or self.outbox.has_messages)
            if (
                self._waiting.wait(self._heartbeat.due - _now().steady, for_room_too=more)
                and not self._read()
            ):
                return Disconnect("the other end hung up")

    def _ending(self) -> Disconnect | None:
        protocol = self._protocol
        if close := protocol.close_rcvd:
            reason = f", {quoted(close.reason)}" if close.reason else ""
            return Disconnect(f"the tenant closed it (code {int(close.code)}{reason})", close.code)
        if close := protocol.close_sent:
            return Disconnect(
                f"the tenant sent what the device can't take, {quoted(close.reason)}", close.code
            )
        if self._leaving:
            protocol.send_close(CloseCode.GOING_AWAY)
            return Disconnect("the Runtime stopped", CloseCode.GOING_AWAY)
        if self.outbox.overflowed or len(self._unsent) > _MAX_UNSENT_FRAMES:
            return Disconnect("the tenant is not reading its replies", CloseCode.POLICY_VIOLATION)
        verdict = self._heartbeat.check(_now())
        if verdict is Liveness.PING:
            protocol.send_ping(b"")
        return SILENCE if verdict is Liveness.DEAD else None

    def _read(self) -> bool:
        try:
            data = self._socket.recv(FRAGMENT_BYTES)
        except _WOULD_BLOCK:
            return True
        self._heartbeat.note_life(_now())
        self._protocol.receive_data(data)
        self._frames = [event for event in self._protocol.events_received() if isinstance(event, Frame)]
        return bool(data)

    def _deliver(self, receive: Callable[[str], None]) -> None:
        frames, self._frames = self._frames, []
        for frame in frames:
            self.heard_from = True
            if frame.opcode not in DATA_OPCODES or self._leaving:
                continue
            self._incoming += frame.data
            if not frame.fin:
                continue
            message, self._incoming = self._incoming, bytearray()
            if len(message) > MAX_MESSAGE_BYTES:
                error = too_large(edges_of(message))
                self.outbox.put(error_message(error.request_id, error))
                continue
            try:
                text = message.decode()
            except UnicodeDecodeError:
                self._protocol.fail(CloseCode.INVALID_DATA, "a message is not UTF-8")
                return
            receive(text)

    def _queue_fragment(self) -> None:
        if self._unsent:
            return
        self._outgoing = self._outgoing or self.outbox.take() or b""
        if not self._outgoing:
            return
        start, end = self._fragmented, self._fragmented + FRAGMENT_BYTES
        last = end >= len(self._outgoing)
        send = self._protocol.send_continuation if start else self._protocol.send_text
        send(self._outgoing[start:end], last)
        self._outgoing, self._fragmented = (b"", 0) if last else (self._outgoing, end)

    def _write(self) -> None:
        self._unsent.extend(memoryview(data) for data in self._protocol.data_to_send() if data)
        while self._unsent:
            try:
                count = self._socket.send(self._unsent[0])
            except _WOULD_BLOCK:
                self._congested = True
                return
            if self._congested:  # room has come free, so the tenant is reading
                self._congested = False
                self._heartbeat.note_life(_now())
            self._heartbeat.note_sent(_now(), count)
            if rest := self._unsent.popleft()[count:]:
                self._unsent.appendleft(rest)


def _now() -> Moment:
    return Moment(time.monotonic(), time.time())
