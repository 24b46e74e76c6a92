"""Geometry, crude estimates, revision and comparison of networks."""

import subprocess
import sys
import tomllib

import numpy as np
import pandas as pd
import pytest
from helpers import found, told

from polyarm.data import geometry
from polyarm.data.comparing import compare, describe
from polyarm.errors import DataError
from polyarm.likelihoods.crude import crude_estimates
from polyarm.reading.networks import read
from polyarm.reading.revising import revise


def of_designs(*designs, **options):
    rows = [(f"S{k}", treatment, 1, 10 + k) for k, design in enumerate(designs) for treatment in design]
    return read(pd.DataFrame(rows, columns=["study", "treatment", "events", "n"]), **options)


@pytest.mark.parametrize(
    ("designs", "loops", "splittable"),
    [
        (["AB", "BC"], 0, []),
        (["ABC"], 0, []),
        (["ABC", "AB"], 0, []),
        (["AB", "BC", "AC"], 1, ["AB", "AC", "BC"]),
        (["ABC", "AB", "AC"], 1, ["BC"]),
        (["ABC", "BCD"], 0, []),
        (["ABC", "AD", "BD"], 1, ["AB", "AD", "BD"]),
        (["ABCD", "ABC"], 0, []),
    ],
)
def test_loops_and_splits(designs, loops, splittable):
    network = of_designs(*designs)
    assert geometry.independent_loops(network) == loops
    assert [found.versus + found.treatment for found in geometry.splittable_comparisons(network)] == splittable


@pytest.mark.parametrize(
    ("designs", "cutting"),
    [
        (["AB"], [0]),
        (["AB", "AB", "BC"], [2]),
        (["AB", "BC", "AC"], []),
        (["AB", "AB", "BC", "CD", "CD"], [2]),
        (["AB", "ABC"], [1]),
    ],
)
def test_studies_that_hold_the_network_together(designs, cutting):
    assert geometry.cutting_studies(of_designs(*designs, repeated_arms=True)) == cutting


@pytest.mark.parametrize(("name", "count"), [("smoking", 6), ("thrombolytics", 14)])
def test_splits_are_the_published_ones(shared, name, count):
    cases = tomllib.loads((shared / f"reference/cases/{name}.toml").read_text())["case"]
    case = next(case for case in cases if case["name"] == f"{name}_node_split")
    values = [row for source in case["expected"] for row in source["values"] if row["quantity"] == "split_direct"]
    found = geometry.splittable_comparisons(read(shared / f"reference/data/{name}.csv"))
    assert len(found) == count
    assert {frozenset((c.treatment, c.versus)) for c in found} == {
        frozenset((v["treatment"], v["versus"])) for v in values
    }


def test_evidence_is_counted_by_study():
    network = of_designs("AB", "ABB", "CB", repeated_arms=True)
    assert geometry.studies_per_treatment(network).tolist() == [2, 3, 1]
    assert geometry.comparisons(network)[0] == geometry.Comparison("B", "A", ("S0", "S1"), 53)


def test_the_default_reference_does_not_depend_on_row_order(smoking_network):
    assert of_designs("BA").reference == of_designs("AB").reference == "A"
    assert of_designs("AB", "CD", "AD", "BC").reference == "C"
    assert read(smoking_network.to_frame().sample(frac=1, random_state=1)).reference == "No intervention"


@pytest.mark.parametrize(
    ("scale", "estimate", "se"),
    [
        ("logit", np.log(4), (1 / 5 + 1 / 5 + 1 / 8 + 1 / 2) ** 0.5),
        ("log", np.log(1.6), (1 / 5 + 1 / 8 - 2 / 10) ** 0.5),
        ("probit", 0.841621, (0.025 / 0.398942**2 + 0.016 / 0.279962**2) ** 0.5),
        ("cloglog", np.log(np.log(5) / np.log(2)), (0.1 / np.log(2) ** 2 + 0.4 / np.log(5) ** 2) ** 0.5),
    ],
)
def test_crude_binomial(read_text, scale, estimate, se):
    row = crude_estimates(read_text("arm,events,n\nA,5,10\nB,8,10"), scale).iloc[0]
    assert (row.treatment, row.versus, row.zero_cell) == ("B", "A", False)
    assert (row.estimate, row.se) == pytest.approx((estimate, se), rel=1e-5)


@pytest.mark.parametrize(
    ("scale", "estimate", "variance"),
    [("md", 2, 0.8), ("smd", 68 / 71, 0.2 + (68 / 71) ** 2 / 40), ("rom", np.log(1.5), 0.4 / 16 + 0.4 / 36)],
)
def test_crude_means(read_text, scale, estimate, variance):
    row = crude_estimates(read_text("arm,mean,sd,n\nA,4,2,10\nB,6,2,10", measure=scale)).iloc[0]
    assert (row.estimate, row.se**2) == pytest.approx((estimate, variance))


