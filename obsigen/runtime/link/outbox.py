"""Messages that wait for the network. Adding one never blocks, and what waits is bounded."""

import json
import os
import threading
from collections import deque
from contextlib import suppress

from obsigen.core.errors import Code

MAX_QUEUED_BYTES = 64 * 1024**2
# Small replies tell what was changed, so they have room of their own and are never swapped for `busy`.
SMALL_MESSAGE_BYTES = 64 * 1024
RESERVE_BYTES = 4 * 1024**2

_BUSY = (
    "The request ran, but too much output is waiting for the network to send its reply. "
    "Wait for earlier replies, then ask again; with the same obsigen/key it will not run twice."
)


class Outbox:
    def __init__(self) -> None:
        self.overflowed = False
        self._lock = threading.Lock()
        self._messages: deque[bytes] = deque()
        self._size = 0
        self._closed = False
        self._bell, self._ringer = os.pipe()
        os.set_blocking(self._bell, False)
        os.set_blocking(self._ringer, False)

    def put(self, text: str) -> None:
        message = text.encode(errors="replace")
        with self._lock:
            if self._closed:
                return
            if len(message) > SMALL_MESSAGE_BYTES and self._size + len(message) > MAX_QUEUED_BYTES:
                message = _busy_in_place_of(text)
            if self._size + len(message) > MAX_QUEUED_BYTES + RESERVE_BYTES:
                self.overflowed = True
            elif message:
                self._messages.append(message)
                self._size += len(message)
        self.ring()

    @property
    def has_messages(self) -> bool:
        return bool(self._messages)

    def take(self) -> bytes | None:
        with self._lock:
            if not self._messages:
                return None
            self._size -= len(self._messages[0])
            return self._messages.popleft()

    def fileno(self) -> int:
        """Readable from a `ring` until the next `hush`."""
        return self._bell

    def ring(self) -> None:
        with self._lock, suppress(BlockingIOError):
            if not self._closed:
                os.write(self._ringer, b"!")

    def hush(self) -> None:
        with suppress(BlockingIOError):
            os.read(self._bell, 65536)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._messages.clear()
            os.close(self._bell)
            os.close(self._ringer)


def _busy_in_place_of(text: str) -> bytes:
    """Only a tool call's reply is ever large. A large notification has nobody waiting, and is dropped."""
    message = json.loads(text)
    if "result" not in message:
        return b""
    kept = {name: message["result"][name] for name in ("resultType", "_meta") if name in message["result"]}
    message["result"] = kept | {
        "isError": True,
        "content": [{"type": "text", "text": _BUSY}],
        "structuredContent": {"error": {"code": Code.BUSY, "message": _BUSY}},
    }
    return json.dumps(message).encode()
