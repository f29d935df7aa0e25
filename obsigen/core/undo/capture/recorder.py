"""Writing a running turn's manifest: a before state ahead of each change, and an after state behind it.

Between the two, a path is *pending*. Noting its after state is called *settling* it.
"""

import errno
import os
import stat
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Protocol

from obsigen.core.access.paths import is_within
from obsigen.core.access.rules import hidden_by
from obsigen.core.access.share import Share
from obsigen.core.base.errors import Code, Refusal
from obsigen.core.system import fs
from obsigen.core.undo.store.completion import recover
from obsigen.core.undo.store.copies import AFTER_COPY_BYTES, Copies, restorable, with_content
from obsigen.core.undo.store.git import is_index
from obsigen.core.undo.store.layout import keep_reserve, using_store
from obsigen.core.undo.store.manifest import Manifest
from obsigen.core.undo.store.rows import Row
from obsigen.core.undo.store.tree import ABSENT, UNKNOWN, State, Tree, Version, parent_of, same_work

# A move destroys no bytes, so past these limits undo moves the files back instead.
MOVE_COPY_FILES = 128
MOVE_COPY_BYTES = 16 * 1024 * 1024
# How much of the after states is hashed and copied while a reply waits. The rest is done when the turn ends.
_PROMPT_FILES = 32
_PROMPT_BYTES = 4 * 1024 * 1024


class Writer(Protocol):
    """A tool or a command that may be changing files now."""

    def in_flight(self) -> Collection[str]:
        """The paths of calls that have been let through and may not have happened yet."""

    def wait_for_calls(self, *, only_moves: bool) -> None:
        """Return once the kernel has resolved the paths of those calls."""


