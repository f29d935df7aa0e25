"""The one place where the device opens a network connection: to the tenant, perhaps by proxy.

It has the tenant's address, the rule that no request goes anywhere else, and the ways a request fails.
"""

import base64
import contextlib
import http.client
import ipaddress
import os
import re
import socket
import ssl
from collections.abc import Iterator
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from urllib.parse import urljoin, urlsplit

from obsigen.core.base.errors import Problem
from obsigen.core.base.visible import visible
from obsigen.core.system.host import host
from obsigen.wire.company_proxy import Proxy, configured_proxy

_QUOTE_CHARACTERS = 200

_DEFAULT_PORTS = {"https": 443, "http": 80}
_HOST = re.compile(r"[a-z0-9_.-]+|[0-9a-f:.]+")
# The characters of RFC 3986. A backslash is not one: browsers and Python read it differently.
_PLAIN_URL = re.compile(r"[A-Za-z0-9._~:/?#\[\]@!$&'()*+,;=%-]{1,2000}")

_MAX_CA_FILE_BYTES = 4 * 1024 * 1024
_PEM_START, _PEM_END = "-----BEGIN CERTIFICATE-----", "-----END CERTIFICATE-----"
# OpenSSL's X509_V_ERR codes.
_NOT_YET_VALID, _EXPIRED, _WRONG_HOST, _WRONG_ADDRESS = 9, 10, 62, 64

# Short, since TCP's own retries soon lie further apart than a fresh attempt would.
_CONNECT_TIMEOUT_S = 4
ANSWER_TIMEOUT_S = 15

_NOT_TLS = ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE", "PACKET_LENGTH_TOO_LONG")


class Unreachable(Problem):
    """Likely to pass by itself, so the link tries again."""

    def __init__(self, message: str, retry_after_s: float = 0) -> None:
        super().__init__(message)
        self.retry_after_s = retry_after_s


class Mistrusted(Problem):
    """A certificate, redirect or clock is wrong.

    At the start that is a fault in the set-up, and ends `run`. Once the link has worked it is
    more often a hotel's sign-in page, so the link tries again.
    """


class Revoked(Problem):
    def __init__(self) -> None:
        super().__init__(
            "The tenant has revoked this device's login. To connect it again, run `obsigen-runtime login`."
        )


def quoted(remote_text: str) -> str:
    """Text from the network, made short and harmless, for use inside one of our sentences."""
    text = " ".join(remote_text.split())
    cut = "…" if len(text) > _QUOTE_CHARACTERS else ""
    return f'"{visible(text[:_QUOTE_CHARACTERS])}{cut}"'


def cause_of(error: OSError) -> str:
    if isinstance(error, TimeoutError):
        return "no answer in time"
    return visible(error.strerror or str(error)).rstrip(".").lower()


@dataclass(frozen=True, slots=True)
class Origin:
    """Proven to be https, or http to this computer."""

    scheme: str
    host: str
    port: int

    @property
    def secure(self) -> bool:
        return self.scheme == "https"

    @property
    def bracketed_host(self) -> str:
        return f"[{self.host}]" if ":" in self.host else self.host

    @property
    def authority(self) -> str:
        usual = self.port == _DEFAULT_PORTS[self.scheme]
        return self.bracketed_host + ("" if usual else f":{self.port}")

    def __str__(self) -> str:
        return f"{self.scheme}://{self.authority}"

    def target_of(self, url: str) -> str:
        """The path and query of a URL that the tenant gave, provided that it is the tenant's own."""
        if origin_of(url) != self:
            raise Mistrusted(
                f"{self} points to another address, {quoted(url)}. A login is sent only to the "
                "tenant itself. If that is your tenant's real address, log in with it; "
                "otherwise ask its administrator."
            )
        parts = urlsplit(url)
        return (parts.path or "/") + (f"?{parts.query}" if parts.query else "")

    def redirected(self, target: str, location: str) -> str:
        try:
            url = urljoin(f"{self}{target}", location)
        except ValueError:
            url = location
        return self.target_of(url)


