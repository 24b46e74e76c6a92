import csv
import zipfile
from importlib.resources import files

import numpy as np
import pandas as pd
import pytest
from helpers import tables
from scipy.special import logit

import polyarm as pa
from polyarm.cli.main import main
from polyarm.rendering.spreadsheets import write_csv, write_workbook

EXAMPLES = files("polyarm.examples")
FORMULA = '=HYPERLINK("x")'
ARMS = pd.DataFrame(
    {
        "study": ["@s1", "@s1", "+s2", "+s2", "s3", "s3", "s4", "s4"],
        "treatment": ["Placebo", FORMULA, "Placebo", FORMULA, "Placebo", "-é", "Placebo", "Rare"],
        "events": [3, 8, 5, 9, 4, 15, 4, 0],
        "n": [20, 22, 25, 24, 30, 31, 12, 13],
        "=dose": 1,
    }
)


@pytest.fixture(scope="module")
def fit():
    return pa.fit(pa.read(ARMS, better="higher"), draws=250, ess=100)


def workbook(path):
    return pd.read_excel(path, sheet_name=None, engine="calamine")


def test_a_workbook_holds_every_table_with_its_numbers(fit, tmp_path):
    pa.export(fit, tmp_path / "tables.xlsx")
    sheets = workbook(tmp_path / "tables.xlsx")
    assert list(sheets)[:2] == ["about", "findings"]
    assert list(sheets["findings"]["message"]) == [finding.message for finding in fit.findings]
    assert list(sheets).index("ranks_bounded") < list(sheets).index("ranks")
    for name, table in tables(fit).items():
        assert (name in sheets) == bool(len(table))
        for column in table.select_dtypes(["number", "bool"]) if len(table) else ():
            np.testing.assert_allclose(sheets[name][column], table[column], rtol=1e-14)
    np.testing.assert_allclose(sheets["ranks"].filter(like="probabilities_"), list(fit.ranks()["probabilities"]))
    effects = sheets["relative_effects"].set_index("treatment")
    assert effects.loc[FORMULA, "ratio_lower"] == pytest.approx(np.exp(effects.loc[FORMULA, "lower"]))
    assert not effects.loc["Rare", "bounded"]
    assert np.isnan(effects.loc["Rare", "ratio_median"])


def test_labels_are_never_formulas(fit, tmp_path):
    pa.export(fit, tmp_path / "tables.xlsx")
    with zipfile.ZipFile(tmp_path / "tables.xlsx") as book:
        assert not any(b"<f>" in book.read(name) or b"<hyperlink" in book.read(name) for name in book.namelist())
    assert FORMULA in workbook(tmp_path / "tables.xlsx")["league_table"].columns
    pa.export(fit, tmp_path / "tables")
    cells = {
        cell
        for path in (tmp_path / "tables").iterdir()
        for row in csv.reader(path.read_text("utf-8-sig").splitlines(keepends=True))
        for cell in row
    }
    assert {f"'{FORMULA}", "'@s1", "'+s2", "'-é", "'=dose"} <= cells
    signed = [cell for cell in cells if cell.startswith(tuple("=+-@"))]
    assert pd.to_numeric(signed).max() < 0
    effects = pd.read_csv(tmp_path / "tables" / "relative_effects.csv")
    assert list(effects["mean"]) == pytest.approx(list(fit.relative_effects()["mean"]), rel=1e-14)


@pytest.mark.parametrize("classes", [["none", "x", "x", "y"], ["none", "x", "y", "y"]])
def test_draws_of_classes_are_marked_as_their_table_is(classes):
    arms = ARMS.assign(kind=ARMS.treatment.map(dict(zip(ARMS.treatment.unique(), classes, strict=True))))
    fit = pa.fit(pa.read(arms, treatment_class="kind"), pa.Model(class_effects="exchangeable"), draws=20)
    marked = ["not bounded" in name for name in pa.joint_draws(fit) if name.startswith("coefficient")]
    assert marked == list(~fit.coefficients()["bounded"]) == [False, True]


