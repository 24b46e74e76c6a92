"""From a table and a formula to `TrialData`. What could be read in two ways is refused, with the way out."""

from typing import Any

import numpy as np
import pandas as pd

from polyarm.arrays import Floats, Ints
from polyarm.data.limits import LIMITS
from polyarm.data.options import TableOptions
from polyarm.errors import DataError, ModelError
from polyarm.files import file_hash, place_of
from polyarm.findings import counted, listed
from polyarm.likelihoods.trials import TRIAL_TRAITS, TrialTraits
from polyarm.options import declared_options
from polyarm.reading.cells import clean, first_rows, group
from polyarm.reading.problems import Log, unknown_names
from polyarm.reading.sources import read_table, source_name
from polyarm.trial.data import TrialData, order_arms
from polyarm.trial.options import TrialLikelihood, TrialReading
from polyarm.trial.reading.dispersion import SourceRows, allow_for_dispersion, check_dispersion
from polyarm.trial.reading.formula import (
    MOST_SLOPES,
    TrialFormula,
    column,
    covariate_matrix,
    is_missing,
    is_text,
    numbers,
    refuse_rows,
)
from polyarm.trial.reading.repeats import one_row_each

_ANSWERS = ({"yes": 1.0, "no": 0.0}, {"true": 1.0, "false": 0.0})
_LARGEST = 1e15  # beyond this a float no longer holds every whole number


def _labels(values: "pd.Series[Any]") -> tuple[Ints, list[str]]:
    codes, distinct = pd.factorize(values, use_na_sentinel=False)
    return codes, [clean(value) for value in distinct.tolist()]


def _outcome_numbers(values: "pd.Series[Any]", event: str | None) -> "pd.Series[float]":
    """Two labels become 1 for the event and 0 for the other."""
    if event is None and not is_text(values):
        return values
    codes, labels = _labels(values)
    known = sorted(set(labels) - {""})
    meaning = next((answers for answers in _ANSWERS if {label.casefold() for label in known} <= set(answers)), None)
    if event is None and meaning:
        coded = [meaning.get(label.casefold(), np.nan) for label in labels]
    elif len(known) > 2:
        if event is None and pd.to_numeric(pd.Series(known), errors="coerce").notna().any():
            return numbers(values.to_frame(), str(values.name), "The formula's outcome")
        raise DataError(f"A binary outcome has two values, and '{values.name}' has {listed(list(map(repr, known)))}.")
    elif event is None:
        raise DataError(f"'{values.name}' is {' or '.join(map(repr, known))}. Say which is the event with --event.")
    else:
        unknown_names("--event", "outcome", [clean(event)], known)
        coded = [float(label == clean(event)) if label else np.nan for label in labels]
    return pd.Series(np.array(coded)[codes], values.index, name=values.name)


def _likelihood(frame: pd.DataFrame, name: str, options: TrialReading) -> TrialLikelihood:
    outcome = frame["outcome"].to_numpy()
    if options.likelihood:
        return options.likelihood
    if "sd" in frame or "exposure" in frame:
        return "normal" if "sd" in frame else "poisson"
    if "n" in frame or ((outcome == 0) | (outcome == 1)).all():
        return "binomial"
    if ((outcome == outcome.min()) | (outcome == outcome.max())).all() and len(frame) > 2 * frame["arm"].nunique():
        raise DataError(
            f"'{name}' is always {outcome.min():g} or {outcome.max():g}. Say which is the event with --event, or give "
            "--likelihood poisson or normal."
        )
    if ((outcome < 0) | (outcome % 1 != 0)).any():
        return "normal"
    raise DataError(
        f"'{name}' holds whole numbers. If they are events among several patients, name the column of patients with "
        "--n; if they are counts, give --likelihood poisson; if they are scores, give --likelihood normal."
    )


