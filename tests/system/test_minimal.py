"""A build with only the required libraries counts, and names the option for what it lacks."""

import subprocess

import pytest

from harness import host
from harness.daemon import FAST_TICKS, run_pmud
from harness.marks import slow

pytestmark = slow

FAULTS = "[counter faults]\nevent = faults\n"


@pytest.fixture(scope="module")
def minimal():
    build = host.BUILD_DIR / "minimal"
    if not (build / "build.ninja").exists():
        subprocess.run(["meson", "setup", build, host.SOURCE_DIR, "-Dauto_features=disabled",
                        "-Dwerror=true", "-Doptimization=0", "-Ddebug=false"], check=True)
    subprocess.run(["ninja", "-C", build, "pmud"], check=True)
    return build / "pmud"


def test_it_counts_and_what_needs_bpf_fails_alone(minimal, start, load):
    pmud = start(FAST_TICKS + load.section(per="host") + load.section("split", by="fd")
                 + "[profile offcpu]\n", program=minimal)
    load.make(12)
    scrape = pmud.fresh_scrape()
    assert scrape.value("pmud_calls_total") == 12
    assert scrape.by("section", "pmud_section_up") == {"calls": 1, "split": 0, "offcpu": 0}
    assert "-Dlibbpf=enabled" in pmud.log
    assert b"metrics.json" in pmud.get("/")


@pytest.mark.parametrize("keys, option", [
    ("tls_cert_file = secret\ntls_key_file = secret", "gnutls"),
    ("basic_auth_file = secret", "libcrypt"),
])
def test_a_config_that_needs_a_library_names_its_option(root, minimal, write_config, keys, option):
    write_config("user:$6$salt$" + 86 * "a" + "\n", "secret")
    config = write_config(f"{FAULTS}[http]\n{keys}\n")
    result = run_pmud("-c", config, "--listen", "127.0.0.1:0", program=minimal)
    assert result.returncode == 1
    assert f"-D{option}=enabled" in result.stderr


def test_top_names_its_option(minimal, start):
    result = run_pmud("top", f"http://127.0.0.1:{start(FAULTS).port}", program=minimal)
    assert result.returncode == 1
    assert "-Dlibcurl=enabled" in result.stderr
