"""PyTorch, Triton and JAX on the GPU."""

import functools
import importlib.util
import sys
from pathlib import Path

import pytest

from tests.harness import (
    INJECTED,
    ROOT,
    TORCH_LOOPS,
    ask,
    by_name,
    errors_against,
    finish,
    folded,
    losses,
    record,
    record_running,
    recording_of,
    report,
    start,
)


SECONDS = 15


def test_unmodified_program_leads_from_python_line_to_kernel(recording):
    profile = record(recording, sys.executable, ROOT / "examples/model.py", "--seconds", 2)
    source = (ROOT / "examples/model.py").read_text().splitlines()

    def frame(function, text):
        return (
            f"{function} (model.py:{next(n for n, line in enumerate(source, 1) if text in line)})"
        )

    (silu,) = (kernel for kernel in profile["kernels"] if "silu" in kernel["name"])
    assert silu["eager_launches"] and silu["graph_launches"] and silu["registers"]
    paths = [path for path, _ in folded(recording, "--kernel", "silu")]
    assert any(frame("Block.mlp", "F.silu") in path for path in paths)
    assert any(frame("graph_decode.<locals>.replay", "graph.replay()") in path for path in paths)
    assert losses(profile) == {}


@functools.cache
def reference_run(workload, number):
    """Also fault 6: a dormant agent leaves torch.profiler working."""
    with start(*TORCH_LOOPS, env=INJECTED) as program:
        ask(program, "run", workload, 3)  # until the clocks have settled
        kernels = ask(program, "profile", workload, 3 if workload == "training" else 0.5)
    return {name.replace(" ", ""): value for name, value in kernels.items()}


# Kernels of a microsecond differ by 5% from one process to the next, so they get a median.
@pytest.mark.parametrize(
    "workload, references, options",
    [("training", 1, []), ("training", 1, ["--pc"]), ("graph-decode", 3, [])],
    ids=["training", "training with PC sampling", "graph-decode"],
)
def test_estimates_match_torch_profiler(recording, workload, references, options):
    env = INJECTED | ({"PARCAGPU_PC_SAMPLING_RATE": 50_000} if options else {})
    with start(*TORCH_LOOPS, env=env) as program:
        ask(program, "run", workload, 2)
        with recording_of(program.pid, recording, *options):
            steps = len(ask(program, "run", workload, SECONDS))
    profile = report(recording)
    kernels = {name.replace(" ", ""): kernel for name, kernel in by_name(profile).items()}
    runs = [reference_run(workload, number) for number in range(references)]
    truth = {
        name: sorted((each[name] for each in runs), key=lambda v: v[1])[references // 2]
        for name in runs[0]
    }
    total, each = errors_against(
        {name: ns * steps for name, (_, ns) in truth.items()},
        {name: kernel["gpu_ns"] for name, kernel in kernels.items()},
    )
    print(
        f"{steps} steps, {profile['samples']} timed, total {total:+.2%}, {profile['notes']}, "
        + ", ".join(f"{error:+.1%}" for error in sorted(each.values())),
        profile["counters"],
    )
    assert abs(total) < 0.03 and ("pc_samples" in profile["kernels"][0]) == bool(options)
    assert {name[:90]: error for name, error in each.items() if abs(error) > 0.05} == {}
    assert profile["launches"] == pytest.approx(steps * sum(n for n, _ in truth.values()), rel=0.01)


def test_steps_aside_for_torch_profiler(recording):
    """Fault 6."""
    with start(*TORCH_LOOPS, env=INJECTED) as program:
        ask(program, "run", "eager-decode", 0)
        before = ask(program, "profile", "eager-decode", 0)
        profile = record_running(recording, program.pid, 0.3)
        assert before and ask(program, "profile", "eager-decode", 0).keys() == before.keys()
        _, errors = finish(program)
    print(profile["processes"])
    assert "holds CUPTI" in profile["processes"][0]["off"] and errors.count("gputap[") == 1


def test_uses_the_frameworks_cupti_and_survives_a_later_profiler(recording):
    """Faults 6 and 7."""
    with start(
        *TORCH_LOOPS, env=INJECTED | {"GPUTAP_CUPTI_PATH": "/usr/local/cuda/lib64"}
    ) as program:
        ask(program, "run", "eager-decode", 0)
        with recording_of(program.pid, recording):
            ask(program, "run", "eager-decode", 0.5)
            print(
                len(ask(program, "profile", "eager-decode", 0.2)), "kernels seen by torch.profiler"
            )
            ask(program, "run", "eager-decode", 1)
        maps = Path(f"/proc/{program.pid}/maps").read_text().split()
        assert len({word for word in maps if "libcupti" in word}) == 1
        print(finish(program)[1][-300:])
    print(losses(report(recording)), report(recording)["counters"])
    assert report(recording)["samples"]


@pytest.mark.parametrize("framework, kernel", [("triton", "double_each"), ("jax", "fusion")])
def test_other_frameworks(recording, framework, kernel):
    if not importlib.util.find_spec(framework):
        pytest.skip(f"{framework} is not installed")
    profile = record(recording, sys.executable, ROOT / "tests/gpu/frameworks.py", framework)
    found = [row for row in profile["kernels"] if kernel in row["name"] and row["samples"]]
    print([(row["name"], row["launches"]) for row in found], profile["notes"])
    assert 1000 in [row["launches"] for row in found]
    assert any(
        f"run_{framework} (frameworks.py" in frame
        for path, _ in folded(recording)
        for frame in path
    )
