"""Deciding how to reverse changes without losing anyone's later work. Nothing is changed here.

First each path gets a step or a reason to be left alone. Then the steps are made to agree with one another.
"""

import time
from collections.abc import Collection, Mapping, Set

from obsigen.core.state.leases import unsaved_files
from obsigen.core.undo.restore.companions import regroup, spare_databases, spare_repositories
from obsigen.core.undo.restore.operations import ConflictReason, Goals, Method, Progress, RestorePlan, Step
from obsigen.core.undo.restore.times import renew_times
from obsigen.core.undo.store.copies import with_content
from obsigen.core.undo.store.record import Action, PathRecord, TurnRecord
from obsigen.core.undo.store.tree import (
    ABSENT,
    UNKNOWN,
    State,
    Tree,
    ancestors,
    case_twins,
    parent_of,
    same_content,
    same_state,
    same_work,
)


class RestorePlanner:
    """Makes one plan."""

    def __init__(self, goals: Goals, record: TurnRecord, tree: Tree, *, force: bool) -> None:
        self._goals = goals
        self._entries = entries = goals.entries
        self._record = record
        self._tree = tree
        self._force = force
        self._resuming = record.is_interrupted
        """A killed run may have left paths half way between their two states."""
        self._plan = RestorePlan()
        self._path_by_version = {
            entry.after.version: path for path, entry in entries.items() if entry.after and entry.changed
        }
        """Where the turn left each file, to find those that it moved without a copy."""
        self._twins = case_twins(entries.keys() | record.entries.keys())

    def plan(self, paths: Collection[str], action: Action, progress: Progress) -> RestorePlan:
        for done, path in enumerate(sorted(paths)):
            progress(done, len(paths))
            if path in self._goals.barred:
                self._plan.leave(path, self._goals.barred[path])
            if path in self._plan.left or path in self._goals.passed_over or path not in self._entries:
                continue
            entry = self._entries[path]
            try:
                if entry.changed or path in self._goals.overtaken:
                    self._plan_changed(path, entry)
                else:
                    self._plan_unchanged(path, entry)
            except OSError as error:
                if entry.changed:
                    self._plan.leave(path, f"it can't be read: {error.strerror}")
        for path in self._goals.adopted:  # one that the user has changed is theirs, and no conflict
            self._plan.left.pop(path, None)
        if action == "undo" and not self._force:
            self._spare_remains()
        for path in unsaved_files() & self._plan.steps.keys():
            self._plan.leave(path, ConflictReason.UNSAVED)
        spare_databases(self._plan, self._entries, self._tree)
        spare_repositories(self._plan, self._record, self._tree, self._goals.restaged, force=self._force)
        _fit_together(
            self._plan, self._entries, self._tree, self._goals.postponed, self._twins, force=self._force
        )
        self._drop_idle_directories()
        regroup(self._plan, self._entries, self._tree)
        renew_times(self._plan, self._goals, self._tree, resuming=self._resuming)
        self._note_other_parents()
        return self._plan

    def _drop_idle_directories(self) -> None:
        """Make an adopted directory again only if a path comes back inside it."""
        steps, adopted = self._plan.steps, self._goals.adopted
        if adopted:
            needed = ancestors(path for path in steps.keys() - adopted if steps[path].target.exists)
            for path in (adopted & steps.keys()) - needed:
                if not steps[path].found.exists:
                    del steps[path]

    def _note_other_parents(self) -> None:
        """Give the present time to directories that others changed too. Redo can then give theirs back."""
        steps = self._plan.steps
        parents = {parent_of(path) for path, step in steps.items() if step.method is not Method.ADJUST}
        for path in sorted((parents & self._entries.keys()) - steps.keys()):
            if (now := self._tree.observe(path)).kind == "directory":
                steps[path] = Step(Method.ADJUST, now, now._replace(mtime_ns=time.time_ns()))

    def _look(self, path: str, *expected: State) -> State:
        """The path's state now. A file is hashed only if it could be one of the `expected`."""
        now = self._tree.observe_as_spelled(path, self._twins)
        if now.kind == "file" and any(state.sha256 and state.size == now.size for state in expected):
            return with_content(self._tree, path, now)
        return now

    def _plan_unchanged(self, path: str, entry: PathRecord) -> None:
        """A path that the turn did not change may still need its time back, or anchor a hard link."""
        before, after = entry.before, entry.after or UNKNOWN
        if before.kind == "directory":
            now = self._look(path)
            if now.kind == "directory" and (self._resuming or now.mtime_ns == after.mtime_ns):
                mode = before.mode if self._resuming and now.mode == before.mode | 0o700 else now.mode
                target = now._replace(mtime_ns=before.mtime_ns, mode=mode)
                self._plan.steps[path] = Step(Method.ADJUST, now, target)
        elif before.kind == "file":
            is_linked = before.is_hard_linked or self._tree.glance(path).is_hard_linked
            now = self._look(path, before) if is_linked else UNKNOWN
            if same_work(now, before) and now.attributes == before.attributes:
                self._plan.anchors[path] = Step(Method.ADJUST, now, before)

    def _plan_changed(self, path: str, entry: PathRecord) -> None:
        """A path goes back only while it holds what the turn left there, unless `--force` is given."""
        after = entry.after or UNKNOWN
        target = entry.first if entry.first and self._force else entry.before
        later = self._goals.overtaken.get(path, UNKNOWN)
        now = self._look(path, after, target, entry.first or ABSENT, later)
        target = _with_later_attributes(target, after, now)
        # A directory that a later turn has made again is simply used.
        if same_work(now, later) and not (now.kind == target.kind == "directory" != after.kind):
            self._plan.leave(path, ConflictReason.CHANGED_SINCE)
            return
        first = entry.first or UNKNOWN
        if same_state(now, first) or (same_work(now, first) and not same_work(now, after)):
            return  # it is as the turn first found it
        # These two are reported, but still go back as far as the other person's version.
        if entry.first and not self._force:
            self._plan.left[path] = ConflictReason.CHANGED_DURING
        elif path in self._goals.in_part:
            self._plan.left[path] = self._goals.in_part[path]
        if now.kind == target.kind == "directory":
            self._plan_directory(path, now, after, target)
        elif same_state(now, target) and not _is_lookalike(now, after, target):
            if now.is_hard_linked or target.is_hard_linked:
                self._plan.anchors[path] = Step(Method.ADJUST, now, target)
        elif target.kind == "unknown":
            if now.exists:
                self._plan.leave(path, ConflictReason.NO_COPY)
        else:
            is_ours = same_work(now, after) or same_work(now, target) or self._is_half_way(now, target)
            if is_ours or self._force:
                self._choose_method(path, Step(Method.WRITE, now, target, forced=not is_ours))
            else:
                self._plan.leave(path, ConflictReason.CHANGED_SINCE)

    def _is_half_way(self, now: State, target: State) -> bool:
        if not self._resuming:
            return False
        if now.kind == "file":
            return same_content(now, target) or (now.is_hard_linked and now.identity == target.identity)
        return now.kind in ("absent", "directory") or same_content(now, target)

    def _plan_directory(self, path: str, now: State, after: State, target: State) -> None:
        if self._resuming or same_work(now, after) or same_work(now, target) or self._force:
            untouched = self._resuming or now.mtime_ns == after.mtime_ns
            target = target if untouched else target._replace(mtime_ns=time.time_ns())
            self._plan.steps[path] = Step(Method.ADJUST, now, target)
        elif after.kind != "absent":  # a directory that the user has made again is simply used
            self._plan.leave(path, ConflictReason.CHANGED_SINCE)

    def _choose_method(self, path: str, step: Step) -> None:
        now, target = step.found, step.target
        if target.kind == "absent":
            step.method = Method.REMOVE
        elif target.kind == "file" and _holds_content(now, self._entries[path].after or UNKNOWN, target):
            step.method = Method.ADJUST
        elif target.is_unread_file:
            step.method, step.source = Method.MOVE_BACK, self._path_by_version.get(target.version)
            if step.source is None or step.source == path:
                return self._plan.leave(path, ConflictReason.NO_COPY)
            if not same_content(self._look(step.source), target):
                return self._plan.leave(path, ConflictReason.MOVED_AND_CHANGED)
        self._plan.steps[path] = step
        return None

    def _spare_remains(self) -> None:
        """A file that went without a copy may live on in what the turn made, as after `gzip`."""
        lost = {
            entry.before.identity
            for entry in self._entries.values()
            if entry.before.is_unread_file
            and entry.after
            and entry.after.identity != entry.before.identity
            and entry.before.version not in self._path_by_version
        }
        sources = {step.source for step in self._plan.steps.values()}
        for path, step in list(self._plan.steps.items()) if lost else ():
            destroys = step.method is Method.REMOVE or step.found.identity in lost
            if step.found.kind == "file" and destroys and path not in sources:
                self._plan.leave(path, ConflictReason.MAY_HOLD_LOST)


