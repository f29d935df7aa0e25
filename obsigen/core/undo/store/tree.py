"""Looking at the user's files: the state of a path, what counts as a difference, and the drive that holds it.

Paths are reached through directory descriptors, so no symbolic link is ever followed.
"""

import errno
import os
import stat
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Set
from contextlib import contextmanager, suppress
from typing import Literal, NamedTuple, Self

from obsigen.core.access.paths import is_within, open_passage
from obsigen.core.base.errors import Problem
from obsigen.core.base.visible import visible
from obsigen.core.system import fs
from obsigen.core.system.files import Attributes, read_attributes
from obsigen.core.system.host import host
from obsigen.core.system.storage import closing_fd
from obsigen.core.undo.store.layout import BLOCK_BYTES

Kind = Literal["absent", "unknown", "file", "directory", "link", "fifo", "socket", "device"]
Version = tuple[int, int, int, int]
"""A file's device, inode, size and modification time. It stays the same while the file is only moved."""
_KINDS: dict[int, Kind] = {
    stat.S_IFREG: "file",
    stat.S_IFDIR: "directory",
    stat.S_IFLNK: "link",
    stat.S_IFIFO: "fifo",
    stat.S_IFSOCK: "socket",
}
_READING = os.O_RDONLY | fs.O_NOFOLLOW | fs.O_NONBLOCK | fs.O_NOCTTY
_NOT_THERE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG)


class State(NamedTuple):
    """What is at a path at one moment."""

    kind: Kind
    mode: int = 0
    size: int = 0
    mtime_ns: int = 0
    ctime_ns: int = 0
    device: int = 0
    inode: int = 0
    links: int = 0
    uid: int = 0
    gid: int = 0
    target: str | None = None
    attributes: Attributes = ()
    sha256: str | None = None
    """Set once the file's bytes have been read. In a before state it means that there is a copy."""
    holes: int = 0
    """How many of a sparse file's bytes take no room."""

    @property
    def exists(self) -> bool:
        return self.kind not in ("absent", "unknown")

    @property
    def identity(self) -> tuple[int, int]:
        return self.device, self.inode

    @property
    def version(self) -> Version:
        return self.device, self.inode, self.size, self.mtime_ns

    @property
    def is_unread_file(self) -> bool:
        return self.kind == "file" and self.sha256 is None

    @property
    def is_hard_linked(self) -> bool:
        return self.kind == "file" and self.links > 1


ABSENT = State("absent")
"""Seen not to exist. Only this lets undo delete."""
UNKNOWN = State("unknown")
"""Not recorded. It equals no other state, not even itself, for `same_content`."""


