"""The simulator itself, without the agent: what it measures, and what it aborts on."""

import json
import signal
import textwrap

import pytest

from tests.harness import run
from tests.integration.programs import LIVES, OWN_STATUS, python

PRELUDE = """
import threading
cupti, stream, kernel = load("libcupti.so.13"), byref(default_stream), Kernel("kernel")
ignore = ctypes.CFUNCTYPE(None)(lambda: None)
def made(function, *arguments):
    handle = c_void_p()
    assert function(byref(handle), *arguments) == 0
    return handle
def event():
    return made(driver.cuEventCreate, 0)
def subscribe():
    return made(cupti.cuptiSubscribe, ignore, None)
def beside(function):
    threading.Thread(target=function, daemon=True).start()
    time.sleep(0.2)
def stay_inside():
    default_stream.block()
    beside(synchronize)
def race_graphs():
    for graph in Graph([Kernel("node")]), Graph([Kernel("node")]):
        beside(lambda own=Stream(): [graph.launch(own) for _ in range(300)])
"""
SLOW_CALLS = {"SIM_CALL_NS": 2_000_000}
OLD_AND_HELD = {"SIM_CUPTI_VERSION": 26}


def simulate(source, **options):
    return run(*python(PRELUDE + textwrap.dedent(source)), **options)


HARMS = [
    ("into a stream capture", "default_stream.capture(1); driver.cuEventRecord(event(), stream)"),
    (
        "its dependent launch",
        "kernel.launch(); driver.cuEventRecord(event(), stream); kernel.launch(dependent=True)",
    ),
    ("event was read", "default_stream.capture(1); driver.cuEventQuery(event())"),
    ("free memory", "default_stream.capture(1); driver.cuMemGetInfo_v2(None, None)"),
    ("was synchronized", "default_stream.capture(1); synchronize_device()"),
    (
        "context's work",
        "default_stream.capture(1); driver.cuCtxRecordEvent(made(driver.cuCtxGetCurrent), event())",
    ),
    ("destroyed context", "old = event(); reset_device(); driver.cuEventQuery(old)"),
    ("finalized during a stream", "default_stream.capture(1); cupti.cuptiFinalize()"),
    ("inside the driver", "stay_inside(); cupti.cuptiFinalize()"),
    ("turned off", "tool = Profiler(); tool.start(); tool.stop(); cupti.cuptiFinalize()"),
    ("started late", "subscribe()", {"SIM_CUPTI_VERSION": 25}),
    ("started late", "stay_inside(); subscribe()", OLD_AND_HELD),
    ("at once", "subscribe(); cupti.cuptiFinalize(); subscribe(); race_graphs()", SLOW_CALLS),
    ("at once", "subscribe(); race_graphs()", SLOW_CALLS | {"SIM_GRAPH_RACE": 1}),
    ("Proton", "subscribe(); Profiler(like_proton=True).start()"),
]


@pytest.mark.parametrize("harm", HARMS, ids=[each[0] for each in HARMS])
def test_harm(harm):
    cause, source, env = (*harm, None)[:3]
    assert cause in simulate(source, env=env, status=-signal.SIGABRT).stderr


def test_what_does_no_harm():
    simulate(
        """
        subscribe()
        race_graphs()
        kernel.launch(), kernel.launch(dependent=True)
        default_stream.capture(1)
        driver.cuThreadExchangeStreamCaptureMode(byref(c_int(2)))
        assert driver.cuEventQuery(event()) == 0
        """,
        env=OLD_AND_HELD,
    )


def test_events_read_as_on_a_gpu():
    simulate(
        """
        def excess_us(work, is_busy):
            start, end, ms = event(), event(), ctypes.c_float()
            if is_busy:
                default_stream.block()
            driver.cuEventRecord(start, stream), work.launch(), driver.cuEventRecord(end, stream)
            if is_busy:
                assert driver.cuEventQuery(end) == 600
                assert driver.cuEventElapsedTime(byref(ms), start, end) == 600
                default_stream.release()
            assert driver.cuEventSynchronize(end) == 0
            assert driver.cuEventElapsedTime(byref(ms), start, end) == 0
            return ms.value * 1000 - 2000
        for work in Kernel("long", 2 * 10**6), Graph([Kernel("node", 10**6)] * 2):
            assert 1.69 < excess_us(work, True) < 2.71
            assert 4.69 < min(excess_us(work, False) for _ in range(20)) < 100
        assert events_recorded() == 84
        """
    )


def test_contexts_handles_and_look_ups():
    simulate(
        """
        results, name = [], c_char_p()
        thread = threading.Thread(target=lambda: results.append(kernel.launch_directly()))
        thread.start(), thread.join()
        assert results == [201] and kernel.launch(None) == 0

        getters = driver.cuFuncGetName, driver.cuKernelGetName
        for each, expected in (kernel, [0, 400]), (Kernel("other", in_library=True), [400, 0]):
            assert [get(byref(name), each.handle) for get in getters] == expected
            assert name.value == each.name

        addresses = {ctypes.cast(driver.cuLaunchKernel, c_void_p).value}
        for flags in 0, 2:
            found = c_void_p()
            driver.cuGetProcAddress_v2(b"cuLaunchKernel", byref(found), 13000, flags, None)
            addresses.add(found.value)
        assert len(addresses - {None}) == 3

        first = Graph([kernel])
        handle = first.executable
        assert first.update([kernel] * 2) == 910 and first.update([Kernel("new")]) == 0
        assert first.destroy() == 0
        second = Graph([kernel])
        assert second.executable == handle and second.id > first.id

        done = event()
        Stream().block(until_launch=True)
        driver.cuCtxRecordEvent(made(driver.cuCtxGetCurrent), done)
        assert driver.cuEventQuery(done) == 600
        kernel.launch()
        assert driver.cuEventSynchronize(done) == 0
        """
    )


def test_cupti_comes_and_goes_and_leaks():
    simulate(
        """
        for like_proton in False, True:
            tool = Profiler(like_proton)
            assert not is_cupti_started() and tool.start() and not Profiler().start()
            default_stream.block()
            kernel.launch(), kernel.launch_directly(), kernel.launch_from_plugin(3)
            default_stream.release()
            assert cupti.cuptiFinalize() == 0 and not is_cupti_started()
            assert tool.stop() == 6 and is_cupti_started()
            cupti.cuptiFinalize()
        free = ctypes.c_size_t()
        driver.cuMemGetInfo_v2(byref(free), byref(ctypes.c_size_t()))
        assert cupti_starts() == 4 and round(free.value / 2**20, 1) == 97.6
        """,
        env={"SIM_FREE_MB": 100},
    )


@pytest.mark.threads
def test_hostile_life_is_harmless_alone():
    assert all(json.loads(run(LIVES, "hostile", 0.3, 4, status=OWN_STATUS).stdout).values())
