"""The verdict on what one command may see and change. Bubblewrap, Seatbelt, `check` and the hints read it."""

import os
import stat
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple, TypeVar

from obsigen.core.access.causes import Kind, Rule
from obsigen.core.access.credentials import credential_at, present_credentials
from obsigen.core.access.index import Entry, Identity, identity_of
from obsigen.core.access.launch import Launch, Restriction, why_read_only, why_unseen
from obsigen.core.access.paths import is_within, locate
from obsigen.core.access.rules import (
    LENT,
    OWN_CODE,
    SECRET_NAME,
    credential_rule,
    is_in_a_package,
    own_code_in,
)
from obsigen.core.access.scenery import SYSTEM, TOOLCHAIN, Scenery, is_empty_directory
from obsigen.core.access.share import Share
from obsigen.core.access.survey import autorun_targets, linked_rules
from obsigen.core.base.errors import Code, Refusal
from obsigen.core.base.profiles import load_profile
from obsigen.core.system import fs

T = TypeVar("T")
HOME = "it is in the home folder, outside every share"
_SYSTEM_SECRET = Rule(Kind.HIDDEN, "it holds this computer's own secrets")
_SESSION = Rule(Kind.HIDDEN, "it leads to a program that runs outside the fence")
UNSEARCHED = Rule(Kind.HIDDEN, "git's history could not yet be searched for masked files", anywhere=True)
_REMEMBERED = 8


class Many(tuple[T, ...]):
    """A long tuple as a cache's key. It hashes by length, and compares fast if its items are identical."""

    def __hash__(self) -> int:
        return len(self)


class Access(IntEnum):
    NONE = 0
    READ = 1
    WRITE = 2


class Place(NamedTuple):
    """Decides for `path` and all beneath it, down to the next place."""

    path: str
    access: Access
    reason: str
    source: str
    """Where it is outside the fence."""
    is_directory: bool
    identity: Identity
    parent: Identity | None = None
    rule: Rule | None = None
    """None for a share, and for what is shown beside the shares."""
    stands_in: bool = False
    """Whether it shows something else than the place above it has at this path."""
    restriction: Restriction | None = None
    """For a share that the command may not see, or may not write in."""

    @property
    def is_autorun(self) -> bool:
        return self.rule is not None and self.rule.kind is Kind.AUTORUN


@dataclass(frozen=True, slots=True)
class FencePolicy:
    places: Mapping[str, Place]
    """Outermost first. A path under none of them does not exist."""
    links: Mapping[str, str]
    home: str

    def at(self, path: str) -> Place | None:
        return innermost(self.places, path)

    def above(self, place: Place) -> Place | None:
        return self.at(place.path.rpartition("/")[0])

    def pins(self, *, every_mask: bool = False) -> dict[Place, list[str]]:
        """For each writable share, the directories whose renaming would carry something out of its rule."""
        pins: dict[Place, set[str]] = {}
        for place in self.places.values():
            share = None if (_travels(place) or place.stands_in) and not every_mask else self.above(place)
            if share and share.access is Access.WRITE:
                directory = place.path.rpartition("/")[0]
                while directory != share.path:
                    pins.setdefault(share, set()).add(directory)
                    directory = directory.rpartition("/")[0]
        return {share: sorted(directories) for share, directories in pins.items()}


def innermost(places: Mapping[str, Place], path: str) -> Place | None:
    while path and path not in places:
        path = path.rpartition("/")[0]
    return places.get(path)


def way_to(path: str) -> Iterator[str]:
    """The path and each directory above it, without the root."""
    while path != "/":
        yield path
        path = os.path.dirname(path)


