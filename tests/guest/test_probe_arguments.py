"""The arguments of kprobes, which only the guests have, and those of uprobes on arm64."""

import json
import shutil
from pathlib import Path

import pytest

from harness import arguments, host
from harness.arguments import by_labels, drops
from harness.marks import slow
from lab import images

TICKS = "[daemon]\ninterval = 200ms\n"
KERNEL_SECTIONS = """
[counter written]
event = kprobe:vfs_write
filter = count == 777 && file->f_path.dentry->d_name.name ~ "pro*"
by = file->f_inode->i_ino, file->f_inode->i_nlink, file->f_inode->i_uid
sum = arg2
per = host
[counter texts]
event = kprobe:vfs_write
filter = count == 777
by = file->f_inode->i_sb->s_id, arg0->f_inode->i_sb->s_type->name
per = host
[trace writes]
event = kprobe:vfs_write
filter = count == 777
[trace members]
event = kprobe:vfs_write
filter = count == 777
fields = file->f_inode->i_nlink
[counter paths]
event = kprobe:vfs_write
filter = count == 777
by = file:path
per = host
[latency write]
start = kprobe:vfs_write
end = kretprobe:vfs_write
filter = count == 777
by = retval
[counter opened]
event = kretprobe:do_filp_open
filter = task.comm == "dd" && retval->f_path.dentry->d_name.name == "probed"
by = retval->f_inode->i_nlink
per = host
[counter connects]
event = kprobe:tcp_v4_connect
filter = sk->sk_socket->state == "SS_UNCONNECTED" && task.comm == "nc"
by = sk->sk_socket->state, sk->__sk_common.skc_net_refcnt, sk->__sk_common.skc_reuse,
  sk->__sk_common.skc_reuseport
per = host
[counter addresses]
event = kprobe:tcp_connect
filter = task.comm == "nc"
by = sk->__sk_common.skc_daddr, sk->__sk_common.skc_dport, sk->__sk_common.skc_v6_daddr,
  sk->sk_data_ready
per = host
[latency open]
start = kprobe:do_sys_openat2
end = kretprobe:do_sys_openat2
filter = task.comm == "cat" && filename:string ~ "/absent*"
by = filename:string, retval:errno
[counter types]
event = kprobe:get_fs_type
filter = name:kernel_string == "tmpfs"
by = name:kernel_string
per = host
[counter through_null]
event = kprobe:tcp_v4_connect
filter = task.comm == "nc"
by = sk->sk_filter->prog->len
per = host
[counter on_the_stack]
event = kprobe:ip_append_data
filter = transhdrlen == 0 && ipc->addr == 0x0100007f
by = length, flags
per = host
[counter freed]
event = kprobe:free_pages
filter = addr != 0
by = addr
per = host
[counter freed_sum]
event = kprobe:free_pages
sum = addr
per = host
"""
KERNEL_LOAD = """
mkdir -p /tmp/own && mount -t tmpfs none /tmp/own && cd /tmp/own
touch probed && ln probed second && chown 4321 probed
dd if=/dev/zero of=probed bs=777 count=3 2>/dev/null
stat -c %i probed
cd / && umount /tmp/own
nc 127.0.0.1 9 </dev/null 2>/dev/null || :
cat /absent 2>/dev/null || :
ping -c 1 -s 100 127.0.0.1 >/dev/null
"""
# Each is an event, a field, and words of the message.
FAULTS = [
    ("kprobe:vfs_write", "size", "there are file, buf, count, pos, arg0, arg1, arg2, arg3, task"),
    ("kprobe:vfs_write", "file->f_inod", '"file" has no member "f_inod"; there are '),
    ("kprobe:vfs_write", "file->f_inode->i_inno", 'did you mean "i_ino"?'),
    ("kprobe:vfs_write", "count->size", '"count" leads to no struct or union'),
    ("kprobe:vfs_write", "file->f_inode", "is an address"),
    ("kprobe:vfs_write", "file->f_path.dentry" + "->d_parent" * 6, "more than 6 pointers"),
    ("kprobe:__sys_connect", "uservaddr->sa_family", '"uservaddr" points to a program\'s memory'),
    ("kprobe:do_sys_openat2", "filename", 'whether "filename" points to a program'),
    ("kprobe:vfs_write", 'count\nfilter = buf == "a"', 'whether "buf" points to a program'),
    ("kprobe:vfs_write", "count:kernel_string", "is no pointer to a text of the kernel"),
    ("kprobe:vfs_write+4", "count", "Past a function's first instruction"),
    ("kretprobe:vfs_write", "count", "A return probe has no arguments"),
    ("kretprobe:ksys_sync", "retval", 'there is no field "retval"'),
]


@pytest.fixture(params=["x86-6.12", *(pytest.param(name, marks=slow)
                                      for name in ("x86-5.10", "x86-6.1", "arm64"))])
def guest(boot, request):
    return boot(request.param)


