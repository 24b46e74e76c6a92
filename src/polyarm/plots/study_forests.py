"""Forest plots of studies: those of one comparison, and all those of a network by comparison."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from polyarm.arrays import Bools
from polyarm.data.outcomes import outcome_events
from polyarm.errors import ModelError
from polyarm.model.effects.terms import find_treatment
from polyarm.plots.drawing.canvas import shortened
from polyarm.plots.drawing.marks import DIAMONDS, MARKS, OUTER, Row
from polyarm.plots.drawing.rows import CREDIBLE, forest
from polyarm.plots.drawing.rulers import Estimate, Ruler
from polyarm.plots.drawing.style import Key, styled
from polyarm.plots.naming import study_labels
from polyarm.plots.selecting import chosen_outcome, effect_ruler, of_outcome, on_outcome, only
from polyarm.plots.study_data import ArmData
from polyarm.rendering.numbers import percent
from polyarm.results.arm_estimates import CRUDE_CORRECTION
from polyarm.results.description import analysed_network, correction_marks, describe_at, describe_own_estimates
from polyarm.results.direct import comparison_order, direct_estimates, outcome_labels, study_contrasts
from polyarm.results.fitted import Fitted
from polyarm.results.wording import rows_of
from polyarm.thresholds import Z_95

Pair = tuple[int, int]  # a treatment, and the one that it is against

_MOST_STUDIES, _MOST_LINES = 150, 600
_HEADER = ("Study", "Estimate\n(95% interval)", "Weight")
_STUDY = ("Study, with 95% confidence interval", MARKS["crude"])
_DIRECT = ("Direct estimate, with 95% confidence interval", DIAMONDS["direct"])


def _turned(estimate: Estimate) -> Estimate:
    return -estimate[0], -estimate[2], -estimate[1]


@dataclass(frozen=True, eq=False)
class _Evidence:
    """A fit's studies on one outcome. Studies and treatments are indices."""

    fit: Fitted
    outcome: str | None

    @cached_property
    def data(self) -> ArmData:
        network = analysed_network(self.fit)
        real = replace(network.as_reported(), mean=network.mean)  # signed as the estimates are
        return ArmData(real, outcome_labels(self.fit).index(self.outcome) if self.outcome else -1)

    @cached_property
    def labels(self) -> list[str]:
        return list(study_labels(self.fit.network).values())

    @cached_property
    def made_by(self) -> dict[Pair, list[int]]:
        """The studies of each comparison, in the order and orientation that comparisons have everywhere."""
        network = self.fit.network
        order = [network.treatments.index(name) for name in comparison_order(network, self.fit.model)]
        found: dict[Pair, list[int]] = {}
        for study, arms in enumerate(np.split(network.treatment, network.first_arm[1:])):
            for versus, treatment in combinations(sorted(set(arms.tolist()), key=order.index), 2):
                found.setdefault((treatment, versus), []).append(study)
        return {pair: found[pair] for pair in sorted(found, key=lambda pair: [order.index(t) for t in pair[::-1]])}

    def _by(self, table: pd.DataFrame, *keys: str) -> dict[tuple[int, ...], Any]:
        outcome = self.data.outcome % len(outcome_labels(self.fit))
        return {tuple(getattr(row, key) for key in keys): row for row in rows_of(table[table["outcome"] == outcome])}

    @cached_property
    def contrasts(self) -> dict[tuple[int, ...], Any]:
        return self._by(study_contrasts(self.fit), "study", "treatment", "versus")

    @cached_property
    def direct(self) -> dict[tuple[int, ...], Any]:
        return self._by(direct_estimates(self.fit), "treatment", "versus")

    def names(self, pair: Pair) -> tuple[str, str]:
        return self.fit.network.treatments[pair[0]], self.fit.network.treatments[pair[1]]

    def arms(self, studies: Sequence[int], treatment: int) -> Bools:
        network = self.fit.network
        return np.asarray(np.isin(network.study, studies) & (network.treatment == treatment))

    def reports(self, study: int, pair: Pair) -> bool:
        """A study of ordered categories may lack a cut-off."""
        if not self.fit.network.categories:
            return True
        events = outcome_events(self.fit.network)[:, self.data.outcome]
        return all(np.isfinite(events[self.arms([study], t)]).any() for t in pair)

    def study_rows(self, pair: Pair) -> list[Row]:
        """In the data's order, less the lightest if there are too many."""
        records = {study: self.contrasts.get((study, *pair)) for study in self.made_by[pair]}
        weights = {study: record.weight for study, record in records.items() if record}
        total = sum(weights.values())
        most = max(weights.values(), default=1)
        rows = []
        for study in sorted(sorted(records, key=lambda study: -weights.get(study, 0))[:_MOST_STUDIES]):
            label = self.labels[study]
            record = records[study]
            data = tuple(self.data.of_study(self.arms([study], t)) for t in pair) if self.data.heading else ()
            if record is None:
                why = "no information" if self.reports(study, pair) else "not reported"
                rows.append(Row(label, data=data, text="not estimable", instead=why))
                continue
            estimate = (record.estimate, record.estimate - Z_95 * record.se, record.estimate + Z_95 * record.se)
            cells = (percent(record.weight / total),) if len(weights) > 1 else ()
            size = 0.2 + 2.8 * record.weight / most
            rows.append(
                Row(f"{label} *" if record.zero_cell else label, estimate, cells, "crude", size=size, data=data)
            )
        return rows

    def totals(self, pair: Pair) -> tuple[str, ...]:
        studies = [study for study in self.made_by[pair] if self.reports(study, pair)]
        return tuple(self.data.total(self.arms(studies, t)) for t in pair) if self.data.heading else ()

    def direct_row(self, pair: Pair) -> Row:
        if record := self.direct.get(pair):
            return Row.of("Direct estimate", record, prefix="direct_", mark="direct", data=self.totals(pair))
        return Row("Direct estimate", mark="direct", data=self.totals(pair), text="not estimable")

    def _of_effect(self, table: pd.DataFrame) -> list[Any]:
        return rows_of(of_outcome(table, self.outcome if self.fit.design.effect_width > 1 else None))

    def rests_on_correction(self, pair: Pair) -> bool:
        return self.fit.is_consistent and not set(self.names(pair)).isdisjoint(self.fit.made_by_correction)

    def fitted_rows(self, pairs: Sequence[Pair]) -> dict[Pair, Row]:
        """None under unrelated mean effects."""
        if not self.fit.is_consistent:
            return {}
        records = self._of_effect(self.fit.estimates.effects(*np.array(pairs).T))
        label = _fit_label(self.fit)
        return {
            pair: Row.of(f"{label} †" if self.rests_on_correction(pair) else label, record, mark="pooled")
            for pair, record in zip(pairs, records, strict=True)
        }

    def prediction_rows(self, pair: Pair) -> list[Row]:
        treatment, versus = self.names(pair)
        return [
            Row("Prediction interval", (new.median, new.lower, new.upper), (), "prediction", (new.lower, new.upper))
            for new in self._of_effect(self.fit.predictions(versus))
            if new.treatment == treatment and new.bounded
        ]

    def notes(self, pairs: Sequence[Pair]) -> list[str]:
        fit = self.fit
        studies = [(study, pair) for pair in pairs for study in self.made_by[pair]]
        variance = "its variance plus tau²" if fit.design.problem.taus else "its variance"
        notes = [f"A study's weight, and its square, follow the inverse of {variance}."]
        if fit.design.adjustment:
            notes += [describe_at(fit), describe_own_estimates(fit)]
        elif fit.design.regression:
            notes.append(f"Only the fit's estimate is adjusted for covariates.{describe_at(fit)}")
        if any(self.arms([study], t).sum() > 1 for study, pair in studies for t in pair):
            notes.append("A study's arms on one treatment are combined.")
        if any(record.zero_cell for study, pair in studies if (record := self.contrasts.get((study, *pair)))):
            pooled = " and the direct estimate" if len(fit.network.treatments) > 2 else ""
            notes.append(f"* {CRUDE_CORRECTION} is added to a study with a zero cell, for its row{pooled} only.")
        if any(map(self.rests_on_correction, pairs)):
            notes += [note.replace("*", "†", 1) for note in correction_marks(fit)[1]]
        return notes


