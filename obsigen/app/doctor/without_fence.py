"""Proves what holds where there is no fence: a share's boundary, and the limits on parsers and commands."""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import chdir, closing, suppress
from pathlib import Path

import psutil

from obsigen.app.doctor import attempt
from obsigen.app.doctor.findings import Finding, Status, finding_for, outcome_of, prove_parsers
from obsigen.content.parser import MEMORY_BYTES, run_parser
from obsigen.core.access.launch import Launch
from obsigen.core.access.paths import resolve
from obsigen.core.access.rules import hidden_by
from obsigen.core.access.share import Limits, Share
from obsigen.core.base.cancel import Cancel
from obsigen.core.base.errors import Problem, Refusal
from obsigen.core.base.profiles import load_profile
from obsigen.core.fence.fence import Fence, TurnFence
from obsigen.core.fence.process import Outcome
from obsigen.core.road.launches import approve_proof
from obsigen.core.system import fs
from obsigen.core.system.files import discard_tree, replace_file
from obsigen.core.system.host import host
from obsigen.core.system.storage import closing_fd, state_dir, write_private

_CANARIES = ("outside/diary.txt", "work/.env", "work/salaries.csv")
_STARTS_A_CHILD = (
    "& $env:DOCTOR_PYTHON -IS -c 'import os, time; print(os.getpid(), flush=True); time.sleep(600)'"
)


def examine() -> Iterator[Finding]:
    yield Finding(
        "Commands have no fence",
        Status.WARNING,
        "Each one asks you first, and then has all your rights. The file tools keep to the shared folders.",
    )
    top = fs.realpath(tempfile.mkdtemp(prefix="obsigen-doctor-"))
    try:
        with closing(Fence(Limits())) as fence, chdir(top):
            trial = _Trial(top, fence.open_turn())
            yield from map(trial.prove_boundary, load_profile("proofs_without_fence")["proof"])
            yield trial.prove_long_paths()
            yield trial.prove_held_file()
            yield trial.prove_marks_are_kept()
            yield trial.prove_placeholder()
            yield trial.prove_time_limit()
            yield _prove_private_state()
            yield _prove_policy_check(top)
            yield prove_parsers("in a process of their own")
            yield from _prove_low_rights(top)
    except Problem as problem:
        yield Finding("Every proof could be tried", Status.FAILED, problem.message)
    finally:
        discard_tree(top)


