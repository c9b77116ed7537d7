// Code generated from docs/openapi.json by make openapi. DO NOT EDIT.

package rouse

import (
	"time"
)

// Capacity defines model for Capacity.
type Capacity struct {
	// CPU As a limit, 0 is none.
	CPU float64 `json:"cpu"`

	// DiskGB As a limit, 0 is none.
	DiskGB   int `json:"disk_gb"`
	MemoryMB int `json:"memory_mb"`
}

// ChunkEvent defines model for ChunkEvent.
type ChunkEvent struct {
	Chunk string `json:"chunk"`

	// ChunkBase64 The chunk's bytes, if they are not UTF-8.
	ChunkBase64 []byte `json:"chunk_base64,omitzero"`
}

// ClockChange defines model for ClockChange.
type ClockChange struct {
	// AfterWake A command to run after each wake, while requests are held.
	AfterWake *Hook `json:"after_wake,omitempty"`

	// ArchiveAfterSeconds After this long asleep, its files leave the host and stay in object storage; 0 is only when the host's disk is nearly full.
	ArchiveAfterSeconds *int `json:"archive_after_seconds,omitempty"`

	// BeforeSleep A command to run before each sleep.
	BeforeSleep *Hook `json:"before_sleep,omitempty"`

	// BusyCPU Using this many cores counts as activity; 0 is off.
	BusyCPU *float64 `json:"busy_cpu,omitempty"`

	// DeadlineSeconds Delete this long from now, whatever the sandbox is doing; 0 removes the deadline.
	DeadlineSeconds *int `json:"deadline_seconds,omitempty"`

	// DeleteAfterSeconds Delete a sleeper that no request or call has used for this long; 0 is never.
	DeleteAfterSeconds *int `json:"delete_after_seconds,omitempty"`

	// DiskIops How many operations a second its disk takes; 0 is the host's limit, if any.
	DiskIops *int `json:"disk_iops,omitempty"`

	// DiskMBPerSecond How many megabytes a second its disk reads and writes; 0 is the host's limit, if any.
	DiskMBPerSecond *int `json:"disk_mb_per_second,omitempty"`

	// IdleAction is one of hibernate, pause, stop. How a persistent sandbox sleeps.
	IdleAction string `json:"idle_action,omitzero"`

	// IdleTimeoutSeconds Idle time before a persistent sandbox sleeps; 0 is never.
	IdleTimeoutSeconds *int `json:"idle_timeout_seconds,omitempty"`

	// Ignore Preview requests that neither wake the sandbox nor count as activity.
	Ignore []IgnoreRule `json:"ignore,omitzero"`

	// KeepAwakeSeconds Hold off idle sleep and the TTL for this long from now; 0 ends that.
	KeepAwakeSeconds *int `json:"keep_awake_seconds,omitempty"`

	// Network Sandboxes of a workspace that name the same network reach each other's declared ports; none leaves it.
	Network string `json:"network,omitzero"`

	// NetworkMBPerSecond How many megabytes a second it sends, and how many it receives; 0 is the host's limit, if any.
	NetworkMBPerSecond *int `json:"network_mb_per_second,omitempty"`

	// Persistent A persistent sandbox has no TTL, sleeps when idle and wakes on request.
	Persistent *bool `json:"persistent,omitempty"`

	// PublicPorts Anyone may reach the previews of the ports that are not declared.
	PublicPorts *bool `json:"public_ports,omitempty"`

	// RetentionSeconds How long a sandbox that is not persistent is kept while it sleeps; 0 is its TTL.
	RetentionSeconds *int `json:"retention_seconds,omitempty"`

	// RunLimitAction What the run limit does: delete, hibernate or stop. Default: delete.
	RunLimitAction string `json:"run_limit_action,omitzero"`

	// RunLimitSeconds The longest that it runs, whatever it is doing, from now and from each later wake; 0 is no limit.
	RunLimitSeconds *int `json:"run_limit_seconds,omitempty"`

	// Schedules Commands for which the sandbox is woken. The list replaces the one that it has.
	Schedules []Schedule `json:"schedules,omitzero"`

	// TTLSeconds A sandbox that is not persistent is deleted after this long without activity.
	TTLSeconds *int `json:"ttl_seconds,omitempty"`
}

// CodeContext defines model for CodeContext.
type CodeContext struct {
	Cwd      string `json:"cwd"`
	ID       string `json:"id"`
	Language string `json:"language"`
	User     string `json:"user"`
}

// CodeContextPage defines model for CodeContextPage.
type CodeContextPage struct {
	Items      []CodeContext `json:"items"`
	NextCursor *string       `json:"next_cursor"`
}

// CodeContextRequest defines model for CodeContextRequest.
type CodeContextRequest struct {
	// Cwd Default: the user's home.
	Cwd string `json:"cwd,omitzero"`

	// Language python or javascript. Default: python.
	Language string `json:"language,omitzero"`

	// User A name or a UID in /etc/passwd. Default: user if the sandbox has it, or else root.
	User string `json:"user,omitzero"`
}

// CodeEnd defines model for CodeEnd.
type CodeEnd struct {
	// ExecutionCount The run's number in its context, or 0 if it did not start.
	ExecutionCount int `json:"execution_count"`
}

// CodeError defines model for CodeError.
type CodeError struct {
	Name string `json:"name"`

	// TimedOut The run reached timeout_seconds.
	TimedOut  *bool  `json:"timed_out,omitempty"`
	Traceback string `json:"traceback"`
	Value     string `json:"value"`
}

// CodeExecution defines model for CodeExecution.
type CodeExecution struct {
	Error *CodeError `json:"error,omitempty"`

	// ExecutionCount The run's number in its context, or 0 if it did not start.
	ExecutionCount int          `json:"execution_count"`
	Results        []CodeResult `json:"results"`
	Stderr         string       `json:"stderr"`
	Stdout         string       `json:"stdout"`

	// Truncated Output stops at 7 MiB or 1,000 results.
	Truncated bool `json:"truncated"`
}

// CodeResult defines model for CodeResult.
type CodeResult struct {
	HTML string `json:"html,omitzero"`

	// IsMain It is the value of the last expression.
	IsMain     bool   `json:"is_main"`
	Javascript string `json:"javascript,omitzero"`
	Jpeg       []byte `json:"jpeg,omitzero"`
	JSON       any    `json:"json,omitempty"`
	Latex      string `json:"latex,omitzero"`
	Markdown   string `json:"markdown,omitzero"`
	Pdf        []byte `json:"pdf,omitzero"`
	Png        []byte `json:"png,omitzero"`
	Svg        string `json:"svg,omitzero"`

	// Table A data frame, as an object with a list of values for each column.
	Table any `json:"table,omitempty"`

	// TableRows The rows that the data frame has. table has only the first 100,000 cells.
	TableRows *int   `json:"table_rows,omitempty"`
	Text      string `json:"text,omitzero"`
}

// CodeRun defines model for CodeRun.
type CodeRun struct {
	Code string `json:"code"`

	// Context The ID of a context, in place of language.
	Context string `json:"context,omitzero"`

	// Env Variables for this run alone.
	Env map[string]string `json:"env,omitzero"`

	// Language python or javascript, for that language's default context. Default: python.
	Language string `json:"language,omitzero"`

	// TimeoutSeconds Interrupt the code after this long; 0 is never.
	TimeoutSeconds *float64 `json:"timeout_seconds,omitempty"`
}

// CreateKeyRequest defines model for CreateKeyRequest.
type CreateKeyRequest struct {
	Name      string `json:"name,omitzero"`
	Operator  *bool  `json:"operator,omitempty"`
	Workspace string `json:"workspace,omitzero"`
}

// Credentials defines model for Credentials.
type Credentials struct {
	// Password A password or an access token.
	Password string `json:"password"`
	Username string `json:"username"`
}

// Deploy defines model for Deploy.
type Deploy struct {
	// Force Replace files that both the build and the app have changed.
	Force *bool `json:"force,omitempty"`

	// Metadata Labels for the release, which are also added to the sandbox's metadata.
	Metadata map[string]string `json:"metadata,omitzero"`

	// Port The port that the service must answer on. Its requests are held during the switch.
	Port *int `json:"port,omitempty"`

	// Service It is added, or replaces the service of the same name.
	Service Service `json:"service"`

	// Upload The ID of the uploaded files. Without it only the service changes.
	Upload string `json:"upload,omitzero"`

	// WaitSeconds How long the service has to get ready. Default: 60, or less if that saves held requests.
	WaitSeconds *int `json:"wait_seconds,omitempty"`
}

// Domain defines model for Domain.
type Domain struct {
	Domain string `json:"domain"`
	Port   int    `json:"port"`
}

// Domains defines model for Domains.
type Domains struct {
	Domains []Domain `json:"domains"`
}

