"""The files that put `git_front` before git, and tell it what the fence guards."""

import json
import os
import re
import shlex
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import obsigen
from obsigen.core.access.causes import Kind, Rule, rule_remedy
from obsigen.core.access.fence_policy import Many, Place
from obsigen.core.access.paths import holder_of, is_within
from obsigen.core.access.rules import SECRET_NAME
from obsigen.core.access.share import Share
from obsigen.core.base.profiles import load_profile

REPORT_VARIABLE = "OBSIGEN_GIT_REPORT"
"""Names the path at which the front reports that it did not begin a command."""
_STARTER = """#!/bin/sh
set -f; IFS=:
for place in ${{PATH#*{own}:}} /usr/bin; do [ "$place" != {own} ] && [ -x "$place/git" ] && break; done
case $1 in {direct}) exec "$place/git" "$@";; esac
{shortcut}
[ -x {python} ] && exec {python} -IS -c {start} {directory} "$place/git" "$@"
exec "$place/git" "$@"
"""
# Python takes longer to start than most git commands to run. Where git ignores every masked file and tracks
# none, these have nothing to allow for.
_SHORTCUT = """case $1:$GIT_DIR$GIT_WORK_TREE in status:|diff:|add:|commit:)
  plain=$GIT_CONFIG_GLOBAL; [ "$plain" = {config} ] && plain={plain}
  case $PWD/ in {cases} esac
esac"""
_IF_IGNORED = '[ "$(GIT_CONFIG_GLOBAL=$plain "$place/git" check-ignore -- {paths} 2>&-)" = {lines} ] && '
_RUN_PLAINLY = '{ [ "$1" = status ] && GIT_CONFIG_GLOBAL=$plain; exec "$place/git" "$@"; }'
_MOST_MASKS_CHECKED = 50
_START = "import sys; sys.path.append(sys.argv[1]); from git_front.main import main; main(*sys.argv[1:])"

Views = tuple[tuple[str, str], ...]
"""A git directory, and where the command finds the view of its history."""


class GitTerms(NamedTuple):
    """All of a command's fence that its git depends on."""

    shares: tuple[Share, ...]
    places: Many[Place]
    versions: Many[object]
    """Those of the masked files, so that terms differ once the user has changed one."""
    views: Views
    unlocked: bool
    watched: bool
    read_only: bool
    can_ask: bool
    unasked: bool

    def guarded(self) -> Iterator[tuple[Share, str, Rule]]:
        for place in self.places:
            if place.rule and (share := holder_of(place.path, self.shares)):
                yield share, place.path, place.rule


def front_files(directory: str, terms: GitTerms) -> dict[str, str]:
    names, direct = load_profile("names"), load_profile("environment")["git"]["direct"]
    briefing: dict[str, Any] = {
        "masked": {},
        "held": {},
        "rules": [],
        "autorun": [] if terms.unlocked else _autorun_patterns(),
        "packages": f"/(?:{'|'.join(names['packages']['folders'])})/",
        "shares": [share.path for share in terms.shares],
        "direct": direct,
        "views": dict(terms.views),
        "printing": load_profile("environment")["git"]["printing"],
        "unasked": terms.unasked,
        "watched": terms.watched,
        "can_ask": terms.can_ask,
        "report_variable": REPORT_VARIABLE,
        "config": f"{directory}/config",
        "plain": {"GIT_CONFIG_GLOBAL": f"{directory}/plain-config"},
    }
    numbers: dict[tuple[str, Rule], int] = {}
    for share, path, rule in terms.guarded():
        if (number := numbers.setdefault((share.path, rule), len(numbers))) == len(briefing["rules"]):
            # The front puts the file's name in place of the NUL.
            remedy = rule.kind is not Kind.AUTORUN and rule_remedy(rule, share.path, [f"{share.path}/\0"])
            facts = {"reason": rule.reason, "remedy": remedy, "by_name": rule is SECRET_NAME}
            briefing["rules"].append({**facts, "share": share.path})
        briefing["masked" if rule.kind is Kind.HIDDEN else "held"][path] = number
    briefing["versions"] = {path: version_for_git(path) for path in briefing["masked"]}
    if terms.views:
        direct = ["--version"]
    elif briefing["masked"]:
        direct = [name for name in direct if name != "clone"]
    else:
        direct = [*direct, "add", "commit"]
    starter = _STARTER.format(
        own=shlex.quote(f"{directory}/bin"),
        direct="|".join(direct),
        shortcut="" if terms.views else _shortcut(directory, briefing["shares"], list(briefing["masked"])),
        python=shlex.quote(os.path.realpath(sys.executable)),
        start=shlex.quote(_START),
        directory=shlex.quote(directory),
    )
    return {"bin/git": starter, "fence.json": json.dumps(briefing), **_sources()}


def _shortcut(directory: str, shares: list[str], masked: list[str]) -> str:
    cases = []
    for share in sorted(shares, key=len):  # a folder in another is judged with all of that one's masks
        paths = [path for path in masked if is_within(path, share)]
        words = {"paths": shlex.join(paths), "lines": shlex.quote("\n".join(paths))}
        line = (_IF_IGNORED.format_map(words) if paths else "") + _RUN_PLAINLY
        cases.append(f"{shlex.quote(share)}/*) {line if len(paths) <= _MOST_MASKS_CHECKED else ''};;")
    config, plain = (shlex.quote(f"{directory}/{name}") for name in ("config", "plain-config"))
    return _SHORTCUT.format(config=config, plain=plain, cases=" ".join(cases))


def read_report(path: str) -> tuple[bool, str | None]:
    """Whether the front refused a git command, and the file for which consent would let it begin.

    The report is a symbolic link, so that nothing which a command has put there is ever opened.
    """
    try:
        text = os.readlink(os.fsencode(path)).decode(errors="replace")
    except OSError:
        return False, None
    return True, text if os.path.isabs(text) else None


def version_for_git(path: str) -> tuple[int, int, int] | None:
    """A file's size and time as git's index has them, which tell whether the user has changed it."""
    with suppress(OSError):
        status = os.lstat(path)
        return status.st_size % 2**32, *divmod(status.st_mtime_ns, 10**9)
    return None


@cache
def _sources() -> dict[str, str]:
    files = sorted(Path(obsigen.__file__).with_name("git_front").glob("*.py"))
    return {f"git_front/{file.name}": file.read_text(encoding="utf-8") for file in files}


@cache
def _autorun_patterns() -> list[tuple[str, str]]:
    """For names that do not exist yet. git puts none in its own directory."""
    patterns = []
    for kind in load_profile("names")["autorun"]["kind"]:
        paths = (
            re.escape(path).replace(r"\*", "[^/]*") for path in kind["paths"] if not path.startswith(".git/")
        )
        patterns.append((f"(?i)/(?:{'|'.join(paths)})(?:/|$)", kind["reason"]))
    return patterns
