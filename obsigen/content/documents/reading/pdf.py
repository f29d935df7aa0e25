"""The text of a PDF, page by page. PDFium is quick and orders text best; pypdf adds what it lacks."""

import io
import re
import textwrap
import unicodedata
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from PIL import Image
from pypdf import PageObject, PdfReader
from pypdf.generic import DictionaryObject
from pypdfium2 import PdfDocument, PdfiumError, PdfPage, PdfTextPage, raw

from obsigen.content.documents.formats.marks import RAISED
from obsigen.content.documents.formats.pdf import FormField, box_of, form_fields, open_pdf
from obsigen.content.documents.jobs import Selection
from obsigen.content.documents.reading.layout import Notices, page_numbers
from obsigen.content.documents.reading.ocr import LONGEST_SIDE, scan_text
from obsigen.core.base.visible import count_text

_FIGURE = re.compile("\\d[-\u2212\\d]*\\d")
_BREAK = re.compile(r"\r\n(?:(?<=\S\r\n)|(?<=\S( )\r\n)) ?(?=\S)")
"""Between two words, with the space before it if there is one. A pattern that starts so is found quickest."""
_WITH_RAISED_DIGITS = re.compile("\\d+\\^[-\u2212\\d]+\\^")

# Ligatures, and the shapes that Arabic letters take in a word: neither would match a search.
_SHAPED = re.compile("[\ufb00-\ufdff\ufe70-\ufefc]+")
_ENDS_IN_FIGURE = re.compile(r"\d\S* ?\S{0,3}$", re.MULTILINE)
_THREE_COLUMNS = re.compile(r"\S {3,}+\S.{0,200}? {3,}\S.*")
_UNKNOWN_SIGNS = re.compile("[\0-\x08\x0e-\x1f\ue000-\uf8ff\ufffd]")
_STAMP_CHARS = 100
_LONGEST_WORD = 40
_MARKUP = {"/StrikeOut": "Struck out", "/Highlight": "Highlighted", "/Redact": "Marked for redaction"}


class _Box(NamedTuple):
    left: float
    right: float
    bottom: float
    height: float


def pdf_lines(data: bytes, selection: Selection, notices: Notices) -> Iterator[str]:
    document, reader = open_pdf(data), None
    with suppress(Exception):  # pypdf meets a damaged file with errors of every kind
        reader = PdfReader(io.BytesIO(data))
    notices.outline = f"It has {count_text(len(document), 'page')}. Pass `pages`."
    for number in (pages := page_numbers(selection.pages, len(document))):
        yield f"## Page {number}"
        try:
            page = document[number - 1]
            stored = _without_false_breaks(letters := page.get_textpage(), letters.get_text_range())
            text, raised = _normal(stored), _with_raised_digits(letters, stored)
            marked = text if raised == stored else _normal(raised)
        except PdfiumError:
            notices.gap("Damaged pages", number)
            yield "[This page is damaged.]"
            continue
        improved, comments = text, []
        with suppress(Exception):
            if reader:
                comments = list(_comment_lines(page, reader.pages[number - 1], notices))
                improved = _improved(text, reader.pages[number - 1])
        if improved != text != marked:
            notices.remark(
                f"On page {number}, these read as one figure", *_WITH_RAISED_DIGITS.findall(marked)
            )
        text = marked if improved == text else improved
        if _UNKNOWN_SIGNS.search(text):
            notices.gap("Pages with signs that the PDF gives no letter for; view_file shows them", number)
        text = text.strip("\n")
        yield from (_with_scan(text, page, number, notices) if selection.ocr else text, *comments)
        page.close()
    for index in range(document.count_attachments()):
        notices.gap("Attached files, which are not read", document.get_attachment(index).get_name())
    with suppress(PdfiumError):
        yield from list(_form_lines(document, pages))


