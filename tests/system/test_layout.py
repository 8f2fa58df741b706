"""The source tree keeps its shape."""

import os
import re
import subprocess
from collections import defaultdict
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from harness import host

# What each folder may include, beside itself and common/. A folder that is not named here counts
# as part of the folder above it.
MAY_INCLUDE = {
    "common": set(),
    "config": set(),
    "kernel": set(),
    "ipc": set(),
    "elf": set(),
    "unwind": {"elf", "ipc"},
    "process": {"ipc"},
    "event": {"elf", "kernel"},
    "metric": {"event", "kernel"},
    "plan": {"config", "event", "kernel", "metric"},
    "section": {"config", "event", "metric", "plan"},
    "store": {"ipc"},
    "source": {"event", "kernel", "plan", "store"},
    "source/perf": {"event", "kernel", "plan", "source", "store"},
    "source/bpf": {"event", "kernel", "plan", "source", "store"},
    "source/culprit": {"event", "kernel", "plan", "source", "store"},
    "source/procstat": {"event", "kernel", "plan", "source", "store"},
    "source/sampling": {"event", "ipc", "kernel", "plan", "source", "store"},
    "expose": {"ipc"},
    "profiler/formats": {"expose", "ipc"},
    "profiler": {"elf", "ipc", "process", "profiler/formats", "unwind"},
    "recorder/file": set(),
    "recorder/block-kind.h": {"ipc", "recorder/file"},
    "recorder/ticks": {"expose", "ipc", "recorder/block-kind.h", "recorder/file"},
    "recorder/overview": {"expose", "ipc", "recorder/block-kind.h", "recorder/file",
                          "recorder/ticks"},
    "recorder/stacks": {"expose", "ipc", "profiler", "profiler/formats", "recorder/block-kind.h",
                        "recorder/file"},
    "recorder": {"ipc", "kernel", "process", "recorder/block-kind.h", "recorder/file",
                 "recorder/overview",
                 "recorder/stacks", "recorder/ticks"},
    "reader": {"expose", "ipc", "process", "recorder", "recorder/file", "recorder/incidents",
               "recorder/overview", "recorder/stacks", "recorder/ticks"},
    "auth": {"ipc"},
    "server": {"auth", "expose", "ipc", "process", "profiler/formats"},
    "collector": {"auth", "config", "event", "ipc", "kernel", "plan", "process", "source",
                  "store"},
    "cli/stat": {"config", "event", "kernel", "metric", "plan", "source", "source/perf",
                 "source/procstat", "store"},
    "cli/top": set(),
    "cli/trace": {"config", "event", "ipc", "process", "section"},
    "cli/doctor": {"collector", "config", "elf", "event", "ipc", "kernel", "plan", "process",
                   "profiler", "recorder/file", "source/sampling", "unwind"},
}
MAY_INCLUDE["cli"] = set(MAY_INCLUDE)
MAY_INCLUDE["main.c"] = {"cli"}

SOURCES = [*host.SOURCE_DIR.glob("common/**/*.[ch]"), *host.SOURCE_DIR.glob("daemon/**/*.[ch]")]


def folder_of(path):
    parts = Path(os.path.relpath(path, host.SOURCE_DIR)).parts
    parts = parts[1:] if parts[0] == "daemon" else parts
    return "/".join(parts[:2]) if "/".join(parts[:2]) in MAY_INCLUDE else parts[0]


def includes():
    """Each is (file, included file), found as the compiler finds it. Generated files are not."""
    top = host.SOURCE_DIR
    for file in SOURCES:
        for name in re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', file.read_text(), re.MULTILINE):
            places = [folder / name for folder in (file.parent, top, top / "daemon")]
            if found := next((place for place in places if place.is_file()), None):
                yield file, found


def test_includes_point_one_way():
    TopologicalSorter(MAY_INCLUDE).prepare()
    edges = [(folder_of(file), folder_of(included), file) for file, included in includes()]
    assert ("server", "expose") in {edge[:2] for edge in edges}
    assert [f"{file} includes from {target}" for source, target, file in edges
            if target not in {source, "common", *MAY_INCLUDE[source]}] == []


def references():
    """For each compiled file, the files whose functions or variables it uses."""
    objects = {}
    for file in SOURCES:
        name = "_".join(file.relative_to(host.SOURCE_DIR).parts)
        if (path := host.BUILD_DIR / "libpmud.a.p" / f"{name}.o").exists():
            objects[str(path)] = file
    listing = subprocess.run(["nm", "--extern-only", "--print-file-name", "--portability",
                              *objects], capture_output=True, text=True, check=True).stdout
    rows = re.findall(r"^(.+): (\S+) (\w)", listing, re.MULTILINE)
    defined_in = {symbol: objects[path] for path, symbol, kind in rows if kind != "U"}
    uses = defaultdict(set)
    for path, symbol, kind in rows:
        if kind == "U" and symbol in defined_in:
            uses[objects[path]].add(defined_in[symbol])
    return uses


def test_the_files_of_a_folder_call_each_other_in_no_circle():
    uses = references()
    common = host.SOURCE_DIR / "common"
    assert common / "memory.c" in uses[common / "buffer.c"]
    circles = []
    for folder in {file.parent for file in uses}:
        try:
            TopologicalSorter({file: {used for used in uses[file] if used.parent == folder}
                               for file in uses if file.parent == folder}).prepare()
        except CycleError as error:
            circles.append(f"{folder}: " + " <- ".join(file.name for file in error.args[1]))
    assert circles == []


def test_a_struct_tag_has_one_definition():
    """A NAME-fallback.c is built in the place of NAME.c, so it may define the same tags."""
    files_by_tag = defaultdict(set)
    for file in SOURCES:
        for tag in re.findall(r"\b(?:struct|union|enum) (\w+) {", file.read_text()):
            files_by_tag[tag].add(str(file.relative_to(host.SOURCE_DIR)).replace("-fallback", ""))
    assert files_by_tag["buffer"] == {"common/buffer.h"}
    assert [f"{tag}: {sorted(files)}" for tag, files in files_by_tag.items()
            if len(files) > 1] == []


def test_meson_runs_every_file_of_system_tests():
    folder = Path(__file__).parent
    named = set(re.findall(r"'(\w+)'", (folder / "meson.build").read_text()))
    assert {file.stem.removeprefix("test_") for file in folder.glob("test_*.py")} <= named
