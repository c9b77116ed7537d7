# Generated from docs/openapi.json by make openapi. Do not edit.

from __future__ import annotations

from typing import Literal, NotRequired, TypedDict


class CodeContextRequest(TypedDict):
    cwd: NotRequired[str]
    """
    Default: the user's home.
    """
    language: NotRequired[str]
    """
    python or javascript. Default: python.
    """
    user: NotRequired[str]
    """
    A name or a UID in /etc/passwd. Default: user if the sandbox has it, or else root.
    """


class CodeRun(TypedDict):
    code: str
    context: NotRequired[str]
    """
    The ID of a context, in place of language.
    """
    env: NotRequired[dict[str, str]]
    """
    Variables for this run alone.
    """
    language: NotRequired[str]
    """
    python or javascript, for that language's default context. Default: python.
    """
    timeout_seconds: NotRequired[float]
    """
    Interrupt the code after this long; 0 is never.
    """


class CreateKeyRequest(TypedDict):
    name: NotRequired[str]
    operator: NotRequired[bool]
    workspace: NotRequired[str]


class Credentials(TypedDict):
    password: str
    """
    A password or an access token.
    """
    username: str


class EgressRequest(TypedDict):
    allow: NotRequired[list[str]]
    """
    Host names, wildcards such as *.example.com, IPv4 addresses and ranges. If there are any, all else is closed.
    """
    deny: NotRequired[list[str]]
    """
    Host names, wildcards, IPv4 addresses and ranges.
    """


class Exec(TypedDict):
    args: NotRequired[list[str]]
    """
    The arguments of command.
    """
    cmd: NotRequired[str]
    """
    A line for /bin/sh. Give this or command.
    """
    command: NotRequired[str]
    """
    A program to run with args and no shell.
    """
    cwd: NotRequired[str]
    """
    The folder that it starts in. Default: the template's.
    """
    env: NotRequired[dict[str, str]]
    """
    Variables to add to the sandbox's.
    """
    service: NotRequired[str]
    """
    Run it with this service's environment, folder and user, unless those are given.
    """
    stdin: NotRequired[str]
    """
    Its whole input.
    """
    stdin_base64: NotRequired[str]
    """
    Input that is not text, in place of stdin.
    """
    timeout_seconds: NotRequired[float]
    """
    Kill the command after this long; 0 is never.
    """
    upload: NotRequired[str]
    """
    Build this upload of a deploy: the command sees a copy of its folder, with the uploaded files in it.
    """
    user: NotRequired[str]
    """
    A name or a UID, with an optional :GROUP. Default: root.
    """


class ForkRequest(TypedDict):
    disk_gb: NotRequired[Literal[10, 20, 40]]
    metadata: NotRequired[dict[str, str]]


class Hook(TypedDict):
    cmd: NotRequired[str]
    """
    A line for /bin/sh. Leave it out to remove the hook.
    """
    service: NotRequired[str]
    """
    Run it with this service's environment, folder and user.
    """
    timeout_seconds: NotRequired[int]
    """
    Default: 10.
    """
    user: NotRequired[str]
    """
    A name or a UID, with an optional :GROUP. Default: root.
    """


class IgnoreRule(TypedDict):
    method: NotRequired[str]
    """
    An HTTP method.
    """
    path: NotRequired[str]
    """
    The whole path, or its start and a *.
    """
    status: NotRequired[int]
    """
    The answer while the sandbox sleeps, with no body. Default: a 503 problem.
    """
    user_agent: NotRequired[str]
    """
    Any part of it, in any letter case.
    """
    websocket_protocol: NotRequired[str]
    """
    A subprotocol that a WebSocket offers.
    """


class MakeFolderRequest(TypedDict):
    path: NotRequired[str]


MoveRequest = TypedDict(
    "MoveRequest",
    {
        "from": str,
        "from_base64": NotRequired[str],
        "overwrite": NotRequired[bool],
        "to": str,
        "to_base64": NotRequired[str],
    },
)


