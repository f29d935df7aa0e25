"""Write a turn's patch, a report with its verification, and its trace from the log.

Examples:
  obsigen-runtime export q4-report ~/review
  git apply ~/review/changes.patch
"""

import argparse
import base64
import hashlib
import json
import os
import re
import shlex
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import BinaryIO

from obsigen.app.cli.arguments import DONE_IN_PART
from obsigen.app.report.phrases import verdict, verification_text
from obsigen.app.report.selection import Selection
from obsigen.app.report.story import Chapter, Note, every_beat, gather, heading, note_text
from obsigen.core.access.gate import hidden_then_or_now
from obsigen.core.access.paths import SharedPath
from obsigen.core.access.share import Share
from obsigen.core.audit.events import TurnStarted, TurnUndone, record
from obsigen.core.audit.reading import ChainCheck, read_entries
from obsigen.core.base.diff import hunks
from obsigen.core.base.errors import Problem
from obsigen.core.base.visible import count_text, visible
from obsigen.core.system import fs
from obsigen.core.undo.changes import Change
from obsigen.core.undo.history import NotKept, StoredTurn, find_turn, headings
from obsigen.core.undo.isolated.apply import shares_today
from obsigen.core.undo.store.tree import State
from obsigen.dialogs.console import say, warn

FILE, _EXECUTABLE, _LINK = "100644", "100755", "120000"
_MAX_TEXT_BYTES = 8 * 1024**2  # a larger file goes as binary, which is streamed
_BYTES_A_LINE = 52
_LENGTH_LETTERS = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"


@dataclass(slots=True)
class Patch:
    """One folder's changes. Paths start at `base`, where `git apply` reads them from."""

    share: Share
    base: str
    changes: list[Change] = field(default_factory=list)
    files: int = 0
    left_out: list[tuple[SharedPath, str]] = field(default_factory=list)
    incomplete: bool = False


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("turn", metavar="TURN", help="its name or id")
    parser.add_argument("directory", metavar="DIR", help="made if need be; no file in it is overwritten")


def run(arguments: argparse.Namespace) -> int:
    turn_id, stored = _find(arguments.turn)
    patches = _named(patches_of(stored, shares_today()) if stored else [])
    check, selection = ChainCheck(), Selection(turn=turn_id)
    entries = [entry for entry in selection.apply(read_entries(check)) if entry.fields["turn"] == turn_id]
    parts = list(gather(entries, selection.openings))
    endings = [part.closing.verification for part in parts if isinstance(part, Chapter) and part.closing]
    verification = stored.record.verification if stored else endings[-1] if endings else None
    changes = stored.changes() if stored else []

    record(TurnUndone(turn_id, "export", len(changes)))
    directory = Path(arguments.directory).expanduser()
    with _new_files(directory, [*patches, "report.md", "trace.jsonl"]) as files:
        if stored:
            for name, patch in patches.items():
                write_patch(stored, patch, files[name])
        report = _report_lines(turn_id, parts, changes, patches, verification, check)
        files["report.md"].writelines(f"{line}\n".encode() for line in report)
        trace = (json.dumps(entry.fields, separators=(",", ":")) for entry in entries)
        files["trace.jsonl"].writelines(f"{line}\n".encode() for line in trace)

    _tell(directory, patches)
    say(verification_text(verification))
    if stored and not stored.record.ended:
        warn("The turn has not ended. This is its work so far.")
    if check.faults:
        warn(verdict(check))
    return DONE_IN_PART if any(patch.incomplete for patch in patches.values()) else 0


def _report_lines(
    turn_id: str,
    parts: Sequence[Chapter | Note],
    changes: Sequence[Change],
    patches: Mapping[str, Patch],
    verification: int | None,
    check: ChainCheck,
) -> Iterator[str]:
    """In Markdown. Names appear only in indented blocks, where they stay text."""
    chapters = [part for part in parts if isinstance(part, Chapter)]
    yield f"# Report of turn {turn_id}"
    if chapters:
        period = f"{chapters[0].start:%Y-%m-%d %H:%M:%S} to {chapters[-1].end:%Y-%m-%d %H:%M:%S %Z}"
        yield from _block([*heading(chapters[0]), period])
    yield "\n## Verification\n"
    yield verification_text(verification)
    yield "\n## Changes"
    yield from _block(map(_change_line, changes)) if changes else ["\nThe turn changed nothing."]
    for file, patch in patches.items():
        yield from _patch_section(file, patch)
    yield "\n## Steps"
    yield from _block(line for part in parts for line in _steps(part))
    yield "\n## Trace\n"
    yield f"`trace.jsonl` holds the turn's entries in the log. {verdict(check)}"
    yield from _block(check.warnings)


