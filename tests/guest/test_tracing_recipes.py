"""The recipes of docs/tracing-recipes.md that take a kprobe or a kill for memory, and that all
those with tracepoints load on older kernels and on arm64."""

import json

import pytest

from harness import manual
from harness.marks import slow
from harness.traces import events

pytestmark = slow

NAMES = "opensnoop", "execsnoop", "tcpconnect", "tcpretrans", "biosnoop", "oomkill", "funclatency"
# The kernel kills the victim first, and then the task that still wants more.
RUN_OUT_OF_MEMORY = """echo +memory >/sys/fs/cgroup/cgroup.subtree_control
mkdir /sys/fs/cgroup/small; cd /sys/fs/cgroup/small; echo 8M >memory.max
sleep 60 & victim=$!
echo $victim >cgroup.procs; echo 1000 >/proc/$victim/oom_score_adj
sh -c 'echo $$ >cgroup.procs; echo -500 >/proc/$$/oom_score_adj
    exec dd if=/dev/zero of=/dev/null bs=64M count=1' & greedy=$!
wait $victim $greedy || true
cd /; rmdir /sys/fs/cgroup/small; echo $victim $greedy"""


@pytest.mark.parametrize("name", ["x86-5.10", "x86-6.1", "x86-6.12", "arm64"])
def test_the_recipes_find_their_loads(boot, start, name):
    guest = boot(name)
    pmud = start(guest, "[daemon]\ninterval = 200ms\n" + "".join(map(manual.tracing_recipe, NAMES)))
    shell = int(guest.output("""mkdir -p /tmp/recipes
        /bin/cat /no/such/file 2>/dev/null || true
        { sleep 1; echo; } | /bin/head -n 1 >/dev/null
        echo $$"""))
    [failed] = events(pmud, "opensnoop", field="filename=/no/such/file")
    assert (failed["comm"], failed["fields"]["ret"]) == ("cat", "ENOENT")
    [started] = events(pmud, "execsnoop", pid=failed["pid"])
    assert started["fields"] == {"filename": "/bin/cat", "task.cmdline": "/bin/cat /no/such/file",
                                 "task.ppid": shell}

    guest.run("/bin/dd if=/dev/zero of=/dev/null count=25")
    scrape = pmud.fresh_scrape()
    assert scrape.value("pmud_funclatency_seconds_count", task_comm="dd") == 25
    assert scrape.value("pmud_funclatency_seconds_sum", task_comm="head") > 0.1
    absent = {"syscalls:sys_enter_open", "syscalls:sys_enter_creat"} if name == "arm64" else set()
    if guest.is_before(5, 15):
        absent.add("block")
    assert {event for _, event, _ in scrape.failures()} <= absent

    guest.write("/tmp/recipes/load", RUN_OUT_OF_MEMORY)
    command = manual.tracing_command("mark_victim")
    lines = guest.output(f"{command} --json -a -- sh -e /tmp/recipes/load").splitlines()
    [(victim, greedy)] = [map(int, line.split()) for line in lines if not line.startswith("{")]
    printed = [json.loads(line) for line in lines if line.startswith("{")]
    for found in events(pmud, "oomkill"), printed:
        assert {event["fields"]["pid"] for event in found} == {victim, greedy}
        assert found[0]["fields"]["pid"] == victim
        assert (found[0]["pid"], found[0]["comm"], found[0]["cgroup"]) == (greedy, "dd", "/small")
