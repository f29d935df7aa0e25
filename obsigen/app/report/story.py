"""The log as a story: its entries, which interleave, gathered into one chapter a turn, and their sentences.

Every name in a sentence is already safe for a terminal.
"""

import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from obsigen.app.report import phrases
from obsigen.app.report.phrases import BY_A_RULE
from obsigen.core.audit import events
from obsigen.core.audit.events import UNKNOWN
from obsigen.core.audit.reading import Entry
from obsigen.core.base.errors import Code
from obsigen.core.base.visible import count_text, size_text, some_of, visible

# How many chapters and steps are held back for late entries. A turn that outlasts them goes on in a new
# chapter, which keeps memory flat however long the log is.
_WAITING_PARTS = 200
_WAITING_STEPS = 10_000
READING_ACTIONS = ("read", "list", "search")

Kind = Literal["read", "changed", "ran", "asked", "refused", "passed", "failed", "other"]
# What every commit touches. Hooks and settings are not among it, so they are always named.
_GIT_BOOKKEEPING = re.compile(r"(.*/\.git)/(?:(?:objects|refs|logs)/.*|index|packed-refs|[A-Z_]+)")
_STOP_SIGNALS = (129, 130, 137, 143)  # as a shell reports HUP, INT, KILL and TERM


@dataclass(slots=True)
class Step:
    """One call from the tenant and what came of it."""

    at: datetime
    tool: str | None = None
    label: str | None = None
    uses: list[events.PathUsed] = field(default_factory=list)
    answers: list[events.ConsentAnswered] = field(default_factory=list)
    command: events.CommandStarted | None = None
    ending: events.CommandEnded | None = None
    refusal: events.Refused | None = None
    written: events.FileWritten | None = None
    is_answered: bool = False

    @property
    def refused(self) -> bool:
        return self.came_to_nothing and self.refusal is not None and self.refusal.code in BY_A_RULE

    @property
    def is_unfinished(self) -> bool:
        """A change is logged before it is made, so only the call's end shows that it was."""
        is_change = any(use.action not in READING_ACTIONS for use in self.uses)
        return is_change and not (self.is_answered or self.refusal or self.written)

    @property
    def came_to_nothing(self) -> bool:
        """A call that was stopped, or whose reply was held back, ends in a refusal too, but took effect."""
        if self.refusal is None or self.ending or self.written:
            return False
        arranged = any(use.action in ("mkdir", "move", "delete") for use in self.uses)
        return not (arranged and self.refusal.code == Code.OVER_BUDGET)


@dataclass(slots=True)
class Chapter:
    """A turn, or as much of it as falls on one day. Times are local."""

    turn: str
    name: str
    start: datetime
    end: datetime
    opening: events.TurnStarted | None
    continued: bool
    told_before: bool
    """Whether an earlier chapter of this story has the same turn."""
    steps: list[Step] = field(default_factory=list)
    numbered: dict[int, Step] = field(default_factory=dict)
    closing: events.TurnEnded | None = None
    sent_bytes: int = 0
    sent_to: Counter[str] = field(default_factory=Counter)
    """By host."""
    received_from: Counter[str] = field(default_factory=Counter)
    blocked: set[str] = field(default_factory=set)

    @property
    def label(self) -> str | None:
        return next((step.label for step in self.steps if step.label), None)


@dataclass(frozen=True, slots=True)
class Note:
    """Something between turns: an undo, a pause, a new share."""

    start: datetime
    event: events.TurnUndone | events.DeviceChanged | events.HeadLost
    turn_name: str = ""


