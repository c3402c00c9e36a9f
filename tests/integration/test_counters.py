"""`record --counters`, on the simulated CUPTI and from recordings that are written here."""

import contextlib
import re

import pytest

from tests.hardware import add_counters, rank_file
from tests.harness import BUILD, GPUTAP, ROOT, by_name, finish, has_process, report, run, start
from tests.harness import tell, wait_for
from tests.integration.browser import open_page
from tests.integration.programs import python
from tests.integration.test_isolation import helpers_of
from tests.jobs import MS, NCCL, Job

# The states of the simulated GPUs; tests/sim/pm.c has them.
COMPUTING, STREAMING, OVERFLOWING, DENIED, HANGING, CRASHING, OTHER_CLOCK, TURING = range(8)
PROGRAM = """
import select
long, short = Kernel("long", 5_000_000), Kernel("short", 20_000)
while not select.select([sys.stdin], [], [], 0)[0]:
    long.launch(); short.launch(); synchronize()
"""


def counters(profile):
    return {name: kernel.get("counters") for name, kernel in by_name(profile).items()}


def problems(profile):
    return [note for note in profile["notes"] if "GPU's counters" in note]


def is_measured(path):
    long = has_process(path) and counters(report(path)).get("long")
    return long and long["measured_launches"] >= 10


@contextlib.contextmanager
def recording_on(path, gpu, **env):
    """Records until the block ends."""
    command = GPUTAP, "record", "-q", "-o", path, "--counters", "-d", "5m", "--", *python(PROGRAM)
    with start(*command, env={"CUDA_VISIBLE_DEVICES": gpu} | env) as collector:
        yield collector
        tell(collector)
        assert finish(collector) == ("", "")


@pytest.mark.parametrize(
    "gpu, bound, tensor, bandwidth",
    [
        (COMPUTING, "compute", 0.9, 0.2),
        (STREAMING, "memory", 0, 0.85),
        (OVERFLOWING, "neither", 0, 0.2),
    ],
)
def test_kernels_get_the_samples_of_their_gpu(recording, gpu, bound, tensor, bandwidth):
    with recording_on(recording, gpu):
        wait_for(lambda: is_measured(recording), "samples")
    profile = report(recording)
    long, short = counters(profile)["long"], counters(profile)["short"]
    assert (long["bound_by"], long["tensor_ratio"], long["bandwidth_ratio"]) == (
        bound,
        tensor,
        bandwidth,
    )
    assert (long["sm_ratio"], long["instruction_ratio"]) == (1, 0.15) and not problems(profile)
    assert (short["bound_by"], short["why_unknown"], short["sm_ratio"]) == (
        "unknown",
        "too short",
        None,
    )
    text = run(GPUTAP, "report", recording).stdout
    assert "from simulated counters" in text and re.search(r"unknown +too short +short\n", text)
    assert re.search(rf"{bound} +{tensor:.0%} +15% +{bandwidth:.0%} +100% +\d+%  long\n", text)


def sampler_has_ended(collector):
    sampler = helpers_of(collector.pid).get("gputap-counters")
    return not sampler or "zombie" in (sampler / "status").read_text()


@pytest.mark.parametrize(
    "gpu, env, message",
    [
        (DENIED, {}, "this user may not read the GPU's performance counters"),
        (CRASHING, {}, "CUPTI has crashed"),
        (OTHER_CLOCK, {}, "samples make no sense"),
        (TURING, {}, "a TU104, cannot sample"),
        (COMPUTING, {"SIM_MIG": 1}, "cannot sample a MIG instance"),
        (COMPUTING, {"GPUTAP_CUPTI_PATH": BUILD / "sim/12"}, "has no CUPTI 12.6 or later"),
    ],
)
def test_a_gpu_without_counters_is_one_note(recording, gpu, env, message):
    with recording_on(recording, gpu, **env) as collector:
        wait_for(lambda: has_process(recording) and report(recording)["samples"], "a kernel")
        for _ in range(2):  # the sampler starts with the first status after a kernel
            before = report(recording)["duration_ns"]
            wait_for(lambda: report(recording)["duration_ns"] > before, "a status")
        wait_for(lambda: sampler_has_ended(collector), "the sampler to fail")
    profile = report(recording)
    (note,) = problems(profile)
    assert message in note and profile["complete"] and by_name(profile)["long"]["timed"]
    assert counters(profile)["long"]["why_unknown"] == "not sampled"
    assert "Bound by" not in run(GPUTAP, "report", recording).stdout


def test_a_sampler_that_hangs_does_not_hold_the_collector(recording):
    with recording_on(recording, HANGING):
        wait_for(lambda: is_measured(recording), "the first samples")
    (note,) = problems(report(recording))
    assert "did not answer" in note


