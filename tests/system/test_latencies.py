"""[histogram] and [latency], on the real kernel."""

import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from harness import host, manual
from harness.actor import WAIT_FOR_A_MUTEX, reload
from harness.daemon import FAST_TICKS, run_pmud
from harness.prometheus import Prometheus

SEEK = "syscalls:sys_enter_lseek"
SLEEP = {"start": "syscalls:sys_enter_clock_nanosleep", "end": "syscalls:sys_exit_clock_nanosleep"}
SPIN = "while time.process_time() < end: pass"
# It prints how long each took as seen from outside, which under load is longer than was asked for.
TIMED = """for _ in range({}):
    before = time.monotonic(); {}; print(time.monotonic() - before)"""


def buckets(scrape, name, **labels):
    return {float(bound): count
            for bound, count in scrape.by("le", f"{name}_bucket", **labels).items()}


def timed(actor, count, statement):
    return [float(line) for line in actor.do(TIMED.format(count, statement)).split()]


def assert_between(scrape, name, least, most, **labels):
    """Each latency lies between its entries of the two lists."""
    for bound, count in buckets(scrape, name, **labels).items():
        assert sum(x <= bound for x in most) <= count <= sum(x <= bound for x in least), bound
    assert sum(least) <= scrape.value(f"{name}_sum", **labels) <= sum(most)


def test_known_sizes_are_in_their_buckets_and_survive_a_reload(start, actor, write_config):
    def config(bounds):
        return FAST_TICKS + actor.section("histogram size", event="syscalls:sys_enter_read",
                                          value="count", unit="bytes", buckets=bounds)

    sizes = [0, 1, 2, 3, 4, 5, 1023, 1024, 1025, 4096, 4096, 2**32, 2**32 + 1]
    code = f"[libc.read(900, None, ctypes.c_size_t(size)) for size in {sizes}]"
    pmud = start(config("1, 2, 4, 1000, 4096"))
    actor.do(code)
    assert buckets(pmud.fresh_scrape(), "pmud_size_bytes") == {
        1: 2, 2: 3, 4: 5, 1024: 8, 4096: 11, float("inf"): 13}

    reload(pmud, write_config, config(f"2048, {2**32}"))
    actor.do(code)
    scrape = pmud.fresh_scrape()
    assert buckets(scrape, "pmud_size_bytes") == {2048: 18, 2**32: 24, float("inf"): 26}
    assert scrape.value("pmud_size_bytes_sum") == 2 * sum(sizes)


def test_a_time_at_a_bound_is_on_its_right_side(start, actor):
    pmud = start(FAST_TICKS + actor.section("histogram t", event=SEEK, value="offset",
                                            unit="nanoseconds", buckets="1.9ms, 1s"))
    actor.do("[seek(900, ns) for ns in (1953125, 1953126, 10**9, 10**9 + 1)]")
    assert buckets(pmud.fresh_scrape(), "pmud_t_seconds") == {2**-9: 1, 1: 3, float("inf"): 4}


@pytest.mark.usefixtures("each_prometheus")
def test_prometheus_finds_known_sleeps_in_native_histograms(start, actor, tmp_path):
    pmud = start(FAST_TICKS + actor.section("latency nap", **SLEEP, by="ret")
                 + actor.section("latency call", start="raw_syscalls:sys_enter",
                                 end="raw_syscalls:sys_exit", by="syscall"))
    with Prometheus(tmp_path, pmud.port, flags=["--enable-feature=native-histograms"]) as server:
        took = timed(actor, 11, "libc.usleep(35000)")
        scrape = pmud.fresh_scrape()
        assert_between(scrape, "pmud_nap_seconds", [0.035] * 11, took, ret="0")
        assert_between(scrape, "pmud_call_seconds", [0.035] * 11, took, syscall="clock_nanosleep")

        server.wait_for("histogram_count(pmud_nap_seconds) == 11")
        (_, median), = server.query("histogram_quantile(0.5, pmud_nap_seconds)")
    # 35 ms is in the bucket from 1/32 s to 1/16 s.
    assert 1 / 32 < median <= (1 / 16 if sorted(took)[5] <= 1 / 16 else 2 * max(took))


def test_a_probe_and_its_return_time_a_function(start, actor, folder):
    if not Path("/sys/bus/event_source/devices/uprobe").exists():
        pytest.skip("this kernel has no uprobes")
    library = folder / "libnap.so"
    host.run("cc", "-shared", "-fPIC", "-o", library, "-xc", "-", check=True,
             input="#include <unistd.h>\nint nap(int us) { return usleep(us) + 1; }")
    pmud = start(FAST_TICKS + actor.section("latency nap", start=f"uprobe:{library}:nap",
                                            end=f"uretprobe:{library}:nap", by="task.comm"))
    took = timed(actor, 5, f"ctypes.CDLL('{library}').nap(20000)")
    assert_between(pmud.fresh_scrape(), "pmud_nap_seconds", [0.02] * 5, took, task_comm=actor.name)


