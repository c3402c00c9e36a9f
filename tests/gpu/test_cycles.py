"""Fault 4: collectors come and go while programs launch. All of the programs run at once."""

import concurrent.futures
import os
import time
from pathlib import Path

import pytest

from tests.gpu.conftest import FOR_THREADS, LONG
from tests.gpu.test_cuda import SCENARIOS
from tests.harness import (
    INJECTED,
    ask,
    ask_all,
    attached_probes,
    finish,
    losses,
    record_running,
    run,
    start,
    wait_for,
)

CYCLES = int(os.environ.get("CYCLES", 100 if LONG else 15))
LATE_STARTS = 16 if LONG else 8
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


def log_of(path):
    text = path.read_text()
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
    return log_of(directory / "log")


def cycle_pytorch(directory, spares):
    workloads = "eager-decode,graph-decode"
    with spares.take("cycled") as program:
        with spares.take("uncycled") as bare:
            expected, first = ask_all([bare, program], "digests", workloads, 0)
        assert first == expected
        with concurrent.futures.ThreadPoolExecutor() as pool:
            cycles = pool.submit(cycle, program.pid, directory)
            while not cycles.done():
                assert ask(program, "digests", workloads, 2) == expected
            cycles.result()
        finish(program)
    return log_of(spares.log("cycled"))


@pytest.fixture(scope="module")
def runs(tmp_path_factory, spares):
    """Each program's directory and outcome, once all have ended."""
    directories = {name: tmp_path_factory.mktemp("cycles") for name in ["PyTorch", *FOR_THREADS]}
    with concurrent.futures.ThreadPoolExecutor(len(directories)) as pool:
        futures = {
            name: pool.submit(cycle_threads, directories[name], cupti)
            for name, cupti in FOR_THREADS.items()
        }
        # These have one short lull in which to start CUPTI, so PyTorch loads after that.
        wait_for(
            lambda: all(
                future.done() or (directories[name] / "progress").exists()
                for name, future in futures.items()
            ),
            "the first cycles",
        )
        futures["PyTorch"] = pool.submit(cycle_pytorch, directories["PyTorch"], spares)
    return {name: (directories[name], future) for name, future in futures.items()}


@pytest.mark.spares({"cycled": DEBUG, "uncycled": {}})
@pytest.mark.parametrize("name", ["PyTorch", *FOR_THREADS], ids=lambda name: name[-24:])
def test_results_are_identical_and_every_cycle_has_data(runs, name):
    directory, future = runs[name]
    if future.exception():
        for file in filter(Path.exists, [directory / "progress", directory / "log"]):
            print(f"{file.name}:\n{file.read_text()[-2000:]}")
    print(future.result())


def attach_while_graphs_are_made(recording):
    with start(SCENARIOS, "checksums", env=DEBUG) as program:
        program.stdout.readline()
        profile = record_running(recording, program.pid, 1)
        results, log = finish(program)
    assert len(results.split()) == 1 and "waiting for a lull" in log, log
    assert profile["samples"], (profile["notes"], log)


def test_late_start_waits_for_a_lull(tmp_path):
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(
            pool.map(attach_while_graphs_are_made, (tmp_path / str(n) for n in range(LATE_STARTS)))
        )
