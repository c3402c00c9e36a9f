"""Fault 4: collectors come and go while programs launch. All of the programs run at once."""

import concurrent.futures
import os
import time

import pytest

from tests.gpu.conftest import FOR_THREADS
from tests.gpu.test_cuda import SCENARIOS
from tests.harness import (
    INJECTED,
    TORCH_LOOPS,
    ask,
    attached_probes,
    finish,
    losses,
    record_running,
    run,
    start,
)

CYCLES = int(os.environ.get("CYCLES", 100))
DEBUG = INJECTED | {"PARCAGPU_DEBUG": 1}


def cycle(pid, directory):
    empty = []
    for number in range(CYCLES):
        options = ["--timeline"] if number % 10 == 4 else []
        profile = record_running(directory / "cycle.gputap", pid, 0.15, *options)
        assert attached_probes(pid) == set()
        is_stuck = profile["lost"]["unfinished_launches"] > 20
        if is_stuck or not profile["samples"]:
            empty.append((number, profile["notes"], losses(profile)))
        with (directory / "progress").open("a") as progress:
            print(number, profile["samples"], losses(profile), file=progress)
        assert len(empty) < 4, empty
        # Wrong correlation ids would show as these.
        assert profile["lost"]["unmatched_kernels"] <= 300, (number, losses(profile))
        assert options or all(
            graph["nodes"] in (0, 20, 21, 243) for graph in profile["graphs"]
        ), number
        time.sleep(0.15)  # for the agent to rest
    assert empty == []


def log_of(directory):
    text = (directory / "log").read_text()
    assert "profiling is off" not in text, text
    return {word: text.count(word) for word in ("waiting for a lull", "collecting", "resting")}


def cycle_threads(directory, cupti):
    with (directory / "log").open("w") as log, start(
        SCENARIOS, "checksums", env=DEBUG | cupti, stderr=log
    ) as program:
        program.stdout.readline()
        try:
            cycle(program.pid, directory)
        finally:
            results, _ = finish(program)
    bare = run("sh", "-c", f"sleep 3 | {SCENARIOS} checksums").stdout
    assert len(results.split()) == 1 and bare.split() == ["ready", results.strip()]
    return log_of(directory)


def cycle_pytorch(directory):
    workloads = "eager-decode,graph-decode"
    with (directory / "log").open("w") as log, start(
        *TORCH_LOOPS, env=DEBUG, stderr=log
    ) as program:
        with start(*TORCH_LOOPS) as bare:
            expected = ask(bare, "digests", workloads, 0)
        assert ask(program, "digests", workloads, 0) == expected
        with concurrent.futures.ThreadPoolExecutor() as pool:
            cycles = pool.submit(cycle, program.pid, directory)
            while not cycles.done():
                assert ask(program, "digests", workloads, 2) == expected
            cycles.result()
        finish(program)
    return log_of(directory)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    with concurrent.futures.ThreadPoolExecutor(len(FOR_THREADS) + 1) as pool:
        yield {"PyTorch": pool.submit(cycle_pytorch, tmp_path_factory.mktemp("torch"))} | {
            name: pool.submit(cycle_threads, tmp_path_factory.mktemp("threads"), cupti)
            for name, cupti in FOR_THREADS.items()
        }


@pytest.mark.parametrize("name", ["PyTorch", *FOR_THREADS], ids=lambda name: name[-24:])
def test_results_are_identical_and_every_cycle_has_data(runs, name):
    print(runs[name].result())


def attach_while_graphs_are_made(recording):
    with start(SCENARIOS, "checksums", env=DEBUG) as program:
        program.stdout.readline()
        profile = record_running(recording, program.pid, 1)
        results, log = finish(program)
    assert len(results.split()) == 1 and "waiting for a lull" in log, log
    assert profile["samples"], (profile["notes"], log)


def test_late_start_waits_for_a_lull(runs, tmp_path):
    concurrent.futures.wait(runs.values())
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(attach_while_graphs_are_made, (tmp_path / str(n) for n in range(16))))
