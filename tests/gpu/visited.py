"""Python programs for test_visits.py: visited.py NAME [DIRECTORY].

As in visits.cu, each says "ready", works until standard input ends, and prints JSON.
"""

import collections
import hashlib
import json
import os
import select
import sys
import time
from pathlib import Path

WATCHED_LAUNCHES = 200


def is_wanted():
    return not select.select([0], [], [], 0)[0]


def repeat(compute):
    """How often each result came. The first is from before "ready", and so from no visit."""

    def digest():
        return hashlib.sha256(compute()).hexdigest()[:16]

    for _ in range(3):
        compute()
    results = collections.Counter([digest()])
    print("ready", flush=True)
    while is_wanted():
        results[digest()] += 1
    return results


def loader_and_nccl():
    """Each epoch forks two workers, and has threads that pin memory, differentiate and watch."""
    os.environ.setdefault("NCCL_SOCKET_IFNAME", "lo")
    import torch
    import torch.distributed as dist

    torch.manual_seed(0)
    torch.set_num_threads(1)
    torch.cuda.set_device(0)
    dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1)
    rows, first = torch.randn(1024, 256), torch.randn(256, 256, device="cuda") / 16
    loader = torch.utils.data.DataLoader(rows, batch_size=32, num_workers=2, pin_memory=True)

    def epoch():
        weights = first.clone().requires_grad_()
        for batch in loader:
            loss = (batch.cuda(non_blocking=True) @ weights).tanh().square().mean()
            (gradient,) = torch.autograd.grad(loss, weights)
            dist.all_reduce(gradient, dist.ReduceOp.AVG)
            gathered = torch.empty_like(gradient)
            dist.all_gather_into_tensor(gathered, gradient)
            weights = (weights.detach() - gathered).requires_grad_()
        return weights.detach().cpu().numpy().tobytes()

    results = repeat(epoch)
    dist.destroy_process_group()
    return results


def compiled():
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    import torch

    torch.manual_seed(0)
    first, weights = (torch.randn(256, 256, device="cuda") / 16 for _ in range(2))
    layer = torch.compile(lambda x, w: (x @ w).sin() + x, mode="reduce-overhead", dynamic=False)

    @torch.no_grad()
    def steps():
        values = first
        for _ in range(20):
            torch.compiler.cudagraph_mark_step_begin()
            values = layer(values, weights).clone()
        return values.cpu().numpy().tobytes()

    return repeat(steps)


def jitted():
    import jax
    import numpy

    assert jax.default_backend() == "gpu"
    first = jax.device_put(numpy.linspace(-1, 1, 1 << 16, dtype="float32").reshape(256, 256))

    @jax.jit
    def layers(values):
        for _ in range(6):  # enough kernels for XLA to make a graph of them
            values = jax.numpy.tanh(values - values.max(0) + values.T)
        return values

    def steps():
        values = first
        for _ in range(20):
            values = layers(values) * 1.5
        return numpy.asarray(values).tobytes()

    return repeat(steps)


def watch_part_way(operations, watch):
    """Launches one kernel before another tool starts, one under it, and one after it.

    `operations` maps a part of each kernel's name to a function that launches it and waits. `watch`
    calls its argument under the tool, and returns the launches of each kernel that it saw.
    """
    (before, during, after), facts = operations, collections.Counter()

    def launch(name, times):
        for _ in range(times):
            operations[name]()
            time.sleep(0.002)
        facts[name] += times

    for name in operations:
        launch(name, 1)
    print("ready", flush=True)
    launch(before, 500)
    while is_wanted():
        launch(before, 10)
    seen = watch(lambda: launch(during, WATCHED_LAUNCHES))
    launch(after, 500)
    return {"launches": facts, "seen": sum(count for name, count in seen if during in name)}


def torch_operations():
    import torch

    values = torch.ones(1 << 20, device="cuda")
    return {
        f"{name}_kernel": lambda name=name: (getattr(values, name)(), torch.cuda.synchronize())
        for name in ("sin", "cos", "tanh")
    }


def torch_profiler(_directory):
    from torch.profiler import ProfilerActivity, profile

    def watch(work):
        with profile(activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA]) as profiler:
            work()
        return [(event.key, event.count) for event in profiler.key_averages()]

    return watch_part_way(torch_operations(), watch)


def proton(directory):
    operations = torch_operations()
    import triton.profiler

    def kernels_under(node):
        metrics = {name.lower(): value for name, value in node["metrics"].items()}
        yield node["frame"]["name"], metrics.get("count", 0)
        for child in node["children"]:
            yield from kernels_under(child)

    def watch(work):
        triton.profiler.start(f"{directory}/proton")
        work()
        triton.profiler.finalize()
        return kernels_under(json.loads(Path(directory, "proton.hatchet").read_text())[0])

    return watch_part_way(operations, watch)


def jax_profiler(directory):
    import jax
    import jax.numpy as jnp

    values = jnp.ones(1 << 20)
    functions = {
        "sine": jax.jit(jnp.sin),
        "exponential": jax.jit(jnp.exp),
        "tanh": jax.jit(jnp.tanh),
    }

    def watch(work):
        with jax.profiler.trace(directory):
            work()
        (path,) = Path(directory).rglob("*.xplane.pb")
        trace = jax.profiler.ProfileData.from_file(str(path))
        return [
            (event.name, 1)
            for plane in trace.planes
            if plane.name.startswith("/device:GPU")
            for line in plane.lines
            if line.name.startswith("Stream")
            for event in line.events
        ]

    return watch_part_way(
        {name: lambda f=f: f(values).block_until_ready() for name, f in functions.items()}, watch
    )


if __name__ == "__main__":
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # or JAX takes 75% of the GPU's memory
    programs = loader_and_nccl, compiled, jitted, torch_profiler, proton, jax_profiler
    program = {each.__name__: each for each in programs}[sys.argv[1]]
    print(json.dumps(program(*sys.argv[2:])), flush=True)
