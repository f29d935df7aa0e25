"""Zipped XML documents: their parts, and how the parts refer to each other."""

import copy
import io
import posixpath
import shutil
import zipfile
from collections.abc import Callable, Iterator, Mapping
from typing import IO, Any, NamedTuple, TypeVar, cast
from urllib.parse import unquote
from xml.etree import ElementTree

from obsigen.content.documents.jobs import Fault
from obsigen.content.text.decoding import COMPOUND_FILE
from obsigen.core.base.limits import MIB

Element = ElementTree.Element
T = TypeVar("T")

TRUE = ("1", "true")
"""The spellings of true in an attribute."""
ENCRYPTED = "is encrypted with a password. Ask the user to save a copy without one."
_UNPACKED_BYTES = 2048 * MIB
_MAIN_PARTS = ("word/document.xml", "xl/workbook.xml", "ppt/presentation.xml")

_LARGE_PART_BYTES = 1 << 21


class Link(NamedTuple):
    kind: str
    target: str
    """A part's name, or an address outside the file."""
    external: bool = False


class Package:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self._overlay: dict[str, tuple[str, bytes | None]] = {}
        """The name and content of each part that `with_parts` has changed."""
        self._large: dict[str, bytes] = {}
        """The last large part that was unpacked, since it tends to be read several times."""
        self._made: dict[tuple[str, object], Any] = {}
        """What `made_from` has made. The copies that `with_parts` gives share this and `_large`."""
        self._links: dict[str, dict[str, Link]] = {}
        self._zip = zipfile.ZipFile(io.BytesIO(data))
        members = self._zip.infolist()
        if sum(member.file_size for member in members) > _UNPACKED_BYTES:
            raise MemoryError
        if any(member.flag_bits & 1 for member in members):
            raise Fault(ENCRYPTED)
        self._members = {_key(member.filename): member for member in members}

    def __contains__(self, name: str) -> bool:
        if changed := self._overlay.get(_key(name)):
            return changed[1] is not None
        return _key(name) in self._members

    def open(self, name: str) -> IO[bytes]:
        if changed := self._overlay.get(_key(name)):
            return io.BytesIO(changed[1] or b"")
        return self._zip.open(self._members[_key(name)])

    def read(self, name: str) -> bytes:
        if changed := self._overlay.get(_key(name)):
            self._large.pop(_key(name), None)  # the work has gone on to a later version
            return changed[1] or b""
        if (member := self._members[_key(name)]).file_size < _LARGE_PART_BYTES:
            return self._zip.read(member)
        if _key(name) not in self._large:
            self._large.clear()
            with self._zip.open(member) as source:  # `read` would take twice the memory
                shutil.copyfileobj(source, part := io.BytesIO())
            self._large[_key(name)] = part.getvalue()
        return self._large[_key(name)]

    def parse(self, name: str) -> Element:
        with self.open(name) as part:
            return ElementTree.parse(part).getroot()

    def made_from(self, name: str, make: Callable[[IO[bytes]], T]) -> T:
        """For what is slow to make: an edit has many versions of a file, most with this part the same."""
        if _key(name) in self._overlay:
            return make(self.open(name))
        if (key := (_key(name), make)) not in self._made:
            self._made[key] = make(self.open(name))
        return cast(T, self._made[key])

    @property
    def main(self) -> str | None:
        """None if this is no Office file."""
        return next(
            (name for name in (*self.related("", "officeDocument"), *_MAIN_PARTS) if name in self), None
        )

    def links(self, name: str) -> Mapping[str, Link]:
        """What part `name` refers to, by the reference's id."""
        if name not in self._links:
            self._links[name] = self._read_links(name)
        return self._links[name]

    def _read_links(self, name: str) -> dict[str, Link]:
        if (listing := links_part(name)) not in self:
            return {}
        links = {}
        for entry in self.parse(listing):
            target, external = entry.get("Target", ""), entry.get("TargetMode") == "External"
            if not external:
                target = posixpath.normpath(posixpath.join(posixpath.dirname(name), target)).lstrip("/")
            links[entry.get("Id", "")] = Link(posixpath.basename(entry.get("Type", "")), target, external)
        return links

    def related(self, name: str, *kinds: str) -> list[str]:
        links = self.links(name).values()
        return [
            link.target for link in links if link.kind in kinds and not link.external and link.target in self
        ]

    def with_parts(self, changed: Mapping[str, bytes | None]) -> "Package":
        """With these parts replaced or added, or left out where None. Nothing is zipped yet."""
        package = copy.copy(self)
        package._links = {}
        package._overlay = self._overlay | {_key(name): (name, part) for name, part in changed.items()}
        return package

    def rewritten(self, changed: Mapping[str, bytes | None]) -> bytes:
        return self.with_parts(changed).data

    @property
    def data(self) -> bytes:
        """The whole file. The parts that were not changed keep their bytes."""
        if not self._overlay:
            return self._data
        with zipfile.ZipFile(output := io.BytesIO(), "w") as zipped:
            for key, member in self._members.items():
                entry = zipfile.ZipInfo(member.filename, member.date_time)
                entry.compress_type, entry.external_attr = member.compress_type, member.external_attr
                if key not in self._overlay:
                    with self._zip.open(member) as source, zipped.open(entry, "w") as target:
                        shutil.copyfileobj(source, target)
                elif (part := self._overlay[key][1]) is not None:
                    zipped.writestr(entry, part, compresslevel=3 if len(part) > _LARGE_PART_BYTES else None)
            for key, (name, part) in self._overlay.items():
                if part is not None and key not in self._members:
                    zipped.writestr(zipfile.ZipInfo(name), part, zipfile.ZIP_DEFLATED)
        return output.getvalue()

    def signature_notes(self) -> list[str]:
        signed = any(name.startswith("_xmlsignatures/") for name in self._members)
        return ["The file's digital signature no longer holds."] if signed else []


