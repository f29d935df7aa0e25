"""Small files of our own, on which a warm worker does each kind of job once before it forks for it.

That loads the libraries, compiles the patterns and finds the fonts, which each fork would otherwise do anew.
"""

import io
import zipfile

from obsigen.content.documents import jobs

_PACKAGE = "http://schemas.openxmlformats.org/package/2006"
_RELATED = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
_WORD = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'
_PDF = b"""%PDF-1.4
1 0 obj <</Type/Catalog/Pages 2 0 R>> endobj 2 0 obj <</Type/Pages/Kids[3 0 R]/Count 1>> endobj
3 0 obj <</Type/Page/Parent 2 0 R/MediaBox[0 0 99 99]/Contents 4 0 R
/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>>>>>>> endobj
4 0 obj <</Length 27>> stream
BT /F 9 Tf (a word) Tj ET
endstream endobj trailer <</Root 1 0 R>>
startxref
0
%%EOF"""


def rehearsal(job: str, ending: str) -> tuple[jobs.Job, bytes] | None:
    """For the name of a job's class, and the start of its file's ending."""
    sheet = jobs.NewSheet(
        "Data", [[jobs.NewCell("Cost")], [jobs.NewCell(1)], [jobs.NewCell(formula="=A2*2")]]
    )
    match job, ending:
        case "Read" | "View", ".pdf":
            return jobs.Read("a.pdf") if job == "Read" else jobs.View(), _PDF
        case "Read", ".doc" | ".ppt" | ".xls":
            return jobs.Read("a"), _workbook() if ending == ".xls" else _letter()
        case "Query", ".xls":
            return jobs.Query("a.xlsx", "SELECT sum(Cost) FROM Data"), _workbook()
        case "Query", _:
            return jobs.Query("a.csv", "SELECT sum(Cost) FROM data"), b"Part,Cost\na,1.5\n"
        case "EditCells", _:
            return jobs.EditCells([jobs.CellEdit(None, "A2", 2)]), _workbook()
        case "EditText", _:
            return jobs.EditText([jobs.TextEdit("word", "text")], track=False), _letter()
        case "Compare" | "CountLosses", _:
            data = _workbook() if ending == ".xls" else _letter()
            return jobs.Compare("a", len(data)), data * 2
        case "Fill", _:
            return jobs.Fill("a.docx", ".docx", [jobs.Record({"name": "a"})], None, []), _letter()
        case "MakeWorkbook", _:
            return jobs.MakeWorkbook([sheet]), b""
        case "MakeReport", ".doc" | ".ppt" | ".pdf":
            return jobs.MakeReport({".doc": "docx", ".ppt": "pptx"}.get(ending, "pdf"), "# A\nb", {}), b""
    return None


def _letter() -> bytes:
    body = (
        f"<w:document {_WORD}><w:body><w:p><w:r><w:t>a word "
        f"{{{{name}}}}</w:t></w:r></w:p></w:body></w:document>"
    )
    return _package("word/document.xml", "wordprocessingml.document", {"word/document.xml": body})


def _workbook() -> bytes:
    main = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
    cells = ('t="inlineStr"><is><t>Cost</t></is>', "><v>1</v>", "><f>A2*2</f>")
    rows = "".join(f'<row r="{at}"><c r="A{at}" {cell}</c></row>' for at, cell in enumerate(cells, 1))
    sheets = f'<sheets><sheet name="Data" sheetId="1" r:id="a" xmlns:r="{_RELATED}"/></sheets>'
    parts = {
        "xl/workbook.xml": f"<workbook {main}>{sheets}</workbook>",
        "xl/_rels/workbook.xml.rels": _link("worksheet", "sheet.xml"),
        "xl/sheet.xml": f"<worksheet {main}><sheetData>{rows}</sheetData></worksheet>",
    }
    return _package("xl/workbook.xml", "spreadsheetml.sheet", parts)


def _package(main: str, kind: str, parts: dict[str, str]) -> bytes:
    media_type = f"application/vnd.openxmlformats-officedocument.{kind}.main+xml"
    types = (
        f'<Types xmlns="{_PACKAGE}/content-types"><Override PartName="/{main}" '
        f'ContentType="{media_type}"/></Types>'
    )
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, xml in {
            "[Content_Types].xml": types,
            "_rels/.rels": _link("officeDocument", main),
            **parts,
        }.items():
            archive.writestr(name, xml)
    return file.getvalue()


def _link(kind: str, target: str) -> str:
    link = f'<Relationship Id="a" Type="{_RELATED}/{kind}" Target="{target}"/>'
    return f'<Relationships xmlns="{_PACKAGE}/relationships">{link}</Relationships>'
