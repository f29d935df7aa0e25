"""End the turns that agents have left open, so that their next request is a turn of its own.

It is made for an agent's hook, and prints nothing to standard output. Jobs are stopped and --verify is run;
if that fails, the exit status is 1. Run by an agent that started its own `stdio`, it leaves other agents'
turns alone.

Examples:
  obsigen-runtime end-turn
  obsigen-runtime end-turn --folder app
"""

import argparse
import os
from collections.abc import Iterator
from contextlib import suppress

from obsigen.app.cli.arguments import find_share
from obsigen.core.access.share import load_settings
from obsigen.core.base.errors import Problem
from obsigen.core.state.control import ring_runtimes
from obsigen.core.state.leases import end_live_turn, implicit_in, turns_marked, use_of
from obsigen.core.system.host import host
from obsigen.dialogs.console import warn


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--folder", metavar="NAME", help="only turns that have used this share")


def run(arguments: argparse.Namespace) -> int:
    settings = load_settings()
    marks = [implicit_in(pid) for pid in _callers_runtimes()] or [implicit_in("*")]
    turns = {turn for mark in marks for turn in turns_marked(mark)}
    if arguments.folder is not None:
        turns &= turns_marked(use_of(find_share(arguments.folder, settings.shares).path))
    for turn in turns:
        end_live_turn(turn, verifying_s=settings.limits.command_seconds * len(settings.shares))
    if failed := sorted(filter(_failed_verification, turns)):
        warn(f"Verification failed. See what changed with `obsigen-runtime diff {failed[0]}`.")
    return 1 if failed else 0


def _callers_runtimes() -> list[int]:
    """The children of the nearest process that has both this one and a Runtime among its descendants."""
    running = [int(doorbell.partition("-")[0]) for doorbell in ring_runtimes(seconds=0)]
    lines = {pid: list(_ancestors(pid)) for pid in running}
    shared = (pid for pid in _ancestors(os.getpid()) if any(pid in line for line in lines.values()))
    caller = next(shared, None)
    return [pid for pid, line in lines.items() if line[:1] == [caller]]


def _ancestors(pid: int) -> Iterator[int]:
    with suppress(OSError):
        while (pid := host.parent_of(pid)) > 1:
            yield pid


def _failed_verification(turn: str) -> bool:
    from obsigen.core.undo.history import find_turn

    with suppress(Problem):  # it changed nothing
        return bool(find_turn(turn).record.verification)
    return False
