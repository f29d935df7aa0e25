"""Stop all of the agent's work at once.

Running commands end, open questions go away, and every request is refused until you resume.
A pause lasts over restarts, and no tenant can lift it.

Examples:
  obsigen-runtime pause
"""

import argparse

from obsigen.core.control import set_paused


def add_arguments(parser: argparse.ArgumentParser) -> None:
    pass


def run(arguments: argparse.Namespace) -> int:
    set_paused(True)  # before the log: the one action that must happen even if it can't be recorded
    print("Paused. The agent can do nothing here until `obsigen-runtime resume`.", flush=True)

    from contextlib import suppress

    from obsigen.core.audit.chain import record_pause
    from obsigen.core.errors import Problem
    from obsigen.runtime.housekeeping import prune

    with suppress(Problem, OSError):
        record_pause(True)
        prune()
    return 0
