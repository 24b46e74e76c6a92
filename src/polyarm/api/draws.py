"""`joint_draws` and `export_draws`: a result's draws, for an economic model."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from polyarm.api.audits import Audit
from polyarm.api.fits import Fit
from polyarm.api.result import Result, check_is_result
from polyarm.api.reviews import Review, fit_of
from polyarm.api.trials import TrialFit
from polyarm.arrays import Floats
from polyarm.errors import InputError
from polyarm.files import DRAWS, REVIEW_DRAW, WORKBOOK, PathLike, Paths, check_output, each_path
from polyarm.options import whole
from polyarm.rendering.columns import UNBOUNDED
from polyarm.rendering.spreadsheets import write_csv, write_workbook
from polyarm.results.description import conditional_whom, marginal_whom
from polyarm.results.named_draws import named_draws
from polyarm.results.survival.joint_draws import curve_columns
from polyarm.results.survival.tables import no_curves
from polyarm.results.survival.wording import effect_measure
from polyarm.trial.named_draws import trial_draws


def _columns(fit: Fit | TrialFit) -> Iterator[tuple[str, Floats]]:
    """An effect's name gives its scale; the spreads and coefficients have the names of their tables' rows."""
    measure = (effect_measure(fit.design) if isinstance(fit, Fit) else fit.design.scale.link_label).replace(" ", "_")
    prefixes = {"effect": measure, "marginal_effect": f"marginal_{measure}", "absolute": fit.design.scale.natural}
    if isinstance(fit, Fit) and fit.design.adjustment:
        prefixes["effect"] = f"conditional_{measure}"
    quantities = trial_draws(fit) if isinstance(fit, TrialFit) else named_draws(fit)
    for name, quantity in quantities.items():
        for labels, draws, bounded in quantity.columns():
            inside = ", ".join(labels)
            header = inside if name == "spread" else prefixes.get(name, name) + (f"[{inside}]" if labels else "")
            yield header if bounded else f"{header} ({UNBOUNDED})", draws


def _populations(fit: Fit | TrialFit) -> dict[str, str]:
    """In a model of patients: whom the draws are for, and the marginal ones if that differs."""
    if not (isinstance(fit, Fit) and fit.design.rows):
        return {}
    conditional = conditional_whom(fit)
    marginal = marginal_whom(fit) if no_curves(fit.posterior) else fit.curves.draws.population.with_baseline
    if fit.design.adjustment is None:
        return {"population": marginal} if marginal else {}
    if not marginal:
        return {"population": conditional}
    if marginal == conditional or not fit.design.adjustment.columns:
        return {"population": marginal}
    return {"population": conditional, "marginal_population": marginal}


def _of_fit(fit: Fit | TrialFit, count: int | None) -> pd.DataFrame:
    chains, length = fit.values.shape[:2]
    try:
        count = chains * length if count is None else whole(1, chains * length)(count)
    except ValueError as error:
        raise InputError(f"--count: {error} For more, fit with more --draws.") from None
    chain, draw = np.divmod(np.arange(count) * chains * length // count, length)
    chosen = [(name, draws[chain, draw]) for name, draws in _columns(fit)]
    if isinstance(fit, Fit) and fit.design.shapes and (fit.model.times or not no_curves(fit.posterior)):
        chosen += curve_columns(fit.curves, chain, draw)
    names, columns = zip(*chosen, strict=True)
    return pd.DataFrame({"chain": chain, "draw": draw, **_populations(fit)}).join(
        pd.DataFrame(np.column_stack(columns), columns=list(names))
    )


def _of_review(review: Review, count: int | None) -> pd.DataFrame:
    """Outcomes share a seed, which could tie their draws together, so each one's rows are shuffled."""
    fits = {name: fit_of(own) for name, own in review.outcomes.items() if fit_of(own).reliable}
    if not fits:
        raise InputError("Sampling failed for every outcome, so there are no draws to use.")
    if count is None:
        count = min(fit.values.shape[0] * fit.values.shape[1] for fit in fits.values())
    random, tables = np.random.default_rng(review.analysis.sampling.seed), []
    for name, fit in fits.items():
        table = _of_fit(fit, count).drop(columns=["chain", "draw"]).add_prefix(f"{name}: ")
        tables.append(table.iloc[random.permutation(len(table))].reset_index(drop=True))
    return pd.concat(tables, axis=1).rename_axis(REVIEW_DRAW).reset_index()


def joint_draws(result: Result, count: int | None = None) -> pd.DataFrame:
    """One row for each draw, or for `count` evenly spaced ones, so that a row keeps the effects' correlations.

    The columns are named like `log_odds_ratio[B vs A]`, `risk[B]` and `tau`. The name of one that the data do not
    bound ends in "(not bounded)": its draws are the prior's. In a review each name starts with its outcome's, and the
    outcomes are drawn independently.

    With patients' own covariates an effect's name starts with `conditional_` or `marginal_`, and the column
    `population` says whom the draws are for. `fit.reported(population=...)` gives them for another.

    A survival model adds `restricted_mean[B, 36]`, `median_survival[B]` and, for each of its `times`, columns like
    `survival[B, 12]`: up to ten million numbers. The name of one that is extrapolated ends in "(beyond follow-up)".
    """
    check_is_result(result, "joint_draws")
    if isinstance(result, Review) and result.analysis.outcomes:
        return _of_review(result, count)
    if isinstance(result, Review):
        (result,) = result.outcomes.values()
    fit = result.fit if isinstance(result, Audit) else result
    assert isinstance(fit, Fit | TrialFit)
    return _of_fit(fit, count)


def export_draws(result: Result, path: PathLike, *, count: int | None = None, inputs: Paths = ()) -> None:
    """Write `joint_draws` as a .csv file, or as a workbook (.xlsx) that also says what was fitted and found."""
    draws = joint_draws(result, count)
    target = check_output(path, *each_path(inputs), *result.origins(), kind=DRAWS)
    if target.suffix.lower() in WORKBOOK.endings:
        write_workbook(target, {"draws": draws, **result.document().cover_sheets()})
    else:
        write_csv(target, draws)
