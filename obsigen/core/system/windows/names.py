"""The ways in which Windows lets one name stand for another file, or for no file at all."""

import ntpath
import os
import re

AnyPath = str | os.PathLike[str]

_LONGEST = 255
_DEVICE = re.compile(r"(?i)(?:con|prn|aux|nul|conin\$|conout\$|(?:com|lpt)[0-9¹²³]) *(?:\.|\Z)")
_FORBIDDEN = re.compile(r'[\0-\x1f<>"|?*\\]')
# A drive's letter, or a server and its share. `\\.\`, `\\?\` and a whole disk's `C$` are ways round both.
_ROOT = re.compile(r"(?i)[a-z]:|//(?![.?]/)[^/]+/(?![a-z]\$\Z|admin\$\Z)[^/]+")

_REPARSE_POINT, _NAME_SURROGATE = 0x400, 0x20000000
_OFFLINE, _RECALL_ON_OPEN, _RECALL_ON_DATA_ACCESS = 0x1000, 0x40000, 0x400000


def name_fault(name: str) -> str | None:
    if ":" in name:
        return "a colon names a drive, or a stream inside a file"
    if found := _FORBIDDEN.search(name):
        return f"Windows allows no {found[0]!r} in a name"
    if name.endswith((".", " ")):
        return "Windows drops a dot or a space at the end of a name"
    if _DEVICE.match(name):
        return "Windows keeps that name for a device"
    if len(name.encode("utf-16-le", "surrogatepass")) > 2 * _LONGEST:
        return f"a name has at most {_LONGEST} characters"
    return None


def splitdrive(path: str) -> tuple[str, str]:
    drive, rest = ntpath.splitdrive(path.replace("\\", "/"))
    return drive.upper() if len(drive) == 2 else drive, rest


def isabs(path: str) -> bool:
    """Not `C:notes` or `\\notes`, which depend on the current directory, and not a device's path."""
    drive, rest = splitdrive(path)
    return bool(_ROOT.fullmatch(drive)) and (rest.startswith("/") or (not rest and len(drive) > 2))


def usual_form(path: str) -> str:
    """As the Runtime writes a path: `C:/Users/a`, or `//server/share/a`."""
    path = re.sub(r"^//\?/(?=[A-Za-z]:)", "", path.replace("\\", "/"))
    return "".join(splitdrive(re.sub(r"(?i)^//\?/UNC/", "//", path)))


def kernel_form(path: str) -> str:
    """A full path, in the form in which the kernel takes every name as it stands."""
    drive, rest = splitdrive(path)
    root = "UNC" + drive[1:] if drive.startswith("//") else drive
    return f"/??/{root}".replace("/", "\\") + ntpath.normpath("/" + rest.lstrip("/"))


def is_link(attributes: int, reparse_tag: int) -> bool:
    """A symbolic link, a junction or the like. OneDrive's files are reparse points too, but lead nowhere."""
    return bool(attributes & _REPARSE_POINT and reparse_tag & _NAME_SURROGATE)


def is_placeholder(attributes: int) -> bool:
    return bool(attributes & (_OFFLINE | _RECALL_ON_OPEN | _RECALL_ON_DATA_ACCESS))
