"""The `inconsistency` check: node splits, and the deviance of a model that does not assume consistency."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from polyarm import plots, thresholds
from polyarm.checks.auditee import Auditee
from polyarm.checks.check import Check, Output, Table, table_view
from polyarm.checks.quick.residuals import point_table
from polyarm.checks.refitting.models import FULL_MODEL, is_structured, model_row
from polyarm.checks.refitting.splitting import SPLITS, check_splits, order_sentence
from polyarm.checks.threats.inconsistency import judge_inconsistency
from polyarm.data.geometry import independent_loops
from polyarm.data.network import Network
from polyarm.findings import Finding, listed
from polyarm.model.options import Model, Sampling
from polyarm.refits.answers import answer
from polyarm.refits.jobs import Audited, refit, refusals, succeeded
from polyarm.rendering.columns import Fixed, labels
from polyarm.rendering.numbers import figure
from polyarm.rendering.sections import Drawing, Section
from polyarm.results.fitted import Fitted
from polyarm.views.catalogue import View

_UNRELATED, _CONSISTENT = "unrelated mean effects", "consistency"


@dataclass(frozen=True, eq=False)
class Deviance:
    points: pd.DataFrame
    totals: dict[str, float]
    tau: float


def _deviance(network: Network, model: Model, sampling: Sampling) -> Deviance:
    fit = refit(network, model, sampling)
    return Deviance(fit.deviance.arm_points, fit.dic(), answer(fit).tau[0])


def _not_assessable(network: Network) -> Finding:
    why = "the only loops lie within multi-arm trials, which cannot disagree with themselves"
    why = why if (network.arm_count > 2).any() else "the network has no loop"
    message = (
        f"Inconsistency is not assessable: {why}. Every indirect comparison takes consistency on trust, so compare "
        "the trials' patients and methods."
    )
    return Finding("inconsistency.not_assessable", "note", (), message)


def _comparison(fit: Fitted, consistent: Deviance, unrelated: Deviance) -> Finding:
    gain = consistent.totals["dic"] - unrelated.totals["dic"]
    taus = f"; tau {figure(unrelated.tau, 2)} against {figure(consistent.tau, 2)}" * bool(fit.design.problem.taus)
    numbers = f"DIC {unrelated.totals['dic']:.1f} against {consistent.totals['dic']:.1f}{taus}"
    if gain < thresholds.DIC_CAUTION:
        return Finding(
            "inconsistency.unrelated_no_better",
            "note",
            (),
            f"A model that does not assume consistency does not fit clearly better ({numbers}).",
        )
    points = consistent.points
    by_study = (points["residual_deviance"] - unrelated.points["residual_deviance"]).groupby(points["study"]).sum()
    studies = tuple(by_study[by_study >= by_study.max() / 2].sort_values(ascending=False).index)
    message = (
        f"A model that does not assume consistency fits better ({numbers}), most of all in {listed(studies, 5)}. "
        f"{order_sentence(fit)} Check those studies, and read the node splits."
    )
    return Finding("inconsistency.unrelated_better", "caution", studies, message)


def _unrelated(auditee: Auditee) -> tuple[Finding, list[Table], dict[str, Deviance]]:
    """Classes and components are set aside on both sides, so that only consistency is at stake."""
    fit, found = auditee.fit, dict[str, Deviance]()
    plain = auditee.model(**FULL_MODEL, split=(), consistency="assumed")
    models = {_CONSISTENT: plain, _UNRELATED: replace(plain, consistency="unrelated", at=(), population=None)}
    if not fit.model.split and not is_structured(fit):
        own = _CONSISTENT if fit.is_consistent else _UNRELATED
        found[own] = Deviance(fit.deviance.arm_points, fit.dic(), auditee.answer.tau[0])
        del models[own]
    jobs = {label: partial(_deviance, fit.network, model, auditee.sampling()) for label, model in models.items()}
    results = auditee.run("inconsistency", jobs)
    found |= (new := succeeded(results))
    shown = {label: item for label, item in new.items() if label == _UNRELATED or not is_structured(fit)}
    model_rows = [model_row(label, item.totals, item.tau) for label, item in shown.items()]
    if len(found) < 2:
        return Finding("inconsistency.unrelated_failed", "note", (), refusals(results)[0]), model_rows, found
    return _comparison(fit, found[_CONSISTENT], found[_UNRELATED]), model_rows, found


def _assuming_consistency(auditee: Auditee) -> Auditee | None:
    if auditee.fit.is_consistent and not auditee.fit.model.split:
        return auditee
    job = partial(refit, auditee.fit.network, auditee.model(split=(), consistency="assumed"), auditee.sampling())
    fit = succeeded(auditee.run("inconsistency", {_CONSISTENT: job})).get(_CONSISTENT)
    return replace(auditee, fit=replace(fit, sampling=auditee.fit.sampling)) if fit else None


def _run(auditee: Auditee) -> Iterator[Output]:
    fit, table = auditee.fit, point_table(auditee.fit)
    if not auditee.splits and not independent_loops(fit.network):
        is_tested = any(own.can_disagree and own.test for own in auditee.designs.values())
        if len(fit.network.treatments) > 2 and not is_tested:
            yield _not_assessable(fit.network)
        yield Table("deviance", table.assign(consistency=table["residual_deviance"], unrelated=np.nan))
        yield from judge_inconsistency(auditee, splits_conflict=False)
        return
    consistent = _assuming_consistency(auditee) if auditee.splits else None
    by_splits = list(check_splits(consistent)) if consistent else []
    by_deviance, model_rows, found = _unrelated(auditee)
    for column, label in (("consistency", _CONSISTENT), ("unrelated", _UNRELATED)):
        table[column] = found[label].points["residual_deviance"] if label in found else np.nan
    yield from (*by_splits, by_deviance, *model_rows, Table("deviance", table))
    is_serious = any(isinstance(output, Finding) and output.severity == "serious" for output in by_splits)
    yield from judge_inconsistency(auditee, splits_conflict=is_serious)


def _show_points(audit: Audited) -> Iterator[Section]:
    table = audit.tables["deviance"].sort_values("p_value", kind="stable")
    columns = [*labels("study", "treatment"), Fixed("consistency", "residual deviance")]
    if _has_loops(audit):
        columns.append(Fixed("unrelated", "if consistency is not assumed"))
    yield Section("The data that fit worst", (), table, columns, most=3)


def _has_loops(audit: Audited) -> bool:
    table = audit.tables["deviance"]
    return not table.empty and bool(table[["consistency", "unrelated"]].notna().all(axis=1).any())


def _dev_dev(audit: Audited) -> Iterator[Drawing]:
    yield Drawing("dev_dev", "Each data point's misfit, with and without consistency", partial(plots.dev_dev, audit))


_VIEWS = [
    SPLITS,
    table_view("deviance", _show_points, place="aside"),
    View(
        "dev_dev",
        applies=_has_loops,
        figures=_dev_dev,
        figure_names=["dev_dev"],
        heading="Fit without consistency",
        place="check",
    ),
]
_LINKS = {
    "inconsistency": ["node_splits", "design_by_treatment"],
    "inconsistency.conflict": ["node_splits", "dev_dev"],
    "inconsistency.unrelated_better": ["deviance", "dev_dev", "models"],
    "inconsistency.unrelated_no_better": ["models"],
    "inconsistency.not_assessable": ["network"],
}
CHECK = Check("inconsistency", _run, _VIEWS, refits=True, links=_LINKS)
