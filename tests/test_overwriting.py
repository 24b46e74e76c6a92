"""No output replaces an input or a file of the user's, from Python or from a command; and a rerun still works."""

import os
import shlex
import shutil
import zipfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd
import pytest
from helpers import tables

import polyarm as pa
from polyarm.api.exports import figure_files, table_files
from polyarm.cli.main import main
from polyarm.folders import LEDGER, write_folder
from polyarm.jags import program as jags

ARMS = pd.DataFrame(
    {"study": [*"aabbcc"], "treatment": ["Placebo", "Drug"] * 3, "events": [3, 8, 5, 9, 4, 15], "n": 30}
)
MODEL = pa.Model(effects="common")
TRIAL = '--formula "events ~ treatment" --n n'

# The data's name, an output of that name from Python, and the command that asks for it.
OUTPUTS = [
    ("w.xlsx", pa.export, "export {} --tables {}"),
    ("w.xlsx", pa.export_draws, "export {} --joint-draws {}"),
    ("w.csv", pa.export_draws, "export {} --joint-draws {}"),
    ("w.html", pa.report, "report {} -o {}"),
]
each_output = pytest.mark.parametrize(("name", "write", "command"), OUTPUTS)


def symlink(source, name):
    try:
        os.symlink(source, name)
    except OSError:
        if os.name != "nt":
            raise
        pytest.skip("Windows makes symbolic links only in Developer Mode")


def contents(folder="."):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def write_data(name, table=ARMS):
    writer = {".xlsx": table.to_excel, ".html": table.to_html}.get(Path(name).suffix, table.to_csv)
    writer(name, index=False)
    return name


def fitted(source):
    return pa.fit(pa.read(source), MODEL)


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")


@pytest.fixture
def refused(capsys, monkeypatch):
    """Checks that a call or a command is refused before any sampling or audit, and that no file changes."""

    def check(message, action, *arguments):
        before = contents()
        with monkeypatch.context() as patch:
            patch.setattr("polyarm.results.fitting.sample", lambda *_, **__: pytest.fail("sampled before refusing"))
            if isinstance(action, str):
                assert main(shlex.split(action)) == 2
                assert message in capsys.readouterr().err
            else:
                with pytest.raises(pa.InputError, match=message):
                    action(*arguments)
        assert contents() == before

    return check


@each_output
@pytest.mark.parametrize("route", ["name", "symbolic link", "hard link", "home"])
def test_the_data_are_not_replaced_under_any_name(name, write, command, route, refused, monkeypatch):
    fit = fitted(write_data(name))
    target = {"name": name, "home": f"~/{name}"}.get(route, f"link_{name}")
    if route == "home":
        monkeypatch.setenv("USERPROFILE" if os.name == "nt" else "HOME", os.getcwd())
    elif route != "name":
        (symlink if route == "symbolic link" else os.link)(name, target)
    Path("analysis.toml").write_text(f'data = "{name}"')
    refused("is the input", write, fit, target)
    refused("is the input", command.format(name, target))
    refused("is the input", command.format("analysis.toml", target))


@each_output
def test_the_data_are_known_from_another_working_directory(name, write, command, refused):
    os.mkdir("study")
    os.chdir("study")
    fit = fitted(write_data(name))
    os.chdir("..")
    refused("is the input", write, fit, f"study/{name}")


@each_output
@pytest.mark.parametrize("fate", ["moved", "renamed", "edited", "renamed and edited", "only its name was saved"])
def test_the_data_behind_a_saved_fit_are_not_replaced(name, write, command, fate, refused):
    os.mkdir("first")
    fit = fitted(write_data(f"first/{name}"))
    if fate == "only its name was saved":
        fit = replace(fit, network=replace(fit.network, source_hash=""))
    fit.save("first/fit.nc")
    os.rename("first", "second")
    data = f"second/new_{name}" if "renamed" in fate else f"second/{name}"
    os.rename(f"second/{name}", data)
    if "edited" in fate:
        write_data(data, ARMS.assign(n=31))
    for result in (fit, pa.load("second/fit.nc")):
        refused("would be overwritten", write, result, data)
    refused("would be overwritten", command.format("second/fit.nc", data))


def test_the_data_behind_a_released_file_are_not_replaced(refused):
    shutil.copy(Path(__file__).parent / "results" / "format1.nc", "fit.nc")
    write_data("data.csv")
    refused("may be an input", pa.export_draws, pa.load("fit.nc"), "data.csv")
    refused("may be an input", "export fit.nc --joint-draws data.csv")


