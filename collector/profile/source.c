#include "collector/profile/source.h"

#include "collector/profile/stacks.h"
#include "collector/util/demangle.h"
#include "common/inductor.h"

bool is_own_file(const char *path)
{
    static const char *const foreign[] = {
        "site-packages/", "dist-packages/", "/lib/python",    "<frozen", "/usr/include/",
        "/include/cuda",  "/include/crt/",  "/include/c++/",  ".stub.c", "/sysdeps/",
        "/nptl/",         "/csu/",          "/torchinductor_"};

    for (size_t i = 0; i < COUNT_OF(foreign); i++)
        if (strstr(path, foreign[i]))
            return false;
    return *path && !is_inductor_file(path);
}

/* nvcc gives each kernel a host function of its name, which calls a stub named after it too. */
static bool is_kernels_wrapper(const char *function, const char *callee)
{
    const char *end = function + strcspn(function, "<("), *start = end;

    while (start > function && start[-1] != ' ' && start[-1] != ':')
        start--;
    return strstr(callee, "__device_stub") &&
           memmem(callee, strlen(callee), start, (size_t)(end - start));
}

static struct symbol native_source(const struct profile *profile, uint32_t stack)
{
    const struct frame *frame;
    const char *callee = "";

    each_frame (frame, profile, stack) {
        for (uint32_t i = 0; i < frame->symbol_count; i++) {
            struct symbol symbol = profile->symbols.at[frame->first_symbol + i];
            const char *function = profile_text(profile, symbol.function);

            if (symbol.line && is_own_file(profile_text(profile, symbol.file)) &&
                !is_kernels_wrapper(function, callee))
                return symbol;
            callee = function;
        }
    }
    return (struct symbol){0};
}

struct symbol source_of(const struct profile *profile, uint32_t stack)
{
    const struct frame *frame;
    struct symbol innermost = {0};

    each_frame (frame, profile, stack) {
        struct symbol symbol = {frame->fields.name, frame->fields.file, frame->fields.position};

        if (frame->fields.kind != GPUTAP_FRAME_PYTHON)
            continue;
        if (is_own_file(profile_text(profile, symbol.file)))
            return symbol;
        innermost = innermost.line ? innermost : symbol;
    }
    /* A server may have been installed whole, and then a package's line is the best there is. */
    return innermost.line ? innermost : native_source(profile, stack);
}

uint64_t python_line_of(const struct profile *profile, uint32_t stack)
{
    const struct frame *frame;

    each_frame (frame, profile, stack)
        if (frame->fields.kind == GPUTAP_FRAME_PYTHON)
            return line_key(frame);
    return 0;
}

uint32_t range_of(const struct profile *profile, uint32_t stack)
{
    const struct frame *frame;

    each_frame (frame, profile, stack)
        if (frame->fields.kind == GPUTAP_FRAME_RANGE)
            return frame->fields.name;
    return 0;
}

struct symbol source_or_range(const struct profile *profile, uint32_t stack)
{
    struct symbol source = source_of(profile, stack);
    uint32_t range = range_of(profile, stack);

    return source.line ? source : (struct symbol){range, range, 0};
}

char *source_label(const struct profile *profile, struct symbol source)
{
    if (!source.line)
        return format_text("%s%s", source.function ? "range " : "",
                           profile_text(profile, source.function));

    char *function = shorten(profile_text(profile, source.function));
    char *label = format_text("%s (%s:%u)", function, basename(profile_text(profile, source.file)),
                              source.line);
    free(function);
    return label;
}
