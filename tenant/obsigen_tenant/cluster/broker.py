"""Short-lived values that every node sees. Any of them may be lost when the broker restarts."""

import json
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from obsigen_tenant.errors import Unavailable

_MOST_VALUES = 1_000_000


class Swap(NamedTuple):
    """Replace the value only if it is `old`. None stands for no value."""

    name: str
    old: str | None
    new: str | None


class Broker(ABC):
    """Each method raises Unavailable while the broker is down."""

    @abstractmethod
    async def get_many(self, names: Sequence[str]) -> list[str | None]: ...

    @abstractmethod
    async def put(self, name: str, value: str, ttl_s: float) -> None: ...

    @abstractmethod
    async def swap_many(self, swaps: Sequence[Swap], ttl_s: float) -> int:
        """How many were made."""

    async def get(self, name: str) -> str | None:
        return (await self.get_many([name]))[0]

    async def swap(self, name: str, old: str | None, new: str | None, ttl_s: float) -> bool:
        return bool(await self.swap_many([Swap(name, old, new)], ttl_s))

    async def update(
        self,
        name: str,
        change: Callable[[Any], Any],
        ttl_s: float | Callable[[Any], float],
        guess: Any = None,
    ) -> Any:
        """Change a JSON value as one step, and return it. `change` runs again if another node was first.

        `ttl_s` may be a function of the new value. A right `guess` at the old one saves reading it.
        """
        old = await self.get(name) if guess is None else json.dumps(guess)
        while True:
            value = change(old and json.loads(old))
            new = None if value is None else json.dumps(value)
            if await self.swap(name, old, new, ttl_s(value) if callable(ttl_s) else ttl_s):
                return value
            old = await self.get(name)


class MemoryBroker(Broker):
    def __init__(self) -> None:
        self._values: dict[str, tuple[str, float]] = {}

    async def get_many(self, names: Sequence[str]) -> list[str | None]:
        return [self._live(name) for name in names]

    async def put(self, name: str, value: str, ttl_s: float) -> None:
        if name not in self._values and len(self._values) >= _MOST_VALUES:
            raise Unavailable("memory for limits and logins", f"it holds {_MOST_VALUES:,} values")
        self._values[name] = value, time.monotonic() + ttl_s

    async def swap_many(self, swaps: Sequence[Swap], ttl_s: float) -> int:
        due = [swap for swap in swaps if self._live(swap.name) == swap.old]
        for name, _, new in due:
            if new is None:
                self._values.pop(name, None)
            else:
                await self.put(name, new, ttl_s)
        return len(due)

    def forget_old(self) -> None:
        moment = time.monotonic()
        self._values = {name: kept for name, kept in self._values.items() if kept[1] > moment}

    def _live(self, name: str) -> str | None:
        value, until = self._values.get(name, (None, 0))
        return value if until > time.monotonic() else None
