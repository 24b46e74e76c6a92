"""The benchmarks run, and their check of agreement can fail. Nothing here needs a peer or asserts a time."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks import page, process, scaling
from benchmarks.patients.cases import CASES as PATIENT_CASES
from benchmarks.peers.__main__ import main as peers_main
from benchmarks.peers.cases import CASES
from benchmarks.peers.formulation import formulate
from benchmarks.peers.racing import MOST_ERRORS, check_runner, disagreement, measure, polyarm_runner

pytestmark = pytest.mark.filterwarnings("ignore:After .* draws the smallest effective sample size")


def rows(text):
    return [line.strip("| ").split(" | ") for line in text.splitlines() if line.startswith("| ")]


@pytest.mark.parametrize("name", [name for name in CASES if name not in ("large", "many")])
def test_polyarm_and_the_peers_report_the_same_quantities(name):
    case = CASES[name]
    if not case.available:
        pytest.skip("needs ../shared")
    problem = formulate(case)
    sizes = {"beta": problem.X.shape[1], "tau": len(problem.taus), "within": problem.W.shape[1] if case.classes else 0}
    draws = {parameter: np.ones((1, 1, sizes.get(parameter, 1))) for parameter in problem.monitored}
    assert problem.quantities(draws).keys() == check_runner(case, 20)(1).draws.keys()


def test_agreement_tells_another_seed_from_another_prior():
    def result(case, seed):
        run = polyarm_runner(case, 1000)
        return measure(lambda _: run(seed), seconds=0)

    case = CASES["smoking"]
    assert disagreement(result(case, 1), result(case, 2)) < MOST_ERRORS
    assert disagreement(result(case, 1), result(replace(case, prior_sd=1.0), 2)) > MOST_ERRORS


def test_the_comparison_prints_a_row_for_each_chosen_case(capsys):
    assert peers_main(["four_trials", "smoking", "--draws", "200", "--seconds", "0", "--peers"]) == 0
    _, *found = rows(capsys.readouterr().out)
    assert [row[0] for row in found] == [CASES["four_trials"].label, CASES["smoking"].label]


def test_a_command_is_timed_beside_its_target(capsys):
    process.main(["help", "--repeats", "1"])
    _, (what, _, target) = rows(capsys.readouterr().out)
    assert "--help" in what
    assert target.startswith("under 0.3 s")


def test_every_table_is_timed(capsys):
    scaling.main(["tables", "--inputs", "small"])
    _, *found = rows(capsys.readouterr().out)
    assert len(found) == len(scaling.FUNCTIONS["tables"])
    assert all(cell.endswith("s") for _, cell in found)


def test_the_simulated_patients_are_the_same_each_time():
    for case in (case for case in PATIENT_CASES.values() if not case.shared):
        first, second = case.tables().given(), case.tables().given()
        assert {"patients", "arms"} <= first.keys()
        assert all(first[kind].equals(second[kind]) for kind in first)


def test_a_benchmark_replaces_only_its_own_section_of_the_page():
    first = page.with_section(page.with_section("", ["trial"], "old trials"), ["peers"], "### Table\n\nthe peers")
    second = page.with_section(first, ["trial", "--help"], "new trials")
    assert second.index("the peers") < second.index("benchmarks.trial --help") < second.index("new trials")
    assert "old trials" not in second
