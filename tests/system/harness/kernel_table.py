"""The table of docs/kernels.md, and a trial of each of its rows on this machine or in a guest."""

import re
from collections import namedtuple

from . import host, manual
from .profiles import MAGIC, folded, wait_for_sampling
from .traces import fetch, is_subsequence

PROGRAMS = [host.BUILD_DIR / "tests/system" / name
            for name in ("profiled", "traced", "probed/arguments")]
N_CALLS = 50
NAME = f"t{MAGIC}"
SEEK = f"event = syscalls:sys_enter_lseek\nfilter = fd == {MAGIC}\n"
OWN = f'filter = task.comm == "{NAME}"\n'
FLOCK = "start = syscalls:sys_enter_flock\nend = syscalls:sys_exit_flock\n" + OWN
CALLERS = ["main", "lock_after_wait", "lock_file"]

# Only root can read the programs in private/. Each line that prints gives a pid.
LOAD = f"""cd {{folder}}
PROFILED_MAGIC={MAGIC} sh -c 'echo $$ >{{cgroup_folder}}/cgroup.procs
    exec ./{NAME} touch {N_CALLS} nap 1000 nap 1000 nap 1000'
echo 1 | ./arguments >/dev/null
private/profiled split 200 nap 200000 & echo $!; wait $!
private/traced {NAME} 2 fast slow & echo $!; wait $!"""

Row = namedtuple("Row", "feature linux linux_with_kprobes needs_btf capabilities is_refused")
# `works` takes a Run and the section's name. It is asked only if the section has not failed.
Trial = namedtuple("Trial", "kind keys works")
Run = namedtuple("Run", "machine pmud scrape profiled_pid traced_pid")


def total(suffix, **labels):
    return lambda run, name: sum(
        sample.value for sample in run.scrape.select(f"pmud_{name}_{suffix}", **labels))


def counts(expected, suffix="total", **labels):
    """A wrong number is a fault, whatever the table says."""
    def works(run, name):
        assert total(suffix, **labels)(run, name) == expected, name
        return True
    return works


def is_up(run, name):
    return run.scrape.value("pmud_section_up", section=name) == 1


def reports_skips(run, name):
    return run.scrape.select(f"pmud_{name}_dropped_total", reason="skipped")


def has_callers(run, name):
    return any(is_subsequence(CALLERS, event.get("stack", []))
               for event in fetch(run.pmud, name)["events"])


def has_map_that_grows(run, _):
    """BPF_F_NO_PREALLOC is 1."""
    return "map_flags:\t0x1\n" in run.machine.sh(f"cat /proc/{run.pmud.pid}/fdinfo/* || :")


TRIALS = {
    "counters and their filters": Trial("counter", SEEK, counts(N_CALLS)),
    "`cgroups` with `backend = perf`": Trial(
        "counter", SEEK + "cgroups = {cgroup}\nbackend = perf", counts(N_CALLS)),
    "kprobes": Trial("counter", "event = kprobe:hrtimer_nanosleep", total("total")),
    "uprobes and USDT probes": Trial(
        "counter", "event = usdt:{folder}/arguments:test:sites", counts(5)),
    "`by` and `sum`": Trial("counter", SEEK + "by = task.comm\nsum = fd",
                            counts(N_CALLS * MAGIC, task_comm=NAME)),
    "histograms": Trial("histogram", SEEK + "value = fd", counts(N_CALLS * MAGIC, "sum")),
    "latencies": Trial("latency", FLOCK + "end_filter = ret == 0", total("seconds_sum")),
    "`by = syscall`": Trial("counter", "event = raw_syscalls:sys_enter\nby = syscall\n" + OWN,
                            counts(N_CALLS, syscall="lseek")),
    "CPU time by process": Trial("counter", "event = cpu-clock\nby = task.pid, task.comm\n" + OWN,
                                 total("seconds_total", task_comm=NAME)),
    "`span = runqueue`": Trial("latency", "span = runqueue", total("seconds_count")),
    "CPU profiles": Trial("profile", "event = cpu-clock", lambda run, name: folded(
        run.pmud, name, pid=run.profiled_pid).weight("main", "split", "heavy")),
    "off-CPU profiles": Trial("profile", "event = offcpu\nunwind = fp", lambda run, name: (
        stacks := folded(run.pmud, name, pid=run.profiled_pid)).weight("main")
        and stacks.weight("do_nanosleep") >= 190000),
    "off-CPU stacks without frame pointers": Trial(
        "profile", "event = offcpu", lambda run, name: folded(
            run.pmud, name, pid=run.traced_pid).weight(*CALLERS)),
    "traces with stacks": Trial("latency", FLOCK + "trace_over = 300ms", has_callers),
    "names of kernel functions as labels": Trial(
        "counter", "event = timer:hrtimer_start\nby = function",
        total("total", function="hrtimer_wakeup")),
    "`cgroups` with `backend = bpf`": Trial(
        "counter", "event = page-faults\ncgroups = {cgroup}\nbackend = bpf", total("total")),
    "`cgroups` in breakdowns, histograms and latencies": Trial(
        "counter", SEEK + "cgroups = {cgroup}\nby = fd", counts(N_CALLS)),
    "`span = block`": Trial("latency", "span = block", is_up),
    "`by = culprit`": Trial("counter", "span = runqueue\nby = culprit\ncgroups = {cgroup}",
                            total("seconds_total")),
    "an argument that differs between a probe's sites": Trial(
        "counter", "event = usdt:{folder}/arguments:test:sites\nfilter = arg0 > 1\nsum = arg0",
        counts(125)),
    "stacks at the start of a span, without frame pointers": Trial(
        "latency", FLOCK + "key = common_pid\ntrace_over = 300ms\nstacks = yes", has_callers),
    "`span = lock`": Trial("latency", "span = lock", is_up),
    "memory for keys that grows with their number": Trial(
        "histogram", SEEK + "value = fd\nby = offset\nmax_keys = 1000", has_map_that_grows),
    "counts of skipped spans and system calls": Trial(
        "counter", "event = raw_syscalls:sys_exit\nby = syscall", reports_skips),
    "counts of skipped tracepoints and kprobes": Trial("counter", SEEK + "by = fd", reports_skips),
}


