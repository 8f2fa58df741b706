"""Lists in `start` and `end`, `exact_buckets`, `subbuckets` and lock waits by caller."""

import bisect
import json
import random
import re
import signal
import subprocess

import pytest

from harness import host, manual
from harness.actor import WAIT_FOR_A_MUTEX
from harness.daemon import FAST_TICKS, run_pmud
from harness.marks import slow_under_sanitizers
from harness.prometheus import Prometheus

pytestmark = slow_under_sanitizers

SEEK = "syscalls:sys_enter_lseek"
SYNCS = {"start": "syscalls:sys_enter_fsync, syscalls:sys_enter_fdatasync",
         "end": "syscalls:sys_exit_fsync, syscalls:sys_exit_fdatasync"}


def offsets(actor, name, **keys):
    """A histogram of whatever values the test passes to lseek."""
    return actor.section(f"histogram {name}", event=SEEK, value="offset", **keys)


def record(actor, values):
    actor.do(f"for value in {values}: seek(900, value)")


def json_series(pmud, name):
    [metric] = [metric for metric in pmud.json()["metrics"] if metric["name"] == name]
    [series] = metric["series"]
    return series


def test_lists_pair_up_in_order(start, actor):
    pmud = start(FAST_TICKS + actor.section("latency sync", by="fd, ret", **SYNCS)
                 + actor.section("latency gap", start=f"{SEEK}, syscalls:sys_enter_fsync",
                                 end=f"syscalls:sys_enter_fsync, {SEEK}"))
    actor.do("seek(900); time.sleep(0.05); libc.fsync(900)\n"
             "for _ in range(3): libc.fdatasync(901)")
    scrape = pmud.fresh_scrape()
    assert {(sample.labels["event"], sample.labels["fd"], sample.labels["ret"]): sample.value
            for sample in scrape.select("pmud_sync_seconds_count")} == {
        ("syscalls:sys_enter_fsync", "900", "-9"): 1,
        ("syscalls:sys_enter_fdatasync", "901", "-9"): 3}
    assert scrape.by("event", "pmud_gap_seconds_count") == {SEEK: 1, "syscalls:sys_enter_fsync": 0}
    assert scrape.value("pmud_gap_seconds_sum", event=SEEK) >= 0.05


def test_a_pair_that_fails_leaves_the_others_counting(start, actor):
    pmud = start(FAST_TICKS + actor.section(
        "latency sync", start=SYNCS["start"], end=SYNCS["end"].replace("exit_fsync", "exit_none")))
    actor.do("libc.fsync(900); libc.fdatasync(900)")
    scrape = pmud.fresh_scrape()
    assert scrape.by("event", "pmud_sync_seconds_count") == {"syscalls:sys_enter_fdatasync": 1}
    assert {event for _, event, _ in scrape.failures()} == {
        "syscalls:sys_enter_fsync", "syscalls:sys_exit_none"}


def test_the_manual_s_recipes_see_postgresql_s_commits(start, postgres):
    postgres.start()
    postgres.sql("create table t (n int)")
    only_it = 'filter = comm == "postgres"\n'
    readme = manual.block("README", "ini", "large_reads")
    pmud = start(FAST_TICKS + re.search(r"\[latency fsync\].*?\n\n", readme, re.S)[0] + only_it
                 + manual.recipes()["written_bytes_total"].config
                 + f"[counter wal]\nevent = {SYNCS['start']}\nper = host\n"
                 f'filter = fd:path ~ "{postgres.data}/pg_wal/*"\n')
    postgres.sql(*["insert into t values (1)"] * 20)

    scrape = pmud.fresh_scrape()
    fdatasync = "syscalls:sys_enter_fdatasync"
    assert scrape.value("pmud_wal_total", event=fdatasync) >= 20
    assert scrape.value("pmud_fsync_seconds_count", event=fdatasync, task_comm="postgres") >= 20
    assert scrape.value("pmud_written_bytes_total", event="syscalls:sys_exit_pwrite64",
                        task_comm="postgres") >= 20 * 8192


