"""/history.json for a range of a recording, from single ticks and from the coarser levels."""

import json
import random
import shutil
import sqlite3
import time
from bisect import bisect_left
from contextlib import closing

import pytest
from harness import host
from harness.daemon import FAST_TICKS
from harness.marks import slow
from harness.recorder import recorder_section, wait_until_recording
from harness.synthetic import FAMILIES, SPIKE_HITS, START, WEEK, hits_of, ticks_of, write_recording
from harness.view import View

REQUESTS, BUSY, WAITS, LATENCY, QUEUE = FAMILIES
# Levels keep about four digits, and a point may pass through three of them.
PRECISION = 4e-4
# Five hours in which everything happens, none of it on the edge of a point.
EVENTFUL = dict(seconds=18_500, interval=2, spike=4322, gap=9010, gap_seconds=1234, stall=2002,
                stall_seconds=190, failure=6100, failure_seconds=150, set_back=12_000,
                back_seconds=700.5)
DAMAGE = "UPDATE contents SET frame = zeroblob(20) WHERE id IN (SELECT id FROM blocks WHERE {})"


def history(pmud, first=None, last=None, **parameters):
    """`first` and `last` are in seconds since the start."""
    if first is not None:
        parameters |= {"from": f"{START + first:.3f}", "to": f"{START + last:.3f}"}
    return json.loads(pmud.get("/history.json?" + "&".join(f"{name}={value}"
                                                           for name, value in parameters.items())))


def metric_of(document, name):
    [metric] = [metric for metric in document["metrics"] if metric["name"] == name]
    return metric


def part_of(metric, key):
    [part] = [part for part in metric["parts"] if part["labels"] == {"key": key}]
    return part


def query(file, sql):
    with closing(sqlite3.connect(file)) as database, database:
        return database.execute(sql).fetchall()


def assert_close(got, wanted, path="document", precision=PRECISION):
    if isinstance(wanted, dict):
        assert got.keys() == wanted.keys(), path
        for name in wanted:
            assert_close(got[name], wanted[name], f"{path}.{name}", precision)
    elif isinstance(wanted, list):
        assert len(got) == len(wanted), path
        for index, (one, other) in enumerate(zip(got, wanted)):
            assert_close(one, other, f"{path}[{index}]", precision)
    elif isinstance(wanted, (int, float)) and got is not None and abs(wanted) < START:
        assert abs(got - wanted) <= precision * abs(wanted), f"{path}: {got}, not {wanted}"
    else:
        assert got == wanted, path


@pytest.fixture(scope="module")
def eventful_file(tmp_path_factory):
    return write_recording(tmp_path_factory.mktemp("eventful"), **EVENTFUL)


@pytest.fixture(scope="module")
def eventful(eventful_file):
    assert query(eventful_file, "SELECT DISTINCT level FROM blocks WHERE kind = 'overview' "
                                "ORDER BY level") == [(60,), (900,)]
    with View(eventful_file) as pmud:
        yield pmud


def ticks_by_point(document, settings, first, last):
    ends = [round(end * 1000) for end in document["times"]]
    points = [[] for _ in ends]
    for tick in ticks_of(settings):
        if first <= tick.end / 1000 - START <= last:
            points[bisect_left(ends, tick.end)].append(tick)
    return points


def row_from(points, value_of, is_coarse):
    """`value_of` gives a tick's value, or None."""
    row = {"values": [], "max": [], "min": []}
    for ticks in points:
        pairs = [(value, tick.seconds) for tick in ticks if (value := value_of(tick)) is not None]
        row["values"].append(sum(value * seconds for value, seconds in pairs)
                             / sum(seconds for _, seconds in pairs) if pairs else None)
        row["max"].append(max(pairs)[0] if pairs else None)
        row["min"].append(min(pairs)[0] if pairs else None)
    return row if is_coarse else {"values": row["values"]}


def statistics_of(row):
    return {name: row[name] for name in ("values", "max", "min") if name in row}


@pytest.mark.parametrize("first, last, n_points, step", [
    (0, 18_500, 25, 900), (0, 18_500, 120, 180), (777, 13_333, 300, 60), (1900, 6400, 600, 10),
    (1990, 2300, 600, 0), (8990, 10_300, 600, 0), (11_200, 12_100, 900, 0), (5, 18_000, 1, None)])
