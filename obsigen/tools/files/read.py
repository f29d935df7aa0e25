"""read_file, and read_attachment, which reads a file from the tenant's chat in the same way."""

import base64
import hashlib
import itertools
from typing import Annotated, Any, Literal

from pydantic import Field

from obsigen.content.documents.client import Source, extract, extract_file, picture_of, raw_bytes
from obsigen.content.documents.jobs import Part, Read, Selection, View
from obsigen.content.documents.row_labels import labelled, row_at
from obsigen.content.text.decoding import binary_kind, image_type, is_document, is_picture
from obsigen.content.text.stream import TextStream, Window, encoding_of, line_window, size_of
from obsigen.core.access.opening import OpenFile, open_file
from obsigen.core.access.rules import has_secret_name
from obsigen.core.base.errors import Code, Refusal
from obsigen.core.base.limits import BASE64_BYTES, HASHED_BYTES, READ_CHARS
from obsigen.core.base.visible import count_text, size_text
from obsigen.core.road.admission import admit_read, check_no_key
from obsigen.core.road.call import Arguments, Call, Result, Scope, tool
from obsigen.core.road.request import MAX_WHOLE_FILE_CALLS
from obsigen.tools.files.fields import Member, Note, PathText, ReadAs, from_base64, note_of, when_given
from obsigen.tools.wording import aside, join_lines

_SMALL_IMAGE_BYTES = 256 * 1024  # a model's provider refuses a whole request for one large picture
_LONG_CHARS = 10_000  # some agents cut a reply soon after this


class ReadArguments(Arguments):
    path: PathText
    offset: int = Field(1, ge=1, description="The first line, from 1. With `base64`, the first byte, from 1.")
    limit: int | None = Field(None, ge=1, description="How many lines, or with `base64` how many bytes.")
    column: int = Field(1, ge=1, description="The first character, to go on in a line that was cut.")
    base64: bool = Field(False, description="Give the file's own bytes, as base64.")
    encoding: ReadAs = None
    sheet: str | None = Field(None, description="One sheet, by name.")
    range: str | None = Field(None, description="Such as A1:D20.")
    formulas: bool = Field(False, description="Show formulas with their values.")
    pages: str | int | None = Field(None, description="Such as 2-5.")
    member: Member = None
    changes: bool = Field(False, description="Show tracked changes and their authors.")


class ReadResult(Result):
    kind: Literal["text", "document", "image", "binary", "bytes"]
    text: Annotated[
        str | None, when_given("With \\n line ends. For an image or binary file, what it is.")
    ] = None
    base64: Annotated[str | None, when_given("The bytes that were asked for.")] = None
    sha256: str = Field(description="Of the whole file; of the part given, if the file is over 32 MiB.")
    size: int = Field(description="Of the whole file, in bytes.")
    truncated: bool = Field(False, description="Whether more follows what was given.")
    next_offset: Annotated[int | None, when_given("The `offset` from which to read on.")] = None
    next_column: Annotated[int | None, when_given("The `column` of the rest of a line that was cut.")] = None
    total_lines: Annotated[int | None, when_given("Given when the end was reached.")] = None
    encoding: Annotated[str | None, when_given("The text file's own. Writes and edits keep it.")] = None
    row_numbers: Annotated[
        list[int | None] | None, when_given("In a workbook, the row of each line, if it is one with cells.")
    ] = None
    note: Note = None
    labelled: str | None = Field(None, exclude=True)
    """A workbook's text for a model, with row numbers and column letters."""
    image: dict[str, Any] | None = Field(None, exclude=True)
    offset: int = Field(exclude=True)

    def is_redacted(self) -> bool:
        return self.kind == "text"

    def content(self) -> list[dict[str, Any]] | None:
        return [self.image, {"type": "text", "text": self.model_dump_json()}] if self.image else None

    def worded(self) -> str:
        text = self.text or self.base64 or ""
        if self.labelled is not None:
            text = self.labelled
        elif self.kind in ("text", "document") and text:
            lines = enumerate(text.removesuffix("\n").split("\n"), self.offset)
            text = "\n".join(f"{number}\t{line}" for number, line in lines)
        where = f"{self.offset}, column={self.next_column}" if self.next_column else self.next_offset
        more = where and f"[More follows. Go on with offset={where}.]"
        return join_lines(text or "[Nothing to read.]", aside(self.note), more)


