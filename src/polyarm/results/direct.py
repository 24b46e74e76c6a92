"""Studies' own estimates and their inverse-variance pooling, which owe nothing to the priors on effects."""

import numpy as np
import pandas as pd

from polyarm.arrays import Floats
from polyarm.data.geometry import arm_pairs
from polyarm.data.network import Network
from polyarm.model.effects.terms import ordered_treatments
from polyarm.model.options import Model
from polyarm.results.arm_estimates import arm_estimates, telling_pairs
from polyarm.results.fitted import Fitted
from polyarm.thresholds import Z_95


def spare_contrasts(fit: Fitted) -> int:
    """How many more informative contrasts the studies hold than the model has effects: all that tau rests on."""
    network = fit.design.network
    levels = fit.design.arms_in_population(fit.model)
    arms = np.arange(len(network.study))
    base = network.first_arm[network.study]
    telling = np.bincount(network.study, ~fit.design.likelihood.uninformative(network, arms, base)) > 0
    contrasts = (levels - levels[base])[(arms != base) & telling[network.study]]
    contrasts = contrasts / np.maximum(np.abs(contrasts).max(axis=0, initial=0.0), 1e-300)
    return len(contrasts) - (int(np.linalg.matrix_rank(contrasts)) if len(contrasts) else 0)


def outcome_labels(fit: Fitted) -> list[str | None]:
    return list(fit.posterior.rate_outcomes)


def comparison_order(network: Network, model: Model) -> list[str]:
    """A comparison is always the later of these against the earlier."""
    return list(dict.fromkeys([network.reference, *ordered_treatments(network, model)]))


def study_contrasts(fit: Fitted) -> pd.DataFrame:
    """One row for each study, pair of its treatments and outcome, less those with no information. Labels are indices.

    `versus` is the reference, or else the earlier in the treatment order; `from_base` says that it is the study's
    earliest. `weight` is the pair's alone, under the fit's tau. `network_weight` is lower in a multi-arm study,
    so that all its pairs together count each arm once (Ruecker 2012, Res Synth Methods 3:312-24).
    """
    network = fit.network
    tau = np.median(fit.posterior.taus.mean(axis=2)) if fit.design.problem.taus else 0.0
    own = arm_estimates(network, fit.posterior)
    level, variance, zero = own.level, own.variance, own.zero_cell
    order = comparison_order(network, fit.model)
    place = np.array([order.index(name) for name in network.treatments])[network.treatment]
    floor = 1e-9 * np.fmax.reduceat(variance, network.first_arm)[network.study]  # a baseline arm may be given none
    precision = 1 / (np.maximum(variance, floor) + tau**2 / 2)
    exact = 1 / np.maximum(variance, floor)

    # A study's arms on one treatment are pooled into the first of them.
    _, head, node = np.unique(network.study * len(order) + place, return_index=True, return_inverse=True)

    def pooled(values: Floats) -> Floats:
        total = np.zeros((len(head), *values.shape[1:]))
        np.add.at(total, node, values)
        return total[node]

    weight = pooled(precision)
    own_weight = pooled(exact)
    zeros = pooled(zero.astype(float)) > 0
    mean = pooled(precision * level) / weight
    whole = np.add.reduceat(np.nan_to_num(precision), network.first_arm)
    earlier, later = arm_pairs(network)
    keep = np.isin(earlier, head) & np.isin(later, head)
    flip = place[earlier] > place[later]
    arm = np.where(flip, earlier, later)[keep]
    base = np.where(flip, later, earlier)[keep]
    pair, outcome = np.nonzero(np.isfinite(mean[arm] - mean[base]) & telling_pairs(network, fit.design, arm, base))
    arm = arm[pair]
    base = base[pair]
    one, other = weight[arm, outcome], weight[base, outcome]
    return pd.DataFrame(
        {
            "study": network.study[arm],
            "treatment": network.treatment[arm],
            "versus": network.treatment[base],
            "outcome": outcome,
            "estimate": mean[arm, outcome] - mean[base, outcome],
            "se": np.sqrt(1 / own_weight[arm, outcome] + 1 / own_weight[base, outcome]),
            "weight": 1 / (1 / one + 1 / other),
            "network_weight": one * other / whole[network.study[arm], outcome],
            "zero_cell": zeros[arm, outcome] | zeros[base, outcome],
            "from_base": place[base] == np.minimum.reduceat(place, network.first_arm)[network.study[base]],
        }
    )


def with_names(fit: Fitted, table: pd.DataFrame) -> pd.DataFrame:
    network = fit.network
    names = {"study": network.studies, "treatment": network.treatments, "versus": network.treatments}
    labels = {**names, "outcome": outcome_labels(fit)}
    return table.assign(
        **{
            column: pd.Series(np.array(known, dtype=object)[table[column].to_numpy(int)], table.index, dtype=object)
            for column, known in labels.items()
            if column in table
        }
    )


def _network_variances(pooled: pd.DataFrame, count: int) -> Floats:
    """Of each comparison under inverse-variance weights: the effective resistance between its two treatments."""
    outcome, first, second = (pooled[name].to_numpy() for name in ("outcome", "treatment", "versus"))
    links = np.zeros((outcome.max(initial=0) + 1, count, count))
    links[outcome, first, second] = links[outcome, second, first] = pooled["network_weight"]
    inverse = np.linalg.pinv(links.sum(axis=2)[:, :, None] * np.eye(count) - links, 1e-13, hermitian=True)
    return np.asarray(
        inverse[outcome, first, first] + inverse[outcome, second, second] - 2 * inverse[outcome, first, second]
    )


def direct_estimates(fit: Fitted) -> pd.DataFrame:
    """The one direct estimate of each comparison and outcome: its studies' own, pooled by inverse variance.

    Labels are indices, as in `study_contrasts`. `direct_share` is the network's variance over the direct one.
    """
    contrasts = study_contrasts(fit)
    contrasts = contrasts.assign(weighted=contrasts["weight"] * contrasts["estimate"], studies=1)
    summed = ["studies", "zero_cell", "weight", "weighted", "network_weight"]
    pooled = contrasts.groupby(["outcome", "versus", "treatment"], as_index=False)[summed].sum()
    mean = pooled["weighted"] / pooled["weight"]
    reach = Z_95 / np.sqrt(pooled["weight"])
    return pooled[["treatment", "versus", "outcome", "studies"]].assign(
        zero_cell=pooled["zero_cell"] > 0,
        direct_median=mean,
        direct_lower=mean - reach,
        direct_upper=mean + reach,
        direct_share=np.minimum(_network_variances(pooled, len(fit.network.treatments)) * pooled["weight"], 1.0),
    )
