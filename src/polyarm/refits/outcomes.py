"""A review's outcomes side by side: which studies report each, and benefits beside harms."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from polyarm.refits.claiming import best_claims_first, claim_of
from polyarm.refits.variations import key_of
from polyarm.results.fitted import Fitted
from polyarm.results.wording import effect_form, frame, rows_of

_GRAVEST_FIRST = ("fails", "open", "holds")
_BOUNDS = ("median", "lower", "upper")


def _risk_differences(fit: Fitted) -> dict[tuple[str, str, str | None], dict[str, float]]:
    """Of the claimed contrasts, where the fit has a baseline risk and the data bound them."""
    if not (fit.is_consistent and fit.design.scale.gives_risks and fit.posterior.population):
        return {}
    found = {}
    for row in rows_of(fit.absolute_effects(fit.model.focus)):
        if row.measure == "difference" and row.bounded and fit.model.focus:
            turned = {"median": -row.median, "lower": -row.upper, "upper": -row.lower}
            found[row.versus, row.treatment, row.outcome] = turned
        elif row.measure == "difference" and row.bounded:
            found[key_of(row)] = {name: getattr(row, name) for name in _BOUNDS}
    return found


def _standings(claims: pd.DataFrame) -> dict[tuple[str, str, str | None], dict[str, Any]]:
    """Each claim's gravest status, and the threats that it has that status against."""
    cells: dict[tuple[str, str, str | None], list[Any]] = {}
    for row in rows_of(claims):
        cells.setdefault(key_of(row), []).append(row)
    found = {}
    for key, own in cells.items():
        status = min((row.status for row in own), key=_GRAVEST_FIRST.index)
        found[key] = {"status": status, "threats": [row.check for row in own if row.status == status != "holds"]}
    return found


@dataclass(frozen=True, eq=False)
class Outcomes:
    """`fits` by the outcome's name. `claims` has the table of each that was audited."""

    fits: Mapping[str, Fitted]
    claims: Mapping[str, pd.DataFrame]

    @cached_property
    def studies(self) -> list[str]:
        return list(dict.fromkeys(study for fit in self.fits.values() for study in fit.network.studies))

    @cached_property
    def reporting(self) -> pd.DataFrame:
        """A row for each study and outcome."""
        records = []
        for name, fit in self.fits.items():
            network = fit.network
            patients = dict(zip(network.studies, np.bincount(network.study, network.patients).tolist(), strict=True))
            for study in self.studies:
                own = {"study": study, "outcome_name": name, "analysed": study in patients}
                records.append(own | {"patients": patients.get(study, math.nan)})
        return frame(records)

    def _effects(self, name: str, fit: Fitted) -> list[dict[str, Any]]:
        differences, standings = _risk_differences(fit), _standings(self.claims.get(name, pd.DataFrame()))
        records = []
        for row in best_claims_first(fit):
            difference = differences.get(key_of(row), dict.fromkeys(_BOUNDS, math.nan))
            records.append(
                {"treatment": row.treatment, "versus": row.versus, "outcome_name": name, "outcome": row.outcome}
                | {"measure": fit.design.scale.link_label, "better": fit.network.better}
                | {column: getattr(row, column) for column in (*_BOUNDS, "bounded")}
                | {f"per_1000_{column}": 1000 * value for column, value in difference.items()}
                | {"claim": claim_of(fit, row)[0]}
                | standings.get(key_of(row), {"status": None, "threats": []})
            )
        return records

    @cached_property
    def benefits_and_harms(self) -> pd.DataFrame:
        """Each comparison's rows together. An outcome whose sampling failed has none."""
        groups: dict[tuple[str, str], list[dict[str, Any]]] = {}
        for name, fit in self.fits.items():
            for record in self._effects(name, fit) if fit.reliable else ():
                groups.setdefault((record["treatment"], record["versus"]), []).append(record)
        return frame([record for records in groups.values() for record in records])

    def for_people(self) -> pd.DataFrame:
        """`benefits_and_harms`, with what it takes to write each row."""
        table = self.benefits_and_harms
        fits = [self.fits[name] for name in table["outcome_name"]]
        pairs = zip(fits, rows_of(table), strict=True)
        return table.assign(
            form=[effect_form(fit.design.scale) for fit in fits],
            scale=[fit.design.scale.label for fit in fits],
            is_made=[bool({row.treatment, row.versus} & set(fit.made_by_correction)) for fit, row in pairs],
        )
