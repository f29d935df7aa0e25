"""The step that adds a chart, and the figures that each chart keeps of its cells."""

import copy
import io
import posixpath
import re
from collections.abc import Callable, Iterator
from dataclasses import replace

import xlsxwriter
from lxml import etree

from obsigen.content.documents.creating.workbook import new_chart
from obsigen.content.documents.formats.formulas import Reference, Sheets, tokens
from obsigen.content.documents.formats.package import Package, tag_of
from obsigen.content.documents.formats.parts import Node, add_child, detach, insert_in_order, kin, parsed
from obsigen.content.documents.formats.sheets import Area, Position, area_of, cell_name
from obsigen.content.documents.formats.xlsx import StoredCell, Workbook, Worksheet
from obsigen.content.documents.jobs import NewChart, Step
from obsigen.content.documents.restructuring.draft import Draft, refused
from obsigen.content.documents.restructuring.lists import Records, find_records

_CHART = "application/vnd.openxmlformats-officedocument.drawingml.chart+xml"
_DRAWING = "application/vnd.openxmlformats-officedocument.drawing+xml"
_WIDTH_IN_CHARACTERS, _HEIGHT_IN_ROWS = 88, 18
# XlsxWriter leaves out what Excel 2007 did. In a newer workbook each of these would then count as on: the
# axes deleted, the lines smoothed, a label with every part. Each list is in the schema's order.
_AXIS = "axId scaling delete=0 axPos majorGridlines title numFmt majorTickMark=out minorTickMark=none"
_SETTINGS = {
    "chartSpace": "date1904 lang roundedCorners=0",
    "title": "tx layout overlay=0",
    "legend": "legendPos legendEntry layout overlay=0",
    "barChart": "barDir grouping varyColors=0",
    "lineChart": "grouping varyColors=0",
    "areaChart": "grouping varyColors=0",
    "scatterChart": "scatterStyle varyColors=0",
    "ser": "idx order tx spPr invertIfNegative=0 marker dPt dLbls cat val smooth=0",
    "dLbls": "dLblPos showLegendKey=0 showVal=0 showCatName=0 showSerName=0 showPercent=0 showBubbleSize=0",
    "catAx": _AXIS,
    "valAx": _AXIS,
}
_ONLY_IN = {"invertIfNegative=0": "barChart", "smooth=0": "lineChart"}
_MOST_POINTS = 10_000
_UNWRITABLE = re.compile("[\0-\x1f\ud800-\udfff\ufffe\uffff]")


def add_chart(draft: Draft, step: Step) -> str:
    sheet = draft.book.sheet(step.sheet)
    if "purl.oclc.org" in draft.parts.related_namespace:
        raise refused(
            "it is saved as Strict Open XML, to which no chart is added. Ask the user to save it as .xlsx"
        )
    prefix, mark, cells = (step.chart.range or "").rpartition("!")
    source = draft.book.sheet(Sheets.of(prefix + mark).names[0]) if prefix else sheet
    is_across = bool(area := area_of(cells)) and area is not None and area.size[1] > 2 * area.size[0] > 2
    if area and is_across:
        records = Records(source, area._replace(top=area.top + 1), {}, area.top)
    else:
        records = find_records(
            draft, source, cells=cells or None, table=step.table, named=step.chart.series or ()
        )
    records.require_unbroken("Give the chart a `range` without them")
    if records.header is None and not any(records.titles.values()):
        raise refused(f"the chart needs a header row above {records.area}")
    drawn = _drawn(draft, records, step.chart, is_across=is_across)
    drawing = _drawing_of(draft, sheet)
    part = draft.parts.free_name(posixpath.join(posixpath.dirname(draft.book.part), "charts/chart1.xml"))
    draft.parts.write(part, drawn.read("xl/charts/chart1.xml"), _CHART)
    chart = draft.parts.parse(part)
    _spell_out_defaults(chart)
    for name in chart.iterfind(".//{*}ser/{*}tx//{*}f"):  # the header may lie further up than the range
        title = _reference(name.text)
        if title and not is_across and records.header and records.header != records.area.top - 1:
            name.text = str(Reference(title.sheets, (title.corners[0]._replace(row=records.header),)))
    (anchor,) = parsed(drawn.read("xl/drawings/drawing1.xml"))
    root = draft.parts.parse(drawing)
    place = _place(draft, sheet, root, anchor, records.header or 1 if source is sheet else 1)
    anchor.find(".//{*}chart").set(
        f"{{{draft.parts.related_namespace}}}id", draft.parts.link(drawing, "chart", part)
    )
    number = max(map(int, root.xpath(".//*[local-name()='cNvPr']/@id")), default=1) + 1
    anchor.find(".//{*}cNvPr").attrib.update({"id": str(number), "name": f"Chart {number - 1}"})
    root.append(anchor)
    _keep_figures(draft.book, chart, lambda *_: True)
    _check_figures(draft.book, source, chart)
    for axis in ("cat", "val"):  # LibreOffice goes by the axis's own format, not by the cells
        for own in chart.iterfind(f".//{{*}}{axis}Ax/{{*}}numFmt"):
            own.set("formatCode", chart.findtext(f".//{{*}}{axis}//{{*}}formatCode") or "General")
    plotted = ", ".join(node.text for node in chart.iterfind(".//{*}ser/{*}tx//{*}v")) or "the figures"
    return (
        f"Added a {step.chart.type} chart of {plotted} from {source.name}!{records.area}, at "
        f"{sheet.name}!{place}."
    )


