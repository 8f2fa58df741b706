"""What may not be done to the host: CPU hotplug, modules and sysctls, on Debian's kernels."""

import shlex
import shutil

import pytest

from harness import host
from harness.marks import slow
from lab.load import (CALLS, CLOCK, PACKET_EVENT, PACKETS, VSOCK_MODULES, knock, make_calls,
                      set_online, unload, wait_until_counting)

TICKS = "[daemon]\ninterval = 100ms\n"
PARANOID = "/proc/sys/kernel/perf_event_paranoid"


@pytest.fixture(params=[pytest.param("5.10", marks=slow), "6.1", "6.12"])
def x86(boot, request):
    """With four CPUs. What the tests change is put back after their daemons have stopped."""
    guest = boot(f"x86-{request.param}", cpus=4)
    yield guest
    set_online(guest, 1, True)
    guest.run(f"echo 3 >{PARANOID}")
    guest.run(f"for module in nbd {VSOCK_MODULES}; do rmmod $module || true; done")


def calls(pmud):
    return pmud.fresh_scrape().by("cpu", "pmud_calls_total")


def test_a_cpu_goes_offline_and_returns(x86, start):
    pmud = start(x86, TICKS + CALLS + CLOCK)
    make_calls(x86, 1, 100)
    set_online(x86, 1, False)
    make_calls(x86, 2, 20)
    assert calls(pmud) == {"0": 0, "1": 100, "2": 20, "3": 0}

    set_online(x86, 1, True)
    wait_until_counting(pmud, 1)
    make_calls(x86, 1, 3)
    assert calls(pmud) == {"0": 0, "1": 103, "2": 20, "3": 0}
    assert pmud.scrape().failures() == set()


def test_a_cpu_goes_and_returns_between_two_ticks(x86, start):
    pmud = start(x86, TICKS + CALLS + CLOCK)
    for cycle in 1, 2:
        # While it is stopped, pmud can see neither the CPU's absence nor these calls.
        pmud.signal("STOP")
        make_calls(x86, 1, 100)
        set_online(x86, 1, False)
        set_online(x86, 1, True)
        pmud.signal("CONT")
        wait_until_counting(pmud, 1)
        make_calls(x86, 1, 1)
        assert calls(pmud) == {"0": 0, "1": 101 * cycle, "2": 0, "3": 0}


def test_a_long_interval_does_not_delay_the_return_of_a_cpu(x86, start):
    config = "[daemon]\ninterval = 1h\nwindow = 1h\n" + CALLS
    pmud = start(x86, config)
    fds = f"ls -l /proc/{pmud.pid}/fd | grep perf_event | awk '{{print $9}}'"
    before = x86.output(fds).split()
    pmud.signal("STOP")
    set_online(x86, 1, False)
    set_online(x86, 1, True)
    pmud.signal("CONT")
    # The old fds are closed once the new ones count.
    host.wait_for(lambda: len(now := x86.output(fds).split()) == len(before) and now != before,
                  "new fds", pause=0.05)

    make_calls(x86, 1, 100)
    pmud.reload(config)  # for the tick that follows it
    scrape = pmud.scrape_until(lambda scrape: scrape.value("pmud_calls_total", cpu="1"), "calls")
    assert scrape.value("pmud_calls_total", cpu="1") == 100


def test_a_gap_in_the_online_cpus(x86, start):
    set_online(x86, 1, False)
    assert x86.output("cat /sys/devices/system/cpu/online") == "0,2-3"
    pmud = start(x86, TICKS + CALLS + CLOCK)
    for cpu in 0, 2, 3:
        make_calls(x86, cpu, 10 + cpu)
    assert calls(pmud) == {"0": 10, "2": 12, "3": 13}
    assert pmud.scrape().failures() == set()

    set_online(x86, 1, True)
    wait_until_counting(pmud, 1)
    make_calls(x86, 1, 11)
    assert calls(pmud) == {"0": 10, "1": 11, "2": 12, "3": 13}


def test_software_events_and_tracepoints_count_in_one_group(x86, start):
    """From Linux 6.12 on, a member that joins a running leader of another PMU stays at 0."""
    config = TICKS + CLOCK + CALLS + "[counter faults]\nevent = page-faults:u\n"
    pmud = start(x86, config)
    added = ("[counter exits]\nevent = syscalls:sys_exit_lseek\nfilter = ret == -9\n"
             "[counter traced_faults]\nevent = exceptions:page_fault_user\n")
    pmud.reload(config + added)
    pmud.scrape_until(lambda scrape: "pmud_exits_total" in scrape.names, "the reload")

    def totals():
        scrape = pmud.fresh_scrape()
        return {name: sum(scrape.by("cpu", f"pmud_{name}_total").values())
                for name in ("calls", "exits", "faults", "traced_faults")}
    before = totals()
    make_calls(x86, 2, 500)
    grown = {name: value - before[name] for name, value in totals().items()}
    assert (grown["calls"], grown["exits"]) == (500, 500)
    # Two ways to count one thing; they may differ by what ran between two reads.
    assert grown["faults"] > 50
    assert grown["faults"] == pytest.approx(grown["traced_faults"], rel=0.2)


def as_nobody(guest, *capabilities):
    guest.install(shutil.which("setpriv"))
    # By its path, since busybox has a lesser one.
    return ["/usr/bin/setpriv", *host.as_nobody(*capabilities)[1:]]