// Edit defines model for Edit.
type Edit struct {
	// Egress The rules that replace the sandbox's.
	Egress *EgressRequest `json:"egress,omitempty"`

	// Env Variables to add or replace. A change of env or secrets restarts the services.
	Env map[string]string `json:"env,omitzero"`

	// Metadata Labels to add or replace.
	Metadata map[string]string `json:"metadata,omitzero"`

	// Name Empty text removes the name.
	Name           string   `json:"name,omitzero"`
	RemoveEnv      []string `json:"remove_env,omitzero"`
	RemoveMetadata []string `json:"remove_metadata,omitzero"`
	RemoveSecrets  []string `json:"remove_secrets,omitzero"`

	// Secrets Variables to add or replace, whose values are sealed and never shown.
	Secrets map[string]string `json:"secrets,omitzero"`
}

// Egress defines model for Egress.
type Egress struct {
	Allow []string `json:"allow,omitzero"`
	Deny  []string `json:"deny,omitzero"`
}

// EgressRequest defines model for EgressRequest.
type EgressRequest struct {
	// Allow Host names, wildcards such as *.example.com, IPv4 addresses and ranges. If there are any, all else is closed.
	Allow []string `json:"allow,omitzero"`

	// Deny Host names, wildcards, IPv4 addresses and ranges.
	Deny []string `json:"deny,omitzero"`
}

// Event defines model for Event.
type Event struct {
	At         time.Time `json:"at"`
	Detail     string    `json:"detail,omitzero"`
	DurationMS float64   `json:"duration_ms"`
	Epoch      int       `json:"epoch"`
	From       string    `json:"from"`

	// ID Orders events, and resumes a list or a stream.
	ID        string `json:"id,omitzero"`
	Reason    string `json:"reason"`
	SandboxID string `json:"sandbox_id"`
	To        string `json:"to"`

	// Type is one of state, sleep_failed, hook_failed, snapshot, moved, schedule, deploy, upgrade, egress_refused. A change of state, a sleep that did not happen, a hook that failed, a snapshot taken for a user or for forks, a move to another host, the result of a scheduled run, a deploy or an upgrade, or a name or an address that the egress rules refused.
	Type string `json:"type"`

	// Version Rises with each of the sandbox's events, apart from the loss of its host.
	Version int `json:"version"`
}

// EventPage defines model for EventPage.
type EventPage struct {
	Items      []Event `json:"items"`
	NextCursor *string `json:"next_cursor"`
}

// Exec defines model for Exec.
type Exec struct {
	// Args The arguments of command.
	Args []string `json:"args,omitzero"`

	// Cmd A line for /bin/sh. Give this or command.
	Cmd string `json:"cmd,omitzero"`

	// Command A program to run with args and no shell.
	Command string `json:"command,omitzero"`

	// Cwd The folder that it starts in. Default: the template's.
	Cwd string `json:"cwd,omitzero"`

	// Env Variables to add to the sandbox's.
	Env map[string]string `json:"env,omitzero"`

	// Service Run it with this service's environment, folder and user, unless those are given.
	Service string `json:"service,omitzero"`

	// Stdin Its whole input.
	Stdin string `json:"stdin,omitzero"`

	// StdinBase64 Input that is not text, in place of stdin.
	StdinBase64 []byte `json:"stdin_base64,omitzero"`

	// TimeoutSeconds Kill the command after this long; 0 is never.
	TimeoutSeconds *float64 `json:"timeout_seconds,omitempty"`

	// Upload Build this upload of a deploy: the command sees a copy of its folder, with the uploaded files in it.
	Upload string `json:"upload,omitzero"`

	// User A name or a UID, with an optional :GROUP. Default: root.
	User string `json:"user,omitzero"`
}

// Exit defines model for Exit.
type Exit struct {
	// ExitCode After a signal, 128 plus its number.
	ExitCode int `json:"exit_code"`

	// OutOfMemory The guest's kernel killed a process for lack of memory, and the command failed.
	OutOfMemory *bool `json:"out_of_memory,omitempty"`
	TimedOut    bool  `json:"timed_out"`
}

// FileChange defines model for FileChange.
type FileChange struct {
	IsDir bool   `json:"is_dir"`
	Path  string `json:"path"`

	// PathBase64 The bytes of path, if they are not UTF-8.
	PathBase64 string `json:"path_base64,omitzero"`

	// Type is one of ready, create, write, remove, chmod, overflow. A move is a remove and a create. After overflow, changes were missed.
	Type string `json:"type"`
}

// FileEntry defines model for FileEntry.
type FileEntry struct {
	// Attributes The extended attributes whose names start with user. The entries of a folder have none.
	Attributes *map[string]string `json:"attributes,omitempty"`
	Group      string             `json:"group,omitzero"`

	// IsDir Also true of a link to a folder when the link itself is asked about.
	IsDir bool `json:"is_dir"`

	// Link Where a symbolic link points.
	Link string `json:"link,omitzero"`

	// LinkBase64 The bytes of link, if they are not UTF-8.
	LinkBase64 string `json:"link_base64,omitzero"`

	// Mode Octal permissions, such as 0644.
	Mode string `json:"mode"`

	// Mtime Unix seconds.
	Mtime int64  `json:"mtime"`
	Name  string `json:"name"`

	// NameBase64 The bytes of name, if they are not UTF-8.
	NameBase64 string `json:"name_base64,omitzero"`

	// Owner A user's name, or a UID that has none.
	Owner string `json:"owner,omitzero"`

	// Path The absolute path. The entries of a folder have none.
	Path string `json:"path,omitzero"`
	Size int64  `json:"size"`

	// Target The absolute path at which a symbolic link ends, if that exists.
	Target      string `json:"target,omitzero"`
	TargetIsDir *bool  `json:"target_is_dir,omitempty"`
}

// Folder defines model for Folder.
type Folder struct {
	Entries    []FileEntry `json:"entries"`
	NextCursor *string     `json:"next_cursor"`
	Path       string      `json:"path"`

	// PathBase64 The bytes of path, if they are not UTF-8.
	PathBase64 string `json:"path_base64,omitzero"`
}

// ForkRequest defines model for ForkRequest.
type ForkRequest struct {
	// DiskGB is one of 10, 20, 40.
	DiskGB   *int              `json:"disk_gb,omitempty"`
	Metadata map[string]string `json:"metadata,omitzero"`
}

// Hook defines model for Hook.
type Hook struct {
	// Cmd A line for /bin/sh. Leave it out to remove the hook.
	Cmd string `json:"cmd,omitzero"`

	// Service Run it with this service's environment, folder and user.
	Service string `json:"service,omitzero"`

	// TimeoutSeconds Default: 10.
	TimeoutSeconds *int `json:"timeout_seconds,omitempty"`

	// User A name or a UID, with an optional :GROUP. Default: root.
	User string `json:"user,omitzero"`
}

// Host defines model for Host.
type Host struct {
	Address string `json:"address"`

	// AwaitsStorage Redis has lost its records, and it cannot send them all until object storage answers.
	AwaitsStorage *bool `json:"awaits_storage,omitempty"`
	Cores         int   `json:"cores"`

	// CPU As a limit, 0 is none.
	CPU float64 `json:"cpu"`

	// CPUDigest Of its CPU's features. A memory image may not restore where this differs.
	CPUDigest string `json:"cpu_digest,omitzero"`

	// DiskGB As a limit, 0 is none.
	DiskGB int `json:"disk_gb"`

	// DrainError Why the last try at moving something failed.
	DrainError string `json:"drain_error,omitzero"`
	Draining   bool   `json:"draining"`

	// Features What it can do that the first release could not, separated by spaces.
	Features string `json:"features,omitzero"`

	// FreeDiskMB On the filesystem of its folder.
	FreeDiskMB   int `json:"free_disk_mb"`
	FreeMemoryMB int `json:"free_memory_mb"`

	// HasStorage Whether it copies sleepers to object storage.
	HasStorage bool   `json:"has_storage"`
	ID         string `json:"id"`

	// Load What its sandboxes add up to.
	Load     Capacity `json:"load"`
	MemoryMB int      `json:"memory_mb"`
	Runtime  string   `json:"runtime"`

	// RuntimeVersion A memory image restores only where this is the same.
	RuntimeVersion string `json:"runtime_version"`
	Sandboxes      int    `json:"sandboxes"`
	Snapshots      int    `json:"snapshots"`

	// State is one of alive, draining, drained, lost. A drained host holds nothing that is not elsewhere too, and can be shut down.
	State string `json:"state"`
}

// HostPage defines model for HostPage.
type HostPage struct {
	Items      []Host  `json:"items"`
	NextCursor *string `json:"next_cursor"`
}

// IgnoreRule defines model for IgnoreRule.
type IgnoreRule struct {
	// Method An HTTP method.
	Method string `json:"method,omitzero"`

	// Path The whole path, or its start and a *.
	Path string `json:"path,omitzero"`

	// Status The answer while the sandbox sleeps, with no body. Default: a 503 problem.
	Status *int `json:"status,omitempty"`

	// UserAgent Any part of it, in any letter case.
	UserAgent string `json:"user_agent,omitzero"`

	// WebsocketProtocol A subprotocol that a WebSocket offers.
	WebsocketProtocol string `json:"websocket_protocol,omitzero"`
}

