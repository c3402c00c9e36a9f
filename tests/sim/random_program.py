"""A program on the simulator, drawn at random: `python3 -m tests.sim.random_program SEED`.

It prints its traits and its true GPU time, as JSON.
"""

import json
import math
import os
import random
import signal
import sys
import time

from tests.sim.simcuda import Graph, Kernel, every_kernel, synchronize

TRAITS = "phases", "rare", "tails", "warm-up", "churn", "graph", "shapes", "death"
SECONDS = 3


def between(draw, low, high):
    """Each power of ten is as likely as another."""
    return math.exp(draw.uniform(math.log(low), math.log(high)))


class Program:
    def __init__(self, seed):
        self.draw = draw = random.Random(seed)
        self.traits = [trait for trait in TRAITS if draw.random() < 0.35]
        self.loop = [Kernel(f"k{i}") for i in range(round(between(draw, 2, 60)))]
        self.means = [between(draw, 2e3, 3e5) for _ in self.loop]
        self.sigmas = [self.sometimes("tails") * draw.uniform(0.5, 1.5) for _ in self.loop]
        self.are_shaped = [self.sometimes("shapes") for _ in self.loop]
        self.pause = between(draw, 1e-4, 1e-2)
        self.long = Kernel("long", int(between(draw, 1e7, 2e8)))
        self.node = Kernel("node", int(between(draw, 1e4, 3e5)))
        self.graph = Graph([Kernel("steady", int(between(draw, 5e3, 1e5)))] * draw.randint(2, 40))
        self.slow_steps = draw.randint(1, 5) if "warm-up" in self.traits else 0
        for kernel in every_kernel:
            kernel.jitter = 0.1

    def sometimes(self, trait):
        return trait in self.traits and self.draw.random() < 0.4

    def change_phase(self):
        draw = self.draw
        self.means = [
            min(mean * between(draw, 0.1, 30), 3e6) if draw.random() < 0.5 else mean
            for mean in self.means
        ]
        self.pause = between(draw, 1e-4, 3e-2)

    def step(self, number):
        draw = self.draw
        for kernel, ns, sigma, is_shaped in zip(
            self.loop, self.means, self.sigmas, self.are_shaped
        ):
            if is_shaped:
                kernel.geometry[0] = round(between(draw, 1, 4096))
                kernel.geometry[3] = 32 * draw.randint(1, 32)
                ns *= 0.2 + kernel.geometry[0] / 500
            ns *= draw.lognormvariate(0, sigma) * (8 if number < self.slow_steps else 1)
            kernel.mean_ns = int(ns) + 1000
            kernel.launch()
        if "graph" in self.traits:
            self.graph.launch()
        if "churn" in self.traits:
            graph = Graph([self.node] * draw.randint(1, 16))
            graph.launch(), synchronize(), graph.destroy()
        synchronize()
        time.sleep(self.pause)

    def moments(self, trait, most):
        count = self.draw.randint(1, most) if trait in self.traits else 0
        return sorted(self.draw.uniform(0.2, SECONDS) for _ in range(count))

    def run(self):
        changes, rarities = self.moments("phases", 3), self.moments("rare", 6)
        start, number = time.monotonic(), 0
        while (now := time.monotonic() - start) < SECONDS:
            if changes and now > changes[0]:
                changes.pop(0), self.change_phase()
            if rarities and now > rarities[0]:
                rarities.pop(0), self.long.launch()
            self.step(number)
            number += 1


if __name__ == "__main__":
    program = Program(int(sys.argv[1]))
    program.run()
    gpu_ns = sum(kernel.gpu_ns for kernel in every_kernel)
    print(json.dumps({"traits": program.traits, "gpu_ns": gpu_ns}), flush=True)
    if "death" in program.traits:
        os.kill(os.getpid(), signal.SIGKILL)
