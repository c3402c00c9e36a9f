"""Every recording has each process's labels and the host, and `--process` can go by them."""

import os
import shlex
import signal
import socket
import struct
import zlib
from pathlib import Path

import pytest

from tests.harness import (
    GPUTAP,
    NOBODY,
    finish,
    has_process,
    launches,
    record,
    record_running,
    report,
    run,
    start,
    tell,
    wait_for,
)
from tests.integration.programs import python, read_until, running, unsanitized
from tests.integration.serving import new_node, pod_cgroup
from tests.integration.stand_ins import Parca

TRANSPORTS = ["bpf", "memory"]
JOB = {"RANK": 1, "SLURM_JOB_ID": 77, "POD_NAME": "web-0", "POD_NAMESPACE": "ml", "NODE_NAME": "n7"}
LABELS = {
    "command": "simload",
    "pod": "web-0",
    "namespace": "ml",
    "rank": "1",
    "slurm_job": "77",
    "simulated": "true",
    "host": "n7",
}
# Rank N launches kernel kN 10 * (N + 1) times, and ends at once.
BRIEF = """
rank = int(os.environ["RANK"])
kernel = Kernel(f"k{rank}")
for _ in range(10 * (rank + 1)): kernel.launch()
synchronize()
"""
UNTIL_TOLD = """
import select
kernel = Kernel("step")
while not select.select([sys.stdin], [], [], 0.005)[0]: kernel.launch()
"""


@pytest.fixture(autouse=True)
def outside_any_job(monkeypatch):
    for name in list(os.environ):
        if name.endswith("RANK") or name.startswith(("SLURM_", "KUBERNETES_", "POD_", "NODE_NAME")):
            monkeypatch.delenv(name)


@pytest.fixture
def node():
    with new_node() as made:
        yield made


def labels_of(profile):
    """Of its only process. Whether there is a `container` depends on where the tests run."""
    (process,) = profile["processes"]
    return {name: value for name, value in process["labels"].items() if name != "container"}


def ranks(profile):
    return [process["labels"].get("rank") for process in profile["processes"]]


def as_ranks(count, command):
    script = f'for rank in $(seq 0 {count - 1}); do RANK=$rank "$@" & done; wait'
    return "sh", "-c", script, "sh", *command


def before_cuda(first, source):
    """As python(), but `first` runs before the program initializes CUDA."""
    *interpreter, rest = python(source)
    return *interpreter, f"import os\n{first}\n{rest}"


def unpacked(recording):
    data, at, chunks = recording.read_bytes(), 12, []
    while at < len(data):
        (size,) = struct.unpack_from("<I", data, at)
        chunks.append(zlib.decompress(data[at + 8 : at + 8 + size]))
        at += 8 + size
    return b"".join(chunks)


@pytest.mark.parametrize(
    "user, options",
    [
        ([], ["--transport", "bpf"]),
        ([], ["--transport", "memory"]),
        ([], ["--timeline"]),
        (NOBODY, []),
    ],
    ids=["bpf", "memory", "timeline", "unprivileged"],
)
def test_a_command_has_its_labels_and_no_other_variable(public, user, options):
    recording, secret = public / "job.gputap", "0f4b7c1d-the-key"
    variables = [f"{name}={value}" for name, value in JOB.items() if name != "NODE_NAME"]
    command = "env", *variables, public / "simload", "--seconds", 0.5
    collector = *user, public / "gputap", "record", "-q", "-o", recording, *options
    run(*collector, "--", *command, env={"NODE_NAME": "n7", "CLOUD_KEY": secret})
    assert labels_of(report(recording)) == LABELS
    assert b"web-0" in unpacked(recording) and secret.encode() not in unpacked(recording)


def test_record_and_serve_give_a_running_process_the_same_labels(node, recording, tmp_path):
    container = "5e" * 32
    procs = node.stack.enter_context(pod_cgroup(container))
    program = node.simload(env=JOB)
    if procs:
        procs.write_text(str(program.pid))
    parca = node.stack.enter_context(Parca())
    options = "--store", tmp_path / "store", "--parca", parca.url, "--label", "host=mine"
    node.serve(*options, env={"NODE_NAME": "n7"})
    assert "host=" not in node.wait_for("process_launches_total", pid=program.pid).text
    run(GPUTAP, "record", "-qo", recording, "-p", program.pid, "-d", 0.5, env={"NODE_NAME": "n7"})
    node.stop()

    recorded, stored = report(recording), report(tmp_path / "store")
    assert labels_of(recorded) == LABELS
    assert recorded["processes"][0]["labels"] == stored["processes"][0]["labels"]
    assert not procs or recorded["processes"][0]["labels"]["container"] == container[:12]
    assert {each.labels["host"] for each in parca.profiles} == {"mine"}
    assert not any("host" in each.labels for got in parca.profiles for each in got.samples)