def decide(
    launch: Launch,
    scenery: Scenery,
    entries: Mapping[Share, Iterable[Entry]],
    sockets: Iterable[str] = (),
    history: Iterable[Place] = (),
) -> FencePolicy:
    """`entries` holds the index of each share that the command sees."""
    shares = launch.all_shares
    grants = {place.path: place for place in _grants(launch, scenery, entries)}
    guards = list(history)
    for share in entries:
        plain, others = _sort_out(share, Many(entries[share]), tuple(shares), launch.unlock_autorun)
        guards += (*plain, *_followed(share, others, launch, grants))
    guards += (
        place for path, rule in _named(launch, sockets) if (place := _guard(path, rule, shares, grants))
    )
    if launch.lent:
        guards = [_lent(guard) if guard.path in launch.lent else guard for guard in guards]
    places = _settle(tuple(grants.values()), Many(guards), frozenset(share.path for share in shares))
    return FencePolicy(places, scenery.links, scenery.home)


def check_cwd(policy: FencePolicy, cwd: str) -> None:
    place = policy.at(cwd)
    if place is None or place.access is Access.NONE:
        cause = f"it is hidden because {place.reason}" if place else "it is not in a shared folder"
        code = Code.SECRET if place and place.rule else Code.OUTSIDE_SHARES
        raise Refusal(code, f"A command cannot start in that directory: {cause}. Use another cwd.")


@lru_cache(maxsize=_REMEMBERED)
def _settle(grants: tuple[Place, ...], guards: Many[Place], shares: frozenset[str]) -> dict[str, Place]:
    """The strictest guard wins at each path. A place that changes nothing is left out."""
    candidates = {place.path: place for place in grants}
    own = shares.intersection(candidates)  # a share inside another answers for its own folder
    for guard in sorted(guards, key=_laxness, reverse=True):
        if guard.path not in own:
            candidates[guard.path] = guard
    places: dict[str, Place] = {}
    for path in sorted(candidates, key=len):
        if _changes_something(candidates[path], innermost(places, path), shares):
            places[path] = candidates[path]
    return places


def place_for(path: str, access: Access, reason: str, source: str, rule: Rule | None = None) -> Place | None:
    try:
        status = fs.lstat(source)
    except OSError:
        return None
    if stat.S_ISLNK(status.st_mode):
        return None
    return Place(path, access, reason, source, stat.S_ISDIR(status.st_mode), identity_of(status), None, rule)


def _lent(guard: Place) -> Place:
    """An isolated copy has an empty file there, so the real one is shown."""
    lent = guard.rule is SECRET_NAME and place_for(guard.path, Access.READ, LENT.reason, guard.path, LENT)
    return lent._replace(stands_in=guard.source != guard.path) if lent else guard


def _laxness(guard: Place) -> tuple[Access, bool, bool]:
    return guard.access, guard.is_autorun, _travels(guard)


def _travels(guard: Place) -> bool:
    """Whether its rule still matches after a folder above it is renamed."""
    return guard.rule is not None and guard.rule.anywhere


def _changes_something(place: Place, above: Place | None, shares: frozenset[str]) -> bool:
    inherited = above.access if above else Access.NONE
    if place.stands_in:
        return above is None or inherited is not Access.NONE
    if place.rule and above and above.is_autorun:
        # Consent can take that hold off while the command runs, and a stricter guard must then remain.
        return not place.is_autorun
    if place.rule or place.access is Access.NONE:
        return place.access < inherited
    return inherited is Access.NONE or place.path in shares


def _grants(launch: Launch, scenery: Scenery, indexed: Container[Share]) -> Iterator[Place]:
    """The scenery, the home folder and the shares, before any guard."""
    places = [place_for(path, Access.READ, reason, path) for path, reason in scenery.reasons.items()]
    if not any(is_within(scenery.home, path) for path, why in scenery.reasons.items() if why != SYSTEM):
        places.append(place_for(scenery.home, Access.NONE, HOME, scenery.home))  # it may lie in /opt or /usr
    for share in launch.all_shares:
        if restriction := why_unseen(share, launch):
            place = place_for(share.path, Access.NONE, restriction.reason, share.path)
        elif share not in indexed or fs.realpath(share.root) != share.root:
            continue
        elif restriction := why_read_only(share, launch):
            place = place_for(share.path, Access.READ, restriction.reason, share.root)
        else:
            place = place_for(share.path, Access.WRITE, f'it is in the share "{share.name}"', share.root)
        places.append(place._replace(restriction=restriction) if place else None)
    return (place for place in places if place and place.path != "/" and not credential_at(place.path))


