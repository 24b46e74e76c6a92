"""Figures of an audit: node-splits, influence, the dev-dev plot and the funnel."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from polyarm.errors import ModelError
from polyarm.findings import counted, listed
from polyarm.plots.drawing.canvas import shortened
from polyarm.plots.drawing.marks import Row
from polyarm.plots.drawing.rows import forest
from polyarm.plots.drawing.rulers import Ruler, padded
from polyarm.plots.drawing.style import GREY, LIGHT, styled
from polyarm.plots.naming import outcome_label, study_labels
from polyarm.plots.scatters import dots, name_points, plane, stand_out
from polyarm.plots.selecting import capped, chosen_outcome, effect_ruler, of_outcome, on_outcome
from polyarm.refits.jobs import Audited
from polyarm.rendering.numbers import p_text
from polyarm.results.description import describe_at
from polyarm.results.fitted import Fitted
from polyarm.results.wording import effect_form, rows_of
from polyarm.thresholds import Z_95

_MOST_SPLITS, _MOST_STUDIES = 14, 20
_DEVIANCE_GAP = 2  # what the DIC charges for one more parameter
_ABSENT = {
    "correction": "no study has a zero cell",
    "node_splits": "no comparison has both direct and indirect evidence that can be split",
    "funnel": "that needs ten studies",
    "extrapolation_models": "that needs survival curves for a population",
}


def audit_table(audit: Audited, name: str) -> pd.DataFrame:
    if not isinstance(audit, Audited):
        raise TypeError(f"This figure takes the result of polyarm.audit, not a {type(audit).__name__}.")
    if audit.tables[name].empty:
        raise ModelError(f"The audit's {name} table is empty: {_ABSENT.get(name, 'the check does not apply')}.")
    return audit.tables[name]


def _split_heading(split: Any) -> str:
    heading = f"{split.treatment} vs {split.versus}{on_outcome(split.outcome)}"
    if math.isnan(split.p_value):
        return heading
    return f"{heading}:\np {p_text(split.p_value)}, adjusted p {p_text(split.p_adjusted)}"


def _check_names(fit: Fitted, among: Sequence[str] | None) -> None:
    known = {*fit.network.treatments, *fit.network.studies}
    if unknown := [repr(name) for name in among or () if name not in known]:
        raise ModelError(f"There is no treatment or study {listed(unknown)}.")


@styled
def node_splits(audit: Audited, *, among: Sequence[str] | None = None) -> Figure:
    """Direct, indirect and network estimates of each comparison that an `Audit` split, the smallest p first.

    The treatments named in `among` are shown however many splits have a smaller p.
    """
    table = audit_table(audit, "node_splits")
    fit = audit.fit
    _check_names(fit, among)
    shown = capped(table.sort_values("p_value", kind="stable"), _MOST_SPLITS, among, "treatment", "versus")
    rows = []
    for split in rows_of(shown):
        rows += [
            Row(_split_heading(split)),
            Row.of("Direct", split, prefix="direct_", mark="crude"),
            Row.of("Indirect", split, prefix="indirect_", mark="other"),
            Row.of("Network", split, prefix="network_"),
        ]
    notes = [
        "A small p says that direct and indirect evidence disagree; the adjusted p allows for the number of tests.",
        describe_at(fit),
        _left_out(shown, table, _MOST_SPLITS, "smallest p"),
    ]
    ruler = effect_ruler(fit, sided=fit.design.effect_width == 1)
    return forest(rows, ruler, ["Evidence", "Estimate\n(95% interval)"], notes=notes)


def _left_out(shown: pd.DataFrame, table: pd.DataFrame, most: int, which: str) -> str:
    if len(shown) == len(table):
        return ""
    more = f", and {len(shown) - most} more" if len(shown) > most else ""
    return f"Of {len(table)}, only the {most} {which} are shown{more}."


def _without(record: Any, fit: Fitted, label: str, text: str) -> Row:
    data: tuple[str, ...] = ()
    if len(fit.network.treatments) > 2 or record.outcome:
        effect = record.treatment if fit.is_consistent else f"{record.treatment} vs {record.versus}"
        data = (shortened(f"{effect}: {record.outcome}" if record.outcome else effect, 150),)
    return Row(label, (record.shift, min(record.shift, 0), max(record.shift, 0)), text=text, data=data)


@styled
def influence(audit: Audited, *, among: Sequence[str] | None = None) -> Figure:
    """For each study that an `Audit` left out, the largest move of any effect, in posterior SDs.

    The studies and treatments named in `among` are shown however many moves are larger.
    """
    table = audit_table(audit, "influence")
    fit = audit.fit
    _check_names(fit, among)
    known = table[table["shift"].notna()]
    if known.empty:
        raise ModelError("No study can be left out without cutting the network.")
    shown = capped(known.sort_values("shift", key=abs, ascending=False), _MOST_STUDIES, among, "study", "treatment")
    scale = fit.design.scale
    labels = study_labels(fit.network)
    estimates = [(row.without_median, row.without_lower, row.without_upper) for row in rows_of(shown)]
    texts = effect_ruler(fit).column(estimates)
    rows = [_without(row, fit, labels[row.study], text) for row, text in zip(rows_of(shown), texts, strict=True)]
    against = f" against {fit.network.reference}" if fit.is_consistent else ""
    about = f"{scale.label}{against}{on_outcome(outcome_label(fit))}"
    notes = [f"The last column is the {about}, without the study: its median and 95% credible interval."]
    notes.append(describe_at(fit))
    notes.append(_left_out(shown, known, _MOST_STUDIES, "largest moves"))
    if unknown := len(table) - len(known):
        notes.append(f"Not shown: {counted(unknown, 'study', 'studies')} without which there is no comparable fit.")
    reach = padded(min(shown["shift"].min(), 0), max(shown["shift"].max(), 0))
    ruler = Ruler("Move of the effect, in standard deviations of its estimate", null=0.0)
    data = ["Moves most"] if rows[0].data else []
    return forest(rows, ruler, ["Study left out", "Without it"], data=data, notes=notes, limits=reach)


@styled
def dev_dev(audit: Audited) -> Figure:
    """From an `Audit`, each point's residual deviance without consistency against that with it.

    A point far below the line of equality is fitted badly only because its evidence disagrees with the rest.
    """
    table = audit_table(audit, "deviance").dropna(subset=["consistency", "unrelated"])
    if table.empty:
        raise ModelError("A dev-dev plot needs a network with a loop, fitted both with and without consistency.")
    table = table.assign(gap=(table["consistency"] - table["unrelated"]).abs()).sort_values("gap", ascending=False)
    apart, rest = table[table["gap"] > _DEVIANCE_GAP], table[table["gap"] <= _DEVIANCE_GAP]
    reach = 1.15 * max(table["consistency"].max(), table["unrelated"].max(), 2)
    notes = [
        "Each point is an arm, or a study of contrasts. Its deviance says how badly a model fits it.",
        "A point far below the line fits better once direct and indirect evidence may disagree.",
        f"Triangles differ by more than {_DEVIANCE_GAP}, and are named where there is room." if len(apart) else "",
    ]
    chart, axes = plane(Ruler("Deviance with consistency"), "Deviance without consistency", (0, reach, 0, reach), notes)
    axes.plot([0, reach], [0, reach], color=GREY, linewidth=0.7, gid="equality")
    dots(axes, rest["consistency"].to_numpy(), rest["unrelated"].to_numpy())
    stand_out(chart, axes, audit.fit, apart, "consistency", "unrelated")
    return chart


@styled
def funnel(audit: Audited, *, outcome: str | None = None) -> Figure:
    """From an `Audit`, each study's estimate, less its comparison's pooled one, against its standard error.

    `outcome` defaults to the first.
    """
    table = audit_table(audit, "funnel")
    fit = audit.fit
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
    reach = padded(0, max(table["centred"].abs().max(), Z_95 * widest_se))[1]
    notes = [f"Outcome: {name}."] if (name := outcome_label(fit, outcome)) else []
    if fit.design.adjustment:
        notes.append(describe_at(fit))
    notes.append("Without heterogeneity or bias, 95% of studies lie within the dashed lines.")
    notes += [f"Test of asymmetry: p {p_text(test.p_value)}." for test in rows_of(tests) if pd.notna(test.p_value)]
    if alone.any():
        notes.append(f"Not shown: {counted(alone.sum(), 'comparison')} that only one study made.")
    chart, axes = plane(ruler, "Standard error", (-reach, reach, widest_se, 0), notes)
    corners = ruler.shown(np.array([-Z_95, 0, Z_95]) * widest_se)
    axes.plot(corners, [widest_se, 0, widest_se], "--", color=GREY, linewidth=0.7)
    axes.axvline(float(ruler.shown(0.0)), color=LIGHT, linewidth=0.7)
    dots(axes, ruler.shown(table["centred"]), table["se"].to_numpy())
    far = table.assign(z=(table["centred"] / table["se"]).abs()).query("z > 3").nlargest(5, "z")
    labels = study_labels(fit.network)
    name_points(chart, axes, ruler.shown(far["centred"]), far["se"].to_numpy(), [labels[name] for name in far["study"]])
    return chart
