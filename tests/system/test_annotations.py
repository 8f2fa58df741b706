"""format=annotate: its counts, what it may read, and who may ask for it."""

import gzip
import json
import os
import re
import shutil

import pytest

from harness import host, inlined, profiles, programs
from harness.daemon import FAST_TICKS, run_pmud
from harness.inlined import line
from harness.marks import slow_under_sanitizers
from harness.profiles import HITS, folded, wait_for_sampling

pytestmark = slow_under_sanitizers

CONFIG = FAST_TICKS + HITS + "unwind = dwarf\nstack_size = 4K\n"
ROW = re.compile(r"^(?: *([\d.]+)% +([\d.]+)% +(\d+))? +([\da-f]+):  (\S+) *(.*)$", re.MULTILINE)
SECRET = "a secret"


@pytest.fixture(autouse=True)
def tools(need_tool):
    programs.require_library("libcapstone")
    need_tool("cc")


def annotate(pmud, symbol, pid, name="hits"):
    folded(pmud, name, pid=pid)
    return pmud.get(f"/profile/{name}?last=10m&pid={pid}&format=annotate&symbol={symbol}").decode()


def test_its_counts_are_the_profile_s_and_its_code_is_objdump_s(start, folder, need_tool):
    need_tool("objdump")
    program = inlined.build(folder)
    keys = f"event = cpu-clock\nfrequency = 499\nannotate = yes\nsource_dirs = /none, {folder}/\n"
    pmud = wait_for_sampling(start(f"{FAST_TICKS}[profile cpu]\n{keys}"))
    pid = profiles.run(0, 50_000_000, program=program)
    text = annotate(pmud, "spin", pid, "cpu")
    rows = ROW.findall(text)
    table = json.loads(pmud.get(f"/profile/cpu?last=10m&pid={pid}&by=line&format=json&limit=0"))
    period = table["weight"] // table["samples"]

    own = sum(weight for path, weight in folded(pmud, pid=pid).stacks if path[-1] == "spin")
    assert sum(int(row[2] or 0) for row in rows) == own // period > 10
    assert f"# spin in {program}: {100 * own / table['weight']:.2f}% self" in text
    assert sum(float(row[0] or 0) for row in rows) == pytest.approx(100, abs=0.2)
    for comment in "the loop", "the product":
        blocks = re.findall(rf"/\* {comment} \*/\n((?:.*[\da-f]:  .*\n)+)", text)
        assert blocks and sum(int(row[2] or 0) for row in ROW.findall("".join(blocks))) == sum(
            row["self"] // period for row in table["rows"]
            if row.get("line") == line(comment) and row["library"] == str(program))
    assert f"inlined.c:{line('the product')} in mix" in text

    listing = host.run("objdump", "--disassemble=spin", "--no-show-raw-insn", program).stdout
    theirs = re.findall(r"^ +([\da-f]+):\t(\S+)", listing, re.MULTILINE)
    assert [row[3] for row in rows] == [offset for offset, _ in theirs]
    assert sum(row[4][:3] == name[:3] for row, (_, name) in zip(rows, theirs)) > 0.8 * len(rows)


def test_source_that_was_edited_since_the_build_is_not_taken_for_granted(start, folder):
    """The copy of the program is newer than the edit."""
    program, source = inlined.build(folder, "cc", "-gdwarf-4"), folder / "inlined.c"
    source.write_text("".join(source.read_text().splitlines(True)[3:]))
    copy = shutil.copy(program, folder / "copy")
    pmud = wait_for_sampling(start(f"{CONFIG}annotate = yes\nsource_dirs = {folder}\n"), "hits")
    pid = profiles.run(1, program=copy)
    assert f"# {source} is shown as it is now, and was not verified" in annotate(pmud, "outer", pid)
    assert re.search(rf"# {source} has no line \d+, so it is not", annotate(pmud, "main", pid))

    response = pmud.request("/profile/hits?last=10m&symbol=innermost")
    assert response.status == 404 and response.body.endswith(b"annotation of symbol=outer\n")
    assert b"no selected stack has" in pmud.request("/profile/hits?last=10m&symbol=none").body


