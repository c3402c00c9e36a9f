/*
 * Writes JSON to a stream as it goes; the caller checks the stream for errors. Each function that
 * writes a value takes its key, which is NULL in an array and at the top.
 *
 * The output is safe in a terminal and inside an HTML script element, whatever the strings hold. A
 * byte that is not UTF-8 becomes the four characters \xNN, and a number that is not finite, null.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

struct json;

struct json *json_new(FILE *out);
void json_free(struct json *json);

void json_begin_object(struct json *json, const char *key);
void json_end_object(struct json *json);
void json_begin_array(struct json *json, const char *key);
void json_end_array(struct json *json);

void json_string(struct json *json, const char *key, const char *text); /* null for NULL */
void json_bool(struct json *json, const char *key, bool value);
void json_int(struct json *json, const char *key, int64_t number);
void json_uint(struct json *json, const char *key, uint64_t number);
void json_uint_array(struct json *json, const char *key, const uint32_t *numbers, size_t count);

/* As printf's %.0f, %.Nf and %.Ng, with N at most 17. */
void json_rounded(struct json *json, const char *key, double number);
void json_fixed(struct json *json, const char *key, double number, int decimals);
void json_significant(struct json *json, const char *key, double number, int digits);

/* Copies in a whole value that another struct json has written. */
void json_embed(struct json *json, const char *key, const char *value);

/* Puts the next member or element on a new, indented line. */
void json_break_line(struct json *json);

/* Ends a whole value with a newline. Another may follow, as in JSON Lines. */
void json_end_line(struct json *json);
