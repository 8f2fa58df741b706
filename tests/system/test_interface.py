"""Every name that was released still works. The names are in interface/; see its README.md."""

import errno
import json
import os
import re
import shlex
import tempfile
from pathlib import Path
from string import Template

import pytest

from harness import host, interface, profiles
from harness.actor import Actor
from harness.cgroups import Cgroups, v2_root
from harness.containers import Runtimes
from harness.daemon import FAST_TICKS, Daemon, run_pmud
from harness.interface import read_list, variants, without_events
from harness.recorder import recorder_section, wait_until_recording


def cases(name):
    """(heading, line) for each line of a list."""
    return [pytest.param(heading, line, id=line.partition(" =>")[0])
            for heading, lines in read_list(name).items() for line in lines]


def answer(pmud, *request):
    """On a busy host, pmud may answer 503 until its collector has finished a tick."""
    def attempt():
        response = pmud.request(*request)
        return response.status != 503 and response
    return host.wait_for(attempt, f"an answer to {request}")


@pytest.fixture(scope="module")
def files(root):
    """The folder in which the commands run. Every user can read it."""
    with tempfile.TemporaryDirectory(prefix="pmud-test-") as name:
        os.chmod(name, 0o755)
        yield Path(name)


@pytest.fixture(scope="module")
def tls_client(files):
    return interface.write_files(files)


@pytest.fixture(scope="module")
def daemon(files):
    """It runs daemon.ini, and every section has had something to count. `variables` holds what
    the lists write as $NAME."""
    actor = Actor()
    config = Template(interface.text_of("daemon.ini")).safe_substitute(FILTER=actor.filter)
    interface.write(files, {"daemon.ini": config})
    interface.write_metric_table(files / "metric-tables", [
        {"MetricName": "top", "MetricExpr": "faults / duration_time", "MetricGroup": "TopdownL1"},
        {"MetricName": "below", "MetricExpr": "faults", "MetricGroup": "TopdownL2;top_group",
         "MetricThreshold": "below > 1", "ScaleUnit": "100%"}])
    pmus = interface.write_synthetic_pmu(files / "pmus")
    wrapper = interface.showing({f"/sys/{interface.PMUS}": pmus})

    with Daemon("-c", files / "daemon.ini", wrapper=wrapper) as pmud:
        pmud.wait_for_tick()
        # A series that is no longer counted has the field `stopped`.
        interface.write(pmus, {"vanishing/type": "99999"})
        run_pmud("reload", pmud.pid, check=True)
        profiles.wait_for_sampling(pmud)
        pid = actor.do("for whence in range(3): seek(-1, 4096, whence)\n"
                       "while time.process_time() < 0.2: pass\nprint(os.getpid())").strip()
        host.wait_for(lambda: profiles.folded(pmud, pid=pid, comm=actor.name).stacks, "a sample")
        pmud.wait_for_tick()
        headers = pmud.request("/profile/cpu?last=600").headers
        pmud.variables = {"SAMPLED_PID": pid, "COMM": actor.name, "FROM": headers["Profile-From"],
                          "TO": headers["Profile-To"]}
        yield pmud


@pytest.fixture(scope="module")
def tls_daemon(files, tls_client):
    with Daemon("-c", files / "tls.ini", tls=tls_client,
                headers={"Authorization": "Bearer t0ken"}) as pmud:
        pmud.wait_for_tick()
        yield pmud


def need_cgroups():
    if not (v2 := v2_root()) or not os.access(v2, os.W_OK):
        pytest.skip("no cgroup v2 hierarchy is mounted for writing")
    return v2


@pytest.fixture(scope="module")
def daemon_with_cgroups(files):
    """Two containers match, and there is room for one."""
    with Cgroups(need_cgroups()) as own:
        for digit in "ab":
            own.make(f"docker-{64 * digit}.scope")
        pattern = f"cgroups = {own.path}/*\n"
        interface.write(files, {"cgroups.ini": (
            f"{FAST_TICKS}max_cgroups = 1\n[counter grouped]\nevent = page-faults\n{pattern}"
            "[derived grouped_ratio]\nexpr = grouped / seconds\n")})
        with Daemon("-c", files / "cgroups.ini") as pmud:
            pmud.wait_for_tick()
            yield pmud


