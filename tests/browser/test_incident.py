"""Looking into an incident on the page: its numbers, its links, and what it says when it has none.

The tests share one pmud. Those that need exact ticks put a synthetic history before it.
"""

import os
import re
import shutil
import signal
import subprocess
import time
from contextlib import ExitStack, suppress

import pytest
from harness import host
from harness.daemon import Daemon
from harness.load import Load
from synthetic import history, metric, serve

pytest.importorskip("selenium", reason="missing tool: python3-selenium")
from selenium.webdriver import ActionChains, Keys  # noqa: E402
from selenium.webdriver.support.select import Select  # noqa: E402

LOAD = Load()
TOKEN = "a-token-of-enough-length"
PHONE = 360
CONFIG = ("[daemon]\ninterval = 200ms\n"
          "[counter unmatched]\nevent = cs\ncgroups = no-such.slice/*.service\n"
          + LOAD.section("keys", by="offset", per="host")
          + "[counter switches]\nevent = sched:sched_switch\nper = host\nhelp = Switches\n"
          "[counter requests]\nevent = block:block_rq_issue\nper = host\nhelp = Requests\n"
          f"[profile seeks]\nevent = {LOAD.event}\nfilter = fd == {LOAD.magic}\nperiod = 1\n")


@pytest.fixture(scope="module")
def pmud(root, tmp_path_factory):
    config = tmp_path_factory.mktemp("incident") / "pmud.ini"
    config.write_text(CONFIG)
    with Daemon("-c", config) as daemon:
        daemon.config = config
        if b"<script" not in daemon.get("/"):
            pytest.skip("missing tool: built without dygraphs")
        daemon.wait_for_tick()
        yield daemon


@pytest.fixture(scope="module")
def mock(pmud):
    with serve(pmud) as server:
        yield server


def visit(browser, port, query=""):
    browser.visit(port, f"/{query}")
    browser.find(".card")


def show_history(browser, mock, *arguments, **members):
    mock.history = history(*arguments, **members)
    visit(browser, mock.server_port)


def pick_last(browser, chart, n_ticks):
    browser.find(f'[data-chart="{chart}"] .glass').send_keys(Keys.END)
    ActionChains(browser, 0).key_down(Keys.SHIFT).send_keys(Keys.LEFT * (n_ticks - 1)).key_up(
        Keys.SHIFT).perform()


def ranking(browser, chart):
    rows = browser.texts(f'[data-chart="{chart}"] li :is(span, b)')
    return dict(zip(rows[::2], rows[1::2]))


def part(key, values):
    return {"labels": {"key": key}, "values": values}


def seek(offset, count):
    for _ in range(count):
        with suppress(OSError):
            os.lseek(LOAD.magic, offset, os.SEEK_SET)


def test_the_rows_of_a_range_add_up_to_its_total(mock, browser):
    steady = [part(key, 20 * [100]) for key in "abc"]
    burst = part("burst", 19 * [None] + [5000])
    show_history(browser, mock, 20 * [1],
                 metric("all", 19 * [300] + [5300], parts=[*steady, burst]),
                 metric("some", 19 * [340] + [5340], parts=[*steady, burst]))
    pick_last(browser, "all", 11)
    assert browser.texts(".value") == ["755/s", "795/s"]
    rows = dict.fromkeys("abc", "100/s")
    assert ranking(browser, "all") == {"burst": "455/s", **rows}
    # Before it had a row, the key may have had some of the hits in "other".
    assert ranking(browser, "some") == {"burst": "≥ 455/s", **rows, "other": "40/s"}


def test_a_mean_weighs_ticks_by_their_length(mock, browser):
    rates = [7, 100, 100, 10, 100, 100]
    show_history(browser, mock, [1, 1, 1, 19, 1, 1], metric(
        "calls", rates, parts=[part("a", rates), part("b", 6 * [0])],
        cpus=[{"cpu": 0, "values": rates}]))
    pick_last(browser, "calls", 5)
    # 590 calls in 23 seconds.
    assert browser.texts('.value, .facts b, li:first-child b') == 4 * ["25.7/s"]


