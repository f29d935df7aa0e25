"""DPoP (RFC 9449): the proof that a request comes from the holder of a device's key."""

import base64
import hashlib
import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from joserfc import jwt
from joserfc.errors import JoseError
from joserfc.jwk import ECKey, GuestProtocol

from obsigen_tenant.settings import origin_of

NONCE_S = 150
_LONGEST_PROOF = 4096


class BadProof(Exception):
    def __init__(self, description: str, error: str = "invalid_dpop_proof") -> None:
        super().__init__(description)
        self.description = description
        self.error = error


@dataclass(frozen=True, slots=True)
class Proof:
    key_thumbprint: str
    jti: str
    nonce: str


@dataclass(slots=True)
class _Nonce:
    value: str = field(default_factory=lambda: secrets.token_urlsafe(16))
    made_at: float = field(default_factory=time.monotonic)
    spent: set[bytes] = field(default_factory=set)


class Proofs:
    """Judges a proof's age by the tenant's own nonce, so the device's clock does not matter.

    Nonces die with the process, which is why the spent proofs need no storage either.
    """

    def __init__(self, nonce_s: float = NONCE_S) -> None:
        self._nonce_s = nonce_s
        self._nonces: list[_Nonce] = []

    def nonce(self) -> str:
        return self._live()[-1].value

    def check(self, headers: Sequence[str], method: str, url: str, token: str | None = None) -> Proof:
        if len(headers) != 1 or len(headers[0]) > _LONGEST_PROOF:
            raise BadProof("Send exactly one DPoP header.")
        try:
            signed = jwt.decode(headers[0], _own_key, algorithms=["ES256"])
            thumbprint = ECKey.import_key(signed.header["jwk"]).thumbprint()
        except (JoseError, ValueError, TypeError, KeyError, AttributeError, RecursionError):
            raise BadProof("The proof is not a JWT signed with ES256 by its own jwk.") from None
        claims = signed.claims
        if signed.header.get("typ") != "dpop+jwt" or not isinstance(claims, dict):
            raise BadProof("The proof's typ must be dpop+jwt.")
        if not isinstance(claims.get("jti"), str) or not isinstance(claims.get("iat"), int | float):
            raise BadProof("The proof needs jti and iat.")
        if claims.get("htm") != method or _plain_url(claims.get("htu")) != _plain_url(url):
            raise BadProof(f"The proof must be made for {method} {url}.")
        if token is not None and claims.get("ath") != _hash_of(token):
            raise BadProof("The proof's ath is not the hash of the token.")
        if all(claims.get("nonce") != nonce.value for nonce in self._live()):
            raise BadProof("Repeat the request with the nonce in DPoP-Nonce.", "use_dpop_nonce")
        return Proof(thumbprint, claims["jti"], claims["nonce"])

    def spend(self, proof: Proof) -> None:
        """Refuse this proof from now on. Strangers' proofs never get here, to fill memory."""
        mark = hashlib.sha256(ascii((proof.key_thumbprint, proof.jti)).encode()).digest()
        for nonce in self._nonces:
            if nonce.value == proof.nonce:
                if mark in nonce.spent:
                    raise BadProof("The proof was used before. Make a new one for each request.")
                nonce.spent.add(mark)

    def _live(self) -> list[_Nonce]:
        moment = time.monotonic()
        self._nonces = [n for n in self._nonces if moment - n.made_at < 2 * self._nonce_s]
        if not self._nonces or moment - self._nonces[-1].made_at >= self._nonce_s:
            self._nonces.append(_Nonce())
        return self._nonces


def _own_key(proof: GuestProtocol) -> ECKey:
    jwk = proof.headers()["jwk"]
    if not isinstance(jwk, dict) or "d" in jwk:
        raise ValueError("not a public JWK")
    return ECKey.import_key(jwk)


def _plain_url(url: object) -> str | None:
    try:
        return origin_of(url) + urlsplit(url).path if isinstance(url, str) else None
    except ValueError:
        return None


def _hash_of(token: str) -> str:
    digest = hashlib.sha256(token.encode()).digest()
    return base64.urlsafe_b64encode(digest).rstrip(b"=").decode()
