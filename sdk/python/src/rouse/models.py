# Generated from docs/openapi.json by make openapi. Do not edit.

from __future__ import annotations

from typing import Any

from pydantic import AwareDatetime, BaseModel, Field


class Capacity(BaseModel):
    cpu: float
    """
    As a limit, 0 is none.
    """
    disk_gb: int
    """
    As a limit, 0 is none.
    """
    memory_mb: int


class ChunkEvent(BaseModel):
    chunk: str
    chunk_base64: str | None = None
    """
    The chunk's bytes, if they are not UTF-8.
    """


class CodeContext(BaseModel):
    cwd: str
    id: str
    language: str
    user: str


class CodeContextPage(BaseModel):
    items: list[CodeContext]
    next_cursor: str | None


class CodeEnd(BaseModel):
    execution_count: int
    """
    The run's number in its context, or 0 if it did not start.
    """


class CodeError(BaseModel):
    name: str
    timed_out: bool | None = None
    """
    The run reached timeout_seconds.
    """
    traceback: str
    value: str


class CodeResult(BaseModel):
    html: str | None = None
    is_main: bool
    """
    It is the value of the last expression.
    """
    javascript: str | None = None
    jpeg: str | None = None
    json_: Any | None = Field(None, alias="json")
    latex: str | None = None
    markdown: str | None = None
    pdf: str | None = None
    png: str | None = None
    svg: str | None = None
    table: Any | None = None
    """
    A data frame, as an object with a list of values for each column.
    """
    table_rows: int | None = None
    """
    The rows that the data frame has. table has only the first 100,000 cells.
    """
    text: str | None = None


class Domain(BaseModel):
    domain: str
    port: int


class Domains(BaseModel):
    domains: list[Domain]


class Egress(BaseModel):
    allow: list[str] | None = None
    deny: list[str] | None = None


class Event(BaseModel):
    at: AwareDatetime
    detail: str | None = None
    duration_ms: float
    epoch: int
    from_: str = Field(..., alias="from")
    id: str | None = None
    """
    Orders events, and resumes a list or a stream.
    """
    reason: str
    sandbox_id: str
    to: str
    type: str
    """
    A change of state, a sleep that did not happen, a hook that failed, a snapshot taken for a user or for forks, a move to another host, the result of a scheduled run, a deploy or an upgrade, or a name or an address that the egress rules refused.
    """
    version: int
    """
    Rises with each of the sandbox's events, apart from the loss of its host.
    """


class EventPage(BaseModel):
    items: list[Event]
    next_cursor: str | None


class Exit(BaseModel):
    exit_code: int
    """
    After a signal, 128 plus its number.
    """
    out_of_memory: bool | None = None
    """
    The guest's kernel killed a process for lack of memory, and the command failed.
    """
    timed_out: bool


class FileChange(BaseModel):
    is_dir: bool
    path: str
    path_base64: str | None = None
    """
    The bytes of path, if they are not UTF-8.
    """
    type: str
    """
    A move is a remove and a create. After overflow, changes were missed.
    """


class FileEntry(BaseModel):
    attributes: dict[str, str] | None = None
    """
    The extended attributes whose names start with user. The entries of a folder have none.
    """
    group: str | None = None
    is_dir: bool
    """
    Also true of a link to a folder when the link itself is asked about.
    """
    link: str | None = None
    """
    Where a symbolic link points.
    """
    link_base64: str | None = None
    """
    The bytes of link, if they are not UTF-8.
    """
    mode: str
    """
    Octal permissions, such as 0644.
    """
    mtime: int
    """
    Unix seconds.
    """
    name: str
    name_base64: str | None = None
    """
    The bytes of name, if they are not UTF-8.
    """
    owner: str | None = None
    """
    A user's name, or a UID that has none.
    """
    path: str | None = None
    """
    The absolute path. The entries of a folder have none.
    """
    size: int
    target: str | None = None
    """
    The absolute path at which a symbolic link ends, if that exists.
    """
    target_is_dir: bool | None = None


class Folder(BaseModel):
    entries: list[FileEntry]
    next_cursor: str | None
    path: str
    path_base64: str | None = None
    """
    The bytes of path, if they are not UTF-8.
    """


