"""Triggers on the real kernel, and the incidents that the recorder saves for them."""

import csv
import io
import json
import os
import re
import shutil
import signal
import stat
import struct
import time
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

import pytest

from harness import host, manual, profiles
from harness.daemon import Daemon, run_pmud
from harness.marks import slow
from harness.recorder import (assert_children_are_counted, commit, marks, query, recorder_metric,
                              recorder_pid, wait_for_marks, wait_until_recording)
from harness.view import View

TICKS = "[daemon]\ninterval = 100ms\n"
SEEK = "syscalls:sys_enter_lseek"
KIB = 1024


class Recorder:
    """A config whose trigger `t` fires when the actor seeks, and the folder of its incidents."""

    def __init__(self, folder, actor):
        self.actor, self.directory = actor, folder / "recordings"
        self.incidents = self.directory / "incidents"
        self.filter = f"{actor.filter} && fd > 1000000"

    def config(self, recorder="", condition="seeks > 0", more="", **keys):
        keys = {"condition": condition, "before": "1s", "after": "0s", "cooldown": "0s", **keys}
        return (f"{TICKS}[recorder]\ndirectory = {self.directory}\n{recorder}\n"
                + self.actor.section("counter seeks", event=SEEK, filter=self.filter)
                + more + "[trigger t]\n"
                + "".join(f"{key} = {value}\n" for key, value in keys.items()))

    def fire(self, pmud):
        before = fired(pmud)
        pmud.wait_for_tick()
        self.actor.do("seek(-1)")
        host.wait_for(lambda: fired(pmud) > before, "the firing")

    def names(self, pattern="*"):
        return sorted(path.name for path in self.incidents.glob(pattern))

    def wait_for(self, pattern, count=1):
        host.wait_for(lambda: len(self.names(pattern)) >= count, f"{count} of {pattern}")
        return self.incidents / self.names(pattern)[-1]

    def plant(self, name, size):
        for folder in self.directory, self.incidents:
            folder.mkdir(exist_ok=True)
            shutil.chown(folder, "nobody")
        (self.incidents / name).write_bytes(b"x" * size)


@pytest.fixture
def recorder(folder, actor):
    return Recorder(folder, actor)


def fired(pmud, trigger="t"):
    return pmud.scrape().by("trigger", "pmud_trigger_fired_total").get(trigger, 0)


def listed(pmud):
    return json.loads(pmud.get("/incidents.json"))["incidents"]


def kill(pmud):
    children = host.children(pmud.pid)
    # A recorder that outlives the collector for a moment saves what is pending.
    pmud.process.send_signal(signal.SIGSTOP)
    for pid in *children, pmud.pid:
        os.kill(pid, signal.SIGKILL)
    pmud.process.wait()
    host.wait_for(lambda: not any(map(host.is_running, children)), "the children to die")


def totals(path, metric):
    """The time and the value of each tick in a file."""
    result = run_pmud("report", path, "--format", "csv")
    assert result.returncode == 0, result.stderr
    return [(datetime.fromisoformat(row["time"]).timestamp(), float(row["value"]))
            for row in csv.DictReader(io.StringIO(result.stdout)) if row["metric"] == metric]


@contextmanager
def with_a_stalled_profiler(start, recorder):
    """Gives a daemon whose profiler has had some stacks recorded, and is now stopped."""
    pmud = start(recorder.config(after="1s",
                                 more=recorder.actor.section("profile calls", event=SEEK)))
    profiles.wait_for_sampling(pmud, "calls")

    def has_stacks():
        commit(pmud, recorder.directory)
        return query(recorder.directory, "SELECT id FROM blocks WHERE kind = 'stacks'")

    host.wait_for(has_stacks, "recorded stacks")
    profiler = profiles.child_pid(pmud, "pmud-profiler")
    os.kill(profiler, signal.SIGSTOP)
    try:
        yield pmud
    finally:
        if host.is_running(profiler):
            os.kill(profiler, signal.SIGCONT)


