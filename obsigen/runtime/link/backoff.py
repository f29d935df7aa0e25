"""How long to wait before the next attempt to connect."""

import random

FIRST_WAIT_S = 0.1
SHORT_OUTAGE_S = 300.0
SHORT_OUTAGE_WAIT_S = 3.0
LONG_OUTAGE_WAIT_S = 20.0


class Backoff:
    """Doubling waits, each cut by up to half at random so that devices do not return in step."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._ceiling = FIRST_WAIT_S
        self._waited = 0.0

    def next_wait(self, at_least: float = 0) -> float:
        wait = self._ceiling * random.uniform(0.5, 1) + at_least
        self._waited += wait
        longest = SHORT_OUTAGE_WAIT_S if self._waited < SHORT_OUTAGE_S else LONG_OUTAGE_WAIT_S
        self._ceiling = min(2 * self._ceiling, longest)
        return wait