@pytest.fixture(scope="module")
def daemon_with_a_pod(files):
    with Cgroups(need_cgroups()) as own:
        runtimes = Runtimes(own, files)
        runtimes.add_pod("web-0").add("app")
        interface.write(files, {"pod.ini": (
            f"{FAST_TICKS}[counter named]\nevent = page-faults\n"
            f"containers = {runtimes.namespace}/*\n")})
        with Daemon("-c", files / "pod.ini", wrapper=runtimes.wrapper) as pmud:
            pmud.wait_for_tick()
            yield pmud


@pytest.fixture(scope="module")
def daemon_with_a_recorder(files):
    interface.write(files, {"recorder.ini": (
        FAST_TICKS + interface.FAULTS + recorder_section(files / "rolling")
        + "[trigger never]\ncondition = faults < 0\n")})
    with Daemon("-c", files / "recorder.ini") as pmud:
        wait_until_recording(pmud)
        yield pmud


@pytest.fixture(scope="module")
def daemon_with_incidents(files):
    """One is saved, and one is pending. Two more are put there: a damaged copy of the first, and
    one with the members that a hard time gives; test_triggers.py brings those about."""
    interface.write(files, {"incidents.ini": (
        FAST_TICKS + interface.FAULTS + recorder_section(files / "incidents")
        + "".join(f"[trigger t{after}]\ncondition = faults >= 0\nby = cpu\nafter = {after}\n"
                  for after in ("0s", "1h")))})
    with Daemon("-c", files / "incidents.ini") as pmud:
        host.wait_for(lambda: "saved incidents/" in pmud.log, "an incident")
        host.wait_for(lambda: b"t1h" in answer(pmud, "/incidents.json").body, "another")
        incidents = json.loads(pmud.get("/incidents.json"))["incidents"]
        pmud.variables = {"INCIDENT": next(each["name"] for each in incidents if each["saved"])}
        folder = files / "incidents/incidents"
        saved = (folder / f"{pmud.variables['INCIDENT']}.pmud").read_bytes()
        (folder / "damaged-20200101T000000Z.pmud").write_bytes(saved[:-1])
        rare = {**incidents[0], "name": "rare-20200101T000000Z", "until": 1, "stacks_to": 1,
                "cut": True}
        (folder / f"{rare['name']}.pending").write_text(json.dumps(rare))
        yield pmud


@pytest.fixture(scope="module")
def daemon_at_its_limits(files, tls_client):
    """It has fds and series for a few sections, a copy of the tracepoints from another boot, and
    no right to read a file."""
    cpu, count = host.online_cpus()[0], 150
    probed = files / "unreadable"
    probed.touch(0)
    interface.write(files, {"boot-id": "another\n", "limits.ini": (
        f"{FAST_TICKS}max_series = {count}\ncpus = {cpu}\n"
        "[counter stale]\nevent = syscalls:sys_enter_lseek\n"
        f"[counter probe]\nevent = uprobe:{probed}:main\n"
        + "".join(f"[counter c{i}]\nevent = software/config=2,config1={i}/\n"
                  for i in range(count + 1)))})
    wrapper = [*interface.showing({"/proc/sys/kernel/random/boot_id": files / "boot-id"}),
               "prlimit", f"--nofile={count}:{count}",
               "setpriv", "--bounding-set=-dac_override,-dac_read_search"]
    with Daemon("-c", files / "limits.ini", "--tracefs", files / "copy", wrapper=wrapper) as pmud:
        pmud.wait_for_tick()
        yield pmud


@pytest.fixture(scope="module")
def daemon_without_schedstats(files):
    interface.write(files, {
        "sysctls/sched_schedstats": "0\n",
        "schedstats.ini": interface.FAULTS + "[counter wait]\nevent = sched:sched_stat_wait\n"})
    interface.write_tracefs(files / "schedstats", ["sched:sched_stat_wait"])
    with Daemon("-c", files / "schedstats.ini", "--tracefs", files / "schedstats",
                wrapper=interface.showing({"/proc/sys/kernel": files / "sysctls"})) as pmud:
        yield pmud


@pytest.fixture
def command_lines(request, tls_client):
    """command_lines(text) gives its words in each spelling, and starts the daemons it names."""
    def value(match):
        get = request.getfixturevalue
        return str({"CPU": lambda: host.online_cpus()[0],
                    "PID": lambda: get("tls_daemon").pid,
                    "URL": lambda: f"127.0.0.1:{get('daemon').port}",
                    "TLS_URL": lambda: f"https://127.0.0.1:{get('tls_daemon').port}"}[match[1]]())
    return lambda text: variants([word.split("|")
                                  for word in shlex.split(re.sub(r"\$(\w+)", value, text))])


