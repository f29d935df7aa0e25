"""The tools that save one file: write_file, edit_file and save_result."""

import hashlib
import itertools
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from pydantic import Field

from obsigen.content.documents import jobs
from obsigen.content.documents.client import Source, perform
from obsigen.content.documents.jobs import Print, Written
from obsigen.content.files.changing import missing_directories, remove, remove_if_empty, save_over
from obsigen.content.text.decoding import corrected, has_document_name, is_office_file
from obsigen.content.text.editing import (
    Edit,
    addition,
    apply_edits,
    check_addition,
    guessed,
    left_ascii,
    misdeclared,
    new_content,
    replacement,
    text_of,
)
from obsigen.core.access.disclosure import check_reading, refuse_markers
from obsigen.core.access.opening import OpenFile, Writable, open_file, status_of, version_of, write_lock
from obsigen.core.access.paths import SharedPath, locate, same_looking, shown_name
from obsigen.core.base.cancel import Cancel
from obsigen.core.base.diff import lines_added_and_removed, unified_diff
from obsigen.core.base.errors import Code, Refusal
from obsigen.core.base.limits import DOCUMENT_BYTES, EDITED_BYTES, EDITS
from obsigen.core.base.visible import size_text
from obsigen.core.road.admission import (
    admit_read,
    admit_write,
    changed_outside,
    confirm_overwrite,
    judge,
    resolve,
    results_folder,
)
from obsigen.core.road.call import Arguments, Call, Scope, tool
from obsigen.core.road.request import MAX_WHOLE_FILE_CALLS
from obsigen.tools.files.fields import (
    CellValue,
    Content,
    IsBase64,
    PathText,
    ReadAs,
    cell_text,
    payload,
    require_name,
)
from obsigen.tools.files.saved import Save, SavedResult, ending_of, misnamed, rewrite, true_ending

_NAME_BYTES = 240

_EDIT_FORMS = (
    'An edit is {"old": "30 days", "new": "45 days"}. In docx it may be {"after": "on site.", "markdown": '
    '"## Terms"}, {"after": "Leak", "row": ["Rust", 90]} or {"old": "30 days", "comment": "Why?"}. In pptx '
    'it may be {"after_slide": 2, "markdown": "# Title"}, {"delete_slide": 3} or {"slide": 2, "chart_rows": '
    '[["", "Q1"], ["Sales", 120]]}.'
)


class WriteArguments(Arguments):
    path: PathText
    content: Content
    base64: IsBase64 = False
    append: bool = Field(False, description="Add to the end of the file. No line break is put between.")
    encoding: str | None = Field(
        None,
        max_length=40,
        description="Only to choose or convert: utf-8, utf-8-bom (best for Excel), utf-16, windows-1252...",
    )


class WriteResult(SavedResult):
    lines_added: int | None = Field(description="Null for base64, and for a very large file.")
    lines_removed: int | None


class Replacement(Arguments):
    old: str | None = Field(
        None, min_length=1, description="The text to replace, exactly as read_file gave it."
    )
    new: str | None = Field(
        None, description="What to put there; in docx and pptx, Markdown. Empty deletes `old`."
    )
    all: bool = Field(False, description="Replace every occurrence. Otherwise there must be exactly one.")
    after: str | None = Field(
        None, description="docx: text in the paragraph or row that `markdown` or `row` follows."
    )
    markdown: str | None = None
    row: list[CellValue] | None = None
    comment: str | None = Field(None, description="docx: on `old`, in place of `new`.")
    after_slide: int | None = Field(
        None, ge=0, description="pptx: `markdown` adds slides here, one for each #."
    )
    delete_slide: int | None = None
    slide: int | None = None
    chart_rows: list[list[CellValue]] | None = Field(
        None, description="All the figures of the chart on `slide`, as read_file shows them."
    )
    chart: int | None = None

    def as_job(self, number: int) -> jobs.DocumentEdit:
        given = {name: value for name, value in self if value is not None and value is not False}
        match given:
            case {"old": old, "new": new, **rest} if rest.keys() <= {"all"}:
                return jobs.TextEdit(old, new, self.all)
            case {"after": after, "markdown": markdown, **rest} if not rest:
                return jobs.Insertion(after, markdown)
            case {"after": after, "row": row, **rest} if not rest:
                return jobs.NewRow(after, list(map(cell_text, row)))
            case {"old": old, "comment": comment, **rest} if comment.strip() and not rest:
                return jobs.Comment(old, comment)
            case {"after_slide": slide, "markdown": markdown, **rest} if not rest:
                return jobs.NewSlides(slide, markdown)
            case {"delete_slide": slide, **rest} if not rest:
                return jobs.SlideDeletion(slide)
            case {"slide": slide, "chart_rows": rows, **rest} if rest.keys() <= {"chart"}:
                return jobs.ChartRows(slide, rows, self.chart)
        raise Refusal(
            Code.INVALID, f"Edit {number} has {{{', '.join(given)}}}. Nothing was changed. {_EDIT_FORMS}"
        )