def parse_tenant(text: str) -> Origin:
    """Read an address as people type or paste it: the scheme is optional and a path is dropped."""
    text = text.strip()
    origin = _split(text if "://" in text else f"https://{text}")
    if origin is None:
        shown = quoted(re.sub(r"[^/]*@", "…@", text))
        raise Problem(
            f"{shown} is not a tenant's address. "
            "Give one such as https://agent.example.com, without a user name or password."
        )
    if not _may_carry_secrets(origin):
        raise Problem(
            f"Can't use {origin}: plain http is allowed only to this computer. "
            "Give the tenant's https:// address."
        )
    return origin


def origin_of(url: str) -> Origin | None:
    """Where a URL from the network leads; None unless it is a plain and safe web address."""
    origin = _split(url) if _PLAIN_URL.fullmatch(url) else None
    return origin if origin and _may_carry_secrets(origin) else None


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _may_carry_secrets(origin: Origin) -> bool:
    return origin.secure or is_loopback(origin.host)


def _split(url: str) -> Origin | None:
    try:
        parts = urlsplit(url)
        host = (parts.hostname or "").encode("idna").decode()
        port = parts.port
    except ValueError:
        return None
    if parts.scheme not in _DEFAULT_PORTS or "@" in parts.netloc or not _HOST.fullmatch(host):
        return None
    return Origin(parts.scheme, host, _DEFAULT_PORTS[parts.scheme] if port is None else port)


def proxy_for(tenant: Origin) -> Proxy | None:
    # An http:// tenant is on this computer, and a proxy could read the token.
    return configured_proxy(tenant.scheme, tenant.host, tenant.port) if tenant.secure else None


class Dialer:
    def __init__(self, tenant: Origin, ca_file: str | None) -> None:
        self.tenant = tenant
        self._tls = _tls_context(ca_file) if tenant.secure else None

    def dial(self, patience_s: float = ANSWER_TIMEOUT_S) -> socket.socket:
        """A connection whose other end is proven to be the tenant."""
        proxy = proxy_for(self.tenant)  # asked each time: the system's setting follows the network
        connection = self._connect(proxy)
        with contextlib.ExitStack() as on_failure, self.explaining_failure():
            on_failure.callback(connection.close)
            connection.settimeout(patience_s)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if proxy:
                _open_tunnel(connection, proxy, self.tenant)
            if self._tls:
                connection = self._tls.wrap_socket(connection, server_hostname=self.tenant.host)
            elif not is_loopback(connection.getpeername()[0]):
                raise Mistrusted(f"{self.tenant} is not this computer. Use its https:// address.")
            on_failure.pop_all()
        return connection

    @contextlib.contextmanager
    def explaining_failure(self) -> Iterator[None]:
        try:
            yield
        except ssl.SSLCertVerificationError as error:
            raise _mistrust(self.tenant, error) from None
        except OSError as error:
            if isinstance(error, ssl.SSLError) and error.reason in _NOT_TLS:
                raise Mistrusted(
                    f"{self.tenant} does not speak TLS. Check the address and port; "
                    "a tenant on this computer may need http:// in front."
                ) from None
            raise Unreachable(
                f"The connection to {self.tenant} broke: {cause_of(error)}. Check the network."
            ) from None

    def _connect(self, proxy: Proxy | None) -> socket.socket:
        first = proxy or self.tenant
        try:
            return socket.create_connection((first.host, first.port), _CONNECT_TIMEOUT_S)
        except OSError as error:
            setting = "HTTPS_PROXY" if proxy else "the address"
            raise Unreachable(
                f"Can't reach {first}: {cause_of(error)}. Check the network and {setting}."
            ) from None


