"""Snapshots of a folder: taking one, keeping it between commands, and telling what has changed since.

A snapshot's *index* is a file of rows. Each command appends the differences, so only changed files are read.
"""

import hashlib
import os
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from obsigen.core.access.retention import kept_seconds
from obsigen.core.base.errors import Problem
from obsigen.core.state.stored import check_version
from obsigen.core.system import fs
from obsigen.core.system.storage import open_private
from obsigen.core.undo.store.copies import with_content
from obsigen.core.undo.store.layout import files_in, make_private, snapshots_dir
from obsigen.core.undo.store.rows import (
    Appender,
    Row,
    damaged,
    decode_rows,
    encode_rows,
    read_state,
)
from obsigen.core.undo.store.tree import ABSENT, UNKNOWN, State, Tree, differs, parent_of

_VERSION = 1
MAX_PATHS = 250_000
# FAT keeps times to two seconds: a file that young can change again and look the same.
_TOO_RECENT_NS = 2 * 10**9


class Known(NamedTuple):
    state: State
    is_sure: bool
    """For a directory, all its names are known. For a file, its times are old enough to trust."""


Listing = dict[str, Known]
_GONE = Known(ABSENT, True)
_last_read: dict[str, tuple[str, int, Listing]] = {}


def scan(tree: Tree, root: str, earlier: Listing, limit: int) -> Listing:
    """Shallowest first. An unchanged file keeps its hash; a directory left unlisted is marked unsure."""
    sure_before = time.time_ns() - _TOO_RECENT_NS
    top = tree.observe(root)
    listing = {root: Known(top, False)}
    waiting = deque([root] if top.kind == "directory" else [])
    while waiting and len(listing) < limit:
        directory = waiting.popleft()
        try:
            found = _list(tree, directory, earlier, sure_before)
        except OSError:
            continue
        listing[directory] = Known(listing[directory].state, True)
        listing.update(found)
        waiting.extend(path for path, known in found.items() if known.state.kind == "directory")
    return listing


def compare(tree: Tree, root: str, before: Listing) -> dict[str, tuple[State, State]]:
    """Each changed path, and each directory that holds one, with its state then and now."""
    now = scan(tree, root, before, 2 * MAX_PATHS)
    # A name that looks new may have been moved out of a directory that was never listed.
    unseen = Known(ABSENT if is_complete(before) else UNKNOWN, True)
    changes = {}
    for path, known in now.items():
        old = before.get(path, unseen)
        if old is known or (old is unseen and not _was_listed(before, path)):
            continue
        state = known.state
        if state.kind == "file" and old.state.sha256 and old.state.size == state.size:
            if state.version == old.state.version and tree.is_online_only(path):
                state = state._replace(sha256=old.state.sha256)  # a sync client only took it off the disk
            else:
                state = with_content(tree, path, state)
        if differs(old.state, state) or (state.kind == "directory" and state.mtime_ns != old.state.mtime_ns):
            changes[path] = old.state, state
    for path in before.keys() - now.keys():
        if _was_listed(now, path):
            changes[path] = before[path].state, ABSENT
    _add_other_names(changes, before, now)
    for parent in {parent_of(path) for path in changes} - changes.keys():
        if parent in before and parent in now:
            changes[parent] = before[parent].state, now[parent].state
    return changes


def is_complete(listing: Listing) -> bool:
    return all(known.is_sure for known in listing.values() if known.state.kind == "directory")


def state_in(listing: Listing, path: str) -> State:
    if known := listing.get(path):
        return known.state
    return ABSENT if _was_listed(listing, path) else UNKNOWN


