"""create_document from a template: one file, or one for each row, all or none."""

import itertools
import os
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from obsigen.content.documents import jobs
from obsigen.content.documents.client import Source, perform
from obsigen.content.documents.placeholders import MARK, key_of, names_in
from obsigen.content.parser import OUTPUT_BYTES
from obsigen.core.access.disclosure import check_merged_value
from obsigen.core.access.opening import OpenFile, open_file
from obsigen.core.access.paths import is_within, same_looking
from obsigen.core.base.errors import Code, Refusal
from obsigen.core.base.limits import DOCUMENT_BYTES
from obsigen.core.base.redaction import redact, redact_known
from obsigen.core.base.visible import size_text
from obsigen.core.road.admission import admit_read, resolve
from obsigen.core.road.call import Call
from obsigen.core.system.host import host
from obsigen.tools.files.fields import CellValue, cell_text
from obsigen.tools.files.saved import ending_of

_NOT_IN_NAMES = '/\\:*?"<>|'
_CONTROLS = re.compile("[\0-\x08\x0b-\x1f\ufffe\uffff]")
_NAME_BYTES = 255
_AT_ONCE, _SLOW_AT_ONCE = 150, 20  # a worker has a minute


def filled_files(
    call: Call,
    path: str,
    template: str,
    values: Mapping[str, CellValue],
    rows_from: str | None,
    sheet: str | None,
) -> tuple[dict[str, bytes], list[str]]:
    """Each file's content by its path, and notes. Nothing is written yet."""
    in_path, common = list(names_in(path)), _common(values)
    is_one_pdf = bool(rows_from) and not in_path and ending_of(path) == ".pdf"
    if rows_from and not (in_path or is_one_pdf):
        raise Refusal(
            Code.INVALID,
            "With `rows_from`, `path` names a column, as in HR/letters/{{Name}}.docx, or is one .pdf for "
            "all.",
        )
    if not rows_from and (
        missing := [name for key, name in names_in(path).items() if key not in common.values]
    ):
        raise Refusal(
            Code.INVALID, f"There is no value for {jobs.listed(missing)} in `path`. Add it to `values`."
        )
    with open_file(admit_read(call, template)) as file:
        listing = jobs.Records([jobs.Record({})])
        if rows_from:
            listing = _records(
                call,
                file,
                rows_from,
                jobs.ListRecords(file.path.name, file.size, list(values), in_path, sheet),
            )
        records = [
            replace(own, values=own.values | common.values, numbers=own.numbers | common.numbers)
            for own in listing.records
        ]
        paths = _paths(call, path, records)
        job = jobs.Fill(file.path.name, ending_of(path), [], None if rows_from else list(values), in_path)
        contents, notes = [], list(listing.notes)
        for batch, more in _batches(call, file, job, records):
            contents += batch
            notes += more
            if sum(map(len, contents)) > DOCUMENT_BYTES:
                raise Refusal(
                    Code.TOO_LARGE,
                    f"Those files would take over {size_text(DOCUMENT_BYTES)}. Use fewer rows at a time.",
                )
    if is_one_pdf:
        job_to_join = jobs.JoinPdf([jobs.PdfSource(path, len(content), None) for content in contents])
        contents = [
            perform(job_to_join, Source.of_bytes(path, b"".join(contents)), jobs.Written, call.cancel)[1]
        ]
        notes.append(f"It holds all {len(records):,} rows' pages.")
    return dict(zip(paths, contents, strict=True)), list(map(redact, dict.fromkeys(notes)))


def _common(values: Mapping[str, CellValue]) -> jobs.Record:
    record = jobs.Record({})
    for name, value in values.items():
        text = re.sub("\r\n?", "\n", cell_text(value))
        if key_of(name) in record.values or _CONTROLS.search(text):
            raise Refusal(Code.INVALID, f"In `values`, {name} is given twice or holds a control character.")
        record.values[key_of(name)] = text
        if isinstance(value, float):
            record.numbers[key_of(name)] = value
    return record


