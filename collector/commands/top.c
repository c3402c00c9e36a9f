/* gputap top: the recorder feeds a profile directly, which is shown and restarted each period. */
#include <poll.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include "collector/commands/commands.h"
#include "collector/hardware/monitor.h"
#include "collector/profile/reader.h"
#include "collector/recorder/recorder.h"
#include "collector/views/hardware_text.h"
#include "collector/views/live.h"
#include "collector/views/pause_text.h"

#define FADE 0.8 /* the say that earlier timings keep in each period */
#define SHORTEST_PERIOD_SECONDS 0.1

enum {
    PLAIN_ROWS = 20,
    LINES_AROUND_TABLE = 4
};

struct screen {
    bool is_terminal, reads_keys;
    struct termios modes;
};

/* A command keeps the keyboard to itself. */
static void open_screen(struct screen *screen, bool has_command)
{
    screen->is_terminal = isatty(STDOUT_FILENO);
    screen->reads_keys =
        screen->is_terminal && !has_command && !tcgetattr(STDIN_FILENO, &screen->modes);
    if (screen->reads_keys) {
        struct termios raw = screen->modes;
        raw.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
        tcsetattr(STDIN_FILENO, TCSANOW, &raw);
    }
    if (screen->is_terminal)
        fputs("\033[?1049h\033[H\033[JCollecting...\n", stdout);
}

static void close_screen(const struct screen *screen)
{
    if (screen->is_terminal)
        fputs("\033[?1049l", stdout);
    fflush(stdout);
    if (screen->reads_keys)
        tcsetattr(STDIN_FILENO, TCSANOW, &screen->modes);
}

static bool wants_to_quit(const struct screen *screen)
{
    char key = 0;

    return screen->reads_keys && poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 0) > 0 &&
           (read(STDIN_FILENO, &key, 1) != 1 || key == 'q');
}

static int draw(const struct screen *screen, const struct arguments *arguments,
                struct profile *profile, double seconds)
{
    struct view_options options = {.full_names = arguments->full_names, .rows = PLAIN_ROWS};
    struct report report;
    struct winsize size;

    report_compute(&report, profile);
    if (screen->is_terminal && !ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) && size.ws_row) {
        size_t taken = LINES_AROUND_TABLE + gpus_text_lines(&report, &options);
        taken += 2 * put_present_hangs(NULL, &report.estimate);
        vec_each (note, &report.notes)
            taken += size.ws_col ? MAX(strlen(*note) / size.ws_col + 1, 2) : 2;
        vec_each (process, &profile->processes)
            taken += process->counts.seconds > 0;
        options.rows = MAX(size.ws_row, taken + 1) - taken;
        options.columns = size.ws_col;
    }
    if (arguments->rows.is_set)
        options.rows = (size_t)arguments->rows.value;
    fputs(screen->is_terminal ? "\033[H\033[J" : "", stdout);
    view_live(stdout, &report, seconds, &options);
    fputs(screen->is_terminal ? "" : "\n", stdout);
    report_free(&report);
    profile_start_period(profile, FADE);
    return fflush(stdout);
}

static void watch(const struct arguments *arguments, struct session *session,
                  struct recorder *recorder, struct profile *profile)
{
    double period =
        arguments->interval.is_set ? MAX(arguments->interval.value, SHORTEST_PERIOD_SECONDS) : 1;
    uint64_t drawn_ns = now_ns();
    struct screen screen;

    open_screen(&screen, arguments->session.command);
    session->is_settled = true;
    while (session_poll(session) && !recorder_poll(recorder) && !wants_to_quit(&screen)) {
        uint64_t now = recorder_progress(recorder).polled_ns;
        double seconds = to_seconds(now - drawn_ns);
        if (seconds < period)
            continue;
        drawn_ns = now;
        recorder_flush(recorder);
        if (draw(&screen, arguments, profile, seconds))
            break;
    }
    close_screen(&screen);
    session_detach(session);
    monitor_stop();
}

int run_top(const struct arguments *arguments)
{
    struct profile profile = {.filter = &arguments->filter, .by_process = true, .is_live = true};
    struct session session;
    struct session_options options = arguments->session;

    options.wants_ledgers = true; /* for the labels of a short process */

    int error = session_open(&session, &options);

    if (error)
        return session_close(&session, error);
    profile_init(&profile);

    struct recorder *recorder = recorder_new((struct recorder_options){
        profile_feed, &profile, .wants_stacks = arguments->filter.range.is_set,
        .ledgers = &session.ledgers, .labeller = &session.labeller, .wants_hardware = true});
    error = session_start(&session,
                          (struct listener){recorder_take_event, recorder_take_losses, recorder});
    if (!error)
        watch(arguments, &session, recorder, &profile);
    recorder_finish(recorder, 0);

    /* The last, short period; for a short command it is the only one. */
    bool has_data = false;
    vec_each (process, &profile.processes)
        has_data |= process->counts.seconds > 0;
    if (has_data)
        draw(&(struct screen){0}, arguments, &profile, 1);
    profile_free(&profile);
    return session_close(&session, error);
}
