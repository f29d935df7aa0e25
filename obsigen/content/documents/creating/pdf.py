"""A PDF report on A4, with page numbers, in a font that has all its letters."""

import glob
import io
import os
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from xml.sax.saxutils import escape, quoteattr

from reportlab import platypus
from reportlab.lib import colors
from reportlab.lib.enums import TA_CENTER, TA_LEFT, TA_RIGHT
from reportlab.lib.pagesizes import A4
from reportlab.lib.styles import ParagraphStyle
from reportlab.pdfbase import pdfmetrics
from reportlab.pdfbase.ttfonts import TTFError, TTFont
from reportlab.platypus.doctemplate import LayoutError

from obsigen.content.documents.creating.markdown import (
    Block,
    Code,
    Figure,
    Heading,
    Paragraph,
    Span,
    Table,
    plain,
)
from obsigen.content.documents.jobs import Fault

_FOLDERS = (
    "/usr/share/fonts",
    "/usr/local/share/fonts",
    "/System/Library/Fonts",
    "/Library/Fonts",
    "$SYSTEMROOT/Fonts",
)
# The file of the plain face, and those of the bold, italic and bold italic ones.
_FAMILIES = {
    "LiberationSans-Regular": ("LiberationSans-Bold", "LiberationSans-Italic", "LiberationSans-BoldItalic"),
    "Arial": ("Arial Bold", "Arial Italic", "Arial Bold Italic"),
    "arial": ("arialbd", "ariali", "arialbi"),
    "DejaVuSans": ("DejaVuSans-Bold", "DejaVuSans-Oblique", "DejaVuSans-BoldOblique"),
    "NotoSans-Regular": ("NotoSans-Bold", "NotoSans-Italic", "NotoSans-BoldItalic"),
}
_BUILT_IN = ("cp1252", "symbol", "zapfdingbats")

_MARGIN = 60
_WIDTH, _HEIGHT = A4[0] - 2 * _MARGIN - 12, A4[1] - 2 * _MARGIN - 40
_HEADING_SIZES = (20, 15, 12.5, 11, 10.5, 10.5)
_ALIGNMENTS = {"left": TA_LEFT, "center": TA_CENTER, "right": TA_RIGHT}


def lay_out(blocks: list[Block]) -> bytes:
    font, file = _font_for("".join(map(_text, blocks))), io.BytesIO()
    title = next((plain(block.spans) for block in blocks if isinstance(block, Heading)), "")
    margins: dict[str, Any] = {f"{side}Margin": _MARGIN for side in ("left", "right", "top", "bottom")}
    document = platypus.SimpleDocTemplate(file, pagesize=A4, title=title, author="", **margins)
    try:
        story = [piece for block in blocks for piece in _pieces(block, font)]
        document.build(story or [platypus.Spacer(1, 1)], onFirstPage=_number_page, onLaterPages=_number_page)
    except (LayoutError, ValueError):
        raise Fault("was not written: a table does not fit on a page. Give it fewer columns.") from None
    return file.getvalue()


def _font_for(text: str) -> str:
    """The name of a registered family."""
    letters = {letter for letter in text if not letter.isspace()}
    if any(unicodedata.bidirectional(letter) in ("R", "AL") for letter in letters):
        raise Fault("was not written: text that runs right to left can't be set in a PDF here. Make a .docx.")
    if all(letter.encode("cp1252", "ignore") for letter in letters):
        return "Helvetica"
    files = {
        os.path.splitext(os.path.basename(path))[0]: path
        for folder in _FOLDERS
        for path in glob.glob(f"{os.path.expandvars(folder)}/**/*.tt[fc]", recursive=True)
    }
    lacking = {letter for letter in letters if not any(letter.encode(codec, "ignore") for codec in _BUILT_IN)}
    for name in sorted(files, key=lambda name: (name not in _FAMILIES, name))[:200]:
        with suppress(TTFError):
            font = TTFont(name, files[name])
            if all(ord(letter) in font.face.charToGlyph for letter in letters):
                faces = [face if face in files else name for face in _FAMILIES.get(name, (name,) * 3)]
                for face in {name, *faces}:
                    pdfmetrics.registerFont(TTFont(face, files[face]))
                pdfmetrics.registerFontFamily(name, name, *faces)
                return name
    if not lacking:
        return "Helvetica"
    raise Fault(
        f"was not written: no font on this computer has all of {''.join(sorted(lacking))[:20]}. Make a .docx."
    )


