"""What the engine is given: any model, as arrays.

    eta = offset + X beta + Z u + B mu + (G beta) (mu - centre)

`beta` are the coefficients that studies share. Each study has its own baselines `mu` and deviations `u`, and each of
its observations (an arm, usually) depends on `width` of its predictors `eta`. The last term is regression on baseline
risk. A likelihood's own parameters are predictors like any other: a cut-point is a coefficient, and a study's log
residual SD is a second baseline.
"""

from dataclasses import dataclass
from enum import IntEnum

from polyarm.arrays import Floats, Ints
from polyarm.engine.families import STANDARD_NORMAL, Density, Family


class Likelihood(IntEnum):
    """Beside each: an observation's `data`, then its predictors."""

    BINOMIAL_LOGIT = 0  # events, non-events; log odds
    BINOMIAL_CLOGLOG = 1  # events, non-events, follow-up time; log hazard
    BINOMIAL_LOG = 2  # events, non-events; log risk, which the study's one baseline keeps below zero
    POISSON = 3  # events, exposure; log rate
    NORMAL = 4  # `width` estimates, then row by row a matrix R with R'R their precision; their means
    NORMAL_SD = 5  # mean, patients, sum of squares about the mean; mean and log SD
    MULTINOMIAL = 6  # `width` + 1 counts; the log odds of each later category against the first
    ORDERED_LOGIT = 7  # `width` + 1 counts; the link of each cumulative probability, so increasing
    ORDERED_PROBIT = 8  # likewise; with `width` 1 this is the binomial probit model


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

    likelihood: Likelihood
    data: Floats  # (study, observation, field)
    start: Floats  # (study, observation, width): crude, finite predictors at which to begin the search for the mode
    offset: Floats  # (study, predictor)
    columns: Ints  # (study, column): the entries of beta that X's columns multiply
    x: Floats  # (study, predictor, column)
    z: Floats  # (study, predictor, deviation)
    b: Floats  # (study, predictor, baseline)
    baseline_priors: tuple[Density, ...]  # one for each baseline
    tau_shares: Floats  # (study, tau): the study's deviations have variance tau_shares @ tau^2; unused under LKJ
    predictors: Ints  # (study, predictor): where each goes in a draw's predictors, or -1 if it is not kept
    g: Floats | None = None  # like x, for the slope on the study's first baseline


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