class Overrides(TypedDict):
    cmd: NotRequired[list[str]]
    """
    In place of CMD.
    """
    entrypoint: NotRequired[list[str]]
    """
    In place of ENTRYPOINT. The image's CMD is then not used.
    """
    pid_namespace: NotRequired[str]
    """
    private makes it process 1 of a namespace of its own. Default: private for an entry point, and otherwise shared.
    """
    ready_cmd: NotRequired[str]
    """
    A line for /bin/sh. After the service starts, requests are held until this exits with 0.
    """
    stop_signal: NotRequired[str]
    """
    The signal that asks it to end. Default: TERM.
    """
    stop_timeout_seconds: NotRequired[int]
    """
    How long it has to end before it is killed. Default: 5.
    """
    user: NotRequired[str]
    """
    A name or a UID, with an optional :GROUP. Default: root.
    """


class Port(TypedDict):
    allow_from: NotRequired[list[str]]
    """
    For a public tcp port, the only addresses and CIDR ranges that may connect.
    """
    answer_wait_seconds: NotRequired[int]
    """
    How long a TCP client that has had no answer keeps the sandbox awake. Default: 3600.
    """
    edge_port: NotRequired[int]
    """
    For a public tcp port, a port of the edges that leads to it. -1 picks a free one from the operator's range.
    """
    port: int
    """
    The number that the app listens on, from 1 to 65535 but not 1021.
    """
    protocol: NotRequired[Literal["http", "h2c", "tcp"]]
    """
    h2c is for gRPC, and tcp for whatever is not HTTP.
    """
    ready_path: NotRequired[str]
    """
    After a boot, hold requests until a GET of this path has a status below 400.
    """
    refuse_loopback: NotRequired[bool]
    """
    Do not reach an app that listens on loopback alone, to which visitors would look local.
    """
    rewrite_host: NotRequired[bool]
    """
    Make requests look as if they were for localhost, as dev servers want.
    """
    subdomain: NotRequired[str]
    """
    A name under the previews' domain, such as pr-12. It must fit one of the operator's patterns.
    """
    visibility: NotRequired[Literal["private", "public"]]
    """
    A private port needs a share link or a token. Default: private.
    """


class PortSettings(TypedDict):
    allow_from: NotRequired[list[str]]
    """
    For a public tcp port, the only addresses and CIDR ranges that may connect.
    """
    answer_wait_seconds: NotRequired[int]
    """
    How long a TCP client that has had no answer keeps the sandbox awake. Default: 3600.
    """
    edge_port: NotRequired[int]
    """
    For a public tcp port, a port of the edges that leads to it. -1 picks a free one from the operator's range.
    """
    protocol: NotRequired[Literal["http", "h2c", "tcp"]]
    """
    h2c is for gRPC, and tcp for whatever is not HTTP.
    """
    ready_path: NotRequired[str]
    """
    After a boot, hold requests until a GET of this path has a status below 400.
    """
    refuse_loopback: NotRequired[bool]
    """
    Do not reach an app that listens on loopback alone, to which visitors would look local.
    """
    rewrite_host: NotRequired[bool]
    """
    Make requests look as if they were for localhost, as dev servers want.
    """
    subdomain: NotRequired[str]
    """
    A name under the previews' domain, such as pr-12. It must fit one of the operator's patterns.
    """
    visibility: NotRequired[Literal["private", "public"]]
    """
    A private port needs a share link or a token. Default: private.
    """


class PreviewTokenRequest(TypedDict):
    port: int
    """
    The one port that it opens.
    """
    ttl_seconds: NotRequired[int]
    """
    Default: 3600.
    """


class Promote(TypedDict):
    cleanup_siblings: NotRequired[bool]
    """
    Delete the other forks of its tree that have not been promoted.
    """
    take_over: NotRequired[bool]
    """
    Take over the parent's name, ports, domains and preview URLs. The parent stays, and only its ID leads to it.
    """
    tree_id: NotRequired[str]
    """
    If given, it must be the fork's.
    """


class PullRequest(TypedDict):
    credentials: NotRequired[Credentials]
    """
    A login to the registry. It is used for this pull, and never stored or logged.
    """
    image: str
    name: str
    shared: NotRequired[bool]
    """
    For all workspaces, which needs an operator's key.
    """


class PutDomainRequest(TypedDict):
    port: int


