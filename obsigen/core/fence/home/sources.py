"""What a command would do by the project's files: download, set up husky, or remove a folder."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import Any

from obsigen.core.access.hosts import canonical_host
from obsigen.core.access.paths import SharedPath, locate
from obsigen.core.access.rules import hidden_by
from obsigen.core.access.share import Share
from obsigen.core.access.shell.classes import Command
from obsigen.core.base.profiles import load_profile
from obsigen.core.fence.home.mirrors import users_mirrors, users_text

_ADDRESS = re.compile(r"\b(?:https?|git)://(?:[^\s/]*@)?([\w.-]+)(?::(?!80\b|443\b)(\d+))?")
_INSTALLS_ALL = re.compile(
    r"\b(?:(?:npm|pnpm|yarn|bun) +(?:install|i|ci)|yarn)(?: +-\S+| +\d?>\S+)* *(?:$|[;&|])"
)
_REMOVES = re.compile(r"(?<![\w-])(rm|mv|worktree remove|worktree move) ([^|;&\n]+)")
_HUSKY = re.compile(r'"(?:prepare|postinstall)"\s*:\s*"[^"]*\bhusky\b')
_MOST_HOSTS = 10
_MAX_BYTES = 1 << 20


def download_hosts(command: Command, cwd: SharedPath, shares: Sequence[Share]) -> tuple[str, ...]:
    """Empty if they are not known. The first place that names an index wins, as it does for the program."""
    program = (command.needs_outside or "").partition(" ")[0]
    addresses = [command.line]
    for source in load_profile("mirrors")["source"]:
        if program in source["programs"]:
            texts = list(_settings(source, command, cwd, shares))
            indexes = (found for text in texts for found in _values(source["index"], text)[-1:])
            addresses = [next(indexes, source["public"]), command.line]
            addresses += (found for text in texts for found in _values(source["more"], text))
    public = {source["public"].split()[0]: source["public"] for source in load_profile("mirrors")["source"]}
    hosts = list(hosts_in(" ".join(addresses)))
    # A public index may keep its files on a second host.
    hosts += hosts_in(" ".join(public.get(f"https://{name}", "") for name in hosts))
    return tuple(dict.fromkeys(hosts))[:_MOST_HOSTS]


def runs_husky(command: Command, cwd: SharedPath, shares: Sequence[Share]) -> bool:
    """An install of all packages runs the project's own `prepare` script."""
    return bool(
        _INSTALLS_ALL.search(command.line)
        and _HUSKY.search(_project_text(f"{cwd.seen}/package.json", shares))
    )


def removed_folders(command: Command, cwd: SharedPath) -> Iterator[str]:
    """Those that the line removes or moves whole."""
    for verb, words in _REMOVES.findall(command.line):
        names = [word.strip("\"'").rstrip("/") for word in words.split()]
        names = names[:-1] if verb in ("mv", "worktree move") else names
        for target in () if "--cached" in names else command.targets:
            is_named = any(f"/{target}".rstrip("/").endswith(f"/{name.lstrip('/')}") for name in names)
            if is_named and os.path.isdir(path := os.path.normpath(os.path.join(cwd.absolute, target))):
                yield path
    for pointer in (
        glob.glob(".git/worktrees/*/gitdir", root_dir=cwd.absolute)
        if "worktree prune" in command.line
        else ()
    ):
        if not os.path.exists(_project_text(f"{cwd.seen}/{pointer}", [cwd.share]).strip()):
            yield os.path.dirname(f"{cwd.absolute}/{pointer}")


def _values(key: str, text: str) -> list[str]:
    return re.findall(rf"(?im)(?:{key})[\"']?[ \t]*[=: ][ \t\[]*[\"']?((?:\w+\+)?\w+://\S+)", text)


def _settings(
    source: dict[str, Any], command: Command, cwd: SharedPath, shares: Sequence[Share]
) -> Iterator[str]:
    yield command.line
    named = [path for path in command.paths if path.endswith(".txt")]  # a list of requirements
    yield from (_project_text(f"{cwd.seen}/{path}", shares) for path in named[:_MOST_HOSTS])
    variables = (name for name in os.environ if fnmatchcase(name.upper(), source["variables"]))
    yield "\n".join(f"{name}={os.environ[name]}" for name in variables)
    folders = [os.path.dirname(f"{cwd.seen}/{path}/") for path in command.paths[:_MOST_HOSTS]]
    folders += (SharedPath(cwd.share, cwd.parts[:depth]).seen for depth in range(len(cwd.parts), -1, -1))
    yield from (_project_text(f"{folder}/{name}", shares) for folder in folders for name in source["project"])
    copies = dict(users_mirrors(shares).files)
    yield from (copies.get(name, "") for name in source["user"])
    yield from (users_text(path, shares) for path in source["system"])


def _project_text(path: str, shares: Sequence[Share]) -> str:
    """Empty unless a command could read it too."""
    shared = None if "\0" in path else locate(os.path.realpath(path), shares)
    if shared and not hidden_by(shared) and os.path.isfile(shared.absolute):
        with suppress(OSError), open(os.open(shared.absolute, os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            return re.sub(r"(?m)^\s*[#;].*", "", file.read(_MAX_BYTES).decode(errors="replace"))
    return ""


def hosts_in(text: str) -> Iterator[str]:
    for found in _ADDRESS.finditer(text):
        is_local = found[1] in ("localhost", "127.0.0.1")  # which is granted by its port alone
        port = found[2] or (is_local and ("443" if found[0].startswith("https") else "80"))
        with suppress(ValueError):
            yield canonical_host(f"{found[1]}:{port}" if port else found[1])