def gather(entries: Iterable[Entry], openings: dict[str, events.TurnStarted]) -> Iterator[Chapter | Note]:
    """Chapters and notes in the order that they began. `openings` names the turns by id."""
    waiting: deque[Chapter | Note] = deque()
    current: dict[str, Chapter] = {}
    lately_told: deque[str] = deque(maxlen=_WAITING_PARTS)
    steps = 0
    for entry in entries:
        event, at = entry.event, entry.at.astimezone()
        if isinstance(event, events.DeviceChanged | events.HeadLost):
            waiting.append(Note(at, event))
        elif isinstance(event, events.TurnUndone):
            opening = openings.get(event.turn)
            waiting.append(Note(at, event, opening.name if opening else event.turn))
        else:
            chapter = current.get(event.turn)
            if chapter is None or chapter.start.date() != at.date():
                opening = openings.get(event.turn)
                name = opening.name if opening else event.turn
                continued = not isinstance(event, events.TurnStarted)
                told_before = chapter is not None or event.turn in lately_told
                chapter = Chapter(event.turn, name, at, at, opening, continued, told_before)
                current[event.turn] = chapter
                waiting.append(chapter)
            steps -= len(chapter.steps)
            _add(chapter, event, at)
            steps += len(chapter.steps)
        while len(waiting) > _WAITING_PARTS or steps > _WAITING_STEPS:
            part = waiting.popleft()
            if isinstance(part, Chapter):
                steps -= len(part.steps)
                lately_told.append(part.turn)
                if current.get(part.turn) is part:
                    del current[part.turn]
            yield part
    yield from waiting


def _add(chapter: Chapter, event: events.Event, at: datetime) -> None:
    def begin(number: int, new: Step) -> Step:
        chapter.steps.append(new)
        chapter.numbered[number] = new
        return new

    def step(number: int) -> Step:
        return chapter.numbered.get(number) or begin(number, Step(at))

    chapter.end = at
    match event:
        case events.TurnEnded():
            chapter.closing = event
        case events.Sent():
            chapter.sent_bytes += event.size
            chapter.numbered.get(event.step, Step(at)).is_answered = True
        case events.StepStarted():
            begin(event.step, Step(at, event.tool, event.label))
        case events.PathUsed():
            step(event.step).uses.append(event)
        case events.ConsentAnswered():
            step(event.step).answers.append(event)
        case events.CommandStarted():
            # Verifying several folders runs several commands in one step.
            (begin(event.step, Step(at)) if step(event.step).command else step(event.step)).command = event
        case events.CommandEnded():
            step(event.step).ending = event
        case events.Refused():
            step(event.step).refusal = event
        case events.FileWritten():
            step(event.step).written = event
        case _:
            _add_hosts(chapter, event)


def _add_hosts(chapter: Chapter, event: events.Event) -> None:
    match event:
        case events.HostRequested(allowed=False):
            chapter.blocked.add(event.host)
        case events.HostRequested():
            chapter.sent_to[event.host] += 0
        case events.HostTraffic():
            chapter.sent_to[event.host] += event.sent
            chapter.received_from[event.host] += event.received


@dataclass(frozen=True, slots=True)
class Beat:
    """One line of a chapter: "Read" and "Quality/complaints.csv"."""

    at: datetime
    kind: Kind
    verb: str
    text: str
    label: str = ""


def heading(chapter: Chapter) -> tuple[str, str]:
    """What the turn was about, and which turn it was."""
    name = f"turn {visible(chapter.name)}"
    facts = [name] if chapter.label else []
    if chapter.opening:
        facts.append(phrases.SOURCES[chapter.opening.source])
        if chapter.opening.plan:
            facts.append("Plan mode")
    if chapter.continued:
        facts.append("continued")
    return visible(chapter.label) if chapter.label else f"T{name[1:]}", ", ".join(facts)


def period(chapter: Chapter) -> str:
    start, end = f"{chapter.start:%H:%M}", f"{chapter.end:%H:%M}"
    return start if start == end else f"{start}-{end}"


