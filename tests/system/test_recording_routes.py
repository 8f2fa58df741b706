"""The routes that read a recording, in the daemon and in `pmud view`."""

import gzip
import json
import os
import shutil
import signal
import socket
import sqlite3
import tempfile
import time
from contextlib import ExitStack, closing
from datetime import datetime, timezone
from pathlib import Path
from types import SimpleNamespace

import pytest

from harness import host, profiles, recorder
from harness.daemon import FAST_TICKS, Daemon, run_pmud
from harness.load import Load
from harness.view import View

FILTER = f"event = {Load.event}\nfilter = fd == {profiles.MAGIC}\n"
CONFIG = f"{FAST_TICKS}[counter calls]\n{FILTER}per = host\n{profiles.HITS}[trace seeks]\n{FILTER}"
BEFORE, AFTER = 100, 30
INCIDENT = "burst-20260301T140500Z"


def weight(server, query="", name="hits"):
    return profiles.Folded(server.get(f"/profile/{name}?format=folded&{query}")).weight("touch")


def calls(server, query=""):
    """The increase of the counter over all points of the history."""
    history = json.loads(server.get(f"/history.json?collect[]=calls&{query}"))
    metric, = (metric for metric in history["metrics"] if metric["name"] == "pmud_calls_total")
    return round(sum(rate * seconds for rate, seconds in
                     zip(metric["values"], history["durations"]) if rate))


@pytest.fixture(scope="module")
def scene(root):
    """A daemon that has been restarted, and has lost the profile `gone` by that. `copy` is a
    download of all that happened."""
    with tempfile.TemporaryDirectory(prefix="pmud-test-") as name:
        folder = Path(name)
        folder.chmod(0o755)
        config = CONFIG + recorder.recorder_section(folder / "recorder")
        (folder / "first.ini").write_text(f"{config}[profile gone]\n{FILTER}")
        (folder / "second.ini").write_text(config)
        start = time.time()
        with Daemon("-c", folder / "first.ini") as pmud:
            profiles.wait_for_sampling(pmud, "hits")
            profiles.run("touch", BEFORE)
            touched = time.time()
        # A range's end is rounded to the nearest edge of a window, which must follow the hits.
        host.wait_for(lambda: time.time() > touched + 0.125, "half a window")
        restart = time.time()
        host.run("cp", "-a", folder / "recorder", folder / "stopped", check=True)
        with Daemon("-c", folder / "second.ini") as pmud:
            host.wait_for(lambda: pmud.request("/profile/hits?seconds=0.25").status == 200,
                          "a window")
            profiles.run("touch", AFTER)
            pmud.wait_for_tick()
            first_weight = weight(pmud, f"from={start}")
            end = float(pmud.request("/profile/hits?last=0.25").headers["Profile-To"])
            copy = folder / "copy.pmud"
            copy.write_bytes(pmud.get(f"/recording?from={start}&to={end}"))
            incidents = folder / "recorder/incidents"
            incidents.mkdir(exist_ok=True)
            (incidents / f"{INCIDENT}.pmud").write_bytes(
                pmud.get(f"/recording?from={start}&to={restart}"))
            yield SimpleNamespace(pmud=pmud, folder=folder, start=start, restart=restart, end=end,
                                  copy=copy, first_weight=first_weight)


@pytest.fixture(scope="module")
def view(scene):
    program = shutil.copy(host.PMUD, scene.folder)
    with View(scene.copy, program=program, wrapper=host.as_nobody()) as running:
        yield running


def readers(server_pid):
    return [pid for pid in host.children(server_pid) if host.is_running(pid)]


def test_a_profile_that_ends_now_has_the_last_run_and_the_last_moment(scene):
    assert scene.first_weight == BEFORE + AFTER


