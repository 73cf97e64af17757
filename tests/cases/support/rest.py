"""What SeaweedFS's REST catalog lacks, in front of it: OAuth2, a prefix, paging and vended credentials."""

import json
import ssl
import time
import uuid
from urllib.parse import parse_qs, unquote

import boto3
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from pyiceberg.catalog.rest import CreateTableRequest, RestCatalog
from pyiceberg.table import CommitTableRequest

from .destination import Destination
from .proxy import Answer, Call, Proxy
from .servers import _write_certificates

CLIENT_SECRET = "dummy-client-secret-never-shown"


def destination(seaweed, warehouse, namespace, table):
    """Read by PyIceberg straight from the server."""
    properties = {"uri": seaweed.rest_url, "prefix": warehouse, "s3.endpoint": seaweed.s3_url, "s3.region": "us-east-1"}
    properties |= {"rest.sigv4-enabled": "true", "rest.signing-name": "s3", "rest.signing-region": "us-east-1"}
    return Destination("rest", lambda: RestCatalog("rest", **properties), namespace, table, warehouse)


def error(status, message):
    return Answer.of_json({"error": {"message": message, "type": "InjectedException", "code": status}}, status)


def is_commit(call):
    return call.method == "POST" and "/tables/" in call.target


class VendedStore(Proxy):
    """SeaweedFS's S3, for the holders of keys that were vended and have not expired."""

    def __init__(self, seaweed):
        super().__init__(seaweed.s3_url)
        self.upstream, self.expiries, self.lifetime = seaweed.s3_url, {}, 3600

    def vend(self):
        key = f"vended-{len(self.expiries)}"
        self.expiries[key] = time.time() + self.lifetime
        return {
            "s3.access-key-id": key,
            "s3.secret-access-key": "dummy-vended-never-shown",
            "s3.session-token": "dummy-session-never-shown",
            "s3.session-token-expires-at-ms": str(int(self.expiries[key] * 1000)),
        }

    def _send(self, call):
        if call.access_key not in self.expiries:
            return Answer.error(call, 403, "InvalidAccessKeyId")
        if time.time() > self.expiries[call.access_key]:
            return Answer.error(call, 400, "ExpiredToken")
        kept = {name: value for name, value in call.headers.items() if name in ("range", "if-match")}
        request = AWSRequest(call.method, self.upstream + call.target, kept, call.body)
        S3SigV4Auth(boto3.Session().get_credentials(), "s3", "us-east-1").add_auth(request)
        return self._relay(Call(call.method, call.target, dict(request.headers), call.body))


class Front(Proxy):
    """Serves one warehouse, a name to a page. Creations and commits must fit PyIceberg's models of them."""

    def __init__(self, seaweed, warehouse):
        super().__init__(seaweed.rest_url)
        self.seaweed, self.warehouse, self.store, self.tokens = seaweed, warehouse, VendedStore(seaweed), set()
        self.entry = f'[catalogs.rest]\ntype = "rest"\nuri = "{self.url}"\nwarehouse = "{warehouse}"\n'

    def require_tls(self, folder):
        """Writes `authority.pem`, and `public.crt` and `private.key`, which a client must present too."""
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=_write_certificates(folder))
        context.load_cert_chain(folder / "public.crt", folder / "private.key")
        context.verify_mode, context.verify_flags = ssl.CERT_REQUIRED, ssl.VERIFY_DEFAULT
        self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        self.entry = self.entry.replace("http://", "https://")

    def close(self):
        self.store.close()
        super().close()

    def _send(self, call):
        path = call.target.partition("?")[0]
        if path == "/v1/oauth/tokens":
            return self._token({name: values[0] for name, values in parse_qs(call.body.decode()).items()})
        if call.headers.get("authorization", "").removeprefix("Bearer ") not in self.tokens:
            return error(401, f"not authorized: {call.headers.get('authorization')}")
        if path == "/v1/config":
            overrides = {"prefix": call.query["warehouse"]}
            return Answer.of_json({"defaults": {"s3.endpoint": self.store.url}, "overrides": overrides})
        if is_commit(call):
            CommitTableRequest.model_validate_json(call.body)
        elif call.method == "POST" and path.endswith("/tables"):
            CreateTableRequest.model_validate({"location": None} | json.loads(call.body))
        reply = self.seaweed.send(call.method, path, call.body)
        if reply.status_code != 200:
            return Answer(reply.status_code, reply.content)
        document = reply.json()
        if "metadata" in document and call.headers.get("x-iceberg-access-delegation") == "vended-credentials":
            wrong = {"s3.access-key-id": "for-another-prefix", "s3.secret-access-key": "dummy"}
            document["storage-credentials"] = [
                {"prefix": "s3://", "config": wrong},
                {"prefix": document["metadata"]["location"], "config": self.store.vend()},
                {"prefix": document["metadata"]["location"] + "-and-more", "config": wrong},
            ]
        return Answer.of_json(self._page(call, document))

    def _token(self, form):
        if (form["grant_type"], form["client_id"], form["client_secret"]) != (
            "client_credentials",
            "mover",
            CLIENT_SECRET,
        ):
            return Answer.of_json({"error": "invalid_client", "error_description": f"not {form['client_secret']}"}, 401)
        token = f"dummy-token-{uuid.uuid4().hex}-never-shown"
        self.tokens.add(token)
        return Answer.of_json({"access_token": token, "token_type": "bearer", "expires_in": 3600})

    def _page(self, call, document):
        if "namespaces" in document:
            parent = unquote(call.query["parent"]).split("\x1f") if "parent" in call.query else []
            document["namespaces"] = [levels for levels in document["namespaces"] if levels[:-1] == parent]
        for key in document.keys() & {"namespaces", "identifiers"}:
            at, items = int(call.query["pageToken"] or 0), document[key]
            return {key: items[at : at + 1], "next-page-token": str(at + 1) if at + 1 < len(items) else None}
        return document
