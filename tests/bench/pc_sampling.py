"""What PC sampling costs a training step. docs/performance.md gives the method and the result."""

import tempfile
from pathlib import Path

from tests.bench.intervals import slowdown
from tests.harness import INJECTED, TORCH_LOOPS, ask, losses, recording_of, report, start

STEPS_IN_A_BLOCK = 10  # the GPU's clock swings at its power limit, so single steps are not alike


def blocks(count, subject, control):
    """The ratio of the two programs' times in each block. They take turns, a step at a time."""
    ratios = []
    for _ in range(count):
        turns = [
            [sum(ask(each, "run", "training", 0)) for each in (subject, control)]
            for _ in range(STEPS_IN_A_BLOCK)
        ]
        ours, theirs = map(sum, zip(*turns))
        ratios.append(ours / theirs)
    return ratios


def main():
    with tempfile.TemporaryDirectory() as scratch, start(
        *TORCH_LOOPS, env=INJECTED | {"PARCAGPU_PC_SAMPLING_RATE": 50_000}
    ) as subject, start(*TORCH_LOOPS) as control:
        recording = Path(scratch) / "bench.gputap"
        waiting = blocks(8, subject, control)[1:]
        with recording_of(subject.pid, recording, "--pc"):
            sampling = blocks(16, subject, control)[1:]
        profile = report(recording)
    samples = sum(kernel.get("pc_samples", 0) for kernel in profile["kernels"])
    assert samples, profile["notes"]
    print(
        f"Training is {slowdown(waiting)}% slower than bare while the sampler waits, "
        f"and {slowdown(sampling)}% with it on; {samples:,} samples, lost {losses(profile)}"
    )


if __name__ == "__main__":
    main()
