"""Invented look-alikes of what RevMan, R, BUGS, Stata and spreadsheets write."""

import re
import zipfile

import numpy as np
import pandas as pd
import pytest
import xlsxwriter
from helpers import found, told

from polyarm.errors import DataError
from polyarm.reading.networks import read

DATA_ROWS = (
    "Analysis group,Analysis number,Analysis name,Subgroup,Applicability,Study,GIV Mean,GIV SE,Experimental mean,"
    "Experimental SD,Experimental cases,Experimental N,Control mean,Control SD,Control cases,Control N,O-E,Variance,"
    "Mean,CI start,CI end\n"
    """1,1,Relapse,Low,SUBGROUP_ONLY,Alder,0,0,0,0,10,51,0,0,20,52,0,0,0.51,0.27,0.98
1,1,Relapse,High,SUBGROUP_ONLY,Alder,0,0,0,0,8,50,0,0,20,52,0,0,0.42,0.2,0.86
1,1,Relapse,,OVERALL_ONLY,Alder,0,0,0,0,18,101,0,0,20,52,0,0,0.46,0.27,0.8
1,1,Relapse,Low,SUBGROUP_AND_OVERALL,Birch,0,1.4,0,0,0,30,0,0,3,31,0,2,0.15,0.01,2.7
1,2,Pain,,SUBGROUP_AND_OVERALL,Alder,0,0,40,20,0,101,50,20,0,52,0,0,-0.4975,-0.84,-0.16
1,2,Pain,,SUBGROUP_AND_OVERALL,Birch,0,0,4,2,0,30,4.5,2,0,31,0,0,-0.2468,-0.75,0.26
1,2,Pain,,SUBGROUP_AND_OVERALL,Cedar,0,0,4,0,0,20,5,0,0,21,0,0,,,
2,1,Death,,SUBGROUP_AND_OVERALL,Alder,-0.5,0.2,0,0,0,0,0,0,0,0,0,0.04,0.6065,0.41,0.898
2,1,Death,,SUBGROUP_AND_OVERALL,Birch,0,0.3,0,0,0,0,0,0,0,0,0,0.09,1,0.555,1.8
2,2,Weight,,SUBGROUP_AND_OVERALL,Alder,0.5,0.2,0,0,0,101,0,0,0,52,0,0,0.5,0.108,0.892
2,3,Survival,,SUBGROUP_AND_OVERALL,Alder,0,0,0,0,30,101,0,0,25,52,-5,10,0.6065,0.326,1.127
"""
)
REVMAN = """
    Comparison Number,Outcome Number,Subgroup Number,Name,Data Type,Effect Measure,Events 1,Total 1,Events 2,Total 2,\
Effect Estimate,SE,CI Start,CI End,Group Label 1,Group Label 2
    1,0,0,Zorin versus Mavix,,,,,,,,,,,,
    1,1,0,Relapse,DIC,OR,13,150,19,140,0.6,,0.3,1.3,Zorin,Mavix
    1,1,1,Adults,DIC,OR,10,100,12,90,0.7,,0.3,1.8,,
    1,1,1,Alder,,,10,100,12,90,0.7,0.45,0.3,1.8,,
    1,1,2,Children,DIC,OR,3,50,7,50,0.4,,0.1,1.6,,
    1,1,2,Birch,,,3,50,7,50,0.4,0.72,0.1,1.6,,
    1,2,0,Death,IV,Hazard Ratio,0,0,0,0,0.8,,0.54,1.18,Zorin,Mavix
    1,2,0,Alder,,,0,0,0,0,0.8,0.2,0.54,1.18,,
""".replace("\n    ", "\n")


def analysis(group, number):
    return f"Analysis group={group},Analysis number={number}"


def test_the_analyses_are_listed_with_their_flags(refusal):
    lines = refusal(DATA_ROWS).splitlines()
    assert len(lines) == 6
    assert lines[3].strip() == f'--where "{analysis(2, 1)}"  Death (2 rows)'


def test_applicability_counts_each_patient_once(read_text):
    overall = read_text(DATA_ROWS, where=analysis(1, 1))
    assert (overall.n.tolist(), overall.reference) == ([52, 101, 31, 30], "Control")
    assert "--measure rr" in told(overall, "data.review_risk_ratios")
    assert read_text(DATA_ROWS, where=f"Subgroup=Low,{analysis(1, 1)}").n.tolist() == [52, 51, 31, 30]


