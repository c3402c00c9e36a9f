"""Ends a test program's use of Gloo, PyTorch's backend for collectives on the host."""

import time

from torch import distributed


def leave_process_group():
    distributed.destroy_process_group()
    # Gloo's threads need the GIL to free the last all-reduce, and abort if Python exits first.
    time.sleep(0.1)
