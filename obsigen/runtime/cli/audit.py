"""Tell what the agent read, changed, ran and sent in the last seven days.

Examples:
  obsigen-runtime audit --today
  obsigen-runtime audit --since monday --sent
  obsigen-runtime audit --turn q4-report
  obsigen-runtime audit --since "3 days ago" --html week.html
"""

import argparse
import json
import os
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from datetime import datetime

from obsigen.core.audit.events import Sent
from obsigen.core.audit.reading import ChainCheck, Entry, read_entries
from obsigen.core.errors import Problem
from obsigen.core.visible import visible
from obsigen.runtime.cli.output import say, styled, warn
from obsigen.runtime.story.chapters import gather
from obsigen.runtime.story.selection import Selection
from obsigen.runtime.story.sent import SentTally
from obsigen.runtime.story.terminal import sent_lines, story_lines
from obsigen.runtime.story.verdict import verdict


def add_arguments(parser: argparse.ArgumentParser) -> None:
    when = parser.add_mutually_exclusive_group()
    when.add_argument("--today", dest="since", action="store_const", const="today", help="since midnight")
    when.add_argument("--since", metavar="DATE", help="such as yesterday, monday, 2h, '24 Dec' or 2026-12-24")
    when.add_argument("--turn", metavar="ID", help="every step of one turn, by its name or id")
    parser.add_argument("--sent", action="store_true", help="list what left this computer")
    parser.add_argument("--json", action="store_true", help="print the log's entries, one a line")
    parser.add_argument("--html", metavar="FILE", help="write one self-contained page with a timeline")
    parser.add_argument("--strict", action="store_true", help="exit 1 if the log has a gap or was changed")


def run(arguments: argparse.Namespace) -> int:
    selection = Selection(_since(arguments.since), arguments.turn)
    check, sent = ChainCheck(), SentTally()
    entries = read_entries(check)
    if arguments.html is not None or (arguments.sent and not arguments.json):
        entries = sent.counting(selection.apply(sent.noting_commands(entries)))
    else:
        entries = selection.apply(entries)
    if arguments.json:
        entries = _printing(entries, only_sent=arguments.sent)

    if arguments.html is not None:
        _write_page(arguments.html, entries, selection, sent, check)
    elif arguments.json or arguments.sent:
        deque(entries, maxlen=0)
    else:
        for line in story_lines(gather(entries, selection.openings), every_step=selection.turn is not None):
            print(line)

    try:
        selection.require_turn()
        if not arguments.json:
            _conclude(arguments, selection, sent, check)
    finally:
        sys.stdout.flush()
        if check.faults:
            warn("\n  ".join([verdict(check), *check.warnings]))
    return 1 if check.faults and arguments.strict else 0


def _since(text: str | None) -> datetime | None:
    if text is None:
        return None
    from obsigen.runtime.story.since import parse_since

    return parse_since(text, datetime.now())


def _printing(entries: Iterable[Entry], *, only_sent: bool) -> Iterator[Entry]:
    for entry in entries:
        if not only_sent or isinstance(entry.event, Sent):
            print(json.dumps(entry.fields, separators=(",", ":")))
        yield entry


def _write_page(
    file: str, entries: Iterable[Entry], selection: Selection, sent: SentTally, check: ChainCheck
) -> None:
    from obsigen.runtime.story.page import draft_page

    try:
        # Drafted first, so that a failure leaves an earlier page as it was.
        with draft_page(gather(entries, selection.openings), sent, check, selection.describe()) as pieces:
            if selection.turn is None or selection.matched:
                fd = os.open(os.path.expanduser(file), os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
                with open(fd, "w", encoding="utf-8") as page:
                    page.writelines(pieces)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise Problem(
            f"Can't write {visible(file)}: {error.strerror}. Name a file in a folder that you can write to."
        ) from None


def _conclude(
    arguments: argparse.Namespace, selection: Selection, sent: SentTally, check: ChainCheck
) -> None:
    if arguments.html is not None:
        say(f"Wrote {visible(arguments.html)}. Open it in a browser.")
    elif arguments.sent:
        for line in sent_lines(sent, selection.describe()):
            print(line)
        say()
    elif not selection.matched:
        say(f"Nothing happened {selection.describe()}.")
    if check.entries and not check.faults:
        say(styled(verdict(check), "dim"))
