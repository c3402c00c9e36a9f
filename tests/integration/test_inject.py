"""`record -p PID --inject`, on programs that were started without the agent.

A sanitizer is an allocator that also wraps every wait, so under one no waiting thread is borrowed.
"""

import contextlib
import fcntl
import itertools
import os
import platform
import shutil
import signal
import socket
import struct
import sys
from pathlib import Path

import pytest

from tests.harness import (
    BUILD,
    GPUTAP,
    NOBODY,
    PATIENCE,
    SIMLOAD,
    finish,
    folded,
    has_process,
    launches,
    report,
    run,
    start,
    wait_for,
)
from tests.injecting import (
    HOST,
    STORMS,
    await_wait,
    has_samples,
    host,
    inject,
    start_injection,
    weather_storm,
)
from tests.integration.programs import has_thread, python, read_until, running, unsanitized

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="--inject needs x86-64")
RESTART_SYSCALL = "219"
SABOTAGE = {"LD_PRELOAD": BUILD / "tests/libinject-sabotage.so"}
ALLOCATOR = {"LD_PRELOAD": BUILD / "tests/libinject-allocator.so"}


def proc(pid, name):
    return Path(f"/proc/{pid}/{name}").read_text()


def has_agent(pid):
    return "libgputap.so" in proc(pid, "maps")


def children_of(pid):
    return [int(word) for word in proc(pid, f"task/{pid}/children").split()]


def footprint(pid):
    """The threads, descriptors and code of a process."""
    code = [line for line in proc(pid, "maps").splitlines() if "x" in line.split()[1]]
    return os.listdir(f"/proc/{pid}/task"), os.listdir(f"/proc/{pid}/fd"), code


def refusal(pid, recording):
    """Why gputap does not inject, once the process is seen to be as it was."""
    before = footprint(pid)
    with start_injection(pid, recording) as collector:
        _, messages = finish(collector, 1)
    wait_for(lambda: footprint(pid) == before, "the process to be as it was")
    assert not recording.exists() and len(messages.splitlines()) == 1
    return messages


def compile_to(output, source, *flags):
    output.with_suffix(".c").write_text(source)
    run("cc", output.with_suffix(".c"), "-o", output, *flags)
    return output


def open_files(pid):
    with contextlib.suppress(OSError):
        return [os.readlink(fd) for fd in Path(f"/proc/{pid}/fd").iterdir()]
    return []


def block_signals():
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())