def _check_values(frame: pd.DataFrame, name: str, traits: TrialTraits, options: TrialReading) -> None:
    for flag in ("event", "exposure", "sd", "residual_sd", "dispersion"):
        if flag in options.changed() and flag not in traits.options:
            raise ModelError(f"{options.flag(flag)} has no meaning for a {traits.likelihood.name} outcome.")
    if options.event is not None and "n" in frame:
        raise ModelError("--event is for patient rows. With --n, the outcome is the number of events in each row.")
    if traits.has_sd and ("n" in frame) != ("sd" in frame):
        raise ModelError("Means of groups need both --n and --sd; patient rows need neither.")
    outcome, n = frame["outcome"], frame.get("n", 1.0)
    refuse_rows(outcome.abs() > _LARGEST, f"'{name}' is beyond {_LARGEST:g}", "Use a larger unit.")
    if "n" in frame:
        refuse_rows(~frame["n"].between(1, _LARGEST) | (n % 1 != 0), "--n should be a whole number of patients, from 1")
    if "exposure" in frame:
        refuse_rows(~frame["exposure"].between(1 / _LARGEST, _LARGEST), "--exposure should be above 0")
    if "sd" in frame:
        refuse_rows(~frame["sd"].between(0, _LARGEST), "--sd should be a number, and not negative")
    if not traits.has_sd:
        advice = "For means of groups give --sd as well." if "n" in frame else ""
        refuse_rows((outcome < 0) | (outcome % 1 != 0), f"'{name}' should be a whole number of events", advice)
    if traits.likelihood.gives_risks:
        advice = "Are the columns swapped?" if "n" in frame else "For two other values, give --event; for groups, --n."
        refuse_rows(outcome > n, f"'{name}' has more events than patients", advice)


def _complete(table: pd.DataFrame, frame: pd.DataFrame, variables: list[str], log: Log) -> "pd.Series[bool]":
    """The rows with an outcome and every covariate."""
    gaps = {name: is_missing(table[name]) for name in variables} | {"the outcome": frame["outcome"].isna()}
    lost = pd.DataFrame(gaps).any(axis=1)
    if lost.all():
        raise DataError("No row has an outcome" + " and every covariate." if variables else "No row has an outcome.")
    if lost.any():
        by_arm = {clean(arm): count for arm, count in frame["arm"][lost].value_counts().sort_index().items()}
        gone = sorted(set(by_arm) - set(map(clean, frame["arm"][~lost].unique())))
        log.note(
            "data.incomplete_rows",
            f"Left out {counted(int(lost.sum()), 'row')} without {' or '.join(k for k in gaps if gaps[k].any())}: "
            f"{listed([f'{count:,} in {arm}' for arm, count in by_arm.items()])}. That biases the effects if it is "
            "related to the outcome." + f" Nothing is left of {listed(gone)}." * bool(gone),
            by_arm,
            "serious" if gone else "caution",
        )
    return ~lost


def _arms(values: "pd.Series[Any]", name: str, reference: str | None) -> tuple[tuple[str, ...], Ints]:
    codes, labels = _labels(values)
    if len(labels) > LIMITS["arms in one study"]:
        raise DataError(f"'{name}' has {len(labels):,} values, too many for arms. Name their column with --treatment.")
    if len(labels) < 2:
        raise DataError(f"A trial has two arms or more, and '{name}' is always '{labels[0]}'.")
    arms = order_arms(labels, reference)
    return arms, np.array([arms.index(label) for label in labels])[codes]


def _doubts(frame: pd.DataFrame, arms: tuple[str, ...], pattern: Ints, traits: TrialTraits, log: Log) -> None:
    folded = pd.Series(arms).str.casefold().str.replace(r"[\s_]", "", regex=True)
    if alike := [arm for arm, again in zip(arms, folded.duplicated(keep=False), strict=True) if again]:
        log.note(
            "data.similar_arm_names",
            f"{listed(alike)} differ only in case or spaces, and are fitted as separate arms.",
            alike,
            "caution",
        )
    outcome = frame["outcome"].to_numpy()
    if traits.likelihood.gives_risks and "n" in frame and outcome.max() == 1 and (frame["n"] > 1).any():
        rows = np.bincount(pattern)
        if (rows == 2).any() and (np.bincount(pattern, outcome)[rows == 2] == 1).all() and rows.max() == 2:
            raise DataError(
                "The outcome is 0 or 1 in pairs of rows, so --n looks like the number of patients with that outcome. "
                "Give one row for each pair, with its events and its patients."
            )


