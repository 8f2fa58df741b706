"""Counting by cgroup on Debian's kernels, with hardware events and with hotplug."""

import pytest
from pytest import approx

from harness.marks import slow
from lab.load import CALLS, CLOCK, MAGIC, set_online, wait_until_counting

ROOT = "/sys/fs/cgroup"
# The kernel leaves the perf_event controller out until someone has done this, as systemd does.
WAKE = f"echo +pids >{ROOT}/cgroup.subtree_control"


def run_inside(guest, cgroup, command):
    guest.run(f"sh -c 'echo $$ >{ROOT}/{cgroup}/cgroup.procs && exec {command}'")


@pytest.mark.parametrize("backend", ["perf", "bpf"])
def test_hardware_events_are_split_by_cgroup(boot, start, backend):
    guest = boot("arm64", kernel_options="isolcpus=1")
    guest.run(f"{WAKE}; mkdir -p {ROOT}/split/a {ROOT}/split/b")
    keys = f"cgroups = split/*\ngroup = ipc\ncpus = 1\nper = host\nbackend = {backend}\n"
    pmud = start(guest, "[daemon]\ninterval = 100ms\n"
                 f"[counter work]\nevent = instructions:u\n{keys}"
                 f"[counter time]\nevent = cycles:u\n{keys}"
                 "[derived ipc]\nexpr = work / time\nper = host\n")
    lengths = {"/split/a": 100_000_000, "/split/b": 30_000_000}
    for cgroup, length in lengths.items():
        run_inside(guest, cgroup, f"taskset -c 1 spin {length}")
    guest.run("taskset -c 1 spin 50000000")

    scrape = pmud.fresh_scrape()
    assert scrape.by("cgroup", "pmud_work_total") == approx(lengths, rel=0.05)
    assert scrape.by("cgroup", "pmud_ipc") == approx(dict.fromkeys(lengths, 0.5), rel=0.02)


def test_the_two_backends_agree_on_instructions_also_when_multiplexed(boot, start):
    """Two cgroups share the CPU. The PMU reads only the low 16 bits of an event, so the nine raw
    events all count instructions, on the five counters that the pinned one leaves."""
    guest = boot("arm64", kernel_options="isolcpus=1")
    guest.run(f"{WAKE}; mkdir -p {ROOT}/agree/a {ROOT}/agree/b")
    keys = "cgroups = agree/*\ncpus = 1\nper = host\n"
    many = ", ".join(f"r{variant}0008:u" for variant in range(1, 10))
    for events, tolerance in ("instructions:u", 0.02), (many, 0.1):
        pmud = start(guest, "[daemon]\ninterval = 500ms\n"
                     f"[counter perf]\nevent = instructions:uD\nbackend = perf\n{keys}"
                     f"[counter bpf]\nevent = {events}\nbackend = bpf\n{keys}")
        guest.run(" & ".join(
            f"(sh -c 'echo $$ >{ROOT}/agree/{name}/cgroup.procs && exec taskset -c 1 spin {count}')"
            for name, count in (("a", 600_000_000), ("b", 400_000_000))) + "; wait")
        scrape = pmud.fresh_scrape()
        by_perf, by_bpf = scrape.by("cgroup", "pmud_perf_total"), scrape.select("pmud_bpf_total")
        assert by_perf["/agree/b"] >= 400_000_000 and len(by_bpf) == 2 * len(events.split(","))
        for sample in by_bpf:
            assert sample.value == approx(by_perf[sample.labels["cgroup"]], rel=tolerance)
        coverage = scrape.value("pmud_section_coverage_ratio", section="bpf")
        assert (coverage < 0.9) == (events == many)
        pmud.stop()


@pytest.mark.parametrize("x86", [pytest.param("5.10", marks=slow), "6.1", "6.12"], indirect=True)
def test_a_cgroup_counts_exactly_before_and_after_hotplug(x86, start):
    x86.run(f"mkdir -p {ROOT}/exact/busy {ROOT}/exact/idle")
    # Where BPF cannot count by cgroup, "auto" must choose perf.
    backends = "perf", "auto" if x86.is_before(5, 13) else "bpf"
    pmud = start(x86, f"[daemon]\ninterval = 100ms\n{CLOCK}" + "".join(
        CALLS.replace("calls]", f"{name}]") + f"cgroups = exact/*\nper = host\nbackend = {name}\n"
        for name in backends))
    pmud.wait_for_failures(*((name, "syscalls:sys_enter_lseek", "disabled") for name in backends))
    assert WAKE in pmud.log
    x86.run(WAKE)
    pmud.wait_for_failures()
    run_inside(x86, "exact/busy", f"load lseek 1 {MAGIC} 100")
    set_online(x86, 1, False)
    set_online(x86, 1, True)
    wait_until_counting(pmud, 1)
    run_inside(x86, "exact/busy", f"load lseek 1 {MAGIC} 23")
    x86.run(f"load lseek 1 {MAGIC} 1000")
    for name in backends:
        assert pmud.fresh_scrape().by("cgroup", f"pmud_{name}_total") == {
            "/exact/busy": 123, "/exact/idle": 0}
