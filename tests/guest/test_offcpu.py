"""Off-CPU stacks on kernels that need a kprobe for them, and profiles' memory on many CPUs."""

import re

import pytest

from harness import call_tree
from harness.marks import slow
from harness.profiles import folded, wait_for_sampling

MIB = 1 << 20


@pytest.mark.parametrize("name, compiler, flags", [
    pytest.param("x86-5.10", "cc", [], marks=slow),
    ("x86-6.1", "cc", []),
    pytest.param("x86-6.12", "cc", [], marks=slow),
    pytest.param("arm64", "aarch64-linux-gnu-gcc", ["-mbranch-protection=standard"], marks=slow),
], ids=["5.10", "6.1", "6.12", "arm64"])
def test_a_known_call_tree(boot, start, tmp_path, name, compiler, flags):
    guest = boot(name)
    for path in call_tree.build(tmp_path, compiler, "-DSLEEPS", *call_tree.NO_FRAME_POINTERS,
                                *flags):
        guest.install(path)
    pmud = wait_for_sampling(start(guest, "[profile offcpu]\nunwind = dwarf\n"), "offcpu")
    command = "call-tree 20 all /usr/bin/in_first.so /usr/bin/in_second.so & echo $!; wait $!"
    call_tree.check_sleeps(lambda: folded(pmud, "offcpu", pid=int(guest.output(command))))


@slow
def test_without_kprobes_it_follows_frame_pointers_and_says_so(boot, start):
    guest, pmu = boot("x86-6.1"), "/sys/bus/event_source/devices/kprobe/"
    guest.run(f"mount -t tmpfs none {pmu}")
    try:
        pmud = start(guest, "[profile offcpu]\n[profile strict]\nevent = offcpu\nunwind = dwarf\n")
        pmud.wait_for_failures(("strict", "offcpu", "unsupported"))
    finally:
        guest.run(f"umount {pmu}")
    assert "[profile offcpu] unwinds only by frame pointers" in pmud.log
    wait_for_sampling(pmud, "offcpu")
    pid = int(guest.output("profiled nap 300000 & echo $!; wait $!"))
    assert folded(pmud, "offcpu", pid=pid).weight("main") >= 290000


@slow
def test_check_prints_the_memory_that_profiles_take_on_64_cpus(boot, start):
    guest = boot("x86-6.1", cpus=64)
    config = ("[profile cpu]\nevent = cpu-clock\nfrequency = 9\n"
              "[profile large]\nevent = page-faults\nperiod = 1000000000\nunwind = dwarf\n"
              "[profile fp]\nevent = page-faults\nperiod = 1000000000\n[profile offcpu]\n")

    def map_bytes():
        areas = guest.output("cat /proc/vmallocinfo")
        return 4096 * sum(map(int, re.findall(r"htab_map_alloc.* pages=(\d+)", areas)))

    before = map_bytes()
    pmud = start(guest, config)
    pmud.wait_for_failures()
    in_maps = map_bytes() - before
    mapped = sum(int(high, 16) - int(low, 16) for low, high in re.findall(
        r"(\w+)-(\w+) .*(?:perf_event|bpf-map)", guest.output(f"cat /proc/{pmud.pid}/maps")))
    pmud.stop()

    printed = guest.output(f"pmud check -c {pmud.folder}/pmud.ini")
    for_bpf, for_rings = (
        {name: float(size) for size, name in re.findall(r"([\d.]+) MiB  (.*)", part)}
        for part in printed.split("kernel memory for ")[1:])
    print(f"{printed}\nRings: {mapped / MIB:.2f} MiB. BPF maps: {in_maps / MIB:.2f} MiB.")
    # A perf ring buffer has one more page.
    assert for_rings == pytest.approx({"cpu": 32.25, "large": 64.25, "fp": 16.25, "offcpu": 32,
                                       "forks, execs and mappings": 16.25, "in all": 161}, abs=0.06)
    assert mapped / MIB == pytest.approx(for_rings["in all"], abs=0.06)
    assert 0.9 * for_bpf["offcpu"] < in_maps / MIB <= for_bpf["offcpu"]