def test_crude_rates(read_text):
    network = read_text("arm,events,exposure\nA,4,100\nB,6,50")
    assert crude_estimates(network).loc[0, ["estimate", "se"]].tolist() == pytest.approx([np.log(3), (5 / 12) ** 0.5])
    with pytest.raises(DataError, match="log_rate"):
        crude_estimates(network, "logit")


def test_zero_cells_are_flagged_and_corrected_only_on_request(read_text):
    network = read_text("study,trt,r,n\nS,A,0,9\nS,B,3,9\nT,A,0,9\nT,B,0,9\nU,A,3,9\nU,B,6,9")
    crude, corrected = crude_estimates(network), crude_estimates(network, correction=0.5)
    np.testing.assert_allclose(crude.estimate, [np.inf, np.nan, np.log(4)])
    np.testing.assert_allclose(corrected.estimate, [np.log(3.5 / 6.5 * 19), 0, np.log(4)])
    assert crude.zero_cell.tolist() == corrected.zero_cell.tolist() == [True, True, False]
    assert np.isinf(crude.se[:2]).all()


def test_crude_outcomes_are_the_cut_offs_reported(read_text):
    text = "study,trt,a,b,c\nS,A,1,4,5\nS,B,2,6,2\nT,A,,5,5\nT,B,,8,2\nU,A,5,,5\nU,B,2,,8"
    crude = crude_estimates(read_text(text, categories="a,b,c", likelihood="ordered"))
    assert list(crude.study + " " + crude.outcome) == ["S a", "S a+b", "T a+b", "U a"]
    np.testing.assert_allclose(np.exp(crude.estimate), [2.25, 4, 4, 0.25])


def test_revising_equals_reading_with_the_options(smoking_network):
    options = {"exclude": smoking_network.studies[:2], "merge": {"Self-help": "Group counselling"}, "better": "higher"}
    revised = revise(smoking_network, reference="Self-help", **options)
    assert revised == read(smoking_network.to_frame(), reference="Group counselling", **options)
    assert (revised.options.exclude, revised.options.merge) == (
        options["exclude"],
        (("Self-help", "Group counselling"),),
    )
    assert found(revised.notes, "data.excluded_studies")
    assert "Group counselling" in told(revised, "data.merged_treatments")
    assert revise(revised, **options).notes == revised.notes
    assert revised != smoking_network


def test_revising_keeps_the_reference_while_it_can():
    network = of_designs("AB", "AB", "AC", "BC", "CD")
    assert network.reference == "C"
    assert revise(network, exclude="S3,S4").reference == "C"
    assert revise(network, exclude="S2,S3,S4").reference == "A"
    assert revise(network, merge="C=E").reference == "E"


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"exclude": "s1"}, "Did you mean 'S1'"),
        ({"exclude": "S1"}, "disconnected"),
        ({"exclude": "S0,S1,S2"}, "no studies"),
        ({"exclude": "S0", "reference": "A"}, "no treatment 'A'"),
        ({"merge": "E=A"}, "no treatment 'E'"),
        ({"merge": "A=B,B=C"}, "one new name"),
        ({"merge": "A=D,B=D,C=D"}, "nothing to compare"),
    ],
)
def test_revisions_are_validated(change, said):
    with pytest.raises(DataError, match=said):
        revise(of_designs("AB", "BC", "CD"), **change)


def test_describe(smoking_network):
    found = describe(smoking_network)
    assert [found[key] for key in ("studies", "arms", "patients", "multi_arm_studies")] == [24, 50, 16740, 2]
    assert found["loops"] == 3
    assert len(found["zero_cell_studies"]) == 2
    assert found["treatments"].studies.tolist() == [19, 19, 6, 6]
    assert found["comparisons"].splittable.all()


def test_compare_finds_the_cells_that_differ_across_layouts(read_text):
    long = read_text("study,trt,r,n\nS,A,1,9\nS,B,2,9\nT,A,3,9\nT,B,4,9\nT,C,5,9")
    wide = read_text("study,t1,r1,n1,t2,r2,n2\nT,B,4,9,A,3,9\nS,A,1,9,B,7,9")
    assert compare(long, long).empty
    assert compare(long, wide).to_numpy().tolist() == [
        ["T", "C", "arm", "present", "absent"],
        ["S", "B", "events", 2, 7],
    ]


def test_compare_pairs_numbered_studies_in_order(read_text):
    named = read_text("study,trt,r,n\nS,A,1,9\nS,B,2,9")
    coded = read_text("t[,1] t[,2] r[,1] r[,2] n[,1] n[,2]\n1 2 1 2 9 8\nEND", "data.txt")
    assert compare(named, coded).column.tolist() == ["study name", "treatment name", "treatment name", "n"]


def test_heavy_libraries_load_only_where_used():
    code = (
        "import sys, polyarm.data.options; assert 'numpy' not in sys.modules; import polyarm.reading.networks, "
        "polyarm.data.comparing; print([m for m in ('scipy', 'lxml', 'python_calamine') if m in sys.modules])"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "[]\n"
