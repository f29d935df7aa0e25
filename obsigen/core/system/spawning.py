"""Child processes: the thread that is their parent, and their pipes."""

import errno
import os
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from queue import SimpleQueue

from obsigen.core.base.errors import Code, Refusal
from obsigen.core.system.waiting import POLLIN, POLLOUT, poll, start_sending

END_OF_INPUT = b"\x04"
_CHUNK_BYTES = 1 << 16  # as much as a pipe holds


def cannot_start(error: OSError) -> Refusal:
    if error.errno == errno.E2BIG:
        return Refusal(Code.TOO_LARGE, "That command line is too long. Write it to a script and run that.")
    if error.errno in (errno.EMFILE, errno.ENFILE, errno.EAGAIN, errno.ENOMEM):
        return Refusal(
            Code.BUSY, f"No command can start now: {error.strerror}. Try again when one has ended."
        )
    code = Code.NO_SPACE if error.errno in (errno.ENOSPC, errno.EDQUOT) else Code.FENCE_UNAVAILABLE
    return Refusal(code, f"The command could not start: {error}. Run `obsigen-runtime doctor` for the fix.")


@dataclass(eq=False)
class Child:
    """A started process. `ended` turns readable, and `exit_code` is set, when it has been reaped."""

    pid: int
    ended: int
    exit_code: int | None = None


_Request = tuple[Callable[[], int], Future[Child]]


class ParentThread:
    """The parent of one command, for as long as that runs.

    Linux kills a fence when the *thread* that started it ends, and a system call filter or Landlock
    rule that a thread takes on passes to its children and to nobody else.
    """

    def __init__(self, preparations: Sequence[Callable[[], None]]) -> None:
        self._preparations = list(preparations)
        self._requests: SimpleQueue[_Request | None] = SimpleQueue()
        threading.Thread(target=self._serve, name="command parent", daemon=True).start()

    def start(
        self, argv: Sequence[str], environment: Mapping[str, str], descriptors: Mapping[int, int]
    ) -> Child:
        """One at a time: a second attempt waits until the first has ended."""
        from obsigen.core.system.posix.spawning import spawn  # on Windows a job starts each command

        answer: Future[Child] = Future()
        self._requests.put((lambda: spawn(argv, environment, descriptors), answer))
        return answer.result()

    def close(self) -> None:
        self._requests.put(None)

    def _serve(self) -> None:
        while request := self._requests.get():
            start, answer = request
            ends: tuple[int, ...] = ()
            try:
                while self._preparations:
                    self._preparations.pop(0)()
                ends = os.pipe()
                child = Child(start(), ends[0])
            except BaseException as error:
                for end in ends:
                    os.close(end)
                answer.set_exception(error)
                return
            answer.set_result(child)
            try:
                code = os.waitstatus_to_exitcode(os.waitpid(child.pid, 0)[1])
                child.exit_code = 128 - code if code < 0 else code
            finally:
                os.close(ends[1])


class TooMuchOutput(Exception):
    """The child wrote more than was allowed."""


class Pipes:
    """Talks to a child over those of its streams that are pipes. One that stalls or floods holds nobody up.

    Each read raises TimeoutError when its time is up, and can then be tried again. It raises TooMuchOutput
    when over `most_bytes` of one stream wait to be taken.
    """

    def __init__(self, process: subprocess.Popen[bytes], most_bytes: int) -> None:
        self.process, self._most_bytes = process, most_bytes
        self._unsent = memoryview(b"")
        self._output, self._errors = bytearray(), bytearray()
        streams = ((process.stdout, self._output), (process.stderr, self._errors))
        self._unfinished = {stream.fileno(): received for stream, received in streams if stream}
        self._input = process.stdin.fileno() if process.stdin else -1

    def send(self, data: bytes) -> None:
        """It is written during the reads that follow, as fast as the child takes it."""
        self._unsent = start_sending(self._input, data)

    def read_line(self, seconds: float) -> bytes:
        """The next line of output, without its end. Raises EOFError if the child ends first."""
        self._exchange(seconds, until=lambda: b"\n" in self._output)
        line, end, _ = self._output.partition(b"\n")
        if not end:
            raise EOFError
        del self._output[: len(line) + 1]
        return bytes(line)

    def read_to_end(self, seconds: float) -> tuple[bytes, bytes]:
        """Its output and its error output, once it has ended."""
        deadline = time.monotonic() + seconds
        self._exchange(seconds, until=lambda: False)
        try:
            self.process.wait(max(0, deadline - time.monotonic()))
        except subprocess.TimeoutExpired:
            raise TimeoutError from None
        return bytes(self._output), bytes(self._errors)

    def close(self) -> None:
        """Kills the child, unless it has ended."""
        with self.process:
            self.process.kill()

    def _exchange(self, seconds: float, until: Callable[[], bool]) -> None:
        """Also returns when the child has closed its streams."""
        deadline = time.monotonic() + seconds
        while self._unfinished and not until():
            pipes = poll()
            for fd in self._unfinished:
                pipes.register(fd, POLLIN)
            if self._unsent:
                pipes.register(self._input, POLLOUT)
            if (left := deadline - time.monotonic()) <= 0:
                raise TimeoutError
            for fd, _ in pipes.poll(left * 1000):
                if fd == self._input:
                    self._write()
                else:
                    self._read(fd)

    def _write(self) -> None:
        try:
            self._unsent = self._unsent[os.write(self._input, self._unsent) :]
        except BlockingIOError:
            pass
        except BrokenPipeError:  # it has gone, and the end of its output will say so
            self._unsent = memoryview(b"")

    def _read(self, fd: int) -> None:
        received = self._unfinished[fd]
        if chunk := os.read(fd, _CHUNK_BYTES):
            received += chunk
        else:
            del self._unfinished[fd]
        if len(received) > self._most_bytes:
            raise TooMuchOutput
