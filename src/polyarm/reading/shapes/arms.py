"""From parsed rows of any kind to checked arms, grouped by study."""

from dataclasses import dataclass, replace

import numpy as np

from polyarm.arrays import Bools
from polyarm.data.options import Measure, ReadOptions
from polyarm.data.patients import PatientRows
from polyarm.errors import DataError
from polyarm.findings import listed
from polyarm.likelihoods.base import Likelihood
from polyarm.likelihoods.normal import LIKELIHOOD as NORMAL
from polyarm.reading.cells import first_rows
from polyarm.reading.problems import Log, columns_argument
from polyarm.reading.shapes.contrasts import blank_baselines, to_contrast_arms
from polyarm.reading.shapes.estimates import measure_of
from polyarm.reading.shapes.patients import are_patients, in_order_of, to_arms
from polyarm.reading.shapes.repeats import (
    check_one_row_a_study,
    check_repeated_arms,
    check_repeated_contrasts,
    note_shared_arms,
    note_shared_names,
    note_time_points_in_names,
    note_twin_studies,
)
from polyarm.reading.shapes.rows import Rows
from polyarm.reading.shapes.scales import ArmsBeside, check_stated_beside_arms, check_units_beside_means
from polyarm.reading.shapes.shared_arms import as_strata, with_identical_arms_once, with_shared_arms_once
from polyarm.reading.shapes.spellings import check_spellings
from polyarm.reading.shapes.sums import without_parts, without_pooled_arms
from polyarm.reading.shapes.totals import without_totals
from polyarm.reading.shapes.validating import check_arms, check_values, has_outcome
from polyarm.reading.vocabulary import SE_OF_CONTRAST, stem

_MOST_BY_ROW = 5
_OF_CONTRASTS = ("diff", "diff_se", "variance", "lower", "upper")


@dataclass(frozen=True)
class Arms:
    rows: Rows
    likelihood: Likelihood
    measure: Measure | None
    patients: PatientRows | None = None


def to_checked_arms(
    rows: Rows,
    layout: str,
    likelihood: Likelihood | None,
    divides_controls: bool,
    options: ReadOptions,
    log: Log,
    beside: ArmsBeside | None = None,
) -> Arms:
    """`beside` is for contrasts, if another file has arms."""
    check_spellings(rows, options.merge, log)
    if layout == "long" and are_patients(rows, options):
        rows, patients, likelihood = to_arms(rows, likelihood, log)
        rows = _completed(_comparative(rows, log))
        return Arms(rows, likelihood, options.measure, in_order_of(rows, patients))
    rows, likelihood = _with_y_read(rows), likelihood or NORMAL
    _check_columns(rows, likelihood)
    in_pairs = layout == "pairs"
    rows = blank_baselines(rows) if "diff" in rows.values and not in_pairs else rows
    rows = rows if options.keep_sums else without_totals(without_parts(rows, log), in_pairs, log)
    contrast = _gives_contrasts(rows, layout, likelihood, options, log)
    rows = _without_unused(rows, contrast, options)
    check_values(rows, log)
    awaits_sd = options.impute_sd & ~np.isnan(rows["mean"] + rows["n"]) & np.isnan(rows.sd)
    is_silent = options.blank_unreported & (rows.in_study(has_outcome(rows, likelihood)) == 0)
    check_arms(rows, likelihood, ~(contrast | awaits_sd | is_silent), log)
    if in_pairs:
        rows = as_strata(rows, ~contrast, log) if options.repeated_arms else rows
        rows, once = with_shared_arms_once(rows, ~contrast, divides_controls, options, log)
        contrast = contrast[once]
        check_repeated_contrasts(rows.take(contrast), log)
    if layout == "long" and options.shared_control:
        rows, once = with_identical_arms_once(rows, ~contrast, options.shared_control == "divided", log)
        contrast = contrast[once]
    if layout == "wide":
        check_one_row_a_study(rows, log)
    elif not (in_pairs and contrast.all()):
        check_repeated_arms(rows.take(~contrast) if in_pairs else rows, in_pairs, options.repeated_arms, log)
    log.stop_on_faults()
    _check_time(rows, options)
    _check_exposure(rows, options)
    note_time_points_in_names(rows, log)
    note_shared_names(rows, log)
    measure = measure_of(rows, options) if contrast.any() else options.measure
    if not contrast.any():
        beside = None
    elif has_outcome(rows, likelihood).any():
        beside = ArmsBeside(likelihood, "time" in rows.values, np.empty(0))
    if beside:
        check_stated_beside_arms(rows, beside.likelihood, options)
    if contrast.any():
        scale = measure or (beside.likelihood.usual_scale(timed=beside.is_timed).measure if beside else None)
        rows = _with_contrast_arms(rows, contrast, in_pairs, scale, options, log)
    rows = rows if options.keep_sums else without_pooled_arms(rows, log)
    rows = _comparative(_reported(rows, likelihood, log), log)
    if beside and beside.likelihood.is_continuous:
        check_units_beside_means(rows, ~np.isnan(rows["diff"]), beside.sd, options)
    note_twin_studies(rows, log)
    note_shared_arms(rows, log)
    return Arms(_completed(rows), likelihood if np.isnan(rows["diff"]).any() else NORMAL, measure)


