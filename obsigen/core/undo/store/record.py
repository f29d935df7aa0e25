"""What a manifest says about its turn, built up a row at a time.

An *order* is a number from the one counter that all turns, undos and redos of the device share, so it tells
which of two events came first. A *span* is one stretch of a turn's work on one path.
"""

import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from obsigen.core.access.paths import SharedPath, is_within
from obsigen.core.access.share import Share
from obsigen.core.undo.store.rows import Row, read_state
from obsigen.core.undo.store.tree import UNKNOWN, State, Version, differs, same_work

Action = Literal["undo", "redo"]
Status = Literal["done", "undoing", "undone", "redoing"]

_IN_DOT_GIT = re.compile(r"(.*?/\.git)(?:/|$)", re.DOTALL)
_IN_BARE_REPOSITORY = re.compile(
    r"(.*?)/(?:objects/(?:pack|[0-9a-f]{2})|refs/(?:heads|tags)|packed-refs)(?:/|$)", re.DOTALL
)


@dataclass(slots=True)
class Span:
    """The orders between which a turn was at work on a path, and the states at both ends."""

    start: int
    before: State
    end: int = 0
    after: State | None = None
    """None while the turn may still be writing."""


@dataclass(slots=True)
class PathRecord:
    """One path's net change."""

    before: State
    after: State | None = None
    """None while the turn may still be writing."""
    first: State | None = None
    """Set if someone else changed the path between two of the turn's changes: `before` is then
    their version, and this is how the turn first found it."""
    gaps: tuple[tuple[State, State], ...] = ()
    """For each such time, how the turn had left the path and how it found it again."""
    spans: list[Span] = field(default_factory=list, compare=False)
    """The same change, span by span, for comparing with other turns' work on the path."""

    @property
    def changed(self) -> bool:
        return self.first is not None or (self.after is not None and differs(self.before, self.after))

    @property
    def original(self) -> State:
        """The path before the turn's first change."""
        return self.first or self.before

    def note_copy(self, sha256: str, version: Version) -> None:
        """Give the hash of its new copy to a file that was at first moved without one."""
        holders: list[PathRecord | Span] = [self, *self.spans]
        for holder in holders:
            if holder.before.is_unread_file and holder.before.version == version:
                holder.before = holder.before._replace(sha256=sha256)
        if self.first and self.first.is_unread_file and self.first.version == version:
            self.first = self.first._replace(sha256=sha256)


@dataclass(frozen=True, slots=True)
class Outcome:
    """What one undo or redo achieved."""

    action: Action
    order: int
    paths: dict[str, bool]
    """For each path that it reversed, whether it reversed all of the turn's changes there."""
    steps: dict[str, PathRecord]
    """How it found and left each path that it changed, if other turns may have been at work meanwhile."""


