"""The files of packaging/prometheus: every rule against known values, and a small live fleet."""

import json
import re
import shutil
import signal

import pytest
import yaml

from harness import host
from harness.daemon import FAST_TICKS
from harness.load import Load
from harness.prometheus import Prometheus

SHIPPED = host.SOURCE_DIR / "packaging/prometheus"
RULE_FILES = [SHIPPED / "pmud-recording.yml", SHIPPED / "pmud-alerts.yml"]
RULES = {rule.get("record") or rule["alert"]: rule for file in RULE_FILES
         for group in yaml.safe_load(file.read_text())["groups"] for rule in group["rules"]}
SHARES = {"retiring": (0.5, 0.25), "bad_speculation": (0.125, 0),
          "frontend_bound": (0.25, 0.125), "backend_bound": (0.125, 0.625)}


def rising(per_second):
    return f"0+{per_second * 60}x200"


def steady(value):
    return f"{value}+0x200"


def in_pod(pod, container_id="1"):
    return f'namespace="shop",pod="{pod}",container="app",container_id="{container_id}"'


def during(first, last, per_second):
    """A series that exists only from one minute to another."""
    return f"_x{first} 0+{per_second * 60}x{last - first} stale"


def wait(victim, culprit, values):
    return "pmud_cpu_wait_seconds_total", "a", f'{victim},culprit="{culprit}"', values


DB, SERVICE = 'container="db",container_id="2"', 'cgroup="/x.service",unit="x.service"'
WORKLOADS = [
    *(("pmud_container_cpu_seconds_total", "a", labels, rising(rate))
      for labels, rate in [(in_pod("web"), 0.5), (in_pod("large"), 16), (DB, 0.25)]),
    ("pmud_service_cpu_seconds_total", "a", SERVICE, rising(0.75)),
    wait(in_pod("web"), "db", rising(0.5)), wait(in_pod("web"), "/x.service", rising(0.125)),
    wait(in_pod("web"), "__host__", rising(2)), wait(in_pod("web"), "__self__", rising(3)),
    wait(in_pod("web"), "shop/idle/app", rising(0)),
    # These are little beside what it runs.
    wait(in_pod("large"), "db", rising(1)), wait(in_pod("large"), "__throttled__", rising(1.5)),
    wait(DB, "__throttled__", rising(0.75)), wait(DB, "shop/web/app", rising(0.0625)),
    wait(SERVICE, "db", rising(0.15625)),
    ("pmud_container_major_page_faults_total", "a", in_pod("web"), rising(101)),
    ("pmud_container_major_page_faults_total", "a", DB, rising(99)),
    *((f"pmud_process_{name}_total", "a", f'task_pid="{pid}",task_comm="{comm}"', rising(rate))
      for name, rates in [("cpu_seconds", [0.5, 0.25, 0.125]), ("major_page_faults", [60, 50, 500])]
      for pid, comm, rate in zip([7, 8, "__other__"], ["cc", "cc", "__other__"], rates)),
]

