"""What all of OCI's services share: keys, regions, compartments, pages and retry tokens."""

import json
import secrets
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, ClassVar

from harness.clouds import oci_sdk
from harness.clouds.fake import Call, Fault, Reply, Request
from harness.clouds.hosted import Account, Json
from harness.clouds.rest import Asked, RefusalError, RestCloud, body_of, path_of, query_of, route
from harness.ssh_lab import SshLab

# The tenancy's names for them.
DOMAINS = {
    "us-phoenix-1": ["Uocm:PHX-AD-1", "Uocm:PHX-AD-2"],
    "eu-frankfurt-1": ["Uocm:EU-FRANKFURT-1-AD-1"],
}


def ocid(kind: str) -> str:
    return f"ocid1.{kind}.oc1..aaaa{secrets.token_hex(12)}"


def tenancy_of(account: Account) -> str:
    return f"ocid1.tenancy.oc1..{account.id}"


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def refusal(status: int, code: str, message: str) -> RefusalError:
    return RefusalError(status, {"code": code, "message": message})


def absent() -> RefusalError:
    return refusal(404, "NotAuthorizedOrNotFound", "Authorization failed or requested resource not found.")


def shown(item: Json) -> Json:
    """Without what the fake keeps for itself."""
    return {key: value for key, value in item.items() if not key.startswith("_")}


class OciTenancy(RestCloud):
    base = oci_sdk.BASE
    refusals: ClassVar[dict[Fault, tuple[int, Any]]] = {
        Fault.NO_CAPACITY: (500, {"code": "InternalError", "message": "Out of host capacity."}),
        Fault.NO_QUOTA: (
            400,
            {
                "code": "LimitExceeded",
                "message": "The following service limits were exceeded: gpu-a10-count.",
            },
        ),
        Fault.BAD_CREDENTIALS: (401, {"code": "NotAuthenticated", "message": "Failed to verify {key}"}),
        Fault.THROTTLED: (429, {"code": "TooManyRequests", "message": "Too many requests for the user"}),
        Fault.TIMED_OUT: (409, {"code": "ExternalServerIncorrectState", "message": "Timed out."}),
    }

    def __init__(self, lab: SshLab) -> None:
        super().__init__(lab)
        oci_sdk.operations()
        self.subscribed = list(DOMAINS)
        self.compartments = {tenancy_of(self.account), tenancy_of(self.other_account)}
        # The calls that no policy allows, as `GET /vcns`.
        self.denied: set[str] = set()
        self.session_token = f"session{secrets.token_hex(16)}"
        self._keys: dict[str, oci_sdk.ApiKey] = {}
        self._by_retry_token: dict[str, tuple[Json, Json]] = {}

    def key_of(self, account: Account) -> oci_sdk.ApiKey:
        with self.lock:
            if account.key not in self._keys:
                self._keys[account.key] = oci_sdk.ApiKey(account.key)
            return self._keys[account.key]

    def credential_files(self, account: Account) -> dict[str, str]:
        key = self.key_of(account)
        key_file = f".oci/{key.fingerprint.replace(':', '')}.pem"
        return {
            key_file: key.pem,
            ".oci/config": f"[DEFAULT]\nuser=ocid1.user.oc1..{account.id}\nfingerprint={key.fingerprint}\n"
            f"key_file=~/{key_file}\npass_phrase={account.key}\ntenancy={tenancy_of(account)}\n"
            f"region={self.regions[0]}\n",
        }

    def secrets(self) -> list[str]:
        lines_of_keys = [key.pem.splitlines()[5] for key in self._keys.values()]
        return [*super().secrets(), *lines_of_keys, self.session_token]

    def account_of(self, request: Request) -> Account | None:
        assert self.region_of(request) in self.subscribed, "it called a region that it cannot use"
        key_id = oci_sdk.signature_in(request.headers["authorization"])["keyId"]
        for account in self.account, self.other_account:
            if (key := self._keys.get(account.key)) and key_id in (
                f"{tenancy_of(account)}/ocid1.user.oc1..{account.id}/{key.fingerprint}",
                f"ST${self.session_token}",
            ):
                key.check_signature(request)
                return account
        return None

    def region_of(self, request: Request) -> str:
        return request.headers["opc-client-info"].removeprefix("aloft/")

    def check_request(self, request: Request) -> None:
        oci_sdk.check_request(request, path_of(request), query_of(request), body_of(request))

    def check_reply(self, request: Request, status: int, body: Any) -> None:
        oci_sdk.check_reply(request.method, path_of(request), status, body)

    def serve(self, request: Request, call: Call) -> Reply:
        compartment = ((body_of(request) or {}) | query_of(request)).get("compartmentId")
        if call.action in self.denied or compartment not in {None, *self.compartments}:
            return self.reply(request, 404, absent().body)
        return super().serve(request, call)

    def page(self, asked: Asked, items: list[Json]) -> Reply:
        """Of those that the query's filters let through."""
        filters = {key: asked.query[key] for key in ("compartmentId", "vcnId") if key in asked.query}
        region = self.region_of(asked.request)
        kept = [
            shown(item)
            for item in items
            if item.get("_region", region) == region
            and all(item.get(key) in (value, None) for key, value in filters.items())
        ]
        first = int(asked.query.get("page", "at+/=0").removeprefix("at+/="))
        last = first + min(self.page_size, int(asked.query["limit"]))
        reply = self.reply(asked.request, 200, kept[first:last])
        if last < len(kept):
            reply.headers["opc-next-page"] = f"at+/={last}"
        return reply

    def once(self, asked: Asked, make: Callable[[], Json], exists: Callable[[str], bool]) -> Json:
        """A retry token repeats its first reply, for as long as what that made exists."""
        token = asked.request.headers["opc-retry-token"]
        if token not in self._by_retry_token:
            self._by_retry_token[token] = asked.body, json.loads(json.dumps(shown(make())))
        body, made = self._by_retry_token[token]
        assert body == asked.body, "a retry token came with another request"
        if not exists(made["id"]):
            raise refusal(409, "InvalidatedRetryToken", "The retry token has been invalidated.")
        return made

    @route("GET /tenancies/{id}/regionSubscriptions")
    def list_subscriptions(self, asked: Asked, tenancy: str) -> list[Json]:
        assert tenancy == tenancy_of(asked.account)
        return [
            {"regionKey": name[3:6].upper(), "regionName": name, "status": "READY", "isHomeRegion": i == 0}
            for i, name in enumerate(self.subscribed)
        ]

    @route("GET /availabilityDomains")
    def list_domains(self, asked: Asked) -> list[Json]:
        return [{"name": name} for name in DOMAINS[self.region_of(asked.request)]]
