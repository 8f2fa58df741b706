"""The top-down tree on the page, against a real pmud with a table of software events."""

import pytest
from harness import host, interface
from harness.actor import Actor
from harness.recorder import commit, recorder_section

pytest.importorskip("selenium", reason="missing tool: python3-selenium")
from selenium.webdriver import Keys  # noqa: E402
from selenium.webdriver.support.select import Select  # noqa: E402

ONE = r"cpu\-clock / cpu\-clock"
MARKUP = "<img src=x>"


def share(name, expr, groups, limit=0.2):
    return {"MetricName": name, "MetricExpr": expr, "ScaleUnit": "100%", "MetricGroup": groups,
            "MetricThreshold": f"{name} > {limit}", "BriefDescription": f"About {name} {MARKUP}"}


TABLE = [
    share("backend", f"0.6 * {ONE}", "TopdownL1"),
    share("frontend", f"0.1 * {ONE}", "TopdownL1"),
    share("memory", f"0.45 * {ONE}", "TopdownL2;backend_group"),
    share("core", f"0.15 * {ONE}", "TopdownL2;backend_group"),
    share("dram", f"0.4 * {ONE}", "TopdownL3;memory_group"),
    share("unknown", r"cpu\-clock / emulation\-faults", "TopdownL3;memory_group"),
    share("faulting", r"1 if page\-faults > 0 else 0 * cpu\-clock", "TopdownL1"),
    share("outside", f"0.3 * {ONE}", "Other"),
]


@pytest.fixture
def show_metrics(show, folder):
    def show_section(keys):
        interface.write_metric_table(folder / "tables", TABLE)
        return show("[daemon]\ninterval = 200ms\nwindow = 1h\nevent_tables = tables\n"
                    f"[metrics tma]\nper = host\n{keys}")
    return show_section


def expect_rows(browser, expected):
    """The visible rows, as (depth, name, value, whether it is marked)."""
    def rows():
        return [tuple(row) for row in browser.execute_script("""
            const depthOf = list => list.matches(".tree") ? 0
              : 1 + depthOf(list.parentElement.closest("ul"));
            return [...document.querySelectorAll(".tree button")].filter(row => row.offsetParent)
              .map(row => [depthOf(row.closest("ul")), row.firstChild.textContent,
                           row.lastChild.textContent, !row.querySelector("mark").hidden])""")]
    try:
        host.wait_for(lambda: rows() == expected, "the rows")
    finally:
        assert rows() == expected


def row_of(browser, name):
    return browser.execute_script("""return [...document.querySelectorAll(".tree button")]
        .find(row => row.firstChild.textContent === arguments[0])""", name)


def test_the_tree_opens_level_by_level_and_marks_thresholds(show_metrics, browser):
    show_metrics("names = backend, frontend, TopdownL2, TopdownL3, outside\n")
    backend, frontend = (0, "backend", "60%", True), (0, "frontend", "10%", False)
    memory, core = (1, "memory", "45%", True), (1, "core", "15%", False)
    expect_rows(browser, [backend, frontend])
    row_of(browser, "backend").click()
    expect_rows(browser, [backend, memory, core, frontend])
    row_of(browser, "memory").send_keys(Keys.ENTER)
    expect_rows(browser, [backend, memory, (2, "dram", "40%", True), (2, "unknown", "–", False),
                          core, frontend])
    assert browser.wait_for_text(".chosen .help", "About memory").startswith(
        f"About memory {MARKUP}")
    row_of(browser, "backend").send_keys(Keys.LEFT)
    expect_rows(browser, [backend, frontend])

    assert browser.texts("#gauges h3") == ["perf_outside"]
    assert browser.texts("#gauges mark:not([hidden])") == ["now past its threshold"]


def test_a_recorded_time_has_no_live_numbers(show_metrics, browser, folder):
    pmud = show_metrics("names = backend, outside\n" + recorder_section(folder / "recordings"))
    expect_rows(browser, [(0, "backend", "60%", True)])
    commit(pmud, folder / "recordings")
    browser.find('#picker:not([hidden]) [data-last="Infinity"]').click()
    expect_rows(browser, [(0, "backend", "60%", False)])
    assert browser.find("#topdown .note").is_displayed()
    assert browser.texts("#gauges mark:not([hidden])") == []


def test_a_menu_chooses_the_series(show_metrics, browser, cgroups):
    """The cgroups have the same last name, so the menu must show their paths."""
    idle, used = cgroups.make("idle/app"), cgroups.make("used/app")
    pmud = show_metrics(f"names = faulting, memory\ncgroups = {cgroups.path}/*/app\n")
    pmud.wait_for_tick()
    Actor().do("pass", cgroups.inside("used/app"))
    browser.wait_for_text("#topdown option", used)
    menu = Select(browser.find("#topdown select"))
    menu.select_by_visible_text(used)
    expect_rows(browser, [(0, "faulting", "100%", True), (0, "memory", "45%", True)])
    menu.select_by_visible_text(idle)
    expect_rows(browser, [(0, "faulting", "0%", False), (0, "memory", "–", False)])
