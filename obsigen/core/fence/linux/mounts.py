"""Turns a policy into mounts, and checks afterwards that each landed where it should."""

import os
import stat
import sys
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import count

from obsigen.core.access.credentials import home_directory
from obsigen.core.access.fence_policy import Access, FencePolicy, Place, way_to
from obsigen.core.access.index import Identity, identity_of
from obsigen.core.access.scenery import SYSTEM, TOOLCHAIN
from obsigen.core.base.errors import Code, Refusal
from obsigen.core.fence.environment import LIBRARIES, launcher, libraries, own_packages
from obsigen.core.fence.home.layout import make_link, make_mount_point, other_account_home
from obsigen.core.fence.linux.private_folders import PrivateFolder, private_folders
from obsigen.core.fence.plan import FencePlan
from obsigen.core.system.linux import kernel_version
from obsigen.core.system.scratch import FileTree, MaskFiles
from obsigen.core.system.storage import closing_fd

assert sys.platform == "linux"

TEMPORARY, CACHE, SETTINGS = "/tmp", "/.obsigen/cache", "/.obsigen/settings"
EMPTY_DIRECTORY, EMPTY_FILE = "/.obsigen/empty", "/.obsigen/nothing"
ELSEWHERE = "/.obsigen/home"
_AS_BUBBLEWRAP_MAKES_IT = stat.S_IFREG | 0o444
_MASKS, _PINS = "/.obsigen/masks", "/.obsigen/pins"
FEW_MOUNTS = 100
"""Past these, the mounter is quicker than bubblewrap."""
_HAS_MOUNTER = kernel_version() >= (5, 12)
MAX_MOUNTS = 50_000 if _HAS_MOUNTER else 2000
"""Half of what the kernel allows. Without the mounter, the limit is bubblewrap's 9,000 arguments."""


@dataclass(frozen=True, slots=True)
class Mounts:
    arguments: list[str]
    late: list[tuple[str, str]]
    """The source and target of each mount that the mounter adds."""
    temporary: str
    """What TMPDIR should be."""
    variables: dict[str, str | None]
    """None takes a variable away."""
    movable: list[tuple[Place, str | None]]
    """Each place that another command could move during set-up, and the mask that covers it, if any."""
    directories: list[str]
    """What no place stands for: the pinned directories, and the fence's own in the user's cache."""
    masked_files: list[Place]
    """Each is covered by the empty file in `sources` that has its index."""
    sources: MaskFiles

    def opened(self) -> list[Place]:
        return [
            self.masked_files[number] for number in self.sources.opened() if number < len(self.masked_files)
        ]

    def disturbed(self) -> bool:
        return any(identity_at(place.source) != place.identity for place, _ in self.movable)


