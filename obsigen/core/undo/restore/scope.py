"""What an undo or a redo of one turn has to bring about at each path, given what other turns have done.

For a turn alone this is simple: undo takes each path from its after state to its before state, and redo
reverses the steps of the undo. Where other turns changed the same path, its `Timeline` says how far to go.

The rest of this file is about directories. Undos out of order can leave a file without its directory, or keep
a directory alive for another turn's file. One that is made only to hold such a file is called *lent*.
"""

import os
import stat
from contextlib import suppress
from dataclasses import replace

from obsigen.core.system import fs
from obsigen.core.undo.restore.companions import rejoin_links
from obsigen.core.undo.restore.operations import ConflictReason, Goals
from obsigen.core.undo.store.copies import restorable
from obsigen.core.undo.store.record import Action, PathRecord, TurnRecord
from obsigen.core.undo.store.tree import ABSENT, UNKNOWN, State, ancestors, same_content, same_work
from obsigen.core.undo.timeline import History, Layer, Timeline


def goals_of(history: History, action: Action, *, force: bool) -> Goals:
    record = history.record
    goals = _own_undo(record) if action == "undo" else _own_redo(history)
    for path, timeline in history.shared():
        if path not in goals.own:
            continue
        if action == "undo":
            _undo_among_others(goals, history, path, timeline, force=force)
        else:
            _redo_among_others(goals, history, path, timeline)
        # If the path has held other bytes since, something may have been built from them.
        since = [layer.turn for layer in timeline.layers].index(record.id) if action == "undo" else 0
        states = [state for layer in timeline.layers[since:] for state in (layer.before, layer.after)]
        target = goals.entries[path].before if path in goals.entries else ABSENT
        if any(state.kind == "file" and not same_content(state, target) for state in states):
            goals.outdated.add(path)
    if any(outcome.action == "redo" for outcome in record.outcomes):
        _use_own_copies(goals, record)
    if history.others:
        if action == "undo":
            _adopt_leftovers(goals, history)
            _lend_directories(goals, history)
            _handle_missing_directories(goals, history)
            if not force:
                _postpone_in_replaced_directories(goals, history)
        _use_others_copies(goals, history)
        rejoin_links(goals, history, action)
    goals.entries = {path: entry for path, entry in goals.entries.items() if record.is_undoable(path)}
    goals.own = set(filter(record.is_undoable, goals.own))
    return goals


def _own_undo(record: TurnRecord) -> Goals:
    """The goals of an undo, as if there were no other turns. A path that is undone already is passed over."""
    goals = Goals(dict(record.entries), set(record.changed_paths()))
    for path in filter(record.is_put_back, goals.own - record.kept) if record.knows_undone_paths else ():
        goals.own.remove(path)
        was = record.entries[path].original
        if was.kind == "file":  # it may be the other name of a file that comes back now
            goals.entries[path] = PathRecord(was, was)
        else:
            goals.passed_over.add(path)
    return goals


def _own_redo(history: History) -> Goals:
    """The goals of a redo: the steps of the turn's undo, in reverse."""
    record = history.record
    goals = Goals(dict(record.steps), set(record.undone))
    for path in record.kept:
        if not os.path.lexists(path):
            goals.entries[path] = PathRecord(record.entries[path].after or UNKNOWN, ABSENT)
    # A directory that `--force` made again stays, once the turn that had removed it is undone.
    for other in history.others:
        for path in (goals.entries.keys() & other.undone.keys()) - goals.own:
            if not (goals.entries[path].before.exists or _is_meant_to_be_absent(history, path)):
                del goals.entries[path]
    return goals


def _undo_among_others(goals: Goals, history: History, path: str, timeline: Timeline, *, force: bool) -> None:
    """Set the goal at a path that other turns changed too, from the layers that this undo can take off."""
    record = history.record
    reach = timeline.undoing(record.id, whole=force)
    if not reach.layers:
        step = record.steps.get(path)
        if record.status == "redoing" and step and step.after:  # the redo may have got this far
            goals.entries[path] = PathRecord(step.after, step.before)
        elif path not in record.kept:  # another turn's `undo --force` has taken it away already
            goals.passed_over.add(path)
        return
    before, after = restorable(reach.layers[0].before), reach.layers[-1].after
    after = _with_turns_mode(after, path, timeline)
    if force and timeline.top:  # other turns' attributes go too, unlike a sync client's
        after = after._replace(attributes=timeline.top.after.attributes)
        goals.overtaken[path] = UNKNOWN
    goals.entries[path] = PathRecord(before, after)
    if not force:
        _note_obstacles(goals, path, timeline, reach.over, reach.obstacles)
    if not reach.is_whole:
        goals.in_part[path] = ConflictReason.CHANGED_DURING


