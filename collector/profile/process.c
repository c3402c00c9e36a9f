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

void process_begin(struct profile *profile, uint32_t process)
{
    if (profile->split && strcmp(profile->split, "pid") == 0)
        join_group(profile, process, format_text("PID %u", profile->processes.at[process].pid));
    else if (profile->split)
        join_group(profile, process, format_text("no %s", profile->split));
}

/* Takes away the label of that name, if there is one, and the filter's choice by it. */
static void remove_label(struct profile *profile, struct profiled_process *own, const char *name)
{
    for (uint32_t i = 0; i < own->label_count; i++) {
        if (strcmp(profile_text(profile, own->labels[i].name), name) != 0)
            continue;
        if (filter_keeps_label(profile->filter, name, profile_text(profile, own->labels[i].value)))
            own->kept = false;
        own->labels[i] = own->labels[--own->label_count];
        return;
    }
}

void process_add_label(struct profile *profile, uint32_t process, struct process_label label)
{
    struct profiled_process *own = &profile->processes.at[process];
    const char *name = profile_text(profile, label.name),
               *value = profile_text(profile, label.value);
    size_t digits = strspn(value, "0123456789");

    remove_label(profile, own, name);
    if (own->label_count == MOST_PROCESS_LABELS)
        return;
    own->labels[own->label_count++] = label;
    own->kept |= filter_keeps_label(profile->filter, name, value);
    if (strcmp(name, "rank") == 0 && digits && digits <= MOST_RANK_DIGITS && !value[digits])
        own->rank = (uint32_t)strtoul(value, NULL, 10);
    if (profile->split && strcmp(name, profile->split) == 0)
        join_group(profile, process, format_text("%s %s", name, value));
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