def test_a_spike_stays_when_its_row_goes_to_another_key(pmud, browser):
    seek(1, 20)
    pmud.wait_for_tick()
    spike_end = pmud.json()["time"]

    def has_lost_its_row():
        for offset in range(2, 10):
            seek(offset, 100)
        return '{"offset":"1"}' not in re.search(
            r'"pmud_keys_total".*?"parts":(.*?\]\}\])', pmud.get("/history.json").decode())[1]
    host.wait_for(has_lost_its_row, "eight busier keys", pause=0.1)
    visit(browser, pmud.port, f"?filter=keys&from={spike_end - 5}&to={spike_end}")
    rate = ranking(browser, "keys")["offset 1"]
    assert [rate] == browser.texts('[data-chart="keys"] .value') and float(rate[:-2]) > 0


def test_a_frozen_daemon_shows_as_stale_wherever_the_page_is_scrolled(pmud, browser):
    browser.emulate(PHONE, 400)
    visit(browser, pmud.port)
    browser.wait_for_text("#status", "Live")
    browser.execute_script("scrollTo(0, 9999)")
    with ExitStack() as thaw:
        for pid in pmud.pid, *host.children(pmud.pid):
            os.kill(pid, signal.SIGSTOP)
            thaw.callback(os.kill, pid, signal.SIGCONT)
        # The browser's own timers run in order, however busy the machine is. Three ticks are
        # 0.6 s, and a slow browser is allowed another second.
        assert browser.execute_async_script("""setTimeout(() => {
            const status = document.querySelector("#status");
            arguments[0]([status.textContent, scrollY > 0, status.getBoundingClientRect().top > 0]);
        }, 1900)""") == ["Stale", True, True]
    browser.wait_for_text("#status", "Live")
    assert [line for line in browser.complaints() if " 503 " not in line] == []


def test_problems_have_a_cause_a_place_and_a_remedy(pmud, mock, browser):
    visit(browser, pmud.port)
    absence, = browser.texts('[data-chart="unmatched"] .absence')
    assert "no-such.slice/*.service" in absence and f"{pmud.config}:3" in absence
    assert "systemd-cgls" in absence
    try:
        pmud.config.write_text("[daemon]\nintervall = 1s\n")
        os.kill(pmud.pid, signal.SIGHUP)
        problem = browser.wait_for_text(".problem", "The last reload failed")
    finally:
        pmud.config.write_text(CONFIG)
        os.kill(pmud.pid, signal.SIGHUP)
    assert f"{pmud.config}:2" in problem and '"interval"?' in problem

    failure = {"event": "cycles", "reason": "unsupported", "message": "no hardware counter"}
    show_history(browser, mock, [1], metric("hw", [None], series=0),
                 definitions=[{"name": "hw", "location": "a.ini:7"}],
                 sections=[{"name": "hw", "up": False, "failures": [failure]},
                           {"name": "shared", "up": True, "coverage": 0.93, "failures": []}])
    failing, partial = browser.texts(".problem")
    assert all(text in failing for text in ("no hardware counter", "a.ini:7", "optional = yes"))
    assert browser.texts(".absence")[0].startswith("Not counted (a.ini:7)")
    # `pmud top` warns below 95% too.
    assert "shared (93%)" in partial


def test_the_filter_knows_events_and_plain_words(pmud, browser):
    visit(browser, pmud.port)
    for word, charts in ("disk", ["requests"]), ("sched_switch", ["switches"]):
        browser.find("#filter").clear()
        browser.find("#filter").send_keys(word)
        assert browser.texts(".card h3") == charts


def test_quantiles_say_their_range(mock, browser):
    show_history(browser, mock, 9 * [1], metric("sizes", 9 * [1], type="histogram", buckets=[
        {"le": 8, "values": 9 * [1]}]))
    clocks = [time.strftime("%T", time.localtime(end)) for end in mock.history["times"]]
    pick_last(browser, "sizes", 3)
    assert re.search(f"over .*{clocks[5]} – .*{clocks[8]}", browser.texts(".foot")[0])


def test_the_menu_of_the_map_keeps_a_pause(mock, browser):
    def metrics(values):
        return [metric(name, values, cpus=[{"cpu": 0, "values": values}]) for name in "ab"]
    show_history(browser, mock, [1, 1], *metrics([1, 2]))
    browser.find("#pause").click()
    moment = browser.texts("#moment")
    times = mock.history["times"]
    mock.history = {**mock.history, "next_tick": 3, "times": [*times, times[1] + 1],
                    "metrics": metrics([1, 2, 3])}
    Select(browser.find("#cpu-metric")).select_by_visible_text("b")
    browser.wait_for_text("#overview .help", "Count of b")
    assert browser.texts("#moment") == moment
    assert browser.texts(".value, .facts b") == 4 * ["2/s"]
    browser.find("#pause").click()
    browser.wait_for_text(".facts b", "3/s")