def test_starts_and_ends_without_a_partner_are_never_paired(start, actor, load, cgroups):
    inside = cgroups.make("inside")
    pmud = start(FAST_TICKS + f"""
        [latency pairs]
        start = {SEEK}
        end = syscalls:sys_enter_fsync
        key = fd
        filter = whence == 1 && fd >= {load.magic}
        end_filter = {actor.filter}
        by = offset
        cgroups = {inside}
        [latency all]
        start = syscalls:sys_enter_mq_timedsend
        end = syscalls:sys_enter_sched_get_priority_max
        key = mqdes/policy, tid""")
    fd = load.magic
    actor.do(f"""
seek({fd}, 1, 1); seek({fd} + 1, 2, 1); libc.fsync({fd}); libc.fsync({fd} + 1)
libc.fsync({fd})
seek({fd}, 3, 1); seek({fd}, 4, 1); libc.fsync({fd})
seek({fd}, 5, 1); seek({fd}, 6, 0); libc.fsync({fd})
libc.mq_timedsend({fd}, 0, 0, 0, 0); [libc.sched_get_priority_max({fd}) for _ in range(4)]
seek({fd}, 7, 1)""", cgroups.inside("inside"))
    actor.do(f"libc.fsync({fd})")

    scrape = pmud.fresh_scrape()
    assert scrape.by("offset", "pmud_pairs_seconds_count", cgroup=inside) == {
        "1": 1, "2": 1, "4": 1, "7": 1}
    drops = scrape.by("reason", "pmud_pairs_dropped_total")
    assert drops["no_end"] == 2 and "no_start" not in drops
    assert scrape.value("pmud_all_seconds_count") == 1
    assert scrape.value("pmud_all_dropped_total", reason="no_start") >= 3


def count_dropped_waits(scrape, name):
    drops = scrape.by("reason", f"{name}_dropped_total")
    return drops["no_start"] + drops.get("no_end", 0)


def count_waits(scrape, name):
    """Some kernels do not trace every switch, so a wait is either timed or reported."""
    return scrape.value(f"{name}_seconds_count") + count_dropped_waits(scrape, name)


@pytest.mark.parametrize("work", [SPIN, "for _ in range(3000): time.sleep(0.0001)"],
                         ids=["preempted", "sleeping"])
def test_runqueue_agrees_with_the_scheduler(start, actor, cgroups, work):
    if not Path("/proc/self/schedstat").exists():
        pytest.skip("this kernel has no /proc/PID/schedstat")
    path = cgroups.make("spinners")
    pmud = start(FAST_TICKS + actor.section("latency wait", span="runqueue", by="task.comm",
                                            cgroups=path, per="cpu"))
    # They are stopped whenever the two are compared, so that both have seen the same turns.
    code = f"""os.kill(os.getpid(), 19)
end = time.process_time() + 0.25
{work}
os.kill(os.getpid(), 19)"""

    def look():
        for spinner in spinners:
            os.waitpid(spinner.pid, os.WUNTRACED)
            # Reading this waits until it has left its CPU.
            Path(f"/proc/{spinner.pid}/syscall").read_text()
        scrape = pmud.fresh_scrape()
        waited_ns = sum(int(Path(f"/proc/{spinner.pid}/schedstat").read_text().split()[1])
                        for spinner in spinners)
        turns = sum(int(count) for spinner in spinners for count in re.findall(
            r"ctxt_switches:\s*(\d+)", Path(f"/proc/{spinner.pid}/status").read_text()))
        labels = {"cgroup": path, "task_comm": actor.name, "cpu": str(actor.cpu)}
        count, seconds = (sum(x.value for x in scrape.select(f"pmud_wait_seconds_{end}", **labels))
                          for end in ("count", "sum"))
        return turns, waited_ns / 1e9, count, seconds, count_dropped_waits(scrape, "pmud_wait")

    spinners = [subprocess.Popen([*cgroups.inside("spinners"), *actor.command(code)])
                for _ in range(2)]
    try:
        before = look()
        for spinner in spinners:
            spinner.send_signal(signal.SIGCONT)
        turns, waited, count, seconds, dropped = (b - a for a, b in zip(before, look()))
    finally:
        for spinner in spinners:
            spinner.kill()
            spinner.wait()
    assert count > 10
    assert count + dropped == turns
    # The time of a dropped wait is unknown. The scheduler reads its clock a little before the
    # tracepoints fire, so only long waits can be compared.
    if work == SPIN:
        assert 0.8 * waited * count / turns <= seconds <= 1.05 * waited


