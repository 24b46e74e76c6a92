"""The quantities that a row can judge, each a line of one of polyarm's tables with its true value."""

import warnings
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special, stats

import polyarm as pa
from polyarm.analysis import Analysis
from validation.truths.comparators import Comparator
from validation.truths.judging import Estimate, Options, Row, Simulation
from validation.truths.networks import REFERENCE, Simulated, Truth
from validation.truths.reports import CATEGORIES

# An ESS of 400 is the least that polyarm calls reliable under its default target.
SAMPLING = {"chains": 2, "draws": 800, "ess": 400, "threads": 1}


class Quantity(NamedTuple):
    """Its line is the one of the `Fit` method `table` that has these `labels`."""

    name: str
    table: str
    labels: dict[str, str]
    truth: Callable[[Simulated], float]
    centre: str = "mean"


def effect(treatment: str = "A", versus: str = REFERENCE) -> Quantity:
    def truth(simulated: Simulated) -> float:
        effects = {REFERENCE: 0.0, **simulated.effects}
        return effects[treatment] - effects[versus]

    table = "relative_effects" if versus == REFERENCE else "contrasts"
    return Quantity(f"{treatment} vs {versus}", table, {"treatment": treatment, "versus": versus}, truth)


def fixed(name: str, table: str, value: float, **labels: str) -> Quantity:
    return Quantity(name, table, labels, lambda _: value)


def spread(parameter: str, value: float) -> Quantity:
    return fixed(parameter, "heterogeneity", value, parameter=parameter)


def by_its_median(quantity: Quantity) -> Quantity:
    return quantity._replace(name=f"{quantity.name}, by its median", centre="median")


def coefficient(parameter: str, value: float) -> Quantity:
    return fixed(parameter, "coefficients", value, parameter=parameter)


def slope(parameter: str, covariate: str, treatment: str) -> Quantity:
    labels = {"parameter": parameter}
    return Quantity(parameter, "coefficients", labels, lambda simulated: simulated.slopes[covariate][treatment])


TAU = Quantity("tau", "heterogeneity", {"parameter": "tau"}, lambda simulated: simulated.truth.tau)
NEW_STUDY = Quantity("A in a new study", "predictions", {"treatment": "A"}, lambda simulated: simulated.new_study["A"])


def category_effect(category: str) -> Quantity:
    """On the log odds of a category against the best."""

    def truth(simulated: Simulated) -> float:
        scores = simulated.truth.patients.scores
        return simulated.effects["A"] * (scores[CATEGORIES.index(category)] - scores[0])

    return Quantity(f"A on {category}", "category_effects", {"treatment": "A", "category": category}, truth)


def _effect_on_best_category(simulated: Simulated) -> float:
    truth = simulated.truth
    control, active = (truth.patients.shares(truth.baseline + shift)[0] for shift in (0.0, simulated.effects["A"]))
    return special.logit(active) - special.logit(control)


BEST_CATEGORY = Quantity(
    "A on good or not", "relative_effects", {"treatment": "A", "outcome": CATEGORIES[0]}, _effect_on_best_category
)

_NORMAL_QUANTILES = stats.norm.ppf((np.arange(2000) + 0.5) / 2000)


def population_risk(simulated: Simulated, treatment: str) -> float:
    """Over all the mild studies that might have been drawn."""
    truth = simulated.truth
    mean = truth.baseline
    sd = truth.baseline_sd
    if treatment != REFERENCE:
        mean += simulated.effects[treatment]
        sd = np.hypot((1 + truth.baseline_slope) * sd, truth.tau)
    return truth.patients.risk(mean + sd * _NORMAL_QUANTILES).mean()


def studies_risk(simulated: Simulated, treatment: str) -> float:
    """Over the patients of the studies that were drawn."""
    predictors = np.array([study.baseline + study.effects[treatment] for study in simulated.studies])
    sizes = [sum(len(arm.outcomes) for arm in study.arms) for study in simulated.studies]
    return np.average(simulated.truth.patients.risk(predictors), weights=sizes)


def _absolute(where: str, risk: Callable[[Simulated, str], float]) -> list[Quantity]:
    return [
        Quantity(f"risk on A, {where}", "absolute", {"treatment": "A"}, lambda simulated: risk(simulated, "A")),
        Quantity(
            f"risk difference, {where}",
            "absolute_effects",
            {"treatment": "A", "measure": "difference"},
            lambda simulated: risk(simulated, "A") - risk(simulated, REFERENCE),
        ),
    ]


POPULATION_RISKS = _absolute("population", population_risk)
STUDIES_RISKS = _absolute("these studies", studies_risk)


def estimate_in(table: pd.DataFrame, labels: dict[str, str], truth: float, centre: str = "mean") -> Estimate:
    lines = [line for line in table.to_dict("records") if labels.items() <= line.items()]
    if len(lines) != 1:
        raise LookupError(f"There are {len(lines)} lines for {labels} in:\n{table}")
    return Estimate(truth, *(lines[0][name] for name in (centre, "sd", "lower", "upper")))


def short_fit(table: pd.DataFrame | list[pd.DataFrame], options: Options) -> pa.Fit:
    """A short run or, if that is unreliable, one that goes on as long as polyarm sees fit."""
    analysis = Analysis().with_options({**SAMPLING, **options})
    network = pa.read(table, **analysis.read.changed())
    sampling = analysis.sampling.changed()
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # unreliable fits are counted instead
        fit = pa.fit(network, analysis.model, **sampling)
        return fit if fit.reliable else pa.fit(network, analysis.model, **sampling | {"draws": None})


def network_row(
    name: str,
    truth: Truth,
    quantities: Sequence[Quantity] = (effect(),),
    comparator: Comparator | None = None,
    **stated: object,
) -> Row:
    """`stated` are the options that the analyst gives. A `comparator` estimates the first of the `quantities`."""

    def simulate(random: np.random.Generator, options: Options) -> Simulation:
        simulated = Simulated(truth, random)
        fit = short_fit(simulated.table, {"reference": REFERENCE, "seed": random.integers(2**32), **stated, **options})
        tables = {table: getattr(fit, table)() for table in {quantity.table for quantity in quantities}}
        estimates = {
            quantity.name: estimate_in(
                tables[quantity.table], quantity.labels, quantity.truth(simulated), quantity.centre
            )
            for quantity in quantities
        }
        compared = {}
        if comparator:
            summary = comparator.estimate([study.arms for study in simulated.studies])
            compared[quantities[0].name] = Estimate(quantities[0].truth(simulated), *summary)
        return Simulation(estimates, compared, fit.reliable)

    return Row(name, simulate, comparator.name if comparator else "")
