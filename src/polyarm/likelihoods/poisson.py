"""Counts over person-time."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from polyarm.arrays import Bools, Floats, Ints
from polyarm.data.network import Network
from polyarm.engine.problem import Kernel
from polyarm.likelihoods.base import Crude, Numbers, Observations, RowData
from polyarm.likelihoods.counts import Events
from polyarm.likelihoods.measures import Scale

if TYPE_CHECKING:
    from polyarm.engine.rows.kernel import RowKernel


class Poisson(Events):
    name = "poisson"
    title = "Poisson"
    phrase = "a Poisson"
    averaged = "a Poisson likelihood with the mean of their rates"
    columns = ("events", "exposure", "n")
    size = "exposure"
    patient_columns: ClassVar[tuple[str, ...]] = ("exposure",)
    patient_rows_add_up = True
    scales: ClassVar[tuple[Scale, ...]] = (Scale.of("irr"), Scale.of("hr", "log"))
    crude_scales: ClassVar[Mapping[str, Scale]] = {"log_rate": Scale.of("irr")}
    usual_kernel = Kernel.POISSON

    def missing_column(self, rows: Numbers) -> str:
        return "" if "exposure" in rows.values else "Counts need their person-time (--exposure COLUMN)."

    def summarise_patients(self, rows: Numbers, arm: Ints, totals: dict[str, Floats]) -> dict[str, Floats]:
        return totals | {"exposure": totals.get("exposure", totals["n"])}

    def patient_times(self, rows: Numbers) -> Floats:
        return np.nan_to_num(rows["exposure"], nan=1.0)

    def kernel_data(self, events: Floats, size: Floats) -> Floats:
        return np.column_stack([events, size])

    def variance(self, size: Floats, rate: Floats) -> Floats:
        return size * rate

    def draw(self, random: np.random.Generator, size: Floats, rate: Floats, shape: tuple[int, ...]) -> Ints:
        return random.poisson(size * rate, shape)

    def cells(self, network: Network) -> Floats:
        return network.events[:, None]

    def uninformative(self, network: Network, first: Ints, second: Ints) -> Bools:
        return np.asarray(network.events[first] + network.events[second] == 0)

    def crude(self, network: Network, scale: Scale, correction: Floats) -> Crude:
        events = network.events[:, None] + correction
        return Crude(np.log(events / network.exposure[:, None]), 1 / events)

    def observe(self, network: Network, scale: Scale, arm_sd: str) -> Observations:
        start = np.log((network.events + 0.5) / network.exposure)
        return Observations(self.usual_kernel, self.kernel_data(network.events, network.exposure), start[:, None])

    def row_kernel(self, data: RowData) -> "RowKernel":
        from polyarm.engine.rows.counts import AveragedCounts, CountPatients

        if data.points is not None:
            return AveragedCounts(data.network.events[data.arms], data.network.exposure[data.arms], data.points)
        assert data.covariates is not None
        exposure = [np.nan_to_num(own, nan=1.0) for own in data.each_arm("time")]
        return CountPatients(data.each_arm("outcome"), exposure, data.covariates)


LIKELIHOOD = Poisson()
