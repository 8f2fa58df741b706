"""The recorder's process: its life, its marks, its health and its folder."""

import ctypes
import json
import os
import platform
import re
import shutil
import signal
import stat
import struct
import time
from pathlib import Path

import pytest

from harness import host
from harness.daemon import FAST_TICKS, run_pmud
from harness.marks import slow
from harness.recorder import (FILE_NAME, commit, marks, query, recorder_metric, recorder_pid,
                              recorder_section, wait_for_marks, wait_until_recording)

PTRACE_SEIZE, PTRACE_INTERRUPT = 0x4206, 0x4207
COUNTER = "[counter faults]\nevent = page-faults\n"


@pytest.fixture
def directory(folder):
    return folder / "recordings"


@pytest.fixture
def config(directory):
    return FAST_TICKS + COUNTER + recorder_section(directory)


def reload(pmud, write_config, config):
    write_config(config)
    return run_pmud("reload", pmud.pid)


def kinds(directory):
    return [mark["kind"] for mark in marks(directory)]


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


def last_tick_time(directory):
    (time_ns,), = query(directory, "SELECT max(to_ns) FROM blocks WHERE kind = 'ticks'")
    return time_ns / 1e9


def test_without_the_section_nothing_is_recorded(start):
    pmud = start(FAST_TICKS + COUNTER)
    assert host.process_status(pmud.server_pid())["Name"] == ["pmud-server"]
    assert b"pmud_recorder" not in pmud.get("/metrics")
    assert "sqlite" not in Path(f"/proc/{pmud.pid}/maps").read_text()


def test_a_recording_describes_its_host_and_has_no_secret(start, write_config, folder, directory):
    write_config("hunter2\n", "token")
    write_config("[counter minor]\nevent = minor-faults,\n  major-faults ; was hunter1\n",
                 "more.ini")
    pmud = start(f"{FAST_TICKS}include = more.ini\n[http]\nbearer_token_file = token\n"
                 "[recorder]\ndirectory = recordings\n", umask=0o077,
                 headers={"Authorization": "Bearer hunter2"})
    wait_until_recording(pmud)
    status = host.process_status(recorder_pid(pmud))
    assert status["Uid"] == [str(host.NOBODY)] * 4 and int(status["CapPrm"][0], 16) == 0
    assert mode_of(directory) == 0o750
    assert {mode_of(path) for path in directory.iterdir() if path.is_file()} == {0o640}

    (text,), = query(directory, "SELECT description FROM runs")
    description = json.loads(text)
    assert description.items() >= {
        "host": platform.node(), "kernel": platform.release(), "architecture": platform.machine(),
        "cpus": len(host.online_cpus()),
        "boot_id": Path("/proc/sys/kernel/random/boot_id").read_text().strip()}.items()
    assert description["cpu"] and description["version"] in run_pmud("--version").stdout.split()
    assert marks(directory, "start")[0]["config"] == (
        f"; {folder}/pmud.ini\n{FAST_TICKS}include = more.ini\n\n[http]\n"
        f"bearer_token_file = token\n\n[recorder]\ndirectory = recordings\n\n; {folder}/more.ini\n"
        "[counter minor]\nevent = minor-faults,\n    major-faults\n")


def test_a_stop_records_a_last_tick_even_if_all_processes_get_the_signal(start, directory):
    pmud = start("[daemon]\ninterval = 1h\n" + COUNTER + recorder_section(directory))
    pid, before = recorder_pid(pmud), time.time()
    host.wait_for(lambda: (directory / FILE_NAME).exists(), "the recording")
    os.kill(pid, signal.SIGTERM)
    pmud.stop()
    assert [path.name for path in directory.iterdir() if path.is_file()] == [FILE_NAME]
    assert last_tick_time(directory) > before
    assert kinds(directory) == ["start", "stop"]


def test_the_recorder_s_memory_counts_as_pmud_s(start, config):
    pmud = start(config)
    wait_until_recording(pmud)
    served = pmud.fresh_scrape().value("process_virtual_memory_bytes")
    sizes = {pid: int(host.process_status(pid)["VmSize"][0]) * 1024
             for pid in (pmud.pid, *host.children(pmud.pid))}
    assert len(sizes) == 3
    assert served == pytest.approx(sum(sizes.values()), abs=sizes[recorder_pid(pmud)] / 2)


