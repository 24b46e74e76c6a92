"""Every layout in every format gives the same network."""

import random
import re
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
import renderings
from helpers import told
from hypothesis import given, settings
from hypothesis import strategies as st
from renderings import FORMATS, LAYOUTS

from polyarm.data.options import ReadOptions
from polyarm.errors import DataError
from polyarm.options import declared_options
from polyarm.reading.networks import read


def studies_of(network):
    frame = network.to_frame().astype({"events": int, "n": int})
    return [
        (name, [arm[1:] for arm in arms.itertuples(index=False, name=None)])
        for name, arms in frame.groupby("study", sort=False)
    ]


def read_winbugs(text, studies, folder):
    (folder / "data.txt").write_text(text, encoding="utf-8")
    return read(folder / "data.txt", merge={code: name for name, code in renderings.treatment_codes(studies).items()})


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_smoking_is_identical(smoking_network, layout, form, tmp_path):
    studies, expected = studies_of(smoking_network), smoking_network
    if layout == "patients" and form in ("xlsx", "ods", "html"):  # slow to write, so the smaller trials only
        studies = [study for study in studies if sum(n for _, _, n in study[1]) < 150]
        expected = read(FORMATS["pandas"](renderings.long(studies), tmp_path))
    network = read(FORMATS[form](LAYOUTS[layout](studies), tmp_path))
    assert network.has_rows.all() == (layout == "patients")
    assert replace(network, patient_rows=None) == expected


def test_smoking_is_identical_in_winbugs(smoking_network, tmp_path):
    studies = studies_of(smoking_network)
    assert read_winbugs(renderings.winbugs_rectangular(studies), studies, tmp_path) == smoking_network
    numbered = replace(smoking_network, studies=tuple(str(row + 1) for row in range(24)))
    assert read_winbugs(renderings.winbugs_list(studies), studies, tmp_path) == numbered
    assert read_winbugs(renderings.winbugs_list(studies, by_rows=False), studies, tmp_path) == numbered


TREATMENTS = ["None", "01", "Len + Dex", "Bor/BorDex", "Théophylline", "Drug, 5 mg", 'A "new" one', "<b>X</b>", "a;b"]
STUDIES = ["Müller 2001", "O'Neil", "007", "4S", "Lee, Kim", "García 1999", "A&B", "TOTAL"]


@st.composite
def networks(draw):
    studies, seen = [], [draw(st.sampled_from(TREATMENTS))]
    for name in draw(st.lists(st.sampled_from(STUDIES), min_size=1, max_size=6, unique=True)):
        link = draw(st.sampled_from(seen))
        others = st.sampled_from([treatment for treatment in TREATMENTS if treatment != link])
        treatments = draw(st.permutations([link, *draw(st.lists(others, min_size=1, max_size=3, unique=True))]))
        sizes = [draw(st.integers(2, 30)) for _ in treatments]
        studies.append((name, [(t, draw(st.integers(0, n)), n) for t, n in zip(treatments, sizes, strict=True)]))
        seen += treatments
    return studies


@pytest.mark.parametrize("layout", LAYOUTS)
@settings(derandomize=True, deadline=None, max_examples=20, database=None)
@given(studies=networks(), form=st.sampled_from(sorted(FORMATS)))
def test_random_networks_are_read_back(layout, studies, form, tmp_path_factory):
    source = FORMATS[form](LAYOUTS[layout](studies), tmp_path_factory.getbasetemp())
    assert studies_of(read(source, shared_control="repeated")) == studies


@settings(derandomize=True, deadline=None, max_examples=30, database=None)
@given(studies=networks())
def test_random_networks_are_read_back_from_winbugs(studies, tmp_path_factory):
    folder = tmp_path_factory.getbasetemp()
    assert studies_of(read_winbugs(renderings.winbugs_rectangular(studies), studies, folder)) == studies
    listed = studies_of(read_winbugs(renderings.winbugs_list(studies), studies, folder))
    assert [arms for _, arms in listed] == [arms for _, arms in studies]


PIECES = [
    *"()[],=#. \n-0129",
    "NA",
    "END",
    "c(",
    "list(",
    "structure(",
    ".Dim=c(0,0)",
    "1e999",
    "t[,9]",
    "y[,2]",
    "é",
    "²",
]