def _redo_among_others(goals: Goals, history: History, path: str, timeline: Timeline) -> None:
    """Set the goal at a path that other turns changed too, from the layers that this redo can put back."""
    record = history.record
    reach, step = timeline.redoing(record.id), record.steps.get(path)
    _note_obstacles(goals, path, timeline, reach.over, [] if reach.is_whole else reach.obstacles)
    if not reach.is_whole and all(layer.turn != record.id for layer in reach.layers):
        goals.barred[path] = ConflictReason.RESTS_ON_UNDONE
    elif reach.layers and not (path in record.kept and os.path.lexists(path)):
        found, target = reach.layers[0].before, restorable(reach.layers[-1].after)
        if step and step.changed:
            # The step also knows the user's own version, if `--force` replaced one.
            target = step.before if timeline.redo_tops.get(record.id) is reach.layers[-1] else target
            found = step.after if step.after and same_work(step.after, found) else found
        goals.entries[path] = PathRecord(target, found)
        if not reach.is_whole:
            goals.in_part[path] = ConflictReason.RESTS_ON_UNDONE


def _note_obstacles(
    goals: Goals, path: str, timeline: Timeline, over: list[Layer], others: list[Layer]
) -> None:
    if over and timeline.top:
        goals.overtaken[path] = timeline.top.after
    if over or others:
        layers = (*reversed(over), *others)
        goals.waits_for[path] = {layer.turn: "redo" if layer.is_undone else "undo" for layer in layers}


def _use_own_copies(goals: Goals, record: TurnRecord) -> None:
    """Know a moved file by the hash of its copy. Its time no longer tells it, since a redo renewed that."""
    copies = {
        entry.before.version: entry.before.sha256
        for entry in record.entries.values()
        if entry.before.sha256 and entry.after and entry.after.identity != entry.before.identity
    }
    for path, entry in goals.entries.items():
        if (after := entry.after) and after.is_unread_file and after.version in copies:
            goals.entries[path] = replace(entry, after=after._replace(sha256=copies[after.version]))


def _use_others_copies(goals: Goals, history: History) -> None:
    """Know and restore a file that was moved without a copy by another turn's copy of it, if there is one.

    Otherwise it is known only by its time, which that turn's undo may have renewed.
    """
    unread = {path: entry for path, entry in goals.entries.items() if entry.changed and _has_unread(entry)}
    copies = {
        state.version: state.sha256
        for other in (history.others if unread else ())
        for entries in (other.entries, other.steps, *(outcome.steps for outcome in other.outcomes))
        for entry in entries.values()
        for state in (entry.before, *(span.before for span in entry.spans))
        if state.sha256
    }

    def with_copy(state: State) -> State:
        is_known = state.is_unread_file and state.version in copies
        return restorable(state._replace(sha256=copies[state.version])) if is_known else state

    for path, entry in unread.items():
        after, first = (state and with_copy(state) for state in (entry.after, entry.first))
        goals.entries[path] = PathRecord(with_copy(entry.before), after, first, entry.gaps)


def _has_unread(entry: PathRecord) -> bool:
    return any(state and state.is_unread_file for state in (entry.before, entry.after, entry.first))


def _adopt_leftovers(goals: Goals, history: History) -> None:
    """Remove the directories that were only kept or lent for some files, when the last of those goes."""
    parents = ancestors(goals.own) - goals.pending
    lent = _lent_directories(history, parents)
    for record in history.records:
        for path in parents & (record.kept | record.steps.keys() | lent.keys()):
            step = record.steps.get(path) or lent.get(path)
            if path in record.kept:
                made = (layer.after for layer in history.timeline(path).layers)
                state = next((state for state in made if state.kind == "directory"), None)
            else:
                state = step.after if step and not step.before.exists else None
            if state and state.kind == "directory" and _is_meant_to_be_absent(history, path):
                state = _with_turns_mode(state, path, history.timeline(path))
                _adopt(goals, path, PathRecord(ABSENT, state))
    for path, step in lent.items():  # `--force` may have lent one in a file's place
        displaced = step.before.exists and step.after and step.after.kind == "directory" != step.before.kind
        if displaced and same_work(history.timeline(path).holds() or UNKNOWN, step.before):
            _adopt(goals, path, step)


def _lend_directories(goals: Goals, history: History) -> None:
    """Lend a directory that this turn made and removed again, if another turn's file comes back in it."""
    record = history.record
    for path in goals.own & record.steps.keys():  # an earlier undo of this turn may have lent one already
        lent, entry = record.steps[path].after, goals.entries[path]
        is_lent = lent and lent.kind == "directory" != entry.before.kind and not record.undone.get(path, True)
        if is_lent and os.path.isdir(path) and entry.after and entry.after.kind != "directory":
            goals.entries[path] = PathRecord(entry.before, lent)
    for path in ancestors(_coming(goals)) & goals.entries.keys():
        entry = goals.entries[path]
        if not entry.after or "directory" in (entry.before.kind, entry.after.kind):
            continue
        if path not in goals.passed_over and (seen := _seen_as_directory(history, path)):
            goals.entries[path] = PathRecord(seen, entry.after)
            if path in goals.own:
                goals.in_part[path] = ConflictReason.CHANGED_DURING
            else:
                goals.adopted.add(path)