class Tree:
    """Opens and looks at absolute paths. Use it in a `with` block.

    Inside `roots`, a path that its owner has locked with `chmod` is unlocked when it has to be read, and
    locked again when the block ends.
    """

    def __init__(self, roots: Collection[str] = ()) -> None:
        self.roots = roots
        self._open: tuple[str, int] | None = None
        self._true_modes: dict[str, int] = {}
        self._names: dict[str, set[str]] = {}
        self._by_inode: dict[int, list[str]] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.roots = ()
        for path in sorted(self._true_modes, reverse=True):
            with suppress(OSError):
                self.set_mode(path, self._true_modes[path])
        self.close_holder()

    def close_holder(self) -> None:
        """Close the directory that `holder` keeps open, so that the next path is looked up afresh."""
        if self._open:
            os.close(self._open[1])
            self._open = None

    def holder(self, path: str) -> tuple[int, str]:
        """A descriptor of the directory that holds a path, and its name there. Valid until the next call."""
        parent, _, name = path.rpartition("/")
        if self._open is None or self._open[0] != parent:
            descriptor = self._descend(parent)
            self.close_holder()
            self._open = parent, descriptor
        return self._open[1], name

    def _descend(self, directory: str) -> int:
        with suppress(PermissionError):
            descriptor = open_passage(directory)
            if not self.roots or fs.access(".", os.X_OK, dir_fd=descriptor):
                return descriptor
            os.close(descriptor)
        return open_passage(directory, self._unlock_passage)

    def _unlock_passage(self, path: str, holder: int, name: str) -> None:
        if self._may_unlock(path) and not fs.access(name, os.R_OK | os.X_OK, dir_fd=holder):
            self._unlock(path, holder, name)

    def _may_unlock(self, path: str) -> bool:
        return any(is_within(path, root) for root in self.roots)

    def _unlock(self, path: str, holder: int, name: str) -> None:
        status = fs.lstat(name, dir_fd=holder)
        needed = {stat.S_IFDIR: 0o700, stat.S_IFREG: 0o600}.get(stat.S_IFMT(status.st_mode), 0)
        if status.st_uid == fs.geteuid() and status.st_mode & needed != needed:
            _change_mode(holder, name, stat.S_IMODE(status.st_mode) | needed)
            self._true_modes.setdefault(path, stat.S_IMODE(status.st_mode))

    def unlock(self, path: str) -> None:
        if self._may_unlock(path):
            self._unlock(path, *self.holder(path))

    def set_mode(self, path: str, mode: int) -> None:
        _change_mode(*self.holder(path), mode)
        self.replaced(path)

    def replaced(self, path: str) -> None:
        """Note that the path now has the mode that it should keep, so that it is not locked again."""
        self._true_modes.pop(path, None)

    @contextmanager
    def reading(self, path: str) -> Iterator[int]:
        """Open a file or directory for reading."""
        holder, name = self.holder(path)
        try:
            descriptor = fs.open(name, _READING, dir_fd=holder)
        except PermissionError:
            self.unlock(path)
            descriptor = fs.open(name, _READING, dir_fd=holder)
        with closing_fd(descriptor):
            try:
                yield descriptor
            finally:
                # A file is locked again at once, since its other names would show the wrong mode.
                if path in self._true_modes and stat.S_ISREG(fs.fstat(descriptor).st_mode):
                    fs.fchmod(descriptor, self._true_modes.pop(path))

    def glance(self, path: str) -> State:
        """The state without link target, attributes or hash."""
        try:
            holder, name = self.holder(path)
            state = state_of(fs.lstat(name, dir_fd=holder))
        except OSError as error:
            if error.errno in _NOT_THERE:
                return ABSENT
            raise
        return state._replace(mode=self._true_modes[path]) if path in self._true_modes else state

    def observe(self, path: str) -> State:
        """The state without a hash."""
        state = self.glance(path)
        try:
            if state.kind in ("file", "directory"):
                attributes = self._attributes(path)
                return state._replace(attributes=attributes) if attributes else state
            if state.kind == "link":
                holder, name = self.holder(path)
                return state._replace(target=fs.readlink(name, dir_fd=holder))
        except FileNotFoundError:
            return ABSENT
        return state

    def _attributes(self, path: str) -> Attributes:
        try:
            with self.reading(path) as descriptor:
                return read_attributes(descriptor)
        except PermissionError:
            if self.roots:
                return ()  # another user's, so nothing of ours can change them
            raise

    @contextmanager
    def listing(self, directory: str) -> Iterator[list[fs.Entry]]:
        if not fs.access(directory, os.X_OK):
            self.unlock(directory)
        with self.reading(directory) as descriptor, fs.scandir(descriptor) as found:
            yield list(found)

    def observe_as_spelled(self, path: str, twins: Set[str]) -> State:
        """As `observe`, but absent if only its twin is there: a drive that ignores letter case opens both.

        `twins` is from `case_twins`. Cached, so only for use while planning.
        """
        state = self.observe(path)
        if twins and state.exists:
            steps = (step for step in (path, *ancestors([path])) if step.casefold() in twins)
            return state if all(map(self._is_spelled_so, steps)) else ABSENT
        return state

    def stuck_twins(self, paths: Iterable[str], coming: Iterable[str], leaving: Iterable[str]) -> list[str]:
        """Those `paths` at or under a name that can't come, since its twin in another letter case stays.

        Half of such a rename can't be done: what went into the one folder would land in the other.
        """
        freed = set(map(str.casefold, leaving))
        taken = {
            path.casefold() for path in coming if path.casefold() not in freed and self.glance(path).exists
        }
        if not taken:
            return []
        return [
            path for path in paths if not taken.isdisjoint({path.casefold(), *ancestors([path.casefold()])})
        ]

    def _is_spelled_so(self, path: str) -> bool:
        parent, _, name = path.rpartition("/")
        if parent not in self._names:
            with self.listing(parent) as entries:
                self._names[parent] = {entry.name for entry in entries}
        return name in self._names[parent]

    def names_of(self, inode: int) -> list[str]:
        """Its paths under the roots. Cached, so only for use while planning."""
        if self._by_inode is None:
            self._by_inode = self.names_by_inode()
        return self._by_inode.get(inode, [])

    def names_by_inode(self) -> dict[int, list[str]]:
        """Costs one walk of all the roots."""
        names: dict[int, list[str]] = {}
        for path, inode in dict(entry for root in self.roots for entry in self.beneath(root)).items():
            names.setdefault(inode, []).append(path)
        return names

    def may_be_open_for_writing(self, path: str) -> bool:
        with suppress(OSError), self.reading(path) as descriptor:
            return host.may_be_open_for_writing(descriptor)
        return True

    def is_online_only(self, path: str) -> bool:
        """Reading such a file would download it, or fail."""
        with suppress(OSError):
            holder, name = self.holder(path)
            return host.is_online_only(fs.lstat(name, dir_fd=holder))
        return False

    def beneath(self, directory: str) -> Iterator[tuple[str, int]]:
        """Each path under a directory with its inode, parents first. What cannot be listed is left out."""
        waiting = [directory]
        while waiting:
            current = waiting.pop()
            found = []
            with suppress(PermissionError, FileNotFoundError), self.listing(current) as entries:
                for entry in entries:
                    found.append((f"{current}/{entry.name}", entry.inode()))
                    if entry.is_dir(follow_symlinks=False):
                        waiting.append(found[-1][0])
            yield from found