def _text(block: Block) -> str:
    if isinstance(block, Table):
        return "".join(plain(cell) for row in block.rows for cell in row)
    return plain(block.spans) if isinstance(block, Heading | Paragraph) else getattr(block, "text", "")


def _number_page(canvas: Any, document: Any) -> None:
    canvas.setFont("Helvetica", 9)
    canvas.drawCentredString(A4[0] / 2, _MARGIN / 2, str(document.page))


def _pieces(block: Block, font: str) -> Iterator[platypus.Flowable]:
    match block:
        case Heading():
            style = _style(
                font, _HEADING_SIZES[block.level - 1], spaceBefore=12, spaceAfter=6, keepWithNext=True
            )
            yield platypus.Paragraph(f"<b>{_markup(block.spans)}</b>", style)
        case Paragraph():
            indent = 20 * (block.depth + block.quoted)
            style = _style(
                font, leftIndent=indent, bulletIndent=indent - 18, spaceAfter=3 if block.depth else 7
            )
            bullet = "•" if block.bullet else None if block.number is None else f"{block.number}."
            yield platypus.Paragraph(_markup(block.spans), style, bullet)
        case Code():
            style = _style("Courier" if block.text.isascii() else font, 9, spaceAfter=7)
            yield platypus.Preformatted(block.text, style, maxLineLength=85)
        case Table():
            yield _table(block, font)
        case Figure():
            yield from (
                platypus.Image(io.BytesIO(block.data), *block.fitted(_WIDTH, _HEIGHT)),
                platypus.Spacer(1, 8),
            )
        case _:
            yield platypus.HRFlowable(width="100%", spaceBefore=6, spaceAfter=6)


def _table(block: Table, font: str) -> platypus.Table:
    size = 9.5 if len(block.alignments) < 8 else 7
    styles = [_style(font, size, alignment=_ALIGNMENTS[alignment]) for alignment in block.alignments]
    rows = [
        [platypus.Paragraph(_markup(cell), style) for cell, style in zip(row, styles, strict=True)]
        for row in block.rows
    ]
    look: list[Any] = [
        ("GRID", (0, 0), (-1, -1), 0.4, colors.grey),
        ("BACKGROUND", (0, 0), (-1, 0), colors.HexColor("#DDE5F0")),
        ("VALIGN", (0, 0), (-1, -1), "TOP"),
    ]
    widths = [_WIDTH * share for share in block.shares()]
    return platypus.Table(rows, widths, style=look, repeatRows=1, splitInRow=1, spaceBefore=4, spaceAfter=10)


def _style(font: str, size: float = 10.5, **more: Any) -> ParagraphStyle:
    return ParagraphStyle("", fontName=font, fontSize=size, leading=size * 1.35, bulletFontSize=size, **more)


def _markup(spans: list[Span]) -> str:
    pieces = []
    for span in spans:
        text = escape(span.text).replace("\n", "<br/>")
        tags = {
            "b": span.bold,
            "i": span.italic,
            "strike": span.struck,
            "super": span.height > 0,
            "sub": span.height < 0,
        }
        for tag, applies in tags.items():
            text = f"<{tag}>{text}</{tag}>" if applies else text
        if span.code and span.text.isascii():
            text = f'<font face="Courier">{text}</font>'
        pieces.append(f'<a href={quoteattr(span.link)} color="#0563C1">{text}</a>' if span.link else text)
    return "".join(pieces)
