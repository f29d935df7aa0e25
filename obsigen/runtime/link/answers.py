"""An HTTP answer from the tenant, and what it means when it is not the one that we wanted."""

import email.utils
import json
import re
import time
from collections.abc import Iterable
from http import HTTPStatus

from obsigen.core.errors import Problem
from obsigen.core.visible import count_text
from obsigen.runtime.link.failures import Mistrusted, Unreachable, quoted
from obsigen.runtime.link.origin import Origin

CLOCK_TOLERANCE_S = 30
MAX_RETRY_AFTER_S = 300


class Answer:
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
    def is_passing(self) -> bool:
        busy = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
        return self.status in busy or self.status >= HTTPStatus.INTERNAL_SERVER_ERROR

    def _refused_proof(self, tenant: Origin) -> Mistrusted:
        tenant_time = _moment(self.headers.get("date", ""))
        ahead_s = time.time() - tenant_time if tenant_time else 0
        if abs(ahead_s) > CLOCK_TOLERANCE_S:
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
        return min(max(seconds, 0), MAX_RETRY_AFTER_S)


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