def test_odd_cells(tmp_path):
    table = pd.DataFrame({"a": [" =1", "\tx", "{=1}", None], "b": [np.inf, np.nan, -1.5, 2], "c": [("=x", "y")] * 4})
    write_csv(tmp_path / "odd.csv", table)
    lines = ["a,b,c", "' =1,inf,'=x; y", "'\tx,,'=x; y", "{=1},-1.5,'=x; y", ",2.0,'=x; y"]
    assert (tmp_path / "odd.csv").read_text("ascii").splitlines() == lines
    with pytest.raises(pa.InputError, match="too long for a cell"):
        write_workbook(tmp_path / "odd.xlsx", {"odd": pd.DataFrame({"a": ["x" * 40_000]})})
    assert not (tmp_path / "odd.xlsx").exists()


def test_draws_are_joint_and_mark_what_the_data_do_not_bound(fit):
    draws = pa.joint_draws(fit)
    assert [name for name in draws if "not bounded" in name] == [
        "log_odds_ratio[Rare vs Placebo] (not bounded)",
        "risk[Rare] (not bounded)",
    ]
    effect = draws["log_odds_ratio[-é vs Placebo]"]
    np.testing.assert_array_equal(effect > 0, draws["risk[-é]"] > draws["risk[Placebo]"])
    one = pa.joint_draws(fit.reported(absolute_from="rate_mean"))
    np.testing.assert_allclose(effect, logit(one["risk[-é]"]) - logit(one["risk[Placebo]"]), atol=1e-9)
    assert effect.mean() == pytest.approx(fit.contrast("-é", "Placebo")["mean"][0])
    assert draws["tau"].median() == pytest.approx(fit.heterogeneity()["median"][0])
    pd.testing.assert_frame_equal(pa.joint_draws(fit, 100), draws[::10].reset_index(drop=True))
    with pytest.raises(pa.InputError, match="at most 1,000"):
        pa.joint_draws(fit, 1001)


@pytest.mark.parametrize(
    ("source", "options", "model", "column"),
    [
        (
            "myeloma.csv",
            {"categories": "complete,partial,less_than_partial"},
            {"zero_correction": 1},
            "risk[Dex, complete+partial]",
        ),
        (
            "myeloma.csv",
            {"categories": "complete,partial,less_than_partial", "likelihood": "ordered"},
            {},
            "cutpoint[complete]",
        ),
        ("multiarm_binary.csv", {}, {"heterogeneity": "lkj"}, "correlation[A, B]"),
        ("smoking.csv", {}, {"consistency": "unrelated"}, "log_odds_ratio[Self-help vs No intervention]"),
    ],
)
def test_other_models_export(source, options, model, column, tmp_path):
    fit = pa.fit(pa.read(EXAMPLES / source, **options), pa.Model(**model), draws=30, chains=2)
    pa.export(fit, tmp_path)
    pa.export_draws(fit, tmp_path / "draws.xlsx")
    assert column in workbook(tmp_path / "draws.xlsx")["draws"]
    assert len(pd.read_csv(tmp_path / "relative_effects.csv")) == len(fit.relative_effects())


def test_the_command_writes_everything_with_the_audit(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ARMS.to_csv("arms.csv", index=False)
    outputs = ["--tables", "t.xlsx", "--joint-draws", "d.csv", "--count", "50", "--jags", "jags", "--save", "f.nc"]
    assert main(["export", "arms.csv", "--audit", *outputs]) == 0
    assert "Serious (unidentified)" in capsys.readouterr().out
    audit, sheets = pa.audit(pa.load("f.nc")), workbook("t.xlsx")
    assert sheets["about"]["text"][0] == audit.verdict
    assert {name for name, table in audit.tables.items() if len(table)} < set(sheets)
    assert len(sheets["findings"]) == len(audit.findings)
    assert len(pd.read_csv("d.csv")) == 50
    assert (tmp_path / "jags" / "model.bug").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "Say what to write"),
        (["--tables", "."], "would be overwritten"),
        (["--joint-draws", "arms.csv"], "would be overwritten"),
        (["--tables", "t.xlsx", "--joint-draws", "t.xlsx"], "Two outputs"),
        (["--tables", "t.csv"], "or a folder"),
        (["--jags", "absent/jags"], "there is no folder"),
    ],
)
def test_a_refused_export_writes_nothing(flags, message, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ARMS.to_csv("arms.csv", index=False)
    assert main(["export", "arms.csv", "--draws", "20", *flags]) == 2
    assert message in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["arms.csv"]
    assert len(pd.read_csv("arms.csv")) == len(ARMS)
