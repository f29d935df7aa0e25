"""Folders that only this user can change, on Windows. The Runtime's own code for that is not unpacked yet.

What Windows allocates here is a few hundred bytes, once, and is not given back.
"""

import ctypes
import sys
from ctypes import byref, c_void_p, wintypes

assert sys.platform == "win32"

_SYSTEM, _ADMINISTRATORS = "S-1-5-18", "S-1-5-32-544"  # these can take any folder anyway
_OWN_TOKEN, _TOKEN_USER = c_void_p(-4), 1
_FILE_OBJECT, _OWNER_AND_RULES = 1, 0x1 | 0x4
_DENIES, _ALLOWS = 1, 0
_READ_AND_EXECUTE = 0xA01200A9

_security = ctypes.WinDLL("advapi32", use_last_error=True)
_kernel = ctypes.WinDLL("kernel32", use_last_error=True)


class _Attributes(ctypes.Structure):
    """SECURITY_ATTRIBUTES"""

    _fields_ = (("size", wintypes.DWORD), ("descriptor", c_void_p), ("inherit", wintypes.BOOL))


class _Rule(ctypes.Structure):
    """ACCESS_ALLOWED_ACE, up to the SID that follows it."""

    _fields_ = (("kind", ctypes.c_ubyte), ("_", ctypes.c_ubyte * 3), ("rights", wintypes.DWORD))


def make_private_folder(path: str) -> None:
    """It inherits no rule from its parent, and all that is made in it inherits its own."""
    user, descriptor = _user(), c_void_p()
    rules = "".join(f"(A;OICI;FA;;;{account})" for account in (user, _SYSTEM, _ADMINISTRATORS))
    parse = _security.ConvertStringSecurityDescriptorToSecurityDescriptorW
    _check(parse(f"O:{user}D:P{rules}", 1, byref(descriptor), None))
    _check(_kernel.CreateDirectoryW(path, byref(_Attributes(ctypes.sizeof(_Attributes), descriptor, False))))


def only_user_can_change(path: str) -> bool:
    owner, rules, descriptor = c_void_p(), c_void_p(), c_void_p()
    wanted = (byref(owner), None, byref(rules), None, byref(descriptor))
    if error := _security.GetNamedSecurityInfoW(path, _FILE_OBJECT, _OWNER_AND_RULES, *wanted):
        raise ctypes.WinError(error)
    trusted = (_user(), _SYSTEM, _ADMINISTRATORS)
    if not owner or not rules or _name_of(owner) not in trusted:  # with no list of rules, all is allowed
        return False
    place, index = c_void_p(), 0
    while _security.GetAce(rules, index, byref(place)) and place.value:
        rule, account = _Rule.from_address(place.value), c_void_p(place.value + ctypes.sizeof(_Rule))
        is_harmless = rule.kind == _DENIES or not rule.rights & ~_READ_AND_EXECUTE
        if not is_harmless and (rule.kind != _ALLOWS or _name_of(account) not in trusted):
            return False
        index += 1
    return True


def _user() -> str:
    answer, length = ctypes.create_string_buffer(256), wintypes.DWORD()
    _check(_security.GetTokenInformation(_OWN_TOKEN, _TOKEN_USER, answer, len(answer), byref(length)))
    return _name_of(c_void_p.from_buffer(answer))


def _name_of(account: c_void_p) -> str:
    name = wintypes.LPWSTR()
    _check(_security.ConvertSidToStringSidW(account, byref(name)))
    return name.value or ""


def _check(succeeded: int) -> None:
    if not succeeded:
        raise ctypes.WinError(ctypes.get_last_error())
