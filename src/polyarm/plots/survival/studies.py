"""Each study's fitted curves over its Kaplan-Meier estimates."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from polyarm.arrays import Floats
from polyarm.data import kaplan_meier as estimator
from polyarm.errors import ModelError
from polyarm.findings import listed
from polyarm.options import names
from polyarm.plots.drawing.canvas import Chart, grid, shortened, title_room
from polyarm.plots.drawing.rulers import Ruler, padded
from polyarm.plots.drawing.style import GREY, LINE, SMALL, Key, Style, columns_across, page_width, styled
from polyarm.plots.naming import outcome_label, study_labels
from polyarm.plots.selecting import only
from polyarm.plots.survival import lines
from polyarm.results.fitted import Fitted
from polyarm.results.survival.curves import CurveDraws
from polyarm.results.survival.wording import describe_curves

_LEFT, _RIGHT, _HEAD, _PLOT, _TICKS = 32.0, 14.0, 18.0, 112.0, 22.0
_MOST_STUDIES, _MOST_STEPS = 30, 500
_STEPS: Style = {"linewidth": 0.6, "drawstyle": "steps-post"}
_KEY: Key = (
    ("Kaplan-Meier", {"color": GREY, "linewidth": 0.6}),
    ("Fitted", {"color": GREY}),
    ("Beyond the arm's follow-up", lines.BEYOND),
)


class _Arm(NamedTuple):
    place: int
    name: str
    colour: str
    observed: estimator.KaplanMeier

    @property
    def end(self) -> float:
        return float(self.observed.exits[-1])

    @property
    def start(self) -> float:
        return float(self.observed.entries[0])

    def steps(self) -> tuple[Floats, Floats]:
        """No more than a panel can show."""
        times, survival = self.observed.steps()
        kept = np.unique(np.linspace(0, len(times) - 1, _MOST_STEPS).astype(int))
        return np.maximum(times[kept], self.start), survival[kept]

    def fitted(self, draws: CurveDraws, times: Floats) -> tuple[Floats, Floats]:
        """Times and quantiles. Like the Kaplan-Meier estimate, they are for those alive at the first entry."""
        if not self.start:
            return times, lines.quantiles(draws.of_arm(self.place, times).survival)
        times = np.append(self.start, times[times > self.start])
        survival = draws.of_arm(self.place, times).survival
        return times, lines.quantiles(survival / np.maximum(survival[:, :1], 1e-300))


class _Panel(NamedTuple):
    axes: Axes
    arms: list[_Arm]
    left: float
    bottom: float
    width: float


def _chosen_studies(fit: Fitted, studies: Sequence[str] | str | None) -> tuple[list[str], str]:
    """With a note if any is left out."""
    lines.check_is_survival(fit)
    known = list(fit.design.network.study_names(fit.design.network.has_rows))
    if not studies:
        return known[:_MOST_STUDIES], only(_MOST_STUDIES, len(known), "studies")
    if unknown := [name for name in names(studies) if name not in known]:
        raise ModelError(f"There are no patients' times for {listed(unknown)}. Choose from {listed(known, 30)}.")
    return list(dict.fromkeys(names(studies))), ""


def _arms(fit: Fitted, study: str) -> list[_Arm]:
    network = fit.design.network
    rows = CurveDraws(fit.posterior).shapes.curves.rows
    places = np.flatnonzero(network.study == network.studies.index(study)).tolist()
    treatments = network.treatment[places].tolist()
    arms = []
    for place, treatment, colour in zip(places, treatments, lines.colours(fit, treatments), strict=True):
        own = slice(*np.searchsorted(rows.arm, [place, place + 1]))
        observed = estimator.kaplan_meier(rows.time[own], rows.outcome[own], rows.entry[own])
        arms.append(_Arm(place, network.treatments[treatment], colour, observed))
    return arms


def _panels(
    fit: Fitted, studies: Sequence[str] | str | None, note: str, arm_height: float
) -> tuple[Chart, Iterator[_Panel]]:
    """One for each study, with room underneath for its arms."""
    chosen, left_out = _chosen_studies(fit, studies)
    arms = [_arms(fit, study) for study in chosen]
    labels = study_labels(fit.network)
    across = min(len(chosen), columns_across(2))
    head = _HEAD + title_room([labels[study] for study in chosen], page_width() / across - _LEFT - _RIGHT - 12)
    notes = [note, f"The model: {describe_curves(fit.design)}.", left_out]
    if any(arm.start for own in arms for arm in own):
        notes.append("With delayed entry, both curves are for those who had no event before the arm's first entry.")
    height = head + _PLOT + _TICKS + arm_height * max(map(len, arms))
    chart, cells = grid(len(chosen), across, height, notes, key=_KEY)

    def panels() -> Iterator[_Panel]:
        for study, own, (left, top, width) in zip(chosen, arms, cells, strict=True):
            inner = width - _LEFT - _RIGHT
            chart.name_panel(left + _LEFT, top + head - 7, labels[study], inner)
            axes = chart.panel(left + _LEFT, top + head, inner, _PLOT)
            yield _Panel(axes, own, left + _LEFT, top + head + _PLOT + _TICKS, inner)

    return chart, panels()


def _name_arm(chart: Chart, panel: _Panel, arm: _Arm, y: float) -> None:
    chart.stroke([panel.left - _LEFT + 8, panel.left - 10], [y, y], color=arm.colour, linewidth=2)
    chart.write(panel.left - 6, y, shortened(arm.name, panel.width, SMALL), size=SMALL)


@styled
def kaplan_meier(fit: Fitted, studies: Sequence[str] | str | None = None) -> Figure:
    """A panel for each study of a survival model: its fitted curves over the Kaplan-Meier, with numbers at risk.

    Parameters
    ----------
    studies
        Those to show. Default: the first 30.
    """
    lines.check_is_survival(fit)
    note = (
        f"{outcome_label(fit) or 'Survival'} against time, with 95% credible bands. Under each panel are its arms' "
        "numbers at risk."
    )
    chart, panels = _panels(fit, studies, note, 2 * LINE - 2)
    draws = CurveDraws(fit.posterior.thinned(lines.DRAWS))
    for panel in panels:
        ends = np.array([arm.end for arm in panel.arms])
        ticks = lines.time_axis(panel.axes, 1.02 * ends.max(), 6)
        lines.survival_axis(panel.axes)
        for k, arm in enumerate(panel.arms):
            panel.axes.plot(*arm.steps(), color=arm.colour, gid="observed", **_STEPS)
            lines.draw_curve(panel.axes, *arm.fitted(draws, lines.time_grid(ends.max(), ends)), arm.end, arm.colour)
            y = panel.bottom + (2 * LINE - 2) * k
            _name_arm(chart, panel, arm, y)
            for tick, count in zip(ticks, arm.observed.at_risk(ticks), strict=True):
                x = panel.left + panel.width * tick / (1.02 * ends.max())
                chart.write(x, y + LINE - 1.5, f"{count:,}", size=SMALL, color=GREY, ha="center")
    return chart


def _cumulative(survival: Floats) -> Floats:
    """NaN where its log is not finite."""
    return -np.log(np.where((survival > 0) & (survival < 1), survival, np.nan))


def _draw_cumulative(panel: _Panel, draws: CurveDraws) -> None:
    """From about the third event, as the first ones stretch both axes and say little."""
    ends = np.array([arm.end for arm in panel.arms])
    events = [arm.observed.times for arm in panel.arms]
    first = min([own[min(2, len(own) // 4)] for own in events if len(own)], default=np.inf)
    first = float(np.clip(first, ends.max() / 300, ends.max() / 3))
    times = np.union1d(np.geomspace(first, ends.max(), 40), ends[ends > first])
    heights = []
    for arm in panel.arms:
        steps, survival = arm.steps()
        steps, survival = np.append(first, steps[steps > first]), survival[(steps <= first).sum() - 1 :]
        panel.axes.plot(steps[-len(survival) :], _cumulative(survival), color=arm.colour, gid="observed", **_STEPS)
        own, band = arm.fitted(draws, times)
        lines.draw_curve(panel.axes, own, _cumulative(band), arm.end, arm.colour, shaded=False)
        heights.append(_cumulative(survival))
    logs = np.log(np.concatenate(heights))
    logs = logs[np.isfinite(logs)] if np.isfinite(logs).any() else np.log([0.01, 1])
    Ruler(form="ratio").apply(panel.axes, *padded(np.log(first), np.log(ends.max()), 0.02), ticks=6)
    Ruler(form="ratio").apply(panel.axes, logs.min() - 0.4, logs.max() + 0.4, along="y", ticks=6)


@styled
def log_cumulative_hazards(fit: Fitted, studies: Sequence[str] | str | None = None) -> Figure:
    """As `kaplan_meier`, but the cumulative hazard against time, both on log scales."""
    note = (
        "Cumulative hazard against time, both on log scales. Proportional hazards keep a study's curves the same "
        "height apart, and a Weibull curve is straight."
    )
    chart, panels = _panels(fit, studies, note, LINE)
    draws = CurveDraws(fit.posterior.thinned(lines.DRAWS))
    for panel in panels:
        _draw_cumulative(panel, draws)
        for k, arm in enumerate(panel.arms):
            _name_arm(chart, panel, arm, panel.bottom + LINE * k)
    return chart
