#include "collector/advice/idle.h"

#include "collector/profile/source.h"
#include "collector/profile/stacks.h"
#include "collector/util/escape.h"

#define MOSTLY 0.7 /* of a line's time is in one call, which is then looked into */
#define WORTH_LISTING 0.05
#define LEAST_WAITS 3.0
#define LEAST_WAIT_SHARE 0.1

enum {
    MOST_LINES = 3
};

static bool is_in_loader(const struct profile *profile, uint32_t stack)
{
    static const char *const loaders[] = {
        "/torch/utils/data/", "/torchdata/", "/datasets/", "/webdataset/",
        "/nvidia/dali/",      "/ray/data/",  "/grain/",    "/tensorflow/python/data/"};
    const struct frame *frame;

    each_frame (frame, profile, stack) {
        if (frame->fields.kind == GPUTAP_FRAME_RANGE &&
            strstr(profile_text(profile, frame->fields.name), "enumerate(DataLoader)"))
            return true;
        for (size_t i = 0; frame->fields.kind == GPUTAP_FRAME_PYTHON && i < COUNT_OF(loaders); i++)
            if (strstr(profile_text(profile, frame->fields.file), loaders[i]))
                return true;
    }
    return false;
}

static struct symbol symbol_of(const struct frame *frame)
{
    return (struct symbol){frame->fields.name, frame->fields.file, frame->fields.position};
}

/*
 * Counts the samples in which each line was waiting for a busy GPU. A thread that moves on while
 * its stack is taken leaves only the outer frames, so one sample alone may name a caller of the
 * wait.
 */
static void count_waits(struct table *lines, const struct profile *profile,
                        const struct paths *paths)
{
    vec_each (path, paths) {
        uint64_t line = python_line_of(profile, path->stack);

        if (line)
            *(double *)table_get(lines, &line, sizeof line) += (double)path->samples;
    }
}

static bool is_wait_line(const struct table *lines, const struct frame *frame, double least_waits)
{
    uint32_t id = table_find(lines, &(uint64_t){line_key(frame)}, sizeof(uint64_t));

    return frame->fields.kind == GPUTAP_FRAME_PYTHON && id != NO_ID &&
           *(const double *)table_value(lines, id) >= least_waits;
}

/* A line that runs a model does more than wait. */
static enum idle_cause cause_of(const struct profile *profile, const struct path *path,
                                const struct table *wait_lines, double least_waits)
{
    const struct frame *frame;
    bool is_in_model = false;

    if (is_in_loader(profile, path->stack))
        return IDLE_FOR_INPUT;
    if (path->is_for_peers)
        return IDLE_FOR_PEERS;
    if (path->host_flags & GPUTAP_THREAD_WAITS)
        return IDLE_AT_WAIT;
    each_frame (frame, profile, path->stack) {
        if (!is_in_model && is_wait_line(wait_lines, frame, least_waits))
            return IDLE_AT_WAIT;
        is_in_model |= frame->fields.kind == GPUTAP_FRAME_MODULE ||
                       frame->fields.kind == GPUTAP_FRAME_BACKWARD;
    }
    return path->host_flags & (is_in_model ? GPUTAP_THREAD_IS_RUNNING : GPUTAP_THREAD_LAUNCHES)
               ? IDLE_LAUNCHING
               : IDLE_ELSEWHERE;
}

static void add_path(struct idle_group *group, const struct path *path)
{
    vec_push(&group->paths, *path);
    group->ns += path->gpu_ns;
    group->samples += (double)path->samples;
    group->blocked_ns += path->host_flags & GPUTAP_THREAD_IS_RUNNING ? 0 : path->gpu_ns;
}

void idle_sort(struct idle_causes *causes, const struct profile *profile,
               const struct utilization *use)
{
    struct table wait_lines = {.value_size = sizeof(double)};
    double waits = 0;

    *causes = (struct idle_causes){0};
    if (!is_imported(profile, use->process)) /* a trace's lines stand for whole functions */
        count_waits(&wait_lines, profile, &use->waiting_paths);
    vec_each (path, &use->waiting_paths)
        waits += (double)path->samples;
    vec_each (path, &use->idle_paths)
        add_path(&causes->of[cause_of(profile, path, &wait_lines,
                                      MAX(LEAST_WAITS, LEAST_WAIT_SHARE * waits))],
                 path);
    table_free(&wait_lines);
}

