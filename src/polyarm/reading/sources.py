"""A file of any format, or a data frame, as a table."""

import codecs
import io
import os
import struct
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from polyarm.data.limits import check_limit
from polyarm.data.options import ReadOptions
from polyarm.errors import DataError
from polyarm.files import expanded
from polyarm.findings import listed
from polyarm.reading.cells import R_INTEGER_NA, Column, clean
from polyarm.reading.columns.filtering import filtered
from polyarm.reading.formats.delimited import read_delimited
from polyarm.reading.formats.sheets import read_web_page, read_workbook
from polyarm.reading.formats.table import Table, from_columns
from polyarm.reading.formats.winbugs import is_winbugs, read_winbugs
from polyarm.reading.numbers import notation_of, numbers_or_text
from polyarm.reading.problems import Log, rows_listed

_AS_CSV = "Save its table as CSV or .xlsx."
_UNSUPPORTED = {
    ".rm5": "a RevMan 5 review. In RevMan choose File, Export, Data and analyses, and read that CSV file.",
    ".mtv": f"a RevMan 4 export. {_AS_CSV}",
    ".zip": "a ZIP archive. Unpack it. In a Cochrane data package, read the file that ends in data-rows.csv.",
    ".gz": "a compressed file. Unpack it.",
    **dict.fromkeys((".rds", ".rda", ".rdata"), "an R data file. In R, save its table with write.csv."),
    ".sav": f"an SPSS file. {_AS_CSV}",
    **dict.fromkeys((".sas7bdat", ".xpt"), f"a SAS file. {_AS_CSV}"),
    **dict.fromkeys((".doc", ".docx", ".odt", ".rtf", ".pdf"), f"a document. {_AS_CSV}"),
    ".numbers": f"an Apple Numbers file. {_AS_CSV}",
    **dict.fromkeys((".json", ".xml", ".parquet", ".feather"), "a format to load with pandas. Pass the data frame."),
}


def read_table(source: Any, log: Log | None = None, **options: Any) -> pd.DataFrame:
    """Any table that `read` can open, with no meaning given to its columns.

    A column is floats, with NaN for missing, if every cell is a number or missing. Otherwise it is text, with "" for
    missing. The index is the row's number in the file. The options are `sheet`, `where`, `header_row`,
    `encoding`, `decimal`, `spaced_thousands`, and any that name a column, which help to find the header. `log` is told
    of hidden rows.
    """
    chosen = ReadOptions(**options)
    table = filtered(load_table(source, chosen), chosen)
    if log is not None:
        log.notes += with_hidden_rows_noted(replace(table, notes=())).notes
    headers = [column.header for column in table.columns]
    if repeated := sorted({header for header in headers if headers.count(header) > 1}):
        raise DataError(f"Several columns are named {listed(repeated)}. Give each its own name.")
    notation = notation_of(chosen, table.point_usual, ())
    columns = {column.header: numbers_or_text(column, notation) for column in table.columns}
    return pd.DataFrame(columns, index=pd.Index(table.line, name="row"))


def source_name(source: Any) -> str:
    return clean(Path(source).name) if isinstance(source, str | os.PathLike) else ""


def load_table(source: Any, options: ReadOptions) -> Table:
    if isinstance(source, str | os.PathLike):
        return _from_file(expanded(source), options)
    if isinstance(source, pd.DataFrame):
        return _from_frame(source)
    if hasattr(source, "get_columns"):  # polars, whose own conversion would need pyarrow
        return _from_frame(pd.DataFrame({series.name: series.to_numpy() for series in source.get_columns()}))
    raise DataError(f"Expected a path or a pandas or polars data frame, got {type(source).__name__}.")


def with_hidden_rows_noted(table: Table) -> Table:
    """A row may be hidden to leave it out, or only to see the others better."""
    if not (lines := table.hidden and table.hidden.intersection(table.line.tolist())):
        return table
    message = f"The sheet hides {rows_listed(lines)}. Hidden rows are read like the rest"
    return table.noted("data.hidden_rows", f"{message}: to leave them out, use --where.", "caution")


