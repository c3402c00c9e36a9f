"""Traces of torch.profiler's in place of recordings. tests/traces.py writes most of them."""

import gzip
import io
import json
import random
import re
import tarfile
import zipfile

import pytest

from tests import perfetto, traces
from tests.harness import GPUTAP, ROOT, report, run
from tests.integration.test_torch_stacks import with_pytorch  # noqa: F401 (a fixture)
from tests.traces import MS, US, Trace, training


@pytest.fixture
def path(tmp_path):
    return tmp_path / "trace.json"


def folded(path, *options):
    lines = run(GPUTAP, "report", path, "--format", "folded", *options).stdout.splitlines()
    return {stack: int(ns) for stack, ns in (line.rsplit(" ", 1) for line in lines)}


def times(rows):
    return {row["name"]: (row["launches"], row["gpu_ns"]) for row in rows}


def findings(result):
    return {finding["id"]: finding for finding in result["findings"]}


def read(path, data):
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    return report(path)


@pytest.mark.parametrize("style", traces.STYLES)
def test_figures_are_exact(path, style):
    result = report(training(steps=4, style=style).write(path))
    assert times(result["kernels"]) == {
        "gemm_backward": (8, 28 * MS),
        "gemm": (8, 12 * MS),
        "update": (4, 4 * MS),
    }
    assert result["gpu_ns_low"] == result["gpu_ns_high"] == 44 * MS
    assert times(result["operators"])["aten::addmm"] == (8, 12 * MS)
    assert times(result["ranges"]) == {
        "ProfilerStep": (20, 44 * MS),
        "learning": (8, 28 * MS),
        "Optimizer.step#SGD.step": (4, 4 * MS),
    }
    [gpu], [process] = result["concurrency"], result["processes"]
    assert (gpu["busy_ns"], gpu["copy_ns"]) == (44_400 * US, 400 * US)
    steps = process["steps"]
    assert (steps["count"], steps["gpu_ns"]) == (4, 11_100 * US)
    assert steps["backward_ns"] == pytest.approx(7 * MS, rel=0.01)
    assert (process["pid"], process["name"]) == (100, "python3")
    assert result["started_unix_ns"] - traces.BASE_NS - traces.START_NS in (0, US)
    assert result["complete"] and not any(result["lost"].values())


def test_a_kernel_has_its_geometry_and_occupancy(path):
    trace = Trace()
    shape = {"grid": [264, 2, 1], "block": [32, 4, 2], "shared memory": 100_000}
    trace.main.launch("big", MS, device=1, stream=13, priority=-2, **shape)
    result = report(trace.write(path))
    [kernel] = result["kernels"]
    assert (kernel["grid"], kernel["block"]) == ([264, 2, 1], [32, 4, 2])
    assert (kernel["registers"], kernel["shared_bytes"]) == (32, 100_000)
    assert (kernel["devices"], kernel["streams"]) == ([1], [13])
    assert kernel["occupancy"] == dict(share=0.25, limit="shared memory", blocks=2, waves=2)
    assert result["concurrency"][0]["streams"][0]["priority"] == -2


def test_nanoseconds_survive_in_unix_times(path):
    kernel = '{"ph": "X", "cat": "kernel", "name": "k", "pid": 0, "tid": 7, "ts": %s, "dur": %s}'
    events = [kernel % ("1712195495519689.047", "0.001"), kernel % ("1.71219549551969e15", "2e-3")]
    result = read(path, f"[{','.join(events)}]")
    assert result["started_unix_ns"] == 1712195495519689047
    assert (result["gpu_ns"], result["duration_ns"]) == (3, 955)


