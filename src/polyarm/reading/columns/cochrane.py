"""A Cochrane review's analyses: the data rows of its data package, or the CSV file that RevMan 5 exports.

Both hold every analysis in one table, with columns for every type of outcome and zeros in those that do not apply.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from polyarm.arrays import Bools, Floats
from polyarm.data.options import Measure, ReadOptions
from polyarm.errors import DataError
from polyarm.findings import Severity, counted, listed
from polyarm.likelihoods.measures import MEASURES
from polyarm.likelihoods.registry import likelihood_named
from polyarm.reading.cells import Column, first_rows, group
from polyarm.reading.formats.table import Table, given_keys
from polyarm.reading.numbers import notation_of, numbers
from polyarm.reading.problems import rows_listed, where_flag, with_patients
from polyarm.reading.vocabulary import DIFFERENCES, RATIOS, key

# What a column holds, and its header in the data rows and in RevMan 5. `estimate` is as the forest plot prints it.
_HEADERS = {
    "comparison": ("Analysis group", "Comparison Number"),
    "analysis": ("Analysis number", "Outcome Number"),
    "name": ("Analysis name", "Analysis name"),
    "study": ("Study", "Name"),
    "treated events": ("Experimental cases", "Events 1"),
    "treated mean": ("Experimental mean", "Mean 1"),
    "treated sd": ("Experimental SD", "SD 1"),
    "treated n": ("Experimental N", "Total 1"),
    "control events": ("Control cases", "Events 2"),
    "control mean": ("Control mean", "Mean 2"),
    "control sd": ("Control SD", "SD 2"),
    "control n": ("Control N", "Total 2"),
    "diff": ("GIV Mean", "GIV Mean"),
    "se": ("GIV SE", "SE"),
    "o-e": ("O-E", "O-E"),
    "variance": ("Variance", "Var"),
    "estimate": ("Mean", "Effect Estimate"),
    "lower": ("CI start", "CI Start"),
    "upper": ("CI end", "CI End"),
}
_LABELS = ("comparison", "analysis", "name", "study")
_OF_OUTCOME = ("Data Type", "Effect Measure", "Group Label 1", "Group Label 2")  # on RevMan 5's outcome row alone
_MOST_LISTED = 100


@dataclass(frozen=True)
class _Export:
    table: Table
    options: ReadOptions

    def column(self, holds: str) -> Column | None:
        header = _HEADERS[holds][_is_revman(self.table)] if holds in _HEADERS else holds
        return next(iter(self.table.named(header)), None)

    def text(self, holds: str) -> str:
        column = self.column(holds)
        return column.at(0) if column else ""

    def values(self, holds: str) -> Floats:
        """With 0 for a blank, as the export's own filler."""
        if (column := self.column(holds)) is None:
            return np.zeros(len(self.table.line))
        return np.nan_to_num(numbers(column, notation_of(self.options, self.table.point_usual, [column]))[0])

    def has(self, *roles: str) -> bool:
        return any(self.values(f"{side} {role}").any() for role in roles for side in ("treated", "control"))

    def sides(self, role: str) -> list[str]:
        return [column.header for side in ("treated", "control") if (column := self.column(f"{side} {role}"))]

    def noted(self, code: str, message: str, severity: Severity = "note") -> "_Export":
        return replace(self, table=self.table.noted(code, message, severity))

    def without(self, rows: Bools, why: str) -> "_Export":
        if not rows.any():
            return self
        if rows.all():
            raise DataError(f"Every row of this analysis is left out, as {why}.")
        study = self.column("study")
        names = listed(study.take(rows).labels[1]) if study else rows_listed(self.table.line[rows])
        patients = with_patients((self.values("treated n") + self.values("control n"))[rows])
        rest = replace(self, table=self.table.take(~rows))
        return rest.noted("data.review_rows_left_out", f"Left out, as {why}: {names}{patients}.", "caution")


def _is_revman(table: Table) -> bool:
    return all(map(table.named, ("Comparison Number", "Outcome Number", "Name")))


