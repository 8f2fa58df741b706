"""What is left of a recording after SIGKILL, and on a full disk."""

import errno
import os
import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from harness import host
from harness.daemon import SANITIZER_REPORT, Daemon, run_pmud
from harness.marks import slow
from harness.recorded_ticks import MAX_LOST_SECONDS, recorded_samples
from harness.recorder import recorder_metric, recorder_section, wait_until_recording

TICKS = "[daemon]\ninterval = 100ms\n"
FAULTS = "[counter faults]\nevent = page-faults\nper = host\n"


def kill(pmud):
    """Kills all of its processes at once. Returns the time at which it did."""
    # Otherwise it could replace a child before its own turn.
    pmud.process.send_signal(signal.SIGSTOP)
    pids = [*host.children(pmud.pid), pmud.pid]
    now = time.time()
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    pmud.process.wait()
    host.wait_for(lambda: not any(map(host.is_running, pids)), "its processes to end")
    return now


def kill_repeatedly(config, directory, moments):
    """Each moment is (seconds after the first commit, whether to kill it during a reload, which is
    committed at once). Returns the seconds that each kill has cost."""
    samples, losses = [], []
    for run, (seconds, reloads) in enumerate(moments, 1):
        pmud = Daemon("-c", config)
        try:
            wait_until_recording(pmud)
            time.sleep(seconds)
            if reloads:
                pmud.process.send_signal(signal.SIGHUP)
                time.sleep(seconds % 0.02)
        finally:
            killed_at = kill(pmud)
        assert not SANITIZER_REPORT.search(pmud.log), pmud.log

        earlier, samples = samples, recorded_samples(directory, "pmud_faults_total")
        assert samples[:len(earlier)] == earlier
        assert {sample.run for sample in samples[len(earlier):]} == {run}, pmud.log
        losses.append(killed_at - samples[-1].time)
    assert not (directory / "damaged.pmud").exists()
    return losses


@pytest.mark.parametrize("n_folders, n_kills, longest", [
    (3, 1, 3.5), pytest.param(10, 10, 6.5, marks=slow)], ids=["3 kills", "100 kills"])
def test_sigkill_costs_at_most_the_last_seconds(root, folder, write_config, n_folders, n_kills,
                                                longest):
    """The first folder's first run outlasts the limit, so a recorder that never commits fails."""
    def run_in_folder(seed):
        chance = random.Random(seed)
        moments = [(chance.uniform(0, longest), chance.random() < 0.3) for _ in range(n_kills)]
        moments[0] = (MAX_LOST_SECONDS + 0.5, False) if seed == 0 else moments[0]
        directory = folder / f"recordings{seed}"
        config = write_config(TICKS + FAULTS + recorder_section(directory), f"{seed}.ini")
        return kill_repeatedly(config, directory, moments)

    with ThreadPoolExecutor(n_folders) as pool:
        losses = [loss for lost in pool.map(run_in_folder, range(n_folders)) for loss in lost]
    print(f"{len(losses)} kills cost at most {max(losses):.2f} s")
    assert max(losses) <= MAX_LOST_SECONDS


def fill(path):
    with open(path, "wb", buffering=0) as file, pytest.raises(OSError) as failure:
        for _ in range(1000):
            file.write(bytes(65536))
    assert failure.value.errno == errno.ENOSPC


@pytest.mark.parametrize("is_full_at_start", [False, pytest.param(True, marks=slow)])
def test_on_a_full_disk_counting_goes_on_and_recording_resumes(start, folder, load,
                                                               is_full_at_start):
    def commit_until(condition, what):
        def holds():
            pmud.wait_for_tick()
            run_pmud("reload", pmud.pid, check=True)
            return condition()
        host.wait_for(holds, what)

    (disk := folder / "disk").mkdir()
    mounts = [host.MOUNT_TRACEFS, f"mount -t tmpfs -o size=1m,mode=755 none {disk}"]
    if is_full_at_start:
        mounts.append(f"fallocate --length 1M {disk}/filler")
    pmud = start(TICKS + load.section(per="host") + recorder_section(disk / "pmud"),
                 wrapper=host.with_mounts(*mounts))
    seen = Path(f"/proc/{pmud.pid}/root{disk}")
    if not is_full_at_start:
        wait_until_recording(pmud)
        fill(seen / "filler")

    commit_until(lambda: recorder_metric(pmud, "failed_commits_total"), "a failed commit")
    load.make(1000)
    assert pmud.fresh_scrape().value("pmud_calls_total") == 1000
    commit_until(lambda: recorder_metric(pmud, "up") == 0, "the recorder to be down")
    assert "cannot write recording.pmud: No space left on device" in pmud.log

    (seen / "filler").unlink()
    load.make(500)
    pmud.wait_for_tick()
    freed_at = time.time()
    host.wait_for(lambda: recorder_metric(pmud, "up") == 1, "the recorder to resume")
    samples = host.wait_for(
        lambda: (found := recorded_samples(seen / "pmud", "pmud_calls_total"))[-1].time > freed_at
        and found, "a later tick", pause=0.2)
    assert samples[-1].value == 1500 and (is_full_at_start or samples[0].value == 0)
    assert recorder_metric(pmud, "lost_ticks_total") > 0
    assert "damaged.pmud" not in os.listdir(seen / "pmud")
