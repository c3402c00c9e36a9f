#include "collector/serve/push_body.h"

#include <limits.h>
#include <sys/random.h>
#include <unistd.h>

#include "collector/util/escape.h"
#include "collector/util/fail.h"
#include "collector/util/json.h"

#define PROFILE_NAME "gputap"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

enum {
    MOST_FIXED = 12 /* with ours, within Pyroscope's 30 */
};

static bool has_label(const struct fixed_labels *fixed, const char *name)
{
    vec_each (label, fixed)
        if (strcmp(label->name, name) == 0)
            return true;
    return false;
}

/* Returns NULL, or says what is wrong. */
static const char *check_label(const struct fixed_labels *fixed, const char *name,
                               const char *value)
{
    if (!*value || !strspn(name, LETTERS) || name[strspn(name, LETTERS "0123456789_")])
        return "expected NAME=VALUE, with a name of letters, digits and underscores";
    if (strlen(name) >= LABEL_BYTES || strlen(value) >= LABEL_BYTES)
        return "it is too long";
    for (enum label_id label = 0; label < LABELS; label++)
        if (strcmp(name, label_names[label]) == 0)
            return "gputap sets that label itself";
    if (strcmp(name, "cuda_device") == 0 || strcmp(name, "gpu_uuid") == 0)
        return "gputap sets that label itself";
    if (has_label(fixed, name))
        return "that name is given twice";
    return fixed->count == MOST_FIXED ? "there may be at most 12 labels" : NULL;
}

int fixed_labels_init(struct fixed_labels *fixed, const struct texts *given)
{
    vec_each (text, given) {
        size_t length = strcspn(*text, "=");
        struct fixed_label label = {format_text("%.*s", (int)length, *text),
                                    printable_text(*text + length + ((*text)[length] == '='))};
        const char *why = check_label(fixed, label.name, label.value);

        vec_push(fixed, label);
        if (why)
            return fail(-EINVAL, "--label \"%s\": %s", *text, why);
    }
    if (!has_label(fixed, "node"))
        vec_push(fixed, (struct fixed_label){format_text("node"), printable_text(node_name())});
    return 0;
}

void fixed_labels_free(struct fixed_labels *fixed)
{
    vec_each (label, fixed) {
        free(label->name);
        free(label->value);
    }
    vec_free(fixed);
}

static void put_label(struct json *json, const char *name, const char *value)
{
    if (!*value)
        return;
    json_begin_object(json, NULL);
    json_string(json, "name", name);
    json_string(json, "value", value);
    json_end_object(json);
}

/* Pyroscope's pages are by service, so it must be the same for a job's pods and restarts. */
static void put_service(struct json *json, const struct labels *labels)
{
    const char *namespace = labels->values[LABEL_NAMESPACE];
    const char *command = labels->values[LABEL_COMMAND];
    char *name =
        format_text("%s%s%s", namespace, *namespace ? "/" : "", *command ? command : "unknown");

    put_label(json, "service_name", name);
    free(name);
}

static void put_base64(struct json *json, const char *key, const struct bytes *bytes)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    char *text = allocate(bytes->count / 3 + 2, 4), *end = text;

    for (size_t at = 0; at < bytes->count; at += 3) {
        size_t taken = MIN(bytes->count - at, 3);
        uint32_t group = 0;

        for (size_t i = 0; i < taken; i++)
            group |= (uint32_t)bytes->at[at + i] << (16 - 8 * i);
        for (size_t i = 0; i < 4; i++)
            *end++ = (char)(i <= taken ? digits[group >> (18 - 6 * i) & 63] : '=');
    }
    json_string(json, key, text);
    free(text);
}

/* A random UUID, by which Pyroscope can tell a repeated request from a new one. */
static void put_id(struct json *json)
{
    uint8_t id[16];
    char text[2 * sizeof id + sizeof "----"], *end = text;

    if (getrandom(id, sizeof id, 0) != sizeof id)
        return;
    id[6] = (id[6] & 0x0f) | 0x40;
    id[8] = (id[8] & 0x3f) | 0x80;
    for (size_t i = 0; i < sizeof id; i++)
        end += sprintf(end, "%s%02x", i >= 4 && i <= 10 && i % 2 == 0 ? "-" : "", id[i]);
    json_string(json, "ID", text);
}

static void put_labels(struct json *json, enum backend_kind kind, const struct fixed_labels *fixed,
                       const struct labels *labels)
{
    json_begin_array(json, "labels");
    put_label(json, "__name__", PROFILE_NAME);
    for (enum label_id label = 0; label < LABELS; label++)
        put_label(json, label_names[label], labels->values[label]);
    vec_each (label, fixed)
        put_label(json, label->name, label->value);
    if (kind == BACKEND_PYROSCOPE && !has_label(fixed, "service_name"))
        put_service(json, labels);
    json_end_array(json);
}

void push_body_write(FILE *out, enum backend_kind kind, const struct fixed_labels *fixed,
                     const struct labels *labels, const struct bytes *profile)
{
    bool is_parca = kind == BACKEND_PARCA;
    struct json *json = json_new(out);

    json_begin_object(json, NULL);
    if (is_parca)
        json_bool(json, "normalized", true);
    json_begin_array(json, "series");
    json_begin_object(json, NULL);

    if (is_parca)
        json_begin_object(json, "labels");
    put_labels(json, kind, fixed, labels);
    if (is_parca)
        json_end_object(json);

    json_begin_array(json, "samples");
    json_begin_object(json, NULL);
    if (!is_parca)
        put_id(json);
    put_base64(json, "rawProfile", profile);
    json_end_object(json);
    json_end_array(json);

    json_end_object(json);
    json_end_array(json);
    json_end_object(json);
    json_free(json);
}
