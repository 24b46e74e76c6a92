import base64
import hashlib
import json
import re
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
from polyarm.findings import Finding
from polyarm.rendering.columns import Estimate, Inverse, Label
from polyarm.rendering.numbers import percent
from polyarm.rendering.sections import Section
from polyarm.rendering.text import as_text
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


@pytest.fixture(scope="module")
def page(audit, tmp_path_factory):
    return opened(pa.report(audit, tmp_path_factory.mktemp("small") / "r.html", absolute_effects=True))


@pytest.fixture(scope="module")
def pairwise():
    network = small(("Placebo", "A", "B"), (10, 35, 12, 20, 14, 19), better="higher", exclude=["2", "3"])
    return pa.audit(pa.fit(network, pa.Model(outcome_name="relief of pain"), draws=1000))


def test_the_verdict_and_the_serious_findings_come_first(myeloma):
    parts = [part.get("id") for part in myeloma.find(".//main")]
    assert parts == ["verdict", "results", "audit", "methods", "appendix", "data", "repeat"]
    assert "exist only because of the zero correction" in words(myeloma, "verdict")
    assert not myeloma.find_class("failure")


def test_the_page_needs_nothing_else(myeloma):
    assert all(link.startswith(("#", "data:")) for _, _, link, _ in myeloma.iterlinks())
    assert not list(myeloma.iter("script"))


def test_a_check_has_its_figure_only_where_it_gives_concern(myeloma):
    main_part = set(figures(myeloma.get_element_by_id("audit")))
    assert main_part == {"sensitivity_prior", "sensitivity_correction"}
    assert set(figures(myeloma.get_element_by_id("appendix"))) == {"comparisons_1"}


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


def test_the_league_table_has_network_and_direct_estimates_the_same_way_round(audit, page):
    table = page.find_class("heat")[0]
    header, *rows = [[cell.text_content() for cell in row] for row in table.iter("tr")][1:]
    shown = {(row[0], name): cell for row in rows for name, cell in zip(header[1:], row[1:], strict=True)}
    assert len(audit.tables["direct"]) == 3
    for row in audit.tables["direct"].to_dict("records"):
        cells = {"network": shown[row["treatment"], row["versus"]], "direct": shown[row["versus"], row["treatment"]]}
        for part, cell in cells.items():
            ratios = np.exp([row[f"{part}_{name}"] for name in ("median", "lower", "upper")])
            assert cell == "{:.2f} ({:.2f} to {:.2f})".format(*ratios)


def test_the_analysis_file_repeats_the_report(folder):
    flags = ["--effects", "common", "--exclude", "Reid et al. 1974", "--seed", "7", "--prior-effects", "normal(0, 3)"]
    assert main(["report", "smoking.csv", *flags]) == 0
    first = opened(folder / "smoking.html")
    (folder / "analysis.toml").write_text(first.find(".//pre").text)
    assert main(["report", "analysis.toml", "-o", "again.html"]) == 0
    for part in ("verdict", "results", "audit", "methods", "data"):
        assert words(opened(folder / "again.html"), part) == words(first, part)
    assert "Left out at the analyst's request: Reid et al. 1974" in words(first, "data")
    assert hashlib.sha256((folder / "smoking.csv").read_bytes()).hexdigest() in words(first, "repeat")
    assert "No ranks" in words(first, "results")
    assert "--better higher" in words(first, "repeat")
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
    assert figures(page)["ranks"].getparent().find("details") is None
    assert figures(page)["relative_effects"].find(".//img") is not None


def test_long_data_are_cut_with_a_note():
    section = data_section(pd.DataFrame(np.zeros((5000, 3)), columns=list("abc")), 1, "")
    assert len(section.rows) == 1200
    assert "first 1,200 of 5,000 rows" in section.footnotes[0]


def test_a_name_with_a_full_stop_does_not_break_the_verdict(tmp_path):
    page = reported(small(("Placebo", "St. John's wort", "B"), (10, 40, 12, 20, 44, 19), better="higher"), tmp_path)
    sentences = [item.text_content() for item in page.find_class("verdict")[0].iter("li")]
    assert sentences[0].startswith("St. John's wort is better than Placebo: odds ratio")


