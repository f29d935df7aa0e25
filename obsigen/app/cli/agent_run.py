"""One run of an agent: its launch, and the hook by which it starts a turn for each request.

What is known of an agent is its entry in `fence_profiles/agents.toml`, and the hosts granted to it.
"""

import json
import os
import select
import shlex
import shutil
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import urlsplit

from pydantic import Field

from obsigen.app.cli.attached import run_in_terminal
from obsigen.core.access.credentials import home_directory
from obsigen.core.access.hosts import Host, canonical_host
from obsigen.core.access.launch import ApprovedLaunch, Launch
from obsigen.core.access.paths import is_within
from obsigen.core.access.policy import load_policy
from obsigen.core.access.share import HostText, Network, Share
from obsigen.core.access.shell.classes import Command, any_program
from obsigen.core.base.errors import Code, Problem, Refusal
from obsigen.core.base.profiles import load_profile
from obsigen.core.base.redaction import redact
from obsigen.core.fence.home.layout import make_link, make_mount_point
from obsigen.core.fence.process import Outcome
from obsigen.core.road.call import Call
from obsigen.core.road.launches import approve_agent
from obsigen.core.road.request import MAX_LABEL_LENGTH
from obsigen.core.road.start import Roller, why_one_turn
from obsigen.core.state.stored import Stored, load, save
from obsigen.core.system.scratch import lasting_home
from obsigen.core.system.storage import config_dir, locked
from obsigen.dialogs.console import warn
from obsigen.wire.proxy.keeper import for_the_user

_FIRST_RUN = (
    "{name} gets a private home that lasts, so sign in once in there. {sign_in}"
    "Any command that it runs can read that sign-in, and any key that is passed to it."
)

_HOOK_FOLDER = ".obsigen-agent"
_DIRECTORY = f"/tmp/{_HOOK_FOLDER}"
"""Where the agent finds the hook and its named pipes: in the turn's own temporary directory."""
_HOOK = f"{_DIRECTORY}/hook"
# The hook waits for our answer, so that nothing of the next request can land in the turn before.
_SCRIPT = f"""#!/bin/sh
{{ test -t 0 || tr -d '\\n'; echo; }} >{_DIRECTORY}/requests
read -r _ <{_DIRECTORY}/answers
"""
_MAX_LINE_BYTES = 4 << 20


@dataclass(frozen=True)
class AgentProfile:
    program: str
    name: str
    hosts: list[str] = field(default_factory=list)
    address_variables: list[str] = field(default_factory=list)
    key_variables: list[str] = field(default_factory=list)
    arguments: list[str] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)
    folder_variable: str | None = None
    files: dict[str, str] = field(default_factory=dict)
    links: dict[str, str] = field(default_factory=dict)
    sign_in: str | None = None

    @property
    def home(self) -> str:
        return f"agent-{self.program}"

    def wanted_hosts(self) -> tuple[str, ...]:
        moved = (_host_in(name) for name in self.address_variables if os.environ.get(name))
        return tuple(dict.fromkeys((*moved, *self.hosts)))


def profile_for(command: str) -> AgentProfile:
    program = os.path.basename(command)
    return AgentProfile(program, **load_profile("agents").get(program, {"name": program}))


class _AgentGrants(Stored):
    hosts: dict[str, tuple[HostText, ...]] = Field(default_factory=dict)


def agreed_hosts(program: str) -> tuple[str, ...]:
    return (load(_grants_file(), _AgentGrants) or _AgentGrants()).hosts.get(program, ())


def remember_hosts(program: str, hosts: Iterable[str]) -> None:
    with locked(config_dir() / "settings.lock"):
        grants = load(_grants_file(), _AgentGrants) or _AgentGrants()
        grants.hosts[program] = tuple(dict.fromkeys(hosts))
        save(_grants_file(), grants)


def _host_in(variable: str) -> str:
    try:
        parts = urlsplit(os.environ[variable].strip())
        port = parts.port or {"http": 80, "https": 443}[parts.scheme]
        return canonical_host(str(Host(parts.hostname or "", port)))
    except (KeyError, ValueError):
        raise Problem(
            f"{variable} is no web address. Set it to one such as https://example.com, or unset it."
        ) from None


def _grants_file() -> Path:
    return config_dir() / "agents.json"


def run_agent(
    profile: AgentProfile, argv: Sequence[str], typed_hosts: Sequence[str], call: Call, share: Share, cwd: str
) -> Outcome:
    program = shutil.which(argv[0])
    if program is None:
        raise Refusal(Code.NOT_FOUND, f'There is no program "{argv[0]}". Install it, or give its full path.')
    wanted, agreed = _allowed(profile.wanted_hosts(), share), agreed_hosts(profile.program)
    inside, is_moved = _equipped(share, profile, program), _is_in_own_folder(profile, program)
    words = (os.path.abspath(program), *map(_with_hook_paths, profile.arguments), *argv[1:])
    launch = Launch(
        (*_variables(profile, is_moved), *words),
        inside,
        call.working_shares(),
        cwd,
        home=profile.home,
        hosts=(*wanted, *typed_hosts),
    )
    approved = approve_agent(call, launch, profile.name, (*agreed, *typed_hosts))
    if share.network is Network.LOCALHOST and not set(wanted) <= set(agreed):
        remember_hosts(profile.program, (*agreed, *wanted))
    _prepare_home(profile, is_moved)
    if reason := why_one_turn(call, approved):
        warn(f"The whole session is one turn, since {reason}.")
    if share.network is Network.ON:
        warn(f'"{share.name}" is shared with --network on, so {profile.name} can reach any host.')
    # Its arguments are the user's request, of which the log keeps nothing.
    command = any_program(shlex.quote(argv[0]))
    outcome = _run_turns(call, profile, command, approved)
    return replace(outcome, notes=for_the_user(outcome.notes))