def is_cochrane(table: Table) -> bool:
    data_rows = table.named("Analysis number") or table.named("GIV Mean")
    return _is_revman(table) or bool(data_rows and (table.named("Experimental N") or table.named("GIV SE")))


def study_rows(table: Table) -> Table:
    """Every row a study's, with its analysis and subgroup in columns that --where can choose by."""
    table = _without_headings(table) if _is_revman(table) else table
    columns = list(table.columns)
    for subgroup in table.named("Subgroup"):
        if not subgroup.blank.all():
            names = np.where(subgroup.blank, "none", subgroup.text)
            columns[columns.index(subgroup)] = Column.of(subgroup.header, names)
    return replace(table, columns=tuple(columns), divides_controls=True)


def _without_headings(table: Table) -> Table:
    """RevMan 5 gives each comparison, outcome and subgroup a row of its own, with its name, settings and totals."""
    comparison, outcome, name = (table.named(header)[0] for header in ("Comparison Number", "Outcome Number", "Name"))
    analysis = group(comparison.text, outcome.text)
    subgroup = next(iter(table.named("Subgroup Number")), Column.constant("0", len(analysis)))
    part = group(analysis, subgroup.text)
    heading = outcome.text == "0"
    if types := table.named("Data Type"):
        heading |= ~types[0].blank
    elif heading.any():
        heading[first_rows(part)] = True
    of_analysis, of_part = first_rows(analysis)[analysis], first_rows(part)[part]
    settings = [column for header in _OF_OUTCOME for column in table.named(header)]
    columns = [column.take(of_analysis) if column in settings else column for column in table.columns]
    columns.append(Column.of("Analysis name", np.where(heading[of_analysis], name.text[of_analysis], "")))
    columns.append(Column.of("Subgroup", np.where(heading[of_part] & (subgroup.text != "0"), name.text[of_part], "")))
    if heading.all():
        raise DataError("This RevMan export has totals and no studies. Export it again with the study data.")
    studies = replace(table, columns=tuple(columns)).take(~heading)
    message = "RevMan's rows for comparisons, outcomes and subgroups are headings and totals, not studies."
    return studies.noted("data.review_headings", message)


def one_analysis(table: Table, options: ReadOptions) -> tuple[Table, dict[str, Any]]:
    """The rows and columns that hold the analysis's data, and the options that say how to read them."""
    export = _Export(table, options)
    _check_one_analysis(export)
    export = _applicable(export)
    kind = _kind(export)
    implied: dict[str, Any]
    if kind == "events":
        export = export.without(_has_zero(export, "n"), "an arm has no patients")
        implied = {"likelihood": "binomial", "events": export.sides("events"), "n": export.sides("n")}
        export = _with_measure_noted(export)
    elif kind == "mean":
        roles = {role: export.sides(role) for role in ("mean", "sd", "n")}
        export = export.without(_has_zero(export, "n") | _has_zero(export, "sd"), "an arm has no patients or no SD")
        implied = {"measure": _measure_of_means(export), **roles}
        if implied["measure"] and not options.measure:
            export = export.noted("data.review_standardised", "The review standardised these means, and so does this.")
    else:
        export, implied = _contrasts(export, kind)
    if study := export.column("study"):
        implied["study"] = study.header
    treated, control = export.text("Group Label 1"), export.text("Group Label 2")
    if treated and control and treated != control:
        implied |= {"treatment": "Group Label 1", "versus": "Group Label 2"}
    implied = {name: value for name, value in implied.items() if value}
    needed = given_keys(options) | given_keys(ReadOptions(**implied)) | set(map(key, options.ignore))
    numeric = [export.column(holds) for holds in _HEADERS if holds not in _LABELS]
    columns = [column for column in export.table.columns if column not in numeric or _is_needed(column, needed)]
    return replace(export.table, columns=tuple(columns)), implied


