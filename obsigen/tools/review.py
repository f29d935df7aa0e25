"""The tools about a turn that has ended: undo, redo, apply or discard it, and see or open a changed file.

Only `undo_turn` is listed; the others are for a tenant's pages. The user confirms each change, and each
look at a file is judged and logged as a read of it.
"""

import base64
import hashlib
import math
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from pydantic import Field
from pydantic_core import to_json

from obsigen.content.documents.client import Source, picture_of
from obsigen.content.documents.jobs import Run, View
from obsigen.content.text.decoding import decode, is_office_file, is_pdf, is_picture
from obsigen.content.turn_diff import MAX_DIFF_BYTES, compare, lines_of, summary_of
from obsigen.core.access.opening import Readable, existing, open_file
from obsigen.core.base.errors import Code, Refusal
from obsigen.core.base.limits import DOCUMENT_BYTES, READ_CHARS
from obsigen.core.base.redaction import redact
from obsigen.core.base.visible import count_text, size_text
from obsigen.core.road.admission import admit_read, check_no_key
from obsigen.core.road.call import Arguments, Call, Result, Scope, tool
from obsigen.core.road.reviewing import (
    admit_changed,
    admit_turn,
    confirm_action,
    confirm_opening,
    stored_turn,
)
from obsigen.core.undo.changes import Change, own_first
from obsigen.core.undo.history import NotKept, StoredTurn
from obsigen.core.undo.isolated import apply
from obsigen.core.undo.restore import undoing
from obsigen.core.undo.restore.operations import unreported
from obsigen.core.undo.restore.reversal import UndoReport
from obsigen.core.undo.restore.undoing import check_undoable
from obsigen.core.undo.timeline import PathState
from obsigen.tools import desktop
from obsigen.tools.files.fields import PathText
from obsigen.tools.wording import MOST_NAMED, join_lines

_MOST_PATHS = 5000
_for_pages = partial(tool, scope=Scope.TURN, listed=False)
"""Declares a tool that a tenant's pages call, and that no model is told of."""
_PAGE_LINES = 500


class OfTurn(Arguments):
    turn: str = Field(min_length=1, max_length=128, description="The turn, as end_turn named it.")


class OfPath(OfTurn):
    path: PathText


class Applied(Result):
    turn: str
    restored: list[str]
    conflicts: list[str] = Field(description="Changed since the turn, and so left as they are.")
    reasons: dict[str, str] = Field(description="For each conflict, why.")


class Undone(Applied):
    state: str = Field(description="Of the turn now: done, undone or partly undone.")
    can_undo: bool
    can_redo: bool

    @classmethod
    def of(cls, report: UndoReport) -> "Undone":
        return cls(
            turn=report.turn,
            restored=report.restored,
            conflicts=report.conflicts,
            reasons=report.reasons,
            state=report.standing.state,
            can_undo=report.standing.can_undo,
            can_redo=report.standing.can_redo,
        )

    def worded(self) -> str:
        extent = "" if not self.reasons else "only part of " if self.restored else "nothing of "
        lines = [f"Undid {extent}turn {self.turn}: {count_text(len(self.restored), 'path')}."]
        left = [f"left alone {path}: {reason}" for path, reason in self.reasons.items()]
        for rows in (left, [f"undone {path}" for path in own_first(self.restored)]):
            lines += rows[:MOST_NAMED]
            if rest := rows[MOST_NAMED:]:
                lines.append(f"and {len(rest):,} more")
        return join_lines(*lines, left and "Tell the user what was not undone.")


class Discarded(Result):
    turn: str


class FileDiff(Result):
    diff: str
    truncated: bool


class UndonePaths(Result):
    paths: list[str]
    in_force: list[str]
    overtaken: list[str]


class OfPage(OfPath):
    page: int = Field(1, ge=1)


class ToOpen(OfPath):
    in_folder: bool = False


class ShownChange(Result):
    summary: str
    remarks: list[str]
    diff: str
    truncated: bool
    cells: list[dict[str, str]]
    paragraphs: list[list[Run]]


class Page(Result):
    page: int
    pages: int
    is_turns_version: bool = Field(description="False if only a later version of the file is left.")
    text: str = ""
    media_type: str = ""
    base64: str = ""


class Opened(Result):
    path: str


