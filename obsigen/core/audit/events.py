"""Everything that can be logged, one frozen type an event, and `record`, which logs one.

No field has room for contents, output or other free text.
`turn` is a turn's id, `step` counts its calls from 1, and paths are as the tenant sees them.
"""

import re
from functools import cache
from types import SimpleNamespace
from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, ConfigDict, Field, StrictInt, StrictStr
from pydantic.dataclasses import dataclass

from obsigen.core.audit.chain import append
from obsigen.core.base.redaction import redact_known

UNKNOWN = "?"
PUT_BACK, PUT_BACK_IN_PART = "killed", "killed_in_part"
"""The codes for moves that a killed Runtime left half done."""
MAX_LISTED_CHANGES = 1000
MAX_LISTED_FOLDERS = 100
MAX_LISTED_WORDS = 100
_CLOSED = ConfigDict(extra="forbid", defer_build=True, hide_input_in_errors=True)


def _cut_at(limit: int) -> AfterValidator:
    def cut(text: str) -> str:
        text = redact_known(text)  # a label or a file's name can hold a secret value
        return text if len(text) <= limit else text[: limit - 1] + "…"

    return AfterValidator(cut)


def _shaped_like(pattern: str) -> AfterValidator:
    # Replaced rather than rejected: a strange name must not keep an attempt out of the log.
    shape = re.compile(pattern)
    return AfterValidator(lambda text: str(text) if shape.fullmatch(text) else UNKNOWN)


Count = Annotated[StrictInt, Field(ge=0, lt=1 << 63)]
ExitCode = Annotated[StrictInt, Field(gt=-(1 << 31), lt=1 << 31)]
Sha256 = Annotated[StrictStr, Field(pattern=r"^[0-9a-f]{64}$")]
# One of our own identifiers: a tool, a refusal's code, a reason, an answer.
Word = Annotated[StrictStr, _shaped_like(r"[a-z][a-z_]{0,39}")]
Program = Annotated[StrictStr, _shaped_like(r"[\w.+\[:/@-]{1,64}")]
Name = Annotated[StrictStr, _cut_at(128)]
Label = Annotated[StrictStr, _cut_at(200)]
PathText = Annotated[StrictStr, _cut_at(1024)]

Source = Literal["tenant", "stdio", "exec", "agent", "apply", "editor"]
PathAction = Literal["read", "list", "search", "write", "mkdir", "move", "delete"]
RiskLetter = Literal["R", "A", "D", "X"]
TurnAction = Literal["undo", "redo", "apply", "discard", "export"]
DeviceAction = Literal[
    "pause",
    "resume",
    "share",
    "unshare",
    "login",
    "logout",
    "connected",
    "disconnected",
    "revoked",
    "config",
    "update",
]


@dataclass(frozen=True, config=_CLOSED)
class _InTurn:
    turn: Name


@dataclass(frozen=True, config=_CLOSED)
class _InStep(_InTurn):
    step: Count


@dataclass(frozen=True, config=_CLOSED)
class TurnStarted(_InTurn):
    name: Name
    source: Source
    plan: bool = False


@dataclass(frozen=True, config=_CLOSED)
class TurnEnded(_InTurn):
    """`changes` pairs a path with what became of it; `verification` is --verify's exit code."""

    changes: tuple[tuple[PathText, Word], ...] = ()
    verification: ExitCode | None = None
    unlisted: Count = 0
    folders: tuple[tuple[PathText, Count], ...] | None = None
    """Where the unlisted changes are."""

    def __post_init__(self) -> None:
        extra = len(self.changes) - MAX_LISTED_CHANGES
        if extra > 0:
            object.__setattr__(self, "changes", self.changes[:MAX_LISTED_CHANGES])
            object.__setattr__(self, "unlisted", self.unlisted + extra)


@dataclass(frozen=True, config=_CLOSED)
class StepStarted(_InStep):
    tool: Word
    label: Label | None = None


@dataclass(frozen=True, config=_CLOSED)
class PathUsed(_InStep):
    action: PathAction
    path: PathText
    destination: PathText | None = None


