"""Intervals, medians, reversed scales, clusters and missing SDs. Figures marked "meta" are from R's meta 8.2.1."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from polyarm.errors import DataError, InputError
from polyarm.reading.conversions.quantiles import Quantiles
from polyarm.reading.networks import read
from polyarm.reading.revising import revise

MIXED = """
    study,treatment,n,mean,sd,se,lower,upper,median,q1,q3,min,max
    Ames,Placebo,20,11,4,,,,,,,,
    Ames,Drug,20,9,,0.9,,,,,,,
    Bell,Placebo,20,10,,,8,12,,,,,
    Bell,Drug,20,,,,,,10,8,13,,
    Cole,Placebo,20,,,,,,10,,,2,22
    Cole,Drug,20,,,,,,10,8,13,2,22
    Dunn,Placebo,80,,,,,,10,8,13,2,22
    Dunn,Drug,20,11,,,,,,8,13,,
"""
MEANS = """
    study,treatment,n,mean,sd,scale
    Ames,Placebo,21,11,4,HAMD
    Ames,Drug,41,9,5,HAMD
    Bell,Placebo,31,30,9,MADRS
    Bell,Drug,33,25,{},MADRS
    Cole,Placebo,26,12,{},HAMD
    Cole,Drug,28,10,{},HAMD
"""
COMPLETE = MEANS.format(8, 5, 6)
CLUSTERED = """
    study,treatment,events,n,clusters,icc
    Ames,Drug,63,295,10,0.02
    Ames,Placebo,84,330,11,
    Bell,Drug,10,50,,
    Bell,Placebo,15,52,,
