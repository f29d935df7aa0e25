"""Consent for a running command that goes to change an autorun file. The watcher holds it meanwhile."""

import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from obsigen.core.access.gate import Reason
from obsigen.core.access.git_settings import changes_to_ask_about
from obsigen.core.access.guards import is_in_the_turns_project
from obsigen.core.access.launch import Launch, writable_shares
from obsigen.core.access.paths import SharedPath, is_within, locate
from obsigen.core.access.questions import (
    Answer,
    Question,
    autorun_question,
    checkout_question,
    settings_question,
)
from obsigen.core.access.rules import autorun_by, hidden_by, protected_by
from obsigen.core.base.errors import Code, Refusal
from obsigen.core.fence.watch import Step
from obsigen.core.road.call import Call
from obsigen.core.system import fs
from obsigen.core.system.programs import history_changes, history_tips
from obsigen.core.system.storage import own_dirs

_RETRY_SECONDS = 5
"""In a shell or an agent, an attempt this long after a no is another command's, and is asked about anew."""


@dataclass
class _Agreed:
    """What the user has said to one command in one turn."""

    turn: str
    kinds: set[object] = field(default_factory=set)
    """Each is a share's path with a rule, and covers all of that rule's files there."""
    files: set[str] = field(default_factory=set)
    lifted: set[str] = field(default_factory=set)
    """The holds that were taken off."""
    refused_at: dict[object, float] = field(default_factory=dict)


