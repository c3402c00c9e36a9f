"""Collectives, from the NVTX payloads of a stand-in for NCCL to the frames of a recording."""

import os
import textwrap

import pytest

from tests.harness import INJECTED, AGENT, NO_BUDGET, WINDOWS, finish, losses, record, recording_of
from tests.harness import run, start, tell
from tests.integration.programs import python
from tests.records import TRUNCATED_FRAME, Launches

WORLD, OTHER = "fedcba9876543210", "0000000000000abc"
WITH_NVTX = INJECTED | {"NVTX_INJECTION64_PATH": AGENT}
PRELUDE = f"""
    import struct
    from tests.sim.simnccl import *
    WORLD, OTHER = 0x{WORLD}, 0x{OTHER}
"""
STEP = """
    world = Communicator(WORLD, 8)
    nccl, plain = Kernel("nccl", 200_000), Kernel("plain", 200_000)
    def step():
        for size in 1000, 5 << 30, 3000:
            world.call("AllReduce", size, nccl)
        with group(nccl):
            world.call("AllGather", 10)
            world.call("AllGather", 20)
        plain.launch()
"""
IN_STEP = [
    *(("nccl", ("AllReduce", WORLD, 8, size)) for size in (1000, 5 << 30, 3000)),
    ("nccl", ("AllGather", WORLD, 8, 240)),
    ("plain", None),
]


def program(*sources):
    return python("".join(map(textwrap.dedent, (PRELUDE, *sources))))


def collectives(recording, source):
    """By kernel, for a program that launches each of its kernels once."""
    record(recording, *program(source), options=["--all"])
    samples = Launches(recording).samples
    assert len(samples) == len(dict(samples))
    return dict(samples)


def steps_for(seconds):
    return f"""
        end = time.monotonic() + {seconds}
        while time.monotonic() < end:
            step()
            synchronize()
    """


@pytest.mark.parametrize("env", [{}, WINDOWS], ids=["visits", "resident"])
def test_picks_have_their_collectives(recording, env):
    profile = record(recording, *program(STEP, steps_for(2)), env=env | NO_BUDGET)
    assert set(Launches(recording).samples) == set(IN_STEP)
    assert not losses(profile)


def test_census_has_the_steps_collectives_in_order(recording):
    record(recording, *program(STEP, steps_for(2)))
    census = Launches(recording).census
    assert census[: len(IN_STEP)] in [IN_STEP[at:] + IN_STEP[:at] for at in range(len(IN_STEP))]


def test_timeline_tells_apart_collectives_that_share_a_site(recording):
    source = """
        for _ in range(20):
            step()
        for size in [1, 2, 3] * 5:
            world.call("Reduce", size, nccl)
        with api("Reduce", [(BYTES, SIZE, 7)]):
            default_stream.copy(7)
    """
    record(recording, *program(STEP, source), options=["--timeline"])
    launches = Launches(recording)
    reductions = [("nccl", ("Reduce", WORLD, 8, size)) for size in (1, 2, 3)]
    assert launches.calls == IN_STEP * 20 + reductions * 5
    assert {collective for _, collective in launches.other_calls} == {None}


CAPTURE = """
    default_stream.capture(True)
    step()
    graph = Graph(captured_on=default_stream)
"""


def test_captured_kernels_have_their_collectives(recording):
    record(recording, *program(STEP, CAPTURE, "\nstep = graph.launch", steps_for(0.5)))
    launches = Launches(recording)
    assert launches.captured[: len(IN_STEP)] == IN_STEP
    assert {collective for _, collective in launches.samples} == {None}


def test_truncated_stack_keeps_its_collective(recording):
    source = """
        world = Communicator(WORLD, 8)
        for level in range(40):
            push("r" * 300)
        exec(f"def {'f' * 300}(): return next(calls)()")
        calls = iter([globals()["f" * 300]] * 500 + [lambda: world.call("Reduce", 1, Kernel("k"))])
        next(calls)()
    """
    assert collectives(recording, source) == {"k": ("Reduce", WORLD, 8, 1)}
    assert TRUNCATED_FRAME in [frame[0] for frame in Launches(recording).frames]