class EditArguments(Arguments):
    path: PathText
    edits: list[Replacement] = Field(min_length=1, max_length=EDITS, description="Applied in order.")
    encoding: ReadAs = None
    track: bool = Field(False, description="As Word's tracked changes.")


class EditResult(SavedResult):
    diff: str = Field(description="A unified diff of the change.")
    replacements: int


@tool("Write a file", seats=MAX_WHOLE_FILE_CALLS, writes=True, destructive=True)
def write_file(call: Call, arguments: WriteArguments) -> WriteResult:
    r"""Create, replace or append to a text file. It keeps its encoding and line ends.

    Write plain \n. Missing folders are made, permissions are kept, and a new file is UTF-8. To change part of
    a file use edit_file. For xlsx, docx, pptx and PDF use create_document. Code, JSON, TOML and YAML are
    checked after the save: see `syntax`. If someone else changed the file since you read it, the user is
    asked first. The user can undo the write.
    """
    content = payload(arguments.content, arguments.base64)
    require_name(arguments.path)
    if isinstance(content, bytes):
        refuse_markers(content.decode("latin-1"))
    save = Save(call, admit_to_write(call, arguments.path))
    if isinstance(content, bytes) and has_document_name(name := save.path.name) and not arguments.append:
        whole = Source.of_bytes(save.path.shown, content)
        if ending := true_ending(call, name, whole, content[:1024]):
            raise misnamed(name, ending)
    counts = write_whole(save, content, arguments.encoding, append=arguments.append)
    added, removed = counts or (None, None)
    return WriteResult(**save.report(), lines_added=added, lines_removed=removed)


@tool("Edit a file", seats=MAX_WHOLE_FILE_CALLS, writes=True, destructive=True)
def edit_file(call: Call, arguments: EditArguments) -> EditResult:
    r"""Replace exact text in a text, docx or pptx file, or add to one in its own styles. Each `old` must
    occur once, unless `all`. Edits apply in order, all or none.

    Take in enough of the text around `old`. Write \n for a line end whatever the file
    uses: every other byte stays as it is. A refusal shows the nearest lines (no_match) or every place that
    matched (ambiguous). Gives a diff, and for code, JSON, TOML and YAML a syntax check. The user can undo the
    edit.
    """
    changes = [edit.as_job(number) for number, edit in enumerate(arguments.edits, 1)]
    path = admit_write(call, resolve(call, arguments.path))
    save = Save(call, path)
    with open_file(path) as file:
        is_office = is_office_file(path.name, file.head)
    if is_office:
        written = rewrite(save, jobs.EditText(changes, arguments.track))
        return EditResult(**save.report(), diff=written.diff, replacements=written.replacements)
    if arguments.track:
        raise Refusal(Code.INVALID, "Only Word files have tracked changes. Leave out `track`.")
    edits = [Edit(one.old, one.new, one.everywhere) for one in changes if isinstance(one, jobs.TextEdit)]
    if len(edits) < len(changes):
        raise Refusal(Code.INVALID, f"{path.shown} is no docx or pptx file, so each edit is {{old, new}}.")
    with write_lock(path), open_file(path) as file:
        if file.size > EDITED_BYTES:
            raise Refusal(
                Code.TOO_LARGE,
                f"{path.shown} is {size_text(file.size)}; edit_file takes up to {size_text(EDITED_BYTES)}. "
                "Use run_command.",
            )
        data = file.read(0, file.size)
        encoding = corrected(text_of(path, data).encoding, arguments.encoding)
        check_reading(data, encoding)
        with save.logging_quotes():
            edited = apply_edits(data, encoding, edits, call.cancel)
        save.replace(file, [edited.data], seen=not changed_outside(call, file))
    save.notes.append(guessed(encoding, "".join(edit.new for edit in edits)))
    save.notes.append(misdeclared(encoding, edited.shown_before, edited.shown_after))
    if arguments.encoding is None:
        save.notes.append(left_ascii(path, data, edited.data))
    diff = unified_diff(path.shown, edited.shown_before, edited.shown_after)
    call.sent(path, len(diff.encode()))
    return EditResult(**save.report(), diff=diff, replacements=edited.replacements)


