"""Our library as Parca's collector reads it, and our collector on a library like parcagpu's."""

import json
import re
import shutil
from collections import Counter, defaultdict

import pytest

from tests.harness import (
    GPUTAP,
    NO_BUDGET,
    ROOT,
    SIMLOAD,
    by_name,
    record_running,
    run,
    wait_for,
)
from tests.integration.programs import python, read_until, running
from tests.parca import notes
from tests.parca.consumer import GROUP, Error, Launch, Reading, Timing, join, reading

UNLIMITED = NO_BUDGET | {"PARCAGPU_RATE_LIMIT": 1e6, "PARCAGPU_GRAPH_RATE_LIMIT": 1e6}


def copy_of(compiler, directory):
    """Probes belong to a file, so each test has its own."""
    built = ROOT / f"build/release-{compiler}"
    for each in built.glob("liburcu*"):
        shutil.copy(each, directory)
    return shutil.copy(built / "libgputap.so", directory / "libparcagpucupti.so")


@pytest.fixture(params=["gcc", "clang"])
def library(request, tmp_path):
    return copy_of(request.param, tmp_path)


def read(library, *command, env):
    with reading(library, library.with_name("readings")) as events:
        result = run(*command, env={"CUDA_INJECTION64_PATH": library} | env)
    return events, result


def only(kind, events):
    return [event for event in events if isinstance(event, kind)]


def test_sites_and_operands(library):
    notes.assert_conforms(library)


def test_stack_can_be_unwound_from_the_launch_probe(library):
    (site,) = (site for site in notes.sites(library) if site.name == "cuda_correlation")
    table = run("readelf", "--debug-dump=frames,no-follow-links", library).stdout
    spans = re.findall(r"FDE .* pc=(\w+)\.\.(\w+)", table.split(".debug_frame")[0])
    assert any(int(start, 16) <= site.address < int(end, 16) for start, end in spans)


@pytest.mark.parametrize(
    "operand, machine",
    [
        ("8@(%rax,%rbx,8)", notes.X86_64),
        ("8@batch(%rip)", notes.X86_64),
        ("4@0x10(%rax)", notes.X86_64),
        ("8@xzr", notes.ARM64),
        ("8@[x0, x1]", notes.ARM64),
    ],
)
def test_stand_in_refuses_what_parca_cannot_decode(operand, machine):
    with pytest.raises(ValueError):
        notes.decode(operand, machine)


@pytest.mark.parametrize("timing", ["activity_batch", "kernel_executed"])
def test_every_kernel_is_read_and_joined(library, tmp_path, timing):
    if timing == "kernel_executed":
        notes.rename_in_notes(library, b"activity_batch", b"another_probe_")
    load = "--seconds 0.3 --threads 2 --eager-rate 2000 --graph-rate 30 --graph-nodes 300".split()
    events, _ = read(library, SIMLOAD, *load, "--truth", tmp_path / "truth", env=UNLIMITED)
    truth = json.loads((tmp_path / "truth").read_text())["kernels"]
    launches, timings = only(Launch, events), only(Timing, events)
    assert sorted(Counter(each.name for each in timings).values()) == sorted(
        kernel["launches"] for kernel in truth
    )
    assert sum(each.end - each.start for each in timings) == sum(each["gpu_ns"] for each in truth)
    assert len({each.id for each in launches}) == len(launches) == 2 * (600 + 9)

    samples, unread = join(events)
    assert len(unread) < GROUP and len(samples) + len(unread) == len(timings)
    assert all(bool(timing.graph) == (launch.cbid == 311) for launch, timing in samples)
    assert len({(launch.tid, timing.stream) for launch, timing in samples}) == 2


