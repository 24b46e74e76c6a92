"""Absolute rates over many studies: apply each effect to each arm's own baseline, then average over patients.

A risk is not linear in its predictor, so an effect applied to the mean risk overstates what the patients would gain.
"""

from dataclasses import dataclass

import numpy as np

from polyarm.arrays import Floats, Ints
from polyarm.engine.families import Inverse
from polyarm.engine.links import softmax
from polyarm.jobs.threads import on_threads, stretches
from polyarm.results.absolute.baseline import Population

_NUMBERS_AT_ONCE = 200_000  # keeps the work in the processor's cache
_MOST_PAIRS, _FEWEST_STAND_INS = 10_000, 64  # of an arm and a treatment in one draw; of the arms that stand for more
_RECENTRINGS = 4


def bootstrap_shapes(shares: Floats, studies: Ints) -> tuple[Floats, Ints, Floats]:
    """A Bayesian bootstrap over the `studies` of arms that hold these `shares` of the patients.

    Returns each study's parameter, and for each arm its study's place and its part of that study's weight.

    The weights are Dirichlet, with the shares as their means. Rubin's parameters would sum to k, here Kish's effective
    number of studies. A sum of k - 4 widens the interval to about that of a t on k - 1 degrees of freedom. The sum is
    not lowered below 5, where single studies would take most of the weight and the median would leave the mean.
    """
    place = np.unique(studies, return_inverse=True)[1]
    totals = np.bincount(place, shares)
    effective = float(1 / (totals @ totals))
    concentration = max(effective - 4, min(effective, 5))
    return np.asarray(concentration * totals), place, shares / totals[place]


def _median(draws: Floats) -> Floats:
    return np.asarray(np.median(draws, axis=0, keepdims=True))


@dataclass(frozen=True, eq=False)
class Averaging:
    """A treatment's predictor in an arm is `baselines` + `effects`, + `slopes` * `baselines` under baseline risk."""

    population: Population
    baselines: Floats  # (draw, arm, predictor)
    effects: Floats  # (draw, treatment, effect width)
    slopes: Floats | None = None  # like the effects

    def _part(self, draws: slice, baselines: Floats) -> "Averaging":
        slopes = None if self.slopes is None else self.slopes[draws]
        return Averaging(self.population, baselines, self.effects[draws], slopes)

    def _each(self) -> Floats:
        """(draw, treatment, outcome, arm)"""
        baselines = self.baselines.swapaxes(1, 2)[:, None]
        if self.slopes is not None:
            baselines = baselines * (1 + self.slopes[..., None])
        return self.population.rates_of((baselines + self.effects[..., None]).swapaxes(2, 3)).swapaxes(2, 3)

    def _each_by_odds(self) -> Floats:
        """The same under the logit link, where the odds are the arm's times the treatment's."""
        arms, treatments = (np.exp(np.clip(-part, -350.0, 350.0)) for part in (self.baselines, self.effects))
        against = np.ascontiguousarray(arms.swapaxes(1, 2))[:, None] * treatments[..., None]
        against += 1.0
        return np.asarray(np.reciprocal(against, out=against))

    def _mean_of_categories(self, weights: Floats) -> Floats:
        """A category's probability is the arm's part times the treatment's, over the sum of such products."""
        arms, treatments = (np.exp(np.maximum(softmax(part), -300.0)) for part in (self.baselines, self.effects))
        sums = treatments @ arms.swapaxes(1, 2)
        return np.asarray(np.cumsum(treatments * ((weights[:, None] / sums) @ arms), axis=2)[:, :, :-1])

    def _mean(self, weights: Floats) -> Floats:
        design = self.population.design
        if design.likelihood.effect_per_category:
            return self._mean_of_categories(weights)
        has_odds = design.scale.function.code == Inverse.LOGIT and self.slopes is None
        return np.asarray(np.einsum("dtoa,da->dto", self._each_by_odds() if has_odds else self._each(), weights))

    def _stand_ins(self, baselines: Floats, weights: Floats, count: int, random: np.random.Generator) -> Floats:
        """(draw, `count`, predictor): evenly spaced quantiles of the baselines, shifted to keep their mean rate."""
        order = np.argsort(baselines[:, :, 0], axis=1)
        rows = np.arange(len(order))[:, None]
        passed = np.floor(count * np.cumsum(weights[rows, order], axis=1) + random.random((len(order), 1)))
        passed[:, -1] = count
        copies = np.diff(np.minimum(passed, count), axis=1, prepend=0).astype(np.intp)
        chosen = baselines[rows, np.repeat(order.ravel(), copies.ravel()).reshape(-1, count)]
        wanted = self.population.pooled(baselines, weights)
        for _ in range(_RECENTRINGS):
            gap = wanted - self.population.pooled(chosen, np.full(count, 1 / count))
            chosen = chosen + (gap[:, None, :1] if self.population.design.gap_count else gap[:, None])
        return chosen

    def rates(self, random: np.random.Generator, threads: int = 1) -> Floats:
        """(draw, treatment, outcome). Where arms and treatments are both many, a few baselines stand in for all."""
        population = self.population
        (draws, arms, width) = self.baselines.shape
        treatments = self.effects.shape[1]
        shapes, place, parts = bootstrap_shapes(population.weights, population.design.network.study[population.arms])
        count = max(_MOST_PAIRS // treatments, _FEWEST_STAND_INS)

        def of_stretch(stretch: tuple[slice, np.random.Generator]) -> Floats:
            some, own = stretch
            baselines = np.ascontiguousarray(self.baselines[some])
            by_study = np.maximum(own.standard_gamma(shapes, (len(baselines), len(shapes))), 1e-300)
            weights = by_study.take(place, axis=1) * parts
            weights /= weights.sum(axis=1, keepdims=True)
            if arms > count:
                baselines = self._stand_ins(baselines, weights, count, own)
                weights = np.full(baselines.shape[:2], 1 / count)
            return self._part(some, baselines)._mean(weights)

        slices = stretches(draws, min(arms, count) * treatments * width, _NUMBERS_AT_ONCE)
        return np.concatenate(
            on_threads(of_stretch, list(zip(slices, random.spawn(len(slices)), strict=True)), threads)
        )

    def extremes(self) -> tuple[Floats, Floats]:
        """(treatment, outcome): the lowest and the highest rate that any arm's baseline gives, at the medians."""
        slopes = None if self.slopes is None else _median(self.slopes)
        rates = Averaging(self.population, _median(self.baselines), _median(self.effects), slopes)._each()[0]
        return rates.min(axis=2), rates.max(axis=2)
