"""The default config beside node_exporter's default collectors, scraped every 15 s, and what it
adds to a workload that does nothing but switch between two tasks."""

import re
import subprocess
from contextlib import contextmanager
from statistics import median

import measure
from harness import host
from harness.service import Service
from measure import Comparison

SCRAPE_PERIOD = 15
ROUNDS = 9


def start_default():
    return measure.start_pmud((host.SOURCE_DIR / "config/pmud.ini").read_text())


def ping_pong(loops, cpu, wrapper=()):
    return [*wrapper, "taskset", "-c", str(cpu), "perf", "bench", "sched", "pipe", "-l", str(loops)]


def round_trip_us(wrapper=()):
    output = host.run(*ping_pong(100_000, max(host.online_cpus()), wrapper), check=True).stdout
    return float(re.search(r"(\S+) usecs/op", output)[1])


def beside_and_without(start, wrapper=()):
    """The time of a round trip, from runs that take turns."""
    beside, without = [], []
    for _ in range(ROUNDS):
        without.append(round_trip_us(wrapper))
        with start():
            beside.append(round_trip_us(wrapper))
    return median(beside), median(without)


def start_node_exporter():
    return Service(["prometheus-node-exporter", "--web.listen-address=127.0.0.1:0"])


@contextmanager
def busy_host():
    # In the mode with threads, one kill ends both tasks.
    loads = [subprocess.Popen([*ping_pong(2_000_000_000, cpu), "-T"], stdout=subprocess.DEVNULL)
             for cpu in host.online_cpus()]
    try:
        yield
    finally:
        for load in loads:
            load.kill()
            load.wait()


def run(seconds):
    with start_default() as pmud, start_node_exporter() as peer:
        measure.scrape_regularly([pmud, peer], 1)
        idle_cpu, pss, _, _ = zip(*measure.scrape_regularly([pmud, peer], seconds, SCRAPE_PERIOD))
        with busy_host():
            busy_cpu, *_ = zip(*measure.scrape_regularly([pmud, peer], seconds, SCRAPE_PERIOD))
    return "peer", [
        Comparison("idle host: CPU ms a second", *idle_cpu),
        Comparison("busy host: CPU ms a second", *busy_cpu),
        Comparison("PSS, MB", *pss),
        Comparison("a round trip, us, beside no pmud", *beside_and_without(start_default)),
    ]
