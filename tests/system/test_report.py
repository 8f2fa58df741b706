"""Profiles and traces in the recording, and pmud report."""

import json
import os
import re
import shutil
import signal
import sqlite3
import subprocess
import time
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest

from harness import host, profiles, recorder
from harness.daemon import FAST_TICKS, Daemon, run_pmud
from harness.marks import slow
from harness.profiles import HITS, MAGIC, PROFILED, Folded, folded, wait_for_sampling
from harness.traces import SEEK
from harness.view import View

CPU = "[profile cpu]\nevent = cpu-clock\nfrequency = 499\nunwind = fp\n"
OFF_CPU = "[profile offcpu]\nunwind = fp\n"
SEEKS = f"[trace seeks]\nevent = {SEEK}\nfilter = fd == {MAGIC}\nfields = fd\nstacks = yes\n"
# A thread's name that would clear a terminal.
ODD_NAME = "\x1b[2J<b>"


def report(*arguments, status=0, **options):
    result = run_pmud("report", *arguments, **options)
    assert result.returncode == status, result.stderr
    return result


def rows(text):
    return [line.split() for line in text.splitlines() if not line.startswith("#")]


def edge(pmud):
    """The end of the current window, once that is complete."""
    return pmud.request("/profile/hits?last=0.25").headers["Profile-To"]


def record_stacks(pmud, directory, until):
    """A busy profiler's stacks go into a later commit."""
    def has_them():
        recorder.commit(pmud, directory)
        return recorder.query(directory, "SELECT 1 FROM blocks WHERE kind = 'stacks' AND to_ns > ?",
                              int((until - 0.001) * 1e9))
    host.wait_for(has_them, "the stacks to be recorded")


def same_but_for_times(first, second):
    """Each process reads the offset of the clocks for itself, so times differ by microseconds."""
    def split(text):
        pattern = r'(?:(?<="from":)|(?<="to":)|(?<="time":))[\d.]+|^\S+Z(?= )'
        times = re.findall(pattern, text, re.MULTILINE)
        return re.sub(pattern, "", text, flags=re.MULTILINE), [
            float(time) for time in times if not time.endswith("Z")]
    (text, times), (other_text, other_times) = split(first), split(second)
    assert text == other_text
    assert times == pytest.approx(other_times, abs=0.002, rel=0)


@pytest.fixture(scope="module")
def past(root, tmp_path_factory):
    """A stopped pmud's recording, and what that pmud answered. Its recorder was killed midway."""
    top = tmp_path_factory.mktemp("past")
    made = SimpleNamespace(folder=top / "recorder", file=top / "copy.pmud")
    (top / "pmud.ini").write_text(FAST_TICKS + HITS + CPU + OFF_CPU + SEEKS
                                  + recorder.recorder_section(made.folder))
    with Daemon("-c", top / "pmud.ini") as pmud:
        pmud.get("/metrics")
        profiles.require_off_cpu(pmud)
        for name in ("hits", "cpu", "offcpu"):
            wait_for_sampling(pmud, name)
        made.start = edge(pmud)
        made.pid = profiles.run("touch", 30, "split", 200, "nap", 300)
        made.middle = edge(pmud)
        record_stacks(pmud, made.folder, float(made.middle))
        os.kill(recorder.recorder_pid(pmud), signal.SIGKILL)
        made.odd_pid = profiles.run("touch", 10, program=shutil.copy(PROFILED, top / ODD_NAME))
        with profiles.held("pool", 4) as pool:
            made.tids = pool.said.split()
        made.end = edge(pmud)

        made.live = {}
        for path in QUERIES:
            made.live[path] = pmud.get(with_range(path, made)).decode()
        made.pprof = pmud.get(with_range("profile/cpu?pid=PID&inline=no", made))
        host.wait_for(lambda: recorder.query(made.folder, "SELECT count(*) FROM runs")[0][0] > 1,
                      "the next recorder")
        record_stacks(pmud, made.folder, float(made.end))
    shutil.copy(made.folder / recorder.FILE_NAME, made.file)
    return made