def test_on_a_phone_a_tap_holds_a_tick_and_no_text_is_cut(mock, browser):
    browser.emulate(PHONE)
    rates = list(range(40))
    show_history(browser, mock, 40 * [1], metric("calls", rates, parts=[
        part(f"{'a-long-name-' * 6}{end}", rates if end else 40 * [0]) for end in (0, 1)]))
    browser.find(".canvas canvas")
    glass = browser.find(".glass").rect
    browser.touch([(glass["x"] + glass["width"] / 2, glass["y"] + 20)])
    host.wait_for(lambda: browser.texts(".glass:focus"), "the tap to end")
    assert browser.texts("#moment")[0].startswith("At ") and browser.texts(".value") != ["39/s"]
    assert browser.execute_script("""return [...document.querySelectorAll("header *, li *")]
        .filter(e => e.clientWidth && e.scrollWidth > e.clientWidth).map(e => e.outerHTML)""") == []
    browser.find("#clear").click()
    assert browser.texts(".value") == ["39/s"]


def test_a_chart_is_saved_as_a_picture(mock, browser, tmp_path):
    show_history(browser, mock, 40 * [1], metric("calls", list(range(40))))
    browser.find(".canvas canvas")
    picture = browser.download(".more button", tmp_path, "calls-*.png")
    has_line = browser.execute_async_script("""
        const [bytes, done] = arguments;
        createImageBitmap(new Blob([new Uint8Array(bytes)])).then(image => {
            const context = new OffscreenCanvas(image.width, image.height).getContext("2d");
            context.drawImage(image, 0, 0);
            const {data} = context.getImageData(0, 0, image.width, image.height);
            done(data.some((blue, i) => i % 4 === 2 && blue > data[i - 2] + 90));
        });""", list(picture.read_bytes()))
    assert has_line


def test_a_link_to_a_time_that_is_gone_says_so(pmud, browser):
    visit(browser, pmud.port, "?from=2020-03-01T14:05:00Z&to=2020-03-01T14:06:00Z&profile=seeks")
    browser.wait_for_text(".problem", "The charts have nothing of 2020-03-0")
    message = browser.wait_for_text("#profile-message", "The profile has no samples")
    assert "from=" not in message
    assert [line for line in browser.complaints() if not re.search(" (404|503) ", line)] == []


@pytest.fixture(scope="module")
def change(pmud, tmp_path_factory):
    """A link to a range in which two programs seek, after one in which this process alone did."""
    pmud.snapshot_after(int(time.time()) + 1)
    seek(0, 50)
    # A range is rounded to the profile's windows, so no seek may lie near one of its ends.
    start = int(time.time() + 0.6) + 1
    pmud.snapshot_after(start + 1)
    program = shutil.copy(host.BUILD_DIR / "tests/system/load",
                          tmp_path_factory.mktemp("change") / "newcomer")
    seek(0, 10)
    subprocess.run([program, "lseek", str(LOAD.cpu), str(LOAD.magic), "30"], check=True)
    end = max(int(time.time() + 0.6) + 1, start + 3)
    pmud.snapshot_after(end + 0.5)
    return f"?from={start}&to={end}"


def in_graph(browser, script):
    """Waits until the script's result is true in the flame graph."""
    return host.wait_for(lambda: browser.execute_script(f"""
        const graph = document.querySelector("iframe")?.contentDocument;
        return graph?.querySelector(".note tspan") && {script}"""), script)