def _records(call: Call, template: OpenFile, rows_from: str, job: jobs.ListRecords) -> jobs.Records:
    with open_file(admit_read(call, rows_from)) as file:
        job = replace(job, name=file.path.shown, code_page=file.path.share.encoding)
        both = Source.of_files(template.path.shown, [template, file])
        listing = perform(job, both, jobs.Records, call.cancel)[0]
    for record in listing.records:  # the worker does not know the secrets of masked files
        for key, text in record.values.items():
            where = f"{redact(key)} in row {record.row} of {file.path.shown}"
            check_merged_value(where, is_secret=redact_known(text) != text)
    return listing


def _paths(call: Call, pattern: str, records: Sequence[jobs.Record]) -> list[str]:
    if not (first := MARK.search(pattern)):
        return [pattern]
    folder = pattern[: first.start()].replace("\\", "/").rpartition("/")[0]
    if not folder or MARK.search(ending_of(pattern)):
        raise Refusal(
            Code.INVALID, "`path` needs a shared folder and an ending of its own, as in HR/{{Name}}.docx."
        )
    top, rows = resolve(call, folder), dict[str, int]()
    paths = [_path(pattern, record) for record in records]
    for path, record in zip(paths, records, strict=True):
        place = resolve(call, path)
        if not is_within(place.parent.seen, top.seen):
            raise Refusal(
                Code.INVALID, f"{path} leads out of {top.shown} through a link. Nothing was written."
            )
        if (other := rows.setdefault(same_looking(place.seen).casefold(), record.row)) != record.row:
            raise Refusal(
                Code.EXISTS,
                f"Rows {other} and {record.row} would both be {place.shown}. Nothing was written. Put a "
                "column that tells them apart into `path`.",
            )
    return paths


def _path(pattern: str, record: jobs.Record) -> str:
    def name(mark: re.Match[str]) -> str:
        """One that has no folder in it, is not hidden, and is allowed on Windows."""
        text = " ".join(unicodedata.normalize("NFC", record.values.get(key_of(mark[1]), "")).split())
        safe = "".join(
            "_" if letter in _NOT_IN_NAMES or not letter.isprintable() else letter for letter in text
        )
        if not (safe := safe.strip(". ")):
            raise Refusal(Code.INVALID, f"{mark[1]}{where} gives no name for `path`. Nothing was written.")
        return safe

    where = f" in row {record.row}" if record.row else ""
    path = MARK.sub(name, pattern)
    if fault := host.name_fault(os.path.basename(path)):
        raise Refusal(Code.INVALID, f"The name{where} can't be a file's: {fault}. Put more text into `path`.")
    if any(len(os.fsencode(part)) > _NAME_BYTES for part in path.split("/")):
        raise Refusal(
            Code.INVALID, f"The name{where} is too long for a file. Put another column into `path`."
        )
    return path


def _batches(
    call: Call, template: OpenFile, job: jobs.Fill, records: list[jobs.Record]
) -> Iterator[tuple[list[bytes], list[str]]]:
    """As many files at a time as one worker can make and give back."""
    most = _SLOW_AT_ONCE if job.ending.startswith((".pdf", ".xl")) else _AT_ONCE
    count = max(1, min(most, OUTPUT_BYTES // 2 // max(template.size, 1)))
    for start in range(0, len(records), count):
        batch = replace(job, records=records[start : start + count])
        filled, data = perform(batch, Source.of_file(template), jobs.Filled, call.cancel)
        ends = list(itertools.accumulate(filled.sizes, initial=0))
        if len(filled.sizes) != len(batch.records) or ends[-1] != len(data):
            raise Refusal(Code.INVALID, f"{template.path.shown} is damaged. Ask the user to save it again.")
        yield [data[first:last] for first, last in itertools.pairwise(ends)], filled.notes
