"""Counts in ordered categories, with one effect at every cut-point. Studies may report different cut-offs."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from polyarm.arrays import Floats, Ints
from polyarm.data.network import Network
from polyarm.engine.problem import NEVER, Kernel
from polyarm.likelihoods.base import Fault, Numbers, Observations, Parameters, Predictors, RowData
from polyarm.likelihoods.counts import Categories
from polyarm.likelihoods.measures import Scale

if TYPE_CHECKING:
    from polyarm.engine.rows.kernel import RowKernel

_KERNELS = {"logit": Kernel.ORDERED_LOGIT, "probit": Kernel.ORDERED_PROBIT}


class Ordered(Categories):
    name = "ordered"
    title = "ordered multinomial"
    phrase = "an ordered multinomial"
    averaged = "a multinomial likelihood with the mean of their probabilities"
    scales = (Scale.of("or"), Scale.of("probit"))
    predicts_zero_cells = False  # an unreported cut-off is an empty cell to the kernel

    def faults(self, rows: Numbers) -> Iterator[Fault]:
        blank = np.isnan(rows.counts)
        why = "the worst category is blank, so its patients are in none. Is --categories in order, best first?"
        yield Fault(blank[:, -1], why)
        yield Fault(((~blank).sum(axis=1) == 1) & ~blank[:, -1], "only one category is filled.")

    def bounding_cells(self, network: Network) -> Floats:
        """The cut-points are shared, so only arms that are all at one end have no bound."""
        return np.column_stack([np.nansum(network.counts[:, :-1], axis=1), np.nansum(network.counts[:, 1:], axis=1)])

    def observe(self, network: Network, scale: Scale, arm_sd: str) -> Observations:
        reported = np.isfinite(network.counts)
        order = np.argsort(reported, axis=1, kind="stable")
        counts = np.take_along_axis(np.nan_to_num(network.counts), order, axis=1)
        reported = np.take_along_axis(reported, order, axis=1)
        smoothed = np.cumsum(counts + 0.5 * reported, axis=1)
        with np.errstate(divide="ignore", invalid="ignore"):
            start = scale.function.of(smoothed[:, :-1] / smoothed[:, -1:])
        known = reported[:, :-1]
        start = np.where(known, start, NEVER + np.arange(known.shape[1]))
        return Observations(_KERNELS[scale.link], counts, start, np.where(known, order[:, :-1], -1))

    def predictors(self, each_arm: Predictors, observations: Observations, arms: Ints, model: Parameters) -> Predictors:
        """The loosest cut-point is zero, and each stricter one lies a further gap above it."""
        assert observations.cut is not None
        width = observations.width
        cut = observations.cut[arms].reshape(len(arms), -1, 1)
        x, z, b = (np.repeat(matrix, width, axis=1) * (cut >= 0) for matrix in (each_arm.x, each_arm.z, each_arm.b))
        gaps = np.arange(width - 1)
        columns = np.hstack([each_arm.columns, np.tile(model.term_count + gaps, (len(arms), 1))])
        offset = np.where(cut[:, :, 0] >= 0, 0.0, NEVER + np.tile(np.arange(width), arms.shape[1]))
        return Predictors(columns, np.dstack([x, -1.0 * ((cut >= 0) & (gaps >= cut))]), z, b, offset)

    def row_kernel(self, data: RowData) -> "RowKernel":
        def cells(arm: int, categories: Floats) -> Floats:
            order = np.argsort(np.isfinite(data.network.counts[arm]), kind="stable")
            return np.argsort(order).astype(float)[categories.astype(np.intp)]

        return self._cell_kernel(data, cells)

    def predictors_of(self, rates: Floats, scale: Scale) -> Floats:
        return scale.function.of(np.cumsum(rates / rates.sum())[:-1])

    def methods(self, observations: Observations, scale: Scale, arm_sd: str) -> Iterator[str]:
        yield (
            "Each study had its own baseline; the gaps between cut-points were shared by all studies, and a treatment "
            "had one effect at every cut-point."
        )


LIKELIHOOD = Ordered()
