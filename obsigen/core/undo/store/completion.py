"""Completing a turn's record: finishing one that is cut off, and taking other turns' work out of it.

The record of a turn that still runs, or whose Runtime was killed, has paths with no after state, and
snapshots that were never compared. The folder as it is now stands in for both.

A turn's span on a path can be long. A job's lasts from its first write until the watcher finds the file
closed, and a snapshot's lasts for the whole command. If another turn, an undo or a redo changes the path
meanwhile, the long span seems to hold that change too. `corrections` cuts it out:

    recorded    job   A ------------------- D
                other        B ---- C
    corrected   job   A ---- B      C ----- D
"""

import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from obsigen.core.access.paths import is_within
from obsigen.core.base.errors import Problem
from obsigen.core.system.files import free_spare_name
from obsigen.core.system.storage import is_locked
from obsigen.core.undo.store.copies import restorable, with_content
from obsigen.core.undo.store.manifest import Manifest, brief_records, manifest_path, read_manifest
from obsigen.core.undo.store.record import PathRecord, Span, TurnRecord
from obsigen.core.undo.store.rows import Row
from obsigen.core.undo.store.snapshot import compare, read_index, state_in
from obsigen.core.undo.store.tree import UNKNOWN, State, Tree, differs, same_content, same_state, same_work

HEARTBEAT_S = 0.5
"""How often a running command renews its manifest's time."""
_GRACE_NS = 2 * 10**9


def recover(manifest: Manifest) -> None:
    """Put right what a killed Runtime or a killed undo has left."""
    clear_spares(manifest.record)
    if _is_unfinished(manifest.record):
        manifest.refresh_order()
        manifest.add(_missing_rows(manifest.record, manifest.last_alive_ns))


def finish_in_memory(record: TurnRecord, path: Path) -> None:
    """Finish the record for a reader, and leave its manifest as it is."""
    if _is_unfinished(record):
        now = max(time.time_ns(), record.order + 1)
        record.apply(("order", now))
        for row in _missing_rows(record, now if is_locked(path) else path.stat().st_mtime_ns):
            record.apply(row)


def clear_spares(record: TurnRecord) -> None:
    """A write that is killed at its last moment leaves the new content under a spare name."""
    if record.ended and not record.is_interrupted:
        return
    with Tree(record.shares) as tree:
        for path in sorted(record.entries):
            with suppress(OSError):
                free_spare_name(*tree.holder(path))


def _is_unfinished(record: TurnRecord) -> bool:
    return bool(record.snapshots) or any(entry.after is None for entry in record.entries.values())


def _missing_rows(record: TurnRecord, last_alive_ns: int) -> list[Row]:
    """What changed after the turn's last sign of life is not taken for its work."""
    rows: list[Row] = []
    deadline = last_alive_ns + _GRACE_NS
    unsettled = {path: entry.before for path, entry in record.entries.items() if entry.after is None}
    with Tree(record.shares) as tree:
        for token, (root, index, length, order) in record.snapshots.items():
            rows.append(("as of", order))
            listing = read_index(index, length)
            befores = {path: state_in(listing, path) for path in others_paths(record, root, order)}
            befores |= {path: before for path, (before, _) in compare(tree, root, listing).items()}
            for path, before in befores.items():
                entry = record.entries.get(path)
                if path not in unsettled:
                    rows.append(("again" if entry else "before", path, before))
                    unsettled[path] = entry.before if entry else before
            rows += [("as of", record.order), ("compared", token)]
        for path, before in sorted(unsettled.items()):
            now = UNKNOWN
            with suppress(OSError):
                now = tree.observe(path)
            rows.append(("after", path, now if now.ctime_ns <= deadline else _guess_after(before, now)))
    return rows


def _guess_after(before: State, now: State) -> State:
    """How the turn left a path whose change time is later than the turn."""
    if now.kind == "directory":
        return before if before.kind == "directory" else now
    is_untouched = before.kind == now.kind and before.ctime_ns == now.ctime_ns
    return before if is_untouched else UNKNOWN


def neighbours_of(record: TurnRecord) -> list[TurnRecord]:
    """The other turns in its folders that are running, or have worked, been undone or redone since it began.

    Their own neighbours count too. A damaged manifest is passed over: its changes then look like the user's.
    """
    near = [brief for brief in brief_records() if brief.id != record.id and share_a_folder(record, brief)]
    found, since = [], record.first_order
    for brief in sorted(near, key=lambda brief: brief.last_order, reverse=True):
        path = manifest_path(brief.id)
        if brief.last_order >= since or brief.snapshots or is_locked(path):
            since = min(since, brief.first_order)
            with suppress(Problem):
                found.append(read_manifest(path))
    return found


