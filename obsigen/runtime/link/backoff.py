"""How long to wait before the next attempt to connect."""

import random

FIRST_WAIT_S = 0.1
SHORT_OUTAGE_S = 300.0
SHORT_OUTAGE_WAIT_S = 3.0
LONG_OUTAGE_WAIT_S = 20.0
MAX_BRIEF_CONNECTIONS = 256


class Backoff:
    """Doubling waits, each cut by up to half at random so that devices do not return in step."""

    def __init__(self) -> None:
        self.note_steady_connection()

    def note_steady_connection(self) -> None:
        self._ceiling, self._waited, self._brief = FIRST_WAIT_S, 0.0, 0

    def note_brief_connection(self) -> None:
        """Work gets through a network that keeps cutting, so return quickly, but not for ever."""
        self._brief += 1
        if self._brief <= MAX_BRIEF_CONNECTIONS:
            self._ceiling, self._waited = FIRST_WAIT_S, 0.0

    def next_wait(self, at_least: float = 0) -> float:
        wait = self._ceiling * random.uniform(0.5, 1) + at_least
        self._waited += wait
        longest = SHORT_OUTAGE_WAIT_S if self._waited < SHORT_OUTAGE_S else LONG_OUTAGE_WAIT_S
        self._ceiling = min(2 * self._ceiling, longest)
        return wait
