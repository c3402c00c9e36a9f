"""A Triton and a JAX program to profile."""

import sys


def run_triton():
    import torch
    import triton
    import triton.language as tl

    globals()["tl"] = tl  # Triton's compiler looks names up there

    @triton.jit
    def double_each(values):
        at = values + tl.program_id(0) * 1024 + tl.arange(0, 1024)
        tl.store(at, tl.load(at) * 2)

    values = torch.zeros(1 << 20, device="cuda")
    for _ in range(1000):
        double_each[(1024,)](values)
    torch.cuda.synchronize()


def run_jax():
    import jax
    import jax.numpy as jnp

    step = jax.jit(lambda x: jnp.tanh(x) + x.sum())
    values = jnp.ones(1 << 20)
    for _ in range(1000):
        values = step(values)
    values.block_until_ready()


if __name__ == "__main__":
    {"triton": run_triton, "jax": run_jax}[sys.argv[1]]()
