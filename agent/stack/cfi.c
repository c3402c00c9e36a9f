#include "agent/stack/cfi.h"

#include <stdbool.h>
#include <string.h>

#include "common/base.h"

#if defined(__x86_64__)
enum {
    REGISTER_FP = 6,
    REGISTER_SP = 7
};
#elif defined(__aarch64__)
enum {
    REGISTER_FP = 29,
    REGISTER_SP = 31
};
#else
#error "gputap runs on x86-64 and arm64"
#endif

/* Numbers from DWARF 5, section 7.24, and the LSB's chapter on exception frames. */
enum {
    OP_NOP = 0x00,
    OP_ADVANCE_1 = 0x02,
    OP_ADVANCE_2 = 0x03,
    OP_ADVANCE_4 = 0x04,
    OP_OFFSET_EXTENDED = 0x05,
    OP_RESTORE_EXTENDED = 0x06,
    OP_UNDEFINED = 0x07,
    OP_SAME_VALUE = 0x08,
    OP_REGISTER = 0x09,
    OP_REMEMBER = 0x0a,
    OP_RECALL = 0x0b,
    OP_DEF_CFA = 0x0c,
    OP_DEF_CFA_REGISTER = 0x0d,
    OP_DEF_CFA_OFFSET = 0x0e,
    OP_DEF_CFA_EXPRESSION = 0x0f,
    OP_EXPRESSION = 0x10,
    OP_OFFSET_EXTENDED_SIGNED = 0x11,
    OP_VALUE_EXPRESSION = 0x16,
    OP_NEGATE_RETURN_STATE = 0x2d,
    OP_ARGUMENTS_SIZE = 0x2e,
    OP_ADVANCE = 0x40,
    OP_OFFSET = 0x80,
    OP_RESTORE = 0xc0,
    EXPRESSION_DEREFERENCE = 0x06,
    EXPRESSION_REGISTER_BASE = 0x70,
    ENCODING_UNSIGNED_4 = 0x03,
    ENCODING_RELATIVE_4 = 0x1b,
    ENCODING_TABLE_4 = 0x3b,
};

struct cursor {
    const uint8_t *at, *end;
};

/* What the entries of one compilation unit share. */
struct common_entry {
    uint64_t code_unit, return_register;
    int64_t data_unit;
    struct cursor program;
};

struct machine {
    const struct common_entry *common;
    struct unwind_rule rule, initial, remembered[8];
    unsigned depth;
    bool outermost;
    uintptr_t location;
};

static size_t bytes_left(struct cursor cursor)
{
    return (size_t)(cursor.end - cursor.at);
}

static uint64_t read_fixed(struct cursor *cursor, size_t size)
{
    uint64_t value = 0;

    size = MIN(size, bytes_left(*cursor));
    memcpy(&value, cursor->at, size); /* both targets are little-endian */
    cursor->at += size;
    return value;
}

static uint64_t read_leb(struct cursor *cursor, bool is_signed)
{
    uint64_t value = 0;

    for (unsigned shift = 0; shift < 64;) {
        uint64_t byte = read_fixed(cursor, 1);
        value |= (byte & 0x7f) << shift;
        shift += 7;
        if (!(byte & 0x80))
            return is_signed && (byte & 0x40) && shift < 64 ? value | UINT64_MAX << shift : value;
    }
    return value;
}

static struct cursor read_block(struct cursor *cursor)
{
    uint64_t size = read_leb(cursor, false);
    struct cursor block = {cursor->at, cursor->at + MIN(size, bytes_left(*cursor))};

    cursor->at = block.end;
    return block;
}

/* From this address to the end of its segment. Empty unless that segment is readable. */
static struct cursor open_at(const struct dl_phdr_info *object, uintptr_t address)
{
    static const uint8_t nothing;

    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        uintptr_t start = object->dlpi_addr + segment->p_vaddr;

        if (segment->p_type == PT_LOAD && segment->p_flags & PF_R &&
            address - start < segment->p_memsz)
            return (struct cursor){(const uint8_t *)address,
                                   (const uint8_t *)(start + segment->p_memsz)};
    }
    return (struct cursor){&nothing, &nothing};
}

