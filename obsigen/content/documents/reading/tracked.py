"""The text of a Word file with its tracked changes and their authors, written as CriticMarkup."""

from collections.abc import Callable, Iterator

from lxml import etree

from obsigen.content.documents.formats.package import Package, attribute, tag_of
from obsigen.content.documents.formats.parts import Node, Parts, add_child, detach, kin
from obsigen.content.documents.reading.layout import Notices
from obsigen.content.documents.reading.word import word_lines
from obsigen.core.access.disclosure import check_changes_shown
from obsigen.core.base.redaction import find_tokens

_SIGNS = {"ins": "++", "moveTo": "++", "del": "--", "moveFrom": "--"}
_VERBS = {"moveTo": "moved here by ", "moveFrom": "moved away by "}
_FORMATTED = {
    "pPrChange": "paragraph",
    "tblPrChange": "table",
    "trPrChange": "row",
    "tcPrChange": "cell",
    "sectPrChange": "section",
}
_LEGEND = (
    "Changes read {++added++} and {--deleted--}, each followed by {>>its author<<}. Leave these out of `old`."
)


def tracked_lines(data: bytes, notices: Notices) -> list[str]:
    lines = list(word_lines(_rewritten(data, _spell_out), notices))
    readings = (word_lines(package, Notices()) for package in (Package(data), _rewritten(data, _reject)))
    check_changes_shown(set().union(*(_tokens(list(reading)) for reading in readings)), _tokens(lines))
    notices.remark(_LEGEND if any("{>>" in line for line in lines) else "It has no tracked changes.")
    return lines


def _tokens(lines: list[str]) -> set[str]:
    return {token.marker for token in find_tokens("\n".join(lines))}


def _rewritten(data: bytes, change: Callable[[Node], None]) -> Parts:
    """Only in memory."""
    parts = Parts(data)
    main = parts.main or ""
    for name in (main, *parts.related(main, "header", "footer", "footnotes", "endnotes", "comments")):
        change(root := parts.parse(name))
        for text in root.iter("{*}delText"):
            text.tag = kin(text, "t")
        etree.strip_tags(root, *(kin(root, name) for name in _SIGNS))
    return parts


def _reject(root: Node) -> None:
    etree.strip_elements(root, kin(root, "ins"), kin(root, "moveTo"))


def _spell_out(root: Node) -> None:
    for comment in root.iter("{*}comment"):
        for paragraph in comment.findall("{*}p")[:1]:
            paragraph.insert(0, _run(paragraph, f"{_author(comment)}: "))
    for paragraph in list(root.iter(kin(root, "p"))):
        _join_neighbours(paragraph)
    for change in list(root.iter(*(kin(root, name) for name in (*_SIGNS, *_FORMATTED, "rPrChange")))):
        name, holder = tag_of(change), change.getparent()
        by = f"{{>>{_VERBS.get(name, '')}{_author(change)}<<}}"
        if name in _FORMATTED:
            _remark(change, f"{{>>{_FORMATTED[name]} formatted by {_author(change)}<<}}")
        elif name == "rPrChange":
            if tag_of(run := holder.getparent()) == "r":
                run.addprevious(_run(root, "{=="))
                run.addnext(_run(root, f"==}}{{>>formatted by {_author(change)}<<}}"))
        elif tag_of(holder) == "trPr":
            _remark(change, f"{{>>row {'added' if name == 'ins' else 'deleted'} by {_author(change)}<<}}")
        elif tag_of(holder) == "rPr":
            _spell_out_end(change, f"{{{_SIGNS[name]}¶{_SIGNS[name]}}}{by}")
        elif any(map(_is_seen, change.iter())):
            change.insert(0, _run(root, "{" + _SIGNS[name]))
            change.append(_run(root, _SIGNS[name] + "}" + by))


def _is_seen(node: Node) -> bool:
    return tag_of(node) in (
        "t",
        "delText",
        "tab",
        "br",
        "drawing",
        "pict",
        "object",
        "sym",
        "footnoteReference",
    )


def _join_neighbours(paragraph: Node) -> None:
    """Word stores one person's change in many pieces."""
    for change in list(paragraph):
        above = change.getprevious()
        if tag_of(change) in ("proofErr", "bookmarkStart", "bookmarkEnd"):
            detach(change)
        elif (
            tag_of(change) in _SIGNS
            and above is not None
            and (above.tag, _author(above)) == (change.tag, _author(change))
        ):
            above.extend(change)
            detach(change)


def _spell_out_end(change: Node, text: str) -> None:
    """Of a paragraph. One that is deleted whole takes no number, so the others keep theirs."""
    settings = change.getparent().getparent()
    if tag_of(settings) != "pPr" or next(_changed_rows(change), None) is not None:
        return
    paragraph = settings.getparent()
    if tag_of(change) == "del" and not _keeps_text(paragraph):
        etree.strip_elements(settings, "{*}numPr")
        add_child(add_child(settings, "numPr"), "numId", val="0")
    paragraph.append(_run(paragraph, text))


def _keeps_text(paragraph: Node) -> bool:
    return any(text.get("added") is None for text in paragraph.iter("{*}t"))


def _changed_rows(node: Node) -> Iterator[Node]:
    return (
        row
        for row in node.iterancestors("{*}tr")
        if row.xpath("*[local-name()='trPr']/*[@*[local-name()='author']]")
    )


def _remark(change: Node, text: str) -> None:
    """At the end of the paragraph, cell, row or table that the change is about."""
    owner = next(change.iterancestors("{*}p", "{*}tc", "{*}tr", "{*}tbl", "{*}body"), None)
    if owner is not None and (paragraphs := [owner] if tag_of(owner) == "p" else list(owner.iter("{*}p"))):
        paragraphs[-1].append(_run(owner, text))


def _author(change: Node) -> str:
    return ", ".join(filter(None, (attribute(change, "author") or "unknown", attribute(change, "date")[:10])))


def _run(like: Node, text: str) -> Node:
    add_child(run := etree.Element(kin(like, "r")), "t", added="1").text = text
    return run
