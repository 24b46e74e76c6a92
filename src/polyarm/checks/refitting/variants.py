"""The tables, section and figure of a check that refits a model under several variants."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import pandas as pd

from polyarm import plots
from polyarm.checks.check import table_view
from polyarm.jobs.parallel import Failure
from polyarm.refits.answers import Answer, Leader
from polyarm.refits.changes import largest_shift
from polyarm.refits.jobs import Audited
from polyarm.rendering.columns import (
    Estimate,
    Fixed,
    Label,
    Number,
    labels,
)
from polyarm.rendering.sections import Drawing, Section
from polyarm.results.wording import effect_form, frame, rows_of
from polyarm.views.catalogue import View

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_EFFECTS = 4
_MOST_FOLLOWED = 3
_SUMMARY = ("variant", "outcome", "leader", "p_best", "runner_up", "tie", "tau", "largest_shift", "failure")


def effects_table(answers: Mapping[str, Answer]) -> pd.DataFrame:
    table = pd.concat([item.effects.assign(variant=label) for label, item in answers.items()], ignore_index=True)
    return table[["variant", *table.columns[:-1]]]


def summary_table(base: Answer, results: Mapping[str, Answer | Failure]) -> pd.DataFrame:
    records: list[dict[str, Any]] = []
    for label, item in results.items():
        if isinstance(item, Failure):
            records.append({"variant": label, "failure": item.message})
        else:
            shift = float("nan") if item is base else largest_shift(base, item)
            records += [{"variant": label, "largest_shift": shift, **lead} for lead in item.lead_records()]
    return frame(records, _SUMMARY)


def show_effects(key: str, title: str, above: str, audit: Audited) -> Iterator[Section]:
    """Each effect beside the variant that moves it most."""
    pair, scale = ["treatment", "versus", "outcome"], audit.fit.design.scale
    fitted = audit.fit.relative_effects().set_index(pair)[["median", "lower", "upper", "sd", "bounded"]]
    table = audit.tables[key].merge(fitted.add_prefix("own_").reset_index(), on=pair)
    move = sum((table[name] - table[f"own_{name}"]).abs() for name in ("median", "lower", "upper")) / table["own_sd"]
    table = table.assign(move=move).sort_values(["own_bounded", "move"], ascending=False).drop_duplicates(pair)
    columns = [
        *labels("treatment", "versus", "outcome"),
        Estimate("own_", "as fitted", effect_form(scale)),
        Label("variant", "under"),
        Estimate("", "it is", effect_form(scale)),
    ]
    above += f" Each {scale.label} stands beside the choice that moves it most, the largest moves first."
    yield Section(title, [above], table, columns, most=_MOST_EFFECTS)


def _show_variants(key: str, title: str, audit: Audited) -> Iterator[Section]:
    table = audit.tables[f"{key}_refits"]
    failed = table["failure"].notna()
    below = [f"Not fitted, {row.variant}: {row.failure}" for row in rows_of(table[failed])]
    columns = [*labels("outcome", "variant"), Fixed("largest_shift", "largest shift (SDs)", 2)]
    if len(audit.fit.network.treatments) > 2:
        columns.append(Leader("leader"))
    if table["tau"].notna().any():
        columns.append(Number("tau"))
    above = ["A shift is the move of an effect, in its own posterior standard deviations (SDs)."]
    table = table[~failed].sort_values("outcome", kind="stable")
    yield Section(f"{title}: each analysis", above, table, columns, below, place="appendix" if below else None)


def _draw(audit: Audited, key: str, among: Sequence[str] = ()) -> "Figure":
    return plots.sensitivity(audit, key, among=among[:_MOST_FOLLOWED] or None)


def _figures(key: str, title: str, audit: Audited) -> Iterator[Drawing]:
    table = audit.tables[key]
    if names := list(table["treatment"][table["bounded"] & (table["treatment"] != table["versus"])]):
        yield Drawing(f"sensitivity_{key}", title, partial(_draw, audit, key), "on concern", names)


def variant_views(key: str, title: str, above: str, figure_title: str) -> list[View[Audited]]:
    """Of the `effects_table` under `key`, and the `summary_table` under `key` with "_refits"."""
    show = partial(show_effects, key, title, above)
    figures = partial(_figures, key, figure_title)
    return [
        table_view(key, show, figures=figures, figure_names=[f"sensitivity_{key}"]),
        table_view(f"{key}_refits", partial(_show_variants, key, title), place="aside"),
    ]
