"""A rule on a path, and its cause. The cause is a value; the reason and the remedy are worded from it."""

import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal, NamedTuple

from obsigen.core.base.errors import Code, Refusal
from obsigen.core.system import fs

NEXT_TURN = "which holds from the next turn"
_MOST_PATTERNS = 5


class Kind(StrEnum):
    HIDDEN = "hidden"
    PROTECTED = "protected"
    AUTORUN = "autorun"
    """The user's own tools run the file unasked, so a change to it takes consent."""


@dataclass(frozen=True, slots=True)
class SecretName:
    """The name is one that keys and files of secrets have, such as `.env`."""


@dataclass(frozen=True, slots=True)
class UserPattern:
    """The path matches a pattern among the share's options."""

    option: Literal["hide", "protect"]
    pattern: str


@dataclass(frozen=True, slots=True)
class Link:
    """The path is another name for a file that has a rule: a link's target, or a hard link."""

    share_name: str
    relative: str
    cause: "Cause"


Cause = SecretName | UserPattern | Link | str
"""A string is a cause that no option lifts, so nothing matches on it. It follows the word "because"."""


@dataclass(frozen=True, slots=True)
class Rule:
    kind: Kind
    cause: Cause
    anywhere: bool = False
    """Whether the rule still matches when a folder above the path is renamed."""

    @property
    def reason(self) -> str:
        """A clause that follows "because"."""
        return _clause(self.cause)


class LinkedRule(NamedTuple):
    """A rule that holds for `target` because a link or a setting elsewhere leads there."""

    target: str
    rule: Rule


class KeptFromAgent(Refusal):
    """The refusal of a secret. A model is also told how to go on; the user is told only the `fact`."""

    def __init__(self, fact: str, remedy: str = "") -> None:
        super().__init__(Code.SECRET, f"{fact} Go on without it, or ask the user. {remedy}".rstrip())
        self.fact = fact


def rule_remedy(rule: Rule, folder: str, paths: Sequence[str]) -> str:
    """What would lift the rule from `paths`, which lie in the share whose path is `folder`."""
    if rule.kind is Kind.AUTORUN:
        return "Changing it takes the user's consent: name it in the command, or use write_file or edit_file."
    return _remedy(rule.cause, folder, [path.removeprefix(folder + "/") for path in paths])


def share_command(folder: str, options: str) -> str:
    return f"`obsigen-runtime share {shlex.quote(folder)} {options}`, {NEXT_TURN}"


def _clause(cause: Cause) -> str:
    match cause:
        case SecretName():
            return "its name marks it as a key or a file of secrets"
        case UserPattern(option, pattern):
            return f"it matches --{option} {pattern}"
        case Link(share_name, relative, inner):
            return f"{share_name}/{relative} links to it, and {_clause(inner)}"
        case str():
            return cause


def _remedy(cause: Cause, folder: str, names: Sequence[str]) -> str:
    match cause:
        case Link(_, relative, inner):
            return _remedy(inner, folder, [relative])
        case SecretName():
            options = " ".join(f"--reveal {shlex.quote(pattern)}" for pattern in _patterns_for(names))
            return f"If that is no secret, the user can run {share_command(folder, options)}."
        case UserPattern(option, pattern):
            undoing = share_command(folder, f"--no-{option} {shlex.quote(pattern)}")
            return f"Unless their administrator set it, the user can run {undoing}."
        case str():
            return "No share option lifts that."


def _patterns_for(names: Sequence[str]) -> list[str]:
    """Each file by itself, or if they are many, by its folder and ending. Never a whole folder."""
    paths = sorted(re.sub(r"[\[{?*]", r"\\\g<0>", name) for name in names)
    if len(paths) > _MOST_PATTERNS:
        alike: dict[str, list[str]] = {}
        for path in paths:
            ending = os.path.splitext(path)[1]
            alike.setdefault(fs.join(os.path.dirname(path), f"*{ending}") if ending else path, []).append(
                path
            )
        paths = [pattern if len(group) > 1 else group[0] for pattern, group in alike.items()]
    return [path if "/" in path else f"/{path}" for path in paths[: 4 * _MOST_PATTERNS]]
