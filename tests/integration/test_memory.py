"""GPU memory: its peak and holders, running out of it, and its growth. All on the simulator."""

import re

import pytest

from tests.harness import (
    GPUTAP,
    INJECTED,
    NO_BUDGET,
    WINDOWS,
    ask,
    finish,
    losses,
    record,
    recording_of,
    report,
    run,
    start,
)
from tests.integration.browser import open_page
from tests.integration.incidents import (
    IMPORTS,
    Script,
    findings_of,
    line_of,
    recorded,
    wait_for_report,
)
from tests.integration.programs import agent_messages, unsanitized
from tests.integration.serving import new_node
from tests.integration.test_hardware import NVML
from tests.integration.test_torch_stacks import with_pytorch  # noqa: F401

MB = 1 << 20
SMALL_GPU = {"SIM_FREE_MB": 4000}
LEAK = """
    kept, kernel = [], Kernel("double")
    def step():
        scratch = Tensor(64 << 20)
        kernel.launch()
        kept.append(Tensor(64 << 20))
    weights = allocate(100 << 20)
    try:
        while True:
            step()
    finally:
        print(len(kept), flush=True)
        if sys.argv[1:]:
            os.kill(os.getpid(), 9)
    """


def held(holders):
    """From a line, or for memory without one its kind, to megabytes."""
    return {line_of(row) or row["kind"]: row["bytes"] / MB for row in holders}


def only_memory(profile):
    (memory,) = profile["memory"]
    return memory


def test_every_kind_of_allocation_at_the_peak(recording, tmp_path):
    script = Script(
        tmp_path,
        """
        MB, PLACE = 1 << 20, 1 << 60
        idle = used_bytes()
        free(allocate(50 * MB))
        plain = allocate(10 * MB)
        rows = allocate(1000, rows=20 * 1024)
        pooled = allocate(30 * MB, is_async=True)
        free(allocate(5 * MB, is_async=True), is_async=True)
        for i in range(2):
            handle = create_memory(20 * MB)  # mapped
            map_memory(PLACE + i * 20 * MB, 20 * MB, handle)
            release_memory(handle)
        release_memory(retain_memory(PLACE))
        create_memory(500 * MB, device=-1)
        last = allocate(7 * MB)
        print(round((used_bytes() - idle) / MB))
        unmap_memory(PLACE, 40 * MB)
        free(last)
        later = allocate(46 * MB)
        """,
    )
    profile = record(recording, *script.command)
    memory = only_memory(profile)

    assert memory["peak_bytes"] == int(profile["result"].stdout) * MB == 107 * MB
    assert held(memory["holders"]) == {
        script.line("plain ="): 10,
        script.line("rows ="): 20,
        script.line("pooled ="): 30,
        script.line("# mapped"): 40,
        script.line("last ="): 7,
    }
    assert memory["reserved_bytes"] is None and not findings_of(profile, "out-of-memory")
    assert max(memory["series"]["bytes"]) == memory["peak_bytes"] and losses(profile) == {}


def test_nvml_adds_the_context_even_under_another_pid(recording, tmp_path):
    """The simulated NVML gives 2 GB to the collector's child, which here is the shell."""
    script = Script(tmp_path, '\nallocate(500 * 10**6); Kernel("k").launch(); sys.stdin.read()')
    script.command[:0] = "sh", "-c", '"$@"; true', "sh"
    with recorded(recording, script, {"GPUTAP_NVML_PATH": NVML}) as job:
        profile = wait_for_report(
            recording,
            lambda p: any(row["peak_bytes"] == 2e9 for row in p["memory"]),
            "NVML's figure",
        )
        finish(job)

    holders = only_memory(profile)["holders"]
    assert [(row["kind"], row["bytes"]) for row in holders] == [
        ("unfollowed", 1.5e9),
        ("allocations", 5e8),
    ]


def test_each_gpu_and_the_end_of_a_context(recording, tmp_path):
    script = Script(
        tmp_path,
        """
        allocate(30 << 20)
        create_memory(5 << 20, device=3)
        reset_device()
        allocate(40 << 20)
        """,
    )
    peaks = {
        row["device"]: row["peak_bytes"] for row in record(recording, *script.command)["memory"]
    }

    assert peaks == {0: 40 * MB, 3: 5 * MB}
    assert only_memory(report(recording, "--device", 3))["peak_bytes"] == 5 * MB


@pytest.mark.parametrize("mode", ["on", " All\r"])
def test_tensors_within_pytorchs_cache(recording, tmp_path, mode):
    script = Script(
        tmp_path,
        """
        Tensor(100 << 20)
        Tensor(300 << 20)
        weights = Tensor(60 << 20)
        biases = [Tensor(1 << 19) for _ in range(8)]
        workspace = allocate(8 << 20)
        activations = Tensor(299 << 20)
        del activations
        """,
    )
    memory = only_memory(record(recording, *script.command, env={"GPUTAP_MEMORY": mode}))

    assert (memory["reserved_bytes"], memory["allocated_bytes"]) == (404 * MB, 363 * MB)
    assert held(memory["holders"]) == {
        script.line("activations ="): 299,
        script.line("weights ="): 60,
        "cache": 41,
        script.line("workspace ="): 8,
        "other_tensors" if mode == "on" else script.line("biases ="): 4,
    }
    text = run(GPUTAP, "report", recording).stdout
    assert "PyTorch had reserved 424 MB, and allocated 381 MB of that" in text


