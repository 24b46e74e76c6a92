import json
import os
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import polyarm as pa
from polyarm.cli.main import main
from polyarm.trial.planning.separable import is_separable, probability_passing
from tests.trial.trials import patients, three_arms

ARMS = {"Control": 0.3, "Low": 0.4, "High": 0.6}


def assert_share(row, name, expected):
    assert abs(row[name] - expected) < 4 * row[f"{name}_mcse"]


def test_a_binary_design_matches_an_enumeration_of_every_outcome():
    grid, counts = np.linspace(-40, 40, 4001), np.arange(26)
    masses = stats.binom.pmf(counts[:, None], 25, special.expit(grid)) * stats.t.pdf(grid, 3, 0, 2.5)
    masses /= masses.sum(axis=1, keepdims=True)
    met = masses @ (masses.cumsum(axis=1) - masses / 2).T > 0.975  # (active's events, control's)
    chances = {arm: stats.binom.pmf(counts, 25, risk) for arm, risk in ARMS.items()}
    plan = pa.plan_trial(ARMS, 25, better="higher", simulations=3000)
    for row in plan.characteristics().to_dict("records"):
        assert_share(row, "power", chances[row["treatment"]] @ met @ chances["Control"])
        assert_share(row, "type_i_error", chances["Control"] @ met @ chances["Control"])
    neither = (1 - chances["Control"] @ met) ** 2 @ chances["Control"]
    assert_share(plan.familywise(), "type_i_error", 1 - neither)


def test_a_continuous_non_inferiority_design_matches_the_t_test():
    sizes = {"Old": 40, "New": 80}
    plan = pa.plan_trial({"Old": 50, "New": 50}, sizes, sd=10, better="lower", threshold=5, reference="Old")
    row = plan.characteristics().iloc[0]
    assert (row["treatment"], row["null"]) == ("New", 55)
    assert_share(row, "power", stats.nct.sf(stats.t.ppf(0.975, 118), 118, 5 / (10 * np.sqrt(1 / 40 + 1 / 80))))
    assert_share(row, "type_i_error", 0.025)


def test_unequal_sds_keep_the_type_i_error_unless_the_analysis_shares_one():
    plan = partial(
        pa.plan_trial, {"Control": 10, "New": 13}, "Control=25,New=75", sd="Control=6,New=2", better="higher"
    )
    by_arm = plan(simulations=1000)
    assert_share(by_arm.familywise(), "type_i_error", 0.025)
    assert_share(by_arm.familywise(), "power", stats.nct.sf(stats.t.ppf(0.975, 26), 26, 3 / np.sqrt(36 / 25 + 4 / 75)))
    assert "The SD is 6 in Control and 2 in New." in " ".join(repr(by_arm).split())
    assert plan(simulations=500, residual_sd="shared").familywise()["type_i_error"] > 0.06


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("cured ~ arm", {"threshold": 0.5}),
        ("cured ~ arm", {"threshold": 0.1, "threshold_on": "difference", "prior_intercept": "normal(2, 0.3)"}),
        ("cured ~ arm", {"threshold": 1.3, "threshold_on": "ratio"}),
        ("falls ~ arm", {"threshold": 0.2, "threshold_on": "difference", "exposure": "years"}),
        ("score ~ arm", {"threshold": 2}),
        ("score ~ arm", {"threshold": 2, "residual_sd": "shared"}),
    ],
)
def test_the_integral_used_in_planning_agrees_with_the_analysis(formula, options):
    fit = pa.fit_trial(formula, patients(18), better="lower", **options)
    table = fit.success()
    assert is_separable(fit.design)
    assert (np.abs(probability_passing(fit.design, fit.options.rule) - table["probability"]) < 4 * table["mcse"]).all()


def test_sampling_gives_the_verdicts_of_integration():
    plan = partial(pa.plan_trial, {"A": 1.0, "B": 1.6}, 30, exposure=1, better="higher", simulations=40)
    sampled, integrated = plan(prior_on="intercept", prior_intercept="flat"), plan(prior_intercept="normal(0, 1000)")
    assert 0.2 < integrated.familywise()["power"] < 0.9
    assert (sampled.expected.verdicts != integrated.expected.verdicts).sum() <= 1


def test_improper_trials_count_as_no_success_and_are_reported():
    plan = pa.plan_trial({"A": 0.001, "B": 0.999}, 10, better="higher", prior_on="intercept", simulations=20)
    assert plan.familywise()["power"] < 0.2
    assert plan.findings[0].code == "unidentified.improper"


@pytest.mark.parametrize(
    ("arms", "n", "options", "message"),
    [
        (ARMS, 10, {"better": None}, "--better"),
        ({"A": 0.2}, 10, {}, "2 to 20 different arms"),
        ({"A": 30, "B": 45}, 10, {}, "risk of 30 and 45.*--sd"),
        (ARMS, {"Control": 10}, {}, "for each of Control, High and Low"),
        (ARMS, 10, {"likelihood": "normal"}, "--sd is needed"),
        (ARMS, 1, {"sd": 1}, "more than one patient"),
        (ARMS, 10, {"threshold": -0.4, "threshold_on": "difference"}, "--threshold gives a risk of -0.1"),
    ],
)
def test_a_faulty_design_is_refused(arms, n, options, message):
    with pytest.raises(pa.InputError, match=message):
        pa.plan_trial(arms, n, **{"better": "higher", **options})


class Replacing(Executor):
    """Runs `replace(job)` in place of the second job."""

    def __init__(self, inner, replace):
        self.inner, self.replace, self.count = inner, replace, 0

    def submit(self, job):
        self.count += 1
        return self.inner.submit(self.replace(job) if self.count == 2 else job)


def test_a_lost_job_is_reported_and_the_others_stand():
    with ThreadPoolExecutor(1) as threads:
        executors = [Replacing(threads, lambda job: partial(divmod, 1, 0)) for _ in range(2)]
        plan = pa.plan_trial(ARMS, 30, better="higher", simulations=100, executor=executors[0])
        leak = three_arms().leak(executor=executors[1])
    assert 100 < len(plan.expected.analysed) + len(plan.null.analysed) < 200
    assert "ZeroDivisionError" in plan.findings[0].message
    assert not plan.reliable
    assert list(leak.table["value"][leak.table["mean"].isna()]) == [1]
    assert "failed at 1 (ZeroDivisionError" in leak.verdict
    assert "failed" in leak.sections()[0].rows[1]


@pytest.fixture
def cluster():
    local = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with pytest.importorskip("distributed").LocalCluster(n_workers=2, silence_logs=50, **local) as started:
        yield started


def die_first(mark, job):
    if mark.exists():
        return job()
    mark.touch()
    return os._exit(1)


def test_a_cluster_gives_the_results_of_threads_though_a_worker_dies(cluster, tmp_path, capsys):
    plan, fit = partial(pa.plan_trial, ARMS, 30, better="higher", simulations=100), three_arms(prior_on="centred")
    with cluster.get_client() as client:
        executor = client.get_executor(pure=False)
        meddling = Replacing(executor, lambda job: partial(die_first, tmp_path / "died", job))
        assert plan(executor=meddling).to_dict() == plan().to_dict()
        pd.testing.assert_frame_equal(fit.leak(executor=executor).table, fit.leak().table)
    assert (tmp_path / "died").exists()
    flags = "--arms Control=0.3,Low=0.4,High=0.6 --n 30 --better higher --simulations 100 --json"
    assert main(["plan", *flags.split(), "--scheduler", cluster.scheduler_address]) == 0
    assert json.loads(capsys.readouterr().out) == plan().to_dict()