def _run_turns(call: Call, profile: AgentProfile, command: Command, launch: ApprovedLaunch) -> Outcome:
    roller, is_first = Roller(call, command, launch), True
    call.turns.roll = roller.roll

    def on_request(label: str | None) -> None:
        nonlocal is_first
        try:
            if is_first and not call.journal.changes():
                call.journal.relabel(label or call.label)
            else:
                roller.roll(label)
            is_first = False
        except Problem as problem:  # it must not go on unlogged
            call.request.stop(Refusal(Code.NO_SPACE, f"{profile.name} was stopped. {problem.message}"))

    with _listening_to_hook(call.turn.commands.fence.temporary(launch), profile, on_request):
        return run_in_terminal(call, command, launch)


def _allowed(hosts: Sequence[str], share: Share) -> Sequence[str]:
    """A company may allow only its own gateway. If it allows none, the refusal names them all."""
    return [] if share.network is Network.ON else list(filter(load_policy().may_grant, hosts)) or hosts


def _equipped(share: Share, profile: AgentProfile, program: str) -> Share:
    """With the agent's keys and its own program, as far as the administrator allows."""
    above, packages, _ = os.path.realpath(program).partition("/node_modules/")
    places = (os.path.abspath(program), above + packages.rstrip("/"))
    on_path = os.path.dirname(program) in os.get_exec_path()
    more = {"env": (*share.env, *profile.key_variables), "see": (*share.see, *(() if on_path else places))}
    capped = load_policy().cap(share.model_copy(update=more)) or share
    return share.model_copy(update={"env": capped.env, "see": capped.see})


def _is_in_own_folder(profile: AgentProfile, program: str) -> bool:
    """Whether it is installed in its settings folder. That is then read-only, so the settings must move."""
    return is_within(os.path.realpath(program), os.path.realpath(f"{home_directory()}/.{profile.program}"))


def _variables(profile: AgentProfile, is_moved: bool) -> list[str]:
    words = ["env"]
    if name := profile.folder_variable:
        words += [f"{name}={home_directory()}/.{profile.home}"] if is_moved else ["-u", name]
    return words + [f"{name}={value}" for name, value in {**profile.variables, "OBSIGEN_HOOK": _HOOK}.items()]


def _prepare_home(profile: AgentProfile, is_moved: bool) -> None:
    if not os.listdir(home := lasting_home(profile.home)):
        warn(_FIRST_RUN.format(name=profile.name, sign_in=f"{profile.sign_in} " if profile.sign_in else ""))
    if is_moved:
        make_mount_point(home, f".{profile.home}", is_directory=True)
    for link, target in profile.links.items():
        make_link(home, link, f"{_DIRECTORY}/{target}")


def _with_hook_paths(text: str) -> str:
    return text.replace("{hook}", _HOOK).replace("{directory}", _DIRECTORY)


@contextmanager
def _listening_to_hook(
    temporary: str, profile: AgentProfile, on_request: Callable[[str | None], None]
) -> Iterator[None]:
    """Enter it before the agent starts: from then on the directory is the agent's, and only pipes are used.

    `on_request` gets the first words of a request that is about to begin.
    """
    directory = Path(temporary, _HOOK_FOLDER)
    for name, text in {"hook": _SCRIPT, **profile.files}.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(_with_hook_paths(text))
    (directory / "hook").chmod(0o700)
    with ExitStack() as stack:
        requests, answers = (_pipe(directory / name, stack) for name in ("requests", "answers"))
        ended, end = os.pipe()
        stack.callback(os.close, ended)

        def listen() -> None:
            for line in _lines(requests, ended):
                try:
                    on_request(_first_words(line))
                finally:
                    with suppress(BlockingIOError):
                        os.write(answers, b"\n")

        thread = threading.Thread(target=listen, name="hook", daemon=True)
        thread.start()
        stack.callback(thread.join)
        stack.callback(os.close, end)
        yield


def _pipe(path: Path, stack: ExitStack) -> int:
    os.mkfifo(path, 0o600)
    stack.callback(os.close, descriptor := os.open(path, os.O_RDWR | os.O_NONBLOCK))
    return descriptor


def _lines(pipe: int, ended: int) -> Iterator[bytes]:
    pending = b""
    while ended not in select.select([pipe, ended], [], [])[0]:
        with suppress(BlockingIOError):
            *lines, pending = (pending[:_MAX_LINE_BYTES] + os.read(pipe, 1 << 16)).split(b"\n")
            yield from lines


def _first_words(event: bytes) -> str | None:
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        if isinstance(text := json.loads(event)["prompt"], str):
            return " ".join(redact(text).split())[:MAX_LABEL_LENGTH].encode(errors="replace").decode() or None
    return None
