#include "collector/serve/page_queue.h"

#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "collector/util/escape.h"

#define PATIENCE_NS (60 * NS_PER_S)

enum {
    MOST_WAITING = 16,
    REST_PER_WORK = 10,
};

static bool are_alike(const struct page_query *a, const struct page_query *b)
{
    return a->at == b->at && a->span_seconds == b->span_seconds &&
           strcmp(a->timeline, b->timeline) == 0 && strcmp(a->problem, b->problem) == 0;
}

static void answer_problem(struct http_request *request, unsigned status, const char *problem)
{
    char *printable = printable_text(problem), *line = format_text("%s\n", printable);

    http_answer_text(request, status, line);
    free(line);
    free(printable);
}

/* A browser gets a page even for a problem, with the controls that lead out of it. */
static void answer(struct http_request *request, const struct made_page *page)
{
    const struct page_receipt *receipt = &page->receipt;

    if (!page->text || (*receipt->problem && !http_wants_html(request)))
        answer_problem(request, receipt->status, receipt->problem);
    else
        http_answer(request, receipt->status, "text/html; charset=utf-8", page->text, page->size);
}

static void drop_page(struct made_page *page)
{
    if (page->text)
        munmap(page->text, page->size);
    *page = (struct made_page){0};
}

/* Answers the first request, and those like it, with the page that has been made. */
static void answer_first(struct page_queue *queue)
{
    size_t kept = 0;

    queue->made.query = queue->waiting.at->query;
    vec_each (each, &queue->waiting) {
        if (are_alike(&each->query, &queue->made.query))
            answer(each->request, &queue->made);
        else
            queue->waiting.at[kept++] = *each;
    }
    queue->waiting.count = kept;
}

static void give_up(struct page_queue *queue, const char *why)
{
    struct page_receipt *receipt = &queue->made.receipt;

    helper_kill(&queue->helper, 0);
    drop_page(&queue->made);
    receipt->status = 503;
    snprintf(receipt->problem, sizeof receipt->problem, "The page could not be made: %s.", why);
    answer_first(queue);
}

/* The store is read only for what the tail lacks, so that the present outlasts a full disk. */
static bool is_for_tail(const struct page_order *order, const struct rotation *rotation)
{
    const struct page_query *query = &order->query;
    const struct stored_file *stored = &rotation->current->stored;
    uint64_t from_unix_ns = order->now_unix_ns - (uint64_t)query->span_seconds * NS_PER_S;

    if (query->at || *query->timeline || *query->problem)
        return false;
    return !stored->path || stored->is_missing ||
           (query->span_seconds <= TAIL_SECONDS && rotation->tail.from_unix_ns <= from_unix_ns);
}

static int send_order(struct page_queue *queue, struct rotation *rotation)
{
    struct page_order order = {.query = queue->waiting.at->query};
    int tail = -1;

    if (rotation->previous)
        recorder_flush(rotation->previous->recorder);
    recorder_flush(rotation->current->recorder);
    order.now_unix_ns = clock_ns(CLOCK_REALTIME);
    order.tail_from_unix_ns = rotation->tail.from_unix_ns;
    snprintf(order.host, sizeof order.host, "%s", node_name());
    snprintf(order.store, sizeof order.store, "%s", rotation->store->path ?: "");
    if (is_for_tail(&order, rotation)) {
        tail = tail_copy(&rotation->tail);
        if (tail < 0)
            return tail;
    }

    int error = helper_start(&queue->helper, PAGE_HELPER_NAME)
                    ?: packet_send(queue->helper.socket, &order, sizeof order, tail, MSG_DONTWAIT);
    if (tail >= 0)
        close(tail);
    return error;
}

static void start_helper(struct page_queue *queue, struct rotation *rotation)
{
    uint64_t start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    int error = send_order(queue, rotation);

    queue->own_cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
    queue->deadline_ns = now_ns() + PATIENCE_NS;
    queue->rest_until_ns = now_ns() + REST_PER_WORK * queue->own_cpu_ns;
    if (error)
        give_up(queue, strerror(-error));
}

/*
 * Whatever clients ask for, the rest that follows keeps pages to a tenth of the collector's thread,
 * and helpers to half of a core.
 */
static void take_page(struct page_queue *queue, const struct page_receipt *receipt, int fd)
{
    uint64_t start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    size_t size = (size_t)MAX(lseek(fd, 0, SEEK_END), 0);
    void *text = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);

    if (text == MAP_FAILED) {
        give_up(queue, strerror(errno));
        return;
    }
    helper_release(&queue->helper);
    drop_page(&queue->made);
    queue->made = (struct made_page){.receipt = *receipt, .text = text, .size = size};
    answer_first(queue);

    uint64_t own_ns = queue->own_cpu_ns + clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
    queue->made.until_ns = now_ns() + REST_PER_WORK * (own_ns + receipt->cpu_ns);
    queue->rest_until_ns = now_ns() + MAX(REST_PER_WORK * own_ns, receipt->cpu_ns);
}

static void poll_helper(struct page_queue *queue)
{
    struct page_receipt receipt;
    int fd;
    ssize_t size =
        packet_receive(queue->helper.socket, &receipt, sizeof receipt, &fd, MSG_DONTWAIT);

    if (size == sizeof receipt && fd >= 0)
        take_page(queue, &receipt, fd);
    else if (size != -EAGAIN)
        give_up(queue, size < 0 ? strerror((int)-size) : "its helper process has died");
    else if (now_ns() > queue->deadline_ns)
        give_up(queue, "it took over a minute; ask for a shorter span, or use `gputap report`");
    if (fd >= 0)
        close(fd);
}

/* Quick clicks through the store each abandon the request before. The first may have a helper. */
static void drop_abandoned(struct page_queue *queue)
{
    size_t kept = 0;

    vec_each (each, &queue->waiting) {
        if ((kept || !queue->helper.pid) && http_client_has_left(each->request))
            http_answer_text(each->request, 400, "the client has closed its connection\n");
        else
            queue->waiting.at[kept++] = *each;
    }
    queue->waiting.count = kept;
}

void page_queue_add(struct page_queue *queue, struct http_request *request)
{
    struct page_request asked = {.request = request};

    page_query_parse(&asked.query, http_parameter(request, "at"), http_parameter(request, "span"),
                     http_parameter(request, "timeline"),
                     (int64_t)(clock_ns(CLOCK_REALTIME) / NS_PER_S));
    if (now_ns() < queue->made.until_ns && are_alike(&asked.query, &queue->made.query)) {
        answer(request, &queue->made);
    } else if (queue->waiting.count == MOST_WAITING) {
        http_answer_text(request, 429, "16 pages are waiting to be made; try again later\n");
    } else {
        vec_push(&queue->waiting, asked);
        http_hold(request);
    }
}

bool page_queue_poll(struct page_queue *queue, struct rotation *rotation)
{
    drop_abandoned(queue);
    if (queue->helper.pid)
        poll_helper(queue);
    if (queue->made.text && now_ns() >= queue->made.until_ns)
        drop_page(&queue->made);
    if (queue->waiting.count && !queue->helper.pid && now_ns() >= queue->rest_until_ns)
        start_helper(queue, rotation);
    return queue->waiting.count;
}

void page_queue_finish(struct page_queue *queue)
{
    while (queue->waiting.count)
        give_up(queue, "the collector is stopping");
    drop_page(&queue->made);
    vec_free(&queue->waiting);
}
