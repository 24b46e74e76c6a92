"""The `influence` check: leave each study out, by importance weights if they are reliable, else by a refit."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from polyarm import plots, thresholds
from polyarm.arrays import Ints
from polyarm.checks.auditee import Auditee
from polyarm.checks.check import Check, Method, Output, Table, table_view
from polyarm.checks.refitting.close_calls import Without, close_calls
from polyarm.checks.threats.refits import by_studies
from polyarm.data.geometry import connected_parts, cutting_studies
from polyarm.data.network import Network
from polyarm.findings import Finding, counted, listed
from polyarm.model.design import Design
from polyarm.model.effects.components import is_additive
from polyarm.model.options import Model, Sampling
from polyarm.refits.answers import Answer, Leader, answer, weighed_answers
from polyarm.refits.changes import changes, shifts
from polyarm.refits.jobs import Audited, refit, refit_answer, succeeded
from polyarm.refits.outliers import Observed, observed
from polyarm.refits.populations import loses_patients
from polyarm.refits.reweighting import log_ratios
from polyarm.refits.weighing import Importance
from polyarm.rendering.columns import (
    Estimate,
    PValue,
    labels,
)
from polyarm.rendering.numbers import p_text
from polyarm.rendering.sections import Drawing, Section
from polyarm.results.fitted import Fitted
from polyarm.results.wording import effect_form, frame, rows_of

_MOST_CLOSE_CALLS = 8
_COLUMNS = (
    *("study", "method", "cuts_off", "pareto_k", "treatment", "versus", "outcome", "mean", "without_mean"),
    *("without_lower", "without_upper", "shift", "tau", "leader", "p_best", "p_value", "median", "without_median"),
)


def _cut_off(fit: Fitted) -> dict[int, tuple[str, ...]]:
    """The studies without which the network falls apart, and the treatments that each takes with it."""
    network, parts, found = fit.network, len(connected_parts(fit.network)), {}
    for study in cutting_studies(network):
        rest = network.select(network.study != study) if len(network.studies) > 1 else None
        pieces = connected_parts(rest) if rest else [()]
        kept = rest.treatments if rest and (len(pieces) <= parts or is_additive(network, fit.model)) else pieces[0]
        if lost := tuple(name for name in network.treatments if name not in kept):
            found[study] = lost
    return found


def _on_effects(design: Design) -> tuple[Ints, list[str]]:
    """The places in a draw, and the names, of what predicts a study's effects. The shapes of curves do not."""
    places, everywhere = design.problem.places, np.arange(design.problem.places.width)
    coefficients = np.flatnonzero(design.lift(design.terms.arms).any(axis=(0, 1)))
    spreads = np.arange(len(design.hyperparameter_names) - len(design.terms.sds))
    names = [*(design.coefficient_names[k] for k in coefficients), *design.hyperparameter_names[: len(spreads)]]
    return np.append(everywhere[places.coefficients][coefficients], everywhere[places.hyperparameters][spreads]), names


def _refitted(shared: Fitted, network: Network, model: Model, sampling: Sampling, study: Observed) -> Without:
    others = refit(network, model, sampling)
    (here, names), (there, their_names) = _on_effects(shared.design), _on_effects(others.design)
    if names != their_names:
        return Without(answer(others), math.nan, others.run.ess)
    values = np.zeros((*others.posterior.shape, shared.values.shape[2]))
    values[:, :, here] = others.values[:, :, there]
    return Without(answer(others), study.p_value(replace(shared.posterior, values=values)), others.run.ess)


def _reweighted(
    thinned: Fitted, shared: Fitted, wanted: set[int], results: Sequence[Observed]
) -> tuple[dict[int, float], dict[int, Without]]:
    """The Pareto k of each wanted study's weights, and the answer without each study whose weights are reliable."""
    every = log_ratios(thinned.posterior) if wanted else ()
    ratios = {study: own for study, own in every if study in wanted and np.isfinite(own).all()}
    if not ratios:
        return {}, {}
    importance = Importance.of(np.array(list(ratios.values())))
    is_reliable = importance.are_reliable(thinned.run.ess, thresholds.PARETO_K)
    weighted = importance.of_cases(is_reliable)
    cases = zip(
        compress(ratios, is_reliable), weighed_answers(shared, weighted), weighted.weights.T, weighted.kept, strict=True
    )
    draws = min(thinned.run.ess, thinned.posterior.count)
    found = {
        study: Without(own, results[study].p_value(shared.posterior, weights), draws, kept)
        for study, own, weights, kept in cases
    }
    return dict(zip(ratios, importance.pareto_k.tolist(), strict=True)), found


def _only_patient_rows(fit: Fitted) -> set[int]:
    """The study without which no adjustment can be made, if there is one."""
    adjustment = fit.design.adjustment
    studies = set(fit.network.study[adjustment.is_own].tolist()) if adjustment else set()
    return studies if len(studies) == 1 else set()


