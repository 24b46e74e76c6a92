import numpy as np
import pandas as pd
import pytest
from drawn import layout_faults, marked, on_a_phone, prose, texts

import polyarm as pa
from polyarm import plots
from polyarm.examples import FOLDER

FIGURES = [plots.kaplan_meier, plots.log_cumulative_hazards, plots.survival, plots.hazard_ratios]
LONG = "Lenalidomide with dexamethasone and bortezomib, at $5 or $10"


@pytest.fixture(scope="module")
def rows():
    return pd.read_csv(FOLDER / "survival" / "survival_patients.csv")


def fitted(rows, **model):
    model = pa.Model(effects="common", survival="weibull", **model)
    return pa.fit(pa.read(rows, reference="Standard"), model, draws=100, chains=2)


@pytest.fixture(scope="module")
def fit(rows):
    return fitted(rows, hazards="varying")


@pytest.fixture(scope="module")
def awkward(rows):
    """Six treatments, delayed entry, a long name, an arm without events and a study of a few patients."""
    late = rows[rows["time"] > 3].assign(study="Late", entry=3.0).replace({"Targeted": LONG})
    none = late[late["treatment"] == LONG].assign(treatment="Safe", status=0)
    tiny = rows.iloc[::30].assign(study="Tiny").replace({"Targeted": "C"})
    other = rows.iloc[::2].assign(study="Other").replace({"Targeted": "D"})
    return fitted(pd.concat([rows, late, none, tiny, other]).fillna({"entry": 0}), horizon=60)


@pytest.mark.parametrize("draw", FIGURES)
def test_a_figure_of_awkward_data_fits_a_page_and_a_phone(awkward, draw):
    assert layout_faults(draw(awkward)) == []
    assert layout_faults(on_a_phone(draw, awkward)[1]) == []


def test_fitted_curves_lie_on_the_observed_ones_above_the_numbers_at_risk(fit, rows):
    figure = plots.kaplan_meier(fit)
    for observed, curve in zip(marked(figure, "observed"), marked(figure, "fitted"), strict=True):
        assert np.abs(np.interp(curve.get_xdata(), *observed.get_data()) - curve.get_ydata()).max() < 0.07
    at_risk = rows[rows["time"] >= 20].groupby("treatment").size()
    assert {"150", *map(str, at_risk)} <= set(texts(figure))


@pytest.mark.parametrize("draw", [plots.survival, plots.hazard_ratios])
def test_lines_are_dashed_from_the_end_of_follow_up(fit, rows, draw):
    figure, ends = draw(fit.reported(horizon=100)), rows.groupby("treatment")["time"].max()
    dashed = marked(figure, "extrapolated")
    assert {line.get_xdata()[0] for line in dashed} == (set(ends) if draw is plots.survival else {ends.min()})
    assert all(line.get_xdata()[-1] == 100 and line.is_dashed() for line in dashed)
    assert not any(line.is_dashed() for line in marked(figure, "fitted"))


def test_the_lines_are_those_of_the_tables(fit):
    [line] = marked(plots.hazard_ratios(fit), "fitted")
    table = fit.hazard_ratios(times=line.get_xdata())
    assert line.get_ydata() == pytest.approx(np.exp(table["median"]).to_numpy())
    line = marked(plots.survival(fit), "fitted")[0]
    table = fit.survival(times=line.get_xdata()).query("treatment == 'Standard'")
    assert line.get_ydata() == pytest.approx(table["median"].to_numpy())


def test_a_curve_that_the_data_do_not_bound_is_named_and_not_drawn(awkward):
    figure = plots.survival(awkward)
    assert len(figure.axes) == 4
    assert "do not bound them: Safe" in prose(figure)


def test_wrong_inputs_are_refused(fit, smoking):
    with pytest.raises(pa.ModelError, match="Choose from Alder"):
        plots.kaplan_meier(fit, "Elm")
    binary = pa.fit(smoking, draws=20)
    for draw in FIGURES:
        with pytest.raises(pa.ModelError, match="time and a status"):
            draw(binary)
