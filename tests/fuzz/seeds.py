"""Writes starting inputs for the fuzzers into the directory given."""

import itertools
import struct
import sys
import zlib
from pathlib import Path

from tests import hardware, traces
from tests.fuzz import stack_seeds
from tests.jobs import Job

DATA = Path(__file__).parent.parent / "data"
LARGEST_SEED = 20_000  # bytes of a stored recording; larger ones would slow the fuzzer down
MESSAGE_MAX, NAME_MAX = 32000, 16384
NCCL_KERNEL = b"ncclDevKernel_AllReduce_Sum_f32_RING_LL"
SITE = struct.pack("<QQII", 1, 9, 0, 0)
FRAMES = struct.pack("<HHQ", 1, 8, 4096) + struct.pack("<HHI", 2, 7, 3) + b"f\0g"


def message(kind, fixed=b"", tail=b"", stride=0, fill_to=0, counter=255):
    """With `fill_to`, events.c repeats the tail for as long as the message stays within that."""
    start = 16 + len(fixed)
    copies = (fill_to - start) // len(tail) if fill_to else 1
    count = stride and copies * len(tail) // stride
    body = struct.pack("<HHHHQ", kind, start, stride, count, 1) + fixed + tail
    stretch = (start + copies * len(tail), len(tail), counter) if fill_to else (0, 0, 0)
    return struct.pack("<BHHBB", 1, len(body), *stretch) + body


def array(kind, *elements, fixed=b"", **stretch):
    return message(kind, fixed, b"".join(elements), len(elements[0]), **stretch)


def name(number, text):
    return message(2, struct.pack("<Q", number), text)


def kernel(start, end, correlation, stream, kernel_name=9):
    shape = 4, 1, 1, 0, 128, 1, 1, 32
    return struct.pack("<QQQ4I4I4H", start, end, kernel_name, correlation, 0, 0, stream, *shape)


def call(start, end, correlation, kind, stream=0):
    times = struct.pack("<QQ", start, end)
    return times + SITE + struct.pack("<QQ4I", 3, 4, correlation, stream, 1, kind)


def samples():
    return (
        message(4, SITE + struct.pack("<QdIiII", 1, 2.0, 5, 211, 1, 0), FRAMES)
        + array(5, kernel(2, 9, 5, 7))
        + array(3, SITE + struct.pack("<Q", 3))
        + array(13, SITE + struct.pack("<QQ", 2, 20))
        + message(14, struct.pack("<II", 7, 16))
    )


def loop():
    """Steps, host samples, and the censuses of a step with a backward pass and of a capture."""
    anchor, graph = struct.pack("<QII", 9, 0, 1), struct.pack("<QII", 0, 1, 2)
    frames = FRAMES + struct.pack("<HH", 5, 3) + b"a\0B" + struct.pack("<HH", 6, 0)
    entries = (9, 20, 3), (9, 20, 0), (9, 20, 3), (3, 20, 0)  # flags, duration and modules
    launches = [SITE + struct.pack("<QQIIQ", 3, 7, *each) for each in entries]
    return (
        array(15, struct.pack("<QQ", 0, 5), struct.pack("<QQ", 5, 5), fixed=anchor)
        + message(11, struct.pack("<Q", 3), frames)
        + array(16, *launches, fixed=anchor + struct.pack("<4I", 0, 0, 4, 0))
        + array(16, *launches, fixed=graph + struct.pack("<4I", 1, 0, 4, 0))
        + b"".join(message(17, struct.pack("<QQII", 1, 4, 1, flags), frames) for flags in (1, 2, 5))
    )