def _reweightable(fit: Fitted) -> set[int]:
    """A study's own predictors must have no part in the effects, as they do in a multinomial baseline."""
    if fit.run.ess < thresholds.WEIGHTED_ESS or (fit.design.regression and fit.design.regression.on_baseline_risk):
        return set()
    population = fit.posterior.nearest_population if fit.design.likelihood.effect_per_category else None
    return set(range(len(fit.network.studies))) - set(fit.network.study[population.arms].tolist() if population else ())


def _rest(auditee: Auditee, study: int, lost: tuple[str, ...]) -> tuple[Network, Model] | None:
    """What can be refitted without a study. After a cut: only if it also compared treatments that remain."""
    network = auditee.fit.network
    own = {network.treatments[t] for t in network.treatment[network.study == study]}
    if lost and (len(own - set(lost)) < 2 or network.reference in lost):
        return None
    rest = network.select((network.study != study) & ~np.isin(network.treatments, lost)[network.treatment])
    return None if loses_patients(network, rest, auditee.fit.model) else (rest, auditee.model_for(rest))


def _left_out(auditee: Auditee) -> tuple[list[dict[str, Any]], dict[str, Without]]:
    """A record of the method for each study, and the answer without each for which there is one."""
    fit, names, cuts = auditee.fit, auditee.fit.network.studies, _cut_off(auditee.fit)
    shared = thinned = fit.with_draws(fit.posterior.thinned(thresholds.WEIGHTED_DRAWS))
    if not fit.design.likelihood.effect_per_category:
        shared = fit.with_draws(shared.posterior.without_predictors().compact())
    results, wanted = observed(fit), _reweightable(fit) - set(cuts) - _only_patient_rows(fit)
    pareto_k, reweighted = _reweighted(thinned, shared, wanted, results)
    sampling = auditee.sampling()
    by_name = {names[study]: own for study, own in reweighted.items()}
    for name in close_calls(auditee.claims, auditee.answer, by_name, sampling.chains * thresholds.REFIT_DRAWS):
        del reweighted[names.index(name)]
    records: list[dict[str, Any]] = []
    jobs = {}
    for study, name in enumerate(names):
        method = "reweighted" if study in reweighted else "refitted"
        records.append(
            {
                "study": name,
                "method": "cuts" if study in cuts else method,
                "cuts_off": list(cuts.get(study, ())),
                "pareto_k": pareto_k.get(study, math.nan),
            }
        )
        if study not in reweighted and (rest := _rest(auditee, study, cuts.get(study, ()))):
            jobs[name] = partial(_refitted, shared, *rest, sampling, results[study])
    found = succeeded(auditee.run("influence", jobs)) | {names[study]: own for study, own in reweighted.items()}
    return records, {name: found[name] for name in names if name in found}


def _settled(auditee: Auditee, results: dict[str, Without]) -> dict[str, Without]:
    """Long refits without the studies that leave a claim so near its limit that it is unclear on which side."""
    cuts = _cut_off(auditee.fit)
    sampling = auditee.sampling(thresholds.CLOSE_CALL_DRAWS)
    decided = [claim for claim in auditee.claims if claim.is_decided]
    close = close_calls(decided, auditee.answer, results, sampling.chains * thresholds.CLOSE_CALL_DRAWS)
    jobs = {}
    for name in close[:_MOST_CLOSE_CALLS]:
        study = auditee.fit.network.studies.index(name)
        if rest := _rest(auditee, study, cuts.get(study, ())):
            jobs[name] = partial(refit_answer, *rest, sampling)
    refitted = succeeded(auditee.run("influence", jobs))
    return {study: replace(results[study], answer=own) for study, own in refitted.items()}


def _numbers(base: Answer, without: Without) -> dict[str, Any]:
    found: dict[str, Any] = {"tau": without.answer.tau[0], "p_value": without.p_value}
    was, now, _ = max(shifts(base, without.answer), key=lambda item: item[2], default=(None, None, 0.0))
    if was is not None and now is not None:
        found |= {name: getattr(was, name) for name in ("treatment", "versus", "outcome", "mean", "median")}
        found |= {f"without_{name}": getattr(now, name) for name in ("mean", "median", "lower", "upper")}
        found["shift"] = (now.mean - was.mean) / was.sd
    lead = without.answer.leads.get(found.get("outcome"))
    return found | ({"leader": lead.leader, "p_best": lead.p_best} if lead else {})


def _decisive(base: Answer, results: dict[str, Without], cutting: set[str]) -> Iterator[Finding]:
    found = []
    for study, without in results.items():
        other = replace(without.answer, leads={}) if study in cutting else without.answer
        found += [(study, change) for change in changes(base, other)[:1] if change.severity == "serious"]
    if found:
        found.sort(key=lambda item: item[1].gravity, reverse=True)
        told = " ".join(f"Without {study}, {change.text}." for study, change in found[:3])
        more = f" Leaving out {listed([study for study, _ in found[3:]])} also changes a conclusion." * (len(found) > 3)
        subjects = dict.fromkeys([*(study for study, _ in found), *(n for _, c in found[:3] for n in c.subjects)])
        message = f"A conclusion rests on a single study. {told}{more} Check the data, and report both analyses."
        yield Finding("influence.decisive_study", "caution", tuple(subjects), message)


