"""Reverse all that a turn changed: the latest turn, or the one named. Again goes one further back.

Inside a share, it is that share's latest turn. With --path, it is the latest that changed that path.
A file that has changed since is left alone and named, and the exit status is then 3.

Examples:
  obsigen-runtime undo
  obsigen-runtime undo --dry-run
  obsigen-runtime undo --path Reports/costs.xlsx
  obsigen-runtime undo 3fa9c21e --force
"""

import argparse
import os
import shlex
from collections import Counter
from collections.abc import Sequence

from obsigen.app.cli.arguments import DONE_IN_PART, add_json_option, add_path_option, add_turn_argument
from obsigen.core.access.paths import is_within
from obsigen.core.access.share import Share
from obsigen.core.base.errors import Problem
from obsigen.core.base.visible import count_text, some_of, visible
from obsigen.core.road.jobs import running_jobs
from obsigen.core.system import fs
from obsigen.core.undo.changes import own_first
from obsigen.core.undo.history import headings, latest_turn, share_here, shares_named, stored_turns
from obsigen.core.undo.isolated.copies import waiting_turns
from obsigen.core.undo.restore.reversal import UndoReport
from obsigen.core.undo.restore.undoing import undo_turn
from obsigen.dialogs.console import print_json, progress, say, styled

