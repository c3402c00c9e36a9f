#include "collector/profile/breakdown.h"

#include <ctype.h>

#include "collector/profile/source.h"
#include "collector/profile/stacks.h"
#include "collector/util/prefix.h"

const char *const phase_names[PHASES] = {"forward", "backward", "optimizer", "communication",
                                         "other"};

/* A sum for each name, to which a path adds only once. */
struct sum {
    const struct path *last;
    double launches, ns[2]; /* by whether it is of the backward pass */
};

bool is_nccl(const struct profile *profile, uint32_t variant)
{
    return profile->variants.at[variant].collective != 0;
}

static bool is_optimizer(const struct profile *profile, const struct frame_fields *frame)
{
    if (frame->kind == GPUTAP_FRAME_RANGE)
        return has_prefix(profile_text(profile, frame->name), "Optimizer.");
    return frame->kind == GPUTAP_FRAME_PYTHON &&
           strstr(profile_text(profile, frame->file), "/torch/optim/");
}

/*
 * The innermost frame that tells decides, since an optimizer may call a closure that runs a model.
 */
enum phase phase_of(const struct profile *profile, const struct path *path)
{
    const struct frame *frame;

    if (is_nccl(profile, path->variant))
        return PHASE_COMMUNICATION;
    if (stack_has_kind(profile, path->stack, GPUTAP_FRAME_BACKWARD))
        return PHASE_BACKWARD;
    each_frame (frame, profile, path->stack) {
        if (frame->fields.kind == GPUTAP_FRAME_MODULE)
            return PHASE_FORWARD;
        if (is_optimizer(profile, &frame->fields))
            return PHASE_OPTIMIZER;
    }
    return PHASE_OTHER;
}

/* PyTorch's function for aten::sum.dim_IntList is at::_ops::sum_dim_IntList::call. */
static size_t length_without_overload(const char *name, size_t length)
{
    static const char *const overloads[] = {"_out",   "_dim",   "_dims",    "_int",
                                            "_dtype", "_self",  "_default", "_correction",
                                            "_start", "_stable"};

    for (size_t at = 1; at < length; at++) {
        if (name[at] == '_' && isupper((unsigned char)name[at + 1]))
            return at;
        for (size_t i = 0; i < COUNT_OF(overloads); i++) {
            size_t size = strlen(overloads[i]);

            if (strncmp(name + at, overloads[i], size) == 0 && strchr("_:", name[at + size]))
                return at;
        }
    }
    return length;
}

/* NULL if the kernel was not launched by one of PyTorch's own operators. The caller frees it. */
static char *operator_of(const struct profile *profile, uint32_t stack)
{
    static const char prefix[] = "at::_ops::";
    const struct frame *frame;

    each_frame (frame, profile, stack) {
        if (frame->fields.kind != GPUTAP_FRAME_NATIVE)
            break;
        for (uint32_t i = 0; i < frame->symbol_count; i++) {
            const char *name =
                profile_text(profile, profile->symbols.at[frame->first_symbol + i].function);

            if (has_prefix(name, "aten::")) /* as a trace names it */
                return format_text("%s", name);
            if (!has_prefix(name, prefix))
                continue;
            name += strlen(prefix);
            return format_text("aten::%.*s", (int)length_without_overload(name, strcspn(name, ":")),
                               name);
        }
    }
    return NULL;
}

/* The first two are string ids; an operator's name is among those of `struct sums`. */
struct sum_key {
    uint32_t name, class_name, group;
};

static void add_once(struct table *sums, struct sum_key key, const struct path *path,
                     bool is_backward)
{
    struct sum *sum = table_get(sums, &key, sizeof key);

    if (sum->last == path)
        return;
    sum->last = path;
    sum->launches += path->launches;
    sum->ns[is_backward] += path->gpu_ns;
}

struct sums {
    struct table modules, operators, ranges;
    struct table operator_names;
};

