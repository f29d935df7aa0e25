"""Does one call of edit_workbook: each step and then the cells, with the formulas computed after each."""

from collections.abc import Callable
from functools import partial

from obsigen.content.documents.calculation.values import agree
from obsigen.content.documents.comparing.changes import shortened
from obsigen.content.documents.comparing.inventory import intended_change
from obsigen.content.documents.editing.workbook import Edited, set_cells
from obsigen.content.documents.formats.formula_tree import Call, Constant, FormulaError, nodes, parse
from obsigen.content.documents.formats.kinds import Kind, kind_of
from obsigen.content.documents.formats.package import TRUE, Package, attribute, child
from obsigen.content.documents.formats.sheets import Area, Place, place_names
from obsigen.content.documents.formats.xlsx import Error, StoredCell, Workbook
from obsigen.content.documents.jobs import EditCells, Fault, Step, Written
from obsigen.content.documents.restructuring import charts, formatting, lines, ordering, sheets, writing
from obsigen.content.documents.restructuring.draft import Draft, refused
from obsigen.content.documents.restructuring.reply import Reply

_NOTES = 20
_STEPS: dict[str, Callable[[Draft, Step], str]] = {
    "add_sheet": sheets.add_sheet,
    "rename_sheet": sheets.rename_sheet,
    "copy_sheet": sheets.copy_sheet,
    "delete_sheet": sheets.delete_sheet,
    "append_rows": lines.append_rows,
    "delete_rows": lines.delete_lines,
    "delete_columns": lines.delete_lines,
    "sort": ordering.sort,
    "remove_duplicates": ordering.remove_duplicates,
    "format": formatting.format_cells,
    "add_chart": charts.add_chart,
}
# The arguments by which these functions count their way to a cell.
_COUNTING = {"OFFSET": (1, 2), "INDEX": (1, 2), "VLOOKUP": (2,), "HLOOKUP": (2,), "CHOOSECOLS": (1, 2)}


def edit_workbook(job: EditCells, data: bytes, *, use_libreoffice: bool = True) -> tuple[Written, bytes]:
    book = open_workbook(data, changes_sheets=any(step.op.endswith("_sheet") for step in job.steps))
    notes, reply = list[str](), Reply()
    insert = partial(lines.insert_lines, is_filled_later=lines.has_figures(job.edits))
    for number, step in enumerate(job.steps, 1):
        try:
            reply.say(_STEPS.get(step.op, insert)(draft := Draft(book), step))
            book = _settled(draft, notes, reply, use_libreoffice)
        except Fault as fault:
            raise Fault(f"{fault}{_which_step(job, number)}", fault.code) from None
    if job.edits:
        writing.write(draft := Draft(book), job.edits)
        lines.join_written_lines(draft)
        book = _settled(draft, notes, reply, use_libreoffice)
    notes = [*list(dict.fromkeys(notes))[:_NOTES], *book.package.signature_notes()]
    deletes = any(step.op.startswith(("delete", "remove")) for step in job.steps)
    saved = book.package.data
    intended = intended_change(data, saved) if deletes else {}
    return Written(notes, shortened(reply.lines()), intended=dict(intended)), saved


def _which_step(job: EditCells, number: int) -> str:
    if len(job.steps) == 1 and not job.edits:
        return ""
    after = " Addresses are those after the earlier steps." if number > 1 else ""
    before = (
        " Steps are done before `cells`, so one that needs those takes a second call." if job.edits else ""
    )
    return f" That was step {number}, {job.steps[number - 1].op}; no step was kept.{after}{before}"


def open_workbook(data: bytes, *, changes_sheets: bool) -> Workbook:
    if kind_of("a.xlsx", data) is not Kind.XLSX:
        raise Fault(
            "is not an .xlsx or .xlsm workbook. Ask the user to save it as one. For CSV use edit_file, or "
            "query_table with `into`."
        )
    book = Workbook(Package(data))
    if changes_sheets and attribute(child(book.root, "workbookProtection"), "lockStructure") in TRUE:
        raise refused("its sheets are locked against such changes. Ask the user to unprotect the workbook")
    return book


def _settled(draft: Draft, notes: list[str], reply: Reply, use_libreoffice: bool) -> Workbook:
    """Writes the step's cells, and brings formulas, charts and widths up to date."""
    book, cells, changed = draft.saved(), draft.cells, set[Place]()
    notes += draft.notes
    reply.keep_places_on({sheet.name for sheet in book.sheets} - {name for name, _ in draft.moved})
    if cells:
        writing.prepare(before := Draft(book, cells=cells))
        book = before.saved()
        notes += before.notes
    if cells or draft.moved:
        edited = set_cells(book, cells, draft.moved, use_libreoffice=use_libreoffice)
        _check_results(draft, edited)
        book, changed = edited.book, set(edited.values)
        notes += edited.notes
        reply.add(edited)

    def has_changed(sheet: str, area: Area) -> bool:
        has_moved = any(name == sheet and area.overlap(cells) for name, cells in draft.moved)
        return has_moved or any(place[0] == sheet and area.holds(*place[1:]) for place in changed)

    after = Draft(book, reformatted=draft.reformatted)
    writing.finish(after, cells, changed)
    charts.refresh_charts(after, has_changed)
    return after.saved()


def _check_results(draft: Draft, edited: Edited) -> None:
    """Some formulas find their cells by counting or by a text, which no move can follow."""
    changed = {
        place: cell
        for place, cell in edited.before.items()
        if draft.moved
        and cell.value is not None
        and edited.values[place] is not None
        and not agree(edited.values[place], cell.value)
    }
    broken = [place for place, cell in changed.items() if edited.values[place] == Error("#REF!")]
    if lost := broken or [place for place, cell in changed.items() if draft.keeps_values and _counts(cell)]:
        raise refused(
            f"these formulas find their cells by counting or by a text, and would find others afterwards: "
            f"{place_names(lost)}. Change them first, in a call of their own"
        )


def _counts(cell: StoredCell) -> bool:
    try:
        calls = [
            node
            for node in nodes(parse(cell.formula.stored if cell.formula else ""))
            if isinstance(node, Call)
        ]
    except FormulaError:
        return False
    return not any(call.name in ("ROW", "COLUMN") for call in calls) and any(map(_is_counting, calls))


def _is_counting(call: Call) -> bool:
    counts = [argument for at, argument in enumerate(call.arguments) if at in _COUNTING.get(call.name, ())]
    return call.name == "INDIRECT" or any(
        not any(isinstance(node, Call) for node in nodes(count))
        and count not in (Constant(0.0), Constant(1.0), Constant(None))
        for count in counts
    )
