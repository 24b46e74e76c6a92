"""The checks of survival fits, against R and against known truths."""

import pickle
from concurrent.futures import Executor, Future
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

import polyarm as pa
from polyarm.checks.auditee import Auditee
from polyarm.checks.check import run_checks
from polyarm.checks.survival import events, extrapolation, hazards
from polyarm.checks.survival.candidates import FREE, Candidates, Choice, usable
from polyarm.checks.survival.trends import trend_tests
from validation.survival_audit import BASELINES, GRID, Setting, patients

WEIBULL = BASELINES["Weibull"](GRID / 12, 1.5)
CROSSING = 2.5 * np.minimum(WEIBULL, 0.15) + 0.2 * np.maximum(WEIBULL - 0.15, 0)


def rows(arms, size=200, slope=0.0):
    """From the cumulative hazard of each study and treatment."""
    random, setting = np.random.default_rng(0), Setting("", size, 40.0, False, False, 0.0, "common")
    tables = [patients(own, setting, random, slope).assign(study=s, treatment=t) for (s, t), own in arms.items()]
    return pd.concat(tables).drop(columns=[] if slope else "x")


def fitted(source, read=(), **model):
    network = pa.read(source, reference="A", better="lower", **dict(read))
    return pa.fit(network, pa.Model(**{"effects": "common", "survival": "weibull", **model}), draws=400, ess=200)


def findings(fit, *checks):
    return {item.code: item for item in run_checks(checks, Auditee(fit)).findings}


@cache
def star():
    """B halves the hazard, and C's curve crosses A's."""
    return rows({("S1", "A"): WEIBULL, ("S1", "B"): WEIBULL / 2, ("S2", "A"): WEIBULL, ("S2", "C"): CROSSING})


class Pickling(Executor):
    def submit(self, job):
        future = Future()
        future.set_result(pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(job))())))
        return future


@pytest.fixture(scope="module")
def audit():
    return pa.audit(fitted(star(), survival="exponential", horizon=120))


def statuses(table, check):
    own = table[(table["check"] == check) & (table["claim"] != "best")]
    return dict(zip(own["treatment"], own["status"], strict=True))