def test_a_burst_of_3_seconds_is_saved_with_what_came_before(start, recorder, actor):
    """The ticks are a second long, as by default, and the burst starts anywhere in one."""
    config = recorder.config(condition="seeks / seconds > 1", before="1m", after="1s",
                             more=actor.section("profile calls", event=SEEK), **{"for": "3s"})
    pmud = profiles.wait_for_sampling(start(config.replace(TICKS, "")), "calls")
    pmud.wait_for_tick()
    began = time.time()
    n_calls = int(actor.do("count, end = 0, time.monotonic() + 3\n"
                           "while time.monotonic() < end:\n"
                           "    seek(-1); count += 1; time.sleep(0.01)\n"
                           "print(count)"))
    ended = time.time()
    path = recorder.wait_for("t-*.pmud")

    incident, = listed(pmud)
    assert incident["saved"] and recorder.directory / incident["file"] == path
    assert incident["bytes"] == path.stat().st_size and incident["value"] > 1
    assert began - 2 < incident["since"] < ended - 2 and ended - 2 < incident["until"] < ended + 2
    assert "stacks_to" not in incident
    assert incident["from"] == pytest.approx(incident["since"] - 60, abs=1e-3)
    assert stat.S_IMODE(path.stat().st_mode) == 0o640
    assert stat.S_IMODE(recorder.incidents.stat().st_mode) == 0o750
    mark, = marks(recorder.directory, "trigger")
    assert (mark["incident"], mark["since"]) == (incident["name"], incident["since"])
    assert "trigger t fired: seeks / seconds > 1, with the value " in pmud.log
    pmud.stop()

    assert recorder.names() == [path.name]
    seeks = totals(path, "pmud_seeks_total")
    assert seeks[0][0] < began and seeks[0][1] == 0
    assert seeks[-1][1] == n_calls or incident["to"] < ended + 1
    stacks = profiles.Folded(run_pmud("report", path, "--format", "folded").stdout.encode())
    assert stacks.weight(actor.name) == n_calls or incident["to"] < ended + 1
    assert stacks.weight(actor.name) > n_calls / 2


@slow
def test_an_incident_waits_for_a_profiler_that_is_far_behind(start, recorder, actor):
    with with_a_stalled_profiler(start, recorder) as pmud:
        recorder.fire(pmud)
        time.sleep(20)
        assert "the stacks at" in pmud.request("/recording?last=1m").headers["Recording-Missing"]
        assert recorder.names("*.pmud") == []
    path = recorder.wait_for("*.pmud")
    assert "stacks_to" not in listed(pmud)[0]
    stacks = profiles.Folded(run_pmud("report", path, "--format", "folded").stdout.encode())
    assert stacks.weight(actor.name) == 1


def test_an_incident_without_its_last_stacks_says_so(start, recorder):
    with with_a_stalled_profiler(start, recorder) as pmud:
        recorder.fire(pmud)
        for _ in range(3):
            pmud.wait_for_tick()
        pmud.process.terminate()
        path = recorder.wait_for("*.pmud")
    pmud.process.wait()
    assert "lacks the stacks of its last " in pmud.log
    assert "was saved without the stacks of its last " in run_pmud("report", path).stderr
    with View(recorder.directory) as view:
        incident, = listed(view)
    assert incident["from"] <= incident["stacks_to"] < incident["time"]


@slow
def test_the_cpu_time_of_saving_counts(start, recorder):
    many = "".join(f"[trigger t{n}]\ncondition = seeks > 0\nafter = 0s\ncooldown = 0s\n"
                   for n in range(30))
    pmud = start(recorder.config(more=many))

    def save_some():
        recorder.fire(pmud)
        host.wait_for(lambda: recorder_metric(pmud, "saved_incidents_total") >= 31 * fired(pmud),
                      "the files")
        return True

    assert_children_are_counted(pmud, recorder_pid(pmud), save_some)


def test_a_stop_saves_what_is_pending(start, recorder):
    pmud = start(recorder.config(after="1h"))
    recorder.fire(pmud)
    incident, = host.wait_for(lambda: listed(pmud), "the list")
    assert not incident["saved"] and "file" not in incident and incident["condition"] == "seeks > 0"
    pmud.stop()
    assert recorder.names() == [incident["name"] + ".pmud"]
    assert totals(recorder.wait_for("*.pmud"), "pmud_seeks_total")[-1][1] == 1


