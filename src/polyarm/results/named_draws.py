"""A fit's joint draws under the names that its tables use, for saved files and exports."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import TypeAlias

import numpy as np

from polyarm.arrays import Bools, Floats
from polyarm.model.design import Design
from polyarm.model.parameters import Spread
from polyarm.results.description import describe_conditional, marginal_whom
from polyarm.results.fitted import Fitted
from polyarm.results.support import rows_bounded

Axes: TypeAlias = dict[str, tuple[str, ...]]


@dataclass(frozen=True, eq=False)
class Quantity:
    """`draws` is (chain, draw, *axes). `bounded` has an entry for each label of the first axis."""

    draws: Floats
    axes: Axes
    meaning: str
    bounded: Bools

    def columns(self) -> Iterator[tuple[tuple[str, ...], Floats, bool]]:
        """Each single number: its labels, its draws, and whether the data bound it."""
        for place, labels in zip(np.ndindex(self.draws.shape[2:]), product(*self.axes.values()), strict=True):
            yield labels, self.draws[(..., *place)], bool(self.bounded[place[:1]])


def _quantity(draws: Floats, axes: Axes, meaning: str, bounded: Bools | None = None) -> Quantity:
    """An axis without labels has one entry, and is dropped."""
    axes = {name: labels for name, labels in axes.items() if labels}
    draws = draws.reshape(*draws.shape[:2], *map(len, axes.values()))
    return Quantity(draws, axes, meaning, np.ones(draws.shape[2:3], bool) if bounded is None else bounded)


def _combinations(
    fit: Fitted, axis: str, rows: dict[str, Floats], evidence: dict[str, Floats], meaning: str
) -> Quantity:
    """`evidence` is what the data must bound for each of the `rows`."""
    draws = fit.posterior.combine(np.array(list(rows.values())))
    categories = fit.design.likelihood.effect_categories(fit.network)
    meaning += f", of each category against {fit.network.categories[0]}" if categories else ""
    axes = {axis: tuple(rows), "against_first": categories}
    return _quantity(draws, axes, meaning, rows_bounded(fit.design, np.array([evidence[name] for name in rows])))


def effect_draws(fit: Fitted) -> Quantity:
    """Each treatment against the reference; under unrelated effects, each comparison that a study made."""
    measure = fit.design.scale.link_label
    if fit.design.adjustment:
        measure += f", {describe_conditional(fit)}"
    if not fit.is_consistent:
        rows = {f"{treatment} vs {versus}": row for (treatment, versus), row in fit.design.terms.comparisons.items()}
        return _combinations(fit, "comparison", rows, rows, measure)
    return _against_reference(fit, fit.posterior.scores, fit.posterior.effect_outcomes, measure)


def _against_reference(fit: Fitted, scores: Floats, outcomes: Sequence[str | None], meaning: str) -> Quantity:
    network = fit.network
    cluster = fit.estimates.support.cluster
    home = network.reference_index
    others = np.delete(np.arange(len(network.treatments)), home)
    axes = {
        "comparison": tuple(f"{network.treatments[t]} vs {network.reference}" for t in others),
        "outcome": tuple(filter(None, outcomes)),
    }
    return _quantity(scores[:, :, others] - scores[:, :, [home]], axes, meaning, cluster[others] == cluster[home])


def spread_variables(design: Design) -> dict[str, list[Spread]]:
    """A shared tau is the variable `tau`, and all other spreads make up `spread`."""
    found: dict[str, list[Spread]] = {}
    for spread in design.spreads:
        is_alone = spread.kind == "tau" and design.heterogeneity.is_shared
        found.setdefault("tau" if is_alone else "spread", []).append(spread)
    return found


def parameter_draws(fit: Fitted) -> dict[str, Quantity]:
    """Those that the model has of `effect`, `tau`, `spread`, `coefficient` and `cutpoint`."""
    design = fit.design
    posterior = fit.posterior
    measure = fit.design.scale.link_label
    found = {"effect": effect_draws(fit)}
    for name, spreads in spread_variables(design).items():
        draws = np.dstack([posterior.spread(spread) for spread in spreads])
        if name == "tau":
            found[name] = _quantity(draws, {}, f"between-study SD or scale of the {measure}")
        else:
            axes = {"parameter": tuple(spread.name for spread in spreads)}
            found[name] = _quantity(draws, axes, f"SD or correlation of the {measure}")
    if design.terms.reported:
        found["coefficient"] = _combinations(fit, "term", design.terms.reported, design.terms.evidence, measure)
    if design.gap_count:
        axes = {"cut_off": tuple(filter(None, posterior.rate_outcomes[:-1]))}
        bounded = fit.cutpoints()["bounded"].to_numpy()
        found["cutpoint"] = _quantity(posterior.cutpoints[:, :, :-1], axes, "above the loosest outcome's", bounded)
    return found


def named_draws(fit: Fitted) -> dict[str, Quantity]:
    """`parameter_draws`, and where there is a baseline `absolute` and, in a model of patients, `marginal_effect`."""
    found = parameter_draws(fit)
    if not (population := fit.posterior.population):
        return found
    cluster = fit.estimates.support.cluster
    axes = {"treatment": fit.network.treatments, "outcome": tuple(filter(None, fit.posterior.rate_outcomes))}
    meaning = f"{fit.design.scale.natural}, with the baseline from {population}"
    if fit.design.adjustment:
        meaning = f"{fit.design.scale.natural}, marginal. Baseline: {population}"
    bounded = (cluster == cluster[population.treatment]) & population.bounded
    absolute = _quantity(fit.posterior.rates, axes, meaning, bounded)
    effects = {"effect": found["effect"]}
    if fit.design.adjustment:
        meaning = f"{fit.design.scale.link_label}, marginal, averaged over {marginal_whom(fit)}"
        marginal = _against_reference(fit, fit.posterior.marginal_scores, fit.posterior.rate_outcomes, meaning)
        is_based = np.delete(bounded, fit.network.reference_index)
        effects["marginal_effect"] = replace(marginal, bounded=marginal.bounded & is_based)
    return effects | {"absolute": absolute} | found