def test_the_score_test_is_that_of_r():
    """cox.zph of survival, on the ranks of the event times, with ties and delayed entry."""
    i = np.arange(1, 121)
    time = np.where(i % 2, 1 + i * 37 % 41, 1 + (i * 53 % 47) ** 2 // 36)
    table = {"treatment": np.where(i % 2, "A", "B"), "time": time, "status": 1 * (i % 5 > 0), "entry": (i % 7 == 0) / 2}
    (row,) = trend_tests(fitted(pd.DataFrame({"study": "S", **table}))).itertuples()
    assert (row.trend / row.se) ** 2 == pytest.approx(15.03337, rel=1e-3)


def test_a_plain_fit_says_where_curves_cross():
    (finding,) = [item for item in fitted(star()).findings if item.check in ("hazards", "extrapolation")]
    assert (finding.code, finding.severity, finding.subjects) == ("hazards.not_constant", "serious", ("C", "A", "S2"))


def test_hazards_that_only_averaging_bends_raise_nothing():
    table = rows({("S", "A"): WEIBULL, ("S", "B"): WEIBULL / 4}, size=3000, slope=1.5)
    assert findings(fitted(table.drop(columns="x")), hazards.TESTS)
    assert not findings(fitted(table, prognostic="~ x"), hazards.TESTS)


def test_a_family_of_time_ratios_is_tested_on_time_ratios():
    curves = {("S", name): BASELINES["log-logistic"](GRID / median, 1.5) for name, median in (("A", 6), ("B", 15))}
    table = rows(curves, size=600)
    assert findings(fitted(table), hazards.TESTS)
    assert not findings(fitted(table, survival="log_normal"), hazards.TESTS)
    assert "C" in findings(fitted(star(), survival="log_normal"), hazards.TESTS)["hazards.not_constant"].subjects


def test_only_the_claim_with_crossing_curves_fails(audit):
    assert statuses(audit.tables["claims"], "hazards") == {"B": "holds", "C": "fails"}
    assert not [item for item in audit.findings if item.code in ("sampling.check_failed", "sampling.refits_failed")]


def test_every_model_is_compared_and_a_poor_family_is_a_finding(audit):
    table = audit.tables["survival_models"].set_index("model")
    assert (len(table), table["survival"].nunique(), table["hazards"].nunique()) == (22, 8, 3)
    assert table["hazards"].iloc[0] != "proportional"
    assert list(table.index[table["as_fitted"]]) == ["exponential"]
    assert table.loc["exponential", "elpd"] == pytest.approx(audit.fit.loo()["elpd"].sum(), abs=0.5)
    assert not table.loc["exponential", "fits_well"]
    assert "fit.family_unsuited" in {item.code for item in audit.findings}


def test_the_share_beyond_follow_up_is_that_of_the_restricted_means(audit):
    row = audit.tables["extrapolation"].set_index("treatment").loc["B"]
    whole, within = (
        audit.fit.survival_differences(horizon=end).query("treatment == 'B' and measure == 'restricted_mean'")["mean"]
        for end in (120, row["follow_up"])
    )
    assert row["share_beyond"] == pytest.approx(1 - within.item() / whole.item(), abs=0.01)
    assert row["lowest"] < row["median"] <= row["highest"] + 0.2 * row["sd"]
    assert "extrapolation.beyond_follow_up" in {item.code for item in audit.fit.findings}
    assert statuses(audit.tables["claims"], "extrapolation")["B"] == "holds"


def test_the_report_shows_the_checks_and_no_patient(audit, tmp_path):
    assert max(map(len, audit.tables.values())) < 200
    text = str(audit)
    assert all(title in text for title in ("Effects early and late", "Families and kinds", "Gains beyond follow-up"))
    pa.plots.extrapolation(audit, every_model=True).savefig(tmp_path / "gains.svg")
    assert "Gompertz with varying hazards" in (tmp_path / "gains.svg").read_text("utf-8")


def test_a_ratio_at_one_time_is_tested_at_others():
    outcome = run_checks([hazards.REFITS], Auditee(fitted(star(), hazards="varying"), Pickling()))
    judged = {item.claim.treatment: item for item in outcome.judgements if item.claim.kind != "best"}
    assert (judged["B"].status, judged["C"].status) == ("holds", "fails")
    assert outcome.tables["hazards"]["study"][0] == "S2"


def test_a_hazard_ratio_alone_cannot_be_checked_and_is_in_no_comparison():
    ratio = pd.DataFrame({"study": "H", "treatment": ["A", "D"], "diff": [None, -0.6], "se": [None, 0.1]})
    auditee = Auditee(fitted([star(), ratio], {"measure": "hr"}))
    outcome = run_checks([events.CHECK, hazards.REFITS], auditee)
    assert [(item.code, item.subjects) for item in outcome.findings] == [("data.hazard_ratios_only", ("H", "D"))]
    assert {item.status for item in outcome.judgements if item.claim.treatment == "D"} == {"open"}
    models = usable(Candidates(auditee).fitted("", [FREE, Choice("weibull", "proportional")]))
    assert [len(model.elpd) for model in models.values()] == [len(star())] * 2


def test_few_events_and_a_failed_compression_are_findings():
    table = rows({("S1", "A"): WEIBULL, ("S1", "B"): WEIBULL, ("S2", "A"): WEIBULL, ("S2", "B"): WEIBULL * 1e-9}, 40)
    fit = fitted(table)
    assert findings(fit, events.CHECK)["data.few_events"].subjects == ("S2", "B")
    rough = replace(fit)
    vars(rough)["compression_error"] = 0.02
    assert findings(rough, events.CHECK)["fit.compression"].severity == "serious"
    assert "fit.compression" not in findings(fit, events.CHECK)


def test_the_default_horizon_extrapolates_nothing():
    assert not findings(fitted(star()), extrapolation.SHARES)
