"""Figures of an audit: node-splits, influence, and the funnel."""

import math
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from polyarm.errors import ModelError
from polyarm.findings import counted
from polyarm.plots.canvas import (
    GREY,
    LIGHT,
    shortened,
    styled,
)
from polyarm.plots.rows import ESTIMATE, Mark, Row, figures, forest
from polyarm.plots.rulers import Ruler, padded
from polyarm.plots.scatters import dots, name_points, plane
from polyarm.plots.selecting import chosen_outcomes, of_outcome
from polyarm.refits.auditee import Audited
from polyarm.rendering.numbers import figure
from polyarm.results.fitted import Fitted
from polyarm.results.wording import rows_of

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


def _part(record: Any, prefix: str, ruler: Ruler, mark: Mark, *cells: str) -> Row:
    own = {name: getattr(record, f"{prefix}_{name}") for name in ("median", "lower", "upper", "bounded")}
    return Row.of(prefix.capitalize(), SimpleNamespace(**own), ruler, *cells, mark=mark)


@styled
def node_splits(audit: Audited) -> Figure:
    """Direct, indirect and network estimates of each comparison that was split, the smallest p first."""
    table, fit = audit_table(audit, "node_splits"), audit.fit
    by_category = fit.design.effect_width > 1
    ruler = Ruler.of_effects(fit.design.scale, None if by_category else fit.network.better, "the first", "the second")
    rows = []
    for split in rows_of(table.sort_values("p_value", kind="stable").head(_MOST_SPLITS)):
        tails = [
            "–" if math.isnan(p) else "<0.001" if p < 0.001 else f"{p:.3f}" for p in (split.p_value, split.p_adjusted)
        ]
        rows.append(Row(f"{split.treatment} vs {split.versus}{f' ({split.outcome})' if split.outcome else ''}"))
        rows += [_part(split, "direct", ruler, "crude"), _part(split, "indirect", ruler, "other", *tails)]
        rows.append(_part(split, "network", ruler, "estimate"))
    notes = [
        "p is the two-sided tail probability of direct minus indirect; the adjusted p allows for the number of tests."
    ]
    notes += [f"Only the {_MOST_SPLITS} smallest p of {len(table)} are shown."] * (len(table) > _MOST_SPLITS)
    return forest(rows, ruler, ["Evidence", ESTIMATE, "p", "Adjusted"], notes=notes)


def _without(record: Any, fit: Fitted) -> Row:
    effect = (
        record.treatment
        + f" vs {record.versus}" * (not fit.is_consistent)
        + f": {record.outcome}" * bool(record.outcome)
    )
    estimate = (record.without_mean, record.without_lower, record.without_upper)
    cells = [shortened(effect, 140)] * (len(fit.network.treatments) > 2 or bool(record.outcome))
    cells.append(figures(estimate, Ruler.of_effects(fit.design.scale, None, "", "")))
    return Row(record.study, (record.shift, min(record.shift, 0), max(record.shift, 0)), tuple(cells))


@styled
def influence(audit: Audited) -> Figure:
    """For each study left out, the largest move of any effect, in posterior SDs."""
    table, fit = audit_table(audit, "influence"), audit.fit
    known = table[table["shift"].notna()]
    if known.empty:
        raise ModelError("No study can be left out without cutting the network.")
    shown = known.sort_values("shift", key=abs, ascending=False).head(_MOST_STUDIES)
    rows, scale = [_without(record, fit) for record in rows_of(shown)], fit.design.scale
    against, mean = (
        f" against {fit.network.reference}" * fit.is_consistent,
        "geometric mean" if scale.is_ratio else "mean",
    )
    notes = [f"The last column is the {scale.label}{against} without the study: its {mean} and 95% interval."]
    notes += [f"Only the {len(shown)} largest of {len(known):,} moves are shown."] * (len(shown) < len(known))
    if unknown := len(table) - len(known):
        notes.append(f"Not shown: {counted(unknown, 'study', 'studies')} without which there is no comparable fit.")
    header = (
        ["Study left out", "Moves most", "Without it"] if len(rows[0].cells) > 1 else ["Study left out", "Without it"]
    )
    reach = padded(min(shown["shift"].min(), 0), max(shown["shift"].max(), 0))
    return forest(
        rows, Ruler("Move of the effect's mean, in posterior SDs", null=0.0), header, notes=notes, limits=reach
    )


@styled
def funnel(audit: Audited, *, outcome: str | None = None) -> Figure:
    """Each study's estimate, less its comparison's pooled one, against its standard error."""
    table, fit = audit_table(audit, "funnel"), audit.fit
    outcome = chosen_outcomes(list(dict.fromkeys(table["outcome"])), outcome)[0]
    table, tests = of_outcome(table, outcome), of_outcome(audit.tables["small_study"], outcome)
    alone = table.groupby(["treatment", "versus"])["study"].transform("size") == 1
    if (table := table[~alone]).empty:
        raise ModelError("A funnel needs a comparison that more than one study made.")
    ratio, widest_se = fit.design.scale.is_ratio, 1.08 * table["se"].max()
    label = f"{fit.design.scale.label.capitalize()} {'relative to' if ratio else 'less'} its comparison's pooled one"
    ruler = Ruler(label + " (log scale)" * ratio, "ratio" if ratio else "linear", 0.0)
    reach = padded(0, max(table["centred"].abs().max(), 1.96 * widest_se))[1]
    notes = [f"On {outcome}."] * bool(outcome) + [
        "Without heterogeneity or bias, 95% of studies lie within the dashed lines."
    ]
    notes += [
        f"Test of asymmetry: p = {figure(test.p_value, 2)}." for test in rows_of(tests) if not math.isnan(test.p_value)
    ]
    notes += [f"Not shown: {counted(alone.sum(), 'comparison')} that only one study made."] * bool(alone.any())
    chart, axes = plane(ruler, Ruler("Standard error"), (-reach, reach, widest_se, 0), notes)
    axes.plot(
        ruler.shown(np.array([-1.96, 0, 1.96]) * widest_se), [widest_se, 0, widest_se], "--", color=GREY, linewidth=0.7
    )
    axes.axvline(float(ruler.shown(0.0)), color=LIGHT, linewidth=0.7)
    dots(axes, ruler.shown(table["centred"]), table["se"].to_numpy())
    far = table.assign(z=(table["centred"] / table["se"]).abs()).query("z > 3").nlargest(5, "z")
    name_points(chart, axes, ruler.shown(far["centred"]), far["se"].to_numpy(), list(far["study"]))
    return chart
