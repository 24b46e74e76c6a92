"""Every table and every reporting option, on every kind of model."""

import numpy as np
import pytest

import polyarm as pa
from polyarm.results import fitting
from polyarm.views.network.absolute import show_rate_contrasts
from validation.simulating import SCENARIOS, Scenario, simulate

KINDS = {name: scenario for name, scenario in SCENARIOS.items() if "rare" not in name and "," not in name} | {
    "cloglog": SCENARIOS["binomial, cloglog"],
    "log": SCENARIOS["binomial, log"],
    "ordered": SCENARIOS["ordered, logit"],
    "pairwise": Scenario(designs=((0, 1),) * 4),
    "split": Scenario(options={"split": ("A", "B")}),
    "unrelated": Scenario(options={"consistency": "unrelated", "regression": "~ dose"}),
    "unrelated categories": Scenario("multinomial", {"consistency": "unrelated"}, baseline=0),
}
TABLES = (
    *("relative_effects", "contrasts", "predictions", "category_effects", "heterogeneity", "coefficients"),
    *("cutpoints", "residual_sds", "node_split", "study_effects", "i_squared", "ranks", "absolute"),
    *("absolute_effects", "priors", "residual_deviance", "loo"),
)
OPTIONS = [
    {"absolute_from": "link_mean"},
    {"absolute_from": "random_new"},
    {"absolute_studies": "S0"},
    {"absolute_studies": "Nowhere"},
    {"absolute_treatment": "A"},
    {"absolute_treatment": "A", "absolute_rate": 0.2, "follow_up": 1},
    {"absolute_rate": 0.2},
    {"absolute_rate": -1},
    {"absolute_rate": "0.2,0.3,0.5"},
    {"absolute_baseline": "normal(-2, 0.1)"},
    {"absolute_baseline": "flat"},
    {"at": "dose=0.2"},
    {"at": "dose=9"},
    {"at": "dose=high"},
    {"at": "baseline_risk=-1"},
]


class SamplingStartedError(Exception):
    pass


@pytest.fixture(scope="module")
def fits():
    networks = {name: simulate(scenario, np.random.default_rng(5))[0] for name, scenario in KINDS.items()}
    return {name: pa.fit(networks[name], KINDS[name].model, draws=400) for name in KINDS}


@pytest.mark.parametrize("table", TABLES)
def test_a_table_that_does_not_apply_is_empty_with_its_usual_columns(fits, table):
    needs_a_baseline = table.startswith("absolute")
    found = [getattr(fit, table)() for name, fit in fits.items() if not (needs_a_baseline and name == "contrasts")]
    layouts = [set(one) - {"category"} for one in found if len(one)]
    assert layouts
    assert all(set(one) - {"category"} == layouts[0] for one in found)


@pytest.mark.parametrize("name", KINDS)
def test_an_option_is_refused_before_sampling_or_works(fits, name, monkeypatch):
    def started(*arguments, **options):
        raise SamplingStartedError

    fit, refused = fits[name], 0
    for options in OPTIONS:
        model = pa.Model(**(vars(fit.model) | options))
        with monkeypatch.context() as patch:
            patch.setattr(fitting, "run_sampler", started)
            with pytest.raises((pa.ModelError, SamplingStartedError)) as caught:
                pa.fit(fit.network, model)
        if caught.type is pa.ModelError:
            refused += 1
            continue
        reported = fit.reported(**options)
        assert reported.sections()
        assert next(show_rate_contrasts(reported)).above
    assert 0 < refused < len(OPTIONS)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("baseline risk", {"absolute_treatment": "A"}, "Leave out --absolute-treatment"),
        ("cloglog", {"absolute_rate": 0.2}, "--follow-up"),
        ("cloglog", {"absolute_baseline": "normal(-2, 0.1)"}, "--follow-up"),
        ("log", {"absolute_from": "random_mean"}, "log link"),
        ("regression", {"at": "dose=high"}, "takes a number"),
        ("unrelated", {"at": "dose=0.2"}, "--centre"),
    ],
)
def test_the_refusal_names_the_way_out(fits, name, options, message):
    with pytest.raises(pa.ModelError, match=message):
        fits[name].reported(**options)
