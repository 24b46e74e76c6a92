"""Survival curves beside R's flexsurv and survival, on three real trials: `python -m validation.survival_peers`.

It needs R with flexsurv, as from `micromamba create -p R -c conda-forge r-flexsurv`; then give `--rscript
R/bin/Rscript`.

Three trials of R's survival package are fitted plainly, with two covariates, with delayed entry, and with a shape for
each arm. The entry is made up, by dropping each patient whose time is before a random one. Piecewise hazards are set
beside a Poisson regression, and M-splines beside Cox's. Figures are the largest distances from R's estimates, in its
standard errors, under priors with an SD of 100.
"""

import argparse
import json
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import product
from pathlib import Path
from typing import NamedTuple, get_args

import numpy as np
import pandas as pd
from scipy import optimize, special

import polyarm as pa
from polyarm.arrays import Floats
from polyarm.model.options import Hazards, SurvivalFamily
from polyarm.model.survival.curves import Curves
from polyarm.model.survival.families import FAMILIES
from validation.conversions import rscript_path
from validation.coverage import markdown_head, markdown_line

RESULTS = Path(__file__).parent / "results" / "survival_peers.json"
MOST_DISTANCE = 0.1
TRIALS = ("veteran", "gbsg", "colon")
_WIDE = pa.Normal(0, 100)
_EXPORT = """
library(survival)
keep <- function(name, arm, days, status, x, z) write.csv(
  data.frame(treatment = paste0("T", as.integer(factor(arm))), time = days / 1000, status, x, z),
  paste0(name, ".csv"), row.names = FALSE)
with(veteran, keep("veteran", trt, time, status, karno / 100, prior / 10))
with(gbsg, keep("gbsg", hormon, rfstime, status, log(nodes), meno))
with(colon[colon$etype == 2, ], keep("colon", rx, time, status, age / 100, node4))
"""
_FIT = """
suppressMessages(library(flexsurv))
fit <- function(name, family, terms, shapes, knots) {
  d <- read.csv(paste0(name, ".csv"))
  curves <- as.formula(paste("Surv(entry, time, status) ~", terms))
  if (family == "m_spline") {
    m <- coxph(curves, d)
  } else if (family == "piecewise") {
    d <- survSplit(Surv(entry, time, status) ~ ., d, cut = knots, episode = "piece")
    m <- glm(paste("status ~ factor(piece) + offset(log(time - entry)) +", terms), poisson, d)
  } else {
    m <- flexsurvreg(curves, data = d, dist = family, anc = shapes, control = list(reltol = 1e-13, maxit = 2000))
  }
  labels <- if (is(m, "flexsurvreg")) rownames(m$res) else names(coef(m))
  write.csv(data.frame(estimate = coef(m), se = sqrt(diag(vcov(m))), row.names = labels), paste0(name, ".out"))
}
"""


class _Distribution(NamedTuple):
    """flexsurv's names."""

    name: str
    location: str
    shapes: tuple[str, ...] = ()


_DISTRIBUTIONS = {
    "exponential": _Distribution("exp", "rate"),
    "weibull": _Distribution("weibullPH", "scale", ("shape",)),
    "gompertz": _Distribution("gompertz", "rate", ("shape",)),
    "log_normal": _Distribution("lnorm", "meanlog", ("sdlog",)),
    "log_logistic": _Distribution("llogis", "scale", ("shape",)),
    "generalised_gamma": _Distribution("gengamma", "mu", ("sigma", "Q")),
}


class _Setting(NamedTuple):
    has_covariates: bool = False
    has_entry: bool = False
    hazards: Hazards = "proportional"


SETTINGS = {
    "plain": _Setting(),
    "covariates": _Setting(has_covariates=True),
    "delayed entry": _Setting(has_entry=True),
    "a shape for each arm": _Setting(hazards="by_arm"),
}


@dataclass(frozen=True)
class Comparison:
    """The largest distances: of the most likely value of any parameter, and of three kinds of posterior median."""

    trial: str
    family: str
    setting: str
    mode: float
    effects: float
    slopes: float
    others: float