class PutServiceRequest(TypedDict):
    cmd: str
    """
    A line for /bin/sh that stays in the foreground.
    """
    cwd: NotRequired[str]
    """
    The folder that it starts in. Default: the template's.
    """
    env: NotRequired[dict[str, str]]
    """
    Variables for this service alone. Every list shows them, so use secrets for passwords.
    """
    pid_namespace: NotRequired[str]
    """
    private makes it process 1 of a namespace of its own. Default: private for an entry point, and otherwise shared.
    """
    ready_cmd: NotRequired[str]
    """
    A line for /bin/sh. After the service starts, requests are held until this exits with 0.
    """
    stop_signal: NotRequired[str]
    """
    The signal that asks it to end. Default: TERM.
    """
    stop_timeout_seconds: NotRequired[int]
    """
    How long it has to end before it is killed. Default: 5.
    """
    user: NotRequired[str]
    """
    A name or a UID, with an optional :GROUP. Default: root.
    """


class Quotas(TypedDict):
    creates_per_minute: NotRequired[int | None]
    """
    New sandboxes, forks included.
    """
    memory_mb: NotRequired[int | None]
    """
    The sum of memory_mb over those sandboxes, asleep or not.
    """
    sandboxes: NotRequired[int | None]
    """
    Sandboxes that are not deleted.
    """
    snapshots: NotRequired[int | None]


class ReplRun(TypedDict):
    code: str
    timeout_ms: NotRequired[int]


class ResumeRequest(TypedDict):
    accept_rollback: NotRequired[bool]
    """
    If its host is lost, use its replica even though it has run since, and give up what it did then.
    """
    deadline_seconds: NotRequired[int]
    disk_gb: NotRequired[Literal[10, 20, 40]]


class Rollback(TypedDict):
    wait_seconds: NotRequired[int]
    """
    How long to wait for the earlier release to get ready. Default: 60.
    """


class SaveRequest(TypedDict):
    name: str
    overrides: NotRequired[Overrides]
    """
    Changes to the configuration that it takes from the sandbox's own template.
    """
    shared: NotRequired[bool]
    """
    For all workspaces, which needs an operator's key.
    """


class Schedule(TypedDict):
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
    service: NotRequired[str]
    """
    Run it with this service's environment, folder and user.
    """
    time_zone: NotRequired[str]
    """
    A name such as Europe/Berlin. Default: UTC.
    """
    timeout_seconds: NotRequired[int]
    """
    Default: 3600.
    """
    user: NotRequired[str]
    """
    A name or a UID, with an optional :GROUP. Default: root.
    """


class Service(TypedDict):
    cmd: str
    """
    A line for /bin/sh that stays in the foreground.
    """
    cwd: NotRequired[str]
    """
    The folder that it starts in. Default: the template's.
    """
    env: NotRequired[dict[str, str]]
    """
    Variables for this service alone. Every list shows them, so use secrets for passwords.
    """
    name: str
    """
    Up to 63 letters, digits, dots, dashes and underscores.
    """
    pid_namespace: NotRequired[str]
    """
    private makes it process 1 of a namespace of its own. Default: private for an entry point, and otherwise shared.
    """
    ready_cmd: NotRequired[str]
    """
    A line for /bin/sh. After the service starts, requests are held until this exits with 0.
    """
    stop_signal: NotRequired[str]
    """
    The signal that asks it to end. Default: TERM.
    """
    stop_timeout_seconds: NotRequired[int]
    """
    How long it has to end before it is killed. Default: 5.
    """
    user: NotRequired[str]
    """
    A name or a UID, with an optional :GROUP. Default: root.
    """


class SnapshotRequest(TypedDict):
    name: NotRequired[str]
    """
    A label of up to 256 bytes.
    """


class StopRequest(TypedDict):
    discard_memory: NotRequired[bool]
    """
    End its processes with no signal, as a power cut would. What they hold only in memory is lost.
    """


class Terminal(TypedDict):
    cols: int
    rows: int


class TokenRequest(TypedDict):
    ttl_seconds: NotRequired[int]
    """
    Default: 3600.
    """


class TreeRequest(TypedDict):
    count: int
    disk_gb: NotRequired[Literal[10, 20, 40]]
    metadata: NotRequired[dict[str, str]]


