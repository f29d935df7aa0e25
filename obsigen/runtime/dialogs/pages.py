"""Lays a question out in pages that a dialog can show whole. Only the last page can say yes."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

from obsigen.core.consent.questions import Question

_FIRST_WIDE_CHARACTER = "\u0530"  # Latin, Greek and Cyrillic come before it.


class Press(StrEnum):
    RUN = "run"
    SKIP = "skip"
    TERMINAL = "terminal"
    MORE = "more"


@dataclass(frozen=True, slots=True)
class Room:
    """The text that a dialog shows without cutting any off."""

    columns: int
    rows: int


@dataclass(frozen=True, slots=True)
class Page:
    title: str
    body: str
    buttons: dict[Press, str]


def paginate(question: Question, room: Room) -> list[Page]:
    *earlier, last = _cut("\n".join((question.subject, *question.details)), room)
    no = {Press.SKIP: "Skip"} | ({Press.TERMINAL: "To terminal"} if question.handover else {})
    if question.aside:
        last += f"\n{question.aside}"
    # "Show more" is never where the yes will be, so a double click approves nothing.
    bodies = [(body, no | {Press.MORE: "Show more"}) for body in earlier]
    bodies.append((last, {Press.RUN: question.yes} | no))
    return [
        Page(f"({number}/{len(bodies)}) {question.title}" if earlier else question.title, body, buttons)
        for number, (body, buttons) in enumerate(bodies, start=1)
    ]


def _cut(text: str, room: Room) -> Iterator[str]:
    start = row = column = 0
    for index, character in enumerate(text):
        width = 1 if character < _FIRST_WIDE_CHARACTER else 2
        if character != "\n" and column + width <= room.columns:
            column += width
            continue
        row, column = row + 1, 0 if character == "\n" else width
        if row == room.rows:
            yield text[start:index]
            start, row = index + (character == "\n"), 0
    yield text[start:]
