"""Knows where a share's hidden, protected and autorun files are, without walking it for each command.

The share is walked once. After that a directory is read again only when inotify names it or, where
inotify cannot be relied on, when its timestamp has moved.
"""

import errno
import os
import stat
import threading
import time
from dataclasses import dataclass, field

from obsigen.core.access.causes import Kind, Rule
from obsigen.core.access.rules import SECRET_NAME, rule_for_entry
from obsigen.core.access.share import Share
from obsigen.core.base.errors import Code, Refusal
from obsigen.core.system import fs
from obsigen.core.system.base import NameEvent
from obsigen.core.system.host import host
from obsigen.core.system.storage import closing_fd, stamp_at, stamp_of

Identity = tuple[int, int]

# Whoever owns such a directory could open it up again inside the fence, so it is masked whole.
UNLISTABLE = Rule(Kind.HIDDEN, "it cannot be listed, so nobody knows what secrets it holds", anywhere=True)
_SETTLE_SECONDS = 10
_GONE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)


def identity_of(status: os.stat_result) -> Identity:
    return status.st_dev, status.st_ino


@dataclass(frozen=True, slots=True)
class Entry:
    """A file or folder that a rule names."""

    relative: str
    rule: Rule
    file_type: int
    identity: Identity
    parent: Identity


@dataclass(slots=True, eq=False)
class _Directory:
    prefix: str
    """Its path in the share, with a final slash. Empty for the share's own folder."""
    above: "_Directory | None" = None
    held_by: Rule | None = None
    """The rule that makes it, or a directory above it, read-only."""
    identity: Identity = (0, 0)
    stamp: object = field(default_factory=object)
    watch: int | None = None
    children: dict[str, "_Directory"] = field(default_factory=dict)
    noted: set[str] = field(default_factory=set)
    """The names in it that have an `Entry`."""


