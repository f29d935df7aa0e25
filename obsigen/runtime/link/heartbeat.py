"""Telling a quiet link from a dead one. No I/O: the caller gives the time and acts on the verdict."""

from enum import Enum, auto
from typing import NamedTuple

PING_AFTER_S = 2.0
ANSWER_WITHIN_S = 3.0
PATIENT_ANSWER_S = 15.0
# A ping can lie behind what was sent before it, so that is given time to cross a slow network.
SLOW_BYTES_PER_S = 20_000
LONGEST_CROSSING_S = 12.0


class Moment(NamedTuple):
    steady: float  # stands still while the computer sleeps
    wall: float


class Verdict(Enum):
    WAIT = auto()
    PING = auto()
    DEAD = auto()


class Heartbeat:
    def __init__(self, now: Moment) -> None:
        self.patient = False
        self._last = now
        self._crossed_by = now.steady
        self.note_life(now)

    def note_life(self, now: Moment) -> None:
        self._pinged = False
        self.due = now.steady + PING_AFTER_S

    def note_sent(self, now: Moment, size: int) -> None:
        crossed_by = max(self._crossed_by, now.steady) + size / SLOW_BYTES_PER_S
        self._crossed_by = min(crossed_by, now.steady + LONGEST_CROSSING_S)

    def check(self, now: Moment) -> Verdict:
        slept = now.wall - self._last.wall - (now.steady - self._last.steady) > PING_AFTER_S
        self._last = now
        if not slept and now.steady < self.due:
            return Verdict.WAIT
        if self._pinged and not slept:
            return Verdict.DEAD
        self._pinged = True
        self.due = max(now.steady, self._crossed_by) + (PATIENT_ANSWER_S if self.patient else ANSWER_WITHIN_S)
        return Verdict.PING