def _usual(family: str, level: Floats, shapes: Floats, reference: float) -> list[Floats]:
    """An arm's location and shapes, as flexsurv estimates them."""
    if family == "exponential":
        return [level - np.log(reference)]
    if family == "weibull":
        return [level - np.exp(shapes[0]) * np.log(reference), shapes[0]]
    if family == "gompertz":
        return [level - np.log(reference * special.exprel(shapes[0])), shapes[0] / reference]
    return [level + np.log(reference), *(-shapes if family == "log_logistic" else shapes)]


def _parameters(fit: pa.Fit, table: pd.DataFrame, eta: Floats) -> dict[str, Floats]:
    """By R's names, from predictors (arm, predictor, ...)."""
    assert fit.design.shapes is not None
    curves, family = fit.design.shapes.curves, str(fit.model.survival)
    names, found = [fit.network.treatments[t] for t in fit.network.treatment], {}
    levels = eta[:, 0]
    if fit.design.adjustment is not None:
        for k, (name, unit) in enumerate(zip("xz", fit.design.adjustment.units, strict=True)):
            found[name] = eta[0, k - 2] / unit
            levels = levels - np.multiply.outer(table.groupby("treatment")[name].mean()[names].to_numpy(), found[name])
    arms = {name: [level] for name, level in zip(names, levels, strict=True)}
    shapes: tuple[str, ...] = ()
    if distribution := _DISTRIBUTIONS.get(family):
        shapes = distribution.shapes
        for name, own in zip(names, eta[:, 1 : 1 + len(shapes)], strict=True):
            arms[name] = _usual(family, arms[name][0], own, curves.timings[0].reference)
        found |= dict(zip((distribution.location, *shapes), arms["T1"], strict=True))
    for name in sorted(names)[1:]:
        labels = [f"treatment{name}", *(f"{shape}(treatment{name})" for shape in shapes)]
        differences = dict(zip(labels, np.subtract(arms[name], arms["T1"]), strict=True))
        found |= differences if fit.model.hazards != "proportional" else {labels[0]: differences[labels[0]]}
    return found


def _most_likely(fit: pa.Fit) -> Floats:
    """The predictors that maximise the kernel that was fitted, in the space that their draws span."""
    rows, draws = fit.design.rows, fit.posterior.flat_predictors.reshape(fit.posterior.count, -1)
    assert rows is not None
    kernel, mean = rows.kernel_of(0), draws.mean(axis=0)
    variances, vectors = np.linalg.eigh(np.cov(draws.T))
    kept = variances > 1e-10 * variances.max()
    root = vectors[:, kept] * np.sqrt(variances[kept])

    def loss(step: Floats) -> tuple[float, Floats]:
        values, slopes = kernel.evaluate(rows.places, (mean + root @ step).reshape(len(rows.places), -1))
        return -values.sum(), -slopes.ravel() @ root

    best = optimize.minimize(loss, np.zeros(kept.sum()), jac=True)
    return np.asarray(mean + root @ best.x).reshape(len(rows.places), -1)


def _with_entry(table: pd.DataFrame) -> pd.DataFrame:
    entry = np.random.default_rng(1).uniform(-1, 1, len(table)).clip(0) * table["time"].median()
    return table.assign(entry=entry)[entry < table["time"]]


def _model(family: SurvivalFamily, setting: _Setting) -> pa.Model:
    priors = pa.Priors(
        effects=_WIDE,
        baseline=_WIDE,
        coefficients=_WIDE if setting.has_covariates else None,
        shape=_WIDE if FAMILIES[family].shapes else None,
    )
    prognostic = "~ x + z" if setting.has_covariates else None
    return pa.Model(effects="common", survival=family, hazards=setting.hazards, prognostic=prognostic, priors=priors)


