"""Options that choose columns, rows and treatments."""

import numpy as np
import pandas as pd
import pytest
from helpers import told

from polyarm.analysis import Analysis
from polyarm.errors import InputError
from polyarm.reading.networks import read


@pytest.mark.parametrize(
    ("where", "studies"),
    [
        ("rob=low", "AB"),
        ("rob != low|some", "DE"),
        ("year<2010", "D"),
        ("year<=2010", "ADE"),
        ("year>2010", "BC"),
        ("year>=2010,rob=high", "E"),
        (["year>2005", "year<2015"], "AE"),
        ({"year": 2010.0}, "AE"),
        ({"rob": ["some", "high"]}, "CDE"),
    ],
)
def test_where(faults, where, studies):
    network = read(faults / "where.csv", where=where)
    assert network.studies == tuple(studies)
    assert Analysis.from_dict(Analysis(read=network.options).to_dict()).read == network.options


@pytest.mark.parametrize(
    "where",
    [
        "rob",
        "rob==low",
        "rob<>low",
        "rob~=low",
        "rob!==low",
        "year=>2010",
        "rob>low",
        "rob>1",
        "rob!=hihg",
        "rob=low,some",
    ],
)
def test_where_refuses_anything_else(faults, where):
    with pytest.raises(InputError, match="--where"):
        read(faults / "where.csv", where=where)


def test_where_with_signs_and_commas_in_names(read_text, refusal):
    text = 'study,trt,r,n,age>65,dose\nS,A,1,9,yes,"<5, oral"\nS,B,2,9,yes,"<5, oral"\nT,A,3,9,no,\nT,B,4,9,no,'
    assert read_text(text, where="age>65=no").studies == ("T",)
    assert read_text(text, where=["dose=<5, oral", "age>65=yes"]).studies == ("S",)
    assert "blank in row 4 and 5" in refusal(text, where="dose=<5, oral")


@pytest.mark.parametrize("exclude", [2, 2.0, [2], "2", np.array([2]), [np.float64(2)]])
@pytest.mark.parametrize("suffix", ["", ".0"])
def test_studies_are_excluded_by_number(read_text, exclude, suffix):
    text = f"study,trt,r,n\n1{suffix},A,1,9\n1{suffix},B,2,9\n2{suffix},A,3,9\n2{suffix},B,4,9"
    assert read_text(text, exclude=exclude).events.tolist() == [1, 2]


def test_excluding_a_contrast_studys_baseline_keeps_its_other_contrasts(read_text):
    text = "study,trt,diff,se,n\nS,P,,0.3,9\nS,A,1,0.5,9\nS,B,-2,0.5,9\nT,P,,0.1,9\nT,A,1,0.2,9"
    network = read_text(text, exclude_treatments="Placebo", merge="P=Placebo")
    assert (network.treatments, network.diff.tolist()) == (("A", "B"), [0, -3])
    assert network.variance == pytest.approx([0.16, 0.16])
    message = told(network, "data.excluded_treatments")
    assert "Placebo" in message
    assert "T (27 patients)" in message


@pytest.mark.parametrize(
    ("header", "options"),
    [
        ("x,y,u,v,a,b", {"events": "x,y", "n": "u,v", "treatment": "a,b"}),
        ("x,y,u,v,a,b", {"events": ["x", "y"], "n": ["u", "v"], "treatment": "a", "versus": "b"}),
        ("d1,d2,n1,n2,t1,t2", {"events": "d1,d2"}),
        ("d1,d2,n1,n2,t1,t2", {"events": "d2,d1", "treatment": "t1", "versus": "t2"}),
        ("dead_Zorin,dead_Mavix,size_Zorin,size_Mavix,na,cases", {"events": "dead", "n": "size"}),
        ("Zorin deaths,Mavix deaths,Zorin N,Mavix N,n.arms,cases", {"events": "deaths"}),
    ],
)
def test_naming_the_columns_of_each_arm(read_text, header, options):
    frame = read_text(f"study,{header}\nS,1,2,30,40,Zorin,Mavix", **options).to_frame()
    assert sorted(frame[["treatment", "events", "n"]].to_numpy().tolist()) == [["Mavix", 2, 40], ["Zorin", 1, 30]]


@pytest.mark.parametrize(
    ("columns", "cells", "options", "field", "values"),
    [
        ("d,size,E", "1,9,50", {"events": "d", "n": "size"}, "likelihood", "binomial"),
        ("d,n,time", "1,9,12 weeks", {"events": "d"}, "events", [1, 1]),
        ("avg,spread,n,se,cases", "1,6,9,7,x", {"mean": "avg", "sd": "spread"}, "se", [2, 2]),
        ("avg,se,events,y", "1,7,x,x", {"mean": "avg"}, "mean", [1, 1]),
    ],
)
def test_a_named_column_is_not_overruled_or_blocked(read_text, columns, cells, options, field, values):
    network = read_text(f"study,trt,{columns}\nS,A,{cells}\nS,B,{cells}", **options)
    np.testing.assert_array_equal(getattr(network, field), values)


def test_a_named_contrast_is_not_overruled_or_blocked(read_text):
    text = "study,trt,versus,gain,lo,hi,se,cases\nS,A,B,-1,-2.96,0.96,7,12"
    assert read_text(text, diff="gain", lower="lo", upper="hi").variance.sum() == pytest.approx(1, abs=1e-4)


def test_lists_of_unequal_length_are_refused(refusal):
    assert "--events names 2 and --n names 3" in refusal("a,b,c,d,e\n1,2,9,9,9", events="a,b", n="c,d,e")


