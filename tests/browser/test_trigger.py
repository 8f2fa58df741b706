"""The morning after: a real burst fires a trigger, and the page shows what led to it."""

import json
import os
import re
import shutil
import signal
import sqlite3
import subprocess
import time
from contextlib import closing
from types import SimpleNamespace

import pytest
from harness import host
from harness.cgroups import Cgroups, v2_root
from harness.daemon import Daemon
from harness.load import Load
from harness.marks import slow
from harness.recorder import recorder_section, wait_until_recording
from harness.view import View

pytest.importorskip("selenium", reason="missing tool: python3-selenium")
from selenium.webdriver import Keys  # noqa: E402

TOKEN = "a-token-of-enough-length"
SEEKS = '#condition [data-chart="seeks"]'
CONDITION = "seeks / seconds > 500"


def record_burst(folder, seconds_before):
    """Runs pmud until it has saved the incident of one burst, and stops it."""
    load = Load()
    recordings, config = folder / "recordings", folder / "pmud.ini"
    with Cgroups(v2_root()) as cgroups:
        cgroups.make("shop")
        place = f"cgroups = {cgroups.path}/shop\n"
        config.write_text(
            "[daemon]\ninterval = 500ms\n" + recorder_section(recordings)
            + load.section("seeks", per="host", by="task.comm")
            + f"[profile cpu]\nfrequency = 499\n{place}"
            "[latency polls]\nstart = syscalls:sys_enter_*poll\nend = syscalls:sys_exit_*poll\n"
            f"trace_over = 10ms\n{place}"
            f"[trigger storm]\ncondition = {CONDITION}\nfor = 1s\nafter = 4s\nbefore = 2m\n"
            .replace("*poll", "poll" if os.uname().machine == "x86_64" else "ppoll"))
        command = [*cgroups.inside("shop"), host.BUILD_DIR / "tests/browser/burst", str(load.magic)]
        with subprocess.Popen(command) as service:
            try:
                with Daemon("-c", config) as pmud:
                    if b"<script" not in pmud.get("/"):
                        pytest.skip("missing tool: built without dygraphs")
                    wait_until_recording(pmud)
                    time.sleep(seconds_before)
                    began = time.time()
                    service.send_signal(signal.SIGUSR1)
                    file, = host.wait_for(lambda: list(recordings.glob("incidents/storm-*.pmud")),
                                          "the incident's file", pause=0.1)
            finally:
                service.kill()
    return SimpleNamespace(file=file, began=began, recordings=recordings,
                           seconds_before=seconds_before)


@pytest.fixture(scope="module")
def incident(root, tmp_path_factory):
    if not v2_root():
        pytest.skip("no cgroup v2 hierarchy is mounted")
    return record_burst(tmp_path_factory.mktemp("trigger"), 3)


def number(text):
    digits, prefix = re.search(r"([\d.]+)([kM]?)/s", text).groups()
    return float(digits) * {"": 1, "k": 1e3, "M": 1e6}[prefix]


def assert_shows_the_burst(browser, incident):
    browser.wait_for_text("#incident", f"{CONDITION} held for ")
    browser.settle()
    link = host.wait_for(lambda: "start" in browser.linked() and "to" in browser.linked()
                         and browser.linked(), "the address")
    start, first, last = (float(link[name]) for name in ("start", "from", "to"))
    # The burst begins and ends within a tick, which a busy machine makes longer.
    assert abs(first - incident.began) < 1.5 and 2 <= last - first <= 4.5
    assert first - start >= min(incident.seconds_before, 120) - 2
    assert number(browser.texts(f"{SEEKS} .value")[0]) > 500
    assert 0 < number(browser.texts(f"{SEEKS} .beside span")[0]) <= 100
    assert browser.texts("#legend-caveat") == [""]


def assert_shows_the_cause(browser):
    browser.find("#incident-profile").click()
    browser.find("#profile-rows tr")
    assert browser.texts("#profile-table th")[:5] == [
        "Total", "Before", "Change", "Own change", "Function"]
    total, before, change, _, function = browser.texts("#profile-rows td")[:5]
    assert (function, before, change) == ("rebuild_index", "0 s/s", f"+{total}")
    assert re.fullmatch(r"[\d.]+ ms/s|1(\.\d+)? s/s", total)
    assert not browser.find("#profile-inline").is_displayed()
    browser.switch_to.frame(browser.find("iframe"))
    browser.wait_for_text("#frames title", "rebuild_index")
    browser.switch_to.default_content()


def view_a_copy(incident, folder, public_pmud, browser):
    copy = shutil.copy(incident.file, folder / "for-the-ticket.pmud")
    copy.chmod(0o444)
    with View(copy, program=public_pmud, wrapper=host.as_nobody()) as view:
        browser.visit(view.port)
        assert_shows_the_burst(browser, incident)
        assert browser.texts("#source b, #status") == ["File", os.uname().nodename]
        assert os.uname().release in browser.texts("#source span")[0]
        assert_shows_the_cause(browser)
        asked = browser.execute_script(
            "return performance.getEntriesByType('resource').map(entry => entry.name)")
        assert sum("since=" in name for name in asked) == 1
        assert not any("metrics.json" in name for name in asked)
        browser.get("about:blank")


def test_a_copy_of_its_file_shows_the_burst_and_its_cause(incident, folder, public_pmud, browser):
    view_a_copy(incident, folder, public_pmud, browser)


