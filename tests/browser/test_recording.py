"""Moving through a recording on the page: a made-up week, written by the real recorder's code."""

import json
import re
import shutil
import sqlite3
import time
from contextlib import closing, contextmanager

import pytest
from harness import host
from harness.marks import slow
from harness.recorder import commit, recorder_section
from harness.synthetic import FAMILIES, SPIKE_HITS, START, WEEK, Tick, hits_of, write_recording
from harness.view import View
from synthetic import history, metric, serve

pytest.importorskip("selenium", reason="missing tool: python3-selenium")
from selenium.webdriver import ActionChains  # noqa: E402

DAY = 86400
INTERVAL = 20
# In seconds since the start.
SPIKE, GAP, RELOAD, FAILURE = 4 * DAY + 12340, 2 * DAY, 6 * DAY, DAY
REQUESTS = '[data-chart="requests"]'
QUEUE = '[data-chart="queue"]'
# Where the charts begin, right of their labels.
AXIS_PIXELS = 52
HOSTILE = '<img src=x onerror="document.title=1">\u202e'


@contextmanager
def viewing(path, browser):
    with View(path) as view:
        if b"<script" not in view.get("/"):
            pytest.skip("missing tool: built without dygraphs")
        yield view
        browser.get("about:blank")


@pytest.fixture(scope="module")
def week(tmp_path_factory, chromium):
    path = write_recording(tmp_path_factory.mktemp("week"), seconds=WEEK, interval=INTERVAL,
                           spike=SPIKE, gap=GAP, gap_seconds=DAY // 2, redefine=RELOAD,
                           failure=FAILURE, failure_seconds=600)
    with viewing(path, chromium) as view:
        yield view


def visit(browser, server, **link):
    """Times are in seconds since the start."""
    browser.visit(server.port, "/?" + "&".join(
        f"{name.rstrip('_')}={value if isinstance(value, str) else START + value}"
        for name, value in link.items()))
    browser.settle()


def window(browser):
    browser.settle()
    link = host.wait_for(lambda: "start" in browser.linked() and browser.linked(), "the address")
    return float(link["start"]) - START, float(link["end"]) - START


def press(browser, key):
    ActionChains(browser, 0).send_keys(key).perform()
    return window(browser)


def place_of(browser, card, seconds):
    """The point of the screen at which a card's chart has that time."""
    start, end = window(browser)
    browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", browser.find(card))
    browser.find(f"{card} canvas")
    box = browser.execute_script("return arguments[0].getBoundingClientRect().toJSON()",
                                 browser.find(f"{card} .glass"))
    x = AXIS_PIXELS + (box["width"] - AXIS_PIXELS - 1) * (seconds - start) / (end - start)
    return round(box["x"] + x), round(box["y"] + 40)


def point_at(browser, card, seconds):
    actions = ActionChains(browser, 0)
    actions.w3c_actions.pointer_action.move_to_location(*place_of(browser, card, seconds))
    actions.perform()


def drag(browser, card, first, last):
    start, end = place_of(browser, card, first), place_of(browser, card, last)
    actions = ActionChains(browser, 0)
    pointer = actions.w3c_actions.pointer_action
    pointer.move_to_location(*start).pointer_down().move_to_location(*end).pointer_up()
    actions.perform()


def coloured_height(browser, card, seconds, reach=2):
    """How far up a chart's lines and bands reach around that time, from 0 to 1. Grey is no colour,
    and a mark's line is broken."""
    x, _ = place_of(browser, card, seconds)
    return browser.execute_script("""
        const [canvas, x, reach] = arguments, width = 2 * reach + 1, height = canvas.height - 18;
        const copy = new OffscreenCanvas(width, height).getContext("2d");
        copy.drawImage(canvas, Math.round(canvas.getBoundingClientRect().x) - x + reach, 0);
        const {data} = copy.getImageData(0, 0, width, height);
        const isColoured = pixel => {
            const [red, green, blue, alpha] = data.slice(4 * pixel, 4 * pixel + 4);
            return alpha > 50 && Math.max(red, green, blue) - Math.min(red, green, blue) > 60;
        };
        const columns = [...Array(width).keys()];
        const isSolid = y => columns.some(x => [0, 1, 2, 3, 4].every(
            below => isColoured((y + below) * width + x)));
        return 1 - ([...Array(height - 4).keys()].find(isSolid) ?? height) / height;
        """, browser.find(f"{card} canvas"), x, reach)


