"""A reader that follows docs/recording-format.md must get from a file what pmud does."""

import csv
import io
import json
from datetime import datetime

import pytest

from harness import host, recorder
from harness.actor import Actor
from harness.daemon import FAST_TICKS, run_pmud
from harness.profiles import wait_for_sampling
from harness.recording_format import Recording
from harness.view import View

SAMPLES = host.SOURCE_DIR / "tests/fixtures/recordings/version-1"
SEEK = "syscalls:sys_enter_lseek"


@pytest.fixture(autouse=True)
def zstd(need_tool):
    need_tool("zstd")


def report(path, *arguments):
    return run_pmud("report", path, *arguments, check=True).stdout


def key_of(run, time_ms, metric, labels):
    return run, time_ms, metric, frozenset((name, float(value) if name == "le" else value)
                                           for name, value in labels.items())


def check_series(path, recording):
    reported = {}
    for row in csv.DictReader(io.StringIO(report(path, "--format", "csv"))):
        time = datetime.strptime(row["time"], "%Y-%m-%dT%H:%M:%S.%f%z").timestamp()
        key = key_of(int(row["run"]), round(time * 1000), row["metric"], json.loads(row["labels"]))
        reported[key] = float(row["value"]), row["rate"]
    samples = list(recording.samples())
    assert len(samples) == len(reported) > 100
    for run, time_ns, metric, labels, value, rate in samples:
        key = key_of(run, time_ns // 10**6, metric, labels)
        assert value == reported[key][0], key
        if rate is None or not reported[key][1]:
            assert (rate, reported[key][1]) == (None, ""), key
        else:
            assert float(reported[key][1]) == pytest.approx(rate, rel=1e-5, abs=0), key
    return samples


def check_profile(path, recording, name):
    lines = report(path, "--profile", name, "--format", "folded").splitlines()
    reported = {stack: int(weight) for stack, _, weight in (line.rpartition(" ") for line in lines)}
    assert reported and recording.profile(name) == reported


def check_runs_and_marks(path, recording):
    with View(path) as view:
        summary = json.loads(view.get("/recording.json"))
    for run, served in zip(recording.runs, summary["runs"], strict=True):
        end_ns = run.to_ns if 1 in recording.properties else max(
            block.to_ns for block in recording.blocks.values() if block.run == run.id)
        assert served.items() >= json.loads(run.description).items()
        assert (served["from"], served["to"]) == pytest.approx((run.from_ns / 1e9, end_ns / 1e9),
                                                               abs=1e-3)
    marks = sorted(recording.marks, key=lambda mark: mark.time_ns)
    for mark, served in zip(marks, summary["marks"], strict=True):
        assert (served["kind"], served["text"]) == (mark.kind, json.loads(mark.details)["text"])
        assert served["time"] == pytest.approx(mark.time_ns / 1e9, abs=1e-3)


@pytest.mark.parametrize("name", ["export.pmud", recorder.FILE_NAME])
def test_the_samples(name):
    path = SAMPLES / name
    recording = Recording(path)
    check_series(path, recording)
    check_profile(path, recording, "cpu")
    check_runs_and_marks(path, recording)


def test_a_fresh_recording_before_and_after_its_blocks_are_merged(start, folder):
    actor, directory = Actor(), folder / "recordings"
    config = (FAST_TICKS + "presets = cpu\n" + recorder.recorder_section(directory)
              + actor.section("counter seeks", event=SEEK, by="fd")
              + actor.section("histogram offsets", event=SEEK, value="offset", subbuckets=4,
                              exact_buckets="10, 1000")
              + actor.section("profile hits", event=SEEK))
    pmud = wait_for_sampling(start(config), "hits")
    for fd in 900, 901:
        actor.do(f"for i in range(200): seek({fd}, i * i)")
        recorder.commit(pmud, directory)
    small = folder / "small.pmud"
    small.write_bytes(pmud.get("/recording"))
    pmud.stop()

    for path, level in (small, 0), (directory / recorder.FILE_NAME, 1):
        recording = Recording(path)
        assert {each.level for each in recording.blocks.values() if each.kind == "ticks"} == {level}
        last = {each.labels["le"]: each.value for each in check_series(path, recording)
                if each.metric == "pmud_offsets_bucket"}
        assert (last[10], last[1000], last[float("inf")]) == (8, 64, 400)
        check_runs_and_marks(path, recording)
    check_profile(path, recording, "hits")