_LISTED = 20
_JSON_FIELDS = (
    *("action", "turn", "id", "restored", "conflicts", "reasons", "kept", "replaced", "unredoable"),
    *("forceable", "waits_for"),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_shared_arguments(parser)
    add_path_option(parser)
    parser.add_argument(
        "--force", action="store_true", help="also replace later changes; redo brings them back"
    )


def add_shared_arguments(parser: argparse.ArgumentParser) -> None:
    add_turn_argument(parser)
    parser.add_argument("--dry-run", action="store_true", help="show the plan and change nothing")
    add_json_option(parser)


def run(arguments: argparse.Namespace) -> int:
    share = None if arguments.turn or arguments.path else share_here()
    paths = [meant_path(text) for text in arguments.path]
    if not (arguments.turn or paths):
        _require_folder_has_not_moved(share)
        _require_latest_is_not_waiting(share)
    jobs = running_jobs()
    with progress("Undoing") as update:
        report = undo_turn(
            arguments.turn,
            share=share,
            paths=paths,
            force=arguments.force,
            dry_run=arguments.dry_run,
            progress=update,
        )
    status = tell(report, arguments, share, paths)
    for job in jobs:
        if job.turn == report.id and not arguments.json:
            what = visible(", ".join(job.programs) or "a command")
            say(f"The turn's job {job.job} ({what}) {'would be' if arguments.dry_run else 'was'} stopped.")
    return status


def meant_path(text: str) -> str:
    """A --path that starts with a share's name may also be a path from here, as `app/main.py` in `app`."""
    first = text.partition("/")[0]
    named = shares_named(first)
    if not (named and share_here()) or fs.abspath(first) == named[0].path:
        return text

    def was_changed(path: str) -> bool:
        return any(turn.changed_under([path]) for turn in stored_turns(lambda _: None))

    from_here = f"./{text}"
    if not (os.path.lexists(from_here) or was_changed(from_here)):
        return text
    if not was_changed(text):
        return from_here
    raise Problem(
        f"{visible(text)} can mean two places, so nothing was done. Give --path {visible(from_here)} for the "
        f"one here, or --path {visible(named[0].path + text.removeprefix(first))} for the other."
    )


def _require_latest_is_not_waiting(share: Share | None) -> None:
    """A user who has just seen an isolated turn in `diff` means that turn, not the work before it."""
    if not (waiting := waiting_turns()):
        return
    turn = latest_turn(share)
    last_undo = max(heading.record.status_order for heading in headings())
    if turn.id in waiting and not turn.standing.can_undo and last_undo <= turn.record.changed_order:
        raise Problem(
            f"Nothing was undone: the latest turn, {visible(turn.name)}, changed only a copy of the folder. "
            f"`obsigen-runtime discard {turn.id}` drops that copy. To undo an earlier turn, name it."
        )


def _require_folder_has_not_moved(share: Share | None) -> None:
    """A turn knows its folders by path, so a share that was renamed seems to have no turns."""
    folders = [known.path for heading in headings() for known in heading.record.shares.values()]
    if share is None or any(is_within(path, share.path) or is_within(share.path, path) for path in folders):
        return
    if gone := next((path for path in folders if not os.path.isdir(path)), None):
        raise Problem(
            f"Nothing to undo in {visible(share.name)} at this path. Turns did change {visible(gone)}, "
            "which is not there now. If this is that folder, move it back to undo them."
        )


def tell(
    report: UndoReport, arguments: argparse.Namespace, share: Share | None, paths: Sequence[str] = ()
) -> int:
    if arguments.json:
        chosen = {"dry_run": arguments.dry_run, "share": share and share.name, "state": report.standing.state}
        print_json(chosen | {name: getattr(report, name) for name in _JSON_FIELDS})
    else:
        _print_outcomes(report, dry_run=arguments.dry_run)
        say_which_share(share)
        _print_advice(report, paths, dry_run=arguments.dry_run)
    return DONE_IN_PART if report.reasons else 0


def say_which_share(share: Share | None) -> None:
    if share:
        say(f"No turn was named, so this is the latest in {visible(share.name)}, the share you are in.")


def _print_outcomes(report: UndoReport, *, dry_run: bool) -> None:
    verb = f"Would {report.action}" if dry_run else {"undo": "Undid", "redo": "Redid"}[report.action]
    if report.reasons and not report.outcomes:
        verb += " nothing of"
    part = " part of" if report.outcomes and (report.reasons or report.in_part) else ""
    label = f" ({visible(report.label)})" if report.label else ""
    total = count_text(len(report.outcomes), "path")
    say(styled(f"{verb}{part} turn {visible(report.turn)}{label}: {total}", "bold"))
    own, in_git = _rows(report.outcomes, every=dry_run)
    listed = own if dry_run else own[:_LISTED]
    for path, outcome in listed:
        say(f"  {outcome:<10} {visible(path)}")
    if len(listed) < len(own):
        say(f"  and {len(own) - len(listed):,} more")
    for repository, count in in_git.items():
        say(f"  {'restored':<11}git's own files in {visible(repository)}: {count_text(count, 'path')}")
    for path in report.kept:
        say(f"  {'kept':<11}{visible(path)}: later work needs it")
    for path, reason in report.reasons.items():
        say(styled(f"  {'left alone':<11}{visible(path)}: {reason}", "yellow"))


def _rows(outcomes: dict[str, str], *, every: bool) -> tuple[list[tuple[str, str]], Counter[str]]:
    """The paths to name, and by repository how many of git's own are only counted.

    Hooks and settings are named, since git runs what they say. So is all of a repository that goes.
    """
    named, counted = [], Counter[str]()
    for path in own_first(outcomes):
        top, _, inner = path.partition("/.git/")
        if every or not inner or f"{top}/.git" in outcomes or "hooks/" in inner or "config" in inner:
            named.append((path, outcomes[path]))
        else:
            counted[f"{top}/.git"] += 1
    return named, counted


def _print_advice(report: UndoReport, paths: Sequence[str], *, dry_run: bool) -> None:
    again = visible(
        shlex.join(["obsigen-runtime", report.action, report.id, *(f"--path={path}" for path in paths)])
    )
    if names := visible(some_of(report.replaced, _LISTED)):
        say(f"Later changes {'would be' if dry_run else 'were'} replaced in {names}.")
    if names := visible(some_of(report.unredoable, _LISTED)):
        say(f"No copy could be kept of {names}, which redo can't bring back.")
    if report.waits_for:
        first = ", then ".join(
            f"obsigen-runtime {action} {turn}" for turn, action in report.waits_for.items()
        )
        say(f"Other turns changed those too. To clear the way: {first}")
    if report.forceable:
        say(f"To replace those too, keeping a copy for redo: {again} --force")
    elif report.reasons and not dry_run:
        say(f"To try those again: {again}")
    elif report.action == "undo" and not dry_run:
        say(styled("`obsigen-runtime redo` brings back all that is undone of this turn.", "dim"))
