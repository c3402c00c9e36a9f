"""A Kubernetes control plane on loopback, with no nodes that run anything."""

import contextlib
import json
import os
import socket
import ssl
import subprocess
import uuid
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import HTTPSHandler, ProxyHandler, Request, build_opener

import pytest

from tests.harness import run, start, wait_for


def free_addresses(count):
    with contextlib.ExitStack() as stack:
        servers = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return ["%s:%d" % each.getsockname() for each in servers]


class Cluster:
    def __init__(self, directory, stack):
        self.directory, self.stack, self.programs = directory, stack, {}
        self.token, self.certificate = uuid.uuid4().hex, directory / "apiserver.crt"
        self.address, self.store, self.peer = free_addresses(3)

    def start(self, name, *options):
        log = self.stack.enter_context(open(self.directory / f"{name}.log", "w"))
        program = Path(os.environ["KUBERNETES"]).resolve() / name
        self.programs[log.name] = self.stack.enter_context(
            start(program, *options, stdout=log, stderr=subprocess.STDOUT, cwd=self.directory)
        )

    def ask(self, path, body=None):
        """Gets, or posts the body. Returns the status, the answer and the server's warnings."""
        for log, program in self.programs.items():
            assert program.poll() is None, Path(log).read_text()[-2000:]
        trust = ssl.create_default_context(cafile=self.certificate)
        request = Request(
            f"https://{self.address}{path}",
            body and json.dumps(body).encode(),
            {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"},
        )
        try:
            answer = build_opener(ProxyHandler({}), HTTPSHandler(context=trust)).open(request)
        except HTTPError as error:
            answer = error
        with answer:
            return answer.status, answer.read().decode(), answer.headers.get_all("Warning", [])

    def has(self, path):
        with contextlib.suppress(OSError):
            return self.ask(path)[0] == 200

    def try_to_create(self, document, namespace=None):
        """A field that the server does not know is an error."""
        version, kind = document["apiVersion"], document["kind"].lower()
        namespace = document["metadata"].get("namespace", namespace)
        path = f"/apis/{version}" if "/" in version else f"/api/{version}"
        if namespace:
            path += f"/namespaces/{namespace}"
            account = f"/api/v1/namespaces/{namespace}/serviceaccounts/default"
            wait_for(lambda: self.has(account), "the namespace's service account")
        return self.ask(f"{path}/{kind}s?fieldValidation=Strict", document)

    def create(self, document, namespace=None):
        status, answer, warnings = self.try_to_create(document, namespace)
        assert status == 201 and not warnings, (warnings, answer)


def start_api_server(cluster):
    run("openssl", "genrsa", "-out", cluster.directory / "accounts.key", 2048)
    (cluster.directory / "tokens").write_text(f"{cluster.token},admin,1,system:masters\n")
    cluster.start(
        "etcd",
        f"--listen-client-urls=http://{cluster.store}",
        f"--advertise-client-urls=http://{cluster.store}",
        f"--listen-peer-urls=http://{cluster.peer}",
        f"--initial-advertise-peer-urls=http://{cluster.peer}",
        f"--initial-cluster=default=http://{cluster.peer}",
    )
    cluster.start(
        "kube-apiserver",
        f"--etcd-servers=http://{cluster.store}",
        f"--secure-port={cluster.address.split(':')[1]}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        "--service-cluster-ip-range=10.0.0.0/24",
        "--cert-dir=.",
        "--token-auth-file=tokens",
        "--authorization-mode=RBAC",
        "--service-account-issuer=gputap-test",
        "--service-account-key-file=accounts.key",
        "--service-account-signing-key-file=accounts.key",
        "--allow-privileged",
        "--disable-admission-plugins=TaintNodesByCondition",  # no kubelet would mark a node ready
    )
    wait_for(lambda: cluster.has("/readyz"), "the API server")


def start_controllers(cluster):
    server = {"server": f"https://{cluster.address}", "certificate-authority": "apiserver.crt"}
    settings = {
        "clusters": [{"name": "test", "cluster": server}],
        "users": [{"name": "test", "user": {"token": cluster.token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    (cluster.directory / "kubeconfig").write_text(json.dumps(settings))
    cluster.start(
        "kube-controller-manager",
        "--kubeconfig=kubeconfig",
        "--controllers=daemonset,serviceaccount",
        "--leader-elect=false",
        "--secure-port=0",
    )


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    with contextlib.ExitStack() as stack:
        cluster = Cluster(tmp_path_factory.mktemp("cluster"), stack)
        start_api_server(cluster)
        start_controllers(cluster)
        yield cluster
