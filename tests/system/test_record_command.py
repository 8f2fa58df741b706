"""pmud record."""

import json
import os
import re
import signal
import subprocess

import pytest

from harness import host, profiles
from harness.daemon import FAST_TICKS, run_pmud
from harness.load import Load
from harness.view import View

# One tracepoint closes sooner than those of the default counters.
CONFIG = (f"{FAST_TICKS}[counter calls]\nevent = {Load.event}\nfilter = fd == {profiles.MAGIC}\n"
          f"per = host\n{profiles.HITS}")
# pmud record must ignore these.
DAEMON_ONLY = ("[http]\nbearer_token_file = /no/token\n"
               "[recorder]\ndirectory = /no/folder\nmax_size = 2M\n")

slow = pytest.mark.skipif(not os.environ.get("PMUD_SLOW_TESTS"),
                          reason="slow: set PMUD_SLOW_TESTS=1")


@pytest.fixture
def record(root, folder, write_config):
    """record(*arguments) starts it in `folder`, with CONFIG. Its command can read and print."""
    def begin(*arguments):
        config = write_config(CONFIG + DAEMON_ONLY)
        return subprocess.Popen(
            [str(word) for word in (host.PMUD, "record", "-c", config, *arguments)],
            cwd=folder, env=profiles.ENVIRONMENT, text=True, start_new_session=True,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    return begin


def end(process, status=0):
    log = process.communicate(timeout=host.PATIENCE_SECONDS)[1]
    assert process.returncode == status and "Sanitizer" not in log, log
    return log


def hits_and_calls(path):
    with View(path) as view:
        return (profiles.Folded(view.get("/profile/hits?format=folded")).weight(),
                view.scrape().value("pmud_calls_total"))


def wait_until_recording(process):
    assert any("Ctrl-C ends it" in line for line in process.stderr)


@pytest.mark.parametrize("options, n_hits", [([], 7 + 11), (["-a"], 7 + 11 + 100)])
def test_profiles_have_the_command_and_counters_the_host(record, folder, options, n_hits):
    """The second child is an orphan, and the command ends right after the last hit."""
    script = '"$0" touch 7; echo; read line; ( (sleep 0.05; exec "$0" touch 11) & ) | cat; exit 3'
    process = record(*options, "--", "sh", "-c", script, profiles.PROFILED)
    process.stdout.readline()
    profiles.run("touch", 100)
    log = end(process, 3)
    size = (folder / "pmud.pmud").stat().st_size
    assert log.endswith(f"wrote pmud.pmud: {size / 1e6:.3f} MB, {n_hits} samples\n")
    assert hits_and_calls(folder / "pmud.pmud") == (n_hits, 7 + 11 + 100)
    assert sorted(os.listdir(folder)) == ["pmud.ini", "pmud.pmud"]


def test_defaults_for_a_short_command_beside_a_daemon(start, folder):
    start(CONFIG)
    output = folder / "a file; # with a name.pmud"
    output.write_text("previous")
    burn = "import time\nend = time.process_time() + 0.1\nwhile time.process_time() < end: pass"
    result = run_pmud("record", "-g", "-o", output, "/usr/bin/python3", "-ISc", burn, umask=0o022)
    assert result.returncode == 0 and "listening" not in result.stderr, result.stderr
    assert int(re.search(r"(\d+) samples", result.stderr)[1]) >= 25
    assert (output.stat().st_uid, output.stat().st_mode & 0o777) == (0, 0o640)
    assert output.with_name(f"{output.name}.old").read_text() == "previous"
    with View(output) as view:
        stacks = profiles.Folded(view.get("/profile/cpu?format=folded"))
        assert {path[0] for path, _ in stacks.stacks} <= {"python3", "pmud"}
        assert stacks.weight("_PyEval_EvalFrameDefault") > stacks.weight() / 2
        assert view.scrape().select("pmud_cpu_busy_seconds_total")


def test_ctrl_c_ends_the_command_and_keeps_the_recording(record, folder):
    process = record("sh", "-c", '"$0" touch 5; echo; exec sleep 600', profiles.PROFILED)
    process.stdout.readline()
    os.killpg(process.pid, signal.SIGINT)
    assert "5 samples" in end(process, -signal.SIGINT)


@slow
def test_a_running_process_is_recorded_until_it_ends(record, folder):
    with subprocess.Popen(["sh", "-c", 'read line; "$0" touch 9; true', profiles.PROFILED],
                          stdin=subprocess.PIPE, env=profiles.ENVIRONMENT) as target:
        process = record("-p", target.pid, "-e", "page-faults", "--count", 1)
        wait_until_recording(process)
        profiles.run("touch", 100)
        target.stdin.close()
        end(process)
    with View(folder / "pmud.pmud") as view:
        summary = json.loads(view.get("/recording.json"))
        assert summary["profiles"] == ["hits", "page_faults_samples"]
        assert profiles.Folded(view.get("/profile/hits?format=folded")).weight() == 9


@slow
def test_the_host_is_recorded_until_ctrl_c(record):
    process = record()
    wait_until_recording(process)
    profiles.run("touch", 4)
    os.killpg(process.pid, signal.SIGINT)
    assert "4 samples" in end(process)


@slow
def test_a_profiler_that_is_behind_is_waited_for(record):
    """What is sampled during that wait is left out."""
    process = record("-a", "sh", "-c", 'echo; read line; exec "$0" touch 6', profiles.PROFILED)
    process.stdout.readline()
    profiler, = (pid for child in host.children(process.pid) for pid in host.children(child)
                 if host.has_thread(pid, "pmud-profiler"))
    os.kill(profiler, signal.SIGSTOP)
    try:
        print(file=process.stdin, flush=True)
        assert any("waiting for the profiler" in line for line in process.stderr)
        profiles.run("touch", 100)
    finally:
        os.kill(profiler, signal.SIGCONT)
    assert ", 6 samples" in end(process)


@pytest.mark.parametrize("arguments, status, text", [
    (["no-such-command"], 1, "cannot run no-such-command: No such file"),
    (["-e", "no-such-event", "echo"], 1, "no-such-event"),
    (["-F", "fast", "echo"], 2, '"fast"'),
    (["-c", "1000", "echo"], 2, "--count"),
    (["-o", "missing/file", "echo"], 1, "cannot write missing/file"),
    (["-o", ".", "echo"], 1, "not a regular file"),
    (["-p", 2**31 - 1], 1, "there is no process"),
])
def test_a_failed_start_runs_nothing_and_leaves_the_previous_file(record, folder, arguments, status,
                                                                  text):
    (folder / "pmud.pmud").write_text("previous")
    process = record(*arguments)
    assert process.stdout.read() == "" and text in end(process, status)
    assert sorted(os.listdir(folder)) == ["pmud.ini", "pmud.pmud"]
    assert (folder / "pmud.pmud").read_text() == "previous"