class Hook(BaseModel):
    cmd: str | None = None
    """
    A line for /bin/sh. Leave it out to remove the hook.
    """
    service: str | None = None
    """
    Run it with this service's environment, folder and user.
    """
    timeout_seconds: int | None = None
    """
    Default: 10.
    """
    user: str | None = None
    """
    A name or a UID, with an optional :GROUP. Default: root.
    """


class Host(BaseModel):
    address: str
    awaits_storage: bool | None = None
    """
    Redis has lost its records, and it cannot send them all until object storage answers.
    """
    cores: int
    cpu: float
    """
    As a limit, 0 is none.
    """
    cpu_digest: str | None = None
    """
    Of its CPU's features. A memory image may not restore where this differs.
    """
    disk_gb: int
    """
    As a limit, 0 is none.
    """
    drain_error: str | None = None
    """
    Why the last try at moving something failed.
    """
    draining: bool
    features: str | None = None
    """
    What it can do that the first release could not, separated by spaces.
    """
    free_disk_mb: int
    """
    On the filesystem of its folder.
    """
    free_memory_mb: int
    has_storage: bool
    """
    Whether it copies sleepers to object storage.
    """
    id: str
    load: Capacity
    """
    What its sandboxes add up to.
    """
    memory_mb: int
    runtime: str
    runtime_version: str
    """
    A memory image restores only where this is the same.
    """
    sandboxes: int
    snapshots: int
    state: str
    """
    A drained host holds nothing that is not elsewhere too, and can be shut down.
    """


class HostPage(BaseModel):
    items: list[Host]
    next_cursor: str | None


class IgnoreRule(BaseModel):
    method: str | None = None
    """
    An HTTP method.
    """
    path: str | None = None
    """
    The whole path, or its start and a *.
    """
    status: int | None = None
    """
    The answer while the sandbox sleeps, with no body. Default: a 503 problem.
    """
    user_agent: str | None = None
    """
    Any part of it, in any letter case.
    """
    websocket_protocol: str | None = None
    """
    A subprotocol that a WebSocket offers.
    """


class ImageConfig(BaseModel):
    cmd: list[str] | None = None
    """
    The image's CMD, which is the end of entrypoint.
    """
    pid_namespace: str | None = None
    """
    private makes it process 1 of a namespace of its own. Default: private for an entry point, and otherwise shared.
    """
    ports: list[int] | None = None
    """
    The TCP ports that it exposes.
    """
    ready_cmd: str | None = None
    """
    A line for /bin/sh. After the service starts, requests are held until this exits with 0.
    """
    stop_signal: str | None = None
    """
    The signal that asks it to end. Default: TERM.
    """
    stop_timeout_seconds: int | None = None
    """
    How long it has to end before it is killed. Default: 5.
    """
    user: str | None = None
    """
    A name or a UID, with an optional :GROUP. Default: root.
    """
    volumes: list[str] | None = None
    """
    Its VOLUMEs, which an upgrade keeps.
    """


class Key(BaseModel):
    created_at: AwareDatetime
    id: str
    name: str | None = None
    operator: bool
    workspace: str


class KeyPage(BaseModel):
    items: list[Key]
    next_cursor: str | None


class LogLine(BaseModel):
    line: str
    service: str
    stream: str
    """
    Lines of the system stream are Rouse's own, such as an exit code.
    """
    time: AwareDatetime


class LogLinePage(BaseModel):
    items: list[LogLine]
    next_cursor: str | None


class Meter(BaseModel):
    at: AwareDatetime
    bytes_in: int
    """
    Over the guest's network link, which also carries previews and API calls.
    """
    bytes_out: int
    cpu_seconds: float
    hibernated_seconds: float
    paused_seconds: float
    running_seconds: float
    stopped_seconds: float
    """
    Includes the time as failed.
    """
    stored_bytes: int
    """
    Its disk and memory image, with the blocks that they share with others.
    """
    stored_gib_seconds: float


class NewKey(BaseModel):
    created_at: AwareDatetime
    id: str
    key: str
    """
    Shown only this once.
    """
    name: str | None = None
    operator: bool
    workspace: str


