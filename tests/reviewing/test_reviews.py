import json
import re
import tomllib

import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text

import polyarm as pa
from polyarm.analysis import Analysis
from polyarm.cli.main import main
from polyarm.data.subgroups import studies_by_level
from polyarm.examples import FOLDER

SHEET = pd.read_csv(FOLDER / "review.csv")
HEAD = 'data = "review.csv"\nreference = "Placebo"\n'
RESPONSE = '[[outcome]]\nname = "Response"\nevents = "responders"\nbetter = "higher"\n'
STOPPED = '[[outcome]]\nname = "Stopped"\nevents = "stopped"\nbetter = "lower"\n'
SEPARATE = {
    "Response": {"events": "responders"},
    "Symptom score": {"mean": "score", "sd": "score_sd"},
    "Stopped for side effects": {"events": "stopped"},
}


def written(folder, analysis, sheet=SHEET):
    sheet.to_csv(folder / "review.csv", index=False)
    (folder / "review.toml").write_text(analysis, "utf-8")
    return str(folder / "review.toml")


def fitted(folder, analysis, sheet=SHEET, **options):
    return pa.review(written(folder, analysis, sheet), audit=False, **options)


def scenario(name, *lines):
    return "\n".join(["[[scenario]]", f'name = "{name}"', *lines, ""])


def with_code(result, code):
    return [item for item in result.findings if item.code == code]


def assert_same(rows, fit):
    """Within four Monte Carlo errors of a fit with another seed."""
    own, other = pd.DataFrame(rows).set_index("treatment"), fit.relative_effects().set_index("treatment")
    assert set(own.index) == set(other.index)
    other = other.reindex(own.index)
    assert ((own["mean"] - other["mean"]).abs() < 4 * np.hypot(own["mcse"], other["mcse"])).all()
    assert np.allclose(own["sd"], other["sd"], rtol=0.06)


@pytest.fixture(scope="module")
def example():
    return pa.review(FOLDER / "review.toml", skip=["influence", "prior", "inconsistency"])


@pytest.fixture(scope="module")
def record(example):
    return example.to_dict()


@pytest.mark.parametrize("name", SEPARATE)
def test_each_outcome_and_scenario_equals_its_separate_fit(record, name):
    columns, own = SEPARATE[name], record["outcomes"][name]
    sheet = SHEET[["study", "treatment", "n", "year", *columns.values()]].dropna()
    rows = pd.DataFrame(own["scenarios"])
    assert_same(own["relative_effects"], pa.fit(pa.read(sheet, **columns), seed=2))
    recent = pa.read(sheet[sheet["year"] >= 2010], **columns)
    assert_same(rows[rows["scenario"] == "Since 2010"], pa.fit(recent, seed=3))
    common = pa.fit(pa.read(sheet, **columns), pa.Model(effects="common"), seed=4)
    assert_same(rows[rows["scenario"] == "Common effects"], common)


def test_each_subgroup_equals_its_separate_fit(record):
    rows = pd.DataFrame(record["outcomes"]["Response"]["subgroups"])
    assert set(rows["column"]) == {"setting"}
    for level in ("community", "hospital"):
        network = pa.read(SHEET[SHEET["setting"] == level], events="responders")
        assert_same(rows[rows["level"] == level], pa.fit(network, seed=2))


def test_the_studies_of_each_outcome_are_shown(record):
    table = pd.DataFrame(record["reporting"]).query("outcome_name == 'Stopped for side effects'")
    assert set(table["study"][~table["analysed"]]) == set(SHEET["study"][SHEET["stopped"].isna()])
    assert table["patients"].sum() == SHEET["n"][SHEET["stopped"].notna()].sum()


def test_benefits_stand_beside_harms(record):
    rows = [row for row in record["benefits_and_harms"] if row["treatment"] == "Drug A"]
    assert [row["claim"] for row in rows] == ["better", "better", "worse"]
    own = record["outcomes"]["Response"]["absolute_effects"]
    (difference,) = (row for row in own if (row["treatment"], row["measure"]) == ("Drug A", "difference"))
    assert rows[0]["per_1000_median"] == pytest.approx(1000 * difference["median"])
    assert rows[1]["per_1000_median"] is None


def test_a_focus_turns_the_differences_round(tmp_path):
    rows = fitted(tmp_path, HEAD + RESPONSE, focus="Drug A").together.benefits_and_harms
    assert set(rows["treatment"]) == {"Drug A"}
    assert (rows["per_1000_lower"] > 0).all()
    assert (rows["per_1000_lower"] < rows["per_1000_upper"]).all()


