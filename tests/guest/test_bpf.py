"""The BPF programs under the verifiers of Debian's kernels, and what only those kernels have."""

import shutil

import pytest

from harness import host
from harness.daemon import FAST_TICKS
from harness.marks import slow
from lab.load import CLOCK, MAGIC, make_calls, set_online

PRESETS = "presets = syscalls, syscall_latency, runqueue, block_latency, locks, tcp, processes\n"
OLDEST = pytest.param("x86-5.10", marks=slow)
SLOW_TICKS = "[daemon]\ninterval = 200ms\n"
# Between them, these take every path through the programs.
SECTIONS = f"""
[counter seeks]
event = syscalls:sys_enter_lseek
filter = comm == "load" && (fd == {MAGIC} || !(offset >= -1)) && cpu != 9
by = fd, task.comm
cgroups = /
[histogram sizes]
event = syscalls:sys_enter_lseek
filter = fd == {MAGIC}
value = fd
[counter execs]
event = sched:sched_process_exec
by = filename
per = host
[latency seek]
start = syscalls:sys_enter_lseek
end = syscalls:sys_exit_lseek
filter = fd == {MAGIC}
end_filter = ret < 0
by = ret, task.comm
cgroups = /
[latency wait]
span = runqueue
filter = comm == "load"
by = task.comm
cgroups = /
"""
BY_PROCESS = """
[counter hits]
event = faults, cs
by = task.pid, task.comm
[counter ran]
event = cpu-clock
filter = task.comm ~ "*" && task.pid > 1
by = task.pid, comm
cgroups = /
[latency waits]
span = runqueue
filter = task.comm ~ "*sh"
by = task.pid, task.comm
cgroups = /
"""


def check_counts(scrape, **cgroup):
    for family in "syscalls_total", "syscall_errors_total", "syscall_latency_seconds_count":
        assert scrape.value(f"pmud_{family}", syscall="mq_timedsend") == 70
    assert scrape.by("cpu", "pmud_seeks_total", task_comm="load", **cgroup) == {"1": 100}
    assert scrape.value("pmud_sizes_sum") == 100 * MAGIC
    assert scrape.by("ret", "pmud_seek_seconds_count") == {"-9": 100}
    assert [count for path, count in scrape.by("filename", "pmud_execs_total").items()
            if path.endswith("/load")] == [2]
    assert scrape.value("pmud_wait_seconds_count", task_comm="load") > 0
    # These kernels trace every switch.
    assert scrape.value("pmud_wait_dropped_total", reason="no_end") == 0


@pytest.mark.parametrize("name", ["x86-6.1", "x86-6.12", "arm64"])
def test_every_program_loads_and_counts(boot, start, name):
    guest = boot(name)
    guest.run("grep -q cgroup2 /proc/mounts || mount -t cgroup2 none /sys/fs/cgroup")
    pmud = start(guest, SLOW_TICKS + PRESETS + SECTIONS + BY_PROCESS)
    # At a steady rate it sleeps, so it is sure to wait for a CPU.
    guest.run(f"load mq_timedsend 0 {MAGIC} 70 200")
    make_calls(guest, 1, 100)

    scrape = pmud.fresh_scrape()
    assert scrape.failures() == set(), pmud.log
    check_counts(scrape, cgroup="/")
    # 6.1 skips such a program without counting it.
    assert bool(scrape.select("pmud_seeks_dropped_total", reason="skipped")) == (name == "x86-6.12")


@slow
def test_linux_5_10_counts_what_it_can_and_refuses_the_rest(boot, start):
    guest = boot("x86-5.10")
    # Only `runqueue`, which is the last section, can have cgroups there.
    pmud = start(guest, SLOW_TICKS + PRESETS + SECTIONS.replace("cgroups = /\n", "", 2))
    guest.run(f"load mq_timedsend 0 {MAGIC} 70 200")
    make_calls(guest, 1, 100)

    scrape = pmud.fresh_scrape()
    assert scrape.failures() == {("block_latency", "block", "unsupported"),
                                 ("lock_wait", "lock", "not_found")}, pmud.log
    check_counts(scrape)
    for name in "seeks", "syscalls":
        assert not scrape.select(f"pmud_{name}_dropped_total", reason="skipped")


@pytest.mark.parametrize("name", [OLDEST, "x86-6.1", "x86-6.12"])
def test_processes_are_counted_as_in_proc_even_after_hotplug(boot, start, name):
    guest = boot(name)
    guest.run("grep -q cgroup2 /proc/mounts || mount -t cgroup2 none /sys/fs/cgroup")
    pmud = start(guest, SLOW_TICKS + "presets = processes\n" + BY_PROCESS)
    set_online(guest, 1, False)
    set_online(guest, 1, True)
    pmud.scrape_until(lambda scrape: guest.run("taskset -c 1 true") and scrape.select(
        "pmud_hits_total", cpu="1", task_comm="true"), "CPU 1 to be counted")

    # A real-time task's time is accounted by other code, which Linux traces from 5.16 on.
    # It ends by stopping itself.
    policy = "-o 0" if guest.is_before(5, 16) else "-f 1"
    guest.install(shutil.which("chrt"))
    guest.write("/tmp/work", "i=0; while [ $i -lt 3000 ]; do i=$((i + 1)); done; kill -STOP $$")
    pid = guest.output(
        f"taskset -c 1 chrt {policy} sh /tmp/work </dev/null >/dev/null 2>&1 & echo $!")
    try:
        host.wait_for(lambda: b"stopped" in guest.read(f"/proc/{pid}/status"), "the work to end")
        scrape = pmud.fresh_scrape()
        run_ns, _, n_turns = map(int, guest.read(f"/proc/{pid}/schedstat").split())
    finally:
        guest.run(f"kill -KILL {pid}")

    def total(family, **labels):
        return sum(sample.value for sample in scrape.select(family, task_pid=pid, **labels))

    assert scrape.failures() == set(), pmud.log
    assert round(total("pmud_process_cpu_seconds_total") * 1e9) == run_ns
    assert round(total("pmud_ran_seconds_total") * 1e9) == run_ns
    assert total("pmud_hits_total", event="cs") == n_turns
    assert total("pmud_hits_total", event="faults") == total("pmud_process_page_faults_total") > 0
    assert total("pmud_waits_seconds_count") > 0