@pytest.mark.parametrize("capabilities", [[], ["perfmon"]], ids=["none", "perfmon"])
def test_debians_paranoid_level_is_explained(x86, capabilities):
    assert x86.output(f"cat {PARANOID}") == "3"
    result = x86.run(shlex.join([*as_nobody(x86, *capabilities), "timeout", "60", "pmud",
                                 "--listen", "127.0.0.1:0"]), check=False)
    assert result.returncode == 1, result
    assert "perf_event_paranoid is 3" in result.stderr and "CAP_SYS_ADMIN" in result.stderr


@pytest.mark.parametrize("level, capability", [(3, "sys_admin"), (2, "perfmon")])
def test_each_remedy_for_the_paranoid_level_works(x86, start, level, capability):
    x86.run(f"echo {level} >{PARANOID}")
    wait_until_counting(start(x86, TICKS + CLOCK, wrapper=as_nobody(x86, capability)), 3)


def test_a_module_is_loaded_later(x86, start):
    pmud = start(x86, TICKS + CLOCK + PACKETS)
    scrape = pmud.wait_for_failures(("packets", PACKET_EVENT, "not_found"))
    assert "pmud_packets_total" not in scrape.names

    x86.modprobe("vsock_loopback")
    pmud.wait_for_failures()
    knock(x86, 25)
    assert pmud.fresh_scrape().value("pmud_packets_total", cpu="1") == 25


def test_a_module_is_loaded_again_after_another_took_its_ids(x86, start):
    def ids(system):
        return set(x86.output(f"cat /sys/kernel/tracing/events/{system}/*/id").split())

    x86.modprobe("vsock_loopback")
    former_ids = ids("vsock")
    pmud = start(x86, TICKS + "cpus = 1\n" + CLOCK + PACKETS)
    knock(x86, 25)

    # A module can leave only while its events are closed, as they are when their CPU is gone.
    set_online(x86, 1, False)
    unload(x86, VSOCK_MODULES)
    x86.modprobe("nbd")
    x86.modprobe("vsock_loopback")
    assert not ids("vsock") & former_ids

    set_online(x86, 1, True)
    wait_until_counting(pmud, 1)
    pmud.wait_for_failures()
    knock(x86, 4)
    assert pmud.fresh_scrape().value("pmud_packets_total") == 29


def test_a_stale_id_counts_no_other_event(x86, start):
    x86.modprobe("nbd")
    events = [f"nbd:{name}" for name in
              x86.output("cd /sys/kernel/tracing/events/nbd; echo nbd_*").split()]
    former_ids = x86.output("cat /sys/kernel/tracing/events/nbd/*/id").split()
    section = f"[counter nbd]\nevent = {', '.join(events)}\n"
    pmud = start(x86, TICKS + "cpus = 1\n" + CLOCK + section)

    set_online(x86, 1, False)
    unload(x86, "nbd")
    x86.modprobe("vsock_loopback")
    if not x86.is_before(6, 12):  # The older ones use no id twice.
        event = PACKET_EVENT.replace(":", "/")
        assert x86.output(f"cat /sys/kernel/tracing/events/{event}/id") in former_ids

    set_online(x86, 1, True)
    wait_until_counting(pmud, 1)
    knock(x86, 25)
    assert pmud.fresh_scrape().by("event", "pmud_nbd_total") == dict.fromkeys(events, 0)
    pmud.wait_for_failures(*(("nbd", event, "not_found") for event in events))


def test_kprobes_count_exactly(x86, start):
    """Nothing else in the guest calls sync."""
    # Past the hook for ftrace, and on 6.12 an endbr64.
    offset = 5 if x86.is_before(6, 12) else 9
    events = {"entries": "kprobe:ksys_sync", "returns": "kretprobe:ksys_sync",
              "inside": f"kprobe:ksys_sync+{offset}", "defined": "probe:sync"}
    definitions = "/sys/kernel/tracing/kprobe_events"
    # This is the kind of line that `perf probe` writes.
    x86.run(f"echo p:probe/sync ksys_sync >{definitions}")
    pmud = start(x86, TICKS + "".join(f"[counter {name}]\nevent = {event}\nper = host\n"
                                      for name, event in events.items()))
    x86.run("for cpu in 0 1 2 3 3; do taskset -c $cpu sync; done")
    scrape = pmud.fresh_scrape()
    assert [scrape.value(f"pmud_{name}_total") for name in events] == [5] * 4
    assert x86.output(f"cat {definitions}") == "p:probe/sync ksys_sync"
    pmud.stop()
    x86.run(f": >{definitions}")


def test_a_kprobe_follows_its_module(boot, start):
    guest = boot("x86-6.1", cpus=4)
    guest.modprobe("nbd")
    pmud = start(guest, TICKS + "[counter opens]\nevent = kprobe:nbd_open\nper = host\n")

    def opens():
        guest.run(": </dev/nbd0")
        return pmud.fresh_scrape().value("pmud_opens_total")

    assert opens() == 1
    pmud.signal("STOP")
    unload(guest, "nbd")
    guest.modprobe("nbd")
    pmud.signal("CONT")
    before = host.wait_for(lambda: (total := opens()) > 1 and total, "the probe to count again")
    assert opens() == before + 1
    unload(guest, "nbd")


def test_a_mistyped_kprobe_gets_the_nearest_name(boot):
    guest = boot("x86-6.1", cpus=4)
    guest.write("/tmp/typo.ini", "[counter typo]\nevent = kprobe:ksys_synk\n")
    assert 'did you mean "ksys_sync"?' in guest.run("pmud check -c /tmp/typo.ini 2>&1 || :").stdout
