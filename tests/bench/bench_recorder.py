"""The default config with [recorder], beside node_exporter's default collectors. Both are scraped
every 15 s."""

import re
import tempfile
import time
from pathlib import Path

import measure
from bench_default import SCRAPE_PERIOD, busy_host, start_node_exporter
from harness import host
from harness.recorder import recorder_metric, recorder_pid, recorder_section, wait_until_recording
from measure import Comparison

SECONDS_PER_DAY = 86400
# Long enough for a commit or two after the first, which makes the file.
WARM_UP_SECONDS = 6


def written_bytes(pid):
    return int(re.search(r"^write_bytes: (\d+)", Path(f"/proc/{pid}/io").read_text(), re.M)[1])


def run(seconds):
    default = (host.SOURCE_DIR / "config/pmud.ini").read_text()
    # /tmp may be in memory, where a commit costs less and writes nothing.
    with (tempfile.TemporaryDirectory(dir="/var/tmp", prefix="pmud-bench-") as directory,
          measure.start_pmud(default + recorder_section(directory)) as pmud,
          start_node_exporter() as peer):
        wait_until_recording(pmud)
        pid = recorder_pid(pmud)
        measure.scrape_regularly([pmud, peer], WARM_UP_SECONDS, WARM_UP_SECONDS)

        before, cpu_before, start = written_bytes(pid), measure.cpu_seconds([pid]), time.monotonic()
        idle_cpu, pss, _, _ = zip(*measure.scrape_regularly([pmud, peer], seconds, SCRAPE_PERIOD))
        with busy_host():
            busy_cpu, *_ = zip(*measure.scrape_regularly([pmud, peer], seconds, SCRAPE_PERIOD))
        elapsed = time.monotonic() - start
        written, cpu = written_bytes(pid) - before, measure.cpu_seconds([pid]) - cpu_before

        assert recorder_metric(pmud, "retained_seconds") >= elapsed, pmud.log
        assert recorder_metric(pmud, "lost_ticks_total") == 0, pmud.log
    print(f"The recorder alone took {cpu * 1e3 / elapsed:.2f} ms of CPU time a second. It wrote "
          f"{written} bytes in {elapsed:.0f} s, which is "
          f"{written / elapsed * SECONDS_PER_DAY / 1e6:.0f} MB a day.")
    return "node_exporter", [
        Comparison("idle host: CPU ms a second", *idle_cpu, goal=1),
        Comparison("busy host: CPU ms a second", *busy_cpu, goal=1),
        Comparison("PSS, MB", *pss),
    ]