class Obstacle(BaseModel):
    detail: str
    reason: str
    until: AwareDatetime | None = None
    """
    When it ends, if nothing else happens.
    """


class PlannedSchedule(BaseModel):
    cmd: str
    """
    A line for /bin/sh.
    """
    cron: str
    """
    Minute, hour, day, month and weekday, with an optional second before them; or @hourly, @daily, @weekly, @monthly, @yearly or @every 90m.
    """
    name: str
    """
    Names it in events and logs.
    """
    next_at: AwareDatetime
    service: str | None = None
    """
    Run it with this service's environment, folder and user.
    """
    time_zone: str | None = None
    """
    A name such as Europe/Berlin. Default: UTC.
    """
    timeout_seconds: int | None = None
    """
    Default: 3600.
    """
    user: str | None = None
    """
    A name or a UID, with an optional :GROUP. Default: root.
    """


class PortState(BaseModel):
    allow_from: list[str] | None = None
    """
    For a public tcp port, the only addresses and CIDR ranges that may connect.
    """
    answer_wait_seconds: int | None = None
    """
    How long a TCP client that has had no answer keeps the sandbox awake. Default: 3600.
    """
    edge_port: int | None = None
    """
    For a public tcp port, a port of the edges that leads to it. -1 picks a free one from the operator's range.
    """
    listening: bool | None = None
    """
    Given by the ports routes only.
    """
    port: int
    """
    The number that the app listens on, from 1 to 65535 but not 1021.
    """
    protocol: str | None = None
    """
    h2c is for gRPC, and tcp for whatever is not HTTP.
    """
    ready_path: str | None = None
    """
    After a boot, hold requests until a GET of this path has a status below 400.
    """
    refuse_loopback: bool | None = None
    """
    Do not reach an app that listens on loopback alone, to which visitors would look local.
    """
    rewrite_host: bool | None = None
    """
    Make requests look as if they were for localhost, as dev servers want.
    """
    subdomain: str | None = None
    """
    A name under the previews' domain, such as pr-12. It must fit one of the operator's patterns.
    """
    url: str
    """
    For a tcp port, a URL with the scheme tcp at its edge port, or else with the scheme tls at the shared port, or else empty.
    """
    visibility: str | None = None
    """
    A private port needs a share link or a token. Default: private.
    """


class Ports(BaseModel):
    ports: list[PortState]


class PreviewToken(BaseModel):
    expires_at: AwareDatetime
    id: str
    token: str
    url: str
    """
    A share link.
    """


class Problem(BaseModel):
    code: str
    """
    The kind of failure, for a program.
    """
    detail: str
    """
    What was wrong, for a person.
    """
    request_id: str
    """
    Finds the request in the server's log.
    """
    retryable: bool
    """
    The request had no effect, and can be sent again after Retry-After.
    """
    status: int
    """
    The HTTP status.
    """
    title: str
    """
    The name of the status.
    """
    type: str
    """
    Always about:blank.
    """


class ProcessConfig(BaseModel):
    argv: list[str]
    """
    The program and its arguments, cut after 16 KiB.
    """
    cwd: str | None = None
    user: str | None = None


class Quotas(BaseModel):
    creates_per_minute: int | None = None
    """
    New sandboxes, forks included.
    """
    memory_mb: int | None = None
    """
    The sum of memory_mb over those sandboxes, asleep or not.
    """
    sandboxes: int | None = None
    """
    Sandboxes that are not deleted.
    """
    snapshots: int | None = None


class Release(BaseModel):
    created_at: AwareDatetime
    metadata: dict[str, str] | None = None
    number: int
    port: int | None = None
    ready_ms: int
    """
    How long its service took to get ready.
    """
    service: str


class Releases(BaseModel):
    releases: list[Release]
    """
    The live one is first.
    """


class ReplExecution(BaseModel):
    duration_ms: int
    error: str | None = None
    """
    The traceback.
    """
    exit_code: int
    """
    1 after an error.
    """
    results: list[dict[str, str]]
    """
    Each result by media type. Images are in base64.
    """
    stderr: str
    stdout: str


