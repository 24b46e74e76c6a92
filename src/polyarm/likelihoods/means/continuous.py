"""Arms with a mean, as the engine's observations: their variances, and how well those are known.

An arm's SD is an estimate. Taken as known, its noise passes for heterogeneity; and if the outcome is skewed it rises
and falls with the arm's mean, so that weighting by it biases the effect. So each variance is moderated towards a factor
for its study times one for its treatment, the more so the smaller the arm,
and the mean has a Student t likelihood with the degrees of freedom that result.
"""

from dataclasses import dataclass

import numpy as np

from polyarm.arrays import Floats
from polyarm.data.network import Network
from polyarm.engine.problem import Kernel
from polyarm.likelihoods.means.additive import fit_additive, study_means

_KNOWN = 1e6  # the degrees of freedom of an arm without n
# The degrees of freedom that the pattern is worth, as if true SDs lay about 13% from it. It is worth fewer only if
# the log variances scatter more than skewness would make them: for an exponential outcome, four times the usual.
_BORROWED, _SKEWED_SCATTER = 30.0, 4.0
_OWN_EFFECT = (3.0, 4.0)  # standard errors from the pooled effect, between which a study comes to be taken at its own


def study_df(network: Network) -> Floats:
    """For each arm, the degrees of freedom of its study's pooled SD."""
    return np.bincount(network.study, network.n - 1).astype(float)[network.study]


def pooled_sd(network: Network) -> Floats:
    """For each arm, the within-arm SD of its study, pooled over all its arms. NaN without `n`."""
    sd = np.where(np.isnan(network.sd), network.se * np.sqrt(network.n), network.sd)
    squares = np.bincount(network.study, (network.n - 1) * sd**2)[network.study]
    with np.errstate(invalid="ignore"):
        return np.asarray(np.sqrt(squares / study_df(network)))


@dataclass(frozen=True, eq=False)
class Moderated:
    """For each arm: the factor on its own variance, and the degrees of freedom of the product."""

    factor: Floats
    df: Floats


def moderate(network: Network, variance: Floats) -> Moderated:
    """`variance` is that of each arm's estimate. An arm without `n`, or with no spread, is left as it is."""
    from scipy.special import digamma, polygamma

    estimated = ~network.is_contrast & (network.n > 1) & (variance > 0)
    df: Floats = np.where(estimated, network.n - 1, 1.0)
    own = np.where(estimated, variance * network.n, 1.0)
    # The log of a sample variance is off by digamma(df / 2) - log(df / 2), with variance trigamma(df / 2).
    logs = np.log(own) - digamma(df / 2) + np.log(df / 2)
    weights = estimated / polygamma(1, df / 2)
    fit = fit_additive(network, logs, weights)
    pattern = np.exp(fit.treatment_term)
    pattern *= study_means(network, own / pattern, df * estimated)
    unexplained = estimated * (1 - fit.leverage)
    excess = (weights * (logs - fit.fitted) ** 2).sum() - _SKEWED_SCATTER * unexplained.sum()
    borrowed = min(_BORROWED, 2 * (weights * unexplained).sum() / excess) if excess > 1 else _BORROWED
    share = estimated * borrowed / (borrowed + df)
    freedom = df / (1 - share * (1 - fit.leverage))
    return Moderated(1 + share * (pattern / own - 1), np.where(estimated, freedom, _KNOWN))


def of_summaries(network: Network, *, logged: bool, sd_is_known: bool) -> tuple[Kernel, Floats]:
    """The kernel and its data, for each arm's mean or its log.

    To second order, the log of a mean with relative variance v is too low by v / 2, and has variance v + v^2 / 2.
    """
    mean, se = network.mean, network.se
    if logged:
        mean, se = np.log(mean), se / mean
    if sd_is_known or not (network.n[~network.is_contrast] > 1).any():
        return Kernel.NORMAL, np.column_stack([mean, 1 / se])
    moderated = moderate(network, se**2)
    variance = se**2 * moderated.factor
    if logged:
        mean, variance = mean + variance / 2, variance + variance**2 / 2
    return Kernel.STUDENT, np.column_stack([mean, variance**-0.5, moderated.df])


def mean_weights(network: Network, pooled: Floats) -> Floats:
    """For patient rows: the `pooled` variance of each arm's study, over the variance of the arm's mean.

    The study's SD is sampled. How an arm's differs from it is not, so its error is allowed for by widening the variance
    as far as the fewer degrees of freedom widen a 95% interval.
    """
    from scipy.special import stdtrit

    moderated = moderate(network, network.sd**2 / network.n)
    df = study_df(network)
    widening = (stdtrit(np.minimum(moderated.df, df), 0.975) / stdtrit(df, 0.975)) ** 2
    variance = np.where(network.sd > 0, network.sd**2 * moderated.factor * widening, pooled)
    return np.asarray(network.n * pooled / variance)


def _true_levels(network: Network, mean: Floats, variance: Floats, growth: Floats) -> Floats:
    """Each arm's standardised mean about its study's, as the pooled effects have it and so whatever its own error.

    A study that is several standard errors from those plainly has other effects, and is taken at its own.
    """
    weights = np.where(network.is_contrast, 0.0, network.n)
    fit = fit_additive(network, mean, weights)
    pooled = fit.fitted - study_means(network, mean, weights)
    residual = np.where(weights > 0, mean - fit.fitted, 0.0)
    widening = 1 + np.bincount(network.study, growth * pooled**2 / variance)  # the SD's error adds to the means'
    squares = np.bincount(network.study, residual**2 / variance) / widening
    distance = np.sqrt(np.maximum(squares - (network.arm_count - 2), 0.0))[network.study]
    return np.asarray(pooled + np.interp(distance, _OWN_EFFECT, (0.0, 1.0)) * residual)


def _pair_shares(network: Network, levels: Floats) -> Floats:
    """For each arm, a part such that two arms' parts add up to the square of their difference in `levels`.

    That is exact for two arms and for three, and by least squares for more.
    """
    arms = network.arm_count[network.study]
    squares = (levels - study_means(network, levels, np.ones(len(levels)))) ** 2
    total = np.bincount(network.study, squares)[network.study]
    return np.where(arms == 2, total, (arms * squares - total / (arms - 1)) / np.maximum(arms - 2, 1))


def standardised(network: Network, *, sd_is_known: bool) -> tuple[Floats, Floats]:
    """Each arm's mean and its standard error, such that two arms differ by Hedges' g, with the variance of that.

    With J Hedges' correction and a = J^2 df / (df - 2), Var(g) = a v + (a - 1) delta^2, where v would be the variance
    if the SD were known and delta is the true effect (Hedges 1981, J Educ Stat 6:107-28).
    """
    df = study_df(network)
    sd, correction = pooled_sd(network), 1 - 3 / (4 * df - 1)
    mean, variance = correction * network.mean / sd, (network.se / sd) ** 2
    if not sd_is_known:
        variance *= moderate(network, network.se**2).factor
    usable = np.maximum(df, 3.0)  # with fewer, g has no variance
    inflation = (1 - 3 / (4 * usable - 1)) ** 2 * usable / (usable - 2)
    variance *= inflation
    levels = _true_levels(network, mean, variance, inflation - 1)
    extra = (inflation - 1) * _pair_shares(network, levels)
    return mean, np.sqrt(np.maximum(variance + extra, variance / 4))