@slow
def test_the_file_has_the_minutes_before_the_burst(cgroups, tmp_path, folder, public_pmud, browser):
    view_a_copy(record_burst(tmp_path, 122), folder, public_pmud, browser)


def test_the_tasks_that_fired_the_trigger_have_a_flame_graph_of_their_own(incident, browser):
    with View(incident.file) as view:
        browser.visit(view.port)
        browser.wait_for_text("#incident-process:not([hidden])", "Flame graph of burst")
        browser.find("#incident-process").click()
        host.wait_for(lambda: browser.linked().get("comm") == "burst", "the address")
        browser.refresh()
        browser.wait_for_text("#profile-rows td", "rebuild_index")
        assert browser.texts("#profile-process :checked") == ["Tasks named burst"]
        assert "comm=burst" in browser.find("iframe").get_attribute("src")
        browser.get("about:blank")


def test_it_warns_of_an_earlier_burst_whose_mark_the_file_lacks(incident, tmp_path, browser):
    copy = shutil.copy(incident.file, tmp_path)
    with View(copy) as view:
        history = json.loads(view.get(
            f"/history.json?from={incident.began - 10}&to={incident.began + 10}&collect[]=seeks"))
    times, rates = history["times"], [rate or 0 for rate in history["metrics"][0]["values"]]
    # A later tick of the burst becomes the incident, so that the burst's start lies before it.
    tick = next(i for i in range(1, len(rates)) if rates[i] > 500
                and 2.2 * sum(rates[:i]) / i < rates[i] < 1.9 * max(rates[:i]))
    later = {"trigger": "storm", "condition": CONDITION, "since": times[tick - 1],
             "time": times[tick], "until": times[tick]}
    with closing(sqlite3.connect(copy)) as database, database:
        database.execute("DELETE FROM marks")
        database.execute("UPDATE properties SET checksum = NULL, value = ?",
                         [json.dumps({"description": {"incident": later}})])
    with View(copy) as view:
        browser.visit(view.port)
        browser.wait_for_text("#legend-caveat", "The time before has a burst of seeks too.")
        browser.get("about:blank")


def test_the_slow_calls_of_the_burst_and_the_config_have_links(incident, browser):
    with View(incident.file) as view:
        browser.visit(view.port)
        browser.settle()
        browser.find("#histograms .to-trace button").click()
        change = browser.wait_for_text("#trace-change", "against")
        calls = browser.texts("#trace-events summary")
        assert change.startswith(f"{len(calls)} calls in ") and "against 0 calls" in change
        browser.find("#trace-events summary").click()
        browser.wait_for_text("#trace-events .stack", "wait_for_disk")
        browser.find("#trace-bucket").send_keys(Keys.END)
        host.wait_for(lambda: "bucket" in browser.linked(), "the address")
        bucket = browser.texts("#trace-bucket :checked")

        browser.refresh()
        browser.wait_for_text("#trace-change", "against")
        assert browser.texts("#trace-bucket :checked") == bucket
        browser.find("#trace-close").click()
        browser.find("#open-config").click()
        host.wait_for(lambda: set(browser.linked()) == {"start", "end", "from", "to", "config"},
                      "the address")
        browser.refresh()
        browser.wait_for_text("#config[open] pre div", CONDITION)
        browser.get("about:blank")


def test_with_a_token_an_incident_opens_after_the_recording_has_dropped_it(
        incident, start, folder, write_config, tmp_path, browser):
    recordings = folder / "recordings"
    shutil.copytree(incident.recordings, recordings, ignore=shutil.ignore_patterns("recording.*"))
    for path in recordings, *recordings.rglob("*"):
        original = (incident.recordings / path.relative_to(recordings)).stat()
        os.chown(path, original.st_uid, original.st_gid)
    write_config(TOKEN, "tokens")
    pmud = start("[daemon]\ninterval = 500ms\n[http]\nbearer_token_file = tokens\n"
                 + recorder_section(recordings) + Load().section("today", per="host"),
                 headers={"Authorization": f"Bearer {TOKEN}"})
    wait_until_recording(pmud)
    # This answers the browser's prompt, which a test cannot reach.
    browser.get(f"http://token:{TOKEN}@127.0.0.1:{pmud.port}/")
    browser.wait_for_text("#status", "Live")
    browser.wait_for_text("#picker:not([hidden]) #open-incidents", "Incidents (1)")
    browser.find("#open-incidents").click()
    assert CONDITION in browser.wait_for_text("#incidents li", "storm")
    saved = browser.download("#incidents li a", tmp_path, "storm-*.pmud")
    assert saved.read_bytes() == incident.file.read_bytes()

    browser.find("#incidents li button").click()
    assert_shows_the_burst(browser, incident)
    assert browser.linked()["incident"] == incident.file.stem
    assert browser.texts('[data-chart="today"]') == []
    selection = browser.download("#download", tmp_path, "recording-*.pmud")
    with View(selection) as view:
        contents = json.loads(view.get("/recording.json"))
    assert abs(contents["from"] - incident.began) < 2 and contents["to"] - contents["from"] < 6
    assert_shows_the_cause(browser)

    browser.find("#profile-close").click()
    browser.find("#live").click()
    browser.wait_for_text("#status", "Live")
    browser.find('[data-chart="today"]')
    assert browser.linked() == {} and not browser.find("#incident").is_displayed()
    browser.back()
    assert_shows_the_burst(browser, incident)
    browser.get("about:blank")
