"""Made-up recordings of any length. write-recording.c has the settings, and the same formulas."""

import subprocess
from collections import namedtuple

from . import host

START = 1767225600
SPIKE_HITS = 1_000_000
WEEK = 7 * 86400
# In the order of `enum family`.
FAMILIES = ["pmud_requests_total", "pmud_cpu_busy_seconds_total", "pmud_cpu_wait_seconds_total",
            "pmud_latency_seconds", "pmud_queue"]

# `end` is in Unix milliseconds. `elapsed` is in milliseconds since the start, whatever the clock.
Tick = namedtuple("Tick", "end seconds elapsed")


def write_recording(folder, **settings):
    """Returns the file. Times are in seconds since `start`."""
    folder.mkdir(exist_ok=True)
    subprocess.run([host.BUILD_DIR / "tests/system/write-recording", folder,
                    *(f"{name}={value}" for name, value in settings.items())], check=True)
    return folder / "recording.pmud"


def ticks_of(settings):
    ms = {name: round(value * 1000) for name, value in settings.items()}
    elapsed, offset = 0, ms.get("start", START * 1000)
    while elapsed < ms["seconds"]:
        if elapsed == ms.get("gap"):
            elapsed += ms["gap_seconds"]
        if elapsed == ms.get("set_back"):
            offset -= ms["back_seconds"]
        length = ms["stall_seconds"] if elapsed == ms.get("stall") else ms.get("interval", 1000)
        elapsed += length
        yield Tick(offset + elapsed, length / 1000, elapsed)


def hits_of(family, index, tick, settings):
    mixed = (tick.elapsed * 31 + FAMILIES.index(family) * 7 + index * 1009) % 1000003
    per_second = mixed * mixed % 1000003 % 100 + index % 8 * 100
    return per_second * round(1000 * min(tick.seconds, settings.get("interval", 1))) // 1000
