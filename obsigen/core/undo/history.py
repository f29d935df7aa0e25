"""Reading stored turns: finding one, its changes, and the bytes on either side of a change."""

import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from obsigen.core.access.paths import SharedPath, is_within, same_looking
from obsigen.core.access.retention import kept_text
from obsigen.core.access.share import Share, load_settings
from obsigen.core.base.errors import Problem
from obsigen.core.base.visible import visible
from obsigen.core.system import fs
from obsigen.core.system.host import host
from obsigen.core.system.storage import is_locked
from obsigen.core.undo.changes import Change, net_changes, path_changes
from obsigen.core.undo.store.completion import corrections, finish_in_memory, neighbours_of
from obsigen.core.undo.store.copies import BrokenSeal, Copies, chunks_of, has_copy, tapped
from obsigen.core.undo.store.layout import files_in, manifests_dir, store_dir
from obsigen.core.undo.store.manifest import read_manifest
from obsigen.core.undo.store.record import TurnRecord
from obsigen.core.undo.store.tree import State, Tree, state_of
from obsigen.core.undo.timeline import History, PathState, Standing, standing_of


class NotKept(Problem):
    """The bytes were never copied, and the file no longer has them."""


class StoredTurn:
    """A turn read from its manifest, with its record finished and corrected in memory."""

    def __init__(self, path: Path) -> None:
        self.live = is_locked(path)
        self.record = read_manifest(path)
        finish_in_memory(self.record, path)
        if self.record.overlaps:
            for row in corrections(self.record, neighbours_of(self.record)):
                self.record.apply(row)
        self.id, self.name = self.record.id, self.record.name
        self._copies = Copies(load_settings().limits.store_bytes)

    @property
    def has_changes(self) -> bool:
        return any(entry.changed for entry in self.record.entries.values())

    @property
    def standing(self) -> Standing:
        return standing_of(self.record)

    def path_states(self) -> dict[str, PathState]:
        """The state of each changed path, by the path as the user sees it."""
        states = History(self.record).path_states()
        return {self.record.shared_path(path).seen: state for path, state in states.items()}

    def changed_in(self, share: Share | None) -> bool:
        """Whether the turn changed something in `share`, or with None, anywhere."""
        changed = map(self.record.shared_path, self.record.changed_paths())
        return any(share is None or is_within(path.seen, share.path) for path in changed)

    def changed_under(self, texts: Sequence[str]) -> set[str]:
        return changed_under(self.record, texts)

    def changes(self) -> list[Change]:
        return net_changes(self.record)

    def named(self, texts: Sequence[str]) -> list["NamedPath"]:
        """Raises Problem for a file or folder in which the turn changed nothing."""
        for text in texts:
            if not changed_under(self.record, [text]):
                raise _not_changed(self, text)
        return [NamedPath(text, self.record) for text in texts]

    def path_changes(self) -> list[Change]:
        return path_changes(self.record)

    def read_before(self, change: Change) -> Iterator[bytes]:
        """The file as the turn found it. A fault raises Problem, at the latest after the last chunk."""
        if change.before.sha256:
            return self._read_copy(change, change.before.sha256)
        for path, entry in self.record.entries.items():
            if entry.after and entry.after.version == change.before.version:
                return self._read_in_place(change, path, entry.after)
        raise _not_kept(change)

    def read_after(self, change: Change) -> Iterator[bytes]:
        """The file as the turn left it, whatever has happened to it since."""
        if change.after.sha256 and has_copy(change.after.sha256):
            return self._read_copy(change, change.after.sha256)
        return self._read_in_place(change, change.path.absolute, change.after)

    def _read_copy(self, change: Change, sha256: str) -> Iterator[bytes]:
        try:
            yield from self._copies.read(sha256)
        except BrokenSeal as fault:
            raise broken_copy(change.path.shown, fault) from fault

    def _read_in_place(self, change: Change, path: str, state: State) -> Iterator[bytes]:
        """Read a version that has no copy from the folder, if the file there is still that version."""
        digest = hashlib.sha256()
        with suppress(OSError), Tree() as tree, tree.reading(path) as descriptor:
            if _looks_like(descriptor, state):
                yield from tapped(chunks_of(descriptor), digest.update)
                if _looks_like(descriptor, state) and state.sha256 in (None, digest.hexdigest()):
                    return
        raise _not_kept(change)


class NamedPath:
    """A path as the user typed it. It is matched by name alone, since the file may be gone.

    It is FOLDER/path or an absolute path, as tools take them; failing that, a path from the current
    directory.
    """

    def __init__(self, text: str, record: TurnRecord) -> None:
        self.text = text
        shares = (*load_settings().shares, *record.shares.values())
        folders = {same_looking(share.name): share.path for share in shares}
        self._spellings = {
            _compared(path)
            for spelling in ({text, text.replace("\\", "/")} if text else ())
            for path in _absolute(spelling, folders)
        }

    def holds(self, path: SharedPath) -> bool:
        """Whether `path` is the named path, or lies under it."""
        seen = _compared(path.seen)
        return any(is_within(seen, spelling) for spelling in self._spellings)

    def lies_in(self, path: SharedPath) -> bool:
        """Whether the named path is `path`, or lies under it."""
        seen = _compared(path.seen)
        return any(is_within(spelling, seen) for spelling in self._spellings)


