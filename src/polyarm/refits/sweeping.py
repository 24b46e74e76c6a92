"""`sweep`: one fit for each combination of the option values given."""

import math
from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any

import pandas as pd

from polyarm.analysis import OPTIONS, Analysis, option_key
from polyarm.data.network import Network
from polyarm.data.options import ReadOptions
from polyarm.errors import InputError
from polyarm.findings import listed
from polyarm.jobs.parallel import Failure, run_jobs
from polyarm.model.design import build_design
from polyarm.model.objections import objections
from polyarm.model.options import Model, Sampling
from polyarm.model.scale import choose_scale
from polyarm.options import written
from polyarm.reading.revising import revise
from polyarm.refits.answers import KEYS, Answer, Leader, answer
from polyarm.refits.jobs import refit
from polyarm.refits.populations import NO_PATIENTS, in_population_of, loses_patients
from polyarm.refits.published import Published, mean_errors, read_published
from polyarm.rendering.columns import ESTIMATE, Estimate, Fixed, Label, Number, labels
from polyarm.rendering.printing import Printable
from polyarm.rendering.records import plain
from polyarm.rendering.sections import Section
from polyarm.results.fitted import Fitted
from polyarm.results.wording import effect_form, frame, rows_of

MOST_CELLS = 10_000
_REVISABLE = ("reference", "better", "exclude", "merge")
_SIDE_BY_SIDE = 6  # cells in one table of effects


@dataclass(frozen=True, eq=False)
class Cell:
    answer: Answer
    unbounded: tuple[str, ...]
    made_by_correction: tuple[str, ...]
    better: str | None


@dataclass(frozen=True, eq=False, repr=False)
class Sweep(Printable):
    """The result of `polyarm.sweep`. `grid` holds each cell's options, and `results` what came of it."""

    grid: tuple[Mapping[str, Any], ...]
    results: tuple[Cell | Failure, ...]
    published: Published | None = None

    def _labels(self, index: int) -> dict[str, Any]:
        return {"cell": index + 1} | {key: _shown(value) for key, value in self.grid[index].items()}

    def _fitted(self) -> dict[int, Cell]:
        return {index: cell for index, cell in enumerate(self.results) if isinstance(cell, Cell)}

    def _errors(self) -> dict[int, dict[str, float]]:
        found = {
            index: cell.answer.figures for index, cell in self._fitted().items() if cell.answer.figures is not None
        }
        if self.published is None or not found:
            return {}
        reading = self.published.best_reading(list(found.values()))
        return {
            index: {"mismatch": self.published.mismatch(figures, reading)}
            | {f"{name}_error": value for name, value in mean_errors(self.published.errors(figures, reading)).items()}
            for index, figures in found.items()
        }

    @property
    def cells(self) -> pd.DataFrame:
        """A row for each cell and outcome: the options; `status` (fitted, refused or failed) and its `message`; of the
        treatments that the data bound, the `leader` and `runner_up` with `p_best`, and whether they `tie` within Monte
        Carlo error; `tau`; `dic`; and against a published table, the `mismatch` and each column's error."""
        records, errors = list[dict[str, Any]](), self._errors()
        for index, cell in enumerate(self.results):
            status = "fitted" if isinstance(cell, Cell) else "refused" if cell.refused else "failed"
            record = (
                self._labels(index)
                | {"status": status}
                | dict.fromkeys(("message", "outcome", "leader", "runner_up", "tie"))
            )
            record |= dict.fromkeys(("p_best", "runner_up_p_best", "tau", "dic"), math.nan)
            record |= {"unbounded": [], "made_by_correction": []}
            if isinstance(cell, Failure):
                records.append(record | {"message": cell.message})
                continue
            record |= {"dic": (cell.answer.dic or {}).get("dic"), **errors.get(index, {})}
            record |= {"unbounded": list(cell.unbounded), "made_by_correction": list(cell.made_by_correction)}
            records += [record | lead for lead in cell.answer.lead_records()]
        return frame(records).drop(columns="noise", errors="ignore")

    @property
    def effects(self) -> pd.DataFrame:
        """A row for each fitted cell, outcome and treatment: the options, then the columns of an audit's refits."""
        return frame(
            [
                self._labels(index) | row._asdict()
                for index, cell in self._fitted().items()
                for row in rows_of(cell.answer.effects)
            ]
        )

    def to_dict(self) -> dict[str, Any]:
        """What `polyarm sweep --json` prints."""
        return plain({"varied": list(self.grid[0]), "cells": self.cells, "effects": self.effects})

    def _overview(self) -> Section:
        table, fitted = self.cells, self._fitted()
        columns = [*labels("cell", *self.grid[0], "outcome"), Leader("leader"), Number("tau"), Fixed("dic", "DIC")]
        below = [
            f"Cell {index + 1} {'was refused' if cell.refused else 'failed'}: {cell.message}"
            for index, cell in enumerate(self.results)
            if isinstance(cell, Failure)
        ]
        if below:
            columns.append(Label("status"))
        below += _marks(fitted, "unbounded", "the data do not bound {}, so the leader is that of the rest.")
        below += _marks(fitted, "made_by_correction", "only the zero correction bounds {} (*).")
        if "mismatch" in table:
            columns.append(Fixed("mismatch"))
            best = table["cell"].iloc[table["mismatch"].argmin()]
            below.append(f"Cell {best} is closest to the published table. A mismatch of 1 or less is agreement.")
        above = (
            "The leader has the highest probability of being best. DIC compares only cells fitted to the same counts."
        )
        return Section("Sweep", [above], table, columns, below)

    def sections(self) -> list[Section]:
        fitted = list(self._fitted().items())
        starts = range(0, len(fitted), _SIDE_BY_SIDE)
        return [self._overview(), *(_effects_section(dict(fitted[start : start + _SIDE_BY_SIDE])) for start in starts)]


