"""The fence's own directories: a turn's temporary ones, caches, homes, read-only trees and masks."""

import hashlib
import os
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from obsigen.core.system import fs
from obsigen.core.system.base import OpenEvents
from obsigen.core.system.files import discard_tree
from obsigen.core.system.host import host
from obsigen.core.system.storage import cache_dir, is_locked, locked, state_dir

_UNUSED_CACHE_SECONDS = 30 * 24 * 3600


class FileTree(NamedTuple):
    """Absolute paths, as they will appear when the tree is used as a root."""

    directories: tuple[str, ...] = ()
    files: tuple[tuple[str, str], ...] = ()
    links: tuple[tuple[str, str], ...] = ()


class Scratch:
    """Locked while its process lives, so that the next one can clear up after a `kill -9`."""

    def __init__(self) -> None:
        self._base = cache_dir() / "fence"
        self._base.mkdir(mode=0o700, parents=True, exist_ok=True)
        with locked(self._base / "lock"):
            self.path = tempfile.mkdtemp(prefix="run-", dir=self._base)
            self._held = fs.open(self.path, os.O_RDONLY)
            fs.flock(self._held, fs.LOCK_EX)
        self._trees: dict[FileTree, str] = {}
        self._lock = threading.Lock()
        self.masks = MaskPool(self.new_directory)

    def new_directory(self) -> str:
        os.makedirs(self.path, mode=0o700, exist_ok=True)  # the user may have emptied their cache
        return tempfile.mkdtemp(prefix="", dir=self.path)

    def tree(self, tree: FileTree) -> str:
        """A directory with this content. It is made once and must never be writable by a command."""
        with self._lock:
            if (root := self._trees.get(tree)) is None or not os.path.isdir(root):
                root = self.new_directory()
                plant(tree, root)
                self._trees[tree] = root
            return root

    def cache(self, folder: str, kind: str) -> str:
        return _in_use(self._kept_for(folder, kind), "cache")

    def home(self, folder: str, kind: str) -> str:
        """Expires like a cache. It lies beside the cache, not in it, where a command could swap it."""
        return _in_use(self._kept_for(folder, f"{kind}-home"))

    def private_folder(self, folder: str, kind: str, seen: str) -> str:
        """As `home`, for another path at which commands can write."""
        return _in_use(self._kept_for(f"{folder}\0{seen}", f"{kind}-folder"))

    def history(self, objects: str) -> str:
        """For facts about a repository. It expires like a cache, but no command can write it."""
        return _in_use(self._kept_for(objects, "history"))

    def _kept_for(self, folder: str, kind: str) -> str:
        return f"{self._base}/cache-{hashlib.sha256(os.fsencode(folder)).hexdigest()[:16]}-{kind}"

    def clear_leftovers(self) -> None:
        abandoned: list[Path] = []
        with locked(self._base / "lock"), suppress(OSError):
            abandoned += [path for path in self._base.glob("run-*") if not is_locked(path)]
        with suppress(OSError):
            oldest = time.time() - _UNUSED_CACHE_SECONDS
            abandoned += [path for path in self._base.glob("cache-*") if path.stat().st_ctime < oldest]
        for path in abandoned:
            discard_tree(path)

    def close(self) -> None:
        self.masks.close()
        discard_tree(self.path)
        os.close(self._held)


@dataclass(eq=False)
class MaskFiles:
    """Empty files that are mounted over secret ones, and which of them have been opened.

    They serve one command at a time, so whatever is opened was opened by that command.
    """

    directory: str
    pool: "MaskPool"
    count: int = 0
    heard: set[int] = field(default_factory=set)

    def source(self, number: int) -> str:
        return f"{self.directory}/{number}"

    def opened(self) -> list[int]:
        with self.pool.lock:
            self.pool.read_events()
            return sorted(self.heard)

    def forget(self) -> None:
        """Call it once the fence is set up, since setting up opens them too."""
        with self.pool.lock:
            self.pool.read_events()
            self.heard.clear()

    def release(self) -> None:
        self.pool.free.append(self)


class MaskPool:
    def __init__(self, new_directory: Callable[[], str]) -> None:
        self._new_directory = new_directory
        self._events: OpenEvents | None = None
        self._watched: dict[int, MaskFiles] = {}
        self.free: list[MaskFiles] = []
        self.lock = threading.Lock()

    def lease(self, count: int) -> MaskFiles:
        with self.lock:
            files = self.free.pop() if self.free else None
            if files is None or not os.path.isdir(files.directory):  # the user may have emptied their cache
                files = self._watch(MaskFiles(self._new_directory(), self))
        for number in range(files.count, count):
            fs.mknod(files.source(number), 0o644)
            files.count = number + 1
        return files

    def read_events(self) -> None:
        for watch, name in self._events.events() if self._events else ():
            if watch in self._watched:
                self._watched[watch].heard.add(int(name))

    def close(self) -> None:
        with self.lock:
            if self._events:
                self._events.close()
            self._events = None

    def _watch(self, files: MaskFiles) -> MaskFiles:
        """Without a watch the masks still work. Only the report of which were opened is lost."""
        self._events = self._events or host.open_events()
        if self._events:
            with suppress(OSError):
                self._watched[self._events.watch(files.directory)] = files
        return files


def lasting_home(name: str) -> str:
    """A home that is never cleared, such as one that holds an agent's sign-in."""
    return _in_use(f"{state_dir()}/homes/{quote(name, safe='').replace('.', '%2E')}")


def plant(tree: FileTree, root: str) -> None:
    # Links come last and none has anything beneath it, so nothing is ever written through one.
    for directory in (*tree.directories, *(os.path.dirname(path) for path, _ in tree.files + tree.links)):
        os.makedirs(root + directory, exist_ok=True)
    for path, text in tree.files:
        Path(root + path).write_bytes(os.fsencode(text))
        if text.startswith("#!"):
            fs.chmod(root + path, 0o700)
    for path, target in tree.links:
        if not os.path.lexists(root + path):
            fs.symlink(target, root + path)


def _in_use(path: str, inner: str = "") -> str:
    try:
        fs.chmod(path, 0o700)  # also marks it as used
    except FileNotFoundError:
        os.makedirs(f"{path}/{inner}", mode=0o700, exist_ok=True)
    return path
