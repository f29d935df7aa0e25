"""Appends to the log's hash chain, and prunes it. It loads no third-party library, so `pause` starts at once.

Each line is a JSON object that ends in the hash of all that comes before it. The head says where the chain
begins and ends, and is the lock that writers take turns on. It lies beside the log's directory, so removing
the newest entries, a day or the whole directory leaves a head that disagrees with what remains.
"""

import hashlib
import json
import os
import re
import time
from contextlib import AbstractContextManager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from obsigen.core.access.retention import kept_seconds
from obsigen.core.base.errors import Code, Problem, Refusal
from obsigen.core.system import fs
from obsigen.core.system.storage import (
    DAY_SECONDS,
    USUAL_DAYS,
    closing_fd,
    expiry_now,
    fixed_path,
    locked,
    state_dir,
)

VERSION = 1
_NO_HASH = "0" * 64
# One sector, rewritten in place: an update needs no free space and cannot be torn.
_HEAD_BYTES = 512
_DAY_FILE = re.compile(r"\d{4}-\d\d-\d\d\.(\d+)\.jsonl")

_HASH_SUFFIX_BYTES = len(',"hash":""}') + 64


class Head(NamedTuple):
    """What the log should hold."""

    first: int = 1  # the oldest entry that pruning has left
    last: int = 0
    hash: str = _NO_HASH
    file: str = ""  # the file that holds entry `last`, and its size then
    size: int = 0
    oldest: float = 0.0  # the time of the next entry to expire; 0 when there is none
    dropped: float = 0.0  # the time of the latest entry that was pruned


# Usually this process wrote the head last, and need not parse and check it.
_written: dict[bytes, Head] = {}


class Line(NamedTuple):
    """A line that reads as an entry, whether or not its hash is right."""

    n: int
    at: datetime
    prev: str
    hash: str
    intact: bool
    fields: dict[str, Any]


def append(event_json: str) -> None:
    """Add one entry. When this returns it is in the file; otherwise the action must not happen."""
    try:
        with locked_head() as fd:
            _write(fd, current_head(fd), event_json)
    except OSError as error:
        raise Refusal(
            Code.NO_SPACE,
            f"The log on this device can't be written ({error.strerror}), and nothing happens "
            "unrecorded. Free some disk space or run `obsigen-runtime doctor`, then try again.",
        ) from None


def record_pause(paused: bool) -> None:
    """The same entry as `record(DeviceChanged("pause"))`, without the cost of its imports."""
    action = "pause" if paused else "resume"
    append(json.dumps({"event": "device_changed", "action": action}, separators=(",", ":")))


def log_dir() -> Path:
    return fixed_path(state_dir(), "log")


def head_path() -> Path:
    return fixed_path(state_dir(), "log.head")


def day_files() -> list[Path]:
    """The log's files in the order written, which is not by date if the clock was set back."""
    directory = log_dir()
    try:
        names = os.listdir(directory)
    except FileNotFoundError:
        return []
    numbered = [(int(found[1]), name) for name in names if (found := _DAY_FILE.fullmatch(name))]
    return [directory / name for _, name in sorted(numbered)]


def first_entry_in(day_file: Path) -> int:
    """The number that the file began with, before any pruning."""
    return int(day_file.name.split(".")[1])


def locked_head() -> AbstractContextManager[int]:
    """Hold the log against every other thread and process. Gives the head's descriptor."""
    return locked(head_path())


def read_head(fd: int) -> Head | None:
    """The head, or None when it is missing or damaged."""
    data = fs.pread(fd, _HEAD_BYTES, 0)
    if known := _written.get(data):
        return known
    try:
        fields = {"dropped": 0.0, **json.loads(data)}  # older heads lack this field
        version = fields["version"]
        if version > VERSION:
            raise newer_format(version)
        head = Head(*(fields[name] for name in Head._fields))
    except (ValueError, KeyError, TypeError):
        return None
    if list(map(type, head)) != list(map(type, Head())):
        return None
    return head if not head.file or _DAY_FILE.fullmatch(head.file) else None


def write_head(fd: int, head: Head) -> None:
    text = json.dumps({"version": VERSION, **head._asdict()})
    data = text.ljust(_HEAD_BYTES - 1).encode() + b"\n"
    fs.pwrite(fd, data, 0)
    _written.clear()
    _written[data] = head


def newer_format(version: int) -> Problem:
    return Problem(
        f"The log in {log_dir()} has format {version}, from a newer Obsigen Runtime. "
        "Upgrade this one to use it."
    )


def seal(event_json: str, n: int, at: datetime, prev: str) -> tuple[bytes, str]:
    """The line for an event (a JSON object in ASCII), and its hash."""
    stamp = at.isoformat(timespec="milliseconds").replace("+00:00", "Z")
    body = f'{{"version":{VERSION},"n":{n},"at":"{stamp}",{event_json[1:-1]},"prev":"{prev}"'
    digest = hashlib.sha256(body.encode("ascii")).hexdigest()
    return f'{body},"hash":"{digest}"}}\n'.encode("ascii"), digest


def parse(raw: bytes) -> Line | None:
    """None for a line that is no entry, such as one cut short by a crash."""
    raw = raw.rstrip()
    try:
        fields = json.loads(raw)
        n, prev, digest = fields["n"], fields["prev"], fields["hash"]
        at = datetime.fromisoformat(fields["at"]).astimezone(UTC)
        typed = (type(fields["version"]), type(n), type(prev), type(digest)) == (int, int, str, str)
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError):
        return None
    if not typed or not 1 < at.year < 9999:
        return None
    intact = hashlib.sha256(raw[:-_HASH_SUFFIX_BYTES]).hexdigest() == digest
    return Line(n, at, prev, digest, intact, fields)


