"""Opens a PDF with PDFium, and lists the fields of its form."""

import ctypes
import re
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from typing import Any

import pypdfium2
from pypdfium2 import raw

from obsigen.content.documents.formats.package import ENCRYPTED
from obsigen.content.documents.jobs import Fault

_WHOLE_NUMBER = re.compile(r"AFNumber_\w+\( *0 *,")
_MASK = re.compile(r'AFSpecial_KeystrokeEx\("([^"]+)"')
_KINDS = {
    raw.FPDF_FORMFIELD_TEXTFIELD: "text",
    raw.FPDF_FORMFIELD_CHECKBOX: "check box",
    raw.FPDF_FORMFIELD_RADIOBUTTON: "radio buttons",
    raw.FPDF_FORMFIELD_COMBOBOX: "list",
    raw.FPDF_FORMFIELD_LISTBOX: "list",
    raw.FPDF_FORMFIELD_SIGNATURE: "signature",
}


def open_pdf(data: bytes) -> pypdfium2.PdfDocument:
    try:
        document = pypdfium2.PdfDocument(data)
    except pypdfium2.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise Fault(ENCRYPTED) from None
        raise
    document.init_forms()  # or what was typed into a form is not drawn
    return document


@dataclass
class FormField:
    name: str
    kind: str
    """Such as "text" or "check box"."""
    label: str
    """What a viewer shows when the pointer is on it."""
    flags: int
    value: str = ""
    mask: str = ""
    is_whole_number: bool = False
    """Such as 99/99/9999, where it takes only that form."""
    length: int = 0
    """The most letters that it takes, if it says."""
    choices: list[str] = field(default_factory=list)
    widgets: list[tuple[int, int]] = field(default_factory=list)
    """The index of the page, and of the annotation on it, for each place where it shows."""

    @property
    def is_fixed(self) -> bool:
        return self.kind == "signature" or bool(self.flags & raw.FPDF_FORMFLAG_READONLY)


def form_fields(document: pypdfium2.PdfDocument) -> dict[str, FormField]:
    fields: dict[str, FormField] = {}
    for number in range(len(document) if document.formenv else 0):
        with closing(document[number]) as page:
            for index in range(raw.FPDFPage_GetAnnotCount(page)):
                with annotation(page, index) as widget:
                    if found := _read_widget(document.formenv, widget, fields):
                        found.widgets.append((number, index))
    for found in fields.values():
        if found.kind == "check box" and len(set(found.choices)) > 1:  # boxes of one name exclude each other
            found.kind = "radio buttons"
        elif found.kind == "check box":
            found.value = "true" if found.value else "false"
    return fields


@contextmanager
def annotation(page: pypdfium2.PdfPage, index: int) -> Iterator[Any]:
    handle = raw.FPDFPage_GetAnnot(page, index)
    try:
        yield handle
    finally:
        raw.FPDFPage_CloseAnnot(handle)


def box_of(page: pypdfium2.PdfPage, index: int) -> tuple[float, float, float, float]:
    with annotation(page, index) as widget:
        raw.FPDFAnnot_GetRect(widget, box := raw.FS_RECTF())
    (left, right), (bottom, top) = sorted((box.left, box.right)), sorted((box.bottom, box.top))
    return left, bottom, right, top


def _read_widget(form: Any, widget: Any, fields: dict[str, FormField]) -> FormField | None:
    """Adds what it tells to its field."""
    if not (kind := _KINDS.get(raw.FPDFAnnot_GetFormFieldType(form, widget))):
        return None
    name, label, value, state = (
        _string(getattr(raw, f"FPDFAnnot_GetFormField{what}"), form, widget)
        for what in ("Name", "AlternateName", "Value", "ExportValue")
    )
    found = fields.setdefault(
        name, FormField(name, kind, label, raw.FPDFAnnot_GetFormFieldFlags(form, widget))
    )
    if kind in ("check box", "radio buttons"):
        found.choices.append(state)
        found.value = state if raw.FPDFAnnot_IsChecked(form, widget) else found.value
    elif kind == "list":
        places = range(raw.FPDFAnnot_GetOptionCount(form, widget))
        found.choices = [_string(raw.FPDFAnnot_GetOptionLabel, form, widget, at) for at in places]
        chosen = (found.choices[at] for at in places if raw.FPDFAnnot_IsOptionSelected(form, widget, at))
        found.value = "; ".join(chosen) or value
    else:
        found.value = re.sub("\r\n?", "\n", value)
        script = _string(
            raw.FPDFAnnot_GetFormAdditionalActionJavaScript, form, widget, raw.FPDF_ANNOT_AACTION_KEY_STROKE
        )
        found.mask = mask[1] if (mask := _MASK.search(script)) else ""
        found.is_whole_number = bool(_WHOLE_NUMBER.search(script))
        raw.FPDFAnnot_GetNumberValue(widget, b"MaxLen", length := ctypes.c_float())
        found.length = int(length.value)
    return found


def _string(function: Callable[..., int], *arguments: object) -> str:
    """PDFium first tells the length, and then fills a buffer with UTF-16."""
    buffer = ctypes.create_string_buffer(size := function(*arguments, None, 0))
    function(*arguments, ctypes.cast(buffer, ctypes.POINTER(raw.FPDF_WCHAR)), size)
    return buffer.raw[:-2].decode("utf-16-le", "replace")
