openapi: 3.1.0
info:
  title: aloft
  version: "1"
  description: |
    HTTP/1.1 on aloftd's Unix socket, where the caller is the Unix user at the other end; or over TCP, with the
    header `Authorization: Bearer TOKEN`, without which the answer is 401. docs/team.md says what each role may do
    with whose work, and in which workspaces.

    Replies may gain fields. Unknown fields and parameters in a request are errors. A JSON body holds at
    most 8 MiB. A 503 means that the same call may work shortly.

    Strings may stand for any bytes: a byte that is not part of valid UTF-8 travels as the character
    U+EF00 plus its value, and so does each byte of a real character from U+EF80 to U+EFFF.

    A stream has one JSON value a line. Empty lines only keep it alive.
paths:
  /healthz:
    get:
      summary: Whether the actors answer, and their writes reach the disk; it needs no token
      responses:
        "200":
          description: They do.
          content:
            application/json:
              schema: {type: object, required: [ok], properties: {ok: {const: true}}}
        default: {$ref: "#/components/responses/Error"}
  /metrics:
    get:
      summary: Figures for Prometheus, of what the caller may see
      responses:
        "200":
          description: docs/daemon.md lists them.
          content:
            text/plain:
              schema: {type: string}
        default: {$ref: "#/components/responses/Error"}
  /dashboard:
    get:
      summary: The dashboard, with no token
      responses:
        "200":
          description: The file.
          content:
            "*/*":
              schema: {type: string}
        default: {$ref: "#/components/responses/Error"}
  /dashboard/{file}:
    parameters:
      - {name: file, in: path, required: true, schema: {type: string}}
    get:
      summary: One of its files, with no token
      responses:
        "200":
          description: The file.
          content:
            "*/*":
              schema: {type: string}
        default: {$ref: "#/components/responses/Error"}
  /v1/daemon:
    get:
      summary: Describe the daemon
      responses:
        "200": {$ref: "#/components/responses/Daemon"}
        default: {$ref: "#/components/responses/Error"}
  /v1/daemon/stop:
    post:
      summary: Stop the daemon, and leave jobs running (admins)
      responses:
        "200": {$ref: "#/components/responses/Daemon"}
        default: {$ref: "#/components/responses/Error"}
  /v1/daemon/resume:
    post:
      summary: Let a daemon whose state was copied or restored act (admins)
      responses:
        "200": {$ref: "#/components/responses/Daemon"}
        default: {$ref: "#/components/responses/Error"}
  /v1/daemon/backups:
    post:
      summary: Take a backup (root and the daemon's user)
      responses:
        "200":
          description: An archive to unpack in an empty home. If the reply is cut, it is not whole.
          content:
            application/x-tar:
              schema: {type: string}
        default: {$ref: "#/components/responses/Error"}
  /v1/identity:
    get:
      summary: Say who the caller is
      responses:
        "200":
          description: The caller.
          content:
            application/json:
              schema: {type: object, required: [name, role], properties: {name: {type: string}, role: {$ref: "#/components/schemas/Role"}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/users:
    get:
      summary: List users; for one whose role is user, only themselves
      responses:
        "200":
          description: By name.
          content:
            application/json:
              schema: {type: array, items: {$ref: "#/components/schemas/User"}}
        default: {$ref: "#/components/responses/Error"}
  /v1/users/{name}:
    parameters:
      - {name: name, in: path, required: true, schema: {type: string}}
    put:
      summary: Add a user, or change a role (admins)
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, properties: {role: {enum: [admin, user, viewer, null]}}}
      responses:
        "200":
          description: The user.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/User"}
        default: {$ref: "#/components/responses/Error"}
    delete:
      summary: Take away a user's role and tokens (admins)
      responses:
        "204": {description: It is done.}
        default: {$ref: "#/components/responses/Error"}
  /v1/tokens:
    get:
      summary: List the caller's tokens; for an admin, with all_users, everyone's
      parameters:
        - $ref: "#/components/parameters/AllUsers"
      responses:
        "200":
          description: Those that have not expired, oldest first.
          content:
            application/json:
              schema: {type: array, items: {$ref: "#/components/schemas/Token"}}
        default: {$ref: "#/components/responses/Error"}
    post:
      summary: Make a token
      description: Only an admin can make one for another user, or one that outlasts the token that asks.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/TokenOrder"}
      responses:
        "200":
          description: The only time that it is shown.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/NewToken"}
        default: {$ref: "#/components/responses/Error"}
  /v1/tokens/{id}:
    parameters:
      - {name: id, in: path, required: true, schema: {type: string}}
    delete:
      summary: Revoke a token and its sessions, and cut the calls that use them
      responses:
        "204": {description: It is done.}
        default: {$ref: "#/components/responses/Error"}
  /v1/tickets:
    post:
      summary: Make a ticket for a browser
      description: If the daemon has no listener on TCP, it opens one on loopback.
      responses:
        "200":
          description: "`URL/dashboard/#ticket=TICKET` signs in once, within 5 minutes."
          content:
            application/json:
              schema: {type: object, required: [ticket, url], properties: {ticket: {type: string}, url: {type: string}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/sessions:
    post:
      summary: Trade a ticket for a token that lasts 12 hours; it needs no token
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, required: [ticket], properties: {ticket: {type: string}}}
      responses:
        "200":
          description: The session.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/NewToken"}
        default: {$ref: "#/components/responses/Error"}
  /v1/audit:
    get:
      summary: List what the caller has done; for an admin, what everyone has
      parameters:
        - {name: limit, in: query, schema: {type: integer, default: 100}}
        - {name: user, in: query, schema: {type: string}}
        - {name: before, in: query, schema: {$ref: "#/components/schemas/Time"}}
      responses:
        "200":
          description: Newest first.
          content:
            application/json:
              schema: {type: array, items: {$ref: "#/components/schemas/AuditEntry"}}
        default: {$ref: "#/components/responses/Error"}
  /v1/config:
    get:
      summary: Show the daemon's config.yaml (admins)
      responses:
        "200":
          description: The one that is in force.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/ConfigFile"}
        default: {$ref: "#/components/responses/Error"}
    put:
      summary: Check and replace it (admins)
      description: It is refused with 409 unless `version` is in force, and with 403 if a read-only key would change.
      parameters:
        - {name: dry_run, in: query, schema: {type: boolean, default: false}}
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, required: [text, version], properties: {text: {type: string}, version: {type: string}}}
      responses:
        "200":
          description: The new one.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/ConfigFile"}
        default: {$ref: "#/components/responses/Error"}
  /v1/workspaces:
    get:
      summary: List the workspaces that admit the caller
      responses:
        "200":
          description: By name, with the config's version.
          content:
            application/json:
              schema: {type: object, required: [version, workspaces], properties: {version: {type: string}, workspaces: {type: array, items: {$ref: "#/components/schemas/Workspace"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/workspaces/{name}:
    parameters:
      - {name: name, in: path, required: true, schema: {type: string}}
    put:
      summary: Replace a workspace's section of config.yaml, or add one (admins)
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, required: [version, settings], properties: {version: {type: string}, settings: {type: object}}}
      responses:
        "204": {description: It is done.}
        default: {$ref: "#/components/responses/Error"}
    delete:
      summary: Remove a workspace that holds nothing (admins)
      parameters:
        - {name: version, in: query, required: true, schema: {type: string}}
      responses:
        "204": {description: It is done.}
        default: {$ref: "#/components/responses/Error"}
  /v1/checks:
    post:
      summary: Try the credentials and rights of providers
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              properties:
                providers:
                  description: Each is NAME or NAME/ACCOUNT. Empty asks about all.
                  type: array
                  items: {type: string}
                config_files: {$ref: "#/components/schemas/SourceFiles"}
      responses:
        "200":
          description: One entry for each account, or for a provider that has none.
          content:
            application/json:
              schema: {type: array, items: {$ref: "#/components/schemas/AccountCheck"}}
        default: {$ref: "#/components/responses/Error"}
  /v1/uploads/missing:
    post:
      summary: Ask which files and manifests the caller has yet to upload
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: array, items: {$ref: "#/components/schemas/Hash"}}
      responses:
        "200":
          description: The hashes that the daemon lacks.
          content:
            application/json:
              schema: {type: array, items: {$ref: "#/components/schemas/Hash"}}
        default: {$ref: "#/components/responses/Error"}
  /v1/uploads:
    post:
      summary: Upload a pack of files and manifests, in the format of docs/files.md
      requestBody:
        required: true
        content:
          application/octet-stream: {}
      responses:
        "204": {description: All of it is on disk.}
        default: {$ref: "#/components/responses/Error"}
  /v1/plans:
    post:
      summary: Say what a launch or an exec would do; it needs no uploads, and creates nothing
      parameters:
        - name: catalogs
          in: query
          description: Also ranks clouds that cannot be launched on; those that the task names, or all that are allowed.
          schema: {enum: [none, named, all], default: none}
        - name: count_free
          in: query
          description: Ranks last a Kubernetes context that has no room now. It may wait some seconds for a server.
          schema: {type: boolean, default: false}
      requestBody: {$ref: "#/components/requestBodies/Submission"}
      responses:
        "200":
          description: The plan.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Plan"}
        default: {$ref: "#/components/responses/Error"}
  /v1/requests:
    get:
      summary: List the newest requests, and all that are open
      parameters:
        - $ref: "#/components/parameters/AllUsers"
        - {name: limit, in: query, schema: {type: integer, minimum: 0, default: 100}}
      responses:
        "200":
          description: Newest first.
          content:
            application/json:
              schema: {type: array, items: {$ref: "#/components/schemas/Request"}}
        default: {$ref: "#/components/responses/Error"}
  /v1/requests/{id}:
    parameters:
      - name: id
        in: path
        required: true
        description: Chosen by the client, at random.
        schema: {type: string, pattern: "^[A-Za-z0-9_-]{8,64}$"}
    put:
      summary: Submit a launch, an exec, a cancel or a down
      description: |
        Answers once the request is stored; from then on it survives any crash. A resend with the same
        id takes effect once. After a 4xx, nothing was stored.

        A launch ends when its cluster is up and its job is queued; an exec at once; a cancel when its jobs
        have ended; a down when the provider has confirmed that the nodes are gone.
      requestBody: {$ref: "#/components/requestBodies/Submission"}
      responses:
        "200":
          description: The stored request.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Request"}
        default: {$ref: "#/components/responses/Error"}
    get:
      summary: Show or follow a request
      parameters:
        - $ref: "#/components/parameters/Follow"
      responses:
        "200":
          description: The request; with `follow`, a stream of it as it changes, until it is over.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Request"}
            application/x-ndjson:
              schema: {$ref: "#/components/schemas/Request"}
        default: {$ref: "#/components/responses/Error"}
  /v1/clusters:
    get:
      summary: List clusters, as they are stored
      parameters:
        - $ref: "#/components/parameters/AllUsers"
        - name: name
          in: query
          description: Names or globs. A glob selects only the caller's own, unless `all_users`.
          schema: {type: array, items: {type: string}}
        - name: refresh
          in: query
          description: Ask their providers first.
          schema: {type: boolean, default: false}
      responses:
        "200":
          description: By name.
          content:
            application/json:
              schema: {type: array, items: {$ref: "#/components/schemas/Cluster"}}
        default: {$ref: "#/components/responses/Error"}
  /v1/clusters/{name}:
    parameters:
      - $ref: "#/components/parameters/LiveClusterName"
    get:
      summary: Describe a live cluster and its nodes
      responses:
        "200":
          description: The cluster.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/ClusterDetail"}
        default: {$ref: "#/components/responses/Error"}
  /v1/clusters/{name}/jobs:
    parameters:
      - $ref: "#/components/parameters/ClusterName"
      - $ref: "#/components/parameters/ClusterId"
    get:
      summary: List a cluster's jobs
      responses:
        "200":
          description: Newest first.
          content:
            application/json:
              schema: {type: array, items: {$ref: "#/components/schemas/Job"}}
        default: {$ref: "#/components/responses/Error"}
  /v1/clusters/{name}/jobs/{job}:
    parameters:
      - $ref: "#/components/parameters/ClusterName"
      - $ref: "#/components/parameters/ClusterId"
      - $ref: "#/components/parameters/JobId"
    get:
      summary: Show a job
      responses:
        "200":
          description: The job.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Job"}
        default: {$ref: "#/components/responses/Error"}
  /v1/clusters/{name}/jobs/{job}/task:
    parameters:
      - $ref: "#/components/parameters/ClusterName"
      - $ref: "#/components/parameters/JobId"
      - $ref: "#/components/parameters/ClusterId"
    get:
      summary: Show what a job runs, until it has ended
      responses:
        "200":
          description: Its task.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/JobTask"}
        default: {$ref: "#/components/responses/Error"}
  /v1/clusters/{name}/jobs/{job}/logs:
    parameters:
      - $ref: "#/components/parameters/ClusterName"
      - $ref: "#/components/parameters/ClusterId"
      - $ref: "#/components/parameters/JobId"
    get:
      summary: Read or follow a job's output
      parameters:
        - $ref: "#/components/parameters/Follow"
        - name: tail
          in: query
          description: |
            Begin with this many of each rank's last lines. Ahead of the job, an empty piece of each script's
            output then says where that is, so resume with `from` and without `tail`.
          schema: {type: integer, minimum: 0}
        - name: from
          in: query
          description: Where to resume each script's output, as STAGE-RANK:OFFSET. It wins over `tail`.
          schema: {type: array, items: {type: string, pattern: "^(setup|run)-[0-9]+:[0-9]+$"}}
      responses:
        "200":
          description: A stream that begins and ends with the job. Unless its final line has `last`, it was cut.
          content:
            application/x-ndjson:
              schema: {$ref: "#/components/schemas/LogEvent"}
        default: {$ref: "#/components/responses/Error"}
  /v1/clusters/{name}/endpoints:
    parameters:
      - $ref: "#/components/parameters/LiveClusterName"
    get:
      summary: Say where a cluster's open ports are reached
      responses:
        "200":
          description: By port.
          content:
            application/json:
              schema: {type: array, items: {$ref: "#/components/schemas/Endpoint"}}
        default: {$ref: "#/components/responses/Error"}
  /v1/clusters/{name}/channels:
    parameters:
      - $ref: "#/components/parameters/LiveClusterName"
    post:
      summary: Open a terminal, a command or a tunnelled connection on a node
      description: >-
        The request has no body. It is granted once the node's agent has answered, and the connection then carries the
        frames of agent/protocol/channel.hpp, which docs/access.md describes. Closing it hangs up on the node.
      parameters:
        - {name: rank, in: query, description: Which node., schema: {type: integer, minimum: 0, default: 0}}
        - {name: Upgrade, in: header, required: true, schema: {type: string, enum: [aloft-channel/1]}}
      responses:
        "101": {description: The channel is open.}
        default: {$ref: "#/components/responses/Error"}
  /v1/clusters/{name}/journal:
    parameters:
      - $ref: "#/components/parameters/ClusterName"
    get:
      summary: Tell how a cluster's launches, stops and starts went
      parameters:
        - $ref: "#/components/parameters/ClusterId"
        - {name: after, in: query, description: Only the lines with a higher number., schema: {type: integer, minimum: 0}}
        - name: boot_logs
          in: query
          description: Ask the provider what the nodes printed whose agent has not answered.
          schema: {type: boolean, default: false}
      responses:
        "200":
          description: The last 1,000 lines, oldest first.
          content:
            application/json:
              schema:
                type: object
                required: [cluster_id, lines, is_provisioning, boot_logs]
                properties:
                  cluster_id: {type: string}
                  lines:
                    type: array
                    items:
                      type: object
                      required: [number, at, text]
                      properties: {number: {type: integer}, at: {$ref: "#/components/schemas/Time"}, text: {type: string}}
                  is_provisioning: {type: boolean}
                  boot_logs:
                    type: array
                    items: {type: object, required: [node, text], properties: {node: {type: string}, text: {type: string}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/events:
    get:
      summary: List or follow changes of state
      description: |
        Fails with 404 if the event after `after` has been dropped, and with 409 if `after` lies beyond the last.
        A stream never ends by itself. If it is cut, ask again after the last page's `position`.
      parameters:
        - $ref: "#/components/parameters/AllUsers"
        - $ref: "#/components/parameters/Follow"
        - {name: after, in: query, description: "A position. Without it, the first page has the latest events.", schema: {type: integer, minimum: 0}}
        - {name: limit, in: query, description: Of the first page., schema: {type: integer, minimum: 0, maximum: 10000, default: 1000}}
        - {name: kind, in: query, schema: {type: array, items: {$ref: "#/components/schemas/EventKind"}}}
        - {name: name, in: query, schema: {type: string}}
        - {name: cluster, in: query, schema: {type: string}}
        - {name: job, in: query, schema: {type: integer, minimum: 0}}
      responses:
        "200":
          description: One page, or with `follow` one a line, and empty lines while nothing happens.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/EventPage"}
            application/x-ndjson:
              schema: {$ref: "#/components/schemas/EventPage"}
        default: {$ref: "#/components/responses/Error"}
  /v1/costs:
    get:
      summary: List what clusters have cost, also those that are gone
      parameters:
        - $ref: "#/components/parameters/AllUsers"
        - {name: days, in: query, description: Leave out those that went earlier., schema: {type: integer, minimum: 0}}
      responses:
        "200":
          description: Newest first. One that is gone and never had a node is left out.
          content:
            application/json:
              schema: {type: array, items: {$ref: "#/components/schemas/Cost"}}
        default: {$ref: "#/components/responses/Error"}
  /v1/strays:
    get:
      summary: List the objects that bear this daemon's tag and have no live cluster (admins)
      parameters:
        - $ref: "#/components/parameters/Infra"
        - $ref: "#/components/parameters/Workspace"
      responses:
        "200": {$ref: "#/components/responses/Strays"}
        default: {$ref: "#/components/responses/Error"}
  /v1/strays/deletions:
    post:
      summary: Delete those of the named objects that are still strays (admins)
      description: It waits up to three minutes for the providers' word, and is safe to repeat.
      parameters:
        - $ref: "#/components/parameters/Infra"
        - $ref: "#/components/parameters/Workspace"
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: array, items: {$ref: "#/components/schemas/Stray"}}
      responses:
        "200": {$ref: "#/components/responses/Strays"}
        default: {$ref: "#/components/responses/Error"}
  /v1/gpus:
    get:
      summary: Count the accelerators of each node
      description: >-
        The accounts are asked at once. A Kubernetes context is listed at the first call and then watched, so later
        calls reach no API server.
      parameters:
        - $ref: "#/components/parameters/Infra"
        - $ref: "#/components/parameters/Workspace"
      responses:
        "200":
          description: The nodes that have accelerators, or pods that hold some.
          content:
            application/json:
              schema:
                type: object
                required: [nodes, failures]
                properties:
                  nodes: {type: array, items: {$ref: "#/components/schemas/GpuNode"}}
                  failures: {type: array, items: {$ref: "#/components/schemas/SilentContext"}}
        default: {$ref: "#/components/responses/Error"}
  /v1/prices:
    get:
      summary: Compare what accelerators cost in the clouds' catalogs
      description: It waits up to 20 seconds for catalogs that must be downloaded first.
      parameters:
        - {name: accelerator, in: query, description: "A model, in any case. By default, all.", schema: {type: string}}
        - {name: count, in: query, description: Only machines with just so many., schema: {type: integer}}
        - {name: infra, in: query, description: "`CLOUD[/REGION[/ZONE]]`, with `*` for any.", schema: {type: string}}
        - $ref: "#/components/parameters/Workspace"
        - name: all_regions
          in: query
          description: Otherwise each instance type is listed once, in its cheapest region.
          schema: {type: boolean, default: false}
      responses:
        "200":
          description: By model and count, and then cheapest first.
          content:
            application/json:
              schema:
                type: object
                required: [prices, catalogs, notices]
                properties:
                  prices: {type: array, items: {$ref: "#/components/schemas/Price"}}
                  catalogs: {$ref: "#/components/schemas/Catalogs"}
                  notices: {$ref: "#/components/schemas/Texts"}
        default: {$ref: "#/components/responses/Error"}
  /v1/sightings:
    get:
      summary: List every daemon's clusters, as their pods show them
      description: A caller who is no admin sees only their own.
      parameters:
        - $ref: "#/components/parameters/Infra"
        - $ref: "#/components/parameters/Workspace"
      responses:
        "200":
          description: By context, then by name.
          content:
            application/json:
              schema:
                type: object
                required: [clusters, failures, notices]
                properties:
                  clusters: {type: array, items: {$ref: "#/components/schemas/Sighting"}}
                  failures: {type: array, items: {$ref: "#/components/schemas/SilentContext"}}
                  notices: {type: array, items: {type: string}, description: "What was left out, and why."}
        default: {$ref: "#/components/responses/Error"}
  /v1/buckets:
    get:
      summary: List the buckets that aloft made
      description: One whose name holds a secret is shown under an alias, and answers to both.
      parameters:
        - {name: name, in: query, description: "A name, which may have wildcards, or a URL.", schema: {type: string}}
      responses:
        "200":
          description: By name. Only an admin sees any.
          content:
            application/json:
              schema: {type: array, items: {$ref: "#/components/schemas/Bucket"}}
        default: {$ref: "#/components/responses/Error"}
  /v1/buckets/{name}:
    delete:
      summary: Delete a bucket that aloft made, with its data
      description: For admins. One that is in use is a `conflict`. If the store fails, the daemon keeps trying. Name a bucket as it is listed, since the audit trail has the path of a refused call.
      parameters:
        - {name: name, in: path, required: true, schema: {type: string}}
        - name: url
          in: query
          description: Deletes no other bucket of that name, and succeeds if this one is gone already.
          schema: {type: string}
        - {name: purge, in: query, description: Forget it even if it cannot be deleted., schema: {type: boolean, default: false}}
      responses:
        "204": {description: It is gone.}
        default: {$ref: "#/components/responses/Error"}
  /v1/volumes:
    get:
      summary: List volumes
      parameters:
        - $ref: "#/components/parameters/AllUsers"
        - {name: name, in: query, description: Only these; not patterns., schema: {type: array, items: {type: string}}}
        - name: refresh
          in: query
          description: Ask the providers. Otherwise the state comes from the daemon's records alone.
          schema: {type: boolean, default: false}
      responses:
        "200":
          description: By name.
          content:
            application/json:
              schema: {type: array, items: {$ref: "#/components/schemas/Volume"}}
        default: {$ref: "#/components/responses/Error"}
    post:
      summary: Create or import a volume
      description: Answers when the provider has it. Sending the same again changes nothing.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                file: {$ref: "#/components/schemas/SourceFile"}
                flags: {$ref: "#/components/schemas/TextMap", description: "`name`, `infra`, `type`, `size` and `use-existing`."}
                config_files: {$ref: "#/components/schemas/SourceFiles"}
      responses:
        "200":
          description: It exists, though it may not be ready.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/VolumeChange"}
        default: {$ref: "#/components/responses/Error"}
  /v1/volumes/{name}:
    delete:
      summary: Delete a volume
      description: Answers when the provider has confirmed it. After the error `failed`, the daemon keeps trying.
      parameters:
        - {name: name, in: path, required: true, schema: {type: string}}
        - name: id
          in: query
          description: Deletes no other volume of that name, and succeeds if this one is gone already.
          schema: {type: string}
        - name: purge
          in: query
          description: Forget it even if its storage cannot be deleted.
          schema: {type: boolean, default: false}
      responses:
        "200":
          description: It is gone.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/VolumeChange"}
        default: {$ref: "#/components/responses/Error"}
  /v1/submissions/plans:
    post:
      summary: Say where managed jobs would run, and submit nothing
      description: It needs no uploads. The parameters are those of `/v1/plans`.
      parameters:
        - {name: catalogs, in: query, schema: {enum: [none, named, all], default: none}}
        - {name: count_free, in: query, schema: {type: boolean, default: false}}
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/JobSubmission"}
      responses:
        "200":
          description: The plan.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/JobPlan"}
        default: {$ref: "#/components/responses/Error"}
  /v1/submissions/{id}:
    put:
      summary: Submit managed jobs
      description: Answers once they are stored. The client chooses the id, as a request's, so a resend takes effect once.
      parameters:
        - {name: id, in: path, required: true, schema: {type: string, pattern: "^[A-Za-z0-9_-]{8,64}$"}}
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/JobSubmission"}
      responses:
        "200":
          description: They are stored.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/JobReceipt"}
        default: {$ref: "#/components/responses/Error"}
  /v1/jobs:
    get:
      summary: List managed jobs
      parameters:
        - $ref: "#/components/parameters/AllUsers"
        - name: limit
          in: query
          description: How many finished jobs. All unfinished ones are listed, and a sweep is listed whole.
          schema: {type: integer, default: 50}
        - {name: name, in: query, schema: {type: string}}
        - {name: skip_finished, in: query, schema: {type: boolean, default: false}}
      responses:
        "200":
          description: Newest first.
          content:
            application/json:
              schema: {type: array, items: {$ref: "#/components/schemas/ManagedJob"}}
        default: {$ref: "#/components/responses/Error"}
  /v1/jobs/cancellations:
    post:
      summary: Cancel managed jobs
      description: Answers once that is stored. A job is `cancelled` when nothing of it is left.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/JobSelection"}
      responses:
        "200":
          description: The unfinished jobs that it selected.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/JobIds"}
        default: {$ref: "#/components/responses/Error"}
  /v1/jobs/{job}:
    get:
      summary: Show a managed job, with its attempts
      parameters:
        - {name: job, in: path, required: true, schema: {type: integer}}
        - $ref: "#/components/parameters/Follow"
      responses:
        "200":
          description: With `follow`, a line whenever it may have changed, until it is over.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/ManagedJob"}
            application/x-ndjson:
              schema: {$ref: "#/components/schemas/ManagedJob"}
        default: {$ref: "#/components/responses/Error"}
  /v1/pools:
    get:
      summary: List pools
      parameters:
        - $ref: "#/components/parameters/AllUsers"
      responses:
        "200":
          description: By name.
          content:
            application/json:
              schema: {type: array, items: {$ref: "#/components/schemas/Pool"}}
        default: {$ref: "#/components/responses/Error"}
  /v1/pools/{name}:
    parameters:
      - {name: name, in: path, required: true, schema: {type: string}}
    put:
      summary: Make or change a pool
      description: Answers once that is stored, and does not wait for workers.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/PoolSubmission"}
      responses:
        "200":
          description: The pool.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Pool"}
        default: {$ref: "#/components/responses/Error"}
    delete:
      summary: Take a pool down
      description: Answers once that is stored. The pool is listed until its workers are gone.
      responses:
        "200":
          description: The jobs that it cancelled.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/JobIds"}
        default: {$ref: "#/components/responses/Error"}
components:
  parameters:
    Infra:
      name: infra
      in: query
      description: "A provider, or `PROVIDER/ACCOUNT` as in `k8s/CONTEXT`. By default, all that are set up and allowed."
      schema: {type: string}
    AllUsers:
      name: all_users
      in: query
      description: For an admin, everyone's.
      schema: {type: boolean, default: false}
    Workspace: {name: workspace, in: query, description: "By default the daemon's `active_workspace`.", schema: {type: string}}
    Follow: {name: follow, in: query, schema: {type: boolean, default: false}}
    ClusterName:
      name: name
      in: path
      required: true
      description: The live cluster of that name, or else the last one that had it.
      schema: {type: string}
    LiveClusterName: {name: name, in: path, required: true, schema: {type: string}}
    ClusterId:
      name: cluster_id
      in: query
      description: Picks one of the clusters that have had the name.
      schema: {type: string}
    JobId:
      name: job
      in: path
      required: true
      schema: {type: string, pattern: "^([0-9]+|latest)$"}
  requestBodies:
    Submission:
      required: true
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Submission"}
  responses:
    Daemon:
      description: The daemon.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Daemon"}
    Strays:
      description: By account.
      content:
        application/json:
          schema:
            type: object
            required: [strays, failures]
            properties:
              strays: {type: array, items: {$ref: "#/components/schemas/Stray"}}
              failures: {type: array, items: {$ref: "#/components/schemas/SilentContext"}}
    Error:
      description: What failed, why, and what to do.
      content:
        application/json:
          schema:
            type: object
            required: [code, message, hint]
            properties:
              code:
                enum: [invalid, unsupported, not_found, forbidden, conflict, too_large, no_space, held,
                       no_capacity, quota_exceeded, unavailable, outcome_unknown, failed]
              message: {type: string}
              hint: {$ref: "#/components/schemas/MaybeText"}
  schemas:
    MaybeText: {type: [string, "null"]}
    Texts: {type: array, items: {type: string}}
    TextMap: {type: object, additionalProperties: {type: string}}
    Time: {type: string, format: date-time}
    MaybeTime: {type: [string, "null"], format: date-time}
    Hash: {type: string, pattern: "^[0-9a-f]{32}$", description: XXH3-128.}
    RequestKind: {enum: [launch, exec, cancel, down, stop, start, autostop]}
    SourceFile:
      type: object
      properties:
        name: {type: string, description: What errors call it.}
        text: {type: string, description: YAML or JSON.}
    SourceFiles: {type: array, items: {$ref: "#/components/schemas/SourceFile"}}
    TaskInput:
      type: object
      description: The daemon loads it exactly as aloftctl does.
      properties:
        file: {$ref: "#/components/schemas/SourceFile"}
        command: {$ref: "#/components/schemas/MaybeText", description: Replaces `run`.}
        flags: {$ref: "#/components/schemas/TextMap", description: "aloftctl's task flags by their long names, such as `gpus`."}
        envs: {$ref: "#/components/schemas/TextMap"}
        secrets: {$ref: "#/components/schemas/TextMap"}
        config_files: {$ref: "#/components/schemas/SourceFiles", description: "The client's layers, weakest first."}
        config_overrides: {$ref: "#/components/schemas/SourceFiles", description: "Stronger than the task's own `config`."}
    Submission:
      type: object
      required: [cluster]
      properties:
        kind: {$ref: "#/components/schemas/RequestKind", default: launch}
        cluster: {type: string}
        task: {$ref: "#/components/schemas/TaskInput", description: For launch and exec.}
        workdir: {$ref: "#/components/schemas/MaybeText", description: The hash of the workdir's manifest.}
        mounts: {$ref: "#/components/schemas/TextMap", description: "The hash of each local mount's manifest by its target, and of a bucket's sources by `TARGET//0` and so on."}
        no_setup: {type: boolean}
        fast: {type: boolean, description: Skip setup and mounts if the cluster is up.}
        retry_until_up: {type: boolean, description: For launch and start.}
        race: {type: integer, minimum: 1, maximum: 16, default: 1, description: How many offers a launch tries at once.}
        autostop:
          type: [object, "null"]
          description: For autostop and start. A launch's is in its task.
          properties:
            idle_minutes: {type: integer, default: 5, description: "A negative number cancels it, and 0 means 1."}
            down: {type: boolean, description: "Delete the cluster, and not stop it."}
            wait_for: {enum: [jobs_and_ssh, jobs, none], default: jobs_and_ssh}
        jobs:
          description: For cancel. With neither this nor `all_jobs`, the newest job that runs.
          type: array
          items: {type: integer}
        all_jobs: {type: boolean}
        purge: {type: boolean, description: "For down: forget the cluster even if its nodes cannot be deleted."}
        optimize: {enum: [cost, time], default: cost, description: What a launch minimises.}
    Request:
      type: object
      required: [id, kind, target, state, reason, hint, cluster_id, jobs, notices, user, created_at, ended_at]
      properties:
        id: {type: string}
        kind: {$ref: "#/components/schemas/RequestKind"}
        target: {type: string, description: The cluster's name.}
        state: {enum: [pending, running, succeeded, failed, cancelled]}
        reason: {$ref: "#/components/schemas/MaybeText", description: "What it waits for, or why it failed."}
        hint: {$ref: "#/components/schemas/MaybeText"}
        cluster_id: {type: string}
        jobs: {type: array, items: {type: integer}, description: "The job that it submitted, or those that it cancelled."}
        notices: {$ref: "#/components/schemas/Texts"}
        user: {type: string}
        created_at: {$ref: "#/components/schemas/Time"}
        ended_at: {$ref: "#/components/schemas/MaybeTime"}
    Cluster:
      type: object
      required: [name, state, reason, since, infra, resources, num_nodes, price_usd_per_hour, autostop, user,
                 workspace, launched_at, head_address, managed_by, can_stop]
      properties:
        name: {type: string}
        state: {enum: [provisioning, up, unreachable, degraded, stopping, stopped, terminating, failed]}
        reason: {$ref: "#/components/schemas/MaybeText"}
        since: {$ref: "#/components/schemas/Time", description: When it entered this state.}
        infra: {type: string}
        resources: {type: string}
        num_nodes: {type: integer}
        price_usd_per_hour: {type: [number, "null"], description: For all nodes.}
        autostop: {$ref: "#/components/schemas/MaybeText"}
        user: {type: string}
        workspace: {type: string}
        launched_at: {$ref: "#/components/schemas/Time"}
        head_address: {$ref: "#/components/schemas/MaybeText"}
        managed_by: {$ref: "#/components/schemas/MaybeText", description: "`job 12` or `pool gpus`, if that launched it."}
        can_stop: {type: boolean, description: Whether its provider can stop such nodes.}
    EventKind: {enum: [cluster, job, managed_job, task, pool, worker, volume]}
    Event:
      type: object
      required: [position, at, kind, name, job, task, cluster, state, reason, user, uid, workspace]
      properties:
        workspace: {type: string}
        position: {type: integer, description: "Counts from 1, across all users."}
        at: {$ref: "#/components/schemas/Time"}
        kind: {$ref: "#/components/schemas/EventKind"}
        name: {type: string, description: "A worker has its pool's, and a cluster's job may have none."}
        job: {type: [integer, "null"], description: "For the kind `job` its number in the cluster, or else the managed job's."}
        task: {type: [integer, "null"], description: From 0. A managed job's event has it if there is only one.}
        cluster: {$ref: "#/components/schemas/MaybeText"}
        state: {type: string, description: The one that was entered; docs/events.md lists them.}
        reason: {$ref: "#/components/schemas/MaybeText"}
        user: {type: string}
        uid: {type: integer}
    EventPage:
      type: object
      required: [events, position, more]
      properties:
        events: {type: array, items: {$ref: "#/components/schemas/Event"}, description: Oldest first.}
        position: {type: integer, description: "How far it has looked, and so the next page's `after`."}
        more: {type: boolean, description: "Whether there are later events. With filters, such a page may be short or empty."}
    Cost:
      type: object
      required: [name, state, infra, resources, user, launched_at, ended_at, uptime_seconds, price_usd_per_hour, cost_usd, workspace]
      properties:
        workspace: {type: string}
        name: {type: string}
        state: {$ref: "#/components/schemas/MaybeText", description: A cluster's; null once it is gone.}
        infra: {type: string}
        resources: {type: string}
        user: {type: string}
        launched_at: {$ref: "#/components/schemas/Time"}
        ended_at: {$ref: "#/components/schemas/MaybeTime"}
        uptime_seconds: {type: number, description: "In which at least one node was there, and not stopped."}
        price_usd_per_hour: {type: number, description: "For all nodes, as stored at its launch."}
        cost_usd: {type: number, description: "Of its nodes, and of those of its failed attempts and rivals."}
    Stray:
      type: object
      required: [infra, kind, id, name]
      properties:
        infra: {type: string}
        kind: {type: string, description: "`instance`, or the provider's word for something else."}
        id: {type: string}
        name: {type: string}
        error: {$ref: "#/components/schemas/MaybeText", description: "After a deletion, why it may still exist."}
    Endpoint:
      type: object
      required: [port, address, reason]
      properties:
        port: {type: integer}
        address: {$ref: "#/components/schemas/MaybeText", description: "HOST:PORT, or a URL."}
        reason: {$ref: "#/components/schemas/MaybeText", description: Why it has no address yet.}
    GpuNode:
      type: object
      description: A count that is unknown is null.
      required: [context, name, accelerator, total, allocated, free, reason, resource, others, topology]
      properties:
        context: {$ref: "#/components/schemas/MaybeText"}
        name: {type: string}
        accelerator: {$ref: "#/components/schemas/MaybeText"}
        total: {type: [integer, "null"]}
        allocated: {type: [integer, "null"]}
        free: {type: [integer, "null"]}
        reason: {$ref: "#/components/schemas/MaybeText", description: "Why it is unavailable, or a count unknown."}
        resource: {type: string, description: "The resource key, such as `nvidia.com/gpu`."}
        topology: {$ref: "#/components/schemas/MaybeText", description: "Of TPUs, such as `2x4`."}
        others:
          type: array
          description: The node's further kinds of accelerator, such as MIG slices.
          items:
            type: object
            required: [accelerator, resource, total, allocated, free]
            properties:
              accelerator: {$ref: "#/components/schemas/MaybeText"}
              resource: {type: string}
              total: {type: [integer, "null"]}
              allocated: {type: [integer, "null"]}
              free: {type: [integer, "null"]}
    SilentContext:
      type: object
      description: An account or context that could not be asked.
      required: [context, message, hint]
      properties:
        context: {type: string}
        message: {type: string}
        hint: {$ref: "#/components/schemas/MaybeText"}
    Sighting:
      type: object
      required: [name, state, reason, context, namespace, resources, pods, launched_at, owner, id, is_ours, user]
      properties:
        name: {type: string}
        state: {enum: [provisioning, up, degraded, terminating], description: Judged by the pods that exist.}
        reason: {$ref: "#/components/schemas/MaybeText"}
        context: {type: string}
        namespace: {type: string}
        resources: {type: string}
        pods: {type: array, items: {type: string}}
        launched_at: {type: [string, "null"], format: date-time, description: When its oldest pod was created.}
        owner: {type: string, description: The identity of the daemon that made it.}
        id: {type: string, description: Its id in that daemon.}
        is_ours: {type: boolean, description: Whether that is this daemon.}
        user: {$ref: "#/components/schemas/MaybeText", description: Known if this daemon has a record of it.}
    Bucket:
      type: object
      required: [name, store, url, state, reason, persistent, used_by, user, created_at]
      properties:
        name: {type: string}
        store: {type: string}
        url: {type: string}
        state: {enum: [creating, ready, deleting]}
        reason: {$ref: "#/components/schemas/MaybeText", description: Why its deletion has not succeeded.}
        persistent: {type: boolean}
        used_by: {$ref: "#/components/schemas/Texts", description: "`cluster NAME` or `submission ID`."}
        user: {type: string}
        created_at: {$ref: "#/components/schemas/Time"}
    Volume:
      type: object
      required: [name, id, type, infra, size_gib, state, reason, used_by_pods, used_by_clusters, scope, name_on_provider,
                 access_mode, storage_class, imported, user, created_at, workspace]
      properties:
        workspace: {type: string}
        name: {type: string}
        id: {type: string, description: Tells it from others that had or will have its name.}
        type: {type: string}
        infra: {type: string}
        size_gib: {type: [number, "null"]}
        state: {enum: [ready, in_use, not_ready]}
        reason: {$ref: "#/components/schemas/MaybeText", description: Why it is not ready.}
        used_by_pods:
          description: Anyone's. Null if the provider was not asked, or did not answer.
          type: [array, "null"]
          items: {type: string}
        used_by_clusters: {$ref: "#/components/schemas/Texts"}
        scope: {$ref: "#/components/schemas/MaybeText", description: "On Kubernetes, the namespace."}
        name_on_provider: {$ref: "#/components/schemas/MaybeText", description: "On Kubernetes, the claim."}
        access_mode: {$ref: "#/components/schemas/MaybeText"}
        storage_class: {$ref: "#/components/schemas/MaybeText"}
        imported: {type: boolean}
        user: {type: string}
        created_at: {$ref: "#/components/schemas/Time"}
    VolumeChange:
      type: object
      required: [name, changed, notices, volume]
      properties:
        name: {type: string}
        changed: {type: boolean, description: False if all was as asked already.}
        notices: {$ref: "#/components/schemas/Texts"}
        volume: {oneOf: [{$ref: "#/components/schemas/Volume"}, {type: "null"}], description: After an apply.}
    Job:
      type: object
      required: [id, name, state, reason, exit_code, submitted_at, started_at, ended_at, cluster, user, resources]
      properties:
        id: {type: integer}
        name: {$ref: "#/components/schemas/MaybeText"}
        state: {enum: [pending, setting_up, running, succeeded, failed, failed_setup, cancelled]}
        reason: {$ref: "#/components/schemas/MaybeText", description: "What it waits for, or its first failure."}
        exit_code: {type: [integer, "null"], description: "That of the first script to fail, or 0."}
        submitted_at: {$ref: "#/components/schemas/Time"}
        started_at: {$ref: "#/components/schemas/MaybeTime"}
        ended_at: {$ref: "#/components/schemas/MaybeTime"}
        cluster: {type: string}
        user: {type: string}
        resources: {type: string}
    LogEvent:
      type: object
      required: [output, job, cluster_id, last]
      properties:
        output:
          type: [object, "null"]
          required: [stage, rank, ranks, offset, data]
          properties:
            stage: {enum: [setup, run]}
            rank: {type: integer}
            ranks: {type: integer, description: How many nodes the stage has.}
            offset: {type: integer, description: "Where `data` starts in this script's output, in bytes."}
            data: {type: string, description: "It may begin or end within a line, or within a character."}
        job:
          oneOf: [{$ref: "#/components/schemas/Job"}, {type: "null"}]
        cluster_id: {type: string}
        last: {type: boolean}
    Plan:
      type: object
      required: [candidates, num_nodes, reuses_cluster, notices, fitting, rows, catalogs]
      properties:
        candidates:
          description: Best first. After the first 1,000 come only those that `rows` names.
          type: array
          items:
            type: object
            required: [infra, instance_type, accelerators, spot, price_usd_per_hour, cpus, memory_gib,
                       estimated_cost_usd, estimated_hours]
            properties:
              infra: {type: string}
              instance_type: {$ref: "#/components/schemas/MaybeText"}
              accelerators: {$ref: "#/components/schemas/MaybeText"}
              spot: {type: boolean}
              price_usd_per_hour: {type: number, description: For all nodes.}
              cpus: {type: [number, "null"]}
              memory_gib: {type: [number, "null"]}
              estimated_cost_usd: {type: number, description: "Of the whole run, with the transfer of its inputs."}
              estimated_hours: {type: number}
        num_nodes: {type: integer}
        reuses_cluster: {type: boolean}
        notices: {$ref: "#/components/schemas/Texts"}
        fitting: {type: integer, description: How many candidates were ranked.}
        rows:
          description: One for each cloud or context, accelerator and spot choice; best first.
          type: array
          items:
            type: object
            required: [candidate, other_instance_types]
            properties:
              candidate: {type: integer, description: The index of its best candidate.}
              other_instance_types: {$ref: "#/components/schemas/Texts", description: Best first.}
        catalogs: {$ref: "#/components/schemas/Catalogs"}
    Catalogs:
      description: Those that were read.
      type: array
      items:
        type: object
        required: [cloud, path, updated_at, edited]
        properties:
          cloud: {type: string}
          path: {type: string}
          updated_at: {$ref: "#/components/schemas/Time"}
          edited: {type: boolean, description: "It is not as it was downloaded, so it is never replaced."}
    Price:
      type: object
      required: [infra, instance_type, accelerator, count, device_memory_gib, cpus, memory_gib, price_usd_per_hour,
                 spot_price_usd_per_hour]
      properties:
        infra: {type: string}
        instance_type: {type: string}
        accelerator: {type: string}
        count: {type: number}
        device_memory_gib: {type: [number, "null"], description: Of each accelerator.}
        cpus: {type: [number, "null"]}
        memory_gib: {type: [number, "null"]}
        price_usd_per_hour: {type: [number, "null"]}
        spot_price_usd_per_hour: {type: [number, "null"], description: The lowest in that region.}
    JobIds: {type: array, items: {type: integer}}
    ManagedState: {enum: [pending, starting, setting_up, running, recovering, cancelling, succeeded, failed, failed_setup, cancelled]}
    TaskUploads:
      type: object
      description: As in a `Submission`.
      properties:
        workdir: {$ref: "#/components/schemas/MaybeText"}
        mounts: {$ref: "#/components/schemas/TextMap"}
    JobSubmission:
      type: object
      required: [task]
      properties:
        task: {$ref: "#/components/schemas/TaskInput"}
        uploads: {type: array, items: {$ref: "#/components/schemas/TaskUploads"}, description: One for each task of the file.}
        num_jobs: {type: integer, minimum: 1, default: 1, description: For each point of the sweep.}
        sweep:
          type: array
          description: A job for each combination. The last axis changes fastest.
          items: {type: object, properties: {name: {type: string}, values: {$ref: "#/components/schemas/Texts"}}}
        max_parallel: {type: [integer, "null"], minimum: 1}
        pool: {$ref: "#/components/schemas/MaybeText"}
        after: {$ref: "#/components/schemas/JobIds", description: "Jobs that must succeed first."}
        deadline: {$ref: "#/components/schemas/MaybeTime"}
        optimize: {enum: [cost, time], default: cost}
    JobPlan:
      type: object
      required: [tasks, num_jobs, estimated_cost_usd, egress_cost_usd, estimated_hours, notices]
      properties:
        tasks:
          type: array
          items:
            type: object
            required: [name, depends_on, plan, chosen]
            properties:
              name: {type: string}
              depends_on: {$ref: "#/components/schemas/Texts"}
              plan: {description: For the task alone; null on a pool., oneOf: [{$ref: "#/components/schemas/Plan"}, {type: "null"}]}
              chosen: {type: [object, "null"], description: The candidate that is best for the file as a whole.}
        num_jobs: {type: integer}
        estimated_cost_usd: {type: number, description: "Of one job, with the egress."}
        egress_cost_usd: {type: number}
        estimated_hours: {type: number}
        notices: {$ref: "#/components/schemas/Texts"}
    JobReceipt:
      type: object
      required: [job, num_jobs, notices]
      properties:
        job: {type: integer, description: The first. The others follow it.}
        num_jobs: {type: integer}
        notices: {$ref: "#/components/schemas/Texts"}
    JobSelection:
      type: object
      description: The jobs that any field selects.
      properties:
        jobs: {$ref: "#/components/schemas/JobIds"}
        sweeps: {$ref: "#/components/schemas/JobIds", description: "Any one job of each."}
        name: {$ref: "#/components/schemas/MaybeText"}
        pool: {$ref: "#/components/schemas/MaybeText"}
        all: {type: boolean}
        all_users: {type: boolean, description: "For an admin: `name`, `pool` and `all` reach everyone's."}
    ManagedJob:
      type: object
      required: [id, name, state, reason, recoveries, restarts, exit_code, cluster, resources, user, submitted_at,
                 started_at, ended_at, runtime_seconds, deadline, pool, sweep, parameters, tasks, workspace]
      properties:
        workspace: {type: string}
        id: {type: integer}
        name: {type: string}
        state: {$ref: "#/components/schemas/ManagedState"}
        reason: {$ref: "#/components/schemas/MaybeText", description: "What it waits for, or why it ended."}
        recoveries: {type: integer, description: After lost nodes.}
        restarts: {type: integer, description: Those that count against `max_restarts_on_errors`.}
        exit_code: {type: [integer, "null"]}
        cluster: {$ref: "#/components/schemas/MaybeText", description: "Where it runs, or last ran."}
        resources: {type: string, description: What it asks for.}
        user: {type: string}
        submitted_at: {$ref: "#/components/schemas/Time"}
        started_at: {$ref: "#/components/schemas/MaybeTime"}
        ended_at: {$ref: "#/components/schemas/MaybeTime"}
        runtime_seconds: {type: number, description: Of its scripts in all attempts.}
        deadline: {$ref: "#/components/schemas/MaybeTime"}
        pool: {$ref: "#/components/schemas/MaybeText"}
        sweep: {type: [integer, "null"], description: The first job of its sweep.}
        parameters: {$ref: "#/components/schemas/TextMap", description: "Its values in the sweep."}
        tasks: {type: array, items: {$ref: "#/components/schemas/ManagedTask"}, description: A listing leaves it empty for a job of one task.}
    ManagedTask:
      type: object
      required: [name, state, reason, recoveries, restarts, exit_code, cluster, resources, runtime_seconds, attempts]
      properties:
        name: {type: string}
        state: {$ref: "#/components/schemas/ManagedState"}
        reason: {$ref: "#/components/schemas/MaybeText"}
        recoveries: {type: integer}
        restarts: {type: integer}
        exit_code: {type: [integer, "null"]}
        cluster: {$ref: "#/components/schemas/MaybeText"}
        resources: {type: string}
        runtime_seconds: {type: number}
        attempts:
          type: array
          description: Those that got as far as a script. The log of each is that of `job` on its cluster.
          items:
            type: object
            required: [cluster, cluster_id, job, infra, spot, started_at, ended_at, outcome]
            properties:
              cluster: {type: string}
              cluster_id: {type: string}
              job: {type: integer}
              infra: {type: string}
              spot: {type: boolean}
              started_at: {$ref: "#/components/schemas/Time"}
              ended_at: {$ref: "#/components/schemas/MaybeTime"}
              outcome: {$ref: "#/components/schemas/MaybeText"}
    PoolSubmission:
      type: object
      required: [id]
      properties:
        id: {type: string, description: "Chosen by the client, as a request's is."}
        task: {description: Null to change only `workers`., oneOf: [{$ref: "#/components/schemas/TaskInput"}, {type: "null"}]}
        uploads: {$ref: "#/components/schemas/TaskUploads"}
        workers: {type: [integer, "null"], description: Sets both bounds.}
    Pool:
      type: object
      required: [name, user, version, resources, min_workers, max_workers, target_workers, waiting_jobs, terminating,
                 reason, created_at, workers, notices, workspace]
      properties:
        workspace: {type: string}
        name: {type: string}
        user: {type: string}
        version: {type: integer}
        resources: {type: string}
        min_workers: {type: integer}
        max_workers: {type: integer}
        target_workers: {type: integer}
        waiting_jobs: {type: integer}
        terminating: {type: boolean}
        reason: {$ref: "#/components/schemas/MaybeText", description: "Why its last worker could not be had."}
        created_at: {$ref: "#/components/schemas/Time"}
        workers:
          type: array
          items:
            type: object
            required: [cluster, state, reason, version, infra, price_usd_per_hour, jobs]
            properties:
              cluster: {type: string}
              state: {enum: [starting, ready, busy, draining, terminating]}
              reason: {$ref: "#/components/schemas/MaybeText"}
              version: {type: integer}
              infra: {$ref: "#/components/schemas/MaybeText"}
              price_usd_per_hour: {type: [number, "null"]}
              jobs: {$ref: "#/components/schemas/JobIds"}
        notices: {$ref: "#/components/schemas/Texts", description: "Only in the answer to a change."}
    AccountCheck:
      type: object
      required: [provider, account, ok, detail, hint]
      properties:
        provider: {type: string}
        account: {$ref: "#/components/schemas/MaybeText", description: "On Kubernetes, the context."}
        ok: {type: boolean}
        detail: {type: string}
        hint: {$ref: "#/components/schemas/MaybeText"}
    Daemon:
      type: object
      required: [pid, version, socket, home, identity, held]
      properties:
        pid: {type: integer}
        version: {type: string}
        socket: {type: string}
        home: {type: string}
        identity: {type: string, description: The value of the label `aloft/owner`.}
        held: {type: boolean}
    Node:
      type: object
      required: [name, role, state, reason, address, instance_id]
      properties:
        name: {type: string}
        role: {type: string, description: "`head`, `worker1` and so on."}
        state: {enum: [requested, starting, running, ready, stopped, lost]}
        reason: {$ref: "#/components/schemas/MaybeText"}
        address: {$ref: "#/components/schemas/MaybeText"}
        instance_id: {$ref: "#/components/schemas/MaybeText"}
    ClusterDetail:
      type: object
      required: [id, cluster, nodes]
      properties:
        id: {type: string}
        cluster: {$ref: "#/components/schemas/Cluster"}
        nodes: {type: array, items: {$ref: "#/components/schemas/Node"}}
    JobTask:
      type: object
      required: [setup, run, variables, files]
      properties:
        setup: {$ref: "#/components/schemas/MaybeText"}
        run: {$ref: "#/components/schemas/MaybeText"}
        variables: {$ref: "#/components/schemas/Texts", description: "Only their names, since any may be a secret."}
        files: {$ref: "#/components/schemas/Texts", description: "Where uploads and buckets go."}
    Role: {enum: [admin, user, viewer]}
    Caps:
      type: object
      required: [usd_per_hour, gpus, usd_per_month, idle_minutes, stopped_days, when_spent]
      properties:
        usd_per_hour: {type: [number, "null"]}
        gpus: {type: [number, "null"]}
        usd_per_month: {type: [number, "null"]}
        idle_minutes: {type: [number, "null"]}
        stopped_days: {type: [number, "null"]}
        when_spent: {enum: [stop, down, keep, null]}
    Budget:
      type: object
      required: [caps, usd_per_hour, gpus, usd_this_month, usd_by_day]
      properties:
        caps: {$ref: "#/components/schemas/Caps"}
        usd_per_hour: {type: number, description: "Of the nodes that run, or have been asked for."}
        gpus: {type: number}
        usd_this_month: {type: number}
        usd_by_day: {type: object, additionalProperties: {type: number}, description: "By date in UTC, for this month and the last."}
    User:
      type: object
      required: [name, role, kind, budget]
      properties:
        name: {type: string}
        role: {$ref: "#/components/schemas/Role"}
        kind: {enum: [unix, token], description: "A `token` user has no account on the daemon's machine."}
        budget: {$ref: "#/components/schemas/Budget"}
    Token:
      type: object
      required: [id, user, name, created_at, expires_at]
      properties:
        id: {type: string}
        user: {type: string}
        name: {type: string}
        created_at: {$ref: "#/components/schemas/Time"}
        expires_at: {$ref: "#/components/schemas/Time"}
    TokenOrder:
      type: object
      properties:
        user: {$ref: "#/components/schemas/MaybeText", description: "By default the caller."}
        name: {type: string, description: "What it is for."}
        days: {type: number, default: 90, maximum: 3650}
    NewToken:
      type: object
      required: [token, id, expires_at]
      properties:
        token: {type: string}
        id: {type: string}
        expires_at: {$ref: "#/components/schemas/Time"}
    AuditEntry:
      type: object
      required: [at, user, uid, via, action, target, outcome]
      properties:
        at: {$ref: "#/components/schemas/Time"}
        user: {type: string}
        uid: {type: integer}
        via: {type: string, description: "`socket`, or a token's id and the address that it came from."}
        action: {type: string}
        target: {type: string}
        outcome: {$ref: "#/components/schemas/MaybeText", description: "`ok`, or why not. Null while it is under way, or if the daemon stopped then."}
    ConfigFile:
      type: object
      required: [text, version, read_only, problem, notices]
      properties:
        text: {type: string, description: "A secret is a placeholder such as `hidden-secret-1`, which keeps its value if it is left in place."}
        version: {type: string}
        read_only: {$ref: "#/components/schemas/Texts", description: "The keys that it has and that name a program, a file or an address."}
        problem: {$ref: "#/components/schemas/MaybeText", description: "Why the file on disk is not in force."}
        notices: {$ref: "#/components/schemas/Texts"}
    Workspace:
      type: object
      required: [name, private, shared, allowed_users, settings, budget]
      properties:
        name: {type: string}
        private: {type: boolean}
        shared: {type: boolean}
        allowed_users: {$ref: "#/components/schemas/Texts"}
        settings: {type: [object, "null"], description: "For admins, its section of config.yaml, with secrets hidden."}
        budget: {$ref: "#/components/schemas/Budget"}
