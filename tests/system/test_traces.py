"""[trace], trace_over and /trace/NAME, on the real kernel."""

import os
import shutil
import signal
import time
from xml.etree import ElementTree

import pytest

from harness import host
from harness.actor import reload, reload_in_a_loop
from harness.containers import Runtimes
from harness.daemon import FAST_TICKS, run_pmud
from harness.marks import slow_under_sanitizers
from harness.traces import (SEEK, SLOW_SECONDS, TRACED, events, fetch, is_subsequence, lock_files,
                            slow_locks, values)

pytestmark = slow_under_sanitizers

CALLERS = ["_start", "main", "lock_after_wait", "lock_file"]


def test_exactly_the_slow_calls_are_kept_with_their_paths_and_callers(start, actor, folder,
                                                                      cgroups):
    pmud = start(FAST_TICKS + slow_locks(actor, fields="fd, fd:path, ret"))
    cgroup = cgroups.make("db")
    before = time.time()
    paths = lock_files(actor, folder, 100_002, 5, wrapper=cgroups.inside("db"))
    found = events(pmud, "locks")

    assert [event["fields"] for event in found] == [
        {"fd": 5, "fd_path": path, "ret": 0} for path in paths]
    for name in ("fd_path", "fd:path"):
        assert values(events(pmud, "locks", field=f"{name}=*/slow1"), "fd_path") == [paths[1]]
    for event in found:
        assert is_subsequence(CALLERS, event["stack"]) and event["stack"][0] == "_start", event
        assert "flock" in event["stack"][-1]
        assert before + event["duration_seconds"] < event["time"] < time.time()
        assert event["duration_seconds"] > SLOW_SECONDS
        assert (event["comm"], event["cgroup"], event["tid"]) == (actor.name, cgroup, event["pid"])
    scrape = pmud.fresh_scrape()
    assert scrape.value("pmud_locks_seconds_count") == 100_007
    assert scrape.value("pmud_trace_events_total", trace="locks") == 5
    assert scrape.value("pmud_trace_lost_events_total", trace="locks") == 0

    total_ns = sum(round(event["duration_seconds"] * 1e9) for event in found)
    assert pmud.get("/trace/locks?format=folded").decode() == \
        f"{actor.name};{';'.join(found[0]['stack'])} {total_ns}\n"
    assert b"lock_after_wait" in pmud.get("/trace/locks?format=svg")
    lines = pmud.get("/trace/locks?format=text&limit=1").decode().splitlines()
    assert lines[0].endswith(f"{cgroup} syscalls:sys_enter_flock fd=5 fd_path={paths[4]} ret=0")
    assert lines[1:] == [f"\t{name}" for name in reversed(found[4]["stack"])]

    durations = sorted(event["duration_seconds"] for event in found)
    assert sorted(event["duration_seconds"] for event in events(
        pmud, "locks", min_duration=f"{durations[1]}s", max_duration=f"{durations[3]}s")) == \
        durations[1:4]
    assert values(events(pmud, "locks", id=found[2]["id"]), "fd_path") == [paths[2]]
    assert scrape.value("pmud_trace_over_seconds", trace="locks") == SLOW_SECONDS
    for event in found:
        start, end = event["time"] - 0.003, event["time"] + 0.003
        exact = fetch(pmud, "locks", **{"from": start, "to": end})
        assert [other["id"] for other in exact["events"]] == [event["id"]]
        assert [exact["from"], exact["to"]] == pytest.approx([start, end], abs=0.002, rel=0)
        assert events(pmud, "locks", **{"from": end, "to": end + 0.1}) == []


def test_a_functions_slow_calls_have_its_argument_and_its_caller(start, actor, folder):
    program = shutil.copy(TRACED, folder)
    pmud = start(FAST_TICKS + slow_locks(
        actor, start=f"uprobe:{program}:lock_file", end=f"uretprobe:{program}:lock_file",
        filter=actor.filter, fields="arg0:path, retval:s32"))
    paths = lock_files(actor, folder, 10, 1, program)
    [event] = events(pmud, "locks")
    assert event["fields"] == {"arg0": paths[0], "retval": 13}
    assert is_subsequence(CALLERS[:-1], event["stack"]) and event["stack"][0] == "_start"