def collectives():
    """Samples and a timeline's call in collectives: whole, unknown, huge, and cut short."""
    bodies = [
        struct.pack("<QI", 1 << 20, 8) + b"AllReduce\0fedcba9876543210",
        struct.pack("<QI", 0, 0) + b"SendRecv\0",
        struct.pack("<QI", 2**64 - 1, 2**32 - 1) + b"AllGather",
        bytes(10),
    ]
    stacks = [FRAMES + struct.pack("<HH", 7, len(body)) + body for body in bodies]
    data = message(11, struct.pack("<Q", 3), stacks[0])
    for correlation, stack in enumerate(stacks, 20):
        data += message(4, SITE + struct.pack("<QdIiII", 1, 2.0, correlation, 211, 1, 0), stack)
        data += array(5, kernel(2, 9, correlation, 7))
    return data


def incidents():
    """Memory that grows until an allocation fails, and a hang that ends."""
    data = message(11, struct.pack("<Q", 3), FRAMES)
    for step in range(1, 9):
        size, has_failed = step << 30, step == 8
        level = 1 << 20, size, size - 4096
        fixed = struct.pack(
            "<Q4I11Q", step, 0, has_failed, 1, 0, *level, *level, size, size, 9 << 30, 99, 3
        )
        data += array(
            18, *(struct.pack("<3QII", 3, 4096, size // 2, 2, f) for f in (0, 3)), fixed=fixed
        )
    data += message(20, struct.pack("<II16s", 1, 2, b"main"), FRAMES)
    for flags in 3, 11:
        fixed = struct.pack("<QQ4I", 1, 5 * 10**9, flags, 0, 2, 0)
        data += array(19, SITE + struct.pack("<QQII", 3, 20, 2, 1), fixed=fixed)
    return data


def visits():
    """A graph that is timed whole and then split, in a process that is coarse for a time."""
    graph = struct.pack("<QQII", 2, 0, 0, 1)
    data = name(12, b"[whole graph]") + name(13, b"a reason")
    for correlation, timing, kernel_name in (6, 2, 12), (7, 1, 9), (8, 2, 12):
        data += message(4, graph + struct.pack("<QdIiII", 1, 2.0, correlation, -514, 1, 0))
        fixed = struct.pack("<II", timing, 50_000)
        data += array(5, kernel(2, 9, correlation, 7, kernel_name), fixed=fixed)
    return data + array(3, graph + struct.pack("<Q", 6))


def coarse_status():
    return message(1, struct.pack("<QII416xQQQ", 2, 1, 1 << 8, 13, 1 << 20, 1 << 25))


def timeline():
    return (
        array(9, struct.pack("<IIi", 7, 3, 0), struct.pack("<IIi", 8, 1, -1))
        + message(11, struct.pack("<Q", 3), FRAMES)
        + array(10, struct.pack("<QQI4x8s", 5, 900, 1, b"step"))
        + array(7, call(10, 20, 5, 1), call(30, 40, 6, 3), call(50, 60, 7, 6, 7))
        + array(7, call(70, 80, 8, 7, 8), call(90, 800, 9, 5, 8))
        + array(
            8,
            kernel(100, 300, 5, 7) + struct.pack("<QI4B", 0, 0, 1, 0, 0, 0),
            kernel(400, 700, 6, 8) + struct.pack("<QI4B", 1 << 20, 1, 2, 1, 1, 3),
        )
    )


def pc_samples():
    head = struct.pack("<QQQII", 1, 2, 0, 0, 20)
    return (
        name(10, b"smsp__pcsamp_warps_issue_stalled_barrier")
        + name(11, b"spin.cu")
        + array(12, *(struct.pack("<QQQ4I", 9, 10, 11, n, 16, 5, 0) for n in (0, 7)), fixed=head)
    )


def full_sized():
    """For each seed, its messages of the largest size, and whether it keeps a timeline."""
    full = {"fill_to": MESSAGE_MAX}
    graph = struct.pack("<QQII", 2, 0, 0, 1)
    launch = struct.pack("<QdIiII", 1, 2.0, 6, 311, 1, 0)
    operation = kernel(100, 300, 5, 7) + struct.pack("<QI4B", 0, 0, 1, 0, 0, 0)
    pc_head = struct.pack("<QQQII", 1, 2, 0, 0, 20)
    pc = struct.pack("<QQQ4I", 9, 10, 11, 1, 16, 5, 0)
    longest_name = message(2, struct.pack("<Q", 9), b"k", fill_to=24 + NAME_MAX)
    return {
        "name": (longest_name + samples(), False),
        "counts": (array(3, SITE + struct.pack("<Q", 3), counter=0, **full), False),
        "stack": (
            message(4, SITE + launch, FRAMES, counter=4, **full) + array(5, kernel(2, 9, 6, 7)),
            False,
        ),
        "graph": (
            message(4, graph + launch) + array(5, kernel(2, 900, 6, 7), counter=0, **full),
            False,
        ),
        "calls": (timeline() + array(7, call(10, 20, 5, 1), counter=56, **full), True),
        "operations": (timeline() + array(8, operation, counter=0, **full), True),
        "pc-samples": (pc_samples() + array(12, pc, fixed=pc_head, counter=24, **full), False),
    }


def session(events, wants_timeline=False, kernel_name=b"_Z4spinl"):
    """The events between two statuses. An odd size tells events.c to keep a timeline."""
    data = (
        message(1, struct.pack("<QII", 1, 1, 0))
        + array(6, struct.pack("<9I16x4s", 0, 132, 1980000, 8, 2048, 32, 65536, 233472, 1024, b"G"))
        + name(9, kernel_name)
        + events
        + message(1, struct.pack("<QII", 2, 1, 0), struct.pack("<QQ", 3, 0), 8)
    )
    return data + bytes((len(data) + wants_timeline) % 2)


def records_of(recording):
    records, rest = b"", recording[12:]
    while rest:
        chunk = zlib.decompressobj()
        records += chunk.decompress(rest[8:])
        rest = chunk.unused_data
    return records


def main(directory):
    recording = (DATA / "version-1.gputap").read_bytes()
    seeds = {
        "reader/file": recording,
        "reader/chunk": zlib.decompressobj().decompress(recording[20:]),
        "reader/hardware": records_of(hardware.with_everything()),
        "events/samples": session(samples()),
        "events/visits": session(samples() + visits() + coarse_status()),
        "events/loop": session(loop() + samples() + visits()),
        "events/incidents": session(loop() + incidents(), False, NCCL_KERNEL),
        "events/timeline": session(timeline(), wants_timeline=True),
        "events/collectives": session(collectives() + samples(), False, NCCL_KERNEL),
        "events/collectives-timeline": session(collectives() + timeline(), True, NCCL_KERNEL),
        "events/pc-samples": session(samples() + pc_samples()),
    }
    seeds |= {f"events/full-{seed}": session(*each) for seed, each in full_sized().items()}
    seeds |= {f"unwinder/{seed}": each for seed, each in stack_seeds.for_unwinder().items()}
    seeds |= {f"python/{seed}": each for seed, each in stack_seeds.for_python().items()}
    for fault, is_timeline in itertools.product(["host", "kernel"], [False, True]):
        job = Job(ranks=3, steps=8, fault=fault, slow=[1], by=1, skew_ns=10**6, ragged=True)
        files = [job.recording(rank, is_timeline, share=0.9) for rank in range(job.ranks)]
        seeds[f"reader/job-{fault}-{is_timeline}"] = recording[:8].join(map(records_of, files))
    for style in traces.STYLES:
        seeds[f"trace/{style}"] = traces.training(steps=1, style=style, rank=0).text().encode()
    for path in DATA.rglob("*.gputap"):
        if path.stat().st_size <= LARGEST_SEED:
            seeds[f"reader/{path.stem}"] = records_of(path.read_bytes())
    for seed, content in seeds.items():
        (directory / seed).parent.mkdir(parents=True, exist_ok=True)
        (directory / seed).write_bytes(content)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
