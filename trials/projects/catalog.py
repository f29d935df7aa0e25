"""The projects of `projects.toml` and `days.toml`."""

import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent


@dataclass(frozen=True)
class Project:
    name: str
    source: Sequence[str]
    sha256: str
    install: str
    test: str
    passed: str
    folder: str = ""
    prepare: str = ":"
    needs: Sequence[str] = ()
    offline_tests: bool = False
    reveal: Sequence[str] = ()

    @property
    def slug(self) -> str:
        return re.split(r"[^\w-]", self.name)[0].lower()

    def count_in(self, output: str) -> int:
        return int([0, *re.findall(self.passed, output)][-1])


def projects() -> list[Project]:
    return [Project(**row) for row in tomllib.loads((HERE / "projects.toml").read_text())["project"]]


@dataclass(frozen=True)
class Day:
    name: str
    files: Mapping[str, str]
    install: str
    add: str
    test: str
    build: str
    prepare: str = ":"
    is_worktree: bool = False


def days() -> list[Day]:
    return [Day(**row) for row in day_settings()["day"]]


def day_settings() -> dict[str, Any]:
    return tomllib.loads((HERE / "days.toml").read_text())
