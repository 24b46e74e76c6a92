"""Results about particular pairs of treatments: the league table, a split comparison, and I-squared."""

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from polyarm import thresholds
from polyarm.arrays import Floats
from polyarm.data.geometry import arm_pairs
from polyarm.data.network import Network
from polyarm.engine.diagnostics.summaries import Differences, mcse, summarise
from polyarm.errors import ModelError
from polyarm.findings import listed
from polyarm.rendering.columns import UNBOUNDED
from polyarm.rendering.numbers import interval
from polyarm.results.arm_estimates import arm_estimates
from polyarm.results.estimates import SUMMARIES, Estimates, no_rows, summary_table
from polyarm.results.sampled import every_pair
from polyarm.results.support import rows_bounded
from polyarm.results.wording import effect_form


def pair_quantiles(estimates: Estimates, outcome: int) -> Floats:
    """(3, treatment, versus): the median, lower and upper bound of every contrast."""
    scores = estimates.posterior.scores[:, :, :, outcome]
    count = scores.shape[2]
    later, earlier = every_pair(count)
    lower, median, upper = Differences(
        scores, np.column_stack([later, earlier]), estimates.posterior.threads
    ).quantiles()
    quantiles = np.zeros((3, count, count))
    quantiles[:, later, earlier] = median, lower, upper
    return quantiles - quantiles[[0, 2, 1]].swapaxes(1, 2)


def league_shades(estimates: Estimates, quantiles: Floats) -> Floats:
    """From -1 to 1 by the median, with 1 where the row is better (or higher). NaN where the data give no bound."""
    cluster = estimates.support.cluster
    medians = np.where(cluster[:, None] == cluster, quantiles[0], np.nan)
    sizes = np.abs(medians[np.abs(medians) > 0])
    full = np.quantile(sizes, 0.95) if len(sizes) else 1.0
    return np.asarray(np.clip(medians / full, -1, 1) * (-1 if estimates.design.better == "lower" else 1))


def league_key(network: Network) -> tuple[str, str]:
    """What blue means, and orange."""
    return ("favours the row", "favours the column") if network.better else ("row higher", "row lower")


def league(estimates: Estimates, outcome: str | None) -> pd.DataFrame:
    """With several outcomes and none named, their tables are stacked."""
    outcomes = estimates.posterior.effect_outcomes
    design = estimates.design
    if design.terms.comparisons:
        return no_rows(*design.network.treatments)
    if outcome is None and len(outcomes) > 1:
        return pd.concat({name: league(estimates, name) for name in outcomes}, names=["outcome"])
    if outcome is not None and outcome not in outcomes:
        known = listed([name for name in outcomes if name]) or "one outcome, which has no name"
        raise ModelError(f"There is no outcome {outcome!r}. The effects are for {known}.")
    quantiles = pair_quantiles(estimates, outcomes.index(outcome) if outcome else 0).transpose(1, 2, 0).tolist()
    cluster = estimates.support.cluster.tolist()
    form = effect_form(design.scale)
    cells = [
        [
            "" if i == j else interval(median, lower, upper, form) if cluster[i] == cluster[j] else UNBOUNDED
            for j, (median, lower, upper) in enumerate(row)
        ]
        for i, row in enumerate(quantiles)
    ]
    measure = f"conditional {design.scale.label}" if design.adjustment else design.scale.label
    index = pd.Index(design.network.treatments, name=f"{measure} of row against column")
    return pd.DataFrame(cells, index, list(design.network.treatments))


def node_split(estimates: Estimates) -> pd.DataFrame:
    design = estimates.design
    model = estimates.posterior.model
    if not model.split:
        return no_rows("treatment", "versus", "part", *SUMMARIES, "bounded", "p_value", "p_mcse")
    first, second = (design.levels(model)[design.network.treatments.index(name)] for name in model.split)
    difference = design.terms.split_difference
    rows = np.array([first - second + difference, first - second, difference])
    labels = {
        "treatment": [model.split[0]] * 3,
        "versus": [model.split[1]] * 3,
        "part": ["direct", "indirect", "difference"],
    }
    above = estimates.posterior.combine(difference[None])[:, :, 0] > 0
    # Without indirect evidence, p is the prior's.
    testable = 1.0 if rows_bounded(design, difference[None])[0] else np.nan
    share = above.mean(axis=(0, 1))
    return estimates.combinations(labels, rows).assign(
        p_value=np.tile(2 * np.minimum(share, 1 - share) * testable, 3), p_mcse=np.tile(2 * mcse(above) * testable, 3)
    )


def has_i_squared(estimates: Estimates) -> bool:
    network, problem = estimates.design.network, estimates.design.problem
    two = len(network.treatments) == 2 and len(network.studies) > 1 and not network.categories
    return two and len(problem.taus) == 1 and not problem.student_df


def _study_estimates(estimates: Estimates) -> tuple[Floats, Floats]:
    """Of a pairwise analysis: each study's own effect, and the inverse of its variance."""
    network = estimates.design.network
    own = arm_estimates(estimates.design.network, estimates.posterior)
    first, second = arm_pairs(network)
    sides = np.sign(network.treatment[second] - network.treatment[first])
    effects = sides * (own.level[second, 0] - own.level[first, 0])
    errors = np.sqrt(own.variance[first, 0] + own.variance[second, 0])
    pairs = pd.DataFrame({"study": network.study[first], "effect": effects, "se": errors})
    studies = pairs[sides != 0].groupby("study").mean()
    return studies["effect"].to_numpy(float), studies["se"].to_numpy(float) ** -2


def _share_between(taus: Floats, weights: Floats) -> Floats:
    """tau^2 / (tau^2 + s^2), with Higgins and Thompson's typical variance s^2 of the studies' own estimates."""
    typical = (len(weights) - 1) * weights.sum() / (weights.sum() ** 2 - (weights**2).sum())
    return np.asarray(taus**2 / (taus**2 + typical))


def cochran_q(estimates: Estimates) -> tuple[float, int]:
    effects, weights = _study_estimates(estimates)
    return float(weights @ (effects - np.average(effects, weights=weights)) ** 2), len(weights) - 1


def withholds_i_squared(estimates: Estimates) -> bool:
    """Whether it would be only the prior's: the studies show no heterogeneity, and are too few to rule it out."""
    if not has_i_squared(estimates):
        return False
    q, df = cochran_q(estimates)
    if df > thresholds.FEW_FOR_I_SQUARED or chdtrc(df, q) < thresholds.SIGNIFICANT:
        return False
    posterior = float(np.median(_share_between(estimates.posterior.taus, _study_estimates(estimates)[1])))
    return df < 3 or posterior - max(1 - df / max(q, 1e-9), 0.0) > thresholds.I_SQUARED_FROM_PRIOR


def i_squared(estimates: Estimates) -> pd.DataFrame:
    if not has_i_squared(estimates) or withholds_i_squared(estimates):
        return no_rows("parameter", *SUMMARIES)
    weights = _study_estimates(estimates)[1]
    prior_sd = _share_between(estimates.prior.taus, weights).std(axis=(0, 1))
    return summary_table(
        {"parameter": ["i_squared"]}, summarise(_share_between(estimates.posterior.taus, weights)), prior_sd
    )
