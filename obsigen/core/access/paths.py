"""Turns a path from a request into a `SharedPath`, following links and spellings on disk, or refuses it.

The answer can be out of date a moment later. That is safe: a `SharedPath` opens without following links.
"""

import errno
import os
import posixpath
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from obsigen.core.access.share import Share
from obsigen.core.base.errors import Code, Refusal
from obsigen.core.system import fs
from obsigen.core.system.host import host
from obsigen.core.system.storage import closing_fd

_DIRECTORY = os.O_RDONLY | fs.O_DIRECTORY | fs.O_NOFOLLOW
_NOT_NAMES = frozenset(("", ".", ".."))
_RAW_BYTE = re.compile("[\udc80-\udcff]")
_MAX_LINKS = 40
_ODD_SPACES = str.maketrans("\u00a0\u202f", "  ")
MAX_PATH_LENGTH = 4096


@dataclass(frozen=True, slots=True, eq=False)
class SharedPath:
    """A path inside a share. `parts` are spelled as on disk, and only the last may be a link."""

    share: Share
    parts: tuple[str, ...]

    def __post_init__(self) -> None:
        if not _NOT_NAMES.isdisjoint(self.parts) or "/" in "".join(self.parts):
            raise ValueError("not a plain file name")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SharedPath) and (self.parts, self.share) == (other.parts, other.share)

    def __hash__(self) -> int:
        return hash((self.share.path, self.parts))

    @property
    def shown(self) -> str:
        return shown_name("/".join((self.share.name, *self.parts)))

    @property
    def absolute(self) -> str:
        """Where the bytes are. For comparing and naming; open through a descriptor."""
        return "/".join((self.share.root, *self.parts))

    @property
    def seen(self) -> str:
        """Where a command sees it. Differs from `absolute` only in an isolated turn."""
        return "/".join((self.share.path, *self.parts))

    @property
    def name(self) -> str:
        return self.parts[-1] if self.parts else self.share.name

    @property
    def parent(self) -> "SharedPath":
        return SharedPath(self.share, self.parts[:-1])

    def child(self, name: str) -> "SharedPath":
        return SharedPath(self.share, (*self.parts, name))


@dataclass(frozen=True, slots=True)
class Route:
    """Where a path leads, and the way there."""

    real: str
    exists: bool
    links: tuple[tuple[str, str], ...]
    """Each link that was followed: where it is, and its text."""
    directories: tuple[str, ...]
    """Each directory in which a name was looked up. Whoever can write one can change the route."""

    @property
    def loops(self) -> bool:
        return len(self.links) > _MAX_LINKS


def resolve(text: str, shares: Sequence[Share], *, follow: bool = True) -> SharedPath:
    """The path need not exist. Without `follow`, a link in last place stands for itself."""
    _check_text(text)
    if "\\" in text:
        try:
            literal = _resolve(text, shares, follow)
            if os.path.lexists(literal.absolute):
                return literal
        except Refusal:
            pass  # then it can only be a Windows-style path
    return _resolve(text.replace("\\", "/"), shares, follow)


def locate(absolute: str, shares: Sequence[Share]) -> SharedPath | None:
    """Place a real, normalised path, as commands see it, in the innermost share that holds it."""
    holders = (share for share in shares if is_within(absolute, share.path))
    share = max(holders, key=lambda holder: len(holder.path), default=None)
    return None if share is None else SharedPath(share, tuple(absolute[len(share.path) :].split("/")[1:]))


def holder_of(path: str, shares: Sequence[Share]) -> Share | None:
    """The innermost share that a path lies below. For a share's own folder, that is the share around it."""
    holders = (share for share in shares if path.startswith(share.path + "/"))
    return max(holders, key=lambda share: len(share.path), default=None)


def share_named(name: str, shares: Sequence[Share]) -> Share:
    wanted = same_looking(name)
    for share in shares:
        if same_looking(share.name) == wanted:
            return share
    near = [share for share in shares if same_looking(share.name).casefold() == wanted.casefold()]
    if near and host.IGNORES_CASE:
        return near[0]
    advice = f'Did you mean "{shown_name(near[0].name)}"?' if near else _where_to_work(shares)
    raise Refusal(Code.OUTSIDE_SHARES, f'No shared folder is named "{name[:200]}". {advice}')


