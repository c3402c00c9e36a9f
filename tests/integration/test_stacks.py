"""Native frames, Python frames and NVTX ranges."""

import glob
import os
import shutil
import sys

import pytest

from tests.harness import (
    AGENT,
    BUILD,
    GPUTAP,
    INJECTED,
    ROOT,
    SIMLOAD,
    folded,
    launches,
    record,
    record_running,
    report,
    run,
    start,
)
from tests.integration.programs import LIVES, OWN_STATUS, python, read_until, unsanitized

PYTHONS = ["3.10", "3.11", "3.12", "3.13", "3.14", "3.15", "3.13t", "3.14t", "3.15t"]


def line_of(file, text):
    lines = (ROOT / file).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if text in line)


def interpreter(version):
    """A version such as 3.13, or 3.13t for its free-threaded build."""
    if version == f"3.{sys.version_info.minor}{sys.abiflags}":
        return sys.executable
    name = f"python{version}"
    found = glob.glob(os.path.expanduser(f"~/.pyenv/versions/*/bin/{name}"))
    found += glob.glob(f"{BUILD}/pythons/{version}/bin/{name}")
    return found[0] if found else shutil.which(name) or pytest.skip(f"no Python {version}")


def test_native_frames_have_their_lines(recording):
    record(recording, SIMLOAD, "--seconds", 0.3)
    eager = f"launch_eager (simload.c:{line_of('tests/sim/simload.c', 'sim_launch(')})"
    graph = f"launch_graph (simload.c:{line_of('tests/sim/simload.c', 'sim_launch_graph(')})"
    paths = [path for path, _ in folded(recording) if path[-1] == "sim_attention"]
    assert all(
        path[0] == "simload (simulated)" and any("run_lane" in frame for frame in path)
        for path in paths
    )
    assert {(eager in path, graph in path and path[-2] == "graph 1") for path in paths} == {
        (True, False),
        (False, True),
    }


@unsanitized
@pytest.mark.parametrize("version", ["3.9", *PYTHONS])
def test_python_frames_stand_among_the_native_ones(recording, version):
    profile = record(
        recording,
        *python(
            """
        kernel = Kernel("kernel")
        def größe(_):
            kernel.launch()
        def outer():
            list(map(größe, range(3)))
        import threading
        outer()
        threading.Thread(target=outer).start()
        """,
            interpreter(version),
        ),
        options=["--all"],
    )
    paths = [path for path, _ in folded(recording)]
    assert launches(profile) == {"kernel": 6}
    assert any("no Python frames" in note for note in profile["notes"]) == (version == "3.9")
    if version == "3.9":
        assert not any("<string>" in frame for path in paths for frame in path)
        return
    assert any("<module> (<string>:8)" in path for path in paths) and len(paths) >= 2
    for path in paths:
        outer, inner = path.index("outer (<string>:6)"), path.index("größe (<string>:4)")
        assert any("_PyEval_EvalFrameDefault" in frame for frame in path[outer:inner])
        assert any("ffi" in frame for frame in path[inner:])


@unsanitized
@pytest.mark.parametrize("version", PYTHONS)
def test_python_lines_are_the_interpreters_own(recording, version):
    """On many threads at once, in code whose lines jump far, backwards, and past a long table."""
    source = """
        import threading
        body = "def work(launch):\\n  for turn in range(2):\\n"
        for number in range(40):
            body += "\\n" * (number * number % 97) + "    x = [turn] * 2; y = x + x\\n" * 5
            body += "    launch(\\n" + "\\n" * number + "      turn,\\n    )\\n"
        exec(compile(body, "made.py", "exec"))
        def launch(_):
            Kernel(f"made.py:{sys._getframe(1).f_lineno}").launch()
        threads = [threading.Thread(target=work, args=[launch]) for _ in range(4)]
        [thread.start() for thread in threads]
        work(launch)
        [thread.join() for thread in threads]
    """
    profile = record(recording, *python(source, interpreter(version)), options=["--all"])
    assert list(launches(profile).values()) == [10] * 40
    assert [path for path, _ in folded(recording) if f"work ({path[-1]})" not in path] == []


