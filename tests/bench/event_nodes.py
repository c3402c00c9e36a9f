"""How well CUDA events could time a graph's kernels without CUPTI; see docs/performance.md.

A clone of the decode graph gets an event node around each kernel. Its times are compared with
torch.profiler's, after taking off the one constant that makes the totals agree.
"""

import collections
import ctypes
import statistics
from ctypes import byref, c_float, c_int, c_size_t, c_void_p

import torch

from examples import model
from tests.bench.torch_loops import gpu_events
from tests.harness import errors_against

REPLAYS = 50
driver = ctypes.CDLL("libcuda.so.1")


def call(function, *arguments):
    assert driver[function](*arguments) == 0, function


def new(function, *arguments):
    handle = c_void_p()
    call(function, byref(handle), *arguments)
    return handle


def instrument(graph):
    """The graph must be a chain. Returns the clone's executable, and its events in order."""
    clone, count = new("cuGraphClone", graph), c_size_t()
    call("cuGraphGetEdges_v2", clone, None, None, None, byref(count))
    sources, targets = ((c_void_p * count.value)() for _ in range(2))
    data = (ctypes.c_uint64 * count.value)()
    call("cuGraphGetEdges_v2", clone, sources, targets, data, byref(count))
    call("cuGraphRemoveDependencies_v2", clone, sources, targets, data, count)
    following = dict(zip(sources, targets))
    chain = list(set(sources) - set(targets))
    while chain[-1] in following:
        chain.append(following[chain[-1]])
    assert len(chain) == count.value + 1

    events = [new("cuEventCreate", c_int(0)) for _ in range(len(chain) + 1)]
    for event, before, after in zip(events, [None, *chain], [*chain, None]):
        needs = (byref(c_void_p(before)), c_size_t(1)) if before else (None, c_size_t(0))
        node = new("cuGraphAddEventRecordNode", clone, *needs, event)
        if after:
            call(
                "cuGraphAddDependencies_v2",
                clone,
                byref(node),
                byref(c_void_p(after)),
                None,
                c_size_t(1),
            )
    return new("cuGraphInstantiateWithFlags", clone, ctypes.c_uint64(0)), events


def time_nodes(executable, events):
    times, milliseconds = [[] for _ in events[1:]], c_float()
    for _ in range(REPLAYS):
        call("cuGraphLaunch", executable, None)
        torch.cuda.synchronize()
        for node, start, end in zip(times, events, events[1:]):
            call("cuEventElapsedTime", byref(milliseconds), start, end)
            node.append(milliseconds.value * 1e6)
    return [statistics.median(node) for node in times]


def main():
    decode, graph = model.eager_decode(), torch.cuda.CUDAGraph(keep_graph=True)
    decode()
    with torch.cuda.graph(graph):
        decode()
    by_events = time_nodes(*instrument(c_void_p(graph.raw_cuda_graph())))

    graph.replay()
    torch.cuda.synchronize()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profiler:
        for _ in range(REPLAYS):
            graph.replay()
            torch.cuda.synchronize()
    traced = sorted(gpu_events(profiler), key=lambda event: event.start_ns())
    assert len(traced) == REPLAYS * len(by_events)

    truth, estimate = collections.Counter(), collections.Counter()
    for event in traced:
        truth[event.name()] += event.duration_ns() / REPLAYS
    offset = (sum(by_events) - sum(truth.values())) / len(by_events)
    for event, ns in zip(traced, by_events):
        estimate[event.name()] += ns - offset
    errors = sorted(errors_against(truth, estimate)[1].values())
    print(f"{len(by_events)} nodes, {offset:.0f} ns taken off each; errors of the kernels with 1%:")
    print(", ".join(f"{error:+.1%}" for error in errors))


if __name__ == "__main__":
    main()
