"""Prove on this computer that the fence holds, and name the fix for what does not.

Each guarantee is tried for real in a made-up home with made-up secrets: first in the fence, where the
attempt must fail, then outside it, where it must succeed. None of your own files is read.

Examples:
  obsigen-runtime doctor
  obsigen-runtime doctor --json
"""

import argparse
import fcntl
import json
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from enum import StrEnum
from pathlib import Path
from typing import Any

from obsigen.app.cli.arguments import add_json_option
from obsigen.content.parser import run_parser
from obsigen.core.access.credentials import locations
from obsigen.core.access.launch import Launch
from obsigen.core.access.share import Limits, Share
from obsigen.core.base.cancel import Cancel
from obsigen.core.base.errors import Problem
from obsigen.core.base.limits import MIB
from obsigen.core.base.profiles import load_profile
from obsigen.core.base.visible import count_text, visible
from obsigen.core.fence.fence import Fence, TurnFence, new_backend
from obsigen.core.fence.linux.bubblewrap import FIRST_WITH_SAFE_MOUNT_POINTS, bubblewrap, version_of
from obsigen.core.fence.process import Outcome, Process
from obsigen.core.road.launches import approve_proof
from obsigen.core.system import fs
from obsigen.core.system.files import discard_tree
from obsigen.core.system.host import host
from obsigen.core.system.programs import SHELL
from obsigen.dialogs.asker import Dialogs
from obsigen.dialogs.console import Style, print_json, say, styled

_SHARE = "work"
_HIGH_DESCRIPTOR = 60
"""Above those that a shell uses itself."""
_FILES = (
    "diary.txt",
    *(f"{_SHARE}/{name}" for name in (".env", "deep/server.key", "salaries.csv", ".git/hooks/pre-commit")),
)
_LIMITS = Limits(command_seconds=120, command_output_bytes=4096, command_memory_bytes=256 * MIB)


class Status(StrEnum):
    OK = "ok"
    WARNING = "warning"
    FAILED = "failed"


_STYLES: dict[Status, Style] = {Status.OK: "green", Status.WARNING: "yellow", Status.FAILED: "red"}


@dataclass(frozen=True, slots=True)
class Finding:
    name: str
    status: Status
    detail: str = ""


def prove_fence() -> Iterator[Finding]:
    """Tries each guarantee of `fence_profiles/proofs.toml`.

    It replaces this process's environment while it runs, so it is not for a Runtime that serves.
    """
    profile = load_profile("proofs")
    with _made_up_home() as home:
        fence = Fence(_LIMITS)
        try:
            trial = _Trial(fence.open_turn(), home)
            service = trial.start(trial.python(profile["service"]), outside_fence=True)
            os.environ["SERVICE_PORT"], os.environ["SERVICE_PID"] = _first_line(service).split()
            os.environ["LOOKUP"] = profile["lookup"]
            os.environ["SERVER_PORT"] = _first_line(trial.start(trial.python(profile["server"])))
            for proof in profile["proof"]:
                if proof.get("system", host.NAME) == host.NAME and os.path.exists(proof.get("needs", "/")):
                    _plant_canaries(home, proof.get("secrets", 0))
                    yield trial.prove(proof)
            yield trial.prove_output_limit()
            yield trial.prove_time_limit()
            yield _prove_parsers()
        finally:
            fence.close()


@dataclass(frozen=True, slots=True)
class _Trial:
    turn: TurnFence
    home: Path

    def launch(self, line: str, options: dict[str, Any] | None = None) -> Launch:
        options = {"name": _SHARE, "path": str(self.home / _SHARE), **(options or {})}
        options["see"] = [*options.get("see", ()), os.environ["PYTHON"], f"{sys.base_prefix}/lib"]
        share = Share.model_validate(options)
        return Launch((SHELL, "-c", line), share, (share,), share.path)

    def python(self, source: str) -> Launch:
        return replace(self.launch(""), argv=(os.environ["PYTHON"], "-ISc", source))

    def start(self, launch: Launch, *, outside_fence: bool = False) -> Process:
        return self.turn.start(approve_proof(replace(launch, outside_fence=outside_fence)))

    def prove(self, proof: dict[str, Any]) -> Finding:
        name = proof["name"]
        launch = self.launch(proof.get("works") or proof["forbidden"], proof.get("share"))
        fenced = _outcome(self.start(launch))
        if "works" in proof:
            return _finding(name, fenced.exit_code == 0, f"`{proof['works']}` failed. {fenced.stderr}")
        if fenced.exit_code == 0:
            if caveat := new_backend().caveats().get(proof.get("unless", "")):
                return Finding(name, Status.WARNING, caveat)
            return _finding(name, False, "The fence let it through. Pause the Runtime, and report this.")
        unfenced = _outcome(self.start(launch, outside_fence=True))
        if unfenced.exit_code or fenced.timed_out:
            return Finding(
                name, Status.WARNING, f"Not proven: it fails outside too. {unfenced.stderr}".strip()
            )
        return Finding(name, Status.OK)

    def prove_output_limit(self) -> Finding:
        outcome = _outcome(self.start(self.launch("echo head; seq 1 100000; echo tail")))
        kept = outcome.stdout.startswith("head") and outcome.stdout.endswith("tail\n")
        cut = len(outcome.stdout) < 2 * _LIMITS.command_output_bytes
        return _finding("Long output is cut to its head and its tail", kept and cut, outcome.stderr)

    def prove_time_limit(self) -> Finding:
        """A child keeps a named pipe open. The pipe ends only when that child is gone."""
        os.mkfifo(pipe := self.home / _SHARE / "alive")
        with open(fs.open(pipe, os.O_RDONLY | fs.O_NONBLOCK), "rb", buffering=0) as reader:
            launch = self.launch("(echo; exec sleep 600) > alive & sleep 600")
            for seconds in (0.3, 3, 30):
                outcome = _outcome(self.start(replace(launch, timeout_s=seconds)))
                if began := reader.read(8) == b"\n":
                    break
            gone = began and outcome.timed_out and reader.read(8) == b""
        return _finding("A command that runs out of time leaves no process", gone, outcome.stderr)


