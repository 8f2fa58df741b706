"""USDT probes, and the arguments of probes, on copies of programs."""

import json
import os
import re
import shutil
import signal
import subprocess
import threading
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from harness import arguments, host
from harness.arguments import by_labels, drops
from harness.daemon import FAST_TICKS, run_pmud
from harness.marks import needs_uprobes, slow, slow_under_sanitizers

BUILT = host.BUILD_DIR / "tests/system/probed"
GO_PROGRAM = """package main

//go:noinline
func work(a int, text string, b int32, c, d, e, f, g int) int {
    return a + len(text) + int(b) + c + d + e + f + g
}

func main() {
    for i := 0; i < 5; i++ {
        work(11, "abc", 13, 14, 15, 16, 17, 18)
    }
}
"""
pytestmark = [needs_uprobes, slow_under_sanitizers]


@pytest.fixture
def program(folder):
    if not (BUILT / "arguments").exists():
        pytest.skip("missing tool: sys/sdt.h")
    return Path(shutil.copy(BUILT / "arguments", folder))


def counter(name, event, *keys):
    return "\n".join([f"[counter {name}]", f"event = {event}", "per = host", *keys, ""])


def run_rounds(program, count):
    return int(host.run(program, input=str(count), check=True).stdout)


@contextmanager
def running(program):
    """Gives a function that has this one process run more rounds."""
    with subprocess.Popen(program, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          text=True) as process:
        def run_more(count):
            print(count, file=process.stdin, flush=True)
            return int(process.stdout.readline())
        run_more(0)
        yield run_more


@contextmanager
def bpftrace(script):
    """Gives a dict, which gets the script's maps once it has ended."""
    command = [*host.with_mounts(host.MOUNT_TRACEFS), "bpftrace", "-f", "json", "-e",
               script + ' interval:ms:50 { printf("attached") }']
    maps = {}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                          text=True) as process:
        try:
            assert any('"printf"' in line for line in process.stdout), process.stderr.read()
            yield maps
        finally:
            process.send_signal(signal.SIGINT)
        for line in process.stdout:
            if line.startswith('{"type": "map"'):
                maps |= json.loads(line)["data"]


def failures_of(pmud):
    return {section["name"]: section["failures"][0]["message"]
            for section in pmud.json()["sections"] if section["failures"]}


def test_arguments_are_fields(start, program):
    pmud = start(FAST_TICKS + arguments.config(program))
    assert run_rounds(program, arguments.ROUNDS) == arguments.ROUNDS
    arguments.check(pmud.fresh_scrape())


def test_a_semaphore_is_raised_only_while_pmud_counts(start, program):
    with running(program) as run_more:
        assert run_more(3) == 0
        pmud = start(FAST_TICKS + counter("hits", f"usdt:{program}:test:gated"))
        assert run_more(5) == 5
        assert pmud.fresh_scrape().value("pmud_hits_total") == 5
        pmud.stop()
        assert run_more(3) == 0


def test_stat_adds_up_the_sites(root, program):
    for scope in "-a", "--no-inherit":
        events = f"usdt:{program}:test:sites,usdt:{program}:test:gated"
        result = run_pmud("stat", scope, "-x,", "-e", events, program, input="7")
        assert [line.split(",")[0] for line in result.stderr.splitlines()] == ["35", "7"]


def test_a_profile_samples_every_site(start, program):
    pmud = start(FAST_TICKS + f"[profile hits]\nevent = usdt:{program}:test:sites\n")

    host.wait_for(lambda: pmud.request("/profile/hits?format=folded").status == 200, "the profiler")

    def samples():
        lines = pmud.get("/profile/hits?format=folded").decode().splitlines()
        return sum(int(line.split()[-1]) for line in lines if "hit_sites" in line)

    with running(program) as run_more:
        run_more(4)
        host.wait_for(lambda: samples() >= 20, "the samples")
    assert samples() == 20


def test_a_trace_keeps_the_arguments_in_registers(start, program):
    pmud = start(FAST_TICKS + f"[trace calls]\nevent = uprobe:{program}:ten\n")
    host.wait_for(lambda: pmud.request("/trace/calls").status == 200, "the profiler")
    run_rounds(program, 1)
    [event] = host.wait_for(lambda: json.loads(pmud.get("/trace/calls"))["events"], "the event")
    n_registers = {"x86_64": 6, "aarch64": 8}[os.uname().machine]
    assert list(event["fields"]) == [f"arg{i}" for i in range(n_registers)]
    assert [event["fields"][name] for name in ("arg0", "arg2", "arg5")] == [1, "__address__", 6]


