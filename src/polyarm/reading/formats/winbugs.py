"""WinBUGS data, rectangular or as `list(...)`, alone or among the model and initial values of an appendix."""

import math
import re
from dataclasses import dataclass

import numpy as np

from polyarm.arrays import Ints
from polyarm.data.limits import check_limit
from polyarm.errors import DataError
from polyarm.findings import listed
from polyarm.reading.cells import Column, clean
from polyarm.reading.formats.table import Table, from_columns
from polyarm.reading.vocabulary import ROLES, is_recognised, key

_NAME = r"[A-Za-z][\w.]{0,40}+"
_HEADING = rf"{_NAME} ?\[[ ,\d]*+\]"
_HEADER = re.compile(rf"[ \t\xa0]*+(?:{_HEADING}[ \t\xa0]*+)++")
_EXPONENTIAL = re.compile(r"(?<![\w.])\d\.\d++[Ee][+-]\d\d?\b")  # as R2WinBUGS writes even codes and sizes
_LIST = re.compile(r"\blist\s*+\(")
_ENTRY = re.compile(rf"\s*+({_NAME})\s*+=\s*+")
_VECTOR = r"c\s*+\(([^()]*+)\)"
_VALUE = re.compile(
    rf"(?:structure\s*+\(\s*+(\.Data\s*+=\s*+)?{_VECTOR}\s*+,\s*+(?:\.Dim|dim)\s*+=\s*+{_VECTOR}\s*+\)"
    rf"|{_VECTOR}|([^\s,()]++))\s*+([,)])"
)


def _code(text: str) -> str:
    return re.sub("#.*", "", text)


def is_winbugs(text: str) -> bool:
    code = _code(text[:100_000])
    if any(_HEADER.fullmatch(line) and line.count("[") > 1 for line in code.splitlines()):
        return True
    return re.search(rf"(^|<-|=)\s?[ \t]*+list\s*+\(\s*+{_NAME}\s*+=", code, re.MULTILINE) is not None


@dataclass(frozen=True)
class _Array:
    cells: list[str]  # the last index runs fastest
    shape: tuple[int, ...]


def read_winbugs(text: str) -> Table:
    lines = _EXPONENTIAL.sub(lambda number: clean(float(number[0])), text).splitlines()
    headers = [place for place, line in enumerate(lines) if _HEADER.fullmatch(_code(line))]
    code = _code("\n".join(lines))
    table = _rectangular(lines, headers) if headers else _from_lists(code)
    stated = re.search(r"\blist\s*+\((?:[^()]{0,200},)?\s*+(?:ns|NS|nS)\s*+=\s*+(\d{1,9})\s*+[,)]", code)
    if stated and any("," in column.header for column in table.columns) and int(stated[1]) != len(table.line):
        raise DataError(f"The data say ns = {stated[1]}, but have {len(table.line)} rows. Is a row lost, or repeated?")
    return table


def _rectangular(lines: list[str], headers: list[int]) -> Table:
    if headers[-1] - headers[0] >= len(headers):
        raise DataError(f"There are several blocks of data, at lines {headers[0] + 1} and {headers[-1] + 1}. Keep one.")
    names = [name.replace(" ", "") for place in headers for name in re.findall(_HEADING, _code(lines[place]))]
    rows: list[list[str]] = []
    numbers, comments, faults = [], [], []
    for number, line in enumerate(lines[headers[-1] + 1 :], headers[-1] + 2):
        values, _, comment = line.partition("#")
        cells = values.split()
        ended = bool(cells) and cells[-1].upper() == "END"
        if _LIST.match(values.strip()):
            break
        if cells := cells[:-1] if ended else cells:
            if len(cells) != len(names):
                faults.append(f"\n  Row {number} has {len(cells)}: {clean(line)[:100]}")
            rows.append(cells)
            numbers.append(number)
            comments.append(clean(comment.strip("# \t")))
        if ended:
            break
    if faults:
        raise DataError(f"Each row needs {len(names)} values, with NA for an arm that it lacks.{''.join(faults[:50])}")
    grid = np.array(rows, dtype=object).reshape(len(rows), len(names))
    columns = [Column.of(name, grid[:, place]) for place, name in enumerate(names)]
    return _with_comments(columns, comments, np.array(numbers, dtype=np.intp))


