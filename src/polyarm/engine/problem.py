"""What the engine is given: any model, as arrays.

    eta = offset + X beta + Z u + B mu + (G beta) (mu - centre)

`beta` are the coefficients that studies share. Each study has its own baselines `mu` and deviations `u`, and each of
its observations (an arm, usually) depends on `width` of its predictors `eta`. The last term is regression on baseline
risk. A likelihood's own parameters are predictors like any other: a cut-point is a coefficient, and a study's log
residual SD is a second baseline.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from polyarm.arrays import Floats, Ints
from polyarm.engine.families import STANDARD_NORMAL, Density, Family

NEVER = -1e4  # the predictor of a cut-off that an arm did not report, so that nobody passes it


class Kernel(IntEnum):
    """The log likelihood of one observation. Beside each: its `data`, then its predictors."""

    BINOMIAL_LOGIT = 0  # events, non-events; log odds
    BINOMIAL_CLOGLOG = 1  # events, non-events, follow-up time; log hazard
    BINOMIAL_LOG = 2  # events, non-events; log risk, which the study's one baseline keeps below zero
    POISSON = 3  # events, exposure; log rate
    NORMAL = 4  # `width` estimates, then row by row a matrix R with R'R their precision; their means
    NORMAL_SD = 5  # mean, patients, sum of squares about the mean, SD^2 over the mean's variance; mean and log SD
    MULTINOMIAL = 6  # `width` + 1 counts; the log odds of each later category against the first
    ORDERED_LOGIT = 7  # `width` + 1 counts; the link of each cumulative probability, so increasing
    ORDERED_PROBIT = 8  # likewise; with `width` 1 this is the binomial probit model
    STUDENT = 9  # estimate, 1 / its standard error, the degrees of freedom of that; its mean


class OwnKernel(ABC):
    """A kernel that is made for some arms' own patients, and is compiled apart. See `rows.kernel.RowKernel`."""

    work_size: int

    @property
    @abstractmethod
    def function(self) -> int:
        """The address of its compiled code."""

    @abstractmethod
    def addresses(self, data: Floats) -> Ints:
        """Of each arm's memory, in this process."""

    @abstractmethod
    def evaluate(self, data: Floats, eta: Floats) -> tuple[Floats, Floats]:
        """As `kernels.likelihoods.evaluate`."""


class Pool(IntEnum):
    """What a study's baseline prior makes of its risks; `pooling.py` has the mathematics."""

    NONE = 0
    RISK = 1  # it sits on the pooled risk, and not on the baseline itself
    ENTROPY = 2  # it has a further factor for each arm


@dataclass(frozen=True, eq=False)
class Pooling:
    """The risk of a predictor is the logistic function of steepness * eta + offset."""

    kind: Pool
    steepness: float
    shares: Floats  # (study, predictor)
    offsets: Floats  # (study, predictor)


@dataclass(frozen=True)
class Coefficients:
    """The next `count` entries of beta, independent under one prior.

    With `sampled_sd`, an index into `Problem.coefficient_sds`, they are normal about zero with that SD instead.
    """

    count: int
    prior: Density = STANDARD_NORMAL
    sampled_sd: int | None = None


@dataclass(frozen=True, eq=False)
class Studies:
    """Studies of one shape. Every array's first axis is the study; a study has observations * width predictors."""

    kernel: Kernel | OwnKernel
    data: Floats  # (study, observation, field)
    start: Floats  # (study, observation, width): crude, finite predictors at which to begin the search for the mode
    offset: Floats  # (study, predictor)
    columns: Ints  # (study, column): the entries of beta that X's columns multiply
    x: Floats  # (study, predictor, column)
    z: Floats  # (study, predictor, deviation)
    b: Floats  # (study, predictor, baseline)
    baseline_priors: tuple[Density, ...]  # one for each baseline
    tau_shares: Floats  # (study, deviation or 1 for all, tau): their variance is tau_shares @ tau^2, unless under LKJ
    predictors: Ints  # (study, predictor): where each goes in a draw's predictors, or -1 if it is not kept
    g: Floats | None = None  # like x, for the slope on the study's first baseline
    pooling: Pooling | None = None
    baseline_design: Floats | None = None  # (study, mean): see `Problem.baseline_means`
    lean: Floats | None = None  # (study, deviation, column), in a group that `exchangeable.folded` made
    loadings: Floats | None = None  # (study, deviation, tau), in a group that `loadings.narrowed` made

    def some(self, studies: slice) -> "Studies":
        arrays: dict[str, Any] = {name: a[studies] for name, a in vars(self).items() if isinstance(a, np.ndarray)}
        if pooling := self.pooling:
            arrays["pooling"] = replace(pooling, shares=pooling.shares[studies], offsets=pooling.offsets[studies])
        return replace(self, **arrays)

    def variances(self, taus: Floats) -> Floats:
        """(..., study, deviation or 1 for all), for `taus` (..., tau). Not for LKJ."""
        return np.asarray(np.maximum(np.einsum("...t,sdt->...sd", taus**2, self.tau_shares), 0.0))


