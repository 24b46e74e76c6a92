"""Survival models on awkward data, and with each kind of effect."""

import numpy as np
import pandas as pd
import pytest
from helpers import errors_apart
from scipy import optimize

import polyarm as pa
from polyarm import thresholds
from polyarm.model.design import build_design
from polyarm.model.survival.families import FAMILIES

EFFECTS = {"Placebo": 0.0, "A": -0.6, "B": -0.2}
LOOP = [("Placebo", "A"), ("Placebo", "B"), ("A", "B")]
SHAPE = 1.3


def patients(designs=LOOP, size=60, slope=0.0):
    """Weibull times, with proportional hazards."""
    random, arms = np.random.default_rng(0), []
    for study, design in enumerate(designs):
        baseline = random.normal(0, 0.3)
        for treatment in design:
            x = random.normal(size=size)
            rates = np.exp(baseline + EFFECTS[treatment] + slope * x)
            event, end = 10 * (random.exponential(size=size) / rates) ** (1 / SHAPE), random.uniform(5, 25, size)
            columns = {"time": np.minimum(event, end), "status": 1 * (event < end), "x": x}
            arms.append(pd.DataFrame({"study": f"S{study}", "treatment": treatment, **columns}))
    return pd.concat(arms, ignore_index=True)


PLAIN = patients()
IN_S0 = PLAIN["study"] == "S0"


def fitted(table, draws=500, **options):
    network = pa.read(table, reference="Placebo", better="lower")
    return pa.fit(network, pa.Model(**{"effects": "common", **options}), chains=2, draws=draws, ess=100, threads=1)


def assert_sound(fit):
    assert fit.reliable
    assert fit.compression_error < 0.01
    assert np.isfinite(fit.relative_effects()[["mean", "sd"]].to_numpy()).all()


def assert_near_the_truth(fit):
    assert_sound(fit)
    table = fit.relative_effects()
    assert ((table["mean"] - table["treatment"].map(EFFECTS)).abs() < 3 * table["sd"]).all()


@pytest.mark.parametrize(
    ("family", "hazards"),
    [
        *((family, "proportional") for family in FAMILIES),
        *((family, hazards) for family in ("m_spline", "gompertz") for hazards in ("varying", "by_arm")),
    ],
)
def test_neither_the_unit_of_time_nor_the_order_of_patients_changes_the_likelihood(family, hazards):
    table = PLAIN.assign(entry=np.where(PLAIN.index % 3 == 0, PLAIN["time"] / 4, 0.0))
    shuffled = pd.concat([table.groupby(["study", "treatment"]).head(1), table.sample(frac=1, random_state=0)])
    found = []
    for rows, unit in ((table, 1), (shuffled.drop_duplicates(), 365), (table, 1 / 12)):
        network = pa.read(rows.assign(time=unit * rows["time"], entry=unit * rows["entry"]), reference="Placebo")
        design = build_design(network, pa.Model(survival=family, hazards=hazards))
        eta = np.random.default_rng(1).normal(0, 0.3, (6, design.predictor_width))
        values = design.rows.own.evaluate(design.rows.places, eta)[0] + network.events.ravel() * np.log(unit)
        found.append((values, design.rows.further, design.observations.start, list(map(str, design.priors))))
    for *numbers, priors in found[1:]:
        assert priors == found[0][3]
        for own, first in zip(numbers, found[0], strict=False):
            assert own == pytest.approx(first, abs=1e-6)


def test_results_in_days_from_shuffled_rows_are_those_in_years():
    years = fitted(PLAIN, horizon=12)
    days = fitted(PLAIN.assign(time=365 * PLAIN["time"]).sample(frac=1, random_state=0), horizon=12 * 365)
    for name, unit in (("relative_effects", 1), ("restricted_mean", 365), ("median_survival", 365)):
        one, other = (
            getattr(fit, name)().set_index("treatment")[["mean", "mcse"]].sort_index() for fit in (years, days)
        )
        assert errors_apart(unit * one, other) < 4