@pytest.mark.parametrize("subbuckets", [1, 8])
def test_counts_are_exact_at_each_exact_bound(start, actor, subbuckets):
    bounds = [1, 1000, 1001, 1024, 10**6, 10**7, 3 * 10**9]
    values = [0, 2**62] + [bound + step for bound in bounds for step in (-1, 0, 0, 1)]
    pmud = start(
        FAST_TICKS + offsets(actor, "size", subbuckets=subbuckets,
                             exact_buckets=", ".join(map(str, reversed(bounds))))
        + offsets(actor, "took", unit="nanoseconds", subbuckets=subbuckets,
                  exact_buckets="1ns, 1us, 1001ns, 1024ns, 1ms, 10ms, 3s")
        + offsets(actor, "plain", unit="nanoseconds", subbuckets=subbuckets))
    record(actor, values)

    scrape = pmud.fresh_scrape()
    counts = [sum(value <= bound for value in values) for bound in bounds] + [len(values)]
    assert list(scrape.by("le", "pmud_size_bucket").values()) == counts
    assert scrape.by("le", "pmud_took_seconds_bucket") == dict(zip(
        ["1e-09", "1e-06", "1.001e-06", "1.024e-06", "0.001", "0.01", "3.0", "+Inf"], counts))
    # The exact bounds move no value to another native bucket.
    assert (json_series(pmud, "pmud_took_seconds")["buckets"]
            == json_series(pmud, "pmud_plain_seconds")["buckets"])


@pytest.mark.parametrize("subbuckets", [2, 4, 8])
def test_each_value_is_in_its_subbucket(start, actor, subbuckets):
    def index_of(value):
        """The least n for which value <= 2^(n / subbuckets), in whole numbers."""
        return (value**subbuckets - 1).bit_length()

    # The last value of each bucket of two powers, and the first of the next.
    edges = [bisect.bisect_right(range(2**62), index, key=index_of, lo=1)
             for power in (10, 60) for index in range(power * subbuckets, (power + 1) * subbuckets)]
    values = [*range(1, 20), *edges, *(edge - 1 for edge in edges), 2**63 - 1]
    pmud = start(FAST_TICKS + offsets(actor, "fine", subbuckets=subbuckets)
                 + offsets(actor, "coarse"))
    record(actor, values)

    scrape = pmud.fresh_scrape()
    indexes = sorted(map(index_of, values))
    assert json_series(pmud, "pmud_fine")["buckets"] == [
        {"le": pytest.approx(2**(index / subbuckets)), "count": indexes.count(index)}
        for index in sorted(set(indexes))]
    assert scrape.by("le", "pmud_fine_bucket") == scrape.by("le", "pmud_coarse_bucket")
    fine, coarse = (
        {bucket["le"]: sum(filter(None, bucket["values"])) for bucket in metric["buckets"]}
        for name in ("pmud_fine", "pmud_coarse")
        for metric in json.loads(pmud.get("/history.json"))["metrics"] if metric["name"] == name)
    assert fine == coarse and sum(fine.values()) == len(values)


@pytest.mark.usefixtures("each_prometheus")
def test_prometheus_s_quantiles_are_within_a_tenth_with_8_subbuckets(start, actor, tmp_path):
    chance = random.Random(1)
    # The slowest lie just above a power of two, where whole powers are furthest off.
    values = sorted([int(chance.lognormvariate(13, 0.5)) for _ in range(1960)]
                    + [int(2**-4 * 1e9) + 1000] * 40)
    pmud = start(FAST_TICKS + "window = 10m\n" + offsets(actor, "fine", unit="ns", subbuckets=8)
                 + offsets(actor, "coarse", unit="ns"))
    record(actor, values)

    with Prometheus(tmp_path, pmud.port, flags=["--enable-feature=native-histograms"]) as server:
        server.wait_for("histogram_count(pmud_fine_seconds) == 2000")
        server.wait_for("histogram_count(pmud_coarse_seconds) == 2000")
        [(_, coarse)] = server.query("histogram_quantile(0.99, pmud_coarse_seconds)")
        assert coarse > 1.3 * values[1980] / 1e9
        for share, own in json_series(pmud, "pmud_fine_seconds")["quantiles"].items():
            [(_, estimate)] = server.query(f"histogram_quantile({share}, pmud_fine_seconds)")
            truth = values[int(float(share) * len(values))] / 1e9
            print(f"# quantile {share}: true {truth}, Prometheus {estimate}, pmud {own}")
            assert [estimate, own] == pytest.approx([truth] * 2, rel=0.1)


