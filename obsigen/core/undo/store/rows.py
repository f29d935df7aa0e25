"""The format of manifests and snapshots: files that only grow, with one checksummed JSON array a line."""

import json
import os
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from json.encoder import encode_basestring_ascii
from pathlib import Path
from typing import Any

from obsigen.core.base.errors import Problem
from obsigen.core.system import fs
from obsigen.core.undo.store.layout import add_usage
from obsigen.core.undo.store.tree import ABSENT, State

Row = Sequence[Any]
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
_PLAIN_STATE = '"%s"' + 9 * ",%d" + ",null,[],%s,%d"
_CHARGE_BYTES = 64 * 1024


def line_of(text: str) -> bytes:
    data = text.encode()
    return b"%08x %b\n" % (zlib.crc32(data), data)


def encode_rows(rows: Iterable[Row]) -> bytes:
    return b"".join([line_of(_text_of(row)) for row in rows])


def _text_of(row: Row) -> str:
    """A row as JSON. The usual ones are formatted by hand, three times as fast: replies wait for them."""
    if row[0] not in ("before", "after") or row[2][10:12] != (None, ()):  # a link, or attributes
        return _encode(row)
    kind, path, state = row
    if state is ABSENT:
        fields = '"absent"'
    else:
        fields = _PLAIN_STATE % (*state[:10], f'"{state.sha256}"' if state.sha256 else "null", state.holes)
    return f'["{kind}",{encode_basestring_ascii(path)},[{fields}]]'


def decode_rows(path: Path, lines: Iterable[bytes], skip: tuple[bytes, ...] = ()) -> Iterator[Row]:
    """Rows whose text starts with one of `skip` are passed over unread."""
    for line in lines:
        if not line.endswith(b"\n"):
            return  # cut short by a crash, so what it announced never began
        text = line[9:-1]
        if skip and text.startswith(skip):
            continue
        if line[:9] != b"%08x " % zlib.crc32(text):
            raise damaged(path)
        yield json.loads(text)


def damaged(path: Path) -> Problem:
    return Problem(
        f"The undo record {path} is damaged, so nothing was changed. "
        "Restore it from a backup, or delete it to give up what it holds."
    )


def read_state(fields: Row) -> State:
    state = State(*fields)
    return state._replace(attributes=tuple((name, value) for name, value in state.attributes))


class Appender:
    """Adds whole lines or none, and counts them in the store's usage. The caller holds the file's lock."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self.size = self._charged = _trim_unfinished_line(descriptor)

    def append(self, data: bytes) -> None:
        try:
            written = 0
            while written < len(data):
                written += fs.pwrite(self.descriptor, data[written:], self.size + written)
        except OSError:
            with suppress(OSError):
                os.ftruncate(self.descriptor, self.size)
            raise
        self.size += written
        if self.size - self._charged > _CHARGE_BYTES:
            self._charge()

    def close(self) -> None:
        self._charge()
        os.close(self.descriptor)

    def _charge(self) -> None:
        if self.size != self._charged:
            add_usage(self.size - self._charged)
            self._charged = self.size


def _trim_unfinished_line(descriptor: int) -> int:
    """Cut off a last line that a crash left unfinished, and give the size."""
    status = fs.fstat(descriptor)
    size = status.st_size
    while size:
        start = max(size - 4096, 0)
        size = start + fs.pread(descriptor, size - start, start).rfind(b"\n") + 1
        if size > start:
            break
    if size < status.st_size:
        os.ftruncate(descriptor, size)
        fs.utime(descriptor, ns=(status.st_atime_ns, status.st_mtime_ns))
    return size
