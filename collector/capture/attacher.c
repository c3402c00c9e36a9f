#include "collector/capture/attacher.h"

#include "collector/util/task.h"

enum {
    MOST_IDLE = 4096 /* links, each with two descriptors; past it, removing goes first */
};

/* Called and returns with the lock held, as does attach_first. */
static void remove_first(struct attacher *attacher, struct links *links)
{
    struct links batch = links_take_batch(links);

    pthread_mutex_unlock(&attacher->lock);
    usdt_remove_batch(batch, &attacher->shelf);
    pthread_mutex_lock(&attacher->lock);
}

static int attach(struct usdt_reader *usdt, struct attach_order *order,
                  const struct probed_file *library)
{
    return order->request
               ? usdt_attach_request(usdt, library, order->pid, order->request, &order->attachment)
               : usdt_attach_sites(usdt, library, order->pid, &order->attachment);
}

static void attach_first(struct attacher *attacher)
{
    struct attach_order *order = attacher->orders.at[0];

    for (size_t i = 1; i < attacher->orders.count; i++)
        attacher->orders.at[i - 1] = attacher->orders.at[i];
    attacher->orders.count--;
    pthread_mutex_unlock(&attacher->lock);
    vec_each (library, &order->libraries)
        order->error = order->error ?: attach(attacher->usdt, order, library);
    order->is_done = true;
    pthread_mutex_lock(&attacher->lock);
}

static void *run(void *context)
{
    struct attacher *attacher = context;

    pthread_setname_np(pthread_self(), "gputap-attach");
    pthread_mutex_lock(&attacher->lock);
    while (!attacher->is_stopping) {
        if (attacher->urgent.count)
            remove_first(attacher, &attacher->urgent);
        else if (attacher->orders.count && attacher->idle.count <= MOST_IDLE)
            attach_first(attacher);
        else if (attacher->idle.count)
            remove_first(attacher, &attacher->idle);
        else
            pthread_cond_wait(&attacher->has_work, &attacher->lock);
    }
    pthread_mutex_unlock(&attacher->lock);
    return NULL;
}

int attacher_start(struct attacher *attacher)
{
    pthread_mutex_init(&attacher->lock, NULL);
    pthread_cond_init(&attacher->has_work, NULL);
    attacher->shelf = shelf_open();

    int error = thread_start(&attacher->thread, run, attacher);
    attacher->is_running = !error;
    if (error)
        shelf_close(&attacher->shelf);
    return error;
}

void attacher_attach(struct attacher *attacher, struct attach_order *order)
{
    pthread_mutex_lock(&attacher->lock);
    vec_push(&attacher->orders, order);
    pthread_cond_signal(&attacher->has_work);
    pthread_mutex_unlock(&attacher->lock);
}

void attacher_remove(struct attacher *attacher, struct links *links, bool is_urgent)
{
    pthread_mutex_lock(&attacher->lock);
    links_move(is_urgent ? &attacher->urgent : &attacher->idle, links);
    pthread_cond_signal(&attacher->has_work);
    pthread_mutex_unlock(&attacher->lock);
}

void attacher_stop(struct attacher *attacher, struct links *left)
{
    if (!attacher->is_running)
        return;
    pthread_mutex_lock(&attacher->lock);
    attacher->is_stopping = true;
    pthread_cond_signal(&attacher->has_work);
    pthread_mutex_unlock(&attacher->lock);
    pthread_join(attacher->thread, NULL);
    shelf_close(&attacher->shelf);
    links_move(left, &attacher->idle);
    links_move(left, &attacher->urgent);
    vec_free(&attacher->orders);
    attacher->is_running = false;
}
