"""The flags that scripts give perf stat. Each one's CSV and JSON are compared with perf's."""

import os
import re
import shlex
import subprocess
import sys

import pytest
from pytest import approx

from harness import host
from harness.daemon import run_pmud
from harness.marks import slow_under_sanitizers
from harness.stat import (FIRST, LAST, LOAD, LSEEK, PLAIN, THREADS, calls, fields, parse_counts,
                          run_both, stat, when_parent_sleeps)

pytestmark = slow_under_sanitizers

# The count of any event but a system call, which differs from run to run.
VARYING_COUNT = re.compile(r"(?<![^,])[\d.]+(?=,[A-Za-z]*,(?!syscalls:)[A-Za-z])")
DEVICES = "/sys/bus/event_source/devices"


@pytest.fixture(params=["-x,", "-j"])
def form(root, need_tool, request):
    need_tool("perf")
    return request.param


@pytest.fixture
def values(form):
    """The lines of pmud and of perf, each as a list of values. They must have the same columns."""
    def run(*arguments, **options):
        results = run_both(form, *arguments, **options)
        assert [result.returncode for result in results] == [0, 0], results
        ours, perfs = (parse_counts(form, result.stderr) for result in results)
        assert {str(keys) for keys, _ in ours} == {str(keys) for keys, _ in perfs}
        return [[text.split(",") for _, text in lines] for lines in (ours, perfs)]
    return run


@pytest.fixture
def agreed(values):
    """The lines that both print, in the same order. N stands for a count that varies."""
    def run(*arguments, **options):
        ours, perfs = ([VARYING_COUNT.sub("N", ",".join(line)) for line in lines]
                       for lines in values(*arguments, **options))
        assert ours == perfs
        return ours
    return run


@pytest.fixture
def only(load):
    return "-e", LSEEK, "--filter", f"fd == {load.magic}"


@pytest.fixture
def two_cpus():
    if FIRST == LAST:
        pytest.skip("needs two CPUs")


def write_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"{content}\n")


@pytest.mark.parametrize("flags, n_events", [("-d", 4), ("-d --detailed", 10), ("-dddd", 12)])
def test_each_d_adds_cache_events(values, flags, n_events):
    ours, perfs = values("-e", "faults", *flags.split(), "true")
    if not host.has_cpu_pmu():
        assert ours[1:] == perfs[1:]
    # On a hybrid CPU, perf has a line for each PMU.
    names = dict.fromkeys(re.sub(r"^cpu_\w+/(.*)/$", r"\1", line[2]) for line in perfs)
    assert [line[2] for line in ours] == list(names) and len(names) == 1 + n_events


@pytest.mark.parametrize("flag", ["--per-core", "--per-socket", "--per-node"])
def test_cpus_are_summed_by_their_place(agreed, load, only, flag):
    lines = agreed("-a", flag, *only, "-e", "cpu-clock",
                   *calls(load.magic, ("lseek", FIRST, 40), ("lseek", LAST, 2)))
    counts = [line.split(",") for line in lines[::2]]
    assert sum(int(line[1]) for line in counts) == len(host.online_cpus())
    assert sum(int(line[2]) for line in counts) == 42


@pytest.mark.parametrize("flag, places, expected", [
    ("--per-socket", [(1, 0, 0), (0, 0, 0)], ["S0,1,2", "S1,1,40"]),
    ("--per-core", [(0, 1, 10), (0, 1, 9)], ["S0-D1-C9,1,2", "S0-D1-C10,1,40"]),
    ("--per-core", [(0, 0, 3), (0, 1, 3)], ["S0-D0-C3,1,40", "S0-D1-C3,1,2"]),
    ("--per-core", [(1, 0, 3), (1, 0, 3)], ["S1-D0-C3,2,42"])])