@tool("Undo a turn", wording=Undone.worded, scope=Scope.TURN, writes=True, destructive=True)
def undo_turn(call: Call, arguments: OfTurn) -> Undone:
    """Only when the user asks for it: reverse all that a turn changed.

    The user confirms on their computer. Files changed since are left alone.
    """
    stored = admit_turn(call, arguments.turn, changing=True)
    check_undoable(stored)
    confirm_action(call, "undo", stored, [change.path for change in stored.changes()])
    return Undone.of(undoing.undo_turn(stored.id))


@_for_pages(writes=True)
def undo_path(call: Call, arguments: OfPath) -> Undone:
    stored = admit_turn(call, arguments.turn, changing=True)
    paths = [change.path for change in stored.changes() if change.path.shown == arguments.path]
    if not paths:
        raise _unchanged(arguments.path)
    confirm_action(call, "undo", stored, paths, whole=False)
    return Undone.of(undoing.undo_turn(stored.id, paths=[arguments.path]))


@_for_pages(writes=True)
def redo_turn(call: Call, arguments: OfTurn) -> Undone:
    stored = admit_turn(call, arguments.turn, changing=True)
    coming = set(undoing.redo_turn(stored.id, dry_run=True).restored)
    confirm_action(
        call, "redo", stored, [change.path for change in stored.changes() if change.path.shown in coming]
    )
    return Undone.of(undoing.redo_turn(stored.id))


@_for_pages(writes=True)
def apply_turn(call: Call, arguments: OfTurn) -> Applied:
    stored = admit_turn(call, arguments.turn, changing=True)
    _require_ended(stored)  # or it could add to its copy while the user reads the question
    moves = apply.apply_turn(stored.id, force=False, dry_run=True, progress=unreported).plan.moves
    confirm_action(call, "apply", stored, [move.path for move in moves.values()])
    plan = apply.apply_turn(stored.id, force=False, dry_run=False, progress=unreported).plan
    return Applied(
        turn=stored.name,
        restored=[move.path.shown for move in plan.moves.values()],
        conflicts=[conflict.path.shown for conflict in plan.conflicts.values()],
        reasons={conflict.path.shown: conflict.reason for conflict in plan.conflicts.values()},
    )


@_for_pages(writes=True)
def discard_turn(call: Call, arguments: OfTurn) -> Discarded:
    stored = admit_turn(call, arguments.turn, changing=True)
    _require_ended(stored)
    confirm_action(
        call, "discard", stored, [change.path for change in stored.changes() if change.path.share.backing]
    )
    return Discarded(turn=apply.discard_turn(stored.id)[0])


@_for_pages()
def diff_file(call: Call, arguments: OfPath) -> FileDiff:
    stored = admit_turn(call, arguments.turn)
    change = _change_at(stored, arguments.path)
    for path in filter(None, (change.source, change.path)):
        admit_read(replace(call, tool="read_file"), path.seen)  # a diff shows as much as a read
    diff = "\n".join(lines_of(compare(stored, change)))
    call.sent(change.path, len(diff[:READ_CHARS].encode(errors="replace")))
    return FileDiff(diff=diff[:READ_CHARS], truncated=len(diff) > READ_CHARS)


@_for_pages()
def undone_paths(call: Call, arguments: OfTurn) -> UndonePaths:
    stored = admit_turn(call, arguments.turn)
    changes = [change for change in stored.changes() if not change.path.share.backing]
    states = stored.path_states()

    def listed(state: PathState) -> list[str]:
        return [change.path.shown for change in changes if states[change.path.seen] == state][:_MOST_PATHS]

    return UndonePaths(paths=listed("undone"), in_force=listed("in force"), overtaken=listed("overtaken"))


@_for_pages()
def show_change(call: Call, arguments: OfPath) -> ShownChange:
    stored, change, path = _admit(call, arguments)
    compared = compare(stored, change)
    diff = "\n".join(lines_of(compared))
    cells, paragraphs = _fitting(list(map(asdict, compared.cells))), _fitting(compared.paragraphs)
    shown = ShownChange(
        summary=summary_of(change, compared),
        remarks=compared.notes,
        diff=diff[:READ_CHARS],
        truncated=len(diff) > READ_CHARS or len(cells) + len(paragraphs) < compared.total,
        cells=cells,
        paragraphs=paragraphs,
    )
    call.sent(path, len(to_json(shown)))
    return shown


