"""Write the data of `polyarm example survival`: `python -m validation.survival_example`.

The curves are Weibull. Alder gives its patients' rows, and the other trials only a digitised figure.
"""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from polyarm.data.kaplan_meier import kaplan_meier
from polyarm.examples import EXAMPLES

SEED, YEAR = 1, 12.0  # times are in months
TREATMENTS = {"Standard": (1.0, 1.3), "Targeted": (0.7, 1.3), "Immune": (0.85, 0.75)}  # the ratio at a year; the shape
STUDIES = {  # the cumulative hazard on Standard at a year, the patients in an arm, the last month, and the arms
    "Alder": (0.55, 150, 36, ("Standard", "Targeted")),
    "Birch": (0.65, 250, 42, ("Standard", "Immune")),
    "Cedar": (0.5, 200, 48, ("Standard", "Targeted")),
    "Damson": (0.6, 200, 36, ("Targeted", "Immune")),
}
WITH_ROWS = "Alder"
RECRUITMENT, TABLE_STEP = 14, 6  # months
POINT_STEP, TIME_ERROR, SURVIVAL_ERROR = 0.5, 0.03, 0.001  # of the digitising


def true_survival(study: str, treatment: str, times: Any) -> Any:
    ratio, shape = TREATMENTS[treatment]
    return np.exp(-STUDIES[study][0] * ratio * (times / YEAR) ** shape)


def _patients(random: np.random.Generator, study: str, treatment: str) -> pd.DataFrame:
    level, count, end, _ = STUDIES[study]
    ratio, shape = TREATMENTS[treatment]
    deaths = YEAR * (random.exponential(size=count) / (level * ratio)) ** (1 / shape)
    followed = end - random.uniform(0, RECRUITMENT, count)
    times = np.ceil(100 * np.minimum(deaths, followed)) / 100
    return pd.DataFrame({"study": study, "treatment": treatment, "time": times, "status": 1 * (deaths <= followed)})


def tables() -> dict[str, pd.DataFrame]:
    """By the name of each file."""
    random = np.random.default_rng(SEED)
    rows, curves, at_risk = [], [], []
    for study, (_, _, end, arms) in STUDIES.items():
        for treatment in arms:
            patients, arm = _patients(random, study, treatment), {"study": study, "treatment": treatment}
            if study == WITH_ROWS:
                rows.append(patients)
                continue
            curve = kaplan_meier(patients["time"], patients["status"])
            times = np.append(np.arange(POINT_STEP, curve.exits[-1], POINT_STEP), curve.exits[-1])
            survival = curve.survival_at(times) + random.normal(0, SURVIVAL_ERROR, len(times))
            times += random.normal(0, TIME_ERROR, len(times))
            curves.append(pd.DataFrame({**arm, "time": times.round(2), "survival": np.minimum(survival, 1).round(3)}))
            marks = np.arange(0, end, TABLE_STEP)
            at_risk.append(pd.DataFrame({**arm, "time": marks, "at_risk": curve.at_risk(marks)}))
    parts = {"patients": rows, "curves": curves, "at_risk": at_risk}
    return {f"survival_{name}.csv": pd.concat(own, ignore_index=True) for name, own in parts.items()}


def main(folder: Path = EXAMPLES["survival"].folder) -> None:
    for name, table in tables().items():
        table.to_csv(folder / name, index=False, lineterminator="\n")


if __name__ == "__main__":
    main()
