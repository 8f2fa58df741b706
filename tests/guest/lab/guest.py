"""A guest under QEMU's software emulation. It has no network device: programs/agent.c does all
that the host asks for."""

import select
import shlex
import shutil
import socket
import stat
import subprocess
import tempfile
import threading
import time
from collections import namedtuple
from contextlib import suppress
from pathlib import Path, PurePosixPath

from harness import host

from . import debian, images
from .cache import Unavailable, cached

Kind = namedtuple("Kind", "architecture kernel systemd packages memory_mib",
                  defaults=[False, (), 768])
KINDS = {
    "arm64": Kind("arm64", "6.1"),
    "x86-5.10": Kind("amd64", "5.10"),
    "x86-6.1": Kind("amd64", "6.1"),
    "x86-6.12": Kind("amd64", "6.12"),
    "systemd": Kind("amd64", "6.1", systemd=True),
    "node": Kind("amd64", "6.1", systemd=True, packages=images.NODE_PACKAGES, memory_mib=2048),
}

MACHINES = {
    "arm64": "qemu-system-aarch64 -M virt -cpu cortex-a72",
    # One thread for all CPUs: a busy host that stops one of several makes the others spin.
    "amd64": "qemu-system-x86_64 -M pc",
}
CONSOLES = {"arm64": "ttyAMA0", "amd64": "ttyS0"}

# These save time under emulation, or keep a guest that was held up from taking it for a fault.
KERNEL_OPTIONS = ("panic=-1 quiet mitigations=off cryptomgr.notests no_timer_check tsc=reliable "
                  "nowatchdog rcupdate.rcu_cpu_stall_suppress=1")

AGENT_UNIT = """[Service]
ExecStart=/usr/local/bin/agent /dev/agent
IgnoreSIGPIPE=no
"""

Result = namedtuple("Result", "returncode stdout stderr")


def cpio(files):
    """An initramfs of {path: content}, in which everyone may read and run everything."""
    folders = {str(folder): b"" for path in files for folder in PurePosixPath(path).parents}
    entries = [*((path, stat.S_IFDIR, b"") for path in sorted(folders)),
               *((path, stat.S_IFREG, content) for path, content in files.items()),
               ("TRAILER!!!", 0, b"")]
    archive = bytearray()
    for inode, (path, kind, content) in enumerate(entries):
        name = (path.lstrip("/") or ".").encode() + b"\0"
        fields = [inode, kind | 0o755, 0, 0, 1, 0, len(content), 0, 0, 0, 0, len(name), 0]
        for part in b"070701" + b"".join(b"%08x" % field for field in fields) + name, content:
            archive += part + bytes(-len(part) % 4)
    return archive


