"""Keeps what was slow to make from a user's file, such as a document's text, out of memory.

It lies in a file with no name, encrypted with a key that only this process has.
"""

import hashlib
import os
import tempfile
import threading
from contextlib import suppress
from typing import IO, TYPE_CHECKING

from obsigen.core.base.limits import MIB
from obsigen.core.system.storage import cache_dir

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

_MOST_BYTES = 256 * MIB
_MOST_ENTRIES = 20_000


class Shelf:
    """When it is full, it starts anew. Two things are the same if their keys have the same `repr`."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._store: tuple[IO[bytes], AESGCM] | None = None
        self._places: dict[bytes, tuple[int, int]] = {}
        self._size = 0
        self.edition = 0
        """It goes up when all is dropped, so that what was being made meanwhile is not kept."""

    def __contains__(self, key: object) -> bool:
        return _digest(key) in self._places

    def get(self, key: object) -> bytes | None:
        with self._lock:
            if not (self._store and (place := self._places.get(_digest(key)))):
                return None
            (file, cipher), (start, size) = self._store, place
            file.seek(start)
            sealed = file.read(size)
        return cipher.decrypt(start.to_bytes(12), sealed, None)

    def put(self, key: object, data: bytes, edition: int) -> None:
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM  # slow to load

        with self._lock, suppress(OSError):  # on a full disk, it is made again next time
            if edition != self.edition:
                return
            if self._size + len(data) > _MOST_BYTES or len(self._places) >= _MOST_ENTRIES:
                self._drop()
            if not self._store:
                self._store = tempfile.TemporaryFile(dir=cache_dir(), buffering=0), AESGCM(os.urandom(32))  # noqa: SIM115
            (file, cipher), start = self._store, self._size
            sealed = cipher.encrypt(start.to_bytes(12), data, None)
            self._size += len(sealed)  # even if the write fails, since a place is also its nonce
            file.seek(start)
            if file.write(sealed) == len(sealed):
                self._places[_digest(key)] = start, len(sealed)

    def clear(self) -> None:
        with self._lock:
            self.edition += 1
            self._drop()

    def _drop(self) -> None:
        if self._store:
            self._store[0].close()
        self._store, self._places, self._size = None, {}, 0


def _digest(key: object) -> bytes:
    return hashlib.sha256(repr(key).encode(errors="backslashreplace")).digest()


shelf = Shelf()