def test_a_download_that_ends_now_has_the_last_moment(start, folder, actor):
    """The wait ends as a window begins, so the nearest edge is the one before the hits."""
    pmud = start(FAST_TICKS + actor.section("profile hits", event=Load.event)
                 + recorder.recorder_section(folder / "recorder"))
    recorder.wait_until_recording(pmud)
    profiles.wait_for_sampling(pmud, "hits")
    actor.do("for i in range(30): seek(900, i)")
    response = pmud.request("/recording?last=1m")
    assert response.status == 200 and "Recording-Missing" not in response.headers
    (folder / "now.pmud").write_bytes(response.body)
    with View(folder / "now.pmud") as view:
        for query in "", "last=1m":
            stacks = profiles.Folded(view.get(f"/profile/hits?format=folded&{query}"))
            assert stacks.weight() == 30


def test_profiles_and_traces_of_an_earlier_run(scene):
    then = f"from={scene.start}&to={scene.restart}"
    assert weight(scene.pmud, then) == weight(scene.pmud, then, "gone") == BEFORE
    assert json.loads(scene.pmud.get(f"/trace/seeks?{then}"))["matched"] == BEFORE
    response = scene.pmud.request(f"/profile/hits?{then}")
    assert gzip.decompress(response.body) and "Recording-Missing" not in response.headers
    assert scene.start < float(response.headers["Profile-From"]) < \
        float(response.headers["Profile-To"]) < scene.restart + 0.25


def test_what_the_profiler_retains_needs_no_recording(scene):
    """Only the profiler has source lines."""
    assert weight(scene.pmud, f"from={scene.restart + 0.25}") == AFTER
    assert scene.pmud.request(f"/profile/hits?by=line&from={scene.restart + 0.25}").status == 200
    assert scene.pmud.request(f"/profile/hits?by=line&from=1&to={scene.restart}").status == 400
    assert json.loads(scene.pmud.get("/trace/seeks"))["matched"] == AFTER


def test_a_base_from_before_the_restart(scene):
    svg = scene.pmud.get(f"/profile/hits?base_from=1&base_to={scene.restart}"
                         f"&from={scene.restart + 0.25}&to={scene.end}")
    assert b"touch" in svg


def test_an_event_of_an_earlier_run_is_found_by_its_id(scene):
    event = json.loads(scene.pmud.get(f"/trace/seeks?from=1&to={scene.restart}"))["events"][0]
    assert json.loads(scene.pmud.get(f"/trace/seeks?id={event['id']}"))["events"] == [event]


def test_history_of_a_range(scene):
    restart = datetime.fromtimestamp(scene.restart, timezone.utc).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    assert calls(scene.pmud, f"from={scene.start}&to={restart}") == BEFORE
    assert calls(scene.pmud, "last=1h&points=10") == BEFORE + AFTER
    assert json.loads(scene.pmud.get("/history.json"))["recording"] == "rolling"
    packed = scene.pmud.request("/history.json?last=1h", {"Accept-Encoding": "gzip"})
    assert packed.headers["Content-Encoding"] == "gzip"
    assert json.loads(gzip.decompress(packed.body))["recording"] == "rolling"


def test_summary(scene):
    summary = json.loads(scene.pmud.get("/recording.json"))
    assert (summary["kind"], summary["missing"]) == ("rolling", [])
    assert (summary["profiles"], summary["traces"]) == (["gone", "hits"], [{"name": "seeks"}])
    first, second = summary["runs"]
    assert first["host"] == socket.gethostname()
    assert scene.start < summary["from"] == first["from"] < first["to"] < second["from"]
    assert [mark["kind"] for mark in summary["marks"]] == ["start", "stop", "start"]
    assert "[profile gone]" in summary["marks"][0]["config"]


def test_an_incident_is_read_in_place_of_the_recording(scene):
    saved = (scene.folder / f"recorder/incidents/{INCIDENT}.pmud").read_bytes()
    response = scene.pmud.request(f"/incidents/{INCIDENT}.pmud")
    assert response.body == saved and INCIDENT in response.headers["Content-Disposition"]
    query = f"incident={INCIDENT}"
    assert weight(scene.pmud, query) == calls(scene.pmud, query) == BEFORE
    assert json.loads(scene.pmud.get(f"/recording.json?{query}"))["kind"] == "file"


def test_a_large_download_is_sent_whole(scene):
    large = scene.folder / f"recorder/incidents/large{INCIDENT}.pmud"
    large.write_bytes(content := os.urandom(5 << 20))
    assert scene.pmud.get(f"/incidents/{large.name}") == content
    os.truncate(large, 257 << 20)
    response = scene.pmud.request(f"/incidents/{large.name}")
    large.unlink()
    assert response.status == 422 and b"256 MiB" in response.body


