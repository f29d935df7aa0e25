"""Encrypted copies of file contents, each stored once under its SHA-256, and the key that seals them.

A copy is sealed with AES-256-GCM a chunk at a time, under a key derived from the store's key and its header.
"""

import hashlib
import hmac
import os
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import IO, TYPE_CHECKING, Literal

from obsigen.core.base.errors import Code, Problem, Refusal
from obsigen.core.base.visible import size_text
from obsigen.core.state.stored import Stored, load, save
from obsigen.core.system import fs, keychain
from obsigen.core.system.host import host
from obsigen.core.system.storage import locked, read_stored, write_private
from obsigen.core.undo.store.layout import (
    BLOCK_BYTES,
    add_usage,
    copies_dir,
    drafts_dir,
    editing_usage,
    files_in,
    in_store,
    make_private,
    on_disk,
    require_room,
)
from obsigen.core.undo.store.tree import State, Tree, holes_in, state_of

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

KeyPlace = Literal["keychain", "file"]
_SECRET_NAME = "undo-key"
CHUNK_BYTES = 1024 * 1024
_MAGIC, _PLAIN, _PACKED = b"OBSIGEN", 1, 2
_HOLE = bytes(CHUNK_BYTES)
_SALT_BYTES, _TAG_BYTES = 24, 16
_HEADER_BYTES = len(_MAGIC) + 1 + _SALT_BYTES
MAX_HOLES_BYTES = 32 << 30
"""Holes take no room, but each of their bytes is hashed."""
_KEY_RETRY_S = 2.0
_FIRST_BYTES = 64 * 1024
_NEW = os.O_WRONLY | os.O_CREAT | os.O_EXCL
AFTER_COPY_BYTES = 64 * 1024 * 1024
"""What a turn leaves in a larger file is hashed, but not copied."""


class BrokenSeal(Exception):
    """A copy can't be read. The message finishes the sentence "The copy ..."."""


