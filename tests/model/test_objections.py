"""Nothing that changes the answer is guessed, and a model known to mislead is refused."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

import polyarm as pa
from polyarm.model.design import build_design
from polyarm.model.objections import objections
from polyarm.model.options import Sampling
from polyarm.model.priors.distributions import parse_prior
from polyarm.results.fitting import fit_with

FAULTS = Path(__file__).parents[1] / "faults" / "models"


def objected(network, regression=None, **options):
    model = pa.Model(regression=regression, **options)
    return " ".join(objections(network, model, build_design(network, model)))


@pytest.mark.parametrize(
    ("name", "reading", "regression", "words"),
    [
        ("saline", {}, "~ year", "--reference"),
        ("saline", {"reference": "Saline"}, "~ year + year^2", r"I\(year\*\*2\)"),
        ("observed_baseline", {}, "~ placebo_rate", "baseline_risk"),
        ("plus_in_name", {"components": "+"}, None, r"empty or repeated component in 'Vit B\+'"),
    ],
)
def test_a_misleading_model_is_refused_but_a_saved_fit_of_it_opens(name, reading, regression, words, tmp_path):
    network, model = pa.read(FAULTS / f"{name}.csv", **reading), pa.Model(regression=regression, effects="common")
    with pytest.raises(pa.ModelError, match=words):
        pa.fit(network, model)
    made = fit_with(network, model, Sampling(draws=50), is_refit=True)
    pa.Fit.of(made).save(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(pa.load(tmp_path / "fit.nc").relative_effects(), made.relative_effects())


def test_against_a_given_reference_the_slope_is_the_true_one():
    slope = pa.fit(pa.read(FAULTS / "saline.csv", reference="Saline"), pa.Model(regression="~ year")).coefficients()
    assert slope[["mean", "lower", "upper"]].to_numpy()[0] == pytest.approx([0.050, 0.037, 0.064], abs=0.002)


def test_a_reference_is_asked_for_only_where_it_is_a_guess_that_changes_the_model():
    table = pd.read_csv(FAULTS / "saline.csv")
    assert not objected(pa.read(table.replace("Saline", "Placebo")), "~ year")
    assert not objected(pa.read(table), "~ year", interactions="independent")
    assert "--reference" in objected(pa.read(table), "~ year", interactions="exchangeable")
    assert "--reference" in objected(pa.read(table.replace({"Saline": "Usual care", "A": "Waitlist"})), "~ year")
    pairwise = table[table["study"].isin(table["study"][table["treatment"] == "Saline"])].replace({"B": "A"})
    pairwise = pairwise.assign(age=np.arange(len(pairwise)) % 5)
    assert not objected(pa.read(pairwise), "~ year")
    assert "--reference" in objected(pa.read(pairwise), "~ age")
    assert "--reference" in objected(pa.read(pairwise), "~ baseline_risk")


@pytest.mark.parametrize(
    ("formula", "advice"),
    [
        ("year**2", "I(year**2)"),
        ("log(year)^2", "I(log(year)**2)"),
        ("year + year*year", "I(year**2)"),
        ("year:year", "I(year**2)"),
        ("year - 1990", "I(year - 1990)"),
        ("year - dose", "I(year - dose)"),
        ("(year - dose)^2", "I(year - dose)"),
        ("year/dose", "I(year / dose)"),
        ("0 + year", "intercept"),
        ("year - 1", "intercept"),
        ("I((year > 2000) + (dose > 3))", "1*("),
        ("(year + dose)^2", None),
        ("year*dose - year:dose", None),
        ("1 + year + I(year**2) + I(year / dose - 3)", None),
    ],
)
def test_an_operator_that_is_not_the_arithmetic_it_seems_gets_the_right_spelling(formula, advice):
    table = pd.read_csv(FAULTS / "saline.csv")
    found = objected(pa.read(table.assign(dose=1 + table["year"] % 4), reference="Saline"), formula)
    assert advice in found if advice else not found


def test_a_trials_formula_is_read_as_it_seems():
    rng = np.random.default_rng(1)
    table = pd.DataFrame({"arm": ["A", "B"] * 20, "before": rng.uniform(1, 2, 40), "after": rng.uniform(1, 2, 40)})
    for formula in ("after ~ arm + before^2", "after ~ arm + I(before^2)"):
        with pytest.raises(pa.ModelError, match=r"I\(before\*\*2\)"):
            pa.fit_trial(formula, table)
    change = pa.fit_trial("log(after) - log(before) ~ arm", table, draws=50).maximum_likelihood()["estimate"].item()
    assert change == pytest.approx(np.log(table["after"] / table["before"]).groupby(table["arm"]).mean().diff()["B"])


def with_covariate(columns, covariate):
    """Each column is (study, arm), with the placebo arm first."""
    count = len(covariate)
    table = {"study": np.repeat(np.arange(count), 2), "treatment": ["Placebo", "Drug"] * count}
    table |= {name: np.ravel(values) for name, values in columns.items()}
    return pa.read(pd.DataFrame(table).assign(x=np.repeat(covariate, 2)))


def binary_trials(rng, count, spread=0.6):
    n, baseline = rng.integers(40, 300, (count, 2)), rng.normal(-1.2, spread, count)
    return rng.binomial(n, expit(baseline)[:, None]), n, baseline


RESTATED = {
    "proportion": lambda r, n: r / n,
    "whole percent": lambda r, n: np.round(100 * r / n),
    "two decimals": lambda r, n: np.round(r / n, 2),
    "without the event": lambda r, n: np.round(1 - r / n, 3),
    "logit": lambda r, n: np.round(logit(r / n), 2),
    "log": lambda r, n: np.log(r / n),
    "corrected logit": lambda r, n: np.round(np.log((r + 0.5) / (n - r + 0.5)), 3),
    "centred percent": lambda r, n: np.round(100 * r / n) - np.round(100 * r / n).mean(),
    "centred logit": lambda r, n: np.round(logit(r / n) - logit(r / n).mean(), 3),
    "standardised": lambda r, n: (r / n - np.mean(r / n)) / np.std(r / n),
    "logit of a rounded rate": lambda r, n: logit(np.round(r / n, 3)),
}


@pytest.mark.parametrize("scale", RESTATED)
@pytest.mark.parametrize("count", [6, 30])
def test_the_observed_control_rate_is_recognised_on_any_scale(scale, count):
    events, n, _ = binary_trials(np.random.default_rng(count), count)
    network = with_covariate({"events": events, "n": n}, RESTATED[scale](events[:, 0], n[:, 0]))
    assert "baseline_risk" in objected(network, "~ x")


def test_so_is_a_control_mean_or_rate_and_a_rate_in_three_studies_or_in_the_formula():
    rng = np.random.default_rng(2)
    events, n, _ = binary_trials(rng, 8)
    mean = rng.normal(20, 3, (8, 2)).round(2)
    for columns, covariate in [
        ({"mean": mean, "sd": np.full((8, 2), 6.0), "n": n}, mean[:, 0].round(1)),
        ({"events": events, "exposure": 2.5 * n}, np.round(1000 * events[:, 0] / (2.5 * n[:, 0]))),
        ({"events": events[:3], "n": n[:3]}, np.round(events[:3, 0] / n[:3, 0], 3)),
    ]:
        assert "baseline_risk" in objected(with_covariate(columns, covariate), "~ x")
    table = with_covariate({"events": events, "n": n}, events[:, 0]).to_frame().assign(z=np.repeat(n[:, 0], 2))
    assert "baseline_risk" in objected(pa.read(table), "~ I(x / z)")


@pytest.mark.parametrize("count", [3, 4, 8, 30])
def test_a_covariate_that_follows_the_true_control_rate_closely_is_accepted(count):
    rng = np.random.default_rng(count)
    for _ in range(10):
        events, n, baseline = binary_trials(rng, count)
        age = np.round(60 + 10 * baseline + rng.normal(0, 1, count), 1)
        assert not objected(with_covariate({"events": events, "n": n}, age), "~ x")


@pytest.mark.parametrize("likelihood", ["binomial", "poisson", "normal"])
@pytest.mark.parametrize("others", [0, 12])
def test_only_covariates_that_differ_within_an_arm_of_patients_are_the_patients_own(likelihood, others):
    rng = np.random.default_rng(3)
    study, arm = np.repeat(np.arange(4), 40), np.tile(np.repeat([0, 1], 20), 4)
    table = pd.DataFrame({"study": study, "treatment": np.where(arm, "Drug", "Placebo")})
    table = table.assign(outcome=rng.integers(0, 2, 160), **{f"lab_{k}": rng.normal(size=160) for k in range(others)})
    table = table.assign(age=rng.normal(60, 9, 160), year=2000 + study, dose=arm * (1 + study))
    network = pa.read(table, likelihood=likelihood)
    assert not objected(network, "~ year + log(age)")
    assert build_design(network, pa.Model(regression="~ year + log(age)")).adjustment.prognostic_columns.names == [
        "log(age)"
    ]
    assert build_design(network, pa.Model(regression="~ year")).adjustment is None
    assert not objected(network, "~ year")
    assert others or not objected(network, "~ dose")


@pytest.mark.parametrize(
    ("text", "missing"),
    [
        ("rhodes(mental health)", "comparison"),
        ("rhodes(mental health, any, other)", "comparison"),
        ("turner(all-cause mortality)", "comparison"),
    ],
)
def test_no_part_of_an_empirical_prior_is_guessed(text, missing):
    with pytest.raises(pa.InputError, match=f"give the {missing} too"):
        parse_prior(text)


@pytest.mark.parametrize(("measure", "scale"), [("hr", 0.1), ("rr", 0.1), ("or", 0.2), ("smd", 0.3)])
def test_lilienthals_prior_follows_the_measure(measure, scale, tmp_path):
    rows = {"study": [1, 2], "treatment": "A", "versus": "B", "diff": [-0.2, 0.5], "se": 0.2}
    network = pa.read(pd.DataFrame(rows), measure=measure)
    named, given = (
        pa.fit(network, pa.Model(priors=pa.Priors(tau=tau)), draws=100) for tau in ("lilienthal", pa.HalfNormal(scale))
    )
    named.save(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(pa.load(tmp_path / "fit.nc").heterogeneity(), given.heterogeneity())


def test_an_empirical_prior_on_the_wrong_scale_or_parameter_is_refused():
    table = pd.read_csv(FAULTS / "saline.csv")
    for link, priors, words in [
        ("cloglog", {"tau": "turner"}, "--prior-tau lilienthal"),
        ("probit", {"tau": "lilienthal"}, "is a probit difference"),
        ("logit", {"baseline": "lilienthal"}, "belong in --prior-tau"),
    ]:
        with pytest.raises(pa.InputError, match=words):
            pa.fit(pa.read(table), pa.Model(link=link, priors=pa.Priors(**priors)))


def test_a_sweep_refuses_the_cells_that_fit_would():
    network = pa.read(FAULTS / "saline.csv")
    text = repr(pa.sweep(network, pa.Model(regression="~ year"), reference=["default", "Saline"]))
    assert "names do not settle it" in " ".join(text.split())
