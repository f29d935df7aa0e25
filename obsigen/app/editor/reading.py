"""What an editor reads on the device, by a turn's own rules: attachments, and what a turn changed.

The changes come from the device's own store: what the user sees here is what an undo reverses.
"""

import base64
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import partial
from itertools import islice

from pydantic import Base64Bytes, Field

from obsigen.content.text.decoding import decode, has_document_name, image_type
from obsigen.content.turn_diff import MAX_DIFF_BYTES, compare, headline, lines_of, losses, review, summary_of
from obsigen.core.access.credentials import key_file_kind
from obsigen.core.access.opening import open_file
from obsigen.core.access.rules import hidden_by
from obsigen.core.base.errors import Code, Problem, Refusal
from obsigen.core.base.redaction import redact_between
from obsigen.core.base.visible import home_as_tilde, visible
from obsigen.core.road.admission import admit_read
from obsigen.core.road.call import Arguments, Call
from obsigen.core.road.chosen_files import check_buffer, check_name, check_pasted, reading_turn
from obsigen.core.road.reviewing import states_of
from obsigen.core.system import fs
from obsigen.core.undo.changes import Change
from obsigen.core.undo.history import NotKept, StoredTurn, find_turn, stored_turns
from obsigen.core.undo.isolated.apply import applying_name
from obsigen.dialogs.asker import Dialogs
from obsigen.tools import desktop
from obsigen.tools.files.read import ReadArguments, read_file
from obsigen.tools.review import OfPage, Page, read_change

_MOST_LISTED = 1000
_MOST_TURNS = 20


class Selection(Arguments):
    """With the rest of its buffer, which decides whether it is a piece of a token or a key."""

    before: str
    text: str
    after: str


class Attachment(Arguments):
    """A file, a selection in a file or in an untitled buffer, or a pasted image."""

    name: str
    path: str | None = None
    selection: Selection | None = None
    image: Base64Bytes | None = Field(None, strict=False)


@dataclass(frozen=True, slots=True)
class Upload:
    name: str
    data: bytes


def read_attachments(attachments: Sequence[Attachment]) -> list[Upload]:
    if not attachments:
        return []
    paths = [each.path for each in attachments if each.path is not None]
    for path in paths:
        check_name(path)
    uploads = []
    with reading_turn(list(map(fs.realpath, paths)), "Attached to a message", Dialogs()) as step:
        for each in attachments:
            try:
                uploads.append(Upload(each.name, step(partial(_read, each))))
            except Problem as problem:
                raise Problem(f"{each.name} can't be attached, so nothing was sent. {problem}") from None
    return uploads


def _read(attachment: Attachment, call: Call) -> bytes:
    if attachment.selection:
        return _selected(call, attachment.path, attachment.selection)
    if attachment.path:
        return _whole_file(call, attachment.path)
    image = attachment.image or b""
    if not image_type(image):
        raise Refusal(Code.INVALID, "Only a PNG, JPEG, GIF or WebP image can be pasted.")
    check_pasted(image)
    return image


def _selected(call: Call, path: str | None, selection: Selection) -> bytes:
    readable = admit_read(call, path) if path else None
    check_buffer(selection.before + selection.text + selection.after)
    data = redact_between(selection.before, selection.text, selection.after).encode(errors="replace")
    if readable:
        call.sent(readable, len(data))
    return data


def _whole_file(call: Call, path: str) -> bytes:
    read = read_file.run(call, ReadArguments(path=path))
    if read.image:
        return base64.b64decode(read.image["data"])
    if read.kind not in ("text", "document") or read.truncated:
        call.leaving.clear()
        if read.truncated:
            raise Refusal(Code.TOO_LARGE, "It is too long. Attach a selection, or name it in the message.")
        raise Refusal(Code.INVALID, "It is not text, a document or an image of up to 5 MiB.")
    left_out = f"\n[{read.note}]" if read.kind == "document" and read.note else ""
    return ((read.text or "") + left_out).encode()


def changes_of(turn: str) -> dict[str, object] | None:
    """None if the turn changed nothing, or is no longer kept."""
    if (known := states_of([turn])["turns"].get(turn)) is None:
        return None
    stored = find_turn(turn)
    reviewed, states = review(stored), _states_in([find_turn(part["turn"]) for part in known["parts"]])
    otherwise = "in a copy" if known["copy"] in ("waiting", "partly applied") else "discarded"
    lost = {loss.path: loss.parts for loss in losses(stored)}
    actions: dict[str, str] = {}
    if otherwise == "in a copy":
        actions |= {"apply": stored.id, "discard": stored.id}
    # Of several parts, one is offered at a time: the latest to undo, and the earliest to redo.
    for action, parts in (("undo", known["parts"]), ("redo", reversed(known["parts"]))):
        if able := [part["turn"] for part in parts if part[f"can_{action}"]]:
            actions[action] = able[0]
    return {
        "id": stored.id,
        "state": known["state"] or otherwise,
        "actions": actions,
        "files": [
            _listed(
                change, *states.get(change.path.seen, (otherwise, stored.id)), lost.get(change.path.shown, [])
            )
            for change in reviewed.shown[:_MOST_LISTED]
        ],
        "total": reviewed.total,
        "verification": stored.record.verification,
    }


