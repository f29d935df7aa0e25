"""Finds the files of `query_table`'s `tables`. Each is admitted and logged as a read of its own."""

import os
import re
from collections import Counter
from dataclasses import dataclass, field

from obsigen.content.documents.client import Source
from obsigen.content.documents.jobs import TableFile, TableSource
from obsigen.content.files.walking import Walk
from obsigen.core.access.disclosure import hidden_endings
from obsigen.core.access.globs import compile_glob
from obsigen.core.access.opening import Readable, existing, open_file, status_of
from obsigen.core.access.paths import SharedPath, shown_name
from obsigen.core.access.rules import hidden_by
from obsigen.core.base.errors import Code, Refusal
from obsigen.core.base.limits import DEPTH, DOCUMENT_BYTES, QUERY_FILES
from obsigen.core.base.visible import count_text, size_text, some_of
from obsigen.core.road.admission import admit_read, resolve, share_tops
from obsigen.core.road.call import Call
from obsigen.tools.files.saved import ending_of

EXAMPLE = '{"sales": "FOLDER/2026/*.csv", "clients": "FOLDER/crm.xlsx#Clients"}'
_WITH_SHEET = re.compile(r"(.*?(?:\.[A-Za-z]{3,4}|[*}]))[#!]([^/\\]+)", re.DOTALL)
_WILDCARD = re.compile(r"[*?\[{]")
# What Office, LibreOffice, file managers and our own saves leave beside the real files.
_LITTER = re.compile(r"(?i)~\$|\.~lock\.|\._|\.obsigen-saving-|(?:\.DS_Store|Thumbs\.db|desktop\.ini)\Z")


@dataclass
class TableFiles:
    """The bytes of all the files, one after another. A file that several tables use is there once."""

    call: Call
    target: SharedPath | None = None
    """Where the result is saved."""
    target_sheet: str | None = None
    places: dict[Readable, tuple[int, int]] = field(default_factory=dict)
    _contents: list[bytes] = field(default_factory=list)
    _fingerprints: list[str] = field(default_factory=list)
    _size: int = 0

    def source(self) -> Source:
        return Source("", self._size, " ".join(self._fingerprints), lambda: self._contents)

    def table(self, name: str, text: str) -> TableSource:
        pattern, sheet = text, None
        if (split := _WITH_SHEET.fullmatch(text)) and not self._is_name(text):
            pattern, sheet = split.groups()
        if not _WILDCARD.search(pattern) or self._is_name(pattern):
            path = admit_read(self.call, pattern)
            if os.path.isdir(path.absolute):
                raise Refusal(
                    Code.NOT_A_FILE, f'`tables`: {path.shown} is a folder. Write "{path.shown}/*.csv".'
                )
            return TableSource(name, pattern, sheet, (self._file(path, path.name),))
        paths, cautions = self._matches(pattern)
        files = []
        for path, label in paths.items():
            if self.target is None or path.seen != self.target.seen:
                files.append(self._file(path, label))
            elif self.target_sheet:
                files.append(self._file(path, label, self.target_sheet))
            else:
                cautions.append(f"{label} is left out: the result is saved there.")
        if not files:
            advice = " ".join(cautions) or "Try it in find_files; ** crosses folders."
            raise Refusal(Code.NOT_FOUND, f"`tables`: no file matches {pattern}. {advice}")
        return TableSource(name, pattern, sheet, tuple(files), True, tuple(cautions))

    def _is_name(self, text: str) -> bool:
        """A file's own name may hold brackets or a #."""
        try:
            path = resolve(self.call, text)
            return not hidden_by(path) and status_of(path) is not None
        except (Refusal, OSError):
            return False

    def _file(self, path: Readable, label: str, result_sheet: str | None = None) -> TableFile:
        if path not in self.places:
            self.call.cancel.check()
            self.call.subject = path.shown
            with open_file(path) as file:
                if self._size + file.size > DOCUMENT_BYTES:
                    raise _too_many(size_text(DOCUMENT_BYTES))
                self._contents.append(data := file.read(0, file.size))
                self._fingerprints.append(file.fingerprint)
                self.call.turn.seen[path.absolute] = file.fingerprint
            self.places[path] = self._size, self._size + len(data)
            self._size += len(data)
        return TableFile(path.shown, label, *self.places[path], path.share.encoding, result_sheet)

    def _matches(self, pattern: str) -> tuple[dict[Readable, str], list[str]]:
        """Each file with its path from the glob's first wildcard on, and what could not be looked at."""
        parts = pattern.replace("\\", "/").split("/")
        fixed = next(count for count, part in enumerate(parts) if _WILDCARD.search(part))
        while fixed < len(parts) - 1 and self._is_name("/".join(parts[: fixed + 1])):
            fixed += 1
        if not fixed:
            raise Refusal(Code.INVALID, f"`tables`: a glob starts with its shared folder, as in {EXAMPLE}.")
        top, rest = admit_read(self.call, "/".join(parts[:fixed]), "list"), parts[fixed:]
        existing(top)
        labels, cautions = _globbed(self.call, top, rest)
        paths: dict[Readable, str] = {}
        for label in labels:  # a link and the file that it leads to count once
            paths.setdefault(admit_read(self.call, f"{top.shown}/{label}"), label)
        return paths, cautions


