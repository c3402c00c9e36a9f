"""Strict stand-ins for Parca's and Pyroscope's servers, written from their protocol definitions.

They refuse unknown fields, and whatever is past the real servers' default limits.
"""

import base64
import contextlib
import json
import re
import ssl
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.harness import run
from tests.integration.serving import read_pprof

PAGE = "<!doctype html>\n<title>Parca</title>"


def fields(message, required, optional=()):
    assert set(required) <= set(message) <= {*required, *optional}, f"bad fields {list(message)}"
    return [message[name] for name in required]


def read_labels(pairs):
    labels = dict(fields(pair, ["name", "value"]) for pair in pairs)
    assert len(labels) == len(pairs), "a label is repeated"
    assert labels.get("__name__"), "there is no __name__"
    for name, value in labels.items():
        assert re.fullmatch(r"[a-zA-Z_][a-zA-Z0-9_]{0,1023}", name), f"bad label name {name}"
        assert 0 < len(value.encode()) <= 2048, f"bad value of {name}"
    return labels


def read_profile(labels, text):
    profile = read_pprof(base64.b64decode(text, validate=True))
    assert profile.duration_ns, "it is no delta profile"
    assert not any(set(labels) & set(each.labels) for each in profile.samples), "labels clash"
    profile.labels = labels
    return profile


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = 65536

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.server.stand_in.server is not self.server:
            self.close_connection = True
            return
        status, text = self.server.stand_in.answer(self.path, self.headers, body)
        self.send_response(status)
        self.send_header("Content-Type", "text/html" if text == PAGE else "application/json")
        self.send_header("Content-Length", str(len(text.encode())))
        if status == 429 and self.server.stand_in.retry_after:
            self.send_header("Retry-After", str(self.server.stand_in.retry_after))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 128


class StandIn(contextlib.AbstractContextManager):
    """`refuse` may give a status for a profile, in place of storing it."""

    def __init__(self, certificate=None, headers=None):
        self.certificate, self.headers = certificate, headers or {}
        self.profiles, self.violations, self.attempts = [], [], []
        self.refuse, self.retry_after = lambda profile: None, None
        self.port = 0
        self.up()
        self.url = f"http{'s' if certificate else ''}://127.0.0.1:{self.port}"

    def up(self):
        server = Server(("127.0.0.1", self.port), Handler)
        server.stand_in, self.server, self.port = self, server, server.server_port
        server.handle_error = lambda *_: None  # a collector that is killed hangs up
        if self.certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(self.certificate, self.certificate.with_suffix(".key"))
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()

    def down(self):
        server, self.server = self.server, None
        if server:
            server.shutdown()
            server.server_close()

    def __exit__(self, *_):
        self.down()
        assert self.violations == []

    def answer(self, path, headers, body):
        if any(headers[name] != value for name, value in self.headers.items()):
            return 401, "wrong credentials"
        try:
            assert path == self.PATH, f"no such path: {path}"
            assert headers["Content-Type"] == "application/json", "bad content type"
            profiles = list(self.read(json.loads(body.decode()), len(body)))
        except Exception as error:
            self.violations.append(repr(error))
            return 400, repr(error)
        for profile in profiles:
            status = self.refuse(profile)
            self.attempts.append((time.monotonic(), profile.start_ns, status or 200))
            if status:
                return status, "refused for the test"
            self.store(profile)
        return 200, "{}"

    def store(self, profile):
        self.profiles.append(profile)

    def launches(self):
        return sum(sample.launches for profile in self.profiles for sample in profile.samples)


class Parca(StandIn):
    PATH = "/api/profiles/writeraw"

    def answer(self, path, headers, body):
        return super().answer(path, headers, body) if path.startswith("/api/") else (200, PAGE)

    def read(self, request, size):
        assert size <= 64 << 20, "the message is too large"
        assert request.get("normalized", False) in (True, False)
        for series in fields(request, ["series"], ["tenant", "normalized"])[0]:
            label_set, samples = fields(series, ["labels", "samples"])
            labels = read_labels(fields(label_set, ["labels"])[0])
            for sample in samples:
                yield read_profile(labels, fields(sample, ["rawProfile"])[0])


class Pyroscope(StandIn):
    PATH = "/push.v1.PusherService/Push"

    def read(self, request, _):
        burst = 0
        for series in fields(request, ["series"])[0]:
            pairs, samples = fields(series, ["labels", "samples"])
            labels = read_labels(pairs)
            assert len(labels) <= 30 and "service_name" in labels, "bad series labels"
            for sample in samples:
                profile = read_profile(labels, fields(sample, ["rawProfile"], ["ID"])[0])
                assert str(uuid.UUID(sample["ID"])) == sample["ID"], "bad ID"
                assert len(profile.samples) <= 16000, "too many samples"
                assert -3600 < profile.start_ns / 1e9 - time.time() < 600, "bad timestamp"
                burst += profile.size
                assert burst <= 2 << 20, "above the burst limit"
                yield profile


def make_certificate(path):
    """A self-signed one for 127.0.0.1, with its key beside it."""
    run(
        *"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1".split(),
        *["-subj", "/CN=stand-in", "-addext", "subjectAltName=IP:127.0.0.1"],
        *["-out", path, "-keyout", path.with_suffix(".key")],
    )
    return path
