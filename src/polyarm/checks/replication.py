"""Replication: the error of each published figure, and whether other settings reproduce the table better."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import product

import pandas as pd

from polyarm.arrays import Floats
from polyarm.checks import correction, prior
from polyarm.checks.result import Result
from polyarm.display import Section, figure, percent
from polyarm.findings import Finding, listed
from polyarm.model.options import Model
from polyarm.refits.auditee import Auditee, succeeded
from polyarm.refits.changes import AS_FITTED
from polyarm.refits.published import SHARES, Published
from polyarm.results.pairwise import UNBOUNDED
from polyarm.results.wording import Row, frame, point, rows, table_section

_WORDS = {
    "rate": "the rates",
    "effect": "the effects",
    "sucra": "SUCRA",
    "p_best": "P(best)",
    "mean_rank": "mean ranks",
}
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
    constants = [model.zero_correction for model in correction.variants(auditee).values()]
    on_baseline = fit.network.likelihood == "multinomial" or (published.table["quantity"] == "rate").any()
    sources = dict.fromkeys([fit.model.absolute_from, *(("rate_mean", "link_mean") if on_baseline else ())])
    return [
        start.then(f"K = {constant:g}", "correction", zero_correction=constant)
        .then(f"{effects} effects", "heterogeneity", effects=effects)
        .then(f"rates from {source}", "data", absolute_from=source)
        for constant, effects, source in product(
            constants or [start.model.zero_correction], ("common", "random"), sources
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


def mean_errors(errors: pd.DataFrame) -> dict[str, float]:
    """For each column of the published table."""
    means = errors["error"].abs().groupby(errors["figure"], sort=False).mean()
    return {str(name): float(value) for name, value in means.dropna().items()}


def _in_points(auditee: Auditee, name: str) -> bool:
    return name in SHARES or (name.startswith("rate") and auditee.fit.network.likelihood not in ("normal", "poisson"))


def _told(auditee: Auditee, errors: Mapping[str, float]) -> str:
    named = {name: value for name, value in errors.items() if name in _WORDS} or errors
    scale = f" ({auditee.fit.design.scale.link_label})"
    return listed(
        [
            (f"{100 * value:.1f} points" if _in_points(auditee, name) else figure(value, 2))
            + f" on {_WORDS.get(name, name)}{scale * (name == 'effect')}"
            for name, value in named.items()
        ]
    )


def _shown(auditee: Auditee, row: Row, value: float) -> str:
    if _in_points(auditee, row.figure):
        return percent(value)
    return point(value, auditee.fit.design.scale) if row.figure.startswith("effect") else figure(value)


def _found(auditee: Auditee, row: Row) -> str:
    return _shown(auditee, row, row.found) + f" but {UNBOUNDED}" * (not row.bounded)


def _worst_first(errors: pd.DataFrame) -> pd.DataFrame:
    ranked = errors.assign(size=(errors["error"] / errors["allowed"]).abs(), main=errors["figure"].isin(_WORDS))
    return ranked.sort_values(["main", "size"], ascending=False)


def _verdict(auditee: Auditee, errors: Mapping[Setting, pd.DataFrame], mismatch: Mapping[Setting, float]) -> Result:
    own = next(iter(errors))
    if not (told := _told(auditee, mean_errors(errors[own]))):
        message = "This model gives none of the published table's figures, so nothing was compared."
        return Result([Finding("data", "caution", (), message)], headlines=[message])
    if mismatch[own] <= 1:
        message = f"The fit reproduces the published table, with a mean absolute error of {told}."
        return Result([Finding("data", "note", (), message)], headlines=[message])
    worst = rows(_worst_first(errors[own]).drop_duplicates("treatment"))[:3]
    gaps = [
        f"{row.treatment} ({row.figure} {_found(auditee, row)}, published {_shown(auditee, row, row.published)})"
        for row in worst
    ]
    said = [f"The fit does not reproduce the published table: the mean absolute error is {told}."]
    advice = "Check the data against the paper, then try other settings with polyarm sweep --published."
    findings = [
        Finding(
            "data", "caution", tuple(row.treatment for row in worst), f"{said[0]} The largest gaps are {listed(gaps)}."
        )
    ]
    best = min(errors, key=lambda item: (max(mismatch[item], 1), len(item.changes), mismatch[item]))
    closer = _told(auditee, mean_errors(errors[best]))
    if mismatch[best] <= 1:
        rivals = [
            f'"{s.label}"' for s in errors if s != best and mismatch[s] <= 1 and len(s.changes) == len(best.changes)
        ]
        said.append(f"With {best.label} it does: the error falls to {closer}.")
        message = (
            f"The published table is reproduced with {best.label}: the mean absolute error falls from {told} to "
            f"{closer}. The published results depend on that choice; check that the paper states it."
        )
        message += f" The table cannot tell it from {listed(rivals, 3)}." * bool(rivals)
    elif mismatch[best] < _BETTER * mismatch[own]:
        message = (
            f"No setting tried reproduces the published table, but {best.label} comes closer, at {closer}. {advice}"
        )
    else:
        best, message = (
            own,
            f"None of {len(errors) - 1} other settings comes much closer to the published table. {advice}",
        )
    return Result([*findings, Finding(best.check, "caution", (), message)], headlines=said)


def _sections(auditee: Auditee, errors: pd.DataFrame, settings: pd.DataFrame, reading: str) -> list[Section]:
    def error(name: str, row: Row) -> str:
        value = getattr(row, name)
        return f"{100 * value:.1f}" if _in_points(auditee, name) else figure(value, 2)

    columns = {name: (lambda row, name=name: error(name, row)) for name in mean_errors(errors)}
    return [
        table_section(
            "Published figures",
            [f"The largest errors first. {reading}"],
            _worst_first(errors),
            ["treatment", "outcome", "figure"],
            {
                "published": lambda row: _shown(auditee, row, row.published),
                "this fit": lambda row: _found(auditee, row),
            },
        ),
        table_section(
            "Settings that come closest to the published figures",
            ["Mean absolute errors; of risks and probabilities, in points. A mismatch of 1 or less is agreement."],
            settings,
            ["setting"],
            {"mismatch": lambda row: f"{row.mismatch:.1f}", **columns},
            most=6,
        ),
    ]


def check_replication(auditee: Auditee) -> Result:
    published, own = auditee.published, auditee.answer.figures
    if published is None or own is None:
        return Result()
    found = _search(auditee, published, own)
    reading = published.best_reading(list(found.values()))
    errors = {setting: published.errors(figures, reading) for setting, figures in found.items()}
    table, loose = next(iter(errors.values())), auditee.fit.unbounded if auditee.fit.is_consistent else ()
    table["bounded"] = ~(table["treatment"].isin(loose) | (table["versus"].isin(loose) & ~table["figure"].isin(SHARES)))
    mismatch = {setting: published.mismatch(figures, reading) for setting, figures in found.items()}
    records = [{"setting": item.label, "mismatch": mismatch[item], **mean_errors(errors[item])} for item in found]
    settings = frame(records).sort_values("mismatch", ignore_index=True)
    sections = _sections(auditee, table, settings, published.describe(reading))
    return _verdict(auditee, errors, mismatch) + Result(
        [], {"replication": table, "replication_settings": settings}, sections
    )
