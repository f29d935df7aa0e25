"""Finds lines in the files of a tree, seeing each file exactly as `read_file` would give it."""

import math
import os
import re
import subprocess
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Literal, NamedTuple

from obsigen.content.documents.client import Document, extract_file, is_on_shelf
from obsigen.content.documents.jobs import Read
from obsigen.content.files.walking import Batch, Position, Walk
from obsigen.content.search.patterns import RTF, Pattern, cut_line
from obsigen.content.text.decoding import (
    binary_kind,
    has_document_name,
    is_document,
    is_mail,
    is_office_file,
    is_picture,
)
from obsigen.content.text.stream import Block, Room, TextStream, encoding_of, size_of
from obsigen.core.access.credentials import HEAD_BYTES
from obsigen.core.access.opening import READ_FLAGS, OpenFile, open_file_at
from obsigen.core.access.paths import SharedPath, locate, shown_name
from obsigen.core.access.share import Share
from obsigen.core.base.cancel import Cancel
from obsigen.core.base.errors import Code, Refusal
from obsigen.core.base.limits import KIB, MIB, PAGE_SECONDS
from obsigen.core.base.redaction import sieve_patterns
from obsigen.core.system import fs
from obsigen.core.system.host import host
from obsigen.core.system.programs import trusted_program

_SMALL_BYTES = 64 * KIB
_WORTH_RIPGREP_BYTES = 4 * MIB
_FILES_FOR_RIPGREP = 48
_READERS = min(4, os.cpu_count() or 1)

_HOMEBREW = "/opt/homebrew/bin/rg"

_RIPGREP_OPTIONS = ("--no-config", "--files-with-matches", "--text", "--encoding=none", "--mmap")

_NEEDS_DECODING = r"(?-u:[\x80-\xFF\r])"

_PROSE_NAME = re.compile(r"\.(?:txt|text|md|markdown|rst|adoc|tex|html?|csv|tsv)\Z", re.IGNORECASE)

_WEB_NAME = re.compile(r"\.html?\Z", re.IGNORECASE)

_Part = tuple[str, int, Block]
"""A block with its member, and the count of lines before that member. Lines count through them all."""


class Match(NamedTuple):
    path: SharedPath
    line: int
    text: str
    member: str = ""
    before: tuple[str, ...] = ()
    after: tuple[str, ...] = ()


