#include "collector/views/page_totals.h"

#include "collector/profile/breakdown.h"
#include "collector/util/json.h"

static void put_row(struct json *json, struct table *names, const char *name, double first,
                    double second)
{
    json_begin_array(json, NULL);
    json_uint(json, NULL, table_intern(names, name, strlen(name)));
    json_rounded(json, NULL, first);
    json_rounded(json, NULL, second);
    json_end_array(json);
}

static void put_named(struct json *json, struct table *names, const char *key,
                      const struct named_rows *rows)
{
    json_begin_array(json, key);
    vec_each (row, rows)
        put_row(json, names, row->name, row->gpu_ns, row->launches);
    json_end_array(json);
}

/* Names are as in the flame graph, so that one search finds a module in both. */
static void put_modules(struct json *json, struct table *names, const struct breakdown *breakdown)
{
    json_begin_array(json, "modules");
    vec_each (row, &breakdown->modules) {
        char *name = format_text("%s%s%s", row->path, *row->path ? ": " : "", row->class_name);

        put_row(json, names, name, row->forward_ns, row->backward_ns);
        free(name);
    }
    json_end_array(json);
}

static void put_process(struct json *json, struct table *names, const struct profile *profile,
                        uint32_t process, const struct paths *paths)
{
    struct breakdown breakdown;

    breakdown_compute(&breakdown, &(struct estimate){.profile = profile, .paths = *paths});
    json_break_line(json);
    json_begin_object(json, NULL);
    json_uint(json, "process", process);
    put_modules(json, names, &breakdown);
    put_named(json, names, "operators", &breakdown.operators);
    put_named(json, names, "ranges", &breakdown.ranges);
    json_end_object(json);
    breakdown_free(&breakdown);
}

void put_totals_json(FILE *out, const struct estimate *estimate)
{
    const struct profile *profile = estimate->profile;
    struct paths *own = allocate(profile->processes.count, sizeof *own);
    struct json *json = json_new(out);
    struct table names = {0};

    vec_each (path, &estimate->paths)
        vec_push(&own[path->process], *path);
    json_begin_object(json, NULL);
    json_begin_array(json, "processes");
    for (uint32_t id = 0; id < profile->processes.count; id++) {
        if (own[id].count)
            put_process(json, &names, profile, id, &own[id]);
        vec_free(&own[id]);
    }
    json_end_array(json);
    json_begin_array(json, "names");
    table_each (id, &names)
        json_string(json, NULL, table_key(&names, id));
    json_end_array(json);
    json_end_object(json);

    json_free(json);
    table_free(&names);
    free(own);
}
