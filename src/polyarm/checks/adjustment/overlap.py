"""The `overlap` check: populations that the patient rows do not cover, where the effects are extrapolated."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from polyarm import thresholds
from polyarm.arrays import Bools, Floats
from polyarm.checks.adjustment.balance import Balance, Overlap, balance, scores
from polyarm.checks.auditee import Auditee
from polyarm.checks.check import Check, Method, Output, Table, table_view
from polyarm.checks.claims import Claim, Judgement, Status, modifiers
from polyarm.checks.refitting.models import dic_gain, model_row
from polyarm.findings import Finding, Severity, listed
from polyarm.model.patients.adjustment import Adjustment
from polyarm.refits.answers import Answer
from polyarm.refits.jobs import Audited, succeeded
from polyarm.rendering.columns import Fixed, Label, Share
from polyarm.rendering.numbers import percent
from polyarm.rendering.sections import Section
from polyarm.results.fitted import Fitted
from polyarm.results.wording import FEW_ROWS, capitalised, frame

_NAME, _CURVED = "overlap", "curved interactions"
_TARGET = "the population"
_FEEDS = 0.02  # the share of an estimate's evidence from which a study counts


@dataclass(frozen=True, eq=False)
class _Coverage:
    fit: Fitted
    adjustment: Adjustment

    @cached_property
    def _scores(self) -> pd.DataFrame:
        return scores(self.adjustment, self.adjustment.observed)

    @cached_property
    def _is_real(self) -> Bools:
        return np.asarray(self.adjustment.is_own[self.adjustment.arm])

    @property
    def name(self) -> str:
        return self.adjustment.cohort(self.fit.model).name

    @cached_property
    def _group(self) -> dict[str, str]:
        """Of each treatment, where slopes are estimated group by group."""
        network, how = self.fit.network, self.fit.model.interactions
        if how == "common" or not len(modifiers(self.fit)):
            return {}
        return dict(zip(network.treatments, network.classes if how == "class" else network.treatments, strict=True))

    @cached_property
    def target(self) -> dict[str | None, Balance]:
        """Against all the patient rows, under None, and against those of each group."""
        cohort = self.adjustment.cohort(self.fit.model)
        chosen: dict[str | None, Bools] = {None: self._is_real}
        treatment = self.fit.network.treatment[self.adjustment.arm]
        for group in dict.fromkeys(self._group.values()):
            is_member = np.array([own == group for own in self._group.values()])
            chosen[group] = self._is_real & is_member[treatment]
        population = scores(self.adjustment, cohort.frame)
        return {key: balance(self._scores[own], population, cohort.weights) for key, own in chosen.items() if own.any()}

    @cached_property
    def studies(self) -> dict[int, Balance]:
        """Of each that has no patient rows."""
        everyone, patients = self.adjustment.everyone, self._scores[self._is_real]
        rows = {s: everyone.study == s for s in np.unique(self.fit.network.study[~self.adjustment.is_own]).tolist()}
        return {s: balance(patients, self._scores[own], everyone.weights[own]) for s, own in rows.items()}

    def table(self) -> pd.DataFrame:
        named = [(self.name, True, group, own) for group, own in self.target.items()]
        named += [(self.fit.network.studies[s], False, None, own) for s, own in self.studies.items()]
        return frame(
            [
                {"population": name, "is_target": is_target, "patients_on": group, **own._asdict()}
                | {"overlap": own.overlap.name.lower()}
                for name, is_target, group, own in named
            ]
        )

    def reaching(self, claim: Claim, shares: Floats | None) -> list[tuple[str, Balance]]:
        """The populations that a claim's evidence is carried from or to, each with a clause on its balance.

        `shares` are the studies' in each of its contrasts.
        """
        design, columns, index = self.fit.design, modifiers(self.fit), self.fit.network.treatments.index
        means = self.adjustment.study_means[:, columns] / self.adjustment.all_spreads[columns]
        weights = np.ones(len(means)) if shares is None else shares.max(axis=0)
        slopes = design.terms.slopes[columns][:, [index(name) for name in (claim.treatment, *claim.rivals)]]
        follows_target = bool(np.ptp(slopes, axis=1).any())
        end = np.average(means, axis=0, weights=weights)  # treatments that share their slopes differ alike everywhere
        if follows_target:
            end = (self.adjustment.cohort(self.fit.model).means / self.adjustment.all_spreads)[columns]
        is_carried = (weights > min(_FEEDS, weights.max() / 2)) & (np.abs(means - end).max(axis=1) > thresholds.CARRIED)
        found = [(_weighted(self.fit.network.studies[s], own), own) for s, own in self.studies.items() if is_carried[s]]
        if follows_target and is_carried.any():
            groups = {None, *(self._group.get(name) for name in (claim.treatment, *claim.rivals))}
            found += [(_weighted(_TARGET, own, key), own) for key, own in self.target.items() if key in groups]
        return found


def _coverage(auditee: Auditee) -> _Coverage:
    assert auditee.fit.design.adjustment is not None
    return _Coverage(auditee.fit, auditee.fit.design.adjustment)


def _weighted(name: str, own: Balance, group: str | None = None) -> str:
    patients = f"the {own.patients:,} patients {f'on {group}' if group else 'with rows'}"
    if not own.effective:
        return f"no weighting of {patients} matches {name}"
    return f"weighting {patients} to match {name} leaves an effective sample size of {own.effective:,.0f}"


def _described(name: str, own: Balance, group: str | None = None) -> str:
    side = "higher" if own.distance > 0 else "lower"
    return (
        f"{capitalised(_weighted(name, own, group))}: {own.covariate} is {abs(own.distance):.1f} SDs {side} there, and "
        f"{percent(own.outside, 0)} lie beyond their range."
    )


def _findings(coverage: _Coverage) -> Iterator[Finding]:
    fit = coverage.fit
    if poor := [(group, own) for group, own in coverage.target.items() if own.overlap == Overlap.POOR]:
        group, own = poor[0]
        is_modified = bool(len(modifiers(fit)))
        severity: Severity = "serious" if is_modified and own.effective < thresholds.HARDLY_ANY else "caution"
        message = (
            f"The {'results' if is_modified else 'absolute and marginal results'} for {coverage.name} are an "
            f"extrapolation from the patient rows. {_described(_TARGET, own, group)} The data cannot check the "
            "model there. Report a population that the patients cover too."
        )
        yield Finding("overlap.target", severity, (), message)
    poor_studies = {fit.network.studies[s]: own for s, own in coverage.studies.items() if own.overlap == Overlap.POOR}
    if poor_studies:
        worst = min(poor_studies, key=lambda name: poor_studies[name].effective)
        message = (
            f"The patient rows hardly cover the patients of {listed(list(poor_studies))}, so their adjustment is "
            f"an extrapolation. {_described(worst, poor_studies[worst])} Check the summaries, and report the analysis "
            "without such studies too."
        )
        yield Finding("overlap.study", "caution", tuple(poor_studies), message)


def _run(auditee: Auditee) -> Iterator[Output]:
    coverage = _coverage(auditee)
    yield from _findings(coverage)
    yield Table(_NAME, coverage.table())
    yield Method("weighting the patients to match each population")


def _curved(auditee: Auditee, adjustment: Adjustment) -> Answer | None:
    """With the square of each modifier that has more than two values, if the data allow that."""
    patterns = adjustment.patterns
    names = [name for name in adjustment.formula.variables if name in patterns.families and name not in patterns.levels]
    if not names:
        return None
    squares = "".join(f" + I({name if name.isidentifier() else f'`{name}`'}**2)" for name in names)
    model = auditee.model(regression=adjustment.formula.text + squares)
    return succeeded(auditee.answers(_NAME, {_CURVED: model}, dic=True)).get(_CURVED)


def _judged(claim: Claim, reaching: list[tuple[str, Balance]], curved: Answer | None) -> Judgement:
    if not reaching:
        return Judgement(claim, _NAME, "holds", "its evidence needs no carrying to other patients")
    weighted, own = max(reaching, key=lambda item: (item[1].overlap, -item[1].effective / item[1].patients))
    if own.overlap == Overlap.GOOD:
        return Judgement(claim, _NAME, "holds", f"it needs no extrapolation: at worst, {weighted}")
    refitted = claim.under(curved) if curved else None
    if curved and refitted and refitted.slack < 0:
        is_shown = dic_gain(claim.fit, curved)[0] >= thresholds.DIC_CAUTION
        status: Status = "fails" if is_shown else "open"
        evidence = f"{weighted}, and with {_CURVED}{', which fit better,' if is_shown else ''} {refitted.told}"
        return Judgement(claim, _NAME, status, evidence, is_shown and refitted.is_material and claim.is_decided)
    if own.overlap == Overlap.POOR or refitted is None:
        return Judgement(claim, _NAME, "open", f"it rests on the model's straight lines, as {weighted}")
    return Judgement(claim, _NAME, "holds", f"{weighted}, and with {_CURVED} {refitted.told}")


def _judge(auditee: Auditee) -> Iterator[Output]:
    coverage = _coverage(auditee)
    claims = [claim for claim in auditee.claims if claim.is_bounded]
    reaching = {claim: coverage.reaching(claim, auditee.study_contributions(claim)) for claim in claims}
    is_needed = any(own.overlap != Overlap.GOOD for found in reaching.values() for _, own in found)
    curved = _curved(auditee, coverage.adjustment) if is_needed else None
    if curved and curved.dic:
        yield model_row(_CURVED, curved.dic, curved.tau[0])
        yield Method(f"a refit with {_CURVED}")
    yield from (_judged(claim, reaching[claim], curved) for claim in claims)


def _show(audit: Audited) -> Iterator[Section]:
    table = audit.tables[_NAME]
    table = table.assign(kept=table["effective"] / table["patients"])
    above = (
        "The patient rows are weighted to match each population's mean covariates (Signorovitch et al. 2010). The "
        "fewer that are left in effect, the more rests on the model's straight lines. The distance is that of the "
        "farthest mean, in the patients' SDs."
    )
    columns = [
        Label("population"),
        Label("patients_on", "patients on"),
        Fixed("patients", decimals=0),
        Fixed("effective", decimals=0),
        Share("outside", "beyond their range", 0),
        Label("covariate", "farthest"),
        Fixed("distance", signed=True),
        Label("overlap"),
    ]
    ordered = table.sort_values(["is_target", "kept"], ascending=[False, True], kind="stable")
    yield Section("Overlap of the populations", [above], ordered, columns, most=FEW_ROWS)


CHECK: Check[Auditee] = Check(
    _NAME, _run, [table_view(_NAME, _show)], applies=lambda auditee: auditee.fit.design.adjustment, can_be_serious=True
)
THREAT: Check[Auditee] = Check(_NAME, _judge, applies=lambda auditee: len(modifiers(auditee.fit)), refits=True)
