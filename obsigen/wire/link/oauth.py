"""Logging in and out: the tenant's OAuth endpoints (RFC 8414), and the device grant (RFC 8628)."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from http import HTTPStatus
from typing import Annotated, TypeVar

from pydantic import BaseModel, Field, ValidationError

from obsigen.core.base.errors import Problem
from obsigen.core.state.control import signal_runtimes
from obsigen.core.system.keychain import KeychainLocked
from obsigen.core.system.session import has_own_desktop
from obsigen.wire.link.credentials import Tokens, forget, read_credentials
from obsigen.wire.link.dialer import (
    Dialer,
    Mistrusted,
    Origin,
    Revoked,
    Unreachable,
    origin_of,
    parse_tenant,
    quoted,
)
from obsigen.wire.link.status import Login, wait_until_stopped
from obsigen.wire.link.web import DeviceKey, HttpReply, request

CLIENT_ID = "obsigen-runtime"
_METADATA_PATH = "/.well-known/oauth-authorization-server"

_Model = TypeVar("_Model", bound=BaseModel)
# A token goes into a header, so it may hold no space or line end.
_Token = Annotated[str, Field(pattern=r"^[!-~]+$", max_length=8000)]
_RUN_STOP_WAIT_S = 5

_GRANT_TYPE = "urn:ietf:params:oauth:grant-type:device_code"
_SLOW_DOWN_S = 5
_SHORTEST_INTERVAL_S = 0.2
_LONGEST_WAIT_S = 3600

_Seconds = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class _Metadata(BaseModel):
    issuer: str
    device_authorization_endpoint: str
    token_endpoint: str
    revocation_endpoint: str | None = None


class _Issued(BaseModel):
    access_token: _Token
    token_type: str
    refresh_token: _Token | None = None
    expires_in: _Seconds | None = None


class DeviceCode(BaseModel):
    device_code: str
    user_code: Annotated[str, Field(min_length=1, max_length=64)]
    verification_uri: str
    verification_uri_complete: str | None = None
    expires_in: _Seconds
    interval: _Seconds = 5

    @property
    def page(self) -> str:
        return self.verification_uri_complete or self.verification_uri


class Endpoints:
    """Made by asking the tenant; every endpoint is proven to lie on the tenant's own origin."""

    def __init__(self, dialer: Dialer, key: DeviceKey) -> None:
        self._dialer = dialer
        self._key = key
        self.tenant = tenant = dialer.tenant
        answer = request(dialer, _METADATA_PATH)
        if answer.is_temporary:
            raise answer.failure(tenant)
        if answer.status != HTTPStatus.OK:
            raise Mistrusted(
                f"{tenant} does not look like a tenant: it offers no login "
                f"(HTTP {answer.status} for {_METADATA_PATH}). Check the address."
            )
        metadata = self.read(answer, _Metadata)
        tenant.target_of(metadata.issuer)
        self._authorization = tenant.target_of(metadata.device_authorization_endpoint)
        self._token = tenant.target_of(metadata.token_endpoint)
        revocation = metadata.revocation_endpoint
        self._revocation = tenant.target_of(revocation) if revocation else None

    def request_code(self, device_name: str, previous_token: str | None = None) -> DeviceCode:
        form = {"client_id": CLIENT_ID, "scope": "device", "device_name": device_name}
        if previous_token:
            form["previous_token"] = previous_token
        answer = request(self._dialer, self._authorization, form)
        if answer.status != HTTPStatus.OK:
            raise answer.failure(self.tenant)
        code = self.read(answer, DeviceCode)
        if origin_of(code.page) is None:
            raise Problem(
                f"The sign-in page that {self.tenant} names, {quoted(code.page)}, is not a safe "
                "web address, so it was not opened. Tell the tenant's administrator."
            )
        return code

    def ask_for_tokens(self, grant: Mapping[str, str]) -> HttpReply:
        return request(self._dialer, self._token, {"client_id": CLIENT_ID, **grant}, self._key)

    def tokens_in(self, answer: HttpReply, earlier_refresh: str | None = None) -> Tokens:
        issued = self.read(answer, _Issued)
        if issued.token_type.lower() != "dpop":
            raise Problem(
                f"{self.tenant} gave a {quoted(issued.token_type)} token, which anyone who copied "
                "it could use, so it was not kept. Ask the administrator to turn on DPoP."
            )
        lifetime = issued.expires_in
        return Tokens(
            access=issued.access_token,
            refresh=issued.refresh_token or earlier_refresh,
            renew_at=None if lifetime is None else time.time() + 0.9 * lifetime,
        )

    def renew(self, refresh: str) -> Tokens:
        answer = self.ask_for_tokens({"grant_type": "refresh_token", "refresh_token": refresh})
        if answer.status == HTTPStatus.OK:
            return self.tokens_in(answer, refresh)
        raise Revoked() if answer.error == "invalid_grant" else answer.failure(self.tenant)

    def revoke(self, tokens: Tokens) -> None:
        if self._revocation is None:
            raise Problem(f"{self.tenant} offers no way to revoke a token.")
        for kind, token in (("refresh_token", tokens.refresh), ("access_token", tokens.access)):
            if token:
                form = {"client_id": CLIENT_ID, "token": token, "token_type_hint": kind}
                answer = request(self._dialer, self._revocation, form, self._key)
                if answer.status != HTTPStatus.OK:
                    raise answer.failure(self.tenant)

    def read(self, answer: HttpReply, model: type[_Model]) -> _Model:
        try:
            return model.model_validate_json(answer.body)
        except ValidationError as error:
            place = error.errors()[0]["loc"]
            fault = f"has no usable {place[0]}" if place else "is not a JSON object"
            raise Mistrusted(
                f"{self.tenant} does not look like a tenant: its answer {fault}. "
                "Check the address, and whether this network wants you to sign in first."
            ) from None