QUERIES = {
    "profile/hits?format=folded": "--profile hits --format folded",
    "profile/hits?by=thread&limit=0": "--profile hits --sort tid",
    "profile/cpu?format=folded": "--format folded",
    "profile/cpu?format=svg&pid=PID": "--format svg --pid PID",
    "profile/cpu?format=top&limit=5": "--stdio --limit 5",
    "profile/cpu?format=json&by=library&limit=0&cpu=0": "--format json -s dso -C 0",
    "profile/cpu?format=top&comm=nobody": "--comms nobody",
    "profile/offcpu?format=top&pid=PID": "--profile offcpu -p PID",
    "profile/offcpu?format=folded&pid=PID": "--profile offcpu -p PID --format folded",
    "trace/seeks?format=json": "--trace seeks --format json",
    "trace/seeks?format=text&limit=3&pid=PID": "--trace seeks --limit 3 --pid PID",
    "trace/seeks?format=svg&field=fd=*": "--format svg --field fd=*",
}


def with_range(path, past):
    return f"/{path}&from={past.start}&to={past.end}".replace("PID", str(past.pid))


@pytest.mark.parametrize("path", QUERIES)
def test_a_report_equals_the_live_answer(past, path):
    words = QUERIES[path].replace("PID", str(past.pid)).split()
    printed = report(past.file, "--time", f"{past.start},{past.end}", *words).stdout
    same_but_for_times(printed, past.live[path].replace("by=thread lists", "--sort tid lists"))


def test_the_routes_give_the_same_after_a_restart_without_those_sections(past, start, folder):
    shutil.copytree(past.folder, folder / "again")
    host.run("chown", "-R", host.NOBODY, folder / "again", check=True)
    pmud = start(FAST_TICKS + "[counter faults]\nevent = page-faults\n"
                 + recorder.recorder_section(folder / "again"))
    for path in QUERIES:
        same_but_for_times(pmud.get(with_range(path, past)).decode(), past.live[path])
    reply = pmud.request(with_range("profile/cpu?by=line", past))
    assert reply.status == 400 and b"programs' files" in reply.body


def test_nothing_is_lost_or_doubled_when_the_recorder_is_killed(past):
    stacks = Folded(report(past.folder, "--profile", "hits", "--format", "folded").stdout.encode())
    assert stacks.weight() == 30 + 10 + (1 + 2 + 3 + 4)
    events = json.loads(report("-i", past.file, "--trace", "seeks", "--format", "json").stdout)
    assert events["matched"] == len({event["id"] for event in events["events"]}) == 50


def test_go_tool_pprof_reads_the_same(past, need_tool, tmp_path):
    need_tool("go")
    (tmp_path / "live").write_bytes(past.pprof)
    with (tmp_path / "kept").open("wb") as kept:
        subprocess.run([host.PMUD, "report", past.file, "--format=pprof", f"--pid={past.pid}",
                        f"--time={past.start},{past.end}"], stdout=kept, check=True)
    tops = [host.run("go", "tool", "pprof", "-top", "-symbolize=none", tmp_path / name, check=True,
                     env={**os.environ, "HOME": str(tmp_path)}).stdout for name in ("live", "kept")]
    assert tops[0] == tops[1] and "heavy" in tops[0]


def test_it_needs_no_privileges_and_has_a_default_file(past, folder, public_pmud):
    Path(shutil.copy(past.file, folder / "pmud.pmud")).chmod(0o444)
    result = report("--header", program=public_pmud, wrapper=host.as_nobody(), cwd=folder)
    for line in ("# profiles: cpu, hits, offcpu", "# traces: seeks", "#   [trace seeks]",
                 f"#   kernel: {os.uname().release}"):
        assert line in result.stdout.splitlines()
    assert re.search(r"^# mark: \S+Z stop: ", result.stdout, re.MULTILINE)
    assert re.search(r"\[\.\] heavy$", result.stdout, re.MULTILINE)
    assert "--profile hits, --profile offcpu, --trace seeks" in result.stderr


def test_lists_keys_and_parts_of_the_time(past):
    def shares(*words):
        return rows(report(past.file, "--profile", "hits", *words).stdout)

    assert shares("--sort", "comm,pid", "--pid", f"{past.pid},{past.odd_pid}") == [
        ["75.00%", "75.00%", "profiled", str(past.pid)],
        ["25.00%", "25.00%", r"\x1b[2J<b>", str(past.odd_pid)]]
    assert [row[::2] for row in shares("-s", "tid,comm", "--tid", ",".join(past.tids[::2]))] == [
        ["75.00%", past.tids[2]], ["25.00%", past.tids[0]]]
    assert ["0.00%", "100.00%", "profiled", "profiled", "[.]", "main"] in shares(
        "--sort", "comm,dso,sym", "--comms", "none,prof*", "--to", past.middle)

    def count(*words):
        text = report(past.file, "--profile", "hits", "--format", "json", *words).stdout
        return json.loads(text)["samples"]
    assert count("--time", "50%/1") + count("--time", "50%-100%") == count("--from", "-1h") == 50
    assert count("--to", "+1h", "--from", past.middle) == 20


