"""`Answer`: the conclusions of a fit, small enough to send back from a refit on another machine."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from polyarm import thresholds
from polyarm.arrays import Bools, Floats, Ints
from polyarm.engine.diagnostics.summaries import mcse
from polyarm.likelihoods.measures import Scale
from polyarm.refits.weighing import Equally, Weighing
from polyarm.rendering.columns import Cell, Label, Record, is_missing
from polyarm.rendering.numbers import percent
from polyarm.results.fitted import Fitted
from polyarm.results.posterior import Posterior
from polyarm.results.ranking import rank_draws, tie_sharing
from polyarm.results.support import rows_bounded
from polyarm.results.wording import frame

KEYS = ["outcome", "treatment", "versus"]


class Lead(NamedTuple):
    """The two treatments most likely to be best, of those that the data bound. `noise` is the MCSE of their gap."""

    leader: str
    p_best: float
    runner_up: str
    runner_up_p_best: float
    noise: float

    @property
    def is_tie(self) -> bool:
        return self.p_best - self.runner_up_p_best <= max(thresholds.NOISE * self.noise, 1e-9)


@dataclass(frozen=True)
class Leader(Label):
    """Of `Answer.lead_records`: the leader with its probability of being best, or the two that tie."""

    def cell(self, row: Record) -> Cell:
        if is_missing(row["leader"]):
            return Cell("")
        named = [row["leader"], row["runner_up"]] if row.get("tie") else [row["leader"]]
        text = f"tie: {', '.join(named)}" if row.get("tie") else f"{row['leader']} {percent(row['p_best'])}"
        return Cell(text, mark="*" if set(named) & set(row.get("made_by_correction", ())) else "")


class Effect(NamedTuple):
    """`p_best_bounded` and `sucra_bounded` rank only the treatments that the data bound."""

    outcome: str | None
    treatment: str
    versus: str
    bounded: bool
    mean: float
    sd: float
    lower: float
    median: float
    upper: float
    mcse: float = math.nan
    p_above_zero: float = math.nan
    p_best: float = math.nan
    sucra: float = math.nan
    p_best_bounded: float = math.nan
    sucra_bounded: float = math.nan


def _keyed(rows: Sequence[Effect]) -> dict[tuple[Any, ...], Effect]:
    return {row[:3]: row for row in rows}


@dataclass(frozen=True, eq=False)
class Answer:
    rows: Sequence[Effect]  # for each outcome and treatment, the reference included
    leads: dict[str | None, Lead]
    scale: Scale
    tau: tuple[float, float, float]  # the median and 95% interval of the mean of the taus
    focused: Sequence[Effect] | None = None  # the model's focus against each other treatment
    figures: Floats | None = None  # for a published table, as `Published.figures` gives them
    dic: dict[str, float] | None = None

    @cached_property
    def effects(self) -> pd.DataFrame:
        return frame([row._asdict() for row in self.rows], Effect._fields)

    @cached_property
    def by_key(self) -> dict[tuple[Any, ...], Effect]:
        return _keyed(self.rows)

    @cached_property
    def claimed(self) -> dict[tuple[Any, ...], Effect]:
        """The rows of the effects that claims are about."""
        return self.by_key if self.focused is None else _keyed(self.focused)

    def lead_records(self) -> list[dict[str, Any]]:
        """A row for each outcome's lead, with tau; one row if there is no ranking."""
        leads = [{"outcome": name, **lead._asdict(), "tie": lead.is_tie} for name, lead in self.leads.items()]
        return [{**lead, "tau": self.tau[0]} for lead in leads or [{}]]

    def p_best(self, treatment: str, outcome: str | None) -> float:
        own = (row for row in self.rows if row.treatment == treatment and row.outcome == outcome)
        return next((row.p_best_bounded for row in own), math.nan)


def effect_draws(fit: Fitted, posterior: Posterior, versus: str | None = None) -> tuple[pd.DataFrame, Floats]:
    """Labels with `bounded`, and draws (chain, draw, row): against the reference, or each unrelated comparison."""
    network, design = fit.network, fit.design
    outcomes: tuple[str | None, ...] = posterior.effect_outcomes
    if fit.is_consistent:
        home = network.treatments.index(versus or network.reference)
        pairs, cluster = (
            [(name, network.treatments[home]) for name in network.treatments],
            fit.estimates.support.cluster,
        )
        draws = posterior.scores - posterior.scores[:, :, [home]]
        bounded: Bools = cluster == cluster[home]
    else:
        pairs, combinations = list(design.terms.comparisons), np.array(list(design.terms.comparisons.values()))
        draws, bounded, outcomes = posterior.combine(combinations), rows_bounded(design, combinations), categories(fit)
    keys = pd.DataFrame([(outcome, *pair) for outcome in outcomes for pair in pairs], columns=KEYS, dtype=object)
    return keys.assign(bounded=np.tile(bounded, len(outcomes))), draws.swapaxes(2, 3).reshape(*draws.shape[:2], -1)


def categories(fit: Fitted) -> tuple[str | None, ...]:
    """What each number of an effect is for: nothing in particular, or a multinomial category against the first."""
    network = fit.network
    return tuple(f"{name} vs {network.categories[0]}" for name in fit.design.likelihood.effect_categories(network)) or (
        None,
    )


