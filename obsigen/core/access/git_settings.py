"""Whether a change to a repository's settings could make git run something, by `git_settings.toml`."""

import difflib
import os
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from obsigen.core.access.paths import SharedPath, is_within, route_to
from obsigen.core.base.profiles import load_profile
from obsigen.core.system.programs import parse_settings

Setting = tuple[str, str]
_FILE = re.compile(r"(?s).*/\.git/(?:modules/.+/|worktrees/[^/]+/)?config(?:\.worktree)?")
# Editors read these files with parsers of their own, which may not join and end lines as git does.
_AMBIGUOUS = re.compile(rb"[\x00-\x08\x0b-\x1f]|\\$")


def is_settings_file(seen: str) -> bool:
    return bool(_FILE.fullmatch(seen))


def is_plain_setting(key: str) -> bool:
    return _is_listed(key.lower(), "plain")


def changes_to_ask_about(file: SharedPath, old: bytes, new: bytes, writable: Sequence[str]) -> list[str]:
    """What changes, a line each, or nothing if none of it can run anything.

    `writable` are all the folders in which a command could have made a repository.
    """
    before, after = parse_settings(old), parse_settings(new)
    added_lines = set(new.split(b"\n")) - set(old.split(b"\n"))
    if before is None or after is None or any(map(_AMBIGUOUS.search, added_lines)):
        return _differences(*(os.fsdecode(text).split("\n") for text in (old, new)))
    was, now = (_risky(settings, file, writable) for settings in (before, after))
    # An address that goes runs nothing. Of the rest the order counts, since a key's last value wins.
    if now == [(key, value) for key, value in was if (key, value) in now or not _is_address(key)]:
        return []
    old_lines, new_lines = ([f"{key} = {value}" for key, value in each] for each in (before, after))
    return _differences(old_lines, new_lines)


def _risky(settings: list[Setting], file: SharedPath, writable: Sequence[str]) -> list[Setting]:
    remotes = {key[len("remote.") : -len(".url")] for key, _ in settings if fnmatchcase(key, "remote.*.url")}

    def is_harmless(key: str, value: str) -> bool:
        if _is_listed(key, "remotes"):
            return value in (".", *remotes) or _is_out_of_reach(value, file, writable)
        if _is_listed(key, "addresses"):
            return _is_out_of_reach(value, file, writable)
        return _is_listed(key, "plain")

    return [(key, value) for key, value in settings if not is_harmless(key, value)]


def _is_out_of_reach(address: str, file: SharedPath, writable: Sequence[str]) -> bool:
    """Whether no command can have put hooks at this address."""
    if re.fullmatch(load_profile("git_settings")["network_address"], address, re.ASCII):
        return True
    if not re.fullmatch(r"(?:file://)?/[^%:]*|\.\./[^%:]*", address):
        return False
    if address.startswith("../"):
        # It starts from the work tree that git is run in, so there must be only one.
        top = file.seen.removesuffix("/.git/config")
        if top == file.seen or os.path.lexists(f"{top}/.git/worktrees"):
            return False
        address = os.path.dirname(top) + address.removeprefix("..")
    path = address.removeprefix("file://").rstrip("/")
    routes = [route_to(path + ending) for ending in ("", "/.git", ".git", ".git/.git")]  # as git tries them
    steps = [step for route in routes for step in (*route.directories, route.real)]
    return not any(is_within(step, folder) for step in steps for folder in (*writable, "/proc", "/dev"))


def _differences(old: list[str], new: list[str]) -> list[str]:
    lines = list[str]()
    for kind, start, end, new_start, new_end in difflib.SequenceMatcher(None, old, new).get_opcodes():
        if kind != "equal":
            lines += (f"Remove: {line}" for line in old[start:end])
            lines += (f"Add: {line}" for line in new[new_start:new_end])
    return lines


def _is_address(key: str) -> bool:
    return _is_listed(key, "addresses") or _is_listed(key, "remotes")


def _is_listed(key: str, table: str) -> bool:
    return any(fnmatchcase(key, pattern) for pattern in load_profile("git_settings")[table])
