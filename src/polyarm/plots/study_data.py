"""What each study, and all together, observed on a treatment: the columns of data in a forest of studies."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from polyarm.arrays import Bools, Floats
from polyarm.data.network import Network
from polyarm.data.outcomes import outcome_events


def _count(value: float) -> str:
    return f"{value:.0f}" if value >= 1000 else f"{value:.4g}"


@dataclass(frozen=True, eq=False)
class ArmData:
    """`outcome` is an index. Arms are given as a mask, and those of one study on one treatment are combined."""

    network: Network
    outcome: int

    @cached_property
    def _events(self) -> Floats:
        return outcome_events(self.network)[:, self.outcome]

    @cached_property
    def heading(self) -> Literal["events/exposure", "events/total", "mean (SD), n", "mean (SE)", ""]:
        """Empty for contrasts alone."""
        network = self.network
        if np.isfinite(self._events).any():
            return "events/exposure" if np.isfinite(network.exposure).any() else "events/total"
        has_mean = np.isfinite(network.mean)
        if not has_mean.any():
            return ""
        return "mean (SD), n" if np.isfinite(network.sd + network.n)[has_mean].all() else "mean (SE)"

    @cached_property
    def _decimals(self) -> int:
        """As many as the means were given with, up to three significant figures of the typical spread."""
        network = self.network
        spreads = network.sd if self.heading == "mean (SD), n" else network.se
        most = max(2 - math.floor(math.log10(np.median(spreads[spreads > 0]))), 0)
        given = np.concatenate([network.mean, spreads])
        return next((k for k in range(most) if np.allclose(given, given.round(k), 1e-9, 0, equal_nan=True)), most)

    def _counts(self, arms: Bools) -> str:
        totals = self.network.exposure if self.heading == "events/exposure" else self.network.n
        arms = arms & np.isfinite(self._events + totals)
        return f"{_count(self._events[arms].sum())}/{_count(totals[arms].sum())}" if arms.any() else ""

    def of_study(self, arms: Bools) -> str:
        network = self.network
        if self.heading.startswith("events"):
            return self._counts(arms)
        means = network.mean[arms]
        n = network.n[arms]
        if np.isnan(means).any():
            return ""
        if self.heading == "mean (SE)":
            weights = network.se[arms] ** -2
            mean = np.average(means, weights=weights)
            spread = weights.sum() ** -0.5
            size = ""
        else:
            mean = np.average(means, weights=n)
            squares = ((n - 1) * network.sd[arms] ** 2 + n * (means - mean) ** 2).sum()
            spread = np.sqrt(squares / max(n.sum() - 1, 1))
            size = f", {_count(n.sum())}"
        return f"{mean:z.{self._decimals}f} ({spread:.{self._decimals}f}){size}".replace("-", "−")

    def total(self, arms: Bools) -> str:
        """Of the arms that have data. Means are not pooled across studies, so only their patients are counted."""
        if self.heading.startswith("events"):
            return self._counts(arms)
        patients = self.network.n[arms & np.isfinite(self.network.mean)]
        return _count(patients.sum()) if self.heading == "mean (SD), n" and len(patients) else ""
