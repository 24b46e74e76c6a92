"""Studies as the engine's arrays, in groups of one shape.

An arm's predictor is the study's baseline plus the arm's effect, measured from the `anchor`: the arm, or mean of arms,
that the baseline prior sits on. A study that lacks the reference gets a phantom arm on it, if that is the anchor.
"""

from dataclasses import dataclass, replace

import numpy as np

from polyarm.arrays import Floats, Ints
from polyarm.data.network import Network
from polyarm.engine.problem import Likelihood, Studies
from polyarm.model.baselines import Baselines
from polyarm.model.effects.terms import Terms
from polyarm.model.heterogeneity import Heterogeneity
from polyarm.model.observations import NEVER, Observations, observe_contrasts


def category_mixing(width: int, symmetric: bool) -> Floats:
    """Turns independent variables into the log odds of each later category against the first.

    If `symmetric`, every two categories differ with the variance of one variable; otherwise the first is pinned.
    """
    return np.asarray(np.linalg.cholesky((np.eye(width) + 1) / 2) if symmetric else np.eye(width), float)


def _each_category(matrices: Floats, mixing: Floats) -> Floats:
    """The Kronecker product of each study's matrix with `mixing`."""
    count, rows, columns = matrices.shape
    product = matrices[:, :, None, :, None] * mixing[:, None, :]
    return product.reshape(count, rows * len(mixing), columns * mixing.shape[1])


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
        kind = network.arm_count * 4 + contrast * 2 + phantom
        found = []
        for code in np.unique(kind).tolist():
            arms = first[kind == code, None] + np.arange(code // 4)
            found.append((arms, self._group(arms, contrast=bool(code & 2), phantom=bool(code & 1))))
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
        columns, (x, *g) = _used_columns(effects, *([self.terms.slopes[-1][treatment]] if sloped else []))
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
            return Studies(Likelihood.NORMAL, data, start, offset, columns, x, z, z[:, :, :0], (), shares, kept)
        columns, x, z, b, offset = self._predictors(arms, columns, x, z)
        likelihood, data, start = (
            self.observations.likelihood,
            self.observations.data[arms],
            self.observations.start[arms],
        )
        if shares.shape[1] > 1:  # a multinomial deviation is one for each category
            shares = np.repeat(shares, z.shape[2] // shares.shape[1], axis=1)
        kept = (arms[:, :, None] * width + np.arange(width)).reshape(len(arms), -1)
        slope = g[0] if g else None
        priors, pooling = self.baselines.priors, self.baselines.pooling(network, self.observations, arms)
        studies = Studies(likelihood, data, start, offset, columns, x, z, b, priors, shares, kept, slope, pooling)
        if sloped and self.baselines.exchangeable:
            return replace(studies, baseline_design=self.baselines.exchangeable.design[network.study[arms[:, 0]]])
        return studies

    def _predictors(
        self, arms: Ints, columns: Ints, x: Floats, z: Floats
    ) -> tuple[Ints, Floats, Floats, Floats, Floats]:
        """From one row an arm to one row a predictor: the columns, X, Z, B and the offset."""
        observations, width, ones = self.observations, self.observations.width, np.ones((*arms.shape, 1))
        offset = np.zeros((len(arms), arms.shape[1] * width))
        if observations.likelihood == Likelihood.MULTINOMIAL:
            columns = (columns[:, :, None] * width + np.arange(width)).reshape(len(arms), -1)
            x = _each_category(x, category_mixing(width, self.terms.symmetric))
            b = _each_category(ones, category_mixing(width, self.baselines.on_all_arms))
            return columns, x, _each_category(z, category_mixing(width, True)), b, offset
        if observations.likelihood == Likelihood.NORMAL_SD:
            mean = np.eye(2, 1)
            return columns, _each_category(x, mean), _each_category(z, mean), _each_category(ones, np.eye(2)), offset
        if observations.cut is None:
            return columns, x, z, ones, offset
        # The loosest cut-point is zero, and each stricter one lies a further gap above it.
        cut = observations.cut[arms].reshape(len(arms), -1, 1)
        x, z, b = (np.repeat(matrix, width, axis=1) * (cut >= 0) for matrix in (x, z, ones))
        gaps = np.arange(width - 1)
        columns = np.hstack([columns, np.tile(len(self.terms.names) + gaps, (len(arms), 1))])
        offset = np.where(cut[:, :, 0] >= 0, 0.0, NEVER + np.tile(np.arange(width), arms.shape[1]))
        return columns, np.dstack([x, -1.0 * ((cut >= 0) & (gaps >= cut))]), z, b, offset
