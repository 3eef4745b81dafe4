"""A mesh's webhook, on loopback. It adds a proxy with no resources, before or after Plimsoll's webhook."""

import base64
import json
import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

INJECTED = "mesh"  # a namespace's label: before or after


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = review.pop("request")
        proxy = {"op": "add", "path": "/spec/containers/-", "value": {"name": "proxy", "image": "simulated"}}
        patch = json.dumps([proxy] * (len(request["object"]["spec"]["containers"]) == 1)).encode()
        response = {"uid": request["uid"], "allowed": True, "patchType": "JSONPatch"}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(
            json.dumps(review | {"response": response | {"patch": base64.b64encode(patch).decode()}}).encode()
        )

    def log_message(self, *_):
        pass


@contextmanager
def injecting(sandbox):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(sandbox.plane.cert_dir / "tls.crt", sandbox.plane.cert_dir / "tls.key")
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        # Webhooks are called in the order of their configurations' names.
        for name, when in (("a-mesh", "before"), ("z-mesh", "after")):
            webhook = {
                "name": "mesh.example.com",
                "clientConfig": {
                    "url": f"https://127.0.0.1:{server.server_port}",
                    "caBundle": sandbox.plane.ca_bundle,
                },
                "admissionReviewVersions": ["v1"],
                "sideEffects": "None",
                "namespaceSelector": {"matchLabels": {INJECTED: when}},
                "rules": [
                    {
                        "apiGroups": [""],
                        "apiVersions": ["v1"],
                        "operations": ["CREATE"],
                        "resources": ["pods"],
                    }
                ],
            }
            kind = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration"}
            sandbox.api.create(kind | {"metadata": {"name": name}, "webhooks": [webhook]})
        yield
        server.shutdown()
