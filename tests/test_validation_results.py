import json

import pytest

from validation import false_alarms, page
from validation.false_alarms import Sound

SOUND = [
    Sound({("inconsistency", "serious"), ("prior", "caution"), ("data", "note")}, [set(), {"small_study"}]),
    Sound({("prior", "caution")}, [set(), set()]),
]


def results(alarms=10, holding=70, holds=10):
    return {
        "sound": [{"networks": 200, "alarms": alarms, "true_claims": 100, "holding": holding}],
        "reassurance": [{"networks": 200, "holds": holds}],
        "detection": [],
    }


@pytest.fixture
def kept(tmp_path, monkeypatch):
    """The file of results, with the audits replaced by fixed answers."""
    answers = {
        false_alarms.sound: SOUND,
        false_alarms.false_claim: ["none", "holds", "open", "fails", "fails"],
        false_alarms.planted_inconsistency: ["note", "caution", "serious"],
        false_alarms.planted_outlier: ["note", "note", "caution"],
    }
    monkeypatch.setattr(false_alarms, "each_seed", lambda job, count: answers[job.func])
    monkeypatch.setattr(false_alarms, "RESULTS", tmp_path / "false_alarms.json")
    return false_alarms.RESULTS


def test_the_page_of_kept_results_is_current():
    path, text = page.PAGES["kept"]
    assert path.read_text("utf-8") == text(), "Run python -m validation.page kept."


def test_a_short_run_of_the_audits_errors_is_not_kept(kept):
    false_alarms.main(["--sound", "2"])
    assert not kept.exists()
    assert "No full run" in page.kept_page()


def test_a_full_run_is_kept_and_shown_even_if_it_fails(kept):
    assert false_alarms.main([]) == 1
    assert json.loads(kept.read_text("utf-8"))["sound"][0]["alarms"] == 1
    shown = page.kept_page()
    assert "| sound | 2 | 1 (50.0%) | 4 | 3 (75.0%) |" in shown
    assert "| rich | `prior` | 0 | 2 | 0 |" in shown
    assert "| rich | `small_study` | 0 | 0 | 1 |" in shown
    assert "| One arm of one study is shifted | 2 | 3 | 1 | 0 |" in shown
    assert "`data`" not in shown


@pytest.mark.parametrize("miss", [{"alarms": 11}, {"holding": 69}, {"holds": 11}])
def test_each_target_of_the_audits_errors_can_be_missed(miss):
    assert false_alarms.passes(results())
    assert not false_alarms.passes(results(**miss))
