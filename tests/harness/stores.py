"""Object stores on one HTTP server each. They take only their own keys, within their limits and lifetimes."""

import base64
import email.parser
import fnmatch
import hashlib
import hmac
import json
import re
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self
from urllib.parse import parse_qsl, quote, unquote, urlsplit
from xml.etree import ElementTree
from xml.sax.saxutils import escape

from botocore.awsrequest import AWSRequest
from moto.core.botocore_stubber import BotocoreStubber

from harness.aloft import Aloft
from harness.clouds.aws_wire import MOTO_LOCK

Answer = tuple[int, dict[str, str], bytes]


@dataclass
class Call:
    method: str
    # As it was sent.
    target: str
    headers: dict[str, str]
    body: bytes

    @property
    def parts(self) -> list[str]:
        return [unquote(part) for part in urlsplit(self.target).path.split("/")[1:]]

    @property
    def query(self) -> dict[str, str]:
        return dict(parse_qsl(urlsplit(self.target).query, keep_blank_values=True))

    @property
    def form(self) -> dict[str, str]:
        return dict(parse_qsl(self.body.decode()))


def stamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class Store:
    # What no node may learn, and no log or record may hold.
    secret = "the-daemons-own-secret"

    def __init__(self) -> None:
        self.url = ""
        self.life_seconds = 3600
        # The ends of the short-lived keys that it has given.
        self.issued: dict[str, float] = {}
        self.refuses_writes = False
        self.piece_delay_seconds = 0.0
        self.may_write = threading.Event()
        self.may_write.set()
        self.violations: list[str] = []

    def answer(self, call: Call) -> Answer:
        raise NotImplementedError

    def outlive_keys(self) -> None:
        """Returns when all that it has given so far have expired."""
        time.sleep(max(0, max(self.issued.values()) - time.time()) + 0.1)

    def guard(self, aloft: Aloft) -> None:
        """Whatever is aimed elsewhere ends here, as a violation."""
        proxies = {"http_proxy": self.url, "https_proxy": self.url}
        aloft.environment |= proxies | {"no_proxy": f"{urlsplit(self.url).hostname},127.0.0.1"}

    @contextmanager
    def running(self, address: str = "127.0.0.1") -> Iterator[Self]:
        store = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def read_body(self) -> bytes:
                if "chunked" not in self.headers.get("transfer-encoding", ""):
                    return self.rfile.read(int(self.headers.get("content-length", 0)))
                body = b""
                while size := int(self.rfile.readline(), 16):
                    body += self.rfile.read(size + 2)[:-2]
                self.rfile.readline()
                return body

            def serve(self) -> None:
                headers = {name.lower(): value for name, value in self.headers.items()}
                call = Call(self.command, self.path, headers, self.read_body())
                try:
                    assert self.path.startswith("/"), "it was meant for another host"
                    status, extra, body = store.answer(call)
                except Exception as error:
                    store.violations.append(f"{call.method} {call.target}: {error!r}")
                    status, extra, body = 400, {}, b""
                self.send_response(status)
                extra = {name.lower(): value for name, value in extra.items()}
                if call.method != "HEAD" or "content-length" not in extra:
                    extra["content-length"] = str(len(body))
                for name, value in extra.items():
                    self.send_header(name, value)
                self.end_headers()
                for start in range(0, 0 if call.method == "HEAD" else len(body), 65536):
                    time.sleep(store.piece_delay_seconds if start else 0)
                    self.wfile.write(body[start : start + 65536])

            do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = do_CONNECT = serve

            def handle(self) -> None:
                with suppress(ConnectionError):
                    super().handle()

            def log_message(self, *_: Any) -> None:
                pass

        with ThreadingHTTPServer((address, 0), Handler) as server:
            self.url = f"http://{address}:{server.server_port}"
            threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
            try:
                yield self
            finally:
                self.may_write.set()
                server.shutdown()
        assert self.violations == []