def retire(login: Login, ca_file: str | None) -> str | None:
    """End a login: first on this device, then at the tenant. Gives a warning if the tenant was not told."""
    try:
        try:
            credentials = read_credentials(login)
        finally:
            with suppress(KeychainLocked):
                forget(login)
            signal_runtimes()
            wait_until_stopped(_RUN_STOP_WAIT_S)
        Endpoints(Dialer(parse_tenant(login.tenant), ca_file), credentials.key).revoke(credentials.tokens)
    except KeychainLocked:
        return (
            f"The system keychain is locked, so the token is still in it and {login.tenant} was not told. "
            "Revoke this device in the tenant's panel, which makes the token worthless."
        )
    except Problem as problem:
        return (
            f"{login.tenant} was not told that the login has ended, so revoke this device in its panel.\n"
            f"The cause: {problem}"
        )
    return None


def await_approval(endpoints: Endpoints, code: DeviceCode, warn: Callable[[str], None]) -> Tokens:
    deadline = time.monotonic() + min(code.expires_in, _LONGEST_WAIT_S)
    interval = max(code.interval, _SHORTEST_INTERVAL_S)
    outage: Unreachable | None = None
    while (left := deadline - time.monotonic()) > 0:
        time.sleep(min(left, max(interval, outage.retry_after_s) if outage else interval))
        try:
            outcome = _poll(endpoints, code)
        except Unreachable as failure:
            if outage is None:
                warn(f"{failure} Still trying.")
            outage = failure
            interval = max(interval, min(2 * interval, _SLOW_DOWN_S))
            continue
        outage = None
        if isinstance(outcome, Tokens):
            return outcome
        if outcome == "slow_down":
            interval += _SLOW_DOWN_S
            warn(f"The tenant asked us to slow down; checking every {interval:.0f} seconds.")
    raise outage or _expired()


def open_page(tenant: Origin, url: str) -> bool:
    """Try to show the page. Only the tenant's own pages are opened unasked."""
    if origin_of(url) != tenant or not _has_browser():
        return False
    # A process of its own, without our terminal: a browser may print, block, or draw in text.
    environment = {name: value for name, value in os.environ.items() if name != "TERM"}
    try:
        subprocess.Popen(
            [sys.executable, "-I", "-m", "webbrowser", "-t", url],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=environment,
            start_new_session=True,
        )
    except OSError:
        return False
    return True


def _poll(endpoints: Endpoints, code: DeviceCode) -> Tokens | str:
    answer = endpoints.ask_for_tokens({"grant_type": _GRANT_TYPE, "device_code": code.device_code})
    match answer.error:
        case "authorization_pending" | "slow_down" as waiting:
            return waiting
        case "access_denied":
            raise Problem(
                "The login was denied in the browser, so this device is not connected. "
                "If that was a mistake, log in again."
            )
        case "expired_token":
            raise _expired()
    if answer.status == HTTPStatus.OK:
        return endpoints.tokens_in(answer)
    failure = answer.failure(endpoints.tenant)
    raise failure if answer.is_temporary else Problem(str(failure))


def _expired() -> Problem:
    return Problem("The code expired before it was approved. Log in again for a new one.")


def _has_browser() -> bool:
    signs = ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY")
    return has_own_desktop() or any(os.environ.get(name) for name in signs)
