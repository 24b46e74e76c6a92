"""An audit ends in its stated time, and then claims nothing that its lost refits would have shown."""

from functools import partial

import pytest
from audited import example

import polyarm as pa
from polyarm.cli.main import main
from polyarm.examples import FOLDER
from polyarm.jobs import deadlines
from polyarm.jobs.parallel import run_jobs


def test_claims_stay_open_when_the_time_is_up():
    audit = pa.audit(example("smoking"), time_limit=1e-9)
    lost = [item for item in audit.findings if item.code == "sampling.refits_failed"]
    assert lost
    assert all("time limit" in item.message and "--time-limit" in item.message for item in lost)
    assert "The audit is incomplete" in audit.verdict
    assert set(audit.tables["claims"].query("check == 'heterogeneity'")["status"]) == {"open"}
    assert not deadlines.is_late()


def test_a_refit_that_has_begun_is_stopped(smoking):
    with deadlines.time_limited(0.2):
        (result,) = run_jobs([partial(pa.fit, smoking, draws=1_000_000, threads=1)], None, "")
    assert result.message == "OutOfTimeError: the time limit was reached"


@pytest.mark.parametrize("limit", ["0", "-1", "nan"])
def test_a_limit_must_be_positive(limit, capsys):
    assert main(["audit", str(FOLDER / "smoking.toml"), f"--time-limit={limit}"]) == 2
    assert "seconds above 0" in capsys.readouterr().err
