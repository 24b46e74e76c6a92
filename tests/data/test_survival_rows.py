"""Times and statuses as people type them, and what is refused."""

import numpy as np
import pytest


def rows(status="status", codes=(1, 0), time="time", **more):
    event, censored = codes
    cells = {
        "study": "SSSSSS",
        "treatment": "AAABBB",
        time: (3, 4.5, 6, 2, 9, 7),
        status: (event, censored, event, event, censored, censored),
        **more,
    }
    return "\n".join(",".join(map(str, row)) for row in (cells, *zip(*cells.values(), strict=True)))


def test_arms_hold_events_patients_and_person_time(read_text):
    network = read_text(rows(entry=(0, 1, 2, 0, 0, 3)))
    assert network.likelihood == "survival"
    assert [network.events.tolist(), network.n.tolist(), network.exposure.tolist()] == [[2, 1], [3, 3], [10.5, 15]]
    assert np.isnan(network.time).all()
    assert network.patient_rows.time.tolist() == [3, 4.5, 6, 2, 9, 7]
    assert network.patient_rows.entry.tolist() == [0, 1, 2, 0, 0, 3]
    assert network.patient_rows.outcome.tolist() == [1, 0, 1, 1, 0, 0]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (rows("events"), {}),
        (rows("Status", ("TRUE", "FALSE"), "Time (months)"), {}),
        (rows("died", ("Yes", "no")), {}),
        (rows(codes=("Dead", "alive")), {}),
        (rows(codes=("event", "Censored")), {}),
        (rows(codes=("1.0", "0.0")), {}),
        (rows(codes=(2, 1)), {"event_value": 2}),
        (rows("censored", (0, 1)), {}),
        (rows("Censored", ("no", "yes")), {}),
        (rows("CNSR", (0, 2), "AVAL"), {}),
        (rows("cens", (0, 1)), {"censored": "cens"}),
        (rows("cens", ("event", "censored")), {}),
        (rows(censored=(0, 1, 0, 0, 1, 1)), {}),
        (rows("pfs_event", time="pfs"), {"status": "pfs_event", "time": "pfs"}),
        (rows(time="stop", start=(0,) * 6), {}),
        (rows(), {"likelihood": "survival"}),
    ],
)
def test_usual_codings_give_the_same_network(read_text, text, options):
    assert read_text(text, **options) == read_text(rows())


@pytest.mark.parametrize(
    ("text", "options", "said"),
    [
        (rows().replace("4.5", "0"), {}, "Row 3 (S, A): time is 0, and must be above 0"),
        (rows().replace("4.5", "-1"), {}, "must be above 0"),
        (rows().replace("4.5", ""), {}, "Row 3 (S, A): a status, but no time"),
        (rows().replace("4.5", "4.5+"), {}, "its censoring is in the status"),
        (rows(codes=(1, "")), {}, "a time, but no status"),
        (rows(codes=(2, 1)), {}, "--event-value 2"),
        (rows(codes=(1, 3)), {}, "is '3' in row 3, 6 and 7"),
        (rows(codes=(1, 0.5)), {}, "is '0.5'"),
        (rows(codes=("event", "interval")), {}, "interval or left censoring"),
        (rows(time2=(4, 5, 7, 3, 10, 8)), {}, "interval or left censoring"),
        (rows(time="left", right=(4, 5, 7, 3, 10, 8)), {}, "interval or left censoring"),
        (rows(entry=(0, 4.5, 0, 0, 0, 0)), {}, "entry at 4.5 is not before the exit at 4.5"),
        (rows(entry=(0, -1, 0, 0, 0, 0)), {}, "cannot be negative"),
        (rows(entry=(1, "", 1, 1, 1, 1)), {}, "no time of entry"),
        (rows(tstart=(1,) * 6), {}, "Give --entry tstart, or --ignore tstart"),
        (rows(time="tstop", tstart=(0, 0, 4.5, 0, 0, 0)), {}, "several rows"),
        (rows(time="tstop", tstart=(0, 0, 5, 0, 1, 0), id=(1, 2, 2, 3, 4, 5)), {}, "several rows"),
        (rows("cens"), {}, "give --censored cens"),
        (rows("censor"), {}, "not read as events"),
        (rows("censored"), {"status": "censored"}, "not read as events"),
        (rows("censored"), {"events": "censored"}, "not read as events"),
        (rows("censored"), {"event_value": 1}, "not read as events"),
        (rows(censored=(1, 0, 1, 1, 0, 0)), {}, "contradicts"),
        (rows(events=(0, 0, 0, 1, 1, 1)), {}, "could each hold the survival status"),
        (rows(response=(0, 0, 1, 1, 1, 0)), {}, "--likelihood survival"),
        (rows("events"), {"measure": "or"}, "--likelihood survival"),
        (rows(), {"status": "status", "likelihood": "binomial"}, "are for survival"),
    ],
)
def test_bad_rows_are_refused(refusal, text, options, said):
    assert said in refusal(text, **options)


def test_start_and_stop_are_delayed_entry_where_each_row_is_a_patient(read_text):
    network = read_text(rows(time="tstop", tstart=(0, 0, 4.5, 0, 0, 0), patient=range(6)))
    assert network.patient_rows.entry.tolist() == [0, 0, 4.5, 0, 0, 0]


def test_events_with_times_may_still_be_a_risk_or_a_rate(read_text):
    assert read_text(rows("events"), ignore="time").likelihood == "binomial"
    assert read_text(rows("events"), exposure="time", patient_rows=True).likelihood == "poisson"
    fixed = read_text(rows("events", time="weeks", **{"Time": (12,) * 6}))
    assert fixed.likelihood == "binomial"
    assert fixed.time.tolist() == [12, 12]
