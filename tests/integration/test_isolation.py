"""No job can stall the collector, or have it parse anything with privileges (faults 41 to 49)."""

import contextlib
import json
import os
import re
import shutil
import signal
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.harness import (
    BUILD,
    GPUTAP,
    SIMLOAD,
    WINDOWS,
    attached_probes,
    by_name,
    finish,
    has_process,
    record,
    report,
    run,
    start,
    tell,
    wait_for,
)
from tests.integration.programs import has_thread, python, read_until, running, unsanitized
from tests.integration.serving import new_node, read_pprof


@pytest.fixture
def node():
    with new_node() as made:
        yield made


def nested_name(function, is_pack):
    """A pair of two of the pair before, 36 deep. As a pack, it is searched before it is printed."""
    inner = "S_IiiE"
    for digit in "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ":
        inner = f"S_I{inner}S{digit}_E"
    return f"_Z{len(function)}{function}1p{'Dp' if is_pack else ''}{inner}"


def launching(names):
    return python(f"\nfor name in {names!r}: Kernel(name, 1000).launch()\nsynchronize()")


def test_names_that_take_years_to_demangle_stay_mangled(recording):
    costly = [nested_name("f", True), nested_name("f", False)]
    program = launching([*costly, "_Z4spinl"])
    assert set(by_name(record(recording, *program, options=["--all"]))) == {*costly, "spin(long)"}
    events = map(json.loads, run(GPUTAP, "events", "--", *program).stdout.splitlines())
    assert costly[0] in {event.get("name") for event in events}


def test_many_costly_names_use_up_only_their_own_process_time(recording):
    script = '"$@"; exec env SECOND=1 "$@"'
    program = python(
        f"""
        costly = [{nested_name("fXXX", True)!r}.replace("XXX", str(i)) for i in range(100, 200)]
        for name in ["_Z6secondv"] if "SECOND" in os.environ else [*costly, "_Z5firstv"]:
            Kernel(name, 1000).launch()
        synchronize()
        """
    )
    names = by_name(record(recording, "sh", "-c", script, "sh", *program, options=["--all"]))
    assert {name for name in names if len(name) < 20} == {"_Z5firstv", "second()"}


def helpers_of(pid):
    """From each helper's name to its directory in /proc."""
    found = {}
    # A thread's list of children can leave one out while another ends, so every process is read.
    for directory in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            name, rest = (directory / "stat").read_text().split("(", 1)[1].rsplit(")", 1)
            if int(rest.split()[1]) == pid:
                found[name] = directory
    return found


def has_in_memory(process, secret):
    with open(process / "mem", "rb", buffering=0) as memory:
        for line in (process / "maps").read_text().splitlines():
            first, end = (int(address, 16) for address in line.split()[0].split("-"))
            if " rw-p " in line and secret in os.pread(memory.fileno(), end - first, first):
                return True
    return False


def frames_of(node, pid):
    samples = read_pprof(node.get("/debug/pprof/gpu?seconds=1")).samples
    return " ".join(" ".join(each.frames) for each in samples if each.labels["pid"] == str(pid))


@unsanitized  # whose shadow memory is too large to search
def test_parsers_have_no_privileges_and_no_secrets(node, tmp_path):
    secret = "0f4b7c1d-the-token"
    (tmp_path / "token").write_text(secret)
    node.serve("--token-file", tmp_path / "token", env={"CLOUD_KEY": secret})
    node.program(*python("\nwhile True: Kernel('_Z4spinl', 1000).launch(); time.sleep(0.05)"))

    def is_confined(name):
        helper = helpers_of(node.collector.pid).get(name)
        return helper and "Seccomp:\t2" in (helper / "status").read_text() and helper

    assert has_in_memory(Path(f"/proc/{node.collector.pid}"), secret.encode())
    for name in "gputap-names", "gputap-symbols":
        helper = wait_for(lambda: is_confined(name), name)
        status = (helper / "status").read_text()
        assert re.search(r"Uid:(\t65534){4}\n", status) and re.search(r"CapPrm:\t0+\n", status)
        assert not has_in_memory(helper, secret.encode())
        assert str(tmp_path) not in str([os.path.realpath(fd) for fd in helper.glob("fd/*")])
    assert not has_in_memory(helpers_of(node.collector.pid)["gputap-opener"], secret.encode())


