"""A turn's terms, which are fixed on the device when it starts and only ever tightened, and its stop.

A stop is an empty file that is named after the turn and the cause. So it needs no tenant, every Runtime of
this user sees it, and it outlasts them all. It is never pruned: a tenant may resume a turn at any time.
"""

import hashlib
import os
from collections.abc import Sequence
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import Literal, Self

from obsigen.core.access.paths import is_within
from obsigen.core.access.share import Limits, Share
from obsigen.core.base.errors import Code, Refusal
from obsigen.core.base.visible import count_text, size_text
from obsigen.core.state.control import signal_runtimes
from obsigen.core.state.leases import Lease, end_live_turn, open_turns_dir
from obsigen.core.state.stored import Stored, load, save
from obsigen.core.system import fs
from obsigen.core.system.storage import open_private, state_dir

Source = Literal["tenant", "stdio", "exec", "agent", "editor"]


class StopCause(StrEnum):
    USER = "user"
    WINDOW_CLOSED = "window_closed"
    RUNTIME_LOST = "runtime_lost"
    LOGIN_ENDED = "login_ended"

    @property
    def reason(self) -> str:
        return _REASONS[self]


_REASONS = {
    StopCause.USER: "You stopped this turn.",
    StopCause.WINDOW_CLOSED: "This turn ended because its editor window was closed or reloaded.",
    StopCause.RUNTIME_LOST: "This turn ended because its editor's Runtime stopped.",
    StopCause.LOGIN_ENDED: "This turn ended because this computer was revoked or signed out.",
}


class Contract(Stored):
    version: int = 2
    id: str
    name: str
    source: Source
    started: float
    plan: bool
    read_only_throughout: bool
    """It began in Plan mode, so it has changed nothing and needs no isolated copy."""
    limits: Limits
    shares: tuple[Share, ...]
    """Every folder that the turn has seen, so that sharing one anew cannot widen it."""
    folders: tuple[str, ...] | None = None
    """The names of the shares to which it is confined, if it is."""

    def confined(self, folders: tuple[str, ...]) -> Self:
        kept = tuple(name for name in folders if self.folders is None or name in self.folders)
        return self.model_copy(update={"folders": kept})

    def reaches(self, path: str) -> bool:
        """A share inside a chosen one comes along, or its stricter rules would be lost."""
        return self.folders is None or any(
            share.name in self.folders and is_within(path, share.path) for share in self.shares
        )

    def tightened(self, shares: Sequence[Share], limits: Limits, *, plan: bool) -> Self:
        """A newly shared folder joins on its own terms; every other keeps the stricter ones."""
        known = {share.path: share for share in self.shares}
        known |= {share.path: known.get(share.path, share).tightened_by(share) for share in shares}
        lowest = {name: min(value, getattr(limits, name)) for name, value in self.limits}
        return self.model_copy(
            update={"shares": tuple(known.values()), "limits": Limits(**lowest), "plan": self.plan or plan}
        )

    def terms_for(self, shares: Sequence[Share]) -> tuple[Share, ...]:
        """The folders that are shared now, as this turn may use them."""
        paths = {share.path for share in shares if self.reaches(share.path)}
        return tuple(share for share in self.shares if share.path in paths)

    @property
    def deadline(self) -> float:
        return self.started + 60 * self.limits.turn_minutes

    def check_budgets(self, steps: int, sent: int, now: float) -> None:
        if steps > self.limits.turn_steps:
            raise _over_budget(count_text(self.limits.turn_steps, "step"))
        if now >= self.deadline:
            raise _over_budget(count_text(self.limits.turn_minutes, "minute"))
        if sent >= self.limits.turn_sent_bytes:
            raise _over_budget(f"{size_text(self.limits.turn_sent_bytes)} sent")

    def check_reply(self, sent: int, size: int) -> None:
        if sent + size > self.limits.turn_sent_bytes:
            raise Refusal(
                Code.OVER_BUDGET,
                f"The step was tried, but its reply of {size_text(size)} would pass the turn's "
                f"budget of {size_text(self.limits.turn_sent_bytes)} sent. Ask for less, or call end_turn.",
            )


def _over_budget(budget: str) -> Refusal:
    return Refusal(
        Code.OVER_BUDGET,
        f"This turn has used its budget of {budget}. Call end_turn and tell the user, "
        "who can raise it with `obsigen-runtime config`.",
    )


def keep_contract(contract: Contract) -> None:
    path = open_turns_dir() / f"{contract.id}{_suffix(contract.source, contract.name)}"
    save(path, contract, durable=False)


def resume_turn(source: Source, name: str) -> tuple[Contract, Lease] | None:
    """The open turn of this name that no process holds, if there is one."""
    for path in _contract_files(source, name):
        contract = load(path, Contract)
        if contract and (lease := Lease.take(contract.id)):
            return contract, lease
    return None


def stop_turn(name: str, cause: StopCause) -> None:
    """Stop a tenant's turn for good, even one that has not begun here, and wait until none of it runs."""
    try:
        if stop_cause(name) is None:  # the first cause stands
            descriptor = open_private(_stop_file(name, cause))
            with suppress(OSError):
                fs.sync(descriptor)
            os.close(descriptor)
    finally:  # on a full disk, at least what runs now is ended
        signal_runtimes()
        for path in _contract_files("tenant", name):
            end_live_turn(path.name.partition(".")[0])


def stop_cause(name: str) -> StopCause | None:
    return next((cause for cause in StopCause if os.path.lexists(_stop_file(name, cause))), None)


def stop_refusal(source: Source, name: str | None) -> Refusal | None:
    """What the calls of a stopped turn get."""
    cause = stop_cause(name) if source == "tenant" and name is not None else None
    return Refusal(Code.STOPPED, f"{cause.reason} Nothing more is done in it.") if cause else None


def _stop_file(name: str, cause: StopCause) -> Path:
    digest = hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()[:32]
    return state_dir() / "stopped" / f"{digest}.{cause}"


def _contract_files(source: Source, name: str) -> list[Path]:
    return list(open_turns_dir().glob(f"[!.]*{_suffix(source, name)}"))


def _suffix(source: Source, name: str) -> str:
    return f".{hashlib.sha256(f'{source}:{name}'.encode()).hexdigest()[:32]}.json"
