"""The administrator's limits on what a user may grant. A broken policy allows nothing."""

import os
import re
import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    Field,
    StrictBool,
    StrictInt,
    StringConstraints,
    ValidationError,
    model_validator,
)

from obsigen.core.access.globs import compile_globs
from obsigen.core.access.hosts import is_covered
from obsigen.core.access.paths import is_within
from obsigen.core.access.share import Asking, HostText, Limits, Network, Share, load_settings
from obsigen.core.base.encodings import settings_text
from obsigen.core.base.errors import Problem, Refusal
from obsigen.core.base.visible import visible
from obsigen.core.state.stored import Stored, first_fault
from obsigen.core.system import fs
from obsigen.core.system.host import host
from obsigen.core.system.storage import MOST_DAYS, USUAL_DAYS

# Fixed, not from platformdirs: XDG_CONFIG_DIRS would let a user move it.
POLICY_FILE = Path(host.POLICY_FILE)
_MAX_BYTES = 1024**2


class BrokenPolicy(Exception):
    """The message finishes the sentence "It can't be used: ..."."""


def _full_path(place: str) -> str:
    is_full = place == "~" or place.startswith(("/", "~/", f"~{os.sep}")) or fs.isabs(place)
    if not is_full or re.search(r"[\0*]|\$[^/\\]|%\w+%", place):
        raise ValueError("must be a folder's full path, or start with ~/, and have no * and no variable")
    return place


def _pattern(text: str) -> str:
    with suppress(Refusal):
        if not compile_globs((text,))[0].excepts:
            return text
    raise ValueError("must be a pattern such as '*.csv' or 'data/raw', and not a ! exception")


