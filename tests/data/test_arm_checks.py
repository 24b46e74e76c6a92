"""What is refused, left out or reported in arm data and patient rows."""

from importlib.resources import files

import numpy as np
import pytest
from helpers import found, told

from polyarm.reading.networks import read

HEADER = "study,treatment,events,n\n"
RESPONSES = "complete,partial,less_than_partial"


def test_one_message_lists_every_faulty_row(refusal):
    message = refusal(HEADER + "S,A,12,10\nS,B,-1,10\nT,A,2.5,10\nT,B,x,10\nU,A,,10\nU,B,0,0")
    expected = [
        "6 problems",
        "Row 2 (S, A): 12 events in 10",
        "Row 3 (S, B): events is -1",
        "Row 4 (T, A): events is 2.5",
    ]
    expected += ["Row 5 (T, B): events 'x'", "Row 6 (U, A): the count is blank", "Row 7 (U, B): n is 0"]
    assert all(text in line for text, line in zip(expected, message.splitlines(), strict=True))


@pytest.mark.parametrize("se", ["0", "-0.2"])
def test_a_standard_error_must_be_positive(refusal, se):
    assert f"Row 2 (S, A): se is {se}" in refusal(f"study,treatment,mean,se\nS,A,1,{se}\nS,B,2,1")


@pytest.mark.parametrize(
    ("header", "said"),
    [
        ("study,treatment,events,size", "--n COLUMN"),
        ("study,treatment,events %,n", "the outcome (name it with"),
        ("paper,treatment,events,n", "the study (name it with --study)"),
    ],
)
def test_a_missing_column_is_named_with_those_present(refusal, header, said):
    assert said in refusal(f"{header}\nS,A,1,9\nS,B,2,9")


@pytest.mark.parametrize("again", ["GMY302,Dex,114,10,19,95\n", "GMY302,Dex,114,10,19,95\nGMY302,OblDex,110,0,16,94\n"])
def test_the_myeloma_appendix_fault_is_reported_with_both_rows(refusal, again):
    message = refusal((files("polyarm.examples") / "myeloma.csv").read_text() + again, categories=RESPONSES)
    assert "Row 36 (GMY302, Dex): the categories (10, 19, 95) sum to 124, but n is 114" in message
    assert "Row 2 (GMY302, Dex): n 114, complete 0, partial 19, less_than_partial 95" in message


@pytest.mark.parametrize("again", ["S,A,1,9\nS,B,2,9", "S,A,3,9\nS,B,4,9", "S,A,1,9\nS,C,4,9"])
def test_a_study_entered_twice(read_text, refusal, again):
    text = f"{HEADER}S,A,1,9\nS,B,2,9\n{again}"
    message = refusal(text)
    assert all(said in message for said in ("'S' seems to be entered twice", "Row 2", "Row 4", "--repeated-arms"))
    assert len(read_text(text, repeated_arms=True).study) == 4


@pytest.mark.parametrize(
    "text",
    [
        "study,t1,r1,n1,t2,r2,n2\nS,A,1,9,B,2,9\nS,B,2,9,A,1,9",
        "study,t1,r1,n1,t2,r2,n2\nS,A,1,9,B,2,9\nS,A,3,9,B,4,9",
        "study,t1,r1,n1,t2,r2,n2,na\nS,A,1,9,B,2,9,2\nS,A,3,9,C,4,9,2",
    ],
)
def test_a_study_entered_twice_in_other_layouts(refusal, text):
    assert "entered twice" in refusal(text)


def test_arm_labels_tell_identical_arms_apart(read_text):
    assert len(read_text("study,arm,treatment,r,n\nS,1,A,0,9\nS,2,B,0,9\nS,3,B,0,9").study) == 3


@pytest.mark.parametrize(
    ("rows", "code", "named"),
    [
        ("S,A,11,90\nS,B,22,90\nT,A,11,90\nT,B,22,90", "data.identical_studies", "S = T"),
        ("Li 2001a,A,1,9\nLi 2001a,B,2,9\nLi 2001b,A,1,9\nLi 2001b,C,3,9", "data.identical_arms", "Li 2001b"),
        ("S,A,1,9\nS,B,2,9\nS,Total,3,18", "data.total_rows", "row 4"),
        ("S,A,1,9\nS,B,2,9\nT,C,1,9", "data.single_arm_studies", "T, C (row 4)"),
        ("S,A,1,9\nS,B,2,9\nS,C,NR,9", "data.unreported_arms", "S, C (row 4)"),
    ],
)
def test_cautions(read_text, rows, code, named):
    assert named in told(read_text(HEADER + rows), code, "caution")


