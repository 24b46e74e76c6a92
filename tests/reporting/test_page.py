import base64
import hashlib
import json
import shutil
from importlib.resources import files
from xml.etree import ElementTree

import lxml.html
import numpy as np
import pandas as pd
import pytest

import polyarm as pa
from polyarm import plots
from polyarm.cli.main import main
from polyarm.views.document import data_hash, data_section
from polyarm.views.network.methods import network_methods

EXAMPLES = files("polyarm.examples")
TRIAL = ["three_arm.csv", "--formula", "events ~ arm", "--n", "n", "--draws", "1000"]


def opened(path):
    return lxml.html.fromstring(path.read_text("utf-8"))


def words(page, part=None):
    return " ".join((page.get_element_by_id(part) if part else page.body).text_content().split())


def figures(page):
    return {figure.get("id").removeprefix("figure-"): figure for figure in page.iter("figure")}


def figure_texts(figure):
    svg = base64.b64decode(figure.find(".//img").get("src").split(",")[1])
    return {element.text for element in ElementTree.fromstring(svg).iter()}


def small(names=("Placebo", "A", "B"), events=(10, 15, 12, 20, 14, 19), **options):
    first, second, third = names
    table = {"study": list("112233"), "treatment": [first, second, first, third, second, third], "events": events}
    return pa.read(pd.DataFrame(table).assign(n=60, age=[50, 50, 60, 60, 75, 75]), reference=first, **options)


def reported(network, path, **model):
    return opened(pa.report(pa.fit(network, pa.Model(**{"effects": "common", **model}), draws=1000), path / "r.html"))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("three_arm.csv", "smoking.csv"):
        shutil.copy(EXAMPLES / name, name)
    return tmp_path


@pytest.fixture(scope="module")
def myeloma(tmp_path_factory):
    path = tmp_path_factory.mktemp("myeloma") / "myeloma.html"
    assert main(["report", str(EXAMPLES / "myeloma.toml"), "-o", str(path)]) == 0
    return opened(path)


@pytest.fixture(scope="module")
def audit():
    return pa.audit(pa.fit(small(better="higher"), pa.Model(effects="common"), draws=1000))


def test_the_verdict_and_the_serious_findings_come_first(myeloma):
    parts = [part.get("id") for part in myeloma.find(".//main")]
    assert parts == ["verdict", "results", "audit", "methods", "data", "repeat"]
    assert "exist only because of the zero correction" in words(myeloma, "verdict")
    assert not myeloma.find_class("failure")


def test_the_page_needs_nothing_else(myeloma):
    assert all(link.startswith(("#", "data:")) for _, _, link, _ in myeloma.iterlinks())
    assert not list(myeloma.iter("script"))


def test_each_figure_stands_with_its_table(myeloma):
    beside = {name for name, figure in figures(myeloma).items() if figure.getparent().find(".//table") is not None}
    assert beside == {
        *("relative_effects", "absolute", "ranks", "cumulative_ranks", "priors"),
        *("sensitivity_prior", "sensitivity_correction", "node_splits", "influence"),
    }
    assert set(figures(myeloma)) - beside == {"network", "prior_posterior", "deviance", "traces"}


def test_the_methods_are_those_of_the_model_and_claim_no_check_that_was_not_made(myeloma):
    methods = words(myeloma, "methods")
    for phrase in (
        "multinomial likelihood",
        "added 1 to every cell of each study with a zero cell (GMY302, Hjorth 2012 and MM-003)",
        "common to all studies",
        "normal(0, 31.62) on the log odds ratio of each treatment against Dex",
        "normal(0, 31.62) on the log odds of each study's first arm",
        "node-splitting",
        "to complete Transitivity",
    ):
        assert phrase in methods
    assert "funnel" not in methods


