"""Telling a quiet link from a dead one. No I/O: the caller gives the time and acts on the verdict."""

from enum import Enum, auto
from typing import NamedTuple

PING_AFTER_S = 5.0
ANSWER_WITHIN_S = 10.0
ANSWER_AFTER_SLEEP_S = 3.0


class Moment(NamedTuple):
    steady: float  # stands still while the computer sleeps
    wall: float


class Verdict(Enum):
    WAIT = auto()
    PING = auto()
    DEAD = auto()


class Heartbeat:
    def __init__(self, now: Moment) -> None:
        self._last = now
        self.note_life(now)

    def note_life(self, now: Moment) -> None:
        self._pinged = False
        self.due = now.steady + PING_AFTER_S

    def check(self, now: Moment) -> Verdict:
        slept = now.wall - self._last.wall - (now.steady - self._last.steady) > PING_AFTER_S
        self._last = now
        if not slept and now.steady < self.due:
            return Verdict.WAIT
        if self._pinged and not slept:
            return Verdict.DEAD
        self._pinged = True
        self.due = now.steady + (ANSWER_AFTER_SLEEP_S if slept else ANSWER_WITHIN_S)
        return Verdict.PING
