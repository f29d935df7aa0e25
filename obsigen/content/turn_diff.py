"""What a stored turn changed, for a person to review: which changes, what each did, and what was lost.

Pass its text through `visible` before a terminal gets it.
"""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import astuple, dataclass, replace
from difflib import SequenceMatcher
from functools import lru_cache

from obsigen.content.documents.client import Source, perform
from obsigen.content.documents.jobs import ChangedCell, Compare, Compared, CountLosses, Losses, Run
from obsigen.content.text.decoding import OFFICE_ENDINGS, decode, has_document_name, is_office_file, is_pdf
from obsigen.core.access.credentials import key_file_kind
from obsigen.core.access.disclosure import was_or_is_hidden
from obsigen.core.access.paths import SharedPath
from obsigen.core.access.rules import hidden_by
from obsigen.core.base.cancel import Cancel
from obsigen.core.base.diff import diff_pieces
from obsigen.core.base.errors import Problem, Refusal
from obsigen.core.base.limits import DOCUMENT_BYTES, MIB
from obsigen.core.base.redaction import redact
from obsigen.core.base.visible import count_text, size_text
from obsigen.core.undo.changes import Change, ignored_trees
from obsigen.core.undo.history import NamedPath, NotKept, StoredTurn
from obsigen.core.undo.store.tree import State, may_be_rewritten, same_content

_UNCHECKED = ["perhaps some parts: it could not be compared"]
_BATCH_BYTES = 16 * MIB  # starting the worker costs more than counting in a small file
_MOST_REMEMBERED = 4096
_MOST_PAIRS = 2500

_Versions = tuple[Change, bytes, bytes]
_remembered: dict[Change, list[str]] = {}

MAX_DIFF_BYTES = 8 * 1024 * 1024
_SECRET = Compared(["secret file, not shown"])
_TABLE_ENDINGS = (".csv", ".tsv")
_NOUNS = {"directory": "folder", "fifo": "named pipe"}


@dataclass(frozen=True, slots=True)
class Review:
    shown: list[Change]
    """The user's own files first, and among them those that their tools may run."""
    counted: list[tuple[str, int]]
    """The ignored folders that hold the other changes, largest first."""

    @property
    def total(self) -> int:
        return len(self.shown) + sum(count for _, count in self.counted)


@dataclass(frozen=True, slots=True)
class Loss:
    path: str
    parts: list[str]

    def __str__(self) -> str:
        return f"{self.path} lost {', '.join(self.parts)}"


def review(turn: StoredTurn, paths: Sequence[str] = (), *, everything: bool = False) -> Review:
    """`paths` are named as tools name them. Raises Problem for one that the turn did not change."""
    named = turn.named(paths)
    changes = [
        change for change in turn.changes() if not named or any(_is_about(change, name) for name in named)
    ]
    own, ignored, counted = [], [], Counter[str]()
    for change, tree in zip(changes, ignored_trees(changes), strict=True):
        if tree is None or (tree.name == ".git" and _may_run(change)) or _came_from_outside(change, tree):
            own.append(change)
        elif everything or _may_run(change) or any(name.lies_in(tree) for name in named):
            ignored.append(change)
        else:
            counted[tree.shown] += 1
    return Review(own + ignored, counted.most_common())


def headline(change: Change) -> str:
    shown = change.path.shown + (
        "/" if (change.after if change.after.exists else change.before).kind == "directory" else ""
    )
    return f"renamed {change.source.shown} to {shown}" if change.source else f"{change.change} {shown}"


def lines_of(compared: Compared) -> Iterator[str]:
    """Remarks, indented, and then a unified diff if the file is text. Never what a secret file holds."""
    yield from (f"  {note}" for note in compared.notes)
    yield from compared.diff.split("\n")[:-1]