def _list(tree: Tree, directory: str, earlier: Listing, sure_before: int) -> Listing:
    found = {}
    with tree.listing(directory) as entries:
        for entry in entries:
            path = f"{directory}/{entry.name}"
            try:
                status = entry.stat(follow_symlinks=False)
            except FileNotFoundError:
                continue
            known = earlier.get(path)
            if known and known.is_sure and known.state.kind != "directory":
                old = known.state
                stamp = status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino
                if (old.ctime_ns, old.mtime_ns, old.size, old.inode) == stamp:
                    found[path] = known
                    continue
            if (state := tree.observe(path)).exists:
                found[path] = Known(state, state.kind != "directory" and state.ctime_ns < sure_before)
    return found


def _was_listed(listing: Listing, path: str) -> bool:
    """Whether the listing would hold the path if it had existed."""
    while path := parent_of(path):
        if known := listing.get(path):
            return known.is_sure or known.state.kind != "directory"
    return False


def _add_other_names(changes: dict[str, tuple[State, State]], before: Listing, now: Listing) -> None:
    """Undo joins a hard-linked file to its other names again, so it must know them."""
    linked = {state.identity for states in changes.values() for state in states if state.is_hard_linked}
    for path, (old, _) in before.items() if linked else ():
        if old.identity in linked and path not in changes and path in now:
            changes[path] = old, now[path].state._replace(sha256=old.sha256)


def created_ns(name: str) -> int:
    """When an index was begun, from its name."""
    made = name.rpartition("-")[2]
    return int(made) if made.isdecimal() else 0


def read_index(name: str, length: int, start: int = 0, earlier: Listing | None = None) -> Listing:
    """The folder as it was when the index had `length` bytes. `earlier` is how it was at `start`."""
    path = snapshots_dir() / name
    listing = dict(earlier or {})
    try:
        with path.open("rb") as file:
            file.seek(start)
            data = file.read(length - start)
        if len(data) < length - start:
            raise damaged(path)
        for row in decode_rows(path, data.splitlines(keepends=True)):
            if row[0] == "snapshot":
                check_version(path, row[1], _VERSION)
            elif row[1][0] == "absent":
                del listing[row[0]]
            else:
                listing[row[0]] = Known(read_state(row[1]), row[2])
    except (OSError, ValueError, TypeError, LookupError) as error:
        raise damaged(path) from error
    return listing


class _Index:
    def __init__(self, root: str, name: str, file: Appender) -> None:
        self.name = name
        self._root = root
        self._file = file
        last_name, start, listing = _last_read.get(root, ("", 0, {}))
        if last_name != name or start > file.size:
            start, listing = 0, {}
        self.listing = listing if start == file.size else read_index(name, file.size, start, listing)

    def update(self, listing: Listing) -> int:
        """Store the differences, and give the length at which the index says this."""
        rows: list[Row] = [] if self._file.size else [("snapshot", _VERSION)]
        rows += [(path, *_GONE) for path in self.listing.keys() - listing.keys()]
        rows += [(path, *known) for path, known in listing.items() if self.listing.get(path) != known]
        self._file.append(encode_rows(rows))
        _last_read[self._root] = self.name, self._file.size, listing
        return self._file.size


@contextmanager
def opened_index(root: str) -> Iterator[_Index]:
    make_private(snapshots_dir())
    prefix = hashlib.sha256(os.fsencode(root)).hexdigest()[:24]
    names = [path.name for path in files_in(snapshots_dir()) if path.name.startswith(prefix)]
    # An index keeps every copy that it has ever named, so a new one is begun before those must expire.
    used_for_ns = kept_seconds() * 10**9 * 6 // 7
    usable = [name for name in names if 0 <= time.time_ns() - created_ns(name) < used_for_ns][-1:]
    for name in (*usable, f"{prefix}-{time.time_ns()}"):
        descriptor = open_private(snapshots_dir() / name)
        fs.flock(descriptor, fs.LOCK_EX)
        file = Appender(descriptor)
        try:
            try:
                index = _Index(root, name, file)
            except Problem:
                continue  # the folder itself is the source, so a new index loses nothing
            yield index
            return
        finally:
            file.close()
