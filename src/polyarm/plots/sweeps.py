"""Sensitivity: a row for each refit of an audit or a sweep, and a panel for each of a few effects."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from polyarm.errors import ModelError
from polyarm.findings import counted, listed
from polyarm.likelihoods.measures import Scale
from polyarm.plots.canvas import BLUE, GREY, MARGIN, PALE, SMALL, WIDTH, Chart, shortened, styled, text_width, widest
from polyarm.plots.refits import audit_table
from polyarm.plots.rows import Row, draw_marks, row_limits
from polyarm.plots.rulers import Ruler, without_ticks
from polyarm.plots.selecting import chosen_outcomes, of_outcome
from polyarm.refits.auditee import Audited
from polyarm.refits.changes import AS_FITTED
from polyarm.refits.sweeping import Cell, Sweep
from polyarm.rendering.columns import UNBOUNDED
from polyarm.rendering.numbers import percent
from polyarm.results.wording import rows_of

_PANELS, _MOST_VARIANTS = 3, 60
_TOP, _ROW = 34.0, 12.0


@dataclass(frozen=True, eq=False)
class _Refits:
    """`table` has the columns of an audit's refits. `own` is the variant that is the fit itself."""

    table: pd.DataFrame
    scale: Scale
    better: str | None
    own: str = ""
    notes: tuple[str, ...] = ()

    @property
    def variants(self) -> list[str]:
        return list(dict.fromkeys(self.table["variant"]))

    @property
    def ranked(self) -> bool:
        return bool(self.table["p_best_bounded"].notna().any() and self.table["treatment"].nunique() > 2)


def _of_audit(audit: Audited, check: str) -> _Refits:
    if check not in ("prior", "correction"):
        raise ModelError(f"There are no refits for {check!r}. Choose prior or correction.")
    table, fit = audit_table(audit, check), audit.fit
    own = AS_FITTED if check == "prior" else f"K = {fit.model.zero_correction:g}"
    notes = ("K is added to every cell of each study that has a zero cell.",) * (check == "correction")
    return _Refits(table, fit.design.scale, fit.network.better, own, notes)


def _of_sweep(sweep: Sweep) -> _Refits:
    cells = [cell for cell in sweep.results if isinstance(cell, Cell)]
    if len({cell.answer.scale.label for cell in cells}) != 1:
        raise ModelError("A sweep's figure needs at least one fitted cell, and the same measure in all of them.")
    table, better, lost = sweep.effects, {cell.better for cell in cells}, len(sweep.results) - len(cells)
    labels = [", ".join(f"{key} = {row[key]}" for key in sweep.grid[0]) for row in table.to_dict("records")]
    notes = (f"Not shown: {counted(lost, 'cell')} that could not be fitted.",) * bool(lost)
    return _Refits(
        table.assign(variant=labels), cells[0].answer.scale, better.pop() if len(better) == 1 else None, "", notes
    )


def _followed(table: pd.DataFrame, among: Sequence[str] | None) -> list[tuple[str, str]]:
    """Those named; or the two leaders, where there is a ranking, and then the effects that move most."""
    table = table[table["treatment"] != table["versus"]]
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