def compare(turn: StoredTurn, change: Change) -> Compared:
    before, after = change.before, change.after
    if "unknown" in (before.kind, after.kind):
        return Compared(["not captured"])
    remarks = list(_remarks(before, after))
    if "file" in (before.kind, after.kind) and _may_differ(change):
        content = _compare_content(turn, change)
        lost = [] if content is _SECRET else losses(turn, [change])
        warnings = [f"LOST: {redact(', '.join(loss.parts))}" for loss in lost]
        return replace(content, notes=warnings + remarks + content.notes)
    if change.change == "modified" and not remarks:
        remarks.append(
            "same content" + ("; new modification time" if before.mtime_ns != after.mtime_ns else "")
        )
    return Compared(remarks)


def summary_of(change: Change, compared: Compared) -> str:
    """One line, for a person who does not read patches."""
    if change.source:
        return f"Renamed from {change.source.shown}."
    if compared.summary:
        amount = compared.summary.removesuffix(".")
    elif compared.paragraphs:
        amount = count_text(compared.total, "paragraph") + (" changed" if change.change == "modified" else "")
    elif compared.diff:
        signs = Counter(line[:1] for line in compared.diff.split("\n")[2:])  # after the two names
        counts = ((signs["+"], "added"), (signs["-"], "removed"))
        amount = ", ".join(f"{count_text(count, 'line')} {verb}" for count, verb in counts if count)
    else:
        return f"{change.change.capitalize()}."
    return f"{amount}." if change.change == "modified" else f"{change.change.capitalize()}: {amount}."


def losses(turn: StoredTurn, changes: Iterable[Change] | None = None) -> list[Loss]:
    """The office files that were left without a chart, macro or the like: among `changes`, or all."""
    changes = list(turn.changes() if changes is None else changes)
    is_any_new = any(change.change == "created" and _family(change) for change in changes)
    successors = _successors(tuple(filter(_family, turn.changes()))) if is_any_new else {}
    rewritten = list(
        filter(_is_rewritten_office_file, (successors.get(change, change) for change in changes))
    )
    rewritten = _without_swapped(turn, rewritten) if rewritten else []
    found = {change: parts for change in rewritten if (parts := _remembered.get(change)) is not None}
    for batch in _batches(turn, [change for change in rewritten if change not in found]):
        found |= _counted(turn, batch)
    if len(_remembered) > _MOST_REMEMBERED:
        _remembered.clear()
    _remembered.update(found)
    return [
        Loss(change.path.shown, [*parts[:-1], parts[-1] + _compared_with(change)])
        for change in rewritten
        if (parts := found.get(change, _UNCHECKED))
    ]


def _without_swapped(turn: StoredTurn, changes: list[Change]) -> list[Change]:
    """Nothing is lost where one file has moved on whole, and another has moved into its place."""
    entries = turn.record.entries.values()
    found = {entry.before.version for entry in entries}
    left = {entry.after.version for entry in entries if entry.after}
    return [
        change
        for change in changes
        if change.before.version == change.after.version
        or not (change.before.version in left and change.after.version in found)
    ]


def _compared_with(change: Change) -> str:
    return f" (compared with {change.source.shown}, which is gone)" if change.source else ""


def _family(change: Change) -> str:
    """The same for all workbooks, all Word files or all slides, and empty for anything else."""
    name = change.path.name.lower()
    is_office_file = name.endswith(OFFICE_ENDINGS) and "file" in (change.before.kind, change.after.kind)
    return name.rpartition(".")[2][0] if is_office_file and not hidden_by(change.path) else ""


