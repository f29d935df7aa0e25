"""Starts commands in this system's fence, and keeps what a Runtime's and a turn's commands share."""

import errno
import os
import secrets
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial

from obsigen.core.access.exemptions import nothing_made
from obsigen.core.access.fence_policy import Access, Place, decide
from obsigen.core.access.launch import ApprovedLaunch, Launch
from obsigen.core.access.share import Limits, Network, Share
from obsigen.core.access.survey import Surveys
from obsigen.core.base.errors import Code, Problem, Refusal
from obsigen.core.fence.ahead import Ahead, Ready, Shape
from obsigen.core.fence.environment import outside_environment
from obsigen.core.fence.hints import hints_for
from obsigen.core.fence.home.git_briefing import read_report
from obsigen.core.fence.home.layout import Strays
from obsigen.core.fence.networks import Entrance, Networks, Proxy, TurnNetwork
from obsigen.core.fence.plan import Backend, FencePlan
from obsigen.core.fence.planner import Entries, Planner
from obsigen.core.fence.process import Explanation, Observed, Process, Started, require_fence, unavailable
from obsigen.core.fence.watch import Listener, Watch, WatchedParent
from obsigen.core.system import fs
from obsigen.core.system.files import discard_tree
from obsigen.core.system.host import host
from obsigen.core.system.programs import SHELL
from obsigen.core.system.scratch import Scratch, lasting_home
from obsigen.core.system.spawning import ParentThread, cannot_start

_LONGEST_ARGUMENT_BYTES = 128 * 1024
_RECHECK_SECONDS = 0.25
_REST_PER_WORK = 20
"""Where a recheck reads every directory, the next one waits this many times as long as it took."""


def new_backend() -> Backend:
    require_fence("That")
    if host.FENCE == "Seatbelt":
        from obsigen.core.fence.macos.seatbelt import Seatbelt

        return Seatbelt()
    from obsigen.core.fence.linux.backend import Bubblewrap

    return Bubblewrap()


class Fence:
    """What all turns of one Runtime have in common."""

    def __init__(self, limits: Limits, surveys: Surveys | None = None) -> None:
        self.limits = limits
        self._backend = new_backend() if host.FENCE else None
        self.planner = Planner(self._host_sockets, surveys or Surveys())
        self.networks = Networks()
        self.ahead = Ahead()
        self._next_turn: TurnFence | None = None
        self._turns: set[TurnFence] = set()
        self._scratch: Scratch | None = None
        self.works = self._closed = False
        self.fault: str | None = None
        """Why the last check failed."""
        self._lock, self._checking = threading.Lock(), threading.Lock()

    @property
    def backend(self) -> Backend:
        """Raises a refusal on a system that has no fence."""
        return self._backend or new_backend()

    def prepare(self, shares: Sequence[Share]) -> None:
        """Get ready for these shares in the background, so that the first command does not wait."""
        threading.Thread(
            target=self._warm_up, args=(tuple(shares),), name="fence warm-up", daemon=True
        ).start()

    def check(self) -> None:
        """Run a real command in a real fence. Success is remembered; a failure is tried again."""
        with self._checking:
            if self.works:
                return
            try:
                self._try_a_command()
            except Problem as problem:
                self.fault = problem.message
                raise
            self.works = True

    def _try_a_command(self) -> None:
        require_fence("Running a command unasked")
        try:
            share = Share(name="trial", path="/trial", backing=self.scratch().new_directory())
        except OSError as error:
            raise cannot_start(error) from error
        turn = self.open_turn()
        try:
            process = turn.start_trial(share)
            process.wait()
        finally:
            turn.close()
        if (outcome := process.outcome()).exit_code:
            raise unavailable(f"A trial command failed in it: {outcome.stderr.strip()[:400]}")

    def open_turn(self, *, joins_kept: bool = False) -> "TurnFence":
        with self._lock:
            turn, self._next_turn = self._next_turn or TurnFence(self), None
            self._turns.add(turn)
        turn.joins_kept = joins_kept
        return turn

    def turn_closed(self, turn: "TurnFence", expected: list[Shape]) -> None:
        """Sets up the next turn's fences, since its commands are likely to be like this turn's."""
        with self._lock:
            self._turns.discard(turn)
            for shape in () if self._closed else expected:
                self._next_turn = self._next_turn or TurnFence(self)
                self._turns.add(self._next_turn)
                self._next_turn.expect(shape)

    def scratch(self) -> Scratch:
        with self._lock:
            if self._closed:
                raise unavailable("The Runtime is stopping. Start it again.")
            self._scratch = self._scratch or Scratch()
            return self._scratch

    def close(self) -> None:
        with self._lock:
            self._closed = True
            turns = list(self._turns)
        for turn in turns:
            turn.close()
        with self._lock:
            scratch, self._scratch = self._scratch, None
        self.planner.surveys.keep_only(())
        if self._backend:
            self._backend.close()
        if scratch:
            scratch.close()

    def _host_sockets(self, directories: Sequence[str]) -> list[str]:
        return self.backend.host_sockets(directories)

    def _warm_up(self, shares: tuple[Share, ...]) -> None:
        # The command that needs what failed here will meet the failure again, and report it.
        self.planner.surveys.keep_only(shares)
        with suppress(Problem):
            self.check()
        if not self._backend:
            return
        if not self._closed:
            self.backend.prepare(shares)
        for share in shares:
            with suppress(Problem, OSError):
                if share.allows("run_command") and not self._closed:
                    self.planner.surveys.index(share).entries()
        with suppress(Problem, OSError):
            self.scratch().clear_leftovers()
        host.give_back_memory()


