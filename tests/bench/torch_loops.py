"""The workloads of examples/model.py, driven by the commands that tests/harness.py describes."""

import collections
import ctypes
import functools
import hashlib
import importlib
import json
import select
import sys
import time

import torch

from examples import model
from tests.gpu.faulty_job import module_times, train


def large_decode():
    """5.5 billion parameters."""
    torch.set_default_dtype(torch.bfloat16)
    step = model.graph_decode(layers=24, width=4096)
    torch.set_default_dtype(torch.float32)
    return step


def pipelined_decode():
    step = step_of("large-decode")
    return lambda: [step() for _ in range(16)]


WORKLOADS = model.WORKLOADS | {"large-decode": large_decode, "pipelined-decode": pipelined_decode}


@functools.cache
def step_of(name):
    step = WORKLOADS[name]()
    for _ in range(3):
        step()
    torch.cuda.synchronize()
    return step


def run(name, seconds):
    step, times = step_of(name), []
    start = now = time.perf_counter()
    while not times or now - start < float(seconds):
        step()
        torch.cuda.synchronize()
        before, now = now, time.perf_counter()
        times.append(now - before)
    return times


def steps(name, count):
    return [run(name, 0)[0] for _ in range(int(count))]


def unsynchronized(name):
    """Never waits for the GPU, until there is more input. Returns the number of steps."""
    step, count = step_of(name), 0
    while not select.select([sys.stdin], [], [], 0)[0]:
        step()
        count += 1
    return count


def call(library, function):
    return ctypes.CDLL(library)[function]()


def job(module, function, *arguments):
    """Calls a function of one of the programs in tests/gpu."""
    return getattr(importlib.import_module(f"tests.gpu.{module}"), function)(*arguments)


def gpu_events(profiler):
    return (
        event
        for event in profiler.profiler.kineto_results.events()
        if event.device_type() == torch.autograd.DeviceType.CUDA and not event.is_user_annotation()
    )


def profile(name, seconds):
    """Each kernel's launches and nanoseconds in one step, by torch.profiler.

    As in gputap, the time that two kernels of one stream share belongs to the first.
    """
    kernels, busy_until = collections.defaultdict(lambda: [0, 0]), collections.Counter()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profiler:
        count = len(run(name, seconds))
    for event in sorted(gpu_events(profiler), key=lambda event: event.start_ns()):
        if not event.name().startswith(("Memcpy", "Memset")):
            stream = event.device_resource_id()
            start = max(event.start_ns(), busy_until[stream])
            busy_until[stream] = max(start, event.start_ns() + event.duration_ns())
            kernels[event.name()][0] += 1 / count
            kernels[event.name()][1] += (busy_until[stream] - start) / count
    return kernels


def transfers(name, count):
    """Runs steps that also copy to and from the GPU. Returns the seconds that each took."""
    step, times, tokens = step_of(name), [], torch.ones(1 << 10)
    for _ in range(int(count)):
        start = time.perf_counter()
        tokens.cuda()
        step().cpu()
        times.append(time.perf_counter() - start)
    return times


def traced_transfers(name, count):
    """The same under torch.profiler, and how often that saw each operation."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profiler:
        times = transfers(name, count)
    return times, collections.Counter(event.name() for event in gpu_events(profiler))


def digests(names, seconds):
    """The distinct results of decoding for this long."""
    found, deadline = set(), time.monotonic() + float(seconds)
    while not found or time.monotonic() < deadline:
        for name in names.split(","):
            found.add(hashlib.sha256(step_of(name)().float().cpu().numpy()).hexdigest())
    return sorted(found)


if __name__ == "__main__":
    if "--spare" in sys.argv:
        importlib.import_module("torch._dynamo")  # or the first optimizer spends seconds on it
        print(torch.cuda.is_available(), flush=True)  # starts the driver, but makes no context
    else:
        torch.cuda.init()
    commands = run, steps, unsynchronized, call, profile, digests, transfers, traced_transfers
    verbs = {each.__name__: each for each in (*commands, job, train, module_times)}
    for line in sys.stdin:
        verb, *words = line.split()
        print(json.dumps(verbs[verb](*words)), flush=True)
