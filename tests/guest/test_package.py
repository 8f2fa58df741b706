"""The Debian package and its service, on stock Debian. The tests share one boot, in this order."""

import csv
import json
import re
import signal
import time

import pytest

from harness import host, inlined, manual
from harness.marks import slow
from harness.metrics import Metrics
from harness.profiles import folded, wait_for_sampling
from lab import package
from lab.cache import execute
from lab.daemon import WAIT_FOR_LOG
from lab.load import (CALLS, PACKET_EVENT, PACKETS, VSOCK_MODULES, knock, make_calls, set_online,
                      unload)

pytestmark = slow

PERFMON, BPF, SYS_ADMIN = 1 << 38, 1 << 39, 1 << 21
QUICK = "[daemon]\ninterval = 200ms\npresets =\n"
RELOADED = "pmud_config_last_reload_successful"
PARANOID = "/proc/sys/kernel/perf_event_paranoid"
PROBES = "/sys/kernel/tracing/dynamic_events"


def capabilities(guest, pid):
    status = guest.output(f"cat /proc/{pid}/status")
    return int(re.search(r"^CapPrm:\s(\w+)", status, re.MULTILINE)[1], 16)


def count_calls(service):
    return sum(service.fresh_scrape().by("cpu", "pmud_calls_total").values())


def journal(guest, *matches):
    lines = guest.output(f"{WAIT_FOR_LOG}; journalctl --sync; "
                         f"journalctl --output=json {' '.join(matches)}")
    return [json.loads(line) for line in lines.splitlines()]


def test_lintian_finds_no_error(debs):
    result = host.run("lintian", "--allow-root", "--fail-on", "error", *debs.values())
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_tables_are_a_package_of_their_own(debs):
    contents = {name: execute("dpkg-deb", "--contents", deb) for name, deb in debs.items()}
    assert "/usr/share/pmud/events/x86/mapfile.csv" in contents["pmud-event-tables"]
    assert "/usr/share/pmud/events" not in contents["pmud"]
    recommended = execute("dpkg-deb", "--field", debs["pmud"], "Recommends").strip().split(", ")
    assert {"pmud-event-tables", "libbpf1", "libpfm4", "libsqlite3-0"} <= set(recommended)


def test_the_rpm_spec_builds():
    rpm, = package.build("rpm", "--nodeps").glob("pmud-[0-9]*.rpm")
    assert "/usr/lib/systemd/system/pmud.service" in execute("rpm", "-qlp", rpm).split()


def test_the_guest_is_stock_debian(systemd):
    assert systemd.output("systemctl is-system-running || systemctl --failed") == "running"
    assert systemd.output(f"cat {PARANOID}") == "3"
    assert systemd.output("ls /sys/class/net") == "lo"


def test_it_counts_tracepoints_with_no_edits(service, systemd):
    assert systemd.output(f"cat {PARANOID}") == "3"
    assert (service.show("UnitFileState"), service.show("ActiveState")) == ("enabled", "active")
    before = service.scrape()
    systemd.run("for i in 1 2 3 4 5; do /bin/true; done")
    after = service.fresh_scrape()
    assert after.value("pmud_execs_total") >= before.value("pmud_execs_total") + 5
    assert {reason for _, _, reason in after.failures()} <= {"unsupported", "operand"}
    assert re.match(r"Counting \d+ of \d+ events", service.show("StatusText"))
    assert service.log.count("/etc/pmud/conf.d/listen.ini") == 1

    collector, server = service.pids()
    assert systemd.output(f"stat -c %U /proc/{collector} /proc/{server}").split() == ["pmud"] * 2
    assert capabilities(systemd, collector) == PERFMON | SYS_ADMIN
    assert capabilities(systemd, server) == 0


def test_the_sandbox_shows_which_cpu_is_busy(service, systemd):
    def busy_seconds():
        return service.fresh_scrape().by("cpu", "pmud_cpu_busy_seconds_total")

    assert service.show("ProtectProc") == "invisible"
    before = busy_seconds()
    systemd.run("taskset -c 1 timeout 3 sh -c 'while :; do :; done' || true")
    assert busy_seconds()["1"] - before["1"] >= 2.95

    # No idle time passes while a CPU is offline, but that does not make it busy.
    before, started = busy_seconds(), time.monotonic()
    set_online(systemd, 1, False)
    time.sleep(3)
    set_online(systemd, 1, True)
    host.wait_for(lambda: busy_seconds()["1"] > before["1"], "CPU 1 to be counted again")
    assert busy_seconds()["1"] - before["1"] < time.monotonic() - started - 3