def test_reloads_add_move_and_remove_it(start, write_config, folder):
    first, second = folder / "first", folder / "deeper/second"
    pmud = start(FAST_TICKS + COUNTER)

    def change(section):
        return reload(pmud, write_config, FAST_TICKS + COUNTER + section)

    assert change(recorder_section(first)).returncode == 0
    wait_until_recording(pmud)
    pid = recorder_pid(pmud)
    assert change(recorder_section(first, max_age="1d")).returncode == 0
    assert "max_age = 1d" in wait_for_marks(first, "reload")[0]["config"]
    assert change(recorder_section(folder / "pmud.ini")).returncode != 0
    assert "Not a directory" in wait_for_marks(first, "reload_failed")[0]["text"]
    assert recorder_pid(pmud) == pid

    assert change(recorder_section(second)).returncode == 0
    host.wait_for(lambda: not host.is_running(pid), "the first recorder to end")
    pmud.wait_for_tick()
    wait_until_recording(pmud)
    assert kinds(first) == ["start", "reload", "reload_failed", "stop"]

    assert change("").returncode == 0
    assert b"pmud_recorder" not in pmud.get("/metrics")
    host.wait_for(lambda: len(host.children(pmud.pid)) == 1, "the second recorder to end")
    assert kinds(second) == ["start", "stop"]

    # The ticks in between were not wanted, so they are not lost.
    pmud.wait_for_tick()
    assert change(recorder_section(second)).returncode == 0
    wait_until_recording(pmud)
    assert recorder_metric(pmud, "lost_ticks_total") == 0
    pmud.stop()
    assert kinds(second) == ["start", "stop"] * 2


def test_a_section_s_failure_and_recovery_are_marked(start, write_config, config, directory):
    broken = "[counter a]\nevent = no_such_event\n[counter b]\nevent = no_such_event\n"
    pmud = start(config + broken)
    wait_until_recording(pmud)
    reload(pmud, write_config, config + broken + "[counter c]\nevent = minor-faults\n")
    reload(pmud, write_config, config + "[counter a]\nevent = minor-faults\n")
    pmud.stop()
    found = marks(directory, "failure", "recovery")
    assert [(mark["kind"], mark["section"]) for mark in found] == [
        ("failure", "a"), ("failure", "b"), ("recovery", "a")]
    assert found[0]["failures"][0]["reason"] == "not_found" and "no_such_event" in found[0]["text"]


def test_a_failure_that_lasts_is_marked_once_while_cgroups_come(start, directory, cgroups):
    cgroups.make("0")
    pmud = start(f"{FAST_TICKS}max_cgroups = 1\n{COUNTER}cgroups = {cgroups.path}/*\n"
                 + recorder_section(directory))
    for count in 2, 3:
        cgroups.make(str(count))
        message = f"{count} cgroups match".encode()
        host.wait_for(lambda wanted=message: wanted in pmud.get("/metrics.json"), "the failure")
    pmud.stop()
    assert [mark["failures"][0]["reason"] for mark in marks(directory, "failure")] == [
        "cgroup_limit"]


def test_a_new_recorder_goes_on_where_a_killed_one_stopped(start, write_config, config, directory):
    pmud = start(config)
    wait_until_recording(pmud)
    pid = recorder_pid(pmud)
    os.kill(pid, signal.SIGSTOP)
    assert reload(pmud, write_config, config).returncode == 0
    pmud.wait_for_tick()
    os.kill(pid, signal.SIGKILL)
    assert "ended by signal 9" in wait_for_marks(directory, "start", 2)[1]["text"]
    commit(pmud, directory)
    assert pmud.fresh_scrape().value("pmud_recorder_lost_ticks_total") == 0
    pmud.stop()
    assert kinds(directory) == ["start", "reload", "start", "reload", "stop"]
    (_, first_end), (second_start, _) = query(
        directory, "SELECT min(from_ns), max(to_ns) FROM blocks WHERE kind = 'ticks' "
                   "GROUP BY run ORDER BY run")
    assert first_end < second_start


