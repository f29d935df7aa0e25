"""Markdown as a flat list of blocks, which each kind of report lays out in its own way."""

import io
import itertools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from urllib.parse import unquote

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from obsigen.content.documents.formats.images import open_image, upright
from obsigen.content.documents.formats.marks import LOWERED_TEXT, RAISED_TEXT
from obsigen.content.documents.jobs import Fault

_CONTROLS = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_FIGURE = re.compile(r"[-+(]?[$€£]? ?\d[\d.,' ]*[%)]? ?[$€£]?")
# Not Markdown, but usual.
_PATH_WITH_SPACES = re.compile(r'(!\[[^\]\n]*\]\()((?:(?!!\[)[^<>"\n ])* (?:(?!!\[)[^<>"\n])*?\.\w{3,4})\)')
SPEAKER = "Notes: "
_FOOTNOTE = re.compile(r"(?m)^\[\^(\w+)\]:")
_NOTE_MARKS = re.compile(  # code is matched so as to be passed over
    rf"(?ms)^ *```.*?^ *```|`[^`\n]+`|^(?={SPEAKER})|"
    r"(?P<colon>^(?=\[\^\w+\]:))?\[\^(?P<name>\w+)\](?(colon):)"
)
_OFF_THE_LINE = re.compile(f"(\n)|{RAISED_TEXT.pattern}|{LOWERED_TEXT.pattern}")
_BREAK = re.compile(r"(?i) *<br ?/?> *")
_LONGEST_SIDE = 2400


@dataclass(frozen=True, slots=True)
class Span:
    text: str = ""
    bold: bool = False
    italic: bool = False
    struck: bool = False
    code: bool = False
    link: str | None = None
    height: int = 0
    """1 if it is raised, -1 if it is lowered."""


@dataclass(frozen=True, slots=True)
class Heading:
    level: int
    spans: list[Span]


@dataclass(frozen=True, slots=True)
class Paragraph:
    spans: list[Span]
    depth: int = 0
    """How many lists it is in."""
    bullet: bool = False
    number: int | None = None
    quoted: bool = False


@dataclass(frozen=True, slots=True)
class Code:
    text: str


@dataclass(frozen=True, slots=True)
class Table:
    rows: list[list[list[Span]]]
    """The first is the header."""
    alignments: list[str]

    def shares(self) -> list[float]:
        """Of the whole width, for each column."""
        needs = [
            min(40, max(len(plain(cell)) for cell in column)) + 4 for column in zip(*self.rows, strict=True)
        ]
        return [need / sum(needs) for need in needs]


@dataclass(frozen=True, slots=True)
class Figure:
    data: bytes
    width: int
    height: int
    description: str

    def fitted(self, width: float, height: float) -> tuple[float, float]:
        """In points, at 96 dpi if there is room."""
        scale = min(0.75, width / self.width, height / self.height)
        return self.width * scale, self.height * scale


@dataclass(frozen=True, slots=True)
class Rule:
    pass


Block = Heading | Paragraph | Code | Table | Figure | Rule
_PLAIN = Span()


def plain(spans: list[Span]) -> str:
    return "".join(span.text for span in spans)


def picture_paths(markdown: str) -> list[str]:
    return list(dict.fromkeys(_path(node) for node in _tree(markdown).walk() if node.type == "image"))


def blocks(markdown: str, pictures: Mapping[str, bytes]) -> list[Block]:
    return [block for node in _tree(markdown).children for block in _blocks(node, Paragraph([]), pictures)]


def _tree(markdown: str) -> SyntaxTreeNode:
    parser = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
    markdown = _PATH_WITH_SPACES.sub(r"\1<\2>)", _CONTROLS.sub(" ", markdown))
    return SyntaxTreeNode(parser.disable("text_join").parse(_with_plain_notes(markdown)))


