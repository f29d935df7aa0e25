"""A turn's net changes, and a summary of them that lists the user's own files and counts the rest."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from obsigen.core.access.ignoring import Ignoring
from obsigen.core.access.paths import SharedPath, open_directory
from obsigen.core.access.rules import autorun_by, protected_by
from obsigen.core.audit.events import MAX_LISTED_CHANGES, MAX_LISTED_FOLDERS, TurnEnded
from obsigen.core.system import fs
from obsigen.core.undo.store.record import TurnRecord
from obsigen.core.undo.store.tree import State, differs, parent_of, same_content, same_state

_Verb = Literal["created", "modified", "deleted", "renamed"]
# An ignored folder with more changes than this is counted, not listed.
_FEW = 50
CACHES = ("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache")
_GENERATED = ("node_modules", ".venv", "site-packages", *CACHES)
_WORKTREE_LEVELS = 3


@dataclass(slots=True)
class _Rules:
    """What has been looked up, by share and directory."""

    ignoring: dict[tuple[str, tuple[str, ...]], Ignoring] = field(default_factory=dict)
    repositories: dict[tuple[str, tuple[str, ...]], bool] = field(default_factory=dict)
    generated: dict[tuple[str, tuple[str, ...]], int] = field(default_factory=dict)
    """`_generated_depth`, where it holds for all that lies in the directory."""


@dataclass(frozen=True)
class Change:
    path: SharedPath
    change: _Verb
    before: State
    after: State
    source: SharedPath | None = None
    """Where a renamed path came from."""

    @cached_property
    def autorun(self) -> bool:
        is_sample = self.path.name.endswith(".sample") and self.path.parts[-2:-1] == ("hooks",)
        is_rewritten = (
            self.change == "modified"
            and self.before.mode == self.after.mode
            and _have_one_hash(self.before, self.after)
        )
        return not (is_sample or is_rewritten) and bool(autorun_by(self.path) or protected_by(self.path))


@dataclass(frozen=True, slots=True)
class Summary:
    listed: list[Change]
    """Autorun files, then the user's own, then those that git ignores or keeps for itself."""
    folders: list[tuple[str, int]]
    """For the changes that are not listed: each folder and how many it holds, largest first."""
    total: int
    generated: frozenset[SharedPath] = frozenset()
    """Those of the listed that git ignores or keeps for itself, or that only programs write."""
    own_total: int = 0
    """How many of all the changes are not of that kind."""

    def entry(self, turn_id: str, verification: int | None = None) -> TurnEnded:
        return TurnEnded(
            turn=turn_id,
            changes=tuple((change.path.shown, change.change) for change in self.listed),
            verification=verification,
            unlisted=self.total - len(self.listed),
            folders=tuple(self.folders) or None,
        )


def path_changes(record: TurnRecord) -> list[Change]:
    """One change for each path that differs, parents first. A rename is a deletion and a creation."""
    differing = _differing(record).items()
    return [Change(record.shared_path(path), _verb(*states), *states) for path, states in differing]


def net_changes(record: TurnRecord) -> list[Change]:
    """Autorun files first. A rename is one change, and a renamed directory stands for what it holds."""
    states = _differing(record)
    sources = _sources(states)
    moved = set(sources.values())
    changes = []
    for path, (before, after) in states.items():
        if source := sources.get(path):
            change = Change(
                record.shared_path(path), "renamed", states[source][0], after, record.shared_path(source)
            )
            went_along = source == f"{sources.get(parent_of(path))}/{change.path.name}"
            if not went_along or not _is_untouched(change.before, after) or change.autorun:
                changes.append(change)
        elif path not in moved:
            changes.append(Change(record.shared_path(path), _verb(before, after), before, after))
    return sorted(changes, key=lambda change: not change.autorun)


def renames(record: TurnRecord) -> dict[str, str]:
    """For each renamed path, where it came from."""
    return _sources(_differing(record))


def _differing(record: TurnRecord) -> dict[str, tuple[State, State]]:
    """The states before and after, for each changed path in sorted order."""
    return {
        path: (entry.before if differs(entry.before, entry.after) else entry.original, entry.after)
        for path in sorted(record.entries)
        if (entry := record.entries[path]).changed and entry.after
    }


def _have_one_hash(before: State, after: State) -> bool:
    """`same_content` falls back on the size and the time, which a command can put back."""
    return before.sha256 is not None and before.sha256 == after.sha256


def _is_untouched(before: State, after: State) -> bool:
    """For what lies in a renamed directory. No command can put a file's ctime back."""
    is_proven = after.kind != "file" or before.ctime_ns == after.ctime_ns or _have_one_hash(before, after)
    return is_proven and same_state(before, after)


def _verb(before: State, after: State) -> _Verb:
    if after.kind == "absent":
        return "deleted"
    return "modified" if before.exists else "created"