def _block(lines: Iterable[str]) -> Iterator[str]:
    for number, line in enumerate(lines):
        yield ("" if number else "\n") + f"    {visible(line)}"


def _change_line(change: Change) -> str:
    source = f"{change.source.shown} to " if change.source else ""
    warning = "  (runs by itself later)" if change.autorun else ""
    return f"{change.change:<9} {source}{change.path.shown}{warning}"


def _patch_section(file: str, patch: Patch) -> Iterator[str]:
    if patch.files:
        yield f"\nA patch changes {count_text(patch.files, 'file')}. To apply it from this directory:"
        yield from _block([f"git -C {shlex.quote(patch.base)} apply - < {shlex.quote(file)}"])
    if patch.left_out:
        yield "\nLeft out of the patch:"
        yield from _block(f"{path.shown}: {reason}" for path, reason in patch.left_out)


def _steps(part: Chapter | Note) -> Iterator[str]:
    if isinstance(part, Note):
        yield f"{part.start:%H:%M:%S}  {note_text(part)}"
        return
    for beat in every_beat(part):
        yield f"{beat.at:%H:%M:%S}  {beat.verb:<9} {beat.text}" + (f"  [{beat.label}]" if beat.label else "")


def _find(reference: str) -> tuple[str, StoredTurn | None]:
    """A turn that changed nothing is only in the log."""
    if not any(reference in (heading.record.id, heading.record.name) for heading in headings()):
        started = (
            entry.event for entry in read_entries(ChainCheck()) if isinstance(entry.event, TurnStarted)
        )
        if ids := [event.turn for event in started if reference in (event.turn, event.name)]:
            return ids[-1], None
    stored = find_turn(reference)
    return stored.id, stored


def _named(patches: list[Patch]) -> dict[str, Patch]:
    if len(patches) == 1:
        return {"changes.patch": patches[0]}
    plain = (re.sub(r"\W+", "-", patch.share.name)[:50] for patch in patches)
    return {
        f"changes-{n}-{name}.patch": patch
        for n, (name, patch) in enumerate(zip(plain, patches, strict=True), 1)
    }


@contextmanager
def _new_files(directory: Path, names: list[str]) -> Iterator[dict[str, BinaryIO]]:
    """All of the files or none. An empty patch goes too, since `git apply` rejects one."""
    files: dict[str, BinaryIO] = {}
    unwanted = names
    try:
        with ExitStack() as stack:
            directory.mkdir(0o700, parents=True, exist_ok=True)
            for name in names:
                files[name] = stack.enter_context((directory / name).open("xb"))
            yield files
            empty = [name for name in names if name.endswith(".patch") and not files[name].tell()]
        unwanted = empty
    except OSError as error:
        where = visible(str(error.filename or directory))
        raise Problem(f"Can't write {where}: {error.strerror}. Export to a new directory.") from None
    finally:
        for name in files.keys() & unwanted:
            (directory / name).unlink()


def _tell(directory: Path, patches: dict[str, Patch]) -> None:
    written = [
        f"{name} ({count_text(patch.files, 'file')})" for name, patch in patches.items() if patch.files
    ]
    say(visible(f"Wrote {', '.join([*written, 'report.md'])} and trace.jsonl in {directory}."))
    if not written:
        say("There is no patch: no change to a file is kept for this turn.")
    if left_out := sum(len(patch.left_out) for patch in patches.values()):
        say(f"The report names {count_text(left_out, 'path')} that the patch leaves out.")


@dataclass(frozen=True, slots=True)
class Blob:
    """One side of a change. A link's content is its target."""

    mode: str
    size: int
    chunks: Callable[[], Iterable[bytes]]


def patches_of(turn: StoredTurn, shares: Sequence[Share]) -> list[Patch]:
    changes = turn.path_changes()
    hidden = {change.path.seen for change in changes if hidden_then_or_now(change.path, shares)}
    # A hidden file is no less secret under a new name.
    secrets = {c.before.version for c in changes if c.path.seen in hidden and c.before.kind == "file"}
    filled = {change.path.parent.seen for change in changes}
    patches: dict[str, Patch] = {}
    for change in changes:
        share, kinds = change.path.share, {change.before.kind, change.after.kind}
        if share.root not in patches:
            patches[share.root] = Patch(share, _repository_above(share.path))
        patch = patches[share.root]
        if any(part.lower() == ".git" for part in change.path.parts):
            _leave_out_repository(patch, change.path)
        elif change.path.seen in hidden or change.after.version in secrets:
            patch.left_out.append((change.path, "it is hidden"))
        elif "unknown" in kinds:
            patch.left_out.append((change.path, "it was not recorded"))
            patch.incomplete = True
        elif kinds & {"file", "link"}:
            patch.changes.append(change)
        elif change.path.seen not in filled:
            patch.left_out.append((change.path, "a patch holds only files and links"))
    return list(patches.values())