# Host a is busy and in trouble, b is well, and c is halted or has nothing worth an alert.
SERIES = [
    ("pmud_cpu_task_time_seconds_total", "a", "", rising(1.5)),
    ("pmud_cpu_task_time_seconds_total", "b", "", rising(0.25)),
    ("pmud_context_switches_total", "a", 'cpu="0"', rising(100)),
    ("pmud_context_switches_total", "a", 'cpu="1"', rising(28)),
    ("pmud_major_page_faults_total", "a", 'cpu="0"', rising(3)),
    ("pmud_major_page_faults_total", "a", 'cpu="1"', rising(4)),
    ("pmud_tcp_retransmits_total", "a", "", rising(6)),
    ("pmud_instructions_total", "a", 'cpu="0"', rising(1400)),
    ("pmud_instructions_total", "a", 'cpu="1"', rising(100)),
    ("pmud_instructions_total", "b", 'cpu="0"', rising(125)),
    ("pmud_instructions_total", "c", 'cpu="0"', rising(0)),
    ("pmud_cycles_total", "a", 'cpu="0"', rising(550)),
    ("pmud_cycles_total", "a", 'cpu="1"', rising(200)),
    ("pmud_cycles_total", "b", 'cpu="0"', rising(250)),
    ("pmud_cycles_total", "c", 'cpu="0"', rising(0)),
    ("pmud_cycles_total", "without_instructions", 'cpu="0"', rising(999)),
    ("pmud_branches_total", "a", 'cpu="0"', rising(300)),
    ("pmud_branches_total", "a", 'cpu="1"', rising(20)),
    ("pmud_branch_mispredictions_total", "a", 'cpu="0"', rising(6)),
    ("pmud_branch_mispredictions_total", "a", 'cpu="1"', rising(4)),
    ("pmud_llc_accesses_total", "a", 'cpu="0"', rising(80)),
    ("pmud_llc_misses_total", "a", 'cpu="0"', rising(20)),
    ("pmud_llc_accesses_total", "b", 'socket="0"', rising(80)),
    ("pmud_llc_misses_total", "b", 'socket="0"', rising(10)),
    ("pmud_memory_read_bytes_per_second", "a", 'socket="0"', steady(4000)),
    ("pmud_memory_read_bytes_per_second", "a", 'socket="1"', steady(300)),
    ("pmud_memory_write_bytes_per_second", "a", 'socket="0"', steady(20)),
    ("pmud_memory_write_bytes_per_second", "a", 'socket="1"', steady(1)),
    ("pmud_package_energy_joules_total", "a", 'socket="0"', rising(100)),
    ("pmud_package_energy_joules_total", "a", 'socket="1"', rising(80)),
    ("pmud_package_energy_joules_total", "b", 'socket="0"', rising(45)),
    *(("pmud_topdown_slots_per_second", "a", f'socket="0",core="{core}"', steady(slots))
      for core, slots in enumerate([3000, 1000, 0])),
    *((f"pmud_topdown_{name}_ratio", "a", f'socket="0",core="{core}"', steady(share))
      for name, shares in SHARES.items() for core, share in enumerate(shares)),

    ("up", "a", "", steady(0)),
    ("up", "b", "", steady(1)),
    ("up", "c", "", "1+0x178 0 0"),
    ("process_start_time_seconds", "a", "", "1+0x160 2 3 4+0x30"),
    ("process_start_time_seconds", "b", "", "1+0x160 2+0x30"),
    ("pmud_config_last_reload_successful", "a", "", steady(0)),
    ("pmud_config_last_reload_successful", "b", "", steady(1)),
    ("pmud_recorder_up", "a", "", steady(0)),
    ("pmud_recorder_up", "b", "", steady(1)),
    ("pmud_recorder_up", "c", "", steady(1)),
    ("pmud_recorder_lost_ticks_total", "a", "", rising(1)),
    ("pmud_recorder_lost_ticks_total", "b", "", rising(0.25)),
    ("pmud_recorder_lost_ticks_total", "c", "", "0+0x160 9+0x40"),
    ("pmud_event_failure", "a", 'section="s",event="x",reason="not_found"', steady(1)),
    ("pmud_event_failure", "a", 'section="s",event="y",reason="not_found"', steady(1)),
    ("pmud_event_failure", "b", 'section="s",event="x",reason="lent"', steady(1)),
    *((name, instance, 'section="s"', steady(value))
      for instance, coverage, up in [("a", 0.05, 1), ("b", 0.5, 1), ("c", 0, 0)]
      for name, value in [("pmud_section_coverage_ratio", coverage), ("pmud_section_up", up)]),
    *((f"pmud_{name}_total", instance, "", values)
      for name in ["oom_victims", "machine_checks", "memory_error_reports"]
      for instance, values in [("a", "0+0x175 1+0x20"), ("b", "0+0x20 1+0x180")]),
    ("pmud_direct_reclaims_total", "a", "", rising(11)),
    ("pmud_direct_reclaims_total", "b", "", rising(9)),
    ("pmud_block_errors_total", "a", "", rising(1)),
    ("pmud_block_errors_total", "b", "", "0+0x177 5+0x20"),
    *WORKLOADS,
]

