"""Fills a PDF form by typing into it in PDFium, which so draws each field as a viewer would."""

import ctypes
import io
import re
from collections import Counter
from contextlib import closing
from typing import Any

from pypdfium2 import PdfDocument, raw

from obsigen.content.documents.formats.pdf import FormField, annotation, box_of, form_fields, open_pdf
from obsigen.content.documents.jobs import Fault, Record, listed
from obsigen.content.documents.placeholders import is_ticked, key_of

_MASK_SIGNS = "9AOX"


class Form:
    def __init__(self, data: bytes) -> None:
        with closing(open_pdf(data)) as document:
            self._fields = list(form_fields(document).values())
            has_xfa = document.get_formtype() in (raw.FORMTYPE_XFA_FULL, raw.FORMTYPE_XFA_FOREGROUND)
        self._data = _without_xfa(data) if has_xfa and self._fields else data
        self.required: dict[str, str] = {}
        self.optional = {key_of(field.name): field.name for field in self._fields}

    def filled(self, record: Record) -> bytes:
        wanted = {
            field.name: _stored(field, record.values[key])
            for field in self._fields
            if (key := key_of(field.name)) in record.values
        }
        if twins := [key for key, count in Counter(map(key_of, wanted)).items() if count > 1]:
            raise Fault(f"was not filled: several fields are named {listed(twins)}, but for letter case.")
        changed = [field for field in self._fields if wanted.get(field.name, field.value) != field.value]
        with closing(open_pdf(self._data)) as document:
            for field in changed:
                _enter(document, field, wanted[field.name])
            is_signed = raw.FPDF_GetSignatureCount(document) > 0  # what was signed keeps its bytes
            document.save(
                file := io.BytesIO(), flags=raw.FPDF_INCREMENTAL if is_signed else raw.FPDF_NO_INCREMENTAL
            )
        _check(file.getvalue(), {field.name: wanted[field.name] for field in changed})
        return file.getvalue()


def _without_xfa(data: bytes) -> bytes:
    """Such a form is stored twice, and Acrobat would show the copy that was not filled."""
    from pypdf import PdfWriter

    writer: Any = PdfWriter(clone_from=io.BytesIO(data))
    del writer.root_object["/AcroForm"]["/XFA"]
    writer.root_object.pop("/Perms", None)  # Reader's extended rights, which any other program's save ends
    writer.write(file := io.BytesIO())
    return file.getvalue()


def _stored(field: FormField, value: str) -> str:
    """The value as `form_fields` would give it."""
    if field.is_fixed:
        raise Fault(f"was not filled: {field.name} is read-only or a signature. Leave it out.")
    if field.kind == "check box":
        if (ticked := value in field.choices or is_ticked(value)) is None:
            raise Fault(f"was not filled: {field.name} is a check box. Give true or false.")
        return str(ticked).lower()
    if field.kind == "text" or not value:
        return value and _fitted(field, value)
    typed = value.split(";") if field.flags & raw.FPDF_FORMFLAG_CHOICE_MULTI_SELECT else [value]
    known = {key_of(choice): choice for choice in field.choices}
    if all(key_of(one) in known for one in typed):
        return "; ".join(choice for key, choice in known.items() if key in map(key_of, typed))
    if field.flags & raw.FPDF_FORMFLAG_CHOICE_EDIT:
        return value
    raise Fault(f"was not filled: {field.name} takes one of: {listed(field.choices)}.")


def _fitted(field: FormField, value: str) -> str:
    """A viewer puts in a mask's separators as one types, and the page has its boxes laid out for them."""
    if field.mask:
        letters = [letter for letter in value if letter.isalnum()]
        if len(letters) != sum(sign in _MASK_SIGNS for sign in field.mask):
            raise Fault(f"was not filled: {field.name} takes the form {field.mask}, where 9 is a digit.")
        return "".join(letters.pop(0) if sign in _MASK_SIGNS else sign for sign in field.mask)
    if field.is_whole_number and (
        cents := re.search(r"[.,](\d\d?)$", value)
    ):  # the page may print its own .00
        if int(cents[1]):
            raise Fault(f"was not filled: {field.name} takes a whole number. Round {value}.")
        value = value[: cents.start()]
    if 0 < field.length < len(value):
        raise Fault(f"was not filled: {field.name} takes at most {field.length} characters.")
    return value


def _enter(document: PdfDocument, field: FormField, value: str) -> None:
    form, is_radio = document.formenv, field.kind == "radio buttons"
    number, index = field.widgets[field.choices.index(value or field.value) if is_radio else 0]
    with closing(document[number]) as page, annotation(page, index) as widget:
        raw.FORM_SetFocusedAnnot(form, widget)
        chosen = value.split("; ") if field.flags & raw.FPDF_FORMFLAG_CHOICE_MULTI_SELECT else [value]
        if is_radio or field.kind == "check box":
            raw.FORM_OnChar(form, page, ord(" "), 0)
        elif field.kind == "list" and (
            chosen[0] in field.choices or not field.flags & raw.FPDF_FORMFLAG_CHOICE_EDIT
        ):
            for at, choice in sorted(enumerate(field.choices), key=lambda pair: pair[1] in chosen):
                raw.FORM_SetIndexSelected(form, page, at, choice in chosen)
        else:
            text = ctypes.create_string_buffer(f"{value}\0".encode("utf-16-le"))
            raw.FORM_SelectAllText(form, page)
            raw.FORM_ReplaceSelection(form, page, ctypes.cast(text, raw.FPDF_WIDESTRING))
        raw.FORM_ForceToKillFocus(form)


def _check(data: bytes, wanted: dict[str, str]) -> None:
    """Reads the saved file anew: each field must hold its value, and show all of it."""
    with closing(open_pdf(data)) as document:
        fields = form_fields(document)
    if refused := [name for name, value in wanted.items() if fields[name].value != value]:
        raise Fault(
            f"was not filled: {listed(refused)} does not take that value. The field may be locked or hidden, "
            "or limited to one line or to fewer letters."
        )
    typed = [field for name in wanted if (field := fields[name]).kind == "text"]
    typed = [field for field in typed if not field.flags & raw.FPDF_FORMFLAG_TEXT_PASSWORD]
    with closing(PdfDocument(data)) as document:
        boxes = {field.name: box_of(document[field.widgets[0][0]], field.widgets[0][1]) for field in typed}
        for number in {field.widgets[0][0] for field in typed}:
            raw.FPDFPage_Flatten(document[number], raw.FLAT_NORMALDISPLAY)
        for field in typed:
            shown = document[field.widgets[0][0]].get_textpage().get_text_bounded(*boxes[field.name])
            if Counter("".join(field.value.split())) - Counter(shown):
                raise Fault(
                    f"was not filled: {field.name} would not show all of its value. It is too long for the "
                    "box, or no font has its letters. Shorten it."
                )
