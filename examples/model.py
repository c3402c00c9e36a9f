#!/usr/bin/env python3
"""A small transformer to profile. It is plain PyTorch, and knows nothing of gputap."""

import argparse
import time
from typing import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

VOCABULARY = 32000
HEAD_WIDTH = 128
CONTEXT = 1024

Step = Callable[[], Tensor]


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.attention_norm = nn.RMSNorm(width)
        self.qkv = nn.Linear(width, 3 * width, bias=False)
        self.out = nn.Linear(width, width, bias=False)
        self.mlp_norm = nn.RMSNorm(width)
        self.gate = nn.Linear(width, 3 * width, bias=False)
        self.up = nn.Linear(width, 3 * width, bias=False)
        self.down = nn.Linear(3 * width, width, bias=False)

    def attention(self, x: Tensor, cache: Tensor | None) -> Tensor:
        heads = self.qkv(x).unflatten(-1, (3, -1, HEAD_WIDTH)).permute(2, 0, 3, 1, 4)
        q, k, v = heads.unbind()
        if cache is not None:
            cache[:, :, :, -1:] = heads[1:]
            k, v = cache.unbind()
        y = F.scaled_dot_product_attention(q, k, v, is_causal=cache is None)
        return self.out(y.transpose(1, 2).flatten(2))

    def mlp(self, x: Tensor) -> Tensor:
        return self.down(F.silu(self.gate(x)) * self.up(x))

    def forward(self, x: Tensor, cache: Tensor | None) -> Tensor:
        x = x + self.attention(self.attention_norm(x), cache)
        return x + self.mlp(self.mlp_norm(x))


class Transformer(nn.Module):
    def __init__(self, layers: int, width: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(VOCABULARY, width)
        self.blocks = nn.ModuleList(Block(width) for _ in range(layers))
        self.head = nn.Linear(width, VOCABULARY, bias=False)

    def forward(self, tokens: Tensor, caches: Tensor | None = None) -> Tensor:
        x = self.embedding(tokens)
        for layer, block in enumerate(self.blocks):
            x = block(x, None if caches is None else caches[layer])
        return self.head(x)


def build(layers: int, width: int) -> Transformer:
    torch.manual_seed(0)
    with torch.device("cuda"):
        return Transformer(layers, width).bfloat16()


def eager_decode(layers: int = 16, width: int = 2048) -> Step:
    model = build(layers, width)
    token = torch.zeros(1, 1, dtype=torch.long, device="cuda")
    caches = torch.randn(
        layers, 2, 1, width // HEAD_WIDTH, CONTEXT, HEAD_WIDTH, dtype=torch.bfloat16, device="cuda"
    )

    @torch.no_grad()
    def decode() -> Tensor:
        logits = model(token, caches)
        logits.argmax(-1)
        return logits

    return decode


def graph_decode(layers: int = 16, width: int = 2048) -> Step:
    decode = eager_decode(layers, width)
    decode()  # cuBLAS must have set itself up before a capture
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        logits = decode()

    def replay(keep_alive: Step = decode) -> Tensor:
        graph.replay()
        return logits

    return replay


def training(layers: int = 16, width: int = 2048) -> Step:
    model = build(layers, width)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-6, fused=True)
    tokens = torch.randint(VOCABULARY, (8, CONTEXT + 1), device="cuda")

    def train() -> Tensor:
        with torch.cuda.nvtx.range("forward"):
            loss = F.cross_entropy(model(tokens[:, :-1]).flatten(0, 1), tokens[:, 1:].flatten())
        loss.backward()
        with torch.cuda.nvtx.range("optimizer"):
            optimizer.step()
            optimizer.zero_grad()
        return loss

    return train


WORKLOADS: dict[str, Callable[[], Step]] = {
    "eager-decode": eager_decode,
    "graph-decode": graph_decode,
    "training": training,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "workloads",
        nargs="*",
        metavar="WORKLOAD",
        help=" or ".join(WORKLOADS),
        default=["eager-decode", "graph-decode"],
    )
    parser.add_argument("--seconds", type=float, default=3, help="for each (default 3)")
    arguments = parser.parse_args()
    for name in arguments.workloads:
        if name not in WORKLOADS:
            parser.error(f"unknown workload {name!r}")
        step = WORKLOADS[name]()
        steps, deadline = 0, time.monotonic() + arguments.seconds
        while time.monotonic() < deadline:
            step()
            torch.cuda.synchronize()
            steps += 1
        print(f"{name}: {steps} steps")


if __name__ == "__main__":
    main()