class Guest:
    """A context manager. The constructor builds what is not cached, and entering boots."""

    def __init__(self, name, cpus=2, kernel_options="", counts_instructions=True,
                 patience_seconds=2 * host.PATIENCE_SECONDS, cpu_model=None, qemu_options=()):
        debian.require_host()
        self.name, self.kind, self.cpus = name, KINDS[name], cpus
        self.architecture = self.kind.architecture
        self._kernel_options, self._patience_seconds = kernel_options, patience_seconds
        self._machine = [*MACHINES[self.architecture].split(), *qemu_options]
        if self.architecture == "arm64" and counts_instructions:
            self._machine += ["-icount", "shift=1"]
        if cpu_model:
            self._machine += ["-cpu", cpu_model]
        if not shutil.which(self._machine[0]):
            raise Unavailable(self._machine[0])
        self._kernel = images.Kernel(self.architecture, self.kind.kernel)
        self._disk = images.disk(self.kind.packages) if self.kind.systemd else None
        self._files = self._gather_files()
        self._process = None
        self._asking = threading.Lock()

    def _gather_files(self):
        files = {"/init": Path(__file__).with_name("init.sh").read_bytes(),
                 "/bin/busybox": images.busybox(self.architecture).read_bytes()}
        modules = self._kernel.modules("virtio_pci", "virtio_console", "virtio_blk")
        for index, (name, content) in enumerate(modules.items()):
            files[f"/modules/{index:02}-{name}.ko"] = content
        for name, path in images.programs(self.architecture).items():
            files[f"/usr/local/bin/{name}"] = path.read_bytes()
        if self.kind.systemd:
            files["/etc/systemd/system/agent.service"] = AGENT_UNIT.encode()
        else:
            pmud = images.pmud(self.architecture)
            files |= {"/usr/bin/pmud": pmud.read_bytes(), "/etc/hosts": b"127.0.0.1 localhost\n",
                      **images.libraries(self.architecture, pmud)}
        return files

    def command(self, folder, serial, agent, kernel_options=""):
        """QEMU's words. `serial` and `agent` are its names for where those two ports lead."""
        initramfs = Path(folder, "initramfs")
        initramfs.write_bytes(cpio(self._files))
        options = [f"console={CONSOLES[self.architecture]}", KERNEL_OPTIONS, kernel_options,
                   self._kernel_options]
        words = [*self._machine, "-accel", "tcg,thread=single", "-smp", self.cpus,
                 "-m", self.kind.memory_mib + 24 * self.cpus, "-nodefaults", "-nic", "none",
                 "-display", "none", "-no-reboot", "-serial", serial,
                 "-chardev", f"{agent},id=agent",
                 "-device", "virtio-serial-pci,max_ports=2",
                 "-device", "virtserialport,chardev=agent",
                 "-kernel", self._kernel.image, "-initrd", initramfs]
        if self._disk:
            words += ["-drive", f"file={self._disk},format=raw,if=virtio,snapshot=on"]
            options += ["root=/dev/vda rw systemd.wants=agent.service",
                        "systemd.mask=serial-getty@ttyS0.service systemd.mask=getty.target"]
        return [str(word) for word in (*words, "-append", " ".join(options))]

    def __enter__(self):
        self._folder = tempfile.TemporaryDirectory(prefix="pmud-guest-")
        self._console = Path(self._folder.name, "console")
        self._socket, theirs = socket.socketpair()
        self._socket.settimeout(self._patience_seconds)
        self._replies = self._socket.makefile("rb")
        with theirs, open(self._console, "wb") as console:
            command = self.command(self._folder.name, "stdio", f"socket,fd={theirs.fileno()}")
            self._process = subprocess.Popen(
                ["setpriv", "--pdeathsig=KILL", *command], pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL, stdout=console, stderr=console)
        try:
            self._read_line("the boot")
            if self.kind.systemd:
                self.run("systemctl is-system-running --wait", check=False)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.cut_power()
        self._replies.close()
        self._socket.close()
        self._folder.cleanup()

    def cut_power(self):
        self._process.kill()
        self._process.wait()

    @property
    def is_running(self):
        return self._process.poll() is None

    def is_before(self, major, minor):
        """Whether its kernel is older than that version of Linux."""
        return tuple(map(int, self.kind.kernel.split("."))) < (major, minor)

    @property
    def console(self):
        return self._console.read_text(errors="replace")

    def _wait_for_reply(self):
        """Time in which a busy host kept QEMU waiting for a CPU does not count as a hang."""
        def seconds_not_waiting():
            waits = Path(f"/proc/{self._process.pid}/task").glob("*/schedstat")
            return time.monotonic() - max(int(path.read_text().split()[1]) for path in waits) / 1e9

        deadline = None
        while not select.select([self._socket], [], [], 1)[0]:
            with suppress(OSError, ValueError):
                deadline = deadline or seconds_not_waiting() + self._patience_seconds
                if seconds_not_waiting() > deadline:
                    return False
        return True

    def _read_line(self, what):
        try:
            line = self._replies.readline() if self._wait_for_reply() else b""
        except OSError:
            line = b""
        if not line:
            # A late reply would be taken for that to the next request.
            self.cut_power()
            raise RuntimeError(f"{self.name} hung or ended during {what}:\n{self.console[-4000:]}")
        return line

    def _ask(self, verb, argument="", data=b""):
        text = argument.encode()
        with self._asking:
            self._socket.sendall(f"{verb} {len(text)} {len(data)}\n".encode() + text + data)
            status, *sizes = map(int, self._read_line(f"{verb} {argument}").split())
            return Result(status, *(self._replies.read(size) for size in sizes))

    def run(self, script, input=b"", check=True):
        """Runs `sh -ec script` as root. What it starts with & goes on running."""
        status, *streams = self._ask("run", script, input)
        result = Result(status, *(stream.decode(errors="replace") for stream in streams))
        assert not check or status == 0, f"{script}: exit {status}\n{result.stdout}{result.stderr}"
        return result

    def output(self, script):
        return self.run(script).stdout.strip()

    def read(self, path):
        result = self._ask("run", f"cat {shlex.quote(str(path))}")
        assert result.returncode == 0, result.stderr
        return result.stdout

    def write(self, path, content, mode=0o644):
        """Writes text or bytes to a file, and makes its folder."""
        folder, path = shlex.quote(str(PurePosixPath(path).parent)), shlex.quote(str(path))
        self.run(f"mkdir -p {folder}; cat >{path}; chmod {mode:o} {path}",
                 content if isinstance(content, bytes) else content.encode())

    def copy(self, source, path):
        """Copies in a file of this machine."""
        self.write(path, Path(source).read_bytes(), stat.S_IMODE(Path(source).stat().st_mode))

    def install(self, program, root=None):
        """Puts a program for the guest's architecture on its PATH, with the libraries it lacks.
        Those come from `root`, or else from among pmud's."""
        for path, content in images.libraries(self.architecture, program, root).items():
            if self.run(f"test -e {path}", check=False).returncode != 0:
                self.write(path, content, 0o755)
        self.copy(program, f"/usr/bin/{Path(program).name}")

    def install_perf(self):
        """Debian's, which is a large download the first time."""
        if self.run("test -e /usr/bin/perf", check=False).returncode != 0:
            root = cached(images.make_sysroot, self.architecture, ["linux-perf"])
            self.install(root / "usr/bin/perf", root)

    def modprobe(self, name):
        """Loads a module and those it needs. No guest has them on a disk."""
        loaded = {line.split()[0] for line in self.output("cat /proc/modules").splitlines()}
        for module, content in self._kernel.modules(name).items():
            if module not in loaded:
                self.run(f"cat >/tmp/{module}.ko; insmod /tmp/{module}.ko", content)

    def exchange(self, port, request):
        """Sends bytes to a TCP port on the guest's loopback, and returns all that comes back."""
        result = self._ask("connect", str(port), request)
        if result.returncode != 0:
            raise ConnectionError(result.stderr.decode())
        return result.stdout

    def time(self):
        return float(self._ask("time").stdout)
