"""Files that must change together or not at all.

Those are both ends of a move, a database and its log, the history of a git repository, where later work may
rest on anything that the turn did, and hard links: names that were one file are joined, and others parted.
"""

from collections import defaultdict
from collections.abc import Container, Hashable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache

from obsigen.core.system import fs
from obsigen.core.undo.changes import renames
from obsigen.core.undo.restore.operations import ConflictReason, Goals, Method, RestorePlan, Step
from obsigen.core.undo.store.git import OldTimes, fingerprint, has_history_since, is_history, time_of
from obsigen.core.undo.store.manifest import old_times_since
from obsigen.core.undo.store.record import Action, PathRecord, TurnRecord
from obsigen.core.undo.store.tree import State, Tree, Version, ancestors, parent_of, same_content, same_work
from obsigen.core.undo.timeline import History

_LOGS = ("-wal", "-journal", ".wal")  # SQLite's two, and DuckDB's
_SUFFIXES = (*_LOGS, "-shm")

_Group = list[tuple[str, Step]]
"""The names that are to be one file, each with its step."""


def with_companions(record: TurnRecord, paths: Iterable[str]) -> set[str]:
    """Some of a turn's paths, and all others that must go back along with them."""
    sources = renames(record)
    ties = {path: list(_ties(record, path, sources)) for path in record.entries}
    tied: dict[Hashable, list[str]] = defaultdict(list)
    for path, keys in ties.items():
        for key in keys:
            tied[key].append(path)
    found: set[str] = set()
    waiting = list(paths)
    while waiting:
        if (path := waiting.pop()) in found:
            continue
        found.add(path)
        waiting += _in_the_way(record, path)
        repository = record.repository_at(path)
        goes_alone = repository and not is_history(path, repository)  # such as a hook or a setting
        for key in ties[path]:
            if not (goes_alone and key == ("repository", repository)):
                waiting += tied.pop(key, ())
    return found


def made_or_removed_parents(record: TurnRecord, paths: Iterable[str]) -> set[str]:
    """A file that comes back needs its folder, and one that goes may leave a new folder empty."""
    return {
        path
        for path in ancestors(paths)
        if (entry := record.entries.get(path))
        and entry.after
        and {entry.before.kind, entry.after.kind} == {"absent", "directory"}
    }


def _ties(record: TurnRecord, path: str, sources: dict[str, str]) -> Iterator[tuple[str, Hashable]]:
    """Keys for a path. Paths that have a key in common are companions."""
    entry = record.entries[path]
    files = [state for state in (entry.before, entry.after) if state and state.kind == "file"]
    yield from (("file", state.version) for state in files)
    yield "rename", sources.get(path, path)
    if entry.changed and (origin := record.origins.get(path)):
        yield "rename", origin
    if files and entry.changed:
        yield "database", database_of(path)
    if repository := record.repository_at(path):
        yield "repository", repository


def _in_the_way(record: TurnRecord, path: str) -> Iterator[str]:
    """What must go before a path can come back: a directory's contents, or a file in a parent's place."""
    entry = record.entries[path]
    if entry.after and entry.after.kind == "directory" != entry.before.kind and entry.before.exists:
        yield from (other for other in record.entries if other.startswith(f"{path}/"))
    while path := parent_of(path):
        parent = record.entries.get(path)
        after = parent.after if parent and parent.before.kind == "directory" else None
        if after and after.exists and after.kind != "directory":
            yield path


def spare_databases(plan: RestorePlan, entries: Mapping[str, PathRecord], tree: Tree) -> None:
    """Leave a database and its logs alone unless all can go back: its latest changes may lie in a log."""
    files = [path for path in (*plan.steps, *plan.left) if path in entries and entries[path].changed]
    for path in set(map(database_of, files)):
        with suppress(OSError):  # its directory can't be opened, so no step there will succeed either
            if reason := _database_conflict(plan, tree, path):
                for name in plan.steps.keys() & {path, *(path + end for end in _SUFFIXES)}:
                    plan.leave(name, reason)


