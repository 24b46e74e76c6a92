"""A copy of the package gains a likelihood from one file, its kernel and a registry line, and no other change."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import assert_moments
from python_calamine import CalamineWorkbook
from scipy.special import digamma, polygamma

import polyarm

TOY = Path(__file__).parent / "toy"
# So few patients that a normal approximation would be many Monte Carlo errors out.
WAITS = "study,treatment,mean,n\nAsh,Placebo,4.0,9\nAsh,Zorin,1.5,2\nElm,Placebo,7.0,3\nElm,Yaxol,9.0,12\n"
MORE_WAITS = WAITS + "Fir,Zorin,2.0,20\nFir,Yaxol,5.5,25\nOak,Placebo,5.0,30\nOak,Zorin,2.5,28\nOak,Yaxol,6.0,31\n"
DESCRIPTION = "Exponential likelihood, log link"


def add_line(path, after, line):
    source = path.read_text(encoding="utf-8")
    assert source.count(after) == 1
    end = source.index("\n", source.index(after)) + 1
    path.write_text(f"{source[:end]}{line}\n{source[end:]}", encoding="utf-8")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("toy")
    package = folder / "polyarm"
    shutil.copytree(Path(polyarm.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))

    shutil.copy(TOY / "exponential.py", package / "likelihoods")
    add_line(package / "data/options.py", "LIKELIHOODS = (", '    "exponential",')

    shutil.copy(TOY / "kernel.py", package / "engine/kernels/exponential.py")
    add_line(package / "engine/problem.py", "    STUDENT = ", "    EXPONENTIAL = 100")
    kernels = package / "engine/kernels/likelihoods.py"
    add_line(kernels, "from polyarm.engine.kernels import", "from polyarm.engine.kernels import exponential")
    add_line(kernels, "TRAITS: dict", "    Kernel.EXPONENTIAL: exponential.Exponential(exponential.log_likelihood),")
    return folder


def run(folder, command, table, *flags, status=0):
    (folder / "waits.csv").write_text(table)
    done = subprocess.run(
        [sys.executable, "-m", "polyarm", command, "waits.csv", "--likelihood", "exponential", *flags],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(folder), "NUMBA_CACHE_DIR": str(folder / "cache"), "PYTHONUTF8": "1"},
        capture_output=True,
        encoding="utf-8",
    )
    assert done.returncode == status, done.stderr
    return done.stdout + done.stderr if status else done.stdout


def exact_effect(mean, n, versus_mean, versus_n):
    """Under a flat prior on its log, one over an arm's true mean is gamma with shape n and rate n * mean."""
    centre = np.log(n * mean) - digamma(n) - np.log(versus_n * versus_mean) + digamma(versus_n)
    return centre, np.sqrt(polygamma(1, n) + polygamma(1, versus_n))


def test_its_own_faults_and_missing_columns_are_reported(folder):
    said = run(folder, "check", WAITS.replace("1.5", "-1.5"), status=2)
    assert "Row 3 (Ash, Zorin): a mean wait of -1.5 is impossible." in said
    said = run(folder, "check", "study,treatment,mean\nAsh,Placebo,4.0\nAsh,Zorin,1.5\n", status=2)
    assert "Waiting times need their number" in said


def test_the_json_holds_its_exact_posterior(folder):
    flat = ("--effects", "common", "--prior-effects", "flat", "--prior-baseline", "flat", "--seed", "1")
    found = json.loads(run(folder, "fit", WAITS, *flat, "--effects-prior-on", "reference", "--json"))
    assert (found["likelihood"], found["measure"]) == ("exponential", "log ratio of means")
    effects = {row["treatment"]: row for row in found["relative_effects"]}
    assert_moments(effects["Zorin"], *exact_effect(1.5, 2, 4.0, 9))
    assert_moments(effects["Yaxol"], *exact_effect(9.0, 12, 7.0, 3))


def test_the_text_describes_it(folder):
    text = run(folder, "fit", MORE_WAITS, "--absolute-effects", "--seed", "1")
    assert DESCRIPTION in text
    assert "Absolute means" in text


@pytest.fixture(scope="module")
def page(folder):
    run(folder, "report", MORE_WAITS, "-o", "waits.html", "--seed", "1")
    return " ".join((folder / "waits.html").read_text(encoding="utf-8").split())


def test_the_report_describes_it(page):
    assert DESCRIPTION in page


def test_the_report_has_its_words_and_its_predictive_check(page):
    assert "Each arm had an exponential likelihood with a log link." in page
    assert "Posterior predictive checks" in page
    assert "does not reproduce the data" not in page


def test_the_workbook_holds_its_results(folder):
    run(folder, "export", MORE_WAITS, "--tables", "waits.xlsx", "--seed", "1")
    book = CalamineWorkbook.from_path(folder / "waits.xlsx")
    sheets = {name: str(book.get_sheet_by_name(name, load_merged_cells=False).to_python()) for name in book.sheet_names}
    assert any(DESCRIPTION in sheet for sheet in sheets.values())
    assert "'Zorin', 'Placebo'" in sheets["relative_effects"]
