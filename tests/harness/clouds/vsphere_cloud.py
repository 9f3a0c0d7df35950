"""Two vCenters: a proxy before vcsim, which adds what that lacks and runs its machines on the lab's hosts."""

import base64
import json
from collections.abc import Callable
from dataclasses import dataclass
from xml.etree.ElementTree import Element
from xml.sax.saxutils import escape

from harness.clouds.fake import Call, Can, Fault, Machine, Reply, Request, Verb
from harness.clouds.hosted import Account, Boot, HostedCloud, Json, Server, State
from harness.clouds.vsphere_sim import (
    HEADERS,
    XSI_TYPE,
    Simulator,
    envelope,
    fragment,
    part,
    payload_of,
    program,
    text_of,
)
from harness.ssh_lab import SshLab

VERBS = {
    "CloneVM_Task": Verb.CREATE,
    "ShutdownGuest": Verb.STOP,
    "PowerOnVM_Task": Verb.START,
    "Destroy_Task": Verb.TERMINATE,
}
READS = {"RetrieveServiceContent", "RetrievePropertiesEx", "FindChild"}
# As Docker's bridge would be: reported by the guest, and of no adapter. No host of the lab has it.
BRIDGE_ADDRESS = "198.18.255.254"


@dataclass(frozen=True)
class Cause:
    """A fault of the API."""

    kind: str
    message: str
    fields: str = ""


NO_MEMORY = Cause(
    "InsufficientMemoryResourcesFault",
    "The available Memory resources in the parent resource pool are insufficient for the operation.",
    "<unreserved>0</unreserved><requested>1</requested>",
)
NO_LICENCE = Cause("VmLimitLicense", "The limit on licensed virtual machines is reached.", "<limit>1</limit>")
NO_SESSION = Cause(
    "NotAuthenticated",
    "The session is not authenticated.",
    '<object type="Folder">group-d1</object><privilegeId>System.View</privilegeId>',
)
SPENT_TOKEN = Cause("InvalidProperty", "The token is not known.", "<name>token</name>")
WRONG_PASSWORD = Cause("InvalidLogin", "Cannot complete login due to an incorrect user name or password.")


