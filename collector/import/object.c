#include "collector/import/object.h"

#include <math.h>

#define LATEST_US 4e15 /* the year 2096, so that the sum of two times cannot overflow */

static void put_text(struct object *object, const char *text, size_t size)
{
    uint8_t *end =
        vec_reserve(&object->texts, object->texts.count + size + 1) + object->texts.count;

    memcpy(end, text, size);
    end[size] = 0;
    object->texts.count += size + 1;
}

/* A key that comes twice keeps its first value, which bounds the object's size. */
void object_set(struct object *object, enum member member, const char *text, size_t size)
{
    if (object_has(object, member))
        return;
    object->present |= UINT64_C(1) << member;
    object->offsets[member] = (uint32_t)object->texts.count;
    put_text(object, text, size);
}

void object_extend(struct object *object, const char *text, size_t size)
{
    object->texts.at[object->texts.count - 1] = ',';
    put_text(object, text, size);
}

static bool is_digit(char character)
{
    return character >= '0' && character <= '9';
}

/* Moves past the digits. Too many of them wrap round. */
static uint64_t take_digits(const char **text)
{
    uint64_t number = 0;

    for (; is_digit(**text); ++*text)
        number = 10 * number + (uint64_t)(**text - '0');
    return number;
}

int64_t object_number(const struct object *object, enum member member)
{
    const char *text = object_text(object, member);
    bool is_negative = *text == '-';

    while (*text && !is_digit(*text))
        text++;

    uint64_t number = take_digits(&text);
    return (int64_t)(is_negative ? -number : number);
}

size_t object_numbers(const struct object *object, enum member member, uint32_t *numbers,
                      size_t most)
{
    const char *text = object_text(object, member);
    size_t count = 0;

    while (count < most && *(text += strcspn(text, "0123456789"))) {
        numbers[count++] = (uint32_t)take_digits(&text);
        text += strcspn(text, ",");
    }
    return count;
}

/* A double has too few digits for a Unix time in nanoseconds, and a long double has just enough. */
bool object_time(const struct object *object, enum member member, int64_t *ns)
{
    const char *text = object_text(object, member), *at = text;
    uint64_t us = take_digits(&at), fraction = 0;
    bool is_plain = at > text && at - text <= 16 && (double)us < LATEST_US;

    at += *at == '.';
    for (int place = 0; place < 3; place++)
        fraction = 10 * fraction + (is_digit(*at) ? (uint64_t)(*at++ - '0') : 0);
    if (is_plain && !*at) {
        *ns = (int64_t)(us * NS_PER_US + fraction);
        return true;
    }

    char *end;
    long double value = strtold(text, &end);
    if (end == text || *end || !(value >= 0 && value < LATEST_US))
        return false;
    *ns = llroundl(value * NS_PER_US);
    return true;
}
