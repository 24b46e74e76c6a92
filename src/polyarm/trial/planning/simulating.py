"""The operating characteristics of a planned trial: simulate it, analyse each simulation, and count the successes."""

import math
from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from polyarm.arrays import Floats, Ints
from polyarm.errors import InputError, ModelError
from polyarm.findings import listed
from polyarm.jobs.parallel import Failure, run_jobs
from polyarm.likelihoods.trials import TRIAL_TRAITS
from polyarm.model.options import Sampling
from polyarm.options import keywords_of, share_out
from polyarm.reading.cells import clean
from polyarm.results.convergence import sampling_findings
from polyarm.results.fitting import run_sampler
from polyarm.trial.data import TrialData, order_arms
from polyarm.trial.design import build_trial_design, zero_cell
from polyarm.trial.options import PLAN_GROUPS, PlannedTrial, SuccessRule, TrialLikelihood, TrialPriors
from polyarm.trial.planning.plan import Scenario, TrialPlan, Verdict
from polyarm.trial.planning.separable import is_separable, probability_passing
from polyarm.trial.posterior import TrialPosterior, check_rule, decide

_TRIALS_A_JOB = 40
_DRAWS = (1000, 8000, 100_000)  # for each of two chains; a run is followed by the next while a verdict is unsettled
_COMMON = 0.002  # the share of simulations that must have the same data for those to deserve the longest run
_MOST_ARMS = 20


def _likelihood(planned: PlannedTrial) -> TrialLikelihood:
    likelihood = planned.likelihood or ("normal" if planned.sd else "poisson" if planned.exposure else "binomial")
    options = TRIAL_TRAITS[likelihood].options
    if ("sd" in options) != (planned.sd is not None):
        raise InputError("--sd is needed for a continuous outcome, and has no meaning for any other.")
    if "exposure" not in options and planned.exposure:
        raise InputError(f"--exposure has no meaning for a {likelihood} outcome.")
    return likelihood


def _by_arm(value: float | tuple[tuple[str, float], ...] | None, arms: tuple[str, ...], expected: str) -> Floats:
    given = [(arm, value) for arm in arms] if isinstance(value, int | float) else value or ()
    if sorted(clean(name) for name, _ in given) != sorted(arms):
        raise InputError(f"{expected} for each of {listed(arms)}.")
    named = {clean(name): number for name, number in given}
    return np.array([named[arm] for arm in arms], dtype=float)


def _true_sds(planned: PlannedTrial, arms: tuple[str, ...]) -> Floats:
    return _by_arm(0.0 if planned.sd is None else planned.sd, arms, "--sd should be the SD in every arm, or ARM=SD")


def _expected(planned: PlannedTrial) -> tuple[TrialData, Floats]:
    """The trial with its expected outcomes, and each arm's true risk, rate or mean."""
    truth = {clean(name): value for name, value in planned.arms}
    if not 2 <= len(truth) == len(planned.arms) <= _MOST_ARMS or "" in truth:
        raise InputError(f"--arms should name 2 to {_MOST_ARMS} different arms, as in Control=0.3,Active=0.45.")
    arms, likelihood = order_arms(truth, planned.reference), _likelihood(planned)
    patients = _by_arm(planned.n, arms, "--n should be the patients in every arm, or ARM=N")
    values = np.array([truth[arm] for arm in arms])
    too_few = patients.sum() <= len(arms) if planned.residual_sd == "shared" else patients.min() < 2
    if TRIAL_TRAITS[likelihood].has_sd and too_few:
        raise InputError("--n: a residual SD needs more than one patient an arm.")
    size = patients * (planned.exposure or 1.0)
    outcome = TRIAL_TRAITS[likelihood].expected(values, size)
    squares = (patients - 1) * _true_sds(planned, arms) ** 2
    data = TrialData(
        likelihood,
        arms,
        np.arange(len(arms)),
        patients,
        outcome,
        size,
        squares,
        np.zeros((len(arms), 0)),
        residual_sd=planned.residual_sd,
    )
    advice = "" if planned.likelihood else " For rates give --exposure, and for means --sd."
    _check_truth(data, values, "--arms", advice)
    return data, values


def _check_truth(data: TrialData, values: Floats, flag: str, advice: str = "") -> None:
    least, most = data.traits.truth_range(data.size)
    if found := listed([f"{value:.4g}" for value in dict.fromkeys(values) if not least < value < most]):
        limits = f"between {least:g} and {most:g}"
        raise InputError(f"{flag} gives a {data.natural} of {found}, and it must be {limits}.{advice}")


def _null(data: TrialData, reference: float, rule: SuccessRule) -> Floats:
    """The reference keeps its truth, and every other arm is exactly at the threshold."""
    link = data.scale.function
    values = np.full(len(data.arms), reference)
    if rule.threshold_on == "link":
        values[1:] = link.inverse(link.of(values[1:]) + rule.limit) if rule.limit else reference
    else:
        values[1:] = reference * rule.limit if rule.threshold_on == "ratio" else reference + rule.limit
    _check_truth(data, values, "--threshold")
    return values


