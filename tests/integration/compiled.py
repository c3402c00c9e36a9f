"""A model compiled by the real Inductor, whose kernels are simulated: compiled.py MODE SECONDS

A matrix product takes as long as its weight is large, and block 2 is three times as wide as the
others. The activation is an operator of our own, so Inductor needs no C++ compiler.
"""

import sys
import time

import torch
from torch._inductor.select_algorithm import extern_kernels

from tests.sim.simcuda import Graph, Kernel, Stream

WIDTH, US = 8, 1000
stream = Stream()
PRODUCTS = {size: Kernel(f"product_{size}", size * 200 * US) for size in (1, 3)}
ACTIVATION, LOAD = Kernel("activation", 100 * US), Kernel("load", 10 * US)


def multiply(left, right, out):
    PRODUCTS[max(left.numel(), right.numel(), out.numel()) // WIDTH**2].launch(stream)
    return torch.mm(left, right, out=out)


@torch.library.custom_op("tests::activate", mutates_args=())
def activate(value: torch.Tensor) -> torch.Tensor:
    ACTIVATION.launch(stream)
    return value.clone()


activate.register_fake(torch.empty_like)
activate.register_autograd(lambda _, gradient: activate(gradient))
extern_kernels.mm = multiply
torch._inductor.config.cpp.vec_isa_ok = False


class Block(torch.nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.up = torch.nn.Linear(WIDTH, inner, bias=False)
        self.down = torch.nn.Linear(inner, WIDTH, bias=False)

    def forward(self, value):
        return self.down(activate(self.up(value)))


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = torch.nn.ModuleList(Block(WIDTH * (3 if i == 2 else 1)) for i in range(4))

    def forward(self, value):
        for block in self.blocks:
            value = block(value)
        return value


model, batch = Net(), torch.ones(2, WIDTH, requires_grad=True)


def train():
    LOAD.launch(stream)
    model(batch).backward(batch)


@torch.compile
def decode(model):
    return model(batch)


@torch.no_grad()
def capture(run):
    run()
    stream.capture(True)
    run()
    graph = Graph(captured_on=stream)
    return lambda: graph.launch(stream)


if sys.argv[1] == "function":
    step = capture(lambda: decode(model))
else:
    model.compile()
    step = capture(lambda: model(batch)) if sys.argv[1] == "graph" else train
step()
end = time.monotonic() + float(sys.argv[2])
while time.monotonic() < end:
    step()
    stream.synchronize()