def test_a_kprobe_and_its_return_time_a_function(boot, start):
    guest = boot("x86-6.1")
    pmud = start(guest, FAST_TICKS + "[latency nap]\nstart = kprobe:hrtimer_nanosleep\n"
                 'end = kretprobe:hrtimer_nanosleep\nfilter = comm == "usleep"\nbuckets = 20ms\n')
    guest.run("ln -sf $(which busybox) /tmp/usleep; /tmp/usleep 40000; /tmp/usleep 40000")
    assert pmud.fresh_scrape().by("le", "pmud_nap_seconds_bucket") == {"0.03125": 0, "+Inf": 2}


def test_hits_inside_another_program_are_reported_as_skipped(boot, start):
    guest = boot("x86-6.12")
    pmud = start(guest, FAST_TICKS + "[counter outer]\nevent = syscalls:sys_enter_lseek\n"
                 "by = task.comm\n[counter inner]\nevent = timer:hrtimer_expire_entry\nby = cpu\n")

    def has_skipped(scrape):
        make_calls(guest, 0, 20000)
        return scrape.value("pmud_inner_dropped_total", reason="skipped") > 0
    scrape = pmud.scrape_until(has_skipped, "a timer to interrupt the outer program")
    assert scrape.value("pmud_outer_dropped_total", reason="skipped") == 0


def test_schedstats_needs_its_sysctl_and_then_adds_up_sleep(boot, start):
    guest, switch = boot("x86-6.1"), "/proc/sys/kernel/sched_schedstats"
    pmud = start(guest, FAST_TICKS + "presets = schedstats\n" + CLOCK +
                 "[counter nap]\nper = host\n"
                 'event = sched:sched_stat_sleep\nfilter = comm == "usleep"\n'
                 "[counter naps]\nevent = sched:sched_stat_sleep\nby = comm\nsum = delay\n"
                 "unit = nanoseconds\nper = host\n")
    assert {reason for _, _, reason in pmud.scrape().failures()} == {"disabled"}
    guest.run(f"echo 1 >{switch}")
    try:
        pmud.signal("HUP")
        pmud.wait_for_failures()
        before = guest.time()
        guest.run("ln -sf $(which busybox) /tmp/usleep; /tmp/usleep 500000")
        took = guest.time() - before
        scrape = pmud.fresh_scrape()
    finally:
        guest.run(f"echo 0 >{switch}")
    slept = scrape.value("pmud_nap_seconds_total")
    assert 0.45 <= slept <= took
    assert scrape.value("pmud_naps_seconds_total", comm="usleep") == pytest.approx(slept, abs=1e-6)
    assert scrape.value("pmud_task_sleep_seconds_total") >= slept
    assert sum(scrape.by("cpu", "pmud_task_wait_seconds_total").values()) > 0


def test_kvm_exits_have_the_names_of_this_vendor(boot, start):
    guest = boot("x86-6.1")
    guest.modprobe("kvm_amd")
    pmud = start(guest, FAST_TICKS + "presets = kvm\n")
    guest.run("doze 25")
    scrape = pmud.fresh_scrape()
    assert scrape.value("pmud_kvm_exits_total", exit_reason="hlt") == 25
    assert scrape.by("section", "pmud_section_up") == {"kvm_exits": 1}


@pytest.mark.parametrize("name", [OLDEST, "x86-6.1", "x86-6.12"])
def test_filters_count_alike_on_both_backends(boot, start, name):
    """A glob on each kind of string, and an argument that the kernel's filter has no type for."""
    filters = {
        "comm": ("syscalls:sys_enter_lseek", f'comm ~ "*oad" && fd > {MAGIC - 1}', 100),
        "end": ("syscalls:sys_enter_lseek", 'comm ~ "load[!x]*"', 0),
        "located": ("sched:sched_process_exec", 'filename ~ "*/l[!x]ad"', 1),
        "array": ("task:task_rename", 'newcomm ~ "*oad" && oldcomm != "x"', 1),
        "pointer": ("rcu:rcu_utilization", 's ~ "*none*" || s == "none"', 0),
    }
    guest = boot(name)
    pmud = start(guest, SLOW_TICKS + "".join(
        f"[counter {backend}_{key}]\nevent = {event}\nfilter = {text}\nbackend = {backend}\n"
        "per = host\n" for key, (event, text, _) in filters.items() for backend in ("perf", "bpf")))
    make_calls(guest, 1, 100)

    scrape = pmud.fresh_scrape()
    assert scrape.failures() == set(), pmud.log
    for key, (_, text, count) in filters.items():
        assert [scrape.value(f"pmud_{backend}_{key}_total") for backend in ("perf", "bpf")] == [
            count, count], text
