"""Which folders may be shared at all, and under which names."""

import os

from obsigen.core.access.credentials import credential_at, home_directories
from obsigen.core.access.paths import is_within
from obsigen.core.base.errors import Problem
from obsigen.core.base.profiles import load_profile
from obsigen.core.base.visible import visible
from obsigen.core.system import fs
from obsigen.core.system.host import host
from obsigen.core.system.storage import own_dirs

MAX_NAME_LENGTH = 255


def check_shareable(path: str) -> None:
    """`path` is a real path."""
    if reason := _why_not(path):
        raise Problem(f"Can't share {visible('~' if path == _homes()[0] else path)}: {reason}")


def check_name(name: str) -> None:
    if name in ("", ".", "..", "~") or "/" in name or "\\" in name or len(name) > MAX_NAME_LENGTH:
        raise Problem(
            f'A share can\'t be named "{visible(name[:60])}": paths start with the name, so it has to be a '
            "plain word or phrase without slashes. Choose one with --name."
        )


def _why_not(path: str) -> str | None:
    if path == "/":
        return "that is the whole computer. Share one folder, such as ~/Reports."
    if not fs.isabs(path):
        return "that path leads past the usual drives. Name the folder by its drive, or its server and share."
    if fs.splitdrive(path)[1] in ("", "/"):
        return "that is a whole drive. Share one folder on it."
    homes = _homes()
    if any(_is_same(path, home) for home in homes):
        return "that is your whole home folder. Share one folder in it, such as ~/Reports."
    if any(is_within(home, path) for home in homes):
        return "it holds your whole home folder. Share one folder in your home, such as ~/Reports."
    if any(is_within(path, own.as_posix()) for own in own_dirs()):
        return "the Runtime keeps its own token, log and undo copies there. Share another folder."
    if location := credential_at(path):
        return f"it is a credential location ({location.name}). Share another folder."
    if _is_system(path, homes):
        return "it is a system directory. Share a folder of your own, such as ~/Reports."
    return None


def _is_system(path: str, homes: list[str]) -> bool:
    rules = load_profile("unshareable")
    rules = rules.get(host.NAME, rules)

    def real(key: str) -> list[str]:
        return [fs.realpath(fs.expanduser(os.path.expandvars(place))) for place in rules[key]]

    if path in real("itself") or any(is_within(path, place) for place in real("in_home")):
        return True
    if any(is_within(path, place) for place in real("except_below") + homes):
        return False
    return any(is_within(path, place) for place in real("with_all_below"))


def _homes() -> list[str]:
    real = map(fs.realpath, home_directories())
    return [home for home in real if home != "/"] or ["/root"]


def _is_same(path: str, other: str) -> bool:
    try:
        return path == other or os.path.samefile(path, other)
    except OSError:
        return False