@lru_cache(maxsize=1)  # a diff asks once for each file
def _successors(changes: tuple[Change, ...]) -> dict[Change, Change]:
    """Each new file that takes the place of one that is gone, as a change from that one.

    Nothing links a file that was renamed and then saved anew to its old name. So it is the one with the
    same name in another folder, or else, among a few, the one whose path is most alike.
    """
    gone, made = ([one for one in changes if one.change == verb] for verb in ("deleted", "created"))
    namesakes: dict[str, list[Change]] = {}
    for old in gone:
        namesakes.setdefault(old.path.name, []).append(old)
    pairs = {new: namesakes[new.path.name].pop(0) for new in made if namesakes.get(new.path.name)}
    gone = [old for same in namesakes.values() for old in same]
    made = [new for new in made if new not in pairs]
    if len(gone) * len(made) <= _MOST_PAIRS:
        for old, new in sorted(itertools.product(gone, made), key=_likeness, reverse=True):
            if _family(old) == _family(new) and new not in pairs and old not in pairs.values():
                pairs[new] = old
    return {new: replace(new, before=old.before, source=old.path) for new, old in pairs.items()}


def _likeness(pair: tuple[Change, Change]) -> float:
    return SequenceMatcher(None, pair[0].path.shown, pair[1].path.shown).ratio()


def _is_guessed(change: Change) -> bool:
    """Whether it pairs two files whose names, unlike `cost.xlsm` and `cost 2.xlsx`, show no link."""
    if not change.source:
        return False
    old, new = (
        set(re.findall(r"[^\W_]+", path.name.rpartition(".")[0].casefold()))
        for path in (change.source, change.path)
    )
    return not (old <= new or new <= old)


def _may_differ(change: Change) -> bool:
    return not same_content(change.before, change.after) or may_be_rewritten(change.before, change.after)


def _is_rewritten_office_file(change: Change) -> bool:
    return (
        change.path.name.lower().endswith(OFFICE_ENDINGS)
        and change.before.kind == change.after.kind == "file"
        and _may_differ(change)
        and not hidden_by(change.path)
    )


def _batches(turn: StoredTurn, changes: list[Change]) -> Iterator[list[_Versions]]:
    """Without the files that are too large, or of which no copy was kept."""
    batch: list[_Versions] = []
    held = 0
    for change in changes:
        if (size := change.before.size + change.after.size) > DOCUMENT_BYTES:
            continue
        if batch and held + size > _BATCH_BYTES:
            yield batch
            batch, held = [], 0
        try:
            batch.append((change, b"".join(turn.read_before(change)), b"".join(turn.read_after(change))))
        except Problem:
            continue
        held += size
    if batch:
        yield batch


def _counted(turn: StoredTurn, batch: list[_Versions]) -> dict[Change, list[str]]:
    guessed = frozenset(index for index, (change, _, _) in enumerate(batch) if _is_guessed(change))
    intended = {index: _intended(turn, change) for index, (change, _, _) in enumerate(batch)}
    job = CountLosses([(len(old), len(new)) for _, old, new in batch], guessed, intended)
    files = Source("", chunks=lambda: (data for _, *versions in batch for data in versions))
    try:
        answer = perform(job, files, Losses, Cancel())[0]
    except Refusal:
        return {}
    return {change: parts for (change, _, _), parts in zip(batch, answer.parts, strict=False)}


def _intended(turn: StoredTurn, change: Change) -> dict[str, int]:
    """What tools were asked to add to the file and to delete from it, under its old name or its new one."""
    counts = Counter[str]()
    for path in filter(None, (change.source, change.path)):
        counts.update(turn.record.intended.get(path.absolute, {}))
    return dict(counts)


def _remarks(before: State, after: State) -> Iterator[str]:
    if before.exists and after.exists and before.kind != after.kind:
        yield f"was a {_NOUNS.get(before.kind, before.kind)}, is a {_NOUNS.get(after.kind, after.kind)}"
    if before.target != after.target:
        yield from (
            f"{verb} to {state.target}" for verb, state in (("led", before), ("leads", after)) if state.target
        )
    if before.kind == after.kind:
        if before.mode != after.mode:
            yield f"permissions {before.mode:04o} to {after.mode:04o}"
        if (before.uid, before.gid) != (after.uid, after.gid):
            yield f"owner {before.uid}:{before.gid} to {after.uid}:{after.gid}"
        if names := {name for name, _ in set(before.attributes) ^ set(after.attributes)}:
            yield f"extended attributes: {', '.join(sorted(names))}"


