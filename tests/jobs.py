"""Simulated data-parallel jobs, written as the recordings that their ranks would leave.

Each step has host work, three kernels, an all-reduce that a fourth kernel hides in part, a second
all-reduce and an update. Ranks differ a little in speed, each step has jitter, and now and then a
rank stalls. A `Job` also knows the truth that a report should come to.
"""

import dataclasses
import random
import struct
import zlib

MS = 1_000_000
EPOCH_NS = 1_790_000_000 * 10**9
KERNELS = {"embed": 5 * MS, "attention": 25 * MS, "matmul": 40 * MS, "matmul_backward": 20 * MS}
NCCL, UPDATE = "ncclDevKernel_AllReduce_Sum_f32_RING_LL", "update"
BUCKETS = [(100_000_000, 4 * MS), (50_000_000, 2 * MS)]  # bytes, and the time of their transfer
HOST_NS, UPDATE_NS = MS, 3 * MS
OWN_NS = HOST_NS + sum(KERNELS.values()) + UPDATE_NS
LOADING_LINE, SLOW_LINE, MODEL_LINE = 5, 7, 10
SIMULATED, TIMELINE = 1, 1 << 18
GPU_IS_IDLE = 1


@dataclasses.dataclass
class Job:
    ranks: int = 8
    steps: int = 20
    seed: int = 0
    fault: str = ""  # gpu, kernel, host or wandering
    slow: tuple = ()  # the ranks that have it
    by: float = 0.05  # of a rank's own time
    every: int = 1  # it comes in one step of so many
    spread: float = 0.005  # of the ranks' speeds
    jitter: float = 0.02
    stalls: float = 0.05  # in a step, each of which costs some rank half of its time
    has_sizes: bool = True
    skew_ns: int = 0  # by which a host's clock may be out
    ragged: bool = False  # each rank's capture misses some steps at either end
    label: str = "1"
    host: str = "node"
    has_labels: bool = True

    def __post_init__(self):
        self.random = random.Random(self.seed)
        self.speeds = [self.random.gauss(1, self.spread) for _ in range(self.ranks)]
        self.clocks = [round(self.random.uniform(-1, 1) * self.skew_ns) for _ in self.speeds]
        self.runs = [[] for _ in self.speeds]  # of each step: name, start, end and bucket
        self.idles = [[] for _ in self.speeds]  # of each step: start, end and line
        self.starts = [0]
        for step in range(self.steps):
            self.starts.append(self.run_step(step, self.starts[-1]))
        self.step_ns = self.starts[-1] / self.steps

    def run_rank(self, rank, now, is_slow):
        """Returns when it comes to each collective."""
        extra = round(self.by * OWN_NS) if is_slow else 0
        stall = OWN_NS // 2 if self.random.random() < self.stalls / self.ranks else 0
        idles = [(now, now := now + HOST_NS + stall, LOADING_LINE)]
        if self.fault in ("host", "wandering"):
            idles.append((now, now := now + extra, SLOW_LINE))
        factor = self.speeds[rank] * self.random.gauss(1, self.jitter)
        runs = []
        for name, ns in KERNELS.items():
            ns *= factor * (1 + self.by if is_slow and self.fault == "gpu" else 1)
            ns += extra if self.fault == "kernel" and name == "attention" else 0
            runs.append((name, now, now := now + round(ns), None))
        self.runs[rank].append(runs)
        self.idles[rank].append(idles)
        return runs[-1][1:3]

    def run_step(self, step, now):
        slow = [self.random.randrange(self.ranks)] if self.fault == "wandering" else self.slow
        slow = () if step % self.every else slow
        arrivals = [self.run_rank(rank, now, rank in slow) for rank in range(self.ranks)]
        for bucket, (_, transfer_ns) in enumerate(BUCKETS):
            starts = [max(arrival[bucket], now) for arrival in arrivals]
            now = max(starts) + transfer_ns
            for runs, start in zip(self.runs, starts):
                runs[-1].append((NCCL, start, now - self.random.randrange(3000), bucket))
        for runs in self.runs:
            runs[-1].append((UPDATE, now, now + UPDATE_NS, None))
        return now + UPDATE_NS

    def recording(self, rank, timeline, share=0.3):
        """In samples, `share` of the launches are timed."""
        cut = [self.random.randrange(self.steps // 4) if self.ragged else 0 for _ in "ab"]
        file = RankFile(self, rank, range(cut[0], self.steps - cut[1]), timeline)
        file.add_timeline() if timeline else file.add_samples(share)
        return file.finish()

    def write(self, directory, timeline=False):
        directory.mkdir(exist_ok=True)
        for rank in range(self.ranks):
            path = directory / f"job-{self.label}-rank-{rank}.gputap"
            path.write_bytes(self.recording(rank, timeline))
        return directory


def leb(number):
    out = bytearray()
    while number > 127:
        out.append(number & 127 | 128)
        number >>= 7
    out.append(number)
    return out


def pack(*fields):
    return b"".join(leb(x) if isinstance(x, int) else leb(len(x)) + x for x in fields)


def zigzag(number):
    return 2 * number if number >= 0 else -2 * number - 1


class RankFile:
    """One rank's recording; docs/recording.md has the format."""

    def __init__(self, job, rank, steps, timeline):
        self.job, self.rank, self.steps = job, rank, steps
        self.records, self.strings, self.frames, self.stacks = [], {"": 0}, 0, 0
        self.origin, self.end = job.starts[steps[0]], job.starts[steps[-1] + 1]
        self.unix = EPOCH_NS + job.clocks[rank]
        self.add(1, self.unix + self.origin, b"simulated")
        self.add(3, 0, 100 + rank % 8, SIMULATED | timeline * TIMELINE, 0, self.text("python"))
        labels = {"rank": rank, "host": f"{job.host}{rank // 8}", "slurm_job": job.label}
        for name, value in labels.items() if job.has_labels else ():
            self.add(24, 0, self.text(name), self.text(str(value)))
        self.sites = {name: site for site, name in enumerate([*KERNELS, NCCL, UPDATE])}
        for name in self.sites:
            self.add(4, 0, self.text(name), 0, 0)
            self.add(5, self.text(name), 0, 20 if name == NCCL else 7, 1, 1, 1, 32, 1, 1)
        self.lines = {line: self.stack(line) for line in (LOADING_LINE, SLOW_LINE, MODEL_LINE)}
        self.launch_stacks = {None: self.lines[MODEL_LINE]}
        for bucket, (size, _) in enumerate(BUCKETS):
            frame = 7, self.text("AllReduce"), self.text("0xabc"), job.ranks, size
            self.launch_stacks[bucket] = self.stack(MODEL_LINE, *[frame] * job.has_sizes)
        self.add_steps(b"")

    def add(self, kind, *fields):
        self.records.append(pack(kind, pack(*fields)))

    def text(self, text):
        if text not in self.strings:
            self.strings[text] = len(self.strings)
            self.add(2, text.encode())
        return self.strings[text]

    def stack(self, line, *inner):
        for frame in *inner, (2, self.text("step"), self.text("train.py"), line):
            self.add(6, *frame)
        self.add(8, *range(self.frames, self.frames + len(inner) + 1))
        self.frames += len(inner) + 1
        self.stacks += 1
        return self.stacks

    def add_steps(self, entries):
        self.add(29, 0, 1, self.text("embed"), 0, entries)

    def launches(self):
        return [run for step in self.steps for run in self.job.runs[self.rank][step]]

    def add_samples(self, share):
        for name, start, end, bucket in self.launches():
            if self.job.random.random() < share:
                site, stack = self.sites[name], self.launch_stacks[bucket]
                weight = round(1024 / share)
                self.add(9, site, stack, start - self.origin, weight, pack(site, 0, end - start))

    def add_timeline(self):
        calls, operations, last = [], [], 0
        for name, start, end, bucket in self.launches():
            site, stack = self.sites[name], self.launch_stacks[bucket]
            delta, last = zigzag(self.unix + start - last), self.unix + start
            call_delta = delta if calls else zigzag(last - 5000)
            calls.append(pack(call_delta, 2, 4000, 1, 100, site, stack, 0, 0))
            operations.append(pack(delta, 2, end - start, 1, site, 2 * (name == NCCL), 0, 0, 0, 0))
        self.add(16, 0, 9, b"".join(calls))
        self.add(17, 0, 10, b"".join(operations))

    def add_host_samples(self, count=200):
        idles = [idle for step in self.steps for idle in self.job.idles[self.rank][step]]
        moments = sorted(self.job.random.randrange(self.origin, self.end) for _ in range(count))
        for moment in moments:
            while idles and idles[0][1] <= moment:
                idles.pop(0)
            is_idle = bool(idles) and idles[0][0] <= moment
            found = (GPU_IS_IDLE, self.lines[idles[0][2]]) if is_idle else (0, 0)
            self.add(31, 0, moment - self.origin, (self.end - self.origin) // count, *found)

    def finish(self):
        length, starts, steps = self.end - self.origin, self.job.starts, len(self.steps)
        counts = [(site, steps * (1 + (name == NCCL))) for name, site in self.sites.items()]
        self.add_host_samples()
        self.add(10, 0, 0, length, len(self.launches()), 0, b"".join(pack(*c) for c in counts))
        self.add_steps(b"".join(pack(0, starts[i + 1] - starts[i]) for i in self.steps))
        self.add(13, length, 0)
        records = b"".join(self.records)
        packed = zlib.compress(records, 1)
        return b"\x89GPUTAP\n" + struct.pack("<3I", 1, len(packed), len(records)) + packed
