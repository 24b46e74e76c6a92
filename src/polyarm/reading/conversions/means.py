"""A mean and its precision for the arms that report an interval or a median instead."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations

import numpy as np

from polyarm.arrays import Bools, Floats
from polyarm.data.options import ReadOptions
from polyarm.findings import listed
from polyarm.reading.cells import is_first
from polyarm.reading.conversions.quantiles import Quantiles
from polyarm.reading.conversions.telling import each_arm
from polyarm.reading.problems import Log, columns_argument, quoted, shown
from polyarm.reading.shapes.estimates import check_level, lopsided, with_interval
from polyarm.reading.shapes.rows import Rows
from polyarm.reading.vocabulary import LIMITS, QUANTILES, key

_IN_ORDER = ("min", "q1", "median", "q3", "max")


def with_means(rows: Rows, options: ReadOptions, log: Log) -> Rows:
    """Fill in `mean`, and `se` or `sd`, and mark in `carried` the rows for which that was done."""
    if not rows.values.keys() & {"mean", "median"}:
        return rows
    arms = (rows.in_study(~np.isnan(rows["diff"])) == 0) & ~rows.unreadable
    faults = len(log.faults)
    rows = _from_intervals(_with_shared_limits(rows, arms), arms, options, log)
    rows = _from_quantiles(rows, arms, options, log)
    if options.shared_control == "divided":
        converted = rows.marked("se_from_interval") | rows.marked("sd_estimated")
        why = "an SD cannot be derived from a part of an arm. Give the arm once, with all its patients."
        rows.refuse(converted & ~is_first(rows.alike(rows.study, rows.treatment)), log, why)
    # A row that is refused here need not be refused again for lacking an SD.
    return replace(rows, unreadable=rows.unreadable | np.isin(rows.line, [line for line, _ in log.faults[faults:]]))


def _lacks_spread(rows: Rows) -> Bools:
    return np.asarray(np.isnan(rows["se"]) & np.isnan(rows["sd"] * rows["n"]))


def _with_shared_limits(rows: Rows, arms: Bools) -> Rows:
    """With one arm a row, a study's contrasts and another's means may have their intervals in the same columns."""
    if "mean_lower" in rows.values or not (arms & ~np.isnan(rows["mean"] + rows["lower"]) & _lacks_spread(rows)).any():
        return rows
    values = {own: np.where(arms, rows[shared], np.nan) for shared, own in LIMITS.items()}
    headers = {own: rows.headers[shared] for shared, own in LIMITS.items() if shared in rows.headers}
    return replace(rows.with_values(**values), headers=rows.headers | headers)


def _or_ignore(rows: Rows, roles: Sequence[str]) -> str:
    headers = dict.fromkeys(rows.headers[role] for role in roles)
    return f"If the columns describe something else, give --ignore {columns_argument(*headers)}."


def _from_intervals(rows: Rows, arms: Bools, options: ReadOptions, log: Log) -> Rows:
    """An interval is taken to be Student's with n - 1 degrees of freedom, or normal where there is no n."""
    lower, upper, n = rows["mean_lower"], rows["mean_upper"], rows["n"]
    used = arms & ~np.isnan(rows["mean"] + lower + upper) & _lacks_spread(rows)
    if not used.any():
        return rows
    from scipy.special import stdtrit

    check_level([rows.headers[role] for role in ("mean", *LIMITS.values())], options)
    estimates = rows.with_values(diff=rows["mean"], lower=lower, upper=upper)
    stated = partial(with_interval, estimates)
    outside = used & ~((lower <= rows["mean"]) & (rows["mean"] <= upper) & (lower < upper))
    way_out = _or_ignore(rows, list(LIMITS.values()))
    rows.refuse(outside, log, lambda row: f"{stated(row)} is not a mean inside its interval. {way_out}")
    advice = (
        "Check for a mistyped limit. Quartiles belong in q1 and q3, and a range in min and max. For a geometric mean, "
        "give the logarithms of it and its limits."
    )
    off_centre = used & ~outside & lopsided(estimates, logged=False)
    rows.refuse(off_centre, log, lambda row: f"the mean is off the middle of its interval: {stated(row)}. {advice}")
    rows.refuse(used & (n == 1), log, "one patient gives no confidence interval.")
    used &= ~outside & ~(n < 2)
    se = (upper - lower) / (2 * stdtrit(np.where(n >= 2, n - 1, np.inf), (1 + options.confidence) / 2))
    sd = np.where(used & (n >= 2), se * np.sqrt(n.clip(0)), rows["sd"])
    return rows.with_values(se=np.where(used, se, rows["se"]), sd=sd).carrying(se_from_interval=used)


def _quantiles(rows: Rows) -> Quantiles:
    return Quantiles(
        np.where(rows["n"] >= 2, rows["n"], 2.0).clip(max=1e15), *map(rows.__getitem__, (*_IN_ORDER, "iqr"))
    )


