"""Rank probabilities, P(best) and SUCRA. Rank 1 is the best."""

import numpy as np
import pandas as pd

from polyarm.arrays import Bools, Floats, Ints
from polyarm.engine.diagnostics.summaries import mcse, summarise
from polyarm.errors import ModelError
from polyarm.results.estimates import Estimates, made_once, no_rows
from polyarm.results.posterior import Posterior

HOW_TO_RANK = "No ranks: it was not stated which outcome is better. Say so with --better higher or --better lower."
COLUMNS = (
    *("treatment", "outcome", "p_best", "sucra", "mean_rank", "probabilities", "p_best_mcse", "sucra_mcse"),
    *("mcse", "ess_bulk", "ess_tail", "rhat", "bounded"),
)


def rank_draws(posterior: Posterior, among: Ints) -> Ints:
    """(chain, draw, treatment of `among`, effect outcome). Treatments that share one effect are in no useful order."""
    better = posterior.design.better
    if better is None:
        raise ModelError(HOW_TO_RANK)
    return lowest_first(posterior.scores[:, :, among] * (-1 if better == "higher" else 1))


def lowest_first(scores: Floats) -> Ints:
    """The ranks of (chain, draw, treatment, outcome)."""
    ranks = np.empty(scores.shape, np.intp)
    np.put_along_axis(ranks, np.argsort(scores, axis=2), np.arange(1, scores.shape[2] + 1)[:, None], axis=2)
    return ranks


def tie_sharing(posterior: Posterior, among: Ints) -> Floats:
    """Averages over treatments that the model gives one effect, as in a class, so that they share their ranks."""
    rows = posterior.design.levels(posterior.model)[among] + 0.0
    keys = np.array([hash(row.tobytes()) for row in rows])
    tied = keys[:, None] == keys
    return np.asarray(tied / tied.sum(axis=1, keepdims=True))


@made_once
def rank_table(estimates: Estimates, among: Ints) -> pd.DataFrame:
    """For each outcome: bounded treatments first, then by SUCRA. `mcse`, ESS and R-hat are the mean rank's."""
    posterior = estimates.posterior
    ranks = rank_draws(posterior, among)
    sharing = tie_sharing(posterior, among)
    return tabulate_ranks(posterior, among, ranks, sharing, estimates.support.bounded[among])


def tabulate_ranks(posterior: Posterior, among: Ints, ranks: Ints, sharing: Floats, bounded: Bools) -> pd.DataFrame:
    count = len(among)
    tables = []
    if count < 2:
        return no_rows(*COLUMNS)
    for k, outcome in enumerate(posterior.effect_outcomes):
        own = ranks[:, :, :, k]
        cells = np.bincount((own - 1 + count * np.arange(count)).ravel(), minlength=count**2)
        probabilities = sharing @ cells.reshape(count, count) / own[:, :, 0].size
        mean_rank = probabilities @ np.arange(1, count + 1)
        summary = summarise(own @ sharing, posterior.threads)
        table = pd.DataFrame(
            {
                "treatment": pd.Series([posterior.design.network.treatments[t] for t in among], dtype=object),
                "outcome": pd.Series([outcome] * count, dtype=object),
                "p_best": probabilities[:, 0],
                "sucra": (count - mean_rank) / (count - 1),
                "mean_rank": mean_rank,
                "probabilities": probabilities.tolist(),
                "p_best_mcse": mcse((own == 1) @ sharing),
                "sucra_mcse": summary.mcse / (count - 1),
                **{name: getattr(summary, name) for name in ("mcse", "ess_bulk", "ess_tail", "rhat")},
                "bounded": bounded,
            }
        )
        tables.append(table.sort_values(["bounded", "sucra"], ascending=False, kind="stable"))
    return pd.concat(tables, ignore_index=True)


@made_once
def best_first(estimates: Estimates) -> Ints:
    """One order for every figure and outcome: by the first outcome's median effect, with the unbounded last."""
    scores = estimates.posterior.scores[:, :, :, 0]
    bounded = estimates.support.bounded
    medians = np.median(scores - scores[:, :, [int(bounded.argmax())]], axis=(0, 1))
    return np.lexsort((medians * bounded * (1 if estimates.design.better == "lower" else -1), ~bounded))
