"""edit_workbook."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from obsigen.content.documents import jobs
from obsigen.core.access.disclosure import refuse_markers
from obsigen.core.base.limits import EDITED_CELLS, STEPS
from obsigen.core.road.admission import admit_write, resolve
from obsigen.core.road.call import Arguments, Call, tool
from obsigen.core.road.request import MAX_WHOLE_FILE_CALLS
from obsigen.tools.documents.create import Chart, Styled, new_cells
from obsigen.tools.files.fields import CellValue, PathText
from obsigen.tools.files.saved import Save, SavedResult, rewrite

Rows = list[list[CellValue | Styled]]
Op = Literal[
    "add_sheet",
    "rename_sheet",
    "copy_sheet",
    "delete_sheet",
    "append_rows",
    "insert_rows",
    "delete_rows",
    "insert_columns",
    "delete_columns",
    "sort",
    "remove_duplicates",
    "format",
    "add_chart",
]
_LOOKS = ("number", "bold", "color", "fill", "width")
_FIELDS: dict[Op, tuple[tuple[str, ...], tuple[str, ...], str]] = {
    "add_sheet": (("name",), ("rows", "before"), '"name": "Summary"'),
    "rename_sheet": (("name",), (), '"sheet": "Sheet1", "name": "Sales"'),
    "copy_sheet": (("name",), ("before",), '"sheet": "March", "name": "April"'),
    "delete_sheet": (("name", "sheet"), (), '"name": "Old"'),
    "append_rows": (("rows",), ("table", "range"), '"rows": [["April", 120, null]]'),
    "insert_rows": (("at",), ("count", "rows"), '"at": 5, "count": 2'),
    "delete_rows": (("at",), ("count", "table", "range"), '"at": 5, "count": 2'),
    "insert_columns": (("at",), ("count",), '"at": "C"'),
    "delete_columns": (("at",), ("count",), '"at": "C"'),
    "sort": (("by",), ("table", "range"), '"by": [{"column": "Cost", "descending": true}]'),
    "remove_duplicates": ((), ("columns", "table", "range"), '"columns": ["Email"]'),
    "format": (("range",), (*_LOOKS, "when"), '"range": "C2:C99", "when": "=C2<0", "fill": "#FFC7CE"'),
    "add_chart": (("chart",), ("table",), '"chart": {"type": "line", "range": "A1:C13"}'),
}
"""For each step: the fields of which it needs one, its other fields beside `sheet`, and an example."""


class Cell(Arguments):
    sheet: str | None = None
    cell: str = Field(description="Such as B2, or a range to fill: a formula is written for its first cell.")
    value: CellValue = None
    formula: str | None = None
    rows: Rows | None = Field(None, min_length=1, description="A block from `cell`.")

    @model_validator(mode="after")
    def _has_one_content(self) -> Self:
        given = sum(content is not None for content in (self.value, self.formula, self.rows))
        if given > 1 or not (given or "value" in self.model_fields_set):
            raise ValueError("give either `value` (null empties the cell), `formula` or `rows`")
        return self


class SortKey(Arguments):
    column: str = Field(description="A header or letter.")
    descending: bool = False


class Step(Arguments):
    op: Op
    sheet: str | None = None
    name: str | None = Field(None, description="The sheet's new name.")
    before: str | None = Field(None, description="The sheet that a new one goes before.")
    rows: Rows | None = Field(None, min_length=1, description="null keeps a column's formula.")
    table: str | None = None
    at: int | str | None = Field(None, description="A row's number or a column's letter.")
    count: int = Field(1, ge=1)
    by: list[SortKey] | None = Field(None, min_length=1)
    columns: list[str] | None = None
    range: str | None = None
    number: str | None = Field(None, description="Such as 0.0%.")
    bold: bool | None = None
    color: str | None = None
    fill: str | None = Field(None, description="Such as #FFC7CE.")
    width: float | None = Field(None, gt=0, le=255)
    when: str | None = Field(
        None, description="A formula for the range's first cell: the format is conditional."
    )
    chart: Chart | None = None

    @model_validator(mode="after")
    def _has_its_fields(self) -> Self:
        needed, others, example = _FIELDS[self.op]
        given = set(self.model_dump(exclude_defaults=True, exclude={"op"}))
        if extra := given - {"sheet", *needed, *others}:
            fault = f"takes no `{min(extra)}`"
        elif needed and given.isdisjoint(needed):
            fault = f"needs `{needed[0]}`"
        elif self.op == "format" and given.isdisjoint(_LOOKS):
            fault = f"needs one of {', '.join(_LOOKS)}"
        elif self.rows and "count" in given and self.count != len(self.rows):
            fault = "takes as many `rows` as `count` says"
        else:
            return self
        raise ValueError(f'{self.op} {fault}. A right step is {{"op": "{self.op}", {example}}}')


class WorkbookArguments(Arguments):
    path: PathText
    steps: list[Step] = Field([], max_length=STEPS, description="Done in order, before `cells`.")
    cells: list[Cell] = Field(
        [], max_length=EDITED_CELLS, description="Each with `value`, `formula` or `rows`."
    )

    @model_validator(mode="after")
    def _has_work(self) -> Self:
        if not (self.steps or self.cells):
            raise ValueError('give `cells`, as in [{"cell": "B2", "value": 5}], or `steps`')
        return self

    def as_job(self) -> jobs.EditCells:
        edits = [
            jobs.CellEdit(one.sheet, one.cell, one.value, one.formula, _rows(one.rows)) for one in self.cells
        ]
        return jobs.EditCells(edits, list(map(_step, self.steps)))


class WorkbookResult(SavedResult):
    diff: str = Field(description="What each step did, and the cells that changed with their formulas.")


@tool("Edit a workbook", seats=MAX_WHOLE_FILE_CALLS, writes=True, destructive=True)
def edit_workbook(call: Call, arguments: WorkbookArguments) -> WorkbookResult:
    """Change an xlsx file and recalculate, all or none. Formulas, totals, tables and charts follow what
    moves; new rows get their neighbours' formats and formulas. Write dates as 2026-03-05.
    """
    refuse_markers(arguments.model_dump_json())
    save = Save(call, admit_write(call, resolve(call, arguments.path)))
    written = rewrite(save, arguments.as_job())
    return WorkbookResult(**save.report(), diff=written.diff)


def _step(step: Step) -> jobs.Step:
    fields: dict[str, Any] = dict(step) | {
        "rows": _rows(step.rows),
        "by": [jobs.SortKey(**dict(key)) for key in step.by or ()],
        "chart": step.chart and jobs.NewChart(**dict(step.chart)),
    }
    return jobs.Step(**{name: value for name, value in fields.items() if value is not None})


def _rows(rows: Rows | None) -> list[list[jobs.NewCell]] | None:
    return None if rows is None else new_cells(rows)
