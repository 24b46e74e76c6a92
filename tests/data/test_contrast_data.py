"""Contrasts: their scale, their direction and their covariance."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from helpers import told
from hypothesis import given, settings
from hypothesis import strategies as st

from polyarm.data.comparing import compare
from polyarm.likelihoods.crude import crude_estimates
from polyarm.reading.networks import read

NETMETA = "studlab,treat1,treat2,TE,seTE\n"
LONG = "study,treatment,diff,se,n\n"


def contrast(network, treatment, versus):
    """The first study's estimate and its standard error."""
    a, b = (network.treatment.tolist().index(network.treatments.index(name)) for name in (treatment, versus))
    return pytest.approx(
        (network.diff[a] - network.diff[b], (network.variance[a] + network.variance[b]) ** 0.5), abs=1e-4
    )


def test_te_is_treat1_minus_treat2(read_text):
    network = read_text(NETMETA + "S,A,B,-0.5,0.2")
    assert contrast(network, "A", "B") == (-0.5, 0.2)
    assert (network.likelihood, network.diff[0], network.measure) == ("normal", 0, None)


def test_an_unstated_direction_is_refused(read_text, refusal):
    text = "study,t1,t2,lhr,se,n1,n2\nS,A,B,-0.5,0.2,30,10\nS,A,C,0.1,0.2,30,10"
    assert "--treatment t1 --versus t2" in refusal(text)
    network = read_text(text, treatment="t2", versus="t1")
    assert contrast(network, "B", "A") == (-0.5, 0.2)
    assert (network.measure, network.n.tolist()) == ("hr", [30, 10, 10])


@pytest.mark.parametrize(
    ("columns", "cells", "options"),
    [
        ("HR,lower,upper", "0.8,0.6,1.1", {}),
        ("Hazard ratio (95% CI)", "0.80 (0.60–1.10)", {}),
        ("HR,95% CI", "0.8,0.6-1.1", {}),
        ("estimate,ci.lb,ci.ub", "0.8,0.6,1.1", {"measure": "hr"}),
        ("diff,lower,upper", "0.8,0.6,1.1", {"measure": "hr"}),
        ("diff,lower,upper", "-0.22314,-0.51083,0.09531", {"measure": "hr"}),
        ("logHR,se,lower,upper", "-0.22314,0.15463,0.6,1.1", {}),
        ("HR,selnhr", "0.8,0.15463", {}),
        ("HR,se", "0.8,0.15463", {"diff_scale": "ratio"}),
        ("HR,lower,upper", "0.8,0.62034,1.03169", {"confidence": 0.9}),
    ],
)
def test_a_hazard_ratio_however_given(read_text, columns, cells, options):
    network = read_text(f"study,treatment,comparator,{columns}\nS,A,B,{cells}", **options)
    assert contrast(network, "A", "B") == (np.log(0.8), 0.15463)
    assert network.measure == "hr"


@pytest.mark.parametrize(
    ("columns", "cells", "options", "said"),
    [
        ("estimate,lower,upper", "0.8,0.6,1.1", {}, "looks like a ratio"),
        ("HR,se", "0.8,0.15", {}, "--diff-scale ratio"),
        ("estimate,se", "0.8,0.15", {"measure": "or"}, "--diff-scale"),
        ("HR,lower,upper", "0.8,0.6,1.1", {"measure": "or"}, "holds hr"),
        ("HR,lower,upper", "0.8,0.9,1.1", {}, "not an estimate inside"),
        ("HR,lower,upper", "-0.2,-0.5,0.1", {}, "must be above 0"),
        ("lhr,lower,upper", "-0.2,0.6,1.1", {}, "not an estimate inside"),
        ("HR (90% CI)", "0.8 (0.6 to 1.1)", {"diff": "HR (90% CI)", "measure": "hr"}, "--confidence 0.9"),
        ("diff,se", "0.8,0", {}, "se is 0"),
    ],
)
def test_doubtful_estimates_are_refused(refusal, columns, cells, options, said):
    assert said in refusal(f"study,treatment,comparator,{columns}\nS,A,B,{cells}", **options)


