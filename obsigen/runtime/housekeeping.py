"""Deletes what is older than seven days: at the start of any command, and while running."""

import time

from obsigen.core.audit.log import prune_log
from obsigen.core.turns.isolation import prune_isolated
from obsigen.core.turns.live import prune_open_turns
from obsigen.core.undo import prune_copies

_KEPT_SECONDS = 7 * 24 * 3600


def prune() -> None:
    prune_log()
    prune_copies()
    prune_isolated()
    prune_open_turns(older_than=time.time() - _KEPT_SECONDS)
