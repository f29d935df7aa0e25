"""The gate: decides whether a command or a write is allowed, asked about or refused. It changes nothing."""

import hashlib
import json
import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum

from obsigen.core.access.causes import Rule
from obsigen.core.access.credentials import credential_at
from obsigen.core.access.paths import SharedPath, is_within, locate
from obsigen.core.access.rules import autorun_by, hidden_by, protected_by
from obsigen.core.access.share import Asking, Network, Share
from obsigen.core.access.shell.classes import Command, is_allowed
from obsigen.core.access.shell.programs import Risk
from obsigen.core.base.errors import Code, Refusal


class Reason(StrEnum):
    """Why the user is asked. These values are in the log."""

    ALWAYS = "always"
    RISKY = "risky"
    AUTORUN = "autorun"
    LEND = "lend"
    FENCE_OFF = "fence_off"


@dataclass(frozen=True, slots=True)
class TurnTerms:
    read_only: bool = False
    paused: bool = False
    approved: frozenset[tuple[str, str]] = frozenset()
    """A share's name and an `approval_key`, for each command that the user let run in the fence."""


@dataclass(frozen=True, slots=True)
class Allow:
    unlocks_autorun: bool = False
    read_only: bool = False
    """The command must run with the folders mounted read-only."""


@dataclass(frozen=True, slots=True)
class Ask:
    reason: Reason
    unlocks_autorun: bool = False
    read_only: bool = False


@dataclass(frozen=True, slots=True)
class Refuse:
    refusal: Refusal


Decision = Allow | Ask | Refuse


@dataclass(frozen=True, slots=True)
class Withhold:
    """`apply` may not write a path, because of a rule or because its share is read-only."""

    rule: Rule | None
    read_only: Share | None = None


def approval_key(command: Command, cwd: SharedPath | None, stdin: str | None) -> str:
    """A digest of all that the dialog showed. Another folder or input gives another key."""
    shown = [command.line, cwd.parts if cwd else (), stdin or "", command.has_terminal, command.is_kept]
    return hashlib.sha256(json.dumps(shown).encode()).hexdigest()


def judge_command(
    command: Command,
    share: Share,
    turn: TurnTerms,
    *,
    outside_fence: bool = False,
    cwd: SharedPath | None = None,
    stdin: str | None = None,
    shares: Sequence[Share] = (),
) -> Decision:
    """`shares` are the turn's other shares, which a command can name by their paths."""
    if turn.paused:
        return _paused()
    if outside_fence:
        return _read_only(share, turn, "run a command with no fence") or Ask(Reason.FENCE_OFF)
    has_network = share.network is Network.ON or bool(share.hosts)
    if command.needs_outside and not (command.network_is_enough and has_network):
        return _needs_outside(command, share)

    read_only = command.risk is Risk.READ or share.read_only or turn.read_only
    targets = _targets(command, cwd.seen if cwd else share.path, (share, *shares))
    unlocks = not read_only and (command.changes_autorun or any(map(autorun_by, targets)))
    if share.ask is Asking.ALWAYS:
        return Ask(Reason.AUTORUN if unlocks else Reason.ALWAYS, unlocks, read_only)
    if turn.approved and (share.name, approval_key(command, cwd, stdin)) in turn.approved:
        return Allow(unlocks, read_only)
    if unlocks:
        return Ask(Reason.AUTORUN, unlocks_autorun=True)
    if share.ask is Asking.OUTSIDE or command.risk <= Risk.APPEND or is_allowed(command, share.allow):
        return Allow(read_only=read_only)
    return Ask(Reason.RISKY, read_only=read_only)


def fits_run_all(
    ask: Ask, command: Command, cwd: SharedPath, shares: Sequence[Share], *, undoable: bool
) -> bool:
    """Whether "Run all in this turn" may be offered for this question, and answers it once given."""
    named = _targets(command, cwd.seen, shares)
    return (
        ask.reason is Reason.RISKY
        and undoable
        and not command.is_kept
        and all(path.share.path == cwd.share.path for path in named)
    )


def judge_write(path: SharedPath, turn: TurnTerms) -> Decision:
    if turn.paused:
        return _paused()
    if refused := _read_only(path.share, turn, f"change {path.shown}"):
        return refused
    if rule := protected_by(path):
        message = f"{path.shown} can't be changed: {rule.reason}. Leave it, or ask the user to change it."
        return Refuse(Refusal(Code.PROTECTED, message))
    if autorun_by(path):
        return Ask(Reason.AUTORUN, unlocks_autorun=True)
    return Ask(Reason.ALWAYS) if path.share.ask is Asking.ALWAYS else Allow()


def require_removable(top: SharedPath, shares: Sequence[Share]) -> None:
    """Only the user moves or deletes a shared folder."""
    for share in (top.share, *shares):
        if is_within(share.path, top.seen):
            raise Refusal(
                Code.PROTECTED,
                f'{top.shown} is or holds the shared folder "{share.name}", which only the user can move or '
                "delete. Name something inside it.",
            )


def judge_apply(path: SharedPath, shares: Sequence[Share], *, exists: bool) -> Withhold | None:
    """Whether `apply` may write a stored turn's path into the user's folder, with today's `shares`."""
    today = locate(path.seen, shares) or path
    # Typing `apply` is the consent that a write may need, and a pause does not stop the user.
    if isinstance(judge_write(today, TurnTerms()), Refuse):
        return Withhold(protected_by(today), today.share if today.share.read_only else None)
    hidden = hidden_then_or_now(path, shares)
    # A new file that only has a secret's name, such as a package's certificates, puts nothing at risk.
    return Withhold(hidden) if hidden and (exists or credential_at(path.seen)) else None


def hidden_then_or_now(path: SharedPath, shares: Sequence[Share]) -> Rule | None:
    """What hides a stored turn's path, by the rules that the turn had or by today's `shares`."""
    today = locate(path.seen, shares) or path
    then = SharedPath(path.share.model_copy(update={"reveal": today.share.reveal}), path.parts)
    return hidden_by(then) or hidden_by(today)


def _targets(command: Command, cwd: str, shares: Sequence[Share]) -> Iterator[SharedPath]:
    named = (posixpath.normpath(posixpath.join(cwd, target)) for target in command.targets)
    return filter(None, (locate("/" + path.lstrip("/"), shares) for path in named))


def _paused() -> Refuse:
    return Refuse(Refusal(Code.PAUSED, "The user has paused this device. Wait until they resume it."))


def _read_only(share: Share, turn: TurnTerms, act: str) -> Refuse | None:
    if share.read_only:
        why = f'"{share.name}" is shared read-only. Ask the user to share it for writing.'
    elif turn.read_only:
        why = "this is a Plan turn, which changes nothing. Do it in a new turn."
    else:
        return None
    return Refuse(Refusal(Code.READ_ONLY, f"Can't {act}: {why}"))


def _needs_outside(command: Command, share: Share) -> Refuse:
    cause, remedy = "can't work in the fence", "outside_fence: true, and the user will be asked."
    if command.network_is_enough:
        cause = "needs the network"
        hosts = f"hosts: {json.dumps(command.sources)}" if command.sources else "the `hosts` that it needs"
        options = " ".join(f"--host {host}" for host in command.sources or ["HOST"])
        remedy = f'{hosts}, and the user will be asked. They can also share "{share.name}" with {options}.'
        if share.network is Network.OFF:
            remedy = (
                f'outside_fence: true, or the user can share "{share.name}" with --network localhost '
                f"{options}."
            )
    message = f"`{command.needs_outside}` {cause}, so nothing ran. Send the command again with {remedy}"
    return Refuse(Refusal(Code.INVALID, message))