def database_of(path: str) -> str:
    """The database that a log belongs to. Any other path gives itself."""
    return next((path.removesuffix(end) for end in _SUFFIXES if path.endswith(end)), path)


def is_in_use(tree: Tree, path: str, changing: Container[str]) -> bool:
    """Whether it is a database that is open, or has changes in a log that is not among `changing`."""
    logs = [path + end for end in _LOGS if tree.glance(path + end).kind == "file"]
    if not logs or tree.glance(path).kind != "file":
        return False
    has_later_changes = any(log not in changing and _holds_changes(tree, log) for log in logs)
    return has_later_changes or tree.may_be_open_for_writing(path)


def _database_conflict(plan: RestorePlan, tree: Tree, path: str) -> str | None:
    logs = [path + end for end in _LOGS]
    if any(name in plan.left and name not in plan.steps for name in (path, *logs)):
        return ConflictReason.CHANGED_SINCE
    if path not in plan.steps and any(log in plan.steps and plan.steps[log].forced for log in logs):
        return ConflictReason.DATABASE_USED  # an old log would be played into a newer database
    return ConflictReason.DATABASE_USED if is_in_use(tree, path, plan.steps) else None


def _holds_changes(tree: Tree, log: str) -> bool:
    """A log that is done with is empty, or has its header zeroed."""
    with tree.reading(log) as descriptor:
        return any(fs.pread(descriptor, 8, 0))


def spare_repositories(
    plan: RestorePlan, record: TurnRecord, tree: Tree, restaged: set[str], *, force: bool
) -> None:
    """Leave a repository alone if anyone has used it since the turn did."""
    entries, planned = record.entries, plan.steps.keys() | plan.left.keys()
    paths = {
        repository: [path for path in planned if f"{path}/".startswith(f"{repository}/")]
        for repository in {record.repository_at(path) for path in planned}
        if repository
    }
    used = []
    for repository, inside in paths.items():
        own = [
            path
            for path in inside
            if path in restaged
            or (is_history(path, repository) and path in entries and entries[path].changed)
        ]
        if not any(path in plan.left or plan.steps[path].target.kind != "directory" for path in own):
            continue
        contested = (
            path in plan.left or plan.steps[path].forced or (entries[path].first and path not in restaged)
            for path in own
        )
        # A time that an undo or redo renewed does not count as use.
        old_times = old_times_since(record.repositories.get(repository, ("", record.first_order))[1])
        if any(contested) or _was_used(repository, record, tree, old_times):
            used.append(repository)
        else:
            _keep_staged_objects(plan, repository, own, tree, old_times)
    # A repository that the turn moved is held at both ends.
    moved = {version for repository in used for version in _versions(paths[repository], entries)}
    for repository, inside in paths.items() if used else ():
        is_pointer = inside == [repository] and tree.glance(repository).kind == "file"  # a worktree's `.git`
        if repository in used or is_pointer or moved & _versions(inside, entries):
            _hold_repository(plan, repository, inside, force)


def _versions(paths: list[str], entries: Mapping[str, PathRecord]) -> set[tuple[int, ...]]:
    states = (
        state for path in paths if path in entries for state in (entries[path].before, entries[path].after)
    )
    return {state.version for state in states if state and state.kind == "file"}


def _was_used(repository: str, record: TurnRecord, tree: Tree, old_times: OldTimes) -> bool:
    with suppress(OSError):
        if known := record.repositories.get(repository):
            return known[0] != fingerprint(repository, record.entries, old_times)
        # Version 1 of the manifest has no fingerprints.
        return has_history_since(tree, repository, record.started_ns, record.entries, old_times)
    return True


