"""The size of a recording, with its names, overviews and indexes, while PostgreSQL, Redis, nginx, a
compiler and xz work in bursts. It runs 30 times as long as the other benchmarks, which by default
is the span of one block of the overview, and each such block repeats its names. One pmud records
the default config, and one adds breakdowns and histograms. A value is a total, a gauge, or a
histogram's count, sum, classic bucket or quantile. The finer native buckets are recorded too, but
their changes are not counted. A third pmud is like the first, with 5,000 more series that never
change. The file's fixed part is taken off. The peer is the goal."""

import csv
import random
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from itertools import islice
from pathlib import Path

import measure
from harness import debian, host, recorder
from harness.actor import Actor
from harness.daemon import Daemon
from measure import Comparison

PRESETS = "cpu, scheduler, memory, block, network"
DETAILS = "processes, syscalls, syscall_latency, runqueue, block_latency"
N_IDLE_SERIES = 5000
GOAL_BYTES = 3
GOAL_IDLE_BYTES = 0.1


def start_loads(stack):
    """Returns the commands of the clients."""
    postgres, redis, nginx = (stack.enter_context(server()).start()
                              for server in (debian.Postgres, debian.Redis, debian.Nginx))
    host.run(*postgres.client("pgbench"), "--initialize", "--quiet", check=True)
    (nginx.html / "page.html").write_text((host.SOURCE_DIR / "README.md").read_text())
    return [
        [*postgres.client("pgbench"), "--time=2", "--client=2", "--rate=300"],
        [*redis.client("redis-benchmark"), "-q", "-n", "10000", "-c", "4", "-t", "set,get"],
        [*nginx.client(), "--compressed", "http://localhost/page.html?[1-300]"],
        ["cc", "-O2", "-D_GNU_SOURCE", "-I", host.SOURCE_DIR, "-S", "-o", "-",
         host.SOURCE_DIR / "common/expression.c"],
        ["sh", "-c", f"xz -1 --stdout {sys.executable} | wc -c"],
    ]


def repeat(command, is_over):
    while not is_over.wait(random.expovariate(1)):
        host.run(*command, check=True)


def count_changes(folder):
    """Returns those of the whole recording, and its ticks. A bucket counts without those below it,
    or one event would change them all."""
    n_changes, last, times, below = 0, {}, set(), 0
    with subprocess.Popen([host.PMUD, "report", folder / recorder.FILE_NAME, "--format=csv"],
                          stdout=subprocess.PIPE, text=True) as report:
        for when, _, metric, labels, text, _ in islice(csv.reader(report.stdout), 1, None):
            total = float(text)
            value, below = (total - below, total) if metric.endswith("_bucket") else (total, 0)
            n_changes += last.get((metric, labels), 0) != value
            last[metric, labels] = value
            times.add(when)
    assert report.returncode == 0
    return n_changes, len(times)


def bytes_of_data(folder):
    """The pages that the first run's blocks take. Free pages do not count: there are at most 4 MB,
    and the next blocks take them."""
    with closing(sqlite3.connect(folder / recorder.FILE_NAME, isolation_level=None)) as database:
        def used():
            size, count, free = (database.execute(f"PRAGMA {name}").fetchone()[0]
                                 for name in ("page_size", "page_count", "freelist_count"))
            return size * (count - free)
        full = used()
        database.executescript("DELETE FROM blocks WHERE run = 1; "
                               "DELETE FROM contents WHERE id NOT IN (SELECT id FROM blocks)")
        return full - used()


def finish_overviews(folder):
    """Those of a run's end are written by the next run, one at each commit."""
    with tempfile.NamedTemporaryFile("w", suffix=".ini") as file:
        file.write("[daemon]\npresets = cpu\n" + recorder.recorder_section(folder))
        file.flush()
        with Daemon("-c", file.name) as pmud:
            for _ in range(4):
                recorder.commit(pmud, folder)


def run(seconds):
    actor = Actor()
    idle = actor.section("counter idle", event="syscalls:sys_enter_lseek", by="fd",
                         max_keys=2 * N_IDLE_SERIES)
    configs = {"default": f"presets = {PRESETS}\n", "detailed": f"presets = {PRESETS}, {DETAILS}\n",
               "idle": f"presets = {PRESETS}\n{idle}"}
    with tempfile.TemporaryDirectory() as name:
        top = Path(name)
        top.chmod(0o755)
        with ExitStack() as stack:
            clients = start_loads(stack)
            daemons = {name: stack.enter_context(measure.start_pmud(
                f"[daemon]\n{config}" + recorder.recorder_section(top / name)))
                for name, config in configs.items()}
            actor.do(f"for fd in range({N_IDLE_SERIES}): seek(1000 + fd)")
            assert len(daemons["idle"].fresh_scrape().select("pmud_idle_total")) >= N_IDLE_SERIES

            is_over = threading.Event()
            with ThreadPoolExecutor(len(clients)) as pool:
                loads = [pool.submit(repeat, client, is_over) for client in clients]
                try:
                    time.sleep(30 * seconds)
                finally:
                    is_over.set()
            for load in loads:
                load.result()
        counts = {name: count_changes(top / name) for name in ("default", "detailed")}
        for name in configs:
            finish_overviews(top / name)
        sizes = {name: bytes_of_data(top / name) for name in configs}

    for name, (n_changes, n_ticks) in counts.items():
        print(f"{name}: {n_changes / n_ticks:.0f} changes a tick, "
              f"{sizes[name] / n_ticks * 86400 / 1e6:.1f} MB a day")
    return "goal", [
        *(Comparison(f"bytes for a changed value, {name}", sizes[name] / n_changes, GOAL_BYTES,
                     goal=1) for name, (n_changes, _) in counts.items()),
        Comparison("bytes for an unchanged value",
                   (sizes["idle"] - sizes["default"]) / N_IDLE_SERIES / (30 * seconds),
                   GOAL_IDLE_BYTES, goal=1)]
