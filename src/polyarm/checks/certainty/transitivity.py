"""The `transitivity` check: whether the studies of different comparisons differ in something that modifies effects."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from polyarm import plots, thresholds
from polyarm.checks.auditee import Auditee
from polyarm.checks.certainty.covariates import Covariate, LeftOut, further_columns, in_regression
from polyarm.checks.check import Check, Method, Output, Table, table_view
from polyarm.checks.evidence.modifiers import Modifiers, imbalance
from polyarm.data.geometry import comparisons, designs
from polyarm.findings import Finding, Severity, counted, listed
from polyarm.refits.jobs import Audited
from polyarm.rendering.columns import Fixed, Label, Number, PValue, Share, labels
from polyarm.rendering.numbers import figure, p_text, percent
from polyarm.rendering.sections import Drawing, Section
from polyarm.results.direct import comparison_order
from polyarm.results.fitted import Fitted
from polyarm.results.wording import MOST_ROWS, Row, frame, on, rows_of

_PAIR = ["treatment", "versus"]
_SUMMARY_COLUMNS = (
    *("covariate", *_PAIR, "studies", "missing", "level", "share", "mean", "sd", "median", "minimum", "maximum"),
)
_TEST_COLUMNS = (
    *("covariate", "status", "reason", "missing", "p_imbalance", "p_association"),
    *("treatment", "outcome", "level", "slope", "se"),
)
SCREENED, IN_REGRESSION, NOT_SCREENED = "screened", "in the regression", "not screened"


def _memberships(fit: Fitted) -> pd.DataFrame:
    """A row for each comparison and each of its studies, by number."""
    place = {name: k for k, name in enumerate(comparison_order(fit.network, fit.model))}
    number = {name: k for k, name in enumerate(fit.network.studies)}
    rows = []
    for found in comparisons(fit.network):
        versus, treatment = sorted((found.treatment, found.versus), key=place.__getitem__)
        rows += [(treatment, versus, number[study]) for study in found.studies]
    rows.sort(key=lambda row: (place[row[1]], place[row[0]]))
    return pd.DataFrame(rows, columns=[*_PAIR, "study"]).astype(dict.fromkeys(_PAIR, object))


def _summaries(covariate: Covariate, memberships: pd.DataFrame) -> list[dict[Any, Any]]:
    """A record for each comparison, and for a category each level. Studies count equally."""
    values = pd.Series(covariate.values[memberships["study"]])
    keys = [memberships[name] for name in _PAIR]
    grouped = values.groupby(keys, sort=False)
    counts = pd.DataFrame({"studies": grouped.size(), "missing": grouped.size() - grouped.count()})
    if covariate.levels:
        parts = [
            counts.assign(level=level, share=(values == k).groupby(keys, sort=False).sum() / grouped.count())
            for k, level in enumerate(covariate.levels)
        ]
    else:
        numbers = grouped.agg(mean="mean", sd="std", median="median", minimum="min", maximum="max")
        parts = [counts.join(numbers).assign(level=None)]
    table = pd.concat([part.reset_index() for part in parts]).sort_index(kind="stable")
    return table.assign(covariate=covariate.name).to_dict("records")


def _association(fit: Fitted, covariate: Covariate, modifiers: dict[str | None, Modifiers]) -> dict[str, Any]:
    """The strongest on any outcome."""
    found = {outcome: test for outcome, own in modifiers.items() if (test := own.association(covariate.scores))}
    if not found:
        return {}
    outcome = min(found, key=lambda name: found[name].p_value)
    test = found[outcome]
    return {
        "p_association": min(test.p_value * len(found), 1.0),
        "treatment": fit.network.treatments[test.treatment],
        "outcome": outcome,
        "level": covariate.scored_levels[test.score] if covariate.levels else None,
        "slope": test.slope,
        "se": test.se,
    }


def _tests(auditee: Auditee, columns: Sequence[Covariate | LeftOut]) -> pd.DataFrame:
    """A row for each further column. `p_association` allows for the number of covariates that were screened."""
    fit, adjusted = auditee.fit, in_regression(auditee.fit)
    design = pd.factorize(pd.Series(designs(fit.network)))[0]
    modifiers = {name: Modifiers(own.arms, fit.network.study[own.arms.rows]) for name, own in auditee.designs.items()}
    records = []
    for column in columns:
        record: dict[str, Any] = dict.fromkeys(("reason", "treatment", "outcome", "level")) | {"covariate": column.name}
        if isinstance(column, Covariate):
            record["status"] = IN_REGRESSION
            record["missing"] = int(np.isnan(column.values).sum())
            record["p_imbalance"] = imbalance(column.scores, design)
            if column.name not in adjusted:
                record |= {"status": SCREENED} | _association(fit, column, modifiers)
        else:
            record |= {"status": NOT_SCREENED, "reason": column.reason}
        records.append(record)
    table = frame(records, _TEST_COLUMNS)
    return table.assign(p_association=np.minimum(table["p_association"] * (table["status"] == SCREENED).sum(), 1.0))


def _extremes(test: Row, summaries: pd.DataFrame) -> str:
    """Such as "its mean is 41 in the trials of A against Placebo and 63 in those of B against Placebo"."""
    own = summaries[summaries["covariate"] == test.covariate]
    column = "mean"
    if test.level is not None:
        own = own[own["level"] == test.level]
        column = "share"
    known = own["studies"] - own["missing"]
    departures = (own[column] - (own[column] * known).sum() / known.sum()) * known**0.5  # so that numbers count too
    low = own.loc[departures.idxmin()]
    high = own.loc[departures.idxmax()]
    if test.level is None:
        opening = f"its mean is {figure(low[column], 4)} in the studies"
        other = f"{figure(high[column], 4)} in those"
    else:
        opening = f"it is {test.level} in {percent(low[column], 0)} of the studies"
        other = f"{percent(high[column], 0)} of those"
    first, second = (f"{row['treatment']} against {row['versus']}" for row in (low, high))
    return f"{opening} of {first}, and {other} of {second}"


def _modifier(test: Row, summaries: pd.DataFrame, screened: int) -> Finding:
    severity: Severity = "serious" if max(test.p_imbalance, test.p_association) < thresholds.SHOWN else "caution"
    message = (
        f"The comparisons differ in {test.covariate}, which goes with the size of the effect, so indirect comparisons "
        f"may be biased. Across comparisons, {_extremes(test, summaries)}. Effects against {test.treatment}"
        f"{on(test.outcome)} change with it (p {p_text(test.p_association)}, allowing for "
        f"{counted(screened, 'covariate')}). Adjust for it in a meta-regression, or analyse like studies together."
    )
    return Finding("transitivity.unbalanced_modifier", severity, (test.covariate,), message)


def _is_unbalanced(tests: pd.DataFrame) -> "pd.Series[bool]":
    return tests["p_imbalance"] < thresholds.UNBALANCED


def _findings(tests: pd.DataFrame, summaries: pd.DataFrame) -> Iterator[Finding]:
    found = tests[_is_unbalanced(tests) & (tests["p_association"] < thresholds.SIGNIFICANT)]
    for test in rows_of(found.sort_values("p_association")):
        yield _modifier(test, summaries, int((tests["status"] == SCREENED).sum()))


def _run(auditee: Auditee) -> Iterator[Output]:
    columns = list(further_columns(auditee.fit))
    covariates = [column for column in columns if isinstance(column, Covariate)]
    if not covariates:
        message = (
            "Transitivity is not assessable: the data give no covariate of the studies, such as age or severity. "
            "Indirect comparisons assume that the studies of each comparison are alike in whatever modifies effects."
        )
        yield Finding("transitivity.not_assessable", "note", (), message)
    if not columns:
        return
    tests = _tests(auditee, columns)
    yield Table("transitivity_tests", tests)
    if covariates:
        memberships = _memberships(auditee.fit)
        summaries = frame([row for own in covariates for row in _summaries(own, memberships)], _SUMMARY_COLUMNS)
        yield Table("transitivity", summaries)
        yield from _findings(tests, summaries)
        yield Method("comparing the studies' covariates between comparisons")


def _show_summaries(audit: Audited) -> Iterator[Section]:
    table = audit.tables["transitivity"]
    above = "Each covariate over the studies of each comparison. Studies count equally."
    counts = [*labels("covariate", *_PAIR), Fixed("studies", decimals=0), Fixed("missing", decimals=0)]
    is_number = table["level"].isna()
    if is_number.any():
        numbers = [Number(name, digits=4) for name in ("mean", "minimum", "maximum")]
        yield Section("Covariates by comparison", [above], table[is_number], [*counts, *numbers], most=MOST_ROWS)
    if not is_number.all():
        columns = [*counts, Label("level"), Share("share", decimals=0)]
        shown = table[~is_number & (table["share"] != 0)]
        yield Section("Categories by comparison", [above], shown, columns, most=MOST_ROWS)


def _unsettled(tests: pd.DataFrame) -> Iterator[str]:
    """What the screen leaves open, of the covariates that have no finding."""
    is_unbalanced, p_association = _is_unbalanced(tests), tests["p_association"]
    groups = {
        "The comparisons differ in {}, whose bearing on the effects these studies cannot test.": (
            is_unbalanced & p_association.isna()
        ),
        "The comparisons differ in {}, whose bearing on the effects was neither shown nor ruled out.": (
            is_unbalanced & (p_association >= thresholds.SIGNIFICANT)
        ),
        "The effects change with {}, so even a chance difference in that between comparisons may matter.": (
            ~is_unbalanced & (p_association < thresholds.SIGNIFICANT)
        ),
    }
    for words, chosen in groups.items():
        if chosen.any():
            yield words.format(listed(list(tests["covariate"][chosen])))


def _show_tests(audit: Audited) -> Iterator[Section]:
    table = audit.tables["transitivity_tests"]
    is_left_out = table["status"] == NOT_SCREENED
    above = [
        "Indirect comparisons are biased if a covariate both differs between comparisons and modifies the effects. "
        "This screen cannot establish that none does: its tests have little power, and see only what was recorded."
    ]
    if unsettled := " ".join(_unsettled(table[table["status"] == SCREENED])):
        above.append(unsettled)
    below = [
        f"Not screened ({reason}): {listed(list(own['covariate']), 20)}."
        for reason, own in table[is_left_out].groupby("reason", sort=False)
    ]
    if is_left_out.all():
        above = ["No further column could be screened as a covariate of the studies.", *below]
        yield Section("Transitivity", above, place="appendix")
        return
    below.insert(0, "The last p allows for the number of covariates screened, and is blank where there is no test.")
    columns = [*labels("covariate", "status"), Fixed("missing", "studies without it", 0)]
    columns += [PValue("p_imbalance", "p of imbalance"), PValue("p_association", "p of association")]
    yield Section("Transitivity", above, table[~is_left_out], columns, below, most=MOST_ROWS)


def _figures(audit: Audited) -> Iterator[Drawing]:
    if len(audit.tables["transitivity"]):
        yield Drawing("transitivity", "Covariates by comparison", partial(plots.transitivity, audit))


_VIEWS = [
    table_view("transitivity_tests", _show_tests, figures=_figures, figure_names=["transitivity"], place="main"),
    table_view("transitivity", _show_summaries, place="appendix"),
]
CHECK: Check[Auditee] = Check(
    "transitivity",
    _run,
    _VIEWS,
    applies=lambda auditee: len(set(designs(auditee.fit.network))) > 1 and len(auditee.fit.network.treatments) > 2,
    refits=True,
    links={"transitivity": ["transitivity_tests", "network"]},
)