// ImageConfig defines model for ImageConfig.
type ImageConfig struct {
	// Cmd The image's CMD, which is the end of entrypoint.
	Cmd []string `json:"cmd,omitzero"`

	// PIDNamespace private makes it process 1 of a namespace of its own. Default: private for an entry point, and otherwise shared.
	PIDNamespace string `json:"pid_namespace,omitzero"`

	// Ports The TCP ports that it exposes.
	Ports []int64 `json:"ports,omitzero"`

	// ReadyCmd A line for /bin/sh. After the service starts, requests are held until this exits with 0.
	ReadyCmd string `json:"ready_cmd,omitzero"`

	// StopSignal The signal that asks it to end. Default: TERM.
	StopSignal string `json:"stop_signal,omitzero"`

	// StopTimeoutSeconds How long it has to end before it is killed. Default: 5.
	StopTimeoutSeconds *int `json:"stop_timeout_seconds,omitempty"`

	// User A name or a UID, with an optional :GROUP. Default: root.
	User string `json:"user,omitzero"`

	// Volumes Its VOLUMEs, which an upgrade keeps.
	Volumes []string `json:"volumes,omitzero"`
}

// Key defines model for Key.
type Key struct {
	CreatedAt time.Time `json:"created_at"`
	ID        string    `json:"id"`
	Name      string    `json:"name,omitzero"`
	Operator  bool      `json:"operator"`
	Workspace string    `json:"workspace"`
}

// KeyPage defines model for KeyPage.
type KeyPage struct {
	Items      []Key   `json:"items"`
	NextCursor *string `json:"next_cursor"`
}

// Lifecycle defines model for Lifecycle.
type Lifecycle struct {
	AfterWake Hook `json:"after_wake"`

	// ArchiveAfterSeconds After this long asleep, its files leave the host and stay in object storage; 0 is only when the host's disk is nearly full.
	ArchiveAfterSeconds *int `json:"archive_after_seconds,omitempty"`

	// AwakeBecause Empty unless it is running.
	AwakeBecause []Obstacle `json:"awake_because"`
	BeforeSleep  Hook       `json:"before_sleep"`

	// BusyCPU Using this many cores counts as activity; 0 is off.
	BusyCPU float64 `json:"busy_cpu"`

	// DeadlineSeconds Seconds left until the deadline.
	DeadlineSeconds *int `json:"deadline_seconds"`

	// DeleteAfterSeconds Delete a sleeper that no request or call has used for this long; 0 is never.
	DeleteAfterSeconds *int `json:"delete_after_seconds,omitempty"`

	// DiskIops How many operations a second its disk takes; 0 is the host's limit, if any.
	DiskIops *int `json:"disk_iops,omitempty"`

	// DiskMBPerSecond How many megabytes a second its disk reads and writes; 0 is the host's limit, if any.
	DiskMBPerSecond *int `json:"disk_mb_per_second,omitempty"`

	// ExpiresAt When it is deleted unless it is used.
	ExpiresAt time.Time `json:"expires_at,omitzero"`

	// ExpiresBy The clock that expires_at is from: ttl, unvisited, deadline or run_limit. Use puts off only the first two.
	ExpiresBy string `json:"expires_by,omitzero"`

	// IdleAction How a persistent sandbox sleeps.
	IdleAction  string `json:"idle_action"`
	IdleSeconds int    `json:"idle_seconds"`

	// IdleTimeoutSeconds Idle time before a persistent sandbox sleeps; 0 is never.
	IdleTimeoutSeconds int          `json:"idle_timeout_seconds"`
	Ignore             []IgnoreRule `json:"ignore"`

	// KeepAwakeSeconds Seconds left in which it does not sleep.
	KeepAwakeSeconds int   `json:"keep_awake_seconds"`
	LastWake         *Wake `json:"last_wake"`

	// Network Sandboxes of a workspace that name the same network reach each other's declared ports; none leaves it.
	Network string `json:"network,omitzero"`

	// NetworkMBPerSecond How many megabytes a second it sends, and how many it receives; 0 is the host's limit, if any.
	NetworkMBPerSecond *int `json:"network_mb_per_second,omitempty"`

	// Persistent A persistent sandbox has no TTL, sleeps when idle and wakes on request.
	Persistent bool `json:"persistent"`

	// PublicPorts Anyone may reach the previews of the ports that are not declared.
	PublicPorts *bool `json:"public_ports,omitempty"`

	// RetentionSeconds How long a sandbox that is not persistent is kept while it sleeps; 0 is its TTL.
	RetentionSeconds *int `json:"retention_seconds,omitempty"`

	// RunLimitAction What the run limit does: delete, hibernate or stop. Default: delete.
	RunLimitAction string `json:"run_limit_action,omitzero"`

	// RunLimitSeconds The longest that it runs, whatever it is doing, from now and from each later wake; 0 is no limit.
	RunLimitSeconds *int              `json:"run_limit_seconds,omitempty"`
	Schedules       []PlannedSchedule `json:"schedules,omitzero"`

	// TTLSeconds A sandbox that is not persistent is deleted after this long without activity.
	TTLSeconds int `json:"ttl_seconds"`

	// VisitedAt What delete_after_seconds counts from, once it sleeps.
	VisitedAt time.Time `json:"visited_at,omitzero"`
}

// LogLine defines model for LogLine.
type LogLine struct {
	Line    string `json:"line"`
	Service string `json:"service"`

	// Stream is one of stdout, stderr, system. Lines of the system stream are Rouse's own, such as an exit code.
	Stream string    `json:"stream"`
	Time   time.Time `json:"time"`
}

// LogLinePage defines model for LogLinePage.
type LogLinePage struct {
	Items      []LogLine `json:"items"`
	NextCursor *string   `json:"next_cursor"`
}

// MakeFolderRequest defines model for MakeFolderRequest.
type MakeFolderRequest struct {
	Path string `json:"path,omitzero"`
}

// Meter defines model for Meter.
type Meter struct {
	At time.Time `json:"at"`

	// BytesIn Over the guest's network link, which also carries previews and API calls.
	BytesIn           int64   `json:"bytes_in"`
	BytesOut          int64   `json:"bytes_out"`
	CPUSeconds        float64 `json:"cpu_seconds"`
	HibernatedSeconds float64 `json:"hibernated_seconds"`
	PausedSeconds     float64 `json:"paused_seconds"`
	RunningSeconds    float64 `json:"running_seconds"`

	// StoppedSeconds Includes the time as failed.
	StoppedSeconds float64 `json:"stopped_seconds"`

	// StoredBytes Its disk and memory image, with the blocks that they share with others.
	StoredBytes      int64   `json:"stored_bytes"`
	StoredGibSeconds float64 `json:"stored_gib_seconds"`
}

// MoveRequest defines model for MoveRequest.
type MoveRequest struct {
	From string `json:"from"`

	// FromBase64 The bytes of from, if they are not UTF-8. It wins over from.
	FromBase64 string `json:"from_base64,omitzero"`

	// Overwrite Replace a file or an empty folder.
	Overwrite *bool `json:"overwrite,omitempty"`

	// To The new path itself, not the folder to move into.
	To string `json:"to"`

	// ToBase64 The same for to.
	ToBase64 string `json:"to_base64,omitzero"`
}

// NewKey defines model for NewKey.
type NewKey struct {
	CreatedAt time.Time `json:"created_at"`
	ID        string    `json:"id"`

	// Key Shown only this once.
	Key       string `json:"key"`
	Name      string `json:"name,omitzero"`
	Operator  bool   `json:"operator"`
	Workspace string `json:"workspace"`
}

// Obstacle defines model for Obstacle.
type Obstacle struct {
	Detail string `json:"detail"`

	// Reason is one of not_persistent, no_idle_timeout, keep_awake, requests_in_flight, recent_activity, sleep_failed.
	Reason string `json:"reason"`

	// Until When it ends, if nothing else happens.
	Until time.Time `json:"until,omitzero"`
}

// Overrides defines model for Overrides.
type Overrides struct {
	// Cmd In place of CMD.
	Cmd []string `json:"cmd,omitzero"`

	// Entrypoint In place of ENTRYPOINT. The image's CMD is then not used.
	Entrypoint []string `json:"entrypoint,omitzero"`

	// PIDNamespace private makes it process 1 of a namespace of its own. Default: private for an entry point, and otherwise shared.
	PIDNamespace string `json:"pid_namespace,omitzero"`

	// ReadyCmd A line for /bin/sh. After the service starts, requests are held until this exits with 0.
	ReadyCmd string `json:"ready_cmd,omitzero"`

	// StopSignal The signal that asks it to end. Default: TERM.
	StopSignal string `json:"stop_signal,omitzero"`

	// StopTimeoutSeconds How long it has to end before it is killed. Default: 5.
	StopTimeoutSeconds *int `json:"stop_timeout_seconds,omitempty"`

	// User A name or a UID, with an optional :GROUP. Default: root.
	User string `json:"user,omitzero"`
}

