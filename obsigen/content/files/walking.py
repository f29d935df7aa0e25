"""Goes down a tree by descriptor, so that no link, however late it appears, leads out of it."""

import base64
import operator
import os
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from obsigen.core.access.disclosure import visible_entries
from obsigen.core.access.ignoring import Ignoring
from obsigen.core.access.opening import Readable
from obsigen.core.access.paths import shown_name
from obsigen.core.base.cancel import Cancel
from obsigen.core.base.errors import Code, Refusal
from obsigen.core.base.limits import DEPTH, PAGE_SECONDS
from obsigen.core.system import fs
from obsigen.core.system.files import SPARE_PREFIX
from obsigen.core.system.storage import closing_fd

_DIRECTORY_FLAGS = os.O_RDONLY | fs.O_DIRECTORY | fs.O_NOFOLLOW
_BATCH = 512


class Position(NamedTuple):
    """Where a page starts. Positions compare in the order of the walk."""

    directory: tuple[str, ...] = ()
    name: str = ""
    line: int = 0

    @property
    def cursor(self) -> str:
        text = "/".join((*self.directory, self.name, str(self.line)))
        return base64.urlsafe_b64encode(os.fsencode(text)).decode()

    @classmethod
    def of(cls, cursor: str | None) -> Self:
        if not cursor:
            return cls()
        try:
            *directory, name, line = os.fsdecode(base64.urlsafe_b64decode(cursor)).split("/")
            return cls(tuple(directory), name, int(line))
        except ValueError:
            raise Refusal(
                Code.INVALID, "That cursor is not one of ours. Pass next_cursor as it came, or leave it out."
            ) from None


class Batch(NamedTuple):
    """Some entries of one directory, in order. `fd` is open until the next batch is asked for."""

    directory: Readable
    relative: tuple[str, ...]
    fd: int
    entries: list[fs.Entry]

    @property
    def prefix(self) -> str:
        return shown_name("".join(f"{name}/" for name in self.relative))


@dataclass
class Walk:
    """What the tenant may see under `top`: each directory's entries, then the directories in it."""

    top: Readable
    share_tops: Mapping[str, Readable | None]
    cancel: Cancel
    start: Position = field(default_factory=Position)
    depth: int = DEPTH
    include_ignored: bool = False
    on_directory: Callable[[Readable, tuple[str, ...], int], None] | None = None
    """Is given each directory that is entered, the way to it and its descriptor."""

    ignored: int = 0
    unopened: list[str] = field(default_factory=list)
    """Directories that could not be read, or lie too deep."""
    stopped_at: Position | None = None
    """Set when the page ends before the tree does."""
    deadline: float = field(default_factory=lambda: time.monotonic() + PAGE_SECONDS)

    def batches(self) -> Iterator[Batch]:
        ignoring = Ignoring() if self.include_ignored else Ignoring.above(self.top)
        with self.top.open_directory() as fd:
            yield from self._visit(self.top, (), fd, ignoring)

    def out_of_time(self, place: Position) -> bool:
        """Ends the page at `place` if it has taken long enough, and has got somewhere."""
        self.cancel.check()
        if time.monotonic() > self.deadline and place > self.start:
            self.stopped_at = place
        return self.stopped_at is not None

    def _visit(
        self, path: Readable, relative: tuple[str, ...], fd: int, ignoring: Ignoring
    ) -> Iterator[Batch]:
        if self.on_directory:
            self.on_directory(path, relative, fd)
        if not self.include_ignored:
            ignoring = ignoring.with_files_of(path, fd)
        entries = sorted(visible_entries(path, fd), key=operator.attrgetter("name"))
        below: list[str] = []
        for first in range(0, len(entries), _BATCH):
            place = Position(relative, entries[first].name)
            if self.out_of_time(place):
                return
            batch = self._unignored(entries[first : first + _BATCH], ignoring)
            below += [entry.name for entry in batch if entry.is_dir(follow_symlinks=False)]
            if place < self.start:
                batch = [entry for entry in batch if (relative, entry.name) >= self.start[:2]]
            yield Batch(path, relative, fd, batch)
        for name in below:
            inner = (*relative, name)
            if inner >= self.start.directory[: len(inner)] and not self.stopped_at:
                yield from self._descend(path.inside(name), inner, fd, ignoring.inside(name))

    def _unignored(self, entries: list[fs.Entry], ignoring: Ignoring) -> list[fs.Entry]:
        if self.include_ignored:
            return entries
        kept = [entry for entry in entries if entry.name != ".git" and SPARE_PREFIX not in entry.name]
        if ignoring.rules:
            kept = [entry for entry in kept if not ignoring.ignores(entry)]
        self.ignored += len(entries) - len(kept)
        return kept

    def _descend(
        self, path: Readable, relative: tuple[str, ...], parent_fd: int, ignoring: Ignoring
    ) -> Iterator[Batch]:
        if len(relative) >= self.depth:
            if self.depth == DEPTH:
                self.unopened.append(path.shown)
            return
        try:
            if path.seen not in self.share_tops:
                fd = fs.open(path.name, _DIRECTORY_FLAGS, dir_fd=parent_fd)
            elif nested := self.share_tops[path.seen]:
                # A share inside this one has rules of its own, and may be backed by a copy.
                path = nested
                with path.open_directory() as nested_fd:
                    fd = os.dup(nested_fd)
            else:
                raise PermissionError
        except OSError:
            self.unopened.append(path.shown)
            return
        with closing_fd(fd):
            yield from self._visit(path, relative, fd, ignoring)


def everything_under(top: Readable, cancel: Cancel, *, passable: bool = False) -> Iterator[Batch]:
    """Every entry, secret or ignored too. Unless `passable`, a directory that won't open is an error."""

    def visit(path: Readable, relative: tuple[str, ...], fd: int) -> Iterator[Batch]:
        cancel.check()
        entries = list(fs.scandir(fd))
        below = [entry.name for entry in entries if entry.is_dir(follow_symlinks=False)]
        yield Batch(path, relative, fd, entries)
        for name in below:
            try:
                if len(relative) + 1 >= DEPTH:
                    raise Refusal(
                        Code.TOO_LARGE, f"{top.shown} is over {DEPTH} folders deep. Use run_command."
                    )
                inner = fs.open(name, _DIRECTORY_FLAGS, dir_fd=fd)
            except (OSError, Refusal):
                if passable:
                    continue
                raise
            with closing_fd(inner):
                yield from visit(path.inside(name), (*relative, name), inner)

    with top.open_directory() as top_fd:
        yield from visit(top, (), top_fd)
