"""The open questions of all this user's Runtimes, as private files that any surface can show and answer.

A question is the file `HASH.json`, named by its content and locked by the Runtime that asks. To answer is to
rename it to `HASH.ANSWER`, which only the first can do. A fenced command cannot see the directory.
"""

import hashlib
import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Self

from obsigen.core.access.questions import Answer, Question
from obsigen.core.state.control import Doorbell, ring_all, signal_runtimes
from obsigen.core.state.stored import Stored, parse
from obsigen.core.system import fs
from obsigen.core.system.storage import is_locked, open_private, state_dir

_EVERY_FOLDER = "all"


class _Notice(Stored):
    nonce: str
    """An answer to one question can never fit a later one with the same words."""
    question: Question


class Posting:
    """The asking Runtime's hold on a question. Making one raises `OSError` if the disk is full."""

    def __init__(self, question: Question) -> None:
        self._question = question
        data = json.dumps(_Notice(nonce=os.urandom(16).hex(), question=question).model_dump()).encode()
        self._path = _board() / f"{hashlib.sha256(data).hexdigest()}.json"
        draft = self._path.with_suffix(".draft")
        self._lock = open_private(draft, os.O_WRONLY | os.O_EXCL)
        try:
            fs.flock(self._lock, fs.LOCK_EX)
            with open(self._lock, "wb", closefd=False) as file:
                file.write(data)
            draft.rename(self._path)
        except BaseException:
            draft.unlink(missing_ok=True)
            os.close(self._lock)
            raise

    def is_open(self) -> bool:
        return self._path.exists()

    def was_read(self) -> bool:
        """Whether someone has been reading it since this was last asked."""
        try:
            self._path.with_suffix(".reading").unlink()
        except FileNotFoundError:
            return False
        return True

    def take_down(self) -> Answer | None:
        """Close the question, and give the answer that came before that, if one did."""
        try:
            self._path.unlink(missing_ok=True)
            self.was_read()
            for answer in Answer:
                with suppress(FileNotFoundError):
                    self._path.with_suffix(f".{answer}").unlink()
                    return answer if answer in self._question.answers else Answer.SKIP
            return None
        finally:
            os.close(self._lock)
            ring_all(_attendants())


def call_attendants(question: Question) -> tuple[int, int]:
    """Wake those who wait for this question. Counts those for its folder, and those for all folders."""
    if question.folder is None:
        return 0, ring_all(_attendants())
    return ring_all(_attendants(), _prefix(question.folder)), ring_all(_attendants(), _prefix(None))


class Attendant:
    """Counts as somebody to ask, about one share or about all, for as long as it is open."""

    def __init__(self, folder: str | None = None) -> None:
        self._folder = folder
        self._doorbell = Doorbell(_attendants(), _prefix(folder))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._doorbell.close()

    def questions(self) -> dict[str, Question]:
        """By their hashes, oldest first."""
        found = open_questions().items()
        return {
            name: asked for name, asked in found if not self._folder or asked.folder in (None, self._folder)
        }

    def wait(self, timeout: float = 1) -> None:
        """Until the questions may have changed. Keep `timeout` short: a killed Runtime rings no bell."""
        self._doorbell.wait(timeout)

    def wake(self) -> None:
        self._doorbell.ring()


def is_open(name: str) -> bool:
    return is_locked(_board() / f"{name}.json")


def give_answer(name: str, answer: Answer) -> bool:
    """False if the question is closed, or does not offer this answer."""
    if (question := open_questions().get(name)) is None or answer not in question.answers:
        return False
    try:
        fs.rename(_board() / f"{name}.json", _board() / f"{name}.{answer}")
    except FileNotFoundError:
        return False
    signal_runtimes()
    return True


def note_reading(name: str) -> None:
    """The person is reading the question, so its time starts again."""
    if is_open(name):
        with suppress(OSError):
            os.close(open_private(_board() / f"{name}.reading"))
        signal_runtimes()


def open_questions() -> dict[str, Question]:
    sweep()
    found = []
    for path in _board().glob("*.json"):
        with suppress(FileNotFoundError):
            if hashlib.sha256(data := path.read_bytes()).hexdigest() == path.stem:
                found.append((path.stat().st_mtime_ns, path.stem, parse(path, data, _Notice).question))
    return {name: question for _, name, question in sorted(found)}


def sweep() -> None:
    """Delete what a killed Runtime left, since that holds a command's text."""
    for path in _board().glob("*.*"):
        with suppress(FileNotFoundError):
            # An empty one is being made, and may not be locked yet.
            if path.stat().st_size and not is_locked(path):
                path.unlink()


def _board() -> Path:
    return state_dir() / "questions"


def _attendants() -> Path:
    return state_dir() / "attendants"


def _prefix(folder: str | None) -> str:
    return f"{hashlib.sha256(os.fsencode(folder)).hexdigest()[:32] if folder else _EVERY_FOLDER}-"
