"""Fills templates: Word files, slides, workbooks and PDF forms, once or for each row of a sheet."""
