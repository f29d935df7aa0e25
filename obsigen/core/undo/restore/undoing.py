"""`undo` and `redo`: choosing the turn, checking that it can be reversed, and holding the locks."""

import os
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext, suppress

from obsigen.core.access.paths import is_within
from obsigen.core.access.retention import kept_text
from obsigen.core.access.share import Share, load_settings
from obsigen.core.base.errors import Problem
from obsigen.core.base.visible import visible
from obsigen.core.state.control import undo_lock
from obsigen.core.state.leases import end_live_turn
from obsigen.core.system import fs
from obsigen.core.system.storage import is_locked, locked
from obsigen.core.undo.history import (
    Heading,
    StoredTurn,
    changed_under,
    find_turn,
    headings,
    in_share,
    latest_turn,
)
from obsigen.core.undo.restore.operations import Progress, unreported
from obsigen.core.undo.restore.reversal import Reversal, UndoReport
from obsigen.core.undo.store.completion import (
    clear_spares,
    corrections,
    neighbours_of,
    recover,
    share_a_folder,
)
from obsigen.core.undo.store.copies import Copies
from obsigen.core.undo.store.layout import (
    files_in,
    manifests_dir,
    spending_reserve,
    store_dir,
    using_store,
)
from obsigen.core.undo.store.manifest import Manifest, read_manifest
from obsigen.core.undo.store.record import Action, TurnRecord
from obsigen.core.undo.store.rename_lock import holding_calls
from obsigen.core.undo.store.tree import drive_is_missing, require_drive
from obsigen.core.undo.timeline import History


def undo_turn(
    reference: str | None,
    *,
    share: Share | None = None,
    paths: Sequence[str] = (),
    force: bool = False,
    dry_run: bool = False,
    progress: Progress = unreported,
) -> UndoReport:
    """With no reference, the latest turn that is not undone, in `share` or at `paths` if given.

    `paths` are files or folders, named as tools name them, to take out of the turn alone.
    Raises Problem, having changed nothing.
    """
    with _one_at_a_time():
        if reference is not None:
            turn = find_turn(reference)
        else:
            turn = _next_to_undo_at(paths) if paths else _next_to_undo(share, force=force)
        check_undoable(turn)
        if paths and turn.record.status == "undoing" and not turn.record.only:
            raise Problem(
                f"An undo of all of this turn was cut short. Finish it: obsigen-runtime undo {turn.id}"
            )
        for named in turn.named(paths):
            is_undone = all(map(turn.record.is_put_back, turn.changed_under([named.text])))
            if is_undone and turn.record.knows_undone_paths:
                raise Problem(
                    f"What turn {visible(turn.name)} did to {visible(named.text)} is already undone. "
                    "`obsigen-runtime redo` brings it back."
                )
        if not dry_run:
            end_live_turn(turn.id)
        return _reverse(turn.record, "undo", force, dry_run, progress, paths)


def redo_turn(
    reference: str | None = None,
    *,
    share: Share | None = None,
    dry_run: bool = False,
    progress: Progress = unreported,
) -> UndoReport:
    """With no reference, reverse the latest undo, in `share` if given."""
    with _one_at_a_time():
        turn = _next_to_redo(share) if reference is None else find_turn(reference)
        if not turn.standing.can_redo:
            raise Problem(f"Turn {visible(turn.name)} is not undone, so there is nothing to redo.")
        return _reverse(turn.record, "redo", False, dry_run, progress, ())


def check_undoable(turn: StoredTurn) -> None:
    name = visible(turn.name)
    if turn.standing.reversal == "undone":
        raise Problem(f"Turn {name} is already undone. `obsigen-runtime redo` brings its changes back.")
    if not turn.has_changes:
        raise Problem(f"Turn {name} has changed nothing, so there is nothing to undo.")
    if not turn.standing.can_undo:
        raise Problem(
            f"Turn {name} was isolated, so it changed only a copy of the folder. "
            "`obsigen-runtime discard` drops that copy."
        )


def _reverse(
    record: TurnRecord, action: Action, force: bool, dry_run: bool, progress: Progress, paths: Sequence[str]
) -> UndoReport:
    _require_folders(record)
    copies = Copies(load_settings().limits.store_bytes)

    def reversal(record: TurnRecord) -> Reversal:
        only = changed_under(record, paths)
        if paths and not only:
            raise Problem("By its end, the turn had put that back itself, so nothing was changed.")
        if action == "undo" and record.status == "undoing":  # it was killed, and is finished first
            only.update(record.only)
        return Reversal(History(record), action, copies, progress, force=force, only=only)

    if dry_run:
        return reversal(record).preview()
    with closing(Manifest(record.id, record.name)) as manifest, using_store():
        recover(manifest)
        if manifest.record.overlaps:
            manifest.add(corrections(manifest.record, neighbours_of(manifest.record)))
        if manifest.record.overlaps:  # another turn is still running, so its work is taken as it is now
            manifest.add(corrections(manifest.record, History(manifest.record).others))
        with holding_calls() if _others_are_running(record) else nullcontext():
            return reversal(manifest.record).carry_out(manifest)


@contextmanager
def _one_at_a_time() -> Iterator[None]:
    try:
        with spending_reserve(), locked(undo_lock()):
            yield
    except OSError as error:
        raise Problem(
            f"Can't use the undo store in {store_dir()}: {error.strerror}. "
            "Check that its disk has room and that it is yours, then run the command again."
        ) from error


