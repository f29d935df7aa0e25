"""Keeps a command from changing a file outside the shares through a hard link, as to a package store.

The name in the share gets a file of its own: before the change with the watcher, after it with the snapshot.
"""

import os
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

from obsigen.core.base.errors import Problem
from obsigen.core.system import fs
from obsigen.core.system.files import replace_file, write_attributes
from obsigen.core.undo.store.copies import BrokenSeal, Copies, chunks_of, with_content, write_chunks
from obsigen.core.undo.store.snapshot import Listing
from obsigen.core.undo.store.tree import State, Tree, same_state

_FRESH_SECONDS = 2
_USE_PER_WALK = 20


class Names:
    """The names that files have in some folders. A walk is reused for a while: an install asks often."""

    def __init__(self, roots: Sequence[str]) -> None:
        self._roots = roots
        self._by_inode: dict[int, set[str]] = {}
        self._arrived: set[str] = set()
        self._good_until = 0.0

    def note_arrival(self, path: str) -> None:
        """Something is about to be linked or moved there."""
        if self._good_until:
            self._arrived.add(path)

    def of(self, tree: Tree, file: State) -> list[str]:
        if (began := time.monotonic()) > self._good_until:
            self._by_inode = {}
            self._arrived.clear()
            self._add(tree, self._roots)
            ended = time.monotonic()
            self._good_until = ended + max(_FRESH_SECONDS, _USE_PER_WALK * (ended - began))
        self._add(tree, self._arrived)
        self._arrived.clear()
        names = self._by_inode.get(file.inode, ())
        return [name for name in names if tree.glance(name).identity == file.identity]

    def _add(self, tree: Tree, tops: Iterable[str]) -> None:
        for top in tops:
            state = tree.glance(top)
            for name, inode in tree.beneath(top) if state.kind == "directory" else [(top, state.inode)]:
                self._by_inode.setdefault(inode, set()).add(name)


def part_from_links(tree: Tree, path: str) -> None:
    """Give a name an equal file of its own. Its other names, in the share too, keep the old one."""
    mode = tree.glance(path).mode
    with tree.reading(path) as old:
        status = fs.fstat(old)

        def fill(new: int) -> None:
            write_chunks(new, chunks_of(old), sparse=True)
            fs.fchmod(new, mode)
            fs.utime(new, ns=(status.st_atime_ns, status.st_mtime_ns))

        replace_file(*tree.holder(path), (), like=old, prepare=fill)


def put_back_outside(
    tree: Tree, changes: dict[str, tuple[State, State]], listings: Sequence[Listing], copies: Copies
) -> list[str]:
    """After a command under a snapshot, restore the outside files that it changed through hard links.

    Gives the paths that were parted from them, and updates `changes`.
    """
    groups: dict[tuple[int, int], list[str]] = {}
    for path, (_, after) in changes.items():
        if after.is_hard_linked:
            groups.setdefault(after.identity, []).append(path)
    parted = []
    for identity, (before, count) in _as_they_were(groups, listings).items():
        paths = groups[identity]
        after = changes[paths[0]][1]
        if before.links == count or after.links == len(paths) or not before.sha256:
            continue
        if not same_state(before, after if after.sha256 else with_content(tree, paths[0], after)):
            with suppress(OSError, Problem, BrokenSeal):
                _put_back(tree, paths, before, copies)
                parted += paths
            for path in paths:
                changes[path] = changes[path][0], with_content(tree, path, tree.observe(path))
    return parted


def _as_they_were(
    wanted: Mapping[tuple[int, int], object], listings: Sequence[Listing]
) -> dict[tuple[int, int], tuple[State, int]]:
    """Each file's state before the command, and how many names it had in the shares."""
    found: dict[tuple[int, int], tuple[State, int]] = {}
    for listing in listings if wanted else ():
        for state, _ in listing.values():
            if state.is_hard_linked and state.identity in wanted:
                found[state.identity] = state, found.get(state.identity, (state, 0))[1] + 1
    return found


def _put_back(tree: Tree, paths: list[str], before: State, copies: Copies) -> None:
    assert before.sha256
    copies.verify(before.sha256)  # a damaged copy must show before anything is written
    holder, name = tree.holder(paths[0])
    mode = tree.glance(paths[0]).mode
    tree.unlock(paths[0])
    with open(fs.open(name, os.O_WRONLY | fs.O_NOFOLLOW, dir_fd=holder), "wb") as outside:
        tree.set_mode(paths[0], mode)
        for path in paths:
            part_from_links(tree, path)
        fs.fchmod(outside.fileno(), before.mode | 0o200)  # setting attributes needs write permission
        write_chunks(outside.fileno(), copies.read(before.sha256), sparse=True)
        write_attributes(outside.fileno(), before.attributes)
        fs.fchmod(outside.fileno(), before.mode)
        fs.utime(outside.fileno(), ns=(time.time_ns(), before.mtime_ns))
