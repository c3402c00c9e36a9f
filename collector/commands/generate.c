/* The man page and shell completion, made from the tables of commands. */
#include "collector/commands/commands.h"
#include "collector/util/embed.h"
#include "collector/util/fail.h"

EMBED(man_page_end_matter, "collector/commands/manual.man");

static void put_roff(const char *text)
{
    for (; *text; text++) {
        if (*text == '-')
            putchar('\\');
        putchar(*text == '`' ? '"' : *text);
    }
}

static void put_man_command(const struct command *command)
{
    printf(".SS gputap %s%s ", command->name, command->options[0] ? " [OPTION]..." : "");
    put_roff(command->operands);
    putchar('\n');
    put_roff(command->description);
    putchar('\n');
    for (const struct cli_option *const *each = command->options; *each; each++) {
        const struct cli_option *option = *each;
        puts(".TP");
        if (option->letter)
            printf("\\fB\\-%c\\fR, ", option->letter);
        fputs("\\fB\\-\\-", stdout);
        put_roff(option->name);
        printf("\\fR \\fI%s\\fR\n", option->value ?: "");
        put_roff(option->help);
        putchar('\n');
    }
}

static void put_man_page(void)
{
    puts(".TH GPUTAP 1 \"\" \"gputap " GPUTAP_VERSION "\"\n.SH NAME\n"
         "gputap \\- a GPU profiler for CUDA programs that is cheap enough to leave on\n"
         ".SH SYNOPSIS\n.B gputap\n.I COMMAND\n[\\fIOPTION\\fR]...\n.SH COMMANDS");
    for (const struct command *command = commands; command->name; command++)
        put_man_command(command);
    fputs(man_page_end_matter, stdout);
}

static void put_bash_value(const struct command *command, const struct cli_option *option)
{
    printf("    \"%s --%s\"", command->name, option->name);
    if (option->letter)
        printf(" | \"%s -%c\"", command->name, option->letter);
    if (option->type == VALUE_CHOICE || option->type == VALUE_OPTIONAL_CHOICE)
        printf(") words='%s' ;;\n", option->value);
    else if (option->type == VALUE_PID)
        puts(") words=$(cd /proc && echo [0-9]*) ;;");
    else
        puts(") return ;;");
}

/* What gets no words falls back on the shell's own completion of file names. */
static void put_bash(void)
{
    fputs("_gputap() {\n    local word=${COMP_WORDS[COMP_CWORD]} words=\n    COMPREPLY=()\n"
          "    [[ \" ${COMP_WORDS[*]:0:COMP_CWORD} \" == *\" -- \"* ]] && return\n"
          "    ((COMP_CWORD == 1)) && words='--help --version",
          stdout);
    for (const struct command *command = commands; command->name; command++)
        printf(" %s", command->name);
    puts("'\n    case \"${COMP_WORDS[1]} ${COMP_WORDS[COMP_CWORD - 1]}\" in\n"
         "    \"generate generate\") words='man bash zsh' ;;");
    for (const struct command *command = commands; command->name; command++) {
        for (const struct cli_option *const *option = command->options; *option; option++)
            if ((*option)->type != VALUE_NONE)
                put_bash_value(command, *option);
        printf("    \"%s \"*) ((COMP_CWORD > 1)) && [[ $word == -* ]] && words='--help",
               command->name);
        for (const struct cli_option *const *option = command->options; *option; option++)
            printf(" --%s", (*option)->name);
        puts("' ;;");
    }
    puts("    esac\n    # shellcheck disable=SC2207 # zsh runs this too, and has no mapfile\n"
         "    COMPREPLY=($(compgen -W \"${words//|/ }\" -- \"$word\"))\n}\n"
         "complete -o default -F _gputap gputap");
}

int run_generate(const struct arguments *arguments)
{
    const char *what = arguments->operands[0];

    if (strcmp(what, "man") == 0) {
        put_man_page();
    } else if (strcmp(what, "bash") == 0) {
        put_bash();
    } else if (strcmp(what, "zsh") == 0) {
        puts("#compdef gputap\nautoload -U +X bashcompinit && bashcompinit");
        put_bash();
    } else {
        return fail(EXIT_USAGE, "cannot generate \"%s\": expected man, bash or zsh", what);
    }
    return EXIT_SUCCESS;
}
