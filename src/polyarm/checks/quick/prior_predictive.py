"""What the priors expect before any data, beside what was seen; and a `prior` finding where the two conflict."""

from collections.abc import Callable, Iterator

import numpy as np

from polyarm import thresholds
from polyarm.arrays import Floats
from polyarm.checks.auditee import Auditee
from polyarm.checks.check import Check, Output, Table, table_view
from polyarm.findings import Finding, listed
from polyarm.refits.answers import effect_draws
from polyarm.refits.jobs import Audited
from polyarm.rendering.columns import (
    Estimate,
    Label,
    Number,
)
from polyarm.rendering.sections import Section
from polyarm.results.fitted import Fitted
from polyarm.results.posterior import Posterior
from polyarm.results.wording import frame

_DRAWS = 1000
_COLUMNS = ("quantity", "median", "lower", "upper", "fitted_least", "fitted_most")


def _quantities(fit: Fitted, posterior: Posterior) -> dict[str, tuple[list[str], Floats]]:
    """For each prior, the names of what it governs, and their draws (draw, name) on the link scale."""
    network = fit.network
    posterior = posterior.first(_DRAWS // posterior.shape[0] + 1)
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
            f"it. Its option is --prior-{name}."
        )
        yield Finding("prior.conflict", "caution", far if name != "tau" else (), message)


def _run(auditee: Auditee) -> Iterator[Output]:
    fit, scale = auditee.fit, auditee.fit.design.scale
    with np.errstate(all="ignore"):
        expected = _quantities(fit, fit.estimates.prior)
    shown: dict[str, tuple[str, Callable[[Floats], Floats]]] = {
        "effects": (scale.label, np.exp if scale.is_ratio else np.asarray),
        "baseline": (f"{scale.natural} in an arm", scale.function.inverse),
        "tau": ("tau", np.asarray),
    }
    records = []
    for name, (names, draws) in _quantities(fit, fit.posterior).items():
        prior, fitted, (label, natural) = expected[name][1], draws.mean(axis=0), shown[name]
        if np.isfinite(prior).all():  # an improper prior predicts nothing
            yield from _conflicts(name, names, prior, fitted)
            with np.errstate(over="ignore"):
                numbers = natural(np.array([*np.quantile(prior, [0.5, 0.025, 0.975]), fitted.min(), fitted.max()]))
            records.append(dict(zip(_COLUMNS, [label, *numbers], strict=True)))
    yield Table("prior_predictive", frame(records, _COLUMNS))


def _show(audit: Audited) -> Iterator[Section]:
    is_signed = (audit.tables["prior_predictive"]["lower"] < 0).any()
    columns = [
        Label("quantity"),
        Estimate(header="prior median (95% interval)", form="difference" if is_signed else "significant"),
        Number("fitted_least", "least fitted"),
        Number("fitted_most", "most fitted"),
    ]
    yield Section("What the priors expect", (), audit.tables["prior_predictive"], columns)


CHECK = Check(
    "prior",
    _run,
    [table_view("prior_predictive", _show, place="aside")],
    links={"prior.conflict": ["prior_predictive", "priors"]},
)
