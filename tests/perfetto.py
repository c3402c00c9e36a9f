"""Reads a Perfetto trace by the field numbers of Perfetto's definitions, and checks its rules."""

import collections
import struct
import zlib


def varint(data, at):
    number = shift = 0
    while True:
        byte, at = data[at], at + 1
        number, shift = number | (byte & 127) << shift, shift + 7
        if byte < 128:
            return number, at


def fields(data, *known):
    """A message, as lists of values by field number."""
    found, at = collections.defaultdict(list), 0
    while at < len(data):
        key, at = varint(data, at)
        assert key >> 3 in known and key & 7 in (0, 1, 2), key
        if key & 7 == 1:
            value, at = struct.unpack_from("<Q", data, at)[0], at + 8
        else:
            value, at = varint(data, at)
        if key & 7 == 2:
            value, at = data[at : at + value], at + value
        found[key >> 3].append(value)
    assert at == len(data)
    return found


def track_of(descriptor, tracks):
    if descriptor[3]:
        process = fields(descriptor[3][0], 1, 6)
        return {"pid": process[1][0], "name": process[6][0].decode()}
    if descriptor[4]:
        thread = fields(descriptor[4][0], 1, 2, 5)
        return {"pid": thread[1][0], "name": f"thread {thread[2][0]}"}
    return {"pid": tracks[descriptor[5][0]]["pid"], "name": descriptor[2][0].decode()}


def details_of(event):
    annotations = (fields(each, 4, 6, 10) for each in event[4])
    return {
        each[10][0].decode(): each[6][0].decode() if each[6] else each[4][0] for each in annotations
    }


def packets(data):
    for outer in fields(data, 1)[1]:
        (compressed,) = fields(outer, 50)[50]
        assert len(outer) < 512 << 10
        yield from fields(zlib.decompress(compressed), 1)[1]


def read(data):
    """Returns the tracks and the slices. A slice at the end of an arrow has its `origin`."""
    tracks, names, slices, latest, origins = {}, {}, [], {}, {}
    for number, bytes_ in enumerate(packets(data)):
        packet = fields(bytes_, 8, 10, 11, 12, 13, 60)
        assert packet[10] == [1] and packet[13] == [2 if number else 1]
        for interned in packet[12]:
            for name in (fields(each, 1, 2) for each in fields(interned, 2)[2]):
                names[name[1][0]] = name[2][0].decode()
        for descriptor in (fields(each, 1, 2, 3, 4, 5) for each in packet[60]):
            assert descriptor[1][0] not in tracks
            tracks[descriptor[1][0]] = track_of(descriptor, tracks)
        for event in (fields(each, 4, 9, 10, 11, 22, 47, 48) for each in packet[11]):
            (uuid,), (time,) = event[11], packet[8]
            if event[9] == [2]:
                assert "end" not in latest[uuid] and time >= latest[uuid]["start"]
                latest[uuid]["end"] = time
                continue
            assert event[9] == [1] and (uuid not in latest or latest[uuid]["end"] <= time)
            latest[uuid] = details_of(event) | {
                "pid": tracks[uuid]["pid"],
                "track": tracks[uuid]["name"],
                "name": names[event[10][0]],
                "category": event[22][0].decode(),
                "start": time,
            }
            origins.update(dict.fromkeys(event[47], latest[uuid]))
            for flow in event[48]:
                latest[uuid]["origin"] = origins.pop(flow)
            slices.append(latest[uuid])
    return list(tracks.values()), slices
