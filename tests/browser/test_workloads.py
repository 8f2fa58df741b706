"""Containers, processes and the matrix of waits on the page, against a real pmud."""

import json
import re
import subprocess

import pytest
from harness import host
from harness.actor import Actor
from harness.containers import Runtimes
from harness.marks import slow

pytest.importorskip("selenium", reason="missing tool: python3-selenium")
from selenium.webdriver import ActionChains, Keys  # noqa: E402

TICKS = "[daemon]\ninterval = 500ms\n"
SPECIAL = ["its own tasks", "its CPU quota", "the host", "unknown"]
CHOSEN = ".matrix [aria-selected=true]"


def matrix(browser):
    """For each victim, the tenths of a ms/s in each column. Checks that each row adds up."""
    heading, *lines = browser.execute_script("""
        return [...document.querySelectorAll(".matrix tr")].map(line => [...line.cells].map(
            (cell, i) => (i === 0 && cell.firstElementChild || cell).textContent))""") or [[]]
    rows = {name: dict(zip(heading[1:], (int(cell.replace(".", "") or 0) for cell in cells)))
            for name, *cells in lines}
    for row in rows.values():
        assert 2 * row["total"] == sum(row.values())
    return rows


def wait_for_legend(browser, chart, name):
    return browser.wait_for_text(f'[data-chart="{chart}"] li span', name)


def test_the_presets_show_names_and_who_waits_for_whom(neighbours, show, browser,
                                                       start_prometheus):
    victim, hog = neighbours.victim, neighbours.hog
    pmud = show(TICKS + "presets = containers, contention\n[counter spins]\nevent = task-clock\n"
                f"by = task.pid, task.comm\nper = host\ncgroups = {neighbours.cgroups.path}\n",
                wrapper=neighbours.wrapper)
    assert wait_for_legend(browser, "container_cpu_seconds", victim) == victim
    assert wait_for_legend(browser, "spins_seconds", neighbours.process) == neighbours.process
    assert browser.texts("#processes h3") == ["spins_seconds"]
    wait_for_legend(browser, "cpu_wait_seconds", f"{victim} waits for {hog}")
    assert not re.search("[0-9a-f]{64}", browser.find("main").text)

    # The victim's one task waits for at least half of the time, and never for itself.
    def has_settled():
        rows = matrix(browser)
        return {victim, hog} <= set(rows) and 4500 < rows[victim]["total"] <= 10000 and rows
    rows = host.wait_for(has_settled, "the victim's wait", pause=0.2)
    assert list(rows[victim])[-4:] == SPECIAL
    assert rows[victim][hog] > 0 and rows[hog][victim] > 0 and rows[hog]["its own tasks"] > 0
    assert rows[victim][victim] == rows[victim]["its own tasks"] == rows[hog][hog] == 0
    assert browser.texts(".matrix dt code") == [
        "__self__", "__throttled__", "__host__", "__other__"]

    prometheus = start_prometheus(pmud)
    for query in browser.texts(":is(#contention, #containers, #processes) details code"):
        assert "ipc" in query or prometheus.wait_for(query)


@slow
def test_the_matrix_follows_the_cursor_as_far_back_as_the_page_was_open(neighbours, show, browser):
    pmud = show(TICKS + "presets = contention\n", wrapper=neighbours.wrapper)
    for _ in range(3):
        pmud.wait_for_tick()
    browser.refresh()
    host.wait_for(lambda: neighbours.victim in matrix(browser), "the victim")
    glass = browser.find("#contention .glass")
    glass.send_keys(Keys.HOME)
    browser.wait_for_text(".matrix .period", "no numbers for this time")
    assert not browser.find(".matrix table").is_displayed()
    glass.send_keys(Keys.END)
    browser.wait_for_text(".matrix .period", "Milliseconds")
    assert browser.find(".matrix table").is_displayed()


def test_the_longest_names_stay_apart_and_stay_text(neighbours, show, browser):
    """Both names fill the 255 bytes of kubelet's file, and differ only in their last letter."""
    pods = [neighbours.add_pod("<img src=x>" + "p" * 160 + end) for end in "ab"]
    for pod in pods:
        neighbours.spin(pod.add("app"))
    a, b = (f"{pod.namespace}/{pod.name}/app" for pod in pods)
    pmud = show(TICKS + "[counter wait]\nspan = runqueue\nby = culprit\nper = host\n"
                f"containers = {neighbours.namespace}/<*/*\n", wrapper=neighbours.wrapper)
    for victim, culprit in (a, b), (b, a):
        wait_for_legend(browser, "wait_seconds", f"{victim} waits for {culprit}")
    assert "..." not in pmud.get("/history.json").decode()
    host.wait_for(lambda: set(matrix(browser)) == {a, b}, "a row for each")
    host.wait_for(lambda: len(set(browser.texts(".matrix thead th"))) == 8, "a column for each")
    assert browser.texts("main img") == []


def test_labels_that_the_history_cuts_keep_their_own_values(cgroups, show, browser, load):
    deep = "/".join(["x" * 250] * 3)
    for name in "busy", "idle":
        cgroups.make(f"{deep}/{name}")
    pmud = show(TICKS + load.section(cgroups=f"{cgroups.path}/*/*/*/*", per="host"))
    with load.steady(500, cgroups.inside(f"{deep}/busy")):
        host.wait_for(lambda: re.fullmatch(r"[45]\d\d/s 0/s", " ".join(browser.texts("li b"))),
                      "one busy and one idle cgroup", pause=0.1)
    assert len(set(browser.texts("li span"))) == 2
    first, second = json.loads(pmud.get("/history.json"))["metrics"][0]["parts"]
    assert first["labels"] == second["labels"] and first["id"] != second["id"]


