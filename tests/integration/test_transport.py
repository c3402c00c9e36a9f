"""The shared-memory transport, and the temporary directory that either transport needs."""

import contextlib
import json
import os
import signal
import stat
import tempfile
import time
from pathlib import Path

import pytest

from tests.harness import (
    BUILD,
    GPUTAP,
    NO_BUDGET,
    NOBODY,
    ROOT,
    SIMLOAD,
    WINDOWS,
    assert_books_balance,
    finish,
    folded,
    has_process,
    launches,
    losses,
    record,
    record_running,
    report,
    run,
    start,
    wait_for,
)
from tests.integration.programs import (
    LIVES,
    OWN_STATUS,
    agent_messages,
    python,
    read_until,
    unsanitized,
)

MEMORY = ["--transport", "memory"]
HEADER_BYTES = 12
DEBUG = {"PARCAGPU_DEBUG": 1}


def collecting(recording, *command, options=MEMORY, env=None):
    return start(GPUTAP, "record", "-q", "-o", recording, *options, "--", *command, env=env)


def pid_of(recording):
    return wait_for(lambda: has_process(recording), "the agent")[0]["pid"]


def ring_bytes(pid):
    """The memory that this process's ring takes."""
    lines = Path(f"/proc/{pid}/maps").read_text().splitlines()
    (span,) = (line.split()[0] for line in lines if "gputap-ring" in line)
    return os.stat(f"/proc/{pid}/map_files/{span}").st_blocks * 512


def state_of(pid):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[0]


@pytest.fixture
def temporary():
    """A TMPDIR whose path is short enough for a socket."""
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        os.chmod(name, 0o755)
        yield Path(name)


@pytest.mark.threads
@pytest.mark.parametrize("mode", ["--all", "--timeline"])
def test_both_transports_give_the_same_recording(tmp_path, mode):
    seen = {}
    for transport in "bpf", "memory":
        path = tmp_path / transport
        command = SIMLOAD, "--seconds", 0.4, "--threads", 3, "--truth", tmp_path / "truth"
        command += "--eager-rate", 1000, "--graph-rate", 10  # which it keeps up under a sanitizer
        profile = record(path, *command, options=[mode, "--transport", transport])
        truth = json.loads((tmp_path / "truth").read_text())["kernels"]
        assert launches(profile) == {kernel["name"]: kernel["launches"] for kernel in truth}
        assert profile["gpu_ns"] == sum(kernel["gpu_ns"] for kernel in truth)
        assert losses(profile) == {} and profile["complete"]
        assert bool(profile.get("concurrency")) == (mode == "--timeline")
        # Only --all takes the stack of every launch.
        stacks = {tuple(frames) for frames, _ in folded(path)} if mode == "--all" else None
        seen[transport] = profile["samples"], stacks
    assert seen["memory"] == seen["bpf"]


def test_root_gets_bpf(recording):
    shown = record(recording, "env", env={"GPUTAP_RING": "0:/stale"})["result"].stdout
    assert "CUDA_INJECTION64_PATH=" in shown and "GPUTAP_RING" not in shown


@unsanitized
def test_unprivileged_user_needs_no_option(public):
    command = public / "simload", "--seconds", 0.5
    result = run(*NOBODY, public / "gputap", "record", "-o", public / "out", "--", *command)
    assert "sim_attention" in result.stderr and "BPF" not in result.stderr
    assert report(public / "out")["launches"] == 2500 + 50 * 63
    assert any("launch_eager" in frame for path, _ in folded(public / "out") for frame in path)


@unsanitized
def test_children_however_they_start(recording):
    """With all descriptors closed, in namespaces of their own, and by exec."""
    command = python(
        f"""
        import subprocess
        Kernel("before exec").launch()
        load = ["{SIMLOAD}", "--seconds", "0.4", "--graph-rate", "0"]
        apart = "unshare --user --map-root-user --pid --fork --mount-proc --net --ipc".split()
        for child in [subprocess.Popen(each, close_fds=True) for each in (load, apart + load)]:
            assert child.wait() == 0
        os.execv(load[0], load)
        """
    )
    profile = record(recording, *command, options=MEMORY)
    assert len(profile["processes"]) == 4 and profile["launches"] == 3 * 2000 + 1
    assert [each["name"] for each in profile["processes"][1:]] == ["simload"] * 3
    assert len({each["pid"] for each in profile["processes"]}) == 3 and losses(profile) == {}


