import io
import subprocess
import sys
from dataclasses import replace
from importlib.resources import files
from itertools import combinations
from xml.etree import ElementTree

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from drawn import centres, layout_faults, marked, on_a_phone, prose, texts
from matplotlib.text import Text
from scipy import stats
from scipy.spatial.distance import pdist

import polyarm as pa
from polyarm import plots

EXAMPLES = files("polyarm.examples")
OF_ANY_FIT = [
    plots.network,
    plots.relative_effects,
    plots.absolute,
    plots.league,
    plots.ranks,
    plots.cumulative_ranks,
    plots.prior_posterior,
    plots.priors,
    plots.deviance,
    plots.traces,
]


@pytest.fixture(scope="module")
def smoking():
    return pa.fit(pa.read(EXAMPLES / "smoking.csv", reference="No intervention", better="higher"), draws=1000)


@pytest.fixture(scope="module")
def myeloma():
    categories = ["complete", "partial", "less_than_partial"]
    network = pa.read(EXAMPLES / "myeloma.csv", categories=categories, reference="Dex", better="higher")
    return pa.fit(network, pa.Model(effects="common", zero_correction=1), draws=300)


@pytest.fixture(scope="module")
def unbounded():
    network = pa.read(EXAMPLES / "myeloma.csv", events="complete", reference="Dex", better="higher")
    return pa.fit(network, pa.Model(effects="common"), draws=300)


def star(names, **options):
    rows = [
        (f"S{k}", name, 10 + k % 7 + j, 60)
        for k, other in enumerate(names[1:])
        for j, name in enumerate([names[0], other])
    ]
    return pa.read(pd.DataFrame(rows, columns=["study", "treatment", "events", "n"]), reference=names[0], **options)


def pairwise(**options):
    table = pd.DataFrame(
        {
            "study": np.repeat(list("PQRST"), 2),
            "treatment": ["Drug", "Control"] * 5,
            "events": [10, 20, 15, 20, 22, 20, 0, 4, 0, 0],
            "n": 100,
            "dose": np.repeat([30.0, 20, 10, 40, 25], 2),
            "setting": np.repeat(["home", "ward", "ward", "home", "home"], 2),
        }
    )
    return pa.read(table, **options)


@pytest.mark.parametrize("draw", OF_ANY_FIT)
def test_no_text_overlaps_or_leaves_the_figure(draw, smoking, myeloma):
    assert layout_faults(draw(smoking)) == []
    assert layout_faults(draw(myeloma)) == []


def test_forest_marks_stand_at_the_tables_ratios_on_a_log_axis(smoking):
    figure, table = plots.relative_effects(smoking), smoking.relative_effects().sort_values("median", ascending=False)
    assert figure.axes[0].get_xscale() == "log"
    assert centres(figure) == pytest.approx(np.exp(table["median"]))
    assert [text for text in texts(figure) if text in set(table["treatment"])] == list(table["treatment"])


@pytest.mark.parametrize(
    ("better", "left", "right"),
    [
        ("higher", "← Favours Control", "Favours Drug →"),
        ("lower", "← Favours Drug", "Favours Control →"),
        (None, "← Lower with Drug", "Higher with Drug →"),
    ],
)
def test_each_side_says_what_it_favours(better, left, right):
    assert {left, right} <= set(texts(plots.relative_effects(pa.fit(pairwise(better=better), draws=100))))


def test_an_unbounded_effect_gets_no_mark_and_leaves_the_axis_to_the_rest(unbounded):
    figure, table = plots.relative_effects(unbounded), unbounded.relative_effects().query("bounded")
    low, high = np.log(figure.axes[0].get_xlim())
    assert len(centres(figure)) == len(table) == 13
    assert texts(figure).count("not bounded") == 2
    assert high - low < 1.2 * (table["upper"].max() - table["lower"].min())


def test_ranks_leave_out_unbounded_treatments_unless_asked_and_then_mark_them(unbounded):
    led = plots.ranks(unbounded)
    assert "PomDex" not in texts(led)
    assert "Ranked without OblDex and PomDex" in prose(led)
    assert {"PomDex †", "OblDex †"} <= set(texts(plots.ranks(unbounded, bounded=False)))


def test_the_rank_matrix_keeps_one_order_and_boxes_rank_one(myeloma):
    figure, table = plots.ranks(myeloma), myeloma.ranks()
    order = list(table[table["outcome"] == "complete"]["treatment"])
    assert [name for text in texts(figure) if (name := text.removesuffix(" *")) in order] == order * 2
    assert len(marked(figure, "best")) == 2
    second = table[table["outcome"] == "complete+partial"].set_index("treatment").loc[order]
    assert np.asarray(figure.axes[1].collections[0].get_array()) ** 2 == pytest.approx(
        np.vstack(second["probabilities"])
    )


