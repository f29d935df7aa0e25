"""Counts the parts of an office file whose loss no diff of its text shows: charts, macros and the like."""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping

from obsigen.content.documents.formats.package import Link, Package
from obsigen.content.documents.formats.sheet_rows import SheetData
from obsigen.content.documents.jobs import CountLosses, Losses
from obsigen.content.text.decoding import is_zip
from obsigen.core.base.visible import count_text

UNREADABLE = "everything: it no longer opens as an office file"
_MACROS, _MODEL, FORMULAS, _SIGNATURE = "the macros", "the data model", "all formulas", "the signature"
_QUERIES, _RIBBON, _CELL_PICTURES = "the Power Query queries", "the custom ribbon", "the pictures in cells"
_FIELD = "automatic number or reference"
_WHOLES = (_MACROS, _MODEL, _QUERIES, FORMULAS, _SIGNATURE, _RIBBON, _CELL_PICTURES)
"""These are there or not. The rest are counted."""

_BY_LINK = {
    "vbaProject": _MACROS,
    "xlMacrosheet": _MACROS,
    "powerPivotData": _MODEL,
    "signature": _SIGNATURE,
    "extensibility": _RIBBON,
    "rdRichValue": _CELL_PICTURES,
    "worksheet": "sheet",
    "chartsheet": "sheet",
    "slide": "slide",
    "notesSlide": "notes page",
    "chart": "chart",
    "chartEx": "chart",
    "diagramData": "SmartArt diagram",
    "pivotTable": "pivot table",
    "table": "table",
    "externalLink": "link to another workbook",
    "ctrlProp": "form control",
    "control": "form control",
    "oleObject": "embedded file",
}
_IN_SHEETS = {
    "f": FORMULAS,
    "sparkline": "sparkline",
    "cfRule": "conditional format",
    "dataValidation": "validation rule",
}
_IN_WORD = {
    "txbxContent": "text box",
    "pic": "picture",
    "sdt": "content control",
    "ffData": "form field",
    "tbl": "table",
    "footnoteReference": "footnote",
    "endnoteReference": "endnote",
    "oMath": "equation",
    "commentReference": "comment",  # Word shows none that has lost its place in the text
}
_BY_ELEMENT = {
    "worksheet": _IN_SHEETS,
    "drawing": {"sp": "text box or shape", "cxnSp": "text box or shape", "pic": "picture"},
    "comments": {"comment": "comment", "cm": "comment"},
    "threadedComment": {"threadedComment": "threaded comment"},
    "connections": {"connection": "data connection"},
    "slicer": {"slicer": "slicer"},
    "timeline": {"timeline": "timeline"},
    "slide": {"pic": "picture", "tbl": "table", "videoFile": "video", "audioFile": "sound"},
    **dict.fromkeys(("officeDocument", "header", "footer"), _IN_WORD),
}
"""For each kind of part, the elements to count in it."""
_PLURALS = {
    "text box": "text boxes",
    "text box or shape": "text boxes or shapes",
    "link to another workbook": "links to other workbooks",
    _FIELD: "automatic numbers or references",
}
_PLACED = ("slide", "chart", "chartEx", "diagramData", "oleObject", "control", "hyperlink")
"""In Word and PowerPoint these show only while an element names them. Scripts often remove just that."""
_NAMED_ID = re.compile(rb""":(?:id|dm)=["']([^"']+)""")
_FIELD_CODE = re.compile(rb'(?:instrText[^<>]*>|:instr=")\s*([A-Za-z]+)')
_BY_FIELD_CODE = {
    **dict.fromkeys((b"PAGE", b"NUMPAGES", b"TOC", b"REF", b"PAGEREF", b"NOTEREF", b"SEQ"), _FIELD),
    **dict.fromkeys((b"CITATION", b"ADDIN"), "citation"),  # reference managers write ADDIN
    b"MERGEFIELD": "merge field",
}
# Word leaves the excepted ones behind by itself, and nothing refers to them.
_BOOKMARK = re.compile(rb':bookmarkStart\b[^<>]*:name="(?!_GoBack|_Hl[kt]|OLE_LINK)')
_WITH_TEXT = ("officeDocument", "slide", "sharedStrings", "worksheet")
_TEXT_OR_END = re.compile(rb"<(?:\w+:)?t(?: [^<>]*)?>([^<]+)|</(?:\w+:)?(?:p|si|is)>")
_LEAST_SHARED = 0.25
_FALLBACK = re.compile(rb"<(\w+:)Fallback\b(?:[^>]*/>|.*?</\1Fallback>)", re.DOTALL)


def count_losses(job: CountLosses, data: bytes) -> Losses:
    found, start = [], 0
    for index, (old_size, new_size) in enumerate(job.sizes):
        middle, end = start + old_size, start + old_size + new_size
        old, new = data[start:middle], data[middle:end]
        lost = lost_parts(old, new, job.intended.get(index))
        is_in_doubt = index in job.guessed and lost not in ([], [UNREADABLE])
        found.append([] if is_in_doubt and _are_unrelated(old, new) else lost)
        start = end
    return Losses(found)