// PlannedSchedule defines model for PlannedSchedule.
type PlannedSchedule struct {
	// Cmd A line for /bin/sh.
	Cmd string `json:"cmd"`

	// Cron Minute, hour, day, month and weekday, with an optional second before them; or @hourly, @daily, @weekly, @monthly, @yearly or @every 90m.
	Cron string `json:"cron"`

	// Name Names it in events and logs.
	Name   string    `json:"name"`
	NextAt time.Time `json:"next_at"`

	// Service Run it with this service's environment, folder and user.
	Service string `json:"service,omitzero"`

	// TimeZone A name such as Europe/Berlin. Default: UTC.
	TimeZone string `json:"time_zone,omitzero"`

	// TimeoutSeconds Default: 3600.
	TimeoutSeconds *int `json:"timeout_seconds,omitempty"`

	// User A name or a UID, with an optional :GROUP. Default: root.
	User string `json:"user,omitzero"`
}

// Port defines model for Port.
type Port struct {
	// AllowFrom For a public tcp port, the only addresses and CIDR ranges that may connect.
	AllowFrom *[]string `json:"allow_from,omitempty"`

	// AnswerWaitSeconds How long a TCP client that has had no answer keeps the sandbox awake. Default: 3600.
	AnswerWaitSeconds *int `json:"answer_wait_seconds,omitempty"`

	// EdgePort For a public tcp port, a port of the edges that leads to it. -1 picks a free one from the operator's range.
	EdgePort *int `json:"edge_port,omitempty"`

	// Port The number that the app listens on, from 1 to 65535 but not 1021.
	Port int `json:"port"`

	// Protocol is one of http, h2c, tcp. h2c is for gRPC, and tcp for whatever is not HTTP.
	Protocol string `json:"protocol,omitzero"`

	// ReadyPath After a boot, hold requests until a GET of this path has a status below 400.
	ReadyPath string `json:"ready_path,omitzero"`

	// RefuseLoopback Do not reach an app that listens on loopback alone, to which visitors would look local.
	RefuseLoopback *bool `json:"refuse_loopback,omitempty"`

	// RewriteHost Make requests look as if they were for localhost, as dev servers want.
	RewriteHost *bool `json:"rewrite_host,omitempty"`

	// Subdomain A name under the previews' domain, such as pr-12. It must fit one of the operator's patterns.
	Subdomain string `json:"subdomain,omitzero"`

	// Visibility is one of private, public. A private port needs a share link or a token. Default: private.
	Visibility string `json:"visibility,omitzero"`
}

// PortSettings defines model for PortSettings.
type PortSettings struct {
	// AllowFrom For a public tcp port, the only addresses and CIDR ranges that may connect.
	AllowFrom *[]string `json:"allow_from,omitempty"`

	// AnswerWaitSeconds How long a TCP client that has had no answer keeps the sandbox awake. Default: 3600.
	AnswerWaitSeconds *int `json:"answer_wait_seconds,omitempty"`

	// EdgePort For a public tcp port, a port of the edges that leads to it. -1 picks a free one from the operator's range.
	EdgePort *int `json:"edge_port,omitempty"`

	// Protocol is one of http, h2c, tcp. h2c is for gRPC, and tcp for whatever is not HTTP.
	Protocol string `json:"protocol,omitzero"`

	// ReadyPath After a boot, hold requests until a GET of this path has a status below 400.
	ReadyPath string `json:"ready_path,omitzero"`

	// RefuseLoopback Do not reach an app that listens on loopback alone, to which visitors would look local.
	RefuseLoopback *bool `json:"refuse_loopback,omitempty"`

	// RewriteHost Make requests look as if they were for localhost, as dev servers want.
	RewriteHost *bool `json:"rewrite_host,omitempty"`

	// Subdomain A name under the previews' domain, such as pr-12. It must fit one of the operator's patterns.
	Subdomain string `json:"subdomain,omitzero"`

	// Visibility is one of private, public. A private port needs a share link or a token. Default: private.
	Visibility string `json:"visibility,omitzero"`
}

// PortState defines model for PortState.
type PortState struct {
	// AllowFrom For a public tcp port, the only addresses and CIDR ranges that may connect.
	AllowFrom *[]string `json:"allow_from,omitempty"`

	// AnswerWaitSeconds How long a TCP client that has had no answer keeps the sandbox awake. Default: 3600.
	AnswerWaitSeconds *int `json:"answer_wait_seconds,omitempty"`

	// EdgePort For a public tcp port, a port of the edges that leads to it. -1 picks a free one from the operator's range.
	EdgePort *int `json:"edge_port,omitempty"`

	// Listening Given by the ports routes only.
	Listening *bool `json:"listening,omitempty"`

	// Port The number that the app listens on, from 1 to 65535 but not 1021.
	Port int `json:"port"`

	// Protocol is one of http, h2c, tcp. h2c is for gRPC, and tcp for whatever is not HTTP.
	Protocol string `json:"protocol,omitzero"`

	// ReadyPath After a boot, hold requests until a GET of this path has a status below 400.
	ReadyPath string `json:"ready_path,omitzero"`

	// RefuseLoopback Do not reach an app that listens on loopback alone, to which visitors would look local.
	RefuseLoopback *bool `json:"refuse_loopback,omitempty"`

	// RewriteHost Make requests look as if they were for localhost, as dev servers want.
	RewriteHost *bool `json:"rewrite_host,omitempty"`

	// Subdomain A name under the previews' domain, such as pr-12. It must fit one of the operator's patterns.
	Subdomain string `json:"subdomain,omitzero"`

	// URL For a tcp port, a URL with the scheme tcp at its edge port, or else with the scheme tls at the shared port, or else empty.
	URL string `json:"url"`

	// Visibility is one of private, public. A private port needs a share link or a token. Default: private.
	Visibility string `json:"visibility,omitzero"`
}

// Ports defines model for Ports.
type Ports struct {
	Ports []PortState `json:"ports"`
}

// PreviewToken defines model for PreviewToken.
type PreviewToken struct {
	ExpiresAt time.Time `json:"expires_at"`
	ID        string    `json:"id"`
	Token     string    `json:"token"`

	// URL A share link.
	URL string `json:"url"`
}

// PreviewTokenRequest defines model for PreviewTokenRequest.
type PreviewTokenRequest struct {
	// Port The one port that it opens.
	Port int `json:"port"`

	// TTLSeconds Default: 3600.
	TTLSeconds *int `json:"ttl_seconds,omitempty"`
}

// Problem defines model for Problem.
type Problem struct {
	// Code The kind of failure, for a program.
	Code string `json:"code"`

	// Detail What was wrong, for a person.
	Detail string `json:"detail"`

	// RequestID Finds the request in the server's log.
	RequestID string `json:"request_id"`

	// Retryable The request had no effect, and can be sent again after Retry-After.
	Retryable bool `json:"retryable"`

	// Status The HTTP status.
	Status int `json:"status"`

	// Title The name of the status.
	Title string `json:"title"`

	// Type Always about:blank.
	Type string `json:"type"`
}

// Process defines model for Process.
type Process struct {
	// Cmd The start of its command line.
	Cmd    string         `json:"cmd"`
	Config *ProcessConfig `json:"config,omitempty"`
	Exit   *Exit          `json:"exit,omitempty"`

	// OutputBytes The offset of its next byte of output.
	OutputBytes int64     `json:"output_bytes"`
	PID         int       `json:"pid"`
	PTY         bool      `json:"pty"`
	Running     bool      `json:"running"`
	StartedAt   time.Time `json:"started_at"`
	Tag         string    `json:"tag,omitzero"`
}

// ProcessConfig defines model for ProcessConfig.
type ProcessConfig struct {
	// Argv The program and its arguments, cut after 16 KiB.
	Argv []string `json:"argv"`
	Cwd  string   `json:"cwd,omitzero"`
	User string   `json:"user,omitzero"`
}

// ProcessPage defines model for ProcessPage.
type ProcessPage struct {
	Items      []Process `json:"items"`
	NextCursor *string   `json:"next_cursor"`
}

