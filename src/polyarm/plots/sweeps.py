"""Sensitivity: a row for each refit of an audit or a sweep, and a panel for each of a few effects."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from polyarm.errors import ModelError
from polyarm.findings import counted, listed
from polyarm.likelihoods.measures import Scale
from polyarm.plots.drawing.canvas import Chart, shortened, widest, wrapped
from polyarm.plots.drawing.marks import Row, band_key, draw_rows, row_limits
from polyarm.plots.drawing.rulers import Ruler
from polyarm.plots.drawing.style import GREY, INK, MARGIN, PALE, SMALL, page_width, styled
from polyarm.plots.naming import refit_label
from polyarm.plots.refits import audit_table
from polyarm.plots.selecting import chosen_outcome, effect_ruler, of_outcome, only
from polyarm.refits.changes import AS_FITTED
from polyarm.refits.jobs import Audited
from polyarm.refits.sweeping import Cell, Sweep
from polyarm.rendering.columns import UNBOUNDED
from polyarm.rendering.numbers import percent
from polyarm.rendering.screens import is_narrow
from polyarm.results.description import describe_at
from polyarm.results.wording import rows_of

_PANELS, _MOST_VARIANTS = 3, 60
_TOP, _ROW, _LEAST_PANEL = 34.0, 12.0, 105.0


@dataclass(frozen=True, eq=False)
class _Refits:
    """`table` has the columns of an audit's refits. `own` is the variant that is the fit itself."""

    table: pd.DataFrame
    scale: Scale
    better: str | None
    own: str = ""
    note: str = ""

    @cached_property
    def variants(self) -> list[str]:
        return list(dict.fromkeys(self.table["variant"]))

    @cached_property
    def ranked(self) -> bool:
        return bool(self.table["p_best_bounded"].notna().any() and self.table["treatment"].nunique() > 2)


def _of_audit(audit: Audited, check: str) -> _Refits:
    if check not in ("prior", "correction"):
        raise ModelError(f"There are no refits for {check!r}. Choose prior or correction.")
    table = audit_table(audit, check)
    fit = audit.fit
    own = AS_FITTED if check == "prior" else f"K = {fit.model.zero_correction:g}"
    note = "K is added to every cell of each study that has a zero cell." if check == "correction" else ""
    return _Refits(table, fit.design.scale, fit.design.better, own, note)


def _of_sweep(sweep: Sweep) -> _Refits:
    cells = [cell for cell in sweep.results if isinstance(cell, Cell)]
    if len({cell.answer.scale.label for cell in cells}) != 1:
        raise ModelError("A sweep's figure needs at least one fitted cell, and the same measure in all of them.")
    table = sweep.effects
    better = {cell.better for cell in cells}
    lost = len(sweep.results) - len(cells)
    labels = [
        ", ".join(f"{key.replace('_', ' ')} = {row[key]}" for key in sweep.grid[0]) for row in table.to_dict("records")
    ]
    note = f"Not shown: {counted(lost, 'cell')} that could not be fitted." if lost else ""
    agreed = better.pop() if len(better) == 1 else None
    return _Refits(table.assign(variant=labels), cells[0].answer.scale, agreed, note=note)


def _followed(table: pd.DataFrame, among: Sequence[str] | None) -> list[tuple[str, str]]:
    """Those named; or the two leaders, where there is a ranking, and then the effects that move most."""
    comparators = set(table["versus"])
    table = table[table["treatment"] != table["versus"]]
    among = [name for name in among or () if name in set(table["treatment"]) or name not in comparators]
    everything = list(dict.fromkeys(zip(table["treatment"], table["versus"], strict=True)))
    if among:
        if unknown := [repr(name) for name in among if name not in set(table["treatment"])]:
            raise ModelError(
                f"There is no effect for {listed(unknown)}. Choose from {listed([t for t, _ in everything], 40)}."
            )
        return [pair for name in among for pair in everything if pair[0] == name]
    pairs = table[table["bounded"].astype(bool)].groupby(["treatment", "versus"], sort=False)
    moved = ((pairs["mean"].max() - pairs["mean"].min()) / pairs["sd"].median()).sort_values(ascending=False)
    leaders = pairs["p_best_bounded"].median().dropna().nlargest(2)
    return list(dict.fromkeys([*leaders.index, *moved.index, *everything]))[:_PANELS]