def test_other_topologies(agreed, load, only, two_cpus, tmp_path, flag, places, expected):
    mounts = []
    for cpu, (socket, die, core) in zip([FIRST, LAST], places):
        siblings = f"{FIRST},{LAST}" if places[0] == places[1] else cpu
        write_files(tmp_path / str(cpu), {"physical_package_id": socket, "die_id": die,
                                          "core_id": core, "thread_siblings_list": siblings})
        mounts.append(f"mount --bind {tmp_path}/{cpu} /sys/devices/system/cpu/cpu{cpu}/topology")
    command = calls(load.magic, ("lseek", FIRST, 40), ("lseek", LAST, 2))
    assert agreed("-C", f"{FIRST},{LAST}", flag, *only, *command, mounts=mounts) == [
        f"{line},,{LSEEK}" for line in expected]


def test_each_thread_has_its_line(agreed, load, only, tmp_path):
    go, done = tmp_path / "go", tmp_path / "done"
    os.mkfifo(go)
    os.mkfifo(done)
    command = ["sh", "-c", f"echo >{go}; read line <{done}"]
    with subprocess.Popen([sys.executable, "-c", THREADS, str(load.magic), go, done],
                          stdout=subprocess.PIPE, text=True) as process:
        try:
            threads = process.stdout.readline().split()
            name, = host.process_status(process.pid)["Name"]
            # The first thread's count is that of a thread that it starts.
            expected = [f"{name}-{thread},{count},,{LSEEK}" for thread, count in zip(
                [process.pid, *threads], [5, 100, 200, 300])]
            assert sorted(agreed("--per-thread", "-p", process.pid, *only, *command)) == sorted(
                expected)
            whole_host = stat("-x,", "--per-thread", "-a", *only, *command)
            assert [",".join(line[:4]) for line in fields(whole_host)] == expected[::-1]
        finally:
            process.kill()


def test_every_event_is_counted_in_each_cgroup(values, cgroups, load, only):
    a, b, _ = (cgroups.make(name)[1:] for name in ["a", "b", "c"])
    command = ["sh", "-ec", "; ".join(
        shlex.join(map(str, [*cgroups.inside(name), LOAD, "lseek", LAST, load.magic, count]))
        for name, count in [("a", 5), ("b", 60), ("c", 700)])]
    count = {a: "5", b: "60"}
    for lines in values("-a", *only, *only, "--for-each-cgroup", f"{b},{a}", *command):
        assert lines == [[count[name], "", LSEEK, name] for name in (b, b, a, a)]
    for lines in values("-a", *only, "--for-each-cgroup", f"^{cgroups.path[1:]}/[ab]$", *command):
        assert sorted(lines) == [[count[name], "", LSEEK, name] for name in (a, b)]


def test_no_merge_gives_each_pmu_a_line(agreed, values, tmp_path):
    """The two PMUs have the type of the software PMU, so the kernel counts their event."""
    write_files(tmp_path, {"software/type": 1, **{
        f"uncore_box_{number}/{name}": content for number in range(2) for name, content in {
            "type": 1, "cpumask": FIRST, "format/event": "config:0-7", "events/ticks": "event=2"
        }.items()}})
    mounts = [f"mount --bind {tmp_path} {DEVICES}"]
    words = ["-a", "-e", "uncore_box/ticks/,cs", "taskset", "-c", FIRST, "true"]
    assert agreed(*words, mounts=mounts) == ["N,,uncore_box/ticks/", "N,,cs"]
    for lines in values("--no-merge", *words, mounts=mounts):
        assert sorted(line[2] for line in lines) == [
            "cs", "uncore_box_0/ticks/", "uncore_box_1/ticks/"]
        assert all(int(line[0]) > 0 for line in lines if line[2] != "cs")


