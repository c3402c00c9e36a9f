/* What --help prints. */
#include "collector/commands/commands.h"

enum {
    WIDTH = 80,
    HELP_COLUMN = 26
};

/* Continues a line on which `column` characters stand, and indents the next ones as far. */
static void put_wrapped(FILE *out, const char *text, int column)
{
    for (int used = column; *text; text += strspn(text, " ")) {
        int length = (int)strcspn(text, " ");
        if (used > column && used + 1 + length > WIDTH)
            used = fprintf(out, "\n%*s", column, "") - 1;
        used += fprintf(out, "%s%.*s", used > column ? " " : "", length, text);
        text += length;
    }
    fputc('\n', out);
}

void put_overview(FILE *out)
{
    fputs("Usage: gputap COMMAND [OPTION]...\n\n"
          "A GPU profiler for CUDA programs that is cheap enough to leave on.\n\nCommands:\n",
          out);
    for (const struct command *command = commands; command->name; command++)
        fprintf(out, "  %-10s%s\n", command->name, command->summary);
    fputs("\nTo start:\n  gputap record -- python3 model.py\n  gputap report --format html -o "
          "profile.html\n"
          "\n`gputap COMMAND --help` gives a command's options.\n",
          out);
}

static void put_option(FILE *out, const struct cli_option *option)
{
    int used = option->letter ? fprintf(out, "  -%c, ", option->letter) : fprintf(out, "      ");

    used += fprintf(out, "--%s%s%s", option->name, option->value ? " " : "", option->value ?: "");
    if (used >= HELP_COLUMN - 1) {
        fputc('\n', out);
        used = 0;
    }
    fprintf(out, "%*s", HELP_COLUMN - used, "");
    put_wrapped(out, option->help, HELP_COLUMN);
}

void put_command_help(FILE *out, const struct command *command)
{
    fprintf(out, "Usage: gputap %s%s %s\n\n", command->name,
            command->options[0] ? " [OPTION]..." : "", command->operands);
    put_wrapped(out, command->description, 0);
    fputs("\nOptions:\n", out);
    for (const struct cli_option *const *option = command->options; *option; option++)
        put_option(out, *option);
    put_option(out, &(struct cli_option){.letter = 'h', .name = "help", .help = "show this help"});
}
