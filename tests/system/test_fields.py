"""Fields that people can read, and conversions, on the real kernel."""

import json
import re
import socket

import pytest

from harness import host
from harness.actor import reload_in_a_loop
from harness.arguments import drops
from harness.daemon import FAST_TICKS, run_pmud
from harness.marks import slow_under_sanitizers

pytestmark = slow_under_sanitizers

CHDIR = "syscalls:sys_enter_chdir"
SEEK = "syscalls:sys_enter_lseek"
STATE = "sock:inet_sock_set_state"
CUT = "\N{HORIZONTAL ELLIPSIS}"

# cold() gives a pointer to a text on a page that the process has mapped but never touched.
COLD = """
libc.mmap.restype = ctypes.c_void_p
def cold(text, offset=0, n_warm_pages=0):
    fd = os.memfd_create('text')
    os.ftruncate(fd, 8192)
    os.pwrite(fd, text, offset)
    address = libc.mmap(None, 8192, mmap.PROT_READ, mmap.MAP_SHARED, fd, 0)
    os.close(fd)
    ctypes.string_at(address, 4096 * n_warm_pages)
    libc.madvise(ctypes.c_void_p(address + 4096), 4096, mmap.MADV_DONTNEED)
    return ctypes.c_void_p(address + offset)
"""


def test_a_call_s_string_is_a_label_and_is_marked_if_cut_or_unreadable(start, actor):
    pmud = start(FAST_TICKS + actor.section("counter moves", event=CHDIR, by="filename"))
    actor.do("""
for path in b'/no/a', b'/no/a', b'', b'x' * 127, b'x' * 128, b'x' * 4000, None, ctypes.c_long(8):
    libc.chdir(path)
libc.chdir(ctypes.c_ulong(0xffffffff81000000))""")
    assert pmud.fresh_scrape().by("filename", "pmud_moves_total") == {
        "/no/a": 2, "": 1, "x" * 127: 1, "x" * 127 + CUT: 2, "__unreadable__": 3}


def test_a_string_whose_page_is_not_yet_in_memory_is_read(start, actor):
    pmud = start(
        FAST_TICKS + actor.section("counter moves", event=CHDIR, by="filename")
        + actor.section("counter some", event=CHDIR, backend="bpf",
                        filter=f'{actor.filter} && (filename ~ "*/split" || filename == "/no/b")')
        + actor.section("latency moving", start=CHDIR, end="syscalls:sys_exit_chdir",
                        by="filename, ret:errno"))
    actor.do(COLD + """
for _ in range(5):
    libc.chdir(cold(b'/no/a'))
libc.chdir(cold(b'/no/b'))
libc.chdir(cold(b'/no/such/split', 4090, n_warm_pages=1))""")

    scrape = pmud.fresh_scrape()
    expected = {"/no/a": 5, "/no/b": 1, "/no/such/split": 1}
    assert scrape.by("filename", "pmud_moves_total") == expected
    assert scrape.by("filename", "pmud_moving_seconds_count", ret="ENOENT") == expected
    assert scrape.value("pmud_some_total") == 2
    assert 0 < scrape.value("pmud_moving_seconds_sum", filename="/no/b") < 10


def test_the_string_of_an_exec_is_never_read_from_the_new_program(start, actor):
    pmud = start(FAST_TICKS + actor.section("counter execs", event="syscalls:sys_enter_execve",
                                            by="filename"))
    actor.do(COLD + "libc.execve(b'/no/a', None, None)\n"
             "libc.execve(cold(b'/bin/true'), (ctypes.c_char_p * 2)(b'true'), None)")
    assert pmud.fresh_scrape().by("filename", "pmud_execs_total") == {
        "/no/a": 1, "__unreadable__": 1}


def test_a_filter_reports_a_string_that_it_cannot_read(start, actor):
    filters = {"equal": 'filename == "/no/a"', "other": 'filename != "/no/a"',
               "glob": 'filename ~ "/no/*"'}
    pmud = start(FAST_TICKS + "".join(
        actor.section(f"counter {name}", event="syscalls:sys_enter_execve", backend="bpf",
                      filter=f"{actor.filter} && {text}") for name, text in filters.items()))
    actor.do(COLD + """
for path in b'/no/a', b'/no/b', b'/no/b', None, cold(b'/no/a'):
    libc.execve(path, None, None)""")
    scrape = pmud.fresh_scrape()
    assert [scrape.value(f"pmud_{name}_total") for name in filters] == [1, 3, 3]
    assert [drops(scrape, name) for name in filters] == [{"unreadable": 1}] * 3


