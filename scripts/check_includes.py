"""Checks the structure of agent and collector. `make lint` runs it from the top of the tree:

    python3 scripts/check_includes.py [COMPILER FLAG...]

A module is X.c with X.h. Modules form no cycle, and a file includes only from its own folder and
from lower layers. Given a compiler, it also finds mutable static variables where none may be.
"""

import graphlib
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

# Each program's layers, from the top. Folders on one line are peers: none includes another.
SHARED = ["bpf", "common", "include/gputap"]
SOURCES = ["kernels", "steps", "timeline", "pc", "captured", "host", "memory", "progress"]
LAYERS = [
    [
        "agent",
        " ".join(f"agent/sources/{name}" for name in SOURCES),
        "agent/sources",
        "agent/front agent/cupti agent/stack agent/output",
        "agent/base",
        *SHARED,
    ],
    [
        "collector",
        "collector/commands",
        "collector/serve",
        "collector/views",
        "collector/advice",
        "collector/timeline",
        "collector/profile",
        "collector/import collector/recorder",
        "collector/recording",
        "collector/hardware collector/inject",
        "collector/capture",
        "collector/symbols",
        "collector/util",
        *SHARED,
    ],
]

# Among the agent's files, only those in agent/cupti may include these.
CUPTI_ONLY = {"common/cupti_quirks.h", "agent/cupti/api.h"}
# Of these folders' headers, other folders may include only those listed.
PUBLIC = {"collector/recorder": {"recorder.h", "migration.h", "amounts.h", "step_run.h"}}
# These keep their state in structs, so that they can stop and start again.
STATELESS = ["agent/cupti", "agent/sources"]

RANKS = [
    {folder: rank for rank, layer in enumerate(layers) for folder in layer.split()}
    for layers in LAYERS
]
FOLDERS = {folder for ranks in RANKS for folder in ranks}
INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*([<"])(.+?)[>"]', re.M)


def includes_of(file: Path) -> list[Path]:
    """The project's own files among them, found as the compiler would."""
    found = []
    for quote, name in INCLUDE.findall(file.read_text()):
        places = [file.parent] * (quote == '"') + [Path("."), Path("include")]
        paths = [place / name for place in places if (place / name).is_file()]
        found += [Path(os.path.relpath(path)) for path in paths[:1]]
    return found


def objection(file: Path, header: Path) -> str:
    """Why the file may not include the header, or "" if it may."""
    here, there = str(file.parent), str(header.parent)
    if str(header) in CUPTI_ONLY and file.parts[0] == "agent" and here != "agent/cupti":
        return "only agent/cupti may"
    if here == there:
        return ""
    ranks = next((each for each in RANKS if here in each and there in each), None)
    if ranks is None:
        return "it is in no layer of this program"
    if ranks[there] < ranks[here]:
        return "it is in a higher layer"
    if ranks[there] == ranks[here]:
        return "its folder is a peer"
    if there in PUBLIC and header.name not in PUBLIC[there]:
        return "it is private to its folder"
    return ""


def layer_faults(graph: dict[Path, list[Path]]) -> Iterator[str]:
    for file, headers in graph.items():
        if str(file.parent) not in FOLDERS:
            yield f"{file}: its folder is not in LAYERS"
            continue
        for header in headers:
            if why := objection(file, header):
                yield f"{file}: may not include {header}: {why}"


def cycle_faults(graph: dict[Path, list[Path]]) -> Iterator[str]:
    uses: dict[Path, set[Path]] = {}
    for file, headers in graph.items():
        module = file.with_suffix("")
        uses.setdefault(module, set()).update({each.with_suffix("") for each in headers} - {module})
    while True:
        try:
            graphlib.TopologicalSorter({key: sorted(uses[key]) for key in uses}).prepare()
            return
        except graphlib.CycleError as error:
            cycle = error.args[1][::-1]
            yield "include cycle: " + " -> ".join(map(str, cycle))
            uses[cycle[0]].remove(cycle[1])


def mutable_statics(file: Path, compiler: list[str]) -> Iterator[str]:
    """Compiles without optimization, so that each variable is where its declaration puts it."""
    with tempfile.TemporaryDirectory() as directory:
        output = f"{directory}/object.o"
        subprocess.run([*compiler, "-O0", "-fPIC", "-c", file, "-o", output], check=True)
        symbols = subprocess.check_output(["nm", "--format=sysv", output], text=True)
    for line in symbols.splitlines():
        if line.count("|") == 6:
            name, _, _, kind, _, _, section = (field.strip() for field in line.split("|"))
            is_constant = section.startswith((".rodata", ".data.rel.ro"))
            if kind in ("OBJECT", "TLS", "COMMON") and section != "*UND*" and not is_constant:
                yield f"{file}: mutable static or global variable {name}"


def main(compiler: list[str]) -> int:
    tops = sorted({folder.split("/")[0] for folder in FOLDERS})
    graph = {file: includes_of(file) for top in tops for file in sorted(Path(top).rglob("*.[ch]"))}
    faults = [*layer_faults(graph), *cycle_faults(graph)]
    for folder in STATELESS if compiler else []:
        for file in sorted(Path(folder).rglob("*.c")):
            faults += mutable_statics(file, compiler)
    for fault in faults:
        print(fault, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