def _web_address(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("https", "http") or not parts.hostname or parts.port == 0:
        raise ValueError("must be an address such as https://agent.example.com")
    return url.rstrip("/")


def _release_key(text: str) -> str:
    if not re.fullmatch(r"RW[A-Za-z0-9+/]{54}", text):
        raise ValueError("must be a minisign public key: the line of its .pub file that starts with RW")
    return text


_Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
_Place = Annotated[_Text, AfterValidator(_full_path)]
_Pattern = Annotated[_Text, AfterValidator(_pattern)]


class PolicyRules(Stored):
    """Each default sets no limit. An unknown key is an error, since it may be a mistyped limit."""

    tenant: Annotated[_Text, AfterValidator(_web_address)] | None = None
    network: Network = Network.ON
    hosts: tuple[HostText, ...] | None = None
    ask: Asking = Asking.OUTSIDE
    allow: tuple[_Text, ...] | None = None
    env: tuple[_Text, ...] | None = None
    tools: tuple[_Text, ...] | None = None
    outside_fence: StrictBool = True
    run_all: StrictBool = True
    stdio: StrictBool = True
    limits: Limits = Field(default_factory=Limits)
    """Only the limits that the file names are ceilings."""
    share_under: tuple[_Place, ...] | None = None
    never_share: tuple[_Place, ...] = ()
    read_only: StrictBool = False
    isolated: StrictBool = False
    protect: tuple[_Pattern, ...] = ()
    hide: tuple[_Pattern, ...] = ()
    reveal: StrictBool = True
    lend: StrictBool | None = None
    """If not given it follows `reveal`, so that a policy written before lending existed allows no more."""
    send_log: StrictBool = False
    retention_days: Annotated[StrictInt, Field(ge=1, le=MOST_DAYS)] = USUAL_DAYS
    release_keys: tuple[Annotated[_Text, AfterValidator(_release_key)], ...] | None = None

    @property
    def lends(self) -> bool:
        return self.reveal if self.lend is None else self.lend

    @model_validator(mode="after")
    def _log_has_one_reader(self) -> Self:
        if self.send_log and self.tenant is None:
            raise ValueError("send_log needs `tenant`, or the log would go wherever the user logs in")
        return self


@dataclass(frozen=True, slots=True)
class Policy:
    """`rules` is None where there is no policy file; `fault` says why one cannot be used."""

    rules: PolicyRules | None = None
    fault: str | None = None
    source: Path = POLICY_FILE

    @property
    def tenant(self) -> str | None:
        return self.rules.tenant if self.rules else None

    @property
    def log_reader(self) -> str | None:
        """The tenant to which the log is sent."""
        return self.rules.tenant if self.rules and self.rules.send_log else None

    @property
    def outside_fence(self) -> bool:
        """Whether the user may be asked to run a command outside the fence."""
        return self.fault is None and (self.rules is None or self.rules.outside_fence)

    @property
    def run_all(self) -> bool:
        """Whether a question may offer "Run all in this turn"."""
        return self.fault is None and (self.rules is None or self.rules.run_all)

    @property
    def lend(self) -> bool:
        return self.fault is None and (self.rules is None or self.rules.lends)

    def may_grant(self, host: str) -> bool:
        return self.fault is None and (self.rules is None or _may_grant(self.rules, host))

    def check_tenant(self, url: str) -> None:
        self._check_usable()
        if self.tenant is not None and _address(url) != _address(self.tenant):
            raise Problem(
                f"Your administrator allows only the tenant {self.tenant} ({self.source}). "
                f"Run `obsigen-runtime login {self.tenant}`."
            )

    def check_stdio(self) -> None:
        if self.rules and not self.rules.stdio:
            raise Problem(
                f"Your administrator does not allow local agents through `stdio` ({self.source}). "
                "Use `obsigen-runtime run` with your company's tenant."
            )

    @property
    def ceilings(self) -> dict[str, int]:
        return self.rules.limits.model_dump(exclude_unset=True) if self.rules else {}

    def cap_limits(self, limits: Limits) -> Limits:
        lowest = {name: min(most, getattr(limits, name)) for name, most in self.ceilings.items()}
        return limits.model_copy(update=lowest) if lowest else limits

    def check_share(self, share: Share) -> None:
        """Refuse a share that grants more than the policy allows, naming what to change."""
        self._check_usable()
        if self.rules and (
            excess := _place_fault(self.rules, share.path) or _option_fault(self.rules, share)
        ):
            raise Problem(visible(f"Can't share {share.path}: your administrator {excess} ({self.source})."))

    def cap(self, share: Share) -> Share | None:
        """The share as far as it is allowed. Applied to every turn, since settings can be edited."""
        rules = self.rules
        if rules is None:
            return None if self.fault else share
        if _place_fault(rules, share.path):
            return None
        limit = {
            "network": rules.network,
            "ask": rules.ask,
            "read_only": rules.read_only,
            "isolated": rules.isolated,
            "allow": tuple(prefix for prefix in share.allow if _may_allow(rules, prefix)),
            "verify": share.verify if _may_verify(rules, share.verify) else None,
            "env": tuple(name for name in share.env if rules.env is None or name in rules.env),
            "tools": rules.tools,
            "reveal": share.reveal if rules.reveal else (),
            "lend": share.lend if rules.lends else (),
            "see": tuple(place for place in share.see if _may_see(rules, place)),
        }
        # The last pattern that matches decides, so ours follow any `!` exception of the user's.
        patterns = {
            "protect": (*(glob for glob in share.protect if glob not in rules.protect), *rules.protect),
            "hide": (*(glob for glob in share.hide if glob not in rules.hide), *rules.hide),
        }
        hosts = {"hosts": tuple(filter(self.may_grant, share.hosts))}
        return share.tightened_by(share.model_copy(update=limit)).model_copy(update=patterns | hosts)

    def _check_usable(self) -> None:
        if self.fault is not None:
            raise Problem(self.fault_message())

    def fault_message(self) -> str:
        return visible(
            f"The administrator's policy {self.source} can't be used: {self.fault}. "
            "Nothing is shared and no tenant is allowed until an administrator corrects it."
        )


def load_policy() -> Policy:
    try:
        return Policy(_read_rules(POLICY_FILE))
    except BrokenPolicy as broken:
        return Policy(fault=str(broken))


def allowed_shares(policy: Policy) -> list[Share]:
    """The user's shares, as far as the administrator allows them."""
    return list(filter(None, map(policy.cap, load_settings().shares)))


def parse_rules(data: bytes) -> PolicyRules:
    import tomllib

    text = settings_text(data)
    try:
        document = tomllib.loads(text.replace("\r\n", "\n").replace("\r", "\n"))
    except (ValueError, RecursionError) as error:
        raise BrokenPolicy(f"it is not valid TOML ({error})") from None
    if not document:  # as a failed deployment leaves it
        raise BrokenPolicy("it is empty. To set no limit, remove it or write `version = 1`")
    # Another encoding does no harm in a comment, but a misread path would match nothing.
    if "\N{REPLACEMENT CHARACTER}" in repr(document):
        raise BrokenPolicy("it is not saved as UTF-8")
    if isinstance(version := document.get("version"), int) and version > PolicyRules().version:
        raise BrokenPolicy(f"version {version} needs a newer Obsigen Runtime")
    try:
        return PolicyRules.model_validate(document)
    except ValidationError as error:
        fault = first_fault(error).replace("Extra inputs are not permitted", "there is no such setting")
        raise BrokenPolicy(fault.replace("a valid tuple", 'a list, such as ["..."]')) from None


def allows_any_command(rules: PolicyRules) -> bool:
    # An --allow prefix skips the question, so a policy that demands questions must limit the prefixes too.
    return rules.allow is None and rules.ask is Asking.OUTSIDE


def listed(items: tuple[str, ...]) -> str:
    return ", ".join(items) or "none"


def _read_rules(path: Path) -> PolicyRules | None:
    """None only when there is certainly no policy. Any doubt raises BrokenPolicy."""
    try:
        if not _exists(path.parent):
            return None
        # Checked even with no file in it: whoever can write the directory can delete the policy.
        _require_administrators_only(path.parent)
        if not _exists(path):
            return None
        _require_administrators_only(path)
        if not path.is_file():
            raise BrokenPolicy("it is not a file")
        with path.open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise BrokenPolicy(f"it can't be read ({error.strerror})") from None
    if len(data) > _MAX_BYTES:
        raise BrokenPolicy("it is larger than 1 MiB")
    return parse_rules(data)


def _exists(path: Path) -> bool:
    """Unlike `Path.exists`, a dangling link counts and "permission denied" is an error."""
    try:
        path.lstat()
    except FileNotFoundError:
        return False
    return True


def _require_administrators_only(path: Path) -> None:
    if fault := host.why_users_can_change(path):
        raise BrokenPolicy(fault)


def _place_fault(rules: PolicyRules, path: str) -> str | None:
    if place := _forbidden_place(rules, path):
        return f"does not allow sharing {place}, or a folder that holds it. Share another folder"
    if rules.share_under is None or any(is_within(path, _granted(place)) for place in rules.share_under):
        return None
    if not rules.share_under:
        return "allows no folder to be shared. Ask them for one"
    return f"allows only folders in {listed(rules.share_under)}. Share one there"


def _option_fault(rules: PolicyRules, share: Share) -> str | None:
    if share.network.reach > rules.network.reach:
        return f"does not allow --network {share.network}. Use --network {rules.network}"
    if share.ask.leniency > rules.ask.leniency:
        return f"does not allow --ask {share.ask}. Use --ask {rules.ask}"
    refused = [f'--allow "{prefix}"' for prefix in share.allow if not _may_allow(rules, prefix)]
    refused += [f"--host {host}" for host in share.hosts if not _may_grant(rules, host)]
    refused += [f"--see {place}" for place in share.see if not _may_see(rules, place)]
    refused += [f"--env {name}" for name in share.env if rules.env is not None and name not in rules.env]
    refused += [
        f"--tools {tool}" for tool in share.tools or () if rules.tools is not None and tool not in rules.tools
    ]
    refused += [] if _may_verify(rules, share.verify) else [f'--verify "{share.verify}"']
    refused += [f"--reveal {pattern}" for pattern in share.reveal if not rules.reveal]
    refused += [f"--lend {pattern}" for pattern in share.lend if not rules.lends]
    if rules.read_only and not share.read_only:
        refused.append("--no-read-only")
    if rules.isolated and not share.isolated:
        refused.append("--no-isolated")
    return f"does not allow {refused[0]}. Leave it out" if refused else None


def _may_grant(rules: PolicyRules, host: str) -> bool:
    if rules.hosts is None:
        return rules.network is Network.ON
    return rules.network is not Network.OFF and is_covered(host, rules.hosts)


def _may_allow(rules: PolicyRules, prefix: str) -> bool:
    words = prefix.split()
    return allows_any_command(rules) or any(
        words[: len(ok.split())] == ok.split() for ok in rules.allow or ()
    )


def _may_verify(rules: PolicyRules, line: str | None) -> bool:
    """--verify runs unasked, so it is held to the --allow list, and must not chain further commands."""
    if line is None or allows_any_command(rules) or line in (rules.allow or ()):
        return True
    return _may_allow(rules, line) and not set(line) & set(";&|<>()`$\n")


def _may_see(rules: PolicyRules, place: str) -> bool:
    """--see shows a place to commands, so it is held to the same places as a share."""
    return _place_fault(rules, fs.realpath(fs.expanduser(place))) is None


def _forbidden_place(rules: PolicyRules, path: str) -> str | None:
    for place in rules.never_share:
        for spelling in {_expanded(place), fs.realpath(_expanded(place))}:
            here, there = _folded(path), _folded(spelling)
            if is_within(here, there) or is_within(there, here):
                return place
    return None


def _folded(path: str) -> str:
    composed = unicodedata.normalize("NFC", path)
    return composed.casefold() if host.IGNORES_CASE else composed


def _granted(place: str) -> str:
    """An allowed place, following only root's links: `ln -s ~/Private ~/Work` must grant nothing."""
    here, *names = Path(_expanded(place)).parts
    here = fs.normpath(here)
    for name in names:
        here = fs.join(here, host.stored_name(fs.join(here, name)) or name)
        if fs.islink(here) and fs.lstat(here).st_uid == 0:
            here = fs.realpath(here)
    return here


def _expanded(place: str) -> str:
    if place.startswith("~"):
        # The account's home, not $HOME, which is the user's to set.
        place = fs.realpath(host.account_home() or "/nonexistent") + place[1:]
    return fs.normpath(place)


def _address(url: str) -> tuple[object, ...]:
    try:
        parts = urlsplit(url.strip())
        port = parts.port or {"http": 80, "https": 443}.get(parts.scheme)
    except ValueError:
        return (url,)
    return parts.scheme, parts.hostname, port, parts.path.rstrip("/")
