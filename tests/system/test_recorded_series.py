"""Series read back from a recording, against the scrapes of the same ticks."""

import csv
import io
import json
import os
import re
import tempfile
import time
from collections import defaultdict
from datetime import datetime
from pathlib import Path
from urllib.parse import urlencode

import pytest
from prometheus_client.openmetrics.parser import text_string_to_metric_families
from prometheus_client.samples import Timestamp

from harness import host, recorder
from harness.actor import Actor
from harness.daemon import FAST_TICKS, Daemon, run_pmud
from harness.prometheus import Prometheus

SEEK = "syscalls:sys_enter_lseek"
TIMESTAMP = ("pmud_snapshot_timestamp_seconds", frozenset())
FORMULA = '=1;@a,"b\\\n'


def key_of(name, labels):
    return name, frozenset(labels.items())


def is_recorded(name):
    return not name.startswith("process_") or name == "process_start_time_seconds"


class Session:
    """Two runs of pmud, the first with a reload, and their scrapes by the tick's time in ms."""

    def __init__(self, folder):
        self.actor, self.scrapes, self.rates, self.totals = Actor(), {}, {}, set()
        self.directory, self.config = folder / "recording", folder / "pmud.ini"
        self.file = self.directory / recorder.FILE_NAME

        self.configure(exact_buckets="10, 1000")
        with Daemon("-c", self.config) as pmud:
            self.work(pmud, 900)
            self.configure(subbuckets=4)
            run_pmud("reload", pmud.pid, check=True)
            self.work(pmud, 910)
        self.stopped = time.time()
        time.sleep(0.3)
        self.restarted = time.time()
        with Daemon("-c", self.config) as pmud:
            self.work(pmud, 900)

    def configure(self, **buckets):
        self.config.write_text(
            FAST_TICKS + "presets = cpu, scheduler\n" + recorder.recorder_section(self.directory)
            + self.actor.section("counter seeks", event=SEEK, by="fd, task.comm",
                                 filter="offset == 123454321 || " + self.actor.filter)
            + self.actor.section("histogram offsets", event=SEEK, value="offset", **buckets)
            + self.actor.section("latency seek", start=SEEK, end="syscalls:sys_exit_lseek",
                                 by="fd"))

    def work(self, pmud, first_fd):
        """Each round brings new keys."""
        recorder.wait_until_recording(pmud)
        for fd in range(first_fd, first_fd + 3):
            self.actor.do(f"for i in range(200): seek({fd}, i * i)\n"
                          f"rename({FORMULA.encode()}); seek({fd}, 123454321)")
            for _ in range(3):
                self.scrape(pmud)

    def scrape(self, pmud):
        snapshot = pmud.snapshot_after(time.time())
        self.rates[round(snapshot["time"] * 1e6) // 1000] = {
            key_of(metric["name"], series["labels"]): series.get("rate")
            for metric in snapshot["metrics"] for series in metric["series"]
            if metric["type"] == "counter" and is_recorded(metric["name"])}
        scrape = pmud.scrape()
        self.totals |= {sample.name for family in scrape.families for sample in family.samples
                        if family.type != "gauge"}
        values = {key_of(sample.name, sample.labels): sample.value for sample in scrape.samples
                  if is_recorded(sample.name)}
        self.scrapes[round(values[TIMESTAMP] * 1000)] = values

    def export(self, *arguments):
        return run_pmud("report", self.file, *arguments, check=True).stdout

    def check(self, ticks):
        """Totals are equal, and gauges have 7 digits."""
        assert len(self.scrapes) == 27
        for time_ms, scraped in self.scrapes.items():
            assert ticks[time_ms] == {
                key: value if key[0] in self.totals or value.is_integer()
                else pytest.approx(value, rel=5e-7, abs=0) for key, value in scraped.items()}
        assert [time_ms for time_ms in ticks if self.stopped < time_ms / 1e3 < self.restarted] == []


@pytest.fixture(scope="module")
def session(root):
    with tempfile.TemporaryDirectory(prefix="pmud-test-") as name:
        os.chmod(name, 0o755)
        yield Session(Path(name))


def time_of(row):
    return round(datetime.strptime(row["time"], "%Y-%m-%dT%H:%M:%S.%f%z").timestamp() * 1000)