def test_reload_waits_for_its_outcome(service, systemd):
    service.reload(QUICK + CALLS + "[counter absent]\nevent = no:such\n")
    assert service.scrape().failures() == {("absent", "no:such", "not_found")}
    assert service.show("StatusText") == "Counting 1 of 2 events, 1 failing"
    entry, = journal(systemd, "PMUD_SECTION=absent")
    assert (entry["PMUD_EVENT"], entry["PMUD_REASON"]) == ("no:such", "not_found")
    make_calls(systemd, 0, 100)

    taken = systemd.output("busybox httpd -f -p 127.0.0.1:8080 -h /srv >/dev/null 2>&1 & echo $!")
    service.afterwards(f"kill {taken}")
    host.wait_for(lambda: systemd.output("ss -Hltn sport = :8080"), "the port to be taken")
    systemd.write("/etc/pmud/bad.pem", "not a certificate\n")
    service.afterwards("rm /etc/pmud/bad.pem")
    refused = {
        "intervall": "[daemon]\nintervall = 1s\n",
        "already in use": "[http]\nlisten = 127.0.0.1:8080\n",
        "bad.pem": "[http]\ntls_cert_file = /etc/pmud/bad.pem\ntls_key_file = /etc/pmud/bad.pem\n",
    }
    for config in refused.values():
        assert service.reload(config, check=False).returncode != 0
        assert service.scrape().value(RELOADED) == 0
    for cause, entry in zip(refused, journal(systemd, "PMUD_RELOAD=failed"), strict=True):
        assert cause in entry["MESSAGE"]
    assert "the last reload failed" in service.show("StatusText")

    make_calls(systemd, 0, 11)
    service.reload(QUICK + CALLS)
    assert service.scrape().value(RELOADED) == 1
    assert count_calls(service) == 111


def test_two_lines_open_it_to_another_network_namespace(service, systemd):
    systemd.modprobe("veth")
    service.afterwards("ip netns delete fleet")
    systemd.run("""ip netns add fleet
        ip link add here type veth peer name there netns fleet
        ip address add 192.0.2.1/24 dev here; ip link set here up
        ip -n fleet address add 192.0.2.2/24 dev there; ip -n fleet link set there up""")
    scrape = "ip netns exec fleet busybox wget -O - http://192.0.2.1:9464/metrics"
    assert "Connection refused" in systemd.run(scrape, check=False).stderr
    service.reload("[http]\nlisten = :9464\n")
    assert "pmud_execs_total" in Metrics(systemd.run(scrape).stdout.encode()).names


def test_a_module_is_loaded_later_and_again(service, systemd):
    missing = ("packets", PACKET_EVENT, "not_found")
    service.reload(QUICK + CALLS + PACKETS + "cpus = 1\n")
    assert service.scrape().failures() == {missing}
    collector = service.show("MainPID")
    systemd.modprobe("vsock_loopback")
    service.wait_for_failures()
    knock(systemd, 25)
    assert service.fresh_scrape().value("pmud_packets_total") == 25

    # A module can leave only while its events are closed, as they are when their CPU is gone.
    service.afterwards("echo 1 >/sys/devices/system/cpu/cpu1/online")
    set_online(systemd, 1, False)
    service.afterwards("udevadm control --start-exec-queue")
    systemd.run("udevadm settle; udevadm control --stop-exec-queue")
    unload(systemd, VSOCK_MODULES)
    systemd.modprobe("vsock_loopback")
    set_online(systemd, 1, True)
    # udev is held up, so the copy still has the former id. What is open goes on counting.
    service.wait_for_failures(("packets", PACKET_EVENT, "stale_id"))
    make_calls(systemd, 0, 7)
    assert service.fresh_scrape().value("pmud_calls_total", cpu="0") == 7

    systemd.run("udevadm control --start-exec-queue")
    service.wait_for_failures()
    before = service.fresh_scrape().value("pmud_packets_total")
    knock(systemd, 4)
    assert service.fresh_scrape().value("pmud_packets_total") == before + 4
    assert service.show("MainPID") == collector
    assert systemd.output("systemctl is-system-running || systemctl --failed") == "running"


