"""A fit's scenarios and subgroups, as one forest beside the base case."""

from collections.abc import Sequence

from matplotlib.figure import Figure

from polyarm.errors import ModelError
from polyarm.findings import listed
from polyarm.plots.drawing.marks import MARKS, Row
from polyarm.plots.drawing.rows import ESTIMATE, MOST_ROWS, forest
from polyarm.plots.drawing.style import styled
from polyarm.plots.selecting import effect_ruler, whole_groups
from polyarm.refits.variations import Variations, Varied
from polyarm.results.description import STAR_NOTE, describe_each
from polyarm.results.wording import pair, rows_of

_KEY = [("The claim of the base case", MARKS["estimate"]), ("Another claim", MARKS["other"])]


def _groups(variations: Variations, among: Sequence[str] | None) -> dict[str, list[Row]]:
    """The rows of each comparison. Those that are asked for come first, and then those whose claim changes."""
    table = variations.side_by_side()
    groups: dict[str, list[Row]] = {}
    wanted = {pair(row) for row in rows_of(table) if row.treatment in (among or ())}
    changed = {pair(row) for row in rows_of(table) if row.changed}
    for row in rows_of(table[table["measure"] == variations.fit.design.scale.link_label]):
        mark = "pooled" if row.is_base else "other" if row.changed else "estimate"
        groups.setdefault(pair(row), []).append(Row.of(row.analysis, row, row.claim, mark=mark))
    if sum(len(rows) + 1 for rows in groups.values()) <= MOST_ROWS:
        return groups
    return dict(sorted(groups.items(), key=lambda item: (item[0] not in wanted, item[0] not in changed)))


@styled
def scenarios(fit: Varied | Variations, *, among: Sequence[str] | None = None) -> Figure:
    """Each claimed effect of a `Fit` in the base case, each scenario and each subgroup.

    Parameters
    ----------
    among
        The treatments to show first, where there is no room for all.
    """
    variations = fit if isinstance(fit, Variations) else fit.variations
    if not variations:
        raise ModelError("This fit has no scenarios or subgroups. Give [[scenario]] blocks, or --by.")
    base = variations.fit
    rows, left_out = whole_groups(_groups(variations, among), MOST_ROWS)
    others = [item.label for item in variations if item.fit and item.fit.design.scale.label != base.design.scale.label]
    notes = [
        f"A diamond is the base case.{describe_each(variations.fits)}",
        STAR_NOTE if any(row.label.endswith(" *") for row in rows) else "",
        left_out,
        f"Not shown, as the measure is another: {listed(others)}." if others else "",
    ]
    return forest(rows, effect_ruler(base), ["Analysis", ESTIMATE, "Claim"], key=_KEY, notes=notes)
