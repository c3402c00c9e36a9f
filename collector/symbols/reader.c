#include "collector/symbols/reader.h"

#include "collector/symbols/demangler.h"
#include "collector/symbols/elf.h"
#include "collector/symbols/opener.h"
#include "collector/util/helper.h"
#include "collector/util/sandbox.h"

struct opening {
    int opener;
    uint32_t module;
    char module_path[PATH_MAX + 1];
};

static void put_string(struct bytes *reply, const char *text)
{
    bytes_put(reply, text, strnlen(text, SYMBOL_TEXT_MAX));
    bytes_put(reply, "", 1);
}

static void add_symbol(void *context, const char *function, const char *file, unsigned line)
{
    struct bytes *reply = context;
    size_t before = reply->count;
    uint32_t number = line;
    char *name = demangle_in_helper(function);

    bytes_put(reply, &number, sizeof number);
    put_string(reply, name);
    put_string(reply, file ?: "");
    if (reply->count > SYMBOL_REPLY_MAX)
        reply->count = before;
    free(name);
}

static int ask_opener(void *context, const char *path)
{
    struct opening *opening = context;
    struct file_request request = {.module = opening->module};
    int fd = -1;

    snprintf(request.path, sizeof request.path, "%s", path);
    if (packet_send(opening->opener, &request, sizeof request.module + strlen(request.path), -1, 0))
        return -1;
    packet_receive(opening->opener, opening->module_path, PATH_MAX, &fd, 0);
    return fd;
}

static void read_symbols(void)
{
    static struct elf_module *modules[MAX_MODULES];
    struct opening opening = {0};
    struct symbol_request request;
    struct bytes reply = {0};
    char nothing;

    if (!sandbox_enter() || packet_receive(HELPER_SOCKET, &nothing, 1, &opening.opener, 0) <= 0)
        return;
    while (packet_receive(HELPER_SOCKET, &request, sizeof request, NULL, 0) == sizeof request &&
           request.module < MAX_MODULES) {
        bool has_failed = false;

        if (!modules[request.module]) {
            opening.module = (uint32_t)request.module;

            int fd = ask_opener(&opening, "");
            has_failed = fd < 0;
            modules[request.module] = elf_module_open(fd, opening.module_path,
                                                      &(struct file_source){ask_opener, &opening});
        }
        reply.count = 0;
        vec_push(&reply, has_failed);
        elf_module_lookup(modules[request.module], request.offset, add_symbol, &reply);
        if (packet_send(HELPER_SOCKET, reply.at, reply.count, -1, 0))
            break;
    }
    vec_free(&reply);
}

HELPER_MAIN(SYMBOL_READER, read_symbols)
