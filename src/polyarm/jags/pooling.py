"""The `pooled` placement in the BUGS language. `engine/kernels/pooling.py` has its reasons."""

from typing import Any

import numpy as np

from polyarm.engine.problem import Pool
from polyarm.jags.language import comment, literal, loop
from polyarm.model.design import Design


def _solved(steepness: str, has_others: bool) -> list[str]:
    """With r the ratio of the second arm's odds to the first's, the first's odds o solve r Q o^2 + b o - P = 0."""
    one, two = "first[s]", "last[s]"
    lines = [
        f"pooled[s] <- {steepness} * mu[s] + w[{one}] * offset[{one}] + w[{two}] * offset[{two}]",
        "P[s] <- ilogit(pooled[s])",
        "Q[s] <- ilogit(-pooled[s])",
        f"ratio[s] <- exp({steepness} * (level[{two}] - level[{one}]) + offset[{two}] - offset[{one}])",
        f"b[s] <- Q[s] * (w[{one}] + w[{two}] * ratio[s]) - P[s] * (w[{two}] + w[{one}] * ratio[s])",
        "wide[s] <- abs(b[s]) + sqrt(b[s] * b[s] + 4 * ratio[s] * P[s] * Q[s])",
        "first.odds[s] <- ifelse(b[s] > 0, 2 * P[s] / wide[s], wide[s] / (2 * ratio[s] * Q[s]))",
        f"solved[s] <- (log(first.odds[s]) - offset[{one}]) / {steepness} - level[{one}] + anchor[s]",
    ]
    others = loop("s", "others", "solved[s] <- mu[s]") if has_others else []
    return [comment("With two arms, mu is that of their pooled risk"), *loop("s", "pairs", *lines), *others]


def _entropies(steepness: str, multinomial: bool) -> list[str]:
    entropy = ["entropy[a] <- -inprod(p[a, ], log(p[a, ] + 1.0E-300))"]
    if not multinomial:
        entropy = [
            f"logit.of[a] <- abs({steepness} * eta[a] + offset[a])",
            "entropy[a] <- logit.of[a] * ilogit(-logit.of[a]) - log(ilogit(logit.of[a]))",
        ]
    factor = "none[a] ~ dpois(20 - 2 * w[a] * entropy[a])"
    return [comment("Each of these arms has the prior factor exp(2 w entropy)"), *loop("a", "tilted", *entropy, factor)]


def pooling_lines(design: Design, data: dict[str, Any]) -> list[str]:
    """Adds what they read to `data`. If that has `pairs`, a study's baseline is `solved` and not `mu`."""
    network = design.network
    kinds, offsets, steepness = np.full(len(network.study), Pool.NONE), np.zeros(len(network.study)), "1"
    for group, arms in zip(design.problem.studies, design.group_arms, strict=True):
        if group.pooling is not None:
            kinds[arms] = group.pooling.kind
            offsets[arms] = group.pooling.offsets[:, :: design.observations.width]
            steepness = literal(group.pooling.steepness)
    multinomial, is_pair = network.likelihood == "multinomial", kinds[network.first_arm] == Pool.RISK
    lines = []
    if kinds.any() and not multinomial:
        data["offset"] = offsets
    if is_pair.any():
        data["pairs"] = np.flatnonzero(is_pair) + 1
        if not is_pair.all():
            data["others"] = np.flatnonzero(~is_pair) + 1
        lines += _solved(steepness, not is_pair.all())
    if (kinds == Pool.ENTROPY).any():
        data["tilted"] = np.flatnonzero(kinds == Pool.ENTROPY) + 1
        data["none"] = np.where(kinds == Pool.ENTROPY, 0.0, np.nan)
        lines += _entropies(steepness, multinomial)
    return lines