def test_one_outcome_is_no_covariate_of_another(example):
    assert set(example["Response"].fit.network.covariates) == {"year", "setting", "mean_age", "rob"}


def test_the_draws_of_outcomes_are_independent_and_say_so(tmp_path):
    review = fitted(tmp_path, HEAD + RESPONSE + RESPONSE.replace('"Response"', '"Again"'))
    draws = pa.joint_draws(review, 4000)
    one, again = (draws[f"{name}: log_odds_ratio[Drug A vs Placebo]"] for name in ("Response", "Again"))
    assert "independently" in draws.columns[0]
    assert sorted(one) == sorted(again)
    assert abs(np.corrcoef(one, again)[0, 1]) < 4 / np.sqrt(4000)
    assert np.corrcoef(one, draws["Response: risk[Drug A]"])[0, 1] > 0.5


def test_one_workbook_holds_every_outcome(example, tmp_path):
    pa.export(example, tmp_path / "review.xlsx")
    sheets = pd.read_excel(tmp_path / "review.xlsx", sheet_name=None, engine="calamine")
    assert set(sheets["relative_effects"]["outcome_name"]) == set(sheets["claims"]["outcome_name"]) == set(SEPARATE)
    assert {"reporting", "benefits_and_harms", "scenarios", "subgroups"} <= set(sheets)
    assert sheets["about"]["text"].str.contains("independently").any()
    assert not sheets["about"]["text"].str.contains(str(FOLDER), regex=False).any()


def test_every_link_of_the_report_stays_within_its_outcome(example, tmp_path):
    page = pa.report(example, tmp_path / "review.html").read_text("utf-8")
    anchors = re.findall(r' id="([^"]+)"', page)
    assert len(anchors) == len(set(anchors))
    assert set(re.findall(r'href="#([^"]+)"', page)) <= set(anchors)
    chapter = page[page.index('<section id="outcome2"') : page.index('<section id="outcome3"')]
    assert {link.split("-")[0] for link in re.findall(r'href="#([^"]+)"', chapter)} == {"outcome2"}


def test_the_recipe_is_the_analysis(record):
    original = tomllib.loads((FOLDER / "review.toml").read_text("utf-8"))
    assert Analysis.from_dict(record["analysis"]) == Analysis.from_dict(original)