AWKWARD = {
    "an arm with no events": PLAIN.assign(status=PLAIN["status"].mask(IN_S0 & (PLAIN["treatment"] == "A"), 0)),
    "a study with no events": PLAIN.assign(status=PLAIN["status"].mask(IN_S0, 0)),
    "a study with one event": PLAIN.assign(status=PLAIN["status"].mask(IN_S0, 1 * (PLAIN.index == 3))),
    "six orders of time": PLAIN.assign(time=10 ** np.random.default_rng(1).uniform(-3, 3, len(PLAIN))),
    "a single trial": PLAIN[IN_S0],
}


@pytest.mark.parametrize("family", ["m_spline", "gompertz", "log_normal"])
@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_data_fit(name, family):
    fit = fitted(AWKWARD[name], survival=family)
    assert_sound(fit)
    assert fit.relative_effects()["bounded"].all()
    assert np.isfinite(fit.restricted_mean()["mean"]).all()


@pytest.mark.parametrize("family", ["m_spline", "generalised_gamma"])
def test_a_study_with_no_events_leaves_the_effects_alone(family):
    whole, without = (fitted(table, survival=family) for table in (AWKWARD["a study with no events"], PLAIN[~IN_S0]))
    assert not whole.diverged.any()
    assert errors_apart(*(fit.relative_effects().sort_values("treatment") for fit in (whole, without))) < 4
    assert "nan" not in str(whole).split()


@pytest.mark.parametrize(("family", "side"), [("weibull", -1), ("log_logistic", 1)])
def test_a_treatment_with_no_events_is_unbounded_and_ranks_first(family, side):
    fit = fitted(PLAIN.assign(status=PLAIN["status"].mask(PLAIN["treatment"] == "B", 0)), survival=family)
    effects = fit.relative_effects().set_index("treatment")
    assert effects["bounded"].to_dict() == {"A": True, "B": False}
    assert (side * effects["lower"] > 0).all()
    assert fit.ranks().set_index("treatment")["sucra"].sort_values().index.tolist() == ["Placebo", "A", "B"]


@pytest.mark.parametrize("family", ["weibull", "log_normal"])
def test_a_covariate_that_separates_is_unbounded_alone(family):
    table = PLAIN.assign(spared=1 * ((PLAIN["status"] == 0) & (PLAIN["x"] > 0)))
    fit = fitted(table, survival=family, prognostic="~ spared")
    assert not fit.coefficients()["bounded"].any()
    assert fit.relative_effects()["bounded"].all()


@pytest.mark.parametrize("family", FAMILIES)
def test_times_that_are_all_tied_fit_or_are_refused(family):
    table = PLAIN.assign(time=PLAIN["time"].mask(IN_S0, 5.0))
    if FAMILIES[family].shapes:
        with pytest.raises(pa.InputError, match="In S0 an arm's events are all at one time"):
            fitted(table, survival=family)
    else:
        assert_sound(fitted(table, survival=family))


def test_heavy_ties_are_refused_only_where_they_would_hide_the_effect():
    table = PLAIN.assign(time=np.ceil(PLAIN["time"] / 4))
    assert_near_the_truth(fitted(table))
    assert_near_the_truth(fitted(table, survival="weibull"))
    with pytest.raises(pa.InputError, match="tied at its first or last time"):
        fitted(table, survival="generalised_gamma")


def test_forty_studies_with_random_effects():
    assert_near_the_truth(fitted(patients(LOOP * 13 + LOOP[:1], 25), 250, survival="weibull", effects="random"))


def test_a_hundred_thousand_patients_compress_to_a_few_hundred_rows():
    fit = fitted(patients(LOOP[:1], 50_000), 250)
    assert_near_the_truth(fit)
    assert sum(len(arm.rows) for arm in fit.design.rows.own.arms) < 400


def test_a_compression_that_fails_its_check_is_given_up(monkeypatch):
    monkeypatch.setattr(thresholds, "COMPRESSION_ERROR", 0.0)
    kernel = fitted(patients(LOOP[:1], 500), 50, survival="log_logistic").design.rows.own
    assert kernel.uncompressed is kernel


