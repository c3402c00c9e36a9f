#include "agent/sources/kernels/models.h"

#include "common/base.h"

#define MOST_ASKS 2 /* for one place in the table, from which two shapes can push each other */

void models_offer(struct models *models, const struct site *site)
{
    struct model *model = &models->at[site->key.shape % COUNT_OF(models->at)];

    if (site->key.shape)
        *model = (struct model){site, .asked_in = model->asked_in, .asks = model->asks};
}

const struct site *model_of(const struct models *models, uint32_t shape)
{
    const struct site *site = models->at[shape % COUNT_OF(models->at)].site;

    return site && site->key.shape == shape ? site : NULL;
}

bool models_ask_for_visit(struct models *models, uint32_t shape, uint64_t tick_ns, unsigned visit)
{
    struct model *model = &models->at[shape % COUNT_OF(models->at)];

    if (!shape || model_of(models, shape))
        return false;
    model->wanted_ns = model->wanted_ns ?: tick_ns;
    if (model->wanted_ns == tick_ns)
        return false;
    model->asks += model->asked_in != visit;
    model->asked_in = visit;
    return model->asks <= MOST_ASKS;
}
