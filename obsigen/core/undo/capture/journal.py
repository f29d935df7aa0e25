"""The journal: tools and commands tell it what they are about to change, and it stores what undo needs."""

import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING

from obsigen.core.access.paths import SharedPath
from obsigen.core.access.share import Share
from obsigen.core.base.errors import Refusal
from obsigen.core.system import fs
from obsigen.core.system.host import host
from obsigen.core.undo.capture.recorder import Capture, Recorder, refusing_uncopied
from obsigen.core.undo.capture.snapshot_watch import SnapshotWatch, snapshot_gap
from obsigen.core.undo.changes import Change, net_changes
from obsigen.core.undo.store import retention
from obsigen.core.undo.store.completion import corrections, neighbours_of
from obsigen.core.undo.store.copies import Copies, with_content
from obsigen.core.undo.store.layout import read_usage
from obsigen.core.undo.store.manifest import Manifest, manifest_path
from obsigen.core.undo.store.rename_lock import holding_calls
from obsigen.core.undo.store.tree import State, Tree, same_work, state_of

if TYPE_CHECKING:
    from obsigen.core.fence.watch import Questions, Watch

_CLOCK_STEP_NS = 10_000_000


class Journal:
    """The undo store as a Runtime sees it: its cap, and a `TurnJournal` for each turn."""

    def __init__(self, cap_bytes: int) -> None:
        self.copies = Copies(cap_bytes)

    def open_turn(self, turn_id: str, name: str) -> "TurnJournal":
        return TurnJournal(turn_id, name, self.copies)

    def usage_bytes(self) -> int:
        return read_usage().used

    def near_cap(self) -> bool:
        usage, cap = read_usage(), self.copies.cap_bytes
        return usage.used + max(usage.wanted, cap // 5) > cap

    def make_room(self, keep: Collection[str]) -> None:
        """Drop the oldest turns, but no live one and none in `keep`. Only once the user has said yes."""
        cap = self.copies.cap_bytes
        retention.make_room(min(cap // 2, cap - read_usage().wanted), keep)


class TurnJournal:
    """One turn's journal. Its manifest is opened at the first change."""

    def __init__(self, turn_id: str, name: str, copies: Copies) -> None:
        self._id = turn_id
        self._name = name
        self._copies = copies
        self._lock = threading.RLock()
        self._label: str | None = None
        self._recorder: Recorder | None = None
        self._final_changes: list[Change] | None = None
        self._all_fenced = not manifest_path(turn_id).exists()
        """Whether it is known that the turn has run nothing outside the fence."""

    def set_label(self, text: str) -> None:
        """The turn is listed under the label of its first step that changes something."""
        self._label = text

    def changing(self, *paths: SharedPath, recursive: bool = False) -> AbstractContextManager[None]:
        """Store the paths before the block changes them, and note afterwards how it left them."""

        def describe(capture: Capture) -> None:
            for path in paths:
                capture.change(path.absolute, recursive=recursive)

        return self._recording([path.share for path in paths], describe)

    @contextmanager
    def moving(self, source: SharedPath, destination: SharedPath) -> Iterator[None]:
        def describe(capture: Capture) -> None:
            # Between file systems a move is a copy and a deletion.
            if not capture.on_one_device(source.absolute, destination.absolute):
                capture.change(source.absolute, recursive=True)
            capture.move(source.absolute, destination.absolute)

        # No call of any turn's job gets through meanwhile: it could land at either name.
        with self._lock, ExitStack() as held:
            with refusing_uncopied():
                held.enter_context(holding_calls())
            with self._recording([source.share, destination.share], describe):
                yield

    @contextmanager
    def _recording(self, shares: Sequence[Share], describe: Callable[[Capture], None]) -> Iterator[None]:
        with self._lock, refusing_uncopied():
            recorder = self._open(shares)
            tool = _Tool(recorder.capture(describe, durable=True))
            recorder.writers.add(tool)
        try:
            yield
        finally:
            with self._lock:
                recorder.leave(tool)

    def note_intended(self, path: SharedPath, counts: dict[str, int]) -> None:
        """A tool was asked to change the numbers of this office file's parts by so much, which is no loss."""
        with self._lock, suppress(OSError):
            if self._recorder and counts:
                self._recorder.manifest.add([("intended", path.absolute, counts)])

    def stops_calls(self, outside_fence: bool) -> bool:
        """Whether the watcher follows such a command. If not, the snapshot does."""
        if outside_fence:
            return False
        from obsigen.core.undo.capture.watcher.kernel import can_watch

        return can_watch()

    def coverage_gap(self, shares: Sequence[Share], outside_fence: bool) -> str | None:
        """What undo could not bring back if a command changed it, as a sentence for the dialog."""
        if self.stops_calls(outside_fence):
            return None
        with refusing_uncopied():
            return snapshot_gap(shares, self._copies.cap_bytes)

    def watch(
        self, shares: Sequence[Share], outside_fence: bool, guard: "Questions | None" = None
    ) -> "Watch":
        self._all_fenced &= not outside_fence
        with refusing_uncopied():
            if self.stops_calls(outside_fence):
                from obsigen.core.undo.capture.watcher.watch import CallWatch

                return CallWatch(shares, self._lock, lambda: self._open(shares), guard)
            with self._lock:
                recorder = self._open(shares)
            return SnapshotWatch(recorder, shares, outside_fence=outside_fence)

    def changes(self) -> list[Change]:
        with self._lock:
            if self._recorder is None and self._final_changes is not None:
                return self._final_changes
            recorder = self._reopen()
            return net_changes(recorder.record) if recorder else []

    def rewritten(self, endings: tuple[str, ...]) -> dict[str, State]:
        """The after states of changed files with these endings that may have existed before the turn."""
        with self._lock:
            entries = self._recorder.record.entries if self._recorder else {}
            states = [
                (path, entry.before, entry.after)
                for path, entry in entries.items()
                if path.lower().endswith(endings) and entry.after and entry.changed
            ]
            any_gone = any(after.kind == "absent" for _, _, after in states)  # perhaps to a new name
            return {path: after for path, before, after in states if before.kind == "file" or any_gone}

    def left_as_is(self, path: SharedPath) -> bool:
        """Whether the turn changed this file, and nobody else has since."""
        with self._lock, suppress(OSError), Tree() as tree:
            recorder = self._reopen()
            entry = recorder.record.entries.get(path.absolute) if recorder else None
            if entry and entry.after and entry.changed:
                now = tree.observe(path.absolute)
                return same_work(entry.after, with_content(tree, path.absolute, now))
        return False

    def has_made(self, absolute: str) -> bool:
        """Whether the turn made this path and nobody has changed it since. If so, it hides no secret."""
        recorder = self._recorder
        entry = recorder.record.entries.get(absolute) if recorder and self._all_fenced else None
        if not (recorder and entry) or entry.before.kind != "absent":
            return False
        with suppress(OSError):
            left, now = entry.after, state_of(fs.lstat(absolute))
            if now.kind == "directory":  # and not one of the user's, under a new name
                return host.inode_and_birth(absolute)[1] > recorder.record.started_ns - _CLOCK_STEP_NS
            return left is None or left.version == now.version
        return False

    def close(self) -> None:
        """Let go of a turn that stays open. Its next change takes the manifest up again."""
        with self._lock:
            if self._recorder:
                self._recorder.manifest.close()
                self._recorder = None

    def note_end(self, verification: int | None) -> None:
        """Mark a turn as ended while its kept jobs go on. `end` must follow when they are gone."""
        with self._lock, suppress(OSError):
            if recorder := self._reopen():
                recorder.manifest.add([("end", verification)])

    def end(self, verification: int | None = None) -> None:
        """Call once every command of the turn has finished."""
        with self._lock:
            if recorder := self._reopen():
                try:
                    self._final_changes = _conclude(recorder, verification)
                finally:
                    self.close()

    def roll(self, turn_id: str, label: str | None) -> list[Change]:
        """End this turn and give its changes. The watcher's commands go on, recorded for the new one."""
        with self._lock, refusing_uncopied():
            recorder, changes = self._recorder, []
            if recorder:
                ended, successor, writers = recorder.manifest, Manifest(turn_id, turn_id), recorder.writers
                recorder.wait_for_calls()
                recorder.settle_all()
                # The watcher does not see writes to a file that is still open, so its copy is made now.
                still_open, recorder.writers = list(recorder.pending), set()
                changes = _conclude(recorder, None)
                recorder.writers = writers
                recorder.continue_in(successor)
                ended.close()
                with suppress(OSError, Refusal):
                    for path in still_open:
                        recorder.capture(partial(Capture.change, path=path))
                    recorder.settle_all()
            self._id = self._name = turn_id
            self.relabel(label)
            return changes

    def relabel(self, label: str | None) -> None:
        """Change the label even if the turn has changed something already."""
        with self._lock, suppress(OSError):
            self._label = label
            if self._recorder and label:
                self._recorder.manifest.add([("label", label)])

    def _reopen(self) -> Recorder | None:
        if self._recorder is None and manifest_path(self._id).exists():
            with refusing_uncopied():
                self._open(())
        return self._recorder

    def _open(self, shares: Sequence[Share]) -> Recorder:
        if self._recorder is None:
            self._recorder = Recorder(self._id, self._name, self._copies, self._lock)
        recorder = self._recorder
        recorder.add_shares(shares)
        if self._label and shares and not (recorder.record.label and recorder.record.entries):
            recorder.manifest.add([("label", self._label)])
        return recorder


class _Tool:
    """A file tool at work, as a `Writer`."""

    def __init__(self, paths: Collection[str]) -> None:
        self._paths = paths

    def in_flight(self) -> Collection[str]:
        return self._paths

    def wait_for_calls(self, *, only_moves: bool) -> None:
        """There are none to wait for: a tool's move holds the turn's lock until it is done."""


def _conclude(recorder: Recorder, verification: int | None) -> list[Change]:
    """Complete the manifest of a turn that has ended, and delete it if the turn changed nothing."""
    # On a full disk the record stays as a crash would leave it, which undo can finish.
    with suppress(OSError):
        recorder.settle_all()
        recorder.read_remaining()
        if recorder.record.overlaps:
            recorder.manifest.add(corrections(recorder.record, neighbours_of(recorder.record)))
        recorder.manifest.add([("end", verification)])
        recorder.manifest.flush()
        recorder.manifest.compact()
    changes = net_changes(recorder.record)
    if not (changes or recorder.pending or recorder.record.snapshots):
        recorder.manifest.path.unlink(missing_ok=True)
    return changes