def test_means_that_the_review_standardised_are_standardised(read_text):
    network = read_text(DATA_ROWS, where=analysis(1, 2))
    assert (network.measure, network.mean.tolist()) == ("smd", [50, 40, 4.5, 4])
    assert "Cedar (41 patients)" in told(network, "data.review_rows_left_out")
    assert read_text(DATA_ROWS, where=analysis(1, 2), measure="md").measure == "md"


def test_inverse_variance_analyses(read_text, refusal):
    assert "--measure or|rr|hr" in refusal(DATA_ROWS, where=analysis(2, 1))
    assert read_text(DATA_ROWS, where=analysis(2, 1), measure="hr").diff.tolist() == [0, -0.5, 0, 0]
    weight = read_text(DATA_ROWS, where=analysis(2, 2))
    assert (weight.diff.tolist(), weight.n.tolist()) == ([0, 0.5], [52, 101])
    peto = read_text(DATA_ROWS, where=analysis(2, 3), measure="hr")
    assert (peto.diff[1], peto.variance.sum()) == pytest.approx((-0.5, 0.1))


def test_revman_headings_give_labels_subgroups_and_measures(read_text):
    relapse = read_text(REVMAN, where="Outcome Number=1")
    assert (relapse.studies, relapse.reference, relapse.events.tolist()) == (
        ("Alder", "Birch"),
        "Mavix",
        [12, 10, 7, 3],
    )
    assert read_text(REVMAN, where="Subgroup=Children").studies == ("Birch",)
    death = read_text(REVMAN, where="Outcome Number=2")
    assert (death.measure, death.treatments) == ("hr", ("Mavix", "Zorin"))
    assert (death.diff[1], death.variance.sum()) == pytest.approx((np.log(0.8), 0.04))


def test_netmetas_pairwise_of_wide_data(read_text):
    wide = '9,140,23,141,10,138,"A","B","C","S",3'
    network = read_text(f"""
        "","studlab","treat1","treat2","TE","seTE","event1","n1","event2","n2","event1.orig","n1.orig","r2","N2",\
"event3","n3","Treatment1","Treatment2","treat3","Study","n.arms"
        "1","S","A","B",-1.04,0.41,9,140,23,141,{wide}
        "2","S","A","C",-0.13,0.48,9,140,10,138,{wide}
        "3","S","B","C",0.91,0.40,23,141,10,138,{wide}
    """)
    assert (network.treatments, network.events.tolist()) == (("A", "B", "C"), [9, 23, 10])
    assert all(note.severity == "note" for note in network.notes)


@pytest.mark.parametrize(
    "text",
    [
        "event.e,time.e,event.c,time.c,studlab,TE,seTE\n7,90.5,4,80,S,0.44,0.63",
        "studlab,treat1,treat2,TE,seTE,event1,time1,n1,event2,time2,n2\nS,A,B,-0.44,0.63,4,80,50,7,90.5,51",
    ],
)
def test_time_is_person_time_in_meta_and_netmeta(read_text, text):
    network = read_text(text)
    assert (network.likelihood, network.exposure.tolist()) == ("poisson", [80, 90.5])


@pytest.mark.parametrize(
    "text",
    [
        '"","study","trt","r","n","age"\n"1","S 1","A, b",1,9,NA\n"3","S 1","B",2,9,60',
        '"study" "trt" "r" "n" "age"\n"1" "S 1" "A, b" 1 9 NA\n"3" "S 1" "B" 2 9 60',
        "study\ttrt\tr\tn\tage\n1\tS 1\tA, b\t1\t9\tNA\n3\tS 1\tB\t2\t9\t60",
    ],
)
def test_rs_row_names_are_passed_over(read_text, text):
    assert read_text(text) == read_text('study,trt,r,n,age\nS 1,"A, b",1,9,NA\nS 1,B,2,9,60', "plain.csv")


def test_bugs_numbers_in_exponential_form(read_text):
    text = """
        list(ns=1.00000E+00, na=c(2.00000E+00), t= structure(.Data= c(1.00000E+00, 1.00000E+01), .Dim=c(1, 2)),
        r= structure(.Data= c(3.00000E+00, 1.20000E+01), .Dim=c(1, 2)),
        n= structure(.Data= c(1.40000E+02, 1.41000E+02), .Dim=c(1, 2)))
    """
    network = read_text(text, "data.txt")
    assert (network.treatments, network.events.tolist()) == (("1", "10"), [3, 12])