def current_head(fd: int) -> Head:
    """The head to continue from. If it is lost, it is rebuilt from the files, and the loss is logged."""
    head = read_head(fd)
    if head is not None:
        return head
    head = _head_from_files()
    if head.last:
        return _write(fd, head, '{"event":"head_lost"}')
    write_head(fd, head)
    return head


def _head_from_files() -> Head:
    head = Head()
    for path in day_files():
        with path.open("rb") as file:
            for line in filter(None, map(parse, file)):
                if not head.last:
                    head = head._replace(first=line.n, oldest=line.at.timestamp())
                if line.intact:
                    head = head._replace(last=line.n, hash=line.hash, file=path.name)
    return head


def _write(head_fd: int, head: Head, event_json: str) -> Head:
    now, directory = datetime.now(UTC), log_dir()
    head = _catch_up(head, f"{directory}/{head.file}")
    day = now.date().isoformat()
    if not head.file.startswith(day):
        # The head names a new file before it exists, so a crash never strands an entry there.
        head = head._replace(file=f"{day}.{head.last + 1}.jsonl", size=0)
        write_head(head_fd, head)
    line, digest = seal(event_json, head.last + 1, now, head.hash)
    size = _append_line(f"{directory}/{head.file}", line)
    oldest = min(head.oldest or now.timestamp(), now.timestamp())
    head = head._replace(last=head.last + 1, hash=digest, size=size, oldest=oldest)
    write_head(head_fd, head)
    return head


def _catch_up(head: Head, path: str) -> Head:
    """Move the head past an entry whose writer died before it could do so.

    The head never moves back, so entries that were removed stay missing from the chain.
    """
    with suppress(FileNotFoundError):
        if head.file and fs.stat(path).st_size != head.size:
            with open(path, "rb") as file:
                for line in filter(None, map(parse, file)):
                    if line.intact and (line.n, line.prev) == (head.last + 1, head.hash):
                        head = head._replace(last=line.n, hash=line.hash)
    return head


def _append_line(path: str, line: bytes) -> int:
    """Write the whole line or none of it, and give the file's new size."""
    flags = os.O_RDWR | os.O_APPEND | os.O_CREAT | fs.O_NOFOLLOW
    try:
        fd = fs.open(path, flags, 0o600)
    except FileNotFoundError:
        fs.mkdir(os.path.dirname(path), 0o700)
        fd = fs.open(path, flags, 0o600)
    with closing_fd(fd):
        size = fs.fstat(fd).st_size
        if size and fs.pread(fd, 1, size - 1) != b"\n":
            line = b"\n" + line  # a torn line must not swallow this one
        try:
            written = 0
            while written < len(line):
                written += os.write(fd, line[written:])
        except OSError:
            with suppress(OSError):
                os.ftruncate(fd, size)
            raise
        return size + len(line)


class _Cut(NamedTuple):
    """Everything up to `offset` in `file` goes; `n` is the last entry to go, and `at` its time."""

    file: Path
    offset: int
    n: int
    at: float


def prune_log(*, hurried: bool = False) -> bool:
    """Drop expired entries, in a way that `audit` can tell from tampering, and say whether any was due.

    When none is, this reads little. With `hurried`, the policy is read only if an entry is over a week old.
    """
    now, due = time.time(), False
    # A full disk must not stop `undo` or `pause`; the next command tries again.
    with suppress(OSError):
        if not head_path().exists() and not day_files():
            return False
        with locked_head() as fd:
            head = read_head(fd)
            age = now - head.oldest if head and head.oldest else 0
            worth_a_look = not hurried or age > USUAL_DAYS * DAY_SECONDS
            if due := head is None or (worth_a_look and age > kept_seconds()):
                _prune(fd, expiry_now())
    return due


def _prune(fd: int, now: float) -> None:
    head = current_head(fd)
    files = day_files()
    cut, oldest = _find_cut(files, now)
    if cut is not None:
        # The head gives up the entries first, so a crash here leaves extra ones, never a gap.
        head = head._replace(first=max(head.first, cut.n + 1), dropped=max(head.dropped, cut.at))
        write_head(fd, head)
        for path in files[: files.index(cut.file)]:
            path.unlink()
        _drop_start(cut.file, cut.offset)
        if cut.file.name == head.file:
            head = head._replace(size=head.size - cut.offset)
    write_head(fd, head._replace(oldest=oldest))


def _find_cut(files: list[Path], now: float) -> tuple[_Cut | None, float]:
    """Where the expired entries end, and the time of the next one to expire.

    Only consecutive entries at the start go, so one entry dated by a wrong clock cannot take the rest with
    it. An entry dated in the future neither expires nor holds up those after it.
    """
    cut, future, expired = None, 0.0, now - kept_seconds()
    for path in files:
        offset = 0
        with path.open("rb") as file:
            for raw in file:
                offset += len(raw)
                line = parse(raw)
                # An altered line proves no age: backdating must not get an entry pruned.
                if line is None or not line.intact:
                    continue
                at = line.at.timestamp()
                if at < expired:
                    cut, future = _Cut(path, offset, line.n, at), 0.0
                elif at <= now:
                    return cut, at
                else:
                    future = future or at
    return cut, future


def _drop_start(path: Path, offset: int) -> None:
    if path.stat().st_size <= offset:
        path.unlink()
        return
    partial = path.with_name("pruning")
    try:
        fd = fs.open(partial, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
        with open(fd, "wb") as rest, path.open("rb") as source:
            source.seek(offset)
            while chunk := source.read(1 << 20):
                rest.write(chunk)
            rest.flush()
            fs.sync(fd)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
