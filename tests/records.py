"""Reads the records of a recording as docs/recording.md lays them out, without gputap's reader."""

import collections
import struct
import zlib

from tests.perfetto import varint

STRING, SITE, FRAME, STACK, SAMPLE, CALLS, CENSUS = 2, 4, 6, 8, 9, 16, 30
TRUNCATED_FRAME, COLLECTIVE_FRAME, LAUNCH_CALL = 4, 7, 1

Collective = collections.namedtuple("Collective", "kind communicator members bytes")


def numbers(data, most=None):
    """The first numbers of the data, and the rest of it."""
    found, at = [], 0
    while at < len(data) and len(found) != most:
        number, at = varint(data, at)
        found.append(number)
    return found, data[at:]


def rows(data, width):
    """Those of the list with which the data begins."""
    (size,), rest = numbers(data, 1)
    found = numbers(rest[:size])[0]
    return [found[at : at + width] for at in range(0, len(found), width)]


def records_of(path):
    data, at, found = path.read_bytes(), 12, collections.defaultdict(list)
    while at < len(data):
        (packed,) = struct.unpack_from("<I", data, at)
        chunk, inside = zlib.decompress(data[at + 8 : at + 8 + packed]), 0
        at += 8 + packed
        while inside < len(chunk):
            kind, inside = varint(chunk, inside)
            size, inside = varint(chunk, inside)
            found[kind].append(chunk[inside : inside + size])
            inside += size
    return found


class Launches:
    """Each list has, in order, pairs of a kernel's name and its stack's collective or None."""

    def __init__(self, path):
        records = records_of(path)
        self.strings = ["", *(numbers(each, 1)[1].decode() for each in records[STRING])]
        self.frames = [numbers(each)[0] for each in records[FRAME]]
        self.stacks = [[], *(numbers(each)[0] for each in records[STACK])]
        sites = [self.strings[numbers(each)[0][1]] for each in records[SITE]]

        samples = sorted((numbers(each, 3)[0] for each in records[SAMPLE]), key=lambda row: row[2])
        self.samples = [(sites[site], self.collective(stack)) for site, stack, _ in samples]
        self.calls, self.other_calls, self.census, self.captured = [], [], [], []
        for (_, width), rest in (numbers(each, 2) for each in records[CALLS]):
            for _, _, _, kind, _, subject, stack, *_ in rows(rest, width):
                names, found = (
                    (sites, self.calls) if kind == LAUNCH_CALL else (self.strings, self.other_calls)
                )
                found.append((names[subject], self.collective(stack)))
        for (*_, is_capture, _, _), rest in (numbers(each, 7) for each in records[CENSUS]):
            names, found = (self.strings, self.captured) if is_capture else (sites, self.census)
            found += [(names[row[0]], self.collective(row[1])) for row in rows(rest, 5)]

    def collective(self, stack):
        frames = [self.frames[number] for number in self.stacks[stack]]
        found = [
            Collective(self.strings[frame[1]], self.strings[frame[2]], *frame[3:])
            for frame in frames
            if frame[0] == COLLECTIVE_FRAME
        ]
        assert len(found) <= 1
        return found[0] if found else None
