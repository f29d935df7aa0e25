"""The turns that are open in this process: their terms and calls, their states, and when each is let go."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import Enum, auto

from obsigen.core.access.gate import TurnTerms
from obsigen.core.access.share import Share
from obsigen.core.audit.events import TurnStarted, record
from obsigen.core.base.cancel import Cancel
from obsigen.core.base.errors import Code, Refusal
from obsigen.core.road.commands import Commands
from obsigen.core.road.contract import Contract, keep_contract, resume_turn, stop_refusal
from obsigen.core.road.device import Device
from obsigen.core.road.request import END_TURN, IMPLICIT_TURN_IDLE_SECONDS, MAX_OPEN_TURNS, Request
from obsigen.core.state.control import is_paused
from obsigen.core.state.leases import Lease, implicit_in, new_turn_id
from obsigen.core.undo.changes import Summary, summarize
from obsigen.core.undo.isolated.copies import drop_copies, isolate
from obsigen.core.undo.unfinished_moves import put_back_unfinished_moves

_PATIENT_IDLE_SECONDS = 3600
_KEPT_JOB_CHECK_SECONDS = 5
TURN_ENDED = Refusal(Code.SKIPPED, "The turn ended before this call was done. Send it again in a new turn.")
_ENDED_BY_USER = Refusal(
    Code.SKIPPED,
    "The user ended this turn on their computer, and may have undone its changes. "
    "Do not send the call again unless they ask.",
)


class State(Enum):
    OPEN = auto()
    CLOSING = auto()
    """One thread is ending or parking it. Calls that name it wait, and then start or resume a turn."""
    CLOSING_TO_LINGER = auto()
    """As CLOSING, but it has ended and its kept jobs go on."""
    LINGERING = auto()
    """It has ended, and is held only to record what its kept jobs write. No agent can name it."""
    GONE = auto()
    """It has ended, or is parked on disk until its next call."""


class Event(Enum):
    CLOSE = auto()
    END_WITH_JOBS = auto()
    END = auto()
    CLOSED = auto()


# A pair that is not listed cannot happen, except that a second CLOSE is turned away.
_NEXT = {
    (State.OPEN, Event.CLOSE): State.CLOSING,
    (State.CLOSING, Event.END): State.CLOSING,
    (State.CLOSING, Event.END_WITH_JOBS): State.CLOSING_TO_LINGER,
    (State.CLOSING, Event.CLOSED): State.GONE,
    (State.CLOSING_TO_LINGER, Event.END): State.CLOSING,
    (State.CLOSING_TO_LINGER, Event.CLOSED): State.LINGERING,
    (State.LINGERING, Event.CLOSE): State.CLOSING_TO_LINGER,
}


class Turn:
    def __init__(self, device: Device, contract: Contract, lease: Lease, *, named: bool) -> None:
        self.device = device
        self.contract = contract
        self.lease = lease
        self.named = named
        """Only a turn that the tenant named can be taken up again after a restart."""
        self.state = State.OPEN
        self.id, self.name = contract.id, contract.name
        self._stop = stop_refusal(device.source, self.name)
        self.shares: tuple[Share, ...] = ()
        self.journal = device.journal.open_turn(self.id, self.name)
        self.commands = Commands(
            self.id, device.fence.open_turn(joins_kept=not contract.plan), device.commands
        )
        self.seen: dict[str, object] = {}
        """A fingerprint of each file that the turn read or wrote, by `absolute` path."""
        self.approved: frozenset[tuple[str, str]] = frozenset()
        self.run_all: frozenset[str] = frozenset()
        """The paths of the shares where the user chose "Run all in this turn"."""
        self.histories: dict[tuple[str, str], list[str]] = {}
        """By a turn's id and a work tree, the tips of the history that the user let git move through."""
        self.lent: frozenset[str] = frozenset()
        """The secret files that the user has lent for this turn, as commands see them."""
        self.env_chosen: frozenset[str] = frozenset()
        """The paths of the shares where the user has chosen whether programs get the env files."""
        self.hosts: frozenset[str] = frozenset()
        """Those that the user agreed to for this turn."""
        self._verification: int | None = None
        self.despite_unsaved: frozenset[str] = frozenset()
        """The files that the user lets it change although their editor has unsaved changes."""
        self.label: str | None = None
        self.room_declined = False
        """The user has been asked to make room in the undo store, and is not asked again."""
        self.called_by_model = False
        """A model may think for long between calls, so its turn is not ended for being idle a while."""
        self._last_active = time.monotonic()
        self._terms_taken_in: object = None
        self._calls: dict[int, Request] = {}
        self._changed = threading.Condition()
        self._copying = threading.Lock()

    @property
    def is_closing(self) -> bool:
        return self.state not in (State.OPEN, State.LINGERING)

    def advance(self, event: Event) -> None:
        self.state = _NEXT[self.state, event]

    def idle_seconds(self) -> float:
        """A job keeps a named turn busy. An implicit turn lasts by its calls alone."""
        busy = self._calls or (self.named and self.commands.any_running())
        return 0 if busy else time.monotonic() - self._last_active

    def terms(self) -> TurnTerms:
        return TurnTerms(read_only=self.contract.plan, paused=is_paused(), approved=self.approved)

    def tighten(self, *, plan: bool = False, folders: tuple[str, ...] | None = None) -> None:
        """Take in the device's present settings. Commands that started under wider terms are stopped."""
        with self._changed:
            self._heed_stop()
            shares, limits = self.device.shares, self.device.settings.limits
            was_plan, before = self.contract.plan, self.shares
            if folders is not None:
                self.contract = self.contract.confined(folders)
            terms = (shares, limits, plan or was_plan, self.contract.folders)
            if terms == self._terms_taken_in or self.is_closing:
                return
            self.contract = self.contract.tightened(shares, limits, plan=plan)
            self.shares = self.contract.terms_for(shares)
            if not set(before) <= set(self.shares) or self.contract.plan != was_plan:
                reason = "The turn's terms were tightened, so the call was stopped. Send it again."
                self.interrupt(Refusal(Code.SKIPPED, reason))
            if self.named and self.state is State.OPEN:
                keep_contract(self.contract)
            self._terms_taken_in = terms

    def _heed_stop(self) -> None:
        """If the user has stopped the turn, stop all of it: its verification and kept jobs too."""
        if self._stop is None and (stop := stop_refusal(self.device.source, self.name)):
            self._stop = stop
            self.interrupt(stop)

    def working_shares(self, cancel: Cancel) -> tuple[Share, ...]:
        shares = self.shares
        if not any(share.isolated for share in shares) or self.contract.read_only_throughout:
            return shares
        with self._copying:
            return tuple(isolate(self.id, share, cancel) if share.isolated else share for share in shares)

    def enter(self, request: Request) -> int:
        """Number the call and count it as in flight."""
        with self._changed:
            self.lease.spend(steps=1)
            self.called_by_model |= request.page_bytes is not None
            if (request.implicit or not self.named) and self.device.source in ("tenant", "stdio"):
                self.lease.mark(implicit_in(os.getpid()))
            self._calls[self.lease.steps] = request
            self._heed_stop()  # a stop that came while the turn was starting found no call yet
            if self._stop and request.tool != END_TURN:
                request.stop(self._stop)
            if request.label and not self.label:
                self.journal.set_label(request.label)
                self.label = request.label
            return self.lease.steps

    def leave(self, step: int) -> None:
        with self._changed:
            self._calls.pop(step, None)
            self._last_active = time.monotonic()
            self._changed.notify_all()

    def spend_sent(self, size: int, *, budgeted: bool) -> None:
        with self._changed:
            if budgeted:
                self.contract.check_reply(self.lease.sent, size)
            self.lease.spend(sent=size)

    def interrupt(self, reason: Refusal, *, sparing: Request | None = None, but_kept: bool = False) -> None:
        """Stop every call and command, without waiting for them."""
        for call in list(self._calls.values()):
            if call is not sparing:
                call.stop(self._stop or reason)
        self.commands.stop_all(but_kept=but_kept)

    def keeps_jobs(self) -> bool:
        """Kept jobs outlive `end_turn` and an agent's hook, but not `undo` or `apply`."""
        return bool(self.commands.kept()) and (self.lease.asked_to_verify() or not self.lease.asked_to_end())

    def settle(self, reason: Refusal, *, sparing: Request | None = None) -> None:
        """Stop the calls of a closing turn, and wait until nothing of it runs but kept jobs."""
        with self._changed:
            self._heed_stop()
            self.interrupt(reason, sparing=sparing, but_kept=self.keeps_jobs())
            self._changed.wait_for(lambda: all(call is sparing for call in self._calls.values()))
        self.commands.collect_all()

    def finish(self, verification: int | None = None) -> Summary:
        """End a settled turn: for good, unless it has kept jobs."""
        if self.state is State.CLOSING_TO_LINGER:
            verification = self._verification
        elif self.commands.kept():
            self.advance(Event.END_WITH_JOBS)
            self._verification = verification
            self.journal.note_end(verification)
            self.lease.linger()
            record((summary := summarize(self.journal.changes())).entry(self.id, verification))
            return summary
        self.advance(Event.END)
        try:
            self.commands.close()
            self.journal.end(verification)
            changes = self.journal.changes()
            if not any(change.path.share.backing for change in changes):
                drop_copies(self.id)
            summary = summarize(changes)
            record(summary.entry(self.id, verification))
            return summary
        finally:
            with self._changed:
                self.lease.close()

    def park(self) -> None:
        """Free what a settled turn holds in this process. Its next call takes it up again."""
        try:
            self.commands.close()
            self.journal.close()
        finally:
            with self._changed:
                self.lease.release()


