/* A secret in a file, which may be replaced while we run. It is never printed. */
#pragma once

#include <stdbool.h>

enum {
    TOKEN_BYTES = 8192
};

struct token {
    const char *path;        /* or NULL for none */
    const char *consequence; /* of having no token, for the log */
    bool is_read_once;       /* it came from a pipe */
    char text[TOKEN_BYTES];  /* empty while the file has no token */
};

/* Reports its own errors. */
int token_open(struct token *token, const char *path, const char *consequence);

/*
 * The file's present token, or "" if there is no path. Returns NULL while the file is missing or
 * holds no token, and logs when that starts and ends.
 */
const char *token_text(struct token *token);

/* It takes as long whichever characters differ. Nothing matches a missing token. */
bool token_matches(struct token *token, const char *offered);
