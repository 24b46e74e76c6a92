"""Check the numbers of each arm."""

from functools import partial

import numpy as np

from polyarm.arrays import Bools
from polyarm.findings import listed
from polyarm.likelihoods.base import Likelihood
from polyarm.reading.cells import group, is_first
from polyarm.reading.columns.roles import is_count
from polyarm.reading.numbers import rounding
from polyarm.reading.problems import Log, columns_argument, shown
from polyarm.reading.shapes.rows import Rows


def _value_is(rows: Rows, role: str, fault: str, row: int) -> str:
    return f"{role.removeprefix('category ').replace('diff_', '')} is {shown(rows[role][row])}{fault}"


def check_values(rows: Rows, log: Log) -> None:
    """Each number by itself: counts are whole, and sizes and spreads are positive."""
    for role, values in rows.values.items():
        if is_count(role):
            hint = ", not a whole number. A count cannot be a percentage or a rate; if it is thousands, give --decimal."
            rows.refuse((values >= 0) & (values != np.floor(values)), log, partial(_value_is, rows, role, hint))
        if role in ("n", "exposure", "time", "sd", "se", "diff_se", "variance"):
            rows.refuse(values <= 0, log, partial(_value_is, rows, role, ", and must be above 0."))
        elif is_count(role):
            rows.refuse(values < 0, log, partial(_value_is, rows, role, ", and cannot be negative."))
        extreme = (np.abs(values) > 1e50) | ((np.abs(values) < 1e-50) & (values != 0))
        rows.refuse(extreme, log, partial(_value_is, rows, role, ", too extreme to compute with. Change the unit."))


def has_outcome(rows: Rows, likelihood: Likelihood) -> Bools:
    if rows.categories:
        return np.asarray(~np.isnan(rows.counts).all(axis=1))
    return ~np.isnan(rows[likelihood.outcome])


def check_arms(rows: Rows, likelihood: Likelihood, arms: Bools, log: Log) -> None:
    """The numbers of each row marked in `arms`, taken together."""
    present = has_outcome(rows, likelihood)
    checked = arms & present & ~rows.unreadable
    if not likelihood.is_continuous:
        blank = arms & ~present & ~rows.unreadable & ~rows.unreported & ~np.isnan(rows[likelihood.size])
        rows.refuse(blank, log, "the count is blank. Write 0 for none, or NR to leave the arm out.")
    if rows.categories:
        _check_categories(rows, checked, log)
    for fault in likelihood.faults(rows):
        rows.refuse_fault(fault, checked, log)
    if "time" in rows.values:
        advice = f"no follow-up time. Fill it in, or give --ignore {columns_argument(rows.headers['time'])}."
        rows.refuse(checked & np.isnan(rows["time"]), log, advice)
    if likelihood.uses_arm_sd:
        _note_spreads(rows, checked, log)


def _check_categories(rows: Rows, checked: Bools, log: Log) -> None:
    counts, n = rows.counts, rows["n"]
    blank, total = np.isnan(counts), np.nansum(counts, axis=1)

    def wrong_sum(row: int) -> str:
        parts = ", ".join(shown(count) for count in counts[row])
        twins = np.flatnonzero((rows.study == rows.study[row]) & (rows.treatment == rows.treatment[row]))
        again = "".join(f"\n  The same arm is in {rows.show(twin)}" for twin in twins[:5].tolist() if twin != row)
        return f"the categories ({parts}) sum to {shown(total[row])}, but n is {shown(n[row])}.{again}"

    rows.refuse(checked & ~np.isnan(n) & (total != n), log, wrong_sum)
    rows.refuse(checked & np.isnan(n) & (total == 0), log, "every category is 0.")
    if "n" not in rows.values and checked.any() and (np.abs(total[checked] - 100) <= 1).all():
        message = "The categories of every arm sum to about 100. They must be counts of patients, not percentages."
        log.note("data.maybe_percentages", message, severity="caution")
    patterns = is_first(group(rows.study, checked, *blank.T))
    if studies := rows.study_names(rows.in_study(patterns & checked) > 1):
        message = f"Arms of {listed(studies)} have different categories blank. A blank is an unreported cut-off, not 0."
        log.note("data.blank_categories", message, studies, "caution")


def _note_spreads(rows: Rows, checked: Bools, log: Log) -> None:
    """An SE typed as an SD, or the reverse, gives a study a very wrong weight."""
    sd, se, n = rows["sd"], rows["se"], np.where(rows["n"] > 0, rows["n"], np.nan)
    apart = np.abs(sd / np.sqrt(n) - se) > rounding(se) + rounding(sd) / np.sqrt(n) + 0.25 * se
    if studies := rows.study_names(checked & apart):
        message = f"The se is not sd / sqrt(n) in {listed(studies)}. The se is used as given."
        log.note("data.sd_disagrees", message, studies, "caution")
    spread = rows.sd
    known = checked & (spread > 0)
    if len(np.unique(rows.study[known])) >= 4:
        typical = np.median(spread[known])
        if studies := rows.study_names(known & ((spread < typical / 4) | (spread > typical * 4))):
            message = f"The SD in {listed(studies)} is over 4 times, or under a quarter of, the usual {typical:.3g}."
            message += " Check for an SE typed as an SD, the reverse, or another scale."
            log.note("data.unusual_sd", message, studies, "caution")