def _box(page: PdfTextPage, text: str, position: int) -> _Box | None:
    index = raw.FPDFText_GetCharIndexFromTextIndex(page, position)
    if index < 0 or raw.FPDFText_GetUnicode(page, index) != ord(text[position]):
        return None
    left, bottom, right, top = page.get_charbox(index, loose=True)
    return _Box(left, right, bottom, top - bottom)


def _without_false_breaks(page: PdfTextPage, text: str) -> str:
    """PDFium starts a line where small raised or lowered text begins or ends, as in H₂O."""

    def mend(gap: re.Match[str]) -> str:
        before = (gap.start(1) if gap[1] else gap.start()) - 1
        last, following = _box(page, text, before), _box(page, text, gap.end())
        if not (last and following):
            return gap[0]
        small, large = sorted((last.height, following.height))
        distances = (following.left - last.right, following.bottom - last.bottom)
        if small >= 0.9 * large or max(map(abs, distances)) > 0.6 * large:
            return gap[0]
        # Positions must stay as they are, and two figures apart. `_normal` drops this sign.
        parts_figures = re.fullmatch(r"[\d.,]\r\n\d", text[before : gap.end() + 1])
        return gap[0].replace("\r\n", " \x02" if parts_figures else "\x02\x02")

    return _BREAK.sub(mend, text)


def _with_raised_digits(page: PdfTextPage, text: str) -> str:
    """Marks powers and footnote numbers. In `text`, as PDFium gives it, 10⁶ would read as 106."""

    def is_raised(position: int, first: _Box | None) -> bool:
        own = _box(page, text, position)
        if not (first and own):
            return False
        return own.height < 0.9 * first.height and own.bottom > first.bottom + 0.2 * first.height

    def mark(figure: re.Match[str]) -> str:
        start, end = figure.span()
        if not is_raised(end - 1, first := _box(page, text, start)):
            return figure[0]
        split = next(position for position in range(start + 1, end) if is_raised(position, first))
        return f"{text[start:split]}{RAISED}{text[split:end]}{RAISED}"

    return _FIGURE.sub(mark, text)


def _normal(text: str) -> str:
    text = text.replace("\r\n", "\n").replace("\x02", "").replace("\ufffe", "")  # a hyphen that ends a line
    return (
        text
        if text.isascii()
        else _SHAPED.sub(lambda letters: unicodedata.normalize("NFKC", letters[0]), text)
    )


def _improved(text: str, page: PageObject) -> str:
    if _has_font_with_own_encoding(page) and _letters(other := _normal(page.extract_text())) > _letters(text):
        text = other  # PDFium drops signs of such fonts
    if len(_ENDS_IN_FIGURE.findall(text)) < 2:
        return text
    # A table of figures keeps its columns, or an empty cell would shift the rest.
    placed = _normal(page.extract_text(extraction_mode="layout", layout_mode_space_vertically=False))
    is_table = any(_ENDS_IN_FIGURE.search(row[0]) for row in _THREE_COLUMNS.finditer(placed))
    is_faithful = is_table and _letters(placed) == _letters(text) and not _joins_figures(placed, text)
    return textwrap.dedent(placed) if is_faithful else text


def _joins_figures(placed: str, text: str) -> bool:
    """pypdf can run narrow columns together, so that 45 and 59 read as 4559."""
    words, placed_words = Counter(text.split()), Counter(placed.split())
    lost = words - placed_words
    return any(
        word[:cut] in lost and (word[cut - 1].isdigit() or word[cut].isdigit())
        for word in placed_words - words
        for cut in range(1, min(len(word), _LONGEST_WORD))
    )


def _letters(text: str) -> Counter[str]:
    return Counter("".join(text.replace("-", "").split()))


def _has_font_with_own_encoding(page: Any) -> bool:
    fonts = page["/Resources"].get("/Font", DictionaryObject()).get_object()
    return any(
        {"/ToUnicode", "/Encoding"}.isdisjoint(fonts[name]) and "/FontDescriptor" in fonts[name]
        for name in fonts
    )


