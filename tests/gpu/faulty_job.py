"""A training job with faults that can be switched on, and its true time in each module."""

import collections
import functools
import time

import torch
from torch import nn
from torch.nn import functional as F

WIDTH, WORDS, WIDE_LAYER = 1024, 4096, 2
WARM_STEPS = 4


class Layer(nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.norm, self.mix = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, WIDTH)
        self.widen, self.narrow = nn.Linear(WIDTH, inner), nn.Linear(inner, WIDTH)

    def forward(self, x):
        x = x + self.mix(self.norm(x))
        return x + self.narrow(F.silu(self.widen(x)))


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.out = nn.Embedding(WORDS, WIDTH), nn.Linear(WIDTH, WORDS)
        self.layers = nn.ModuleList(Layer(WIDTH * (24 if i == WIDE_LAYER else 4)) for i in range(8))

    def forward(self, tokens):
        x = self.words(tokens)
        for layer in self.layers:
            x = layer(x)
        return self.out(x)


class Batches(torch.utils.data.IterableDataset):
    def __init__(self, seconds):
        self.seconds = seconds

    def __iter__(self):
        while True:
            time.sleep(self.seconds)
            yield torch.randint(WORDS, (12288,))


@functools.cache
def job():
    """The weights stay at zero, which draws less power and leaves the kernels as they are.

    At its power cap, an H200's clock swings by 15% and rises with idle time. Measurements from
    different moments could then not be compared.
    """
    model = Model().cuda()
    for weights in model.parameters():
        nn.init.zeros_(weights)
    loaders = [
        iter(torch.utils.data.DataLoader(Batches(seconds), None, num_workers=1, pin_memory=True))
        for seconds in (0, 0.06)
    ]
    return model, torch.optim.Adam(model.parameters(), lr=0), loaders


def step(faults):
    model, optimizer, loaders = job()
    tokens = next(loaders["loader" in faults])  # the loader line
    tokens = tokens.cuda(non_blocking=True)
    with torch.autocast("cuda", torch.bfloat16):
        loss = F.cross_entropy(model(tokens), tokens)
    loss.backward()
    if "wait" in faults:
        max([each.grad.abs().max().item() for each in model.parameters()])  # the wait line
    optimizer.step()
    optimizer.zero_grad()


def train(faults, seconds):
    """Returns the seconds that each step took."""
    times = [time.perf_counter()]
    while times[-1] <= times[0] + float(seconds):
        step(faults)
        times.append(time.perf_counter())
    return [after - before for before, after in zip(times, times[1:])]


def ancestors(event):
    while event:
        yield event
        event = event.cpu_parent


def profiled_steps(count):
    """torch.profiler's events, with a range round each module's call."""
    ranges, hooks = [], []
    for path, module in list(job()[0].named_modules())[1:]:

        def enter(*_, path=path):
            ranges.append(torch.profiler.record_function(f"module {path}").__enter__())

        def leave(*_):
            ranges.pop().__exit__(None, None, None)

        hooks += module.register_forward_pre_hook(enter), module.register_forward_hook(leave)
    schedule = torch.profiler.schedule(wait=0, warmup=WARM_STEPS, active=count, repeat=1)
    with torch.profiler.profile(schedule=schedule) as profiler:
        for _ in range(WARM_STEPS + count):
            step("")
            profiler.step()
    for hook in hooks:
        hook.remove()
    return profiler.events()


def module_times(count):
    """Each module's nanoseconds in one step, forward and backward, by torch.profiler."""
    events = sorted(profiled_steps(int(count)), key=lambda event: event.time_range.start)
    times, makers = collections.defaultdict(lambda: [0, 0]), {}

    def modules(event):
        return [each.name[7:] for each in ancestors(event) if each.name.startswith("module ")]

    def node_of(event):
        return next((each for each in ancestors(event) if "evaluate_function" in each.name), None)

    for event in events:  # an operator that makes no node has the number of the next one
        if event.sequence_nr >= 0 and not node_of(event):
            makers[event.sequence_nr] = modules(event)
    # A wait for room in the launch queue is an event too, which repeats its operator's kernels.
    operators = {event.id: event for event in reversed(events) if event.kernels}
    for event in operators.values():
        kernels = [each for each in event.kernels if not each.name.startswith(("Mem", "module "))]
        node = node_of(event)
        for path in makers.get(node.sequence_nr, []) if node else modules(event):
            times[path][bool(node)] += sum(each.duration for each in kernels) * 1e3 / int(count)
    return times
