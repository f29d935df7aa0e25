"""The user's caches: the paths that a command must have too, and the entries that it may read there.

A tool writes such paths into the project, as pnpm does with its store. So the fence keeps the paths, with
private folders behind them.
"""

import glob
import hashlib
import os
import re
import shutil
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from obsigen.core.access.credentials import home_directory
from obsigen.core.access.scenery import route_outside, users_folder
from obsigen.core.access.share import Share
from obsigen.core.base.profiles import load_profile
from obsigen.core.fence.home.layout import make_file, make_link
from obsigen.core.fence.home.mirrors import users_text, without_credentials

_MAX_BYTES = 1 << 18
_REPOSITORIES = (
    "CREATE TABLE repos (repo TEXT NOT NULL, ref TEXT NOT NULL, path TEXT NOT NULL, PRIMARY KEY (repo, ref))"
)


@dataclass(frozen=True, slots=True)
class Borrowed:
    """Entries of one cache of the user's. A private folder lists them, and takes what the tool adds."""

    variable: str
    entries: tuple[tuple[str, str], ...]
    """Each one's name in the cache, and its path."""
    database: bytes = b""
    """pre-commit's list of its entries, which takes the place of links."""

    def lay_out(self, cache: str) -> str:
        """Gives the folder's name in `cache`. It is a new one once the user's entries differ."""
        digest = hashlib.sha256(repr(self).encode(errors="backslashreplace")).hexdigest()[:12]
        folder = f"{self.variable.lower()}-{digest}"
        if self.database:
            make_file(cache, f"{folder}/db.db", self.database)
        else:
            for name, path in self.entries:
                make_link(cache, f"{folder}/{name}", path)
        return folder


def borrowed_caches(share: Share, shares: Sequence[Share]) -> Iterator[Borrowed]:
    for cache in load_profile("places")["cache"]:
        folder = _folder_of(cache["variable"], cache["path"])
        names = sorted(glob.glob(cache["entries"], root_dir=folder))
        if entries := tuple(
            (name, path) for name in names if _is_outside(path := f"{folder}/{name}", shares)
        ):
            yield Borrowed(cache["variable"], entries)
    if hooks := _hook_repositories(share, shares):
        yield hooks


def pnpm_store(share: Share, shares: Sequence[Share]) -> str | None:
    """Where the user's pnpm keeps this share's packages. It refuses a `node_modules` from any other store."""
    marks = ("pnpm-lock.yaml", "pnpm-workspace.yaml")
    if not shutil.which("pnpm") and not any(os.path.exists(f"{share.root}/{mark}") for mark in marks):
        return None
    settings = users_folder("~/.config/pnpm")
    texts = (users_text(path, shares) for path in (f"{settings}/rc", "~/.npmrc", f"{settings}/config.yaml"))
    chosen = re.findall(r"""(?m)^(?:store-dir *=|storeDir:) *["']?([^"'\r\n]+)""", "\n".join(texts))
    chosen += (
        value for name, value in os.environ.items() if re.fullmatch("(?i)p?npm_config_store_dir", name)
    )
    if chosen:
        store = os.path.expanduser(os.path.expandvars(chosen[-1].strip()))
        return os.path.normpath(store) if os.path.isabs(store) else None
    # It wants a store that it can make hard links from, so on another drive it uses that drive's top.
    drive = _drive_of(share.path)
    if drive not in (_drive_of(os.path.realpath(home_directory())), share.path):
        for folder in reversed(Path(share.path).parents):
            if folder.is_relative_to(drive) and os.access(folder, os.W_OK):
                return str(folder / ".pnpm-store")
    return f"{_folder_of('PNPM_HOME', '~/.local/share/pnpm')}/store"


def _hook_repositories(share: Share, shares: Sequence[Share]) -> Borrowed | None:
    """Those in pre-commit's cache that the share names. One whose address holds a token stays out."""
    folder = os.path.realpath(_folder_of("PRE_COMMIT_HOME", "~/.cache/pre-commit"))
    if not route_outside(database := f"{folder}/db.db", shares):
        return None
    named, rows = _hook_settings(share), []
    with (
        suppress(sqlite3.Error),
        closing(sqlite3.connect(f"{Path(database).as_uri()}?mode=ro", uri=True, timeout=1)) as theirs,
    ):
        rows = theirs.execute("SELECT repo, ref, path FROM repos ORDER BY repo, ref").fetchall()
    rows = [
        (repository, revision, path)
        for repository, revision, path in rows
        # Its extra dependencies follow the address, after a colon.
        if any(f"{repository}:".startswith(f"{address}:") for address in named)
        and without_credentials(repository) == repository
        and os.path.dirname(path) == folder
        and _is_outside(path, shares)
    ]
    if not rows:
        return None
    with closing(sqlite3.connect(":memory:")) as ours:
        ours.execute(_REPOSITORIES)
        ours.executemany("INSERT INTO repos VALUES (?, ?, ?)", rows)
        ours.commit()
        entries = tuple((os.path.basename(path), path) for *_, path in rows)
        return Borrowed("PRE_COMMIT_HOME", entries, ours.serialize())


def _hook_settings(share: Share) -> set[str]:
    """The repositories that the share's projects name, at its top or one folder down."""
    named: set[str] = set()
    for pattern in (".pre-commit-config.y*ml", "*/.pre-commit-config.y*ml"):
        for name in glob.glob(pattern, root_dir=share.path):
            flags = os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW
            with suppress(OSError), open(os.open(f"{share.path}/{name}", flags), "rb") as file:
                text = os.fsdecode(file.read(_MAX_BYTES) or b"")
                named.update(re.findall(r"""\brepo: *["']?([^\s"',}]+)""", text))
    return named


def _folder_of(variable: str, usual: str) -> str:
    chosen = os.environ.get(variable, "")
    return os.path.normpath(chosen) if os.path.isabs(chosen) else users_folder(usual)


def _is_outside(folder: str, shares: Sequence[Share]) -> bool:
    return os.path.isdir(folder) and not os.path.islink(folder) and bool(route_outside(folder, shares))


def _drive_of(path: str) -> str:
    while not os.path.ismount(path):
        path = os.path.dirname(path)
    return path