def test_a_trial_is_reported_with_its_leak_and_its_figures_as_files(folder, capsys):
    flags = ["--prior-on", "centred", "--better", "higher", "--figures", "figures", "--figure-format", "pdf", "--json"]
    assert main(["report", *TRIAL, *flags]) == 0
    page, record = opened(folder / "three_arm.html"), json.loads(capsys.readouterr().out)
    assert "C leaks into B against A" in words(page, "verdict")
    assert set(figures(page)) == {"contrasts", "leak"}
    names = ["arms", "contrasts", "leak", "priors"]
    assert record["written"] == ["three_arm.html", *(f"figures/{name}.pdf" for name in names)]
    assert (folder / "figures" / "leak.pdf").read_bytes().startswith(b"%PDF")

    exec(page.find(".//pre").text, {})
    assert words(opened(folder / "report.html"), "results") == words(page, "results")


def test_unreliable_sampling_is_the_verdict_and_the_exit_status(folder):
    assert main(["report", *TRIAL, "--draws", "20"]) == 3
    page = opened(folder / "three_arm.html")
    assert "do not use" in words(page, "verdict")
    assert not re.search(r"\d \([\d.]+ to [\d.]+\)", words(page))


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
    assert [row[0].text for row in page.get_element_by_id("data").findall(".//tbody/tr")] == ["A", "B"]
    assert "No sweep was made" in words(page, "appendix")
    assert not page.find_class("failure")


def test_further_tables_and_skipped_checks_reach_the_report(folder):
    flags = ["--effects", "common", "--absolute-effects", "--skip", "influence,prior,inconsistency"]
    assert main(["report", "smoking.csv", *flags]) == 0
    page = opened(folder / "smoking.html")
    assert "Absolute effects" in words(page, "results")
    assert "leaving out" not in words(page, "methods")
    assert "influence" not in figures(page)


def readers_text(page):
    """Without the analyst's part, the priors as they are typed, and the user's own names."""
    skipped = "ancestor::*[@id='repeat' or @id='data' or starts-with(@id, 'priors-')]"
    notes = " ".join(item.text_content() for item in page.find_class("findings"))
    text = " ".join([*page.xpath(f"//main//text()[not({skipped})]"), notes])
    return text.replace("less_than_partial", "")


def test_the_readers_text_has_no_flags_code_names_or_certainties(myeloma, page, pairwise, smoking, folder):
    model = pa.Model(regression="~ baseline_risk", baselines="independent")
    regression = pa.audit(pa.fit(smoking, model, draws=1000), skip="small_study,influence,inconsistency,prior")
    trial = pa.fit_trial("events ~ arm", "three_arm.csv", n="n", prior_on="centred", draws=1000)
    others = [opened(pa.report(result, f"{k}.html")) for k, result in enumerate([pairwise, regression, trial])]
    for report in (myeloma, page, *others):
        assert re.findall(r"\S*(?:_|--|no effect|(?<![\d.])(?:100|0)\.0%|e\+\d)\S*", readers_text(report)) == []
    assert "--baselines exchangeable" in words(others[1], "repeat")


def test_a_finding_keeps_its_flags_for_the_analyst():
    finding = Finding("fit.x", "note", ("St. Jo --b",), "St. Jo --b is odd. Try --effects random. Report both.")
    assert finding.statement == "St. Jo --b is odd. Report both."
    assert finding.advice == "Try --effects random."


def test_each_cell_of_the_grid_links_to_its_evidence(audit, page):
    cells = [cell for cell in page.get_element_by_id("verdict").find_class("status") if cell.tag == "td"]
    claims = audit.tables["claims"]
    assert len(cells) == len(claims)
    linked = [(cell.text_content(), page.get_element_by_id(cell[0].get("href")[1:])) for cell in cells]
    for row in claims.itertuples():
        told = [
            target.text_content()
            for status, target in linked
            if status == row.status == target.find_class("status")[0].text_content()
        ]
        is_unmet = row.status == "fails" or (row.status == "open" and row.claim != "undecided")
        assert any(
            row.treatment in text and (row.evidence in text or ("For example" in text and not is_unmet))
            for text in told
        )


def test_claims_that_hold_share_a_row_and_each_that_fails_has_its_own(myeloma):
    cells = myeloma.xpath("//table[@class='grid']//td[a]")
    links = {status: {cell[0].get("href") for cell in cells if cell[0].text == status} for status in ("holds", "fails")}
    assert len(cells) == 30 * 6
    assert len(links["holds"]) == 6
    assert len(links["fails"]) > 15
    assert not any("For example" in words(myeloma, link[1:]) for link in links["fails"])


