package hosts

import (
	"encoding/json"
	"errors"
	"net/http"

	"github.com/rouse-proxy/rouse/control/internal/store"
	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
)

// maxHeartbeat is above the largest batch of the largest records.
const maxHeartbeat = 128 << 20

// ServeHeartbeat takes a heartbeat on the public API, unless the edge requires mutual TLS for heartbeats.
func (s *Registry) ServeHeartbeat(w http.ResponseWriter, r *http.Request) error {
	if s.onlyTLS {
		return sandbox.Errorf(sandbox.CodeUnauthorized, "this edge takes heartbeats only over mutual TLS, at its cluster_listen")
	}
	return s.takeHeartbeat(w, r)
}

// Heartbeats returns the handler for a listener that admits only hosts.
func (s *Registry) Heartbeats() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST "+hostapi.HeartbeatPath, func(w http.ResponseWriter, r *http.Request) {
		if err := s.takeHeartbeat(w, r); err != nil {
			sandbox.ProblemFor(err, "").Write(w) // The host logs it.
		}
	})
	return mux
}

// takeHeartbeat stores the records, then renews the lease.
func (s *Registry) takeHeartbeat(w http.ResponseWriter, r *http.Request) error {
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
	ctx, reply := r.Context(), hostapi.HeartbeatReply{Lease: s.store.Lease, Features: sandbox.EdgeFeatures, HostFeatures: s.fleet.CommonFeatures()}
	for _, report := range beat.Reports {
		if report.Record.Host != beat.Host.ID {
			return sandbox.Invalid("the heartbeat", "reports a sandbox of another host")
		}
		_, err := s.store.Put(ctx, report)
		if errors.Is(err, store.ErrOverruled) {
			var later sandbox.Record
			later, err = s.store.Get(ctx, report.Record.ID)
			reply.Overruled = append(reply.Overruled, later)
		}
		if err != nil {
			return err
		}
	}
	for _, snapshot := range beat.Snapshots {
		if snapshot.Host != beat.Host.ID {
			return sandbox.Invalid("the heartbeat", "reports a snapshot of another host")
		}
		if err := s.store.PutSnapshot(ctx, snapshot); err != nil {
			return err
		}
	}
	for _, snapshot := range beat.Removed {
		if err := s.store.RemoveSnapshot(ctx, snapshot); err != nil {
			return err
		}
	}
	if beat.Templates != nil {
		if err := s.store.PutTemplates(ctx, beat.Host.ID, beat.Templates); err != nil {
			return err
		}
	}
	// The beat is stored last, so a Redis that remembers it has the records too.
	var err error
	if reply.Previous, err = s.store.Register(ctx, beat.Host, beat.Beat); err != nil {
		return err
	}
	_ = json.NewEncoder(w).Encode(reply) // The host retries.
	return nil
}
