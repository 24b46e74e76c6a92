"""What a likelihood must say, from the columns that it is read from to the words that describe it.

Each likelihood is one subclass of `Likelihood`, in a file named for it. What depends only on an observation's numbers
(its limits on directions, saturated value and simulation) belongs to the kernel that `observe` chooses, since contrasts
and several likelihoods share kernels; see `engine/kernels/traits.py`.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Protocol

import numpy as np

from polyarm.arrays import Bools, Floats, Ints
from polyarm.data.network import Network
from polyarm.engine.problem import Kernel, Pooling
from polyarm.errors import DataError, ModelError
from polyarm.findings import listed
from polyarm.likelihoods.measures import Natural, Scale

if TYPE_CHECKING:  # reading data does without Numba
    from polyarm.engine.rows.kernel import RowKernel


class Numbers(Protocol):
    """A table's rows, by the role of each column. A role that no column has is NaN."""

    def __getitem__(self, role: str) -> Floats: ...

    @property
    def values(self) -> Mapping[str, Floats]: ...

    @property
    def headers(self) -> Mapping[str, str]: ...

    @property
    def counts(self) -> Floats: ...


@dataclass(frozen=True, eq=False)
class Fault:
    """Rows that cannot be right. Each {name} in `why` stands for the row's entry of `numbers`."""

    rows: Bools
    why: str
    numbers: Mapping[str, Floats] = field(default_factory=dict)


class Crude(NamedTuple):
    """Each arm's own estimate and its variance, as (arm, outcome)."""

    estimate: Floats
    variance: Floats


@dataclass(frozen=True, eq=False)
class Observations:
    """One row for each arm; those of contrast studies are not used.

    For ordered data, `cut` says which cut-off each predictor is for, or -1 if for none; unreported ones come first.
    """

    kernel: Kernel
    data: Floats
    start: Floats
    cut: Ints | None = None
    has_residual_sd: bool = False  # its log is the second predictor, and each study's second baseline

    @property
    def width(self) -> int:
        return int(self.start.shape[1])

    @property
    def gap_count(self) -> int:
        """How many gaps between cut-points follow the terms, among the coefficients."""
        return 0 if self.cut is None else self.width - 1


@dataclass(frozen=True, eq=False)
class RowData:
    """Some `arms`, each with its patients' `covariates` (patient, covariate), or else with `points` to average over.

    A point is a weight, then covariates. Covariates are measured from the arm's mean.
    """

    network: Network
    observations: Observations
    scale: Scale
    pooled_shares: Floats  # of every arm in its study; zero unless the baseline prior sits on the pooled arms
    arms: Ints
    covariates: Sequence[Floats] | None = None
    points: Sequence[Floats] | None = None

    def each_arm(self, field: str) -> list[Floats]:
        """A field of the `PatientRows`, for each of the arms."""
        rows = self.network.patient_rows
        assert rows is not None
        firsts, ends = (np.searchsorted(rows.arm, self.arms, side) for side in ("left", "right"))
        return [getattr(rows, field)[first:end] for first, end in zip(firsts, ends, strict=True)]


class Predictors(NamedTuple):
    """The linear predictors of studies of one shape, as `engine.problem.Studies` holds them."""

    columns: Ints
    x: Floats
    z: Floats
    b: Floats
    offset: Floats


class Parameters(NamedTuple):
    """What a likelihood with several predictors to an arm must know of the model's other parameters."""

    term_count: int
    symmetric_effects: bool
    symmetric_baselines: bool


