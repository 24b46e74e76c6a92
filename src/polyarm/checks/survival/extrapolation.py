"""The `extrapolation` check: how much of each gain in restricted mean lies beyond follow-up, and on what it rests."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import pandas as pd

from polyarm import plots, thresholds
from polyarm.checks.auditee import Auditee
from polyarm.checks.check import Check, Method, Output, Table, table_view
from polyarm.checks.claims import Claim, Judgement
from polyarm.checks.survival import families
from polyarm.checks.survival.candidates import CHOICES, Candidate, Candidates, Choice, usable
from polyarm.checks.survival.gains import Gains, by_gain, quantiles
from polyarm.checks.survival.horizons import Horizons
from polyarm.findings import Finding, Severity, listed
from polyarm.refits.claiming import best_claims_first
from polyarm.refits.jobs import Audited
from polyarm.rendering.columns import Estimate, Number, Share, labels
from polyarm.rendering.numbers import figure, interval, percent
from polyarm.rendering.sections import Drawing, Section
from polyarm.results.survival.tables import no_curves
from polyarm.results.wording import MOST_ROWS, Row, frame, rows_of

_MOST_TOLD = 3
_GAIN = (
    "treatment",
    "versus",
    "horizon",
    "follow_up",
    "mean",
    "sd",
    "lower",
    "median",
    "upper",
    "within",
    "share_beyond",
)
_RANGE = ("models", "lowest", "lowest_model", "highest", "highest_model")


def _gains(horizons: Horizons, gains: Gains) -> list[dict[str, Any]]:
    """Of each claimed comparison. Where the two parts of a gain have opposite signs, the share is of their sizes."""
    records = []
    for row in best_claims_first(horizons.fit):
        if gains.has(row.treatment, row.versus):
            followed = horizons.followed(row.treatment, row.versus)
            draws = gains.gain(row.treatment, row.versus, horizons.far)
            within = float(gains.gain(row.treatment, row.versus, followed).mean())
            beyond = abs(draws.mean() - within)
            record = {"treatment": row.treatment, "versus": row.versus, "horizon": horizons.far, "follow_up": followed}
            record |= {name: float(value) for name, value in quantiles(draws)._asdict().items()}
            record |= {"mean": float(draws.mean()), "sd": float(draws.std()), "within": within}
            if record["sd"] > 0:
                records.append(record | {"share_beyond": float(beyond / (beyond + abs(within)))})
    return records


def _as_fitted(horizons: Horizons) -> list[dict[str, Any]]:
    return _gains(horizons, Gains.of(horizons.fit, horizons.for_extrapolation))


def _run_shares(auditee: Auditee) -> Iterator[Output]:
    horizons = Horizons(auditee.fit)
    if not horizons.extrapolates:
        return
    table = frame(_as_fitted(horizons), _GAIN).sort_values("share_beyond", ascending=False)
    rows = rows_of(table[table["follow_up"] < horizons.horizon])
    if not rows:
        return
    told = [
        f"{percent(row.share_beyond, 0)} of the gain of {row.treatment} against {row.versus}, "
        f"{interval(row.median, row.lower, row.upper)}, comes after time {figure(row.follow_up)}"
        for row in rows[:_MOST_TOLD]
    ]
    large = [row for row in rows if row.share_beyond >= thresholds.EXTRAPOLATED]
    if others := [f"{row.treatment} against {row.versus}" for row in large[_MOST_TOLD:]]:
        told.append(f"so does over {percent(thresholds.EXTRAPOLATED, 0)} for {listed(others, 4)}")
    message = (
        f"The restricted means run to time {figure(horizons.horizon)}, beyond follow-up. In them {'; '.join(told)}. "
        "That part rests on the family of curves, and on the effect lasting as the model assumes, which the data "
        "cannot check and the intervals leave out. Report the gain within follow-up too."
    )
    subjects = tuple(dict.fromkeys(row.treatment for row in large or rows[:_MOST_TOLD]))
    yield Finding("extrapolation.beyond_follow_up", "caution" if large else "note", subjects, message)


def _ranges(horizons: Horizons, by_model: pd.DataFrame) -> pd.DataFrame:
    """Each gain as fitted, with the range of its medians over the fit's model and those that fit well."""
    records = _as_fitted(horizons)
    counted = by_model[by_model[["fits_well", "as_fitted"]].any(axis=1)]
    for record in records:
        same = (counted["treatment"] == record["treatment"]) & (counted["versus"] == record["versus"])
        rows = rows_of(counted[same].sort_values("median"))
        record |= {"models": len(rows), "lowest_model": None, "highest_model": None}
        if rows:
            record |= {"lowest": rows[0].median, "lowest_model": rows[0].model}
            record |= {"highest": rows[-1].median, "highest_model": rows[-1].model}
    return frame(records, (*_GAIN, *_RANGE)).assign(is_reported=horizons.extrapolates)


def _range_told(row: Row) -> str:
    return (
        f"that of {row.treatment} against {row.versus} runs from {figure(row.lowest)} ({row.lowest_model}) to "
        f"{figure(row.highest)} ({row.highest_model})"
    )