def test_no_merge_parts_the_kinds_of_core(root, two_cpus, tmp_path):
    write_files(tmp_path, {f"cpu_{kind}/{name}": content
                           for kind, cpu in [("atom", FIRST), ("core", LAST)]
                           for name, content in {"type": 1, "cpus": cpu, "events/ticks": "event=2",
                                                 "format/event": "config:0-7"}.items()})
    words = ["-x,", "-C", f"{FIRST},{LAST}", "--no-merge", "-e", "ticks:u", "-A", "true"]
    lines = fields(stat(*words, wrapper=host.with_mounts(f"mount --bind {tmp_path} {DEVICES}")))
    assert {line[3]: line[0] for line in lines} == {"cpu_atom/ticks/u": f"CPU{FIRST}",
                                                    "cpu_core/ticks/u": f"CPU{LAST}"}
    assert len(lines) == 2


def test_all_user_and_all_kernel_override_the_modifiers(values):
    """dd's buffer is first touched by the kernel, which copies the zeros into it."""
    command = ["dd", "if=/dev/zero", "of=/dev/null", "bs=1M", "count=1", "status=none"]
    counts = {}
    for flag in "--all-user", "--all-kernel":
        ours, perfs = values(flag, "-e", "faults,faults:u,faults:k", *command)
        assert [line[1:] for line in ours] == [line[1:] for line in perfs]
        counts[flag], = {int(line[0]) for line in ours}
        assert counts[flag] == approx(int(perfs[0][0]), rel=0.15)
    (user, *_), (kernel, *_) = fields(stat("-x,", "-e", "faults:u,faults:k", *command))
    assert counts == {"--all-user": approx(int(user), rel=0.15),
                      "--all-kernel": approx(int(kernel), rel=0.15)}


def test_a_delay_leaves_out_the_start(form, load, only, tmp_path):
    """The second load waits for the message. On a busy machine, the first may be late."""
    log = tmp_path / "log"
    script = (f"{LOAD} lseek {LAST} {load.magic} 100; grep -q 'Events enabled' {log} && exit 9; "
              f"until grep -q 'Events enabled' {log}; do sleep 0.02; done; "
              f"{LOAD} lseek {LAST} {load.magic} 7")
    wrapper = host.with_mounts(host.MOUNT_TRACEFS, f"exec 2>{log}")
    outputs = []
    for program in host.PMUD, "perf":
        assert any(stat(form, "-D", delay, *only, "sh", "-c", script, program=program,
                        wrapper=wrapper).returncode == 0 for delay in (150, 1500, 15000))
        assert "Events disabled\nEvents enabled\n" in log.read_text()
        outputs.append(parse_counts(form, log.read_text()))
    assert outputs[0] == outputs[1] and [text for _, text in outputs[0]] == [f"7,,{LSEEK}"]


def test_a_command_that_ends_within_the_delay_is_not_counted(root):
    result = stat("-x,", "-D", 60000, "-e", "faults,duration_time", "true")
    assert [text for _, text in parse_counts("-x,", result.stderr)] == [
        "<not counted>,,faults", "<not counted>,ns,duration_time"]


@pytest.mark.parametrize("target", [["sleep", "600"], ["-a"]])
def test_a_timeout_ends_the_count(values, target):
    for (_, *faults), (time, *duration) in values("--timeout", 100, "-e", "faults,duration_time",
                                                  *target):
        assert (faults, duration) == (["", "faults"], ["ns", "duration_time"])
        assert 0.1 <= int(time) / 1e9 < host.PATIENCE_SECONDS


def test_the_summary_follows_the_intervals(form, load, only):
    words = [form, "-a", "-I", 50, "--summary", *only, LOAD, "lseek", LAST, load.magic, 60, 400]
    ours, perfs = (parse_counts(form, result.stderr) for result in run_both(*words))
    assert ours[-1] == perfs[-1] and ours[0][0] == perfs[0][0]
    assert ours[-1][1] == f"{'' if form == '-j' else 'summary,'}60,,{LSEEK}"
    assert sum(int(text.split(",")[1]) for _, text in ours[:-1]) == 60


def test_the_word_summary_can_be_left_out(agreed):
    assert agreed("--summary", "--no-csv-summary", "-e", "faults", "true") == ["N,,faults"]