def _call(name: str, network: pa.Network, family: SurvivalFamily, setting: _Setting) -> str:
    terms = "treatment + x + z" if setting.has_covariates else "treatment"
    shapes, knots = "NULL", ""
    if family == "piecewise":
        knots = ", ".join(map(repr, Curves(network, _model(family, setting)).common_basis.knots[1:-1].tolist()))
    if setting.hazards != "proportional":
        shapes = f"list({', '.join(f'{shape} = ~treatment' for shape in _DISTRIBUTIONS[family].shapes)})"
    distribution = _DISTRIBUTIONS[family].name if family in _DISTRIBUTIONS else family
    return f'fit("{name}", "{distribution}", "{terms}", {shapes}, c({knots}))'


def _distances(fit: pa.Fit, table: pd.DataFrame, theirs: pd.DataFrame) -> list[float]:
    def of(values: dict[str, Floats]) -> pd.Series:
        own = pd.Series({name: np.median(draws) for name, draws in values.items()})
        return ((own - theirs["estimate"].loc[own.index]) / theirs["se"].loc[own.index]).abs()

    modes = of(_parameters(fit, table, _most_likely(fit)))
    medians = of(_parameters(fit, table, np.moveaxis(fit.posterior.predictors, (2, 3), (0, 1))))
    effects, slopes = medians.index.str.startswith("treatment"), medians.index.isin(["x", "z"])
    parts = [modes, medians[effects], medians[slopes], medians[~effects & ~slopes]]
    return [round(float(part.to_numpy().max(initial=0.0)), 4) for part in parts]


def comparisons(rscript: str) -> Iterator[Comparison]:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([rscript, "-"], input=_EXPORT, text=True, cwd=folder, check=True)
        jobs, calls = [], [_FIT]
        for trial, family, (words, setting) in product(TRIALS, get_args(SurvivalFamily), SETTINGS.items()):
            if setting.hazards != "proportional" and not FAMILIES[family].shapes:
                continue
            table = pd.read_csv(Path(folder, f"{trial}.csv")).assign(study=trial, entry=0.0)
            if setting.has_entry:
                table = _with_entry(table)
            name, network = f"job{len(jobs)}", pa.read(table, reference="T1")
            table.to_csv(Path(folder, f"{name}.csv"), index=False)
            calls.append(_call(name, network, family, setting))
            jobs.append((name, trial, family, words, table, network))
        subprocess.run([rscript, "-"], input="\n".join(calls) + "\n", text=True, cwd=folder, check=True)
        for name, trial, family, words, table, network in jobs:
            fit = pa.fit(network, _model(family, SETTINGS[words]), draws=4000, threads=1)
            theirs = pd.read_csv(Path(folder, f"{name}.out"), index_col=0)
            yield Comparison(trial, family, words, *_distances(fit, table, theirs))


def summary_table() -> str:
    """Of the results that are kept: each family's largest distances, over the settings."""
    results = pd.DataFrame(json.loads(RESULTS.read_text("utf-8")))
    head = ["Family", "Fits", "Most likely values", *(f"Median effects, {trial}" for trial in TRIALS)]
    lines = [markdown_head(*head, "Median slopes", "Other medians")]
    for family, own in results.groupby("family", sort=False):
        effects = own.groupby("trial", sort=False)["effects"].max()
        distances = [own["mode"].max(), *effects, own["slopes"].max(), own["others"].max()]
        lines.append(markdown_line([family, len(own), *(f"{distance:.3f}" for distance in distances)]))
    return "\n".join(lines)


def main(command: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rscript", default="Rscript", type=rscript_path)
    results = []
    for result in comparisons(parser.parse_args(command).rscript):
        print(result, flush=True)
        results.append(result)
    RESULTS.write_text(json.dumps([asdict(result) for result in results], indent=1) + "\n", "utf-8")
    print(summary_table())
    judged = [result for result in results if result.family != "m_spline"]
    return int(any(max(result.mode, result.effects) > MOST_DISTANCE for result in judged))


if __name__ == "__main__":
    raise SystemExit(main())
