"""The text of a PDF, page by page."""

import io
from collections.abc import Iterator

from pypdf import PageObject, PdfReader
from pypdf.errors import LimitReachedError, PyPdfError

from obsigen.core.files.documents.package import ENCRYPTED, Unreadable

_LIGATURES = str.maketrans({"ﬀ": "ff", "ﬁ": "fi", "ﬂ": "fl", "ﬃ": "ffi", "ﬄ": "ffl"})
_PAGES_NAMED = 20


def pdf_lines(data: bytes, gaps: list[str]) -> Iterator[str]:
    reader = PdfReader(io.BytesIO(data))
    # Many a PDF is encrypted only to forbid printing, and opens with the empty password.
    if reader.is_encrypted and not reader.decrypt(""):
        raise Unreadable(ENCRYPTED)
    scanned, damaged = [], []
    for number, page in enumerate(reader.pages, 1):
        yield f"## Page {number}"
        try:
            text = page.extract_text().translate(_LIGATURES).strip("\n")
        except LimitReachedError:
            raise MemoryError from None
        except (PyPdfError, ValueError, LookupError, TypeError, AttributeError):
            damaged.append(number)
            yield "[This page is damaged.]"
            continue
        if text.strip():
            yield text
        elif _has_picture(page):
            scanned.append(number)
            yield "[This page is a scanned image, with no text to read.]"
        else:
            yield "[This page has no text. It is blank, drawn or scanned.]"
    for pages, what in ((scanned, "Scanned pages, which need OCR"), (damaged, "Damaged pages")):
        if pages:
            gaps.append(
                f"{what}: {', '.join(map(str, pages[:_PAGES_NAMED]))}{'...' * (len(pages) > _PAGES_NAMED)}."
            )
    yield from _form_lines(reader)


def _has_picture(page: PageObject) -> bool:
    return "/Resources" in page and "/XObject" in page["/Resources"]  # type: ignore[operator]


def _form_lines(reader: PdfReader) -> Iterator[str]:
    """What was typed into a form is not part of any page's text."""
    try:
        filled = {name: field["/V"] for name, field in (reader.get_fields() or {}).items() if field.get("/V")}
    except (PyPdfError, ValueError, LookupError, TypeError, AttributeError):
        return
    if lines := [f"{name}: {value}" for name, value in filled.items() if isinstance(value, str)]:
        yield from ("## Form fields", *lines)
