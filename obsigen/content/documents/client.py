"""Has the fenced worker do a job, and checks what comes back: a hostile file may have taken it over.

What was slow to make from a file stays on the shelf: its text, its database and its printed pages.
"""

import hashlib
import itertools
import json
import os
import pickle
import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, Self, TypeVar, cast

from pydantic import TypeAdapter

from obsigen.content.documents.jobs import (
    Answer,
    Job,
    Part,
    Picture,
    Print,
    Query,
    Read,
    Reading,
    Rows,
    Selection,
    Unpack,
    View,
    Written,
)
from obsigen.content.parser import run_parser
from obsigen.content.text.decoding import is_document
from obsigen.content.warm_workers import run_warm
from obsigen.core.access.credentials import HEAD_BYTES, key_file_kind
from obsigen.core.access.disclosure import check_picture, check_raw_bytes, is_hidden_member, secret_member
from obsigen.core.access.opening import OpenFile
from obsigen.core.base.cancel import Cancel
from obsigen.core.base.errors import Code, Refusal
from obsigen.core.base.limits import DOCUMENT_BYTES
from obsigen.core.base.redaction import CONTEXT_CHARS, known_values, redact
from obsigen.core.base.visible import count_text, size_text
from obsigen.core.fence.environment import COMMAND
from obsigen.core.state.shelf import shelf
from obsigen.core.system.host import host

A = TypeVar("A", bound=Answer)

_WORKER = "obsigen.content.documents.worker"
_NO_SCRIPTS = f" This system has no {COMMAND}, so ask the user to do what would need it."
_FAULT_CHARS = 5000
_FAULT_CODES = (Code.TOO_LARGE, Code.NOT_FOUND, Code.NO_MATCH, Code.AMBIGUOUS, Code.SECRET, Code.EXISTS)
_workers = threading.BoundedSemaphore(4)

# Checked on both sides of the bytes that are asked for, so that no token is fetched in small pieces.
_MARGIN_BYTES = 4 * CONTEXT_CHARS


@dataclass(frozen=True, slots=True)
class Source:
    """The bytes that a job works on."""

    shown: str
    """Empty for several files, whose faults name their own."""
    size: int = 0
    fingerprint: str = ""
    chunks: Callable[[], Iterable[bytes]] = tuple

    @property
    def name(self) -> str:
        return self.shown.rpartition("/")[2]

    @classmethod
    def of_file(cls, file: OpenFile) -> Self:
        return cls(file.path.shown, file.size, file.fingerprint, file.chunks)

    @classmethod
    def of_files(cls, shown: str, files: Sequence[OpenFile]) -> Self:
        """One after another."""
        size = sum(file.size for file in files)
        return cls(shown, size, chunks=lambda: (chunk for file in files for chunk in file.chunks()))

    @classmethod
    def of_bytes(cls, shown: str, data: bytes) -> Self:
        return cls(shown, len(data), hashlib.sha256(data).hexdigest(), lambda: [data])


def perform(job: Job, source: Source, expected: type[A], cancel: Cancel) -> tuple[A, bytes]:
    """The answer, and the file or picture that goes with it. The caller redacts the answer's text."""
    if source.size > DOCUMENT_BYTES:
        raise Refusal(
            Code.TOO_LARGE,
            f"{source.shown} is {size_text(source.size)}; documents are taken up to "
            f"{size_text(DOCUMENT_BYTES)}. Use run_command.",
        )
    try:
        with _workers:
            cancel.check()
            given = itertools.chain([pickle.dumps(job)], source.chunks())
            if host.HAS_FENCED_HELPERS:
                output = run_warm(_WORKER, _kind_of(job, source), given, cancel)
            else:
                output = run_parser(_WORKER, given, cancel)
    except Refusal as refusal:
        cancel.check()
        raise Refusal(refusal.code, f"{source.shown}: {refusal.message}".removeprefix(": ")) from None
    line, _, content = output.partition(b"\n")
    try:
        reply = json.loads(line)
        if fault := reply.get("fault"):
            code = next((code for code in _FAULT_CODES if code == fault["code"]), Code.INVALID)
            message = f"{source.shown} {redact(fault['message'])[:_FAULT_CHARS]}".lstrip()
            raise Refusal(
                code, message + (_NO_SCRIPTS if COMMAND in message and not host.HAS_FENCED_HELPERS else "")
            )
        answer: A = _checker(cast(type, expected)).validate_python(reply["answer"])
        if len(content) != reply["size"]:
            raise ValueError
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise Refusal(
            Code.INVALID,
            f"{source.shown} is damaged, or too large. Ask the user to open it and save it again.",
        ) from None
    return answer, content


@cache
def _checker(expected: type) -> TypeAdapter[Any]:
    return TypeAdapter(expected)


def _kind_of(job: Job, source: Source) -> tuple[str, str]:
    ending = os.path.splitext(getattr(job, "name", "") or source.name)[1].lower()[:4]
    return type(job).__name__, ending if ending in (".doc", ".xls", ".ppt", ".pdf") else "other"


