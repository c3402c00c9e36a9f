#include "collector/views/kernel_text.h"

#include "collector/advice/stalls.h"
#include "collector/util/escape.h"
#include "collector/views/text_parts.h"

#define LEAST_SHARE 0.01

enum {
    KERNELS_IN_BRIEF = 5,
    CURES = 3,
    SPOTS_IN_BRIEF = 5,
};

static struct stall_advice advice_for(const struct profile *profile, struct stall stall)
{
    return stall_advice(profile_text(profile, stall.reason));
}

static void put_occupancy(FILE *out, struct occupancy occupancy)
{
    char waves[32], room[64] = "the GPU";

    snprintf(waves, sizeof waves, occupancy.waves < 10 ? "%.2g" : "%.0f", occupancy.waves);
    if (occupancy.partition)
        snprintf(room, sizeof room, "its partition of %u multiprocessors", occupancy.partition);
    if (occupancy.blocks)
        fprintf(out,
                "  Theoretical occupancy %.0f%%%s%s: %u block%s on a multiprocessor. The grid "
                "fills %s %s times.\n",
                100 * occupancy.warps, *occupancy.limit ? ", limited by " : "", occupancy.limit,
                occupancy.blocks, occupancy.blocks == 1 ? "" : "s", room, waves);
}

static void put_samples(FILE *out, const struct profile *profile,
                        const struct pc_profile *pc_profile, bool details)
{
    size_t spots = MIN(pc_profile->spots.count, details ? MOST_HOT_SPOTS : SPOTS_IN_BRIEF);

    fprintf(out, "  In %s PC samples, its warps were:\n", as_count(pc_profile->samples).text);
    vec_each (stall, &pc_profile->stalls) {
        struct stall_advice advice = advice_for(profile, *stall);
        const char *cure = stall_cure(advice, profile_kernel_name(profile, pc_profile->function),
                                      stall == pc_profile->stalls.at);

        if (stall->samples < LEAST_SHARE * pc_profile->samples)
            break;
        fprintf(out, "  %6.1f%%  ", percent_of(stall->samples, pc_profile->samples));
        put_text(out, advice.meaning);
        fputs(" [", out);
        put_text(out, advice.id);
        fputs("]\n", out);
        if (*cure && (details || stall < pc_profile->stalls.at + CURES))
            fprintf(out, "%11s%s\n", "", cure);
    }
    fputs(pc_profile->spots.at[0].line ? "  Hottest lines:\n"
                                       : "  Hottest offsets (for lines, compile with -lineinfo):\n",
          out);
    for (const struct hot_spot *spot = pc_profile->spots.at; spot < pc_profile->spots.at + spots;
         spot++) {
        fprintf(out, "  %6.1f%%  ", percent_of(spot->samples, pc_profile->samples));
        put_text(out, spot->line ? profile_text(profile, spot->file) : "");
        fprintf(out, spot->line ? ":%u, mostly " : "+0x%04x, mostly ", spot->line ?: spot->offset);
        put_text(out, advice_for(profile, spot->top).meaning);
        fputc('\n', out);
    }
}

static bool has_row(const struct estimate *estimate, const char *name)
{
    vec_each (row, &estimate->kernels)
        if (row->name == name)
            return true;
    return false;
}

void put_kernel_details_text(FILE *out, const struct estimate *estimate,
                             const struct view_options *options)
{
    const struct profile *profile = estimate->profile;
    size_t most = options->rows ?: options->details ? SIZE_MAX : KERNELS_IN_BRIEF, shown = 0;

    if (!profile->filter->kernel.is_set) {
        if (estimate->pc_profiles.count)
            fputs(
                "\nThere are PC samples: `gputap report --kernel PATTERN` looks inside a kernel.\n",
                out);
        return;
    }
    for (; shown < MIN(estimate->kernels.count, most); shown++) {
        const struct kernel_row *row = &estimate->kernels.at[shown];
        const struct pc_profile *pc_profile =
            pc_profile_of(&estimate->pc_profiles, profile, row->name);

        if (!pc_profile && !row->occupancy.blocks)
            continue;
        fputs("\nInside ", out);
        put_kernel_name(out, row->name, options->full_names, 0);
        put_occupancy(out, row->occupancy);
        if (pc_profile)
            put_samples(out, profile, pc_profile, options->details);
    }
    vec_each (pc_profile, &estimate->pc_profiles) {
        const char *name = profile_kernel_name(profile, pc_profile->function);

        if (shown == most || has_row(estimate, name))
            continue;
        shown++;
        fputs("\nInside ", out);
        put_kernel_name(out, name, options->full_names, 0);
        put_samples(out, profile, pc_profile, options->details);
    }
    if (estimate->kernels.count && !table_count(&profile->pcs))
        fputs("\nFor stall reasons and hot lines, record with --pc.\n", out);
}