def test_the_name_of_an_incident_stays_in_its_folder(scene):
    link = scene.folder / f"recorder/incidents/link{INCIDENT}.pmud"
    link.symlink_to(scene.copy)
    for path in ("/incidents/../recording.pmud", "/incidents/..%2Frecording.pmud",
                 "/incidents/.pmud", "/recording.json?incident=../recording",
                 "/profile/hits?incident=../../copy"):
        assert scene.pmud.request(path).status == 404, path
    assert scene.pmud.request(f"/incidents/{link.name}").status != 200
    link.unlink()


@pytest.mark.parametrize("path, status, text", [
    ("/history.json?from=yesterday", 400, 'from: "yesterday" is not'),
    ("/history.json?from=5&to=4", 400, "to must be later than from"),
    ("/history.json?to=4", 400, "to needs from"),
    ("/history.json?from=4&last=5m", 400, "either last"),
    ("/history.json?last=5m&points=0", 400, "from 1 to 4000"),
    ("/history.json?last=5m&last=6m", 400, "exactly one value"),
    ("/history.json?last=5m&collect[]=cals", 400, 'did you mean "calls"'),
    ("/recording?form=1", 400, 'unknown parameter "form"'),
    ("/recording?from=1&to=2", 404, "there is from="),
    ("/recording.json?incident=none-20260301T140500Z", 404, "/incidents.json lists them"),
    ("/profile/none", 404, "the recording has the profiles: gone, hits"),
    ("/profile/hits?from=1&to=2", 404, "there is from="),
    (f"/profile/hits?incident={INCIDENT}&seconds=1", 400, "which a file does not get"),
])
def test_refusals(scene, path, status, text):
    response = scene.pmud.request(path)
    assert (response.status, text in response.body.decode()) == (status, True), response.body


def test_without_a_recorder_the_routes_say_how_to_turn_it_on(start):
    pmud = start(FAST_TICKS + profiles.HITS)
    for path in ("/recording", "/recording.json", "/incidents.json", f"/incidents/{INCIDENT}.pmud",
                 "/history.json?last=1h", f"/profile/hits?incident={INCIDENT}"):
        response = pmud.request(path)
        assert response.status == 404 and b"add a [recorder] section" in response.body, path
    assert "recording" not in json.loads(pmud.get("/history.json"))


# Prints the status and the header Recording-Missing of each request, which is not over loopback.
FETCH = """ip link set lo up; ip address add 192.0.2.1/32 dev lo
"$0" -c "$1" --listen 192.0.2.1:9464 2>/dev/null & trap 'kill $!; wait' EXIT
get() { curl -s -o /dev/null -H "$header" -w '%{http_code} %header{recording-missing}\\n' \\
        "192.0.2.1:9464/$1"; }
header=$2; shift 2
until get 'profile/hits?seconds=0.25' | grep -q ^200; do kill -0 $!; sleep 0.05; done
for path; do get "$path"; done"""


def test_other_hosts_get_the_recording_only_with_authentication(scene, need_tool, folder,
                                                                write_config):
    need_tool("curl")
    token = write_config("a-token-of-enough-length\n", "token")
    token.chmod(0o600)
    host.run("cp", "-a", scene.folder / "stopped", folder / "recorder", check=True)
    config = FAST_TICKS + profiles.HITS + recorder.recorder_section(folder / "recorder")
    paths = ["recording.json", "incidents.json", "history.json?last=1h",
             f"recording?from=1&to={scene.restart}", f"profile/hits?from=1&to={scene.restart}"]

    def fetch(config, header, *paths):
        return host.run("unshare", "--net", "sh", "-ec", FETCH, host.PMUD, write_config(config),
                        header, *paths).stdout.splitlines()

    *refused, partial = fetch(config, "X: y", *paths, "profile/hits?last=1h")
    assert refused == ["403 "] * len(paths)
    assert partial.startswith("200 ") and "only with authentication" in partial
    assert fetch(f"{config}[http]\nbearer_token_file = {token}\n",
                 "Authorization: Bearer a-token-of-enough-length", *paths) == ["200 "] * len(paths)


