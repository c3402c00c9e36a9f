"""Jobs for the tests of ranks and traces: traced_jobs.py JOB [TRACE]

`late` and `even` run under torchrun, with all ranks on one GPU. With TRACE, a job runs under
torch.profiler, which writes that file.
"""

import contextlib
import sys
import time

import torch
from torch import distributed, nn

from tests.gloo import leave_process_group
from tests.gpu import faulty_job


def data_parallel(delay):
    distributed.init_process_group("gloo")
    layers = nn.Sequential(*(nn.Linear(512, 512) for _ in range(6))).cuda()
    model, batch = nn.parallel.DistributedDataParallel(layers), torch.ones(16384, 512).cuda()

    def step():
        time.sleep(delay * distributed.get_rank())  # the slow line
        model(batch).sum().backward()

    return step, 150


def many_streams():
    """Each stream gets its kernels in one run, so the streams of one queue wait for each other."""
    streams = [torch.cuda.Stream() for _ in range(32)]

    def step():
        for stream in streams:
            with torch.cuda.stream(stream):
                for _ in range(10):
                    torch.cuda._sleep(2_000_000)
        torch.cuda.synchronize()

    return step, 20


JOBS = {
    "late": lambda: data_parallel(0.03),
    "even": lambda: data_parallel(0),
    "queues": many_streams,
    "loader": lambda: (lambda: faulty_job.step("loader"), 25),
}


def main(name, trace=None):
    step, count = JOBS[name]()
    for _ in range(3):
        step()
    with torch.profiler.profile(with_stack=True) if trace else contextlib.nullcontext() as profiler:
        for _ in range(count):
            step()
        torch.cuda.synchronize()
    if trace:
        profiler.export_chrome_trace(trace)
    if distributed.is_initialized():
        leave_process_group()


main(*sys.argv[1:])
