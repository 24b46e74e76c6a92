"""Each file in `faults`, through the command line. The right values are those of the R package meta."""

import json
import shlex

import numpy as np
import pytest

from polyarm.cli.main import main
from polyarm.reading.networks import read


@pytest.fixture
def fit(faults, capsys):
    """The JSON of a common-effect fit, or the message that refuses it."""

    def run(command):
        name, *flags = shlex.split(command)
        status = main(["fit", str(faults / name), *flags, "--effects", "common", "--json"])
        printed = capsys.readouterr()
        return json.loads(printed.out) if status == 0 else printed.err

    return run


@pytest.mark.parametrize(
    ("command", "treatment", "versus", "right"),
    [
        ('where.csv --where "rob!=high"', "Drug", "Placebo", (1.00, 0.70, 1.43)),
        ('where.csv --where "rob=low|some"', "Drug", "Placebo", (1.00, 0.70, 1.43)),
        ("where.csv --exclude D --exclude E", "Drug", "Placebo", (1.00, 0.70, 1.43)),
        ("revman5_totals.csv", "Zorin", "Placebo", (0.751, 0.561, 1.007)),
        ("revman5_totals.csv --study Name", "Zorin", "Placebo", (0.751, 0.561, 1.007)),
        ('cochrane_subgroups.csv --where "Subgroup=At 24 hours"', "Treatment", "Control", (0.687, 0.452, 1.044)),
        ("followup_as_exposure.csv --time E", "Zorin", "Placebo", (0.753, 0.581, 0.976)),
        ("na_row_header.csv", "Zorin", "Placebo", (1.94, 1.25, 3.00)),
        ("two_sides_own_names.csv --events Ee,Ec --n Ne,Nc", "Treatment", "Control", (0.635, 0.419, 0.961)),
        ("two_sides_own_names.csv --events Ec,Ee --n Ne,Nc", "Treatment", "Control", (0.635, 0.419, 0.961)),
        ("two_sides_own_names.csv --events E", "Treatment", "Control", (0.635, 0.419, 0.961)),
        ("se_of_difference.csv", "Zorin", "Placebo", np.exp([-0.65, -1.21, -0.10])),
        ("se_of_difference.csv --ignore diff", "Zorin", "Placebo", np.exp([-0.65, -1.21, -0.10])),
    ],
)
def test_the_estimate_is_right(fit, command, treatment, versus, right):
    (effect,) = fit(command)["relative_effects"]
    estimate, lower, upper = np.log(right)
    sd = (upper - lower) / 3.92
    assert (effect["treatment"], effect["versus"]) == (treatment, versus)
    assert effect["mean"] == pytest.approx(estimate, abs=0.1 * sd)
    assert effect["sd"] == pytest.approx(sd, rel=0.05)


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("split_control.csv", "--shared-control divided"),
        ('cochrane_zero_means.csv --diff "GIV Mean"', "Every 'GIV Mean' is 0"),
        ("cochrane_subgroups.csv", '--where "Subgroup=At 24 hours"'),
        ("followup_as_exposure.csv", "--time E"),
        ("two_sides_own_names.csv", "name a column for each"),
        ("third_arm.csv", "--events event.c,event.e,event.e2 --n n.c,n.e,n.e2"),
        ("two_outcomes.csv", "--diff TE1 --se seTE1"),
        ("worst_first.txt --likelihood ordered --categories good,fair,poor", "--first-category worst"),
    ],
)
def test_the_refusal_gives_the_way_out(fit, command, said):
    message = fit(command)
    assert said in message
    assert "--repeated-arms" not in message


@pytest.mark.parametrize(
    ("command", "studies", "treatments"),
    [
        ('where.csv --where "year>=2010" --where "year<=2015"', 3, {"Placebo", "Drug"}),
        ("lettered_arms.csv --events d", 3, {"A", "B", "C"}),
        ("third_arm.csv --events event.c,event.e,event.e2", 2, {"Control", "Treatment", "Treatment 2"}),
        ("two_outcomes.csv --diff TE1 --se seTE1", 5, {"Placebo", "Zorin", "Mavix"}),
        ("negative_arm_variance.csv", 3, {"Control", "A", "B", "C"}),
        ("lettered_arms.csv --events d --exclude-treatments A", 2, {"B", "C"}),
    ],
)
def test_the_network_is_right(fit, command, studies, treatments):
    found = fit(command)
    effects = found["relative_effects"]
    assert {found["reference"], *(effect["treatment"] for effect in effects)} == treatments
    assert found["studies"] == studies or len(found["studies"]) == studies


@pytest.mark.parametrize(
    ("name", "options", "events", "n"),
    [
        ("split_control.csv", {"shared_control": "divided"}, [24, 41, 47, 19, 30], [96, 96, 98, 72, 70]),
        ("split_control.csv", {"shared_control": "repeated"}, [12, 41, 47, 19, 30], [48, 96, 98, 72, 70]),
        ("cochrane_zero_means.csv", {}, [27, 20, 37, 31], [148, 150, 195, 200]),
        ("r_row_names.txt", {}, [12, 22, 20, 31], [100, 101, 90, 92]),
        ("lettered_arms.csv", {"events": "d"}, [9, 20, 14, 11, 13, 30, 41], [120, 122, 119, 80, 84, 300, 298]),
    ],
)
def test_the_counts_are_right(faults, name, options, events, n):
    network = read(faults / name, **options)
    assert (network.events.tolist(), network.n.tolist()) == (events, n)


def test_the_user_states_the_order_of_numbered_categories(faults):
    options = {"likelihood": "ordered", "categories": "good,fair,poor"}
    assert read(faults / "worst_first.txt", first_category="worst", **options).counts[0].tolist() == [4, 14, 150]
    assert read(faults / "worst_first.txt", first_category="best", **options).counts[0].tolist() == [150, 14, 4]


def test_winbugs_treatment_1_is_the_reference(faults, fit):
    assert fit("winbugs_reference.txt")["reference"] == "1"
    assert read(faults / "winbugs_reference.txt", merge="1=Zorin,2=Mavix").reference == "Zorin"