@pytest.mark.parametrize("command, line", cases("commands.txt"))
def test_command(files, command_lines, command, line):
    arguments, _, outcome = line.partition(" => ")
    status, _, pattern = outcome.partition(" ")
    for words in command_lines(arguments):
        if status == "serves":
            with Daemon(*words, cwd=files) as pmud:
                assert pmud.scrape().value("pmud_section_up") == 1
            continue
        result = run_pmud(*words, cwd=files)
        output = result.stdout + result.stderr
        assert result.returncode == int(status), f"{words}: {output}"
        assert re.search(pattern, output, re.MULTILINE), f"{words}: {output}"


@pytest.mark.parametrize("paragraph", interface.text_of("keys.txt").strip().split("\n\n"),
                         ids=lambda paragraph: " ".join(paragraph.splitlines()[:2]))
def test_keys(files, tls_client, paragraph):
    def check(lines):
        interface.write(files, {"keys.ini": "\n".join([*lines, "[counter z]\nevent = faults\n"])})
        return run_pmud("check", "-c", files / "keys.ini", **without_events())

    parts = [line.partition(" = ") for line in paragraph.splitlines()]
    for lines in variants([[key + equals + value for value in values.split(" | ")]
                           for key, equals, values in parts]):
        result = check(lines)
        assert result.returncode in (0, 1) and re.search("^z ", result.stdout, re.MULTILINE), \
            f"{lines}: {result.stderr}"
    # Acceptance would say nothing if unknown keys were ignored.
    assert check([*lines, "no_such_key = 1"]).returncode == 2


@pytest.mark.parametrize("topic, line", cases("routes.txt"))
def test_route(request, daemon, topic, line):
    def parse(text):
        first, *others = text.split(" ; ")
        return first, {name: value.strip() for name, value in
                       (other.split(":", 1) for other in others)}

    if topic == "recordings":
        daemon = request.getfixturevalue("daemon_with_incidents")
    asked, answered = Template(line).safe_substitute(daemon.variables).split(" => ")
    (target, sent), (status, expected) = parse(asked), parse(answered)
    method, path = target.split()
    response = answer(daemon, path, sent, method)
    body = response.body.decode(errors="replace")
    assert response.status == int(status), body
    assert re.search(expected.pop("body", ""), body, re.MULTILINE), body[:2000]
    for name, start in expected.items():
        assert name in response.headers and response.headers[name].startswith(start), name


@pytest.mark.parametrize("fixture, lines", read_list("metrics.txt").items(),
                         ids=read_list("metrics.txt"))
def test_metrics(request, fixture, lines):
    pmud = request.getfixturevalue(fixture)
    served = [{(0, sample.name), (1, family.type), *sample.labels,
               *(f"{name}={value}" for name, value in sample.labels.items())}
              for family in pmud.scrape().families for sample in family.samples]

    def is_served(name, kind, *labels):
        return any({(0, name), (1, kind), *labels} <= series for series in served)

    assert [line for line in lines if not is_served(*line.split())] == [], pmud.log


@pytest.mark.parametrize("source, lines", read_list("json.txt").items(), ids=read_list("json.txt"))
def test_json_fields(request, files, command_lines, source, lines):
    kind, _, rest = source.partition(" ")
    if " -G " in rest:
        need_cgroups()
    if kind == "GET":
        is_recorded = rest.startswith(("/incidents.json", "/recording.json")) or "points=" in rest
        fixture = "daemon_with_incidents" if is_recorded else "daemon"
        document = json.loads(answer(request.getfixturevalue(fixture), rest).body)
    else:
        words, = command_lines(rest)
        result = run_pmud(*words, cwd=files)
        document = ([json.loads(line) for line in result.stderr.splitlines()]
                    if words[0] == "stat" else json.loads(result.stdout))

    wanted = set()
    for path, kind, *values in map(shlex.split, lines):
        wanted |= {(path, f"= {value}") for value in values} or {(path, kind)}
    assert wanted - interface.json_fields(document) == set()


