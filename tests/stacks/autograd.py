"""Cases that need PyTorch's own engine. The argument names the one to run."""

import gc
import sys
import weakref

from tests.stacks.probe import capture, library, note, on_thread, pop, push, same, until

# The probe has started by now, so it must find a library that comes late.
import torch
from torch.utils.checkpoint import checkpoint

library.probe_refresh()
stacks = []


class Call(torch.autograd.Function):
    """Takes a stack in each direction, or calls something else on the way back."""

    @staticmethod
    def forward(context, tensor, action=None):
        context.action = action or (lambda: stacks.append(capture()))
        stacks.append(capture())
        return tensor.clone()

    @staticmethod
    def backward(context, gradient):
        context.action()
        return gradient, None


def leaf():
    return torch.ones(1, requires_grad=True)


def sequence_numbers():
    assert not library.probe_is_pytorch_unreadable()
    start = leaf()
    first = Call.apply(start * 2, None)
    second = Call.apply(first * 3, None)
    product = second * 4
    stacks.append(capture())
    product.grad_fn.register_hook(lambda *_: stacks.append(capture()))
    start.register_post_accumulate_grad_hook(lambda _: stacks.append(capture()))
    product.backward()
    numbers = [each.grad_fn._sequence_nr() for each in (first, second, product)]
    same([stack.sequence for stack in stacks], [*numbers, *reversed(numbers), None])
    same([stack.is_backward for stack in stacks], [False] * 3 + [True] * 4)
    names = "_engine_run_backward", "backward"
    same(stacks[4].outline(*names)[-3:], ["_engine_run_backward", "BACKWARD", "backward"])
    same(on_thread(capture).sequence, None)


def nodes_are_neither_kept_nor_freed():
    def action():
        stacks.extend(capture() for _ in range(100))

    result, kept = Call.apply(leaf(), action), weakref.ref(action)
    del action
    for _ in range(2):
        result.backward(retain_graph=True)
    same({stack.sequence for stack in stacks}, {result.grad_fn._sequence_nr()})
    assert kept()
    del result
    gc.collect()
    assert not kept()


def past_the_depth_limit():
    """The engine moves a pass to a thread of its own when 60 are nested."""

    def nest(depth):
        with torch.enable_grad():
            Call.apply(leaf(), (lambda: nest(depth - 1)) if depth else None).backward()

    def train():
        push("step")
        nest(63)

    sys.setrecursionlimit(5000)
    train()
    outline = stacks[-1].outline()
    assert outline.count("BACKWARD") == 1 and stacks[-1].is_backward, outline
    assert "Engine21reentrant_thread_init" in "".join(stacks[-1].natives)
    same(stacks[-1].sequence, None)


class OnDevice(torch.Tensor):
    """A tensor of a device that has no memory, whose nodes run on a thread as a GPU's do."""

    def __new__(cls):
        return cls._make_wrapper_subclass(cls, (1,), device="spare:0")

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        stacks.append(capture())
        return cls()


def device_thread():
    torch.utils.backend_registration._setup_privateuseone_for_python_backend("spare")

    def train(name, action=None):
        start = OnDevice().requires_grad_()
        sine = start.sin()
        forward, result = stacks[-1], Call.apply(sine, action)
        push(name)
        with torch.profiler.record_function("train"):
            torch.autograd.grad(result, start, OnDevice())
        pop()
        same(forward.sequence, sine.grad_fn._sequence_nr())
        return forward.sequence

    names = "train", "_engine_run_backward", "__torch_dispatch__"
    caller = ["train", "train", "_engine_run_backward", "BACKWARD"]
    for name, where in ("first", lambda run: run()), ("second", on_thread):
        number = where(lambda: train(name))
        backward = [stack for stack in stacks if stack.is_backward and stack.sequence == number]
        same(backward[-1].outline(*names), [name, *caller, "__torch_dispatch__"])
        assert "Engine11thread_init" in "".join(backward[-1].natives)

    owners, seen = [], []

    def look():
        owners.append(note())
        seen.append(on_thread(lambda: capture(owners[0])))

    train("third", look)
    same(seen[0].outline(*names, "look"), ["third", *caller, "look"])
    idle = until(lambda: (stack := capture(owners[0])).natives and stack)
    same((idle.outline(), idle.lines), ([], []))

    def on_the_cpu(_):
        seen.append(on_thread(lambda: capture(owners[0])))

    start = leaf()
    start.register_hook(on_the_cpu)
    start.sum().backward()
    same(seen[1].outline(*names, "on_the_cpu"), caller[2:])


class Layer(torch.nn.Module):
    def forward(self, tensor):
        return Call.apply(tensor, lambda: None).sin()


class Checkpointed(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = torch.nn.ModuleList(torch.nn.Sequential(Layer()) for _ in range(2))

    def forward(self, tensor, is_reentrant):
        for block in self.blocks:
            tensor = checkpoint(block, tensor, use_reentrant=is_reentrant)
        return tensor


def checkpointing():
    net = Checkpointed()
    for is_reentrant in False, True:
        stacks.clear()
        net(leaf(), is_reentrant).backward()
        paths = [[f"blocks.{index}:Sequential", f"blocks.{index}.0:Layer"] for index in range(2)]
        same(
            [stack.outline() for stack in stacks],
            [[":Checkpointed", *path] for path in paths]
            + [["BACKWARD", *path] for path in reversed(paths)],
        )


def optimizer():
    class Probing(torch.optim.SGD):
        def step(self):
            return capture()

    same(Probing([leaf()], lr=1).step().ranges, ["Optimizer.step#Probing.step"])


if __name__ == "__main__":
    globals()[sys.argv[1]]()