def _with_y_read(rows: Rows) -> Rows:
    """`y` is an arm's mean or, if one arm of every study lacks it, a difference from that arm."""
    if "y" not in rows.values:
        return rows
    blanks = rows.in_study(np.isnan(rows["y"]) & ~rows.unreadable)
    if "diff" not in rows.values and blanks.any() and not (blanks == 1).all():
        raise DataError("'y' is missing for some arms. Give --mean y if it holds means, or --diff y for differences.")
    role = "diff" if "diff" not in rows.values and blanks.any() else "mean"
    values = {role if name == "y" else name: values for name, values in rows.values.items()}
    return replace(rows, values=values, headers={role if name == "y" else name: h for name, h in rows.headers.items()})


def _check_columns(rows: Rows, likelihood: Likelihood) -> None:
    """Name a missing column once, rather than on every row."""
    has = rows.values.keys()
    unused = f" Columns not in use: {', '.join(rows.covariates)}." if rows.covariates else ""
    if "mean" in has and "mean" not in likelihood.columns:  # a column `y`, whatever likelihood was asked for
        likelihood = NORMAL
    if "outcome" in has:
        need = "Rows are arms, so name the outcome's column with --events or --mean."
    elif likelihood.outcome in has and likelihood.missing_column(rows):
        need = likelihood.missing_column(rows)
    elif "diff" in has and not (rows.headers.keys() & {"se", "diff_se", "variance"} or has >= {"lower", "upper"}):
        need = "Contrasts need a column named with --se or --variance, or two with --lower and --upper."
    else:
        return
    raise DataError(f"A column is missing. {need}{unused}")


def _check_time(rows: Rows, options: ReadOptions) -> None:
    """netmeta and meta call person-time `time`. Follow-up is usually the same for all arms of a study."""
    differs = np.abs(rows["time"] - rows.at_first_row(rows["time"])) > 0
    if differs.any() and not options.time:
        columns = columns_argument(rows.headers["time"])
        raise DataError(
            f"Time differs between the arms of {listed(rows.study_names(differs))}. Give --time {columns} if it is "
            f"each patient's follow-up, --exposure {columns} if it is the arm's person-time, or --ignore {columns}."
        )


def _check_exposure(rows: Rows, options: ReadOptions) -> None:
    """An arm's person-time grows with its patients. Their follow-up, which may have the same header, does not."""
    known = ~np.isnan(rows["exposure"] * rows["n"])
    if options.exposure or not known.any():
        return
    rows = rows.take(known)
    time, size = (np.log(rows[role] / rows.at_first_row(rows[role])) for role in ("exposure", "n"))
    unmoved = np.abs(time).sum() <= np.abs(time - size).sum() / 3
    if unmoved and (np.abs(size).max() > 0.2 or np.median(rows["exposure"] / rows["n"]) < 0.2):
        columns = columns_argument(rows.headers["exposure"])
        raise DataError(
            f"'{rows.headers['exposure']}' does not grow with the number of patients, as person-time would. Give "
            f"--time {columns} if it is each patient's follow-up, --likelihood binomial to leave it out, or "
            f"--exposure {columns} if it is the arm's person-time after all."
        )


def _se_is_of_contrasts(rows: Rows, options: ReadOptions) -> bool:
    """Whether `se` beside means describes their differences: by a header such as `se(diff)`, or by its values."""
    if "se" not in rows.headers or (options.se and "diff" not in rows.values):
        return False
    if stem(rows.headers["se"]) in SE_OF_CONTRAST:
        return "sd" in rows.values or "diff" in rows.values
    blank = np.isnan(rows["se"])
    if "sd" not in rows.values or (rows.in_study(blank) != 1).any():
        return False
    with np.errstate(invalid="ignore", divide="ignore"):
        variance = rows["sd"] ** 2 / rows["n"]
        of_difference = np.sqrt(variance + np.bincount(rows.study, variance * blank)[rows.study])
    return bool(np.allclose(rows["se"][~blank], of_difference[~blank], rtol=0.1))


