// Package library keeps what sandboxes are made from, and what never changes once it is made: templates, snapshots and agents.
package library

import (
	"path/filepath"

	"github.com/rouse-proxy/rouse/hostd/internal/host/instance"
)

// Library is one host's templates, snapshots and agents.
type Library struct {
	Templates *Templates
	Snapshots *Snapshots
	Agents    Agents
}

// Open loads the library in the host's folder, and installs the agent at the given path for new boots.
// The registry must have the host's sandboxes, because agents that none of them needs are removed.
func Open(registry *instance.Registry, store TemplateStore, agent string) (*Library, error) {
	agents, err := installAgent(filepath.Join(registry.Dir, "agents"), agent)
	if err != nil {
		return nil, err
	}
	snapshots := loadSnapshots(registry)
	agents.prune(registry, snapshots)
	return &Library{&Templates{Store: store, registry: registry, snapshots: snapshots, pinned: map[string]int{}}, snapshots, agents}, nil
}