def test_source_is_verified_by_the_md5_sums_of_clang(start, folder, need_tool):
    need_tool("clang")
    need_tool("objcopy")
    programs.require_library("libgnutls")
    builds = [inlined.build(folder, "clang", "-gdwarf-5"),
              inlined.separate(inlined.build(folder, "clang", "-gdwarf-5", "-O1",
                                             f"-fdebug-prefix-map={folder}=.", name="stripped"))]
    pmud = wait_for_sampling(start(f"{CONFIG}annotate = yes\nsource_dirs = {folder}\n"), "hits")
    pids = [profiles.run(1, program=program) for program in builds]
    for pid in pids:
        text = annotate(pmud, "outer", pid)
        assert "/* the call */" in text and "inlined.c is" not in text

    source = folder / "inlined.c"
    source.write_text("\n" + source.read_text())
    os.utime(source, (0, 0))
    for pid in pids:
        text = annotate(pmud, "outer", pid)
        assert "inlined.c is not shown: it has changed since the program was built" in text
        assert f"inlined.c:{line('the call')} in innermost\n" in text and " | " not in text


def test_pprof_says_that_a_program_has_several_builds(start, folder):
    pmud = wait_for_sampling(start(CONFIG), "hits")
    for flag in "-O1", "-O2":
        program = inlined.build(folder, "cc", flag)
        pid = profiles.run(1, program=program)
        folded(pmud, "hits", pid=pid)
    comment = f"{program} has several builds".encode()
    assert comment in gzip.decompress(pmud.get("/profile/hits?last=10m"))
    assert comment not in gzip.decompress(pmud.get(f"/profile/hits?last=10m&pid={pid}"))


def test_calls_have_their_share_in_a_deleted_program_without_dwarf(start, folder):
    program = inlined.build(folder, "cc", "-g0")
    pmud = wait_for_sampling(start(CONFIG), "hits")
    pid = profiles.run(10, program=program)
    assert folded(pmud, "hits", pid=pid).weight("outer") == 30
    response = pmud.request("/profile/hits?symbol=outer")
    assert response.status == 403 and b'"annotate = yes"' in response.body

    (folder / "pmud.ini").write_text(CONFIG + "annotate = yes\n")
    assert run_pmud("reload", pmud.pid).returncode == 0
    pmud.get("/profile/hits?seconds=0.25&format=top")
    pid = profiles.run(10, program=program)
    folded(pmud, "hits", pid=pid)
    program.unlink()
    text = annotate(pmud, "outer", pid)
    calls = [(row[1], row[5].split()[-1]) for row in ROW.findall(text) if row[1]]
    assert calls == 3 * [("33.33", "<syscall@plt>")]
    assert "# no source: it has no debug information\n" in text
    assert not re.search(r"[\da-f]{10}", text.replace(str(folder), ""))
    assert pmud.request("/profile/hits?symbol=middle").status == 404


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="the instruction is x86's")
def test_bytes_that_are_no_instruction_are_not_guessed_at_and_lose_no_sample(start, folder):
    (folder / "odd.c").write_text(
        '#include <unistd.h>\nint main(void) { asm("jmp 1f; .byte 0x06; 1:");\n'
        f"lseek({profiles.MAGIC}, 0, 0); }}\n")
    host.run("cc", "-o", "odd", "odd.c", cwd=folder, check=True)
    pmud = wait_for_sampling(start(CONFIG + "annotate = yes\n"), "hits")
    rows = ROW.findall(annotate(pmud, "main", profiles.run(program=folder / "odd")))
    names = [row[4] for row in rows]
    assert names[names.index("jmp") + 1:][:3] == ["(not", "(not", "movl"] and names[-1] == "retq"
    assert [row[1] for row in rows if row[1]] == ["100.00"]