static void add_path(struct breakdown *breakdown, struct sums *sums, const struct profile *profile,
                     const struct path *path)
{
    bool is_backward = stack_has_kind(profile, path->stack, GPUTAP_FRAME_BACKWARD),
         has_module = false, is_compiled = false;
    char *name = operator_of(profile, path->stack);
    uint32_t group = profile->processes.at[path->process].group;
    const struct frame *frame;

    if (name)
        add_once(
            &sums->operators,
            (struct sum_key){table_intern(&sums->operator_names, name, strlen(name)), 0, group},
            path, false);
    free(name);
    each_frame (frame, profile, path->stack) {
        const char *text = profile_text(profile, frame->fields.name);

        is_compiled |= is_compiled_frame(profile, frame);
        if (frame->fields.kind == GPUTAP_FRAME_RANGE)
            add_once(&sums->ranges, (struct sum_key){frame->fields.name, 0, group}, path, false);
        if (frame->fields.kind != GPUTAP_FRAME_MODULE)
            continue;
        if (!path->is_guessed && (*text || !has_module))
            add_once(&sums->modules,
                     (struct sum_key){frame->fields.name, frame->fields.file, group}, path,
                     is_backward);
        has_module = true;
    }
    breakdown->guessed_ns += has_module && path->is_guessed ? path->gpu_ns : 0;
    if (has_module && is_compiled && !profile->stacks.at[path->stack].has_parameters)
        breakdown->unplaced_ns += path->gpu_ns;
    breakdown->unjoined_ns += is_backward && !has_module ? path->gpu_ns : 0;
    if (path->graph_id && stack_has_kind(profile, path->stack, GPUTAP_FRAME_PYTHON) &&
        !is_imported(profile, path->process) &&
        !profile_capture(profile, path->process, path->graph_id))
        breakdown->uncaptured_ns += path->gpu_ns;
    if (is_own_file(profile_text(profile, source_of(profile, path->stack).file)))
        breakdown->own_line_ns += path->gpu_ns;
}

static int compare_named(const void *left, const void *right)
{
    const struct named_row *a = left, *b = right;
    return ORDER(b->gpu_ns, a->gpu_ns) ?: strcmp(a->name, b->name) ?: ORDER(a->group, b->group);
}

static int compare_modules(const void *left, const void *right)
{
    const struct module_row *a = left, *b = right;
    return ORDER(b->forward_ns + b->backward_ns, a->forward_ns + a->backward_ns)
               ?: strcmp(a->path, b->path) ?: ORDER(a->group, b->group);
}

/* Frees the table. */
static struct named_rows rows_of(struct table *sums, const struct table *names)
{
    struct named_rows rows = {0};

    table_each (id, sums) {
        const struct sum *sum = table_value(sums, id);
        const struct sum_key *key = table_key(sums, id);

        vec_push(&rows,
                 (struct named_row){format_text("%s", (const char *)table_key(names, key->name)),
                                    sum->launches, sum->ns[false], key->group});
    }
    vec_sort(&rows, compare_named);
    table_free(sums);
    return rows;
}

void breakdown_compute(struct breakdown *breakdown, const struct estimate *estimate)
{
    const struct profile *profile = estimate->profile;
    const struct table empty = {.value_size = sizeof(struct sum)};
    struct sums sums = {empty, empty, empty, {0}};

    *breakdown = (struct breakdown){0};
    vec_each (path, &estimate->paths)
        add_path(breakdown, &sums, profile, path);
    table_each (id, &sums.modules) {
        const struct sum_key *key = table_key(&sums.modules, id);
        const struct sum *sum = table_value(&sums.modules, id);

        vec_push(&breakdown->modules,
                 (struct module_row){profile_text(profile, key->name),
                                     profile_text(profile, key->class_name), sum->ns[false],
                                     sum->ns[true], key->group});
    }
    vec_sort(&breakdown->modules, compare_modules);
    table_free(&sums.modules);
    breakdown->operators = rows_of(&sums.operators, &sums.operator_names);
    breakdown->ranges = rows_of(&sums.ranges, &profile->strings);
    table_free(&sums.operator_names);
}

void breakdown_free(struct breakdown *breakdown)
{
    vec_each (row, &breakdown->operators)
        free(row->name);
    vec_each (row, &breakdown->ranges)
        free(row->name);
    vec_free(&breakdown->operators);
    vec_free(&breakdown->ranges);
    vec_free(&breakdown->modules);
}