def turns_in(folder: str) -> list[dict[str, object]]:
    """The latest turns that changed this folder, whichever agent took them."""
    path = fs.realpath(folder)
    records = (turn.record for turn in stored_turns(lambda _: None))
    here = (record for record in records if any(share.path == path for share in record.shares.values()))
    # The turn that applied a copy is known with the turn that made it.
    latest = list(islice(here, _MOST_TURNS))
    applying = {applying_name(record.name) for record in latest}
    return [
        {"turn": record.name, "label": visible(record.label or ""), "time": record.changed_ns // 10**6}
        for record in latest
        if record.name not in applying
    ]


def _states_in(parts: Sequence[StoredTurn]) -> dict[str, tuple[str, str]]:
    """Each path in the user's folders, with its state and the latest of the parts that holds it."""
    return {
        path: (state, part.id)
        for part in reversed(parts)
        for path, state in part.path_states().items()
        if part.record.is_undoable(path)
    }


def _listed(change: Change, state: str, part: str, lost: Sequence[str]) -> dict[str, object]:
    file = change.path.seen
    is_there = state in ("in force", "overtaken") and os.path.isfile(file)
    return {
        "path": change.path.shown,
        "shown": visible(change.path.shown),
        "file": file,
        "location": home_as_tilde(file),
        "source": visible(change.source.shown) if change.source else None,
        "change": change.change,
        "autorun": change.autorun,
        "state": state,
        "part": part,
        "undone": state == "undone",
        "lost": lost,
        "opens": ("desktop" if has_document_name(change.path.name) else "editor") if is_there else None,
    }


def versions_of(turn: str, file: str) -> dict[str, object]:
    """Both sides in base64 where an editor can compare them, and otherwise what `diff` prints."""
    stored, change = _find(turn, file)
    with suppress(NotKept):
        if sides := _comparable(stored, change):
            before, after = (base64.b64encode(side).decode() for side in sides)
            return {"before": before, "after": after}
    compared = compare(stored, change)
    printed: dict[str, object] = {"summary": "\n".join([headline(change), *lines_of(compared)])}
    if compared.diff and not (compared.cells or compared.paragraphs):
        return printed
    shown = {
        "summary": summary_of(change, compared),
        "remarks": compared.notes,
        "cells": list(map(asdict, compared.cells)),
        "paragraphs": compared.paragraphs,
        "unlisted": compared.total - len(compared.cells) - len(compared.paragraphs),
    }
    return printed | {"compared": shown}


def page_of(turn: str, file: str, page: int) -> dict[str, object]:
    """One page of the file as the turn left it: a picture, or else text."""
    stored, change = _find(turn, file)
    wanted = OfPage(turn=stored.id, path=change.path.shown, page=page)
    with reading_turn([change.path.seen], "Read in your editor", Dialogs()) as step:
        shown = step(lambda call: read_change.run(call, wanted).model_dump_json().encode())
    return Page.model_validate_json(shown).model_dump()


def open_change(turn: str, file: str, *, in_folder: bool) -> None:
    """Hands the desktop a document that the turn changed, or its folder. Never a program."""
    path = _find(turn, file)[1].path.seen

    def check(call: Call) -> bytes:
        readable = admit_read(call, path)
        if not in_folder:
            with open_file(readable) as opened:
                desktop.check_document(opened)
        return b""

    with reading_turn([path], "Opened from your editor", Dialogs()) as step:
        step(check)
    desktop.show(path, in_folder=in_folder)


def _find(turn: str, file: str) -> tuple[StoredTurn, Change]:
    stored = find_turn(turn)
    change = next((change for change in stored.changes() if change.path.seen == file), None)
    if change is None:
        raise Problem(f"That turn did not change {visible(file)}.")
    return stored, change


def _comparable(turn: StoredTurn, change: Change) -> tuple[bytes, bytes] | None:
    """Text or an image that differs, and is no secret."""
    states = (change.before, change.after)
    if any(state.kind not in ("file", "absent") or state.size > MAX_DIFF_BYTES for state in states):
        return None
    if any(hidden_by(path) or has_document_name(path.name) for path in (change.path, change.source) if path):
        return None
    old = b"".join(turn.read_before(change)) if change.before.exists else b""
    new = b"".join(turn.read_after(change)) if change.after.exists else b""
    fits = all(not key_file_kind(data) and (image_type(data) or decode(data)) for data in (old, new))
    return (old, new) if fits and old != new else None
