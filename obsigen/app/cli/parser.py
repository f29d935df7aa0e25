"""The subcommands: picks one, reads its options and runs it. Its module loads only when it is needed."""

import argparse
import gc
from collections.abc import Iterable
from importlib import import_module
from types import ModuleType
from typing import NoReturn

from obsigen import __version__
from obsigen.app.service.housekeeping import prune
from obsigen.core.system.host import host
from obsigen.dialogs.console import say, styled, warn

PROGRAM = "obsigen-runtime"
_SUMMARY = "Let your company's AI agent work on folders on this computer: fenced, logged and undoable."
_GROUPS = {
    "Get going": {
        "login": "log this device in to your company's tenant",
        "share": "share a folder, or change its options",
        "run": "connect to the tenant and serve",
        "stdio": "serve a local editor or agent",
        "editor": "serve the Obsigen Forge panel, which starts it",
        "agent": "run a whole agent, such as claude, in the fence",
        "open": "see a job's server in a browser",
        "status": "show where you stand",
    },
    "Stay in charge": {
        "approve": "answer the open question in this terminal",
        "questions": "let an editor show and answer the questions",
        "pause": "stop all of the agent's work at once",
        "resume": "let it work again",
        "end-turn": "end the turns that agents left open",
        "unshare": "stop sharing a folder",
        "logout": "revoke this device's login",
        "config": "show or change limits and budgets",
        "update": "install a newer, signed release",
    },
    "Review and undo": {
        "audit": "tell what the agent did",
        "turns": "list the turns that changed files",
        "diff": "show what a turn changed",
        "undo": "reverse a turn",
        "redo": "reverse an undo",
        "apply": "bring an isolated turn into your folder",
        "discard": "drop an isolated turn",
        "export": "write a turn's patch, report and trace",
    },
    "Check it yourself": {
        "exec": "run your own command in the fence",
        "check": "say whether a turn can read or write a path",
        "doctor": "prove each guarantee on this computer",
        "completion": "print the completion script for your shell",
    },
}
_NEED_THE_FENCE = ("agent", "open", "exec", "check")
if not host.FENCE:
    _GROUPS = {
        title: {name: group[name] for name in group if name not in _NEED_THE_FENCE}
        for title, group in _GROUPS.items()
    }
COMMANDS = {name: summary for group in _GROUPS.values() for name, summary in group.items()}
_EXAMPLES = f"""\
  {PROGRAM} login https://obsigen.example.com
  {PROGRAM} share ~/Reports
  {PROGRAM} run
  {PROGRAM} undo"""

_WRONG_USAGE = 2


def describe_command(name: str, parser: argparse.ArgumentParser) -> argparse.ArgumentParser:
    """Give a parser the subcommand's options, and its module's docstring as help."""
    module = _load_command(name)
    description, found, examples = (module.__doc__ or "").strip().partition("\n\nExample")
    parser.description, parser.epilog = description, (found + examples).strip()
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.allow_abbrev = False  # a short form would break as soon as an option is added
    if hasattr(module, "add_arguments"):
        module.add_arguments(parser)
    return parser


def whole_parser() -> argparse.ArgumentParser:
    """Every subcommand at once, for completions and the manual page."""
    parser = argparse.ArgumentParser(PROGRAM, description=_SUMMARY, epilog=f"Examples:\n{_EXAMPLES}")
    parser.add_argument("--version", action="version", version=f"{PROGRAM} {__version__}")
    subparsers = parser.add_subparsers(metavar="COMMAND")
    for name, summary in COMMANDS.items():
        describe_command(name, subparsers.add_parser(name, help=summary))
    return parser


def dispatch(words: list[str], *, is_program: bool) -> int:
    """`is_program` is false where another program called `main`, and so owns the process."""
    if words[:1] == ["help"]:
        words = [*words[1:2], "--help"]
    name = words[0] if words else "status"
    if name in _NEED_THE_FENCE and not host.FENCE:
        warn(f"`{name}` needs the fence, and this system has none. Use it on Linux, or in WSL 2.")
        return 1
    if name in COMMANDS:
        arguments = describe_command(name, _Parser(f"{PROGRAM} {name}")).parse_args(words[1:])
        prune()
        if is_program:
            gc.freeze()  # the modules stay, and collecting them at exit would take a fifth of the time
        return _load_command(name).run(arguments) or 0
    if name in ("-h", "--help"):
        say(_overview())
    elif name in ("-V", "--version"):
        say(f"{PROGRAM} {__version__}")
    else:
        warn(f'There is no command "{name}". {_suggestion(name, COMMANDS)}See `{PROGRAM} --help`.')
        return _WRONG_USAGE
    return 0


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        unknown = message.removeprefix("unrecognized arguments: ").split(" ")[0]
        hint = _suggestion(unknown, self._option_string_actions) if unknown.startswith("-") else ""
        warn(f"{self.prog}: {message}. {hint}See `{self.prog} --help`.")
        raise SystemExit(_WRONG_USAGE)


def _load_command(name: str) -> ModuleType:
    return import_module(f"{__package__}.commands.{name.replace('-', '_')}")


def _overview() -> str:
    lines = [_SUMMARY, "", f"Usage: {PROGRAM} COMMAND [options]"]
    for title, group in _GROUPS.items():
        lines += ["", styled(title, "bold"), *(f"  {name:<12}{summary}" for name, summary in group.items())]
    return "\n".join(
        [*lines, "", styled("Examples", "bold"), _EXAMPLES, "", f"More: {PROGRAM} COMMAND --help"]
    )


def _suggestion(typed: str, known: Iterable[str]) -> str:
    import difflib

    near = difflib.get_close_matches(typed.lower(), list(known), n=1)
    return f"Did you mean {near[0]}? " if near else ""
