"""The isolation that every fence on Linux has, and the explanation when bubblewrap will not start."""

import errno
import os
import re
import struct
import subprocess
from functools import cache
from pathlib import Path

from obsigen.core.base.errors import Code, Refusal
from obsigen.core.base.profiles import load_profile
from obsigen.core.fence.process import unavailable
from obsigen.core.system import libc
from obsigen.core.system.programs import trusted_program
from obsigen.core.system.seccomp import AUDIT_ARCHITECTURES, FAIL, KILL, Row, assemble
from obsigen.core.system.storage import closing_fd

_OLDEST = (0, 8)
"""The first with --disable-userns."""
FIRST_WITH_SAFE_MOUNT_POINTS = (0, 12)
"""Earlier ones follow a link that is swapped in while they set up (CVE-2026-87766)."""

ISOLATION = (
    *("--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try"),
    *("--disable-userns", "--cap-drop", "ALL", "--new-session", "--die-with-parent", "--as-pid-1"),
)

_CLOSE_ON_EXEC = 1
# Landlock
_CREATE_RULESET, _RESTRICT_SELF = 444, 446
_ASK_VERSION = 1
_FIRST_VERSION_WITH_SCOPES = 6
_SCOPE_ABSTRACT_SOCKETS = 1
_SET_NO_NEW_PRIVILEGES = 38

_INSTALL = "Install it: `sudo apt install {0}`, `sudo dnf install {0}` or `sudo pacman -S {0}`."
_APPARMOR = (
    "AppArmor keeps bubblewrap from using user namespaces, as Ubuntu does since 24.04. Allow it: write "
    "`abi <abi/4.0>, profile bwrap /usr/bin/bwrap flags=(unconfined) { userns, }` to /etc/apparmor.d/bwrap, "
    "then run `sudo apparmor_parser -r /etc/apparmor.d/bwrap`."
)
_CONTAINER = (
    "This container does not let bubblewrap make namespaces and mounts. Start it with `--security-opt "
    "seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined`, "
    "or run the Runtime outside it."
)
_SWITCHED_OFF = (
    "User namespaces are switched off or used up. Allow them: `sudo sysctl user.max_user_namespaces=15000` "
    "and, on Debian, `sudo sysctl kernel.unprivileged_userns_clone=1`."
)


def required_program(name: str, package: str) -> str:
    if path := trusted_program(name):
        return path
    raise unavailable(f"{name} ({package}) is not installed. {_INSTALL.format(package)}")


def bubblewrap() -> str:
    return required_program("bwrap", "bubblewrap")


@cache
def version_of(program: str) -> tuple[int, ...]:
    answer = subprocess.run([program, "--version"], env={}, stdin=subprocess.DEVNULL, capture_output=True)
    return tuple(map(int, re.findall(rb"\d+", answer.stdout)[:3]))


def memory_file(content: bytes) -> int:
    fd = libc.call("memfd_create", b"fence", _CLOSE_ON_EXEC)
    with open(fd, "wb", closefd=False) as file:
        file.write(content)
        file.seek(0)
    return fd


def explain_failure(complaint: str) -> Refusal:
    complaint = " ".join(complaint.split())[:400]
    version = version_of(bubblewrap())
    denied = re.search("not permitted|Permission denied|No permissions", complaint)
    if version and version < _OLDEST:
        cause = (
            f"bubblewrap {'.'.join(map(str, version))} is too old. Install 0.8 or later, which Debian 12, "
            "Ubuntu 24.04 and Fedora have; one that you build belongs in /usr/local/bin."
        )
    elif "RTM_NEWADDR" in complaint or (denied and "uid map" in complaint and _apparmor_restricts()):
        cause = _APPARMOR
    elif denied and any(map(os.path.exists, ("/.dockerenv", "/run/.containerenv"))):
        cause = _CONTAINER
    elif re.search("new namespace|uid map|unshare user", complaint):
        cause = _SWITCHED_OFF
    else:
        cause = "Run `obsigen-runtime doctor` to find out more."
    return unavailable(f"{cause} (It said: {complaint})" if complaint else cause)


def _apparmor_restricts() -> bool:
    try:
        return Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns").read_text().strip() == "1"
    except OSError:
        return False


@cache
def seccomp_program() -> bytes:
    """The filter that `fence_profiles/syscalls.toml` describes."""
    if (machine := os.uname().machine) not in AUDIT_ARCHITECTURES:
        raise Refusal(
            Code.FENCE_UNAVAILABLE,
            f"There is no fence for {machine} processors, so no command runs. Use x86-64 or arm64.",
        )
    rows = []
    for call in load_profile("syscalls")["call"]:
        error = getattr(errno, call.get("error", "EPERM"))
        rows.append(Row(call[machine], FAIL | error, call.get("argument"), call.get("equals", ())))
    return assemble(machine, rows, foreign=KILL)


@cache
def hides_abstract_sockets() -> bool:
    try:
        return libc.call("syscall", _CREATE_RULESET, None, 0, _ASK_VERSION) >= _FIRST_VERSION_WITH_SCOPES
    except OSError:
        return False


def hide_abstract_sockets() -> None:
    """Cuts the calling thread and its children off from the host's abstract sockets, for good."""
    attributes = struct.pack("QQQ", 0, 0, _SCOPE_ABSTRACT_SOCKETS)
    with closing_fd(libc.call("syscall", _CREATE_RULESET, attributes, len(attributes), 0)) as ruleset:
        libc.call("prctl", _SET_NO_NEW_PRIVILEGES, 1, 0, 0, 0)
        libc.call("syscall", _RESTRICT_SELF, ruleset, 0)
