"""Connect to the tenant and serve the shared folders, in the foreground, until Ctrl-C.

It opens one outbound connection, keeps it up, and prints a line for each step that the agent takes.

Examples:
  obsigen-runtime run
  HTTPS_PROXY=http://proxy.example.com:3128 obsigen-runtime run
"""

import argparse
import threading
import time

from obsigen.app.report.phrases import BY_A_RULE
from obsigen.app.service.service import Service
from obsigen.core.access.policy import load_policy
from obsigen.core.access.share import load_settings
from obsigen.core.base.errors import Code, Problem
from obsigen.core.base.visible import visible
from obsigen.core.road.request import StepReport
from obsigen.core.state.control import is_paused
from obsigen.core.system import keychain
from obsigen.core.system.host import host
from obsigen.dialogs.console import say, styled, warn
from obsigen.wire.link.credentials import Credentials, read_credentials
from obsigen.wire.link.dialer import Dialer, parse_tenant
from obsigen.wire.link.loop import Link
from obsigen.wire.link.status import link_status, load_login, only_run

_MAX_SUBJECT = 200

_GOODBYE_WAIT_S = 1.0


def run(arguments: argparse.Namespace) -> None:
    credentials = _credentials()
    route = Dialer(parse_tenant(credentials.login.tenant), load_settings().ca_file)
    with only_run(), Service(source="tenant", watch=_print_step, tenant=credentials.login.tenant) as service:
        _introduce(service)
        link = Link(service, route, credentials)
        service.on_ring = link.stop_unless_permitted
        # On a thread of its own, so that Ctrl-C never waits for a name look-up or a handshake.
        thread = threading.Thread(target=link.keep_up, name="link", daemon=True)
        thread.start()
        service.stopped.wait()
        link.leave()
        thread.join(_GOODBYE_WAIT_S)
    if link.failure:
        raise link.failure
    say("Stopped. The tenant can no longer reach this device.")


def _print_step(step: StepReport) -> None:
    words = [styled(time.strftime("%H:%M:%S"), "dim"), f"{step.tool.replace('_', ' '):<14}"]
    if step.subject:
        words.append(visible(step.subject[:_MAX_SUBJECT]))
    if step.refused is Code.ALREADY_DONE:  # only its key is known, not that it ran
        words.append(styled("sent before, and not repeated", "yellow"))
    elif step.refused and step.ran:  # the command took effect, so "refused" would mislead
        words.append(styled(f"ran, but {_cut_short(step.refused)}", "yellow"))
    elif step.refused:
        verb = "refused" if step.refused in BY_A_RULE else "failed"
        words.append(styled(f"{verb}: {step.refused.replace('_', ' ')}", "red"))
    elif step.exit_code is not None:
        words.append(styled(f"exit {step.exit_code}", "yellow" if step.exit_code else "green"))
    if step.label:
        words.append(styled(f'"{visible(step.label)}"', "dim"))
    say("  ".join(words).rstrip())


def _cut_short(code: Code) -> str:
    if code is Code.PAUSED:
        return "was stopped by a pause"
    if code in (Code.SKIPPED, Code.STOPPED):
        return "was stopped before it was done"
    return f"gave no result ({code})"


def _credentials() -> Credentials:
    login = load_login()
    if login is None:
        raise Problem(
            link_status().detail or "This device is not logged in. Run `obsigen-runtime login` first."
        )
    load_policy().check_tenant(login.tenant)
    try:
        return read_credentials(login)
    except keychain.KeychainLocked:
        warn("The system keychain is locked. Enter its password if the desktop asks.")
        keychain.unlock_keychain()
        return read_credentials(login)


def _introduce(service: Service) -> None:
    if names := [visible(share.name) for share in service.device.shares]:
        say(f"Sharing {', '.join(names)}. Press Ctrl-C to stop.")
    else:
        say("No folder is shared yet: use `obsigen-runtime share FOLDER`. Press Ctrl-C to stop.")
    if load_policy().log_reader:
        say("Your administrator's policy sends your log to the tenant: paths and programs, no content.")
    if is_paused():
        warn("This device is paused, and refuses every request until `obsigen-runtime resume`.")
    if not host.FENCE:
        say("This system has no fence, so every command asks you first, and then has all your rights.")
        return
    try:
        service.device.fence.check()
    except Problem as problem:
        warn(f"There is no fence here, so commands are refused; the file tools still work.\n{problem}")