@pytest.mark.parametrize(("better", "sign"), [("higher", 1), ("lower", -1)])
def test_the_league_is_blue_where_the_row_is_better(smoking, better, sign):
    fit = pa.fit(replace(smoking.network, better=better), draws=200)
    figure = plots.league(fit)
    shades = np.asarray(figure.axes[0].collections[0].get_array())
    assert (shades[np.triu_indices(4, 1)] > 0).all()
    assert (texts(figure).index("Group counselling") - texts(figure).index("No intervention")) * sign < 0
    assert fit.league().loc["Group counselling", "No intervention"].split()[0] in texts(figure)


def test_a_study_forest_gives_crude_ratios_whichever_arm_comes_first():
    figure = plots.studies(pa.fit(pairwise(), draws=200))
    assert centres(figure, "crude") == pytest.approx([10 / 90 * 4, 15 / 85 * 4, 22 / 78 * 4, 0.5 / 100.5 * 96.5 / 4.5])
    assert {"S *", "not estimable", "10/100"} <= set(texts(figure))


def test_only_edges_without_information_are_dashed_and_width_follows_studies(unbounded):
    edges = marked(plots.network(unbounded), "comparisons")[0]
    assert sum(dashes is not None for _, dashes in edges.get_linestyles()) == 2  # GMY302 and Hjorth 2012
    assert (np.array(edges.get_linewidths()) > min(edges.get_linewidths())).sum() == 1  # the two lenalidomide trials


@pytest.mark.parametrize("count", [2, 3, 24, 40, 61, 200])
def test_network_labels_never_overlap(count):
    figure = plots.network(star([f"Treatment {k} {'with a longer name' * (k % 3)}".strip() for k in range(count)]))
    assert len(marked(figure, "treatment")) == count
    assert layout_faults(figure) == []


def test_priors_are_drawn_as_they_are_on_both_scales(smoking):
    figure = plots.priors(smoking)
    effects, _, tau = (line.get_xydata().T for line in marked(figure, "density"))
    assert effects[1] == pytest.approx(stats.norm(0, 10).pdf(effects[0]), abs=2e-4)
    assert tau[1] == pytest.approx(stats.halfnorm.pdf(tau[0]), abs=2e-3)
    baseline = marked(figure, "bands")[1].get_data().values
    assert baseline[0] == pytest.approx(stats.norm(0, 10).cdf(np.log(0.05 / 0.95)), abs=1e-3)


def test_prior_and_posterior_share_one_density_scale(smoking):
    figure = plots.prior_posterior(smoking)
    (at, prior), posterior = marked(figure, "prior")[0].get_xydata().T, marked(figure, "density")[0].get_ydata()
    assert prior == pytest.approx(stats.halfnorm.pdf(at), abs=0.06)  # three standard errors of the kernel estimate
    assert np.trapezoid(posterior, at) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(("covariate", "end"), [("dose", 40.0), ("setting", "ward")])
def test_the_bubble_plot_draws_the_fits_own_effects(covariate, end):
    fit = pa.fit(pairwise(better="lower"), pa.Model(regression=f"~ {covariate}"), draws=300)
    figure = plots.bubble(fit)
    assert marked(figure, "fit")[0].get_ydata()[-1] == pytest.approx(
        np.exp(fit.relative_effects(at={covariate: end})["median"][0])
    )
    assert len(marked(figure, "studies")[0].get_offsets()) == 4
    assert layout_faults(figure) == []


def test_labels_are_text_whatever_the_users_settings():
    names = ["$5 and $x^{2$", "<b>&amp;", r"_under \frac", "bell\x07" + " long" * 60]
    fit = pa.fit(star(names, better="higher"), pa.Model(effects="common"), draws=100)
    with mpl.rc_context({"text.usetex": True, "figure.autolayout": True}):
        for draw in (plots.network, plots.absolute, plots.ranks, plots.league):
            draw(fit).savefig(picture := io.BytesIO(), format="svg")
            assert set(names[:3]) <= {element.text for element in ElementTree.fromstring(picture.getvalue()).iter()}


def test_a_long_forest_says_what_it_leaves_out():
    figure = plots.relative_effects(pa.fit(star([f"T{k}" for k in range(70)]), pa.Model(effects="common"), draws=50))
    assert len(centres(figure)) == 59
    assert "60 best-studied of 70" in prose(figure)


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (plots.bubble, "needs a fit with --regression"),
        (plots.studies, "Name the treatment"),
        (lambda fit: plots.studies(fit, "CarDex"), "No study compares CarDex with Dex"),
        (lambda fit: plots.ranks(fit, outcome="partial"), "no outcome 'partial'"),
        (lambda fit: plots.absolute(fit, among=["Nothing"]), "no treatment 'Nothing'"),
    ],
)
def test_a_figure_that_does_not_apply_says_why(myeloma, draw, message):
    with pytest.raises(pa.ModelError, match=message):
        draw(myeloma)


