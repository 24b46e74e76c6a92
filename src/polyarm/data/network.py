"""`Network`: validated arm-level data, the one form that every file and layout is read into."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from polyarm.arrays import Bools, Floats, Ints
from polyarm.data.options import Better, Likelihood, Measure, ReadOptions
from polyarm.findings import Finding

ARM_COLUMNS = ("events", "n", "exposure", "time", "mean", "sd", "se", "diff", "variance", "counts")


@dataclass(frozen=True, eq=False)
class Network:
    """Studies, treatments and one row for each arm.

    Every array has an entry for each arm, and NaN where a value does not apply. A study's arms are adjacent and in the
    order of the file, and `study` never decreases. Every study has at least two arms.

    A study gives either arm data, which follow `likelihood`, or contrasts. In a contrast study the first arm is the
    baseline, with `diff` 0, and the differences have covariance `variance[first] + diag(variance[others])` on the
    link scale. A network of contrasts alone has the likelihood "normal".
    """

    studies: tuple[str, ...]
    treatments: tuple[str, ...]
    study: Ints
    treatment: Ints
    likelihood: Likelihood
    reference: str
    events: Floats
    n: Floats
    exposure: Floats
    time: Floats
    mean: Floats
    sd: Floats
    se: Floats  # of the arm's mean: as given, else sd / sqrt(n)
    diff: Floats
    variance: Floats
    counts: Floats  # (arm, category), best first; ordered data have NaN in a category merged with the next worse one
    categories: tuple[str, ...] = ()
    measure: Measure | None = None  # None: the likelihood's usual measure, or for contrasts alone a plain difference
    better: Better | None = None
    from_patients: bool = False  # `mean`, `sd` and `n` summarise patient rows, so the residual SD is estimated
    classes: tuple[str, ...] = ()  # one for each treatment, or none
    covariates: Mapping[str, NDArray[Any]] = field(default_factory=dict)  # floats with NaN, or text with "", if missing
    columns: Mapping[str, str] = field(default_factory=dict)  # role -> the header that it was read from
    notes: tuple[Finding, ...] = ()  # all that was left out, merged, derived or assumed in reading
    options: ReadOptions = field(default_factory=ReadOptions)
    source: str = ""  # the file's name, without its folder

    @cached_property
    def arm_count(self) -> Ints:
        """The number of arms of each study."""
        return np.bincount(self.study, minlength=len(self.studies))

    @cached_property
    def first_arm(self) -> Ints:
        """The row of each study's first arm."""
        return np.cumsum(self.arm_count) - self.arm_count

    @cached_property
    def is_contrast(self) -> Bools:
        """For each arm, whether its study gives contrasts."""
        return ~np.isnan(self.diff)

    @cached_property
    def reference_index(self) -> int:
        return self.treatments.index(self.reference)

    def select(self, keep: Bools) -> Self:
        """A copy with the arms marked in `keep`, less the studies and treatments that this empties. Not validated."""
        studies, study = np.unique(self.study[keep], return_inverse=True)
        treatments, treatment = np.unique(self.treatment[keep], return_inverse=True)
        names = tuple(self.treatments[t] for t in treatments)
        return replace(
            self,
            studies=tuple(self.studies[s] for s in studies),
            treatments=names,
            study=study,
            treatment=treatment,
            reference=self.reference if self.reference in names else names[np.bincount(treatment).argmax()],
            classes=tuple(self.classes[t] for t in treatments) if self.classes else (),
            covariates={name: values[keep] for name, values in self.covariates.items()},
            **{column: getattr(self, column)[keep] for column in ARM_COLUMNS},
        )