def _is_lookalike(now: State, after: State, target: State) -> bool:
    """Whether `now` only looks like a target that has no copy. Swapped files can share size and time."""
    return (
        target.is_unread_file
        and target.identity not in (now.identity, after.identity)
        and same_content(now, after)
    )


def _holds_content(now: State, after: State, target: State) -> bool:
    """Whether the file has the right bytes, and its other names may change along with it."""
    is_alone_or_same = now.links == 1 or now.identity == target.identity
    return same_content(now, target) and is_alone_or_same and not _is_lookalike(now, after, target)


def _with_later_attributes(target: State, after: State, now: State) -> State:
    """`target`, with the attributes that someone else has set since the turn left the path as `after`."""
    later = set(now.attributes) - set(after.attributes)
    if not later or now.kind != target.kind:
        return target
    return target._replace(attributes=tuple(sorted((dict(target.attributes) | dict(later)).items())))


def _fit_together(
    plan: RestorePlan,
    entries: Mapping[str, PathRecord],
    tree: Tree,
    postponed: Set[str],
    twins: Set[str],
    *,
    force: bool,
) -> None:
    """Drop the steps that can't work with the others, until dropping one rules out no more."""
    if force:
        for path, step in sorted(plan.steps.items()):
            if step.target.exists:
                _bring_back_parents(plan, entries, tree, path)
    count = -1
    while count != len(plan.steps):
        count = len(plan.steps)
        _require_parents(plan, tree)
        _pair_moves(plan, entries)
        _require_empty_directories(plan, tree, postponed)
        _require_free_names(plan, tree, twins)


