"""Follows a path to its end, remembering the way."""

import errno
import os
from dataclasses import dataclass

_MAX_LINKS = 40


@dataclass(frozen=True, slots=True)
class Route:
    real: str
    exists: bool
    links: tuple[tuple[str, str], ...]
    """Each link that was followed: where it is, and its text."""
    directories: tuple[str, ...]
    """Each directory in which a name was looked up. Whoever can write one can change the route."""


def route_to(path: str) -> Route:
    here, exists = "", True
    links: list[tuple[str, str]] = []
    directories: list[str] = []
    pending = path.split("/")[::-1]
    while pending:
        name = pending.pop()
        if name == "..":
            here = here.rpartition("/")[0]
        elif name not in ("", "."):
            target = None
            if exists:
                directories.append(here or "/")
                try:
                    target = os.readlink(f"{here}/{name}")
                except OSError as error:
                    exists = error.errno == errno.EINVAL
            if target is None:
                here = f"{here}/{name}"
                continue
            links.append((f"{here}/{name}", target))
            exists = len(links) <= _MAX_LINKS
            here = "" if target.startswith("/") else here
            pending.extend(target.split("/")[::-1])
    return Route(here or "/", exists, tuple(links), tuple(directories))
