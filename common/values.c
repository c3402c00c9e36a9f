#include "common/values.h"

#include <math.h>
#include <string.h>

#include "common/base.h"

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

/* `units` ends with an entry without a name. */
static const char *parse_with_unit(const char *text, const struct unit *units, const char *expected,
                                   double *result)
{
    size_t length;
    const char *at = value_trim(text, &length), *end = at + length;
    double number;

    if (memchr(at, ',', length))
        return "a comma is ambiguous: write 1000 or 1.5";
    if (!read_decimal(&at, end, &number))
        return expected;
    while (at < end && is_blank(*at))
        at++;
    for (; units->name; units++) {
        if (!same_word(at, (size_t)(end - at), units->name))
            continue;
        number *= units->factor;
        if (number < 0)
            return "it must not be negative";
        if (!(number <= 1e10))
            return "it is too large";
        *result = number;
        return NULL;
    }
    return expected;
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

const char *parse_duration(const char *text, double *seconds)
{
    static const struct unit units[] = {{"", 1},   {"s", 1},    {"sec", 1},  {"ms", 1e-3},
                                        {"m", 60}, {"min", 60}, {"h", 3600}, {0}};
    return parse_with_unit(text, units, "expected a time such as 30, 30s, 500ms, 2m or 1h",
                           seconds);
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