@pytest.mark.parametrize("is_killed", [False, True])
def test_out_of_memory_names_the_holder(recording, tmp_path, is_killed):
    script = Script(tmp_path, LEAK)
    profile = record(recording, *script.command, *["kill"] * is_killed, env=SMALL_GPU, status=None)
    finding, line = profile["findings"][0], script.line("kept.append")

    assert (finding["id"], finding["cause"], line_of(finding)) == ("out-of-memory", None, line)
    assert finding["figures"]["holder_bytes"] == int(profile["result"].stdout) * 64 * MB
    assert finding["figures"]["request_bytes"] == 64 * MB and finding["figures"]["failures"] == 1
    assert re.search(r"A request for 67.1 MB from step \(job.py:\d+\) failed", finding["evidence"])
    memory = only_memory(profile)
    assert memory["retries"] == 2 and line_of(memory["failure"]) == line
    assert memory["failure"]["holders"][0]["blocks"] == int(profile["result"].stdout)
    assert held(memory["failure"]["holders"])[script.line("weights =")] == 100


@unsanitized
def test_under_pytorchs_own_libc10(recording, tmp_path, with_pytorch):  # noqa: F811
    """Only the allocator is a stand-in: the functions that it reports to are the real ones."""
    script = Script(tmp_path, LEAK, interpreter=with_pytorch, imports="import torch; " + IMPORTS)
    profile = record(recording, *script.command, env=SMALL_GPU, status=1)
    (finding,) = findings_of(profile, "out-of-memory")

    assert line_of(finding) == script.line("kept.append")
    assert finding["figures"]["holder_bytes"] == int(profile["result"].stdout) * 64 * MB


def test_failure_that_is_handled_or_cured_by_freeing_the_cache(recording, tmp_path):
    script = Script(
        tmp_path,
        """
        Tensor(3000 << 20)
        Tensor(1200 << 20)
        for size in map(int, sys.argv[1:]):
            try:
                allocate(size << 30)
            except MemoryError:
                pass
        """,
    )
    profile = record(recording, *script.command, env=SMALL_GPU)
    assert only_memory(profile)["retries"] == 1 and not findings_of(profile, "out-of-memory")
    assert only_memory(profile)["peak_bytes"] == 3000 * MB

    profile = record(recording, *script.command, 90, 80, 70, env=SMALL_GPU)
    (finding,) = findings_of(profile, "out-of-memory")
    assert (finding["cause"], line_of(finding)) == ("handled", script.line("allocate(size"))
    assert (finding["figures"]["failures"], finding["figures"]["request_bytes"]) == (3, 70 << 30)
    assert "Check the shapes" in finding["cure"]


def test_past_the_budget_stacks_are_guessed_and_said_to_be(recording, tmp_path):
    script = Script(
        tmp_path,
        """
        kept, first, second = [], Kernel("first"), Kernel("second")
        def step(keeps):
            first.launch()
            scratch = Tensor(8 << 20)
            second.launch()
            output = Tensor(8 << 20)
            if keeps:
                kept.append(output)
        for i in range(40_000):
            step(i >= 39_900)
        """,
    )
    top = only_memory(record(recording, *script.command))["holders"][0]

    assert (line_of(top), top["bytes"]) == (script.line("output ="), 800 * MB)
    assert top["guessed_bytes"] > 0 and "seemed alike" in run(GPUTAP, "report", recording).stdout
    top = only_memory(record(recording, *script.command, env=NO_BUDGET))["holders"][0]
    assert (top["bytes"], top["guessed_bytes"]) == (800 * MB, 0)


GROWING = """
    import select
    kept, kernels, start = [], [Kernel(name) for name in "abc"], time.monotonic()
    while not select.select([sys.stdin], [], [], 0.01)[0]:
        scratch = Tensor(2000 << 20)
        for kernel in kernels:
            kernel.launch()
        while len(kept) < (time.monotonic() - start) % float(sys.argv[1]) * 20:
            kept.append(Tensor(20 << 20))
        del kept[int((time.monotonic() - start) % float(sys.argv[1]) * 20) + 1 :], scratch
    """


def test_steady_growth_is_found_before_the_failure(recording, tmp_path):
    script, sawtooth = Script(tmp_path, GROWING), tmp_path / "sawtooth.gputap"
    growing = GPUTAP, "record", "-q", "-o", recording, "--", *script.command, 1000
    with start(*growing) as one, start(*growing[:4], sawtooth, *growing[5:-1], 0.5) as other:
        profile = wait_for_report(recording, lambda p: findings_of(p, "memory-growth"), "growth")
        finish(one)
        finish(other)
    (finding,) = findings_of(profile, "memory-growth")

    assert (
        line_of(finding) == script.line("kept.append")
        and "the GPU is full in" in finding["evidence"]
    )
    assert finding["figures"]["bytes_per_second"] == pytest.approx(400 * MB, rel=0.3)
    assert not findings_of(report(sawtooth), "memory-growth")


