"""Studies as the engine's arrays, in groups of one shape.

An arm's predictor is the study's baseline plus the arm's effect, measured from the `anchor`: the arm, or mean of arms,
that the baseline prior sits on. A study that lacks the reference gets a phantom arm on it, if that is the anchor.
"""

from dataclasses import dataclass, replace

import numpy as np

from polyarm.arrays import Floats, Ints
from polyarm.data.network import Network
from polyarm.engine.problem import Kernel, Studies
from polyarm.likelihoods.base import Observations, Parameters, Predictors
from polyarm.likelihoods.registry import likelihood_of
from polyarm.model.baselines import Baselines
from polyarm.model.effects.terms import Terms
from polyarm.model.heterogeneity import Heterogeneity
from polyarm.model.observations import observe_contrasts


def _used_columns(*matrices: Floats) -> tuple[Ints, list[Floats]]:
    """The coefficients that each study touches, padded to one length, and the matrices cut down to them."""
    used = np.logical_or.reduce([matrix.any(axis=1) for matrix in matrices])
    columns = np.argsort(~used, axis=1, kind="stable")[:, : max(used.sum(axis=1).max(), 1)]
    return columns, [np.take_along_axis(matrix, columns[:, None, :], axis=2) for matrix in matrices]


@dataclass(frozen=True, eq=False)
class Grouping:
    network: Network
    observations: Observations
    terms: Terms
    heterogeneity: Heterogeneity
    baselines: Baselines
    on_baseline_risk: bool

    def groups(self) -> list[tuple[Ints, Studies]]:
        """Each group's arms, as (study, arm), and its arrays."""
        network, first = self.network, self.network.first_arm
        contrast = network.is_contrast[first]
        lacking = network.lacks_reference
        phantom = lacking & ~contrast & (self.baselines.placement == "reference") & (not self.terms.comparisons)
        shapes = np.column_stack([network.arm_count, contrast, phantom])
        found = []
        for shape in np.unique(shapes, axis=0):
            arm_count, has_contrasts, has_phantom = shape.tolist()
            arms = first[(shapes == shape).all(axis=1), None] + np.arange(arm_count)
            found.append((arms, self._group(arms, contrast=bool(has_contrasts), phantom=bool(has_phantom))))
        return found

    def _anchor(self, arms: Ints, treatment: Ints, contrast: bool) -> Floats:
        if self.baselines.on_all_arms and not contrast:
            return self.baselines.arm_shares(self.network)[arms][:, None, :]
        chosen = (treatment == self.network.reference_index) & (
            self.baselines.placement == "reference" and not contrast
        )
        return np.eye(treatment.shape[1])[chosen.argmax(axis=1), None]

    def _group(self, arms: Ints, *, contrast: bool, phantom: bool) -> Studies:
        network, reference = self.network, self.network.reference_index
        treatment, effects = network.treatment[arms], self.terms.arms[arms]
        if phantom:
            treatment = np.insert(treatment, 0, reference, axis=1)
            effects = np.insert(effects, 0, self.terms.levels[reference], axis=1)
        # Without a reference arm a study has no baseline risk, and a slope that all its arms share cancels.
        sloped = self.on_baseline_risk and not phantom and not contrast
        columns, (x, *g) = _used_columns(effects, *([self.terms.baseline_risk_slopes[treatment]] if sloped else []))
        z, shares = self.heterogeneity.deviations(treatment)
        anchor = self._anchor(arms, treatment, contrast)
        skip = phantom or contrast
        x, z = (x - anchor @ x)[:, skip:], (z - anchor @ z)[:, skip:]
        width = self.observations.width
        if contrast:
            data, start = observe_contrasts(network, arms)
            offset, kept = np.zeros(x.shape[:2]), arms[:, 1:] * width
            if self.observations.cut is not None:
                kept = kept + width - 1
            return Studies(Kernel.NORMAL, data, start, offset, columns, x, z, z[:, :, :0], (), shares, kept)
        observations = self.observations
        each_arm = Predictors(columns, x, z, np.ones((*arms.shape, 1)), np.zeros(arms.shape))
        parameters = Parameters(len(self.terms.names), self.terms.symmetric, self.baselines.on_all_arms)
        columns, x, z, b, offset = likelihood_of(network).predictors(each_arm, observations, arms, parameters)
        if shares.shape[1] > 1:  # a multinomial deviation is one for each category
            shares = np.repeat(shares, z.shape[2] // shares.shape[1], axis=1)
        studies = Studies(
            kernel=observations.kernel,
            data=observations.data[arms],
            start=observations.start[arms],
            offset=offset,
            columns=columns,
            x=x,
            z=z,
            b=b,
            baseline_priors=self.baselines.priors,
            tau_shares=shares,
            predictors=(arms[:, :, None] * width + np.arange(width)).reshape(len(arms), -1),
            g=g[0] if g else None,
            pooling=self.baselines.pooling(network, observations, arms),
        )
        if sloped and self.baselines.exchangeable:
            return replace(studies, baseline_design=self.baselines.exchangeable.design[network.study[arms[:, 0]]])
        return studies