def test_backward_kernels_stand_under_their_forward_code(path):
    stacks = folded(training(steps=2, rank=0).write(path))
    outer = "python3;[range] ProfilerStep;[range] learning;<module> (train.py:30);"
    outer += "learn (train.py:20);"
    inner = "forward (linear.py:124);autograd::engine::evaluate_function: AddmmBackward0;"
    inner += "AddmmBackward0;aten::mm;cudaLaunchKernel;gemm_backward"
    model = "[backward];[module] Net;forward (model.py:10);"
    assert stacks[f"{outer}{model}[module] Linear_0: Linear;{inner}"] == 8 * MS
    assert stacks[f"{outer}{model}[module] Linear_1: Linear;{inner}"] == 6 * MS
    [collective] = [stack for stack in stacks if "AllReduce" in stack]
    assert "[range] learning" in collective and "learn (train.py:20)" in collective
    modules = {
        row["path"]: (row["forward_ns"], row["backward_ns"]) for row in report(path)["modules"]
    }
    assert modules == {"Linear_0": (4 * MS, 8 * MS), "Linear_1": (2 * MS, 6 * MS)}


def test_old_traces_have_lines_and_link_by_sequence_numbers(path):
    [stack] = [each for each in folded(training(style="2021").write(path)) if "_backward" in each]
    assert "[backward];<module> (train.py:30);forward (model.py:10);forward (linear.py" in stack


def test_flows_decide_where_sequence_numbers_collide(path):
    trace = Trace()
    main, other, engine = trace.main, trace.thread(), trace.thread()
    with main.python("a.py", 1, "mine"), main.forward("aten::mul", sequence=5) as node:
        main.launch("forward", US)
    other.now = main.now
    with other.python("b.py", 1, "theirs"), other.forward("aten::mul", sequence=5):
        other.launch("forward", US)
    engine.now = other.now
    with engine.backward("MulBackward0", node):
        engine.launch("gradient", US)
    [stack] = [each for each in folded(trace.write(path)) if each.endswith("gradient")]
    assert "[backward];mine (a.py:1);" in stack


def test_an_operator_may_outlast_the_python_call_that_began_it(path):
    trace = Trace()
    main = trace.main
    with main.python("a.py", 1, "run"):
        with main.python("a.py", 9, "enter"):
            start = main.now
        main.launch("inside", US)
        trace.span("cpu_op", "fused", (100, 100), start, main.now, {"Ev Idx": 1})
        main.launch("after", US)
    assert set(folded(trace.write(path))) == {
        "python3;run (a.py:1);fused;cudaLaunchKernel;inside",
        "python3;run (a.py:1);cudaLaunchKernel;after",
    }


def test_a_step_lasts_until_its_gpu_work_is_done(path):
    trace = Trace()
    for _ in range(3):
        with trace.main.step():
            trace.main.launch("long", 10 * MS)
    with trace.main.step():
        pass
    steps = report(trace.write(path))["processes"][0]["steps"]
    assert (steps["count"], steps["p50_ns"]) == (3, 10 * MS)


def test_one_step_counts(path):
    assert report(training(steps=1).write(path))["processes"][0]["steps"]["count"] == 1


def test_kernels_without_a_launch_count(path):
    trace = Trace()
    trace.run("kernel", "early", 3 * MS, correlation=900)
    trace.run("kernel", "early", 3 * MS)
    trace.run("gpu_memset", "Memset (Device)", MS, correlation=901)
    trace.main.launch("seen", 2 * MS)
    result = report(trace.write(path))
    assert times(result["kernels"]) == {"early": (2, 6 * MS), "seen": (1, 2 * MS)}
    assert result["concurrency"][0]["busy_ns"] == 9 * MS
    assert "lacks the launches of 2 kernels" in " ".join(result["notes"])


def test_a_launch_without_its_kernel_is_lost_unless_it_was_captured(path):
    trace = training(steps=1)
    for call in "LaunchKernel", "StreamBeginCapture", "LaunchKernel", "StreamEndCapture":
        trace.main.call(call)
    trace.main.call("GraphLaunch")
    result = report(trace.write(path))
    assert (result["launches"], result["lost"]["timeline_unfinished_launches"]) == (5, 2)


def test_graphs_are_told_apart_by_their_kernels(path):
    trace = Trace(style="amd")
    with trace.main.python("serve.py", 3, "decode"):
        for names in ["ab", "ab", "ab", "c"]:
            trace.main.replay(names, MS)
    graphs = report(trace.write(path))["graphs"]
    assert [(graph["launches"], graph["gpu_ns"]) for graph in graphs] == [(3, 6 * MS), (1, MS)]
    assert not re.search("agent|estimated|samples", run(GPUTAP, "report", path).stdout)


