"""What the user does with an isolated turn: bring it into their folder, or drop it.

Applying writes with undo's restorer, and as a turn of its own, so that it can be undone like any other.
"""

import os
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from obsigen.core.access.paths import is_within
from obsigen.core.access.policy import load_policy
from obsigen.core.access.share import Share, load_settings
from obsigen.core.access.survey import with_linked_rules
from obsigen.core.audit.events import TurnStarted, TurnUndone, record
from obsigen.core.base.errors import Problem
from obsigen.core.base.visible import visible
from obsigen.core.state.leases import end_live_turn, new_turn_id
from obsigen.core.system.storage import locked, state_dir
from obsigen.core.undo.capture.journal import Journal, TurnJournal
from obsigen.core.undo.changes import summarize
from obsigen.core.undo.history import NotKept, StoredTurn, find_turn, headings, in_share
from obsigen.core.undo.isolated.apply_plan import ApplyPlan, Transfer, plan_apply
from obsigen.core.undo.isolated.copies import copied_ns, drop_copies, require_same_drives, waiting_turns
from obsigen.core.undo.restore.operations import (
    ConflictReason,
    Method,
    Progress,
    RestorePlan,
    Step,
    unreported,
)
from obsigen.core.undo.restore.restorer import Restorer
from obsigen.core.undo.restore.times import fresh_times, stale_outputs
from obsigen.core.undo.store.copies import BrokenSeal
from obsigen.core.undo.store.layout import spending_reserve
from obsigen.core.undo.store.manifest import manifest_path
from obsigen.core.undo.store.retention import drop_turn
from obsigen.core.undo.store.tree import ABSENT, State, Tree, Version, same_content

# How many paths are recorded at once. Few enough that after a crash undo knows whose change each was.
_BATCH = 64


@dataclass(frozen=True, slots=True)
class Applied:
    turn: StoredTurn
    plan: ApplyPlan
    undo_id: str | None
    """The id of the turn that did the writing, for `undo`. None if nothing was written."""


class _NothingWaiting(Problem):
    pass


def apply_turn(
    reference: str | None, *, share: Share | None = None, force: bool, dry_run: bool, progress: Progress
) -> Applied:
    """The copy stays while there are conflicts, so that the rest can be applied or exported later."""
    with locked(state_dir() / "apply.lock"):
        turn = _waiting_turn(reference, share)
        if not dry_run:
            turn = _ended(turn)
        for copied in turn.record.shares.values():
            if copied.backing and not os.path.isdir(copied.path):
                raise Problem(
                    f"{visible(copied.path)} is not there right now. Put it back or plug in its drive, "
                    "or get a patch with `obsigen-runtime export`."
                )
        require_same_drives(turn.record.shares.values(), [change.path.seen for change in turn.path_changes()])
        plan = plan_apply(turn, shares_today(), force=force)
        if plan.read_only and not plan.moves:
            name, path = plan.read_only[0].name, shlex.quote(plan.read_only[0].path)
            raise Problem(
                f'Nothing was applied: "{visible(name)}" is shared read-only now. To allow it, run '
                f"`obsigen-runtime share {visible(path)} --no-read-only`, then apply again."
            )
        if dry_run:
            return Applied(turn, plan, None)
        undo_id = _write_as_a_turn(turn, plan, progress) if plan.moves else None
        record(TurnUndone(turn.id, "apply", len(plan.moves), len(plan.conflicts)))
        if not plan.conflicts:
            drop_copies(turn.id)
        return Applied(turn, plan, undo_id)


def discard_turn(reference: str | None, share: Share | None = None) -> tuple[str, int]:
    """Gives the turn's name and how many changes went with its copy."""
    with spending_reserve(), locked(state_dir() / "apply.lock"):
        try:
            turn = _waiting_turn(reference, share)
        except _NothingWaiting:
            # A killed Runtime can leave copies in which nothing changed. They go by id, or oldest first.
            idle = [turn_id for turn_id in waiting_turns() if reference in (None, turn_id)]
            if not idle:
                raise
            end_live_turn(idle[-1])
            record(TurnUndone(idle[-1], "discard"))
            drop_copies(idle[-1])
            return idle[-1], 0
        turn = _ended(turn)
        in_copy = [change.path.share.backing is not None for change in turn.changes()]
        record(TurnUndone(turn.id, "discard", sum(in_copy)))
        drop_copies(turn.id)
        if all(in_copy):  # otherwise `undo` still needs the record
            drop_turn(turn.id)
        return turn.name, sum(in_copy)


