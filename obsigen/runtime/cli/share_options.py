"""A share's options: on the command line, and in words."""

import argparse
import os
import re
import shlex
from collections.abc import Callable
from typing import Any

from obsigen.core.errors import Problem
from obsigen.core.folders.paths import shown_name
from obsigen.core.folders.share import Asking, Network, Share
from obsigen.core.folders.spelling import real_path
from obsigen.core.visible import visible
from obsigen.runtime.cli.output import home_as_tilde, styled

# Options that add to a list: their value's name, and their help.
_LISTS = {
    "protect": ("GLOB", "never let these paths be changed"),
    "hide": ("GLOB", "keep these paths from the agent"),
    "allow": ('"COMMAND PREFIX"', "run commands that start so without asking"),
    "env": ("NAME", "pass this variable to commands even if it looks secret"),
    "see": ("PATH", "let commands read this place too"),
}
_ASKING = {
    Asking.ALWAYS: "asks before every command and write",
    Asking.RISKY: "asks before risky commands",
    Asking.OUTSIDE: "asks only to leave the fence",
}


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--name", help="what the agent calls it (default: the folder's own name)")
    add(
        "--network",
        type=str.lower,
        choices=[*map(str, Network)],
        help="what commands can reach (default: localhost)",
    )
    add("--ask", type=str.lower, choices=[*map(str, Asking)], help="when to ask you (default: risky)")
    add("--read-only", action=argparse.BooleanOptionalAction, help="let the agent read but not change it")
    add("--isolated", action=argparse.BooleanOptionalAction, help="work in a copy until you `apply` a turn")
    add("--verify", metavar="COMMAND", help="run this in the fence after each turn that changed files")
    add("--no-verify", dest="verify", action="store_const", const="", help="take --verify back")
    add("--tools", metavar="TOOL,...", help='allow only these tools there, or "all" again')
    for option, (value, summary) in _LISTS.items():
        add(f"--{option}", metavar=value, action="append", default=[], help=f"{summary}; repeatable")
        add(f"--no-{option}", metavar=value, action="append", default=[], help=f"take one --{option} back")


def with_options(share: Share, arguments: argparse.Namespace) -> Share:
    given = vars(arguments)
    plain = ("name", "network", "ask", "read_only", "isolated")
    changes: dict[str, Any] = {option: given[option] for option in plain if given[option] is not None}
    if arguments.name is not None:
        changes["name"] = shown_name(arguments.name)
    if arguments.verify is not None:
        changes["verify"] = arguments.verify.strip() or None
    if arguments.tools is not None:
        changes["tools"] = _tools(arguments.tools)
    for option in _LISTS:
        changes[option] = _edited_list(share, option, given[option], given[f"no_{option}"])
    return Share.model_validate(share.model_dump() | changes)


def describe_share(share: Share) -> list[str]:
    terms = [f"network {share.network}", _ASKING[share.ask]]
    terms += ["read-only"] * share.read_only + ["isolated"] * share.isolated
    if not os.path.isdir(share.path):
        terms.append(styled("not there now", "yellow"))
    lines = [
        f"  {styled(visible(share.name), 'bold')}  {home_as_tilde(share.path)}",
        f"    {', '.join(terms)}",
    ]
    options = [("verify", share.verify)] if share.verify else []
    options += [] if share.tools is None else [("tools", ",".join(share.tools))]
    options += [(option, value) for option in _LISTS for value in getattr(share, option)]
    return lines + [f"    --{option} {visible(shlex.quote(value))}" for option, value in options]


def _edited_list(share: Share, option: str, added: list[str], removed: list[str]) -> tuple[str, ...]:
    values = dict.fromkeys(getattr(share, option))
    for typed in removed:
        value = real_path(typed) if option == "see" else typed
        if value not in values:
            raise Problem(
                f'This share has no --{option} "{typed}". `obsigen-runtime status` lists its options.'
            )
        del values[value]
    return tuple(values | dict.fromkeys(_CHECKS[option](value, share) for value in added))


def _glob(pattern: str, share: Share) -> str:
    from obsigen.core.folders.globs import compile_globs

    # As typed by hand or completed by the shell, a pattern may start with the folder itself.
    expanded = os.path.expanduser(pattern) if pattern.startswith("~/") else pattern
    for start in (share.path + "/", "./"):
        if expanded.startswith(start):
            pattern = "/" + expanded.removeprefix(start)
    if not pattern.strip("/ "):
        raise Problem('That pattern is empty. Give one such as "*.pdf" or "drafts/".')
    compile_globs((pattern,))
    return pattern


def _prefix(prefix: str, _: Share) -> str:
    from obsigen.core.consent.prefixes import check_prefix

    check_prefix(prefix)
    return prefix


def _variable(name: str, _: Share) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        raise Problem("--env takes only a variable's name, such as NPM_TOKEN. Its value is never stored.")
    return name


def _place(typed: str, _: Share) -> str:
    from obsigen.core.folders.credentials import credential_at

    path = real_path(typed)
    if not typed or not os.path.exists(path):
        raise Problem(f'Can\'t --see "{typed}": it does not exist. Check the path.')
    if location := credential_at(path):
        raise Problem(f"Can't --see {typed}: credentials ({location.name}) are always masked. Leave it out.")
    return path


def _tools(typed: str) -> tuple[str, ...] | None:
    from obsigen.runtime.tools.catalog import FOLDER_TOOLS

    names = tuple(dict.fromkeys(typed.replace(",", " ").lower().split()))
    if names == ("all",):
        return None
    if not names or not set(names) <= set(FOLDER_TOOLS):
        raise Problem(f'--tools takes "all", or some of: {", ".join(FOLDER_TOOLS)}.')
    return names


_CHECKS: dict[str, Callable[[str, Share], str]] = {
    "protect": _glob,
    "hide": _glob,
    "allow": _prefix,
    "env": _variable,
    "see": _place,
}