def _globbed(call: Call, top: Readable, glob: list[str]) -> tuple[list[str], list[str]]:
    """The paths under `top` that match the glob's parts, and what could not be looked at."""
    # In any letter case, or one month's Sales.CSV would be missed.
    is_wanted = compile_glob("/".join(["", *glob]).lower())
    is_searched = compile_glob("/".join(["", *glob[:-1], "*"]).lower())
    walk = Walk(top, share_tops(call), call.cancel, include_ignored=True)
    walk.depth, hidden = DEPTH if any("**" in part for part in glob) else len(glob), Counter[str]()

    def count_hidden(directory: Readable, relative: tuple[str, ...], fd: int) -> None:
        endings = hidden_endings(directory, fd) if ".git" not in relative else Counter()
        hidden["/"] += endings.pop("/", 0) if len(relative) + 1 < walk.depth else 0
        if "**" in glob[-1] or is_searched("/".join([*relative, "x"])):
            hidden.update({ending: count for ending, count in endings.items() if ending != "/"})

    walk.on_directory = count_hidden
    labels, links = [], []
    for batch in walk.batches():
        for entry in batch.entries if ".git" not in batch.relative else ():
            label = batch.prefix + shown_name(entry.name)
            if entry.is_symlink() and entry.is_dir():
                links += [label] if len(batch.relative) + 1 < walk.depth else []
            elif is_wanted(label) and not entry.is_dir() and not _LITTER.match(entry.name):
                labels.append(label)
        if len(labels) > QUERY_FILES:
            raise _too_many(count_text(QUERY_FILES, "file"))
    if walk.unopened or walk.stopped_at:
        why = f"{walk.unopened[0]} can't be entered" if walk.unopened else "the search takes too long"
        pattern = "/".join([top.shown, *glob])
        raise Refusal(Code.INVALID, f"`tables`: {pattern} may miss files, since {why}. Narrow the glob.")
    cautions = [f"Links to folders are not followed: {some_of(links)}."] if links else []
    # By ending alone: were it said whether the glob matches, a hidden name could be spelled out.
    if count := sum(hidden[ending] for ending in {"/", ending_of(glob[-1]), *map(ending_of, labels)}):
        cautions.append(
            f"Left out: {count_text(count, 'hidden name')} that the glob may match, kept from the agent. "
            "Tell the user that rows may be missing."
        )
    return labels, cautions


def _too_many(limit: str) -> Refusal:
    return Refusal(Code.TOO_LARGE, f"`tables` takes up to {limit}. Narrow the glob, and query in parts.")
