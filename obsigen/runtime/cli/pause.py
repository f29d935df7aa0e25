"""Stop all of the agent's work at once.

Running commands end, open questions go away, and every request is refused until you resume.
A pause lasts over restarts, and no tenant can lift it.

Examples:
  obsigen-runtime pause
"""

from __future__ import annotations

from contextlib import suppress

from obsigen.core.control import set_paused
from obsigen.core.errors import Problem

TYPE_CHECKING = False  # without the cost of importing `typing`
if TYPE_CHECKING:
    import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    pass


def run(arguments: argparse.Namespace) -> int:
    return pause()


def pause() -> int:
    set_paused(True)  # before the log: the one action that must happen even if it can't be recorded

    from obsigen.core.audit.chain import record_pause
    from obsigen.runtime.housekeeping import prune

    with suppress(Problem, OSError):
        record_pause(True)
        prune(only_with_log=True)
    print("Paused. The agent can do nothing here until `obsigen-runtime resume`.", flush=True)
    return 0
