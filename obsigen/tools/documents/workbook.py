"""edit_workbook."""

from typing import Self

from pydantic import Field, model_validator

from obsigen.content.documents.jobs import CellEdit, EditCells
from obsigen.core.access.disclosure import refuse_markers
from obsigen.core.base.limits import EDITED_CELLS
from obsigen.core.road.admission import admit_write, resolve
from obsigen.core.road.call import Arguments, Call, tool
from obsigen.core.road.request import MAX_WHOLE_FILE_CALLS
from obsigen.tools.files.fields import CellValue, PathText
from obsigen.tools.files.saved import Save, SavedResult, rewrite


class Cell(Arguments):
    sheet: str | None = None
    cell: str = Field(description="Such as B2.")
    value: CellValue = None
    formula: str | None = None

    @model_validator(mode="after")
    def _has_one_content(self) -> Self:
        has_neither = self.formula is None and "value" not in self.model_fields_set
        if has_neither or (self.formula is not None and self.value is not None):
            raise ValueError("give either `value` (null empties the cell) or `formula`")
        return self


class WorkbookArguments(Arguments):
    path: PathText
    cells: list[Cell] = Field(
        min_length=1, max_length=EDITED_CELLS, description="Each with `value` or `formula`."
    )


class WorkbookResult(SavedResult):
    diff: str = Field(description="The cells that changed, with the formulas that depend on them.")


@tool("Edit a workbook", seats=MAX_WHOLE_FILE_CALLS, writes=True, destructive=True)
def edit_workbook(call: Call, arguments: WorkbookArguments) -> WorkbookResult:
    """Set cells of an xlsx file and recalculate. All else is kept. Write dates as 2026-03-05."""
    refuse_markers(arguments.model_dump_json())
    save = Save(call, admit_write(call, resolve(call, arguments.path)))
    edits = [CellEdit(cell.sheet, cell.cell, cell.value, cell.formula) for cell in arguments.cells]
    written = rewrite(save, EditCells(edits))
    return WorkbookResult(**save.report(), diff=written.diff)
