"""Other priors by importance weights must give what refits under them give."""

import numpy as np
import pytest
from test_leaving_out import CATEGORIES, COUNTS

import polyarm as pa
from polyarm.analysis import Analysis
from polyarm.checks.auditee import Auditee
from polyarm.engine.diagnostics.summaries import mcse
from polyarm.model.design import build_design
from polyarm.refits.answers import answer, weighed_answers
from polyarm.refits.other_priors import log_prior_ratios
from polyarm.refits.weighing import Equally, Importance, Weighted

FIRM = {"prior_baseline": "normal(0, 1.5)"}
BY_CATEGORY = {"categories": ["a", "b", "c"]}
# The data, how they are read, the fit's options, and the change.
CHANGES = {
    "effects": (COUNTS, {}, {}, {"prior_effects": "normal(0, 0.6)"}),
    "wider effects": (COUNTS, {}, {"prior_effects": "normal(0, 0.6)"}, {"prior_effects": "normal(0, 2)"}),
    "tau": (COUNTS, {}, {}, {"prior_tau": "half_normal(0.2)"}),
    "baseline": (COUNTS, {}, {"baseline_prior_on": "first"}, {"prior_baseline": "normal(1, 1.5)"}),
    "placement": (COUNTS, {}, {"prior_baseline": "normal(1, 1.5)"}, {"baseline_prior_on": "first"}),
    "lkj": (COUNTS, {}, {"heterogeneity": "lkj"}, {"prior_tau": "half_normal(0.25)", **FIRM}),
    "multinomial": (CATEGORIES, BY_CATEGORY, {}, {"prior_effects": "normal(0, 0.8)", **FIRM}),
    "ordered": (CATEGORIES, BY_CATEGORY | {"likelihood": "ordered"}, {}, {"prior_effects": "normal(0, 0.5)"}),
}


def shared_draws(fit):
    return np.dstack([fit.posterior.levels[:, :, 1:].reshape(*fit.values.shape[:2], -1), fit.posterior.taus])


def fitted(table, read, options, draws=4000):
    return pa.fit(pa.read(table, reference="P", **read), Analysis().with_options(options).model, draws=draws)


def ratios(fit, **options):
    (own,) = log_prior_ratios(fit.posterior, [build_design(fit.network, Auditee(fit).model(**options))])
    return own


@pytest.mark.parametrize("name", CHANGES)
def test_weights_agree_with_a_refit(name):
    table, read, options, change = CHANGES[name]
    fit = fitted(table, read, options)
    weights = Importance.of(ratios(fit, **change)[None]).weighted
    draws, refitted = shared_draws(fit), shared_draws(pa.fit(fit.network, Auditee(fit).model(**change), draws=4000))
    mean = weights.means(draws)[0]
    error = np.hypot(mcse(16_000 * weights.weights.reshape(4, 4000, 1) * (draws - mean)), mcse(refitted))
    assert np.abs((mean - refitted.mean(axis=(0, 1))) / error).max() < 4
    assert np.abs((draws - refitted).mean(axis=(0, 1)) / error).max() > 6  # so the prior did matter


@pytest.mark.parametrize(
    ("options", "change"),
    [
        ({"prior_tau": "uniform(0, 0.5)"}, {"prior_tau": "uniform(0, 2)"}),
        ({}, {"effects_prior_on": "reference"}),
        ({}, {"baseline_prior_on": "reference"}),  # some studies lack that arm
    ],
)
def test_there_are_no_weights_for_what_the_draws_cannot_show(options, change):
    assert ratios(fitted(COUNTS, {}, options, 100), **change) is None


def test_a_wider_prior_on_a_tau_that_the_data_say_nothing_of_is_refitted():
    auditee = Auditee(fitted(COUNTS[:2], {}, {"prior_tau": "half_normal(0.25)"}))
    found = auditee.under_priors({"wider": auditee.model(prior_tau="half_normal(1)")})["wider"]
    assert found.tau[2] == pytest.approx(2.24, abs=0.2)  # the prior's own limit, which no draw of the fit comes near


def test_weighted_limits_are_those_of_the_tilted_distribution():
    draws = np.random.default_rng(1).standard_normal((4, 25_000, 1))
    tilted = np.exp(draws.reshape(-1, 1) * [0.0, 0.5])
    limits = Weighted(tilted / tilted.sum(axis=0)).limits(draws)[:, :, 0]
    assert limits[:, 0] == pytest.approx(Equally().limits(draws).ravel(), abs=0.002)
    assert limits[:, 1] == pytest.approx([-1.46, 0.5, 2.46], abs=0.06)  # four of the upper limit's errors


def test_equal_weights_give_the_fits_own_answer():
    fit = fitted(COUNTS, {"better": "higher"}, {"focus": "A"})
    (weighed,) = weighed_answers(fit, Weighted(np.full((fit.posterior.count, 1), 1 / fit.posterior.count)))
    plain = answer(fit)
    for own, other in zip([*weighed.rows, *weighed.focused], [*plain.rows, *plain.focused], strict=True):
        assert own[:4] == other[:4]
        assert own[4:] == pytest.approx(other[4:], abs=0.002, nan_ok=True)
    assert weighed.leads[None].leader == plain.leads[None].leader
