"""The fence on macOS: `sandbox-exec`, with a profile for each command. Untried."""

import os
import re
import secrets
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from obsigen.core.access.fence_policy import Access, FencePolicy, Place, way_to
from obsigen.core.access.hosts import NO_PRIVATE_NETWORK
from obsigen.core.access.launch import Launch
from obsigen.core.access.share import Network, Share
from obsigen.core.base.errors import Code, Refusal
from obsigen.core.base.profiles import profile_text
from obsigen.core.fence.environment import fenced_environment
from obsigen.core.fence.home.git_briefing import REPORT_VARIABLE
from obsigen.core.fence.home.layout import make_link
from obsigen.core.fence.networks import Entrance
from obsigen.core.fence.plan import FencePlan, MakePlan
from obsigen.core.fence.process import Started
from obsigen.core.system.files import discard_tree
from obsigen.core.system.scratch import FileTree, plant
from obsigen.core.system.spawning import ParentThread

SANDBOX_EXEC = "/usr/bin/sandbox-exec"
_SHARED_LOOPBACK = (
    "macOS has no private loopback. Share with --network off to keep commands from its services."
)
_PLAIN_NAME = re.compile(r"[A-Za-z0-9 _.+@-]+")
_SOCKETS = (
    "({verdict} network-bind network-inbound (local unix-socket (subpath {path})))\n"
    "({verdict} network-outbound (remote unix-socket (subpath {path})))"
)
_RULES = {
    Access.NONE: "(deny file-read* file-write* (subpath {path}))\n" + _SOCKETS,
    Access.READ: "(allow file-read* (subpath {path}))\n(deny file-write* (subpath {path}))\n" + _SOCKETS,
    Access.WRITE: "(allow file-read* file-write* (subpath {path}))\n" + _SOCKETS,
}


class Profile:
    """A Seatbelt profile. No path that could be taken for a rule goes into its text."""

    def __init__(self, *parts: str) -> None:
        self._lines = [profile_text("seatbelt.sbpl"), *parts]
        self._names: dict[str, str] = {}

    @property
    def text(self) -> str:
        return "\n".join(self._lines)

    @property
    def parameters(self) -> list[str]:
        return [f"-D{name}={path}" for path, name in self._names.items()]

    def grant(self, places: Iterable[tuple[str, Access]], links: Iterable[str] = ()) -> None:
        """The last rule wins, so the innermost place comes last."""
        ordered = sorted(places, key=lambda place: len(place[0]))
        for path, access in ordered:
            verdict = "allow" if access is Access.WRITE else "deny"
            self._lines.append(_RULES[access].format(path=self._expression(path), verdict=verdict))
        # Programs stat their way down to a place. `ls` and git also need to stat what they cannot open.
        steps = {step for end in (*dict(ordered), *links) for step in way_to(end)}
        self.add("allow file-read-metadata", sorted(steps))

    def add(self, rule: str, paths: Iterable[str]) -> None:
        """For each path itself, and nothing beneath it."""
        self._lines += [f"({rule} (literal {self._expression(path)}))" for path in paths]

    def _expression(self, path: str) -> str:
        """A path is passed as a parameter. Those stop at 1 MiB in all, so plain names are added as text."""
        start = path
        while start not in self._names and _PLAIN_NAME.fullmatch(os.path.basename(start)):
            start = os.path.dirname(start)
        start = path if start == "/" else start
        name = self._names.setdefault(start, f"PATH_{len(self._names)}")
        parameter = f'(param "{name}")'
        return parameter if start == path else f'(string-append {parameter} "{path.removeprefix(start)}")'


def profile_for(
    policy: FencePolicy, network: Network, own: Iterable[tuple[str, Access]], own_links: Iterable[str] = ()
) -> Profile:
    """Nothing can be mounted elsewhere here, so every rule is about a place's source."""
    # Two directories, so that a command with no network can leave nothing for one that has some.
    spool = "/private/var/tmp" if network is Network.OFF else "/private/tmp"
    profile = Profile(
        profile_text("seatbelt-here-documents.sbpl").replace("DIRECTORY", spool),
        "" if network is Network.OFF else profile_text(f"seatbelt-{network}.sbpl"),
    )
    places = [*((place.source, place.access) for place in policy.places.values()), *own]
    profile.grant(places, [*policy.links, *own_links])
    pinned = [path for path, access in places if access is Access.WRITE]
    # A rule stays with the path when a directory is renamed, so the way to every mask is pinned too.
    for share, directories in policy.pins(every_mask=True).items():
        pinned += (share.source + directory.removeprefix(share.path) for directory in directories)
    profile.add("deny file-write-unlink", pinned)
    return profile