ASKED = """
    import ctypes
    older, kept = Tensor(500 << 20), []
    Kernel("work").launch()
    reports = ctypes.c_uint64.in_dll(load("libc10.so"), "reports")
    for line in sys.stdin:
        try:
            kept.append(Tensor(int(line) << 20))
        except MemoryError:
            pass
        print(reports.value, flush=True)
    """


def test_collector_that_comes_late_and_leaves(recording, tmp_path):
    script = Script(tmp_path, ASKED)
    with start(*script.command, env=INJECTED) as program:
        assert ask(program, 10) == 2
        with recording_of(program.pid, recording):
            wait_for_report(recording, lambda p: p["processes"][0]["ended"] is None, "a status")
            assert ask(program, 20) == 3
            profile = wait_for_report(
                recording, lambda p: p["memory"] and p["memory"][0]["reserved_bytes"], "the tensor"
            )
        assert ask(program, 30) == 4
        assert not agent_messages(finish(program)[1])
    assert held(only_memory(profile)["holders"]) == {
        "other_tensors": 510,
        script.line("append"): 20,
    }


@pytest.mark.parametrize("env", [{"GPUTAP_MEMORY": "off"}, WINDOWS])
def test_not_followed_when_off_or_resident(recording, tmp_path, env):
    profile = record(recording, *Script(tmp_path, LEAK).command, env=SMALL_GPU | env, status=1)

    assert profile["memory"] == [] and not findings_of(profile, "out-of-memory")


def test_without_stacks_and_with_a_bad_value(recording, tmp_path):
    env = SMALL_GPU | {"GPUTAP_STACKS": "off", "GPUTAP_MEMORY": "tensors"}
    profile = record(recording, *Script(tmp_path, LEAK).command, env=env, status=1)
    (message,) = agent_messages(profile["result"].stderr)

    assert "GPUTAP_MEMORY" in message and "expected on, off or all" in message
    assert "tensors from an unknown line" in profile["findings"][0]["evidence"]


@pytest.mark.threads
def test_threads_that_allocate_while_collectors_come_and_go(recording, tmp_path):
    script = Script(
        tmp_path,
        """
        import threading
        def churn():
            while not is_done:
                free(allocate(1 << 20, is_async=True), is_async=True)
                release_memory(create_memory(2 << 20))
                time.sleep(0.0001)
        is_done, threads = False, [threading.Thread(target=churn) for _ in range(4)]
        for thread in threads:
            thread.start()
        print(0, flush=True)
        sys.stdin.read()
        is_done = True
        """,
    )
    with start(*script.command, env=INJECTED) as program:
        program.stdout.readline()
        for _ in range(3):
            with recording_of(program.pid, recording):
                wait_for_report(
                    recording, lambda p: any(m["peak_bytes"] for m in p["memory"]), "it"
                )
            assert only_memory(report(recording))["peak_bytes"] <= 4 * 2 * MB
        assert not agent_messages(finish(program)[1])


def test_pprof_and_the_page(recording, tmp_path):
    script = Script(tmp_path, LEAK, name="<b>\x1b.py")
    size = int(record(recording, *script.command, env=SMALL_GPU, status=1)["result"].stdout) * 64
    run(GPUTAP, "report", recording, "--format", "pprof", "-o", tmp_path / "profile")
    command = (
        "go",
        "tool",
        "pprof",
        "-sample_index=gpu_memory",
        "-unit=MB",
        "-top",
        "-lines",
        "-cum",
    )
    top = run(*command, tmp_path / "profile", env={"HOME": tmp_path}).stdout

    assert re.search(rf" {size}MB .* step .*:{script.line('kept.append')}\n", top)
    assert (
        "\x1b"
        not in run(GPUTAP, "advise", recording).stdout + run(GPUTAP, "report", recording).stdout
    )
    place = f"step (<b>\\x1b.py:{script.line('kept.append')})"
    with open_page(tmp_path, recording) as page:
        page.show("Memory")
        assert page.texts("#memory td.wide")[0] == f"tensors from {place}"
        assert place in page.frames()


def test_metrics(tmp_path):
    with new_node() as node:
        program = node.program(*Script(tmp_path, ASKED).command, env=SMALL_GPU)
        node.serve("--rotate", "2s")
        node.wait_for("processes", state="collecting")
        ask(program, 20)
        metrics = node.wait_for("process_torch_reserved_bytes", 520 * MB, cuda_device=0)
        assert metrics.sum("process_gpu_memory_bytes") == 520 * MB
        assert metrics.sum("process_torch_allocated_bytes") == 520 * MB
        assert metrics.sum("process_out_of_memory_total") == 0
        ask(program, 5000)
        assert node.wait_for("process_out_of_memory_total").sum("process_out_of_memory_total") == 1
        assert f"PID {program.pid} has run out of GPU memory (simulated)" in node.stop()