def test_a_span_beyond_its_call_has_the_string_and_the_path_of_its_start(start, actor):
    pmud = start(FAST_TICKS + actor.section(
        "latency spans", start="syscalls:sys_enter_fchmodat", end=SEEK, trace_over="0s",
        fields="dfd:path, filename"))
    actor.do("""
name, fd = ctypes.create_string_buffer(b'/no/first'), os.open('/proc', 0)
libc.fchmodat(fd, name, 0, 0)
name.value = b'/no/later'
os.dup2(os.open('/', 0), fd)
seek(-1)""")
    assert [event["fields"] for event in events(pmud, "spans")] == [
        {"dfd": "/proc", "filename": "/no/first"}]


def test_all_system_calls_keep_their_labels_as_fields(start, actor, folder):
    pmud = start(FAST_TICKS + slow_locks(
        actor, start="raw_syscalls:sys_enter", end="raw_syscalls:sys_exit", by="syscall",
        filter=actor.filter))
    lock_files(actor, folder, 10, 1)
    [event] = events(pmud, "locks", field="syscall=flock")
    assert event["fields"]["ret"] == 0 and is_subsequence(CALLERS, event["stack"])


def test_single_events_are_kept_in_order_and_filtered(start, actor, cgroups):
    one, other = cgroups.make("a/one"), cgroups.make("a/other")
    cgroups.make("b")
    pmud = start(FAST_TICKS + actor.section("trace seeks", event=SEEK, cgroups=f"{cgroups.path}/a"))
    first_cpu = min(os.sched_getaffinity(0))
    pid = int(actor.do("[seek(-1, n, 1) for n in range(200)]; print(os.getpid())",
                       cgroups.inside("a/one"), first_cpu))
    actor.do("seek(-1, 999)", cgroups.inside("b"))
    between = fetch(pmud, "seeks")["to"]
    actor.do("seek(7, -5)", cgroups.inside("a/other"))

    *many, last = events(pmud, "seeks")
    assert [event["fields"] for event in many] == [
        {"fd": 2**32 - 1, "offset": n, "whence": 1} for n in range(200)]
    assert {(event["pid"], event["cpu"], event["cgroup"], event["event"]) for event in many} == {
        (pid, first_cpu, one, SEEK)}
    assert last["fields"]["offset"] == -5 and not {"stack", "duration_seconds"} & last.keys()
    assert len({event["id"] for event in many}) == 200
    assert pmud.fresh_scrape().value("pmud_seeks_total") == 201

    for query, count in [({"pid": pid}, 200), ({"tid": last["tid"]}, 1), ({"cgroup": other}, 1),
                         ({"comm": "t*"}, 201), ({"comm": "x"}, 0), ({"from": between}, 1),
                         ({"from": 1, "to": between}, 200), ({"last": "5m"}, 201),
                         ({"cpu": 4000}, 0), ({"field": ["offset=1?", "whence=1"]}, 10),
                         ({"field": "offset=x"}, 0), ({"event": "*_lseek"}, 201)]:
        assert len(events(pmud, "seeks", **query)) == count, query
    newest = fetch(pmud, "seeks", limit=2)
    assert values(newest["events"], "offset") == [199, -5] and newest["matched"] == 201
    assert pmud.get(f"/trace/seeks?format=folded&pid={pid}").decode() == \
        f"{actor.name};{SEEK} 200\n"

    assert "there is: seeks" in pmud.request("/trace").body.decode()
    for path, status, words in [
            ("other", 404, 'no trace "other"; there is: seeks'),
            ("seeks?format=pprof", 400, "there are json, text, folded, svg"),
            ("seeks?by=symbol", 400, 'unknown parameter "by"'),
            ("seeks?min_duration=1ms", 400, "for the trace of a latency"),
            ("seeks?min_duration=2s&max_duration=1s", 400, "less than min_duration"),
            ("", 404, "ask for /trace/NAME; there is: seeks"),
            ("seeks?min_duration=50", 400, "needs a unit, as in 50ms or 50s"),
            ("seeks?max_duration=0.5", 400, "needs a unit"),
            ("seeks?field=path=*", 400, 'no "path"; there is: fd, offset, whence'),
            ("seeks?field=fd:path=*", 400, 'no "fd:path"'),
            ("seeks?event=lseek", 400, f'matches "lseek"; there is: {SEEK}'),
            ("seeks?field=offset", 400, "NAME=GLOB"),
            ("seeks?" + "&field=a=b" * 5, 400, "the limit is 4"),
            ("seeks?format=svg&limit=1", 400, "limit goes with"),
            ("seeks?id=xyz", 400, "hex digits"),
            ("seeks?id=1", 404, "no event has that id"),
            ("seeks?from=1&to=2", 404, "no longer retained")]:
        response = pmud.request(f"/trace/{path}")
        assert (response.status, words in response.body.decode()) == (status, True), response