class Capture:
    """Collects the rows and copies that must be stored before some paths may change.

    Nothing counts until the caller has stored `rows` and called `commit`.
    """

    def __init__(self, recorder: "Recorder", tree: Tree, *, durable: bool) -> None:
        self.rows: list[Row] = []
        self.paths: dict[str, None] = {}
        self.made_copy = False
        self._recorder = recorder
        self._tree = tree
        self._durable = durable
        self._left_uncopied: dict[Version, str] = {}
        self._now_copied: set[Version] = set()
        self._spare_files, self._spare_bytes = MOVE_COPY_FILES, MOVE_COPY_BYTES

    def commit(self) -> None:
        self._recorder.pending.update(self.paths)
        for version in self._now_copied:
            del self._recorder.uncopied[version]
        self._recorder.uncopied.update(self._left_uncopied)

    def change(self, path: str, *, recursive: bool = False) -> None:
        self._add_with_parents(path)
        if recursive and self._tree.glance(path).kind == "directory":
            for inner, _ in self._tree.beneath(path):
                self._add(inner)

    def move(self, source: str, destination: str | None) -> None:
        """With no destination, the move leaves the shares."""
        self._add_with_parents(source, only_moves=True)
        known, may_land = None, False
        if destination:
            self._add_with_parents(destination)
            there = self._tree.glance(destination)
            known = None if there.exists else ABSENT
            # `mv a folder/` first tries, in vain, to take the folder's own place.
            if may_land := there.kind != "directory":
                self._note_origin(source, destination)
        if self._tree.glance(source).kind == "directory":
            inside = [inner for inner, _ in self._tree.beneath(source)]
            for inner in inside:
                if self._recorder.pending.get(inner, ABSENT) is None:  # it has its row, and is not held open
                    self.paths[inner] = None
                else:
                    self._add(inner, only_moves=True)
            for inner in inside if destination else ():
                self._add(moved := f"{destination}{inner[len(source) :]}", known=known)
                if may_land:
                    self._note_origin(inner, moved)

    def _note_origin(self, source: str, destination: str) -> None:
        """Once a moved file has been edited, nothing else tells where it came from."""
        record = self._recorder.record
        is_old = (entry := record.entries.get(source)) is None or entry.original.exists
        if origin := record.origins.get(source) or (source if is_old else None):
            self.rows.append(("moved", destination, origin))

    def on_one_device(self, source: str, destination: str) -> bool:
        while destination and not (holder := self._tree.glance(destination)).exists:
            destination = parent_of(destination)
        return bool(destination) and holder.device == self._tree.glance(source).device

    def _add_with_parents(self, path: str, *, only_moves: bool = False) -> None:
        self._add(path, only_moves=only_moves)
        while (path := parent_of(path)) not in self.paths and path not in self._recorder.pending:
            if not self._recorder.record.share_of(path) or self._add(path).exists:
                break

    def _add(self, path: str, *, only_moves: bool = False, known: State | None = None) -> State:
        state = known or self._tree.observe(path)
        if path in self.paths:
            return state
        self.paths[path] = None
        if state.kind == "file" and not only_moves:
            self._copy_if_moved_here(path, state)
        if path not in self._recorder.pending:
            self.rows.append(self._row(path, state, only_moves))
        # A file that was only held open may have been given new names by another turn meanwhile.
        if state.is_hard_linked and self._recorder.pending.get(path, state):
            for other in self._other_names(path, state):
                self._add_with_parents(other)
        return state

    def _row(self, path: str, state: State, only_moves: bool) -> Row:
        entry = self._recorder.record.entries.get(path)
        if entry and entry.after and self._is_still(path, entry.after, state):
            return "again", path, state
        if state.kind == "file":
            if only_moves and not state.is_hard_linked and not self._worth_copying(path, state):
                self._left_uncopied[state.version] = path
            else:
                state = state._replace(sha256=self._copy(path))
        return "before", path, state

    def _is_still(self, path: str, after: State, now: State) -> bool:
        """Whether a path is as the turn left it. A file is read only if its times leave a doubt."""
        if after.sha256 and now.size == after.size and now.ctime_ns != after.ctime_ns:
            now = with_content(self._tree, path, now)
        return same_work(after, now)

    def _worth_copying(self, path: str, state: State) -> bool:
        is_past_limit = self._spare_files <= 0 or state.size > self._spare_bytes
        if (is_past_limit and not is_index(path)) or state.uid != fs.geteuid():
            return False
        if hidden_by(self._recorder.record.shared_path(path)) or self._tree.is_online_only(path):
            return False
        self._spare_files -= 1
        self._spare_bytes -= state.size
        return True

    def _copy_if_moved_here(self, path: str, state: State) -> None:
        """A file that was moved without a copy needs one now that its bytes may change."""
        origin = self._recorder.uncopied.get(state.version)
        if origin and state.version not in self._now_copied:
            self._now_copied.add(state.version)
            self.rows.append(("copied", origin, self._copy(path), state.version))

    def _copy(self, path: str) -> str:
        self.made_copy = True
        with self._tree.reading(path) as descriptor:
            return self._recorder.copies.keep(descriptor, durable=self._durable)

    def _other_names(self, path: str, state: State) -> list[str]:
        """A write through one name of a hard-linked file changes them all. Costs one walk a command."""
        if self._recorder.names_by_inode is None:
            self._recorder.names_by_inode = self._tree.names_by_inode()
        return [
            name
            for name in self._recorder.names_by_inode.pop(state.inode, ())
            if name != path and self._tree.glance(name).identity == state.identity
        ]


