"""Where each slope of an adjustment comes from, and what a claim would be with slopes from elsewhere."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from polyarm import thresholds
from polyarm.arrays import Bools, Floats, Ints
from polyarm.checks.adjustment.slopes import Departure, Mixture, Slopes
from polyarm.checks.claims import Claim, modifiers
from polyarm.checks.evidence.normal import Intervals, usual_sd
from polyarm.model.parameters import Combination
from polyarm.model.patients.adjustment import Adjustment
from polyarm.results.fitted import Fitted
from polyarm.results.wording import frame, names_at
from polyarm.thresholds import Z_95

ENDS = ("median", "lower", "upper")
_COLUMNS = (
    *("covariate", "of", "is_borrowed", *ENDS),
    *(f"{part}_{end}" for part in ("within", "between") for end in ENDS),
    *("p_value", "p_adjusted"),
)
_VAGUE, _UNTESTABLE = 10.0, 2.0  # units of the link for an SD of a covariate: a prior's SD, and a standard error


class _Slope(NamedTuple):
    """One of the model's, or a treatment's that `is_borrowed` from them. `of` is None if all treatments share it."""

    of: str | None
    row: Floats
    departure: Departure
    is_borrowed: bool = False


def figures(prefix: str, estimate: Intervals) -> dict[str, float]:
    return {prefix + end: float(values[0]) for end, values in estimate._asdict().items()}


@dataclass(frozen=True, eq=False)
class Sources:
    fit: Fitted
    adjustment: Adjustment

    @cached_property
    def has_patients(self) -> Bools:
        """For each treatment."""
        return np.asarray(np.bincount(self.fit.network.treatment, self.adjustment.is_own) > 0)

    @cached_property
    def sharing(self) -> Bools:
        """(treatment, treatment): whether the model ties their slopes together."""
        network, how = self.fit.network, self.fit.model.interactions
        groups = np.array(network.classes if how == "class" else network.treatments)
        if how in ("common", "exchangeable"):
            groups = groups == network.reference
        return np.asarray(groups[:, None] == groups)

    @cached_property
    def borrowers(self) -> Bools:
        return np.asarray(~self.has_patients & self.sharing[:, self.has_patients].any(axis=1))

    def _is_whole(self, item: Combination) -> bool:
        """Exchangeable slopes are tested by their mean."""
        return item.kind == "slope" and (item.label is None or self.fit.model.interactions != "exchangeable")

    @cached_property
    def listed(self) -> list[_Slope]:
        terms, names, found = self.fit.design.terms, self.fit.network.treatments, []
        for column in modifiers(self.fit).tolist():
            own = [item for item in terms.combinations if item.column == self.adjustment.columns[column]]
            for item in filter(self._is_whole, own):
                found.append(_Slope(item.label, item.row, Departure(column, terms.slopes[column] @ item.row)))
            for t in np.flatnonzero(self.borrowers):
                found.append(_Slope(names[t], terms.slopes[column, t], Departure(column, np.eye(len(names))[t]), True))
        return found

    @cached_property
    def slopes(self) -> Slopes:
        return Slopes(self.fit, self.adjustment, [item.departure for item in self.listed])

    @cached_property
    def _units(self) -> Floats:
        """For each slope, that of a unit of the link for an SD of its covariate."""
        columns = [item.departure.column for item in self.listed]
        return np.asarray(self.fit.design.scale.unit / self.adjustment.all_spreads[columns])

    def _freed(self, k: int, rows: Floats, weights: Floats) -> Mixture:
        return self.slopes.freed(np.array([k]), _VAGUE * self._units[[k]], rows, weights)

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each of `listed`."""
        rows = np.array([item.row for item in self.listed])
        fitted = Intervals(*np.quantile(self.fit.posterior.combine(rows)[..., 0], [0.5, 0.025, 0.975], axis=(0, 1)))
        within = Intervals.of_normals(*self.slopes.within.of(self.slopes.lifted(rows)))
        is_known, records = self.slopes.is_known_within(rows), []
        for k, item in enumerate(self.listed):
            record: dict[str, Any] = {"covariate": self.adjustment.columns[item.departure.column], "of": item.of}
            record |= {"is_borrowed": item.is_borrowed} | figures("", fitted.some(slice(k, k + 1)))
            if is_known[k] or not item.row.any():
                record |= figures("within_", within.some(slice(k, k + 1)))
                freed = self._freed(k, np.array([item.row, 0 * item.row]), np.ones((2, 1)))
                between = freed.intervals
                if between.upper[0] - between.lower[0] < 2 * Z_95 * _UNTESTABLE * self._units[k]:
                    record |= figures("between_", between) | {"p_value": freed.p_values[1]}
            records.append(record)
        table = frame(records, _COLUMNS)
        return table.assign(p_adjusted=np.minimum(table["p_value"] * table["p_value"].notna().sum(), 1.0))

    def _weights(self, claim: Claim) -> Floats:
        """(rival, slope): how a claim's contrasts move with each departure, in the population."""
        index, distance = self.fit.network.treatments.index, self.adjustment.reported_distance(self.fit.model)
        each = np.array([members * distance[column] for column, members in self.slopes.departures]).T
        return np.asarray(each[index(claim.treatment)] - each[list(map(index, claim.rivals))])

    def from_within(self, claim: Claim) -> Intervals:
        return claim.fitted.moved(*self.slopes.with_slopes_from_within(claim.rows))

    def from_between(self, claim: Claim, k: int) -> Intervals:
        freed = self._freed(k, claim.rows, self._weights(claim)[:, [k]])
        return claim.fitted.moved(self.slopes.as_fitted(claim.rows), freed.intervals)

    def with_own_slopes(self, claim: Claim) -> Intervals:
        """A borrowed slope's error is of its own size, and of that of a strong interaction."""
        chosen, scale = np.flatnonzero(self.table["is_borrowed"]), self.fit.design.scale
        strong = thresholds.STRONG_INTERACTION * usual_sd(scale) / scale.unit * self._units
        sds = np.hypot(self.table["median"].to_numpy(), strong)[chosen]
        freed = self.slopes.freed(chosen, sds, claim.rows, self._weights(claim)[:, chosen])
        return claim.fitted.moved(self.slopes.as_fitted(claim.rows), freed.intervals)

    def borrowing(self, claim: Claim) -> list[str]:
        """Those of its treatments that borrow their slopes."""
        names = names_at(self.fit.network.treatments, np.flatnonzero(self.borrowers))
        return [name for name in names if name in (claim.treatment, *claim.rivals)]

    def treatments_of(self, places: Ints) -> tuple[str, ...]:
        """Those that have some of the `listed` slopes."""
        members = sum(self.listed[k].departure.members for k in places)
        return names_at(self.fit.network.treatments, np.flatnonzero(members))
