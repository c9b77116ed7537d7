// Package hostapi is the protocol between edges and host daemons, and the edge's client for it.
package hostapi

import (
	"time"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// Create asks a host for a new sandbox. Env stays on the host and out of Redis.
type Create struct {
	Record  sandbox.Record    `json:"record"`
	Env     map[string]string `json:"env,omitempty"`
	Secrets map[string]string `json:"secrets,omitempty"`
	// Entrypoint adds the template's entry point as a service. Only an edge of the first release sets it; later ones add the service themselves.
	Entrypoint bool `json:"entrypoint,omitempty"`
	// Template, if set, is the template that the record names and the host lacks. The host fetches it from object storage.
	Template *sandbox.Template `json:"template,omitempty"`
}

// Fork asks for copies of a sandbox. The host gives each child its spec, from the parent's and Request.
type Fork struct {
	Children []sandbox.Record    `json:"children"`
	Request  sandbox.ForkRequest `json:"request"`
}

// Promote asks for a fork to be made a sandbox in its own right.
type Promote struct {
	TreeID          string `json:"tree_id,omitempty" doc:"If given, it must be the fork's."`
	CleanupSiblings bool   `json:"cleanup_siblings,omitempty" doc:"Delete the other forks of its tree that have not been promoted."`
	// TakeOver is for the edge, and is never sent to a host.
	TakeOver bool `json:"take_over,omitempty" doc:"Take over the parent's name, ports, domains and preview URLs. The parent stays, and only its ID leads to it."`
}

// TakeSnapshot asks for a snapshot with this UUID.
type TakeSnapshot struct {
	ID   uuid.UUID `json:"id"`
	Name string    `json:"name,omitempty"`
}

// Taken answers TakeSnapshot.
type Taken struct {
	Report   sandbox.Report   `json:"report"`
	Snapshot sandbox.Snapshot `json:"snapshot"`
}

// Act asks for a transition.
type Act struct {
	Action sandbox.Action        `json:"action"`
	Reason sandbox.DeletedReason `json:"reason,omitempty"`
	// DiscardMemory makes a stop end the guest's processes with no signal. It needs sandbox.FeatureCleanStop.
	DiscardMemory bool `json:"discard_memory,omitempty"`
}

// Expire asks a host to do whatever a sandbox's clocks have made due.
type Expire struct {
	// Calm is the time since the last outage of Redis or of every edge. Idle time from before that outage does not count.
	Calm time.Duration `json:"calm"`
}

// Inspection is a report, with the agent's view if the sandbox is running.
type Inspection struct {
	Report    sandbox.Report     `json:"report"`
	Inside    *sandbox.Inside    `json:"inside,omitempty"`
	Obstacles []sandbox.Obstacle `json:"obstacles,omitempty"`
	// Releases are the latest deploys, oldest first.
	Releases []sandbox.Release `json:"releases,omitempty"`
}

// Grant is the host's first message on a claim's connection.
type Grant struct {
	Report   sandbox.Report `json:"report"`
	WokeFrom sandbox.State  `json:"woke_from,omitempty"`
}

// Notice is a later message from the host. It has one field set, and gets one Reply.
type Notice struct {
	Update  *sandbox.Record `json:"update,omitempty"`
	Recall  *sandbox.Recall `json:"recall,omitempty"`
	Explain bool            `json:"explain,omitempty"`
}

// Reply is the edge's answer to a Notice.
type Reply struct {
	Idle     time.Duration `json:"idle,omitempty"`
	Released bool          `json:"released,omitempty"`
	// Activity answers Explain.
	Activity *sandbox.Activity `json:"activity,omitempty"`
}