def test_each_point_equals_what_its_ticks_give(eventful, first, last, n_points, step):
    document = history(eventful, first, last, points=n_points)
    assert step in {document["step_seconds"], None} and document["missing"] == []
    assert document["times"] == sorted(document["times"])
    points = ticks_by_point(document, EVENTFUL, first, last)
    assert sum(map(bool, points)) <= n_points
    assert_close(document["durations"], [sum(tick.seconds for tick in ticks) for ticks in points])

    def hits(family, index, tick):
        return hits_of(family, index, tick, EVENTFUL)

    def has_failed(tick):
        return 0 <= tick.elapsed / 1000 - EVENTFUL["failure"] < EVENTFUL["failure_seconds"]

    def requests(tick):
        spike = SPIKE_HITS * (tick.elapsed == EVENTFUL["spike"] * 1000)
        total = spike + sum(hits(REQUESTS, index, tick) for index in range(3))
        return None if has_failed(tick) else total / tick.seconds

    for row, value_of in [
        (metric_of(document, REQUESTS), requests),
        (part_of(metric_of(document, REQUESTS), "k0"),
         lambda tick: None if has_failed(tick) else hits(REQUESTS, 0, tick) / tick.seconds),
        (part_of(metric_of(document, REQUESTS), "k2"),
         lambda tick: hits(REQUESTS, 2, tick) / tick.seconds),
        (metric_of(document, BUSY)["cpus"][1],
         lambda tick: hits(BUSY, 1, tick) / tick.seconds / 1000),
        (metric_of(document, QUEUE),
         lambda tick: (hits(QUEUE, 0, tick) + hits(QUEUE, 1, tick)) / 200),
    ]:
        assert_close(statistics_of(row), row_from(points, value_of, step != 0))

    measured = [sum(tick.seconds for tick in ticks if not has_failed(tick)) for ticks in points]
    if any(0 < part < whole for part, whole in zip(measured, document["durations"])):
        assert_close(metric_of(document, REQUESTS)["measured"], measured)
    assert "measured" not in metric_of(document, BUSY)

    # The counts go on when the clock is set back, so the first tick after that has no known hits.
    def has_buckets(tick):
        return tick.elapsed != (EVENTFUL["set_back"] + EVENTFUL["interval"]) * 1000
    buckets = metric_of(document, LATENCY)["buckets"]
    assert [bucket["le"] for bucket in buckets] == [2 ** -13, 2 ** -12, 2 ** -10, 2 ** -9]
    assert_close([None if low is None else low + high
                  for low, high in zip(buckets[2]["values"], buckets[3]["values"])],
                 [sum(hits(LATENCY, 1, tick) for tick in ticks if has_buckets(tick))
                  if any(map(has_buckets, ticks)) else None for ticks in points])


@pytest.mark.parametrize("n_points", [10, 25, 120, 600])
def test_a_gap_stays_a_gap_and_is_never_zero(eventful, n_points):
    document = history(eventful, 0, 18_500, points=n_points)
    n_seconds = EVENTFUL["seconds"] - EVENTFUL["gap_seconds"]
    assert sum(document["durations"]) == n_seconds
    values = metric_of(document, BUSY)["values"]
    assert [value is None for value in values] == [each == 0 for each in document["durations"]]
    if document["step_seconds"] < EVENTFUL["gap_seconds"]:
        gap = document["durations"].index(0)
        assert document["times"][gap - 1:gap + 1] == [START + 9010, START + 9010 + 1234]
    empty = history(eventful, 9100, 9200, points=n_points)
    assert empty["times"] == empty["metrics"] == []


def test_a_range_has_the_failures_and_marks_of_its_time(eventful):
    def failures(first, last):
        section = history(eventful, first, last, points=20)["sections"][0]
        return section["up"], [failure["event"] for failure in section["failures"]]
    assert failures(0, 18_000) == failures(6200, 6300) == (False, ["made:up"])
    assert failures(0, 6098) == failures(6250, 18_000) == (True, [])
    assert history(eventful, 4000, 5000)["marks"] == [
        {"time": START + 4322, "kind": "trigger", "text": "the trigger burst fired"}]


