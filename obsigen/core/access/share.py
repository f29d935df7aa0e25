"""A shared folder with its options, and the settings file that holds the shares and the limits."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from itertools import takewhile
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, field_validator

from obsigen.core.access.causes import LinkedRule
from obsigen.core.access.hosts import canonical_host, common_hosts
from obsigen.core.base.limits import KIB, MIB
from obsigen.core.state.control import signal_runtimes
from obsigen.core.state.stored import Stored, load, save
from obsigen.core.system import fs
from obsigen.core.system.storage import config_dir, fixed_path, locked

HostText = Annotated[str, AfterValidator(canonical_host)]
_GIB = 1024 * MIB


class _Choice(StrEnum):
    @classmethod
    def _missing_(cls, value: object) -> Self | None:
        """People type these, in any letter case."""
        return next((choice for choice in cls if choice == str(value).strip().lower()), None)


class Network(_Choice):
    """From least to most."""

    OFF = "off"
    LOCALHOST = "localhost"
    ON = "on"

    @property
    def reach(self) -> int:
        return list(Network).index(self)


class Asking(_Choice):
    """From most questions to fewest."""

    ALWAYS = "always"
    RISKY = "risky"
    OUTSIDE = "outside"

    @property
    def leniency(self) -> int:
        return list(Asking).index(self)


class Share(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    name: str
    path: str
    """The real path, at which tools and commands see the folder."""
    network: Network = Network.LOCALHOST
    ask: Asking = Asking.RISKY
    read_only: bool = False
    isolated: bool = False
    verify: str | None = None
    protect: tuple[str, ...] = ()
    hide: tuple[str, ...] = ()
    reveal: tuple[Annotated[str, Field(pattern="^[^!]")], ...] = ()
    """Files shown in spite of a secret name. No `!` is allowed, so dropping a pattern never shows more."""
    lend: tuple[Annotated[str, Field(pattern="^[^!]")], ...] = ()
    """Files with secret names that approved commands may read. The tools may not."""
    allow: tuple[str, ...] = ()
    env: tuple[str, ...] = ()
    see: tuple[str, ...] = ()
    hosts: tuple[HostText, ...] = ()
    """What commands reach through the proxy, when the network is `localhost`."""
    tools: tuple[str, ...] | None = None
    """The tools allowed in this folder; None allows all."""
    encoding: str | None = None
    """The code page of the folder's text that is not Unicode."""
    backing: str | None = Field(default=None, exclude=True)
    """An isolated turn's disposable copy, which stands in for `path`."""
    linked: tuple[LinkedRule, ...] = Field(default=(), exclude=True)
    """The rules that follow links, as `Surveys` found them for the current call."""

    @field_validator("path")
    @classmethod
    def _is_absolute(cls, path: str) -> str:
        if not fs.isabs(path) or fs.normpath(path) != path or path == "/" or "\0" in path:
            raise ValueError("must be the full path of a folder")
        return path

    @property
    def root(self) -> str:
        """Where the folder's bytes are."""
        return self.backing or self.path

    def allows(self, tool: str) -> bool:
        return self.tools is None or tool in self.tools

    def with_hosts(self, *more: str) -> Self:
        return self.model_copy(update={"hosts": tuple(dict.fromkeys((*self.hosts, *more)))}) if more else self

    def tightened_by(self, later: "Share") -> Self:
        """The stricter of the two in every option."""
        tools = self.tools if later.tools is None else tuple(filter(self.allows, later.tools))
        hosts = common_hosts(self.hosts, later.hosts)
        if self.network is not later.network and Network.ON in (self.network, later.network):
            hosts = later.hosts if self.network is Network.ON else self.hosts
        return self.model_copy(
            update={
                "name": later.name,
                "encoding": later.encoding,
                "network": min(self.network, later.network, key=lambda network: network.reach),
                "ask": min(self.ask, later.ask, key=lambda ask: ask.leniency),
                "read_only": self.read_only or later.read_only,
                "isolated": self.isolated or later.isolated,
                "verify": later.verify,
                "protect": _covering_both(self.protect, later.protect),
                "hide": _covering_both(self.hide, later.hide),
                "reveal": tuple(pattern for pattern in self.reveal if pattern in later.reveal),
                "lend": tuple(pattern for pattern in self.lend if pattern in later.lend),
                "allow": tuple(prefix for prefix in self.allow if prefix in later.allow),
                "env": tuple(name for name in self.env if name in later.env),
                "see": tuple(place for place in self.see if place in later.see),
                "hosts": hosts,
                "tools": tools,
            }
        )


class Limits(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    command_seconds: int = Field(600, gt=0, description="time for a command that names no timeout")
    command_output_bytes: int = Field(64 * KIB, gt=0, description="output kept from each stream of a command")
    command_processes: int = Field(1024, gt=0, description="processes and threads of a command")
    command_memory_bytes: int = Field(8 * _GIB, gt=0, description="memory of a command")
    command_cpu_seconds: int = Field(36_000, gt=0, description="processor time of a command, on all cores")
    turn_steps: int = Field(5000, gt=0, description="tool calls in a turn")
    turn_minutes: int = Field(240, gt=0, description="length of a turn")
    turn_sent_bytes: int = Field(512 * MIB, gt=0, description="data that a turn may send to the tenant")
    store_bytes: int = Field(10 * _GIB, gt=0, description="size of the undo store")


class Settings(Stored):
    version: int = 2
    tenant_url: str | None = None
    ca_file: str | None = None
    results_folder: str = "~/Obsigen"
    limits: Limits = Field(default_factory=Limits)
    shares: tuple[Share, ...] = ()


def settings_file() -> Path:
    return fixed_path(config_dir(), "settings.json")


def load_settings() -> Settings:
    return load(settings_file(), Settings) or Settings()


@contextmanager
def editing_settings() -> Iterator[Settings]:
    """Assign to the fields inside the block. They are saved, and running Runtimes told, when it ends."""
    with locked(config_dir() / "settings.lock"):
        settings = load_settings()
        yield settings
        save(settings_file(), settings)
    signal_runtimes()


def _covering_both(first: tuple[str, ...], later: tuple[str, ...]) -> tuple[str, ...]:
    """Patterns that match all that either list does. The last match decides, so `later` loses its `!`s."""
    if not first or first == later:
        return later
    final = set(takewhile(lambda pattern: not pattern.startswith("!"), reversed(first)))
    return first + tuple(pattern for pattern in later if not pattern.startswith("!") and pattern not in final)
