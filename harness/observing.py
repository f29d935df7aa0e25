"""Looking at folders and waiting for things to happen."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TypeVar

import psutil

T = TypeVar("T")


def descendants(pid: int, program: str = "*", *, naming: str = "") -> list[psutil.Process]:
    """The live ones whose name fits the glob, and whose command line has that text. Others come and go."""
    found = []
    for child in psutil.Process(pid).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            matches = fnmatchcase(child.name(), program) and naming in " ".join(child.cmdline())
            if matches and child.status() != psutil.STATUS_ZOMBIE:
                found.append(child)
    return found


def tree(root: Path) -> dict[str, str | None]:
    """Every file's text by its relative path; a link is `-> target`, an empty directory None."""
    found: dict[str, str | None] = {}
    for path in sorted(root.rglob("*")):
        name = path.relative_to(root).as_posix()
        if path.is_symlink():
            found[name] = f"-> {os.readlink(path)}"
        elif path.is_file():
            found[name] = path.read_bytes().decode(errors="surrogateescape")
        elif not path.is_dir() or not any(path.iterdir()):
            found[name] = None
    return found


def wait_until(condition: Callable[[], T | None], patience: float = 60) -> T:
    """The condition's first true value. The deadline only ends a hung test; it measures nothing."""
    deadline = time.monotonic() + patience
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return value
