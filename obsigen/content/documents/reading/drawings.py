"""What the three Office formats store alike: shapes' text, charts, equations and signs from symbol fonts."""

import datetime as dt
import re
from collections.abc import Iterator, Mapping

from obsigen.content.documents.formats.cell_formats import cell_text
from obsigen.content.documents.formats.marks import Marks, marked, marks_of
from obsigen.content.documents.formats.package import (
    Element,
    Link,
    Package,
    attribute,
    child,
    outermost,
    tag_of,
    value_at,
)
from obsigen.content.documents.reading.layout import Notices, table_row

_EQUATION_FORMS = {
    "f": "{num}/{den}",
    "sSup": "{e}^{sup}",
    "sSub": "{e}_{sub}",
    "sSubSup": "{e}_{sub}^{sup}",
    "sPre": "_{sub}^{sup}{e}",
    "limLow": "{e}_{lim}",
    "limUpp": "{e}^{lim}",
    "bar": "bar({e})",
}
_SEPARATORS = {"m": "; ", "mr": ", ", "eqArr": "; "}

_WINGDINGS = dict(
    zip(
        b"\x6f\x71\xa8\xfb\xfc\xfd\xfe\x78\xdf\xe0\xe1\xe2\xe8\x4a\x4c\xa7\x6c",
        "☐☐☐✗✓☒☑☒←→↑↓→☺☹▪●",
        strict=True,
    )
)
_SYMBOL_FONTS = {
    "wingdings": _WINGDINGS,
    "wingdings 2": dict(zip(b"\x4f\x50\x51\x52\x53\x54\xa3", "✗✓☒☑☒☒☐", strict=True)),
}

_DAYS_BEFORE_1900 = 693_594


def paragraph_text(paragraph: Element) -> str:
    return marked(map(_run, outermost(paragraph, "r", "fld", "br", "oMath")))


def graphic_lines(
    package: Package, links: Mapping[str, Link], reference: Element, notices: Notices
) -> Iterator[str]:
    """The chart or diagram that a `chart` or `relIds` element refers to."""
    link = links.get(attribute(reference, "id") or attribute(reference, "dm"))
    if not link or link.target not in package:
        notices.gap("A chart or diagram is missing from the file.")
    elif tag_of(reference) == "chart":
        yield from _chart_lines(package.parse(link.target))
    else:
        yield from filter(None, map(paragraph_text, outermost(package.parse(link.target), "p")))


def chart_summary(chart: Element) -> str:
    """Its kind, its title and the cells that it plots."""
    sources = [
        reference.text or ""
        for values in outermost(chart, "val", "yVal")
        for reference in outermost(values, "f")
    ]
    return _heading(chart) + (f" of {' and '.join(sources[:4])}" if sources else "")


def chart_figures(chart: Element) -> Iterator[str]:
    """Its values, and its categories if they are numbers or dates, as `_chart_lines` shows them."""
    for values in outermost(chart, "numCache", "numLit", "numDim"):
        yield from chart_points(values)


def equation_text(element: Element) -> str:
    """Written on one line."""
    tag = tag_of(element)
    if tag == "t":
        return element.text or ""
    if tag.endswith("Pr") or tag == "del":
        return ""
    inner = [(tag_of(part), equation_text(part)) for part in element if not tag_of(part).endswith("Pr")]
    parts = dict.fromkeys(("e", "num", "den", "sub", "sup", "lim", "deg", "fName"), "")
    parts |= {name: text if len(text) < 2 or text.isdigit() else f"({text})" for name, text in inner}
    match tag:
        case "d":
            opening, between, closing = (
                attribute(child(element, f"dPr/{name}Chr"), "val", usual)
                for name, usual in (("beg", "("), ("sep", "|"), ("end", ")"))
            )
            return opening + between.join(text for _, text in inner) + closing
        case "rad":
            return ("^" if parts["deg"] else "") + f"{parts['deg']}√{parts['e']}"
        case "nary":
            limits = "".join(sign + parts[name] for sign, name in (("_", "sub"), ("^", "sup")) if parts[name])
            return f"{value_at(element, 'naryPr/chr', '∫')}{limits} {parts['e']}"
        case "acc":
            return parts["e"] + value_at(element, "accPr/chr", "\u0302")
        case "func":
            return f"{dict(inner).get('fName', '')} {parts['e']}"
    if tag in _EQUATION_FORMS:
        return _EQUATION_FORMS[tag].format(**parts)
    return _SEPARATORS.get(tag, "").join(text for _, text in inner)


