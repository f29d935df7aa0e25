"""search_text."""

import stat
import time
from collections import Counter
from typing import NotRequired

from pydantic import Field
from typing_extensions import TypedDict

from obsigen.content.search.patterns import Pattern
from obsigen.content.search.searching import Search, find_ripgrep
from obsigen.content.text.stream import Room
from obsigen.core.access.globs import compile_glob
from obsigen.core.access.opening import existing, open_file
from obsigen.core.access.paths import SharedPath, shown_name
from obsigen.core.base.limits import CONTEXT_LINES, MATCH_CHARS, MATCHES, PATTERN_CHARS, READ_CHARS
from obsigen.core.base.visible import count_text
from obsigen.core.road.admission import admit_read
from obsigen.core.road.call import Call, tool
from obsigen.tools.files.fields import note_of
from obsigen.tools.files.listing import Page, WalkArguments, glob_advice, page_fields, start_walk
from obsigen.tools.wording import aside, join_lines

_REASONS_GIVEN = 10


class SearchArguments(WalkArguments):
    pattern: str = Field(
        min_length=1, max_length=PATTERN_CHARS, description="Plain text, unless `regex` is set."
    )
    regex: bool = Field(False, description="ripgrep's syntax, with no look-around or backreferences.")
    ignore_case: bool = Field(
        False,
        description="Match capital and small letters alike. Left out, plain text in documents does so.",
    )
    glob: str | None = Field(
        None,
        max_length=PATTERN_CHARS,
        description="Only files that match, as in find_files; !GLOB leaves out.",
    )
    limit: int = Field(MATCHES, ge=1, description=f"Matches in a page, {MATCHES} at most.")
    context: int = Field(0, ge=0, description=f"Lines round each match. {CONTEXT_LINES} a side at most.")


class Found(TypedDict):
    path: str
    line: int
    text: str
    member: NotRequired[str]
    before: NotRequired[list[str]]
    after: NotRequired[list[str]]


class SearchResult(Page):
    complete: bool = Field(description="False if this reply does not cover every file: see `note`.")
    matches: list[Found] = Field(description=f"A line over {MATCH_CHARS} characters is cut round the match.")

    def worded(self) -> str:
        rows = _as_grep_prints(self.matches)
        if self.complete:
            return self.with_rows(rows, empty="[No match.]")
        page = self.model_copy(update={"note": None})  # what was not searched is said first
        return join_lines(
            aside(self.note), page.with_rows(rows, empty="[Nothing found in what was searched.]")
        )


def _as_grep_prints(matches: list[Found]) -> list[str]:
    """`path:7:text` for a match, `path-8-text` for a line beside one, and `--` between groups."""
    rows: dict[tuple[str, int], str] = {}
    for match in matches:
        place = match["path"] + (f" (member {match['member']})" if "member" in match else "")
        lines = [*(before := match.get("before", [])), match["text"], *match.get("after", [])]
        for number, text in enumerate(lines, match["line"] - len(before)):
            rows.setdefault((place, number), f"{place}-{number}-{text}")
        rows[place, match["line"]] = f"{place}:{match['line']}:{match['text']}"
    has_context, printed = any("before" in match for match in matches), list[str]()
    for (place, number), row in rows.items():
        printed += ["--", row] if has_context and printed and (place, number - 1) not in rows else [row]
    return printed


@tool("Search inside files", wording=SearchResult.worded)
def search_text(call: Call, arguments: SearchArguments) -> SearchResult:
    """Find the lines that hold a text, in a file or under a folder, documents included.

    With `regex` it matches a regular expression. It reads all that read_file does, members too; `line` works
    as `offset` in read_file. Binary files, links, secret files and what .gitignore ignores are left out.
    Documents are slow to open the first time, so narrow a large search with `glob`. When `truncated` is true,
    go on with `next_cursor`.
    """
    pattern = Pattern(arguments.pattern, regex=arguments.regex, ignore_case=arguments.ignore_case)
    wanted = compile_glob(arguments.glob) if arguments.glob else None
    top = admit_read(call, arguments.path, "search")
    walk = start_walk(call, top, arguments)
    room = Room(
        min(arguments.limit, MATCHES), call.request.page_bytes or (READ_CHARS if arguments.context else None)
    )
    search = Search(walk, pattern, room, wanted, find_ripgrep(call.working_shares()))
    search.context = min(arguments.context, CONTEXT_LINES)
    search.any_case_in_documents = "ignore_case" not in arguments.model_fields_set
    if stat.S_ISDIR(existing(top).st_mode):
        search.through_tree()
    else:
        search.is_one_file = True
        with open_file(top) as file:
            search.through_file(file)

    sizes = Counter[SharedPath]()
    for match in search.matches:
        sizes[match.path] += sum(len(line.encode()) for line in (*match.before, match.text, *match.after))
    for path, size in sizes.items():
        call.sent(path, size)
    matches = [Found(path=match.path.shown, line=match.line, text=match.text) for match in search.matches]
    for found, match in zip(matches, search.matches, strict=True):
        if match.member:
            found["member"] = match.member
        if search.context:
            found["before"], found["after"] = list(match.before), list(match.after)
    gaps = _gaps(search)
    page = page_fields(walk, note_of(*gaps, None if matches else glob_advice(walk, arguments.glob)))
    left_out = gaps or walk.unopened or walk.stopped_at or arguments.cursor or (walk.ignored and not matches)
    return SearchResult(complete=not left_out, matches=matches, **page)


def _gaps(search: Search) -> list[str]:
    """What was not searched, in words."""
    gaps = []
    if (stop := search.walk.stopped_at) and time.monotonic() > search.walk.deadline:
        place = "/".join(map(shown_name, (*stop.directory, stop.name)))
        gaps.append(f"Not searched yet, since time ran out: everything from {place} on.")
    if missed := search.unsearched:
        gaps.append(
            f"Not fully searched: {count_text(len(missed), 'file')}. {' '.join(missed[:_REASONS_GIVEN])}"
        )
    if not search.matches and (passed := +search.passed_over):
        gaps.append(f"Not searched: {', '.join(count_text(count, kind) for kind, count in passed.items())}.")
        if passed["picture"]:
            gaps.append("For OCR, name pictures in `glob`.")
    return gaps