class AutorunConsent:
    """Each `before_` gives None if the call may go on, or a step to take first, which raises on a no."""

    def __init__(self, call: Call, launch: Launch) -> None:
        self._call, self._launch = call, launch
        self._latest = _Agreed(call.turn.id)
        if hooks := launch.agreed_hooks and locate(launch.agreed_hooks, launch.all_shares):
            self._latest.kinds.add(_kind(hooks))

    @property
    def _agreed(self) -> _Agreed:
        """A whole agent is one command over many turns, and a yes ends with its turn."""
        if self._latest.turn != self._call.turn.id:
            self._latest = _Agreed(self._call.turn.id)
        return self._latest

    def is_lifted(self, seen: str) -> bool:
        return any(is_within(seen, hold) for hold in self._agreed.lifted.copy())

    def before_adding(self, path: SharedPath) -> Step | None:
        if self._launch.unlock_autorun or self._is_covered(path):
            return None
        if is_in_the_turns_project(path, self._call.journal.has_made):
            return None
        return partial(self._ask_for_kind, path, autorun_question(path, "Create"), "created")

    def before_changing(self, path: SharedPath, hold: str | None, lift: Callable[[], bool]) -> Step | None:
        """`hold` is where the read-only mount over the path begins, and `lift` takes that off."""
        if not (self._may_ask_about(hold) if hold else self.is_lifted(path.seen)):
            return None
        if not self._may_ask_about(path.seen):
            return None  # it has a guard of its own, so the call fails by itself
        if not self._is_covered(path):
            verb, done = ("Change", "changed") if os.path.lexists(path.absolute) else ("Create", "created")
            return partial(self._ask_for_kind, path, autorun_question(path, verb), done)
        return partial(self._lift, hold, lift) if hold else None

    def may_rewrite_settings(self, path: SharedPath) -> bool:
        return self._may_ask_about(path.seen)

    def before_rewriting_settings(self, path: SharedPath, old: bytes, new: bytes) -> Step | None:
        if self._is_covered(path):
            return None
        writable = [*(share.path for share in self._call.turn.device.shares), *map(str, own_dirs())]
        if not (changes := changes_to_ask_about(path, old, new, writable)):
            return None
        return partial(self._ask_for_kind, path, settings_question(path, changes), "changed")

    def admit_checkout(self, top: SharedPath, names: Sequence[str], commits: Sequence[str] | None) -> None:
        """git says beforehand which files it will write, so that a no leaves nothing half done.

        `commits` are those that it moves to, or None if the content comes from elsewhere. Any program can
        pose as git, so nothing is granted here but what a question has named.
        """
        turn = self._call.turn
        seen = [fs.normpath(fs.join(top.seen, name)) for name in names]
        paths = [path for each in seen if (path := locate(each, self._launch.all_shares))]
        if not paths or len(paths) < len(seen):
            raise Refusal(Code.NO_CONSENT, "git named files outside the shared folders, so it did not begin.")
        if not (paths := [path for path in paths if not self._is_covered(path)]):
            return
        relative = [fs.relpath(path.seen, top.seen) for path in paths]
        tips = turn.histories.get((turn.id, top.seen))
        if commits is None or not (tips and _is_in_history(top, relative, tips, commits)):
            tips = history_tips(top.absolute) if commits is not None else []
            lasts = bool(tips) and _is_in_history(top, relative, tips, commits or ())
            self._ask(frozenset(seen), checkout_question(paths, lasts=lasts), paths[0], "changed")
            if lasts:
                turn.histories[turn.id, top.seen] = tips
        self._agreed.files.update(seen)

    def _may_ask_about(self, seen: str) -> bool:
        """Whether it is held as an autorun file and for no other reason."""
        path = locate(seen, self._launch.all_shares)
        if not (path and path.parts and path.share in writable_shares(self._launch)):
            return False
        return bool(autorun_by(path)) and not (protected_by(path) or hidden_by(path))

    def _is_covered(self, path: SharedPath) -> bool:
        """git also makes and removes the folders that lead to the files that it named."""
        agreed = self._agreed
        is_folder = os.path.isdir(path.absolute) or not os.path.lexists(path.absolute)
        return _kind(path) in agreed.kinds or any(
            file == path.seen or (is_folder and is_within(file, path.seen)) for file in agreed.files
        )

    def _ask_for_kind(self, path: SharedPath, question: Question, done: str) -> None:
        self._ask(_kind(path), question, path, done)
        self._agreed.kinds.add(_kind(path))

    def _ask(self, subject: object, question: Question, path: SharedPath, done: str) -> None:
        """Asked once, however often the program tries."""
        refused_at = self._agreed.refused_at
        is_new = subject not in refused_at or (
            self._launch.attached and time.monotonic() > refused_at[subject] + _RETRY_SECONDS
        )
        why = "They did not give it. Ask them before you try again."
        if self._launch.background:  # a job outlives its call, so nobody can be asked
            why = "A background job can't ask for it. Run the command in the foreground."
        elif is_new:
            try:
                if self._call.ask(question, Reason.AUTORUN) is Answer.RUN:
                    return
            except Refusal as refusal:
                why = refusal.message
        refused_at[subject] = time.monotonic()
        raise Refusal(
            Code.NO_CONSENT,
            f"{path.shown} was not {done}: the user's tools would run it unasked, so it takes their consent. "
            f"{why}",
        )

    def _lift(self, hold: str, lift: Callable[[], bool]) -> None:
        self._agreed.lifted.add(hold)
        with suppress(OSError):
            if lift():
                return
        raise Refusal(
            Code.NO_CONSENT,
            "The fence could not make an autorun file writable while the command ran. Name the file in the "
            "command, so that the user is asked before it starts.",
        )


def _kind(path: SharedPath) -> object:
    return path.share.path, autorun_by(path)


def _is_in_history(
    top: SharedPath, names: Sequence[str], tips: Sequence[str], commits: Sequence[str]
) -> bool:
    """Whether the history up to `tips` has each of these files, and no later commit has changed one."""
    if any(part.casefold() in (".git", "..") for name in names for part in name.split("/")):
        return False
    known = history_changes(top.absolute, names, tips)
    later = history_changes(top.absolute, names, ["--all", *commits, "--not", *tips])
    return known is not None and known >= set(names) and later == set()
