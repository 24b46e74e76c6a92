import numpy as np
import pandas as pd
import pytest

import polyarm as pa


def two_studies(unit, follow_up):
    random, parts = np.random.default_rng(3), []
    for study, scale, end in (("One", 1, 3), ("Two", unit, follow_up)):
        times = random.exponential(2, 120)
        rows = {"study": study, "treatment": ["Placebo", "A"] * 60, "status": (times < end).astype(int)}
        parts.append(pd.DataFrame({**rows, "time": scale * np.minimum(times, end)}))
    return pa.read(pd.concat(parts))


@pytest.mark.parametrize(
    ("unit", "follow_up", "expected"), [(1, 3, []), (1, 0.3, []), (12, 3, ["caution"]), (365, 3, ["serious"])]
)
def test_a_study_in_another_unit_of_time_is_named_and_a_short_one_is_not(unit, follow_up, expected):
    fit = pa.fit(two_studies(unit, follow_up), pa.Model(effects="common", survival="exponential"), draws=500)
    assert [item.severity for item in fit.findings if item.code == "data.time_units"] == expected
