"""Carries a session over standard input and output, one message a line."""

import os
import threading
from typing import BinaryIO

from obsigen.runtime.protocol.limits import MAX_MESSAGE_BYTES
from obsigen.runtime.protocol.messages import too_large
from obsigen.runtime.protocol.session import Session
from obsigen.runtime.service import Service

_SECONDS_FOR_LAST_REPLIES = 10


def serve_stdio(service: Service) -> None:
    """Returns at the end of input, or when the service is stopped."""
    incoming, outgoing = _take_standard_streams()
    writing = threading.Lock()

    def send(text: str) -> None:
        unsent = memoryview(text.encode() + b"\n")
        try:
            with writing:
                while unsent:
                    unsent = unsent[os.write(outgoing, unsent) :]
        except OSError:
            service.stopped.set()

    def read() -> None:
        try:
            _feed(session, incoming)
            session.wait_for_replies(_SECONDS_FOR_LAST_REPLIES)  # for requests that were piped in
        finally:
            service.stopped.set()

    session = service.session(send)
    threading.Thread(target=read, name="stdin", daemon=True).start()
    service.stopped.wait()
    session.close()


def _take_standard_streams() -> tuple[BinaryIO, int]:
    """Move the wire to private descriptors, so that no library or child can read or spoil it."""
    incoming, outgoing = os.dup(0), os.dup(1)
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    return open(incoming, "rb", buffering=65536), outgoing


def _feed(session: Session, incoming: BinaryIO) -> None:
    while line := incoming.readline(MAX_MESSAGE_BYTES + 2):
        if len(line) > MAX_MESSAGE_BYTES and not line.endswith(b"\n"):
            error = too_large(line[:256] + _skip_line(incoming, line))
            session.reject(error, error.request_id)
        elif message := line.removeprefix(b"\xef\xbb\xbf").strip():
            session.receive(message)


def _skip_line(incoming: BinaryIO, start: bytes) -> bytes:
    """Drop the rest of a line, and give its last bytes."""
    tail = start[-256:]
    while not tail.endswith(b"\n") and (more := incoming.readline(65536)):
        tail = (tail + more)[-256:]
    return tail