def test_list_shows_the_probes_of_a_program(program, folder):
    listed = json.loads(run_pmud("list", "usdt", program, "--json").stdout)
    assert [entry["name"] for entry in listed] == [
        f"usdt:{program}:test:{name}"
        for name in ("address", "begin", "end", "gated", "lost", "real", "sites", "sizes")]
    assert re.fullmatch(rf"usdt:{program}:test:sites +usdt +5 sites, with a semaphore; "
                        r"arguments -4@\$?-7\n",
                        run_pmud("list", "usdt", program.name, "*:site?", cwd=folder).stdout)
    assert "has no USDT probes" in run_pmud("list", "usdt", BUILT / "probed1").stderr
    for words, status, message in ([], 2, "takes the path"), ([__file__], 1, "not an ELF file"):
        result = run_pmud("list", "usdt", *words)
        assert result.returncode == status and message in result.stderr


def test_explain_names_the_sites_and_the_fields(program):
    assert "the sum over 5 sites" in run_pmud("explain", f"usdt:{program}:test:sites").stdout
    assert "fields: arg0, arg1, task.comm" in run_pmud("explain", f"usdt:{program}:test:end").stdout


def test_a_name_from_the_file_stays_text(program):
    program.write_bytes(program.read_bytes().replace(b"test\0gated\0", b"test\0\x1b[2J\xff\0"))
    assert r"test:\x1b[2J\xff" in run_pmud("list", "usdt", program).stdout
    assert r"test:\x1b[2J\xff" in run_pmud("explain", f"usdt:{program}:test:none").stderr


def test_what_does_not_exist_is_listed_or_explained(start, program, folder):
    narrow = bytearray(program.read_bytes())
    narrow[4] = 1
    (folder / "narrow").write_bytes(narrow)
    cases = {
        "probe": (f"usdt:{program}:test:gatd", "arg0",
                  'there are test:address, test:begin, test:end, test:gated, test:lost, test:real, '
                  'test:sites, test:sizes; did you mean "test:gated"?'),
        "none": (f"usdt:{BUILT}/probed1:test:gated", "arg0", "has no USDT probes"),
        "argument": (f"usdt:{program}:test:end", "arg2", "there are arg0, arg1, task.comm"),
        "real": (f"usdt:{program}:test:real", "arg0", "floating-point register"),
        "at_return": (f"uretprobe:{program}:ten", "arg0", "A return probe has no arguments"),
        "at_entry": (f"uprobe:{program}:ten", "retval", "there are arg0, arg1,"),
        "member": (f"uprobe:{program}:ten", "arg0->size", "Only a kernel function's"),
        "symbol": (f"uprobe:{program}:ten", "arg0:symbol", "comes from a program"),
        "narrow": (f"usdt:{folder}/narrow:test:gated", "arg0", "is not a 64-bit program"),
    }
    pmud = start(FAST_TICKS + counter("good", "cpu-clock") + "".join(
        counter(name, event, f"by = {field}") for name, (event, field, _) in cases.items()))
    failures = failures_of(pmud)
    for name, (_, _, words) in cases.items():
        assert words in failures[name]


@pytest.mark.parametrize("event", ["usdt:", "usdt:/bin/x:name", "usdt:bin/x:a:b", "usdt:/bin/x::b"])
def test_wrong_spellings_are_refused(event):
    result = run_pmud("explain", event)
    assert result.returncode == 2 and "must be followed by /PATH:PROVIDER:NAME" in result.stderr


@pytest.mark.parametrize("flags", [pytest.param("", marks=slow), "-s"])
def test_go_has_its_own_registers(need_tool, start, folder, flags):
    need_tool("go")
    (folder / "main.go").write_text(GO_PROGRAM)
    host.run("go", "build", f"-ldflags={flags}", "-o", "go", "main.go", cwd=folder, check=True)
    event = f"uprobe:{folder}/go:main.work"
    offset = json.loads(run_pmud("explain", "--json", event).stdout)[0]["config2"]
    pmud = start(FAST_TICKS + counter("first", event, "by = arg0, arg2, arg3, arg4") +
                 counter("last", event, "by = arg5, arg6, arg7, arg8") +
                 counter("offset", f"uprobe:{folder}/go:{offset}", "by = arg0"))
    host.run(folder / "go", check=True)
    scrape = pmud.fresh_scrape()
    assert by_labels(scrape, "pmud_first_total") == {("11", "3", "13", "14"): 5}
    assert by_labels(scrape, "pmud_last_total") == {("15", "16", "17", "18"): 5}
    assert "In Go, pmud reads arguments only" in failures_of(pmud)["offset"]


