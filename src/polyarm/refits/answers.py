"""`Answer`: the conclusions of a fit, small enough to send back from a refit on another machine."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from polyarm import thresholds
from polyarm.arrays import Bools, Floats, Ints
from polyarm.engine.diagnostics.summaries import mcse
from polyarm.likelihoods.measures import Scale
from polyarm.rendering.columns import Cell, Label, Record, is_missing
from polyarm.rendering.numbers import percent
from polyarm.results.fitted import Fitted
from polyarm.results.posterior import Posterior
from polyarm.results.ranking import rank_draws, tie_sharing
from polyarm.results.support import rows_bounded
from polyarm.results.wording import rows_of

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


@dataclass(frozen=True, eq=False)
class Answer:
    """`effects` has a row for each outcome and treatment, the reference included; see `Audit` for its columns."""

    effects: pd.DataFrame
    leads: dict[str | None, Lead]
    scale: Scale
    tau: tuple[float, float, float]  # the median and 95% interval of the mean of the taus
    figures: Floats | None = None  # for a published table, as `Published.figures` gives them
    dic: dict[str, float] | None = None
    focused: pd.DataFrame | None = None  # the model's focus against each other treatment

    @cached_property
    def by_key(self) -> dict[tuple[Any, ...], Any]:
        return {(row.outcome, row.treatment, row.versus): row for row in rows_of(self.effects)}

    @cached_property
    def claimed(self) -> dict[tuple[Any, ...], Any]:
        """The rows of the effects that claims are about."""
        if self.focused is None:
            return self.by_key
        return {(row.outcome, row.treatment, row.versus): row for row in rows_of(self.focused)}

    def lead_records(self) -> list[dict[str, Any]]:
        """A row for each outcome's lead, with tau; one row if there is no ranking."""
        leads = [{"outcome": name, **lead._asdict(), "tie": lead.is_tie} for name, lead in self.leads.items()]
        return [{**lead, "tau": self.tau[0]} for lead in leads or [{}]]

    def p_best(self, treatment: str, outcome: str | None) -> float:
        own = (row for key, row in self.by_key.items() if key[:2] == (outcome, treatment))
        return float(next((row.p_best_bounded for row in own), math.nan))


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


def summaries(draws: Floats) -> dict[str, Floats]:
    """Of draws (chain, draw, row), without the cost of diagnostics."""
    flat = np.ascontiguousarray(draws.reshape(-1, draws.shape[2]).T)
    lower, median, upper = np.quantile(np.sort(flat, axis=1), [0.025, 0.5, 0.975], axis=1)
    return {"mean": flat.mean(axis=1), "sd": flat.std(axis=1), "lower": lower, "median": median, "upper": upper}


def ranked(fit: Fitted) -> Ints:
    """The treatments that a ranking can rest on; none if there is no ranking."""
    among = np.flatnonzero(fit.estimates.support.bounded if fit.is_consistent and fit.network.better else [])
    return among if len(among) > 1 else among[:0]


def rank_shares(fit: Fitted, among: Ints) -> tuple[Floats, Floats, dict[str | None, Lead]]:
    """P(best) and SUCRA, both (outcome, treatment) and NaN outside `among`; and each outcome's lead."""
    outcomes, names = fit.posterior.effect_outcomes, fit.network.treatments
    p_best, sucra = np.full((2, len(outcomes), len(names)), np.nan)
    if not len(among):
        return p_best, sucra, {}
    ranks, sharing, leads = rank_draws(fit.posterior, among), tie_sharing(fit.posterior, among), {}
    best = ranks == 1
    p_best[:, among] = best.mean(axis=(0, 1)).T @ sharing
    sucra[:, among] = (len(among) - ranks.mean(axis=(0, 1)).T @ sharing) / (len(among) - 1)
    for k, outcome in enumerate(outcomes):
        first, second = np.lexsort((-sucra[k, among], -p_best[k, among]))[:2]
        noise = float(mcse(best[:, :, :, k] @ (sharing[first] - sharing[second])))
        one, other = among[first], among[second]
        leads[outcome] = Lead(names[one], float(p_best[k, one]), names[other], float(p_best[k, other]), noise)
    return p_best, sucra, leads


def _focused(fit: Fitted) -> pd.DataFrame | None:
    """A refit without some studies may lack the focus, and then has no such effects."""
    names, focus = fit.network.treatments, fit.model.focus
    if focus is None or not fit.is_consistent:
        return None
    if focus not in names:
        return pd.DataFrame(columns=KEYS)
    keys, draws = effect_draws(fit, fit.posterior, focus)
    return keys.rename(columns={"treatment": "versus", "versus": "treatment"}).assign(**summaries(-draws))


def answer(fit: Fitted, *, figures: Callable[[Fitted], Floats] | None = None, dic: bool = False) -> Answer:
    keys, draws = effect_draws(fit, fit.posterior)
    numbers = summaries(draws) | {"mcse": mcse(draws), "p_above_zero": (draws > 0).mean(axis=(0, 1))}
    numbers |= dict.fromkeys(("p_best", "sucra", "p_best_bounded", "sucra_bounded"), np.full(len(keys), np.nan))
    leads: dict[str | None, Lead] = {}
    if fit.is_consistent and fit.network.better:
        p_best, sucra, leads = rank_shares(fit, ranked(fit))
        numbers |= {"p_best_bounded": p_best.ravel(), "sucra_bounded": sucra.ravel()}
        if fit.unbounded:
            p_best, sucra, _ = rank_shares(fit, np.arange(len(fit.network.treatments)))
        numbers |= {"p_best": p_best.ravel(), "sucra": sucra.ravel()}
    taus = fit.posterior.taus
    tau = np.quantile(taus.mean(axis=2), [0.5, 0.025, 0.975]) if taus.size else np.full(3, np.nan)
    return Answer(
        pd.concat([keys, pd.DataFrame(numbers)], axis=1),
        leads,
        fit.design.scale,
        tuple(tau.tolist()),
        figures(fit) if figures else None,
        fit.dic() if dic else None,
        _focused(fit),
    )
