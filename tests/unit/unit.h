/* cmocka, after the headers that it wants first. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#undef fail /* the collector has a function of that name */

#define TEST(name) static void name(void **state __attribute__((unused)))

#define assert_between(value, low, high)                                                           \
    do {                                                                                           \
        double actual = (value);                                                                   \
        if (!(actual >= (low) && actual <= (high))) {                                              \
            print_error("%s is %g, not in [%g, %g]\n", #value, actual, (double)(low),              \
                        (double)(high));                                                           \
            _fail(__FILE__, __LINE__);                                                             \
        }                                                                                          \
    } while (0)
