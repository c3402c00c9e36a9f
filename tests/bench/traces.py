"""Times `gputap report` on traces of 0.1 and 1 GB, and fails if it misses its limits.

A trace is one step of a deep model, repeated with later times and new ids. It needs 1 GB in TMPDIR.
"""

import gzip
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests import traces
from tests.harness import GPUTAP

GB = 10**9
MOST_SECONDS, MOST_BYTES, MOST_RATIO = 20, GB, 13
LAYERS = 200
NUMBERED = re.compile(r'("(?:ts|id|correlation|Sequence number)": )(\d+)')


def model_step(helpers: int) -> traces.Trace:
    """Each layer calls that many small Python functions, as the GPU waits."""
    trace = traces.Trace(with_stack=helpers > 0)
    main, engine, nodes = trace.main, trace.thread(), []
    with main.step(), main.python("train.py", 1, "train"), main.module("Net_0"):
        for layer in range(LAYERS):
            with main.module(f"Block_{layer}"):
                for helper in range(helpers):
                    with main.python("torch/nn/functional.py", helper + 1, "helper"):
                        main.work(traces.US)
                nodes += traces.run_model(main)
                main.synchronize()
        for layer in range(LAYERS):
            traces.run_backward(main, engine, nodes[2 * layer : 2 * layer + 2])
        main.synchronize()
    return trace


def bare_launches() -> traces.Trace:
    """The most kernels to a byte."""
    trace = traces.Trace()
    with trace.main.step():
        for number in range(10 * LAYERS):
            trace.main.launch(f"kernel_{number % 50}", 3 * traces.US)
    return trace


def write_repeated(path: Path, step: traces.Trace, size: int) -> int:
    """Returns how many kernels it has written."""
    text = ",\n".join(map(json.dumps, step.events))
    numbers = [int(number) for _, number in NUMBERED.findall(text)]
    template = NUMBERED.sub(r"\1%d", text.replace("%", "%%"))
    period_us, count = step.main.now // traces.US + 10, 0
    shifts = [period_us if "ts" in key else 10**5 for key, _ in NUMBERED.findall(text)]
    with path.open("w") as out:
        out.write('{"schemaVersion": 1, "traceEvents": [\n')
        while out.tell() < size:
            shifted = tuple(number + count * shift for number, shift in zip(numbers, shifts))
            out.write((",\n" if count else "") + template % shifted)
            count += 1
        out.write("]}\n")
    return count * sum(event.get("cat") == "kernel" for event in step.events)


def measure(path: Path, kernels: int) -> tuple[float, float, int]:
    """Returns the seconds on the clock and on the CPU, and the most bytes of memory."""
    start = time.monotonic()
    with subprocess.Popen([GPUTAP, "report", path], stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout and f" in {kernels:,} kernels" in process.stdout.read()
        usage = os.wait4(process.pid, 0)[2]
    return time.monotonic() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024


def gzipped(path: Path) -> Path:
    with path.open("rb") as plain, gzip.open(path.with_suffix(".gz"), "wb", 1) as packed:
        shutil.copyfileobj(plain, packed)
    return path.with_suffix(".gz")


def main() -> int:
    cases = [
        ("Python stacks", model_step(40), False),
        ("Python stacks, gzipped", model_step(40), True),
        ("Operators and kernels", model_step(0), False),
        ("Kernels alone", bare_launches(), False),
    ]
    misses = 0
    print("| 1 GB of | Kernels | Time | CPU time | Memory | CPU time over that of 0.1 GB |")
    for name, step, is_gzipped in cases:
        results = []
        for size in GB // 10, GB:
            with tempfile.TemporaryDirectory() as directory:
                path = Path(directory, "trace.json")
                kernels = write_repeated(path, step, size)
                results.append(measure(gzipped(path) if is_gzipped else path, kernels))
        (seconds, cpu, memory), ratio = results[1], results[1][1] / results[0][1]
        print(
            f"| {name} | {kernels:,} | {seconds:.1f} s | {cpu:.1f} s | {memory / 1e6:.0f} MB "
            f"| {ratio:.1f} |",
            flush=True,
        )
        misses += seconds > MOST_SECONDS or memory > MOST_BYTES or ratio > MOST_RATIO
    return misses


if __name__ == "__main__":
    sys.exit(main())