/* Empty if the entry does not fit in its segment. */
static struct cursor open_entry(const struct dl_phdr_info *object, uintptr_t entry)
{
    struct cursor cursor = open_at(object, entry);
    uint64_t size = read_fixed(&cursor, 4);

    cursor.end = cursor.at + (size <= bytes_left(cursor) ? size : 0);
    return cursor;
}

/* Only the pointer encoding that every linker for these targets uses is accepted. */
static bool read_common_entry(struct cursor cursor, struct common_entry *common)
{
    if (read_fixed(&cursor, 4) != 0 || read_fixed(&cursor, 1) == 0)
        return false;
    const char *letters = (const char *)cursor.at;
    while (read_fixed(&cursor, 1))
        ;
    if (!bytes_left(cursor)) /* the letters may have no end */
        return false;
    common->code_unit = read_leb(&cursor, false);
    common->data_unit = (int64_t)read_leb(&cursor, true);
    common->return_register = read_leb(&cursor, false);
    if (*letters != 'z')
        return false;

    struct cursor data = read_block(&cursor);
    common->program = cursor;
    for (letters++; *letters == 'P' || *letters == 'L'; letters++) {
        uint64_t encoding = read_fixed(&data, 1) & 7;
        if (*letters == 'P')
            read_fixed(&data, encoding == 3 ? 4 : 8);
    }
    return *letters == 'R' && read_fixed(&data, 1) == ENCODING_RELATIVE_4 && letters[1] != 'S';
}

static void save_register(struct machine *machine, uint64_t number, int64_t units)
{
    int64_t offset = (int64_t)((uint64_t)units * (uint64_t)machine->common->data_unit);

    if (offset != (int16_t)offset)
        offset = 0;
    if (number == REGISTER_FP)
        machine->rule.fp_offset = (int16_t)offset;
    else if (number == machine->common->return_register)
        machine->rule.return_offset = (int16_t)offset;
}

static void restore_register(struct machine *machine, uint64_t number)
{
    if (number == REGISTER_FP)
        machine->rule.fp_offset = machine->initial.fp_offset;
    else if (number == machine->common->return_register)
        machine->rule.return_offset = machine->initial.return_offset;
}

static enum cfa_base base_of(uint64_t number)
{
    return number == REGISTER_SP ? CFA_FROM_SP : number == REGISTER_FP ? CFA_FROM_FP : CFA_UNKNOWN;
}

/* Understands one expression, *(fp + offset), which gcc emits when it realigns the stack. */
static void define_cfa_by(struct machine *machine, struct cursor expression)
{
    bool from_fp = read_fixed(&expression, 1) == EXPRESSION_REGISTER_BASE + REGISTER_FP;

    machine->rule.cfa_offset = (int32_t)read_leb(&expression, true);
    from_fp &= read_fixed(&expression, 1) == EXPRESSION_DEREFERENCE;
    machine->rule.base = from_fp && expression.at == expression.end ? CFA_SAVED_AT_FP : CFA_UNKNOWN;
}

static bool step_with_register(struct machine *machine, struct cursor *program, unsigned op)
{
    uint64_t number = read_leb(program, false);

    switch (op) {
    case OP_OFFSET_EXTENDED:
    case OP_OFFSET_EXTENDED_SIGNED:
        save_register(machine, number, (int64_t)read_leb(program, op != OP_OFFSET_EXTENDED));
        return true;
    case OP_RESTORE_EXTENDED:
        restore_register(machine, number);
        return true;
    case OP_DEF_CFA:
        machine->rule.base = base_of(number);
        machine->rule.cfa_offset = (int32_t)read_leb(program, false);
        return true;
    case OP_DEF_CFA_REGISTER:
        machine->rule.base = base_of(number);
        return true;
    case OP_UNDEFINED:
        machine->outermost |= number == machine->common->return_register;
        break;
    case OP_REGISTER:
        read_leb(program, false);
        break;
    case OP_EXPRESSION:
    case OP_VALUE_EXPRESSION:
        read_block(program);
        break;
    case OP_SAME_VALUE:
        break;
    default:
        return false;
    }
    save_register(machine, number, 0);
    return true;
}

