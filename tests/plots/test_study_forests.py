import re
from importlib.resources import files

import numpy as np
import pandas as pd
import pytest
from drawn import centres, diamonds, layout_faults, marked, prose, texts, written

import polyarm as pa
from polyarm import plots
from polyarm.plots.drawing.rulers import Ruler
from polyarm.plots.naming import study_labels
from polyarm.rendering.screens import narrow_screen
from polyarm.results.direct import direct_estimates, with_names

COMMON = pa.Model(effects="common")


def two_arms(count, **columns):
    return pd.DataFrame(
        {"study": np.repeat(range(1, count + 1), 2), "treatment": ["Drug", "Control"] * count, **columns}
    )


def fitted(table, model=COMMON, **options):
    return pa.fit(pa.read(table, **options), model, draws=100)


@pytest.fixture(scope="module")
def smoking():
    network = pa.read(files("polyarm.examples") / "smoking.csv", reference="No intervention", better="higher")
    return pa.fit(network, draws=200)


@pytest.fixture(scope="module")
def mixed():
    table = two_arms(6, events=[5, 30, 20, 22, 40, 25, 8, 30, 15, 16, 3, 20], n=100)
    return fitted(table, pa.Model(important=1.25, outcome_name="death"), better="lower")


def test_weights_and_totals_are_those_of_the_counts():
    figure = plots.studies(fitted(two_arms(3, events=[10, 20, 50, 100, 0, 0], n=[100, 100, 500, 500, 9, 9])))
    assert {"16.7%", "83.3%", "60/609", "120/609", "0/9", "not estimable", "Common effect"} <= set(texts(figure))
    assert "tau" not in prose(figure)


def test_the_diamond_and_the_prediction_span_the_fits_intervals(mixed):
    figure, effect, new = plots.studies(mixed), mixed.relative_effects(), mixed.predictions()
    assert diamonds(figure, "pooled") == pytest.approx(np.exp(effect[["median", "lower", "upper"]].to_numpy()))
    assert "({:.2f} to {:.2f})".format(*np.exp(new.loc[0, ["lower", "upper"]].astype(float))) in texts(figure)
    assert f"log odds ratio): {mixed.heterogeneity()['median'][0]:.2f}" in prose(figure)
    assert f"(I²): {mixed.i_squared()['median'][0]:.0%}" in prose(figure)


@pytest.mark.parametrize("draw", [plots.studies, plots.relative_effects])
def test_a_forest_names_the_outcome_and_marks_the_band_of_equivalence(mixed, draw):
    figure = draw(mixed)
    [band] = marked(figure, "equivalence")
    assert [band.get_x(), band.get_x() + band.get_width()] == pytest.approx([0.8, 1.25])
    assert {"Death: odds ratio (log scale)", "No important difference: 0.8 to 1.25"} <= set(texts(figure))


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"mean": [1.5, -2, 3, 4], "sd": 2.5, "n": [10, 20, 30, 40]}, {"1.5 (2.5), 10", "−2.0 (2.5), 20", "40", "60"}),
        ({"mean": [1.5, 2, 3, 4], "se": 0.25}, {"mean (SE)", "1.50 (0.25)"}),
        ({"events": [3, 4, 5, 6], "exposure": [10.5, 20, 30, 40]}, {"events/exposure", "3/10.5", "8/40.5"}),
    ],
)
def test_each_kind_of_data_is_shown_as_it_was_given(columns, expected):
    assert expected <= set(texts(plots.studies(fitted(two_arms(2, **columns)))))


def test_contrasts_have_no_columns_of_data():
    table = pd.DataFrame({"study": ["a", "b"], "treat1": "B", "treat2": "A", "TE": [1.0, 2.0], "seTE": 0.5})
    figure = plots.studies(fitted(table, reference="A"))
    assert centres(figure, "crude") == pytest.approx([1, 2])
    assert not {"A", "B"} & set(texts(figure))


def test_two_arms_on_one_treatment_are_one_row_with_their_patients_combined():
    first, second = np.array([1.0, 2, 3]), np.array([4.0, 6, 8])
    table = pd.DataFrame({"study": "a", "treatment": ["B", "B", "A"], "mean": [2, 6, 0.25], "sd": [1, 2, 1], "n": 3})
    figure = plots.studies(fitted(table, reference="A"))
    assert len(centres(figure, "crude")) == 1
    assert f"4.00 ({np.std([*first, *second], ddof=1):.2f}), 6" in texts(figure)


