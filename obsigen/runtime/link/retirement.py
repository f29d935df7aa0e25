"""Ending a login, on this device and at its tenant."""

from contextlib import suppress

from obsigen.core.control import signal_runtimes
from obsigen.core.errors import Problem
from obsigen.core.keychain import KeychainLocked
from obsigen.runtime.link.credentials import forget, read_credentials
from obsigen.runtime.link.oauth import Endpoints
from obsigen.runtime.link.origin import parse_tenant
from obsigen.runtime.link.route import Route
from obsigen.runtime.link.status import Login, wait_until_stopped

RUN_STOP_WAIT_S = 5


def retire(login: Login, ca_file: str | None) -> str | None:
    """Gives a warning if the tenant was not told. This device lets go first, whatever the tenant does."""
    try:
        try:
            credentials = read_credentials(login)
        finally:
            with suppress(KeychainLocked):
                forget(login)
            signal_runtimes()
            wait_until_stopped(RUN_STOP_WAIT_S)
        Endpoints(Route(parse_tenant(login.tenant), ca_file), credentials.key).revoke(credentials.tokens)
    except KeychainLocked:
        return (
            f"The system keychain is locked, so the token is still in it and {login.tenant} was not told. "
            "Revoke this device in the tenant's panel, which makes the token worthless."
        )
    except Problem as problem:
        return (
            f"{login.tenant} was not told that the login has ended, so revoke this device in its panel.\n"
            f"The cause: {problem}"
        )
    return None
