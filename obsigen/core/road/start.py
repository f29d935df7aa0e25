"""Starts an approved command: logged first, watched for undo, and asked about as it touches files."""

import glob
import hashlib
import os
import shutil
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice

from obsigen.core.access.credentials import credential_at
from obsigen.core.access.launch import ApprovedLaunch, Launch, writable_shares
from obsigen.core.access.opening import Readable, open_file
from obsigen.core.access.paths import SharedPath, is_within, locate, shown_name
from obsigen.core.access.questions import Answer, Question, overwrite_question
from obsigen.core.access.shell.classes import Command
from obsigen.core.access.shell.programs import Risk
from obsigen.core.audit.events import (
    UNKNOWN,
    CommandEnded,
    CommandStarted,
    RiskLetter,
    StepStarted,
    TurnStarted,
    record,
)
from obsigen.core.base.errors import Code, Refusal
from obsigen.core.fence.environment import COMMAND
from obsigen.core.fence.fence import keep_guarded
from obsigen.core.road.admission import (
    changed_outside,
    changed_since_read,
    confirm_despite_editor,
    is_held_by_office,
)
from obsigen.core.road.autorun import AutorunConsent
from obsigen.core.road.call import Call
from obsigen.core.road.commands import Running
from obsigen.core.state.leases import Lease, is_open_in_office, new_turn_id, unsaved_files
from obsigen.core.system import fs
from obsigen.core.undo.changes import summarize

_UNSEEN = ("It changed after the agent read it.", "A command may overwrite or delete it.")
_MAX_WORDS = 100
_LETTERS: dict[Risk, RiskLetter] = {Risk.READ: "R", Risk.APPEND: "A", Risk.DELETE: "D", Risk.EXECUTE: "X"}
_SHELL_BUILTINS = frozenset({
    ".", ":", "[", "cd", "command", "eval", "exec", "exit", "export", "read", "set", "source", "trap", "type",
    "ulimit", "umask", "unset", "wait", "alias", "break", "continue", "getopts", "hash", "jobs", "let",
    "mapfile", "popd", "pushd", "return", "shift", "shopt",
})  # fmt: skip
# A line can put these on its own PATH, as `source .venv/bin/activate` does.
_PROJECT_PROGRAMS = (".venv/bin", "venv/bin", "node_modules/.bin")


def start(call: Call, command: Command, launch: ApprovedLaunch) -> Running:
    commands = call.turn.commands
    with commands.everywhere.starting():
        record(_log_entry(call, command, launch))
        shares, questions = writable_shares(launch), CommandQuestions(call, launch)
        watch = call.journal.watch(shares, launch.outside_fence, questions) if shares else None
        watched = call.journal.stops_calls(launch.outside_fence)
        launch = replace(launch, made=call.journal.has_made, watched=watched)
        running = commands.start(call.step, launch, watch, call.cancel)
    call.started_command = True
    lasting = launch.keep or call.turn.device.source == "agent"
    # Without the watcher, a command's own new files can't be told from the user's.
    if lasting or not (launch.outside_fence or (shares and not watched)):
        keep_guarded(
            call.turn.device.fence,
            running.launch,
            running.process,
            questions.autorun.is_lifted,
            lasting=lasting,
        )
    return running


@dataclass
class CommandQuestions:
    """What to ask while a command is held at a file. Each `before_` gives a question that raises on a no."""

    call: Call
    launch: Launch
    _answers: dict[object, bool] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.autorun = AutorunConsent(self.call, self.launch)

    def before_changing(self, absolute: str) -> Callable[[], None] | None:
        is_unsaved = absolute in unsaved_files() - self.call.turn.despite_unsaved
        if absolute not in self.call.turn.seen and not is_unsaved and not is_open_in_office(absolute):
            return None
        for share in (shares := writable_shares(self.launch)):
            if is_within(absolute, share.root):
                path = locate(share.path + absolute.removeprefix(share.root), shares) or SharedPath(share, ())
                if is_unsaved or is_held_by_office(self.call, path):
                    agrees = partial(self._agrees, path)
                    return partial(confirm_despite_editor, self.call, path, agrees, in_office=not is_unsaved)
                with suppress(Refusal, OSError), open_file(Readable(path.share, path.parts)) as file:
                    if changed_outside(self.call, file):
                        return partial(self._ask_to_overwrite, file.path, file.fingerprint)
        return None

    def ask_ahead(self) -> None:
        """Where a command can't be held at each file, ask beforehand about all that the turn has read."""
        for absolute in list(self.call.turn.seen):
            if ask := self.before_changing(absolute):
                ask()

    def _ask_to_overwrite(self, path: SharedPath, fingerprint: str) -> None:
        question = replace(overwrite_question(path, 0, 0), details=_UNSEEN)
        if not self._agrees((path.absolute, fingerprint), question, "changed_outside"):
            raise changed_since_read(path, "Read it again, then run the command again.")
        self.call.turn.seen[path.absolute] = fingerprint

    def _agrees(self, subject: object, question: Question, reason: str) -> bool:
        """Asked once a command, however often the program tries."""
        if subject not in self._answers:
            self._answers[subject] = False
            if not self.launch.background:  # a job outlives its call, so nobody can be asked
                with suppress(Refusal):
                    self._answers[subject] = self.call.ask(question, reason) is Answer.RUN
        return self._answers[subject]


