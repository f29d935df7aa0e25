"""An office file whose parts are changed as XML trees. A part that stays the same keeps its bytes."""

import itertools
import posixpath
from collections.abc import Sequence
from typing import Any

from lxml import etree

from obsigen.content.documents.formats.package import Link, Package, links_part, tag_of

Node = Any  # lxml's elements, which know their parents and keep their prefixes

_TYPES = "[Content_Types].xml"
_LINKS = "http://schemas.openxmlformats.org/package/2006/relationships"
_RELATED = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
_RELATED_STRICT = "http://purl.oclc.org/ooxml/officeDocument/relationships"


class Parts(Package):
    def __init__(self, file: bytes | Package) -> None:
        super().__init__(file if isinstance(file, bytes) else file._data)
        self._overlay = {} if isinstance(file, bytes) else file._overlay
        self._trees: dict[str, tuple[Node, int]] = {}
        """Each root, and a hash of it as it was."""
        self._written: dict[str, bytes | None] = {}
        is_strict = links_part("") in self and _RELATED_STRICT.encode() in self.read(links_part(""))
        self.related_namespace = _RELATED_STRICT if is_strict else _RELATED

    def __contains__(self, name: str) -> bool:
        return self._written[name] is not None if name in self._written else super().__contains__(name)

    def read(self, name: str) -> bytes:
        """Without the changes to its tree."""
        return self._written.get(name) or super().read(name)

    def parse(self, name: str, *, lenient: bool = False) -> Node:
        """The same tree each time, so changes to it are saved."""
        if name not in self._trees:
            root = parsed(self.read(name), lenient=lenient)
            self._trees[name] = root, hash(serialised(root))
        return self._trees[name][0]

    def links(self, name: str) -> dict[str, Link]:
        """Read anew each time, since they can change."""
        return self._read_links(name)

    def write(self, name: str, content: bytes, media_type: str | None = None) -> None:
        self._written[name] = content
        self._trees.pop(name, None)
        if media_type:
            self.set_media_type(name, media_type)

    def remove(self, name: str) -> None:
        for part in (name, links_part(name)):
            self._written[part] = None
            self._trees.pop(part, None)
        self.set_media_type(name, None)

    def remove_related(self, source: str, kind: str) -> None:
        for key, link in self.links(source).items():
            if link.kind == kind:
                self.unlink(source, key)
                self.remove(link.target)

    def set_media_type(self, name: str, media_type: str | None) -> None:
        for entry in list(types := self.parse(_TYPES)):
            if entry.get("PartName", "").lower() == f"/{name}".lower():
                detach(entry)
        if media_type:
            add_child(types, "Override", PartName=f"/{name}", ContentType=media_type)

    def media_type(self, name: str) -> str:
        listed = {
            (entry.get("PartName") or entry.get("Extension", "")).lower(): str(entry.get("ContentType"))
            for entry in self.parse(_TYPES)
        }
        return listed.get(f"/{name}".lower()) or listed.get(name.rpartition(".")[2].lower(), "")

    def free_name(self, like: str) -> str:
        stem, ending = posixpath.splitext(like)
        numbered = (f"{stem.rstrip('0123456789')}{number}{ending}" for number in itertools.count(1))
        names = itertools.chain([like], numbered)
        return next(name for name in names if name not in self and name not in self._written)

    def link(self, source: str, kind: str, target: str, *, external: bool = False) -> str:
        """Adds a relationship and gives its id. `kind` is its whole address, or the end of a standard one."""
        if (name := links_part(source)) not in self:
            self.write(name, f'<Relationships xmlns="{_LINKS}"/>'.encode())
        listing = self.parse(name)
        taken = {entry.get("Id") for entry in listing}
        key = next(key for number in itertools.count(len(taken) + 1) if (key := f"rId{number}") not in taken)
        details = {"Id": key, "Type": kind if "/" in kind else f"{self.related_namespace}/{kind}"}
        if external:
            details |= {"Target": target, "TargetMode": "External"}
        else:
            details["Target"] = posixpath.relpath(f"/{target}", f"/{posixpath.dirname(source)}")
        add_child(listing, "Relationship", **details)
        return key

    def unlink(self, source: str, key: str) -> None:
        for entry in list(self.parse(links_part(source))):
            if entry.get("Id") == key:
                detach(entry)

    def changes(self) -> dict[str, bytes | None]:
        trees = ((name, serialised(root), before) for name, (root, before) in self._trees.items())
        return self._written | {name: xml for name, xml, before in trees if hash(xml) != before}

    def saved(self) -> bytes:
        return self.rewritten(self.changes())


def kin(node: Node, name: str) -> str:
    """A tag or attribute in the node's own namespace."""
    return f"{{{etree.QName(node).namespace}}}{name}"


def add_child(parent: Node, name: str, /, **attributes: str) -> Node:
    """At the end, in the parent's namespace."""
    return etree.SubElement(parent, kin(parent, name), attributes)


def append_counted(listing: Node, node: Node) -> int:
    """For a list that states its length. Gives the node's index."""
    listing.append(node)
    listing.set("count", str(len(listing)))
    return len(listing) - 1


def insert_in_order(holder: Node, node: Node, order: Sequence[str]) -> Node:
    """`order` is the schema's. The node goes after all that come before it there, and after its like."""
    earlier = order[: order.index(tag_of(node)) + 1] if tag_of(node) in order else order
    holder.insert(
        max((at for at, other in enumerate(holder, 1) if tag_of(other) in earlier), default=0), node
    )
    return node


def detach(node: Node) -> None:
    node.getparent().remove(node)


def parsed(xml: bytes, *, lenient: bool = False) -> Node:
    parser = etree.XMLParser(resolve_entities=False, remove_comments=True, recover=lenient)
    return etree.fromstring(xml, parser)


def serialised(root: Node) -> bytes:
    return bytes(etree.tostring(root.getroottree(), encoding="UTF-8", xml_declaration=True, standalone=True))
