"""Looks at one git command, and then runs it or says why not."""

import json
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Sequence

from . import skipping
from .repository import Repository, run, say
from .words import Words, split

TYPE_CHECKING = False  # `typing` is slow to load
if TYPE_CHECKING:
    from typing import Any

_MOST_ALIASES = 8
_COMPARING = ("status", "diff", "diff-index", "diff-files", "describe")
_LISTING = ("status", "ls-files", "check-ignore", "clean")


def main(directory: str, program: str, *arguments: str) -> None:
    with open(f"{directory}/fence.json", "rb") as file:
        fence = json.load(file)
    own, rest = split(arguments)
    os.environ.update(view := _view_variables([program, *own], rest, fence))
    if rest[:1] == ["clone"]:
        from .changing import check_clone

        check_clone([program, *own], Words(*rest), fence)
    elif rest[:1] == ["archive"] and view:
        _tell_stand_ins(Repository([program, *own], fence), Words(*rest))
    is_plain = not rest or rest[0] in fence["direct"] or rest[1:2] in (["-h"], ["--help"])
    if is_plain or not (repository := Repository([program, *own], fence)).is_shared:
        os.execv(program, [program, *arguments])
    words = Words(*_without_aliases(repository, rest))
    if words.command != rest[0]:
        repository.environment |= _view_variables(repository.git, [words.command, *words.all], fence)
    if words.command in _LISTING and os.environ.get("GIT_CONFIG_GLOBAL") == fence["config"]:
        repository.environment |= fence["plain"]
    skipped = skipping.to_skip(repository)
    edited = repository.edited(name for name in skipped if repository.masked[name] != "h")
    lists_changes = words.command == "ls-files" and words.has("-m --modified -d --deleted")
    if words.command in _COMPARING or lists_changes:
        sys.exit(_compare(repository, words, rest, skipped, edited))
    if not os.access(repository.directory, os.W_OK):
        sys.exit(run(repository, rest))
    from .changing import change

    sys.exit(change(repository, words, rest, arguments, skipped, edited))


def _tell_stand_ins(repository: Repository, words: Words) -> None:
    """Nobody would find them before the archive is unpacked."""
    if repository.masked and words.action and not words.has("--remote"):
        packed = repository.names("ls-files", "--", *words.operands[1:] + words.paths)
        if names := sorted(packed & repository.masked.keys()):
            say(f"git: the archive has only a stand-in for each masked file: {', '.join(names)}")


def _without_aliases(repository: Repository, rest: list[str]) -> list[str]:
    for _ in range(_MOST_ALIASES):
        alias = repository.setting(f"alias.{rest[0]}")
        if not alias or alias[0] == "!" or rest[0] in repository.text("--list-cmds=builtins").split():
            break
        rest = split([*shlex.split(alias), *rest[1:]])[1] or rest
    return rest


def _compare(
    repository: Repository, words: Words, rest: list[str], skipped: set[str], edited: set[str]
) -> int:
    """A masked file that the user has changed is listed as changed, but never shown as emptied."""
    lists_names = words.command not in ("diff", "diff-index", "diff-files") or words.has(
        "--name-only --name-status --quiet"
    )
    lists_names &= words.all.count("-v") < 2 and "-vv" not in words.all
    if edited and not lists_names and not words.has("--cached --staged"):
        say(f"git: the changes in masked files are not shown: {', '.join(sorted(edited))}")
    repository.git += _clean_submodules(repository)
    # Without the filter, which would pass the file off as unchanged.
    repository.git += ["-c", "filter.masked.clean=cat"] if edited and lists_names else []
    with skipping.in_a_copy(repository, skipped - edited if lists_names else skipped):
        return run(repository, rest)


def _clean_submodules(repository: Repository) -> list[str]:
    """A submodule has its own index, so one whose masks are its only changes is passed over."""
    options = []
    listing = ("config", "-z", "--file", f"{repository.top}/.gitmodules", "--get-regexp", r"\.path$")
    rows = repository.text(*listing) if os.path.exists(listing[3]) else ""
    for key, path in re.findall(r"([^\0]+?)\.path\n([^\0]+)", rows):
        status = ["git", "-C", f"{repository.top}/{path}", "status", "--porcelain"]
        if repository.guards_under(path, "masked") and not subprocess.run(status, capture_output=True).stdout:
            options += ["-c", f"{key}.ignore=dirty"]
    return options


def _view_variables(git: Sequence[str], rest: Sequence[str], fence: "dict[str, Any]") -> dict[str, str]:
    """Points git at the view of the history, in which masked files have no content, if it may print any."""
    views: dict[str, str] = fence["views"]
    prints = rest[:1] and (rest[0] in fence["printing"] or " ".join(rest[:2]) in fence["printing"])
    if not views or not (prints or fence["unasked"]):
        return {}
    # git takes no directory for a repository unless it can find objects, and the real ones may be masked.
    asking = os.environ | {"GIT_OBJECT_DIRECTORY": next(iter(views.values()))}
    told = subprocess.run([*git, "rev-parse", "--absolute-git-dir"], env=asking, capture_output=True)
    directory = os.fsdecode(told.stdout).rstrip("\n")
    own, _, name = directory.rpartition("/worktrees/")
    directory = own if own and "/" not in name else directory
    if directory not in views:
        return {}
    # What the command itself has added since it began is only among the real ones, which are looked at last.
    real = {} if fence["unasked"] else {"GIT_ALTERNATE_OBJECT_DIRECTORIES": f'"{directory}/objects"'}
    settings = f"{os.environ.get('GIT_CONFIG_PARAMETERS', '')} 'core.multiPackIndex=false'".lstrip()
    # git would count each object twice, and so make short ids longer.
    if real and (short := subprocess.run([*git, "rev-parse", "--short", "HEAD"], capture_output=True).stdout):
        settings += f" 'core.abbrev={len(short.strip())}'"
    return {"GIT_OBJECT_DIRECTORY": views[directory], "GIT_CONFIG_PARAMETERS": settings, **real}