def why_one_turn(call: Call, launch: Launch) -> str | None:
    """Why a `Roller` could not split this command into turns."""
    if any(share.isolated for share in launch.shares):
        return "an isolated copy belongs to one turn"
    return None if call.journal.stops_calls(False) else "this computer has no undo watcher"


class Roller:
    """A whole agent is one command, and each request to it is a turn of its own."""

    def __init__(self, call: Call, command: Command, launch: Launch) -> None:
        self._call, self._command, self._launch = call, command, launch
        self._lock = threading.Lock()

    def roll(self, label: str | None = None) -> bool:
        """End the turn and begin the next, with the agent still running. False if that cannot be done."""
        call, turn = self._call, self._call.turn
        with self._lock:
            if why_one_turn(call, self._launch) or not turn.commands.any_running():
                return False
            ended, old_lease, turn_id = turn.id, turn.lease, new_turn_id()
            if (lease := Lease.take(turn_id)) is None:
                raise Refusal(Code.BUSY, "The next turn could not start.")
            try:
                record(TurnStarted(turn=turn_id, name=turn_id, source=turn.device.source))
                changes = turn.journal.roll(turn_id, label or call.label)
            except BaseException:
                lease.close()
                raise
            turn.id, turn.name, turn.lease = turn_id, turn_id, lease
            try:
                turn.commands.roll(turn_id, self._launch.hosts)
                record(CommandEnded(ended, call.step, goes_on=True))
                record(summarize(changes).entry(ended, None))
                record(StepStarted(turn_id, call.step, call.tool, call.label))
                record(_log_entry(call, self._command, self._launch))
            finally:
                old_lease.close()
            return True


def _log_entry(call: Call, command: Command, launch: Launch) -> CommandStarted:
    """A word is logged only if it names something real: any other is free text."""
    words = (match for word in command.paths[:_MAX_WORDS] for match in _expanded(word, launch))
    paths = (_path_named(word, launch) for word in islice(words, 2 * _MAX_WORDS))
    return CommandStarted(
        turn=call.turn.id,
        step=call.step,
        folder=shown_name(launch.share.name),
        programs=tuple(_program_named(word, launch) for word in command.programs[:_MAX_WORDS]),
        paths=tuple(filter(None, paths)),
        line_sha256=hashlib.sha256(os.fsencode(command.line)).hexdigest(),
        risk=_LETTERS[command.risk],
        outside_fence=launch.outside_fence,
        network=launch.share.network.value,
        lent=tuple(filter(None, (_path_named(path, launch) for path in sorted(launch.lent)))) or None,
    )


def _expanded(word: str, launch: Launch) -> Iterator[str]:
    """`data/*.csv` names files too. Only the last part is matched, so one directory is read at most."""
    yield word
    directory, pattern = os.path.split(fs.normpath(fs.join(launch.cwd, word)))
    if set(pattern) & set("*?[") and "\0" not in word and (shared := locate(directory, launch.shares)):
        yield from (f"{directory}/{name}" for name in sorted(glob.glob(pattern, root_dir=shared.absolute)))


def _program_named(word: str, launch: Launch) -> str:
    if word in _SHELL_BUILTINS or word in (COMMAND, "powershell") or shutil.which(word):
        return word
    places = (word, *(f"{directory}/{word}" for directory in _PROJECT_PROGRAMS))
    return word if any(_path_named(place, launch) for place in places) else UNKNOWN


def _path_named(word: str, launch: Launch) -> str | None:
    if "\0" in word:
        return None
    place = fs.normpath(fs.join(launch.cwd, fs.expanduser(word)))
    if shared := locate(place, launch.shares):
        return shared.shown if os.path.lexists(shared.absolute) else None
    is_near = (
        fs.splitdrive(place)[0] == fs.splitdrive(launch.cwd)[0]
    )  # a look at a server would sign in there
    return shown_name(place) if (is_near and os.path.lexists(place)) or credential_at(place) else None
