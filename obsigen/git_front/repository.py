"""Runs the real git in one repository, and tells which of its files the fence guards."""

import os
import re
import signal
import subprocess
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cached_property

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_POLL_SECONDS = 0.02
_PR_SET_PDEATHSIG = 1
_RECORD = re.compile(r"\d+ (\w+) \d\t([^\0]+)\0  ctime: .*\n  mtime: (\d+):(\d+)\n.*\n.*\n  size: (\d+).*\n")


class Repository:
    def __init__(self, git: Sequence[str], fence: "dict[str, Any]") -> None:
        """`git` is the program and the options that came before the subcommand."""
        self.git = list(git)
        self.fence = fence
        self.environment = dict(os.environ)
        found = self.text("rev-parse", "--show-toplevel", "--absolute-git-dir", "--show-prefix").split("\n")
        self.top, self.directory, self.prefix = found[:3] if len(found) > 3 else ("", "", "")

    @property
    def is_shared(self) -> bool:
        return any(f"{self.top}/".startswith(f"{share}/") for share in self.fence["shares"])

    def run(self, *arguments: str, feed: bytes = b"", **variables: str) -> subprocess.CompletedProcess[bytes]:
        environment = self.environment | {"LC_ALL": "C"} | variables
        return subprocess.run([*self.git, *arguments], input=feed, capture_output=True, env=environment)

    def text(self, *arguments: str, feed: bytes = b"", **variables: str) -> str:
        return os.fsdecode(self.run(*arguments, feed=feed, **variables).stdout)

    def names(self, command: str, *arguments: str, **variables: str) -> set[str]:
        """Paths from the top of the work tree."""
        form = ["--full-name"] if command == "ls-files" else ["--name-only", "--no-renames", "--no-relative"]
        return set(
            filter(None, self.text(command, "-z", *form, *arguments, feed=b"", **variables).split("\0"))
        )

    def commit(self, name: str) -> str:
        """Empty if there is no such commit."""
        name = "@{-1}" if name == "-" else name
        found = self.text("rev-parse", "-q", "--verify", "--end-of-options", name).strip()
        return found and self.text("rev-parse", "-q", "--verify", f"{found}^{{commit}}").strip()

    def setting(self, key: str, *form: str) -> str:
        return self.text("config", *form, "--get", key).strip()

    def state(self, name: str) -> str:
        """A file in which git keeps a rebase or the like that is under way."""
        try:
            with open(f"{self.directory}/{name}", errors="replace") as file:
                return file.read().strip()
        except OSError:
            return ""

    def guard_of(self, name: str, kind: str) -> str | None:
        """The masked or held path that a file is, or lies in."""
        path = os.path.normpath(os.path.join(self.top, name))
        while path and path not in self.fence[kind]:
            path = path.rpartition("/")[0]
        return path or None

    def guards_under(self, directory: str, *kinds: str) -> set[str]:
        start = os.path.normpath(os.path.join(self.top, directory)) + "/"
        return {path for kind in kinds for path in self.fence[kind] if f"{path}/".startswith(start)}

    @cached_property
    def masked(self) -> dict[str, str]:
        """The tracked files that are masked, each with the letter that `ls-files -v` gives it."""
        if not self.guards_under(".", "masked"):
            return {}
        rows = self.text("ls-files", "-z", "-v", "--full-name", "--", ":/").split("\0")
        return {row[2:]: row[0] for row in rows if row and self.guard_of(row[2:], "masked")}

    def edited(self, among: Iterable[str]) -> set[str]:
        """Those masked files whose size or time, outside the fence, is not what the index has on record."""
        real = {name: self.fence["versions"].get(f"{self.top}/{name}") for name in among}
        listing = self.text("ls-files", "-z", "--stage", "--debug", "--full-name", "--", ":/") if real else ""
        edited = set()
        for blob, name, seconds, fraction, size in _RECORD.findall(listing):
            if version := real.get(name):
                # `git reset` can wipe the record, and git cannot make a new one through a mask.
                cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
                proof = f"{cache}/git/{blob}-{'-'.join(map(str, version))}"
                # git may be built to keep whole seconds.
                if [int(size), int(seconds), int(fraction) or version[2]] == version:
                    with suppress(OSError):
                        os.makedirs(proof, exist_ok=True)
                elif not os.path.exists(proof):
                    edited.add(name)
        return edited


def run(
    repository: Repository,
    rest: list[str],
    stdin: bytes | None = None,
    *,
    quiet_on_settings: bool = False,
    meanwhile: Callable[[], object] | None = None,
) -> int:
    """Runs the command that was asked for. `meanwhile` is called repeatedly, with stop signals held back."""
    with subprocess.Popen(
        [*repository.git, *rest],
        env=repository.environment,
        stdin=None if stdin is None else subprocess.PIPE,
        stderr=subprocess.PIPE if quiet_on_settings else None,
        close_fds=False,
        preexec_fn=_end_with_the_front if meanwhile else None,  # noqa: PLW1509 (the front has one thread)
    ) as git:
        # Outlive it, to clear up. A terminal sends Ctrl-C to git as well.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        for number in (signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda number, _: git.send_signal(number))
        if git.stdin:
            with suppress(BrokenPipeError), git.stdin:
                git.stdin.write(stdin or b"")
            git.stdin = None
        patience = _POLL_SECONDS if meanwhile else None
        while True:
            held = signal.pthread_sigmask(signal.SIG_UNBLOCK, STOPS)
            try:
                complaints = os.fsdecode(git.communicate(timeout=patience)[1] or b"")
                break
            except subprocess.TimeoutExpired:
                pass
            finally:
                signal.pthread_sigmask(signal.SIG_SETMASK, held)
            if meanwhile:
                meanwhile()
    for line in complaints.splitlines():
        if not re.search(r"/config\b|config-file", line):
            say(line)
    return git.returncode if git.returncode >= 0 else 128 - git.returncode


def _end_with_the_front() -> None:
    """If the front is killed, git must end too, or it would go on in a copy of the index that is lost."""
    import ctypes

    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOPS)
    if prctl := getattr(ctypes.CDLL(None), "prctl", None):  # only Linux has it
        prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGTERM))


def say(text: str) -> None:
    os.write(2, os.fsencode(text) + b"\n")
