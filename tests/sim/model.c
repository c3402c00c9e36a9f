#include "tests/sim/model.h"

#include <inttypes.h>
#include <string.h>

#include "common/base.h"

#define JITTER 0.1

struct operation {
    const char *symbol, *shown;
    uint32_t blocks, threads;
    double microseconds;
};

#define GEMM "_Z8sim_gemmILi128EEvPKfPf", "void sim_gemm<128>(float const*, float*)"
#define NORM "_Z12sim_rms_normPfi", "sim_rms_norm(float*, int)"
#define PLAIN(name) name, name

/* As in real models, one kernel may take very different times with one shape. */
static const struct operation operations[MODEL_OPERATIONS] = {
    {PLAIN("sim_embed"), 64, 128, 6},
    /* a layer */
    {NORM, 32, 256, 4},
    {GEMM, 132, 384, 45},
    {PLAIN("sim_rotary"), 32, 128, 2},
    {PLAIN("sim_attention"), 256, 128, 70},
    {GEMM, 132, 384, 18},
    {PLAIN("sim_add"), 128, 256, 1.5},
    {GEMM, 132, 384, 90},
    {PLAIN("sim_silu"), 512, 256, 7},
    {GEMM, 264, 384, 50},
    {PLAIN("sim_add"), 128, 256, 1.5},
    /* the head */
    {PLAIN("sim_logits"), 1024, 256, 240},
    {PLAIN("sim_sample"), 1, 1024, 30},
};

static size_t operation_of(uint64_t launch)
{
    size_t place = launch % MODEL_STEP_LAUNCHES, layers = MODEL_STEP_LAUNCHES - 3;

    if (place == 0)
        return 0;
    return place <= layers ? 1 + (place - 1) % MODEL_LAYER_LAUNCHES
                           : place - layers + MODEL_LAYER_LAUNCHES;
}

double model_mean_ns(void)
{
    double total = 0;

    for (uint64_t launch = 0; launch < MODEL_STEP_LAUNCHES; launch++)
        total += operations[operation_of(launch)].microseconds * 1e3;
    return total / MODEL_STEP_LAUNCHES;
}

void model_init(struct model *model, double time_scale)
{
    for (size_t i = 0; i < MODEL_OPERATIONS; i++) {
        const struct operation *operation = &operations[i];
        model->kernels[i] = (struct sim_kernel){
            .name = operation->symbol,
            .symbol = operation->symbol,
            .geometry = {{operation->blocks, 1, 1}, {operation->threads, 1, 1}, 1024},
            .mean_ns = (uint64_t)(operation->microseconds * 1e3 * time_scale) + 1,
            .jitter = JITTER,
            .is_in_library = operation->symbol[0] == '_', /* so that both kinds of handle occur */
        };
    }
}

struct sim_kernel *model_kernel(struct model *model, uint64_t launch)
{
    return &model->kernels[operation_of(launch)];
}

static bool same_name(size_t a, size_t b)
{
    return strcmp(operations[a].shown, operations[b].shown) == 0;
}

void model_write_truth(FILE *out, const struct model *models, size_t count)
{
    const char *separator = "";

    fputs("{\"simulated\": true, \"kernels\": [", out);
    for (size_t first = 0; first < MODEL_OPERATIONS; first++) {
        uint64_t launches = 0, gpu_ns = 0;
        bool is_first = true;

        for (size_t i = 0; i < MODEL_OPERATIONS; i++) {
            is_first &= i >= first || !same_name(i, first);
            for (size_t thread = 0; same_name(i, first) && thread < count; thread++) {
                launches += models[thread].kernels[i].launches;
                gpu_ns += models[thread].kernels[i].gpu_ns;
            }
        }
        if (!is_first || !launches)
            continue;
        fprintf(out, "%s\n  {\"name\": \"%s\", \"launches\": %" PRIu64 ", \"gpu_ns\": %" PRIu64 "}",
                separator, operations[first].shown, launches, gpu_ns);
        separator = ",";
    }
    fputs("\n]}\n", out);
}
