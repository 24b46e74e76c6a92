"""How often the screen of transitivity cries wolf, and how often it finds a planted effect modifier.

It also counts the findings that studies at high risk of bias give other results, with and without such a bias.

Run as `python -m validation.transitivity`. It fails if more than 10% of the sound networks get a finding.
"""

import argparse
import itertools
import sys
from collections import Counter
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

import polyarm as pa
from polyarm.arrays import Floats
from polyarm.checks.auditee import Auditee
from polyarm.checks.certainty import risk_of_bias, transitivity
from polyarm.checks.check import run_checks
from polyarm.results.fitting import fit_with
from validation.false_alarms import Simulation, each_seed

MOST_FALSE_ALARMS = 0.1
SLOPES = (0.25, 0.5)  # on the link scale, for one SD of the modifier; the patients' SD is 2 for means
BIASES = (0.0, 0.8)
PLANTED, BALANCED = "severity", "age"
_FAR = 1_000_000  # to the next seed that is tried, if a network has only two treatments
_BRIEF = pa.Sampling(draws=20, chains=1, threads=1)  # the screen uses none of the draws, and finds its own tau


def with_covariates(seed: int, *, rich: bool) -> Simulation:
    """Age and setting are balanced. Severity, year and region differ by design, which explains half their variance.

    A fifth of the studies do not give the year.
    """
    candidates = (Simulation.of(seed + k * _FAR, rich=rich) for k in itertools.count())
    simulation = next(own for own in candidates if len(own.effects) > 2)
    random = np.random.default_rng([seed, 3])
    arms = simulation.arms
    study = pd.factorize(arms["study"])[0]
    design = pd.factorize(arms.groupby(study)["treatment"].agg(frozenset))[0]
    count = len(design)

    def unbalanced() -> Floats:
        values = random.normal(size=count)[design] + random.normal(size=count)
        return np.asarray((values - values.mean()) / values.std())

    covariates = {
        "age": random.normal(55, 8, count).round(1),
        "setting": random.choice(["primary", "secondary", "tertiary"], count),
        PLANTED: (20 + 4 * unbalanced()).round(2),
        "year": np.where(random.random(count) < 0.2, np.nan, (2005 + 7 * unbalanced()).round()),
        "region": np.where(unbalanced() > 0, "north", "south"),
    }
    return replace(simulation, covariates={name: values[study] for name, values in covariates.items()})


def found(name: str, slope: float, seed: int, *, rich: bool) -> dict[str, str]:
    """The severity of each covariate's finding, if one SD of `name` changes every effect against T0 by `slope`."""
    simulation = with_covariates(seed, rich=rich)
    values = simulation.covariates[name]
    modifier = (values - values.mean()) / values.std()
    is_active = (simulation.arms["treatment"] != "T0").to_numpy()
    simulation = replace(simulation, predictor=simulation.predictor + slope * modifier * is_active)
    fit = fit_with(simulation.network(), pa.Model(effects="common"), _BRIEF)
    outcome = run_checks([transitivity.CHECK], Auditee(fit))
    if any(item.code == "sampling.check_failed" for item in outcome.findings):
        raise RuntimeError(outcome.findings[0].message)
    return {item.subjects[0]: item.severity for item in outcome.findings if item.severity != "note"}


def graded_by_ratings(bias: float, seed: int) -> str:
    """A third of the studies are at high risk, which adds `bias` to their effects against T0.

    The severity of the gravest finding that their results differ, or "note" if there is none.
    """
    simulation, random = Simulation.of(seed, rich=True), np.random.default_rng([seed, 4])
    study = pd.factorize(simulation.arms["study"])[0]
    ratings = random.choice(["low", "some concerns", "high"], study.max() + 1)[study]
    is_biased = (ratings == "high") & (simulation.arms["treatment"] != "T0").to_numpy()
    simulation = replace(simulation, covariates={"rob": ratings}, predictor=simulation.predictor + bias * is_biased)
    judgements = run_checks([risk_of_bias.CHECK], Auditee(simulation.fit().reported(risk_of_bias="rob"))).judgements
    statuses = {item.status for item in judgements if item.is_material}
    return "serious" if "fails" in statuses else "caution" if statuses else "note"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sound", type=int, default=200, help="sound networks of each size (default: 200)")
    parser.add_argument("--planted", type=int, default=100, help="networks for each other line (default: 100)")
    arguments = parser.parse_args()
    count = arguments.planted
    passed = True
    for rich, title in ((False, "3 to 5 studies a treatment"), (True, "6 to 12 studies a treatment")):
        sound = each_seed(partial(found, PLANTED, 0.0, rich=rich), arguments.sound)
        alarms = sum(map(bool, sound))
        serious = sum("serious" in own.values() for own in sound)
        print(f"{title}: {alarms} of {len(sound)} sound networks get a finding, and {serious} a serious one")
        passed &= alarms <= MOST_FALSE_ALARMS * len(sound)
        for slope in SLOPES:
            planted = each_seed(partial(found, PLANTED, slope, rich=rich), count)
            print(f"  a slope of {slope} an SD is found in {np.mean([PLANTED in own for own in planted]):.0%}")
        balanced = each_seed(partial(found, BALANCED, SLOPES[-1], rich=rich), count)
        print(f"  a balanced modifier as strong gets a finding in {np.mean([BALANCED in own for own in balanced]):.0%}")
    for bias in BIASES:
        graded = Counter(each_seed(partial(graded_by_ratings, bias), count))
        print(f"A bias of {bias} at high risk: {graded['serious']} of {count} serious, {graded['caution']} a caution")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
