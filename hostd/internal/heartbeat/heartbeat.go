// Package heartbeat keeps the edges told of a host and its sandboxes.
package heartbeat

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/rouse-proxy/rouse/control/sandbox"
	"github.com/rouse-proxy/rouse/hostd/hostapi"
	"github.com/rouse-proxy/rouse/hostd/internal/host/instance"
	"github.com/rouse-proxy/rouse/internal/retry"
)

const (
	// firstPeriod is the time between heartbeats until an edge has reported the lease. After that the
	// period is a third of the lease.
	firstPeriod = 10 * time.Second
	timeout     = 5 * time.Second
	// batchSize keeps a heartbeat of the largest records under the API's limit.
	batchSize = 16
	// gather is the pause between a change and its heartbeat. It lets changes collect, and keeps the report of a wake from
	// competing with the request that caused the wake.
	gather     = 10 * time.Millisecond
	firstRetry = 20 * time.Millisecond
	maxRetry   = time.Second
	// quietRetries is how long the pause between retries may grow before a warning is logged, because an edge that starts
	// with the daemon takes a moment to listen.
	quietRetries = 500 * time.Millisecond
)

// Host is what a Sender reports on. *host.Host documents each method.
type Host interface {
	Info() hostapi.HostInfo
	Changes() *instance.Changes
	ReportAll()
	AddReport(beat *hostapi.Heartbeat, id uuid.UUID)
	HeldTemplates() []hostapi.HeldTemplate
	Reported(report sandbox.Report)
	Overrule(record sandbox.Record)
	Audit() <-chan struct{}
	MayHaveMoved(id uuid.UUID) bool
	Prune()
	UseChunks(use bool)
}

// Sender sends the heartbeats of one host. Nothing that the host does can hold one up for more than half a period.
type Sender struct {
	Host Host
	Log  *slog.Logger
	// Address is where edges reach the host, and ControlURLs are where it reaches them.
	Address     string
	ControlURLs []string
	Tokens      hostapi.Tokens
	Transport   *http.Transport

	lease atomic.Int64
	// synced is set while Redis is not known to lack a record.
	synced atomic.Bool
	// beating is held from the sending of a heartbeat until its reply has shown whether Redis has lost any records.
	beating sync.RWMutex

	flushing  sync.Mutex // guards all below
	edge      int        // an index into ControlURLs
	lastBeat  string
	inTouch   bool // the last heartbeat was answered
	templates []hostapi.HeldTemplate
	edgeLacks sandbox.Features
	// audited is non-nil while an audit in object storage is pending, and is closed when the audit ends.
	audited <-chan struct{}
	// forgotten means that Redis has lost the host's records. The records that need an audit are withheld until the audit ends.
	forgotten bool
	withheld  map[uuid.UUID]struct{}
	// withholding stays set until the last withheld record is sent.
	withholding bool
}

// unaudited starts the ID of a heartbeat after which Redis may lack records. If this daemon dies, Redis returns that ID to
// the next daemon, which then knows to withhold records too.
const unaudited = "unaudited-"

// Ready returns nil if Redis has every record. Until then a create could take the name of a sandbox that exists.
func (s *Sender) Ready() error {
	s.beating.RLock()
	defer s.beating.RUnlock()
	if !s.synced.Load() {
		return sandbox.Errorf(sandbox.CodeNoHost, "the host has not finished registering")
	}
	return nil
}

// Sync returns nil once Redis has every record and every change.
func (s *Sender) Sync(ctx context.Context) error {
	if err := s.Flush(ctx); err != nil {
		return err
	}
	return s.Ready()
}

func (s *Sender) period() time.Duration { return cmp.Or(time.Duration(s.lease.Load())/3, firstPeriod) }

// Run sends a heartbeat at every change, and at least once a period, until ctx ends.
func (s *Sender) Run(ctx context.Context) {
	defer s.Transport.CloseIdleConnections()
	pauses, silent := retry.Doubling(firstRetry, maxRetry), true
	var warned bool
	var pruned time.Time
	var pruner errgroup.Group
	pruner.SetLimit(1)
	defer func() { _ = pruner.Wait() }() // It never fails.
	for audited := time.Now(); ctx.Err() == nil; {
		if err := s.Flush(ctx); err != nil {
			pause := pauses.NextBackOff()
			if pause > quietRetries && !warned {
				warned, silent = true, true
				s.Log.Warn("cannot reach the control API; retrying", "urls", s.ControlURLs, "error", err)
			}
			// A host that is cut off from the edges can still learn from object storage that it has been replaced.
			if time.Since(audited) > 3*s.period() {
				s.Host.Audit()
				audited = time.Now()
			}
			retry.Pause(ctx, pause)
			continue
		}
		if silent {
			s.Log.Info("registered with the control API", "host", s.Host.Info().ID)
		}
		pauses.Reset()
		warned, silent, audited = false, false, time.Now()
		s.flushing.Lock()
		awaited := s.audited
		s.flushing.Unlock()
		if time.Since(pruned) > firstPeriod && awaited == nil && pruner.TryGo(func() error { s.Host.Prune(); return nil }) {
			pruned = time.Now()
		}
		select {
		case <-awaited:
		case <-s.Host.Changes().Added():
			retry.Pause(ctx, gather)
		case <-time.After(s.period()):
		case <-ctx.Done():
		}
	}
}

