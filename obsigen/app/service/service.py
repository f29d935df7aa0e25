"""A running Runtime: it holds the turns, and acts at once on what other commands change."""

import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any, Self
from weakref import WeakSet

from obsigen import __version__
from obsigen.app.service.fleet import LOG_LOOK_SECONDS, fleet_status, log_batch
from obsigen.app.service.housekeeping import prune
from obsigen.core.access.questions import Answer, Question
from obsigen.core.access.share import Share
from obsigen.core.base.cancel import Cancel
from obsigen.core.base.errors import Code, Problem, Refusal
from obsigen.core.base.failures import as_refusal
from obsigen.core.road.call import Call
from obsigen.core.road.contract import Source
from obsigen.core.road.device import Asker, Device
from obsigen.core.road.request import MAX_CALLS_IN_FLIGHT, MAX_OPEN_TURNS, PAUSED_MIDWAY, Request, StepReport
from obsigen.core.road.road import serve_user
from obsigen.core.road.turns import Turn, Turns
from obsigen.core.state.control import Doorbell, is_paused
from obsigen.core.system.host import host
from obsigen.core.system.waiting import on_stop
from obsigen.dialogs.asker import Dialogs
from obsigen.dialogs.console import warn
from obsigen.tools.turn import FolderStatus, NoArguments, end_turn
from obsigen.wire.protocol.messages import notification
from obsigen.wire.protocol.session import Dispatcher, OnStep, Options, Session
from obsigen.wire.proxy.keeper import ProxyKeeper

_PRUNE_SECONDS = 3600
_MAX_HELD_STEPS = 1000
_STOPPING = Refusal(Code.SKIPPED, "The user stopped the Runtime before this call was done.")