def test_two_trials_under_one_name(read_text):
    network = read_text("study,year,trt,r,n\nLi,2001,A,1,9\nLi,2001,B,2,9\nLi,2005,A,3,9\nLi,2005,C,4,9")
    assert "Li" in told(network, "data.shared_study_name", "caution")


@pytest.mark.parametrize(("one", "other"), [("Aspirin", "aspirin"), ("A + B", "B+A"), ("t-PA 10 mg", "tPA 10mg")])
def test_two_spellings_stop_with_the_option_that_merges_them(read_text, refusal, one, other):
    text = f"{HEADER}S,Placebo,1,9\nS,{one},2,9\nT,Placebo,3,9\nT,{other},4,9"
    assert f"{other}={one}" in refusal(text).partition("--merge")[2]
    assert read_text(text, merge={other: one}).treatments == ("Placebo", one)


def test_doses_and_signs_are_not_spellings(read_text):
    names = ("X 1.5 mg", "X 15 mg", "HER2+", "HER2-", "HER2")
    assert read_text(HEADER + "".join(f"S,{name},1,9\n" for name in names)).treatments == names


def test_a_study_in_two_spellings(refusal):
    assert "(rows 2, 3 and 4) differ only in spelling" in refusal(HEADER + "O'Neil,A,1,9\nO'Neil,B,2,9\nO’Neil,C,3,9")


def test_a_faulty_study_can_be_excluded(read_text):
    network = read_text(HEADER + "S,A,1,9\nS,B,2,9\nT,A,99,9\nT,B,x,9", exclude="T")
    assert (network.studies, network.options.exclude, network.notes[0].subjects) == (("S",), ("T",), ("T",))


def test_a_disconnected_network_lists_its_parts(read_text, refusal):
    text = HEADER + "S,A,1,9\nS,B,2,9\nT,A + C,1,9\nT,B + C,2,9"
    assert "A and B (1 study: S)\n  A + C and B + C (1 study: T)" in refusal(text)
    assert len(read_text(text, components="+").treatments) == 4


def test_the_likelihood_follows_the_columns(read_text, refusal):
    rates = "study,treatment,events,n,exposure\nS,A,1,9,20\nS,B,2,9,21"
    assert read_text(rates).likelihood == "poisson"
    assert "--likelihood binomial" in told(read_text(rates), "data.counts_over_exposure")
    assert read_text(rates, likelihood="binomial").covariates["exposure"].tolist() == [20, 21]
    assert "--likelihood" in refusal("study,treatment,events,n,mean,sd\nS,A,1,9,2,1\nS,B,2,9,2,1")


def test_follow_up_is_told_from_person_time(read_text, refusal):
    assert read_text("study,treatment,r,n,time\nS,A,1,9,2.5\nS,B,2,9,").time.tolist() == [2.5, 2.5]
    text = "studlab,treat1,event1,n1,time1,treat2,event2,n2,time2\nS,A,1,9,20,B,2,9,21"
    assert "--exposure time" in refusal(text)
    assert read_text(text, exposure="time").exposure.tolist() == [20, 21]


def test_a_standard_error_is_used_as_given_beside_an_sd(read_text):
    network = read_text("study,treatment,mean,std.dev,std.err,n\nS,A,1,4,4,16\nS,B,2,4,,16")
    assert (network.se.tolist(), network.sd.tolist()) == ([4, 1], [4, 4])
    assert [note.subjects for note in found(network.notes, "data.sd_disagrees", "caution")] == [("S",)]


def test_an_se_typed_as_an_sd_is_pointed_out(read_text):
    rows = (f"S{k},{arm},{k},{sd},100\n" for k, sd in enumerate([10, 11, 9, 1]) for arm in "AB")
    network = read_text("study,treatment,mean,sd,n\n" + "".join(rows))
    assert [note.subjects for note in found(network.notes, "data.unusual_sd", "caution")] == [("S3",)]


def test_ordered_categories_keep_their_blanks(read_text, refusal):
    text = "study,treatment,low,mid,top\nS,A,5,3,2\nS,B,4,4,2\nT,A,8,,2\nT,B,7,,4"
    network = read_text(text, categories="top,mid,low", likelihood="ordered")
    np.testing.assert_array_equal(network.counts[2], [2, np.nan, 8])
    assert (network.n.tolist(), network.better) == ([10, 10, 10, 11], "higher")
    assert "--likelihood ordered" in refusal(text, categories="top,mid,low")
    assert "worst category is blank" in refusal(text, categories="top,low,mid", likelihood="ordered")


