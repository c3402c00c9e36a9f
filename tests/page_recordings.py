"""Simulated recordings that have something for every view of the HTML report, or much of one."""

import random

from tests.hardware import WARM, add_reading
from tests.jobs import LOADING_LINE, MODEL_LINE, MS, NCCL, UPDATE, Job, RankFile, pack, zigzag

NATIVE, PYTHON, RANGE, MODULE, BACKWARD = 1, 2, 3, 5, 6
EXITED = 8
GB = 10**9
HOSTILE = "<img src=x onerror=alert(1)><b>"
MATMUL = (
    "void at::native::matmul<at::native::(anonymous namespace)::Tile<float>, 4>(float const*, int)"
)
PODS = ["web-0", "web-0", HOSTILE, HOSTILE]
LEAK = "keep", "train.py", 40


class File(RankFile):
    """A rank's recording, with shorter ways to make stacks."""

    def __init__(self, job, rank, timeline=False):
        super().__init__(job, rank, range(job.steps), timeline)
        self.variants = len(self.sites)

    def frame(self, kind, name="", file="", position=0):
        self.add(6, kind, self.text(name), self.text(file), position)
        self.frames += 1
        return self.frames - 1

    def line(self, function, file, line):
        return self.frame(PYTHON, function, file, line)

    def native(self, function):
        frame = self.frame(NATIVE, "libtorch.so", position=len(self.strings))
        self.add(7, frame, self.text(function), 0, 0)
        return frame

    def stack_of(self, *frames):
        """The outermost comes first."""
        self.add(8, *reversed(frames))
        self.stacks += 1
        return self.stacks

    def variant(self, name, stream=7):
        self.add(5, self.text(name), 0, stream, 132, 1, 1, 384, 1, 1, 168, 200_000)
        self.variants += 1
        return self.variants - 1

    def sample(self, name, stack, start, ns, variant=None):
        site = self.sites[name]
        self.add(9, site, stack, start, 1024, pack(site if variant is None else variant, 0, ns))


def add_model(file):
    """Two lines take turns at launching matmul, through a native function called gemm."""
    step = file.line("step", "train.py", MODEL_LINE)
    block = [step, file.frame(MODULE, "blocks.0", "Block")]
    gemm, matmul = file.native("cublas::gemm"), file.variant(MATMUL)
    stacks = {
        "embed": [file.stack_of(step, file.frame(RANGE, HOSTILE))],
        "attention": [file.stack_of(*block, file.line("attend", "model.py", 20))],
        "matmul": [file.stack_of(*block, file.line("mlp", "model.py", n), gemm) for n in (30, 31)],
        "matmul_backward": [file.stack_of(step, file.frame(BACKWARD), *block[1:])],
        UPDATE: [file.stack_of(step, file.frame(RANGE, "Optimizer.step"))],
    }
    for step in file.steps:
        for name, start, end, bucket in file.job.runs[file.rank][step]:
            choices = [file.launch_stacks[bucket]] if name == NCCL else stacks[name]
            variant = matmul if name == "matmul" else None
            file.sample(name, choices[step % len(choices)], start, end - start, variant)


def add_memory(file, runs_out):
    """Rank N gains N + 1 tenths of a GB at line 40, twenty times, over 8 GB from line 3."""
    weights, leak = (file.stack_of(file.line(*at)) for at in [("load", "train.py", 3), LEAK])
    for number in range(1, 21):
        leaked = number * (file.rank + 1) * GB // 10
        used = 8 * GB + leaked
        level = [0, used + GB, used]
        holders = pack(weights, 1, 8 * GB, 8 * GB, 1) + pack(leak, 1, leaked, leaked, number)
        failure = [1, 70 * GB, leak] if runs_out and number == 20 else [0, 0, 0]
        sizes = *level, *level, used, used + GB, 80 * GB
        file.add(33, 0, 0, file.end * number // 20, *sizes, 0, *failure, holders)


def add_hang(file):
    candidate = pack(file.text("attention"), 0, file.lines[MODEL_LINE], 25 * MS, 1, 1)
    thread = pack(100, 0, file.text(HOSTILE), file.lines[LOADING_LINE])
    file.add(34, 0, 0, file.end, 2000 * MS, 3, 1, candidate, thread)


def add_gpu(file, is_hot):
    file.uuid = file.text(f"GPU-{file.rank}")
    file.add(14, 0, 0, file.text("Simulated GPU"), file.uuid)
    for tenth in range(1, file.end // (100 * MS)):
        is_slow = is_hot and tenth > 20
        add_reading(file, tenth * 100 * MS, 1000 if is_slow else 2000, WARM * is_slow, busy=0.9)


def eventful_job(directory):
    """Four ranks in two pods. Rank 1 is hot, rank 2 late, and rank 3 ends, out of memory."""
    job = Job(ranks=4, steps=40, fault="host", slow=[2], by=0.5)
    directory.mkdir()
    for rank, pod in enumerate(PODS):
        file = File(job, rank)
        file.add(24, 0, file.text("pod"), file.text(pod))
        add_gpu(file, is_hot=rank == 1)
        add_model(file)
        add_memory(file, runs_out=rank == 3)
        if rank == 0:
            add_hang(file)
            file.add(11, 0, file.text("pc_unattributed_samples"), 1234)
        if rank == 3:
            file.add(3, 0, 103, 1 | EXITED, 0, file.text("python"))
        (directory / f"rank-{rank}.gputap").write_bytes(file.finish())
    return directory


def many_stacks(path, count):
    """Each has 12 Python and 28 native frames. They part within the first 6, and share no more."""
    file, pick = File(Job(ranks=1), 0), random.Random(0)
    lines = [file.line(f"function_{n}", f"module_{n % 100}.py", n) for n in range(1, 5001)]
    natives = [file.native(f"at::native::operator_{n}<float>(Tensor&)") for n in range(5000)]
    variants = [file.variant(f"void kernel_{n}<float, 4>(float*)") for n in range(2000)]
    for number in range(count):
        outer = [lines[10 * depth + number // 10**depth % 10] for depth in range(6)]
        stack = file.stack_of(*outer, *pick.choices(lines, k=6), *pick.choices(natives, k=28))
        ns = round(1000 * pick.paretovariate(1.2))
        file.sample("matmul", stack, file.end * number // count, ns, pick.choice(variants))
    path.write_bytes(file.finish())
    return path


def long_timeline(path, count, streams=1):
    """Kernels of 10 µs, 75,000 a second, as in compiled decode. Every 50th has any stream."""
    job = Job(ranks=1, steps=count // 7000 + 1)
    file = File(job, 0, timeline=True)
    variants = [file.variant("decode", stream=7 + 4 * number) for number in range(streams)]
    for first in range(0, count, 100_000):
        entries = []
        for number in range(first, min(first + 100_000, count)):
            start = 13_333 if entries else file.unix + 13_333 * number
            variant = variants[0 if number % 50 else number // 50 % streams]
            entries.append(pack(zigzag(start), 2, 10_000, 1, variant, 0, 0, 0, 0, 0))
        file.add(17, 0, 10, b"".join(entries))
    path.write_bytes(file.finish())
    return path