class S3(Store):
    """moto's S3, behind an STS whose session policies it enforces."""

    key_id = "AKIADAEMON"

    def __init__(self) -> None:
        super().__init__()
        self.account = str(10**11 + secrets.randbelow(10**11))
        self.policies: dict[str, Any] = {}
        self.public: set[str] = set()
        self.gives_tokens = True
        # So many unsigned questions for a bucket's region are told to slow down.
        self.slowdowns = 0
        self.sts_calls: list[dict[str, str]] = []

    def connect(self, aloft: Aloft, **sections: Any) -> None:
        aloft.environment |= {"AWS_ACCESS_KEY_ID": self.key_id, "AWS_SECRET_ACCESS_KEY": self.secret}
        aloft.configure(aws={"endpoint": self.url}, **sections)
        self.guard(aloft)

    def sign_in_as_r2(self, aloft: Aloft) -> dict[str, Any]:
        """Returns its section of config.yaml."""
        keys = aloft.directory / "user/.cloudflare/r2.credentials"
        keys.parent.mkdir()
        keys.write_text(f"[r2]\naws_access_key_id = {self.key_id}\naws_secret_access_key = {self.secret}\n")
        return {"cloudflare": {"endpoint": self.url}}

    def moto(
        self, method: str, target: str, body: bytes = b"", headers: dict[str, str] | None = None
    ) -> Answer:
        sent = {name.title(): value for name, value in (headers or {}).items()}
        sent = {
            name: value for name, value in sent.items() if name not in ("Host", "Authorization", "Expect")
        }
        sent = {name.lower() if name.startswith("X-") else name: value for name, value in sent.items()}
        sent |= {"x-moto-account-id": self.account, "Content-Length": str(len(body)), "Authorization": "yes"}
        request = AWSRequest(method, f"https://s3.amazonaws.com{target}", sent, body)
        with MOTO_LOCK:
            answer = BotocoreStubber().process_request(request.prepare())
        assert answer is not None
        status, extra, said = answer
        return status, {k: str(v) for k, v in extra.items()}, said.encode() if isinstance(said, str) else said

    def bucket(self, **objects: str) -> str:
        """Makes one with a new name. In a key, `__` stands for `/`."""
        name = new_name()
        assert self.moto("PUT", f"/{name}")[0] == 200
        for key, text in objects.items():
            self.put(name, key.replace("__", "/"), text)
        return name

    def put(self, bucket: str, key: str, text: str) -> None:
        assert self.moto("PUT", f"/{bucket}/{quote(key)}", text.encode())[0] == 200

    def contents(self, bucket: str) -> dict[str, str] | None:
        status, _, listing = self.moto("GET", f"/{bucket}")
        keys = [one.text or "" for one in ElementTree.fromstring(listing).findall(".//{*}Key")]
        texts = {key: self.moto("GET", f"/{bucket}/{quote(key)}")[2].decode() for key in keys}
        return texts if status == 200 else None

    def answer(self, call: Call) -> Answer:
        signer = re.search(r"Credential=([^/]+)/\d+/[^/]+/(\w+)/", call.headers.get("authorization", ""))
        key, service = signer.groups() if signer else ("", "s3")
        if service == "sts":
            return self.sts(call.form)
        if self.slowdowns > 0 and call.method == "HEAD" and not key and len(call.parts) == 1:
            self.slowdowns -= 1
            return 503, {}, b""
        if call.method == "PUT":
            self.may_write.wait()
        if key in self.issued and time.time() > self.issued[key]:
            return 400, {}, b"<Error><Code>ExpiredToken</Code></Error>"
        if not self.allows(key, call) or (self.refuses_writes and call.method not in ("GET", "HEAD")):
            return 403, {}, b"<Error><Code>AccessDenied</Code><Message>Access Denied</Message></Error>"
        return self.moto(call.method, call.target, call.body, call.headers)

    def allows(self, key: str, call: Call) -> bool:
        bucket, *path = call.parts
        reads = call.method in ("GET", "HEAD")
        if key not in self.policies:
            return key == self.key_id or (not key and reads and bucket in self.public)
        assert call.headers["x-amz-security-token"] == f"session-of-{key}"
        if any(path):
            actions = [
                "s3:GetObject" if reads else "s3:DeleteObject" if call.method == "DELETE" else "s3:PutObject"
            ]
            actions += ["s3:PutObjectAcl"] * ("x-amz-acl" in call.headers)
        else:
            actions = ["s3:ListBucket" if reads else "s3:ChangeBucket"]
        arn = "/".join([f"arn:aws:s3:::{bucket}", *filter(None, path)])
        rules = [rule for rule in self.policies[key]["Statement"] if fnmatch.fnmatch(arn, rule["Resource"])]
        return all(any(action in rule["Action"] for rule in rules) for action in actions)

    def sts(self, form: dict[str, str]) -> Answer:
        self.sts_calls.append(form)
        action = form["Action"]
        said = f"<Account>{self.account}</Account><Arn>arn:aws:iam::{self.account}:user/me</Arn>"
        if action != "GetCallerIdentity":
            if not self.gives_tokens:
                return 403, {}, b"<ErrorResponse><Error><Code>AccessDenied</Code></Error></ErrorResponse>"
            key = self.key_id
            end = int(time.time()) + (self.life_seconds if "Policy" in form else 3600)
            if "Policy" in form:
                assert len(form["Policy"]) <= 2048
                key = f"ASIA{secrets.token_hex(8)}"
                self.policies[key] = json.loads(form["Policy"])
                self.issued[key] = end
            said = (
                f"<Credentials><AccessKeyId>{key}</AccessKeyId><SecretAccessKey>secret-of-{key}</SecretAccessKey>"
                f"<SessionToken>session-of-{key}</SessionToken><Expiration>{stamp(end)}</Expiration></Credentials>"
            )
        return (
            200,
            {},
            f"<{action}Response><{action}Result>{said}</{action}Result></{action}Response>".encode(),
        )


