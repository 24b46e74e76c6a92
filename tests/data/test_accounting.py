"""Every patient is accounted for, and every flag that a message suggests leads to the right network."""

import argparse
import re
import shlex

import pytest
import renderings
from helpers import told
from hypothesis import given, settings
from hypothesis import strategies as st
from renderings import LAYOUTS, delimited

from polyarm.cli import flags
from polyarm.data.options import ReadOptions
from polyarm.errors import DataError
from polyarm.reading.networks import read

QUICK = settings(derandomize=True, deadline=None, max_examples=8, database=None)
ARM_LAYOUTS = ["long", "named_once", "wide", "netmeta", "metafor", "cochrane", "fractions"]


@st.composite
def trials(draw, treatments=("Placebo", "Zorin")):
    """Studies of roughly equal arms, with even numbers so that an arm can be halved."""
    rng = draw(st.randoms(use_true_random=True))
    studies = []
    for name in ["Alder", "Birch", "Cedar", "Elm", "Fir"][: draw(st.integers(4, 5))]:
        size = rng.randrange(50, 200)
        sizes = [2 * (size + extra) for extra in rng.sample(range(6), len(treatments))]
        studies.append((name, [(t, 2 * rng.randrange(8, 40), n) for t, n in zip(treatments, sizes, strict=True)]))
    return studies


def patients(studies):
    return sum(n for _, arms in studies for _, _, n in arms)


def summed(name, studies):
    by_treatment = zip(*(arms for _, arms in studies), strict=True)
    return name, [(arms[0][0], sum(arm[1] for arm in arms), sum(arm[2] for arm in arms)) for arms in by_treatment]


