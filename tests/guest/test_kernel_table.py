"""docs/kernels.md tells the truth about Debian's kernels."""

import shutil
from functools import partial

import pytest

from harness import kernel_table
from harness.marks import slow

pytestmark = slow

CGROUPS = "/sys/fs/cgroup"
PARANOID = "/proc/sys/kernel/perf_event_paranoid"


@pytest.fixture(params=["5.10", "6.1", "6.12"])
def guest(boot, request):
    guest = boot(f"x86-{request.param}")
    # By its path, since busybox has a lesser one.
    guest.install(shutil.which("setpriv"))
    guest.run(f"""echo 2 >{PARANOID}; echo +pids >{CGROUPS}/cgroup.subtree_control
        mkdir -p {CGROUPS}/tried
        [ -e /tmp/tracepoints ] || pmud copy-tracepoints /tmp/tracepoints""")
    yield guest
    guest.run(f"echo 3 >{PARANOID}")


@pytest.fixture
def machine(guest, start):
    folder = guest.output("folder=$(mktemp -d); chmod 755 $folder; echo $folder")
    for program in kernel_table.PROGRAMS:
        guest.copy(program, f"{folder}/{program.name}")
    return kernel_table.Machine(lambda script: guest.run(script).stdout, partial(start, guest),
                                folder, "/tried", f"{CGROUPS}/tried")


@pytest.mark.parametrize("capabilities", kernel_table.CAPABILITY_SETS, ids=kernel_table.name_of_set)
def test_a_feature_takes_the_kernel_and_the_capabilities_of_its_row(machine, capabilities):
    kernel_table.check_capabilities(machine, kernel_table.ROWS, capabilities,
                                    "--tracefs", "/tmp/tracepoints", setpriv="/usr/bin/setpriv")