def test_fields_routes_long_names_and_errors(library):
    command = python(
        """
        stream = Stream(device=3)
        Kernel("k" * 1000, 700).launch(stream, route=(0, 307, 0))
        graph = Graph([Kernel("node", 900)] * 17)
        graph.launch(stream, route=(0, 514, 0))
        stream.synchronize()
        print(stream.id)
        """
    )
    events, result = read(library, *command, env=UNLIMITED | {"PARCAGPU_SPEED": 1})
    stream = int(result.stdout)
    eager, graph = only(Launch, events)
    assert (eager.cbid, graph.cbid) == (-307, -514) and eager.tid == graph.tid == eager.pid
    assert Counter(
        (each.id, each.name, each.end - each.start, each.device, each.stream, bool(each.graph))
        for each in only(Timing, events)
    ) == {
        (eager.id, "k" * 255, 700, 3, stream, False): 1,
        (graph.id, "node", 900, 3, stream, True): 17,
    }
    assert len({each.node for each in only(Timing, events) if each.graph}) == 17
    assert only(Error, events) == [
        Error(0, "unknown variable PARCAGPU_SPEED; ignored", "environment")
    ]


def test_pc_samples_follow_their_metadata_for_a_late_collector(library):
    env = {"PARCAGPU_PC_SAMPLING_RATE": 1e6, "PARCAGPU_SAMPLING_FACTOR": 17, "PARCAGPU_DEBUG": 1}
    with running(env=env | {"CUDA_INJECTION64_PATH": library}) as program:
        for _ in range(2):
            output = library.with_name("readings")
            with reading(library, output) as events:
                wait_for(
                    lambda: b"sim_rotary" in output.read_bytes()
                    and output.stat().st_size > 10**6,
                    "samples",
                )
            read_until(program.stderr, "PC sampling off")

            before, samples = defaultdict(list), []
            for event in only(Reading, events):
                if event.probe == "pc_sample_batch":
                    samples.append(event)
                elif not samples:
                    before[event.probe].append(event)
            cubin, names = before["cubin_loaded"][0], before["stall_reason_map"][:64]
            assert (
                cubin.text.startswith("simulated cubin") and cubin.values[2] == len(cubin.text) + 1
            )
            assert before["gpu_config"][0].values[:4] == [0, 17, 1980000, 132]
            assert names[0].values[1] == 4 and "sim_attention" in {each.text for each in samples}
            assert {
                (*each.values[:4], names[each.values[4] & 0xFFFFFFFF].text.split("_stalled_")[1])
                for each in samples
            } == {
                (cubin.values[0], 0x100, 1, 0, "long_scoreboard"),
                (cubin.values[0], 0x200, 1, 0, "barrier"),
            }


def test_unscaled_samples_keep_the_proportions(library):
    """Parca weighs nothing, so a rare kernel must be no likelier to be picked than a common one."""
    command = python(
        """
        step = [Kernel("rare")] + [Kernel("common")] * 9
        for _ in range(1200):
            for kernel in step:
                kernel.launch()
            time.sleep(0.001)
        """
    )
    events, _ = read(library, *command, env=NO_BUDGET | {"PARCAGPU_RATE_LIMIT": 1000})
    names = [timing.name for _, timing in join(events)[0]]
    assert 500 <= len(names) < 8000 and 0.04 < names.count("rare") / len(names) < 0.16


@pytest.mark.parametrize("absent", [[], [b"activity_batch", b"error"]], ids=["whole", "least"])
def test_library_with_only_parcas_provider_gives_an_unweighted_profile(recording, tmp_path, absent):
    library = copy_of("gcc", tmp_path)
    for name in b"gputap", *absent:
        notes.rename_in_notes(library, name, name.upper())
    with running(env={"CUDA_INJECTION64_PATH": library}) as program:
        profile = record_running(recording, program.pid, 0.6)
        asked = run(GPUTAP, "events", "--all", "-p", program.pid, "-d", 0.1)
    assert not profile["weighted"] and profile["launches"] == profile["samples"] > 100
    assert 63_000 <= by_name(profile)["sim_attention"]["mean_ns"] <= 77_000
    assert "Unweighted" in run(GPUTAP, "report", recording).stdout
    assert "only provider parcagpu" in asked.stderr


def test_library_with_neither_provider_is_explained(recording, tmp_path):
    library = copy_of("gcc", tmp_path)
    for name in b"gputap", b"parcagpu":
        notes.rename_in_notes(library, name, name.upper())
    with running(env={"CUDA_INJECTION64_PATH": library}) as program:
        result = run(GPUTAP, "record", "-o", recording, "-p", program.pid, status=1)
    assert "no such probes" in result.stderr
