"""What guests are made of: kernels, libraries, programs and a disk."""

import lzma
import os
import re
import shutil
from pathlib import Path

from harness import host

from . import debian
from .cache import Unavailable, cached, execute, locked

TRIPLETS = {"amd64": "x86_64-linux-gnu", "arm64": "aarch64-linux-gnu"}

# The systemd guest has these, and pmud's libraries, beside Debian's essential packages.
SYSTEM_PACKAGES = ["systemd", "systemd-sysv", "udev", "dbus", "kmod", "iproute2", "busybox", "apt",
                   "curl", "procps", "sudo"]
NODE_PACKAGES = ["containerd", "runc", "containernetworking-plugins", "iptables", "apparmor"]

# Each is built for the guest's architecture, and is on its PATH.
PROGRAMS = [*sorted((host.SOURCE_DIR / "tests/guest/programs").glob("*.c")),
            *(host.SOURCE_DIR / f"tests/system/{name}.c"
              for name in ("load", "mispredict", "profiled"))]

CROSS_FILE = """
[binaries]
c = '{triplet}-gcc'
ar = '{triplet}-ar'
strip = '{triplet}-strip'
pkgconfig = 'pkg-config'

[properties]
sys_root = '{root}'
pkg_config_libdir = ['{root}/usr/lib/{triplet}/pkgconfig', '{root}/usr/share/pkgconfig']

[built-in options]
c_args = ['--sysroot={root}']
c_link_args = ['--sysroot={root}', '-Wl,-rpath-link={root}/lib/{triplet}:{root}/usr/lib/{triplet}']

[host_machine]
system = 'linux'
cpu_family = 'aarch64'
cpu = 'aarch64'
endian = 'little'
"""


def make_kernel(folder, architecture, metapackage):
    debian.unpack(architecture, debian.dependencies(architecture, metapackage), folder)


class Kernel:
    """Debian's build for virtual machines, which is less than half the size of the general one."""

    def __init__(self, architecture, version):
        if version == "5.10":
            folder = Path(execute(host.SOURCE_DIR / "tests/fixtures/debian-kernel", "bullseye",
                                  f"linux-image-cloud-{architecture}").strip())
        else:
            infix = "" if version == "6.1" else f"{version}-"
            folder = cached(make_kernel, architecture, f"linux-image-{infix}cloud-{architecture}")
        self.image, = folder.glob("boot/vmlinuz-*")
        self._modules = {path.name.partition(".")[0].replace("-", "_"): path
                         for path in folder.glob("lib/modules/**/*.ko*")}

    def modules(self, *names):
        """The content of these modules and of those they need, by name, in the order to load them.
        What is built in is left out."""
        found = {}
        for name in (name.replace("-", "_") for name in names):
            if path := self._modules.get(name):
                content = path.read_bytes()
                content = lzma.decompress(content) if path.suffix == ".xz" else content
                needs = re.search(rb"\0depends=([^\0]*)", content)[1].decode().split(",")
                found |= {**self.modules(*needs), name: content}
        return found


def make_busybox(folder, architecture):
    debian.unpack(architecture, ["busybox-static"], folder)


def busybox(architecture):
    return cached(make_busybox, architecture) / "bin/busybox"


def make_sysroot(folder, architecture, packages):
    debian.unpack(architecture, packages, folder, with_dependencies=True)
    for link in [path for path in folder.rglob("*") if path.is_symlink()]:
        if (target := link.readlink()).is_absolute():
            link.unlink()
            link.symlink_to(os.path.relpath(folder / target.relative_to("/"), link.parent))


def sysroot(architecture):
    if architecture == "amd64":
        return Path("/")
    return cached(make_sysroot, architecture, debian.library_packages())


def libraries(architecture, program, root=None):
    """The shared objects that a program may load, by their path in the guest. Any name in a file
    counts, not only those in its dynamic section, since dlopen takes others."""
    triplet, root = TRIPLETS[architecture], root or sysroot(architecture)
    folders = [f"lib/{triplet}", f"usr/lib/{triplet}"]
    loader = {"amd64": "lib64/ld-linux-x86-64.so.2", "arm64": "lib/ld-linux-aarch64.so.1"}
    found = {f"/{loader[architecture]}": (root / loader[architecture]).read_bytes()}
    unread = [Path(program).read_bytes()]
    while unread:
        for name in set(re.findall(rb"lib[\w.+-]+\.so(?:\.\d+)+(?=\0)", unread.pop())):
            place = f"/lib/{triplet}/{name.decode()}"
            paths = [path for folder in folders if (path := root / folder / name.decode()).exists()]
            if paths and place not in found:
                found[place] = paths[0].read_bytes()
                unread.append(found[place])
    return found


def make_program(folder, architecture, source):
    (folder / "source.c").write_text(source)
    execute(f"{TRIPLETS[architecture]}-gcc", "-static", "-O1", "-fno-omit-frame-pointer",
            "-D_GNU_SOURCE", "-o", folder / "program", folder / "source.c")


def programs(architecture):
    return {path.stem: cached(make_program, architecture, path.read_text()) / "program"
            for path in PROGRAMS}


def pmud(architecture):
    """The binary that is being tested, or the same source built for another architecture."""
    if architecture == "amd64":
        return host.PMUD
    root, triplet = sysroot(architecture), TRIPLETS[architecture]
    if not shutil.which(f"{triplet}-gcc"):
        raise Unavailable(f"{triplet}-gcc")
    build = host.BUILD_DIR / f"guest-{architecture}" / root.name
    with locked(build):
        if not (build / "build.ninja").exists():
            cross_file = build.with_suffix(".ini")
            cross_file.write_text(CROSS_FILE.format(root=root, triplet=triplet))
            shutil.rmtree(build, ignore_errors=True)
            execute("meson", "setup", build, host.SOURCE_DIR, "--cross-file", cross_file,
                    "-Dtests=disabled", "-Doptimization=1", "-Ddebug=false")
        execute("ninja", "-C", build, "pmud")
    return build / "pmud"


def make_disk(folder, packages, development_packages):
    if os.geteuid() != 0:
        raise Unavailable("root, to install the systemd guest")
    needs = debian.dependencies("amd64", *development_packages)
    runtime = [name for name in needs if name.startswith("lib") and not name.endswith("-dev")]
    root = folder / "root"
    debian.bootstrap(packages + runtime, root)
    (root / "etc/hostname").write_text("guest\n")
    (root / "etc/hosts").write_text("127.0.0.1 localhost guest\n::1 localhost\n")
    (root / "etc/resolv.conf").write_text("")
    execute("mke2fs", "-q", "-t", "ext4", "-O", "^has_journal", "-d", root, folder / "disk", "2G")
    shutil.rmtree(root)


def disk(more_packages=()):
    packages = [*SYSTEM_PACKAGES, *more_packages]
    return cached(make_disk, packages, debian.library_packages()) / "disk"