def recounted(studies):
    return [(name, [(t, r // 2 - 1, n) for t, r, n in arms]) for name, arms in studies]


def in_subgroups(study):
    name, arms = study
    men = [(t, r // 3, n // 3) for t, r, n in arms]
    return [(name, men), (name, [(t, r - r // 3, n - n // 3) for t, r, n in arms])]


def with_pooled_arm(study):
    name, (control, (_, r, n)) = study
    return name, [control, ("Low", r // 3, n // 2), ("High", r - r // 3, n // 2), ("Both doses", r, n)]


# Each lists the same patients again, or lists some that cannot be analysed.
LISTINGS = {
    "named total": lambda s: [*s, summed("Total (95% CI)", s)],
    "total last": lambda s: [*s, summed("Every trial", s)],
    "total first": lambda s: [summed("Relapse at one year", s), *s],
    "subtotals": lambda s: [*s[:2], summed("Adults", s[:2]), *s[2:], summed("Children", s[2:]), summed("Both", s)],
    "subgroup headings": lambda s: [summed("Adults", s[:2]), *s[:2], summed("Children", s[2:]), *s[2:]],
    "subgroups of a study": lambda s: [s[0], *in_subgroups(s[0]), *s[1:]],
    "pooled arm": lambda s: [with_pooled_arm(s[0]), *s[1:]],
    "time points": lambda s: [*s, *recounted(s[:2])],
    "time points by name": lambda s: [*s, *((f"{name} (6 months)", arms) for name, arms in recounted(s[:1]))],
    "unreported": lambda s: [(s[0][0], [(t, "NR", n) for t, _, n in s[0][1]]), *s[1:]],
    "commented out": lambda s: [(f"#{s[0][0]}", s[0][1]), *s[1:]],
}
MAY_STOP = {("unreported", "fractions")}


@pytest.mark.parametrize("listing", LISTINGS)
@pytest.mark.parametrize("layout", ARM_LAYOUTS)
@settings(QUICK, max_examples=3)
@given(studies=trials())
def test_patients_are_all_analysed_once_or_a_caution_gives_the_difference(listing, studies, layout, tmp_path_factory):
    path = delimited(LAYOUTS[layout](LISTINGS[listing](studies)), tmp_path_factory.getbasetemp())
    try:
        network = read(path)
    except DataError:
        if listing == "time points" or (listing, layout) in MAY_STOP:
            return
        raise
    difference = abs(int(network.n.sum()) - patients(studies))
    cautions = " ".join(note.message for note in network.notes if note.severity == "caution")
    assert difference == 0 or f"({difference:,} patients)" in cautions
    assert difference == 0 or listing in ("time points by name", "unreported", "commented out")


def test_round_numbers_that_add_up_by_chance_are_kept(read_text):
    rows = "S,A,5,50\nS,B,6,50\nT,A,7,50\nT,B,4,50\nU,A,12,100\nU,B,10,100\n"
    network = read_text(f"study,treatment,r,n\n{rows}V,A,9,80\nV,B,3,80")
    assert len(network.studies) == 4
    assert "--exclude U" in told(network, "data.maybe_totals")
    assert len(read_text(f"study,treatment,r,n\n{rows}").studies) == 2
    assert len(read_text(f"study,treatment,r,n\n{rows}", keep_sums=True).studies) == 3


def test_a_total_of_means_is_recognised(read_text):
    text = "study,treatment,mean,sd,n\nS,A,1,2,31\nS,B,2,2,33\nT,A,3,2,62\nT,B,5,2,66\nU,A,{},2,93\nU,B,4,2,99"
    assert read_text(text.format(2.33)).studies == ("S", "T")
    assert read_text(text.format(2.9)).studies == ("S", "T", "U")


# ---- Advice. A trap gives a file and, for each flag that may rightly be suggested, the arms that it must lead to.


def arms_of(studies):
    return sorted(sorted((r, n) for _, r, n in arms) for _, arms in studies)


def with_column(header, *parts):
    """Several tables in one, told apart by a column."""
    tables = list(parts)
    return [[*tables[0][1][0], header], *([*row, value] for value, table in tables for row in table[1:])]


def time_points(layout):
    def trap(studies):
        tables = ("4 weeks, on drug", LAYOUTS[layout](studies)), ("1 year", LAYOUTS[layout](recounted(studies[:2])))
        return with_column("seen at", *tables), {"--where": studies}

    return trap


def subgroups(layout, flag):
    def trap(studies):
        men, women = zip(*map(in_subgroups, studies), strict=True)
        rows = with_column("sex", ("men", LAYOUTS[layout](men)), ("women", LAYOUTS[layout](women)))
        return rows, {"--where": men, flag: men + women}

    return trap


def divided_control(studies):
    (name, ((control, r, n), treated)), *rest = studies
    arms = [treated, ("Mavix", 11, treated[2] + 1)]
    halved = (name, [(control, r // 2, n // 2), *arms])
    right = {"--shared-control divided": [(name, [(control, r, n), *arms]), *rest]}
    return LAYOUTS["meta"]([halved, *rest]), right | {"--shared-control repeated": [halved, *rest]}


def control_typed_twice(studies):
    (name, (control, treated)), *rest = studies
    other = ("Mavix", 11, treated[2] + 1)
    typed = [(name, [control, treated, control, other]), *rest]
    right = {
        "--shared-control divided": [(name, [("", 2 * control[1], 2 * control[2]), treated, other]), *rest],
        "--shared-control repeated": [(name, [control, treated, other]), *rest],
        "--repeated-arms": typed,
    }
    return renderings.long(typed), right


def third_arm(studies):
    (name, arms), *rest = studies
    rows = [[study, *own[1][1:], *own[0][1:], *([7, 77] if study == name else ["", ""])] for study, own in studies]
    header = ["study", "event.e", "n.e", "event.c", "n.c", "event.e2", "n.e2"]
    return [header, *rows], {"--events": [(name, [*arms, ("", 7, 77)]), *rest], "--ignore": studies}


def arm_times(studies):
    header, *rows = renderings.all_pairs(studies)
    rows = [[*header, "time1", "time2"], *([*row, 1.5, 2.5] for row in rows)]
    return rows, dict.fromkeys(["--time", "--exposure", "--ignore"], studies)


def follow_up(studies):
    header, *rows = renderings.long(studies)
    rows = [[*header, "E"], *([*row, 2.5] for row in rows)]
    return rows, dict.fromkeys(["--time", "--likelihood", "--exposure"], studies)


def two_spellings(studies):
    rows = renderings.long(studies)
    for row in rows[1:]:
        row[1] = row[1].replace("Zorin", "Zorin, 5 mg" if row[0] == "Alder" else "zorin, 5 mg")
    return rows, {"--merge": studies}


def analyses(studies):
    first, second = (LAYOUTS["cochrane"](part) for part in (studies, recounted(studies)))
    right = {'--where "Analysis number=1"': studies, '--where "Analysis number=2"': recounted(studies)}
    return with_column("Analysis number", (1, first), (2, second)), right


TRAPS = {
    **{f"time points, {layout}": time_points(layout) for layout in ("long", "wide", "netmeta", "cochrane")},
    "subgroups, long": subgroups("long", "--study"),
    "subgroups, pairs": subgroups("meta", "--repeated-arms"),
    **{
        trap.__name__: trap
        for trap in (divided_control, control_typed_twice, third_arm, arm_times, follow_up, two_spellings, analyses)
    },
}
VALUE = r"""(?:"[^"]*"|'[^']*'|[\w.,=]*\w)"""
SUGGESTION = re.compile(rf"--repeated-arms|--[a-z-]+ {VALUE}(?: --[a-z-]+ {VALUE})*")


def as_options(suggestion):
    parser = argparse.ArgumentParser()
    flags.add_flags(parser, "data", ReadOptions)
    return flags.given(parser.parse_args(shlex.split(suggestion)), ReadOptions)


@pytest.mark.parametrize("trap", TRAPS)
@QUICK
@given(studies=trials())
def test_each_suggested_flag_leads_to_the_right_network(trap, studies, tmp_path_factory):
    rows, right = TRAPS[trap](studies)
    path = delimited(rows, tmp_path_factory.getbasetemp())
    with pytest.raises(DataError) as refusal:
        read(path)
    suggestions = set(SUGGESTION.findall(str(refusal.value)))
    assert len(suggestions) == len(right)
    for suggestion in suggestions:
        (expected,) = (meant for flag, meant in right.items() if suggestion.startswith(flag))
        frame = read(path, **as_options(suggestion)).to_frame()
        found = [(name, arms[["treatment", "events", "n"]].to_numpy()) for name, arms in frame.groupby("study")]
        assert arms_of(found) == arms_of(expected)
