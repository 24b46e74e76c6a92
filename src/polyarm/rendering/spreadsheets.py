"""Tables as CSV files or one workbook, in which a label is text and never a formula."""

import csv
import io
import math
import re
import zipfile
from collections.abc import Callable, Iterator, Mapping
from typing import Any, BinaryIO, TypeAlias

import numpy as np
import pandas as pd

from polyarm.errors import InputError
from polyarm.files import ZIP_MARK, PathLike, replacing, write_bytes

Cell: TypeAlias = str | float | bool | None

FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r]")  # noqa: RUF001 - Excel reads the full-width signs as the plain ones
_MOST_ROWS, _MOST_COLUMNS, _LONGEST_TEXT = 1_048_575, 16_384, 32_767
_NARROWEST, _WIDEST = 10, 100


def _cell(value: Any) -> Cell:
    if isinstance(value, np.ndarray | np.generic):
        return _cell(value.tolist())
    if isinstance(value, list | tuple):
        return "; ".join(map(str, value))
    if value is None or value is pd.NA or (isinstance(value, float) and math.isnan(value)):
        return None
    return value if isinstance(value, int | float) and math.isfinite(value) else str(value)


def _spread(column: "pd.Series[Any]") -> pd.DataFrame:
    """Lists of numbers, such as rank probabilities, get a numbered column for each."""
    first = column.iloc[0] if len(column) else None
    if not (isinstance(first, list | tuple | np.ndarray) and len(first) and isinstance(first[0], float)):
        return column.to_frame()
    return pd.DataFrame(column.tolist(), column.index).rename(columns=lambda k: f"{column.name}_{k + 1}")


def _rows(table: pd.DataFrame, written: Callable[[Any], Cell]) -> Iterator[list[Cell]]:
    """The header, then each row. Columns of finite numbers, which are most of a large table, need no `written`."""
    flat = pd.concat([_spread(column) for _, column in table.items()], axis=1)
    yield [written(str(name)) for name in flat.columns]
    others = [k for k, (_, column) in enumerate(flat.items()) if column.dtype != float or not np.isfinite(column).all()]
    for row in map(list, flat.itertuples(index=False, name=None)):
        for k in others:
            row[k] = written(row[k])
        yield row


def _csv_cell(value: Any) -> Cell:
    """CSV has no types, so an apostrophe is what tells a spreadsheet not to compute."""
    cell = _cell(value)
    return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell


def _fill_csv(stream: BinaryIO, table: pd.DataFrame) -> None:
    """Excel needs the byte-order mark to read anything but ASCII, and other programs are better off without it."""
    labels = [*table.columns, *table.select_dtypes(exclude=["number", "bool"]).to_numpy().ravel()]
    text = io.TextIOWrapper(stream, "ascii" if "".join(map(str, labels)).isascii() else "utf-8-sig", newline="")
    csv.writer(text).writerows(_rows(table, _csv_cell))
    text.detach()


def write_csv(path: PathLike, table: pd.DataFrame) -> None:
    with replacing(path) as draft, draft.open("wb") as stream:
        _fill_csv(stream, table)


def as_csv(table: pd.DataFrame) -> bytes:
    _fill_csv(content := io.BytesIO(), table)
    return content.getvalue()


def _fill_sheet(sheet: Any, table: pd.DataFrame, styles: Mapping[str, Any]) -> None:
    """A row that the data do not bound is grey."""
    bounded = table["bounded"].tolist() if "bounded" in table else [True] * len(table)
    widths: dict[int, int] = {}
    for r, row in enumerate(_rows(table, _cell)):
        style = styles["header"] if not r else styles["unbounded"] if bounded[r - 1] is False else None
        if len(table) > _MOST_ROWS or len(row) > _MOST_COLUMNS:
            raise InputError(f"The table {sheet.name} is larger than a sheet of a workbook can be. Export it as CSV.")
        for c, cell in enumerate(row):
            if isinstance(cell, str):
                if len(cell) > _LONGEST_TEXT:
                    raise InputError(f"A text in {sheet.name} is too long for a cell of a workbook. Export it as CSV.")
                widths[c] = max(widths.get(c, _NARROWEST), len(cell))
                sheet.write_string(r, c, cell, style)
            elif cell is not None:
                (sheet.write_boolean if isinstance(cell, bool) else sheet.write_number)(r, c, cell, style)
    for c, width in widths.items():
        sheet.set_column(c, c, min(width, _WIDEST) + 2, styles["wrapped"] if width > _WIDEST else None)
    sheet.freeze_panes(1, 0)


def write_workbook(path: PathLike, tables: Mapping[str, pd.DataFrame]) -> None:
    """It is built in memory, so that a full disk fails one plain write and leaves no scratch files."""
    import xlsxwriter

    content = io.BytesIO()
    book = xlsxwriter.Workbook(content, {"in_memory": True, "use_zip64": True})
    styles = {
        "header": book.add_format({"bold": True, "bottom": 1}),
        "unbounded": book.add_format({"italic": True, "font_color": "#808080"}),
        "wrapped": book.add_format({"text_wrap": True}),
    }
    for name, table in tables.items():
        _fill_sheet(book.add_worksheet(name), table, styles)
    book.close()
    with zipfile.ZipFile(content, "a") as archive:
        archive.comment = ZIP_MARK
    write_bytes(path, content.getbuffer())
