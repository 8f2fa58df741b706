"""Traces on older kernels and on arm64, and those of kprobes, which only the guests have."""

import pytest

from harness import host
from harness.marks import slow
from harness.traces import events, fetch, is_subsequence, values
from lab import images

CONFIG = """
[daemon]
interval = 200ms
[latency call]
start = syscalls:sys_enter_flock
end = syscalls:sys_exit_flock
filter = cmd == 2
trace_over = 300ms
fields = fd:path, ret
[latency function]
start = kprobe:locks_lock_inode_wait
end = kretprobe:locks_lock_inode_wait
trace_over = 300ms
fields = inode->i_nlink, retval
[latency at_start]
start = kprobe:locks_lock_inode_wait
end = kretprobe:locks_lock_inode_wait
key = common_pid
trace_over = 300ms
stacks = yes
[latency calls]
start = raw_syscalls:sys_enter
end = raw_syscalls:sys_exit
filter = task.comm == "locker"
by = syscall
trace_over = 300ms
[latency waits]
span = runqueue
filter = task.comm == "locker"
trace_over = 0s
stacks = yes
[latency locks]
span = lock
by = lock_addr:symbol
trace_over = 1s
[latency disks]
span = block
trace_over = 1s
stacks = yes
[trace opens]
event = syscalls:sys_enter_openat
filter = task.comm == "locker" && flags & 64
stacks = yes
"""


@slow
@pytest.mark.parametrize("name", ["x86-5.10", "x86-6.1", "x86-6.12", "arm64"])
def test_slow_calls_have_their_paths_and_callers(boot, start, tmp_path, name):
    guest = boot(name)
    host.run(f"{images.TRIPLETS[guest.architecture]}-gcc", "-O1", "-fomit-frame-pointer", "-static",
             "-pthread", "-o", tmp_path / "traced", host.SOURCE_DIR / "tests/system/traced.c",
             check=True)
    guest.copy(tmp_path / "traced", "/tmp/traced")
    pmud = start(guest, CONFIG)
    refused = {section for section, _, _ in pmud.fresh_scrape().failures()}
    assert refused == ({"locks", "disks"} if guest.is_before(5, 15) else set())
    guest.run("/tmp/traced locker 10 /tmp/fast /tmp/slow")

    callers = ["_start", "main", "lock_after_wait", "lock_file"]
    [call], [function] = events(pmud, "call"), events(pmud, "function")
    assert call["fields"] == {"fd": "/tmp/slow", "ret": 0}
    assert function["fields"] == {"inode->i_nlink": 1, "retval": 0}
    [at_start] = events(pmud, "at_start")
    # Before Linux 5.15, the stack of a start needs frame pointers, which this program lacks.
    assert is_subsequence(callers, at_start["stack"]) != guest.is_before(5, 15), at_start
    for event in call, function, *events(pmud, "calls", field="syscall=flock"):
        assert is_subsequence(callers, event["stack"]), event
    in_kernel = "kretprobe_trampoline" if guest.is_before(5, 16) else "sys_flock"
    assert any(in_kernel in frame for frame in function["stack"]), function
    assert values(events(pmud, "opens"), "filename") == ["/tmp/fast", "/tmp/slow", "/tmp/slow"]
    assert any("try_to_wake_up" in event["stack"] for event in fetch(pmud, "waits")["events"])
