"""Every release must read the samples of every format version as the pmud that recorded them served
them. tests/fixtures/recordings/make-sample says how they were made."""

import json
import os
import shutil
import sqlite3
from contextlib import closing

import pytest

from harness import host
from harness.daemon import FAST_TICKS, run_pmud
from harness.recorded_ticks import recorded_samples
from harness.recorder import FILE_NAME, recorder_section, wait_until_recording
from harness.view import View

SAMPLES = host.SOURCE_DIR / "tests/fixtures/recordings/version-1"
SERVED = json.loads((SAMPLES / "served.json").read_text())


@pytest.fixture(params=["export.pmud", FILE_NAME])
def sample(request):
    return SAMPLES / request.param


def key_of(metric, labels):
    return metric, frozenset((name, float(value) if name == "le" else value)
                             for name, value in labels.items())


def test_the_series_end_as_they_were_served(sample):
    samples = recorded_samples(sample, "pmud_call*,pmud_other*,pmud_added*,pmud_fds,*_section_up")
    last = [{key_of(each.metric, each.labels): each.value for each in samples if each.run == run}
            for run in (1, 2)]
    for recorded, served in zip(last, SERVED["series"], strict=True):
        served = {key_of(metric, labels): value for metric, labels, value in served}
        assert {key: recorded.get(key) for key in served} == served

    first_cpu = {"cpu": "0"}
    assert [values[key_of("pmud_calls_total", first_cpu)] for values in last] == [1040, 7]
    assert [values.get(key_of("pmud_added_total", first_cpu)) for values in last] == [40, None]
    assert last[0][key_of("pmud_fds_sum", {})] == 1040 * 1234 + 250 * 5678
    shares = {each.value for each in samples if each.metric == "pmud_other_share"}
    assert 0 in shares and 0 < max(shares) <= 1


def test_the_stacks_are_as_they_were_served(sample):
    folded = run_pmud("report", sample, "--format", "folded", "--comms", "profiled", check=True)
    assert sorted(folded.stdout.splitlines()) == sorted(SERVED["profile"].splitlines())
    assert ";main;split;heavy " in folded.stdout
    for name in "call", "seeks":
        trace = run_pmud("report", sample, "--trace", name, "--format", "json", check=True)
        events = json.loads(trace.stdout)["events"]
        assert [event["fields"]["fd"] for event in events] == 3 * [4321]
        for event, served in zip(events, SERVED["traces"][name], strict=True):
            # The server and the recorder each measure how the two clocks differ.
            assert event.items() >= {**served, "time": event["time"]}.items()
            assert event["time"] == pytest.approx(served["time"], abs=0.01)


def describe(path):
    """The summary, and the history in two points."""
    with View(path) as view:
        summary = json.loads(view.get("/recording.json"))
        query = f"from={summary['from']}&to={summary['to']}&points=2"
        return summary, json.loads(view.get(f"/history.json?{query}"))


def test_the_runs_and_marks(sample):
    summary, history = describe(sample)
    assert [run["host"] for run in summary["runs"]] == ["sample", "sample"]
    assert [mark["kind"] for mark in summary["marks"]][:4] == ["start", "reload", "stop", "start"]
    assert summary["missing"] == history["missing"] == []


def test_the_coarser_level_agrees_with_the_ticks(folder):
    copy = shutil.copy(SAMPLES / FILE_NAME, folder)
    with closing(sqlite3.connect(copy)) as database, database:
        assert database.execute("DELETE FROM blocks WHERE kind = 'overview'").rowcount > 0
    from_level, from_ticks = (
        next(metric for metric in describe(path)[1]["metrics"] if metric["section"] == "calls")
        for path in (SAMPLES / FILE_NAME, copy))
    assert max(from_ticks["max"]) > 100
    for row in "values", "max", "min":
        assert from_level[row] == pytest.approx(from_ticks[row], rel=0.01)


def test_a_recorder_continues_the_rolling_sample(start, folder):
    (directory := folder / "recordings").mkdir(0o750)
    for path in directory, shutil.copy(SAMPLES / FILE_NAME, directory):
        os.chown(path, host.NOBODY, host.NOBODY)
    pmud = start(FAST_TICKS + "[counter calls]\nevent = page-faults\n"
                 + recorder_section(directory, max_age="3650d"))
    wait_until_recording(pmud)
    pmud.stop()
    old, new = (recorded_samples(path, "pmud_calls_total") for path in (SAMPLES, directory))
    assert new[:len(old)] == old and new[-1].run == 3