def test_commits_that_fail_make_one_gap_and_two_lines_of_log(start, config, directory):
    def limit_files(size):
        host.run(*host.as_nobody(), "prlimit", f"--pid={recorder_pid(pmud)}", f"--fsize={size}:",
                 check=True)

    pmud = start(config)
    wait_until_recording(pmud)
    limit_files(4096)
    for count in 1, 2:
        pmud.wait_for_tick()
        run_pmud("reload", pmud.pid, check=True)
        host.wait_for(lambda: recorder_metric(pmud, "failed_commits_total") >= count, "a failure")
    host.wait_for(lambda: recorder_metric(pmud, "up") == 0, "the recorder to be down")
    limit_files("unlimited")
    pmud.wait_for_tick()
    run_pmud("reload", pmud.pid, check=True)

    loss, = wait_for_marks(directory, "loss")
    wait_until_recording(pmud)
    assert loss["ticks"] == recorder_metric(pmud, "lost_ticks_total") >= 4
    assert FILE_NAME in loss["cause"] and loss["seconds"] > 0.1
    assert len(marks(directory, "reload")) == 3
    assert pmud.log.count("cannot record") == pmud.log.count("recording again") == 1


@slow
def test_a_recorder_that_is_held_up_costs_no_tick_and_no_hang(start, config, directory):
    pmud = start(config)
    wait_until_recording(pmud)
    pid = recorder_pid(pmud)
    os.kill(pid, signal.SIGSTOP)
    host.wait_for(lambda: recorder_metric(pmud, "up") == 0, "the recorder to be down", pause=0.5)
    for _ in range(20):
        pmud.wait_for_tick()
    os.kill(pid, signal.SIGCONT)
    loss, = wait_for_marks(directory, "loss")
    host.wait_for(lambda: recorder_metric(pmud, "lost_ticks_total") == loss["ticks"], "the count")
    assert "held up" in loss["cause"] and pmud.log.count("has been held up") == 1


@slow
def test_a_stop_gives_up_on_a_recorder_that_is_stuck(start, config, directory):
    """As on a disk that hangs, SIGCONT does not wake a traced process, and it cannot be reaped."""
    pmud = start(config)
    wait_until_recording(pmud)
    pid = recorder_pid(pmud)
    for request in PTRACE_SEIZE, PTRACE_INTERRUPT:
        if ctypes.CDLL(None).ptrace(request, pid, None, None) != 0:
            pytest.skip("cannot trace the recorder")
    pmud.stop()
    while not os.WIFSIGNALED(os.waitpid(pid, 0)[1]):
        continue
    assert kinds(directory) == ["start"]


def test_a_clock_that_jumps_starts_a_run_and_loses_nothing(start, config, folder, directory):
    shift = folder / "shift"
    shift.write_bytes(bytes(8))
    shift.chmod(0o644)
    library = folder / "shifted-clock.so"
    library.write_bytes((host.BUILD_DIR / "tests/system/shifted-clock.so").read_bytes())
    pmud = start(config, env={
        **os.environ, "LD_PRELOAD": str(library), "SHIFTED_CLOCK": str(shift),
        "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"})
    wait_until_recording(pmud)
    for seconds in -86400, 30 * 86400, 0:
        with shift.open("r+b", buffering=0) as file:
            file.write(struct.pack("q", seconds))
        host.wait_for(lambda: abs(pmud.json()["time"] - time.time() - seconds) < 3600, "a tick")
    pmud.stop()

    days = [(mark["run"], round(mark["seconds"] / 86400)) for mark in marks(directory, "clock")]
    assert days == [(2, -1), (3, 31), (4, -30)]
    runs = query(directory, "SELECT min(from_ns) FROM blocks WHERE kind = 'ticks' "
                            "GROUP BY run ORDER BY run")
    assert [round((from_ns / 1e9 - time.time()) / 86400) for from_ns, in runs] == [0, -1, 30, 0]
    assert not marks(directory, "loss")


def test_two_daemons_cannot_share_a_folder(start, config, folder, directory):
    first = start(config)
    second = run_pmud("-c", folder / "pmud.ini", "--listen", "127.0.0.1:0")
    assert second.returncode == 1
    assert f"cannot record in {directory}: another pmud records there" in second.stderr
    assert run_pmud("check", "-c", folder / "pmud.ini").returncode == 0

    wait_until_recording(first)
    first.process.kill()
    first.stop = first.process.wait
    wait_until_recording(start(config))
    assert kinds(directory) == ["start", "start"]


def with_a_file(directory):
    directory.mkdir()
    (directory / ".hidden").touch()


def for_everybody(directory):
    directory.mkdir()
    directory.chmod(0o1777)


def as_a_user_s_link(directory):
    (directory.parent / "empty").mkdir()
    directory.symlink_to("empty")
    os.lchown(directory, 1234, 1234)


