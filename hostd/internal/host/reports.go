package host

import (
	"fmt"
	"hash/crc32"
	"maps"
	"runtime"
	"slices"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
	"github.com/rouse-proxy/rouse/hostd/internal/host/instance"
)

// This file has what the host tells the edges of itself, mostly through its heartbeat.

// Info describes the host for placement, apart from its address.
func (h *Host) Info() hostapi.HostInfo {
	return hostapi.HostInfo{
		ID: h.Registry.HostID, Runtime: h.Runtime.Name(), RuntimeVersion: h.Runtime.Version(), Cores: runtime.NumCPU(),
		Features: sandbox.HostFeatures, CPUDigest: fmt.Sprintf("%08x", crc32.ChecksumIEEE([]byte(h.CPUFeatures))),
		Capacity:     hostapi.Capacity{MemoryMB: h.MemoryMB, CPU: h.CPU, DiskGB: h.DiskGB},
		FreeMemoryMB: h.budget.FreeMemoryMB(), FreeDiskMB: h.budget.FreeDiskMB(), HasStorage: h.Bucket != nil,
		Draining: h.draining.Load(), Sandboxes: h.Registry.Live(), Snapshots: h.Library.Snapshots.Count(),
	}
}

// StartQueue is Pacer.Queue.
func (h *Host) StartQueue() (starting, waiting int) { return h.pacer.Queue() }

// Holdings lists what a drain has to move.
func (h *Host) Holdings() hostapi.Holdings {
	holdings := hostapi.Holdings{Snapshots: slices.Collect(maps.Keys(h.Library.Snapshots.All()))}
	for _, i := range h.Registry.All() {
		if instance.IsLive(i.Record()) {
			holdings.Sandboxes = append(holdings.Sandboxes, i.ID)
		}
	}
	return holdings
}

// Changes returns the set of sandboxes and snapshots that Redis has yet to hear of.
func (h *Host) Changes() *instance.Changes { return h.Registry.Unreported }

// ReportAll puts every sandbox and snapshot in Changes.
func (h *Host) ReportAll() {
	for _, i := range h.Registry.All() {
		h.Changes().Add(i.ID)
	}
	for id := range h.Library.Snapshots.All() {
		h.Changes().Add(id)
	}
}

// AddReport adds the sandbox or snapshot with this ID to a heartbeat, if the host knows of one.
func (h *Host) AddReport(beat *hostapi.Heartbeat, id uuid.UUID) {
	if report, ok := h.Registry.Report(id); ok {
		beat.Reports = append(beat.Reports, report)
	} else if snapshot, ok := h.Library.Snapshots.Get(id); ok {
		beat.Snapshots = append(beat.Snapshots, snapshot)
	} else if snapshot, ok := h.Replication.Shared.Removed(id); ok {
		beat.Removed = append(beat.Removed, snapshot)
	}
}

// Reported forgets the events of a report that Redis has taken.
func (h *Host) Reported(report sandbox.Report) {
	if i, err := h.Registry.Find(report.Record.ID); err == nil {
		i.DropEvents(report.Record.Version)
	}
}

// MayHaveMoved reports whether object storage could know that a sandbox or a snapshot has moved or been deleted.
func (h *Host) MayHaveMoved(id uuid.UUID) bool {
	if i, _ := h.Registry.Find(id); i != nil {
		return i.Manifest().Stored
	}
	_, isSnapshot := h.Library.Snapshots.Get(id)
	return isSnapshot
}

// HeldTemplates lists the templates of every workspace.
func (h *Host) HeldTemplates() []hostapi.HeldTemplate { return h.Replication.Shared.HeldTemplates() }

// Audit is Replicator.Audit.
func (h *Host) Audit() <-chan struct{} { return h.Replication.Audit() }

// Overrule is Replicator.Overrule.
func (h *Host) Overrule(record sandbox.Record) { h.Replication.Overrule(record) }

// Prune is Manager.Prune.
func (h *Host) Prune() { h.Lifecycle.Prune() }

// UseChunks tells the host whether all the other hosts can read a chunked replica.
func (h *Host) UseChunks(use bool) { h.Replication.Shared.UseChunks(use) }
