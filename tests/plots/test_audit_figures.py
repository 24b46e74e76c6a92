from importlib.resources import files

import numpy as np
import pytest
from drawn import centres, layout_faults, marked, on_a_phone, prose, texts

import polyarm as pa
from polyarm import plots

EXAMPLES = files("polyarm.examples")


@pytest.fixture(scope="module")
def audit():
    return pa.audit(pa.fit(pa.read(EXAMPLES / "smoking.csv", reference="No intervention", better="higher"), draws=1000))


def three_arms(**options):
    return pa.fit_trial("events ~ arm", EXAMPLES / "three_arm.csv", n="n", draws=500, **options)


@pytest.mark.parametrize("draw", [plots.sensitivity, plots.node_splits, plots.influence, plots.funnel, plots.dev_dev])
def test_no_text_of_an_audits_figure_overlaps(draw, audit):
    assert layout_faults(draw(audit)) == []
    image, narrow = on_a_phone(draw, audit)
    assert layout_faults(narrow) == []
    assert image.least_width == 0


@pytest.mark.parametrize("check", ["prior", "correction"])
def test_sensitivity_follows_the_leader_through_every_refit(audit, check):
    figure, table = plots.sensitivity(audit, check), audit.tables[check].query("treatment == 'Group counselling'")
    assert centres(figure) == pytest.approx(np.exp(table["median"]))
    assert {*table["variant"], *(f"{share:.1%}" for share in table["p_best"])} <= set(texts(figure))


def test_sensitivity_draws_a_sweep_and_counts_the_cells_that_failed(audit):
    sweep = pa.sweep(audit.fit, prior_tau=["half_normal(0.1)", "normal(0, 1)", "half_normal(2)"])
    figure = plots.sensitivity(sweep, among=["Self-help"])
    assert centres(figure) == pytest.approx(np.exp(sweep.effects.query("treatment == 'Self-help'")["median"]))
    assert {"prior tau = half_normal(0.1)", "Left of 1: favours No intervention. Right: favours Self-help."} <= set(
        texts(figure)
    )
    assert "1 cell that could not be fitted" in prose(figure)


def test_node_splits_put_each_part_in_its_place(audit):
    figure, table = plots.node_splits(audit), audit.tables["node_splits"].sort_values("p_value", kind="stable")
    for mark, part in (("crude", "direct"), ("other", "indirect"), ("estimate", "network")):
        assert centres(figure, mark) == pytest.approx(np.exp(table[f"{part}_median"]))


def test_influence_leads_with_the_largest_move(audit):
    shifts = audit.tables["influence"]["shift"]
    figure, first = plots.influence(audit), shifts.abs().idxmax()
    assert centres(figure)[0] == shifts[first]
    assert f"{np.exp(audit.tables['influence']['without_median'][first]):.2f} (" in prose(figure)


def test_a_named_study_is_shown_however_little_it_moves(audit):
    table = audit.tables["influence"]
    least = table["study"][table["shift"].abs().idxmin()]
    assert least not in texts(plots.influence(audit))
    assert least in texts(plots.influence(audit, among=[least]))
    with pytest.raises(pa.ModelError, match="no treatment or study 'Nothing'"):
        plots.influence(audit, among=["Nothing"])


def test_a_split_of_named_treatments_is_shown_whatever_the_cap(audit, monkeypatch):
    monkeypatch.setattr("polyarm.plots.refits._MOST_SPLITS", 1)
    last = audit.tables["node_splits"].sort_values("p_value", kind="stable").iloc[-1]
    heading = f"{last.treatment} vs {last.versus}: p"
    assert heading not in prose(plots.node_splits(audit))
    assert heading in prose(plots.node_splits(audit, among=[last.treatment, last.versus]))


def test_dev_dev_names_the_point_that_consistency_fits_badly(audit):
    figure, table = plots.dev_dev(audit), audit.tables["deviance"]
    worst = table.loc[(table["consistency"] - table["unrelated"]).idxmax()]
    assert marked(figure, "poor")[0].get_xydata()[0] == pytest.approx([worst.consistency, worst.unrelated])
    assert f"{worst.study}: {worst.treatment}" in texts(figure)
    assert sum(len(marked(figure, gid)[0].get_xdata()) for gid in ("poor", "points")) == len(table)


def test_the_funnel_leaves_out_comparisons_that_are_centred_on_themselves(audit):
    figure = plots.funnel(audit)
    repeated = audit.tables["funnel"].groupby(["treatment", "versus"]).filter(lambda studies: len(studies) > 1)
    assert marked(figure, "points")[0].get_xdata() == pytest.approx(np.exp(repeated["centred"]))
    assert figure.axes[0].yaxis_inverted()


def test_an_audits_figure_refuses_a_fit(audit):
    with pytest.raises(TypeError, match=r"polyarm\.audit"):
        plots.funnel(audit.fit)


def test_the_leak_figure_shows_the_exact_means():
    figure = plots.leak(three_arms(prior_on="centred"))
    assert marked(figure, "mean")[0].get_ydata()[[0, 2, 8, 10]] == pytest.approx(
        [1.629, 1.589, 1.568, 1.552], abs=0.005
    )
    assert layout_faults(figure) == []


def test_the_leak_figure_marks_improper_points_and_draws_no_value_there():
    figure = plots.leak(three_arms(prior_on="intercept"))
    assert np.flatnonzero(np.isnan(marked(figure, "mean")[0].get_ydata())).tolist() == [0, 10]
    assert "Improper posterior" in texts(figure)


def test_a_trials_forests_show_its_tables():
    trial = three_arms(method="ml", better="higher")
    figure = plots.contrasts(trial)
    assert centres(figure) == pytest.approx(np.exp(trial.contrasts()["median"]))
    assert centres(figure, "other") == pytest.approx([4, 1 / 4, 1 / 16], rel=1e-4)
    assert centres(plots.arms(trial)) == pytest.approx(trial.absolute()["median"])