def write_whole(
    save: Save,
    content: str | bytes,
    encoding: str | None = None,
    *,
    append: bool = False,
    may_replace: bool = True,
) -> tuple[int, int] | None:
    """For text, gives the lines added and removed."""
    call, path, approved = save.call, save.path, None
    counts = (len(content.encode(errors="replace").splitlines()), 0) if isinstance(content, str) else None
    while True:
        with write_lock(path):
            if status_of(path) is None:
                composed = new_content(path, content, encoding)
                save.create(composed.data)
                save.notes.append(composed.note)
                return counts
            with open_file(path) as file:
                if not may_replace:
                    raise _exists(path)
                if append:
                    _append(save, file, content, encoding)
                    return counts
                old = _whole_lines(file, EDITED_BYTES)
                composed = replacement(path, old, content, encoding)
                if not changed_outside(call, file) or file.fingerprint == approved:
                    save.replace(file, [composed.data], seen=True)
                    save.notes.append(composed.note)
                    is_counted = counts and len(old) == file.size
                    return lines_added_and_removed(old, composed.data) if is_counted else None
                shown = file.fingerprint
        confirm_overwrite(call, path, *lines_added_and_removed(old, composed.data))
        approved = shown


def write_all(files: Mapping[Save, bytes], may_replace: Callable[[SharedPath], bool]) -> None:
    """All or none: if one fails, those before it are taken back."""
    taken = [save for save in files if status_of(save.path)]
    for save in taken:
        if not may_replace(save.path):
            raise _exists(save.path)
    with ExitStack() as way_back:
        for save in sorted(files, key=taken.__contains__):  # new ones first, as the safer to take back
            old, made = None, missing_directories(save.path.holder())
            if save in taken:
                with open_file(save.path) as file:
                    old = file.read(0, file.size)
            write_whole(save, files[save], may_replace=save in taken)
            way_back.callback(_take_back, save, old, made)
        way_back.pop_all()


def _take_back(save: Save, old: bytes | None, made: list[Writable]) -> None:
    """Also after a cancellation. A file that someone has changed since stays."""
    call, path = save.call, save.path
    with write_lock(path):
        if not call.journal.left_as_is(path):
            return
        if old is not None:
            with open_file(path) as file:
                save_over(path, file, [], [old], call.journal, Cancel())
            call.written(path, len(old), hashlib.sha256(old).hexdigest())
            return
        with call.journal.changing(*made, path):
            remove(path)
            remove_if_empty(made)


def is_the_turns_own(call: Call, path: SharedPath) -> bool:
    """Whether the turn made it. A user's file that was moved here and changed also shows as created."""
    if not call.journal.left_as_is(path):
        return False
    alike = [
        change for change in call.journal.changes() if ending_of(change.path.name) == ending_of(path.name)
    ]
    is_new = any(change.change == "created" and change.path.absolute == path.absolute for change in alike)
    return is_new and not any(change.change == "deleted" for change in alike)


def _exists(path: SharedPath) -> Refusal:
    return Refusal(
        Code.EXISTS,
        f"{path.shown} exists, and all that it holds would be lost. Change it with edit_workbook or "
        "edit_file, or choose another name. Pass `overwrite` only if the user wants it replaced.",
    )


def admit_to_write(call: Call, text: str) -> Writable:
    """Consent covers the file as it was when asked: what the user saves meanwhile is an outside change."""
    path = resolve(call, text)
    asks = judge(call, path, "write") is not None
    before = _version(path) if asks else None
    path = admit_write(call, path)
    if asks and _version(path) != before:
        call.turn.seen.setdefault(path.absolute, before or "absent")
    return path


def _version(path: SharedPath) -> str | None:
    status = status_of(path)
    return version_of(status) if status else None


