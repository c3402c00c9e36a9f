#include "collector/serve/roster.h"

#include "collector/capture/library.h"

#define LINGER_NS (120 * NS_PER_S)

enum {
    DEFAULT_KERNELS = 50,
    MOST_KERNELS = 1000,
    KERNELS_IN_ALL = 20000,
    MOST_LINGERING = 512,
};

int roster_init(struct roster *roster, const struct serve_options *options)
{
    double kernels =
        options->metric_kernels.is_set ? options->metric_kernels.value : DEFAULT_KERNELS;

    *roster = (struct roster){.kubelet_logs = options->kubelet_logs,
                              .limits = {(size_t)kernels, KERNELS_IN_ALL},
                              .tended_ns = now_ns()};
    if (kernels > MOST_KERNELS)
        return fail(-EINVAL, "--metric-kernels may be at most %d", MOST_KERNELS);
    return selector_init(&roster->selector, options);
}

static void free_member(struct roster *roster, struct member *member)
{
    series_free(&member->series, &roster->limits);
    free(member);
}

void roster_free(struct roster *roster)
{
    vec_each (member, &roster->members)
        free_member(roster, *member);
    vec_free(&roster->members);
    selector_free(&roster->selector);
}

/* One with the labels of an earlier one carries on its totals: two series cannot look the same. */
static struct member *admit(struct roster *roster, pid_t pid, const struct labels *labels)
{
    struct member *member = NULL;
    size_t kept = 0;

    vec_each (each, &roster->members) {
        if (memcmp(&(*each)->labels, labels, LABEL_SIMULATED * sizeof *labels->values) == 0)
            member = *each;
        else
            roster->members.at[kept++] = *each;
    }
    roster->members.count = kept;
    if (!member) {
        member = allocate(1, sizeof *member);
        *member = (struct member){.pid = pid, .labels = *labels};
    }
    member->state = MEMBER_WAITING;
    member->ended_ns = 0;
    vec_push(&roster->members, member);
    return member;
}

/* Under LD_PRELOAD every shell has the agent, and would hand its probes to whatever it execs. */
static bool is_bystander(const struct maps *maps, const struct environment *environment)
{
    return has_agent_name(environment_get(environment, "LD_PRELOAD")) &&
           !maps_find_file(maps, "libcuda.so") && !maps_find_file(maps, SIMULATED_DRIVER);
}

static enum target_choice judge(void *context, pid_t pid, const struct maps *maps)
{
    struct roster *roster = context;
    enum target_choice choice = TARGET_NOT_YET;
    struct environment environment;
    struct labels labels;

    environment_read(&environment, pid);
    if (!is_bystander(maps, &environment)) {
        labels_read(&labels, pid, &environment, roster->kubelet_logs);
        choice = selector_accepts(&roster->selector, &labels, &environment) ? TARGET_ACCEPT
                                                                            : TARGET_REFUSE;
    }
    if (choice == TARGET_ACCEPT)
        admit(roster, pid, &labels);
    free(environment.text);
    return choice;
}

static struct member *latest(const struct roster *roster, pid_t pid)
{
    for (size_t i = roster->members.count; i-- > 0;)
        if (roster->members.at[i]->pid == pid)
            return roster->members.at[i];
    return NULL;
}

static void forget(void *context, pid_t pid)
{
    struct member *member = latest(context, pid);

    if (member)
        member->ended_ns = now_ns();
}

struct target_filter roster_filter(struct roster *roster)
{
    return (struct target_filter){judge, forget, roster};
}

struct member *roster_hold(struct roster *roster, pid_t pid)
{
    struct member *member = latest(roster, pid);

    if (!member) { /* its last events have outlasted it */
        struct labels labels = {0};
        snprintf(labels.values[LABEL_PID], LABEL_BYTES, "%d", pid);
        member = admit(roster, pid, &labels);
        member->ended_ns = now_ns();
    }
    member->holders++;
    member->is_shown = true;
    return member;
}

void roster_tend(struct roster *roster)
{
    uint64_t now = now_ns();
    size_t ended = 0, kept = 0;

    if (now < roster->tended_ns + NS_PER_S)
        return;
    vec_each (member, &roster->members)
        ended += (*member)->ended_ns != 0;
    vec_each (each, &roster->members) {
        struct member *member = *each;
        bool is_over =
            member->ended_ns && (ended-- > MOST_LINGERING || now > member->ended_ns + LINGER_NS);

        series_age(&member->series, to_seconds(now - roster->tended_ns));
        if (is_over) {
            member->is_shown = false;
            series_free(&member->series, &roster->limits);
        }
        if (is_over && !member->holders)
            free_member(roster, member);
        else
            roster->members.at[kept++] = member;
    }
    roster->members.count = kept;
    roster->tended_ns = now;
}
