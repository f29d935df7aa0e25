"""Which devices have a link right now, and waiting for one that is about to."""

import asyncio
import time
from contextlib import suppress
from weakref import WeakValueDictionary

from obsigen_tenant.devices.errors import revoked
from obsigen_tenant.devices.link import Close, Link

# A device that lost its link, or whose tenant restarted, is normally back within this time.
RETURN_S = 5.0


class Presence:
    def __init__(self) -> None:
        self._started = time.monotonic()
        self._links: dict[str, Link] = {}
        self._expected_until: dict[str, float] = {}
        self._revoked: set[str] = set()
        self._news: WeakValueDictionary[str, asyncio.Event] = WeakValueDictionary()

    def link_to(self, device_id: str) -> Link | None:
        link = self._links.get(device_id)
        return link if link is not None and link.is_open else None

    def online(self) -> list[str]:
        return list(self._links)

    def arrive(self, device_id: str, link: Link) -> None:
        if device_id in self._revoked:  # While it was saying hello.
            link.close(Close.REVOKED, revoked())
            return
        if old := self._links.get(device_id):
            old.close(Close.REPLACED)
        self._links[device_id] = link
        self._announce(device_id)

    def leave(self, device_id: str, link: Link) -> None:
        if self._links.get(device_id) is link:
            del self._links[device_id]
            wait_s = 0 if link.left_on_purpose else RETURN_S
            self._expected_until[device_id] = time.monotonic() + wait_s

    def revoke(self, device_id: str) -> None:
        self._revoked.add(device_id)
        if link := self._links.pop(device_id, None):
            link.close(Close.REVOKED, revoked())
        self._announce(device_id)

    def expected_in_s(self, device_id: str) -> float:
        """How much longer it is worth waiting for a device that has no link."""
        if device_id in self._links:  # Closed this instant.
            return RETURN_S
        until = self._expected_until.get(device_id, self._started + RETURN_S)
        return max(0.0, until - time.monotonic())

    async def wait_for(self, device_id: str, timeout_s: float) -> Link | None:
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                while self.link_to(device_id) is None:
                    if device_id in self._revoked:
                        raise revoked()
                    news = self._news.setdefault(device_id, asyncio.Event())
                    await news.wait()
        return self.link_to(device_id)

    def _announce(self, device_id: str) -> None:
        if news := self._news.pop(device_id, None):
            news.set()
