#include "collector/capture/container.h"

#include <dirent.h>
#include <unistd.h>

#include "collector/symbols/inspector.h"
#include "collector/util/files.h"
#include "collector/util/prefix.h"

#define HEX "0123456789abcdef"
#define KUBELET_LOGS "/var/log/containers"
#define NAMESPACE_FILE "/var/run/secrets/kubernetes.io/serviceaccount/namespace"

enum {
    ID_DIGITS = 64,
    SHORT_ID_DIGITS = 12,
};

/* Podman puts a pod's containers under a cgroup that is named after the pod's own id. */
static bool is_pod(const char *after_id)
{
    return has_prefix(after_id, ".slice") || has_prefix(after_id, "/libpod-");
}

/*
 * Docker, containerd, CRI-O and Podman all name a container's cgroup after its id. The outermost
 * is taken, since a container may make cgroups of its own; but a node may itself be a container.
 */
static bool read_id(pid_t pid, char id[static ID_DIGITS + 1])
{
    char text[16384];

    read_proc(pid, "cgroup", text, sizeof text);
    for (const char *at = strstr(text, "kubepods") ?: text; *(at += strcspn(at, HEX));) {
        size_t digits = strspn(at, HEX);
        if (digits == ID_DIGITS && !is_pod(at + digits)) {
            *(char *)mempcpy(id, at, ID_DIGITS) = '\0';
            return true;
        }
        at += digits;
    }
    return false;
}

/* The name reads POD_NAMESPACE_CONTAINER-ID.log, and none of its parts can hold an underscore. */
static void take_log_name(struct labels *labels, const char *name, const char *id)
{
    const char *end = strstr(name, id);

    if (!end || end == name || strcmp(end + ID_DIGITS, ".log") != 0)
        return;

    char *copy = format_text("%.*s", (int)(end - 1 - name), name), *container = copy;
    const char *pod = strsep(&container, "_"), *namespace = strsep(&container, "_");
    if (container) {
        labels_offer(labels, LABEL_POD, pod);
        labels_offer(labels, LABEL_NAMESPACE, namespace);
        labels_offer(labels, LABEL_CONTAINER, container);
    }
    free(copy);
}

static void ask_kubelet(struct labels *labels, const char *id, const char *directory)
{
    DIR *logs = opendir(directory ?: KUBELET_LOGS);

    if (!logs && !directory) /* a collector in a pod sees the node's files through its PID 1 */
        logs = opendir("/proc/1/root" KUBELET_LOGS);
    if (!logs)
        return;
    for (const struct dirent *entry; !*labels->values[LABEL_POD] && (entry = readdir(logs));)
        take_log_name(labels, entry->d_name, id);
    closedir(logs);
}

static bool is_in_pod(const struct environment *environment)
{
    return *environment_get(environment, "KUBERNETES_SERVICE_HOST");
}

void container_find_namespace(struct labels *labels, pid_t pid,
                              const struct environment *environment)
{
    char text[LABEL_BYTES] = "";

    if (*labels->values[LABEL_NAMESPACE] || !is_in_pod(environment))
        return;
    inspect_text(pid, NAMESPACE_FILE, text, sizeof text);
    text[strcspn(text, "\n")] = '\0';
    labels_offer(labels, LABEL_NAMESPACE, text);
}

void container_take_variables(struct labels *labels, const struct environment *environment)
{
    labels_offer(labels, LABEL_POD, environment_get(environment, "POD_NAME"));
    labels_offer(labels, LABEL_NAMESPACE, environment_get(environment, "POD_NAMESPACE"));
    if (is_in_pod(environment))
        labels_offer(labels, LABEL_POD, environment_get(environment, "HOSTNAME"));
}

void container_describe(struct labels *labels, pid_t pid, const struct environment *environment,
                        const char *kubelet_logs)
{
    char id[ID_DIGITS + 1];

    if (read_id(pid, id)) {
        ask_kubelet(labels, id, kubelet_logs);
        id[SHORT_ID_DIGITS] = '\0';
        labels_offer(labels, LABEL_CONTAINER, id);
    }
    container_take_variables(labels, environment);
}
