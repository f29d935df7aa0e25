"""Which entries the user asked for."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime

from obsigen.core.audit.events import TurnStarted
from obsigen.core.audit.reading import Entry
from obsigen.core.errors import Problem
from obsigen.core.visible import visible


@dataclass(slots=True)
class Selection:
    """A period or a turn. It learns the names of turns from the entries that it passes over."""

    since: datetime | None = None
    turn: str | None = None
    openings: dict[str, TurnStarted] = field(default_factory=dict)
    matched: int = 0

    def apply(self, entries: Iterable[Entry]) -> Iterator[Entry]:
        for entry in entries:
            if isinstance(entry.event, TurnStarted):
                self.openings[entry.event.turn] = entry.event
            if self._wants(entry):
                self.matched += 1
                yield entry

    def _wants(self, entry: Entry) -> bool:
        if self.turn is None:
            return self.since is None or entry.at >= self.since
        turn_id = entry.fields.get("turn")
        opening = self.openings.get(turn_id) if turn_id else None
        return self.turn in (turn_id, opening and opening.name)

    def require_turn(self) -> None:
        if self.turn is not None and not self.matched:
            raise Problem(
                f'The log has no turn "{visible(self.turn)}". `obsigen-runtime audit` names those it has.'
            )

    def describe(self) -> str:
        """Words that finish a sentence, such as "Nothing happened today"."""
        if self.turn is not None:
            return f"in turn {visible(self.turn)}"
        if self.since is None:
            return "in the last seven days"
        since = self.since.astimezone()
        if f"{since:%H:%M}" != "00:00":
            return f"since {since:%H:%M} on {day_text(since)}"
        return "today" if since.date() == datetime.now().date() else f"since {day_text(since)}"


def day_text(moment: datetime) -> str:
    return f"{moment:%A} {moment.day} {moment:%B %Y}"