def test_reloads_lose_no_call_that_waits_for_its_string(start, write_config, actor):
    def config(edit):
        return FAST_TICKS + actor.section(
            "counter hits", event=CHDIR, by="filename", max_keys=10 + edit % 2 * 2000)
    pmud = start(config(0))
    statement = (f"'cold' in globals() or (exec({COLD!r}), globals().update(p=cold(b'/no/a'))); "
                 "libc.madvise(p, 4096, mmap.MADV_DONTNEED); libc.chdir(p)")
    count = reload_in_a_loop(pmud, write_config, config, actor, statement, 6)
    assert pmud.fresh_scrape().by("filename", "pmud_hits_total") == {"/no/a": count}


def test_any_bytes_stay_text_and_different_strings_stay_apart(start, actor):
    labels = {
        b"\xff": r"\xff", rb"\xff": r"\x5cxff", rb"a\x2db": r"a\x2db", "é".encode(): "é",
        b'"\\<b>&': '"\\<b>&', b"a\nb\x1b[2J\x7f": r"a\x0ab\x1b[2J\x7f",
        "\x9b".encode(): r"\xc2\x9b", b"__other__": r"\x5f_other__",
        b"__unreadable__": r"\x5f_unreadable__", b"__pycache__": "__pycache__",
        f"a{CUT}".encode(): r"a\xe2\x80\xa6", b"\x01" * 200: r"\x01" * 127 + CUT,
        b"y" * 126 + "é".encode(): "y" * 126 + CUT, "\u202e".encode(): r"\xe2\x80\xae"}
    pmud = start(FAST_TICKS + actor.section("counter moves", event=CHDIR, by="filename"))
    actor.do(f"[libc.chdir(path) for path in {list(labels)!r}]")

    assert pmud.fresh_scrape().by("filename", "pmud_moves_total") == dict.fromkeys(
        labels.values(), 1)
    served = json.dumps(pmud.json())
    assert all(json.dumps(label) in served for label in labels.values())


def test_strings_that_differ_only_in_a_split_character_add_up(start, actor):
    pmud = start(FAST_TICKS + actor.section("counter moves", event=CHDIR, by="filename"))
    actor.do(f"[libc.chdir(b'y' * 126 + last) for last in {[last.encode() for last in 'é€€']!r}]")
    assert pmud.fresh_scrape().by("filename", "pmud_moves_total") == {"y" * 126 + CUT: 3}


def test_two_strings_share_the_room_of_a_key(start, actor):
    pmud = start(FAST_TICKS + actor.section("counter links", event="syscalls:sys_enter_symlinkat",
                                            by="oldname, newname"))
    actor.do("libc.symlinkat(b'a' * 79, -1, b'b' * 80)")
    assert pmud.fresh_scrape().by("oldname", "pmud_links_total", newname="b" * 79 + CUT) == {
        "a" * 79: 1}


def test_a_tracepoint_s_own_string_is_marked_only_when_asked(start, actor, folder):
    program = folder / ("p" * 150)
    program.symlink_to("/bin/true")
    keys = {"event": "sched:sched_process_exec", "filter": f'filename ~ "{folder}/*"'}
    pmud = start(FAST_TICKS + actor.section("counter plain", by="filename", **keys)
                 + actor.section("counter marked", by="filename:string", **keys))
    host.run(program, check=True)
    scrape = pmud.fresh_scrape()
    assert scrape.by("filename", "pmud_plain_total") == {str(program)[:63]: 1}
    assert scrape.by("filename", "pmud_marked_total") == {str(program)[:127] + CUT: 1}


def test_an_fd_gives_its_path(start, actor, folder):
    long, deep = f"{folder}/{'d' * 255}/file", f"{folder}/{'e/' * 60}f"
    event = {"event": SEEK, "filter": f"{actor.filter} && whence == 77"}
    pmud = start(
        FAST_TICKS + actor.section("counter seeks", by="fd:path", **event)
        + actor.section("counter both", by="fd:path, fd", **event)
        + actor.section("counter some", event=SEEK, filter=event["filter"] + f""" && (
            fd:path ~ "{folder}/*/file" || fd:path == "pipe")""".replace("\n", "")))
    actor.do(f"""
def make(path):
    os.makedirs(os.path.dirname(path), exist_ok=True)
    return os.open(path, os.O_CREAT)
os.dup2(make('{folder}/a b'), 900)
sock = socket.socket()
for fd in (900, 900, make('{long}'), make('{deep}'), make('{folder}/mounted/sub/file'),
           os.open('/', 0), os.open('/proc/version', 0), os.pipe()[0], sock.fileno(),
           os.eventfd(0), os.memfd_create('m'), 901, 1 << 30, -1):
    seek(fd, 0, 77)
os.chdir('{folder}')
seek(-100, 0, 77)""", wrapper=host.with_mounts(f"mkdir {folder}/mounted",
                                               f"mount -t tmpfs none {folder}/mounted"))

    scrape = pmud.fresh_scrape()
    assert scrape.by("fd", "pmud_seeks_total") == {
        f"{folder}/a b": 2, CUT + long[-127:]: 1, CUT + "/e" * 47 + "/f": 1,
        f"{folder}/mounted/sub/file": 1, "/": 1, "/proc/version": 1, "pipe": 1, "socket": 1,
        "[eventfd]": 1, "memfd:m": 1, "__unreadable__": 3, str(folder): 1}
    assert scrape.by("fd_path", "pmud_both_total", fd="900") == {f"{folder}/a b": 2}
    assert scrape.value("pmud_some_total") == 3
    assert drops(scrape, "some") == {"unreadable": 1}, "the deep path"