def test_a_probe_is_opened_only_from_a_copy_made_for_it(service, systemd):
    def section(name):
        return f"[counter {name}]\nevent = probe:{name}\nfilter = fd == 7777\nper = host\n"

    for name in "first", "second":
        systemd.run(f"echo 'p:probe/{name} ksys_lseek fd=%di:u32' >>{PROBES}")
    service.reload(QUICK + section("first"))
    make_calls(systemd, 0, 30)
    assert service.fresh_scrape().value("pmud_first_total") == 30

    systemd.run(f"echo -:probe/second >>{PROBES}")
    systemd.run(f"echo 'p:probe/third ksys_lseek fd=%di:u32' >>{PROBES}")
    service.write_config(QUICK + section("first") + section("second"))
    service.systemctl("kill --kill-whom=main --signal=HUP")
    service.wait_for_failures(("second", "probe:second", "stale_id"))
    make_calls(systemd, 0, 3)
    scrape = service.fresh_scrape()
    assert scrape.value("pmud_first_total") == 33 and "pmud_second_total" not in scrape.names


def test_a_drop_in_gives_all_that_profiles_need(service, systemd):
    service.add_drop_in("sys-admin")
    service.add_drop_in("profile")
    service.write_config("[profile cpu]\n[profile offcpu]\n")
    service.systemctl("restart")
    wait_for_sampling(service)

    # The unit sees neither the home folders nor the host's /tmp.
    service.afterwards("rm /root/private")
    systemd.run("install -m 700 $(command -v profiled) /root/private")

    def run(arguments):
        return int(systemd.output(f"/root/private {arguments} & echo $!; wait $!"))
    # An emulated CPU reads the unwind table so slowly that the first run's stacks are truncated.
    host.wait_for(lambda: folded(service, pid=run("split 300")).weight("main"), "the unwind table")
    pid = run("split 1500 nap 1000000")
    stacks, blocked = folded(service, pid=pid), folded(service, "offcpu", pid=pid)
    assert stacks.weight("main", "split", "heavy") > 0.4 * stacks.weight()
    assert blocked.weight("do_nanosleep") == pytest.approx(1e6, rel=0.2)
    assert blocked.weight("main") >= blocked.weight("do_nanosleep")
    assert not {failure for failure in service.scrape().failures() if "cpu" in failure[0]}
    assert "profiler" not in service.log and "will not name" not in service.log

    status = systemd.output("cat $(grep -l '^Name:.pmud-profiler' /proc/[0-9]*/status | head -1)")
    assert "CapPrm:\t0000000000000000" in status and "CapAmb:\t0000000000000000" in status


def test_lines_and_annotations_work_in_the_sandbox(service, systemd, tmp_path):
    service.afterwards("rm -r /srv/shop")
    systemd.run("mkdir -m 755 /srv/shop")
    program = inlined.build(tmp_path, "cc", f"-ffile-prefix-map={tmp_path}=.")
    for path in program, tmp_path / "inlined.c":
        systemd.copy(path, f"/srv/shop/{path.name}")
    service.add_drop_in("sys-admin")
    service.add_drop_in("profile")
    service.write_config("[profile cpu]\nannotate = yes\nsource_dirs = /srv/shop\n")
    service.systemctl("restart")
    inlined.check_in_guest(wait_for_sampling(service), systemd, "/srv/shop/inlined", "divq")