@pytest.fixture
def mount(tmp_path):
    """A copy of the build, on a mount that can be made to hang."""
    if not os.access("/dev/fuse", os.W_OK):
        pytest.skip("no FUSE")
    files, path, switch = tmp_path / "files", tmp_path / "mount", tmp_path / "hang"
    shutil.copytree(BUILD / "sim", files / "sim")
    for file in SIMLOAD, *BUILD.glob("lib*.so*"):
        shutil.copy(file, files)
    path.mkdir()
    with start(sys.executable, "-B", "-m", "tests.integration.hanging_mount", files, path, switch):
        try:
            wait_for((path / "simload").exists, "the mount")
            yield SimpleNamespace(path=path, switch=switch, asked=switch.with_suffix(".asked"))
        finally:
            switch.unlink(missing_ok=True)
            run("umount", "--lazy", path, status=None)


def assert_others_go_on(node):
    other = node.simload()
    node.wait_for("process_launches_total", pid=other.pid)
    wait_for(lambda: "launch_eager" in frames_of(node, other.pid), "the other job's symbols")
    assert node.get("/healthz").startswith(b"ok")


def test_an_agent_on_a_hung_mount_delays_only_its_own_job(mount, node):
    job = node.simload(env={"CUDA_INJECTION64_PATH": mount.path / "libgputap.so"})
    wait_for(lambda: has_thread(job.pid, "gputap"), "the agent's thread")
    mount.switch.touch()
    try:
        node.serve()
        wait_for(mount.asked.exists, "the collector to ask")
        assert_others_go_on(node)
        assert not node.metrics().series("process_tracing", pid=job.pid)
    finally:
        mount.switch.unlink()
    node.wait_for("process_launches_total", pid=job.pid)


def test_symbols_on_a_hung_mount_hold_up_neither_other_jobs_nor_the_exit(mount, node):
    """The job has all that it needs from the mount, its pages and CUPTI, before that hangs."""
    for file in "simload", *(f"sim/{each.name}" for each in (BUILD / "sim").glob("lib*")):
        (mount.path / file).read_bytes()
    job = node.program(mount.path / "simload", "--seconds", 300, env=WINDOWS)
    node.serve()
    node.wait_for("process_launches_total", pid=job.pid)
    node.stop()
    mount.switch.touch()
    try:
        node.serve()
        wait_for(lambda: "gputap-opener" in helpers_of(node.collector.pid), "a look for symbols")
        node.wait_for("process_launches_total", pid=job.pid)
        assert_others_go_on(node)
        assert mount.asked.exists() and "launch_eager" not in frames_of(node, job.pid)
        node.stop()
    finally:
        mount.switch.unlink()


@pytest.mark.parametrize("name", ["stat", "maps", "environ"])
def test_a_job_whose_files_in_proc_block_delays_only_itself(node, tmp_path, name):
    """They wait for locks that a job can hold. Here, the collector finds a pipe in one's place."""
    job, pipe, launcher = node.simload(), tmp_path / "pipe", tmp_path / "launcher"
    wait_for(lambda: has_thread(job.pid, "gputap"), "the agent's thread")
    os.mkfifo(pipe)
    covered = f"/proc/{job.pid}/{name}"
    launcher.write_text(
        f'#!/bin/sh\nexec unshare -m sh -c \'mount --bind "{pipe}" {covered} '
        f'&& exec "{GPUTAP}" "$@"\' sh "$@"'
    )
    launcher.chmod(0o755)
    node.serve(gputap=launcher)
    other = node.simload()
    assert not node.wait_for("process_tracing", pid=other.pid).series(
        "process_tracing", pid=job.pid
    )

    run("nsenter", "--mount", "--target", node.collector.pid, "umount", "--lazy", covered)
    os.close(os.open(pipe, os.O_WRONLY | os.O_NONBLOCK))  # which fails unless a reader waits
    node.wait_for("process_tracing", pid=job.pid)


def probe_counts(pid):
    """Its BPF links, and the perf events among them."""
    files = [os.path.realpath(fd) for fd in Path(f"/proc/{pid}/fd").iterdir()]
    return [sum(kind in file for file in files) for kind in ("bpf_link", "perf_event")]


@pytest.mark.parametrize(
    "linux", [None, *(pytest.param(each, marks=unsanitized) for each in ("6.1", "6.8"))]
)
def test_probes_of_ended_programs_are_removed_while_new_ones_are_collected(node, linux):
    node.serve(env=linux and {"LD_PRELOAD": BUILD / "tests/libold_linux.so", "SIM_LINUX": linux})
    programs = []
    for _ in range(2):
        for program in programs:
            program.kill()
        programs = [node.simload("--pattern", "bursty") for _ in range(6)]
        for program in programs:
            node.wait_for("process_tracing", pid=program.pid)
    wait_for(lambda: probe_counts(node.collector.pid)[0] == len(programs), "one probe for each")
    if linux:
        assert probe_counts(node.collector.pid)[1] == len(programs)
    elif [int(each) for each in re.findall(r"\d+", os.uname().release)[:2]] >= [6, 10]:
        assert probe_counts(node.collector.pid)[1] == 0
    wait_for(
        lambda: attached_probes(programs[0].pid) == {"message"}, "the request for names to end"
    )
    node.stop()
    assert not any(attached_probes(program.pid) for program in programs)