// ProcessRequest defines model for ProcessRequest.
type ProcessRequest struct {
	// Args The arguments of command.
	Args []string `json:"args,omitzero"`

	// AwaitReader Drop none of its output before the first attachment, if that comes within 10 seconds.
	AwaitReader *bool `json:"await_reader,omitempty"`

	// CloseStdin End its input after stdin.
	CloseStdin *bool `json:"close_stdin,omitempty"`

	// Cmd A line for /bin/sh. Give this or command.
	Cmd string `json:"cmd,omitzero"`

	// Command A program to run with args and no shell.
	Command string `json:"command,omitzero"`

	// Cwd The folder that it starts in. Default: the template's.
	Cwd string `json:"cwd,omitzero"`

	// Env Variables to add to the sandbox's.
	Env map[string]string `json:"env,omitzero"`

	// PTY Run it on a terminal of this size.
	PTY *Terminal `json:"pty,omitempty"`

	// Service Run it with this service's environment, folder and user, unless those are given.
	Service string `json:"service,omitzero"`

	// Stdin Its whole input.
	Stdin string `json:"stdin,omitzero"`

	// StdinBase64 Input that is not text, in place of stdin.
	StdinBase64 []byte `json:"stdin_base64,omitzero"`

	// Tag A label of up to 256 bytes, which the list shows.
	Tag string `json:"tag,omitzero"`

	// TimeoutSeconds Kill the command after this long; 0 is never.
	TimeoutSeconds *float64 `json:"timeout_seconds,omitempty"`

	// Upload Build this upload of a deploy: the command sees a copy of its folder, with the uploaded files in it.
	Upload string `json:"upload,omitzero"`

	// User A name or a UID, with an optional :GROUP. Default: root.
	User string `json:"user,omitzero"`
}

// Promote defines model for Promote.
type Promote struct {
	// CleanupSiblings Delete the other forks of its tree that have not been promoted.
	CleanupSiblings *bool `json:"cleanup_siblings,omitempty"`

	// TakeOver Take over the parent's name, ports, domains and preview URLs. The parent stays, and only its ID leads to it.
	TakeOver *bool `json:"take_over,omitempty"`

	// TreeID If given, it must be the fork's.
	TreeID string `json:"tree_id,omitzero"`
}

// Promotion defines model for Promotion.
type Promotion struct {
	// Deleted The siblings that this call deleted.
	Deleted []string    `json:"deleted"`
	Sandbox SandboxInfo `json:"sandbox"`
	TreeID  string      `json:"tree_id"`

	// Winner The fork's ID.
	Winner string `json:"winner"`
}

// PullRequest defines model for PullRequest.
type PullRequest struct {
	// Credentials A login to the registry. It is used for this pull, and never stored or logged.
	Credentials *Credentials `json:"credentials,omitempty"`
	Image       string       `json:"image"`
	Name        string       `json:"name"`

	// Shared For all workspaces, which needs an operator's key.
	Shared *bool `json:"shared,omitempty"`
}

// PutDomainRequest defines model for PutDomainRequest.
type PutDomainRequest struct {
	Port int `json:"port"`
}

// PutServiceRequest defines model for PutServiceRequest.
type PutServiceRequest struct {
	// Cmd A line for /bin/sh that stays in the foreground.
	Cmd string `json:"cmd"`

	// Cwd The folder that it starts in. Default: the template's.
	Cwd string `json:"cwd,omitzero"`

	// Env Variables for this service alone. Every list shows them, so use secrets for passwords.
	Env map[string]string `json:"env,omitzero"`

	// PIDNamespace private makes it process 1 of a namespace of its own. Default: private for an entry point, and otherwise shared.
	PIDNamespace string `json:"pid_namespace,omitzero"`

	// ReadyCmd A line for /bin/sh. After the service starts, requests are held until this exits with 0.
	ReadyCmd string `json:"ready_cmd,omitzero"`

	// StopSignal The signal that asks it to end. Default: TERM.
	StopSignal string `json:"stop_signal,omitzero"`

	// StopTimeoutSeconds How long it has to end before it is killed. Default: 5.
	StopTimeoutSeconds *int `json:"stop_timeout_seconds,omitempty"`

	// User A name or a UID, with an optional :GROUP. Default: root.
	User string `json:"user,omitzero"`
}

// Quotas defines model for Quotas.
type Quotas struct {
	// CreatesPerMinute New sandboxes, forks included.
	CreatesPerMinute *int `json:"creates_per_minute"`

	// MemoryMB The sum of memory_mb over those sandboxes, asleep or not.
	MemoryMB *int `json:"memory_mb"`

	// Sandboxes Sandboxes that are not deleted.
	Sandboxes *int `json:"sandboxes"`
	Snapshots *int `json:"snapshots"`
}

// Release defines model for Release.
type Release struct {
	CreatedAt time.Time         `json:"created_at"`
	Metadata  map[string]string `json:"metadata,omitzero"`
	Number    int               `json:"number"`
	Port      *int              `json:"port,omitempty"`

	// ReadyMS How long its service took to get ready.
	ReadyMS int    `json:"ready_ms"`
	Service string `json:"service"`
}

// Releases defines model for Releases.
type Releases struct {
	// Releases The live one is first.
	Releases []Release `json:"releases"`
}

// ReplExecution defines model for ReplExecution.
type ReplExecution struct {
	DurationMS int `json:"duration_ms"`

	// Error The traceback.
	Error string `json:"error,omitzero"`

	// ExitCode 1 after an error.
	ExitCode int `json:"exit_code"`

	// Results Each result by media type. Images are in base64.
	Results []map[string]string `json:"results"`
	Stderr  string              `json:"stderr"`
	Stdout  string              `json:"stdout"`
}

// ReplRun defines model for ReplRun.
type ReplRun struct {
	Code      string `json:"code"`
	TimeoutMS *int   `json:"timeout_ms,omitempty"`
}

// Result defines model for Result.
type Result struct {
	// ExitCode After a signal, 128 plus its number.
	ExitCode int `json:"exit_code"`

	// OutOfMemory The guest's kernel killed a process for lack of memory, and the command failed.
	OutOfMemory *bool  `json:"out_of_memory,omitempty"`
	Stderr      string `json:"stderr"`
	Stdout      string `json:"stdout"`
	TimedOut    bool   `json:"timed_out"`

	// Truncated Output stops at 8 MiB for both streams together.
	Truncated bool `json:"truncated"`
}

// ResumeRequest defines model for ResumeRequest.
type ResumeRequest struct {
	// AcceptRollback If its host is lost, use its replica even though it has run since, and give up what it did then.
	AcceptRollback  *bool `json:"accept_rollback,omitempty"`
	DeadlineSeconds *int  `json:"deadline_seconds,omitempty"`

	// DiskGB is one of 10, 20, 40.
	DiskGB *int `json:"disk_gb,omitempty"`
}

// Rollback defines model for Rollback.
type Rollback struct {
	// WaitSeconds How long to wait for the earlier release to get ready. Default: 60.
	WaitSeconds *int `json:"wait_seconds,omitempty"`
}

// Run defines model for Run.
type Run struct {
	Result  Result      `json:"result"`
	Sandbox SandboxInfo `json:"sandbox"`
}

