#include "collector/util/demangle.h"

#include <ctype.h>

#include "collector/util/prefix.h"
#include "collector/util/vec.h"

enum {
    SHORT_ENOUGH = 60,
    LONGEST_SHORT = 110,
    DEEPEST_SHOWN = 2,
};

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
        if (*at == ' ' && depth == 0 && !has_prefix(at, " const::"))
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
        if (has_prefix(at, anonymous)) {
            at += sizeof anonymous - 2;
            continue;
        }
        /* What is inside a lambda is named after the function around it, and that is enough. */
        if (depth > 0 && !parentheses && has_prefix(at, "::{lambda"))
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