@pytest.mark.parametrize("prepare, words", [
    (with_a_file, "runs as user 65534.*name a new or empty folder"),
    (for_everybody, "every user can write to it"),
    (as_a_user_s_link, "symbolic link that belongs to user 1234"),
    (lambda directory: directory.symlink_to(directory), "Too many levels"),
    (Path.touch, "Not a directory"),
])
def test_a_bad_folder_is_refused_and_left_alone(root, write_config, config, folder, directory,
                                                prepare, words):
    def owners():
        return {path: (path.lstat().st_uid, path.lstat().st_mode) for path in folder.rglob("*")}

    path = write_config(config)
    prepare(directory)
    before = owners()
    for command in ["--listen", "127.0.0.1:0"], ["check"]:
        result = run_pmud(*command, "-c", path)
        assert result.returncode == 1
        assert re.search(f"pmud.ini:6: cannot record in {directory}: .*{words}", result.stderr)
    assert owners() == before


def test_root_s_link_is_followed_with_the_capabilities_of_a_pod(start, config, folder, directory):
    private = folder / "private"
    private.mkdir(0o700)
    (private / "empty").mkdir()
    directory.symlink_to("private/empty")
    for n_runs in 1, 2:
        pmud = start(config, wrapper=[
            "setpriv", "--bounding-set=-all,+perfmon,+sys_admin,+setuid,+setgid,+kill,+chown"])
        wait_until_recording(pmud)
        assert len(json.loads(pmud.get("/recording.json"))["runs"]) == n_runs
        pmud.stop()
    assert kinds(directory) == ["start", "stop"] * 2
    assert (private.stat().st_uid, directory.stat().st_uid) == (0, host.NOBODY)


def test_another_user_records_where_it_can_write(start, public_pmud, config, folder, directory):
    options = {"program": public_pmud, "wrapper": host.as_nobody("perfmon", "sys_admin")}
    (folder / "pmud.ini").write_text(config)
    refused = run_pmud("-c", folder / "pmud.ini", "--listen", "127.0.0.1:0", **options)
    assert refused.returncode == 1
    assert 'cannot make "recordings": Permission denied; make the folder for' in refused.stderr
    directory.mkdir()
    os.chown(directory, host.NOBODY, host.NOBODY)
    wait_until_recording(start(config, **options))


def test_check_and_doctor_describe_it_and_change_nothing(root, write_config, directory):
    path = write_config(COUNTER + recorder_section(directory, max_size="1T", max_age="2d"))
    checked = run_pmud("check", "-c", path)
    assert checked.returncode == 0
    assert f"the recorder keeps up to 1048576 MiB and 2d in {directory}\n" in checked.stdout
    assert "can read recordings without authentication" in checked.stderr
    is_small = shutil.disk_usage(path).free < 1 << 40
    assert ("the recorder can fill it" in checked.stderr) == is_small
    findings = json.loads(run_pmud("doctor", "--json", "-c", path).stdout)
    assert [finding["status"] for finding in findings if finding["check"] == "recorder"] == [
        "ok", *["warning"] * (1 + is_small)]
    assert not directory.exists()

    directory.mkdir()
    os.chown(directory, 1234, 1234)
    write_config("t0ken\n", "token")
    write_config(f"[http]\nbearer_token_file = token\n{COUNTER}"
                 + recorder_section(directory, max_size="1M"))
    checked = run_pmud("check", "-c", path)
    assert (checked.returncode, checked.stderr) == (0, "")
    assert "if pmud runs as its owner, user 1234" in checked.stdout


@pytest.mark.parametrize("lines, words", [
    ("[recorder main]", "takes no name"),
    ("[recorder]\nmax_size = 1000", "not a size from 1M to 1T"),
    ("[recorder]\nmax_size = 16777217T", "not a size from 1M to 1T"),
    ("[recorder]\nmax_age = 7", "needs one of the units"),
    ("[recorder]\nmax_age = 1s", "not between 10s and 3650d"),
    ("[recorder]\nmax_size = 10M\nmax_incidents_size = 10M", "is a part of max_size"),
    ("[recorder]\ndirectory =", "needs a value"),
])
def test_a_bad_key_is_refused(write_config, lines, words):
    result = run_pmud("check", "-c", write_config(f"{COUNTER}{lines}\n"))
    assert result.returncode == 2 and words in result.stderr