def test_the_difference_of_two_ranges_or_files(past):
    ranges = ["--profile", "hits", "--from", past.middle, "--base-to", past.middle]
    for words in (ranges, [*ranges, "--base", past.folder]):
        assert rows(report(past.file, *words, "--sort", "comm", "--no-children").stdout) == [
            ["0.00%", "+50.00%", r"\x1b[2J<b>"], ["100.00%", "-50.00%", "profiled"]]
    picture = report(past.file, *ranges, "--format", "svg").stdout
    assert ElementTree.fromstring(picture).tag.endswith("svg") and "touch" in picture
    same = rows(report(past.file, "--base", past.file).stdout)
    assert {row[2] for row in same} == {"+0.0"} and "heavy" in [row[-1] for row in same]


def test_samples_are_counted_and_a_headings_time_is_read(past):
    text = report(past.file, "--profile", "hits", "-n", "--sort", "pid", "--pid", past.pid).stdout
    assert rows(text) == [["100.00%", "100.00%", "30", str(past.pid)]]
    start = re.search(r"from (\S+ \S+ UTC)", text)[1]
    assert (report(past.file, "--from", start).stdout
            == report(past.file, "--from", start.replace(" UTC", "Z")).stdout)


def test_series_are_exported(past):
    table = report(past.file, "--format", "csv", "--metrics", "pmud_trace_events*").stdout
    assert "pmud_trace_events_total" in table and "pmud_profile" not in table
    assert report(past.file, "--format", "openmetrics").stdout.endswith("# EOF\n")


def edited(past, tmp_path, *statements):
    with closing(sqlite3.connect(shutil.copy(past.file, tmp_path / "edited.pmud"))) as database:
        database.executescript(";".join(statements))
    return tmp_path / "edited.pmud"


def test_a_files_text_does_not_drive_the_terminal(past, tmp_path):
    file = edited(past, tmp_path,
                  r"""UPDATE runs SET description = '{"a\u001b[": "\u009b\r"}', checksum = NULL""",
                  r"""UPDATE marks SET kind = char(27), checksum = NULL,
                      details = '{"text": "\u001b]0;x\u0007", "config": "\u001b\n\r"}'""",
                  "UPDATE blocks SET name = 'profile/' || char(27), checksum = NULL "
                  "WHERE name = 'profile/offcpu'")
    for words in (["--profile", "hits", "--sort", "pid"], ["--trace", "seeks"]):
        result = report(file, "--header", *words)
        assert r"\x1b]0;x" in result.stdout and r"\x1b[2J" in result.stdout
        assert not re.search("[\x00-\x08\x0b-\x1f\x7f-\x9f]", result.stdout + result.stderr)


def test_a_damaged_file_gives_the_rest_and_says_so(past, tmp_path):
    file = edited(past, tmp_path, "UPDATE contents SET frame = substr(frame, 1, 20) WHERE id = "
                  "(SELECT id FROM blocks WHERE name = 'profile/hits' ORDER BY to_ns DESC LIMIT 1)")
    result = report(file, "--profile", "hits", "--format", "folded", status=3)
    assert Folded(result.stdout.encode()).weight() == 30
    assert re.search(r"is damaged.*profile/hits from \d{4}-", result.stderr)
    assert "# missing: " in report(file, "--header-only", status=3).stdout
    with View(file) as view:
        host.wait_for(lambda: "is damaged" in view.log, "the warning")
        assert re.search(r"profile/hits from \d{4}-\S+Z to ", view.log)


