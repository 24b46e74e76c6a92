"""Replication: the error of each published figure, and whether other settings reproduce the table better."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product

import pandas as pd

from polyarm.arrays import Floats
from polyarm.checks.auditee import Auditee
from polyarm.checks.check import Check, Headline, Method, Output, Table, table_view
from polyarm.checks.refitting import constants, prior
from polyarm.findings import Finding, listed
from polyarm.model.options import Model
from polyarm.refits.changes import AS_FITTED
from polyarm.refits.jobs import Audited, succeeded
from polyarm.refits.published import SHARES, Published, figures_of, mean_errors
from polyarm.rendering.columns import (
    UNBOUNDED,
    Datum,
    Fixed,
    Label,
    Number,
    Share,
    labels,
)
from polyarm.rendering.numbers import figure, percent
from polyarm.rendering.sections import Section
from polyarm.results.fitted import Fitted
from polyarm.results.wording import MOST_ROWS, Row, frame, point, rows_of

_WORDS = {
    "rate": "the rates",
    "effect": "the effects",
    "sucra": "SUCRA",
    "p_best": "P(best)",
    "mean_rank": "mean ranks",
}
_SOURCES = {"rate_mean": "mean rate", "link_mean": "mean on the link scale"}
_BETTER = 0.7  # of this fit's mismatch, below which a setting that does not agree is still worth naming


@dataclass(frozen=True)
class Setting:
    """`changes` say in words how `model` differs from the fit's; `check` is that of the first."""

    model: Model
    changes: tuple[str, ...] = ()
    check: str = "data"

    @property
    def label(self) -> str:
        return ", ".join(self.changes) or AS_FITTED

    def then(self, change: str, check: str, **options: object) -> "Setting":
        model = replace(self.model, **options)  # type: ignore[arg-type]
        return (
            self
            if model == self.model
            else Setting(model, (*self.changes, change), self.check if self.changes else check)
        )


def _grid(auditee: Auditee, published: Published) -> list[Setting]:
    """The constant, the effects model and the baseline for rates, in every combination."""
    fit, start = auditee.fit, Setting(auditee.model())
    corrections = [model.zero_correction for model in constants.variants(auditee).values()]
    on_baseline = fit.design.likelihood.effect_per_category or (published.table["quantity"] == "rate").any()
    sources = dict.fromkeys(
        [fit.model.absolute_from, *(("rate_mean", "link_mean") if on_baseline and not fit.design.rows else ())]
    )
    return [
        start.then(f"K = {constant:g}", "correction", zero_correction=constant)
        .then(f"{effects} effects", "heterogeneity", effects=effects)
        .then(f"rates from the {_SOURCES.get(source, source.replace('_', ' '))}", "data", absolute_from=source)
        for constant, effects, source in product(
            corrections or [start.model.zero_correction], ("common", "random"), sources
        )
    ]


def _figures(auditee: Auditee, settings: list[Setting]) -> dict[Setting, Floats]:
    changed = {setting.label: setting for setting in settings if setting.changes}
    answers = succeeded(auditee.answers("replication", {label: item.model for label, item in changed.items()}))
    return {changed[label]: item.figures for label, item in answers.items() if item.figures is not None}


def _search(auditee: Auditee, published: Published, own: Floats) -> dict[Setting, Floats]:
    """The fit. Unless it agrees, the grid and each other prior. Unless one does, the priors on the grid's closest."""
    start = Setting(auditee.model())

    def closest(found: Mapping[Setting, Floats]) -> tuple[float, Setting]:
        reading = published.best_reading(list(found.values()))
        return min(((published.mismatch(found[item], reading), item) for item in found), key=lambda pair: pair[0])

    def with_priors(setting: Setting) -> dict[Setting, Floats]:
        variants = prior.variants(auditee).items()
        return _figures(auditee, [setting.then(f"priors: {name}", "prior", priors=m.priors) for name, m in variants])

    if closest({start: own})[0] <= 1:
        return {start: own}
    grid = {start: own} | _figures(auditee, _grid(auditee, published))
    found = grid | with_priors(start)
    return found if closest(found)[0] <= 1 else found | with_priors(closest(grid)[1])


def _in_points(fit: Fitted, name: str) -> bool:
    return name in SHARES or (name in figures_of("rate") and fit.design.scale.gives_risks)


def _told(fit: Fitted, errors: Mapping[str, float]) -> str:
    named = {name: value for name, value in errors.items() if name in _WORDS} or errors
    scale = f" ({fit.design.scale.link_label})"
    return listed(
        [
            (f"{100 * value:.1f} points" if _in_points(fit, name) else figure(value, 2))
            + f" on {_WORDS.get(name, _figure_words(name))}{scale * (name == 'effect')}"
            for name, value in named.items()
        ]
    )


def _figure_words(name: str) -> str:
    return name.replace("p_best", "P(best)").replace("sucra", "SUCRA").replace("_", " ")


def _shown(fit: Fitted, row: Row, value: float) -> str:
    if _in_points(fit, row.figure):
        return percent(value)
    return point(value, fit.design.scale) if row.figure in figures_of("effect") else figure(value)


def _found(fit: Fitted, row: Row) -> str:
    return _shown(fit, row, row.found) + f" but {UNBOUNDED}" * (not row.bounded)