def _sizes(frame: pd.DataFrame) -> Floats:
    """What each row's events are counted in."""
    return next((frame[role].to_numpy() for role in ("exposure", "n") if role in frame), np.ones(len(frame)))


def _totals(frame: pd.DataFrame, pattern: Ints, traits: TrialTraits) -> dict[str, Any]:
    """The sufficient statistics of each distinct row."""
    n = frame["n"].to_numpy() if "n" in frame else np.ones(len(frame))
    within = (n - 1) * frame["sd"].to_numpy() ** 2 if "sd" in frame else np.zeros(len(frame))
    outcome, squares = traits.pool(pattern, n, frame["outcome"].to_numpy(), within)
    size = np.bincount(pattern, _sizes(frame))
    return {"patients": np.bincount(pattern, n), "outcome": outcome, "size": size, "squares": squares}


def _open(source: Any, formula: TrialFormula, options: TrialReading, log: Log) -> pd.DataFrame:
    reading = {option.name: getattr(options, option.name) for option in declared_options(TableOptions)}
    hints = dict(zip(("outcome", "treatment", "arm"), formula.names, strict=False))
    return read_table(source, log, **reading, **hints, n=options.n, sd=options.sd, exposure=options.exposure)


def read_trial(text: str, source: Any, options: TrialReading) -> TrialData:
    formula, log = TrialFormula.parse(text), Log()
    arm_name = formula.arm_column(options.treatment, log)
    covariates, table = formula.covariates(arm_name), _open(source, formula, options, log)
    outcome = formula.outcome(table)
    variables = [name for name in covariates.variables if name != arm_name]
    for name in covariates.variables:
        column(table, name, "The formula")
    if outcome.name in covariates.variables:
        raise ModelError(f"'{outcome.name}' is on both sides of the formula.")
    refuse_rows(is_missing(table[arm_name]), f"'{arm_name}' names no arm")
    sizes = {"n": options.n or formula.trials, "sd": options.sd, "exposure": options.exposure}
    frame = pd.DataFrame(
        {"arm": table[arm_name], "outcome": _outcome_numbers(outcome, options.event)}
        | {role: numbers(table, name, f"--{role}") for role, name in sizes.items() if name}
    )
    kept = _complete(table, frame, variables, log)
    frame = frame[kept]
    likelihood = _likelihood(frame, str(outcome.name), options)
    traits = TRIAL_TRAITS[likelihood]
    _check_values(frame, str(outcome.name), traits, options)
    frame = one_row_each(table[kept], frame, variables, traits, options, log)
    table = table.loc[frame.index, variables]
    arms, arm = _arms(frame["arm"], arm_name, options.reference)

    pattern = group(arm, *(table[name].to_numpy() for name in variables))
    _doubts(frame, arms, pattern, traits, log)
    first = first_rows(pattern)
    matrix, names, by_arm = covariate_matrix(covariates, table.iloc[first], arm_name)
    if len(names) + sum(by_arm) * (len(arms) - 1) > MOST_SLOPES:
        raise ModelError(f"The formula has too many terms: a trial may have {MOST_SLOPES} slopes.")
    same = group(arm[first], *matrix.T)  # a term such as I(age > 65) makes further rows alike
    order = first_rows(same)
    order = order[np.lexsort([*matrix[order].T, arm[first][order]])]
    merged = np.argsort(same[order])[same[pattern]]
    totals = _totals(frame, merged, traits)
    data = TrialData(
        likelihood=likelihood,
        arms=arms,
        arm=arm[first][order],
        covariates=matrix[order] - totals["patients"] @ matrix[order] / totals["patients"].sum(),
        covariate_names=names,
        by_arm=by_arm,
        formula=formula.text,
        source=source_name(source),
        source_path=place_of(source),
        source_hash=file_hash(place_of(source)),
        residual_sd=options.residual_sd,
        notes=tuple(log.notes),
        **totals,
    )
    rows = SourceRows(merged, frame["outcome"].to_numpy(), _sizes(frame))
    if "dispersion" in traits.options and options.dispersion == "by_arm":
        return allow_for_dispersion(data, rows)
    if traits.shows_dispersion(rows.size):
        return check_dispersion(data, rows)
    return data