def _append(save: Save, file: OpenFile, content: str | bytes, encoding: str | None) -> None:
    head = _whole_lines(file, len(file.head))
    # A long export can be plain ASCII for its first megabytes.
    later = (chunk for chunk in file.chunks(len(head)) if not chunk.isascii())
    non_ascii = b"".join(itertools.islice(later, 2)) if head.isascii() and 0 not in head else b""
    added = addition(file.path, head + non_ascii, content, encoding)
    if len(head) == file.size:
        check_addition(head, added.data)
    chunks = itertools.chain(file.chunks(), [added.data])
    save.replace(file, chunks, seen=not changed_outside(save.call, file))
    save.notes.append(added.note)


def _whole_lines(file: OpenFile, most: int) -> bytes:
    """All of the file, or as many lines as fit in `most` bytes."""
    data = file.read(0, most)
    return data if len(data) == file.size else data.rpartition(b"\n")[0] or data


class ResultArguments(Arguments):
    name: str = Field(description="A file name with its ending and no folder, such as summary.md.")
    content: str | None = Field(None, description="The text, or with `base64` the bytes.")
    source: str | None = Field(None, description="A file to copy, in place of `content`.")
    base64: IsBase64 = False


@tool("Save a result for the user", scope=Scope.RESULTS, writes=True)
def save_result(call: Call, arguments: ResultArguments) -> SavedResult:
    """Save a finished report, table or other file in the user's Obsigen folder, where they look for results.
    It needs no shared folder. It never overwrites: a name that is taken gets a number, so tell the user the
    `path` that comes back. The user can undo it.
    """
    name = arguments.name.strip()
    plain = same_looking(name).isprintable() and not name.startswith(".") and not set(name) & set("/\\")
    if not plain or not 0 < len(name.encode()) <= _NAME_BYTES:
        raise Refusal(
            Code.INVALID,
            "`name` must be a short, plain file name such as summary.md: no folder, no leading dot.",
        )
    content = _content(call, arguments)
    folder, conversion = results_folder(call), None
    if isinstance(content, bytes) and ending_of(name) != ending_of(arguments.source or ""):
        content, conversion = _as_named(
            call, name, Source.of_bytes(arguments.source or name, content), content
        )
    composed = new_content(folder.child(name), content, None)
    # The name that was asked for is judged too, or a number would get it past a rule.
    judge(call, folder.child(name), "write")
    stem, ending = os.path.splitext(name)
    for number in itertools.count(1):
        free = folder.child(name if number == 1 else f"{stem} ({number}){ending}")
        if status_of(free):
            continue
        if in_a_share := locate(free.seen, call.working_shares()):
            judge(call, in_a_share, "write")
        path = admit_write(call, free)
        with write_lock(path), _made(folder.share.path):
            if status_of(path) is None:
                save = Save(call, path)
                save.create(composed.data)
                break
    save.notes += (conversion, composed.note)
    return SavedResult(**save.report() | {"path": shown_name(path.seen)})


def _as_named(call: Call, name: str, source: Source, data: bytes) -> tuple[bytes, str | None]:
    """The content in the kind that its name promises, and a note if that took a conversion."""
    if not (ending := true_ending(call, name, source, data[:1024])):
        return data, None
    if ending_of(name) != ".pdf" or not has_document_name(ending):
        raise misnamed(name, ending)
    printed = perform(Print(f"document{ending}", as_handed_out=True), source, Written, call.cancel)[1]
    return printed, f"It was converted from {ending} by LibreOffice."


@contextmanager
def _made(folder: str) -> Iterator[None]:
    """Make the folder, and take it away again if the save is refused."""
    missing = [place for place in (Path(folder), *Path(folder).parents) if not place.exists()]
    try:
        os.makedirs(folder, exist_ok=True)
        yield
    except BaseException:
        for place in missing:
            with suppress(OSError):
                place.rmdir()
        raise


def _content(call: Call, arguments: ResultArguments) -> str | bytes:
    if arguments.source is None and arguments.content is not None:
        return payload(arguments.content, arguments.base64)
    if arguments.source is None or arguments.content is not None:
        raise Refusal(Code.INVALID, "Give either `content` or `source`.")
    with open_file(admit_read(call, arguments.source)) as file:
        if file.size > DOCUMENT_BYTES:
            raise Refusal(
                Code.TOO_LARGE,
                f"{file.path.shown} is over {size_text(DOCUMENT_BYTES)}. Tell the user where it is.",
            )
        return file.read(0, file.size)
