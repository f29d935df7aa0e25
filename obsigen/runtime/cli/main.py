"""Picks the subcommand, and turns every failure into a message and an exit status."""

import argparse
import os
import sys
from collections.abc import Iterable, Sequence
from typing import NoReturn

from obsigen import __version__
from obsigen.core.errors import Problem
from obsigen.runtime.cli.commands import (
    COMMANDS,
    EXAMPLES,
    GROUPS,
    PROGRAM,
    SUMMARY,
    describe_command,
    load_command,
)

FAILED, WRONG_USAGE, INTERRUPTED = 1, 2, 130


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command line, such as `["status", "--json"]`, and give its exit status."""
    _print_any_name()
    try:
        return _dispatch(list(sys.argv[1:] if argv is None else argv))
    except SystemExit as leaving:  # argparse, after help or a usage error
        return int(leaving.code or 0)
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:  # as in `audit | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILED
    except Exception as error:
        _complain(_explain(error))
        return FAILED


def _dispatch(words: list[str]) -> int:
    if words[:1] == ["help"]:
        words = [*words[1:2], "--help"]
    name = words[0] if words else "status"
    if name in ("-h", "--help"):
        print(_overview())
    elif name in ("-V", "--version"):
        print(f"{PROGRAM} {__version__}")
    elif name not in COMMANDS:
        _complain(f'There is no command "{name}". {_suggestion(name, COMMANDS)}See `{PROGRAM} --help`.')
        return WRONG_USAGE
    else:
        return _run(name, words[1:])
    return 0


def _run(name: str, words: list[str]) -> int:
    if os.name != "posix":
        raise Problem(
            "There is no fence on this system, so Obsigen Runtime runs no command and serves no file here. "
            "Use it on Linux or macOS, or in WSL 2."
        )
    arguments = describe_command(name, _Parser(f"{PROGRAM} {name}")).parse_args(words)
    from obsigen.runtime.housekeeping import prune

    if name != "pause":  # which prunes afterwards: nothing may delay it
        prune()
    status: int = load_command(name).run(arguments)
    return status


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        unknown = message.removeprefix("unrecognized arguments: ").split(" ")[0]
        hint = _suggestion(unknown, self._option_string_actions) if unknown.startswith("-") else ""
        _complain(f"{self.prog}: {message}. {hint}See `{self.prog} --help`.")
        raise SystemExit(WRONG_USAGE)


def _overview() -> str:
    from obsigen.runtime.cli.output import styled

    lines = [SUMMARY, "", f"Usage: {PROGRAM} COMMAND [options]"]
    for title, group in GROUPS.items():
        lines += ["", styled(title, "bold"), *(f"  {name:<12}{summary}" for name, summary in group.items())]
    return "\n".join(
        [*lines, "", styled("Examples", "bold"), EXAMPLES, "", f"More: {PROGRAM} COMMAND --help"]
    )


def _suggestion(typed: str, known: Iterable[str]) -> str:
    import difflib

    near = difflib.get_close_matches(typed.lower(), list(known), n=1)
    return f"Did you mean {near[0]}? " if near else ""


def _explain(error: Exception) -> str:
    if isinstance(error, Problem):
        return error.message
    if isinstance(error, OSError) and error.strerror:
        place = f"{error.filename}: " if error.filename else ""
        return f"{place}{error.strerror}. Check the disk's free space and the permissions, then try again."
    from obsigen.runtime.tools.failures import describe_fault

    return describe_fault(error)


def _complain(message: str) -> None:
    from obsigen.runtime.cli.output import warn

    warn(message)


def _print_any_name() -> None:
    """A name that the terminal's encoding lacks is spelled out, and stops nothing."""
    if reconfigure := getattr(sys.stdout, "reconfigure", None):
        reconfigure(errors="backslashreplace")
