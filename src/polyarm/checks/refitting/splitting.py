"""The `inconsistency` check by node splitting: each comparison's direct evidence against its indirect evidence."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from polyarm import plots, thresholds
from polyarm.checks.auditee import Auditee
from polyarm.checks.check import Method, Output, Table, table_view
from polyarm.checks.evidence.splits import Split, quiet_splits, size_at
from polyarm.data.geometry import comparisons, designs, independent_loops, splittable_comparisons
from polyarm.data.network import Network
from polyarm.errors import ModelError
from polyarm.findings import Finding, counted, listed
from polyarm.model.effects.terms import find_treatment, ordered_treatments
from polyarm.model.options import Model, Sampling
from polyarm.refits.answers import categories, summaries
from polyarm.refits.jobs import Audited, refit, refusals, succeeded
from polyarm.rendering.columns import (
    Estimate,
    PValue,
    labels,
)
from polyarm.rendering.numbers import p_text
from polyarm.rendering.sections import Drawing, Section
from polyarm.results.direct import comparison_order, direct_estimates, with_names
from polyarm.results.fitted import Fitted
from polyarm.results.support import rows_bounded
from polyarm.results.wording import Row, effect, effect_form, frame, pair, rows_of

_SUMMARIES = ("mean", "sd", "lower", "median", "upper", "bounded")
_PARTS = ("direct", "indirect", "difference")
_MOST_DRAWS = {
    thresholds.INCONSISTENCY_CAUTION: thresholds.CAUTION_DRAWS,
    thresholds.INCONSISTENCY_SERIOUS: thresholds.TAIL_DRAWS,
}
_WELL_SHORT = 0.4  # standard errors, which at least treble a normal tail at these levels
_MOST_SHOWN = 8
_APPROXIMATED = (
    "* From a normal approximation, as among so many tests its p is far from a conflict. --node-split refits it."
)
_NUMBERS_AT_ONCE = 20_000_000


def directed_splits(network: Network, model: Model, explicit: Sequence[Sequence[str]] = ()) -> list[tuple[str, str]]:
    """Every eligible comparison as (treatment, versus): as `explicit` or the model has it, or else the later first."""
    order, eligible = comparison_order(network, model), splittable_comparisons(network)
    pairs = [sorted((item.treatment, item.versus), key=order.index) for item in eligible]
    pairs.sort(key=lambda names: [order.index(name) for name in names])
    directed = {frozenset(names): (names[1], names[0]) for names in pairs}
    if frozenset(model.split) in directed:
        explicit = [model.split, *explicit]
    for names in explicit:
        if isinstance(names, str) or len(names) != 2:
            raise ModelError(f"A split is two treatments, such as ('B', 'A'), not {names!r}.")
        for name in names:
            find_treatment(network, name, "splits")
        if frozenset(names) not in directed:
            met = any({item.treatment, item.versus} == set(names) for item in comparisons(network))
            why = "they have no independent indirect evidence" if met else "no study compares them"
            raise ModelError(f"{names[0]} against {names[1]} cannot be split: {why}.")
        directed[frozenset(names)] = (names[0], names[1])
    return list(directed.values())


def p_range(p: float, effective: float) -> tuple[float, float]:
    """The two-sided p values that Monte Carlo error allows, by Wilson's interval for the tail."""
    tail, k = p / 2, thresholds.NOISE**2 / max(effective, 1.0)
    centre, reach = tail + k / 2, math.sqrt(k * tail * (1 - tail) + k * k / 4)
    return 2 * (centre - reach) / (1 + k), 2 * (centre + reach) / (1 + k)


def _is_in_doubt(p: float, allowed: tuple[float, float], size: float, level: float) -> bool:
    """Few draws lie in a far tail, but their mean and SD can show that it is well short of a level."""
    if p > level and size < size_at(level) - _WELL_SHORT:
        return False
    return allowed[0] < level < allowed[1]