def test_other_buckets_start_the_totals_again_and_the_same_keep_them(start, actor, write_config):
    pmud = start(FAST_TICKS + offsets(actor, "size"))
    for number, (keys, expected) in enumerate([
            ({"exact_buckets": "5, 7"}, {"5.0": 1, "7.0": 2, "+Inf": 3}),
            ({"exact_buckets": "7, 5"}, {"5.0": 2, "7.0": 4, "+Inf": 6}),
            ({"exact_buckets": "4, 7"}, {"4.0": 0, "7.0": 2, "+Inf": 3}),
            ({"buckets": "4", "subbuckets": 8}, {"4.0": 0, "+Inf": 3}),
            ({"buckets": "8", "subbuckets": 8}, {"8.0": 6, "+Inf": 6}),
            ({"buckets": "8"}, {"8.0": 3, "+Inf": 3})]):
        record(actor, [1] if number == 0 else [])
        write_config(FAST_TICKS + offsets(actor, "size", **keys))
        pmud.process.send_signal(signal.SIGHUP)
        host.wait_for(lambda: pmud.log.count("reloaded ") > number, "the reload")
        record(actor, [5, 6, 8])
        scrape = pmud.fresh_scrape()
        assert scrape.by("le", "pmud_size_bucket") == expected
        assert scrape.value("pmud_size_sum") == 19 * expected["+Inf"] / 3


def test_reloads_under_load_never_mix_two_sets_of_buckets(start, actor, write_config):
    edits = [{"exact_buckets": "999, 1000"}, {"subbuckets": 8, "buckets": "512, 1024"},
             {"exact_buckets": "1, 2, 999, 1000", "subbuckets": 2}, {"buckets": "512, 1024"}]
    pmud = start(FAST_TICKS + offsets(actor, "size"))
    with subprocess.Popen(actor.command("while True: seek(900, 1000, times=50); time.sleep(1e-4)")
                          ) as load:
        try:
            for number, keys in enumerate(edits):
                write_config(FAST_TICKS + offsets(actor, "size", **keys))
                pmud.process.send_signal(signal.SIGHUP)
                host.wait_for(lambda: pmud.log.count("reloaded ") > number, "the reload")
                host.wait_for(lambda: pmud.fresh_scrape().value("pmud_size_count"), "some hits")
                scrape = pmud.fresh_scrape()
                for bound, count in scrape.by("le", "pmud_size_bucket").items():
                    assert count == (scrape.value("pmud_size_count") if float(bound) >= 1000 else 0)
        finally:
            load.kill()


def test_a_lock_s_caller_is_the_one_that_perf_names(start, actor, need_tool, folder):
    if not host.in_tracefs("ls -d lock/contention_begin || true"):
        pytest.skip("this kernel has no lock:contention_begin")
    need_tool("perf")
    pmud = start(FAST_TICKS + actor.section("counter wait", span="lock", by="caller, type"))
    actor.do(WAIT_FOR_A_MUTEX, wrapper=[
        *host.with_mounts(host.MOUNT_TRACEFS), "perf", "record", "-qg", "-o", folder / "perf.data",
        "-e", "lock:contention_begin,lock:contention_end", "--"])

    waits = pmud.fresh_scrape().by("caller", "pmud_wait_seconds_total", type="mutex")
    caller = max(waits, key=waits.get)
    assert caller.endswith("pipe_write") and waits[caller] >= 0.3
    report = host.run(*host.with_mounts(host.MOUNT_TRACEFS), "perf", "lock", "contention",
                      "--stack-skip=1", "-i", folder / "perf.data")
    assert re.search(rf"mutex +{caller}\+", report.stderr), report.stderr


HISTOGRAM = f"[histogram h]\nevent = {SEEK}\nvalue = offset\n"


@pytest.mark.parametrize("config, message", [
    ("[latency l]\nstart = a:bx, a:cx\nend = a:dx", ":3: `start` has 2 events and `end` has 1"),
    ("[latency l]\nstart = a:bx, a:bx\nend = a:cx, a:dx", '"a:bx" stands twice'),
    ("[latency l]\nstart = a:bx, a:cx\nend = a:dx, a:dx", '"a:dx" stands twice'),
    (HISTOGRAM + "subbuckets = 3", '"3" is not 1, 2, 4 or 8'),
    (HISTOGRAM + "exact_buckets = 5\nbuckets = 4", "both `buckets` and `exact_buckets`"),
    (HISTOGRAM + "exact_buckets = 5ms", ':4: exact_buckets: "5ms" is not a whole number'),
    (HISTOGRAM + "exact_buckets = 0", "too small"),
    (HISTOGRAM + f"exact_buckets = {2**53 + 1}", "too large"),
    (HISTOGRAM + "unit = ms\nexact_buckets = 1s, 1000ms", "1000ms stands twice"),
    (HISTOGRAM + f"exact_buckets = {', '.join(map(str, range(1, 34)))}", "at most 32 bounds"),
])
def test_check_refuses_by_name(root, write_config, config, message):
    result = run_pmud("check", "-c", write_config(config))
    assert message in result.stderr
    assert result.returncode == 2
