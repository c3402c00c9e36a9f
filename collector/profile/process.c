#include "collector/profile/process.h"

enum {
    MOST_RANK_DIGITS = 9
};

uint32_t process_label(const struct profile *profile, uint32_t process, const char *name)
{
    const struct profiled_process *own = &profile->processes.at[process];

    for (uint32_t i = 0; i < own->label_count; i++)
        if (strcmp(profile_text(profile, own->labels[i].name), name) == 0)
            return own->labels[i].value;
    return 0;
}

/* Frees the title. */
static void join_group(struct profile *profile, uint32_t process, char *title)
{
    profile->processes.at[process].group = table_intern(&profile->strings, title, strlen(title));
    free(title);
}

/*
 * Takes away the label of that name, if there is one. Returns whether the filter had chosen by it.
 */
static bool remove_label(struct profile *profile, struct profiled_process *own, const char *name)
{
    for (uint32_t i = 0; i < own->label_count; i++) {
        if (strcmp(profile_text(profile, own->labels[i].name), name) != 0)
            continue;

        const char *value = profile_text(profile, own->labels[i].value);
        own->labels[i] = own->labels[--own->label_count];
        return filter_keeps_label(profile->filter, name, value);
    }
    return false;
}

void process_add_label(struct profile *profile, uint32_t process, struct process_label label)
{
    struct profiled_process *own = &profile->processes.at[process];
    const char *name = profile_text(profile, label.name),
               *value = profile_text(profile, label.value);
    size_t digits = strspn(value, "0123456789");

    own->kept &= !remove_label(profile, own, name);
    own->is_rank_named &= strcmp(name, "rank") != 0;
    if (own->label_count == MOST_PROCESS_LABELS)
        return;
    own->labels[own->label_count++] = label;
    own->kept |= filter_keeps_label(profile->filter, name, value);
    if (strcmp(name, "rank") == 0 && digits && digits <= MOST_RANK_DIGITS && !value[digits])
        own->rank = (uint32_t)strtoul(value, NULL, 10);
    if (profile->split && strcmp(name, profile->split) == 0)
        join_group(profile, process, format_text("%s %s", name, value));
}

void process_begin(struct profile *profile, uint32_t process)
{
    if (profile->split && strcmp(profile->split, "pid") == 0)
        join_group(profile, process, format_text("PID %u", profile->processes.at[process].pid));
    else if (profile->split)
        join_group(profile, process, format_text("no %s", profile->split));
    if (!profile->reading.named_rank)
        return;
    process_add_label(
        profile, process,
        (struct process_label){table_intern(&profile->strings, "rank", strlen("rank")),
                               profile->reading.named_rank});
    profile->processes.at[process].is_rank_named = true;
}

void processes_end_file(struct profile *profile)
{
    size_t named = 0;

    for (size_t id = profile->reading.first_process; id < profile->processes.count; id++)
        named +=
            profile->processes.at[id].is_rank_named && has_launched(&profile->processes.at[id]);
    for (size_t id = profile->reading.first_process; id < profile->processes.count && named > 1;
         id++) {
        if (profile->processes.at[id].is_rank_named) {
            profile->processes.at[id].rank = NO_ID;
            remove_label(profile, &profile->processes.at[id], "rank");
        }
    }
}

struct label process_title(const struct profile *profile, uint32_t process)
{
    const struct profiled_process *own = &profile->processes.at[process];
    struct label title;

    if (own->rank == NO_ID)
        snprintf(title.text, sizeof title.text, "PID %u", own->pid);
    else
        snprintf(title.text, sizeof title.text, "rank %u", own->rank);
    return title;
}
