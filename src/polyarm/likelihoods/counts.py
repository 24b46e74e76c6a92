"""What the likelihoods of counts share: cells that can be zero, and a baseline prior on the pooled risk or rate."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from polyarm.arrays import Bools, Floats, Ints
from polyarm.data.network import Network
from polyarm.data.outcomes import outcome_events
from polyarm.engine.problem import Kernel, Pool, Pooling
from polyarm.likelihoods.base import Crude, Fault, Likelihood, Numbers, Observations, RowData
from polyarm.likelihoods.measures import Scale

if TYPE_CHECKING:
    from polyarm.engine.rows.kernel import RowKernel

# For each link, the steepness and offset of a logistic curve whose log information has about the same curvature, which
# is what sets the bias. Far down its tail the logistic curve is the exponential, so the log link's is exact.
_LOGISTIC = {"logit": (1.0, 0.0), "log": (1.0, -100.0), "probit": (1.3, 0.0), "cloglog": (1.6, -1.7)}


class Counts(Likelihood):
    outcome = "events"
    is_continuous = False
    predicts_zero_cells = True

    def summarise_patients(self, rows: Numbers, arm: Ints, totals: dict[str, Floats]) -> dict[str, Floats]:
        return totals

    def with_added(self, network: Network, added: Floats) -> Network:
        return replace(network, events=network.events + added, counts=network.counts + added[:, None])

    def chance_of_same_result(self, network: Network, arm: int) -> float:
        return float((1 + 12 * np.nanmin(self.cells(network)[arm])) ** -0.5)

    def _pool(self, arm_count: int) -> Pool:
        return Pool.RISK if arm_count == 2 else Pool.ENTROPY

    def pooling(self, observations: Observations, scale: Scale, arms: Ints, shares: Floats) -> Pooling | None:
        kind = self._pool(arms.shape[1])
        if kind == Pool.ENTROPY and scale.link == "log":  # the Jacobian that it stands for is 1
            return None
        shares = np.repeat(shares[:, :, None], observations.width, axis=2)
        if observations.cut is not None:  # an arm's share is split among the cut-offs that it reported
            reported = observations.cut[arms] >= 0
            shares *= reported / reported.sum(axis=2, keepdims=True)
        steepness, offset = _LOGISTIC[scale.link]
        offsets = np.full(shares.shape, offset)
        if scale.is_timed:
            offsets += steepness * np.log(observations.data[arms, 2:])
        return Pooling(kind, steepness, shares.reshape(len(arms), -1), offsets.reshape(len(arms), -1))


class Events(Counts):
    """Events in a `size`: so many patients, or so much person-time. A single trial's rows are such counts too."""

    usual_kernel: ClassVar[Kernel]  # under the usual link

    def faults(self, rows: Numbers) -> Iterator[Fault]:
        yield Fault(np.isnan(rows[self.size]), f"{{events}} events, but no {self.size}.", rows.values)

    @abstractmethod
    def kernel_data(self, events: Floats, size: Floats) -> Floats:
        """(count, field), as `usual_kernel` takes them."""

    @abstractmethod
    def variance(self, size: Floats, rate: Floats) -> Floats:
        """Of the number of events, at a risk or rate."""

    @abstractmethod
    def draw(self, random: np.random.Generator, size: Floats, rate: Floats, shape: tuple[int, ...]) -> Ints:
        """Numbers of events, at a risk or rate."""


class Risks(Counts):
    """Each patient is in one cell."""

    crude_scales: ClassVar[Mapping[str, Scale]] = {
        scale.link: scale for scale in map(Scale.of, ("or", "rr", "probit", "hr"))
    }

    def with_added(self, network: Network, added: Floats) -> Network:
        patients = network.n + added * np.isfinite(self.cells(network)).sum(axis=1)
        return replace(super().with_added(network, added), n=patients)

    def _cell_kernel(self, data: RowData, cells: Callable[[int, Floats], Floats]) -> "RowKernel":
        """`cells` gives the cell of each of an arm's outcomes, in the order of the arm's observation."""
        from polyarm.engine.rows.categories import AveragedCategories, CategoryPatients, Settings

        observed, start = data.observations.data[data.arms], data.observations.start[data.arms]
        shifts = np.log(observed[:, -1]) if data.scale.is_timed else np.zeros(len(observed))
        settings = Settings(data.scale.link, start, shifts, data.pooled_shares[data.arms])
        if data.points is not None:
            return AveragedCategories(settings, observed[:, : start.shape[1] + 1], data.points)
        assert data.covariates is not None
        categories = [
            cells(arm, own).astype(np.intp) for arm, own in zip(data.arms, data.each_arm("outcome"), strict=True)
        ]
        return CategoryPatients(settings, categories, data.covariates)

    def uninformative(self, network: Network, first: Ints, second: Ints) -> Bools:
        seen = self.cells(network) > 0
        return np.asarray(((seen[first] | seen[second]).sum(axis=1) <= 1) & ~network.is_contrast[first])

    def crude(self, network: Network, scale: Scale, correction: Floats) -> Crude:
        n = network.n[:, None] + 2 * correction
        risk = (outcome_events(network) + correction) / n
        if scale.link == "logit":
            estimate = np.log(risk / (1 - risk))
            slope = risk * (1 - risk)
        elif scale.link == "log":
            estimate = np.log(risk)
            slope = risk
        elif scale.link == "cloglog":
            hazard = -np.log1p(-risk)
            estimate = np.log(hazard / np.nan_to_num(network.time, nan=1)[:, None])
            slope = (1 - risk) * hazard
        elif scale.link == "probit":
            estimate = scale.function.of(risk)
            slope = np.exp(-(estimate**2) / 2) / np.sqrt(2 * np.pi)
        else:
            raise ValueError(f"risks have no {scale.link} link")
        return Crude(estimate, risk * (1 - risk) / n / slope**2)


class Categories(Risks):
    """The cells are the columns that --categories names, best first."""

    columns = ("n",)
    has_categories = True

    def missing_column(self, rows: Numbers) -> str:
        return ""

    def patient_faults(self, rows: Numbers) -> Iterator[Fault]:
        yield Fault(np.nansum(rows.counts, axis=1) > 1, "a patient is in more than one category.")

    def cells(self, network: Network) -> Floats:
        return network.counts
