"""Counts in categories, with an effect on the log odds of each against the first."""

from collections.abc import Iterator
from itertools import accumulate

import numpy as np

from polyarm.arrays import Floats, Ints
from polyarm.data.network import Network
from polyarm.engine.links import softmax
from polyarm.engine.problem import Kernel, Pool
from polyarm.errors import ModelError
from polyarm.likelihoods.base import Crude, Fault, Numbers, Observations, Parameters, Predictors, each_predictor
from polyarm.likelihoods.counts import Categories
from polyarm.likelihoods.measures import Scale


def category_mixing(width: int, symmetric: bool) -> Floats:
    """Turns independent variables into the log odds of each later category against the first.

    If `symmetric`, every two categories differ with the variance of one variable; otherwise the first is pinned.
    """
    return np.asarray(np.linalg.cholesky((np.eye(width) + 1) / 2) if symmetric else np.eye(width), float)


class Multinomial(Categories):
    name = "multinomial"
    title = "multinomial (softmax)"
    phrase = "a multinomial"
    scales = (Scale.of("or"),)
    effect_per_category = True

    def faults(self, rows: Numbers) -> Iterator[Fault]:
        why = "a category is blank. Write 0 for none; if studies report different cut-offs, give --likelihood ordered."
        yield Fault(np.asarray(np.isnan(rows.counts).any(axis=1)), why)

    def crude_effects(self, network: Network, crude: Crude, correction: float) -> Crude:
        counts = network.counts + correction
        return Crude(np.log(counts[:, 1:] / counts[:, :1]), 1 / counts[:, 1:] + 1 / counts[:, :1])

    def observe(self, network: Network, scale: Scale, arm_sd: str) -> Observations:
        if network.is_contrast.any():
            raise ModelError(
                "Contrasts cannot be mixed with multinomial counts, which have an effect for each category."
            )
        logs = np.log(network.counts + 0.5)
        return Observations(Kernel.MULTINOMIAL, network.counts, logs[:, 1:] - logs[:, :1])

    def predictors(self, each_arm: Predictors, observations: Observations, arms: Ints, model: Parameters) -> Predictors:
        width = observations.width
        return Predictors(
            columns=(each_arm.columns[:, :, None] * width + np.arange(width)).reshape(len(arms), -1),
            x=each_predictor(each_arm.x, category_mixing(width, model.symmetric_effects)),
            z=each_predictor(each_arm.z, category_mixing(width, True)),
            b=each_predictor(each_arm.b, category_mixing(width, model.symmetric_baselines)),
            offset=np.repeat(each_arm.offset, width, axis=1),
        )

    def _pool(self, arm_count: int) -> Pool:
        return Pool.ENTROPY

    def scores(self, predictors: Floats) -> Floats:
        """The log odds of each cumulative outcome."""
        logs = [np.zeros(predictors.shape[:-1]), *np.moveaxis(predictors, -1, 0)]  # the normaliser would cancel
        better = accumulate(logs[:-1], np.logaddexp)  # a ufunc's own `accumulate` is slow along a short axis
        worse = reversed(list(accumulate(logs[:0:-1], np.logaddexp)))
        return np.stack([above - below for above, below in zip(better, worse, strict=True)], axis=-1)

    def predictors_of(self, rates: Floats, scale: Scale) -> Floats:
        return np.asarray(np.log(rates[1:] / rates[0]))

    def mean_predictors(self, predictors: Floats, weights: Floats, scale: Scale, shift: float) -> Floats:
        logs = np.logaddexp.reduce(softmax(predictors) + np.log(weights)[..., None], axis=-2)
        return np.asarray(logs[..., 1:] - logs[..., :1])

    def methods(self, observations: Observations, scale: Scale, arm_sd: str) -> Iterator[str]:
        yield (
            "Each study had its own baselines, and each treatment its own effects, on the log odds of every category "
            "against the first."
        )


LIKELIHOOD = Multinomial()
