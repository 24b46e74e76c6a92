"""Arms with the mean of `n` exponential waiting times."""

from typing import ClassVar

import numpy as np

from polyarm.engine.problem import Kernel
from polyarm.likelihoods.base import Crude, Fault, Likelihood, Observations
from polyarm.likelihoods.measures import Scale


class Exponential(Likelihood):
    name = "exponential"
    title = "exponential"
    phrase = "an exponential"
    columns = ("mean", "n")
    outcome = "mean"
    scales = (Scale.of("rom"),)
    crude_scales: ClassVar = {"rom": scales[0]}
    is_continuous = True

    def missing_column(self, rows):
        return "" if "n" in rows.values else "Waiting times need their number (--n COLUMN)."

    def faults(self, rows):
        yield Fault(rows["mean"] <= 0, "a mean wait of {mean} is impossible.", rows.values)
        yield Fault(np.isnan(rows["n"]), "a mean wait needs its n.")

    def summarise_patients(self, rows, arm, totals):
        return totals | {"mean": totals["mean"] / totals["n"]}

    def crude(self, network, scale, correction):
        return Crude(np.log(network.mean)[:, None], 1 / network.n[:, None])

    def observe(self, network, scale, arm_sd):
        data = np.column_stack([network.mean, network.n])
        return Observations(Kernel.EXPONENTIAL, data, np.log(network.mean)[:, None])


LIKELIHOOD = Exponential()
