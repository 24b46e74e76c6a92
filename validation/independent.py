"""Do the models that no published analysis covers recover the truth, and agree with PyMC?

    python -m validation.independent [--replicates N] [SCENARIO ...]

The PyMC models are written from the documented definitions and the simulated table, and use nothing of polyarm. They
take the textbook form, with each study's effects measured from its first arm. Needs the `benchmark` extra.
"""

import argparse
import sys
from itertools import combinations
from typing import Any

import numpy as np
import nutpie
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from arviz_stats.base import array_stats

from polyarm.arrays import Floats
from validation.scenarios import CONTROL, SCENARIOS, Scenario, fitted_draws, recovery, simulate

ERRORS_ALLOWED = 4
DRAWS = 5000  # for each of four chains
_STATISTICS = ("mean", "sd", "2.5%", "97.5%")


def _effects(scenario: Scenario, unit: float, named: dict[str, Any]) -> Any:
    """Each treatment against the control: normal(0, 10) on each component, or else on every pair."""
    names = scenario.treatments
    if "components" not in scenario.read:
        level = pm.Normal("level", 0, 10 * unit / np.sqrt(2), shape=len(names))
        return level - level[names.index(CONTROL)]
    terms = [{"A"}, {"B"}, {"C"}, *[{"A", "B"}] * bool(scenario.interaction)]
    component = pm.Normal("component", 0, 10, shape=len(terms))
    named |= {f"component[{' × '.join(sorted(term))}]": component[k] for k, term in enumerate(terms)}
    return pt.dot(np.array([[term <= set(name.split("+")) for term in terms] for name in names], float), component)


def _slopes(scenario: Scenario, dose: Floats, named: dict[str, Any]) -> Any:
    """Exchangeable about a mean, and zero for the control. The default priors are for one SD of the covariate."""
    mean, sd = pm.Normal("slope", 0, 10 / dose.std()), pm.HalfNormal("slope_sd", 1 / dose.std())
    slopes = (mean + sd * pm.Normal("slope_z", shape=len(scenario.treatments))) * (
        np.array(scenario.treatments) != CONTROL
    )
    named |= {"dose": mean, "interaction_sd[dose]": sd}
    named |= {f"dose[{name}]": slopes[k] for k, name in enumerate(scenario.treatments) if name != CONTROL}
    return slopes


def _deviations(scenario: Scenario, arms: pd.DataFrame, unit: float, named: dict[str, Any]) -> Any:
    """Each arm's against its study's first: jointly normal or t, with scale tau and correlation 0.5."""
    studies = [group for _, group in arms.groupby("study")]
    if scenario.model.heterogeneity == "by_class":  # a study's variance is the mean over its pairs of arms
        taus = pm.HalfNormal("taus", unit, shape=2)
        named |= {f"tau[{CONTROL} vs other]": taus[0], "tau[other vs other]": taus[1]}
        share = np.array([np.mean([CONTROL in pair for pair in combinations(s["treatment"], 2)]) for s in studies])
        scale = pt.sqrt(share * taus[0] ** 2 + (1 - share) * taus[1] ** 2)[arms["study"].to_numpy()]
    else:
        scale = named["tau"] = pm.HalfNormal("scale", unit)
    standard, df = pt.zeros(len(arms)), scenario.model.student_df
    for size in sorted({len(study) - 1 for study in studies}):
        later = np.array([study.index[1:] for study in studies if len(study) - 1 == size])
        z = pm.Flat(f"z{size}", shape=later.shape)
        squares = (z**2).sum(axis=1)
        pm.Potential(f"density{size}", -(df + size) / 2 * pt.log1p(squares / df) if df else -squares / 2)
        standard = pt.set_subtensor(
            standard[later.ravel()], pt.dot(z, np.linalg.cholesky((np.eye(size) + 1) / 2).T).ravel()
        )
    return scale * standard


def _observe(scenario: Scenario, data: pd.DataFrame, arms: pd.DataFrame, effects: Any, unit: float) -> None:
    """The baseline prior is normal(0, 10) on the mean of a study's predictors."""
    study = arms["study"].to_numpy()
    member = (study == np.unique(study)[:, None]).astype(float)
    average = member / member.sum(axis=1, keepdims=True)
    if scenario.model.link == "log":  # a shift of the baseline, so without a Jacobian, that keeps each risk below 1
        highest = pt.max(effects + np.where(member, 0, -1e6), axis=1)
        eta = effects - (highest + pm.HalfFlat("room", shape=len(member)))[study]
        pm.Potential("baseline", pm.logp(pm.Normal.dist(0, 10), pt.dot(average, eta)))
        pm.Binomial("events", arms["n"].to_numpy(), pt.exp(eta), observed=arms["events"].to_numpy())
        return
    centre = arms["mean"].mean() if "mean" in arms else 0.0
    eta = (pm.Normal("baseline", centre, 10 * unit, shape=len(member)) - pt.dot(average, effects))[study] + effects
    if "mean" not in arms:
        pm.Binomial("events", arms["n"].to_numpy(), logit_p=eta, observed=arms["events"].to_numpy())
        return
    sigma = pm.HalfStudentT("sigma", nu=3, sigma=2.5 * unit, shape=len(member))
    arm = data.groupby(["study", "treatment"], sort=False).ngroup().to_numpy()
    pm.Normal("outcome", eta[arm], sigma[study[arm]], observed=data["outcome"].to_numpy())