@_for_pages()
def read_change(call: Call, arguments: OfPage) -> Page:
    """The file as the turn left it, so that an undone change and one in a copy can be read too."""
    stored, change, path = _admit(call, arguments)
    if change.after.kind != "file":
        raise Refusal(
            Code.NOT_A_FILE, f"That turn left no file at {path.shown}, so there is nothing to read."
        )
    _check_size(path, change.after.size, DOCUMENT_BYTES)
    try:
        data, is_turns_version = b"".join(stored.read_after(change)), True
    except NotKept:
        with open_file(path) as file:
            _check_size(path, file.size, DOCUMENT_BYTES)
            data, is_turns_version = file.read(0, file.size), False
    check_no_key(path.shown, data)
    page = Page(page=arguments.page, pages=1, is_turns_version=is_turns_version)
    is_office = is_office_file(path.name, data)
    if is_office or is_pdf(path.name, data) or is_picture(data):
        source = Source.of_bytes(path.shown, data)
        picture, sent = picture_of(source, View(page.page), is_office_file=is_office, cancel=call.cancel)
        page.pages, page.media_type = picture.pages, picture.media_type
        page.base64 = base64.b64encode(sent).decode()
    else:
        page.text, page.pages = _page_of_text(path, data, page.page)
        sent = page.text.encode(errors="replace")
    call.sent(path, len(sent), hashlib.sha256(sent).hexdigest())
    return page


@_for_pages()
def open_change(call: Call, arguments: ToOpen) -> Opened:
    _, change, path = _admit(call, arguments)
    if path.seen != change.path.seen:  # a link, which leads to what the turn may never have touched
        raise Refusal(Code.INVALID, f"{change.path.shown} is a link, so it is not opened.")

    def check() -> None:
        existing(path)
        if not arguments.in_folder:
            with open_file(path) as file:
                desktop.check_document(file)

    check()
    confirm_opening(call, path, in_folder=arguments.in_folder)
    check()  # a job may have replaced it while the user read the question
    desktop.show(path.seen, in_folder=arguments.in_folder)
    return Opened(path=path.shown)


def _require_ended(stored: StoredTurn) -> None:
    if not stored.record.ended:
        raise Refusal(Code.INVALID, "That turn has not ended. End it first, then review its changes.")


def _change_at(stored: StoredTurn, path: str) -> Change:
    for change in stored.changes():
        if change.path.shown == path:
            return change
    raise _unchanged(path)


def _unchanged(path: str) -> Refusal:
    return Refusal(Code.NOT_FOUND, f"That turn did not change {path}. Use a path that end_turn listed.")


def _fitting(items: list[Any]) -> list[Any]:
    """As many of the first as fit in one reply."""
    room = READ_CHARS
    return [item for item in items if (room := room - len(to_json(item))) >= 0]


def _page_of_text(path: Readable, data: bytes, number: int) -> tuple[str, int]:
    _check_size(path, len(data), MAX_DIFF_BYTES)
    if (decoded := decode(data, path.share.encoding)) is None:
        raise Refusal(Code.INVALID, f"{path.shown} is no document or text. Find it in its folder.")
    lines = redact(decoded.text).splitlines(keepends=True)
    if number > (pages := max(1, math.ceil(len(lines) / _PAGE_LINES))):
        raise Refusal(Code.INVALID, f"{path.shown} ends with page {pages}.")
    text = "".join(lines[(number - 1) * _PAGE_LINES : number * _PAGE_LINES])
    _check_size(path, len(text), READ_CHARS)
    return text, pages


def _check_size(path: Readable, size: int, limit: int) -> None:
    if size > limit:
        raise Refusal(Code.TOO_LARGE, f"{path.shown} is too large to show: over {size_text(limit)}. Open it.")


def _admit(call: Call, arguments: OfPath) -> tuple[StoredTurn, Change, Readable]:
    stored = stored_turn(arguments.turn)
    change = _change_at(stored, arguments.path)
    reading = replace(call, tool="read_file")
    if change.source:
        admit_changed(reading, stored.name, change.source)
    return stored, change, admit_changed(reading, stored.name, change.path)
