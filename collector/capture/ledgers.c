#include "collector/capture/ledgers.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "collector/util/files.h"
#include "collector/util/helper.h"
#include "common/base.h"

enum {
    MOST_LEDGERS = 4096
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

int ledgers_file(struct ledgers *ledgers, uint64_t instance)
{
    const struct ledger *ledger = find(ledgers, instance);

    return ledger ? ledger->file : -1;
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
