/* Where -o sends a command's result. Both functions report their own errors. */
#pragma once

#include <stdio.h>

/* Standard output for NULL or "-". Returns NULL if the file cannot be made. */
FILE *output_open(const char *path);

/* Returns 0 or -errno. Standard output stays open, and main checks it. */
int output_close(FILE *out, const char *path);