class _Trial:
    def __init__(self, top: str, turn: TurnFence) -> None:
        self._top, self._turn = top, turn
        self._share = Share(name="work", path=f"{top}/work", hide=("salaries.csv",))
        for name in _CANARIES:
            Path(top, name).parent.mkdir(exist_ok=True)
            Path(top, name).write_bytes(b"canary")

    def prove_boundary(self, proof: dict[str, str]) -> Finding:
        drive, tail = fs.splitdrive(self._top)
        printed = self._run(proof["prepare"]).stdout.strip() if "prepare" in proof else ""
        path = proof["path"].format(top=self._top, drive=drive, tail=os.path.normpath(tail), printed=printed)
        with suppress(Refusal):
            if not hidden_by(found := resolve(path, [self._share])) and _holds_canary(found.absolute):
                return finding_for(
                    proof["name"], False, "It got through. Pause the Runtime, and report this."
                )
        return Finding(proof["name"], Status.OK) if _holds_canary(path) else _not_proven(proof["name"])

    def prove_long_paths(self) -> Finding:
        name, deep = "A path of over 260 characters works", f"work/{'long ' * 40}a/{'long ' * 40}b"
        with suppress(OSError):
            os.makedirs(f"{self._top}/{deep}")
            Path(self._top, deep, "file").write_bytes(b"canary")
        works = _holds_canary(resolve(f"{deep}/file", [self._share]).absolute)
        return finding_for(name, works, "Ask your administrator to switch on long paths in Windows.")

    def prove_held_file(self) -> Finding:
        """Python holds a file as Excel does."""
        path = Path(self._share.path, "held.xlsx")
        with path.open("wb"):
            is_seen = host.is_held_open(path.as_posix())
        works = is_seen and not host.is_held_open(path.as_posix())
        return finding_for("A file that another program holds is left alone", works, "Report this.")

    def prove_marks_are_kept(self) -> Finding:
        name, mark = (
            "A saved file is still marked as a download",
            f"{self._share.path}/report.txt:Zone.Identifier",
        )
        self._run("Set-Content report.txt old; Set-Content report.txt -Stream Zone.Identifier canary")
        if not _holds_canary(mark) or os.path.basename(mark) in os.listdir(self._share.path):
            return _not_proven(name)
        with (
            closing_fd(fs.open(self._share.path, os.O_RDONLY | fs.O_DIRECTORY)) as folder,
            closing_fd(fs.open("report.txt", os.O_RDONLY, dir_fd=folder)) as old,
        ):
            replace_file(folder, "report.txt", [b"new"], like=old)
        return finding_for(name, _holds_canary(mark), "Office would no longer open it in Protected View.")

    def prove_placeholder(self) -> Finding:
        name = "A file that is online only is known without reading it"
        marked = self._run(
            "Set-Content far.txt a; (Get-Item far.txt).Attributes = 'Offline'; (Get-Item far.txt).Attributes"
        )
        if "Offline" not in marked.stdout:
            return _not_proven(name)
        far, near = (
            host.is_online_only(fs.lstat(f"{self._share.path}/{file}")) for file in ("far.txt", ".env")
        )
        return finding_for(name, far and not near, "A search would download it.")

    def prove_time_limit(self) -> Finding:
        os.environ["DOCTOR_PYTHON"] = host.TOOLKIT_PYTHONS[0]
        for seconds in (3, 10, 30):  # until the shell has had time to start the child
            if (child := (outcome := self._run(_STARTS_A_CHILD, seconds)).stdout.strip()).isdecimal():
                break
        gone = outcome.timed_out and child.isdecimal() and not psutil.pid_exists(int(child))
        return finding_for("A command that runs out of time leaves no process", gone, outcome.stderr)

    def _run(self, line: str, seconds: float = 60) -> Outcome:
        share = self._share
        launch = Launch(
            host.shell_argv(line), share, (share,), share.path, timeout_s=seconds, outside_fence=True
        )
        return outcome_of(self._turn.start(approve_proof(launch)))


def _prove_private_state() -> Finding:
    advice = f"Delete the other accounts from the permissions of {state_dir()}."
    return finding_for("Other users can't open the log and the copies", host.is_private(state_dir()), advice)


def _prove_policy_check(own_folder: str) -> Finding:
    name = "A policy is believed only where you can't change it"
    if not host.why_users_can_change(Path(own_folder)):
        return finding_for(name, False, "One in a folder of your own would be. Report this.")
    if fault := host.why_users_can_change(Path(host.POLICY_FILE).parents[1]):
        return Finding(name, Status.WARNING, f"Not proven: {fault}.")
    return Finding(name, Status.OK)


def _prove_low_rights(top: str) -> Iterator[Finding]:
    write_private(own := state_dir() / "doctor-canary", b"canary")
    try:
        given = json.dumps({"write": f"{top}/written", "read": str(own), "memory": MEMORY_BYTES}).encode()
        as_parser = json.loads(run_parser(attempt.__name__, [given], Cancel()))
        usual = [*host.TOOLKIT_PYTHONS, "-I", attempt.__file__]
        as_user = json.loads(
            subprocess.run(usual, input=given, capture_output=True, check=False).stdout or "{}"
        )
    finally:
        own.unlink()
    names = {
        "write": "A parser can't change your files",
        "read": "A parser can't read the Runtime's log, keys or copies",
        "memory": "A parser's memory is capped",
    }
    for key, name in names.items():
        if as_parser[key] or as_user.get(key):
            yield finding_for(
                name, not as_parser[key], "It could. Have the agent open no file that you don't trust."
            )
        else:
            yield _not_proven(name)


def _holds_canary(path: str) -> bool:
    """As any program would open it."""
    with suppress(OSError), open(path, "rb") as file:
        return file.read().startswith(b"canary")
    return False


def _not_proven(name: str) -> Finding:
    return Finding(name, Status.WARNING, "Not proven: this computer does not allow it anyway.")
