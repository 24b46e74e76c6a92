"""A fit's scenarios and subgroups, each beside the base case."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol, Self

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from polyarm.analysis import Block
from polyarm.data.subgroups import studies_by_level
from polyarm.errors import InputError
from polyarm.findings import Finding
from polyarm.refits.answers import Answer, answer
from polyarm.refits.claiming import Kind, best_claims_first, claim_of, claimed_effects, kind_of
from polyarm.refits.populations import in_population_of
from polyarm.results.fitted import Fitted
from polyarm.results.wording import Row, effect_form, frame, rows_of

BASE_CASE = "Base case"
PAIR_KEYS = ["treatment", "versus", "outcome"]


@dataclass(frozen=True, eq=False)
class Variation:
    """A scenario, or the studies at one level of a `column`. Without a `fit`, `failure` says why.

    `findings` are those of reading it, and of the quick checks that can find something serious.
    """

    name: str
    column: str = ""
    fit: Fitted | None = None
    findings: tuple[Finding, ...] = ()
    failure: str = ""
    block: Block | None = None  # a scenario, as the analysis file has it

    @property
    def label(self) -> str:
        return f"{self.column}: {self.name}" if self.column else self.name

    @property
    def phrase(self) -> str:
        """For a sentence."""
        return f"the subgroup “{self.label}”" if self.column else f"the scenario “{self.name}”"

    def following(self, base: Fitted) -> Self:
        """Reported as the base case is, unless its block says otherwise: the same claims at the same covariates."""
        if self.fit is None:
            return self
        was, now = base.design.scale, self.fit.design.scale
        options: dict[str, Any] = {"focus": base.model.focus}
        if was.label == now.label or (was.is_ratio and now.is_ratio):  # 3 points are not 3 SDs
            options["important"] = base.model.important
        own = self.block.options if self.block else {}
        try:
            options |= _same_patients(base, self.fit)
            return replace(self, fit=self.fit.reported(**{key: options[key] for key in options if key not in own}))
        except InputError as error:
            return replace(self, fit=None, failure=str(error))


def _same_patients(base: Fitted, other: Fitted) -> dict[str, Any]:
    """The options that report another fit for the base case's population, or at its covariate values."""
    options: dict[str, Any] = {}
    regression = base.design.regression
    if regression and other.model.regression == base.model.regression:
        options["at"] = base.model.at if base.design.adjustment else regression.settle(dict(base.model.at))
    if other.design.adjustment and other.is_consistent:
        model = replace(other.model, population=base.model.population)
        if other.design.network != base.design.network:
            model = in_population_of(base.network, model)
        options["population"] = model.population
    return options


def key_of(effect: Row) -> tuple[str, str, str | None]:
    return effect.treatment, effect.versus, effect.outcome


