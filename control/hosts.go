package control

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/rouse-proxy/rouse/control/internal/store"
	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
)

// maxHeartbeat is above the largest batch of the largest records.
const maxHeartbeat = 128 << 20

// Host is a registered host as operators see it.
type Host struct {
	hostapi.HostInfo
	State string `json:"state" enum:"alive,lost"`
}

// Hosts lists the registered hosts.
func (s *Service) Hosts(ctx context.Context) ([]Host, error) {
	stored, err := s.store.Hosts(ctx)
	hosts := make([]Host, len(stored))
	for i, host := range stored {
		hosts[i] = Host{HostInfo: host.HostInfo, State: "alive"}
		if host.Lost {
			hosts[i].State = "lost"
		}
	}
	slices.SortFunc(hosts, func(a, b Host) int { return strings.Compare(a.ID, b.ID) })
	return hosts, err
}

// ServeHeartbeat takes a host's heartbeat: it stores the records, then renews the lease.
func (s *Service) ServeHeartbeat(w http.ResponseWriter, r *http.Request) error {
	if err := hostapi.Authenticate(r, s.tokens.Host); err != nil {
		return err
	}
	var beat hostapi.Heartbeat
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxHeartbeat)).Decode(&beat); err != nil {
		return sandbox.Invalid("the heartbeat", "is not valid: %v", err)
	}
	if err := sandbox.CheckName("host.id", beat.Host.ID); err != nil {
		return err
	}
	for _, report := range beat.Reports {
		if report.Record.Host != beat.Host.ID {
			return sandbox.Invalid("the heartbeat", "reports a sandbox of another host")
		}
		if _, err := s.store.Put(r.Context(), report); err != nil {
			return err
		}
	}
	for _, snapshot := range beat.Snapshots {
		if snapshot.Host != beat.Host.ID {
			return sandbox.Invalid("the heartbeat", "reports a snapshot of another host")
		}
		if err := s.store.PutSnapshot(r.Context(), snapshot); err != nil {
			return err
		}
	}
	// The beat is stored last, so a Redis that remembers it has the records too.
	previous, err := s.store.Register(r.Context(), beat.Host, beat.Beat)
	if err != nil {
		return err
	}
	_ = json.NewEncoder(w).Encode(hostapi.HeartbeatReply{Previous: previous}) // The host retries.
	return nil
}

// Ready returns nil if a sandbox could be created now.
func (s *Service) Ready(ctx context.Context) error {
	_, err := s.stocks(ctx)
	return err
}

func noHost() error {
	return sandbox.Errorf(sandbox.CodeNoHost, "no host daemon is ready; start rouse-hostd, or read its log")
}

func (s *Service) client(host store.Host) *hostapi.Client {
	client, ok := s.clients.Load(host.Address)
	if !ok {
		client, _ = s.clients.LoadOrStore(host.Address, hostapi.NewClient(host.Address, s.tokens))
	}
	return client.(*hostapi.Client)
}

// onHost makes a call to a sandbox's host, and stores the report that comes back.
func (s *Service) onHost(ctx context.Context, record sandbox.Record, call func(*hostapi.Client) (sandbox.Report, error)) (sandbox.Report, error) {
	host, err := s.store.Host(ctx, record.Host)
	if err != nil {
		return sandbox.Report{}, err
	}
	// A host without a lease is still tried: it may only be its heartbeats that fail.
	report, err := call(s.client(host))
	if host.Lost && sandbox.Is(err, sandbox.CodeHostUnavailable) {
		err = sandbox.Errorf(sandbox.CodeHostLost, "the sandbox's host has been silent for over %v", store.Lease).Because(err)
	}
	if sandbox.Is(err, sandbox.CodeFailed) || sandbox.Is(err, sandbox.CodeSleepFailed) || sandbox.Is(err, sandbox.CodeSnapshotFailed) {
		// These failures change the record, and the caller's next read should show it.
		if inspection, err := s.client(host).Inspect(ctx, record.ID); err == nil {
			_, _ = s.store.Put(ctx, inspection.Report) // The next heartbeat carries it too.
		}
	}
	if err != nil {
		return report, err
	}
	// The host has decided, so the caller is told even if Redis is not; the next heartbeat repairs that.
	if idle, err := s.putAll(context.WithoutCancel(ctx), report); err == nil {
		report.Idle = idle
	}
	return report, nil
}

func (s *Service) putAll(ctx context.Context, report sandbox.Report) (time.Duration, error) {
	for _, fork := range report.Forks {
		if _, err := s.putAll(ctx, fork); err != nil {
			return 0, err
		}
	}
	return s.store.Put(ctx, report)
}
