"""Writes starting inputs for the fuzzers into the directory given."""

import struct
import sys
import zlib
from pathlib import Path


def message(kind, fixed=b"", tail=b"", stride=0):
    body = struct.pack("<HHHHQ", kind, 16 + len(fixed), stride, stride and len(tail) // stride, 1)
    return bytes([1, len(body + fixed + tail)]) + body + fixed + tail


def main(directory):
    recording = (Path(__file__).parent.parent / "data/version-1.gputap").read_bytes()
    site = struct.pack("<QQII", 1, 9, 0, 0)
    frames = struct.pack("<HHQ", 1, 8, 4096) + struct.pack("<HHI", 2, 7, 3) + b"f\0g"
    seeds = {
        "reader/file": recording,
        "reader/chunk": zlib.decompressobj().decompress(recording[20:]),
        "events/run": message(1, struct.pack("<QII", 1, 1, 0))
        + message(2, struct.pack("<Q", 9), b"_Z4spinl")
        + message(4, site + struct.pack("<QdIiII", 1, 2.0, 5, 211, 1, 0), frames)
        + message(5, tail=struct.pack("<QQQI36x", 1, 2, 9, 5), stride=64)
        + message(3, tail=site + struct.pack("<Q", 3), stride=32)
        + message(1, struct.pack("<QII", 2, 1, 0), struct.pack("<QQ", 3, 0), 8),
    }
    for name, content in seeds.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