@pytest.mark.parametrize(
    "life, expected",
    [
        pytest.param("exit-while-launching", {}, marks=pytest.mark.threads),
        pytest.param("forks", {"parent": 30, "child": None}, marks=unsanitized),
        ("state", {"kernel": 300}),
    ],
)
def test_process_life(recording, life, expected):
    profile = record(recording, LIVES, life, options=MEMORY, status=OWN_STATUS)
    assert {name: launches(profile).get(name) for name in expected} == expected
    assert profile["samples"] and agent_messages(profile["result"].stderr) == []
    assert profile["lost"]["bad_events"] == 0


def test_program_holds_no_descriptor_of_ours(recording):
    command = python("; print(sorted(os.listdir('/proc/self/fd')))")
    assert record(recording, *command, options=MEMORY)["result"].stdout == run(*command).stdout


@pytest.mark.threads
def test_stopped_collector_costs_counted_samples_and_nothing_else(recording):
    command = python(
        """
        graph = Graph([Kernel("node", 1)] * 5000)
        graph.launch()
        input()
        for _ in range(60):
            graph.launch()
            time.sleep(0.02)
        print("launched", flush=True)
        input()
        """
    )
    env = WINDOWS | NO_BUDGET | {"PARCAGPU_GRAPH_RATE_LIMIT": 1e6}  # so that durations are exact
    with collecting(recording, *command, env=env) as collector:
        pid = pid_of(recording)
        collector.send_signal(signal.SIGSTOP)
        os.write(collector.stdin.fileno(), b"\n")
        read_until(collector.stdout, "launched")
        assert ring_bytes(pid) < 17 << 20
        os.write(collector.stdin.fileno(), b"\n")
        wait_for(lambda: state_of(pid) == "Z", "the program to end by itself")
        collector.send_signal(signal.SIGCONT)
        finish(collector)
    profile = report(recording)
    assert profile["lost"]["ring_full_kernels"] > 50_000
    assert (profile["launches"], profile["gpu_ns"]) == (61 * 5000, 61 * 5000)
    assert_books_balance(profile)


def test_program_starts_and_ends_while_the_collector_is_stopped(recording):
    script = f"echo ready; read line; {SIMLOAD} --seconds 0.2 --graph-rate 0; echo done"
    with collecting(recording, "sh", "-c", script) as collector:
        read_until(collector.stdout, "ready")
        collector.send_signal(signal.SIGSTOP)
        os.write(collector.stdin.fileno(), b"\n")
        read_until(collector.stdout, "done")
        collector.send_signal(signal.SIGCONT)
        finish(collector)
    assert report(recording)["launches"] == 1000


def test_bpf_collector_beside_it_and_after_it_is_killed(recording, tmp_path):
    with collecting(recording, SIMLOAD, "--seconds", 300, env=DEBUG) as collector:
        pid = pid_of(recording)
        assert len(record_running(tmp_path / "beside", pid, 0.3)["kernels"]) == 9
        collector.kill()
        read_until(collector.stderr, "resting")
        wait_for(lambda: ring_bytes(pid) < 1 << 20, "the ring's memory to be freed")
        assert record_running(tmp_path / "after", pid, 0.3)["samples"]
    assert report(recording)["samples"]


def test_duration_lets_agents_rest_and_later_ones_sleep(recording):
    script = f"{SIMLOAD} --seconds 300 & read line; kill $!; exec {SIMLOAD} --seconds 0.2"
    options = [*MEMORY, "-d", 0.4]
    with collecting(recording, "sh", "-c", script, options=options, env=DEBUG) as collector:
        read_until(collector.stderr, "resting")
        pid = pid_of(recording)
        wait_for(lambda: ring_bytes(pid) < 1 << 20, "the ring's memory to be freed")
        _, later = finish(collector)
    assert "has left" in later and "collecting" not in later
    profile = report(recording)
    assert profile["samples"] and profile["complete"] and not profile["lost"]["ring_full_events"]


@unsanitized
def test_only_the_commands_user_gets_in(public):
    load = f"{public}/simload --seconds 0.2"
    script = f'stat -c "%a %u" "${{GPUTAP_RING#*:}}"; {load}'
    sudo = {"SUDO_UID": 65534, "SUDO_GID": 65534}
    own = record(public / "own", "sh", "-c", script, options=MEMORY, env=sudo)
    assert own["result"].stdout == "600 65534\n" and own["samples"]
    other = record(public / "other", *NOBODY, *load.split(), options=MEMORY)
    (message,) = agent_messages(other["result"].stderr)
    assert "not recorded" in message and "Permission denied" in message and not other["processes"]