def new_name() -> str:
    return f"bucket-{secrets.token_hex(4)}"


@dataclass
class Blob:
    data: bytes
    metadata: dict[str, str] = field(default_factory=dict)

    @property
    def md5(self) -> str:
        return base64.b64encode(hashlib.md5(self.data).digest()).decode()

    def download(self, wanted: str | None) -> Answer:
        first, last = re.findall(r"(\d+)-(\d*)", wanted or "0-")[0]
        piece = self.data[int(first) : int(last) + 1 if last else None]
        span = {"content-range": f"bytes {first}-{int(first) + len(piece) - 1}/{len(self.data)}"}
        return (206, span, piece) if wanted else (200, {}, piece)


class SimpleStore(Store):
    """Only as much of a vendor's API as rclone uses for small files."""

    def __init__(self) -> None:
        super().__init__()
        self.buckets: dict[str, dict[str, Blob]] = {}

    def contents(self, bucket: str) -> dict[str, str] | None:
        found = self.buckets.get(bucket)
        return None if found is None else {key: blob.data.decode() for key, blob in found.items()}

    def listing(self, bucket: str, query: dict[str, str]) -> tuple[list[str], list[str]]:
        """Keys and prefixes."""
        prefix = query.get("prefix", "")
        keys = sorted(key for key in self.buckets[bucket] if key.startswith(prefix))
        deeper = {key for key in keys if query.get("delimiter") and "/" in key[len(prefix) :]}
        prefixes = {key[: key.index("/", len(prefix)) + 1] for key in deeper}
        return [key for key in keys if key not in deeper], sorted(prefixes)


