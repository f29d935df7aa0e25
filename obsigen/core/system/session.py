"""Finds the user's desktop session, also when the program that started us has dropped its variables.

A process with a made-up HOME, such as a test, is never led to a session that it was not given.
"""

import os
import sys
from contextlib import suppress
from functools import lru_cache

from obsigen.core.system.host import host

_BUS, _RUNTIME_DIR = "DBUS_SESSION_BUS_ADDRESS", "XDG_RUNTIME_DIR"
_SESSION_VARIABLES = ("DISPLAY", "WAYLAND_DISPLAY", _BUS, _RUNTIME_DIR)
_FOR_THE_DESKTOP = (
    *_SESSION_VARIABLES,
    "HOME",
    "XAUTHORITY",
    "LANG",
    "LC_",
    "XDG_",
    "GDK_",
    "GTK_THEME",
    "SYSTEMROOT",
)


def has_own_home() -> bool:
    """False under a made-up HOME, as in a test or the demo.

    On macOS and Windows any process can reach the desktop, so only this check keeps such a process away.
    Otherwise the Keychain's dialog would offer to reset the user's real keychain.
    """
    with suppress(OSError):
        return os.path.samefile(os.path.expanduser("~"), host.account_home() or "")
    return False


def has_screen() -> bool:
    if host.NAME == "linux":
        return any(map(desktop_environment().get, ("DISPLAY", "WAYLAND_DISPLAY")))
    return has_own_home()


def has_own_desktop() -> bool:
    """Whether the desktop is one that any process of the account can reach, and this process may."""
    return host.NAME != "linux" and has_own_home()


def desktop_environment() -> dict[str, str]:
    """All the variables that a program needs to reach the desktop, and no others."""
    own = _for_the_desktop(dict(os.environ))
    if _BUS in own and ("DISPLAY" in own or "WAYLAND_DISPLAY" in own):
        return own
    found = _inherited(own.get("HOME"))
    is_other_session = any(own[name] != found.get(name) for name in _SESSION_VARIABLES if name in own)
    return own if is_other_session else found | own


def session_bus() -> str | None:
    """The address of the session's D-Bus, where the keychain and the notifications are."""
    variables = desktop_environment()
    if _BUS in variables or not variables.get(_RUNTIME_DIR):
        return variables.get(_BUS) or None
    return f"unix:path={variables[_RUNTIME_DIR]}/bus"


@lru_cache(maxsize=1)
def _inherited(home: str | None) -> dict[str, str]:
    """The desktop's variables from the nearest ancestor process that has them, if its HOME is ours."""
    if sys.platform != "linux":
        return {}
    process, found = os.getppid(), dict[str, str]()
    with suppress(OSError):
        while process and os.stat(f"/proc/{process}").st_uid == os.getuid():
            # Codex closes its own environment to readers; the shell that started it does not.
            with suppress(PermissionError):
                theirs = _for_the_desktop(_environment_of(process))
                if theirs.get("HOME") != home:
                    break
                if _BUS in theirs or _RUNTIME_DIR in theirs:
                    return theirs
                found = theirs | found
            process = host.parent_of(process)
    with suppress(OSError):
        usual = f"/run/user/{os.getuid()}"
        if has_own_home() and os.stat(usual).st_uid == os.getuid():
            return found | {_RUNTIME_DIR: usual}
    return found


def _environment_of(process: int) -> dict[str, str]:
    with open(f"/proc/{process}/environ", "rb") as file:
        entries = (os.fsdecode(entry).partition("=") for entry in file.read().split(b"\0"))
    return {name: value for name, _, value in entries}


def _for_the_desktop(variables: dict[str, str]) -> dict[str, str]:
    return {name: value for name, value in variables.items() if name.startswith(_FOR_THE_DESKTOP)}
