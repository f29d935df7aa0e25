"""Finds the host's Unix sockets in what a command sees. They connect even through a read-only mount."""

import os
import re
import stat
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

# Type and state: a datagram socket in any state, or any other that is not one end of a connection.
_REACHABLE = rb" (?:0002 0.|000. 01) +(\d+) (%s/[^\n]*)"


def host_sockets(places: Iterable[str], own_sockets: Callable[[], Collection[int]]) -> list[str]:
    """`own_sockets` gives the inodes that fenced commands hold; those stay reachable."""
    listing = Path("/proc/net/unix").read_bytes()
    bound = _bound_under(tuple(places)).findall(listing)
    own = own_sockets() if bound else ()
    found = []
    for inode, name in bound:
        with suppress(OSError):
            path = os.path.realpath(os.fsdecode(name))
            if int(inode) not in own and stat.S_ISSOCK(os.lstat(path).st_mode):
                found.append(path)
    return found


@lru_cache(maxsize=16)
def _bound_under(places: tuple[str, ...]) -> re.Pattern[bytes]:
    return re.compile(_REACHABLE % (b"(?:%s)" % b"|".join(re.escape(os.fsencode(place)) for place in places)))
