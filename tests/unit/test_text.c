/* Values as people type them, and names as programs give them. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "collector/symbols/demangler.h"
#include "collector/util/alloc.h"
#include "collector/util/demangle.h"
#include "collector/util/escape.h"
#include "collector/util/json.h"
#include "common/base.h"
#include "common/values.h"
#include "tests/unit/unit.h"

TEST(rates_are_read_as_typed)
{
    static const char *const fifty[] = {"50",   " 50",    "50.0", "5e1",      "50/s", "50 /S",
                                        "50\r", "\"50\"", "+50",  "3000/min", "50Hz"};
    static const char *const refused[] = {"1,000", "0,5", "",    "0",  "-1",    "nan", "inf",
                                          "0x10",  "5 0", "50x", "1e", "1e999", "."};
    double rate = 0;

    for (size_t i = 0; i < COUNT_OF(fifty); i++, rate = 0) {
        assert_null(parse_rate(fifty[i], &rate));
        assert_between(rate, 50 - 1e-9, 50 + 1e-9);
    }
    for (size_t i = 0; i < COUNT_OF(refused); i++) {
        assert_non_null(parse_rate(refused[i], &rate));
        assert_between(rate, 0, 0);
    }
    assert_non_null(strstr(parse_rate("1,000", &rate), "ambiguous"));
}

TEST(times_and_switches_are_read_as_typed)
{
    double seconds = 0;
    bool on = true;

    assert_true(!parse_duration("30s", &seconds) && seconds == 30);
    assert_true(!parse_duration("2m", &seconds) && seconds == 120);
    assert_true(!parse_duration("500 ms", &seconds) && seconds == 0.5);
    assert_non_null(parse_duration("2 months", &seconds));
    assert_true(!parse_switch("OFF\r", &on) && !on);
    assert_non_null(parse_switch("maybe", &on));
}

TEST(times_may_have_several_parts)
{
    static const char *const ninety_minutes[] = {"1h30m",      "1h 30m",     " 1H30M0s\r",
                                                 "1.5h",       "90 minutes", "1 hour 30 min",
                                                 "0d1h29m60s", "5400"};
    static const char *const refused[] = {"1h30", "30m1h", "1h1h", "1h-30m", "-1h90m", "1,5h",
                                          "h",    "1 30",  "1:30", "1h m",   "",       "1e9d"};
    double seconds = 0;

    for (size_t i = 0; i < COUNT_OF(ninety_minutes); i++, seconds = 0) {
        assert_null(parse_duration(ninety_minutes[i], &seconds));
        assert_between(seconds, 5400, 5400);
    }
    for (size_t i = 0; i < COUNT_OF(refused); i++) {
        assert_non_null(parse_duration(refused[i], &seconds));
        assert_between(seconds, 0, 0);
    }
    assert_true(!parse_duration("1d", &seconds) && seconds == 86400);
}

static void assert_text(char *actual, const char *expected)
{
    assert_string_equal(actual, expected);
    free(actual);
}

TEST(control_characters_and_bad_bytes_are_shown)
{
    assert_text(printable_text("a\033[2J\n\xff größe \xc2\x9b \xed\xa0\x80"),
                "a\\x1b[2J\\x0a\\xff größe \\u009b \\xed\\xa0\\x80");
}

TEST(names_are_demangled_and_shortened)
{
    char long_name[3000] = "_Z2500";
    struct demangling_costs costs = {0};

    assert_text(demangle("_Z4spinl", &costs, 1), "spin(long)");
    assert_text(demangle("_Znot mangled", &costs, 1), "_Znot mangled");
    memset(long_name + 6, 'k', 2500);
    assert_text(demangle(long_name, &costs, 1), long_name + 6);
    table_free(&costs.by_pid);
    assert_text(shorten("void gemm<128>(float*)"), "void gemm<128>(float*)");
    assert_text(
        shorten("void at::native::each<4, at::native::(anonymous namespace)::silu(at::Iterator&)::"
                "{lambda()#1}::operator()() const::{lambda(float)#2}, std::array<char*, 2ul> "
                ">(int, float)"),
        "at::native::each<4, silu(), array<char*, 2ul>>");
}

TEST(json_strings_are_safe_in_a_page_and_in_a_terminal)
{
    char *text;
    size_t size;
    FILE *out = open_text(&text, &size);
    struct json *json = json_new(out);

    json_begin_object(json, NULL);
    json_string(json, "</script>", "<!-- a<b> \"\\\033\x7f \xe2\x80\xa8 größe \xff\xe2\x80<");
    json_string(json, "", NULL);
    json_end_object(json);
    json_free(json);
    close_text(out);
    assert_text(text, "{\"\\u003c/script>\":\"\\u003c!-- a<b> \\\"\\\\\\u001B\\u007f \\u2028 größe "
                      "\\\\xff\\\\xe2\\\\x80<\",\"\":null}");
}

TEST(json_numbers_are_exact_or_null_and_lines_stand_alone)
{
    char *text;
    size_t size;
    FILE *out = open_text(&text, &size);
    struct json *json = json_new(out);

    json_begin_array(json, NULL);
    json_uint(json, NULL, UINT64_MAX);
    json_int(json, NULL, INT64_MIN);
    json_rounded(json, NULL, 1e20);
    json_break_line(json);
    json_rounded(json, NULL, 2.6);
    json_fixed(json, NULL, 1.0 / 3, 4);
    json_significant(json, NULL, 1234567, 3);
    json_end_array(json);
    json_end_line(json);
    json_begin_array(json, NULL);
    json_rounded(json, NULL, NAN);
    json_fixed(json, NULL, INFINITY, 3);
    json_significant(json, NULL, -INFINITY, 3);
    json_end_array(json);
    json_free(json);
    close_text(out);
    assert_text(text, "[18446744073709551615,-9223372036854775808,100000000000000000000,\n"
                      " 3,0.3333,1.23e+06]\n[null,null,null]");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rates_are_read_as_typed),
        cmocka_unit_test(times_and_switches_are_read_as_typed),
        cmocka_unit_test(times_may_have_several_parts),
        cmocka_unit_test(control_characters_and_bad_bytes_are_shown),
        cmocka_unit_test(names_are_demangled_and_shortened),
        cmocka_unit_test(json_strings_are_safe_in_a_page_and_in_a_terminal),
        cmocka_unit_test(json_numbers_are_exact_or_null_and_lines_stand_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