def test_addresses_are_labels_and_filters_take_networks(start, actor):
    connects = f'{actor.filter} && newstate == "TCP_SYN_SENT"'
    filters = {'daddr == "127.1.2.3"': 2, 'daddr == "127.1.0.0/17"': 3, 'daddr_v6 == "::1"': 4,
               'daddr_v6 != "127.0.0.0/8"': 4, 'daddr_v6 == "::/0"': 8}
    pmud = start(
        FAST_TICKS + actor.section("counter connects", event=STATE, filter=connects,
                                   by="daddr_v6, dport")
        + actor.section("counter ipv4", event=STATE, filter=f"{connects} && family == 2",
                        by="daddr")
        + actor.section("counter resets", event="tcp:tcp_send_reset", by="saddr")
        + "".join(actor.section(f"counter some{index}", event=STATE, filter=f"{connects} && {text}")
                  for index, text in enumerate(filters)))
    actor.do("""
import fcntl, struct
fcntl.ioctl(socket.socket(), 0x8914, struct.pack('16sH22x', b'lo', 1))
for address in ['127.1.2.3'] * 2 + ['127.1.127.9', '127.1.128.9'] + ['::1'] * 4:
    socket.socket(socket.AF_INET6 if ':' in address else socket.AF_INET).connect_ex((address, 81))
""", wrapper=["unshare", "-n"])

    scrape = pmud.fresh_scrape()
    ipv4 = {"127.1.2.3": 2, "127.1.127.9": 1, "127.1.128.9": 1}
    assert scrape.by("daddr", "pmud_ipv4_total") == ipv4
    assert scrape.by("daddr_v6", "pmud_connects_total", dport="81") == {
        "::1": 4, **{f"::ffff:{address}": count for address, count in ipv4.items()}}
    assert [scrape.value(f"pmud_some{index}_total") for index in range(len(filters))] == list(
        filters.values())
    # Before Linux 6.10, the tracepoint leaves out resets for which there is no socket.
    if "saddr[28]" in host.in_tracefs("cat tcp/tcp_send_reset/format"):
        assert scrape.by("saddr", "pmud_resets_total") == {**ipv4, "::1": 4}


def test_kernel_functions_have_their_names(start, actor):
    timers = "timer:hrtimer_start"
    pmud = start(
        FAST_TICKS + actor.section("counter timers", event=timers, by="function")
        + actor.section("counter alarms", event=timers,
                        filter=f'{actor.filter} && function ~ "it_real_*"')
        + actor.section("counter places", event=timers, by="expires:symbol")
        + actor.section("counter drops", event="skb:kfree_skb", by="location",
                        filter=f'{actor.filter} && reason == "NO_SOCKET"'))
    with socket.socket(type=socket.SOCK_DGRAM) as taken:
        taken.bind(("127.0.0.1", 0))
        taken.connect(("127.0.0.1", 1))
        actor.do(f"""
for _ in range(7):
    libc.alarm(1000)
for _ in range(3):
    socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', {taken.getsockname()})""")

    scrape = pmud.fresh_scrape()
    assert scrape.value("pmud_timers_total", function="it_real_fn") == 7
    assert scrape.value("pmud_alarms_total") == 7
    assert set(scrape.by("expires", "pmud_places_total")) == {"__unknown__"}
    [(function, count)] = scrape.by("location", "pmud_drops_total").items()
    assert re.fullmatch(r"\w*udp\w*_rcv", function) and count == 3


