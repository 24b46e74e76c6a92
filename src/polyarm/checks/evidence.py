"""Studies' own estimates and their inverse-variance pooling, which owe nothing to the priors on effects."""

import math

import numpy as np
import pandas as pd

from polyarm.arrays import Floats
from polyarm.data.geometry import arm_pairs
from polyarm.data.outcomes import outcome_names
from polyarm.model.effects.terms import ordered_treatments
from polyarm.results.arm_estimates import arm_estimates
from polyarm.results.fitted import Fitted

Z_95 = 1.959964


def spare_contrasts(fit: Fitted) -> int:
    """How many more informative contrasts the studies hold than the model has effects: all that tau rests on."""
    network, terms = fit.design.network, fit.design.terms
    arms = np.arange(len(network.study))
    base = network.first_arm[network.study]
    telling = np.bincount(network.study, ~fit.design.likelihood.uninformative(network, arms, base)) > 0
    contrasts = (terms.arms - terms.arms[base])[(arms != base) & telling[network.study]]
    contrasts = contrasts / np.maximum(np.abs(contrasts).max(axis=0, initial=0.0), 1e-300)
    return len(contrasts) - (int(np.linalg.matrix_rank(contrasts)) if len(contrasts) else 0)


def outcome_labels(fit: Fitted) -> list[str | None]:
    return [name or None for name in outcome_names(fit.network)]


def study_contrasts(fit: Fitted, tau: float) -> pd.DataFrame:
    """One row for each study, pair of its treatments and outcome, less those with no information. Labels are indices.

    `versus` is the reference, or else the earlier in the treatment order; `from_base` says that it is the study's
    earliest. `weight` is the pair's alone, under heterogeneity `tau`. `network_weight` is lower in a multi-arm study,
    so that all its pairs together count each arm once (Ruecker 2012, Res Synth Methods 3:312-24).
    """
    network = fit.network
    own = arm_estimates(network, fit.design)
    level, variance, zero = own.level, own.variance, own.zero_cell
    order = list(dict.fromkeys([network.reference, *ordered_treatments(network, fit.model)]))
    place = np.array([order.index(name) for name in network.treatments])[network.treatment]
    floor = 1e-9 * np.fmax.reduceat(variance, network.first_arm)[network.study]  # a baseline arm may be given none
    precision = 1 / (np.maximum(variance, floor) + (0 if math.isnan(tau) else tau**2 / 2))
    exact = 1 / np.maximum(variance, floor)
    size = fit.design.likelihood.sizes(network)

    # A study's arms on one treatment are pooled into the first of them.
    _, head, node = np.unique(network.study * len(order) + place, return_index=True, return_inverse=True)

    def pooled(values: Floats) -> Floats:
        total = np.zeros((len(head), *values.shape[1:]))
        np.add.at(total, node, values)
        return total[node]

    weight, own_weight, sizes, zeros = pooled(precision), pooled(exact), pooled(size), pooled(zero.astype(float)) > 0
    mean, whole = pooled(precision * level) / weight, np.add.reduceat(np.nan_to_num(precision), network.first_arm)
    earlier, later = arm_pairs(network)
    keep = np.isin(earlier, head) & np.isin(later, head) & ~fit.design.likelihood.uninformative(network, earlier, later)
    flip = place[earlier] > place[later]
    arm, base = np.where(flip, earlier, later)[keep], np.where(flip, later, earlier)[keep]
    pair, outcome = np.nonzero(np.isfinite(mean[arm] - mean[base]))
    arm, base = arm[pair], base[pair]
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
            "smallness": np.sqrt(1 / sizes[arm] + 1 / sizes[base]),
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