@dataclass(frozen=True, slots=True)
class Heading:
    """What can be told of a turn without reading its paths."""

    path: Path
    record: TurnRecord


def headings() -> list[Heading]:
    """Latest change first. A damaged manifest keeps its place, and raises when it is opened."""
    found = []
    for path in files_in(manifests_dir()):
        try:
            found.append(Heading(path, read_manifest(path, brief=True)))
        except Problem:
            with suppress(FileNotFoundError):
                at = path.stat().st_mtime_ns
                found.append(Heading(path, TurnRecord(path.name, path.name, at, at, at)))
    return sorted(found, key=lambda heading: heading.record.changed_order, reverse=True)


def stored_turns(on_damage: Callable[[Problem], None] | None = None) -> Iterator[StoredTurn]:
    """Every turn that changed something, latest first."""
    for heading in headings():
        try:
            turn = StoredTurn(heading.path)
        except Problem as problem:
            if not heading.path.exists():
                continue  # it ended just now, having changed nothing
            if on_damage is None:
                raise
            on_damage(problem)
        else:
            if turn.has_changes:
                yield turn


def find_turn(reference: str | None) -> StoredTurn:
    """By id, or else the latest of that name. With None, the latest that changed something."""
    if reference is None:
        return latest_turn()
    known = headings()
    by_id = [heading for heading in known if heading.record.id == reference]
    for heading in by_id or [heading for heading in known if heading.record.name == reference]:
        return StoredTurn(heading.path)
    raise Problem(
        f"No changes are kept for a turn called {visible(reference)}. "
        f"`obsigen-runtime turns` lists the turns that changed something in the last {kept_text()}."
    )


def latest_turn(share: Share | None = None, paths: Sequence[str] = ()) -> StoredTurn:
    """The latest turn that changed one of `paths` if given, or else anything in `share`, or else anything."""
    for turn in stored_turns():
        if turn.changed_under(paths) if paths else turn.changed_in(share):
            return turn
    if paths:
        raise Problem(
            f"The turns of the last {kept_text()} did not change {visible(' or '.join(paths))}. "
            "`obsigen-runtime turns` lists them, and `obsigen-runtime diff TURN --names` what one changed."
        )
    raise Problem(f"No turn has changed a file{in_share(share)} in the last {kept_text()}.")


def share_here() -> Share | None:
    """The innermost share that holds the current directory, even one that only stored turns still know."""
    with suppress(OSError):
        here = fs.getcwd()
        stored = (share for heading in headings() for share in heading.record.shares.values())
        holding = [share for share in (*load_settings().shares, *stored) if is_within(here, share.path)]
        return max(holding, key=lambda share: len(share.path), default=None)
    return None


def shares_named(name: str) -> list[Share]:
    return [share for share in load_settings().shares if same_looking(share.name) == same_looking(name)]


def changed_under(record: TurnRecord, texts: Sequence[str]) -> set[str]:
    """The turn's changed paths that are, or lie under, the paths that the user typed."""
    named = [NamedPath(text, record) for text in texts]
    changed = record.changed_paths()
    return {path for path in changed if any(name.holds(record.shared_path(path)) for name in named)}


def in_share(share: Share | None) -> str:
    """The words " in NAME" for a message, or none."""
    return f" in {visible(share.name)}" if share else ""


def broken_copy(shown: str, fault: BrokenSeal) -> Problem:
    return Problem(
        f"The copy of {visible(shown)} {fault}, so nothing was changed. "
        f"Restore {store_dir()} from a backup, or take the file from one."
    )


def _compared(path: str) -> str:
    return same_looking(path).casefold() if host.IGNORES_CASE else same_looking(path)


def _absolute(text: str, folders: dict[str, str]) -> tuple[str, str]:
    """Two absolute spellings: as typed, and with the links before its last name followed."""
    first, _, rest = text.partition("/")
    if folder := folders.get(same_looking(first)):
        text = f"{folder}/{rest}"
    path = fs.abspath(fs.expanduser(text))
    return path, fs.join(fs.realpath(os.path.dirname(path)), os.path.basename(path))


def _not_changed(turn: StoredTurn, text: str) -> Problem:
    advice = f"`obsigen-runtime diff {turn.id} --names` lists what it did change."
    for other in stored_turns(lambda _: None):
        if other.changed_under([text]):
            advice = f"The last turn that did is {other.id}: name it before --path."
            break
    return Problem(f"Turn {visible(turn.name)} did not change {visible(text)}. {advice}")


def _looks_like(descriptor: int, state: State) -> bool:
    now = state_of(fs.fstat(descriptor))
    return (now.kind, now.size, now.mtime_ns) == ("file", state.size, state.mtime_ns)


def _not_kept(change: Change) -> NotKept:
    return NotKept(
        f"No copy was kept of that version of {visible(change.path.shown)}, and it has changed since."
    )