def _handle_missing_directories(goals: Goals, history: History) -> None:
    """Decide about the paths to undo whose directory is no longer there.

    If a turn that is in force removed the directory, they wait for that turn's undo. If an undo out of order
    removed it for good, it is made again. If a file has its place for good, nothing can come back there.
    """
    record, pending = history.record, goals.pending
    needed = ancestors(_coming(goals))
    for path in sorted(ancestors(pending) - (pending - record.kept)):
        is_there = os.path.isdir(path) and not fs.islink(path)
        if is_there or not (seen := _seen_as_directory(history, path)):
            continue
        timeline = history.timeline(path)
        inside = [inner for inner in pending if inner.startswith(f"{path}/")]
        held = timeline.holds()
        if removals := [layer for layer in timeline.stack if layer.before.kind == "directory"]:
            if held and held.kind != "directory" and removals[-1].turn != record.id:
                for inner in inside:
                    goals.waits_for.setdefault(inner, {removals[-1].turn: "undo"})
        elif _is_meant_to_be_absent(history, path):
            if path in needed and not os.path.lexists(path):
                _adopt(goals, path, PathRecord(seen, ABSENT))
        elif held and held.exists and held.kind != "directory":
            for inner in inside:
                _handle_homeless(goals, history, inner)


def _postpone_in_replaced_directories(goals: Goals, history: History) -> None:
    """Hold back a path whose directory was replaced by a file, and that file by a new directory.

    If the path came back into the new directory, that could not be removed, and so the file could not return.
    """
    coming = _coming(goals)
    for path in filter(os.path.isdir, ancestors(coming)):
        timeline = history.timeline(path)
        reach = timeline.undoing(history.record.id)
        staying = [layer for layer in timeline.stack if reach.over or layer not in reach.layers]
        files = [layer for layer in staying if layer.after.exists and layer.after.kind != "directory"]
        for inner in (inner for inner in coming if inner.startswith(f"{path}/")) if files else ():
            own = history.timeline(inner).undoing(history.record.id).layers
            if own and own[0].order <= files[-1].order:
                goals.barred[inner] = ConflictReason.CHANGED_SINCE
                goals.postponed.add(inner)
                if staying[-1].turn != history.record.id:
                    goals.waits_for[inner] = {staying[-1].turn: "undo"}


def _adopt(goals: Goals, directory: str, entry: PathRecord) -> None:
    goals.entries[directory] = entry
    goals.passed_over.discard(directory)
    if directory not in goals.own:
        goals.adopted.add(directory)


def _lent_directories(history: History, paths: set[str]) -> dict[str, PathRecord]:
    """The last step of any undo or redo at each path, if that step reversed none of its turn's changes."""
    outcomes = [outcome for turn in history.records for outcome in turn.outcomes]
    outcomes.sort(key=lambda outcome: outcome.order)
    last = {path: outcome for outcome in outcomes for path in paths & outcome.steps.keys()}
    return {path: outcome.steps[path] for path, outcome in last.items() if path not in outcome.paths}


def _with_turns_mode(state: State, path: str, timeline: Timeline) -> State:
    """Expect a directory's present mode if some turn set it: a kept directory keeps an undone turn's mode."""
    with suppress(OSError):
        mode = stat.S_IMODE(fs.lstat(path).st_mode)
        modes = {layer.after.mode for layer in timeline.layers if layer.after.kind == "directory"}
        if state.kind == "directory" and mode in modes:
            return state._replace(mode=mode)
    return state


def _is_meant_to_be_absent(history: History, path: str) -> bool:
    """Whether the changes that are in force leave nothing at the path."""
    if held := history.timeline(path).holds():
        return held == ABSENT
    return any(path in record.entries and record.entries[path].after == ABSENT for record in history.records)


def _coming(goals: Goals) -> list[str]:
    """The paths at which the undo is to leave something."""
    free = (path for path in goals.pending if goals.overtaken.get(path, UNKNOWN) == UNKNOWN)
    return [path for path in free if goals.entries[path].before.exists]


def _seen_as_directory(history: History, path: str) -> State | None:
    """The path's state at some moment when a turn saw a directory there."""
    spans = (span for turn in history.records if path in turn.entries for span in turn.entries[path].spans)
    states = (state for span in spans for state in (span.before, span.after))
    return next((state for state in states if state and state.kind == "directory"), None)


def _handle_homeless(goals: Goals, history: History, path: str) -> None:
    """A path with no directory counts as undone if this turn made it, and otherwise waits for its maker."""
    timeline = history.timeline(path)
    layers = timeline.undoing(history.record.id, whole=True).layers
    if layers and layers[0].before == ABSENT:
        goals.passed_over.add(path)
    elif layers:
        goals.waits_for[path] = {timeline.stack[0].turn: "undo"}
