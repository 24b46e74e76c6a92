"""Sweeps, published tables, batches, and their commands."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from audited import PUBLISHED, binary, example, only, outcome

import polyarm as pa
from polyarm.checks.auditee import Auditee
from polyarm.checks.refitting import replication
from polyarm.cli.main import main
from polyarm.examples import FOLDER
from polyarm.refits.published import read_published

SMOKING = str(FOLDER / "smoking.toml")


def test_a_cell_is_the_fit_with_those_options():
    result = pa.sweep(example("smoking"), effects=["common", "random"], prior_effects=["normal(0, 1)", "default"])
    assert list(result.cells["prior_effects"]) == ["normal(0, 1)", "default"] * 2
    alone = example("smoking", effects="common", prior_effects="normal(0, 1)")
    own = result.effects.query("cell == 1").set_index("treatment")
    effects, ranks = alone.relative_effects().set_index("treatment"), alone.ranks().sort_values("p_best")
    assert list(own["median"][effects.index]) == pytest.approx(list(effects["median"]))
    assert tuple(result.cells.loc[0, ["leader", "p_best"]]) == (ranks["treatment"].iloc[-1], ranks["p_best"].iloc[-1])


def test_read_options_vary_and_refused_cells_are_marked():
    network = binary("Placebo 10/100, A 30/100", "A 30/100, B 20/100", "B 20/100, C 5/100", "Placebo 9/90, A 25/90")
    model = pa.Model(effects="common")
    cells = pa.sweep(network, model, exclude=[(), "S2"], better=["higher", "lower"]).cells
    assert list(cells["status"]) == ["fitted", "fitted", "refused", "refused"]
    assert list(cells["leader"][:2]) == ["A", "C"]
    assert "disconnected" in cells["message"][2]
    effects = pa.sweep(network, {"merge": ["A=AB,B=AB"], "reference": ["C"]}, model=model).effects
    assert set(zip(effects["treatment"], effects["versus"], strict=True)) == {("Placebo", "C"), ("AB", "C"), ("C", "C")}


def test_a_sweep_finds_the_published_cell_and_marks_what_the_correction_made():
    result = pa.sweep(example("myeloma"), zero_correction=[0.5, 1, 2], published=PUBLISHED)
    assert set(result.cells.query("mismatch <= 1")["zero_correction"]) == {1}
    assert "only the zero correction bounds OblDex and PomDex" in " ".join(repr(result).split())


def smoking_tables():
    effects = example("smoking", effects="common").relative_effects()
    names, ratios = effects["treatment"], np.exp(effects[["median", "lower", "upper"]]).round(2)
    yield pd.concat([names, ratios.set_axis(["OR", "95% CI lower", "95% CI upper"], axis=1)], axis=1)
    yield pd.concat([names, ratios.rename(columns={"median": "estimate"})], axis=1)
    yield effects[["treatment", "versus", "mean", "lower", "upper"]].round(2)
    yield pd.DataFrame(
        {
            "Treatment": names.str.upper(),
            "Odds ratio (95% CrI)": ["{} ({} to {})".format(*row) for row in ratios.to_numpy()],
        }
    )
    other = example("smoking", effects="common").relative_effects("Self-help")
    yield other[["treatment", "versus", "median"]].rename(columns={"median": "log OR"}).round(2)
    ranks = example("smoking", effects="common").ranks()
    yield pd.DataFrame({"treatment": ranks["treatment"], "P(best)": [f"{share:.0%}" for share in ranks["p_best"]]})


def test_the_usual_forms_of_a_table_are_read():
    own, other = example("smoking", effects="common"), example("smoking")
    for table in smoking_tables():
        published = read_published(table, own.network, own.design.scale)
        figures = published.figures(own)
        reading = published.best_reading([figures])
        assert published.mismatch(figures, reading) < 0.4 < 1 < published.mismatch(published.figures(other), reading)


def test_the_setting_that_a_paper_used_is_named():
    fit = example("smoking")
    result = outcome(
        replication.CHECK, Auditee(fit, published=read_published(next(smoking_tables()), fit.network, fit.design.scale))
    )
    assert "with common effects:" in only(result.findings, "heterogeneity.published_setting").message


def test_a_prior_that_a_paper_used_is_named_and_strange_columns_are_left_alone():
    network = binary("Placebo 2/20, A 17/20", "Placebo 3/20, B 18/20")  # so few patients that the prior shows
    fit = pa.fit(network, pa.Model(effects="common"))
    narrow = pa.fit(network, pa.Model(effects="common", priors=pa.Priors(effects="normal(0, 2.5)")))
    table = narrow.relative_effects()[["treatment", "mean", "rhat", "lower", "upper"]]
    published = read_published(table, fit.network, fit.design.scale)
    assert published.unused == ("rhat", "lower", "upper")
    result = outcome(replication.CHECK, Auditee(fit, published=published))
    assert "normal(0, 2.5)" in only(result.findings, "prior.published_setting").message


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"treatment": ["Hypnosis"], "or": [2]}, "no treatment Hypnosis"),
        ({"treatment": ["Self-help"], "colour": [2]}, "no column holds figures"),
        ({"treatment": ["Self-help"], "RR": [2]}, "this model's measure, the odds ratio"),
        ({"arm": ["Self-help"], "or": [2]}, "no column is named treatment"),
        ({"treatment": ["Self-help"], "or": ["2 or 3"]}, "cannot read '2 or 3'"),
    ],
)
def test_a_faulty_published_table_is_refused(table, message):
    with pytest.raises(pa.DataError, match=message):
        pa.audit(example("smoking"), published=pd.DataFrame(table))


def test_a_batch_gives_the_same_fits_and_keeps_going():
    networks = {"quit": example("smoking").network, "other": binary("A 5/50, B 9/50")}
    batch = pa.fit_many(networks, {"quit": pa.Model(), "other": pa.Model(link="identity")})
    assert np.array_equal(batch["quit"].values, example("smoking").values)
    assert list(batch) == ["quit"]
    assert "--link identity" in batch.failures["other"]
    assert set(batch.relative_effects()["name"]) == {"quit"}
    assert "other was not fitted" in repr(batch)


def test_the_sweep_command_splits_values_outside_parentheses(capsys):
    assert (
        main(["sweep", SMOKING, "--vary", "prior-tau=uniform(0, 5),half_normal(0.5)", "--draws", "300", "--json"]) == 0
    )
    cells = json.loads(capsys.readouterr().out)["cells"]
    assert [cell["prior_tau"] for cell in cells] == ["uniform(0, 5)", "half_normal(0.5)"]
    assert cells[0]["tau"] > cells[1]["tau"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["sweep", "--vary", "zero_corection=1"], "Did you mean zero_correction"),
        (["sweep", "--vary", "zero_correction=0,-1"], "at least 0"),
        (["sweep", "--vary", "effects"], "OPTION=A,B,C"),
        (["sweep", "--vary", "effects="], "at least one value"),
        (["sweep", "--vary", "events=a,b"], "cannot be varied"),
        (["sweep", "--vary", "reference=X,Y"], "Every cell was refused"),
        (["audit", "--node-split", "Self-help"], "two different treatments"),
        (["audit", "--skip", "leak"], "no check that refits is named leak"),
        (["audit", "--published", "absent.csv"], "Cannot open absent.csv"),
    ],
)
def test_bad_input_exits_with_one_message(capsys, words, message):
    assert main([words[0], SMOKING, *words[1:]]) == 2
    printed = capsys.readouterr()
    assert message in printed.err
    assert not printed.out


def test_the_fit_command_gives_the_quick_findings_without_heavy_imports():
    code = (
        "import sys; from polyarm.cli.main import main; main(['fit', sys.argv[1], '--json']);"
        "sys.exit(any(name in sys.modules for name in ('scipy.stats', 'arviz_stats', 'xarray')))"
    )
    done = subprocess.run([sys.executable, "-c", code, SMOKING], capture_output=True, text=True, check=True)
    assert {"ranking", "heterogeneity", "leak"} <= {item["check"] for item in json.loads(done.stdout)["findings"]}
