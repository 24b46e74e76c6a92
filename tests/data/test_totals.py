"""Totals are left out wherever they stand, and studies or arms that add up by chance are kept."""

import pytest
from helpers import found, told

HEADER = "study,event.e,n.e,event.c,n.c"
ROWS = {
    "A": "11,50,12,51",
    "B": "15,60,16,61",
    "C": "5,33,6,31",
    "D": "7,43,9,41",
    "AB": "26,110,28,112",
    "CD": "12,76,15,72",
    "BD": "22,103,25,102",
    "JustC": "5,33,6,31",
    "ABC": "31,143,34,143",
    "ABCD": "38,186,43,184",
}


def table(order):
    return "\n".join([HEADER, *(f"{name},{ROWS[name]}" for name in order.split())])


@pytest.mark.parametrize(
    "order",
    [
        "A B AB C JustC ABC",
        "ABC AB A B JustC C",
        "A B C D AB CD",
        "A B C D AB CD ABCD",
        "AB A B CD C D ABCD",
        "A B ABCD C D",
        "A B D BD C",
    ],
)
def test_totals_are_left_out_wherever_they_stand(read_text, order):
    network = read_text(table(order))
    assert network.studies == tuple(name for name in order.split() if len(name) == 1)
    assert found(network.notes, "data.sums_left_out", "caution")


def test_a_total_is_left_out_with_one_of_its_studies(read_text):
    network = read_text(table("A B C ABC"), exclude="A")
    assert network.studies == ("B", "C")
    assert "286 patients" in told(network, "data.sums_left_out", "caution")


def test_a_total_in_a_table_sorted_by_treatment(read_text):
    text = "study,trt,r,n\nA,P,11,50\nB,P,15,60\nGesamt,P,26,110\nA,D,12,51\nB,D,16,61\nGesamt,D,28,112"
    assert read_text(text).studies == ("A", "B")


def test_a_total_with_no_name_does_not_join_the_last_study(read_text):
    assert read_text(f"{table('A B')}\n,{ROWS['AB']}").n.sum() == 222


def test_a_total_counts_the_patients_of_a_study_with_no_outcome(read_text):
    assert read_text(f"{table('A B')}\nC,NR,33,NR,31\nGesamt,26,143,28,143").studies == ("A", "B")


def test_a_pooled_estimate_is_known_by_its_name(read_text):
    text = "study,trt,versus,HR,lower,upper\nA,D,P,0.8,0.6,1.07\nB,D,P,0.7,0.5,0.98\nCombined,D,P,0.76,0.61,0.94"
    assert read_text(text).studies == ("A", "B")


@pytest.mark.parametrize("names", [("Ames 2001", "Bell 2004", "Cole 2009"), ("S1", "S2", "S3")])
def test_a_sum_of_round_sizes_that_is_named_like_a_study_is_kept(read_text, names):
    network = read_text(f"{HEADER}\n" + "{},5,50,6,50\n{},7,50,4,50\n{},12,100,10,100".format(*names))
    assert network.studies == names
    assert "(200 patients)" in told(network, "data.maybe_totals", "caution")


def test_contrasts_whose_sizes_alone_add_up_are_kept(read_text):
    text = "study,treat1,treat2,TE,seTE,n1,n2\nA,D,P,-0.2,0.2,51,52\nB,D,P,0.1,0.2,50,51\nC,D,P,{},0.15,101,103"
    assert read_text(text.format(-0.9)).studies == ("A", "B", "C")
    assert read_text(text.format(-0.05)).studies == ("A", "B")


def test_a_combined_treatment_allocated_two_to_one_is_kept(read_text):
    text = "study,trt,r,n\nA,X,3,50\nA,Y,4,50\nA,Combined,7,100\nB,X,0,20\nB,Y,0,20\nB,Combined,0,40"
    assert read_text(text).n.sum() == 280


def test_doses_pooled_under_their_own_name_are_left_out(read_text):
    network = read_text(f"{HEADER}\nA,7,51,5,50\nA,9,52,5,50\nA,16,103,5,50")
    assert network.n.tolist() == [50, 51, 52]
