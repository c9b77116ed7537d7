package library

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"

	"github.com/rouse-proxy/rouse/hostd/internal/host/instance"
	"github.com/rouse-proxy/rouse/internal/durable"
)

// Agents are the copies of the agent, each under its digest. Because guests use these copies, an upgrade does not change
// the file under a guest that runs or sleeps with it mapped.
type Agents struct {
	Dir string
	// Current is the digest of the agent for new boots.
	Current string
}

// Path returns the file of the agent with this digest.
func (a Agents) Path(digest string) string { return filepath.Join(a.Dir, digest) }

// Check returns nil if the host has the agent with this digest.
func (a Agents) Check(digest string) error {
	_, err := os.Stat(a.Path(digest))
	return err
}

// Add keeps a copy of another agent.
func (a Agents) Add(path string) error {
	_, err := installAgent(a.Dir, path)
	return err
}

func installAgent(dir, path string) (Agents, error) {
	binary, err := os.ReadFile(path)
	a := Agents{dir, fmt.Sprintf("%x", sha256.Sum256(binary))}
	if err != nil || a.Check(a.Current) == nil {
		return a, err
	}
	if err := durable.MkdirAll(dir, 0o700); err != nil {
		return a, err
	}
	_, err = durable.Write(a.Path(a.Current), bytes.NewReader(binary), 0o555, nil)
	return a, err
}

// prune removes the copies that no machine or memory image needs.
func (a Agents) prune(registry *instance.Registry, snapshots *Snapshots) {
	if registry.HasUnreadable() {
		return
	}
	needed := map[string]bool{a.Current: true}
	for _, i := range registry.All() {
		if m := i.Manifest(); m.Image != nil || m.Record.State.HasMachine() {
			needed[m.Agent] = true
		}
	}
	for _, s := range snapshots.All() {
		needed[s.Source.Agent] = true
	}
	entries, _ := os.ReadDir(a.Dir) // A file that is not removed costs only a little disk.
	for _, entry := range entries {
		if !needed[entry.Name()] {
			_ = os.RemoveAll(a.Path(entry.Name()))
		}
	}
}