def _shown(value: Any) -> Any:
    stored = "default" if value is None else written(value)
    if isinstance(stored, dict):
        stored = [f"{name}={item}" for name, item in stored.items()]
    return (",".join(map(str, stored)) or "default") if isinstance(stored, list) else stored


def _marks(fitted: Mapping[int, Cell], field: str, template: str) -> list[str]:
    cells: dict[tuple[str, ...], list[str]] = {}
    for index, cell in fitted.items():
        cells.setdefault(getattr(cell, field), []).append(str(index + 1))
    return [
        f"In cell{'s' * (len(numbers) > 1)} {listed(numbers, 20)} {template.format(listed(names))}"
        for names, numbers in cells.items()
        if names
    ]


def _effects_section(cells: Mapping[int, Cell]) -> Section:
    measures = {cell.answer.scale.label for cell in cells.values()}
    records: dict[tuple[Any, ...], dict[str, Any]] = {}
    columns = labels(*KEYS)
    for index, cell in cells.items():
        header = f"cell {index + 1}: {cell.answer.scale.label}" if len(measures) > 1 else f"cell {index + 1}"
        columns.append(Estimate(f"{index}_", header, effect_form(cell.answer.scale), starred=f"{index}_made"))
        for key, row in cell.answer.by_key.items():
            if row.treatment != row.versus:
                own = row._asdict() | {"made": bool({row.treatment, row.versus} & set(cell.made_by_correction))}
                record = records.setdefault(key, dict(zip(KEYS, key, strict=True)))
                record |= {f"{index}_{name}": value for name, value in own.items()}
    measure = measures.pop().capitalize() if len(measures) == 1 else "Effect"
    above = f"{measure} of each treatment against its comparator, as {ESTIMATE}."
    return Section("Effects", [above], frame(list(records.values())), columns)