def _named(launch: Launch, sockets: Iterable[str]) -> Iterator[tuple[str, Rule]]:
    """The guarded paths that are known by name, and not from a share's index."""
    system = load_profile("places")["system"]
    yield from ((path, credential_rule(location)) for path, location in present_credentials().items())
    yield from ((path, _SYSTEM_SECRET) for path in system["secrets"] if _has_readable_content(path))
    yield from ((path, _SESSION) for path in (*system["session"], *sockets))
    yield from ((path, OWN_CODE) for share in launch.all_shares for path in own_code_in(share))
    for target, rule in launch.share.linked:  # the link may be in a share that is out of sight
        if rule.kind is not Kind.AUTORUN and locate(target, launch.all_shares):
            yield target, rule


def _has_readable_content(path: str) -> bool:
    return fs.access(path, os.R_OK) and not is_empty_directory(path)


def _guard(path: str, rule: Rule, shares: list[Share], grants: Mapping[str, Place]) -> Place | None:
    if innermost(grants, path) is None:
        return None
    inside = locate(path, shares)
    access = Access.NONE if rule.kind is Kind.HIDDEN else Access.READ
    return place_for(path, access, rule.reason, inside.absolute if inside else path, rule)


@lru_cache(maxsize=_REMEMBERED)
def _sort_out(
    share: Share, entries: Many[Entry], shares: tuple[Share, ...], unlock_autorun: bool
) -> tuple[list[Place], list[Entry]]:
    """The guards that follow from the index alone, and the entries that take a look at the disk."""
    plain, others = [], []
    for entry in entries:
        rule, path, source = entry.rule, f"{share.path}/{entry.relative}", f"{share.root}/{entry.relative}"
        if rule.kind is Kind.AUTORUN or _leads_elsewhere(share, entry, shares):
            others.append(entry)
        if _is_in_force(entry, unlock_autorun) and not _leads_elsewhere(share, entry, shares):
            access = Access.NONE if rule.kind is Kind.HIDDEN else Access.READ
            is_directory = entry.file_type == stat.S_IFDIR
            plain.append(
                Place(path, access, rule.reason, source, is_directory, entry.identity, entry.parent, rule)
            )
    return plain, others


def _is_in_force(entry: Entry, unlock_autorun: bool) -> bool:
    return entry.rule.kind is not Kind.AUTORUN or not (
        unlock_autorun or is_in_a_package(entry.relative.split("/"))
    )


def _leads_elsewhere(share: Share, entry: Entry, shares: Sequence[Share]) -> bool:
    """A link does, and so does a path in an inner share when only one of the two is a copy."""
    inside = (
        locate(f"{share.path}/{entry.relative}", shares) if any(other.backing for other in shares) else None
    )
    return entry.file_type == stat.S_IFLNK or bool(
        inside and inside.absolute != f"{share.root}/{entry.relative}"
    )


def _followed(
    share: Share, entries: list[Entry], launch: Launch, grants: Mapping[str, Place]
) -> Iterator[Place]:
    shares = launch.all_shares
    for entry in entries:
        if _is_in_force(entry, launch.unlock_autorun) and _leads_elsewhere(share, entry, shares):
            if entry.file_type == stat.S_IFLNK:
                is_lent = f"{share.path}/{entry.relative}" in launch.lent
                place = None if is_lent else _through_link(share, entry, shares, grants)
            else:
                place = _guard(f"{share.path}/{entry.relative}", entry.rule, shares, grants)
            if place:
                yield place
    for target, rule in () if launch.unlock_autorun else autorun_targets(share, entries, shares):
        if place := _guard(target, rule, shares, grants):
            yield place


def _through_link(
    share: Share, link: Entry, shares: list[Share], grants: Mapping[str, Place]
) -> Place | None:
    """Nothing can be mounted on a link, so its rule goes to what it leads to."""
    for target, rule in linked_rules(share, [link], shares):
        if (grant := innermost(grants, target)) and grant.reason not in (SYSTEM, TOOLCHAIN):
            return _guard(target, rule, shares, grants)
    return None
