/* A process's container, pod and namespace, found without asking any daemon or API server. */
#pragma once

#include "collector/capture/labels.h"

/* `kubelet_logs` is the kubelet's directory of links to containers' logs, or NULL for the usual. */
void container_describe(struct labels *labels, pid_t pid, const struct environment *environment,
                        const char *kubelet_logs);

/* The part of that which takes the process's own word, where the kubelet has given none. */
void container_take_variables(struct labels *labels, const struct environment *environment);

/* The last resort for a pod's namespace: a file in the pod, which a helper process reads. */
void container_find_namespace(struct labels *labels, pid_t pid,
                              const struct environment *environment);
