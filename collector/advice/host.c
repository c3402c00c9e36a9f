#include "collector/advice/host.h"

#include "collector/profile/source.h"

#define LEAST_SAMPLES 3

struct finding input_pipeline_finding(void)
{
    return (struct finding){
        .id = "input-pipeline",
        .title = "The GPU waits for its input",
        .cure = "Prepare the next batch while the GPU works on this one. With a DataLoader, raise "
                "num_workers, or make each item cheaper to load.",
        .culprit.variant = NO_ID,
        .is_upper_limit = true,
    };
}

struct finding host_bound_finding(void)
{
    return (struct finding){
        .id = "host-bound",
        .title = "The GPU waits for the program's own code",
        .cure =
            "Make that code faster, move it to another thread or process, or queue GPU work "
            "before it. If it is a warm-up, leave it out with --from. A server that waits there "
            "for requests needs no cure.",
        .culprit.variant = NO_ID,
        .is_upper_limit = true,
    };
}

struct finding over_synchronization_finding(void)
{
    return (struct finding){
        .id = "over-synchronization",
        .title = "The host waits for the GPU, and then the GPU for the host",
        .cure =
            "Queue more work before waiting. Order streams with events and cudaStreamWaitEvent, "
            "and read results (.item(), .cpu()) later or less often.",
        .culprit.variant = NO_ID,
        .is_upper_limit = true,
    };
}

struct finding launch_bound_finding(const struct profile *profile, uint32_t process)
{
    return (struct finding){
        .id = "launch-bound",
        .title = "Kernels are shorter than their launches",
        .cure = profile->processes.at[process].counts.launches[true]
                    ? "The program replays graphs already, but these kernels are launched outside "
                      "them. Bring them into a graph too, or fuse them."
                    : "Capture the sequence in a CUDA graph, or fuse its kernels (torch.compile "
                      "with mode=\"reduce-overhead\" does both).",
        .culprit.variant = NO_ID,
        .is_upper_limit = true,
    };
}

bool is_well_sampled(const struct idle_group *group)
{
    return group->samples >= LEAST_SAMPLES;
}

static const char *remark_on(const struct idle_group *group, const struct finding *finding)
{
    if (group->blocked_ns > group->ns / 2)
        return " It was mostly blocked: asleep, or waiting for something.";
    return finding->culprit.stack ? ""
                                  : " Native code cannot be sampled while it runs, but a timeline "
                                    "names the call that comes after it.";
}

char *blame_lines(struct finding *finding, const struct profile *profile,
                  const struct idle_group *group, bool looks_inside)
{
    struct hot_lines lines = hot_lines_of(profile, &group->paths), inside = {0};

    if (lines.count && lines.at[0].source.function)
        finding->culprit.stack = lines.at[0].stack;
    if (lines.count && looks_inside)
        inside = hot_lines_inside(profile, &group->paths, lines.at[0].source);

    char *outer = hot_lines_text(profile, &lines, group->ns);
    char *inner = hot_lines_text(profile, &inside, group->ns);
    char *text = format_text("Of that time, the host was in %s%s%s.%s", outer,
                             *inner ? ". Within the first, it was in " : "", inner,
                             remark_on(group, finding));
    free(outer);
    free(inner);
    vec_free(&lines);
    vec_free(&inside);
    return text;
}

/* A timeline has a stack only where the host calls CUDA, and so only for the end of a gap. */
static char *blame_calls(struct finding *finding, const struct profile *profile, uint32_t process,
                         const struct blame *gaps)
{
    struct paths paths = {0};

    table_each (id, &gaps->culprits)
        vec_push(
            &paths,
            (struct path){.process = process,
                          .stack = ((const struct culprit *)table_key(&gaps->culprits, id))->stack,
                          .gpu_ns = *(const double *)table_value(&gaps->culprits, id)});

    struct hot_lines lines = hot_lines_of(profile, &paths);
    char *listed = hot_lines_text(profile, &lines, gaps->ns);
    char *text = format_text("The slow code runs just before that call, which was in %s.", listed);

    finding->culprit.stack = lines.count ? lines.at[0].stack : 0;
    free(listed);
    vec_free(&lines);
    vec_free(&paths);
    return text;
}

/* One gap alone is no finding. */
static void judge_gaps(struct finding *finding, const struct profile *profile, uint32_t process,
                       const struct blame *gaps, const struct idle_group *group, const char *until)
{
    if (gaps->count <= 1)
        return;

    char *where = is_well_sampled(group) && place_of_path(profile, group->paths.at).function
                      ? blame_lines(finding, profile, group, strcmp(finding->id, "host-bound") == 0)
                      : blame_calls(finding, profile, process, gaps);
    finding->evidence =
        format_text("The GPU stood idle %s times, for %s each, until %s. %s", count_of(gaps).text,
                    mean_time(gaps->ns, gaps->count).text, until, where);
    finding->figures[0] = (struct figure){"gaps", (double)gaps->count};
    finding->figures[1] = (struct figure){"idle_ns", gaps->ns};
    finding->gain_ns = gaps->ns;
    free(where);
}

void judge_host_gaps(struct finding found[static 2], const struct profile *profile,
                     const struct concurrency *gpu, const struct utilization *use)
{
    struct blame input = gpu->input_gaps, other = gpu->other_host_gaps;
    struct idle_causes causes;

    idle_sort(&causes, profile, use);
    /* No copy ends the gap of a collective on the host's own memory. */
    other.ns = MAX(other.ns - MAX(use->peers_ns - gpu->gaps[GAP_PEERS].ns, 0), 0);

    struct idle_group *loading = &causes.of[IDLE_FOR_INPUT], *rest = &causes.of[IDLE_ELSEWHERE];
    if (rest->ns < other.ns / 2)
        idle_group_add(rest, &causes.of[IDLE_LAUNCHING].paths);

    /* A loader's batch may be on the GPU already, so that no copy ends its gap. */
    if (is_well_sampled(loading) && other.ns > input.ns &&
        loading->ns > MAX(2 * input.ns, other.ns / 2)) {
        input = other;
        other.count = 0;
    }
    found[0] = input_pipeline_finding();
    found[1] = host_bound_finding();
    judge_gaps(&found[0], profile, gpu->process, &input,
               is_well_sampled(loading) || input.ns < other.ns ? loading : rest,
               "the host had its input");
    judge_gaps(&found[1], profile, gpu->process, &other, rest, "the host next gave it work");
    idle_free(&causes);
}
