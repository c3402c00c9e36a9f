"""A matrix product and a copy kernel, by turns, for so many seconds and then once more.

The last turn is between cudaProfilerStart and cudaProfilerStop, for Nsight Compute.
"""

import sys
import time

SIDE, COPIED_BYTES = 8192, 2**30
COPY_KERNEL = "neg"


def main(seconds):
    import torch

    a, b, product = (torch.randn(SIDE, SIDE, device="cuda", dtype=torch.bfloat16) for _ in "abc")
    source, target = (torch.ones(COPIED_BYTES // 4, device="cuda") for _ in "ab")

    def turn():
        torch.mm(a, b, out=product)
        torch.neg(source, out=target)  # a plain copy would be no kernel

    turn()
    end = time.monotonic() + float(seconds)
    while time.monotonic() < end:
        for _ in range(20):
            turn()
        torch.cuda.synchronize()
    torch.cuda.profiler.start()
    turn()
    torch.cuda.synchronize()
    torch.cuda.profiler.stop()


if __name__ == "__main__":
    main(sys.argv[1])