def plan_mounts(plan: FencePlan) -> Mounts:
    """The order is fixed: a root of empty directories, the fence's own places, pins, then outermost first."""
    policy, temporary = plan.policy, plan.temporary
    pins = policy.pins()
    _check_count(total := len(policy.places) + sum(map(len, pins.values())))
    by_mounter = _HAS_MOUNTER and (total > FEW_MOUNTS or (plan.launch.is_ahead and _has_loose_mask(policy)))
    # The places that no other shows, so that their mount points must be made.
    bare = [place for place in policy.places.values() if not place.rule and _stands_on_root(place, policy)]
    private = private_folders(plan, bare)
    tree = _root_tree(policy, bare, len(pins), plan.settings_files(SETTINGS), private.mounted)
    root, home = plan.scratch.tree(tree), _place_home(plan, bare, tree.links)
    arguments = ["--ro-bind", root, "/", "--proc", "/proc", "--dev", "/dev"]
    arguments += ["--size", str(plan.limits.command_memory_bytes), "--tmpfs", "/dev/shm"]
    arguments += ["--remount-ro", "/dev"]
    # Whoever can write the first process's memory can keep the fence alive after the Runtime has died.
    arguments += ["--ro-bind", root + EMPTY_DIRECTORY, "/proc/1"]
    # The kernel will not rename a directory that has a mount on it anywhere in this namespace. Pinning it
    # in a second view of the share, which is then covered, keeps the share itself one mount, so that
    # files can still be renamed into and out of the directory.
    late = []
    for number, (share, directories) in enumerate(pins.items()):
        points = [directory.removeprefix(share.path) for directory in reversed(directories)]
        if by_mounter:
            late.append((share.path, view := f"{_PINS}/{number}"))
            late += ((EMPTY_DIRECTORY, view + point) for point in points)
        else:
            arguments += ["--ro-bind", share.source, view := f"{CACHE}/{number}"]
            arguments += (word for point in points for word in ("--tmpfs", view + point))
    late += [(EMPTY_DIRECTORY, _PINS)] if late else []
    arguments += ["--ro-bind-try", libraries(), LIBRARIES]
    arguments += (
        word for place, folder in own_packages().items() for word in ("--ro-bind-try", folder, place)
    )
    arguments += ["--bind", plan.cache, CACHE, "--bind", temporary, TEMPORARY]
    for path in (tops := _tops_in_temporary(policy, bare)):
        if os.path.islink(point := temporary + path.removeprefix(TEMPORARY)):
            os.unlink(point)
        if path not in policy.places:
            arguments += ["--ro-bind", root + path, path]
    movable = []
    files = [
        place for place in policy.places.values() if place.access is Access.NONE and not place.is_directory
    ]
    sources, numbers = plan.scratch.masks.lease(len(files)), count()
    arguments += ["--ro-bind", sources.directory, _MASKS] if by_mounter else []
    ways = {step for place in bare for step in way_to(os.path.dirname(place.path))}
    # A guard with a grant inside it has to be there before that.
    early = {
        step
        for place in policy.places.values()
        if place.stands_in or not place.rule
        for step in way_to(place.path)
    }
    home_mounts = ["--bind", plan.home, home.path]
    home_mounts += (word for path in home.tops for word in ("--ro-bind", root + path, path))
    home_mounts += (
        word for each in private.mounted if not each.covers_a_place for word in each.arguments(root)
    )
    arguments += () if home.path in policy.places else home_mounts
    for place in policy.places.values():
        if place.path == home.path:  # it lies in a system directory
            arguments += home_mounts
            continue
        mask, shown = None, place.path
        if place.access is Access.NONE and place.is_directory:  # empty but for the way to a place further in
            shown = place.path if place.path in ways else EMPTY_DIRECTORY
            mask = root + shown
        elif place.access is Access.NONE:
            mask, shown = sources.source(number := next(numbers)), f"{_MASKS}/{number}"
        if by_mounter and place.path not in early:
            late.append((shown, place.path))
        else:
            kind = "--bind" if place.access is Access.WRITE else "--ro-bind"
            arguments += [kind, mask or place.source, place.path]
        if place.reason not in (SYSTEM, TOOLCHAIN):
            movable.append((place, mask))
    arguments += (word for each in private.mounted if each.covers_a_place for word in each.arguments(root))
    pointers = plan.users.point_to(SETTINGS, home=plan.home, cache=plan.cache, cache_seen=CACHE)
    variables = {**private.variables, **home.variables, **pointers}
    seen = _spare_temporary(temporary) if tops else TEMPORARY
    own = [root, plan.cache, plan.home, temporary + seen.removeprefix(TEMPORARY)]
    own += (folder.source for folder in private.mounted)
    own += (share.source + path.removeprefix(share.path) for share in pins for path in pins[share])
    return Mounts(arguments, late, seen, variables, movable, own, files, sources)


@dataclass(frozen=True, slots=True)
class _HomeMount:
    path: str
    tops: list[str]
    """The folders that lead to a share or a toolchain. They are read-only, so no link can replace them."""
    variables: dict[str, str]


def _place_home(plan: FencePlan, bare: list[Place], links: Iterable[tuple[str, str]]) -> _HomeMount:
    """At the real home's path, unless the command is shown the real one."""
    policy, real = plan.policy, plan.policy.home
    inside = [place.path for place in bare if place.path.startswith(real + "/")]
    tops = sorted({f"{real}/{path[len(real) + 1 :].partition('/')[0]}" for path in inside})
    if not plan.hides_home or real in ("/", "/tmp"):
        home = ELSEWHERE if plan.launch.home or not policy.at(real) else home_directory()
        return _HomeMount(ELSEWHERE, [], {"HOME": home} | _settings_folder(plan, ELSEWHERE))
    for top in tops:
        is_directory = top not in policy.places or policy.places[top].is_directory
        make_mount_point(plan.home, os.path.basename(top), is_directory=is_directory)
    for link, target in links:
        if link.startswith(real + "/"):
            make_link(plan.home, link[len(real) + 1 :], target)
    variables = _settings_folder(plan, home_directory()) if f"{real}/.config" in tops else {}
    return _HomeMount(real, [top for top in tops if top not in policy.places], variables)


def _settings_folder(plan: FencePlan, home: str) -> dict[str, str]:
    """The user's `~/.config` is read-only, and some programs will not start without a writable one."""
    for name, path in plan.shown_settings():
        make_link(plan.home, f".settings/{name}", path)
    return {"XDG_CONFIG_HOME": f"{home}/.settings"}


def _check_count(total: int) -> None:
    if total > MAX_MOUNTS:
        raise Refusal(
            Code.TOO_LARGE,
            f"The fence would have to guard {total:,} separate paths, and can guard {MAX_MOUNTS:,}. Ask the "
            "user to give --hide or --protect a whole folder in place of its files, or to share less.",
        )


def _has_loose_mask(policy: FencePolicy) -> bool:
    """Whether a running command could rename a mask's directory, which bubblewrap would then make anew."""
    for place in policy.places.values():
        above = policy.above(place) if place.rule and place.rule.anywhere else None
        if above and above.access is Access.WRITE and above.path != os.path.dirname(place.path):
            return True
    return False


