"""Absolute risks, rates or means."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from polyarm import plots
from polyarm.findings import listed
from polyarm.rendering.numbers import figure, percent
from polyarm.rendering.sections import Drawing, Section
from polyarm.results.description import describe_baseline
from polyarm.results.fitted import Fitted
from polyarm.results.wording import on, rows_of
from polyarm.views.estimates import absolute_effects_section, estimate_section
from polyarm.views.network.effects import arranged, starred

_FEW_BASELINES = 10


def rates(fit: Fitted) -> pd.DataFrame:
    return fit.absolute() if fit.posterior.population else pd.DataFrame()


def rate_contrasts(fit: Fitted) -> pd.DataFrame:
    return fit.absolute_effects() if fit.posterior.population else pd.DataFrame()


def _spread_of_baselines(fit: Fitted, table: pd.DataFrame) -> list[str]:
    """How far the studies' baselines differ, and how much of that the intervals can carry."""
    population = fit.posterior.population
    if population is None or not population.bounded or "lowest_study" not in table:
        return []
    count = len(set(fit.network.study[population.arms]))
    if count == 1:
        return ["The figures are for that study's patients. For another population, give --absolute-rate."]
    show = percent if fit.design.scale.gives_risks else figure
    ranges = [
        f"{show(row.lowest_study)} to {show(row.highest_study)}{on(row.outcome)}"
        for row in rows_of(table[table["treatment"] == population.name])
    ]
    spread = f"Over these studies {population.name} ranges from {listed(ranges)}."
    if fit.design.adjustment:
        return [f"{spread} The intervals are for this very mix of baselines; another study's may lie outside."]
    if count < _FEW_BASELINES:
        return [f"{spread} With so few, the intervals are for a mix of their patients; others may lie outside."]
    return [f"{spread} The intervals are for the average, and allow for that spread."]


def show_rates(fit: Fitted) -> Iterator[Section]:
    natural = fit.design.scale.natural
    if fit.posterior.no_baseline:
        if not fit.design.adjustment:  # or else the marginal effects have said so
            yield Section(f"Absolute {natural}s", [fit.posterior.no_baseline])
        return
    table = arranged(fit, fit.absolute())
    above = [describe_baseline(fit), *_spread_of_baselines(fit, table)]
    names = ["outcome", "treatment"]
    section = estimate_section(
        f"Absolute {natural}s", above, table, names, "risk" if natural == "risk" else "difference"
    )
    yield starred(fit, section)


def rate_figures(fit: Fitted) -> Iterator[Drawing]:
    if fit.posterior.population:
        yield Drawing("absolute", "The outcome on each treatment", partial(plots.absolute, fit), "never")


def show_rate_contrasts(fit: Fitted) -> Iterator[Section]:
    if fit.posterior.no_baseline:
        yield Section("Absolute effects", [fit.posterior.no_baseline])
        return
    table = arranged(fit, fit.absolute_effects())
    section = absolute_effects_section(describe_baseline(fit), table, fit.design.scale.natural, fit.network.better)
    yield starred(fit, section)
