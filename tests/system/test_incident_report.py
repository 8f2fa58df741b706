"""What pmud report says of an incident and of two builds, and the mistakes in a trigger."""

import re
import shutil
import time

import pytest

from harness import host, profiles, recorder
from harness.daemon import FAST_TICKS, run_pmud
from harness.profiles import PROFILED

SEEK = "syscalls:sys_enter_lseek"


def report(*words):
    return run_pmud("report", *words, check=True).stdout


def test_an_incident_tells_its_size_and_its_times(start, folder, actor):
    directory = folder / "recorder"
    pmud = start(FAST_TICKS + "presets = scheduler\n" + recorder.recorder_section(directory)
                 + actor.section("counter seeks", event=SEEK, by="fd",
                                 filter=f"{actor.filter} && fd == 900")
                 + "[trigger t]\ncondition = seeks > 0\nbefore = 1m\nafter = 1s\n")
    recorder.wait_until_recording(pmud)
    pmud.snapshot_after(time.time() + 1)
    actor.do("for i in range(500): seek(900, i)")
    [file] = host.wait_for(lambda: list(directory.glob("incidents/*.pmud")), "the incident")

    assert re.search(r"^#   since: \d{4}-\S+Z \(the condition began to hold\)$",
                     report(file, "--header-only"), re.MULTILINE)
    whole = report(file, "--format", "counters")
    assert whole.startswith("# incident: trigger t fired") and "# --incident shows" in whole
    rows = [line.split() for line in whole.splitlines() if not line.startswith("#")]
    assert rows[0][::2] == ["500", 'pmud_seeks_total{fd="900"}']
    assert "pmud_context_switches_total" in [row[-1] for row in rows]

    # On a busy host the actor may pause for a tick, which ends the firing.
    [[amount, _, before, name]] = [line.split() for line in report(file, "--incident").splitlines()
                                   if not line.startswith("#")]
    last = report(file, "--incident", "--format", "csv", "--metrics", "pmud_seeks_total")
    ticks = [line.rsplit(",", 2) for line in last.splitlines()[1:]]
    in_burst = sum({series.split(",", 1)[1]: int(value) for series, value, _ in ticks}.values())
    assert (int(amount), before, name) == (in_burst, "0", rows[0][2])


def test_a_counter_that_began_within_the_range_has_no_rate(start, folder, actor):
    directory = folder / "recorder"
    config = FAST_TICKS + "presets = scheduler\n" + recorder.recorder_section(directory)
    for more in "", actor.section("counter seeks", event=SEEK,
                                  filter=f"{actor.filter} && fd == 900"):
        pmud = start(config + more)
        recorder.wait_until_recording(pmud)
        pmud.snapshot_after(time.time() + 0.3)
        actor.do("for i in range(7): seek(900, i)")
        pmud.snapshot_after(time.time())
        pmud.stop()
    text = report(directory, "--format", "counters")
    assert re.search(r"^ +7 +- +pmud_seeks_total \(not measured throughout\)$", text, re.MULTILINE)
    assert re.search(r"^ +\d+ +[\d.]+ +pmud_context_switches_total$", text, re.MULTILINE)


def test_two_builds_are_compared_by_symbol_and_with_callees(root, folder):
    def record(name, *words):
        program = shutil.copy(PROFILED, folder / name)
        run_pmud("record", "-g", "-o", folder / f"{name}.pmud", "--", program, *words, check=True)
        return folder / f"{name}.pmud"

    old, new = record("app-v1", "split", 300), record("app-v2", "split", 300)
    text = report(new, "--base", old)
    assert "# milliseconds of CPU time a second, with callees" in text
    [heavy], [main] = ([[float(cell) for cell in line.split()[:2]] for line in text.splitlines()
                        if line.endswith(f"[.] {name}")] for name in ("heavy", "main"))
    assert 0 < heavy[0] <= main[0] <= 1100 and 0 < heavy[1] <= main[1] <= 1100


def test_a_new_caller_leads_the_difference_though_its_time_is_in_callees(start, folder):
    """Each hit is a sample, so the weights are exact."""
    directory = folder / "recorder"
    pmud = profiles.wait_for_sampling(
        start(FAST_TICKS + profiles.HITS + recorder.recorder_section(directory)), "hits")
    profiles.run("touch", 5)
    middle = pmud.request("/profile/hits?last=0.25").headers["Profile-To"]
    profiles.run("wordy", 1)
    pmud.request("/profile/hits?last=0.25")

    def has_all_stacks():
        recorder.commit(pmud, directory)
        return "# 105 samples" in run_pmud("report", directory).stdout
    host.wait_for(has_all_stacks, "the stacks to be recorded")
    text = report(directory, "--from", middle, "--base-to", middle)
    rows = [line.split() for line in text.splitlines() if not line.startswith("#")]
    names = [row[-1] for row in rows]
    assert names.index("wordy") <= 1 < min(names.index("main"), names.index("touch"))
    seconds = float(re.search(r"compared: 100 samples .* in ([\d.]+) s", text)[1])
    before, after, _, own = map(float, rows[names.index("wordy")][:4])
    assert (before, own) == (0, 0) and 100 / after == pytest.approx(seconds, abs=0.06)


@pytest.mark.parametrize("condition, warns", [
    ("faults > 5m", True),
    ("faults / seconds > 5m", True),
    ("faults > 1 and 5m < faults", True),
    ("faults / seconds * 1m > 5", False),
    ("seconds / faults > 5ms", False),
    ("faults > seconds / 5ms", False),
    ("clock > 5ms", False),
])
def test_a_count_that_is_compared_with_a_time_is_warned_of(root, tmp_path, condition, warns):
    (tmp_path / "pmud.ini").write_text(
        f"[trigger t]\ncondition = {condition}\n"
        "[counter faults]\nevent = page-faults\n[counter clock]\nevent = cpu-clock\n")
    result = run_pmud("check", "-c", tmp_path / "pmud.ini", check=True)
    assert ("5m is 300 seconds" in result.stdout + result.stderr) == warns


@pytest.mark.parametrize("config, hint", [
    ("[trigger t]\ncondition = faults > 5k", 'did you mean "5K"?'),
    ("[trigger t]\ncondition = faults > 5000/s", "NAME / seconds"),
    ("[recorder]\nmax_size = 100MB", 'did you mean "100M"?'),
    ("[profile cpu]\nmax_memory = 64 mb", 'did you mean "64M"?'),
])
def test_a_misspelt_unit_gets_a_hint(tmp_path, config, hint):
    (tmp_path / "pmud.ini").write_text(f"[counter faults]\nevent = page-faults\n{config}\n")
    result = run_pmud("check", "-c", tmp_path / "pmud.ini")
    assert result.returncode == 2 and hint in result.stdout + result.stderr


def test_diff_points_to_report():
    assert "pmud report NEW --base OLD" in run_pmud("diff", "a", "b").stderr