def test_bytes_are_those_of_the_whole_buffer(recording):
    whole = "AllReduce", "Broadcast", "Reduce", "Send", "Recv"
    shares = "AllGather", "ReduceScatter", "Gather", "Scatter"
    source = f"""
        world = Communicator(WORLD, 4)
        for function in *{whole}, *{shares}, "AlltoAll", "AllGatherConfig", "CommFinalize":
            world.call(function, 100, Kernel(function))
    """
    assert collectives(recording, source) == {
        **{kind: (kind, WORLD, 4, 100) for kind in whole},
        **{kind: (kind, WORLD, 4, 400) for kind in shares},
        "AlltoAll": ("AllToAll", WORLD, 4, 400),
        "AllGatherConfig": ("AllGather", WORLD, 4, 400),
        "CommFinalize": None,
    }


def test_groups_carry_their_sum_to_their_end(recording):
    source = """
        world, other = Communicator(WORLD, 4), Communicator(OTHER, 2)
        def grouped(name, *calls):
            with group(Kernel(name)):
                for communicator, *call in calls:
                    with group():
                        communicator.call(*call)
        grouped("sends", (world, "Send", 1), (world, "Send", 2))
        grouped("exchange", *[(world, "Send", 10), (world, "Recv", 30)] * 4)
        grouped("kinds", (world, "AllReduce", 1), (world, "AllGather", 10))
        grouped("communicators", (world, "AllReduce", 1), (other, "AllReduce", 2))
        grouped("empty")
    """
    assert collectives(recording, source) == {
        "sends": ("Send", WORLD, 4, 3),
        "exchange": ("SendRecv", WORLD, 4, 120),
        "kinds": ("Mixed", WORLD, 4, 41),
        "communicators": ("AllReduce", "", 0, 0),
        "empty": None,
    }


def test_no_collective_sticks_to_another_kernel(recording):
    source = """
        import threading
        alone = Communicator(OTHER, 1)
        alone.call("AllReduce", 1)
        Kernel("after_call").launch()
        with group():
            alone.call("AllReduce", 2)
            Kernel("in_group").launch()
            alone.call("AllReduce", 4, Kernel("one_rank"))
        Kernel("after_group").launch()
        push("ncclGroupStart", DOMAIN), pop(DOMAIN)
        alone.call("AllReduce", 8)
        push("ncclGroupSimulateEnd", DOMAIN), pop(DOMAIN)
        push("ncclGroupEnd", DOMAIN), pop(DOMAIN), pop(DOMAIN)  # too many of both
        with api("AllReduce", [(BYTES, SIZE, 16)]):
            thread = threading.Thread(target=Kernel("other_thread").launch)
            thread.start()
            thread.join()
        push("ncclAllReduce", b"other"), Kernel("other_domain").launch(), pop(b"other")
        alone.call("Broadcast", 32, Kernel("next"))
    """
    assert collectives(recording, source) == {
        **dict.fromkeys(["after_call", "in_group", "after_group", "other_thread", "other_domain"]),
        "one_rank": ("AllReduce", OTHER, 1, 4),
        "next": ("Broadcast", OTHER, 1, 32),
    }


def test_collector_that_comes_in_the_middle_of_a_group(recording):
    source = """
        world = Communicator(WORLD, 8)
        Kernel("before").launch()
        with group(Kernel("nccl")):
            world.call("ReduceScatter", 100)
            print(flush=True)
            input()
            world.call("ReduceScatter", 10)
        synchronize()
    """
    with start(*program(source), env=WITH_NVTX) as job:
        job.stdout.readline()
        with recording_of(job.pid, recording, "--all"):
            tell(job)
            finish(job)
    assert Launches(recording).samples == [("nccl", ("ReduceScatter", WORLD, 8, 880))]


