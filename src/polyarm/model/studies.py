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
from polyarm.model.patients.rows import RowModel


def _used_columns(*matrices: Floats) -> tuple[Ints, list[Floats]]:
    """The coefficients that each study touches, padded to one length, and the matrices cut down to them."""
    used = np.logical_or.reduce([matrix.any(axis=1) for matrix in matrices])
    columns = np.argsort(~used, axis=1, kind="stable")[:, : max(used.sum(axis=1).max(), 1)]
    return columns, [np.take_along_axis(matrix, columns[:, None, :], axis=2) for matrix in matrices]


def _with_further_predictors(group: Studies, rows: RowModel, arms: Ints) -> Studies:
    """Each arm's follow its own. They depend on terms alone, which get further columns where they need them."""
    further, (count, _, size) = rows.further[arms], group.x.shape
    columns, (x,) = _used_columns(further.reshape(count, arms.shape[1] * further.shape[2], further.shape[3]))

    def widened(matrix: Floats) -> Floats:
        each_arm = matrix.reshape(*group.start.shape, *matrix.shape[2:])
        ends = [(0, 0), (0, 0), (0, further.shape[2]), *[(0, 0)] * (matrix.ndim - 2)]
        return np.pad(each_arm, ends).reshape(*group.predictors.shape, *matrix.shape[2:])

    joined = np.dstack([widened(group.x), np.zeros((*group.predictors.shape, columns.shape[1]))])
    joined.reshape(*arms.shape, -1, joined.shape[2])[:, :, group.start.shape[2] :, size:] = x.reshape(
        *further.shape[:3], columns.shape[1]
    )
    columns, x = _merged(np.hstack([group.columns, columns]), joined)
    pooling = group.pooling
    if pooling is not None:
        pooling = replace(pooling, shares=widened(pooling.shares), offsets=widened(pooling.offsets))
    return replace(
        group,
        kernel=rows.kernel_of(int(arms[0, 0])),
        data=rows.places[arms],
        start=np.dstack([group.start, np.zeros(further.shape[:3])]),
        offset=widened(group.offset),
        columns=columns,
        x=x,
        z=widened(group.z),
        b=widened(group.b),
        pooling=pooling,
    )


def _merged(columns: Ints, x: Floats) -> tuple[Ints, Floats]:
    """With one column for each coefficient of a study."""
    whole = np.zeros((len(x), columns.max() + 1, x.shape[1]))
    np.add.at(whole, (np.arange(len(x))[:, None], columns), x.swapaxes(1, 2))
    columns, (x,) = _used_columns(whole.swapaxes(1, 2))
    return columns, x


@dataclass(frozen=True, eq=False)
class Grouping:
    network: Network
    observations: Observations
    terms: Terms
    heterogeneity: Heterogeneity
    baselines: Baselines
    on_baseline_risk: bool
    rows: RowModel | None = None

    @property
    def width(self) -> int:
        """How many predictors a draw keeps for each arm."""
        return self.observations.width + (self.rows.further.shape[1] if self.rows else 0)

    def groups(self) -> list[tuple[Ints, Studies]]:
        """Each group's arms, as (study, arm), and its arrays."""
        network, first = self.network, self.network.first_arm
        contrast = network.is_contrast[first]
        lacking = network.lacks_reference
        phantom = lacking & ~contrast & (self.baselines.placement == "reference") & (not self.terms.comparisons)
        averaged = self.rows.is_averaged[first] if self.rows else np.zeros_like(contrast)
        shapes = np.column_stack([network.arm_count, contrast, phantom, averaged])
        found = []
        for shape in np.unique(shapes, axis=0):
            arm_count, has_contrasts, has_phantom, _ = shape.tolist()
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
        width = self.width
        if contrast:
            data, start = observe_contrasts(network, arms)
            offset, kept = np.zeros(x.shape[:2]), arms[:, 1:] * width
            if self.observations.cut is not None:
                kept = kept + self.observations.width - 1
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
        if self.rows:
            return _with_further_predictors(studies, self.rows, arms)
        if sloped and self.baselines.exchangeable:
            return replace(studies, baseline_design=self.baselines.exchangeable.design[network.study[arms[:, 0]]])
        return studies