class Upgrade(TypedDict):
    cpu: NotRequired[float]
    disk_gb: NotRequired[Literal[10, 20, 40]]
    env: NotRequired[dict[str, str]]
    """
    Variables to add to the sandbox's environment.
    """
    memory_mb: NotRequired[int]
    services: NotRequired[list[Service]]
    """
    Services to add or replace along with the upgrade.
    """
    template: NotRequired[str]
    """
    If it is not the template that the sandbox has, the sandbox gets a new disk, and only its volumes are copied.
    """
    volumes: NotRequired[list[str]]
    """
    The folders to keep, now and at later upgrades. An empty list keeps none.
    """
    wait_seconds: NotRequired[int]
    """
    How long the services have to get ready. Default: 60, or less if that saves held requests.
    """


class WebhookRequest(TypedDict):
    types: NotRequired[list[str]]
    """
    The types of event to post. Default: all.
    """
    url: str
    """
    Where the events are posted, over HTTP or HTTPS. It must be on the internet, or in a range that the operator has opened.
    """


class ClockChange(TypedDict):
    after_wake: NotRequired[Hook]
    """
    A command to run after each wake, while requests are held.
    """
    archive_after_seconds: NotRequired[int]
    """
    After this long asleep, its files leave the host and stay in object storage; 0 is only when the host's disk is nearly full.
    """
    before_sleep: NotRequired[Hook]
    """
    A command to run before each sleep.
    """
    busy_cpu: NotRequired[float]
    """
    Using this many cores counts as activity; 0 is off.
    """
    deadline_seconds: NotRequired[int]
    """
    Delete this long from now, whatever the sandbox is doing; 0 removes the deadline.
    """
    delete_after_seconds: NotRequired[int]
    """
    Delete a sleeper that no request or call has used for this long; 0 is never.
    """
    disk_iops: NotRequired[int]
    """
    How many operations a second its disk takes; 0 is the host's limit, if any.
    """
    disk_mb_per_second: NotRequired[int]
    """
    How many megabytes a second its disk reads and writes; 0 is the host's limit, if any.
    """
    idle_action: NotRequired[Literal["hibernate", "pause", "stop"]]
    """
    How a persistent sandbox sleeps.
    """
    idle_timeout_seconds: NotRequired[int]
    """
    Idle time before a persistent sandbox sleeps; 0 is never.
    """
    ignore: NotRequired[list[IgnoreRule]]
    """
    Preview requests that neither wake the sandbox nor count as activity.
    """
    keep_awake_seconds: NotRequired[int]
    """
    Hold off idle sleep and the TTL for this long from now; 0 ends that.
    """
    network: NotRequired[str]
    """
    Sandboxes of a workspace that name the same network reach each other's declared ports; none leaves it.
    """
    network_mb_per_second: NotRequired[int]
    """
    How many megabytes a second it sends, and how many it receives; 0 is the host's limit, if any.
    """
    persistent: NotRequired[bool]
    """
    A persistent sandbox has no TTL, sleeps when idle and wakes on request.
    """
    public_ports: NotRequired[bool]
    """
    Anyone may reach the previews of the ports that are not declared.
    """
    retention_seconds: NotRequired[int]
    """
    How long a sandbox that is not persistent is kept while it sleeps; 0 is its TTL.
    """
    run_limit_action: NotRequired[str]
    """
    What the run limit does: delete, hibernate or stop. Default: delete.
    """
    run_limit_seconds: NotRequired[int]
    """
    The longest that it runs, whatever it is doing, from now and from each later wake; 0 is no limit.
    """
    schedules: NotRequired[list[Schedule]]
    """
    Commands for which the sandbox is woken. The list replaces the one that it has.
    """
    ttl_seconds: NotRequired[int]
    """
    A sandbox that is not persistent is deleted after this long without activity.
    """


class Deploy(TypedDict):
    force: NotRequired[bool]
    """
    Replace files that both the build and the app have changed.
    """
    metadata: NotRequired[dict[str, str]]
    """
    Labels for the release, which are also added to the sandbox's metadata.
    """
    port: NotRequired[int]
    """
    The port that the service must answer on. Its requests are held during the switch.
    """
    service: Service
    """
    It is added, or replaces the service of the same name.
    """
    upload: NotRequired[str]
    """
    The ID of the uploaded files. Without it only the service changes.
    """
    wait_seconds: NotRequired[int]
    """
    How long the service has to get ready. Default: 60, or less if that saves held requests.
    """