def _values(name: str, given: Any) -> tuple[str, list[Any]]:
    """An option's key and its values, each checked and in its stored form. "default" or None is the default."""
    key = option_key(name)
    group, field = OPTIONS[key]
    if group is ReadOptions and key not in _REVISABLE:
        hint = " To change the measure of arm data, vary link." * (key == "measure")
        raise InputError(f"{name} decides how the file is read, and cannot be varied; {listed(_REVISABLE)} can.{hint}")
    values = list(given) if isinstance(given, Iterable) and not isinstance(given, str | Mapping) else [given]
    if not values:
        raise InputError(f"Give {name} at least one value.")
    return key, [
        getattr(
            group() if value is None or (isinstance(value, str) and value == "default") else group(**{field: value}),
            field,
        )
        for value in values
    ]


def _objections(network: Network, model: Model) -> list[str]:
    return objections(network, model, build_design(network, model))


def _cell(network: Network, start: Analysis, options: Mapping[str, Any], published: Published | None) -> Cell:
    revisions = {key: value for key, value in options.items() if key in _REVISABLE}
    analysis = start.with_options({key: value for key, value in options.items() if key not in revisions})
    revised = revise(network, **revisions)
    if revisions.get("exclude"):
        if loses_patients(network, revised, analysis.model):
            raise InputError(NO_PATIENTS)
        analysis = replace(analysis, model=in_population_of(network, analysis.model))
    found = _objections(revised, analysis.model)
    if found and revisions.get("exclude"):  # one that arises only from leaving studies out does not count
        others = {key: value for key, value in revisions.items() if key != "exclude"}
        found = _objections(revise(network, **others), analysis.model)
    if found:
        raise InputError("\n".join(found))
    fit = refit(revised, analysis.model, analysis.sampling)
    unbounded = fit.unbounded if fit.is_consistent else ()
    return Cell(
        answer(fit, figures=published.figures if published else None, dic=True),
        unbounded,
        fit.made_by_correction,
        fit.design.better,
    )


def sweep(
    source: Fitted | Network,
    vary: Mapping[str, Any] | Model | None = None,
    *,
    model: Model | None = None,
    sampling: Sampling | None = None,
    published: Any = None,
    executor: Executor | None = None,
    **options: Any,
) -> Sweep:
    """Fit every combination of option values: `sweep(fit, zero_correction=[0, 1], prior_tau=["half_normal(0.5)"])`.

    Give the values by keyword or in `vary`. The rest comes from the fit or, for a network, from `model` (which may
    stand in `vary`'s place, as in `polyarm.fit`) and `sampling`. `exclude` and `merge` add to the network's own. A cell
    that is refused or fails is marked, and the others stand. With `published`, each cell gets its error against that
    table. The cells run on `executor`, or on threads; the results are the same either way.
    """
    if not isinstance(source, Fitted | Network):
        raise TypeError(f"sweep takes a Fit or a Network, not a {type(source).__name__}.")
    if isinstance(vary, Model):
        vary, model = None, vary
    network = source.network if isinstance(source, Fitted) else source
    start = Analysis(model=source.model, sampling=source.sampling) if isinstance(source, Fitted) else Analysis()
    start = replace(start, model=model or start.model, sampling=sampling or start.sampling)
    given = [*(vary or {}).items(), *options.items()]
    axes = dict(_values(name, values) for name, values in given)
    if not axes or len(axes) < len(given):
        raise InputError("Name each option to vary once, with its values: --vary zero_correction=0,0.5,1")
    if (size := math.prod(map(len, axes.values()))) > MOST_CELLS:
        raise InputError(f"This sweep has {size:,} cells, and the limit is {MOST_CELLS:,}.")
    grid = tuple(dict(zip(axes, values, strict=True)) for values in product(*axes.values()))
    table = None if published is None else read_published(published, network, choose_scale(network, start.model))
    jobs = [partial(_cell, network, start, cell, table) for cell in grid]
    return Sweep(grid, tuple(run_jobs(jobs, executor, "Sweep", start.sampling.threads)), table)