def _panel(
    chart: Chart, refits: _Refits, pair: tuple[str, str], ruler: Ruler, place: tuple[float, float, float]
) -> None:
    left, top, width = place
    table = refits.table
    variants = refits.variants[:_MOST_VARIANTS]
    own = table[(table["treatment"] == pair[0]) & (table["versus"] == pair[1])]
    found: dict[str, Any] = {record.variant: record for record in rows_of(own)}
    rows = [Row.of("", found[name]) if name in found else Row("") for name in variants]
    span = width - 10 - 30 * refits.ranked
    limits = row_limits(rows, ruler)
    axes = chart.panel(left, top, span, _ROW * len(rows))
    ruler.apply(axes, *limits, ticks=max(int(span // 28), 3))
    axes.set_ylim(_ROW * (len(rows) - 0.5), -_ROW / 2)
    own_fit = found.get(refits.own)
    placed = [(_ROW * k, row) for k, row in enumerate(rows)]
    draw_rows(axes, placed, ruler, limits, own_fit.median if own_fit and own_fit.bounded else math.nan)
    if refits.ranked:
        chart.write(left + width - 8, top - 6, "P(best)", size=SMALL, ha="right", color=GREY)
    for k, (name, row) in enumerate(zip(variants, rows, strict=True)):
        if row.instead or (refits.ranked and row.estimate):
            text, colour = (UNBOUNDED, GREY) if row.instead else (percent(found[name].p_best_bounded), None)
            chart.write(left + width - 8, top + _ROW * (k + 0.5), text, size=SMALL, ha="right", color=colour)


def _panels(
    refits: _Refits, pairs: Sequence[tuple[str, str]], ruler: Ruler, notes: Sequence[str], *, named_alone: bool
) -> Chart:
    """A few side by side, and further ones below, beside the refits' names again."""
    variants = refits.variants[:_MOST_VARIANTS]
    labels = [shortened(refit_label(name), 300, SMALL) for name in variants]
    left = (
        MARGIN
        + 8
        + max(widest([text], SMALL, bold=name == refits.own) for name, text in zip(variants, labels, strict=True))
    )
    across = 1 if is_narrow() else min(_PANELS, len(pairs))
    width, height = max((page_width() - left) / across, _LEAST_PANEL), _TOP + _ROW * len(variants) + 14
    right, bottom = left + width * across, height * math.ceil(len(pairs) / across)
    foot = [(line, INK) for line in wrapped(ruler.label, right - 2 * MARGIN, SMALL)]
    foot += [(line, GREY) for line in wrapped(ruler.sides_in_words, right - 2 * MARGIN, SMALL)]
    chart = Chart.sized(right, bottom + 8 + 10 * len(foot), notes, band_key(ruler))
    for top in range(0, len(pairs), across):
        for k, (name, label) in enumerate(zip(variants, labels, strict=True)):
            y = top // across * height + _TOP + _ROW * (k + 0.5)
            chart.write(MARGIN, y, label, size=SMALL, bold=name == refits.own)
            if k % 2 == 0:
                chart.stroke([MARGIN - 2, right - 4], [y, y], color=PALE, linewidth=_ROW, zorder=-1)
    for k, pair in enumerate(pairs):
        x, y = left + width * (k % across), height * (k // across)
        chart.name_panel(x, y + 18, pair[0] if named_alone else " vs ".join(pair), width - 8)
        _panel(chart, refits, pair, ruler, (x, y + _TOP, width))
    middle = min((left + right) / 2, right - MARGIN - widest([line for line, _ in foot], SMALL) / 2)
    for k, (line, colour) in enumerate(foot):
        chart.write(middle, bottom + 8 + 10 * k, line, size=SMALL, ha="center", color=colour)
    return chart


@styled
def sensitivity(
    result: Audited | Sweep, check: str = "prior", *, outcome: str | None = None, among: Sequence[str] | None = None
) -> Figure:
    """Effects, and P(best) among three or more, in each cell of a `Sweep`, or in each refit of an `Audit`.

    Parameters
    ----------
    check
        Which of an audit's refits: "prior" or "correction".
    outcome
        The outcome to show. Default: the first.
    among
        The treatments to follow, however many. Default: the two leaders and the one that moves most.
    """
    refits = _of_sweep(result) if isinstance(result, Sweep) else _of_audit(result, check)
    outcome = chosen_outcome(refits.table["outcome"], outcome)
    refits = replace(refits, table=of_outcome(refits.table, outcome))
    pairs = _followed(refits.table, among)
    versus = pairs[0][1] if len({other for _, other in pairs}) == 1 else None
    first = pairs[0][0] if len(pairs) == 1 else "treatment" if versus else "the first"
    # Only consistent fits have a row for the reference itself. The others' outcomes are one category against
    # another, which favours nothing.
    is_consistent = (refits.table["treatment"] == refits.table["versus"]).any()
    better = refits.better if is_consistent or not outcome else None
    if isinstance(result, Sweep):
        ruler = Ruler.of_effects(refits.scale, better, first, versus or "the second")
    else:
        ruler = effect_ruler(result.fit, first, versus or "the second", sided=bool(is_consistent or not outcome))

    loose = refits.ranked and not refits.table["bounded"].all()
    notes = [
        f"Against {versus}." if versus else "",
        f"Outcome: {outcome}." if outcome else "",
        "Medians and 95% credible intervals.",
        "" if isinstance(result, Sweep) else describe_at(result.fit),
        "The dotted line is the fit's own median." if refits.own in refits.variants else "",
        "P(best) is among the treatments that the data bound in each refit." if loose else "",
        only(_MOST_VARIANTS, len(refits.variants), "refits"),
        refits.note,
    ]
    return _panels(refits, pairs, ruler, notes, named_alone=bool(versus))
