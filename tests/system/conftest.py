"""The fixtures of the system tests."""

import os
import shutil
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from harness import debian, host  # noqa: E402
from harness.actor import Actor  # noqa: E402
from harness.cgroups import Cgroups, v2_root  # noqa: E402
from harness.daemon import Daemon  # noqa: E402
from harness.load import Load  # noqa: E402
from harness.marks import slow  # noqa: E402
from harness.neighbours import running_neighbours  # noqa: E402
from harness.prometheus import Prometheus  # noqa: E402
from harness.tap import pytest_terminal_summary  # noqa: E402,F401


@pytest.fixture(scope="session")
def root():
    if os.geteuid() != 0:
        pytest.skip("needs root")


@pytest.fixture(scope="session")
def need_tool():
    def need(name):
        if not shutil.which(name):
            pytest.skip(f"missing tool: {name}")
    return need


@pytest.fixture
def folder():
    """Like tmp_path, but every user can read it."""
    with tempfile.TemporaryDirectory(prefix="pmud-test-") as name:
        os.chmod(name, 0o755)
        yield Path(name)


@pytest.fixture
def public_pmud(folder):
    """A copy of the binary that every user can run, wherever the checkout is."""
    program = Path(shutil.copy(host.PMUD, folder))
    program.chmod(0o755)
    return program


@pytest.fixture
def write_config(folder):
    """Writes text or bytes to a file, and returns its path."""
    def write(content, name="pmud.ini"):
        path = folder / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        path.chmod(0o644)
        return path
    return write


@pytest.fixture
def start(root, write_config):
    """start(config, *arguments, **options) gives a Daemon that has numbers, and is stopped and
    checked after the test. With a config of None, it runs the compiled-in default."""
    with ExitStack() as daemons:
        def start_daemon(config, *arguments, **options):
            if config is not None:
                arguments = ("-c", write_config(config), *arguments)
            elif os.path.exists("/etc/pmud/pmud.ini"):
                pytest.skip("/etc/pmud/pmud.ini hides the compiled-in default")
            daemon = daemons.enter_context(Daemon(*arguments, **options))
            daemon.get("/metrics")
            return daemon
        yield start_daemon


@pytest.fixture
def cgroups(root):
    if not (v2 := v2_root()) or not os.access(v2, os.W_OK):
        pytest.skip("no cgroup v2 hierarchy is mounted for writing")
    with Cgroups(v2) as own:
        yield own


@pytest.fixture
def neighbours(cgroups, folder):
    with running_neighbours(cgroups, folder) as running:
        yield running


@pytest.fixture
def load():
    return Load()


@pytest.fixture(params=["installed", pytest.param("sid", marks=slow)])
def each_prometheus(request, need_tool, monkeypatch):
    """Runs the test with this machine's prometheus and promtool, and with those of Debian's sid,
    which are version 3."""
    if request.param == "sid":
        need_tool("apt-get")
        found = subprocess.check_output([host.SOURCE_DIR / "tests/fixtures/newest-prometheus"])
        monkeypatch.setenv("PATH", found.decode().strip(), prepend=os.pathsep)
        assert int(host.run("prometheus", "--version").stdout.split()[2].split(".")[0]) >= 3
    need_tool("prometheus")
    need_tool("promtool")


@pytest.fixture
def start_prometheus(need_tool, tmp_path):
    """start_prometheus(daemon) gives a Prometheus that scrapes it."""
    need_tool("prometheus")
    with ExitStack() as servers:
        yield lambda daemon: servers.enter_context(Prometheus(tmp_path, daemon.port))


@pytest.fixture
def postgres(root):
    """Debian's, with an empty database. Like the next two, it does not run until start()."""
    with debian.Postgres() as server:
        yield server


@pytest.fixture
def redis():
    with debian.Redis() as server:
        yield server


@pytest.fixture
def nginx():
    with debian.Nginx() as server:
        yield server


@pytest.fixture
def actor():
    return Actor()
