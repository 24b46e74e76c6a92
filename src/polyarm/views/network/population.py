"""What a model of patients adds: marginal effects, whom they are for, and the covariates of each study."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from polyarm import plots
from polyarm.findings import listed
from polyarm.rendering.columns import Datum, Fixed, Label, Number, is_missing
from polyarm.rendering.numbers import percent
from polyarm.rendering.sections import Drawing, Section
from polyarm.results.description import conditional_whom, describe_marginal, marginal_whom
from polyarm.results.fitted import Fitted
from polyarm.results.patients.covariates import (
    POPULATION,
    adjustment_of,
    by_covariate,
    covariate_table,
    population_means,
)
from polyarm.results.wording import rows_of
from polyarm.views.estimates import effects_section
from polyarm.views.network.effects import arranged

_COLUMNS_AT_ONCE, _MOST_STUDIES = 4, 60
_FEWEST_SUMMARISED = 3
_TITLE = "Marginal effects"


def is_adjusted(fit: Fitted) -> bool:
    return fit.design.adjustment is not None


def as_conditional(fit: Fitted, table: pd.DataFrame) -> pd.DataFrame:
    """For a sheet, which may be read alone."""
    return table.assign(estimand="conditional", population=conditional_whom(fit)) if is_adjusted(fit) else table


def with_estimands(table: pd.DataFrame, fits: Sequence[Fitted]) -> pd.DataFrame:
    """Likewise, for a table with a row from each of the `fits`."""
    if not any(map(is_adjusted, fits)):
        return table
    estimands = ["conditional" if is_adjusted(fit) else "" for fit in fits]
    return table.assign(estimand=estimands, population=list(map(conditional_whom, fits)))


def as_marginal(fit: Fitted, table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(estimand="marginal", population=marginal_whom(fit)) if is_adjusted(fit) else table


def arms_table(fit: Fitted) -> pd.DataFrame:
    """The means of an arm of one or two patients would tell their own covariates, so those are left blank."""
    network = fit.network
    table = fit.network.to_frame()
    if network.patient_rows is None:
        return table
    is_tiny = pd.Series(network.has_rows & (network.n < _FEWEST_SUMMARISED))
    return table.assign(
        **{name: table[name].mask(is_tiny) for name in network.patient_rows.covariates if name in table}
    )


def arms_for_reading(fit: Fitted) -> pd.DataFrame:
    """For a page. It has no room for the means of patients' covariates, or for every digit of their outcomes'."""
    table = arms_table(fit)
    rows = fit.network.patient_rows
    if rows is None:
        return table
    summaries = [f"{name}{ending}" for name in rows.covariates for ending in ("", "_mean", "_sd")]
    table = table.drop(columns=[name for name in summaries if name in fit.network.covariates], errors="ignore")
    derived = [name for name in ("mean", "sd", "se", "exposure") if name in table]
    return table.assign(**{name: table[name].map(lambda value: float(f"{value:.6g}")) for name in derived})


def marginal_effects(fit: Fitted) -> pd.DataFrame:
    return fit.marginal_effects() if fit.posterior.population else pd.DataFrame()


def show_marginal(fit: Fitted) -> Iterator[Section]:
    scale = fit.design.scale
    same = f"For a {scale.label}, marginal and conditional effects in one population are the same."
    notes = [same] if scale.in_outcome_units else []
    if fit.posterior.no_baseline:
        reason = fit.posterior.no_baseline if fit.is_consistent else "Unrelated mean effects give none."
        yield Section(_TITLE, [" ".join([reason, *notes])])
        return
    section = effects_section(_TITLE, arranged(fit, fit.marginal_effects()), scale, f". {describe_marginal(fit)}")
    yield replace(section, below=[*section.below, *notes])


def marginal_figures(fit: Fitted) -> Iterator[Drawing]:
    if fit.posterior.population:
        title = f"Marginal effects against {fit.network.reference}"
        yield Drawing("marginal_effects", title, partial(plots.marginal_effects, fit), "never")


def _cells(part: pd.DataFrame) -> list[str]:
    """A covariate's, with one number of decimals."""
    rows = rows_of(part)
    records = part.to_dict("records")
    if rows[0].is_proportion:
        return [percent(row.mean) for row in rows]
    mean = Number("mean").suited_to(records)
    sd = Number("sd").suited_to(records)
    decimals = max(mean.decimals or 0, sd.decimals or 0)
    return [f"{row.mean:z.{decimals}f}" + ("" if is_missing(row.sd) else f" ({row.sd:.{decimals}f})") for row in rows]


def show_covariates(fit: Fitted) -> Iterator[Section]:
    """A few covariates at a time, so that each table fits a page."""
    parts = by_covariate(covariate_table(fit))
    first = next(iter(parts.values())).reset_index(drop=True)
    is_population = first["source"] == POPULATION
    table = first.assign(study=first["study"].mask(is_population, "Population"))
    table = table.assign(source=first["source"].mask(is_population, ""))
    table = table.assign(**{f"covariate_{k}": _cells(part) for k, part in enumerate(parts.values())})
    columns = [Datum(f"covariate_{k}", title) for k, title in enumerate(parts)]
    above = [f"Means (SDs), or shares of patients. The first row is for {adjustment_of(fit).cohort(fit.model).name}."]
    if incomplete := [f"{row.left_out:,.0f} in {row.study}" for row in rows_of(first) if row.left_out > 0]:
        above[0] += f" Left out for a missing covariate: {listed(incomplete, 30)}."
    leading = [Label("study"), Label("source", "from"), Fixed("patients", decimals=0)]
    title = "Covariates by study"
    step = math.ceil(len(columns) / math.ceil(len(columns) / _COLUMNS_AT_ONCE))
    for start in range(0, len(columns), step):
        shown = [*(leading[:1] if start else leading), *columns[start : start + step]]
        yield Section(
            f"{title}, continued" if start else title, [] if start else above, table, shown, most=_MOST_STUDIES
        )


def covariate_figures(fit: Fitted) -> Iterator[Drawing]:
    yield Drawing("covariates", "Each study's patients beside the population", partial(plots.covariates, fit))


def population_facts(fit: Fitted) -> dict[str, Any]:
    """For JSON. Effects hold `at` the population's means; unrelated ones, which have no population, at the centre."""
    adjustment, rows = fit.design.adjustment, fit.design.rows
    if adjustment is None or rows is None:
        return {"population": None, "integration": None}
    points = [len(arm.points) for arm in rows.averaged.arms] if rows.averaged and rows.integrates else []
    integration = {"points": max(points, default=0), "refinement": rows.refinement, "error": fit.integration_error}
    if not fit.is_consistent:
        return {"population": None, "integration": integration}
    means = population_means(fit)
    population = {
        "name": adjustment.cohort(fit.model).name,
        "means": means,
        "averaged_over": marginal_whom(fit) or None,
    }
    return {"at": means, "population": population, "integration": integration}