def _panel(chart: Chart, refits: _Refits, pair: tuple[str, str], ruler: Ruler, left: float, width: float) -> None:
    table, variants = refits.table, refits.variants[:_MOST_VARIANTS]
    own = table[(table["treatment"] == pair[0]) & (table["versus"] == pair[1])]
    found: dict[str, Any] = {record.variant: record for record in rows_of(own)}
    rows = [Row.of("", found[name], ruler) if name in found else Row("") for name in variants]
    span, limits = width - 10 - 30 * refits.ranked, row_limits(rows, ruler)
    axes = chart.panel(left, _TOP, span, _ROW * len(rows))
    ruler.apply(axes, *limits, ticks=max(int(span // 28), 3))
    axes.set_ylim(len(rows) - 0.5, -0.5)
    without_ticks(axes, "y")
    axes.axvline(float(ruler.shown(0.0)), color=GREY, linewidth=0.7, zorder=1)
    if refits.own in found and found[refits.own].bounded:
        axes.axvline(float(ruler.shown(found[refits.own].median)), color=BLUE, linewidth=0.7, linestyle=":", zorder=1)
    draw_marks(axes, rows, ruler, limits)
    if refits.ranked:
        chart.write(left + width - 8, _TOP - 6, "P(best)", size=SMALL, ha="right", color=GREY)
    for k, (name, row) in enumerate(zip(variants, rows, strict=True)):
        if row.instead or (refits.ranked and row.estimate):
            text, colour = (UNBOUNDED, GREY) if row.instead else (percent(found[name].p_best_bounded), None)
            chart.write(left + width - 8, _TOP + _ROW * (k + 0.5), text, size=SMALL, ha="right", color=colour)


def _notes(refits: _Refits) -> list[str]:
    variants, loose = refits.variants, refits.ranked and not refits.table["bounded"].all()
    return [
        "Medians and 95% credible intervals.",
        *["The dotted line is the fit's own median."] * (refits.own in variants),
        *["P(best) is among the treatments that the data bound in each refit."] * loose,
        *[f"Only the first {_MOST_VARIANTS} of {len(variants):,} refits are shown."] * (len(variants) > _MOST_VARIANTS),
        *refits.notes,
    ]


@styled
def sensitivity(
    result: Audited | Sweep, check: str = "prior", *, outcome: str | None = None, among: Sequence[str] | None = None
) -> Figure:
    """Effects and P(best) in each cell of a sweep, or in each refit of an audit's `check`: "prior" or "correction".

    The treatments are those in `among`, or else the two leaders and the one that moves most.
    """
    refits = _of_sweep(result) if isinstance(result, Sweep) else _of_audit(result, check)
    outcome = chosen_outcomes(list(dict.fromkeys(refits.table["outcome"])), outcome)[0]
    refits = replace(refits, table=of_outcome(refits.table, outcome))
    pairs, variants = _followed(refits.table, among), refits.variants[:_MOST_VARIANTS]
    versus = pairs[0][1] if len({other for _, other in pairs}) == 1 else None
    first = pairs[0][0] if len(pairs) == 1 else "treatment" if versus else "the first"
    better = None if " vs " in (outcome or "") else refits.better  # one category against another favours nothing
    ruler = Ruler.of_effects(refits.scale, better, first, versus or "the second")

    labels = [shortened(name, 300, SMALL) for name in variants]
    left, bottom = MARGIN + widest(labels, SMALL, bold=True) + 8, _TOP + _ROW * len(variants)
    width = max((WIDTH - left) / len(pairs), 105)
    about = [f"Against {versus}."] * bool(versus) + [f"Outcome: {outcome}."] * bool(outcome)
    chart = Chart.sized(right := left + width * len(pairs), bottom + 44, [*about, *_notes(refits)])
    for k, (name, label) in enumerate(zip(variants, labels, strict=True)):
        y = _TOP + _ROW * (k + 0.5)
        chart.write(MARGIN, y, label, size=SMALL, bold=name == refits.own)
        if k % 2 == 0:
            chart.stroke([MARGIN - 2, right - 4], [y, y], color=PALE, linewidth=_ROW, zorder=-1)
    for k, pair in enumerate(pairs):
        chart.name_panel(left + width * k, 18, pair[0] if versus else " vs ".join(pair), width - 8)
        _panel(chart, refits, pair, ruler, left + width * k, width)
        middle = (left + right) / 2
    chart.write(middle, bottom + 22, ruler.label, ha="center")
    assert ruler.sides is not None
    sides = "Left of 1: {}. Right: {}." if ruler.kind == "ratio" else "Left of 0: {}. Right: {}."
    said = sides.format(*(side[0].lower() + side[1:] for side in ruler.sides))
    said = shortened(said, right - 2 * MARGIN, SMALL)
    centre = min(middle, right - MARGIN - text_width(said, SMALL) / 2)
    chart.write(centre, bottom + 33, said, size=SMALL, ha="center", color=GREY)
    return chart