def test_parts_add_up_and_a_section_can_have_all_of_its_own(eventful):
    requests = metric_of(history(eventful, 3000, 5000, points=4), REQUESTS)
    assert_close([sum(filter(None, values))
                  for values in zip(*(part["values"] for part in requests["parts"]))],
                 requests["values"])
    assert [len(metric["parts"]) for metric in history(
        eventful, 0, 9000, points=1, parts=5, **{"collect[]": "cpu_wait"})["metrics"]] == [5]
    assert "cpus" not in metric_of(history(eventful, 0, 9000, cpus=REQUESTS), BUSY)


@pytest.mark.parametrize("change", [
    "DELETE FROM blocks WHERE kind = 'overview'",
    "DELETE FROM blocks WHERE kind = 'overview' AND (level = 900 OR id % 2)",
    DAMAGE.format("kind = 'overview' AND (level = 900 OR id % 2)")])
def test_the_answer_is_the_same_without_a_level(eventful, eventful_file, folder, change):
    copy = shutil.copy(eventful_file, folder)
    query(copy, change)
    with View(copy) as pmud:
        for n_points in 25, 120:
            assert_close(history(pmud, 0, 18_500, points=n_points),
                         history(eventful, 0, 18_500, points=n_points))


def test_a_long_range_is_answered_from_the_levels(eventful, eventful_file, folder):
    copy = shutil.copy(eventful_file, folder)
    query(copy, DAMAGE.format(f"kind = 'ticks' AND from_ns BETWEEN {START + 2500}e9 "
                              f"AND {START + 7000}e9"))
    with View(copy) as pmud:
        assert (history(pmud, 0, 18_500, points=120)["metrics"]
                == history(eventful, 0, 18_500, points=120)["metrics"])
        zoomed = history(pmud, 4000, 4400)
        assert zoomed["times"] == [] and {each["what"] for each in zoomed["missing"]} == {"ticks"}


def test_an_export_answers_as_its_range_did(eventful, folder):
    file = folder / "export.pmud"
    file.write_bytes(eventful.get(f"/recording?from={START + 1000}&to={START + 8000}"))
    [(first, last)] = query(file, "SELECT min(from_ns), max(to_ns) FROM blocks "
                                  "WHERE kind = 'overview'")
    assert (START + 1000) * 10 ** 9 <= first < last <= (START + 8000) * 10 ** 9
    with View(file) as pmud:
        assert_close(history(pmud, 1002, 8000, points=60)["metrics"],
                     history(eventful, 1002, 8000, points=60)["metrics"])


def test_the_next_run_makes_the_levels_that_a_killed_one_lacks(folder):
    file = write_recording(folder, seconds=2000, gap=1500, gap_seconds=10, killed=1)
    assert query(file, "SELECT level, max(to_ns) FROM blocks WHERE kind = 'overview' AND run = "
                       "(SELECT min(id) FROM runs) GROUP BY level") == [
        (level, (START + 1500) * 10 ** 9) for level in (60, 900)]


def test_a_shorter_interval_adds_no_fine_level_to_earlier_ticks(folder):
    write_recording(folder, seconds=900)
    file = write_recording(folder, start=START + 900, seconds=400, interval=0.1)
    assert query(file, "SELECT from_ns / 1000000000, to_ns / 1000000000 FROM blocks "
                       "WHERE kind = 'overview' AND level = 5") == [(START + 900, START + 1200)]


def test_levels_go_with_their_ticks(folder):
    file = write_recording(folder, seconds=60_000, interval=2, max_size=1 << 20)
    oldest = dict(query(file, "SELECT kind, min(from_ns) / 1e9 FROM blocks GROUP BY kind"))
    assert START + 10_000 < oldest["ticks"] < oldest["overview"] + 900
    with View(file) as pmud:
        document = history(pmud, 0, 60_000, points=30)
    assert document["from"] == oldest["ticks"] - 2
    assert sum(document["durations"]) == START + 60_000 - document["from"]


def test_a_family_that_is_redefined_has_two_charts(folder):
    with View(write_recording(folder, seconds=4000, redefine=1001)) as pmud:
        document = history(pmud, 0, 4000, points=40)
    old, new = [metric for metric in document["metrics"] if metric["name"] == REQUESTS]
    assert old["id"] != new["id"]
    assert (sum(old["measured"]), sum(new["measured"])) == (1000, 3000)