def write_patch(turn: StoredTurn, patch: Patch, out: BinaryIO) -> None:
    for change in patch.changes:
        start = out.tell()
        old = _blob(change.before, partial(turn.read_before, change))
        new = _blob(change.after, partial(turn.read_after, change))
        try:
            out.writelines(file_patch(os.fsencode(fs.relpath(change.path.seen, patch.base)), old, new))
        except NotKept:
            out.seek(start)
            out.truncate()
            patch.left_out.append((change.path, "no copy was kept, and it has changed since"))
            patch.incomplete = True
        patch.files += out.tell() > start


def _blob(state: State, chunks: Callable[[], Iterable[bytes]]) -> Blob | None:
    if state.target is not None:
        target = os.fsencode(state.target)
        return Blob(_LINK, len(target), lambda: [target])
    if state.kind != "file":
        return None
    return Blob(_EXECUTABLE if state.mode & 0o100 else FILE, state.size, chunks)


def _leave_out_repository(patch: Patch, path: SharedPath) -> None:
    depth = [part.lower() for part in path.parts].index(".git") + 1
    note = SharedPath(path.share, path.parts[:depth]), "git takes no patch to its own files"
    if note not in patch.left_out[-1:]:
        patch.left_out.append(note)


def _repository_above(folder: str) -> str:
    """Inside a repository, git takes a patch's paths from the top and skips the others in silence."""
    above = folder
    while not os.path.lexists(f"{above}/.git"):
        if above == os.path.dirname(above):
            return folder
        above = os.path.dirname(above)
    return above


def file_patch(path: bytes, old: Blob | None, new: Blob | None) -> Iterator[bytes]:
    """One file's change: text, binary, mode or link. Nothing, if git would see no difference."""
    if old and new and (old.mode == _LINK) != (new.mode == _LINK):
        yield from file_patch(path, old, None)
        yield from file_patch(path, None, new)
        return
    old_id, new_id = _object_id(old), _object_id(new)
    modes = _mode_lines(old, new)
    if not modes and old_id == new_id:
        return
    old_name, new_name = _quoted(b"a/" + path), _quoted(b"b/" + path)
    yield f"diff --git {old_name} {new_name}\n{modes}".encode()
    if old_id == new_id:
        return
    yield f"index {old_id}..{new_id}{f' {old.mode}' if old and not modes else ''}\n".encode()
    old_text, new_text = _text_of(old), _text_of(new)
    if old_text is None or new_text is None:
        yield b"GIT binary patch\n"
        yield from _literal(new)
        yield from _literal(old)
    elif old_text or new_text:
        yield f"--- {old_name if old else '/dev/null'}\n+++ {new_name if new else '/dev/null'}\n".encode()
        yield from (line.encode("latin-1") for line in hunks(old_text, new_text))


def _mode_lines(old: Blob | None, new: Blob | None) -> str:
    if old and new:
        return "" if old.mode == new.mode else f"old mode {old.mode}\nnew mode {new.mode}\n"
    if new:
        return f"new file mode {new.mode}\n"
    return f"deleted file mode {old.mode}\n" if old else ""


def _object_id(blob: Blob | None) -> str:
    if blob is None:
        return "0" * 40
    digest = hashlib.sha1(b"blob %d\0" % blob.size, usedforsecurity=False)
    for chunk in blob.chunks():
        digest.update(chunk)
    return digest.hexdigest()


def _quoted(name: bytes) -> str:
    plain = "".join(
        chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\{byte:03o}" for byte in name
    )
    return f'"{plain}"' if "\\" in plain or " " in plain else plain


def _text_of(blob: Blob | None) -> str | None:
    """In Latin-1, which carries every byte through unchanged. None if it must go as binary."""
    if blob is None:
        return ""
    if blob.size > _MAX_TEXT_BYTES:
        return None
    data = b"".join(blob.chunks())
    return None if b"\0" in data else data.decode("latin-1")


def _literal(blob: Blob | None) -> Iterator[bytes]:
    yield b"literal %d\n" % (blob.size if blob else 0)
    packer, rest = zlib.compressobj(), b""
    for chunk in blob.chunks() if blob else ():
        rest += packer.compress(chunk)
        whole = len(rest) - len(rest) % _BYTES_A_LINE
        yield _base85_lines(rest[:whole])
        rest = rest[whole:]
    yield _base85_lines(rest + packer.flush()) + b"\n"


def _base85_lines(data: bytes) -> bytes:
    pieces = (data[at : at + _BYTES_A_LINE] for at in range(0, len(data), _BYTES_A_LINE))
    return b"".join(
        b"%c%s\n" % (_LENGTH_LETTERS[len(piece) - 1], base64.b85encode(piece, pad=True)) for piece in pieces
    )
