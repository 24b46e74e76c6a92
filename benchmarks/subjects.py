"""The inputs of several sizes that `benchmarks.scaling` times every step on."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

import polyarm as pa
from benchmarks import review, simulated
from benchmarks.measuring import EXAMPLES, NETWORKS
from benchmarks.patients import simulated as simulated_patients


class Size(NamedTuple):
    label: str
    table: Callable[[], pd.DataFrame]  # a network of binary data
    trial: int = 150  # patients
    studies: int = 4  # with patient rows, survival times or digitised curves
    study_size: int = 200
    review: int = 15  # studies


SIZES = {
    "small": Size("Small", partial(pd.read_csv, EXAMPLES / "smoking.csv")),
    "large": Size("Large", partial(pd.read_csv, NETWORKS / "large.csv"), 5000, 20, 500, 60),
    "wide": Size("200 treatments in 400 studies", partial(simulated.binary, simulated.web(400, 200))),
}
ABOUT_SIZES = (
    "A small input is smoking, a trial of 150, 4 studies of 200 patients, or a review of 15 studies. A large one is "
    "500 studies, a trial of 5,000, 20 studies of 500 patients, or a review of 60. A review has five outcomes by four "
    "scenarios."
)


@dataclass(frozen=True)
class Subject:
    """Files of one size in a `folder`, and what is made of them, each made once and when needed."""

    size: Size
    folder: Path

    def __post_init__(self) -> None:
        size = self.size
        design = simulated.web(size.studies, 2 + size.studies // 4)
        trials = simulated_patients.Trials(design, [size.study_size] * size.studies, size.studies, ("age", "male"))
        adjusted = simulated_patients.binary(trials._replace(with_rows=size.studies // 2))
        curves, at_risk = simulated.digitised(2 * size.studies, size.study_size // 2)
        tables = {
            "network": self.table,
            "trial": self.patients,
            "patients": adjusted.patients,
            "arms": adjusted.arms,
            "times": simulated_patients.survival(trials).patients.drop(columns=list(trials.covariates)),
            "curves": curves,
            "at_risk": at_risk,
            "review": review.extraction_sheet(size.review, min(size.review // 5, 7), seed=1),
        }
        self.folder.mkdir()
        for name, table in tables.items():
            table.to_csv(self.folder / f"{name}.csv", index=False)
        (self.folder / "review.toml").write_text(review.ANALYSIS, "utf-8")

    @cached_property
    def table(self) -> pd.DataFrame:
        return self.size.table()

    @cached_property
    def patients(self) -> pd.DataFrame:
        return simulated.trial(self.size.trial)

    @cached_property
    def network(self) -> pa.Network:
        return pa.read(self.table, better="higher")

    @cached_property
    def fit(self) -> pa.Fit:
        return pa.fit(self.network)

    @cached_property
    def audit(self) -> "pa.Audit":
        return pa.audit(self.fresh("fit"))

    @cached_property
    def appraised(self) -> pa.Fit:
        """With risks of bias and a covariate."""
        return pa.fit(pa.read(simulated.appraised(self.table), better="higher"), pa.Model(risk_of_bias="rob"))

    @cached_property
    def trial(self) -> Any:
        return pa.fit_trial("outcome ~ arm + age", self.patients)

    @cached_property
    def adjusted(self) -> pa.Fit:
        files = [self.folder / "patients.csv", self.folder / "arms.csv"]
        return pa.analyse(files, better="higher", reference=simulated.REFERENCE, regression="~ age + male")

    @cached_property
    def survival(self) -> pa.Fit:
        return pa.analyse(self.folder / "times.csv", better="lower", times=[1, 2, 3])

    @cached_property
    def survival_audit(self) -> "pa.Audit":
        return pa.audit(self.fresh("survival").reported(horizon=10))

    @cached_property
    def adjusted_audit(self) -> "pa.Audit":
        return pa.audit(self.fresh("adjusted"))

    @cached_property
    def reconstruction(self) -> "pa.Reconstruction":
        return pa.Reconstruction.of(self.folder / "curves.csv", self.folder / "at_risk.csv")

    @cached_property
    def review(self) -> "pa.Review":
        return pa.review(self.folder / "review.toml")

    def fresh(self, name: str) -> Any:
        """One of the above. A fit is a copy that has computed nothing yet."""
        made = getattr(self, name)
        return replace(made) if isinstance(made, pa.Fit | pa.TrialFit) else made