def not_found(path: SharedPath) -> Refusal:
    """The refusal for a missing path, with the right name when only the letter case is wrong."""
    guess = SharedPath(path.share, ())
    for name in path.parts:
        if fs.islink(guess.absolute):
            break
        exists = os.path.lexists(f"{guess.absolute}/{name}")
        if (entry := name if exists else other_case(guess.absolute, name)) is None:
            break
        guess = guess.child(entry)
    if guess.parts != path.parts and len(guess.parts) == len(path.parts):
        return Refusal(Code.NOT_FOUND, f"{path.shown} does not exist. Did you mean {guess.shown}?")
    return Refusal(Code.NOT_FOUND, f"{path.shown} does not exist. List {guess.shown} to see what is there.")


def require_plain_name(name: str) -> None:
    if fault := host.name_fault(name):
        raise Refusal(Code.INVALID, f'No file can be named "{name[:200]}": {fault}. Use another name.')


def is_within(path: str, directory: str) -> bool:
    """Whether one normalised absolute path is, or lies in, another."""
    return path == directory or path.startswith(directory.rstrip("/") + "/")


def shown_name(name: str) -> str:
    """A name as JSON can carry it: a byte that is not UTF-8 becomes %XX. `resolve` reads it back."""
    return name if name.isascii() else _RAW_BYTE.sub(lambda byte: f"%{ord(byte[0]) - 0xDC00:02X}", name)


@contextmanager
def open_directory(absolute: str) -> Iterator[int]:
    # From `/`, since a share inside another share can itself be swapped for a link.
    above, _, name = absolute.rpartition("/")
    with closing_fd(open_passage(above)) as holder:
        descriptor = fs.open(name, _DIRECTORY, dir_fd=holder)
    with closing_fd(descriptor):
        yield descriptor


def open_passage(directory: str, prepare: Callable[[str, int, str], None] | None = None) -> int:
    """Open a directory from `/`, name by name. A link on the way is an error and is never followed.

    `prepare` gets each step before it is opened: its path, the directory that holds it, and its name.
    """
    if not prepare and (descriptor := host.open_without_links(directory)) is not None:
        return descriptor
    reached, way = fs.splitdrive(directory)
    descriptor = fs.open(f"{reached}/", host.PASSAGE)
    try:
        for name in way.split("/")[1:]:
            if prepare:
                prepare(reached := f"{reached}/{name}", descriptor, name)
            descriptor, previous = fs.open(name, host.PASSAGE, dir_fd=descriptor), descriptor
            os.close(previous)
    except BaseException:
        os.close(descriptor)
        raise
    return descriptor


def link_text(path: str) -> str | None:
    """None if it is no link. Raises OSError if it is not there."""
    try:
        return fs.readlink(path)
    except OSError as error:
        if error.errno != errno.EINVAL:
            raise
        return None


def route_to(
    path: str,
    *,
    follow: bool = True,
    strict: bool = False,
    start: str = "",
    spell: Callable[[str, str], str] = lambda directory, name: name,
    read_link: Callable[[str], str | None] = link_text,
) -> Route:
    """Follow links as the kernel would. Without `follow`, a link in last place stands for itself.

    With `strict`, only the last name may be missing, and any other failure is raised. `spell` gives the name
    on disk for a name in a directory.
    """
    drive, path = fs.splitdrive(path)
    here, exists = drive or start, True
    links: list[tuple[str, str]] = []
    directories: list[str] = []
    pending = path.split("/")[::-1]
    while pending and len(links) <= _MAX_LINKS:
        name = pending.pop()
        if name == "..":
            here = here.rpartition("/")[0]
        elif name not in ("", "."):
            if exists:
                directories.append(here or "/")
            step = f"{here}/{spell(here, name)}"
            try:
                target = read_link(step)
            except OSError as error:
                if strict and (pending or error.errno != errno.ENOENT):
                    raise
                target, exists = None, False
            if target is None or not (follow or pending):
                here = step
                continue
            links.append((step, target))
            drive, target = fs.splitdrive(target)
            here = (drive or fs.splitdrive(here)[0]) if target.startswith("/") else here
            pending.extend(target.split("/")[::-1])
    if len(links) > _MAX_LINKS:
        here, exists = links[-1][0], False
    return Route(here or "/", exists, tuple(links), tuple(directories))


def real_path(typed: str) -> str:
    """A path that the user typed, with its links followed and its names spelled as on disk."""
    path, way = fs.splitdrive(fs.realpath(fs.expanduser(typed)))
    for name in way.split("/")[1:]:
        path += "/" + spelling_on_disk(path or "/", name)
    return fs.realpath(path)


def same_looking(name: str) -> str:
    """One form for names that a person cannot tell apart."""
    return unicodedata.normalize("NFC", shown_name(name)).translate(_ODD_SPACES)