def true_mean(family, series, first, last, interval=INTERVAL):
    """The rate of those series together, by the formula that made the recording."""
    ticks = [Tick(0, interval, 1000 * end) for end in range(first + interval, last + 1, interval)]
    return sum(hits_of(FAMILIES[family], index, tick, {"interval": interval})
               for index in series for tick in ticks) / (last - first)


def rates(browser, selector):
    """The numbers in those texts, which have three digits."""
    found = (re.search(r"([\d.]+)([kM]?)/s", text).groups() for text in browser.texts(selector))
    return pytest.approx([float(digits) * {"": 1, "k": 1e3, "M": 1e6}[prefix]
                          for digits, prefix in found], rel=0.006)


def zoom_to_the_spike(browser, card, interval):
    peak = SPIKE_HITS / interval + true_mean(0, range(3), SPIKE - interval, SPIKE, interval)
    assert window(browser) == pytest.approx((0, WEEK), abs=interval)
    assert [peak] == rates(browser, f"{card} .beside button")
    assert coloured_height(browser, card, SPIKE) > 0.8
    assert coloured_height(browser, card, DAY / 2) < 0.1
    for _ in range(4):
        if not browser.find("#legend-band").is_displayed():
            break
        drag(browser, card, *(SPIKE + sign * (window(browser)[1] - window(browser)[0]) / 40
                              for sign in (-1, 1)))
        browser.settle()
        assert [peak] == rates(browser, f"{card} .beside button")
    assert browser.texts("#legend-mean") == [f"each tick of {interval} s"]
    browser.find(f"{card} .beside button").click()
    browser.settle()
    assert press(browser, "+") == (SPIKE - interval, SPIKE)
    assert [peak] == rates(browser, f"{card} .value")
    assert browser.texts(f"{card} li:nth-child(2) span") == ["burst"]


def test_zoom_goes_from_a_week_to_the_one_tick_of_a_spike(week, browser):
    visit(browser, week, filter="requests")
    assert browser.texts("#status, #source b") == ["File", "made-up"]
    assert browser.texts(".card h3") == ["requests (as defined earlier)", "requests"]
    zoom_to_the_spike(browser, "#breakdowns .card:first-child", INTERVAL)


@slow
def test_so_it_does_with_a_tick_every_second(tmp_path, browser):
    with viewing(write_recording(tmp_path, seconds=WEEK, spike=SPIKE), browser) as view:
        visit(browser, view, filter="requests")
        zoom_to_the_spike(browser, REQUESTS, 1)


