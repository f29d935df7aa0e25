"""Says which host or service a command could not reach, and the narrowest option that grants it.

The kernel tells whether anything was tried, and the command's line or output tells what.
"""

import re
from collections.abc import Iterator
from contextlib import suppress

from obsigen.core.access.causes import share_command
from obsigen.core.access.hosts import LOCALHOST, Host, is_covered, parse_host
from obsigen.core.access.launch import Launch
from obsigen.core.access.policy import load_policy
from obsigen.core.access.share import Network
from obsigen.core.fence.process import Attempts
from obsigen.core.system.host import host

_NO_WAY_OUT = re.compile(
    r"(?i:network is unreachable|(?:could not|couldn't|unable to) resolve host|name resolution|dns error"
    r"|name or service not known|nodename nor|no such host|fetch failed|dial (?:tcp|udp))"
    r"|\b(?:ENOTFOUND|EAI_AGAIN|ENETUNREACH|UnknownHostException)\b"
)
_REFUSED = re.compile(
    r"(?i:connection refused|(?:failed to|could(?: not|n't)|can't) connect)|\bECONNREFUSED\b"
)
_NAME = r"((?:[a-z0-9-]+\.)+[a-z0-9-]+)"
_HOST_IN_OUTPUT = re.compile(
    rf"(?:resolve host(?: address| name|name)?:?|host=|ENOTFOUND|EAI_AGAIN|ENETUNREACH|Exception:|connect to"
    rf"|lookup|server at) ?['\"\u2018]?{_NAME}(?:(?::|['\"]?,? port[= ])(\d{{1,5}}))?",
    re.I,
)
_ADDRESS = re.compile(rf"://(?:[^\s/@]*@)?{_NAME}(?::(\d{{1,5}}))?", re.I)
_LOOPBACK = r"(?:localhost|127\.0\.0\.1|0\.0\.0\.0|::1)"
_LOCAL_PORT = re.compile(
    rf"{_LOOPBACK}\W{{1,12}}(?:\([^)]*\)\W+)?(?:port\W+|p\W+)?(\d{{2,5}})\b|\bport\W{{1,3}}(\d{{2,5}})\b"
)
_PORTS_LOOKED_UP = 4


def network_hint(
    launch: Launch, line: str, output: str, attempts: Attempts, *, is_quiet: bool, is_piped: bool = False
) -> str | None:
    """`is_quiet` says that the output may not tell of a failure, so that the line must do."""
    if launch.share.network is Network.ON:
        return None
    is_unreachable, is_refused = bool(_NO_WAY_OUT.search(output)), bool(_REFUSED.search(output))
    # A server of the turn's own may simply be down. It takes one of the user's to make the fence the cause.
    # `tail` may have cut off the words of a refusal, but then the line itself must name the port.
    told = output if is_refused or is_quiet else ""
    if (
        attempts.refused
        and (told or is_quiet or is_piped)
        and (service := _users_service(launch, line, told))
    ):
        return f"the turn's localhost has none of the user's services. {_granting(launch, service)}"
    target = next(_hosts_named(line, output if is_unreachable or is_refused else ""), None)
    if attempts.outward and (is_unreachable or (target and (is_refused or is_quiet))):
        return _no_way_out(launch, target)
    if is_refused and launch.share.network is Network.OFF and attempts.refused:
        wider = share_command(launch.share.path, "--network localhost")
        return f"with --network off, a command reaches no other command's server. The user can run {wider}."
    return None


def _users_service(launch: Launch, line: str, output: str) -> Host | None:
    ports = dict.fromkeys(int(first or second) for first, second in _LOCAL_PORT.findall(f"{output}\n{line}"))
    is_private = host.HAS_PRIVATE_LOOPBACK or launch.share.network is Network.OFF
    for port in list(ports)[:_PORTS_LOOKED_UP] if is_private else ():
        service = Host(LOCALHOST, port)
        if host.is_listened_on(port) and not (launch.proxied and _is_granted(launch, service)):
            return service
    return None


def _hosts_named(line: str, output: str) -> Iterator[Host]:
    """With its port, unless that is the web's. Of the line's addresses, the one that the output names."""
    told, given = _HOST_IN_OUTPUT.findall(output), _ADDRESS.findall(line)
    with_port = [address for address in given if told and address[0] == told[0][0] and not told[0][1]]
    for name, port in (*with_port, *told, *given, *_ADDRESS.findall(output)):
        with suppress(ValueError):
            if (
                found := parse_host(name if port in ("", "80", "443") else f"{name}:{port}")
            ).name != LOCALHOST:
                yield found


def _is_granted(launch: Launch, target: Host) -> bool:
    wanted = str(Host(target.name, target.port or 443))
    return is_covered(wanted, (*launch.share.hosts, *launch.hosts))


def _no_way_out(launch: Launch, target: Host | None) -> str:
    if not launch.proxied:
        reached = "nothing" if launch.share.network is Network.OFF else "only this turn's own servers"
        return f"commands reach {reached}. {_granting(launch, target or 'HOST')}"
    hint = (
        "the program did not use the proxy in HTTPS_PROXY, which is the only way to the granted hosts. Point "
        "it there; Node's own fetch needs NODE_USE_ENV_PROXY=1. "
    )
    if target and not _is_granted(launch, target):
        return f"{hint}Nor is {target} granted. {_granting(launch, target)}"
    return f"{hint}If it cannot use one, the user can run {share_command(launch.share.path, '--network on')}."


def _granting(launch: Launch, target: Host | str) -> str:
    folder = launch.share.path
    if not host.HAS_PRIVATE_LOOPBACK:
        return f"The user can run {share_command(folder, '--network on')}."
    if isinstance(target, Host) and not load_policy().may_grant(str(target)):
        return f"The administrator's policy does not let --host or `hosts` grant {target}."
    if launch.share.network is Network.OFF:
        return f"The user can run {share_command(folder, f'--network localhost --host {target}')}."
    granting = share_command(folder, f"--host {target}")
    if launch.attached:
        return f"To grant it, run {granting}."
    return f'run_command can ask the user with hosts: ["{target}"]. Or they can run {granting}.'