def _split(network: Network, model: Model, sampling: Sampling, tests: int) -> list[dict[str, Any]]:
    """A record for each category. Further runs are pooled for as long as a p might lie on either side of a level."""
    fit = refit(network, model, sampling)
    table = fit.node_split()
    parts = {part: rows_of(table[table["part"] == part]) for part in _PARTS}
    testable = np.array([row.bounded for row in parts["difference"]])
    sizes = [abs(row.mean) / row.sd for row in parts["difference"]]
    longest = min(max(_NUMBERS_AT_ONCE // (sampling.chains * fit.design.problem.places.width), 500), 10_000)
    above, draws, effective = np.zeros(len(testable)), 0, np.zeros(len(testable))
    while True:
        difference = fit.posterior.combine(fit.design.terms.split_difference[None])[:, :, 0]
        above, draws = above + (difference > 0).sum(axis=(0, 1)), draws + difference[:, :, 0].size
        effective += np.minimum(table["ess_tail"].to_numpy()[-len(above) :], difference[:, :, 0].size)
        p = np.where(testable, 2 * np.minimum(above, draws - above) / draws, np.nan)
        ranges = [p_range(*item) for item in zip(p, effective, strict=True)]
        levels = [level / tests for level, most in _MOST_DRAWS.items() if draws < most]
        each = zip(p, ranges, sizes, strict=True)
        if not any(_is_in_doubt(*own, level) for own in each for level in levels):
            break
        length = min(2 * draws // sampling.chains, longest)
        fit = refit(network, model, replace(sampling, draws=length, seed=(sampling.seed + draws) % 2**63))
        table = fit.node_split()
    return [
        {f"{part}_{name}": getattr(own[k], name) for part, own in parts.items() for name in _SUMMARIES}
        | {"p_value": p[k], "p_adjusted": np.minimum(p[k] * tests, 1.0), "p_upper": ranges[k][1], "draws": draws}
        for k in range(len(p))
    ]


def _network_estimates(fit: Fitted, treatment: str, versus: str) -> list[dict[str, Any]]:
    levels, index = fit.design.levels(fit.model), fit.network.treatments.index
    row = (levels[index(treatment)] - levels[index(versus)])[None]
    numbers, bounded = summaries(fit.posterior.combine(row)[:, :, 0]), bool(rows_bounded(fit.design, row)[0])
    return [
        {"treatment": treatment, "versus": versus, "outcome": outcome}
        | {f"network_{name}": values[k] for name, values in numbers.items()}
        | {"network_bounded": bounded}
        for k, outcome in enumerate(categories(fit))
    ]


def _least_p(row: Row) -> float:
    """The smallest that so many draws can tell from zero."""
    return float(max(6 / row.draws, 1e-4)) if row.draws else 1e-4


def _p(row: Row) -> str:
    return p_text(row.p_value, _least_p(row))


def _conflicts(fit: Fitted, tested: list[Row], tests: int) -> Iterator[Finding]:
    found, scale = [row for row in tested if row.p_adjusted < thresholds.INCONSISTENCY_CAUTION], fit.design.scale
    if not found:
        return
    worst = found[0]
    settled = worst.p_upper * tests < thresholds.INCONSISTENCY_CAUTION
    grave = settled and worst.p_adjusted < thresholds.INCONSISTENCY_SERIOUS
    adjusted = p_text(worst.p_adjusted, _least_p(worst) * tests).removeprefix("= ")
    least = {pair(row): _p(row) for row in reversed(found)}
    others = [f"{name} (p {least[name]})" for name in dict.fromkeys(map(pair, found)) if name != pair(worst)]
    message = (
        f"Direct and indirect evidence {'disagree' if grave else 'may disagree'} on {pair(worst)}: the {scale.label} "
        f"is {effect(worst, scale, 'direct_')} directly and {effect(worst, scale, 'indirect_')} indirectly (p "
        f"{_p(worst)}; {adjusted} after allowing for {counted(tests, 'test')}). "
        + f"They also do on {listed(others, 4)}; one faulty comparison shows in every loop that holds it. "
        * bool(others)
        + "Check the data and the patients of the trials in that loop before using an estimate that passes through it."
    )
    subjects = dict.fromkeys(name for row in found for name in (row.treatment, row.versus))
    yield Finding("inconsistency.conflict", "serious" if grave else "caution", tuple(subjects), message)


def _findings(fit: Fitted, table: pd.DataFrame, tests: int) -> Iterator[Output]:
    table = table.assign(distance=-(table["difference_mean"] / table["difference_sd"]).abs())
    table = table.sort_values(["p_value", "distance"])
    tested = rows_of(table.dropna(subset="p_value"))
    conflicts = list(_conflicts(fit, tested, tests))
    yield from conflicts
    if tested and not conflicts:
        least, count = tested[0], independent_loops(fit.network)
        loops = f" on {counted(count, 'independent loop')}" * bool(count)
        subjects = dict.fromkeys(name for row in tested for name in (row.treatment, row.versus))
        chance = ", which so many tests often give by chance" * (least.p_value < thresholds.SIGNIFICANT)
        message = (
            f"Node splitting made {counted(len(tested), 'test')}{loops}. The smallest p is for {pair(least)} (p "
            f"{_p(least)}){chance}. That does not show consistency: such tests miss all but large conflicts."
        )
        yield Finding("inconsistency.no_conflict_found", "note", tuple(subjects), message)
    if loose := rows_of(
        table.drop_duplicates(["treatment", "versus", "outcome"])
        .query("p_value.isna()")
        .drop_duplicates(["treatment", "versus"])
    ):
        told = listed([f"{row.treatment} against {row.versus}" for row in loose], 4)
        message = (
            f"Inconsistency is not assessable for {told}: the data do not bound the direct or the indirect effect."
        )
        subjects = dict.fromkeys(name for row in loose for name in (row.treatment, row.versus))
        yield Finding("inconsistency.split_unbounded", "note", tuple(subjects), message)


def order_sentence(fit: Fitted) -> str:
    how = "as given" if fit.model.treatment_order else "by number of studies, then patients"
    return f"The treatment order is {how}: {listed(ordered_treatments(fit.network, fit.model))}."


def _show(audit: Audited) -> Iterator[Section]:
    table, scale = audit.tables["node_splits"].sort_values("p_value", kind="stable"), audit.fit.design.scale
    above = (
        f"{scale.label.capitalize()}s from the studies that made each comparison, and from the rest of the network "
        "(node splitting). A small p says that they disagree; with a multi-arm trial it is the smaller of two tests."
    )
    columns = [
        *labels("outcome", "treatment", "versus"),
        Estimate("direct_", "direct", effect_form(scale)),
        Estimate("indirect_", "indirect", effect_form(scale), starred="is_approximate"),
        Estimate("network_", "network", effect_form(scale)),
        PValue("p_value", "p", least="least"),
    ]
    yield Section(
        "Direct against indirect evidence",
        [above],
        table.assign(least=list(map(_least_p, rows_of(table))), is_approximate=table["draws"] == 0),
        columns,
        [_APPROXIMATED] if (table["draws"] == 0).any() else [],
        most=_MOST_SHOWN,
    )


def _figures(audit: Audited) -> Iterator[Drawing]:
    """A treatment among the first splits is shown anyway, and naming it would bring in all its others."""
    first = audit.tables["node_splits"].sort_values("p_value", kind="stable")[:_MOST_SHOWN]
    others = sorted({*audit.fit.network.treatments} - {*first["treatment"], *first["versus"]})
    title = "Direct against indirect evidence"
    yield Drawing("node_splits", title, partial(plots.node_splits, audit), "on concern", others, prints_table=True)


SPLITS = table_view("node_splits", _show, figures=_figures, figure_names=["node_splits"])


def _both_ways(network: Network, pairs: Sequence[tuple[str, str]]) -> list[Split]:
    """Whose arm is freed matters only in a multi-arm trial."""
    multi_arm = [{network.treatments[t] for t in design} for design in set(designs(network)) if len(design) > 2]
    splits = [Split(treatment, versus, treatment) for treatment, versus in pairs]
    return splits + [
        Split(treatment, versus, versus)
        for treatment, versus in pairs
        if any({treatment, versus} <= own for own in multi_arm)
    ]


def _turned(record: dict[str, Any]) -> dict[str, Any]:
    """The same split, for the comparison the other way round."""
    opposite = {"mean": "mean", "median": "median", "lower": "upper", "upper": "lower"}
    return record | {
        f"{part}_{name}": -record[f"{part}_{other}"] for part in _PARTS for name, other in opposite.items()
    }


def _with_direct_estimates(auditee: Auditee, table: pd.DataFrame) -> pd.DataFrame:
    """In place of the split model's own, which borrow from third arms. A split that was asked for keeps its own."""
    if auditee.fit.design.regression:
        return table
    direct = {
        (row.treatment, row.versus, row.outcome): row
        for row in rows_of(with_names(auditee.fit, direct_estimates(auditee.fit)))
    }
    columns = [f"direct_{name}" for name in ("mean", "median", "lower", "upper", "sd")]
    values = table[columns].to_numpy(float, copy=True)
    for k, row in enumerate(rows_of(table)):
        own = direct.get((row.treatment, row.versus, row.outcome))
        if own and row.direct_bounded and (row.treatment, row.versus) not in auditee.given_splits:
            sd = (own.direct_upper - own.direct_median) / thresholds.Z_95
            values[k] = [own.direct_median, own.direct_median, own.direct_lower, own.direct_upper, sd]
    return table.assign(**dict(zip(columns, values.T, strict=True)))


def _one_a_comparison(auditee: Auditee, table: pd.DataFrame) -> pd.DataFrame:
    """The direction that was asked for, or else that with the smaller p; with the smaller p of the two beside it."""
    keys = ["treatment", "versus", "outcome"]
    is_given = [
        (row.treatment, row.versus) in auditee.given_splits and row.freed == row.treatment for row in rows_of(table)
    ]
    table = table.assign(p_either=table.groupby(keys, dropna=False)["p_value"].transform("min"))
    return (
        table.iloc[np.lexsort((table["p_value"], ~np.array(is_given)))]
        .drop_duplicates(keys)
        .sort_index()
        .reset_index(drop=True)
    )


def _approximated(auditee: Auditee, splits: Sequence[Split]) -> dict[Split, list[dict[str, Any]]]:
    """They have no `draws`. A split that was asked for is always refitted."""
    found = {}
    for split, record in quiet_splits(auditee.fit, splits).items():
        if (split.treatment, split.versus) not in auditee.given_splits:
            p = record["p_value"]
            found[split] = [{**record, "p_adjusted": min(p * len(splits), 1.0), "p_upper": p, "draws": 0}]
    return found


def check_splits(auditee: Auditee) -> Iterator[Output]:
    """The auditee assumes consistency."""
    fit, splits = auditee.fit, _both_ways(auditee.fit.network, auditee.splits)
    tests = len(splits) * fit.design.effect_width
    found = _approximated(auditee, splits) if tests > thresholds.ALL_SPLITS else {}
    labels = {f"{own.treatment} against {own.versus}, freeing {own.freed}": own for own in splits if own not in found}
    jobs = {
        label: partial(_split, fit.network, auditee.model(split=(own.freed, own.other)), auditee.sampling(), tests)
        for label, own in labels.items()
    }
    results, records = auditee.run("inconsistency", jobs), []
    for label, parts in succeeded(results).items():
        found[labels[label]] = parts if labels[label].freed == labels[label].treatment else list(map(_turned, parts))
    estimates = {names: _network_estimates(fit, *names) for names in auditee.splits}
    for split in filter(found.__contains__, splits):
        for whole, own in zip(estimates[split.treatment, split.versus], found[split], strict=True):
            records.append(whole | {"freed": split.freed} | own)
    if failed := refusals(results):
        message = f"Node splitting is {'incomplete' if records else 'not assessable'}. {failed[0]}"
        yield Finding("inconsistency.splits_failed", "note", (), message)
    if records:
        table = _with_direct_estimates(auditee, frame(records))
        yield from _findings(fit, table, tests)
        yield Table("node_splits", _one_a_comparison(auditee, table))
        yield Method("node-splitting in both directions")