def test_a_kernel_function_s_arguments_have_names_and_members(guest, start):
    pmud = start(guest, TICKS + KERNEL_SECTIONS)
    host.wait_for(lambda: pmud.request("/trace/members").status == 200, "the profiler")
    inode = guest.output(KERNEL_LOAD)
    scrape = pmud.fresh_scrape()
    if guest.is_before(5, 13):
        assert scrape.failures() == {("addresses", "kprobe:tcp_connect", "unsupported")}
    else:
        assert not scrape.failures()
        assert by_labels(scrape, "pmud_addresses_total") == {
            ("127.0.0.1", "9", "::ffff:127.0.0.1", "sock_def_readable"): 1}
    assert scrape.value("pmud_written_total", file_f_inode_i_ino=inode, file_f_inode_i_nlink="2",
                        file_f_inode_i_uid="4321") == 3 * 777
    assert by_labels(scrape, "pmud_texts_total") == {("tmpfs", "tmpfs"): 3}
    assert scrape.by("file", "pmud_paths_total") == {"/tmp/own/probed": 3}
    assert scrape.by("retval", "pmud_write_seconds_count") == {"777": 3}
    assert by_labels(scrape, "pmud_opened_total") == {("2",): 1}
    # The three bit fields share a byte, and nc sets SO_REUSEADDR.
    assert by_labels(scrape, "pmud_connects_total") == {("1", "1", "0", "SS_UNCONNECTED"): 1}
    assert by_labels(scrape, "pmud_open_seconds_count") == {("/absent", "ENOENT"): 1}
    assert scrape.by("name", "pmud_types_total") == {"tmpfs": 1}
    assert by_labels(scrape, "pmud_through_null_total") == {}
    assert drops(scrape, "through_null") == {"unreadable": 1}
    assert by_labels(scrape, "pmud_on_the_stack_total") == {("0", "108"): 1}
    assert scrape.by("addr", "pmud_freed_total").keys() == {"__address__"}
    assert scrape.value("pmud_freed_sum_total") == 0 < drops(scrape, "freed_sum")["unreadable"]

    # `buf` is a user's pointer, which BTF takes for one of the kernel.
    for name, fields in ("writes", {"count": 777}), ("members", {"file->f_inode->i_nlink": 2}):
        def read_fields():
            return [event["fields"] for event in json.loads(pmud.get(f"/trace/{name}"))["events"]]
        host.wait_for(lambda: len(read_fields()) >= 3, "the events")
        assert read_fields() == [fields] * 3


def test_an_unknown_argument_or_member_lists_those_that_exist(boot):
    guest = boot("x86-6.12")
    guest.write("/tmp/faults.ini", "".join(
        f"[counter fault{index}]\nevent = {event}\nby = {field}\n"
        for index, (event, field, _) in enumerate(FAULTS)))
    output = guest.run("pmud check -c /tmp/faults.ini 2>&1 || :").stdout
    assert [words for _, _, words in FAULTS if words not in output] == [], output


@slow
def test_a_module_s_function_and_a_defined_kprobe_have_fields(boot, start):
    guest = boot("x86-6.12")
    guest.modprobe("nbd")
    definitions = "/sys/kernel/tracing/kprobe_events"
    guest.run(f"echo 'p:probe/named do_filp_open name=+0(+0(%si)):string dfd=$arg1:s32 "
              f"raw=%si' >{definitions}")
    pmud = start(guest, TICKS + """
[counter opens]
event = kprobe:nbd_open
by = disk->disk_name
per = host
[counter named]
event = probe:named
filter = name == "/dev/nbd1"
by = dfd, name, raw
per = host
""")
    guest.run(": </dev/nbd1")
    scrape = pmud.fresh_scrape()
    assert scrape.by("disk_disk_name", "pmud_opens_total") == {"nbd1": 1}
    assert by_labels(scrape, "pmud_named_total") == {("-100", "/dev/nbd1", "__address__"): 1}
    pmud.stop()
    guest.run(f": >{definitions}")


@slow
def test_a_program_s_arguments_are_fields_on_arm64(boot, start, tmp_path):
    guest = boot("arm64")
    header = next(Path("/usr/include").glob("**/sys/sdt.h"), None)
    if not header:
        pytest.skip("missing tool: sys/sdt.h")
    # The header is the same for every architecture, but Debian keeps it with the host's.
    (tmp_path / "sys").mkdir()
    for file in header.parent.glob("sdt*.h"):
        shutil.copy(file, tmp_path / "sys")
    host.run(f"{images.TRIPLETS[guest.architecture]}-gcc", "-O2", "-static", "-I", tmp_path, "-o",
             tmp_path / "arguments", host.SOURCE_DIR / "tests/system/probed/arguments.c",
             check=True)
    guest.copy(tmp_path / "arguments", "/tmp/arguments")

    pmud = start(guest, TICKS + arguments.config("/tmp/arguments"))
    assert guest.output(f"echo {arguments.ROUNDS} | /tmp/arguments") == str(arguments.ROUNDS)
    arguments.check(pmud.fresh_scrape())
