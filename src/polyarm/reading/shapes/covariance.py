"""The variance that a study's contrasts against one arm share, estimated from the arms' sizes.

An arm's variance depends on its effect: one with few events has a large one. For a log odds ratio it is
1 / (n p (1 - p)), and the baseline's risk p gives every other arm's through the ratios. That risk is not reported, but
each contrast's standard error is a function of it. So each measure has a grid of candidates for its one unknown, and
they are weighted by how well they reproduce the standard errors.
"""

from dataclasses import dataclass

import numpy as np

from polyarm.arrays import Floats
from polyarm.likelihoods.measures import MEASURES, Measure

_USUAL_ARM = 100
_MATERIAL = 0.1  # a relative change in a standard error or variance that is worth a question


@dataclass(frozen=True)
class Contrasts:
    """Each arm but the first against the first. `n` has every arm; if `sized` is false it gives only their shares."""

    diff: Floats
    se: Floats
    rounding: Floats  # how far rounding can have moved the log of each variance
    n: Floats
    sized: bool


@dataclass(frozen=True)
class Shared:
    variance: float
    doubtful: bool  # candidates that fit give quite different standard errors between the other arms


@dataclass(frozen=True)
class _Candidates:
    shared: Floats  # (candidate,)
    misfit: Floats  # (candidate, contrast): the log of the reported variance over the candidate's
    log_prior: Floats
    absolute: bool  # the variances follow from the sizes, and not only their proportions
    noise: float  # the SD of a misfit that comes from the arms' SDs being estimates


def _candidates(study: Contrasts, measure: Measure) -> _Candidates:
    variances, log_prior = measure.patient_variances(np.r_[0, study.diff.clip(-30, 30)])
    variances = variances / study.n
    shared = variances[:, 0]
    total = shared[:, None] + variances[:, 1:]
    if measure.is_standardised:  # each is divided by its two arms' pooled SD, so they also share the first arm's SD
        per_patient = study.diff / (study.n[0] + study.n[1:])
        products = np.outer(per_patient, per_patient)[np.triu_indices(len(study.diff), 1)]
        total = total + study.diff * per_patient / 2
        shared = (shared + study.n[0] * products.mean() / 2).clip(0, total.min())
    misfit = np.log(study.se**2 / total)
    # Scaled to the reported variances, but leaving each other arm at least half of its part in its contrast.
    most = (study.se**2 * (1 + shared[:, None] / total) / 2).min(axis=1)
    shared = np.minimum(shared * np.exp(misfit.mean(axis=1)), most)
    patients = study.n.min() if study.sized else _USUAL_ARM
    noise = float(np.sqrt(2 / patients)) if measure.from_own_sds else 0.0
    return _Candidates(shared, misfit, log_prior, study.sized and measure.from_risks, noise)


def _log_normal(values: Floats, sd: float) -> Floats:
    return np.asarray(-((values / sd) ** 2) / 2 - np.log(sd))


def _weights(study: Contrasts, found: _Candidates) -> Floats:
    """Estimates made from the counts fit to within rounding. Adjusted ones fit loosely, and may all be off alike."""
    level = found.misfit.mean(axis=1)
    pattern = np.linalg.norm(found.misfit - level[:, None], axis=1)
    rounding = float(np.hypot(study.rounding.mean() / 2, 0.005 + found.noise))
    log_likelihoods = []
    for pattern_sd, level_sd in ((rounding, rounding), (rounding + 0.05, rounding + 0.5)):
        log_likelihood = _log_normal(pattern, pattern_sd) - (len(study.diff) - 2) * np.log(pattern_sd)
        if found.absolute:
            log_likelihood += _log_normal(level, level_sd)
        log_likelihoods.append(log_likelihood)
    log_weights = np.logaddexp(*log_likelihoods) + found.log_prior
    return np.asarray(np.exp(log_weights - log_weights.max()))


def _change(study: Contrasts, one: float, other: float) -> float:
    """How far two shared variances put apart the standard error between the two most precise other arms."""
    both = float(np.sort(study.se**2)[:2].sum())
    return abs(float(np.log((both - 2 * one) / (both - 2 * other)))) / 2


def shared_variance(study: Contrasts, measure: Measure) -> Shared:
    """The lower quartile over the candidates: where two fit, the one that leaves the other arms' contrasts wider."""
    found = _candidates(study, measure)
    if len(found.shared) == 1:
        return Shared(float(found.shared[0]), doubtful=False)
    quantiles = np.quantile(found.shared, [0.1, 0.25, 0.9], weights=_weights(study, found), method="inverted_cdf")
    low, chosen, high = quantiles.tolist()
    return Shared(chosen, _change(study, low, high) > 2 * _MATERIAL)


def may_be_log_ratios(study: Contrasts) -> bool:
    """Whether contrasts of no stated measure have the standard errors of log ratios, and it matters that they do."""
    as_differences = _candidates(study, MEASURES["md"])
    differences_fit = np.ptp(as_differences.misfit) < _MATERIAL
    for measure in [measure for measure in MEASURES.values() if measure.from_risks]:
        found = _candidates(study, measure)
        from_counts = found.absolute and np.abs(found.misfit).max(axis=1).min() < _MATERIAL
        fit_better = not differences_fit and np.ptp(found.misfit, axis=1).min() < _MATERIAL / 2
        if not (from_counts or fit_better):
            continue
        if _change(study, shared_variance(study, measure).variance, as_differences.shared[0]) > _MATERIAL:
            return True
    return False
