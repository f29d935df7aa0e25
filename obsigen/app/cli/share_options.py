"""A share's options: on the command line, and in words."""

import argparse
import os
import re
import shlex
from collections.abc import Callable
from functools import partial
from typing import Any

from obsigen.core.access.globs import compile_globs, folded, matching
from obsigen.core.access.hosts import NO_PRIVATE_NETWORK, canonical_host
from obsigen.core.access.paths import real_path, shown_name
from obsigen.core.access.share import Asking, Network, Share
from obsigen.core.base.encodings import code_page
from obsigen.core.base.errors import Problem
from obsigen.core.base.visible import home_as_tilde, visible
from obsigen.core.system import fs
from obsigen.core.system.host import host
from obsigen.dialogs.console import styled

# Options that add to a list: their value's name, and their help.
_LISTS = {
    "protect": ("GLOB", "never let these paths be changed"),
    "hide": ("GLOB", "keep these paths from the agent"),
    "reveal": ("GLOB", "these files are not secret, whatever their names"),
    "lend": ("GLOB", "approved commands may read these secret files; their values stay redacted"),
    "allow": ('"COMMAND PREFIX"', "run commands that start so without asking"),
    "env": ("NAME", "pass this variable to commands even if it looks secret"),
    "see": ("PATH", "let commands read this place too"),
    "host": ("HOST[:PORT]", "let commands reach it, as in pypi.org, '*.example.com' or localhost:5432"),
}
_ASKING = {
    Asking.ALWAYS: "asks before every command and write",
    Asking.RISKY: "asks before risky commands",
    Asking.OUTSIDE: "asks only to leave the fence",
}
_OUTSIDE = "it lies outside the shared folder. Give the path from that folder, with no / before it"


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
    add("--encoding", metavar="NAME", help="the code page of its text that is not Unicode, such as cp852")
    add("--no-encoding", dest="encoding", action="store_const", const="", help="have it guessed again")
    add("--tools", metavar="TOOL,...", help='allow only these tools there, or "all" again')
    for option, (value, summary) in _LISTS.items():
        add(f"--{option}", metavar=value, action="append", default=[], help=f"{summary}; repeatable")
        add(f"--no-{option}", metavar=value, action="append", default=[], help=f"take one --{option} back")


def with_options(share: Share, arguments: argparse.Namespace) -> Share:
    given = vars(arguments)
    _refuse_what_needs_the_fence(given)
    plain = ("name", "network", "ask", "read_only", "isolated")
    changes: dict[str, Any] = {option: given[option] for option in plain if given[option] is not None}
    if arguments.name is not None:
        changes["name"] = shown_name(arguments.name)
    if arguments.verify is not None:
        changes["verify"] = arguments.verify.strip() or None
    if arguments.encoding is not None:
        if arguments.encoding and not code_page(arguments.encoding):
            raise Problem(f'"{arguments.encoding}" is no code page. Give one such as windows-1250 or cp852.')
        changes["encoding"] = arguments.encoding or None
    if arguments.tools is not None:
        changes["tools"] = _tools(arguments.tools)
    for option in _LISTS:
        changes[_field(option)] = _edited_list(share, option, given[option], given[f"no_{option}"])
    changed = Share.model_validate(share.model_dump() | changes)
    _refuse_useless_options(changed, arguments)
    return changed


def _refuse_what_needs_the_fence(given: dict[str, Any]) -> None:
    typed = [
        f"--{option}" for option in ("network", "verify", "allow", "see", "lend", "host") if given[option]
    ]
    typed += ["--ask outside"] if given["ask"] == Asking.OUTSIDE else []
    if typed and not host.FENCE:
        raise Problem(
            f"{typed[0]} needs the fence, and this system has none: every command asks, and has all your "
            "rights. Leave it out."
        )


def _refuse_useless_options(share: Share, arguments: argparse.Namespace) -> None:
    runs = share.allows("run_command")
    useless = {
        "--allow does nothing with --ask always": arguments.allow and share.ask is Asking.ALWAYS,
        "--allow does nothing when --tools lacks run_command": arguments.allow and not runs,
        "--env and --see do nothing when --tools lacks run_command": (arguments.env or arguments.see)
        and not (runs or share.verify),
        "--lend does nothing when --tools lacks run_command": arguments.lend and not (runs or share.verify),
        f"--host does nothing with --network {share.network}": arguments.host
        and share.network is not Network.LOCALHOST,
        "--verify and --isolated do nothing with --read-only": (arguments.verify or arguments.isolated)
        and share.read_only,
    }
    if fault := next((fault for fault, applies in useless.items() if applies), None):
        raise Problem(f"{fault}. Leave one of them out, or take it back.")


def describe_share(share: Share) -> list[str]:
    terms = [f"network {share.network}", _ASKING[share.ask]]
    if not host.FENCE:
        terms = [
            "no fence",
            _ASKING[share.ask] if share.ask is Asking.ALWAYS else "asks before every command",
        ]
    terms += [
        term for term, is_set in (("read-only", share.read_only), ("isolated", share.isolated)) if is_set
    ]
    if not os.path.isdir(share.path):
        terms.append(styled("not there now", "yellow"))
    lines = [
        f"  {styled(visible(share.name), 'bold')}  {home_as_tilde(share.path)}",
        f"    {', '.join(terms)}",
    ]
    options = [(option, value) for option in ("verify", "encoding") if (value := getattr(share, option))]
    options += [] if share.tools is None else [("tools", ",".join(share.tools))]
    options += [(option, value) for option in _LISTS for value in getattr(share, _field(option))]
    return lines + [f"    --{option} {visible(shlex.quote(value))}" for option, value in options]


