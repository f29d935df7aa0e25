"""How soon to give up on a tenant that does not answer. No I/O: the caller gives the time."""

from obsigen.runtime.link.route import ANSWER_TIMEOUT_S

HASTY_TIMEOUT_S = 4
RECENT_S = 60
SILENCES_UNTIL_PATIENT = 3


class Patience:
    """Haste gets past a dead connection. With a slow network or a swamped tenant it would only add load."""

    def __init__(self) -> None:
        self._lost_at = float("-inf")
        self._silences = 0

    def note_loss(self, now: float, *, silent: bool) -> None:
        earlier = self._silences if now - self._lost_at < RECENT_S else 0
        self._lost_at, self._silences = now, earlier + silent

    @property
    def tenant_is_slow(self) -> bool:
        return self._silences >= SILENCES_UNTIL_PATIENT

    def attempt_timeout_s(self, now: float) -> float:
        hasty = now - self._lost_at < RECENT_S and not self.tenant_is_slow
        return HASTY_TIMEOUT_S if hasty else ANSWER_TIMEOUT_S
