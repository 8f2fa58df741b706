"""The Helm chart, rendered by helm and installed into a real API server. tests/guest runs its
pod."""

import base64
import json
import os
import re

import pytest
import yaml

from harness import host, manual
from harness.daemon import run_pmud
from harness.kubernetes import CHART, ApiServer, helm, render

AWKWARD = ('"quoted" \\ \'single\' {{ .Release.Name }} <no value> $(x) #é\U0001f600\x1b\t\r\n'
           "---\nkind: Pod\n  key: [yes\n\n")
EVERYTHING = {
    "image": {"repository": "registry.example.org:5000/team/pmud", "tag": "1.10"},
    "imagePullSecrets": [{"name": "registry"}], "extraPresets": ["runqueue"], "config": AWKWARD,
    "port": 19464, "sysAdmin": True, "profiles": True, "hostNetwork": True,
    "recorder": {"enabled": True, "hostPath": "/var/lib/a: b"},
    "securityContext": {"seccompProfile": {"type": "Unconfined"}},
    "resources": {"limits": {"memory": "1Gi"}}, "priorityClassName": "system-node-critical",
    "affinity": {"nodeAffinity": {}}, "podAnnotations": {"note": AWKWARD},
    "podLabels": {"yes": "true", "number": "010"},
}


def pod_of(objects):
    return objects["DaemonSet"]["spec"]["template"]


def container_of(objects):
    container, = pod_of(objects)["spec"]["containers"]
    return container


def test_helm_finds_no_fault():
    result = helm("lint", "--strict", CHART, values={**EVERYTHING, "podMonitor": {"enabled": True}})
    assert result.returncode == 0, result.stdout


def test_the_chart_has_the_version_and_the_presets_of_the_program():
    version = yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"]
    assert version in run_pmud("--version").stdout.split()

    default = re.search(r"(?m)^presets = (.*)", (host.SOURCE_DIR / "config/pmud.ini").read_text())
    assert f"presets = {default[1]}, containers\n" in render()["ConfigMap"]["data"]["pmud.ini"]

    schema = json.loads((CHART / "values.schema.json").read_text())
    assert {path.stem for path in host.SOURCE_DIR.glob("config/presets/*.ini")} <= set(
        schema["definitions"]["presets"]["items"]["enum"])


def test_the_default_pod_has_few_rights():
    objects = render()
    spec, container = pod_of(objects)["spec"], container_of(objects)
    assert set(objects) == {"ConfigMap", "DaemonSet", "Secret"}
    assert not (spec["hostPID"] or spec["hostNetwork"] or spec["automountServiceAccountToken"])
    assert container["securityContext"] == {
        "runAsUser": 0, "runAsGroup": 0, "privileged": False, "allowPrivilegeEscalation": False,
        "readOnlyRootFilesystem": True, "seccompProfile": {"type": "RuntimeDefault"},
        "capabilities": {"drop": ["ALL"], "add": ["PERFMON", "SETUID", "SETGID", "KILL", "BPF"]}}
    assert {mount["readOnly"] for mount in container["volumeMounts"]} == {True}
    assert {volume["hostPath"]["path"] for volume in spec["volumes"] if "hostPath" in volume} == {
        "/sys/fs/cgroup", "/sys/kernel/tracing", "/var/log/containers"}


@pytest.mark.parametrize("values, host_pid, difference", [
    ({"bpf": False}, False, {"BPF"}),
    ({"recorder": {"enabled": True}}, False, {"CHOWN"}),
    ({"sysAdmin": True}, False, {"SYS_ADMIN"}),
    ({"extraPresets": ["contention"]}, False, set()),
    ({"extraPresets": ["processes"]}, True, set()),
    ({"profiles": True}, True,
     {"SYS_PTRACE", "DAC_READ_SEARCH", "CHECKPOINT_RESTORE", "SYSLOG", "IPC_LOCK"}),
])
def test_a_value_changes_only_the_rights_that_it_needs(values, host_pid, difference):
    objects = render(**values)
    added = container_of(objects)["securityContext"]["capabilities"]["add"]
    assert set(added) ^ {"PERFMON", "SETUID", "SETGID", "KILL", "BPF"} == difference
    assert pod_of(objects)["spec"]["hostPID"] is host_pid


