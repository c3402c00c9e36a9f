"""PyTorch jobs that run out of memory, hang, or only seem to."""

import time

import torch

kept = []
SECOND = 2 * 10**9  # cycles, about


def leak():
    block = torch.ones(64 << 20, device="cuda")
    try:
        while True:
            kept.append(block * 2)  # the leak
    finally:
        print(len(kept) * block.nbytes, flush=True)


def train():
    layers = [torch.nn.Linear(4096, 4096, device="cuda") for _ in range(24)]
    model = torch.nn.Sequential(*layers)
    optimizer = torch.optim.Adam(model.parameters())
    batch = torch.randn(8192, 4096, device="cuda")
    for _ in range(4):
        model(batch).sum().backward()
        optimizer.step()
        optimizer.zero_grad()
    time.sleep(1.5)
    free, total = torch.cuda.mem_get_info()
    return total - free, torch.cuda.max_memory_reserved(), torch.cuda.max_memory_allocated()


def warm_up():
    matrix = torch.ones(2048, 2048, device="cuda")
    torch.cuda._sleep(1000)
    for _ in range(500):
        (matrix @ matrix).tanh().sum().item()
    return matrix


def hang():
    warm_up()
    torch.cuda._sleep(8 * SECOND)  # the hang
    torch.cuda.synchronize()


def hang_behind_a_full_queue():
    matrix = warm_up()
    torch.cuda._sleep(8 * SECOND)  # the queue's head
    for _ in range(20_000):
        matrix.neg_()
    torch.cuda.synchronize()


def slow_kernels():
    warm_up()
    for _ in range(8):
        torch.cuda._sleep(SECOND)
    torch.cuda.synchronize()