@dataclass(frozen=True, config=_CLOSED)
class CommandStarted(_InStep):
    """A command is its programs, the paths that it named and a hash: never the line itself."""

    folder: Name
    programs: tuple[Program, ...]
    paths: tuple[PathText, ...]
    line_sha256: Sha256
    risk: RiskLetter
    outside_fence: bool = False
    network: Word | None = None
    """The share's setting. Older entries lack it."""
    lent: tuple[PathText, ...] | None = None
    """The secret files that it could read."""

    def __post_init__(self) -> None:
        for field in ("programs", "paths"):
            distinct = tuple(dict.fromkeys(getattr(self, field)))
            object.__setattr__(self, field, distinct[:MAX_LISTED_WORDS])


@dataclass(frozen=True, config=_CLOSED)
class CommandEnded(_InStep):
    exit_code: ExitCode | None = None
    timed_out: bool = False
    goes_on: bool | None = None
    """The command is an agent in the fence, which goes on running in the next turn."""


@dataclass(frozen=True, config=_CLOSED)
class ConsentAnswered(_InStep):
    reason: Word
    answer: Word


@dataclass(frozen=True, config=_CLOSED)
class Refused(_InStep):
    """Only the code is kept: a refusal's message may quote the request."""

    code: Word
    path: PathText | None = None


@dataclass(frozen=True, config=_CLOSED)
class FileWritten(_InStep):
    path: PathText
    size: Count
    sha256: Sha256


@dataclass(frozen=True, config=_CLOSED)
class Sent(_InStep):
    """Bytes that left the device: from `path`, from the command of `command_step`, or in another reply."""

    size: Count
    path: PathText | None = None
    command_step: Count | None = None
    sha256: Sha256 | None = None
    command_turn: Name | None = None
    """Set if the command is a kept job that an earlier turn started."""


@dataclass(frozen=True, config=_CLOSED)
class HostRequested(_InTurn):
    """A command asked the proxy for `host`, which includes the port."""

    host: PathText
    allowed: bool


@dataclass(frozen=True, config=_CLOSED)
class HostTraffic(_InTurn):
    """The bytes that passed since the last such entry."""

    host: PathText
    sent: Count
    received: Count


@dataclass(frozen=True, config=_CLOSED)
class TurnUndone(_InTurn):
    """Something that the user did with a turn."""

    action: TurnAction
    paths: Count = 0
    conflicts: Count = 0
    in_part: bool | None = None
    state: Name | None = None
    """The turn's state after that undo or redo."""
    corrects: bool | None = None
    """An undo or redo is logged before it acts. This entry follows if some of its steps then failed."""


@dataclass(frozen=True, config=_CLOSED)
class DeviceChanged:
    action: DeviceAction
    subject: PathText | None = None


@dataclass(frozen=True, config=_CLOSED)
class HeadLost:
    """The chain's head was missing or damaged, and was rebuilt from the entries that remained."""


Event = (
    TurnStarted
    | TurnEnded
    | StepStarted
    | PathUsed
    | CommandStarted
    | CommandEnded
    | ConsentAnswered
    | Refused
    | FileWritten
    | Sent
    | HostRequested
    | HostTraffic
    | TurnUndone
    | DeviceChanged
    | HeadLost
)

EVENT_NAMES: dict[type[Event], str] = {
    kind: "".join(f"_{c.lower()}" if c.isupper() else c for c in kind.__name__)[1:]
    for kind in get_args(Event)
}


def record(event: Event) -> None:
    """Put an event in the log before its action takes effect. Raises `no_space` if it can't."""
    name = EVENT_NAMES.get(type(event))
    if name is None:
        raise TypeError(f"{type(event).__name__} is not an event, so it cannot be logged")
    _logger().info(name, **vars(event))


@cache
def _logger() -> Any:
    """Built apart from structlog's global configuration, which any library could change."""
    from structlog import BoundLogger  # late, so that commands which only read the log do without it
    from structlog.processors import JSONRenderer

    def present(_logger: object, _level: str, fields: Any) -> dict[str, Any]:
        return {"event": fields["event"]} | {key: value for key, value in fields.items() if value is not None}

    renderer = JSONRenderer(separators=(",", ":"), ensure_ascii=True)
    return BoundLogger(SimpleNamespace(info=append), processors=[present, renderer], context={})
