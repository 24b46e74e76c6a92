"""Events out of patients."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from polyarm.arrays import Floats, Ints
from polyarm.data.network import Network
from polyarm.engine.problem import Kernel
from polyarm.errors import ModelError
from polyarm.likelihoods.base import Fault, Numbers, Observations, RowData, refuse_arms
from polyarm.likelihoods.counts import Events, Risks
from polyarm.likelihoods.measures import Scale

if TYPE_CHECKING:
    from polyarm.engine.rows.kernel import RowKernel

_KERNELS = {
    "logit": Kernel.BINOMIAL_LOGIT,
    "probit": Kernel.ORDERED_PROBIT,
    "log": Kernel.BINOMIAL_LOG,
    "cloglog": Kernel.BINOMIAL_CLOGLOG,
}


class Binomial(Events, Risks):
    name = "binomial"
    title = "binomial"
    phrase = "a binomial"
    averaged = "a two-parameter binomial likelihood, with the mean and variance of the sum of their outcomes"
    columns = ("events", "non_events", "n", "time")
    patient_columns = ("time",)
    scales = (Scale.of("or"), Scale.of("rr"), Scale.of("hr"), Scale.of("probit"))
    usual_kernel = Kernel.BINOMIAL_LOGIT

    def usual_scale(self, *, timed: bool = False) -> Scale:
        return Scale.of("hr" if timed else "or")

    def missing_column(self, rows: Numbers) -> str:
        if rows.values.keys() & {"n", "non_events"}:
            return ""
        return "Events need the number of patients (--n COLUMN) or the person-time (--exposure COLUMN)."

    def faults(self, rows: Numbers) -> Iterator[Fault]:
        events, n = rows["events"], rows["n"]
        yield from super().faults(rows)
        swapped = "{events} events in {n} patients. Are the columns swapped, or is it a percentage?"
        yield Fault((events > n) & (n > 0), swapped, rows.values)
        total = events + rows["non_events"]
        yield Fault(np.abs(total - n) > 0, "{total} patients, but n is {n}.", {"total": total, "n": n})

    def patient_faults(self, rows: Numbers) -> Iterator[Fault]:
        why = (
            "{events} events for one patient. If rows are arms, name their sizes with --n; for counts give "
            "--likelihood poisson."
        )
        yield Fault(rows["events"] > 1, why, rows.values)

    def kernel_data(self, events: Floats, size: Floats) -> Floats:
        return np.column_stack([events, size - events])

    def variance(self, size: Floats, rate: Floats) -> Floats:
        return size * rate * (1 - rate)

    def draw(self, random: np.random.Generator, size: Floats, rate: Floats, shape: tuple[int, ...]) -> Ints:
        return random.binomial(size.astype(int), rate, shape)

    def cells(self, network: Network) -> Floats:
        return self.kernel_data(network.events, network.n)

    def predictors_of(self, rates: Floats, scale: Scale) -> Floats:
        return np.where(rates < 1, scale.function.of(rates), np.nan)

    def observe(self, network: Network, scale: Scale, arm_sd: str) -> Observations:
        data = self.cells(network)
        start = scale.function.of((network.events + 0.5) / (network.n + 1))
        if scale.is_timed:
            time = network.time if np.isfinite(network.time).any() else np.ones_like(start)
            refuse_arms(network, ~(time > 0), "Under the cloglog link every arm needs a follow-up time")
            data = np.column_stack([data, time])
            start = start - np.log(time)
        return Observations(_KERNELS[scale.link], data, start[:, None])

    def row_kernel(self, data: RowData) -> "RowKernel":
        if data.scale.can_pass_one:
            raise ModelError(
                "Under the log link a patient's covariates could take the risk above 1. Use --measure or: the ratio of "
                "risks in any population is then among the absolute effects."
            )
        return self._cell_kernel(data, lambda arm, events: 1 - events)


LIKELIHOOD = Binomial()
