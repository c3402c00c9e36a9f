#include "collector/util/fail.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "collector/util/escape.h"

__attribute__((format(printf, 1, 0))) static void print(const char *format, va_list values)
{
    char line[2048];

    vsnprintf(line, sizeof line, format, values);
    fputs(isatty(STDERR_FILENO) ? "\r\033[Kgputap: " : "gputap: ", stderr);
    put_text(stderr, line);
    fputc('\n', stderr);
    fflush(stderr);
}

void say(const char *format, ...)
{
    va_list values;

    va_start(values, format);
    print(format, values);
    va_end(values);
}

int fail(int error, const char *format, ...)
{
    va_list values;

    va_start(values, format);
    print(format, values);
    va_end(values);
    return error;
}

static void *checked(void *memory)
{
    if (!memory) {
        say("out of memory");
        exit(EXIT_FAILURE);
    }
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
        checked(NULL);
}