def test_it_records_in_the_sandbox(service, systemd):
    def recorded_calls():
        rows = csv.DictReader(systemd.output(
            "pmud report /var/lib/pmud/recording.pmud --format csv --metrics pmud_calls_total"
        ).splitlines())
        return {row["run"]: row["value"] for row in rows if json.loads(row["labels"])["cpu"] == "0"}

    service.reload(QUICK + CALLS + "[recorder]\n")
    service.scrape_until(lambda scrape: [sample.value for sample in scrape.select(
        "pmud_recorder_up")] == [1], "the first commit")
    before = service.fresh_scrape().value("pmud_calls_total", cpu="0")
    make_calls(systemd, 0, 100)
    service.systemctl("restart")
    make_calls(systemd, 0, 7)
    host.wait_for(lambda: recorded_calls().get("2") == "7", "the calls to be recorded", pause=1)
    assert float(recorded_calls()["1"]) == before + 100
    assert len(json.loads(service.get("/recording.json"))["runs"]) == 2
    assert service.scrape().value("pmud_recorder_failed_commits_total") == 0
    assert systemd.output("cd /var/lib/pmud; stat -c %U:%a . recording.pmud").split() == [
        "pmud:750", "pmud:640"]
    assert "if pmud runs as its owner" in systemd.output("pmud check")

    service.reload(QUICK + CALLS
                   + "[recorder]\n[trigger any_call]\ncondition = calls > 0\nafter = 1s\n")
    make_calls(systemd, 0, 5)
    host.wait_for(lambda: any(incident["saved"] for incident in json.loads(
        service.get("/incidents.json"))["incidents"]), "the incident to be saved", pause=1)
    assert "any_call" in systemd.output("pmud report --header-only /var/lib/pmud/incidents/*.pmud")


def test_a_connection_starts_it(service, systemd):
    service.afterwards("systemctl stop pmud.socket pmud; systemctl start pmud")
    service.systemctl("stop")
    systemd.run("test ! -e /run/pmud-tracepoints; systemctl start pmud.socket")
    assert service.show("ActiveState") == "inactive"
    assert "pmud_execs_total" in service.scrape().names
    service.systemctl("reload")
    assert service.show("ActiveState") == "active"


class TestTheBaseUnit:
    """Without the drop-in. One restart serves these tests."""

    @pytest.fixture(scope="class")
    def service(self, debs, boot):
        with package.PackagedService(boot("systemd"), debs["pmud"]) as service:
            service.afterwards(f"echo 3 >{PARANOID}")
            service.guest.run(f"echo 2 >{PARANOID}")
            service.add_drop_in("sys-admin", "")
            service.add_drop_in("quick", "[Service]\nWatchdogSec=4s\nRestartSec=0\n")
            service.write_config(QUICK + CALLS)
            service.systemctl("restart")
            yield service

    def test_it_counts_with_perfmon_alone(self, service, systemd):
        assert capabilities(systemd, service.show("MainPID")) == PERFMON
        make_calls(systemd, 0, 100)
        assert count_calls(service) == 100

    def test_its_sandbox_is_tight(self, service, systemd):
        verdict = systemd.output("systemd-analyze security pmud.service").splitlines()[-1]
        assert float(re.search(r"pmud\.service: ([\d.]+)", verdict)[1]) <= 2.0

    @pytest.mark.parametrize("process", ["server", "collector"])
    def test_the_watchdog_restarts_it_when_a_process_stands_still(self, service, systemd, process):
        def timeouts():
            return len(journal(systemd, "UNIT=pmud.service", "UNIT_RESULT=watchdog"))

        before = timeouts()
        pids = dict(zip(["collector", "server"], service.pids()))
        systemd.run(f"kill -STOP {pids[process]}")
        host.wait_for(lambda: service.show("MainPID") not in ("0", pids["collector"])
                      and service.show("ActiveState") == "active", "a restart", pause=1)
        assert timeouts() > before
        assert count_calls(service) == 0

    def test_bpf_needs_its_drop_in_and_no_more(self, service, systemd):
        service.reload(QUICK + CALLS + CALLS.replace("calls]", "keys]") + "by = task.comm\n")
        assert {reason for _, _, reason in service.fresh_scrape().failures()} == {"permission"}
        assert "add the drop-in bpf.conf" in service.log

        service.add_drop_in("bpf")
        service.systemctl("restart")
        assert [capabilities(systemd, pid) for pid in service.pids()] == [PERFMON | BPF, 0]
        make_calls(systemd, 0, 100)
        assert service.fresh_scrape().by("task_comm", "pmud_keys_total") == {"load": 100}