def test_classes(read_text, refusal):
    text = "study,treatment,class,r,n\nS,A,x,1,9\nS,B,y,2,9\nT,A,{},3,9\nT,C,y,4,9"
    assert read_text(text.format("")).classes == ("x", "y", "y")
    assert read_text(text.format("z")).covariates["class"].tolist() == ["x", "y", "z", "y"]
    assert "exactly one class for A" in refusal(text.format("z"), treatment_class="class")


def test_continuous_patient_rows(read_text):
    network = read_text("study,trt,y,age,sex\nS,A,1,50,F\nS,B,7,40,F\nS,A,2,60,M\nS,A,6,,F\nS,A,NA,99,F")
    assert (network.from_patients, network.n.tolist(), network.mean.tolist()) == (True, [3, 1], [3, 7])
    assert network.sd.tolist() == pytest.approx([7**0.5, 0])
    assert {name: values.tolist() for name, values in network.covariates.items()} == {"age": [55, 40]}
    assert "1 patient" in told(network, "data.missing_outcomes", "caution")


def test_binary_count_and_category_patient_rows(read_text):
    binary = read_text("study,trt,response\nS,A,yes\nS,A,No\nS,B,yes\nS,B,yes")
    assert (binary.events.tolist(), binary.n.tolist(), binary.from_patients) == ([1, 2], [2, 2], False)
    counts = read_text("study,trt,y,exposure\n" + "S,A,2,0.5\nS,B,3,1\n" * 4)
    assert (counts.likelihood, counts.events.tolist(), counts.exposure.tolist()) == ("poisson", [8, 12], [2, 4])
    categories = read_text("study,trt,a,b\nS,A,1,0\nS,A,0,1\nS,B,1,0\nS,B,1,0", categories="a,b")
    assert categories.counts.tolist() == [[1, 1], [2, 0]]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("study,trt,outcome\nS,A,1\nS,A,2\nS,B,1\nS,B,2", "always 1 or 2"),
        ("study,trt,patient,y\nS,A,1,1.5\nS,A,1,2.5\nS,B,2,1\nS,B,2,4", "one row a patient"),
    ],
)
def test_patient_rows_that_would_be_misread(refusal, text, said):
    assert said in refusal(text)


@pytest.mark.parametrize(
    ("name", "likelihood", "studies", "treatments", "arms", "reference"),
    [
        ("atrial_fibrillation", "poisson", 26, 17, 63, "Placebo/Standard care"),
        ("bcg_vaccine", "binomial", 13, 2, 26, "Unvaccinated"),
        ("diabetes", "binomial", 22, 6, 48, "Placebo"),
        ("dietary_fat", "poisson", 10, 2, 21, "Control"),
        ("multiarm_continuous", "normal", 24, 4, 78, "Control"),
        ("parkinsons_mixed", "normal", 7, 5, 15, "Placebo"),
        ("plaque_psoriasis_ipd", "binomial", 4, 5, 13, "Placebo"),
        ("social_anxiety", "normal", 101, 41, 248, "Pill placebo"),
        ("thrombolytics", "binomial", 50, 9, 102, "Streptokinase"),
    ],
)
def test_published_data(shared, name, likelihood, studies, treatments, arms, reference):
    network = read(shared / "reference" / "data" / f"{name}.csv")
    found = (network.likelihood, len(network.studies), len(network.treatments), len(network.study), network.reference)
    assert found == (likelihood, studies, treatments, arms, reference)
    assert read(network.to_frame(), repeated_arms=True).treatments == network.treatments


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("study,arm,r,n\nS,1,1,9\nS,2,2,9", "--treatment arm"),
        ("study,group,regimen,r,n\nS,control,A,1,9\nS,active,B,2,9", "--treatment group"),
        ("study,trt,versus,mean,se\nS,B,A,1,1\nT,B,A,2,1\nU,B,A,1,2\nU,C,A,2,2", "Most studies have a single arm"),
    ],
)
def test_columns_that_only_look_like_arms(refusal, text, said):
    assert said in refusal(text)


def test_an_arms_own_covariate_is_not_filled_down(read_text):
    network = read_text("study,trt,r,n,dose,age\nS,A,1,9,10,60\nS,B,2,9,,\nT,B,3,9,,50\nT,A,4,9,20,50")
    np.testing.assert_array_equal(network.covariates["dose"], [10, np.nan, np.nan, 20])
    assert network.covariates["age"].tolist() == [60, 60, 50, 50]