def applying_name(name: str) -> str:
    """The name of the turn in which an isolated one is applied."""
    return f"apply-{name}"[:128]


def shares_today() -> list[Share]:
    """The user's shares with the administrator's patterns. One that is no longer allowed keeps its own."""
    policy = load_policy()
    return with_linked_rules([policy.cap(share) or share for share in load_settings().shares])


def _waiting_turn(reference: str | None, share: Share | None) -> StoredTurn:
    """The one named, or else the latest that has changes for `share`; with none, for any."""
    waiting = set(waiting_turns())
    elsewhere = None
    for heading in headings():
        if heading.record.id in waiting and reference in (None, heading.record.id, heading.record.name):
            turn = StoredTurn(heading.path)
            if reference is not None or _has_changes_for(turn, share):
                return turn
            if not elsewhere and _has_changes_for(turn, None):
                elsewhere = turn
    if elsewhere:
        raise Problem(
            f"No isolated turn is waiting{in_share(share)}, the share you are in. "
            f"Turn {elsewhere.id} waits for another folder: name it, if you mean that one."
        )
    if reference is None:
        raise _NothingWaiting("No isolated turn is waiting. `obsigen-runtime turns` lists the recent turns.")
    raise _NothingWaiting(
        f'No isolated turn called "{visible(reference)}" is waiting: it was not isolated, changed nothing, '
        "or has been applied or discarded. `obsigen-runtime turns` lists the recent turns."
    )


def _has_changes_for(turn: StoredTurn, share: Share | None) -> bool:
    in_copy = (change.path for change in turn.path_changes() if change.path.share.backing)
    return any(share is None or is_within(path.seen, share.path) for path in in_copy)


def _ended(turn: StoredTurn) -> StoredTurn:
    """End an open turn. If no Runtime holds it, its record is completed here, while its copy exists."""
    end_live_turn(turn.id)
    if manifest_path(turn.id).exists() and not find_turn(turn.id).record.ended:
        _end(_journal(turn.id, turn.name), turn.id)
    # A turn that changed nothing leaves no manifest.
    return find_turn(turn.id) if manifest_path(turn.id).exists() else turn


def _journal(turn_id: str, name: str) -> TurnJournal:
    return Journal(load_settings().limits.store_bytes).open_turn(turn_id, name)


def _end(journal: TurnJournal, turn_id: str) -> int:
    """End a turn, log it, and give the number of its changes."""
    summary = summarize(journal.changes())
    journal.end()
    record(summary.entry(turn_id))
    return summary.total


def _write_as_a_turn(turn: StoredTurn, plan: ApplyPlan, progress: Progress) -> str | None:
    turn_id, name = new_turn_id(), applying_name(turn.name)
    record(TurnStarted(turn_id, name, "apply"))
    journal = _journal(turn_id, name)
    journal.set_label(f"Apply: {turn.record.label or turn.name}")
    try:
        _carry_out(plan, turn, journal, progress)
    except Problem as problem:
        if not (written := len(journal.changes())):
            raise Problem(f"Nothing was applied. {problem.message}") from problem
        record(TurnUndone(turn.id, "apply", written, in_part=True))
        raise Problem(
            f"Applying stopped part way. {problem.message} "
            f"Run `obsigen-runtime apply` again to finish, or `obsigen-runtime undo {turn_id}` to go back."
        ) from problem
    finally:
        changes = _end(journal, turn_id)
    return turn_id if changes else None


