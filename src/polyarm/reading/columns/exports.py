"""Tables that other programs write. Each is read through the options that a user who knew it well would give."""

import re
from dataclasses import replace
from typing import Any

from polyarm.data.options import ReadOptions
from polyarm.likelihoods.registry import asked_for
from polyarm.reading.columns.cochrane import is_cochrane, one_analysis, study_rows
from polyarm.reading.columns.filtering import filtered
from polyarm.reading.formats.table import Table, given_keys
from polyarm.reading.vocabulary import key

_NETMETA = {"events": "event", "n": "n", "mean": "mean", "sd": "sd", "exposure": "time"}


def rows_to_read(table: Table, options: ReadOptions) -> tuple[Table, ReadOptions]:
    """The rows that --where and the kind of table call for, and the options with those added that the table implies."""
    table = _without_row_numbers(table, options)
    if is_cochrane(table):
        table, implied = one_analysis(filtered(study_rows(table), options), options)
    else:
        table = filtered(table, options)
        implied = _of_netmeta(table, options)
    ignore = (*options.ignore, *implied.pop("ignore", ()))
    if options.treatment or options.versus:
        implied = {name: value for name, value in implied.items() if name not in ("treatment", "versus")}
    unset = {name: value for name, value in implied.items() if getattr(options, name) is None}
    return table, replace(options, ignore=ignore, **unset)


def _without_row_numbers(table: Table, options: ReadOptions) -> Table:
    """R and pandas write a first column that has no name and numbers the rows."""
    first = table.columns[0]
    if first.header not in ("column 1", "Unnamed: 0") or key(first.header) in given_keys(options):
        return table
    numbered = len(first.cells) == len(table.line) and first.marks(str.isdecimal).all()
    return replace(table, columns=table.columns[1:]) if numbered and table.columns[1:] else table


def _of_netmeta(table: Table, options: ReadOptions) -> dict[str, Any]:
    """`pairwise()` puts each comparison first, and then the row of the wide data that it came from, with every arm."""
    headers = {column.header for column in table.columns}
    own = {"studlab", "treat1", "treat2", "TE", "seTE"}
    if not (own <= headers and headers & {"event1", "mean1", "TE1", "seTE.adj"}):
        return {}
    arms = {role: [f"{stem}1", f"{stem}2"] for role, stem in _NETMETA.items() if f"{stem}2" in headers}
    own |= {header for pair in arms.values() for header in pair}
    given = given_keys(options)
    rest = [header for header in headers - own if not given & {key(header), re.sub(r"\d+$", "", key(header))}]
    implied: dict[str, Any] = {"study": "studlab", "treatment": ["treat1", "treat2"], "ignore": sorted(rest)}
    if "exposure" in arms and "risk" not in asked_for(options) and not options.time:
        implied["exposure"] = arms["exposure"]
    return implied
