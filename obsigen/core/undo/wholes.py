"""Files that make sense only together. Undoing part of one that was used since would break the later work."""

from collections.abc import Mapping

from obsigen.core.undo.record import Entry
from obsigen.core.undo.steps import Plan, Reason
from obsigen.core.undo.tree import Tree

_SQLITE_LOGS = ("-wal", "-journal")


def spare_repositories(
    plan: Plan, entries: Mapping[str, Entry], tree: Tree, *, force: bool, resuming: bool
) -> None:
    """A later commit, branch or index entry may rest on the objects that the turn made."""
    repositories: dict[str, list[str]] = {}
    for path in entries:
        above, found, _ = f"{path}/".partition("/.git/")
        if found:
            repositories.setdefault(f"{above}/.git", []).append(path)
    for repository, paths in repositories.items():
        history = (f"{repository}/refs/", f"{repository}/objects/")
        records = [path for path in paths if f"{path}/".startswith(history)]
        has_moved_on = any(path in plan.left for path in records)
        # A killed undo has itself moved the times of directories.
        has_moved_on |= not resuming and any(_was_used(entries[path], tree, path) for path in records)
        if has_moved_on and not force:
            for path in paths:
                plan.steps.pop(path, None)
                plan.left.pop(path, None)
            if any(entries[path].changed for path in paths):
                plan.left[repository] = Reason.REPOSITORY_USED
        elif has_moved_on or any(path in plan.left for path in paths):
            _keep_objects(plan, f"{repository}/objects", paths)


def _was_used(entry: Entry, tree: Tree, path: str) -> bool:
    now = tree.glance(path)
    known = (entry.before.mtime_ns, entry.after.mtime_ns if entry.after else None)
    return now.kind == "directory" and now.mtime_ns not in known


def _keep_objects(plan: Plan, objects: str, paths: list[str]) -> None:
    doomed = [
        path
        for path in paths
        if path.startswith(f"{objects}/") and path in plan.steps and not plan.steps[path].target.exists
    ]
    for path in doomed:
        del plan.steps[path]
    if doomed:
        plan.kept.append(objects)


def spare_databases(plan: Plan, entries: Mapping[str, Entry], tree: Tree) -> None:
    """A SQLite database's latest changes may lie in the log beside it, and neither works alone."""
    for path, entry in entries.items():
        if (
            entry.after is None
            or entry.after.kind != "file"
            or (path not in plan.steps and path not in plan.left)
        ):
            continue
        family = [path, *(f"{path}{suffix}" for suffix in (*_SQLITE_LOGS, "-shm"))]
        logs = [tree.glance(name) for name in family[1:3] if name not in plan.steps and path in plan.steps]
        has_later_log = any(
            log.kind == "file" and log.size and log.mtime_ns > entry.after.mtime_ns for log in logs
        )
        if has_later_log or any(name in plan.left for name in family[:3]):
            for name in family:
                if name in plan.steps and name not in plan.left:
                    plan.leave(name, Reason.CHANGED_SINCE)
