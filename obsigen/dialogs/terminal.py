"""Asks in the Runtime's own terminal. Not on its standard streams, which under `stdio` are the wire."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from obsigen.core.access.questions import Answer, Question
from obsigen.core.base.cancel import Cancel
from obsigen.core.system.keyboard import Keyboard
from obsigen.dialogs.surface import MORE, Page, Unavailable, Wait, leaf_through, paginate

_WORDS: dict[str, tuple[str, ...]] = {
    Answer.RUN: ("r", "y", "yes"),
    Answer.RUN_LEND: ("l", "lend"),
    Answer.RUN_ALL: ("a", "all"),
    Answer.SKIP: ("s", "n", "no"),
    Answer.TERMINAL: ("t", "terminal"),
    MORE: ("m", "more"),
}
_INDENT = "  | "
_FRAME_ROWS = 8  # The title, the agent's words and the prompt, each of which may wrap.
_FIRST_WIDE_CHARACTER = "\u0530"  # Latin, Greek and Cyrillic come before it.
_NOTICE_S = 2.0


class Terminal:
    name = "the Runtime's terminal"

    def __init__(self) -> None:
        try:
            self._keyboard = Keyboard()
        except OSError as error:
            raise Unavailable from error
        if not self._keyboard.is_ours():
            self.close()
            raise Unavailable
        columns, rows = self._keyboard.size()
        self._cut = partial(
            cut_for_terminal,
            columns=max(20, (columns or 80) - len(_INDENT)),
            rows=max(4, (rows or 24) - _FRAME_ROWS),
        )

    def ask(self, question: Question, wait: Wait) -> Answer:
        return leaf_through(paginate(question, self._cut), self._show, wait)

    def _show(self, page: Page, wait: Wait) -> str | None:
        body = "".join(f"{_INDENT}{line}\n" for line in page.body.split("\n"))
        pressed = None
        try:
            self._write(f"\n{page.title}\n{body}", wait)
            pressed = self._prompt(page, wait)
            return pressed
        except OSError as error:
            raise Unavailable from error
        finally:
            if pressed is None:
                self._say("\nThe question is withdrawn, or was answered elsewhere.\n")

    def tell(self, title: str, text: str) -> None:
        self._say(f"{title}\n{text}\n")

    def close(self) -> None:
        self._keyboard.close()

    def _prompt(self, page: Page, wait: Wait) -> str | None:
        keys = {press: _WORDS[press][0] for press in page.buttons}
        if page.buttons.get(Answer.RUN, "Run") != "Run":
            keys[Answer.RUN] = "y"
        choices = "  ".join(f"[{keys[press]}] {label}" for press, label in page.buttons.items())
        while wait.next_slice():
            # What was typed before the question was on screen is no answer to it.
            self._keyboard.discard_input()
            self._write(f"{choices}, then Enter: ", wait)
            if (typed := self._read_line(wait)) is None:
                break
            if not typed:
                return Answer.SKIP
            for press, label in page.buttons.items():
                if typed in (*_WORDS[press], label.casefold()):
                    return press
        return None

    def _read_line(self, wait: Wait) -> str | None:
        while seconds := wait.next_slice():
            if self._keyboard.has_input(seconds):
                if not self._keyboard.is_ours():
                    raise Unavailable
                if (line := self._keyboard.read_line()) is not None:
                    return line.strip().casefold()
        return None

    def _say(self, text: str) -> None:
        with suppress(OSError):
            self._write(text, Wait(_NOTICE_S, Cancel()))

    def _write(self, text: str, wait: Wait) -> None:
        """Never blocks past the wait, even when the user has stopped the output with Ctrl-S."""
        data = text.encode()
        while data and (seconds := wait.next_slice()):
            data = data[self._keyboard.write(data, seconds) :]


def cut_for_terminal(text: str, columns: int, rows: int) -> Iterator[str]:
    start = row = column = 0
    for index, character in enumerate(text):
        width = 1 if character < _FIRST_WIDE_CHARACTER else 2
        if character != "\n" and column + width <= columns:
            column += width
            continue
        row, column = row + 1, 0 if character == "\n" else width
        if row == rows:
            yield text[start:index]
            start, row = index + (character == "\n"), 0
    yield text[start:]
