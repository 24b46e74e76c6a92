"""Under the defaults, results do not depend on row order, names, the reference or the unit of the outcome."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import errors_apart
from hypothesis import given, settings
from hypothesis import strategies as st

import polyarm as pa
from validation.simulating import CATEGORIES, SCENARIOS, simulate

ERRORS = 4.5  # each test compares about a hundred figures


@pytest.mark.parametrize(
    "name", ["binomial, logit", "rare events", "multinomial", "normal", "contrasts", "ordered, logit"]
)
@settings(max_examples=4, deadline=None, derandomize=True, database=None)
@given(seed=st.integers(0, 10**6), names=st.permutations(["Z", "placebo", "é + x", "01"]), reference=st.integers(1, 3))
def test_order_names_and_reference_change_nothing(name, seed, names, reference):
    random = np.random.default_rng(seed)
    network, _ = simulate(SCENARIOS[name], random)
    renamed = dict(zip(network.treatments, names, strict=True))
    table = network.to_frame().sample(frac=1, random_state=seed).replace({"treatment": renamed})
    table["study"] = table["study"].map(dict(zip(network.studies, map(str, random.permutation(99)), strict=False)))
    options = {"categories": CATEGORIES, "likelihood": network.likelihood} if network.categories else {}
    other = pa.read(table, reference=names[reference], better="higher", repeated_arms=True, **options)
    first, second = pa.fit(network), pa.fit(other, pa.Model(absolute_treatment=renamed["Control"]), seed=2)

    for treatment, versus in (("A", "Control"), ("C", "B")):
        assert (
            errors_apart(first.contrast(treatment, versus), second.contrast(renamed[treatment], renamed[versus]))
            < ERRORS
        )
    assert errors_apart(first.heterogeneity(), second.heterogeneity()) < ERRORS
    assert {renamed[name] for name in first.unbounded} == set(second.unbounded)
    ranks = first.ranks().replace({"treatment": renamed}).merge(second.ranks(), on=["treatment", "outcome"])
    errors = np.hypot(ranks["sucra_mcse_x"], ranks["sucra_mcse_y"]) + 1e-4  # one draw, where a rank never varied
    assert ((ranks["sucra_x"] - ranks["sucra_y"]).abs() < ERRORS * errors).all()


def test_a_conventional_placement_does_depend_on_row_order():
    network, _ = simulate(SCENARIOS["rare events"], np.random.default_rng(1))
    model = pa.Model(priors=pa.Priors(baseline=pa.Normal(0, 2.5), baseline_on="first"))
    reversed_rows = pa.read(network.to_frame()[::-1], repeated_arms=True)
    assert errors_apart(*(pa.fit(each, model).contrast("A", "Control") for each in (network, reversed_rows))) > 20


@pytest.mark.parametrize("factor", [1e-4, 1e5])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("normal", {}),
        ("contrasts", {}),
        ("normal patient rows", {}),
        ("normal", {"heterogeneity": "lkj"}),
        ("normal", {"regression": "~ dose", "class_effects": "exchangeable"}),
    ],
)
def test_the_unit_of_a_continuous_outcome_only_rescales(name, options, factor):
    network, _ = simulate(SCENARIOS[name], np.random.default_rng(3))
    scaled = replace(
        network,
        mean=(network.mean + 300) * factor,
        variance=network.variance * factor**2,
        **{column: getattr(network, column) * factor for column in ("sd", "se", "diff")},
    )
    first, second = (pa.fit(each, pa.Model(**options)) for each in (network, scaled))
    one, other = (
        pd.concat([fit.relative_effects(), fit.heterogeneity()[:1], fit.coefficients()]) for fit in (first, second)
    )
    assert errors_apart(one, other.assign(mean=other["mean"] / factor, mcse=other["mcse"] / factor)) < 4
    np.testing.assert_allclose(one["sd"] / (1 - one["contraction"]), other["sd"] / (1 - other["contraction"]) / factor)
    assert first.dic()["data_points"] == second.dic()["data_points"]
    assert [item.check for item in first.findings if item.check != "sampling"] == [
        item.check for item in second.findings if item.check != "sampling"
    ]


def test_multinomial_defaults_treat_the_categories_alike():
    network, _ = simulate(SCENARIOS["multinomial"], np.random.default_rng(4))
    narrow = pa.Model(priors=pa.Priors(effects=pa.Normal(0, 0.3), baseline=pa.Normal(0, 0.2)))
    backwards = pa.read(network.to_frame(), categories=CATEGORIES[::-1], repeated_arms=True)
    first = pa.fit(network, narrow).category_effects().query("category == 'poor'")
    second = pa.fit(backwards, narrow).category_effects().query("category == 'good'")
    assert errors_apart(first, second.assign(mean=-second["mean"])) < 4
