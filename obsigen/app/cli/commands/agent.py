"""Run a whole agent in the fence, on your own plan and sign-in: claude, codex, gemini, or any program.

It sees one share, and reaches only its provider's hosts, for which you are asked once, and the share's own.
Nothing is asked before its commands. Each request is a turn that you can undo. It has a private home that
lasts, and any command that it runs can read its sign-in there. It exits as the agent does.

Examples:
  obsigen-runtime agent -- claude
  obsigen-runtime agent --folder app --folder docs -- codex
  obsigen-runtime agent --host localhost:11434 -- aider
  obsigen-runtime agent --forget -- claude
"""

import argparse
from functools import partial

from obsigen.app.cli.agent_run import profile_for, remember_hosts, run_agent
from obsigen.app.cli.attached import chosen_folder, run_attached
from obsigen.app.cli.share_options import typed_host
from obsigen.core.access.share import load_settings
from obsigen.core.base.errors import Problem
from obsigen.core.base.visible import visible
from obsigen.core.system.files import remove_tree
from obsigen.core.system.host import host
from obsigen.core.system.scratch import lasting_home
from obsigen.dialogs.console import say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--folder",
        metavar="NAME",
        action="append",
        help="its share (default: the one you are in); repeatable",
    )
    add("--host", metavar="HOST[:PORT]", action="append", default=[], help="one more host for this run")
    add("--forget", action="store_true", help="remove its private home and its hosts, and run nothing")
    add("command", metavar="COMMAND", nargs="+", help="the agent and its arguments, after --")


def run(arguments: argparse.Namespace) -> int:
    profile = profile_for(arguments.command[0])
    if not host.HAS_PRIVATE_LOOPBACK:
        raise Problem("`agent` is not available on this system. Connect the agent through `stdio --agent`.")
    if arguments.forget:
        remember_hosts(profile.program, ())
        remove_tree(lasting_home(profile.home), unlock=True)
        say(f"Removed the private home and the hosts of {visible(profile.name)}.")
        return 0
    folders = [chosen_folder(name, load_settings().shares) for name in arguments.folder or [None]]
    work = partial(run_agent, profile, arguments.command, list(map(typed_host, arguments.host)))
    names = tuple(folder.name for folder in folders)
    return run_attached("agent", f"agent {profile.program}", folders[0], work, names)
