"""Runs a command line, and turns every failure into a message and an exit status.

`pause` must start at once, so this module imports next to nothing until it is needed.
"""

import os
import sys
from collections.abc import Sequence

from obsigen.core.base.errors import Problem
from obsigen.core.system import require_supported_system
from obsigen.core.system.keyboard import prepare_output

FAILED, INTERRUPTED = 1, 130


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command line, such as `["status", "--json"]`, and give its exit status."""
    _print_any_name()
    try:
        return _run(list(sys.argv[1:] if argv is None else argv), is_program=argv is None)
    except SystemExit as leaving:  # argparse, after help or a usage error
        return int(leaving.code or 0)
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:  # as in `audit | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILED
    except Exception as error:
        from obsigen.dialogs.console import warn

        warn(_explain(error))
        return FAILED


def _run(words: list[str], *, is_program: bool) -> int:
    require_supported_system()
    if words == ["pause"]:
        from obsigen.app.cli.commands import pause

        pause.run()
        return 0
    from obsigen.app.cli.parser import dispatch

    return dispatch(words, is_program=is_program)


def _explain(error: Exception) -> str:
    if isinstance(error, Problem):
        return error.message
    if isinstance(error, OSError) and error.strerror:
        place = f"{error.filename}: " if error.filename else ""
        return f"{place}{error.strerror}. Check the disk's free space and the permissions, then try again."
    from obsigen.core.base.failures import describe_fault

    return describe_fault(error)


def _print_any_name() -> None:
    """Print a letter that the terminal's encoding lacks as an escape, rather than fail."""
    prepare_output()
    if reconfigure := getattr(sys.stdout, "reconfigure", None):
        reconfigure(errors="backslashreplace")
