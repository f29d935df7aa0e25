"""What runs unasked because a setting names it: a hooks folder, included settings, a hook's scripts."""

import os
import re
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import dropwhile
from pathlib import Path

from obsigen.core.access.causes import Kind, LinkedRule, Rule
from obsigen.core.access.paths import is_within, locate, route_to
from obsigen.core.access.rules import autorun_by, hidden_by, is_in_a_package
from obsigen.core.access.share import Share
from obsigen.core.base.errors import Code, Refusal
from obsigen.core.base.profiles import load_profile
from obsigen.core.system import fs
from obsigen.core.system.programs import list_settings, users_git_files
from obsigen.core.system.storage import stamp_at

_MAX_BYTES = 1 << 18
# `$ROOT/x`, `${workspaceFolder}/x` and `$(dirname "$0")/x` are all looked for as `./x`.
_COMPUTED_FOLDER = re.compile(r"""(?:\$\w+|\$\{[^{}\n]*\}|\$\([^()\n]*\)|`[^`\n]*`)["']?/""")
_WORD = re.compile(r""""([^"]*)"|'([^']*)'|([^\s"',:!\[\]{}]+)""")


class TargetSearch:
    """One search of a share. Its `rules` hold for as long as its `stamps` are unchanged."""

    def __init__(self, root: str, sources: Iterable[str], shares: Sequence[Share]) -> None:
        self.stamps: dict[str, object] = {}
        self.rules: dict[str, LinkedRule] = {}
        self._shares = [Share(name=share.name, path=share.path) for share in shares]
        self._visited: set[tuple[str, str]] = set()
        self._table = load_profile("names")["autorun"]
        # The share may be one folder of a repository.
        projects = {root, *(str(up) for up in Path(root).parents if self._stamp(f"{up}/.git"))}
        self._pending: list[tuple[str, str]] = []
        for source in sources:
            if not is_in_a_package(source.split("/")):
                project = root + re.split(r"/(?=\.|[^/]*\Z)", f"/{source}", maxsplit=1)[0]
                if git := re.fullmatch(r"(.*)/\.git(?:/config)?", f"{root}/{source}", re.DOTALL):
                    projects.add(git[1])
                elif "/.git/" not in f"/{source}":
                    self._pending.append((f"{root}/{source}", project))
        for project in projects:
            self._repository(project)
        while self._pending:
            self._scripts_in(*self._pending.pop())

    def _repository(self, project: str) -> None:
        own = f"{project}/.git"
        if not os.path.isdir(own) and (pointer := self._text(own).strip()):
            own = fs.join(project, pointer.removeprefix("gitdir: "))
        common = fs.join(own, self._text(f"{own}/commondir").strip())
        self._hold(f"{own}/commondir", "it tells git where the hooks are")
        self._hooks(fs.join(common, "hooks"), project)
        local = (fs.join(common, "config"), f"{own}/config.worktree")
        for file in ("/etc/gitconfig", *users_git_files(), *local):
            self._settings(file, project)

    def _settings(self, file: str, project: str, depth: int = 0) -> None:
        """Conditional includes are all followed, since a command can switch to any branch."""
        self._hold(file, "git takes programs to run from it")
        if (
            depth > 10 or not os.path.isfile(file) or not self._is_first_visit(file, project)
        ):  # git's own limit
            return
        for key, value in _git_settings(file, self.stamps[file]):
            path = fs.expanduser(value)
            if fnmatchcase(key, "include*.path"):
                self._settings(fs.join(os.path.dirname(file), path), project, depth + 1)
            elif key == "core.hookspath" and value:
                self._hooks(fs.normpath(fs.join(project, path)), project)
            elif key == "init.templatedir" and fs.isabs(path):
                self._hooks(f"{path}/hooks", project)
            elif any(fnmatchcase(key, pattern) for pattern in self._table["git_commands"]):
                self._commands(value, project, project)

    def _hooks(self, folder: str, project: str) -> None:
        reason = "git's settings make it a place for hooks"
        folder = folder.removesuffix("/_")  # husky's stubs in `_` run the hooks one folder up
        holds_project = is_within(project, fs.realpath(folder))
        if not holds_project:
            self._hold(folder, reason)
        self._stamp(folder)
        for name in self._table["git_hooks"]:
            if os.path.lexists(hook := f"{folder}/{name}") or holds_project:
                self._hold(hook, reason)
                self._pending.append((hook, project))

    def _scripts_in(self, file: str, project: str) -> None:
        if not self._is_first_visit(file, project):
            return
        name = os.path.basename(file)
        if os.path.isdir(file):
            self._stamp(file)
            if name in self._table["hook_folders"]:
                with suppress(OSError):
                    self._pending += ((f"{file}/{inner}", project) for inner in os.listdir(file))
            return
        syntax = self._table["commands_in"]
        for command in re.findall(syntax.get(name.rpartition(".")[2], syntax["sh"]), self._text(file)):
            line = (
                re.sub(r'\\?"|\n', " ", command.replace('\\"/', "/")) if name.endswith(".json") else command
            )
            self._commands(line, project, os.path.dirname(file))

    def _commands(self, line: str, project: str, beside: str) -> None:
        for script in _scripts(line, self._table["launchers"]):
            for path in {fs.join(base, fs.expanduser(script)) for base in (project, beside)}:
                if not os.path.isdir(path) and self._hold(path, "a hook or a tool's setting runs it unasked"):
                    self._pending.append((path, project))

    def _hold(self, path: str, reason: str) -> bool:
        """Marks the path, and each link on the way, as autorun. True if it is in a share and not hidden."""
        self._stamp(path)
        route = route_to(path)
        for target in (*(link for link, _ in route.links), route.real):
            inside = locate(target, self._shares)
            if inside and inside.parts and not (is_in_a_package(inside.parts) or autorun_by(inside)):
                self.rules.setdefault(target, LinkedRule(target, Rule(Kind.AUTORUN, reason)))
        return bool(inside and not hidden_by(inside))

    def _is_first_visit(self, file: str, project: str) -> bool:
        is_new = (key := (fs.realpath(file), project)) not in self._visited
        self._visited.add(key)
        return is_new

    def _stamp(self, path: str) -> object:
        return self.stamps.setdefault(path, stamp_at(path))

    def _text(self, path: str) -> str:
        self._stamp(path)
        with suppress(OSError):
            if os.path.isfile(path):
                with open(fs.open(path, os.O_RDONLY | fs.O_NONBLOCK), "rb") as file:
                    return os.fsdecode(file.read(_MAX_BYTES) or b"").partition("\0")[0]
        return ""


def _scripts(line: str, launchers: Sequence[str]) -> Iterator[str]:
    """The script that each command of a line runs, directly or through an interpreter."""

    def is_launcher(word: str) -> bool:
        return any(fnmatchcase(word, pattern) for pattern in launchers)

    for command in re.split(r"[;&|()\n]", _COMPUTED_FOLDER.sub("./", line).replace('"./', "./")):
        words = ["".join(groups) for groups in _WORD.findall(command)]
        program = next(dropwhile(is_launcher, words), "")
        if "/" in program or ("." in program and program != words[0]):
            yield program


@lru_cache(maxsize=1024)
def _git_settings(file: str, stamp: object) -> list[tuple[str, str]]:
    try:
        return list_settings("/", "--file", file)
    except (OSError, subprocess.TimeoutExpired):
        message = "git did not list its settings, so its hooks cannot be found. Try again."
        raise Refusal(Code.BUSY, message) from None