@pytest.mark.parametrize("words, status, message", [
    ("--profile nope", 1, 'no profile "nope"; try --profile cpu'),
    ("--to 2001-01-01T00:00:00Z", 1, r"nothing of .cpu. in that range; it has \d{4}-"),
    ("--from 12.5", 2, "after the file's start"),
    ("--from 60% --to 40%", 2, "must end after it begins"),
    ("--sort srcline", 2, "programs' files"),
    ("--sort wait", 2, "off-CPU"),
    ("--profile offcpu -C 0", 2, "does not keep the CPU"),
    ("--field size=1", 2, 'no "size"; there is: fd'),
    ("--id 1", 1, "no event"),
    ("--trace seeks --format pprof", 2, "for a profile"),
    ("--format csv --pid 1", 2, "--metrics"),
    ("--from -1h --base-to -1h", 1, r"the base's range is empty.*has [\d.]+ s, from \d{4}-"),
    ("--base-to +4ms", 1, "the base's range is empty"),
    ("--format csv --to 2001-01-01T00:00:00Z", 1, r"no ticks in that range; it has \d{4}-"),
    ("--format csv --metrics trace_events", 1, 'did you mean "pmud_trace_events_total"'),
    ("--format counters --metrics pmud_section_up", 1, "no recorded counter has such a name"),
    ("--format csv --run 9", 1, "no run 9"),
    ("--incident", 1, "is no incident"),
    ("--incident --from 1%", 2, "gives the range"),
    ("-g", 2, "--format folded"),
    ("other.pmud", 2, "NEW --base OLD"),
    ("--base /etc/passwd", 1, "/etc/passwd: "),
])
def test_a_mistake_is_named(past, words, status, message):
    result = report(past.file, *words.split(), status=status)
    assert re.search(message, result.stderr) and result.stdout == ""


@slow
def test_a_perf_map_that_is_written_later_names_recorded_samples(start, folder):
    directory = folder / "recorder"
    pmud = wait_for_sampling(start(FAST_TICKS + CPU + recorder.recorder_section(directory)))
    mounts = host.with_mounts(f"exec 9<{PROFILED}", "mount -t tmpfs none /tmp")

    def recorded():
        record_stacks(pmud, directory, time.time())
        return Folded(report(directory, "--format", "folded", "--pid", pid).stdout.encode())

    with profiles.held("-c", "/dev/fd/9 code 0; read line", program="sh", wrapper=mounts) as shell:
        [pid] = host.children(shell.pid)
        profiles.release(shell)
        weight = folded(pmud, pid=pid).weight("[jit]")
        assert recorded().weight("[jit]") == weight > 0
        Path(f"/proc/{pid}/root/tmp/perf-{pid}.map").write_text(f"{shell.said} 80 at_exit\n")
        os.kill(pid, signal.SIGKILL)
        host.wait_for(lambda: folded(pmud, pid=pid).weight("at_exit"), "the name")
    after = recorded()
    assert (after.weight("at_exit"), after.weight("[jit]")) == (weight, 0)


@slow
def test_a_stopped_profiler_holds_up_no_commit_and_is_caught_up_with(start, folder):
    directory = folder / "recorder"
    pmud = start(FAST_TICKS + HITS + recorder.recorder_section(directory))
    wait_for_sampling(pmud, "hits")
    profiler = profiles.child_pid(pmud, "pmud-profiler")
    os.kill(profiler, signal.SIGSTOP)
    try:
        profiles.run("touch", 7)
        stopped_ns = time.time_ns()
        host.wait_for(lambda: recorder.query(
            directory, "SELECT 1 FROM blocks WHERE to_ns > ?", stopped_ns), "a commit of ticks")
    finally:
        os.kill(profiler, signal.SIGCONT)
    record_stacks(pmud, directory, stopped_ns / 1e9)
    assert Folded(report(directory, "--format", "folded").stdout.encode()).weight() == 7


@slow
def test_shares_agree_with_perf_report(need_tool, start, folder):
    need_tool("perf")
    directory, data = folder / "recorder", folder / "perf.data"
    pmud = wait_for_sampling(start(FAST_TICKS + CPU + recorder.recorder_section(directory)))
    program = shutil.copy(PROFILED, folder / f"split{os.getpid()}")
    host.run(*host.with_mounts(), "perf", "record", "-e", "cpu-clock", "-F", 3001, "-N", "-B",
             "--no-bpf-event", "-o", data, program, "split", 2500, check=True)
    record_stacks(pmud, directory, time.time())
    words = ["--stdio", "--no-children", "--sort", "sym", "--comms", Path(program).name]
    theirs = host.run(*host.with_mounts(), "perf", "report", "-i", data, *words, check=True).stdout
    ours = report("-i", directory, *words).stdout
    for name in ("heavy", "light"):
        pair = [float(re.search(rf"^ *([\d.]+)%.* {name}\b", text, re.MULTILINE)[1])
                for text in (ours, theirs)]
        print(name, pair)
        assert pair[0] == pytest.approx(pair[1], abs=3)