def test_figures_save_in_three_formats_without_pyplot_or_a_change_of_settings(tmp_path):
    script = f"""
import sys, matplotlib, polyarm as pa
before = matplotlib.rcParams["font.size"]
figure = pa.plots.network(pa.read({str(EXAMPLES / "smoking.csv")!r}))
for kind in ("svg", "pdf", "png"):
    figure.savefig(f"network.{{kind}}")
assert "matplotlib.pyplot" not in sys.modules and matplotlib.rcParams["font.size"] == before
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert b"Self-help" in (tmp_path / "network.svg").read_bytes()
    assert b"/Type3" not in (tmp_path / "network.pdf").read_bytes()
    assert (tmp_path / "network.png").read_bytes().startswith(b"\x89PNG")


def test_an_effect_that_only_the_correction_bounds_is_starred(myeloma):
    for draw in (plots.relative_effects, plots.absolute, plots.league, plots.ranks):
        assert {text for text in texts(draw(myeloma)) if text.endswith(" *")} == {"OblDex *", "PomDex *"}


def test_long_names_of_small_panels_stay_whole_and_apart():
    names = ["Placebo", *(f"Fixed dose warfarin and {dose} dose aspirin" for dose in ("low", "mid", "high", "top"))]
    fit = pa.fit(star(names, better="lower"), draws=100)
    for figure in (plots.cumulative_ranks(fit), plots.prior_posterior(fit)):
        assert layout_faults(figure) == []
        assert "…" not in prose(figure)


@pytest.mark.parametrize(("events", "has_note"), [(3, False), (0, True)])
def test_the_note_on_zero_cells_follows_the_counts_and_not_a_star_in_a_name(events, has_note):
    arms = pd.DataFrame({"study": ["a*", "a*", "b", "b"], "treatment": list("ABAB"), "events": [4, 6, events, 7]})
    fit = pa.fit(pa.read(arms.assign(n=20), reference="A"), draws=100)
    assert ("0.5 is added" in prose(plots.studies(fit))) == has_note


@pytest.mark.parametrize("draw", [draw for draw in OF_ANY_FIT if draw is not plots.league])
def test_a_figure_fits_a_phone_with_legible_type(draw, myeloma):
    image, figure = on_a_phone(draw, myeloma)
    assert image.type_share * 362 >= 9
    assert layout_faults(figure) == []


def test_a_figure_too_wide_for_a_phone_scrolls_at_legible_type(myeloma):
    image, _ = on_a_phone(plots.league, myeloma)
    assert image.least_width * image.type_share == pytest.approx(9, abs=0.02)


@pytest.mark.parametrize("count", [4, 5, 6])
def test_study_counts_keep_off_other_edges_each_other_and_the_nodes(count):
    pairs = list(combinations("ABCDEF"[:count], 2)) * 2
    rows = [(f"S{k}", name, 5 + k % 7, 60 + k) for k, pair in enumerate(pairs) for name in pair]
    figure = plots.network(pa.read(pd.DataFrame(rows, columns=["study", "treatment", "events", "n"])))
    width, height = figure.points
    spots = np.array([text.get_position() for text in marked(figure, "count")]) * [width, -height] + [0, height - 2.45]
    edges = np.array([np.linspace(*ends, 500) for ends in marked(figure, "comparisons")[0].get_segments()])
    apart = np.linalg.norm(spots[:, None, None] - edges, axis=3)
    assert len(spots) == len(edges)
    assert ((apart.min(axis=2) < 5).sum(axis=1) == 1).all()
    assert apart[:, :, [0, -1]].min() > 16
    assert pdist(spots).min() > 8


def test_parameters_have_plain_names():
    fit = pa.fit(star(list("ABC")), pa.Model(heterogeneity="lkj"), draws=50)
    assert "Between-study SD: B" in prose(plots.prior_posterior(fit))
    assert "[" not in prose(plots.prior_posterior(fit)) + prose(plots.traces(fit))


def test_text_in_an_svg_stands_where_matplotlib_itself_would_put_it(smoking, monkeypatch):
    def places():
        plots.relative_effects(smoking).savefig(picture := io.BytesIO(), format="svg")
        lines = ElementTree.fromstring(picture.getvalue()).findall(".//{*}text")
        return [(line.text, line.get("style"), *(round(float(line.get(axis)), 2) for axis in "xy")) for line in lines]

    quick = places()
    monkeypatch.setattr("polyarm.plots.drawing.canvas._PlainLine", Text)
    assert len(quick) > 10
    assert quick == places()


def test_a_network_estimate_that_only_the_correction_bounds_is_marked(myeloma):
    figure = plots.comparisons(myeloma)
    assert texts(figure).count("Network estimate †") == 2
    assert "† Bounded only by the zero correction" in prose(figure)