@dataclass(slots=True)
class TurnRecord:
    id: str
    name: str
    started_ns: int = 0
    changed_ns: int = 0
    changed_order: int = 0
    first_order: int = 0
    order: int = 0
    """The order of the latest row."""
    overlaps: bool = False
    """Whether someone else may have worked between its changes, and `corrections` has yet to be run."""
    label: str | None = None
    ended: bool = False
    verification: int | None = None
    shares: dict[str, Share] = field(default_factory=dict)
    """By root."""
    entries: dict[str, PathRecord] = field(default_factory=dict)
    """By absolute path under a root."""
    origins: dict[str, str] = field(default_factory=dict)
    """For a path to which the turn moved something that it had found: where that was."""
    snapshots: dict[str, tuple[str, str, int, int]] = field(default_factory=dict)
    """Root, index, its length and the order, for each snapshot that has yet to be compared."""
    status: Status = "done"
    """What was last asked for. `standing_of` tells how much of it succeeded."""
    status_order: int = 0
    conflicts: int = 0
    """How many paths the last undo or redo left alone."""
    only: tuple[str, ...] = ()
    """The paths that the last undo was limited to, if it left the rest of the turn standing."""
    steps: dict[str, PathRecord] = field(default_factory=dict)
    """What undo did, for redo to reverse."""
    outcomes: list[Outcome] = field(default_factory=list)
    undone: dict[str, bool] = field(default_factory=dict)
    """The paths that are undone now, and whether wholly."""
    kept: set[str] = field(default_factory=set)
    """The undone directories that stayed, because they hold someone else's files."""
    is_unsure: bool = False
    """The manifest is of version 1 or 2, which do not say which paths an undo or redo left alone."""
    retimed: dict[tuple[str, int], tuple[int, int]] = field(default_factory=dict)
    """For a repository's file and the time that an undo or redo gave it: its old time, and the order."""
    drives: dict[int, str] = field(default_factory=dict)
    """What each device number in the states stood for."""
    repositories: dict[str, tuple[str, int]] = field(default_factory=dict)
    """For each repository that the turn wrote in: its fingerprint, and the order at which it was taken."""
    intended: dict[str, Counter[str]] = field(default_factory=dict)
    """For an office file, how many slides, sheets and the like tools were asked to add, less to delete."""
    _has_outcome: bool = False
    _touched: dict[str, PathRecord] = field(default_factory=dict)
    _taken_out: list[str] = field(default_factory=list)

    @property
    def last_order(self) -> int:
        return max(self.changed_order, self.status_order, self.order)

    @property
    def is_interrupted(self) -> bool:
        """Whether an undo or redo has begun and not ended."""
        return self.status in ("undoing", "redoing")

    @property
    def knows_undone_paths(self) -> bool:
        """Whether `undone` can be trusted. A redo that was killed may have brought any of them back."""
        return self.status != "redoing" and not self.is_unsure

    def changed_paths(self) -> list[str]:
        return [path for path, entry in self.entries.items() if entry.changed]

    def is_put_back(self, path: str) -> bool:
        """Whether all of the turn's changes to the path are undone."""
        return self.undone.get(path, False)

    def is_undoable(self, path: str) -> bool:
        """An isolated turn's copy of a folder is discarded, not undone."""
        share = self.share_of(path)
        return share is not None and share.backing is None

    def share_of(self, path: str) -> Share | None:
        """The innermost share that holds a path."""
        innermost = ""
        for root in self.shares:
            if len(root) > len(innermost) and is_within(path, root):
                innermost = root
        return self.shares.get(innermost)

    def shared_path(self, path: str) -> SharedPath:
        share = self.share_of(path)
        if share is None:
            raise ValueError("a path outside the turn's shares")
        return SharedPath(share, tuple(path[len(share.root) :].split("/")[1:]))

    def repository_at(self, path: str) -> str | None:
        """The git directory that a path is, or lies in."""
        if found := _IN_DOT_GIT.match(path):
            return found[1]
        found = _IN_BARE_REPOSITORY.match(path)
        if found and (f"{found[1]}/HEAD" in self.entries or os.path.isfile(f"{found[1]}/HEAD")):
            return found[1]
        return None

    def apply(self, row: Row) -> None:
        match row:
            case "before", path, state:
                self._note_before(path, state, self.order)
            case "after", path, state:
                self._note_after(path, state, self.order)
            case "again", path, *found:
                self.note_again(path, *found)
            case "earlier", path, before, *first:
                self._backdate(path, PathRecord(before, self.entries[path].after, *first))
            case "spans", path, *spans:
                self._replace_spans(path, spans)
            case "moved", path, origin:
                self.origins[path] = origin
            case "copied", path, sha256, version:
                self.entries[path].note_copy(sha256, tuple(version))
            case ("order" | "as of") as kind, order:
                self.order, self.overlaps = order, self.overlaps or kind == "order"
            case ("step" | "touched" | "only" | "status" | "outcome" | "retimed" | "taken out", *_):
                self._apply_reversal(row)
            case _:
                self._apply_to_turn(row)

    def note_again(self, path: str, found: State | None = None) -> None:
        """The turn comes back to a path that still has the contents that it left there.

        `found` is the path's state now, which may be another turn's file with those same contents.
        """
        entry = self.entries[path]
        last = entry.spans[-1]
        if last.after and last.end != self.order:
            if found:
                # A snapshot has no other sign that someone touched the file between two of the turn's steps.
                self.overlaps |= found.kind == "file" and found.mtime_ns != last.after.mtime_ns
                is_alike = found.is_unread_file and found.size == last.after.size
                found = found._replace(sha256=last.after.sha256) if is_alike else found
            entry.spans.append(Span(self.order, found or last.after))
        else:
            last.after = None
        entry.after = None

    def _note_before(self, path: str, state: State, order: int) -> None:
        earlier = self.entries.get(path)
        entry = self.entries[path] = PathRecord(state, spans=earlier.spans if earlier else [])
        entry.spans.append(Span(order, state))
        if not earlier:
            return
        if earlier.after and same_work(earlier.after, state):  # other turns changed it, and changed it back
            entry.before, entry.first, entry.gaps = earlier.before, earlier.first, earlier.gaps
        elif earlier.changed and not same_work(earlier.original, state):
            entry.first, entry.gaps = earlier.original, (*earlier.gaps, (earlier.after or UNKNOWN, state))

    def _note_after(self, path: str, state: State, order: int) -> None:
        entry = self.entries[path]
        last = entry.spans[-1]
        if last.after is None:  # a second row only adds the hash
            last.end = order
        entry.after = last.after = state

    def _replace_spans(self, path: str, spans: Sequence[Row]) -> None:
        del self.entries[path]
        for start, before, end, after in spans:
            self._note_before(path, read_state(before), start)
            if after:
                self._note_after(path, read_state(after), end)
        # Changes that cancel out still count, since another turn's lies between them.
        if (entry := self.entries[path]).after and len(spans) > 1 and not entry.changed:
            entry.first, entry.before = entry.spans[0].before, entry.spans[-1].before

    def _backdate(self, path: str, entry: PathRecord) -> None:
        """All that the turn did to the path since the snapshot was taken becomes one span."""
        spans = self.entries[path].spans
        entry.spans = [span for span in spans if span.start < self.order]
        last = entry.spans[-1] if entry.spans else None
        if last is None or (last.after and last.end < self.order):
            goes_on = any(span.before == entry.before for span in entry.spans)
            before = last.after if last and last.after and goes_on else entry.before
            entry.spans.append(Span(self.order, before))
        entry.spans[-1].end, entry.spans[-1].after = spans[-1].end, entry.after
        self.entries[path] = entry

    def _apply_to_turn(self, row: Row) -> None:
        match row:
            case "turn", _, turn_id, name, time_ns, *order:
                self.id, self.name, self.started_ns, self.changed_ns = turn_id, name, time_ns, time_ns
                self.first_order = self.order = self.changed_order = order[0] if order else time_ns
            case "snapshot", token, root, index, length, *order:
                self.order = order[0] if order else self.order
                self.snapshots[token] = root, index, length, self.order
            case "compared", token:
                del self.snapshots[token]
            case ("corrected",):
                self.overlaps = False
            case "drive", device, drive:
                self.drives[device] = drive
            case "repository", path, fingerprint:
                self.repositories[path] = fingerprint, self.order
            case "intended", path, counts:
                self.intended.setdefault(path, Counter()).update(counts)
            case "label", label:
                self.label = label
            case "share", name, path, backing, hide, protect:
                share = Share.model_construct(
                    name=name, path=path, backing=backing, hide=tuple(hide), protect=tuple(protect)
                )
                self.shares[share.root] = share
            case "changing", time_ns, *order:
                self.order = self.changed_order = order[0] if order else time_ns
                self.changed_ns, self.status, self.ended, self.conflicts = time_ns, "done", False, 0
                self.steps, self.only, self.undone, self.kept = {}, (), {}, set()
            case "end", verification:
                self.ended, self.verification = True, verification
            case _:
                raise ValueError("an unknown row")

    def _apply_reversal(self, row: Row) -> None:
        match row:
            case "step", path, found, target:
                self.steps[path] = PathRecord(found, target)
            case "touched", path, found, target:
                self._touched[path] = PathRecord(found, target)
            case "only", *paths:
                self.only = tuple(paths)
            case "retimed", path, old, new:
                self.retimed[path, new] = old, self.order
            case "outcome", whole, in_part, kept:
                self._note_outcome(dict.fromkeys(whole, True) | dict.fromkeys(in_part, False), kept)
                self._has_outcome, self.is_unsure = True, self.is_unsure and self.only != ()
            case "taken out", path:
                self._taken_out.append(path)
            case "status", status, time_ns, conflicts, *order:
                if status in ("undone", "done") and not self._has_outcome:
                    self._infer_outcome(conflicts)
                if status == "redoing":
                    self.only = ()
                self.status, self.conflicts, self._has_outcome = status, conflicts, False
                self.order = self.status_order = order[0] if order else time_ns
            case _:
                raise ValueError("an unknown row")

    def _note_outcome(self, paths: dict[str, bool], kept: Sequence[str] = ()) -> None:
        action: Action = "undo" if self.status == "undoing" else "redo"
        self.outcomes.append(Outcome(action, self.order, paths, self._touched))
        self._touched = {}
        if action == "undo":
            self.undone |= paths
            self.kept = (self.kept - paths.keys()) | {*kept}
        else:
            self.undone = {
                path: whole and path not in paths
                for path, whole in self.undone.items()
                if not paths.get(path)
            }
            self.kept -= paths.keys()
        self.steps = {path: step for path, step in self.steps.items() if self._is_for_redo(path, step)}

    def _is_for_redo(self, path: str, step: PathRecord) -> bool:
        """Whether redo still needs a step of an undo: not if it failed, or a redo has reversed it."""
        if path in self.undone or not self.undone:
            return path in self.undone
        is_own = path in self.entries and self.entries[path].changed
        return not step.changed or (self.status == "undoing" and not is_own)

    def _infer_outcome(self, conflicts: int) -> None:
        """Work out what an undo or redo achieved, for versions 1 and 2, which have no "outcome" rows."""
        steps = self.steps
        if self.status == "redoing":
            paths = list(self.undone)
        elif self.only:
            paths = self._taken_out
        elif conflicts:
            paths = [path for path, step in steps.items() if step.changed]
        else:
            paths = [path for path, entry in self.entries.items() if entry.changed]
        self._note_outcome(dict.fromkeys(paths, True))
        self._taken_out = []
        self.is_unsure = bool(conflicts and paths and not self.only)
        if self.is_unsure:
            self.steps = steps
