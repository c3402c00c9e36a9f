"""Plays an agent that gets common/ring.h wrong, in the way that its argument names."""

import fcntl
import mmap
import os
import random
import socket
import struct
import sys
import time

DATA, CAPACITY = 64 << 10, 16 << 20
GREETING = b"gputap ring 1\0"
STAMP = 0xA5C3D2E1F0968778
OFFERED, READ = 0, 128
KERNELS, UNKNOWN = 5, 999


def call():
    connection = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    connection.connect(os.environ["GPUTAP_RING"].split(":", 1)[1])
    return connection


def make_file(size=DATA + CAPACITY, seals=fcntl.F_SEAL_SHRINK):
    file = os.memfd_create("faulty", os.MFD_ALLOW_SEALING)
    os.ftruncate(file, size)
    fcntl.fcntl(file, fcntl.F_ADD_SEALS, seals)
    return file


class Ring:
    def __init__(self):
        file = make_file()
        self.memory, self.position = mmap.mmap(file, 0), 0
        self.messages = self.kernels = 0
        socket.send_fds(call(), [GREETING], [file])

    def put(self, message, kernels=0, finishes=True, size=None):
        self.messages += 1
        self.kernels += kernels
        struct.pack_into("QQ", self.memory, OFFERED, self.messages, self.kernels)
        record = DATA + self.position % CAPACITY
        fitting = message[: DATA + CAPACITY - record - 16]
        self.memory[record + 16 : record + 16 + len(fitting)] = fitting
        struct.pack_into("II", self.memory, record + 8, size or len(message), 0)
        if finishes:
            struct.pack_into("Q", self.memory, record, self.position ^ STAMP)
        self.position += 16 + (len(message) + 15) // 16 * 16

    def await_reader(self):
        while struct.unpack_from("Q", self.memory, READ)[0] != self.position:
            time.sleep(0.001)


def head(kind, count=0):
    return struct.pack("HHHHQ", kind, 16, 64, count, 1)


def dies_while_writing():
    ring = Ring()
    ring.put(head(UNKNOWN))
    ring.put(head(KERNELS, 3) + bytes(3 * 64), kernels=3, finishes=False)
    ring.put(head(KERNELS, 4) + bytes(4 * 64), kernels=4)


def writes_a_wild_size():
    Ring().put(head(UNKNOWN), size=0xFFFFFFF0)


def sends_bad_files():
    unsealed = make_file(seals=0)
    for greeting, files in (
        (GREETING, [unsealed]),
        (GREETING, [make_file(size=4096)]),
        (GREETING, os.pipe()),
        (GREETING, []),
        (b"gputap ring 2\0", [make_file()]),
    ):
        socket.send_fds(call(), [greeting], files)
    time.sleep(0.2)
    os.ftruncate(unsealed, 0)


def calls_in_silence():
    connections = [call() for _ in range(600)]
    assert connections[0].recv(1) == b""


def writes_noise():
    """For more than a lap, so that a message wraps around the end."""
    ring, generator = Ring(), random.Random(1)
    while ring.position < 1.1 * CAPACITY:
        for _ in range(100):
            noise = generator.randbytes(generator.choice([0, 100, 2000, 31984]))
            message = head(generator.randrange(7), generator.randrange(20)) + noise
            ring.put(message[: generator.randrange(len(message) + 1)])
        ring.await_reader()


globals()[sys.argv[1]]()
print("done")
