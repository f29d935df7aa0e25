"""Hands a document, or the folder that holds it, to the user's desktop.

What opens it runs outside the fence, so only kinds that hold no program are handed over.
"""

import os
import zipfile
from collections.abc import Callable
from contextlib import suppress

from obsigen.content.text.decoding import binary_kind, image_type, is_zip
from obsigen.core.access.opening import OpenFile
from obsigen.core.access.paths import locate
from obsigen.core.access.share import load_settings
from obsigen.core.base.errors import Code, Refusal
from obsigen.core.system import fs
from obsigen.core.system.desktop import NoDesktop, open_on_desktop

_MACROS = ("vbaproject", "macrosheets/", "activex/", "basic/", "scripts/")
# A desktop may go by the content, and would take these for a launcher or a web page.
_ACTIVE_TEXT = (b"[desktop entry]", b"<html", b"<!doctype", b"<script", b"<svg", b"<?xml")


def _is_office_file(file: OpenFile) -> bool:
    with suppress(zipfile.BadZipFile), open(file.fd, "rb", closefd=False) as stream:
        names = [name.lower() for name in zipfile.ZipFile(stream).namelist()]
        is_office = is_zip(file.head) and ("[content_types].xml" in names or "mimetype" in names)
        return is_office and not any(mark in name for name in names for mark in _MACROS)
    return False


def _is_plain_text(file: OpenFile) -> bool:
    start = file.head[:256].lower()
    is_active = start.startswith(b"#!") or any(mark in start for mark in _ACTIVE_TEXT)
    return not (is_active or binary_kind(file.head) or file.status.st_mode & 0o111)


_DOCUMENTS: dict[str, Callable[[OpenFile], bool]] = {
    ".pdf": lambda file: file.head.startswith(b"%PDF-"),
    **dict.fromkeys((".docx", ".xlsx", ".pptx", ".odt", ".ods", ".odp"), _is_office_file),
    **dict.fromkeys((".png", ".jpg", ".jpeg", ".gif", ".webp"), lambda file: bool(image_type(file.head))),
    **dict.fromkeys((".txt", ".md", ".csv", ".tsv"), _is_plain_text),
}


def check_document(file: OpenFile) -> None:
    """Its name and its content must agree that it is one."""
    is_that_kind = _DOCUMENTS.get(os.path.splitext(file.path.name)[1].lower())
    if is_that_kind is None or not is_that_kind(file):
        raise Refusal(
            Code.INVALID,
            f"{file.path.shown} is not a plain document, and opening it might run something. "
            "Show it in its folder instead.",
        )


def show(path: str, *, in_folder: bool) -> None:
    try:
        if not open_on_desktop(path, in_folder=in_folder, search_path=_path_outside_shares()):
            raise Refusal(Code.INVALID, f"No application there opened it. Open {path} yourself.")
    except NoDesktop:
        raise Refusal(
            Code.INVALID, f"Obsigen Runtime can't reach a desktop there. Open {path} yourself."
        ) from None


def _path_outside_shares() -> str:
    """The opener looks programs up in it, and a turn could have put one in a share."""
    shares = load_settings().shares
    return os.pathsep.join(
        directory
        for directory in os.get_exec_path()
        if fs.isabs(directory)
        and not any(locate(spelling(directory), shares) for spelling in (fs.abspath, fs.realpath))
    )