@dataclass(frozen=True)
class Floor:
    """A tau whose square is at least the sum of `shares` of the squares of `others`, which have no floors."""

    tau: int
    others: tuple[int, ...]
    shares: tuple[float, ...]


class Places(NamedTuple):
    """Where each part of a draw lies among its `width` values."""

    coefficients: slice
    taus: slice
    partial_correlations: slice
    coefficient_sds: slice
    predictors: slice

    @property
    def hyperparameters(self) -> slice:
        return slice(self.taus.start, self.coefficient_sds.stop)

    @property
    def shared(self) -> slice:
        """All but the studies' own predictors."""
        return slice(self.predictors.start)

    @property
    def width(self) -> int:
        return int(self.predictors.stop)

    def among_hyperparameters(self, part: slice) -> slice:
        return slice(part.start - self.taus.start, part.stop - self.taus.start)


@dataclass(frozen=True, eq=False)
class Problem:
    """A posterior. A study's deviations are independent normals with its tau, unless `lkj` or `student_df` is set."""

    studies: tuple[Studies, ...]
    coefficients: tuple[Coefficients, ...]
    taus: tuple[Density, ...] = ()
    coefficient_sds: tuple[Density, ...] = ()
    lkj: float | None = None  # eta: every study has a deviation for each tau, with one LKJ correlation matrix
    student_df: float | None = None  # each study's deviations are jointly Student t
    baseline_centre: float = 0.0
    predictor_count: int = 0  # how many a draw keeps; any that no study fills are zero
    floors: tuple[Floor, ...] = ()  # the taus' priors are cut off where these do not hold
    # A group with a `baseline_design` has exchangeable baselines, in place of its `baseline_priors`. Their mean is that
    # design times the last so many coefficients, of which the very last is the intercept. Their SD is the last sampled.
    baseline_means: int = 0

    @property
    def own_kernels(self) -> tuple[OwnKernel, ...]:
        return tuple(group.kernel for group in self.studies if isinstance(group.kernel, OwnKernel))

    @property
    def mean_columns(self) -> Ints:
        return np.arange(self.coefficient_count - self.baseline_means, self.coefficient_count)

    @property
    def baseline_sd_index(self) -> int:
        """Among the hyperparameters, where there are `baseline_means`."""
        return len(self.hyperpriors) - 1

    def has_factor(self, group: Studies) -> bool:
        """Whether the group's deviations lack one common scale."""
        return self.lkj is not None or group.tau_shares.shape[1] > 1 or group.lean is not None

    @property
    def coefficient_count(self) -> int:
        return sum(group.count for group in self.coefficients)

    @property
    def partial_correlations(self) -> tuple[Density, ...]:
        """Their priors, row by row below the diagonal (Lewandowski, Kurowicka and Joe's C-vine)."""
        if self.lkj is None:
            return ()
        size = len(self.taus)
        shapes = [self.lkj + (size - 2 - column) / 2 for row in range(size) for column in range(row)]
        return tuple(Density(Family.SYMMETRIC_BETA, shape=shape, lower=-1.0, upper=1.0) for shape in shapes)

    @property
    def hyperpriors(self) -> tuple[Density, ...]:
        return self.taus + self.partial_correlations + self.coefficient_sds

    @cached_property
    def places(self) -> Places:
        def after(part: slice, count: int) -> slice:
            return slice(part.stop, part.stop + count)

        coefficients = slice(0, self.coefficient_count)
        taus = after(coefficients, len(self.taus))
        partial_correlations = after(taus, len(self.partial_correlations))
        sds = after(partial_correlations, len(self.coefficient_sds))
        return Places(coefficients, taus, partial_correlations, sds, after(sds, self.predictor_count))