def test_a_restarted_container_is_told_from_its_predecessor(cgroups, folder, show, browser, load):
    runtimes = Runtimes(cgroups, folder)
    pod = runtimes.add_pod("web")
    name, first = f"{pod.namespace}/web/app", pod.add("app")
    show(TICKS + load.section(containers=f"{pod.namespace}/*/*", per="host"),
         wrapper=runtimes.wrapper)
    assert wait_for_legend(browser, "calls", name) == name
    first.remove()
    second = pod.add("app")
    for container in first, second:
        wait_for_legend(browser, "calls", f"{name} \u00b7 {container.id[:12]}")


@pytest.fixture
def many_victims(cgroups, folder):
    """200 containers, which all wake up on one CPU at each full second."""
    runtimes = Runtimes(cgroups, folder)
    apps = [runtimes.add_pod(f"web-{number}").add("app") for number in range(200)]
    files = [str(cgroups.folder / app.path / "cgroup.procs") for app in apps]
    code = f"""
import select
for file in {files}:
    if os.fork() == 0:
        os.write(os.open(file, os.O_WRONLY), b"0")
        while not select.select([0], [], [], 1 - time.time() % 1)[0]:
            pass
        os._exit(0)
for _ in range(200):
    os.wait()"""
    with subprocess.Popen(Actor().command(code), stdin=subprocess.PIPE):
        yield runtimes


@slow
def test_200_victims_by_keyboard_and_on_a_phone(many_victims, show, browser):
    browser.emulate(width=360, height=740)
    show(TICKS + "[counter wait]\nspan = runqueue\nby = culprit\nper = host\n"
         f"containers = {many_victims.namespace}/*/*\n", wrapper=many_victims.wrapper)
    browser.wait_for_text(".matrix button", "Show all 200 victims")
    browser.find("#pause").click()
    totals = [row["total"] for row in matrix(browser).values()]
    assert len(totals) == 12 and totals == sorted(totals, reverse=True)

    def press(*keys):
        ActionChains(browser, 0).send_keys(*keys).perform()

    def is_chosen_cell_on_top():
        return browser.execute_script("""
            const cell = document.querySelector(arguments[0]), box = cell.getBoundingClientRect();
            return cell.contains(
                document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2))
            """, CHOSEN)

    press(Keys.TAB * 3, Keys.ENTER)
    rows = matrix(browser)
    assert len(rows) == 200 and re.fullmatch(r"\d+ more", list(rows[min(rows)])[-5])
    ActionChains(browser, 0).key_down(Keys.SHIFT).send_keys(Keys.TAB).key_up(Keys.SHIFT).perform()
    press(Keys.PAGE_DOWN * 3, Keys.UP)
    name = list(rows)[29]
    assert browser.texts(".matrix .sentence")[0].startswith(
        f"{name} waited {rows[name]['total'] / 10:.1f} ms/s: ")
    press(Keys.END, Keys.LEFT * 2)
    assert browser.texts(".matrix .sentence") == [f"{name} did not wait for its CPU quota."]
    assert is_chosen_cell_on_top()
    press(Keys.HOME, Keys.UP * 25)
    assert is_chosen_cell_on_top()
    assert browser.execute_script("return document.documentElement.scrollWidth") == 360

    press("/", "web-199/app")
    assert list(matrix(browser)) == [f"{many_victims.namespace}/web-199/app"]


def test_waits_are_averaged_only_over_what_was_measured(show, browser, load):
    def means(*snapshots):
        """Each is a time, and the value and the rate of each culprit."""
        return browser.execute_async_script("""
            const [snapshots, done] = arguments, metric = {id: String(Math.random()), name: "w"};
            import("/web/waits.js").then(({recordWaits, waitsOf}) => {
                for (const [time, culprits] of snapshots)
                    recordWaits([metric], {time, interval_seconds: 1, metrics: [{name: "w", series:
                        Object.entries(culprits).map(([culprit, [value, rate]]) =>
                            ({labels: {cgroup: "/v", culprit}, value, rate}))}]}, 0);
                const waits = waitsOf(metric, 0, Infinity);
                done(waits && Object.fromEntries(waits.victims.get("/v")));
            });""", snapshots)

    show(TICKS + load.section())
    first = 10, {"a": [100, 1]}
    # A tick that the page missed is in the totals. One that it reads twice counts once.
    assert means(first, first, (13, {"a": [101, 0]})) == {"a": 0.5}
    # Neither a pause, nor a restart, nor the past of a new series is a wait of this moment.
    assert means(first, (100, {"a": [190, 0.5]})) == {"a": 0.75}
    assert means(first, (11, {"a": [0.5, 0.5], "b": [60, 0.25]})) == {"a": 0.75, "b": 0.125}
    assert means((10, {"a": [0, 1]}), (11, {"a": [0, 1]}), (12, {"a": [60, 1]})) == {"a": 1}
    assert means(first, (11, {"a": [100]})) == {"a": 1}
    assert means((10, {"a": [100]})) is None