@pytest.mark.parametrize("env", [{}, {"NODE_NAME": " "}], ids=["unset", "blank"])
def test_the_host_is_the_machine_without_node_name(recording, env):
    profile = record(recording, *python(BRIEF), env={"RANK": 0} | env)
    assert labels_of(profile)["host"] == socket.gethostname()
    assert launches(report(recording, "--process", f"host={socket.gethostname()}")) == {"k0": 10}
    assert not report(recording, "--process", "host=another")["kernels"]


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_a_rank_is_chosen_with_all_that_it_measured_lost_and_counted(recording, transport):
    lingering = python(BRIEF + "os.read(int(os.environ['GATE']), 1)")
    gate, opener = os.pipe()
    command = GPUTAP, "record", "-q", "-o", recording, "--transport", transport, "--all", "--"
    with start(*command, *as_ranks(4, lingering), env={"GATE": gate}, pass_fds=[gate]) as collector:
        wait_for(lambda: has_process(recording) and len(launches(report(recording))) == 4, "all")
        os.close(opener)
        finish(collector)
    os.close(gate)

    processes = report(recording)["processes"]
    assert sorted(each["labels"]["rank"] for each in processes) == ["0", "1", "2", "3"]
    for process in processes:
        rank = int(process["labels"]["rank"])
        chosen = report(recording, "--process", f"rank={rank}")
        by_pid = report(recording, "--process", process["pid"])
        assert launches(chosen) == {f"k{rank}": 10 * (rank + 1)}
        for part in "kernels", "lost", "counters", "processes":
            assert chosen[part] == by_pid[part]


def test_top_shows_one_rank():
    loop = "\nkernel = Kernel('of_rank_' + os.environ['RANK'])"
    loop += "\nfor _ in range(100): kernel.launch(); time.sleep(0.01)"
    shown = run(GPUTAP, "top", "--process", "rank=1", "--", *as_ranks(2, python(loop))).stdout
    assert "of_rank_1" in shown and "of_rank_0" not in shown


@pytest.mark.parametrize(
    "options", [["--delay", "300ms", "-d", 0.5], ["--timeline", "--steps", 5]], ids=str
)
def test_a_recording_that_begins_later_has_the_labels(recording, options):
    command = GPUTAP, "record", "-q", "-o", recording, *options, "--", *python(UNTIL_TOLD)
    with start(*command, env={"RANK": 2}) as collector:
        wait_for(lambda: has_process(recording) and launches(report(recording)), "launches")
        finish(collector)
    assert launches(report(recording, "--process", "rank=2")) == launches(report(recording))


def record_once_ended(recording, transport, script, env):
    """The collector stands still for the whole life of the program that `script` runs as "$@"."""
    script = f"echo $$; read line; {script}"
    command = GPUTAP, "record", "-q", "-o", recording, "--transport", transport, "--"
    with start(*command, "sh", "-c", script, "sh", *python(BRIEF), env=env) as collector:
        child = int(collector.stdout.readline())
        collector.send_signal(signal.SIGSTOP)
        wait_for(lambda: ") T " in Path(f"/proc/{collector.pid}/stat").read_text(), "the stop")
        tell(collector, "go")
        wait_for(lambda: ") Z " in Path(f"/proc/{child}/stat").read_text(), "the program's end")
        collector.send_signal(signal.SIGCONT)
        finish(collector)
    return report(recording)


@pytest.mark.parametrize("transport", TRANSPORTS)
@pytest.mark.parametrize(
    "script, rank",
    [('exec "$@"', 1), ('RANK=2 exec "$@"', 2), ('RANK=2 "$@"; true', 2)],
    ids=["inherited", "own", "grandchild"],
)
def test_a_program_that_ended_unseen_has_its_labels(recording, transport, script, rank):
    labels = labels_of(record_once_ended(recording, transport, script, JOB))
    assert labels | {"command": "simload"} == LABELS | {"rank": str(rank)}
    assert launches(report(recording, "--process", f"rank={rank}")) == {f"k{rank}": 10 * (rank + 1)}


def test_a_long_variable_does_not_cost_an_unseen_program_the_others(recording):
    labels = labels_of(record_once_ended(recording, "bpf", '"$@"', JOB | {"POD_NAME": "p" * 5000}))
    assert labels["rank"] == "1" and labels["namespace"] == "ml"


@pytest.mark.parametrize(
    "variables, rank",
    [
        ({"RANK": " 3"}, "3"),
        ({"RANK": "03"}, "3"),
        ({"RANK": "3\r"}, "3"),
        ({"RANK": '"3"'}, "3"),
        ({"RANK": "00"}, "0"),
        ({"RANK": "3", "SLURM_PROCID": "0"}, "3"),
        ({"RANK": "", "SLURM_PROCID": "010"}, "10"),
        ({"RANK": "-1", "PMI_RANK": "4"}, "4"),
        ({"RANK": "3 4"}, None),
        ({"RANK": "9" * 30}, None),
    ],
    ids=str,
)
def test_ranks_as_people_have_them(recording, variables, rank):
    with running(env=variables) as program:
        assert ranks(record_running(recording, program.pid, 0.1)) == [rank]