def test_a_network_has_one_direct_estimate_of_a_comparison_whichever_way_it_is_asked_for(smoking):
    table = with_names(smoking, direct_estimates(smoking))
    table = table.assign(**{end: np.exp(table[f"direct_{end}"]) for end in ("median", "lower", "upper")})
    expected = table.set_index(["treatment", "versus"])[["median", "lower", "upper"]]
    figure = plots.comparisons(smoking)
    headings = [tuple(text.split(" vs ")) for text in texts(figure) if " vs " in text]
    assert len(headings) == 6
    assert diamonds(figure, "direct") == pytest.approx(expected.loc[headings].to_numpy())
    network = [np.exp(smoking.contrast(*pair)["median"][0]) for pair in headings]
    assert diamonds(figure, "pooled")[:, 0] == pytest.approx(network)

    pair = ("Self-help", "No intervention")
    one, turned = plots.studies(smoking, *pair), plots.studies(smoking, *pair[::-1])
    assert diamonds(one, "direct")[0] == pytest.approx(expected.loc[pair].to_numpy())
    for mark in ("direct", "pooled"):
        assert diamonds(turned, mark)[0] == pytest.approx(1 / diamonds(one, mark)[0, [0, 2, 1]])
    assert centres(turned, "crude") == pytest.approx(1 / centres(one, "crude"))
    assert texts(one).index("77/694") < texts(one).index("79/702")
    assert texts(turned).index("77/694") > texts(turned).index("79/702")


def test_comparisons_can_be_kept_to_some_treatments(smoking):
    figure = plots.comparisons(smoking, among=["Self-help", "No intervention"])
    assert len(centres(figure, "crude")) == 3
    with pytest.raises(pa.ModelError, match="Name more"):
        plots.comparisons(smoking, among=["Self-help"])


def test_a_forest_of_too_many_studies_says_so_and_still_totals_them_all():
    figure = plots.studies(fitted(two_arms(160, events=np.arange(320) % 7 + 5, n=np.arange(320) // 2 + 50)))
    assert len(centres(figure, "crude")) == 150
    assert "150 heaviest of 160" in prose(figure)
    assert any(text.endswith(f"/{sum(range(50, 210))}") for text in texts(figure))


def test_ids_give_way_to_authors_and_years():
    table = two_arms(4, events=range(3, 11), n=50, author=np.repeat(["Ames", "Ames", "Bell", "Cole"], 2), year=1990)
    table["study"] = np.repeat(["1", "S2", "NCT0003", "ISIS-4"], 2)
    assert list(study_labels(pa.read(table)).values()) == ["Ames 1990 (1)", "Ames 1990 (S2)", "Bell 1990", "ISIS-4"]
    assert study_labels(pa.read(table.drop(columns="author")))["S2"] == "S2 (1990)"


@pytest.mark.parametrize(
    ("form", "estimates", "expected"),
    [
        ("ratio", np.log([[52.8, 18.7, 20000], [0.1, 0.001, 1]]), ["52.80 (18.70 to >10000)", "0.10 (<0.01 to 1.00)"]),
        ("ratio", np.log([[1.001, 0.999, 1.003]]), ["1.001 (0.999 to 1.003)"]),
        ("risk", [[0.5, 0.0001, 1]], ["50.0% (<0.1% to >99.9%)"]),
        ("difference", [[-0.001, -1, 1], [20, 19, 21]], ["0.00 (−1.00 to 1.00)", "20.00 (19.00 to 21.00)"]),
    ],
)
def test_a_column_has_one_number_of_decimals(form, estimates, expected):
    assert Ruler(form=form).column(estimates) == expected


def test_a_narrow_forest_has_every_number_of_the_wide_one(smoking):
    def numbers(figure):
        return sorted(text.get_text() for text in written(figure) if re.fullmatch(r"\d[\d./%() to]+", text.get_text()))

    with narrow_screen():
        narrow = plots.comparisons(smoking, among=["Self-help", "No intervention", "Group counselling"])
    wide = plots.comparisons(smoking, among=["Self-help", "No intervention", "Group counselling"])
    assert len(numbers(wide)) > 30
    assert numbers(narrow) == numbers(wide)
    assert layout_faults(narrow) == layout_faults(wide) == []


def test_a_very_large_network_keeps_its_best_studied_comparisons(smoking, monkeypatch):
    monkeypatch.setattr("polyarm.plots.study_forests._MOST_LINES", 20)
    figure = plots.comparisons(smoking)
    assert [text for text in texts(figure) if " vs " in text] == ["Individual counselling vs No intervention"]
    assert "1 best-studied of 6 comparisons" in prose(figure)