def state_of(status: os.stat_result, target: str | None = None, attributes: Attributes = ()) -> State:
    mode = status.st_mode
    return State(
        _KINDS.get(mode & 0o170000, "device"),
        mode & 0o7777,
        status.st_size,
        status.st_mtime_ns,
        status.st_ctime_ns,
        status.st_dev,
        status.st_ino,
        status.st_nlink,
        status.st_uid,
        status.st_gid,
        target,
        attributes,
        None,
        holes_in(status),
    )


def holes_in(status: os.stat_result) -> int:
    missing = status.st_size - fs.stored_bytes(status)
    return missing if missing >= BLOCK_BYTES else 0


def same_content(one: State, other: State) -> bool:
    """By hash where both files have one, and otherwise by size and time."""
    if one.kind != other.kind or one.kind == "unknown":
        return False
    if one.kind != "file":
        return one.target == other.target
    if one.sha256 and other.sha256:
        return one.sha256 == other.sha256
    return (one.size, one.mtime_ns) == (other.size, other.mtime_ns)


def same_work(one: State, other: State) -> bool:
    """Whether replacing one with the other would lose nothing that a person made.

    Extended attributes do not count: sync clients set them all the time, and undo carries them over.
    """
    return same_content(one, other) and one.mode == other.mode


def same_state(one: State, other: State) -> bool:
    """`same_work`, and the same time, owner and attributes too."""
    facts = [(state.mtime_ns, state.uid, state.gid, state.attributes) for state in (one, other)]
    return same_work(one, other) and facts[0] == facts[1]


def differs(before: State, after: State) -> bool:
    """Whether a path was changed. A directory's new time does not count: it follows from changes inside."""
    if before.kind == after.kind == "directory":
        return not same_state(before, after._replace(mtime_ns=before.mtime_ns))
    if not same_state(before, after):
        return True
    if before.kind != "file":
        return False
    if before.inode != after.inode and (max(before.links, after.links) > 1 or not before.sha256):
        return True
    return may_be_rewritten(before, after)


def may_be_rewritten(before: State, after: State) -> bool:
    """For a file with no hash yet. A program can put the old size and time back, but not the old ctime."""
    return bool(before.sha256) and not after.sha256 and before.ctime_ns != after.ctime_ns


def parent_of(path: str) -> str:
    return path.rpartition("/")[0]


def ancestors(paths: Iterable[str]) -> set[str]:
    parents: set[str] = set()
    for path in paths:
        while (path := parent_of(path)) and path not in parents:
            parents.add(path)
    return parents


def case_twins(paths: Collection[str]) -> set[str]:
    """Those of the paths and their ancestors that occur in more than one letter case, case-folded."""
    spellings = Counter(map(str.casefold, ancestors(paths).union(paths)))
    return {path for path, count in spellings.items() if count > 1}


def require_drive(directory: str, drive: str) -> None:
    # A directory that is gone would be made again on the drive of the nearest one above it.
    while fs.islink(directory) or not os.path.isdir(directory):
        if directory == os.path.dirname(directory):  # its very letter or server is gone
            raise drive_is_missing(directory)
        directory = os.path.dirname(directory)
    if fs.drive_of(directory) != drive:
        raise drive_is_missing(directory)


def drive_is_missing(directory: str) -> Problem:
    return Problem(
        f"The drive that the turn used at {visible(directory)} is not there, so nothing was changed. "
        "Plug it in or mount it there again, then try again."
    )


def _change_mode(holder: int, name: str, mode: int) -> None:
    try:
        fs.chmod(name, mode, dir_fd=holder, follow_symlinks=False)
    except (NotImplementedError, ValueError):  # how Python reports that it is a link by now
        raise OSError(errno.ELOOP, os.strerror(errno.ELOOP)) from None
