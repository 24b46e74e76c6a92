"""Files as people type and save them."""

import numpy as np
import pandas as pd
import pytest
from helpers import told

from polyarm.data import limits
from polyarm.errors import DataError, InputError
from polyarm.reading.networks import read
from polyarm.reading.sources import read_table

RATES = "study{0}treatment{0}events{0}exposure\nS{0}A{0}{1}{0}{2}\nS{0}B{0}7{0}{3}\n"


@pytest.mark.parametrize(
    ("cells", "options", "events", "exposure"),
    [
        ((";", "1.204", "1.917,5", "80,25"), {}, 1204, 1917.5),
        ((";", "12", "1,917", "80,25"), {}, 12, 1.917),
        ((";", "12", "1.917", "80,25"), {}, 12, 1917),
        ((";", "12", "1.917", "80.25"), {}, 12, 1.917),
        ((";", "12", "1.917", "80"), {"decimal": "comma"}, 12, 1917),
        ((";", "1.000", "5", "80"), {}, 1000, 5),
        ((",", '"1,204"', '"1,917"', "80"), {}, 1204, 1917),
        ((",", "12.0", "1.917", "80"), {}, 12, 1.917),
        ((",", "1 031", "1'917.5", "80"), {}, 1031, 1917.5),
        ((",", "1 472", "2\xa0500", "80"), {"spaced_thousands": True}, 1472, 2500),
        (("\t", " 12 ", "1·5", "8e1"), {}, 12, 1.5),
    ],
)
def test_number_notations(read_text, cells, options, events, exposure):
    network = read_text(RATES.format(*cells), **options)
    assert (network.events[0], network.exposure[0]) == (events, exposure)


@pytest.mark.parametrize(
    ("cells", "said"),
    [
        ((";", "12", "1.917", "80"), "--decimal"),
        ((",", "12", '"1,917"', "80"), "--decimal"),
        ((",", "1 472", "50", "80"), "--spaced-thousands"),
        ((",", "12%", "50", "80"), "percentage"),
        ((",", "12 (24%)", "50", "80"), "percentage"),
        ((",", "24.5", "50", "80"), "percentage"),
        ((",", "<5", "50", "80"), "'<5' is not a number"),
        ((",", "1_000", "50", "80"), "'1_000'"),
        ((",", "12", "1e999", "80"), "not a finite number"),
        ((",", "1,204", "50", "80"), "more cells than the header"),
        ((",", '"12', "50", "80"), "quotation mark"),
    ],
)
def test_ambiguous_or_wrong_numbers_are_refused(refusal, cells, said):
    assert said in refusal(RATES.format(*cells))


def test_an_unquoted_comma_is_caught_although_the_last_column_is_blank(refusal):
    assert "Row 2" in refusal("study,treatment,events,n,remark\nS,A,1,204,5000,\nS,B,7,80,\nT,A,1,9,x\nT,B,2,9,\n")


def test_a_short_row_is_reported(read_text):
    assert "row 3" in told(read_text("study,treatment,events,n,age\nS,A,1,20,61\nS,B,30,62\n"), "data.short_rows")


def test_minus_signs_and_mean_with_sd_in_one_cell(read_text, refusal):
    network = read_text("Study,Treatment,Mean (SD),N\nS,A,−1.5 (2.0),16\nS,B,–3 ± 3,9")
    assert (network.mean.tolist(), network.se.tolist()) == ([-1.5, -3], [0.5, 1])
    assert "--se COLUMN" in refusal("Study,Treatment,Mean,N\nS,A,1.5 (2.0),16\nS,B,3 (3),9")


