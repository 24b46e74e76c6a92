import pytest

import polyarm as pa
from polyarm.data.ratings import LEVELS, study_ratings
from polyarm.errors import DataError


def network_with(tmp_path, *studies):
    """Each of `studies` has a cell for each of two arms, or one for both."""
    lines = ["study,treatment,events,n,RoB"]
    for number, cells in enumerate(studies):
        first, second = (cells, cells) if isinstance(cells, str) else cells
        lines += [f"S{number},Placebo,{10 + number},50,{first}", f"S{number},Drug,{5 + number},50,{second}"]
    path = tmp_path / "rated.csv"
    path.write_text("\n".join(lines), encoding="utf-8")
    return pa.read(path)


def levels(network):
    return [LEVELS[level] for level in study_ratings(network, "rob", "--risk-of-bias")]


@pytest.mark.parametrize(
    "cells",
    [
        ("Low risk", "Unclear risk", "High risk", ""),
        ("LOW", "Some concerns", "high", "NR"),
        ("Low risk of bias", "Moderate", "Critical", "No information"),
        ("low", "some_concerns", "Serious", "-"),
        ("L", "M", "H", ""),
        ("+", "?", "-", ""),
        ("+", "?", "−", "NA"),
        ("1", "2", "3", ""),
        ("1.0", "2.0", "3.0", "NA"),
        ("No concerns", "Some concerns", "Major concerns", ""),
    ],
)
def test_the_usual_spellings_are_read(tmp_path, cells):
    assert levels(network_with(tmp_path, *cells)) == list(LEVELS)


def test_signs_are_ratings_though_no_study_is_at_low_risk(tmp_path):
    assert levels(network_with(tmp_path, "?", "-", "")) == ["some concerns", "high", "unknown"]


def test_one_row_rates_its_study(tmp_path):
    network = network_with(tmp_path, ("high", ""), ("", "low"), ("", ""), ("H", "high"))
    assert levels(network) == ["high", "low", "unknown", "high"]


@pytest.mark.parametrize("cell", ["0", "4", "2.5", "-1", "yes", "low/high", "not serious", "x"])
def test_another_value_is_refused_by_name(tmp_path, cell):
    with pytest.raises(DataError, match=f"'{cell}' \\(S1\\)"):
        pa.fit(network_with(tmp_path, "1", cell), pa.Model(risk_of_bias="rob"))


def test_two_ratings_of_one_study_are_refused(tmp_path):
    with pytest.raises(DataError, match="differs between the rows of S1"):
        pa.fit(network_with(tmp_path, "low", ("low", "high")), pa.Model(risk_of_bias="rob"))


def test_an_absent_column_is_refused_with_the_choices(tmp_path):
    with pytest.raises(DataError, match=r"'bias'.*RoB"):
        pa.fit(network_with(tmp_path, "low", "high"), pa.Model(risk_of_bias="bias"))