def _keep_staged_objects(
    plan: RestorePlan, repository: str, own: list[str], tree: Tree, old_times: OldTimes
) -> None:
    """Keep the turn's objects if a newer index may stage them: `git add` leaves no other trace."""
    doomed = [path for path in own if "/objects/" in path and not plan.steps[path].target.exists]
    made_ns = min((plan.steps[path].found.mtime_ns for path in doomed), default=0)
    indexes = (path for path, _ in tree.beneath(repository) if path.endswith("/index"))
    if doomed and any(
        path not in plan.steps and time_of(tree, path, old_times) > made_ns for path in indexes
    ):
        for path in doomed:
            del plan.steps[path]
        plan.kept.append(f"{repository}/objects")


def _hold_repository(plan: RestorePlan, repository: str, inside: list[str], force: bool) -> None:
    for path in inside:
        # `--force` can always take back a hook, which no history needs.
        if not (force and path.startswith(f"{repository}/hooks/")):
            plan.steps.pop(path, None)
            plan.left.pop(path, None)
    plan.left[repository] = ConflictReason.REPOSITORY_USED


def regroup(plan: RestorePlan, entries: Mapping[str, PathRecord], tree: Tree) -> None:
    """Rewrite the plan's steps for hard links.

    The names of each file form a group. One leads: it keeps its inode if it can, and is written otherwise.
    The others are linked to it.
    """

    def goes_back(path: str) -> bool:
        """Whether the path is to be restored. `--force` may restore one that only a later turn changed."""
        return entries[path].changed or path in plan.steps

    def rank(name: tuple[str, Step]) -> tuple[bool, bool, bool]:
        """The best leader first: a name that needs no change, or no new bytes, or has the old inode."""
        path, step = name
        return (
            goes_back(path),
            step.method is not Method.ADJUST,
            step.found.identity != step.target.identity,
        )

    files: dict[object, _Group] = {}
    named = [(path, step) for path, step in (plan.anchors | plan.steps).items() if step.target.kind == "file"]
    # A program can change a file and keep its size and time, so one version may stand for two contents.
    hashes = {step.target.version: step.target.sha256 for _, step in named if step.target.sha256}
    for path, step in sorted(named, key=rank):
        if step.method is not Method.MOVE_BACK:
            content = step.target.sha256 or hashes.get(step.target.version)
            file = step.target.version, content, step.target.mode, entries[path].before.attributes
            files.setdefault(file if step.target.is_hard_linked else path, []).append((path, step))
    taken: set[tuple[int, int]] = set()
    for names in files.values():
        group = _without_outsiders(names, plan, tree)
        keepers = [
            (path, step)
            for path, step in group
            if step.method is Method.ADJUST and step.found.identity not in taken
            if (step.found.mode, step.found.attributes) == (step.target.mode, step.target.attributes)
            or _may_change_in_place(step, group, tree)
        ]
        leader, lead = (keepers or group)[0]
        if keepers:
            taken.add(lead.found.identity)
        elif lead.target.sha256 and goes_back(leader):
            in_place = _has_names_outside(lead, group) and _may_change_in_place(lead, group, tree)
            lead.method = Method.WRITE_IN_PLACE if in_place else Method.WRITE
            plan.steps[leader] = lead
        for path, step in group:
            is_joined = keepers and path not in plan.steps and step.found.identity == lead.found.identity
            if path != leader and goes_back(path) and not is_joined:
                step.method, step.source = Method.RELINK, leader
                plan.steps[path] = step


def _without_outsiders(group: _Group, plan: RestorePlan, tree: Tree) -> _Group:
    """Drop the names that are linked outside the shares, if joining them would renew their file's time."""
    if not any(step.found.kind == "file" and not same_content(step.found, step.target) for _, step in group):
        return group
    return [
        (path, step)
        for path, step in group
        if path in plan.steps
        or step.found.links == 1
        or step.found.links <= len(tree.names_of(step.found.inode))
    ]