def test_runqueue_has_a_wait_for_each_wake_up_and_none_of_the_sleep(start, actor):
    pmud = start(FAST_TICKS + actor.section("latency wait", span="runqueue"))
    took = timed(actor, 20, "libc.usleep(20000)")
    scrape = pmud.fresh_scrape()
    assert count_waits(scrape, "pmud_wait") >= 20
    n_short = buckets(scrape, "pmud_wait_seconds")[2**-6] + count_dropped_waits(scrape, "pmud_wait")
    assert n_short >= sum(x < 0.02 + 2**-6 for x in took)


def test_a_counter_adds_up_the_time_of_a_span(start, actor, cgroups):
    path = cgroups.make("sleeper")
    keys = {"span": "runqueue", "cgroups": path, "per": "host"}
    pmud = start(FAST_TICKS + actor.section("latency each", **keys)
                 + actor.section("counter all", by="task.comm", peak="yes", **keys)
                 + "[derived waiting]\nexpr = all / seconds\nper = host\n")
    # A short sleep can be over before the task has left its CPU.
    actor.do("""import resource
count_sleeps = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw
end = count_sleeps() + 200
while count_sleeps() < end: time.sleep(0.001)""", cgroups.inside("sleeper"))
    scrape = pmud.fresh_scrape()
    assert count_waits(scrape, "pmud_each") >= 200
    # Each program reads the clock itself, at the start and at the end.
    seconds = scrape.value("pmud_all_seconds_total", cgroup=path, task_comm=actor.name)
    assert seconds > 0
    assert seconds == pytest.approx(scrape.value("pmud_each_seconds_sum"), rel=0.2, abs=0.002)
    assert 0 < scrape.value("pmud_waiting", cgroup=path) < 1


def test_block_requests_are_timed_by_device_and_operation(start, folder):
    (folder / "disk").write_bytes(bytes(1 << 20))
    made = host.run("losetup", "--find", "--show", folder / "disk")
    if made.returncode != 0:
        pytest.skip(f"no loop device: {made.stderr}")
    device = made.stdout.strip()
    try:
        pmud = start(FAST_TICKS + "presets = block_latency\n[latency dd]\nspan = block\n"
                     'by = device, operation\nfilter = comm == "dd" && bytes == 8192\n')
        for words in ((f"of={device}", "if=/dev/zero", "oflag=direct", "count=30"),
                      (f"if={device}", "of=/dev/null", "iflag=direct", "count=12")):
            host.run("dd", "bs=8k", *words, check=True)
        scrape = pmud.fresh_scrape()
    finally:
        host.run("losetup", "--detach", device, check=True)
    name = os.path.basename(device)
    assert scrape.value("pmud_block_latency_seconds_count", device=name, operation="write") == 30
    assert scrape.by("operation", "pmud_dd_seconds_count", device=name) == {"write": 30, "read": 12}


def test_a_wait_for_a_mutex_is_one_wait(start, actor):
    if not host.in_tracefs("ls -d lock/contention_begin || true"):
        pytest.skip("this kernel has no lock:contention_begin")
    pmud = start(FAST_TICKS + actor.section("latency wait", span="lock", by="type"))
    took = actor.do(WAIT_FOR_A_MUTEX)
    scrape = pmud.fresh_scrape()
    counts = buckets(scrape, "pmud_wait_seconds", type="mutex")
    assert counts[float("inf")] - counts[0.25] == 1
    assert 0.3 <= scrape.value("pmud_wait_seconds_sum", type="mutex") <= float(took) + 0.25


def test_the_examples_in_the_docs_work(root, write_config, folder):
    examples = manual.blocks("breakdowns", "ini")
    assert len(examples) > 2
    config = manual.with_own_libc("\n".join(examples), folder)
    result = run_pmud("check", "-c", write_config(config))
    assert result.returncode in (0, 1), result.stderr

    lacking = re.compile(r"no hardware counter|no kprobe PMU|warning: no cgroup|: cannot work out")
    assert [line for line in result.stderr.splitlines() if not lacking.search(line)] == []


def test_a_latency_survives_a_reload_with_copied_ids(start, actor, write_config, folder):
    """This is how the systemd unit runs."""
    config = FAST_TICKS + actor.section("latency nap", **SLEEP)
    run_pmud("copy-tracepoints", folder / "copy", check=True)
    pmud = start(config, "--tracefs", folder / "copy")
    timed(actor, 3, "time.sleep(0.001)")
    reload(pmud, write_config, config)
    timed(actor, 2, "time.sleep(0.001)")
    assert pmud.fresh_scrape().value("pmud_nap_seconds_count") == 5