def _bring_back_parents(plan: RestorePlan, entries: Mapping[str, PathRecord], tree: Tree, path: str) -> None:
    """For `--force`: make the missing directories above a path, as the turn found them."""
    model = None
    while (path := parent_of(path)) and path not in plan.steps:
        found = tree.observe(path)
        if found.kind == "directory":
            return
        if path in entries and entries[path].before.kind == "directory":
            model = entries[path].before
        elif found.exists or model is None:
            return
        plan.steps[path] = Step(Method.WRITE, found, model, forced=True)


def _require_parents(plan: RestorePlan, tree: Tree) -> None:
    for path, step in sorted(plan.steps.items()):
        if step.target.exists and not step.found.exists:
            parent = parent_of(path)
            _keep_directories(plan, parent)
            ends_as = plan.steps[parent].target if parent in plan.steps else tree.glance(parent)
            if ends_as.kind != "directory":
                plan.leave(path, ConflictReason.FOLDER_GONE)


def _keep_directories(plan: RestorePlan, path: str) -> None:
    """Keep the new directories above a file that goes back only as far as someone else's version."""
    while (step := plan.steps.get(path)) and step.found.kind == "directory" != step.target.kind:
        _let_stay(plan, path)
        path = parent_of(path)


def _pair_moves(plan: RestorePlan, entries: Mapping[str, PathRecord]) -> None:
    """A file that has no copy goes back to where it was, or stays where it is."""
    for path, step in list(plan.steps.items()):
        if step.method is Method.MOVE_BACK and step.source in plan.left and step.source not in plan.steps:
            plan.leave(path, ConflictReason.MOVED_AND_CHANGED)
    befores = {path: entries[path].before for path in plan.left.keys() - plan.steps.keys() if path in entries}
    homeless = {before.version: path for path, before in befores.items() if before.is_unread_file}
    for path, step in list(plan.steps.items()) if homeless else ():
        after = entries[path].after if path in entries else None
        if after and step.found.kind == "file" and homeless.get(after.version, path) != path:
            plan.leave(path, ConflictReason.CANNOT_GO_BACK)


def _require_empty_directories(plan: RestorePlan, tree: Tree, postponed: Set[str]) -> None:
    """A directory is removed only if everything in it is."""
    # What is left alone may be absent now, and need its directory once a later turn is undone.
    needed = set(map(parent_of, plan.left.keys() - postponed))
    for path, step in sorted(plan.steps.items(), reverse=True):
        if step.found.kind != "directory" or step.target.kind == "directory":
            continue
        try:
            with tree.listing(path) as inside:
                paths = [f"{path}/{entry.name}" for entry in inside]
            steps = plan.steps
            staying = [name for name in paths if name not in steps or steps[name].method is not Method.REMOVE]
            # Finder leaves one in every folder that the user looks into.
            if staying == [f"{path}/.DS_Store"] and (found := tree.observe(staying[0])).kind == "file":
                plan.left.pop(staying[0], None)
                plan.steps[staying.pop()] = Step(Method.REMOVE, found, ABSENT)
        except OSError:
            staying = [path]
        if staying or path in needed:
            _let_stay(plan, path)


def _require_free_names(plan: RestorePlan, tree: Tree, twins: Set[str]) -> None:
    steps = [(path, step) for path, step in plan.steps.items() if path.casefold() in twins] if twins else []
    coming = (path for path, step in steps if step.target.exists and not step.found.exists)
    leaving = (path for path, step in steps if step.method is Method.REMOVE)
    for path in tree.stuck_twins(plan.steps, coming, leaving):
        plan.leave(path, ConflictReason.OTHER_CASE)


def _let_stay(plan: RestorePlan, directory: str) -> None:
    if plan.steps.pop(directory).target.exists:
        plan.leave(directory, ConflictReason.IN_THE_WAY)
    else:
        plan.kept.append(directory)
