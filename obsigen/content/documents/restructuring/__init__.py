"""Changes the structure of a workbook, so that all that points at a cell follows it."""
