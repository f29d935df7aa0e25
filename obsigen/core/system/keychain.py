"""Secrets in the system keychain, with a time limit on every call.

Only the system's own keychain counts. `keyring` is never left to choose a back end, because it may
choose a plain file, and on Linux it waits without end for a locked keychain.
"""

import contextlib
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import TYPE_CHECKING, Literal, TypeVar

from obsigen.core.base.errors import Problem
from obsigen.core.system.host import host
from obsigen.core.system.session import has_own_home, session_bus
from obsigen.core.system.storage import state_dir

if TYPE_CHECKING:
    from keyring.backend import KeyringBackend
    from secretstorage.collection import Collection

KeychainState = Literal["ready", "locked", "absent"]
_T = TypeVar("_T")

_SERVICE = "obsigen-runtime"
_ANSWER_WAIT_S = 10.0
_PASSWORD_WAIT_S = 60.0


class KeychainLocked(Problem):
    def __init__(self) -> None:
        super().__init__(
            "The system keychain is locked or does not answer. "
            "Unlock it (signing in to the desktop usually does), then try again."
        )


class KeychainAbsent(Problem):
    def __init__(self) -> None:
        super().__init__(
            "There is no system keychain here. Use your desktop session, "
            "or install a keychain such as GNOME Keyring or KWallet."
        )


def keychain_state() -> KeychainState:
    try:
        _use(lambda keychain: keychain.probe())
    except KeychainLocked:
        return "locked"
    except KeychainAbsent:
        return "absent"
    return "ready"


def unlock_keychain() -> KeychainState:
    """Have the desktop ask for the keychain's password, and give the state that results."""
    with contextlib.suppress(KeychainLocked, KeychainAbsent):
        _use(lambda keychain: keychain.unlock(), _PASSWORD_WAIT_S)
    return keychain_state()


def read_secret(name: str) -> str | None:
    """The secret; None if it or the keychain does not exist. Locked is an error, never None."""
    try:
        return _use(lambda keychain: keychain.read(_account(name)))
    except KeychainAbsent:
        return None


def write_secret(name: str, value: str) -> None:
    _use(lambda keychain: keychain.write(_account(name), value))


def delete_secret(name: str) -> None:
    with contextlib.suppress(KeychainAbsent):
        _use(lambda keychain: keychain.delete(_account(name)))


def _account(name: str) -> str:
    """One keychain serves every OBSIGEN_HOME, so each gets names of its own."""
    return f"{name} {os.fsencode(state_dir().resolve()).decode(errors='backslashreplace')}"


def _use(action: Callable[["_SecretService | _Keyring"], _T], wait_s: float | None = None) -> _T:
    keychain = _SecretService() if host.NAME == "linux" else _Keyring()
    outcome: Future[_T] = Future()

    def attempt() -> None:
        try:
            outcome.set_result(action(keychain))
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=attempt, name="keychain", daemon=True).start()
    try:
        return outcome.result(wait_s or keychain.wait_s)
    except TimeoutError:
        raise KeychainLocked from None


class _SecretService:
    """GNOME Keyring, KWallet or KeePassXC, over a D-Bus connection that lasts for one call."""

    wait_s = _ANSWER_WAIT_S

    def probe(self) -> None:
        with self._collection() as collection:
            collection.ensure_not_locked()

    def unlock(self) -> None:
        with self._collection() as collection:
            collection.unlock(timeout=_PASSWORD_WAIT_S)

    def read(self, account: str) -> str | None:
        with self._collection() as collection:
            collection.ensure_not_locked()
            item = next(collection.search_items(self._attributes(account)), None)
            return item.get_secret().decode(errors="replace") if item else None

    def write(self, account: str, value: str) -> None:
        with self._collection() as collection:
            label = f"Obsigen Runtime: {account}"
            collection.create_item(label, self._attributes(account), value.encode(), replace=True)

    def delete(self, account: str) -> None:
        with self._collection() as collection:
            collection.ensure_not_locked()
            for item in collection.search_items(self._attributes(account)):
                item.delete()

    @staticmethod
    def _attributes(account: str) -> dict[str, str]:
        return {"service": _SERVICE, "username": account}

    @staticmethod
    @contextlib.contextmanager
    def _collection() -> Iterator["Collection"]:
        if not (address := session_bus()):
            raise KeychainAbsent
        import secretstorage
        from jeepney import DBusErrorResponse
        from jeepney.io.blocking import open_dbus_connection
        from secretstorage.collection import SERVICE_IFACE
        from secretstorage.defines import SS_PATH
        from secretstorage.util import DBusAddressWrapper, add_match_rules

        try:
            with open_dbus_connection(address, auth_timeout=_ANSWER_WAIT_S) as bus:
                add_match_rules(bus)
                # GNOME Keyring notes a new caller late, and now and then aborts if the first message reads a
                # property or opens a session. This one does no harm when it comes too early.
                DBusAddressWrapper(SS_PATH, SERVICE_IFACE, bus).call("ReadAlias", "s", "default")
                yield secretstorage.Collection(bus)
        except (
            secretstorage.LockedException,
            secretstorage.PromptDismissedException,
            TimeoutError,
        ) as error:
            raise KeychainLocked from error
        except (
            secretstorage.SecretStorageException,
            DBusErrorResponse,
            OSError,
            ValueError,  # these two are how jeepney refuses a bus address
            RuntimeError,
        ) as error:
            raise KeychainAbsent from error


class _Keyring:
    """Windows' Credential Manager, or the macOS Keychain, which asks for its password by itself."""

    wait_s = _PASSWORD_WAIT_S

    def probe(self) -> None:
        self.read("probe")

    def unlock(self) -> None:
        self.probe()

    def read(self, account: str) -> str | None:
        with self._backend() as backend:
            return backend.get_password(self._service(account), account)

    def write(self, account: str, value: str) -> None:
        with self._backend() as backend:
            backend.set_password(self._service(account), account, value)

    def delete(self, account: str) -> None:
        if self.read(account) is not None:
            with self._backend() as backend:
                backend.delete_password(self._service(account), account)

    @staticmethod
    def _service(account: str) -> str:
        """The Credential Manager has one item for each service."""
        return f"{_SERVICE} {account}" if host.NAME == "win32" else _SERVICE

    @staticmethod
    @contextlib.contextmanager
    def _backend() -> Iterator["KeyringBackend"]:
        if not has_own_home():
            raise KeychainAbsent
        from keyring import core, errors

        try:
            if host.NAME == "win32":
                vault = core.load_keyring("keyring.backends.Windows.WinVaultKeyring")
                yield vault.with_properties(persist="local machine")  # or it would roam to other computers
            else:
                yield core.load_keyring("keyring.backends.macOS.Keyring")
        except errors.KeyringLocked as error:
            raise KeychainLocked from error
        except (errors.KeyringError, RuntimeError) as error:
            raise KeychainAbsent from error