def cox(study):
    """The log hazard ratio of the second arm, and its standard error. No times are tied."""
    study = study.sort_values("time", ascending=False)
    second, events = (study["treatment"] == "B").to_numpy(), study["status"].to_numpy() == 1

    def shares(effect):
        risks = np.exp(effect * second)
        return (np.cumsum(risks * second) / np.cumsum(risks))[events]

    effect = optimize.brentq(lambda value: second[events].sum() - shares(value).sum(), -5, 5)
    return effect, (shares(effect) @ (1 - shares(effect))) ** -0.5


def with_a_hazard_ratio(table):
    effect, se = cox(table[table["study"] == "S2"])
    ratio = pd.DataFrame({"study": "S2", "treatment": ["A", "B"], "log_hr": [None, effect], "se": [None, se]})
    return [table[table["study"] != "S2"], ratio]


def test_a_hazard_ratio_says_what_its_patients_do():
    table = patients(size=300)
    own, mixed = (fitted(data, 2000).relative_effects() for data in (table, with_a_hazard_ratio(table)))
    assert errors_apart(own, mixed) < 4
    assert mixed["sd"].to_numpy() == pytest.approx(own["sd"].to_numpy(), rel=0.08)


@pytest.mark.parametrize(
    ("data", "options", "words"),
    [
        (with_a_hazard_ratio(PLAIN), {"survival": "log_normal"}, "only a hazard ratio for S2"),
        (with_a_hazard_ratio(PLAIN), {"hazards": "varying"}, "only a hazard ratio for S2"),
        (PLAIN, {"survival": "exponential", "hazards": "by_arm"}, "has no shape"),
        (PLAIN, {"zero_correction": 0.5}, "cannot be added"),
        (PLAIN, {"regression": "~ baseline_risk"}, "baseline risk is not available"),
    ],
)
def test_refusals(data, options, words):
    with pytest.raises(pa.InputError, match=words):
        fitted(data, **options)


@pytest.mark.parametrize(
    "options",
    [
        {"split": ("A", "B")},
        {"consistency": "unrelated"},
        {"class_effects": "common"},
        {"regression": "~ year"},
        {"regression": "~ x", "prognostic": "~ I(x**2)"},
    ],
)
def test_an_exponential_model_is_a_poisson_one(options):
    table = patients(LOOP * 2, 30)
    table["class"] = np.where(table["treatment"] == "Placebo", "Control", "Active")
    table["year"] = table["study"].str[1].astype(int)
    counts = table.rename(columns={"status": "events", "time": "exposure"})
    if "prognostic" not in options:
        counts = counts.groupby(["study", "treatment", "class", "year"], sort=False)[["events", "exposure"]].sum()
    fits = [
        fitted(table, survival="exponential", **options),
        fitted(counts.reset_index(drop="prognostic" in options), **options),
    ]
    assert fits[1].design.shapes is None
    for name in ["relative_effects", *["coefficients"] * ("consistency" not in options)]:
        assert errors_apart(*(getattr(fit, name)() for fit in fits)) < 4
    assert_sound(fitted(table, **options))


def test_time_ratios_and_hazard_ratios_agree_in_a_weibull_network():
    table = patients(size=400, slope=0.5)
    hazard, time = (fitted(table, 250, survival=name, prognostic="~ x") for name in ("weibull", "generalised_gamma"))
    for name in ("relative_effects", "coefficients"):
        one, other = getattr(hazard, name)(), getattr(time, name)()
        assert ((other["mean"] + one["mean"] / SHAPE).abs() < other["sd"]).all()
    assert time.ranks()["sucra"].to_numpy() == pytest.approx(hazard.ranks()["sucra"].to_numpy(), abs=0.05)


@pytest.mark.parametrize("options", [{"hazards": "varying"}, {"survival": "log_normal", "prognostic": "~ x"}])
def test_a_saved_fit_gives_the_same_tables(tmp_path, options):
    fit = fitted(PLAIN, 100, **options)
    fit.save(tmp_path / "fit.nc")
    loaded = pa.load(tmp_path / "fit.nc")
    for name in ("relative_effects", "heterogeneity", "survival", "restricted_mean", "median_survival", "loo"):
        pd.testing.assert_frame_equal(getattr(loaded, name)(), getattr(fit, name)())
