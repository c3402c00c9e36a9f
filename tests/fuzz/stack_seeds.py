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


CELL_TYPE, METHOD_TYPE = ARENA + 48, ARENA + 56
# By minor version: a thread's handle, a frame's locals, and a type's shared keys.
DETAILS = {10: (176, 352, 872), 11: (152, 72, 872), 12: (136, 72, 880), 13: (152, 72, 880)}
DETAILS[14] = 152, 80, 880


class Heap:
    """Lays objects out one after another, in the arena's first page."""

    def __init__(self, minor):
        self.minor, self.next, self.data = minor, ARENA + 512, b""

    def add(self, values, size=None):
        address = self.next + 32  # an instance has fields before its start
        self.next = address + (size or max(values) + 8)
        self.data += fields(address, values)
        return address

    def text(self, text):
        address = self.add({}, 48 + len(text) // 8 * 8 + 8)
        self.data += string(address, self.minor, text, 0)
        return address

    def keys(self, key, value):
        if self.minor == 10:
            return self.add({8: 8, 32: 1, 56: key, 64: value})
        return self.add({8: 0x10303, 24: 1, 40: key, 48: value})

    def dict(self, key, value):
        return self.add({32: self.keys(self.text(key), value), 40: 0})

    def instance(self, class_name, key, value):
        """With one attribute. Types overlap what follows them, as few of their fields are read."""
        name = self.add({}, 16)
        self.data += write(name, class_name.encode())
        kind = page(4) + 512 + (self.next - ARENA) // 16 * 8
        self.data += fields(kind, {24: name, 32: 16, 168: 0x14, 288: 16})
        if self.minor == 10:
            return self.add({8: kind, 16: self.dict(key, value)})
        shared_keys = self.keys(self.text(key), 0)
        self.data += words(kind + DETAILS[self.minor][2], shared_keys)
        values = self.add({0: value})
        where = {11: {-32: values}, 12: {-24: values - 1}}.get(self.minor, {24: value})
        return self.add({8: kind} | where, 32)


def with_pytorch(minor, kind_of_thread=0):
    """A module calls its child in a record_function, inside a backward pass."""
    previous, code, position, name, file, instructions = LAYOUTS[minor]
    handle, variables, _ = DETAILS[minor]
    heap, frames = Heap(minor), [FRAME + 512 * number for number in (1, 2, 3)]
    child = heap.instance("Leaf", "_modules", 0)
    parent = heap.instance("Net", "_modules", heap.dict("child", child))
    manager = heap.instance("record_function", "name", heap.text("range"))
    method = heap.add({8: METHOD_TYPE, 24: manager})
    table = heap.add({16: 4, 32: 0x02000A80})
    data = interpreter(minor, is_other_thread=kind_of_thread) + words(THREAD + handle, 1)
    data += words(FRAME + previous, frames[0])
    call = heap.text("_call_impl"), heap.text("torch/nn/modules/module.py")
    backward = heap.text("_engine_run_backward"), heap.text("torch/autograd/graph.py")
    for frame, caller, module, names in zip(
        frames, [*frames[1:], FRAME + 128], [child, parent, 0], [call, call, backward]
    ):
        program = frame + 1792
        data += fields(program, {8: CODE_TYPE, 16: 10, 40: table, name: names[0], file: names[1]})
        data += words(program + 48, table) if minor == 10 else b""
        data += write(program + (76 if minor == 11 else 72), b"\1")
        at = program + instructions + 4 if instructions else 1
        data += fields(frame, {previous: caller, code: program, position: at})
        data += words(frame + variables, heap.add({8: CELL_TYPE, 16: module}), method)
        if minor == 10:
            data += fields(frame, {64: frame + variables + 8, 104: 1, 120: 1})
    return data + heap.data


def compiled():
    """In 3.12, a module calls a compiled function, whose line loads the module's parameter."""
    previous, code, position, name, file, instructions = LAYOUTS[12]
    heap, frames = Heap(12), [FRAME + 512, FRAME + 1024]
    tensor = heap.add({16: heap.add({16: ARENA})})
    module = heap.instance("Linear", "_parameters", heap.dict("weight", tensor))
    lines = heap.add({16: 2, 32: 0x80})
    function = heap.text("call"), heap.text(f"c{'a' * 51}.py")
    call = heap.text("_call_impl"), heap.text("torch/nn/modules/module.py")
    data = interpreter(12) + words(FRAME + previous, frames[0])
    for frame, caller, local, names in zip(
        frames, [frames[1], FRAME + 128], [tensor, module], [function, call]
    ):
        program = frame + 1792
        data += fields(program, {8: CODE_TYPE, 16: 10, name: names[0], file: names[1], 136: lines})
        data += words(program + instructions, 124)  # LOAD_FAST
        data += fields(frame, {previous: caller, code: program, position: program + instructions})
        data += words(frame + DETAILS[12][1], local)
    return data + heap.data


def for_python():
    sound = interpreter(12)
    # Of the native stack, another thread can read only what stays in the arena.
    entry_in_arena = words(FRAME + 128 + 8, NATIVE + 256) + write(NATIVE + 256 + 70, b"\3")
    return {f"3.{minor}": interpreter(minor, width=minor % 3 * 2) for minor in LAYOUTS} | {
        "other-thread": interpreter(13, is_other_thread=True),
        "free-threaded": free_threaded(),
        **{f"pytorch-3.{minor}": with_pytorch(minor) for minor in LAYOUTS},
        "pytorch-engine-thread": with_pytorch(12, kind_of_thread=3),
        "pytorch-seen-from-outside": with_pytorch(13) + entry_in_arena,
        "pytorch-waiter": with_pytorch(13, kind_of_thread=3) + entry_in_arena,
        "compiled": compiled(),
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