def test_two_gpus_may_number_their_streams_alike(path):
    trace = Trace(style="amd")
    for device in range(2):
        trace.main.launch("k", (device + 1) * MS, device=device, stream=0)
    gpus = report(trace.write(path))["concurrency"]
    assert [(gpu["device"], gpu["busy_ns"]) for gpu in gpus] == [(0, MS), (1, 2 * MS)]


def test_filters_count_exactly(path):
    training(steps=4, pause_ns=89 * MS).write(path)
    assert times(report(path, "--from", "150ms")["kernels"])["gemm"] == (4, 6 * MS)
    assert times(report(path, "--range", "learning")["kernels"]) == {"gemm_backward": (8, 28 * MS)}


def test_labels(tmp_path):
    for rank in range(2):
        trace = training(steps=rank + 1, rank=rank, world_size=2, host=f"node{rank}")
        trace.write(tmp_path / f"{rank}.json.gz")
    [process] = report(tmp_path, "--process", "rank=1")["processes"]
    assert process["labels"] == {"rank": "1", "world_size": "2", "host": "node1"}
    operators = {name: ns for name, (_, ns) in times(report(tmp_path)["operators"]).items()}
    assert operators == {"aten::mm": 21 * MS, "aten::addmm": 9 * MS, "aten::add_": 3 * MS}


@pytest.mark.parametrize(
    "name, described, frame",
    [
        ("allreduce", {}, "AllReduce of 4 kB"),
        ("_allgather_base", {"Out msg nelems": 4000, "dtype": "BFloat16"}, "AllGather of 8 kB"),
        ("_reduce_scatter_base", {"Out msg nelems": 250, "dtype": "Long"}, "ReduceScatter of 8 kB"),
        ("all_to_allv", {"Out msg nelems": 9000, "dtype": "Float8_e5m2"}, "AllToAll of 1 kB"),
        ("recv", {"In msg nelems": 0, "dtype": "Half"}, "SendRecv of 2 kB"),
        ("reduce", {"dtype": "Int"}, "Reduce of 4 kB"),
    ],
)
def test_collectives(path, name, described, frame):
    trace = Trace(rank=0, world_size=4)
    trace.main.collective(name, 1000, **described)
    [stack] = folded(trace.write(path))
    assert f";[{frame}];" in stack


def test_a_collective_is_sized_by_its_range_in_older_traces(path):
    trace = Trace()
    shapes = {"Input Dims": [[100, 20], [7]], "Input type": ["c10::Half", "long int"]}
    with trace.main.range("nccl:all_to_all", shapes):
        trace.main.launch("ncclKernel_SendRecv_RING_SIMPLE_Sum_int8_t", MS)
    assert ";[AllToAll of 4 kB];" in "".join(folded(trace.write(path)))


@pytest.mark.parametrize("options", [{}, {"with_stack": False}, {"style": "2021"}])
def test_input_pipeline(path, options):
    slow = findings(report(training(loading_ns=100 * MS, **options).write(path)))
    place = "next_batch (train.py:5)" if options.get("with_stack", True) else "range enumerate("
    assert list(slow)[0] == "input-pipeline" and place in slow["input-pipeline"]["evidence"]
    assert not findings(report(training(**options).write(path)))


def test_a_loader_is_blamed_although_a_wait_comes_before_it(path):
    assert "input-pipeline" in findings(report(training(loading_ns=20 * MS).write(path)))


def test_a_loader_is_known_by_its_range_where_no_copy_follows(path):
    trace = Trace(with_stack=False)
    for _ in range(5):
        with trace.main.range(traces.LOADER):
            trace.main.work(20 * MS)
        trace.main.launch("k", MS)
    assert list(findings(report(trace.write(path)))) == ["input-pipeline"]