def _sources(states: dict[str, tuple[State, State]]) -> dict[str, str]:
    """Pair each new path with a deleted one that held the same file."""
    gone = {before.identity: path for path, (before, after) in states.items() if after.kind == "absent"}
    sources: dict[str, str] = {}
    carried: set[tuple[str, str]] = set()
    for path, (before, after) in reversed(states.items()):
        if before.kind != "absent" or not after.exists or not (source := gone.get(after.identity)):
            continue
        # Inodes are used again, so the same number proves nothing by itself.
        old = states[source][0]
        if same_content(old, after) and (old.mtime_ns == after.mtime_ns or (source, path) in carried):
            sources[path] = gone.pop(after.identity)
            carried.add((parent_of(source), parent_of(path)))
    return sources


def summarize(changes: Sequence[Change]) -> Summary:
    rules = _Rules()
    places = [_place(change, rules) for change in changes]
    sizes = Counter(places)
    crowded = len(changes) > MAX_LISTED_CHANGES

    def rank(pair: tuple[Change, tuple[str, bool]]) -> tuple[bool, bool, int]:
        change, place = pair
        # If not all fit, small folders come first, so that a large one does not push out a single edit.
        return not change.autorun, place[1], sizes[place] if crowded else 0

    listed: list[Change] = []
    counted: Counter[str] = Counter()
    for change, (folder, ignored) in sorted(zip(changes, places, strict=True), key=rank):
        bulk = ignored and sizes[folder, ignored] > _FEW and not change.autorun
        if bulk or len(listed) == MAX_LISTED_CHANGES:
            counted[folder] += 1
        else:
            listed.append(change)
    generated = {change.path for change, place in zip(changes, places, strict=True) if place[1]}
    folders = counted.most_common(MAX_LISTED_FOLDERS)
    return Summary(
        listed,
        folders,
        len(changes),
        frozenset(generated.intersection(change.path for change in listed)),
        len(changes) - len(generated),
    )


def own_first(paths: Iterable[str]) -> list[str]:
    """What lies in git's store or among packages comes last."""
    return sorted(paths, key=lambda path: not {".git", *_GENERATED}.isdisjoint(path.split("/")[:-1]))


def ignored_trees(changes: Sequence[Change]) -> list[SharedPath | None]:
    """For each change, the outermost folder round it that git ignores or that only programs write in."""
    rules = _Rules()
    trees: list[SharedPath | None] = []
    for change in changes:
        folders, depth = _folders(change), _generated_depth(change, rules)
        if depth is None or depth == len(folders):  # the file alone may be ignored
            trees.append(None)
        else:
            trees.append(SharedPath(change.path.share, folders[: depth + 1]))
    return trees


def _place(change: Change, rules: _Rules) -> tuple[str, bool]:
    """The folder that a change is counted under, and whether it is ignored or generated."""
    depth = _generated_depth(change, rules)
    folders = _folders(change)[: 2 if depth is None else depth + 1]
    return SharedPath(change.path.share, folders).shown, depth is not None


def _generated_depth(change: Change, rules: _Rules) -> int | None:
    """The index of the first name in the path that git ignores or that only programs write in, if any."""
    folders = _folders(change)
    if (key := (change.path.share.root, folders)) in rules.generated:
        return rules.generated[key]
    depths = [at for at, name in enumerate(folders) if name in _GENERATED]
    if (ignored := _ignored_depth(change, rules)) is not None:
        depths.append(ignored)
    depth = min(depths, default=None)
    if depth is not None and depth < len(folders):
        rules.generated[key] = depth
    return depth


def _folders(change: Change) -> tuple[str, ...]:
    is_directory = (change.after if change.after.exists else change.before).kind == "directory"
    return change.path.parts if is_directory else change.path.parts[:-1]


def _ignored_depth(change: Change, rules: _Rules) -> int | None:
    """The index of the first name in the path that git ignores, if any."""
    share, parts, folders = change.path.share, change.path.parts, _folders(change)
    # A directory has rules only if nothing on the way to it is ignored, so start from the deepest such.
    start = max(len(parts) - 1, 0)
    while start and (share.root, parts[:start]) not in rules.ignoring:
        start -= 1
    ignoring, repository = Ignoring(), 0
    for depth, name in enumerate(parts[start:], start):
        if depth < repository:
            continue
        if (key := (share.root, parts[:depth])) not in rules.ignoring:
            directory = SharedPath(share, parts[:depth])
            ignoring = ignoring.inside(parts[depth - 1]) if depth else ignoring
            with suppress(OSError), open_directory(directory.absolute) as fd:
                ignoring = ignoring.with_files_of(directory, fd)
            rules.ignoring[key] = ignoring
        ignoring = rules.ignoring[key]
        if name == ".git":
            return depth
        if ignoring.ignores_name(name, is_directory=depth < len(folders)):
            # A worktree is often kept in an ignored folder, and has rules of its own.
            repository = 0 if name in _GENERATED else _repository_below(share.root, folders, depth, rules)
            if not repository:
                return depth
    return None


def _repository_below(root: str, folders: tuple[str, ...], depth: int, rules: _Rules) -> int:
    """How many names lead to a repository at that depth or soon after it, or 0."""
    for count in range(depth + 1, min(depth + _WORKTREE_LEVELS, len(folders)) + 1):
        if (key := (root, folders[:count])) not in rules.repositories:
            rules.repositories[key] = os.path.isfile(fs.join(root, *folders[:count], ".git"))
        if rules.repositories[key]:
            return count
    return 0