def _field(option: str) -> str:
    return "hosts" if option == "host" else option


def _edited_list(share: Share, option: str, added: list[str], removed: list[str]) -> tuple[str, ...]:
    values = dict.fromkeys(getattr(share, _field(option)))
    for typed in removed:
        value = real_path(typed) if option == "see" else typed_host(typed) if option == "host" else typed
        if value not in values and option in ("hide", "protect", "reveal", "lend"):
            value = from_the_folder(typed, share)
        if value not in values:
            raise Problem(
                f'This share has no --{option} "{typed}". `obsigen-runtime status` lists its options.'
            )
        del values[value]
    for typed in added:
        value = _CHECKS[option](typed, share)
        if option in ("hide", "protect"):
            values.pop(value, None)  # the last match decides, so a pattern given again moves to the end
            _check_exception(value, tuple(values))
        values[value] = None
    return tuple(values)


def from_the_folder(pattern: str, share: Share) -> str:
    """As typed by hand or completed by the shell, a pattern may start with the folder itself."""
    sign, glob = ("!", pattern[1:]) if pattern.startswith("!") else ("", pattern)
    slashed = glob.replace(os.sep, "/")
    expanded = fs.expanduser(slashed) if slashed.startswith("~/") else slashed
    for start in (share.path + "/", "./"):
        if os.path.normcase(expanded).startswith(os.path.normcase(start)):
            glob = "/" + expanded[len(start) :]
    return sign + glob


def _glob(pattern: str, share: Share) -> str:
    glob = from_the_folder(pattern, share)
    if not glob.removeprefix("!").strip("/ "):
        raise Problem('That pattern is empty. Give one such as "*.pdf" or "drafts/".')
    for reading in compile_globs((glob,))[0].readings:
        if fault := _why_no_match(reading, share):
            raise Problem(visible(f'The pattern "{pattern}" would match nothing: {fault}.'))
    return glob


def _without_exceptions(option: str, pattern: str, share: Share) -> str:
    if pattern.startswith("!"):
        raise Problem(f"--{option} takes no exception. Give a narrower pattern, or add --hide for that file.")
    return _glob(pattern, share)


def _why_no_match(glob: str, share: Share) -> str | None:
    first, *rest = names = glob.strip("/").split("/")
    folder = fs.join(share.path, *names[:-1])
    if fs.splitdrive(glob)[0]:
        return _OUTSIDE
    if {"", ".", ".."} & set(names) or os.path.normcase(fs.realpath(folder)) != os.path.normcase(folder):
        return "it leads through a link, `.`, `..` or `//`. Give the real path from the shared folder"
    if os.path.lexists(f"{share.path}/{first}"):
        return None
    if rest and (first == "~" or (glob.startswith("/") and os.path.isdir(f"/{first}"))):
        return _OUTSIDE
    if rest and first in (share.name, os.path.basename(share.path)):
        return "a pattern starts inside the shared folder. Leave out the folder's own name"
    if glob.count("{") != glob.count("}") or re.search(r"^[\s'\"^]|\$\Z|^[^{]*[,;| ]\*\.", glob):
        return "it is not one glob. Write it like '*.csv' or '*.{csv,xlsx}'"
    return None


def _check_exception(pattern: str, earlier: tuple[str, ...]) -> None:
    if not pattern.startswith("!"):
        return
    if re.search(r"(?<!\\)\{", pattern):
        raise Problem(visible(f'The exception "{pattern}" can\'t have braces. Give each one by itself.'))
    folder = folded(os.path.dirname(pattern[1:].strip("/")))
    if not earlier or (folder and matching(compile_globs(earlier), folder, True)):
        raise Problem(
            visible(f'The exception "{pattern}" would do nothing. It must follow a pattern that matches ')
            + "the file, and not its folder: 'data/*', then '!data/keep.csv'."
        )


def _prefix(prefix: str, _: Share) -> str:
    from obsigen.core.access.shell.classes import check_prefix

    check_prefix(prefix)
    return prefix


def _variable(name: str, _: Share) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        raise Problem("--env takes only a variable's name, such as NPM_TOKEN. Its value is never stored.")
    return name


def _place(typed: str, _: Share) -> str:
    from obsigen.core.access.credentials import credential_at

    path = real_path(typed)
    if not typed or not os.path.exists(path):
        raise Problem(f'Can\'t --see "{typed}": it does not exist. Check the path.')
    if location := credential_at(path):
        raise Problem(f"Can't --see {typed}: credentials ({location.name}) are always masked. Leave it out.")
    return path


def typed_host(typed: str) -> str:
    if not host.HAS_PRIVATE_LOOPBACK:
        raise Problem(f"--host is not available here: {NO_PRIVATE_NETWORK}")
    try:
        return canonical_host(typed)
    except ValueError as error:
        raise Problem(f"Can't use that --host: it {error}.") from None


def _tools(typed: str) -> tuple[str, ...] | None:
    from obsigen.tools.catalog import FOLDER_TOOLS

    names = tuple(dict.fromkeys(typed.replace(",", " ").lower().split()))
    if names == ("all",):
        return None
    if not names or not set(names) <= set(FOLDER_TOOLS):
        raise Problem(f'--tools takes "all", or some of: {", ".join(FOLDER_TOOLS)}.')
    return names


_CHECKS: dict[str, Callable[[str, Share], str]] = {
    "protect": _glob,
    "hide": _glob,
    "reveal": partial(_without_exceptions, "reveal"),
    "lend": partial(_without_exceptions, "lend"),
    "allow": _prefix,
    "env": _variable,
    "see": _place,
    "host": lambda typed, _: typed_host(typed),
}