def versions_in(text):
    return [tuple(map(int, pair)) for pair in re.findall(r"(\d+)\.(\d+)", text)]


def read_rows():
    page = manual.text_of("kernels")
    profile_set = re.search(r"(?s)\*profile set\* is(.*?)\n\n", page)[1]
    for feature, rest in re.findall(r"(?m)^\| \[(.*?)\]\(.*?\) \|(.*)\|$", page):
        linux, btf, takes, older = (cell.strip() for cell in rest.split("|"))
        names = re.findall(r"CAP_(\w+)", takes.replace("the profile set", profile_set))
        yield Row(feature, versions_in(linux)[0], versions_in(linux)[-1],
                  {"yes": True, "no": False}[btf], frozenset(["perfmon", *map(str.lower, names)]),
                  older.startswith("refused"))


ROWS = list(read_rows())
CAPABILITY_SETS = sorted({row.capabilities for row in ROWS}, key=sorted)


def has_trace(row):
    return "trace_over" in TRIALS[row.feature].keys


def name_of_set(capabilities):
    return "+".join(sorted(capabilities & {"perfmon", "bpf", "sys_admin", "sys_ptrace"}))


class Machine:
    """Where rows are tried. sh(script) returns the output of a script that root runs there, and
    start(config, *arguments, wrapper) gives a daemon. `folder` holds PROGRAMS."""

    def __init__(self, sh, start, folder, cgroup, cgroup_folder):
        self.sh, self._start = sh, start
        self._places = {"folder": folder, "cgroup": cgroup, "cgroup_folder": cgroup_folder}
        self.linux = versions_in(sh("uname -r"))[0]
        self._pmus = sh("ls /sys/bus/event_source/devices").split()
        sh(f"cd {folder}; mkdir -m 700 private; cp profiled {NAME}; mv profiled traced private")

    def can_try(self, row):
        keys = TRIALS[row.feature].keys
        return all(pmu in self._pmus for word, pmu in [("kprobe:", "kprobe"), ("usdt:", "uprobe")]
                   if word in keys)

    def is_new_enough(self, row):
        return self.linux >= (row.linux_with_kprobes if "kprobe" in self._pmus else row.linux)

    def try_rows(self, rows, *arguments, wrapper=()):
        """Returns the rows that work, and the failure of each one that is refused."""
        names = {row: f"row{ROWS.index(row)}" for row in rows}
        config = "[daemon]\ninterval = 100ms\n[counter always]\nevent = cpu-clock\n" + "".join(
            f"[{TRIALS[row.feature].kind} {name}]\n{TRIALS[row.feature].keys}\n"
            for row, name in names.items())
        pmud = self._start(config.format(**self._places), *arguments, wrapper=wrapper)
        failures = {section["name"]: section["failures"] for section in pmud.json()["sections"]}
        refused = {row: failures[name][0] for row, name in names.items() if failures[name]}
        for row in names.keys() - refused.keys():
            if TRIALS[row.feature].kind == "profile":
                wait_for_sampling(pmud, names[row])
            elif has_trace(row):
                host.wait_for(lambda: pmud.request(f"/trace/{names[row]}").status == 200, "a trace")

        pids = self.sh(LOAD.format(**self._places)).split()
        run = Run(self, pmud, pmud.fresh_scrape(), *pids)
        for row, failure in refused.items():
            # A latency goes on without its trace.
            assert has_trace(row) or not any(f"_{names[row]}_" in name
                                             for name in run.scrape.names), failure
        working = {row for row, name in names.items()
                   if row not in refused and TRIALS[row.feature].works(run, name)}
        pmud.stop()
        return working, refused


def features(rows):
    return sorted(row.feature for row in rows)


def check_capabilities(machine, rows, capabilities, *arguments, setpriv="setpriv"):
    """With exactly these capabilities, the rows that list them work if the kernel is new enough,
    and those that list more do not."""
    rows = [row for row in rows if capabilities <= row.capabilities]
    if "sys_admin" not in capabilities and machine.linux < (6, 1):
        # Debian 11's kernel is older than the fix that made uprobes take CAP_SYS_ADMIN.
        rows = [row for row in rows if "sys_admin" not in row.capabilities]
    # pmud must raise the soft limit itself, on a kernel that counts BPF's memory against it.
    wrapper = ["sh", "-c", 'ulimit -H -l unlimited 2>/dev/null; exec "$@"', "sh",
               setpriv, *host.as_nobody(*capabilities)[1:]]
    working, refused = machine.try_rows(rows, *arguments, wrapper=wrapper)

    allowed = {row for row in rows if row.capabilities == capabilities}
    too_new = {row for row in allowed if not machine.is_new_enough(row)}
    assert features(working) == features(allowed - too_new), refused
    assert features(allowed & refused.keys()) == features(row for row in too_new if row.is_refused)
    for row, failure in refused.items():
        if row in too_new:
            assert "Linux {}.{}".format(*row.linux) in failure["message"], row
        elif machine.is_new_enough(row):
            assert failure["reason"] == "permission", (row, failure)
