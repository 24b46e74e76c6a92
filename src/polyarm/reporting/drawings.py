"""Which figures suit a result, for the report and for a folder of files."""

from collections.abc import Callable, Iterator
from functools import partial

from matplotlib.figure import Figure

from polyarm import plots
from polyarm.checks.auditing import Audit
from polyarm.data.geometry import treatment_order
from polyarm.reporting.blocks import Drawing
from polyarm.results.fitted import Fitted
from polyarm.thresholds import FUNNEL_STUDIES
from polyarm.trial.fitted import FittedTrial
from polyarm.trial.leak.sweep import Leak

_MOST_BUBBLES = 4
_USUAL_OUTCOMES = 10


def figure_files(ending: str, *, trial: bool) -> list[str]:
    """The files that a folder of figures may get, for a check before there is a fit."""
    if trial:
        return [f"{name}.{ending}" for name in ("arms", "contrasts", "leak", "priors")]
    names = [
        *("network", "studies", "relative_effects", "relative_effects_bounded", "absolute", "league", "ranks"),
        *("cumulative_ranks", "sensitivity_correction", "sensitivity_prior", "node_splits", "influence", "funnel"),
        *("priors", "prior_posterior", "deviance", "traces"),
        *(f"bubble_{k + 1}" for k in range(_MOST_BUBBLES)),
        *(f"{name}_{k + 1}" for name in ("studies", "league") for k in range(_USUAL_OUTCOMES)),
    ]
    return [f"{name}.{ending}" for name in names]


def _by_outcome(fit: Fitted, name: str, title: str, draw: Callable[..., Figure], beside: str) -> Iterator[Drawing]:
    for k, outcome in enumerate(fit.posterior.effect_outcomes):
        own = partial(draw, outcome=outcome)
        yield Drawing(
            f"{name}_{k + 1}" if outcome else name, title + (f" on {outcome}" if outcome else ""), own, beside
        )


def bounded_comparator(fit: Fitted) -> str | None:
    """Where the data do not bound the reference itself: the best-studied treatment that they do bound."""
    if not fit.is_consistent or fit.network.reference not in fit.unbounded:
        return None
    bounded = [name for name in treatment_order(fit.network) if name not in fit.unbounded]
    return bounded[0] if len(bounded) > 1 else None


def result_drawings(fit: Fitted) -> Iterator[Drawing]:
    network, pairwise = fit.network, len(fit.network.treatments) == 2
    if pairwise and fit.is_consistent:
        yield from _by_outcome(
            fit, "studies", "Each study and the pooled effect", partial(plots.studies, fit), "Relative"
        )
    else:
        title = f"Effects against {network.reference}" if fit.is_consistent else "The effect in each comparison"
        yield Drawing("relative_effects", title, partial(plots.relative_effects, fit), "Relative")
    if not fit.is_consistent:
        return
    if other := bounded_comparator(fit):
        title = f"Effects against {other}, as the data do not bound the reference"
        yield Drawing("relative_effects_bounded", title, partial(plots.relative_effects, fit, other), "Relative")
    for k, name in enumerate(list(fit.design.regression.centre)[:_MOST_BUBBLES] if fit.design.regression else ()):
        yield Drawing(f"bubble_{k + 1}", f"Effects by {name}", partial(plots.bubble, fit, name), "Coefficients")
    if fit.posterior.population:
        yield Drawing("absolute", "The outcome on each treatment", partial(plots.absolute, fit), "Absolute")
    if network.better and len(network.treatments) - len(fit.unbounded) > 2:
        yield Drawing("ranks", "Rank probabilities", partial(plots.ranks, fit), "Ranks")
        yield Drawing(
            "cumulative_ranks", "Cumulative rank probabilities", partial(plots.cumulative_ranks, fit), "Ranks"
        )


def league_drawings(fit: Fitted) -> list[Drawing]:
    if not fit.is_consistent or len(fit.network.treatments) == 2:
        return []
    return list(_by_outcome(fit, "league", "Every pair of treatments", partial(plots.league, fit), "League table"))


def has_results(audit: Audit, name: str) -> bool:
    """Whether a check was made. Some give a table of what they could not assess."""
    table = audit.tables[name]
    if name == "funnel" and not table.empty:
        return bool(audit.tables["small_study"]["studies"].iloc[0] >= FUNNEL_STUDIES)
    result = {"small_study": "p_value", "influence": "shift"}.get(name)
    return not table.empty and (result is None or bool(table[result].notna().any()))


def audit_drawings(audit: Audit) -> Iterator[Drawing]:
    sweep = partial(plots.sensitivity, audit)
    tabled = (
        ("correction", "Results under other zero corrections", partial(sweep, "correction"), "Zero correction"),
        ("prior", "Results under other priors", partial(sweep, "prior"), "Other priors"),
        ("node_splits", "Direct against indirect evidence", partial(plots.node_splits, audit), "Node splitting"),
        ("influence", "The influence of each study", partial(plots.influence, audit), "Leaving out one study"),
        ("funnel", "Funnel plot", partial(plots.funnel, audit), "Small-study effects"),
    )
    for name, title, draw, beside in tabled:
        table = audit.tables[name]
        blank = "variant" in table and not (table["bounded"] & (table["treatment"] != table["versus"])).any()
        if has_results(audit, name) and not blank:
            yield Drawing(f"sensitivity_{name}" if name in ("prior", "correction") else name, title, draw, beside)
    fit = audit.fit
    yield Drawing(
        "prior_posterior", "Prior against posterior", partial(plots.prior_posterior, fit), "Priors and posteriors"
    )
    yield Drawing("deviance", "Leverage against deviance", partial(plots.deviance, fit), "Fit of each data point")
    yield Drawing("traces", "Traces of the chains", partial(plots.traces, fit), "Convergence")


def network_drawing(fit: Fitted) -> list[Drawing]:
    wanted = len(fit.network.treatments) > 2
    return [
        Drawing("network", "The network of direct comparisons", partial(plots.network, fit), "The evidence")
    ] * wanted


def prior_drawing(fit: Fitted | FittedTrial) -> Drawing:
    return Drawing("priors", "What each prior implies", partial(plots.priors, fit), "Priors")


def trial_drawings(trial: FittedTrial) -> list[Drawing]:
    return [
        Drawing("arms", "The outcome in each arm", partial(plots.arms, trial), "Arms"),
        Drawing("contrasts", "Every pair of arms", partial(plots.contrasts, trial), "Contrasts"),
    ]


def leak_drawing(leak: Leak) -> Drawing:
    title = f"{leak.treatment} against {leak.versus}, for each outcome that {leak.other} might have had"
    return Drawing("leak", title, partial(plots.leak, leak), "Leak")
