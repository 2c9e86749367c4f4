"""A sheet of an Excel workbook."""

import re
import warnings
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import pandas as pd

from emulators.data.errors import EmulithError, format_list, make_unknown_name_error
from emulators.data.labels import clean_text, normalize_label
from emulators.tables.cells import RowLocator
from emulators.tables.formats.header import MAX_HEADER_SEARCH_ROWS, Header, find_header
from emulators.tables.formats.sheet import TextColumnPredicate, clean_sheet
from emulators.tables.number_parsing import infer_decimal_mark

_XML_PART = re.compile(r"xl/(?:workbook|worksheets/[^/]+)\.xml")


def load_workbook(
    path: Path, sheet_name: str, is_text: TextColumnPredicate
) -> tuple[pd.DataFrame, RowLocator]:
    """Load one sheet of a workbook.

    Args:
        path: The file.
        sheet_name: The sheet. If "", the sheet `data`, or else the only one with a table.
        is_text: Returns whether the column under a heading stays text.

    Returns:
        The table, and a function that names one of its rows.

    Raises:
        EmulithError: If the sheet is unknown or ambiguous, or a formula has no stored result.
    """
    import openpyxl

    has_formulas, has_merged_cells, needs_recalculation = _scan_workbook(path)
    # Only the slower, writable mode of openpyxl gives the merged ranges.
    read_only = not has_merged_cells
    # openpyxl warns of styles and extensions that it leaves out, which hold no values.
    with (
        warnings.catch_warnings(action="ignore", category=UserWarning),
        closing(openpyxl.load_workbook(path, read_only=read_only, data_only=True)) as book,
    ):
        sheets = [
            sheet
            for sheet in book.worksheets
            if normalize_label(sheet.title) == normalize_label(sheet_name or "data")
        ]
        if sheet_name and not sheets:
            raise make_unknown_name_error(f"sheet of {path}:", sheet_name, book.sheetnames)
        sheets = sheets or [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        tables = [(sheet, header) for sheet in sheets if (header := _find_sheet_header(sheet))]
        tables = [table for table in tables if table[1].find_numeric_columns()] or tables
        if not tables:
            raise EmulithError(f"{path} has no sheet with a header row above its values.")
        if len(tables) > 1:
            raise EmulithError(
                f"{path} has tables on several sheets: "
                f"{format_list(sheet.title for sheet, _ in tables)}. "
                f"Name one, as in '{path}#{tables[0][0].title}'."
            )
        ((sheet, header),) = tables
        if has_formulas:
            _check_formula_results(path, sheet, header.row + 1, needs_recalculation)
        if has_merged_cells:
            _fill_merged_rows(sheet, header.row + 2)
        rows = list(sheet.iter_rows(min_row=header.row + 2, values_only=True))
    width = max([len(header.headings), *map(len, rows)])
    extra_column_count = width - len(header.headings)
    header = Header(
        header.row,
        header.headings + [""] * extra_column_count,
        header.samples + [[]] * extra_column_count,
    )
    cells = pd.DataFrame([(*row, *[None] * (width - len(row))) for row in rows], None, range(width))
    numeric_indices = [
        index for index in header.find_numeric_columns() if not is_text(header.headings[index])
    ]
    decimal = infer_decimal_mark(cells[numeric_indices], ".")
    return clean_sheet(cells, header, is_text, decimal, f"{path}, sheet {sheet.title}, row")


def _scan_workbook(path: Path) -> tuple[bool, bool, bool]:
    """Return whether a workbook has formulas, has merged cells, and asks to be recalculated."""
    with ZipFile(path) as archive:
        parts = [archive.read(name) for name in archive.namelist() if _XML_PART.fullmatch(name)]
    return (
        any(re.search(rb"</(?:\w+:)?f>", part) for part in parts),
        any(b"mergeCell " in part for part in parts),
        any(re.search(rb'fullCalcOnLoad="(?:1|true)"', part) for part in parts),
    )


def _check_formula_results(
    path: Path, sheet: Any, first_row: int, needs_recalculation: bool
) -> None:
    """Raise EmulithError if a formula from `first_row` on has no stored result.

    Libraries do not evaluate the formulas that they write. They store no result, or store 0 and
    flag the workbook for recalculation.
    """
    import openpyxl

    with closing(openpyxl.load_workbook(path, read_only=True)) as book:
        book[sheet.title].reset_dimensions()
        rows = book[sheet.title].iter_rows(min_row=first_row)
        formulas = {cell.coordinate for row in rows for cell in row if cell.data_type == "f"}
    for row in sheet.iter_rows(min_row=first_row):
        for cell in row:
            is_unset = cell.value is None and cell.data_type == "n"
            is_placeholder = needs_recalculation and cell.value == 0
            if (is_unset or is_placeholder) and getattr(cell, "coordinate", None) in formulas:
                raise EmulithError(
                    f"{path}, sheet {sheet.title}: the formula in {cell.coordinate} has no stored "
                    "result. Recalculate and save the workbook in Excel or LibreOffice."
                )


def _fill_merged_rows(sheet: Any, first_row: int) -> None:
    """Repeat the value of each vertically merged cell from `first_row` on in all of its rows."""
    ranges = [cells for cells in sheet.merged_cells.ranges if cells.min_row >= first_row]
    for cells in ranges:
        sheet.unmerge_cells(cells.coord)
        value = sheet.cell(cells.min_row, cells.min_col).value
        for row in range(cells.min_row + 1, cells.max_row + 1):
            sheet.cell(row, cells.min_col, value)


def _find_sheet_header(sheet: Any) -> Header | None:
    if sheet.parent.read_only:
        sheet.reset_dimensions()  # Some programs write a wrong size, which would hide rows.
    rows = islice(sheet.iter_rows(values_only=True), MAX_HEADER_SEARCH_ROWS)
    return find_header([["" if cell is None else clean_text(cell) for cell in row] for row in rows])
