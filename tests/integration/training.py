"""A small training loop on real PyTorch, whose kernels are simulated: training.py MODE SECONDS

All blocks launch the same kernels, so only a census can tell them apart. Block 2 launches its
kernel three times. It prints its step times.
"""

import json
import sys
import time

import torch

from tests.sim.simcuda import Graph, Kernel, Stream, pop, push

stream = Stream()
US = 1000
FORWARD, BACKWARD = Kernel("layer", 500 * US), Kernel("layer_backward", 1000 * US)
EMBED, UPDATE = Kernel("embed", 100 * US), Kernel("update", 800 * US)


class Work(torch.autograd.Function):
    @staticmethod
    def forward(context, value):
        FORWARD.launch(stream)
        return value + 1

    @staticmethod
    def backward(context, gradient):
        BACKWARD.launch(stream)
        return gradient


class Block(torch.nn.Module):
    def __init__(self, repeats):
        super().__init__()
        self.repeats = repeats

    def forward(self, value):
        for _ in range(self.repeats):
            value = Work.apply(value)  # the block's line
        return value


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(1))
        self.blocks = torch.nn.ModuleList(Block(3 if i == 2 else 1) for i in range(8))

    def forward(self):
        EMBED.launch(stream)
        value = self.weight
        for block in self.blocks:
            value = block(value)
        return value


class Optimizer(torch.optim.SGD):
    def step(self):
        UPDATE.launch(stream)


class SlowData(torch.utils.data.IterableDataset):
    def __iter__(self):
        return self

    def __next__(self):
        time.sleep(0.03)  # the loader's line


model = Net()
optimizer = Optimizer(model.parameters(), 0.1)
batches = iter(torch.utils.data.DataLoader(SlowData(), None))
ahead = [Stream() for _ in range(2)]


def train(mode):
    if mode == "loader":
        next(batches)
    loss = model()
    push("gradients")
    loss.backward()  # the backward line
    pop()
    optimizer.step()
    # As a full launch queue would, this keeps the host from running more than a step ahead.
    ahead.reverse()
    ahead[0].follow(stream)
    while ahead[1].busy_until_ns > time.monotonic_ns():
        time.sleep(0.001)


def capture():
    stream.capture(True)
    with torch.no_grad():
        model()
    return Graph(captured_on=stream)


def replay(graph):
    graph.launch(stream)  # the replay's line
    stream.synchronize()


def main(mode, seconds):
    graph = capture() if mode == "graph" else None
    print("ready", flush=True)
    times = [time.monotonic()]
    while times[-1] < times[0] + seconds:
        replay(graph) if graph else train(mode)
        times.append(time.monotonic())
    stream.synchronize()
    print(json.dumps([after - before for before, after in zip(times, times[1:])]))


main(sys.argv[1], float(sys.argv[2]))
