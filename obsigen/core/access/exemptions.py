"""When a secret name hides nothing: `--reveal`, a package's own file, the turn's own, or a public key.

Where each secret file was masked is remembered, or `mv app node_modules/app` would pass `app/.env` off as
part of a package. A file is known by its inode and its time of birth. Nothing is forgotten, since a job can
keep a file out of sight for a while.
"""

import json
import os
import stat
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cache, lru_cache
from pathlib import Path

from obsigen.core.access.credentials import (
    holds_only_public,
    holds_private_key,
)
from obsigen.core.access.globs import compile_globs, folded, matching
from obsigen.core.access.paths import is_within
from obsigen.core.access.share import Share
from obsigen.core.base.profiles import load_profile
from obsigen.core.system import fs
from obsigen.core.system.host import host
from obsigen.core.system.storage import fixed_path, open_private, stamp_of, state_dir

Made = Callable[[str], bool]
"""Whether the turn made a path, in the fence, and nobody else has changed it since."""
_MAX_BUNDLE_BYTES = 4 << 20
_ORIGINS_FILE = "masked-1.jsonl"
"""The 1 is the format's version. A line holds an inode, a time of birth (0 if unknown) and a path."""


def nothing_made(_: str) -> bool:
    return False


def is_exempt(share: Share, relative: str, inode: int | None, made: Made = nothing_made) -> bool:
    """Whether a path with a secret name is shown all the same. `inode` is None if it does not exist."""
    path = f"{share.root}/{relative}"
    if is_open_place(share, relative) or made_whole(path, made):
        origin = None if inode is None else origin_of(path, inode, share.root)
        if origin is None or is_open_place(share, origin[len(share.root) + 1 :]):
            return True
    return _is_public(path, inode)


def made_whole(path: str, made: Made) -> bool:
    """Whether the turn made the path and everything in it."""
    if not made(path):
        return False
    tree = () if fs.islink(path) else os.walk(path)
    return all(made(fs.join(folder, name)) for folder, folders, files in tree for name in folders + files)


def is_open_place(share: Share, relative: str) -> bool:
    """Whether the path is revealed, or lies in an installed package."""
    if not set(load_profile("names")["packages"]["folders"]).isdisjoint(relative.split("/")[:-2]):
        return True
    return bool(share.reveal and matching(compile_globs(share.reveal), folded(relative), True))


def holds_no_secret(name: str, data: bytes) -> bool:
    """For a name that public keys and certificates have too, such as `*.pem`, the content decides."""
    if (rule := _content_rule(folded(name))) == "public_unless_private":
        return not holds_private_key(data)
    return rule is not None and holds_only_public(data)


def origin_of(path: str, inode: int, root: str) -> str | None:
    """Where in `root` the file with this inode, which is now at `path`, was last masked."""
    stored = _origins_in(_origins_file()).of(inode)
    seen = [(birth, origin) for birth, origin in stored if is_within(origin, root)]
    born = _birth(path, inode) if seen else 0
    return next((origin for birth, origin in reversed(seen) if birth == born or not (birth and born)), None)


def remember_origins(files: Iterable[tuple[str, int]], root: str) -> None:
    """Stores the path and inode of each masked file. Raises OSError if it cannot."""
    lines = [
        json.dumps([inode, _birth(path, inode), path])
        for path, inode in files
        if origin_of(path, inode, root) != path
    ]
    if lines:
        with open(open_private(_origins_file(), os.O_WRONLY | os.O_APPEND), "ab") as file:
            file.write("\n".join(("", *lines, "")).encode())


@lru_cache(maxsize=4096)
def _content_rule(name: str) -> str | None:
    secret = load_profile("names")["secret"]
    lists = ("public_unless_private", "private_unless_public")
    return next((key for key in lists if any(fnmatchcase(name, glob) for glob in secret[key])), None)


def _is_public(path: str, inode: int | None) -> bool:
    if not (rule := _content_rule(folded(os.path.basename(path)))):
        return False
    with suppress(OSError):
        if inode is not None and (status := fs.lstat(path)).st_ino == inode:
            status = fs.stat(path) if stat.S_ISLNK(status.st_mode) else status
            if stat.S_ISREG(status.st_mode) and status.st_size <= _MAX_BUNDLE_BYTES:
                return _reads_as_public(path, status.st_ino, stamp_of(status))
    return rule == "public_unless_private" and inode is None


@lru_cache(maxsize=1 << 15)
def _reads_as_public(path: str, inode: int, stamp: object) -> bool:
    with open(fs.open(path, os.O_RDONLY | fs.O_NONBLOCK | fs.O_NOCTTY), "rb") as file:
        if fs.fstat(file.fileno()).st_ino != inode:
            raise FileNotFoundError  # a job swapped the file; raising keeps the answer out of the cache
        data = file.read(_MAX_BUNDLE_BYTES)
    return holds_no_secret(os.path.basename(path), data)


class _Origins:
    """The stored origins by inode. Every Runtime appends to the file, so each use reads what is new."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._read = 0
        self._by_inode: dict[int, list[tuple[int, str]]] = {}
        self._lock = threading.Lock()

    def of(self, inode: int) -> list[tuple[int, str]]:
        with self._lock, suppress(FileNotFoundError):
            if fs.stat(self._file).st_size > self._read:
                with self._file.open("rb") as file:
                    file.seek(self._read)
                    lines = file.read().rpartition(b"\n")[0]
                self._read += len(lines)
                for line in lines.split(b"\n"):
                    with suppress(ValueError, TypeError):  # cut short by a full disk
                        stored_inode, birth, path = json.loads(line)
                        self._by_inode.setdefault(stored_inode, []).append((birth, path))
        return self._by_inode.get(inode, [])


_origins_in = cache(_Origins)


def _origins_file() -> Path:
    return fixed_path(state_dir(), _ORIGINS_FILE)


def _birth(path: str, inode: int) -> int:
    with suppress(OSError):
        found, birth = host.inode_and_birth(path)
        return birth if found == inode else 0
    return 0