class Edit(TypedDict):
    egress: NotRequired[EgressRequest]
    """
    The rules that replace the sandbox's.
    """
    env: NotRequired[dict[str, str]]
    """
    Variables to add or replace. A change of env or secrets restarts the services.
    """
    metadata: NotRequired[dict[str, str]]
    """
    Labels to add or replace.
    """
    name: NotRequired[str]
    """
    Empty text removes the name.
    """
    remove_env: NotRequired[list[str]]
    remove_metadata: NotRequired[list[str]]
    remove_secrets: NotRequired[list[str]]
    secrets: NotRequired[dict[str, str]]
    """
    Variables to add or replace, whose values are sealed and never shown.
    """


class ProcessRequest(TypedDict):
    args: NotRequired[list[str]]
    """
    The arguments of command.
    """
    await_reader: NotRequired[bool]
    """
    Drop none of its output before the first attachment, if that comes within 10 seconds.
    """
    close_stdin: NotRequired[bool]
    """
    End its input after stdin.
    """
    cmd: NotRequired[str]
    """
    A line for /bin/sh. Give this or command.
    """
    command: NotRequired[str]
    """
    A program to run with args and no shell.
    """
    cwd: NotRequired[str]
    """
    The folder that it starts in. Default: the template's.
    """
    env: NotRequired[dict[str, str]]
    """
    Variables to add to the sandbox's.
    """
    pty: NotRequired[Terminal]
    """
    Run it on a terminal of this size.
    """
    service: NotRequired[str]
    """
    Run it with this service's environment, folder and user, unless those are given.
    """
    stdin: NotRequired[str]
    """
    Its whole input.
    """
    stdin_base64: NotRequired[str]
    """
    Input that is not text, in place of stdin.
    """
    tag: NotRequired[str]
    """
    A label of up to 256 bytes, which the list shows.
    """
    timeout_seconds: NotRequired[float]
    """
    Kill the command after this long; 0 is never.
    """
    upload: NotRequired[str]
    """
    Build this upload of a deploy: the command sees a copy of its folder, with the uploaded files in it.
    """
    user: NotRequired[str]
    """
    A name or a UID, with an optional :GROUP. Default: root.
    """