def test_idle_time_goes_exactly_to_the_host_code(path):
    trace = Trace()
    main = trace.main
    for _ in range(5):
        with main.step(), main.python("train.py", 1, "step"):
            with main.python("train.py", 7, "nap"):
                main.sleep(30 * MS)
            with main.python("train.py", 9, "think"):
                main.work(10 * MS)
            main.launch("k", MS)
            main.work(MS)
    [(name, finding)] = findings(report(trace.write(path))).items()
    assert name == "host-bound" and finding["source"]["line"] == 7
    assert "nap (train.py:7) for 75%, think (train.py:9) for 25%" in finding["evidence"]
    assert "mostly blocked" in finding["evidence"]
    idle = folded(path, "--idle")
    step = "python3;[range] ProfilerStep;step (train.py:1);"
    assert idle[step + "think (train.py:9)"] == pytest.approx(5 * (10 * MS + 2 * US), rel=1e-4)


def test_a_recording_beside_a_trace_leaves_its_finding_as_it_was(path):
    trace = Trace(with_stack=False)
    for _ in range(5):
        trace.main.work(20 * MS)
        with trace.main.range("decode"):
            trace.main.launch("k", MS)
    [alone] = report(trace.write(path))["findings"]
    both = report(ROOT / "tests/data/version-1.gputap", path)
    assert "range decode" in alone["evidence"]
    assert alone["evidence"] in [finding["evidence"] for finding in both["findings"]]


def test_over_synchronization(path):
    trace = Trace()
    for _ in range(50):
        trace.main.launch("k", 100 * US)
        with trace.main.python("train.py", 4, "item"):
            trace.main.synchronize()
        trace.main.work(50 * US)
    [(name, finding)] = findings(report(trace.write(path))).items()
    assert (name, finding["source"]["line"]) == ("over-synchronization", 4)


@pytest.mark.parametrize(
    "memory, cure", [("Pageable", "pageable-copy"), ("Pinned", "no-copy-overlap")]
)
def test_copies(path, memory, cure):
    trace = Trace()
    for _ in range(5):
        trace.main.copy(10**8, 10 * MS, f"HtoD ({memory} -> Device)")
        trace.main.launch("k", 10 * MS)
    assert list(findings(report(trace.write(path)))) == [cure]


@pytest.mark.parametrize("queues", [1, 4])
def test_hardware_queues(path, queues):
    """A stream's first kernel waits in a shared queue until the last before it has started."""
    trace, heads = Trace(), [0] * queues
    for stream in range(4):
        trace.main.call("EventRecord")
        trace.main.call("StreamWaitEvent")
        for _ in range(5):
            queue = stream % queues
            trace.main.launch("k", MS, stream=20 + stream, channel=queue, after=heads[queue])
            heads[queue] = trace.stream_ends[0, 20 + stream] - MS
    result = report(trace.write(path))
    assert result["concurrency"][0]["queues"] == queues
    assert list(findings(result)) == (["hardware-queues"] if queues == 1 else [])


@pytest.mark.parametrize("streams, queues", [(16, 8), (16, 16), (8, 1)])
def test_hardware_queues_that_a_trace_does_not_name(path, streams, queues):
    """Streams that fit into the default queues may wait for any reason."""
    trace, heads = Trace(), [0] * queues
    for stream in range(streams):
        for _ in range(5):
            trace.main.launch("k", MS, stream=20 + stream, after=heads[stream % queues])
            heads[stream % queues] = trace.stream_ends[0, 20 + stream] - MS
    found = findings(report(trace.write(path)))
    assert list(found) == (["hardware-queues"] if (streams, queues) == (16, 8) else [])
    assert all("likely" in each["evidence"] for each in found.values())


@pytest.mark.parametrize("waits", [False, True])
def test_a_wait_for_an_event_is_not_a_wait_for_room(path, waits):
    trace = Trace()
    for _ in range(5):
        trace.main.launch("fills", 10 * MS, grid=[100_000, 1, 1])
        if waits:
            trace.main.call("StreamWaitEvent")
        trace.main.launch("short", 100 * US, stream=9, after=trace.stream_ends[0, 7])
        trace.main.synchronize()
    assert list(findings(report(trace.write(path)))) == ([] if waits else ["priority"])


