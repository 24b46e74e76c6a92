from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import binary, findings_of

import polyarm as pa
from polyarm.analysis import OPTIONS, Analysis
from polyarm.model.design import build_design
from polyarm.model.priors.distributions import parse_prior
from validation.simulating import SCENARIOS, simulate

ZERO = (("1", "Control", 5, 50), ("1", "A", 9, 50), ("2", "Control", 0, 50), ("2", "B", 3, 50))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"prior_effects": "student_t(3, 0, 2.5)"}, "--effects-prior-on reference"),
        ({"prior_effects": "normal(1, 2)"}, "--effects-prior-on reference"),
        ({"prior_effects": "normal(0)"}, r"--prior-effects.*normal\(mean, sd\)"),
        ({"prior_effects": "normal(0, -1)"}, "sd of normal"),
        ({"prior_effects": "dnorm(0, 0.001)"}, "is not a prior"),
        ({"prior_effects": "__import__('os')"}, "is not a prior"),
        (
            {"prior_effects": "flat", "effects_prior_on": "reference", "prior_baseline": "flat"},
            r"improper.*effect\[B\]",
        ),
        ({"prior_tau": "flat"}, "improper"),
        ({"prior_tau": "normal(0, 1)"}, "negative"),
        ({"prior_tau": "lkj(1)"}, "--prior-correlation"),
        ({"prior_tau": "turner(pain, pharmacological)"}, "ambiguous"),
        ({"prior_tau": "turner()", "link": "probit"}, "made for log odds ratios"),
        ({"prior_tau": "rhodes()"}, "made for standardised"),
        ({"prior_baseline": "normal(0, 1)", "baseline_prior_scale": "natural"}, "between 0 and 1"),
        ({"link": "identity"}, "does not suit"),
        ({"zero_correction": -1}, "--zero-correction"),
        ({"class_effects": "common"}, "column of treatment classes"),
        ({"regression": "~ age"}, "needs a column 'age'"),
        ({"regression": "~ I(__import__('os').getcwd())"}, "A formula may use"),
        ({"regression": "~ I(9**9**9)"}, "A formula may use"),
        ({"absolute_rate": "20"}, "proportions"),
        ({"absolute_studies": "3"}, "no arm data"),
        ({"split": "A,B"}, "no study compares"),
        ({"effcts": "common"}, "Did you mean effects"),
    ],
)
def test_a_faulty_model_is_refused_with_its_cause(options, words):
    with pytest.raises(pa.InputError, match=words):
        pa.fit(binary(*ZERO), Analysis().with_options(options).model)


def test_a_flat_baseline_prior_names_the_study_without_events():
    network = binary(*ZERO[:2], ("Empty", "Control", 0, 9), ("Empty", "A", 0, 9))
    with pytest.raises(pa.ModelError, match="baseline of Empty"):
        pa.fit(network, pa.Model(priors=pa.Priors(baseline=pa.Flat())))


def test_a_missing_covariate_names_its_studies():
    table = binary(*ZERO).to_frame().assign(age=[50, 50, np.nan, np.nan])
    with pytest.raises(pa.DataError, match="age is missing in 2"):
        pa.fit(pa.read(table), pa.Model(regression="~ age"))


@pytest.mark.parametrize(
    "prior",
    [
        pa.Normal(0.1, 1 / 3),
        pa.Flat(),
        pa.LKJ(4),
        pa.HalfStudentT(3, 2),
        pa.Turner("pain", "non-pharmacological vs. pharmacological"),
        pa.Rhodes("mental health", "non-pharmacological", "other"),
        pa.Rhodes(),
    ],
)
def test_a_prior_reads_back_from_its_text(prior):
    assert parse_prior(str(prior)) == prior


def test_a_doubtful_rhodes_cell_is_used_as_published_with_a_caution():
    prior = pa.Rhodes("mental health", "non-pharmacological", "other")
    assert prior.on_tau == pa.LogStudentT(5, -3.85 / 2, 1.93 / 2)
    network = replace(simulate(SCENARIOS["contrasts"], np.random.default_rng(1))[0], measure="smd")
    assert (
        "-2.85"
        in findings_of(pa.fit(network, pa.Model(priors=pa.Priors(tau=prior))), "prior.doubtful_cell", "caution")[
            0
        ].message
    )
    assert not findings_of(pa.fit(network, pa.Model(priors=pa.Priors(tau=pa.Rhodes()))), "prior.doubtful_cell")


def test_every_option_has_one_name_and_survives_the_analysis_file():
    import tomllib

    from polyarm.analysis import GROUPS
    from polyarm.options import declared_options

    assert len(OPTIONS) == sum(len(declared_options(group)) for group in GROUPS)
    options = {"categories": "a,b", "merge": "x=y", "centre": {"age": 40}, "prior_tau": "uniform(0, 5)", "draws": "100"}
    analysis = Analysis("d.csv").with_options(options | {"absolute_rate": 0.2, "baseline_prior_on": "first"})
    assert Analysis.from_dict(tomllib.loads(analysis.to_toml())) == analysis


@pytest.mark.parametrize("correction", [0.5, 2])
def test_the_correction_goes_to_every_cell_of_each_study_with_a_zero_cell(myeloma, correction):
    added = build_design(myeloma, pa.Model(zero_correction=correction)).network.counts - myeloma.counts
    corrected = np.isin(np.array(myeloma.studies)[myeloma.study], ["GMY302", "MM-003", "Hjorth 2012"])
    np.testing.assert_array_equal(added, np.outer(corrected, [correction] * 3))
    fit = pa.fit(binary(*ZERO), pa.Model(zero_correction=correction))
    assert fit.design.network.n.tolist() == [50, 50, 50 + 2 * correction, 50 + 2 * correction]
    assert findings_of(fit, "correction.applied")[0].subjects == ("2",)
    assert fit.unbounded == ()


def test_omega_is_called_prior_when_few_studies_inform_it(smoking):
    rows = [(s, name, 10 + s, 50) for s, drug in enumerate("ABCDE") for name in ("Control", drug)]
    fit = pa.fit(binary(*rows), pa.Model(heterogeneity="lkj"))
    assert set(findings_of(fit, "heterogeneity.correlations_from_prior")[0].subjects) == set("ABCDE")
    assert findings_of(fit, "heterogeneity.many_correlations")
    rich = pd.DataFrame([(s, name, 10 + s, 50) for s in range(5) for name in ("Control", "A", "B")])
    assert not findings_of(
        pa.fit(binary(*rich.to_numpy().tolist()), pa.Model(heterogeneity="lkj")),
        "heterogeneity.correlations_from_prior",
    )


def test_a_slope_prior_cannot_quietly_change_how_categories_are_treated():
    network, _ = simulate(SCENARIOS["multinomial"], np.random.default_rng(1))
    with pytest.raises(pa.ModelError, match="--effects-prior-on reference"):
        pa.fit(network, pa.Model(regression="~ dose", priors=pa.Priors(coefficients="cauchy(0, 1)")))