def run_injector(pid, env=None):
    """Runs the helper as the collector would, which is quick. Returns whether it was sabotaged."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    options = dict(executable=GPUTAP, stdin=theirs, env=env, preexec_fn=block_signals)
    with ours, theirs, start("gputap-inject", "--helper", **options) as injector:
        ours.send(struct.pack("i", pid))
        assert injector.wait(PATIENCE) in (0, -signal.SIGKILL)
        return ours.recv(1024, socket.MSG_DONTWAIT) == b"now"


@unsanitized
def test_python_program_gives_kernels_and_lines(recording):
    source = """
        def train():
            Kernel("late", 20_000).launch()
        print(flush=True)
        while True:
            train()
            time.sleep(0.002)
        """
    with start(*python(source)) as program:
        program.stdout.readline()
        messages = inject(program.pid, recording, until=has_samples)
        assert f"loaded libgputap.so into PID {program.pid}" in messages and "NVTX" in messages
        assert any("train (<string>:3)" in path for path, _ in folded(recording))

        wait_for(lambda: not has_thread(program.pid, "gputap-loader"), "the loader to end")
        assert not any("memfd:lib" in link for link in open_files(program.pid))
        assert all(len(line.split()) > 5 for line in footprint(program.pid)[2])
        assert inject(program.pid, recording, until=has_samples) == ""


def test_is_never_done_unasked(recording):
    with host("pipe") as program:
        result = run(GPUTAP, "record", "-o", recording, "-p", program.pid, status=1)
        assert f"gputap record -p {program.pid} --inject" in result.stderr
        assert not has_agent(program.pid)
    assert "--inject needs -p" in run(GPUTAP, "record", "--inject", "--", "true", status=2).stderr


RESUMED = ["nanosleep", "poll", "semaphore"]


@pytest.mark.parametrize(
    "call", [*RESUMED, "ppoll", "select", "sigsuspend", "sigwaitinfo", "epoll", "pipe"]
)
@unsanitized
def test_wait_goes_on_unnoticed(call):
    with host(call) as program:
        run_injector(program.pid)
        assert has_agent(program.pid)
        await_wait(program.pid)
        # In this call, the kernel waits for just what was left of a timeout.
        assert (proc(program.pid, "syscall").split()[0] == RESTART_SYSCALL) == (call in RESUMED)


def test_thread_that_makes_no_system_call_keeps_every_register(recording):
    with host("spin") as program:
        assert "loaded" in inject(program.pid, recording)


@pytest.mark.parametrize("life", STORMS * 2)
@unsanitized
def test_threads_that_allocate_and_dlopen_are_unharmed(recording, life):
    weather_storm(life, recording)
    assert launches(report(recording))["storm"]


@unsanitized
def test_program_with_another_allocator(recording):
    with host("spin", env=ALLOCATOR) as program:
        assert "loaded" in inject(program.pid, recording)


@unsanitized
def test_fault_on_the_borrowed_thread_never_reaches_the_program(recording):
    with host("spin", env=ALLOCATOR | {"FAULTY": 1}) as program:
        with start_injection(program.pid, recording) as collector:
            assert "raised SIGILL" in finish(collector, 1)[1]


@unsanitized
def test_thread_with_no_safe_point_is_left_alone(tmp_path):
    reasons = {
        "handler": "signal handler",
        "loader": "dynamic loader",
        "coroutine": "not on its own stack",
        "libc": "in the C library",
        "allocator": "in the allocator",
        "timed-epoll": "a stop could spoil",
        "socket": "a stop could spoil",
    }
    with contextlib.ExitStack() as stack:
        attempts = []
        for life, reason in reasons.items():
            program = stack.enter_context(host(life, env=ALLOCATOR if life == "allocator" else {}))
            before = footprint(program.pid)
            collector = stack.enter_context(start_injection(program.pid, tmp_path / life))
            attempts.append((program, before, collector, reason))
        for program, before, collector, reason in attempts:
            assert reason in finish(collector, 1)[1]
            assert footprint(program.pid) == before


@unsanitized
@pytest.mark.parametrize("life", ["spin", "nanosleep", "ppoll"])
def test_program_outlives_an_injector_that_is_killed_at_any_step(life):
    for step in itertools.count(1):
        with host(life) as program:
            if not run_injector(program.pid, SABOTAGE | {"STEP": step}):
                assert has_agent(program.pid) and step > 20
                return
            # Until the thread has restored itself, it blocks nearly every signal.
            wait_for(lambda: "\nSigBlk:\t0000" in proc(program.pid, "status"), "the thread")


@unsanitized
@pytest.mark.parametrize("call", ["nanosleep", "epoll"])
def test_signal_that_comes_at_any_step_ends_the_wait(call):
    for step in itertools.count(1):
        with start(HOST, call) as program:
            program.stdout.readline()
            await_wait(program.pid)
            if not run_injector(program.pid, SABOTAGE | {"STEP": step, "SIGNALS": 1}):
                assert step > 20
                return
            assert program.wait(PATIENCE) == 0, program.stderr.read()


@pytest.mark.parametrize("ending, status", [(signal.SIGKILL, -signal.SIGKILL), (signal.SIGINT, 1)])
def test_injection_is_finished_though_the_collector_ends(recording, ending, status):
    """The test takes the turn of another injector, and keeps it until the collector is gone."""

    def is_waiting(collector):
        helpers = children_of(collector.pid)
        return any(f"/proc/{program.pid}/mem" in open_files(each) for each in helpers)

    with host("spin") as program:
        with open(f"/proc/{program.pid}/mem", "rb") as memory:
            fcntl.flock(memory, fcntl.LOCK_EX)
            with start_injection(program.pid, recording) as collector:
                wait_for(lambda: is_waiting(collector), "the injector")
                os.killpg(collector.pid, ending)
                assert collector.wait(PATIENCE) == status and not has_agent(program.pid)
        wait_for(lambda: has_thread(program.pid, "gputap"), "the agent's thread")


def test_two_collectors_load_one_agent(tmp_path):
    files = tmp_path / "first", tmp_path / "second"
    with host("spin") as program, contextlib.ExitStack() as stack:
        collectors = [stack.enter_context(start_injection(program.pid, each)) for each in files]
        wait_for(lambda: all(map(has_process, files)), "the agent to answer both")
        for collector in collectors:
            collector.send_signal(signal.SIGINT)
        assert sorted("loaded" in finish(each)[1] for each in collectors) == [False, True]


def test_agent_that_is_there_already_is_used(recording):
    with running() as program:
        assert inject(program.pid, recording, until=has_samples) == ""
        assert "memfd:libgputap" not in proc(program.pid, "maps")


@unsanitized
def test_ranks_under_a_launcher(recording):
    script = f"for rank in 0 1; do {SIMLOAD} --seconds 300 & done; sleep 300 & wait"
    with start("sh", "-c", script) as launcher:
        wait_for(lambda: len(children_of(launcher.pid)) == 3, "the ranks")
        *ranks, bystander = children_of(launcher.pid)
        for rank in ranks:
            wait_for(lambda: len(os.listdir(f"/proc/{rank}/task")) > 1, "a rank to launch")
        inject(launcher.pid, recording, until=lambda it: len(has_process(it) or []) == 2)
        assert {each["pid"] for each in report(recording)["processes"]} == set(ranks)
        assert not has_agent(launcher.pid) and not has_agent(bystander)


CONTAINER = """
    mount -t tmpfs none {root} && cd {root}
    mkdir proc tmp && cp -r {public}/simload {public}/sim . && cp --parents {libraries} .
    {setup}
    mount -o remount,bind,ro {root}
    echo
    LD_LIBRARY_PATH=/sim exec chroot . /simload --seconds 300
    """


@contextlib.contextmanager
def container(public, setup):
    """simload as PID 1 of another user, in a read-only root that has little but glibc."""
    libraries = [word for word in run("ldd", SIMLOAD).stdout.split() if word.startswith("/lib")]
    (public / "root").mkdir()
    script = CONTAINER.format(
        root=public / "root", public=public, libraries=" ".join(libraries), setup=setup
    )
    apart = "unshare --user --map-root-user --mount --pid --fork --net --ipc".split()
    with start(*NOBODY, *apart, "sh", "-ec", script) as outer:
        assert outer.stdout.readline(), outer.stderr.read()
        (pid,) = children_of(outer.pid)
        wait_for(lambda: len(os.listdir(f"/proc/{pid}/task")) > 1, "its program to launch")
        yield pid
        assert outer.poll() is None


@unsanitized
def test_container(public, recording):
    with container(public, "mount -t proc -o noexec proc proc") as pid:
        inject(pid, recording, until=has_samples)
    assert launches(report(recording))
    assert any("simload.c" in frame for path, _ in folded(recording) for frame in path)


@unsanitized
def test_container_without_proc(public, recording):
    with container(public, "") as pid:
        assert "no /proc" in refusal(pid, recording)


def test_seccomp_filters_that_spare_the_agents_calls(recording):
    with host("kill=reboot", "deny=mount", "spin") as program:
        assert "loaded" in inject(program.pid, recording)


@pytest.mark.parametrize(
    "filters, reason",
    [
        (["kill=memfd_create", "deny=mount"], "could kill it for calling memfd_create"),
        (["deny=mount", "kill=clone3"], "could kill it for calling clone3"),
        (["deny=memfd_create"], "cannot keep liburcu-common"),
        (["deny=clone3"], "cannot start a thread: Operation not permitted"),
        (["deny=mprotect"], "may not make memory executable"),
        (["deny=openat"], "cannot load liburcu-common"),
    ],
)
@unsanitized
def test_seccomp_filter_in_the_way(recording, filters, reason):
    with host(*filters, "pipe") as program:
        assert reason in refusal(program.pid, recording)


def test_stopped_process(recording):
    with host("pipe") as program:
        program.send_signal(signal.SIGSTOP)
        wait_for(lambda: "\nState:\tT" in proc(program.pid, "status"), "it to stop")
        assert "it is stopped" in refusal(program.pid, recording)
        assert "\nState:\tT" in proc(program.pid, "status")
        program.send_signal(signal.SIGCONT)


def test_traced_process(recording):
    seize = "import ctypes, sys; print(ctypes.CDLL(None).ptrace(0x4206, int(sys.argv[1]), 0, 0))"
    with host("pipe") as program:
        with start(sys.executable, "-uc", seize + "; input()", program.pid) as debugger:
            assert debugger.stdout.readline() == "0\n"
            assert f"PID {debugger.pid} is tracing it" in refusal(program.pid, recording)


def test_process_without_cuda(recording):
    with start("sh", "-c", "echo; read line") as program:
        program.stdout.readline()
        assert "has loaded the CUDA driver" in refusal(program.pid, recording)


def test_process_that_has_not_called_cuinit(tmp_path, recording):
    source = "int cuDeviceGetCount(int *count) { return 3; }"
    driver = compile_to(tmp_path / "libcuda.so.1", source, "-shared", "-Wl,-soname,libcuda.so.1")
    with start("sh", "-c", "echo; read line", env={"LD_PRELOAD": driver}) as program:
        program.stdout.readline()
        assert "has not started CUDA" in refusal(program.pid, recording)


STATIC = """
    #include <fcntl.h>
    #include <sys/mman.h>
    #include <unistd.h>
    int main(int argc, char **argv)
    {
        while (*++argv)
            mmap(0, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, open(*argv, O_RDONLY), 0);
        return write(1, "ready\\n", 6) + pause();
    }
    """


def test_process_without_a_usable_glibc(tmp_path, recording):
    """A static program stands in for each kind, and maps a file under the C library's name."""
    program = compile_to(tmp_path / "static", STATIC, "-static")
    driver = shutil.copy(BUILD / "sim/libcuda.so.1", tmp_path)
    old = compile_to(tmp_path / "libc-2.31.so", "int munmap(void) { return 0; }", "-shared")
    narrow = tmp_path / "libc.so.6"
    narrow.write_bytes(b"\x7fELF\x01" + old.read_bytes()[5:])
    for libc, reason in ([], "statically"), ([old], "older than 2.34"), ([narrow], "64-bit"):
        with start(program, driver, *libc) as process:
            read_until(process.stdout, "ready")
            assert reason in refusal(process.pid, recording)


@unsanitized
def test_settings_that_start_cupti_early_wait_for_the_collector(recording):
    with host("storm", env={"GPUTAP_START": "load"}) as program:
        inject(program.pid, recording, until=has_samples)
        assert not report(recording)["processes"][0]["off"]
