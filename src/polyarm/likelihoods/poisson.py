"""Counts over person-time."""

from collections.abc import Iterator, Mapping
from typing import ClassVar

import numpy as np

from polyarm.arrays import Bools, Floats, Ints
from polyarm.data.network import Network
from polyarm.engine.problem import Kernel
from polyarm.likelihoods.base import Crude, Fault, Numbers, Observations
from polyarm.likelihoods.counts import Counts
from polyarm.likelihoods.measures import Scale


class Poisson(Counts):
    name = "poisson"
    title = "Poisson"
    phrase = "a Poisson"
    columns = ("events", "exposure", "n")
    size = "exposure"
    patient_columns = ("exposure",)
    patient_rows_add_up = True
    scales = (Scale.of("irr"), Scale.of("hr", "log"))
    crude_scales: ClassVar[Mapping[str, Scale]] = {"log_rate": Scale.of("irr")}

    def missing_column(self, rows: Numbers) -> str:
        return "" if "exposure" in rows.values else "Counts need their person-time (--exposure COLUMN)."

    def faults(self, rows: Numbers) -> Iterator[Fault]:
        yield self._without_size(rows)

    def summarise_patients(self, rows: Numbers, arm: Ints, totals: dict[str, Floats]) -> dict[str, Floats]:
        return totals | {"exposure": totals.get("exposure", totals["n"])}

    def cells(self, network: Network) -> Floats:
        return network.events[:, None]

    def uninformative(self, network: Network, first: Ints, second: Ints) -> Bools:
        return np.asarray(network.events[first] + network.events[second] == 0)

    def crude(self, network: Network, scale: Scale, correction: Floats) -> Crude:
        events = network.events[:, None] + correction
        return Crude(np.log(events / network.exposure[:, None]), 1 / events)

    def observe(self, network: Network, scale: Scale, arm_sd: str) -> Observations:
        start = np.log((network.events + 0.5) / network.exposure)
        return Observations(Kernel.POISSON, np.column_stack([network.events, network.exposure]), start[:, None])


LIKELIHOOD = Poisson()