def _are_unrelated(old: bytes, new: bytes) -> bool:
    """Whether they have next to no wording in common. A file with no words could stem from any."""
    before, after = _word_pairs(old), _word_pairs(new)
    return len(before & after) < _LEAST_SHARED * min(len(before), len(after))


def _word_pairs(data: bytes) -> set[tuple[bytes, ...]]:
    """Any two texts in one language share many single words, so those count only where they stand alone."""
    package, pairs = Package(data), set[tuple[bytes, ...]]()
    for link in (link for link in reachable(package) if link.kind in _WITH_TEXT):
        text = b"".join(piece or b"\n" for piece in _TEXT_OR_END.findall(package.read(link.target)))
        for words in map(bytes.split, text.split(b"\n")):
            pairs.update([tuple(words)] if len(words) == 1 else itertools.pairwise(words))
    return pairs


def lost_parts(old: bytes, new: bytes, intended: Mapping[str, int] | None = None) -> list[str]:
    """What `old` has and `new` lacks, such as "2 charts" and "the macros", but for what was meant to go."""
    if (before := inventory(old)) is None:
        return []
    deleted = -Counter(intended)
    return [UNREADABLE] if (after := inventory(new)) is None else worded(before - deleted - after)


def intended_change(old: bytes, new: bytes) -> dict[str, int]:
    """How many more or fewer of each kind of part `new` has, for a step that was asked to do just that."""
    before, after = inventory(old), inventory(new)
    if before is None or after is None:
        return {}
    after.subtract(before)
    return {name: count for name, count in after.items() if count}


def worded(missing: Counter[str]) -> list[str]:
    return [name for name in _WHOLES if name in missing] + [
        f"{count:,} {_PLURALS[name]}" if count > 1 and name in _PLURALS else count_text(count, name)
        for name, count in sorted(missing.items())
        if name not in _WHOLES
    ]


def inventory(data: bytes) -> Counter[str] | None:
    """None if it is no xlsx, docx or pptx that can be opened."""
    counts = Counter[str]()
    try:
        if not is_zip(data) or not (package := Package(data)).main:
            return None
        is_workbook = "workbook" in package.main
        for link in reachable(package) if is_workbook else _followed(package, _placed_links):
            counts.update(_things_in(package, link))
    except MemoryError:
        raise
    except Exception:  # zipfile and the XML parser meet damage with errors of every kind
        return None
    return Counter({name: 1 if name in _WHOLES else count for name, count in counts.items()})


def reachable(package: Package) -> Iterator[Link]:
    """A part that nothing refers to is as good as gone, though its bytes are in the file."""
    links = _followed(package, lambda package, name: package.links(name).values())
    return (link for link in links if not link.external)


def _followed(package: Package, links_of: Callable[[Package, str], Iterable[Link]]) -> Iterator[Link]:
    """One link to each part, and to each address outside the file."""
    waiting, seen = [""], set()
    while waiting:
        for link in links_of(package, waiting.pop()):
            if (link.external or link.target in package) and link.target not in seen:
                seen.add(link.target)
                waiting += [] if link.external else [link.target]
                yield link


def _placed_links(package: Package, name: str) -> Iterator[Link]:
    links = package.links(name)
    may_be_idle = name in package and any(link.kind in _PLACED for link in links.values())
    named = set(_NAMED_ID.findall(package.read(name))) if may_be_idle else set()
    for key, link in links.items():
        if link.kind == "slide" and name != package.main:  # a jump to a slide does not keep it in the deck
            continue
        if link.kind not in _PLACED or key.encode() in named:
            yield link


def _things_in(package: Package, link: Link) -> Iterator[str]:
    if link.external:
        if link.kind == "hyperlink":
            yield "link"
        return
    if link.kind == "comments" and link.target.startswith("word/"):  # counted in the text
        return
    if link.kind in _BY_LINK:
        yield _BY_LINK[link.kind]
    if link.kind == "customXml" and b"<DataMashup" in package.read(link.target)[:400].replace(b"\0", b""):
        yield _QUERIES
    if names := _BY_ELEMENT.get(link.kind):
        xml = package.read(link.target)
        if link.kind == "worksheet":  # of its rows, it only matters whether any has a formula
            rows = SheetData.of(xml)
            xml = (
                rows.head + b"<f>" * (xml.find(b"<%bf" % rows.prefix, rows.start, rows.end) >= 0) + rows.tail
            )
        if b":Fallback" in xml:  # a second copy, for older programs
            xml = _FALLBACK.sub(b"", xml)
        for found in re.finditer(rb"<(?:\w+:)?(%b)[\s/>]" % "|".join(names).encode(), xml):
            yield names[found[1].decode()]
        if names is _IN_WORD:
            yield from filter(None, (_BY_FIELD_CODE.get(code.upper()) for code in _FIELD_CODE.findall(xml)))
            yield from ("bookmark" for _ in _BOOKMARK.finditer(xml))