def _disordered(rows: Rows, used: Bools, log: Log) -> Bools:
    """Report each row's first pair of values that cannot be."""
    faulty = np.zeros(len(rows), dtype=bool)

    def why(low: str, high: str, row: int) -> str:
        way_out = _or_ignore(rows, [role for role in (low, high) if role not in ("mean", "median")])
        return f"{low} is {shown(rows[low][row])}, above the {high} of {shown(rows[high][row])}. {way_out}"

    for low, high in (*combinations(_IN_ORDER, 2), ("min", "mean"), ("mean", "max")):
        above = used & ~faulty & (rows[low] > rows[high])
        rows.refuse(above, log, partial(why, low, high))
        faulty |= above
    impossible = used & ~faulty & ((rows["iqr"] < 0) | (rows["iqr"] > rows["max"] - rows["min"]))
    rows.refuse(impossible, log, lambda row: f"iqr is {shown(rows['iqr'][row])}: below 0, or wider than the range.")
    return faulty | impossible


def _from_quantiles(rows: Rows, arms: Bools, options: ReadOptions, log: Log) -> Rows:
    if not rows.values.keys() & set(QUANTILES):
        return rows
    quantiles = _quantiles(rows)
    sd = quantiles.sd()
    for_mean = arms & np.isnan(rows["mean"]) & ~np.isnan(rows["median"])
    for_sd = arms & (for_mean | ~np.isnan(rows["mean"])) & _lacks_spread(rows) & ~np.isnan(sd)
    faulty = _disordered(rows, for_mean | for_sd, log)
    unsized = (for_mean | for_sd) & ~(rows["n"] >= 2)
    rows.refuse(unsized, log, "a median, quartiles or a range need the arm's n, of at least 2.")
    if not options.impute_sd:
        advice = "Fill them in, --exclude the study, or give --impute-sd to borrow an SD from other arms."
        bare = for_mean & ~unsized & ~for_sd & _lacks_spread(rows)
        rows.refuse(bare, log, f"a median needs both quartiles, their distance, or min and max. {advice}")
    flat = for_sd & ~faulty & (sd == 0)
    rows.refuse(flat, log, "its quartiles or range have no width, so they give no SD. Fill it in, or leave them blank.")
    for_sd &= ~(faulty | unsized | flat)
    filled = rows.with_values(
        mean=np.where(for_mean, quantiles.mean(), rows["mean"]), sd=np.where(for_sd, sd, rows["sd"])
    )
    return filled.carrying(mean_estimated=for_mean, sd_estimated=for_sd)


def note_unused_medians(rows: Rows, log: Log) -> None:
    """Where arms will be left out for want of a mean, and an unused column has medians for those rather than others."""
    lacking = np.isnan(rows["mean"]) & (rows.in_study(~np.isnan(rows["diff"])) == 0)
    if "mean" not in rows.values or not lacking.any() or lacking.all():
        return
    for header, values in rows.covariates.items():
        given = values != "" if values.dtype == object else ~np.isnan(values)
        if "median" in key(header) and given[lacking].any() and given[~lacking].mean() < 0.5:
            studies = rows.study_names(given & lacking)
            message = f"'{header}' is not used, though {listed(studies)} have it and no mean. If it is the outcome's, "
            message += f"name both: --mean {columns_argument(rows.headers['mean'])} --median {quoted(header)}."
            log.note("data.medians_unused", message, studies, "caution")
            return


def note_means(rows: Rows, options: ReadOptions, log: Log) -> None:
    """Say what `with_means` did to the arms that remain."""
    if (marked := rows.marked("se_from_interval")).any():
        estimates = rows.with_values(diff=rows["mean"], lower=rows["mean_lower"], upper=rows["mean_upper"])
        arms = each_arm(rows.name, marked, lambda row: f"{with_interval(estimates, row)} gives {rows['se'][row]:.4g}")
        message = (
            f"Standard errors of means are derived from {100 * options.confidence:g}% confidence intervals. {arms}"
        )
        log.note("data.arm_se_from_interval", message, rows.study_names(marked))
    medians, spreads = rows.marked("mean_estimated"), rows.marked("sd_estimated")
    for code, marked, what in (
        ("data.mean_from_median", medians, "Means, and any missing SDs, are estimated from medians"),
        ("data.sd_from_quantiles", spreads & ~medians, "SDs are estimated from quartiles or ranges"),
    ):
        if marked.any():
            message = f"{what}, as for a normal outcome. {each_arm(rows.name, marked, partial(_estimated, rows))}"
            log.note(code, message, rows.study_names(marked))
    if (medians | spreads).any() and (studies := rows.study_names((medians | spreads) & _is_skewed(rows))):
        message = (
            f"The outcome is plainly skewed in {listed(studies)}, so the means and SDs that are estimated for a normal "
            "one may be biased. Ask the authors for them, or report the results without these studies too."
        )
        log.note("data.skewed_outcome", message, studies, "caution")


def _is_skewed(rows: Rows) -> Bools:
    """Where there is no median, the mean stands for it."""
    centre: Floats = np.where(np.isnan(rows["median"]), rows["mean"], rows["median"])
    return replace(_quantiles(rows), median=centre).is_skewed()


def _estimated(rows: Rows, row: int) -> str:
    given = [f"{role} {shown(rows[role][row])}" for role in (*QUANTILES, "n") if not np.isnan(rows[role][row])]
    made = [f"mean {rows['mean'][row]:.4g}"] if rows.carried["mean_estimated"][row] else []
    made += [f"SD {rows['sd'][row]:.4g}"] if rows.carried["sd_estimated"][row] else []
    return f"{listed(given)} give {listed(made)}"