def test_a_stop_with_hundreds_of_tracepoints_gets_the_time_it_needs(service, systemd):
    service.add_drop_in("hasty", "[Service]\nTimeoutStopSec=2s\n")
    service.reload("[counter all]\nevent = syscalls:*\nper = host\n")
    assert len(service.scrape().select("pmud_all_total")) > 500
    service.systemctl("stop")
    assert service.show("Result") == "success"
    began, ended = (int(service.show(f"{moment}TimestampMonotonic")) / 1e6
                    for moment in ("ActiveExit", "InactiveEnter"))
    print(f"the stop took {ended - began:.1f} s")
    assert ended - began > 4, "the stop was too quick to need more time"


def test_an_upgrade_restarts_it_and_keeps_the_config(service, systemd, debs, tmp_path):
    execute("dpkg-deb", "--raw-extract", debs["pmud"], tmp_path / "tree")
    control = tmp_path / "tree/DEBIAN/control"
    control.write_text(re.sub(r"(?m)^Version: .*", r"\g<0>+next", control.read_text()))
    execute("dpkg-deb", "-Znone", "--build", tmp_path / "tree", tmp_path / "next.deb")

    systemd.write("/etc/pmud/pmud.ini", QUICK + CALLS)
    former = service.show("MainPID")
    package.install(systemd, tmp_path / "next.deb")
    assert service.show("MainPID") not in ("0", former)
    make_calls(systemd, 0, 42)
    assert count_calls(service) == 42


def test_a_purge_leaves_nothing_but_the_user(service, systemd):
    systemd.run("systemctl stop pmud; systemctl enable --no-reload --now pmud.socket")
    service.systemctl("start")
    systemd.run("dpkg --purge pmud")
    assert systemd.output("ss -Hltn sport = :9464; ! busybox pidof pmud") == ""
    systemd.run("test ! -e /var/lib/pmud")
    assert systemd.output("find /etc /run /usr/bin /usr/lib/systemd /usr/lib/udev /usr/share/doc "
                          "/var/lib/systemd -name '*pmud*' ! -path '/run/systemd/*' "
                          f"! -path {package.DROP_INS}") == ""


def test_the_manual_s_commands_do_what_it_says(systemd, debs):
    """From the purged guest on, each on top of those before it."""
    def follow(words):
        script = manual.block("deployment", "sh", words)
        return systemd.run("cd /tmp\n" + script.removeprefix("packaging/build-package deb"))

    def main_pid():
        return systemd.output("systemctl show --value --property=MainPID pmud")

    systemd.copy(debs["pmud"], f"/tmp/build-packages/{debs['pmud'].name}")
    assert "\npmud_execs_total" in follow("apt install").stdout

    assert "127.0.0.1:9464" in systemd.output("ss -Hltn")
    follow("listen.ini")
    assert "*:9464" in systemd.output("ss -Hltn")

    assert capabilities(systemd, main_pid()) == PERFMON | SYS_ADMIN
    follow("60-perf.conf")
    assert capabilities(systemd, main_pid()) == PERFMON
    assert "\npmud_execs_total" in systemd.output("curl localhost:9464/metrics")

    operating = manual.text_of("deployment").partition("## Operating")[2].partition("- **")[0]
    status, check, apply, lend, *searches = re.findall(r"(?m)^\|.*?\| `(.*?)`", operating)
    assert "Counting" in systemd.output(status) and "execs" in systemd.run(check).stdout
    systemd.run(apply)
    # This guest has no counters to lend, so the signal is seen while it waits for the collector.
    collector = main_pid()
    pending = systemd.output(f"kill -STOP {collector}; {lend}\n"
                             f"grep ShdPnd /proc/{collector}/status; kill -CONT {collector}")
    assert int(pending.split()[1], 16) >> (signal.SIGUSR1 - 1) & 1
    assert "\npmud_execs_total" in systemd.output("curl localhost:9464/metrics")
    assert main_pid() == collector
    by_section, by_trigger, by_reload = searches
    assert "fired: calls > 0" in systemd.output(by_trigger.replace("NAME", "any_call"))
    assert "no:such" in systemd.output(by_section.replace("NAME", "absent"))
    assert "intervall" in systemd.output(by_reload)

    follow("pmud.socket")
    assert main_pid() == "0"
    assert "\npmud_execs_total" in systemd.output("curl localhost:9464/metrics")
