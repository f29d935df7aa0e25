"""What every tool that saves a file does around the save, such as checking that its ending fits."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from pydantic import Field

from obsigen.content.documents.client import Source, perform
from obsigen.content.documents.jobs import EditCells, EditText, Endings, Identify, SaveRows, Written
from obsigen.content.files.changing import other_names, save_new, save_over
from obsigen.content.syntax.checking import NotCheckable, Syntax, check_syntax, language_of
from obsigen.content.text.decoding import (
    COMPOUND_FILE,
    OFFICE_ENDINGS,
    binary_kind,
    decode,
    has_document_name,
    image_type,
    is_pdf,
    is_zip,
)
from obsigen.core.access.opening import OpenFile, Writable, existing, open_file, version_of, write_lock
from obsigen.core.base.errors import Code, Refusal
from obsigen.core.base.limits import DIFF_CHARS, HASHED_BYTES, SYNTAX_CHARS
from obsigen.core.base.redaction import redact
from obsigen.core.base.visible import count_text
from obsigen.core.road.admission import (
    UNREAD_CHANGES,
    admit_other_name,
    changed_outside,
    share_tops,
)
from obsigen.core.road.call import Call, Result
from obsigen.tools.files.fields import Lost, Note, newly_lost

_TEXT = (".txt", ".csv", ".tsv", ".md", ".html", ".htm", ".json", ".xml", ".svg")
_PICTURES = {
    "image/png": (".png",),
    "image/jpeg": (".jpg", ".jpeg"),
    "image/gif": (".gif",),
    "image/webp": (".webp",),
}
# These promise a kind of content, as a document's ending does. A docx that is called .pdf opens nowhere.
_PROMISING = (*_TEXT, *(ending for endings in _PICTURES.values() for ending in endings), ".zip")


class SavedResult(Result):
    lost: Lost
    path: str
    sha256: str = Field(description="Of the whole file as it now is.")
    size: int
    syntax: Syntax | None = Field(description="Null when not checked. The file is saved even if not ok.")
    note: Note = None


class Save:
    """Call `create` or `replace` while holding `write_lock`, and `report` after letting it go."""

    def __init__(self, call: Call, path: Writable) -> None:
        self.call, self.path = call, path
        self.notes: list[str | None] = []
        self._digest = hashlib.sha256()
        self._size = 0
        self._start = b""

    def create(self, data: bytes) -> None:
        self.call.cancel.check()
        save_new(self.path, b"".join(self._counted([data])), self.call.journal)
        self._record([self.path], seen=True)

    def replace(self, file: OpenFile, chunks: Iterable[bytes], *, seen: bool) -> None:
        """`seen` is false if the file keeps changes that the turn has not read."""
        call = self.call
        links = save_over(
            self.path, file, self._links(file), self._counted(chunks), call.journal, call.cancel
        )
        self._record([self.path, *links], seen=seen)
        if left := file.status.st_nlink - 1 - len(links):
            self.notes.append(f"The old content stays under {count_text(left, 'other hard link')}.")

    @contextmanager
    def logging_quotes(self) -> Iterator[None]:
        """A `no_match` refusal quotes the file, so it counts as sent."""
        try:
            yield
        except Refusal as refusal:
            if refusal.code is Code.NO_MATCH:
                self.call.sent(self.path, len(refusal.message.encode()))
            raise

    def report(self) -> dict[str, Any]:
        """The fields of a `SavedResult`."""
        syntax = self._syntax()
        return {
            "lost": newly_lost(self.call) if self.path.name.lower().endswith(OFFICE_ENDINGS) else [],
            "path": self.path.shown,
            "sha256": self._digest.hexdigest(),
            "size": self._size,
            "syntax": syntax,
            "note": " ".join(filter(None, self.notes)) or None,
        }

    def _counted(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        for chunk in chunks:
            self.call.cancel.check()
            self._digest.update(chunk)
            self._size += len(chunk)
            if len(self._start) <= 4 * SYNTAX_CHARS:
                self._start += chunk
            yield chunk

    def _links(self, file: OpenFile) -> list[Writable]:
        """The file's other hard links that may be written too."""
        top = share_tops(self.call).get(self.path.share.path) if file.status.st_nlink > 1 else None
        names = other_names(file, top, self.call.cancel) if top else ()
        return [link for name in names if (link := admit_other_name(self.call, name))]

    def _record(self, paths: list[Writable], *, seen: bool) -> None:
        sha256 = self._digest.hexdigest()
        for path in paths:
            self.call.written(path, self._size, sha256)
            fingerprint = sha256 if self._size <= HASHED_BYTES else version_of(existing(path))
            self.call.turn.seen[path.absolute] = fingerprint if seen else UNREAD_CHANGES

    def _syntax(self) -> Syntax | None:
        language = language_of(self.path, self._start[:200].decode("latin-1"))
        if not language or not (text := decode(self._start)):
            return None
        try:
            return check_syntax(language, text.text, self.call.cancel)
        except NotCheckable as reason:
            self.notes.append(f"The syntax was not checked: {reason}.")
            return None


def rewrite(save: Save, job: EditCells | EditText | SaveRows) -> Written:
    """Have the worker change an office file, and save what it gives back."""
    call, path = save.call, save.path
    with write_lock(path), open_file(path) as file, save.logging_quotes():
        written, data = perform(job, Source.of_file(file), Written, call.cancel)
        save.replace(file, [data], seen=not changed_outside(call, file))
        call.journal.note_intended(path, written.intended)
    save.notes += map(redact, written.notes)
    diff = redact(written.diff)
    if len(diff) > DIFF_CHARS:
        diff = diff[:DIFF_CHARS] + "\n[The diff is cut here.]\n"
    call.sent(path, len(diff.encode()))
    return Written(diff=diff, replacements=written.replacements)


def ending_of(name: str) -> str:
    return os.path.splitext(name)[1].lower()


def true_ending(call: Call, name: str, content: Source, head: bytes) -> str | None:
    """The ending that the content should have, if it is known not to be what `name` promises."""
    wanted = ending_of(name)
    if not head or not (has_document_name(name) or wanted in _PROMISING):
        return None
    fitting: tuple[str, ...] = ()
    if is_pdf(name, head):
        fitting = (".pdf",)
    elif picture := image_type(head):
        fitting = _PICTURES[picture]
    elif is_zip(head) and wanted == ".zip":
        return None
    elif is_zip(head) or head.startswith(COMPOUND_FILE):
        fitting = tuple(perform(Identify(), content, Endings, call.cancel)[0].endings)
    elif not binary_kind(head) and b"\0" not in head:
        fitting = _TEXT
    return fitting[0] if fitting and wanted not in fitting else None


def misnamed(name: str, ending: str) -> Refusal:
    kind = "text" if ending in _TEXT else f"a {ending} file"
    return Refusal(
        Code.INVALID,
        f"That is {kind}, and the name {name} would not make it anything else. Nothing was changed. Give it "
        "its own ending, or convert it: create_document makes docx, xlsx, pptx and PDF files, and "
        "save_result turns an office file into a PDF.",
    )