def test_stata_files(tmp_path):
    frame = pd.DataFrame({"study": [1, 1], "trt": pd.Categorical(["A", "B"]), "mean": [0.1, 0.3], "se": 0.2})
    frame.astype({"mean": "float32"}).to_stata(tmp_path / "data.dta", write_index=False)
    assert read(tmp_path / "data.dta") == read(frame)
    (tmp_path / "data.dta").write_bytes((tmp_path / "data.dta").read_bytes()[:200])
    with pytest.raises(DataError, match="Stata"):
        read(tmp_path / "data.dta")


@pytest.mark.parametrize(("name", "said"), [("review.rm5", "RevMan 5"), ("data.RData", "write.csv")])
def test_an_unsupported_format_is_named(refusal, name, said):
    assert said in refusal("<?xml?>", name)


ROWS = [["study", "trt", "r", "n"], ["S", "A", 1, 9], ["S", "B", 2, 9], ["T", "A", 3, 9], ["T", "B", 4, 9]]


def test_hidden_sheets_are_passed_over_and_hidden_rows_pointed_out(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "data.xlsx") as book:
        old, current = book.add_worksheet("Old"), book.add_worksheet("Current")
        for place, row in enumerate(ROWS):
            current.write_row(place, 0, row)
            old.write_row(place, 0, row if place < 3 else [])
        current.activate()
        old.hide()
        for place in (3, 4):
            current.set_row(place, options={"hidden": True})
    network = read(tmp_path / "data.xlsx")
    assert network.studies == ("S", "T")
    assert "row 4 and 5" in told(network, "data.hidden_rows", "caution")
    assert not found(read(tmp_path / "data.xlsx", where="study=S").notes, "data.hidden_rows")
    assert read(tmp_path / "data.xlsx", sheet="Old").studies == ("S",)


def test_hidden_rows_in_open_document(tmp_path):
    pd.DataFrame(ROWS).to_excel(tmp_path / "shown.ods", engine="odf", header=False, index=False)
    with zipfile.ZipFile(tmp_path / "shown.ods") as shown, zipfile.ZipFile(tmp_path / "data.ods", "w") as hidden:
        for name in shown.namelist():
            last_row = rb"(.*)<table:table-row"
            hidden.writestr(name, re.sub(last_row, rb'\g<0> table:visibility="filter"', shown.read(name)))
    assert "row 5" in told(read(tmp_path / "data.ods"), "data.hidden_rows")


def test_declared_and_named_encodings(tmp_path):
    rows = [ROWS[0], ["Иванов", "A", 1, 9], ["Иванов", "B", 2, 9]]
    table = "".join("<tr>" + "".join(f"<td>{cell}" for cell in row) for row in rows)
    (tmp_path / "page.html").write_bytes(f'<meta charset="windows-1251"><table>{table}</table>'.encode("cp1251"))
    (tmp_path / "data.csv").write_bytes("\n".join(",".join(map(str, row)) for row in rows).encode("koi8_r"))
    assert read(tmp_path / "page.html").studies == read(tmp_path / "data.csv", encoding="koi8-r").studies == ("Иванов",)
    for encoding, said in (("klingon", "no encoding"), ("utf-8", "not text in utf-8")):
        with pytest.raises(DataError, match=said):
            read(tmp_path / "data.csv", encoding=encoding)


@pytest.mark.parametrize(("declared", "actual"), [("gb2312", "gbk"), ("utf-16", "utf-8")])
def test_a_declared_encoding_means_what_it_does_to_a_browser(tmp_path, declared, actual):
    table = "<table><tr><td>study<td>trt<td>r<td>n<tr><td>朱镕<td>A<td>1<td>9<tr><td>朱镕<td>B<td>2<td>9</table>"
    (tmp_path / "page.html").write_bytes(f'<meta charset="{declared}">{table}'.encode(actual))
    assert read(tmp_path / "page.html").studies == ("朱镕",)


@pytest.mark.parametrize("missing", [np.nan, -(2**31)])
def test_a_frames_missing_value_is_a_files_na(read_text, missing):
    frame = pd.DataFrame(
        {"study": "S", "trt": list("ABC"), "r": [1, 2, missing], "n": 9, "age": [60, missing, missing]}
    )
    assert read(frame) == read_text("study,trt,r,n,age\nS,A,1,9,60\nS,B,2,9,NA\nS,C,NA,9,NA")


def test_a_count_within_rounding_error_is_whole():
    frame = pd.DataFrame({"study": "S", "trt": ["A", "B"], "r": [0.07 * 100, 11.9999999], "n": 100})
    assert read(frame).events.tolist() == [7, 12]