class Gcs(SimpleStore):
    def __init__(self) -> None:
        super().__init__()
        self.boundaries: dict[str, Any] = {}

    def connect(self, aloft: Aloft) -> None:
        user = {
            "type": "authorized_user",
            "client_id": "a",
            "client_secret": "b",
            "refresh_token": self.secret,
        }
        keys = aloft.directory / "user/.config/gcloud/application_default_credentials.json"
        keys.parent.mkdir(parents=True)
        keys.write_text(json.dumps(user))
        aloft.environment["GOOGLE_CLOUD_PROJECT"] = "my-project"
        aloft.configure(gcp={"endpoint": self.url})
        self.guard(aloft)

    def answer(self, call: Call) -> Answer:
        said = self.token(call.form) if call.parts[-1] == "token" else self.storage(call)
        if isinstance(said, int):
            error = {"code": said, "message": "no", "errors": [{"reason": "no", "message": "no"}]}
            return said, {}, b"" if said == 204 else json.dumps({"error": error}).encode()
        return said if isinstance(said, tuple) else (200, {}, json.dumps(said).encode())

    def token(self, form: dict[str, str]) -> Any:
        if form["grant_type"] == "refresh_token":
            assert form["refresh_token"] == self.secret
            return {"access_token": f"token-of-{self.secret}", "expires_in": 3600}
        assert form["subject_token"] == f"token-of-{self.secret}"
        token = secrets.token_hex(8)
        (self.boundaries[token],) = json.loads(form["options"])["accessBoundary"]["accessBoundaryRules"]
        self.issued[token] = time.time() + self.life_seconds
        return {"access_token": token, "expires_in": self.life_seconds}

    def storage(self, call: Call) -> Any:
        bucket, _, key = [*call.parts[call.parts.index("b") + 1 :], "", "", ""][:3]
        token = call.headers.get("authorization", "").removeprefix("Bearer ")
        if token != f"token-of-{self.secret}":
            if time.time() > self.issued.get(token, 0):
                return 401
            rule = self.boundaries[token]
            may_write = rule["availablePermissions"] == ["inRole:roles/storage.objectUser"]
            if (
                not rule["availableResource"].endswith(f"/buckets/{bucket}")
                or (call.method != "GET") > may_write
            ):
                return 403
        if not bucket:
            assert call.query["project"] == "my-project"
            self.buckets[json.loads(call.body)["name"]] = {}
            return {}
        if bucket not in self.buckets or (key and key not in self.buckets[bucket]):
            return 404
        objects = self.buckets[bucket]
        if call.method == "DELETE":
            objects.pop(key) if key else self.buckets.pop(bucket)
            return 204
        if call.method == "POST":
            head = f"content-type: {call.headers['content-type']}\r\n\r\n".encode()
            parts: Any = email.parser.BytesParser().parsebytes(head + call.body).get_payload()
            facts = json.loads(parts[0].get_payload())
            key = facts["name"]
            objects[key] = Blob(parts[1].get_payload(decode=True), facts.get("metadata", {}))
        if call.query.get("alt") == "media":
            return objects[key].download(call.headers.get("range"))
        if key:
            return self.describe(bucket, key)
        keys, prefixes = self.listing(bucket, call.query)
        return {"items": [self.describe(bucket, one) for one in keys], "prefixes": prefixes}

    def describe(self, bucket: str, key: str) -> dict[str, Any]:
        blob = self.buckets[bucket][key]
        link = f"{self.url}/storage/v1/b/{bucket}/o/{quote(key, safe='')}?alt=media"
        facts = {"name": key, "size": str(len(blob.data)), "md5Hash": blob.md5, "metadata": blob.metadata}
        return facts | {"updated": stamp(0), "mediaLink": link}