def test_limit_on_file_size_is_explained_and_counted(recording):
    command = "prlimit", "--fsize=1000000", LIVES, "init-only"
    profile = record(recording, *command, options=MEMORY, status=OWN_STATUS)
    (message,) = agent_messages(profile["result"].stderr)
    assert "File too large" in message and losses(profile) == {"bad_events": 1}


@pytest.mark.parametrize(
    "misdeed, expected",
    [
        ("dies_while_writing", {"ring_full_events": 2, "ring_full_kernels": 7}),
        ("writes_a_wild_size", {"bad_events": 1, "ring_full_events": 1}),
        ("sends_bad_files", {"bad_events": 5}),
        ("calls_in_silence", None),
        ("writes_noise", None),
    ],
)
def test_faulty_agent_harms_neither_the_collector_nor_its_neighbour(recording, misdeed, expected):
    script = f'{SIMLOAD} --seconds 0.5 --graph-rate 0 & "$@"; wait'
    faulty = "/usr/bin/python3", "-B", ROOT / "tests/integration/faulty_agent.py", misdeed
    profile = record(recording, "sh", "-c", script, "sh", *faulty, options=MEMORY)
    neighbour = report(recording, "--process", "simload")
    assert profile["result"].stdout == "done\n" and profile["complete"]
    assert neighbour["launches"] == 2500 and losses(neighbour) == {}
    assert losses(profile) == expected if expected else profile["lost"]["bad_events"]


def test_agents_ring_cannot_be_cut_short_and_may_be_overwritten(recording):
    with collecting(recording, SIMLOAD, "--seconds", 1.5) as collector:
        pid = pid_of(recording)
        maps = Path(f"/proc/{pid}/map_files").iterdir()
        (ring,) = (each for each in maps if "gputap-ring" in os.readlink(each))
        with open(ring, "r+b", buffering=0) as file:
            with pytest.raises(PermissionError):
                file.truncate(0)
            for _ in range(10):
                os.pwrite(file.fileno(), os.urandom(8), 128)  # how far the collector has read
                os.pwrite(file.fileno(), os.urandom(1 << 20), 64 << 10)
                time.sleep(0.03)
        assert "7500 eager" in finish(collector)[1]
    assert report(recording)["complete"]


@pytest.mark.parametrize(
    "arguments, message",
    [(["-p", 1], "needs -- COMMAND"), (["--provider", "parcagpu", "true"], "needs BPF")],
)
def test_what_needs_bpf_is_refused(recording, arguments, message):
    assert message in run(GPUTAP, "record", "-o", recording, *MEMORY, *arguments, status=1).stderr


def test_bad_variable_is_named():
    env = {"CUDA_INJECTION64_PATH": BUILD / "libgputap.so", "GPUTAP_RING": "on"}
    (message,) = agent_messages(run(LIVES, "init-only", env=env, status=OWN_STATUS).stderr)
    assert 'GPUTAP_RING="on"' in message


@pytest.mark.parametrize("transport", ["bpf", "memory"])
def test_killed_collectors_directory_lasts_as_long_as_its_command(recording, temporary, transport):
    script = f"echo ready; read line; {SIMLOAD} --seconds 0.1"
    settings = dict(options=["--transport", transport], env={"TMPDIR": temporary})
    with collecting(recording, "sh", "-c", script, **settings) as collector:
        read_until(collector.stdout, "ready")
        wait_for(lambda: recording.stat().st_size > HEADER_BYTES, "the first chunk")
        collector.kill()
        record(temporary / "next", "true", **settings)
        (directory,) = temporary.glob("gputap-*")
        assert stat.S_IMODE(directory.stat().st_mode) == 0o755
        assert finish(collector, -signal.SIGKILL)[1].startswith("simload:")
        wait_for(lambda: not directory.exists(), "the directory to go")


def test_next_collector_clears_up_when_all_were_killed(recording, temporary):
    env = {"TMPDIR": temporary}
    with collecting(recording, "sh", "-c", "echo ready; read line", env=env) as collector:
        read_until(collector.stdout, "ready")
        children = Path(f"/proc/{collector.pid}/task/{collector.pid}/children").read_text().split()
        for pid in map(int, children + [collector.pid]):
            os.kill(pid, signal.SIGSTOP)
        for pid in map(int, children + [collector.pid]):
            os.kill(pid, signal.SIGKILL)
        wait_for(lambda: all(state_of(pid) in (None, "Z") for pid in children), "them to end")
    assert len(list(temporary.iterdir())) == 1
    (temporary / "gputap-notes").mkdir()
    record(recording, "true", env=env)
    assert [each.name for each in temporary.iterdir()] == ["gputap-notes"]
