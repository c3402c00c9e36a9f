"""A stand-in for NCCL: its NVTX ranges and payloads, round simulated kernels.

    world = Communicator(0xABC, ranks=8)
    world.call("AllReduce", 1 << 20, Kernel("ncclDevKernel_AllReduce", ns=50_000))
    with group(Kernel("ncclDevKernel_SendRecv")):
        world.call("Send", 4096)
        world.call("Recv", 4096)

Sizes are those that NCCL's payloads have: one rank's share, for AllGather and its like.
"""

import contextlib
import ctypes
import struct

from tests.sim.simcuda import default_stream, driver, pop, push

DOMAIN = b"NCCL"
INT, UINT64, SIZE = 5, 18, 22
FIRST_SCHEMA = 1 << 24
HASH, BYTES = b"NCCL communicator ID", b"Message size [bytes]"
RANKS, RANK, DEVICE = b"No. of ranks", b"Rank", b"CUDA device"
schemas = {}


def address(data):
    """Valid for as long as the caller keeps the bytes."""
    return ctypes.cast(data, ctypes.c_void_p).value or 0


def register(number, entries, domain=DOMAIN):
    """Each entry is a name, a type, an offset and flags."""
    packed = b"".join(
        struct.pack("QQQ16xQ16x", flags, kind, address(name), offset)
        for name, kind, offset, flags in entries
    )
    schema = 0x174, 0, 1, 0, address(packed), len(entries), 0, 0, FIRST_SCHEMA + number, 0
    driver.sim_schema_register(domain, struct.pack("10Q", *schema))


def payload(number, data, size=None):
    """NVTX's description of the bytes, which the caller must keep."""
    return struct.pack("3Q", FIRST_SCHEMA + number, size or len(data), address(data))


@contextlib.contextmanager
def api(function, fields=(), at_end=False):
    """The range round one of NCCL's functions. Each field is a name, a type and a value."""
    data, entries = b"", []
    for name, kind, value in fields:
        entries.append((name, kind, len(data), 0))
        data += struct.pack("i" if kind == INT else "Q", value)
    if entries and tuple(entries) not in schemas:
        register(schemas.setdefault(tuple(entries), len(schemas)), entries)
    described = payload(schemas[tuple(entries)], data) if entries else None
    driver.sim_range_push_payload(DOMAIN, f"nccl{function}".encode(), None if at_end else described)
    yield
    if at_end:
        driver.sim_range_pop_payload(DOMAIN, described)
    else:
        pop(DOMAIN)


@contextlib.contextmanager
def group(*kernels, stream=default_stream):
    """Launches the kernels at its end. A group inside another is given none."""
    push("ncclGroupStart", DOMAIN)
    pop(DOMAIN)
    yield
    with api("GroupEnd"):
        for kernel in kernels:
            kernel.launch(stream)


class Communicator:
    def __init__(self, hash, ranks, device=0, parent=None, is_pending=False):
        """With a `parent` it is split from that. One that is pending has no hash yet.

        A `hash` of None gives the payloads of NCCL 2.22.
        """
        self.hash, self.ranks = hash, ranks
        self.identity = [] if hash is None else [(HASH, UINT64, hash)]
        told = [(HASH, UINT64, 0)] if is_pending else self.identity
        if parent:
            told = [*told, (b"Parent " + HASH, UINT64, parent.hash)]
        self.rest = [(RANKS, INT, (parent or self).ranks), (RANK, INT, 0), (DEVICE, INT, device)]
        with api("CommSplit" if parent else "CommInitRank", told + self.rest, hash is not None):
            pass

    def call(self, function, size, kernel=None, stream=default_stream):
        """Inside a group, give it no kernel."""
        is_old_message = self.hash is None and function in ("Send", "Recv")
        fields = [*self.identity, (b"Bytes" if is_old_message else BYTES, SIZE, size)]
        with api(function, [*fields, (b"Root", INT, 0)]):
            if is_old_message:
                with group(*filter(None, [kernel]), stream=stream):
                    pass
            elif kernel:
                kernel.launch(stream)

    def destroy(self):
        with api("CommDestroy", self.identity + self.rest):
            pass
