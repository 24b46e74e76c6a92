"""`Sampled`: what a network's fit and a single trial's have in common."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
import pandas as pd

from polyarm.arrays import Bools, Floats, Ints
from polyarm.engine.sampler.converging import Run
from polyarm.findings import Finding
from polyarm.likelihoods.measures import Scale
from polyarm.model.choices import PriorUse
from polyarm.model.options import Sampling
from polyarm.results.convergence import sampling_findings


class AnyDesign(Protocol):
    @property
    def scale(self) -> Scale: ...

    @property
    def priors(self) -> Sequence[PriorUse]: ...


def priors_table(design: AnyDesign) -> pd.DataFrame:
    rows = [(use.name, str(use.prior), use.sits_on, use.default) for use in design.priors]
    return pd.DataFrame(rows, columns=["name", "prior", "sits_on", "default"])


def every_pair(count: int) -> tuple[Ints, Ints]:
    """Each later treatment, and the earlier one that it is set against."""
    earlier, later = np.triu_indices(count, 1)
    return later, earlier


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Sampled(ABC):
    """Posterior draws, and how they were made."""

    design: AnyDesign
    sampling: Sampling
    values: Floats  # (chain, draw, value), as the engine gives them; `posterior` names them
    run: Run
    diverged: Bools  # (chain, draw)

    def __post_init__(self) -> None:
        self.values.flags.writeable = False

    @property
    @abstractmethod
    def leaves_unbounded(self) -> bool:
        """Whether anything that is reported is left to the prior."""

    @cached_property
    def sampling_findings(self) -> list[Finding]:
        return sampling_findings(self.run, self.sampling.ess, unbounded=self.leaves_unbounded)

    @property
    def reliable(self) -> bool:
        """False if sampling could not be made reliable, in which case no estimate should be used."""
        return all(item.severity != "serious" for item in self.sampling_findings)

    def priors(self) -> pd.DataFrame:
        """Each prior, the quantity that it sits on, and whether it is the default."""
        return priors_table(self.design)