class Likelihood(ABC):
    """A subclass sets the attributes that have no value here, and writes the abstract methods.

    The other methods are right for one effect and one predictor to an arm, and no cells that can be zero.
    """

    name: ClassVar[str]  # as in --likelihood, `Network.likelihood` and the name of its file
    title: ClassVar[str]  # in the one-line description of a model
    phrase: ClassVar[str]  # with its article, in the methods
    averaged: ClassVar[str] = "the mean of their likelihoods"  # what an arm of patients with unknown covariates has
    columns: ClassVar[tuple[str, ...]]  # the roles that it reads; a column with any other stays a covariate
    outcome: ClassVar[str]  # the role that an arm with an outcome has, unless it has categories
    scales: ClassVar[tuple[Scale, ...]]  # the first is the default
    crude_scales: ClassVar[Mapping[str, Scale]]  # by the names that `crude_estimates` takes
    is_continuous: ClassVar[bool]  # or else it counts

    size: ClassVar[str] = "n"  # the role that says how much an arm weighs
    patient_columns: ClassVar[tuple[str, ...]] = ()  # the roles that a patient may have beside the outcome
    patient_rows_add_up: ClassVar[bool] = False  # so that a patient may have several
    has_event_times: ClassVar[bool] = False  # each patient's own, so that every arm has patient rows
    has_categories: ClassVar[bool] = False
    effect_per_category: ClassVar[bool] = False  # then effects on cumulative outcomes depend on the baseline
    uses_arm_sd: ClassVar[bool] = False
    predicts_zero_cells: ClassVar[bool] = False  # whether their number is a posterior predictive check

    @property
    def natural(self) -> Natural:
        return self.scales[0].natural

    @property
    def gives_risks(self) -> bool:
        return self.scales[0].gives_risks

    def usual_scale(self, *, timed: bool = False) -> Scale:
        """When no measure or link is asked for. `timed` says that the arms have follow-up times."""
        return self.scales[0]

    # Reading

    @abstractmethod
    def missing_column(self, rows: Numbers) -> str:
        """What is needed, if the rows have the outcome and lack a column that must go with it; else nothing."""

    @abstractmethod
    def faults(self, rows: Numbers) -> Iterator[Fault]:
        """Among arms that have an outcome. Each number has been checked by itself."""

    def patient_faults(self, rows: Numbers) -> Iterator[Fault]:
        """Among rows that are patients."""
        return iter(())

    @abstractmethod
    def summarise_patients(self, rows: Numbers, arm: Ints, totals: dict[str, Floats]) -> dict[str, Floats]:
        """Each arm's numbers by role, given each patient's `arm`, and each arm's `totals` and `n`."""

    def patient_times(self, rows: Numbers) -> Floats:
        """What `PatientRows.time` holds."""
        return np.full(len(rows[self.outcome]), np.nan)

    # The data, with no model

    def sizes(self, network: Network) -> Floats:
        sizes: Floats = getattr(network, self.size)
        return sizes

    def cells(self, network: Network) -> Floats:
        """(arm, cell): the counts that can be zero. NaN where there is none."""
        return np.empty((len(network.study), 0))

    def bounding_cells(self, network: Network) -> Floats:
        """(arm, cell). Some arms bound their baseline if none of these is zero in all of them."""
        return self.cells(network)

    def with_added(self, network: Network, added: Floats) -> Network:
        """With each arm's `added` in every one of its cells."""
        return network

    def uninformative(self, network: Network, first: Ints, second: Ints) -> Bools:
        """For pairs of arms: whether both have no events, or every patient in one and the same cell."""
        return np.zeros(len(first), dtype=bool)

    def chance_of_same_result(self, network: Network, arm: int) -> float:
        """Roughly, that an unrelated arm of the same treatment and size reports the same numbers."""
        return 0.01

    @abstractmethod
    def crude(self, network: Network, scale: Scale, correction: Floats) -> Crude:
        """`correction` (arm, outcome) is to be added to events and non-events. NumPy's warnings are off."""

    def crude_effects(self, network: Network, crude: Crude, correction: float) -> Crude:
        """The same estimates on the scale of the model's coefficients, as (arm, effect width)."""
        return crude

    # The model

    @abstractmethod
    def observe(self, network: Network, scale: Scale, arm_sd: str) -> Observations:
        """The arms as the engine takes them."""

    def observe_adjusted(
        self, network: Network, scale: Scale, arm_sd: str, covariates: Mapping[int, Floats]
    ) -> Observations:
        """`observe`, in a model that has these `covariates` (patient, covariate) for the arms with their own."""
        return self.observe(network, scale, arm_sd)

    def row_kernel(self, data: RowData) -> "RowKernel":
        """For a model of patients. Its own predictors are those of `data.observations`."""
        raise ModelError(f"The patients' own covariates cannot be used with {self.phrase} likelihood.")

    def arm_errors(self, network: Network, observations: Observations, variance: Floats) -> tuple[Floats, Floats]:
        """In place of the crude `variance` (arm, outcome), the one that the model gives, and its degrees of freedom."""
        return variance, np.full(variance.shape, np.inf)

    def effect_categories(self, network: Network) -> tuple[str, ...]:
        """Those that have an effect of their own, against the first."""
        return network.categories[1:] if self.effect_per_category else ()

    def effect_width(self, network: Network) -> int:
        """How many numbers an effect is."""
        return len(self.effect_categories(network)) or 1

    def predictors(self, each_arm: Predictors, observations: Observations, arms: Ints, model: Parameters) -> Predictors:
        """From one row an arm to one row a predictor, for studies given as (study, arm)."""
        return each_arm

    def baseline_centre(self, start: Floats) -> float:
        """Where a vague prior for baselines is centred, given the crude predictors of some arms."""
        return float(np.mean(start)) if self.is_continuous else 0.0

    def pooling(self, observations: Observations, scale: Scale, arms: Ints, shares: Floats) -> Pooling | None:
        """How a prior on a study's pooled arms differs from one on their weighted mean, with `shares` (study, arm)."""
        return None

    # Absolute figures

    def scores(self, predictors: Floats) -> Floats:
        """(..., outcome): each outcome on the link scale."""
        return predictors

    def predictors_of(self, rates: Floats, scale: Scale) -> Floats:
        """For a risk, rate or mean, or the proportion in each category. Not finite if that is impossible."""
        return scale.function.of(rates)

    def mean_predictors(self, predictors: Floats, weights: Floats, scale: Scale, shift: float) -> Floats:
        """Those that give the mean rate of `predictors` (..., arm, predictor) under `weights` (..., arm).

        `shift` is the log of any follow-up time.
        """
        link = scale.function
        mean = (weights[..., None, :] @ link.inverse(predictors + shift))[..., 0, :]
        return link.of(link.inside(mean)) - shift

    # Words

    def describe(self, observations: Observations, scale: Scale) -> str:
        """Such as "binomial likelihood, logit link"."""
        estimated = " with an estimated SD" if observations.has_residual_sd else ""
        return f"{self.title} likelihood{estimated}, {scale.link} link"

    def with_link(self, scale: Scale) -> str:
        """Such as "a binomial likelihood with a logit link"."""
        return f"{self.phrase} likelihood with {scale.link_phrase}"

    def methods(self, observations: Observations, scale: Scale, arm_sd: str) -> Iterator[str]:
        """The sentences of a methods section that follow the one that names the likelihood."""
        yield "Each study had its own baseline."


def refuse_arms(network: Network, faulty: Bools, need: str) -> None:
    if studies := network.study_names(faulty & ~network.is_contrast):
        raise DataError(f"{need}, unlike {listed(studies)}.")


def each_predictor(matrices: Floats, mixing: Floats) -> Floats:
    """The Kronecker product of each study's matrix with `mixing`."""
    count, rows, columns = matrices.shape
    product = matrices[:, :, None, :, None] * mixing[:, None, :]
    return product.reshape(count, rows * len(mixing), columns * mixing.shape[1])
