import numpy as np
import pandas as pd
import pytest
from helpers import binary, findings_of
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components

import polyarm as pa
from polyarm.model.design import build_design
from polyarm.results.support import Support

SOLID = (("1", "Placebo", 20, 200), ("1", "Old", 30, 200))


@settings(max_examples=80, deadline=None, derandomize=True, database=None)
@given(st.data(), st.sampled_from(["logit", "log"]))
def test_clusters_are_the_strong_components_of_the_arrows(data, link):
    count = data.draw(st.integers(2, 6))
    designs = [[t, data.draw(st.integers(0, t - 1))] for t in range(1, count)]
    designs += data.draw(st.lists(st.lists(st.integers(0, count - 1), min_size=2, max_size=3, unique=True), max_size=4))
    rows = [
        (s, f"T{t}", data.draw(st.sampled_from([0, 0, 2, 5])), 5) for s, design in enumerate(designs) for t in design
    ]
    network, model = binary(*rows), pa.Model(link=link)
    arrows = np.zeros((count, count), bool)
    for a, b in zip(*np.nonzero(network.study[:, None] == network.study), strict=True):
        arrows[network.treatment[a], network.treatment[b]] |= network.events[a] > 0 and (
            link == "log" or network.events[b] < 5
        )
    expected, found = (
        connected_components(arrows, connection="strong")[1],
        Support.of(build_design(network, model), model).cluster,
    )
    np.testing.assert_array_equal(found[:, None] == found, expected[:, None] == expected)


@pytest.mark.parametrize("events", [0, 2])
@pytest.mark.parametrize("reference", ["Placebo", "New"])
@pytest.mark.parametrize("sd", [1, 100])
def test_a_drug_without_evidence_never_leads_unmarked(events, reference, sd):
    network = binary(*SOLID, ("2", "Placebo", 0, 100), ("2", "New", events, 100), better="higher", reference=reference)
    fit = pa.fit(network, pa.Model(priors=pa.Priors(effects=pa.Normal(0, sd))))
    assert fit.reliable
    assert [item.subjects for item in findings_of(fit, "unidentified", "serious")] == [("New",)]
    assert fit.ranks()[["treatment", "bounded"]].to_numpy().tolist() == [
        ["Old", True],
        ["Placebo", True],
        ["New", False],
    ]
    assert fit.ranks(bounded=True)["treatment"].tolist() == ["Old", "Placebo"]
    assert fit.contrast("Old", "Placebo")["bounded"].all()
    assert fit.league().loc["New", "Old"] == "not bounded"
    shown = [
        line
        for line in repr(fit).split("Relative effects")[1].split("Other findings")[0].splitlines()
        if line.startswith("New")
    ]
    assert all("not bounded" in line for line in shown if reference != "New")


def test_with_nothing_bounded_there_is_no_leader():
    fit = pa.fit(binary(("1", "A", 2, 100), ("1", "B", 0, 100), better="higher"))
    assert set(fit.unbounded) == {"A", "B"}
    assert not fit.absolute(absolute_treatment="B")["bounded"].any()
    assert fit.to_dict()["ranks_bounded"] == []


def test_the_multinomial_does_not_bound_two_myeloma_treatments_without_a_correction(myeloma):
    fit = pa.fit(myeloma, pa.Model(effects="common"))
    assert set(fit.unbounded) == {"OblDex", "PomDex"}
    assert fit.relative_effects().query("not bounded")["outcome"].tolist() == ["complete", "complete+partial"] * 2
    assert fit.absolute().iloc[0]["mean"] == pytest.approx(19 / 1080, abs=0.001)  # Dex's crude rate
    dragged = fit.reported(absolute_from="link_mean")
    assert dragged.absolute().iloc[0]["mean"] < 0.005
    assert [item.subjects for item in findings_of(dragged, "data", "serious")] == [("GMY302", "MM-003")]
    assert not findings_of(fit, "data", "serious")


def test_a_slope_from_one_study_is_not_bounded():
    rows = [
        (s, name, 10 + 3 * s + 5 * (name != "Placebo"), 80)
        for s, drug in enumerate("AAAB")
        for name in ("Placebo", drug)
    ]
    network = pa.read(binary(*rows).to_frame().assign(age=np.repeat([40, 50, 60, 70], 2)))
    independent = pa.fit(network, pa.Model(regression="~ age", interactions="independent"))
    assert independent.coefficients()["bounded"].tolist() == [True, False]
    assert independent.unbounded == ("B",)
    assert independent.reported(at={"age": 70}).unbounded == ()
    common = pa.fit(network, pa.Model(regression="~ age"))
    assert not findings_of(common, "unidentified")
    assert findings_of(common.reported(at={"age": 90}), "data.extrapolated", "caution")


def test_components_reconnect_only_what_they_can():
    pairs = [("Placebo", "A"), ("Placebo", "B"), ("A + C", "B + C"), ("C + D", "A + B + C + D")]
    rows = [
        (s, name, 20 + 5 * k + s, 100 + 100 * (s < 2)) for s, pair in enumerate(pairs) for k, name in enumerate(pair)
    ]
    network = pa.read(pd.DataFrame(rows, columns=["study", "treatment", "events", "n"]), components="+")
    fit = pa.fit(network, pa.Model(effects="common"))
    assert set(fit.unbounded) == {"A + C", "B + C", "C + D", "A + B + C + D"}
    assert fit.contrast("A + C", "B + C")["bounded"].all()
    assert fit.coefficients().set_index("parameter")["bounded"].to_dict() == {
        f"component[{c}]": c in "AB" for c in "ABCD"
    }
    with pytest.raises(pa.DataError, match="disconnected"):
        pa.fit(network, pa.Model(combinations="separate"))