def mutated(text, rng, pieces=PIECES):
    for _ in range(rng.randint(1, 4)):
        at = rng.randrange(len(text) + 1)
        text = (
            text[:at]
            + rng.choice(["", rng.choice(pieces), text[at // 2 : at][:30]])
            + text[at + rng.choice([0, 0, 1, 7]) :]
        )
    return text


@pytest.mark.parametrize("write", [renderings.winbugs_rectangular, renderings.winbugs_list])
def test_damaged_winbugs_gives_a_network_or_a_data_error(smoking_network, write, tmp_path):
    rng, text, outcomes = random.Random(1), write(studies_of(smoking_network)[:4]), []
    for _ in range(600):
        (tmp_path / "data.txt").write_text(mutated(text, rng), encoding="utf-8")
        try:
            network = read(tmp_path / "data.txt")
        except DataError:
            outcomes.append("error")
        else:
            outcomes.append("network")
            assert network.arm_count.min() >= 2
            assert ((network.events >= 0) & (network.events <= network.n)).all()
    assert min(outcomes.count("error"), outcomes.count("network")) > 10


def test_a_control_repeated_across_comparisons_is_counted_once_and_reported(read_text):
    network = read_text("""
        study,ai,bi,ci,di
        S1,5,45,9,41
        S1,7,43,9,41
        S2,3,17,3,17
    """)
    assert studies_of(network) == [
        ("S1", [("Control", 9, 50), ("Treatment", 5, 50), ("Treatment", 7, 50)]),
        ("S2", [("Control", 3, 20), ("Treatment", 3, 20)]),
    ]
    assert "S1: Control" in told(network, "data.copies_assumed")


def test_cochrane_rows_of_several_analyses_are_not_pooled(read_text, refusal):
    text = """
        Analysis number,Study,Experimental cases,Experimental N,Control cases,Control N,GIV Mean,Mean,CI start,CI end
        1,Ames 1990,5,50,9,51,,0.57,0.2,1.57
        1,Bell 1994,2,20,4,22,,0.55,0.11,2.69
        2,Cole 1999,8,30,1,30,,8,1.07,60.1
    """
    assert '--where "Analysis number=1"' in refusal(text)
    network = read_text(text, where={"Analysis number": 1})
    assert network.events.tolist() == [9, 5, 4, 2]
    assert "1 row" in told(network, "data.filtered_rows")


def test_wide_means_and_rates(read_text):
    means = read_text("study,m1i,sd1i,n1i,m2i,sd2i,n2i\nS,1.5,2,16,3.5,3,9")
    assert (means.treatments, means.mean.tolist(), means.se.tolist()) == (
        ("Control", "Treatment"),
        [3.5, 1.5],
        [1, 0.5],
    )
    rates = read_text("t[,1] t[,2] r[,1] r[,2] E[,1] E[,2]\n1 2 113 111 1917 1925.5\nEND", "data.txt")
    assert (rates.likelihood, rates.exposure.tolist()) == ("poisson", [1917, 1925.5])


def test_wide_categories(read_text):
    by_name = read_text("study,t1,good1,poor1,t2,good2,poor2\nS,1,3,7,2,6,4", categories="good,poor")
    bugs = "t[,1] t[,2] r[,1,1] r[,1,2] r[,2,1] r[,2,2]\n1 2 3 7 6 4 # S\nEND"
    assert by_name.counts.tolist() == [[3, 7], [6, 4]]
    assert read_text(bugs, "data.txt", categories="good,poor", first_category="best") == by_name


def test_codes_in_a_padded_column_saved_as_floats(read_text):
    network = read_text("study,t1,t2,t3,r1,r2,r3,n1,n2,n3\nS,1,3,,1,2,,9,9,\nT,1,2,3.0,1,2,3.0,9,9,9.0")
    assert network.treatments == ("1", "3", "2")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("t[,1] t[,2] r[,1] r[,2] n[,1] n[,2]\n1 2 3 4 10\nEND", "Row 2 has 5"),
        ("t[,1] t[,2] r[,1] r[,2] n[,1] n[,2] na[]\n1 2 3 4 10 10 3\nEND", "'na[]' is 3, but 2 arms"),
        ("list(ns=2)\nt[,1] t[,2] r[,1] r[,2] n[,1] n[,2]\n1 2 3 4 10 10\nEND", "ns = 2, but have 1"),
        ("t[,1] t[,2] r[,1] r[,2] n[,1] n[,2]\n1 2 3 4 9 9\n1 NA 3 4 9 9\nEND", "an arm with no treatment"),
        ("list(r=structure(.Data=c(1,2,3), .Dim=c(2,2)), n=c(1,2))", "3 values, which do not fill dimensions 2 x 2"),
        ("list(rt=c(1,2), nt=c(9,9), rc=c(1), nc=c(9,9))", "differ in length"),
        ("list(r=system('ls'))", "Line 1: expected"),
    ],
)
def test_winbugs_faults(refusal, text, said):
    assert said in refusal(text, "data.txt")


def test_a_papers_table_with_spans_and_footnotes(read_text):
    network = read_text(
        """
        <table><caption>Baseline</caption><tr><th>Age</th><th>Sex</th></tr><tr><td>61</td><td>F</td></tr></table>
        <table><tr><th rowspan=2>Study</th><th colspan=2>Treatment</th><th colspan=2>Control</th></tr>
        <tr><th>Events</th><th>Total</th><th>Events</th><th>Total</th></tr>
        <tr><td>Ames <i>et al</i><sup>12</sup></td><td>5<sup>3</sup></td><td>1&thinsp;050</td>
        <td>9</td><td>1,051</td></tr>
        <tr><td>Total</td><td>5</td><td>1050</td><td>9</td><td>1051</td></tr>
        <tr><td colspan=5>Values are numbers of patients.</td></tr></table>
        """,
        "paper.html",
    )
    assert studies_of(network) == [("Ames et al", [("Control", 9, 1051), ("Treatment", 5, 1050)])]


@pytest.mark.parametrize("cell", ["120<br>118", "<p>120</p><p>118</p>", "120 118", "120 / 118", "120; 118"])
def test_two_arms_in_a_cell_are_never_joined(refusal, cell):
    rows = f"<tr><td>S<td>A<td>5<td>{cell}<tr><td>S<td>B<td>5<td>99"
    message = refusal(f"<table><tr><th>study<th>treatment<th>events<th>n{rows}</table>", "paper.html")
    assert "several values" in message or "one number or two" in message


def test_a_number_that_spans_rows_is_not_given_to_each_arm(refusal):
    rows = "<tr><td rowspan=2>S<td>A<td>5<td rowspan=2>200<tr><td>B<td>7"
    assert "(S, B): 7 events, but no n" in refusal(
        f"<table><tr><th>study<th>treatment<th>r<th>n{rows}</table>", "t.html"
    )


def test_choice_of_sheet(tmp_path):
    path = tmp_path / "review.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"About": ["Extracted in May"]}).to_excel(book, sheet_name="Notes", index=False)
        for name, events in (("Deaths", 1), ("Relapse", 4)):
            frame = pd.DataFrame({"study": "S", "treatment": ["A", "B"], "events": events, "n": 9})
            frame.to_excel(book, sheet_name=name, index=False)
        pd.DataFrame().to_excel(book, sheet_name="Empty")
    with pytest.raises(DataError, match=r"--sheet.*'Deaths'.*'Relapse'"):
        read(path)
    assert read(path, sheet="relapse").events[0] == 4
    assert read(path, sheet=2).events[0] == 1
    with pytest.raises(DataError, match="no sheet 'Harms'"):
        read(path, sheet="Harms")
    with pytest.raises(DataError, match="empty"):
        read(path, sheet="Empty")


@pytest.mark.parametrize("name", ["data.xlsx", "data.ods", "data.html", "data.csv"])
@pytest.mark.parametrize("content", [b"", b"PK\x03\x04\x00\x81 not a workbook"])
def test_broken_files_are_data_errors(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(DataError):
        read(tmp_path / name)


MANUAL = (Path(__file__).parents[2] / "docs" / "data.md").read_text(encoding="utf-8")


def test_the_manuals_layouts_agree_and_its_other_examples_read(read_text):
    layouts, rest = MANUAL.split("## Layouts")[1].split("\n## ", 1)
    first, *others = (read_text(block) for block in re.findall(r"```text\n(.*?)```", layouts, re.DOTALL))
    assert len(others) >= 4
    assert all(
        (other.events.tolist(), other.n.tolist()) == (first.events.tolist(), first.n.tolist()) for other in others
    )
    assert all(read_text(block).studies for block in re.findall(r"```text\n(.*?)```", rest, re.DOTALL))


def test_the_manual_names_every_option():
    assert [
        option.name for option in declared_options(ReadOptions) if ReadOptions.flag(option.name) not in MANUAL
    ] == []