def test_a_positive_difference_is_not_taken_for_a_ratio(read_text):
    assert contrast(read_text("study,treatment,versus,diff,lower,upper\nS,A,B,5.0,1.1,8.9"), "A", "B") == (5, 1.98984)


@pytest.mark.parametrize("baseline", [",,", "1,,", "1,1,1", "Ref,,"])
def test_a_baseline_row_however_typed_and_wherever_placed(read_text, baseline):
    network = read_text(f"study,treatment,HR,lower,upper\nS,A,0.8,0.6,1.1\nS,B,{baseline}")
    assert network.treatments == ("B", "A")
    assert contrast(network, "A", "B") == (np.log(0.8), 0.15463)


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(
    arms=st.lists(st.tuples(st.floats(-2, 2), st.floats(0.05, 1)), min_size=3, max_size=5),
    places=st.sampled_from([2, 3, 12]),
    rng=st.randoms(),
)
def test_rounded_pairs_give_back_the_arms(arms, places, rng):
    pairs = [rng.sample(pair, 2) for pair in combinations(range(len(arms)), 2)]
    rows = [("S", f"T{a}", f"T{b}", arms[a][0] - arms[b][0], (arms[a][1] + arms[b][1]) ** 0.5) for a, b in pairs]
    network = read(pd.DataFrame(rows, columns=NETMETA.strip().split(",")).round(places))
    level, variance = np.array([arms[int(name[1])] for name in network.treatments]).T
    np.testing.assert_allclose(network.diff, level - level[0], atol=10.0**-places)
    np.testing.assert_allclose(network.variance, variance, atol=3 * 10.0**-places)


@pytest.mark.parametrize(
    ("rows", "said"),
    [
        ("S,B,A,0.50,0.2\nS,C,A,0.30,0.2\nS,C,B,0.20,0.2", "contradict one another by more than rounding"),
        ("S,B,A,0.5,0.10\nS,C,A,0.3,0.10\nS,C,B,-0.2,0.50", "give the arm A a negative variance"),
        ("S,B,A,0.5,0.2\nS,C,A,0.3,0.2", "a row for C against B"),
        ("S,B,A,0.5,0.2\nS,D,C,0.3,0.2\nT,A,C,1,1", "Add a row for"),
        ("S,B,A,0.5,0.2\nS,A,B,-0.5,0.2", "entered twice"),
        ("S,A,A,0.5,0.2", "compared with itself"),
    ],
)
def test_unusable_studies_are_named(refusal, rows, said):
    message = refusal(NETMETA + rows)
    assert said in message
    assert "'S'" in message or "(S, " in message


def test_the_tolerance_admits_separately_analysed_pairs(read_text, refusal):
    text = NETMETA + "S,B,A,0.51,0.2\nS,C,A,0.30,0.2\nS,C,B,-0.18,0.2"
    assert "--contrast-tolerance" in refusal(text)
    assert contrast(read_text(text, contrast_tolerance=0.1), "B", "A") == (0.5, 0.2)


@pytest.mark.parametrize(
    ("rows", "options", "shared"),
    [
        ("S,A,,0.1,\nS,B,1,0.3,\nS,C,2,0.3,", {}, 0.01),
        ("S,A,,,200\nS,B,1,0.3,100\nS,C,2,0.3,100", {}, 0.03),
        ("S,A,,,\nS,B,1,0.3,\nS,C,2,0.3,", {"assume_equal_arms": True}, 0.045),
        ("S,A,,0.3,\nS,B,1,0.3,\nS,C,2,0.3,", {}, 0.0891),
    ],
)
def test_the_baseline_arms_variance(read_text, rows, options, shared):
    assert read_text(LONG + rows, **options).variance == pytest.approx([shared, 0.09 - shared, 0.09 - shared])


def test_very_unequal_contrasts_still_give_positive_variances(read_text):
    network = read_text(LONG + "S,A,,,50\nS,B,1,0.1,50\nS,C,2,0.9,50")
    assert network.variance.min() > 0
    assert contrast(network, "B", "A") == (1, 0.1)