class AttachmentArguments(Arguments):
    name: str = Field(min_length=1, max_length=255)
    base64: str


class AttachmentResult(Result):
    text: str
    truncated: bool
    has_gaps: bool = Field(description="Some of it, such as a scan, could not be read.")
    note: Note = None


@tool("Read a file", wording=ReadResult.worded, seats=MAX_WHOLE_FILE_CALLS)
def read_file(call: Call, arguments: ReadArguments) -> ReadResult:
    """Read text, an image, or the text of an office, PDF, mail or zip file, a page at a time. Line
    numbers are not in the file; a sheet shows its real rows. For a large table use query_table.

    For a long file pass `offset` and `limit`, and go on from `next_offset`. Secret files are refused, and
    tokens show as [redacted ...] markers.
    """
    path = admit_read(call, arguments.path)
    with open_file(path) as file:
        fields, given = _read(call, file, arguments)
        if file.size <= HASHED_BYTES:
            fields["sha256"] = file.sha256
        else:
            fields["sha256"] = hashlib.sha256(given).hexdigest()
            fields["note"] = note_of(fields.get("note"), "The file is large, so sha256 is of this part only.")
        call.turn.seen[path.absolute] = file.fingerprint
        call.sent(path, len(given), fields["sha256"])
        return ReadResult(size=file.size, offset=arguments.offset, **fields)


@tool("Read an attachment", scope=Scope.TURN, listed=False)
def read_attachment(call: Call, arguments: AttachmentArguments) -> AttachmentResult:
    """The text of a file that is sent with the call. It is for the tenant, and is not listed."""
    data = from_base64(arguments.base64)
    check_no_key(arguments.name, data)
    stated = {share.encoding for share in call.turn.shares if share.encoding}
    job = Read(arguments.name, every_member=True, code_page=stated.pop() if len(stated) == 1 else None)
    own, *members = extract(Source.of_bytes(arguments.name, data), job, has_secret_name, call.cancel).parts
    text = own.text + "".join(f"\n## Member: {part.member}\n{part.text or part.gap}" for part in members)
    return AttachmentResult(
        text=text[:READ_CHARS],
        truncated=len(text) > READ_CHARS,
        has_gaps=any(part.gap for part in (own, *members)),
        note=note_of(own.gap, own.remark),
    )


