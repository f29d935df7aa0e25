"""Let the agent work again after a pause.

Examples:
  obsigen-runtime resume
"""

import argparse
import os

from obsigen.core.audit.chain import record_pause
from obsigen.core.base.errors import Problem
from obsigen.core.state.control import is_paused, lift_pause, ring_runtimes
from obsigen.core.system import fs
from obsigen.core.system.storage import state_dir
from obsigen.dialogs.console import say


def run(arguments: argparse.Namespace) -> None:
    ring_runtimes()  # one that could not save its pause does so now
    if not is_paused():
        if not fs.access(state_dir(), os.W_OK):
            raise Problem(f"Can't resume: {state_dir()} can't be written. Repair that, then try again.")
        say("This device is not paused.")
        return
    record_pause(False)
    lift_pause()
    say("Resumed.")