class AzureBlobs(SimpleStore):
    account = "myaccount"
    key = base64.b64encode(Store.secret.encode()).decode()
    date = "Tue, 01 Jan 2019 00:00:00 GMT"

    def __init__(self) -> None:
        super().__init__()
        self.acls: dict[str, bytes] = {}
        self.blocks: dict[str, bytes] = {}

    def connect(self, aloft: Aloft) -> None:
        aloft.environment |= {"AZURE_STORAGE_ACCOUNT": self.account, "AZURE_STORAGE_KEY": self.key}
        aloft.configure(azure={"endpoint": self.url})
        self.guard(aloft)

    def policies(self, container: str) -> dict[str, str]:
        """When each ends."""
        listed = ElementTree.fromstring(self.acls.get(container, b"<SignedIdentifiers/>"))
        return {one.findtext("Id", ""): one.findtext("AccessPolicy/Expiry", "") for one in listed}

    def sign(self, lines: list[str]) -> str:
        return base64.b64encode(
            hmac.digest(self.secret.encode(), "\n".join(lines).encode(), "sha256")
        ).decode()

    def signature_for(self, query: dict[str, str], container: str) -> str:
        def fields(names: str) -> list[str]:
            return [query.get(name, "") for name in names.split()]

        if "ss" in query:
            return self.sign([self.account, *fields("sp ss srt st se sip spr sv ses"), ""])
        rest = fields("si sip spr sv sr snapshot ses rscc rscd rsce rscl rsct")
        return self.sign([*fields("sp st se"), f"/blob/{self.account}/{container}", *rest])

    def authorization_for(self, call: Call) -> str:
        usual = (
            "content-encoding content-language content-length content-md5 content-type date if-modified-since"
        )
        names = f"{usual} if-match if-none-match if-unmodified-since range".split()
        lines = [call.method, *(call.headers.get(name, "") for name in names)]
        lines += sorted(f"{name}:{value}" for name, value in call.headers.items() if name.startswith("x-ms-"))
        lines += [f"/{self.account}{urlsplit(call.target).path}", *sorted(map(":".join, call.query.items()))]
        return f"SharedKey {self.account}:{self.sign(lines)}"

    def manage(self, call: Call) -> Any:
        """The login and the Resource Manager."""
        accounts = "providers/Microsoft.Storage/storageAccounts"
        own = f"/subscriptions/mine/resourceGroups/any/{accounts}/{self.account}"
        return {
            "POST /mine/oauth2/v2.0/token": {"access_token": "token"},
            f"GET /subscriptions/mine/{accounts}": {"value": [{"id": own, "name": self.account}]},
            f"POST {own}/listKeys": {"keys": [{"value": self.key}]},
        }[f"{call.method} {urlsplit(call.target).path}"]

    def answer(self, call: Call) -> Answer:
        if call.parts[0] != self.account:
            return 200, {}, json.dumps(self.manage(call)).encode()
        _, container, *path = call.parts
        query = call.query
        if query.get("comp") == "acl":
            assert call.headers["authorization"] == self.authorization_for(call)
            if call.method == "PUT":
                self.acls[container] = call.body
            return (
                200,
                {},
                self.acls.get(container, b"<SignedIdentifiers />") if call.method == "GET" else b"",
            )
        end = self.policies(container).get(query["si"], "") if "si" in query else query["se"]
        if query["sig"] != self.signature_for(query, container) or end < stamp(time.time()):
            return self.error(403, "AuthenticationFailed")
        if call.method in ("PUT", "DELETE") and ("w" not in query["sp"] or not ("ss" in query or path)):
            return self.error(403, "AuthorizationPermissionMismatch")
        if not path and call.method == "PUT":
            self.buckets.setdefault(container, {})
            return 201, {}, b""
        if container not in self.buckets:
            return self.error(404, "ContainerNotFound")
        if path:
            return self.blob(call, self.buckets[container], "/".join(path))
        if call.method == "DELETE":
            del self.buckets[container]
            return 202, {}, b""
        keys, prefixes = self.listing(container, query)
        items = [self.describe(key, self.buckets[container][key]) for key in keys]
        items += [f"<BlobPrefix><Name>{escape(one)}</Name></BlobPrefix>" for one in prefixes]
        listed = f"<EnumerationResults><Blobs>{''.join(items)}</Blobs><NextMarker/></EnumerationResults>"
        return 200, {"content-type": "application/xml"}, listed.encode()

    def blob(self, call: Call, objects: dict[str, Blob], key: str) -> Answer:
        if call.method == "PUT":
            if call.query.get("comp") == "block":
                self.blocks[key + call.query["blockid"]] = call.body
            elif call.query.get("comp") == "blocklist":
                objects[key] = Blob(
                    b"".join(self.blocks[f"{key}{one.text}"] for one in ElementTree.XML(call.body))
                )
            else:
                objects[key] = Blob(call.body)
            return 201, {}, b""
        if key not in objects:
            return self.error(404, "BlobNotFound")
        status, headers, data = objects[key].download(call.headers.get("x-ms-range"))
        return status, headers | {"last-modified": self.date, "x-ms-blob-type": "BlockBlob"}, data

    def describe(self, key: str, blob: Blob) -> str:
        facts = f"<Last-Modified>{self.date}</Last-Modified><Content-Length>{len(blob.data)}</Content-Length>"
        facts += f"<Content-Type>text/plain</Content-Type><Content-MD5>{blob.md5}</Content-MD5>"
        return f"<Blob><Name>{escape(key)}</Name><Properties>{facts}</Properties></Blob>"

    @staticmethod
    def error(status: int, code: str) -> Answer:
        return (
            status,
            {"x-ms-error-code": code},
            f"<Error><Code>{code}</Code><Message>no</Message></Error>".encode(),
        )