def test_a_containers_events_have_its_pod(start, actor, cgroups, folder):
    runtimes = Runtimes(cgroups, folder)
    web, db = runtimes.add_pod("web-0").add("app"), runtimes.add_pod("db-0").add("app")
    pmud = start(FAST_TICKS + actor.section("trace seeks", event=SEEK,
                                            containers=f"{runtimes.namespace}/*/*"),
                 wrapper=runtimes.wrapper)
    for offset, wrapper in enumerate([web.inside, db.inside, ()]):
        actor.do(f"seek(-1, {offset})", wrapper)
    assert [(event["namespace"], event["pod"]) for event in events(pmud, "seeks")] == [
        (runtimes.namespace, "web-0"), (runtimes.namespace, "db-0")]
    assert values(events(pmud, "seeks", pod="db-*"), "offset") == [1]


def test_events_expire_and_the_answer_says_what_it_covers(start, actor):
    pmud = start(FAST_TICKS + actor.section("trace seeks", event=SEEK, retain="1s"))
    actor.do("seek(-1)")
    after = time.time()
    host.wait_for(lambda: fetch(pmud, "seeks")["from"] > after, "the event to expire")
    assert events(pmud, "seeks") == []
    assert pmud.fresh_scrape().value("pmud_trace_events_total") == 1
    host.wait_for(lambda: pmud.scrape().value("pmud_trace_memory_bytes") == 0, "its memory")


def test_a_path_of_any_bytes_stays_text_and_no_address_is_served(start, actor):
    pmud = start(FAST_TICKS + actor.section(
        "trace calls", event="syscalls:sys_enter_access, syscalls:sys_enter_munmap"
        if os.uname().machine == "x86_64" else "syscalls:sys_enter_faccessat, "
        "syscalls:sys_enter_munmap", filter=f'comm ~ "{actor.name}*"', stacks="yes"))
    actor.do(rf"""
rename(b'{actor.name}<\x1b\xff"')
for path in b'/"<svg>\\\n\x1b[2J\xff\xc2\x9b ;', b'/' + b'x' * 254, b'/' + b'y' * 255, 1:
    libc.access(path, 0)
mmap.mmap(-1, 12345).close()""")
    found = events(pmud, "calls", field="filename=*")
    assert values(found, "filename") == [
        r'/"<svg>\\x0a\x1b[2J\xff\xc2\x9b ;', "/" + "x" * 254, "/" + "y" * 254 + "…",
        "__unreadable__"]
    assert found[0]["comm"] == actor.name + r'<\x1b\xff"'
    assert values(events(pmud, "calls", field="len=12345"), "addr") == ["__address__"]
    ElementTree.fromstring(pmud.get("/trace/calls?format=svg"))
    for form in "text", "folded":
        text = pmud.get(f"/trace/calls?format={form}").decode()
        assert text.replace("\n", "").replace("\t", "").isprintable()


def test_a_flood_is_counted_as_lost_and_memory_is_bounded(start, actor):
    pmud = start(FAST_TICKS + actor.section("trace slow", event=SEEK, max_rate=50, stacks="yes")
                 + actor.section("trace small", event=SEEK, max_rate=100_000, max_memory="64K"))
    started = time.monotonic()
    actor.do("seek(-1, times=300_000)")
    seconds = time.monotonic() - started

    slow, small = fetch(pmud, "slow"), fetch(pmud, "small")
    assert 1 <= len(slow["events"]) <= 50 * (1 + seconds)
    assert len(slow["events"]) + slow["lost"] == 300_000
    assert 100 < len(small["events"]) < 1000 and small["lost"] > 0
    assert pmud.get("/trace/slow?format=text").endswith(b"# lost events: %d\n" % slow["lost"])
    scrape = pmud.fresh_scrape()
    assert scrape.value("pmud_slow_total") == 300_000
    assert scrape.value("pmud_trace_lost_events_total", trace="slow") == slow["lost"]
    assert scrape.value("pmud_trace_memory_bytes", trace="small") <= 64 << 10


