"""The tables, section and figure of a check that refits a model under several variants."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import pandas as pd

from polyarm import plots
from polyarm.checks.check import table_view
from polyarm.jobs.parallel import Failure
from polyarm.refits.answers import Answer, Leader
from polyarm.refits.changes import largest_shift
from polyarm.refits.jobs import Audited
from polyarm.rendering.columns import (
    Fixed,
    Number,
    labels,
)
from polyarm.rendering.sections import Drawing, Section
from polyarm.results.wording import frame, rows_of
from polyarm.views.catalogue import View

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


def _show(key: str, title: str, above: str, audit: Audited) -> Iterator[Section]:
    table = audit.tables[f"{key}_refits"]
    failed = table["failure"].notna()
    below = [f"Not fitted, {row.variant}: {row.failure}" for row in rows_of(table[failed])]
    columns = [*labels("outcome", "variant"), Leader("leader"), Fixed("largest_shift", "largest shift (SDs)", 2)]
    if table["tau"].notna().any():
        columns.append(Number("tau"))
    yield Section(title, [above], table[~failed].sort_values("outcome", kind="stable"), columns, below)


def _figures(key: str, title: str, audit: Audited) -> Iterator[Drawing]:
    table = audit.tables[key]
    if (table["bounded"] & (table["treatment"] != table["versus"])).any():
        yield Drawing(f"sensitivity_{key}", title, partial(plots.sensitivity, audit, key))


def variant_views(key: str, title: str, above: str, figure_title: str) -> list[View[Audited]]:
    """Of the `effects_table` under `key`, and the `summary_table` under `key` with "_refits"."""
    show = partial(_show, key, title, above)
    figures = partial(_figures, key, figure_title)
    return [table_view(key, show, figures=figures, figure_names=[f"sensitivity_{key}"]), table_view(f"{key}_refits")]
