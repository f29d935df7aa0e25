"""Requests to the tenant, the proofs (RFC 9449) that tie them to this device, and what the answers mean.

Redirects stay within the tenant. HTTP is `http.client`, on a socket from the dialer: a fuller client would
open connections by itself.
"""

import base64
import contextlib
import email.utils
import hashlib
import http.client
import json
import re
import secrets
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from http import HTTPStatus
from typing import Self, TypeVar
from urllib.parse import urlencode

from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.utils import decode_dss_signature
from cryptography.hazmat.primitives.hashes import SHA256

from obsigen import __version__
from obsigen.core.base.errors import Problem
from obsigen.core.base.visible import count_text
from obsigen.wire.link.dialer import ANSWER_TIMEOUT_S, Dialer, Mistrusted, Origin, Unreachable, quoted

_NONCE = re.compile(r"[!#-\[\]-~]{1,1024}")

_CLOCK_TOLERANCE_S = 30
_MAX_RETRY_AFTER_S = 300
USER_AGENT = f"obsigen-runtime/{__version__}"
MAX_ANSWER_BYTES = 256 * 1024
_MAX_HOPS = 5
_REDIRECTS = (301, 302, 303, 307, 308)
_Opened = TypeVar("_Opened")


class DeviceKey:
    """Signs a proof for each request, which makes the token useless to anyone who lacks the key."""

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
        return self._signed(claims)

    def _signed(self, claims: Mapping[str, str | int]) -> str:
        """A compact JWS (RFC 7515). A library for it would load all its other algorithms, in 2.5 MiB."""
        point = self._private.public_key().public_numbers()
        key = {
            "kty": "EC",
            "crv": "P-256",
            "x": _base64(point.x.to_bytes(32)),
            "y": _base64(point.y.to_bytes(32)),
        }
        header = {"typ": "dpop+jwt", "alg": "ES256", "jwk": key}
        message = ".".join(_base64(json.dumps(part).encode()) for part in (header, claims))
        r, s = decode_dss_signature(self._private.sign(message.encode(), ec.ECDSA(SHA256())))
        return f"{message}.{_base64(r.to_bytes(32) + s.to_bytes(32))}"