class TurnFence:
    """One turn's commands, temporary directories and private networks."""

    def __init__(self, fence: Fence) -> None:
        self._fence = fence
        self.joins_kept = False
        self._processes: set[Process] = set()
        self._temporary: dict[tuple[Network, frozenset[str]], str] = {}
        self._copies: set[Share] = set()
        self._closed = self._has_run = False
        self._lock, self._setting_up = threading.Lock(), threading.Lock()

    def start(self, launch: ApprovedLaunch, watch: Watch | None = None) -> Process:
        """Raises a refusal, and runs nothing, if the fence cannot be set up."""
        process = self._start(launch, watch, may_wait=not launch.outside_fence)
        if launch.keep and not launch.outside_fence and launch.share.network is Network.LOCALHOST:
            self._network(launch).kept.append((launch, process))
        return process

    def proxy(self, launch: ApprovedLaunch) -> Proxy | None:
        """The proxy of the command's network, if the command has any host."""
        if not launch.proxied:
            return None
        network, fence = self._network(launch), self._fence
        if network.is_borrowed:  # its owner's proxy serves it
            return None
        with network.opening:
            try:
                if network.proxy is None:
                    network.proxy = fence.networks.open_proxy(
                        fence.backend.entrance(network), launch.share.hosts
                    )
            except OSError as error:
                raise cannot_start(error) from error
            return network.proxy

    def borrow_network(self, launch: Launch, entrance: Entrance) -> None:
        """Its commands run in a network of another Runtime's. The turn takes over the descriptors."""
        (network := self._network(launch)).is_borrowed = True
        self._fence.backend.adopt(network, entrance)

    def temporary(self, launch: Launch) -> str:
        """One directory for each kind of network, so that no file passes to a command with more reach."""
        kind = launch.share.network, frozenset(launch.share.hosts)
        with self._lock:
            try:
                fs.chmod(self._temporary.get(kind, ""), 0o700)  # the last command may have locked it
            except FileNotFoundError:
                self._temporary[kind] = self._fence.scratch().new_directory()
            return self._temporary[kind]

    def start_trial(self, share: Share) -> Process:
        """A command that does nothing, to show that the fence works."""
        return self._start(Launch((SHELL, "-c", ":"), share, (share,), share.path), None, may_wait=False)

    def expect(self, shape: Shape) -> None:
        """Keep a fence waiting for a command like one of another turn."""
        launch = replace(shape.launch, made=nothing_made)
        if not launch.hosts and not any(share.backing for share in launch.all_shares):
            network = self._fence.networks.join(self, launch, joins_kept=False, ahead=True)
            shape = Shape(self, network, launch, shape.new_listener)
            self._fence.ahead.expect(shape, partial(self._set_up, shape), at_once=True)

    def close(self) -> None:
        with self._lock:
            self._closed, processes = True, list(self._processes)
        for process in processes:
            process.stop()
        for process in processes:
            process.wait()
        expected = self._fence.ahead.drop(self)
        with self._setting_up, self._lock:
            temporary, self._temporary = self._temporary, {}
        for network in self._fence.networks.leave(self):
            if network.proxy:
                network.proxy.close()
            self._fence.backend.close_network(network)
        for directory in temporary.values():
            discard_tree(directory)
        self._fence.planner.surveys.forget(list(self._copies))
        self._fence.turn_closed(self, expected if self._has_run else [])

    def _start(self, launch: Launch, watch: Watch | None, *, may_wait: bool) -> Process:
        process, ahead = Process(launch, self._fence.limits), self._fence.ahead
        new_listener = watch.new_listener if watch else Listener
        parent = shape = None

        def finish() -> None:
            try:
                if parent:
                    parent.close()
                if watch:
                    watch.finish()
            finally:
                if shape:
                    ahead.ended(shape)
                with self._lock:
                    self._processes.discard(process)

        try:
            _check(launch)
            with self._lock:
                if self._closed:
                    raise Refusal(Code.INVALID, "This turn has ended. Run the command in a new turn.")
                self._processes.add(process)
            shape = Shape.of(self, self._network(launch), launch, new_listener) if may_wait else None
            make_plan = cache(partial(self._plan, launch, False))
            if shape and (ready := ahead.take(shape, lambda waiting: waiting.fits(make_plan()))):
                waiting, parent = ready
                started = waiting.hand(make_plan())
            elif launch.outside_fence:
                started = _start_unfenced(launch, parent := WatchedParent(new_listener()))
            else:
                parent = WatchedParent(new_listener(), (backend := self._fence.backend).confinements(launch))
                started = backend.start(self._network(launch), launch, partial(self._plan, launch), parent)
        except BaseException as error:
            process.never_started()
            finish()
            if isinstance(error, OSError):
                raise cannot_start(error) from error
            raise
        if watch:
            watch.begin(parent.listener, process.kill)
        process.begin(started)
        if shape and not process.stopped:
            self._has_run = True
            ahead.expect(shape, partial(self._set_up, shape), at_once=launch.background)
        threading.Thread(
            target=process.supervise, args=(started, finish), name="command", daemon=True
        ).start()
        return process

    def _set_up(self, shape: Shape) -> Ready | None:
        launch, backend, waiting = shape.launch, self._fence.backend, None
        parent = WatchedParent(shape.new_listener(), backend.confinements(launch))
        try:
            with self._setting_up:
                if not self._closed:
                    make_plan = partial(self._plan, launch, False)
                    waiting = backend.start_ahead(shape.network, launch, make_plan, parent)
        finally:
            if waiting is None:
                parent.close()
        return (waiting, parent) if waiting else None

    def _network(self, launch: Launch) -> TurnNetwork:
        return self._fence.networks.join(self, launch, joins_kept=self.joins_kept)

    def _plan(self, launch: Launch, distrust: bool) -> FencePlan:
        planner, scratch, limits = self._fence.planner, self._fence.scratch(), self._fence.limits
        surroundings = planner.surroundings(launch)
        with self._lock:
            self._copies.update(share for share in launch.all_shares if share.backing)
        temporary = self.temporary(launch)
        entries = planner.entries(launch, distrust=distrust)
        history = planner.history(launch, entries, scratch)
        policy = planner.policy(launch, surroundings.scenery, entries, history.places)

        # One for each share and network, so that nothing passes between them through a cache or a home.
        share = launch.share
        caches = scratch.cache(share.path, share.network)
        home = lasting_home(launch.home) if launch.home else scratch.home(share.path, share.network)
        strays = Strays(home, " ".join(launch.argv))

        report = f".git-not-begun-{secrets.token_hex(8)}"

        def explain(opened: Sequence[Place], exit_code: int | None, observed: Observed) -> Explanation:
            refused, wants_consent = read_report(f"{temporary}/{report}")
            hints = hints_for(launch, policy, limits, opened, exit_code, observed, git_refused=refused)
            new = [] if exit_code is None else planner.new_guarded(launch, entries)
            return Explanation((*hints, *strays.notes(), *new), wants_consent)

        users, views = surroundings.users, history.views
        return FencePlan(
            launch, policy, limits, scratch, temporary, caches, home, users, views, report, explain
        )