def test_a_foreign_host_gets_only_what_it_would_without_a_recorder(scene):
    foreign = {"Host": "pmud.example:9464"}
    for path in ("/recording", "/recording.json", "/incidents.json", f"/incidents/{INCIDENT}.pmud",
                 "/history.json?last=1h", f"/profile/hits?incident={INCIDENT}",
                 f"/profile/hits?from=1&to={scene.restart}",
                 f"/trace/seeks?from=1&to={scene.restart}"):
        response = scene.pmud.request(path, foreign)
        assert response.status == 403 and b"reverse proxy" in response.body, path
    for path in "/", "/metrics", "/history.json", "/profile/hits", "/trace/seeks":
        scene.pmud.get(path, foreign)
    for path in "/profile/gone?last=1h", "/trace/seeks?id=0000000000000001":
        assert scene.pmud.request(path, foreign).status == 404

    partial = scene.pmud.request("/profile/hits?format=folded&last=1h", foreign)
    assert profiles.Folded(partial.body).weight("touch") == AFTER
    assert "Host other than localhost" in partial.headers["Recording-Missing"]


def test_view_answers_only_to_loopback_names(view):
    for name in ("localhost", "LocalHost.:80", "pmud.localhost:1", "127.0.0.1:9465", "127.8.9.1",
                 "[::1]:9465", "[::ffff:127.0.0.1]"):
        view.get("/-/ready", {"Host": name})
    for name in ("pmud.example", "localhost.example:9465", "127.0.0.1.example", "notlocalhost",
                 "192.0.2.1", "[2001:db8::1]:1", "[", ".", ""):
        for path in "/", "/metrics", "/history.json", "/profile/hits":
            response = view.request(path, {"Host": name})
            assert response.status == 403 and b"localhost" in response.body, (name, path)


def test_readers_wait_in_a_queue_and_end_with_their_clients(scene):
    """With the recorder stopped, a download that ends now waits for a commit that does not come."""
    pmud = scene.pmud
    server, writer = profiles.child_pid(pmud, "pmud-server"), recorder.recorder_pid(pmud)
    with ExitStack() as stack:
        os.kill(writer, signal.SIGSTOP)
        stack.callback(os.kill, writer, signal.SIGCONT)
        clients = [stack.enter_context(pmud.open_socket()) for _ in range(32)]
        for client in clients:
            client.sendall(b"GET /recording?last=1 HTTP/1.1\r\nHost: localhost\r\n\r\n")
        pids = host.wait_for(lambda: len(found := readers(server)) == 3 and found, "three readers")
        assert pmud.request("/recording.json").status == 429
        assert pmud.scrape().value("pmud_calls_total") == AFTER
        if not host.is_sanitized():
            host.wait_for(lambda: "Max data size             1073741824 "
                          in Path(f"/proc/{pids[0]}/limits").read_text(), "the limit on memory")
        status = host.process_status(pids[0])
        assert (status["CapPrm"], status["Uid"][0]) == (["0" * 16], str(host.NOBODY))

        for client in clients:
            client.close()
        # Left alone, the 32 would take a minute.
        hung_up = time.monotonic()
        host.wait_for(lambda: pmud.request("/recording.json").status == 200, "room in the queue")
        assert time.monotonic() - hung_up < 30 and not any(map(host.is_running, pids))


def test_a_reader_at_its_limit_costs_only_its_request(scene):
    """The kernel sends SIGPROF at the limit on CPU time."""
    pmud = scene.pmud
    server, writer = profiles.child_pid(pmud, "pmud-server"), recorder.recorder_pid(pmud)
    with ExitStack() as stack, pmud.connect() as connection:
        os.kill(writer, signal.SIGSTOP)
        stack.callback(os.kill, writer, signal.SIGCONT)
        host.wait_for(lambda: not readers(server), "earlier readers to end")
        connection.request("GET", "/recording?last=1")
        os.kill(host.wait_for(lambda: readers(server), "a reader")[0], signal.SIGPROF)
        response = connection.getresponse()
        assert response.status == 422 and b"30 s of CPU time" in response.read()
    assert pmud.get("/recording.json")


