"""The device's key, and the proofs (RFC 9449) that make its token useless to anyone else."""

import base64
import hashlib
import json
import re
import secrets
import time
from typing import Self

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.utils import decode_dss_signature

_NONCE = re.compile(r"[!#-\[\]-~]{1,1024}")


class DeviceKey:
    def __init__(self, private: ec.EllipticCurvePrivateKey) -> None:
        self._private = private
        self._nonce: str | None = None

    @classmethod
    def generate(cls) -> Self:
        return cls(ec.generate_private_key(ec.SECP256R1()))

    @classmethod
    def from_secret(cls, secret: str) -> Self:
        return cls(ec.derive_private_key(int(secret, 16), ec.SECP256R1()))

    def secret(self) -> str:
        return f"{self._private.private_numbers().private_value:064x}"

    def note_nonce(self, nonce: str | None) -> None:
        if nonce and _NONCE.fullmatch(nonce):
            self._nonce = nonce

    def proof(self, method: str, url: str, token: str | None = None) -> str:
        """Good for one request, with this method, URL and token."""
        point = self._private.public_key().public_numbers()
        key = {"kty": "EC", "crv": "P-256", "x": _numbers(point.x), "y": _numbers(point.y)}
        claims: dict[str, str | int] = {
            "jti": secrets.token_urlsafe(16),
            "htm": method,
            "htu": url.partition("?")[0],
            "iat": int(time.time()),
        }
        if token:
            claims["ath"] = _base64(hashlib.sha256(token.encode()).digest())
        if self._nonce:
            claims["nonce"] = self._nonce
        parts = ({"typ": "dpop+jwt", "alg": "ES256", "jwk": key}, claims)
        signed = ".".join(_base64(json.dumps(part).encode()) for part in parts)
        signature = self._private.sign(signed.encode(), ec.ECDSA(hashes.SHA256()))
        return f"{signed}.{_numbers(*decode_dss_signature(signature))}"


def _numbers(*numbers: int) -> str:
    return _base64(b"".join(number.to_bytes(32) for number in numbers))


def _base64(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()
