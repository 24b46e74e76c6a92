"""The trials that several test files use."""

import numpy as np
import pandas as pd
from scipy import special

import polyarm as pa

PLACEMENTS = {
    "centred_student_t": {"prior_on": "centred"},
    "centred_normal_25": {"prior_on": "centred", "prior_intercept": "normal(0, 25)"},
    "uncentred_flat_effects": {"prior_on": "intercept"},
    "uncentred_normal_effects": {"prior_on": "intercept", "prior_effects": "normal(0, 2.5)"},
    "per_arm_student_t": {},
}


def three_arms(c=2, *, a=5, b=8, **options):
    return pa.fit_trial(
        "events ~ arm", pd.DataFrame({"arm": list("ABC"), "events": [a, b, c], "n": 10}), n="n", **options
    )


def patients(count=90):
    """With a binary, a count and a continuous outcome, on all of which age and arm B bear."""
    random = np.random.default_rng(4)
    table = pd.DataFrame({"arm": np.resize(list("ABC"), count), "age": random.normal(60, 10, count)})
    effect, years = (table["arm"] == "B") + 0.06 * (table["age"] - 60), random.uniform(0.5, 2, count)
    return table.assign(
        sex=random.choice(["f", "m"], count),
        years=years,
        cured=random.binomial(1, special.expit(effect - 0.3)),
        falls=random.poisson(years * np.exp(effect / 2)),
        score=random.normal(100 + 5 * effect, 4),
    )


def design_matrix(table, *covariates):
    """An intercept, B and C against A, then the covariates."""
    columns = [np.ones(len(table)), table["arm"] == "B", table["arm"] == "C", *(table[name] for name in covariates)]
    return np.column_stack(columns).astype(float)
