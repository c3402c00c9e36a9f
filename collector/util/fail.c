#include "collector/util/fail.h"

#include <stdarg.h>
#include <stdio.h>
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