"""
EFFECT = 1 + (625 / 21 - 1) * 0.02


def notes(network):
    return {note.code: note for note in network.notes}


def test_each_row_gives_the_best_that_it_has(read_text):
    network = read_text(MIXED)
    assert_allclose(network.mean, [11, 9, 10, 10.35975, 10.59446776, 10.65814169, 10.46965842, 11])  # meta
    assert_allclose(network.sd[3:], [3.968254, 5.354752, 4.661503, 3.952601, 3.968254], rtol=5e-4)  # meta
    assert_allclose(network.se[:3], [4 / 20**0.5, 0.9, 2 / 2.093024], rtol=1e-6)
    assert not network.covariates
    said = notes(network)
    assert said["data.arm_se_from_interval"].subjects == ("Bell",)
    assert "10 (8 to 12) gives 0.9556" in said["data.arm_se_from_interval"].message
    assert said["data.mean_from_median"].subjects == ("Bell", "Cole", "Dunn")
    assert "median 10, q1 8, q3 13 and n 20 give mean 10.36 and SD 3.9" in said["data.mean_from_median"].message
    assert said["data.sd_from_quantiles"].subjects == ("Dunn",)
    assert "data.skewed_outcome" not in said


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("study,trt,N,Median,P25,P75\nA,Placebo,20,10,8,13\nA,Drug,30,9,7,11", {}),
        ("study,trt,n,Median (IQR)\nA,Placebo,20,10 (8-13)\nA,Drug,30,9 (7 to 11)", {}),
        ('study,trt,n,"Median (Q1, Q3)"\nA,Placebo,20,"10 (8, 13)"\nA,Drug,30,"9 [7, 11]"', {}),
        ("study,trt,n,median,IQR\nA,Placebo,20,10,8–13\nA,Drug,30,9,7-11", {}),
        ("study;trt;n;median;q1;q3\nA;Placebo;20;10,0;8;13\nA;Drug;30;9;7,0;11", {}),
        ("study,t1,n1,median1,q1_1,q3_1,t2,n2,median2,q1_2,q3_2\nA,Placebo,20,10,8,13,Drug,30,9,7,11", {}),
        ("study,n.e,median.e,q1.e,q3.e,n.c,median.c,q1.c,q3.c\nA,30,9,7,11,20,10,8,13", {}),
        ("study,nA,mA,q1A,q3A,nB,mB,q1B,q3B\nA,20,10,8,13,30,9,7,11", {"median": "m"}),
        (
            "study,trt,n,mean,sd,min,max,stay,a,b\nA,Placebo,20,3,1,0,90,10,8,13\nA,Drug,30,3,1,0,90,9,7,11",
            {"median": "stay", "q1": "a", "q3": "b"},
        ),
    ],
)
def test_medians_in_any_layout(read_text, text, options):
    network = read_text(text, **options)
    assert_allclose(network.mean, [10.35975, 9])
    assert_allclose(network.sd, [5 / 1.260, 4 / 1.292], rtol=5e-4)


@pytest.mark.parametrize(
    "text",
    [
        "study,trt,n,Mean (95% CI)\nA,Placebo,20,10 (8 to 12)\nA,Drug,20,9 (8 to 10)",
        "study,trt,n,mean,95% CI\nA,Placebo,20,10,8 to 12\nA,Drug,20,9,8 to 10",
        "study,t1,n1,mean1,lower1,upper1,t2,n2,mean2,lower2,upper2\nA,Placebo,20,10,8,12,Drug,20,9,8,10",
        "study,trt,n,mean,md,lower,upper\nA,Placebo,20,10,,8,12\nA,Drug,20,9,,8,10\nB,Placebo,9,,,,\nB,Drug,9,,-1,-3,1",
    ],
)
def test_intervals_in_any_layout(read_text, text):
    network = read_text(text)
    assert_allclose(network.se[:2], np.array([2, 1]) / 2.093024, rtol=1e-6)
    if network.is_contrast.any():
        assert_allclose(network.variance[2:].sum() ** 0.5, 2 / 1.959964, rtol=1e-6)


def test_an_interval_without_n_is_normal_at_its_level(read_text, refusal):
    text = "study,trt,mean,lo90,hi90\nA,Placebo,10,8,12\nA,Drug,9,8,10"
    assert "--confidence 0.9" in refusal(text, lower="lo90", upper="hi90")
    assert_allclose(read_text(text, lower="lo90", upper="hi90", confidence=0.9).se[1], 1 / 1.644854, rtol=1e-6)


def test_a_width_alone_leaves_the_median_as_the_mean(read_text):
    network = read_text("study,trt,n,median,iqr\nA,Placebo,20,10,5\nA,Drug,20,9,5")
    assert_array_equal(network.mean, [10, 9])
    assert_allclose(network.sd, 3.968254, rtol=5e-4)


@pytest.mark.parametrize(
    ("head", "cells"),
    [("mean,sd", ("11,4", "9,4", "12,5", "8,4", "NR,NR")), ("events", ("3", "4", "5", "6", "NR"))],
)
def test_the_median_age_stays_a_covariate(read_text, head, cells):
    arms = ("A,Placebo", "A,Drug", "B,Placebo", "B,Drug", "B,Other")
    rows = [f"{arm},{20 + k},{cell},6{k},18,9{k}" for k, (arm, cell) in enumerate(zip(arms, cells, strict=True))]
    network = read_text("\n".join([f"study,trt,n,{head},median,min,max", *rows]))
    assert list(network.covariates) == ["median", "min", "max"]
    assert network.treatments == ("Placebo", "Drug")
    assert network.conversions is None


def test_median_survival_stays_a_covariate_of_contrasts(read_text):
    text = "study,treatment,comparator,HR,lower,upper,median1,median2,n1,n2\nA,Drug,Placebo,0.8,0.6,1.07,14,11,90,95"
    network = read_text(text)
    assert_allclose(network.diff, [0, np.log(0.8)])
    assert {"median1", "median2"} <= network.covariates.keys()


def test_a_median_that_could_be_either_is_asked_about(read_text, refusal):
    text = "study,trt,n,mean,sd,median,q1,q3\nA,P,20,60,9,61,55,66\nA,D,21,58,9,60,54,65\n"
    text += "B,P,22,,,59,53,65\nB,D,23,57,9,58,52,63"
    assert "--mean mean --median median" in refusal(text)
    assert read_text(text, mean="mean", median="median").conversions.mean_estimated.tolist() == [0, 0, 1, 0]


def test_a_named_mean_rules_out_a_guessed_median(read_text):
    text = "study,trt,n,pain,sd,median,iqr\nA,P,20,6,2,,\nA,D,21,5,2,,\nB,P,22,,,9,3\nB,D,23,,,8,3"
    network = read_text(text, mean="pain")
    assert network.studies == ("A",)
    assert notes(network)["data.medians_unused"].subjects == ("B",)


def test_two_candidates_are_refused(refusal):
    assert "--q1" in refusal("study,trt,n,median,q1,p25,q3\nA,P,20,10,8,7,13\nA,D,20,9,7,6,11")


@pytest.mark.parametrize(
    ("cells", "said"),
    [
        ("20,,,,,,10,11,13,,", "q1 is 11, above the median of 10"),
        ("20,,,,,,10,8,13,9,22", "min is 9, above the q1 of 8"),
        ("20,30,,,,,,,,2,22", "mean is 30, above the max of 22"),
        ("20,13,,,8,12,,,,,", "not a mean inside its interval"),
        ("20,9,,,8,14,,,,,", "off the middle"),
        (",,,,,,10,8,13,,", "need the arm's n"),
        ("20,,,,,,10,10,10,,", "no width"),
        ("20,,,,,,10,,,,", "--impute-sd"),
    ],
)
def test_impossible_numbers(refusal, cells, said):
    message = refusal(MIXED.replace("Bell,Drug,20,,,,,,10,8,13,,", f"Bell,Drug,{cells}"))
    assert message.startswith("Row 5 (Bell, Drug)")
    assert said in message


def test_plain_skewness_is_a_caution(read_text):
    said = notes(read_text(MIXED.replace("80,,,,,,10,8,13,2,22", "80,,,,,,10,8,19,2,70")))["data.skewed_outcome"]
    assert (said.severity, said.subjects) == ("caution", ("Dunn",))


@pytest.mark.parametrize("n", [15, 60, 300])
def test_normal_samples_are_recovered_and_seldom_called_skewed(n):
    five = np.quantile(np.random.default_rng(n).normal(size=(n, 2000)), [0, 0.25, 0.5, 0.75, 1], axis=0)
    quantiles = Quantiles(np.full(2000, float(n)), *five, np.full(2000, np.nan))
    assert quantiles.mean().std() < 1.15 / n**0.5
    assert quantiles.sd().mean() == pytest.approx(1, abs=0.03)
    assert quantiles.is_skewed().mean() < 0.1


def test_a_pooled_arm_with_a_median_is_left_out(read_text):
    text = "study,trt,n,median,iqr\nA,Placebo,40,10,5\nA,Low,31,9.1,5\nA,High,32,7.1,5\nA,Both doses,63,8.4,5"
    assert "Both doses" not in read_text(text).treatments


def test_reversing_by_name_or_column(read_text):
    named = read_text(COMPLETE, reverse="Bell")
    assert_array_equal(named.mean, [11, 9, -30, -25, 12, 10])
    assert "30 becomes -30" in notes(named)["data.reversed_scale"].message
    text = "study,trt,n,mean,sd,flip\nA,P,20,6,2,\nA,D,21,5,2,\nB,P,22,4,2,Yes\nB,D,23,7,2,"
    assert_array_equal(read_text(text, reverse_column="flip", reverse="B").mean, [6, 5, -4, -7])
    unasked = read_text(text)
    assert_array_equal(unasked.mean, [6, 5, 4, 7])
    assert notes(unasked)["data.reversal_unused"].subjects == ("B",)


def test_a_reversed_study_may_be_left_out_but_not_misspelt(read_text, refusal):
    assert read_text(COMPLETE, reverse="Bell", where="scale=HAMD").conversions is None
    assert read_text(COMPLETE, reverse="Bell", exclude="Bell").conversions is None
    assert "Did you mean 'Cole'" in refusal(COMPLETE, reverse="Cola", where="scale=HAMD")


def test_reversing_contrasts(read_text, refusal):
    text = "study,treatment,comparator,{},lower,upper\nA,Drug,Placebo,2,1,4\nB,Drug,Placebo,0.5,0.25,1"
    assert_allclose(read_text(text.format("OR"), reverse="A").diff, [0, np.log(0.5)] * 2)
    assert "not the reciprocal" in refusal(text.format("RR"), reverse="A")


def test_what_cannot_be_reversed(refusal):
    assert "--measure smd" in refusal(COMPLETE, reverse="Bell", measure="rom")
    assert "n minus events" in refusal(CLUSTERED, reverse="Bell")
    assert "both yes and no" in refusal("study,trt,n,mean,sd,to_reverse\nA,P,20,6,2,yes\nA,D,21,5,2,no")
    assert "Write yes" in refusal("study,trt,n,mean,sd,to_reverse\nA,P,20,6,2,-1\nA,D,21,5,2,-1")


def test_a_cluster_trial_counts_at_its_effective_size(read_text):
    network = read_text(CLUSTERED)
    assert_allclose(network.n, [295 / EFFECT, 330 / EFFECT, 50, 52])
    assert_allclose(network.events, [63 / EFFECT, 84 / EFFECT, 10, 15])
    assert_array_equal(network.patients, [295, 330, 50, 52])
    assert "727 patients" in str(network)
    assert "63/295 becomes 40/187.3" in notes(network)["data.clusters"].message
    wide = "study,t1,r1,n1,t2,r2,n2,{}\nAmes,Drug,63,295,Placebo,84,330,{}\nBell,Drug,10,50,Placebo,15,52,{}"
    for columns in (("clusters", "21", ""), ("clusters1,clusters2", "10,11", ",")):
        assert_allclose(read_text(wide.format(*columns), icc=0.02).n, network.n)


@pytest.mark.parametrize(
    ("columns", "first", "second", "options", "name", "expected"),
    [
        ("events,exposure", "30,200", "20,210", {}, "exposure", [100, 105]),
        ("n,mean,sd", "200,5,2", "50,4,2", {}, "se", [0.2, 0.4]),
        ("mean,se", "5,1", "4,2", {}, "se", [2**0.5, 8**0.5]),
        ("md,se", ",0.3", "-1,0.5", {}, "variance", [0.18, 0.32]),
        ("a,b", "30,70", "20,60", {"categories": "a,b"}, "counts", [[15, 35], [10, 30]]),
    ],
)
def test_clusters_in_every_kind_of_data(read_text, columns, first, second, options, name, expected):
    text = f"study,trt,{columns},m,rho\nA,P,{first},11,0.1\nA,D,{second},,"
    network = read_text(text, cluster_size="m", icc="rho", **options)
    assert_allclose(getattr(network, name), expected)
    assert read(network.to_frame(), **options).conversions.design_effect.tolist() == [2, 2]


def test_an_arm_of_single_patients_keeps_its_size(read_text):
    network = read_text("study,trt,events,n,clusters\nA,P,20,90,90\nA,D,30,110,10", icc=0.1)
    assert_allclose(network.n, [90, 55])


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("10,0.02", "10,", "--icc 0.05"),
        ("0.02", "2", "from 0 to 1"),
        ("330,11", "330,", "number of clusters is blank"),
        ("330,11", "330,400", "330 patients cannot be in 400 clusters"),
        ("10,50,,", "10,50,,0.05", "no cluster size"),
    ],
)
def test_faulty_clusters(refusal, old, new, said):
    assert said in refusal(CLUSTERED.replace(old, new))


def test_one_icc_for_all(read_text, refusal):
    assert_allclose(read_text(CLUSTERED, icc=0.5).n[0], 295 / EFFECT)
    assert read_text(CLUSTERED, icc="0.5", where="study=Bell").conversions is None
    assert "--cluster-size" in refusal(COMPLETE, icc=0.05)
    with pytest.raises(InputError, match="--icc"):
        read_text(CLUSTERED, icc=5)


def test_a_cluster_trial_is_not_silently_taken_as_unclustered(read_text):
    network = read_text("study,trt,events,n,cluster RCT\nA,P,20,90,yes\nA,D,30,110,\nB,P,9,40,no\nB,D,8,41,no")
    assert notes(network)["data.clusters_unused"].subjects == ("A",)


def test_a_missing_sd_is_borrowed_only_when_asked(read_text, refusal):
    text = MEANS.format("", "NR", "")
    assert "--impute-sd" in refusal(text)
    network = read_text(text, impute_sd=True)
    pooled = np.sqrt((20 * 16 + 40 * 25 + 30 * 81) / 90)
    assert_allclose(network.sd, [4, 5, 9, 9, pooled, pooled])
    assert_allclose(network.se, network.sd / np.sqrt(network.n))
    assert notes(network)["data.sd_imputed"].subjects == ("Bell", "Cole")


@pytest.mark.parametrize("measure", ["smd", "rom"])
def test_an_sd_is_not_borrowed_across_scales(read_text, refusal, measure):
    text = MEANS.format("", "", "")
    options = {"impute_sd": True, "measure": measure}
    assert "--impute-within" in refusal(text, **options)
    assert read_text(MEANS.format("", 5, 6), **options).sd[3] == 9
    assert_allclose(read_text(text, impute_within="scale", **options).sd[4], np.sqrt(22))
    assert "No study on the same scale" in refusal(text, impute_within="scale", exclude="Ames", **options)


def test_a_study_that_is_left_out_lends_nothing(read_text):
    text = MEANS.format(8, "", "")
    network = read_text(text, impute_sd=True)
    revised, reread = revise(network, exclude="Bell"), read_text(text, impute_sd=True, exclude="Bell")
    assert revised == reread
    assert notes(revised)["data.sd_imputed"] == notes(reread)["data.sd_imputed"]
    assert revised.conversions.sd_imputed.tolist() == [False, False, True, True]
    with pytest.raises(DataError, match="Cole"):
        revise(network, exclude="Ames,Bell")


@pytest.mark.parametrize(
    ("text", "options"),
    [(MIXED, {"reverse": "Cole"}), (CLUSTERED, {"icc": 0.3}), (MEANS.format(8, "", ""), {"impute_sd": True})],
)
def test_a_frame_reads_back_without_converting_twice(read_text, text, options):
    network = read_text(text, **options)
    assert read(network.to_frame()) == network
    assert read(network.to_frame(), **options) == network
