"""What the priors expect before any data, beside what was seen; and a `prior` finding where the two conflict."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from polyarm import thresholds
from polyarm.arrays import Floats
from polyarm.checks.result import Result
from polyarm.display import figure, interval
from polyarm.engine.links import LINKS
from polyarm.findings import Finding, listed
from polyarm.refits.answers import effect_draws
from polyarm.refits.auditee import Auditee
from polyarm.results.fitted import Fitted
from polyarm.results.posterior import Posterior
from polyarm.results.wording import Row, frame, table_section

_DRAWS = 1000
_COLUMNS = ("quantity", "median", "lower", "upper", "fitted_least", "fitted_most")


def _quantities(fit: Fitted, posterior: Posterior) -> dict[str, tuple[list[str], Floats]]:
    """For each prior, the names of what it governs, and their draws (draw, name) on the link scale."""
    network = fit.network
    posterior = replace(posterior, values=posterior.values[:, : _DRAWS // len(posterior.values) + 1])
    keys, effects = effect_draws(fit, posterior)
    own = (keys["treatment"] != keys["versus"]).to_numpy()
    arms = np.flatnonzero(~network.is_contrast)
    scores = posterior.arm_scores(arms) if len(arms) else effects[:, :, :0, None]
    found = {
        "effects": (list(keys["treatment"][own]), effects[:, :, own]),
        "baseline": ([network.studies[s] for s in network.study[arms] for _ in range(scores.shape[3])], scores),
        "tau": (list(fit.design.heterogeneity.names), posterior.taus),
    }
    return {name: (names, draws.reshape(-1, len(names))) for name, (names, draws) in found.items() if names}


def _conflicts(name: str, names: list[str], prior: Floats, fitted: Floats) -> Iterator[Finding]:
    with np.errstate(invalid="ignore", divide="ignore"):
        distance = np.nan_to_num(np.abs(fitted - prior.mean(axis=0)) / prior.std(axis=0))
    far = tuple(dict.fromkeys(names[k] for k in np.argsort(-distance) if distance[k] > thresholds.PRIOR_CONFLICT))
    if far:
        message = (
            f"The data conflict with the {name} prior: the estimate for {listed(far, 5)} lies up to "
            f"{distance.max():.1f} prior SDs from what it expects, even after its pull. Check its units, or widen "
            f"--prior-{name}."
        )
        yield Finding("prior", "caution", far if name != "tau" else (), message)


def check_prior_predictive(auditee: Auditee) -> Result:
    fit, scale = auditee.fit, auditee.fit.design.scale
    with np.errstate(all="ignore"):
        expected = _quantities(fit, fit.estimates.prior)
    arm = "risk" if scale.link != "log" or scale.measure == "rr" else "rate"
    arm = "mean" if fit.network.likelihood == "normal" else arm
    shown = {
        "effects": (scale.label, LINKS["log" if scale.is_ratio else "identity"].inverse),
        "baseline": (f"{arm} in an arm", LINKS[scale.link].inverse),
        "tau": ("tau", LINKS["identity"].inverse),
    }
    findings, records = list[Finding](), list[dict[str, Any]]()
    for name, (names, draws) in _quantities(fit, fit.posterior).items():
        prior, fitted, (label, natural) = expected[name][1], draws.mean(axis=0), shown[name]
        if np.isfinite(prior).all():  # an improper prior predicts nothing
            findings += _conflicts(name, names, prior, fitted)
            numbers = natural(np.array([*np.quantile(prior, [0.5, 0.025, 0.975]), fitted.min(), fitted.max()]))
            records.append(dict(zip(_COLUMNS, [label, *numbers], strict=True)))
    table = frame(records, _COLUMNS)

    def before(row: Row) -> str:
        numbers = (row.median, row.lower, row.upper)
        return interval(*numbers) if row.lower < 0 else "{} ({} to {})".format(*map(figure, numbers))

    cells = {
        "prior median (95%)": before,
        "fitted, least to most": lambda row: f"{figure(row.fitted_least)} to {figure(row.fitted_most)}",
    }
    section = table_section("What the priors expect", (), table, ["quantity"], cells)
    return Result(findings, {"prior_predictive": table}, [section] if records else [])
