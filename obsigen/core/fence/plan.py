"""All that is settled about a command before it starts, and what a system's fence offers to carry it out."""

import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Protocol

from obsigen.core.access.fence_policy import HOME, FencePolicy, Many, Place
from obsigen.core.access.launch import Launch
from obsigen.core.access.paths import is_within
from obsigen.core.access.share import Limits, Share
from obsigen.core.base.profiles import load_profile
from obsigen.core.fence.home.git_briefing import GitTerms, Views, version_for_git
from obsigen.core.fence.home.settings import UserSettings, settings_files
from obsigen.core.fence.networks import Entrance
from obsigen.core.fence.process import Explanation, Observed, Started
from obsigen.core.system.scratch import Scratch
from obsigen.core.system.spawning import ParentThread


@dataclass(frozen=True, slots=True)
class FencePlan:
    """For launches of one shape, equal plans make the same fence."""

    launch: Launch = field(compare=False)
    policy: FencePolicy
    limits: Limits
    scratch: Scratch
    temporary: str
    cache: str
    home: str
    """The directory that holds the private home."""
    users: UserSettings
    views: Views
    report: str = field(compare=False)
    """The name in `temporary` under which the git front reports that it did not begin."""
    explain: Callable[[Sequence[Place], int | None, Observed], Explanation] = field(compare=False)
    """From the masked files that the command opened, its exit code and its output."""

    @property
    def hides_home(self) -> bool:
        return (place := self.policy.at(self.policy.home)) is None or place.reason == HOME

    @property
    def masked(self) -> list[str]:
        return [place.path for place in self.policy.places.values() if place.rule and not place.access]

    def settings_files(self, directory: str) -> tuple[tuple[str, str], ...]:
        launch = self.launch
        terms = GitTerms(
            shares=tuple(launch.all_shares),
            places=Many(self.policy.places.values()),
            versions=Many(map(version_for_git, self.masked)),
            views=self.views,
            unlocked=launch.unlock_autorun,
            watched=launch.watched,
            read_only=launch.read_only,
            can_ask=not launch.attached,
            unasked=launch.unasked,
        )
        return settings_files(self.users, directory, terms)

    def shown_settings(self) -> Iterator[tuple[str, str]]:
        """The name and path of each entry of the user's `~/.config` that the command sees."""
        own, places = load_profile("environment")["home"]["own_settings"], self.policy.places
        with suppress(OSError):
            for name in set(os.listdir(folder := f"{self.policy.home}/.config")).difference(own):
                place = self.policy.at(path := f"{folder}/{name}")
                if (place and place.access) or any(is_within(inner, path) for inner in places):
                    yield name, path


MakePlan = Callable[[bool], FencePlan]
"""Given True, it walks the shares again and does not trust their indexes."""


class Waiting(Protocol):
    """A fence that has no command yet."""

    def fits(self, plan: FencePlan) -> bool:
        """Whether it is just what would be set up for this plan now."""

    def hand(self, plan: FencePlan) -> Started: ...

    def drop(self) -> object: ...


class Backend(Protocol):
    """What a system's fence offers. `network` is any object that stands for one private network."""

    def prepare(self, shares: Sequence[Share]) -> None:
        """Make ahead of time what the next turn's first command would wait for."""

    def confinements(self, launch: Launch) -> list[Callable[[], None]]:
        """To call on the thread that starts the command."""

    def start(self, network: object, launch: Launch, make_plan: MakePlan, parent: ParentThread) -> Started:
        """A fence whose command waits at the barrier. Raises a refusal if there can be none."""

    def start_ahead(
        self, network: object, launch: Launch, make_plan: Callable[[], FencePlan], parent: ParentThread
    ) -> Waiting | None:
        """A fence for a later command like this one, if this system can keep one waiting."""

    def entrance(self, network: object) -> Entrance:
        """To the private network that `start` gives for the same `network`."""

    def entrance_at(self, pid: int, port: int) -> Entrance | None:
        """To the network of that fenced process, if a server has the port there. Close its descriptors."""

    def adopt(self, network: object, entrance: Entrance) -> None:
        """Have `network` stand for the one that `entrance_at` gave."""

    def guard(self, pid: int, places: Sequence[Place]) -> bool:
        """Put back the mask or hold of each that the running fence lacks. False if that failed."""

    def close_network(self, network: object) -> None: ...

    def close(self) -> None: ...

    def host_sockets(self, directories: Sequence[str]) -> list[str]:
        """Those under the directories that a command could connect to, and so must be masked."""

    def worker_command(
        self, shown: Collection[str], links: Mapping[str, str], memory_bytes: int, *, network: bool = False
    ) -> tuple[list[str], list[int]]:
        """What to put before a program that may only read `shown`, and the descriptors that it needs."""

    def caveats(self) -> dict[str, str]:
        """What this fence cannot keep out here, by the names that the proofs use."""
