"""The table of every family and kind of hazards by LOO, and the finding for a family that plainly fits worse."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from polyarm import thresholds
from polyarm.checks.check import table_view
from polyarm.checks.survival.candidates import Candidate, Candidates, Choice, Shortfall, usable
from polyarm.findings import Finding, listed
from polyarm.jobs.parallel import Failure
from polyarm.model.survival.families import FAMILIES
from polyarm.refits.jobs import Audited
from polyarm.rendering.columns import Fixed, Label
from polyarm.rendering.sections import Section
from polyarm.results.wording import capitalised, frame, rows_of

_MOST_SHOWN = 8
_COLUMNS = (
    *("model", "survival", "hazards", "as_fitted", "elpd", "elpd_difference", "se", "p_loo", "pareto_k"),
    *("fits_well", "failure"),
)


def shortfalls(models: dict[Choice, Candidate]) -> dict[Choice, Shortfall]:
    """Against the best, which comes first."""
    ranked = sorted(models, key=lambda choice: -models[choice].elpd.sum())
    return {choice: Shortfall.of(models[choice], models[ranked[0]]) for choice in ranked}


def models_table(own: Choice, results: dict[Choice, Candidate | Failure]) -> pd.DataFrame:
    models = usable(results)
    records: dict[Choice, dict[str, Any]] = {
        choice: {
            "elpd": float(models[choice].elpd.sum()),
            "elpd_difference": -shortfall.elpd,
            "se": shortfall.se,
            "p_loo": models[choice].p_loo,
            "pareto_k": models[choice].pareto_k,
            "fits_well": shortfall.is_slight,
            "failure": None,
        }
        for choice, shortfall in shortfalls(models).items()
    }
    for choice, item in results.items():
        if isinstance(item, Failure):
            records[choice] = {"fits_well": False, "failure": item.message}
    for choice, record in records.items():
        record.update(model=str(choice), survival=choice.family, hazards=choice.hazards, as_fitted=choice == own)
    return frame(list(records.values()), _COLUMNS)


def unsuited(candidates: Candidates, models: dict[Choice, Candidate]) -> Iterator[Finding]:
    """Among the models with the fit's own kind of hazards."""
    own = candidates.own
    alike = shortfalls({choice: model for choice, model in models.items() if choice.hazards == own.hazards})
    if own in alike and alike[own].is_plain:
        best = next(iter(alike))
        message = (
            f"The {FAMILIES[own.family].title} family fits the data worse than the {FAMILIES[best.family].title}"
            f"{candidates.proviso or ','} by an elpd of {alike[own]}. Survival, medians and restricted means depend "
            f"on the family more than relative effects do, so compare them under both. Use {best.flags}."
        )
        yield Finding("fit.family_unsuited", "caution", (), message)


def _show(audit: Audited) -> Iterator[Section]:
    table, network = audit.tables["survival_models"], audit.fit.network
    above = (
        "The elpd says how well a model predicts each patient who is left out, and is given against the best. A model "
        f"fits about as well if it is within {thresholds.SLIGHT_ELPD:g}, or {thresholds.SLIGHT_ELPD_ERRORS:g} standard "
        "errors. A good fit within follow-up is no evidence of one beyond it."
    )
    below = [f"Not fitted, {row.model}: {row.failure}" for row in rows_of(table) if row.failure]
    below.append("Splines with varying hazards share their knots, which alone can make them fit better or worse.")
    if left_out := network.study_names(network.is_contrast):
        below.append(f"Most of these models cannot take a hazard ratio, so all are fitted without {listed(left_out)}.")
    table = table[table["failure"].isna()]
    if rough := list(table["model"][table["pareto_k"] > thresholds.PARETO_K]):
        below.append(f"A few patients weigh so heavily that the elpd is rough for {listed(rough, 3)}.")
    if not (is_shown := (table.index < _MOST_SHOWN) | table["as_fitted"]).all():
        rest = table[~is_shown]
        below.append(f"Of the other {len(rest)} models, which the workbook has, {rest['fits_well'].sum()} fit as well.")
    table = table[is_shown]
    rows = rows_of(table)
    table = table.assign(
        name=[capitalised(row.model) + (" (as fitted)" if row.as_fitted else "") for row in rows],
        judged=["about as well" if row.fits_well else "worse" for row in rows],
    )
    columns = [Label("name", "model"), Fixed("elpd_difference", "elpd"), Fixed("se", "standard error")]
    columns += [Fixed("p_loo", "effective parameters"), Label("judged", "fits")]
    yield Section("Families and kinds of hazards", [above], table, columns, below, most=len(table))


VIEW = table_view("survival_models", _show, place="main")
