#include "common/values.h"

#include <math.h>
#include <string.h>

#include "common/base.h"

#define COMMA "a comma is ambiguous: write 1000 or 1.5"

struct unit {
    const char *name;
    double factor;
};

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static bool is_blank(char c)
{
    return c == ' ' || (c >= '\t' && c <= '\r');
}

/* Not strncasecmp: in a Turkish locale, "I" is not the capital of "i". */
static bool same_word(const char *text, size_t length, const char *word)
{
    if (strlen(word) != length)
        return false;
    for (size_t i = 0; i < length; i++)
        if ((text[i] >= 'A' && text[i] <= 'Z' ? text[i] - 'A' + 'a' : text[i]) != word[i])
            return false;
    return true;
}

const char *value_trim(const char *text, size_t *length)
{
    const char *end = text + strlen(text);

    while (text < end) {
        if (is_blank(*text)) {
            text++;
        } else if (is_blank(end[-1])) {
            end--;
        } else if (end - text >= 2 && (*text == '"' || *text == '\'') && end[-1] == *text) {
            text++;
            end--;
        } else {
            break;
        }
    }
    *length = (size_t)(end - text);
    return text;
}

bool value_is(const char *text, const char *word)
{
    size_t length;
    text = value_trim(text, &length);
    return same_word(text, length, word);
}

static int read_digits(const char **at, const char *end, double *value)
{
    int count = 0;
    for (; *at < end && is_digit(**at); (*at)++, count++)
        *value = *value * 10 + (**at - '0');
    return count;
}

static double read_sign(const char **at, const char *end)
{
    if (*at < end && (**at == '+' || **at == '-'))
        return *(*at)++ == '-' ? -1 : 1;
    return 1;
}

/* Not strtod, which follows the program's locale and also takes "nan" and hexadecimal. */
static bool read_decimal(const char **at, const char *end, double *number)
{
    double sign = read_sign(at, end), digits = 0, exponent = 0;
    int whole = read_digits(at, end, &digits), fraction = 0;

    if (*at < end && **at == '.') {
        (*at)++;
        fraction = read_digits(at, end, &digits);
    }
    if (whole + fraction == 0)
        return false;
    if (*at < end && (**at == 'e' || **at == 'E')) {
        (*at)++;
        double exponent_sign = read_sign(at, end);
        if (!read_digits(at, end, &exponent))
            return false;
        exponent *= exponent_sign;
    }
    exponent -= fraction;
    *number = sign * (exponent < 0 ? digits / pow(10, -exponent) : digits * pow(10, exponent));
    return true;
}

static const char *skip_blanks(const char *at, const char *end)
{
    while (at < end && is_blank(*at))
        at++;
    return at;
}

/* `units` ends with an entry without a name. */
static const struct unit *find_unit(const struct unit *units, const char *text, size_t length)
{
    while (units->name && !same_word(text, length, units->name))
        units++;
    return units->name ? units : NULL;
}

static const char *keep_in_range(double number, double *result)
{
    if (number < 0)
        return "it must not be negative";
    if (!(number <= 1e10))
        return "it is too large";
    *result = number;
    return NULL;
}

static const char *parse_with_unit(const char *text, const struct unit *units, const char *expected,
                                   double *result)
{
    size_t length;
    const char *at = value_trim(text, &length), *end = at + length;
    double number;

    if (memchr(at, ',', length))
        return COMMA;
    if (!read_decimal(&at, end, &number))
        return expected;
    at = skip_blanks(at, end);

    const struct unit *unit = find_unit(units, at, (size_t)(end - at));
    return unit ? keep_in_range(number * unit->factor, result) : expected;
}

const char *parse_number(const char *text, double *number)
{
    static const struct unit units[] = {{"", 1}, {0}};
    return parse_with_unit(text, units, "expected a number", number);
}

const char *parse_rate(const char *text, double *per_second)
{
    static const struct unit units[] = {{"", 1},   {"/s", 1},          {"/sec", 1},
                                        {"hz", 1}, {"/min", 1.0 / 60}, {0}};
    double rate = 0;
    const char *why = parse_with_unit(text, units, "expected a rate such as 50 or 0.5/s", &rate);

    if (why)
        return why;
    if (rate == 0)
        return "it must be above 0";
    *per_second = rate;
    return NULL;
}

const char *parse_percent(const char *text, double *percent)
{
    static const struct unit units[] = {{"", 1}, {"%", 1}, {0}};
    return parse_with_unit(text, units, "expected a percentage such as 1 or 0.5%", percent);
}

static const struct unit *find_time_unit(const char *text, size_t length)
{
    static const struct unit units[] = {{"us", 1e-6},   {"ms", 1e-3},    {"s", 1},
                                        {"sec", 1},     {"secs", 1},     {"second", 1},
                                        {"seconds", 1}, {"m", 60},       {"min", 60},
                                        {"mins", 60},   {"minute", 60},  {"minutes", 60},
                                        {"h", 3600},    {"hr", 3600},    {"hrs", 3600},
                                        {"hour", 3600}, {"hours", 3600}, {"d", 86400},
                                        {"day", 86400}, {"days", 86400}, {0}};

    return find_unit(units, text, length);
}

/* Each part has a smaller unit than the one before. "1h30" is refused: 30 of what? */
const char *parse_duration(const char *text, double *seconds)
{
    static const char expected[] = "expected a time such as 30, 30s, 500ms, 2m, 1h30m or 1d";
    size_t length;
    const char *at = value_trim(text, &length), *end = at + length;
    double total = 0, last_factor = INFINITY;

    if (memchr(at, ',', length))
        return COMMA;
    do {
        bool is_first = isinf(last_factor);
        double number;

        if ((!is_first && !is_digit(*at)) || !read_decimal(&at, end, &number))
            return expected;
        if (is_first && at == end)
            return keep_in_range(number, seconds);

        const char *word = at = skip_blanks(at, end);
        while (at < end && !is_digit(*at) && !is_blank(*at))
            at++;

        const struct unit *unit = find_time_unit(word, (size_t)(at - word));
        if (!unit || unit->factor >= last_factor)
            return expected;
        if (number < 0)
            return keep_in_range(number, seconds);
        total += number * unit->factor;
        last_factor = unit->factor;
        at = skip_blanks(at, end);
    } while (at < end);
    return keep_in_range(total, seconds);
}

const char *parse_switch(const char *text, bool *on)
{
    static const char *const words[] = {"off", "on", "0", "1", "no", "yes", "false", "true"};

    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (value_is(text, words[i])) {
            *on = i % 2;
            return NULL;
        }
    }
    return "expected on or off";
}
