"""Show what a turn changed: the latest turn, or the one named.

Inside a share, it is that share's latest turn. With --path, it is the latest that changed that path.
It opens with a line for each file. It shows that turn's own change, even if the file has changed since.
Secret files are named, never shown. Changes in folders that git ignores, such as node_modules, are counted.

Examples:
  obsigen-runtime diff
  obsigen-runtime diff 3fa9c21e
  obsigen-runtime diff --path Reports/costs.xlsx
  obsigen-runtime diff --names
"""

import argparse
from contextlib import suppress

from obsigen.app.cli.arguments import add_path_option, add_turn_argument
from obsigen.app.cli.commands.undo import meant_path, say_which_share
from obsigen.content.documents.jobs import Compared
from obsigen.content.turn_diff import compare, headline, lines_of, losses, review, summary_of
from obsigen.core.base.errors import Problem
from obsigen.core.base.visible import count_text, visible
from obsigen.core.undo.changes import Change
from obsigen.core.undo.history import StoredTurn, find_turn, latest_turn, share_here
from obsigen.core.undo.timeline import PathState
from obsigen.dialogs.console import Style, say, styled, warn

_STYLES: dict[str, Style] = {"+": "green", "-": "red", "@": "cyan"}
_FOLDERS_LISTED = 20
_FILES_SUMMARISED = 200


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_turn_argument(parser)
    add_path_option(parser)
    parser.add_argument("--all", action="store_true", help="also show what is in .git and in ignored folders")
    parser.add_argument("--names", action="store_true", help="list every changed path, without contents")


def run(arguments: argparse.Namespace) -> int:
    paths = [meant_path(text) for text in arguments.path]
    share = None if arguments.turn or arguments.path else share_here()
    turn = latest_turn(share, paths) if arguments.turn is None else find_turn(arguments.turn)
    record, changes = turn.record, review(turn, paths, everything=arguments.all or arguments.names)
    label = f" ({visible(record.label)})" if record.label else ""
    count = count_text(changes.total, "change") + (" there" if arguments.path else "")
    undone = f", {reversal} since" if (reversal := turn.standing.reversal) else ""
    say(styled(f"Turn {visible(turn.name)}{label}: {count}{undone}", "bold"))
    say_which_share(share)
    for loss in [] if arguments.names else losses(turn, changes.shown):
        say(styled(visible(str(loss)), "red"))
    compared = {} if arguments.names else _summarise(turn, changes.shown)
    states = {} if reversal == "undone" else turn.path_states()
    status = 0
    for change in changes.shown:
        say(("" if arguments.names else "\n") + _heading(change, states.get(change.path.seen, "in force")))
        if arguments.names:
            continue
        try:
            found = compared.pop(change) if change in compared else compare(turn, change)
            if lines := list(map(_coloured, lines_of(found))):
                say("\n".join(lines))
        except Problem as problem:
            warn(problem.message)
            status = 1
    if changes.counted:
        say(styled("\n" + "\n".join(_counts(changes.counted)), "dim"))
    return status


def _summarise(turn: StoredTurn, changes: list[Change]) -> dict[Change, Compared]:
    """Says a line for each file, and gives the comparisons that it made for that."""
    files = [change for change in changes if "file" in (change.before.kind, change.after.kind)]
    compared = {}
    for change in files[:_FILES_SUMMARISED]:
        with suppress(Problem):  # it is told with the file's details
            compared[change] = compare(turn, change)
            say(visible(f"  {change.path.shown}: {summary_of(change, compared[change])}"))
    if rest := files[_FILES_SUMMARISED:]:
        say(f"  and {count_text(len(rest), 'more file')}")
    return compared


def _heading(change: Change, state: PathState) -> str:
    warning = styled("  (your own tools may run this file)", "yellow") if change.autorun else ""
    return (
        styled(visible(headline(change)), "bold") + warning + ("" if state == "in force" else f"  ({state})")
    )


def _counts(folders: list[tuple[str, int]]) -> list[str]:
    lines = [
        f"{count_text(count, 'change')} inside {visible(folder)}"
        for folder, count in folders[:_FOLDERS_LISTED]
    ]
    if rest := folders[_FOLDERS_LISTED:]:
        changes = count_text(sum(count for _, count in rest), "change")
        lines.append(f"{changes} inside {count_text(len(rest), 'more ignored folder')}")
    return [*lines, "--names lists these, and --all shows them."]


def _coloured(line: str) -> str:
    text = visible(line, keep="\t")
    return styled(text, _STYLES[line[0]]) if line[:1] in _STYLES else text