def _require_folders(record: TurnRecord) -> None:
    """Refuse if a folder or drive is away. Every file in it would seem to have been deleted."""
    entries = {path: entry for path, entry in record.entries.items() if record.is_undoable(path)}
    for root in record.shares:
        is_used = any(path.startswith(f"{root}/") and entry.changed for path, entry in entries.items())
        if is_used and not (os.path.isdir(root) and fs.realpath(root) == root):
            raise Problem(
                f"The folder {visible(root)} is not there any more, so nothing was changed. "
                "Plug its drive in or move it back, then try again."
            )
    directories = {
        path: state
        for path, entry in entries.items()
        for state in (entry.after, entry.before)
        if state and state.kind == "directory"
    }
    for path, state in directories.items():
        if state.device in record.drives:
            require_drive(path, record.drives[state.device])
            continue
        # Version 1 of the manifest names no drives, but an empty mount point can still be recognized.
        with suppress(OSError):
            now = fs.lstat(path)
            if now.st_dev != state.device and now.st_mtime_ns != state.mtime_ns and not os.listdir(path):
                raise drive_is_missing(path)


def _others_are_running(record: TurnRecord) -> bool:
    """Whether another turn is running in one of its folders. One with a damaged manifest may be."""
    running = (path for path in files_in(manifests_dir()) if path.name != record.id and is_locked(path))
    with suppress(Problem):
        return any(share_a_folder(record, read_manifest(path, brief=True)) for path in running)
    return True


def _next_to_undo(share: Share | None, *, force: bool) -> StoredTurn:
    """The latest turn that is not undone. After an undo that left files alone, it goes one further back."""
    known = _headings_in(share)
    if known:
        last = max(known, key=lambda heading: heading.record.status_order).record
        is_latest_event = last.status_order > known[0].record.changed_order
        # An undo that was killed is finished first; `--force` goes on with one that left files alone.
        is_partial = last.status == "undone" and last.conflicts > 0
        if is_latest_event and (last.status == "undoing" or (force and is_partial)):
            for turn in _opened([heading for heading in known if heading.record is last], share):
                return turn
    tried = [heading for heading in known if heading.record.status == "undone" and not heading.record.only]
    passed_over = {heading.path for heading in tried if not _is_worth_another_try(heading.record, known)}
    for turn in _opened([heading for heading in known if heading.path not in passed_over], share):
        if turn.standing.can_undo:
            return turn
    for turn in _opened([heading for heading in tried if heading.record.conflicts], share):
        if turn.standing.can_undo:
            raise Problem(
                f"Nothing to undo{in_share(share)}, but for what an earlier undo left alone. "
                f"To try that again: obsigen-runtime undo {turn.id}"
            )
    raise Problem(
        f"Nothing to undo{in_share(share)}: "
        f"no turn of the last {kept_text()} has changes that are not yet undone."
    )


def _next_to_undo_at(paths: Sequence[str]) -> StoredTurn:
    """The latest turn whose change to one of these is not undone, or else the latest that changed one."""
    found: StoredTurn | None = None
    latest = 0
    for heading in headings():
        if heading.record.last_order < latest or not heading.path.exists():
            continue
        turn = StoredTurn(heading.path)
        record = turn.record
        undoable = filter(record.is_undoable, turn.changed_under(paths))
        standing = (path for path in undoable if not record.is_put_back(path))
        # Turns are compared by their work on these very paths: a long one may have gone on elsewhere since.
        if (order := max((record.entries[path].spans[-1].start for path in standing), default=0)) > latest:
            found, latest = turn, order
    return found or latest_turn(paths=paths)


def _next_to_redo(share: Share | None) -> StoredTurn:
    """The turn that was undone last. One whose redo left files alone comes after the others."""
    asked = [turn for turn in _headings_in(share) if turn.record.status != "done" or turn.record.conflicts]
    asked.sort(key=lambda turn: (turn.record.status != "done", turn.record.status_order), reverse=True)
    for turn in _opened(asked, share):
        if turn.standing.can_redo:
            return turn
    raise Problem(f"Nothing to redo{in_share(share)}: no turn is undone.")


def _is_worth_another_try(record: TurnRecord, known: list[Heading]) -> bool:
    """Whether a turn that may have stood in the way of its undo has been undone since."""
    later = (
        heading
        for heading in (known if record.conflicts else ())
        if heading.record.changed_order > record.first_order
        and heading.record.status_order > record.status_order
    )
    return any(
        outcome.action == "undo" and outcome.order > record.status_order and outcome.paths
        for turn in _opened(list(later), None)
        for outcome in turn.record.outcomes
    )


def _headings_in(share: Share | None) -> list[Heading]:
    """The turns that may have worked in `share`. A damaged manifest names no share, so it counts."""

    def may_be_in(record: TurnRecord) -> bool:
        folders = [known.path for known in record.shares.values()]
        return not (share and folders) or any(
            is_within(folder, share.path) or is_within(share.path, folder) for folder in folders
        )

    return [heading for heading in headings() if may_be_in(heading.record)]


def _opened(known: list[Heading], share: Share | None) -> Iterator[StoredTurn]:
    """Those that changed something in `share`. A killed turn that did not is tidied on the way."""
    for heading in known:
        if not heading.path.exists():
            continue
        turn = StoredTurn(heading.path)
        if turn.changed_in(share):
            yield turn
        elif not (turn.live or turn.record.ended):
            clear_spares(turn.record)
