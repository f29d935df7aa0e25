"""What `.gitignore` files leave out of listings and searches.

Not pathspec: its patterns can backtrack for minutes, and these come from files that the agent writes.
"""

import functools
import itertools
import os
import re
import stat
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from obsigen.core.access.globs import glob_pattern
from obsigen.core.access.opening import READ_FLAGS
from obsigen.core.access.paths import SharedPath, open_directory, shown_name
from obsigen.core.access.rules import hidden_by
from obsigen.core.base.encodings import settings_text
from obsigen.core.base.limits import KIB
from obsigen.core.base.linear_regex import Finds, compile_linear
from obsigen.core.system import fs

_FILE_BYTES = 64 * KIB
_RULES_A_PATTERN = 200
_MOST_PATTERNS = 400
_LAST_SPACES = re.compile(r"(?<![\\ ]) +\Z")


@dataclass(frozen=True, slots=True)
class _Rules:
    """Neighbouring lines that all ignore, or all bring back."""

    finds: Finds
    ignores: bool


@dataclass(frozen=True, slots=True)
class Ignoring:
    """The rules in force in one directory, strongest first, each with the path from its file to here."""

    rules: tuple[tuple[str, _Rules], ...] = ()

    @classmethod
    def above(cls, directory: SharedPath) -> Self:
        """What `directory` inherits. Nothing above the share is read."""
        ignoring = cls()
        for depth, name in enumerate(directory.parts):
            ancestor = SharedPath(directory.share, directory.parts[:depth])
            with suppress(OSError), open_directory(ancestor.absolute) as fd:
                ignoring = ignoring.with_files_of(ancestor, fd)
            ignoring = ignoring.inside(name)
        return ignoring

    def with_files_of(self, directory: SharedPath, fd: int) -> Self:
        inherited = self.rules
        if fs.access(".git", os.F_OK, dir_fd=fd, follow_symlinks=False):
            # A repository inherits no rules from the folders above it.
            inherited = _read(directory.child(".git").child("info").child("exclude"))
        if fs.access(".gitignore", os.F_OK, dir_fd=fd, follow_symlinks=False):
            inherited = _read(directory.child(".gitignore")) + inherited
        return type(self)(inherited[:_MOST_PATTERNS])

    def inside(self, name: str) -> Self:
        return type(self)(tuple((f"{way}{shown_name(name)}/", rules) for way, rules in self.rules))

    def ignores(self, entry: fs.Entry) -> bool:
        return self.ignores_name(entry.name, is_directory=entry.is_dir(follow_symlinks=False))

    def ignores_name(self, name: str, *, is_directory: bool) -> bool:
        name = shown_name(f"{name}/" if is_directory else name)
        for way, rules in self.rules:
            if rules.finds(way + name):
                return rules.ignores
        return False


def _read(path: SharedPath) -> tuple[tuple[str, _Rules], ...]:
    """This takes no permit, since no byte of the file leaves the device."""
    with suppress(OSError), open_directory(path.parent.absolute) as holder:
        if stat.S_ISREG(fs.lstat(path.name, dir_fd=holder).st_mode) and not hidden_by(path):
            with open(fs.open(path.name, READ_FLAGS, dir_fd=holder), "rb") as file:
                return _compile(file.read(_FILE_BYTES))
    return ()


@functools.lru_cache(maxsize=32)
def _compile(data: bytes) -> tuple[tuple[str, _Rules], ...]:
    lines = [_LAST_SPACES.sub("", line) for line in settings_text(data).splitlines()]
    lines = [line for line in lines if line.strip("!/ ") and not line.startswith("#")]
    compiled = []
    for ignores, run in itertools.groupby(reversed(lines), key=lambda line: not line.startswith("!")):
        patterns = [_pattern(line.removeprefix("!")) for line in run]
        for start in range(0, len(patterns), _RULES_A_PATTERN):
            with suppress(ValueError):
                finds = compile_linear(f"^(?:{'|'.join(patterns[start : start + _RULES_A_PATTERN])})$")
                compiled.append(("", _Rules(finds, ignores)))
        if len(compiled) >= _MOST_PATTERNS:
            break
    return tuple(compiled)


def _pattern(line: str) -> str:
    """Matches a file's path, or a directory's with a slash after it."""
    glob = line.removesuffix("/")
    # `name/*` is what a folder holds, so the star must not match the nothing after `name/`.
    glob = re.sub(r"(?<![^/])\*\Z", "?*", glob) if glob != "**" else "?*"
    return glob_pattern(glob) + ("/" if line.endswith("/") else "/?")
