"""What every way of asking offers: how long it waits, and a question in pages that it can show whole."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Protocol

from obsigen.core.access.questions import Answer, Question, too_long_to_show
from obsigen.core.base.cancel import Cancel

SETTLE_S = 1.0
"""The pause after a question is withdrawn, so that a late answer to it cannot land on the next."""
_POLL_S = 0.02

MORE = "more"
_MAX_PAGES = 60
Cut = Callable[[str], Iterable[str]]
"""Splits a text into pieces that each fit the surface."""


class Unavailable(Exception):
    """This way of asking does not work now. Another may."""


class Wait:
    """A deadline that ends early when the question closes, and raises when its request is cancelled."""

    def __init__(self, seconds: float, cancel: Cancel, is_open: Callable[[], bool] = lambda: True) -> None:
        self.seconds = seconds
        self.cancel = cancel
        self._is_open = is_open
        self.renew()

    def renew(self) -> None:
        """The person is reading, so their time starts again."""
        self._deadline = time.monotonic() + self.seconds

    def next_slice(self) -> float:
        """How long to block before looking again; zero when the wait is over."""
        self.cancel.check()
        return max(0.0, min(_POLL_S, self._deadline - time.monotonic())) if self._is_open() else 0.0

    def sit_out(self, seconds: float) -> bool:
        """Do nothing for that long. False if the wait is over first."""
        until = time.monotonic() + seconds
        while (step := self.next_slice()) and time.monotonic() < until:
            self.cancel.wait(step)
        return bool(step)


class Surface(Protocol):
    """Making one raises `Unavailable` if it could not ask."""

    name: str

    def ask(self, question: Question, wait: Wait) -> Answer:
        """However it ends, the question is gone from this surface afterwards."""

    def close(self) -> None: ...


@dataclass(frozen=True, slots=True)
class Page:
    title: str
    body: str
    buttons: dict[str, str]
    """Labels, by an answer's value or `MORE`."""


def purpose_line(question: Question) -> list[str]:
    """It leads the question."""
    return _quoted("The agent says", question.purpose)


def request_line(question: Question) -> list[str]:
    return _quoted("It gives your request as", question.request)


def _quoted(lead: str, words: str | None) -> list[str]:
    return [f'{lead}: "{words.replace(chr(34), chr(39))}"'] if words else []


def paginate(question: Question, cut: Cut) -> list[Page]:
    """Only the last page can say yes."""
    text = "\n".join((*purpose_line(question), question.subject, *question.details))
    *earlier, last = islice(cut(text), _MAX_PAGES + 1)
    if len(earlier) == _MAX_PAGES:
        raise too_long_to_show()
    answers = {answer.value: label for answer, label in question.answers.items()}
    no = {word: label for word, label in answers.items() if not Answer(word).is_yes}
    # "Show more" is never where a yes will be, so a double click approves nothing.
    bodies = [(body, no | {MORE: "Show more"}) for body in earlier]
    bodies.append(("\n".join((last, *request_line(question))), answers))
    return [
        Page(f"({number}/{len(bodies)}) {question.title}" if earlier else question.title, body, buttons)
        for number, (body, buttons) in enumerate(bodies, start=1)
    ]


def leaf_through(pages: Sequence[Page], show: Callable[[Page, Wait], str | None], wait: Wait) -> Answer:
    """`show` gives the key of the button that was pressed, or None for silence."""
    for page in pages:
        if (pressed := show(page, wait)) != MORE:
            return Answer(pressed) if pressed else Answer.UNANSWERED
        wait.renew()
    return Answer.UNANSWERED
