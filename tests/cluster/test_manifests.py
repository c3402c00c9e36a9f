"""The manifests before a real API server and its DaemonSet controller."""

import json

import yaml

from tests.harness import ROOT, wait_for

GPU_TAINTS = {
    "untainted": [],
    "nvidia": [{"key": "nvidia.com/gpu", "value": "present", "effect": "NoSchedule"}],
    "sku": [{"key": "sku", "value": "gpu", "effect": "NoSchedule"}],
    "dedicated": [{"key": "dedicated", "value": "training", "effect": "NoExecute"}],
}


def manifest(name):
    return list(yaml.safe_load_all((ROOT / "packaging/kubernetes" / name).read_text()))


def resource(kind, name, labels, **spec):
    metadata = {"name": name, "labels": labels}
    return {"apiVersion": "v1", "kind": kind, "metadata": metadata, "spec": spec}


def test_workload_is_admitted_under_restricted(cluster):
    labels = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
    cluster.create(resource("Namespace", "jobs", labels))
    (pod,) = manifest("workload.yaml")
    cluster.create(pod, "jobs")

    pod["metadata"]["name"] = "lax"
    del pod["spec"]["securityContext"]
    status, answer, _ = cluster.try_to_create(pod, "jobs")
    assert status == 403 and "violates PodSecurity" in answer


def test_daemonset_gets_a_pod_onto_every_gpu_node_and_no_other(cluster):
    cluster.create(resource("Node", "without-gpu", {}))
    for name, taints in GPU_TAINTS.items():
        cluster.create(resource("Node", name, {"nvidia.com/gpu.present": "true"}, taints=taints))
    for document in manifest("daemonset.yaml"):
        cluster.create(document)

    def get(path):
        return json.loads(cluster.ask(path)[1])

    def node_of(pod):
        required = pod["spec"]["affinity"]["nodeAffinity"]
        (term,) = required["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"]
        return term["matchFields"][0]["values"][0]

    def has_settled():
        status = get("/apis/apps/v1/namespaces/gputap/daemonsets/gputap")["status"]
        return status["currentNumberScheduled"] == status["desiredNumberScheduled"] > 0

    wait_for(has_settled, "the DaemonSet's pods")
    assert set(map(node_of, get("/api/v1/namespaces/gputap/pods")["items"])) == set(GPU_TAINTS)
