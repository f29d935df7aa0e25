"""Authenticated encryption of a stream: AES-256-GCM a chunk at a time, under a key of its own."""

import hmac
import os
from collections.abc import Iterable, Iterator
from typing import IO, TYPE_CHECKING

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

CHUNK_BYTES = 1024 * 1024
_NAME, _VERSION = b"OBSIGEN", 1
_SALT_BYTES, _TAG_BYTES = 24, 16
_HEADER_BYTES = len(_NAME) + 1 + _SALT_BYTES


class BrokenSeal(Exception):
    """The message finishes the sentence "The copy ..."."""


def sealed_size(size: int) -> int:
    return _HEADER_BYTES + size + _TAG_BYTES * (size // CHUNK_BYTES + 1)


def seal(key: bytes, chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Every chunk is full but the last, which may be empty."""
    header = _NAME + bytes([_VERSION]) + os.urandom(_SALT_BYTES)
    cipher = _cipher(key, header)
    for number, chunk in enumerate(chunks):
        sealed = cipher.encrypt(_nonce(number, last=len(chunk) < CHUNK_BYTES), chunk, None)
        yield sealed if number else header + sealed


def unseal(key: bytes, source: IO[bytes]) -> Iterator[bytes]:
    from cryptography.exceptions import InvalidTag

    header = source.read(_HEADER_BYTES)
    if len(header) == _HEADER_BYTES and header.startswith(_NAME) and header[len(_NAME)] > _VERSION:
        raise BrokenSeal("was made by a newer Obsigen Runtime")
    cipher = _cipher(key, header)
    number, last = 0, False
    while not last:
        sealed = source.read(CHUNK_BYTES + _TAG_BYTES)
        last = len(sealed) < CHUNK_BYTES + _TAG_BYTES
        try:
            yield cipher.decrypt(_nonce(number, last=last), sealed, None)
        except InvalidTag:
            raise BrokenSeal("is damaged") from None
        number += 1


def _cipher(key: bytes, header: bytes) -> "AESGCM":
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    return AESGCM(hmac.digest(key, header, "sha256"))


def _nonce(number: int, *, last: bool) -> bytes:
    # The position and the end mark make a reordered or shortened copy fail.
    return number.to_bytes(11) + bytes([last])
