"""Figures of an audit: node-splits, influence, and the funnel."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from polyarm.errors import ModelError
from polyarm.findings import counted
from polyarm.plots.drawing.canvas import shortened
from polyarm.plots.drawing.rows import ESTIMATE, Row, figures, forest
from polyarm.plots.drawing.rulers import Ruler, padded
from polyarm.plots.drawing.style import GREY, LIGHT, styled
from polyarm.plots.scatters import dots, name_points, plane
from polyarm.plots.selecting import chosen_outcome, of_outcome, only
from polyarm.refits.jobs import Audited
from polyarm.rendering.numbers import figure
from polyarm.results.fitted import Fitted
from polyarm.results.wording import effect_form, rows_of

_MOST_SPLITS, _MOST_STUDIES = 14, 20
_ABSENT = {
    "correction": "no study has a zero cell",
    "node_splits": "no comparison has both direct and indirect evidence that can be split",
    "funnel": "that needs ten studies",
}


def audit_table(audit: Audited, name: str) -> pd.DataFrame:
    if not isinstance(audit, Audited):
        raise TypeError(f"This figure takes the result of polyarm.audit, not a {type(audit).__name__}.")
    if audit.tables[name].empty:
        raise ModelError(f"The audit's {name} table is empty: {_ABSENT.get(name, 'the check does not apply')}.")
    return audit.tables[name]


def _p_cell(p: float) -> str:
    if math.isnan(p):
        return "–"
    return "<0.001" if p < 0.001 else f"{p:.3f}"


@styled
def node_splits(audit: Audited) -> Figure:
    """Direct, indirect and network estimates of each comparison that an `Audit` split, the smallest p first."""
    table, fit = audit_table(audit, "node_splits"), audit.fit
    by_category = fit.design.effect_width > 1
    ruler = Ruler.of_effects(fit.design.scale, None if by_category else fit.network.better)
    rows = []
    for split in rows_of(table.sort_values("p_value", kind="stable").head(_MOST_SPLITS)):
        tails = [_p_cell(split.p_value), _p_cell(split.p_adjusted)]
        rows += [
            Row(f"{split.treatment} vs {split.versus}{f' ({split.outcome})' if split.outcome else ''}"),
            Row.of("Direct", split, ruler, prefix="direct_", mark="crude"),
            Row.of("Indirect", split, ruler, *tails, prefix="indirect_", mark="other"),
            Row.of("Network", split, ruler, prefix="network_"),
        ]
    notes = [
        "p is the two-sided tail probability of direct minus indirect; the adjusted p allows for the number of tests.",
        f"Only the {_MOST_SPLITS} smallest p of {len(table)} are shown." if len(table) > _MOST_SPLITS else "",
    ]
    return forest(rows, ruler, ["Evidence", ESTIMATE, "p", "Adjusted"], notes=notes)


def _without(record: Any, fit: Fitted) -> Row:
    estimate = (record.without_mean, record.without_lower, record.without_upper)
    cells = [figures(estimate, Ruler.of_effects(fit.design.scale, None))]
    if len(fit.network.treatments) > 2 or record.outcome:
        effect = record.treatment if fit.is_consistent else f"{record.treatment} vs {record.versus}"
        cells.insert(0, shortened(f"{effect}: {record.outcome}" if record.outcome else effect, 140))
    return Row(record.study, (record.shift, min(record.shift, 0), max(record.shift, 0)), tuple(cells))


@styled
def influence(audit: Audited) -> Figure:
    """For each study that an `Audit` left out, the largest move of any effect, in posterior SDs."""
    table, fit = audit_table(audit, "influence"), audit.fit
    known = table[table["shift"].notna()]
    if known.empty:
        raise ModelError("No study can be left out without cutting the network.")
    shown = known.sort_values("shift", key=abs, ascending=False).head(_MOST_STUDIES)
    rows, scale = [_without(record, fit) for record in rows_of(shown)], fit.design.scale
    against = f" against {fit.network.reference}" if fit.is_consistent else ""
    mean = "geometric mean" if scale.is_ratio else "mean"
    notes = [f"The last column is the {scale.label}{against} without the study: its {mean} and 95% interval."]
    notes.append(only(_MOST_STUDIES, len(known), "moves", "{} largest"))
    if unknown := len(table) - len(known):
        notes.append(f"Not shown: {counted(unknown, 'study', 'studies')} without which there is no comparable fit.")
    columns = ["Moves most", "Without it"] if len(rows[0].cells) > 1 else ["Without it"]
    reach = padded(min(shown["shift"].min(), 0), max(shown["shift"].max(), 0))
    ruler = Ruler("Move of the effect's mean, in posterior SDs", null=0.0)
    return forest(rows, ruler, ["Study left out", *columns], notes=notes, limits=reach)


@styled
def funnel(audit: Audited, *, outcome: str | None = None) -> Figure:
    """From an `Audit`, each study's estimate, less its comparison's pooled one, against its standard error.

    `outcome` defaults to the first.
    """
    table, fit = audit_table(audit, "funnel"), audit.fit
    outcome = chosen_outcome(table["outcome"], outcome)
    table, tests = of_outcome(table, outcome), of_outcome(audit.tables["small_study"], outcome)
    alone = table.groupby(["treatment", "versus"])["study"].transform("size") == 1
    if (table := table[~alone]).empty:
        raise ModelError("A funnel needs a comparison that more than one study made.")
    scale = fit.design.scale
    pooled = "its comparison's pooled one"
    centred = f"relative to {pooled} (log scale)" if scale.is_ratio else f"less {pooled}"
    ruler = Ruler(f"{scale.label.capitalize()} {centred}", effect_form(scale))
    widest_se = 1.08 * table["se"].max()
    reach = padded(0, max(table["centred"].abs().max(), 1.96 * widest_se))[1]
    notes = [f"On {outcome}."] if outcome else []
    notes.append("Without heterogeneity or bias, 95% of studies lie within the dashed lines.")
    notes += [f"Test of asymmetry: p = {figure(test.p_value, 2)}." for test in rows_of(tests) if pd.notna(test.p_value)]
    if alone.any():
        notes.append(f"Not shown: {counted(alone.sum(), 'comparison')} that only one study made.")
    chart, axes = plane(ruler, "Standard error", (-reach, reach, widest_se, 0), notes)
    corners = ruler.shown(np.array([-1.96, 0, 1.96]) * widest_se)
    axes.plot(corners, [widest_se, 0, widest_se], "--", color=GREY, linewidth=0.7)
    axes.axvline(float(ruler.shown(0.0)), color=LIGHT, linewidth=0.7)
    dots(axes, ruler.shown(table["centred"]), table["se"].to_numpy())
    far = table.assign(z=(table["centred"] / table["se"]).abs()).query("z > 3").nlargest(5, "z")
    name_points(chart, axes, ruler.shown(far["centred"]), far["se"].to_numpy(), list(far["study"]))
    return chart
