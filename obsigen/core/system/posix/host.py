"""The part of the contract in `base.py` that Linux and macOS meet alike."""

import os
import pwd
import stat
from contextlib import suppress
from pathlib import Path

MACHINE = os.uname().machine
# Never PATH: it may lead through a share, where a turn could plant its own `bwrap`.
TRUSTED_DIRECTORIES: tuple[str, ...] = ("/usr/local/bin", "/usr/bin", "/bin", "/run/current-system/sw/bin")
TOOLKIT_PYTHONS: tuple[str, ...] = ("/usr/bin/python3", "/run/current-system/sw/bin/python3")
PROGRAM_ENDING = ""
SHELL_NAME = "Bash"
CREATION_FLAGS = 0
new_job = None


def shell_argv(line: str) -> tuple[str, ...]:
    return ("/bin/bash" if os.path.exists("/bin/bash") else "/bin/sh", "-c", "--", line)


def account_home() -> str | None:
    with suppress(KeyError):
        return pwd.getpwuid(os.getuid()).pw_dir
    return None


def why_users_can_change(path: Path) -> str | None:
    real = Path(os.path.realpath(path))
    for part in dict.fromkeys((path, *path.parents, real, *real.parents)):
        info = part.stat()
        # In a sticky directory, such as the Nix store, users cannot replace root's entries.
        sticky = part not in (path, real) and info.st_mode & stat.S_ISVTX
        if info.st_uid != 0 or (info.st_mode & 0o022 and not sticky):
            return f"{part} must belong to root and be writable by root alone"
    return None


def is_private(path: Path) -> bool:
    return not path.stat().st_mode & 0o077


def name_fault(name: str) -> str | None:
    return None


def stored_name(path: str) -> str | None:
    return None


def is_held_open(path: str) -> bool:
    return False
