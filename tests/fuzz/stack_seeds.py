"""Starting inputs for the fuzzers of the stack walkers. arena.h describes their form."""

import platform
import struct

ARENA, PAGE = 0x60000000, 4096
FP, SP, RETURN = (29, 31, 30) if platform.machine() == "aarch64" else (6, 7, 16)


def page(number):
    return ARENA + number * PAGE


def write(address, data):
    number, offset = divmod(address - ARENA, PAGE)
    return struct.pack("<HB", number // 2 * PAGE + offset, len(data)) + data


def words(address, *values):
    return write(address, struct.pack(f"<{len(values)}Q", *values))


def fields(address, values):
    """Words, by their offsets."""
    return b"".join(words(address + at, value) for at, value in values.items())


CODE, TABLES = page(1), page(2)
COMMON_ENTRY = page(3) - 320
SAVES_FP = bytes([0x41, 0x0E, 16, 0x80 | FP, 2])
PROGRAMS = [
    SAVES_FP + bytes([0x2E, 0, 0x0A, 0x0E, 8, 0xC0 | FP, 0x0B]),  # remembers and recalls a rule
    SAVES_FP + bytes([0x02, 1, 0x0D, FP]),  # a frame pointer
    bytes([0x03, 1, 0, 0x0F, 3, 0x70 + FP, 0x78, 6, 0x10, FP, 2, 0x70 + FP, 0]),  # realigned
    bytes([0x04, 1, 0, 0, 0, 0x05, FP, 2, 0x11, 3, 0x7F, 0x06, FP, 0x09, 3, 4, 0x08, 3]),
    bytes([0x07, RETURN]),  # the outermost
]


def tables(letters=b"zR", data=b"\x1b"):
    """One function for each program. Their entries end where the readable memory does."""
    common = bytes([0, 0, 0, 0, 1, *letters, 0, 1, 0x78, RETURN, len(data), *data])
    common += bytes([0x0C, SP, 8, 0x80 | RETURN, 1])
    writes = write(COMMON_ENTRY, struct.pack("<I", len(common)) + common)
    header, entry = struct.pack("<4BiI", 1, 0x1B, 0x03, 0x3B, 0, len(PROGRAMS)), page(3)
    for number, program in enumerate(PROGRAMS):
        function, entry = CODE + 256 * number, entry - 17 - len(program)
        head = 13 + len(program), entry + 4 - COMMON_ENTRY, function - entry - 8, 256, 0
        writes += write(entry, struct.pack("<IIiIB", *head) + program)
        header += struct.pack("<ii", function - TABLES, entry - TABLES)
    return writes + write(TABLES, header)


def native_stack(top, tables_at=TABLES, has_moved_headers=False):
    """Registers and a stack that lead through all the functions, and generated code between."""
    sp = top - 96
    returns = [CODE + 256 * number + 32 for number in range(len(PROGRAMS))]
    settings = struct.pack("<IIQQQ", tables_at - ARENA, has_moved_headers, returns[0], sp, 0)
    frames = sp + 16, returns[1], sp + 32, 0x1234, sp + 56, returns[2]
    return settings + words(sp, *frames, sp + 80, 0, 0, returns[3], returns[4])


def for_unwinder():
    sound = native_stack(page(5)) + tables()
    huge = struct.pack("<I", 0x7FFFFFF0)
    return {
        "sound": sound,
        "fibre": native_stack(page(7)) + tables(b"zPLR", b"\x9b\0\0\0\0\x1b\x1b"),
        "moved-headers": native_stack(page(5), has_moved_headers=True) + tables(),
        "tables-unreadable": native_stack(page(5), tables_at=CODE),
        "tables-unaligned": native_stack(page(5), TABLES + 1) + write(TABLES + 1, b"\1\x1b\3;"),
        "count-too-large": sound + write(TABLES + 8, huge),
        "entry-in-a-hole": sound + write(TABLES + 16, struct.pack("<i", -8)),
        "entry-too-long": sound + write(page(3) - 17 - len(PROGRAMS[0]), huge),
    }


TYPE_TYPE, CODE_TYPE, STRING_TYPE, THREAD = ARENA, ARENA + 16, ARENA + 32, ARENA + 64
FRAME, CODE_OBJECT, NAME, FILE, NATIVE = page(2), page(3) - 256, page(4), page(5) - 96, page(6)
# By minor version: a frame's previous, code and position; code's name, file and instructions.
LAYOUTS = {
    10: (24, 32, 96, 112, 104, None),
    11: (48, 32, 56, 128, 112, 184),
    12: (8, 0, 56, 128, 112, 192),
    13: (8, 0, 56, 128, 112, 200),
    14: (8, 0, 56, 128, 112, 208),
}


def string(address, minor, text, width):
    """ASCII if `width` is 0."""
    start = (48, 72) if minor < 12 else (40, 56)
    state = 0x20 | (width or 1) << 2 | (0 if width else 0x40)
    encoded = text.encode({0: "ascii", 2: "utf-16-le", 4: "utf-32-le"}[width])
    head = words(address + 8, STRING_TYPE, len(text), 0, state)
    return head + write(address + start[bool(width)], encoded)


def interpreter(minor, width=0, is_other_thread=False, finalizes_at=0):
    """Two frames in one call of the interpreter, which has a record on the native stack."""
    previous, code, position, name, file, instructions = LAYOUTS[minor]
    at = CODE_OBJECT + instructions + 4 if instructions else 2
    data = bytes([minor - 10, is_other_thread, finalizes_at, 0]) + words(CODE_TYPE + 8, TYPE_TYPE)
    data += {
        10: fields(THREAD, {24: FRAME, 48: NATIVE}),
        11: words(THREAD + 56, NATIVE) + words(NATIVE + 8, FRAME) + write(FRAME + 128 + 68, b"\1"),
        12: words(THREAD + 56, NATIVE + 128) + words(NATIVE + 128, FRAME),
    }.get(minor, words(THREAD + 72, FRAME))
    data += write(NATIVE + (70 if minor < 14 else 74), b"\3")
    for frame, caller in (FRAME, FRAME + 128), (FRAME + 128, NATIVE if minor >= 12 else 0):
        data += fields(frame, {previous: caller, code: CODE_OBJECT, position: at})
    data += fields(CODE_OBJECT, {8: CODE_TYPE, 16: 10, name: NAME, file: FILE})
    return data + string(NAME, minor, "step", 0) + string(FILE, minor, "é.py"[not width :], width)


def free_threaded():
    """3.14, with one frame that runs the second copy of its instructions."""
    copies, table, instructions = FRAME + 128, FRAME + 192, FRAME + 320
    lines = bytes([0xD9, 0, 0, 0xE8, 0x45, 1, 0xF8, 0xF7, 2, 0, 1, 1])
    data = bytes([4, 0, 0, 0]) + words(CODE_TYPE + 24, TYPE_TYPE) + words(THREAD + 72, FRAME)
    data += fields(FRAME, {0: CODE_OBJECT | 1, 56: instructions + 10, 72: 1})
    data += fields(CODE_OBJECT, {24: CODE_TYPE, 32: 10, 128: NAME, 144: NAME, 152: table})
    data += words(CODE_OBJECT + 224, copies) + words(copies, 2, 0, instructions)
    data += words(table + 32, len(lines)) + write(table + 48, lines)
    return data + words(NAME + 24, STRING_TYPE, 4, 0, 0x1900) + write(NAME + 56, b"step")


def for_python():
    sound = interpreter(12)
    return {f"3.{minor}": interpreter(minor, width=minor % 3 * 2) for minor in LAYOUTS} | {
        "other-thread": interpreter(13, is_other_thread=True),
        "free-threaded": free_threaded(),
        "finalizing": interpreter(11, finalizes_at=2),
        "endless": sound + words(FRAME + 8, FRAME) + words(NAME + 16, 300),
        "frame-unreadable": sound
        + words(FRAME + 8, page(3) - 64)
        + words(page(3) - 64, CODE_OBJECT),
        "frame-at-the-end": sound + words(FRAME + 8, 2**64 - 8),
        "code-unreadable": sound + words(FRAME, page(1)),
        "name-unreadable": sound + words(CODE_OBJECT + 128, page(1)),
        "file-too-long": sound + words(FILE + 16, 200),
        "position-too-large": interpreter(10) + words(FRAME + 96, 0x7FFFFFFF),
    }