def _with_comments(columns: list[Column], comments: list[str], line: Ints) -> Table:
    """The comments are the studies' names, if every row has one and they mostly differ."""
    has_study = any(ROLES.get(key(column.header)) == "study" or key(column.header) == "s" for column in columns)
    if comments and all(comments) and not has_study and len(set(comments)) > 0.8 * len(comments):
        table = from_columns([Column.of("study", np.array(comments, dtype=object)), *columns], line)
        return table.noted("data.names_from_comments", "Studies are named after the comment on each row.")
    return from_columns(columns, line)


def _from_lists(code: str) -> Table:
    """The one list that holds arm data. The others are sizes or initial values."""
    lists = [_entries(code, opening.end()) for opening in _LIST.finditer(code)]
    data = [{name: array for name, array in arrays.items() if array.shape} for arrays in lists]
    data = [arrays for arrays in data if sum(is_recognised(name) and name != "sd" for name in arrays) > 1]
    if len(data) != 1:
        raise DataError(f"Expected one list(...) with arrays such as t, r and n, and found {len(data)}.")
    sizes = {name: array.shape[0] for name, array in data[0].items() if is_recognised(name) and name != "class"}
    if len(set(sizes.values())) > 1:
        raise DataError(f"The arrays differ in length: {', '.join(f'{name} {size}' for name, size in sizes.items())}.")
    rows = next(iter(sizes.values()))
    columns, unused = [], [name for name, array in data[0].items() if array.shape[0] != rows]
    for name, array in data[0].items():
        if name not in unused:
            check_limit("columns", math.prod(array.shape[1:]))
            grid = np.array(array.cells, dtype=object).reshape(rows, -1)
            for place, index in enumerate(np.ndindex(array.shape[1:])):
                columns.append(Column.of(f"{name}[{''.join(f',{i + 1}' for i in index)}]", grid[:, place]))
    table = from_columns(columns, np.arange(rows) + 1)
    return (
        table.noted("data.unread_values", f"Not read, having no value for each row: {listed(unused)}.")
        if unused
        else table
    )


def _entries(code: str, position: int) -> dict[str, _Array]:
    """The arrays of the list that opens just before `position`."""
    arrays: dict[str, _Array] = {}
    while True:
        name = _ENTRY.match(code, position)
        value = _VALUE.match(code, name.end()) if name else None
        if not name or not value or name[1] in arrays:
            line, near = (
                code.count("\n", 0, name.end() if name else position) + 1,
                clean(code[position : position + 60]),
            )
            raise DataError(f"Line {line}: expected a new name = a number, c(...) or structure(...), at '{near}'.")
        arrays[name[1]] = _array(name[1], value)
        if value[6] == ")":
            return arrays
        position = value.end()


def _array(name: str, value: re.Match[str]) -> _Array:
    by_rows, matrix, dimensions, vector, scalar, _ = value.groups()
    if scalar:
        return _Array([scalar], ())
    cells = _items(vector if matrix is None else matrix)
    if "" in cells:
        raise DataError(f"'{name}' has a comma with no value beside it. Write NA for a missing value.")
    if matrix is None:
        return _Array(cells, (len(cells),))
    sizes = _items(dimensions)
    shape = tuple(int(size) if size.isdecimal() and len(size) < 9 else 0 for size in sizes)
    if math.prod(shape) != len(cells) or len(shape) > 3:
        raise DataError(f"'{name}' has {len(cells)} values, which do not fill dimensions {clean(' x '.join(sizes))}.")
    # WinBUGS writes .Data and fills by rows. R leaves that name out, and fills by columns.
    return _Array(cells if by_rows else np.array(cells).reshape(shape, order="F").ravel().tolist(), shape)


def _items(text: str) -> list[str]:
    return [re.sub(r'(?<=\d)L$|^"|"$', "", item.strip()) for item in text.split(",")]