def _carry_out(plan: ApplyPlan, turn: StoredTurn, journal: TurnJournal, progress: Progress) -> None:
    """What fails moves from the plan's moves to its conflicts.

    New files go in before old ones go, so that stopping half way leaves a file twice rather than not at all.
    """
    moves = list(plan.moves.values())
    in_the_way = _in_the_way(moves)
    cleared = [(move, Step(Method.REMOVE, move.found, ABSENT)) for move in reversed(moves) if move.clears]
    times = fresh_times(move.change.after.mtime_ns for move in moves if move.change.after.exists)
    placed = [(move, _placing(move, turn, times)) for move in moves if move.change.after.exists]
    _backdate_stale_outputs(placed)
    phases = [
        [pair for pair in cleared if pair[0].path.seen in in_the_way],
        placed,
        [pair for pair in cleared if pair[0].path.seen not in in_the_way],
    ]

    def read(path: str, _: State) -> Iterator[bytes]:
        try:
            yield from turn.read_after(plan.moves[path].change)
        except NotKept:
            raise BrokenSeal("is no longer kept") from None

    lost: set[Version] = set()
    done = 0
    for batch in (phase[at : at + _BATCH] for phase in phases for at in range(0, len(phase), _BATCH)):
        for move, step in batch:
            if step.method is Method.REMOVE and move.change.before.version in lost:
                plan.hold(move.path, ConflictReason.NEW_NAME_HELD)
        part = RestorePlan({move.path.seen: step for move, step in batch if move.path.seen in plan.moves})
        paths = [plan.moves[seen].path for seen in part.steps]
        with journal.changing(*paths), Tree({path.share.root for path in paths}) as tree:
            Restorer(part, tree, read).run(unreported)
        for seen, reason in part.left.items():
            lost.add(plan.moves[seen].change.after.version)
            plan.hold(plan.moves[seen].path, reason)
        progress(done := done + len(batch), sum(map(len, phases)))


def _in_the_way(moves: Sequence[Transfer]) -> set[str]:
    """What must go first: a path that changes kind, one whose name only changes case, and all below."""
    wanted = {move.path.seen.casefold() for move in moves if move.change.after.exists}
    found: set[str] = set()
    for move in moves:
        if move.clears and (move.path.seen.casefold() in wanted or move.path.parent.seen in found):
            found.add(move.path.seen)
    return found


def _backdate_stale_outputs(placed: Sequence[tuple[Transfer, Step]]) -> None:
    """What the turn built lacks the edits made since the copy, so it must be older than they are."""
    copy_time = cache(copied_ns)
    as_built, origins = RestorePlan(), {}
    for move, step in placed:
        if step.target.kind == "file" and (backing := move.change.path.share.backing):
            target = step.target._replace(mtime_ns=min(step.target.mtime_ns, copy_time(backing)))
            as_built.steps[move.path.seen] = Step(step.method, step.found, target)
            origins[move.path.seen] = move.change.path.absolute
    with Tree({move.path.share.root for move, _ in placed}) as tree:
        stale = stale_outputs(as_built.steps.keys(), as_built, tree, origins)
    for move, step in placed:
        if move.path.seen in stale:
            step.target = as_built.steps[move.path.seen].target


def _placing(move: Transfer, turn: StoredTurn, times: Mapping[int, int]) -> Step:
    """The step that writes one path. What the turn did not change about it stays as the user has it."""
    before, after = move.change.before, move.change.after
    found = ABSENT if move.clears else move.found
    is_there = found.kind == after.kind
    mode = found.mode if is_there and after.mode == before.mode else after.mode
    # New bytes get the present time, so that builds notice them. A file that was only moved keeps its own.
    was_moved = not is_there and after.mtime_ns < turn.record.started_ns - 10**9
    mtime_ns = after.mtime_ns if was_moved else times[after.mtime_ns]
    if is_there and same_content(before, after) and same_content(found, before._replace(sha256=None)):
        mtime_ns = after.mtime_ns if move.is_restamped else found.mtime_ns
    target = after._replace(
        mode=mode if after.kind == "directory" else mode & 0o777,
        attributes=move.attributes,
        mtime_ns=mtime_ns,
        uid=found.uid if is_there else -1,
        gid=found.gid if is_there else -1,
    )
    return Step(Method.ADJUST if is_there and after.kind == "directory" else Method.WRITE, found, target)
