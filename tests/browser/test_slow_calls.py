"""From a latency's histogram to the calls in a bucket, and from a [trace]'s card to its events."""

import json
import os
import time
from urllib.request import urlopen

import pytest
from harness import host
from harness.traces import SEEK, events, fetch, is_subsequence, lock_files, slow_locks

pytest.importorskip("selenium", reason="missing tool: python3-selenium")
from selenium.webdriver import ActionChains, Keys  # noqa: E402
from selenium.webdriver.support.select import Select  # noqa: E402

TICKS = "[daemon]\ninterval = 250ms\n"
CHART = "#histograms .glass"
# Every lseek() is slow.
SEEKS = {"start": SEEK, "end": "syscalls:sys_exit_lseek", "trace_over": "0s"}


def catch_up(browser):
    """Returns once the page has a tick that began after now."""
    now = time.time()
    host.wait_for(lambda: browser.execute_async_script(
        "import('/web/focus.js').then(({focus}) => arguments[0](focus.times.at(-2) ?? 0))") > now,
        "the page to catch up")


def top_row(browser):
    """A point in the slowest bucket, near the left end of the chart."""
    box = browser.find(CHART).rect
    return box["x"] + 70, box["y"] + 3


def click(browser, x, y):
    actions = ActionChains(browser, 0)
    actions.w3c_actions.pointer_action.move_to_location(x, y).click()
    actions.perform()


def loaded(browser):
    """The dialog's message and notes."""
    host.wait_for(lambda: browser.texts("#trace[open]") and "Loading" not in
                  browser.texts("#trace-message")[0], "the trace")
    return browser.texts("#trace-message")[0], " ".join(browser.texts("#trace-notes p"))


def listed(browser, column):
    """The oldest first."""
    loaded(browser)
    return [text.strip() for text in reversed(browser.texts(f"#trace summary .{column}"))]


def close(browser):
    browser.find("#trace-close").click()
    host.wait_for(lambda: browser.texts("#trace-notes, #trace-message") == ["", ""], "no dialog")


def test_a_click_on_the_slow_bucket_lists_exactly_its_calls(show, browser, actor, folder, cgroups):
    pmud = show(TICKS + slow_locks(actor, fields="fd:path"))
    cgroup = cgroups.make("db")
    paths = lock_files(actor, folder, 100_002, 5, wrapper=cgroups.inside("db"))
    catch_up(browser)
    # A busy machine can hold up a slow call until it is in a later bucket.
    slowest = max(event["duration_seconds"] for event in events(pmud, "locks"))
    click(browser, *top_row(browser))
    if slowest > 0.5:
        low = 2.0 ** (int(slowest * 2).bit_length() - 2)
        assert listed(browser, "fields") == [
            f"fd={event['fields']['fd']}"
            for event in events(pmud, "locks", min_duration=f"{low:.9f}s")]
        Select(browser.find("#trace-bucket")).select_by_index(0)
    else:
        assert loaded(browser)[1] == \
            "This bucket straddles trace_over: only its calls of 300 ms or more were kept."
        assert browser.texts("#trace-bucket :checked")[0].startswith("250 ms – 500 ms")

    assert listed(browser, "fields") == [f"fd={path}" for path in paths]
    assert listed(browser, "cgroup") == [cgroup] * 5
    assert listed(browser, "task") == [f"{actor.name} ({events(pmud, 'locks')[0]['pid']})"] * 5
    assert browser.texts(".stack") == []
    for number in range(2, 7):
        row = f"#trace-events details:nth-child({number})"
        browser.find(f"{row} summary").click()
        browser.find(f"{row} .stack")
        assert is_subsequence(["lock_file", "lock_after_wait", "main", "_start"],
                              browser.texts(f"{row} li"))
    with urlopen(browser.find("#trace-links a:last-child").get_attribute("href")) as folded:
        assert int(folded.read().split()[-1]) == sum(
            round(event["duration_seconds"] * 1e9) for event in events(pmud, "locks"))
    browser.switch_to.frame(browser.find("#trace iframe"))
    assert "100.00%" in browser.wait_for_text("#frames title", "lock_after_wait")
    assert not any("lock_at_once" in title for title in browser.texts("#frames title"))
    browser.switch_to.default_content()
    close(browser)

    # The first arrow points at the slowest bucket, and the others go down to the fast calls.
    browser.find(CHART).send_keys(Keys.UP, *[Keys.DOWN] * 30, Keys.ENTER)
    assert "lies below trace_over, which is 300 ms" in loaded(browser)[1]
    assert listed(browser, "fields") == []


