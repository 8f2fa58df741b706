"""Conversions, finer buckets and lock callers under the verifiers of Debian's kernels."""

import pytest

from harness.marks import slow
from lab.load import MAGIC, make_calls

# Between them, these take every path through the conversions, in the programs with most stack.
SECTIONS = f"""[daemon]
interval = 500ms
[counter moves]
event = syscalls:sys_enter_chdir
filter = filename ~ "*/nowhere"
by = filename
per = host
[latency opening]
start = syscalls:sys_enter_openat
end = syscalls:sys_exit_openat
filter = filename == "/proc/version"
end_filter = ret:path ~ "*/version"
by = filename, ret:path, ret:errno
cgroups = /
subbuckets = 8
exact_buckets = 1ns, 1h
[latency call]
start = raw_syscalls:sys_enter
end = raw_syscalls:sys_exit
filter = syscall == "openat" && comm == "cat"
by = ret:path
[histogram sizes]
event = syscalls:sys_enter_lseek
filter = fd == {MAGIC}
value = fd
subbuckets = 4
exact_buckets = {MAGIC - 1}, {MAGIC}
[counter execs]
event = sched:sched_process_exec
by = filename:string
per = host
[counter timers]
event = timer:hrtimer_start
filter = function ~ "*wakeup"
by = function
per = host
[counter connects]
event = sock:inet_sock_set_state
filter = newstate == "TCP_SYN_SENT" && daddr_v6 == "127.0.0.0/8"
by = daddr, daddr_v6
per = host
[latency lock]
span = lock
by = caller, type
"""


@pytest.mark.parametrize("name", [
    "x86-6.1", *(pytest.param(name, marks=slow) for name in ("x86-5.10", "x86-6.12", "arm64"))])
def test_conversions_load_and_count(boot, start, name):
    guest = boot(name)
    guest.run("grep -q cgroup2 /proc/mounts || mount -t cgroup2 none /sys/fs/cgroup")
    sections = SECTIONS.replace("cgroups = /\n", "") if guest.is_before(5, 15) else SECTIONS
    pmud = start(guest, sections)
    guest.run("cd /nowhere || true; $(which cat) /proc/version; sleep 0.01; ip link set lo up; "
              "nc 127.1.2.3 81 </dev/null || true")
    make_calls(guest, 1, 100)

    scrape = pmud.fresh_scrape()
    if guest.is_before(5, 13):
        assert scrape.failures() == {("timers", "timer:hrtimer_start", "unsupported"),
                                     ("lock", "lock", "unsupported")}, pmud.log
    else:
        assert scrape.failures() == set(), pmud.log
        assert scrape.value("pmud_timers_total", function="hrtimer_wakeup") > 0
    assert scrape.by("filename", "pmud_moves_total") == {"/nowhere": 1}
    assert scrape.by("le", "pmud_opening_seconds_bucket", filename="/proc/version", ret_errno="0",
                     ret_path="/proc/version") == {"1e-09": 0, "3600.0": 1, "+Inf": 1}
    assert scrape.value("pmud_call_seconds_count", ret="/proc/version") == 1
    assert list(scrape.by("le", "pmud_sizes_bucket").values()) == [0, 100, 100]
    assert any(path.endswith("/load") for path in scrape.by("filename", "pmud_execs_total"))
    assert scrape.by("daddr", "pmud_connects_total", daddr_v6="::ffff:127.1.2.3") == {
        "127.1.2.3": 1}