def _sole_bounds(base: Answer, results: dict[str, Without]) -> Iterator[Finding]:
    found = {
        study: {
            key[1]
            for key, row in item.answer.by_key.items()
            if not row.bounded and key in base.by_key and base.by_key[key].bounded
        }
        for study, item in results.items()
    }
    if told := [f"{listed(sorted(names), 3)} without {study}" for study, names in found.items() if names]:
        message = f"The data would not bound {'; or '.join(told[:4])}. Each such estimate rests on that one study."
        yield Finding("influence.sole_bound", "note", tuple(study for study, names in found.items() if names), message)


def _outliers(fit: Fitted, table: pd.DataFrame) -> Iterator[Finding]:
    tests = int(table["p_value"].notna().sum())
    found = rows_of(table[table["p_value"] * tests < thresholds.SIGNIFICANT].sort_values("p_value"))
    if found:
        told = listed([f"{row.study} (p {p_text(row.p_value)})" for row in found], 5)
        remedy = "--student-df 4" if fit.design.problem.taus else "--effects random"
        message = (
            f"The other studies do not predict the result of {told}, even allowing for {counted(tests, 'test')}. Check "
            f"for swapped arms or a wrong unit; if the data are right, report the fit without it too. Try {remedy}."
        )
        yield Finding("fit.outlier", "caution", tuple(row.study for row in found), message)


def _cuts(table: pd.DataFrame) -> Iterator[Finding]:
    cutting = tuple(table["study"][table["method"] == "cuts"])
    if cutting and len(table) > 1:
        message = (
            f"Leaving out {'any one of ' * (len(cutting) > 1)}{listed(cutting)} cuts the network: for {len(cutting)} "
            f"of the {len(table)} studies, some comparison has no other evidence at all."
        )
        yield Finding("influence.cuts", "note", cutting, message)


def _sole_patients(fit: Fitted) -> Iterator[Finding]:
    for study in _only_patient_rows(fit) if len(fit.network.studies) > 1 else ():
        name = fit.network.studies[study]
        message = f"Only {name} has patient rows, so the adjustment rests on it, and it cannot be left out."
        yield Finding("influence.only_patient_rows", "note", (name,), message)


def _show(audit: Audited) -> Iterator[Section]:
    table, scale = audit.tables["influence"], audit.fit.design.scale
    above = (
        f"The studies that move an effect most, with its {scale.label}, and the p of each study's result as the others "
        f"predict it."
    )
    columns = [
        *labels("study", "outcome", "treatment", "versus"),
        Estimate("with_", "with it", effect_form(scale)),
        Estimate("without_", "without it", effect_form(scale)),
        PValue("p_value", "p"),
    ]
    moved = table.dropna(subset="shift").sort_values("shift", key=abs, ascending=False)
    if len(moved):
        pair = ["treatment", "versus", "outcome"]
        fitted = audit.fit.relative_effects().set_index(pair)[["median", "lower", "upper"]].add_prefix("with_")
        moved = moved.merge(fitted.reset_index(), "left", pair)
        if len(audit.fit.network.treatments) > 2:
            columns.insert(-1, Leader("leader", "leader without it"))
        yield Section("Leaving out one study", [above], moved, columns, most=5)


def _figures(audit: Audited) -> Iterator[Drawing]:
    if audit.tables["influence"]["shift"].notna().any():
        yield Drawing("influence", "The influence of each study", partial(plots.influence, audit), "never")


def _run(auditee: Auditee) -> Iterator[Output]:
    fit, base = auditee.fit, auditee.answer
    records, results = _left_out(auditee)
    settled = _settled(auditee, results)
    results |= settled
    for record in records:
        if record["study"] in settled and record["method"] == "reweighted":
            record["method"] = "refitted"
        record |= dict.fromkeys(("treatment", "versus", "outcome", "leader"))
        if record["study"] in results:
            record |= _numbers(base, results[record["study"]])
        elif record["method"] != "cuts":
            record["method"] = "failed"
    table = frame(records, _COLUMNS)
    decisive = list(_decisive(base, results, set(table["study"][table["method"] == "cuts"])))
    yield from (*decisive, *_outliers(fit, table), *_sole_bounds(base, results), *_cuts(table), *_sole_patients(fit))
    yield Table("influence", table)
    if table["shift"].notna().any():
        yield Method("leaving out each study")
    answers = {study: without.answer for study, without in results.items()}
    cuts = {row.study: tuple(row.cuts_off) for row in rows_of(table) if row.method == "cuts"}
    outliers = set(table["study"][table["p_value"] * table["p_value"].notna().sum() < thresholds.SHOWN])
    failed = list(table["study"][table["method"] == "failed"])
    cuts |= {fit.network.studies[study]: fit.network.treatments for study in _only_patient_rows(fit)}
    for claim in auditee.claims:
        yield by_studies(claim, answers, cuts, outliers, failed)


_LINKS = {"influence": ["influence"], "fit.outlier": ["influence"], "influence.cuts": ["arms"]}
CHECK = Check(
    "influence",
    _run,
    [table_view("influence", _show, figures=_figures, figure_names=["influence"])],
    refits=True,
    links=_LINKS,
)