class Seatbelt:
    """There are no namespaces, so there is nothing to prepare."""

    def __init__(self) -> None:
        self._links: dict[tuple[object, str], str] = {}

    def prepare(self, shares: Sequence[Share]) -> None: ...

    def entrance(self, network: object) -> Entrance:
        raise Refusal(Code.FENCE_UNAVAILABLE, f"Hosts can't be granted: {NO_PRIVATE_NETWORK}")

    def entrance_at(self, pid: int, port: int) -> Entrance | None:
        return None

    def adopt(self, network: object, entrance: Entrance) -> None:
        """`entrance_at` gives none."""

    def guard(self, pid: int, places: Sequence[Place]) -> bool:
        return True  # a rule stays with its path, and a profile cannot be added to

    def close_network(self, network: object) -> None:
        for key in [key for key in list(self._links) if key[0] == network]:
            with suppress(OSError):
                os.unlink(self._links.pop(key))

    def close(self) -> None: ...

    def confinements(self, launch: Launch) -> list[Callable[[], None]]:
        return []

    def host_sockets(self, directories: Sequence[str]) -> list[str]:
        return []  # the profile denies them all

    def start(self, network: object, launch: Launch, make_plan: MakePlan, parent: ParentThread) -> Started:
        if launch.terminal:
            raise Refusal(Code.FENCE_UNAVAILABLE, "The fence has no terminal on macOS. Run it without one.")
        plan = make_plan(False)
        return _start(plan, self._short_name(network, plan.temporary), parent)

    def start_ahead(
        self, network: object, launch: Launch, make_plan: Callable[[], FencePlan], parent: ParentThread
    ) -> None:
        """`sandbox-exec` has no barrier to wait at."""

    def worker_command(
        self, shown: Collection[str], links: Mapping[str, str], memory_bytes: int, *, network: bool = False
    ) -> tuple[list[str], list[int]]:
        profile = Profile()  # never with a network, since there is no proxy here
        profile.grant(((path, Access.READ) for path in shown), links)
        # Python finds a package by listing the directory that holds it, as a checkout holds ours.
        packages = (path for path in shown if os.path.exists(f"{path}/__init__.py"))
        profile.add("allow file-read-data", sorted(set(map(os.path.dirname, packages))))
        return [SANDBOX_EXEC, "-p", profile.text, *profile.parameters, "--"], []

    def caveats(self) -> dict[str, str]:
        return {"shared_loopback": _SHARED_LOOPBACK}

    def _short_name(self, network: object, directory: str) -> str:
        """For TMPDIR. Programs put sockets there, and a socket's path has at most 104 bytes."""
        link = self._links.setdefault((network, directory), f"/tmp/obsigen-{secrets.token_hex(6)}")
        with suppress(FileExistsError):
            os.symlink(directory, link)
        return link


def _start(plan: FencePlan, temporary: str, parent: ParentThread) -> Started:
    from obsigen.core.fence.session_family import start_in_session

    launch = plan.launch
    settings = plan.scratch.new_directory()  # its files name it, so it cannot be one that is kept by content
    plant(FileTree(files=tuple((f"/{name}", text) for name, text in plan.settings_files(settings))), settings)
    own = [
        (settings, Access.READ),
        *((path, Access.WRITE) for path in (plan.temporary, plan.cache, plan.home)),
    ]
    environment = fenced_environment(launch, temporary=temporary, cache=plan.cache, settings=settings)
    environment |= _private_home(plan) | plan.users.point_to(
        settings, home=plan.home, cache=plan.cache, cache_seen=plan.cache
    )
    environment[REPORT_VARIABLE] = f"{plan.temporary}/{plan.report}"
    environment["xcrun_db"] = f"{plan.cache}/xcrun"  # or Apple's git and cc search for Xcode on every call
    environment["TMPPREFIX"] = f"{temporary}/zsh"  # where zsh puts here-documents
    profile = profile_for(plan.policy, launch.share.network, own, [f"/private{temporary}"])
    rules = plan.scratch.tree(FileTree(files=(("/profile", profile.text),))) + "/profile"
    argv = (SANDBOX_EXEC, "-f", rules, *profile.parameters, "--", *launch.argv)
    started = start_in_session(launch, argv, environment, parent)
    return replace(started, explain=partial(plan.explain, ()), release=partial(discard_tree, settings))


def _private_home(plan: FencePlan) -> dict[str, str]:
    """Nothing can be mounted, so it has a path of its own, with links to what is shown of the real one."""
    real = plan.policy.home + "/"
    if not (plan.hides_home or plan.launch.home):
        return {}
    for path in (*plan.policy.places, *plan.policy.links):
        if path.startswith(real):
            make_link(plan.home, path.removeprefix(real), path)
    return {"HOME": plan.home}