def test_an_outcome_or_scenario_that_fails_loses_no_other(tmp_path, capsys):
    broken = '[[outcome]]\nname = "Deaths"\nevents = "deaths"\n'
    scenarios = scenario("Future", 'where = "year > 3000"') + scenario("Common", 'effects = "common"')
    assert main(["fit", written(tmp_path, HEAD + broken + RESPONSE + scenarios), "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert list(found["outcomes"]) == ["Response"]
    assert "deaths" in found["failures"]["Deaths"]
    assert [item["severity"] for item in found["findings"]] == ["serious"]
    own = found["outcomes"]["Response"]
    assert {row["scenario"] for row in own["scenarios"]} == {"Common"}
    assert ["Future" in item["message"] for item in own["findings"] if item["code"] == "scenario.failed"] == [True]


def test_a_review_with_no_outcome_left_is_an_error(tmp_path):
    with pytest.raises(pa.InputError, match=r"Deaths: .*deaths"):
        fitted(tmp_path, HEAD + '[[outcome]]\nname = "Deaths"\nevents = "deaths"\n')


CHAIN = pd.DataFrame(
    [
        (f"S{k}", name, events, 100, year)
        for k, (names, year) in enumerate([("PA", 2020), ("PA", 2020), ("AB", 1990), ("BC", 2020), ("BC", 2020)])
        for name, events in zip(names, (20 + k, 30 + 2 * k), strict=True)
    ],
    columns=["study", "treatment", "events", "n", "year"],
)


def test_a_subset_that_falls_apart_keeps_the_references_part(tmp_path):
    analysis = 'data = "review.csv"\nreference = "P"\n' + scenario("Recent", 'where = "year > 2000"')
    fit = pa.analyse(written(tmp_path, analysis, CHAIN), by="year")
    assert_same(fit.to_dict()["scenarios"], pa.fit(pa.read(CHAIN[:4], reference="P"), seed=2))
    (cut,) = with_code(fit, "scenario.cut_off")
    assert set(cut.subjects) == {"B", "C", "S3", "S4"}
    assert with_code(fit, "subgroup.cut_off")
    assert "reference, P" in with_code(fit, "subgroup.failed")[0].message


def test_a_single_analysis_is_cut_only_when_asked():
    with pytest.raises(pa.DataError, match="--reference-part"):
        pa.read(CHAIN, where="year>2000", reference="C")
    assert pa.read(CHAIN, where="year>2000", reference="C", reference_part=True).studies == ("S3", "S4")


def test_a_scenario_keeps_the_default_reference_of_the_base_case(tmp_path):
    left_out = ["S0", "S1"] if pa.read(CHAIN).reference == "A" else ["S3", "S4"]
    fit = pa.analyse(written(tmp_path, 'data = "review.csv"\n' + scenario("Less", f"exclude = {left_out}"), CHAIN))
    assert fit.network.reference != pa.read(CHAIN, exclude=left_out).reference
    assert {row["versus"] for row in fit.to_dict()["scenarios"]} == {fit.network.reference}


def test_selections_add_up_and_may_name_what_one_outcome_lacks(tmp_path):
    long = pd.concat([SHEET.assign(kind=name, r=SHEET[name]).dropna(subset="r") for name in ("responders", "stopped")])
    long = long[["study", "treatment", "n", "r", "kind", "year"]]
    silent, old = SHEET["study"][SHEET["stopped"].isna()].iloc[0], SHEET["study"][SHEET["year"] < 2010].iloc[0]
    outcomes = "".join(f'[[outcome]]\nname = "{name}"\nwhere = "kind = {name}"\n' for name in ("responders", "stopped"))
    scenarios = scenario("Recent", 'where = "year >= 2010"', f'exclude = ["{silent}"]') + scenario(
        "Typo", 'exclude = "X"'
    )
    review = fitted(tmp_path, f'{HEAD}exclude = ["{old}"]\n{outcomes}{scenarios}', long)
    for name, fit in review.outcomes.items():
        recent, typo = fit.scenarios
        expected = set(long["study"][(long["kind"] == name) & (long["year"] >= 2010)]) - {silent}
        assert old not in fit.network.studies
        assert set(recent.fit.network.studies) == expected
        assert "no study or treatment 'X'" in typo.failure


def test_a_flag_overrides_an_outcome_and_a_scenario_overrides_a_flag(tmp_path):
    analysis = HEAD + RESPONSE + 'effects = "random"\n' + scenario("Random", 'effects = "random"')
    fit = fitted(tmp_path, analysis, effects="common")["Response"]
    assert (fit.model.effects, fit.scenarios[0].fit.model.effects) == ("common", "random")


def test_a_changed_claim_is_marked_and_reaches_the_verdict(tmp_path):
    analysis = HEAD + 'events = "responders"\nbetter = "higher"\n'
    analysis += scenario("Same", "seed = 5") + scenario("Sceptic", "[scenario.priors]", 'effects = "normal(0, 0.01)"')
    fit = pa.analyse(written(tmp_path, analysis))
    rows = pd.DataFrame(fit.to_dict()["scenarios"])
    assert rows[rows["changed"]][["scenario", "treatment", "claim"]].to_numpy().tolist() == [
        ["Sceptic", "Drug A", "undecided"],
        ["Sceptic", "Drug B", "undecided"],
    ]
    assert with_code(fit, "scenario.claim_changes")[0].severity == "caution"
    audit = pa.audit(fit, focus="Drug B", skip=["influence", "prior", "inconsistency"])
    assert "“Sceptic”" in audit.verdict
    assert {row["treatment"] for row in audit.to_dict()["scenarios"]} == {"Drug B"}


def test_a_scenario_on_another_measure_is_not_drawn_on_the_base_cases_axis(tmp_path):
    fit = pa.analyse(written(tmp_path, HEAD + 'events = "responders"\n' + scenario("Risks", 'measure = "rr"')))
    assert {row["measure"] for row in fit.to_dict()["scenarios"]} == {"log risk ratio"}
    texts = [text.get_text() for text in pa.plots.scenarios(fit).findobj(Text)]
    assert "Risks" not in texts
    assert "Risks" in " ".join(texts)


@pytest.mark.parametrize(("gap", "code"), [(1.2, "subgroup.interaction"), (0.0, "subgroup.no_interaction_found")])
def test_the_test_of_interaction(gap, code):
    rows = []
    for k in range(16):
        level = ["North", "north ", "South", "SOUTH"][k % 4]
        rows += [(f"S{k}", "Placebo", 0.0, 0.1, level), (f"S{k}", "Drug", gap * (k % 4 > 1) + k // 4 / 10, 0.1, "")]
    table = pd.DataFrame(rows, columns=["study", "treatment", "mean", "se", "region"])
    fit = pa.fit(pa.read(table), pa.Model(by="region", effects="common"))
    (test,) = fit.to_dict()["subgroup_tests"]
    assert test["df"] == 1
    assert test["q"] == pytest.approx(gap**2 / (2 * 0.02 / 8), rel=0.06, abs=0.01)
    assert with_code(fit, code)


def test_two_spellings_of_a_risk_of_bias_are_one_subgroup():
    rows = [(f"S{k}", arm, 10, 50, rob) for k, rob in enumerate(["low", "Low risk", "High RoB"]) for arm in "AB"]
    network = pa.read(pd.DataFrame(rows, columns=["study", "treatment", "events", "n", "rob"]))
    assert studies_by_level(network, "rob") == {"High RoB": ["S2"], "low": ["S0", "S1"]}


@pytest.mark.parametrize(
    ("column", "message"), [("mean_age", "limit is 12"), ("stopped", "differs"), ("x", "no further")]
)
def test_a_column_that_makes_no_subgroups_is_refused(column, message):
    with pytest.raises(pa.DataError, match=message):
        pa.fit(pa.read(SHEET, events="responders"), pa.Model(by=column))


def test_a_blank_count_beside_a_reported_one_still_stops(tmp_path):
    sheet = SHEET.assign(stopped=SHEET["stopped"].mask(SHEET.index == 0))
    assert "count is blank" in fitted(tmp_path, HEAD + RESPONSE + STOPPED, sheet).failures["Stopped"]


def test_an_outcome_that_many_studies_lack_gets_a_caution(tmp_path):
    sheet = SHEET.assign(stopped=SHEET["stopped"].mask(SHEET["year"] < 2010))
    (found,) = with_code(fitted(tmp_path, HEAD + RESPONSE + STOPPED, sheet), "review.unreported")
    assert set(found.subjects) == set(sheet["study"][sheet["stopped"].isna()])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[outcome]\nname = "A"\n', "double brackets"),
        ('[[outcome]]\nevents = "responders"\n', "a name"),
        (RESPONSE + RESPONSE, "several outcomes are named 'Response'"),
        (scenario("A", 'efects = "common"'), "in the scenario 'A'.*Did you mean effects"),
    ],
)
def test_a_faulty_block_is_named(tmp_path, text, message):
    with pytest.raises(pa.InputError, match=message):
        fitted(tmp_path, HEAD + text)


def test_commands_that_take_one_outcome_say_so(tmp_path, capsys):
    path = written(tmp_path, HEAD + RESPONSE)
    assert main(["fit", path, "--save", str(tmp_path / "fit.nc")]) == 2
    assert main(["sweep", path, "--vary", "effects=common"]) == 2
    assert capsys.readouterr().err.count("[[outcome]]") == 2
    assert main(["check", path, "--json"]) == 0
    assert list(json.loads(capsys.readouterr().out)["outcomes"]) == ["Response"]


def test_no_output_replaces_an_outcomes_own_data(tmp_path):
    SHEET.to_csv(tmp_path / "harms.csv", index=False)
    before = (tmp_path / "harms.csv").read_bytes()
    path = written(tmp_path, HEAD + RESPONSE + STOPPED + 'data = "harms.csv"\n')
    assert main(["export", path, "--joint-draws", str(tmp_path / "harms.csv")]) == 2
    with pytest.raises(pa.InputError):
        pa.export_draws(pa.review(path, audit=False), tmp_path / "harms.csv")
    assert (tmp_path / "harms.csv").read_bytes() == before


def test_a_judgement_reaches_the_outcomes_that_it_fits_and_must_fit_one(tmp_path):
    block = '[[judgement]]\ntreatment = "Drug A"\nversus = "Placebo"\ndomain = "indirectness"\n'
    block += 'judgement = "some concerns"\nreason = "Volunteers."\n'
    analysis = f"{HEAD}{RESPONSE}important = 1.25\n{STOPPED}{block}"
    review = fitted(tmp_path, analysis)
    assert [len(fit.model.judgement) for fit in review.outcomes.values()] == [1, 0]
    assert Analysis.from_dict(review.to_dict()["analysis"]) == Analysis.from_dict(tomllib.loads(analysis))
    with pytest.raises(pa.InputError, match="matches nothing"):
        fitted(tmp_path, analysis + 'outcome = "Respons"\n')


def test_the_summary_of_findings_has_each_comparisons_outcomes_together(example):
    _, summary, response, *_ = example.document().page().parts
    assert summary.sections[0].title == "Summary of findings (DRAFT): Drug A against Placebo"
    rows = summary.sections[0].rows
    assert [row[0].split(" (")[0] for row in rows] == list(example.outcomes)
    chapter = next(item for item in response.sections if item.key == "summary_of_findings")
    (own,) = (row for row in chapter.rows if row[0] == "Drug A")
    assert rows[0][1:] == own[2:]
    assert "per 1,000" in rows[0][0]
    assert "per 1,000" not in rows[1][0]
