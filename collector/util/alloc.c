#include "collector/util/alloc.h"

#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

void out_of_memory(void)
{
    fprintf(stderr, "%sgputap: out of memory\n", isatty(STDERR_FILENO) ? "\r\033[K" : "");
    exit(EXIT_FAILURE);
}

static void *checked(void *memory)
{
    if (!memory)
        out_of_memory();
    return memory;
}

void *allocate(size_t count, size_t size)
{
    return checked(calloc(MAX(count, 1), MAX(size, 1)));
}

void *reallocate(void *memory, size_t count, size_t size)
{
    return checked(reallocarray(memory, MAX(count, 1), MAX(size, 1)));
}

char *format_text(const char *format, ...)
{
    va_list values;
    char *text;

    va_start(values, format);
    int length = vasprintf(&text, format, values);
    va_end(values);
    return checked(length < 0 ? NULL : text);
}

FILE *open_text(char **text, size_t *size)
{
    return checked(open_memstream(text, size));
}

void close_text(FILE *stream)
{
    if (ferror(stream) | fclose(stream))
        out_of_memory();
}
