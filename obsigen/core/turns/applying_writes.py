"""Carrying out a plan, through descriptors and never through a link."""

import errno
import os
from collections.abc import Callable, Sequence
from contextlib import suppress

from obsigen.core.files.atomic import SPARE_PREFIX, replace_file
from obsigen.core.turns.applying_plan import Move, Plan
from obsigen.core.undo.attributes import write_attributes
from obsigen.core.undo.history import NotKept, StoredTurn
from obsigen.core.undo.journal import TurnJournal
from obsigen.core.undo.state import ABSENT, State, state_of

Progress = Callable[[int, int], None]
_Write = Callable[[StoredTurn, Move, int], None]
# Paths that share one journal entry. Few enough that after a crash undo knows whose change each was.
_BATCH = 64


class _Overtaken(Exception):
    """The path changed after the plan was made."""


def carry_out(plan: Plan, turn: StoredTurn, journal: TurnJournal, progress: Progress) -> None:
    """What fails moves from the plan's moves to its conflicts.

    New files go in before old ones go, so that stopping half way leaves a file twice rather than not at all.
    """
    moves = list(plan.moves.values())
    in_the_way = _in_the_way(moves)
    cleared = [move for move in reversed(moves) if move.clears]
    placed = [move for move in moves if move.change.after.exists]
    writes: list[tuple[_Write, Move]] = [
        *((_clear, move) for move in cleared if move.path.seen in in_the_way),
        *((_place, move) for move in placed),
        *((_clear, move) for move in cleared if move.path.seen not in in_the_way),
        *((_lock, move) for move in reversed(placed) if _is_locked_directory(move.change.after)),
    ]
    lost: set[tuple[int, int, int, int]] = set()
    for start in range(0, len(writes), _BATCH):
        batch = [
            (write, move) for write, move in writes[start : start + _BATCH] if move.path.seen in plan.moves
        ]
        with journal.changing(*(move.path for _, move in batch)):
            for write, move in batch:
                if write is _clear and move.change.before.version in lost:
                    plan.hold(move.path, "it was renamed, and its new name is in conflict")
                elif move.path.seen in plan.moves and (fault := _attempt(write, turn, move)):
                    plan.hold(move.path, fault)
                    lost.add(move.change.after.version)
        progress(start + len(batch), len(writes))


def _in_the_way(moves: Sequence[Move]) -> set[str]:
    """What must go first: a path that changes kind, one whose name only changes case, and all below."""
    wanted = {move.path.seen.casefold() for move in moves if move.change.after.exists}
    found: set[str] = set()
    for move in moves:
        if move.clears and (move.path.seen.casefold() in wanted or move.path.parent.seen in found):
            found.add(move.path.seen)
    return found


def _attempt(write: _Write, turn: StoredTurn, move: Move) -> str | None:
    try:
        with move.path.open_parent() as holder:
            write(turn, move, holder)
    except _Overtaken:
        return "it was changed in your folder just now"
    except NotKept:
        return "the turn's version of it is no longer kept"
    except OSError as error:
        return f"it can't be changed ({error.strerror})"
    return None


def _require(expected: State, move: Move, holder: int) -> None:
    try:
        now = state_of(os.lstat(move.path.name, dir_fd=holder))
    except FileNotFoundError:
        now = ABSENT
    if now.kind != expected.kind or (now.kind != "directory" and now.version != expected.version):
        raise _Overtaken


def _clear(_: StoredTurn, move: Move, holder: int) -> None:
    _require(move.found, move, holder)
    (os.rmdir if move.found.kind == "directory" else os.unlink)(move.path.name, dir_fd=holder)


def _place(turn: StoredTurn, move: Move, holder: int) -> None:
    name, after = move.path.name, move.change.after
    expected = ABSENT if move.clears else move.found
    _require(expected, move, holder)
    if after.kind == "file":
        _place_file(turn, move, holder, expected)
    elif after.target is not None:
        spare = SPARE_PREFIX + os.urandom(8).hex()
        os.symlink(after.target, spare, dir_fd=holder)
        try:
            os.rename(spare, name, src_dir_fd=holder, dst_dir_fd=holder)
        except OSError:
            os.unlink(spare, dir_fd=holder)
            raise
    else:
        if not expected.exists:
            os.mkdir(name, 0o700, dir_fd=holder)
        with move.path.open_directory() as fd:
            _change_mode(fd, after.mode | 0o700)


def _place_file(turn: StoredTurn, move: Move, holder: int, expected: State) -> None:
    before, after = move.change.before, move.change.after
    replaces = expected.kind == "file"

    def prepare(fd: int) -> None:
        if not replaces or after.attributes != before.attributes:
            with suppress(OSError):
                write_attributes(fd, after.attributes)
        if not replaces or after.mode != before.mode:
            _change_mode(fd, after.mode & 0o777)
        # A file that was only moved keeps its time. Any other is new now, so that builds notice it.
        if not replaces and after.mtime_ns < turn.record.started_ns - 10**9:
            os.utime(fd, ns=(after.mtime_ns, after.mtime_ns))
        _require(expected, move, holder)

    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    like = os.open(move.path.name, flags, dir_fd=holder) if replaces else None
    try:
        replace_file(holder, move.path.name, turn.read_after(move.change), like=like, prepare=prepare)
    finally:
        if like is not None:
            os.close(like)


def _is_locked_directory(state: State) -> bool:
    return state.kind == "directory" and state.mode & 0o700 != 0o700


def _lock(_: StoredTurn, move: Move, __: int) -> None:
    """Last of all, since a read-only directory could not have been filled."""
    with move.path.open_directory() as fd:
        _change_mode(fd, move.change.after.mode)


def _change_mode(fd: int, mode: int) -> None:
    try:
        os.fchmod(fd, mode)
    except OSError as error:
        if error.errno not in (errno.EPERM, errno.ENOTSUP):  # FAT and some network drives have no modes
            raise
