"""The scenery: what a command may read beside the shares. That is the system, toolchains and `--see`."""

import glob
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from obsigen.core.access.credentials import home_directory
from obsigen.core.access.paths import Route, is_within, route_to
from obsigen.core.access.share import Share
from obsigen.core.base.profiles import load_profile
from obsigen.core.system import fs
from obsigen.core.system.host import host

TOOLCHAIN = "it belongs to a toolchain"
SYSTEM = "it is a system directory"


@dataclass(slots=True)
class Scenery:
    """Real paths with the reason for each, and the links by which programs know them."""

    shares: Sequence[Share] = ()
    reasons: dict[str, str] = field(default_factory=dict)
    links: dict[str, str] = field(default_factory=dict)
    home: str = field(default_factory=lambda: fs.realpath(home_directory()))

    def show(self, path: str, reason: str, *, asked_for: bool = False) -> None:
        if not fs.isabs(path) or (route := route_outside(path, self.shares)) is None:
            return
        if is_within(self.home, route.real) and not asked_for and reason != SYSTEM:
            return
        reserved = load_profile("places")["system"]["reserved"]
        if route.real in reserved or is_within(route.real, "/proc"):
            return
        self.links.update(route.links)
        if not (reason == TOOLCHAIN and self.shows(route.real)):
            self.reasons.setdefault(route.real, reason)

    def shows(self, path: str) -> bool:
        return any(is_within(path, shown) for shown in self.reasons if not is_within(self.home, shown))


def route_outside(path: str, shares: Sequence[Share]) -> Route | None:
    """None if it is missing, or if it passes through a share, where a turn could redirect it."""
    route = route_to(path)
    passed = (*route.directories, route.real)
    if not route.exists or any(is_within(step, share.path) for share in shares for step in passed):
        return None
    return route


def users_folder(path: str) -> str:
    """A path such as `~/.cache/x`, where the user's XDG variables put it."""
    for usual, variable in load_profile("credentials")["moved_bases"].items():
        if is_within(path, usual) and fs.isabs(moved := os.environ.get(variable, "")):
            return fs.normpath(moved + path.removeprefix(usual))
    return fs.expanduser(path)


def system_scenery(shares: Sequence[Share] = ()) -> Scenery:
    scenery, system = Scenery(shares), load_profile("places")["system"]
    for path in system[host.NAME] + system["linked_files"]:
        if not is_empty_directory(path):
            scenery.show(path, SYSTEM)
    return scenery


def is_empty_directory(path: str) -> bool:
    """An empty directory is not worth a mount: each one costs every command a quarter of a millisecond."""
    try:
        with fs.scandir(path) as entries:
            return not any(entries)
    except OSError:
        return False


def scenery_for(share: Share, shares: Sequence[Share], interpreters: Sequence[str]) -> Scenery:
    scenery = system_scenery(shares)
    scenery.links.update(route_to(home_directory()).links)
    _show_toolchains(scenery, interpreters)
    for place in share.see:
        for path in _parts_of(fs.expanduser(place)):
            scenery.show(path, f"of --see {place}", asked_for=True)
    return scenery


def _parts_of(place: str) -> Iterator[str]:
    """The root can't be mounted whole, and /run holds the session's sockets."""
    if fs.realpath(place) == "/":
        yield from (f"/{name}" for name in sorted(os.listdir("/")) if name != "run")
    else:
        yield place


def _show_toolchains(scenery: Scenery, interpreters: Sequence[str]) -> None:
    toolchains = load_profile("places")["toolchains"]
    for path in (*toolchains["homes"], *map(os.environ.get, toolchains["home_variables"])):
        scenery.show(users_folder(path or ""), TOOLCHAIN)
    for variable in toolchains["certificate_variables"]:
        scenery.show(os.environ.get(variable, ""), f"{variable} names it")
    for directory in dict.fromkeys(filter(fs.isabs, os.get_exec_path())):
        _show_programs(scenery, directory)
    for interpreter in interpreters:
        _show_python(scenery, interpreter)


def linked_interpreters(share: Share) -> tuple[str, ...]:
    """Where the share's virtual environments say that their Python is. A turn can write anything here."""
    found = []
    for environment in load_profile("places")["toolchains"]["virtual_environments"]:
        for name in ("python", "python3"):
            try:
                target = fs.readlink(f"{share.root}/{environment}/bin/{name}")
            except OSError:
                break
            found.append(target)
            if target.startswith("python3."):
                with suppress(OSError):
                    found.append(fs.readlink(f"{share.root}/{environment}/bin/{target}"))
    return tuple(filter(fs.isabs, found))


def _show_python(scenery: Scenery, interpreter: str) -> None:
    """Only a real installation is shown, so a forged link gains nothing but a Python."""
    if route := route_outside(interpreter, scenery.shares):
        prefix = os.path.dirname(directory := os.path.dirname(route.real))
        if directory.endswith("/bin") and glob.glob(glob.escape(prefix) + "/lib/python3*/os.py"):
            scenery.links.update(route.links)
            _show_installation(scenery, directory)


def _show_programs(scenery: Scenery, directory: str) -> None:
    route = route_outside(directory, scenery.shares)
    if route is None or is_within(scenery.home, route.real):
        return
    scenery.links.update(route.links)
    if scenery.shows(route.real):
        return
    _show_packages(scenery, route.real)
    _show_installation(scenery, route.real)
    try:
        with fs.scandir(route.real) as entries:
            links = [entry.path for entry in entries if entry.is_symlink()]
    except OSError:
        return
    for link in links:
        program = route_outside(link, scenery.shares)
        if program and os.path.isfile(program.real) and fs.access(program.real, os.X_OK):
            _show_packages(scenery, program.real)
            if os.path.dirname(program.real).endswith("/bin"):
                _show_installation(scenery, os.path.dirname(program.real))
            scenery.show(link, TOOLCHAIN)


def _show_packages(scenery: Scenery, path: str) -> None:
    """A program in `node_modules` needs the packages around it."""
    above, packages, _ = path.partition("/node_modules/")
    if packages:
        scenery.show(above + packages, TOOLCHAIN)


def _show_installation(scenery: Scenery, programs: str) -> None:
    if scenery.shows(programs):
        return
    toolchains, prefix = load_profile("places")["toolchains"], os.path.dirname(programs)
    scenery.show(programs, TOOLCHAIN)
    if not programs.endswith("/bin") or is_within(scenery.home, prefix):
        return
    parts = set(toolchains["parts"])
    # ~/.local passes for an installation, but its `share` holds the data of every desktop program.
    if prefix != f"{scenery.home}/.local" and any(
        os.path.exists(f"{prefix}/{mark}") for mark in toolchains["installation_marks"]
    ):
        parts.update(toolchains["installation_parts"])
    try:
        present = set(os.listdir(prefix))
    except OSError:
        present = parts
    is_only_an_environment = "pyvenv.cfg" in present and present <= parts.union(
        toolchains["environment_notes"]
    )
    if is_only_an_environment and prefix != f"{scenery.home}/.local":
        scenery.show(prefix, TOOLCHAIN)
    for part in sorted(parts & present):
        scenery.show(f"{prefix}/{part}", TOOLCHAIN)
