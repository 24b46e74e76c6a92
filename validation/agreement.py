"""Set polyarm's figures beside those of a reference case, and judge each by the case's own rule.

Where a case has a tolerance, the rule is multinma's. Otherwise a figure must agree within its rounding plus four
combined Monte Carlo errors, with the source's effective sample size taken from its MCSE, or as 1,000.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import groupby
from typing import Any, TypeAlias

import numpy as np

import polyarm as pa
from polyarm.arrays import Floats
from polyarm.engine.diagnostics.summaries import mcse
from polyarm.results.ranking import rank_draws
from validation.cases import Case, has_patients, model_of, network_of, outcome_of, reporting_of, term_of
from validation.survival_cases import has_curves, loo_figures, survival_draws

Row: TypeAlias = Mapping[str, Any]

DRAWS, SPLIT_DRAWS, PATIENT_DRAWS, SURVIVAL_DRAWS = 25_000, 10_000, 2500, 1000

# Two figures of atrial_fibrillation_class_interactions lie at the very edge of their rule, so a run can fall on either
# side. Each has a second opinion, which polyarm must match within Monte Carlo error instead.
AT_THE_EDGE = {
    # Published 0.93, tolerance 0.05; 400,000 draws give 0.876. The second opinion is multinma's.
    ("publication", "interaction", "prior_stroke / Anti-platelet / Control", "upper"): 0.87,
    # multinma printed 0.16; 200,000 draws give 0.181. The second opinion is JAGS's, with an MCSE of 0.003.
    ("multinma", "tau", "", "mean"): 0.180,
}
ERRORS_ALLOWED = 4
_SOURCE_ESS = 1000
_LEVELS = {"lower": 0.025, "median": 0.5, "upper": 0.975}
_LABELS = ("study", "covariate", "class", "treatment", "versus", "at_least", "at", "population")


@dataclass(frozen=True)
class Figure:
    """`low` and `high` are the ends of what Monte Carlo error and rounding allow the source's figure to be."""

    origin: str
    quantity: str
    label: str
    statistic: str
    expected: float
    found: float
    low: float
    high: float
    tolerance: float | None = None
    agrees: bool = False


def _rounding(row: Row) -> float:
    numbers = [value for key, value in row.items() if isinstance(value, float) and key != "mcse"]
    return 0.5 * 10.0 ** min(
        int(Decimal(repr(value)).as_tuple().exponent) for value in numbers + row.get("probabilities", [])
    )


def _statistics(draws: Floats, row: Row) -> Iterator[tuple[str, float, float, float]]:
    """Each statistic that the row gives, with the range that both runs' Monte Carlo errors allow."""
    sd = draws.std()
    if sd == 0:  # a rank that no draw changes
        exact = dict.fromkeys(["mean", *_LEVELS], float(draws.mean())) | {"sd": 0.0}
        yield from ((name, value, value, value) for name, value in exact.items() if name in row)
        return
    source_ess = (row["sd"] / row["mcse"]) ** 2 if "mcse" in row else _SOURCE_ESS
    reach = ERRORS_ALLOWED * np.sqrt(1 / source_ess + (float(mcse(draws)) / sd) ** 2)
    errors = {"mean": (draws.mean(), sd), "sd": (sd, ((draws - draws.mean()) ** 2).std() / (2 * sd))}
    for name, (value, spread) in errors.items():
        if name in row:
            yield name, value, value - reach * spread, value + reach * spread
    for name, level in _LEVELS.items():
        if name in row:
            levels = level + np.array([0, -1, 1]) * reach * np.sqrt(level * (1 - level))
            yield name, *np.quantile(draws, np.clip(levels, 0, 1))


def _share(name: str, found: float, count: int, factor: int = 1) -> tuple[str, float, float, float]:
    """A proportion of draws, with Wilson's interval so that a rare event still has an error."""
    k = ERRORS_ALLOWED**2 * (1 / _SOURCE_ESS + 2 / count)
    centre, reach = (found + k / 2) / (1 + k), np.sqrt(k * found * (1 - found) + k * k / 4) / (1 + k)
    return name, factor * found, factor * (centre - reach), factor * (centre + reach)