def step_beats(step: Step) -> Iterator[Beat]:
    label = visible(step.label or "")
    for answer in step.answers:
        question = phrases.REASONS.get(answer.reason, answer.reason.replace("_", " "))
        yield Beat(
            step.at,
            "asked",
            "Asked",
            f"{question}: {phrases.ANSWERS.get(answer.answer, answer.answer)}",
            label,
        )
    if step.refusal and step.came_to_nothing:
        why = phrases.REFUSALS.get(step.refusal.code, "it was not done")
        text = f"{_attempt(step)}: {why} ({step.refusal.code})"
        outcome: Kind = "refused" if step.refused else "failed"
        yield Beat(step.at, outcome, outcome.title(), text, label)
    elif step.is_unfinished:
        text = f"{_attempt(step)}: no end recorded, so it may be done in part or not at all"
        yield Beat(step.at, "failed", "Began", text, label)
    elif step.command:
        yield Beat(step.at, "ran", "Ran", f"{command_text(step.command)}: {_ending(step)}", label)
    elif step.uses:
        for use in step.uses:
            kind: Kind = "read" if use.action in READING_ACTIONS else "changed"
            size = f" ({size_text(step.written.size)})" if step.written and kind == "changed" else ""
            yield Beat(step.at, kind, phrases.ACTIONS[use.action], _used(use) + size, label)
    elif step.written:
        text = f"{visible(step.written.path)} ({size_text(step.written.size)})"
        yield Beat(step.at, "changed", "Wrote", text, label)
    elif step.ending:
        yield Beat(step.at, "ran", "Finished", f"an earlier command: {_ending(step)}", label)
    elif step.tool != "end_turn":
        yield Beat(step.at, "other", "Called", step.tool or "a tool", label)


def closing_beats(chapter: Chapter, most: int | None) -> Iterator[Beat]:
    """The turn's net changes, whether tools or commands made them, then its check and traffic."""
    closing, at = chapter.closing, chapter.end
    if closing:
        by_change: dict[str, list[str]] = {}
        repositories: Counter[str] = Counter()
        for path, change in closing.changes:
            if most is not None and (bookkeeping := _GIT_BOOKKEEPING.fullmatch(path)):
                repositories[visible(bookkeeping[1])] += 1
            else:
                by_change.setdefault(change, []).append(visible(path))
        for change, paths in by_change.items():
            yield Beat(at, "changed", "Changed", f"{change} {listing(paths, most)}")
        for repository, count in repositories.items():
            yield Beat(at, "changed", "Changed", f"{count:,} of git's own files in {repository}")
        for text in _unlisted(closing):
            yield Beat(at, "changed", "Changed", text)
        if closing.verification == 0:
            yield Beat(at, "passed", "Verified", "passed")
        elif closing.verification is not None:
            yield Beat(at, "failed", "Verified", f"failed with exit {closing.verification}")
    elif any(step.command and not step.came_to_nothing for step in chapter.steps):
        yield Beat(at, "other", "Open", "what commands changed is logged when the turn ends; `diff` shows it")
    yield from _host_beats(chapter)
    if chapter.sent_bytes:
        yield Beat(at, "other", "Sent", size_text(chapter.sent_bytes))


def _host_beats(chapter: Chapter) -> Iterator[Beat]:
    for host, sent in chapter.sent_to.items():
        if host not in chapter.received_from:
            yield Beat(chapter.end, "ran", "Dialled", f"{visible(host)}: no count recorded")
        elif (received := chapter.received_from[host]) or sent:
            text = f"{visible(host)}: {size_text(sent)} sent, {size_text(received)} received"
            yield Beat(chapter.end, "ran", "Reached", text)
        elif host not in chapter.blocked:
            yield Beat(chapter.end, "ran", "Dialled", f"{visible(host)}: nothing passed")
    if chapter.blocked:
        yield Beat(chapter.end, "refused", "Blocked", visible(", ".join(sorted(chapter.blocked))))


def _unlisted(closing: events.TurnEnded) -> Iterator[str]:
    folders = closing.folders or ()
    for folder, count in folders:
        yield f"{count_text(count, 'path')} in {visible(folder)}"
    if rest := closing.unlisted - sum(count for _, count in folders):
        yield f"{rest:,} more, which `diff` shows"


