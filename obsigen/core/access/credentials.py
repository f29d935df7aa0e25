"""Recognises credentials: by where they lie, and by their content whatever they are called.

The places are in `fence_profiles/credentials.toml`, and the kinds of key file in `tokens.toml`.
"""

import base64
import os
import re
import time
from collections.abc import Iterator, Set
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from obsigen.core.access.paths import is_within, route_to
from obsigen.core.base.profiles import load_profile
from obsigen.core.base.redaction import MARKER, find_tokens, redact
from obsigen.core.system import fs
from obsigen.core.system.host import host
from obsigen.core.system.storage import stamp_at, unchanged

# How long the locations are trusted without a look at the disk. One call asks about many paths in a row.
_BURST_SECONDS = 0.0005
# Longer in a walk, since they were checked when its top folder was admitted.
_WALK_SECONDS = 0.02
_latest: list["_Places"] = []
HEAD_BYTES = 16384
_TOKEN_FILE_BYTES = 4096
_BYTE_ORDER_MARKS = (b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff")
_PEM_BLOCK = re.compile(r"-----BEGIN ([A-Z0-9 ]+)-----([^-]*(?:-[^-]+)*?)-----END \1-----")
_PUBLIC_LABEL = re.compile(
    r"(?:TRUSTED |X509 |NEW )?CERTIFICATE(?: REQUEST)?|X509 CRL|(?:[A-Z]+ )?(?:PUBLIC KEY|PARAMETERS)"
)
# What tools write between blocks: comments, a title with its underline, and OpenSSL's own description.
_REMARK = re.compile(
    r"^(?:#.*|.*\n={3,}|(?:subject|issuer) ?=.*|(?:Certificate[^:\n]*:|Bag Attributes.*)(?:\n+[ \t].*)*)$",
    re.M,
)
_SSH_KEY = re.compile(r"^(?:ssh|ecdsa|sk)-[\w@.-]+ AAAA[A-Za-z0-9+/=]+(?: .*)?$", re.M)
_PRIVATE = re.compile(r"PRIVATE KEY|Private-Key:|PuTTY-User-Key")
# In DER, a certificate, a request or a revocation list starts with two sequences, and a public key with its
# algorithm. A private key starts with a version number.
_LENGTH = rb"(?:[\x00-\x7f]|\x81.|\x82..|\x83...)"
_PUBLIC_DER = re.compile(
    rb"\x30%s\x30%s(?:\xa0\x03\x02|\x02|\x06(?!\x09\x2a\x86\x48\x86\xf7\x0d\x01\x05|\x0a))"
    % (_LENGTH, _LENGTH),
    re.DOTALL,
)
_PRIVATE_DER = re.compile(rb"\x30%s\x02\x01[\x00\x01\x03][\x02\x04\x30]|openssh-key" % _LENGTH, re.DOTALL)


@dataclass(frozen=True, slots=True)
class Location:
    name: str
    holds: str
    paths: tuple[str, ...]
    moved_by: tuple[str, ...]


@cache
def locations() -> tuple[Location, ...]:
    return tuple(
        Location(
            entry["name"],
            entry["holds"],
            (*entry["paths"], *entry.get(host.NAME, ())),
            tuple(entry["moved_by"]),
        )
        for entry in load_profile("credentials")["location"]
    )


def credential_at(absolute: str) -> Location | None:
    """The location that this normalised path is, or lies in. Letter case is ignored."""
    return _places(_BURST_SECONDS).location_at(absolute)


def credential_names_in(directory: str) -> Set[str] | None:
    """For a walk: the case-folded names that are credential locations here. None if it lies in one."""
    places = _places(_WALK_SECONDS)
    return None if places.location_at(directory) else places.by_directory.get(directory.casefold(), set())


def present_credentials() -> dict[str, Location]:
    """The real paths of those that exist now."""
    return _places().present


def home_directory() -> str:
    return fs.normpath(fs.expanduser("~"))


def home_directories() -> list[str]:
    """HOME, and the account's own home if that is another: OpenSSH and others go by the account's."""
    return list(dict.fromkeys(map(fs.normpath, filter(None, (home_directory(), host.account_home())))))


def key_file_kind(head: bytes) -> str | None:
    """What the file is, such as "a private key", if it is one."""
    head = head[:HEAD_BYTES]
    if head.startswith(_BYTE_ORDER_MARKS):
        head = head.lstrip(b"".join(_BYTE_ORDER_MARKS)).replace(b"\0", b"")
    for kind in _key_files():
        if kind.starts.match(head) and all(pattern.search(head) for pattern in kind.holds):
            return kind.name
    if len(head) < _TOKEN_FILE_BYTES and head.isascii() and b" " not in head.strip():
        rest, count = MARKER.subn("", redact(head.decode()))
        if count and not rest.strip():
            return "an access token"
    return None


def may_be_key_file(data: bytes) -> bool:
    """A quick test of the first bytes alone."""
    return _any_start().match(data) is not None


def bytes_hold_token(data: bytes) -> bool:
    """Whether a token shows in raw bytes, in any encoding that the tools read."""
    readings = [data, data.replace(b"\0", b"")] if 0 in data else [data]
    return any(find_tokens(reading.decode("latin-1")) for reading in readings)


def holds_private_key(data: bytes) -> bool:
    return bool(_PRIVATE.search(_text(data)) or _PRIVATE_DER.match(data))


def holds_only_public(data: bytes) -> bool:
    """Whether there is a certificate or a public key in it, and nothing that could be anything else."""
    if holds_private_key(data):
        return False
    if _PUBLIC_DER.match(data):
        return len(data) == _der_length(data)
    text = _text(data)
    blocks = _PEM_BLOCK.findall(text)
    rest, ssh_keys = _SSH_KEY.subn("", _PEM_BLOCK.sub("", text))
    is_alone = not _REMARK.sub("", rest).strip() and not find_tokens(rest)
    return bool(blocks or ssh_keys) and is_alone and all(_is_public(*block) for block in blocks)


class _Places:
    """Where each location is now. Valid until a variable, or a directory on the way to one, changes."""

    def __init__(self) -> None:
        self.variables = _variables()
        self.checked = time.monotonic()
        self.paths: dict[str, Location] = {}
        self.present: dict[str, Location] = {}
        self.stamps: dict[str, object] = {}
        home, *others = home_directories()
        homes = [home, *filter(os.path.isdir, others)]
        self._real_homes = [fs.realpath(home) for home in homes]
        for location in locations():
            for path in _spellings(location, homes):
                self._add(location, path)
        self.by_path = {path.casefold(): location for path, location in self.paths.items()}
        self.by_directory: dict[str, set[str]] = {}
        for path in self.by_path:
            self.by_directory.setdefault(os.path.dirname(path), set()).add(os.path.basename(path))

    def location_at(self, absolute: str) -> Location | None:
        path = absolute.casefold()
        while path:
            if location := self.by_path.get(path):
                return location
            path = path.rpartition("/")[0]
        return None

    def _add(self, location: Location, path: str, *, inner: bool = False) -> None:
        route = route_to(path)
        # Directories above a home need no stamp: a change that redirects the home shows in its own.
        for directory in route.directories:
            above = any(home != directory and is_within(home, directory) for home in self._real_homes)
            if directory not in self.stamps and (not above or directory == route.directories[-1]):
                self.stamps[directory] = stamp_at(directory)
        # `KUBECONFIG=/dev/null` and the like switch a location off; they do not move it.
        if route.real == os.devnull or any(is_within(home, route.real) for home in self._real_homes):
            return
        if inner and not os.path.isfile(route.real):
            return
        self.paths.setdefault(path, location)
        self.paths.setdefault(route.real, location)
        if route.exists and route.real not in self.present:
            self.present[route.real] = location
            self._add_links_in(location, route.real)

    def _add_links_in(self, location: Location, directory: str) -> None:
        with suppress(OSError), fs.scandir(directory) as entries:
            self.stamps[directory] = stamp_at(directory)
            for entry in entries:
                if entry.is_symlink():
                    self._add(location, entry.path, inner=True)


def _places(trusted_seconds: float = 0) -> _Places:
    for places in _latest:
        if time.monotonic() - places.checked < trusted_seconds:
            return places
        if places.variables == _variables() and unchanged(places.stamps):
            places.checked = time.monotonic()
            return places
    places = _Places()
    _latest[:] = [places]
    return places


@cache
def _variable_names() -> tuple[bytes, ...]:
    moving = (entry.partition("/")[0] for location in locations() for entry in location.moved_by)
    return tuple(
        map(
            os.fsencode,
            {"HOME", "USERPROFILE", *load_profile("credentials")["moved_bases"].values(), *moving},
        )
    )


def _variables() -> tuple[bytes | None, ...]:
    return tuple(map(fs.raw_variables.get, _variable_names()))


def _spellings(location: Location, homes: list[str]) -> Iterator[str]:
    moved_by = list(location.moved_by)
    for path in location.paths:
        yield from (home.rstrip("/") + path[1:] if path.startswith("~") else path for home in homes)
        for base, variable in load_profile("credentials")["moved_bases"].items():
            if is_within(path, base):
                moved_by.append(variable + path.removeprefix(base))
    for entry in moved_by:
        variable, _, rest = entry.partition("/")
        value = os.environ.get(variable, "")
        for place in filter(None, dict.fromkeys([value, *value.split(os.pathsep)])):
            yield fs.abspath(fs.join(fs.expanduser(place), rest))


class _KeyFile(NamedTuple):
    name: str
    starts: re.Pattern[bytes]
    holds: list[re.Pattern[bytes]]


@cache
def _any_start() -> re.Pattern[bytes]:
    return re.compile(b"|".join(kind.starts.pattern for kind in _key_files()), re.DOTALL)


@cache
def _key_files() -> list[_KeyFile]:
    return [
        _KeyFile(
            entry["name"],
            re.compile(entry["starts"].encode(), re.DOTALL),
            [re.compile(pattern.encode()) for pattern in entry.get("holds", ())],
        )
        for entry in load_profile("tokens")["key_file"]
    ]


def _is_public(label: str, body: str) -> bool:
    if label == "PGP PUBLIC KEY BLOCK":
        return True
    try:
        der = base64.b64decode("".join(body.split()), validate=True)
    except ValueError:
        return False
    return bool(_PUBLIC_LABEL.fullmatch(label)) and not _PRIVATE_DER.match(der)


def _der_length(data: bytes) -> int:
    extra = data[1] - 0x80
    return 2 + (data[1] if extra < 0 else extra + int.from_bytes(data[2 : 2 + extra]))


def _text(data: bytes) -> str:
    encoding = "utf-16" if data.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig"
    return "\n".join(line.rstrip() for line in data.decode(encoding, "replace").splitlines())
