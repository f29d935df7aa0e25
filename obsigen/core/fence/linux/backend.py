"""The fence on Linux: bubblewrap, with a private network for each turn."""

import os
import re
import stat
import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path
from weakref import WeakSet

from obsigen.core.access.launch import Launch
from obsigen.core.access.paths import is_within
from obsigen.core.access.share import Network, Share
from obsigen.core.base.errors import Code, Problem, Refusal
from obsigen.core.fence.linux.bubblewrap import (
    ISOLATION,
    bubblewrap,
    hide_abstract_sockets,
    hides_abstract_sockets,
    memory_file,
    seccomp_program,
)
from obsigen.core.fence.linux.family import NamespaceFamily
from obsigen.core.fence.linux.network import PrivateNetwork, entrance_at
from obsigen.core.fence.linux.start import (
    WaitingFence,
    guard,
    start_in_bubblewrap,
)
from obsigen.core.fence.networks import Entrance
from obsigen.core.fence.plan import FencePlan, MakePlan
from obsigen.core.fence.process import Started
from obsigen.core.system.programs import SHELL
from obsigen.core.system.spawning import ParentThread

_ATTEMPTS = 6
_WORKER_SCRATCH_BYTES = 512 << 20
# A row of /proc/net/unix: a datagram socket in any state, or any other that is not one end of a connection.
_REACHABLE = rb" (?:0002 0.|000. 01) +(\d+) (%s/[^\n]*)"


class Bubblewrap:
    entrance_at = staticmethod(entrance_at)
    guard = staticmethod(guard)

    def __init__(self) -> None:
        self._networks: dict[object, PrivateNetwork] = {}
        self._spare: PrivateNetwork | None = None
        self._families: WeakSet[NamespaceFamily] = WeakSet()
        self._keeps_spare = False
        self._lock = threading.Lock()

    def prepare(self, shares: Sequence[Share]) -> None:
        self._keeps_spare = any(share.network is Network.LOCALHOST for share in shares)
        self._make_spare()

    def confinements(self, launch: Launch) -> list[Callable[[], None]]:
        shares_network = launch.share.network is Network.ON
        return [hide_abstract_sockets] if shares_network and hides_abstract_sockets() else []

    def start(self, network: object, launch: Launch, make_plan: MakePlan, parent: ParentThread) -> Started:
        for attempt in range(_ATTEMPTS):
            if fence := self.start_ahead(network, launch, partial(make_plan, attempt > 1), parent):
                return fence.hand(fence.plan)
        raise Refusal(
            Code.BUSY,
            "Hidden or protected files kept moving while the fence was set up, so the command did not run. "
            "Stop the job that moves them, then try again.",
        )

    def start_ahead(
        self, network: object, launch: Launch, make_plan: Callable[[], FencePlan], parent: ParentThread
    ) -> WaitingFence | None:
        private = self._network_of(network) if launch.share.network is Network.LOCALHOST else None
        if fence := start_in_bubblewrap(launch, make_plan, private, parent):
            with self._lock:
                self._families.add(fence.family)
        return fence

    def entrance(self, network: object) -> Entrance:
        private = self._network_of(network)
        return Entrance(private.enter, private.descriptors)

    def adopt(self, network: object, entrance: Entrance) -> None:
        with self._lock:
            self._networks[network] = PrivateNetwork(entrance)

    def close_network(self, network: object) -> None:
        with self._lock:
            private = self._networks.pop(network, None)
        if private:
            private.close()
            threading.Thread(target=self._make_spare, name="fence warm-up", daemon=True).start()

    def close(self) -> None:
        with self._lock:
            spare, self._spare, self._keeps_spare = self._spare, None, False
        if spare:
            spare.close()

    def host_sockets(self, directories: Sequence[str]) -> list[str]:
        """They connect even through a read-only mount. Those that fenced commands hold stay reachable."""
        listing = Path("/proc/net/unix").read_bytes()
        bound = _bound_under((*directories, "/opt", "/usr", "/etc")).findall(listing)
        own = self._own_sockets() if bound else ()
        found = []
        for inode, name in bound:
            with suppress(OSError):
                path = os.path.realpath(os.fsdecode(name))
                if int(inode) not in own and stat.S_ISSOCK(os.lstat(path).st_mode):
                    found.append(path)
        return found

    def worker_command(
        self, shown: Collection[str], links: Mapping[str, str], memory_bytes: int, *, network: bool = False
    ) -> tuple[list[str], list[int]]:
        program = bubblewrap()
        seccomp = memory_file(seccomp_program())
        argv = [program, *ISOLATION, "--seccomp", str(seccomp), "--dev", "/dev"]
        argv += [] if network else ["--unshare-net"]
        argv += ["--size", str(_WORKER_SCRATCH_BYTES), "--tmpfs", "/tmp"]
        argv += ["--proc", "/proc"]  # LibreOffice needs it
        argv += (word for path in shown for word in ("--ro-bind", path, path))
        for link, target in links.items():
            argv += () if any(is_within(link, path) for path in shown) else ("--symlink", target, link)
        limits = f'ulimit -d {memory_bytes // 1024} && ulimit -c 0 && exec "$@"'
        argv += ["--remount-ro", "/dev", "--remount-ro", "/", "--", SHELL, "-c", limits, "worker"]
        return argv, [seccomp]

    def caveats(self) -> dict[str, str]:
        text = (
            "With --network on, commands can reach this computer's abstract Unix sockets, which can include "
            "the display and the session bus. Hiding them takes Linux 6.12 or later with Landlock."
        )
        return {} if hides_abstract_sockets() else {"abstract_sockets": text}

    def _network_of(self, network: object) -> PrivateNetwork:
        with self._lock:
            if network not in self._networks:  # the spare is one that no command has used
                self._networks[network], self._spare = self._spare or PrivateNetwork(), None
            return self._networks[network]

    def _make_spare(self) -> None:
        if self._keeps_spare and not self._spare:
            with suppress(Problem, OSError):
                network = PrivateNetwork()
                with self._lock:
                    if self._spare or not self._keeps_spare:
                        network.close()
                    else:
                        self._spare = network

    def _own_sockets(self) -> set[int]:
        with self._lock:
            families = [family for family in self._families if not family.has_ended]
        return {inode for family in families for inode in family.sockets()}


@lru_cache(maxsize=16)
def _bound_under(places: tuple[str, ...]) -> re.Pattern[bytes]:
    return re.compile(_REACHABLE % (b"(?:%s)" % b"|".join(re.escape(os.fsencode(place)) for place in places)))
