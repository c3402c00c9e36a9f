"""NVTX's start/end ranges and payload extension, through NVIDIA's own headers."""

import textwrap

import pytest

from tests.harness import ROOT, folded, record, run
from tests.integration.programs import python, trace_of


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    """Makes the command for a source that may use nvtx_client.c as `nvtx`."""
    flags = run(ROOT / "scripts/cuda-includes").stdout.split() or pytest.skip("no CUDA 13 headers")
    library = tmp_path_factory.mktemp("nvtx") / "client.so"
    run("cc", "-shared", "-fPIC", *flags, ROOT / "tests/integration/nvtx_client.c", "-o", library)
    prelude = f"""
        import threading
        nvtx = ctypes.CDLL("{library}")
        nvtx.start_range.restype = ctypes.c_uint64
        nvtx.end_range.argtypes = ctypes.c_int, ctypes.c_uint64
        def on_another_thread(function, *arguments):
            thread = threading.Thread(target=function, args=arguments)
            thread.start()
            thread.join()
    """
    return lambda source: python(textwrap.dedent(prelude) + textwrap.dedent(source))


def ranges_of_kernels(recording, command):
    record(recording, *command, options=["--all"])
    return {
        path[-1]: [frame.removeprefix("[range] ") for frame in path if frame.startswith("[range]")]
        for path, _ in folded(recording)
    }


def test_payload_calls_open_and_close_ranges(recording, program):
    """NCCL pushes its set-up ranges with the plain call, and pops them with the payload's."""
    command = program(
        """
        for _ in range(100):
            assert nvtx.push_in_domain(b"ncclCommInitRank") == 0
            Kernel("set_up").launch()
            assert nvtx.pop_payload() == 0
        push("step")
        Kernel("work").launch()
        nvtx.push_payload()
        Kernel("unnamed").launch()
        assert nvtx.is_domain_enabled()
        """
    )
    assert ranges_of_kernels(recording, command) == {
        "set_up": ["ncclCommInitRank"],
        "work": ["step"],
        "unnamed": ["step", "NCCL"],
    }


def test_started_range_covers_its_threads_launches_until_any_thread_ends_it(recording, program):
    command = program(
        """
        ids = [nvtx.start_range(way) for way in range(5)]
        assert push("pushed") == 0
        Kernel("all").launch()
        on_another_thread(Kernel("elsewhere").launch)
        nvtx.end_range(0, ids[0])
        on_another_thread(nvtx.end_range, 3, ids[3])
        assert pop() == 0
        Kernel("some").launch()
        for id in 0, ids[0], 12345, 2**64 - 1:
            nvtx.end_range(0, id)
        for way in 2, 4:
            nvtx.end_range(way, ids[way])
        Kernel("one").launch()
        """
    )
    assert ranges_of_kernels(recording, command) == {
        "all": ["ascii", "wide", "attributes", "domain", "NCCL", "pushed"],
        "elsewhere": [],
        "some": ["wide", "attributes", "NCCL"],
        "one": ["wide"],
    }


def test_many_started_ranges_leave_room_for_pushed_ones(recording, program):
    command = program(
        """
        ids = [nvtx.start_range(0) for _ in range(3000)]
        assert len(set(ids) - {0}) == 3000
        push("pushed")
        Kernel("crowded").launch()
        for id in ids:
            nvtx.end_range(0, id)
        nvtx.start_range(1)
        Kernel("afterwards").launch()
        """
    )
    assert ranges_of_kernels(recording, command) == {
        "crowded": [*["ascii"] * 8, "pushed"],
        "afterwards": ["pushed", "wide"],
    }


def test_timeline_shows_started_ranges_on_the_thread_that_started_them(recording, program):
    command = program(
        """
        Kernel("first").launch()
        first = nvtx.start_range(0)
        second = nvtx.start_range(1)
        time.sleep(0.02)
        on_another_thread(nvtx.end_range, 0, first)
        time.sleep(0.02)
        nvtx.end_range(1, second)
        time.sleep(0.02)
        Kernel("last").launch()
        """
    )
    (process,) = record(recording, *command, options=["--timeline"])["processes"]
    tracks, slices = trace_of(recording)
    first, second = (each for each in slices if each["category"] == "range")
    assert (first["name"], second["name"]) == ("ascii", "wide")
    assert first["start"] <= second["start"] < first["end"] < second["end"]
    assert second["end"] < max(each["start"] for each in slices)
    assert {track["name"] for track in tracks if "NVTX" in track["name"]} == {
        f"thread {process['pid']} NVTX"
    }