def test_text_stays_text():
    objects = render(**EVERYTHING, podMonitor={"enabled": True, "labels": {"on": "null"}})
    metadata = pod_of(objects)["metadata"]
    assert objects["ConfigMap"]["data"]["config.ini"] == metadata["annotations"]["note"] == AWKWARD
    assert metadata["labels"].items() > EVERYTHING["podLabels"].items()
    assert objects["PodMonitor"]["metadata"]["labels"]["on"] == "null"
    assert container_of(objects)["image"] == "registry.example.org:5000/team/pmud:1.10"


@pytest.mark.parametrize("values, words", [
    ({"extraPreset": ["tcp"]}, "extraPreset"),
    ({"extraPresets": ["contentoin"]}, "extraPresets.*contention"),
    ({"presets": ["cpu\n[http]\nbearer_token_file ="]}, "presets"),
    ({"presets": "cpu"}, "presets.*array"),
    ({"presets": []}, "nothing to count"),
    ({"extraPresets": ["contention"], "bpf": False}, "contention needs BPF. Set bpf=true"),
    ({"config": "[profile cpu]"}, "Set profiles=true"),
    ({"config": "[trace execs]", "profiles": True, "bpf": False}, "has a trace.*bpf=true"),
    ({"config": "[latency io]\ntrace_over = 1s"}, "has a trace.*profiles=true"),
    ({"config": "help = a\x85"}, "config has the control character .*0085"),
    ({"config": "[recorder]\nmax_age = 1d"}, "Set recorder.enabled=true"),
    ({"recorder": {"enabled": True, "hostPath": "/"}}, "not a folder such as"),
    ({"port": 80}, "port"),
    ({"sysAdmin": "false"}, "sysAdmin.*boolean"),
    ({"image": {"repository": "example.org/pmud:1"}}, "The tag goes in image.tag"),
    ({"image": {"tag": 1.1}}, "tag.*string"),
    ({"image": {"tag": "a b"}}, '"a b" is not a tag'),
    ({"token": {"existingSecret": "mine", "enabled": False}}, "Remove one of the two"),
    ({"token": {"existingSecret": "a\nb"}}, "not the name of a Secret"),
    ({"podMonitor": {"interval": "15"}}, "not a duration such as 15s"),
    ({"podLabels": {"app.kubernetes.io/name": "x"}}, "sets the label app.kubernetes.io/name"),
])
def test_a_bad_value_is_refused(values, words):
    result = helm("template", "pmud", CHART, values=values)
    assert result.returncode == 1 and re.search(words, result.stderr), result.stderr


@pytest.mark.parametrize("existing", ["", "mine"])
def test_pods_and_the_pod_monitor_use_the_same_token(existing):
    objects = render(token={"existingSecret": existing}, podMonitor={"enabled": True})
    endpoint, = objects["PodMonitor"]["spec"]["podMetricsEndpoints"]
    secret, = (item["secret"] for item in pod_of(objects)["spec"]["volumes"] if "secret" in item)
    name = existing or objects["Secret"]["metadata"]["name"]
    assert ("Secret" in objects) == (not existing)
    assert endpoint["authorization"]["credentials"] == {"name": name, "key": "token"}
    assert (secret["secretName"], secret["items"][0]["key"]) == (name, "token")
    assert endpoint["port"] == container_of(objects)["ports"][0]["name"]
    assert (objects["PodMonitor"]["spec"]["selector"]["matchLabels"].items()
            <= pod_of(objects)["metadata"]["labels"].items())


def test_without_a_token_nothing_refers_to_one():
    objects = render(token={"enabled": False}, podMonitor={"enabled": True})
    assert "Secret" not in objects and not re.search("token|authorization", json.dumps(objects))


