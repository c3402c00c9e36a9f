#include "collector/util/demangle.h"

#include <ctype.h>
#include <libiberty/demangle.h>
#include <setjmp.h>

#include "collector/util/vec.h"

enum {
    LONGEST_MANGLED = 8192,    /* the demangler recurses, and keeps its work on the stack */
    LONGEST_DEMANGLED = 65536, /* substitutions can make the text grow exponentially */
    SHORT_ENOUGH = 60,
    LONGEST_SHORT = 110,
    DEEPEST_SHOWN = 2,
};

struct output {
    struct bytes text;
    jmp_buf too_long;
};

static void append(const char *piece, size_t size, void *context)
{
    struct output *output = context;

    if (output->text.count + size > LONGEST_DEMANGLED)
        longjmp(output->too_long, 1);
    bytes_put(&output->text, piece, size);
}

static bool try_demangle(const char *name, struct output *output)
{
    if (setjmp(output->too_long))
        return false;
    /* Its own limit would refuse every name over 1 KB, and CUTLASS has many. */
    return cplus_demangle_v3_callback(name, DMGL_PARAMS | DMGL_ANSI | DMGL_NO_RECURSE_LIMIT, append,
                                      output);
}

char *demangle(const char *name)
{
    struct output output = {0};

    if (strncmp(name, "_Z", 2) != 0 || strlen(name) > LONGEST_MANGLED ||
        !try_demangle(name, &output)) {
        output.text.count = 0;
        bytes_put(&output.text, name, strlen(name));
    }
    bytes_put(&output.text, "", 1);
    return (char *)output.text.at;
}

/* Where the name ends and its parameter list, if it has one, starts. */
static const char *before_parameters(const char *name)
{
    const char *end = name + strlen(name), *at = end;
    int depth = 0;

    if (end - name > 6 && strcmp(end - 6, " const") == 0)
        at -= 6;
    if (at[-1] != ')')
        return end;
    do {
        at--;
        depth += (*at == ')') - (*at == '(');
    } while (depth && at > name);
    return at > name ? at : end;
}

/* A template's name starts after its return type, at the last blank outside all brackets. */
static const char *after_return_type(const char *name, const char *end)
{
    const char *start = name;
    int depth = 0;

    for (const char *at = name; end[-1] == '>' && at < end; at++) {
        depth += (*at == '<' || *at == '(') - (*at == '>' || *at == ')');
        if (*at == ' ' && depth == 0 && strncmp(at, " const::", 8) != 0)
            start = at + 1;
    }
    return start;
}

static void drop_last_word(struct bytes *text)
{
    while (text->count && (isalnum(text->at[text->count - 1]) || text->at[text->count - 1] == '_'))
        text->count--;
}

static const char *end_of_argument(const char *at, const char *end)
{
    for (int depth = 0; at < end && (depth || (*at != ',' && *at != '>')); at++)
        depth += (*at == '<' || *at == '(') - (*at == '>' || *at == ')');
    return at;
}

static void put_outline(struct bytes *text, const char *at, const char *end)
{
    static const char anonymous[] = "(anonymous namespace)::";
    int depth = 0, parentheses = 0;

    for (; at < end; at++) {
        if (strncmp(at, anonymous, sizeof anonymous - 1) == 0) {
            at += sizeof anonymous - 2;
            continue;
        }
        /* What is inside a lambda is named after the function around it, and that is enough. */
        if (depth > 0 && !parentheses && strncmp(at, "::{lambda", 9) == 0)
            at = end_of_argument(at, end);
        if (at == end)
            break;
        depth -= *at == '>' && depth > 0;
        parentheses -= *at == ')' && parentheses > 0;

        bool hidden = depth > DEEPEST_SHOWN || parentheses > 0;
        size_t before = text->count;
        if (!hidden && depth > 0 && at[0] == ':' && at[1] == ':')
            drop_last_word(text);
        if (text->count != before)
            at++;
        else if (!hidden && !(at[0] == ' ' && at[1] == '>'))
            bytes_put(text, at, 1);

        parentheses += *at == '(';
        if (*at == '<' && ++depth == DEEPEST_SHOWN + 1 && !hidden)
            bytes_put(text, "…", strlen("…"));
    }
}

char *shorten(const char *name)
{
    struct bytes text = {0};

    if (strlen(name) <= SHORT_ENOUGH || !strpbrk(name, "<("))
        return format_text("%s", name);

    const char *end = before_parameters(name);
    put_outline(&text, after_return_type(name, end), end);
    if (text.count > LONGEST_SHORT) {
        text.count = LONGEST_SHORT;
        while (text.count && (text.at[text.count] & 0xc0) == 0x80)
            text.count--;
        bytes_put(&text, "…", strlen("…"));
    }
    bytes_put(&text, "", 1);
    return (char *)text.at;
}