# By instance; None is the fleet.
RECORDED = {
    "instance:pmud_busy_cpus:rate5m": {"a": 1.5, "b": 0.25},
    "job:pmud_busy_cpus:rate5m": {None: 1.75},
    "instance:pmud_context_switches:rate5m": {"a": 128},
    "instance:pmud_major_page_faults:rate5m": {"a": 7},
    "instance:pmud_tcp_retransmits:rate5m": {"a": 6},
    "instance:pmud_instructions:rate5m": {"a": 1500, "b": 125, "c": 0},
    "instance:pmud_cycles:rate5m": {"a": 750, "b": 250, "c": 0, "without_instructions": 999},
    "instance:pmud_ipc:ratio_rate5m": {"a": 2, "b": 0.5},
    "job:pmud_ipc:ratio_rate5m": {None: 1.625},
    "instance:pmud_branch_mispredictions:ratio_rate5m": {"a": 0.03125},
    "instance:pmud_llc_misses:ratio_rate5m": {"a": 0.25, "b": 0.125},
    "instance:pmud_memory_bytes_per_second:sum": {"a": 4321},
    "instance:pmud_package_watts:rate5m": {"a": 180, "b": 45},
    "job:pmud_package_watts:rate5m": {None: 225},
    "instance:pmud_topdown_retiring:ratio": {"a": 0.4375},
    "instance:pmud_topdown_bad_speculation:ratio": {"a": 0.09375},
    "instance:pmud_topdown_frontend_bound:ratio": {"a": 0.21875},
    "instance:pmud_topdown_backend_bound:ratio": {"a": 0.25},
}
# All on host a, by the labels that the rule's name begins with.
RECORDED_BY_WORKLOAD = {
    "workload:pmud_cpu_seconds:rate5m": {
        "shop/web/app": 0.5, "shop/large/app": 16, "db": 0.25, "/x.service": 0.75},
    "workload_culprit:pmud_cpu_wait_seconds:rate5m": {
        "shop/web/app db": 0.5, "shop/web/app /x.service": 0.125, "shop/web/app __host__": 2,
        "shop/web/app __self__": 3, "shop/large/app db": 1, "shop/large/app __throttled__": 1.5,
        "db __throttled__": 0.75, "db shop/web/app": 0.0625, "/x.service db": 0.15625},
    "workload:pmud_neighbour_wait_seconds:rate5m": {
        "shop/web/app": 0.625, "shop/large/app": 1, "db": 0.0625, "/x.service": 0.15625},
    "workload:pmud_quota_wait_seconds:rate5m": {"shop/large/app": 1.5, "db": 0.75},
    "comm:pmud_process_cpu_seconds:rate5m": {"cc": 0.75, "__other__": 0.125},
}
# The one instance on which each fires.
FIRING = {
    "PmudRecorderDown": "a", "PmudRecorderLosingTicks": "b",
    "PmudDown": "a", "PmudRestarting": "a", "PmudReloadFailed": "a", "PmudEventFailing": "a",
    "PmudCountersLent": "b", "PmudLowCoverage": "a", "HostOomKills": "a", "HostDirectReclaim": "a",
    "HostBlockErrors": "a", "HostMachineChecks": "a", "HostMemoryErrors": "a",
    "WorkloadSlowedByNeighbour": "a", "WorkloadThrottled": "a", "ContainerMajorFaults": "a",
    "ProcessMajorFaults": "a",
}


def test_every_rule_has_a_check():
    assert set(RULES) == {*RECORDED, *RECORDED_BY_WORKLOAD, *FIRING}


def test_every_metric_in_a_rule_is_a_preset_s_or_pmud_s_own():
    presets = "".join(file.read_text() for file in host.SOURCE_DIR.glob("config/presets/*.ini"))
    counters = re.findall(r"^\[counter (\w+)\]", presets, re.MULTILINE)
    known = {f"pmud_{name}{unit}_total" for name in counters
             for unit in ("", "_seconds", "_joules")}
    known |= {f"pmud_{name}" for name in re.findall(r"^\[derived (\w+)\]", presets, re.MULTILINE)}
    known |= set(re.findall(r"pmud_\w+", (host.SOURCE_DIR / "daemon/store/health.c").read_text()))
    used = {name for rule in RULES.values() for name in re.findall(r"(?<!:)pmud_\w+", rule["expr"])}
    assert used and used <= known, used - known


def check_rules(folder, given, **checks):
    series = [{"series": f'{name}{{job="pmud",instance="{instance}",{labels}}}', "values": values}
              for name, instance, labels, values in given]
    file = folder / "test.yml"
    file.write_text(json.dumps({
        "rule_files": [str(file) for file in RULE_FILES], "evaluation_interval": "1m",
        "group_eval_order": ["pmud-recording", "pmud-health", "pmud-hosts", "pmud-workloads"],
        "tests": [{"interval": "1m", "input_series": series, **checks}]}))
    result = host.run("promtool", "test", "rules", file)
    assert result.returncode == 0, result.stdout + result.stderr


