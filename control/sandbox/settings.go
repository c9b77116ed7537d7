package sandbox

import (
	"cmp"
	"slices"
	"time"

	"github.com/rouse-proxy/rouse/internal/setting"
)

// This file declares the settings that a create takes and that PATCH /lifecycle changes. A simple one is two lines: its
// stored field, and its field in the change. Package internal/setting explains the tags, and does the rest from them.

// MaxClockSeconds bounds every clock: ten years.
const MaxClockSeconds = 10 * 365 * 24 * 60 * 60

// DefaultIdleSeconds is the idle timeout of a sandbox that names none.
const DefaultIdleSeconds = 300

// Clocks say when a sandbox sleeps, what wakes it and when it is deleted.
type Clocks struct {
	TTLSeconds          int64             `json:"ttl_seconds"`
	Persistent          bool              `json:"persistent"`
	IdleTimeoutSeconds  int64             `json:"idle_timeout_seconds"`
	IdleAction          Action            `json:"idle_action"`
	DeadlineAt          time.Time         `json:"deadline_at,omitzero"`
	ArchiveAfterSeconds int64             `json:"archive_after_seconds,omitempty"`
	DeleteAfterSeconds  int64             `json:"delete_after_seconds,omitempty"`
	RetentionSeconds    int64             `json:"retention_seconds,omitempty"`
	RunLimitSeconds     int64             `json:"run_limit_seconds,omitempty"`
	RunLimitAction      Action            `json:"run_limit_action,omitempty"`
	RunLimitSetAt       time.Time         `json:"run_limit_set_at,omitzero"`
	PublicPorts         bool              `json:"public_ports,omitempty"`
	Network             string            `json:"network,omitempty"`
	Schedules           []PlannedSchedule `json:"schedules,omitempty"`
	Idleness
	Rates
}

// ClockChange is a change to Clocks. A nil field is left as it is.
type ClockChange struct {
	TTLSeconds          *int64      `json:"ttl_seconds,omitempty" since:"1" initial:"3600" range:"1,315360000" caddyfile:"-" doc:"A sandbox that is not persistent is deleted after this long without activity."`
	Persistent          *bool       `json:"persistent,omitempty" since:"1" caddyfile:"-" doc:"A persistent sandbox has no TTL, sleeps when idle and wakes on request."`
	IdleTimeoutSeconds  *int64      `json:"idle_timeout_seconds,omitempty" since:"1" initial:"300" range:"0,315360000" flag:"idle" doc:"Idle time before a persistent sandbox sleeps; 0 is never."`
	IdleAction          *Action     `json:"idle_action,omitempty" since:"1" initial:"hibernate" enum:"hibernate,pause,stop" doc:"How a persistent sandbox sleeps."`
	DeadlineSeconds     *int64      `json:"deadline_seconds,omitempty" since:"1" countdown:"DeadlineAt" range:"0,315360000" caddyfile:"-" doc:"Delete this long from now, whatever the sandbox is doing; 0 removes the deadline."`
	ArchiveAfterSeconds *int64      `json:"archive_after_seconds,omitempty" range:"0,315360000" doc:"After this long asleep, its files leave the host and stay in object storage; 0 is only when the host's disk is nearly full."`
	DeleteAfterSeconds  *int64      `json:"delete_after_seconds,omitempty" range:"0,315360000" caddyfile:"-" doc:"Delete a sleeper that no request or call has used for this long; 0 is never."`
	RetentionSeconds    *int64      `json:"retention_seconds,omitempty" range:"0,315360000" caddyfile:"-" doc:"How long a sandbox that is not persistent is kept while it sleeps; 0 is its TTL."`
	RunLimitSeconds     *int64      `json:"run_limit_seconds,omitempty" range:"0,315360000" caddyfile:"-" doc:"The longest that it runs, whatever it is doing, from now and from each later wake; 0 is no limit."`
	RunLimitAction      *Action     `json:"run_limit_action,omitempty" caddyfile:"-" doc:"What the run limit does: delete, hibernate or stop. Default: delete."`
	PublicPorts         *bool       `json:"public_ports,omitempty" caddyfile:"-" doc:"Anyone may reach the previews of the ports that are not declared."`
	Network             *string     `json:"network,omitempty" doc:"Sandboxes of a workspace that name the same network reach each other's declared ports; none leaves it."`
	Schedules           *[]Schedule `json:"schedules,omitempty" doc:"Commands for which the sandbox is woken. The list replaces the one that it has."`
	IdlenessChange
	RateChange
}