def symbol_text(text: str, font: str) -> str:
    """Office stores some signs as a position in a font, in Unicode's private area from F000."""
    return re.sub("[\uf020-\uf0ff]", lambda sign: symbol(ord(sign[0]), font), text) if font else text


def symbol(code: int, font: str) -> str:
    if code > 0xFF and code >> 8 != 0xF0:
        return chr(code)
    if font.lower() == "symbol":
        from reportlab.pdfbase.rl_codecs import RL_Codecs

        RL_Codecs.register()
        return bytes([code & 0xFF]).decode("symbol", "replace")
    return _SYMBOL_FONTS.get(font.lower(), {}).get(code & 0xFF, f"[{font} sign {code & 0xFF}]")


def _run(run: Element) -> tuple[str, Marks]:
    if tag_of(run) in ("br", "oMath"):
        return "\n" if tag_of(run) == "br" else equation_text(run), ()
    style = child(run, "rPr")
    height = float(attribute(style, "baseline", "0").rstrip("%"))
    struck = attribute(style, "strike", "noStrike") != "noStrike"
    text = symbol_text(run.findtext("{*}t", ""), attribute(child(style, "sym"), "typeface"))
    return text, marks_of(struck=struck, height=(height > 0) - (height < 0))


def _chart_lines(chart: Element) -> Iterator[str]:
    """A heading, then a row of categories and a row for each series."""
    yield f"[{_heading(chart)}]"
    above = None
    for series in outermost(chart, "ser", "data"):
        categories = chart_points(next(outermost(series, "cat", "xVal", "strDim"), None))
        if categories and categories != above:
            yield table_row(["", *(above := categories)])
        name = " ".join(
            value.text or "" for title in series.findall("{*}tx") for value in outermost(title, "v")
        )
        yield table_row([name, *chart_points(next(outermost(series, "val", "yVal", "numDim"), None))])
    axes = (
        title for axis in outermost(chart, "catAx", "valAx", "dateAx") for title in outermost(axis, "title")
    )
    if labels := list(filter(None, map(_title_text, axes))):
        yield f"Axes: {', '.join(labels)}"


def _heading(chart: Element) -> str:
    kinds = [
        tag_of(plot) for plot in chart.iterfind("{*}chart/{*}plotArea/*") if tag_of(plot).endswith("Chart")
    ]
    title = _title_text(child(chart, "chart/title"))
    heading = f"{' and '.join(kind.removesuffix('Chart') for kind in kinds)} chart".strip()
    return f'{heading} "{title}"' if title else heading


def _title_text(title: Element | None) -> str:
    pieces = () if title is None else outermost(title, "p", "v")
    return " ".join(piece.text or paragraph_text(piece) for piece in pieces).strip()


def chart_points(values: Element | None) -> list[str]:
    if values is None:
        return []
    number_format = next((code.text or "" for code in outermost(values, "formatCode")), "").lower()
    points: dict[int, str] = {}
    for point in outermost(values, "pt"):  # an outer level of categories comes after the inner one
        index = int(point.get("idx", "0"))
        text = _point_text(point.findtext("{*}v", point.text or ""), number_format)
        points[index] = f"{text} {points.get(index, '')}".strip()
    return [points.get(index, "") for index in range(min(max(points, default=-1) + 1, 100_000))]


def _point_text(stored: str, number_format: str) -> str:
    if not number_format:
        return stored
    try:
        if "yy" in number_format:
            return dt.date.fromordinal(int(float(stored)) + _DAYS_BEFORE_1900).isoformat()
        return cell_text(float(stored), "0.##%" if "%" in number_format else "General")
    except (ValueError, OverflowError):
        return stored
