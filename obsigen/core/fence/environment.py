"""The variables that a command gets, by `fence_profiles/environment.toml`, and `obsigen-python`.

`obsigen-python` is the Runtime's own Python with its libraries, for scripts in the fence on Linux.
"""

import importlib.util
import os
import shlex
import sys
from functools import cache, lru_cache

import fence_profiles
import obsigen
from obsigen.core.access.credentials import home_directory
from obsigen.core.access.launch import Launch, variables_in_fence, variables_outside_fence
from obsigen.core.access.paths import is_within, route_to
from obsigen.core.access.scenery import users_folder
from obsigen.core.base.profiles import load_profile
from obsigen.core.system import fs

TEMPORARY_VARIABLES = ("TMPDIR", "TMP", "TEMP")
COMMAND = "obsigen-python"
PROGRAMS, LIBRARIES = "/.obsigen/bin", "/.obsigen/libraries"
_SOURCES = "/.obsigen/sources"
_STARTUP = "obsigen/content/documents/scripting/startup"
"""Its `sitecustomize` makes openpyxl keep what it does not understand."""


def fenced_environment(launch: Launch, *, temporary: str, cache: str, settings: str) -> dict[str, str]:
    variables: dict[str, str] = load_profile("environment")["defaults"] | variables_in_fence(launch)
    variables |= {name: f"{cache}/{place}" for name, place in load_profile("environment")["caches"].items()}
    for name, usual in load_profile("environment")["installations"].items():
        if os.path.isdir(folder := users_folder(usual)):
            variables.setdefault(name, folder)
    variables |= dict.fromkeys(TEMPORARY_VARIABLES, temporary)
    variables |= {"HOME": home_directory(), "GIT_CONFIG_GLOBAL": f"{settings}/config"}
    if launch.proxied:
        proxy = load_profile("environment")["proxy"]
        variables |= {name: text.format(**proxy) for name, text in proxy["variables"].items()}
        for name in proxy["java_variables"]:
            variables[name] = f"{variables.get(name, '')} {proxy['java'].format(**proxy)}".lstrip()
    variables = _completed(variables, launch)
    return variables | {"PATH": f"{settings}/bin:{variables['PATH']}"}


def outside_environment(launch: Launch) -> dict[str, str]:
    return _completed(variables_outside_fence(), launch)


@cache
def launcher() -> tuple[str, str]:
    """The path of `obsigen-python` in the fence, and its text."""
    python = shlex.quote(fs.realpath(sys.executable))
    ours = _SOURCES if own_packages() else LIBRARIES
    path = ":".join(dict.fromkeys((f"{ours}/{_STARTUP}", ours, LIBRARIES)))
    return f"{PROGRAMS}/{COMMAND}", f'#!/bin/sh\nPYTHONPATH={path} exec {python} -s -B "$@"\n'


@cache
def own_packages() -> dict[str, str]:
    """Where our packages are in the fence and outside it, unless they are among the libraries."""
    folders = [os.path.dirname(package.__file__ or "") for package in (obsigen, fence_profiles)]
    if os.path.dirname(folders[0]) == libraries():
        return {}
    return {f"{_SOURCES}/{os.path.basename(folder)}": folder for folder in folders}


@cache
def libraries() -> str:
    """Where the Runtime's libraries are outside the fence. Finding openpyxl does not load it."""
    spec = importlib.util.find_spec("openpyxl")
    return os.path.dirname(os.path.dirname(spec.origin)) if spec and spec.origin else ""


@lru_cache(maxsize=16)
def _shares_last(path: str, shares: tuple[str, ...]) -> str:
    """Moves shares to the end of PATH, so that a turn can't put its own program in place of `ls`."""

    def is_in_a_share(directory: str) -> bool:
        steps = route_to(f"{directory}/program").directories
        return not fs.isabs(directory) or any(is_within(step, share) for step in steps for share in shares)

    return os.pathsep.join(sorted(path.split(os.pathsep), key=is_in_a_share))


def _completed(variables: dict[str, str], launch: Launch) -> dict[str, str]:
    variables.setdefault("PATH", os.defpath)
    if not launch.attached:
        profile = load_profile("environment")
        variables |= profile["unattended"]
        if launch.terminal or launch.outside_fence:
            variables |= profile["no_pager_or_editor"]
        if launch.terminal:
            variables.setdefault("TERM", "dumb")
        variables["PATH"] = _shares_last(variables["PATH"], tuple(share.path for share in launch.all_shares))
    return variables | {name: os.environ[name] for name in launch.share.env if name in os.environ}
