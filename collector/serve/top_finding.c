#include "collector/serve/top_finding.h"

#include <limits.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "collector/advice/report.h"
#include "collector/profile/load.h"
#include "collector/profile/source.h"

#define HELPER_NAME "gputap-advise"
#define PATIENCE_NS (120 * NS_PER_S)

enum {
    NICENESS = 10
};

static char *describe(const struct report *report)
{
    const struct profile *profile = report->estimate.profile;
    const struct finding *top = report->findings.at;

    if (!report->findings.count)
        return format_text("it has no finding%s", report->unknowns.count
                                                      ? ", and what keeps the GPU idle is not known"
                                                      : "");

    char *source = source_label(profile, source_of(profile, top->culprit.stack));
    char *text = format_text("its top finding: %s [%s]: %s%s%s", top->title, top->id,
                             finding_owners(profile, top).text, *source ? ", in " : "", source);
    free(source);
    return text;
}

static void advise(void)
{
    struct profile profile = {.filter = &(struct filter){0}};
    struct report report;
    char path[PATH_MAX] = "";

    setpriority(PRIO_PROCESS, 0, NICENESS);
    profile_init(&profile);
    if (packet_receive(HELPER_SOCKET, path, sizeof path - 1, NULL, 0) > 0 &&
        !profile_load(&profile, path)) {
        report_compute(&report, &profile);

        char *text = describe(&report);
        packet_send(HELPER_SOCKET, text, strlen(text), -1, 0);
        free(text);
        report_free(&report);
    }
    profile_free(&profile);
}

HELPER_MAIN(HELPER_NAME, advise)

static void give_up(struct top_finding *top, const char *why)
{
    helper_kill(&top->helper, 0);
    snprintf(top->text, sizeof top->text, "its findings are not known: %s", why);
}

void top_finding_start(struct top_finding *top, const char *path)
{
    *top = (struct top_finding){.deadline_ns = now_ns() + PATIENCE_NS};

    int error = helper_start(&top->helper, HELPER_NAME)
                    ?: packet_send(top->helper.socket, path, strlen(path), -1, MSG_DONTWAIT);
    if (error)
        give_up(top, strerror(-error));
}

bool top_finding_poll(struct top_finding *top)
{
    if (!top->helper.pid)
        return true;

    ssize_t size =
        packet_receive(top->helper.socket, top->text, sizeof top->text - 1, NULL, MSG_DONTWAIT);
    if (size > 0)
        helper_release(&top->helper);
    else if (size != -EAGAIN)
        give_up(top, "it could not be read");
    else if (now_ns() > top->deadline_ns)
        give_up(top, "reading it took too long");
    return !top->helper.pid;
}

void top_finding_stop(struct top_finding *top, const char *why)
{
    top_finding_poll(top);
    if (!*top->text)
        give_up(top, why);
}