# The title comes before the agent if BEFORE is set, and else after a line of input.
RETITLED = """
import os, sys, time, setproctitle
if "BEFORE" in os.environ: setproctitle.setproctitle(os.environ["BEFORE"])
from tests.sim.simcuda import *
import select
kernel = Kernel("step", 1000)
while True:
    kernel.launch()
    if select.select([sys.stdin], [], [], 0.01)[0]:
        setproctitle.setproctitle(sys.stdin.readline().strip() or sys.exit())
"""


def retitled():
    return *python("")[:-1], RETITLED


@pytest.mark.parametrize("title", ["VLLM::Worker", "VLLM::Worker " + "a=b" * 300], ids=len)
def test_labels_and_filters_of_a_program_that_overwrites_its_variables(node, title):
    node.serve("--exclude", "env.SKIP=1")
    skipped = node.program(*retitled(), env={"BEFORE": title, "SKIP": 1})
    taken = node.program(*retitled(), env={"BEFORE": title, "RANK": 5})
    node.wait_for("process_launches_total", pid=taken.pid, rank=5, command=title[:15])
    assert b"RANK=5" not in Path(f"/proc/{taken.pid}/environ").read_bytes()
    wait_for(lambda: has_thread(skipped.pid, "gputap"), "the agent's thread")
    metrics = node.wait_for("processes", state="excluded")
    assert not metrics.series("process_tracing", pid=skipped.pid)


def test_labels_and_filters_follow_a_new_title(node):
    node.serve("--exclude", "command=idle")
    program = node.program(*retitled(), env={"RANK": 5})
    node.wait_for("process_launches_total", pid=program.pid)
    tell(program, "engine")
    node.wait_for("process_launches_total", pid=program.pid, rank=5, command="engine")
    tell(program, "idle")
    wait_for(lambda: not attached_probes(program.pid), "the program to be left alone")
    tell(program, "busy")
    node.wait_for("process_launches_total", pid=program.pid, rank=5, command="busy")


def test_a_recording_has_the_new_title(recording):
    with start(GPUTAP, "record", "-q", "-o", recording, "--", *retitled()) as collector:
        wait_for(lambda: has_process(recording), "the program to start")
        tell(collector, "engine")
        wait_for(lambda: report(recording)["processes"][0]["name"] == "engine", "the new name")
        finish(collector)


def test_a_stopped_program_is_called_stopped(recording):
    with running() as program:
        program.send_signal(signal.SIGSTOP)
        status = Path(f"/proc/{program.pid}/status")
        wait_for(lambda: "(stopped)" in status.read_text(), "it to stop")
        with start(GPUTAP, "record", "-o", recording, "-p", program.pid) as collector:
            read_until(collector.stderr, f"PID {program.pid} is stopped")
            program.send_signal(signal.SIGCONT)
            wait_for(lambda: has_process(recording), "it to answer once it continues")


def leave_descriptors(pid, count):
    """Lowers a process's limit, so that it can open only this many more."""
    used = {int(fd.name) for fd in Path(f"/proc/{pid}/fd").iterdir()}
    free = [fd for fd in range(len(used) + count + 1) if fd not in used]
    run("prlimit", "--pid", pid, f"--nofile={free[count]}:")


@pytest.mark.parametrize("count", [0, 1])
def test_running_out_of_descriptors_is_named(recording, count):
    command = "sh", "-c", f"echo ready; read line; exec {SIMLOAD} --seconds 300"
    with start(GPUTAP, "record", "--transport", "memory", "-o", recording, "--", *command) as it:
        read_until(it.stdout, "ready")
        leave_descriptors(it.pid, count)
        tell(it, "go")
        read_until(it.stderr, "has run out of file descriptors")


@unsanitized  # which needs descriptors of its own
def test_serve_names_a_lack_of_descriptors_and_keeps_its_programs(node):
    node.serve()
    program = node.simload()
    launches = node.wait_for("process_launches_total").sum("process_launches_total")
    run("prlimit", "--pid", node.collector.pid, "--nofile=3:")
    wait_for(lambda: "has run out of file descriptors" in node.log.read_text(), "the message")
    run("prlimit", "--pid", node.collector.pid, "--nofile=1024:")
    node.wait_for("process_launches_total", launches + 1000, pid=program.pid)
    assert "message" in attached_probes(program.pid)