class Copies:
    def __init__(self, cap_bytes: int) -> None:
        self.cap_bytes = cap_bytes
        self._key: tuple[bytes, int | None] | None = None
        self._key_failure = 0.0, ""

    def keep(self, descriptor: int, *, optional: bool = False, durable: bool = False) -> str:
        """Copy an open file and give its hash. An optional copy never takes the store near its cap."""
        status = fs.fstat(descriptor)
        holes = holes_in(status)
        if holes > MAX_HOLES_BYTES:
            raise Refusal(
                Code.NO_SPACE,
                f"Undo can't copy a sparse file with over {size_text(MAX_HOLES_BYTES)} of holes, "
                "so it was not changed. Ask the user to change it.",
            )
        key = self._open_key()
        sha256 = _hash_file(descriptor)
        if self._is_sound(sha256):
            if durable:
                with open(_path_of(sha256), "rb", buffering=0) as copy:
                    fs.sync(copy.fileno())
            return sha256
        reserved = on_disk(sealed_size(status.st_size) - holes)
        require_room(reserved)
        self._reserve(reserved, optional)
        stored = 0
        try:
            sha256, stored = self._write(key, descriptor, durable, packed=holes > 0)
        finally:
            if stored != reserved:
                add_usage(stored - reserved)
        return sha256

    def _is_sound(self, sha256: str) -> bool:
        if has_copy(sha256):
            with suppress(BrokenSeal):
                self.verify(sha256)
                return True
        return False

    def verify(self, sha256: str) -> None:
        for _ in self.read(sha256):
            pass

    def read(self, sha256: str) -> Iterator[bytes]:
        """Raises BrokenSeal, at the latest when the last chunk has been taken."""
        digest = hashlib.sha256()
        try:
            with open(_path_of(sha256), "rb") as source:
                yield from tapped(unseal(self._open_key(), source), digest.update)
        except FileNotFoundError:
            raise BrokenSeal("is missing") from None
        except OSError as error:
            raise BrokenSeal(f"can't be read ({error.strerror})") from error
        if digest.hexdigest() != sha256:
            raise BrokenSeal("is damaged")

    def _open_key(self) -> bytes:
        if self._key is None or self._key[1] != _key_stamp():
            # A keychain that does not answer is waited for once, not once a file.
            if time.monotonic() < self._key_failure[0]:
                raise Refusal(Code.KEY_UNAVAILABLE, self._key_failure[1])
            try:
                self._key = _open_store_key(), _key_stamp()
            except Problem as problem:
                self._key_failure = time.monotonic() + _KEY_RETRY_S, problem.message
                raise Refusal(Code.KEY_UNAVAILABLE, problem.message) from problem
        return self._key[0]

    def _reserve(self, size: int, optional: bool) -> None:
        """Count `size` bytes in the store's usage, or refuse if they pass its cap."""
        with editing_usage() as usage:
            if usage.used + size <= (self.cap_bytes // 2 if optional else self.cap_bytes):
                usage.used += size
                return
            if not optional and size <= self.cap_bytes:
                usage.wanted = max(usage.wanted, size)
        advice = "Try again, and the user is asked to make room." if size <= self.cap_bytes else ""
        raise Refusal(
            Code.NO_SPACE,
            f"A copy of {size_text(size)} does not fit in the undo store, which holds "
            f"{size_text(usage.used)} of {size_text(self.cap_bytes)}, so the file was not changed. "
            + (advice or "The user can raise limits.store_bytes in the Runtime's settings."),
        )

    def _write(self, key: bytes, source: int, durable: bool, *, packed: bool) -> tuple[str, int]:
        draft = f"{drafts_dir()}/{os.urandom(8).hex()}"
        try:
            descriptor = fs.open(draft, _NEW, 0o600)
        except FileNotFoundError:
            make_private(drafts_dir())
            descriptor = fs.open(draft, _NEW, 0o600)
        # The file may be changing, so the copy is named by the hash of the bytes that go into it.
        digest = hashlib.sha256()
        try:
            with open(descriptor, "wb") as file:
                sealed = seal(key, tapped(chunks_of(source), digest.update), packed=packed)
                size = sum(map(file.write, sealed))
                if durable:
                    file.flush()
                    fs.sync(descriptor)
            sha256 = digest.hexdigest()
            try:
                fs.rename(draft, _path_of(sha256))
            except FileNotFoundError:
                make_private(copies_dir() / sha256[:2])
                fs.rename(draft, _path_of(sha256))
        except BaseException:
            with suppress(OSError):
                fs.unlink(draft)
            raise
        return sha256, on_disk(size)


def with_content(tree: Tree, path: str, state: State, copies: Copies | None = None) -> State:
    """`state` with its hash, if the file is still that version. With `copies`, also copy it if it fits."""
    with suppress(OSError), tree.reading(path) as descriptor:
        status, sha256 = fs.fstat(descriptor), None
        is_readable = not host.is_online_only(status) and state.holes <= MAX_HOLES_BYTES
        if state_of(status).version != state.version or not is_readable:
            return state
        if copies and state.size <= AFTER_COPY_BYTES:
            with suppress(Problem, OSError):
                sha256 = copies.keep(descriptor, optional=True)
        sha256 = sha256 or _hash_file(descriptor)
        if state_of(fs.fstat(descriptor)).version == state.version:
            return state._replace(sha256=sha256)
    return state


def restorable(after: State) -> State:
    """An after state made fit to be a before state, which has a hash only if there is a copy."""
    return after if after.sha256 is None or has_copy(after.sha256) else after._replace(sha256=None)


def has_copy(sha256: str) -> bool:
    return fs.access(_path_of(sha256), os.F_OK)


def chunks_of(descriptor: int) -> Iterator[bytes]:
    """A file from its start, in full chunks and a last short one."""
    offset, chunk = 0, b""
    # Asking for little at first spares a small file a large buffer.
    while more := fs.pread(
        descriptor, CHUNK_BYTES - len(chunk) if offset >= _FIRST_BYTES else _FIRST_BYTES, offset
    ):
        offset += len(more)
        chunk += more
        if len(chunk) == CHUNK_BYTES:
            yield chunk
            chunk = b""
    yield chunk


def write_chunks(descriptor: int, chunks: Iterable[bytes], *, sparse: bool) -> None:
    """Replace an open file's contents. With `sparse`, blocks of zeros become holes."""
    with open(descriptor, "wb", closefd=False) as file:
        if sparse:
            file.truncate(0)
        for chunk in chunks:
            size = BLOCK_BYTES if sparse and chunk != bytes(len(chunk)) else len(chunk) or 1
            for block in (chunk[at : at + size] for at in range(0, len(chunk), size)):
                if sparse and block == bytes(len(block)):
                    file.seek(len(block), os.SEEK_CUR)
                else:
                    file.write(block)
        file.truncate()


def tapped(chunks: Iterable[bytes], tap: Callable[[bytes], None]) -> Iterator[bytes]:
    """The same chunks, each shown to `tap` on its way."""
    for chunk in chunks:
        tap(chunk)
        yield chunk


def _hash_file(descriptor: int) -> str:
    digest = hashlib.sha256()
    for chunk in chunks_of(descriptor):
        digest.update(chunk)
    return digest.hexdigest()


def _path_of(sha256: str) -> str:
    return f"{copies_dir()}/{sha256[:2]}/{sha256}"


def sealed_size(size: int) -> int:
    return _HEADER_BYTES + size + _TAG_BYTES * (size // CHUNK_BYTES + 1)


def seal(key: bytes, chunks: Iterable[bytes], *, packed: bool = False) -> Iterator[bytes]:
    """Every chunk is full but the last, which may be empty. In a packed copy, holes take no room."""
    header = _MAGIC + bytes([_PACKED if packed else _PLAIN]) + os.urandom(_SALT_BYTES)
    cipher = _cipher(key, header)
    for number, chunk in enumerate(chunks):
        data = chunk if not packed else b"" if chunk == _HOLE else zlib.compress(chunk, 1)
        sealed = cipher.encrypt(_nonce(number, last=len(chunk) < CHUNK_BYTES), data, None)
        if packed:
            sealed = bytes([len(chunk) < CHUNK_BYTES]) + len(sealed).to_bytes(3) + sealed
        yield sealed if number else header + sealed


def unseal(key: bytes, source: IO[bytes]) -> Iterator[bytes]:
    from cryptography.exceptions import InvalidTag

    header = source.read(_HEADER_BYTES)
    version = header[len(_MAGIC)] if len(header) == _HEADER_BYTES and header.startswith(_MAGIC) else _PLAIN
    if version > _PACKED:
        raise BrokenSeal("was made by a newer Obsigen Runtime")
    cipher = _cipher(key, header)
    number, last = 0, False
    while not last:
        if version == _PACKED:
            last = source.read(1) != b"\0"
            sealed = source.read(int.from_bytes(source.read(3)))
        else:
            sealed = source.read(CHUNK_BYTES + _TAG_BYTES)
            last = len(sealed) < CHUNK_BYTES + _TAG_BYTES
        try:
            data = cipher.decrypt(_nonce(number, last=last), sealed, None)
        except InvalidTag:
            raise BrokenSeal("is damaged") from None
        yield data if version != _PACKED else zlib.decompress(data) if data else _HOLE
        number += 1


def _cipher(key: bytes, header: bytes) -> "AESGCM":
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    return AESGCM(hmac.digest(key, header, "sha256"))


def _nonce(number: int, *, last: bool) -> bytes:
    # The position and the end mark make a reordered or shortened copy fail.
    return number.to_bytes(11) + bytes([last])


class _KeyNote(Stored):
    place: KeyPlace
    fingerprint: str


def key_place() -> KeyPlace | None:
    """Where the key is kept. None until the first copy is made. Never asks the keychain."""
    note = load(in_store("key.json"), _KeyNote)
    return note.place if note else None


def _open_store_key() -> bytes:
    """A new key is made only while the store is empty, since older copies could not be read with it."""
    with locked(in_store("key.lock")):
        note = load(in_store("key.json"), _KeyNote)
        key = _read_key(note.place if note else "file")
        if key and note is None:
            return _note_key(key, "file")
        if key and note and _fingerprint(key) == note.fingerprint:
            return key
        if not any(files_in(shelf) for shelf in files_in(copies_dir())):
            return _make_key()
        if note is None and (key := _read_key("keychain")):
            return _note_key(key, "keychain")
        in_keychain = note and note.place == "keychain"
        if in_keychain and keychain.keychain_state() != "ready":
            raise Problem(
                "The key that seals the undo copies is in the system keychain, which can't be reached "
                "from here, so nothing was changed. Use your desktop session, and try again."
            )
        where = "the system keychain" if in_keychain else str(in_store("key"))
        advice = "Put it back from a backup" if in_keychain else "Put that file back"
        raise Problem(
            f"The key that seals the undo copies is missing from {where}, so nothing was changed. "
            f"{advice}; or give up undoing past turns with `obsigen-runtime turns --drop-all`."
        )


def _read_key(place: KeyPlace) -> bytes | None:
    if place == "keychain":
        text = keychain.read_secret(_SECRET_NAME) or ""
    else:
        text = (read_stored(in_store("key")) or b"").decode(errors="replace")
    with suppress(ValueError):
        if len(key := bytes.fromhex(text)) == 32:
            return key
    return None


def _make_key() -> bytes:
    key = os.urandom(32)
    with suppress(Problem):
        if keychain.keychain_state() == "ready":
            keychain.write_secret(_SECRET_NAME, key.hex())
            in_store("key").unlink(missing_ok=True)
            return _note_key(key, "keychain")
    write_private(in_store("key"), key.hex().encode() + b"\n")
    return _note_key(key, "file")


def _note_key(key: bytes, place: KeyPlace) -> bytes:
    save(in_store("key.json"), _KeyNote(place=place, fingerprint=_fingerprint(key)))
    return key


def _fingerprint(key: bytes) -> str:
    return hashlib.sha256(b"obsigen undo key" + key).hexdigest()[:32]


def _key_stamp() -> int | None:
    """Changes when a new key is made, which another process may do once the store is empty."""
    try:
        return fs.stat(in_store("key.json")).st_mtime_ns
    except FileNotFoundError:
        return None