def add_series(draft: Draft, records: Records, rows: range) -> None:
    """A chart that has a series for each record gets one for each of the new rows after them."""
    charts = ((sheet, chart) for sheet in draft.book.sheets for chart in draft.charts(sheet))
    for sheet, chart in charts if rows[0] == records.area.bottom + 1 else ():
        series = chart.findall(".//{*}ser")
        plotted = [
            cells.area().top
            for one in series
            if (cells := _reference(one.findtext("{*}val//{*}f")))
            and cells.area().size[0] == 1
            and draft.names.sheets(cells.sheets, sheet.name) == [records.sheet.name]
        ]
        if (
            len(series) < 2
            or len(plotted) < len(series)
            or plotted[-len(records.rows) :] != list(records.rows)
        ):
            continue
        highest = max(int(node.get("val")) for one in series for node in one.iter("{*}idx", "{*}order"))
        for number, row in reversed(list(enumerate(rows, highest + 1))):
            series[-1].addnext(new := copy.deepcopy(series[-1]))
            for node in list(new):
                if tag_of(node) in ("idx", "order"):
                    node.set("val", str(number))
                elif tag_of(node) in ("spPr", "dPt", "extLst", "trendline"):
                    detach(node)
            for node in new.iterfind("*/*/{*}f"):
                if (cells := _reference(node.text)) and {corner.row for corner in cells.corners} == {
                    plotted[-1]
                }:
                    node.text = str(
                        replace(cells, corners=tuple(one._replace(row=row) for one in cells.corners))
                    )


def refresh_charts(draft: Draft, has_changed: Callable[[str, Area], bool]) -> None:
    """Excel reads the cells, but previews and other programs show the figures that the chart keeps."""
    for chart in (chart for sheet in draft.book.sheets for chart in draft.charts(sheet)):
        _keep_figures(draft.book, chart, has_changed)


def _drawn(draft: Draft, records: Records, wanted: NewChart, *, is_across: bool) -> Package:
    """A workbook that has only the chart, whose parts are then taken over."""
    cells = draft.book.values(records.sheet, records.rows[:200])
    figures = [
        at
        for at, cell in cells.items()
        if records.area.holds(*at)
        and isinstance(cell.value, float)
        and not draft.book.style(cell.style).is_date
    ]
    area = records.area._replace(top=records.area.top - 1)
    titles = {column: records.titles.get(column, "") for column in records.columns[1:]}
    if is_across:
        area = area._replace(left=min((at[1] for at in figures), default=area.left + 1) - 1)
        titles = {row: str(cells.get((row, area.left), StoredCell(0, 0)).value or "") for row in records.rows}
    figured = sorted({at[not is_across] for at in figures} & titles.keys())
    book = xlsxwriter.Workbook(file := io.BytesIO(), {"in_memory": True})
    has_theme = bool(draft.parts.related(draft.book.part, "theme"))
    chart = new_chart(
        book, wanted, records.sheet.name, area, titles, figured, is_across=is_across, has_theme=has_theme
    )
    book.add_worksheet(records.sheet.name).insert_chart(0, 0, chart)
    book.close()
    return Package(file.getvalue())


def _check_figures(book: Workbook, sheet: Worksheet, chart: Node) -> None:
    """A chart plots text as zero, even where it reads as a figure."""
    plotted = (node.text for node in chart.findall(".//{*}val//{*}f") + chart.findall(".//{*}yVal//{*}f"))
    for area in (cells.area() for text in plotted if (cells := _reference(text))):
        values = book.values(sheet, range(area.top, area.bottom + 1)[:_MOST_POINTS])
        for at, cell in values.items():
            if area.holds(*at) and type(cell.value) is str and re.search(r"\d", cell.value):
                raise refused(
                    f"{cell_name(*at)} holds the text {cell.value[:30]!r}, which a chart plots as zero. "
                    f"Write the figures of {area} as numbers first, with a `format`, or leave that series out"
                )


def _spell_out_defaults(chart: Node) -> None:
    for node in list(chart.iter(*(f"{{*}}{name}" for name in _SETTINGS))):
        order = _SETTINGS[tag_of(node)].split()
        if tag_of(node) == "ser":
            plot = tag_of(node.getparent())
            order = [name for name in order if _ONLY_IN.get(name, plot) == plot]
        for name, _, value in (entry.partition("=") for entry in order):
            if value and node.find(kin(node, name)) is None:
                new = etree.Element(kin(node, name), val=value)
                insert_in_order(node, new, [entry.partition("=")[0] for entry in order])