def _simulate(data: TrialData, truth: Floats, planned: PlannedTrial, random: np.random.Generator) -> Floats:
    """(simulation, 2, arm): each arm's events or mean, and its sum of squares."""
    sds = _true_sds(planned, data.arms)
    return np.stack(data.traits.simulate(truth, data.size, sds, planned.simulations, random), axis=1)


@dataclass(frozen=True, eq=False)
class _Analysis:
    """How each simulated trial is analysed."""

    data: TrialData
    priors: TrialPriors
    rule: SuccessRule

    def verdicts(self, simulated: Floats, seed: int, common: bool) -> list[Verdict]:
        """For each arm but the reference."""
        data = replace(self.data, outcome=simulated[0], squares=simulated[1])
        design = build_trial_design(data, self.priors)
        if is_separable(design):
            return [Verdict(int(share > 1 - self.rule.tail)) for share in probability_passing(design, self.rule)]
        if design.impropriety:
            return [Verdict.IMPROPER] * (len(data.arms) - 1)
        unbounded = any(zero_cell(data, arm) for arm in range(len(data.arms)))

        def effects(values: Floats, measure: str = "link") -> Floats:
            return TrialPosterior(design, values).against_reference(measure)

        for attempt, count in enumerate(_DRAWS if common else _DRAWS[:-1]):
            sampling = Sampling(draws=count, chains=2, seed=seed + attempt, ess=100, threads=1)
            draws, run = run_sampler(design.problem, sampling, lambda x: effects(x[:, :1000]), unbounded=unbounded)
            judged = np.moveaxis(effects(draws.values, self.rule.threshold_on), 2, 0)
            decisions = [decide(effect, self.rule) for effect in judged]
            found = sampling_findings(run, sampling.ess, unbounded=unbounded)
            reliable = all(finding.severity != "serious" for finding in found)
            if reliable and all(decision.settled for decision in decisions):
                break
        return [Verdict(decision.success) if reliable else Verdict.FAILED for decision in decisions]

    def many(self, simulated: Floats, seeds: Ints, common: list[bool]) -> Ints:
        return np.array(list(map(self.verdicts, simulated, seeds.tolist(), common)))


def _analyse(
    analysis: _Analysis, simulated: Floats, random: np.random.Generator, executor: Executor | None
) -> tuple[Ints, tuple[str, ...]]:
    """(simulation, arm but the reference), and why any job was lost. Equal data are analysed once."""
    distinct, which, counts = np.unique(simulated, axis=0, return_inverse=True, return_counts=True)
    seeds, common = random.integers(2**62, size=len(distinct)), counts > max(_COMMON * len(simulated), 1)
    shares = np.array_split(np.arange(len(distinct)), math.ceil(len(distinct) / _TRIALS_A_JOB))
    jobs = [partial(analysis.many, distinct[some], seeds[some], common[some].tolist()) for some in shares]
    verdicts, lost = np.full((len(distinct), len(analysis.data.arms) - 1), Verdict.FAILED), []
    for some, result in zip(shares, run_jobs(jobs, executor, "Simulating"), strict=True):
        if isinstance(result, Failure):
            lost.append(result.message)
        else:
            verdicts[some] = result
    return verdicts[which.ravel()], tuple(dict.fromkeys(lost))


@keywords_of(*PLAN_GROUPS.values())
def plan_trial(
    arms: Mapping[str, float] | str,
    n: int | Mapping[str, int] | str,
    *,
    executor: Executor | None = None,
    **options: Any,
) -> TrialPlan:
    """Power and type I error of a success rule: `plan_trial({"Control": 0.3, "Active": 0.45}, 150, better="higher")`.

    Each simulated trial gets the analysis of `fit_trial`, with the same priors and rule.

    Parameters
    ----------
    arms
        Each arm's true risk, rate or mean.
    n
        The patients in every arm, or in each by name.
    executor
        Where the simulations run. The results depend on the `seed`, and not on this.
    """
    planned, priors, rule = share_out({"arms": arms, "n": n, **options}, PlannedTrial, TrialPriors, SuccessRule)
    rule.require_better()
    data, truth = _expected(planned)
    check_rule(rule, data.scale)
    design, analysis = build_trial_design(data, priors), _Analysis(data, priors, rule)
    truths, random = (truth, _null(data, truth[0], rule)), np.random.default_rng(planned.seed)
    simulated = np.vstack([_simulate(data, values, planned, random) for values in truths])
    verdicts, lost = _analyse(analysis, simulated, random, executor)
    scenarios = [Scenario(values, found) for values, found in zip(truths, np.split(verdicts, 2), strict=True)]
    if not all(len(scenario.analysed) for scenario in scenarios):
        raise ModelError(f"No simulated trial could be analysed. {' '.join(lost[:1])}".strip())
    return TrialPlan(planned, priors, rule, design, scenarios[0], scenarios[1], lost)