def _summaries(draws: Floats, weighing: Weighing) -> dict[str, Floats]:
    centre = draws.mean(axis=(0, 1))
    offsets = draws - centre
    shift = weighing.means(offsets)
    sd = np.sqrt(np.maximum(weighing.means(offsets**2) - shift**2, 0.0))
    lower, median, upper = weighing.limits(draws)
    return {"mean": centre + shift, "sd": sd, "lower": lower, "median": median, "upper": upper}


def summaries(draws: Floats) -> dict[str, Floats]:
    """Of draws (chain, draw, row), without the cost of diagnostics."""
    return {name: values[0] for name, values in _summaries(draws, Equally()).items()}


def ranked(fit: Fitted) -> Ints:
    """The treatments that a ranking can rest on; none if there is no ranking."""
    among = np.flatnonzero(fit.estimates.support.bounded if fit.is_consistent and fit.network.better else [])
    return among if len(among) > 1 else among[:0]


class Shares(NamedTuple):
    """P(best) and SUCRA as (case, outcome, treatment), and each case's lead on each outcome."""

    p_best: Floats
    sucra: Floats
    leads: list[dict[str | None, Lead]]


def rank_shares(fit: Fitted, among: Ints, weighing: Weighing) -> Shares:
    """NaN outside `among`."""
    outcomes, names = fit.posterior.effect_outcomes, fit.network.treatments
    p_best, sucra = np.full((2, len(weighing.kept), len(outcomes), len(names)), np.nan)
    shares = Shares(p_best, sucra, [{} for _ in weighing.kept])
    if not len(among):
        return shares
    ranks, sharing = rank_draws(fit.posterior, among), tie_sharing(fit.posterior, among)
    for k, outcome in enumerate(outcomes):
        is_best = ranks[:, :, :, k] == 1
        p_best[:, k, among] = chances = weighing.means(is_best) @ sharing
        sucra[:, k, among] = areas = (len(among) - weighing.means(ranks[:, :, :, k]) @ sharing) / (len(among) - 1)
        pairs, pair_of = np.unique(np.lexsort((-areas, -chances))[:, :2], axis=0, return_inverse=True)
        gap_errors = mcse(is_best @ (sharing[pairs[:, 0]] - sharing[pairs[:, 1]]).T)
        noises = gap_errors[pair_of] / np.sqrt(weighing.kept)
        for leads, own, (one, other), noise in zip(
            shares.leads, p_best[:, k].tolist(), among[pairs[pair_of]].tolist(), noises.tolist(), strict=True
        ):
            leads[outcome] = Lead(names[one], own[one], names[other], own[other], noise)
    return shares


def _effects(keys: pd.DataFrame, numbers: Mapping[str, Floats]) -> list[list[Effect]]:
    """For each case. `numbers` are (case, row), and are the fields that follow `bounded`."""
    labels = keys[[*KEYS, "bounded"]].to_numpy(object).tolist()
    cases = np.dstack([numbers[name] for name in Effect._fields if name in numbers])
    return [[Effect(*label, *row) for label, row in zip(labels, case.tolist(), strict=True)] for case in cases]


def _focused(fit: Fitted, weighing: Weighing) -> Sequence[Sequence[Effect] | None]:
    """A refit without some studies may lack the focus, and then has no such effects."""
    focus = fit.model.focus
    if focus is None or not fit.is_consistent:
        return [None for _ in weighing.kept]
    if focus not in fit.network.treatments:
        return [() for _ in weighing.kept]
    keys, draws = effect_draws(fit, fit.posterior, focus)
    return _effects(keys.rename(columns={"treatment": "versus", "versus": "treatment"}), _summaries(-draws, weighing))


def _taus(fit: Fitted, weighing: Weighing) -> list[tuple[float, float, float]]:
    taus = fit.posterior.taus
    if not taus.size:
        return [(math.nan, math.nan, math.nan) for _ in weighing.kept]
    limits = weighing.limits(taus.mean(axis=2, keepdims=True))[:, :, 0]
    return [(median, lower, upper) for lower, median, upper in limits.T.tolist()]


def weighed_answers(fit: Fitted, weighing: Weighing) -> list[Answer]:
    """One for each case."""
    if not len(weighing.kept):
        return []
    keys, draws = effect_draws(fit, fit.posterior)
    shares = every = rank_shares(fit, ranked(fit), weighing)
    if fit.is_consistent and fit.network.better and fit.unbounded:
        every = rank_shares(fit, np.arange(len(fit.network.treatments)), weighing)
    numbers = _summaries(draws, weighing)
    numbers["mcse"] = mcse(draws) / np.sqrt(weighing.kept)[:, None]
    numbers["p_above_zero"] = weighing.means(draws > 0)
    if fit.is_consistent:
        ranking = (every.p_best, every.sucra, shares.p_best, shares.sucra)
        numbers |= {name: own.reshape(len(own), -1) for name, own in zip(Effect._fields[-4:], ranking, strict=True)}
    cases = zip(_effects(keys, numbers), shares.leads, _taus(fit, weighing), _focused(fit, weighing), strict=True)
    return [Answer(rows, leads, fit.design.scale, tau, focused) for rows, leads, tau, focused in cases]


def answer(fit: Fitted, *, figures: Callable[[Fitted], Floats] | None = None, dic: bool = False) -> Answer:
    (own,) = weighed_answers(fit, Equally())
    return replace(own, figures=figures(fit) if figures else None, dic=fit.dic() if dic else None)