def _heterogeneity(fit: Fitted) -> list[str]:
    """Nothing where there are several taus, none of which is the comparison's alone."""
    if len(fit.design.problem.taus) != 1:
        return []
    tau = rows_of(fit.heterogeneity())[0]
    [size] = Ruler().column([(tau.median, tau.lower, tau.upper)])
    where = " in the whole network" if len(fit.network.treatments) > 2 else ""
    notes = [f"Between-study SD{where} (tau, as a {fit.design.scale.link_label}): {size}."]
    for share in rows_of(fit.i_squared()):
        [size] = Ruler(form="risk").column([(share.median, share.lower, share.upper)], decimals=0)
        notes.append(f"Share of variance that is between studies (I²): {size}.")
    return [*notes, "\n"]


def _fit_label(fit: Fitted) -> str:
    if len(fit.network.treatments) > 2:
        return "Network estimate"
    return "Random effects" if fit.design.problem.taus else "Common effect"


def _key(rows: Sequence[Row]) -> Key:
    entries = {
        "crude": _STUDY,
        "direct": _DIRECT,
        "pooled": (CREDIBLE, DIAMONDS["pooled"]),
        "prediction": ("Where 95% of new studies' true effects would lie", OUTER),
    }
    return [entry for mark, entry in entries.items() if any(row.mark == mark for row in rows)]


