"""Studies whose scale runs the other way. Their means and contrasts change sign."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from polyarm.arrays import Bools
from polyarm.data.network import Network
from polyarm.data.options import ReadOptions
from polyarm.errors import DataError
from polyarm.findings import Finding, listed
from polyarm.reading.cells import clean, is_first
from polyarm.reading.conversions.telling import arm_name, each_arm
from polyarm.reading.problems import Log, note, quoted
from polyarm.reading.shapes.rows import Rows
from polyarm.reading.vocabulary import key

_USUAL = "toreverse"  # under any other name, a column may mark the studies that were reversed by hand
_SUGGESTIVE = ("reverse", "reversed", "reversescale", "reversescored", "flip", "flipped", "invert", "inverted")
YES = ("yes", "y", "true", "1", "x", "reverse", "reversed")
NO = ("no", "n", "false", "0")


def with_reversals(rows: Rows, studies: Sequence[str], options: ReadOptions, log: Log) -> Rows:
    """Mark as `is_reversed`, in `carried`, these studies and those that a column marks."""
    marked = rows.labels["study"].marks(set(studies).__contains__)
    header = _marking_column(rows, options)
    if header:
        marked |= _marks(rows, header, log)
        covariates = {name: values for name, values in rows.covariates.items() if name != header}
        rows = replace(rows, covariates=covariates, headers=rows.headers | {"is_reversed": header})
    elif not options.reverse:
        _note_unused_marks(rows, options, log)
    return rows.carrying(is_reversed=marked) if header or marked.any() else rows


def _free(rows: Rows, options: ReadOptions, names: Sequence[str]) -> list[str]:
    ignored = set(map(key, options.ignore))
    return [header for header in rows.covariates if key(header) in names and key(header) not in ignored]


def _marking_column(rows: Rows, options: ReadOptions) -> str | None:
    if options.reverse_column:
        return covariate_named(list(rows.covariates), options.reverse_column, "--reverse-column")
    found = _free(rows, options, [_USUAL])
    if len(found) > 1:
        raise DataError(f"Columns {listed(found)} could each mark the studies to reverse. Give --reverse-column.")
    return found[0] if found else None


def covariate_named(headers: Sequence[str], name: str, flag: str) -> str:
    found = [header for header in headers if header == clean(name)] or [h for h in headers if key(h) == key(name)]
    if len(found) != 1:
        raise DataError(f"{flag}: no one column is named '{clean(name)}'. Not in use: {listed(headers, 30) or 'none'}.")
    return found[0]


def _answers(rows: Rows, header: str) -> list[str]:
    return [clean(cell).casefold() for cell in rows.covariates[header].tolist()]


def _marks(rows: Rows, header: str, log: Log) -> Bools:
    answers = _answers(rows, header)
    yes, no = np.isin(answers, YES), np.isin(answers, NO)
    unclear = ~np.isin(answers, ("", *YES, *NO))
    rows.refuse(unclear, log, lambda row: f"'{header}' is '{answers[row]}'. Write yes to reverse a study, else no.")
    marked = rows.in_study(yes) > 0
    mixed = marked & (rows.in_study(no) > 0) & is_first(rows.study)
    rows.refuse(mixed, log, f"'{header}' is both yes and no. A study's arms share a scale, and are reversed together.")
    return marked


def _note_unused_marks(rows: Rows, options: ReadOptions, log: Log) -> None:
    for header in _free(rows, options, _SUGGESTIVE):
        if studies := rows.study_names(np.isin(_answers(rows, header), YES)):
            message = (
                f"'{header}' marks {listed(studies)}, whose numbers are used as they stand. If their signs are still "
                f"to be changed, give --reverse-column {quoted(header)}; if not, --ignore {quoted(header)}."
            )
            log.note("data.reversal_unused", message, studies, "caution")


def check_reversible(network: Network, measure: str) -> None:
    """The opposite of a difference or a log odds ratio is that of the opposite outcome. No other ratio's is."""
    marked = network.is_reversed
    if studies := network.study_names(marked & ~network.is_contrast & np.isnan(network.mean)):
        way_out = "Enter the patients without the event (n minus events) as its events"
        if network.categories:
            way_out = "Enter its counts under the categories that they belong to"
        elif not np.isnan(network.exposure).all():
            way_out = "A rate has no opposite, so leave it out"
        raise DataError(f"Counts cannot be reversed, as asked for {listed(studies)}. {way_out}, and do not reverse it.")
    if (studies := network.study_names(marked)) and measure not in ("md", "smd", "or"):
        way_out = "Enter the ratio for the outcome that the other studies count"
        if measure == "rom":
            way_out = "Give --measure smd"
        raise DataError(
            f"{listed(studies)} cannot be reversed under --measure {measure}: the ratio for the opposite outcome is "
            f"not the reciprocal. {way_out}, or --exclude them."
        )


def reversal_notes(network: Network) -> list[Finding]:
    marked = network.is_reversed
    if not marked.any():
        return []
    values = np.where(network.is_contrast, network.diff, network.mean)
    baseline = network.is_contrast & is_first(network.study)
    arms = each_arm(
        partial(arm_name, network), marked & ~baseline, lambda arm: f"{0 - values[arm]:.4g} becomes {values[arm]:.4g}"
    )
    message = f"Scales that run the other way are reversed, by changing the sign of means and differences. {arms}"
    return [note("data.reversed_scale", message, network.study_names(marked))]