def test_a_file_descriptor_takes_the_output(form, load, only, tmp_path):
    log = tmp_path / "log"
    results = run_both(form, "--log-fd", 7, "--append", *only,
                       *calls(load.magic, ("lseek", LAST, 8)), mounts=[f"exec 7>>{log}"])
    assert [(result.stdout, result.stderr) for result in results] == [("", "")] * 2
    ours, perfs = parse_counts(form, log.read_text())
    assert ours == perfs and ours[1] == f"8,,{LSEEK}" and "#" not in log.read_text()


def test_digits_are_grouped_only_for_people(root, need_tool, load, only, tmp_path):
    need_tool("perf")
    write_files(tmp_path, {"source": 'LC_NUMERIC\ndecimal_point "."\nthousands_sep "_"\n'
                                     "grouping 3\nEND LC_NUMERIC"})
    host.run("localedef", "--force", "-i", tmp_path / "source", tmp_path / "grouped")
    if not (tmp_path / "grouped/LC_NUMERIC").exists():
        pytest.skip("localedef cannot make a locale without the package locales")
    grouped = {**PLAIN, "LC_ALL": "", "LANG": "C", "LC_NUMERIC": "grouped", "LOCPATH": tmp_path}
    # glibc's newlocale() never frees its copy of LOCPATH.
    grouped["ASAN_OPTIONS"] = PLAIN.get("ASAN_OPTIONS", "") + ":detect_leaks=0"
    for flags, count in [("-B", " 12_345 "), ("--no-big-num", " 12345 "),
                         ("-j --big-num", '"12345.000000"'), ("-x, --no-big-num", "12345,,")]:
        for result in run_both(*flags.split(), *only, LOAD, "lseek", LAST, load.magic, 12345,
                               env=grouped):
            assert count in result.stderr
    assert all(result.returncode != 0 for result in run_both("-B", "-x,", "true"))


def test_null_counts_only_what_is_named(form, agreed):
    assert [result.stderr.strip() for result in run_both(form, "-n", "-d", "true")] == ["", ""]
    assert agreed("--null", "-e", "faults", "true") == ["N,,faults"]


def test_null_gives_people_the_times(root, need_tool):
    need_tool("perf")
    ours, perfs = (re.sub(r"\d+", "0", result.stderr).split() for result in run_both("-n", "true"))
    assert ours == perfs and "elapsed" in ours


def test_verbose_adds_the_raw_counts(form, load, only):
    results = run_both(form, "-v", *only, *calls(load.magic, ("lseek", LAST, 8)))
    for result in results:
        assert re.search(rf"(?m)^{LSEEK}: 8 ([1-9]\d*) \1$", result.stderr)
    ours, perfs = (parse_counts(form, result.stderr) for result in results)
    assert ours == perfs and len(ours) == 1


def test_the_times_are_events(values):
    """The command works until it has had 50 ms in each mode, and then sleeps as long."""
    script = ("import os, time\nwhile os.times().user < 0.05: sum(range(9999))\n"
              "while os.times().system < 0.05: os.urandom(99999)\ntime.sleep(0.05)")
    ours, perfs = values("-e", "duration_time,user_time,system_time,task-clock",
                         sys.executable, "-S", "-c", script)
    for lines in ours, perfs:
        assert [line[1:] for line in lines] == [["ns", "duration_time"], ["ns", "user_time"],
                                                ["ns", "system_time"], ["msec", "task-clock"]]
        user, system = (int(line[0]) / 1e9 for line in lines[1:3])
        # task-clock starts only after the exec, and includes what a hypervisor steals.
        assert min(user, system) >= 0.05 and user + system < float(lines[3][0]) / 1e3 + 0.05
    # perf may start its clock after the command.
    assert 0.15 <= int(ours[0][0]) / 1e9 < host.PATIENCE_SECONDS


def test_an_interval_has_a_duration_but_no_cpu_time(values):
    for lines in values("-I", 60000, "-e", "duration_time,user_time", *when_parent_sleeps("true")):
        duration, user = lines
        assert int(duration[1]) / 1e9 == approx(float(duration[0]), abs=1e-6)
        assert user[1:] == ["<not counted>", "ns", "user_time"]