def keep_guarded(
    fence: Fence, launch: Launch, process: Process, is_lifted: Callable[[str], bool], *, lasting: bool
) -> None:
    """Keeps masks on a command while it runs, and holds too if it is `lasting`, as an agent or kept job is.

    A mount goes when the user's editor or git replaces its file, and a new secret never had one.
    `is_lifted` tells the autorun files that the user has let it change for now.
    """
    threading.Thread(
        target=_recheck, args=(fence, launch, process, is_lifted, lasting), name="late guards", daemon=True
    ).start()


def _recheck(
    fence: Fence, launch: Launch, process: Process, is_lifted: Callable[[str], bool], lasting: bool
) -> None:
    rest = 0.0 if lasting else _RECHECK_SECONDS  # most commands are over by then
    known: Entries | None = None
    held: set[str] | None = None if lasting else set()
    places: list[Place] = []
    while not process.wait(rest):
        began = time.monotonic()
        with suppress(Refusal, OSError):  # the share is away just now
            if (entries := fence.planner.entries(launch)) != known:
                policy = decide(launch, fence.planner.surroundings(launch).scenery, known := entries)
                places = [place for place in policy.places.values() if place.rule]
                # No new holds: a repository that the command is making must not be held halfway.
                held = {place.path for place in places} if held is None else held
                places = [place for place in places if place.access is Access.NONE or place.path in held]
                # A build may write a file that --hide names, and must be able to go on with it.
                places = [place for place in places if lasting or not launch.made(place.source)]
        rest = max(_RECHECK_SECONDS, _REST_PER_WORK * (time.monotonic() - began))
        due = [place for place in places if not (place.is_autorun and is_lifted(place.path))]
        if (family := process.family) and not fence.backend.guard(family.first, due):
            process.kill_for("could reach a guarded file that changed meanwhile", "Start it again.")


def _check(launch: Launch) -> None:
    try:
        malformed = not launch.argv or any(b"\0" in os.fsencode(word) for word in (*launch.argv, launch.cwd))
    except UnicodeEncodeError:
        malformed = True
    if malformed:
        raise Refusal(Code.INVALID, "That command is empty or holds a NUL or a broken character. Correct it.")
    if max(len(os.fsencode(word)) for word in launch.argv) >= _LONGEST_ARGUMENT_BYTES:
        raise OSError(errno.E2BIG, os.strerror(errno.E2BIG))
    if not os.path.isdir(launch.real_cwd):
        raise Refusal(Code.NOT_FOUND, "The directory to run in does not exist. Make it, or use another cwd.")


def _start_unfenced(launch: Launch, parent: ParentThread) -> Started:
    if host.new_job:
        from obsigen.core.fence.job_family import start_in_job

        return start_in_job(launch, outside_environment(launch), host.new_job(0))
    from obsigen.core.fence.session_family import start_in_session  # psutil is slow to load

    return start_in_session(launch, launch.argv, outside_environment(launch), parent)
