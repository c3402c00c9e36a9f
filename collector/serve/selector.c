#include "collector/serve/selector.h"

#include "collector/util/fail.h"

#define VARIABLE_PREFIX "env."

enum {
    LONGEST_VALUE = 1024 /* of a variable, so that matching it cannot take long */
};

/* Returns NULL, or says what is wrong. */
static const char *parse_rule(struct rule *rule, const char *text)
{
    size_t length = strcspn(text, "="), prefix = strlen(VARIABLE_PREFIX);
    bool is_variable = length > prefix && strncmp(text, VARIABLE_PREFIX, prefix) == 0;
    struct pattern pattern = {0};

    while (rule->label < LABEL_SIMULATED && (strlen(label_names[rule->label]) != length ||
                                             strncmp(text, label_names[rule->label], length) != 0))
        rule->label++;
    if (!text[length] || (rule->label == LABEL_SIMULATED && !is_variable))
        return "expected LABEL=PATTERN, where LABEL is pid, command, container, pod, namespace, "
               "rank, slurm_job or env.VARIABLE";

    char *whole = format_text("^(%s)$", text + length + 1);
    const char *why = pattern_compile(&pattern, whole);
    free(whole);
    rule->regex = pattern.regex;
    if (!why && is_variable)
        rule->variable = format_text("%.*s", (int)(length - prefix), text + prefix);
    return why;
}

static int parse_rules(struct rules *rules, const struct texts *texts, const char *option)
{
    vec_each (text, texts) {
        struct rule rule = {0};
        const char *why = parse_rule(&rule, *text);
        if (why)
            return fail(-EINVAL, "--%s \"%s\": %s", option, *text, why);
        vec_push(rules, rule);
    }
    return 0;
}

int selector_init(struct selector *selector, const struct serve_options *options)
{
    return parse_rules(&selector->include, &options->include, "include")
               ?: parse_rules(&selector->exclude, &options->exclude, "exclude");
}

static void free_rules(struct rules *rules)
{
    vec_each (rule, rules) {
        regfree(&rule->regex);
        free(rule->variable);
    }
    vec_free(rules);
}

void selector_free(struct selector *selector)
{
    free_rules(&selector->include);
    free_rules(&selector->exclude);
}

static bool any_matches(const struct rules *rules, const struct labels *labels,
                        const struct environment *environment)
{
    char value[LONGEST_VALUE + 1];

    vec_each (rule, rules) {
        snprintf(value, sizeof value, "%s",
                 rule->variable ? environment_get(environment, rule->variable)
                                : labels->values[rule->label]);
        if (regexec(&rule->regex, value, 0, NULL, 0) == 0)
            return true;
    }
    return false;
}

bool selector_accepts(const struct selector *selector, const struct labels *labels,
                      const struct environment *environment)
{
    return (!selector->include.count || any_matches(&selector->include, labels, environment)) &&
           !any_matches(&selector->exclude, labels, environment);
}
