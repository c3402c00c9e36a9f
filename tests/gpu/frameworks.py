"""A Triton, a JAX, an NCCL and a compiled Llama program to profile."""

import os
import sys
import time

NCCL_BYTES = [4096, 1 << 20, 40]
LLAMA_LAYERS = 3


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


def run_nccl():
    """With one rank a plain sum needs no kernel, so this one scales. Prints NCCL's version."""
    os.environ.setdefault("NCCL_SOCKET_IFNAME", "lo")
    import torch
    import torch.distributed as dist

    torch.cuda.set_device(0)
    dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1)
    for size in NCCL_BYTES * 10:
        values = torch.ones(size // 4, device="cuda")
        dist.all_reduce(values, dist._make_nccl_premul_sum(2.0))
        assert values.sum().item() == 2 * len(values)
    dist.destroy_process_group()
    print(*torch.cuda.nccl.version()[:2])


def run_llama():
    """transformers compiles its decoding step, and replays it as a graph."""
    import torch
    from transformers import CompileConfig, LlamaConfig, LlamaForCausalLM

    sizes = {"hidden_size": 2048, "intermediate_size": 8192, "num_hidden_layers": LLAMA_LAYERS}
    model = LlamaForCausalLM(LlamaConfig(**sizes, tie_word_embeddings=True))
    model = model.to("cuda", torch.bfloat16).eval()
    prompt = torch.ones(1, 16, dtype=torch.long, device="cuda")
    compiled = {"cache_implementation": "static", "compile_config": CompileConfig()}

    def generate():
        model.generate(prompt, min_new_tokens=64, max_new_tokens=64, pad_token_id=0, **compiled)

    generate()
    end = time.monotonic() + 3
    while time.monotonic() < end:
        generate()


if __name__ == "__main__":
    globals()[f"run_{sys.argv[1]}"]()
