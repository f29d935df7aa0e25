"""Reading a stopped call: which files of the shares it is about to change.

Two kinds of call need more than a copy: one that adds an autorun file, and one that would change a file
outside the command's reach through a hard link.
"""

import errno
import os
import socket
import stat
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from obsigen.core.access.guards import adds_autorun
from obsigen.core.access.paths import SharedPath, is_within, locate
from obsigen.core.access.rules import autorun_by, may_be_autorun
from obsigen.core.access.share import Share
from obsigen.core.undo.capture.outside_links import Names, part_from_links
from obsigen.core.undo.capture.watcher.calls import ALTERING, WRITING_FLAGS, Effect, PathArguments, Syscall
from obsigen.core.undo.capture.watcher.kernel import AT_FDCWD, Memory
from obsigen.core.undo.capture.watcher.view import (
    NAME_CODEC,
    Target,
    View,
    is_masked,
    is_open_for_writing,
    is_read_only,
)
from obsigen.core.undo.store.tree import Tree, parent_of, state_of

_AT_SYMLINK_NOFOLLOW, _AT_SYMLINK_FOLLOW = 0x100, 0x400
_RENAME_EXCHANGE = 2
_RESOLVE_IN_ROOT = 0x10
_EXCLUSIVE = os.O_CREAT | os.O_EXCL
_ADDRESS_BYTES = 110

Arguments = Sequence[int]


class Intent(NamedTuple):
    """What a call would change, and what it would move where. A move to None leaves the shares."""

    changed: tuple[Target, ...] = ()
    moved: tuple[tuple[Target, Target | None], ...] = ()

    @property
    def targets(self) -> tuple[Target, ...]:
        if not self.moved:
            return self.changed
        return (*self.changed, *(target for move in self.moved for target in move if target))


class Inspector:
    def __init__(self, shares: Sequence[Share]) -> None:
        self.view = View(shares)
        self._memory = Memory()

    def intent(self, thread: int, call: Syscall, arguments: Arguments) -> Intent | None:
        """None if the call touches no share."""
        found = self._find(thread, call, arguments)
        return Intent((found,)) if isinstance(found, Target) else found

    def _find(self, thread: int, call: Syscall, arguments: Arguments) -> Target | Intent | None:
        _, _, _, effect, place, follows, flags_at, _ = call
        flags = 0 if flags_at is None else arguments[flags_at]
        if effect is Effect.CHANGE or effect is Effect.REMOVE:
            target = self._target(thread, place, arguments, follows and not flags & _AT_SYMLINK_NOFOLLOW)
            return target if target and (target.exists or target.descriptor) else None
        if effect is Effect.OPEN:
            return self._opening(thread, call, arguments, flags)
        if effect is Effect.CREATE:
            return _if_free(self._target(thread, call.place, arguments, False))
        if effect is Effect.WRITE:
            return self._target(thread, call.place, arguments, True)
        if effect is Effect.OPEN_HOW:
            how = self._memory.read(thread, flags, 24)
            flags = int.from_bytes(how[:8], "little")
            if flags & WRITING_FLAGS and how[16:17] and how[16] & _RESOLVE_IN_ROOT:
                # Links and ".." mean something else there. Programs fall back on `openat`.
                raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))
            return self._opening(thread, call, arguments, flags)
        if effect is Effect.BIND:
            return self._binding(thread, arguments)
        return self._renaming_or_linking(thread, call, arguments, flags)

    def _target(
        self, thread: int, place: PathArguments, arguments: Arguments, follows: bool
    ) -> Target | None:
        directory_at, path_at = place
        # A descriptor is a signed 32-bit number in a 64-bit register.
        directory = AT_FDCWD if directory_at is None else (arguments[directory_at] + 2**31) % 2**32 - 2**31
        if path_at is not None and (address := arguments[path_at]):
            text = self._memory.read_text(thread, address).decode(*NAME_CODEC)
            if text:
                return self.view.of_path(thread, directory, text, follows=follows)
        return self.view.of_descriptor(thread, directory)

    def _opening(self, thread: int, call: Syscall, arguments: Arguments, flags: int) -> Target | None:
        # With O_DIRECTORY it fails, or makes a file that has no name until it is linked.
        if not flags & WRITING_FLAGS or flags & os.O_DIRECTORY:
            return None
        if flags & _EXCLUSIVE == _EXCLUSIVE:
            return _if_free(self._target(thread, call.place, arguments, False))
        target = self._target(thread, call.place, arguments, not flags & os.O_NOFOLLOW)
        return target if target and (target.exists or target.descriptor or flags & os.O_CREAT) else None

    def _binding(self, thread: int, arguments: Arguments) -> Target | None:
        address = self._memory.read(thread, arguments[1], min(arguments[2], _ADDRESS_BYTES))
        name = address[2:].partition(b"\0")[0]
        if int.from_bytes(address[:2], "little") != socket.AF_UNIX or not name:
            return None
        return _if_free(self.view.of_path(thread, AT_FDCWD, os.fsdecode(name), follows=False))

    def _renaming_or_linking(
        self, thread: int, call: Syscall, arguments: Arguments, flags: int
    ) -> Intent | None:
        is_link = call.effect is Effect.LINK
        source = self._target(thread, call.place, arguments, is_link and bool(flags & _AT_SYMLINK_FOLLOW))
        destination = call.destination and self._target(thread, call.destination, arguments, False)
        if is_link:  # its source may be a file that has no name yet
            named = (source,) if source and source.exists else ()
            return Intent((*named, destination)) if destination else None
        if source is None:
            return Intent((destination,)) if destination else None
        # A missing source counts too: another process may make it before the kernel looks.
        if destination and flags & _RENAME_EXCHANGE:
            return Intent(moved=((source, destination), (destination, source)))
        return Intent(moved=((source, destination),))