def test_each_bucket_has_its_own_calls_whatever_the_bounds(show, browser, actor):
    show(TICKS + actor.section("latency seeks", **SEEKS, stacks="no", subbuckets=8,
                               exact_buckets="300ns, 1us, 3us"))
    actor.do("[(seek(-1), n % 10 or time.sleep(0.001)) for n in range(150)]")
    catch_up(browser)
    browser.find(".to-trace button").click()
    assert loaded(browser)[0].startswith("150 calls. For stacks")
    counts = []
    for number, option in list(enumerate(browser.texts("#trace-bucket option")))[1:]:
        Select(browser.find("#trace-bucket")).select_by_index(number)
        counts.append(len(listed(browser, "time")))
        assert f"({counts[-1]} call" in option
    assert sum(counts) == 150 and len(counts) > 1


def test_the_picked_range_and_the_series_narrow_the_list(show, browser, actor, folder):
    show(TICKS + "[profile cpu]\nevent = cpu-clock\nunwind = fp\n" + actor.section(
        "latency seeks", **SEEKS, by="fd:path", fields="fd, offset", stacks="no",
        filter=f"{actor.filter} && offset >= 700 && offset <= 703"))
    paths = [str(folder / name) for name in ("a*", "ab")]

    def seek(offset):
        actor.do(f"for n, path in enumerate({paths}):\n"
                 f"    seek(os.open(path, os.O_CREAT), {offset} + n)")
        catch_up(browser)

    def offsets():
        return [int(text.split("offset=")[1][:3]) for text in listed(browser, "fields")]

    catch_up(browser)
    seek(700)
    browser.find(CHART).send_keys(Keys.END, Keys.SHIFT, Keys.HOME)
    seek(702)
    browser.find(".to-trace button").click()
    assert offsets() == [700, 701]
    close(browser)
    ActionChains(browser).send_keys(Keys.ESCAPE).perform()
    browser.find(".to-trace button").click()
    assert offsets() == [700, 701, 702, 703]
    Select(browser.find("#trace-series")).select_by_visible_text(paths[0])
    assert offsets() == [700, 702] and loaded(browser)[1] == ""
    close(browser)

    # A drag opens no flame graph here, and a click inside its range keeps it.
    browser.find("#pause").click()
    x, y = top_row(browser)
    drag = ActionChains(browser, 0)
    drag.w3c_actions.pointer_action.move_to_location(x - 20, y).pointer_down() \
        .move_to_location(x + 1100, y).pointer_up()
    drag.perform()
    picked = browser.wait_for_text("#moment", "Mean of")
    assert not browser.texts("dialog[open]")
    click(browser, x + 50, y)
    assert offsets() and browser.texts("#moment") == [picked]


def test_a_series_of_an_event_a_cgroup_and_a_process_has_its_own_calls(show, browser, actor,
                                                                       cgroups):
    places = ["one", "other", "other"]
    for place in set(places):
        cgroups.make(place)
    show(TICKS + actor.section(
        "latency calls", start=f"{SEEK}, syscalls:sys_enter_fadvise64",
        end="syscalls:sys_exit_lseek, syscalls:sys_exit_fadvise64", trace_over="0s", stacks="no",
        cgroups=f"{cgroups.path}/*", by="task.pid, task.comm", fields="offset"))
    expected = {}
    for number, place in enumerate(places):
        pid = int(actor.do(f"seek(-1, {number}); print(os.getpid())\n"
                           f"libc.posix_fadvise(-1, ctypes.c_long({number + 10}), None, 0)",
                           cgroups.inside(place)))
        for event, offset in (SEEK, number), ("syscalls:sys_enter_fadvise64", number + 10):
            expected[f"{actor.name} ({pid}) · {place} · {event}"] = [f"offset={offset}"]
    catch_up(browser)
    browser.find(".to-trace button").click()
    assert len(listed(browser, "fields")) == 6
    for series, fields in expected.items():
        Select(browser.find("#trace-series")).select_by_visible_text(series)
        assert (listed(browser, "fields"), loaded(browser)[1]) == (fields, "")


