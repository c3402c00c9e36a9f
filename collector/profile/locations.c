#include "collector/profile/locations.h"

#include <stdio.h>

#include "collector/profile/stacks.h"
#include "collector/util/demangle.h"
#include "collector/util/units.h"

static uint32_t intern(struct locations *locations, const char *text)
{
    return table_intern(&locations->strings, text, strlen(text));
}

/* Frees the text. */
static uint32_t intern_owned(struct locations *locations, char *text)
{
    uint32_t id = intern(locations, text);

    free(text);
    return id;
}

static uint32_t copy_string(struct locations *locations, uint32_t string)
{
    return intern(locations, profile_text(locations->profile, string));
}

static uint32_t shown_name(struct locations *locations, uint32_t string)
{
    uint32_t *shown = table_get(&locations->names, &string, sizeof string);
    const char *name = profile_kernel_name(locations->profile, string);

    if (!*shown)
        *shown = locations->full_names ? intern(locations, name)
                                       : intern_owned(locations, shorten(name));
    return *shown;
}

void locations_init(struct locations *locations, const struct profile *profile, bool full_names)
{
    *locations = (struct locations){
        .profile = profile, .full_names = full_names, .names.value_size = sizeof(uint32_t)};
    intern(locations, "");
}

void locations_free(struct locations *locations)
{
    table_free(&locations->strings);
    table_free(&locations->table);
    table_free(&locations->names);
    vec_free(&locations->path);
}

static uint32_t identify(struct locations *locations, struct location location)
{
    return table_intern(&locations->table, &location, sizeof location);
}

static void add(struct locations *locations, struct location location)
{
    uint32_t id = identify(locations, location);
    vec_push(&locations->path, id);
}

/* A run of frames without symbols in one module tells no more than one of them does. */
static void add_unknown(struct locations *locations, uint32_t module)
{
    const char *file = basename(location_text(locations, module));
    uint32_t name = intern_owned(locations, format_text("[%s]", *file ? file : "unknown"));
    uint32_t id = identify(locations, (struct location){AT_NATIVE, name, .module = module});

    if (locations->path.at[locations->path.count - 1] != id)
        vec_push(&locations->path, id);
}

static void add_native(struct locations *locations, const struct frame *frame)
{
    uint32_t module = copy_string(locations, frame->fields.name);

    if (!frame->symbol_count)
        add_unknown(locations, module);
    for (uint32_t i = frame->symbol_count; i-- > 0;) {
        const struct symbol *symbol = &locations->profile->symbols.at[frame->first_symbol + i];
        if (!symbol->function) {
            add_unknown(locations, module);
            continue;
        }
        uint32_t name = shown_name(locations, symbol->function);
        add(locations, (struct location){AT_NATIVE, name, copy_string(locations, symbol->file),
                                         symbol->line, module});
    }
}

static void add_frame(struct locations *locations, const struct frame *frame)
{
    const struct frame_fields *fields = &frame->fields;
    struct location location = {.kind = AT_NATIVE};

    if (fields->kind == GPUTAP_FRAME_NATIVE) {
        add_native(locations, frame);
        return;
    }
    if (fields->kind == GPUTAP_FRAME_TRUNCATED) {
        location.name = intern(locations, "[deeper frames not kept]");
    } else if (fields->kind == GPUTAP_FRAME_BACKWARD || fields->kind == FRAME_CAPTURE) {
        location.kind = AT_PHASE;
        location.name =
            intern(locations, fields->kind == FRAME_CAPTURE ? "[captured]" : "[backward]");
    } else if (fields->kind == GPUTAP_FRAME_COLLECTIVE) {
        location.kind = AT_PHASE;
        location.name = intern_owned(
            locations, format_text("[%s%s%s]", profile_text(locations->profile, fields->name),
                                   frame->bytes ? " of " : "",
                                   frame->bytes ? as_bytes((double)frame->bytes).text : ""));
    } else if (fields->kind == GPUTAP_FRAME_MODULE) {
        const char *path = profile_text(locations->profile, fields->name);

        location.kind = AT_MODULE;
        location.name =
            intern_owned(locations, format_text("%s%s%s", path, *path ? ": " : "",
                                                profile_text(locations->profile, fields->file)));
    } else {
        location.kind = fields->kind == GPUTAP_FRAME_PYTHON ? AT_PYTHON : AT_RANGE;
        location.name = copy_string(locations, fields->name);
        location.file = copy_string(locations, fields->file);
        location.line = fields->position;
    }
    add(locations, location);
}

const char *graph_label(uint32_t graph_id, char label[static 32])
{
    if (graph_id == GPUTAP_OTHER_GRAPHS)
        return "other graphs";
    snprintf(label, 32, "graph %u", graph_id);
    return label;
}

const struct ids *locations_of(struct locations *locations, const struct path *path)
{
    const struct profile *profile = locations->profile;
    const struct profiled_process *process = &profile->processes.at[path->process];
    char *root = format_text("%s%s%s", profile_text(profile, process->name),
                             process->flags & GPUTAP_SIMULATED ? " (simulated)" : "",
                             process->flags & PROCESS_UNWEIGHTED ? " (unweighted)" : "");
    char label[32];

    locations->path.count = 0;
    if (process->group)
        add(locations,
            (struct location){AT_PROCESS, .name = copy_string(locations, process->group)});
    add(locations, (struct location){AT_PROCESS, .name = intern_owned(locations, root)});
    for (uint32_t depth = profile->stacks.at[path->stack].count; depth-- > 0;) {
        const struct frame *frame = frame_of(profile, path->stack, depth);

        if (frame->fields.kind != GPUTAP_FRAME_MODULE || !path->is_guessed)
            add_frame(locations, frame);
    }
    if (path->variant == NO_ID)
        return &locations->path;
    if (path->graph_id)
        add(locations,
            (struct location){AT_GRAPH,
                              .name = intern(locations, graph_label(path->graph_id, label))});
    add(locations, (struct location){
                       AT_KERNEL, .name = shown_name(
                                      locations, profile->variants.at[path->variant].fields.name)});
    return &locations->path;
}

void locations_sum_paths(struct locations *locations, const struct paths *paths, struct table *sums)
{
    vec_each (path, paths) {
        const struct ids *ids = locations_of(locations, path);
        *(double *)table_get(sums, ids->at, ids->count * sizeof *ids->at) += path->gpu_ns;
    }
}

char *location_label(const struct locations *locations, uint32_t id)
{
    const struct location *location = location_at(locations, id);
    const char *name = location_text(locations, location->name);

    if (location->kind == AT_RANGE)
        return format_text("[range] %s", name);
    if (location->kind == AT_MODULE)
        return format_text("[module] %s", name);
    if (!location->file)
        return format_text("%s", name);
    return format_text("%s (%s:%u)", name, basename(location_text(locations, location->file)),
                       location->line);
}

const char *location_kind_name(enum location_kind kind)
{
    static const char *const names[] = {
        [AT_PROCESS] = "process", [AT_RANGE] = "range", [AT_NATIVE] = "native",
        [AT_PYTHON] = "python",   [AT_GRAPH] = "graph", [AT_KERNEL] = "kernel",
        [AT_MODULE] = "module",   [AT_PHASE] = "phase"};

    return names[kind];
}