def test_errnos_have_their_names(start, actor):
    pmud = start(
        FAST_TICKS + actor.section("counter results", event="syscalls:sys_exit_dup", by="ret:errno")
        + actor.section("counter bad", event="syscalls:sys_exit_dup",
                        filter=f'{actor.filter} && ret:errno == "EBADF"')
        + actor.section("counter codes", event=SEEK, by="offset:errno"))
    actor.do("libc.dup(1); libc.dup(1); libc.dup(900)\n"
             "[seek(900, n) for n in (2, -2, -512, 0, 4000, 5000)]")
    scrape = pmud.fresh_scrape()
    assert scrape.by("ret", "pmud_results_total") == {"0": 2, "EBADF": 1}
    assert scrape.value("pmud_bad_total") == 1
    assert scrape.by("offset", "pmud_codes_total") == {
        "ENOENT": 2, "ERESTARTSYS": 1, "0": 1, "-4000": 1, "5000": 1}


def test_numbers_are_converted(start, actor):
    labels = {"s8": "-1", "u8": "255", "s16": "511", "s32": str(0x800201ff - 2**32),
              "u32": str(0x800201ff), "u64": str(2**64 - 2**32 + 0x800201ff),
              "hex": "0xffffffff800201ff", "ip": "255.1.2.128", "port": str(0xff01)}
    pmud = start(
        FAST_TICKS + "".join(actor.section(f"counter as_{name}", event=SEEK, by=f"offset:{name}")
                             for name in labels)
        + actor.section("counter low", event=SEEK, sum="offset:u8",
                        filter=f"{actor.filter} && offset:s8 < 0"))
    actor.do("seek(900, 0x800201ff - 2**32, times=2)")
    scrape = pmud.fresh_scrape()
    for name, label in labels.items():
        assert scrape.by("offset", f"pmud_as_{name}_total") == {label: 2}
    assert scrape.value("pmud_low_total") == 510


@pytest.mark.parametrize("status, event, line, message", [
    (2, SEEK, "by = fd:pth", 'there are string, path, symbol, errno, .*u64; did you mean "path"'),
    (2, SEEK, "sum = fd:", 'no conversion ""'),
    (2, SEEK, "filter = fd:int == 1", 'no conversion "int"; there are string'),
    (2, SEEK, "by = fd:hex, fd:hex", '"fd_hex" would stand twice'),
    (1, SEEK, "by = fd:string", "neither text nor a number that can hold a pointer"),
    (1, SEEK, "by = offset:symbol", "comes from a program"),
    (1, SEEK, "sum = fd:path", "is text, which cannot be added up"),
    (1, SEEK, "sum = offset:errno", "is no amount"),
    (1, SEEK, 'filter = offset:errno == "ENOENTT"', 'did you mean "ENOENT"'),
    (1, SEEK, 'backend = perf\nfilter = fd:path == "/"', 'no conversions.*"backend = bpf"'),
    (1, CHDIR, "by = filename:hex", "is an address, which pmud does not serve"),
    (1, CHDIR, "by = filename:path", "points to a string"),
    (1, "skb:kfree_skb", "by = location:u32", "is an address"),
    (1, "skb:kfree_skb", "by = skbaddr:ip", "is an address"),
    (1, "kmem:kmalloc", "filter = call_site:u8 == 1", "is an address"),
    (1, "syscalls:sys_enter_write", "by = buf", "write buf:string"),
    (1, "syscalls:sys_enter_read", "by = buf:string", "has yet to fill"),
    (1, STATE, 'filter = daddr == "10.0.0.0/33"', "is an IP address"),
    (1, STATE, 'filter = daddr == "::1"', "holds only IPv4"),
])
def test_check_refuses_a_conversion_by_name(root, write_config, status, event, line, message):
    result = run_pmud("check", "-c", write_config(f"[counter c]\nevent = {event}\n{line}\n"))
    assert re.search(message, result.stderr), result.stderr
    assert result.returncode == status


@pytest.mark.parametrize("http, by, warns", [
    ("listen = :0", "filename", True), ("listen = :0", "dfd:path", True),
    ("listen = :0", "flags, task.comm", False), ("listen = unix:/run/pmud.sock", "filename", False),
    ("listen = :0\nbearer_token_file = token", "filename", False)])
def test_check_warns_of_strings_that_need_no_authentication(root, folder, http, by, warns):
    (folder / "token").write_text("0123456789abcdef0123456789abcdef\n")
    (folder / "token").chmod(0o600)
    (folder / "pmud.ini").write_text(
        f"[counter c]\nevent = syscalls:sys_enter_openat\nby = {by}\n[http]\n{http}\n")
    result = run_pmud("check", "-c", folder / "pmud.ini")
    assert result.returncode == 0, result.stderr
    assert bool(re.search(":1: .*strings and paths.* without authentication",
                          result.stderr)) == warns
