/* gputap diff */
#include <libgen.h>

#include "collector/commands/commands.h"
#include "collector/commands/diff_parts.h"
#include "collector/commands/output.h"
#include "collector/util/fail.h"
#include "collector/views/diff_html.h"
#include "collector/views/diff_text.h"

/* In the order of --format's choices. */
enum {
    FORMAT_TEXT,
    FORMAT_HTML
};

enum {
    EXIT_SLOWER = 1,
    EXIT_TROUBLE = 2
};

/* Why one side cannot be trusted to decide --fail-above, or NULL. */
static const char *why_unfit(const struct estimate *side, const struct estimate *other,
                             enum measure measure)
{
    const struct profile *profile = side->profile;

    if (profile->exit.signal)
        return "its command was ended by a signal";
    if (profile->exit.code && profile->exit.code != other->profile->exit.code)
        return "its command failed";
    if (measure != BY_TOTAL)
        return NULL;
    if (!profile->ended)
        return "it is cut short";
    return side->is_at_least ? "part of its GPU time was never measured" : NULL;
}

/* A check that passed because nothing was measured would be worse than none. */
static int gate(const struct arguments *arguments, const struct diff *diff)
{
    const struct comparison *comparison = &diff->comparison;
    const struct report *sides = diff->reports;

    if (!(comparison->overall.from.value > 0 && comparison->overall.to.value > 0))
        return fail(EXIT_TROUBLE, "--fail-above needs timed kernels to compare in both recordings");
    for (int side = 0; side < 2; side++) {
        const char *why =
            why_unfit(&sides[side].estimate, &sides[!side].estimate, comparison->measure);

        if (why)
            return fail(EXIT_TROUBLE, "--fail-above cannot judge by %s: %s", diff->titles[side],
                        why);
    }
    if (!comparison_has_verdict(comparison))
        return fail(EXIT_TROUBLE, "--fail-above cannot judge different sets of kernels by mean");
    if (comparison_exceeds(comparison, arguments->fail_above.value))
        return fail(EXIT_SLOWER, "slower by more than %g%%", arguments->fail_above.value);
    return EXIT_SUCCESS;
}

static bool are_in_one_directory(const char *a, const char *b)
{
    char *first = format_text("%s", a), *second = format_text("%s", b);
    bool is_so = strcmp(dirname(first), dirname(second)) == 0;

    free(first);
    free(second);
    return is_so;
}

/* Where the operands of AFTER begin, and how many BEFORE has; or 0 if that is not plain. */
static size_t divide(char *const *operands, size_t count, size_t *before)
{
    size_t changes = 0;

    *before = 1;
    if (count == 2)
        return 1;
    for (size_t i = 1; i < count; i++) {
        if (strcmp(operands[i], "vs") == 0) {
            *before = i;
            return i + 1 < count ? i + 1 : 0;
        }
        if (!are_in_one_directory(operands[i - 1], operands[i])) {
            *before = i;
            changes++;
        }
    }
    return changes == 1 ? *before : 0;
}

/* Only some of the files are read. What is said of all of them stays, as it does with --process. */
static int load_part(struct profile *profile, const struct input_files *files,
                     const struct profile *whole)
{
    int error = profile_load_files(profile, files);

    profile->duration_ns = whole->duration_ns;
    profile->ended = whole->ended;
    profile->flags = whole->flags;
    profile->exit = whole->exit;
    profile->files = whole->files;
    profile->files_left_out = whole->files_left_out;
    return error;
}

/* A part that cannot be compared, as by step without a loop, is left out. */
static void add_part(struct diff_page *page, const struct arguments *arguments,
                     const struct diff *whole, const struct diff_part *part)
{
    struct filter filters[] = {arguments->filter, arguments->filter};
    struct diff diff;

    diff_init(&diff, whole->titles, filters);
    for (int side = 0; side < 2; side++)
        filters[side].process = part->sides[side].process;
    if (!load_part(&diff.profiles[0], &part->sides[0].files, &whole->profiles[0]) &&
        !load_part(&diff.profiles[1], &part->sides[1].files, &whole->profiles[1]) &&
        diff_compute(&diff, arguments->measure))
        diff_page_add(page, part->label, part->value, &diff);
    diff_free(&diff);
}

static void put_page(FILE *out, const struct arguments *arguments, const struct inputs inputs[2],
                     const struct diff *whole)
{
    struct diff_page page;
    struct diff_parts parts;

    diff_parts_find(&parts, inputs, whole->profiles);
    diff_page_begin(&page, out, whole, arguments->full_names);
    vec_each (part, &parts)
        add_part(&page, arguments, whole, part);
    diff_page_end(&page, parts.too_many);
    diff_parts_free(&parts);
}

static int write_diff(const struct arguments *arguments, const struct inputs inputs[2],
                      const struct diff *diff)
{
    FILE *out = output_open(arguments->output);

    if (!out)
        return EXIT_TROUBLE;
    if (arguments->format == FORMAT_HTML)
        put_page(out, arguments, inputs, diff);
    else
        put_diff_text(out, diff, arguments->full_names);
    fflush(out);
    if (output_close(out, arguments->output))
        return EXIT_TROUBLE;
    return arguments->fail_above.is_set ? gate(arguments, diff) : EXIT_SUCCESS;
}

static int compare_inputs(const struct arguments *arguments, const struct inputs inputs[2])
{
    const char *titles[] = {inputs[0].title, inputs[1].title};
    const struct filter filters[] = {arguments->filter, arguments->filter};
    struct diff diff;
    int code;

    if (arguments->output && (inputs_include(&inputs[0], arguments->output) ||
                              inputs_include(&inputs[1], arguments->output)))
        return fail(EXIT_TROUBLE, "-o %s would overwrite a recording", arguments->output);
    diff_init(&diff, titles, filters);
    if (profile_load_files(&diff.profiles[0], &inputs[0].files) ||
        profile_load_files(&diff.profiles[1], &inputs[1].files))
        code = EXIT_TROUBLE;
    else if (!diff_compute(&diff, arguments->measure))
        code = fail(EXIT_TROUBLE, "--by step: no loop was found in %s",
                    titles[diff.sides[0].steps > 0]);
    else
        code = write_diff(arguments, inputs, &diff);
    diff_free(&diff);
    return code;
}

int run_diff(const struct arguments *arguments)
{
    struct inputs inputs[2] = {0};
    size_t before, after = divide(arguments->operands, arguments->operand_count, &before);

    if (!after)
        return fail(EXIT_TROUBLE,
                    "it is not plain which of these files are BEFORE and which AFTER; "
                    "put the word vs between the two");

    int error = inputs_find(&inputs[0], arguments->operands, before)
                    ?: inputs_find(&inputs[1], arguments->operands + after,
                                   arguments->operand_count - after);
    int code = error ? EXIT_TROUBLE : compare_inputs(arguments, inputs);
    inputs_free(&inputs[0]);
    inputs_free(&inputs[1]);
    return code;
}
