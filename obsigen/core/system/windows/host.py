"""Windows' side of the contract in `base.py`."""

import errno
import ntpath
import os
import re
import subprocess
import sys
from pathlib import Path

from obsigen.core.system.windows import api, attributes, fs, handles, jobs, names, security

assert sys.platform == "win32"

NAME = "win32"
MACHINE = "AMD64"
# Not ProgramData, in which any user can make a folder.
POLICY_FILE = f"{api.known_folder('programs')}/Obsigen/policy.toml"
IGNORES_CASE = True
FENCE = ""
HAS_MOUNTS = False
HAS_PRIVATE_LOOPBACK = False
HAS_ONLINE_ONLY_FILES = True
HAS_FENCED_HELPERS = False
HAS_TRUST_STORE = True
DIALOGS: tuple[str, ...] = ("Tk",)
TOOLKIT_PYTHONS: tuple[str, ...] = (jobs.python(),)
TRUSTED_DIRECTORIES: tuple[str, ...] = (f"{api.known_folder('programs')}/Git/cmd",)
PROGRAM_ENDING = ".exe"
SHELL_NAME = "PowerShell"
CREATION_FLAGS = subprocess.CREATE_NO_WINDOW
PASSAGE = fs.O_PATH | fs.O_DIRECTORY | fs.O_NOFOLLOW
LONGEST_DIRECTORY_BYTES = 30_000  # of 32,767

# Where the current directory has brackets in its name, PowerShell 5 would start in another.
_BEFORE = (
    "Set-Location -LiteralPath ([Environment]::CurrentDirectory) -ErrorAction Stop; "
    "$ProgressPreference = 'SilentlyContinue'; "
    "try { $OutputEncoding = [Console]::OutputEncoding = [Console]::InputEncoding = "
    "[Text.UTF8Encoding]::new() } catch {}\n"
)
# By itself, PowerShell gives 1 for any program that fails.
_AFTER = "\n\nif (-not $?) { $Host.SetShouldExit($(if ($LASTEXITCODE) { $LASTEXITCODE } else { 1 })) }"
# A table's first rows are held back until an object comes 300 ms later, and `exit` would drop them.
_FLUSHED = (
    "try {{ {}; $ranThrough = $true }} finally {{ if (-not $ranThrough) {{ Start-Sleep -m 320; '' }} }}"
)
# PowerShell would fill `$input` before the encoding is set, so it is kept from seeing that name at first.
_WITH_INPUT = (
    "& { while ($null -ne ($text = [Console]::In.ReadLine())) { $text } } | & "
    "([scriptblock]::Create('SCRIPT'))"
)
_FOUND_NAME = slice(44, 564)

list_attributes, get_attribute = attributes.list_attributes, attributes.get_attribute
set_attribute, remove_attribute = attributes.set_attribute, attributes.remove_attribute
copy_attributes = attributes.copy_attributes
name_fault = names.name_fault
new_job = jobs.Job


def shell_argv(line: str) -> tuple[str, ...]:
    """PowerShell 7 where an administrator has installed it, or else the one that Windows comes with."""
    script = line + _AFTER
    if re.search(r"(?i)\bexit\b", line):
        script = _FLUSHED.format(script)
    if re.search(r"(?i)\$\{?input\b", line):
        script = _WITH_INPUT.replace("SCRIPT", re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", script))
    shell = f"{api.known_folder('programs')}/PowerShell/7/pwsh.exe"
    if not os.path.exists(shell):
        shell = f"{api.known_folder('windows')}/System32/WindowsPowerShell/v1.0/powershell.exe"
    return (
        ntpath.normpath(shell),
        "-NoLogo",
        "-NoProfile",
        "-NonInteractive",
        "-Command",
        _BEFORE + script,
    )


def account_home() -> str | None:
    return api.known_folder("profile")


def why_users_can_change(path: Path) -> str | None:
    if fs.islink(path) or not security.rights_at(path).is_administrators_only():
        return f"{path} must belong to the administrators and be writable by them alone"
    return None


def is_private(path: Path) -> bool:
    return security.rights_at(path).is_private_to(security.user())


def stored_name(path: str) -> str | None:
    found = api.buffer(592)  # WIN32_FIND_DATAW
    literal = names.kernel_form(path).replace("??", "\\?", 1)
    if (search := api.pointer_from("kernel32.FindFirstFileW", literal, found)) == -1:
        return ntpath.basename(path)
    api.attempt("kernel32.FindClose", search)
    return api.from_wide(found.raw[_FOUND_NAME]).partition("\0")[0]


def is_held_open(path: str) -> bool:
    try:
        with handles.opened(path, None, handles.DELETE, handles.NO_FOLLOW | handles.NO_DIRECTORY):
            return False
    except OSError as error:
        return error.errno == errno.ETXTBSY


def open_without_links(directory: str) -> int | None:
    """A link to a server would be followed, with the user's sign-in, before the handle could be judged."""
    return None


def open_nameless(dir_fd: int, mode: int) -> int | None:
    return None


def clone(source: int, dir_fd: int, name: str) -> tuple[int, bool]:
    return fs.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, dir_fd=dir_fd), False


def rename_exclusive(old_fd: int, old: str, new_fd: int, new: str) -> None:
    with handles.opened(old, old_fd, handles.DELETE) as handle:
        handles.rename(handle, new, new_fd)


def allocate(descriptor: int, size: int) -> None:
    os.ftruncate(descriptor, size)


def may_be_open_for_writing(descriptor: int) -> bool:
    return True


def is_online_only(status: os.stat_result) -> bool:
    return names.is_placeholder(status.st_file_attributes)


def inode_and_birth(path: str) -> tuple[int, int]:
    return fs.lstat(path).st_ino, 0  # NTFS counts each reuse of a number in the number itself


def give_back_memory() -> None:
    """Its allocator does that by itself."""


def parent_of(pid: int) -> int:
    return 0


def listening_ports(process: int | str) -> dict[int, int]:
    return {}


def is_listened_on(port: int) -> bool:
    return False


def directory_events() -> None:
    return None


def open_events() -> None:
    return None