@each_output
def test_the_file_behind_a_data_frame_is_not_replaced(name, write, command, refused):
    refused("may be an input", write, fitted(ARMS), write_data(name))


@pytest.mark.parametrize(("name", "write", "command"), OUTPUTS[:3])
def test_a_namesake_elsewhere_is_written_and_written_again(name, write, command):
    fit = fitted(write_data(name))
    fit.save("fit.nc")
    os.mkdir("out")
    target = write_data(f"out/{name}")  # the user's, but named on purpose, and known not to be the data
    before = Path(target).read_bytes()
    for result in (fit, pa.load("fit.nc"), fitted(ARMS)):
        write(result, target)
    assert main(shlex.split(command.format("fit.nc", target))) == 0
    assert Path(target).read_bytes() != before


def test_an_export_that_became_data_is_not_replaced(refused):
    pa.export(fitted(ARMS), "tables")
    fit = fitted("tables/arms.csv")
    fit.save("fit.nc")
    for result in (fit, pa.load("fit.nc")):
        refused("is the input", pa.export, result, "tables")
        refused("is the input", pa.export_jags, result, "tables")
    refused("is the input", "export fit.nc --tables tables")


def test_a_workbook_that_was_exported_and_then_edited_may_be_the_data(refused):
    fit = fitted(ARMS)
    pa.export(fit, "first.xlsx")
    with zipfile.ZipFile("first.xlsx") as first, zipfile.ZipFile("edited.xlsx", "w") as edited:
        for member in first.namelist():
            edited.writestr(member, first.read(member))
    refused("may be an input", pa.export, fit, "edited.xlsx")


def test_a_saved_fit_and_a_report_tell_no_folder(tmp_path):
    data = write_data(Path("w.csv").absolute())
    assert main(["report", str(data), "--effects", "common", "--save", "fit.nc", "-o", "report.html"]) == 0
    pa.export(fitted(data), "tables")
    assert not [path for path, content in contents().items() if tmp_path.name.encode() in content]


def test_a_published_table_is_not_replaced(refused):
    fit = fitted(write_data("w.csv"))
    published = write_data("published.html", pd.DataFrame({"treatment": ["Drug"], "odds ratio": [3.1]}))
    refused("may be an input", pa.report, pa.audit(fit, published=published), published)
    refused("is the input", f"report w.csv --published {published} -o {published}")


def test_one_further_input_needs_no_list(refused):
    fit = fitted(ARMS)
    for write, name in ((pa.report, "a.html"), (pa.export, "a.xlsx"), (pa.export_draws, "a.csv")):
        Path(name).touch()
        refused("is the input", partial(write, inputs=name), fit, name)


def test_a_trials_data_are_not_replaced(refused):
    trial = pa.fit_trial("events ~ treatment", write_data("w.html"), n="n")
    refused("is the input", pa.report, trial, "w.html")
    refused("is the input", f"report w.html {TRIAL}")
    refused("is the input", f"report w.html {TRIAL} -o w.html")
    symlink("w.html", "leak.svg")
    refused("is the input", f"trial w.html {TRIAL} --leak-figure leak.svg")


def test_a_save_does_not_replace_data_that_have_its_ending(refused):
    refused("is the input", fitted(write_data("w.fit")).save, "w.fit")
    refused("is the input", "fit w.fit --save w.fit")


@pytest.mark.parametrize("target", ["other.csv", "new.csv", "analysis.toml", "no_ending", "link.nc"])
def test_an_ending_must_suit_what_is_written(target, refused):
    fit = fitted(write_data("w.csv"))
    symlink(write_data("other.csv"), "link.nc")
    Path("analysis.toml").write_text('data = "w.csv"')
    refused("ends in .nc", fit.save, target)
    refused("ends in .html", pa.report, fit, target)
    for command in ("fit", "audit", "export", "report"):
        refused("ends in .nc", f"{command} w.csv --save {target}")


def test_a_saved_fit_is_replaced_by_no_other_output(refused):
    fit = fitted(ARMS)
    fit.save("fit.nc")
    symlink("fit.nc", "link.xlsx")
    for write in (pa.export, pa.export_draws, pa.report, pa.export_jags):
        refused("fit.nc", write, pa.load("fit.nc"), "fit.nc")
    refused("fit.nc does not", pa.export, fit, "link.xlsx")
    refused("is the input", "export fit.nc --tables link.xlsx")