def _disagreement(horizons: Horizons, table: pd.DataFrame) -> Iterator[Finding]:
    table = table.assign(spread=(table["highest"] - table["lowest"]) / table["sd"]).dropna(subset="spread")
    rows = rows_of(table[table["follow_up"] < table["horizon"]].sort_values("spread", ascending=False))
    if rows and not horizons.extrapolates:
        message = (
            f"No restricted mean is extrapolated. With a horizon of {figure(horizons.far)}, "
            f"{percent(rows[0].share_beyond, 0)} of the gain of {rows[0].treatment} against {rows[0].versus} would be, "
            f"and that gain would run from {figure(rows[0].lowest)} to {figure(rows[0].highest)} over this model and "
            "those that fit best."
        )
        yield Finding("extrapolation.longer_horizon", "note", (rows[0].treatment,), message)
    elif wide := [row for row in rows if row.spread >= thresholds.SHIFT_SERIOUS]:
        severity: Severity = "serious" if wide[0].spread >= 2 * thresholds.Z_95 else "caution"
        message = (
            f"The gain in restricted mean up to time {figure(horizons.far)} depends on the choice of model. Over this "
            f"model and those that fit best, {'; '.join(map(_range_told, wide[:_MOST_TOLD]))}. Report the range, and "
            "choose among them by evidence from outside these studies."
        )
        yield Finding(
            "extrapolation.models_disagree", severity, tuple(dict.fromkeys(r.treatment for r in wide)), message
        )


def _judged(claim: Claim, candidates: Candidates, good: dict[Choice, Candidate], *, is_complete: bool) -> Judgement:
    """`good` are the fit's own model and those that fit well."""
    horizons = candidates.horizons
    assert horizons is not None
    followed = [horizons.followed(claim.treatment, rival) for rival in claim.rivals]
    if horizons.horizon <= min(followed):
        evidence = f"the restricted means end at time {figure(horizons.horizon)}, within follow-up"
        return Judgement(claim, "extrapolation", "holds", evidence)
    gains = {choice: own.gains for choice, own in good.items() if own.gains.has(claim.treatment, *claim.rivals)}
    if not gains:
        return Judgement(claim, "extrapolation", "open", "no other family of curves could estimate it")
    own = gains.get(candidates.own, next(iter(gains.values())))
    tested = {choice: by_gain(claim, other, [horizons.far] * len(followed), own) for choice, other in gains.items()}
    choice = min(tested, key=lambda one: (not (tested[one].slack < 0 and tested[one].is_material), tested[one].slack))
    worst, model = tested[choice], "as fitted" if choice == candidates.own else f"under the {choice}, which fits well,"
    evidence = f"{model.rstrip(',') if candidates.left_out else model}{candidates.proviso} {worst.told}"
    if worst.slack < 0:
        is_the_choice = candidates.own in tested and tested[candidates.own].slack >= 0
        return Judgement(claim, "extrapolation", "fails" if is_the_choice else "open", evidence, worst.is_material)
    within = by_gain(claim, own, followed, own)
    if claim.is_decided and within.slack < 0:
        return Judgement(claim, "extrapolation", "open", f"within follow-up {within.told}")
    if not is_complete or gains.keys() == {candidates.own} != good.keys():
        return Judgement(claim, "extrapolation", "open", "a refit that would test it could not be made")
    return Judgement(claim, "extrapolation", "holds", f"at worst, {evidence}")


def _run_refits(auditee: Auditee) -> Iterator[Output]:
    candidates = Candidates(auditee)
    results = candidates.fitted("extrapolation", CHOICES)
    models, horizons = usable(results), candidates.horizons
    yield Table("survival_models", families.models_table(candidates.own, results))
    yield from families.unsuited(candidates, models)
    yield Method("a comparison of families of curves by leave-one-out cross-validation")
    if horizons is None or no_curves(auditee.fit.posterior):
        for claim in auditee.claims:
            yield Judgement(claim, "extrapolation", "holds", "no curve or restricted mean is reported")
        return
    shortfalls, records = families.shortfalls(models), []
    for choice, shortfall in shortfalls.items():
        about = {"model": str(choice), "as_fitted": choice == candidates.own, "fits_well": shortfall.is_slight}
        records += [about | record for record in _gains(horizons, models[choice].gains)]
    by_model = frame(records, ("model", "as_fitted", "fits_well", *_GAIN))
    table = _ranges(horizons, by_model)
    yield from _disagreement(horizons, table)
    yield Table("extrapolation", table)
    yield Table("extrapolation_models", by_model)
    good = {choice: models[choice] for choice, own in shortfalls.items() if own.is_slight or choice == candidates.own}
    for claim in auditee.claims:
        yield _judged(claim, candidates, good, is_complete=len(models) == len(results))


def _show(audit: Audited) -> Iterator[Section]:
    table = audit.tables["extrapolation"]
    first = rows_of(table)[0]
    above = (
        f"Each gain in restricted mean up to time {figure(first.horizon)}, the share of it that lies beyond follow-up, "
        "and its range over this model and those that fit about as well as the best."
    )
    if not first.is_reported:
        above = f"No reported restricted mean is extrapolated; this is what a longer horizon would rest on. {above}"
    columns = [*labels("treatment", "versus"), Estimate(header="gain as fitted"), Number("follow_up", "follow-up")]
    columns += [Share("share_beyond", "beyond it", 0), Number("lowest"), Number("highest")]
    yield Section("Gains beyond follow-up", [above], table, columns, most=MOST_ROWS)


def _figures(audit: Audited) -> Iterator[Drawing]:
    if names := list(audit.tables["extrapolation_models"]["treatment"].unique()):
        draw = partial(plots.extrapolation, audit)
        yield Drawing("extrapolation", "Each model's extrapolated gain", draw, among=names)


_VIEWS = [
    families.VIEW,
    table_view("extrapolation", _show, figures=_figures, figure_names=["extrapolation"], place="main"),
    table_view("extrapolation_models"),
]
_LINKS = {"extrapolation": ["extrapolation", "restricted_mean"], "fit.family_unsuited": ["survival_models"]}
SHARES = Check("extrapolation", _run_shares, applies=lambda auditee: not no_curves(auditee.fit.posterior))
REFITS = Check(
    "extrapolation", _run_refits, _VIEWS, lambda auditee: auditee.fit.design.shapes, refits=True, links=_LINKS
)