// awaitBriefly waits for done, but for at most half a period, so that the lease cannot run out meanwhile.
func (s *Sender) awaitBriefly(ctx context.Context, done <-chan struct{}) {
	select {
	case <-done:
	case <-time.After(s.period() / 2):
	case <-ctx.Done():
	}
}

// Flush sends heartbeats until no change is left.
func (s *Sender) Flush(ctx context.Context) error {
	s.flushing.Lock()
	defer s.flushing.Unlock()
	for more := true; more; {
		beat, taken := s.compose()
		s.beating.Lock()
		reply, err := s.send(ctx, beat)
		lost := err == nil && (s.lastBeat == "" || reply.Previous != s.lastBeat)
		if lost {
			s.synced.Store(false)
		}
		s.beating.Unlock()
		if err != nil {
			for _, id := range taken {
				s.Host.Changes().Add(id)
			}
			s.inTouch, s.edge = false, (s.edge+1)%len(s.ControlURLs)
			return sandbox.Errorf(sandbox.CodeHostUnavailable, "the host cannot report to an edge").Because(err)
		}
		more = lost || !s.inTouch || len(taken) == batchSize
		s.lastBeat, s.inTouch = beat.Beat, true
		s.lease.Store(int64(reply.Lease))
		s.applyReply(ctx, beat, reply)
		if lost {
			s.forgotten = s.forgotten || reply.Previous == "" || strings.HasPrefix(reply.Previous, unaudited)
			s.audited, s.templates = s.Host.Audit(), nil
			s.awaitBriefly(ctx, s.audited)
			s.Host.ReportAll()
		}
	}
	s.synced.Store(!s.withholding)
	return nil
}

// compose builds a heartbeat from the next batch of changes. The first heartbeat of a host that has been out of touch has
// no changes. If Redis has been emptied, later heartbeats withhold the changes that need an audit, because an empty Redis
// would not refuse the report of a sandbox that has since moved or been deleted.
func (s *Sender) compose() (beat hostapi.Heartbeat, taken []uuid.UUID) {
	select {
	case <-s.audited:
		for id := range s.withheld {
			s.Host.Changes().Add(id)
		}
		s.audited, s.withheld, s.forgotten = nil, nil, false
	default:
	}
	for s.inTouch && len(taken) < batchSize {
		id, ok := s.Host.Changes().Take()
		if !ok {
			break
		}
		if s.forgotten && s.Host.MayHaveMoved(id) {
			if s.withheld == nil {
				s.withheld = map[uuid.UUID]struct{}{}
			}
			s.withheld[id] = struct{}{}
			continue
		}
		taken = append(taken, id)
		s.Host.AddReport(&beat, id)
	}
	if templates := s.Host.HeldTemplates(); !reflect.DeepEqual(templates, s.templates) {
		beat.Templates = templates
	}
	beat.Host, beat.Beat = s.Host.Info(), rand.Text()
	if !s.inTouch || s.forgotten {
		beat.Beat = unaudited + beat.Beat
	}
	s.withholding = len(s.withheld) > 0 || s.withholding && (!s.inTouch || len(taken) == batchSize)
	beat.Host.Address, beat.Host.AwaitsStorage = s.Address, s.withholding
	return beat, taken
}

func (s *Sender) applyReply(ctx context.Context, beat hostapi.Heartbeat, reply hostapi.HeartbeatReply) {
	if beat.Templates != nil {
		s.templates = beat.Templates
	}
	for _, report := range beat.Reports {
		s.Host.Reported(report)
	}
	if lacks := sandbox.EdgeFeatures.Without(reply.Features); lacks != s.edgeLacks {
		s.templates = nil // An earlier edge stores a template without the fields that it does not know, so all are sent again.
		if s.edgeLacks = lacks; lacks != "" {
			s.Log.Warn("the edge is from an earlier release, and does not offer or show some settings", "url", s.ControlURLs[s.edge], "lacks", lacks)
		}
	}
	s.Host.UseChunks(reply.HostFeatures.Has(sandbox.FeatureChunks))
	if len(reply.Overruled) == 0 {
		return
	}
	var overruling sync.WaitGroup
	for _, record := range reply.Overruled {
		overruling.Go(func() { s.Host.Overrule(record) })
	}
	done := make(chan struct{})
	go func() { overruling.Wait(); close(done) }() // Each Overrule is bounded by the limit on the runtime's calls.
	s.awaitBriefly(ctx, done)
}

func (s *Sender) send(ctx context.Context, beat hostapi.Heartbeat) (hostapi.HeartbeatReply, error) {
	var reply hostapi.HeartbeatReply
	body, err := json.Marshal(beat)
	if err != nil {
		return reply, err
	}
	ctx, cancel := context.WithTimeout(ctx, min(timeout, s.period()))
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, s.ControlURLs[s.edge]+hostapi.HeartbeatPath, bytes.NewReader(body))
	if err != nil {
		return reply, err
	}
	req.Header.Set("Authorization", "Bearer "+s.Tokens.Host)
	resp, err := s.Transport.RoundTrip(req)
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
