"""Keeping a login: its token and, apart from it, the device's key."""

import secrets
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from pydantic import Field

from obsigen.core.base.errors import Problem
from obsigen.core.state.stored import Stored, load, parse, save
from obsigen.core.system import keychain
from obsigen.core.system.storage import locked, state_dir
from obsigen.wire.link.dialer import cause_of
from obsigen.wire.link.status import Login, TokenPlace, load_login, login_file
from obsigen.wire.link.web import DeviceKey


class Tokens(Stored):
    # The token goes into a header, so it may hold no space or line end.
    access: str = Field(pattern=r"^[!-~]+$", repr=False)
    refresh: str | None = Field(default=None, repr=False)
    renew_at: float | None = None


class _Key(Stored):
    p256: str = Field(pattern=r"^[0-9a-f]{64}$", repr=False)


@dataclass(slots=True)
class Credentials:
    login: Login
    key: DeviceKey = field(repr=False)
    tokens: Tokens


_Secret = TypeVar("_Secret", Tokens, _Key)


def keep_login(tenant: str, place: TokenPlace, key: DeviceKey, tokens: Tokens) -> None:
    """Secrets are named after their login, so the earlier login stays whole until the last step."""
    login = Login(id=secrets.token_hex(8), tenant=tenant, place=place)
    try:
        _write(login, "device-key", _Key(p256=key.secret()))
        _write(login, "token", tokens)
        with locked(state_dir() / "login.lock"):
            _save(login_file(), login)
    except BaseException:
        with suppress(Problem):
            forget(login)
        raise


def read_credentials(login: Login) -> Credentials:
    key, tokens = _read(login, "device-key", _Key), _read(login, "token", Tokens)
    if key and tokens:
        with suppress(ValueError):  # a number that is no key
            return Credentials(login, DeviceKey.from_secret(key.p256), tokens)
    if login.place == "keychain" and keychain.keychain_state() == "absent":
        raise Problem(
            "This device's login is in the system keychain, which can't be reached from here. "
            "Use your desktop session, or run `obsigen-runtime login --token-file`."
        )
    raise Problem("This device's token or key is missing or damaged. Run `obsigen-runtime login` again.")


def keep_tokens(login: Login, tokens: Tokens) -> None:
    with locked(state_dir() / "login.lock"):
        if load_login() == login:
            _write(login, "token", tokens)


def forget(login: Login) -> None:
    """Log out on this device, unless a newer login has taken this one's place; then erase its secrets."""
    with locked(state_dir() / "login.lock"):
        if load_login() == login:
            login_file().unlink()
    for kind in ("device-key", "token"):
        if login.place == "keychain":
            keychain.delete_secret(f"{kind}-{login.id}")
        else:
            _file(login, kind).unlink(missing_ok=True)


def _read(login: Login, kind: str, model: type[_Secret]) -> _Secret | None:
    if login.place == "file":
        return load(_file(login, kind), model)
    name = f"{kind}-{login.id}"
    text = keychain.read_secret(name)
    return None if text is None else parse(Path(f"the keychain item {name}"), text.encode(), model)


def _write(login: Login, kind: str, secret: Stored) -> None:
    if login.place == "keychain":
        keychain.write_secret(f"{kind}-{login.id}", secret.model_dump_json())
    else:
        _save(_file(login, kind), secret)


def _save(path: Path, value: Stored) -> None:
    try:
        save(path, value)
    except OSError as error:
        raise Problem(f"Can't write {path}: {cause_of(error)}. Put that right, then try again.") from None


def _file(login: Login, kind: str) -> Path:
    return state_dir() / f"{kind}-{login.id}.json"