# The second all-reduce runs alone, and the first beside a fifth of matmul_backward.
USES = {
    "embed": (90, 0, 80, 20),
    "attention": (90, 30, 40, 35),
    "matmul": (100, 85, 25, 10),
    "matmul_backward": (90, 0, 10, 70),
    NCCL: (10, 0, 50, 5),
    "update": (0, 0, 0, 0),
}
STEADY = dict(steps=2, stalls=0, spread=0, jitter=0)


def counted(path, job=None, rank=0, gpu=None, **options):
    file = rank_file(job or Job(ranks=1, **STEADY), rank, True, gpu)
    add_counters(file, USES, **options)
    path.write_bytes(file.finish())
    return path


def verdicts(profile):
    return {name: own["why_unknown"] or own["bound_by"] for name, own in counters(profile).items()}


def test_each_kernel_has_only_its_own_samples(recording):
    profile = report(counted(recording, interval=130_000))
    assert verdicts(profile) == {
        "embed": "memory",
        "attention": "neither",
        "matmul": "compute",
        "matmul_backward": "compute",
        NCCL: "overlaps other work",
        "update": "the counters saw no kernel",
    }
    for name in "embed", "attention", "matmul", "matmul_backward":
        own = counters(profile)[name]
        found = [own[f"{figure}_ratio"] for figure in ("sm", "tensor", "bandwidth", "instruction")]
        assert found == [percent / 100 for percent in USES[name]]
        assert (own["measured_launches"], own["measured_share"]) == (2, 1)


def test_a_kernel_needs_four_whole_samples(recording):
    found = verdicts(report(counted(recording, interval=1_300_000)))
    assert (found["embed"], found["matmul"]) == ("too short", "compute")


def test_launches_without_samples_are_left_out(recording):
    found = counters(report(counted(recording, start=40 * MS, end=130 * MS)))
    assert found["matmul"]["bound_by"] == "compute" and found["matmul"]["measured_share"] == 0.5
    late = report(recording, "--from", 0.1)
    assert (verdicts(late)["matmul"], verdicts(late)["attention"]) == ("not sampled", "neither")
    assert verdicts(report(recording, "--kernel", "^matmul$")) == {"matmul": "compute"}


def test_ranks_on_their_own_gpus_add_up_and_on_one_gpu_are_unknown(tmp_path):
    job = Job(ranks=2, **STEADY)
    apart = [counted(tmp_path / f"{rank}.gputap", job, rank) for rank in range(2)]
    assert counters(report(*apart))["matmul"]["measured_launches"] == 4
    assert verdicts(report(*apart, "--process", "rank=1"))["matmul"] == "compute"
    split = report(*apart, "--split", "rank")["kernels"]
    assert [row["counters"]["measured_launches"] for row in split if row["name"] == "matmul"] == [
        2,
        2,
    ]

    shared = [counted(tmp_path / f"{rank}.gputap", job, rank, "GPU-0") for rank in range(2)]
    assert set(verdicts(report(*shared)).values()) == {"overlaps other work"}
    assert "left out" in verdicts(report(*shared, "--process", "rank=1"))["matmul"]


@pytest.mark.parametrize("record", [(42, 999), (42, 0, 0, 3), (42, 0, 0, 4, b"\x80"), (43, 9)])
def test_a_wild_record_is_damage(recording, record):
    file = rank_file(Job(ranks=1, **STEADY), timeline=True)
    file.add(*record)
    recording.write_bytes(file.finish())
    assert "damaged" in run(GPUTAP, "report", recording).stderr


def test_the_page_says_what_bounds_a_kernel(tmp_path, recording):
    with open_page(tmp_path, counted(recording)) as page:
        page.show("Kernels")
        assert page.column("#kernels", "Bound by")[0] == "compute"
        page.click("#kernels td a")
        assert "Bound by compute. Of the GPU's peak: tensor 85%" in page.text("#inside")


@pytest.mark.parametrize("part, header", [("PM", "cupti_pmsampling.h"), ("NVML", "nvml.h")])
def test_declarations_match_nvidias_headers(tmp_path, part, header):
    (tmp_path / "string").touch()
    includes = run(ROOT / "scripts/cuda-includes").stdout.split()
    command = "cc", "-fsyntax-only", f"-I{ROOT}", f"-I{tmp_path}", *includes
    if run(*command, "-include", header, "-xc", "/dev/null", status=None).returncode:
        pytest.skip(f"no {header}; CPATH may name its directory")
    run(*command, f"-DCHECK_{part}", ROOT / "tests/abi_hardware.c")
