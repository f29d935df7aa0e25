"""Run your own command in the same fence that the agent's commands get, as a turn that you can undo.

Nothing is asked before it. It gets a terminal of its own, reaches a job's server whose port it names, and
exits as the command does.

Examples:
  obsigen-runtime exec -- ls -A ~/.ssh
  obsigen-runtime exec --folder app -- npm test
  obsigen-runtime exec -- bash
  obsigen-runtime exec -- curl localhost:5173
"""

import argparse
import os
import shlex
from functools import partial

from obsigen.app.cli.attached import chosen_folder, run_attached, run_in_terminal
from obsigen.core.access.share import Share, load_settings
from obsigen.core.access.shell.classes import classify
from obsigen.core.fence.process import Outcome
from obsigen.core.road.call import Call
from obsigen.core.road.jobs import join_servers
from obsigen.core.road.launches import approve_exec


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--folder", metavar="NAME", help="the share to run in (default: the one you are in)")
    parser.add_argument(
        "command", metavar="COMMAND", nargs="+", help="the program and its arguments, after --"
    )


def run(arguments: argparse.Namespace) -> int:
    folder, argv = chosen_folder(arguments.folder, load_settings().shares), arguments.command
    return run_attached("exec", f"exec {os.path.basename(argv[0])}", folder, partial(_run_in_fence, argv))


def _run_in_fence(argv: list[str], call: Call, share: Share, cwd: str) -> Outcome:
    launch = approve_exec(call, share, tuple(argv), cwd)
    join_servers(call.turn.device.fence, call.turn.commands.fence, launch)
    return run_in_terminal(call, classify(shlex.join(argv)), launch)
