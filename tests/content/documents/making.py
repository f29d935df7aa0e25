"""Small documents for tests, and the worker's jobs run in this process."""

import io
import os
import zipfile

import xlsxwriter

from harness.validation import new_errors
from obsigen.content.documents import jobs, worker
from obsigen.core.base.errors import Refusal
from obsigen.tools.documents.workbook import WorkbookArguments
from obsigen.tools.files.write import Replacement

_PACKAGE = "http://schemas.openxmlformats.org/package/2006"
_RELATED = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
WORD = (
    f'xmlns:r="{_RELATED}" '
    'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main" '
    'xmlns:m="http://schemas.openxmlformats.org/officeDocument/2006/math"'
)


WRITTEN = {}
"""The test behind each office file that the product wrote. `conftest` has LibreOffice open them all."""


def perform(job, data):
    try:
        answer, content = worker.perform(job, data)
    except Refusal as refusal:
        raise jobs.as_fault(refusal) from None
    if content.startswith(b"PK"):
        assert isinstance(job, jobs.Unpack) or not (errors := new_errors(data, content)), errors
        written(content)
    return answer, content


def written(data):
    WRITTEN[data] = os.environ["PYTEST_CURRENT_TEST"]
    return data


def read(data, name="a", **selection):
    return perform(jobs.Read(name, jobs.Selection(**selection)), data)[0].parts[0]


def saved(document):
    document.save(file := io.BytesIO())
    return file.getvalue()


def zipped(files):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return file.getvalue()


def parts(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def patched(data, name, old, new, count=-1):
    files = parts(data)
    assert old in files[name]
    return zipped(files | {name: files[name].replace(old, new, count)})


def workbook(fill):
    """`fill(book, sheet)` writes it. Values that it stores for formulas count as Excel's."""
    with xlsxwriter.Workbook(file := io.BytesIO(), {"in_memory": True}) as book:
        book.calc_on_load = False
        fill(book, book.add_worksheet("Data"))
    return file.getvalue()


def table(rows):
    return workbook(lambda _, sheet: [sheet.write_row(number, 0, row) for number, row in enumerate(rows)])


def letter(body, **related):
    """A Word file with this XML as its body. `related` has the content of other parts, such as `styles`."""
    kinds = {"document": f"<w:body>{body}</w:body>", **related}
    types = "".join(
        f'<Override PartName="/word/{kind}.xml" ContentType="application/vnd.openxmlformats-officedocument.'
        f'wordprocessingml.{kind}{".main" * (kind == "document")}+xml"/>'
        for kind in kinds
    )
    files = {
        "[Content_Types].xml": f'<Types xmlns="{_PACKAGE}/content-types">'
        '<Default Extension="xml" ContentType="application/xml"/><Default Extension="rels" '
        f'ContentType="application/vnd.openxmlformats-package.relationships+xml"/>{types}</Types>',
        "_rels/.rels": links(main=("officeDocument", "word/document.xml")),
        "word/_rels/document.xml.rels": links(**{kind: (kind, f"{kind}.xml") for kind in related}),
    }
    return zipped(
        files | {f"word/{kind}.xml": f"<w:{kind} {WORD}>{kinds[kind]}</w:{kind}>" for kind in kinds}
    )


def links(**targets):
    """A part's list of relationships, from `id=(kind, target)`."""
    entries = "".join(
        f'<Relationship Id="{key}" Type="{_RELATED}/{kind}" Target="{target}"'
        + (' TargetMode="External"/>' if ":" in target else "/>")
        for key, (kind, target) in targets.items()
    )
    return f'<Relationships xmlns="{_PACKAGE}/relationships">{entries}</Relationships>'


def run(text, look=""):
    return f'<w:r><w:rPr>{look}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def paragraph(*content):
    return f"<w:p>{''.join(content)}</w:p>"


def pdf(*pages):
    """Each page is a line of text or a picture that fills it."""
    from reportlab.lib.utils import ImageReader
    from reportlab.pdfgen.canvas import Canvas

    canvas = Canvas(file := io.BytesIO(), (600, 300))
    for page in pages:
        if isinstance(page, str):
            canvas.drawString(50, 250, page)
        else:
            canvas.drawImage(ImageReader(page), 0, 0, 600, 300)
        canvas.showPage()
    canvas.save()
    return file.getvalue()


def scan(text):
    from PIL import Image, ImageDraw, ImageFont

    image = Image.new("L", (1200, 600), "white")
    ImageDraw.Draw(image).text((80, 200), text, font=ImageFont.load_default(56))
    return image


def encoded(image, kind="PNG", **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def with_macros(book):
    """The workbook as an xlsm. Its macros are a part of the right name and type, and no real program."""
    kind = b"vnd.openxmlformats-officedocument.spreadsheetml.sheet.main"
    book = patched(book, "[Content_Types].xml", kind, b"vnd.ms-excel.sheet.macroEnabled.main")
    default = b'<Default Extension="bin" ContentType="application/vnd.ms-office.vbaProject"/>'
    book = patched(book, "[Content_Types].xml", b"<Default ", default + b"<Default ", 1)
    link = b'<Relationship Id="vba" Target="vbaProject.bin" Type="http://schemas.microsoft.com/office/2006/'
    link += b'relationships/vbaProject"/></Relationships>'
    book = patched(book, "xl/_rels/workbook.xml.rels", b"</Relationships>", link)
    return zipped(parts(book) | {"xl/vbaProject.bin": b"macros"})


def edited(data, cells):
    """Sets cells such as `B2`, of the sheet Data, or `Feb!B2`. A value in a list is a formula."""
    edits = []
    for name, value in cells.items():
        sheet, _, cell = name.rpartition("!")
        content = {"formula": value[0]} if isinstance(value, list) else {"value": value}
        edits.append(jobs.CellEdit(sheet or "Data", cell, **content))
    return perform(jobs.EditCells(edits), data)


def restructured(data, *steps, cells=()):
    """Steps and cells as a model writes them."""
    return perform(WorkbookArguments(path="S/a.xlsx", steps=list(steps), cells=list(cells)).as_job(), data)


def revised(data, *edits, track=False):
    """Edits as a model writes them."""
    changes = [Replacement(**edit).as_job(number) for number, edit in enumerate(edits, 1)]
    return perform(jobs.EditText(changes, track), data)
