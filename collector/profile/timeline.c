#include "collector/profile/timeline.h"

void timeline_free(struct timeline *timeline)
{
    table_free(&timeline->threads);
    table_free(&timeline->streams);
    table_free(&timeline->gpus);
    table_free(&timeline->queues);
    table_free(&timeline->events);
    vec_free(&timeline->calls);
    vec_free(&timeline->operations);
    vec_free(&timeline->ranges);
    vec_free(&timeline->by_call);
}