def test_keys_presets_typed_times_the_strip_and_back_move_the_window(week, browser):
    visit(browser, week, filter="queue", start=4 * DAY, end=5 * DAY)
    assert press(browser, "[") == (3.5 * DAY, 4.5 * DAY)
    assert press(browser, "+") == (3.875 * DAY, 4.125 * DAY)
    assert press(browser, "]") == (4 * DAY, 4.25 * DAY)
    assert press(browser, "-") == (3.625 * DAY, 4.625 * DAY)
    moment = browser.texts("#moment, .value")
    browser.find('[data-last="3600"]').click()
    assert window(browser) == (WEEK - 3600, WEEK) == press(browser, "]")
    browser.back()
    assert window(browser) == (3.625 * DAY, 4.625 * DAY)
    assert browser.texts("#moment, .value") == moment

    strip = browser.find("#strip")
    ActionChains(browser, 0).move_to_element(strip).click_and_hold().move_by_offset(
        strip.rect["width"] // 7, 0).release().perform()
    assert window(browser) == pytest.approx((3.5 * DAY, 4.5 * DAY), abs=DAY / 50)

    browser.execute_script("""
        document.querySelectorAll("#times input").forEach((input, i) => {
            const time = new Date(1000 * arguments[i]);
            input.valueAsNumber = time - 60000 * time.getTimezoneOffset();
            input.dispatchEvent(new Event("input", {bubbles: true}));
        });""", START + 600, START + 1200)
    browser.find("#times button").click()
    assert window(browser) == (600, 1200)


def test_fingers_zoom_on_a_phone(week, browser):
    browser.emulate(360, 700)
    visit(browser, week, filter="queue", start=3 * DAY, end=5 * DAY)
    assert browser.execute_script("return document.documentElement.scrollWidth") == 360
    zoom, header = browser.find("#zoom").rect, browser.find("header").rect
    assert zoom["y"] + zoom["height"] <= header["height"]

    def fingers(*days):
        return [place_of(browser, ".card", day * DAY) for day in days]

    def after_touch(*steps):
        former = window(browser)
        browser.touch(*steps)
        host.wait_for(lambda: window(browser) != former, "another window")
        return window(browser)
    assert after_touch(fingers(3.8, 4.2), fingers(3.6, 4.4), fingers(3.2, 4.8)) == pytest.approx(
        (3.75 * DAY, 4.25 * DAY), abs=DAY / 50)
    assert after_touch(fingers(3.9), fingers(4), fingers(4.1)) == pytest.approx(
        (3.9 * DAY, 4.1 * DAY), abs=DAY / 50)
    browser.find('#zoom [data-key="-"]').click()
    assert window(browser) == pytest.approx((3.6 * DAY, 4.4 * DAY), abs=DAY / 10)


def test_a_gap_is_a_gap_and_marks_have_their_text(week, browser):
    visit(browser, week, filter="queue")
    assert coloured_height(browser, QUEUE, GAP + DAY / 4) == 0
    assert coloured_height(browser, QUEUE, GAP - DAY / 4) > 0.5
    point_at(browser, QUEUE, GAP + DAY / 4)
    assert browser.texts("#moment")[0].startswith("Not recorded: ")
    assert browser.texts(f"{QUEUE} .value") == ["–"]
    for seconds, text in ((GAP, "pmud stopped"), (SPIKE, "the trigger burst fired"),
                          (RELOAD, "the config was reloaded")):
        point_at(browser, QUEUE, seconds)
        assert text in browser.texts(f"{QUEUE} .flag")[0]
    assert browser.texts("#marks b") == ["start", "stop", "start", "trigger", "reload"]
    assert len(browser.texts("#strip .run")) == 2 and len(browser.texts("#strip .mark")) == 5
    assert 'no tracepoint "made:up"' in browser.wait_for_text(".problem", "Failed in this time")

    visit(browser, week, start=GAP + 600, end=GAP + 1200)
    assert browser.texts(".card") == []
    browser.wait_for_text(".problem", "Nothing was recorded in ")


def test_a_range_stands_beside_the_one_before_it(week, browser):
    picked, before = (DAY // 2, DAY // 2 + 100), (DAY // 2 - 100, DAY // 2)
    visit(browser, week, start=DAY // 2 - 600, end=DAY // 2 + 600, from_=picked[0], to=picked[1])
    assert [true_mean(0, range(3), *times) for times in (picked, before)] == rates(
        browser, f"{REQUESTS} :is(.value, .beside span)")
    assert browser.texts(f"{REQUESTS} li:nth-child(2) span") == ["k2"]
    assert [true_mean(0, [2], *times) for times in (before, picked)] == rates(
        browser, f"{REQUESTS} li:nth-child(2) > :is(small:first-of-type, b)")

    victim, culprit = (int(browser.texts(selector)[0][1]) for selector in (
        ".matrix tbody th span", ".matrix thead th:nth-child(3)"))
    shown = browser.texts(".matrix tbody tr:first-child td:nth-of-type(2) > *")
    assert list(map(float, shown)) == pytest.approx(
        [true_mean(2, [4 * victim + culprit], *times) / 10 for times in (picked, before)], abs=0.11)


def test_a_range_has_a_total_which_a_gap_makes_a_lower_bound(week, browser):
    visit(browser, week, filter="requests", start=DAY // 2, end=DAY // 2 + 100)
    digits, prefix = re.fullmatch(r"total ([\d.]+)(k?)", browser.texts(".beside data")[0]).groups()
    assert float(digits) * (1000 if prefix else 1) == pytest.approx(
        100 * true_mean(0, range(3), DAY // 2, DAY // 2 + 100), rel=0.006)
    visit(browser, week, filter="requests", start=GAP - 100, end=GAP + DAY)
    assert browser.texts(".beside data")[0].startswith("total ≥ ")


def test_it_warns_of_a_trigger_in_the_time_before(week, browser):
    for start, caveat in ((SPIKE + 100, "A trigger's condition also held in the time before."),
                          (SPIKE + 1000, "")):
        visit(browser, week, filter="queue", start=start, end=start + 200)
        assert browser.texts("#legend-caveat, .beside data") == [caveat, ""]


def test_a_strangers_text_stays_text_and_damage_is_named(tmp_path, browser):
    path = shutil.copy(write_recording(tmp_path / "made", seconds=1200), tmp_path / "<b>.pmud")
    incident = {"trigger": HOSTILE, "condition": HOSTILE, "name": HOSTILE, "time": START + 60,
                "since": START + 50, "until": START + 70, "labels": {HOSTILE: HOSTILE}}
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("UPDATE runs SET checksum = NULL, description = ?, to_ns = ?",
                         [json.dumps({"host": HOSTILE, "kernel": HOSTILE, "cpu": [HOSTILE]}),
                          (START + 1200) * 10**9])
        database.execute("UPDATE marks SET checksum = NULL, details = ?",
                         [json.dumps({"text": HOSTILE, "config": HOSTILE})])
        database.execute("INSERT INTO properties VALUES (1, ?, NULL)",
                         [json.dumps({"description": {"incident": incident}})])
        database.execute("UPDATE contents SET frame = zeroblob(9) WHERE id IN (SELECT id FROM"
                         " blocks WHERE kind = 'ticks' AND ? BETWEEN from_ns AND to_ns)",
                         [(START + 600) * 10**9])
    with viewing(path, browser) as view:
        visit(browser, view, start=0, end=600, config="yes")
        spelt = HOSTILE.replace("\u202e", "\\u{202e}")
        assert browser.texts("#source b, #incident code, #marks span, #config-text") == 4 * [spelt]
        assert browser.texts("main img, dialog img") == [] and spelt in browser.title
        browser.wait_for_text(".problem", "Parts of the recording cannot be read")
        assert browser.texts("#strip .missing")
        assert browser.find("#legend-gap").is_displayed()


def test_a_link_from_the_live_page_still_opens_after_a_restart(start, folder, load, browser):
    config = ("[daemon]\ninterval = 100ms\n" + recorder_section(folder / "recordings")
              + load.section(per="host"))
    pmud = start(config)
    if b"<script" not in pmud.get("/"):
        pytest.skip("missing tool: built without dygraphs")
    commit(pmud, folder / "recordings")
    first = time.time()
    load.make(1000)
    pmud.wait_for_tick()
    last = time.time()
    pmud.stop()
    pmud = start(config)
    commit(pmud, folder / "recordings")
    browser.visit(pmud.port, f"/?from={first}&to={last}")
    browser.wait_for_text("#status", "Past")
    browser.settle()
    assert float(browser.texts(".value span")[0].rstrip("k")) > 0
    browser.find('[data-last="Infinity"]').click()
    browser.settle()
    assert browser.find("#legend-gap").is_displayed()
    assert browser.texts("#marks b")[-3:] == ["stop", "start", "reload"]
    browser.find("#live").click()
    browser.wait_for_text("#status", "Live")
    browser.wait_for_text("#moment", "every 0.1 s")
    assert browser.texts(".value") == ["0/s"] and not browser.find(".beside").is_displayed()
    browser.get("about:blank")


def test_it_says_why_there_is_no_recording(show, browser, load):
    pmud = show(load.section())
    assert "add a [recorder] section" in browser.texts("#no-recording")[0]
    browser.visit(pmud.port, f"/?start={START}&end={START + 60}")
    browser.wait_for_text(".problem", "add a [recorder] section")

    # On loopback pmud refuses nobody, so this stands in for its answer to another host.
    with serve(pmud) as mock:
        mock.history = history([1], metric("calls", [1]), recording="rolling")
        mock.refusals = {"/recording.json": "recordings are served only with authentication"}
        browser.visit(mock.server_port)
        assert "ssh -L" in browser.wait_for_text("#no-recording", "only with authentication")
        browser.visit(mock.server_port, f"/?start={START}&end={START + 60}")
        browser.wait_for_text(".problem", "only with authentication")
        assert browser.texts(".card") == []
        browser.find("#live").click()
        browser.find(".card")
        browser.get("about:blank")
    assert [line for line in browser.complaints() if " 403 " not in line] == []


def test_the_picker_comes_once_the_recording_answers_again(week, browser):
    with serve(week) as mock:
        mock.history = history([1], metric("calls", [1]), recording="rolling")
        mock.refusals, mock.refusal_status = {"/recording.json": "busy"}, 503
        browser.visit(mock.server_port)
        browser.wait_for_text("#no-recording", "busy")
        mock.refusals = {"/incidents.json": "busy"}
        browser.find("#picker:not([hidden])")
        browser.get("about:blank")
    assert [line for line in browser.complaints() if " 503 " not in line] == []
