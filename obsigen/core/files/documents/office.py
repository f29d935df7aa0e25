"""The text of Word documents and PowerPoint slides.

Read with the standard XML parser: python-docx and python-pptx need lxml, which would be by far the largest
thing in the zipapp.
"""

import re
import zipfile
from collections.abc import Iterator

from obsigen.core.files.documents.package import (
    Element,
    attribute,
    outermost,
    parse_part,
    related_parts,
    table_row,
    tag_of,
)

_SIGNS = {"tab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_NOT_SHOWN = ("pPr", "del", "moveFrom", "Fallback", "txbxContent")
_MARGINS = ("header", "footer", "footnotes", "endnotes", "comments")


def word_lines(package: zipfile.ZipFile, main: str, root: Element) -> Iterator[str]:
    parts = related_parts(package, main).values()
    levels: dict[str, int] = {}
    for kind, name in parts:
        if kind == "styles":
            levels = _heading_levels(parse_part(package, name))
    yield from _block_lines(root, levels)
    for margin in _MARGINS:
        texts = (
            "\n".join(_block_lines(parse_part(package, name), {})) for kind, name in parts if kind == margin
        )
        for text in dict.fromkeys(filter(None, map(str.strip, texts))):
            yield from ("", f"## {margin.capitalize()}", text)


def slide_lines(package: zipfile.ZipFile, main: str, root: Element) -> Iterator[str]:
    parts = related_parts(package, main)
    for number, listed in enumerate(outermost(root, "sldId"), 1):
        name = parts[attribute(listed, "id")][1]
        slide = parse_part(package, name)
        yield f"## Slide {number}" + (" (hidden)" if slide.get("show") == "0" else "")
        yield from filter(None, _block_lines(slide, {}))
        for kind, other in related_parts(package, name).values():
            if kind == "diagramData":
                yield from filter(None, _block_lines(parse_part(package, other), {}))
            elif kind == "notesSlide":
                yield from _speaker_notes(parse_part(package, other))


def _speaker_notes(root: Element) -> Iterator[str]:
    for shape in outermost(root, "sp"):
        if all(holder.get("type") == "body" for holder in outermost(shape, "ph")):
            yield from (f"Notes: {line}" for line in _block_lines(shape, {}) if line)


def _heading_levels(styles: Element) -> dict[str, int]:
    """By style id. The id is translated with the program; the name is not."""
    names = {attribute(style, "styleId"): attribute(style.find("{*}name"), "val") for style in styles}
    return {key: int(name[-1]) for key, name in names.items() if re.fullmatch(r"(?i)heading [1-6]", name)}


def _block_lines(parent: Element, levels: dict[str, int]) -> Iterator[str]:
    for block in outermost(parent, "p", "tbl"):
        if tag_of(block) == "tbl":
            for row in outermost(block, "tr"):
                yield table_row(text for cell in outermost(row, "tc") for text in _cell_texts(cell))
            continue
        level = levels.get(attribute(block.find("{*}pPr/{*}pStyle"), "val"), 0)
        listed = attribute(block.find("{*}pPr/{*}numPr/{*}numId"), "val", "0") != "0"
        yield ("#" * level + " " if level else "- " * listed) + _inline_text(block)
        for box in outermost(block, "txbxContent"):
            yield from _block_lines(box, levels)


def _cell_texts(cell: Element) -> list[str]:
    """A cell that spans columns is followed by empty ones, so that the others stay under their headings."""
    span = int(attribute(cell.find("{*}tcPr/{*}gridSpan"), "val", "1"))
    return [" ".join(_block_lines(cell, {})), *[""] * min(span - 1, 64)]


def _inline_text(element: Element) -> str:
    tag = tag_of(element)
    if tag == "t":
        return element.text or ""
    return "" if tag in _NOT_SHOWN else _SIGNS.get(tag) or "".join(map(_inline_text, element))
