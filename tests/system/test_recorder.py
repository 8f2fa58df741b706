"""The recorder's process: its life, its marks, its health and its folder."""

import os
import platform
import signal
import stat
import struct
import time

import pytest

from harness import host
from harness.daemon import FAST_TICKS, run_pmud
from harness.recorder import (FILE_NAME, commit, marks, query, recorder_metric, recorder_pid,
                              recorder_section, wait_for_marks, wait_until_recording)

COUNTER = "[counter faults]\nevent = page-faults\n"


@pytest.fixture
def directory(folder):
    return folder / "recordings"


@pytest.fixture
def config(directory):
    return FAST_TICKS + COUNTER + recorder_section(directory)


def test_a_start_and_a_stop(start, config, directory):
    pmud = start(config)
    wait_until_recording(pmud)
    status = host.process_status(recorder_pid(pmud))
    assert status["Uid"] == [str(host.NOBODY)] * 4 and int(status["CapPrm"][0], 16) == 0
    commit(pmud, directory)
    pmud.stop()
    assert [mark["kind"] for mark in marks(directory)] == ["start", "reload", "stop"]