def test_a_stopped_profiler_costs_events_and_no_tick(start, actor):
    pmud = start(FAST_TICKS + actor.section("trace seeks", event=SEEK, max_rate=100_000,
                                            stacks="yes"))
    fetch(pmud, "seeks")
    [profiler] = (pid for pid in host.children(pmud.pid)
                  if host.process_status(pid)["Name"] == ["pmud-profiler"])
    assert int(host.process_status(profiler)["CapEff"][0], 16) == 0
    os.kill(profiler, signal.SIGSTOP)
    try:
        actor.do("seek(-1, times=20_000)")
        assert pmud.fresh_scrape().value("pmud_seeks_total") == 20_000
    finally:
        os.kill(profiler, signal.SIGCONT)
    trace = fetch(pmud, "seeks")
    assert trace["lost"] > 0 and len(trace["events"]) + trace["lost"] == 20_000


def test_reloads_keep_each_event_once(start, actor, write_config):
    def config(edit):
        return FAST_TICKS + actor.section("trace hits", event=SEEK, max_rate=90_000 + edit % 2,
                                          filter=f"{actor.filter} && fd > 1000")

    pmud = start(config(0))
    count = reload_in_a_loop(pmud, write_config, config, actor,
                             "seek(-1, count); time.sleep(0.002)", 6)
    assert values(events(pmud, "hits"), "offset") == list(range(count))


def test_a_reload_turns_a_trace_on_and_off_and_keeps_the_histogram(start, actor, write_config,
                                                                   folder):
    plain = slow_locks(actor).replace(f"trace_over = {SLOW_SECONDS}s\n", "")
    pmud = start(FAST_TICKS + plain)
    assert b"tracing is off" in pmud.request("/trace/locks").body
    lock_files(actor, folder, 3, 0)
    reload(pmud, write_config, FAST_TICKS + slow_locks(actor, trace_over="0s"))
    lock_files(actor, folder, 4, 0)
    assert [event["fields"] for event in events(pmud, "locks")] == [
        {"fd": 3, "cmd": 2, "ret": 0}] * 4

    write_config(FAST_TICKS + plain)
    pmud.process.send_signal(signal.SIGHUP)
    host.wait_for(lambda: len(host.children(pmud.pid)) == 1, "the profiler to end")
    assert pmud.fresh_scrape().value("pmud_locks_seconds_count") == 7
    assert pmud.request("/trace/locks").status == 404


@pytest.mark.parametrize("stacks", ["no", "yes"])
def test_a_span_that_ends_in_another_thread_belongs_to_the_one_that_began_it(start, actor, stacks):
    pmud = start(FAST_TICKS + actor.section(
        "latency handed", start=SEEK, end="syscalls:sys_enter_fadvise64", key="offset",
        end_filter=actor.filter, trace_over="0s", fields="whence, advice",
        **({"stacks": "yes"} if stacks == "yes" else {})))
    tid = int(actor.do("""import threading
seek(-1, 424242, 1)
ender = threading.Thread(target=libc.posix_fadvise, args=(-1, ctypes.c_long(424242), None, 4))
ender.start(); ender.join(); print(os.getpid())"""))
    [event] = events(pmud, "handed")
    assert (event["tid"], event["fields"]) == (tid, {"whence": 1, "advice": 4})
    if stacks == "yes":
        assert any("lseek" in name for name in event["stack"]), event
        assert not any("fadvise" in name or "bpf" in name for name in event["stack"]), event
    else:
        assert "stack" not in event


def test_a_stack_that_is_taken_at_the_start_is_whole_without_frame_pointers(start, actor, folder):
    program = shutil.copy(TRACED, folder)
    # Without `tid` in its key, a span may end in any thread.
    pmud = start(FAST_TICKS + slow_locks(
        actor, start=f"uprobe:{program}:lock_file", end=f"uretprobe:{program}:lock_file",
        filter=actor.filter, key="common_pid", stacks="yes"))
    lock_files(actor, folder, 10, 1, program)
    [event] = events(pmud, "locks")
    assert event["stack"][0] == "_start" and event["stack"][-3:] == CALLERS[-3:], event


def test_a_wait_for_a_cpu_is_that_of_the_task_that_waited(start, actor, cgroups):
    cgroup = cgroups.make("waiter")
    pmud = start(FAST_TICKS + actor.section("latency waits", span="runqueue", trace_over="0s",
                                            stacks="yes", max_rate=10_000))
    pid = int(actor.do("[time.sleep(0.001) for _ in range(50)]; print(os.getpid())",
                       cgroups.inside("waiter")))
    trace = fetch(pmud, "waits")
    assert len(trace["events"]) + trace["lost"] == \
        pmud.fresh_scrape().value("pmud_waits_seconds_count") > 0
    assert {(event["tid"], event["comm"], event["cgroup"]) for event in trace["events"]} == {
        (pid, actor.name, cgroup)}
    assert any("try_to_wake_up" in event["stack"] for event in trace["events"])