def test_the_header_row_can_be_named(read_text, refusal):
    text = "study,treatment,events,total\nid,drug,x,y\nS,A,1,9\nS,B,2,9"
    assert read_text(text, header_row=2, events="x", n="y").events.tolist() == [1, 2]
    assert "only 4 rows" in refusal(text, header_row=9)


def test_columns_of_filler_zeros_are_empty(read_text):
    assert read_text("study,trt,r,n,mean,sd\nS,A,1,50,0,0\nS,B,2,50,0.0,0").likelihood == "binomial"
    assert read_text("study,trt,r,n,mean,sd\nS,A,0,50,1,2\nS,B,0,50,3,2").likelihood == "normal"


@pytest.mark.parametrize("ignore", [(), "diff"])
def test_the_se_of_a_difference_is_not_taken_for_an_arms(read_text, ignore):
    network = read_text("study,trt,mean,sd,n,diff,se\nS,A,1,4,100,,\nS,B,2,4,100,1,0.57", ignore=ignore)
    assert network.se.tolist() == [0.4, 0.4]


def test_a_further_arm_under_any_name_is_pointed_out(read_text, refusal):
    header = "study,Experimental events,Experimental total,Control events,Control total,High events,High total"
    assert "(12 patients)" in told(read_text(f"{header}\nS,1,10,2,11,3,12"), "data.unread_arm_columns", "caution")
    assert "n3i" in told(read_text("study,ai,n1i,ci,n2i,ei,n3i\nS,1,10,2,11,3,12"), "data.unread_arm_sizes")
    text = "study,treatment,comparator,r.e,r.c,r.e2,n.e,n.c,n.e2\nS,A,P,1,2,3,9,9,9"
    assert "--treatment COLUMN,COLUMN,COLUMN" in refusal(text, events="r.e,r.c,r.e2")


def test_the_second_of_two_unnamed_groups_is_the_reference(read_text):
    assert read_text("study,Events 1,Total 1,Events 2,Total 2\nS,1,90,2,9").reference == "Group 2"
    assert read_text("r[,1] n[,1] r[,2] n[,2]\n1 9 2 90\nEND", "data.txt").reference == "Group 1"


def test_where_keeps_a_name_that_stands_on_a_row_left_out(read_text):
    text = "author,year,trt,r,n\nS,2001,A,1,9\n,,B,2,9\nS,2005,C,3,9\n,,A,4,9\n,,B,5,9"
    network = read_text(text, where="trt!=C")
    assert network.studies == ("S 2001", "S 2005")
    assert network.arm_count.tolist() == [2, 2]


def test_where_needs_no_value_for_totals_and_footnotes(read_text):
    text = "study,trt,year,r,n\nS,A,2001,1,9\nS,B,2001,2,9\nT,A,2011,3,9\nT,B,2011,4,9\nTotal,,,10,36\nFrom table 2,,,,"
    assert read_text(text, where="year>2005").studies == ("T",)


def test_where_reads_nan_as_na_unless_the_study_has_a_value():
    frame = pd.DataFrame({"study": list("SSTT"), "trt": list("ABAB"), "r": [1, 2, 3, 4], "n": 9})
    assert read(frame.assign(rob=["low", "low", None, None]), where="rob=low").studies == ("S",)
    with pytest.raises(InputError, match="blank in row 2 and 4"):
        read(frame.assign(rob=["low", None, "high", None]), where="rob!=high")


def test_a_frames_follow_up_may_stand_on_a_studys_first_row():
    frame = pd.DataFrame({"study": list("SSTT"), "trt": list("ABAB"), "r": [1, 2, 3, 4], "n": 9})
    assert read(frame.assign(time=[2, np.nan, 3, np.nan])).time.tolist() == [2, 2, 3, 3]


@pytest.mark.parametrize("header", ["mg/day", "doses per week", "Dose"])
def test_doses_are_not_time_points(read_text, header):
    assert read_text(f"study,trt,{header},r,n\nS,P,0,5,50\nS,A,10,7,50\nS,A,20,9,50").n.sum() == 150
    assert read_text(f"study,{header},ai,n1i,ci,n2i\nS,low,7,50,5,50\nS,high,9,50,5,50").n.sum() == 150


def test_advice_names_the_studies_that_a_time_point_leaves_out(refusal):
    text = "study,month,ai,n1i,ci,n2i\nS,3,1,9,2,9\nS,6,3,9,4,9\nT,6,1,8,2,8\nU,12,1,7,2,7"
    assert "--where month=6, which leaves out U." in refusal(text)


@pytest.mark.parametrize("tags", [("0", "1"), ("C", "I"), ("usual_care", "new")])
@pytest.mark.parametrize("events", ["d_{},d_{}", "d"])
def test_a_control_that_comes_first_is_known_by_its_tag(read_text, tags, events):
    network = read_text("study,d_{0},n_{0},d_{1},n_{1}\nS,1,10,2,20".format(*tags), events=events.format(*tags))
    assert network.n[network.treatment == network.reference_index].tolist() == [10]


def test_named_arms_do_not_lose_their_treatments(read_text, refusal):
    text = "study,treat1,treat2,x,nx,y,ny\nS,A,P,1,30,2,31\nT,B,A,1,33,2,31"
    assert "--treatment treat1,treat2" in refusal(text, events="x,y", n="nx,ny")
    assert read_text(text, events="x,y", n="nx,ny", treatment="treat1,treat2").treatments == ("A", "P", "B")
    assert read_text("study,drug_a,drug_b,d_a,n_a,d_b,n_b\nS,A,P,1,9,2,9", events="d").treatments == ("A", "P")
