#include "collector/util/json.h"

#include <float.h>
#include <math.h>
#include <yajl/yajl_gen.h>

#include "collector/util/fail.h"
#include "collector/util/unicode.h"
#include "collector/util/vec.h"

enum {
    LONGEST_DOUBLE = DBL_MAX_10_EXP + DBL_DECIMAL_DIG + sizeof "-0."
};

struct json {
    FILE *out;
    yajl_gen generator;
    struct bytes repaired; /* the string in hand, as valid UTF-8 */
    int depth;
    bool breaks_line; /* before the next thing but a comma */
    bool escapes;     /* the string in hand may have characters that yajl would leave unescaped */
};

/* yajl splits a string only where it escapes a character, so `text` ends with a whole one. */
static void put_escaped(FILE *out, const char *text, const char *end)
{
    while (text < end) {
        const char *start = text;
        uint32_t c = next_character(&text);

        if (is_control(c) || (c == '<' && text < end && (*text == '/' || *text == '!')))
            fprintf(out, "\\u%04x", c);
        else
            fwrite_unlocked(start, 1, (size_t)(text - start), out);
    }
}

/* yajl calls this with each token, and with each piece of a string. */
static void print(void *context, const char *text, size_t size)
{
    struct json *json = context;

    if (json->breaks_line && *text != ',') {
        fprintf(json->out, "\n%*s", json->depth, "");
        json->breaks_line = false;
    }
    if (json->escapes)
        put_escaped(json->out, text, text + size);
    else if (size == 1)
        fputc_unlocked(*text, json->out);
    else
        fwrite_unlocked(text, 1, size, json->out);
}

/* With a callback and no validation, yajl fails only for calls in the wrong order: a bug here. */
static void check(yajl_gen_status status)
{
    if (status == yajl_gen_status_ok)
        return;
    say("cannot write JSON: yajl's status is %d", status);
    abort();
}

struct json *json_new(FILE *out)
{
    struct json *json = allocate(1, sizeof *json);

    json->out = out;
    json->generator = yajl_gen_alloc(NULL);
    if (!json->generator)
        out_of_memory();
    yajl_gen_config(json->generator, yajl_gen_print_callback, print, json);
    return json;
}

void json_free(struct json *json)
{
    yajl_gen_free(json->generator);
    vec_free(&json->repaired);
    free(json);
}

static void repair(struct bytes *repaired, const char *text)
{
    char escape[sizeof "\\x00"];

    for (repaired->count = 0; *text;) {
        const char *start = text;
        uint32_t c = next_character(&text);

        if (c & NOT_UTF8)
            bytes_put(repaired, escape, (size_t)sprintf(escape, "\\x%02x", c & 0xff));
        else
            bytes_put(repaired, start, (size_t)(text - start));
    }
}

/* Whether yajl's own escaping is enough. */
static bool is_plain(const unsigned char *text)
{
    for (; *text; text++)
        if (*text >= 0x7f || (*text == '<' && (text[1] == '/' || text[1] == '!')))
            return false;
    return true;
}

static void put_string(struct json *json, const char *text)
{
    if (is_plain((const unsigned char *)text)) {
        check(yajl_gen_string(json->generator, (const unsigned char *)text, strlen(text)));
        return;
    }
    repair(&json->repaired, text);
    json->escapes = true;
    check(yajl_gen_string(json->generator, json->repaired.at, json->repaired.count));
    json->escapes = false;
}

static void put_key(struct json *json, const char *key)
{
    if (key)
        put_string(json, key);
}

void json_begin_object(struct json *json, const char *key)
{
    put_key(json, key);
    check(yajl_gen_map_open(json->generator));
    json->depth++;
}

void json_end_object(struct json *json)
{
    json->depth--;
    check(yajl_gen_map_close(json->generator));
}

void json_begin_array(struct json *json, const char *key)
{
    put_key(json, key);
    check(yajl_gen_array_open(json->generator));
    json->depth++;
}

void json_end_array(struct json *json)
{
    json->depth--;
    check(yajl_gen_array_close(json->generator));
}

void json_string(struct json *json, const char *key, const char *text)
{
    put_key(json, key);
    if (text)
        put_string(json, text);
    else
        check(yajl_gen_null(json->generator));
}

void json_bool(struct json *json, const char *key, bool value)
{
    put_key(json, key);
    check(yajl_gen_bool(json->generator, value));
}

/* yajl copies the text of a number as it is. */
void json_embed(struct json *json, const char *key, const char *value)
{
    put_key(json, key);
    check(yajl_gen_number(json->generator, value, strlen(value)));
}

/* yajl_gen_integer is signed, and its sprintf would take most of the time of `gputap events`. */
static void put_integer(struct json *json, const char *key, bool is_negative, uint64_t magnitude)
{
    char text[sizeof "-18446744073709551615"], *at = text + sizeof text - 1;

    *at = '\0';
    do
        *--at = (char)('0' + magnitude % 10);
    while (magnitude /= 10);
    if (is_negative)
        *--at = '-';
    json_embed(json, key, at);
}

void json_int(struct json *json, const char *key, int64_t number)
{
    put_integer(json, key, number < 0, number < 0 ? -(uint64_t)number : (uint64_t)number);
}

void json_uint(struct json *json, const char *key, uint64_t number)
{
    put_integer(json, key, false, number);
}

void json_uint_array(struct json *json, const char *key, const uint32_t *numbers, size_t count)
{
    json_begin_array(json, key);
    for (size_t i = 0; i < count; i++)
        json_uint(json, NULL, numbers[i]);
    json_end_array(json);
}

void json_rounded(struct json *json, const char *key, double number)
{
    if (fabs(number) < 0x1p63)
        json_int(json, key, llrint(number));
    else
        json_fixed(json, key, number, 0);
}

void json_fixed(struct json *json, const char *key, double number, int decimals)
{
    char text[LONGEST_DOUBLE];

    snprintf(text, sizeof text, "%.*f", decimals, number);
    json_embed(json, key, isfinite(number) ? text : "null");
}

void json_significant(struct json *json, const char *key, double number, int digits)
{
    char text[LONGEST_DOUBLE];

    snprintf(text, sizeof text, "%.*g", digits, number);
    json_embed(json, key, isfinite(number) ? text : "null");
}

void json_break_line(struct json *json)
{
    json->breaks_line = true;
}

void json_end_line(struct json *json)
{
    fputc_unlocked('\n', json->out);
    yajl_gen_reset(json->generator, NULL);
}