def test_the_command_s_time_is_not_given_as_that_of_other_tasks(root):
    result = stat("-e", "user_time", "-p", os.getpid(), "true")
    assert "<not supported>" in result.stderr and "other tasks are counted" in result.stderr


def test_every_flag_of_perf_is_taken_or_refused_by_name(root, need_tool):
    need_tool("perf")
    listed = re.findall(r"(?m)^ +(?:(-\w), )?(--[\w-]+)", host.run("perf", "stat", "-h").stderr)
    ours = re.findall(r"--[\w-]+", stat("--help").stdout)
    assert len(listed) > 40
    for flag in (flag for letter, name in listed if name not in ours for flag in (letter, name)):
        if flag:
            result = stat(flag, "echo", "ran")
            assert (result.returncode, result.stdout) == (2, "")
            assert re.match(rf"pmud: {flag} .*of perf stat that pmud lacks", result.stderr)


@pytest.mark.parametrize("words", ["--all", "--all-c", "--no-i", "--no-a -a", "--ti 1"])
def test_the_abbreviations_of_the_first_release_keep_their_meaning(root, words):
    assert stat(*words.split(), "-e", "faults", "true").returncode == 0


def test_a_printed_config_has_the_scope_and_the_cgroups(write_config, cgroups):
    a, b = (cgroups.make(name) for name in "ab")
    config = stat("-a", "-e", "cs", "--per-socket", "--for-each-cgroup", f"{a},{b}",
                  "--print-config").stdout
    assert f"cgroups = {a}, {b}\nper = socket\n" in config
    assert run_pmud("check", "-c", write_config(config)).returncode == 0


@pytest.mark.parametrize("words, status, message", [
    ("-aS", 2, "-S (--sync) is an option of perf stat"), ("--pre=true", 2, "--pre is an option"),
    ("-D -1", 2, "--control"), ("-D 1s", 2, "whole number"), ("--timeout 5", 2, "from 10"),
    ("--timeout 100 -I 100", 2, "exclude"), ("--per-core", 2, "--per-core shows CPUs"),
    ("-a -A --per-node", 2, "-A and --per-node exclude"), ("--per-thread", 2, "needs -p, -t or -a"),
    ("--all-user --all-kernel", 2, "exclude"), ("--log-fd 99", 2, "not open for writing"),
    ("--log-fd 1 -o x", 2, "exclude"), ("--for-each-cgroup /", 2, "needs -a"),
    ("-a -e cs -G / --for-each-cgroup /", 2, "exclude"),
    ("-a --for-each-cgroup no/such", 1, "no cgroup no/such"),
    ("-a --for-each-cgroup ^no/such$", 1, "matches ^no/such$"),
    ("-a --for-each-cgroup [a", 2, "not a regular expression"),
    ("-a --print-config --all-user", 2, "--all-user has no form")])
def test_what_cannot_be_done_runs_nothing(root, words, status, message):
    result = stat(*words.split(), "echo", "ran")
    assert (result.returncode, result.stdout) == (status, "")
    assert message in result.stderr


@pytest.mark.parametrize("flag, opposite", [
    ("--no-verbose", "--verbose"), ("--inherit", "--no-inherit"), ("--merge", "--no-merge")])
def test_a_negated_flag_is_not_corrected_to_its_opposite(flag, opposite):
    result = stat(flag, "true")
    assert result.returncode == 2
    assert f'"{flag}"; leave it out, and any {opposite} too' in result.stderr


@pytest.mark.parametrize("word, is_perfs", [("record", True), ("rep", True), ("recorder", False)])
def test_record_and_report_are_explained(root, tmp_path, word, is_perfs):
    result = run_pmud("stat", "-e", "faults", word, "true", env={**os.environ, "PATH": tmp_path})
    assert result.returncode == 127
    assert ('lacks "perf stat record"' in result.stderr) == is_perfs
