"""A data-parallel job with simulated kernels: data_parallel.py BACKEND RANKS FAULT STEPS

With gloo it is real DistributedDataParallel. With nccl each simulated all-reduce lasts until the
last rank is due. The fault is none, wandering, or one of rank 1's: host or gpu.
"""

import multiprocessing
import os
import random
import sys
import tempfile
import time

MS = 1_000_000
LAYERS = "embed", "attend", "project"
BYTES, TRANSFER_NS = 64_000_000, 2 * MS
BACKEND, RANKS, FAULT, STEPS = sys.argv[1], int(sys.argv[2]), sys.argv[3], int(sys.argv[4])


def delay_ns(rank, step):
    late = random.Random(step).randrange(RANKS) if FAULT == "wandering" else 1
    return 30 * MS if FAULT in ("host", "wandering") and rank == late else 0


def layer_ns(rank):
    return 8 * MS if FAULT == "gpu" and rank == 1 else 5 * MS


def own_ns(rank, step):
    return delay_ns(rank, step) + len(LAYERS) * layer_ns(rank)


def preprocess(rank, step):
    time.sleep(delay_ns(rank, step) / 1e9)  # the slow line


def layers(rank):
    from tests.sim.simcuda import Kernel

    return [Kernel(name, layer_ns(rank)) for name in LAYERS]


def with_gloo(rank, store, *_):
    import torch

    from tests.gloo import leave_process_group
    from tests.sim.simcuda import synchronize

    torch.distributed.init_process_group("gloo", f"file://{store}", rank=rank, world_size=RANKS)
    model, kernels = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 8)), layers(rank)
    for step in range(STEPS):
        preprocess(rank, step)
        for kernel in kernels:
            kernel.launch()
        synchronize()
        model(torch.ones(8)).sum().backward()
    leave_process_group()


def with_nccl(rank, _, barrier):
    from tests.sim.simcuda import Kernel, synchronize
    from tests.sim.simnccl import Communicator

    world, kernels = Communicator(0xABC, RANKS), layers(rank)
    reduction = Kernel("ncclDevKernel_AllReduce_Sum_f32_RING_LL")
    barrier.wait()
    for step in range(STEPS):
        preprocess(rank, step)
        for kernel in kernels:
            kernel.launch()
        last_ns = max(own_ns(other, step) for other in range(RANKS))
        reduction.mean_ns = last_ns - own_ns(rank, step) + TRANSFER_NS
        world.call("AllReduce", BYTES, reduction)
        synchronize()
        barrier.wait()


def work(rank, *shared):
    os.environ["RANK"] = str(rank)
    {"gloo": with_gloo, "nccl": with_nccl}[BACKEND](rank, *shared)


if __name__ == "__main__":
    context = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as directory:
        shared = f"{directory}/store", context.Barrier(RANKS)
        workers = [context.Process(target=work, args=(rank, *shared)) for rank in range(RANKS)]
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join()
    sys.exit(any(worker.exitcode for worker in workers))