// RunRequest defines model for RunRequest.
type RunRequest struct {
	// AfterWake A command to run after each wake, while requests are held.
	AfterWake *Hook `json:"after_wake,omitempty"`

	// ArchiveAfterSeconds After this long asleep, its files leave the host and stay in object storage; 0 is only when the host's disk is nearly full. From 0 to 315360000.
	ArchiveAfterSeconds *int `json:"archive_after_seconds,omitempty"`

	// Args The arguments of command.
	Args []string `json:"args,omitzero"`

	// BeforeSleep A command to run before each sleep.
	BeforeSleep *Hook `json:"before_sleep,omitempty"`

	// BusyCPU Using this many cores counts as activity; 0 is off. From 0.05 to 64.
	BusyCPU *float64 `json:"busy_cpu,omitempty"`

	// Cmd A line for /bin/sh. Give this or command.
	Cmd string `json:"cmd,omitzero"`

	// Command A program to run with args and no shell.
	Command string `json:"command,omitzero"`

	// CPU Cores' worth of time, from 0.1 to 64. Default: 1.
	CPU *float64 `json:"cpu,omitempty"`

	// Cwd The folder that it starts in. Default: the template's.
	Cwd string `json:"cwd,omitzero"`

	// DeadlineSeconds Delete this long from now, whatever the sandbox is doing; 0 removes the deadline. From 0 to 315360000.
	DeadlineSeconds *int `json:"deadline_seconds,omitempty"`

	// DeleteAfterSeconds Delete a sleeper that no request or call has used for this long; 0 is never. From 0 to 315360000.
	DeleteAfterSeconds *int `json:"delete_after_seconds,omitempty"`

	// DiskGB is one of 10, 20, 40. The size of its disk, which takes only the room that is used. Default: 10.
	DiskGB *int `json:"disk_gb,omitempty"`

	// DiskIops How many operations a second its disk takes; 0 is the host's limit, if any. From 10 to 1000000.
	DiskIops *int `json:"disk_iops,omitempty"`

	// DiskMBPerSecond How many megabytes a second its disk reads and writes; 0 is the host's limit, if any. From 1 to 4000.
	DiskMBPerSecond *int `json:"disk_mb_per_second,omitempty"`

	// Egress What it may reach on the network, within what the operator allows.
	Egress *EgressRequest `json:"egress,omitempty"`

	// Entrypoint Run the template's entry point as a service.
	Entrypoint *bool `json:"entrypoint,omitempty"`

	// Env Variables for every command and service, up to 64 KiB.
	Env map[string]string `json:"env,omitzero"`

	// FromSnapshot The ID or the name of a snapshot to copy. It wins over template.
	FromSnapshot string `json:"from_snapshot,omitzero"`

	// IdleAction is one of hibernate, pause, stop. How a persistent sandbox sleeps. Default: hibernate.
	IdleAction string `json:"idle_action,omitzero"`

	// IdleTimeoutSeconds Idle time before a persistent sandbox sleeps; 0 is never. From 0 to 315360000. Default: 300.
	IdleTimeoutSeconds *int `json:"idle_timeout_seconds,omitempty"`

	// Ignore Preview requests that neither wake the sandbox nor count as activity.
	Ignore []IgnoreRule `json:"ignore,omitzero"`

	// KeepAwakeSeconds Hold off idle sleep and the TTL for this long from now; 0 ends that. From 0 to 315360000.
	KeepAwakeSeconds *int `json:"keep_awake_seconds,omitempty"`

	// MemoryMB At least 128, of which the guest's kernel uses some. Default: 512.
	MemoryMB *int `json:"memory_mb,omitempty"`

	// Metadata Labels by which it can be found: up to 64 pairs of 1 KiB.
	Metadata map[string]string `json:"metadata,omitzero"`

	// Name Up to 63 letters, digits, dots, dashes and underscores, unique in the workspace. It can stand for the ID in any route.
	Name string `json:"name,omitzero"`

	// Network Sandboxes of a workspace that name the same network reach each other's declared ports; none leaves it.
	Network string `json:"network,omitzero"`

	// NetworkMBPerSecond How many megabytes a second it sends, and how many it receives; 0 is the host's limit, if any. From 1 to 4000.
	NetworkMBPerSecond *int `json:"network_mb_per_second,omitempty"`

	// Overrides Changes to the image's settings for its entry point. It needs entrypoint.
	Overrides *Overrides `json:"overrides,omitempty"`

	// Persistent A persistent sandbox has no TTL, sleeps when idle and wakes on request. Default: false.
	Persistent *bool `json:"persistent,omitempty"`

	// Ports Up to 64 ports with their settings. A port that is not listed is private.
	Ports []Port `json:"ports,omitzero"`

	// PublicPorts Anyone may reach the previews of the ports that are not declared. Default: false.
	PublicPorts *bool `json:"public_ports,omitempty"`

	// RetentionSeconds How long a sandbox that is not persistent is kept while it sleeps; 0 is its TTL. From 0 to 315360000.
	RetentionSeconds *int `json:"retention_seconds,omitempty"`

	// RunLimitAction What the run limit does: delete, hibernate or stop. Default: delete.
	RunLimitAction string `json:"run_limit_action,omitzero"`

	// RunLimitSeconds The longest that it runs, whatever it is doing, from now and from each later wake; 0 is no limit. From 0 to 315360000.
	RunLimitSeconds *int `json:"run_limit_seconds,omitempty"`

	// Schedules Commands for which the sandbox is woken. The list replaces the one that it has.
	Schedules []Schedule `json:"schedules,omitzero"`

	// Secrets Variables like env, whose values are sealed and never shown.
	Secrets map[string]string `json:"secrets,omitzero"`

	// Services Up to 32 commands that start at every boot, and again when they exit.
	Services []Service `json:"services,omitzero"`

	// Stdin Its whole input.
	Stdin string `json:"stdin,omitzero"`

	// Template The name or the ID of the template that its files start from. Default: base.
	Template string `json:"template,omitzero"`

	// TimeoutSeconds Kill the command after this long; 0 is never.
	TimeoutSeconds *float64 `json:"timeout_seconds,omitempty"`

	// TTLSeconds A sandbox that is not persistent is deleted after this long without activity. From 1 to 315360000. Default: 3600.
	TTLSeconds *int `json:"ttl_seconds,omitempty"`

	// Volumes The folders that an upgrade to another template keeps. Default: the image's VOLUMEs.
	Volumes []string `json:"volumes,omitzero"`
}

// SandboxInfo defines model for SandboxInfo.
type SandboxInfo struct {
	// Archived Its files are only in object storage, so its next wake takes longer.
	Archived *bool `json:"archived,omitempty"`

	// BootMode cold or snapshot, for its latest start.
	BootMode string `json:"boot_mode"`

	// BootMS How long its latest start took.
	BootMS int `json:"boot_ms"`

	// CPU Cores' worth of time.
	CPU float64 `json:"cpu"`

	// CreatedAt When it was created.
	CreatedAt time.Time `json:"created_at"`

	// DeadlineAt When it is deleted, whatever it is doing.
	DeadlineAt time.Time `json:"deadline_at,omitzero"`

	// DeletedReason requested, ttl, deadline, run_limit, unvisited, create_failed, parent_deleted or sibling_promoted.
	DeletedReason string `json:"deleted_reason,omitzero"`

	// DiskGB The size of its disk.
	DiskGB int `json:"disk_gb"`

	// Durability is one of local_only, replicating, replicated. Whether it would outlive its host.
	Durability string `json:"durability"`

	// Egress Its rules for the network.
	Egress Egress `json:"egress"`

	// Epoch Rises at every boot and restore.
	Epoch int `json:"epoch"`

	// ExpiresAt When it is deleted unless it is used. Given by pause, hibernate and stop only.
	ExpiresAt time.Time `json:"expires_at,omitzero"`

	// FromSnapshot The snapshot that it was made from.
	FromSnapshot string `json:"from_snapshot,omitzero"`

	// GuestIP Its address on its own link, which is the same in every sandbox.
	GuestIP string `json:"guest_ip"`

	// Host The ID of the host that has it.
	Host string `json:"host"`

	// ID It never changes, and is part of each preview's URL.
	ID string `json:"id"`

	// LastError The latest fault, which stays until a sleep goes well.
	LastError *string `json:"last_error"`

	// MemoryMB Its limit on memory.
	MemoryMB int `json:"memory_mb"`

	// Metadata Its labels.
	Metadata map[string]string `json:"metadata"`

	// Name Empty if it has none.
	Name string `json:"name"`

	// Network The private network that it is in.
	Network string `json:"network,omitzero"`

	// ParentID The sandbox that it is a fork of.
	ParentID *string `json:"parent_id"`

	// Persistent Whether it sleeps when idle and wakes on request.
	Persistent bool `json:"persistent"`

	// Ports The declared ports, each with its URL.
	Ports []PortState `json:"ports"`

	// Promoted Whether a fork has been freed from its parent.
	Promoted *bool `json:"promoted,omitempty"`

	// Ready Whether it is running.
	Ready bool `json:"ready"`

	// ReplicatedAt When its latest replica was made, which is what accept_rollback goes back to.
	ReplicatedAt time.Time `json:"replicated_at,omitzero"`

	// Runtime gvisor or firecracker.
	Runtime string `json:"runtime"`

	// Secrets The names of its secrets.
	Secrets []string `json:"secrets,omitzero"`

	// Services The commands that it keeps running.
	Services []ServiceState `json:"services"`

	// State is one of creating, running, paused, hibernated, stopped, failed, deleted. A sandbox that is paused, hibernated or stopped is asleep.
	State string `json:"state"`

	// Status A copy of state.
	Status string `json:"status"`

	// Successor The fork that has taken over its name and URLs.
	Successor string `json:"successor,omitzero"`

	// Template The template as it was asked for.
	Template string `json:"template"`

	// TemplateID The digest of that template.
	TemplateID string `json:"template_id"`

	// TreeID Shared by the forks of one call.
	TreeID string `json:"tree_id,omitzero"`

	// Trouble What is wrong with it now: it has failed, cannot sleep or wake, or has a service that keeps crashing.
	Trouble string `json:"trouble,omitzero"`

	// Usage All that a deleted sandbox used.
	Usage *Meter `json:"usage,omitempty"`

	// Volumes The folders that an upgrade keeps, if they are not the image's VOLUMEs.
	Volumes []string `json:"volumes,omitzero"`

	// Workspace That of the key which created it.
	Workspace string `json:"workspace"`
}

// SandboxPage defines model for SandboxPage.
type SandboxPage struct {
	Items      []SandboxInfo `json:"items"`
	NextCursor *string       `json:"next_cursor"`
}

