"""Makes a move of several files all or nothing, even if the Runtime is killed half way.

The renames are written down before the first is made. A plan that is found at the next start is taken back.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from obsigen.core.access.paths import SharedPath, open_directory
from obsigen.core.access.share import Share, load_settings
from obsigen.core.audit.events import PUT_BACK, PUT_BACK_IN_PART, Refused, record
from obsigen.core.base.errors import Problem
from obsigen.core.state.leases import Lease
from obsigen.core.state.stored import Stored, load, save
from obsigen.core.system import fs
from obsigen.core.system.storage import state_dir
from obsigen.core.undo.capture.journal import Journal, TurnJournal

SPARE_PREFIX = ".obsigen-moving-"
"""Starts the temporary name that a file has while another takes its place."""

_Place = tuple[int, tuple[str, ...]]
"""The index of a share in the plan, and the path's parts inside that share."""


class Mover(NamedTuple):
    """The call that moves."""

    turn: str
    turn_name: str
    step: int


class _Plan(Stored):
    mover: Mover
    shares: list[Share]
    backings: list[str | None]
    renames: list[tuple[_Place, _Place, int]]
    """In their order, each with the inode that it moves."""
    directories: list[_Place]

    def path(self, place: _Place) -> SharedPath:
        number, parts = place
        return SharedPath(self.shares[number].model_copy(update={"backing": self.backings[number]}), parts)


@contextmanager
def planned(
    mover: Mover, renames: Sequence[tuple[SharedPath, SharedPath]], directories: Sequence[SharedPath]
) -> Iterator[None]:
    """Keep the plan on disk while the block makes the directories and the renames."""
    if len(renames) < 2:  # a single rename is atomic
        yield
        return
    shares: dict[Share, int] = {}
    arrived: dict[SharedPath, int] = {}

    def place(path: SharedPath) -> _Place:
        return shares.setdefault(path.share, len(shares)), path.parts

    steps = []
    for old, new in renames:
        arrived[new] = arrived[old] if old in arrived else fs.lstat(old.absolute).st_ino
        steps.append((place(old), place(new), arrived[new]))
    made = list(map(place, directories))
    backings = [share.backing for share in shares]
    file = _plans_dir() / f"{mover.turn}-{mover.step}.json"
    file.parent.mkdir(0o700, exist_ok=True)
    save(file, _Plan(mover=mover, shares=list(shares), backings=backings, renames=steps, directories=made))
    try:
        yield
    finally:
        file.unlink(missing_ok=True)


def put_back_unfinished_moves() -> None:
    """What fails here, as on a full disk or an unplugged drive, is tried again the next time."""
    for file in _plans_dir().glob("*.json"):
        with suppress(OSError, Problem):
            if lease := Lease.take(file.name.partition("-")[0]):  # fails while its Runtime is alive
                try:
                    _put_back(file)
                finally:
                    lease.release()


def _put_back(file: Path) -> None:
    plan = load(file, _Plan)
    if plan is None or not all(os.path.isdir(share.path) for share in plan.shares):
        return
    turn, name, step = plan.mover
    journal, is_whole = Journal(load_settings().limits.store_bytes).open_turn(turn, name), True
    with closing(journal):
        for source, destination, inode in reversed(plan.renames):
            is_whole &= _take_back(journal, plan.path(source), plan.path(destination), inode)
        for directory in map(plan.path, reversed(plan.directories)):
            if os.path.isdir(directory.absolute) and not os.listdir(directory.absolute):
                with journal.changing(directory), open_directory(directory.parent.absolute) as holder:
                    fs.rmdir(directory.name, dir_fd=holder)
    record(Refused(turn, step, PUT_BACK if is_whole else PUT_BACK_IN_PART))
    file.unlink()


def _take_back(journal: TurnJournal, old: SharedPath, new: SharedPath, inode: int) -> bool:
    """False if the user has since changed something that keeps the file from its old name."""
    at_old, at_new = _inode_at(old), _inode_at(new)
    is_spare = new.name.startswith(SPARE_PREFIX)
    if at_old == inode or at_new is None or not (at_new == inode or is_spare):
        # A spare name is free before its first rename, and after its second.
        return at_old == inode or old.name.startswith(SPARE_PREFIX)
    if at_old is None and os.path.isdir(old.parent.absolute):
        _rename(journal, new, old)
        return True
    if is_spare:  # it must not stay out of sight
        _rename(journal, new, new.parent.child(f"{new.name.removeprefix(SPARE_PREFIX)} {old.name[-60:]}"))
    return False


def _rename(journal: TurnJournal, old: SharedPath, new: SharedPath) -> None:
    with (
        journal.moving(old, new),
        open_directory(old.parent.absolute) as source,
        open_directory(new.parent.absolute) as destination,
    ):
        fs.rename(old.name, new.name, src_dir_fd=source, dst_dir_fd=destination)


def _inode_at(path: SharedPath) -> int | None:
    with suppress(FileNotFoundError, NotADirectoryError):
        return fs.lstat(path.absolute).st_ino
    return None


def _plans_dir() -> Path:
    return state_dir() / "moving"
