"""Show where you stand: the login, the link, the shares and their options, and the next step.

Examples:
  obsigen-runtime status
  obsigen-runtime status --json
"""

import argparse
import os
import time

from obsigen import __version__
from obsigen.app.cli.arguments import add_json_option
from obsigen.app.cli.share_options import describe_share
from obsigen.app.service.fleet import describe_policy
from obsigen.core.access.policy import Policy, load_policy
from obsigen.core.access.retention import kept_days
from obsigen.core.access.share import Settings, Share, load_settings
from obsigen.core.base.visible import home_as_tilde, size_text, visible
from obsigen.core.road.jobs import Job, running_jobs
from obsigen.core.state.control import is_paused
from obsigen.core.undo.store.copies import key_place
from obsigen.core.undo.store.layout import read_usage
from obsigen.dialogs.console import print_json, say, styled
from obsigen.wire.link.status import LinkStatus, link_status

_PLACES = {"keychain": "in the system keychain", "file": "in a 0600 file, not in a keychain"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_json_option(parser)


def run(arguments: argparse.Namespace) -> None:
    settings, link, policy = load_settings(), link_status(), load_policy()
    if arguments.json:
        print_json(_as_json(settings, link, policy))
        return
    _row("Tenant", _link_in_words(link))
    if link.token_place:
        _row("Token", _PLACES[link.token_place])
    if link.needs_version:
        _row("Version", styled(f"{__version__}; the tenant needs {link.needs_version} or newer", "yellow"))
    if is_paused():
        _row("Paused", styled("every request is refused", "yellow"))
    if place := key_place():
        used, cap = size_text(read_usage().used), size_text(settings.limits.store_bytes)
        _row("Undo", f"{used} of {cap}; the key is {_PLACES[place]}")
    _row("Shares", "" if settings.shares else "none")
    for share in settings.shares:
        say("\n".join(_share_in_words(share, policy)))
    if jobs := running_jobs():
        _row("Jobs", "`obsigen-runtime open PORT` shows one's page; `pause` stops them all")
        say("\n".join(map(_job_in_words, jobs)))
    if rules := describe_policy(policy):
        _row("Policy", f"set by your administrator in {policy.source}")
        say("\n".join(f"  {rule}" for rule in rules))
    if step := _next_step(settings, link):
        say(f"\nNext: {styled(f'obsigen-runtime {step}', 'bold')}")


def _as_json(settings: Settings, link: LinkStatus, policy: Policy) -> dict[str, object]:
    shares = [
        (capped or share).model_dump()
        | {"allowed": capped is not None, "available": os.path.isdir(share.path)}
        for share, capped in ((share, policy.cap(share)) for share in settings.shares)
    ]
    undo = {
        "used_bytes": read_usage().used,
        "cap_bytes": settings.limits.store_bytes,
        "key_place": key_place(),
    }
    return {
        "version": __version__,
        **link.model_dump(),
        "paused": is_paused(),
        "shares": shares,
        "undo": undo,
        "jobs": [job.model_dump(exclude={"version", "pid", "born", "hosts"}) for job in running_jobs()],
        "policy": describe_policy(policy),
        "log": {"kept_days": kept_days(), "sent_to": policy.log_reader},
    }


def _row(title: str, text: str) -> None:
    say(f"{styled(f'{title:<8}', 'bold')}{text}".rstrip())


def _link_in_words(link: LinkStatus) -> str:
    if not link.logged_in:
        state = "not logged in"
    elif link.online:
        state = styled("online", "green")
    else:
        state = styled("offline", "yellow") + ("" if link.running else " (the Runtime is not running)")
    address = f"{visible(link.tenant)}, " if link.tenant else ""
    return address + state + (f". {visible(link.detail)}" if link.detail and not link.online else "")


def _share_in_words(share: Share, policy: Policy) -> list[str]:
    if capped := policy.cap(share):
        return describe_share(capped)
    return [f"  {visible(share.name)}  {home_as_tilde(share.path)}", "    not served: see the policy below"]


def _job_in_words(job: Job) -> str:
    since = time.strftime("%a %H:%M", time.localtime(job.started))
    kept = ", kept past its turn" if job.kept else ""
    what = visible(f"{', '.join(job.programs) or 'a command'} in {job.folder}")
    return f"  {styled(job.job, 'bold')}  {what}, since {since}{kept}"


def _next_step(settings: Settings, link: LinkStatus) -> str | None:
    if is_paused():
        return "resume"
    if not link.logged_in:
        return "login" if link.tenant else "login TENANT_URL"
    if link.needs_version:
        return "update"
    if not settings.shares:
        return "share PATH"
    return None if link.running else "run"
