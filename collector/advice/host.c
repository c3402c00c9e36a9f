#include "collector/advice/host.h"

#include "collector/profile/source.h"
#include "collector/util/escape.h"
#include "collector/util/units.h"

enum {
    MOST_LINES = 3
};

/* The idle time that ended at one source line, over all of its stacks. */
struct line {
    struct symbol source;
    uint32_t stack;
    double ns;
};

struct lines {
    VEC_FIELDS(struct line);
};

static int compare_lines(const void *left, const void *right)
{
    const struct line *a = left, *b = right;
    return ORDER(b->ns, a->ns) ?: ORDER(a->stack, b->stack);
}

/* The longest first. */
static struct lines lines_of(const struct profile *profile, const struct blame *gaps)
{
    struct table by_source = {.value_size = sizeof(struct line)};
    struct lines lines = {0};

    table_each (id, &gaps->culprits) {
        const struct culprit *culprit = table_key(&gaps->culprits, id);
        struct symbol source = source_of(profile, culprit->stack);
        struct line *line = table_get(&by_source, &source, sizeof source);

        *line = (struct line){source, culprit->stack,
                              line->ns + *(const double *)table_value(&gaps->culprits, id)};
    }
    table_each (id, &by_source)
        vec_push(&lines, *(const struct line *)table_value(&by_source, id));
    table_free(&by_source);
    vec_sort(&lines, compare_lines);
    return lines;
}

/*
 * Does a rule's work for these gaps; one alone is no finding. A timeline has a stack only where the
 * host calls CUDA, and so only for the end of a gap.
 */
static double judge_gaps(struct finding *finding, const struct profile *profile,
                         const struct blame *gaps, const char *until)
{
    if (gaps->count <= 1)
        return 0;

    struct lines lines = lines_of(profile, gaps);
    char *text = format_text("The GPU stood idle %s times, for %s each, until %s. The slow code "
                             "runs just before that call:",
                             count_of(gaps).text, mean_time(gaps->ns, gaps->count).text, until);

    for (size_t i = 0; i < MIN(lines.count, MOST_LINES); i++) {
        char *label = source_label(profile, lines.at[i].source), *before = text;

        text = format_text("%s%s %s before %s", before, i ? "," : "", as_time(lines.at[i].ns).text,
                           *label ? label : "an unknown line");
        free(label);
        free(before);
    }

    char *printable = printable_text(text);
    finding->evidence = format_text("%s.", printable);
    finding->figures[0] = (struct figure){"gaps", (double)gaps->count};
    finding->figures[1] = (struct figure){"idle_ns", gaps->ns};
    finding->culprit = (struct culprit){lines.count ? lines.at[0].stack : 0, NO_ID};
    finding->gain_ns = gaps->ns;
    finding->is_upper_limit = true;
    free(printable);
    free(text);
    vec_free(&lines);
    return gaps->ns;
}

double input_pipeline(struct finding *finding, const struct profile *profile,
                      const struct concurrency *gpu)
{
    *finding = (struct finding){
        .id = "input-pipeline",
        .title = "The GPU waits for its input",
        .cure = "Prepare the next batch while the GPU works on this one. With a DataLoader, raise "
                "num_workers, or make each item cheaper to load.",
    };
    return judge_gaps(finding, profile, &gpu->input_gaps, "the host copied data to it");
}

double host_bound(struct finding *finding, const struct profile *profile,
                  const struct concurrency *gpu)
{
    *finding = (struct finding){
        .id = "host-bound",
        .title = "The GPU waits for the program's own code",
        .cure = "Make that code faster, move it to another thread or process, or queue GPU work "
                "before it. If it is a warm-up, leave it out with --from.",
    };
    return judge_gaps(finding, profile, &gpu->other_host_gaps, "the host next gave it work");
}
