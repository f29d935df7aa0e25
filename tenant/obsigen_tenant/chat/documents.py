"""A program that prints the text of the PDF, Word or Excel file on its standard input."""

import io
import resource
import sys
import zipfile
from collections.abc import Iterator

_MAX_MEMORY_BYTES = 2**30


def _pdf_lines(source: io.BytesIO) -> Iterator[str]:
    from pypdf import PdfReader

    for number, page in enumerate(PdfReader(source).pages, 1):
        if text := page.extract_text().strip():
            yield f"[Page {number}]\n{text}"


def _word_lines(source: io.BytesIO) -> Iterator[str]:
    import docx
    from docx.table import Table

    for block in docx.Document(source).iter_inner_content():
        if isinstance(block, Table):
            yield from ("\t".join(cell.text for cell in row.cells) for row in block.rows)
        else:
            yield block.text


def _excel_lines(source: io.BytesIO) -> Iterator[str]:
    from openpyxl import load_workbook

    for sheet in load_workbook(source, read_only=True, data_only=True).worksheets:
        yield f"[Sheet {sheet.title}]"
        for row in sheet.iter_rows(values_only=True):
            if line := "\t".join("" if cell is None else str(cell) for cell in row).rstrip():
                yield line


def _lines(data: bytes) -> Iterator[str]:
    if data.startswith(b"%PDF-"):
        return _pdf_lines(io.BytesIO(data))
    is_word = any(name.startswith("word/") for name in zipfile.ZipFile(io.BytesIO(data)).namelist())
    return _word_lines(io.BytesIO(data)) if is_word else _excel_lines(io.BytesIO(data))


def main(max_characters: int) -> None:
    """Stops just past the limit, which is how the caller learns that there is too much."""
    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_AS, (_MAX_MEMORY_BYTES, _MAX_MEMORY_BYTES))
    room = max_characters + 1
    for line in _lines(sys.stdin.buffer.read()):
        piece = f"{line}\n"[:room]
        sys.stdout.buffer.write(piece.encode(errors="replace"))
        room -= len(piece)
        if room == 0:
            break


if __name__ == "__main__":
    main(int(sys.argv[1]))
