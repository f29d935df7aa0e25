"""Writes a query's whole result as a CSV file, a workbook, or a sheet of an existing one."""

import csv
import io
import json
import re
import zlib
from collections.abc import Iterator, Sequence

from obsigen.content.documents.jobs import SaveRows, Scalar, Written, listed

Rows = list[list[Scalar]]

_FORMULA = re.compile(r"\s*[-+=@\uff0b\uff0d\uff1d\uff20]|[\t\r]")
_HARMLESS = re.compile(r"-+|-\d+(?:\.\d+)?")
_LONG_OR_PADDED = re.compile(r"0\d+|\d{16,}")


def save_rows(job: SaveRows, data: bytes) -> tuple[Written, bytes]:
    """`data` is the workbook that gets the sheet, if there is one."""
    header, *rows = (row for line in zlib.decompress(job.rows).splitlines() for row in json.loads(line))
    if job.is_csv:
        return _as_csv(header, rows)
    from obsigen.content.documents.exporting.sheet import with_result  # a CSV file needs none of it

    return with_result(data, job, header, rows)


def _as_csv(header: Sequence[Scalar], rows: Rows) -> tuple[Written, bytes]:
    """With the mark by which Excel knows UTF-8."""
    guarded, at_risk = set[int](), set[int]()

    def fields(row: Sequence[Scalar]) -> Iterator[Scalar]:
        for place, value in enumerate(row):
            if not isinstance(value, str):
                yield value
            elif _FORMULA.match(value) and not _HARMLESS.fullmatch(value):
                guarded.add(place)
                yield f"'{value}"
            else:
                if _LONG_OR_PADDED.fullmatch(value):
                    at_risk.add(place)
                yield value

    csv.writer(text := io.StringIO()).writerows(map(fields, [header, *rows]))
    notes = [
        note.format(listed(header[place] for place in sorted(places)))
        for places, note in (
            (guarded, "In {}, text that a spreadsheet would run as a formula got an apostrophe before it."),
            (
                at_risk,
                "The file has every digit of {}, but Excel drops some on opening a CSV file. Use .xlsx.",
            ),
        )
        if places
    ]
    return Written(notes), text.getvalue().encode("utf-8-sig", errors="replace")