@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        ({"student_df": 4}, "Student t on 4 degrees of freedom"),
        ({"heterogeneity": "lkj"}, "lkj(1) on the correlations"),
        ({"consistency": "unrelated"}, "Consistency was not assumed"),
        ({"split": ("A", "B")}, "A against B was split"),
        ({"regression": "~ age", "at": {"age": 55}}, "centred at age = 61.67; they are reported at age = 55"),
        ({"link": "cloglog"}, "Effects are hazard ratios"),
    ],
)
def test_the_methods_follow_the_options(audit, options, phrase):
    fit = pa.fit(audit.fit.network, pa.Model(**options), draws=50)
    assert phrase in " ".join(network_methods(fit, ()))
    assert phrase not in " ".join(network_methods(audit.fit, ()))


def test_the_league_table_holds_the_fits_own_cells(audit, tmp_path):
    table = opened(pa.report(audit, tmp_path / "r.html")).find_class("heat")[0]
    header, *rows = [[cell.text_content() for cell in row] for row in table.iter("tr")]
    shown = {(row[0], name): cell for row in rows for name, cell in zip(header[1:], row[1:], strict=True)}
    assert shown == {pair: cell.replace(" to ", ", ") for pair, cell in audit.fit.league().stack().items()}


def test_the_analysis_file_repeats_the_report(folder):
    flags = ["--effects", "common", "--exclude", "Reid et al. 1974", "--seed", "7", "--prior-effects", "normal(0, 3)"]
    assert main(["report", "smoking.csv", *flags]) == 0
    first = opened(folder / "smoking.html")
    (folder / "analysis.toml").write_text(first.find(".//pre").text)
    assert main(["report", "analysis.toml", "-o", "again.html"]) == 0
    for part in ("verdict", "results", "audit", "methods", "data"):
        assert words(opened(folder / "again.html"), part) == words(first, part)
    assert "Left out by --exclude: Reid et al. 1974" in words(first, "data")
    assert hashlib.sha256((folder / "smoking.csv").read_bytes()).hexdigest() in words(first, "repeat")
    assert "--better higher" in words(first, "results")
    assert "ranks" not in figures(first)


def test_the_hash_of_the_data_follows_every_count():
    hashes = [data_hash(small(events=(10, 15, 12, 20, 14, last)).to_frame()) for last in (19, 19, 18)]
    assert hashes[0] == hashes[1] != hashes[2]


def test_labels_are_text(tmp_path):
    names = ("<script>alert(1)</script>", '"><img src=x> {{ 7*7 }}', "$x^2$ & --flag `polyarm <b>`")
    fit = pa.fit(small(names, better="lower"), pa.Model(effects="common"), draws=1000)
    page = opened(pa.report(fit, tmp_path / "r.html", title="</title><i>T"))
    assert not list(page.iter("script", "i"))
    assert all(image.get("src").startswith("data:") for image in page.iter("img"))
    assert set(names) <= {cell.text for cell in page.iter("td")} & figure_texts(figures(page)["network"])
    assert page.findtext(".//title") == "</title><i>T"


def test_an_unbounded_treatment_has_no_estimate_and_leads_no_ranking(tmp_path):
    table = small().to_frame().iloc[:, :4]
    lone = pd.DataFrame({"study": "4", "treatment": ["Placebo", "New"], "events": [0, 2], "n": 100})
    page = reported(pa.read(pd.concat([table, lone]), better="higher"), tmp_path)
    effects, ranks = (figures(page)[name] for name in ("relative_effects", "ranks"))
    assert [row[2].text for row in effects.getparent().iter("tr") if row[0].text == "New"] == ["not bounded"]
    assert "New" not in figure_texts(ranks) | {cell.text for cell in ranks.getparent().iter("td")}
    assert "do not bound New" in words(page, "verdict")


@pytest.mark.parametrize(
    ("network", "model", "figure"),
    [
        (small, {"regression": "~ age"}, "bubble_1"),
        (small, {"consistency": "unrelated"}, "relative_effects"),
        (lambda: small(("Placebo", "A", "A+B"), components="+", better="higher"), {}, "ranks"),
        (lambda: small(exclude=["2", "3"]), {"effects": "random"}, "studies"),
        (lambda: pa.read(pd.DataFrame({"study": list("abc"), "yi": [0.1, 0.4, -0.2], "sei": 0.2})), {}, "studies"),
    ],
)
def test_other_models_are_reported_whole(network, model, figure, tmp_path):
    page = reported(network(), tmp_path, **model)
    assert figure in figures(page)
    assert not page.find_class("failure")


