"""Let the agent work again after a pause.

Examples:
  obsigen-runtime resume
"""

import argparse

from obsigen.core.audit.chain import record_pause
from obsigen.core.control import is_paused, set_paused
from obsigen.runtime.cli.output import say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    pass


def run(arguments: argparse.Namespace) -> int:
    if not is_paused():
        say("This device is not paused.")
        return 0
    record_pause(False)
    set_paused(False)
    say("Resumed.")
    return 0