// Idleness says what keeps a sandbox awake beyond its traffic, which traffic does not keep it awake, and which hooks run
// around a sleep. Unlike the rest of Clocks, Idleness is inherited by a snapshot's copies, apart from AwakeUntil.
type Idleness struct {
	Ignore      []IgnoreRule `json:"ignore,omitempty"`
	AwakeUntil  time.Time    `json:"awake_until,omitzero"`
	BusyCPU     float64      `json:"busy_cpu,omitempty"`
	BeforeSleep Hook         `json:"before_sleep,omitzero"`
	AfterWake   Hook         `json:"after_wake,omitzero"`
}

// IdlenessChange is a change to Idleness. A nil field is left as it is.
type IdlenessChange struct {
	Ignore           *[]IgnoreRule `json:"ignore,omitempty" doc:"Preview requests that neither wake the sandbox nor count as activity."`
	KeepAwakeSeconds *int64        `json:"keep_awake_seconds,omitempty" since:"1" countdown:"AwakeUntil" range:"0,315360000" caddyfile:"-" doc:"Hold off idle sleep and the TTL for this long from now; 0 ends that."`
	BusyCPU          *float64      `json:"busy_cpu,omitempty" since:"1" range:"0.05,64,off" unit:"cores" doc:"Using this many cores counts as activity; 0 is off."`
	BeforeSleep      *Hook         `json:"before_sleep,omitempty" doc:"A command to run before each sleep."`
	AfterWake        *Hook         `json:"after_wake,omitempty" doc:"A command to run after each wake, while requests are held."`
}

// Rates limit how fast a guest uses its disk and its network. 0 is no limit. A snapshot's copies inherit them.
type Rates struct {
	DiskMBPerSecond    int64 `json:"disk_mb_per_second,omitempty"`
	DiskIOPS           int64 `json:"disk_iops,omitempty"`
	NetworkMBPerSecond int64 `json:"network_mb_per_second,omitempty"`
}

// RateChange is a change to Rates. A nil field is left as it is.
type RateChange struct {
	DiskMBPerSecond    *int64 `json:"disk_mb_per_second,omitempty" range:"1,4000,off" unit:"MB" doc:"How many megabytes a second its disk reads and writes; 0 is the host's limit, if any."`
	DiskIOPS           *int64 `json:"disk_iops,omitempty" range:"10,1000000,off" unit:"operations" doc:"How many operations a second its disk takes; 0 is the host's limit, if any."`
	NetworkMBPerSecond *int64 `json:"network_mb_per_second,omitempty" range:"1,4000,off" unit:"MB" doc:"How many megabytes a second it sends, and how many it receives; 0 is the host's limit, if any."`
}

// Within returns r with no rate above that of ceilings.
func (r Rates) Within(ceilings Rates) Rates {
	lower := func(a, b int64) int64 { return min(cmp.Or(a, b), cmp.Or(b, a)) }
	return Rates{lower(r.DiskMBPerSecond, ceilings.DiskMBPerSecond), lower(r.DiskIOPS, ceilings.DiskIOPS), lower(r.NetworkMBPerSecond, ceilings.NetworkMBPerSecond)}
}

// With returns c after change, made at now.
func (c Clocks) With(change ClockChange, now time.Time) (_ Clocks, err error) {
	if err := setting.Apply(change, &c, now); err != nil {
		return c, Errorf(CodeInvalid, "%v", err)
	}
	if c.Network = keyword(c.Network); c.Network == "none" {
		c.Network = ""
	}
	if change.RunLimitSeconds != nil {
		c.RunLimitSetAt = now.UTC()
	}
	if c.RunLimitAction = keyword(c.RunLimitAction); !slices.Contains([]Action{"", Delete, Hibernate, Stop}, c.RunLimitAction) {
		return c, Invalid("run_limit_action", "must be delete, hibernate or stop, not %.40q", c.RunLimitAction)
	}
	if change.Schedules != nil {
		c.Schedules, err = planSchedules(*change.Schedules, c.Schedules, now)
	}
	if err = cmp.Or(err, checkOptionalName("network", c.Network)); err != nil {
		return c, err
	}
	c.Idleness, err = c.with(change.IdlenessChange)
	return c, err
}

// initialClocks returns the clocks of a sandbox whose request gives none.
func initialClocks() (c Clocks) {
	_ = setting.Apply(setting.Initial[ClockChange](), &c, time.Time{}) // A test checks that the initial values are valid.
	return c
}
