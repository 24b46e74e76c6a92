"""Each gain in restricted mean at a horizon beyond follow-up, under each model of an audit."""

from collections.abc import Sequence

from matplotlib.figure import Figure

from polyarm.plots.drawing.marks import MARKS, Mark, Row
from polyarm.plots.drawing.rows import ESTIMATE, forest
from polyarm.plots.drawing.rulers import Ruler
from polyarm.plots.drawing.style import styled
from polyarm.plots.refits import audit_table
from polyarm.plots.selecting import whole_groups
from polyarm.refits.jobs import Audited
from polyarm.rendering.numbers import figure, percent
from polyarm.results.wording import capitalised, rows_of

_MOST_ROWS = 40
_KEY = [("Fits about as well as the best", MARKS["estimate"]), ("Fits worse", MARKS["other"])]


def _groups(audit: Audited, *, every_model: bool) -> dict[tuple[str, str], list[Row]]:
    groups: dict[tuple[str, str], list[Row]] = {}
    for row in rows_of(audit_table(audit, "extrapolation_models")):
        if every_model or row.fits_well or row.as_fitted:
            mark: Mark = "estimate" if row.fits_well else "other"
            label = capitalised(row.model) + (" (as fitted)" if row.as_fitted else "")
            own = Row.of(label, row, percent(row.share_beyond, 0), mark=mark)
            groups.setdefault((row.treatment, row.versus), []).append(own)
    return groups


@styled
def extrapolation(audit: Audited, *, among: Sequence[str] | None = None, every_model: bool = False) -> Figure:
    """Each gain in restricted mean beyond follow-up, under the fit's model and those that fit well.

    Parameters
    ----------
    among
        The treatments to show first, where there is no room for all.
    every_model
        Whether to show those that fit worse too.
    """
    groups = _groups(audit, every_model=every_model)
    pairs = sorted(groups, key=lambda pair: pair[0] not in (among or ()))
    rows, left_out = whole_groups({" against ".join(pair): groups[pair] for pair in pairs}, _MOST_ROWS)
    horizon = audit.tables["extrapolation_models"]["horizon"].iloc[0]
    notes = [
        "The model that fits best comes first. The last column is the share of the gain that lies beyond follow-up.",
        "All are without the studies that give only a hazard ratio." if audit.fit.network.is_contrast.any() else "",
        left_out,
    ]
    ruler = Ruler(f"Gain in restricted mean up to time {figure(horizon)}", null=0.0)
    key = _KEY if any(row.mark == "other" for row in rows) else []
    return forest(rows, ruler, ["Model", ESTIMATE, "Beyond"], key=key, notes=notes)