@dataclass
class Search:
    """One page of a search. Where it stopped is left in `walk.stopped_at`."""

    walk: Walk
    pattern: Pattern
    room: Room
    wanted: Callable[[str], bool] | None = None
    ripgrep: str | None = None
    is_one_file: bool = False
    any_case_in_documents: bool = False
    context: int = 0
    """How many lines to give on each side of a match."""

    matches: list[Match] = field(default_factory=list)
    unsearched: list[str] = field(default_factory=list)
    """Why each file that might have matched could not be read."""

    passed_over: Counter[Literal["picture", "binary file", "link"]] = field(default_factory=Counter)
    """What a search does not read by design. OCR of every photograph would take too long."""

    _ahead: dict[str, Future[Document]] = field(default_factory=dict)
    _start_ahead: Callable[[str], None] | None = None

    def through_tree(self) -> None:
        for batch in self.walk.batches():
            names = [entry.name for entry in batch.entries if entry.is_file(follow_symlinks=False)]
            links = [entry.name for entry in batch.entries if entry.is_symlink()]
            if wanted := self.wanted:
                prefix = batch.prefix
                names = [name for name in names if wanted(prefix + shown_name(name))]
                links = [name for name in links if wanted(prefix + shown_name(name))]
            self.passed_over["link"] += len(links)
            if host.HAS_ONLINE_ONLY_FILES:
                names = [name for name in names if not self._is_online_only(batch, name)]
            with self._reading_ahead(batch, names):
                for name in self._suspects(batch, names):
                    if self.walk.out_of_time(Position(batch.relative, name)):
                        return
                    self._through_entry(batch, name)
            if self.walk.stopped_at:
                return

    def through_file(self, file: OpenFile, relative: tuple[str, ...] = ()) -> None:
        here, start = (relative, file.path.name), self.walk.start
        first_line = max(1, start.line) if here == start[:2] else 1
        matches_in = self._matcher(file)
        blocks = self._blocks(
            file, max(1, first_line - self.context), by_ocr=self.is_one_file or bool(self.wanted)
        )
        for (member, before, (line, text)), near in _with_neighbours(blocks, wanted=bool(self.context)):
            if line > first_line and self.walk.out_of_time(Position(*here, line)):
                return
            lines = None
            for index, excerpt in matches_in(text, self.walk.cancel):
                match = Match(file.path, line + index - before, excerpt, member)
                if line + index < first_line or self._lines_since_last(match) == 0:
                    continue
                if self.context:
                    lines = lines or _numbered_lines(near)
                    match = self._with_context(match, lines, line + index)
                if not self.room.takes(file.path.shown, member or "", excerpt, *self._new_context(match)):
                    self.walk.stopped_at = Position(*here, line + index)
                    return
                self.matches.append(match)

    @contextmanager
    def _reading_ahead(self, batch: Batch, names: list[str]) -> Iterator[None]:
        """Has several workers read the folder's documents, from the first that is not on the shelf."""
        with ExitStack() as stack:

            def read(name: str) -> Document:
                with open_file_at(batch.fd, batch.directory.inside(name)) as file:
                    return extract_file(file, _reading_of(file), self.walk.cancel)

            def start(first: str) -> None:
                pool = ThreadPoolExecutor(_READERS, "search")
                stack.callback(pool.shutdown, cancel_futures=True)
                later = filter(has_document_name, names[names.index(first) :])
                self._ahead = {name: pool.submit(read, name) for name in later}
                self._start_ahead = None

            self._start_ahead = start
            yield
        self._ahead, self._start_ahead = {}, None

    def _document(self, file: OpenFile) -> Document:
        job = _reading_of(file)
        if self._start_ahead and not is_on_shelf(file, job):
            self._start_ahead(file.path.name)
        ahead = self._ahead.pop(file.path.name, None)
        return ahead.result() if ahead else extract_file(file, job, self.walk.cancel)

    def _lines_since_last(self, match: Match) -> float:
        last = self.matches[-1] if self.matches else None
        return (
            match.line - last.line
            if last and (last.path, last.member) == (match.path, match.member)
            else math.inf
        )

    def _with_context(self, match: Match, lines: dict[int, str], number: int) -> Match:
        """With fewer lines than were asked for only if one match would not fit a page."""
        for reach in range(self.context, 0, -1):
            before, after = (
                tuple(cut_line(lines[at], 0) for at in range(start, start + reach) if at in lines)
                for start in (number - reach, number + 1)
            )
            rows = (match.path.shown + match.member + row for row in (*before, match.text, *after))
            if self.room.size is None or sum(map(size_of, rows)) <= self.room.size:
                return match._replace(before=before, after=after)
        return match

    def _new_context(self, match: Match) -> Iterator[str]:
        """The rows that it adds to a model's page, which shows no line twice."""
        shown = max(0, 2 * self.context + 1 - self._lines_since_last(match))
        rows = [*match.before, *match.after][int(max(0, shown - (self.context - len(match.before)))) :]
        return (f"{match.path.shown}-{match.member}-{match.line}-{row}\n" for row in rows)

    def _matcher(self, file: OpenFile) -> Callable[[str, Cancel], Iterator[tuple[int, str]]]:
        """Source code is matched to the letter, as by grep."""
        name, head = file.path.name, file.head
        if is_document(name, head) or is_picture(head):
            pattern = self.pattern.in_any_case if self.any_case_in_documents else self.pattern
            return partial(pattern.matches_in_prose, is_wrapped=not is_office_file(name, head))
        if self._phrase_in(name):
            return partial(
                self.pattern.matches_in_prose, is_wrapped=True, is_markup=bool(_WEB_NAME.search(name))
            )
        return self.pattern.matches

    def _phrase_in(self, name: str) -> Pattern | None:
        """What a quick look can seek in place of a phrase, in a text file that may wrap it."""
        word = self.pattern.longest_word
        return word if word and _PROSE_NAME.search(name) else None

    def _is_online_only(self, batch: Batch, name: str) -> bool:
        """Searching a folder must not download it."""
        with suppress(OSError):
            if host.is_online_only(fs.lstat(name, dir_fd=batch.fd)):
                self.unsearched.append(f"{batch.directory.inside(name).shown} is online only.")
                return True
        return False

    def _through_entry(self, batch: Batch, name: str) -> None:
        path = batch.directory.inside(name)
        try:
            with open_file_at(batch.fd, path) as file:
                self.through_file(file, batch.relative)
        except FileNotFoundError:
            pass
        except OSError as error:
            self.unsearched.append(f"{path.shown}: {error.strerror}.")
        except Refusal as refusal:
            self.walk.cancel.check()
            # Only a key file that might match gets here, so naming it would tell what is in it.
            if refusal.code is not Code.SECRET:
                self.unsearched.append(refusal.message)

    def _blocks(self, file: OpenFile, first_line: int, *, by_ocr: bool) -> Iterator[_Part]:
        if is_document(file.path.name, file.head) or (by_ocr and is_picture(file.head)):
            before = 0
            for part in self._document(file).parts:
                if part.gap:
                    self.unsearched.append(
                        f"{file.path.shown}{part.member and ', '}{part.member}: {part.gap}"
                    )
                yield part.member, before, (before + 1, part.text)
                before += part.text.count("\n")
        elif encoding := encoding_of(file):
            if file.head.startswith(RTF):
                self.unsearched.append(f"{file.path.shown} is RTF, whose codes can split a phrase.")
            sought = self._phrase_in(file.path.name) or self.pattern
            may_skip = self.pattern.literal and encoding.unit == 1 and not self.context
            skip = sought.rules_out if may_skip else None
            stream = TextStream(file, encoding, self.walk.cancel)
            yield from (("", 0, block) for block in stream.blocks(first_line, skip))
        elif is_picture(file.head):
            self.passed_over["picture"] += 1
        elif "archive" in (kind := binary_kind(file.head) or ""):
            self.unsearched.append(f"{file.path.shown} is {kind}; unpack it with run_command.")
        else:
            self.passed_over["binary file"] += 1

    def _suspects(self, batch: Batch, names: list[str]) -> Iterator[str]:
        """The files that a quick look does not rule out. Most of a search is spent in this loop."""
        suspects, large = [], []
        dir_fd, pattern, cancel = batch.fd, self.pattern, self.walk.cancel
        has_mail = ".eml" in "/".join(names).lower()
        for name in names:
            if cancel.reason:
                break
            try:
                fd = fs.open(name, READ_FLAGS, dir_fd=dir_fd)
                try:
                    data = os.read(fd, _SMALL_BYTES)
                finally:
                    os.close(fd)
            except OSError:
                suspects.append(name)
                continue
            word = pattern.longest_word and self._phrase_in(name)
            if len(data) == _SMALL_BYTES:
                large += [] if word else [name]
            elif (word or pattern).rules_out(data) and not (has_mail and is_mail(name, data)):
                continue
            suspects.append(name)
        cleared: set[str] = set()
        for name in suspects:
            if self.ripgrep and large and name == large[0]:
                cleared = self._cleared_by(self.ripgrep, batch, large[:_FILES_FOR_RIPGREP])
                del large[:_FILES_FOR_RIPGREP]
            if name not in cleared:
                yield name

    def _cleared_by(self, ripgrep: str, batch: Batch, names: list[str]) -> set[str]:
        with ExitStack() as opened:
            files = []
            for name in names:
                with suppress(OSError, Refusal):
                    file = opened.enter_context(
                        open_file_at(batch.fd, batch.directory.inside(name), HEAD_BYTES)
                    )
                    if _is_bytewise_text(file):
                        files.append(file)
            if sum(file.size for file in files) < _WORTH_RIPGREP_BYTES:
                return set()
            cleared = ruled_out(ripgrep, self.pattern, [file.fd for file in files], self.walk.cancel)
            return {file.path.name for file in files if file.fd in cleared}