def test_labels_are_kept_as_typed(read_text):
    network = read_text("study,treatment,r,n\n01,None,1,9\n01,NA,2,9\n1,None,3,9\n1, Len +  Dex/é ,4,9\n")
    assert (network.studies, network.treatments) == (("01", "1"), ("None", "NA", "Len + Dex/é"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["Müller", "Bjørnsson", "Çelik à", "Peña – 5 µg", "Œuvre’s", "±é±"])
def test_encodings(tmp_path, encoding, name):
    (tmp_path / "data.csv").write_bytes(f"study,treatment,r,n\r\n{name},A,1,9\r\n{name},B,2,9\r\n".encode(encoding))
    assert read(tmp_path / "data.csv").studies == (name,)


def test_titles_headings_totals_and_footnotes(read_text):
    network = read_text("""
        sep=;
        Review of trials;2024
        Study;Treatment;Events;N;Year
        Ames;;;;
        ;A;1;9;1990
        ;B;2;9;
        Study;Treatment;Events;N;Year
        Bell;A;3;9;1994
        ;B;4;9;
        #Cole;A;3;9;1994
        ;B;4;9;
        Total;;10;36;
        Source: the authors;;;;
    """)
    assert (network.studies, network.events.tolist()) == (("Ames", "Bell"), [1, 2, 3, 4])
    assert network.covariates["Year"].tolist() == [1990, 1990, 1994, 1994]
    assert "row 12" in told(network, "data.total_rows")
    assert "row 10 and 11" in told(network, "data.comment_rows")
    assert "'Source: the authors'" in told(network, "data.empty_studies")


def test_a_forgotten_study_name_is_not_filled_in(refusal):
    assert "Row 4 has no study" in refusal("study,treatment,r,n\nS,A,1,9\nS,B,1,9\n,C,1,9\nT,A,2,9")


def test_author_and_year_name_a_study(read_text):
    network = read_text("author,year,tpos,tneg,cpos,cneg\nComstock,1974,1,9,2,8\nComstock,1976,3,7,4,6")
    assert network.studies == ("Comstock 1974", "Comstock 1976")


def test_messy_unused_columns_are_covariates(read_text):
    network = read_text("""
        study,treatment,events,n,age,dose,se,OR,RR,note,note,time,t1,t2
        S,A,1,9,61.5,10 mg,?,0.5 (0.1-2)*,n.e.,x,y,,a,b
        S,B,2,9,NR,5,-1,,,,,,a,b
    """)
    assert network.covariates["dose"].tolist() == ["10 mg", "5"]
    np.testing.assert_array_equal(network.covariates["age"], [61.5, np.nan])
    assert list(network.columns) == ["study", "treatment", "events", "n"]


def test_two_candidate_columns_are_not_chosen_between(read_text, refusal):
    text = "study,treatment,events,responders,n\nS,A,1,5,9\nS,B,2,6,9"
    assert "'events' and 'responders' could each hold the events. Choose with --events" in refusal(text)
    assert read_text(text, events="responders").columns["events"] == "responders"
    coded = read_text("studyn,studyc,trtn,trtc,r,n\n1,Ames,1,A,1,9\n1,Ames,2,B,2,9")
    assert (coded.studies, coded.treatments) == (("Ames",), ("A", "B"))


def test_a_spread_is_never_guessed(read_text, refusal):
    text = "study,treatment,mean,SD/SE,n\nS,A,1,2,16\nS,B,2,2,16"
    assert "not in use: SD/SE" in refusal(text)
    assert read_text(text, sd="SD/SE").se.tolist() == [0.5, 0.5]
    assert read_text(text, se="SD/SE").se.tolist() == [2, 2]


def test_text_cannot_act_on_a_terminal_or_a_page(read_text):
    network = read_text("study,treatment,r,n\nS,\x1b[31m<script>\x07,1,9\nS,B,2,9")
    assert network.treatments[0] == "<script>"
    assert "<script>" not in network._repr_html_()
    assert "&lt;script&gt;" in network._repr_html_()


def test_read_table_gives_numbers_and_text(tmp_path):
    (tmp_path / "trial.csv").write_text(
        "My trial\n\n;grp;res;code\n1;control;1,5;01\n2;None;NR;02\n3;;−2;03\n", encoding="utf-8"
    )
    table = read_table(tmp_path / "trial.csv")
    assert table.index.tolist() == [4, 5, 6]
    assert table["grp"].tolist() == ["control", "None", ""]
    assert table["code"].tolist() == ["01", "02", "03"]
    np.testing.assert_array_equal(table["res"], [1.5, np.nan, -2])


def test_frames_with_an_index_and_extension_types():
    frame = pd.DataFrame({"study": [7, 7], "treatment": pd.Categorical(["A", "B"]), "r": pd.array([1, 2]), "n": 9})
    network = read(frame.assign(tags=[["a"], ["b"]]).set_index("study"))
    assert (network.studies, network.events.tolist()) == (("7",), [1, 2])


@pytest.mark.parametrize("what", ["studies", "treatments", "rows", "arms in one study", "cells"])
def test_limits(monkeypatch, refusal, what):
    monkeypatch.setitem(limits.LIMITS, what, 1)
    assert f"{what}, and polyarm reads at most 1." in refusal("study,trt,r,n\nS,A,1,9\nS,B,1,9\nT,A,1,8\nT,B,1,8")


def test_a_huge_file_is_refused_unread(tmp_path):
    with (tmp_path / "data.csv").open("wb") as file:
        file.truncate(300_000_000)
    with pytest.raises(DataError, match="300 megabytes"):
        read(tmp_path / "data.csv")


def test_wrong_arguments(tmp_path):
    with pytest.raises(DataError, match="Cannot open"):
        read(tmp_path / "absent.csv")
    with pytest.raises(DataError, match="got dict"):
        read({})
    with pytest.raises(InputError, match="no option event"):
        read("data.csv", event="r")