def _is_needed(column: Column, needed: set[str]) -> bool:
    name = key(column.header)
    return name in needed or name.removeprefix("experimental").removeprefix("control").rstrip("12") in needed


def _check_one_analysis(export: _Export) -> None:
    ignored = set(map(key, export.options.ignore))
    numbering = [column for holds in ("comparison", "analysis") if (column := export.column(holds))]
    if not numbering or any(key(column.header) in ignored for column in numbering):
        return
    analysis = group(*(column.text for column in numbering))
    if analysis.max() == 0:
        return
    name = export.column("name")
    lines = []
    for row, count in zip(first_rows(analysis).tolist(), np.bincount(analysis).tolist(), strict=True):
        choice = where_flag(*(f"{column.header}={column.at(row)}" for column in numbering))
        lines.append(f"\n  {choice}  {name.at(row)[:100] if name else ''} ({counted(count, 'row')})")
    more = f"\n  ... and {len(lines) - _MOST_LISTED:,} more." if len(lines) > _MOST_LISTED else ""
    raise DataError(f"The file holds {len(lines):,} analyses. Choose one:{''.join(lines[:_MOST_LISTED])}{more}")


def _applicable(export: _Export) -> _Export:
    """A review may list a trial's arms under their subgroups, and again together for its overall estimate."""
    if (column := export.column("Applicability")) is None:
        return export
    in_subgroup, overall = column.text == "SUBGROUP_ONLY", column.text == "OVERALL_ONLY"
    subgroup = export.column("Subgroup")
    if subgroup is None or len(subgroup.take(~overall).labels[1]) == 1:
        chosen = any(key(condition).startswith("subgroup") for condition in export.options.where)
        if chosen and not overall.all():
            return export.without(overall, "the review uses these rows only for its overall estimate")
    if not in_subgroup.all():
        return export.without(in_subgroup, "the review uses these rows only within their subgroups")
    if subgroup and len(subgroup.labels[1]) > 1:
        choice = where_flag(f"{subgroup.header}={subgroup.at(0)}")
        message = f"The review does not pool these subgroups, and this does. To read one, give {choice}."
        return export.noted("data.subgroups_pooled", message, "caution")
    return export


def _kind(export: _Export) -> str:
    """Which columns hold the data: those that the user asks for, or else those that are not all zeros."""
    options = export.options
    if options.diff:
        return "named"
    asked = likelihood_named(options.likelihood) if options.likelihood else None
    if options.events or (asked and asked.gives_risks):
        return "events"
    if options.mean or (asked and asked.is_continuous):
        return "mean"
    if export.values("diff").any():
        return "diff"
    if export.values("o-e").any() and export.text("Data Type") != "DIC":
        return "o-e"
    if export.has("mean", "sd") and export.has("events"):
        raise DataError("The data have both events and means. Choose with --likelihood binomial|normal.")
    if export.has("mean", "sd"):
        return "mean"
    if not export.has("events") and export.values("se").any():
        if export.text("Data Type") == "IV" or not export.has("n"):
            return "estimate"
        if export.values("lower").any() and np.isin(export.values("estimate"), (0, 1)).all():
            return "diff"
    return "events"


def _has_zero(export: _Export, role: str) -> Bools:
    """The rows in which an arm has the filler, a zero or a blank. Any other text is left for the usual checks."""
    found = np.zeros(len(export.table.line), dtype=bool)
    for holds in (f"treated {role}", f"control {role}"):
        if column := export.column(holds):
            found |= column.blank | ((export.values(holds) == 0) & column.marks(lambda text: text[:1] == "0"))
    return found


def _stated_measure(export: _Export) -> Measure | None:
    name = key(export.text("Effect Measure")).removeprefix("peto")
    return RATIOS.get(name) or DIFFERENCES.get(name)


def _mostly(export: _Export, expected: Floats) -> bool:
    """Whether the estimates that the review prints are these, in most of the rows that have one."""
    printed = export.values("estimate")
    comparable = (printed != 0) & np.isfinite(expected) & (expected != 0)
    close = np.isclose(printed, expected, rtol=0.01, atol=0.006)[comparable]
    return bool(len(close) and close.mean() > 0.5)


