"""Published estimates, with a standard error, a variance or an interval, as differences on the link scale."""

import re
from functools import partial
from statistics import NormalDist

import numpy as np

from polyarm.arrays import Bools, Floats
from polyarm.data.options import Measure, ReadOptions
from polyarm.errors import DataError
from polyarm.findings import listed
from polyarm.likelihoods.measures import MEASURES
from polyarm.reading.numbers import rounding
from polyarm.reading.problems import Log, shown
from polyarm.reading.shapes.rows import Rows
from polyarm.reading.vocabulary import DIFFERENCES, LINK_SCALE, LOG_SE, RATIOS, stem


def named_measure(rows: Rows) -> Measure | None:
    """The measure that the header of the contrasts names."""
    name = stem(rows.headers.get("diff", ""))
    return RATIOS.get(name) or DIFFERENCES.get(name)


def measure_of(rows: Rows, options: ReadOptions) -> Measure | None:
    """The measure that the user gave or that the header of the contrasts names. They must agree."""
    named = named_measure(rows)
    if options.diff_scale == "md":
        if options.measure and MEASURES[options.measure].is_ratio:
            raise DataError(f"Mean differences (--diff-scale md) cannot give --measure {options.measure}.")
        return options.measure or "md"
    if named and options.measure not in (None, named):
        way_out = " To standardise them, give --diff-scale md." if (named, options.measure) == ("md", "smd") else ""
        header = rows.headers["diff"]
        raise DataError(f"--measure is {options.measure}, but the column '{header}' holds {named}.{way_out}")
    return options.measure or named


def standard_errors(rows: Rows) -> Floats:
    """From whichever column gives them; NaN where only an interval does."""
    se = rows["diff_se"] if "diff_se" in rows.values else rows["se"]
    with np.errstate(invalid="ignore"):
        return np.where(np.isnan(se), np.sqrt(rows["variance"]), se)


def lopsided(rows: Rows, logged: bool) -> Bools:
    """Where the estimate is off the middle of its interval by more than rounding and a twentieth of the width."""
    given = np.array([rows["lower"], rows["diff"], rows["upper"]])
    slack = np.where(np.isnan(given), np.inf, rounding(given)).min(axis=0)
    with np.errstate(invalid="ignore", divide="ignore"):
        (lower, diff, upper), slacks = (np.log(given), slack / given) if logged else (given, np.array([slack] * 3))
        allowed = slacks[1] + (slacks[0] + slacks[2]) / 2 + (upper - lower) / 20
        return np.asarray(np.abs(diff - (lower + upper) / 2) > allowed)


def _are_ratios(rows: Rows, measure: str | None, options: ReadOptions, log: Log) -> bool:
    if options.diff_scale:
        return options.diff_scale == "ratio"
    header, interval = rows.headers["diff"], ~np.isnan(rows["lower"] + rows["upper"] + rows["diff"])
    se_header = rows.headers.get("diff_se") or rows.headers.get("se") or rows.headers.get("variance", "")
    if stem(header) in RATIOS:
        if (~np.isnan(rows["diff"] + standard_errors(rows)) & ~interval).any() and stem(se_header) not in LOG_SE:
            raise DataError(
                f"'{header}' is a ratio, and '{se_header}' may describe it or its logarithm. If the logarithm, give "
                "--diff-scale ratio; otherwise give the confidence interval, in columns `lower` and `upper`."
            )
        return True
    if stem(header) in DIFFERENCES or (measure and not MEASURES[measure].is_ratio):
        return False
    if interval.any():
        return _intervals_are_of_ratios(rows, interval, measure)
    _check_not_ratios(rows, measure, log)
    return False


def _check_not_ratios(rows: Rows, measure: str | None, log: Log) -> None:
    """Contrasts that are all above 0 may be ratios, unless a baseline arm has an se of its own."""
    header, stated = rows.headers["diff"], ~np.isnan(rows["diff"])
    values = rows["diff"][stated]
    if (values <= 0).any() or (~stated & ~np.isnan(standard_errors(rows))).any():
        return
    if stem(header) in LINK_SCALE:
        if measure:
            message = f"'{header}' is read as log ratios, though all are above 0."
            log.note("data.maybe_ratios", f"{message} If they are ratios, give --diff-scale ratio.", severity="caution")
        return
    if measure:
        raise DataError(
            f"'{header}' may hold ratios or their logarithms. Give --diff-scale ratio for ratios whose se is that of "
            "the logarithm, or --diff-scale link for logarithms."
        )
    near_one = len(values) > 2 and 1 / 3 < np.median(values) < 3
    if near_one or stem(header) not in ("diff", "difference"):
        raise DataError(
            f"Every '{header}' is above 0. Are these ratios? If so, and the se is that of the logarithm, give "
            "--diff-scale ratio --measure or|rr|hr|irr|rom. For differences give --measure md|smd, and for log "
            "ratios --diff-scale link --measure or|rr|hr|irr|rom."
        )


def with_interval(rows: Rows, row: int) -> str:
    return f"{shown(rows['diff'][row])} ({shown(rows['lower'][row])} to {shown(rows['upper'][row])})"