class Recorder:
    """Records one turn. Hold `lock` while using it."""

    def __init__(self, turn_id: str, name: str, copies: Copies, lock: threading.RLock) -> None:
        self.lock = lock
        self.copies = copies
        self.manifest = Manifest(turn_id, name)
        self.record = self.manifest.record
        try:
            recover(self.manifest)
        except BaseException:
            self.manifest.close()
            raise
        keep_reserve()
        self.writers: set[Writer] = set()
        self.pending: dict[str, State | None] = {}
        """Paths that may be changing. For a file that is only held open, its last known state."""
        befores = ((path, entry.before) for path, entry in self.record.entries.items())
        self.uncopied = {before.version: path for path, before in befores if before.is_unread_file}
        """Files that were moved without a copy, and where from."""
        self.names_by_inode: dict[int, list[str]] | None = None
        self._announced = False
        self._names_order = 0
        """The order at which `names_by_inode` was gathered. Another turn's work outdates it."""
        self._folders: dict[str, tuple[int, int]] = {}
        """The device and inode that each root had when the turn last began to write there."""

    def continue_in(self, manifest: Manifest) -> None:
        """Go on recording in a new turn's empty manifest, with the same writers."""
        shares = list(self.record.shares.values())
        self.manifest, self.record, self._announced = manifest, manifest.record, False
        self.pending, self.uncopied, self.names_by_inode = {}, {}, None
        self.add_shares(shares)

    def add_shares(self, shares: Iterable[Share]) -> None:
        """Note the shares. If a folder was replaced, its pending paths can no longer be known."""
        for share in shares:
            known = self.record.shares.get(share.root)
            if known is None or _share_row(known) != _share_row(share):
                self.manifest.add([_share_row(share)])
            with Tree() as tree:
                folder = tree.glance(share.root)
            if folder.exists and self._folders.setdefault(share.root, folder.identity) != folder.identity:
                lost = [path for path in self.pending if is_within(path, share.root)]
                self.manifest.add([("after", path, UNKNOWN) for path in lost])
                for path in lost:
                    del self.pending[path]
                self._folders[share.root] = folder.identity

    def wait_for_calls(self) -> None:
        """Before a directory moves: a call that was let through could land at either name."""
        for writer in self.writers:
            writer.wait_for_calls(only_moves=False)

    def announce(self) -> None:
        """Note that the turn is changing something now. `undo` picks the turn that did so last."""
        if not self._announced:
            self.manifest.add([("changing", time.time_ns())])
            self._announced = True

    def capture(self, describe: Callable[[Capture], None], *, durable: bool = False) -> Collection[str]:
        """Store what `describe` says is about to change, and give every path that this covers."""
        with using_store(), Tree(self.record.shares) as tree:
            self.manifest.refresh_order()
            if self._names_order != self.record.order:
                self.names_by_inode = None
            capture = Capture(self, tree, durable=durable)
            describe(capture)
            self.announce()
            self.manifest.add(capture.rows)
            capture.commit()
            self._names_order = self.record.order
        if durable and capture.made_copy:
            self.manifest.flush()
        return capture.paths

    def try_quick_capture(self, path: str, status: os.stat_result | None, *, is_absent: bool) -> bool:
        """`capture` for one path, if nothing has to be copied. False if it needs the full way.

        `status` is what the caller has just seen there, if it has looked.
        """
        pending = self.pending
        if path.rpartition("/")[0] not in pending:
            return False
        if self.uncopied and not is_absent:
            return False
        if (held := pending.get(path)) and held.is_hard_linked:
            return False
        if path not in pending:
            entry = self.record.entries.get(path)
            if entry is None and is_absent:
                self.manifest.add_absent(path)
            elif (
                entry
                and entry.after
                and not is_absent
                and _is_untouched(status or fs.lstat(path), entry.after)
            ):
                self.manifest.add_again(path)
            else:
                return False
        pending[path] = None
        return True

    def leave(self, writer: Writer) -> None:
        self.writers.discard(writer)
        self.settle_all()

    def settle_all(self) -> None:
        self.settle(list(self.pending))

    def settle(self, paths: Iterable[str]) -> None:
        """Note the after state of each path that the turn has finished with.

        From then on, a change to it is someone else's. A path that can't be noted stays pending.
        """
        busy = {path for writer in self.writers for path in writer.in_flight()}
        busy.update([parent_of(path) for path in busy])
        pending = self.pending
        # Unlocking a directory could undo a `chmod` that a running command is making.
        with suppress(OSError), using_store(), Tree(() if self.writers else self.record.shares) as tree:
            states: dict[str, State] = {}
            for path in sorted(path for path in paths if path in pending and path not in busy):
                try:
                    if states.get(parent_of(path)) is ABSENT and not pending[path]:
                        states[path] = ABSENT
                    elif state := self._final_state(tree, path):
                        states[path] = state
                except OSError:
                    continue
            # Asked last: in a folder that was renamed or unmounted, every file only seems to be gone.
            for root, identity in self._folders.items():
                tree.close_holder()
                if tree.glance(root).identity != identity:
                    states = {path: state for path, state in states.items() if not is_within(path, root)}
            self.store_after(tree, states)
            for path in states:
                del pending[path]
                self.names_by_inode = None

    def _final_state(self, tree: Tree, path: str) -> State | None:
        """None while the file may still be written."""
        # Asked first: a file that is closed only after it was looked at may have grown in between.
        is_held = (
            bool(self.writers) and tree.glance(path).kind == "file" and tree.may_be_open_for_writing(path)
        )
        try:
            state = tree.observe(path)
        except PermissionError:  # unlocking the file would show the running command a wrong mode
            state, is_held = tree.glance(path), True
            if state.kind != "file":
                raise
        held = self.pending[path]
        if held and held.identity != state.identity:
            return held  # replaced with no call of the turn's, so by the user
        if held and state.mode & ~held.mode & stat.S_IRUSR:
            return held._replace(attributes=state.attributes)  # unlocked, and not by the turn either
        if is_held or (self.writers and state.is_hard_linked):
            self.pending[path] = state
            return None
        return state

    def store_after(self, tree: Tree, states: dict[str, State]) -> None:
        spare_files, spare_bytes = _PROMPT_FILES, _PROMPT_BYTES
        for path, state in states.items():
            fits = spare_files > 0 and state.size <= spare_bytes
            # An editor's `git status` may replace an index at any moment.
            if (fits or is_index(path)) and self._should_read(state):
                spare_files, spare_bytes = spare_files - 1, spare_bytes - state.size
                states[path] = with_content(tree, path, state, self.copies)
        self.manifest.add([("after", path, state) for path, state in states.items()])
        self._announced = self._announced and bool(self.writers)

    def _should_read(self, state: State) -> bool:
        # A snapshot may have hashed the file without copying it, and another turn's undo may need the copy.
        kept = restorable(state) if state.size <= AFTER_COPY_BYTES else state
        return kept.is_unread_file and state.version not in self.uncopied

    def read_remaining(self) -> None:
        """Hash and copy the after states that were too many or too large to read at once."""
        with using_store(), Tree(self.record.shares) as tree:
            rows = [
                ("after", path, with_content(tree, path, entry.after, self.copies))
                for path, entry in sorted(self.record.entries.items())
                if entry.after and entry.changed and self._should_read(entry.after)
            ]
            self.manifest.add(rows)


@contextmanager
def refusing_uncopied() -> Iterator[None]:
    """Turn a failure to store a copy into a refusal of the change."""
    try:
        yield
    except OSError as error:
        cause = f"{error.strerror}. Check that the disk has room and that the file can be read"
        if error.errno == errno.EDEADLK:
            cause = "the file is online only. Ask the user to download it"
        raise Refusal(
            Code.NO_SPACE,
            f"Nothing was changed, because the copy for undo could not be made: {cause}, then try again.",
        ) from error


def _share_row(share: Share) -> Row:
    return "share", share.name, share.path, share.backing, share.hide, share.protect


def _is_untouched(now: os.stat_result, after: State) -> bool:
    is_same = (now.st_dev, now.st_ino, now.st_size, now.st_mtime_ns) == after.version
    return is_same and now.st_ctime_ns == after.ctime_ns and after.kind == "file" and now.st_nlink == 1
