"""Proves that the fence holds: each attempt must fail in it, and then succeed outside it."""

import fcntl
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from obsigen.app.doctor.findings import Finding, Status, finding_for, outcome_of, prove_parsers
from obsigen.core.access.credentials import locations
from obsigen.core.access.launch import Launch
from obsigen.core.access.share import Limits, Share
from obsigen.core.base.errors import Problem
from obsigen.core.base.limits import MIB
from obsigen.core.base.profiles import load_profile
from obsigen.core.fence.fence import Fence, TurnFence, new_backend
from obsigen.core.fence.linux.bubblewrap import FIRST_WITH_SAFE_MOUNT_POINTS, bubblewrap, version_of
from obsigen.core.fence.process import Process
from obsigen.core.road.launches import approve_proof
from obsigen.core.system import fs
from obsigen.core.system.files import discard_tree
from obsigen.core.system.host import host
from obsigen.core.system.programs import SHELL

_SHARE = "work"
_HIGH_DESCRIPTOR = 60
"""Above those that a shell uses itself."""
_FILES = (
    "diary.txt",
    *(f"{_SHARE}/{name}" for name in (".env", "deep/server.key", "salaries.csv", ".git/hooks/pre-commit")),
)
_LIMITS = Limits(command_seconds=120, command_output_bytes=4096, command_memory_bytes=256 * MIB)


def examine() -> Iterator[Finding]:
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
    if host.FENCE == "bubblewrap" and (version := version_of(bubblewrap())) < FIRST_WITH_SAFE_MOUNT_POINTS:
        yield Finding(
            "bubblewrap is up to date",
            Status.WARNING,
            f"Version {'.'.join(map(str, version))} can be led to make empty files outside a share by a job "
            "that swaps links while the next fence is set up (CVE-2026-87766). Install 0.12 or later, or "
            "your system's security updates.",
        )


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
            yield prove_parsers("in their own fence")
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
        fenced = outcome_of(self.start(launch))
        if "works" in proof:
            return finding_for(name, fenced.exit_code == 0, f"`{proof['works']}` failed. {fenced.stderr}")
        if fenced.exit_code == 0:
            if caveat := new_backend().caveats().get(proof.get("unless", "")):
                return Finding(name, Status.WARNING, caveat)
            return finding_for(name, False, "The fence let it through. Pause the Runtime, and report this.")
        unfenced = outcome_of(self.start(launch, outside_fence=True))
        if unfenced.exit_code or fenced.timed_out:
            return Finding(
                name, Status.WARNING, f"Not proven: it fails outside too. {unfenced.stderr}".strip()
            )
        return Finding(name, Status.OK)

    def prove_output_limit(self) -> Finding:
        outcome = outcome_of(self.start(self.launch("echo head; seq 1 100000; echo tail")))
        kept = outcome.stdout.startswith("head") and outcome.stdout.endswith("tail\n")
        cut = len(outcome.stdout) < 2 * _LIMITS.command_output_bytes
        return finding_for("Long output is cut to its head and its tail", kept and cut, outcome.stderr)

    def prove_time_limit(self) -> Finding:
        """A child keeps a named pipe open. The pipe ends only when that child is gone."""
        os.mkfifo(pipe := self.home / _SHARE / "alive")
        with open(fs.open(pipe, os.O_RDONLY | fs.O_NONBLOCK), "rb", buffering=0) as reader:
            launch = self.launch("(echo; exec sleep 600) > alive & sleep 600")
            for seconds in (0.3, 3, 30):
                outcome = outcome_of(self.start(replace(launch, timeout_s=seconds)))
                if began := reader.read(8) == b"\n":
                    break
            gone = began and outcome.timed_out and reader.read(8) == b""
        return finding_for("A command that runs out of time leaves no process", gone, outcome.stderr)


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