def test_after_a_kill_it_is_saved_once_and_the_cooldown_holds(start, write_config, recorder):
    config = recorder.config(after="1s", cooldown="1h")
    victim = Daemon("-c", write_config(config.replace("after = 1s", "after = 1h")))
    try:
        recorder.fire(victim)
        wait_for_marks(recorder.directory, "trigger")
    finally:
        kill(victim)
    assert len(recorder.names("*.pending")) == 1

    pmud = start(config)
    recorder.fire(pmud)
    both = wait_for_marks(recorder.directory, "trigger", 2)
    assert ["incident" in mark for mark in both] == [True, False]
    assert "its last one is within its cooldown" in pmud.log
    pmud.stop()
    path = recorder.wait_for("*.pmud")
    assert recorder.names() == [path.name]
    assert [value for _, value in totals(path, "pmud_seeks_total")].count(1) > 0

    path.unlink()
    start(config).stop()
    assert recorder.names() == []


@pytest.mark.parametrize("jump", [-86400, 86400])
def test_an_incident_has_both_sides_of_a_jump_of_the_clock(start, recorder, folder, actor, jump):
    shift = folder / "shift"
    shift.write_bytes(bytes(8))
    shift.chmod(0o644)
    library = shutil.copy(host.BUILD_DIR / "tests/system/shifted-clock.so", folder)
    pmud = start(recorder.config(after="1h", cooldown="1h"), env={
        **os.environ, "LD_PRELOAD": str(library), "SHIFTED_CLOCK": str(shift),
        "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"})
    recorder.fire(pmud)
    with shift.open("r+b", buffering=0) as file:
        file.write(struct.pack("q", jump))
    host.wait_for(lambda: abs(pmud.json()["time"] - time.time() - jump) < 3600, "a tick")
    actor.do("seek(-1)")
    pmud.stop()
    days = {(round((moment - time.time()) / 86400), value)
            for moment, value in totals(recorder.wait_for("*.pmud"), "pmud_seeks_total")}
    assert days >= {(0, 0), (0, 1), (jump // 86400, 2)}


def test_no_file_is_replaced(start, recorder):
    """As after a clock was set back, each second to come has an incident already."""
    now = int(time.time())
    for second in range(now, now + host.PATIENCE_SECONDS):
        recorder.plant(time.strftime("t-%Y%m%dT%H%M%SZ.pmud", time.gmtime(second)), 1)
    pmud = start(recorder.config())
    recorder.fire(pmud)
    path = recorder.wait_for("t-*Z-2.pmud")
    assert {other.stat().st_size for other in recorder.incidents.glob("*Z.pmud")} == {1}

    incidents = listed(pmud)
    assert [int(incident["time"]) for incident in incidents] == sorted(
        (int(incident["time"]) for incident in incidents), reverse=True)
    assert [incident["name"] for incident in incidents if "error" not in incident] == [path.stem]
    assert incidents[0]["name"] + ".pmud" in incidents[0]["error"]

    os.truncate(path, path.stat().st_size - 4096)
    cut, = (incident for incident in listed(pmud) if incident["name"] == path.stem)
    assert path.name in cut["error"]


def test_the_noisy_triggers_oldest_make_room(start, recorder):
    kept = ["notes.txt", "t-20200101T000000Z.pmud.keep", "mine.pmud", "quiet-20190101T000000Z.pmud"]
    noisy = [f"t-2020010{day}T000000Z.pmud" for day in range(1, 8)]
    for name in kept + noisy:
        recorder.plant(name, 128 * KIB)
    pmud = start(recorder.config("max_size = 4M"))
    recorder.fire(pmud)
    host.wait_for(lambda: "saved " in pmud.log, "the incident")
    new, = set(recorder.names()) - set(kept + noisy)
    assert set(recorder.names()) == {*kept, *noisy[1:], new}
    assert f"deleted the incident {noisy[0][:-5]}" in pmud.log

    size = 7 * 128 * KIB + (recorder.incidents / new).stat().st_size
    commit(pmud, recorder.directory)
    host.wait_for(lambda: recorder_metric(pmud, "incidents_size_bytes") == size, "the size")
    assert recorder_metric(pmud, "saved_incidents_total") == 1
    assert recorder_metric(pmud, "pending_incidents") == 0


@slow
def test_one_that_cannot_be_saved_is_reported_and_tried_again(start, recorder):
    pmud = start(recorder.config())
    recorder.incidents.write_text("in the way")
    recorder.fire(pmud)
    host.wait_for(lambda: "cannot save the incident t-" in pmud.log, "the error")
    pmud.wait_for_tick()
    assert recorder_metric(pmud, "pending_incidents") == 1
    recorder.incidents.unlink()
    assert totals(recorder.wait_for("*.pmud"), "pmud_seeks_total")[-1][1] == 1


@slow
def test_a_firing_on_a_full_disk_is_saved_once_there_is_room(start, recorder, folder):
    recorder.directory = folder / "disk/recordings"
    (folder / "disk").mkdir()
    pmud = start(recorder.config(before="1m"),
                 wrapper=host.with_mounts(f"mount -t tmpfs -o size=8m,mode=755 none {folder}/disk"))
    disk = Path(f"/proc/{pmud.pid}/root{folder}/disk")
    recorder.incidents = disk / "recordings/incidents"
    wait_until_recording(pmud)
    with pytest.raises(OSError, match="No space"):
        (disk / "filler").write_bytes(bytes(8 << 20))
    recorder.fire(pmud)
    host.wait_for(lambda: recorder_metric(pmud, "pending_incidents") == 1, "the firing")
    assert recorder.names("*.pmud") == []
    (disk / "filler").unlink()
    host.wait_for(lambda: recorder_metric(pmud, "saved_incidents_total") == 1, "the incident")
    incident, = listed(pmud)
    assert recorder.names() == [incident["name"] + ".pmud"] and "error" not in incident


@slow
def test_one_that_is_too_large_is_cut_around_its_firing(start, recorder, actor):
    noise = actor.section("counter noise", event="syscalls:sys_enter_pread64", by="count",
                          sum="pos", max_keys=1000)
    pmud = start(recorder.config("max_size = 1M", more=noise, before="1m").replace("100ms", "20ms"))
    actor.do("import random\nfor _ in range(100):\n    time.sleep(0.04)\n"
             "    for key in range(500):\n"
             "        libc.pread(-1, 0, key, ctypes.c_long(random.getrandbits(40)))")
    time.sleep(1)
    recorder.fire(pmud)
    path = recorder.wait_for("*.pmud")
    incident, = listed(pmud)
    assert incident["cut"] and incident["time"] - 5 < incident["from"] < incident["time"]
    assert path.stat().st_size <= 128 * KIB and totals(path, "pmud_seeks_total")[-1][1] == 1
    host.wait_for(lambda: "more than half of max_incidents_size" in pmud.log, "the warning")


def test_the_manuals_recipes_fire(start, cgroups, actor, folder):
    """Each is narrowed to the test's own load, and no disk is sure to be slow."""
    recipes = [manual.block("triggers", "ini", f"[trigger {name}]")
               for name in ("slow_fsync", "memory_growth", "no_files_left")]
    recipes[0] = recipes[0].replace("_fsync\n", "_clock_nanosleep\n").replace(
        "exact_buckets", f"filter = {actor.filter}\nexact_buckets")
    recipes[1] = recipes[1].replace("system.slice", cgroups.path[1:]).replace("100M", "1M")
    recipes[2] = recipes[2].replace("-24", f"-24 && {actor.filter}")
    cgroups.make("greedy.service")
    pmud = start(TICKS + "".join(recipes))
    assert "without a [recorder] section" in pmud.log
    assert set(pmud.fresh_scrape().by("trigger", "pmud_trigger_fired_total").values()) == {0}

    actor.do("time.sleep(0.06)\nfilled = b'x' * (16 << 20)\n"
             "import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (0, 0))\n"
             "libc.open(b'/dev/null', 0)", wrapper=cgroups.inside("greedy.service"))
    host.wait_for(lambda: pmud.log.count(" fired") == 3, "all to fire")
    assert 'memory_growth fired for unit="greedy.service"' in pmud.log
    assert f'no_files_left fired for task_comm="{actor.name}"' in pmud.log


def test_the_example_is_valid(root, write_config, folder):
    text = (host.SOURCE_DIR / "config/examples/flight-recorder.ini").read_text()
    result = run_pmud("check", "-c", write_config(
        text.replace("[recorder]", f"[recorder]\ndirectory = {folder}/recordings")))
    assert result.returncode in (0, 1), result.stderr
    assert re.search(r"(?m)^fork_storm +ok ", result.stdout)


def test_a_range_beyond_max_age_is_warned_of(root, write_config, recorder):
    result = run_pmud("check", "-c", write_config(recorder.config("max_age = 1h", before="2h")))
    assert "add up to more than max_age (1h)" in result.stderr