def samples(labels, values):
    """Each key of `values` has a word for each label."""
    return [{"labels": "{" + ",".join(f'{name}="{word}"' for name, word in zip(labels, key.split()))
             + "}", "value": value} for key, value in values.items()]


@pytest.mark.usefixtures("each_prometheus")
def test_every_rule_gives_known_values(tmp_path):

    def check(expression, values):
        return {"expr": expression, "eval_time": "180m", "exp_samples": [
            {"labels": f'{{job="pmud",instance="{name}"}}' if name else '{job="pmud"}',
             "value": value} for name, value in values.items()]}

    checks = [check(f"round({name} * 1e6) / 1e6", values) for name, values in RECORDED.items()]
    checks += [check(f'count by (job, instance) (ALERTS{{alertname="{name}",alertstate="firing"}})',
                     {instance: 1}) for name, instance in FIRING.items()]
    for name, values in RECORDED_BY_WORKLOAD.items():
        labels = [word.replace("comm", "task_comm") for word in name.split(":")[0].split("_")]
        checks.append({"expr": f"round(sum by ({', '.join(labels)}) ({name}) * 1e6) / 1e6",
                       "eval_time": "180m", "exp_samples": samples(labels, values)})
    check_rules(tmp_path, SERIES, promql_expr_test=checks)
    result = host.run("promtool", "check", "config", SHIPPED / "prometheus.yml")
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.usefixtures("each_prometheus")
def test_alerts_name_the_workload_and_its_culprit(tmp_path):

    def alert(name, summary, severity="warning", **labels):
        return {"alertname": name, "eval_time": "30m", "exp_alerts": [{
            "exp_labels": {"job": "pmud", "instance": "a", "severity": severity, **labels},
            "exp_annotations": {"summary": summary}}]}

    web = {"namespace": "shop", "pod": "web", "container": "app"}
    slowed = "of each second for CPUs that its neighbours use, most of all"
    check_rules(tmp_path, WORKLOADS, alert_rule_test=[
        alert("WorkloadSlowedByNeighbour", f"shop/web/app on a waits 625ms {slowed} db",
              workload="shop/web/app", **web),
        alert("WorkloadThrottled", "db on a waits 750ms of each second for its own CPU quota",
              workload="db", container="db"),
        alert("ContainerMajorFaults", "shop/web/app on a keeps waiting for pages from storage, "
              "and may be short of memory", **web),
        alert("ProcessMajorFaults", "cc on a keeps waiting for pages from storage", "info",
              task_comm="cc")])

    # A name is text, also in the query that finds the culprit. No preset gives this one's CPU time.
    name = '/a\\x2d"} or {`.service'
    check_rules(tmp_path, [wait(f"cgroup={json.dumps(name)}", "{{ x }}", rising(0.25))],
                alert_rule_test=[alert(
                    "WorkloadSlowedByNeighbour", f"{name} on a waits 250ms {slowed} {{{{ x }}}}",
                    workload=name, cgroup=name)])


