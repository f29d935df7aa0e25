"""make_directory, delete_path, copy_path, move_path and move_paths."""

import os
import stat
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import PurePosixPath

from pydantic import Field

from obsigen.content.documents.client import Source
from obsigen.content.files.changing import (
    carry,
    contents,
    copy_tree,
    directories_made,
    missing_directories,
    remove,
    rename_all,
)
from obsigen.content.text.decoding import has_document_name
from obsigen.core.access.gate import require_removable
from obsigen.core.access.opening import Readable, Writable, existing, open_file, status_of, write_lock
from obsigen.core.access.paths import SharedPath, is_within, spelling_on_disk
from obsigen.core.base.errors import Code, Refusal
from obsigen.core.base.limits import MOVES
from obsigen.core.road.admission import (
    admit_copied,
    admit_move,
    admit_read,
    admit_write,
    admitted_trees,
    check_link_move,
    judge,
    resolve,
)
from obsigen.core.road.call import Arguments, Call, Result, tool
from obsigen.core.undo.unfinished_moves import Mover
from obsigen.tools.files.fields import PathText, require_name
from obsigen.tools.files.saved import ending_of, misnamed, true_ending


class DirectoryArguments(Arguments):
    path: PathText


class DeleteArguments(Arguments):
    path: PathText
    recursive: bool = Field(False, description="Needed for a folder that is not empty.")


class MoveArguments(Arguments):
    source: PathText
    destination: PathText = Field(description="The new path with its name, not the folder to put it in.")


class CopyArguments(Arguments):
    source: str = Field(description="The file or folder.")
    destination: str = Field(description="The copy's own path.")


class Move(Arguments):
    source: str
    destination: str


class MovesArguments(Arguments):
    moves: list[Move] = Field(min_length=1, max_length=MOVES, description="Each with full paths.")


class MovesResult(Result):
    moved: int


class PathResult(Result):
    path: str


@tool("Make a folder", writes=True, idempotent=True)
def make_directory(call: Call, arguments: DirectoryArguments) -> PathResult:
    """Make a folder, and any missing folders above it.

    It is no error if the folder exists.
    """
    path = admit_write(call, resolve(call, arguments.path), "mkdir")
    with write_lock(path):
        if missing := missing_directories(path):
            with call.journal.changing(*missing), directories_made(missing):
                pass
    return PathResult(path=path.shown)


@tool("Delete a file or folder", writes=True, destructive=True, idempotent=True)
def delete_path(call: Call, arguments: DeleteArguments) -> PathResult:
    """Delete a file, a link (not what it leads to) or a folder.

    A folder that holds a secret or protected file is refused whole. A copy is kept, so the user can undo the
    deletion.
    """
    path = admit_write(call, resolve(call, arguments.path, follow=False), "delete")
    require_removable(path, call.working_shares())

    def affected() -> Iterator[SharedPath]:
        for way in contents(path, call.cancel):
            if not arguments.recursive:
                raise Refusal(
                    Code.INVALID,
                    f"{path.shown} is not empty. Pass recursive: true to delete all that is in it.",
                )
            yield path.inside(*way)

    with admitted_trees(call, "delete", (path,), affected), call.journal.changing(path, recursive=True):
        remove(path)
    return PathResult(path=path.shown)


@tool("Copy", writes=True)
def copy_path(call: Call, arguments: CopyArguments) -> PathResult:
    """Copy a file or folder. It never overwrites.

    Missing folders are made, and permissions and dates are kept. A folder that holds a secret file or git's
    history is refused whole. The user can undo the copy.
    """
    old = admit_read(call, arguments.source)
    status, new = existing(old), resolve(call, arguments.destination, follow=False)
    judge(call, new, "write")  # first, or a refusal would tell that a hidden file exists
    _require_free(old, new, "copy")
    if stat.S_ISREG(status.st_mode):
        require_name(arguments.destination)
        _check_ending(call, old, new)
    if is_within(new.seen, old.seen):
        raise Refusal(Code.INVALID, f"{old.shown} can't be copied into itself. Choose another `destination`.")
    copy = admit_write(call, new)
    ways = admit_copied(call, old, contents(old, call.cancel))
    with admitted_trees(call, "write", (copy,), lambda: (copy.inside(*way) for way in ways)):
        _require_free(old, copy, "copy")
        missing = missing_directories(copy.holder())
        with (
            call.journal.changing(*missing),
            directories_made(missing),
            call.journal.changing(copy, *(copy.inside(*way) for way in ways), recursive=True),
        ):
            files = copy_tree(old, copy, ways, call.cancel)
    for file in files:
        call.written(*file)
    return PathResult(path=new.shown)


@tool("Move or rename", writes=True, destructive=True)
def move_path(call: Call, arguments: MoveArguments) -> PathResult:
    """Move or rename a file, link or folder, within a shared folder or between two.

    It never overwrites, and makes missing folders above the destination. A folder that holds a secret or
    protected file is refused whole. The user can undo the move.
    """
    old, new = admit_move(call, arguments.source, arguments.destination)
    require_removable(old, call.working_shares())

    with admitted_trees(call, "move", (old, new), partial(_moved, call, old, new, arguments.destination)):
        if _is_rename(old, new):
            _rename_all(call, {old: new})
        else:
            missing = missing_directories(new.holder())
            with call.journal.changing(*missing), directories_made(missing):
                arriving = [new.inside(*way) for way in contents(old, call.cancel)]
                with call.journal.changing(old, new, *arriving, recursive=True):
                    carry(old, new, call.cancel)
    _move_fingerprints(call, {old: new})
    return PathResult(path=new.shown)