def test_ranges_and_filters(recording):
    record(
        recording,
        *python(
            """
        first, second, other = Kernel("first", 1000), Kernel("second", 3000), Stream(device=1)
        assert (push("step"), push("allreduce", b"nccl"), push("layer")) == (0, 0, 1)
        first.launch()
        pop(b"nccl")
        second.launch(other)
        pop(), pop()
        time.sleep(1.5)
        first.launch()
        """
        ),
        options=["--all"],
    )
    assert {
        (path[-1], *(frame[8:] for frame in path if frame.startswith("[range]")))
        for path, _ in folded(recording)
    } == {("first", "step", "allreduce", "layer"), ("second", "step", "layer"), ("first",)}
    whole = report(recording)
    last_second = whole["duration_ns"] / 1e9 - 1
    for options, expected in {
        ("--range", "^all"): {"first": 1},
        ("--kernel", "^s"): {"second": 1},
        ("--device", 1): {"second": 1},
        ("--stream", 7): {"first": 2},
        ("--from", last_second): {"first": 1},
        ("--to", last_second): {"first": 1, "second": 1},
        ("--process", 1): {},
        ("--process", whole["processes"][0]["pid"]): {"first": 2, "second": 1},
    }.items():
        assert launches(report(recording, *options)) == expected, options


def test_deep_stack_is_cut_and_stacks_can_be_off(recording):
    record(recording, LIVES, "recursion", status=OWN_STATUS)
    ((path, _),) = folded(recording)
    assert path[1] == "[deeper frames not kept]" and 450 < len(path) < 530
    record(recording, LIVES, "recursion", status=OWN_STATUS, env={"GPUTAP_STACKS": "off"})
    assert folded(recording) == [(["lives (simulated)", "kernel"], 100)]


@unsanitized
def test_process_in_its_own_namespaces(recording, public):
    """Fault 16: its files are at paths that mean nothing outside."""
    script = f"mount --bind {public} /mnt && exec /mnt/simload --seconds 300"
    env = {"CUDA_INJECTION64_PATH": "/mnt/libgputap.so", "PARCAGPU_DEBUG": 1}
    with start(
        "unshare", "--pid", "--mount", "--fork", "--mount-proc", "sh", "-c", script, env=env
    ) as outer:
        assert read_until(outer.stderr, "loaded")[-1].startswith("gputap[1]")
        (process,) = record_running(recording, outer.pid, 0.4)["processes"]
    assert process["name"] == "simload" and process["pid"] > outer.pid
    assert any(
        "launch_eager (simload.c" in frame for path, _ in folded(recording) for frame in path
    )


@unsanitized
def test_collector_in_a_container(recording):
    run(
        "unshare",
        "--pid",
        "--mount",
        "--fork",
        "--mount-proc",
        GPUTAP,
        "record",
        "-o",
        recording,
        "--",
        SIMLOAD,
        "--seconds",
        0.3,
    )
    (process,) = report(recording)["processes"]
    assert process["name"] == "simload" and process["pid"] < 10


def test_recording_opens_without_the_binaries(recording, public):
    record(recording, public / "simload", "--seconds", 0.2, env=INJECTED)
    (public / "simload").unlink()
    assert any(
        "launch_eager (simload.c" in frame for path, _ in folded(recording) for frame in path
    )


@unsanitized
@pytest.mark.parametrize("env, level", [({}, 0), ({"NVTX_INJECTION64_PATH": "/dev/null"}, -2)])
def test_preloaded_agent_can_be_kept_out_of_nvtx(env, level):
    """Fault 40. Without a tool, a push gives -2."""
    command = python("\nprint(push('range'))")
    assert int(run(*command, env={"LD_PRELOAD": AGENT} | env).stdout) == level
