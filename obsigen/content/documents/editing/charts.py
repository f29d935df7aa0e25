"""Gives a chart new figures: in the copy that it is drawn from, and in the workbook that Office edits."""

import copy
import datetime as dt
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from lxml import etree

from obsigen.content.documents.editing.chart_data import Value, write_chart_data
from obsigen.content.documents.formats.package import TRUE, outermost, tag_of, value_at
from obsigen.content.documents.formats.parts import Node, Parts, add_child, detach, insert_in_order, kin
from obsigen.content.documents.jobs import Fault, Scalar
from obsigen.content.documents.reading.drawings import chart_points

_EXAMPLE = '[["", "Q1", "Q2"], ["Sales", 120, 135]]'
_BY_HAND = "Ask the user to change it in PowerPoint, with Edit Data."
_NUMBER = re.compile(r"[-+]?(?:\d{1,3}(?:,\d{3})+|\d*)(?:\.\d+)?(?:[eE][-+]?\d{1,2})?%?")
_BEFORE_CATEGORIES = (
    *("idx", "order", "tx", "spPr", "invertIfNegative", "pictureOptions", "marker", "explosion", "dPt"),
    *("dLbls", "trendline", "errBars", "cat", "xVal"),
)
_ACCENTS = 6


class _Figures(NamedTuple):
    categories: list[Scalar]
    names: list[str]
    values: list[list[float | None]]
    """For each series."""


def set_chart_rows(parts: Parts, name: str, rows: list[list[Scalar]]) -> list[str]:
    """Gives notes for the reply."""
    chart = parts.parse(name)
    old = chart.findall("{*}chart/{*}plotArea/*/{*}ser")
    _check_kind(chart, old)
    figures = _figures(rows, old)
    categories = _categories(figures.categories, chart, old[0])
    sources = [
        [_source(series, *names) for names in (("tx",), ("cat", "xVal"), ("val", "yVal"))] for series in old
    ]
    count = len(chart_points(_data(old[0], "val", "yVal")))
    own = sum(bool(source) for three in sources for source in three)
    others = sum(1 for _ in chart.find("{*}chart/{*}plotArea").iter("{*}f", "{*}sqref")) - own
    titles = len(chart.findall("{*}chart/{*}plotArea/*/{*}title//{*}f"))
    if others > titles and (count, len(old)) != (len(categories), len(figures.names)):
        raise Fault(
            "was not changed: that chart filters its data, or takes labels or error bars from cells, so "
            f"`chart_rows` must keep its {len(old)} series and {count} categories. {_BY_HAND}"
        )
    if len(figures.names) > 1:
        _keep_title(chart, old)
    written, notes = write_chart_data(parts, name, sources, categories, figures.names, figures.values)
    days_before = dt.date(1904, 1, 1) if value_at(chart, "date1904") in TRUE else dt.date(1899, 12, 30)
    stored = [(one - days_before).days if isinstance(one, dt.date) else one for one in categories]
    for series, title, values, cells in zip(
        _matched(old, figures.names), figures.names, figures.values, written, strict=True
    ):
        is_scatter = tag_of(series.getparent()) == "scatterChart"
        _store(series, "tx", [title], cells[0])
        _store(series, "xVal" if is_scatter else "cat", stored, cells[1])
        _store(series, "yVal" if is_scatter else "val", values, cells[2])
        for point in [*series.findall("{*}dPt"), *series.findall("{*}dLbls/{*}dLbl")]:
            if int(value_at(point, "idx", "0")) >= len(values):
                detach(point)
    return notes + _free_axes(chart)


def _check_kind(chart: Node, old: list[Node]) -> None:
    if not old or any(_data(series, "val", "yVal") is None for series in old):
        raise Fault(
            "was not changed: `chart_rows` is for column, bar, line, area, pie, radar and scatter charts. "
            f"{_BY_HAND}"
        )
    categories = {tuple(chart_points(_data(series, "cat", "xVal"))) for series in old} - {()}
    has_levels = any(len(cache.findall("{*}lvl")) > 1 for cache in chart.iter("{*}multiLvlStrCache"))
    if has_levels or len(categories) > 1 or chart.find(".//{*}bubbleSize") is not None:
        raise Fault(
            f"was not changed: that chart's figures are no plain table of categories and series. {_BY_HAND}"
        )


def _data(series: Node, *names: str) -> Node:
    return next((node for node in series if tag_of(node) in names), None)


def _source(series: Node, *names: str) -> str:
    return "" if (data := _data(series, *names)) is None else str(data.findtext("*/{*}f", ""))


