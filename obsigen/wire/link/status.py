"""What other commands can learn of the login and the link, without the keychain or the network."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from obsigen.core.access.share import load_settings
from obsigen.core.base.errors import Problem
from obsigen.core.state.stored import Stored, load, save
from obsigen.core.system import fs
from obsigen.core.system.storage import closing_fd, is_locked, locked, state_dir, try_lock

TokenPlace = Literal["keychain", "file"]
CONNECTING = "Connecting."

VERSION_PATTERN = r"[0-9]{1,6}(?:\.[0-9]{1,6}){0,3}"


class Login(Stored):
    """Says where the token and key are, and for which tenant. It holds no secret."""

    id: str = Field(pattern=r"^[0-9a-f]{16}$")
    tenant: str
    place: TokenPlace


class LinkStatus(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    tenant: str | None
    logged_in: bool
    token_place: TokenPlace | None
    running: bool
    online: bool
    detail: str | None  # why the link is offline, or that the login was revoked
    needs_version: str | None  # the tenant's minimum, if this Runtime is below it


class _LinkState(Stored):
    model_config = ConfigDict(extra="ignore")  # older files have a field that is no longer used

    version: int = 2
    """From 2 on, the Runtime that wrote it obeys an editor's stop."""
    online: bool = False
    revoked: bool = False
    detail: str | None = None
    needs_version: str | None = None


def link_status() -> LinkStatus:
    login = load_login()
    running = is_running()
    state = _load_state()
    return LinkStatus(
        tenant=login.tenant if login else load_settings().tenant_url,
        logged_in=login is not None,
        token_place=login.place if login else None,
        running=running,
        online=running and state.online,
        detail=state.detail if running or (state.revoked and not login) else None,
        needs_version=state.needs_version if running else None,
    )


def older_run_holds_link() -> bool:
    """An earlier release would go on with a turn that an editor has stopped."""
    return is_running() and _load_state().version < 2


def login_file() -> Path:
    return state_dir() / "login.json"


def load_login() -> Login | None:
    return load(login_file(), Login)


def note_state(
    *,
    online: bool = False,
    revoked: bool = False,
    detail: str | None = None,
    needs_version: str | None = None,
) -> None:
    state = _LinkState(online=online, revoked=revoked, detail=detail, needs_version=needs_version)
    with suppress(OSError):  # a full disk must not take the link down
        save(state_dir() / "link.json", state, durable=False)


def is_running() -> bool:
    with _checking_run_lock():
        return is_locked(state_dir() / "run.lock")


def wait_until_stopped(timeout_s: float) -> None:
    deadline = time.monotonic() + timeout_s
    while is_running() and time.monotonic() < deadline:
        time.sleep(0.05)


def logging_in() -> AbstractContextManager[int]:
    """Held by `login`: the tenant closes the old link a moment before the new login is saved."""
    return locked(state_dir() / "logging-in.lock", fs.LOCK_SH)


def wait_for_login(timeout_s: float) -> None:
    deadline = time.monotonic() + timeout_s
    while (descriptor := try_lock(state_dir() / "logging-in.lock")) is None:
        if time.monotonic() > deadline:
            return
        time.sleep(0.05)
    os.close(descriptor)


@contextmanager
def only_run() -> Iterator[None]:
    """Be this device's one `run`. The lock goes with the process, however that ends."""
    with _checking_run_lock():
        descriptor = try_lock(state_dir() / "run.lock")
        if descriptor is None:
            raise Problem(
                "Obsigen Runtime is already running on this device. "
                "Use that one, or stop it with Ctrl-C in its terminal, or close the editor that started it."
            )
        note_state(detail=CONNECTING)
    with closing_fd(descriptor):
        yield


def is_newer(version: str, than: str) -> bool:
    return _order(version) > _order(than)


def _checking_run_lock() -> AbstractContextManager[int]:
    """Checking the lock takes it for a moment, which a starting `run` must not mistake for another `run`."""
    return locked(state_dir() / "run-check.lock")


def _load_state() -> _LinkState:
    try:
        return load(state_dir() / "link.json", _LinkState) or _LinkState()
    except Problem as damage:  # only a note, which the next `run` writes anew
        return _LinkState(detail=damage.message)


def _order(version: str) -> tuple[list[int], bool]:
    """A version with a suffix, such as 1.2.0rc1, comes just before its numbers."""
    match = re.match(VERSION_PATTERN, version)
    numbers = [int(part) for part in match[0].split(".")] if match else []
    return [*numbers, 0, 0, 0, 0][:4], match is not None and match[0] == version
