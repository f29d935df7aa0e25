"""Random secrets, of which only a hash is stored."""

import hashlib
import secrets


def new_token(prefix: str = "") -> str:
    """256 random bits. The prefix lets a secret scanner recognise a leaked one."""
    return prefix + secrets.token_urlsafe(32)


def token_hash(token: str) -> str:
    """A fast hash is enough, since there is nothing to guess."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def new_id() -> str:
    return secrets.token_hex(8)