def _base64(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


class HttpReply:
    def __init__(self, status: int, headers: Iterable[tuple[str, str]], body: bytes) -> None:
        self.status = status
        self.body = body
        self.headers: dict[str, str] = {}
        for name, value in headers:
            earlier = self.headers.get(name.lower())
            self.headers[name.lower()] = f"{earlier}, {value}" if earlier else value

    @property
    def error(self) -> str | None:
        """The OAuth error code."""
        return self._error_field("error")

    def failure(self, tenant: Origin) -> Problem:
        if self.error in ("invalid_dpop_proof", "use_dpop_nonce"):
            return self._refused_proof(tenant)
        said = self._error_field("error_description") or self.error
        answered = f"{tenant} answered HTTP {self.status}" + (f", {quoted(said)}" if said else "")
        return Unreachable(
            f"{answered}. If that lasts, tell the tenant's administrator.", self._retry_after_s()
        )

    @property
    def is_temporary(self) -> bool:
        busy = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
        return self.status in busy or self.status >= HTTPStatus.INTERNAL_SERVER_ERROR

    def _refused_proof(self, tenant: Origin) -> Mistrusted:
        tenant_time = _moment(self.headers.get("date", ""))
        ahead_s = time.time() - tenant_time if tenant_time else 0
        if abs(ahead_s) > _CLOCK_TOLERANCE_S:
            return Mistrusted(
                f"This computer's clock is {_duration(abs(ahead_s))} "
                f"{'ahead of' if ahead_s > 0 else 'behind'} the tenant's, so the tenant refuses "
                "it. Set the date and time (automatically, if you can), then try again."
            )
        said = self._error_field("error_description") or str(self.error)
        return Mistrusted(
            f"{tenant} refused the proof of this device's key: {quoted(said)}. "
            "Run `obsigen-runtime login` again; if that fails too, tell the administrator."
        )

    def _error_field(self, name: str) -> str | None:
        challenge = self.headers.get("www-authenticate", "")
        if found := re.search(rf'\b{name}=(?:"([^"]*)"|(\w+))', challenge):
            return found[1] or found[2]
        try:
            value = json.loads(self.body)[name]
        except (ValueError, TypeError, KeyError, RecursionError):
            return None
        return value if isinstance(value, str) else None

    def _retry_after_s(self) -> float:
        text = self.headers.get("retry-after", "").strip()
        seconds = float(text) if re.fullmatch(r"[0-9]+", text) else _moment(text) - time.time()
        return min(max(seconds, 0), _MAX_RETRY_AFTER_S)


def request(
    dialer: Dialer,
    target: str,
    form: Mapping[str, str] | None = None,
    key: DeviceKey | None = None,
    *,
    most_bytes: int = MAX_ANSWER_BYTES,
) -> HttpReply:
    """GET, or POST when there is a form."""

    def ask(target: str) -> HttpReply:
        method, body, headers = "GET", None, {}
        if form is not None:
            method, body = "POST", urlencode(form, errors="replace").encode()
            headers["Content-Type"] = "application/x-www-form-urlencoded"
        if key:
            headers["DPoP"] = key.proof(method, f"{dialer.tenant}{target}")
        with exchange(dialer, method, target, headers, body) as response:
            content = response.read(most_bytes + 1)
            if len(content) > most_bytes:
                raise Mistrusted(f"{dialer.tenant} answered with far too much. Check the address.")
            if response.length:
                raise http.client.IncompleteRead(content)
        return HttpReply(response.status, response.getheaders(), content)

    return follow(dialer.tenant, target, key, ask)


def follow(
    tenant: Origin, target: str, key: DeviceKey | None, ask: Callable[[str], _Opened | HttpReply]
) -> _Opened | HttpReply:
    """Asks again after each redirect or demand for a nonce, and gives the final answer."""
    for _ in range(_MAX_HOPS):
        if not isinstance(answer := ask(target), HttpReply):
            return answer
        if key:
            key.note_nonce(answer.headers.get("dpop-nonce"))
        if answer.status in _REDIRECTS and (location := answer.headers.get("location")):
            target = tenant.redirected(target, location)
        elif not (key and answer.status >= HTTPStatus.BAD_REQUEST and answer.error == "use_dpop_nonce"):
            return answer
    assert isinstance(answer, HttpReply)
    if answer.status in _REDIRECTS:
        raise Mistrusted(f"{tenant} redirects without end. Tell its administrator.")
    raise answer.failure(tenant)


@contextlib.contextmanager
def exchange(
    dialer: Dialer,
    method: str,
    target: str,
    headers: Mapping[str, str],
    body: bytes | None,
    patience_s: float = ANSWER_TIMEOUT_S,
) -> Iterator[http.client.HTTPResponse]:
    """One request on a connection of its own. A failure while the response is read is explained too."""
    tenant = dialer.tenant
    usual = {"Host": tenant.authority, "Accept": "application/json", "User-Agent": USER_AGENT}
    client = http.client.HTTPConnection(tenant.host, tenant.port)
    client.sock = dialer.dial()
    client.sock.settimeout(patience_s)
    with contextlib.closing(client), dialer.explaining_failure():
        try:
            client.request(method, target, body, {**usual, **headers})
            with client.getresponse() as response:
                yield response
        except (http.client.HTTPException, ValueError):
            raise Unreachable(
                f"{tenant} gave no proper HTTP answer. Check the address and the network."
            ) from None


def _moment(http_date: str) -> float:
    try:
        parts = email.utils.parsedate_tz(http_date)
        return email.utils.mktime_tz(parts) if parts else 0
    except (ValueError, OverflowError):
        return 0


def _duration(seconds: float) -> str:
    for unit, length in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if seconds >= 2 * length:
            return count_text(round(seconds / length), unit)
    return count_text(round(seconds), "second")
