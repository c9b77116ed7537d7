package sandbox

import (
	"time"

	"github.com/google/uuid"
)

// Reason says why a transition happened. The reason for a deletion is its DeletedReason.
type Reason string

// The reasons for a transition other than deletion.
const (
	ByCreation   Reason = "created"
	ByRequest    Reason = "requested"
	ByTraffic    Reason = "traffic"
	BySchedule   Reason = "schedule"
	ByIdleness   Reason = "idle"
	ByPauseLimit Reason = "pause_limit"
	ByRunLimit   Reason = "run_limit"
	ByFailure    Reason = "failure"
	ByShutdown   Reason = "shutdown"
	ByRecovery   Reason = "recovery"
	ByPressure   Reason = "memory_pressure"
	ByMove       Reason = "move"
	ByHostLoss   Reason = "host_lost"
)

// Event is something that happened to a sandbox. Its JSON form is stored in Redis.
type Event struct {
	ID        string    `json:"id,omitempty" doc:"Orders events, and resumes a list or a stream."`
	Type      string    `json:"type" enum:"state,sleep_failed,hook_failed,snapshot,moved,schedule,deploy,upgrade,egress_refused" doc:"A change of state, a sleep that did not happen, a hook that failed, a snapshot taken for a user or for forks, a move to another host, the result of a scheduled run, a deploy or an upgrade, or a name or an address that the egress rules refused."`
	SandboxID uuid.UUID `json:"sandbox_id"`
	At        time.Time `json:"at"`
	From      State     `json:"from"`
	To        State     `json:"to"`
	Epoch     int64     `json:"epoch"`
	// Version is the version of the status that came with the event. No two events from a host have the same version.
	Version    int64   `json:"version" doc:"Rises with each of the sandbox's events, apart from the loss of its host."`
	Reason     Reason  `json:"reason"`
	Detail     string  `json:"detail,omitempty"`
	DurationMS float64 `json:"duration_ms"`
}

// The types of event.
const (
	EventState         = "state"
	EventSleepFailed   = "sleep_failed"
	EventHookFailed    = "hook_failed"
	EventSnapshot      = "snapshot"
	EventMoved         = "moved"
	EventSchedule      = "schedule"
	EventDeploy        = "deploy"
	EventUpgrade       = "upgrade"
	EventEgressRefused = "egress_refused"
)

// Milliseconds returns d as the API gives a duration.
func Milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }
