"""Which commands share a private network, and the one way out of it."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from obsigen.core.access.launch import Launch
from obsigen.core.fence.process import Process, unavailable


class Entrance(NamedTuple):
    """What to put before a program of ours so that it runs in a private network, and what that needs."""

    argv: tuple[str, ...]
    descriptors: Mapping[int, int]


class Proxy(Protocol):
    """Leads from one private network to the hosts that are granted there."""

    def grant(self, turn_id: str, asked: Sequence[str]) -> None:
        """Serve the network's own hosts, and those that the user agreed to for this turn."""

    def revoke(self, turn_id: str) -> None:
        """Take back what was asked for, and cut its connections."""

    def follow(self) -> list[str]:
        """A list that gains a note for each attempt that fails, for as long as it is held."""

    def log_traffic(self) -> None: ...

    def close(self) -> None: ...


def _no_proxy(entrance: Entrance, hosts: Sequence[str]) -> Proxy:
    raise unavailable("No host can be reached from here.")


@dataclass(eq=False)
class TurnNetwork:
    hosts: frozenset[str]
    turns: set[object] = field(default_factory=set)
    kept: list[tuple[Launch, Process]] = field(default_factory=list)
    is_used: bool = False
    """False while only a waiting fence is in it."""
    is_borrowed: bool = False
    """It is another Runtime's, joined for the sake of a job's server."""
    proxy: Proxy | None = None
    opening: threading.Lock = field(default_factory=threading.Lock)

    def serves(self, launch: Launch) -> bool:
        """Whether kept jobs run in it, and all of them in folders that the command's turn has."""
        running = [job for job, process in self.kept if not process.wait(0)]
        return bool(running) and all(job.lies_within(launch.all_shares) for job in running)


class Networks:
    """A turn has one network for each set of hosts, so that no share can use another's proxy."""

    def __init__(self) -> None:
        self._open: list[TurnNetwork] = []
        self._lock = threading.Lock()
        self.open_proxy: Callable[[Entrance, Sequence[str]], Proxy] = _no_proxy

    def join(self, turn: object, launch: Launch, *, joins_kept: bool, ahead: bool = False) -> TurnNetwork:
        """A kept job's server is of use only if later turns can reach it, so they share its network."""
        hosts = frozenset(launch.share.hosts)
        with self._lock:
            alike = [network for network in reversed(self._open) if network.hosts == hosts]
            usable = [network for network in alike if turn in network.turns]
            if joins_kept:
                usable += (network for network in alike if network.serves(launch))
            usable.sort(key=lambda network: not network.is_used)
            if not usable:
                usable.append(TurnNetwork(hosts))
                self._open += usable
            usable[0].turns.add(turn)
            usable[0].is_used |= not ahead
            return usable[0]

    def leave(self, turn: object) -> list[TurnNetwork]:
        """Gives the networks that no turn uses any more."""
        with self._lock:
            for network in self._open:
                network.turns.discard(turn)
            unused = [network for network in self._open if not network.turns]
            self._open = [network for network in self._open if network.turns]
        return unused