class RunRequest(TypedDict):
    after_wake: NotRequired[Hook]
    """
    A command to run after each wake, while requests are held.
    """
    archive_after_seconds: NotRequired[int]
    """
    After this long asleep, its files leave the host and stay in object storage; 0 is only when the host's disk is nearly full. From 0 to 315360000.
    """
    args: NotRequired[list[str]]
    """
    The arguments of command.
    """
    before_sleep: NotRequired[Hook]
    """
    A command to run before each sleep.
    """
    busy_cpu: NotRequired[float]
    """
    Using this many cores counts as activity; 0 is off. From 0.05 to 64.
    """
    cmd: NotRequired[str]
    """
    A line for /bin/sh. Give this or command.
    """
    command: NotRequired[str]
    """
    A program to run with args and no shell.
    """
    cpu: NotRequired[float]
    """
    Cores' worth of time, from 0.1 to 64. Default: 1.
    """
    cwd: NotRequired[str]
    """
    The folder that it starts in. Default: the template's.
    """
    deadline_seconds: NotRequired[int]
    """
    Delete this long from now, whatever the sandbox is doing; 0 removes the deadline. From 0 to 315360000.
    """
    delete_after_seconds: NotRequired[int]
    """
    Delete a sleeper that no request or call has used for this long; 0 is never. From 0 to 315360000.
    """
    disk_gb: NotRequired[Literal[10, 20, 40]]
    """
    The size of its disk, which takes only the room that is used. Default: 10.
    """
    disk_iops: NotRequired[int]
    """
    How many operations a second its disk takes; 0 is the host's limit, if any. From 10 to 1000000.
    """
    disk_mb_per_second: NotRequired[int]
    """
    How many megabytes a second its disk reads and writes; 0 is the host's limit, if any. From 1 to 4000.
    """
    egress: NotRequired[EgressRequest]
    """
    What it may reach on the network, within what the operator allows.
    """
    entrypoint: NotRequired[bool]
    """
    Run the template's entry point as a service.
    """
    env: NotRequired[dict[str, str]]
    """
    Variables for every command and service, up to 64 KiB.
    """
    from_snapshot: NotRequired[str]
    """
    The ID or the name of a snapshot to copy. It wins over template.
    """
    idle_action: NotRequired[Literal["hibernate", "pause", "stop"]]
    """
    How a persistent sandbox sleeps. Default: hibernate.
    """
    idle_timeout_seconds: NotRequired[int]
    """
    Idle time before a persistent sandbox sleeps; 0 is never. From 0 to 315360000. Default: 300.
    """
    ignore: NotRequired[list[IgnoreRule]]
    """
    Preview requests that neither wake the sandbox nor count as activity.
    """
    keep_awake_seconds: NotRequired[int]
    """
    Hold off idle sleep and the TTL for this long from now; 0 ends that. From 0 to 315360000.
    """
    memory_mb: NotRequired[int]
    """
    At least 128, of which the guest's kernel uses some. Default: 512.
    """
    metadata: NotRequired[dict[str, str]]
    """
    Labels by which it can be found: up to 64 pairs of 1 KiB.
    """
    name: NotRequired[str]
    """
    Up to 63 letters, digits, dots, dashes and underscores, unique in the workspace. It can stand for the ID in any route.
    """
    network: NotRequired[str]
    """
    Sandboxes of a workspace that name the same network reach each other's declared ports; none leaves it.
    """
    network_mb_per_second: NotRequired[int]
    """
    How many megabytes a second it sends, and how many it receives; 0 is the host's limit, if any. From 1 to 4000.
    """
    overrides: NotRequired[Overrides]
    """
    Changes to the image's settings for its entry point. It needs entrypoint.
    """
    persistent: NotRequired[bool]
    """
    A persistent sandbox has no TTL, sleeps when idle and wakes on request. Default: false.
    """
    ports: NotRequired[list[Port]]
    """
    Up to 64 ports with their settings. A port that is not listed is private.
    """
    public_ports: NotRequired[bool]
    """
    Anyone may reach the previews of the ports that are not declared. Default: false.
    """
    retention_seconds: NotRequired[int]
    """
    How long a sandbox that is not persistent is kept while it sleeps; 0 is its TTL. From 0 to 315360000.
    """
    run_limit_action: NotRequired[str]
    """
    What the run limit does: delete, hibernate or stop. Default: delete.
    """
    run_limit_seconds: NotRequired[int]
    """
    The longest that it runs, whatever it is doing, from now and from each later wake; 0 is no limit. From 0 to 315360000.
    """
    schedules: NotRequired[list[Schedule]]
    """
    Commands for which the sandbox is woken. The list replaces the one that it has.
    """
    secrets: NotRequired[dict[str, str]]
    """
    Variables like env, whose values are sealed and never shown.
    """
    services: NotRequired[list[Service]]
    """
    Up to 32 commands that start at every boot, and again when they exit.
    """
    stdin: NotRequired[str]
    """
    Its whole input.
    """
    template: NotRequired[str]
    """
    The name or the ID of the template that its files start from. Default: base.
    """
    timeout_seconds: NotRequired[float]
    """
    Kill the command after this long; 0 is never.
    """
    ttl_seconds: NotRequired[int]
    """
    A sandbox that is not persistent is deleted after this long without activity. From 1 to 315360000. Default: 3600.
    """
    volumes: NotRequired[list[str]]
    """
    The folders that an upgrade to another template keeps. Default: the image's VOLUMEs.
    """