def test_a_copy_of_the_address_opens_the_same_view(pmud, change, browser):
    visit(browser, pmud.port)
    browser.find("#filter").send_keys("keys")
    pick_last(browser, "keys", 25)
    view = browser.texts("#moment, .card h3, .value")
    browser.find("#open-profile").click()
    browser.find("#profile-inline").click()
    host.wait_for(lambda: "inline" in browser.linked(), "the address")
    in_graph(browser, "true")
    period = browser.texts("#profile-range")
    address = browser.current_url
    browser.get("about:blank")
    browser.get(address)
    in_graph(browser, "true")
    assert browser.texts("#moment, .card h3, .value") == view and view[0].startswith("Mean of")
    assert browser.texts("#profile-range") == period
    assert browser.find("#profile-inline").is_selected()

    browser.find("#profile-close").click()
    host.wait_for(lambda: "profile" not in browser.linked(), "the dialog to leave the address")
    assert browser.texts("#moment, .card h3, .value") == view
    assert set(browser.linked()) == {"filter", "from", "to"}


def test_the_dialog_compares_filters_and_searches(pmud, change, browser):
    browser.emulate(height=500)
    browser.execute_cdp_cmd("Emulation.setTimezoneOverride", {"timezoneId": "Asia/Kolkata"})
    try:
        visit(browser, pmud.port, f"{change}&profile=seeks")
        note = in_graph(browser, "graph.querySelector('.note tspan').parentNode.textContent")
        local_hour = browser.execute_script(
            "return new Date(1000 * arguments[0]).toTimeString().slice(0, 2)",
            float(browser.linked()["from"]))
        assert all(text.endswith(" UTC+05:30") for text in browser.texts("#when, #profile-range"))
    finally:
        browser.execute_cdp_cmd("Emulation.setTimezoneOverride", {"timezoneId": ""})
    assert "UTC" not in note and f" {local_hour}:" in note
    assert browser.find("#profile-rows tr").rect["y"] < 500

    browser.find("#profile-close").send_keys("/")
    ActionChains(browser).send_keys("newcomer").perform()
    in_graph(browser, "graph.querySelector('#matched').value === '75.00% match'")
    browser.find("#profile-compare").click()
    in_graph(browser, "graph.querySelector('#heading').textContent.startsWith('Difference') && "
                      "graph.querySelector('#matched').value === '75.00% match'")
    assert browser.texts("#profile-table th")[:3] == ["Total", "Before", "Change"]
    link = browser.linked()
    seconds = float(link["to"]) - float(link["from"])
    seeks = [[float(text[:-2]) * seconds
              for text in browser.texts(f"#profile-rows td:nth-child({n})")] for n in (1, 2, 3)]
    assert seeks[2] == pytest.approx([now - before for now, before in zip(*seeks[:2])], abs=0.3)
    assert pytest.approx(30, rel=0.1) in seeks[2]

    browser.find("#profile-compare").click()
    processes = Select(browser.find("#profile-process"))
    in_graph(browser, "graph.querySelector('#heading').textContent.startsWith('Flame')")
    processes.select_by_visible_text(browser.wait_for_text("#profile-process option", "newcomer ("))
    in_graph(browser, "graph.querySelector('#matched').value === '100.00% match'")


def test_the_notes_of_a_flame_graph_fit_a_phone(pmud, change, browser):
    browser.emulate(PHONE)
    visit(browser, pmud.port, f"{change}&profile=seeks&compare=yes")
    in_graph(browser, "graph.defaultView.frameElement.height")
    width, *boxes = in_graph(browser, """[graph.defaultView.innerWidth,
        ...[...graph.querySelectorAll("#heading, #search, .note, #details, #frames")]
        .map(element => element.getBoundingClientRect().toJSON())]""")
    boxes.sort(key=lambda box: box["top"])
    assert len(boxes) == 7 and max(box["right"] for box in boxes) <= width
    assert all(upper["bottom"] <= lower["top"] for upper, lower in zip(boxes, boxes[1:]))


def test_a_token_opens_the_page_and_its_flame_graph(start, write_config, browser):
    write_config(TOKEN, "tokens")
    pmud = start(f"{CONFIG}[http]\nbearer_token_file = tokens\n",
                 headers={"Authorization": f"Bearer {TOKEN}"})

    def has_samples():
        seek(0, 1)
        return b";" in pmud.request("/profile/seeks?last=60&format=folded").body
    host.wait_for(has_samples, "samples", pause=0.1)
    # This answers the browser's prompt, which a test cannot reach.
    browser.get(f"http://token:{TOKEN}@127.0.0.1:{pmud.port}/?profile=seeks")
    in_graph(browser, "true")
    host.wait_for(lambda: "from" in browser.linked(), "the address")
    browser.get("about:blank")