static bool step(struct machine *machine, struct cursor *program)
{
    unsigned op = (unsigned)read_fixed(program, 1), operand = op & 0x3f;

    switch (op & 0xc0 ? op & 0xc0 : op) {
    case OP_ADVANCE:
        machine->location += operand * machine->common->code_unit;
        return true;
    case OP_ADVANCE_1:
    case OP_ADVANCE_2:
    case OP_ADVANCE_4:
        machine->location +=
            read_fixed(program, 1U << (op - OP_ADVANCE_1)) * machine->common->code_unit;
        return true;
    case OP_OFFSET:
        save_register(machine, operand, (int64_t)read_leb(program, false));
        return true;
    case OP_RESTORE:
        restore_register(machine, operand);
        return true;
    case OP_REMEMBER:
        if (machine->depth == COUNT_OF(machine->remembered))
            return false;
        machine->remembered[machine->depth++] = machine->rule;
        return true;
    case OP_RECALL:
        if (machine->depth == 0)
            return false;
        machine->rule = machine->remembered[--machine->depth];
        return true;
    case OP_DEF_CFA_OFFSET:
        machine->rule.cfa_offset = (int32_t)read_leb(program, false);
        return true;
    case OP_DEF_CFA_EXPRESSION:
        define_cfa_by(machine, read_block(program));
        return true;
    case OP_ARGUMENTS_SIZE:
        read_leb(program, false);
        return true;
    case OP_NOP:
    case OP_NEGATE_RETURN_STATE:
        return true;
    default:
        return step_with_register(machine, program, op);
    }
}

static bool run(struct machine *machine, struct cursor program, uintptr_t address)
{
    while (program.at < program.end && machine->location <= address)
        if (!step(machine, &program))
            return false;
    return true;
}

static uintptr_t find_header(const struct dl_phdr_info *object)
{
    for (int i = 0; i < object->dlpi_phnum; i++)
        if (object->dlpi_phdr[i].p_type == PT_GNU_EH_FRAME)
            return object->dlpi_addr + object->dlpi_phdr[i].p_vaddr;
    return 0;
}

/* .eh_frame_hdr ends in a table that is sorted by function. Returns the entry's address, or 0. */
static uintptr_t find_entry(const struct dl_phdr_info *object, uintptr_t address)
{
    static const uint8_t expected[] = {1, ENCODING_RELATIVE_4, ENCODING_UNSIGNED_4,
                                       ENCODING_TABLE_4};
    uintptr_t start = find_header(object);
    struct cursor cursor = open_at(object, start);
    const struct __attribute__((packed)) {
        uint8_t encodings[4];
        uint32_t section, count;
        struct __attribute__((packed)) {
            int32_t function, entry; /* offsets from the header */
        } table[];
    } *header = (const void *)cursor.at;

    if (!start || bytes_left(cursor) < sizeof *header ||
        memcmp(header, expected, sizeof expected) != 0 ||
        header->count > (bytes_left(cursor) - sizeof *header) / sizeof *header->table)
        return 0;

    size_t low = 0, high = header->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (header->table[middle].function <= (intptr_t)(address - start))
            low = middle + 1;
        else
            high = middle;
    }
    return low ? start + (uintptr_t)(intptr_t)header->table[low - 1].entry : 0;
}

struct unwind_rule cfi_rule(const struct dl_phdr_info *object, uintptr_t address)
{
    const struct unwind_rule unknown = {.base = CFA_UNKNOWN};
    uintptr_t entry = find_entry(object, address);
    struct common_entry common;

    if (!entry)
        return unknown;

    struct cursor cursor = open_entry(object, entry);
    if (!read_common_entry(open_entry(object, entry + 4 - read_fixed(&cursor, 4)), &common))
        return unknown;

    struct machine machine = {.common = &common, .location = (uintptr_t)cursor.at};
    machine.location += (uintptr_t)(int32_t)read_fixed(&cursor, 4);
    if (address - machine.location >= read_fixed(&cursor, 4))
        return unknown;
    read_block(&cursor);
    if (!run(&machine, common.program, address))
        return unknown;
    machine.initial = machine.rule;
    if (!run(&machine, cursor, address))
        return unknown;
    if (machine.outermost || !machine.rule.return_offset)
        machine.rule.base = CFA_OUTERMOST;
    return machine.rule;
}