def _intervals_are_of_ratios(rows: Rows, interval: Bools, measure: str | None) -> bool:
    """A ratio and its limits are positive, and it is in the middle of them on the log scale."""
    header, negative = rows.headers["diff"], (rows["diff"] <= 0) | (rows["lower"] < 0)
    votes = np.where(negative, -1, lopsided(rows, False).astype(int) - lopsided(rows, True)).sum()
    if votes < 0 or (votes == 0 and (negative.any() or stem(header) in LINK_SCALE)):
        return False
    if measure is None:
        row = int(interval.argmax())
        example = with_interval(rows, row)
        raise DataError(
            f"'{header}' looks like a ratio, as in {example} of row {rows.line[row]}, but nothing says so. Give "
            "--measure hr|or|rr|irr|rom for ratios, --measure md|smd for differences, "
            "or --diff-scale link for logarithms."
        )
    return True


def check_level(headers: list[str], options: ReadOptions) -> None:
    """The headers of an estimate and its limits may state the level of the intervals."""
    level = re.search(r"(?<![\d.])(80|90|97\.5|99) ?(%|ci|$| )", " ".join(headers).casefold())
    if level and float(level[1]) != round(100 * options.confidence, 6):
        raise DataError(f"The intervals seem to be {level[1]}% ones. Give --confidence {float(level[1]) / 100:g}.")


def _needed_intervals(rows: Rows, options: ReadOptions) -> Rows:
    """Beside a log ratio and its se, other tools print the interval of the ratio, which is then of no use."""
    if "lower" in rows.values:
        check_level([rows.headers.get(role, "") for role in ("diff", "lower", "upper")], options)
    if stem(rows.headers["diff"]) not in (*DIFFERENCES, "givmean"):
        return rows
    needed = np.isnan(standard_errors(rows))
    return rows.with_values(**{limit: np.where(needed, rows[limit], np.nan) for limit in ("lower", "upper")})


def on_link_scale(rows: Rows, measure: str | None, options: ReadOptions, log: Log) -> Rows:
    """Set `diff` and `se`, and `slack` and `se_slack`: how far rounding can have moved them."""
    if rows.study.max() > 0 and not np.nan_to_num(rows["diff"]).any():
        raise DataError(f"Every '{rows.headers['diff']}' is 0, so the column is a filler and holds no contrasts.")
    rows = _needed_intervals(rows, options)
    ratios = _are_ratios(rows, measure, options, log)
    if ratios and not (measure and MEASURES[measure].is_ratio):
        raise DataError("Say which ratio the contrasts are, with --measure hr|or|rr|irr|rom.")
    given, se = np.array([rows["lower"], rows["diff"], rows["upper"]]), standard_errors(rows)
    _check_intervals(rows, given, ratios, log)
    slack, se_slack = _finest(rows, given), _finest(rows, se[None])[0]
    if ratios:
        message = f"'{rows.headers['diff']}' is read as ratios ({measure}), and analysed as their logarithms."
        log.note("data.ratios_logged", message)
        given = np.where(given > 0, given, np.nan)
        given, slack = np.log(given), slack / given
    width = 2 * NormalDist().inv_cdf((1 + options.confidence) / 2)
    from_interval = (given[2] - given[0]) / width
    interval_slack = (slack[0] + slack[2]) / width
    derived = ~np.isnan(from_interval) & (np.isnan(se) | (ratios and not options.diff_scale))
    if derived.any():
        message = f"Standard errors are derived from {100 * options.confidence:g}% confidence intervals."
        log.note("data.se_from_interval", message)
    if studies := rows.study_names(~derived & (np.abs(from_interval - se) > interval_slack + se_slack + se / 5)):
        message = f"The interval and the se disagree in {listed(studies)}. The se is used."
        log.note("data.interval_disagrees", message, studies, "caution")
    se, se_slack = np.where(derived, from_interval, se), np.where(derived, interval_slack, se_slack)
    return rows.with_values(diff=given[1], se=se, slack=slack[1], se_slack=se_slack)


def _finest(rows: Rows, values: Floats) -> Floats:
    """A study prints its numbers to one precision, though 0.50 reaches us as 0.5."""
    finest = np.full(len(rows), 0.5)
    np.minimum.at(finest, rows.study, np.where(np.isnan(values), 0.5, rounding(values)).min(axis=0))
    return np.broadcast_to(np.minimum(finest, 0.05)[rows.study], values.shape)


def _check_intervals(rows: Rows, given: Floats, ratios: bool, log: Log) -> None:
    lower, diff, upper = given
    stated = partial(with_interval, rows)
    disordered = (lower > diff) | (diff > upper) | (lower >= upper)
    rows.refuse(disordered, log, lambda row: f"{stated(row)} is not an estimate inside its interval.")
    if ratios:
        rows.refuse(
            (lower <= 0) | (diff <= 0), log, lambda row: f"a ratio and its limits must be above 0: {stated(row)}."
        )
    if studies := rows.study_names(lopsided(rows, ratios)):
        message = f"The estimate is off the middle of its interval in {listed(studies)}. Check for a mistyped limit."
        log.note("data.lopsided_interval", message, studies, "caution")
