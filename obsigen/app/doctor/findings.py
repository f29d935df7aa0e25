"""What a proof has shown, and the proof that every system needs."""

import json
from dataclasses import dataclass
from enum import StrEnum

from obsigen.content.parser import run_parser
from obsigen.core.base.cancel import Cancel
from obsigen.core.base.errors import Problem
from obsigen.core.fence.process import Outcome, Process


class Status(StrEnum):
    OK = "ok"
    WARNING = "warning"
    FAILED = "failed"


@dataclass(frozen=True, slots=True)
class Finding:
    name: str
    status: Status
    detail: str = ""


def prove_parsers(where: str) -> Finding:
    name = f"Documents and source files can be parsed {where}"
    try:
        verdict = run_parser("obsigen.content.syntax.worker", [b'["json", "{}"]\n'], Cancel())
    except Problem as problem:
        return finding_for(name, False, f"The parser did not run. {problem.message}")
    return finding_for(name, json.loads(verdict) == {"ok": True}, "The parser gave a wrong answer.")


def finding_for(name: str, holds: bool, otherwise: str) -> Finding:
    return Finding(name, Status.OK) if holds else Finding(name, Status.FAILED, otherwise.strip())


def outcome_of(process: Process) -> Outcome:
    process.wait()
    return process.outcome()