def test_a_disks_request_is_that_of_the_task_that_issued_it(start, actor, folder):
    image = folder / "image"
    image.write_bytes(bytes(1 << 20))
    made = host.run("losetup", "--find", "--show", image)
    if made.returncode != 0:
        pytest.skip(f"no loop device: {made.stderr}")
    device = made.stdout.strip()
    try:
        pmud = start(FAST_TICKS + actor.section(
            "latency io", span="block", trace_over="0s",
            filter=f'device == "{device[5:]}" && bytes == 12288'))
        actor.do(f"os.readv(os.open('{device}', os.O_DIRECT), [mmap.mmap(-1, 12288)])")
        [event] = events(pmud, "io")
    finally:
        host.run("losetup", "--detach", device, check=True)
    assert event["fields"] == {"device": device[5:], "operation": "read", "bytes": 12288,
                               "sector": 0}
    # The block layer may leave the request to a worker of its own.
    assert event["comm"] == actor.name or event["comm"].startswith("kworker/")


FETCH = """ip link set lo up; ip address add 192.0.2.1/32 dev lo
"$0" -c "$1" --listen :9464 & trap 'kill $!; wait' EXIT
until curl -sf 127.0.0.1:9464/-/ready -H "$2" >/dev/null; do kill -0 $!; sleep 0.05; done
for host in 127.0.0.1 192.0.2.1; do
    curl -s -o /dev/null -w '%{http_code} ' $host:9464/trace/seeks -H "$2"
done"""


def test_other_hosts_get_a_trace_only_with_authentication(root, need_tool, actor, write_config):
    need_tool("curl")
    section = actor.section("trace seeks", event=SEEK)
    token = write_config("a-token-of-enough-length\n", "token")
    token.chmod(0o600)
    for http, header, statuses, warns in [
            ("", "X: y", "200 403 ", True),
            (f"[http]\nbearer_token_file = {token}\n",
             "Authorization: Bearer a-token-of-enough-length", "200 200 ", False)]:
        path = write_config(FAST_TICKS + section + http)
        assert host.run("unshare", "--net", "sh", "-ec", FETCH, host.PMUD, path,
                        header).stdout == statuses
        check = run_pmud("check", "-c", path)
        assert (check.returncode, "can read traces without" in check.stderr) == (0, warns)


@pytest.mark.parametrize("section, status, words", [
    ("[latency a]\nspan = block\nstacks = yes", 2, "`stacks` means nothing without `trace_over`"),
    ("[latency a]\nspan = block\ntrace_over = 10", 2, "trace_over"),
    (f"[trace a]\nevent = {SEEK}\nstack_size = 8K", 2, 'nothing without "stacks = yes"'),
    (f"[trace a]\nevent = {SEEK}\nfields = fd, fd", 2, "stands twice"),
    (f"[trace a]\nevent = {SEEK}\nfields = fd:pth", 2, 'did you mean "path"'),
    (f"[trace a]\nevent = {SEEK}\nfields = ofset", 1, "there are __syscall_nr, fd, offset"),
    ("[trace a]\nevent = syscalls:sys_enter_read\nfields = buf", 1, "is an address"),
    ("[trace a]\nevent = page-faults", 2, "Sample it in a [profile]"),
    ("".join(f"[trace a{n}]\nevent = {SEEK}\n" for n in range(17)), 2, "the limit of 16"),
])
def test_a_wrong_trace_is_refused_with_its_cause(root, write_config, section, status, words):
    result = run_pmud("check", "-c", write_config(section + "\n"))
    assert (result.returncode, words in result.stderr) == (status, True), result.stderr


@pytest.mark.parametrize("optional", ["no", "yes"])
def test_a_pid_namespace_fails_a_trace_with_the_remedy(root, actor, write_config, optional):
    config = slow_locks(actor, optional=optional) + "[counter other]\nevent = cpu-clock\n"
    result = run_pmud("check", "-c", write_config(config),
                      wrapper=["unshare", "--pid", "--fork", "--mount-proc"])
    assert result.returncode == (optional == "no")
    assert "hostPID" in result.stdout + result.stderr