def _key(name: str) -> str:
    """Office ignores letter case in a part's name, and some writers use backslashes."""
    return unquote(name).replace("\\", "/").lstrip("/").lower()


def links_part(name: str) -> str:
    folder, base = posixpath.split(name)
    return posixpath.join(folder, "_rels", f"{base}.rels")


def has_stream(data: bytes, name: str) -> bool:
    """Whether this is an Office 97-2003 container with such a stream at its top."""
    import olefile

    return data.startswith(COMPOUND_FILE) and bool(olefile.OleFileIO(io.BytesIO(data)).exists(name))


def tag_of(element: Element) -> str:
    """Without the namespace, which differs between editions of one format."""
    return element.tag.rpartition("}")[2] if isinstance(element.tag, str) else ""  # lxml's other nodes


def attribute(element: Element | None, name: str, default: str = "") -> str:
    """The one that has a namespace, or else the one that has none."""
    if element is None:
        return default
    return next(
        (value for key, value in element.items() if key.endswith("}" + name)), element.get(name, default)
    )


def child(element: Element | None, path: str) -> Element | None:
    """Many times quicker than `find` with a wildcard for the namespace."""
    for tag in path.split("/"):
        if element is None:
            break
        ending = "}" + tag
        for inner in element:
            if inner.tag.endswith(ending) or inner.tag == tag:
                element = inner
                break
        else:
            return None
    return element


def value_at(element: Element | None, path: str, default: str = "") -> str:
    return attribute(child(element, path), "val", default)


def is_on(switch: Element | None) -> bool:
    return switch is not None and attribute(switch, "val") not in ("0", "false", "off")


def outermost(element: Element, *tags: str) -> Iterator[Element]:
    """The descendants with one of `tags` that lie inside no other such."""
    for inner in element:
        if tag_of(inner) in tags:
            yield inner
        elif tag_of(inner) != "Fallback":  # a second copy, for older programs
            yield from outermost(inner, *tags)
