// Package heartbeat keeps the control API told of a host and its sandboxes.
package heartbeat

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
	"github.com/rouse-proxy/rouse/hostd/internal/host"
)

const (
	period  = 10 * time.Second
	timeout = 5 * time.Second
	// batchSize keeps a heartbeat of the largest records under the API's limit.
	batchSize = 16
	// gather lets changes collect, and keeps the report of a wake from competing with its first request.
	gather     = 10 * time.Millisecond
	firstRetry = 20 * time.Millisecond
	maxRetry   = time.Second
	// quietRetries is how long an edge that starts with the daemon may take before it is worth a warning.
	quietRetries = 500 * time.Millisecond
)

// Sender sends the heartbeats of one host.
type Sender struct {
	Host *host.Host
	// Address is where edges reach the host, and ControlURL is where it reaches them.
	Address, ControlURL string
	Tokens              hostapi.Tokens

	transport http.Transport
	lastBeat  string
	// synced is set while Redis is not known to lack a record.
	synced atomic.Bool
	// beating is held from a heartbeat until its reply has shown whether Redis has lost any.
	beating sync.RWMutex
}

// Ready returns nil if Redis has every record. Until then a create could take the name of a sandbox that exists.
func (s *Sender) Ready() error {
	s.beating.RLock()
	defer s.beating.RUnlock()
	if !s.synced.Load() {
		return sandbox.Errorf(sandbox.CodeNoHost, "the host has not finished registering")
	}
	return nil
}

// Run sends a heartbeat at every change, and at least once a period, until ctx ends.
func (s *Sender) Run(ctx context.Context) {
	defer s.transport.CloseIdleConnections()
	retry, warned := firstRetry, false
	var pruned time.Time
	for ctx.Err() == nil {
		err := s.Flush(ctx)
		if err != nil {
			if retry > quietRetries && !warned {
				warned = true
				s.Host.Log.Warn("cannot reach the control API; retrying", "url", s.ControlURL, "error", err)
			}
			pause(ctx, retry)
			retry = min(2*retry, maxRetry)
			continue
		}
		if !s.synced.Swap(true) || warned {
			s.Host.Log.Info("registered with the control API", "host", s.Host.Info().ID)
		}
		retry, warned = firstRetry, false
		if time.Since(pruned) > period {
			s.Host.Prune()
			pruned = time.Now()
		}
		select {
		case <-s.Host.Changes().Added():
			pause(ctx, gather)
		case <-time.After(period):
		case <-ctx.Done():
		}
	}
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

// Flush sends heartbeats until no change is left. It must not overlap Run.
func (s *Sender) Flush(ctx context.Context) error {
	changes := s.Host.Changes()
	for more := true; more; {
		beat := hostapi.Heartbeat{Host: s.Host.Info(), Beat: rand.Text()}
		beat.Host.Address = s.Address
		var taken []uuid.UUID
		for len(taken) < batchSize {
			id, ok := changes.Take()
			if !ok {
				break
			}
			taken = append(taken, id)
			if report, ok := s.Host.Report(id); ok {
				beat.Reports = append(beat.Reports, report)
			} else if snapshot, ok := s.Host.ReportSnapshot(id); ok {
				beat.Snapshots = append(beat.Snapshots, snapshot)
			}
		}
		s.beating.Lock()
		reply, err := s.send(ctx, beat)
		// The first heartbeats of a daemon carry every record anyway.
		lost := err == nil && s.lastBeat != "" && reply.Previous != s.lastBeat
		if lost {
			s.synced.Store(false)
			s.Host.ReportAll()
		}
		s.beating.Unlock()
		if err != nil {
			for _, id := range taken {
				changes.Add(id)
			}
			return err
		}
		for _, report := range beat.Reports {
			s.Host.Reported(report)
		}
		s.lastBeat, more = beat.Beat, lost || len(taken) == batchSize
	}
	return nil
}

func (s *Sender) send(ctx context.Context, beat hostapi.Heartbeat) (hostapi.HeartbeatReply, error) {
	var reply hostapi.HeartbeatReply
	body, err := json.Marshal(beat)
	if err != nil {
		return reply, err
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, s.ControlURL+hostapi.HeartbeatPath, bytes.NewReader(body))
	if err != nil {
		return reply, err
	}
	req.Header.Set("Authorization", "Bearer "+s.Tokens.Host)
	resp, err := s.transport.RoundTrip(req)
	if err != nil {
		return reply, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return reply, sandbox.ErrorFrom(resp)
	}
	if err := json.NewDecoder(resp.Body).Decode(&reply); err != nil {
		return reply, fmt.Errorf("the answer is not from a Rouse control API: %w", err)
	}
	return reply, nil
}
