"""PyTorch, Triton and JAX on the GPU."""

import collections
import importlib.util
import statistics
import sys
from pathlib import Path

import pytest

from tests.gpu.conftest import IF_LONG, LONG
from tests.gpu.frameworks import LLAMA_LAYERS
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
    recording_of,
    report,
    start,
)

# Launches of one site differ in training, which therefore needs more samples.
SECONDS = {"training": 14, "graph-decode": 4, "eager-decode": 5}
# Starts of torch.profiler, and the seconds of each. In eager decode, one short kernel takes about
# 10% longer at every fourth start of CUPTI in a process, so the reference is a median.
REFERENCES = {"training": (1, 3), "graph-decode": (1, 0.5), "eager-decode": (4, 0.1)}


@pytest.mark.side_by_side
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


def comparison(name, kernel, count, ns):
    theirs = f"{ns / count / 1e3:.2f}"
    if not kernel:
        return f"missing, against {theirs} µs: {name[:90]}"
    return (
        f"{kernel['mean_ns'] / 1e3:.2f} against {theirs} µs, {kernel['samples']} timed, "
        f"{kernel.get('timing', '')} {kernel['short_name'][:50]}"
    )


def accuracy_case(title, workload, options=()):
    name = "".join([workload, *options])
    programs = {name: INJECTED | {"TEARDOWN_CUPTI": 1}}  # each profile then starts CUPTI anew
    return pytest.param(name, workload, options, id=title, marks=pytest.mark.spares(programs))


ACCURACY_CASES = [
    accuracy_case(each, each) for each in ("training", "graph-decode", "eager-decode")
]
if LONG:
    ACCURACY_CASES.append(accuracy_case("training with PC sampling", "training", ["--pc"]))


def by_torch_profiler(program, workload):
    """Each kernel's launches and nanoseconds in one step."""
    runs, (starts, seconds) = [], REFERENCES[workload]
    for _ in range(starts):
        runs.append(ask(program, "profile", workload, seconds))
        ask(program, "run", workload, 0.05)  # CUPTI leaves
    return {
        name: [statistics.median(values) for values in zip(*(each[name] for each in runs))]
        for name in runs[0]
    }


@pytest.mark.parametrize("spare, workload, options", ACCURACY_CASES)
def test_estimates_match_torch_profiler(recording, spares, spare, workload, options):
    """Both measure one process, since its shortest kernels can differ by 14% from another's."""
    with spares.take(spare) as program:
        ask(program, "run", workload, 2)
        with recording_of(program.pid, recording, *options):
            steps = len(ask(program, "run", workload, SECONDS[workload] * (3 if LONG else 1)))
        ask(program, "run", workload, 1)  # CUPTI leaves, and the clocks stay as they are
        theirs = by_torch_profiler(program, workload)
    profile = report(recording)
    kernels = {name.replace(" ", ""): kernel for name, kernel in by_name(profile).items()}
    truth = {name.replace(" ", ""): value for name, value in theirs.items()}
    total, each = errors_against(
        {name: ns * steps for name, (_, ns) in truth.items()},
        {name: kernel["gpu_ns"] for name, kernel in kernels.items()},
    )
    print(f"{steps} steps, {profile['samples']} timed, total {total:+.2%}", profile.get("timing"))
    print(profile["notes"], profile["counters"], losses(profile))
    for name in sorted(each, key=each.get):
        print(f"{each[name]:+6.1%}", comparison(name, kernels.get(name), *truth[name]))
    assert abs(total) < 0.03 and ("pc_samples" in profile["kernels"][0]) == bool(options)
    assert profile["launches"] == pytest.approx(steps * sum(n for n, _ in truth.values()), rel=0.01)
    assert {name[:90]: error for name, error in each.items() if abs(error) > 0.05} == {}


@pytest.mark.side_by_side
def test_goes_on_after_torch_profiler(recording):
    """Fault 6."""
    with start(*TORCH_LOOPS, env=INJECTED) as program:
        ask(program, "run", "eager-decode", 0)
        before = ask(program, "profile", "eager-decode", 0)
        with recording_of(program.pid, recording):
            ask(program, "run", "eager-decode", 1.5)
        assert before and ask(program, "profile", "eager-decode", 0).keys() == before.keys()
        _, errors = finish(program)
    profile = report(recording)
    print(profile["processes"], profile["notes"], errors[-500:])
    assert profile["samples"] and not profile["processes"][0]["off"]
    assert "another tool" in " ".join(profile["notes"]) and errors.count("gputap[") <= 1


@pytest.mark.side_by_side
def test_uses_the_frameworks_cupti_and_survives_a_later_profiler(recording):
    """Faults 6 and 7."""
    with start(
        *TORCH_LOOPS, env=INJECTED | {"GPUTAP_CUPTI_PATH": "/usr/local/cuda/lib64"}
    ) as program:
        ask(program, "run", "eager-decode", 0)
        with recording_of(program.pid, recording):
            ask(program, "run", "eager-decode", 0.5)
            assert ask(program, "profile", "eager-decode", 0.2), "torch.profiler saw no kernel"
            ask(program, "run", "eager-decode", 1)
        maps = Path(f"/proc/{program.pid}/maps").read_text().split()
        assert len({word for word in maps if "libcupti" in word}) == 1
        print(finish(program)[1][-300:])
    print(losses(report(recording)), report(recording)["counters"])
    assert report(recording)["samples"]


@pytest.mark.parametrize("framework, kernel", [("triton", "double_each"), ("jax", "fusion")])
@pytest.mark.side_by_side
def test_other_frameworks(recording, framework, kernel):
    if not importlib.util.find_spec(framework):
        pytest.skip(f"{framework} is not installed")
    env = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}  # or JAX takes 75% of the GPU's memory
    profile = record(
        recording, sys.executable, ROOT / "tests/gpu/frameworks.py", framework, env=env
    )
    found = [row for row in profile["kernels"] if kernel in row["name"] and row["samples"]]
    print([(row["name"], row["launches"]) for row in found], profile["notes"])
    assert 1000 in [row["launches"] for row in found]
    assert any(
        f"run_{framework} (frameworks.py" in frame
        for path, _ in folded(recording)
        for frame in path
    )


@IF_LONG
@pytest.mark.side_by_side
def test_compiled_graph_kernels_lead_to_their_layers(recording):
    pytest.importorskip("transformers")
    record(recording, sys.executable, ROOT / "tests/gpu/frameworks.py", "llama")
    layers = collections.Counter()
    for path, ns in folded(recording):
        if "[captured]" in path:
            modules = [frame.split()[1] for frame in path if frame.startswith("[module]")]
            layers[modules[-1].rstrip(":")] += ns
    print(layers)
    parts = "self_attn.q_proj", "self_attn.o_proj", "mlp.up_proj", "mlp.down_proj"
    wanted = {f"model.layers.{number}.{part}" for number in range(LLAMA_LAYERS) for part in parts}
    assert wanted | {"lm_head"} <= layers.keys()
    assert layers["model"] + layers["LlamaForCausalLM"] < 0.1 * layers.total()