def _from_file(path: Path, options: ReadOptions) -> Table:
    try:
        check_limit("megabytes", path.stat().st_size // 1_000_000)
        content = path.read_bytes()
    except OSError as error:
        raise DataError(f"Cannot open {clean(path)}: {error.strerror}.") from None
    suffix = path.suffix.lower()
    if suffix in (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"):
        return read_workbook(content, options)
    if suffix in _UNSUPPORTED:
        raise DataError(f"polyarm does not read {suffix} files. {clean(path.name)} is {_UNSUPPORTED[suffix]}")
    if suffix == ".dta":
        return _from_stata(content)
    if suffix in (".html", ".htm", ".xhtml"):
        return read_web_page(_decode(content, options.encoding or _declared_encoding(content)), options)
    text = _decode(content, options.encoding)
    return read_winbugs(text) if is_winbugs(text) else read_delimited(text, options)


def _from_stata(content: bytes) -> Table:
    try:
        return _from_frame(pd.read_stata(io.BytesIO(content)))
    except DataError:
        raise
    except (ValueError, LookupError, OverflowError, MemoryError, struct.error) as error:
        raise DataError(f"The file cannot be read as Stata data ({clean(error)[:200]}). Export it as CSV.") from None


def _declared_encoding(content: bytes) -> str | None:
    """As browsers do, let a byte-order mark overrule a page's declaration, and read some encodings as others."""
    from charset_normalizer.utils import any_specified_encoding

    declared = None if content.startswith(codecs.BOM_UTF8) else any_specified_encoding(content)
    return {"latin_1": "cp1252", "ascii": "cp1252", "gb2312": "gbk", "utf_16": "utf_8"}.get(declared or "", declared)


def _decode(content: bytes, encoding: str | None) -> str:
    if encoding:
        try:
            return content.decode(encoding).removeprefix("\ufeff")
        except LookupError:
            raise DataError(
                f"--encoding: there is no encoding {encoding!r}. Examples: cp1251, gbk, shift_jis."
            ) from None
        except ValueError:
            raise DataError(f"The file is not text in {encoding}. Name its encoding with --encoding.") from None
    from charset_normalizer import from_bytes

    # Judging by how natural the text looks garbles UTF-8 tables of symbols and short names. With a sample of one
    # character, the first of these encodings in which the whole file is valid wins.
    match = from_bytes(
        content, cp_isolation=["utf_8", "utf_16", "cp1252"], steps=1, chunk_size=1, preemptive_behaviour=False
    ).best()
    if match is None or "\0" in str(match):
        raise DataError(
            "The file is not text in UTF-8, UTF-16 or Windows-1252. Name its encoding with --encoding, or save it as "
            "CSV UTF-8 or .xlsx."
        )
    return str(match)


def _from_frame(frame: pd.DataFrame) -> Table:
    check_limit("rows", len(frame))
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    columns = []
    for name, series in frame.items():
        header = clean(" ".join(map(str, name)) if isinstance(name, tuple) else name)
        columns.append(_from_series(header, series))
    return replace(from_columns(columns, np.arange(len(frame)) + 1), blank_is_na=True)


def _from_series(header: str, series: "pd.Series[Any]") -> Column:
    if series.dtype.kind in "biuf":
        values = series.to_numpy(dtype=float, na_value=np.nan)
        if series.dtype == np.float32:  # 0.1, and not 0.10000000149
            values = series.to_numpy().astype(str).astype(float)
        values = np.where(values == R_INTEGER_NA, np.nan, values)
        if series.dtype.kind == "f" or not (np.abs(values) > 2**53).any():  # longer codes would lose digits
            return Column.of(header, values)
    try:
        codes, distinct = pd.factorize(series)
    except TypeError:  # cells that are lists or the like
        codes, distinct = pd.factorize(series.map(str))
    cells = [float(cell) if isinstance(cell, float | np.floating) else str(cell) for cell in distinct]
    return Column(header, np.array([*cells, ""], dtype=object), np.where(codes < 0, len(cells), codes))
