"""The constants of the change of variables, under which a posterior is close to a standard normal `z`.

Any values give the exact posterior. Good ones, which `approximation` finds, make it quick to sample.
"""

from dataclasses import dataclass

import numpy as np

from polyarm.arrays import Floats

KNOTS = np.arange(-5.0, 6.0)  # the values of z at which a hyperparameter's spline has its coefficients


@dataclass(frozen=True, eq=False)
class StudyCoordinates:
    """For one group of studies. Every array's first axis is the study.

    With baselines integrated out, a study's log likelihood is about u'(pull + pull_slope beta) - u' precision u / 2.
    Given `v`, its coefficients and deviations, its baselines are baseline + baseline_slope v + baseline_root z.
    Where few events skew them, z is first bent into bend[0] + bend[1] z + bend[2] sqrt(z^2 + 4).
    """

    z: Floats  # Z, rotated so that the precision is diagonal, if the deviations share one scale
    precision: Floats  # that diagonal, or else the whole matrix
    pull: Floats
    pull_slope: Floats
    baseline: Floats
    baseline_slope: Floats
    baseline_root: Floats
    bend: Floats | None = None  # (study, baseline, 3)


@dataclass(frozen=True, eq=False)
class CoefficientCoordinates:
    """beta = mixing (r^2 (centre + drift share) + r root (spread z)), then pressed inside its bounds over `width`.

    Here spread = sqrt(1 + growth @ tau^2), and each tau's share is tau^2 / (tau^2 + pivot^2).
    For a coefficient with a sampled SD s, r = s / (norm sqrt(1 + s^2 precision)); for the others r = 1.
    """

    centre: Floats
    root: Floats
    growth: Floats  # (direction, tau)
    drift: Floats  # (coefficient, tau)
    pivots: Floats
    width: Floats
    mixing: Floats | None  # None where no SD is sampled
    precision: Floats
    norm: Floats


@dataclass(frozen=True, eq=False)
class RiskCoordinates:
    """For exchangeable baselines with SD s, applied to beta before its bounds are.

    Each coefficient's distance from `middle` is multiplied by norm sqrt((1 + rise s^2) / (1 + fall s^2)). Then a
    shear turns the effects at their own studies' baselines, which the data determine, into those at the centre: for
    each row of `products`, an effect loses the weight times a slope times a term of those baselines less the centre.
    The larger s is, the less the baselines follow their mean, so that term's distance is divided by 1 + rise s^2.

    Before all this the effect loses `lag` times that distance, which makes up for the division at a typical s.
    """

    middle: Floats
    rise: Floats
    fall: Floats
    norm: Floats
    products: Floats  # (product, 5): the three coefficients' indices, the weight and the lag


@dataclass(frozen=True, eq=False)
class Coordinates:
    studies: tuple[StudyCoordinates, ...]
    coefficients: CoefficientCoordinates
    splines: Floats  # (hyperparameter, knot): its logarithm, or its logit if it has an upper bound
    risk: RiskCoordinates | None = None
