#include "collector/recorder/process_info.h"

#include "bpf/settings.h"
#include "collector/recorder/accounting.h"
#include "collector/util/escape.h"
#include "collector/util/fail.h"
#include "collector/util/files.h"

#define NAME_PERIOD_NS (400 * NS_PER_MS)

enum {
    NAME_BYTES = 64
};

static bool read_name(const struct process *process, char name[static NAME_BYTES])
{
    ssize_t size = read_proc((pid_t)process->pid, "comm", name, NAME_BYTES);

    name[MAX(size, 1) - 1] = '\0'; /* its newline */
    return size > 0;
}

void process_info_read(struct dictionary *dictionary, struct process *process)
{
    char name[NAME_BYTES];
    bool is_foreign = process->pid & FOREIGN_PID;
    bool has_name = !is_foreign && read_name(process, name);

    process->root = -1;
    process->maps_task = is_foreign ? NULL : maps_begin((pid_t)process->pid, true);
    process->name = dictionary_string(dictionary, process, has_name ? name : "unknown", NAME_BYTES);
}

void process_info_take_maps(struct dictionary *dictionary, struct process *process, bool waits)
{
    if (!process->maps_task || !(waits || maps_are_ready(process->maps_task)))
        return;

    int error = maps_finish(process->maps_task, &process->maps, &process->root);
    process->maps_task = NULL;
    if (*descriptor_advice(error ?: process->root))
        say("warning: PID %u has no native call paths: " DESCRIPTOR_ADVICE, process->pid);
    else if (error == -ETIMEDOUT)
        say("warning: PID %u has no native call paths, since it did not answer", process->pid);
    if (maps_find_file(&process->maps, SIMULATED_DRIVER) && !(process->flags & GPUTAP_SIMULATED)) {
        process->flags |= GPUTAP_SIMULATED;
        accounting_write_process(dictionary, process);
    }
}

/* An exec changes the name too, and that name is not this agent's. */
static bool is_same_program(const struct process *process)
{
    const struct mapping *first = process->maps.at;
    struct maps maps = {0};

    maps_read(&maps, (pid_t)process->pid);

    const struct mapping *now = maps_find(&maps, first->start);
    bool is_same = now && now->start == first->start && now->inode == first->inode;
    maps_free(&maps);
    return is_same;
}

void process_info_follow_name(struct dictionary *dictionary, struct process *process,
                              const struct event *status, uint64_t now)
{
    char name[NAME_BYTES];

    if (!process->maps.count ||
        (now < process->name_due_ns && !(status->status.flags & ~process->flags & GPUTAP_EXITING)))
        return;
    process->name_due_ns = now + NAME_PERIOD_NS;
    if (!read_name(process, name) ||
        strcmp(name, table_key(&dictionary->strings, process->name)) == 0)
        return;

    uint64_t start_ns = now_ns();
    if (is_same_program(process)) {
        process->name = dictionary_string(dictionary, process, name, sizeof name);
        accounting_write_process(dictionary, process);
    }
    process->name_due_ns += 20 * (now_ns() - start_ns); /* mappings can be slow to read */
}

static void write_label(struct dictionary *dictionary, const struct process *process,
                        const char *name, const char *value)
{
    if (!*value)
        return;

    uint32_t fields[] = {process->id, dictionary_string(dictionary, NULL, name, strlen(name)),
                         dictionary_string(dictionary, NULL, value, strlen(value))};
    writer_words(dictionary->writer, fields, sizeof fields);
    writer_finish_record(dictionary->writer, RECORD_LABEL);
}

static void write_all_labels(struct dictionary *dictionary, const struct process *process,
                             struct labels *labels)
{
    char host[LABEL_BYTES];

    if (process->flags & GPUTAP_SIMULATED)
        labels_offer(labels, LABEL_SIMULATED, "true");
    if (process->flags & PROCESS_UNWEIGHTED)
        labels_offer(labels, LABEL_WEIGHTED, "false");
    for (enum label_id label = LABEL_PID + 1; label < LABELS; label++)
        write_label(dictionary, process, label_names[label], labels->values[label]);

    /* It is not in struct labels, which also make the series of /metrics and of pushed profiles. */
    printable_copy(host, sizeof host, node_name());
    write_label(dictionary, process, "host", host);
}

void process_info_write_labels(struct dictionary *dictionary, struct process *process,
                               struct labels *labels)
{
    const char *text = labels->values[LABEL_RANK];
    uint32_t rank = dictionary_string(dictionary, NULL, text, strlen(text));

    if (!process->has_labels)
        write_all_labels(dictionary, process, labels);
    else if (rank != process->rank)
        write_label(dictionary, process, label_names[LABEL_RANK], text);
    process->has_labels = true;
    process->rank = rank;
}
