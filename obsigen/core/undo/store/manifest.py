"""A turn's manifest: the file of rows that tells what the turn changed, and what was undone or redone."""

import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from json.encoder import encode_basestring_ascii
from pathlib import Path

from obsigen.core.base.errors import Code, Problem, Refusal
from obsigen.core.state.stored import check_version
from obsigen.core.system import fs
from obsigen.core.system.storage import open_private, write_private
from obsigen.core.undo.store.git import OldTimes, fingerprint
from obsigen.core.undo.store.layout import (
    add_usage,
    drafts_dir,
    files_in,
    in_store,
    make_private,
    manifests_dir,
    using_store,
)
from obsigen.core.undo.store.record import PathRecord, Span, TurnRecord
from obsigen.core.undo.store.rows import (
    Appender,
    Row,
    damaged,
    decode_rows,
    encode_rows,
    line_of,
    read_state,
)
from obsigen.core.undo.store.tree import ABSENT

_VERSION = 3
_ROWS_WITH_ORDER = ("turn", "changing", "status", "snapshot")
_ROWS_OF_CHANGES = ("changing", "snapshot", "before", "again", "earlier", "after")
_LOCK_WAIT_S = 30.0
_ROWS_WITH_STATES = ("before", "after", "again", "earlier", "step", "touched")
_ABOUT_PATHS = tuple(
    f'["{kind}"'.encode() for kind in (*_ROWS_WITH_STATES, "copied", "moved", "taken out", "spans")
)
_JSON_TEXT = rb'"[^"\\]*(?:\\.[^"\\]*)*"'
_PATH_ROW = re.compile(rb".{9}(?:%b),(%b)" % (b"|".join(map(re.escape, _ABOUT_PATHS)), _JSON_TEXT))
_WORTH_COMPACTING = 1000


def manifest_path(turn_id: str) -> Path:
    if not re.fullmatch(r"\w[\w.-]*", turn_id):
        raise ValueError("a turn id that is not safe as a file name")
    return manifests_dir() / turn_id


def read_manifest(path: Path, *, brief: bool = False) -> TurnRecord:
    """A brief reading leaves out the paths."""
    record = TurnRecord(path.name, path.name)
    try:
        with path.open("rb") as file:
            for row in decode_rows(path, file, (*_ABOUT_PATHS, b'["outcome"') if brief else ()):
                if row[0] == "turn":
                    check_version(path, row[1], _VERSION)
                has_states = row[0] in _ROWS_WITH_STATES
                record.apply((*row[:2], *map(read_state, row[2:])) if has_states else row)
    except OSError as error:
        raise Problem(f"Can't read {path}: {error.strerror}. Check its owner and permissions.") from error
    except (ValueError, TypeError, LookupError) as error:
        raise damaged(path) from error
    return record


def brief_records() -> Iterator[TurnRecord]:
    """Every stored turn, without its paths. A damaged manifest is passed over."""
    for path in files_in(manifests_dir()):
        with suppress(Problem):
            yield read_manifest(path, brief=True)


def old_times_since(order: int) -> OldTimes:
    """The old times of the repository files that an undo or redo has renewed since `order`."""
    retimed = (item for record in brief_records() for item in record.retimed.items())
    return {key: old for key, (old, when) in retimed if when > order}


