"""The ticks of a recording, as `pmud report` reads them."""

import csv
import io
import json
from collections import namedtuple
from datetime import datetime

from .daemon import run_pmud

# What a crash or a power cut may cost.
MAX_LOST_SECONDS = 5

Sample = namedtuple("Sample", "run time metric labels value")


def recorded_samples(path, metrics="*"):
    """Fails if any part of the recording is damaged."""
    result = run_pmud("report", path, "--format", "csv", "--metrics", metrics)
    assert (result.returncode, result.stderr) == (0, "")
    return [Sample(int(row["run"]),
                   datetime.strptime(row["time"], "%Y-%m-%dT%H:%M:%S.%f%z").timestamp(),
                   row["metric"], json.loads(row["labels"]), float(row["value"]))
            for row in csv.DictReader(io.StringIO(result.stdout))]