class _Fits:
    def __init__(self, case: Case, seed: int) -> None:
        self.case, self.network, self.model, self.seed = case, network_of(case), model_of(case), seed
        self.fits: dict[tuple[str, ...], pa.Fit] = {}
        self.reported: dict[str, pa.Fit] = {}

    def of(self, row: Row) -> pa.Fit:
        splits = row["quantity"].startswith("split") and row["quantity"] != "split_network"
        split = (row["treatment"], row["versus"]) if splits else ()
        if split not in self.fits:
            draws = PATIENT_DRAWS if has_patients(self.case) else SPLIT_DRAWS if split else DRAWS
            if has_curves(self.case):
                draws = SURVIVAL_DRAWS
            self.fits[split] = pa.fit(self.network, replace(self.model, split=split), draws=draws, seed=self.seed)
        options = reporting_of(self.case, row)
        key = repr((split, options))
        if key not in self.reported:
            self.reported[key] = self.fits[split].reported(**options)
        return self.reported[key]

    def _effect(self, fit: pa.Fit, row: Row) -> Floats:
        if not fit.is_consistent:
            pairs, pair = fit.design.terms.comparisons, (row["treatment"], row["versus"])
            return fit.posterior.combine((pairs[pair] if pair in pairs else -pairs[pair[::-1]])[None])[:, :, 0, 0]
        first, second = (self.network.treatments.index(row[name]) for name in ("treatment", "versus"))
        return fit.posterior.scores[:, :, first, 0] - fit.posterior.scores[:, :, second, 0]

    def _slope(self, fit: pa.Fit, row: Row) -> Floats:
        assert fit.design.regression
        term = term_of(self.case, row["covariate"])
        if row["quantity"] == "covariate_effect":
            return fit.posterior.combine(fit.design.terms.reported[f"prognostic[{term}]"][None])[:, :, 0, 0]
        column = [name.startswith(term) for name in fit.design.regression.columns].index(True)
        names = self.network.classes if "class" in row else self.network.treatments
        active = next(name for name in names if name != row["versus"])
        slopes = fit.posterior.combine(fit.design.terms.slopes[column])[:, :, :, 0]
        first = row.get("class") or row.get("treatment")
        return slopes[:, :, names.index(first if first in names else active)] - slopes[:, :, names.index(row["versus"])]

    def draws(self, row: Row) -> Floats:
        fit, quantity = self.of(row), row["quantity"].removeprefix("split_")
        posterior, index = fit.posterior, self.network.treatments.index
        outcome = outcome_of(self.case, row["at_least"]) if "at_least" in row else 0
        if quantity in ("relative_effect", "network", "indirect"):
            return self._effect(fit, row)
        if quantity in ("direct", "difference", "p_value"):
            difference = posterior.combine(fit.design.terms.reported["difference"][None])[:, :, 0, 0]
            return difference + (self._effect(fit, row) if quantity == "direct" else 0)
        if quantity.startswith("tau"):
            return posterior.taus[:, :, 0] ** (2 if quantity == "tau_squared" else 1)
        if quantity.startswith("new_study"):
            return posterior.new_study(index(row["treatment"]), index(row["versus"]))[:, :, 0]
        if quantity.startswith("rank"):
            return (
                1.0 * rank_draws(posterior, np.arange(len(self.network.treatments)))[:, :, index(row["treatment"]), 0]
            )
        if quantity in ("median_survival", "spline_sd"):
            return survival_draws(fit, row)
        if quantity == "prediction":
            return posterior.rates[:, :, index(row["treatment"]), outcome]
        return posterior.cutpoints[:, :, outcome] if quantity == "cutpoint" else self._slope(fit, row)

    def statistics(self, row: Row) -> Iterator[tuple[str, float, float, float]]:
        if row["quantity"].endswith("fit"):
            fit = self.of(row)
            reach = (
                ERRORS_ALLOWED
                * 2
                * fit.deviance.log_likelihood().sum(axis=1).std()
                * np.sqrt(1 / _SOURCE_ESS + 2 / SPLIT_DRAWS)
            )
            for name, factor in (("residual_deviance", 1), ("pd", 1), ("dic", 2), ("data_points", 0)):
                if name in row:
                    yield name, fit.dic()[name], fit.dic()[name] - factor * reach, fit.dic()[name] + factor * reach
            return
        if row["quantity"] == "loo":
            reach = ERRORS_ALLOWED * np.sqrt(2 / _SOURCE_ESS)  # polyarm's LOO takes about as many draws
            for name, value, sd in loo_figures(self.of(row), row.get("study")):
                if name in row:
                    yield name, value, value - reach * sd, value + reach * sd
            return
        draws = self.draws(row)
        above = (draws > 0).mean()
        if row["quantity"] == "rank_probabilities":
            yield from (
                _share(f"rank {k}", (draws == k).mean(), draws.size) for k in range(1, len(row["probabilities"]) + 1)
            )
        elif row["quantity"] == "split_p_value":
            yield _share("value" if "value" in row else "below", min(above, 1 - above), draws.size, 2)
        elif "value" in row:
            yield _share("value", above, draws.size)
        else:
            yield from _statistics(draws, row)


def _tolerance(source: Row, quantity: str) -> float | None:
    if quantity.endswith("fit"):
        return source.get("tolerance_fit")
    return source.get("tolerance_prediction" if quantity == "prediction" else "tolerance", source.get("tolerance"))


def _judge(figures: list[Figure]) -> Iterator[Figure]:
    """One statistic of one quantity, across a source's table."""
    gaps, tolerance = np.array([abs(item.found - item.expected) for item in figures]), figures[0].tolerance
    together = tolerance is not None and gaps.mean() < tolerance * np.mean([abs(item.expected) for item in figures])
    for item, gap in zip(figures, gaps, strict=True):
        if item.statistic == "below":
            agrees = item.found < item.expected
        else:
            agrees = item.low <= item.expected <= item.high if tolerance is None else together or gap < tolerance
        yield replace(item, agrees=bool(agrees))


def check_case(case: Case, seed: int = 1) -> list[Figure]:
    """Every comparable figure of a case that is not marked as doubtful."""
    fits, judged = _Fits(case, seed), list[Figure]()
    for source in (source for source in case["expected"] if source.get("comparable", True)):
        figures = []
        for row in (row for row in source["values"] if "doubt" not in row):
            label, slack = " / ".join(str(row[key]) for key in _LABELS if key in row), _rounding(row)
            expected = {**row, **{f"rank {k}": share for k, share in enumerate(row.get("probabilities", ()), 1)}}
            tolerance = _tolerance(source, row["quantity"])
            figures += [
                Figure(
                    source["origin"],
                    row["quantity"],
                    label,
                    name,
                    expected[name],
                    found,
                    low - slack,
                    high + slack,
                    tolerance,
                )
                for name, found, low, high in fits.statistics(row)
            ]
        figures.sort(key=lambda item: (item.quantity, item.statistic))
        for _, table in groupby(figures, lambda item: (item.quantity, item.statistic)):
            judged += _judge(list(table))
    assert all(fit.reliable for fit in fits.fits.values()), [fit.run for fit in fits.fits.values()]
    return judged