class Manifest:
    """A manifest that is open for adding rows. It holds the file's lock, and keeps `record` up to date."""

    def __init__(self, turn_id: str, name: str) -> None:
        self.path = manifest_path(turn_id)
        make_private(self.path.parent)
        with ExitStack() as on_failure:
            descriptor = _lock(self.path)
            on_failure.callback(os.close, descriptor)
            self._counter = open_private(in_store("order"))
            on_failure.callback(os.close, self._counter)
            self._file = Appender(descriptor)
            self.last_alive_ns = fs.fstat(descriptor).st_mtime_ns
            if self._file.size:
                self.record = read_manifest(self.path)
            else:
                self.record = TurnRecord(turn_id, name)
                self._append([("turn", _VERSION, turn_id, name, time.time_ns(), self._next_order())])
            on_failure.pop_all()

    def add(self, rows: Sequence[Row], *, as_of: int | None = None) -> None:
        """With `as_of`, the rows are dated back to that order, at which a snapshot was taken."""
        if any(row[0] in _ROWS_OF_CHANGES for row in rows):
            self.refresh_order()
        if as_of is not None:
            rows = [("as of", as_of), *rows, ("as of", self.record.order)]
        self._append([(*row, self._next_order()) if row[0] in _ROWS_WITH_ORDER else row for row in rows])
        self._note_surroundings([row for row in rows if row[0] in ("before", "after")])

    def refresh_order(self) -> None:
        """A row has the order of the row before it, so draw a new one if anyone else has drawn since."""
        if self._last_order() != self.record.order:
            self._append([("order", self._next_order())])

    def _last_order(self) -> int:
        return int.from_bytes(fs.pread(self._counter, 8, 0))

    def _next_order(self) -> int:
        """It grows even if the clock steps back. It is never behind the clock, which orders version 1."""
        fs.flock(self._counter, fs.LOCK_EX)
        try:
            last = self._last_order() or max((record.last_order for record in brief_records()), default=0)
            order = max(last + 1, time.time_ns())
            fs.pwrite(self._counter, order.to_bytes(8), 0)
            return order
        finally:
            fs.flock(self._counter, fs.LOCK_UN)

    def _note_surroundings(self, rows: Sequence[Row]) -> None:
        """Note the drive and the repository that a path lies in, when the turn first comes to each."""
        record = self.record
        for kind, path, state in rows:
            if kind == "after" and state.kind != "directory":
                continue
            with suppress(OSError):
                is_new = state.kind == "directory" and state.device not in record.drives
                if is_new and fs.lstat(path).st_dev == state.device:
                    self._append([("drive", state.device, fs.drive_of(path))])
                repository = record.repository_at(path) if kind == "before" else None
                if repository and repository not in record.repositories:
                    self._append([("repository", repository, fingerprint(repository, record.entries, {}))])

    def _append(self, rows: Sequence[Row]) -> None:
        if rows:
            self._file.append(encode_rows(rows))
            for row in rows:
                self.record.apply(row)

    def add_absent(self, path: str) -> None:
        """A quick `add` of the "before" row of a new file. A command waits for it at each one."""
        self.refresh_order()
        self._file.append(line_of(f'["before",{encode_basestring_ascii(path)},["absent"]]'))
        self.record.entries[path] = PathRecord(ABSENT, spans=[Span(self.record.order, ABSENT)])

    def add_again(self, path: str) -> None:
        """A quick `add` of the "again" row of a path that is still as the turn left it."""
        self.refresh_order()
        self._file.append(line_of(f'["again",{encode_basestring_ascii(path)}]'))
        self.record.note_again(path)

    def compact(self) -> None:
        """Drop the paths that came and went, so that reading an ended turn costs what its net change does."""
        entries = self.record.entries
        absent = (path for path, entry in entries.items() if entry.before == entry.after == ABSENT)
        gone = [path for path in absent if not entries[path].first]
        if len(gone) < _WORTH_COMPACTING:
            return
        dropped = {encode_basestring_ascii(path).encode() for path in gone}
        with self.path.open("rb") as file:
            kept = b"".join(
                line for line in file if not (row := _PATH_ROW.match(line)) or row[1] not in dropped
            )
        draft = drafts_dir() / self.path.name
        with using_store():
            write_private(draft, kept)
            fs.rename(draft, self.path)
        add_usage(len(kept) - self._file.size)
        for path in gone:
            del entries[path]

    def note_alive(self) -> None:
        """Renew the file's time. After a crash, changes later than that are not taken for the turn's."""
        fs.utime(self._file.descriptor)

    def flush(self) -> None:
        fs.sync(self._file.descriptor)

    def close(self) -> None:
        self._file.close()
        os.close(self._counter)


def _lock(path: Path) -> int:
    deadline = time.monotonic() + _LOCK_WAIT_S
    while time.monotonic() < deadline:
        descriptor = open_private(path)
        try:
            fs.flock(descriptor, fs.LOCK_EX | fs.LOCK_NB)
            if fs.fstat(descriptor).st_nlink:  # not dropped in the meantime
                return descriptor
        except BlockingIOError:
            time.sleep(0.01)
        os.close(descriptor)
    raise Refusal(Code.BUSY, "That turn is still running or being undone. Try again when it has finished.")
