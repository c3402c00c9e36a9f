#include "agent/sources/kernels/models.h"

#include "common/base.h"

void models_offer(struct models *models, const struct site *site)
{
    if (site->key.shape)
        models->at[site->key.shape % COUNT_OF(models->at)].site = site;
}

const struct site *model_of(const struct models *models, uint32_t shape)
{
    const struct site *site = models->at[shape % COUNT_OF(models->at)].site;

    return site && site->key.shape == shape ? site : NULL;
}

bool models_lack(struct models *models, uint32_t shape, uint64_t tick_ns)
{
    struct model *model = &models->at[shape % COUNT_OF(models->at)];

    if (!shape || model_of(models, shape))
        return false;
    if (model->wanted_shape != shape)
        *model = (struct model){model->site, shape, tick_ns};
    return model->wanted_ns != tick_ns;
}
