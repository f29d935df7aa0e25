"""edit_file on a Word file or a deck: has each kind of edit done, in order and all or none."""

import itertools
import re
from collections import Counter
from dataclasses import astuple

from obsigen.content.documents.comparing.changes import paragraph_diff
from obsigen.content.documents.comparing.inventory import intended_change
from obsigen.content.documents.editing.deck import Deck
from obsigen.content.documents.editing.text import NOT_XML, Text, refuse_pictures
from obsigen.content.documents.formats.kinds import Kind, kind_of
from obsigen.content.documents.formats.parts import Parts
from obsigen.content.documents.jobs import (
    Comment,
    DocumentEdit,
    EditText,
    Fault,
    Insertion,
    NewSlides,
    SlideEdit,
    TextEdit,
    Written,
)
from obsigen.core.base.redaction import MARKER

_FAILURE = "was not changed"


def edit_text(job: EditText, data: bytes) -> tuple[Written, bytes]:
    kind = kind_of("a.docx", data)
    if kind not in (Kind.DOCX, Kind.PPTX):
        raise Fault(
            "can't be edited as text. edit_file changes docx and pptx, and edit_workbook changes xlsx."
        )
    if job.track and kind is not Kind.DOCX:
        raise Fault("was not changed: only Word has tracked changes. Leave out `track`.")
    edited, count, intended, notes = data, 0, Counter[str](), Parts(data).signature_notes()
    for on_slides, group in itertools.groupby(
        enumerate(job.edits, 1), lambda pair: isinstance(pair[1], SlideEdit)
    ):
        parts, edits = Parts(before := edited), list(group)
        editor = Deck(parts) if on_slides else Text(parts, is_deck=kind is Kind.PPTX, track=job.track)
        for number, edit in edits:
            try:
                _check(edit, is_deck=kind is Kind.PPTX)
                count += editor.apply(edit)  # type: ignore[arg-type]
            except Fault as fault:
                which = f" by edit {number} of {len(job.edits)}" if len(job.edits) > 1 else ""
                raise Fault(re.sub(f"^{_FAILURE}", _FAILURE + which, str(fault)), fault.code) from None
        if isinstance(editor, Text):
            edited = editor.saved()
            editor.note_what_stays(
                [edit for _, edit in edits if isinstance(edit, TextEdit) and edit.everywhere]
            )
        else:
            intended.update(intended_change(before, edited := parts.saved()))
        notes += editor.notes
    return Written(
        list(dict.fromkeys(notes)), paragraph_diff("a.docx", data, edited), count, dict(intended)
    ), edited


def _check(edit: DocumentEdit, *, is_deck: bool) -> None:
    if isinstance(edit, SlideEdit) and not is_deck:
        raise Fault(
            f'{_FAILURE}: it has no slides. In Word, add text with {{"after": "…", "markdown": "…"}}.'
        )
    if isinstance(edit, Comment) and is_deck:
        raise Fault(f"{_FAILURE}: `comment` is for Word files.")
    if isinstance(edit, Insertion | NewSlides):
        refuse_pictures("", edit.markdown)
    texts = "\n".join(_texts(astuple(edit))).replace("\r", "")
    if not isinstance(edit, TextEdit) and (MARKER.search(texts) or NOT_XML.search(texts)):
        raise Fault(
            f"{_FAILURE}: an edit of a document can't hold a [redacted ...] marker or a control character."
        )


def _texts(value: object) -> list[str]:
    return (
        [text for inner in value for text in _texts(inner)]
        if isinstance(value, list | tuple)
        else [str(value)]
    )
