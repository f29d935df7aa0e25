"""Connect this device to your company's tenant, once, by approving it in a browser.

Examples:
  obsigen-runtime login https://agent.example.com
  obsigen-runtime login agent.example.com --ca-file company-ca.pem
  obsigen-runtime login --no-browser --token-file     on a server, with the remembered address
"""

import argparse
import platform
from contextlib import suppress

from obsigen.core.access.policy import load_policy
from obsigen.core.access.share import Settings, editing_settings, load_settings
from obsigen.core.audit.events import DeviceChanged, record
from obsigen.core.base.errors import Problem
from obsigen.core.base.visible import home_as_tilde, visible
from obsigen.core.system import fs, keychain
from obsigen.core.system.storage import state_dir
from obsigen.dialogs.console import confirm, say, styled, warn
from obsigen.wire.link.credentials import keep_login, read_credentials
from obsigen.wire.link.dialer import Dialer, Origin, parse_tenant
from obsigen.wire.link.oauth import Endpoints, await_approval, open_page, retire
from obsigen.wire.link.status import Login, TokenPlace, is_running, load_login, logging_in
from obsigen.wire.link.web import DeviceKey


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("tenant", nargs="?", metavar="TENANT_URL", help="the tenant's address (remembered)")
    parser.add_argument("--no-browser", action="store_true", help="only print the page's address")
    parser.add_argument(
        "--token-file", action="store_true", help="keep the token in a private file, not in the keychain"
    )
    trust = parser.add_mutually_exclusive_group()
    trust.add_argument("--ca-file", metavar="FILE", help="trust only this certificate authority (remembered)")
    trust.add_argument("--system-ca", action="store_true", help="forget the remembered --ca-file")


def run(arguments: argparse.Namespace) -> None:
    settings, earlier = load_settings(), load_login()
    tenant = _chosen_tenant(arguments.tenant, settings)
    ca_file = _chosen_ca_file(arguments, tenant, settings)
    key = DeviceKey.generate()
    endpoints = Endpoints(Dialer(tenant, ca_file), key)
    place = "file" if arguments.token_file else _token_place()

    name = platform.node().removesuffix(".local") or "computer"
    code = endpoints.request_code(name, _previous_token(earlier, tenant))
    say(f"To connect this device, open {code.page}")
    say(f"and check or enter the code {styled(visible(code.user_code), 'bold')}")
    opened = not arguments.no_browser and open_page(tenant, code.page)
    say("Waiting for you in the browser…" if opened else "Waiting for your approval…")
    with logging_in():
        tokens = await_approval(endpoints, code, warn)
        record(DeviceChanged(action="login", subject=str(tenant)))
        with editing_settings() as edited:
            keep_login(str(tenant), place, key, tokens)
            edited.tenant_url, edited.ca_file = str(tenant), ca_file
    if earlier and (trouble := retire(earlier, settings.ca_file)):
        warn(f"About this device's earlier login: {trouble}")
    kept = "the system keychain" if place == "keychain" else f"a private file in {_state_folder()}"
    say(f"{styled('Logged in', 'green')} to {tenant}. The token is in {kept}.")
    if earlier and earlier.tenant == str(tenant) and is_running():
        say("The Runtime that is running goes on with this login.")
        return
    share_first = "" if settings.shares else "share a folder with `obsigen-runtime share FOLDER`, then "
    say(f"Next, {share_first}start `obsigen-runtime run`.")


def _previous_token(earlier: Login | None, tenant: Origin) -> str | None:
    """The tenant recognises this device by it, so the device keeps its name and its agent keys."""
    with suppress(Problem):
        if earlier and earlier.tenant == str(tenant):
            return read_credentials(earlier).tokens.access
    return None


def _token_place() -> TokenPlace:
    state = keychain.keychain_state()
    if state == "locked":
        warn("The system keychain is locked. Enter its password if the desktop asks.")
        state = keychain.unlock_keychain()
    if state == "ready":
        return "keychain"
    if state == "locked":
        raise Problem(
            "The system keychain is still locked. Unlock it and log in again, "
            "or add --token-file to keep the token in a private file."
        )
    warn("There is no system keychain here, so the token has no safe place yet.")
    if confirm(f"Keep it in a file that only you can read, in {_state_folder()}?"):
        return "file"
    raise Problem(
        "Not logged in. Add --token-file to keep the token in a private file, "
        "or install a keychain such as GNOME Keyring."
    )


def _chosen_tenant(given: str | None, settings: Settings) -> Origin:
    policy = load_policy()
    address = given or policy.tenant or settings.tenant_url
    if not address:
        raise Problem(
            "Which tenant? Give its address the first time: "
            "`obsigen-runtime login https://agent.example.com`. Your IT team knows it."
        )
    tenant = parse_tenant(address)
    policy.check_tenant(str(tenant))
    return tenant


def _chosen_ca_file(arguments: argparse.Namespace, tenant: Origin, settings: Settings) -> str | None:
    if arguments.ca_file:
        return fs.abspath(fs.expanduser(str(arguments.ca_file)))
    # An authority that was trusted for one tenant is not thereby trusted for the next.
    applies = not arguments.system_ca and settings.tenant_url in (None, str(tenant))
    return settings.ca_file if applies else None


def _state_folder() -> str:
    return home_as_tilde(state_dir().as_posix())