def _with_scan(text: str, page: PdfPage, number: int, notices: Notices) -> str:
    """A scanner often stamps a few words of real text on its picture."""
    pictures = [picture.get_bounds() for picture in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE])]
    covered = sum((right - left) * (top - bottom) for left, bottom, right, top in pictures)
    is_stamped_scan = len(text) < _STAMP_CHARS and covered > page.get_width() * page.get_height() / 2
    if text.strip() and not is_stamped_scan:
        if pictures:
            notices.remark("Pages with pictures, which view_file shows", number)
        return text
    if next(page.get_objects(), None) is None:
        return "[This page is blank.]"
    scanned = scan_text(number, partial(_picture_of, page), notices)
    if scanned and text.strip() not in scanned:
        return f"{text}\n{scanned}"
    return scanned or f"{text}\n[This page is a scanned image or a drawing. view_file shows it.]".strip()


def _picture_of(page: PdfPage) -> Image.Image:
    picture: Image.Image = page.render(
        min(300 / 72, LONGEST_SIDE / max(page.get_size())), grayscale=True
    ).to_pil()
    return picture


def _comment_lines(page: PdfPage, source: PageObject, notices: Notices) -> Iterator[str]:
    for reference in source.annotations or ():
        note = reference.get_object()
        kind, contents = note.get("/Subtype"), " ".join(str(note.get("/Contents", "")).split())
        if kind == "/Link" and "/A" in note and "/URI" in note["/A"]:
            notices.link("", str(note["/A"]["/URI"]))
        elif kind in _MARKUP:
            covered = page.get_textpage().get_text_bounded(*map(float, note["/Rect"]))
            yield f"[{_MARKUP[kind]}: {' '.join(covered.split())}]"
        if contents and kind not in ("/Link", "/Popup", "/Widget"):
            yield f"[Comment: {contents}]"


def _words_around(page: PdfPage, field: FormField) -> Iterator[str]:
    """A field's name, such as f1_02, often says nothing of what it is for."""
    left, bottom, right, top = box_of(page, field.widgets[0][1])
    text, inset = page.get_textpage(), (top - bottom) / 4
    places = {
        "above": (left, top, right, top + 9),
        "left": (left - 150, bottom + inset, left, top - inset),
        "right": (right, bottom + inset, right + 150, top - inset),
    }
    for side in ("left", "right") if field.kind in ("check box", "radio buttons") else ("above", "left"):
        if words := " ".join(re.sub(r"(?: ?\.){2,}", " ", text.get_text_bounded(*places[side])).split()):
            yield f'{side}: "{words[-60:] if side == "left" else words[:60]}"'


def _form_lines(document: PdfDocument, pages: list[int]) -> Iterator[str]:
    """What was typed into a form is not part of any page's text."""
    fields = [
        one for one in form_fields(document).values() if any(page + 1 in pages for page, _ in one.widgets)
    ]
    if fields:
        yield "## Form fields"
    for field in fields:
        about = [field.kind, f"page {field.widgets[0][0] + 1}"]
        if field.is_fixed and field.kind != "signature":
            about.append("read-only")
        if field.label not in ("", field.name):
            about.append(f'"{" ".join(field.label.split())}"')
        else:
            about += _words_around(document[field.widgets[0][0]], field)
        if field.is_whole_number:
            about.append("a whole number")
        if field.mask or field.length:
            about.append(f"as {field.mask}" if field.mask else f"at most {field.length} characters")
        if field.kind in ("list", "radio buttons"):
            amount = "any" if field.flags & raw.FPDF_FORMFLAG_CHOICE_MULTI_SELECT else "one"
            about.append(f"{amount} of: {'; '.join(dict.fromkeys(field.choices))}")
        yield " ".join(filter(None, (f"{field.name}:", field.value, f"[{', '.join(about)}]")))