def _stands_on_root(place: Place, policy: FencePolicy) -> bool:
    above = policy.above(place)
    return above is None or above.access is Access.NONE


def _tops_in_temporary(policy: FencePolicy, bare: list[Place]) -> list[str]:
    """A share or a home under /tmp must not stand in a directory that commands can write."""
    paths = (policy.home, *(place.path for place in bare))
    return sorted({"/".join(path.split("/")[:3]) for path in paths if path.startswith(TEMPORARY + "/")})


def _spare_temporary(temporary: str) -> str:
    """A tool may want the very name in /tmp that a share stands under, as pytest does."""
    with suppress(FileExistsError):
        os.mkdir(f"{temporary}/.temporary", 0o700)
    return f"{TEMPORARY}/.temporary"


def _root_tree(
    policy: FencePolicy,
    bare: list[Place],
    views: int,
    settings: tuple[tuple[str, str], ...],
    private: list[PrivateFolder],
) -> FileTree:
    """Made on disk beforehand, since each directory that bubblewrap made would stop at the undo watcher."""
    directories = ["/proc", "/dev", TEMPORARY, CACHE, LIBRARIES, EMPTY_DIRECTORY, ELSEWHERE, policy.home]
    directories += (*own_packages(), *(folder.path for folder in private if not folder.covers_a_place))
    directories += (_MASKS, *(f"{place}/{number}" for place in (CACHE, _PINS) for number in range(views)))
    directories += (place.path for place in bare if place.is_directory)
    files = [(EMPTY_FILE, ""), launcher(), *((f"{SETTINGS}/{name}", text) for name, text in settings)]
    files += ((place.path, "") for place in bare if not place.is_directory)
    links = [*policy.links.items(), ("/var/tmp", TEMPORARY), (f"{policy.home}/.cache", f"{CACHE}/cache")]
    links += [(account, policy.home)] if (account := other_account_home()) else []
    return FileTree(tuple(directories), tuple(files), tuple(links))


def landed(pid: int, movable: Iterable[tuple[Place, str | None]]) -> bool:
    """Whether the fence of this waiting process has the right thing on each of these places."""
    by_directory = defaultdict(list)
    for place, mask in movable:
        by_directory[place.path.rpartition("/")[0]].append((place, mask))
    try:
        return all(
            _landed_in(f"/proc/{pid}/root{directory}", inside) for directory, inside in by_directory.items()
        )
    except OSError:
        return False


def identity_at(path: str) -> Identity | None:
    return identity_of(status) if (status := _look_at(path)) else None


def _landed_in(directory: str, inside: list[tuple[Place, str | None]]) -> bool:
    # By the directory's identity, not its path: a look-alike may have been swapped in and out again.
    with closing_fd(os.open(directory, os.O_PATH | os.O_DIRECTORY)) as fd:
        parents = (None, identity_of(os.fstat(fd)))
        for place, mask in inside:
            name = place.path.rpartition("/")[2]
            if (
                place.parent not in parents
                or identity_of(os.lstat(name, dir_fd=fd)) != (identity_at(mask) if mask else place.identity)
                or identity_at(place.source) != place.identity
                or (place.access is Access.READ and not _is_read_only(f"/proc/self/fd/{fd}/{name}"))
            ):
                return False
        return True


def _is_read_only(path: str) -> bool:
    return bool(os.statvfs(path).f_flag & os.ST_RDONLY)


class Placeholders:
    """If a path goes in the instant before it is masked or held, bubblewrap makes an empty one to mount on.

    Make this just before set-up. It notes what is there, so that it removes nothing of the user's.
    """

    def __init__(self, masked: Iterable[Place]) -> None:
        self._before = {place: _look_at(place.source) for place in masked}

    def made(self) -> list[Place]:
        return [place for place, before in self._before.items() if _is_placeholder(place, before)]

    def remove(self) -> None:
        for place in self.made():
            with suppress(OSError):
                (os.rmdir if place.is_directory else os.unlink)(place.source)
                directory = os.path.dirname(place.source)
                if place.parent and identity_of(os.lstat(directory)) != place.parent:
                    os.rmdir(directory)


def _look_at(path: str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except OSError:
        return None


def _is_placeholder(place: Place, before: os.stat_result | None) -> bool:
    now = _look_at(place.source)
    # The mode counts too, because a new file often gets the inode of one just deleted.
    if now is None or (before and os.path.samestat(now, before) and now.st_mode == before.st_mode):
        return False
    if place.is_directory:
        is_like_one = stat.S_ISDIR(now.st_mode) and identity_of(now) != place.identity
    else:
        is_like_one = now.st_mode == _AS_BUBBLEWRAP_MAKES_IT and not now.st_size
    return is_like_one and os.path.realpath(place.source) == place.source
