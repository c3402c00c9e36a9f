#include "collector/commands/diff_parts.h"

#include <sys/stat.h>

#include "collector/profile/process.h"

#define BY_NAME "process"

enum {
    MOST_VALUES = 64 /* of one label; each adds all its kernels and stacks to the page */
};

/* The processes that have one value of a label. */
struct members {
    struct ids of_side[2];
};

static bool can_be_read_again(const struct inputs *inputs)
{
    struct stat status;

    vec_each (file, &inputs->files)
        if (strcmp(file->path, "-") == 0 || stat(file->path, &status) || !S_ISREG(status.st_mode))
            return false;
    return true;
}

static const char *value_of(const struct profile *profile, uint32_t process, const char *label)
{
    return profile_text(profile, strcmp(label, BY_NAME) == 0
                                     ? profile->processes.at[process].name
                                     : process_label(profile, process, label));
}

/* A profile numbers its files from 2, since profile_init begins one too. */
static struct input_file file_of(const struct inputs *inputs,
                                 const struct profiled_process *process)
{
    return inputs->files.at[process->file - 2];
}

static void add_part(struct diff_parts *parts, const struct inputs inputs[static 2],
                     const struct profile profiles[static 2], const char *label,
                     const struct members *members)
{
    struct diff_part part = {label,
                             .value = value_of(&profiles[0], *members->of_side[0].at, label)};

    for (int side = 0; side < 2; side++) {
        const struct profiled_process *processes = profiles[side].processes.at;
        const struct profiled_process *first = &processes[*members->of_side[side].at];
        struct input_files *files = &part.sides[side].files;

        vec_each (id, &members->of_side[side]) {
            struct input_file file = file_of(&inputs[side], &processes[*id]);

            if (!files->count || files->at[files->count - 1].path != file.path)
                vec_push(files, file);
        }
        /* A file that is read alone gives its process no rank by its name. */
        if (files->count == 1 && first->is_rank_named && strcmp(label, "rank") == 0)
            part.sides[side].process = format_text("%u", first->pid);
        else if (strcmp(label, BY_NAME) == 0)
            part.sides[side].process = format_text("%s", part.value);
        else
            part.sides[side].process = format_text("%s=%s", label, part.value);
    }
    vec_push(parts, part);
}

static void free_part(struct diff_part *part)
{
    for (int side = 0; side < 2; side++) {
        vec_free(&part->sides[side].files);
        free(part->sides[side].process);
    }
}

static void find_by_label(struct diff_parts *parts, const struct inputs inputs[static 2],
                          const struct profile profiles[static 2], const char *label)
{
    struct table values = {.value_size = sizeof(struct members)};
    size_t before = parts->count;

    for (int side = 0; side < 2; side++) {
        for (uint32_t id = 0; id < profiles[side].processes.count; id++) {
            if (!has_launched(&profiles[side].processes.at[id]))
                continue;

            const char *value = value_of(&profiles[side], id, label);
            struct members *members = table_get(&values, value, strlen(value));
            vec_push(&members->of_side[side], id);
        }
    }
    table_each (id, &values) {
        struct members *members = table_value(&values, id);

        if (table_count(&values) > 1 && table_key_size(&values, id) && members->of_side[0].count &&
            members->of_side[1].count)
            add_part(parts, inputs, profiles, label, members);
        vec_free(&members->of_side[0]);
        vec_free(&members->of_side[1]);
    }
    table_free(&values);
    if (parts->count - before <= MOST_VALUES)
        return;
    parts->too_many = parts->too_many ?: label;
    while (parts->count > before)
        free_part(&parts->at[--parts->count]);
}

void diff_parts_find(struct diff_parts *parts, const struct inputs inputs[static 2],
                     const struct profile profiles[static 2])
{
    static const char *const labels[] = {"rank", "pod", "host", BY_NAME};

    *parts = (struct diff_parts){0};
    if (profiles[0].filter->process || !can_be_read_again(&inputs[0]) ||
        !can_be_read_again(&inputs[1]))
        return;
    for (size_t i = 0; i < COUNT_OF(labels); i++)
        find_by_label(parts, inputs, profiles, labels[i]);
}

void diff_parts_free(struct diff_parts *parts)
{
    vec_each (part, parts)
        free_part(part);
    vec_free(parts);
}