class SandboxRequest(TypedDict):
    after_wake: NotRequired[Hook]
    """
    A command to run after each wake, while requests are held.
    """
    archive_after_seconds: NotRequired[int]
    """
    After this long asleep, its files leave the host and stay in object storage; 0 is only when the host's disk is nearly full. From 0 to 315360000.
    """
    before_sleep: NotRequired[Hook]
    """
    A command to run before each sleep.
    """
    busy_cpu: NotRequired[float]
    """
    Using this many cores counts as activity; 0 is off. From 0.05 to 64.
    """
    cpu: NotRequired[float]
    """
    Cores' worth of time, from 0.1 to 64. Default: 1.
    """
    deadline_seconds: NotRequired[int]
    """
    Delete this long from now, whatever the sandbox is doing; 0 removes the deadline. From 0 to 315360000.
    """
    delete_after_seconds: NotRequired[int]
    """
    Delete a sleeper that no request or call has used for this long; 0 is never. From 0 to 315360000.
    """
    disk_gb: NotRequired[Literal[10, 20, 40]]
    """
    The size of its disk, which takes only the room that is used. Default: 10.
    """
    disk_iops: NotRequired[int]
    """
    How many operations a second its disk takes; 0 is the host's limit, if any. From 10 to 1000000.
    """
    disk_mb_per_second: NotRequired[int]
    """
    How many megabytes a second its disk reads and writes; 0 is the host's limit, if any. From 1 to 4000.
    """
    egress: NotRequired[EgressRequest]
    """
    What it may reach on the network, within what the operator allows.
    """
    entrypoint: NotRequired[bool]
    """
    Run the template's entry point as a service.
    """
    env: NotRequired[dict[str, str]]
    """
    Variables for every command and service, up to 64 KiB.
    """
    from_snapshot: NotRequired[str]
    """
    The ID or the name of a snapshot to copy. It wins over template.
    """
    idle_action: NotRequired[Literal["hibernate", "pause", "stop"]]
    """
    How a persistent sandbox sleeps. Default: hibernate.
    """
    idle_timeout_seconds: NotRequired[int]
    """
    Idle time before a persistent sandbox sleeps; 0 is never. From 0 to 315360000. Default: 300.
    """
    ignore: NotRequired[list[IgnoreRule]]
    """
    Preview requests that neither wake the sandbox nor count as activity.
    """
    keep_awake_seconds: NotRequired[int]
    """
    Hold off idle sleep and the TTL for this long from now; 0 ends that. From 0 to 315360000.
    """
    memory_mb: NotRequired[int]
    """
    At least 128, of which the guest's kernel uses some. Default: 512.
    """
    metadata: NotRequired[dict[str, str]]
    """
    Labels by which it can be found: up to 64 pairs of 1 KiB.
    """
    name: NotRequired[str]
    """
    Up to 63 letters, digits, dots, dashes and underscores, unique in the workspace. It can stand for the ID in any route.
    """
    network: NotRequired[str]
    """
    Sandboxes of a workspace that name the same network reach each other's declared ports; none leaves it.
    """
    network_mb_per_second: NotRequired[int]
    """
    How many megabytes a second it sends, and how many it receives; 0 is the host's limit, if any. From 1 to 4000.
    """
    overrides: NotRequired[Overrides]
    """
    Changes to the image's settings for its entry point. It needs entrypoint.
    """
    persistent: NotRequired[bool]
    """
    A persistent sandbox has no TTL, sleeps when idle and wakes on request. Default: false.
    """
    ports: NotRequired[list[Port]]
    """
    Up to 64 ports with their settings. A port that is not listed is private.
    """
    public_ports: NotRequired[bool]
    """
    Anyone may reach the previews of the ports that are not declared. Default: false.
    """
    retention_seconds: NotRequired[int]
    """
    How long a sandbox that is not persistent is kept while it sleeps; 0 is its TTL. From 0 to 315360000.
    """
    run_limit_action: NotRequired[str]
    """
    What the run limit does: delete, hibernate or stop. Default: delete.
    """
    run_limit_seconds: NotRequired[int]
    """
    The longest that it runs, whatever it is doing, from now and from each later wake; 0 is no limit. From 0 to 315360000.
    """
    schedules: NotRequired[list[Schedule]]
    """
    Commands for which the sandbox is woken. The list replaces the one that it has.
    """
    secrets: NotRequired[dict[str, str]]
    """
    Variables like env, whose values are sealed and never shown.
    """
    services: NotRequired[list[Service]]
    """
    Up to 32 commands that start at every boot, and again when they exit.
    """
    template: NotRequired[str]
    """
    The name or the ID of the template that its files start from. Default: base.
    """
    ttl_seconds: NotRequired[int]
    """
    A sandbox that is not persistent is deleted after this long without activity. From 1 to 315360000. Default: 3600.
    """
    volumes: NotRequired[list[str]]
    """
    The folders that an upgrade to another template keeps. Default: the image's VOLUMEs.
    """
