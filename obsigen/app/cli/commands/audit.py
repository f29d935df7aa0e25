"""Tell what the agent read, changed, ran and sent in the days that the log keeps, usually seven.

Examples:
  obsigen-runtime audit --today
  obsigen-runtime audit --since monday --sent
  obsigen-runtime audit --since monday --until yesterday
  obsigen-runtime audit --turn q4-report
  obsigen-runtime audit --since "3 days ago" --html week.html
"""

import argparse
import json
import os
import sys
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from datetime import datetime

from obsigen.app.report import story
from obsigen.app.report.phrases import verdict
from obsigen.app.report.selection import BlindSpots, Selection, day_text
from obsigen.app.report.sent import UNNAMED_FILES, SentTally
from obsigen.app.report.story import Beat, Chapter, Kind, Note, gather
from obsigen.core.audit.events import HostTraffic, Sent
from obsigen.core.audit.reading import ChainCheck, Entry, read_entries
from obsigen.core.base.errors import Problem
from obsigen.core.base.visible import count_text, size_text, visible
from obsigen.core.system import fs
from obsigen.dialogs.console import Style, say, styled, warn

_NAMES_A_LINE = 4
_STYLES: dict[Kind, Style] = {
    "read": "dim",
    "changed": "green",
    "ran": "cyan",
    "asked": "yellow",
    "refused": "red",
    "passed": "green",
    "failed": "red",
    "other": "dim",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    when = parser.add_mutually_exclusive_group()
    when.add_argument("--today", dest="since", action="store_const", const="today", help="since midnight")
    when.add_argument("--since", metavar="DATE", help="such as yesterday, monday, 2h, '24 Dec' or 2026-12-24")
    when.add_argument("--turn", metavar="ID", help="every step of one turn, by its name or id")
    parser.add_argument("--until", metavar="DATE", help="up to that moment, or to the end of that day")
    parser.add_argument("--sent", action="store_true", help="list what left this computer")
    parser.add_argument("--json", action="store_true", help="print the log's entries, one a line")
    parser.add_argument("--html", metavar="FILE", help="write one self-contained page with a timeline")
    parser.add_argument("--strict", action="store_true", help="exit 1 if the log has a gap or was changed")


def run(arguments: argparse.Namespace) -> int:
    selection = _selection(arguments)
    check, sent = ChainCheck(), SentTally()
    blind = BlindSpots(selection, check)
    entries = blind.watching(read_entries(check))
    if arguments.html is not None or arguments.sent:
        entries = sent.counting(selection.apply(sent.noting_commands(entries)))
    else:
        entries = selection.apply(entries)
    if arguments.json:
        entries = _printing(entries, sent, only_sent=arguments.sent)

    if arguments.html is not None:
        _write_page(arguments.html, entries, sent, blind)
    elif arguments.json or arguments.sent:
        deque(entries, maxlen=0)
    else:
        for line in story_lines(gather(entries, selection.openings), every_step=selection.turn is not None):
            print(line)

    try:
        selection.require_turn()
        _conclude(arguments, sent, blind)
    finally:
        sys.stdout.flush()
        if check.faults:
            warn("\n  ".join([verdict(check), *check.warnings]))
    return 1 if check.faults and arguments.strict else 0


def _selection(arguments: argparse.Namespace) -> Selection:
    if arguments.since is None and arguments.until is None:
        return Selection(turn=arguments.turn)
    if arguments.turn is not None:
        raise Problem("--turn shows a whole turn. Leave out --until, or give --since in place of --turn.")
    from obsigen.app.report.since import parse_since, parse_until

    since = None if arguments.since is None else parse_since(arguments.since, datetime.now())
    until = None if arguments.until is None else parse_until(arguments.until, datetime.now())
    if since and until and until <= since:
        raise Problem("That period ends before it begins. Give --until a later date than --since.")
    return Selection(since=since, until=until)


def _printing(entries: Iterable[Entry], sent: SentTally, *, only_sent: bool) -> Iterator[Entry]:
    for entry in entries:
        if not only_sent or isinstance(entry.event, Sent | HostTraffic):
            command = sent.command_of(entry.event) if only_sent and isinstance(entry.event, Sent) else None
            named = {"command_paths": command.paths} if command else {}
            print(json.dumps(entry.fields | named, separators=(",", ":")))
        yield entry


def _write_page(file: str, entries: Iterable[Entry], sent: SentTally, blind: BlindSpots) -> None:
    from obsigen.app.report.page import draft_page

    selection = blind.selection
    try:
        # Drafted first, so that a failure leaves an earlier page as it was.
        with draft_page(gather(entries, selection.openings), sent, blind) as pieces:
            if selection.turn is None or selection.matched:
                fd = fs.open(fs.expanduser(file), os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
                with open(fd, "w", encoding="utf-8") as page:
                    page.writelines(pieces)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise Problem(
            f"Can't write {visible(file)}: {error.strerror}. Name a file in a folder that you can write to."
        ) from None


def _conclude(arguments: argparse.Namespace, sent: SentTally, blind: BlindSpots) -> None:
    selection, check = blind.selection, blind.check
    notes = blind.times(found=bool(sent.sections() if arguments.sent else selection.matched))
    notes += blind.channels() if arguments.sent else []
    if arguments.json:
        sys.stdout.flush()
        for note in notes:
            warn(note)
        return
    if arguments.html is not None:
        say(f"Wrote {visible(arguments.html)}. Open it in a browser.")
    elif arguments.sent:
        for line in sent_lines(sent, blind):
            print(line)
        say()
    elif not selection.matched:
        say(blind.nothing_happened())
    for note in notes:
        say(styled(note, "yellow"))
    if check.entries and not check.faults:
        say(styled(verdict(check), "dim"))


def story_lines(parts: Iterable[Chapter | Note], *, every_step: bool) -> Iterator[str]:
    totals: Counter[str] = Counter()
    previous: Chapter | Note | None = None
    for part in parts:
        totals += story.tally(part)
        if previous is None or previous.start.date() != part.start.date():
            if previous is not None:
                yield ""
            yield styled(day_text(part.start), "bold")
            yield ""
        elif isinstance(part, Chapter) or isinstance(previous, Chapter):
            yield ""
        if isinstance(part, Note):
            yield f"{part.start:%H:%M}  {story.note_text(part)}"
        else:
            title, facts = story.heading(part)
            yield f"{story.period(part)}  {styled(title, 'bold')}  {styled(f'({facts})', 'dim')}"
            yield from _in_full(part) if every_step else _in_brief(part)
        previous = part
    if totals["turn"]:
        yield ""
        yield _totals_line(totals)


def sent_lines(tally: SentTally, blind: BlindSpots) -> Iterator[str]:
    if not tally.sections():
        yield blind.nothing_left()
        return
    period = blind.selection.describe()
    exact = f" ({count_text(tally.size, 'byte')})" if tally.size >= 1024 else ""
    yield f"{size_text(tally.size)}{exact} left this computer {period}."
    width = len(f"{tally.size:,}")
    for title, outflows in tally.sections():
        yield ""
        yield styled(title, "bold")
        for outflow in outflows:
            last = f"{outflow.last.astimezone():%a %H:%M}"
            when = f"{outflow.times:,} times, last {last}" if outflow.times > 1 else last
            yield f"  {outflow.size:>{width},} bytes  {outflow.what}  {styled(when, 'dim')}"
    if tally.commands:
        yield from ("", UNNAMED_FILES)


def _line(beat: Beat, text: str) -> str:
    return f"  {styled(f'{beat.verb:<9}', _STYLES[beat.kind])} {text}"


def _in_full(chapter: Chapter) -> Iterator[str]:
    label = story.heading(chapter)[0]
    for beat in story.every_beat(chapter):
        if beat.label not in ("", label):
            label = beat.label
            yield f"  {styled(label, 'bold')}"
        yield f"  {beat.at:%H:%M:%S}{_line(beat, beat.text)}"


def _in_brief(chapter: Chapter) -> Iterator[str]:
    """Files share a line a verb. Commands, questions and refusals are never cut short."""
    groups: dict[tuple[str, str], tuple[Beat, Counter[str]]] = {}
    for step in chapter.steps:
        for beat in story.step_beats(step):
            if beat.kind != "other":
                key = (beat.verb, "" if beat.kind in ("read", "changed") else beat.text)
                groups.setdefault(key, (beat, Counter()))[1][beat.text] += 1
    for (_, alone), (beat, texts) in groups.items():
        repeats = f", {texts[alone]:,} times" if texts[alone] > 1 else ""
        yield _line(beat, story.listing(list(texts), _NAMES_A_LINE) + repeats)
    for beat in story.closing_beats(chapter, _NAMES_A_LINE):
        yield _line(beat, beat.text)


def _totals_line(totals: Counter[str]) -> str:
    counts = [f"{count_text(totals['read'], 'file')} read"]
    counts += [count_text(totals[noun], noun) for noun in ("change", "command", "question", "refusal")]
    if totals["failure"]:
        counts.append(count_text(totals["failure"], "failure"))
    if totals["undo"]:
        counts.append(f"{totals['undo']:,} undone")
    return f"{count_text(totals['turn'], 'turn')}: {', '.join(counts)}, {size_text(totals['byte'])} sent."
