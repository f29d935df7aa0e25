"""Arguments and result fields that several tools have, with their words for the model."""

import base64
import operator
from functools import partial
from typing import Annotated, Any
from weakref import WeakKeyDictionary

from pydantic import Field

from obsigen.content.text.decoding import OFFICE_ENDINGS
from obsigen.content.turn_diff import Loss, losses
from obsigen.core.base.errors import Code, Problem, Refusal
from obsigen.core.base.redaction import redact
from obsigen.core.road.call import Call
from obsigen.core.road.turns import Turn
from obsigen.core.undo.history import find_turn
from obsigen.core.undo.store.tree import State

PathText = Annotated[
    str, Field(description="FOLDER/relative/path, where FOLDER is a name from list_folders.")
]
Content = Annotated[str, Field(description="The text, or with `base64` the bytes.")]
IsBase64 = Annotated[bool, Field(description="Whether `content` is base64, to be saved byte for byte.")]
Cursor = Annotated[
    str | None, Field(description="`next_cursor` of the page before, with the same arguments.")
]
IncludeIgnored = Annotated[bool, Field(description="Also take in what .gitignore leaves out, and .git.")]
ReadAs = Annotated[
    str | None, Field(max_length=40, description="Only to correct a wrong guess, such as windows-1250.")
]
Member = Annotated[str | None, Field(description="A file in a zip or a mail.")]
CellValue = str | Annotated[float, Field(allow_inf_nan=False)] | bool | None
NextCursor = Annotated[str | None, Field(description="Pass as `cursor` for the rest. Null on the last page.")]


def when_given(description: str) -> Any:
    """A field that is left out of the result when it is None."""
    return Field(exclude_if=partial(operator.is_, None), description=description)


Note = Annotated[str | None, when_given("Something to know about this result.")]


# A reply begins with this when an office file has lost a part.
Lost = Annotated[
    list[Loss],
    Field(exclude_if=operator.not_, description="What office files lost in this turn: tell the user."),
]

_last_reported: WeakKeyDictionary[Turn, dict[str, State]] = WeakKeyDictionary()


def note_of(*sentences: str | None) -> str | None:
    return " ".join(filter(None, sentences)) or None


def cell_text(value: CellValue) -> str:
    """For a place that holds only text."""
    if isinstance(value, bool):
        return str(value).upper()
    return f"{value:.15g}" if isinstance(value, float) else value or ""


def require_name(path: str) -> None:
    """Refuse a folder's path, or `S/reports/` would become a file named reports."""
    if path.endswith(("/", "\\")):
        raise Refusal(Code.NOT_A_FILE, "That path ends in a slash, like a folder's. Add the file's name.")


def payload(content: str, is_base64: bool) -> str | bytes:
    return from_base64(content) if is_base64 else content


def from_base64(content: str) -> bytes:
    try:
        compact = "".join(content.split())
        return base64.b64decode(compact + "=" * (-len(compact) % 4), altchars=b"-_", validate=True)
    except ValueError:
        raise Refusal(
            Code.INVALID, "`content` is not base64. Encode it, or leave `base64` out to write it as text."
        ) from None


def newly_lost(call: Call) -> list[Loss]:
    """In the files that have changed since the turn's last reply."""
    now, earlier = call.journal.rewritten(OFFICE_ENDINGS), _last_reported.get(call.turn, {})
    _last_reported[call.turn] = now
    changed = {path for path, state in now.items() if earlier.get(path) != state}
    return lost_in(call.turn.id, changed) if changed else []


def lost_in(turn: str, paths: set[str] | None = None) -> list[Loss]:
    try:
        stored = find_turn(turn)
    except Problem:  # it changed nothing
        return []
    changes = (change for change in stored.changes() if paths is None or change.path.absolute in paths)
    return [Loss(loss.path, list(map(redact, loss.parts))) for loss in losses(stored, changes)]