class Service:
    """Use it as a context manager, on the main thread."""

    def __init__(self, source: Source, watch: OnStep | None = None, *, tenant: str | None = None) -> None:
        self._tenant = tenant
        self.dialogs = Dialogs()
        narrator = _Narrator(watch, self.dialogs) if watch else None
        self.device = Device(source, narrator or self.dialogs)
        self.fence = self.device.fence
        self.fence.networks.open_proxy = ProxyKeeper
        self.turns = Turns(self.device)
        self.stopped = threading.Event()
        # More threads than calls in flight, so that ending a turn never waits behind them.
        self._pool = ThreadPoolExecutor(MAX_CALLS_IN_FLIGHT + MAX_OPEN_TURNS, thread_name_prefix="call")
        self.dispatcher = Dispatcher(self.turns, self._pool, narrator.tell if narrator else None)
        self._sessions: set[Session] = set()
        self._leaving: WeakSet[Turn] = WeakSet()
        self.on_ring: Callable[[], None] = lambda: None
        """Runs whenever another command may have changed the Runtime's files."""
        self._announced: dict[str, Any] = {}
        self.on_minimum: Callable[[object], None] = lambda _: None
        """Hears the oldest version that the tenant works with."""
        self._pruned = time.time()
        self._closing = False
        self._signals = ExitStack()
        self._supervisor = threading.Thread(target=self._supervise, name="doorbell", daemon=True)

    def __enter__(self) -> Self:
        self._signals.enter_context(on_stop(self.stopped.set))
        self._doorbell = Doorbell()
        self.fence.prepare(self.device.shares)
        self._supervisor.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing = True
        self._signals.close()
        self._doorbell.ring()
        self._supervisor.join()
        self.stop_work(_STOPPING.message)
        self._pool.shutdown()
        for turn in self.turns.all():
            self._reporting(partial(self.turns.let_go, turn, _STOPPING))
        self.fence.close()
        self._doorbell.close()

    def session(
        self, send: Callable[[str], None], has_room: Callable[[int], bool], options: Options | None = None
    ) -> Session:
        """`has_room` tells whether that many more bytes may wait to be sent."""
        session = Session(self, send, has_room, options or Options())
        self._sessions.add(session)
        if session.asked_client:
            self.dialogs.surfaces.insert(0, session.asked_client.surface)
        return session

    def disconnected(self, session: Session) -> None:
        self._sessions.discard(session)
        if (turn := self.turns.implicit(session)) and not self._closing:
            self._pool.submit(self._reporting, partial(self.turns.let_go, turn))

    def stop_work(self, message: str) -> None:
        self._interrupt(Refusal(Code.SKIPPED, message))

    def shares(self) -> tuple[Share, ...]:
        self._reporting(self.device.refresh)
        return self.device.shares

    def status(self) -> dict[str, Any]:
        folders = [FolderStatus.of(share).model_dump() for share in self.shares()]
        status = {"paused": is_paused(), "version": __version__, "folders": folders}
        status |= {} if host.FENCE else {"fenced": False}
        return (
            status | {"confines": True} | fleet_status(self._tenant, self.fence) if self._tenant else status
        )

    def log_batch(self, params: dict[str, Any]) -> dict[str, Any]:
        return log_batch(self._tenant, params)

    def _interrupt(self, reason: Refusal) -> None:
        self.dispatcher.stop_all(reason)
        for turn in self.turns.all():
            turn.interrupt(reason)
        self.fence.ahead.drop()

    def _supervise(self) -> None:
        while not self._closing:
            if is_paused():
                self._interrupt(PAUSED_MIDWAY)
            self._reporting(self.dialogs.take_answer)
            self._reporting(self._catch_up)
            host.give_back_memory()
            due = self.turns.seconds_until_due()
            self._doorbell.wait(min(due, LOG_LOOK_SECONDS) if "log" in self._announced else due)

    def _catch_up(self) -> None:
        status = self.status()
        for turn in self.turns.all():
            self._reporting(turn.tighten)
        for turn in self.turns.due():
            if turn not in self._leaving:
                self._leaving.add(turn)
                self._pool.submit(self._reporting, partial(self._let_go, turn))
        if status != self._announced:
            self._announce(status)
        if time.time() - self._pruned > _PRUNE_SECONDS:
            self._pruned = time.time()
            self._pool.submit(self._reporting, prune)
            self._pool.submit(self._reporting, self.device.keys.prune)
        self.on_ring()

    def _let_go(self, turn: Turn) -> None:
        try:
            if turn.lease.asked_to_verify():
                self._end_for_hook(turn)
            self.turns.let_go(turn)
        finally:
            self._leaving.discard(turn)  # with a kept job it is due again later

    def _end_for_hook(self, turn: Turn) -> None:
        """For `end-turn`: as the agent's own `end_turn` would have, with its verification."""

        def end(call: Call) -> None:
            end_turn.run(call, NoArguments())
            call.leaving.clear()  # nobody gets the reply, so the log must not say that it was sent

        if (key := self.turns.key_of(turn)) is not None:
            request = Request(end_turn.name, {}, key, turn_name=key if isinstance(key, str) else None)
            with suppress(Refusal):  # as while the device is paused; the log has it
                serve_user(self.turns, request, end, writes=True)

    def _announce(self, status: dict[str, Any]) -> None:
        if status | {"log": None} != self._announced | {"log": None}:
            self.fence.prepare(self.device.shares)
        self._announced = status
        if self.device.source == "tenant":
            for session in self._sessions.copy():
                session.send(notification("notifications/obsigen/status", status))

    @staticmethod
    def _reporting(work: Callable[[], object]) -> None:
        """Work that answers no call tells the person watching when it fails."""
        try:
            work()
        except Exception as error:
            with suppress(OSError):
                warn(error.message if isinstance(error, Problem) else as_refusal(error).message)


class _Narrator:
    """Tells the person watching of each step, but never while they are being asked something."""

    def __init__(self, watch: OnStep, asker: Asker) -> None:
        self._watch, self._asker = watch, asker
        self._held: deque[StepReport] = deque(maxlen=_MAX_HELD_STEPS)
        self._questions = 0
        self._lock = threading.Lock()

    def tell(self, step: StepReport) -> None:
        self._held.append(step)
        self._flush()

    def ask(self, question: Question, cancel: Cancel, settled: Callable[[], bool]) -> Answer | None:
        """A tenant's labels could otherwise scroll a question away, or pass for one."""
        with self._lock:
            self._questions += 1
        try:
            return self._asker.ask(question, cancel, settled)
        finally:
            with self._lock:
                self._questions -= 1
            self._flush()

    def _flush(self) -> None:
        # Printing holds no lock, so a stalled terminal stalls no question.
        with suppress(IndexError, OSError):
            while not self._questions:
                self._watch(self._held.popleft())