@pytest.mark.usefixtures("each_prometheus")
def test_short_lived_series_neither_start_nor_interrupt_an_alert(tmp_path):
    """Every 4 minutes there is a new neighbour, and every 20 the victim restarts."""
    given = [wait(in_pod("web", start // 20), f"shop/job-{start}/app", during(start, start + 4, 1))
             for start in range(0, 60, 4)]
    given += [wait(in_pod("brief"), culprit, during(20, 29, 5))
              for culprit in ("db", "__throttled__")]
    firing = 'sum by (workload) (count_over_time(ALERTS{alertstate="firing"}[%s]))'
    check_rules(tmp_path, given, promql_expr_test=[
        {"expr": firing % span, "eval_time": "60m", "exp_samples": samples(["workload"], counts)}
        for span, counts in [("39m30s", {"shop/web/app": 40}), ("60m", {"shop/web/app": 45})]])


def hurried_config(folder, ports, **target_labels):
    """The shipped files, with seconds in the place of minutes."""
    shutil.copytree(SHIPPED, folder, dirs_exist_ok=True)
    for file in RULE_FILES:
        (folder / file.name).write_text(file.read_text().replace("[5m]", "[3s]"))
    (folder / "pmud-targets").mkdir()
    (folder / "pmud-targets/all.yml").write_text(
        json.dumps([{"targets": [f"127.0.0.1:{port}" for port in ports],
                     "labels": target_labels}]))
    config = yaml.safe_load((folder / "prometheus.yml").read_text())
    config["global"]["evaluation_interval"] = "300ms"
    config["scrape_configs"][0]["scrape_interval"] = "300ms"
    return config


@pytest.mark.usefixtures("each_prometheus")
def test_one_prometheus_watches_a_fleet(start, write_config, tmp_path):
    """System calls at known rates stand in for the events, under the presets' names."""
    fast, slow = Load(), Load()
    a = start(FAST_TICKS + fast.section("instructions") + slow.section("cycles")
              + fast.section("context_switches") + slow.section("major_page_faults")
              + fast.section("branches") + slow.section("branch_mispredictions")
              + fast.section("llc_accesses") + slow.section("llc_misses")
              + slow.section("tcp_retransmits", per="host")
              + slow.section("direct_reclaims", per="host"))
    b = start(FAST_TICKS + fast.section("instructions") + fast.section("cycles")
              + "[counter typo]\nevent = sched:no_such_event\n")
    c = start(FAST_TICKS + fast.section("unused"))
    a_name, b_name, c_name = (f"127.0.0.1:{pmud.port}" for pmud in (a, b, c))
    expected = {
        "instance:pmud_instructions:rate5m": {a_name: 400, b_name: 400},
        "instance:pmud_cycles:rate5m": {a_name: 100, b_name: 400},
        "instance:pmud_ipc:ratio_rate5m": {a_name: 4, b_name: 1},
        "job:pmud_ipc:ratio_rate5m": {None: 1.6},
        "instance:pmud_context_switches:rate5m": {a_name: 400},
        "instance:pmud_major_page_faults:rate5m": {a_name: 100},
        "instance:pmud_tcp_retransmits:rate5m": {a_name: 100},
        "instance:pmud_branch_mispredictions:ratio_rate5m": {a_name: 0.25},
        "instance:pmud_llc_misses:ratio_rate5m": {a_name: 0.25},
    }
    config = hurried_config(tmp_path, [a.port, b.port, c.port])
    with fast.steady(400), slow.steady(100), Prometheus(tmp_path, config=config) as prometheus:
        def alerts():
            return {(labels["alertname"], labels["instance"])
                    for labels, _ in prometheus.query("ALERTS")}

        for name, values in expected.items():
            host.wait_for(lambda: pytest.approx(values, rel=0.05) == {
                labels.get("instance"): value for labels, value in prometheus.query(name)
            }, f"{name} to be {values}", pause=0.1)

        write_config("[counter broken]\n")
        a.process.send_signal(signal.SIGHUP)
        c.stop()
        wanted = {("HostDirectReclaim", a_name), ("PmudReloadFailed", a_name),
                  ("PmudEventFailing", b_name), ("PmudDown", c_name)}
        host.wait_for(lambda: alerts() == wanted, f"just the alerts {wanted}", pause=0.1)


@pytest.mark.usefixtures("each_prometheus")
def test_a_real_neighbour_is_named_in_a_real_alert(cgroups, start, neighbours, tmp_path):
    """The target has a namespace of its own, which must not replace the pod's."""
    pmud = start(FAST_TICKS + "presets = containers, contention\n",
                 wrapper=[*cgroups.alone(), *neighbours.wrapper])
    config = hurried_config(tmp_path, [pmud.port], namespace="monitoring")
    # On a busy machine, the hog gets less than a tenth of the CPU.
    alerts_file = tmp_path / "pmud-alerts.yml"
    alerts_file.write_text(alerts_file.read_text().replace("rate5m > 0.1", "rate5m > 0.001"))
    with Prometheus(tmp_path, config=config) as prometheus:
        def summaries():
            alerts = json.loads(prometheus.get("/api/v1/alerts"))["data"]["alerts"]
            return [alert["annotations"]["summary"] for alert in alerts
                    if alert["labels"].get("workload") == neighbours.victim]

        summary, = host.wait_for(summaries, "an alert", pause=0.2)
    assert re.fullmatch(rf"{neighbours.victim} on 127.0.0.1:{pmud.port} waits \S+s of each second "
                        rf"for CPUs that its neighbours use, most of all {neighbours.hog}", summary)
