"""The `hazards` check: whether an effect changes with time, where, and which claims need it not to."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from polyarm import thresholds
from polyarm.checks.auditee import Auditee
from polyarm.checks.check import Check, Method, Output, Table, table_view
from polyarm.checks.claims import Claim, Judgement
from polyarm.checks.survival.candidates import FREE, Candidate, Candidates, Choice, usable
from polyarm.checks.survival.gains import Tested, by_gain, by_late_hazards, by_ratio
from polyarm.checks.survival.horizons import Horizons
from polyarm.checks.survival.trends import trend_tests
from polyarm.findings import Finding, counted, listed
from polyarm.likelihoods.measures import Scale
from polyarm.refits.jobs import Audited
from polyarm.rendering.columns import Estimate, Fixed, Label, Number, PValue, labels
from polyarm.rendering.numbers import figure, p_text
from polyarm.rendering.sections import Section
from polyarm.results.fitted import Fitted
from polyarm.results.wording import Row, effect, rows_of

_MOST_TOLD, _MOST_SHOWN = 2, 8
_LEAST_SHARE = 0.05  # of a claim's evidence, from which a study's hazards bear on it


def _assumption(fit: Fitted) -> str:
    return "a constant time ratio" if fit.design.scale.is_of_times else "proportional hazards"


def _studies_behind(row: Row, tests: pd.DataFrame) -> list[Row]:
    """The row itself or, if it pools several, those that lean its way, the clearest first."""
    if row.study is not None:
        return [row]
    same = (tests["treatment"] == row.treatment) & (tests["versus"] == row.versus) & tests["study"].notna()
    return rows_of(tests[same & (tests["trend"] * row.trend > 0)])


def _reverses(row: Row) -> bool:
    return bool(max(row.early_lower, row.late_lower) > 0 > min(row.early_upper, row.late_upper))


def _is_large(row: Row) -> bool:
    return bool(abs(row.trend) - thresholds.Z_95 * row.se >= np.log(thresholds.LARGE_TREND))


def _where(row: Row, tests: pd.DataFrame, scale: Scale) -> str:
    clearest, of_hazards = _studies_behind(row, tests)[0], Scale.of("hr", "log")
    place = f"in {row.study}" if row.study else f"over its {row.studies} studies"
    return (
        f"The {scale.label} of {row.treatment} against {row.versus} {'rises' if row.trend > 0 else 'falls'} with time "
        f"{place} (p {p_text(row.p_adjusted)}): {'there' if row.study else f'in {clearest.study}'} the hazard ratio "
        f"is {effect(clearest, of_hazards, 'early_')} up to time {figure(clearest.time)}, and "
        f"{effect(clearest, of_hazards, 'late_')} after it."
    )


def _changing(fit: Fitted, tests: pd.DataFrame) -> Iterator[Finding]:
    found = rows_of(tests[tests["p_adjusted"] < thresholds.SIGNIFICANT])
    if not found:
        return
    shown = [row for row in found if row.p_adjusted < thresholds.SHOWN]
    first_of_each = rows_of(tests.head(len(found)).drop_duplicates(["treatment", "versus"]))
    pairs = [f"{row.treatment} against {row.versus}" for row in first_of_each]
    told = [
        f"The data {'contradict' if shown else 'cast doubt on'} {_assumption(fit)} for {listed(pairs, 4)}.",
        *(_where(row, tests, fit.design.scale) for row in first_of_each[:_MOST_TOLD]),
    ]
    if len(tests) > 1:
        told.append(f"Each p allows for {counted(len(tests), 'test')}.")
    told.append(f"One {fit.design.scale.label} then depends on the length of follow-up, so report restricted means.")
    told.append(
        "Use --hazards varying" + (", with --exclude for hazard ratios." if fit.network.is_contrast.any() else ".")
    )
    studies = [own.study for row in found for own in _studies_behind(row, tests)]
    subjects = tuple(dict.fromkeys([*(name for row in found for name in (row.treatment, row.versus)), *studies]))
    is_grave = any(_is_large(row) or any(map(_reverses, _studies_behind(row, tests))) for row in shown)
    yield Finding("hazards.not_constant", "serious" if is_grave else "caution", subjects, " ".join(told))


def _run_tests(auditee: Auditee) -> Iterator[Output]:
    tests = trend_tests(auditee.fit)
    yield from _changing(auditee.fit, tests)
    if len(tests):
        yield Table("hazards", tests)
        yield Method(f"score tests of {_assumption(auditee.fit)} in each study")


def _is_shown_for(auditee: Auditee, claim: Claim, tests: pd.DataFrame) -> bool:
    """Whether an effect clearly changes with time in a study that the claim rests on."""
    rows = rows_of(tests[tests["p_adjusted"] < thresholds.SHOWN])
    marked = np.isin(auditee.fit.network.studies, [own.study for row in rows for own in _studies_behind(row, tests)])
    if not marked.any():
        return False
    shares = auditee.study_contributions(claim)
    return shares is None or bool(shares[:, marked].sum(axis=1).max() >= _LEAST_SHARE)


def _tests_of(claim: Claim, model: Candidate, own: Candidate, horizons: Horizons) -> Iterator[Tested]:
    """A ratio that is unclear at some time, as early on it must be, does not tell against a direction. One that is
    clearly reversed is material if the fit hides it."""
    for ends in horizons.ends(claim):
        yield by_gain(claim, model.gains, ends, own.gains)
    for times in horizons.moments(claim):
        tested = by_ratio(claim, model.gains, times)
        if tested.is_reversed:
            yield tested._replace(is_material=claim.fit.model.hazards == "proportional")
        elif not claim.sign and tested.slack < 0:
            yield tested


def _judged(claim: Claim, candidates: Candidates, models: dict[Choice, Candidate], *, is_shown: bool) -> Judgement:
    free = [FREE] if candidates.own.hazards == "proportional" else [candidates.own, FREE]
    free = [choice for choice in free if choice in models and models[choice].gains.has(claim.treatment, *claim.rivals)]
    if not free or candidates.horizons is None:
        why = "no model that lets hazards vary could estimate it"
        if candidates.left_out and FREE in models:
            why = "its curves rest on studies that give only a hazard ratio, which cannot be checked"
        return Judgement(claim, "hazards", "open", why)
    found = [
        (choice, tested)
        for choice in free
        for tested in _tests_of(claim, models[choice], models.get(candidates.own, models[choice]), candidates.horizons)
    ]
    choice, worst = min(found, key=lambda item: (not (item[1].slack < 0 and item[1].is_material), item[1].slack))
    model = "as fitted" if choice == candidates.own else "with hazards free to vary"
    evidence = f"{model}{candidates.proviso} {worst.told}"
    if worst.slack >= 0:
        late = by_late_hazards(claim, models[choice].gains, *candidates.horizons.moments(claim)[-2:])
        if late.is_reversed:  # the curves are closing when follow-up ends, and may cross after it
            return Judgement(claim, "hazards", "open", f"{model}{candidates.proviso} {late.told}")
        return Judgement(claim, "hazards", "holds", evidence)
    if is_shown or any(tested.is_reversed for _, tested in found):
        return Judgement(claim, "hazards", "fails", evidence, worst.is_material)
    return Judgement(claim, "hazards", "open", evidence)


def _run_refits(auditee: Auditee) -> Iterator[Output]:
    """A fit whose hazards vary cannot be tested itself, so a refit with constant effects says where they do."""
    candidates = Candidates(auditee)
    is_assumed = candidates.own == candidates.constant
    models = usable(candidates.fitted("hazards", [FREE, candidates.own, candidates.constant]))
    tests = trend_tests(auditee.fit) if is_assumed else None
    if not is_assumed and candidates.constant in models:
        tests = models[candidates.constant].trends
        assert tests is not None
        yield Table("hazards", tests)
    for claim in auditee.claims:
        is_shown = tests is not None and _is_shown_for(auditee, claim, tests)
        yield _judged(claim, candidates, models, is_shown=is_shown)
    if FREE in models:
        yield Method("restricted means under hazards that vary")


def _show(audit: Audited) -> Iterator[Section]:
    table = audit.tables["hazards"]
    above = (
        f"Each p tests {_assumption(audit.fit)} against a trend with time, and allows for all the tests. The hazard "
        "ratios are each study's own, before and after the time of its middle event."
    )
    table = table.assign(place=[row.study or f"all {row.studies}" for row in rows_of(table)])
    columns = [
        *labels("treatment", "versus"),
        Label("place", "study"),
        Fixed("events", decimals=0),
        Number("time"),
        Estimate("early_", "before", "ratio"),
        Estimate("late_", "after", "ratio"),
        PValue("p_adjusted", "p"),
    ]
    yield Section("Effects early and late", [above], table, columns, most=_MOST_SHOWN)


def _assumes_constant(auditee: Auditee) -> bool:
    return auditee.fit.design.shapes is not None and auditee.fit.model.hazards == "proportional"


TESTS = Check("hazards", _run_tests, [table_view("hazards", _show)], _assumes_constant, can_be_serious=True)
REFITS = Check("hazards", _run_refits, applies=lambda auditee: auditee.fit.design.shapes, refits=True)
