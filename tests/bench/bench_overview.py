"""How long /history.json takes for a day of 1,000 series that change at every tick, beside an hour.
Both come over HTTP from `pmud view`, and neither starts or ends on the edge of a block."""

import json
import sqlite3
import statistics
import tempfile
import time
from contextlib import closing
from pathlib import Path

from harness.synthetic import START, write_recording
from harness.view import View
from measure import Comparison

N_SERIES, N_CPUS, N_OTHERS = 1000, 64, 20
HOUR, DAY = 3600, 86400


def load_ms(pmud, first, span):
    start = time.monotonic()
    body = pmud.get(f"/history.json?from={START + first}&to={START + first + span}")
    elapsed = time.monotonic() - start
    assert sum(json.loads(body)["durations"]) == span + 1
    return elapsed * 1e3


def bytes_by_kind(file):
    with closing(sqlite3.connect(file)) as database:
        return dict(database.execute("SELECT kind, sum(length(frame)) FROM blocks "
                                     "JOIN contents USING (id) GROUP BY kind"))


def run(seconds):
    with tempfile.TemporaryDirectory() as folder:
        file = write_recording(Path(folder), seconds=DAY + HOUR, cpus=N_CPUS,
                               keys=N_SERIES - N_CPUS - N_OTHERS)
        sizes = {kind: size / N_SERIES / (DAY + HOUR) for kind, size in bytes_by_kind(file).items()}
        print(f"bytes for each value: levels {sizes['overview']:.3f}, ticks {sizes['ticks']:.3f}")
        with View(file) as pmud:
            times, end = [], time.monotonic() + seconds
            while time.monotonic() < end:
                first = 100 + len(times) * 137 % 3000
                times.append((load_ms(pmud, first, DAY), load_ms(pmud, first + DAY - HOUR, HOUR)))
    day, hour = map(statistics.median, zip(*times))
    return "an hour", [Comparison("a day's overview, ms", day, hour, 2)]