def _gives_contrasts(rows: Rows, layout: str, likelihood: Likelihood, options: ReadOptions, log: Log) -> Bools:
    """The rows of studies that enter as contrasts. Complete arm data are preferred, as their likelihood is exact."""
    present = has_outcome(rows, likelihood)
    contrast = rows.in_study(~np.isnan(rows["diff"])) > 0
    both = contrast & (rows.in_study(~present) == 0)
    if options.diff or not both.any():
        return contrast
    studies = rows.study_names(both)
    has_se = (both & ~np.isnan(rows["se"])).any() and not _se_is_of_contrasts(rows, options)
    if "se" in likelihood.columns and layout != "pairs" and has_se:
        diff, se = (columns_argument(rows.headers[role]) for role in ("diff", "se"))
        raise DataError(
            f"{listed(studies)}: with both means and differences, '{rows.headers['se']}' could describe either. Give "
            f"--diff {diff} if it is the differences' standard error, or --ignore {diff} --se {se} if it is the means'."
        )
    log.note(
        "data.arms_preferred",
        f"Arm data are used for {listed(studies)}, not '{rows.headers['diff']}'. To use that, name it with --diff.",
    )
    return np.asarray(contrast & ~both)


def _without_unused(rows: Rows, contrast: Bools, options: ReadOptions) -> Rows:
    """Blank the contrasts of arm studies, and the arm data of contrast studies."""
    of_contrasts = (*_OF_CONTRASTS, "se") if _se_is_of_contrasts(rows, options) else _OF_CONTRASTS
    values = {}
    for role, given in rows.values.items():
        used = contrast if role in of_contrasts else np.True_ if role in ("n", "se") else ~contrast
        if used.any():
            values[role] = np.where(used, given, np.nan)
    headers = {role: header for role, header in rows.headers.items() if role in values or role not in rows.values}
    return replace(rows, values=values, headers=headers)


def _with_contrast_arms(
    rows: Rows, contrast: Bools, in_pairs: bool, measure: str | None, options: ReadOptions, log: Log
) -> Rows:
    rows = replace(rows, covariates=rows.covariates | {"": np.arange(len(rows))})  # to trace each arm to its row
    solved = to_contrast_arms(rows.take(contrast), in_pairs, measure, options, log)
    log.stop_on_faults()
    kept = np.flatnonzero(~contrast)
    order = np.r_[kept, solved.covariates[""]]
    arms = rows.take(order)
    del arms.covariates[""]
    roles = [role for role in rows.values if role not in _OF_CONTRASTS] + ["diff", "variance"]
    arms = replace(arms, values={role: np.r_[rows[role][kept], solved[role]] for role in roles})
    return arms.take(np.argsort(rows.study[order], kind="stable"))


def _left_out(rows: Rows, marked: Bools, why: str) -> str:
    """A few arms by row; many, by their number and their studies."""
    arms = [f"{rows.name(row)} (row {rows.line[row]})" for row in np.flatnonzero(marked).tolist()]
    told = "; ".join(arms) if len(arms) <= _MOST_BY_ROW else f"{len(arms):,} arms of {listed(rows.study_names(marked))}"
    return f"Left out{rows.patients(marked)}, {why}: {told}."


def _reported(rows: Rows, likelihood: Likelihood, log: Log) -> Rows:
    absent = ~has_outcome(rows, likelihood) & np.isnan(rows["diff"])
    if absent.all():
        raise DataError("No arm has an outcome.")
    if not absent.any():
        return rows
    message = _left_out(rows, absent, "with no outcome reported")
    log.note("data.unreported_arms", message, rows.study_names(absent), "caution")
    return rows.take(~absent)


def _comparative(rows: Rows, log: Log) -> Rows:
    """The arms of the studies that have at least two, grouped by study."""
    alone = np.bincount(rows.study)[rows.study] == 1
    if 2 * alone.sum() > rows.study.max() + 1:
        raise DataError(
            f"Most studies have a single arm, as in {rows.where(int(alone.argmax()))}. Is the column of studies the "
            "right one (--study COLUMN)? Each arm needs its own row or columns; a contrast needs --diff and --versus."
        )
    if alone.any():
        message = _left_out(rows, alone, "as a study with a single arm compares nothing") + " Check the study names."
        log.note("data.single_arm_studies", message, rows.study_names(alone), "caution")
        rows = rows.take(~alone)
    return rows.take(np.argsort(first_rows(rows.study)[rows.study], kind="stable"))


def _completed(rows: Rows) -> Rows:
    """With the numbers that follow from the others."""
    if rows.categories:
        return rows.with_values(n=np.where(np.isnan(rows["diff"]), np.nansum(rows.counts, axis=1), rows["n"]))
    return rows.with_values(se=np.where(np.isnan(rows["se"]), rows["sd"] / np.sqrt(rows["n"]), rows["se"]))
