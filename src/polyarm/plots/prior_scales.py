"""Each prior on the scale that it sits on, and on that of probabilities."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import ndtri

from polyarm.arrays import Floats
from polyarm.engine.families import Density, Family
from polyarm.engine.simulation import quantile
from polyarm.likelihoods.measures import Scale
from polyarm.model.choices import PriorUse
from polyarm.model.priors.distributions import LKJ, Prior
from polyarm.plots.densities import fill_density
from polyarm.plots.drawing.canvas import Chart, grid, shortened, wrapped
from polyarm.plots.drawing.rulers import Ruler, padded
from polyarm.plots.drawing.style import BLUE, SMALL, columns_across, styled
from polyarm.plots.naming import prior_label
from polyarm.plots.selecting import only
from polyarm.results.fitted import Fitted
from polyarm.results.sampled import Sampled
from polyarm.results.wording import capitalised

_MOST_PRIORS = 10
_LEVELS = (np.arange(20_000) + 0.5) / 20_000


@dataclass(frozen=True)
class _View:
    """A prior, and what turns its quantiles into probabilities, where the outcome has such a scale."""

    use: PriorUse
    density: Density
    probabilities: Callable[[Floats], Floats] | None = None
    meaning: str = ""


def _meanings(scale: Scale) -> dict[str, tuple[Callable[[Floats], Floats], str]]:
    if not scale.gives_risks:
        return {}
    link = scale.function
    start = link.of(np.array(0.2))
    normal = ndtri(np.arange(1, len(_LEVELS) + 1) * (np.sqrt(5) - 1) / 2 % 1)  # evenly mixed, not random
    return {
        "baseline": (link.inverse, "Baseline risk"),
        "intercept": (link.inverse, "Risk"),
        "effects": (lambda effect: link.inverse(start + effect), "Risk, if the comparator's is 20%"),
        "tau": (lambda tau: link.inverse(start + tau * normal), "Risk in one study, if typically 20%"),
    }


def _view(fit: Fitted, use: PriorUse) -> _View:
    if isinstance(use.prior, LKJ):  # each correlation's marginal
        shape = use.prior.eta - 1 + len(fit.design.problem.taus) / 2
        return _View(use, Density(Family.SYMMETRIC_BETA, shape=shape))
    density = use.prior.density
    probabilities, meaning = _meanings(fit.design.scale).get(use.name, (None, ""))
    if use.name == "baseline" and fit.model.priors.baseline_scale == "natural" and probabilities:
        probabilities = np.asarray
    if fit.design.effect_width > 1:
        meaning += " (of two categories)"
    return _View(use, density, probabilities, meaning)


def _prior_curve(axes: Axes, density: Density) -> None:
    """From the spacing of the quantiles, so that the curve is of the very prior that the sampler was given."""
    levels = np.linspace(0.0005, 0.9995, 2000)
    values = quantile(density, levels)
    lower, upper = values[500], values[1500]
    seen = np.abs(values - values[1000]) < 4 * (upper - lower)
    at = np.linspace(values[seen][0], values[seen][-1], 120)
    heights = np.interp(at, values, np.gradient(levels) / np.maximum(np.gradient(values), 1e-300))
    fill_density(axes, at, heights)
    Ruler().apply(axes, *padded(at[0], at[-1], 0.03), ticks=columns_across(7) + 1)
    axes.set_ylim(0, 1.08 * heights.max())


def _prior_bands(axes: Axes, risks: Floats) -> None:
    counts, edges = np.histogram(risks, 20, (0, 1))
    shares = counts / max(int(counts.sum()), 1)
    axes.stairs(shares, edges, fill=True, color=BLUE, alpha=0.6, gid="bands")
    Ruler(form="risk").apply(axes, 0, 1, ticks=columns_across(5))
    Ruler(form="risk").apply(axes, 0, 1.08 * shares.max() or 1.0, along="y", ticks=4)


def _caption(chart: Chart, middle: float, top: float, text: str, width: float) -> None:
    lines = wrapped(text, width, SMALL)
    for k, line in enumerate([*lines[:2], shortened(" ".join(lines[2:]), width, SMALL)]):
        chart.write(middle, top + 9 * k, line, size=SMALL, ha="center")


def _panels(views: Sequence[_View]) -> Chart:
    proper = [view for view in views if not np.isnan(quantile(view.density, np.array(0.5)))]
    if len(proper) > _MOST_PRIORS:  # many slopes must not crowd out the rest
        proper.sort(key=lambda view: view.use.name == "coefficients")
    shown = proper[:_MOST_PRIORS]
    both = any(view.probabilities for view in proper)
    about = "Left: the density on the scale that the prior sits on. Right: its share in each 5-point band of risk."
    notes = [about if both else "", only(_MOST_PRIORS, len(proper), "priors")]
    if flat := [view.use.sits_on for view in views if view not in proper]:
        notes.append(f"Flat, with no density to draw: {'; '.join(flat)}.")
    chart, cells = grid(len(shown), 1 if both else columns_across(2), 116, notes)
    for view, (left, top, width) in zip(shown, cells, strict=True):
        half = width / 2 if both else width
        title = f"{prior_label(view.use.name)}: {view.use.prior.text()}"
        if view.use.default:
            title += " (default)"
        chart.name_panel(left, top + 12, title, width - 8)
        _caption(chart, left + half / 2, top + 92, capitalised(view.use.sits_on), half - 8)
        _prior_curve(chart.panel(left + 10, top + 18, half - 24, 54), view.density)
        if view.probabilities:
            risks = view.probabilities(quantile(view.density, _LEVELS))
            _prior_bands(chart.panel(left + half + 32, top + 18, half - 44, 54), risks)
            _caption(chart, left + 1.5 * half + 10, top + 92, view.meaning, half - 20)
    return chart


@styled
def priors(fit: Sampled) -> Figure:
    """Each prior of a `Fit` or `TrialFit` on the scale that it sits on and, for risks, on the probability scale."""
    if isinstance(fit, Fitted):
        return _panels([_view(fit, use) for use in fit.design.priors])
    alike: dict[tuple[str, Prior], list[PriorUse]] = {}
    for use in fit.design.priors:
        alike.setdefault((use.name, use.prior), []).append(use)
    uses = [
        replace(first, sits_on=f"{first.sits_on}, and {len(rest)} more") if rest else first
        for first, *rest in alike.values()
    ]
    meanings = _meanings(fit.design.scale)
    return _panels([_View(use, use.prior.density, *meanings.get(use.name, (None, ""))) for use in uses])
