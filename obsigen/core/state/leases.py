"""What live processes hold, on disk for the others: Runtimes their open turns, editors their unsaved files.

Each hold is a file lock. It ends with its process, so a killed one holds nothing.
"""

import hashlib
import os
import struct
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from obsigen.core.base.errors import Problem
from obsigen.core.state.control import signal_runtimes
from obsigen.core.state.stored import Stored, load, save
from obsigen.core.system import fs
from obsigen.core.system.storage import fixed_path, is_locked, locked, open_private, state_dir, try_lock

_USAGE = struct.Struct("<QQ")  # steps, bytes sent; versioned by the contract beside it
_SECONDS_TO_END = 120

_OFFICE_OPENS = (".xl", ".do", ".pp", ".pot", ".od", ".ot", ".rtf", ".csv", ".tsv", ".txt")


def new_turn_id() -> str:
    return os.urandom(4).hex()


class Lease:
    """One process's hold on a turn, with what the turn has used of its budgets."""

    def __init__(self, turn_id: str, descriptor: int) -> None:
        self._id = turn_id
        self._marks: set[str] = set()
        self._descriptor: int | None = descriptor
        used = fs.pread(descriptor, _USAGE.size, 0).ljust(_USAGE.size, b"\0")
        self.steps, self.sent = map(int, _USAGE.unpack(used))

    @classmethod
    def take(cls, turn_id: str) -> "Lease | None":
        descriptor = try_lock(open_turns_dir() / f"{turn_id}.live")
        return None if descriptor is None else cls(turn_id, descriptor)

    def spend(self, *, steps: int = 0, sent: int = 0) -> None:
        self.steps += steps
        self.sent += sent
        if self._descriptor is not None:
            fs.pwrite(self._descriptor, _USAGE.pack(self.steps, self.sent), 0)

    def mark(self, mark: str) -> None:
        """Tag the turn until it is over, so that other processes find it with `turns_marked`."""
        if mark not in self._marks and self._descriptor is not None:
            self._marks.add(mark)
            with suppress(OSError):
                os.close(open_private(_mark_file(self._id, mark)))

    def asked_to_end(self) -> bool:
        return _mark_file(self._id, "end").exists()

    def asked_to_verify(self) -> bool:
        return _mark_file(self._id, "verify").exists()

    def linger(self) -> None:
        """The turn has ended, but a kept job runs on. Keep only the files that stopping the job needs."""
        spared = (".live",) if self.asked_to_verify() else (".live", ".end")
        for path in open_turns_dir().glob(f"{self._id}.*"):
            if path.suffix not in spared:
                path.unlink(missing_ok=True)

    def release(self) -> None:
        """Let go of a turn that stays open."""
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None

    def close(self) -> None:
        """The turn is over."""
        for path in sorted(open_turns_dir().glob(f"{self._id}.*")):
            path.unlink(missing_ok=True)
        self.release()


def use_of(folder: str) -> str:
    """The mark of a turn that has worked in that folder."""
    return f"uses-{hashlib.sha256(os.fsencode(folder)).hexdigest()[:16]}"


def implicit_in(pid: int | str) -> str:
    """The mark of a turn that no agent named, in the Runtime with that process id."""
    return f"implicit-{pid}"


def turns_marked(mark: str) -> set[str]:
    """`mark` may be a glob."""
    return {path.stem for path in open_turns_dir().glob(f"*.{mark}")}


def end_live_turn(turn_id: str, *, verifying_s: float = 0) -> None:
    """Have whichever Runtime holds the turn end it, and wait until its commands are gone.

    With `verifying_s` it ends as by `end_turn`, whose verification may take that long.
    """
    if not (open_turns_dir() / f"{turn_id}.live").exists():
        return
    for mark in ("verify", "end") if verifying_s else ("end",):
        os.close(open_private(_mark_file(turn_id, mark)))
    signal_runtimes()
    deadline = time.monotonic() + _SECONDS_TO_END + verifying_s
    while (lease := Lease.take(turn_id)) is None:
        if not _mark_file(turn_id, "end").exists():  # it has ended, and a kept job goes on
            if not verifying_s:
                end_live_turn(turn_id)
            return
        if time.monotonic() > deadline:
            raise Problem("That turn is still running and does not end. Stop the Runtime, then try again.")
        time.sleep(0.01)
    lease.close()


def prune_open_turns(older_than: float) -> None:
    for path in open_turns_dir().glob("*.live"):
        try:
            stale = path.stat().st_mtime < older_than
        except FileNotFoundError:
            continue
        if stale and (lease := Lease.take(path.stem)):
            lease.close()


def open_turns_dir() -> Path:
    return state_dir() / "open-turns"


class _UnsavedList(Stored):
    paths: list[str]
    """Real paths."""


@contextmanager
def own_list() -> Iterator[Path]:
    """Where one editor window lists its unsaved files. The lists of dead windows are deleted."""
    listing = _lists_dir() / f"{os.urandom(8).hex()}.json"
    with ExitStack() as held:
        with locked(_lists_dir().with_suffix(".lock")):  # or a lock not yet taken would pass for a dead one
            held.enter_context(locked(listing.with_suffix(".lock")))
            for other in _lists_dir().iterdir():
                if not is_kept(other):
                    other.unlink(missing_ok=True)
        held.callback(listing.unlink, missing_ok=True)
        yield listing


def note_unsaved(listing: Path, paths: Iterable[str]) -> None:
    if real := sorted({fs.realpath(path) for path in paths}):
        save(listing, _UnsavedList(paths=real), durable=False)
    else:
        listing.unlink(missing_ok=True)


def unsaved_files() -> set[str]:
    paths: set[str] = set()
    with suppress(FileNotFoundError):
        for name in os.listdir(_lists_dir()):
            if name.endswith(".json") and is_kept(path := _lists_dir() / name):
                paths.update((load(path, _UnsavedList) or _UnsavedList(paths=[])).paths)
    return paths


def is_kept(listing: Path) -> bool:
    """Whether the editor window that owns this list is still open."""
    return is_locked(listing.with_suffix(".lock"))


def is_open_in_office(path: str) -> bool:
    """Office and LibreOffice keep a lock file beside an open file. Word cuts the start off a long name."""
    folder, name = os.path.split(path)
    stem, ending = os.path.splitext(name)
    if not ending.lower().startswith(_OFFICE_OPENS):  # a command asks this of every file that it changes
        return False
    skipped = min(max(len(stem) - 6, 0), 2) if ending.lower().startswith((".do", ".rtf", ".odt")) else 0
    locks = {f"~${name}", f"~${name[skipped:]}", f".~lock.{name}#"}
    return any(os.path.lexists(fs.join(folder, lock)) for lock in locks) and os.path.isfile(path)


def _mark_file(turn_id: str, mark: str) -> Path:
    return open_turns_dir() / f"{turn_id}.{mark}"


def _lists_dir() -> Path:
    """Holds NAME.json for each editor, which keeps NAME.lock locked."""
    return fixed_path(state_dir(), "unsaved")
