"""run_command."""

import os
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from pydantic import ConfigDict, Field

from obsigen.core.access.disclosure import refuse_markers
from obsigen.core.access.launch import Launch
from obsigen.core.access.paths import SharedPath, is_within, not_found, resolve, share_named, shown_name
from obsigen.core.access.share import HostText, Share
from obsigen.core.access.shell.classes import any_program, classify, unparsed
from obsigen.core.access.shell.programs import Risk
from obsigen.core.access.survey import learn_settings
from obsigen.core.base.errors import Code, Refusal
from obsigen.core.fence.process import Outcome, require_fence
from obsigen.core.road.admission import judge
from obsigen.core.road.call import Arguments, Call, Scope, tool
from obsigen.core.road.commands import Running
from obsigen.core.road.jobs import announce
from obsigen.core.road.launches import approve_command
from obsigen.core.road.request import MAX_COMMAND_LENGTH, MAX_HOSTS_A_CALL
from obsigen.core.road.start import start
from obsigen.core.system import fs
from obsigen.core.system.host import host
from obsigen.core.system.spawning import END_OF_INPUT
from obsigen.git_front import CONSENT_OPTION
from obsigen.tools.command_result import CommandResult

if TYPE_CHECKING:
    from obsigen.core.system.posix.spawning import Terminal

_MOST_SECRETS = 20
_SEARCHERS = frozenset({"grep", "egrep", "fgrep", "rg"})
_NEED_THE_FENCE = ("tty", "keep", "hosts", "secrets")
_TERMINAL_SIZE = 50, 250
_ALONE = re.compile(r"(\s*(?:cd [^\s;&|<>`$()]+ && )?git )([^;&|<>`$\n]*)\s*")


def _without_the_fences_arguments(schema: dict[str, Any]) -> None:
    for name in () if host.FENCE else (*_NEED_THE_FENCE, "outside_fence"):
        del schema["properties"][name]


class RunCommand(Arguments):
    model_config = ConfigDict(json_schema_extra=_without_the_fences_arguments)

    folder: str = Field(description="The name of a shared folder, from list_folders.")
    command: str = Field(min_length=1, description=f"A {host.SHELL_NAME} command line.")
    purpose: str | None = Field(None, description="What it is for, in one plain sentence for the user.")
    cwd: str | None = Field(None, description="Where to run it: a path in that folder. Default: its top.")
    stdin: str | None = Field(None, description="Text for standard input. Without it, input ends at once.")
    timeout_s: float | None = Field(None, gt=0, description="Seconds until it is stopped. Default: 600.")
    background: bool = Field(False, description="Return a job at once, as for a server or a long build.")
    outside_fence: bool = Field(
        False,
        description="Run with the user's full rights, as docker, ssh, gh and sudo need. "
        "The user is asked every time.",
    )
    hosts: list[HostText] | None = Field(
        None,
        max_length=MAX_HOSTS_A_CALL,
        description="Hosts that it needs, such as pypi.org or localhost:5432; the user is asked.",
    )
    secrets: list[str] | None = Field(
        None,
        max_length=_MOST_SECRETS,
        description="Masked files that it needs, such as .env; the user is asked.",
    )
    tty: bool = Field(False, description="Give it a terminal; with `background`, type into it by job_input.")
    keep: bool = Field(False, description="A job that outlives the turn, such as a server for the user.")


@tool(
    "Run a command",
    wording=CommandResult.worded,
    scope=Scope.COMMANDS,
    writes=True,
    destructive=True,
    open_world=True,
)
def run_command(call: Call, arguments: RunCommand) -> CommandResult:
    """Run a Bash line in a fence that shows only the shared folders. It may wait for the user's consent, so
    prefer the file tools.

    It runs on the user's computer, with its installed programs and the folder's network setting. Consent is
    for a command that deletes, overwrites or runs a program; the same line is asked once a turn. A command
    that ran is a success whatever its exit code.
    """
    call.purpose = arguments.purpose
    running, outcome = _run(call, arguments)
    if not running.launch.background and (line := _line_that_asks(arguments.command, outcome)):
        try:
            running, outcome = _run(call, arguments.model_copy(update={"command": line}))
        except Refusal as refusal:
            if refusal.code is not Code.NO_CONSENT:  # with nobody to ask, git's own words say more
                raise
    return CommandResult.of(call, running, outcome)


if not host.FENCE:
    run_command.description = (
        f"Run a {host.SHELL_NAME} line on the user's computer. There is no fence, so the user is asked every "
        "time: prefer the file tools.\n\n"
        "A command that ran is a success whatever its exit code."
    )