def every_beat(chapter: Chapter) -> Iterator[Beat]:
    for step in chapter.steps:
        yield from step_beats(step)
    yield from closing_beats(chapter, None)


def note_text(note: Note) -> str:
    event = note.event
    if isinstance(event, events.HeadLost):
        return "The chain's head was missing and was rebuilt."
    if isinstance(event, events.DeviceChanged):
        return phrases.device_change(event.action, visible(event.subject or ""))
    part = "part of " if event.in_part or event.state == "partly undone" else ""
    part = "nothing of " if event.conflicts and not event.paths else part
    text = f"You {phrases.TURN_ACTIONS[event.action]} {part}turn {visible(note.turn_name)}"
    text = f"Correction, since some steps failed. {text}" if event.corrects else text
    text += f": {count_text(event.paths, 'path')}" if event.paths else ""
    return text + (f"; {count_text(event.conflicts, 'conflict')} left alone." if event.conflicts else ".")


def command_text(command: events.CommandStarted, most: int | None = 6) -> str:
    names = ("an unknown program" if name == UNKNOWN else name for name in command.programs)
    text = visible(", ".join(names)) or "a command"
    if command.paths:
        text += f" on {listing([visible(path) for path in command.paths], most)}"
    text += f" in {visible(command.folder)}"
    if command.lent:
        text += f", which was lent {listing([visible(path) for path in command.lent], most)}"
    if command.outside_fence:
        return f"{text}, OUTSIDE THE FENCE"
    return f"{text}, with the network on" if command.network == "on" else text


def listing(names: Sequence[str], most: int | None) -> str:
    if most is None or len(names) <= most + 1:
        return ", ".join(names)
    return some_of(names, most)


def tally(part: Chapter | Note) -> Counter[str]:
    """What a part adds to the totals, by the noun that is counted."""
    if isinstance(part, Note):
        event = part.event
        undone = isinstance(event, events.TurnUndone) and event.action == "undo" and not event.corrects
        return Counter({"undo": undone})
    done = [step for step in part.steps if not step.came_to_nothing]
    refusals = sum(step.refused for step in part.steps)
    uses = [use for step in done if not step.is_unfinished for use in step.uses]
    written = {use.path for use in uses if use.action not in READING_ACTIONS}
    return Counter(
        {
            "turn": not part.told_before,
            "read": len({use.path for use in uses if use.action == "read"}),
            "change": len(part.closing.changes) + part.closing.unlisted if part.closing else len(written),
            "command": sum(step.command is not None for step in done),
            "question": sum(len(step.answers) for step in part.steps),
            "refusal": refusals,
            "failure": len(part.steps) - len(done) - refusals,
            "byte": part.sent_bytes + part.sent_to.total(),
        }
    )


def _used(use: events.PathUsed) -> str:
    return visible(use.path) + (f" to {visible(use.destination)}" if use.destination else "")


def _attempt(step: Step) -> str:
    if step.command:
        return f"running {command_text(step.command)}"
    named = step.refusal.path if step.refusal else None
    subject = visible(named) if named else _used(step.uses[-1]) if step.uses else ""
    if not named and len(step.uses) > 1:
        subject = f"{_used(step.uses[0])} and {len(step.uses) - 1:,} more"
    if step.tool == "run_command":
        return f"a command in {subject}" if subject else "a command"
    return f"{phrases.ATTEMPTS.get(step.tool or '', step.tool or 'a call')} {subject}".rstrip()


def _ending(step: Step) -> str:
    ending, code = step.ending, step.refusal.code if step.refusal else None
    if ending is None:
        return "no end recorded, so it still ran or was stopped with the Runtime"
    if ending.goes_on:
        return "it went on to its next request"
    if ending.timed_out:
        return "timed out"
    if ending.exit_code is not None and ending.exit_code not in _STOP_SIGNALS:
        return f"exit {ending.exit_code}" + (f"; its output was not sent ({code})" if code else "")
    return "stopped by a pause" if code == Code.PAUSED else "stopped before it was done"
