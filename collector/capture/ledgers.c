#include "collector/capture/ledgers.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "collector/util/files.h"
#include "collector/util/helper.h"
#include "common/base.h"

enum {
    MOST_LEDGERS = 4096,
    SITES_AT_ONCE = 256,
};

void ledgers_open(struct ledgers *ledgers, const char *directory)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int length = snprintf(address.sun_path, sizeof address.sun_path, "%s/ledgers", directory);
    mode_t mask = umask(0177);
    uid_t uid;
    gid_t gid;

    *ledgers = (struct ledgers){
        format_text("%s", address.sun_path),
        .socket = socket(AF_UNIX, LEDGER_SOCKET_TYPE | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)};
    if (length >= (int)sizeof address.sun_path ||
        bind(ledgers->socket, (const struct sockaddr *)&address, sizeof address) ||
        (invoking_user(&uid, &gid) && lchown(ledgers->path, uid, gid))) {
        close(ledgers->socket);
        free(ledgers->path);
        ledgers->path = NULL;
    }
    umask(mask);
}

/* Returns false once nothing more waits. */
static bool admit_one(struct ledgers *ledgers)
{
    struct ledger_greeting greeting = {0};
    int file;
    ssize_t length = packet_receive(ledgers->socket, &greeting, sizeof greeting, &file, 0);

    if (file < 0)
        return length != -EAGAIN;
    /* Only a memory file has seals, and reading one never waits for the program. */
    if (greeting.version == LEDGER_VERSION && fcntl(file, F_GET_SEALS) >= 0 &&
        ledgers->open.count < MOST_LEDGERS)
        vec_push(&ledgers->open, (struct ledger){greeting.instance, file});
    else
        close(file);
    return true;
}

void ledgers_admit(struct ledgers *ledgers)
{
    for (int i = 0; ledgers->path && i < MOST_LEDGERS && admit_one(ledgers); i++)
        ;
}

static struct ledger *find(struct ledgers *ledgers, uint64_t instance)
{
    ledgers_admit(ledgers);
    vec_each (ledger, &ledgers->open)
        if (ledger->instance == instance)
            return ledger;
    return NULL;
}

/* Returns false for the site that ends those in use. */
static bool read_site(const char *site, count_handler *visit, void *context)
{
    struct gputap_count count;
    uint64_t sent;

    memcpy(&count.site, site + LEDGER_KEY_AT, sizeof count.site);
    memcpy(&count.launches, site + LEDGER_LAUNCHES_AT, sizeof count.launches);
    memcpy(&sent, site + LEDGER_SENT_AT, sizeof sent);
    if (count.launches <= sent)
        return count.launches || count.site.id;
    count.launches -= sent;
    visit(context, &count);
    return true;
}

static void read_region(int file, off_t offset, count_handler *visit, void *context)
{
    static char sites[SITES_AT_ONCE][LEDGER_SITE_BYTES];

    for (off_t end = offset + LEDGER_REGION_BYTES; offset < end; offset += (off_t)sizeof sites) {
        if (pread(file, sites, sizeof sites, offset) != sizeof sites)
            return;
        for (size_t i = 0; i < SITES_AT_ONCE; i++)
            if (!read_site(sites[i], visit, context))
                return;
    }
}

bool ledgers_read(struct ledgers *ledgers, uint64_t instance, count_handler *visit, void *context)
{
    const struct ledger *ledger = find(ledgers, instance);
    struct ledger_header header;

    if (!ledger || pread(ledger->file, &header, sizeof header, 0) != sizeof header)
        return false;
    for (off_t region = 0; region < MIN((off_t)header.regions, LEDGER_REGIONS); region++)
        read_region(ledger->file, LEDGER_HEADER_BYTES + region * LEDGER_REGION_BYTES, visit,
                    context);
    return header.is_complete;
}

void ledgers_drop(struct ledgers *ledgers, uint64_t instance)
{
    struct ledger *ledger = find(ledgers, instance);

    if (!ledger)
        return;
    close(ledger->file);
    *ledger = ledgers->open.at[--ledgers->open.count];
}

void ledgers_close(struct ledgers *ledgers)
{
    if (!ledgers->path)
        return;
    unlink(ledgers->path);
    close(ledgers->socket);
    vec_each (ledger, &ledgers->open)
        close(ledger->file);
    vec_free(&ledgers->open);
    free(ledgers->path);
    *ledgers = (struct ledgers){0};
}