def test_every_command_takes_a_trace(path):
    training().write(path)
    for view in "text", "json", "html":
        assert "trace of torch.profiler" in run(GPUTAP, "report", path, "--format", view).stdout
    for view, decode in ("pprof", gzip.decompress), ("perfetto", perfetto.read):
        run(GPUTAP, "report", path, "--format", view, "-o", path.with_suffix(".out"))
        assert "gemm_backward" in str(decode(path.with_suffix(".out").read_bytes()))
    assert "trace of torch.profiler" in run(GPUTAP, "advise", path).stdout
    assert "3 unchanged" in run(GPUTAP, "diff", path, path).stdout
    assert report(path)["processes"][0]["tracing"] == "torch.profiler"


def test_standard_input(path):
    packed = training().write(path.with_suffix(".gz"))
    result = run("sh", "-c", 'cat "$1" | "$0" report - --format json', GPUTAP, packed)
    assert json.loads(result.stdout)["gpu_ns"] == 44 * MS


def test_a_recording_may_be_gzipped(path):
    recording = ROOT / "tests/data/version-1.gputap"
    assert (
        read(path, gzip.compress(recording.read_bytes()))["kernels"] == report(recording)["kernels"]
    )


def shuffled(text):
    document = json.loads(text)
    random.Random(1).shuffle(document["traceEvents"])
    return json.dumps(document, sort_keys=True, indent=1)


def with_args(members):
    return lambda text: text.encode().replace(b'"grid"', members + b', "grid"')


