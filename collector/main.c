/*
 * One thread collects, and owns all of the collector's state. What a job could block is left to
 * tasks (util/task.h), the attacher (capture/attacher.h) and helper processes (util/helper.h). The
 * other processes are the janitor (capture/scratch.h) and the command (capture/command.h).
 */
#include <poll.h>
#include <unistd.h>

#include "collector/commands/commands.h"
#include "collector/util/fail.h"

static const struct command *find_command(const char *name)
{
    const struct command *command = commands;

    while (command->name && strcmp(command->name, name) != 0)
        command++;
    return command->name ? command : NULL;
}

static bool is_broken_pipe(int fd)
{
    struct pollfd state = {fd, 0, 0};
    return poll(&state, 1, 0) > 0 && state.revents & POLLERR;
}

static int dispatch(int argc, char **argv)
{
    if (argc < 2) {
        put_overview(stderr);
        return EXIT_USAGE;
    }
    if (strcmp(argv[1], "--version") == 0 || strcmp(argv[1], "version") == 0) {
        puts("gputap " GPUTAP_VERSION);
        return EXIT_SUCCESS;
    }
    if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0 ||
        strcmp(argv[1], "help") == 0) {
        if (argc > 2 && find_command(argv[2]))
            put_command_help(stdout, find_command(argv[2]));
        else
            put_overview(stdout);
        return EXIT_SUCCESS;
    }

    const struct command *command = find_command(argv[1]);
    if (!command)
        return fail(EXIT_USAGE, "unknown command \"%s\"; see `gputap --help`", argv[1]);

    struct arguments arguments = {0};
    int code = parse_arguments(command, argc - 1, argv + 1, &arguments);
    if (code < 0)
        code = command->run(&arguments);
    arguments_free(&arguments);
    return code;
}

int main(int argc, char **argv)
{
    static char error_buffer[BUFSIZ];

    /* Whole lines, so that they do not mix with a profiled command's. */
    setvbuf(stderr, error_buffer, _IOLBF, sizeof error_buffer);

    int code = dispatch(argc, argv);
    /* A reader that has seen enough, such as head, is no error. */
    if ((fflush(stdout) || ferror(stdout)) && !code && !is_broken_pipe(STDOUT_FILENO))
        return fail(EXIT_FAILURE, "cannot write to standard output: %s", strerror(errno));
    return code;
}