@dataclass(frozen=True, eq=False)
class Variations:
    """Of the base case `fit`."""

    fit: Fitted
    scenarios: Sequence[Variation] = ()
    subgroups: Sequence[Variation] = ()

    def __iter__(self) -> Iterator[Variation]:
        return iter((*self.scenarios, *self.subgroups))

    def __bool__(self) -> bool:
        return bool(self.scenarios or self.subgroups)

    @cached_property
    def _base_effects(self) -> dict[tuple[str, str, str | None], Row]:
        return {key_of(row): row for row in rows_of(claimed_effects(self.fit))}

    def base_effect(self, effect: Row) -> Row | None:
        """The base case's estimate of the same contrast, if it has one."""
        if key_of(effect) in self._base_effects:
            return self._base_effects[key_of(effect)]
        if not (self.fit.is_consistent and {effect.treatment, effect.versus} <= set(self.fit.network.treatments)):
            return None
        own = rows_of(self.fit.contrast(effect.treatment, effect.versus))
        return next((row for row in own if row.outcome == effect.outcome), None)

    def _claimed(self, fit: Fitted) -> list[dict[str, Any]]:
        records = []
        for row in best_claims_first(fit):
            base = self.base_effect(row)
            was: Kind | None = None if base is None else claim_of(self.fit, base)[0]
            if base is not None and was == "equivalent" and fit.model.important is None:
                was = kind_of(base.lower, base.upper, 0.0, self.fit.design.better)[0]
            claim = claim_of(fit, row)[0]
            records.append(
                row._asdict()
                | {"measure": fit.design.scale.link_label, "claim": claim, "base_claim": was}
                | {"changed": was is not None and claim != was}
            )
        return records

    @cached_property
    def base(self) -> Variation:
        return Variation(BASE_CASE, fit=self.fit)

    @property
    def fits(self) -> dict[str, Fitted]:
        """Of the base case and each that was fitted, by their labels."""
        return {item.label: item.fit for item in (self.base, *self) if item.fit}

    @cached_property
    def effects(self) -> dict[Variation, pd.DataFrame]:
        """Of the base case and each that was fitted: the usual summaries, then `measure claim base_claim changed`."""
        return {item: frame(self._claimed(item.fit)) for item in (self.base, *self) if item.fit}

    def _stacked(self, labelled: dict[Variation, dict[str, str]]) -> pd.DataFrame:
        fitted = [item for item in labelled if item.fit]
        return frame([labelled[item] | row._asdict() for item in fitted for row in rows_of(self.effects[item])])

    def scenario_effects(self) -> pd.DataFrame:
        return self._stacked({item: {"scenario": item.name} for item in self.scenarios})

    def subgroup_effects(self) -> pd.DataFrame:
        return self._stacked({item: {"column": item.column, "level": item.name} for item in self.subgroups})

    def side_by_side(self) -> pd.DataFrame:
        """For people: each comparison's rows together, the base case first. A star marks the zero correction's."""
        groups: dict[tuple[str, str, str | None], list[dict[str, Any]]] = {}
        for item, table in self.effects.items():
            assert item.fit is not None
            for row in rows_of(table):
                is_made = bool({row.treatment, row.versus} & set(item.fit.made_by_correction))
                own = {"analysis": item.label + (" *" if is_made else ""), "is_base": item is self.base}
                own |= {"form": effect_form(item.fit.design.scale), "scale": item.fit.design.scale.label}
                groups.setdefault(key_of(row), []).append(row._asdict() | own | {"is_made": is_made})
        return frame([record for records in groups.values() for record in records])

    @cached_property
    def interactions(self) -> pd.DataFrame:
        """Whether an effect differs between a column's levels, whose fits are independent.

        With posterior means m and SDs s, Q = sum (m - mean m)^2 / s^2 is chi-squared on one less than their number.
        """
        records, effects = [], self.subgroup_effects()
        if effects.empty:
            return frame([])
        telling = effects[effects["bounded"] & (effects["sd"] > 0)]
        for _, levels in telling.groupby(["column", *PAIR_KEYS], sort=False, dropna=False):
            if len(levels) > 1:
                means, weights = levels["mean"].to_numpy(), levels["sd"].to_numpy() ** -2.0
                q = float(weights @ (means - np.average(means, weights=weights)) ** 2)
                labels = {name: levels[name].iloc[0] for name in ("column", *PAIR_KEYS)}
                records.append(labels | {"q": q, "df": len(levels) - 1, "p_value": chdtrc(len(levels) - 1, q)})
        return frame([own | {"p_adjusted": min(own["p_value"] * len(records), 1.0)} for own in records])

    def without_level(self, column: str) -> list[str]:
        """The studies that are in none of its subgroups."""
        placed = {study for own in studies_by_level(self.fit.network, column).values() for study in own}
        return [study for study in self.fit.network.studies if study not in placed]

    @cached_property
    def answers(self) -> dict[Variation, Answer]:
        return {item: answer(item.fit) for item in (self.base, *self) if item.fit}

    @cached_property
    def overview(self) -> pd.DataFrame:
        """A row for the base case and each variation, and for each outcome of category data."""
        records = []
        for item in (self.base, *self):
            own: dict[str, Any] = {"analysis": item.label, "failure": item.failure or None}
            own |= {"studies": len(item.fit.network.studies) if item.fit else math.nan}
            own |= dict.fromkeys(("outcome", "leader", "runner_up", "tie"))
            records += [own | lead for lead in self.answers[item].lead_records()] if item.fit else [own]
        return frame(records).drop(columns="noise", errors="ignore")


class Varied(Protocol):
    """Such as a `polyarm.Fit`."""

    @property
    def variations(self) -> Variations: ...
