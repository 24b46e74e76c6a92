"""The curves of a population, and their hazard ratios over time."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from polyarm.arrays import Floats
from polyarm.errors import ModelError
from polyarm.findings import listed, split_advice
from polyarm.model.effects.terms import find_treatment
from polyarm.plots.drawing.canvas import Chart, grid, title_room
from polyarm.plots.drawing.rulers import Ruler, padded
from polyarm.plots.drawing.style import GREY, INK, SMALL, Key, columns_across, page_width, styled
from polyarm.plots.naming import outcome_label
from polyarm.plots.selecting import chosen_treatments
from polyarm.plots.survival import lines
from polyarm.results.fitted import Fitted
from polyarm.results.survival.curves import CurveDraws
from polyarm.results.survival.wording import (
    NOBODY_LEFT,
    describe_curves,
    describe_missing_curves,
    describe_population,
    describe_ratios,
)

_LEFT, _RIGHT, _HEAD, _FOOT = 32.0, 12.0, 18.0, 18.0
_MOST_TOGETHER, _MOST_PANELS = 4, 24
_WIDEST_LOGS = 1.0  # how far the axis of ratios follows a band beyond the lines
_EXTRAPOLATED = ("Beyond follow-up", lines.BEYOND)


def _shown(fit: Fitted, among: Sequence[str] | None) -> tuple[list[int], list[str]]:
    """The treatments with a curve that the data bound, and the notes of a figure."""
    lines.check_is_survival(fit)
    curves = fit.curves
    names = fit.network.treatments
    chosen, left_out = chosen_treatments(fit, among, _MOST_PANELS)
    places = [t for t in map(names.index, chosen) if curves.draws.has_curve[t]]
    missing = describe_missing_curves(curves.draws)
    if not places:
        raise ModelError(missing)
    notes = [describe_population(curves.draws), f"The model: {describe_curves(fit.design)}.", left_out]
    if unbounded := [names[t] for t in places if not curves.bounded[t]]:
        notes.append(f"Not shown, as the data do not bound them: {listed(unbounded)}.")
    return [t for t in places if curves.bounded[t]], [*notes, split_advice(missing, names)[0]]


def _times(draws: CurveDraws) -> Floats:
    """To the latest of the follow-up, the horizon and the times of the tables."""
    ends = draws.follow_up[draws.has_curve]
    return lines.time_grid(max(ends.max(), draws.horizon, draws.times.max()), np.unique(ends))


def _panels(titles: Sequence[str], notes: Sequence[str], key: Key, end: float) -> tuple[Chart, list[Axes]]:
    across = max(min(len(titles), columns_across(2 if len(titles) <= _MOST_TOGETHER else 3)), 1)
    width = page_width() / across - _LEFT - _RIGHT - 12
    head = _HEAD + title_room(titles, width)
    plot = min(max(0.62 * width, 72), 190)
    chart, cells = grid(len(titles), across, head + plot + _FOOT, notes, key=key, foot=4)
    panels = []
    for title, (left, top, cell) in zip(titles, cells, strict=True):
        chart.name_panel(left + _LEFT, top + head - 7, title, cell - _LEFT - _RIGHT)
        panels.append(chart.panel(left + _LEFT, top + head, cell - _LEFT - _RIGHT, plot))
        lines.time_axis(panels[-1], end, int(np.clip(width // (2.5 * SMALL), 4, 9)))
    return chart, panels


@styled
def survival(fit: Fitted, *, among: Sequence[str] | None = None) -> Figure:
    """Each treatment's curve in the population of a survival model, as far as its follow-up, `horizon` or `times`.

    Up to four share a panel; otherwise each has its own, beside the reference.

    Parameters
    ----------
    among
        The treatments to show. Default: up to 24, those in most studies.
    """
    shown, notes = _shown(fit, among)
    notes.insert(0, f"{outcome_label(fit) or 'Survival'} against time: medians with 95% credible bands.")
    draws = fit.curves.draws.thinned(lines.DRAWS)
    names = fit.network.treatments
    reference = fit.network.reference_index
    times = np.append(0.0, _times(draws))
    bands = {t: lines.quantiles(draws.survival_of(t, times)) for t in shown}
    beyond = [_EXTRAPOLATED] if (draws.follow_up[shown] < times[-1]).any() else []
    if len(shown) <= _MOST_TOGETHER:
        colours = lines.colours(fit, shown)
        key = [(names[t], {"color": colour}) for t, colour in zip(shown, colours, strict=True)]
        chart, panels = _panels([""], notes, [*key, *beyond], times[-1])
        for t, colour in zip(shown, colours, strict=True):
            lines.draw_curve(panels[0], times, bands[t], draws.follow_up[t], colour)
    else:
        others = [t for t in shown if t != reference]
        key = [(names[reference], {"color": INK})] if reference in shown else []
        chart, panels = _panels([names[t] for t in others], notes, [*key, *beyond], times[-1])
        for t, axes in zip(others, panels, strict=True):
            if reference in shown:
                lines.draw_curve(axes, times, bands[reference], draws.follow_up[reference], INK, shaded=False)
            lines.draw_curve(axes, times, bands[t], draws.follow_up[t], lines.colours(fit, [t])[0])
    for axes in panels:
        lines.survival_axis(axes)
    return chart


def _ratio_limits(bands: Floats) -> tuple[float, float]:
    """Of (treatment, quantile, time). A parametric ratio may run off at time 0, so the first times do not count."""
    later = bands[:, :, 2:]
    low, high = np.nanmin(later[:, 1], initial=0.0), np.nanmax(later[:, 1], initial=0.0)
    low = max(np.nanmin(later, initial=-0.1), low - _WIDEST_LOGS)
    high = min(np.nanmax(later, initial=0.1), high + _WIDEST_LOGS)
    return padded(float(low), float(high))


@styled
def hazard_ratios(fit: Fitted, versus: str | None = None, *, among: Sequence[str] | None = None) -> Figure:
    """A panel for each treatment of a survival model: the hazard ratio of its curve in the population, over time.

    Parameters
    ----------
    versus
        The comparator. Default: the reference.
    among
        The treatments to show. Default: up to 24, those in most studies.
    """
    shown, notes = _shown(fit, among)
    draws = fit.curves.draws.thinned(lines.DRAWS)
    names = fit.network.treatments
    base = find_treatment(fit.network, versus or fit.network.reference)
    if not draws.has_curve[base]:
        raise ModelError(describe_missing_curves(draws))
    others = [t for t in shown if t != base and fit.curves.bounded[base]]
    times = _times(draws)
    ends = np.minimum(draws.follow_up, draws.follow_up[base])
    ratios = draws.log_hazard_ratios(np.array(others, np.intp), np.full(len(others), base), times)
    bands = np.array([lines.quantiles(own) for own in ratios.swapaxes(0, 1)])
    told = f"Hazard ratio against {names[base]} (log scale) over time: medians with 95% credible bands."
    told += describe_ratios(draws)
    if np.isnan(bands).any():
        notes.append(NOBODY_LEFT)
    key = [_EXTRAPOLATED] if (ends[others] < times[-1]).any() else []
    chart, panels = _panels([names[t] for t in others], [told, *notes], key, times[-1])
    ruler = Ruler(form="ratio")
    for t, band, axes in zip(others, bands, panels, strict=True):
        axes.axhline(1, color=GREY, linewidth=0.6)
        lines.draw_curve(axes, times, ruler.shown(band), ends[t], lines.colours(fit, [t])[0])
        ruler.apply(axes, *_ratio_limits(bands), along="y", ticks=6)
    return chart