def _with_plain_notes(markdown: str) -> str:
    """Markdown would drop a short footnote as a link's address, and join `Notes:` to the line above."""
    names = _FOOTNOTE.findall(markdown)

    def escaped(found: re.Match[str]) -> str:
        if found["name"] in names:
            return rf"\[{found['name']}\]" if found["colon"] is None else f"\n\\[{found['name']}\\]"
        return found[0] or "\n"

    return _NOTE_MARKS.sub(escaped, markdown)


def _path(image: SyntaxTreeNode) -> str:
    return unquote(str(image.attrs["src"]))


def _blocks(node: SyntaxTreeNode, setting: Paragraph, pictures: Mapping[str, bytes]) -> Iterator[Block]:
    match node.type:
        case "bullet_list" | "ordered_list":
            inside = replace(setting, depth=setting.depth + 1, bullet=False, number=None)
            for number, item in enumerate(node.children, int(node.attrs.get("start", 1))):
                first = (
                    replace(inside, bullet=True)
                    if node.type == "bullet_list"
                    else replace(inside, number=number)
                )
                for place, inner in enumerate(item.children):
                    yield from _blocks(inner, inside if place else first, pictures)
            return
        case "blockquote":
            for inner in node.children:
                yield from _blocks(inner, replace(setting, quoted=True), pictures)
            return
        case "heading":
            yield Heading(int(node.tag[1]), _spans(node))
        case "table":
            yield _table(node)
        case "fence" | "code_block":
            yield Code(node.content.rstrip("\n").expandtabs(4))
        case "hr":
            yield Rule()
        case _ if plain(spans := _spans(node)).strip():
            yield replace(setting, spans=spans)
    yield from (_figure(image, pictures) for image in node.walk() if image.type == "image")


def _spans(node: SyntaxTreeNode, style: Span = _PLAIN) -> list[Span]:
    match node.type:
        case "text":  # in a cell, <br> is the only way to break a line
            pieces = _OFF_THE_LINE.split(_BREAK.sub("\n", node.content))
            heights = itertools.cycle((0, 0, 1, -1))  # the text between, and then each group
            return [
                replace(style, text=text, height=height)
                for text, height in zip(pieces, heights, strict=False)
                if text
            ]
        case "text_special":  # a sign that was escaped
            return [replace(style, text=node.content)]
        case "code_inline":
            return [replace(style, text=node.content, code=True)]
        case "softbreak" | "hardbreak":
            return [replace(style, text=" " if node.type == "softbreak" else "\n")]
        case "image":
            return []
        case "link" if re.match("(?i)https?:|mailto:|tel:", address := str(node.attrs["href"])):
            style = replace(style, link=address)
        case "strong" | "em" | "s":
            kind = node.type
            style = replace(
                style,
                bold=style.bold or kind == "strong",
                italic=style.italic or kind == "em",
                struck=style.struck or kind == "s",
            )
    return [span for inner in node.children for span in _spans(inner, style)]


def _table(node: SyntaxTreeNode) -> Table:
    rows = [row for section in node.children for row in section.children]
    cells = [[_spans(cell) for cell in row.children] for row in rows]
    alignments = []
    for index, title in enumerate(rows[0].children):
        texts = [text for row in cells[1:] if (text := plain(row[index]))]
        usual = "right" if texts and all(map(_FIGURE.fullmatch, texts)) else "left"
        alignments.append(str(title.attrs.get("style", usual)).removeprefix("text-align:"))
    cells[0] = [[replace(span, bold=True) for span in cell] for cell in cells[0]]
    return Table(cells, alignments)


def _figure(node: SyntaxTreeNode, pictures: Mapping[str, bytes]) -> Figure:
    try:
        source = open_image(pictures[_path(node)])
        image, file = upright(source), io.BytesIO()
    except (Fault, OSError):
        raise Fault(f"was not written: {_path(node)} is not a picture such as PNG or JPEG.") from None
    image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    image.save(file, "JPEG" if source.format in ("JPEG", "MPO") else "PNG", quality=90)
    return Figure(file.getvalue(), *image.size, node.content)
