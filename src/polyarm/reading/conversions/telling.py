"""The part of a note that gives each converted arm's numbers."""

from collections.abc import Callable

import numpy as np

from polyarm.arrays import Bools
from polyarm.data.network import Network
from polyarm.findings import counted

_MOST_ARMS = 20


def each_arm(name: Callable[[int], str], marked: Bools, change: Callable[[int], str]) -> str:
    """Such as "Ames, Placebo: 4 becomes -4; Ames, Aspirin: 5 becomes -5." """
    arms = np.flatnonzero(marked).tolist()
    told = [f"{name(arm)}: {change(arm)}" for arm in arms[:_MOST_ARMS]]
    if len(arms) > _MOST_ARMS:
        told.append(f"and likewise {counted(len(arms) - _MOST_ARMS, 'more arm')}")
    return f"{'; '.join(told)}."


def arm_name(network: Network, arm: int) -> str:
    return f"{network.studies[network.study[arm]]}, {network.treatments[network.treatment[arm]]}"