class Result(BaseModel):
    exit_code: int
    """
    After a signal, 128 plus its number.
    """
    out_of_memory: bool | None = None
    """
    The guest's kernel killed a process for lack of memory, and the command failed.
    """
    stderr: str
    stdout: str
    timed_out: bool
    truncated: bool
    """
    Output stops at 8 MiB for both streams together.
    """


class Savings(BaseModel):
    archived_bytes: int
    """
    The files of the sleepers that only object storage holds.
    """
    compacted_bytes: int
    """
    How much smaller the chunk store is than the memory images in it.
    """
    memory_mb: int
    """
    The sum of their memory_mb, which other sandboxes can have.
    """
    sleepers: int
    """
    Its hibernated and stopped sandboxes.
    """


class ServiceState(BaseModel):
    cmd: str
    """
    A line for /bin/sh that stays in the foreground.
    """
    cwd: str | None = None
    """
    The folder that it starts in. Default: the template's.
    """
    env: dict[str, str] | None = None
    """
    Variables for this service alone. Every list shows them, so use secrets for passwords.
    """
    last_exit: str | None = None
    """
    How the previous run ended, with the tail of its output.
    """
    name: str
    """
    Up to 63 letters, digits, dots, dashes and underscores.
    """
    pid_namespace: str | None = None
    """
    private makes it process 1 of a namespace of its own. Default: private for an entry point, and otherwise shared.
    """
    ready_cmd: str | None = None
    """
    A line for /bin/sh. After the service starts, requests are held until this exits with 0.
    """
    restarts: int | None = None
    running: bool | None = None
    """
    Given by the services routes only, as are the next two.
    """
    stop_signal: str | None = None
    """
    The signal that asks it to end. Default: TERM.
    """
    stop_timeout_seconds: int | None = None
    """
    How long it has to end before it is killed. Default: 5.
    """
    user: str | None = None
    """
    A name or a UID, with an optional :GROUP. Default: root.
    """


class Services(BaseModel):
    services: list[ServiceState]


class Snapshot(BaseModel):
    cpu: float
    created_at: AwareDatetime
    disk_gb: int
    durability: str
    has_memory: bool
    """
    False if the sandbox was stopped. Its copies then boot.
    """
    id: str
    memory_mb: int
    name: str
    sandbox_id: str
    size_bytes: int
    """
    With the blocks that it shares with others.
    """
    template: str
    workspace: str


class SnapshotPage(BaseModel):
    items: list[Snapshot]
    next_cursor: str | None


class Template(BaseModel):
    created_at: AwareDatetime
    cwd: str | None = None
    dropped: list[str] | None = None
    """
    What the import left out.
    """
    entrypoint: list[str] | None = None
    """
    The image's ENTRYPOINT and then its CMD.
    """
    env: dict[str, str] | None = None
    id: str
    image: ImageConfig | None = None
    """
    The rest of the image's configuration.
    """
    name: str
    workspace: str


class TemplatePage(BaseModel):
    items: list[Template]
    next_cursor: str | None


class Token(BaseModel):
    epoch: int
    expires_at: AwareDatetime
    token: str


class Unpacked(BaseModel):
    bytes: int
    files: int
    """
    Its entries other than folders.
    """


class Upload(BaseModel):
    files: int
    id: str


class Usage(BaseModel):
    at: AwareDatetime
    bytes_in: int
    """
    Over the guest's network link, which also carries previews and API calls.
    """
    bytes_out: int
    cpu: float
    cpu_seconds: float
    hibernated_seconds: float
    memory_mb: int
    paused_seconds: float
    rss_bytes: int
    """
    What its machine holds now.
    """
    running_seconds: float
    state: str
    stopped_seconds: float
    """
    Includes the time as failed.
    """
    stored_bytes: int
    """
    Its disk and memory image, with the blocks that they share with others.
    """
    stored_gib_seconds: float


class Wake(BaseModel):
    at: AwareDatetime
    duration_ms: float
    from_: str = Field(..., alias="from")
    guest_ms: float
    """
    The part until its agent answered and had started the services.
    """
    hook_ms: float
    """
    The part in after_wake.
    """
    port_ms: float | None = None
    """
    After duration_ms, how long the request's port took to accept.
    """
    reason: str
    request: str | None = None
    """
    The request that woke it, without its query.
    """
    runtime_ms: float
    """
    The part of duration_ms in which the machine was unpaused, restored or started.
    """


