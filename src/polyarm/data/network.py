"""`Network`: validated arm-level data, the one form that every file and layout is read into."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from polyarm.arrays import Bools, Floats, Ints
from polyarm.data.conversions import Conversions
from polyarm.data.options import Better, Measure, ReadOptions
from polyarm.data.patients import PatientRows, same_values
from polyarm.files import Origin
from polyarm.findings import Finding, counted, listed, most_serious_first
from polyarm.rendering.printing import Printable
from polyarm.rendering.sections import Section, findings_section

ARM_COLUMNS = ("events", "n", "exposure", "time", "mean", "sd", "se", "diff", "variance", "counts")
_PROVENANCE = ("conversions", "columns", "notes", "options", "source", "source_path", "source_hash", "sources")


@dataclass(frozen=True, eq=False, repr=False)
class Network(Printable):
    """Studies, treatments and one row for each arm.

    Every array has an entry for each arm, and NaN where a value does not apply. A study's arms are adjacent and in the
    order of the file, and `study` never decreases. Every study has at least two arms.

    A study gives either arm data, which follow `likelihood`, or contrasts. In a contrast study the first arm is the
    baseline, with `diff` 0, and the differences have covariance `variance[first] + diag(variance[others])` on the
    link scale. A network of contrasts alone has the likelihood "normal".

    The numbers are those that are analysed. In a cluster trial they are effective ones, and need not be whole;
    `patients` and `as_reported` give the real ones.

    Two networks are equal when they describe the same analysis, whatever files they were read from.
    """

    studies: tuple[str, ...]
    treatments: tuple[str, ...]
    study: Ints
    treatment: Ints
    likelihood: str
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
    source_path: str = ""  # where it was read, so that no output replaces it; never saved or shown
    source_hash: str = ""  # its SHA-256, by which a saved fit knows it anywhere
    sources: tuple[Origin, ...] = ()  # each one, if there are several; `source` then lists their names
    conversions: Conversions | None = None  # None if every number is as it was reported
    patient_rows: PatientRows | None = None  # of the studies that gave them; their arms hold the totals too

    def __post_init__(self) -> None:
        if self.conversions and any(values.shape != self.study.shape for values in self.conversions.arrays.values()):
            raise ValueError("its conversions do not match its arms")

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
    def has_rows(self) -> Bools:
        """For each arm, whether it has patient rows."""
        marked = np.zeros(len(self.study), dtype=bool)
        if self.patient_rows is not None:
            marked[self.patient_rows.arm] = True
        return marked

    @property
    def origins(self) -> tuple[Origin, ...]:
        """The files or data frames that it was read from."""
        return self.sources or (Origin(self.source, self.source_path, self.source_hash),)

    @property
    def is_timed(self) -> bool:
        """Whether any arm has a follow-up time."""
        return bool(np.isfinite(self.time).any())

    @cached_property
    def reference_index(self) -> int:
        return self.treatments.index(self.reference)

    @cached_property
    def lacks_reference(self) -> Bools:
        """For each study, whether it has no arm on the reference."""
        return np.asarray(np.bincount(self.study, self.treatment == self.reference_index) == 0)

    @property
    def is_reversed(self) -> Bools:
        """For each arm, whether its scale ran the other way, so that its mean is no level of the outcome."""
        return self.conversions.is_reversed if self.conversions else np.zeros(len(self.study), dtype=bool)

    @cached_property
    def patients(self) -> Floats:
        """In each arm. In a cluster trial they are more than `n`."""
        return self.as_reported().n

    def _rescaled(self, sign: Floats, design_effect: Floats) -> Self:
        """A cluster trial has no patient rows."""
        rows = self.patient_rows
        return replace(
            self,
            patient_rows=replace(rows, outcome=sign[rows.arm] * rows.outcome + 0.0) if rows else None,
            mean=sign * self.mean + 0.0,
            diff=sign * self.diff + 0.0,
            events=self.events / design_effect,
            n=self.n / design_effect,
            exposure=self.exposure / design_effect,
            counts=self.counts / design_effect[:, None],
            se=self.se * np.sqrt(design_effect),
            variance=self.variance * design_effect,
        )

    def converted_by(self, conversions: Conversions) -> Self:
        """From numbers as they were reported: with scales reversed, and cluster trials at their effective sizes."""
        changed = self._rescaled(np.where(conversions.is_reversed, -1.0, 1.0), conversions.design_effect)
        return replace(changed, conversions=conversions)

    def as_reported(self) -> Self:
        """The reverse of `converted_by`. Means and SDs that were estimated or imputed stay so."""
        if self.conversions is None:
            return self
        real = self._rescaled(np.where(self.is_reversed, -1.0, 1.0), 1 / self.conversions.design_effect)
        counts = {name: np.round(getattr(real, name), 6) for name in ("events", "n", "counts")}
        return replace(real, conversions=None, **counts)

    def study_names(self, arms: Bools) -> list[str]:
        """Of the studies with a marked arm."""
        return [self.studies[study] for study in np.unique(self.study[arms])]

    def covariate_header(self, name: str) -> str | None:
        """The covariate of that name, or else one that differs from it only in case."""
        if name in self.covariates:
            return name
        return next((header for header in self.covariates if header.casefold() == name.casefold()), None)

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
            conversions=self.conversions.take(keep) if self.conversions else None,
            patient_rows=self.patient_rows.of_arms(keep) if self.patient_rows else None,
            **{column: getattr(self, column)[keep] for column in ARM_COLUMNS},
        )

    def to_frame(self) -> pd.DataFrame:
        """One row for each arm, in the long layout that `read` takes.

        Reversed scales and cluster trials have their numbers as reported, beside the columns that convert them.
        """
        if made := self.conversions:
            marks: dict[str, Any] = (
                {"to_reverse": np.where(made.is_reversed, "yes", "no")} if made.is_reversed.any() else {}
            )
            if made.is_clustered.any():
                marks |= {"cluster_size": made.cluster_size, "icc": made.icc}
            return self.as_reported().to_frame().assign(**marks)
        first = self.first_arm[self.study]
        baseline = first == np.arange(len(first))
        contrast_se = np.sqrt(np.maximum(self.variance + np.where(baseline, 0, self.variance[first]), 0))
        numbers = {name: getattr(self, name) for name in ("events", "n", "exposure", "time", "mean", "sd")}
        numbers["diff"] = np.where(baseline, np.nan, self.diff)
        numbers["se"] = np.where(self.is_contrast, contrast_se, self.se)
        columns: dict[str, Any] = {
            "study": np.array(self.studies, dtype=object)[self.study],
            "treatment": np.array(self.treatments, dtype=object)[self.treatment],
            **({"class": np.array(self.classes, dtype=object)[self.treatment]} if self.classes else {}),
            **{name: values for name, values in numbers.items() if not np.isnan(values).all()},
            **dict(zip(self.categories, self.counts.T, strict=True)),
        }
        return pd.DataFrame(columns | {name: v for name, v in self.covariates.items() if name not in columns})

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Network):
            return NotImplemented
        compared = (declared.name for declared in fields(self) if declared.name not in _PROVENANCE)
        same = all(same_values(getattr(self, name), getattr(other, name)) for name in compared)
        return same and self.options.components == other.options.components

    def __hash__(self) -> int:
        return hash((self.studies, self.treatments, self.likelihood, self.reference))

    def describe_columns(self) -> str:
        roles = ((role.removeprefix("category "), header) for role, header in self.columns.items())
        read_as = [role if role == header else f"{role} from '{header}'" for role, header in roles]
        return f"Columns: {', '.join(read_as)}."

    def _describe_patient_rows(self) -> list[str]:
        if not (rows := self.patient_rows):
            return []
        studies = self.study_names(self.has_rows)
        own = f", with their own {listed(list(rows.covariates), 20)}" if rows.covariates else ""
        return [f"Patient rows: {len(rows):,} in {counted(len(studies), 'study', 'studies')} ({listed(studies)}){own}."]

    def sections(self) -> list[Section]:
        sizes = [counted(len(self.studies), "study", "studies"), counted(len(self.treatments), "treatment")]
        sizes += [] if np.isnan(self.n).any() else [counted(int(self.patients.sum()), "patient")]
        kinds = [] if self.is_contrast.all() else [f"{self.likelihood} arms"]
        kinds += [f"contrasts ({self.measure or 'link scale'})"] if self.is_contrast.any() else []
        lines = [
            f"{listed(sizes)}: {listed(kinds)}.",
            f"Treatments: {listed(self.treatments, 20)}.",
            f"Reference: {self.reference}." + (f" {self.better.capitalize()} is better." if self.better else ""),
            *([self.describe_columns()] if self.columns else []),
            *([f"Covariates: {listed(list(self.covariates))}."] if self.covariates else []),
            *self._describe_patient_rows(),
        ]
        notes = [findings_section(most_serious_first(self.notes))] if self.notes else []
        return [Section(f"Network from {self.source}" if self.source else "Network", lines), *notes]
