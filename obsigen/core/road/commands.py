"""The commands of one turn, from their start to their entry in the log."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from weakref import WeakKeyDictionary

from obsigen.core.access.launch import ApprovedLaunch
from obsigen.core.audit.events import CommandEnded, record
from obsigen.core.base.cancel import Cancel
from obsigen.core.base.errors import Code, Refusal
from obsigen.core.fence.fence import TurnFence
from obsigen.core.fence.networks import Proxy
from obsigen.core.fence.process import Outcome, Process
from obsigen.core.fence.watch import Watch
from obsigen.core.road.request import MAX_COMMANDS_AT_ONCE, MAX_HELD_OUTPUT_BYTES, MAX_JOBS_KEPT, Request

_PROGRESS_SECONDS = 5


@dataclass(eq=False)
class Running:
    commands: "Commands"
    step: int
    launch: ApprovedLaunch
    process: Process
    watch: Watch | None
    proxy: Proxy | None = None
    proxy_notes: list[str] = field(default_factory=list)
    mark: str | None = None
    """How far its output has been given."""
    ports: list[int] | None = None
    """Those that its server had at the last reply."""

    @property
    def job(self) -> str:
        return f"{self.commands.turn_id}-{self.step}"

    @property
    def is_kept(self) -> bool:
        """Whether it goes on when its turn ends."""
        return self.launch.keep and not (self.process.stopped or self.process.wait(0))

    def wait(self, request: Request) -> Outcome:
        """Wait for the command's end, stopping it if the call is cancelled."""
        seconds = 0
        with request.cancel.calling(self.process.stop):
            while not self.process.wait(_PROGRESS_SECONDS):
                seconds += _PROGRESS_SECONDS
                request.report(f"Running for {seconds} s")
        outcome = self.outcome()
        request.cancel.check()
        return outcome

    def outcome(self) -> Outcome:
        """What the command has done so far. Its end is logged the first time that it is seen."""
        outcome = self.process.outcome()
        uncopied = filter(None, [getattr(self.watch, "refusal", None)])
        outcome = replace(outcome, notes=(*uncopied, *self.proxy_notes, *outcome.notes))
        if not outcome.running:
            self.commands.log_end(self, outcome)
        return outcome


class AllCommands:
    """Those of all turns together, since a tenant can start as many turns as it likes."""

    def __init__(self) -> None:
        self.kept: dict[str, Running] = {}
        """The jobs that later turns can name."""
        self._processes: list[Process] = []
        self._readable: WeakKeyDictionary[Process, None] = WeakKeyDictionary()
        """Those whose output a turn may still ask for, oldest first."""
        self._starting = 0
        self._lock = threading.Lock()

    @contextmanager
    def starting(self) -> Iterator[None]:
        """Holds a place while a command starts. `add` it inside the block."""
        with self._lock:
            self._processes = [process for process in self._processes if not process.wait(0)]
            if self._starting + len(self._processes) >= MAX_COMMANDS_AT_ONCE:
                raise Refusal(
                    Code.BUSY, f"{MAX_COMMANDS_AT_ONCE} commands are running. Wait for one, or stop a job."
                )
            self._starting += 1
        try:
            yield
        finally:
            with self._lock:
                self._starting -= 1

    def add(self, running: Running) -> None:
        with self._lock:
            self._processes.append(running.process)
            if running.launch.keep:
                _add_job(self.kept, running)
            self._limit_held_output()

    def hold_output(self, process: Process) -> None:
        with self._lock:
            self._readable.pop(process, None)
            self._readable[process] = None

    def _limit_held_output(self) -> None:
        room = MAX_HELD_OUTPUT_BYTES
        for process in reversed(list(self._readable)):
            for output in process.outputs if process.wait(0) else ():
                if (room := room - output.held_bytes) < 0:
                    output.shrink()


class Commands:
    def __init__(self, turn_id: str, fence: TurnFence, everywhere: AllCommands) -> None:
        self.turn_id = turn_id
        self.fence = fence
        self.everywhere = everywhere
        self._unlogged: set[Running] = set()
        self._jobs: dict[str, Running] = {}
        self._proxies: set[Proxy] = set()
        self._lock = threading.Lock()

    def start(self, step: int, launch: ApprovedLaunch, watch: Watch | None, cancel: Cancel) -> Running:
        try:
            cancel.check()
            if proxy := self.fence.proxy(launch):
                self._proxies.add(proxy)
                proxy.grant(self.turn_id, launch.hosts)
            notes = proxy.follow() if proxy else []
            running = Running(self, step, launch, self.fence.start(launch, watch), watch, proxy, notes)
        except BaseException:
            if watch:
                watch.finish()
            raise
        self._unlogged.add(running)
        self.everywhere.add(running)
        if launch.background:
            self.name_as_job(running)
        if cancel.reason:  # set while the command started, when nothing could stop it yet
            running.process.stop()
        return running

    def name_as_job(self, running: Running) -> None:
        """From now on the job tools find it, in this turn."""
        with self._lock:
            _add_job(self._jobs, running)
        self.everywhere.hold_output(running.process)

    def log_end(self, running: Running, outcome: Outcome) -> None:
        with suppress(KeyError):
            self._unlogged.remove(running)
            running.proxy_notes = running.proxy_notes.copy()  # later attempts are not its own
            if running.proxy:
                running.proxy.log_traffic()
            if running.launch.terminal:
                running.launch.terminal.close()
            record(CommandEnded(self.turn_id, running.step, outcome.exit_code, outcome.timed_out))

    def roll(self, turn_id: str, hosts: tuple[str, ...]) -> None:
        """What runs goes on, in another turn."""
        ended, self.turn_id = self.turn_id, turn_id
        for proxy in self._proxies:
            proxy.grant(turn_id, hosts)
            proxy.revoke(ended)

    def job(self, name: str) -> Running:
        if running := self._jobs.get(name) or self.everywhere.kept.get(name):
            return running
        raise no_such_job()

    def folders_with_jobs(self) -> set[str]:
        jobs = (self._jobs | self.everywhere.kept).values()
        return {running.launch.share.path for running in jobs if not running.process.wait(0)}

    def any_running(self) -> bool:
        return any(not running.process.wait(0) for running in self._unlogged.copy())

    def kept(self) -> list[Running]:
        return [running for running in self._unlogged.copy() if running.is_kept]

    def stop_all(self, *, but_kept: bool = False) -> None:
        for running in self._unlogged.copy():
            if not (but_kept and running.is_kept):
                running.process.stop()

    def collect_all(self) -> None:
        """Once nothing else of the turn runs, a kept job has only its share's hosts."""
        self.stop_all(but_kept=True)
        for running in self._unlogged.copy():
            if not running.is_kept:
                running.process.wait()
                running.outcome()
        for proxy in self._proxies:
            proxy.revoke(self.turn_id)

    def close(self) -> None:
        self.stop_all()
        self.collect_all()
        self.fence.close()


def no_such_job() -> Refusal:
    return Refusal(
        Code.NOT_FOUND, "This turn has no such job. One without `keep` ends with its turn: start it again."
    )


def _add_job(jobs: dict[str, Running], running: Running) -> None:
    jobs[running.job] = running
    ended = [job for job, known in jobs.items() if known.process.wait(0)]
    for job in ended[:-MAX_JOBS_KEPT]:
        jobs.pop(job).outcome()