@tool("Move or rename many", writes=True, destructive=True)
def move_paths(call: Call, arguments: MovesArguments) -> MovesResult:
    """As move_path for many paths at once, all or none."""
    admitted = [
        (*admit_move(call, move.source, move.destination), move.destination) for move in arguments.moves
    ]
    moves = {old: new for old, new, _ in admitted if old != new}
    _check_apart([old for old, _, _ in admitted], [new for _, new, _ in admitted])

    def affected() -> Iterator[SharedPath]:
        for old, new, destination in admitted:
            require_removable(old, call.working_shares())
            if old in moves:
                yield from _moved(call, old, new, destination, vacated=new in moves)
                if not _is_rename(old, new):
                    raise Refusal(
                        Code.INVALID, f"{new.shown} is on another drive. Use move_path for that one."
                    )

    with admitted_trees(call, "move", (*moves, *moves.values()), affected):
        _rename_all(call, moves)
    _move_fingerprints(call, moves)
    return MovesResult(moved=len(moves))


def _rename_all(call: Call, moves: dict[Writable, Writable]) -> None:
    rename_all(moves, call.journal, call.cancel, Mover(call.turn.id, call.turn.name, call.step))


def _check_apart(sources: list[Writable], destinations: list[Writable]) -> None:
    for paths, code in ((sources, Code.INVALID), (destinations, Code.EXISTS)):
        counts = Counter(os.path.normcase(path.seen) for path in paths)
        if repeated := [path for path in paths if counts[os.path.normcase(path.seen)] > 1]:
            raise Refusal(code, f"{repeated[0].shown} is named in two moves, so nothing was moved.")
    spellings: dict[str, str] = {}
    for path in destinations:
        for folder in map(str, PurePosixPath(path.seen).parents):
            if spellings.setdefault(os.path.normcase(folder), folder) != folder:
                raise Refusal(
                    Code.INVALID,
                    f"Another move spells a folder of {path.shown} in another letter case. Use one spelling.",
                )
    named = {path.seen for path in (*sources, *destinations)}
    for path in (*sources, *destinations):
        if not named.isdisjoint(map(str, PurePosixPath(path.seen).parents)):
            raise Refusal(Code.INVALID, f"{path.shown} lies in a folder that moves too. Use two calls.")


def _moved(
    call: Call, old: Writable, new: Writable, typed: str, *, vacated: bool = False
) -> Iterator[SharedPath]:
    """What lies in `old`, at both places. Refuses a move that can't be made."""
    status = existing(old)
    is_itself = new != old and new.parent.child(spelling_on_disk(new.parent.absolute, new.name)) == old
    if not (vacated or is_itself):
        _require_free(old, new, "move")
    if stat.S_ISREG(status.st_mode):
        require_name(typed)
        _check_ending(call, old, new)
    if is_within(new.seen, old.seen):
        raise Refusal(Code.INVALID, f"{old.shown} can't be moved into itself. Choose another place.")
    if stat.S_ISLNK(status.st_mode):
        check_link_move(new)
    for way in contents(old, call.cancel):
        yield from (old.inside(*way), new.inside(*way))


def _require_free(old: SharedPath, new: SharedPath, verb: str) -> None:
    if taken := status_of(new):
        into = f"To {verb} into that folder, give {new.child(old.name).shown}."
        advice = into if stat.S_ISDIR(taken.st_mode) else "Use another name."
        raise Refusal(Code.EXISTS, f"{new.shown} exists, and a {verb} never overwrites. {advice}")


def _check_ending(call: Call, old: Readable, new: SharedPath) -> None:
    """A new ending may put a wrong one right, but converts nothing."""
    if ending_of(old.name) != ending_of(new.name) and any(has_document_name(end.name) for end in (old, new)):
        with open_file(old) as file:
            if ending := true_ending(call, new.name, Source.of_file(file), file.head):
                raise misnamed(new.name, ending)


def _is_rename(old: Writable, new: Writable) -> bool:
    missing = missing_directories(new.holder())
    same_drive = existing(old).st_dev == existing(missing[0].parent if missing else new.parent).st_dev
    return same_drive and not (old.share != new.share and (old.share.backing or new.share.backing))


def _move_fingerprints(call: Call, moves: dict[Writable, Writable]) -> None:
    """So that the turn still knows a moved file as one that it has read."""
    places, carried = {old.absolute: new.absolute for old, new in moves.items()}, {}
    for known in list(call.turn.seen):
        if old := next(
            (top for top in (known, *map(str, PurePosixPath(known).parents)) if top in places), None
        ):
            carried[places[old] + known.removeprefix(old)] = call.turn.seen.pop(known, None)
    call.turn.seen.update(carried)
