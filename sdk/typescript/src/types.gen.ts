// Generated from docs/openapi.json by make openapi. Do not edit.

export type paths = Record<string, never>;
export type webhooks = Record<string, never>;
export interface components {
    schemas: {
        Capacity: {
            /**
             * Format: double
             * @description As a limit, 0 is none.
             */
            cpu: number;
            /**
             * Format: int64
             * @description As a limit, 0 is none.
             */
            disk_gb: number;
            /** Format: int64 */
            memory_mb: number;
        };
        ChunkEvent: {
            chunk: string;
            /** @description The chunk's bytes, if they are not UTF-8. */
            chunk_base64?: string;
        };
        ClockChange: {
            /** @description A command to run after each wake, while requests are held. */
            after_wake?: components["schemas"]["Hook"];
            /**
             * Format: int64
             * @description After this long asleep, its files leave the host and stay in object storage; 0 is only when the host's disk is nearly full.
             */
            archive_after_seconds?: number;
            /** @description A command to run before each sleep. */
            before_sleep?: components["schemas"]["Hook"];
            /**
             * Format: double
             * @description Using this many cores counts as activity; 0 is off.
             */
            busy_cpu?: number;
            /**
             * Format: int64
             * @description Delete this long from now, whatever the sandbox is doing; 0 removes the deadline.
             */
            deadline_seconds?: number;
            /**
             * Format: int64
             * @description Delete a sleeper that no request or call has used for this long; 0 is never.
             */
            delete_after_seconds?: number;
            /**
             * Format: int64
             * @description How many operations a second its disk takes; 0 is the host's limit, if any.
             */
            disk_iops?: number;
            /**
             * Format: int64
             * @description How many megabytes a second its disk reads and writes; 0 is the host's limit, if any.
             */
            disk_mb_per_second?: number;
            /**
             * @description How a persistent sandbox sleeps.
             * @enum {string}
             */
            idle_action?: "hibernate" | "pause" | "stop";
            /**
             * Format: int64
             * @description Idle time before a persistent sandbox sleeps; 0 is never.
             */
            idle_timeout_seconds?: number;
            /** @description Preview requests that neither wake the sandbox nor count as activity. */
            ignore?: components["schemas"]["IgnoreRule"][];
            /**
             * Format: int64
             * @description Hold off idle sleep and the TTL for this long from now; 0 ends that.
             */
            keep_awake_seconds?: number;
            /** @description Sandboxes of a workspace that name the same network reach each other's declared ports; none leaves it. */
            network?: string;
            /**
             * Format: int64
             * @description How many megabytes a second it sends, and how many it receives; 0 is the host's limit, if any.
             */
            network_mb_per_second?: number;
            /** @description A persistent sandbox has no TTL, sleeps when idle and wakes on request. */
            persistent?: boolean;
            /** @description Anyone may reach the previews of the ports that are not declared. */
            public_ports?: boolean;
            /**
             * Format: int64
             * @description How long a sandbox that is not persistent is kept while it sleeps; 0 is its TTL.
             */
            retention_seconds?: number;
            /** @description What the run limit does: delete, hibernate or stop. Default: delete. */
            run_limit_action?: string;
            /**
             * Format: int64
             * @description The longest that it runs, whatever it is doing, from now and from each later wake; 0 is no limit.
             */
            run_limit_seconds?: number;
            /** @description Commands for which the sandbox is woken. The list replaces the one that it has. */
            schedules?: components["schemas"]["Schedule"][];
            /**
             * Format: int64
             * @description A sandbox that is not persistent is deleted after this long without activity.
             */
            ttl_seconds?: number;
        };
        CodeContext: {
            cwd: string;
            id: string;
            language: string;
            user: string;
        };
        CodeContextPage: {
            items: components["schemas"]["CodeContext"][];
            next_cursor: string | null;
        };
        CodeContextRequest: {
            /** @description Default: the user's home. */
            cwd?: string;
            /** @description python or javascript. Default: python. */
            language?: string;
            /** @description A name or a UID in /etc/passwd. Default: user if the sandbox has it, or else root. */
            user?: string;
        };
        CodeEnd: {
            /**
             * Format: int64
             * @description The run's number in its context, or 0 if it did not start.
             */
            execution_count: number;
        };
        CodeError: {
            name: string;
            /** @description The run reached timeout_seconds. */
            timed_out?: boolean;
            traceback: string;
            value: string;
        };
        CodeExecution: {
            error?: components["schemas"]["CodeError"];
            /**
             * Format: int64
             * @description The run's number in its context, or 0 if it did not start.
             */
            execution_count: number;
            results: components["schemas"]["CodeResult"][];
            stderr: string;
            stdout: string;
            /** @description Output stops at 7 MiB or 1,000 results. */
            truncated: boolean;
        };
        CodeResult: {
            html?: string;
            /** @description It is the value of the last expression. */
            is_main: boolean;
            javascript?: string;
            jpeg?: string;
            json?: unknown;
            latex?: string;
            markdown?: string;
            pdf?: string;
            png?: string;
            svg?: string;
            /** @description A data frame, as an object with a list of values for each column. */
            table?: unknown;
            /**
             * Format: int64
             * @description The rows that the data frame has. table has only the first 100,000 cells.
             */
            table_rows?: number;
            text?: string;
        };
        CodeRun: {
            code: string;
            /** @description The ID of a context, in place of language. */
            context?: string;
            /** @description Variables for this run alone. */
            env?: {
                [key: string]: string;
            };
            /** @description python or javascript, for that language's default context. Default: python. */
            language?: string;
            /**
             * Format: double
             * @description Interrupt the code after this long; 0 is never.
             */
            timeout_seconds?: number;
        };
        CreateKeyRequest: {
            name?: string;
            operator?: boolean;
            workspace?: string;
        };
        Credentials: {
            /** @description A password or an access token. */
            password: string;
            username: string;
        };
        Deploy: {
            /** @description Replace files that both the build and the app have changed. */
            force?: boolean;
            /** @description Labels for the release, which are also added to the sandbox's metadata. */
            metadata?: {
                [key: string]: string;
            };
            /**
             * Format: int64
             * @description The port that the service must answer on. Its requests are held during the switch.
             */
            port?: number;
            /** @description It is added, or replaces the service of the same name. */
            service: components["schemas"]["Service"];
            /** @description The ID of the uploaded files. Without it only the service changes. */
            upload?: string;
            /**
             * Format: int64
             * @description How long the service has to get ready. Default: 60, or less if that saves held requests.
             */
            wait_seconds?: number;
        };
        Domain: {
            domain: string;
            /** Format: int64 */
            port: number;
        };
        Domains: {
            domains: components["schemas"]["Domain"][];
        };
        Edit: {
            /** @description The rules that replace the sandbox's. */
            egress?: components["schemas"]["EgressRequest"];
            /** @description Variables to add or replace. A change of env or secrets restarts the services. */
            env?: {
                [key: string]: string;
            };
            /** @description Labels to add or replace. */
            metadata?: {
                [key: string]: string;
            };
            /** @description Empty text removes the name. */
            name?: string;
            remove_env?: string[];
            remove_metadata?: string[];
            remove_secrets?: string[];
            /** @description Variables to add or replace, whose values are sealed and never shown. */
            secrets?: {
                [key: string]: string;
            };
        };
        Egress: {
            allow?: string[];
            deny?: string[];
        };
        EgressRequest: {
            /** @description Host names, wildcards such as *.example.com, IPv4 addresses and ranges. If there are any, all else is closed. */
            allow?: string[];
            /** @description Host names, wildcards, IPv4 addresses and ranges. */
            deny?: string[];
        };
        Event: {
            /** Format: date-time */
            at: string;
            detail?: string;
            /** Format: double */
            duration_ms: number;
            /** Format: int64 */
            epoch: number;
            from: string;
            /** @description Orders events, and resumes a list or a stream. */
            id?: string;
            reason: string;
            sandbox_id: string;
            to: string;
            /**
             * @description A change of state, a sleep that did not happen, a hook that failed, a snapshot taken for a user or for forks, a move to another host, the result of a scheduled run, a deploy or an upgrade, or a name or an address that the egress rules refused.
             * @enum {string}
             */
            type: "state" | "sleep_failed" | "hook_failed" | "snapshot" | "moved" | "schedule" | "deploy" | "upgrade" | "egress_refused";
            /**
             * Format: int64
             * @description Rises with each of the sandbox's events, apart from the loss of its host.
             */
            version: number;
        };
        EventPage: {
            items: components["schemas"]["Event"][];
            next_cursor: string | null;
        };
        Exec: {
            /** @description The arguments of command. */
            args?: string[];
            /** @description A line for /bin/sh. Give this or command. */
            cmd?: string;
            /** @description A program to run with args and no shell. */
            command?: string;
            /** @description The folder that it starts in. Default: the template's. */
            cwd?: string;
            /** @description Variables to add to the sandbox's. */
            env?: {
                [key: string]: string;
            };
            /** @description Run it with this service's environment, folder and user, unless those are given. */
            service?: string;
            /** @description Its whole input. */
            stdin?: string;
            /** @description Input that is not text, in place of stdin. */
            stdin_base64?: string;
            /**
             * Format: double
             * @description Kill the command after this long; 0 is never.
             */
            timeout_seconds?: number;
            /** @description Build this upload of a deploy: the command sees a copy of its folder, with the uploaded files in it. */
            upload?: string;
            /** @description A name or a UID, with an optional :GROUP. Default: root. */
            user?: string;
        };
        Exit: {
            /**
             * Format: int64
             * @description After a signal, 128 plus its number.
             */
            exit_code: number;
            /** @description The guest's kernel killed a process for lack of memory, and the command failed. */
            out_of_memory?: boolean;
            timed_out: boolean;
        };
        FileChange: {
            is_dir: boolean;
            path: string;
            /** @description The bytes of path, if they are not UTF-8. */
            path_base64?: string;
            /**
             * @description A move is a remove and a create. After overflow, changes were missed.
             * @enum {string}
             */
            type: "ready" | "create" | "write" | "remove" | "chmod" | "overflow";
        };
        FileEntry: {
            /** @description The extended attributes whose names start with user. The entries of a folder have none. */
            attributes?: {
                [key: string]: string;
            };
            group?: string;
            /** @description Also true of a link to a folder when the link itself is asked about. */
            is_dir: boolean;
            /** @description Where a symbolic link points. */
            link?: string;
            /** @description The bytes of link, if they are not UTF-8. */
            link_base64?: string;
            /** @description Octal permissions, such as 0644. */
            mode: string;
            /**
             * Format: int64
             * @description Unix seconds.
             */
            mtime: number;
            name: string;
            /** @description The bytes of name, if they are not UTF-8. */
            name_base64?: string;
            /** @description A user's name, or a UID that has none. */
            owner?: string;
            /** @description The absolute path. The entries of a folder have none. */
            path?: string;
            /** Format: int64 */
            size: number;
            /** @description The absolute path at which a symbolic link ends, if that exists. */
            target?: string;
            target_is_dir?: boolean;
        };
        Folder: {
            entries: components["schemas"]["FileEntry"][];
            next_cursor: string | null;
            path: string;
            /** @description The bytes of path, if they are not UTF-8. */
            path_base64?: string;
        };
        ForkRequest: {
            /**
             * Format: int64
             * @enum {integer}
             */
            disk_gb?: 10 | 20 | 40;
            metadata?: {
                [key: string]: string;
            };
        };
        Hook: {
            /** @description A line for /bin/sh. Leave it out to remove the hook. */
            cmd?: string;
            /** @description Run it with this service's environment, folder and user. */
            service?: string;
            /**
             * Format: int64
             * @description Default: 10.
             */
            timeout_seconds?: number;
            /** @description A name or a UID, with an optional :GROUP. Default: root. */
            user?: string;
        };
        Host: {
            address: string;
            /** @description Redis has lost its records, and it cannot send them all until object storage answers. */
            awaits_storage?: boolean;
            /** Format: int64 */
            cores: number;
            /**
             * Format: double
             * @description As a limit, 0 is none.
             */
            cpu: number;
            /** @description Of its CPU's features. A memory image may not restore where this differs. */
            cpu_digest?: string;
            /**
             * Format: int64
             * @description As a limit, 0 is none.
             */
            disk_gb: number;
            /** @description Why the last try at moving something failed. */
            drain_error?: string;
            draining: boolean;
            /** @description What it can do that the first release could not, separated by spaces. */
            features?: string;
            /**
             * Format: int64
             * @description On the filesystem of its folder.
             */
            free_disk_mb: number;
            /** Format: int64 */
            free_memory_mb: number;
            /** @description Whether it copies sleepers to object storage. */
            has_storage: boolean;
            id: string;
            /** @description What its sandboxes add up to. */
            load: components["schemas"]["Capacity"];
            /** Format: int64 */
            memory_mb: number;
            runtime: string;
            /** @description A memory image restores only where this is the same. */
            runtime_version: string;
            /** Format: int64 */
            sandboxes: number;
            /** Format: int64 */
            snapshots: number;
            /**
             * @description A drained host holds nothing that is not elsewhere too, and can be shut down.
             * @enum {string}
             */
            state: "alive" | "draining" | "drained" | "lost";
        };
        HostPage: {
            items: components["schemas"]["Host"][];
            next_cursor: string | null;
        };
        IgnoreRule: {
            /** @description An HTTP method. */
            method?: string;
            /** @description The whole path, or its start and a *. */
            path?: string;
            /**
             * Format: int64
             * @description The answer while the sandbox sleeps, with no body. Default: a 503 problem.
             */
            status?: number;
            /** @description Any part of it, in any letter case. */
            user_agent?: string;
            /** @description A subprotocol that a WebSocket offers. */
            websocket_protocol?: string;
        };
        ImageConfig: {
            /** @description The image's CMD, which is the end of entrypoint. */
            cmd?: string[];
            /** @description private makes it process 1 of a namespace of its own. Default: private for an entry point, and otherwise shared. */
            pid_namespace?: string;
            /** @description The TCP ports that it exposes. */
            ports?: number[];
            /** @description A line for /bin/sh. After the service starts, requests are held until this exits with 0. */
            ready_cmd?: string;
            /** @description The signal that asks it to end. Default: TERM. */
            stop_signal?: string;
            /**
             * Format: int64
             * @description How long it has to end before it is killed. Default: 5.
             */
            stop_timeout_seconds?: number;
            /** @description A name or a UID, with an optional :GROUP. Default: root. */
            user?: string;
            /** @description Its VOLUMEs, which an upgrade keeps. */
            volumes?: string[];
        };
        Key: {
            /** Format: date-time */
            created_at: string;
            id: string;
            name?: string;
            operator: boolean;
            workspace: string;
        };
        KeyPage: {
            items: components["schemas"]["Key"][];
            next_cursor: string | null;
        };
        Lifecycle: {
            after_wake: components["schemas"]["Hook"];
            /**
             * Format: int64
             * @description After this long asleep, its files leave the host and stay in object storage; 0 is only when the host's disk is nearly full.
             */
            archive_after_seconds?: number;
            /** @description Empty unless it is running. */
            awake_because: components["schemas"]["Obstacle"][];
            before_sleep: components["schemas"]["Hook"];
            /**
             * Format: double
             * @description Using this many cores counts as activity; 0 is off.
             */
            busy_cpu: number;
            /**
             * Format: int64
             * @description Seconds left until the deadline.
             */
            deadline_seconds: number | null;
            /**
             * Format: int64
             * @description Delete a sleeper that no request or call has used for this long; 0 is never.
             */
            delete_after_seconds?: number;
            /**
             * Format: int64
             * @description How many operations a second its disk takes; 0 is the host's limit, if any.
             */
            disk_iops?: number;
            /**
             * Format: int64
             * @description How many megabytes a second its disk reads and writes; 0 is the host's limit, if any.
             */
            disk_mb_per_second?: number;
            /**
             * Format: date-time
             * @description When it is deleted unless it is used.
             */
            expires_at?: string;
            /** @description The clock that expires_at is from: ttl, unvisited, deadline or run_limit. Use puts off only the first two. */
            expires_by?: string;
            /** @description How a persistent sandbox sleeps. */
            idle_action: string;
            /** Format: int64 */
            idle_seconds: number;
            /**
             * Format: int64
             * @description Idle time before a persistent sandbox sleeps; 0 is never.
             */
            idle_timeout_seconds: number;
            ignore: components["schemas"]["IgnoreRule"][];
            /**
             * Format: int64
             * @description Seconds left in which it does not sleep.
             */
            keep_awake_seconds: number;
            last_wake: components["schemas"]["Wake"] | null;
            /** @description Sandboxes of a workspace that name the same network reach each other's declared ports; none leaves it. */
            network?: string;
            /**
             * Format: int64
             * @description How many megabytes a second it sends, and how many it receives; 0 is the host's limit, if any.
             */
            network_mb_per_second?: number;
            /** @description A persistent sandbox has no TTL, sleeps when idle and wakes on request. */
            persistent: boolean;
            /** @description Anyone may reach the previews of the ports that are not declared. */
            public_ports?: boolean;
            /**
             * Format: int64
             * @description How long a sandbox that is not persistent is kept while it sleeps; 0 is its TTL.
             */
            retention_seconds?: number;
            /** @description What the run limit does: delete, hibernate or stop. Default: delete. */
            run_limit_action?: string;
            /**
             * Format: int64
             * @description The longest that it runs, whatever it is doing, from now and from each later wake; 0 is no limit.
             */
            run_limit_seconds?: number;
            schedules?: components["schemas"]["PlannedSchedule"][];
            /**
             * Format: int64
             * @description A sandbox that is not persistent is deleted after this long without activity.
             */
            ttl_seconds: number;
            /**
             * Format: date-time
             * @description What delete_after_seconds counts from, once it sleeps.
             */
            visited_at?: string;
        };
        LogLine: {
            line: string;
            service: string;
            /**
             * @description Lines of the system stream are Rouse's own, such as an exit code.
             * @enum {string}
             */
            stream: "stdout" | "stderr" | "system";
            /** Format: date-time */
            time: string;
        };
        LogLinePage: {
            items: components["schemas"]["LogLine"][];
            next_cursor: string | null;
        };
        MakeFolderRequest: {
            path?: string;
        };
        Meter: {
            /** Format: date-time */
            at: string;
            /**
             * Format: int64
             * @description Over the guest's network link, which also carries previews and API calls.
             */
            bytes_in: number;
            /** Format: int64 */
            bytes_out: number;
            /** Format: double */
            cpu_seconds: number;
            /** Format: double */
            hibernated_seconds: number;
            /** Format: double */
            paused_seconds: number;
            /** Format: double */
            running_seconds: number;
            /**
             * Format: double
             * @description Includes the time as failed.
             */
            stopped_seconds: number;
            /**
             * Format: int64
             * @description Its disk and memory image, with the blocks that they share with others.
             */
            stored_bytes: number;
            /** Format: double */
            stored_gib_seconds: number;
        };
        MoveRequest: {
            from: string;
            /** @description The bytes of from, if they are not UTF-8. It wins over from. */
            from_base64?: string;
            /** @description Replace a file or an empty folder. */
            overwrite?: boolean;
            /** @description The new path itself, not the folder to move into. */
            to: string;
            /** @description The same for to. */
            to_base64?: string;
        };
        NewKey: {
            /** Format: date-time */
            created_at: string;
            id: string;
            /** @description Shown only this once. */
            key: string;
            name?: string;
            operator: boolean;
            workspace: string;
        };
        Obstacle: {
            detail: string;
            /** @enum {string} */
            reason: "not_persistent" | "no_idle_timeout" | "keep_awake" | "requests_in_flight" | "recent_activity" | "sleep_failed";
            /**
             * Format: date-time
             * @description When it ends, if nothing else happens.
             */
            until?: string;
        };
        Overrides: {
            /** @description In place of CMD. */
            cmd?: string[];
            /** @description In place of ENTRYPOINT. The image's CMD is then not used. */
            entrypoint?: string[];
            /** @description private makes it process 1 of a namespace of its own. Default: private for an entry point, and otherwise shared. */
            pid_namespace?: string;
            /** @description A line for /bin/sh. After the service starts, requests are held until this exits with 0. */
            ready_cmd?: string;
            /** @description The signal that asks it to end. Default: TERM. */
            stop_signal?: string;
            /**
             * Format: int64
             * @description How long it has to end before it is killed. Default: 5.
             */
            stop_timeout_seconds?: number;
            /** @description A name or a UID, with an optional :GROUP. Default: root. */
            user?: string;
        };
        PlannedSchedule: {
            /** @description A line for /bin/sh. */
            cmd: string;
            /** @description Minute, hour, day, month and weekday, with an optional second before them; or @hourly, @daily, @weekly, @monthly, @yearly or @every 90m. */
            cron: string;
            /** @description Names it in events and logs. */
            name: string;
            /** Format: date-time */
            next_at: string;
            /** @description Run it with this service's environment, folder and user. */
            service?: string;
            /** @description A name such as Europe/Berlin. Default: UTC. */
            time_zone?: string;
            /**
             * Format: int64
             * @description Default: 3600.
             */
            timeout_seconds?: number;
            /** @description A name or a UID, with an optional :GROUP. Default: root. */
            user?: string;
        };
        Port: {
            /** @description For a public tcp port, the only addresses and CIDR ranges that may connect. */
            allow_from?: string[];
            /**
             * Format: int64
             * @description How long a TCP client that has had no answer keeps the sandbox awake. Default: 3600.
             */
            answer_wait_seconds?: number;
            /**
             * Format: int64
             * @description For a public tcp port, a port of the edges that leads to it. -1 picks a free one from the operator's range.
             */
            edge_port?: number;
            /**
             * Format: int64
             * @description The number that the app listens on, from 1 to 65535 but not 1021.
             */
            port: number;
            /**
             * @description h2c is for gRPC, and tcp for whatever is not HTTP.
             * @enum {string}
             */
            protocol?: "http" | "h2c" | "tcp";
            /** @description After a boot, hold requests until a GET of this path has a status below 400. */
            ready_path?: string;
            /** @description Do not reach an app that listens on loopback alone, to which visitors would look local. */
            refuse_loopback?: boolean;
            /** @description Make requests look as if they were for localhost, as dev servers want. */
            rewrite_host?: boolean;
            /** @description A name under the previews' domain, such as pr-12. It must fit one of the operator's patterns. */
            subdomain?: string;
            /**
             * @description A private port needs a share link or a token. Default: private.
             * @enum {string}
             */
            visibility?: "private" | "public";
        };
        PortSettings: {
            /** @description For a public tcp port, the only addresses and CIDR ranges that may connect. */
            allow_from?: string[];
            /**
             * Format: int64
             * @description How long a TCP client that has had no answer keeps the sandbox awake. Default: 3600.
             */
            answer_wait_seconds?: number;
            /**
             * Format: int64
             * @description For a public tcp port, a port of the edges that leads to it. -1 picks a free one from the operator's range.
             */
            edge_port?: number;
            /**
             * @description h2c is for gRPC, and tcp for whatever is not HTTP.
             * @enum {string}
             */
            protocol?: "http" | "h2c" | "tcp";
            /** @description After a boot, hold requests until a GET of this path has a status below 400. */
            ready_path?: string;
            /** @description Do not reach an app that listens on loopback alone, to which visitors would look local. */
            refuse_loopback?: boolean;
            /** @description Make requests look as if they were for localhost, as dev servers want. */
            rewrite_host?: boolean;
            /** @description A name under the previews' domain, such as pr-12. It must fit one of the operator's patterns. */
            subdomain?: string;
            /**
             * @description A private port needs a share link or a token. Default: private.
             * @enum {string}
             */
            visibility?: "private" | "public";
        };
        PortState: {
            /** @description For a public tcp port, the only addresses and CIDR ranges that may connect. */
            allow_from?: string[];
            /**
             * Format: int64
             * @description How long a TCP client that has had no answer keeps the sandbox awake. Default: 3600.
             */
            answer_wait_seconds?: number;
            /**
             * Format: int64
             * @description For a public tcp port, a port of the edges that leads to it. -1 picks a free one from the operator's range.
             */
            edge_port?: number;
            /** @description Given by the ports routes only. */
            listening?: boolean;
            /**
             * Format: int64
             * @description The number that the app listens on, from 1 to 65535 but not 1021.
             */
            port: number;
            /**
             * @description h2c is for gRPC, and tcp for whatever is not HTTP.
             * @enum {string}
             */
            protocol?: "http" | "h2c" | "tcp";
            /** @description After a boot, hold requests until a GET of this path has a status below 400. */
            ready_path?: string;
            /** @description Do not reach an app that listens on loopback alone, to which visitors would look local. */
            refuse_loopback?: boolean;
            /** @description Make requests look as if they were for localhost, as dev servers want. */
            rewrite_host?: boolean;
            /** @description A name under the previews' domain, such as pr-12. It must fit one of the operator's patterns. */
            subdomain?: string;
            /** @description For a tcp port, a URL with the scheme tcp at its edge port, or else with the scheme tls at the shared port, or else empty. */
            url: string;
            /**
             * @description A private port needs a share link or a token. Default: private.
             * @enum {string}
             */
            visibility?: "private" | "public";
        };
        Ports: {
            ports: components["schemas"]["PortState"][];
        };
        PreviewToken: {
            /** Format: date-time */
            expires_at: string;
            id: string;
            token: string;
            /** @description A share link. */
            url: string;
        };
        PreviewTokenRequest: {
            /**
             * Format: int64
             * @description The one port that it opens.
             */
            port: number;
            /**
             * Format: int64
             * @description Default: 3600.
             */
            ttl_seconds?: number;
        };
        Problem: {
            /** @description The kind of failure, for a program. */
            code: string;
            /** @description What was wrong, for a person. */
            detail: string;
            /** @description Finds the request in the server's log. */
            request_id: string;
            /** @description The request had no effect, and can be sent again after Retry-After. */
            retryable: boolean;
            /**
             * Format: int64
             * @description The HTTP status.
             */
            status: number;
            /** @description The name of the status. */
            title: string;
            /** @description Always about:blank. */
            type: string;
        };
        Process: {
            /** @description The start of its command line. */
            cmd: string;
            config?: components["schemas"]["ProcessConfig"];
            exit?: components["schemas"]["Exit"];
            /**
             * Format: int64
             * @description The offset of its next byte of output.
             */
            output_bytes: number;
            /** Format: int64 */
            pid: number;
            pty: boolean;
            running: boolean;
            /** Format: date-time */
            started_at: string;
            tag?: string;
        };
        ProcessConfig: {
            /** @description The program and its arguments, cut after 16 KiB. */
            argv: string[];
            cwd?: string;
            user?: string;
        };
        ProcessPage: {
            items: components["schemas"]["Process"][];
            next_cursor: string | null;
        };
        ProcessRequest: {
            /** @description The arguments of command. */
            args?: string[];
            /** @description Drop none of its output before the first attachment, if that comes within 10 seconds. */
            await_reader?: boolean;
            /** @description End its input after stdin. */
            close_stdin?: boolean;
            /** @description A line for /bin/sh. Give this or command. */
            cmd?: string;
            /** @description A program to run with args and no shell. */
            command?: string;
            /** @description The folder that it starts in. Default: the template's. */
            cwd?: string;
            /** @description Variables to add to the sandbox's. */
            env?: {
                [key: string]: string;
            };
            /** @description Run it on a terminal of this size. */
            pty?: components["schemas"]["Terminal"];
            /** @description Run it with this service's environment, folder and user, unless those are given. */
            service?: string;
            /** @description Its whole input. */
            stdin?: string;
            /** @description Input that is not text, in place of stdin. */
            stdin_base64?: string;
            /** @description A label of up to 256 bytes, which the list shows. */
            tag?: string;
            /**
             * Format: double
             * @description Kill the command after this long; 0 is never.
             */
            timeout_seconds?: number;
            /** @description Build this upload of a deploy: the command sees a copy of its folder, with the uploaded files in it. */
            upload?: string;
            /** @description A name or a UID, with an optional :GROUP. Default: root. */
            user?: string;
        };
        Promote: {
            /** @description Delete the other forks of its tree that have not been promoted. */
            cleanup_siblings?: boolean;
            /** @description Take over the parent's name, ports, domains and preview URLs. The parent stays, and only its ID leads to it. */
            take_over?: boolean;
            /** @description If given, it must be the fork's. */
            tree_id?: string;
        };
        Promotion: {
            /** @description The siblings that this call deleted. */
            deleted: string[];
            sandbox: components["schemas"]["SandboxInfo"];
            tree_id: string;
            /** @description The fork's ID. */
            winner: string;
        };
        PullRequest: {
            /** @description A login to the registry. It is used for this pull, and never stored or logged. */
            credentials?: components["schemas"]["Credentials"];
            image: string;
            name: string;
            /** @description For all workspaces, which needs an operator's key. */
            shared?: boolean;
        };
        PutDomainRequest: {
            /** Format: int64 */
            port: number;
        };
        PutServiceRequest: {
            /** @description A line for /bin/sh that stays in the foreground. */
            cmd: string;
            /** @description The folder that it starts in. Default: the template's. */
            cwd?: string;
            /** @description Variables for this service alone. Every list shows them, so use secrets for passwords. */
            env?: {
                [key: string]: string;
            };
            /** @description private makes it process 1 of a namespace of its own. Default: private for an entry point, and otherwise shared. */
            pid_namespace?: string;
            /** @description A line for /bin/sh. After the service starts, requests are held until this exits with 0. */
            ready_cmd?: string;
            /** @description The signal that asks it to end. Default: TERM. */
            stop_signal?: string;
            /**
             * Format: int64
             * @description How long it has to end before it is killed. Default: 5.
             */
            stop_timeout_seconds?: number;
            /** @description A name or a UID, with an optional :GROUP. Default: root. */
            user?: string;
        };
        Quotas: {
            /**
             * Format: int64
             * @description New sandboxes, forks included.
             */
            creates_per_minute?: number | null;
            /**
             * Format: int64
             * @description The sum of memory_mb over those sandboxes, asleep or not.
             */
            memory_mb?: number | null;
            /**
             * Format: int64
             * @description Sandboxes that are not deleted.
             */
            sandboxes?: number | null;
            /** Format: int64 */
            snapshots?: number | null;
        };
        Release: {
            /** Format: date-time */
            created_at: string;
            metadata?: {
                [key: string]: string;
            };
            /** Format: int64 */
            number: number;
            /** Format: int64 */
            port?: number;
            /**
             * Format: int64
             * @description How long its service took to get ready.
             */
            ready_ms: number;
            service: string;
        };
        Releases: {
            /** @description The live one is first. */
            releases: components["schemas"]["Release"][];
        };
        ReplExecution: {
            /** Format: int64 */
            duration_ms: number;
            /** @description The traceback. */
            error?: string;
            /**
             * Format: int64
             * @description 1 after an error.
             */
            exit_code: number;
            /** @description Each result by media type. Images are in base64. */
            results: {
                [key: string]: string;
            }[];
            stderr: string;
            stdout: string;
        };
        ReplRun: {
            code: string;
            /** Format: int64 */
            timeout_ms?: number;
        };
        Result: {
            /**
             * Format: int64
             * @description After a signal, 128 plus its number.
             */
            exit_code: number;
            /** @description The guest's kernel killed a process for lack of memory, and the command failed. */
            out_of_memory?: boolean;
            stderr: string;
            stdout: string;
            timed_out: boolean;
            /** @description Output stops at 8 MiB for both streams together. */
            truncated: boolean;
        };
        ResumeRequest: {
            /** @description If its host is lost, use its replica even though it has run since, and give up what it did then. */
            accept_rollback?: boolean;
            /** Format: int64 */
            deadline_seconds?: number;
            /**
             * Format: int64
             * @enum {integer}
             */
            disk_gb?: 10 | 20 | 40;
        };
        Rollback: {
            /**
             * Format: int64
             * @description How long to wait for the earlier release to get ready. Default: 60.
             */
            wait_seconds?: number;
        };
        Run: {
            result: components["schemas"]["Result"];
            sandbox: components["schemas"]["SandboxInfo"];
        };
        RunRequest: {
            /** @description A command to run after each wake, while requests are held. */
            after_wake?: components["schemas"]["Hook"];
            /**
             * Format: int64
             * @description After this long asleep, its files leave the host and stay in object storage; 0 is only when the host's disk is nearly full. From 0 to 315360000.
             */
            archive_after_seconds?: number;
            /** @description The arguments of command. */
            args?: string[];
            /** @description A command to run before each sleep. */
            before_sleep?: components["schemas"]["Hook"];
            /**
             * Format: double
             * @description Using this many cores counts as activity; 0 is off. From 0.05 to 64.
             */
            busy_cpu?: number;
            /** @description A line for /bin/sh. Give this or command. */
            cmd?: string;
            /** @description A program to run with args and no shell. */
            command?: string;
            /**
             * Format: double
             * @description Cores' worth of time, from 0.1 to 64. Default: 1.
             */
            cpu?: number;
            /** @description The folder that it starts in. Default: the template's. */
            cwd?: string;
            /**
             * Format: int64
             * @description Delete this long from now, whatever the sandbox is doing; 0 removes the deadline. From 0 to 315360000.
             */
            deadline_seconds?: number;
            /**
             * Format: int64
             * @description Delete a sleeper that no request or call has used for this long; 0 is never. From 0 to 315360000.
             */
            delete_after_seconds?: number;
            /**
             * Format: int64
             * @description The size of its disk, which takes only the room that is used. Default: 10.
             * @enum {integer}
             */
            disk_gb?: 10 | 20 | 40;
            /**
             * Format: int64
             * @description How many operations a second its disk takes; 0 is the host's limit, if any. From 10 to 1000000.
             */
            disk_iops?: number;
            /**
             * Format: int64
             * @description How many megabytes a second its disk reads and writes; 0 is the host's limit, if any. From 1 to 4000.
             */
            disk_mb_per_second?: number;
            /** @description What it may reach on the network, within what the operator allows. */
            egress?: components["schemas"]["EgressRequest"];
            /** @description Run the template's entry point as a service. */
            entrypoint?: boolean;
            /** @description Variables for every command and service, up to 64 KiB. */
            env?: {
                [key: string]: string;
            };
            /** @description The ID or the name of a snapshot to copy. It wins over template. */
            from_snapshot?: string;
            /**
             * @description How a persistent sandbox sleeps. Default: hibernate.
             * @enum {string}
             */
            idle_action?: "hibernate" | "pause" | "stop";
            /**
             * Format: int64
             * @description Idle time before a persistent sandbox sleeps; 0 is never. From 0 to 315360000. Default: 300.
             */
            idle_timeout_seconds?: number;
            /** @description Preview requests that neither wake the sandbox nor count as activity. */
            ignore?: components["schemas"]["IgnoreRule"][];
            /**
             * Format: int64
             * @description Hold off idle sleep and the TTL for this long from now; 0 ends that. From 0 to 315360000.
             */
            keep_awake_seconds?: number;
            /**
             * Format: int64
             * @description At least 128, of which the guest's kernel uses some. Default: 512.
             */
            memory_mb?: number;
            /** @description Labels by which it can be found: up to 64 pairs of 1 KiB. */
            metadata?: {
                [key: string]: string;
            };
            /** @description Up to 63 letters, digits, dots, dashes and underscores, unique in the workspace. It can stand for the ID in any route. */
            name?: string;
            /** @description Sandboxes of a workspace that name the same network reach each other's declared ports; none leaves it. */
            network?: string;
            /**
             * Format: int64
             * @description How many megabytes a second it sends, and how many it receives; 0 is the host's limit, if any. From 1 to 4000.
             */
            network_mb_per_second?: number;
            /** @description Changes to the image's settings for its entry point. It needs entrypoint. */
            overrides?: components["schemas"]["Overrides"];
            /** @description A persistent sandbox has no TTL, sleeps when idle and wakes on request. Default: false. */
            persistent?: boolean;
            /** @description Up to 64 ports with their settings. A port that is not listed is private. */
            ports?: components["schemas"]["Port"][];
            /** @description Anyone may reach the previews of the ports that are not declared. Default: false. */
            public_ports?: boolean;
            /**
             * Format: int64
             * @description How long a sandbox that is not persistent is kept while it sleeps; 0 is its TTL. From 0 to 315360000.
             */
            retention_seconds?: number;
            /** @description What the run limit does: delete, hibernate or stop. Default: delete. */
            run_limit_action?: string;
            /**
             * Format: int64
             * @description The longest that it runs, whatever it is doing, from now and from each later wake; 0 is no limit. From 0 to 315360000.
             */
            run_limit_seconds?: number;
            /** @description Commands for which the sandbox is woken. The list replaces the one that it has. */
            schedules?: components["schemas"]["Schedule"][];
            /** @description Variables like env, whose values are sealed and never shown. */
            secrets?: {
                [key: string]: string;
            };
            /** @description Up to 32 commands that start at every boot, and again when they exit. */
            services?: components["schemas"]["Service"][];
            /** @description Its whole input. */
            stdin?: string;
            /** @description The name or the ID of the template that its files start from. Default: base. */
            template?: string;
            /**
             * Format: double
             * @description Kill the command after this long; 0 is never.
             */
            timeout_seconds?: number;
            /**
             * Format: int64
             * @description A sandbox that is not persistent is deleted after this long without activity. From 1 to 315360000. Default: 3600.
             */
            ttl_seconds?: number;
            /** @description The folders that an upgrade to another template keeps. Default: the image's VOLUMEs. */
            volumes?: string[];
        };
        SandboxInfo: {
            /** @description Its files are only in object storage, so its next wake takes longer. */
            archived?: boolean;
            /** @description cold or snapshot, for its latest start. */
            boot_mode: string;
            /**
             * Format: int64
             * @description How long its latest start took.
             */
            boot_ms: number;
            /**
             * Format: double
             * @description Cores' worth of time.
             */
            cpu: number;
            /**
             * Format: date-time
             * @description When it was created.
             */
            created_at: string;
            /**
             * Format: date-time
             * @description When it is deleted, whatever it is doing.
             */
            deadline_at?: string;
            /** @description requested, ttl, deadline, run_limit, unvisited, create_failed, parent_deleted or sibling_promoted. */
            deleted_reason?: string;
            /**
             * Format: int64
             * @description The size of its disk.
             */
            disk_gb: number;
            /**
             * @description Whether it would outlive its host.
             * @enum {string}
             */
            durability: "local_only" | "replicating" | "replicated";
            /** @description Its rules for the network. */
            egress: components["schemas"]["Egress"];
            /**
             * Format: int64
             * @description Rises at every boot and restore.
             */
            epoch: number;
            /**
             * Format: date-time
             * @description When it is deleted unless it is used. Given by pause, hibernate and stop only.
             */
            expires_at?: string;
            /** @description The snapshot that it was made from. */
            from_snapshot?: string;
            /** @description Its address on its own link, which is the same in every sandbox. */
            guest_ip: string;
            /** @description The ID of the host that has it. */
            host: string;
            /** @description It never changes, and is part of each preview's URL. */
            id: string;
            /** @description The latest fault, which stays until a sleep goes well. */
            last_error: string | null;
            /**
             * Format: int64
             * @description Its limit on memory.
             */
            memory_mb: number;
            /** @description Its labels. */
            metadata: {
                [key: string]: string;
            };
            /** @description Empty if it has none. */
            name: string;
            /** @description The private network that it is in. */
            network?: string;
            /** @description The sandbox that it is a fork of. */
            parent_id: string | null;
            /** @description Whether it sleeps when idle and wakes on request. */
            persistent: boolean;
            /** @description The declared ports, each with its URL. */
            ports: components["schemas"]["PortState"][];
            /** @description Whether a fork has been freed from its parent. */
            promoted?: boolean;
            /** @description Whether it is running. */
            ready: boolean;
            /**
             * Format: date-time
             * @description When its latest replica was made, which is what accept_rollback goes back to.
             */
            replicated_at?: string;
            /** @description gvisor or firecracker. */
            runtime: string;
            /** @description The names of its secrets. */
            secrets?: string[];
            /** @description The commands that it keeps running. */
            services: components["schemas"]["ServiceState"][];
            /**
             * @description A sandbox that is paused, hibernated or stopped is asleep.
             * @enum {string}
             */
            state: "creating" | "running" | "paused" | "hibernated" | "stopped" | "failed" | "deleted";
            /** @description A copy of state. */
            status: string;
            /** @description The fork that has taken over its name and URLs. */
            successor?: string;
            /** @description The template as it was asked for. */
            template: string;
            /** @description The digest of that template. */
            template_id: string;
            /** @description Shared by the forks of one call. */
            tree_id?: string;
            /** @description What is wrong with it now: it has failed, cannot sleep or wake, or has a service that keeps crashing. */
            trouble?: string;
            /** @description All that a deleted sandbox used. */
            usage?: components["schemas"]["Meter"];
            /** @description The folders that an upgrade keeps, if they are not the image's VOLUMEs. */
            volumes?: string[];
            /** @description That of the key which created it. */
            workspace: string;
        };
        SandboxPage: {
            items: components["schemas"]["SandboxInfo"][];
            next_cursor: string | null;
        };
        SandboxRequest: {
            /** @description A command to run after each wake, while requests are held. */
            after_wake?: components["schemas"]["Hook"];
            /**
             * Format: int64
             * @description After this long asleep, its files leave the host and stay in object storage; 0 is only when the host's disk is nearly full. From 0 to 315360000.
             */
            archive_after_seconds?: number;
            /** @description A command to run before each sleep. */
            before_sleep?: components["schemas"]["Hook"];
            /**
             * Format: double
             * @description Using this many cores counts as activity; 0 is off. From 0.05 to 64.
             */
            busy_cpu?: number;
            /**
             * Format: double
             * @description Cores' worth of time, from 0.1 to 64. Default: 1.
             */
            cpu?: number;
            /**
             * Format: int64
             * @description Delete this long from now, whatever the sandbox is doing; 0 removes the deadline. From 0 to 315360000.
             */
            deadline_seconds?: number;
            /**
             * Format: int64
             * @description Delete a sleeper that no request or call has used for this long; 0 is never. From 0 to 315360000.
             */
            delete_after_seconds?: number;
            /**
             * Format: int64
             * @description The size of its disk, which takes only the room that is used. Default: 10.
             * @enum {integer}
             */
            disk_gb?: 10 | 20 | 40;
            /**
             * Format: int64
             * @description How many operations a second its disk takes; 0 is the host's limit, if any. From 10 to 1000000.
             */
            disk_iops?: number;
            /**
             * Format: int64
             * @description How many megabytes a second its disk reads and writes; 0 is the host's limit, if any. From 1 to 4000.
             */
            disk_mb_per_second?: number;
            /** @description What it may reach on the network, within what the operator allows. */
            egress?: components["schemas"]["EgressRequest"];
            /** @description Run the template's entry point as a service. */
            entrypoint?: boolean;
            /** @description Variables for every command and service, up to 64 KiB. */
            env?: {
                [key: string]: string;
            };
            /** @description The ID or the name of a snapshot to copy. It wins over template. */
            from_snapshot?: string;
            /**
             * @description How a persistent sandbox sleeps. Default: hibernate.
             * @enum {string}
             */
            idle_action?: "hibernate" | "pause" | "stop";
            /**
             * Format: int64
             * @description Idle time before a persistent sandbox sleeps; 0 is never. From 0 to 315360000. Default: 300.
             */
            idle_timeout_seconds?: number;
            /** @description Preview requests that neither wake the sandbox nor count as activity. */
            ignore?: components["schemas"]["IgnoreRule"][];
            /**
             * Format: int64
             * @description Hold off idle sleep and the TTL for this long from now; 0 ends that. From 0 to 315360000.
             */
            keep_awake_seconds?: number;
            /**
             * Format: int64
             * @description At least 128, of which the guest's kernel uses some. Default: 512.
             */
            memory_mb?: number;
            /** @description Labels by which it can be found: up to 64 pairs of 1 KiB. */
            metadata?: {
                [key: string]: string;
            };
            /** @description Up to 63 letters, digits, dots, dashes and underscores, unique in the workspace. It can stand for the ID in any route. */
            name?: string;
            /** @description Sandboxes of a workspace that name the same network reach each other's declared ports; none leaves it. */
            network?: string;
            /**
             * Format: int64
             * @description How many megabytes a second it sends, and how many it receives; 0 is the host's limit, if any. From 1 to 4000.
             */
            network_mb_per_second?: number;
            /** @description Changes to the image's settings for its entry point. It needs entrypoint. */
            overrides?: components["schemas"]["Overrides"];
            /** @description A persistent sandbox has no TTL, sleeps when idle and wakes on request. Default: false. */
            persistent?: boolean;
            /** @description Up to 64 ports with their settings. A port that is not listed is private. */
            ports?: components["schemas"]["Port"][];
            /** @description Anyone may reach the previews of the ports that are not declared. Default: false. */
            public_ports?: boolean;
            /**
             * Format: int64
             * @description How long a sandbox that is not persistent is kept while it sleeps; 0 is its TTL. From 0 to 315360000.
             */
            retention_seconds?: number;
            /** @description What the run limit does: delete, hibernate or stop. Default: delete. */
            run_limit_action?: string;
            /**
             * Format: int64
             * @description The longest that it runs, whatever it is doing, from now and from each later wake; 0 is no limit. From 0 to 315360000.
             */
            run_limit_seconds?: number;
            /** @description Commands for which the sandbox is woken. The list replaces the one that it has. */
            schedules?: components["schemas"]["Schedule"][];
            /** @description Variables like env, whose values are sealed and never shown. */
            secrets?: {
                [key: string]: string;
            };
            /** @description Up to 32 commands that start at every boot, and again when they exit. */
            services?: components["schemas"]["Service"][];
            /** @description The name or the ID of the template that its files start from. Default: base. */
            template?: string;
            /**
             * Format: int64
             * @description A sandbox that is not persistent is deleted after this long without activity. From 1 to 315360000. Default: 3600.
             */
            ttl_seconds?: number;
            /** @description The folders that an upgrade to another template keeps. Default: the image's VOLUMEs. */
            volumes?: string[];
        };
        SaveRequest: {
            name: string;
            /** @description Changes to the configuration that it takes from the sandbox's own template. */
            overrides?: components["schemas"]["Overrides"];
            /** @description For all workspaces, which needs an operator's key. */
            shared?: boolean;
        };
        Savings: {
            /**
             * Format: int64
             * @description The files of the sleepers that only object storage holds.
             */
            archived_bytes: number;
            /**
             * Format: int64
             * @description How much smaller the chunk store is than the memory images in it.
             */
            compacted_bytes: number;
            /**
             * Format: int64
             * @description The sum of their memory_mb, which other sandboxes can have.
             */
            memory_mb: number;
            /**
             * Format: int64
             * @description Its hibernated and stopped sandboxes.
             */
            sleepers: number;
        };
        Schedule: {
            /** @description A line for /bin/sh. */
            cmd: string;
            /** @description Minute, hour, day, month and weekday, with an optional second before them; or @hourly, @daily, @weekly, @monthly, @yearly or @every 90m. */
            cron: string;
            /** @description Names it in events and logs. */
            name: string;
            /** @description Run it with this service's environment, folder and user. */
            service?: string;
            /** @description A name such as Europe/Berlin. Default: UTC. */
            time_zone?: string;
            /**
             * Format: int64
             * @description Default: 3600.
             */
            timeout_seconds?: number;
            /** @description A name or a UID, with an optional :GROUP. Default: root. */
            user?: string;
        };
        Service: {
            /** @description A line for /bin/sh that stays in the foreground. */
            cmd: string;
            /** @description The folder that it starts in. Default: the template's. */
            cwd?: string;
            /** @description Variables for this service alone. Every list shows them, so use secrets for passwords. */
            env?: {
                [key: string]: string;
            };
            /** @description Up to 63 letters, digits, dots, dashes and underscores. */
            name: string;
            /** @description private makes it process 1 of a namespace of its own. Default: private for an entry point, and otherwise shared. */
            pid_namespace?: string;
            /** @description A line for /bin/sh. After the service starts, requests are held until this exits with 0. */
            ready_cmd?: string;
            /** @description The signal that asks it to end. Default: TERM. */
            stop_signal?: string;
            /**
             * Format: int64
             * @description How long it has to end before it is killed. Default: 5.
             */
            stop_timeout_seconds?: number;
            /** @description A name or a UID, with an optional :GROUP. Default: root. */
            user?: string;
        };
        ServiceState: {
            /** @description A line for /bin/sh that stays in the foreground. */
            cmd: string;
            /** @description The folder that it starts in. Default: the template's. */
            cwd?: string;
            /** @description Variables for this service alone. Every list shows them, so use secrets for passwords. */
            env?: {
                [key: string]: string;
            };
            /** @description How the previous run ended, with the tail of its output. */
            last_exit?: string;
            /** @description Up to 63 letters, digits, dots, dashes and underscores. */
            name: string;
            /** @description private makes it process 1 of a namespace of its own. Default: private for an entry point, and otherwise shared. */
            pid_namespace?: string;
            /** @description A line for /bin/sh. After the service starts, requests are held until this exits with 0. */
            ready_cmd?: string;
            /** Format: int64 */
            restarts?: number;
            /** @description Given by the services routes only, as are the next two. */
            running?: boolean;
            /** @description The signal that asks it to end. Default: TERM. */
            stop_signal?: string;
            /**
             * Format: int64
             * @description How long it has to end before it is killed. Default: 5.
             */
            stop_timeout_seconds?: number;
            /** @description A name or a UID, with an optional :GROUP. Default: root. */
            user?: string;
        };
        Services: {
            services: components["schemas"]["ServiceState"][];
        };
        Snapshot: {
            /** Format: double */
            cpu: number;
            /** Format: date-time */
            created_at: string;
            /** Format: int64 */
            disk_gb: number;
            /** @enum {string} */
            durability: "local_only" | "replicating" | "replicated";
            /** @description False if the sandbox was stopped. Its copies then boot. */
            has_memory: boolean;
            id: string;
            /** Format: int64 */
            memory_mb: number;
            name: string;
            sandbox_id: string;
            /**
             * Format: int64
             * @description With the blocks that it shares with others.
             */
            size_bytes: number;
            template: string;
            workspace: string;
        };
        SnapshotPage: {
            items: components["schemas"]["Snapshot"][];
            next_cursor: string | null;
        };
        SnapshotRequest: {
            /** @description A label of up to 256 bytes. */
            name?: string;
        };
        StopRequest: {
            /** @description End its processes with no signal, as a power cut would. What they hold only in memory is lost. */
            discard_memory?: boolean;
        };
        Template: {
            /** Format: date-time */
            created_at: string;
            cwd?: string;
            /** @description What the import left out. */
            dropped?: string[];
            /** @description The image's ENTRYPOINT and then its CMD. */
            entrypoint?: string[];
            env?: {
                [key: string]: string;
            };
            id: string;
            /** @description The rest of the image's configuration. */
            image?: components["schemas"]["ImageConfig"];
            name: string;
            workspace: string;
        };
        TemplatePage: {
            items: components["schemas"]["Template"][];
            next_cursor: string | null;
        };
        Terminal: {
            /** Format: int64 */
            cols: number;
            /** Format: int64 */
            rows: number;
        };
        Token: {
            /** Format: int64 */
            epoch: number;
            /** Format: date-time */
            expires_at: string;
            token: string;
        };
        TokenRequest: {
            /**
             * Format: int64
             * @description Default: 3600.
             */
            ttl_seconds?: number;
        };
        Tree: {
            children: components["schemas"]["SandboxInfo"][];
            parent_id: string;
            tree_id: string;
        };
        TreeRequest: {
            /** Format: int64 */
            count: number;
            /**
             * Format: int64
             * @enum {integer}
             */
            disk_gb?: 10 | 20 | 40;
            metadata?: {
                [key: string]: string;
            };
        };
        Unpacked: {
            /** Format: int64 */
            bytes: number;
            /**
             * Format: int64
             * @description Its entries other than folders.
             */
            files: number;
        };
        Upgrade: {
            /** Format: double */
            cpu?: number;
            /**
             * Format: int64
             * @enum {integer}
             */
            disk_gb?: 10 | 20 | 40;
            /** @description Variables to add to the sandbox's environment. */
            env?: {
                [key: string]: string;
            };
            /** Format: int64 */
            memory_mb?: number;
            /** @description Services to add or replace along with the upgrade. */
            services?: components["schemas"]["Service"][];
            /** @description If it is not the template that the sandbox has, the sandbox gets a new disk, and only its volumes are copied. */
            template?: string;
            /** @description The folders to keep, now and at later upgrades. An empty list keeps none. */
            volumes?: string[];
            /**
             * Format: int64
             * @description How long the services have to get ready. Default: 60, or less if that saves held requests.
             */
            wait_seconds?: number;
        };
        Upload: {
            /** Format: int64 */
            files: number;
            id: string;
        };
        Usage: {
            /** Format: date-time */
            at: string;
            /**
             * Format: int64
             * @description Over the guest's network link, which also carries previews and API calls.
             */
            bytes_in: number;
            /** Format: int64 */
            bytes_out: number;
            /** Format: double */
            cpu: number;
            /** Format: double */
            cpu_seconds: number;
            /** Format: double */
            hibernated_seconds: number;
            /** Format: int64 */
            memory_mb: number;
            /** Format: double */
            paused_seconds: number;
            /**
             * Format: int64
             * @description What its machine holds now.
             */
            rss_bytes: number;
            /** Format: double */
            running_seconds: number;
            state: string;
            /**
             * Format: double
             * @description Includes the time as failed.
             */
            stopped_seconds: number;
            /**
             * Format: int64
             * @description Its disk and memory image, with the blocks that they share with others.
             */
            stored_bytes: number;
            /** Format: double */
            stored_gib_seconds: number;
        };
        Wake: {
            /** Format: date-time */
            at: string;
            /** Format: double */
            duration_ms: number;
            from: string;
            /**
             * Format: double
             * @description The part until its agent answered and had started the services.
             */
            guest_ms: number;
            /**
             * Format: double
             * @description The part in after_wake.
             */
            hook_ms: number;
            /**
             * Format: double
             * @description After duration_ms, how long the request's port took to accept.
             */
            port_ms?: number;
            reason: string;
            /** @description The request that woke it, without its query. */
            request?: string;
            /**
             * Format: double
             * @description The part of duration_ms in which the machine was unpaused, restored or started.
             */
            runtime_ms: number;
        };
        Webhook: {
            /** Format: date-time */
            created_at: string;
            /**
             * Format: date-time
             * @description When its server last took a delivery.
             */
            delivered_at: string | null;
            /**
             * Format: int64
             * @description How many tries in a row have failed.
             */
            failures: number;
            id: string;
            /** @description Why the last of them did. */
            last_error?: string;
            /** @description It signs the deliveries, and is shown only when the webhook is made. */
            secret?: string;
            /** @description Empty means all. */
            types: string[];
            url: string;
        };
        WebhookPage: {
            items: components["schemas"]["Webhook"][];
            next_cursor: string | null;
        };
        WebhookRequest: {
            /** @description The types of event to post. Default: all. */
            types?: string[];
            /** @description Where the events are posted, over HTTP or HTTPS. It must be on the internet, or in a range that the operator has opened. */
            url: string;
        };
        Workspace: {
            name: string;
            /** @description Whether the key is an operator's. */
            operator: boolean;
            /** @description The number in each state but deleted. */
            sandboxes: {
                [key: string]: number;
            };
        };
        WorkspaceQuotas: {
            limits: components["schemas"]["Quotas"];
            used: components["schemas"]["Quotas"];
            workspace: string;
        };
        WrittenFile: {
            /** Format: int64 */
            bytes: number;
            path: string;
            /** @description The bytes of path, if they are not UTF-8. */
            path_base64?: string;
        };
    };
    responses: never;
    parameters: never;
    requestBodies: never;
    headers: never;
    pathItems: never;
}
export type Capacity = components['schemas']['Capacity'];
export type ChunkEvent = components['schemas']['ChunkEvent'];
export type ClockChange = components['schemas']['ClockChange'];
export type CodeContext = components['schemas']['CodeContext'];
export type CodeContextPage = components['schemas']['CodeContextPage'];
export type CodeContextRequest = components['schemas']['CodeContextRequest'];
export type CodeEnd = components['schemas']['CodeEnd'];
export type CodeError = components['schemas']['CodeError'];
export type CodeExecution = components['schemas']['CodeExecution'];
export type CodeResult = components['schemas']['CodeResult'];
export type CodeRun = components['schemas']['CodeRun'];
export type CreateKeyRequest = components['schemas']['CreateKeyRequest'];
export type Credentials = components['schemas']['Credentials'];
export type Deploy = components['schemas']['Deploy'];
export type Domain = components['schemas']['Domain'];
export type Domains = components['schemas']['Domains'];
export type Edit = components['schemas']['Edit'];
export type Egress = components['schemas']['Egress'];
export type EgressRequest = components['schemas']['EgressRequest'];
export type Event = components['schemas']['Event'];
export type EventPage = components['schemas']['EventPage'];
export type Exec = components['schemas']['Exec'];
export type Exit = components['schemas']['Exit'];
export type FileChange = components['schemas']['FileChange'];
export type FileEntry = components['schemas']['FileEntry'];
export type Folder = components['schemas']['Folder'];
export type ForkRequest = components['schemas']['ForkRequest'];
export type Hook = components['schemas']['Hook'];
export type Host = components['schemas']['Host'];
export type HostPage = components['schemas']['HostPage'];
export type IgnoreRule = components['schemas']['IgnoreRule'];
export type ImageConfig = components['schemas']['ImageConfig'];
export type Key = components['schemas']['Key'];
export type KeyPage = components['schemas']['KeyPage'];
export type Lifecycle = components['schemas']['Lifecycle'];
export type LogLine = components['schemas']['LogLine'];
export type LogLinePage = components['schemas']['LogLinePage'];
export type MakeFolderRequest = components['schemas']['MakeFolderRequest'];
export type Meter = components['schemas']['Meter'];
export type MoveRequest = components['schemas']['MoveRequest'];
export type NewKey = components['schemas']['NewKey'];
export type Obstacle = components['schemas']['Obstacle'];
export type Overrides = components['schemas']['Overrides'];
export type PlannedSchedule = components['schemas']['PlannedSchedule'];
export type Port = components['schemas']['Port'];
export type PortSettings = components['schemas']['PortSettings'];
export type PortState = components['schemas']['PortState'];
export type Ports = components['schemas']['Ports'];
export type PreviewToken = components['schemas']['PreviewToken'];
export type PreviewTokenRequest = components['schemas']['PreviewTokenRequest'];
export type Problem = components['schemas']['Problem'];
export type Process = components['schemas']['Process'];
export type ProcessConfig = components['schemas']['ProcessConfig'];
export type ProcessPage = components['schemas']['ProcessPage'];
export type ProcessRequest = components['schemas']['ProcessRequest'];
export type Promote = components['schemas']['Promote'];
export type Promotion = components['schemas']['Promotion'];
export type PullRequest = components['schemas']['PullRequest'];
export type PutDomainRequest = components['schemas']['PutDomainRequest'];
export type PutServiceRequest = components['schemas']['PutServiceRequest'];
export type Quotas = components['schemas']['Quotas'];
export type Release = components['schemas']['Release'];
export type Releases = components['schemas']['Releases'];
export type ReplExecution = components['schemas']['ReplExecution'];
export type ReplRun = components['schemas']['ReplRun'];
export type Result = components['schemas']['Result'];
export type ResumeRequest = components['schemas']['ResumeRequest'];
export type Rollback = components['schemas']['Rollback'];
export type Run = components['schemas']['Run'];
export type RunRequest = components['schemas']['RunRequest'];
export type SandboxInfo = components['schemas']['SandboxInfo'];
export type SandboxPage = components['schemas']['SandboxPage'];
export type SandboxRequest = components['schemas']['SandboxRequest'];
export type SaveRequest = components['schemas']['SaveRequest'];
export type Savings = components['schemas']['Savings'];
export type Schedule = components['schemas']['Schedule'];
export type Service = components['schemas']['Service'];
export type ServiceState = components['schemas']['ServiceState'];
export type Services = components['schemas']['Services'];
export type Snapshot = components['schemas']['Snapshot'];
export type SnapshotPage = components['schemas']['SnapshotPage'];
export type SnapshotRequest = components['schemas']['SnapshotRequest'];
export type StopRequest = components['schemas']['StopRequest'];
export type Template = components['schemas']['Template'];
export type TemplatePage = components['schemas']['TemplatePage'];
export type Terminal = components['schemas']['Terminal'];
export type Token = components['schemas']['Token'];
export type TokenRequest = components['schemas']['TokenRequest'];
export type Tree = components['schemas']['Tree'];
export type TreeRequest = components['schemas']['TreeRequest'];
export type Unpacked = components['schemas']['Unpacked'];
export type Upgrade = components['schemas']['Upgrade'];
export type Upload = components['schemas']['Upload'];
export type Usage = components['schemas']['Usage'];
export type Wake = components['schemas']['Wake'];
export type Webhook = components['schemas']['Webhook'];
export type WebhookPage = components['schemas']['WebhookPage'];
export type WebhookRequest = components['schemas']['WebhookRequest'];
export type Workspace = components['schemas']['Workspace'];
export type WorkspaceQuotas = components['schemas']['WorkspaceQuotas'];
export type WrittenFile = components['schemas']['WrittenFile'];
export type $defs = Record<string, never>;
export type operations = Record<string, never>;