class FakeVsphere(HostedCloud):
    name = "vsphere"
    can = frozenset({Can.STOP, Can.PAGE})
    regions = ("a.vcenter.test", "b.vcenter.test")
    # The hosts' inventory is all the catalog there is.
    catalog = ""

    def __init__(self, lab: SshLab) -> None:
        super().__init__(lab)
        program()
        # While it is set, a clone's task goes on running.
        self.clones_slowly = False
        # Whether vCenter's own power-on at the end of a clone fails.
        self.leaves_clones_off = False
        self.has_tools = True
        # FindChild misses each machine, until a clone has met its name.
        self.finds_nothing_until_refused = False
        # May change each object of a property collector's answer.
        self.tamper: Callable[[Element], None] = lambda _: None
        # How a task says that there is no capacity.
        self.no_room = NO_MEMORY
        self._simulators: dict[str, Simulator] = {}
        self._sessions: dict[str, Account] = {}
        self._expired: list[str] = []
        # The tasks that vcsim does not have, and a test of whether each still runs.
        self._tasks: dict[str, tuple[Cause | str, Callable[[], bool]]] = {}
        # By cookie and token. Each is handed out once.
        self._pages: dict[tuple[str, str], list[Element]] = {}

    def simulator(self, region: str) -> Simulator:
        if region not in self._simulators:
            self._simulators[region] = Simulator(self.regions.index(region))
        return self._simulators[region]

    def close(self) -> None:
        try:
            super().close()
        finally:
            for simulator in self._simulators.values():
                simulator.close()

    def entries(self, account: Account) -> list[Json]:
        login = {"username": f"{account.id}@vsphere.local", "password": f"<&{account.key}"}
        return [{"name": region, **login, "clusters": [{"name": "DC0_C0"}]} for region in self.regions]

    def credential_files(self, account: Account) -> dict[str, str]:
        return {".vsphere/credential.yaml": json.dumps({"vcenters": self.entries(account)})}

    def secrets(self) -> list[str]:
        cookies = [*self._sessions, *self._expired]
        return [*super().secrets(), *(cookie.partition("=")[2].strip('"') for cookie in cookies)]

    def expire_sessions(self) -> None:
        with self.lock:
            self._expired += self._sessions
            self._sessions.clear()

    def classify(self, request: Request) -> Call:
        method = payload_of(request.body)
        paths = [path.text for path in method.iter("pathSet")]
        is_listing = "config.instanceUuid" in paths or method.findtext("token", "").startswith("listing")
        verb = Verb.LIST if is_listing else VERBS.get(method.tag, Verb.OTHER)
        return Call(verb, method.tag, request.headers["host"])

    def refuse(self, fault: Fault, request: Request) -> Reply:
        call = self.classify(request)
        match fault:
            case Fault.THROTTLED:
                return Reply(429, b"local_rate_limited", {"Content-Type": "text/plain"})
            case Fault.BAD_CREDENTIALS if call.action == "RetrieveServiceContent":
                return self.serve(request, call)
            case Fault.BAD_CREDENTIALS:
                return self._fault(call, WRONG_PASSWORD if call.action == "Login" else NO_SESSION)
            case _:
                return self._task(call, self.no_room if fault == Fault.NO_CAPACITY else NO_LICENCE)

    def serve(self, request: Request, call: Call) -> Reply:
        assert (request.method, request.path) == ("POST", "/sdk")
        assert request.headers["soapaction"].strip('"').startswith("urn:vim25/")
        assert f'<{call.action} xmlns="urn:vim25"'.encode() in request.body
        simulator, method = self.simulator(call.region), payload_of(request.body)
        simulator.check(method, call.action)
        cookie = request.headers.get("cookie", "")
        if call.action == "Login":
            return self._login(request, call, method)
        if cookie not in self._sessions:
            # vcsim refuses it in its own way, but knows nothing of our tasks and pages.
            if method.findtext(".//obj") in self._tasks or method.find("token") is not None:
                return self._fault(call, NO_SESSION)
            return simulator.post("/sdk", request.body)
        if call.action == "ContinueRetrievePropertiesEx":
            rest = self._pages.pop((cookie, method.findtext("token", "")), None)
            return self._page(call, cookie, rest) if rest else self._fault(call, SPENT_TOKEN)
        if (task := method.findtext(".//obj", "")) in self._tasks:
            return self._page(call, cookie, [self._task_object(task)])

        def forward() -> Reply:
            return simulator.post("/sdk", request.body, cookie)

        if call.action == "FindChild" and self.finds_nothing_until_refused:
            return Reply(200, envelope(Element("FindChildResponse")), dict(HEADERS))
        if call.action in READS:
            return self._read(call, forward(), cookie)
        assert self._sessions[cookie] is self.account, "it acted as another account"
        if call.action == "CloneVM_Task":
            return self._clone(call, method)
        server = self.account.servers.get(method.findtext("_this", ""))
        assert server or method.findtext("_this") in self.destroyed, (
            "it touched a machine that is not its own"
        )
        return self._switch(call, server, forward) if server else forward()

    def plant_copy(self, machine: Machine, replacing: dict[str, str]) -> Machine:
        with self.lock:
            text = (self.destroyed | self.account.servers)[machine.id].order["request"]
            for old, new in replacing.items():
                text = text.replace(old, new)
            method = fragment(text)
            configuration = part(method, "spec/config")
            configuration.remove(part(configuration, "instanceUuid"))
            return self._make(machine.region, method).machine()

    def on_removal(self, server: Server) -> None:
        simulator = self.simulator(server.region)
        simulator.call("PowerOffVM_Task", server.id)
        simulator.run("Destroy_Task", server.id)

    def _login(self, request: Request, call: Call, method: Element) -> Reply:
        given = method.findtext("userName"), method.findtext("password")
        for account in self.account, self.other_account:
            if any(given == (one["username"], one["password"]) for one in self.entries(account)):
                reply = self.simulator(call.region).post("/sdk", request.body)
                self._sessions[reply.headers["Set-Cookie"].partition(";")[0]] = account
                return reply
        return self._fault(call, WRONG_PASSWORD)

    def _clone(self, call: Call, method: Element) -> Reply:
        label = method.findtext("name", "")
        assert len(label) < 80, "a machine's name has fewer than 80 characters"
        for other in self.account.servers.values():
            if (other.region, other.order["label"]) == (call.region, label):
                self.finds_nothing_until_refused = False
                fields = f'<name>{label}</name><object type="VirtualMachine">{other.id}</object>'
                return self._task(call, Cause("DuplicateName", f"The name '{label}' already exists.", fields))
        if method.find(f".//device[@{XSI_TYPE}='VirtualPCIPassthrough']") is not None:
            assert method.findtext(".//memoryReservationLockedToMax") == "true", "passthrough pins all memory"
        server = self._make(call.region, method)
        if self.lags:
            self.hidden.add(server.id)
        if method.findtext("spec/powerOn") == "true" and not self.leaves_clones_off:
            self.simulator(call.region).run("PowerOnVM_Task", server.id)
            self._boot(server)
        return self._task(call, server.id, lambda: self.clones_slowly)

    def _make(self, region: str, method: Element) -> Server:
        """vcsim's clone ignores the host and most of the configuration, so further tasks apply them."""
        simulator, label = self.simulator(region), method.findtext("name", "")
        made = simulator.run("CloneVM_Task", method.findtext("_this", ""), "".join(map(text_of, method[1:])))
        rest = [one for one in part(method, "spec/config") if one.tag not in ("deviceChange", "extraConfig")]
        simulator.run("ReconfigVM_Task", made, f"<spec>{''.join(map(text_of, rest))}</spec>")
        simulator.run("RelocateVM_Task", made, f"<spec>{text_of(part(method, 'spec/location/host'))}</spec>")
        options = {one.findtext("key"): one.findtext("value") for one in method.iter("extraConfig")}
        order = {"label": label, "request": text_of(method), "options": options}
        server = self.account.servers[made] = Server(
            made, label.rpartition("-")[0], region, order, State.STOPPED
        )
        return server

    def _boot(self, server: Server) -> None:
        if server.host:
            return self.resume(server)
        options = server.order["options"]
        assert options["guestinfo.userdata.encoding"] == options["guestinfo.metadata.encoding"] == "base64"
        assert json.loads(base64.b64decode(options["guestinfo.metadata"]))["instance-id"]
        self.rent(
            self.account, server, Boot(user_data=base64.b64decode(options["guestinfo.userdata"]).decode())
        )

    def _switch(self, call: Call, server: Server, forward: Callable[[], Reply]) -> Reply:
        is_on = self.simulator(call.region).read(server.id, "runtime.powerState").text == "poweredOn"
        match call.action:
            case "Destroy_Task" if not is_on:
                self.destroy(server)
                return self._task(call, "", lambda: server.id in self.account.servers)
            case "ShutdownGuest" if is_on and not self.has_tools:
                return self._fault(call, Cause("ToolsUnavailable", "VMware Tools is not running."))
            case "ShutdownGuest" | "PowerOffVM_Task" if is_on:
                self.halt(server)
            case "PowerOnVM_Task" if not is_on:
                self._boot(server)
        return forward()

    def _read(self, call: Call, reply: Reply, cookie: str) -> Reply:
        if call.action != "RetrievePropertiesEx" or reply.status != 200:
            return reply
        unseen = self.hidden if call.verb == Verb.LIST else set()
        if self._sessions[cookie] is not self.account:
            unseen = set(self.account.servers)
        objects = [one for one in payload_of(reply.body).iter("objects") if one.findtext("obj") not in unseen]
        for one in objects:
            self._show_guest(one)
            self.tamper(one)
        return self._page(call, cookie, objects)

    def _show_guest(self, content: Element) -> None:
        """Only the lab's addresses are shown, and a machine is on until its host has stopped."""
        server = self.account.servers.get(content.findtext("obj", ""))
        for each in content.findall("propSet"):
            path, value = each.findtext("name", ""), part(each, "val")
            assert path == "guest.net" or not path.startswith(("guest", "summary.guest")), path
            if path == "guest.net":
                del value[:]
                adapters = [(BRIDGE_ADDRESS, -1), (server.address, 4000)] if server and server.address else []
                value.extend(
                    fragment(
                        f"<GuestNicInfo><ipAddress>{address}</ipAddress><connected>true</connected>"
                        f"<deviceConfigId>{key}</deviceConfigId></GuestNicInfo>"
                    )
                    for address, key in adapters
                )
            if path == "runtime.powerState" and server and server.state == State.STOPPING:
                value.text = "poweredOn"

    def _page(self, call: Call, cookie: str, objects: list[Element]) -> Reply:
        """vcsim has no pages."""
        page = Element("returnval")
        if rest := objects[self.page_size :]:
            token = f"{'listing' if call.verb == Verb.LIST else 'page'}-{len(self.calls)}"
            self._pages[cookie, token] = rest
            page.append(fragment(f"<token>{token}</token>"))
        page.extend(objects[: self.page_size])
        self.simulator(call.region).check(page, "RetrieveResult")
        response = Element(f"{call.action}Response")
        response.extend([page] if objects else [])
        return Reply(200, envelope(response), dict(HEADERS))

    def _fault(self, call: Call, cause: Cause) -> Reply:
        detail = f'<{cause.kind}Fault xsi:type="{cause.kind}">{cause.fields}</{cause.kind}Fault>'
        self.simulator(call.region).check(fragment(detail), cause.kind)
        words = f"<faultcode>ServerFaultCode</faultcode><faultstring>{escape(cause.message)}</faultstring>"
        return Reply(
            500, envelope(fragment(f"<Fault>{words}<detail>{detail}</detail></Fault>")), dict(HEADERS)
        )

    def _task(self, call: Call, outcome: Cause | str, runs: Callable[[], bool] = lambda: False) -> Reply:
        """Its outcome is a fault, the id of a machine, or empty."""
        task = f"task-own-{len(self._tasks)}"
        self._tasks[task] = outcome, runs
        response = f'<{call.action}Response><returnval type="Task">{task}</returnval></{call.action}Response>'
        return Reply(200, envelope(fragment(response)), dict(HEADERS))

    def _task_object(self, task: str) -> Element:
        outcome, runs = self._tasks[task]
        if runs():
            state, end = "running", ""
        elif isinstance(outcome, Cause):
            cause = f'<fault xsi:type="{outcome.kind}">{outcome.fields}</fault>'
            words = f"<localizedMessage>{escape(outcome.message)}</localizedMessage>"
            state, end = "error", f"<error>{cause}{words}</error>"
        else:
            result = f'<result xsi:type="ManagedObjectReference" type="VirtualMachine">{outcome}</result>'
            state, end = "success", result if outcome else ""
        return fragment(
            f'<objects><obj type="Task">{task}</obj><propSet><name>info</name><val xsi:type="TaskInfo">'
            f'<key>{task}</key><task type="Task">{task}</task><descriptionId>VirtualMachine</descriptionId>'
            f"<state>{state}</state><cancelled>false</cancelled><cancelable>false</cancelable>{end}"
            '<reason xsi:type="TaskReasonSystem"/><queueTime>2026-01-01T00:00:00Z</queueTime>'
            "<eventChainId>1</eventChainId></val></propSet></objects>"
        )