def _open_tunnel(connection: socket.socket, proxy: Proxy, tenant: Origin) -> None:
    # Not http.client's set_tunnel, which hides the status: a refused password must never be tried again.
    destination = f"{tenant.bracketed_host}:{tenant.port}"
    lines = [f"CONNECT {destination} HTTP/1.1", f"Host: {destination}"]
    if proxy.user_and_password:
        encoded = base64.b64encode(proxy.user_and_password).decode()
        lines.append(f"Proxy-Authorization: Basic {encoded}")
    connection.sendall("\r\n".join([*lines, "", ""]).encode())
    with http.client.HTTPResponse(connection, method="CONNECT") as answer:
        try:
            answer.begin()
        except http.client.HTTPException:
            raise Unreachable(
                f"Can't reach {tenant}: {proxy} did not answer as a web proxy does. Check HTTPS_PROXY."
            ) from None
    # Some proxies answer a wrong password with 401. Neither is retried: that locks accounts.
    if answer.status in (HTTPStatus.PROXY_AUTHENTICATION_REQUIRED, HTTPStatus.UNAUTHORIZED):
        fault = "refused the" if proxy.user_and_password else "wants a"
        raise Problem(
            f"Can't reach {tenant}: {proxy} {fault} user name and password "
            f"(HTTP {answer.status}). Set HTTPS_PROXY to "
            f"http://USER:PASSWORD@{proxy.host}:{proxy.port} with the right ones."
        )
    if not HTTPStatus.OK <= answer.status < HTTPStatus.MULTIPLE_CHOICES:
        raise Unreachable(
            f"Can't reach {tenant}: {proxy} answered HTTP {answer.status} {quoted(answer.reason)}. "
            f"If that lasts, ask IT to allow {destination}, or add it to NO_PROXY."
        )


def _tls_context(ca_file: str | None) -> ssl.SSLContext:
    """It trusts the named CA file alone, or else the system's store, and always verifies."""
    ca_file = ca_file or os.environ.get("SSL_CERT_FILE")
    # Not create_default_context, which writes the session keys to SSLKEYLOGFILE.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if ca_file:
        _load_ca_file(context, Path(ca_file))
    elif host.HAS_TRUST_STORE:
        import truststore

        context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    else:
        context.load_default_certs()
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    return context


def _mistrust(tenant: Origin, error: ssl.SSLCertVerificationError) -> Mistrusted:
    if error.verify_code in (_NOT_YET_VALID, _EXPIRED):
        advice = "Check this computer's date and time; if they are right, tell the administrator."
    elif error.verify_code in (_WRONG_HOST, _WRONG_ADDRESS):
        advice = "Check the tenant's address, and whether this network wants you to sign in first."
    else:
        advice = (
            "If your company has its own certificate authority, name its file with "
            "`obsigen-runtime login --ca-file FILE` or in SSL_CERT_FILE."
        )
    return Mistrusted(f"The certificate of {tenant} is not trusted: {quoted(error.verify_message)}. {advice}")


def _load_ca_file(context: ssl.SSLContext, path: Path) -> None:
    start = f"Can't use the CA file {visible(str(path))}"
    advice = "Ask IT for the certificate of the company's authority, as a PEM or DER file."
    try:
        if path.exists() and not path.is_file():
            raise Problem(f"{start}: it is not a file. {advice}")
        with path.open("rb") as file:
            data = file.read(_MAX_CA_FILE_BYTES + 1)
    except OSError as error:
        raise Problem(f"{start}: {cause_of(error)}. {advice}") from None
    if len(data) > _MAX_CA_FILE_BYTES:
        raise Problem(f"{start}: it is too large to be one. {advice}")
    try:
        context.load_verify_locations(cadata=_certificates_in(data) or data)
    except (ssl.SSLError, ValueError):
        raise Problem(f"{start}: it holds no readable certificate. {advice}") from None


def _certificates_in(data: bytes) -> str:
    """Clean PEM from text in any encoding, with any line ends, indents or notes between blocks."""
    text = data.replace(b"\0", b"").decode("ascii", errors="ignore")
    bodies = (block.partition(_PEM_END)[0] for block in text.split(_PEM_START)[1:])
    return "".join("\n".join([_PEM_START, *body.split(), _PEM_END, ""]) for body in bodies)
