package compose

import (
	"cmp"
	"slices"

	"github.com/rouse-proxy/rouse/sdk/go/rouse"
)

// Log is told what is being done, and what the user may not expect.
type Log struct{ Step, Warn func(string) }

// Outcome is what was done to a service.
type Outcome string

// The outcomes of Up and Down.
const (
	Created   Outcome = "created"
	Updated   Outcome = "updated"
	Started   Outcome = "started"
	Unchanged Outcome = "unchanged"
	Orphaned  Outcome = "orphaned" // It has left the file, and its sandbox is as it was.
	Stopped   Outcome = "stopped"
	Deleted   Outcome = "deleted"
)

// Report is what was done to a project.
type Report struct {
	Project  string   `json:"project"`
	Services []Result `json:"services"`
}

// Result is one service's part of a report.
type Result struct {
	Service string            `json:"service"`
	Name    string            `json:"name"`
	ID      string            `json:"id"`
	Outcome Outcome           `json:"outcome"`
	Ports   []rouse.PortState `json:"ports"`
}

func resultOf(info rouse.SandboxInfo, outcome Outcome) Result {
	result := Result{Service: info.Metadata[serviceMark], Name: info.Name, ID: info.ID, Outcome: outcome, Ports: []rouse.PortState{}}
	if outcome != Stopped && outcome != Deleted {
		result.Ports = append(result.Ports, info.Ports...)
		slices.SortFunc(result.Ports, func(a, b rouse.PortState) int { return cmp.Compare(a.Port, b.Port) })
	}
	return result
}
