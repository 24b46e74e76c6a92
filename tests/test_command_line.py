import json
import subprocess
import sys

import pandas as pd
import pytest

import polyarm as pa
from polyarm.cli.main import COMMANDS, main

HEAVY = {"numpy", "pandas", "numba", "scipy", "matplotlib", "xarray", "jinja2"}


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def command(*words):
        status = main(words)
        return status, *capsys.readouterr()

    command("example", "smoking")
    return command


@pytest.mark.parametrize("words", [["--help"], *([name, "--help"] for name in COMMANDS)])
def test_help_loads_no_heavy_library(words):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "polyarm", *words], capture_output=True, text=True, check=True
    )
    assert "usage: polyarm" in done.stdout
    assert not HEAVY & {line.split("|")[-1].strip() for line in done.stderr.splitlines()}


def test_a_flag_overrides_the_analysis_file_and_json_is_all_that_is_printed(run):
    status, out, _ = run("fit", "smoking.toml", "--reference", "Self-help", "--prior-tau", "uniform(0, 5)", "--json")
    record = json.loads(out)
    assert status == 0
    assert {row["versus"] for row in record["relative_effects"]} == {"Self-help"}
    assert record["ranks"][0]["treatment"] == "Group counselling"
    assert [(use["prior"], use["default"]) for use in record["priors"] if use["name"] == "tau"] == [
        ("uniform(0, 5)", False)
    ]


def test_further_tables_come_on_request(run):
    flags = [
        "--league",
        "--contrast",
        "Self-help,Group counselling",
        "--threshold",
        "-0.2",
        "--absolute-effects",
        "--loo",
    ]
    flags += ["--study-effects", "--rank-among", "Self-help,No intervention"]
    out = run("fit", "smoking.toml", *flags)[1]
    for title in (
        "League table",
        "Contrast",
        "exceeds -0.2",
        "Absolute effects",
        "Fit of each",
        "Each study's",
        "among those",
    ):
        assert title in out
    assert len(json.loads(run("fit", "smoking.toml", *flags, "--json")[1])["loo"]) == 50


def test_bad_data_get_one_message_with_every_row_and_status_2(run, tmp_path):
    (tmp_path / "bad.csv").write_text("study,treatment,events,n\nS1,A,30,20\nS1,B,4,20\nS2,A,-1,20\nS2,B,2.5,20\n")
    status, out, error = run("fit", "bad.csv", "--json")
    assert (status, out, error.count("polyarm:")) == (2, "", 1)
    assert all(words in error for words in ("S1", "30", "S2", "-1", "2.5"))


@pytest.mark.parametrize("content", ["effects = 'common'", "data = 'smoking.csv'\nefects = 1", "data = ", "data = 3"])
def test_a_faulty_analysis_file_is_named(run, tmp_path, content):
    (tmp_path / "bad.toml").write_text(content)
    status, _, error = run("fit", "bad.toml")
    assert status == 2
    assert "bad.toml" in error


def test_unreliable_sampling_gives_status_3_and_says_so_first(run):
    status, out, _ = run("fit", "smoking.toml", "--draws", "25")
    assert status == 3
    words = " ".join(out.split())
    assert words.index("Do not use these results") < words.index("Relative effects")


def test_an_example_never_replaces_a_changed_file(run, tmp_path):
    assert run("example", "smoking")[0] == 0
    (tmp_path / "smoking.toml").write_text("mine")
    assert run("example", "smoking")[0] == 2
    assert (tmp_path / "smoking.toml").read_text() == "mine"


@pytest.mark.parametrize("command", ["fit", "audit", "report"])
@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--contrast", "Self-help,Hypnosis"], "--contrast: there is no treatment 'Hypnosis'"),
        (["--better", "higher", "--rank-among", "Self-help,Hypnosis"], "--rank-among: there is no treatment"),
        (["--rank-among", "Self-help,No intervention"], "--better"),
        (["--consistency", "unrelated", "--threshold", "0"], "Leave out --threshold"),
        (["--consistency", "unrelated", "--contrast", "Self-help,No intervention"], "Leave out --contrast"),
    ],
)
def test_a_further_table_that_cannot_be_given_is_refused_before_sampling(run, monkeypatch, command, flags, words):
    monkeypatch.setattr("polyarm.results.fitting.run_sampler", lambda *_, **__: pytest.fail("sampled"))
    status, out, error = run(command, "smoking.csv", *flags)
    assert (status, out) == (2, "")
    assert words in error


def test_analyse_sends_a_data_frame_to_read():
    with pytest.raises(TypeError, match=r"polyarm\.read\(frame\)"):
        pa.analyse(pd.DataFrame({"study": ["A"]}))
