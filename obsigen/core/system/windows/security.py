"""Reads and sets a file's rights, and lowers this process's own."""

import errno
import struct
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from obsigen.core.system.windows import api, handles, rights

assert sys.platform == "win32"

READ_RIGHTS, _WRITE_RIGHTS, _WRITE_LABEL = 0x20000, 0x40000, 0x80000
_OWNER, _RULES, _LABEL, _INHERITING, _NOT_INHERITING = 0x1, 0x4, 0x10, 0x20000000, 0x80000000
_FILE = 1
_TOKEN_USER, _TOKEN_PRIVILEGES, _TOKEN_INTEGRITY = 1, 3, 25
_LOW = "S-1-16-4096"
_KEPT_PRIVILEGE, _REMOVED = 23, 0x4
"""The one kept is that of passing through folders, without which no file opens."""


def rights_of(handle: int) -> rights.Rights:
    descriptor, text, parts = api.buffer(8), api.buffer(8), _OWNER | _RULES
    code = api.attempt("advapi32.GetSecurityInfo", handle, _FILE, parts, None, None, None, None, descriptor)
    if code and api.error_for(code).errno == errno.ENOTSUP:  # as on some cloud drives
        return rights.parse("")
    _check(code)
    try:
        convert = "advapi32.ConvertSecurityDescriptorToStringSecurityDescriptorW"
        api.call(convert, api.number_in(descriptor), 1, parts, text, None)
    finally:
        api.attempt("kernel32.LocalFree", api.number_in(descriptor))
    return rights.parse(api.taken_text(text))


def rights_at(path: Path) -> rights.Rights:
    with handles.opened(path, None, READ_RIGHTS, options=0) as handle:
        return rights_of(handle)


def set_own_rules(handle: int, sddl: str) -> None:
    """Unless `sddl` says otherwise, Windows adds the folder's rules to these."""
    parts = _RULES | (_INHERITING if rights.parse(sddl).inherits else _NOT_INHERITING)
    with handles.reopened(handle, READ_RIGHTS | _WRITE_RIGHTS) as other, _list_in(sddl, "Dacl") as rules:
        _check(api.attempt("advapi32.SetSecurityInfo", other, _FILE, parts, None, None, rules, None))


def make_private(directory: Path, *, for_parsers_too: bool) -> None:
    """For the user and the system alone. A process with low rights may not even read it, unless told."""
    with handles.opened(directory, None, READ_RIGHTS, options=0) as handle:
        if rights_of(handle).own == (rules := f"D:P(A;OICI;FA;;;{user()})(A;OICI;FA;;;SY)"):
            return
        label = f"S:(ML;OICI;{'NW' if for_parsers_too else 'NWNR'};;;ME)"
        with handles.reopened(handle, READ_RIGHTS | _WRITE_LABEL) as other, _list_in(label, "Sacl") as labels:
            _check(api.attempt("advapi32.SetSecurityInfo", other, _FILE, _LABEL, None, None, None, labels))
        set_own_rules(handle, rules)  # last, since they show that all is done


@cache
def user() -> str:
    with _own_token() as token:
        facts = _token_facts(token, _TOKEN_USER)
        api.call("advapi32.ConvertSidToStringSidW", api.number_in(facts), text := api.buffer(8))
    return api.taken_text(text)


def lower_own_rights() -> None:
    """To low integrity and no privileges, for good: no call takes either back."""
    with _own_token() as token:
        held = _token_facts(token, _TOKEN_PRIVILEGES).raw
        listed = struct.iter_unpack("<QI", held[4 : 4 + 12 * int.from_bytes(held[:4], "little")])
        dropped = [struct.pack("<QI", name, _REMOVED) for name, _ in listed if name != _KEPT_PRIVILEGE]
        changes = struct.pack("<I", len(dropped)) + b"".join(dropped)
        api.call("advapi32.AdjustTokenPrivileges", token, 0, changes, 0, None, None)
        api.call("advapi32.ConvertStringSidToSidW", _LOW, low := api.buffer(8))
        label = struct.pack("<QI4x", api.number_in(low), 0x20)
        api.call("advapi32.SetTokenInformation", token, _TOKEN_INTEGRITY, label, len(label))


@contextmanager
def _own_token() -> Iterator[int]:
    this_process, query_and_adjust, token = -1, 0xA8, api.buffer(8)
    api.call("advapi32.OpenProcessToken", this_process, query_and_adjust, token)
    with api.closing_handle(api.number_in(token)) as handle:
        yield handle


def _token_facts(token: int, kind: int) -> api.Buffer:
    api.call(
        "advapi32.GetTokenInformation", token, kind, facts := api.buffer(4096), len(facts), api.buffer(8)
    )
    return facts


@contextmanager
def for_the_user() -> Iterator[bytes]:
    """The SECURITY_ATTRIBUTES of a new object that only the user's processes can open."""
    with _descriptor(f"D:(A;;GA;;;{user()})") as address:
        yield struct.pack("<QQQ", 24, address, 0)


@contextmanager
def _list_in(sddl: str, kind: str) -> Iterator[int]:
    with _descriptor(sddl) as address:
        found = api.buffer(8)
        api.call(f"advapi32.GetSecurityDescriptor{kind}", address, api.buffer(8), found, api.buffer(8))
        yield api.number_in(found)


@contextmanager
def _descriptor(sddl: str) -> Iterator[int]:
    api.call(
        "advapi32.ConvertStringSecurityDescriptorToSecurityDescriptorW", sddl, 1, made := api.buffer(8), None
    )
    try:
        yield api.number_in(made)
    finally:
        api.attempt("kernel32.LocalFree", api.number_in(made))


def _check(code: int) -> None:
    if code:
        raise api.error_for(code)