def run_query(source: Source, job: Query, cancel: Cancel) -> tuple[Rows, bytes]:
    """With the packed rows of a `whole` result. The worker loads each version of a file only once."""
    key, edition = (source.fingerprint, job.encoding, job.code_page, job.tables), shelf.edition
    if kept := shelf.get(key):
        source, job = Source(source.shown, chunks=lambda: [kept]), replace(job, loaded=True)
    rows, content = perform(job, source, Rows, cancel)
    if loaded := content[rows.packed_size :]:
        shelf.put(key, loaded, edition)
    return rows, content[: rows.packed_size]


@dataclass(frozen=True, slots=True)
class Document:
    parts: list[Part]
    """The file's own text, and then its members that are not secret. All is redacted."""
    holds_secret: bool


def extract_file(file: OpenFile, job: Read, cancel: Cancel) -> Document:
    job = replace(job, code_page=file.path.share.encoding)
    return extract(Source.of_file(file), job, partial(is_hidden_member, file.path), cancel)


def is_on_shelf(file: OpenFile, job: Read) -> bool:
    return (file.fingerprint, job) in shelf


def extract(source: Source, job: Read, is_hidden: Callable[[str], bool], cancel: Cancel) -> Document:
    """`is_hidden` says whether a member of that name is secret."""
    if job.member and is_hidden(job.member):
        raise secret_member(source.shown, job.member)
    document = _remembered(source, job, cancel)
    own, *members = document.parts
    if own.is_key_file:
        raise secret_member(source.shown, own.member)
    shown = [part for part in members if not (part.is_key_file or is_hidden(part.member))]
    if listed := [f"{part.member} ({size_text(part.size)})\n" for part in shown if part.depth == 1]:
        remark = f"{own.remark} Pass `member` to read one.".strip()
        lead = f"{own.text}\n" if own.text else ""
        own = replace(own, text=f"{lead}## Members\n{''.join(listed)}", remark=remark)
    if secrets := len(members) - len(shown):
        own = replace(
            own, remark=f"{own.remark} Kept from the agent: {count_text(secrets, 'member')}.".strip()
        )
    return Document([own, *shown], document.holds_secret or secrets > 0)


def file_or_member(file: OpenFile, member: str | None, cancel: Cancel) -> tuple[Source, bytes]:
    """Also gives the first bytes, which tell its kind."""
    whole = Source.of_file(file)
    if not member:
        return whole, file.head
    if is_hidden_member(file.path, member):
        raise secret_member(whole.shown, member)
    data = perform(Unpack(whole.name, member, file.path.share.encoding), whole, Written, cancel)[1]
    if key_file_kind(data):
        raise secret_member(whole.shown, member)
    return Source.of_bytes(f"{whole.shown}/{member}", data), data[:HEAD_BYTES]


def picture_of(source: Source, job: View, *, is_office_file: bool, cancel: Cancel) -> tuple[Picture, bytes]:
    """An office file is laid out only once for all its pages."""
    if is_office_file:
        key, edition = (source.fingerprint, "printed"), shelf.edition
        if not (pdf := shelf.get(key)):
            shelf.put(key, pdf := perform(Print(source.name), source, Written, cancel)[1], edition)
        source = Source(source.shown, chunks=lambda: [pdf])
    picture, data = perform(job, source, Picture, cancel)
    check_picture(source.shown, picture.text)
    return picture, data


def raw_bytes(file: OpenFile, start: int, count: int, cancel: Cancel) -> bytes:
    margin = min(start, _MARGIN_BYTES)
    around = file.read(start - margin, margin + count + _MARGIN_BYTES)
    check_raw_bytes(file.path, around, lambda: _document_holds_token(file, cancel))
    return around[margin : margin + count]


def _remembered(source: Source, job: Read, cancel: Cancel) -> Document:
    """It is kept as it was read, since more values may be known to be secret by the next time."""
    key, edition, values = (source.fingerprint, job), shelf.edition, hash(known_values.current())
    if kept := shelf.get(key):
        parts, clean_for = pickle.loads(kept)  # sealed by this process
        if clean_for == values:
            return Document(parts, holds_secret=False)
    else:
        parts = perform(job, source, Reading, cancel)[0].parts or [Part()]
    redacted = list(map(_redacted, parts))
    if not kept or redacted == parts:
        shelf.put(key, pickle.dumps((parts, values if redacted == parts else None)), edition)
    return Document(redacted, redacted != parts)


def _redacted(part: Part) -> Part:
    member, text, gap, remark, outline = map(
        redact, (part.member, part.text, part.gap, part.remark, part.outline)
    )
    sheets = {name: redact(name) for name in {run.sheet for run in part.rows}}
    rows = [run._replace(sheet=sheets[run.sheet]) for run in part.rows]
    return replace(part, member=member, text=text, gap=gap, remark=remark, outline=outline, rows=rows)


def _document_holds_token(file: OpenFile, cancel: Cancel) -> bool:
    """Its text is compressed, so the bytes do not show it."""
    try:
        job = Read(file.path.name, Selection(ocr=False), every_member=True)
        return is_document(job.name, file.head) and extract_file(file, job, cancel).holds_secret
    except Refusal as refusal:
        cancel.check()
        if refusal.code is Code.FENCE_UNAVAILABLE:
            raise
        return False  # damaged, encrypted or enormous: a binary file like any other