def test_members_are_never_guessed(recording):
    """A split's payload counts the parent's ranks, and a grouped creation's has no hash.

    Without the members, one member's share does not tell the size of the whole buffer.
    """
    source = """
        world, pending = Communicator(WORLD, 8), Communicator(OTHER, 4, is_pending=True)
        pending.call("AllGather", 10, Kernel("pending"))
        split = Communicator(1, 2, parent=world)
        split.call("AllGather", 10, Kernel("split"))
        split.call("AllReduce", 10, Kernel("split_whole"))
        with group(Kernel("split_mixed")):
            split.call("AllReduce", 10)
            split.call("AllGather", 10)
        pending.call("AllGather", 10, Kernel("pending_or_split"))
        world.call("AllGather", 10, Kernel("world"))
    """
    assert collectives(recording, source) == {
        "pending": ("AllGather", OTHER, 4, 40),
        "split": ("AllGather", f"{1:016x}", 0, 0),
        "split_whole": ("AllReduce", f"{1:016x}", 0, 10),
        "split_mixed": ("Mixed", f"{1:016x}", 0, 0),
        "pending_or_split": ("AllGather", OTHER, 0, 0),
        "world": ("AllGather", WORLD, 8, 80),
    }


def test_destroyed_communicators_make_room_for_others(recording):
    source = """
        world = Communicator(WORLD, 8)
        for hash in range(1, 3000):
            Communicator(hash, hash).destroy()
        kept = [Communicator(hash, hash) for hash in range(1, 3000)]
        world.call("Reduce", 1, Kernel("first"))
        kept[1022].call("Reduce", 1, Kernel("last_listed"))
        kept[1023].call("Reduce", 1, Kernel("unlisted"))
    """
    members = {name: each.members for name, each in collectives(recording, source).items()}
    assert members == {"first": 8, "last_listed": 1023, "unlisted": 0}


def test_process_with_several_ranks_does_not_count_them_all_for_each_kernel(recording):
    source = """
        ranks = [Communicator(WORLD, 4, device) for device in (0, 1)]
        with group(Kernel("first"), Kernel("second")):
            for rank in ranks:
                rank.call("AllGather", 10)
        with group(Kernel("unclear")):
            for size, rank in enumerate(ranks * 2):
                rank.call("AllReduce", size)
        ranks[0].call("AllReduce", 10, Kernel("single"))
    """
    assert collectives(recording, source) == {
        **dict.fromkeys(["first", "second"], ("AllGather", WORLD, 4, 40)),
        "unclear": ("AllReduce", WORLD, 4, 0),
        "single": ("AllReduce", WORLD, 4, 10),
    }


def test_older_nccl_gives_kind_and_size_alone(recording):
    source = """
        old = Communicator(None, 4)
        old.call("AllReduce", 100, Kernel("reduce"))
        old.call("Send", 5, Kernel("send"))
        with group(Kernel("exchange")):
            old.call("Send", 7)
            old.call("Recv", 6)
        with api("AllReduce"):
            Kernel("no_payload").launch()
    """
    assert collectives(recording, source) == {
        "reduce": ("AllReduce", "", 0, 100),
        "send": ("Send", "", 0, 5),
        "exchange": ("SendRecv", "", 0, 7),
        "no_payload": ("AllReduce", "", 0, 0),
    }


def test_payloads_are_read_only_where_schema_and_size_allow(recording):
    source = """
        data, numbers = struct.pack("4Q", 11, 22, 33, 44), iter(range(100, 128))
        def launch(name, *layouts, number=None, domain=DOMAIN, data=data, size=None):
            number = number or next(numbers)
            for entries in layouts:
                register(number, entries, domain)
            driver.sim_range_push_payload(DOMAIN, b"ncclReduce", payload(number, data, size))
            Kernel(name).launch()
            pop(DOMAIN)
        good = [(None, INT, 0, 0), (HASH, UINT64, 24, 0), (BYTES, SIZE, 8, 0)]
        launch("good", good, good)
        launch("short", good, size=31)
        launch("null", good, data=None, size=32)
        launch("unregistered")
        launch("empty", [])
        launch("other_domain", good, domain=b"other")
        launch("far_id", good, number=1 << 40)
        launch("two_layouts", good, [(BYTES, SIZE, 0, 0)])
        launch("far_offset", [(BYTES, SIZE, 2**64 - 4, 0), (HASH, UINT64, 256, 0)])
        launch("pointer", [(BYTES, SIZE, 0, 2)])
        launch("other_type", [(BYTES, INT, 0, 0)])
        launch("no_offset", [(b"first", SIZE, 0, 0), (BYTES, SIZE, 0, 0)])
        driver.sim_schema_register(DOMAIN, None)
    """
    found = collectives(recording, source)
    assert found.pop("good") == ("Reduce", f"{44:016x}", 0, 22)
    assert found.pop("short") == ("Reduce", "", 0, 22)
    assert list(found.values()) == [("Reduce", "", 0, 0)] * 10