def upgrade(pmud, program):
    """Returns once the section `marks` counts a process of the new file."""
    before = pmud.fresh_scrape().value("pmud_marks_total")
    os.rename(shutil.copy(BUILT / "arguments", program.with_name("new")), program)

    def is_counted():
        host.run(program, input="", check=True)
        return pmud.fresh_scrape().value("pmud_marks_total") > before

    host.wait_for(is_counted, "the new file to be probed")


def test_old_and_new_processes_count_after_an_upgrade(start, program):
    event = f"usdt:{program}:test:sites"
    pmud = start(FAST_TICKS + counter("marks", f"uprobe:{program}:main") + counter("plain", event) +
                 counter("by_site", event, "by = arg0") +
                 f"[latency calls]\nstart = uprobe:{program}:ten\nend = uretprobe:{program}:ten\n")
    with ExitStack() as stack:
        versions = [stack.enter_context(running(program))]
        # The oldest process never rests, and must lose no hit while the probes change.
        is_done, counts = threading.Event(), []

        def keep_busy():
            while not is_done.is_set():
                counts.append(100)
                versions[0](100)

        thread = threading.Thread(target=keep_busy)
        thread.start()
        try:
            for _ in range(2):
                upgrade(pmud, program)
                versions.append(stack.enter_context(running(program)))
        finally:
            is_done.set()
            thread.join()
        for run_more in versions:
            run_more(10)
    n_rounds = sum(counts) + 30

    def totals():
        scrape = pmud.fresh_scrape()
        return (scrape.value("pmud_plain_total"), scrape.value("pmud_by_site_total", arg0="42"),
                scrape.value("pmud_calls_seconds_count") + sum(drops(scrape, "calls").values()))

    # Replaced programs report their last hits a moment later.
    host.wait_for(lambda: totals()[1] >= n_rounds, "all hits")
    assert totals() == (5 * n_rounds, n_rounds, n_rounds)


@slow
def test_the_oldest_of_too_many_replaced_files_is_given_up(start, program):
    pmud = start(FAST_TICKS + counter("marks", f"uprobe:{program}:main") +
                 counter("hits", f"usdt:{program}:test:gated"))
    with running(program) as run_more:
        for _ in range(8):
            upgrade(pmud, program)
        assert run_more(1) == 1 and "old version" not in pmud.log
        upgrade(pmud, program)
        host.wait_for(lambda: run_more(1) == 0, "the oldest file to be given up")
        assert "no longer counts the processes of an old version" in pmud.log


def test_an_old_process_counts_while_its_file_is_missing(start, program):
    event = f"usdt:{program}:test:gated"
    pmud = start(FAST_TICKS + counter("hits", event) + counter("by", event, "by = arg0") +
                 f"[latency calls]\nstart = uprobe:{program}:ten\nend = uretprobe:{program}:ten\n")

    def totals():
        scrape = pmud.fresh_scrape()
        return (scrape.value("pmud_hits_total"), sum(scrape.by("arg0", "pmud_by_total").values()),
                scrape.value("pmud_calls_seconds_count"))

    with running(program) as run_more:
        program.unlink()
        host.wait_for(lambda: pmud.scrape().failures(), "the file to be missed")
        assert pmud.scrape().failures() == {
            (section, str(program), "not_found") for section in ("hits", "by", "calls")}
        assert run_more(5) == 5 and totals() == (5, 5, 5)
        assert "no program is at that path any more" in pmud.log
        os.rename(shutil.copy(BUILT / "arguments", program.with_name("new")), program)
        host.wait_for(lambda: not pmud.fresh_scrape().failures(), "the new probe")
        assert run_more(3) + run_rounds(program, 4) == 7
    assert totals() == (12, 12, 12)


@pytest.mark.parametrize("uses_copy", [False, pytest.param(True, marks=slow)])
def test_the_fields_of_perf_probe_are_labels(need_tool, start, program, folder, uses_copy):
    need_tool("perf")
    first, text, stack = {"x86_64": ("%di", "%dx", "+32(%sp)"),
                          "aarch64": ("%x0", "%x2", "+8(%sp)")}[os.uname().machine]
    event = f"pmud_test_{os.getpid()}:ten"
    perf = [*host.with_mounts(host.MOUNT_TRACEFS), "perf", "probe"]
    host.run(*perf, "-x", program, f"{event}=ten n={first}:u64 last={stack}:s32 "
             f"letter=+1({text}):u8 bits=+0({text}):b3@4/8 fixed=@0x1000:u8 "
             f"text=+1({text}):string", check=True)
    try:
        if uses_copy:
            assert run_pmud("copy-tracepoints", folder / "copy").returncode == 0
        with start(FAST_TICKS + counter("calls", event, "by = n, last, letter, bits") +
                   counter("texts", event, "by = text", 'filter = text ~ "e*"') +
                   counter("fixed", event, "by = fixed") + counter("plain", event),
                   *(["--tracefs", folder / "copy"] if uses_copy else [])) as pmud:
            run_rounds(program, 6)
            assert by_labels(pmud.fresh_scrape(), "pmud_calls_total") == {
                (str(ord("t") >> 4), "-10", str(ord("e")), "1"): 6}
            assert pmud.scrape().by("text", "pmud_texts_total") == {"ext": 6}
            assert pmud.scrape().value("pmud_plain_total") == 6
            assert "Of what `perf probe` fetches" in failures_of(pmud)["fixed"]
    finally:
        host.run(*perf, "--del", event, check=True)