def _name_of(series: Node) -> str:
    return " ".join(value.text or "" for title in series.findall("{*}tx") for value in outermost(title, "v"))


def _label(cell: Scalar) -> str:
    return "" if cell is None else f"{cell:.15g}" if isinstance(cell, float) else str(cell)


def _figures(rows: list[list[Scalar]], old: list[Node]) -> _Figures:
    """read_file shows a series as a row, and a sheet has it as a column. The labels tell which this is."""
    if len(rows) < 2 or len(rows[0]) < 2 or any(len(row) > len(rows[0]) for row in rows):
        raise Fault(f"was not changed: `chart_rows` needs a header for every figure, as in {_EXAMPLE}.")
    rows = [[*row, *[None] * (len(rows[0]) - len(row))] for row in rows]
    if max(map(abs, _numbers(_data(old[0], "val", "yVal"))), default=0) > 1.5 and "%" not in _format_of(
        old[0]
    ):
        rows = [[_without_percent(cell) for cell in row] for row in rows]  # it keeps 26% as 26
    names, categories = set(map(_name_of, old)), set(chart_points(_data(old[0], "cat", "xVal")))

    def fit(table: Sequence[Sequence[Scalar]]) -> tuple[int, bool]:
        known = sum(_label(cell) in categories for cell in table[0][1:])
        return known + sum(_label(row[0]) in names for row in table[1:]), len(table) - 1 == len(old)

    turned = [list(column) for column in zip(*rows, strict=True)]
    is_turned = fit(turned) > fit(rows) or (fit(turned) == fit(rows) and bool(_label(rows[0][0]).strip()))
    header, *body = turned if is_turned else rows
    if len(body) > len(old) and tag_of(old[-1].getparent()) in ("pieChart", "pie3DChart", "ofPieChart"):
        raise Fault(f"was not changed: a pie chart shows one series. Write `chart_rows` as in {_EXAMPLE}.")
    return _Figures(
        header[1:], [_label(row[0]) for row in body], [list(map(_number, row[1:])) for row in body]
    )


def _format_of(series: Node) -> str:
    return re.sub(r'"[^"]*"|\\.', "", _data(series, "val", "yVal").findtext(".//{*}formatCode", ""))


def _without_percent(cell: Scalar) -> Scalar:
    return cell.removesuffix("%") if isinstance(cell, str) and _NUMBER.fullmatch(cell) else cell


def _keep_title(chart: Node, old: list[Node]) -> None:
    """A title with no text of its own shows the only series' name, and "Chart Title" once there are two."""
    title = chart.find("{*}chart/{*}title")
    if title is not None and title.find("{*}tx") is None and len(old) == 1:
        drawing = etree.QName(chart).namespace.rpartition("/")[0] + "/main"
        title.insert(0, text := etree.Element(kin(title, "tx")))
        etree.SubElement(rich := add_child(text, "rich"), f"{{{drawing}}}bodyPr")
        paragraph = etree.SubElement(rich, f"{{{drawing}}}p")
        paragraph.extend(map(copy.deepcopy, title.iterfind("{*}txPr/{*}p/{*}pPr")))
        add_child(add_child(paragraph, "r"), "t").text = _name_of(old[0])


def _number(cell: Scalar) -> float | None:
    if not (text := _label(cell).strip()):
        return None
    if _NUMBER.fullmatch(text) or isinstance(cell, float):
        with suppress(ValueError):
            number = float(text.removesuffix("%").replace(",", ""))
            return float(f"{number / 100:.15g}") if text.endswith("%") else number
    raise Fault(f"was not changed: {text!r} in `chart_rows` is not a number. Write it as in {_EXAMPLE}.")


def _categories(cells: list[Scalar], chart: Node, series: Node) -> list[Value]:
    """Numbers and dates where the chart has such, and otherwise text."""
    data, labels = _data(series, "cat", "xVal"), list(map(_label, cells))
    is_scatter = tag_of(series.getparent()) == "scatterChart"
    if data is None or next(outermost(data, "numRef", "numLit"), None) is None:
        if not is_scatter:
            return list(labels)
    elif chart.find(".//{*}dateAx") is not None or re.search(
        "yy|mmm|d", data.findtext(".//{*}formatCode", "")
    ):
        try:
            return list(map(dt.date.fromisoformat, labels))
        except ValueError:
            if not all(label.isdecimal() for label in labels):
                raise Fault(
                    "was not changed: that chart's categories are dates. Write them as 2026-03-05."
                ) from None
    with suppress(Fault):
        return list(map(_number, cells))
    return list(labels)