def _pooled_rows(evidence: _Evidence, pair: Pair, fitted: Row | None) -> list[Row]:
    """A pairwise fit has one diamond, its own. A lone study needs no second row unless tau widens it."""
    fit = evidence.fit
    if fitted is None:
        return [evidence.direct_row(pair)]
    if len(fit.network.treatments) == 2:
        return [replace(fitted, data=evidence.totals(pair))]
    if len(evidence.made_by[pair]) == 1 and not fit.design.problem.taus:
        return [fitted]
    return [evidence.direct_row(pair), fitted]


@styled
def studies(
    fit: Fitted, treatment: str | None = None, versus: str | None = None, *, outcome: str | None = None
) -> Figure:
    """Each study's data, estimate and weight in one comparison, above the estimate of the `Fit`.

    Parameters
    ----------
    treatment, versus
        The comparison. `versus` defaults to the reference, and a pairwise analysis needs neither.
    outcome
        The outcome to show. Default: the first.
    """
    network = fit.network
    second = find_treatment(network, versus or network.reference)
    versus = network.treatments[second]
    if treatment is None and len(network.treatments) > 2:
        raise ModelError(f"Name the treatment to set against {versus}, as this network has more than two.")
    asked = (find_treatment(network, treatment) if treatment else 1 - second, second)
    evidence = _Evidence(fit, chosen_outcome(fit.posterior.rate_outcomes, outcome))
    treatment = network.treatments[asked[0]]
    pair = asked if asked in evidence.made_by else (asked[1], asked[0])
    if pair not in evidence.made_by:
        raise ModelError(f"No study compares {treatment} with {versus} directly.")
    rows = evidence.study_rows(pair) + _pooled_rows(evidence, pair, evidence.fitted_rows([pair]).get(pair))
    if pair != asked:
        rows = [replace(row, estimate=row.estimate and _turned(row.estimate), data=row.data[::-1]) for row in rows]
    pooled = rows[-1].estimate
    if fit.is_consistent:
        rows += evidence.prediction_rows(asked)
    heading = evidence.data.heading
    notes = [*_heterogeneity(fit), f"{treatment} against {versus}{on_outcome(evidence.outcome)}."]
    notes.append(only(_MOST_STUDIES, len(evidence.made_by[pair]), "studies", "{} heaviest"))
    notes += evidence.notes([pair])
    return forest(
        rows,
        effect_ruler(fit, treatment, versus),
        _HEADER,
        data=[f"{shortened(name, 105, bold=True)}\n{heading}" for name in (treatment, versus)] if heading else [],
        key=_key(rows),
        notes=notes,
        guide=pooled[0] if pooled else np.nan,
    )


@styled
def comparisons(fit: Fitted, outcome: str | None = None, among: Sequence[str] | None = None) -> Figure:
    """Every study of a `Fit` by comparison, with each comparison's direct and network estimates.

    Parameters
    ----------
    outcome
        The outcome to show. Default: the first.
    among
        The treatments whose comparisons with each other to show. Default: all or, in a very large network, the
        comparisons with most studies.
    """
    evidence = _Evidence(fit, chosen_outcome(fit.posterior.rate_outcomes, outcome))
    made_by = evidence.made_by
    named = {find_treatment(fit.network, name) for name in among or fit.network.treatments}
    pairs = [pair for pair in made_by if named.issuperset(pair)]
    if not pairs:
        raise ModelError("No study compares two of these treatments directly. Name more of them.")
    largest = sorted(pairs, key=lambda pair: -len(made_by[pair]))
    lines = np.cumsum([min(len(made_by[pair]), _MOST_STUDIES) + 3 for pair in largest])
    kept = set(largest[: np.searchsorted(lines, _MOST_LINES, "right")])
    shown = [pair for pair in pairs if pair in kept]
    fitted = evidence.fitted_rows(shown)
    rows = []
    for pair in shown:
        rows += [Row(" vs ".join(evidence.names(pair))), *evidence.study_rows(pair)]
        rows += _pooled_rows(evidence, pair, fitted.get(pair))
    notes = [
        *_heterogeneity(fit),
        f"The first treatment of each heading against the second{on_outcome(evidence.outcome)}.",
    ]
    if sum(map(len, made_by.values())) > len(fit.network.studies):
        notes.append("A study of more than two treatments is under each comparison that it makes.")
    notes.append(only(len(shown), len(pairs), "comparisons", "{} best-studied"))
    if any(len(made_by[pair]) > _MOST_STUDIES for pair in shown):
        notes.append(f"Only a comparison's {_MOST_STUDIES} heaviest studies are shown.")
    heading = evidence.data.heading
    data = [f"First\n{heading}", f"Second\n{heading}"] if heading else []
    return forest(rows, effect_ruler(fit), _HEADER, data=data, key=_key(rows), notes=notes + evidence.notes(shown))