def pymc_draws(scenario: Scenario, data: pd.DataFrame) -> tuple[dict[str, Floats], int]:
    """Draws by name, and the number that diverged."""
    arms, unit, named = data, 1.0, dict[str, Any]()
    if "outcome" in data:  # priors are in units of the pooled SD
        arms = data.groupby(["study", "treatment"], sort=False)["outcome"].agg(["mean", "var", "size"]).reset_index()
        unit = float(np.sqrt(np.average(arms["var"], weights=arms["size"] - 1)))
    treatment = arms["treatment"].map(scenario.treatments.index).to_numpy()
    with pm.Model() as model:
        reported = _effects(scenario, unit, named)
        effects = reported[treatment]
        if scenario.slopes:  # the prior of the effects sits at the studies' mean dose, and they are reported at 0
            dose, centre = arms["dose"].to_numpy(), arms.groupby("study")["dose"].first().mean()
            slopes = _slopes(scenario, dose, named)
            effects, reported = effects + slopes[treatment] * (dose - centre), reported - slopes * centre
        named |= {f"{name} vs {CONTROL}": reported[k] for k, name in enumerate(scenario.treatments) if name != CONTROL}
        _observe(scenario, data, arms, effects + _deviations(scenario, arms, unit, named), unit)
        pm.Deterministic("named", pt.stack(list(named.values())))
    compiled = nutpie.compile_pymc_model(model)
    accept = 0.99 if scenario.slopes else 0.9  # at 0.9 it diverges where the slopes' SD is large, and misses that tail
    trace = nutpie.sample(compiled, draws=DRAWS, tune=1000, chains=4, seed=1, target_accept=accept, progress_bar=False)
    draws = np.moveaxis(trace.posterior["named"].to_numpy(), 2, 0)
    return dict(zip(named, draws, strict=True)), int(trace.sample_stats["diverging"].sum())


def _statistic(draws: Floats, name: str) -> tuple[float, float]:
    """With its Monte Carlo error, by ArviZ."""
    if name in ("mean", "sd"):
        return float(draws.mean() if name == "mean" else draws.std()), float(array_stats.mcse(draws, method=name))
    level = float(name.rstrip("%")) / 100
    return float(np.quantile(draws, level)), float(array_stats.mcse(draws, method="quantile", prob=level))


def agreement(scenario: Scenario) -> pd.DataFrame:
    """Both posterior means, and for each statistic the difference in combined Monte Carlo errors."""
    data = simulate(scenario, np.random.default_rng(2))
    fit, ours = fitted_draws(scenario, data, draws=4 * DRAWS)
    theirs, diverged = pymc_draws(scenario, data)
    print(f"Divergences: polyarm {fit.run.divergences}, PyMC {diverged}.")
    rows = {}
    for name, draws in ours.items():
        rows[name] = {
            "polyarm": draws.mean(),
            "PyMC": theirs[name].mean(),
            "PyMC ESS": float(array_stats.ess(theirs[name])),
        }
        for statistic in _STATISTICS:
            (one, error), (other, other_error) = (_statistic(x, statistic) for x in (draws, theirs[name]))
            rows[name][statistic] = (one - other) / np.hypot(error, other_error)
    return pd.DataFrame(rows).T


def check(name: str, replicates: int) -> bool:
    """Recovery is a bias below half a posterior SD, and coverage no further below 95% than chance allows."""
    print(f"\n{name}\n{'=' * len(name)}")
    recovered = recovery(SCENARIOS[name], replicates)
    print(f"In {replicates} simulated networks:\n{recovered.round(3).to_string()}")
    least = 0.95 - ERRORS_ALLOWED * np.sqrt(0.95 * 0.05 / replicates)
    recovers = (recovered["coverage"] >= least).all() and (recovered["bias"].abs() < recovered["sd"] / 2).all()
    compared = agreement(SCENARIOS[name])
    worst = compared[list(_STATISTICS)].abs().max(axis=None)
    print(f"Against PyMC, with differences in Monte Carlo errors:\n{compared.round(3).to_string()}")
    print(f"{'Recovers' if recovers else 'DOES NOT RECOVER'} the truth. Largest difference: {worst:.2f}.", flush=True)
    return bool(recovers and worst < ERRORS_ALLOWED)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO", help=f"Default: all of {'; '.join(SCENARIOS)}.")
    parser.add_argument("--replicates", type=int, default=200, metavar="N")
    arguments = parser.parse_args()
    if unknown := set(arguments.scenarios) - set(SCENARIOS):
        parser.error(f"there is no scenario {unknown.pop()!r}")
    failed = [name for name in arguments.scenarios or SCENARIOS if not check(name, arguments.replicates)]
    print(f"\nFailed: {'; '.join(failed)}." if failed else "\nAll recover the truth and agree with PyMC.")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
