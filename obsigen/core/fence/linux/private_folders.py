"""Writable folders of the fence's own, at the paths where the user's tools keep their data and caches."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from obsigen.core.access.fence_policy import Access, Place
from obsigen.core.access.paths import is_within, route_to
from obsigen.core.access.scenery import users_folder
from obsigen.core.base.profiles import load_profile
from obsigen.core.fence.home.layout import make_link, make_mount_point
from obsigen.core.fence.plan import FencePlan


@dataclass(frozen=True, slots=True)
class PrivateFolder:
    path: str
    source: str
    ways: list[str]
    """The folders in it that lead to a share or a toolchain. They are read-only, as in the home."""
    covers_a_place: bool
    """It lies in something that the fence shows, so it is mounted after that."""

    def arguments(self, root: str) -> list[str]:
        ways = (word for way in self.ways for word in ("--ro-bind", root + way, way))
        return ["--bind", self.source, self.path, *ways]


@dataclass(slots=True)
class PrivateFolders:
    mounted: list[PrivateFolder] = field(default_factory=list)
    variables: dict[str, str | None] = field(default_factory=dict)
    """Those that can be as the user has them. None is not set."""


def private_folders(plan: FencePlan, bare: Sequence[Place]) -> PrivateFolders:
    """Most lie in the private home, and need no mount. The others lie in a read-only folder, or elsewhere."""
    folders, home = PrivateFolders(), plan.policy.home
    has_own_home = plan.hides_home and home not in ("/", "/tmp")
    for variable, named in _wanted(plan):
        path = route_to(named).real
        if not (_is_reached(plan, named, path) and (has_own_home or not variable)):
            continue
        place = plan.policy.at(path)
        is_shown = bool(place and place.access is not Access.NONE)
        if place and not (place.path == home and has_own_home):
            # Only pnpm's store is covered: no variable could move it, and it holds no program.
            if variable or place.access is not Access.READ or not _is_plain_folder(plan, place, path):
                continue
        elif is_within(home, path) or _is_the_fences_own(path):
            continue
        if variable:
            folders.variables[variable] = os.environ.get(variable)
        if is_shown or not _is_writable(path, [home, *(each.path for each in folders.mounted)], bare):
            folders.mounted.append(_folder(plan, path, bare, covers_a_place=is_shown))
    if "XDG_DATA_HOME" in folders.variables:
        folders.variables |= {
            name: os.environ.get(name) for name in load_profile("environment")["installations"]
        }
    return folders


def _wanted(plan: FencePlan) -> Iterator[tuple[str | None, str]]:
    for variable, usual in load_profile("environment")["home"]["folders"].items():
        yield variable, users_folder(usual)
    if plan.users.pnpm_store:
        yield None, plan.users.pnpm_store


def _is_reached(plan: FencePlan, named: str, real: str) -> bool:
    """Whether the name leads to the same path in the fence, which has only some of the user's links."""
    return named == real or all(link in plan.policy.links for link, _ in route_to(named).links)


def _is_plain_folder(plan: FencePlan, place: Place, path: str) -> bool:
    in_a_share = any(is_within(path, share.path) for share in plan.launch.all_shares)
    holds_a_place = any(is_within(other, path) for other in plan.policy.places)
    return os.path.isdir(path) and not (place.rule or in_a_share or holds_a_place)


def _is_the_fences_own(path: str) -> bool:
    return any(is_within(path, top) for top in ("/proc", "/dev", "/.obsigen"))


def _is_writable(path: str, own: Sequence[str], bare: Sequence[Place]) -> bool:
    """Whether it lies in a folder of the fence's own, and in none there that leads to a place."""
    above = max((folder for folder in (*own, "/tmp") if is_within(path, folder)), key=len, default=None)
    if above is None:
        return False
    top = _first_step(above, path)
    return path == above or not any(
        is_within(inner, top) for inner in (*own, *(place.path for place in bare))
    )


def _folder(plan: FencePlan, path: str, bare: Sequence[Place], *, covers_a_place: bool) -> PrivateFolder:
    share, places = plan.launch.share, plan.policy.places
    source = plan.scratch.private_folder(share.path, share.network, path)
    tops = sorted({_first_step(path, place.path) for place in bare if place.path.startswith(f"{path}/")})
    for top in tops:
        is_directory = top not in places or places[top].is_directory
        make_mount_point(source, os.path.basename(top), is_directory=is_directory)
    for link, target in plan.policy.links.items():
        if link.startswith(f"{path}/"):
            make_link(source, link[len(path) + 1 :], target)
    return PrivateFolder(path, source, [top for top in tops if top not in places], covers_a_place)


def _first_step(folder: str, path: str) -> str:
    return f"{folder}/{path[len(folder) + 1 :].partition('/')[0]}"