// SandboxRequest defines model for SandboxRequest.
type SandboxRequest struct {
	// AfterWake A command to run after each wake, while requests are held.
	AfterWake *Hook `json:"after_wake,omitempty"`

	// ArchiveAfterSeconds After this long asleep, its files leave the host and stay in object storage; 0 is only when the host's disk is nearly full. From 0 to 315360000.
	ArchiveAfterSeconds *int `json:"archive_after_seconds,omitempty"`

	// BeforeSleep A command to run before each sleep.
	BeforeSleep *Hook `json:"before_sleep,omitempty"`

	// BusyCPU Using this many cores counts as activity; 0 is off. From 0.05 to 64.
	BusyCPU *float64 `json:"busy_cpu,omitempty"`

	// CPU Cores' worth of time, from 0.1 to 64. Default: 1.
	CPU *float64 `json:"cpu,omitempty"`

	// DeadlineSeconds Delete this long from now, whatever the sandbox is doing; 0 removes the deadline. From 0 to 315360000.
	DeadlineSeconds *int `json:"deadline_seconds,omitempty"`

	// DeleteAfterSeconds Delete a sleeper that no request or call has used for this long; 0 is never. From 0 to 315360000.
	DeleteAfterSeconds *int `json:"delete_after_seconds,omitempty"`

	// DiskGB is one of 10, 20, 40. The size of its disk, which takes only the room that is used. Default: 10.
	DiskGB *int `json:"disk_gb,omitempty"`

	// DiskIops How many operations a second its disk takes; 0 is the host's limit, if any. From 10 to 1000000.
	DiskIops *int `json:"disk_iops,omitempty"`

	// DiskMBPerSecond How many megabytes a second its disk reads and writes; 0 is the host's limit, if any. From 1 to 4000.
	DiskMBPerSecond *int `json:"disk_mb_per_second,omitempty"`

	// Egress What it may reach on the network, within what the operator allows.
	Egress *EgressRequest `json:"egress,omitempty"`

	// Entrypoint Run the template's entry point as a service.
	Entrypoint *bool `json:"entrypoint,omitempty"`

	// Env Variables for every command and service, up to 64 KiB.
	Env map[string]string `json:"env,omitzero"`

	// FromSnapshot The ID or the name of a snapshot to copy. It wins over template.
	FromSnapshot string `json:"from_snapshot,omitzero"`

	// IdleAction is one of hibernate, pause, stop. How a persistent sandbox sleeps. Default: hibernate.
	IdleAction string `json:"idle_action,omitzero"`

	// IdleTimeoutSeconds Idle time before a persistent sandbox sleeps; 0 is never. From 0 to 315360000. Default: 300.
	IdleTimeoutSeconds *int `json:"idle_timeout_seconds,omitempty"`

	// Ignore Preview requests that neither wake the sandbox nor count as activity.
	Ignore []IgnoreRule `json:"ignore,omitzero"`

	// KeepAwakeSeconds Hold off idle sleep and the TTL for this long from now; 0 ends that. From 0 to 315360000.
	KeepAwakeSeconds *int `json:"keep_awake_seconds,omitempty"`

	// MemoryMB At least 128, of which the guest's kernel uses some. Default: 512.
	MemoryMB *int `json:"memory_mb,omitempty"`

	// Metadata Labels by which it can be found: up to 64 pairs of 1 KiB.
	Metadata map[string]string `json:"metadata,omitzero"`

	// Name Up to 63 letters, digits, dots, dashes and underscores, unique in the workspace. It can stand for the ID in any route.
	Name string `json:"name,omitzero"`

	// Network Sandboxes of a workspace that name the same network reach each other's declared ports; none leaves it.
	Network string `json:"network,omitzero"`

	// NetworkMBPerSecond How many megabytes a second it sends, and how many it receives; 0 is the host's limit, if any. From 1 to 4000.
	NetworkMBPerSecond *int `json:"network_mb_per_second,omitempty"`

	// Overrides Changes to the image's settings for its entry point. It needs entrypoint.
	Overrides *Overrides `json:"overrides,omitempty"`

	// Persistent A persistent sandbox has no TTL, sleeps when idle and wakes on request. Default: false.
	Persistent *bool `json:"persistent,omitempty"`

	// Ports Up to 64 ports with their settings. A port that is not listed is private.
	Ports []Port `json:"ports,omitzero"`

	// PublicPorts Anyone may reach the previews of the ports that are not declared. Default: false.
	PublicPorts *bool `json:"public_ports,omitempty"`

	// RetentionSeconds How long a sandbox that is not persistent is kept while it sleeps; 0 is its TTL. From 0 to 315360000.
	RetentionSeconds *int `json:"retention_seconds,omitempty"`

	// RunLimitAction What the run limit does: delete, hibernate or stop. Default: delete.
	RunLimitAction string `json:"run_limit_action,omitzero"`

	// RunLimitSeconds The longest that it runs, whatever it is doing, from now and from each later wake; 0 is no limit. From 0 to 315360000.
	RunLimitSeconds *int `json:"run_limit_seconds,omitempty"`

	// Schedules Commands for which the sandbox is woken. The list replaces the one that it has.
	Schedules []Schedule `json:"schedules,omitzero"`

	// Secrets Variables like env, whose values are sealed and never shown.
	Secrets map[string]string `json:"secrets,omitzero"`

	// Services Up to 32 commands that start at every boot, and again when they exit.
	Services []Service `json:"services,omitzero"`

	// Template The name or the ID of the template that its files start from. Default: base.
	Template string `json:"template,omitzero"`

	// TTLSeconds A sandbox that is not persistent is deleted after this long without activity. From 1 to 315360000. Default: 3600.
	TTLSeconds *int `json:"ttl_seconds,omitempty"`

	// Volumes The folders that an upgrade to another template keeps. Default: the image's VOLUMEs.
	Volumes []string `json:"volumes,omitzero"`
}

// SaveRequest defines model for SaveRequest.
type SaveRequest struct {
	Name string `json:"name"`

	// Overrides Changes to the configuration that it takes from the sandbox's own template.
	Overrides *Overrides `json:"overrides,omitempty"`

	// Shared For all workspaces, which needs an operator's key.
	Shared *bool `json:"shared,omitempty"`
}

// Savings defines model for Savings.
type Savings struct {
	// ArchivedBytes The files of the sleepers that only object storage holds.
	ArchivedBytes int64 `json:"archived_bytes"`

	// CompactedBytes How much smaller the chunk store is than the memory images in it.
	CompactedBytes int64 `json:"compacted_bytes"`

	// MemoryMB The sum of their memory_mb, which other sandboxes can have.
	MemoryMB int `json:"memory_mb"`

	// Sleepers Its hibernated and stopped sandboxes.
	Sleepers int `json:"sleepers"`
}

// Schedule defines model for Schedule.
type Schedule struct {
	// Cmd A line for /bin/sh.
	Cmd string `json:"cmd"`

	// Cron Minute, hour, day, month and weekday, with an optional second before them; or @hourly, @daily, @weekly, @monthly, @yearly or @every 90m.
	Cron string `json:"cron"`

	// Name Names it in events and logs.
	Name string `json:"name"`

	// Service Run it with this service's environment, folder and user.
	Service string `json:"service,omitzero"`

	// TimeZone A name such as Europe/Berlin. Default: UTC.
	TimeZone string `json:"time_zone,omitzero"`

	// TimeoutSeconds Default: 3600.
	TimeoutSeconds *int `json:"timeout_seconds,omitempty"`

	// User A name or a UID, with an optional :GROUP. Default: root.
	User string `json:"user,omitzero"`
}

// Service defines model for Service.
type Service struct {
	// Cmd A line for /bin/sh that stays in the foreground.
	Cmd string `json:"cmd"`

	// Cwd The folder that it starts in. Default: the template's.
	Cwd string `json:"cwd,omitzero"`

	// Env Variables for this service alone. Every list shows them, so use secrets for passwords.
	Env map[string]string `json:"env,omitzero"`

	// Name Up to 63 letters, digits, dots, dashes and underscores.
	Name string `json:"name"`

	// PIDNamespace private makes it process 1 of a namespace of its own. Default: private for an entry point, and otherwise shared.
	PIDNamespace string `json:"pid_namespace,omitzero"`

	// ReadyCmd A line for /bin/sh. After the service starts, requests are held until this exits with 0.
	ReadyCmd string `json:"ready_cmd,omitzero"`

	// StopSignal The signal that asks it to end. Default: TERM.
	StopSignal string `json:"stop_signal,omitzero"`

	// StopTimeoutSeconds How long it has to end before it is killed. Default: 5.
	StopTimeoutSeconds *int `json:"stop_timeout_seconds,omitempty"`

	// User A name or a UID, with an optional :GROUP. Default: root.
	User string `json:"user,omitzero"`
}

// ServiceState defines model for ServiceState.
type ServiceState struct {
	// Cmd A line for /bin/sh that stays in the foreground.
	Cmd string `json:"cmd"`

	// Cwd The folder that it starts in. Default: the template's.
	Cwd string `json:"cwd,omitzero"`

	// Env Variables for this service alone. Every list shows them, so use secrets for passwords.
	Env map[string]string `json:"env,omitzero"`

	// LastExit How the previous run ended, with the tail of its output.
	LastExit string `json:"last_exit,omitzero"`

	// Name Up to 63 letters, digits, dots, dashes and underscores.
	Name string `json:"name"`

	// PIDNamespace private makes it process 1 of a namespace of its own. Default: private for an entry point, and otherwise shared.
	PIDNamespace string `json:"pid_namespace,omitzero"`

	// ReadyCmd A line for /bin/sh. After the service starts, requests are held until this exits with 0.
	ReadyCmd string `json:"ready_cmd,omitzero"`
	Restarts *int   `json:"restarts,omitempty"`

	// Running Given by the services routes only, as are the next two.
	Running *bool `json:"running,omitempty"`

	// StopSignal The signal that asks it to end. Default: TERM.
	StopSignal string `json:"stop_signal,omitzero"`

	// StopTimeoutSeconds How long it has to end before it is killed. Default: 5.
	StopTimeoutSeconds *int `json:"stop_timeout_seconds,omitempty"`

	// User A name or a UID, with an optional :GROUP. Default: root.
	User string `json:"user,omitzero"`
}

