"""Argon2id password hashes."""

import asyncio
import secrets
import unicodedata
from concurrent.futures import ThreadPoolExecutor
from functools import cache

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError

from obsigen_tenant.errors import Problem

SHORTEST = 12
LONGEST = 256

_hasher = PasswordHasher()
# Each hash takes 64 MiB, so a crowd at the sign-in page waits in line.
_workers = ThreadPoolExecutor(max_workers=2, thread_name_prefix="passwords")


def new_password() -> str:
    """About 99 random bits, with no characters that look alike."""
    letters = "abcdefghjkmnpqrstuvwxyz23456789"
    return "-".join("".join(secrets.choice(letters) for _ in range(5)) for _ in range(4))


def hash_password(password: str) -> str:
    if not SHORTEST <= len(password) <= LONGEST:
        raise Problem(f"A password needs {SHORTEST} to {LONGEST} characters. Choose another.")
    return _hasher.hash(_as_bytes(password))


async def hash_in_background(password: str) -> str:
    return await asyncio.wrap_future(_workers.submit(hash_password, password))


async def password_matches(password: str, stored_hash: str | None) -> bool:
    """Takes as long without a hash as with one, so that timing gives away no account."""
    return await asyncio.wrap_future(_workers.submit(_matches, password, stored_hash))


def _matches(password: str, stored_hash: str | None) -> bool:
    try:
        return _hasher.verify(stored_hash or _decoy(), _as_bytes(password))
    except VerificationError:
        return False


@cache
def _decoy() -> str:
    return hash_password(new_password())


def _as_bytes(password: str) -> bytes:
    # Keyboards differ in how they compose an accent.
    return unicodedata.normalize("NFKC", password).encode(errors="replace")