class Turns:
    def __init__(self, device: Device) -> None:
        self.device = device
        self.roll: Callable[[], bool] = lambda: False
        """`Roller.roll`, while `obsigen-runtime agent` runs a whole agent in this process."""
        self._open: dict[object, Turn] = {}
        self._changed = threading.Condition()

    def all(self) -> list[Turn]:
        return list(self._open.values())

    def implicit(self, peer: object) -> Turn | None:
        return self._open.get(peer)

    def key_of(self, turn: Turn) -> object:
        """What it is filed under: its name, or else its peer. None once it is gone."""
        return next((key for key, other in self._open.items() if other is turn), None)

    def join(self, request: Request) -> tuple[Turn, int]:
        """Make the request a step of its turn, starting the turn if need be."""
        key = request.peer if request.turn_name is None else request.turn_name
        with self._changed:
            self._changed.wait_for(lambda: key not in self._open or not self._open[key].is_closing)
            # Its end_turn is still answered, so that the tenant learns what the turn changed.
            if request.tool != END_TURN and (stop := stop_refusal(self.device.source, request.turn_name)):
                raise stop
            if key not in self._open:
                self._make_room()
                self._open[key] = self._start(request)
            turn = self._open[key]
            turn.tighten(plan=request.plan, folders=request.folders)
            return turn, turn.enter(request)

    @contextmanager
    def closing(self, turn: Turn) -> Iterator[bool]:
        """Gives True to the one caller who may close the turn. Calls that name it wait until then."""
        with self._changed:
            if first := not turn.is_closing:
                turn.advance(Event.CLOSE)
        try:
            yield first
        finally:
            if first:
                with self._changed:
                    self._open = {key: other for key, other in self._open.items() if other is not turn}
                    turn.advance(Event.CLOSED)
                    if turn.state is State.LINGERING:
                        self._open[turn] = turn  # a key that no agent can name
                    self._changed.notify_all()

    def let_go(self, turn: Turn, reason: Refusal = TURN_ENDED) -> None:
        """End an implicit turn, or one that the user ends. Any other stays open on disk."""
        if turn.lease.asked_to_end() and self.roll():
            return
        with self.closing(turn) as first:
            if first and not (turn.state is State.CLOSING_TO_LINGER and turn.keeps_jobs()):
                turn.settle(_ENDED_BY_USER if turn.lease.asked_to_end() else reason)
                if turn.named and turn.state is State.CLOSING and not turn.lease.asked_to_end():
                    turn.park()
                else:
                    turn.finish()

    def due(self) -> list[Turn]:
        """The turns to let go now."""
        waiting = (turn for turn in self.all() if not turn.is_closing)
        return [turn for turn in waiting if _seconds_left(turn) <= 0 or turn.lease.asked_to_end()]

    def seconds_until_due(self) -> float:
        # Never longer than an implicit turn can idle, since one may start during the wait.
        return max(1, min([IMPLICIT_TURN_IDLE_SECONDS, *map(_seconds_left, self.all())]))

    def _make_room(self) -> None:
        """At the limit, park the idlest named turn. Under the lock, so that no call joins it meanwhile."""
        if len(turns := self.all()) < MAX_OPEN_TURNS:
            return
        named = (turn for turn in turns if turn.named and turn.state is State.OPEN)
        idlest = max(named, key=Turn.idle_seconds, default=None)
        if idlest is None or not idlest.idle_seconds():
            raise Refusal(Code.BUSY, f"{MAX_OPEN_TURNS} turns are at work. End one with end_turn first.")
        self.let_go(idlest)

    def _start(self, request: Request) -> Turn:
        device, name = self.device, request.turn_name
        put_back_unfinished_moves()  # those of a killed Runtime, before this turn builds on them
        if name is not None and (resumed := resume_turn(device.source, name)):
            return Turn(device, *resumed, named=True)
        turn_id = new_turn_id()
        contract = Contract(
            id=turn_id,
            name=turn_id if name is None else name,
            source=device.source,
            started=time.time(),
            plan=request.plan,
            read_only_throughout=request.plan,
            limits=device.settings.limits,
            shares=(),
        )
        record(TurnStarted(turn=turn_id, name=contract.name, source=device.source, plan=request.plan))
        if (lease := Lease.take(turn_id)) is None:
            raise Refusal(Code.BUSY, "The turn could not start. Send the call again.")
        return Turn(device, contract, lease, named=name is not None)


def _seconds_left(turn: Turn) -> float:
    if turn.state in (State.LINGERING, State.CLOSING_TO_LINGER):
        return _KEPT_JOB_CHECK_SECONDS if turn.commands.kept() else 0
    is_patient = turn.named or turn.called_by_model
    return (_PATIENT_IDLE_SECONDS if is_patient else IMPLICIT_TURN_IDLE_SECONDS) - turn.idle_seconds()
