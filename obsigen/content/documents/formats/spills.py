"""The record by which a workbook tells Excel that an array formula spills."""

import posixpath

from lxml import etree

from obsigen.content.documents.formats.parts import (
    Node,
    Parts,
    add_child,
    append_counted,
    insert_in_order,
    kin,
)
from obsigen.content.documents.formats.xlsx import Workbook

_KIND = "XLDAPR"
_CONTENT_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheetMetadata+xml"
_SPILLING = "http://schemas.microsoft.com/office/spreadsheetml/2017/dynamicarray"
_EXTENSION = "{bdbb8cdc-fa1e-496e-a857-3c3f30c029c3}"
_ORDER = (
    *("metadataTypes", "metadataStrings", "mdxMetadata", "futureMetadata", "cellMetadata", "valueMetadata"),
    "extLst",
)
_FLAGS = (
    "copy pasteAll pasteValues merge splitFirst rowColShift clearFormats clearComments assign coerce cellMeta"
)


def spill_record(book: Workbook) -> tuple[int, dict[str, bytes | None]]:
    """Its number, for a cell's `cm`, and the parts that must change for the workbook to have it."""
    parts = Parts(book.package)
    if not parts.related(book.part, "sheetMetadata"):
        name = parts.free_name(posixpath.join(posixpath.dirname(book.part), "metadata.xml"))
        namespace = book.root.tag[1:].partition("}")[0]
        parts.write(name, f'<metadata xmlns="{namespace}"/>'.encode(), _CONTENT_TYPE)
        parts.link(book.part, "sheetMetadata", name)
    root = parts.parse(parts.related(book.part, "sheetMetadata")[0])
    kinds = [kind.get("name") for kind in root.iterfind("{*}metadataTypes/*")]
    blocks = root.findall(f"{{*}}futureMetadata[@name='{_KIND}']/{{*}}bk")
    for number, record in enumerate(root.iterfind("{*}cellMetadata/{*}bk/{*}rc"), 1):
        if kinds[int(record.get("t")) - 1] == _KIND and (index := int(record.get("v"))) < len(blocks):
            marks = blocks[index].find(".//{*}dynamicArrayProperties")
            if marks is not None and marks.get("fDynamic") == "1" and marks.get("fCollapsed") != "1":
                return number, {}
    if _KIND not in kinds:
        kinds.append(_KIND)
        flags = dict.fromkeys(_FLAGS.split(), "1")
        _add_entry(root, "metadataTypes", "metadataType", name=_KIND, minSupportedVersion="120000", **flags)
    extension = add_child(
        add_child(_add_entry(root, "futureMetadata", "bk"), "extLst"), "ext", uri=_EXTENSION
    )
    tag = f"{{{_SPILLING}}}dynamicArrayProperties"
    etree.SubElement(extension, tag, fDynamic="1", fCollapsed="0", nsmap={"xda": _SPILLING})
    block = _add_entry(root, "cellMetadata", "bk")
    add_child(block, "rc", t=str(kinds.index(_KIND) + 1), v=str(len(blocks)))
    return len(block.getparent()), parts.changes()


def _add_entry(root: Node, section: str, tag: str, /, **attributes: str) -> Node:
    """The section is made if it is missing. There is one `futureMetadata` for each kind of record."""
    named = {"name": _KIND} if section == "futureMetadata" else {}
    found = (node for node in root.iterfind(f"{{*}}{section}") if node.get("name") == named.get("name"))
    if (listing := next(found, None)) is None:
        listing = insert_in_order(root, etree.Element(kin(root, section), named), _ORDER)
    append_counted(listing, entry := etree.Element(kin(root, tag), attributes))
    return entry