void idle_group_add(struct idle_group *group, const struct paths *paths)
{
    vec_each (path, paths)
        add_path(group, path);
}

void idle_free(struct idle_causes *causes)
{
    for (int cause = 0; cause < IDLE_CAUSES; cause++)
        vec_free(&causes->of[cause].paths);
}

static void add_to_line(struct table *lines, struct symbol source, const struct path *path)
{
    struct hot_line *line =
        table_get(lines, (uint32_t[]){source.file, source.line}, 2 * sizeof(uint32_t));

    line->ns += path->gpu_ns;
    if (path->gpu_ns >= line->stack_ns)
        *line = (struct hot_line){source, path->stack, line->ns, path->gpu_ns};
}

static int compare_lines(const void *left, const void *right)
{
    const struct hot_line *a = left, *b = right;
    return ORDER(b->ns, a->ns) ?: ORDER(a->stack, b->stack);
}

/* Frees the table. */
static struct hot_lines sorted(struct table *by_source)
{
    struct hot_lines lines = {0};

    table_each (id, by_source)
        vec_push(&lines, *(const struct hot_line *)table_value(by_source, id));
    table_free(by_source);
    vec_sort(&lines, compare_lines);
    return lines;
}

struct symbol place_of_path(const struct profile *profile, const struct path *path)
{
    return is_imported(profile, path->process) ? source_or_range(profile, path->stack)
                                               : source_of(profile, path->stack);
}

struct hot_lines hot_lines_of(const struct profile *profile, const struct paths *paths)
{
    struct table by_source = {.value_size = sizeof(struct hot_line)};

    vec_each (path, paths)
        add_to_line(&by_source, place_of_path(profile, path), path);
    return sorted(&by_source);
}

/* The Python frame that the innermost frame on this line has called, or NULL. */
static const struct frame *callee_of(const struct profile *profile, uint32_t stack,
                                     struct symbol line)
{
    const struct frame *frame, *inner = NULL;

    each_frame (frame, profile, stack) {
        if (frame->fields.kind != GPUTAP_FRAME_PYTHON)
            continue;
        if (frame->fields.file == line.file && frame->fields.position == line.line)
            return inner;
        inner = frame;
    }
    return NULL;
}

struct hot_lines hot_lines_inside(const struct profile *profile, const struct paths *paths,
                                  struct symbol line)
{
    const int deepest = 64;
    struct hot_lines lines = {0};

    for (int depth = 0; depth < deepest; depth++) {
        struct table by_source = {.value_size = sizeof(struct hot_line)};
        double ns = 0;

        vec_each (path, paths) {
            const struct frame *callee = callee_of(profile, path->stack, line);

            if (callee)
                add_to_line(&by_source, symbol_of(callee), path);
            ns += callee ? path->gpu_ns : 0;
        }
        if (!table_count(&by_source))
            break;
        vec_free(&lines);
        lines = sorted(&by_source);
        if (lines.at[0].ns < MOSTLY * ns)
            break;
        line = lines.at[0].source;
    }
    return lines;
}

char *hot_lines_text(const struct profile *profile, const struct hot_lines *lines, double whole_ns)
{
    char *text = format_text("%s", "");

    for (size_t i = 0; i < MIN(lines->count, MOST_LINES); i++) {
        if (i && lines->at[i].ns < WORTH_LISTING * whole_ns)
            break;

        char *label = source_label(profile, lines->at[i].source), *before = text;
        text =
            format_text("%s%s%s for %.0f%%", before, i ? ", " : "",
                        *label ? label : "an unknown line", percent_of(lines->at[i].ns, whole_ns));
        free(label);
        free(before);
    }

    char *printable = printable_text(text);
    free(text);
    return printable;
}