class Webhook(BaseModel):
    created_at: AwareDatetime
    delivered_at: AwareDatetime | None
    """
    When its server last took a delivery.
    """
    failures: int
    """
    How many tries in a row have failed.
    """
    id: str
    last_error: str | None = None
    """
    Why the last of them did.
    """
    secret: str | None = None
    """
    It signs the deliveries, and is shown only when the webhook is made.
    """
    types: list[str]
    """
    Empty means all.
    """
    url: str


class WebhookPage(BaseModel):
    items: list[Webhook]
    next_cursor: str | None


class Workspace(BaseModel):
    name: str
    operator: bool
    """
    Whether the key is an operator's.
    """
    sandboxes: dict[str, int]
    """
    The number in each state but deleted.
    """


class WorkspaceQuotas(BaseModel):
    limits: Quotas
    used: Quotas
    workspace: str


class WrittenFile(BaseModel):
    bytes: int
    path: str
    path_base64: str | None = None
    """
    The bytes of path, if they are not UTF-8.
    """


class CodeExecution(BaseModel):
    error: CodeError | None = None
    execution_count: int
    """
    The run's number in its context, or 0 if it did not start.
    """
    results: list[CodeResult]
    stderr: str
    stdout: str
    truncated: bool
    """
    Output stops at 7 MiB or 1,000 results.
    """


class Lifecycle(BaseModel):
    after_wake: Hook
    archive_after_seconds: int | None = None
    """
    After this long asleep, its files leave the host and stay in object storage; 0 is only when the host's disk is nearly full.
    """
    awake_because: list[Obstacle]
    """
    Empty unless it is running.
    """
    before_sleep: Hook
    busy_cpu: float
    """
    Using this many cores counts as activity; 0 is off.
    """
    deadline_seconds: int | None
    """
    Seconds left until the deadline.
    """
    delete_after_seconds: int | None = None
    """
    Delete a sleeper that no request or call has used for this long; 0 is never.
    """
    disk_iops: int | None = None
    """
    How many operations a second its disk takes; 0 is the host's limit, if any.
    """
    disk_mb_per_second: int | None = None
    """
    How many megabytes a second its disk reads and writes; 0 is the host's limit, if any.
    """
    expires_at: AwareDatetime | None = None
    """
    When it is deleted unless it is used.
    """
    expires_by: str | None = None
    """
    The clock that expires_at is from: ttl, unvisited, deadline or run_limit. Use puts off only the first two.
    """
    idle_action: str
    """
    How a persistent sandbox sleeps.
    """
    idle_seconds: int
    idle_timeout_seconds: int
    """
    Idle time before a persistent sandbox sleeps; 0 is never.
    """
    ignore: list[IgnoreRule]
    keep_awake_seconds: int
    """
    Seconds left in which it does not sleep.
    """
    last_wake: Wake | None
    network: str | None = None
    """
    Sandboxes of a workspace that name the same network reach each other's declared ports; none leaves it.
    """
    network_mb_per_second: int | None = None
    """
    How many megabytes a second it sends, and how many it receives; 0 is the host's limit, if any.
    """
    persistent: bool
    """
    A persistent sandbox has no TTL, sleeps when idle and wakes on request.
    """
    public_ports: bool | None = None
    """
    Anyone may reach the previews of the ports that are not declared.
    """
    retention_seconds: int | None = None
    """
    How long a sandbox that is not persistent is kept while it sleeps; 0 is its TTL.
    """
    run_limit_action: str | None = None
    """
    What the run limit does: delete, hibernate or stop. Default: delete.
    """
    run_limit_seconds: int | None = None
    """
    The longest that it runs, whatever it is doing, from now and from each later wake; 0 is no limit.
    """
    schedules: list[PlannedSchedule] | None = None
    ttl_seconds: int
    """
    A sandbox that is not persistent is deleted after this long without activity.
    """
    visited_at: AwareDatetime | None = None
    """
    What delete_after_seconds counts from, once it sleeps.
    """