def test_an_offset_at_a_usdt_site_takes_its_semaphore(need_tool, start, program):
    need_tool("bpftrace")
    event = f"usdt:{program}:test:gated"
    offset = json.loads(run_pmud("explain", "--json", event).stdout)[0]["config2"]
    pmud = start(FAST_TICKS + counter("plain", f"uprobe:{program}:{offset}") +
                 counter("by", f"uprobe:{program}:{offset}", "by = arg0"))
    assert run_rounds(program, 4) == 4
    with bpftrace(f"{event} {{ @[arg0] = count() }}") as maps:
        run_rounds(program, 6)
    scrape = pmud.fresh_scrape()
    assert scrape.value("pmud_plain_total") == 10
    assert scrape.by("arg0", "pmud_by_total") == {"0": 5, "1": 5}
    assert maps["@"] == {"0": 3, "1": 3}


def test_a_stripped_program_has_the_names_of_its_debug_file(need_tool, start, program, folder):
    need_tool("objcopy")
    debug = folder / "arguments.debug"
    host.run("objcopy", "--only-keep-debug", program, debug, check=True)
    host.run("objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", program, check=True)
    pmud = start(FAST_TICKS + counter("calls", f"uprobe:{program}:ten"))
    run_rounds(program, 9)
    assert pmud.fresh_scrape().value("pmud_calls_total") == 9

    shutil.copy(BUILT / "probed1", debug)
    assert "is stripped" in run_pmud("explain", f"uprobe:{program}:main").stderr


def test_python_s_collections_equal_bpftrace_s(need_tool, start, folder):
    need_tool("bpftrace")
    python = Path(shutil.copy("/usr/bin/python3", folder))
    event = f"usdt:{python}:python:gc__start"
    if event not in run_pmud("list", "usdt", python).stdout:
        pytest.skip("this Python has no USDT probes")
    with bpftrace(f"{event} {{ @[arg0] = count() }}") as maps:
        pmud = start(FAST_TICKS + counter("collections", event, "by = arg0"))
        host.run(python, "-c", "kept = [[[]] for _ in range(200000)]", check=True)
    assert maps["@"].keys() == {"0", "1", "2"} and maps["@"]["0"] > 400
    assert pmud.fresh_scrape().by("arg0", "pmud_collections_total") == maps["@"]


@slow
def test_postgresql_s_queries_equal_bpftrace_s(need_tool, start, postgres):
    """No query takes anywhere near the bound at 0.25 s, so both must put each on the same side."""
    need_tool("bpftrace")
    begin, end = (f"usdt:{postgres.program}:postgresql:query__{name}" for name in ("start", "done"))
    postgres.start()
    pmud = start(FAST_TICKS + f"[latency query]\nstart = {begin}\nend = {end}\nbuckets = 250ms\n")
    with bpftrace(f"""{begin} {{ @since[tid] = nsecs }} {end} /@since[tid]/ {{
            $ns = nsecs - @since[tid]; delete(@since[tid]);
            @count = count(); @ns = sum($ns);
            if ($ns <= 250000000) {{ @fast = count() }} }}""") as maps:
        postgres.sql(*["select 1"] * 500, *["select pg_sleep(0.5)"] * 2)
    scrape = pmud.fresh_scrape()
    assert scrape.value("pmud_query_seconds_count") == maps["@count"] == 502
    assert scrape.value("pmud_query_seconds_bucket", le="0.25") == maps["@fast"]
    assert scrape.value("pmud_query_seconds_sum") == pytest.approx(maps["@ns"] / 1e9, rel=0.1)
    assert drops(scrape, "query") == {}


@slow
def test_postgresql_passes_a_global_variable(start, postgres):
    """On x86-64, its operand is NBuffers(%rip)."""
    postgres.start("-c", "shared_buffers=1000")
    event = f"usdt:{postgres.program}:postgresql:checkpoint__done"
    pmud = start(FAST_TICKS + counter("checkpoints", event, "by = arg1"))
    postgres.sql("checkpoint")
    assert pmud.fresh_scrape().by("arg1", "pmud_checkpoints_total") == {"1000": 1}
