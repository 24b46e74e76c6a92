"""What the figures of fitted curves share: their colours, their axis of time, and the look of extrapolation."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from polyarm.arrays import Floats
from polyarm.engine.diagnostics.summaries import sorted_quantiles
from polyarm.errors import InputError, ModelError
from polyarm.plots.drawing.rulers import Ruler
from polyarm.plots.drawing.style import BLUE, GREEN, GREY, INK, ORANGE, RED, Style
from polyarm.results.fitted import Fitted
from polyarm.results.survival.tables import no_curves

DRAWS = 1000  # are enough for a line and its band
BEYOND: Style = {"color": GREY, "linestyle": (0, (3, 2))}
COLOURS = (BLUE, RED, GREEN, "#CC79A7", ORANGE, "#56B4E9")  # Okabe and Ito's
_TIMES = 48


def check_is_survival(fit: Fitted) -> None:
    if not isinstance(fit, Fitted):
        raise InputError(f"This figure takes the fit of a survival model, not a {type(fit).__name__}.")
    if fit.design.shapes is None:
        raise ModelError(no_curves(fit.posterior))


def colours(fit: Fitted, treatments: Sequence[int]) -> list[str]:
    """The reference is black. Where there are colours enough, a treatment has the same one in every figure."""
    network = fit.network
    among = range(len(network.treatments)) if len(network.treatments) <= len(COLOURS) + 1 else treatments
    others = [t for t in dict.fromkeys(among) if t != network.reference_index]
    return [COLOURS[others.index(t) % len(COLOURS)] if t in others else INK for t in treatments]


def time_grid(end: float, marks: Floats) -> Floats:
    """Above 0, closer together at the start, and with each of the `marks` that is before the `end`."""
    return np.union1d(end * (np.arange(1, _TIMES + 1) / _TIMES) ** 1.6, marks[marks < end])


def quantiles(draws: Floats) -> Floats:
    """(lower, median or upper; time), of (draw, time). NaN at a time where any draw is."""
    found = sorted_quantiles(np.sort(draws.T, axis=1), (0.025, 0.5, 0.975))
    return np.where(np.isnan(draws).any(axis=0), np.nan, found)


def draw_curve(axes: Axes, times: Floats, band: Floats, follow_up: float, colour: str, *, shaded: bool = True) -> None:
    """Beyond `follow_up`, which is one of the `times`, the line is dashed and its band is paler, with dotted edges."""
    within = times <= follow_up
    beyond = times >= follow_up
    axes.plot(times[within], band[1, within], color=colour, gid="fitted")
    if shaded:
        axes.fill_between(times[within], band[0, within], band[2, within], color=colour, alpha=0.17, linewidth=0)
    if beyond.sum() < 2:
        return
    axes.plot(times[beyond], band[1, beyond], gid="extrapolated", **{**BEYOND, "color": colour})
    if shaded:
        axes.fill_between(times[beyond], band[0, beyond], band[2, beyond], color=colour, alpha=0.06, linewidth=0)
        axes.plot(times[beyond], band[::2, beyond].T, color=colour, linewidth=0.5, linestyle=":")


def time_axis(axes: Axes, end: float, ticks: int) -> Floats:
    """Returns the times of its ticks."""
    Ruler().apply(axes, 0, end, ticks=ticks)
    places = np.asarray(axes.get_xticks())
    return places[(places >= 0) & (places <= end)]


def survival_axis(axes: Axes, ticks: int = 6) -> None:
    Ruler(form="risk").apply(axes, 0, 1.02, along="y", ticks=ticks)