def test_the_cpu_time_of_readers_counts(scene):
    recorder.assert_children_are_counted(scene.pmud, profiles.child_pid(scene.pmud, "pmud-server"),
                                         lambda: scene.pmud.get("/history.json?last=1h"))


@pytest.mark.skipif(not os.environ.get("PMUD_SLOW_TESTS"), reason="slow: set PMUD_SLOW_TESTS=1")
def test_the_recording_is_served_while_the_counts_are_stale(scene):
    scene.pmud.process.send_signal(signal.SIGSTOP)
    try:
        host.wait_for(lambda: scene.pmud.request("/metrics").status == 503, "stale counts", 0.2)
        then = f"from={scene.start}&to={scene.restart}"
        assert calls(scene.pmud, then) == weight(scene.pmud, then) == BEFORE
    finally:
        scene.pmud.process.send_signal(signal.SIGCONT)


def test_view_of_a_copy_without_privileges(view):
    assert calls(view) == weight(view) == weight(view, "last=1h") == BEFORE + AFTER
    assert json.loads(view.get("/trace/seeks"))["matched"] == BEFORE + AFTER
    assert gzip.decompress(view.get("/profile/gone"))
    assert view.scrape().value("pmud_calls_total") == AFTER
    assert [section["name"] for section in view.json()["sections"]] == ["calls", "hits", "seeks"]
    assert b"<html" in view.get("/") and view.get("/-/ready")
    assert json.loads(view.get("/history.json?since=0&cpus="))["recording"] == "file"
    summary = json.loads(view.get("/recording.json"))
    assert (summary["name"], summary["bytes"] > 0, summary["missing"]) == ("copy.pmud", True, [])
    assert view.request("/incidents.json").status == 404


def test_view_gives_up_root_and_reads_a_running_recorders_folder(scene):
    with View(scene.folder / "recorder") as view:
        status = host.process_status(view.pid)
        assert (status["CapPrm"], status["Uid"]) == (["0" * 16], [str(host.NOBODY)] * 4)
        assert weight(view) == BEFORE + AFTER
        assert weight(view, f"incident={INCIDENT}") == BEFORE


def test_view_takes_another_port_if_its_usual_one_is_in_use(scene):
    with View(scene.copy, "--") as first, View(scene.copy, "--") as second:
        assert first.port != second.port


def altered(scene, folder, statement):
    path = Path(shutil.copy(scene.copy, folder / "altered.pmud"))
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.execute(statement)
    return path


def test_view_tells_of_damage(scene, folder):
    path = altered(scene, folder, "UPDATE contents SET frame = x'00' WHERE id IN (SELECT id "
                   f"FROM blocks WHERE kind = 'stacks' AND to_ns < {scene.restart + 0.25}e9)")
    with View(path) as view:
        assert "the recording is damaged" in view.log
        assert json.loads(view.get("/recording.json"))["missing"]
        assert json.loads(view.get("/profile/hits?format=json"))["missing"]
        response = view.request("/profile/hits?format=folded")
        assert profiles.Folded(response.body).weight("touch") == AFTER
        assert "stacks" in response.headers["Recording-Missing"]


def test_view_refuses_at_its_start(scene, folder):
    (folder / "notes.txt").write_text("no recording\n" * 20)
    os.mkfifo(folder / "pipe")
    for arguments, status, text in [
        ([altered(scene, folder, "PRAGMA user_version = 99")], 1, "altered.pmud: it is a recording "
                                                                  "of format version 99"),
        ([folder / "notes.txt"], 1, "notes.txt: it is not a pmud recording"),
        ([folder / "pipe"], 1, "not a regular file"),
        ([folder], 1, "recording.pmud: No such file"),
        ([scene.copy, "--listen", ":0"], 2, "is not on loopback"),
        ([scene.copy, "--listen", "0.0.0.0:0"], 2, "is not on loopback"),
    ]:
        result = run_pmud("view", *arguments)
        assert (result.returncode, result.stdout) == (status, "") and text in result.stderr, result