def is_like_write(thread: int, call: Syscall, arguments: Arguments) -> bool:
    """Whether the call changes a file through a descriptor that is open for writing.

    Its copy was made when it was opened, and no rename can send the call to another file.
    """
    directory_at, path_at = call.place
    names_a_descriptor = directory_at == 0 and (path_at is None or not arguments[path_at])
    return names_a_descriptor and call.effect is Effect.CHANGE and is_open_for_writing(thread, arguments[0])


def _if_free(target: Target | None) -> Target | None:
    return None if target is None or target.exists else target


class NewAutorun:
    """Finds the autorun files that a call would add to a project that was there before the command."""

    def __init__(self, shares: Sequence[Share]) -> None:
        self._shares = shares
        self._made: set[str] = set()
        """The directories that this command made, as it sees them."""
        self._last: tuple[str, SharedPath | None] = "", None

    def autorun_at(self, seen: str) -> SharedPath | None:
        """The path, if it is autorun. The answer is kept, since each new file is asked about twice."""
        if seen != self._last[0]:
            path = locate(seen, self._shares) if may_be_autorun(seen, self._shares) else None
            self._last = seen, path if path and autorun_by(path) else None
        return self._last[1]

    def added_by(self, thread: int, call: Syscall, intent: Intent) -> Iterator[SharedPath]:
        for target, is_link in self._new_names(call, intent):
            # Only a link can add an autorun file without being one.
            path = locate(target, self._shares) if is_link else self.autorun_at(target)
            if (
                path
                and adds_autorun(path, lambda folder: folder.seen in self._made, is_link=is_link)
                and not is_read_only(thread, parent_of(target))  # then the fence refuses it
            ):
                yield path

    def _new_names(self, call: Syscall, intent: Intent) -> Iterator[tuple[str, bool]]:
        """Each path that the call would make, and whether it is a link."""
        for target in intent.changed:
            if target.exists:
                continue
            if target.seen.endswith("/.git") and not os.listdir(parent_of(target.path)):
                self._made.add(parent_of(target.seen))  # a clone into an empty directory
            if call.name.startswith("mkdir"):
                self._made.add(target.seen)
            yield target.seen, call.name.startswith(("symlink", "link"))
        for source, destination in intent.moved:
            if destination and (not destination.exists or os.path.isdir(source.path)):
                yield from self._arriving(source, destination)
            elif destination and os.path.islink(source.path):
                yield destination.seen, True

    def _arriving(self, source: Target, destination: Target) -> Iterator[tuple[str, bool]]:
        with Tree([source.path]) as tree:
            inside = tree.beneath(source.path) if tree.glance(source.path).kind == "directory" else ()
            tails = ["", *(path[len(source.path) :] for path, _ in inside)]
        for tail in tails:
            note = self._made.add if source.seen + tail in self._made else self._made.discard
            note(destination.seen + tail)
            yield destination.seen + tail, os.path.islink(source.path + tail)


class ReachesOutside(Exception):
    """The call can't be kept from the file's other names, so it must fail. The text is for the result."""


class LinkedFiles:
    """Gives a hard-linked name a file of its own before a call changes it, if other names are off limits."""

    def __init__(self, shares: Sequence[Share]) -> None:
        self._shares = shares
        self._names = Names([share.root for share in shares])

    def must_part(self, thread: int, call: Syscall, intent: Intent) -> Target | None:
        """The file that the call alters, if it has a name outside the shares, or one masked or read-only."""
        if call.destination:
            for target in intent.targets:
                self._names.note_arrival(target.path)
        if call.effect not in ALTERING:
            return None
        (target,) = intent.changed
        if not (target.exists or target.descriptor):
            return None
        status = os.stat(target.descriptor) if target.descriptor else target.status or os.lstat(target.path)
        if not stat.S_ISREG(status.st_mode):
            return None
        if target.descriptor and status.st_nlink and not target.exists:
            raise ReachesOutside(
                "A change failed because it went through the descriptor of a deleted file that still has "
                "another name. Open the file by that name."
            )
        is_refused_anyway = status.st_nlink < 2 or not _is_in_reach(thread, target)
        if is_refused_anyway or not (status.st_uid == os.geteuid() or os.access(target.path, os.W_OK)):
            return None
        with Tree() as tree:
            names = map(self._target_at, self._names.of(tree, state_of(status)))
        if sum(_is_in_reach(thread, name) for name in names) >= status.st_nlink:
            return None
        if target.descriptor and "chmod" not in call.name:
            raise _failure(target, "the program had opened it for reading first")
        return target

    def part(self, target: Target, call: Syscall, arguments: Sequence[int]) -> bool:
        """Part the name from its file. A `chmod` by descriptor would miss the new file, so it is done here.

        True if so: the call itself must then be skipped.
        """
        with Tree() as tree:
            try:
                part_from_links(tree, target.path)
            except PermissionError:
                raise _failure(target, "it can't be read or its folder is read-only") from None
            if target.descriptor:
                last = call.place.directory if call.place.path is None else call.place.path
                tree.set_mode(target.path, arguments[(last or 0) + 1] & 0o7777)
        return bool(target.descriptor)

    def _target_at(self, path: str) -> Target:
        share = next(share for share in self._shares if is_within(path, share.root))
        return Target(path, share.path + path.removeprefix(share.root), True)


def _is_in_reach(thread: int, target: Target) -> bool:
    return not (is_masked(thread, target) or is_read_only(thread, target.seen))


def _failure(target: Target, cause: str) -> ReachesOutside:
    return ReachesOutside(
        f"A change to {target.seen} failed: it is a hard link to a file that this command may not change, "
        f"and {cause}. Replace it with a copy, and change that."
    )
