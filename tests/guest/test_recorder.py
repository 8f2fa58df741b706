"""The recorder on a disk that hangs and then loses its power, under a clock that is really set."""

import random
import shutil

import pytest

from harness import host
from harness.marks import slow
from harness.recorded_ticks import MAX_LOST_SECONDS, recorded_samples
from harness.recorder import recorder_metric, recorder_section, wait_until_recording
from lab.daemon import GuestDaemon
from lab.disk import LoggedDisk

CONFIG = ("[daemon]\ninterval = 500ms\n[counter faults]\nevent = page-faults\nper = host\n"
          + recorder_section("/disk/pmud", max_age="1h"))
DAY = 86400


def wait_for_commit(pmud):
    written = recorder_metric(pmud, "written_bytes_total")
    host.wait_for(lambda: recorder_metric(pmud, "written_bytes_total") > written, "a commit", 0.2)


@slow
def test_a_frozen_disk_a_set_clock_and_a_power_cut(boot, tmp_path):
    if not shutil.which("mke2fs"):
        pytest.skip("missing tool: mke2fs")
    disk = LoggedDisk(tmp_path)
    guest = boot("x86-6.1", cpus=1, qemu_options=disk.qemu_options)
    # With this commit interval, only the recorder's own syncs put anything on the disk.
    guest.run("mkdir /disk; mount -t ext4 -o commit=600 /dev/vda /disk")
    pmud = GuestDaemon(guest, CONFIG)
    wait_until_recording(pmud)
    began_at = guest.time()

    guest.run("fsfreeze --freeze /disk")
    is_stuck = "grep -qsx percpu_rwsem_wait /proc/$(pidof pmud-recorder)/wchan"
    host.wait_for(lambda: guest.run(is_stuck, check=False).returncode == 0, "a write to hang", 0.2)
    served = [pmud.snapshot_after(pmud.json()["time"])["time"] for _ in range(4)]
    guest.run("fsfreeze --unfreeze /disk")

    for days in 30, -60:
        wait_for_commit(pmud)
        guest.run(f"date -s @$(($(date +%s) + {days * DAY}))")
    wait_for_commit(pmud)
    n_early_flushes = disk.count_flushes()
    # A recorder that does not sync would now lack more than it may.
    pmud.snapshot_after(guest.time() + MAX_LOST_SECONDS + 0.5)
    cut_at = guest.time()
    guest.cut_power()

    n_flushes = disk.count_flushes()
    samples = recorded_samples(disk.files_after(n_flushes) / "pmud", "pmud_faults_total")
    print(f"the power cut cost {cut_at - samples[-1].time:.2f} s")
    assert abs(cut_at - samples[-1].time) <= MAX_LOST_SECONDS
    assert samples[0].time <= began_at
    assert {(sample.run, round((sample.time - began_at) / DAY)) for sample in samples} == {
        (1, 0), (2, 30), (3, -30)}
    assert all(any(abs(sample.time - time) < 0.002 for sample in samples) for time in served)

    # Earlier cuts, in the middle of a commit, of which the disk has only some writes.
    chance = random.Random(1)
    for count in range(n_early_flushes - 6, n_flushes):
        files = disk.files_after(count, lambda: chance.random() < 0.5)
        earlier = recorded_samples(files / "pmud", "pmud_faults_total")
        assert earlier == samples[:len(earlier)]
