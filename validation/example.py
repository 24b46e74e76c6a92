"""Write the data of the bundled example `patients`: `python -m validation.example`."""

import numpy as np
import pandas as pd

from polyarm.examples import EXAMPLES
from validation.truths import cohorts
from validation.truths.networks import REFERENCE
from validation.truths.populations import Plan, Truth

TRUTH = Truth(
    [Plan("patients", (REFERENCE, "A"), 2, 150, 0.5), Plan("arms", (REFERENCE, "B"), 3, 200, -1.0)],
    effects={REFERENCE: 0.0, "A": 0.8, "B": 1.0},
    interactions=(0.05, 0.0, 0.6),
)


def tables() -> dict[str, pd.DataFrame]:
    """By the names of their files."""
    patients, arms = cohorts.tables_of(TRUTH.simulate(np.random.default_rng(0)), TRUTH.outcome)
    return {
        "patients.csv": patients.round({"age": 0, "duration": 1}),
        "patients_arms.csv": arms.round(2),
        "patients_target.csv": pd.DataFrame([TRUTH.summaries]).round(2),
    }


def main() -> None:
    for name, table in tables().items():
        table.to_csv(EXAMPLES["patients"].folder / name, index=False, float_format="%g", lineterminator="\n")
    print(f"Risks in the target population: {TRUTH.rates}")
    for pair in [("A", REFERENCE), ("B", REFERENCE), ("B", "A")]:
        print(f"{' vs '.join(pair)}: conditional {TRUTH.conditional(*pair):.3f}, marginal {TRUTH.marginal(*pair):.3f}")


if __name__ == "__main__":
    main()