def _measure_of_means(export: _Export) -> Measure | None:
    """A review standardises means that are on different scales, and their plain differences must not be pooled."""
    difference = export.values("treated mean") - export.values("control mean")
    if _stated_measure(export) == "smd":
        return "smd"
    freedom = np.array([export.values("treated n"), export.values("control n")]) - 1
    variances = np.array([export.values("treated sd"), export.values("control sd")]) ** 2
    with np.errstate(invalid="ignore", divide="ignore"):
        sd = np.sqrt((freedom * variances).sum(axis=0) / freedom.sum(axis=0))
        hedges = difference / sd * (1 - 3 / (4 * freedom.sum(axis=0) - 1))
    printed = export.values("estimate")
    nearer = np.abs(printed - hedges).sum() < np.abs(printed - difference).sum()
    return "smd" if nearer and _mostly(export, hedges) else None


def _with_measure_noted(export: _Export) -> _Export:
    with np.errstate(invalid="ignore", divide="ignore"):
        treated, control = (
            export.values(f"{side} events") / export.values(f"{side} n") for side in ("treated", "control")
        )
        risk_ratios = _stated_measure(export) == "rr" or _mostly(export, treated / control)
    if export.options.measure or not risk_ratios:
        return export
    return export.noted("data.review_risk_ratios", "The review gives risk ratios. For those, give --measure rr.")


def _contrasts(export: _Export, kind: str) -> tuple[_Export, dict[str, Any]]:
    """An inverse-variance analysis. Its sizes are only for display, and are often left at 0."""
    implied: dict[str, Any] = {"measure": _stated_measure(export)}
    if not _has_zero(export, "n").any():
        implied["n"] = export.sides("n")
    if kind == "named":
        if export.column("diff") in export.table.named(export.options.diff or ""):
            if not export.values("diff").any():
                raise DataError(f"Every '{export.options.diff}' is 0, so the column is a filler. Leave out --diff.")
            return _contrasts(export, "diff")
        return export, implied | {"lower": "CI start", "upper": "CI end"} if not export.options.se else implied
    export = export.without(export.values("variance" if kind == "o-e" else "se") == 0, "there is no standard error")
    if kind == "o-e":  # Peto's estimate
        variance = np.abs(export.values("variance"))
        derived = (Column.of("(O-E)/V", export.values("o-e") / variance), Column.of("1/sqrt(V)", variance**-0.5))
        export = replace(export, table=replace(export.table, columns=(*export.table.columns, *derived)))
        diff, se = derived
        ratios = True
    else:
        diff, se = (_required(export, holds) for holds in (kind, "se"))
        ratios = _are_ratios(export)
    implied |= {
        "diff": diff.header,
        "se": se.header,
        "diff_scale": "ratio" if ratios and kind == "estimate" else "link",
    }
    if ratios and not (export.options.measure or implied["measure"]):
        raise DataError("This analysis pools ratios, and the file does not say which. Give --measure or|rr|hr|irr|rom.")
    return export, implied


def _required(export: _Export, holds: str) -> Column:
    if (column := export.column(holds)) is None:
        raise export.table.no_column(_HEADERS[holds][_is_revman(export.table)], "An inverse-variance analysis")
    return column


def _are_ratios(export: _Export) -> bool:
    """Whether the review prints each estimate as a ratio: in the middle of its interval on the log scale."""
    if measure := _stated_measure(export):
        return MEASURES[measure].is_ratio
    lower, estimate, upper = (export.values(holds) for holds in ("lower", "estimate", "upper"))
    if (np.array([lower, estimate]) < 0).any() or not upper.any():
        return False
    return bool(np.abs(np.sqrt(np.abs(lower * upper)) - estimate).sum() < np.abs((lower + upper) / 2 - estimate).sum())
