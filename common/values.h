/*
 * Values as people type them, read the same in every locale. Blanks around a value, a carriage
 * return and the quotes that env files leave are ignored, and so is case.
 *
 * Each parser returns NULL, or else says what is wrong and leaves its result alone.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Returns where the value starts and sets its length. */
const char *value_trim(const char *text, size_t *length);
bool value_is(const char *text, const char *word);

const char *parse_number(const char *text, double *number);    /* 50, 50.0, 1e2 */
const char *parse_rate(const char *text, double *per_second);  /* 50, 50/s, 30/min; above 0 */
const char *parse_percent(const char *text, double *percent);  /* 1, 0.5% */
const char *parse_duration(const char *text, double *seconds); /* 30, 30s, 500ms, 2m, 1h30m, 1d */
const char *parse_switch(const char *text, bool *on);          /* on, OFF, 1, no, true */
