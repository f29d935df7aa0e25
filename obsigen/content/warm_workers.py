"""Keeps parsers' libraries loaded between files. Each file still gets a process of its own."""

import socket
import subprocess
import threading
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress

from obsigen.content.parser import MEMORY_BYTES, OUTPUT_BYTES, SECONDS, fence_failure, too_much
from obsigen.core.base.cancel import Cancel
from obsigen.core.base.visible import size_text
from obsigen.core.fence.worker import start_worker
from obsigen.core.system.spawning import cannot_start

IDLE_SECONDS = 30
_FORKING = "obsigen.content.forking"


def run_warm(module: str, kind: Sequence[str], given: Iterable[bytes], cancel: Cancel) -> bytes:
    """As `run_parser` but in a fork of a worker that has done the module's `warm_up(*kind)`.

    The output may be incomplete, so it must say how long it is.
    """
    while True:
        cancel.check()
        worker, is_new = _idle.take()
        try:
            with cancel.calling(worker.process.kill):
                output = worker.run((module, *kind), given)
        except BaseException:
            worker.stop()
            cancel.check()
            raise
        if output is not None and not cancel.reason:
            _idle.put(worker)
            return output
        complaint = worker.stop()
        cancel.check()
        if is_new:  # one that had served before may simply have ended
            raise fence_failure(complaint)


class _WarmWorker:
    def __init__(self) -> None:
        self._requests, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        try:
            self.process = start_worker(
                _FORKING, theirs.fileno(), subprocess.PIPE, MEMORY_BYTES, is_first=True
            )
        except OSError as error:
            raise cannot_start(error) from error
        finally:
            theirs.close()
        self.used_at = 0.0

    def run(self, request: Sequence[str], given: Iterable[bytes]) -> bytes | None:
        """None if the worker has ended without taking the job."""
        job, theirs = socket.socketpair()
        with job, theirs:
            job.settimeout(SECONDS)
            try:
                socket.send_fds(self._requests, [" ".join(request).encode()], [theirs.fileno()])
                theirs.close()
                if job.recv(1) != b"+":
                    return None
            except OSError:
                return None
            try:
                return _exchange(job, given)
            except TimeoutError:
                raise too_much(f"more than {SECONDS} s") from None

    def stop(self) -> bytes:
        """Gives its error output."""
        self._requests.close()
        self.process.kill()
        return self.process.communicate()[1]


def _exchange(job: socket.socket, given: Iterable[bytes]) -> bytes:
    output = bytearray()
    with suppress(ConnectionError):  # it has died, and the short output will say so
        for chunk in given:
            job.sendall(chunk)
        job.shutdown(socket.SHUT_WR)
        deadline = time.monotonic() + SECONDS
        while chunk := job.recv(1 << 18):
            output += chunk
            if len(output) > OUTPUT_BYTES:
                raise too_much(f"more than {size_text(OUTPUT_BYTES)} of text")
            job.settimeout(max(deadline - time.monotonic(), 0.001))
    return bytes(output)


class _IdleWorkers:
    def __init__(self) -> None:
        self._workers: list[_WarmWorker] = []
        self._lock = threading.Lock()
        self._is_swept = False

    def take(self) -> tuple[_WarmWorker, bool]:
        """The one that was used last, and whether it is a new one."""
        with self._lock:
            if self._workers:
                return self._workers.pop(), False
        return _WarmWorker(), True

    def put(self, worker: _WarmWorker) -> None:
        with self._lock:
            worker.used_at = time.monotonic()
            self._workers.append(worker)
            if not self._is_swept:
                self._is_swept = True
                threading.Thread(target=self._sweep, name="idle workers", daemon=True).start()

    def _sweep(self) -> None:
        while True:
            with self._lock:
                while self._workers and self._workers[0].used_at + IDLE_SECONDS <= time.monotonic():
                    self._workers.pop(0).stop()
                if not self._workers:
                    self._is_swept = False
                    return
                rest = self._workers[0].used_at + IDLE_SECONDS - time.monotonic()
            time.sleep(max(rest, 0))


_idle = _IdleWorkers()