def test_source_is_read_only_beneath_source_dirs(start, folder):
    allowed, outside = folder / "src", folder / "src-not"
    for each in allowed, outside:
        each.mkdir()
    (outside / "x.c").write_text(f"{SECRET}\n" * 9)
    (allowed / "link.c").symlink_to(outside / "x.c")
    (allowed / "linked").symlink_to(outside)
    os.mkfifo(allowed / "fifo.c")
    shutil.copy(outside / "x.c", allowed / "private.c")
    (allowed / "private.c").chmod(0o600)
    shutil.copy(outside / "x.c", allowed / "huge.c")
    os.truncate(allowed / "huge.c", 1 << 40)
    (allowed / "fine.c").write_text("\tshown \x1b[2J" + 5000 * "x" + "\r\n")
    not_beneath, not_regular = "it is not beneath source_dirs", "it is not a regular file"
    causes = {outside / "x.c": not_beneath, f"{allowed}/../src-not/x.c": not_beneath,
              allowed / "link.c": not_regular, allowed / "linked/x.c": not_regular,
              allowed / "fifo.c": not_regular, allowed / "private.c": "Permission denied",
              allowed / "huge.c": "File too large", "../src-not/x.c": not_beneath}
    body = "".join(f'#line 1 "{path}"\nsyscall(SYS_lseek, magic, 0L, 0L);\n'
                   for path in [*causes, "fine.c"])
    (folder / "quoting.c").write_text(
        "#include <sys/syscall.h>\n#include <unistd.h>\n"
        f"int main(void) {{ long magic = {profiles.MAGIC};\n{body}}}\n")
    host.run("cc", "-g", f"-fdebug-prefix-map={folder}=.", "-o", "relative", "quoting.c",
             cwd=folder, check=True)
    host.run("cc", "-g", "-o", "../quoting", "../quoting.c", cwd=allowed, check=True)

    pmud = wait_for_sampling(start(f"{CONFIG}annotate = yes\nsource_dirs = {allowed}\n"), "hits")
    texts = [annotate(pmud, "main", profiles.run(program=folder / name))
             for name in ("quoting", "relative")]
    for path, cause in causes.items():
        assert f"# {os.path.normpath(allowed / path)} is not shown: {cause}" in texts[0]
    for text in texts:
        assert SECRET not in text and re.search(r"fine\.c:1 +\|     shown \\x1b\[2Jx{186}\n", text)
    assert f"# ../src-not/x.c is not shown: {not_beneath}" in texts[1]


def test_other_hosts_get_annotations_only_with_authentication(root, write_config, need_tool):
    """The address is one of pmud's own network namespace, and is no loopback address."""
    for tool in "curl", "ip":
        need_tool(tool)
    address = "192.0.2.1"
    wrapper = ("unshare", "-n", "sh", "-c",
               f'ip link set lo up && ip address add {address}/32 dev lo && exec "$@"', "sh")
    write_config(40 * "t" + "\n", "token")

    def statuses(http, *options):
        config = write_config(f"{CONFIG}annotate = yes\n[http]\nlisten = :9464\n{http}")
        script = ('"$@" & for _ in $(seq 600); do '
                  "curl -sf $OPTIONS localhost:9464/profile/hits -o /dev/null && break; "
                  "sleep 0.1; done; "
                  f"for url in {address}:9464/profile/hits?symbol=f"
                  f" {address}:9464/profile/hits?by=line"
                  ' 127.0.0.1:9464/profile/hits?symbol=f; do '
                  'curl -s $OPTIONS -o /dev/null -w "%{http_code} " "$url"; done; kill $!; wait')
        result = run_pmud("-c", config, wrapper=(*wrapper, "sh", "-c", script, "sh"),
                          env={"PATH": os.environ["PATH"], "OPTIONS": " ".join(options)})
        warning = "can read annotations without authentication"
        return result.stdout.split(), warning in run_pmud("check", "-c", config).stderr

    assert statuses("") == (["403", "200", "404"], True)
    assert statuses("bearer_token_file = token\n", "--oauth2-bearer", 40 * "t") == (
        ["404", "200", "404"], False)


@pytest.mark.parametrize("keys, words", [
    ("source_dirs = /src", 'needs "annotate = yes"'),
    ("annotate = yes\nsource_dirs = src", "is not an absolute path"),
    ("annotate = yes\n" + 20 * f"source_dirs = /{60 * 'x'}\n", "may have 1023 bytes"),
], ids=range(3))
def test_wrong_keys_are_explained(write_config, keys, words):
    result = run_pmud("check", "-c", write_config(f"[profile cpu]\n{keys}\n"))
    assert result.returncode == 2 and words in result.stderr


def test_source_dirs_that_are_no_folders_get_a_warning(write_config):
    keys = "event = cpu-clock\nannotate = yes\nsource_dirs = /usr, /nonexist, /dev/null\n"
    result = run_pmud("check", "-c", write_config(f"[profile cpu]\n{keys}"))
    assert re.findall(r"no source from (.*)", result.stderr) == [
        '"/nonexist": No such file or directory', '"/dev/null": Not a directory']
