"""list_directory and find_files."""

import stat
import time
from contextlib import suppress
from typing import Any, Literal

from pydantic import Field
from typing_extensions import TypedDict

from obsigen.content.files.walking import Position, Walk
from obsigen.content.text.stream import Room
from obsigen.core.access.globs import compile_glob
from obsigen.core.access.opening import Readable, existing
from obsigen.core.access.paths import shown_name
from obsigen.core.base.errors import Code, Refusal
from obsigen.core.base.limits import DEPTH, FOUND_PATHS, LISTED_ENTRIES, PATTERN_CHARS
from obsigen.core.base.visible import count_text
from obsigen.core.road.admission import admit_read, share_tops
from obsigen.core.road.call import Arguments, Call, Result, tool
from obsigen.core.system import fs
from obsigen.tools.files.fields import Cursor, IncludeIgnored, NextCursor, Note, PathText, note_of
from obsigen.tools.wording import aside, join_lines

_WORDED_TIME = "\t2026-03-05 14:07"


class WalkArguments(Arguments):
    path: PathText
    cursor: Cursor = None
    include_ignored: IncludeIgnored = False


class Page(Result):
    truncated: bool = Field(description="Whether there may be more: see `next_cursor`.")
    next_cursor: NextCursor
    note: Note = None

    def with_rows(self, rows: list[str], *, empty: str) -> str:
        more = self.next_cursor and f'[More may follow. Go on with cursor="{self.next_cursor}".]'
        return join_lines(*rows or [empty], aside(self.note), more)


class ListArguments(WalkArguments):
    depth: int = Field(1, ge=1, description="1 lists the folder itself, 2 the folders in it too, and so on.")


class Listed(TypedDict):
    name: str
    kind: Literal["file", "directory", "link", "other"]
    size: int
    modified: str | None


class ListResult(Page):
    entries: list[Listed] = Field(
        description=f"Up to {LISTED_ENTRIES}, named relative to `path`. Only a file has a size. "
        "`modified` is the device's local time, as in 2026-03-05T14:07:00+01:00."
    )

    def worded(self) -> str:
        endings = {"directory": "/", "link": " (link)", "other": " (not a file)"}
        rows = [
            entry["name"]
            + endings.get(entry["kind"], f"\t{entry['size']}")
            + (f"\t{when[:10]} {when[11:16]}" if (when := entry["modified"]) else "")
            for entry in self.entries
        ]
        return self.with_rows(rows, empty="[Nothing is listed.]")


class FindArguments(WalkArguments):
    glob: str = Field(
        min_length=1, max_length=PATTERN_CHARS, description="Such as *.csv or src/**/*.{ts,tsx}."
    )


class FindResult(Page):
    paths: list[str] = Field(description=f"Up to {FOUND_PATHS}.")

    def worded(self) -> str:
        return self.with_rows(self.paths, empty="[No file matches.]")


@tool("List a folder", wording=ListResult.worded)
def list_directory(call: Call, arguments: ListArguments) -> ListResult:
    """List the files and folders in a folder, sorted by name, with each one's kind, bytes and date.

    For a shared folder itself, pass just its name. Secret files and what .gitignore ignores are left out, and
    links are not followed.
    """
    walk = start_walk(call, _directory(admit_read(call, arguments.path, "list")), arguments)
    walk.depth = min(arguments.depth, DEPTH)
    entries: list[Listed] = []
    room = Room(LISTED_ENTRIES, call.request.page_bytes)
    for batch in walk.batches():
        prefix = batch.prefix
        for entry in batch.entries:
            if not room.takes(prefix, entry.name, _WORDED_TIME):
                walk.stopped_at = Position(batch.relative, entry.name)
                return ListResult.model_construct(entries=entries, **page_fields(walk))
            entries.append(_listed(batch.fd, prefix, entry))
    return ListResult.model_construct(entries=entries, **page_fields(walk))


@tool("Find files by name", wording=FindResult.worded)
def find_files(call: Call, arguments: FindArguments) -> FindResult:
    """Find the files under a folder whose path matches a glob.

    A glob with no slash matches names at any depth; one with a slash starts at `path`, and ** crosses
    folders. A glob without capitals ignores letter case. Secret files and what .gitignore ignores are left
    out. The paths that come back work in every other tool.
    """
    wanted = compile_glob(arguments.glob)
    walk = start_walk(call, _directory(admit_read(call, arguments.path, "list")), arguments)
    top = walk.top.shown
    paths: list[str] = []
    room = Room(FOUND_PATHS, call.request.page_bytes)
    for batch in walk.batches():
        prefix = batch.prefix
        for entry in batch.entries:
            relative = prefix + shown_name(entry.name)
            if wanted(relative) and not entry.is_dir(follow_symlinks=False):
                if not room.takes(top, relative):
                    walk.stopped_at = Position(batch.relative, entry.name)
                    return FindResult(paths=paths, **page_fields(walk))
                paths.append(f"{top}/{relative}")
    return FindResult(paths=paths, **page_fields(walk, None if paths else glob_advice(walk, arguments.glob)))


def glob_advice(walk: Walk, glob: str | None) -> str | None:
    """For a page with nothing on it."""
    start = f"{walk.top.share.name}/"
    return f"A glob starts at `path`. Try it without {start}" if glob and glob.startswith(start) else None


def start_walk(call: Call, top: Readable, arguments: WalkArguments) -> Walk:
    start = Position.of(arguments.cursor)
    return Walk(top, share_tops(call), call.cancel, start, include_ignored=arguments.include_ignored)


def page_fields(walk: Walk, note: str | None = None) -> dict[str, Any]:
    if walk.ignored:
        left_out = count_text(walk.ignored, "ignored name")
        note = note_of(note, f"Left out: {left_out} (.gitignore and .git). Pass include_ignored for them.")
    if walk.unopened:
        note = note_of(
            note, f"Could not enter {count_text(len(walk.unopened), 'folder')}: {walk.unopened[0]}..."
        )
    cursor = walk.stopped_at.cursor if walk.stopped_at else None
    return {"truncated": cursor is not None, "next_cursor": cursor, "note": note}


def _directory(path: Readable) -> Readable:
    if not stat.S_ISDIR(existing(path).st_mode):
        raise Refusal(
            Code.INVALID, f"{path.shown} is not a folder. Use read_file, or name the folder above it."
        )
    return path


def _listed(dir_fd: int, prefix: str, entry: fs.Entry) -> Listed:
    name, size, modified = prefix + shown_name(entry.name), 0, None
    with suppress(OSError):  # gone meanwhile, or in a folder that can be listed but not entered
        status = fs.lstat(entry.name, dir_fd=dir_fd)  # `entry.stat` would keep each answer, which is slower
        size, modified = status.st_size, _local_time(status.st_mtime_ns // 10**9)
    if entry.is_file(follow_symlinks=False):
        return {"name": name, "kind": "file", "size": size, "modified": modified}
    if entry.is_dir(follow_symlinks=False):
        return {"name": name, "kind": "directory", "size": 0, "modified": modified}
    return {"name": name, "kind": "link" if entry.is_symlink() else "other", "size": 0, "modified": modified}


def _local_time(seconds: int) -> str | None:
    try:
        text = time.strftime("%Y-%m-%dT%H:%M:%S%z", time.localtime(seconds))
    except (OverflowError, OSError, ValueError):  # some archives leave absurd times
        return None
    return f"{text[:-2]}:{text[-2:]}"