def test_a_caution_that_claims_fail_leaves_their_evidence_to_its_link(myeloma):
    [caution] = myeloma.xpath("//li[contains(., 'Claims about BorThalDex fail')]")
    assert "includes 1" not in caution.text_content()
    assert "Without the zero correction it is" in words(myeloma, caution.find(".//a").get("href")[1:])


def test_a_table_is_folded_only_under_a_figure_that_prints_its_numbers(myeloma, page):
    [folded] = myeloma.get_element_by_id("results").iter("details")
    numbers = {row[-1].text_content() for row in folded.findall(".//tbody/tr")}
    assert len(numbers) == 30
    assert numbers <= figure_texts(figures(myeloma)["relative_effects"])
    assert figures(page)["ranks"].getparent().find("details") is not None


def test_the_star_says_which_outcome_is_bounded_by_itself(myeloma):
    assert "in this model; fitted by itself, complete+partial does bound OblDex and PomDex" in words(myeloma, "results")


def test_each_finding_links_to_a_table_of_its_treatments(myeloma):
    treatments = {row[1].text for row in myeloma.get_element_by_id("data").findall(".//tbody/tr")}
    findings = myeloma.xpath("//li[@data-subjects]")
    assert len(findings) > 10
    for finding in findings:
        shown = words(myeloma, finding.find(".//a").get("href")[1:])
        assert all(name in shown for name in treatments & set(json.loads(finding.get("data-subjects"))))


def test_a_capped_table_keeps_the_rows_that_give_concern():
    table = pd.DataFrame({"treatment": ["PomDex", "B", "C", "Dex", "E"]})
    section = Section("T", (), table, [Label("treatment")], most=2, subjects=["Dex"])
    assert section.rows == [["PomDex"], ["B"], ["Dex"]]


def test_terms_are_explained_once_and_where_they_first_appear(myeloma):
    for term, explanation in [("SUCRA", "SUCRA, the surface"), ("DIC", "DIC, the deviance")]:
        first = next(part for part in myeloma.xpath("//main/section/section") if term in part.text_content())
        assert explanation in first.text_content()
        assert words(myeloma).count(explanation) == 1


def test_checks_that_held_and_diagnostics_need_verbose(audit):
    brief, verbose = (as_text(audit.sections(verbose=flag)) for flag in (False, True))
    assert "Claims against threats" in brief
    for phrase in ("MCSE", "Posterior predictive checks", "Evidence on the other answers"):
        assert phrase in verbose
        assert phrase not in brief


def test_two_treatments_have_no_ranks_and_the_outcome_has_its_name(pairwise, tmp_path):
    page = opened(pa.report(pairwise, tmp_path / "r.html"))
    for text in (words(page), as_text(pairwise.sections(verbose=True))):
        assert not re.search(r"(?i)\branks?\b(?!-)|SUCRA|best|leader", text)
        assert "Verdict on relief of pain" in text
    assert page.findtext(".//title") == "Meta-analysis of relief of pain"
    assert "Relative effects. Outcome: relief of pain" in words(page, "results")
    assert "The outcome was relief of pain" in words(page, "methods")
    assert ["outcome", "relief of pain"] in pairwise.document().sheets()["about"].to_numpy().tolist()


@pytest.mark.parametrize(
    ("differences", "told"),
    [
        ((0.05, 0.025, 0.1), "NNTB 20 (10 to 40)"),
        ((-0.05, -0.1, -0.025), "NNTH 20 (10 to 40)"),
        ((0.04, -0.02, 0.1), "NNTB 25 (NNTB 10 to ∞ to NNTH 50)"),
    ],
)
def test_numbers_needed_to_treat_say_benefit_or_harm(differences, told):
    median, lower, upper = differences
    row = {"median": 1 / median, "lower": 1 / upper, "upper": 1 / lower, "bounded": True}
    assert str(Inverse(words=("NNTB", "NNTH")).suited_to([row]).cell(row)) == told


def test_a_column_has_one_number_of_decimals_and_no_share_is_certain():
    table = pd.DataFrame(np.log([[0.5, 0.001, 2], [56.2, 19.3, 3.6e9]]), columns=["median", "lower", "upper"])
    rows = Section("T", (), table, [Estimate(form="ratio")]).rows
    assert rows == [["0.50 (<0.01 to 2.00)"], ["56.20 (19.30 to >10000)"]]
    assert [percent(share) for share in (0, 0.0004, 0.5, 0.9996, 1)] == ["<0.1%", "<0.1%", "50.0%", ">99.9%", ">99.9%"]