def spelling_on_disk(directory: str, name: str) -> str:
    """The entry of `directory` that `name` stands for, or `name` itself when there is none."""
    if os.path.lexists(path := f"{directory}/{name}"):
        if stored := host.stored_name(path):
            return stored
        is_as_stored = not _may_be_folded(directory, name) or name in _entries(directory)
        return name if is_as_stored else other_case(directory, name) or name
    if name.isascii() and " " not in name and "%" not in name:
        return name
    wanted = same_looking(name)
    twins = [entry for entry in _entries(directory) if same_looking(entry) == wanted]
    return twins[0] if len(twins) == 1 else name


def other_case(directory: str, name: str) -> str | None:
    """An entry that differs from `name` only in letter case."""
    wanted = same_looking(name).casefold()
    return next((entry for entry in _entries(directory) if same_looking(entry).casefold() == wanted), None)


def _may_be_folded(directory: str, name: str) -> bool:
    # Rules match the stored name, and a file system that ignores case or accents opens others too.
    decomposed = unicodedata.normalize("NFD", name)
    variants = {name.swapcase(), decomposed, unicodedata.normalize("NFC", name)} - {name}
    return any(os.path.lexists(f"{directory}/{variant}") for variant in variants)


def _entries(directory: str) -> list[str]:
    try:
        return os.listdir(directory)
    except OSError:
        return []


def _check_text(text: str) -> None:
    if len(text) > MAX_PATH_LENGTH:
        raise Refusal(Code.TOO_LARGE, f"A path has at most {MAX_PATH_LENGTH} characters. Use a shorter one.")
    try:
        malformed = not text or b"\0" in os.fsencode(text)
    except UnicodeEncodeError:
        malformed = True
    if malformed:
        raise Refusal(
            Code.INVALID, "That path is empty or holds a character that no name can. Give FOLDER/path."
        )


def _resolve(text: str, shares: Sequence[Share], follow: bool) -> SharedPath:
    if text == "~" or text.startswith("~/"):
        text = fs.expanduser("~") + text[1:]
    drive, text = fs.splitdrive(text)
    # A `..` in the request is resolved without the disk, so that it cannot probe what lies outside.
    first, *rest = posixpath.normpath(text).split("/")
    typed_first = next((name for name in text.split("/") if name != "."), first)
    if first == ".." or first != typed_first or (drive and first):  # `C:notes` starts wherever we are
        raise _outside(shares)
    if first == ".":
        raise Refusal(Code.OUTSIDE_SHARES, f"That path names no shared folder. {_where_to_work(shares)}")
    start = share_named(first, shares).path if first else drive
    path = locate(_walk(start, rest, shares, follow), shares)
    if path is None:
        raise _outside(shares)
    if not os.path.isdir(path.share.root):
        raise Refusal(
            Code.NOT_FOUND,
            f'The shared folder "{shown_name(path.share.name)}" is not there right now. '
            "Ask the user to plug in its drive, or to share it again where it is now.",
        )
    return path


def _walk(here: str, names: list[str], shares: Sequence[Share], follow: bool) -> str:
    """An isolated share's names and links are read from its copy."""

    def spell(directory: str, name: str) -> str:
        require_plain_name(name)
        if inside := locate(directory, shares):
            return spelling_on_disk(inside.absolute, name)
        # Even a look at a path on some server would sign the user in there.
        if fs.splitdrive(directory)[0] not in (fs.splitdrive(share.path)[0] for share in shares):
            raise _outside(shares)
        return host.stored_name(f"{directory}/{name}") or name

    def read_link(path: str) -> str | None:
        directory, _, name = path.rpartition("/")
        inside = locate(directory, shares)
        return link_text(f"{inside.absolute}/{name}" if inside else path)

    route = route_to("/".join(names), follow=follow, start=here, spell=spell, read_link=read_link)
    if route.loops:
        raise Refusal(Code.INVALID, "The links in that path go round in a circle. Use the real path.")
    return route.real


def _outside(shares: Sequence[Share]) -> Refusal:
    return Refusal(
        Code.OUTSIDE_SHARES, f"That path leads outside the shared folders. {_where_to_work(shares)}"
    )


def _where_to_work(shares: Sequence[Share]) -> str:
    if not shares:
        return "Nothing is shared yet: ask the user to run `obsigen-runtime share PATH`."
    names = ", ".join(f'"{shown_name(share.name)}"' for share in shares)
    return f"Start the path with one of {names}, or ask the user to share the folder."
