"""A stand-in for Parca's collector, written from its contract: it attaches, reads and joins."""

import contextlib
import os
import struct
from collections import defaultdict
from typing import NamedTuple

from tests.harness import BUILD, finish, start
from tests.parca.notes import Operand, sites

PC_PROBES = ["pc_sample_batch", "stall_reason_map", "cubin_loaded", "gpu_config"]
PROBES = ["cuda_correlation", "kernel_executed", "activity_batch", "error", *PC_PROBES]  # reader.h
GRAPH_CALLS = {311, 312, -514, -515}
GROUP = 100


class Launch(NamedTuple):
    pid: int
    tid: int
    id: int
    cbid: int


class Timing(NamedTuple):
    pid: int
    start: int
    end: int
    id: int
    device: int
    stream: int
    graph: int
    node: int
    name: str


class Error(NamedTuple):
    code: int
    message: str
    component: str


class Reading(NamedTuple):
    """From one of the PC-sampling probes; reader.bpf.c says what the values are."""

    probe: str
    values: list
    text: str


def parse(fields):
    probe, pid, tid, failed_reads, *values = fields[:-2]
    text, component = (each.split(b"\0")[0].decode() for each in fields[-2:])
    assert not failed_reads, f"a read failed at {PROBES[probe]}"
    if PROBES[probe] == "cuda_correlation":
        return Launch(pid, tid, *values[:2])
    if PROBES[probe] == "error":
        return Error(values[0], text, component)
    if PROBES[probe] in PC_PROBES:
        return Reading(PROBES[probe], values, text)
    return Timing(pid, *values[:7], text)


@contextlib.contextmanager
def reading(library, output):
    """Attaches for all processes. The list that it yields is filled at the end of the block."""
    last = {site.name: site for site in sites(library)}
    timing = "activity_batch" if "activity_batch" in last else "kernel_executed"
    wanted = [last[name] for name in ("error", *reversed(PC_PROBES), timing, "cuda_correlation")]
    request = bytes([len(wanted)])
    for site in wanted:
        request += struct.pack("QQQ", PROBES.index(site.name), site.offset, site.semaphore_offset)
        for operand in (site.operands + [Operand(0, 0, 0, 8)] * 8)[:8]:
            request += struct.pack("qIIi4x", *operand)
    events = []
    reader = BUILD / "tests/parca_reader"
    with start(reader, reader.with_suffix(".bpf.o"), library, output) as process:
        os.write(process.stdin.fileno(), request)
        assert process.stdout.readline(), process.stderr.read()
        yield events
        finish(process)
    events += map(parse, struct.iter_unpack("4I8q256s64s", output.read_bytes()))


def join(events):
    """Returns the pairs of a launch and a timing that it would report, and the timings left over.

    Timings are taken in groups, with no timer, so the last few are never looked at.
    """
    stacks, waiting, group, samples = {}, defaultdict(list), [], []
    for event in events:
        if isinstance(event, Launch):
            timings, is_graph = waiting.pop((event.pid, event.id), []), event.cbid in GRAPH_CALLS
            samples += [(event, timing) for timing in (timings if is_graph else timings[:1])]
            if is_graph or not timings:
                stacks[event.pid, event.id] = event
        elif isinstance(event, Timing):
            group.append(event)
        if len(group) == GROUP:
            for timing in group:
                key = timing.pid, timing.id
                if key not in stacks:
                    waiting[key].append(timing)
                else:
                    samples.append((stacks[key] if timing.graph else stacks.pop(key), timing))
            group = []
    return samples, group