def preset_lines(preset):
    """The words of each of its lines in presets.txt, and of those of the presets it includes."""
    for first, *rest in map(str.split, read_list("presets.txt")[preset]):
        if first == "includes":
            yield from (line for other in rest for line in preset_lines(other))
        else:
            yield first, *rest


@pytest.mark.parametrize("machine, lines", read_list("machines.txt").items(),
                         ids=read_list("machines.txt"))
def test_presets(root, tmp_path, machine, lines):
    """`pmud check` prints a section's metric only if the kernel counts it. But on any host, it
    refuses a section of ours that takes the metric's name, and says who has it."""
    wrapper = interface.write_machine(tmp_path / "sys", *" ".join(lines).split())
    interface.write_preset_tracefs(tmp_path / "tracefs")

    configs, wanted = {}, []
    for preset in read_list("presets.txt"):
        for section, metric, *machines in preset_lines(preset):
            if machine in machines or machines == ["all"]:
                name = metric.partition("{")[0]
                configs[preset] = f"[daemon]\npresets = {preset}\n"
                wanted.append((preset, rf"^{section} "))
                # A metric that is the same on all machines is tried on one.
                if machine in machines or machine == "icelake":
                    ours = f"{interface.FAULTS}metric = {name.removesuffix('_total')}_total\n"
                    configs[f"{preset}.{name}"] = configs[preset] + ours
                    wanted.append((f"{preset}.{name}", rf'"{section}".* {name}\b'))
    interface.write(tmp_path / "configs", configs)
    script = 'for name in *; do "$0" check -c ./$name --tracefs ../tracefs >../$name.out 2>&1; done'
    host.run(*wrapper, "sh", "-c", script, host.PMUD, cwd=tmp_path / "configs", **without_events())

    outputs = {name: (tmp_path / f"{name}.out").read_text() for name in configs}
    assert wanted and [(name, pattern, outputs[name][-300:]) for name, pattern in wanted
                       if not re.search(pattern, outputs[name], re.MULTILINE)] == []


def test_default_presets(root):
    if os.path.exists("/etc/pmud/pmud.ini"):
        pytest.skip("/etc/pmud/pmud.ini hides the compiled-in default")
    shown = set(re.findall(r"(?m)^\w+", run_pmud("check", **without_events()).stdout))
    assert [preset for preset in ("cpu", "scheduler", "memory", "block", "network")
            if not shown & {section for section, *_ in preset_lines(preset)}] == []


def test_preset_labels():
    """metrics.txt holds the labels that each key gives, so here the keys are enough."""
    def labels(keys):
        per = keys.get("per", "cpu" if keys["kind"] in ("counter", "derived") else "host")
        # An event of a whole socket has that label in place of a finer one.
        places = {"host": [], "cpu": ["cpu", "socket"], "core": ["core", "socket"]}.get(per, [per])
        return {*places, *keys.get("by", "").replace(".", "_").split(", "),
                *["cgroup"] * ("cgroups" in keys)}

    sections = interface.preset_keys()
    assert [metric for preset in read_list("presets.txt")
            for section, metric, *_ in preset_lines(preset)
            if not all(set(re.findall(r"[{,](\w+)", metric)) <= labels(keys)
                       for keys in sections[section])] == []


def test_presets_name_only_known_machines():
    named = {machine for preset in read_list("presets.txt")
             for _, _, *machines in preset_lines(preset) for machine in machines}
    assert named == {"all", *read_list("machines.txt")}


def test_reason_busy(files, tls_client):
    result = run_pmud("doctor", "-c", files / "good.ini", **without_events(errno.EBUSY))
    assert "(busy)" in result.stdout


@pytest.mark.parametrize("topic, word", cases("words.txt"))
def test_word_is_in_the_program(topic, word):
    # The linker may keep a string as the end of a longer one, so only its end is certain.
    ending = re.escape(word.encode()) + rb"(?:%s)?\0"
    assert len(re.findall(ending, interface.loaded_bytes(host.PMUD))) > 0, topic


@pytest.mark.parametrize("topic, name", cases("page.txt"))
def test_page_reads_parameter(topic, name):
    scripts = "".join(map(Path.read_text, (host.SOURCE_DIR / "daemon/server/web").glob("*.js")))
    assert re.search(rf'\b(linked|periodIn)\([^()]*"{name}"', scripts), topic
    assert re.search(rf"`{name}[`=]", (host.SOURCE_DIR / "docs/page.md").read_text()), topic