def _matched(old: list[Node], names: list[str]) -> list[Node]:
    """A series for each name. One that keeps its name keeps its look, and a new one takes the next colour."""
    spare, found = list(old), dict[int, Node]()
    for at, name in enumerate(names):
        if (same := next((series for series in spare if _name_of(series) == name), None)) is not None:
            spare.remove(found.setdefault(at, same))
    numbers = iter(range(max(int(value_at(series, "idx")) for series in old) + 1, 2**31))
    matched = [
        found[at] if at in found else spare.pop(0) if spare else _twin(old[-1], next(numbers))
        for at in range(len(names))
    ]
    for series in spare:
        if not any(other.getparent() is series.getparent() for other in matched):
            raise Fault(
                f"was not changed: {_name_of(series)!r} is the only series of its kind of chart. {_BY_HAND}"
            )
        detach(series)
    for order, series in enumerate(matched):
        series.find("{*}order").set("val", str(order))
        if (last := series.getparent().findall("{*}ser")[-1]) is not series:
            last.addnext(series)
    return matched


def _twin(model: Node, number: int) -> Node:
    model.addnext(twin := copy.deepcopy(model))
    twin.find("{*}idx").set("val", str(number))
    own = (
        "extLst",
        "trendline",
        "errBars",
        *(() if tag_of(model.getparent()) == "doughnutChart" else ("dPt",)),
    )
    for node in [*(node for node in twin if tag_of(node) in own), *twin.findall("{*}dLbls/{*}dLbl")]:
        detach(node)
    for fill in [*twin.findall("{*}spPr//{*}solidFill"), *twin.findall("{*}marker//{*}solidFill")]:
        fill[:] = [etree.Element(kin(fill, "schemeClr"), val=f"accent{number % _ACCENTS + 1}")]
    return twin


def _store(series: Node, name: str, points: Iterable[Value], cells: str) -> None:
    """As a reference with its cached values, or as values alone if the chart has no workbook."""
    if (data := _data(series, name)) is None:
        data = insert_in_order(series, etree.Element(kin(series, name)), _BEFORE_CATEGORIES)
    values, code = list(points), data.findtext(".//{*}formatCode", "General")
    kind = "str" if any(isinstance(value, str) for value in values) else "num"
    data.clear()
    if cells:
        add_child(reference := add_child(data, f"{kind}Ref"), "f").text = cells
        cache = add_child(reference, f"{kind}Cache")
    elif name == "tx":
        add_child(data, "v").text = str(values[0])
        return
    else:
        cache = add_child(data, f"{kind}Lit")
    if kind == "num":
        add_child(cache, "formatCode").text = code
    add_child(cache, "ptCount", val=str(len(values)))
    for index, value in enumerate(values):
        if value is not None:
            text = f"{value:.15g}" if isinstance(value, float) else str(value)
            add_child(add_child(cache, "pt", idx=str(index)), "v").text = text


def _free_axes(chart: Node) -> list[str]:
    """An axis whose end was fixed for the old figures would cut the new ones off."""
    freed = False
    for plot in (
        plot for plot in chart.iterfind("{*}chart/{*}plotArea/*") if plot.find("{*}ser") is not None
    ):
        for key, names in zip(plot.findall("{*}axId"), (("cat", "xVal"), ("val", "yVal")), strict=False):
            rows = [_numbers(_data(series, *names)) for series in plot.findall("{*}ser")]
            if names[0] == "val" and (grouping := value_at(plot, "grouping")).lower().endswith("stacked"):
                rows = [list(map(sum, zip(*rows, strict=False)))] if grouping == "stacked" else []
            numbers = [number for row in rows for number in row]
            axes = (
                axis
                for axis in plot.getparent()
                if tag_of(axis).endswith("Ax") and value_at(axis, "axId") == key.get("val")
            )
            for end in [
                end for axis in axes for end in axis.iterfind("{*}scaling/*") if tag_of(end) in ("max", "min")
            ]:
                sign = 1 if tag_of(end) == "max" else -1
                if any(sign * number > sign * float(end.get("val")) for number in numbers):
                    detach(end)
                    freed = True
    return (
        ["An axis had a fixed end that would have cut figures off. It now fits itself to them."]
        if freed
        else []
    )


def _numbers(data: Node) -> list[float]:
    caches = () if data is None else outermost(data, "numCache", "numLit")
    return [float(value.text or 0) for cache in caches for value in outermost(cache, "v")]
