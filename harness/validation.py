"""Holds xlsx, docx and pptx files against openxml-audit, a port of the checks in Microsoft's Open XML SDK."""

import re
import tempfile
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from obsigen.core.audit.chain import log_dir
from obsigen.core.base.errors import Problem
from obsigen.core.undo.history import stored_turns

_WRITERS = re.compile(rb'"(?:create_document|edit_file|edit_workbook|query_table)"')
_ENDINGS = (".xlsx", ".xlsm", ".docx", ".docm", ".pptx", ".pptm")


def new_errors(original: bytes, written: bytes) -> list[str]:
    """The errors of `written` that `original` lacks. A new file has `b""` for its original."""
    found = _errors(written)
    known = _errors(original) if found and original.startswith(b"PK") else {}
    return [error for kind, error in found.items() if kind not in known]


def new_errors_of_stored_turns() -> list[str]:
    """Those of each office file that this home's turns changed, if they called a tool that writes such."""
    with suppress(OSError, Problem):  # some tests damage the state on purpose
        logs = (path.read_bytes() for path in log_dir().iterdir() if path.is_file())
        if any(_WRITERS.search(log) and any(end.encode() in log for end in _ENDINGS) for log in logs):
            return [error for before, after in _versions() for error in new_errors(before, after)]
    return []


def _versions() -> list[tuple[bytes, bytes]]:
    versions = []
    for turn in stored_turns(lambda _: None):
        for change in turn.changes():
            if change.path.name.lower().endswith(_ENDINGS) and change.after.kind == "file":
                with suppress(Problem):  # no copy was kept
                    before = b"".join(turn.read_before(change)) if change.before.kind == "file" else b""
                    versions.append((before, b"".join(turn.read_after(change))))
    return [(before, after) for before, after in versions if after.startswith(b"PK") and after != before]


@lru_cache(maxsize=64)
def _errors(data: bytes) -> dict[str, str]:
    """By kind: without numbers and places, since an edit moves and copies what was already wrong."""
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "file")).write_bytes(data)
        errors = _validator().validate(str(file)).errors
    return {
        re.sub(r"\d+", "", f"{error.part_uri} {error.description}"): str(error)
        for error in errors
        if error.severity.value == "error"
    }


@cache
def _validator() -> Any:
    from openxml_audit import FileFormat, OpenXmlValidator

    return OpenXmlValidator(FileFormat.MICROSOFT_365, max_errors=1_000_000)
