"""What a tool is, and the call that it is given: its turn, its questions to the user, and the log."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, ConfigDict

from obsigen.core.access.causes import LinkedRule
from obsigen.core.access.paths import SharedPath
from obsigen.core.access.questions import Answer, Question, refusal_for, room_question
from obsigen.core.access.share import Share
from obsigen.core.audit.events import ConsentAnswered, FileWritten, Sent, record
from obsigen.core.base.cancel import Cancel
from obsigen.core.base.errors import Code, Refusal
from obsigen.core.road.keys import KeyOutcome
from obsigen.core.road.request import MAX_CALLS_IN_FLIGHT, Request
from obsigen.core.road.turns import Turn, Turns
from obsigen.core.state.leases import use_of
from obsigen.core.undo.capture.journal import TurnJournal

_WAITING_FOR_CONSENT = "Waiting for consent on your computer"
_ANSWERED = "Working"


class Arguments(BaseModel):
    """Strict, so that "false" is never taken for true and a mistyped option is never dropped."""

    model_config = ConfigDict(strict=True, extra="forbid", frozen=True, defer_build=True)


class Result(BaseModel):
    model_config = ConfigDict(defer_build=True)

    def content(self) -> list[dict[str, Any]] | None:
        """MCP content blocks to send in place of the result as JSON text, such as an image."""
        return None

    def is_redacted(self) -> bool:
        """Whether all its text is redacted already. If not, the reply is searched for known secrets."""
        return False


R = TypeVar("R", bound=Result)


class Scope(Enum):
    """Where a tool works, which decides whether a share's `--tools` can allow or forbid it."""

    FOLDER = auto()
    """In a share, if that allows it by name."""
    COMMANDS = auto()
    """Wherever `run_command` is allowed. That includes read-only shares, where commands still read."""
    RESULTS = auto()
    """In the user's results folder."""
    TURN = auto()
    """On a turn as a whole."""


@dataclass
class Tool(Generic[R]):
    name: str
    title: str
    description: str
    """A model pays for every word in each request, so it is given only the first paragraph."""
    arguments: type[Arguments]
    result: type[R]
    run: Callable[["Call", Any], R]
    wording: Callable[[R], str] | None = None
    """Puts its result in plain text for a model. Without one, the result is told field by field."""
    scope: Scope = Scope.FOLDER
    seats: int = MAX_CALLS_IN_FLIGHT
    """How many of its calls run at once. The others wait."""
    writes: bool = False
    writes_with: str | None = None
    """An argument with which a tool that otherwise only reads may write."""
    destructive: bool = False
    idempotent: bool = False
    open_world: bool = False
    listed: bool = True
    tells_of_files: bool = True
    """If so, the secrets in masked files are looked up before it runs, to be redacted from its reply."""

    def __post_init__(self) -> None:
        self.free_seats = threading.Semaphore(self.seats)

    def may_write(self, arguments: object) -> bool:
        return self.writes or (isinstance(arguments, dict) and arguments.get(self.writes_with) is not None)


def tool(title: str = "", **options: Any) -> Callable[[Callable[["Call", Any], R]], Tool[R]]:
    """Makes a function a `Tool`. Its name, docstring and annotations are what a client is told."""

    def declare(run: Callable[["Call", Any], R]) -> Tool[R]:
        _, arguments, result = run.__annotations__.values()
        return Tool(run.__name__, title, run.__doc__ or "", arguments, result, run, **options)

    return declare


