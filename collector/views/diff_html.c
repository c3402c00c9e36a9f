#include "collector/views/diff_html.h"

#include "collector/util/embed.h"
#include "collector/views/diff_text.h"
#include "collector/views/page_template.h"

enum {
    TIME_DIGITS = 9
};

EMBED(diff_html, "collector/views/diff_page/diff.html");
EMBED(diff_css, "collector/views/diff_page/diff.css");
EMBED(diff_names_js, "collector/views/diff_page/names.js");
EMBED(diff_table_js, "collector/views/diff_page/table.js");
EMBED(diff_flame_js, "collector/views/diff_page/flame.js");
EMBED(diff_js, "collector/views/diff_page/diff.js");

/* Gathers what a function of diff_text.h writes. */
struct sentence {
    FILE *out;
    char *text;
    size_t size;
};

static FILE *begin_sentence(struct sentence *sentence)
{
    return sentence->out = open_text(&sentence->text, &sentence->size);
}

static void put_sentence(struct json *json, const char *key, struct sentence *sentence)
{
    close_text(sentence->out);
    json_string(json, key, sentence->text);
    free(sentence->text);
}

static void put_interval(struct json *json, const char *key, struct interval interval)
{
    json_begin_array(json, key);
    json_significant(json, NULL, interval.value, TIME_DIGITS);
    json_significant(json, NULL, interval.margin, TIME_DIGITS);
    json_end_array(json);
}

static void put_figures(struct json *json, const char *word, const struct change *change)
{
    json_string(json, "word", word);
    put_interval(json, "before", change->from);
    put_interval(json, "after", change->to);
}

static void put_verdicts(struct json *json, const struct diff *diff)
{
    const struct comparison *comparison = &diff->comparison;
    struct sentence sentence;

    json_begin_array(json, "verdicts");
    if (diff_has_steps(diff)) {
        struct change step = compare_steps(diff->sides);

        json_begin_object(json, NULL);
        put_step_verdict(begin_sentence(&sentence), diff);
        put_sentence(json, "text", &sentence);
        json_string(json, "of", "step");
        put_figures(json, change_word(&step), &step);
        json_end_object(json);
    }
    json_begin_object(json, NULL);
    put_verdict(begin_sentence(&sentence), diff);
    put_sentence(json, "text", &sentence);
    if (comparison->measure != BY_STEP && comparison_has_verdict(comparison)) {
        json_string(json, "of", comparison->measure == BY_MEAN ? "mean" : "total");
        put_figures(json, change_word(&comparison->overall), &comparison->overall);
    }
    json_end_object(json);
    json_end_array(json);
    put_kernel_counts(begin_sentence(&sentence), diff);
    put_sentence(json, "counts", &sentence);
}

static void put_side(struct json *json, const char *title, const struct report *report)
{
    struct sentence sentence;

    json_begin_object(json, NULL);
    json_string(json, "title", title);
    json_bool(json, "simulated", profile_has_flag(report->estimate.profile, GPUTAP_SIMULATED));
    put_side_total(begin_sentence(&sentence), report);
    put_sentence(json, "total", &sentence);
    json_begin_array(json, "notes");
    vec_each (note, &report->notes)
        json_string(json, NULL, *note);
    json_end_array(json);
    json_end_object(json);
}

/* `word` is NULL for kernels that have been compared. */
static void put_kernels(struct diff_page *page, const struct changes *changes, const char *word)
{
    struct json *json = page->json;

    vec_each (change, changes) {
        json_break_line(json);
        json_begin_object(json, NULL);
        json_uint(json, "frame", diff_kernel_frame(&page->frames, change->name));
        put_figures(json, word ?: change_word(change), change);
        json_significant(json, "impact", change->impact_ns, TIME_DIGITS);
        json_rounded(json, "launches_before", change->before ? row_launches(change->before) : 0);
        json_rounded(json, "launches_after", change->after ? row_launches(change->after) : 0);
        json_end_object(json);
    }
}

void diff_page_add(struct diff_page *page, const char *label, const char *value,
                   const struct diff *part)
{
    static const char *const measures[] = {
        [BY_TOTAL] = "total", [BY_MEAN] = "mean", [BY_STEP] = "step"};
    const struct comparison *comparison = &part->comparison;
    struct json *json = page->json;

    json_break_line(json);
    json_begin_object(json, NULL);
    json_string(json, "label", label);
    json_string(json, "value", value);
    json_string(json, "measure", measures[comparison->measure]);
    put_verdicts(json, part);
    json_begin_array(json, "sides");
    for (int side = 0; side < 2; side++)
        put_side(json, part->titles[side], &part->reports[side]);
    json_end_array(json);
    json_begin_array(json, "kernels");
    put_kernels(page, &comparison->changes, NULL);
    put_kernels(page, &comparison->unchanged, NULL);
    put_kernels(page, &comparison->not_comparable, "not timed in both");
    json_end_array(json);
    put_diff_paths(json, &page->frames, part);
    json_end_object(json);
}

void diff_page_begin(struct diff_page *page, FILE *out, const struct diff *whole, bool full_names)
{
    const char *rest = put_until_marker(out, diff_html);

    put_page_style(out);
    fputs(diff_css, out);
    rest = put_until_marker(out, rest);
    *page = (struct diff_page){out, json_new(out), .rest = rest};
    json_begin_object(page->json, NULL);
    json_bool(page->json, "full_names", full_names);
    json_begin_array(page->json, "parts");
    diff_page_add(page, "", "", whole);
}

void diff_page_end(struct diff_page *page, const char *too_many)
{
    FILE *out = page->out;

    json_end_array(page->json);
    json_string(page->json, "too_many", too_many);
    put_diff_frames(page->json, &page->frames);
    json_end_object(page->json);
    json_free(page->json);

    const char *rest = put_until_marker(out, page->rest);
    put_page_basics(out);
    fputs(diff_names_js, out);
    fputs(diff_table_js, out);
    fputs(diff_flame_js, out);
    fputs(diff_js, out);
    fputs(rest, out);
}
