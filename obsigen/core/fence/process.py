"""One running command: feeds it, gathers its output, holds it to its limits and sees that all of it ends."""

import os
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from obsigen.core.access.launch import Launch
from obsigen.core.access.share import Limits
from obsigen.core.base.errors import Code, Problem, Refusal
from obsigen.core.base.visible import size_text
from obsigen.core.fence.output import HELD_BYTES, Output
from obsigen.core.system.host import host
from obsigen.core.system.spawning import Child
from obsigen.core.system.waiting import POLLIN, POLLOUT, poll, start_sending

_CONTROL = 3
_USAGE_SECONDS = 0.25
_CHUNK_BYTES = 1 << 16
_LAST_CHUNKS = 64
GRACE_SECONDS = 1.8
"""From SIGTERM to SIGKILL, so that all is gone within two seconds."""
_LINGER_SECONDS = 0.5
"""For helpers that end by themselves just after the command, as `> >(tee log)` and git's do."""
_POLL_SECONDS = 0.005
_KILLED, _TERMINATED = 137, 143
_STRAYS = (
    "Processes that the command left running were stopped when it ended. "
    "To keep a server up, run it as a background job, without `&`."
)


class OpenStreams(Protocol):
    ours: dict[int, int]
    """Our ends, by the number of the command's stream."""

    def open_barrier(self) -> None:
        """The command runs nothing before this."""

    def close(self) -> None: ...


class Streams:
    """A command's standard streams, and a private socket to the shell that starts it."""

    def __init__(self, launch: Launch | None) -> None:
        self.theirs: dict[int, int] = {}
        self.ours: dict[int, int] = {}
        self.control, far_end = socket.socketpair()
        self.theirs[_CONTROL] = far_end.detach()
        try:
            self._open(launch)
        except OSError:
            self.close()
            raise

    def _open(self, launch: Launch | None) -> None:
        attached = launch is not None and launch.attached
        if launch is not None and (terminal := launch.terminal):
            for number in (0, 1, 2):
                self.theirs[number] = os.dup(terminal.theirs if number in terminal.streams else number)
            self.ours |= {} if attached else {1: os.dup(terminal.ours)}
            return
        if launch is not None and launch.stdin is not None:
            self.theirs[0], self.ours[0] = os.pipe()
        else:
            # Not an empty pipe: `rg` and its kin search a pipe in place of the folder.
            self.theirs[0] = os.dup(0) if attached else os.open(os.devnull, os.O_RDONLY)
        for number in (1, 2):
            if attached:
                self.theirs[number] = os.dup(number)
            else:
                self.ours[number], self.theirs[number] = os.pipe()

    def hand_over(self) -> None:
        """The child has its ends now."""
        while self.theirs:
            os.close(self.theirs.popitem()[1])

    def open_barrier(self) -> None:
        """The starting shell waits for this line, and runs nothing without it."""
        with suppress(ConnectionError):  # it was stopped just now
            self.control.sendall(b"\n")

    def close(self) -> None:
        self.hand_over()
        while self.ours:
            os.close(self.ours.popitem()[1])
        self.control.close()


class Hint(str):
    """A note that names a rule which the command met, and what would lift it."""


class Attempts(NamedTuple):
    """What failed in a command's private network while it ran."""

    outward: bool
    """A name could not be looked up, or an address had no route."""
    refused: bool
    """A connection found no server."""


class Observed(NamedTuple):
    """What a command has printed, and where the kernel counts them, its attempts."""

    stdout: str
    stderr: str
    attempts: Attempts | None = None


class Explanation(NamedTuple):
    """The fence's part in what a command did."""

    notes: tuple[str, ...] = ()
    wants_consent: str | None = None


@dataclass(frozen=True, slots=True)
class Outcome:
    exit_code: int | None
    """None while it runs. 128 + N when signal N ended it."""
    stdout: str
    stderr: str
    timed_out: bool
    truncated: bool
    running: bool
    notes: tuple[str, ...]
    wants_consent: str | None = None
    """The autorun file for which the git front did not begin. It leads to a question, and grants nothing."""