def _reading_of(file: OpenFile) -> Read:
    return Read(file.path.name, every_member=True, with_links=True, code_page=file.path.share.encoding)


def _with_neighbours(parts: Iterator[_Part], *, wanted: bool) -> Iterator[tuple[_Part, list[Block]]]:
    """Each part, and if `wanted` the blocks of its member that are at it and on both sides."""
    if not wanted:
        yield from ((part, []) for part in parts)
        return
    previous, part = None, next(parts, None)
    while part:
        following = next(parts, None)
        yield part, [each[2] for each in (previous, part, following) if each and each[0] == part[0]]
        previous, part = part, following


def _numbered_lines(blocks: list[Block]) -> dict[int, str]:
    """Of a line that spans blocks, its start."""
    return {
        number: line
        for first, text in reversed(blocks)
        if text
        for number, line in enumerate(text.removesuffix("\n").split("\n"), first)
    }


def _is_bytewise_text(file: OpenFile) -> bool:
    wide = 0 in file.head or file.head.startswith((b"\xff\xfe", b"\xfe\xff"))
    return not wide and not file.head.startswith(RTF) and not is_document(file.path.name, file.head)


def find_ripgrep(shares: Sequence[Share]) -> str | None:
    """Never from PATH, and never one that a turn could have written."""
    for place in filter(None, (trusted_program("rg"), _HOMEBREW)):
        real = fs.realpath(place)
        if (
            fs.isabs(place)
            and fs.access(real, os.X_OK)
            and not locate(real, shares)
            and not locate(place, shares)
        ):
            return real
    return None


def ruled_out(program: str, pattern: Pattern, fds: Sequence[int], cancel: Cancel) -> set[int]:
    """Those of the open text files in which ripgrep finds that no match can be. On any trouble, none.

    It is given descriptors and no names, so nothing in a share can lead it elsewhere or configure it. Its
    answer only saves work: every match is found, and redacted, by the same code with or without it.
    """
    if not pattern.fits_blocks:
        return set()
    sought = [pattern.source]
    if not pattern.same_in_any_encoding:
        sought.append(_NEEDS_DECODING)
    # These hold pieces of secret values, so they go through a pipe: any program can read a command line.
    private = "" if pattern.literal else "".join(f"(?:{source})\n" for source in sieve_patterns())
    names = {f"/dev/fd/{fd}": fd for fd in fds}
    argv = [
        program,
        *_RIPGREP_OPTIONS,
        *(f"--regexp=(?:{source})" for source in sought),
        "--file=-",
        "--",
        *names,
    ]
    try:
        process = subprocess.Popen(
            argv,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            pass_fds=fds,
            cwd="/",
            env={},
            text=True,
        )
    except (OSError, ValueError):
        return set()
    with process, cancel.calling(process.kill):
        try:
            listed = process.communicate(private, timeout=PAGE_SECONDS / 2)[0].split()
        except subprocess.TimeoutExpired:
            process.kill()
            return set()
    return {fd for name, fd in names.items() if name not in listed} if process.returncode in (0, 1) else set()
