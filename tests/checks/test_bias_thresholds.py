"""The least bias in one study that changes each claim."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from audited import binary, example

import polyarm as pa
from validation.thresholds import past_the_edge, thresholds_of

COMMON = pa.Model(effects="common")
COUNTS = (
    "P 20/100, A 41/100",
    "P 45/200, A 80/200",
    "P 9/60, A 20/60, B 12/60",
    "P 30/150, A 50/150",
    "A 30/90, B 19/90",
)


def contrasts(*estimates):
    """Each an estimate of A against P, and its standard error."""
    rows = [(f"S{k}", "A", "P", diff, se) for k, (diff, se) in enumerate(estimates, 1)]
    table = pd.DataFrame(rows, columns=["study", "treatment", "versus", "diff", "se"])
    return pa.read(table, reference="P", better="higher", measure="or", diff_scale="link")


def test_a_common_effect_of_contrasts_has_the_linear_formula():
    fit = pa.fit(contrasts((0.5, 0.1), (0.6, 0.2)), COMMON, draws=1000)
    (row,) = thresholds_of(fit).itertuples()
    assert (row.study, row.arm, row.against, row.becomes) == ("S1", "A", "P", "undecided")
    assert row.bias == pytest.approx(-fit.relative_effects()["lower"].item() / 0.8, rel=0.005)


@pytest.mark.parametrize("effects", ["common", "random"])
@pytest.mark.parametrize("kind", ["counts", "contrasts"])
def test_a_refit_passes_the_edge_within_a_tenth_of_the_threshold(kind, effects):
    estimates = [(0.8, 0.2), (0.6, 0.25), (1.0, 0.3), (0.7, 0.15), (0.9, 0.2)]
    network = binary(*COUNTS, reference="P") if kind == "counts" else contrasts(*estimates)
    fit = pa.fit(network, pa.Model(effects=effects), draws=10_000)
    row = next(thresholds_of(fit).query("treatment == 'A'").itertuples())
    assert row.claim == "better"
    assert past_the_edge(fit, row, 0.9)[0] < 0 < past_the_edge(fit, row, 1.1)[0]


def test_no_other_arm_needs_less():
    fit = pa.fit(binary(*COUNTS, reference="P"), draws=5000)
    least = next(thresholds_of(fit).query("treatment == 'A'").itertuples())
    for arm in fit.network.to_frame().itertuples():
        other = {"study": arm.study, "arm": arm.treatment, "observed": arm.events}
        row = SimpleNamespace(**least._asdict() | other)
        assert max(past_the_edge(fit, row, multiple, draws=5000)[0] for multiple in (-0.8, 0.8)) < 0


def test_the_adjusted_events_are_the_bias():
    fit = pa.fit(binary("P 20/100, A 41/100"), COMMON, draws=500)
    (row,) = thresholds_of(fit).itertuples()
    odds = [events / (100 - events) for events in (row.observed, row.adjusted)]
    assert np.log(odds[1] / odds[0]) == pytest.approx(row.bias)


@pytest.mark.parametrize(
    ("estimate", "important", "claim", "becomes"),
    [
        ((0.15, 0.1), None, "undecided", "better"),
        ((0.1, 0.1), 1.25, "undecided", "equivalent"),
        ((0.01, 0.1), 1.5, "equivalent", "not equivalent"),
        ((0.4, 0.1), 1.7, "better", "equivalent"),
    ],
)
def test_each_kind_of_claim_has_its_nearest_edge(estimate, important, claim, becomes):
    fit = pa.fit(contrasts(estimate), pa.Model(effects="common", important=important), draws=10_000)
    (row,) = thresholds_of(fit).itertuples()
    assert (row.claim, row.becomes) == (claim, becomes)
    distance, error = past_the_edge(fit, row, 1.0)
    assert abs(distance) < 4 * error


def test_a_bias_that_the_counts_do_not_allow_is_no_threshold():
    (row,) = thresholds_of(pa.fit(binary(*["P 2/20, A 16/20"] * 12), COMMON, draws=500)).itertuples()
    assert row.study is None
    assert np.isnan(row.bias)
    assert "counts allow" in row.reason


def test_a_model_that_it_cannot_follow_gets_no_number():
    table = thresholds_of(example("smoking", student_df=4))
    assert table["bias"].isna().all()
    assert table["reason"].str.contains("Student t").all()


def test_a_gross_bias_in_a_mean_is_settled_by_a_refit():
    """It is 30 standard errors, which the Student t partly discounts."""
    sizes = np.repeat([300, 200, 150, 150, 100, 100, 100, 80], 2)
    table = pd.DataFrame({"study": np.arange(16) // 2, "treatment": ["P", "A"] * 8, "mean": [10, 11.3] * 8, "n": sizes})
    network = pa.read(table.assign(mean=table["mean"] + np.sin(table.index) / 5, sd=4.0), reference="P")
    fit = pa.fit(network, COMMON, draws=10_000)
    (row,) = thresholds_of(fit).itertuples()
    assert past_the_edge(fit, row, 0.9)[0] < 0 < past_the_edge(fit, row, 1.1)[0]