def _read(call: Call, file: OpenFile, arguments: ReadArguments) -> tuple[dict[str, Any], bytes]:
    """The result's fields, and what of the file they carry."""
    pages = None if arguments.pages is None else str(arguments.pages)
    selection = Selection(
        arguments.sheet, arguments.range, arguments.formulas, pages, changes=arguments.changes
    )
    is_selected = arguments.member or pages or arguments.sheet or arguments.range or arguments.changes
    if arguments.base64 and is_selected:
        raise Refusal(Code.INVALID, "`base64` gives the whole file's bytes. Leave it out to read a part.")
    page_bytes = call.request.page_bytes
    wanted = (arguments.offset, arguments.limit, arguments.column, page_bytes)
    if arguments.base64:
        start, most = arguments.offset - 1, page_bytes * 3 // 4 if page_bytes else BASE64_BYTES
        data = raw_bytes(file, start, min(arguments.limit or most, most), call.cancel)
        more = start + len(data) < file.size
        paging = {"truncated": more, "next_offset": start + len(data) + 1 if more else None}
        return {"kind": "bytes", "base64": base64.b64encode(data).decode(), **paging}, data
    if is_selected or is_document(file.path.name, file.head):
        job = Read(file.path.name, selection, arguments.member, encoding=arguments.encoding)
        part = extract_file(file, job, call.cancel).parts[0]
        window = line_window([(1, part.text)], *wanted)
        labels: dict[str, Any] = {}
        if part.rows:
            window, labels = _with_rows(part, window, arguments, page_bytes)
        is_long = window.next_line is not None or len(window.text) > _LONG_CHARS
        note = note_of(part.gap, part.remark, part.outline if is_long else None)
        return {"kind": "document", **_lines(window, note), **labels}, window.text.encode()
    if (media_type := image_type(file.head)) and page_bytes and file.size > _SMALL_IMAGE_BYTES:
        picture, data = picture_of(
            Source.of_file(file), View(1, None), is_office_file=False, cancel=call.cancel
        )
        shown = f"shown at {picture.width} x {picture.height}. view_file's `region` magnifies"
        return _image(picture.media_type, data, shown), data
    if media_type and file.size <= BASE64_BYTES:
        data = raw_bytes(file, 0, file.size, call.cancel)
        return _image(media_type, data, size_text(file.size)), data
    if (encoding := encoding_of(file)) is None:
        what = f"{binary_kind(file.head) or 'of no known kind'}, {size_text(file.size)}"
        advice = "view_file shows it" if is_picture(file.head) else "Pass base64: true for its bytes"
        return {"kind": "binary", "text": f"[A binary file: {what}. {advice}.]"}, b""
    stream = TextStream(file, encoding, call.cancel, arguments.encoding)
    window = line_window(stream.blocks(arguments.offset), *wanted)
    guess = f"The encoding {stream.encoding.name} is a guess. If letters look wrong, pass `encoding`."
    fields = _lines(window, None if stream.encoding.sure else guess)
    return {"kind": "text", "encoding": stream.encoding.name, **fields}, window.text.encode()


def _with_rows(
    part: Part, window: Window, arguments: ReadArguments, page_bytes: int | None
) -> tuple[Window, dict[str, Any]]:
    """A model's page ends where its labelled form is full."""
    first, lines, labels = arguments.offset, window.text.removesuffix("\n").split("\n"), {}
    if page_bytes and window.text:
        texts = list(
            labelled(part.rows, lines, first, is_cut=arguments.column > 1 or bool(window.next_column))
        )
        sizes = itertools.accumulate(map(size_of, texts))
        count = sum(size <= page_bytes for size in sizes)
        if not count:  # one row that fits only without its letters
            texts, count = list(labelled(part.rows, lines[:1], first, is_cut=True)), 1
        while count < len(texts) and not texts[count]:  # the other lines of the last row
            count += 1
        if count < len(lines):
            lines = lines[:count]
            window = Window("".join(f"{line}\n" for line in lines), first + count)
        labels["labelled"] = join_lines(*texts[:count])
    found = (row_at(part.rows, line) for line in range(first, first + len(lines))) if window.text else ()
    return window, {**labels, "row_numbers": [row and row[1] for row in found]}


def _image(media_type: str, data: bytes, told: str) -> dict[str, Any]:
    image = {"type": "image", "data": base64.b64encode(data).decode(), "mimeType": media_type}
    return {"kind": "image", "text": f"[An image: {media_type}, {told}.]", "image": image}


def _lines(window: Window, note: str | None) -> dict[str, Any]:
    if column := window.next_column:
        note = note_of(
            note, f"The line is cut at {column - 1:,} characters. For its rest add column={column}."
        )
    if not window.text and window.total_lines:
        note = note_of(
            note, f"`offset` is past the end: the file has {count_text(window.total_lines, 'line')}."
        )
    if "[redacted " in window.text:
        note = note_of(
            note, "Each [redacted ...] marker hides a token. Written back as it is, it keeps the token."
        )
    return {
        "text": window.text,
        "truncated": window.next_line is not None,
        "next_offset": window.next_line,
        "next_column": window.next_column,
        "total_lines": window.total_lines,
        "note": note,
    }