def test_a_figure_that_fails_is_reported_and_costs_nothing_else(audit, tmp_path, monkeypatch):
    monkeypatch.setattr(plots, "ranks", lambda fit: 1 / 0)
    with pytest.warns(UserWarning, match="Rank probabilities.*ZeroDivisionError"):
        page = opened(pa.report(audit, tmp_path / "r.html"))
    assert "A figure is missing" in words(page, "verdict")
    assert "ZeroDivisionError" in figures(page)["ranks"].text_content()
    assert figures(page)["cumulative_ranks"].find(".//img") is not None


def test_long_data_are_cut_with_a_note():
    section = data_section(pd.DataFrame(np.zeros((5000, 3)), columns=list("abc")), 1, "")
    assert len(section.rows) == 1200
    assert "first 1,200 of 5,000 rows" in section.footnotes[0]


def test_a_name_with_a_full_stop_does_not_break_the_verdict(tmp_path):
    page = reported(small(("Placebo", "St. John's wort", "B"), (10, 40, 12, 20, 44, 19), better="higher"), tmp_path)
    sentences = [item.text_content() for item in page.find_class("verdict")[0].iter("li")]
    assert sentences[0].startswith("St. John's wort leads")


def test_a_trial_is_reported_with_its_leak_and_its_figures_as_files(folder, capsys):
    flags = ["--prior-on", "centred", "--better", "higher", "--figures", "figures", "--figure-format", "pdf", "--json"]
    assert main(["report", *TRIAL, *flags]) == 0
    page, record = opened(folder / "three_arm.html"), json.loads(capsys.readouterr().out)
    assert "C leaks into B against A" in words(page, "verdict")
    assert set(figures(page)) == {"arms", "contrasts", "leak", "priors"}
    assert record["written"] == ["three_arm.html", *(f"figures/{name}.pdf" for name in figures(page))]
    assert (folder / "figures" / "leak.pdf").read_bytes().startswith(b"%PDF")

    exec(page.find(".//pre").text, {})
    assert words(opened(folder / "report.html"), "results") == words(page, "results")


def test_unreliable_sampling_is_the_verdict_and_the_exit_status(folder):
    assert main(["report", *TRIAL, "--draws", "20"]) == 3
    assert "no estimate below should be used" in words(opened(folder / "three_arm.html"), "verdict")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["smoking.csv", "-o", "smoking.csv"], "ends in .html"),
        (["page.html"], "is the input"),
        (["smoking.csv", "-o", "nowhere/r.html"], "no folder"),
        (["smoking.csv", "--figures", "smoking.csv"], "is a file"),
        (["smoking.csv", "--figure-format", "png"], "needs --figures"),
        (["smoking.csv", "--prior-on", "arms"], "Only a single trial takes --prior-on"),
        ([*TRIAL, "--effects", "common"], "no use for --effects"),
    ],
)
def test_bad_requests_are_refused_and_lose_nothing(folder, capsys, arguments, message):
    pd.read_csv("smoking.csv").to_html("page.html")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert main(["report", *arguments]) == 2
    assert message in capsys.readouterr().err
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_a_trials_report_holds_no_patients_own_data(tmp_path):
    random = np.random.default_rng(1)
    patients = pd.DataFrame({"arm": ["A", "B"] * 30, "age": random.normal(60, 9, 60), "y": random.normal(size=60)})
    page = opened(pa.report(pa.fit_trial("y ~ arm + age", patients), tmp_path / "r.html"))
    assert [row[0].text for row in page.get_element_by_id("data").iter("tr")] == ["Arm", "A", "B"]
    assert "No sweep was made" in words(page, "audit")
    assert not page.find_class("failure")


def test_further_tables_and_skipped_checks_reach_the_report(folder):
    flags = ["--effects", "common", "--absolute-effects", "--skip", "influence,prior,inconsistency"]
    assert main(["report", "smoking.csv", *flags]) == 0
    page = opened(folder / "smoking.html")
    assert "Absolute effects" in words(page, "results")
    assert "leaving out" not in words(page, "methods")
    assert "influence" not in figures(page)