@pytest.mark.parametrize(
    ("name", "write", "command"),
    [
        ("data.R", pa.export_jags, "export w.csv --jags ."),
        ("ranks.csv", pa.export, "export w.csv --tables ."),
        ("prior.csv", None, "export w.csv --tables . --audit"),
        ("traces.svg", None, "report w.csv --figures ."),
        ("arms.png", None, f"report w.csv {TRIAL} --figures . --figure-format png"),
        ("w.html", None, "report w.csv"),
    ],
)
def test_a_name_that_polyarm_chooses_never_replaces_the_users_file(name, write, command, refused):
    Path(name).write_text("mine")
    fit = pa.fit(pa.read(write_data("w.csv"), better="lower"), MODEL)
    refused(f"{name} would be overwritten", command)
    if write:
        refused(f"{name} would be overwritten", write, fit, ".")


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("export w.csv --effects common --jags . --save fit.nc", "data.R"),
        ("export w.csv --effects common --tables . --joint-draws draws.csv", "about.csv"),
        (f"report w.csv {TRIAL} --figures . -o report.html", "arms.svg"),
        (f"report w.csv {TRIAL}", "w.html"),
    ],
)
def test_a_rerun_replaces_what_polyarm_wrote_until_the_user_edits_it(command, name, refused):
    write_data("w.csv")
    assert main(shlex.split(command)) == 0
    first = Path(name).read_bytes()
    shutil.copytree(".", "../moved")
    os.chdir("../moved")
    write_data("w.csv", ARMS.assign(events=ARMS["events"] + 1).iloc[:4])
    assert main(shlex.split(command)) == 0
    assert Path(name).read_bytes() != first
    Path(name).write_bytes(Path(name).read_bytes() + b"# mine\n")
    refused(f"{name} would be overwritten", command)


def test_a_folder_remembers_every_export_and_takes_links_for_the_users(refused):
    for files in ({"a": b"1"}, {"b": b"2"}, {"a": b"3", "b": b"4"}):
        write_folder("out", files)
    assert (Path("out/a").read_bytes(), Path("out/b").read_bytes()) == (b"3", b"4")
    os.rename("out/a", "kept")
    symlink("../kept", "out/a")
    refused("a would be overwritten", write_folder, "out", {"b": b"5", "a": b"5"})
    os.remove(f"out/{LEDGER}")
    refused("b would be overwritten", write_folder, "out", {"b": b"5"})


def test_a_table_that_excel_has_open_on_windows_stops_its_whole_folder(refused, monkeypatch):
    write_folder("out", {"a": b"1", "b": b"2"})
    usual_open = os.open

    def as_on_windows(path, *flags, **keywords):
        if Path(path).name == "a":
            raise PermissionError
        return usual_open(path, *flags, **keywords)

    monkeypatch.setattr(os, "open", as_on_windows)
    refused("open in another program", write_folder, "out", {"a": b"3", "b": b"4"})


@pytest.mark.parametrize(
    "flags",
    [
        "--tables t.xlsx --joint-draws ./t.xlsx",
        "--tables t.xlsx --joint-draws T.XLSX",
        "--tables out --jags out",
        "--tables out --jags link",
        "--tables out --joint-draws out/league.csv",
        "--jags link --joint-draws out/arms.csv",
        "--jags fit.nc --save fit.nc",
    ],
)
def test_two_outputs_cannot_share_a_path(flags, refused):
    os.mkdir("out")
    symlink("out", "link")
    refused("Two outputs", f"export {write_data('w.csv')} {flags}")


def test_the_names_checked_beforehand_cover_what_is_written(smoking):
    fit = pa.fit(smoking, draws=200)
    audit = pa.audit(fit, skip="prior")
    assert {f"{name}.csv" for name in fit.document().sheets()} <= set(table_files(audited=False))
    assert {f"{name}.csv" for name in [*audit.document().sheets(), *tables(fit)]} <= set(table_files(audited=True))
    assert set(jags.jags_files(fit)) == set(jags.FILES)
    figures = audit.document().page().drawings
    assert {f"{figure.name}.svg" for figure in figures} <= set(figure_files("svg", trial=False))
