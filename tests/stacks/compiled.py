"""Functions written as Inductor writes them. The argument names the case to run."""

import sys

import torch
from torch import nn

from tests.stacks.probe import compiled_modules, on_thread, same

CACHE_FILE = f"/any/cache/ab/c{'ab7' * 17}.py"


class Linear(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight, self.bias = nn.Parameter(torch.ones(1)), nn.Parameter(torch.ones(1))


class Embedding(Linear):
    pass


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.down = Linear(), Linear()


class Net(nn.Module):
    def __init__(self, blocks=2):
        super().__init__()
        self.words, self.head = Embedding(), Linear()
        self.blocks = nn.ModuleList(Block() for _ in range(blocks))

    def forward(self, action):
        return action()


class Launcher:
    def __init__(self):
        self.found = []

    def run(self, *_, name="gemm", **__):
        self.found.append(compiled_modules(name))


def compiled(tensors, calls, function="call", file=CACHE_FILE):
    """A function that gives each call's modules. A call is the text of its arguments."""
    launcher, names = Launcher(), "".join(f"arg{number}, " for number in range(len(tensors)))
    lines = [f"def {function}(args):", f"    {names} = args", "    buf = ones(1)"]
    lines += [f"    kernel.run({call})" for call in calls]
    scope = {"kernel": launcher, "ones": torch.ones, "view": lambda tensor, _: tensor.t()}
    exec(compile("\n".join(lines), file, "exec"), scope)

    def run():
        launcher.found = []
        scope[function](tensors)
        return launcher.found

    return run


def innermost(found):
    return [modules[-1] if modules else None for modules in found]


def every_layer():
    """It has over 256 variables, and runs until CPython has specialized its instructions."""
    net = Net(blocks=75)
    layers = [
        getattr(block, name) for block in net.blocks._modules.values() for name in ("up", "down")
    ]
    tensors = [tensor for layer in layers for tensor in (layer.weight.t(), layer.bias)]
    forms = [
        "arg{0}, arg{1}, buf",
        "buf, view(arg{0}, (1, 2)), out=buf",
        "buf, arg{1}, 7, stream=0",
    ]
    calls = [forms[number % 3].format(2 * number, 2 * number + 1) for number in range(len(layers))]
    truth = [f"blocks.{number}.{name}:Linear" for number in range(75) for name in ("up", "down")]
    run = compiled(tensors, calls, function="partition_0")
    for _ in range(10):
        same(innermost(net(run)), truth)
    same(innermost(on_thread(lambda: net(run))), truth)
    same(net(run)[3], [":Net", "blocks.1:Block", "blocks.1.down:Linear"])


def several_parameters():
    net = Net()
    first, second = net.blocks[0], net.blocks[1]
    tensors = [first.up.weight, first.down.bias, second.up.weight, net.head.bias, None, 7, [1] * 9]
    calls = {
        "arg0, arg1": "blocks.0:Block",
        "arg1, buf, arg2": ":Net",
        "arg2, arg3": ":Net",
        "buf": None,
        "arg4, arg5, arg6": None,
        "arg4, arg5, arg6, arg2": "blocks.1.up:Linear",
        "arg0, " * 24 + "arg3": None,  # too many to keep them all
    }
    same(innermost(net(compiled(tensors, calls))), list(calls.values()))


def tied_weights():
    net = Net()
    net.head.weight = net.words.weight
    net.blocks[1].up.weight = net.blocks[0].up.weight
    calls = ["arg0, name='triton_poi_fused_embedding_0'", "arg0", "arg1"]
    found = net(compiled([net.head.weight, net.blocks[1].up.weight], calls))
    same(innermost(found), ["words:Embedding", "head:Linear", ":Net"])


def not_compiled():
    net = Net()
    tensors = [net.head.weight]
    same(innermost(net(compiled(tensors, ["arg0"]))), ["head:Linear"])
    same(net(compiled(tensors, ["arg0"], file="/any/cache/ab/call.py")), [[]])
    same(net(compiled(tensors, ["arg0"], function="benchmark")), [[]])
    same(on_thread(compiled(tensors, ["arg0"])), [[]])  # nothing says which model it is


def model_as_an_argument():
    net = Net()

    def decode(_model, run):
        return run()

    for take in net.forward, lambda run: decode(net, run):
        found = take(compiled([net.head.weight, net.words.bias], ["arg0", "arg1"]))
        same(found, [[":Net", "head:Linear"], [":Net", "words:Embedding"]])


def endless_model():
    net = Net()
    net.blocks[0].owner = net.blocks[1].owner = net
    same(innermost(net(compiled([net.head.weight], ["arg0"]))), [":Net"])


globals()[sys.argv[1]]()
