"""docs/kernels.md tells the truth about this machine's kernel."""

import shutil
from functools import partial

import pytest

from harness import host, kernel_table
from harness.daemon import run_pmud
from harness.kernel_table import CAPABILITY_SETS, ROWS, TRIALS, features
from harness.marks import slow


def sh(script):
    result = host.run("sh", "-ec", script)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.fixture
def machine(cgroups, start, folder, public_pmud):
    for program in kernel_table.PROGRAMS:
        if not program.exists():
            pytest.skip(f"missing tool: {program.name} was not built")
        shutil.copy(program, folder)
    return kernel_table.Machine(sh, partial(start, program=public_pmud), folder,
                                cgroups.make("tried"), cgroups.folder / "tried")


def possible_rows(machine):
    """The others are not expected to fail, since this kernel may have backports."""
    return [row for row in ROWS if machine.can_try(row) and machine.is_new_enough(row)]


def test_every_row_has_a_trial():
    assert [row.feature for row in ROWS] == list(TRIALS)


@pytest.mark.parametrize("capabilities", CAPABILITY_SETS, ids=kernel_table.name_of_set)
def test_a_feature_takes_the_capabilities_of_its_row(machine, folder, capabilities):
    if (level := host.paranoid_level()) > 2:
        pytest.skip(f"kernel.perf_event_paranoid is {level}, which also blocks CAP_PERFMON")
    run_pmud("copy-tracepoints", folder / "copy", check=True)
    # It takes long to show that stacks lack their names, so that is left to the guests.
    rows = [row for row in possible_rows(machine)
            if ("sys_ptrace" in row.capabilities) == ("sys_ptrace" in capabilities)]
    kernel_table.check_capabilities(machine, rows, capabilities, "--tracefs", folder / "copy")


@slow
def test_a_feature_needs_btf_if_its_row_says_so(machine):
    rows = possible_rows(machine)
    working, refused = machine.try_rows(
        rows, wrapper=host.with_mounts("mount -t tmpfs none /sys/kernel/btf"))
    assert features(working) == features(row for row in rows if not row.needs_btf), refused
    for failure in refused.values():
        assert "/sys/kernel/btf/vmlinux" in failure["message"]


def test_features_are_found_when_the_release_says_2_6(machine):
    """Only the last row goes by the version, and its series is then left out."""
    rows = [row for row in possible_rows(machine) if row.linux > ROWS[0].linux]
    working, refused = machine.try_rows(rows, wrapper=["setarch", "--uname-2.6"])
    assert refused == {}
    assert features(working) == features(set(rows) - {ROWS[-1]})
