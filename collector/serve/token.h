/* A secret in a file, which may be replaced while we run. It is never printed. */
#pragma once

#include <stdbool.h>

enum {
    TOKEN_BYTES = 8192
};

struct token {
    const char *path; /* or NULL for none */
    char text[TOKEN_BYTES];
};

int token_open(struct token *token, const char *path); /* reports its own errors */

/* The file's present token, or else the last good one. */
const char *token_text(struct token *token);

/* It takes as long whichever characters differ. */
bool token_matches(struct token *token, const char *offered);