def read_csv(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_csv_equals_the_scrapes_across_a_reload_and_a_restart(session):
    ticks, rates, runs = defaultdict(dict), defaultdict(dict), set()
    for row in read_csv(session.export("--format", "csv")):
        labels = json.loads(row["labels"])
        if "quantile" not in labels:
            key = key_of(row["metric"], labels)
            ticks[time_of(row)][key] = float(row["value"])
            rates[time_of(row)][key] = float(row["rate"]) if row["rate"] else None
            runs.add((row["run"], time_of(row) / 1e3 > session.stopped))
    session.check(ticks)
    assert runs == {("1", False), ("2", True)}
    last = ticks[max(ticks)]
    assert last[key_of("pmud_seeks_total", {"fd": "902", "task_comm": session.actor.name})] == 200
    assert last[key_of("pmud_seeks_total", {"fd": "902", "task_comm": FORMULA})] == 1
    assert last[key_of("pmud_seek_seconds_count", {"fd": "902"})] == 200

    for time_ms, live in session.rates.items():
        assert {key: rates[time_ms][key] for key in live} == pytest.approx(live, rel=7e-4, abs=0)


def test_no_cell_begins_like_a_formula(session):
    text = session.export("--format", "csv", "--metrics", "pmud_seeks_*")
    assert {row["metric"] for row in read_csv(text)} >= {"pmud_seeks_total"} and "@a" in text
    assert "pmud_offsets" not in text
    for delimiter in ",;\t":
        rows = csv.reader(io.StringIO(text), delimiter=delimiter)
        assert [cell for row in rows for cell in row if cell.startswith(tuple("=+-@"))] == []


def test_openmetrics_has_the_order_that_a_strict_parser_wants(session, monkeypatch):
    # Some releases of the parser take 1.9 s to be later than 2.1 s. They also drop the buckets of
    # a histogram's second point, so histograms are left to Prometheus.
    monkeypatch.setattr(Timestamp, "__gt__", lambda a, b: (a.sec, a.nsec) > (b.sec, b.nsec))
    text = session.export("--format", "openmetrics", "--metrics", "pmud_seeks_total,pmud_section_*")
    assert {family.name: family.type for family in text_string_to_metric_families(text)} == {
        "pmud_seeks": "counter", "pmud_section_up": "gauge", "pmud_section_coverage_ratio": "gauge"}


def test_prometheus_imports_it_and_answers_with_the_scraped_values(session, need_tool, tmp_path):
    need_tool("promtool")
    need_tool("prometheus")
    (tmp_path / "series.om").write_text(session.export("--format", "openmetrics", "--run", "all"))
    host.run("promtool", "tsdb", "create-blocks-from", "openmetrics", tmp_path / "series.om",
             tmp_path / "tsdb", check=True)

    ticks = defaultdict(dict)
    with Prometheus(tmp_path, config={"scrape_configs": []}) as prometheus:
        query = urlencode({"query": '{__name__=~".+"}[1h]'})
        for series in json.loads(prometheus.get(f"/api/v1/query?{query}"))["data"]["result"]:
            key = key_of(series["metric"].pop("__name__"), series["metric"])
            for seconds, value in series["values"]:
                ticks[round(seconds * 1000)][key] = float(value)
        # The histogram starts again with its new buckets, and at the restart.
        [(_, n_resets)] = prometheus.query("resets(pmud_offsets_count[1h])")
    session.check(ticks)
    assert n_resets == 2


@pytest.mark.parametrize("runs", [[], ["--run", "all"]], ids=["last", "all"])
def test_prometheus_does_not_add_a_dead_run_to_the_next(session, need_tool, tmp_path, runs):
    """The first run has keys that the second lacks."""
    need_tool("promtool")
    need_tool("prometheus")
    result = run_pmud("report", session.file, "--format", "openmetrics", "--metrics",
                      "pmud_seeks_total", *runs, check=True)
    flags = re.findall(r"--query\.lookback-delta=\S+", result.stderr)
    assert len(flags) == 1 if runs else "only run 2, the last of 2" in result.stderr
    (tmp_path / "series.om").write_text(result.stdout)
    host.run("promtool", "tsdb", "create-blocks-from", "openmetrics", tmp_path / "series.om",
             tmp_path / "tsdb", check=True)
    with Prometheus(tmp_path, config={"scrape_configs": []}, flags=flags) as prometheus:
        [(_, total)] = prometheus.query(f"sum(pmud_seeks_total @ {max(session.scrapes) / 1e3})")
    assert total == 3 * 201


def test_increases_are_exact_across_a_reload_and_a_restart(session):
    def increases(*words):
        text = session.export("--format", "counters", "--metrics", "pmud_seeks_total", *words)
        return {fd: int(amount) for amount, fd in re.findall(
            rf'^ *(\d+) .*fd="(9\d\d)",task_comm="{session.actor.name}"}}$', text, re.MULTILINE)}

    assert increases() == {str(first + i): count for i in range(3)
                           for first, count in ((900, 400), (910, 200))}
    times = sorted(session.scrapes)
    assert increases("--time", f"{times[2] / 1e3},{times[5] / 1e3}") == {"901": 200}


def test_a_range_has_only_its_ticks(session):
    times = sorted(session.scrapes)[3:6]
    rows = read_csv(session.export("--format", "csv", "--metrics", TIMESTAMP[0],
                                   "--from", str((times[0] - 0.5) / 1e3),
                                   "--to", str((times[-1] + 1.5) / 1e3)))
    assert (time_of(rows[0]), time_of(rows[-1])) == (times[0], times[-1])