class Process(BaseModel):
    cmd: str
    """
    The start of its command line.
    """
    config: ProcessConfig | None = None
    exit: Exit | None = None
    output_bytes: int
    """
    The offset of its next byte of output.
    """
    pid: int
    pty: bool
    running: bool
    started_at: AwareDatetime
    tag: str | None = None


class ProcessPage(BaseModel):
    items: list[Process]
    next_cursor: str | None


class SandboxInfo(BaseModel):
    archived: bool | None = None
    """
    Its files are only in object storage, so its next wake takes longer.
    """
    boot_mode: str
    """
    cold or snapshot, for its latest start.
    """
    boot_ms: int
    """
    How long its latest start took.
    """
    cpu: float
    """
    Cores' worth of time.
    """
    created_at: AwareDatetime
    """
    When it was created.
    """
    deadline_at: AwareDatetime | None = None
    """
    When it is deleted, whatever it is doing.
    """
    deleted_reason: str | None = None
    """
    requested, ttl, deadline, run_limit, unvisited, create_failed, parent_deleted or sibling_promoted.
    """
    disk_gb: int
    """
    The size of its disk.
    """
    durability: str
    """
    Whether it would outlive its host.
    """
    egress: Egress
    """
    Its rules for the network.
    """
    epoch: int
    """
    Rises at every boot and restore.
    """
    expires_at: AwareDatetime | None = None
    """
    When it is deleted unless it is used. Given by pause, hibernate and stop only.
    """
    from_snapshot: str | None = None
    """
    The snapshot that it was made from.
    """
    guest_ip: str
    """
    Its address on its own link, which is the same in every sandbox.
    """
    host: str
    """
    The ID of the host that has it.
    """
    id: str
    """
    It never changes, and is part of each preview's URL.
    """
    last_error: str | None
    """
    The latest fault, which stays until a sleep goes well.
    """
    memory_mb: int
    """
    Its limit on memory.
    """
    metadata: dict[str, str]
    """
    Its labels.
    """
    name: str
    """
    Empty if it has none.
    """
    network: str | None = None
    """
    The private network that it is in.
    """
    parent_id: str | None
    """
    The sandbox that it is a fork of.
    """
    persistent: bool
    """
    Whether it sleeps when idle and wakes on request.
    """
    ports: list[PortState]
    """
    The declared ports, each with its URL.
    """
    promoted: bool | None = None
    """
    Whether a fork has been freed from its parent.
    """
    ready: bool
    """
    Whether it is running.
    """
    replicated_at: AwareDatetime | None = None
    """
    When its latest replica was made, which is what accept_rollback goes back to.
    """
    runtime: str
    """
    gvisor or firecracker.
    """
    secrets: list[str] | None = None
    """
    The names of its secrets.
    """
    services: list[ServiceState]
    """
    The commands that it keeps running.
    """
    state: str
    """
    A sandbox that is paused, hibernated or stopped is asleep.
    """
    status: str
    """
    A copy of state.
    """
    successor: str | None = None
    """
    The fork that has taken over its name and URLs.
    """
    template: str
    """
    The template as it was asked for.
    """
    template_id: str
    """
    The digest of that template.
    """
    tree_id: str | None = None
    """
    Shared by the forks of one call.
    """
    trouble: str | None = None
    """
    What is wrong with it now: it has failed, cannot sleep or wake, or has a service that keeps crashing.
    """
    usage: Meter | None = None
    """
    All that a deleted sandbox used.
    """
    volumes: list[str] | None = None
    """
    The folders that an upgrade keeps, if they are not the image's VOLUMEs.
    """
    workspace: str
    """
    That of the key which created it.
    """


class SandboxPage(BaseModel):
    items: list[SandboxInfo]
    next_cursor: str | None


class Tree(BaseModel):
    children: list[SandboxInfo]
    parent_id: str
    tree_id: str


class Promotion(BaseModel):
    deleted: list[str]
    """
    The siblings that this call deleted.
    """
    sandbox: SandboxInfo
    tree_id: str
    winner: str
    """
    The fork's ID.
    """


class Run(BaseModel):
    result: Result
    sandbox: SandboxInfo