def _may_change_in_place(step: Step, group: _Group, tree: Tree) -> bool:
    """Not if the change would show under a name that must stay as it is, such as one made since."""
    own = {path for path, other in group if other.found.identity == step.found.identity}
    if step.found.links <= len(own):
        return True
    return _has_names_outside(step, group) and own.issuperset(tree.names_of(step.found.inode))


def _has_names_outside(step: Step, group: _Group) -> bool:
    """Whether this is still the original file, and it had more names than the group has."""
    is_same_file = step.found.is_hard_linked and step.found.inode == step.target.inode
    return is_same_file and step.target.links > len(group)


class _Lineage:
    """Traces each version of a file back to the original that it stands for.

    Undo and redo write a file anew, so one file goes through several inodes. A version that is first seen as
    a turn's after state is that turn's work. One that is first seen as a before state, and is like what the
    history has at its path, was written by an undo or a redo in place of that.
    """

    def __init__(self, history: History) -> None:
        self.timeline = cache(history.timeline)
        self.names: dict[Version, set[str]] = defaultdict(set)
        self.linked: set[Version] = set()
        self._origins: dict[Version, Version] = {}
        sightings = [
            (order, is_after, path, span.before, state)
            for record in history.records
            for path, entry in record.entries.items()
            for span in entry.spans
            for order, is_after, state in ((span.start, False, span.before), (span.end, True, span.after))
            if state and state.kind == "file"
        ]
        if not any(state.is_hard_linked for *_, state in sightings):
            return
        last_seen: dict[str, State] = {}
        for order, is_after, path, before, state in sorted(sightings, key=lambda sighting: sighting[:2]):
            if state.version not in self._origins:
                # A hard-linked file that a turn only gave a new time is still the same file.
                model = before if state.is_hard_linked and state.identity == before.identity else state
                if not is_after and path in last_seen:
                    model = self.timeline(path).held_before(order) or last_seen[path]
                self._origins[state.version] = self.origin(model if same_work(model, state) else state)
            last_seen[path] = state
            self.names[self.origin(state)].add(path)
            if state.is_hard_linked:
                self.linked.add(self.origin(state))

    def origin(self, state: State) -> Version:
        return self._origins.get(state.version, state.version)


def rejoin_links(goals: Goals, history: History, action: Action) -> None:
    """Adjust the goals so that names which were one file, and will be alike again, are joined.

    Undoing turns out of their order parts such names, since each is restored at another time.
    """
    lineage = _Lineage(history)
    if not lineage.linked:
        return
    pending = goals.pending & goals.entries.keys()
    for path in goals.entries.keys() - pending if action == "undo" else ():
        # A name that the file had while the turn ran may since have got a file of its own back.
        was = goals.entries[path].before
        held = lineage.timeline(path).holds() if was.is_hard_linked else None
        if held and lineage.origin(held)[:2] != lineage.origin(was)[:2]:
            goals.passed_over.add(path)
    files: dict[Version, list[str]] = defaultdict(list)
    for path in sorted(pending):
        target, own = goals.entries[path].before, history.record.entries[path]
        original = own.after if action == "redo" and own.after else target
        if lineage.origin(original) in lineage.linked and same_content(original, target):
            files[lineage.origin(original)].append(path)
    for origin, paths in files.items():
        others = [
            other
            for other in lineage.names[origin] - pending
            if (held := lineage.timeline(other).holds()) is None or lineage.origin(held) == origin
        ]
        first = goals.entries[paths[0]].before
        if not others and all(goals.entries[path].before.version == first.version for path in paths):
            continue
        # `regroup` joins targets of one version. A file with no copy keeps its version, by which it is found.
        first = first._replace(links=max(first.links, 2))
        for path in paths:
            entry = goals.entries[path]
            target = entry.before._replace(links=first.links)
            if target.sha256:
                target = target._replace(device=first.device, inode=first.inode, mtime_ns=first.mtime_ns)
            goals.entries[path] = replace(entry, before=target)
        for other in others:
            goals.entries[other] = PathRecord(first, first)
            goals.passed_over.discard(other)