class Family(Protocol):
    """Every process that a command has started."""

    first: int

    def terminate(self) -> None:
        """Send each of them SIGTERM, and wake those that are suspended."""

    def send(self, *signals: int) -> None: ...

    def kill(self) -> None: ...

    def has_strays(self) -> bool:
        """After the command's own process is gone: whether any other still runs."""

    def count(self) -> int:
        """Processes and threads."""

    def uses_more_than(self, memory_bytes: int) -> bool: ...

    def processor_seconds(self) -> float: ...

    def ports(self) -> list[int]:
        """The TCP ports that they listen on."""

    def end(self) -> int | None:
        """Kill them and wait. Gives the command's exit code, or None when only the child's exit can tell."""


@dataclass(frozen=True, slots=True)
class Started:
    child: Child
    streams: OpenStreams
    family: Family
    over: int
    """A descriptor that turns readable when the command's own process is gone."""
    explain: Callable[[int | None, Observed], Explanation] = lambda *_: Explanation()
    """Takes the exit code first. There is none while the command runs, or once stopped."""
    release: Callable[[], None] = lambda: None


class Process:
    def __init__(self, launch: Launch, limits: Limits) -> None:
        self._launch, self._limits = launch, limits
        limit = launch.output_bytes or limits.command_output_bytes
        self._output = {number: Output(limit, HELD_BYTES) for number in (1, 2)}
        self._notes: list[str] = []
        self._exit_code: int | None = None
        self._timed_out = self.stopped = False
        self._kill_at: float | None = None
        """Set when SIGTERM is sent."""
        self.family: Family | None = None
        self._explain: Callable[[int | None, Observed], Explanation] = lambda *_: Explanation()
        self._wants_consent: str | None = None
        self._lock = threading.Lock()
        self._done = threading.Event()

    @property
    def outputs(self) -> tuple[Output, Output]:
        return self._output[1], self._output[2]

    def wait(self, timeout: float | None = None) -> bool:
        return self._done.wait(timeout)

    def stop(self) -> None:
        """Let it clear up, then kill what is left. Returns at once; `wait` tells when all is gone."""
        self.stopped = True
        self._terminate()

    def kill(self) -> None:
        """For a command that must not go on for another moment."""
        with self._lock:
            self.stopped = True
            if self.family:
                self.family.kill()

    def kill_for(self, cause: str, remedy: str) -> None:
        self._note_stop(cause, remedy)
        self.kill()

    def _note_stop(self, cause: str, remedy: str) -> None:
        if not self.stopped:
            self._notes.append(f"The command {cause} and was stopped. {remedy}")

    def _terminate(self) -> None:
        """Only once: a second signal would reach the programs that clear up."""
        with self._lock:
            if self.family and self._kill_at is None:
                self.family.terminate()
                self._kill_at = time.monotonic() + GRACE_SECONDS

    def outcome(self) -> Outcome:
        running, printed = not self._done.is_set(), self._printed()
        return Outcome(
            exit_code=None if running else self._exit_code,
            stdout=printed.stdout,
            stderr=printed.stderr,
            timed_out=self._timed_out,
            truncated=any(output.truncated for output in self._output.values()),
            running=running,
            notes=self._explain(None, printed).notes if running else tuple(self._notes),
            wants_consent=self._wants_consent,
        )

    def _printed(self) -> Observed:
        return Observed(self._output[1].text(), self._output[2].text())

    def begin(self, started: Started) -> None:
        """Let a command that waits at its barrier run, unless it was stopped meanwhile."""
        with self._lock:
            self.family, self._explain = started.family, started.explain
            if self.stopped:
                started.family.kill()
            else:
                started.streams.open_barrier()

    def never_started(self) -> None:
        self._done.set()

    def supervise(self, started: Started, finish: Callable[[], None]) -> None:
        """Runs on a thread of its own until the command is over."""
        try:
            try:
                self._pump(started)
            finally:
                self._wind_up(started)
                finish()
            exit_code = None if self.stopped else self._exit_code
            notes, self._wants_consent = started.explain(exit_code, self._printed())
            self._notes += notes
        except Problem as problem:
            self._notes.append(problem.message)
        finally:
            self._done.set()
            started.release()

    def _pump(self, started: Started) -> None:
        """Moves input and output until every process has ended, or the grace time after SIGTERM is over."""
        ours, family = started.streams.ours, started.family
        unsent = start_sending(ours[0], self._launch.stdin or b"") if 0 in ours else memoryview(b"")
        seconds = self._launch.timeout_s
        if seconds is None:
            seconds = float("inf") if self._launch.attached else self._limits.command_seconds
        deadline, next_count = time.monotonic() + seconds, time.monotonic() + _USAGE_SECONDS
        pipes, is_over = poll(), False
        pipes.register(started.over, POLLIN)
        for number, fd in ours.items():
            pipes.register(fd, POLLIN if number else POLLOUT)
        while self._kill_at is None or time.monotonic() < self._kill_at:
            pause = min(self._kill_at or deadline, next_count) - time.monotonic()
            ready = dict(pipes.poll((_POLL_SECONDS if is_over else max(0, pause)) * 1000))
            if started.over in ready:
                is_over, deadline = True, time.monotonic() + _LINGER_SECONDS
                pipes.unregister(started.over)
            is_late = self._kill_at is None and time.monotonic() >= deadline
            # The search for strays can be slow, so it waits while there is output to read.
            if is_over and (started.over in ready or not ready or is_late) and not family.has_strays():
                return
            for number in [number for number, fd in ours.items() if fd in ready]:
                if number == 0:
                    unsent = _send(ours[0], unsent)
                if not (self._receive(number, ours[number]) if number else unsent):
                    pipes.unregister(ours[number])
                    os.close(ours.pop(number))
            if is_late and is_over:
                self._stop_strays()
            elif is_late:
                self._timed_out = True
                self._note_stop(f"ran for its {seconds:g} s", "Give a larger timeout_s if it needs more.")
                self.stop()
            if time.monotonic() >= next_count:
                self._check_usage(family)
                next_count = time.monotonic() + _USAGE_SECONDS

    def _stop_strays(self) -> None:
        if not self.stopped:
            self._notes.append(_STRAYS)
        self._terminate()

    def _receive(self, number: int, fd: int) -> bool:
        data = os.read(fd, _CHUNK_BYTES)
        self._output[number].add(data)
        return bool(data)

    def _check_usage(self, family: Family) -> None:
        processes, memory = self._limits.command_processes, self._limits.command_memory_bytes
        if family.count() > processes:
            self.kill_for(f"had more than {processes:,} processes", how_to_raise("processes"))
        elif family.uses_more_than(memory):
            self.kill_for(f"used more than {size_text(memory)}", how_to_raise("memory-bytes"))
        elif family.processor_seconds() > (seconds := self._limits.command_cpu_seconds):
            self._note_stop(f"used more than {seconds:,} s of processor time", how_to_raise("cpu-seconds"))
            self.stop()

    def _wind_up(self, started: Started) -> None:
        with self._lock:
            self.family = None
        exit_code = started.family.end()
        if exit_code is None:
            os.read(started.child.ended, 1)
            exit_code = started.child.exit_code
        os.close(started.child.ended)
        if exit_code == 0 and self.stopped:
            exit_code = _TERMINATED  # it cleared up well, but did not finish its work
        self._exit_code = _KILLED if exit_code is None else exit_code
        for number, fd in started.streams.ours.items():
            # A pipe that was passed to another command may never end, so take only what is there.
            (pipe := poll()).register(fd, POLLIN)
            for _ in range(_LAST_CHUNKS):
                if number == 0 or not (pipe.poll(0) and self._receive(number, fd)):
                    break
        started.streams.close()


def _send(fd: int, unsent: memoryview) -> memoryview:
    try:
        return unsent[os.write(fd, unsent[:_CHUNK_BYTES]) :]
    except BlockingIOError:
        return unsent
    except BrokenPipeError:
        return unsent[:0]


def how_to_raise(limit: str) -> str:
    return f"The user can raise that with `obsigen-runtime config command-{limit} N`."


def unavailable(cause: str) -> Refusal:
    return Refusal(Code.FENCE_UNAVAILABLE, f"There is no fence, so no command runs. {cause}")


def require_fence(what: str) -> None:
    if not host.FENCE:
        raise Refusal(
            Code.FENCE_UNAVAILABLE,
            f"{what} needs the fence, and this system has none: every command asks, and has all the user's "
            "rights. Go without it.",
        )