def corrections(record: TurnRecord, others: Collection[TurnRecord]) -> list[Row]:
    """The rows that take other turns' changes out of this turn's record."""
    rows: list[Row] = []
    for path, sharing in common_paths(record, others).items():
        entry = record.entries[path]
        theirs = [span for other in sharing for span in spans_on(path, other)]
        theirs.sort(key=lambda span: span.start)
        recorded = [_hashed_if_lookalike(path, span, theirs) for span in entry.spans]
        own = [piece for span in recorded for piece in _cut_out(span, theirs)]
        runs = [run for run in joined(own, theirs) if run.after is None or differs(run.before, run.after)]
        # A change that another turn took away still counts, though the net change shows none.
        if own != entry.spans or (runs and entry.after and not entry.changed and len(own) > 1):
            spans = [(span.start, span.before, span.end, span.after) for span in runs or own[:1]]
            rows.append(("spans", path, *spans))
    # What a command under a snapshot did is known only once it ends, so this may have to be done again.
    if any(other.snapshots for other in others) and any(map(_may_hide_a_change, record.entries.values())):
        return rows
    return [*rows, ("corrected",)]


def share_a_folder(one: TurnRecord, other: TurnRecord) -> bool:
    return any(is_within(a, b) or is_within(b, a) for a in one.shares for b in other.shares)


def common_paths(record: TurnRecord, others: Collection[TurnRecord]) -> dict[str, list[TurnRecord]]:
    """For each of the turn's paths, the other turns that recorded it, or whose undo or redo changed it."""
    shared: dict[str, list[TurnRecord]] = {}
    for other in others:
        touched = {path for outcome in other.outcomes for path in outcome.steps if path in record.entries}
        for path in (record.entries.keys() & other.entries.keys()) | touched:
            shared.setdefault(path, []).append(other)
    return shared


def others_paths(record: TurnRecord, root: str, since: int) -> set[str]:
    """The paths under `root` at which other turns, undos or redos have worked since the order `since`.

    A snapshot may find such a path unchanged only because its own command reversed what they did.
    """
    return {
        path
        for other in (neighbours_of(record) if record.overlaps else ())
        for path in other.entries
        if is_within(path, root) and any(span.start > since for span in spans_on(path, other))
    }


def spans_on(path: str, record: TurnRecord) -> Iterator[Span]:
    """Each time that a turn, its undo or its redo was at work on a path."""
    if entry := record.entries.get(path):
        yield from entry.spans
    for outcome in record.outcomes:
        if step := outcome.steps.get(path):
            yield Span(outcome.order, step.before, outcome.order, step.after)


def joined(spans: Sequence[Span], theirs: Sequence[Span]) -> list[Span]:
    """Join each two spans that follow on from each other with none of `theirs` changing the path between."""
    runs = list(spans[:1])
    for last, span in pairwise(spans):
        between = (other for other in theirs if last.start < other.start <= span.start)
        is_parted = any(_is_change(other, span.before) for other in between)
        if last.after and same_work(last.after, span.before) and not is_parted:
            runs[-1] = Span(runs[-1].start, runs[-1].before, span.end, span.after)
        else:
            runs.append(span)
    return runs


def _cut_out(span: Span, theirs: Sequence[Span]) -> Iterator[Span]:
    """What is left of `span` without those of `theirs` that began inside it and changed the path."""
    start, before = span.start, span.before  # of the piece that is still to be given
    last_cut, is_after_stale = None, False
    for other in () if span.after == UNKNOWN else theirs:
        is_inside = span.start < other.start and (span.after is None or other.start < span.end)
        if not (is_inside and _is_change(other, span.after)):
            continue
        # The after state of a file that stays open may be written down long after it was seen.
        if span.after and _is_one_file(span.after, other.before):
            is_after_stale |= span.after.ctime_ns <= other.before.ctime_ns
        if other.start >= start and not (last_cut and same_state(before, other.before)):
            yield Span(start, before, other.start, other.before)
        if other.after is None or (span.after and other.end >= span.end):
            return  # the other went on for longer, so the rest is theirs
        if other.end >= start:
            start, before, last_cut = other.end + 1, restorable(other.after), other
    if last_cut is None:
        yield span
    elif span.after is None or not (
        is_after_stale or same_state(before, span.after) or _is_copy_of(span.after, last_cut.before)
    ):
        yield Span(start, before, span.end, span.after)


def _may_hide_a_change(entry: PathRecord) -> bool:
    """Whether the turn's changes cancel out, while someone else changed the path between two of them."""
    return not entry.changed and any(
        last.after and differs(last.after, span.before) for last, span in pairwise(entry.spans)
    )


def _hashed_if_lookalike(path: str, span: Span, theirs: Sequence[Span]) -> Span:
    """Hash the file at a span's end if only a hash can tell it from what another turn left there."""
    after = span.after
    if not (after and after.is_unread_file):
        return span
    if any(other.after and other.after.sha256 and same_content(other.after, after) for other in theirs):
        with suppress(OSError), Tree() as tree:
            if tree.glance(path).ctime_ns == after.ctime_ns:
                return replace(span, after=with_content(tree, path, after))
    return span


def _is_change(span: Span, seen_later: State | None) -> bool:
    """For a span that is still open, `seen_later` stands in for its after state."""
    after = span.after or seen_later
    return after is not None and differs(span.before, after)


def _is_copy_of(after: State, found: State) -> bool:
    """Whether the two are alike, without being the very same file."""
    return after.exists and not _is_one_file(after, found) and same_state(after, found)


def _is_one_file(one: State, other: State) -> bool:
    return one.kind == other.kind == "file" and one.identity == other.identity
