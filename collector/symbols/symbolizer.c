#include "collector/symbols/symbolizer.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "collector/symbols/helper.h"

#define ANSWER_PATIENCE_NS (20 * NS_PER_S)
#define FINISH_PATIENCE_NS (60 * NS_PER_S)

enum {
    MOST_UNANSWERED = 128,
    MOST_INLINED = 64
};

int symbolizer_add_module(struct symbolizer *symbolizer, int file, int root, const char *path)
{
    int root_copy = symbolizer->modules.count < MAX_MODULES ? fcntl(root, F_DUPFD_CLOEXEC, 0) : -1;

    if (root_copy < 0) {
        close(file);
        return -1;
    }
    vec_push(&symbolizer->modules,
             (struct symbol_module){.files = {file, root_copy}, .path = format_text("%s", path)});
    return (int)symbolizer->modules.count - 1;
}

void symbolizer_ask(struct symbolizer *symbolizer, struct symbol_query query)
{
    vec_push(&symbolizer->queries, query);
}

static void stop_helper(struct symbolizer *symbolizer)
{
    if (symbolizer->helper <= 0)
        return;
    close(symbolizer->socket);
    /* Without CAP_KILL this can fail, and then the helper ends by itself when it next reads. */
    waitpid(symbolizer->helper, NULL, kill(symbolizer->helper, SIGKILL) ? WNOHANG : 0);
    symbolizer->helper = 0;
    vec_each (module, &symbolizer->modules)
        module->is_known = false;
}

/* Blames the module that the helper was working on, and leaves the others for a new helper. */
static void give_up_on_module(struct symbolizer *symbolizer)
{
    size_t kept = symbolizer->answered;

    symbolizer->modules.at[symbolizer->queries.at[kept].module].is_broken = true;
    stop_helper(symbolizer);
    symbolizer->sent = kept;
}

static void send_queries(struct symbolizer *symbolizer)
{
    while (symbolizer->sent < symbolizer->queries.count &&
           symbolizer->sent - symbolizer->answered < MOST_UNANSWERED) {
        const struct symbol_query *query = &symbolizer->queries.at[symbolizer->sent];
        struct symbol_module *module = &symbolizer->modules.at[query->module];
        bool is_idle = symbolizer->sent == symbolizer->answered;

        if (is_idle && !module->is_broken && symbolizer->helper <= 0)
            symbolizer->helper = helper_start(&symbolizer->socket);
        if (module->is_broken || symbolizer->helper <= 0) {
            if (!is_idle)
                return;
            symbolizer->answered = ++symbolizer->sent;
            symbolizer->failures++;
            continue;
        }

        struct symbol_request request = {.module = query->module, .offset = query->offset};
        snprintf(request.path, sizeof request.path, "%s", module->path);
        int error =
            helper_send(symbolizer->socket, &request, module->is_known ? NULL : module->files);
        if (error && is_idle)
            give_up_on_module(symbolizer);
        if (error)
            return;
        module->is_known = true;
        symbolizer->sent++;
        if (is_idle)
            symbolizer->waiting_since_ns = now_ns();
    }
}

/* `end` is at a NUL. The helper has read untrusted files, so its replies are checked too. */
static size_t parse_reply(const char *at, const char *end, struct found_symbol *symbols)
{
    size_t count = 0;

    for (; count < MOST_INLINED && end - at > (ptrdiff_t)sizeof(uint32_t); count++) {
        memcpy(&symbols[count].line, at, sizeof(uint32_t));
        symbols[count].function = at += sizeof(uint32_t);
        at = MIN(at + strlen(at) + 1, end);
        symbols[count].file = at;
        at = MIN(at + strlen(at) + 1, end);
    }
    return count;
}

static void receive_answers(struct symbolizer *symbolizer)
{
    char reply[SYMBOL_REPLY_MAX + 1];
    struct found_symbol symbols[MOST_INLINED];

    while (symbolizer->answered < symbolizer->sent) {
        ssize_t size = recv(symbolizer->socket, reply, SYMBOL_REPLY_MAX, MSG_DONTWAIT);
        /* A dead helper's last replies can still be read, after this error is. */
        if (size < 0 && errno == ECONNRESET)
            continue;
        if (size <= 0) {
            if (size == 0 || errno != EAGAIN ||
                now_ns() - symbolizer->waiting_since_ns > ANSWER_PATIENCE_NS)
                give_up_on_module(symbolizer);
            return;
        }
        reply[size] = '\0';
        size_t count = parse_reply(reply + 1, reply + size, symbols);
        if (count)
            symbolizer->sink(symbolizer->context,
                             symbolizer->queries.at[symbolizer->answered].frame, symbols, count);
        symbolizer->answered++;
        symbolizer->waiting_since_ns = now_ns();
    }
}

void symbolizer_pump(struct symbolizer *symbolizer)
{
    receive_answers(symbolizer);
    send_queries(symbolizer);
    if (symbolizer->answered == symbolizer->queries.count)
        symbolizer->answered = symbolizer->sent = symbolizer->queries.count = 0;
}

void symbolizer_abandon(struct symbolizer *symbolizer)
{
    symbolizer->failures += symbolizer->queries.count - symbolizer->answered;
    symbolizer->answered = symbolizer->sent = symbolizer->queries.count = 0;
    stop_helper(symbolizer);
}

void symbolizer_finish(struct symbolizer *symbolizer)
{
    uint64_t deadline = now_ns() + FINISH_PATIENCE_NS;

    for (symbolizer_pump(symbolizer); symbolizer->queries.count && now_ns() < deadline;
         symbolizer_pump(symbolizer))
        if (symbolizer->helper > 0)
            poll(&(struct pollfd){symbolizer->socket, POLLIN, 0}, 1, 100);
    symbolizer_abandon(symbolizer);
    vec_each (module, &symbolizer->modules) {
        close(module->files[0]);
        close(module->files[1]);
        free(module->path);
    }
    vec_free(&symbolizer->modules);
    vec_free(&symbolizer->queries);
}