// Services defines model for Services.
type Services struct {
	Services []ServiceState `json:"services"`
}

// Snapshot defines model for Snapshot.
type Snapshot struct {
	CPU       float64   `json:"cpu"`
	CreatedAt time.Time `json:"created_at"`
	DiskGB    int       `json:"disk_gb"`

	// Durability is one of local_only, replicating, replicated.
	Durability string `json:"durability"`

	// HasMemory False if the sandbox was stopped. Its copies then boot.
	HasMemory bool   `json:"has_memory"`
	ID        string `json:"id"`
	MemoryMB  int    `json:"memory_mb"`
	Name      string `json:"name"`
	SandboxID string `json:"sandbox_id"`

	// SizeBytes With the blocks that it shares with others.
	SizeBytes int64  `json:"size_bytes"`
	Template  string `json:"template"`
	Workspace string `json:"workspace"`
}

// SnapshotPage defines model for SnapshotPage.
type SnapshotPage struct {
	Items      []Snapshot `json:"items"`
	NextCursor *string    `json:"next_cursor"`
}

// SnapshotRequest defines model for SnapshotRequest.
type SnapshotRequest struct {
	// Name A label of up to 256 bytes.
	Name string `json:"name,omitzero"`
}

// StopRequest defines model for StopRequest.
type StopRequest struct {
	// DiscardMemory End its processes with no signal, as a power cut would. What they hold only in memory is lost.
	DiscardMemory *bool `json:"discard_memory,omitempty"`
}

// Template defines model for Template.
type Template struct {
	CreatedAt time.Time `json:"created_at"`
	Cwd       string    `json:"cwd,omitzero"`

	// Dropped What the import left out.
	Dropped []string `json:"dropped,omitzero"`

	// Entrypoint The image's ENTRYPOINT and then its CMD.
	Entrypoint []string          `json:"entrypoint,omitzero"`
	Env        map[string]string `json:"env,omitzero"`
	ID         string            `json:"id"`

	// Image The rest of the image's configuration.
	Image     *ImageConfig `json:"image,omitempty"`
	Name      string       `json:"name"`
	Workspace string       `json:"workspace"`
}

// TemplatePage defines model for TemplatePage.
type TemplatePage struct {
	Items      []Template `json:"items"`
	NextCursor *string    `json:"next_cursor"`
}

// Terminal defines model for Terminal.
type Terminal struct {
	Cols int `json:"cols"`
	Rows int `json:"rows"`
}

// Token defines model for Token.
type Token struct {
	Epoch     int       `json:"epoch"`
	ExpiresAt time.Time `json:"expires_at"`
	Token     string    `json:"token"`
}

// TokenRequest defines model for TokenRequest.
type TokenRequest struct {
	// TTLSeconds Default: 3600.
	TTLSeconds *int `json:"ttl_seconds,omitempty"`
}

// Tree defines model for Tree.
type Tree struct {
	Children []SandboxInfo `json:"children"`
	ParentID string        `json:"parent_id"`
	TreeID   string        `json:"tree_id"`
}

// TreeRequest defines model for TreeRequest.
type TreeRequest struct {
	Count int `json:"count"`

	// DiskGB is one of 10, 20, 40.
	DiskGB   *int              `json:"disk_gb,omitempty"`
	Metadata map[string]string `json:"metadata,omitzero"`
}

// Unpacked defines model for Unpacked.
type Unpacked struct {
	Bytes int64 `json:"bytes"`

	// Files Its entries other than folders.
	Files int `json:"files"`
}

// Upgrade defines model for Upgrade.
type Upgrade struct {
	CPU *float64 `json:"cpu,omitempty"`

	// DiskGB is one of 10, 20, 40.
	DiskGB *int `json:"disk_gb,omitempty"`

	// Env Variables to add to the sandbox's environment.
	Env      map[string]string `json:"env,omitzero"`
	MemoryMB *int              `json:"memory_mb,omitempty"`

	// Services Services to add or replace along with the upgrade.
	Services []Service `json:"services,omitzero"`

	// Template If it is not the template that the sandbox has, the sandbox gets a new disk, and only its volumes are copied.
	Template string `json:"template,omitzero"`

	// Volumes The folders to keep, now and at later upgrades. An empty list keeps none.
	Volumes []string `json:"volumes,omitzero"`

	// WaitSeconds How long the services have to get ready. Default: 60, or less if that saves held requests.
	WaitSeconds *int `json:"wait_seconds,omitempty"`
}

// Upload defines model for Upload.
type Upload struct {
	Files int    `json:"files"`
	ID    string `json:"id"`
}

// Usage defines model for Usage.
type Usage struct {
	At time.Time `json:"at"`

	// BytesIn Over the guest's network link, which also carries previews and API calls.
	BytesIn           int64   `json:"bytes_in"`
	BytesOut          int64   `json:"bytes_out"`
	CPU               float64 `json:"cpu"`
	CPUSeconds        float64 `json:"cpu_seconds"`
	HibernatedSeconds float64 `json:"hibernated_seconds"`
	MemoryMB          int     `json:"memory_mb"`
	PausedSeconds     float64 `json:"paused_seconds"`

	// RSSBytes What its machine holds now.
	RSSBytes       int64   `json:"rss_bytes"`
	RunningSeconds float64 `json:"running_seconds"`
	State          string  `json:"state"`

	// StoppedSeconds Includes the time as failed.
	StoppedSeconds float64 `json:"stopped_seconds"`

	// StoredBytes Its disk and memory image, with the blocks that they share with others.
	StoredBytes      int64   `json:"stored_bytes"`
	StoredGibSeconds float64 `json:"stored_gib_seconds"`
}

// Wake defines model for Wake.
type Wake struct {
	At         time.Time `json:"at"`
	DurationMS float64   `json:"duration_ms"`
	From       string    `json:"from"`

	// GuestMS The part until its agent answered and had started the services.
	GuestMS float64 `json:"guest_ms"`

	// HookMS The part in after_wake.
	HookMS float64 `json:"hook_ms"`

	// PortMS After duration_ms, how long the request's port took to accept.
	PortMS *float64 `json:"port_ms,omitempty"`
	Reason string   `json:"reason"`

	// Request The request that woke it, without its query.
	Request string `json:"request,omitzero"`

	// RuntimeMS The part of duration_ms in which the machine was unpaused, restored or started.
	RuntimeMS float64 `json:"runtime_ms"`
}

// Webhook defines model for Webhook.
type Webhook struct {
	CreatedAt time.Time `json:"created_at"`

	// DeliveredAt When its server last took a delivery.
	DeliveredAt *time.Time `json:"delivered_at"`

	// Failures How many tries in a row have failed.
	Failures int    `json:"failures"`
	ID       string `json:"id"`

	// LastError Why the last of them did.
	LastError string `json:"last_error,omitzero"`

	// Secret It signs the deliveries, and is shown only when the webhook is made.
	Secret string `json:"secret,omitzero"`

	// Types Empty means all.
	Types []string `json:"types"`
	URL   string   `json:"url"`
}

// WebhookPage defines model for WebhookPage.
type WebhookPage struct {
	Items      []Webhook `json:"items"`
	NextCursor *string   `json:"next_cursor"`
}

// WebhookRequest defines model for WebhookRequest.
type WebhookRequest struct {
	// Types The types of event to post. Default: all.
	Types []string `json:"types,omitzero"`

	// URL Where the events are posted, over HTTP or HTTPS. It must be on the internet, or in a range that the operator has opened.
	URL string `json:"url"`
}

// Workspace defines model for Workspace.
type Workspace struct {
	Name string `json:"name"`

	// Operator Whether the key is an operator's.
	Operator bool `json:"operator"`

	// Sandboxes The number in each state but deleted.
	Sandboxes map[string]int64 `json:"sandboxes"`
}

// WorkspaceQuotas defines model for WorkspaceQuotas.
type WorkspaceQuotas struct {
	Limits    Quotas `json:"limits"`
	Used      Quotas `json:"used"`
	Workspace string `json:"workspace"`
}

// WrittenFile defines model for WrittenFile.
type WrittenFile struct {
	Bytes int64  `json:"bytes"`
	Path  string `json:"path"`

	// PathBase64 The bytes of path, if they are not UTF-8.
	PathBase64 string `json:"path_base64,omitzero"`
}
