"""Cases about other threads, on PyTorch's stand-in. The argument names the one to run."""

import ctypes
import itertools
import os
import sys
import threading

import torch

from tests.stacks.models import Leaf, Net, in_block, record_function
from tests.stacks.probe import NATIVE, PYTHON, RANGE, capture, library, note, on_thread, pop, push
from tests.stacks.probe import same, seen_from_outside, until

run_backward = torch.autograd.graph._engine_run_backward


def on_engine_thread(function):
    return on_thread(function, name="pt_autograd_0")


def blocked_in(owner, function):
    def attempt():
        stack = capture(owner)
        return function in stack.natives and not library.probe_is_running(owner) and stack

    return until(attempt)


def waiting_thread():
    net = Net()

    def hook():
        with record_function("hook"):
            return capture()

    def train(node):
        push("step")
        with record_function("train"):
            stack = net(lambda _: run_backward(lambda: on_engine_thread(node)))
        pop()
        return stack

    caller = ["step", "train", "train", ":Net", "_engine_run_backward", "BACKWARD"]
    names = "train", "_engine_run_backward", "on_engine_thread", "hook"
    for stack in train(hook), on_thread(lambda: train(hook)):
        same(stack.outline(*names), [*caller, "hook", "hook"])
        assert stack.is_backward and stack.sequence is None

    def nested():
        return run_backward(hook)

    same(train(nested).outline(*names), [*caller, "hook", "_engine_run_backward", "hook"])

    def two_wait():
        return on_thread(lambda: train(hook))

    same(run_backward(two_wait).outline(*names), ["BACKWARD", "hook", "hook"])
    same(on_engine_thread(hook).outline(*names), ["BACKWARD", "hook", "hook"])

    stack = run_backward(nested)
    same(stack.outline(*names)[:4], ["hook", names[1], "BACKWARD", names[1]])
    assert stack.is_backward and not capture().is_backward


def recomputed_modules():
    net = Net()
    in_block(net, lambda _: capture())

    def recompute():
        return net.blocks[7](lambda block: block.up(capture)).modules

    paths = ["blocks.7:Block", "blocks.7.up:Leaf"]
    same(run_backward(recompute), paths)
    same(run_backward(lambda: on_engine_thread(recompute)), paths)
    same(recompute(), [":Block", "up:Leaf"])


def little_room():
    def descend(depth):
        return descend(depth - 1) if depth else [capture(room=room) for room in range(0, 32000, 97)]

    def deep_caller(depth):
        if depth:
            return deep_caller(depth - 1)
        return run_backward(lambda: on_engine_thread(lambda: descend(200)))

    outlines = [stack.outline() for stack in deep_caller(100)]
    assert all(outline.count("BACKWARD") == 1 for outline in outlines[1:])
    assert ["BACKWARD", "TRUNCATED"] in outlines


def blocked_thread():
    (readable, writable), owners = os.pipe(), []

    def wait():
        owners.append((note(), sys._getframe().f_lineno + 1))
        library.probe_read_with_frame_pointer(readable)

    def work():
        push("work")
        list(map(lambda _: wait(), [0]))

    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    ((owner, line),) = until(lambda: owners)
    stack = blocked_in(owner, "probe_read_with_frame_pointer")
    same(stack.lines[-1], ("wait", line))
    same(stack.outline("work", "wait"), ["work", "work", "wait"])
    kinds = [kind for kind, _ in itertools.groupby(kind for kind, _ in stack.frames)]
    same(kinds[:5] + kinds[-1:], [RANGE, NATIVE, PYTHON, NATIVE, PYTHON, NATIVE])
    assert library.probe_has_python(owner)
    os.write(writable, b".")
    thread.join()
    until(lambda: not capture(owner).frames)
    assert not library.probe_is_running(owner)
    same(on_thread(lambda: (push("heir"), note(), capture(owner).frames)[-1]), [])


def native_thread():
    readable, writable = os.pipe()
    owner = library.probe_start_native_thread(readable)
    stack = blocked_in(owner, "probe_read_with_frame_pointer")
    same((stack.ranges, stack.lines), (["native"], []))
    assert stack.natives.index("probe_read_with_frame_pointer") >= 2, stack.natives
    assert not library.probe_has_python(owner)
    os.write(writable, b".")
    until(lambda: not capture(owner).frames)


def running_thread():
    """The thread makes, calls and frees code and modules, and ends while it is being read."""
    owners, is_done = [], False

    def left_leaf():
        sum(range(300))

    def right_leaf():
        sum(range(300))

    def left():
        left_leaf()

    def right():
        right_leaf()

    def spin():
        owners.append(note())
        assert library.probe_is_running(owners[0])
        while not is_done:
            for _ in range(20):
                left()
                right()
            push("range")
            with record_function("made"):
                Leaf()(eval("lambda: sum(range(300))"))
            pop()

    sys.setswitchinterval(1e-5)
    thread = threading.Thread(target=spin, daemon=True)
    thread.start()
    until(lambda: owners)
    stacks = [capture(owners[0]) for _ in range(3000)]
    until(lambda: any("left_leaf" in dict(capture(owners[0]).lines) for _ in range(100)))
    is_done = True
    while thread.is_alive():
        capture(owners[0])
    names = "spin", "left", "right", "left_leaf", "right_leaf"
    paths = [[name for name, _ in stack.lines if name in names] for stack in stacks]
    assert sum(path[:1] == ["spin"] for path in paths) > 0.9 * len(paths)
    torn = [path for path in paths if len(path) > 2 and path[2:] != [path[1] + "_leaf"]]
    assert len(torn) < 0.01 * len(paths), torn
    assert {name for stack in stacks for name in stack.ranges} <= {"range", "made"}


def lines_of_another_thread():
    body = "def work(check):\n"
    for number in range(40):
        body += "\n" * (number * number % 397) + "    x = [check] * 2; y = x + x\n" * 5
        body += "    check(\n" + "\n" * number + "    )\n"
    exec(compile(body, "made.py", "exec"), made := {})

    def check():
        assert ("work", sys._getframe(1).f_lineno) in seen_from_outside().lines

    made["work"](check)


def without_proc():
    owner = note()
    assert on_thread(lambda: library.probe_is_running(owner))
    stack = seen_from_outside()
    same((stack.natives, stack.outline("without_proc")), ([], ["without_proc"]))
    gone = on_thread(note)
    until(lambda: not library.probe_is_running(gone))


def without_safe_reads():
    push("range")
    with record_function("unseen"):
        own, other = Leaf()(lambda: (capture(), seen_from_outside()))
    assert own.natives
    same((own.outline(), other.outline(), other.lines), (["range"], [], []))


def unknown_pytorch():
    """The library that is named has none of PyTorch's functions."""
    assert not library.probe_is_pytorch_unreadable()
    ctypes.CDLL(sys.argv[2])
    library.probe_refresh()
    assert library.probe_is_pytorch_unreadable()
    stack = run_backward(lambda: on_engine_thread(lambda: Leaf()(capture)))
    same((stack.outline(), stack.sequence), (["BACKWARD", ":Leaf"], None))


if __name__ == "__main__":
    globals()[sys.argv[1]]()