def test_the_values_in_the_manual_give_a_config_that_counts(start, write_config):
    objects = render(**yaml.safe_load(manual.block("kubernetes", "yaml", "config: |")))
    files = objects["ConfigMap"]["data"]
    token = base64.b64decode(objects["Secret"]["data"]["token"]).decode()
    write_config(files["config.ini"], "config.ini")
    config = files["pmud.ini"].replace("/etc/pmud-token/token", str(write_config(token, "token")))
    pmud = start(config, headers={"Authorization": f"Bearer {token}"})
    assert "pod_syscalls" in {section["name"] for section in pmud.json()["sections"]}

    pmud.headers = {}
    container = container_of(objects)
    assert pmud.request("/metrics").status == 401
    for probe in "startupProbe", "readinessProbe", "livenessProbe":
        assert pmud.request(container[probe]["httpGet"]["path"]).status == 200


@pytest.mark.parametrize("bpf", [True, False])
def test_the_default_config_counts_with_the_capabilities_of_the_pod(start, cgroups, write_config,
                                                                    bpf):
    if host.paranoid_level() > 2:
        pytest.skip("needs kernel.perf_event_paranoid at 2 or below")
    objects = render(bpf=bpf, token={"enabled": False})
    added = container_of(objects)["securityContext"]["capabilities"]["add"]
    bounds = ",".join(["-all", *(f"+{name.lower()}" for name in added)])
    container_id = os.urandom(32).hex()
    cgroups.make(container_id)
    write_config("", "config.ini")
    pmud = start(objects["ConfigMap"]["data"]["pmud.ini"], wrapper=[
        *host.with_mounts(host.MOUNT_TRACEFS), "setpriv", f"--bounding-set={bounds}"])
    host.run(*cgroups.inside(container_id), "true", check=True)
    scrape = pmud.fresh_scrape()
    assert scrape.failures() == set()
    assert [sample.value > 0 for sample in scrape.samples
            if sample.name == "pmud_container_cpu_seconds_total"
            and sample.labels["container_id"] == container_id] == [True]


def test_the_manual_names_every_value():
    values = yaml.safe_load((CHART / "values.yaml").read_text())
    page = manual.text_of("kubernetes")
    assert [name for name in values if not re.search(rf"`{name}[`.]", page)] == []


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    if not os.environ.get("PMUD_SLOW_TESTS"):
        pytest.skip("slow; PMUD_SLOW_TESTS=1 runs it")
    with ApiServer(tmp_path_factory.mktemp("cluster")) as server:
        yield server


def install(cluster, name, values):
    """Returns the pods' template, as the API server has stored it."""
    result = cluster.helm("upgrade", "--install", name, CHART, values=values)
    assert result.returncode == 0 and "Warning" not in result.stderr, result.stderr
    daemon_set = cluster.get(f"/apis/apps/v1/namespaces/default/daemonsets/{name}")
    return daemon_set["spec"]["template"]


def test_the_api_server_accepts_every_value(cluster):
    pod = install(cluster, "pmud-all", EVERYTHING)
    files = cluster.get("/api/v1/namespaces/default/configmaps/pmud-all")["data"]
    assert files["config.ini"] == pod["metadata"]["annotations"]["note"] == AWKWARD


def test_the_token_survives_upgrades(cluster):
    secret = "/api/v1/namespaces/default/secrets/pmud"
    first = install(cluster, "pmud", {})
    token = cluster.get(secret)["data"]["token"]
    assert len(base64.b64decode(token)) == 48
    assert install(cluster, "pmud", {}) == first

    changed = install(cluster, "pmud", {"extraPresets": ["tcp"]})
    assert changed != first and cluster.get(secret)["data"]["token"] == token

    # This is how the manual says to rotate it.
    cluster.delete(secret)
    assert install(cluster, "pmud", {"extraPresets": ["tcp"]}) != changed
    assert cluster.get(secret)["data"]["token"] != token