@pytest.mark.parametrize(
    "compatibility, slots, hooked",
    [(0x103, 2, [0]), (0x104, 63, [0, 3, 4, 5, 6]), (0x200, 63, [3, 4, 5, 6]), (0x103, 0, [])],
    ids=["first", "present", "unknown", "empty"],
)
def test_schemas_are_taken_only_from_known_versions_of_nvtx(compatibility, slots, hooked):
    source = f"""
        slots = (c_void_p * 64)()
        segment = struct.pack("3Q", 0, {slots}, ctypes.addressof(slots))
        extension = struct.pack("4H4Q", 3, 40, 2, {compatibility}, 1, address(segment), 0, 0)
        assert ctypes.CDLL("{AGENT}").InitializeInjectionNvtxExtension(extension) == 1
        print([number for number, slot in enumerate(slots) if slot])
    """
    assert run(*program(source)).stdout == f"{hooked}\n"


def test_sizes_are_rounded_once_there_have_been_too_many(recording):
    sizes = [*range(100_001, 400_000, 100), 100_001]
    source = f"""
        world, nccl = Communicator(WORLD, 8), Kernel("nccl")
        for size in {sizes}:
            world.call("AllReduce", size, nccl)
    """
    record(recording, *program(source), options=["--all"])
    found = [collective.bytes for _, collective in Launches(recording).samples]
    assert found[:1024] == sizes[:1024] and found[-1] == sizes[-1]
    assert found == pytest.approx(sizes, rel=1 / 32)
    assert len(set(found[1024:-1])) == 16


@pytest.mark.parametrize("library", os.environ.get("NCCLS", "").split())
def test_real_nccl(recording, library):
    """NCCL pushes a call's range before it refuses a false communicator, and so needs no GPU.

    Each kernel is launched at the stand-in's end of a group that NCCL itself has started.
    """
    source = f"""
        nccl = ctypes.CDLL("{library}")
        false = ctypes.create_string_buffer(b"\\x11" * (16 << 20))
        Communicator(0x1111111111111111, 4)
        floats = None, ctypes.c_size_t(5 << 30), 7
        calls = dict.fromkeys(["Send", "Recv", "Bcast"], (*floats, 0))
        calls |= dict.fromkeys(["AllGather", "AlltoAll", "AllGatherConfig"], (None, *floats))
        for function in "AllReduce", "Broadcast", "ReduceScatter", "Gather", "Scatter":
            calls[function] = None, *floats, 0
        calls["Reduce"] = None, *floats, 0, 0
        for function, arguments in calls.items():
            if hasattr(nccl, "nccl" + function):
                nccl.ncclGroupStart(), nccl.ncclGroupStart()
                assert getattr(nccl, "nccl" + function)(*arguments, false, None, None)
                nccl.ncclGroupEnd()
                with api("GroupEnd"):
                    Kernel(function).launch()
                nccl.ncclGroupEnd()
        version = c_int()
        nccl.ncclGetVersion(byref(version))
        print(version.value)
    """
    version = int(record(recording, *program(source), options=["--all"])["result"].stdout)
    communicator, members = ("1" * 16, 4) if version >= 22600 else ("", 0)
    whole = "Send", "Recv", "Bcast", "AllReduce", "Broadcast", "Reduce"
    shares = ["AllGather", "ReduceScatter"]
    shares += ["AlltoAll", "Gather", "Scatter"] if version >= 22800 else []
    shares += ["AllGatherConfig"] if version >= 23200 else []
    kinds = {"Bcast": "Broadcast", "AlltoAll": "AllToAll", "AllGatherConfig": "AllGather"}
    sizes = dict.fromkeys(whole, 20 << 30) | dict.fromkeys(shares, members * 20 << 30)
    assert dict(Launches(recording).samples) == {
        name: (kinds.get(name, name), communicator, members, size) for name, size in sizes.items()
    }
