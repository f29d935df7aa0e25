"""A command to run, and the verdicts on which shares it sees and writes in, and which variables it gets."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import TYPE_CHECKING, Literal, NamedTuple

from obsigen.core.access.exemptions import Made, nothing_made
from obsigen.core.access.hosts import is_covered
from obsigen.core.access.paths import locate
from obsigen.core.access.share import Network, Share
from obsigen.core.base.profiles import load_profile
from obsigen.core.base.secret_values import looks_secret

if TYPE_CHECKING:
    from obsigen.core.system.posix.spawning import Terminal


class Restriction(NamedTuple):
    """Why a command may not see a share, or may not write in it."""

    option: Literal["--read-only", "--network", "--host", "--isolated"] | None
    """The share's option that causes it, if one does."""
    reason: str


READS_ONLY = Restriction(
    None,
    "this command runs without leave to write: it was taken for one that only reads, or the turn only plans",
)


@dataclass(frozen=True)
class Launch:
    argv: tuple[str, ...]
    share: Share
    shares: tuple[Share, ...]
    """Every share of this turn. Those that the command may not see are masked."""
    cwd: str
    read_only: bool = False
    made: Made = field(default=nothing_made, compare=False, kw_only=True)
    stdin: bytes | None = None
    timeout_s: float | None = None
    """None is the limit in the settings, or no limit when attached."""
    output_bytes: int | None = None
    """None is the limit in the settings."""
    attached: bool = False
    """Use the user's own standard streams."""
    unlock_autorun: bool = False
    """The user consented to changes in files that their own tools run unasked."""
    agreed_hooks: str | None = None
    """A hook folder. The user has agreed that the command changes that kind of autorun file in its share."""
    watched: bool = False
    """The watcher follows it, so the user can be asked about such a file when it goes to change one."""
    outside_fence: bool = False
    background: bool = False
    home: str | None = None
    """The name of a private home that lasts. None is the share's own."""
    hosts: tuple[str, ...] = ()
    """Those that the user agreed to for this turn, beside the share's own."""
    keep: bool = False
    """A job that outlives its turn."""
    terminal: "Terminal | None" = None
    lent: frozenset[str] = frozenset()
    """The secret files that it may read, as it sees them."""
    unasked: bool = False
    """It is harmless enough to run without consent, so masked files are kept out of git's history too."""
    uses_git: bool = False

    @property
    def proxied(self) -> bool:
        """Whether it has a private network, and hosts to reach from there."""
        is_private = self.share.network is Network.LOCALHOST and not self.outside_fence
        return is_private and bool(self.share.hosts or self.hosts)

    @property
    def is_ahead(self) -> bool:
        """Whether this only describes a fence that is set up before its command is known."""
        return not self.argv

    @property
    def all_shares(self) -> list[Share]:
        """Its own first."""
        return [self.share, *(share for share in self.shares if share.path != self.share.path)]

    def lies_within(self, shares: Sequence[Share]) -> bool:
        return {share.path for share in self.all_shares} <= {share.path for share in shares}

    @property
    def real_cwd(self) -> str:
        """Differs from `cwd` in an isolated turn."""
        inside = locate(self.cwd, self.all_shares)
        return inside.absolute if inside else self.cwd


class ApprovedLaunch(Launch):
    """The only thing that the fence starts. Only `core/road` makes one."""


def why_unseen(share: Share, launch: Launch) -> Restriction | None:
    """A command must not read a share whose content it could send further than that share allows."""
    named = f'the share "{share.name}"'
    if not share.allows("run_command") and share.path != launch.share.path:
        return Restriction(None, f"{named} does not allow commands")
    if share.network.reach < launch.share.network.reach:
        return Restriction("--network", f"{named} has less network (--network {share.network}) than this one")
    if share.network is Network.LOCALHOST and launch.proxied:
        for host in launch.share.hosts:
            if not is_covered(host, share.hosts):
                return Restriction("--host", f"{named} has less network (no --host {host}) than this one")
    return None


def why_read_only(share: Share, launch: Launch) -> Restriction | None:
    named = f'the share "{share.name}"'
    if share.read_only:
        or_asks = (
            "" if share.path == launch.share.path else ", or would have asked before this command (--ask)"
        )
        return Restriction("--read-only", f"{named} is --read-only{or_asks}")
    if launch.read_only:
        return READS_ONLY
    if share.isolated and share.backing is None:
        return Restriction("--isolated", f"{named} is --isolated and this turn has no copy of it")
    return None


def writable_shares(launch: Launch) -> list[Share]:
    if launch.outside_fence:
        return list(launch.shares)
    return [
        share
        for share in launch.all_shares
        if not (why_unseen(share, launch) or why_read_only(share, launch))
    ]


def variables_in_fence(launch: Launch) -> dict[str, str]:
    """Those of the user's variables that a command gets, beside any that `--env` names."""
    offline = launch.share.network is not Network.ON
    return {name: value for name, value in os.environ.items() if _passes(name, value, offline)}


def variables_outside_fence() -> dict[str, str]:
    """The SSH agent and Docker are why a command leaves the fence. Secrets still stay behind."""
    return {
        name: value
        for name, value in os.environ.items()
        if _is_listed(name, "session") or not looks_secret(name, value)
    }


@lru_cache(maxsize=2048)
def _passes(name: str, value: str, offline: bool) -> bool:
    # A proxy that cannot be reached would swallow requests to the turn's own servers.
    if not name or (offline and name.lower().endswith("_proxy")):
        return False
    return not (_is_listed(name, "session") or _is_listed(name, "stale") or looks_secret(name, value))


def _is_listed(name: str, table: str) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in load_profile("environment")[table]["names"])