class ShareIndex:
    def __init__(self, share: Share) -> None:
        self._share = share
        self._lock = threading.RLock()
        self._inotify = host.directory_events()
        self._root = _Directory("")
        self._entries: dict[str, Entry] = {}
        self._watched: dict[int, list[_Directory]] = {}
        self._polled: set[_Directory] = {self._root}
        self._unread: set[_Directory] = set()
        self._moved = False
        self.listings = 0
        """How many times a directory has been read."""

    @property
    def is_followed(self) -> bool:
        """Whether the walk is done and inotify covers it all, so that `entries` costs next to nothing."""
        return not (self._polled or self._unread)

    def entries(self, *, distrust: bool = False) -> tuple[Entry, ...]:
        """Brings the index up to date. `distrust` checks every timestamp, in case inotify missed a change."""
        with self._lock:
            deadline = None
            self._find_changed(everything=distrust or self._root_was_replaced())
            # A directory that is moved during the reading could slip from the unread part to the read
            # one, so go round until a whole pass has seen no directory come or go.
            while True:
                while self._unread:
                    self._read(self._unread.pop())
                if self._inotify and self._inotify.exhausted:
                    self.close()
                if not self._moved:
                    return tuple(self._entries.values())
                deadline = deadline or time.monotonic() + _SETTLE_SECONDS
                if time.monotonic() > deadline:
                    raise Refusal(
                        Code.BUSY,
                        f'Folders in "{self._share.name}" keep moving, so its secret files cannot be found. '
                        "Stop the job that moves them, then try again.",
                    )
                self._moved = False
                self._find_changed(everything=False)

    def close(self) -> None:
        """Releases the inotify watches. The index still works afterwards, by timestamps."""
        with self._lock:
            if self._inotify:
                self._inotify.close()
            self._inotify = None
            self._polled.update(*self._watched.values())
            self._watched.clear()

    def _root_was_replaced(self) -> bool:
        try:
            return identity_of(fs.stat(self._share.root)) != self._root.identity
        except OSError:
            return True

    def _find_changed(self, everything: bool) -> None:
        for event in self._inotify.events() if self._inotify else ():
            if event is None:
                everything = self._moved = True
                continue
            for directory in tuple(self._watched.get(event.watch, ())):
                self._on_event(directory, event)
        for directory in self._polled.union(*self._watched.values()) if everything else self._polled:
            if stamp_at(self._path(directory)) != directory.stamp:
                self._unread.add(directory)

    def _on_event(self, directory: _Directory, event: NameEvent) -> None:
        if not event.name:
            self._unread.add(directory)
        elif event.mode_only:
            path = f"{self._path(directory)}/{event.name}"
            if (child := directory.children.get(event.name)) and not fs.access(path, os.R_OK | os.X_OK):
                self._unread.add(child)
        elif event.is_directory or self._rule(directory, event.name, False, may_be_link=True):
            self._forget(directory, event.name)
            self._moved |= event.is_directory
            self._examine(directory, event.name, None)

    def _path(self, directory: _Directory) -> str:
        return f"{self._share.root}/{directory.prefix}"[:-1]

    def _rule(self, directory: _Directory, name: str, is_directory: bool, may_be_link: bool) -> Rule | None:
        rule = rule_for_entry(self._share, directory.prefix + name, is_directory)
        held_by = directory.held_by
        if held_by is None or (rule and rule.kind is Kind.HIDDEN):
            return rule
        if held_by.kind is Kind.AUTORUN and may_be_link:
            return rule or held_by  # a hook may be a link to a script elsewhere in the share
        return rule if rule and rule.kind is Kind.PROTECTED and held_by.kind is Kind.AUTORUN else None

    def _read(self, directory: _Directory) -> None:
        self.listings += 1
        path = self._path(directory)
        try:
            if len(os.fsencode(path)) > host.LONGEST_DIRECTORY_BYTES:
                raise OSError(errno.ENAMETOOLONG, "too deep")
            with closing_fd(fs.open(path, os.O_RDONLY | fs.O_DIRECTORY | fs.O_NOFOLLOW)) as fd:
                self._read_open(directory, fd)
        except OSError as error:
            self._on_unreadable(directory, error)

    def _read_open(self, directory: _Directory, fd: int) -> None:
        status = fs.stat(".", dir_fd=fd)  # fails if the directory can be listed but not entered
        self._unwatch(directory)
        directory.watch = self._inotify.watch(fd) if self._inotify else None
        if directory.watch is None:
            self._polled.add(directory)
        else:
            self._watched.setdefault(directory.watch, []).append(directory)
        self._moved |= directory.identity != identity_of(status)
        directory.identity, directory.stamp = identity_of(status), stamp_of(status)
        if (
            directory.above
            and (entry := self._entries.get(directory.prefix[:-1]))
            and entry.rule is UNLISTABLE
        ):
            self._examine(directory.above, entry.relative.rpartition("/")[2], None)
        absent = {*directory.children, *directory.noted}
        with fs.scandir(fd) as listing:
            for found in listing:
                name = found.name
                if found.is_dir(follow_symlinks=False) or self._rule(
                    directory, name, False, found.is_symlink()
                ):
                    absent.discard(name)
                    self._examine(directory, name, fd)
        for name in absent:
            self._forget(directory, name)

    def _on_unreadable(self, directory: _Directory, error: OSError) -> None:
        self._unwatch(directory)
        self._polled.add(directory)
        directory.stamp = object()
        if directory.above is None:
            raise Refusal(
                Code.NOT_FOUND,
                f'The shared folder "{self._share.name}" cannot be read: {error.strerror}. '
                "Ask the user to put it back, or to share it again where it is now.",
            )
        name = directory.prefix[:-1].rpartition("/")[2]
        if error.errno in _GONE:
            self._forget(directory.above, name)
            self._unread.add(directory.above)
            return
        for inner in {*directory.children, *directory.noted}:
            self._forget(directory, inner)
        try:
            self._note(directory.above, name, UNLISTABLE, fs.lstat(self._path(directory)))
        except OSError as failure:
            # For any other error, reading the parent again would only lead back here.
            if failure.errno not in (*_GONE, errno.EACCES):
                raise Refusal(
                    Code.INVALID,
                    f'A folder in "{self._share.name}" can be neither searched for secrets nor masked: '
                    f"{failure.strerror}. Ask the user to move it out, or to check its drive.",
                ) from failure
            self._forget(directory.above, name)
            self._unread.add(directory.above)

    def _examine(self, directory: _Directory, name: str, fd: int | None) -> None:
        try:
            status = fs.lstat(f"{self._path(directory)}/{name}" if fd is None else name, dir_fd=fd)
        except OSError as error:
            self._forget(directory, name)
            if fd is None and error.errno != errno.ENOENT:
                self._unread.add(directory)
            elif error.errno != errno.ENOENT:
                raise
            return
        is_directory = stat.S_ISDIR(status.st_mode)
        rule = self._rule(directory, name, is_directory, stat.S_ISLNK(status.st_mode))
        # A secret name may turn out to hide nothing, and the rules for what is inside then count.
        enters = is_directory and (rule is SECRET_NAME or not (rule and rule.kind is Kind.HIDDEN))
        if not enters:
            self._forget(directory, name)
        elif child := directory.children.get(name):
            if child.identity != identity_of(status):
                self._unread.add(child)
        else:
            held_by = rule if rule and rule is not SECRET_NAME else directory.held_by
            child = _Directory(f"{directory.prefix}{name}/", directory, held_by)
            directory.children[name] = child
            self._unread.add(child)
            self._moved = True
        if rule:
            self._note(directory, name, rule, status)
        elif enters and directory.prefix + name in self._entries:
            del self._entries[directory.prefix + name]  # it could not be listed: see whether it can now
            self._unread.add(directory.children[name])

    def _note(self, directory: _Directory, name: str, rule: Rule, status: os.stat_result) -> None:
        relative, file_type = directory.prefix + name, stat.S_IFMT(status.st_mode)
        self._entries[relative] = Entry(relative, rule, file_type, identity_of(status), directory.identity)
        directory.noted.add(name)

    def _forget(self, directory: _Directory, name: str) -> None:
        pending = [(directory, name)]
        while pending:
            directory, name = pending.pop()
            self._entries.pop(directory.prefix + name, None)
            directory.noted.discard(name)
            if child := directory.children.pop(name, None):
                self._moved = True
                self._unwatch(child)
                self._unread.discard(child)
                pending.extend((child, inner) for inner in {*child.children, *child.noted})

    def _unwatch(self, directory: _Directory) -> None:
        self._polled.discard(directory)
        if directory.watch is not None and self._inotify:
            sharers = self._watched[directory.watch]
            sharers.remove(directory)
            if not sharers:
                del self._watched[directory.watch]
                self._inotify.drop(directory.watch)
        directory.watch = None