def _worst_first(errors: pd.DataFrame) -> pd.DataFrame:
    ranked = errors.assign(size=(errors["error"] / errors["allowed"]).abs(), main=errors["figure"].isin(_WORDS))
    return ranked.sort_values(["main", "size"], ascending=False)


def _verdict(
    fit: Fitted, errors: Mapping[Setting, pd.DataFrame], mismatch: Mapping[Setting, float]
) -> Iterator[Output]:
    own = next(iter(errors))
    if not (told := _told(fit, mean_errors(errors[own]))):
        message = "This model gives none of the published table's figures, so nothing was compared."
        yield from (Finding("data.published_not_compared", "caution", (), message), Headline(message))
        return
    if mismatch[own] <= 1:
        message = f"The fit reproduces the published table, with a mean absolute error of {told}."
        yield from (Finding("data.published_reproduced", "note", (), message), Headline(message))
        return
    worst = rows_of(_worst_first(errors[own]).drop_duplicates("treatment"))[:3]
    gaps = [
        f"{row.treatment} ({_figure_words(row.figure)} {_found(fit, row)}, published {_shown(fit, row, row.published)})"
        for row in worst
    ]
    said = f"The fit does not reproduce the published table: the mean absolute error is {told}."
    yield Headline(said)
    advice = "Check the data against the paper. Then try other settings with polyarm sweep --published."
    subjects = tuple(row.treatment for row in worst)
    yield Finding("data.published_not_reproduced", "caution", subjects, f"{said} The largest gaps are {listed(gaps)}.")
    best = min(errors, key=lambda item: (max(mismatch[item], 1), len(item.changes), mismatch[item]))
    closer = _told(fit, mean_errors(errors[best]))
    if mismatch[best] <= 1:
        rivals = [
            f'"{s.label}"' for s in errors if s != best and mismatch[s] <= 1 and len(s.changes) == len(best.changes)
        ]
        yield Headline(f"With {best.label} it does: the error falls to {closer}.")
        message = (
            f"The published table is reproduced with {best.label}: the mean absolute error falls from {told} to "
            f"{closer}. The published results depend on that choice; check that the paper states it."
        )
        if rivals:
            message += f" The table cannot tell it from {listed(rivals, 3)}."
        if best.model.absolute_from != own.model.absolute_from:
            message += f" Those rates are from --absolute-from {best.model.absolute_from}."
    elif mismatch[best] < _BETTER * mismatch[own]:
        message = (
            f"No setting tried reproduces the published table, but {best.label} comes closer, at {closer}. {advice}"
        )
    else:
        best = own
        message = f"None of {len(errors) - 1} other settings comes much closer to the published table. {advice}"
    yield Finding(f"{best.check}.published_setting", "caution", (), message)


def _run(auditee: Auditee) -> Iterator[Output]:
    published, own = auditee.published, auditee.answer.figures
    if published is None or own is None:
        return
    found = _search(auditee, published, own)
    reading = published.best_reading(list(found.values()))
    errors = {setting: published.errors(figures, reading) for setting, figures in found.items()}
    table, loose = next(iter(errors.values())), auditee.fit.unbounded if auditee.fit.is_consistent else ()
    table["bounded"] = ~(table["treatment"].isin(loose) | (table["versus"].isin(loose) & ~table["figure"].isin(SHARES)))
    mismatch = {setting: published.mismatch(figures, reading) for setting, figures in found.items()}
    records = [{"setting": item.label, "mismatch": mismatch[item], **mean_errors(errors[item])} for item in found]
    settings = frame(records).sort_values("mismatch", ignore_index=True)
    yield from _verdict(auditee.fit, errors, mismatch)
    if told := published.describe(reading):
        yield Finding("data.published_reading", "note", (), told)
    yield Table("replication", table)
    yield Table("replication_settings", settings)
    yield Method("a comparison with published figures")


def _show_figures(audit: Audited) -> Iterator[Section]:
    table = _worst_first(audit.tables["replication"])
    table["published"] = [_shown(audit.fit, row, row.published) for row in rows_of(table)]
    table["found"] = [_found(audit.fit, row) for row in rows_of(table)]
    table["figure"] = table["figure"].map(_figure_words)
    columns = [*labels("treatment", "outcome", "figure"), Datum("published"), Datum("found", "this fit")]
    yield Section("Published figures", ["The largest errors first."], table, columns, most=MOST_ROWS)


def _show_settings(audit: Audited) -> Iterator[Section]:
    errors = [
        Share(name, _figure_words(name)) if _in_points(audit.fit, name) else Number(name, _figure_words(name), digits=2)
        for name in mean_errors(audit.tables["replication"])
    ]
    columns = [Label("setting"), Fixed("mismatch"), *errors]
    above = ["Mean absolute errors. A mismatch of 1 or less is agreement."]
    table = audit.tables["replication_settings"]
    yield Section("Settings that come closest to the published figures", above, table, columns, most=6)


_VIEWS = [table_view("replication", _show_figures, place="main"), table_view("replication_settings", _show_settings)]
_LINKS = {
    **{
        f"data.published_{name}": ["replication"]
        for name in ("not_compared", "reproduced", "not_reproduced", "reading")
    },
    **{
        f"{check}.published_setting": ["replication_settings"]
        for check in ("data", "correction", "heterogeneity", "prior")
    },
}
CHECK = Check("replication", _run, _VIEWS, refits=True, links=_LINKS)
