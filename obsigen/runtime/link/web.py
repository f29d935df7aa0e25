"""Requests to the tenant's login endpoints. Redirects are followed only within the tenant."""

import contextlib
import http.client
from collections.abc import Mapping
from http import HTTPStatus
from urllib.parse import urlencode

from obsigen import __version__
from obsigen.runtime.link.answers import Answer
from obsigen.runtime.link.dpop import DeviceKey
from obsigen.runtime.link.failures import Mistrusted, Unreachable
from obsigen.runtime.link.origin import Origin
from obsigen.runtime.link.route import Route

USER_AGENT = f"obsigen-runtime/{__version__}"
MAX_ANSWER_BYTES = 256 * 1024
MAX_HOPS = 5
_REDIRECTS = (301, 302, 303, 307, 308)


def request(
    route: Route, target: str, form: Mapping[str, str] | None = None, key: DeviceKey | None = None
) -> Answer:
    """GET, or POST when there is a form."""
    for _ in range(MAX_HOPS):
        answer = _exchange(route, target, form, key)
        following = next_target(route.tenant, target, answer, key)
        if following is None:
            return answer
        target = following
    raise too_many_hops(route.tenant, answer)


def next_target(tenant: Origin, target: str, answer: Answer, key: DeviceKey | None) -> str | None:
    """Where to ask again, after a redirect or a demand for a nonce; None if the answer is final."""
    if key:
        key.note_nonce(answer.headers.get("dpop-nonce"))
        if answer.status >= HTTPStatus.BAD_REQUEST and answer.error == "use_dpop_nonce":
            return target
    if answer.status in _REDIRECTS and (location := answer.headers.get("location")):
        return tenant.redirected(target, location)
    return None


def too_many_hops(tenant: Origin, last: Answer) -> Exception:
    if last.status in _REDIRECTS:
        return Mistrusted(f"{tenant} redirects without end. Tell its administrator.")
    return last.failure(tenant)


def _exchange(route: Route, target: str, form: Mapping[str, str] | None, key: DeviceKey | None) -> Answer:
    tenant = route.tenant
    method, body = "GET", None
    headers = {"Host": tenant.authority, "Accept": "application/json", "User-Agent": USER_AGENT}
    if form is not None:
        method, body = "POST", urlencode(form, errors="replace").encode()
        headers["Content-Type"] = "application/x-www-form-urlencoded"
    if key:
        headers["DPoP"] = key.proof(method, f"{tenant}{target}")
    client = http.client.HTTPConnection(tenant.host, tenant.port)
    client.sock = route.dial()
    with contextlib.closing(client), route.explaining_failure():
        try:
            client.request(method, target, body, headers)
            with client.getresponse() as response:
                content = response.read(MAX_ANSWER_BYTES + 1)
                if len(content) > MAX_ANSWER_BYTES:
                    raise Mistrusted(f"{tenant} answered with far too much. Check the address.")
                if response.length:
                    raise http.client.IncompleteRead(content)
        except (http.client.HTTPException, ValueError):
            raise Unreachable(
                f"{tenant} gave no proper HTTP answer. Check the address and the network."
            ) from None
    return Answer(response.status, response.getheaders(), content)