def _drawing_of(draft: Draft, sheet: Worksheet) -> str:
    if found := draft.parts.related(sheet.part, "drawing"):
        return found[0]
    part = draft.parts.free_name(posixpath.join(posixpath.dirname(draft.book.part), "drawings/drawing1.xml"))
    namespace = "http://schemas.openxmlformats.org/drawingml/2006/spreadsheetDrawing"
    draft.parts.write(part, f'<xdr:wsDr xmlns:xdr="{namespace}"/>'.encode(), _DRAWING)
    key = draft.parts.link(sheet.part, "drawing", part)
    draft.xml(sheet).section("drawing").set(f"{{{draft.parts.related_namespace}}}id", key)
    return part


def _place(draft: Draft, sheet: Worksheet, drawing: Node, anchor: Node, top: int) -> Area:
    """To the right of the cells, and below the drawings that are there already."""
    xml = draft.xml(sheet)
    filled = (
        column for row in list(xml.rows)[:200] for column, cell in xml.cells(row).items() if cell.is_filled
    )
    left = right = max(filled, default=-1) + 2
    while sum(map(xml.width, range(left, right))) < _WIDTH_IN_CHARACTERS and right < left + 50:
        right += 1
    for area in sorted(_drawn_areas(drawing)):
        if area.overlap(Area(top, left, top + _HEIGHT_IN_ROWS, right)):
            top = area.bottom + 2
    for end, position in (("from", (top, left)), ("to", (top + _HEIGHT_IN_ROWS, right))):
        for tag, number in (("row", position[0] - 1), ("col", position[1] - 1), ("rowOff", 0), ("colOff", 0)):
            anchor.find(f"{{*}}{end}/{{*}}{tag}").text = str(number)
    return Area(top, left, top + _HEIGHT_IN_ROWS - 1, right - 1)


def _drawn_areas(drawing: Node) -> Iterator[Area]:
    for start in drawing.iterfind(".//{*}from"):
        ends = [
            (int(end.findtext("{*}row")) + 1, int(end.findtext("{*}col")) + 1)
            for end in (start, *start.getparent().findall("{*}to"))
        ]
        yield Area(*ends[0], *ends[1]) if ends[1:] else Area(*ends[0] * 2).resized(_HEIGHT_IN_ROWS, 9)


def _reference(text: str | None) -> Reference | None:
    found = list(tokens(text or ""))
    return Reference.of(found[0]) if len(found) == 1 else None


def _keep_figures(book: Workbook, chart: Node, has_changed: Callable[[str, Area], bool]) -> None:
    sheets: dict[tuple[str, ...], Worksheet] = {(sheet.name.upper(),): sheet for sheet in book.sheets}
    wanted = []
    for holder in chart.iter("{*}numRef", "{*}strRef", "{*}multiLvlStrRef"):
        cells = _reference(holder.findtext("{*}f"))
        sheet = cells and not cells.sheets.book and sheets.get(tuple(map(str.upper, cells.sheets.names)))
        if cells and sheet and has_changed(sheet.name, cells.area()):
            wanted.append((holder, sheet, cells.area()))
    for sheet in {sheet.name: sheet for _, sheet, _ in wanted}.values():
        areas = [area for _, home, area in wanted if home is sheet]
        rows = range(min(area.top for area in areas), max(area.bottom for area in areas) + 1)
        values = Workbook(book.package, plain=True).values(sheet, rows) if len(rows) <= _MOST_POINTS else None
        for holder, _, area in (one for one in wanted if one[1] is sheet):
            _write_cache(book, holder, area, values)


def _write_cache(book: Workbook, holder: Node, area: Area, values: dict[Position, StoredCell] | None) -> None:
    """A chart may keep no figures, so those that can't be listed simply go."""
    cache = next((node for node in holder if tag_of(node).endswith("Cache")), None)
    if values is None or tag_of(holder) == "multiLvlStrRef" or min(area.size) > 1:
        if cache is not None:
            detach(cache)
        return
    cells = [values.get(position) or StoredCell(*position) for position in area.positions()]
    # XlsxWriter, which has not seen the cells, leaves it empty.
    if cache is None or not cache.findtext("{*}pt/{*}v"):
        is_text = tag_of(holder.getparent()) in ("tx", "cat", "xVal") and any(
            type(cell.value) is str for cell in cells
        )
        holder.tag = kin(holder, "strRef" if is_text or tag_of(holder) == "strRef" else "numRef")
        if cache is not None:
            detach(cache)
        holder.insert(1, cache := etree.Element(kin(holder, tag_of(holder).replace("Ref", "Cache"))))
        if tag_of(holder) == "numRef":
            add_child(cache, "formatCode").text = book.style(cells[0].style).number_format
    for old in cache.findall("{*}ptCount") + cache.findall("{*}pt") + cache.findall("{*}extLst"):
        detach(old)
    add_child(cache, "ptCount", val=str(len(cells)))
    for index, cell in enumerate(cells):
        if tag_of(holder) == "strRef" and cell.value is not None:
            add_child(add_child(cache, "pt", idx=str(index)), "v").text = _UNWRITABLE.sub(
                " ", book.cell(cell).shown
            )
        elif isinstance(cell.value, float):
            add_child(add_child(cache, "pt", idx=str(index)), "v").text = repr(cell.value).removesuffix(".0")
