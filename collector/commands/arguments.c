/* Parses a command's arguments as its table says. */
#include <ctype.h>
#include <getopt.h>
#include <limits.h>
#include <math.h>

#include "collector/commands/commands.h"
#include "collector/util/fail.h"
#include "common/values.h"

enum {
    FIRST_LONG_ONLY = 256
};

static const char *parse_choice(const char *text, const char *choices, double *index)
{
    static char why[96];
    char choice[16];

    *index = 0;
    for (const char *at = choices; *at; *index += 1) {
        size_t length = strcspn(at, "|");
        snprintf(choice, sizeof choice, "%.*s", (int)length, at);
        if (value_is(text, choice))
            return NULL;
        at += length + (at[length] == '|');
    }
    snprintf(why, sizeof why, "expected one of %s", choices);
    return why;
}

const char *parse_whole_number(const char *text, double least, double *number)
{
    const char *why = parse_number(text, number);

    if (!why && (*number != floor(*number) || *number < least || *number > INT_MAX))
        return least ? "expected a whole number above 0" : "expected a whole number";
    return why;
}

static const char *parse_size(const char *text, double *bytes)
{
    static const char prefixes[] = "kmgt";
    static const char expected[] = "expected a size such as 500MB, 2G or 1GiB";
    size_t length;
    const char *start = value_trim(text, &length), *end = start + length;
    char number[32];

    end -= end > start && tolower(end[-1]) == 'b';
    bool is_binary = end > start && tolower(end[-1]) == 'i';
    end -= is_binary;
    const char *prefix = end > start ? strchr(prefixes, tolower(end[-1])) : NULL;
    end -= prefix != NULL;
    if ((is_binary && !prefix) ||
        snprintf(number, sizeof number, "%.*s", (int)(end - start), start) >= (int)sizeof number)
        return expected;

    /* Digits alone may be past what parse_number allows. */
    if (*number && !number[strspn(number, "0123456789")])
        *bytes = strtod(number, NULL);
    else if (parse_number(number, bytes))
        return expected;
    *bytes *= prefix ? pow(is_binary ? 1024 : 1000, (double)(prefix - prefixes + 1)) : 1;
    return *bytes < 1 ? "it must be above 0" : *bytes > 1e15 ? "it is too large" : NULL;
}

static const char *parse_numeric(const struct cli_option *option, const char *text, double *number)
{
    switch (option->type) {
    case VALUE_CHOICE:
    case VALUE_OPTIONAL_CHOICE:
        return parse_choice(text, option->value, number);
    case VALUE_SECONDS:
        return parse_duration(text, number) ?: *number > 0 ? NULL : "it must be above 0";
    case VALUE_MOMENT:
        return parse_duration(text, number);
    case VALUE_PERCENT:
        return parse_percent(text, number);
    case VALUE_SIZE:
        return parse_size(text, number);
    case VALUE_RATE:
        return parse_rate(text, number);
    default:
        return parse_whole_number(text, option->type == VALUE_PID, number);
    }
}

static const char *store(const struct cli_option *option, const char *text, void *field)
{
    double number = 0;
    const char *why = NULL;

    if (option->type == VALUE_NONE)
        *(bool *)field = true;
    else if (option->type == VALUE_TEXT || option->type == VALUE_PATH)
        *(const char **)field = text;
    else if (option->type == VALUE_TEXTS)
        vec_push((struct texts *)field, text);
    else if (option->type == VALUE_PATTERN)
        why = pattern_compile_or_name(field, text);
    else if ((why = parse_numeric(option, text, &number)))
        return why;
    else if (option->type == VALUE_PID)
        *(pid_t *)field = (pid_t)number;
    else if (option->type == VALUE_CHOICE)
        *(unsigned *)field = (unsigned)number;
    else if (option->type == VALUE_SECONDS || option->type == VALUE_SIZE ||
             option->type == VALUE_RATE)
        *(double *)field = number;
    else
        *(struct optional *)field = (struct optional){true, number};
    return why;
}

static int code_of(const struct command *command, int index)
{
    return command->options[index]->letter ?: FIRST_LONG_ONLY + index;
}

static void describe_for_getopt(const struct command *command, struct option *names, char *letters)
{
    int index = 0;

    letters = stpcpy(letters, command->runs_command ? "+:h" : ":h");
    for (const struct cli_option *option; (option = command->options[index]); index++) {
        bool has_value = option->type != VALUE_NONE;
        names[index] = (struct option){option->name, has_value, NULL, code_of(command, index)};
        if (option->letter)
            *letters++ = option->letter;
        if (option->letter && has_value)
            *letters++ = ':';
    }
    names[index] = (struct option){"help", no_argument, NULL, 'h'};
}

static int usage_error(const struct command *command, const char *problem, const char *subject)
{
    say("%s%s; see `gputap %s --help`", problem, subject, command->name);
    return EXIT_USAGE;
}

static int check(const struct command *command, struct arguments *arguments)
{
    const struct filter *filter = &arguments->filter;

    if (arguments->operand_count < command->least_operands)
        return usage_error(command, "expected ", command->operands);
    if (arguments->operand_count > command->most_operands)
        return usage_error(command, "unexpected argument ",
                           arguments->operands[command->most_operands]);
    if (filter->from.is_set && filter->to.is_set && filter->from.value >= filter->to.value)
        return usage_error(command, "--from must come before --to", "");
    if (command->runs_command && arguments->operand_count)
        arguments->session.command = arguments->operands;
    if (arguments->session.command && arguments->session.pid)
        return usage_error(command, "give a PID or a command, not both", "");
    arguments->session.provider = arguments->provider;
    return -1;
}

int parse_arguments(const struct command *command, int argc, char **argv,
                    struct arguments *arguments)
{
    struct option names[MOST_OPTIONS + 2] = {{0}};
    char letters[2 * MOST_OPTIONS + 4] = "";

    describe_for_getopt(command, names, letters);
    for (int code; (code = getopt_long(argc, argv, letters, names, NULL)) != -1;) {
        if (code == 'h') {
            put_command_help(stdout, command);
            return EXIT_SUCCESS;
        }
        if (code == ':')
            return usage_error(command, "a value must follow ", argv[optind - 1]);
        if (code == '?')
            return usage_error(command, "unknown option ",
                               optopt && optopt < FIRST_LONG_ONLY ? (char[]){'-', (char)optopt, 0}
                                                                  : argv[optind - 1]);

        int index = 0;
        while (code_of(command, index) != code)
            index++;
        const struct cli_option *option = command->options[index];
        const char *why = store(option, optarg, (char *)arguments + option->offset);
        if (why)
            return fail(EXIT_USAGE, "--%s \"%s\": %s", option->name, optarg, why);
    }
    arguments->operands = argv + optind;
    arguments->operand_count = (size_t)(argc - optind);
    return check(command, arguments);
}

void arguments_free(struct arguments *arguments)
{
    vec_free(&arguments->serve.include);
    vec_free(&arguments->serve.exclude);
    vec_free(&arguments->serve.labels);
    pattern_free(&arguments->filter.kernel);
    pattern_free(&arguments->filter.range);
}
