"""Fault 4: collectors come and go while programs launch. All of the programs run at once."""

import concurrent.futures
import itertools
import os
import time
from pathlib import Path

import pytest

from tests.gpu.conftest import CUPTIS, FOR_THREADS, LONG, short_name
from tests.gpu.test_cuda import SCENARIOS
from tests.harness import (
    DEBUG,
    INJECTED,
    WINDOWS,
    ask,
    ask_all,
    attached_probes,
    comes_true,
    finish,
    losses,
    recording_of,
    report,
    run,
    start,
)

CYCLES = int(os.environ.get("CYCLES", 100 if LONG else 5))
LATE_STARTS = 16 if LONG else 4
LOGGED = INJECTED | DEBUG
THREADED = {short_name(name): env for name, env in CUPTIS.items()}
PYTORCH = {"PyTorch": {}}
if LONG:
    THREADED |= {f"{short_name(name)}-resident": env for name, env in FOR_THREADS.items()}
    PYTORCH["PyTorch-resident"] = WINDOWS


def record_briefly(recording, pid, *options):
    """The time that an agent takes to start depends on the program's size, so this waits."""
    with recording_of(pid, recording, "-d", "1m", *options):
        time.sleep(0.15)
        comes_true(lambda: report(recording)["samples"], 3)
    return report(recording)


def has_all_nodes(graph):
    """Events time a graph that no visit has seen as one kernel."""
    names = [kernel["name"] for kernel in graph["kernels"]]
    return graph["nodes"] in (0, 20, 21, 243) or "[whole graph]" in names


def cycle(pid, directory):
    empty = []
    for number in range(CYCLES):
        options = ["--timeline"] if number % 10 == 4 else []
        profile = record_briefly(directory / "cycle.gputap", pid, *options)
        assert attached_probes(pid) == set()
        is_stuck = profile["lost"]["unfinished_launches"] > 20
        if is_stuck or not profile["samples"]:
            empty.append((number, profile["notes"], losses(profile)))
        with (directory / "progress").open("a") as progress:
            print(number, profile["samples"], losses(profile), file=progress)
        assert len(empty) < 4, empty
        # Wrong correlation ids would show as these.
        assert profile["lost"]["unmatched_kernels"] <= 300, (number, losses(profile))
        broken = [graph for graph in profile["graphs"] if not has_all_nodes(graph)]
        assert options or not broken, (number, broken[:2])
        time.sleep(0.15)  # for the agent to rest
    assert empty == []


def log_of(path):
    text = path.read_text()
    assert "profiling is off" not in text, text
    return {word: text.count(word) for word in ("collecting", "began", "ended", "resting")}


def cycle_threads(directory, cupti):
    with (directory / "log").open("w") as log, start(
        SCENARIOS, "checksums", env=LOGGED | cupti, stderr=log
    ) as program:
        program.stdout.readline()
        try:
            cycle(program.pid, directory)
        finally:
            results, _ = finish(program)
    bare = run("sh", "-c", f"sleep 3 | {SCENARIOS} checksums").stdout
    assert len(results.split()) == 1 and bare.split() == ["ready", results.strip()]
    return log_of(directory / "log")


def cycle_pytorch(directory, spares, name):
    workloads = "eager-decode,graph-decode"
    with spares.take(name) as program:
        with spares.take(f"{name}-bare") as bare:
            expected, first = ask_all([bare, program], "digests", workloads, 0)
        assert first == expected
        with concurrent.futures.ThreadPoolExecutor() as pool:
            cycles = pool.submit(cycle, program.pid, directory)
            while not cycles.done():
                assert ask(program, "digests", workloads, 2) == expected
            cycles.result()
        finish(program)
    return log_of(spares.log(name))


@pytest.fixture(scope="module")
def runs(tmp_path_factory, spares):
    """Each program's directory and outcome, once all have ended."""
    directories = {name: tmp_path_factory.mktemp("cycles") for name in [*PYTORCH, *THREADED]}
    with concurrent.futures.ThreadPoolExecutor(len(directories)) as pool:
        futures = {
            name: pool.submit(cycle_threads, directories[name], cupti)
            for name, cupti in THREADED.items()
        } | {name: pool.submit(cycle_pytorch, directories[name], spares, name) for name in PYTORCH}
    return {name: (directories[name], future) for name, future in futures.items()}


@pytest.mark.spares({name: LOGGED | env for name, env in PYTORCH.items()})
@pytest.mark.spares({f"{name}-bare": {} for name in PYTORCH})
@pytest.mark.parametrize("name", [*PYTORCH, *THREADED])
def test_results_are_identical_and_every_cycle_has_data(runs, name):
    directory, future = runs[name]
    if future.exception():
        for file in filter(Path.exists, [directory / "progress", directory / "log"]):
            print(f"{file.name}:\n{file.read_text()[-2000:]}")
    print(future.result())


def attach_while_graphs_are_made(recording, resident):
    with start(SCENARIOS, "checksums", env=LOGGED | resident) as program:
        program.stdout.readline()
        try:
            profile = record_briefly(recording, program.pid)
        finally:  # the program's own end explains a recording that never began
            results, log = finish(program)
            print(log[-1000:])
    assert len(results.split()) == 1, (resident, results, log)
    assert profile["samples"], (resident, profile["notes"], log)
    assert profile["processes"][0]["tracing"] == "resident"


def test_late_start_is_safe_while_graphs_are_made(tmp_path):
    recordings = (tmp_path / str(number) for number in range(LATE_STARTS))
    environments = itertools.cycle(FOR_THREADS.values())
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(attach_while_graphs_are_made, recordings, environments))