def _run(call: Call, arguments: RunCommand) -> tuple[Running, Outcome]:
    _check_line(arguments.command)
    for name in _NEED_THE_FENCE:
        if getattr(arguments, name):
            require_fence(f"`{name}`")
    arguments = arguments if host.FENCE else arguments.model_copy(update={"outside_fence": True})
    if arguments.outside_fence and (arguments.tty or arguments.keep):
        raise Refusal(Code.INVALID, "`tty` and `keep` work only in the fence. Leave out outside_fence.")
    if arguments.tty and arguments.stdin is not None:
        raise Refusal(Code.INVALID, "With `tty`, input comes from job_input. Leave out `stdin`.")
    shares = call.working_shares()
    share = share_named(arguments.folder, shares)
    call.subject = shown_name(share.name)
    cwd = _working_directory(call, share, arguments.cwd)
    secrets = [_secret_named(shares, cwd, text) for text in arguments.secrets or ()]
    command = classify(arguments.command) if host.FENCE else unparsed(arguments.command)
    # Secrets in the settings files that it names are learned first, to be redacted from its output.
    read = [*command.paths, *(["*[Mm]akefile"] if "make" in command.programs else [])]
    learn_settings(read, cwd.seen, shares, searches=not _SEARCHERS.isdisjoint(command.programs))
    if command.risk > Risk.READ:
        refuse_markers(arguments.command + (arguments.stdin or ""))
    if arguments.tty:  # what is typed can make any program do anything
        command = any_program(arguments.command)
    command = replace(command, has_terminal=arguments.tty, is_kept=arguments.keep)
    launch = Launch(
        argv=host.shell_argv(arguments.command),
        share=share,
        shares=shares,
        cwd=cwd.seen,
        stdin=None if arguments.stdin is None else arguments.stdin.encode(),
        outside_fence=arguments.outside_fence,
        background=arguments.background or arguments.keep,
        timeout_s=arguments.timeout_s,
        hosts=tuple(arguments.hosts or ()),
        keep=arguments.keep,
    )
    if arguments.tty:
        launch = replace(launch, terminal=_terminal(launch))
    try:
        running = start(call, command, approve_command(call, command, cwd, launch, secrets))
    except BaseException:
        if launch.terminal:
            launch.terminal.close()
        raise
    if launch.background:
        announce(running, command)
        return running, running.outcome()
    return running, running.wait(call.request)


def _line_that_asks(line: str, outcome: Outcome) -> str | None:
    """A line that is one git command, and did not begin for want of consent, can go to the user at once."""
    alone = outcome.exit_code and _ALONE.fullmatch(line)
    if not alone or not outcome.wants_consent:
        return None
    return f"{alone[1]}-c {shlex.quote(f'{CONSENT_OPTION}={outcome.wants_consent}')} {alone[2]}"


def _terminal(launch: Launch) -> "Terminal":
    from obsigen.core.system.posix.spawning import Terminal

    terminal = Terminal(*_TERMINAL_SIZE)
    terminal.stop_echo()  # so that whatever it prints is its answer
    if not launch.background:  # nobody can type, so its input ends
        terminal.type(END_OF_INPUT, 1)
    return terminal


def _check_line(line: str) -> None:
    if len(line.encode()) > MAX_COMMAND_LENGTH:
        raise Refusal(
            Code.TOO_LARGE, f"A command has at most {MAX_COMMAND_LENGTH:,} bytes. Save it as a script."
        )
    if "\0" in line:
        raise Refusal(Code.INVALID, "A command can't hold a NUL character. Pass such data through stdin.")


def _secret_named(shares: Sequence[Share], cwd: SharedPath, text: str) -> SharedPath:
    """`text` is a path like any other, or else is relative to where the command runs, or to its folder."""
    is_whole = text.startswith(("/", "~")) or any(text.startswith(f"{share.name}/") for share in shares)
    spellings = [text] if is_whole else [f"{cwd.seen}/{text}", f"{cwd.share.path}/{text}"]
    path = resolve(spellings[0], shares, follow=False)
    return path if os.path.lexists(path.absolute) else resolve(spellings[-1], shares, follow=False)


def _working_directory(call: Call, share: Share, text: str | None) -> SharedPath:
    """`text` is a path like any other, or else is relative to the folder."""
    call.require_tool(share)
    text = text or "."
    spellings = [text] if text.startswith("~") or fs.isabs(text) else [f"{share.name}/{text}", text]
    path = resolve(spellings[0], call.working_shares())
    with suppress(Refusal):
        if not os.path.isdir(path.absolute) or text.partition("/")[0] == share.name:
            other = resolve(spellings[-1], call.working_shares())
            path = other if os.path.isdir(other.absolute) else path
    if not is_within(path.seen, share.path):
        raise Refusal(Code.INVALID, f'That cwd is not in "{share.name}". Name its own folder in `folder`.')
    judge(call, path, "list")
    if not os.path.lexists(path.absolute):
        raise not_found(path)
    if not os.path.isdir(path.absolute):
        raise Refusal(Code.INVALID, f"{path.shown} is not a directory. Give a directory as cwd.")
    return path