@dataclass
class Call:
    turns: Turns
    turn: Turn
    step: int
    request: Request
    tool: str
    may_write: bool
    """Whether the tool is declared as one that writes."""
    subject: str | None = None
    """The last path or folder that the call named, for the log and the person watching."""
    leaving: list[Sent] = field(default_factory=list)
    """What the reply carries. It is logged as the reply leaves."""
    purpose: str | None = None
    """The agent's words for what the call is for. They are shown in its questions, and never logged."""
    started_command: bool = False
    holds_key: bool = False
    """Whether the request's idempotency key is spent on this call."""
    _linked: tuple[LinkedRule, ...] | None = None

    @property
    def label(self) -> str | None:
        return self.request.label

    @property
    def cancel(self) -> Cancel:
        """Set on a pause, a cancellation or the turn's end. Check it in long loops."""
        return self.request.cancel

    @property
    def journal(self) -> TurnJournal:
        """Wrap every change in its `changing` or `moving`."""
        return self.turn.journal

    def working_shares(self) -> tuple[Share, ...]:
        """The turn's shares, with the rules that links add. The first use of an isolated one copies it."""
        shares = self.turn.working_shares(self.cancel)
        if self._linked is None:
            self.look_at_masked_files()
        if not self._linked:
            return shares
        return tuple(share.model_copy(update={"linked": self._linked}) for share in shares)

    def look_at_masked_files(self) -> None:
        """Find where masked links lead, and which secrets masked files hold, in every share."""
        turn = self.turn
        others = (share for share in turn.device.shares if not turn.contract.reaches(share.path))
        self._linked = turn.device.surveys.linked_rules((*turn.shares, *others), turn.journal.has_made)

    def require_tool(self, share: Share) -> None:
        self.turn.lease.mark(use_of(share.path))
        if not share.allows(self.tool):
            allowed = ", ".join(share.tools or ()) or "none"
            raise Refusal(
                Code.PROTECTED,
                f'The user does not allow {self.tool} in "{share.name}". Tools allowed there: {allowed}.',
            )

    def require_writing_tool(self) -> None:
        """Every `Writable` of a call, and every `ApprovedLaunch` that can write, is made behind this."""
        if not self.may_write:
            raise Refusal(
                Code.READ_ONLY, f"{self.tool} only reads, so it can change nothing. Please report this."
            )

    def claim_key(self) -> None:
        """Spend the key, once the call is sure to be tried. Refuses a key that was spent before."""
        if self.request.key:
            self.turn.device.keys.claim(self.request.key)
            self.holds_key = True

    def release_key(self) -> None:
        """For a call that changed nothing, and whose repeat is to run afresh."""
        if self.request.key and self.holds_key:
            self.turn.device.keys.release(self.request.key)
            self.holds_key = False

    def note_outcome(self, outcome: KeyOutcome) -> None:
        """What a repeat is to be told, should the Runtime stop now."""
        if self.request.key and self.holds_key:
            self.turn.device.keys.note(self.request.key, outcome)

    def sent(self, path: SharedPath, size: int, sha256: str | None = None) -> None:
        """Note that the reply carries this much of a file."""
        self.leaving.append(Sent(self.turn.id, self.step, size, path=path.shown, sha256=sha256))

    def written(self, path: SharedPath, size: int, sha256: str) -> None:
        record(FileWritten(turn=self.turn.id, step=self.step, path=path.shown, size=size, sha256=sha256))

    def ask(
        self, question: Question, reason: str, settled: Callable[[], bool] = lambda: False
    ) -> Answer | None:
        """None if another answer `settled` the question while it waited in line."""
        question = question.in_turn(self.turn.name, self.label, self.purpose)
        self.note_outcome("not_run")  # every tool asks before its first change
        self.request.report(_WAITING_FOR_CONSENT)
        try:
            answer = self.turn.device.asker.ask(question, self.request.dialog_cancel, settled)
        finally:
            if self.cancel.reason is None:
                self.note_outcome("interrupted")
        if answer:
            record(ConsentAnswered(turn=self.turn.id, step=self.step, reason=reason, answer=answer))
        self.cancel.check()
        self.request.report(_ANSWERED)
        return answer

    def agrees(self, question: Question, reason: str) -> bool:
        """With nobody to ask, the answer is no."""
        try:
            return self.ask(question, reason) is Answer.RUN
        except Refusal as refusal:
            if refusal.code is not Code.NO_CONSENT:
                raise
            return False

    def require_consent(self, question: Question, reason: str) -> None:
        if (answer := self.ask(question, reason)) is not Answer.RUN:
            raise refusal_for(answer or Answer.UNANSWERED)

    def offer_room(self) -> None:
        """Near the store's cap, ask whether older turns may go. Without a yes they stay."""
        turn, store = self.turn, self.turn.device.journal
        if not turn.room_declined and store.near_cap():
            turn.room_declined = True
            if self.agrees(room_question(store.usage_bytes(), turn.contract.limits.store_bytes), "room"):
                store.make_room(keep=[turn.id])
                turn.room_declined = store.near_cap()  # if still full, this turn's own copies fill it
