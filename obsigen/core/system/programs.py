"""The system's programs that the Runtime runs outside the fence: finding them, and asking git for facts."""

import os
import re
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache

from obsigen.core.system import fs
from obsigen.core.system.host import host

TRUSTED_DIRECTORIES = host.TRUSTED_DIRECTORIES
SHELL = "/bin/sh"


def trusted_program(name: str) -> str | None:
    paths = (f"{directory}/{name}{host.PROGRAM_ENDING}" for directory in TRUSTED_DIRECTORIES)
    return next((path for path in paths if fs.access(path, os.X_OK)), None)


def system_variables() -> dict[str, str]:
    """Those without which no program starts on Windows. Elsewhere there are none."""
    names = ("SYSTEMROOT", "USERPROFILE", "TEMP", "TMP") if "SYSTEMROOT" in os.environ else ()
    return {name: os.environ[name] for name in names if name in os.environ}


def users_git_files() -> tuple[str, ...]:
    return _files_for(*map(fs.raw_variables.get, (b"HOME", b"XDG_CONFIG_HOME", b"GIT_CONFIG_GLOBAL")))


def list_settings(directory: str, *scope: str) -> list[tuple[str, str]]:
    """Git's settings, as git itself reads them. Listing runs no hook."""
    return _pairs(_ask_git(directory, "config", *scope, "--list", "--null"))


def parse_settings(text: bytes) -> list[tuple[str, str]] | None:
    """As `list_settings`, for a file's content. None if git cannot read all of it."""
    listing = _ask_strictly("/", "config", "--file", "-", "--no-includes", "--list", "--null", feed=text)
    return None if listing is None else _pairs(listing)


def history_tips(directory: str) -> list[str]:
    """The commits that a repository's branches, tags and HEAD stand at."""
    return "".join(_ask_strictly(directory, "rev-list", "--no-walk", "--all") or ()).split()


def history_changes(directory: str, names: Sequence[str], revisions: Sequence[str]) -> set[str] | None:
    """Those of the files that any of these commits gives content which no parent has. None if git fails."""
    if not all(re.fullmatch(r"[0-9a-f]+|--all|--not", revision) for revision in revisions):
        return None
    form = ("-z", "--format=", "--name-only", "--no-renames", "--no-show-signature", "-c", "--root")
    log = ("--literal-pathspecs", "-c", "core.fsmonitor=false", "-c", "log.follow=false", "log", *form)
    listing = _ask_strictly(directory, *log, "--full-history", *revisions, "--", *names)
    return None if listing is None else set(listing)


def tracked_files(directory: str) -> list[str]:
    """Empty outside a repository. No program that the repository names is run, and nothing is fetched."""
    with suppress(OSError, subprocess.TimeoutExpired):
        return _ask_git(directory, "-c", "core.fsmonitor=false", "ls-files", "-z", "--recurse-submodules")
    return []


def git_home() -> str:
    return (os.environ.get("XDG_CONFIG_HOME") or fs.expanduser("~/.config")) + "/git"


@lru_cache(maxsize=4)
def _files_for(*_: bytes | None) -> tuple[str, ...]:
    files = (fs.expanduser("~/.gitconfig"), f"{git_home()}/config", os.environ.get("GIT_CONFIG_GLOBAL"))
    return tuple(filter(None, files))


def _pairs(listing: list[str]) -> list[tuple[str, str]]:
    pairs = (item.partition("\n") for item in listing)
    return [(key, value if separator else "true") for key, separator, value in pairs]


def _ask_strictly(directory: str, *arguments: str, feed: bytes = b"") -> list[str] | None:
    with suppress(OSError, subprocess.SubprocessError):
        if trusted_program("git"):
            return _ask_git(directory, *arguments, feed=feed, check=True)
    return None


def _ask_git(directory: str, *arguments: str, feed: bytes = b"", check: bool = False) -> list[str]:
    if (git := trusted_program("git")) is None:
        return []
    names = ("HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL")
    variables = {name: os.environ[name] for name in names if name in os.environ} | system_variables()
    listing = subprocess.run(
        [git, *arguments],
        cwd=directory,
        env=variables | {"GIT_ALLOW_PROTOCOL": ""},
        input=feed,
        check=check,
        capture_output=True,
        timeout=5,
        creationflags=host.CREATION_FLAGS,
    ).stdout
    return list(filter(None, os.fsdecode(listing).split("\0")))
