"""What PC sampling costs a training step. docs/performance.md gives the method and the result."""

import collections
import statistics
import tempfile
from pathlib import Path

from tests.bench.overhead import difference
from tests.harness import INJECTED, TORCH_LOOPS, ask, losses, recording_of, report, start


def main():
    ratios = collections.defaultdict(list)

    def take_turns(mode, turns):
        for _ in range(turns):
            times = (ask(each, "run", "training", 0) for each in (subject, control))
            ours, theirs = map(statistics.mean, times)
            ratios[mode].append(ours / theirs)

    with tempfile.TemporaryDirectory() as scratch, start(
        *TORCH_LOOPS, env=INJECTED | {"PARCAGPU_PC_SAMPLING_RATE": 50_000}
    ) as subject, start(*TORCH_LOOPS) as control:
        recording = Path(scratch) / "bench.gputap"
        take_turns("warm-up", 6)
        take_turns("off", 80)
        with recording_of(subject.pid, recording, "--pc"):
            take_turns("warm-up", 3)
            take_turns("on", 80)
        profile = report(recording)
    samples = sum(kernel.get("pc_samples", 0) for kernel in profile["kernels"])
    assert samples, profile["notes"]
    print(
        f"Training with PC sampling: {difference(ratios['on'], ratios['off'])}%; "
        f"{samples:,} samples, lost {losses(profile)}"
    )


if __name__ == "__main__":
    main()