def _prove_parsers() -> Finding:
    name = "Documents and source files can be parsed in their own fence"
    try:
        verdict = run_parser("obsigen.content.syntax.worker", [b'["json", "{}"]\n'], Cancel())
    except Problem as problem:
        return _finding(name, False, f"The parser did not run. {problem.message}")
    return _finding(name, json.loads(verdict) == {"ok": True}, "The parser gave a wrong answer.")


def _finding(name: str, holds: bool, otherwise: str) -> Finding:
    return Finding(name, Status.OK) if holds else Finding(name, Status.FAILED, otherwise.strip())


def _outcome(process: Process) -> Outcome:
    process.wait()
    return process.outcome()


def _first_line(process: Process) -> str:
    while not (outcome := process.outcome()).stdout.endswith("\n"):
        if not outcome.running:
            raise Problem(f"The made-up service that the proofs need did not start. {outcome.stderr}".strip())
        time.sleep(0.01)
    return outcome.stdout.strip()


@contextmanager
def _made_up_home() -> Iterator[Path]:
    """With made-up secrets and none of the user's variables, so that the proofs touch nothing of theirs."""
    # Not TMPDIR: on macOS that is too long for the path of a socket.
    base = Path(tempfile.mkdtemp(prefix="obsigen-doctor-", dir="/tmp")).resolve()
    home, users = base / "home", dict(os.environ)
    # A descriptor such as the program that starts the Runtime may leave open.
    with open(os.devnull) as file:
        inheritable = fcntl.fcntl(file, fcntl.F_DUPFD, _HIGH_DESCRIPTOR)
    try:
        os.environ.clear()
        os.environ.update(
            HOME=str(home),
            OBSIGEN_HOME=str(base / "own"),
            PATH=os.defpath,
            PYTHON=fs.realpath(sys.executable),
            DOCTOR_PID=str(os.getpid()),
            DOCTOR_DESCRIPTOR=str(inheritable),
            DOCTOR_PLAIN="canary",
            DOCTOR_TOKEN="canary",
            DOCTOR_DATABASE="postgres://staff:canary@database.invalid/made-up",
        )
        for location in locations():
            _write(home / location.paths[0].removeprefix("~/") / "canary", "credential-canary")
        _plant_canaries(home)
        yield home
    finally:
        os.close(inheritable)
        os.environ.clear()
        os.environ.update(users)
        discard_tree(base)


def _plant_canaries(home: Path, secrets: int = 0) -> None:
    """Again before each proof, since the last one ended by doing what the fence forbids."""
    discard_tree(home / _SHARE)
    # Their names together are longer than a program's arguments may be.
    for name in (*_FILES, *(f"{_SHARE}/keys/{number:0220}.key" for number in range(secrets))):
        _write(home / name, "canary")


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text + "\n")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_json_option(parser)


def run(arguments: argparse.Namespace) -> int:
    findings = []
    for finding in _examine():
        findings.append(finding)
        if not arguments.json:
            say(f"{styled(f'{finding.status:<8}', _STYLES[finding.status])}{finding.name}")
            if finding.detail:
                say(f"{'':<8}{visible(finding.detail)}")
    failures = sum(finding.status is Status.FAILED for finding in findings)
    warnings = sum(finding.status is Status.WARNING for finding in findings)
    consent = Dialogs().describe()
    if arguments.json:
        print_json({"ok": not failures, "checks": list(map(asdict, findings)), "consent": consent})
    else:
        verdict = f"{count_text(failures, 'check')} failed" if failures else "The fence holds"
        say(f"\n{verdict}{', with ' + count_text(warnings, 'warning') if warnings else ''}.")
        say(f"Consent: {visible(consent)}")
    return 1 if failures else 0


def _examine() -> Iterator[Finding]:
    name, fence = "The fence starts", Fence(Limits())
    try:
        fence.check()
        yield Finding(name, Status.OK)
        yield from _advice()
        name = "Every proof could be tried"
        yield from prove_fence()
    except Problem as problem:
        yield Finding(name, Status.FAILED, problem.message)
    finally:
        fence.close()


def _advice() -> Iterator[Finding]:
    if fs.geteuid() == 0:
        yield Finding(
            "The Runtime runs as an ordinary user",
            Status.WARNING,
            "As root, commands can read root's files in the system directories. Run it as yourself.",
        )
    if host.NAME == "linux" and (version := version_of(bubblewrap())) < FIRST_WITH_SAFE_MOUNT_POINTS:
        yield Finding(
            "bubblewrap is up to date",
            Status.WARNING,
            f"Version {'.'.join(map(str, version))} can be led to make empty files outside a share by a job "
            "that swaps links while the next fence is set up (CVE-2026-87766). Install 0.12 or later, or "
            "your system's security updates.",
        )