SPELLINGS = {
    "gzip": lambda text: gzip.compress(text.encode()),
    "byte order mark": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "any order": shuffled,
    "numbers with a point": lambda text: re.sub(r"(: \d+)([,}])", r"\1.0\2", text),
    "leading space": lambda text: " " * 1000 + text,
    "trailing commas": lambda text: text.replace("}", ",}").replace("]", ", ]"),
    "doubled commas": lambda text: text.replace("\n{", ",\n{"),
    "not numbers": with_args(b'"a": nan, "b": -inf, "c": [NaN, Infinity, -1], "d": null'),
    "empty values": with_args(b'"a": , "b": {"c": }'),
    "raw bytes": with_args(b'"a": "\xff\xfe\t\n", "b": "C:\\users\\x \\" \\\\"'),
    "other args": with_args(b'"a": {"name": "x", "stream": 1, "args": {"grid": [[9]]}}'),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_other_spellings_give_the_same(path, spelling):
    """It is long enough for all kinds of token to fall on the edges of the reader's pieces."""
    text = training(steps=300, rank=0, loading_ns=30 * MS).text()
    assert read(path, SPELLINGS[spelling](text)) == read(path, text)


def test_a_bare_array(path):
    assert read(path, json.dumps(training().events))["gpu_ns"] == 44 * MS


def test_names_stay_text(path):
    trace, name = Trace(), 'a", nan,} \\ </script> \x1b[2J %s é😀'
    with trace.main.range(name):
        trace.main.launch(name, MS)
    result = report(trace.write(path))
    assert result["kernels"][0]["name"] == result["ranges"][0]["name"] == name
    assert "\x1b" not in run(GPUTAP, "report", path).stdout


def test_events_with_impossible_times_are_counted_as_lost(path):
    trace = training(steps=1)
    for wrong in {"ts": 0}, {"dur": -5}, {"dur": 1e18}, {"ts": "soon"}:
        trace.main.launch("wrong", MS).update(wrong)
    result = report(trace.write(path))
    assert (result["gpu_ns"], result["lost"]["timeline_untimed_entries"]) == (11 * MS, 4)
    assert result["duration_ns"] < 12 * MS


@pytest.mark.parametrize("damage", ["cut", "cut gzip", "garbled", "no checksum"])
def test_a_cut_file_opens_with_a_warning(path, damage):
    text = training(steps=100).text().encode()
    packed, middle = gzip.compress(text), text.index(b"\n", len(text) // 2)
    path.write_bytes(
        {
            "cut": text[: middle + 20],
            "cut gzip": packed[: len(packed) // 2],
            "garbled": text[:middle] + b"?" + text[middle:],
            "no checksum": packed[:-4],
        }[damage]
    )
    result = run(GPUTAP, "report", path, "--format", "json")
    assert "cut short or damaged" in result.stderr
    line = text[:middle].count(b"\n") + 1
    assert (f"stops being JSON at line {line}\n" in result.stderr) == (damage == "garbled")
    part = json.loads(result.stdout)
    assert not part["complete"]
    assert part["launches"] == pytest.approx(500 if damage == "no checksum" else 250, rel=0.1)


def test_a_file_that_is_cut_before_its_kernels_does_not_blame_the_profiler(path):
    text = training().text()
    notes = " ".join(read(path, text[: text.index("gpu_memcpy")])["notes"])
    assert "cut short" in notes and "ProfilerActivity" not in notes


def test_a_trace_of_several_processes_gets_a_warning(path):
    events = training(pid=100).events + training(pid=200).events
    path.write_text(json.dumps(events))
    assert "several processes" in run(GPUTAP, "report", path).stderr


def archive(kind):
    data = io.BytesIO()
    if kind == "zip":
        with zipfile.ZipFile(data, "w") as out:
            out.writestr("a.json", "[]")
    else:
        with tarfile.open(fileobj=data, mode="w:gz") as out:
            out.addfile(tarfile.TarInfo("[a].json"))
    return data.getvalue()


REFUSALS = {
    "is empty": lambda: b"",
    "not a gputap recording": lambda: b"name,ts\n",
    "line 2 is not JSON": lambda: b"[\nsection]",
    "has no traceEvents": lambda: b'{"nodes": [{"name": "a"}]}',
    "none of torch.profiler's": lambda: b'{"traceEvents": [{"ph": "X", "cat": "v8", "ts": 1}]}',
    "cut short before any event": lambda: b'{"schemaVer',
    "tar archive": lambda: archive("tar"),
    "zip archive": lambda: archive("zip"),
    "UTF-16": lambda: training().text().encode("utf-16"),
    "gzipped twice": lambda: gzip.compress(gzip.compress(b"[]")),
    "damaged at its start": lambda: gzip.compress(b"[]")[:10],
    "nested over 128 deep": lambda: b"[" * 10**6,
    "over 16 MB": lambda: b'["' + b"a" * 17 * 2**20,
}


@pytest.mark.parametrize("cause", REFUSALS)
def test_other_files_get_a_clear_error(path, cause):
    path.write_bytes(REFUSALS[cause]())
    result = run(GPUTAP, "report", path, status=1)
    assert cause in result.stderr and str(path) in result.stderr and not result.stdout


REAL_PROGRAM = """
import sys, torch
model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.ReLU(), torch.nn.Linear(8, 8))
def train():
    model(torch.ones(8)).sum().backward()
with torch.profiler.profile(with_stack=True, record_shapes=True) as profiler:
    train()
profiler.export_chrome_trace(sys.argv[1])
"""


def test_a_real_trace(path, with_pytorch):  # noqa: F811
    """PyTorch runs on the CPU, and then a launch is put into each of its matrix products."""
    program = path.with_name("real.py")
    program.write_text(REAL_PROGRAM)
    run(with_pytorch, program, path)
    assert "The trace holds no GPU work" in run(GPUTAP, "report", path).stdout

    document = json.loads(path.read_text())
    products = [e for e in document["traceEvents"] if e["name"] in ("aten::addmm", "aten::mm")]
    for number, event in enumerate(products, 1):
        call = event | {"ts": event["ts"] + 0.01, "dur": 0.01, "args": {"correlation": number}}
        document["traceEvents"] += [
            call | {"cat": "cuda_runtime", "name": "cudaLaunchKernel"},
            call | {"cat": "kernel", "name": "gemm", "pid": 0, "tid": 7, "dur": 0.1},
        ]
    result = read(path, json.dumps(document))
    modules = {row["path"]: (row["forward_ns"], row["backward_ns"]) for row in result["modules"]}
    assert modules == {"Linear_0": (100, 100), "Linear_1": (100, 200)}
    assert result["gpu_ns_with_own_line"] == 500
    assert all("train (real.py:4)" in stack for stack in folded(path))
