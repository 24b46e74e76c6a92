"""Each patient's time to an event or to censoring. An arm's totals are its events and its person-time."""

from collections.abc import Iterator

import numpy as np

from polyarm.arrays import Floats, Ints
from polyarm.data.network import Network
from polyarm.likelihoods.base import Crude, Fault, Numbers, Observations
from polyarm.likelihoods.measures import Scale
from polyarm.likelihoods.poisson import Poisson


class Survival(Poisson):
    name = "survival"
    title = "survival"
    phrase = "a survival"
    columns = ("events", "time", "entry")
    patient_columns = ("time", "entry")
    patient_rows_add_up = False
    has_event_times = True
    predicts_zero_cells = False
    scales = (Scale.of("hr", "log"),)

    def patient_faults(self, rows: Numbers) -> Iterator[Fault]:
        status, time, entry = rows["events"], rows["time"], rows["entry"]
        yield Fault(np.isnan(time) & ~np.isnan(status), "a status, but no time. Fill it in, or remove the row.")
        why = "a time, but no status. Write 1 for an event and 0 for censoring, or remove the row."
        yield Fault(np.isnan(status) & ~np.isnan(time), why)
        yield Fault(entry < 0, "entry is {entry}, and cannot be negative.", rows.values)
        why = (
            "entry at {entry} is not before the exit at {time}. Both count from the same origin, such as "
            "randomisation. If the column is no time of delayed entry, set it aside with --ignore."
        )
        yield Fault((entry >= time) & (time > 0), why, rows.values)

    def summarise_patients(self, rows: Numbers, arm: Ints, totals: dict[str, Floats]) -> dict[str, Floats]:
        exposure = np.bincount(arm, rows["time"] - np.nan_to_num(rows["entry"])).astype(float)
        return {"events": totals["events"], "n": totals["n"], "exposure": exposure}

    def patient_times(self, rows: Numbers) -> Floats:
        return rows["time"]

    def crude(self, network: Network, scale: Scale, correction: Floats) -> Crude:
        """As if the hazard were constant."""
        rates = super().crude(network, scale, correction)
        return rates._replace(estimate=-rates.estimate) if scale.is_of_times else rates

    def pooling(self, observations: Observations, scale: Scale, arms: Ints, shares: Floats) -> None:
        """A vague prior on a log hazard leaves its ratios alone, wherever it sits."""


LIKELIHOOD = Survival()