@pytest.mark.parametrize(
    ("rows", "said"),
    [
        ("S,A,,0.51,\nS,B,1,0.32,", "exceeds that of B against A"),
        ("S,A,1,0.5,\nS,B,2,0.3,", "no baseline arm"),
        ("S,A,,,\nS,B,2,0.3,\nS,A,,0.1,\nS,B,1,0.3,", "entered twice"),
        ("S,A,,,\nS,B,2,0.3,\nS,C,,0.1,", "blank in several rows"),
        ("S,A,,0.1,\nS,B,2,,", "needs its se"),
    ],
)
def test_faulty_long_contrasts(refusal, rows, said):
    assert said in refusal(LONG + rows)


def test_winbugs_contrasts_with_the_baseline_variance(read_text):
    text = """
        t[,1] t[,2] t[,3] y[,2] y[,3] se[,2] se[,3] na[] V[]
        1     3     NA    -0.31 NA    0.6    NA     2    NA
        1     2     4     -2.3  -0.9  0.7    0.6    3    0.25
        END
    """
    network = read_text(text, "data.txt")
    assert network.diff.tolist() == [0, -0.31, 0, -2.3, -0.9]
    assert network.variance == pytest.approx([0.18, 0.18, 0.25, 0.24, 0.11])


@pytest.mark.parametrize("text", ["yi,vi\n-0.5,0.04\n0.1,0.09", "study,yi,sei\nS,-0.5,0.2\nT,0.1,0.3"])
def test_one_estimate_a_study(read_text, text):
    crude = crude_estimates(read_text(text))
    assert crude[["treatment", "versus"]].drop_duplicates().to_numpy().tolist() == [["Treatment", "Control"]]
    np.testing.assert_allclose(crude[["estimate", "se"]], [[-0.5, 0.2], [0.1, 0.3]])


def test_contrasts_mix_with_counts(read_text):
    network = read_text("study,treatment,r,n,logOR,se\nT,B,,,0.4,0.2\nS,A,1,9,,\nS,B,2,9,,\nT,C,,,,")
    assert (network.likelihood, network.measure, network.studies) == ("binomial", "or", ("T", "S"))
    assert network.is_contrast.tolist() == [True, True, False, False]
    assert contrast(network, "B", "C") == (0.4, 0.2)


def test_counts_are_preferred_to_the_estimates_made_from_them(read_text):
    text = "study,ai,n1i,ci,n2i,yi,vi\nS,1,9,2,9,-0.8,1.8"
    assert not read_text(text).is_contrast.any()
    assert "'yi'" in told(read_text(text), "data.estimate_unused")
    assert read_text(text, diff="yi").diff.tolist() == [0, -0.8]


def test_the_choice_of_baseline_is_no_difference(read_text):
    pairs = read_text(NETMETA + "S,A,C,-2,0.5\nS,B,C,-1,0.5\nS,A,B,-1,0.5")
    assert compare(pairs, read_text(LONG + f"S,A,,{0.125**0.5},\nS,B,1,0.5,\nS,C,2,0.5,")).empty


def test_parkinsons_agrees_in_its_three_forms(shared):
    forms = ("arm", "contrast", "mixed")
    arm, *others = (crude_estimates(read(shared / f"reference/data/parkinsons_{form}.csv")) for form in forms)
    for other in others:
        np.testing.assert_allclose(other[["estimate", "se"]], arm[["estimate", "se"]], atol=0.002)


@pytest.mark.parametrize(
    ("rows", "options", "code", "severity"),
    [
        ("S,A,,,50\nS,B,-1,0.2,50\nS,C,1,0.2,50", {}, "data.covariance_from_sizes", "note"),
        ("S,A,,,\nS,B,-1,0.2,\nS,C,1,0.2,", {"assume_equal_arms": True}, "data.covariance_from_equal_arms", "caution"),
        ("S,A,,0.21,\nS,B,-1,0.21,\nS,C,1,0.31,", {}, "data.covariance_from_rounding", "caution"),
    ],
)
def test_an_assumed_covariance_is_a_caution(read_text, rows, options, code, severity):
    network = read_text(f"study,treatment,diff,se,n\n{rows}", measure="md", **options)
    assert [(note.code, note.severity, note.subjects) for note in network.notes] == [(code, severity, ("S",))]