def test_a_burst_has_its_row_among_more_keys_than_fit_in_memory(folder):
    """Over the range it has fewer hits than most keys. The rows take a second pass."""
    settings = dict(seconds=3600, interval=2, keys=300, spike=1234)
    with View(write_recording(folder, **settings)) as pmud:
        document = history(pmud, 0, 3600, points=4000)
    parts = metric_of(document, REQUESTS)["parts"]
    assert len(parts) == 16 and len(document["times"]) == 1800
    assert max(filter(None, part_of(metric_of(document, REQUESTS), "burst")["values"])) == 500_000
    for part in parts[:-1]:
        assert part["values"] == [hits_of(REQUESTS, int(part["labels"]["key"][1:]), tick, settings)
                                  / 2 for tick in ticks_of(settings)]


@pytest.mark.parametrize("interval", [30, pytest.param(2, marks=slow)])
def test_a_spike_of_one_tick_shows_at_every_zoom_of_a_week(folder, interval):
    spike, span, steps = 234_570, WEEK, []
    random_place = random.Random(17).random
    with View(write_recording(folder, seconds=WEEK, interval=interval, spike=spike)) as pmud:
        while 0 not in steps:
            first = max(spike - span * random_place(), 0)
            document = history(pmud, first, first + span)
            steps.append(document["step_seconds"])
            total = metric_of(document, REQUESTS)
            at = bisect_left(document["times"], START + spike)
            highest, burst = (row.get("max", row["values"])
                              for row in (total, part_of(total, "burst")))
            assert_close(burst[at], SPIKE_HITS / interval)
            assert highest[at] > burst[at] > 3 * max(highest[:at] + highest[at + 1:])
            span /= 3
    assert steps[0] >= 900 and len(set(steps)) >= 4


def real_config(load, directory):
    return (FAST_TICKS + recorder_section(directory) + load.section()
            + f"[histogram fds]\nevent = {load.event}\nvalue = fd\nfilter = fd == {load.magic}\n"
            "by = comm\n[counter switches]\nevent = context-switches\nper = cpu\n"
            "[counter missing]\nevent = nothing:here\n")


@slow
def test_the_recorder_writes_levels_that_equal_its_ticks(start, load, folder):
    directory = folder / "recording"
    pmud = start(real_config(load, directory))
    wait_until_recording(pmud)
    load.make(123)
    # Wherever a block ends, the run then has a whole point on one side.
    pmud.snapshot_after(time.time() + 11)
    pmud.stop()
    pmud = start(real_config(load, directory))
    wait_until_recording(pmud)
    file = directory / "recording.pmud"
    host.wait_for(lambda: query(file, "SELECT id FROM blocks WHERE kind = 'overview'"), "a level")
    pmud.stop()
    with View(file) as viewer:
        from_levels = history(viewer, points=1)
    query(file, "DELETE FROM blocks WHERE kind = 'overview'")
    with View(file) as viewer:
        assert_close(from_levels, history(viewer, points=1))
    assert metric_of(from_levels, "pmud_fds")["buckets"][0]["values"] == [123]


def test_a_recorded_range_equals_the_live_history(start, load, folder):
    pmud = start(real_config(load, folder / "recording"))
    wait_until_recording(pmud)
    for count in 123, 45:
        pmud.wait_for_tick()
        load.make(count)
    pmud.wait_for_tick()
    live = json.loads(pmud.get("/history.json"))
    host.wait_for(lambda: history(pmud, 0, time.time() - START)["to"] > live["times"][-1],
                  "a commit")
    recorded = history(pmud, live["times"][0] - START - 0.002, live["times"][-1] - START + 0.002)
    # The recorder may start after the first ticks.
    count = len(recorded["times"])
    assert recorded["times"] == live["times"][-count:]
    for name in "interval_seconds", "definitions", "sections", "profiles", "traces":
        assert recorded[name] == live[name]

    def comparable(metric):
        def row(each):
            return each | {"values": each["values"][-count:]}
        return {name: value for name, value in row(metric).items() if name != "former_parts"} | {
            view: {str(each.get("labels", index)): row(each)
                   for index, each in enumerate(metric[view])}
            for view in ("parts", "cpus", "buckets") if view in metric}
    # A rate is stored to three digits.
    assert_close(list(map(comparable, recorded["metrics"])), list(map(comparable, live["metrics"])),
                 precision=1e-3)
    assert sum(filter(None, metric_of(recorded, "pmud_fds")["buckets"][0]["values"])) == 168
