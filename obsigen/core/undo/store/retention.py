"""Dropping turns, and sweeping away the copies that nothing names any more."""

import re
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from obsigen.core.access.retention import kept_seconds
from obsigen.core.base.errors import Problem
from obsigen.core.system import fs
from obsigen.core.system.storage import DAY_SECONDS, expiry_now, is_locked
from obsigen.core.undo.store.layout import (
    copies_dir,
    count_usage,
    drafts_dir,
    editing_usage,
    files_in,
    in_store,
    manifests_dir,
    on_disk,
    snapshots_dir,
    using_store,
)
from obsigen.core.undo.store.manifest import brief_records, manifest_path
from obsigen.core.undo.store.snapshot import created_ns

_HASH = re.compile(rb'"([0-9a-f]{64})"')


def prune_copies() -> None:
    """Drop what has expired. Waits for nobody: a store in use is pruned next time."""
    oldest = expiry_now() - kept_seconds()
    with suppress(OSError):
        turns = [path for path in files_in(manifests_dir()) if path.stat().st_mtime < oldest]
        indexes = [path for path in files_in(snapshots_dir()) if created_ns(path.name) < oldest * 1e9]
        if turns or indexes or files_in(drafts_dir()) or _sweep_is_due():
            with using_store(fs.LOCK_EX | fs.LOCK_NB):
                _drop(turns, indexes)


def drop_turn(turn_id: str) -> None:
    """Forget a turn that has ended, and every copy that only it needs."""
    path = manifest_path(turn_id)
    with using_store(fs.LOCK_EX):
        if is_locked(path):
            raise Problem("That turn is still running. Let it end, or end it with `obsigen-runtime pause`.")
        _drop([path], [])


def drop_all_turns() -> int:
    """Forget every turn that has ended, and say how many that was."""
    with using_store(fs.LOCK_EX):
        return _drop(files_in(manifests_dir()), files_in(snapshots_dir()))


def make_room(goal_bytes: int, keep: Collection[str]) -> None:
    """Keep the newest turns that fit in `goal_bytes`."""
    with using_store(fs.LOCK_EX):
        orders = {record.id: record.last_order for record in brief_records()}
        turns = sorted(files_in(manifests_dir()), key=lambda path: orders.get(path.name, 0), reverse=True)
        kept = [path for path in turns if path.name in keep or is_locked(path)]
        sizes = {path.name: on_disk(path.stat().st_size) for path in _copies()}
        used, dropped = 0, []
        for path in (*kept, *(path for path in turns if path not in kept)):
            used += on_disk(path.stat().st_size) + sum(sizes.pop(name, 0) for name in _hashes_in(path))
            if used > goal_bytes and path not in kept:
                dropped.append(path)
        _drop(dropped, files_in(snapshots_dir()))
        with editing_usage() as usage:
            usage.wanted = 0


def _sweep_is_due() -> bool:
    """A crash can leave a copy that no manifest names, so the store is swept daily."""
    with suppress(FileNotFoundError):
        return in_store("swept").stat().st_mtime < time.time() - DAY_SECONDS
    return copies_dir().exists()


def _drop(turns: Iterable[Path], indexes: Collection[Path]) -> int:
    """Delete the ended `turns`, the unused `indexes`, and then each copy that nothing names."""
    ended = [path for path in turns if not is_locked(path)]
    for path in ended:
        path.unlink(missing_ok=True)
    records = brief_records() if indexes else ()
    needed = {index for record in records for _, index, *_ in record.snapshots.values()}
    for path in (*files_in(drafts_dir()), *(path for path in indexes if path.name not in needed)):
        path.unlink(missing_ok=True)
    holders = files_in(manifests_dir()) + files_in(snapshots_dir())
    named = {name for path in holders for name in _hashes_in(path)}
    for path in _copies():
        if path.name not in named:
            path.unlink()
    with editing_usage() as usage:
        usage.used = count_usage()
    in_store("swept").touch(0o600)
    return len(ended)


def _copies() -> list[Path]:
    return [path for shelf in files_in(copies_dir()) for path in files_in(shelf)]


def _hashes_in(path: Path) -> set[str]:
    # By pattern, so that a damaged or newer manifest still keeps its copies.
    with suppress(FileNotFoundError), path.open("rb") as file:
        return {found.decode() for line in file for found in _HASH.findall(line)}
    return set()
