"""Cases that hold on PyTorch and on its stand-in alike. The argument names the one to run."""

import contextlib
import sys

import torch
from torch import nn

from tests.stacks.probe import capture, on_thread, pop, push, same, seen_from_outside

record_function = torch.profiler.record_function


class Leaf(nn.Module):
    def forward(self, action):
        return action()


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.down = Leaf(), Leaf()

    def forward(self, action):
        return action(self)


class Net(Block):
    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList(Block() for _ in range(300))
        self.heads = nn.ModuleDict({"größe": nn.ModuleList([Leaf(), Leaf()])})


def in_block(net, action, index=3):
    return net(lambda _: net.blocks[index](action))


def every_way(check):
    """A cold and a warm cache, the main thread and another, and from inside and outside."""
    for take in capture, capture, capture, seen_from_outside:
        check(take)
    on_thread(lambda: [check(take) for take in (capture, capture, seen_from_outside)])


def module_paths():
    net, stray = Net(), Block()

    def check(take):
        for index in 3, 299:
            stack = in_block(net, lambda block: block.up(take), index)
            same(stack.modules, [":Net", f"blocks.{index}:Block", f"blocks.{index}.up:Leaf"])
        same(stack.outline("_call_impl")[::2], ["_call_impl"] * 3)
        for action, paths in [
            (lambda block: block.down(take), ["blocks.3.down:Leaf"]),
            (lambda _: net.heads["größe"][1](take), ["heads.größe.1:Leaf"]),
            (lambda _: Leaf()(take), ["blocks.3.<Leaf>:Leaf"]),
            (lambda block: block(lambda _: take()), ["blocks.3:Block"]),
            (
                lambda _: stray(lambda _: stray.up(take)),
                ["blocks.3.<Block>:Block", "blocks.3.<Block>.up:Leaf"],
            ),
        ]:
            same(in_block(net, action).modules[2:], paths)
        same(net.blocks[3](lambda block: block.up(take)).modules, [":Block", "up:Leaf"])
        same(take().modules, [])

    every_way(check)
    vars(net), vars(net.blocks), vars(net.blocks[3])  # gives each a dict of its own
    every_way(check)


def changed_modules():
    block = Block()
    leaf = block.up
    same(block(lambda _: leaf(capture)).modules[1:], ["up:Leaf"])
    del block.up
    block.moved = leaf
    same([block(lambda _: leaf(capture)) for _ in range(8)][-1].modules[1:], ["moved:Leaf"])

    net = Net()
    blocks = net.blocks

    def path():
        return net(lambda _: blocks[3](lambda _: capture())).modules[1]

    same(path(), "blocks.3:Block")
    del net.blocks
    net.layers = blocks
    same([path() for _ in range(257)][-1], "layers.3:Block")


def deep_modules():
    def descend(block):
        return block.inner(descend) if "inner" in block._modules else capture()

    outermost = block = Block()
    for _ in range(45):
        block.inner = Block()
        block = block.inner
    sys.setrecursionlimit(5000)
    outline = outermost(descend).outline()
    same((outline[0], outline[-1]), ("TRUNCATED", ("inner." * 45)[:256] + ":Block"))
    same(outline[-11], "inner." * 34 + "inner:Block")


def record_functions():
    class Derived(record_function):
        pass

    class Other(contextlib.nullcontext):
        name = "other"

    @record_function("decorated")
    def decorated(take):
        return take()

    def generate(take):
        with record_function("generator"):
            yield take()

    def check(take):
        push("nvtx")
        with record_function("outer"), Other(), Derived("größe") as derived:
            for _ in range(2):
                try:
                    with record_function("x" * 500):
                        stack = decorated(take)
                    raise KeyError
                except KeyError:
                    same(take().ranges, ["nvtx", "outer", "größe"])
                vars(derived)
        same(
            stack.outline("check")[:6], ["nvtx", "outer", "größe", "x" * 127, "decorated", "check"]
        )
        pop()
        suspended = generate(take)
        same(next(suspended).ranges, ["generator"])
        same(take().ranges, [])

    every_way(check)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
