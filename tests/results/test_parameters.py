from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import polyarm as pa

ARMS = pd.DataFrame(
    {
        "study": np.repeat(list("123456"), 2),
        "treatment": list("ABACBCABACBC"),
        "events": [3, 8, 5, 9, 9, 4, 6, 7, 2, 8, 7, 7],
        "n": 30,
        "dose": np.repeat([1.0, 2, 4, 3, 5, 1], 2),
    }
)


def fit_with_covariate(name, **options):
    network = pa.read(ARMS, reference="A")
    network = replace(network, covariates={name: network.covariates["dose"]})
    return pa.fit(network, pa.Model(regression=f"~ {name}", **options), draws=100, chains=2)


def test_a_slope_named_difference_is_not_taken_for_that_of_a_split():
    plain, unlucky = (fit_with_covariate(name, split=("B", "C")).node_split() for name in ("dose", "difference"))
    pd.testing.assert_frame_equal(unlucky, plain)


@pytest.fixture(scope="module")
def posterior():
    return fit_with_covariate("dose", heterogeneity="lkj", interactions="exchangeable").posterior


def test_each_spread_has_its_kind_and_place(posterior):
    spreads = posterior.design.spreads
    assert [spread.kind for spread in spreads] == ["tau", "tau", "correlation", "interaction_sd"]
    names = posterior.design.hyperparameter_names
    for spread in spreads:  # with two taus the one correlation is its own partial correlation
        name = f"partial_{spread.name}" if spread.kind == "correlation" else spread.name
        np.testing.assert_allclose(posterior.spread(spread), posterior.hyperparameters[:, :, names.index(name)])


def test_a_selection_of_draws_keeps_each_part_in_its_place(posterior):
    np.testing.assert_array_equal(posterior.thinned(50).taus, posterior.taus[:, ::4])
    shared = posterior.without_predictors()
    np.testing.assert_array_equal(shared.coefficient_sds, posterior.coefficient_sds)
    assert shared.flat_predictors.size == 0