RETITLE = "import setproctitle; setproctitle.setproctitle('VLLM::Worker')"
OWN_RANKS = {
    "set": ("os.environ['RANK'] = '5'", {}),
    "inherited": ("os.environ['RANK'] = '5'", {"RANK": 0}),
    "under srun": ("os.environ['RANK'] = '5'", {"SLURM_PROCID": 0}),
    "removed": ("del os.environ['RANK']", {"RANK": 5}),
    "retitled": (RETITLE, {"RANK": 5}),
    "retitled and set": (RETITLE + "; os.environ['RANK'] = '5'", {}),
}


@pytest.mark.parametrize("case", OWN_RANKS)
def test_a_rank_that_changes_its_variables(node, recording, case):
    first, env = OWN_RANKS[case]
    command = before_cuda(first, UNTIL_TOLD)
    with start(GPUTAP, "record", "-q", "-o", recording, "--", *command, env=env) as collector:
        wait_for(lambda: has_process(recording) and launches(report(recording)), "launches")
        finish(collector)
    assert ranks(report(recording)) == ["5"]

    node.serve()
    program = node.program(*command, env=env)
    metrics = node.wait_for("process_launches_total", pid=program.pid)
    assert set(metrics.by("rank", "process_launches_total")) == {"5"}


LATE_RANK = "\nsys.stdin.readline(); os.environ['RANK'] = '5'" + UNTIL_TOLD
FIRST_RANKS = pytest.mark.parametrize("env", [{}, {"SLURM_PROCID": 0}], ids=["none", "inherited"])


@FIRST_RANKS
@pytest.mark.parametrize("options", [["--all"], ["--timeline", "-d", 300]], ids=["all", "timeline"])
def test_a_rank_that_is_set_after_cuda_has_started(recording, options, env):
    command = GPUTAP, "record", "-q", "-o", recording, *options, "--", *python(LATE_RANK)
    with start(*command, env=env) as collector:
        wait_for(lambda: has_process(recording) and labels_of(report(recording)), "the labels")
        tell(collector, "go")
        wait_for(lambda: launches(report(recording)), "launches")
        finish(collector)
    assert ranks(report(recording)) == ["5"]
    assert launches(report(recording, "--process", "rank=5")) == launches(report(recording))
    assert not report(recording, "--process", "rank=0")["kernels"]


@FIRST_RANKS
def test_serve_follows_a_rank_that_is_set_after_it_has_attached(node, tmp_path, env):
    node.serve("--store", tmp_path)
    program = node.program(*python(LATE_RANK), env=env)
    node.wait_for("processes", state="collecting")
    tell(program, "go")
    metrics = node.wait_for("process_launches_total", 100, rank=5)
    assert set(metrics.by("rank", "process_launches_total")) == {"5"}
    node.stop()
    assert ranks(report(tmp_path)) == ["5"]
    assert launches(report(tmp_path, "--process", "rank=5"))


@unsanitized  # whose runtime the copy would need
def test_a_rank_that_sets_itself_needs_no_root(public):
    recording = public / "job.gputap"
    (public / "simcuda.py").write_text(Path("tests/sim/simcuda.py").read_text())
    source = "import os, sys; os.environ['RANK'] = '5'; from simcuda import *" + UNTIL_TOLD
    command = *NOBODY, public / "gputap", "record", "-q", "-o", recording, "--", *python("")[:-1]
    with start(*command, source, env={"BUILD": public, "PYTHONPATH": public}, cwd=public) as it:
        wait_for(lambda: has_process(recording) and launches(report(recording)), "launches")
        finish(it)
    assert ranks(report(recording)) == ["5"]


# A sanitizer's runtime reads its own process's environ, and so would wait too.
@pytest.mark.parametrize("name", [pytest.param("environ", marks=unsanitized), "mem"])
def test_a_rank_that_does_not_answer_holds_up_no_other(recording, tmp_path, name):
    """Reading these waits for a lock that a job can hold. Here, a pipe is in the file's place."""
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    cover = shlex.join(["mount", "--bind", str(pipe)]) + f" /proc/$$/{name}"
    script = f"""RANK=0 sh -c '{cover} && exec "$@"' sh "$@" & RANK=1 "$@"; wait"""
    command = GPUTAP, "record", "-q", "-o", recording, "--", "sh", "-c", script, "sh"
    lingering = python(BRIEF + "time.sleep(300)")
    with start("unshare", "--mount", *command, *lingering) as collector:
        expected = {"k0": 10, "k1": 20}
        wait_for(lambda: has_process(recording) and launches(report(recording)) == expected, "both")
        read_until(collector.stderr, "may lack some labels")
        assert launches(report(recording, "--process", "rank=1")) == {"k1": 20}
        assert set(ranks(report(recording))) == {"0", "1"}
        os.killpg(collector.pid, signal.SIGTERM)
        finish(collector, 128 + signal.SIGTERM)
