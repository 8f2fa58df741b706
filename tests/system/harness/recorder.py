"""A pmud that records, and what its recording holds."""

import json
import os
import sqlite3
from contextlib import closing
from pathlib import Path

from . import host
from .daemon import run_pmud

FILE_NAME = "recording.pmud"


def recorder_section(directory, **keys):
    lines = [f"{key} = {value}\n" for key, value in {"directory": directory, **keys}.items()]
    return "[recorder]\n" + "".join(lines)


def recorder_pid(daemon):
    def find():
        return next((pid for pid in host.children(daemon.pid)
                     if host.has_thread(pid, "pmud-recorder")), None)
    return host.wait_for(find, "a recorder process")


def recorder_metric(daemon, name):
    """The value of pmud_recorder_NAME, or None."""
    for line in daemon.get("/metrics").decode().splitlines():
        if line.startswith(f"pmud_recorder_{name} "):
            return float(line.split()[1])
    return None


def wait_until_recording(daemon):
    host.wait_for(lambda: recorder_metric(daemon, "up") == 1, "the recorder's first commit")


def query(directory, statement, *parameters):
    with closing(sqlite3.connect(f"file:{directory / FILE_NAME}?mode=ro", uri=True,
                                 timeout=host.PATIENCE_SECONDS)) as database:
        return database.execute(statement, parameters).fetchall()


def marks(directory, *kinds):
    """Those of the kinds, or all, in the order of writing. Each has its details, and `kind`, `run`
    and `time`."""
    rows = query(directory, "SELECT kind, run, time_ns, details FROM marks ORDER BY id")
    return [{**json.loads(details), "kind": kind, "run": run, "time": time_ns / 1e9}
            for kind, run, time_ns, details in rows if kind in kinds or not kinds]


def wait_for_marks(directory, kind, count=1):
    return host.wait_for(lambda: len(found := marks(directory, kind)) >= count and found,
                         f"{count} of the mark {kind}")


def commit(daemon, directory):
    """Returns once all that happened before the call is recorded. A reload is committed at once, so
    this does not wait for the recorder's period."""
    wait_until_recording(daemon)
    daemon.wait_for_tick()
    count = len(marks(directory, "reload"))
    run_pmud("reload", daemon.pid, check=True)
    wait_for_marks(directory, "reload", count + 1)


def assert_children_are_counted(daemon, parent, load=lambda: True):
    """Once the reaped children of one of its processes have taken some CPU time, pmud's own metric
    has that too."""
    def seconds(pid, first_field):
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        return sum(map(int, fields[first_field:first_field + 2])) / os.sysconf("SC_CLK_TCK")

    host.wait_for(lambda: load() and seconds(parent, 13) > 0.2, "its children to take CPU time")
    least = seconds(parent, 13)
    for pid in daemon.pid, *host.children(daemon.pid):
        least += seconds(pid, 11)
    assert daemon.fresh_scrape().value("process_cpu_seconds_total") >= least - 1e-9
