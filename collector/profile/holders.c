#include "collector/profile/holders.h"

#include <math.h>

#include "collector/profile/hardware_read.h"
#include "collector/profile/source.h"
#include "collector/util/escape.h"

const struct holder_name holder_names[HOLDER_KINDS] = {
    [HOLDER_TENSORS] = {"tensors", "tensors"},
    [HOLDER_ALLOCATIONS] = {"allocations", "allocations"},
    [HOLDER_OTHER_TENSORS] = {"other_tensors",
                              "tensors that are small, or older than the recording"},
    [HOLDER_OTHER_ALLOCATIONS] = {"other_allocations", "many small allocations"},
    [HOLDER_CACHE] = {"cache", "free blocks in PyTorch's cache"},
    [HOLDER_UNFOLLOWED] = {"unfollowed", "CUDA's context, code and pools, and allocations older "
                                         "than the recording"},
};

struct row_name {
    enum holder_kind kind;
    uint32_t file, line;
};

/* `sign` is -1 for a snapshot that is subtracted. */
static void add_to_row(struct table *rows, const struct profile *profile, enum holder_kind kind,
                       struct holding holding, double sign)
{
    struct symbol source = source_or_range(profile, holding.stack);
    struct holder_row *row = table_get(rows, &(struct row_name){kind, source.file, source.line},
                                       sizeof(struct row_name));

    row->kind = kind;
    row->bytes += sign * holding.bytes;
    row->guessed_bytes += holding.flags & GPUTAP_STACK_IS_GUESSED ? sign * holding.bytes : 0;
    row->blocks += holding.blocks ? sign * holding.blocks : NAN;
    if (sign * holding.bytes > row->stack_bytes) {
        row->stack_bytes = holding.bytes;
        row->stack = holding.stack;
    }
}

static void add_rest(struct table *rows, const struct profile *profile, enum holder_kind kind,
                     double bytes, double sign)
{
    add_to_row(rows, profile, kind, (struct holding){.bytes = MAX(bytes, 0)}, sign);
}

static void add_snapshot(struct table *rows, const struct profile *profile,
                         const struct memory_snapshot *snapshot, double sign)
{
    struct memory_level rest = snapshot->level;

    vec_each (holding, &snapshot->holdings) {
        bool is_tensor = holding->flags & GPUTAP_HOLDS_TENSORS;

        add_to_row(rows, profile, is_tensor ? HOLDER_TENSORS : HOLDER_ALLOCATIONS, *holding, sign);
        *(is_tensor ? &rest.allocated_bytes : &rest.driver_bytes) -= holding->bytes;
    }
    add_rest(rows, profile, HOLDER_OTHER_TENSORS, rest.allocated_bytes, sign);
    add_rest(rows, profile, HOLDER_OTHER_ALLOCATIONS, rest.driver_bytes, sign);
}

static int compare_rows(const void *left, const void *right)
{
    const struct holder_row *a = left, *b = right;
    return ORDER(b->bytes, a->bytes) ?: ORDER(a->kind, b->kind) ?: ORDER(a->stack, b->stack);
}

/* Frees the table. */
static struct holder_rows sorted(struct table *table)
{
    struct holder_rows rows = {0};

    table_each (id, table) {
        const struct holder_row *row = table_value(table, id);

        if (row->bytes > 0)
            vec_push(&rows, *row);
    }
    vec_sort(&rows, compare_rows);
    table_free(table);
    return rows;
}

struct holder_rows holders_at(const struct profile *profile, const struct memory_snapshot *snapshot,
                              double whole_bytes)
{
    struct table rows = {.value_size = sizeof(struct holder_row)};
    struct memory_level level = snapshot->level;

    add_snapshot(&rows, profile, snapshot, 1);
    add_rest(&rows, profile, HOLDER_CACHE, level.reserved_bytes - level.allocated_bytes, 1);
    add_rest(&rows, profile, HOLDER_UNFOLLOWED, whole_bytes - level_bytes(level), 1);
    return sorted(&rows);
}

struct holder_rows holders_grown(const struct profile *profile,
                                 const struct memory_snapshot *before,
                                 const struct memory_snapshot *after)
{
    struct table rows = {.value_size = sizeof(struct holder_row)};

    add_snapshot(&rows, profile, after, 1);
    add_snapshot(&rows, profile, before, -1);
    return sorted(&rows);
}

char *holder_label(const struct profile *profile, const struct holder_row *row)
{
    if (row->kind >= HOLDER_OTHER_TENSORS)
        return format_text("%s", holder_names[row->kind].text);

    char *source = source_label(profile, source_or_range(profile, row->stack));
    char *label = format_text("%s from %s", holder_names[row->kind].text,
                              *source ? source : "an unknown line");
    char *printable = printable_text(label);

    free(source);
    free(label);
    return printable;
}

double memory_peak_bytes(const struct profile *profile, uint32_t process,
                         const struct process_memory *memory)
{
    return fmax(level_bytes(memory->peak.level),
                hardware_peak_bytes(profile, process, memory->device));
}

struct paths holder_paths(const struct profile *profile)
{
    struct paths paths = {0};

    for (uint32_t id = 0; id < profile->processes.count; id++) {
        vec_each (memory, &profile->processes.at[id].memories) {
            struct path rest = {id, .variant = NO_ID,
                                .gpu_ns = memory_peak_bytes(profile, id, memory)};

            vec_each (holding, &memory->peak.holdings) {
                vec_push(&paths,
                         (struct path){id, 0, holding->stack, NO_ID,
                                       .is_guessed = holding->flags & GPUTAP_STACK_IS_GUESSED,
                                       .gpu_ns = holding->bytes});
                rest.gpu_ns -= holding->bytes;
            }
            if (rest.gpu_ns > 0)
                vec_push(&paths, rest);
        }
    }
    return paths;
}