def test_a_tap_on_a_phone_lists_paths_of_any_bytes_as_text(show, browser, actor, folder):
    browser.emulate(390, 800)
    show(TICKS + actor.section("latency seeks", **SEEKS, fields="fd:path, offset",
                               filter=f'comm ~ "{actor.name}*" && whence == 7'))
    names = {b"<img src=x onerror=alert(1)>": "<img src=x onerror=alert(1)>",
             b'"\'&amp;  \n\x1b[2J\xff': r""""'&amp;  \x0a\x1b[2J\xff""",
             "\u202egpj.exe".encode(): r"\xe2\x80\xaegpj.exe",
             b'\\":12345678901234567890' + b"w" * 120: '\\":12345678901234567890' + "w" * 120}
    actor.do(f"rename(b'{actor.name}<hr>\\xff')\nfor name in {list(names)}:\n"
             f"    seek(os.open({os.fsencode(folder)} + b'/' + name, os.O_CREAT), 2**62 + 1, 7)")
    catch_up(browser)
    x, y = top_row(browser)
    for kind, points in ("touchStart", [{"x": x, "y": y}]), ("touchEnd", []):
        browser.execute_cdp_cmd("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    assert listed(browser, "fields")
    Select(browser.find("#trace-bucket")).select_by_index(0)

    assert listed(browser, "fields") == [
        f"fd={folder}/{shown} offset={2**62 + 1}" for shown in names.values()]
    assert browser.texts("#trace .task bdi") == [actor.name + r"<hr>\xff"] * 4
    assert not browser.texts("#trace :is(img, hr)")
    assert browser.find("#trace summary .task").rect["width"] > 100
    assert browser.execute_script("return [...document.querySelectorAll('#trace, #trace-events')]"
                                  ".every(e => e.scrollWidth <= e.clientWidth)")
    browser.switch_to.frame(browser.find("#trace iframe"))
    browser.wait_for_text("#frames title", f"{actor.name}<hr>")
    browser.switch_to.default_content()


def test_a_traces_card_lists_its_events_and_says_what_is_missing(show, browser, actor):
    pmud = show(TICKS + actor.section("trace few", event=SEEK, max_rate=250)
                + actor.section("trace brief", event=SEEK, retain="1s"))
    catch_up(browser)
    actor.do("seek(-1, 5, times=5000)")
    catch_up(browser)
    trace = fetch(pmud, "few")
    browser.find("[data-chart=few] .to-trace button").click()
    message, notes = loaded(browser)
    assert message.startswith(f"{trace['matched']:,} events. The newest 200 are listed.")
    assert f"lost {5000 - trace['matched']:,} events" in notes
    assert listed(browser, "fields") == [f"fd={2**32 - 1} offset=5 whence=0"] * 200
    close(browser)

    host.wait_for(lambda: fetch(pmud, "brief")["from"] > trace["to"], "the events to go", pause=0.2)
    browser.find("[data-chart=brief] .to-trace button").click()
    message, notes = loaded(browser)
    assert message == "0 events." and "Earlier events are no longer retained" in notes
    close(browser)
    browser.find("[data-chart=brief] .glass").send_keys(Keys.HOME, Keys.SHIFT, Keys.RIGHT)
    browser.find("[data-chart=brief] .to-trace button").click()
    assert "The events of this time are no longer retained" in loaded(browser)[1]
    assert ["404" in line for line in browser.complaints()] == [True]
    close(browser)

    # This browser is on loopback. system:traces tests who is refused.
    refusal = "traces are served to other hosts only with authentication"
    browser.execute_script("""const real = fetch; window.fetch = (url, options) =>
        url.includes("/trace/") ? Promise.resolve(new Response(arguments[0], {status: 403}))
                                : real(url, options)""", refusal)
    browser.find("[data-chart=few] .to-trace button").click()
    assert f"pmud refuses this request: {refusal}. Or open" in loaded(browser)[1]


def test_a_latency_without_a_trace_says_what_to_add(show, start, browser, actor):
    section = actor.section("latency seeks", start=SEEK, end=SEEKS["end"])
    show(TICKS + section)
    actor.do("seek(-1)")
    catch_up(browser)
    click(browser, *top_row(browser))
    assert "counted, but not kept" in loaded(browser)[1]
    line, heading = browser.texts("#trace-notes code")[:2]
    assert heading == "[latency seeks]"
    history = json.loads(start(f"{TICKS}{section}{line}\n").get("/history.json"))
    assert [trace["name"] for trace in history["traces"]] == ["seeks"]
