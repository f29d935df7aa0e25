"""A tool call as it arrives, before it has joined a turn, and the limits on what a peer may ask."""

from collections.abc import Callable
from dataclasses import dataclass, field

from obsigen.core.base.cancel import Cancel
from obsigen.core.base.errors import Code, Refusal

# docs/protocol.md states these limits.
MAX_MESSAGE_BYTES = 32 * 1024**2
MAX_NESTING = 200  # the JSON parser's own limit
MAX_VALUES = 200_000
MAX_CALLS_IN_FLIGHT = 256
MAX_BYTES_IN_FLIGHT = 128 * 1024**2
BYTES_A_VALUE = 128  # what a parsed value costs beyond its text
MAX_UNSENT_BYTES = 64 * 1024**2
MAX_COMMANDS_AT_ONCE = 32
MAX_WHOLE_FILE_CALLS = 8  # of each tool; more wait their turn
MAX_OPEN_TURNS = 64
MAX_NAME_LENGTH = 128
IMPLICIT_TURN_IDLE_SECONDS = 120
MAX_JOBS_KEPT = 32
MAX_HELD_OUTPUT_BYTES = 32 * 1024**2  # of all commands that have ended
MAX_HOSTS_A_CALL = 10
KEPT_JOB_SECONDS = 24 * 3600
MAX_COMMAND_LENGTH = 100_000
MAX_KEPT_REPLIES = 2048
MAX_KEPT_REPLY_BYTES = 4 * 1024**2
LARGE_REPLY_BYTES = 64 * 1024
MAX_LABEL_LENGTH = 120

END_TURN = "end_turn"
"""The one tool that is still served when a turn is stopped or over its budget."""

# Why a call is stopped from outside. Others hand these to `Request.stop`.
PAUSED = Refusal(Code.PAUSED, "The user paused this device. It goes on after `obsigen-runtime resume` there.")
PAUSED_MIDWAY = Refusal(
    Code.PAUSED,
    "The user paused this device, which stopped the call. "
    "After `obsigen-runtime resume` there, look at what it did before you send it anew.",
)
CONNECTION_LOST = Refusal(
    Code.NO_CONSENT, "The connection was lost, so the user was not asked. Send the call anew."
)


@dataclass(eq=False)
class Listener:
    """One JSON-RPC request that waits for a call."""

    deliver: Callable[[bytes], None]
    report: Callable[[str], None]
    request: "Request | None" = None
    """The call that it waits for. For a retry, that is the earlier one with the same key."""


@dataclass(eq=False)
class Request:
    tool: str
    arguments: object
    peer: object
    """The connection. Its calls that name no turn share an implicit one."""
    turn_name: str | None = None
    label: str | None = None
    plan: bool = False
    folders: tuple[str, ...] | None = None
    """Confines the turn to the shares of these names."""
    implicit: bool = False
    """The gateway made up the turn's name, for an agent that gave none."""
    page_bytes: int | None = None
    """Set when a model reads the reply, and may think for long before its next call."""
    keeps_fields: bool = True
    """The reply has the result's fields, from which a page shows a person more than the model gets."""
    key: str | None = None
    """The idempotency key: of all calls with one key, at most one runs."""
    weight: int = 0
    """What holding it counts against `MAX_BYTES_IN_FLIGHT`."""
    listeners: list[Listener] = field(default_factory=list)
    cancel: Cancel = field(default_factory=Cancel)
    dialog_cancel: Cancel = field(default_factory=Cancel)
    """Set with `cancel`, and also when the connection is lost, which withdraws a question."""

    def report(self, progress: str) -> None:
        for listener in self.listeners.copy():
            listener.report(progress)

    def stop(self, reason: Refusal) -> None:
        self.cancel.set(reason)
        self.dialog_cancel.set(reason)


@dataclass(frozen=True, slots=True)
class StepReport:
    """How a call came out, for the person who watches."""

    tool: str
    label: str | None
    subject: str | None
    refused: Code | None = None
    exit_code: int | None = None
    ran: bool = False
    """Whether a command of the call had started, even if the call was refused later."""
