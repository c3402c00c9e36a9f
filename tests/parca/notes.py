"""Finds provider parcagpu in an ELF file, and decodes its operands as Parca's collector can."""

import re
import struct
from typing import NamedTuple

CONTRACT = {
    "cuda_correlation": [4, -4, 8],
    "kernel_executed": [8, 8, 4, 4, 4, 4, 8, 8],
    "activity_batch": [8, 4],
    "pc_sample_batch": [8, 4],
    "stall_reason_map": [8, 4],
    "cubin_loaded": [8, 8, 8],
    "cubin_unloaded": [8],
    "gpu_config": [4, 4, 4, 4],
    "error": [-4, 8, 8],
}
X86_64, ARM64 = 62, 183
CONSTANT, REGISTER, MEMORY = range(3)
EXECUTABLE, WRITABLE = 1, 2

# In the order of struct pt_regs.
X86_ORDER = "r15 r14 r13 r12 bp bx r11 r10 r9 r8 ax cx dx si di - - - - sp".split()
SLOTS = {
    X86_64: {
        "%" + name: slot
        for slot, stem in enumerate(X86_ORDER)
        if stem != "-"
        for name in ((stem, stem + "d") if stem[0] == "r" else ("r" + stem, "e" + stem))
    },
    ARM64: {f"{width}{n}": n for n in range(31) for width in "xw"} | {"sp": 31},
}
CONSTANTS = {X86_64: r"\$(-?\d+)", ARM64: r"(-?\d+)"}
ADDRESSES = {
    X86_64: r"(?P<offset>-?\d+)?\((?P<base>%\w+)\)",
    ARM64: r"\[(?P<base>\w+)(?:, (?P<offset>-?\d+))?\]",
}


class Operand(NamedTuple):
    value: int
    kind: int
    slot: int
    size: int


class Site(NamedTuple):
    name: str
    address: int
    offset: int
    semaphore_offset: int
    operands: list


def decode(text, machine):
    """A register, a register plus a decimal offset, or a constant. All else raises ValueError."""
    size, place = text.split("@")
    slots = SLOTS[machine]
    if place in slots:
        return Operand(0, REGISTER, slots[place], int(size))
    if match := re.fullmatch(CONSTANTS[machine], place):
        return Operand(int(match[1]), CONSTANT, 0, int(size))
    if (match := re.fullmatch(ADDRESSES[machine], place)) and match["base"] in slots:
        return Operand(int(match["offset"] or 0), MEMORY, slots[match["base"]], int(size))
    raise ValueError(f"Parca's collector cannot decode {text}")


def file_offset(data, address, flag):
    (table,), (size, count) = struct.unpack_from("Q", data, 32), struct.unpack_from("HH", data, 54)
    for header in range(table, table + size * count, size):
        kind, flags, offset, start, _, length = struct.unpack_from("IIQQQQ", data, header)
        if kind == 1 and flags & flag and start <= address < start + length:
            return address - start + offset
    raise ValueError(f"the file has no fitting segment at {address:#x}")


def section(data, wanted):
    """Its offset and size."""
    (table,), (size, count, names) = (
        struct.unpack_from("Q", data, 40),
        struct.unpack_from("HHH", data, 58),
    )
    headers = [struct.unpack_from("IIQQQQ", data, table + size * i) for i in range(count)]
    (found,) = (each for each in headers if data.startswith(wanted, headers[names][4] + each[0]))
    return found[4:]


def sites(library):
    """Every site of provider parcagpu, in the file's order."""
    data = library.read_bytes()
    (machine,), (at, size) = struct.unpack_from("H", data, 18), section(data, b".note.stapsdt\0")
    end, found = at + size, []
    while at < end:
        name_size, size, _ = struct.unpack_from("III", data, at)
        at += 12 + (name_size + 3) // 4 * 4
        address, _, semaphore = struct.unpack_from("QQQ", data, at)
        provider, name, operands = data[at + 24 : at + size].decode().split("\0")[:3]
        at += (size + 3) // 4 * 4
        if provider == "parcagpu":
            found.append(
                Site(
                    name,
                    address,
                    file_offset(data, address, EXECUTABLE),
                    file_offset(data, semaphore, WRITABLE),
                    [decode(each, machine) for each in re.split(r"(?<!,) ", operands)],
                )
            )
    return found


def assert_conforms(library):
    found = sites(library)
    assert sorted(site.name for site in found) == sorted(CONTRACT), "one site a probe"
    assert {site.name: [each.size for each in site.operands] for site in found} == CONTRACT
    semaphores = {site.semaphore_offset for site in found}
    assert len(semaphores) == len({site.offset for site in found}) == len(found)
    assert all(offset % 2 == 0 for offset in semaphores)


def rename_in_notes(library, old, new):
    """Changes the name of a provider or a probe to another of the same length."""
    data = bytearray(library.read_bytes())
    at, size = section(data, b".note.stapsdt\0")
    assert len(old) == len(new) and old + b"\0" in data[at : at + size]
    data[at : at + size] = data[at : at + size].replace(old + b"\0", new + b"\0")
    library.write_bytes(data)