def _compare_content(turn: StoredTurn, change: Change) -> Compared:
    sizes = [state.size for state in (change.before, change.after) if state.kind == "file"]
    size = " to ".join(map(size_text, sizes))
    if was_or_is_hidden(change.path) or (change.source and was_or_is_hidden(change.source)):
        return _SECRET
    if max(sizes) > (DOCUMENT_BYTES // 2 if has_document_name(change.path.name) else MAX_DIFF_BYTES):
        return Compared([f"large file, {size}"])
    try:
        old = b"".join(turn.read_before(change)) if change.before.kind == "file" else b""
        new = b"".join(turn.read_after(change)) if change.after.kind == "file" else b""
    except NotKept:
        return Compared([f"{size}; no copy was kept to compare"])
    if key_file_kind(old) or key_file_kind(new):
        return _SECRET
    name = change.path.name
    if (old or new) and all(is_office_file(name, data) or is_pdf(name, data) for data in (old, new) if data):
        return _compare_documents(change.path.shown, old, new, size)
    if (old_text := decode(old)) is None or (new_text := decode(new)) is None:
        return Compared([f"binary file, {size}"])
    if not any(sizes):
        return Compared(["empty file"])
    if old_text.text == new_text.text:
        return Compared(["same text" + (" in other line ends or encoding" if old != new else "")])
    before, after = redact(old_text.text), redact(new_text.text)
    compared = Compared()
    if before and after and change.path.name.lower().endswith(_TABLE_ENDINGS):
        versions = (text.encode(errors="replace") for text in (before, after))
        with suppress(Refusal):  # what is no table still has its lines
            compared = _compared_by_worker(change.path.shown, *versions, is_csv=True)
    return replace(compared, diff=compared.diff or "".join(diff_pieces(change.path.shown, before, after)))


def _compare_documents(shown: str, old: bytes, new: bytes, size: str) -> Compared:
    try:
        compared = _compared_by_worker(shown, old, new)
    except Refusal as refusal:
        return Compared([f"{size}; not compared: {refusal.message}"])
    if compared.diff:
        return compared
    note = "same text; formatting, pictures or other parts differ" if old and new else f"no text, {size}"
    return replace(compared, notes=[*compared.notes, note])


def _compared_by_worker(shown: str, old: bytes, new: bytes, *, is_csv: bool = False) -> Compared:
    both = Source(shown, len(old) + len(new), chunks=lambda: (old, new))
    compared = perform(Compare(both.name, len(old), is_csv), both, Compared, Cancel())[0]
    return Compared(
        list(map(redact, compared.notes)),
        redact(compared.diff),
        [ChangedCell(*map(redact, astuple(cell))) for cell in compared.cells],
        list(map(_redacted, compared.paragraphs)),
        compared.total,
        redact(compared.summary),
    )


def _redacted(runs: list[Run]) -> list[Run]:
    """A secret can lie across several runs, so each side is looked at whole."""
    old, new = ("".join(text for tone, text in runs if tone != other) for other in ("added", "removed"))
    if (redact(old), redact(new)) == (old, new):
        return runs
    return [("removed", redact(old)), ("added", redact(new))]


def _is_about(change: Change, name: NamedPath) -> bool:
    """A renamed directory stands for what it holds."""
    if change.source is None:
        return name.holds(change.path)
    return any(name.holds(end) or name.lies_in(end) for end in (change.path, change.source))


def _may_run(change: Change) -> bool:
    # Git never runs the sample hooks that `git init` and `git clone` lay down.
    return change.autorun and not (".git" in change.path.parts and change.path.name.endswith(".sample"))


def _came_from_outside(change: Change, tree: SharedPath) -> bool:
    return change.source is not None and not change.source.shown.startswith(f"{tree.shown}/")
